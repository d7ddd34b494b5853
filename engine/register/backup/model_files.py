"""The files of a model library as a backup holds them, and their installation in another library."""

import io
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from needlepoint.errors import InputError
from needlepoint.models.archive import pack_archive, unpack_archive
from needlepoint.models.external_validations import (
    MAX_VALIDATIONS_BYTES,
    VALIDATIONS_SUFFIX,
    ExternalValidation,
    read_validations_or_empty,
)
from needlepoint.models.library import MAX_RESULTS_BYTES, RESULTS_SUFFIX, RETIRED_SUFFIX, ModelLibrary
from needlepoint.models.model_file import MODEL_SUFFIX
from needlepoint.models.upgrades import RESULTS_UPGRADES
from needlepoint.register.erasure.tombstones import TombstoneIndex
from needlepoint.storage import create_directory, translate_os_errors, write_atomically
from needlepoint.validation.held_out import HeldOutPredictions

# The model file is written last, so its presence implies that the other files are complete.
MODEL_SUFFIXES = (RESULTS_SUFFIX, VALIDATIONS_SUFFIX, RETIRED_SUFFIX, MODEL_SUFFIX)


@dataclass(frozen=True)
class ModelFile:
    """One model-related file, in a library or in a backup."""

    model_id: str
    suffix: str
    read_content: Callable[[], bytes]

    @property
    def name(self) -> str:
        """The file's name in a library directory."""
        return f"{self.model_id}{self.suffix}"

    def read_results(self) -> HeldOutPredictions | None:
        """Decode the file as per-case results, or return None if it is unreadable."""
        with suppress(InputError):
            stream = io.BytesIO(self.read_content())
            return unpack_archive(Path(self.name), HeldOutPredictions, MAX_RESULTS_BYTES, RESULTS_UPGRADES, stream)[0]
        return None

    def read_without_erased_rows(self, tombstones: TombstoneIndex) -> bytes | None:
        """Return the content without the per-case results that `tombstones` cover, or None if it cannot be filtered."""
        if self.suffix != RESULTS_SUFFIX or not tombstones:
            return self.read_content()
        held_out = self.read_results()
        if held_out is None:
            return None
        remaining = tombstones.remove_erased_results(self.model_id, held_out)
        return self.read_content() if remaining is held_out else pack_archive(remaining)[0]


def _read_file(path: Path) -> bytes:
    with translate_os_errors("open", path):
        return path.read_bytes()


def list_model_files(library: ModelLibrary) -> list[ModelFile]:
    """Return each file of each readable model in the user's library directory, and the validations of examples."""
    directory = library.directory
    files = []
    for listing in library.list_models().listings:
        is_installed = listing.path.parent == directory or (directory / f"{listing.id}{MODEL_SUFFIX}").exists()
        for suffix in MODEL_SUFFIXES if is_installed else (VALIDATIONS_SUFFIX,):
            path = listing.path if suffix == MODEL_SUFFIX else directory / f"{listing.id}{suffix}"
            if path.exists():
                files.append(ModelFile(listing.id, suffix, partial(_read_file, path)))
    return files


def list_installed_model_ids(library: ModelLibrary) -> set[str]:
    """Return the ids of the models whose model file is already in `library`."""
    return {file.model_id for file in list_model_files(library) if file.suffix == MODEL_SUFFIX}


def merge_validations(
    local: Sequence[ExternalValidation], incoming: Sequence[ExternalValidation]
) -> tuple[ExternalValidation, ...]:
    """Return the validations of both sides, oldest first.

    Of two on the same data, the model's own beats an inherited one, then the later wins, and then a failed one.
    """
    by_fingerprint: dict[str, ExternalValidation] = {}
    for validation in (*local, *incoming):
        by_fingerprint[validation.fingerprint] = max(
            by_fingerprint.get(validation.fingerprint, validation),
            validation,
            key=lambda candidate: (not candidate.is_inherited, candidate.date, bool(candidate.failure_codes)),
        )
    return tuple(sorted(by_fingerprint.values(), key=lambda validation: validation.date))


def _install_validations(library: ModelLibrary, file: ModelFile) -> list[ExternalValidation]:
    """Merge the validations in `file` with those in `library`, and return the ones that the library gained."""
    stream = io.BytesIO(file.read_content())
    try:
        incoming = unpack_archive(Path(file.name), tuple[ExternalValidation, ...], MAX_VALIDATIONS_BYTES, (), stream)[0]
    except InputError:
        return []
    local = read_validations_or_empty(library.directory, file.model_id)
    merged = merge_validations(local, incoming)
    gained = [validation for validation in merged if not any(validation is known for known in local)]
    if gained:
        write_atomically(create_directory(library.directory) / file.name, pack_archive(merged)[0])
    return gained


def install_model_files(library: ModelLibrary, files: Iterable[ModelFile], tombstones: TombstoneIndex) -> int:
    """Write `files` into `library`, and return the number of models added.

    A model that is already installed keeps its files, and gains only validations and missing per-case results.
    """
    installed_model_ids = list_installed_model_ids(library)
    gained_validations: dict[str, list[ExternalValidation]] = {}
    source_model_ids = set()  # The source library has already given these models their inherited failures.
    for file in files:
        source_model_ids.add(file.model_id)
        path = library.directory / file.name
        if file.suffix == VALIDATIONS_SUFFIX:
            gained_validations[file.model_id] = _install_validations(library, file)
        elif file.model_id not in installed_model_ids or (file.suffix == RESULTS_SUFFIX and not path.exists()):
            content = file.read_without_erased_rows(tombstones)
            if content is not None:
                create_directory(library.directory)
                write_atomically(path, content)
    for model_id, validations in gained_validations.items():
        for validation in validations:
            with suppress(InputError):  # The Models page reports a model or validations that cannot be read.
                library.propagate_failure(library.load_model(model_id), validation, source_model_ids)
    return len(list_installed_model_ids(library) - installed_model_ids)
