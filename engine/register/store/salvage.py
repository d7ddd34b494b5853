"""Salvage of a register whose SQLite structure is damaged, by copying every verifiable row to a new file."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from needlepoint.messages.register import RegisterMessage
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.patient import PatientIdentity
from needlepoint.register.store.case_index import CaseRow
from needlepoint.register.store.documents import DamagedRegisterError
from needlepoint.register.store.page_scanner import PageScanner, ScannedRecord
from needlepoint.register.store.register_file import RegisterFile
from needlepoint.register.store.row_encoding import StateRecord, decode_revision_row, verify_checksum
from needlepoint.register.store.schema import FORMAT_VERSION
from needlepoint.register.store.tables import RegisterStore
from needlepoint.storage import translate_os_errors

_BATCH_SIZE = 1000
_KEY_PATTERN = re.compile(r"[0-9a-f]{32}")


class _Inventory:
    """The locations of the usable rows in a damaged file. Rows are recognised by their shape and their checksum."""

    def __init__(self, scanner: PageScanner) -> None:
        self._scanner = scanner
        self.documents: dict[str, bytes] = {}
        self._revision_offsets: dict[str, list[int]] = defaultdict(list)  # By case key.
        self._file_offsets: dict[str, int] = {}  # By digest.
        self._key_by_revision_number: dict[Any, str] = {}
        self._key_by_indexed_number: dict[Any, str] = {}
        self._case_row_offsets: dict[int, int] = {}  # By case number.
        for record in scanner.iter_records():
            self._add_record(record)

    def _add_record(self, record: ScannedRecord) -> None:
        match record.values, record.row_id:
            case [None, int(number), bytes(content)], int():
                if decoded := decode_revision_row(content):
                    self._revision_offsets[decoded[0]].append(record.file_offset)
                    self._key_by_revision_number[number] = decoded[0]
                else:
                    self._file_offsets[hashlib.sha256(content).hexdigest()] = record.file_offset
            case ["catalog" | "laboratory" | "state" as name, int(), bytes(content)], int():
                payload = verify_checksum(content)
                if payload and (record.is_counted or name not in self.documents):
                    self.documents[name] = payload
            case [str(key), int(number), 1], None if record.is_counted and _KEY_PATTERN.fullmatch(key):
                self._key_by_indexed_number[number] = key
            case values, int(number) if record.is_counted and len(values) == len(CaseRow._fields):
                self._case_row_offsets.setdefault(number, record.file_offset)

    def iter_cases(self) -> Iterator[tuple[Case, CaseRow | None]]:
        """Yield each case, built from its readable revisions, with its row of `cases` if that is readable."""
        row_offsets: dict[str, int | None] = {}
        for number in sorted({*self._case_row_offsets, *self._key_by_revision_number}):
            key = self._key_by_indexed_number.get(number)
            if key not in self._revision_offsets:
                key = self._key_by_revision_number.get(number, key)
            if key and row_offsets.get(key) is None:
                row_offsets[key] = self._case_row_offsets.get(number)
        for key in row_offsets | self._revision_offsets:
            rows = (decode_revision_row(self._read_content(offset)) for offset in self._revision_offsets.get(key, ()))
            case = Case.from_revisions(key, {row[1].uid: row[1] for row in rows if row}.values())
            offset = row_offsets.get(key)
            values: Any = self._scanner.read_table_record(offset) if offset else None
            yield case, CaseRow(*values) if values else None

    def _read_content(self, file_offset: int) -> Any:
        return self._scanner.read_table_record(file_offset)[-1]

    def read_files(self, digests: Iterable[str]) -> dict[str, bytes]:
        """Read those of the files with `digests` that are intact."""
        return {
            digest: self._read_content(self._file_offsets[digest]) for digest in digests if digest in self._file_offsets
        }


def _is_incomplete(case: Case, case_row: CaseRow | None) -> bool:
    """Return whether `case` lacks a revision that the index lists, or was already marked as damaged."""
    if not case.revisions:
        return True
    if case_row is None or not isinstance(case_row.revision_count, int):
        return False
    return case_row.is_damaged == 1 or len(case.revisions) < case_row.revision_count


def _copy_cases(inventory: _Inventory, store: RegisterStore) -> None:
    cases = inventory.iter_cases()
    while batch := list(islice(cases, _BATCH_SIZE)):
        if not all(_is_defined(case, store.catalog) for case, _ in batch):
            raise DamagedRegisterError
        store.save_cases([case for case, case_row in batch if not _is_incomplete(case, case_row)])
        for case, case_row in batch:
            if case_row and _is_incomplete(case, case_row):
                texts = (case_row.case_id, case_row.patient_id, case_row.patient_name, case_row.birth_date)
                case_id, *identifiers = (text if isinstance(text, str) else "" for text in texts)
                store.save_damaged_case(case, case_id, PatientIdentity(*identifiers))
            if files := inventory.read_files(case.file_digests):
                store.save_files(case.key, files)


def _is_defined(case: Case, catalog: Catalog) -> bool:
    """Return whether `catalog` has everything that `case` refers to."""
    return (
        case.values.keys() <= catalog.fields.keys()
        and case.outcome_id in catalog.outcomes
        and all(prediction.model_id in catalog.models for prediction in case.predictions)
    )


def salvage_register(register_file: RegisterFile, cause: DamagedRegisterError) -> Path:
    """Replace a damaged register with a new file of its verifiable rows, and return the path of the damaged file.

    Raises `cause`, and changes nothing, if the file holds no usable register of the current format. Raises
    `DamagedRegisterError` if it is an older copy or if a case has left no trace.
    """
    with translate_os_errors("open", register_file.path):
        if not register_file.path.exists():
            raise cause
        with register_file.open_replacement() as (store, quarantine_path), register_file.path.open("rb") as stream:
            inventory = _Inventory(PageScanner(stream))
            if "state" not in inventory.documents:
                raise cause
            state = msgspec.json.decode(inventory.documents["state"], type=StateRecord)
            if state.format_version != FORMAT_VERSION:
                raise cause
            if state.transaction_count < register_file.read_transaction_count():
                raise DamagedRegisterError(RegisterMessage.REGISTER_LOST_CASES)
            for name, payload in inventory.documents.items():
                store.write_document_copies(name, payload)
            _copy_cases(inventory, store)
            if len(store) < state.case_count:
                raise DamagedRegisterError(RegisterMessage.REGISTER_LOST_CASES)
            query = "UPDATE state SET register_uid = ?, transaction_count = ?"
            store.execute(query, (state.register_uid, state.transaction_count))
    return quarantine_path
