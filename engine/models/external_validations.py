"""A model's aggregate metrics on new cases, and the `.validations` file that stores them next to the model."""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from needlepoint.errors import InputError
from needlepoint.findings import Finding
from needlepoint.messages.models import ModelMessage
from needlepoint.models.archive import pack_archive, unpack_archive
from needlepoint.models.shift import DatasetShift
from needlepoint.storage import create_directory, write_atomically
from needlepoint.validation.bands import BandCounts
from needlepoint.validation.metrics import ClassificationMetrics
from needlepoint.validation.risk_agreement import RiskAgreement

VALIDATIONS_SUFFIX = ".validations"
MAX_VALIDATIONS_BYTES = 64 * 2**20
MIN_CONCLUSIVE_CLASS_CASES = 10  # Required in each of two classes.
FAILURE_CODES = ("labels_look_swapped", "chance", "miscalibrated", "sensitivity_fell", "accuracy_fell")


class ExternalValidation(Struct, frozen=True):
    """A model's performance, at its existing cut-offs, on cases from another period or site."""

    source: str = msgspec.field(name="source")
    date: str = msgspec.field(name="date")  # ISO 8601 date of the validation.
    fingerprint: str = msgspec.field(name="fingerprint")
    outcome: str = msgspec.field(name="outcome")
    classes: dict[str, int] = msgspec.field(name="classes")  # Case counts by the labels used in the file.
    positive: str | None = msgspec.field(name="positive")
    missing_cells: int = msgspec.field(name="missing_cells")
    metrics: dict[str, ClassificationMetrics] = msgspec.field(name="figures")
    band_counts: BandCounts | None = msgspec.field(name="tally")
    agreement: RiskAgreement | None = msgspec.field(name="agreement")  # None without a healthy class.
    shift: DatasetShift = msgspec.field(name="shift")
    findings: tuple[Finding, ...] = msgspec.field(name="findings")  # These never quote a row.
    # It was performed on another version of the model, or on another computer.
    is_inherited: bool = msgspec.field(name="inherited", default=False)

    def as_inherited(self) -> "ExternalValidation":
        """Return a copy marked as inherited, without `band_counts`, since another version's cut-offs can differ."""
        return structs.replace(self, band_counts=None, is_inherited=True)

    @property
    def cases(self) -> int:
        """The number of cases that were scored."""
        return sum(self.classes.values())

    @property
    def failure_codes(self) -> tuple[str, ...]:
        """The codes of the findings that make the validation fail, most severe first."""
        codes = {finding.code for finding in self.findings}
        if self.agreement and self.agreement.is_only_underconfident:
            codes.discard("miscalibrated")
        return tuple(code for code in FAILURE_CODES if code in codes)

    @property
    def overlaps_training_data(self) -> bool:
        """Whether some of the cases were in the model's training data."""
        return any(finding.code == "training_data" for finding in self.findings)

    @property
    def is_conclusive(self) -> bool:
        """Whether the validation failed, or had enough new cases to have detected a failure."""
        # Training cases give optimistic results, so a fall in sensitivity on them is still a failure.
        if self.overlaps_training_data:
            return "sensitivity_fell" in self.failure_codes
        if self.agreement:
            class_sizes = [self.agreement.observed, self.agreement.case_count - self.agreement.observed]
        else:
            confusion = next(iter(self.metrics.values())).confusion
            class_sizes = sorted(map(sum, confusion))[-2:]  # The two largest classes.
        # With few cases no model is significantly better than chance, so that finding alone is inconclusive.
        return bool(set(self.failure_codes) - {"chance"}) or min(class_sizes) >= MIN_CONCLUSIVE_CLASS_CASES


def read_validations(directory: Path, model_id: str) -> tuple[ExternalValidation, ...]:
    """Return the stored validations of `model_id`, oldest first. Raises `InputError` if the file is unreadable."""
    path = directory / f"{model_id}{VALIDATIONS_SUFFIX}"
    try:
        return unpack_archive(path, tuple[ExternalValidation, ...], MAX_VALIDATIONS_BYTES)[0] if path.exists() else ()
    except InputError as error:
        raise InputError(
            ModelMessage.MODEL_VALIDATIONS_UNREADABLE,
            model_id=model_id,
            directory=str(directory),
            reason=str(error),
            reason_code=error.message_code,
        ) from error


def read_validations_or_empty(directory: Path, model_id: str) -> tuple[ExternalValidation, ...]:
    """Return the stored validations of `model_id`, or an empty tuple if the file is unreadable."""
    with suppress(InputError):
        return read_validations(directory, model_id)
    return ()


def store_validation(directory: Path, model_id: str, validation: ExternalValidation) -> None:
    """Append `validation` to those of `model_id`, replacing any earlier one with the same fingerprint.

    An inherited validation never replaces one: it is discarded instead.
    """
    path = create_directory(directory) / f"{model_id}{VALIDATIONS_SUFFIX}"
    stored_validations = read_validations(directory, model_id)
    other_validations = [
        stored_validation
        for stored_validation in stored_validations
        if stored_validation.fingerprint != validation.fingerprint
    ]
    if not validation.is_inherited or len(other_validations) == len(stored_validations):
        write_atomically(path, pack_archive((*other_validations, validation))[0])
