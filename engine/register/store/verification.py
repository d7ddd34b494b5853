"""Verification of the register's file: SQLite's structure, the checksums, and the index tables against the record."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from needlepoint.register.domain.case import Case
from needlepoint.register.store.case_index import ROW_TYPES, IndexRowBuilder
from needlepoint.register.store.documents import DamagedRegisterError
from needlepoint.register.store.schema import has_expected_schema
from needlepoint.register.store.tables import RegisterStore

_PRIMARY_KEYS = {
    "cases": ("number",),
    "case_keys": ("number", "key"),
    "search_texts": ("number",),
    "origins": ("number", "origin"),
    "photos": ("number", "fingerprint", "protocol_id", "is_current"),
    "predictions": ("number", "model_id"),
}
_MAX_NUMBER = 2**63 - 1
_FileRow = tuple[str, int, int]  # A row of `file_digests`: (digest, number, file_id).


@dataclass(frozen=True)
class RowFindings:
    """The result of verifying the rows of a range of cases."""

    damaged_cases: Sequence[Case]
    damaged_photo_cases: Sequence[Case]
    outdated_numbers: Sequence[int]  # Cases whose index rows differ from those that their revisions give.
    invalid_file_rows: Sequence[_FileRow]
    missing_file_rows: Sequence[_FileRow]
    has_damaged_document: bool

    @property
    def needs_repair(self) -> bool:
        """Whether `repair_rows` would change anything."""
        return any((self.outdated_numbers, self.invalid_file_rows, self.missing_file_rows, self.has_damaged_document))


@contextmanager
def _translate_type_errors() -> Iterator[None]:
    """Report a stored value of the wrong type, which SQLite does not detect, as damage."""
    try:
        yield
    except (TypeError, AttributeError) as error:
        raise DamagedRegisterError from error


def verify_structure(store: RegisterStore) -> list[int]:
    """Return the sorted case numbers. Raises `DamagedRegisterError` if a page, the schema or the state is damaged."""
    is_intact = (
        store.fetch_scalar("PRAGMA integrity_check(1)") == "ok"
        and store.fetch_scalar("PRAGMA journal_mode") != "wal"
        and has_expected_schema(store.execute)
        and store.read_state_copy() in (None, store.read_state())
        and isinstance(store.first_change_since_backup, int | None)
        and all(isinstance(uid, str) for uid in store.applied_erasure_uids)
    )
    if not is_intact:
        raise DamagedRegisterError
    return [number for (number,) in store.execute("SELECT number FROM cases ORDER BY number")]


def verify_rows(store: RegisterStore, start: int | None, stop: int | None) -> RowFindings:
    """Verify the cases whose number is at least `start` and below `stop`. None is no limit.

    Raises `DamagedRegisterError` if an index table has a missing or unexpected key, which a query can then not find.
    """
    limits = (-_MAX_NUMBER if start is None else start, _MAX_NUMBER if stop is None else stop)

    def select_rows(columns: str, table: str) -> Iterator[Any]:
        return store.execute(f"SELECT {columns} FROM {table} WHERE number >= ? AND number < ?", limits)

    with _translate_type_errors():
        numbers = [number for (number,) in select_rows("number", "cases")]
        cases = dict(zip(numbers, store.load_by_numbers(numbers), strict=True))
        stored_rows = {
            table: list(select_rows(", ".join(row_type._fields), table))  # type: ignore[attr-defined]
            for table, row_type in ROW_TYPES.items()
        }
        outdated_numbers = _find_outdated_numbers(store, cases, stored_rows)
        intact_files: dict[int, dict[str, list[int]]] = defaultdict(dict)
        for file_id, number, content in select_rows("id, number, CAST(content AS BLOB)", "files"):
            intact_files[number].setdefault(hashlib.sha256(content).hexdigest(), []).append(file_id)
        file_rows = set(select_rows("digest, number, file_id", "file_digests"))
        invalid_rows = [row for row in file_rows if row[2] not in intact_files[row[1]].get(row[0], ())]
        indexed_files = {row[:2] for row in file_rows.difference(invalid_rows)}
    missing_rows = []
    damaged_photo_cases = []
    for number, case in cases.items():
        digests = {digest for digest in case.file_digests if (digest, number) not in indexed_files}
        missing_rows += [
            (digest, number, intact_files[number][digest][0]) for digest in digests & {*intact_files[number]}
        ]
        if digests - intact_files[number].keys() and not case.is_damaged:
            damaged_photo_cases.append(case)
    return RowFindings(
        damaged_cases=[case for case in cases.values() if case.is_damaged],
        damaged_photo_cases=damaged_photo_cases,
        outdated_numbers=outdated_numbers,
        invalid_file_rows=invalid_rows,
        missing_file_rows=missing_rows,
        has_damaged_document=start is None and bool(store.find_partly_damaged_documents()),
    )


def _find_outdated_numbers(
    store: RegisterStore, cases: Mapping[int, Case], stored_rows: Mapping[str, list[tuple[Any, ...]]]
) -> list[int]:
    """Return the numbers of the `cases` whose `stored_rows` differ from the rows that their revisions give.

    A difference is not always damage: a case's day depends on the time zone.
    """
    builder = IndexRowBuilder(store.catalog)
    for number, case in cases.items():
        builder.add_case(number, case)
    damaged_numbers = {number for number, case in cases.items() if case.is_damaged}
    outdated_numbers = set()
    for table, row_type in ROW_TYPES.items():
        get_key = itemgetter(*map(row_type._fields.index, (*_PRIMARY_KEYS[table], "number")))  # type: ignore[attr-defined]
        expected = {get_key(row): row for row in builder.rows[table]}
        stored = {get_key(row): row for row in stored_rows[table]}
        if expected == stored:
            continue
        for key in expected.keys() | stored.keys():
            number = key[0]
            # A damaged case keeps the rows of its unreadable revisions, so that an erasure finds it.
            if expected.get(key) == stored.get(key) or (number in damaged_numbers and table != "cases"):
                continue
            if key not in expected or key not in stored:
                raise DamagedRegisterError
            outdated_numbers.add(number)
    return sorted(outdated_numbers)


def repair_rows(store: RegisterStore, findings: RowFindings) -> None:
    """Derive the outdated index rows again, which marks damaged cases, and replace damaged copies of documents."""
    store.reindex_cases(findings.outdated_numbers)
    for digest, number, _ in findings.invalid_file_rows:  # Without its row, a restore stores the file again.
        store.execute("DELETE FROM file_digests WHERE digest = ? AND number = ?", (digest, number))
    for row in findings.missing_file_rows:
        store.execute("INSERT INTO file_digests (digest, number, file_id) VALUES (?, ?, ?)", row)
    for name, content in store.find_partly_damaged_documents().items():
        store.write_document_copies(name, content)
