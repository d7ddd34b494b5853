"""The register's SQLite file: transactions, format migration and translation of SQLite errors.

It uses a rollback journal. A write-ahead log would retain erased rows in a separate file, and cannot be read from a
read-only directory.
"""

import datetime
import os
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec

from needlepoint.errors import InputError
from needlepoint.messages.register import RegisterMessage
from needlepoint.register.domain import records
from needlepoint.register.store.documents import DamagedRegisterError
from needlepoint.register.store.migrations.chain import MIGRATIONS
from needlepoint.register.store.migrations.format_v2 import ModelLookup
from needlepoint.register.store.migrations.from_v2 import restore_field_names
from needlepoint.register.store.schema import FORMAT_VERSION, PAGE_BYTES, create_tables
from needlepoint.register.store.tables import RegisterStore
from needlepoint.storage import (
    check_path_reachable,
    create_directory,
    create_empty_file,
    translate_os_errors,
    write_atomically,
)

_FIRST_COUNTED_VERSION = 2  # Format 1 had no counter file.
APPLICATION_ID = 0x4E65506F
DATABASE_FILE_NAME = "cases.sqlite"
COUNTER_FILE_NAME = "cases.changes"
QUARANTINE_PATTERN = "damaged-*"
_SALVAGE_SUFFIX = ".part"
BUSY_TIMEOUT_SECONDS = 15.0  # How long to wait for another writer's lock.
_PRAGMAS = (
    f"page_size = {PAGE_BYTES}",
    "secure_delete = ON",
    "synchronous = EXTRA",
    "fullfsync = ON",  # On macOS, fsync alone does not flush the drive's cache.
    "temp_store = MEMORY",
    "cache_size = -32000",
)
_SQLITE_ERROR_MESSAGES = {
    sqlite3.SQLITE_BUSY: RegisterMessage.REGISTER_BUSY,
    sqlite3.SQLITE_LOCKED: RegisterMessage.REGISTER_BUSY,
    sqlite3.SQLITE_FULL: RegisterMessage.REGISTER_DISK_FULL,
    sqlite3.SQLITE_IOERR: RegisterMessage.REGISTER_DISK_IO_ERROR,
    sqlite3.SQLITE_READONLY: RegisterMessage.REGISTER_NOT_ACCESSIBLE,
    sqlite3.SQLITE_CANTOPEN: RegisterMessage.REGISTER_NOT_ACCESSIBLE,
    sqlite3.SQLITE_PERM: RegisterMessage.REGISTER_NOT_ACCESSIBLE,
}
# Makes other threads wait for a long migration instead of timing out with SQLITE_BUSY.
_MIGRATION_LOCK = threading.Lock()


def _read_format_version(connection: sqlite3.Connection) -> int:
    """Return the format version of the database, or 0 if it is empty.

    Raises `InputError` if the format is too new, or `DamagedRegisterError` if the database is not a register.
    """
    store = RegisterStore(connection)
    application_id, version = (store.fetch_scalar(f"PRAGMA {name}") for name in ("application_id", "user_version"))
    if application_id == APPLICATION_ID and version > FORMAT_VERSION:
        state = None
        with suppress(sqlite3.OperationalError, msgspec.ValidationError):  # A newer format can store it differently.
            state = store.read_state_copy()
        if state and state.format_version == FORMAT_VERSION:
            raise DamagedRegisterError
        raise InputError(RegisterMessage.REGISTER_FORMAT_TOO_NEW)
    if application_id == APPLICATION_ID and version > 0:
        return version
    if store.fetch_scalar("SELECT count(*) FROM sqlite_master"):
        raise DamagedRegisterError
    return 0


def _write_format_version(connection: sqlite3.Connection) -> None:
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _commit_changes(store: RegisterStore) -> int:
    """Commit the write transaction of `store`, and return the register's new transaction count."""
    store.flush()
    query = """
        UPDATE state SET transaction_count = transaction_count + 1,
        first_change_since_backup = coalesce(first_change_since_backup, iif(case_count, ?, NULL))
    """
    store.execute(query, (records.get_current_timestamp(),))
    store.write_state_copy()
    transaction_count = store.transaction_count
    store.execute("COMMIT")
    return transaction_count


