"""The `Register` class, the entry point to a data directory's cases. Only an erasure deletes data."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from msgspec import structs

from needlepoint.errors import InputError
from needlepoint.messages.register import RegisterMessage
from needlepoint.models.library import ModelLibrary
from needlepoint.models.model import Model
from needlepoint.register.domain import records
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.model_records import ModelRecord
from needlepoint.register.domain.records import (
    MICROSECONDS_PER_DAY,
    LaboratorySettings,
)
from needlepoint.register.store.register_file import RegisterFile
from needlepoint.register.store.tables import RegisterStore
from needlepoint.storage import get_data_directory

BACKUP_INTERVAL_DAYS = 7


class Register:
    """Access to the catalog and the cases in a data directory.

    No connection stays open between transactions, so several threads and processes can share one register.
    """

    def __init__(self, library: ModelLibrary, directory: Path | None = None) -> None:
        self.library = library
        self._fixed_directory = directory
        self._model_cache: dict[str, Model] = {}

    @property
    def directory(self) -> Path:
        """The data directory, resolved on each access so that every process follows a move to a shared directory."""
        return self._fixed_directory or get_data_directory()

    @property
    def file(self) -> RegisterFile:
        """The register's SQLite file."""
        return RegisterFile(self.directory, self.find_model)

    @property
    def exists(self) -> bool:
        """Whether anything has been stored yet."""
        return self.file.path.exists()

    def validate_output_path(self, path: Path) -> None:
        """Raise `InputError` if `path` is inside the data directory, where an export could overwrite the register."""
        if path.resolve().is_relative_to(self.directory.resolve()):
            raise InputError(RegisterMessage.OUTPUT_INSIDE_DATA_DIRECTORY)

    def open_read_transaction(self) -> AbstractContextManager[RegisterStore]:
        """Open a transaction that gives a consistent view of the register."""
        return self.file.open_read_transaction()

    def open_write_transaction(self) -> AbstractContextManager[RegisterStore]:
        """Open a transaction that commits when the block ends, and rolls back on an exception."""
        return self.file.open_write_transaction()

    def find_model(self, model_id: str) -> Model | None:
        """Return the model with `model_id`, even if it is retired, or None if its file cannot be opened."""
        if model_id not in self._model_cache:
            with suppress(InputError):
                self._model_cache[model_id] = self.library.load_model(model_id)
        return self._model_cache.get(model_id)

    def load_catalog(self) -> Catalog:
        """Load the fields, templates, organs, outcomes and models. Changes to the result are not stored."""
        with self.open_read_transaction() as store:
            return store.catalog

    def register_model(self, store: RegisterStore, model: Model) -> ModelRecord:
        """Add `model` to the catalog and keep a copy of its file, before its first prediction is stored."""
        self.library.ensure_local_copy(model)
        self._model_cache[model.id] = model
        return store.catalog.add_model(model)

    def load_cases(self, keys: Sequence[str]) -> list[Case]:
        """Load the cases with `keys`, in that order. Raises `InputError` if one does not exist."""
        with self.open_read_transaction() as store:
            return [store.load_case(key) for key in keys]

    def read_photo_file(self, digest: str) -> bytes:
        """Read the image or outline file that has the SHA-256 `digest`."""
        with self.open_read_transaction() as store:
            return store.read_file(digest)

    def load_laboratory_settings(self) -> LaboratorySettings:
        """Load the letterhead, logo and audit standards."""
        with self.open_read_transaction() as store:
            return store.laboratory

    def update_laboratory_settings(self, **changes: object) -> None:
        """Replace the `LaboratorySettings` fields that are named in `changes`."""
        with self.open_write_transaction() as store:
            store.laboratory = structs.replace(store.laboratory, **changes)

    def count_days_without_backup(self) -> int:
        """Return the age in days of the oldest change that is in no backup, or 0 if below `BACKUP_INTERVAL_DAYS`."""
        with self.open_read_transaction() as store:
            oldest_change_time = store.first_change_since_backup
        # The absolute value prevents an incorrect clock from suppressing the reminder.
        day_count = (
            0
            if oldest_change_time is None
            else abs(records.get_current_timestamp() - oldest_change_time) // MICROSECONDS_PER_DAY
        )
        return day_count if day_count >= BACKUP_INTERVAL_DAYS else 0
