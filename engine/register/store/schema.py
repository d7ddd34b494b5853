"""The tables of the register's SQLite file.

`revisions` and `files` are the record. Rows are only ever appended to them or overwritten with zeros in place, so
SQLite never moves a row and leaves no stale copy of one. The index tables are derived from the record. They are small,
so an erasure rebuilds them to remove the stale copies that page splits leave behind.
"""

import re
import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import cache

from needlepoint.register.domain.records import generate_uid

FORMAT_VERSION = 3
PAGE_BYTES = 4096  # SQLite's default, which every format has used. A salvage cannot trust the file's header for it.
_RECORD_SCHEMA = (
    """CREATE TABLE state (
        register_uid TEXT NOT NULL, transaction_count INTEGER NOT NULL, case_count INTEGER NOT NULL,
        first_change_since_backup INTEGER
    )""",
    # The catalog, the laboratory settings and a `StateRecord`, each in two checksummed copies.
    """CREATE TABLE documents (
        name TEXT NOT NULL, copy INTEGER NOT NULL, content BLOB NOT NULL, PRIMARY KEY (name, copy)
    )""",
    "CREATE TABLE revisions (id INTEGER PRIMARY KEY, number INTEGER NOT NULL, content BLOB NOT NULL)",
    "CREATE INDEX revisions_by_number ON revisions (number)",
    "CREATE TABLE files (id INTEGER PRIMARY KEY, number INTEGER NOT NULL, content BLOB NOT NULL)",
    "CREATE INDEX files_by_number ON files (number)",
    "CREATE TABLE applied_erasures (uid TEXT PRIMARY KEY)",
)
# The definition of each index table. `number` identifies a case within this file.
INDEX_TABLES = {
    "cases": """(
        number INTEGER PRIMARY KEY, revision_count INTEGER NOT NULL, is_withdrawn INTEGER NOT NULL,
        is_damaged INTEGER NOT NULL, needs_review INTEGER NOT NULL, is_renamed INTEGER NOT NULL,
        is_example INTEGER NOT NULL, has_values INTEGER NOT NULL, organ TEXT NOT NULL, outcome_id TEXT NOT NULL,
        class_index INTEGER, due_date TEXT, is_misclassified INTEGER NOT NULL, band INTEGER, probability REAL,
        category TEXT NOT NULL, meaning TEXT NOT NULL, day TEXT NOT NULL, aspirator TEXT NOT NULL,
        case_id TEXT NOT NULL, patient_id TEXT NOT NULL, patient_name TEXT NOT NULL, birth_date TEXT NOT NULL,
        template_id TEXT NOT NULL, last_model_id TEXT, last_scoring_time INTEGER
    )""",
    "case_keys": "(key TEXT PRIMARY KEY, number INTEGER NOT NULL, is_primary INTEGER NOT NULL) WITHOUT ROWID",
    "search_texts": "(number INTEGER PRIMARY KEY, text TEXT NOT NULL)",
    "origins": "(number INTEGER NOT NULL, origin TEXT NOT NULL, PRIMARY KEY (number, origin)) WITHOUT ROWID",
    # The primary key's columns come first. Otherwise the integrity check of SQLite 3.40 reports a NULL in error.
    "photos": """(
        number INTEGER NOT NULL, fingerprint TEXT NOT NULL, protocol_id TEXT NOT NULL, is_current INTEGER NOT NULL,
        microns_per_pixel REAL NOT NULL, PRIMARY KEY (number, fingerprint, protocol_id, is_current)
    ) WITHOUT ROWID""",
    "predictions": """(
        number INTEGER NOT NULL, model_id TEXT NOT NULL, band INTEGER NOT NULL, probability REAL,
        predicted_class INTEGER, class_index INTEGER, is_misclassified INTEGER NOT NULL, time INTEGER NOT NULL,
        shuffle INTEGER NOT NULL, PRIMARY KEY (number, model_id)
    ) WITHOUT ROWID""",
    "file_digests": """(
        digest TEXT NOT NULL, number INTEGER NOT NULL, file_id INTEGER NOT NULL, PRIMARY KEY (digest, number)
    ) WITHOUT ROWID""",
}
_INDEXES = {
    # The last index covers the filters and sort keys of the case list, so that a search need not scan the wide rows.
    "cases": (
        "case_id",
        "patient_id",
        "patient_name",
        "day",
        "probability, band, meaning, is_withdrawn, class_index, due_date, organ",
    ),
    "case_keys": ("number",),
    "predictions": ("model_id, time, shuffle",),
    "file_digests": ("number",),
}


def _create_index_table(connection: sqlite3.Connection, table: str, name: str) -> None:
    """Create the index table `table` under `name`, with SQL indexes whose names are unique in the file."""
    connection.execute(f"CREATE TABLE {name} {INDEX_TABLES[table]}")
    for columns in _INDEXES.get(table, ()):
        connection.execute(f"CREATE INDEX {table}_{generate_uid()[:12]} ON {name} ({columns})")


def create_tables(connection: sqlite3.Connection) -> None:
    """Create the tables of an empty register."""
    for statement in _RECORD_SCHEMA:
        connection.execute(statement)
    for table in INDEX_TABLES:
        _create_index_table(connection, table, table)
    connection.execute(
        "INSERT INTO state (register_uid, transaction_count, case_count) VALUES (?, 0, 0)", (generate_uid(),)
    )


def _describe_schema(execute: Callable[[str], sqlite3.Cursor]) -> list[str]:
    """Return the schema's entries without the differences that `rewrite_index_tables` makes."""
    # Format 1 leaves SQLite's own table `sqlite_sequence`, which cannot be dropped.
    entries = execute("SELECT type, tbl_name, coalesce(sql, name) FROM sqlite_master WHERE name != 'sqlite_sequence'")
    return sorted(re.sub(r'"|_[0-9a-f]{12}\b', "", repr(entry)) for entry in entries)


@cache
def _describe_expected_schema() -> list[str]:
    with closing(sqlite3.connect(":memory:")) as connection:
        create_tables(connection)
        return _describe_schema(connection.execute)


def has_expected_schema(execute: Callable[[str], sqlite3.Cursor]) -> bool:
    """Return whether the database that `execute` queries has exactly the tables and indexes of this format."""
    return _describe_schema(execute) == _describe_expected_schema()


def rewrite_index_tables(connection: sqlite3.Connection) -> None:
    """Copy each index table to new pages. `secure_delete` zeroes the old pages, with any stale rows in them."""
    for table in INDEX_TABLES:
        _create_index_table(connection, table, "rewritten")
        connection.execute(f"INSERT INTO rewritten SELECT * FROM {table}")
        connection.execute(f"DROP TABLE {table}")
        connection.execute(f"ALTER TABLE rewritten RENAME TO {table}")
