"""The library of saved models. Files are named by model id, so that user input never becomes a path."""

import datetime
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from needlepoint import resources
from needlepoint.errors import InputError
from needlepoint.forms.form import Form
from needlepoint.messages.models import ModelMessage
from needlepoint.models.archive import pack_archive, unpack_archive
from needlepoint.models.external_validations import ExternalValidation, read_validations_or_empty, store_validation
from needlepoint.models.model import MAX_MODEL_NAME_LENGTH, Model, ModelDescription, ModelIdentity, TrainingResult
from needlepoint.models.model_file import (
    MODEL_SUFFIX,
    attach_failure_annex,
    read_model_file,
    read_model_identity,
    serialize_model,
)
from needlepoint.models.upgrades import RESULTS_UPGRADES
from needlepoint.storage import (
    check_path_reachable,
    create_directory,
    get_data_directory,
    translate_os_errors,
    write_atomically,
)
from needlepoint.validation.held_out import HeldOutPredictions

EXAMPLES_DIRECTORY = resources.FOLDER / "examples"
RESULTS_SUFFIX = ".results"
RETIRED_SUFFIX = ".retired"
MAX_RESULTS_BYTES = 2 * 2**30


@dataclass(frozen=True)
class ModelListing:
    """The index entry of one model file."""

    id: str
    identity: ModelIdentity
    is_retired: bool
    path: Path


@dataclass(frozen=True)
class ModelIndex:
    """The library's models, the user's first and newest first, and an error message for each unreadable file."""

    listings: tuple[ModelListing, ...]
    error_messages: tuple[str, ...]


