"""The part of the store that holds no cases: the connection, the state, the catalog and the laboratory's settings."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from needlepoint.concurrency.job_context import JobContext
from needlepoint.errors import InputError
from needlepoint.messages.register import RegisterMessage
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.records import LaboratorySettings
from needlepoint.register.store.row_encoding import (
    StateRecord,
    add_checksum,
    verify_checksum,
)
from needlepoint.register.store.schema import FORMAT_VERSION

_PROGRESS_INSTRUCTION_COUNT = 100_000  # SQLite instructions between two checks for cancellation.
_DocumentT = TypeVar("_DocumentT", Catalog, LaboratorySettings)


class DamagedRegisterError(InputError):
    """The register's file as a whole cannot be trusted."""

    def __init__(self, message_code: RegisterMessage = RegisterMessage.REGISTER_DAMAGED) -> None:
        super().__init__(message_code)


class DocumentStore:
    """The register's documents within one transaction. Each is stored in two checksummed copies."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.execute = connection.execute
        self._stored_catalog: Catalog | None = None

    def fetch_scalar(self, query: str, *parameters: object) -> Any:
        """Return the first column of the first row of `query`."""
        return self.execute(query, parameters).fetchone()[0]

    @contextmanager
    def interrupt_on_cancellation(self, job_context: JobContext) -> Iterator[None]:
        """Abort a running statement of the block with `JobCancelledError` when `job_context` is cancelled."""
        self._connection.set_progress_handler(job_context.cancel_event.is_set, _PROGRESS_INSTRUCTION_COUNT)
        try:
            yield
        finally:
            self._connection.set_progress_handler(None, 0)
            job_context.raise_if_cancelled()  # Replaces the error of the interrupted statement, which is not damage.

    def _read_document(self, name: str, document_type: type[_DocumentT]) -> _DocumentT:
        """Decode the first intact copy of a document, or return the default if none has been stored."""
        rows = self.execute("SELECT CAST(content AS BLOB) FROM documents WHERE name = ?", (name,)).fetchall()
        for (content,) in rows:
            if payload := verify_checksum(content):
                return msgspec.json.decode(payload, type=document_type)
        if rows:
            raise DamagedRegisterError
        return document_type()

    def _write_document(self, name: str, document: object) -> None:
        self.write_document_copies(name, msgspec.json.encode(document))

    def write_document_copies(self, name: str, payload: bytes) -> None:
        """Store both copies of the document `name`, whose JSON is `payload`."""
        content = add_checksum(payload)
        query = "INSERT OR REPLACE INTO documents (name, copy, content) VALUES (?, ?, ?)"
        self._connection.executemany(query, [(name, copy, content) for copy in (1, 2)])

    def find_partly_damaged_documents(self) -> dict[str, bytes]:
        """Return the intact JSON of each document that has a damaged copy, by name."""
        rows = self.execute("SELECT name, CAST(content AS BLOB) FROM documents")
        copies = [(name, verify_checksum(content)) for name, content in rows]
        return {name: payload for name, payload in copies if payload and (name, None) in copies}

    def read_state(self) -> StateRecord:
        """Read the `state` table, which has no checksum."""
        row = self.execute("SELECT register_uid, transaction_count, case_count FROM state").fetchone()
        return StateRecord(FORMAT_VERSION, *row)

    def read_state_copy(self) -> StateRecord | None:
        """Read the checksummed copy of the state, or return None if the file has no intact one."""
        rows = self.execute("SELECT CAST(content AS BLOB) FROM documents WHERE name = 'state'").fetchall()
        payloads = filter(None, (verify_checksum(content) for (content,) in rows))
        return next((msgspec.json.decode(payload, type=StateRecord) for payload in payloads), None)

    def write_state_copy(self) -> None:
        """Store the checksummed copy of the state."""
        self._write_document("state", self.read_state())

    @cached_property
    def catalog(self) -> Catalog:
        """The fields, templates, organs, outcomes and models."""
        self._stored_catalog = self._read_document("catalog", Catalog)
        return self._stored_catalog.copy()

    @property
    def laboratory(self) -> LaboratorySettings:
        """The letterhead, logo and audit standards."""
        return self._read_document("laboratory", LaboratorySettings)

    @laboratory.setter
    def laboratory(self, laboratory: LaboratorySettings) -> None:
        self._write_document("laboratory", laboratory)

    @property
    def applied_erasure_uids(self) -> set[str]:
        """The uids of the erasures that have been carried out in this file."""
        return {uid for (uid,) in self.execute("SELECT uid FROM applied_erasures")}

    def mark_erasures_applied(self, erasure_uids: Iterable[str]) -> None:
        """Record that the erasures with `erasure_uids` have been carried out."""
        query = "INSERT OR IGNORE INTO applied_erasures (uid) VALUES (?)"
        self._connection.executemany(query, [(uid,) for uid in erasure_uids])

    @property
    def register_uid(self) -> str:
        """The random id of this register."""
        return self.fetch_scalar("SELECT register_uid FROM state")

    @property
    def transaction_count(self) -> int:
        """The number of write transactions that the register has had."""
        return self.fetch_scalar("SELECT transaction_count FROM state")

    @property
    def first_change_since_backup(self) -> int | None:
        """The timestamp of the oldest change that is in no backup, or None."""
        return self.fetch_scalar("SELECT first_change_since_backup FROM state")