class RegisterFile:
    """The register database in one directory.

    A separate counter file stores the number of transactions, so that an emptied or older database is detected.
    """

    def __init__(self, directory: Path, find_model: ModelLookup) -> None:
        self.directory = directory
        self.path = directory / DATABASE_FILE_NAME
        self._find_model = find_model

    @contextmanager
    def _connect(self, path: Path | None = None) -> Iterator[sqlite3.Connection]:
        """Yield a configured connection to `path` or the register, and translate its errors into `InputError`."""
        try:
            with closing(sqlite3.connect(path or self.path, BUSY_TIMEOUT_SECONDS, isolation_level=None)) as connection:
                for pragma in _PRAGMAS:
                    connection.execute(f"PRAGMA {pragma}")
                yield connection
        except (sqlite3.ProgrammingError, sqlite3.IntegrityError):
            raise
        except (sqlite3.DatabaseError, msgspec.DecodeError, UnicodeDecodeError) as error:
            primary_result_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if primary_result_code in _SQLITE_ERROR_MESSAGES:
                raise InputError(_SQLITE_ERROR_MESSAGES[primary_result_code], directory=self.directory) from error
            raise DamagedRegisterError from error

    def read_transaction_count(self) -> int:
        """Return the transaction count in the counter file, or 0 if that file is missing or unreadable."""
        try:
            return int((self.directory / COUNTER_FILE_NAME).read_bytes())
        except (OSError, ValueError):
            return 0

    def _open_store(self, connection: sqlite3.Connection, expected_transaction_count: int) -> RegisterStore:
        """Return a store on `connection`, first creating or migrating the schema in the caller's transaction.

        Raises `DamagedRegisterError` if cases are missing, or if the database has had fewer transactions than
        `expected_transaction_count`.
        """
        version = _read_format_version(connection)
        if version < _FIRST_COUNTED_VERSION and expected_transaction_count:
            raise DamagedRegisterError(RegisterMessage.REGISTER_EMPTIED)
        if version < FORMAT_VERSION:
            if version == 0:
                create_tables(connection)
            else:
                for step_version in range(version, FORMAT_VERSION):
                    MIGRATIONS[step_version](connection, self._find_model)
            _write_format_version(connection)
        store = RegisterStore(connection)
        states = store.execute("SELECT transaction_count >= ?, case_count FROM state", (expected_transaction_count,))
        if states.fetchall() != [(True, len(store))]:
            raise DamagedRegisterError(RegisterMessage.REGISTER_LOST_CASES)
        restore_field_names(store.catalog, self._find_model)
        return store

    @contextmanager
    def open_read_transaction(self) -> Iterator[RegisterStore]:
        """Yield a store with a consistent view of the register.

        An in-memory database is used if the file does not exist or cannot be migrated in place.
        """
        check_path_reachable(self.path)
        expected_transaction_count = self.read_transaction_count()
        with translate_os_errors("open", self.path):
            exists = self.path.exists()
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as memory_connection:
            if not exists:
                yield self._open_store(memory_connection, expected_transaction_count)
                return
            with _MIGRATION_LOCK, self._connect() as connection:
                if 0 < _read_format_version(connection) < FORMAT_VERSION:
                    with suppress(InputError), self.open_write_transaction():
                        pass
            with self._connect() as connection:
                connection.execute("BEGIN")
                version = _read_format_version(connection)
                if version and version < FORMAT_VERSION:
                    connection.backup(memory_connection)
                yield self._open_store(
                    connection if version == FORMAT_VERSION else memory_connection, expected_transaction_count
                )

    @contextmanager
    def open_write_transaction(self) -> Iterator[RegisterStore]:
        """Yield a store in a transaction that is durably committed when the block ends, or rolled back on error."""
        create_directory(self.directory)
        expected_transaction_count = self.read_transaction_count()
        create_empty_file(self.path)
        with self._connect() as connection:
            connection.execute("BEGIN IMMEDIATE")
            store = self._open_store(connection, expected_transaction_count)
            yield store
            transaction_count = _commit_changes(store)
        with suppress(InputError):  # The transaction is committed, and a counter that is too low is harmless.
            write_atomically(self.directory / COUNTER_FILE_NAME, b"%d" % transaction_count)

    def mark_backed_up(self, transaction_count: int) -> None:
        """Record that a backup contains the register as it was after `transaction_count` transactions."""
        if transaction_count:
            # A backup of a read-only directory must still succeed.
            with suppress(InputError), self._connect() as connection:
                query = "UPDATE state SET first_change_since_backup = iif(transaction_count = ?, NULL, ?)"
                connection.execute(query, (transaction_count, records.get_current_timestamp()))

    def verify_write_version(self) -> None:
        """Raise `DamagedRegisterError` if SQLite refuses to write a file that the operating system lets it write."""
        if os.access(self.path, os.W_OK) and os.access(self.directory, os.W_OK):
            with self._connect() as connection:
                connection.execute("PRAGMA busy_timeout = 0")
                try:
                    connection.execute("DELETE FROM state WHERE 0")
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorcode == sqlite3.SQLITE_READONLY:
                        raise DamagedRegisterError from error

    def _wait_for_writer(self) -> None:
        """Wait until no other connection is writing. A file that cannot be locked has no writer."""
        try:
            with self._connect() as connection:
                connection.execute("BEGIN IMMEDIATE")
        except InputError as error:
            if error.message_code is RegisterMessage.REGISTER_BUSY:
                raise

    def _generate_quarantine_path(self) -> Path:
        unique_text = f"{datetime.date.today()}-{records.generate_uid()[:6]}.sqlite"
        return self.directory / QUARANTINE_PATTERN.replace("*", unique_text)

    @contextmanager
    def open_replacement(self) -> Iterator[tuple[RegisterStore, Path]]:
        """Yield `(store, quarantine_path)`. The empty `store` atomically replaces the database when the block ends.

        The replaced file is kept as `quarantine_path`. Raises `InputError` if it was changed meanwhile.
        """
        quarantine_path = self._generate_quarantine_path()
        # The name matches QUARANTINE_PATTERN, so an erasure deletes the file if a crash leaves it behind.
        temporary_path = quarantine_path.with_suffix(_SALVAGE_SUFFIX)
        with translate_os_errors("set aside", self.path):
            original_status = self.path.stat()
            try:
                create_empty_file(temporary_path)
                with self._connect(temporary_path) as connection:
                    connection.execute("BEGIN IMMEDIATE")
                    create_tables(connection)
                    _write_format_version(connection)
                    store = RegisterStore(connection)
                    yield store, quarantine_path
                    _commit_changes(store)
                self._wait_for_writer()
                status = self.path.stat()
                if (status.st_ino, status.st_mtime_ns) != (original_status.st_ino, original_status.st_mtime_ns):
                    raise InputError(RegisterMessage.REGISTER_BUSY)
                try:
                    quarantine_path.hardlink_to(self.path)
                except OSError:  # FAT and exFAT have no hard links.
                    shutil.copy(self.path, quarantine_path)
                temporary_path.replace(self.path)
            finally:
                temporary_path.unlink(missing_ok=True)

    def quarantine(self) -> Path | None:
        """Rename a damaged database so that a new one can be created.

        Return its new path, or None if the file was missing or empty.
        """
        quarantine_path = self._generate_quarantine_path()
        with translate_os_errors("set aside", self.path):
            # Move the journal first, or SQLite would apply it to the new database.
            journal_path = Path(f"{self.path}-journal")
            if journal_path.exists():
                journal_path.rename(f"{quarantine_path}-journal")
            moved_path = self.path.rename(quarantine_path) if self.path.exists() and self.path.stat().st_size else None
            (self.directory / COUNTER_FILE_NAME).unlink(missing_ok=True)
        return moved_path

    def list_quarantined_files(self) -> list[Path]:
        """Return the paths of the damaged files that `quarantine` renamed."""
        return sorted(self.directory.glob(QUARANTINE_PATTERN))

    def remove(self) -> None:
        """Delete the database and its counter file."""
        with translate_os_errors("remove", self.path):
            for path in (self.directory / COUNTER_FILE_NAME, self.path):
                path.unlink(missing_ok=True)