class ModelLibrary:
    """The user's models and the bundled examples. A saved model is never modified or deleted."""

    def __init__(self, data_directory: Path | None = None) -> None:
        self._data_directory = data_directory
        self._identity_cache: dict[Path, tuple[str, ModelIdentity]] = {}

    @property
    def directory(self) -> Path:
        """The user's model directory, resolved on each access so that every instance follows a move to a shared one."""
        return (self._data_directory or get_data_directory()) / "models"

    def list_models(self) -> ModelIndex:
        """Return the index of the user's models and the examples."""
        listings = {}
        error_messages = []
        check_path_reachable(self.directory)
        with translate_os_errors("read the folder", self.directory):
            user_paths = sorted(self.directory.glob(f"*{MODEL_SUFFIX}"), key=lambda path: -path.stat().st_mtime_ns)
        for path in (*user_paths, *sorted(EXAMPLES_DIRECTORY.glob(f"*{MODEL_SUFFIX}"))):
            try:
                model_id, identity = self._identity_cache[path] = self._identity_cache.get(path) or read_model_identity(
                    path
                )
            except InputError as error:
                error_messages.append(str(error))
            else:
                is_retired = (self.directory / f"{model_id}{RETIRED_SUFFIX}").exists()
                listings[model_id] = ModelListing(model_id, identity, is_retired, path)
        return ModelIndex(
            tuple(sorted(listings.values(), key=lambda listing: listing.identity.is_example)), tuple(error_messages)
        )

    def _find_model_path(self, model_id: str) -> Path:
        """Return the file path of `model_id`. Raises `InputError` if it is not in the library."""
        for listing in self.list_models().listings:
            if listing.id == model_id:
                return listing.path
        raise InputError(ModelMessage.MODEL_NOT_IN_LIBRARY, model_id=model_id)

    def load_model(self, model_id: str) -> Model:
        """Load the model `model_id` with its validations, even if it is retired."""
        return self.attach_validations(read_model_file(self._find_model_path(model_id)))

    def attach_validations(self, model: Model) -> Model:
        """Return `model` with the validations stored on this computer, and with `is_imported` set."""
        is_imported = not model.identity.is_example and not self.get_results_path(model.id).exists()
        return structs.replace(
            model, is_imported=is_imported, validations=read_validations_or_empty(self.directory, model.id)
        )

    def _iter_sibling_models(self, model: Model, validated_only: bool = False) -> Iterator[Model]:
        """Yield the user's other models whose risks were fitted on the same cases as `model`.

        If `validated_only` is True, skip those without a stored validation.
        """
        provenance = model.provenance
        for listing in self.list_models().listings:
            if listing.id == model.id or listing.identity.is_example:
                continue
            if not validated_only or read_validations_or_empty(self.directory, listing.id):
                with suppress(InputError):  # The Models page reports unreadable files.
                    other_model = read_model_file(listing.path)
                    other_provenance = other_model.provenance
                    if (other_provenance.fingerprint, other_provenance.class_counts) == (
                        provenance.fingerprint,
                        provenance.class_counts,
                    ):
                        yield self.attach_validations(other_model)

    def _inherit_failures(self, model: Model) -> None:
        """Store for a new `model` its siblings' failed validations and its own, marked as inherited."""
        failures = []
        for sibling in self._iter_sibling_models(model, validated_only=True):
            failure = sibling.failed_validation
            if failure and failure != sibling.temporal_validation and not failure.is_inherited:
                failures.append(failure)
        if model.failed_validation != model.temporal_validation:
            failures.extend(model.inheritable_validations)
        for failure in failures:
            store_validation(self.directory, model.id, failure.as_inherited())

    def record_validation(self, model: Model, validation: ExternalValidation) -> None:
        """Store `validation` for `model`. A conclusive failure is also stored for its sibling models."""
        store_validation(self.directory, model.id, validation)
        self.propagate_failure(model, validation)

    def propagate_failure(
        self, model: Model, validation: ExternalValidation, skipped_ids: Collection[str] = ()
    ) -> None:
        """Store a conclusively failed `validation` for the siblings of `model` whose id is not in `skipped_ids`."""
        if validation.is_conclusive and validation.failure_codes:
            for sibling in self._iter_sibling_models(model):
                if sibling.id not in skipped_ids:
                    store_validation(self.directory, sibling.id, validation.as_inherited())

    def list_active_forms(self) -> list[Form]:
        """Return the forms of the user's models that are not retired, newest first."""
        forms = []
        for listing in self.list_models().listings:
            if not (listing.is_retired or listing.identity.is_example):
                with suppress(InputError):  # The Models page reports unreadable files.
                    forms.append(read_model_file(listing.path).form)
        return forms

    def get_results_path(self, model_id: str, directory: Path | None = None) -> Path:
        """Return the path of a model's per-case results in `directory`, which defaults to the user's."""
        return (directory or self.directory) / f"{model_id}{RESULTS_SUFFIX}"

    def read_results(self, model_id: str, directory: Path | None = None) -> HeldOutPredictions | None:
        """Read a model's per-case results from `directory` (default: the user's), or return None if it has none."""
        path = self.get_results_path(model_id, directory)
        return (
            unpack_archive(path, HeldOutPredictions, MAX_RESULTS_BYTES, RESULTS_UPGRADES)[0] if path.exists() else None
        )

    def list_ids_with_results(self) -> list[str]:
        """Return the sorted ids with per-case results in the user's directory, even if the model file is missing."""
        with translate_os_errors("read the folder", self.directory):
            return sorted(path.stem for path in self.directory.glob(f"*{RESULTS_SUFFIX}"))

    def load_held_out_predictions(self, model: Model) -> HeldOutPredictions | None:
        """Return the per-case results of `model`, or None unless it was trained on this computer or is an example."""
        return self.read_results(model.id) or self.read_results(model.id, EXAMPLES_DIRECTORY)

    def write_results(self, model_id: str, held_out: HeldOutPredictions) -> None:
        """Write the per-case results of `model_id`, replacing any existing file."""
        self._write_file(model_id, RESULTS_SUFFIX, pack_archive(held_out)[0])

    def load_training_result(self, model_id: str) -> TrainingResult:
        """Load the model `model_id` with its per-case results."""
        model = self.load_model(model_id)
        return TrainingResult(model, self.load_held_out_predictions(model))

    def save_model(self, training_result: TrainingResult, name: str, description: ModelDescription) -> TrainingResult:
        """Save a model under `name`, and return `training_result` with the saved model.

        If `name` is already in use, the model gets the next version number. Raises `InputError` if it is empty or too
        long.
        """
        name = " ".join(name.split())
        if not 0 < len(name) <= MAX_MODEL_NAME_LENGTH:
            raise InputError(ModelMessage.MODEL_NAME_LENGTH_INVALID, max_length=MAX_MODEL_NAME_LENGTH)
        existing_versions = [
            listing.identity.version for listing in self.list_models().listings if listing.identity.name == name
        ]
        version = max(existing_versions, default=0) + 1
        today = datetime.date.today().isoformat()
        identity = structs.replace(training_result.model.identity, name=name, created=today, version=version)
        model, content = serialize_model(
            structs.replace(training_result.model, identity=identity, description=description)
        )
        # The model file is written last, so that its existence implies that the other files are complete.
        if training_result.held_out:
            self.write_results(model.id, training_result.held_out)
        self._inherit_failures(model)
        self._write_file(model.id, MODEL_SUFFIX, content)
        model = structs.replace(model, validations=read_validations_or_empty(self.directory, model.id))
        return structs.replace(training_result, model=model)

    def import_model(self, path: Path) -> Model:
        """Validate the model file at `path`, copy it into the library, and return the model."""
        model = read_model_file(path)
        self._inherit_failures(model)
        self._write_file(model.id, MODEL_SUFFIX, _read_file(path))
        return model

    def ensure_local_copy(self, model: Model) -> None:
        """Copy an example `model` to the user's directory, so that cases can use it after a release removes it."""
        if not (self.directory / f"{model.id}{MODEL_SUFFIX}").exists():
            self.import_model(self._find_model_path(model.id))

    def export_model_bytes(self, model_id: str) -> bytes:
        """Return the model file for export. It includes any current failed validation, but no per-case results."""
        return attach_failure_annex(_read_file(self._find_model_path(model_id)), self.load_model(model_id))

    def set_retired(self, model_id: str, is_retired: bool = True) -> None:
        """Hide the model from the Patient page or, if `is_retired` is False, show it again."""
        if is_retired:
            self._write_file(model_id, RETIRED_SUFFIX, b"")
        else:
            with translate_os_errors("change", self.directory):
                (self.directory / f"{model_id}{RETIRED_SUFFIX}").unlink(missing_ok=True)

    def _write_file(self, model_id: str, suffix: str, content: bytes) -> None:
        write_atomically(create_directory(self.directory) / f"{model_id}{suffix}", content)


def _read_file(path: Path) -> bytes:
    with translate_os_errors("open", path):
        return path.read_bytes()
