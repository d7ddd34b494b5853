"""The chain of migrations of the register's SQLite file. Each step takes one format to the next."""

import sqlite3
import zlib
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import msgspec

from needlepoint.messages.register import RegisterMessage
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.patient import PatientIdentity
from needlepoint.register.domain.records import LaboratorySettings
from needlepoint.register.store.documents import DamagedRegisterError
from needlepoint.register.store.migrations.format_v2 import CaseHistoryV2, FormRecordV2, ModelLookup, ModelRecordV2
from needlepoint.register.store.migrations.from_v1 import EntryV1, ModelV1, migrate_from_v1
from needlepoint.register.store.migrations.from_v2 import MigrationFromV2
from needlepoint.register.store.schema import create_tables
from needlepoint.register.store.tables import RegisterStore

_BATCH_SIZE = 2000
# The tables of format 2 that the next step reads.
_V2_TABLES = (
    "CREATE TABLE state (changes, cases, unprotected_since, laboratory)",
    "INSERT INTO state VALUES (0, 0, NULL, '{}')",
    "CREATE TABLE forms (content)",
    "CREATE TABLE models (content)",
    "CREATE TABLE histories (number INTEGER PRIMARY KEY, key, content, checksum)",
    "CREATE TABLE cases (number INTEGER PRIMARY KEY, case_key, patient_key)",
    "CREATE TABLE words (number INTEGER PRIMARY KEY, words)",
    "CREATE TABLE files (number, digest, content)",
    "CREATE TABLE swept (erasure)",
)


def _list_tables(connection: sqlite3.Connection) -> list[str]:
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    return [name for (name,) in connection.execute(query)]


def _drop_tables(connection: sqlite3.Connection, name_prefix: str = "") -> None:
    for name in _list_tables(connection):
        if name.startswith(name_prefix):
            connection.execute(f'DROP TABLE "{name}"')


def _migrate_file_from_v1(connection: sqlite3.Connection, find_model: ModelLookup) -> None:
    def iter_row_dicts(query: str) -> Iterator[dict[str, Any]]:
        rows = connection.execute(query)
        column_names = [column[0] for column in rows.description]
        return (dict(zip(column_names, row, strict=True)) for row in rows)

    addenda: dict[object, list[object]] = {}
    for row in iter_row_dicts("SELECT * FROM addenda"):
        addenda.setdefault(row["number"], []).append(row)
    entries = [
        msgspec.convert(
            {"entry": row, "details": msgspec.json.decode(row["content"]), "addenda": addenda.get(row["number"], ())},
            EntryV1,
        )
        for row in iter_row_dicts("SELECT * FROM entries JOIN details USING (number) ORDER BY number")
    ]
    if len(entries) < connection.execute("SELECT count(*) FROM entries").fetchone()[0]:
        raise DamagedRegisterError
    v1_models = [msgspec.json.decode(row[0], type=ModelV1) for row in connection.execute("SELECT content FROM models")]
    forms, models, cases = migrate_from_v1(v1_models, entries, find_model)
    _drop_tables(connection)
    for statement in _V2_TABLES:
        connection.execute(statement)
    encode = msgspec.json.encode
    connection.executemany("INSERT INTO forms (content) VALUES (?)", ([encode(form)] for form in forms))
    connection.executemany("INSERT INTO models (content) VALUES (?)", ([encode(model)] for model in models))
    contents = ((case.key, encode(case.history)) for case in cases)
    connection.executemany(
        "INSERT INTO histories (key, content, checksum) VALUES (?, ?, ?)",
        ((key, content, zlib.crc32(content)) for key, content in contents),
    )


def _migrate_damaged_history(store: RegisterStore, number: int) -> str:
    """Keep the ids, search terms and bytes of a format 2 history that fails its checksum, and return its key.

    One checksum covers the whole history, so none of its revisions can be trusted.
    """
    query = """
        SELECT key, CAST(content AS BLOB), coalesce(case_key, ''), coalesce(patient_key, ''), coalesce(words, '')
        FROM v2_histories LEFT JOIN v2_cases USING (number) LEFT JOIN v2_words USING (number) WHERE number = ?
    """
    key, content, case_id, patient_id, search_text = store.execute(query, (number,)).fetchone()
    store.save_damaged_case(Case.from_revisions(key, ()), case_id, PatientIdentity(patient_id), content, search_text)
    return key


def _migrate_file_from_v2(connection: sqlite3.Connection, find_model: ModelLookup) -> None:
    def decode_table(table: str, record_type: type) -> list[Any]:
        rows = connection.execute(f"SELECT content FROM v2_{table} ORDER BY rowid")
        return [msgspec.json.decode(content, type=record_type) for (content,) in rows]

    damaged_numbers: set[int] = set()
    key_by_number: dict[int, str] = {}

    def read_histories() -> Iterator[CaseHistoryV2]:
        decoder = msgspec.json.Decoder(CaseHistoryV2)
        query = "SELECT number, CAST(content AS BLOB), checksum FROM v2_histories ORDER BY number"
        for number, content, checksum in connection.execute(query):
            if content and zlib.crc32(content) == checksum:
                history = decoder.decode(content)
                key_by_number[number] = history.key  # The checksum does not cover the `key` column.
                yield history
            else:
                damaged_numbers.add(number)

    if connection.execute("SELECT cases > (SELECT count(*) FROM histories) FROM state").fetchone()[0]:
        raise DamagedRegisterError(RegisterMessage.REGISTER_LOST_CASES)
    for table in _list_tables(connection):
        connection.execute(f'ALTER TABLE "{table}" RENAME TO "v2_{table}"')
    create_tables(connection)
    store = RegisterStore(connection)
    migration = MigrationFromV2(decode_table("forms", FormRecordV2), decode_table("models", ModelRecordV2), find_model)
    cases = migration.convert_cases(read_histories)
    store.catalog.merge(migration.catalog)
    while batch := list(islice(cases, _BATCH_SIZE)):
        store.save_cases(batch)
    for number in sorted(damaged_numbers):
        key_by_number[number] = _migrate_damaged_history(store, number)
    for row_id, number in connection.execute("SELECT rowid, number FROM v2_files").fetchall():
        # One at a time, so that the copy reuses the pages of the original.
        digest, content = connection.execute(
            "SELECT digest, content FROM v2_files WHERE rowid = ?", (row_id,)
        ).fetchone()
        connection.execute("DELETE FROM v2_files WHERE rowid = ?", (row_id,))
        if number in key_by_number:
            store.save_files(key_by_number[number], {digest: content})
    store.mark_erasures_applied(uid for (uid,) in connection.execute("SELECT erasure FROM v2_swept").fetchall())
    transaction_count, first_change, laboratory = connection.execute(
        "SELECT changes, unprotected_since, laboratory FROM v2_state"
    ).fetchone()
    store.laboratory = msgspec.json.decode(laboratory, type=LaboratorySettings)
    store.flush()
    connection.execute(
        "UPDATE state SET transaction_count = ?, first_change_since_backup = ?", (transaction_count, first_change)
    )
    _drop_tables(connection, "v2_")


# By the format version that each step reads.
MIGRATIONS: dict[int, Callable[[sqlite3.Connection, ModelLookup], None]] = {
    1: _migrate_file_from_v1,
    2: _migrate_file_from_v2,
}
