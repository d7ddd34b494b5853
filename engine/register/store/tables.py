"""Writing and erasure of cases and their files within one transaction."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from needlepoint.errors import InputError
from needlepoint.messages.register import RegisterMessage
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.patient import (
    PatientIdentity,
)
from needlepoint.register.store.case_index import ROW_TYPES, IndexRowBuilder
from needlepoint.register.store.case_reader import (
    CASE_BATCH_SIZE,
    IN_JSON_ARRAY,
    CaseReader,
    encode_json_array,
    mark_damaged,
)
from needlepoint.register.store.row_encoding import (
    encode_revision_row,
    verify_checksum,
)
from needlepoint.register.store.schema import INDEX_TABLES, rewrite_index_tables
from needlepoint.table_io.labels import normalize_id


class RegisterStore(CaseReader):
    """The whole register within one transaction. Changes to `catalog` are stored by `flush`, before each commit."""

    def flush(self) -> None:
        """Store the catalog if it has changed, re-index the cases that the change affects, and count the cases."""
        previous = self._stored_catalog
        if previous is not None and previous != self.catalog:
            self._write_document("catalog", self.catalog)
            self._stored_catalog = self.catalog.copy()
            self._reindex_diagnoses(previous)
            self._reindex_model_organs(previous)
        self.execute("UPDATE state SET case_count = ?", (len(self),))

    def _reindex_model_organs(self, previous: Catalog) -> None:
        """Re-index the scored cases if a model's organ has become known since `previous`."""
        if any(previous.models.get(record.id, record).organ != record.organ for record in self.catalog.models.values()):
            query = "SELECT number FROM cases WHERE organ != '' AND last_model_id IS NOT NULL"
            self.reindex_cases([number for (number,) in self.execute(query)])

    def _reindex_diagnoses(self, previous: Catalog) -> None:
        """Re-index the cases whose diagnosis has a different class, or has gained one, since `previous`."""
        changed_names = {
            name
            for outcome in self.catalog.outcomes.values()
            if (old := previous.outcomes.get(outcome.id)) and old != outcome
            for name, class_index in outcome.class_by_diagnosis.items()
            if old.get_class_index(name) != class_index
        }
        numbers: set[int] = set()
        for name in changed_names:
            query = "SELECT number FROM search_texts WHERE instr(text, ?)"
            numbers.update(number for (number,) in self.execute(query, (normalize_id(name).rstrip("."),)))
        self.reindex_cases(sorted(numbers))

    def reindex_cases(self, numbers: Sequence[int]) -> None:
        """Derive the index rows of the cases with `numbers` again."""
        for start in range(0, len(numbers), CASE_BATCH_SIZE):
            self._write_index_rows(self._load_batch(numbers[start : start + CASE_BATCH_SIZE]))

    def _delete_index_rows(self, tables: Iterable[str], numbers: Iterable[int]) -> None:
        parameters = (encode_json_array(numbers),)
        for table in tables:
            self.execute(f"DELETE FROM {table} WHERE number {IN_JSON_ARRAY}", parameters)

    def _write_index_rows(self, cases: Mapping[int, Case]) -> None:
        """Replace the index rows of `cases`. A damaged case keeps the terms by which an erasure finds it."""
        self._delete_index_rows(("cases", "predictions"), cases)
        self._delete_index_rows(
            ("case_keys", "search_texts", "origins", "photos"),
            [number for number, case in cases.items() if not case.is_damaged],
        )
        builder = IndexRowBuilder(self.catalog)
        for number, case in cases.items():
            builder.add_case(number, case)
        for table, rows in builder.rows.items():
            columns = ROW_TYPES[table]._fields  # type: ignore[attr-defined]
            verb = "INSERT OR IGNORE" if table == "search_texts" else "INSERT OR REPLACE"
            query = f"{verb} INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
            self._connection.executemany(query, rows)

    def _overwrite_with_zeros(self, table: str, row_ids: Iterable[int]) -> None:
        """Zero the `content` of rows where it lies. An UPDATE or DELETE could move other rows and leave copies."""
        for row_id in row_ids:
            with self._connection.blobopen(table, "content", row_id) as blob:
                blob.write(bytes(len(blob)))

    def _get_next_number(self) -> int:
        """Return an unused case number. The zeroed rows of erased cases keep theirs."""
        tables = ("revisions", "files", "cases")
        return 1 + max(self.fetch_scalar(f"SELECT coalesce(max(number), 0) FROM {table}") for table in tables)

    def save_cases(self, cases: Sequence[Case]) -> None:
        """Store new or revised `cases`. A stored revision that its case no longer has is zeroed.

        Raises `InputError` for a damaged case. To repair one, save a case of the same key that is built from revisions.
        """
        cases_by_key = {case.key: case for case in cases}
        query = f"SELECT key, number FROM case_keys WHERE is_primary AND key {IN_JSON_ARRAY}"
        numbers = dict(self.execute(query, (encode_json_array(cases_by_key),)))
        stale_row_ids: dict[tuple[int, bytes], list[int]] = defaultdict(list)
        query = f"SELECT id, number, CAST(content AS BLOB) FROM revisions WHERE number {IN_JSON_ARRAY}"
        for row_id, number, content in self.execute(query, (encode_json_array(numbers.values()),)):
            stale_row_ids[number, content].append(row_id)
        next_number = self._get_next_number()
        new_rows = []
        for key, case in cases_by_key.items():
            if case.is_damaged:
                raise InputError(RegisterMessage.CASE_DAMAGED, case_description=case.description)
            if key not in numbers:
                numbers[key] = next_number
                next_number += 1
            for revision in case.revisions:
                row = (numbers[key], encode_revision_row(key, revision))
                if stale_row_ids.get(row):
                    stale_row_ids[row].pop()
                else:
                    new_rows.append(row)
        self._overwrite_with_zeros("revisions", (row_id for row_ids in stale_row_ids.values() for row_id in row_ids))
        self._connection.executemany("INSERT INTO revisions (number, content) VALUES (?, ?)", new_rows)
        self._write_index_rows({numbers[key]: case for key, case in cases_by_key.items()})

    def is_repair_complete(self, case: Case) -> bool:
        """Return whether `case` has a new revision of the size of each unreadable row of its stored replica."""
        query = "SELECT CAST(content AS BLOB) FROM revisions JOIN case_keys USING (number) WHERE key = ?"
        contents = {content or b"" for (content,) in self.execute(query, (case.key,))}
        unreadable_sizes = Counter(len(row) for row in contents if any(row) and not verify_checksum(row))
        rows = (encode_revision_row(case.key, revision) for revision in case.revisions)
        return bool(unreadable_sizes) and unreadable_sizes <= Counter(len(row) for row in rows if row not in contents)

    def save_damaged_case(
        self,
        case: Case,
        case_id: str,
        identity: PatientIdentity,
        unverified_content: bytes = b"",
        search_text: str = "",
    ) -> None:
        """Add `case`, which lacks some or all of its revisions, as damaged, so that a restore can repair it.

        `unverified_content` is kept with the case until it is repaired or erased, and is never decoded.
        """
        number = self._get_next_number()
        contents = [encode_revision_row(case.key, revision) for revision in case.revisions]
        rows = [(number, content) for content in (*contents, unverified_content) if content]
        self._connection.executemany("INSERT INTO revisions (number, content) VALUES (?, ?)", rows)
        if search_text:
            self.execute("INSERT INTO search_texts (number, text) VALUES (?, ?)", (number, search_text))
        self._write_index_rows({number: mark_damaged(case, case_id, identity)})

    def erase_cases(self, keys: Iterable[str], redacted_cases: Sequence[Case] = ()) -> None:
        """Remove the cases with `keys` and their files, so that none of their bytes remain in the database file.

        Each of `redacted_cases` replaces a stored case, whose other revisions and files are removed likewise.
        """
        numbers = set(self.map_keys_to_numbers(keys).values())
        self.save_cases(redacted_cases)
        for case in redacted_cases:
            number = self.map_keys_to_numbers([case.key])[case.key]
            query = f"DELETE FROM file_digests WHERE number = ? AND digest NOT {IN_JSON_ARRAY}"
            self.execute(query, (number, encode_json_array(case.file_digests)))
            query = "SELECT id FROM files WHERE number = ?1 EXCEPT SELECT file_id FROM file_digests WHERE number = ?1"
            self._overwrite_with_zeros("files", [row_id for (row_id,) in self.execute(query, (number,))])
        if numbers:
            for table in ("revisions", "files"):
                # Damage can change a row's number in the table or in its index, so both are searched.
                query = f"""
                    SELECT id FROM {table} WHERE number {IN_JSON_ARRAY}
                    UNION SELECT id FROM {table} NOT INDEXED WHERE number {IN_JSON_ARRAY}
                """
                rows = self.execute(query, (encode_json_array(numbers),) * 2).fetchall()
                self._overwrite_with_zeros(table, [row_id for (row_id,) in rows])
            self._delete_index_rows(INDEX_TABLES, numbers)
        if numbers or redacted_cases:
            rewrite_index_tables(self._connection)

    def save_files(self, case_key: str, files: Mapping[str, bytes]) -> None:
        """Store those of `files`, which are by SHA-256 digest, that the case does not have yet."""
        number = self.map_keys_to_numbers([case_key])[case_key]
        for digest in sorted(files.keys() - self.list_file_digests(case_key)):
            file_id = self.execute(
                "INSERT INTO files (number, content) VALUES (?, ?)", (number, files[digest])
            ).lastrowid
            query = "INSERT INTO file_digests (digest, number, file_id) VALUES (?, ?, ?)"
            self.execute(query, (digest, number, file_id))

    def list_file_digests(self, case_key: str) -> set[str]:
        """Return the digests of the files that are stored for a case."""
        query = "SELECT digest FROM file_digests JOIN case_keys USING (number) WHERE key = ?"
        return {digest for (digest,) in self.execute(query, (case_key,))}

    def remove_files(self, case_key: str, digests: Iterable[str]) -> None:
        """Zero and unlist the case's own copies of the files with `digests`."""
        parameters = (self.map_keys_to_numbers([case_key])[case_key], encode_json_array(digests))
        query = f"""
            SELECT id FROM file_digests JOIN files USING (number)
            WHERE id = file_id AND number = ? AND digest {IN_JSON_ARRAY}
        """
        self._overwrite_with_zeros("files", [row_id for (row_id,) in self.execute(query, parameters)])
        self.execute(f"DELETE FROM file_digests WHERE number = ? AND digest {IN_JSON_ARRAY}", parameters)

    def find_file(self, digest: str) -> bytes | None:
        """Read an image or outline file, or return None if the register has no intact copy."""
        query = "SELECT CAST(content AS BLOB) FROM file_digests JOIN files ON id = file_id WHERE digest = ?"
        for (content,) in self.execute(query, (digest,)):
            if hashlib.sha256(content).hexdigest() == digest:
                return content
        return None

    def read_file(self, digest: str) -> bytes:
        """Read an image or outline file. Raises `InputError` if the register has no intact copy."""
        content = self.find_file(digest)
        if content is None:
            raise InputError(RegisterMessage.PHOTO_NOT_IN_REGISTER)
        return content
