"""Reading and writing of `.needlepoint` model files."""

from pathlib import Path
from typing import IO

import msgspec
import numpy as np
from msgspec import Struct, structs

from needlepoint.array_types import FloatArray
from needlepoint.errors import InputError
from needlepoint.messages.models import ModelMessage
from needlepoint.methods.settings import CONSENSUS
from needlepoint.models.archive import pack_archive, read_annex, replace_annex, unpack_archive
from needlepoint.models.external_validations import ExternalValidation
from needlepoint.models.model import Model, ModelIdentity
from needlepoint.models.upgrades import MODEL_UPGRADES
from needlepoint.storage import write_atomically
from needlepoint.zip_archives import translate_archive_errors

MODEL_SUFFIX = ".needlepoint"
MAX_MODEL_BYTES = 128 * 2**20
MODEL_ID_LENGTH = 12


class _ModelFileContent(Struct):
    """A model, and synthetic probe cases with their predictions, which are verified when the file is read."""

    model: Model = msgspec.field(name="model")
    probes: np.ndarray = msgspec.field(name="probes")  # (n_classes + 2, n_fields)
    probe_predictions: np.ndarray = msgspec.field(name="answers")


class _ModelHeader(Struct):
    """The subset of `Model` that a listing needs."""

    identity: ModelIdentity = msgspec.field(name="identity")


class _ModelFileHeader(Struct):
    """The subset of `_ModelFileContent` that a listing needs."""

    model: _ModelHeader = msgspec.field(name="model")


def _predict_probes(model: Model, probes: FloatArray) -> FloatArray:
    """Return the active method's probabilities and then each method's, shape (n_methods + 1, n_probes, n_classes)."""
    probabilities_by_method = model.fitted_methods.predict(probes)
    return np.array(
        [model.predict_probabilities(probes), *(probabilities_by_method[method_key] for method_key in model.methods)]
    )


def serialize_model(model: Model) -> tuple[Model, bytes]:
    """Return `model` with its id set, and the bytes of its file."""
    typical_cases = [model.build_typical_case(label) for label in (None, *range(len(model.form.classes)))]
    probes = np.array([*typical_cases, np.full(len(model.form.fields), np.nan)])
    content, checksum = pack_archive(
        _ModelFileContent(model.strip_local_state(), probes, _predict_probes(model, probes))
    )
    return structs.replace(model, id=checksum[:MODEL_ID_LENGTH]), content


def attach_failure_annex(file_bytes: bytes, model: Model) -> bytes:
    """Return `file_bytes` for export, with the current failed validation of `model`, if any, as its annex.

    A failed temporal validation needs no annex, because the model contains it.
    """
    return replace_annex(
        file_bytes,
        None if model.failed_validation in (None, model.temporal_validation) else model.inheritable_validations[0],
    )


def write_model_file(model: Model, path: Path) -> Model:
    """Write `model` to `path` atomically, and return it with its id set."""
    model, content = serialize_model(model)
    write_atomically(path, attach_failure_annex(content, model))
    return model


def _validate_components(model: Model) -> None:
    """Raise an exception if a component that the probes do not exercise is inconsistent with the form."""
    form = model.form
    typical_case = model.build_typical_case()[None]
    model.plausibility.compute_misfit(model.plausibility.compute_deviations(typical_case))
    if model.whole_case:
        model.whole_case.typicality.compute_squared_distance(typical_case)
        model.whole_case.coincidences.find_unusual_zeros(typical_case)
    plausibility = model.plausibility
    if not plausibility.field_indices.shape == plausibility.minima.shape == plausibility.maxima.shape:
        raise ValueError(
            "plausibility fields, minima and maxima must have equal shapes, "
            f"got {plausibility.field_indices.shape}, {plausibility.minima.shape} and {plausibility.maxima.shape}"
        )
    if form.healthy_index not in (None, *range(len(form.classes))):
        raise ValueError(f"form.healthy must be None or in range({len(form.classes)}), got {form.healthy_index}")
    if model.method not in model.metrics:
        raise ValueError(f"model.method must be one of {list(model.metrics)}, got {model.method!r}")


def read_model_file(path: Path, source: IO[bytes] | None = None) -> Model:
    """Read the model file at `path` or, given `source`, from that stream.

    Raises `InputError` if it is damaged, or does not reproduce the probe predictions that were saved with it.
    """
    content, checksum = unpack_archive(path, _ModelFileContent, MAX_MODEL_BYTES, MODEL_UPGRADES, source)
    model = content.model
    with translate_archive_errors(path), np.errstate(all="ignore"):
        _validate_components(model)
        expected_shape = (len(model.form.classes) + 2, len(model.form.fields))
        is_reproduced = content.probes.shape == expected_shape and np.allclose(
            _predict_probes(model, content.probes), content.probe_predictions, rtol=0, atol=1e-7
        )
    if not is_reproduced:
        raise InputError(ModelMessage.MODEL_PROBE_MISMATCH, file_name=path.name)
    failure = read_annex(path, ExternalValidation, MAX_MODEL_BYTES, source)
    if failure and (not failure.failure_codes or CONSENSUS not in failure.metrics):
        raise InputError(ModelMessage.MODEL_ANNEX_INVALID, file_name=path.name)
    validations = (failure.as_inherited(),) if failure else ()
    return structs.replace(model.strip_local_state(), id=checksum[:MODEL_ID_LENGTH], validations=validations)


def read_model_identity(path: Path) -> tuple[str, ModelIdentity]:
    """Return the id and identity of the model file at `path`, without constructing the model."""
    header, checksum = unpack_archive(path, _ModelFileHeader, MAX_MODEL_BYTES)
    return checksum[:MODEL_ID_LENGTH], header.model.identity
