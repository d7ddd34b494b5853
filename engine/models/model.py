"""The trained model: everything that a prediction or a report needs, and no per-patient data."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct, structs

from needlepoint.array_types import FloatArray
from needlepoint.datasets.dataset import Dataset
from needlepoint.methods.fit_summary import FitSummary
from needlepoint.methods.settings import CONSENSUS, Settings
from needlepoint.models.external_validations import ExternalValidation
from needlepoint.models.field_profiles import ClusterProfile
from needlepoint.models.training_reference import ScoringModel
from needlepoint.validation.aggregates import RepeatMetrics, SubgroupMetrics, compute_subgroup_metrics
from needlepoint.validation.bands import Banding, BandRule
from needlepoint.validation.held_out import HeldOutPredictions
from needlepoint.validation.metrics import ClassificationMetrics
from needlepoint.validation.risk_agreement import RiskGroup

MAX_MODEL_NAME_LENGTH = 120


class ModelDescription(Struct, frozen=True):
    """Free-text metadata that the model's authors enter."""

    intended_use: str = msgspec.field(name="intended_use", default="")
    source: str = msgspec.field(name="source", default="")  # Where and when the cases were collected.
    reference_standard: str = msgspec.field(name="reference_standard", default="")  # How the outcome was established.
    software: str = msgspec.field(name="software", default="")
    units: str = msgspec.field(name="units", default="")
    magnification: str = msgspec.field(name="magnification", default="")
    stain: str = msgspec.field(name="stain", default="")

    @property
    def protocol(self) -> str:
        """The measurement protocol in one line."""
        return " · ".join(detail for detail in (self.software, self.units, self.magnification, self.stain) if detail)


class Provenance(Struct, frozen=True):
    """The information needed to identify the training data and reproduce the run."""

    file: str = msgspec.field(name="file")
    class_counts: tuple[int, ...] = msgspec.field(name="class_counts")
    patient_count: int | None = msgspec.field(name="patients")  # None if every row was treated as a different patient.
    dropped_row_count: int = msgspec.field(name="dropped")
    missing_cells: int = msgspec.field(name="missing_cells")
    fold_count: int = msgspec.field(name="folds")
    settings: Settings = msgspec.field(name="settings")
    versions: dict[str, str] = msgspec.field(name="versions")
    fingerprint: str = msgspec.field(name="fingerprint")
    findings: tuple[str, ...] = msgspec.field(name="findings", default=())  # The codes of the data audit's warnings.
    # The command-line options that set the column roles.
    options: tuple[str, ...] = msgspec.field(name="options", default=())

    @property
    def case_count(self) -> int:
        """The number of training cases."""
        return sum(self.class_counts)


class ModelIdentity(Struct, frozen=True):
    """A model's name, creation date and version."""

    name: Annotated[str, Meta(max_length=MAX_MODEL_NAME_LENGTH)] = msgspec.field(name="name")
    created: str = msgspec.field(name="created")  # ISO 8601 date.
    version: int = msgspec.field(name="version", default=1)
    is_example: bool = msgspec.field(name="example", default=False)

    @property
    def title(self) -> str:
        """The name, followed by the version number if that is not 1."""
        return self.name if self.version == 1 else f"{self.name} (version {self.version})"


class ParentModel(Struct, frozen=True):
    """The model from which a recalibrated model was derived, and the linear map applied to its log odds."""

    id: str = msgspec.field(name="id")
    title: str = msgspec.field(name="title")
    training: Provenance = msgspec.field(name="training")
    intercept: float = msgspec.field(name="intercept")
    slope: float | None = msgspec.field(name="slope")  # None if there were only enough cases to fit an intercept.


class Model(ScoringModel, frozen=True, kw_only=True):
    """A trained model with its cross-validation metrics and metadata.

    `id` is empty until the model is saved, and is then a prefix of the file's checksum.
    """

    id: str = msgspec.field(name="id", default="")
    identity: ModelIdentity = msgspec.field(name="identity")
    description: ModelDescription = msgspec.field(name="description", default=ModelDescription())
    provenance: Provenance = msgspec.field(name="provenance")
    methods: tuple[str, ...] = msgspec.field(name="methods")  # Keys of the methods that can be made active.
    method: str = msgspec.field(name="method")  # Key of the active method, whose predictions are reported.
    banding: Banding | None = msgspec.field(name="banding")
    clusters: tuple[ClusterProfile, ...] = msgspec.field(name="clusters")
    fit_summary: FitSummary = msgspec.field(name="learned")
    metrics: dict[str, ClassificationMetrics] = msgspec.field(name="figures")
    repeats: dict[str, tuple[RepeatMetrics, ...]] = msgspec.field(name="repeats")
    subgroups: tuple[SubgroupMetrics, ...] = msgspec.field(name="subgroups")
    # Empty in a model saved by release 0.1.
    risk_groups: tuple[RiskGroup, ...] = msgspec.field(name="risk_groups", default=())
    parent: ParentModel | None = msgspec.field(name="parent", default=None)
    # On the cases that were held out by date.
    temporal_validation: ExternalValidation | None = msgspec.field(name="later", default=None)
    # Local state from this computer's library. Neither attribute is part of the checksum.
    is_imported: bool = msgspec.field(name="imported", default=False)
    validations: tuple[ExternalValidation, ...] = msgspec.field(name="validations", default=())

    @property
    def required_field_indices(self) -> list[int]:
        """The indices of the fields for which an input file must have columns."""
        return (
            self.used_field_indices if self.provenance.settings.restricts_fields else list(range(len(self.form.fields)))
        )

    @property
    def training_provenance(self) -> Provenance:
        """The provenance of the methods' training cases.

        A recalibrated model's `provenance` describes its new cases.
        """
        return self.parent.training if self.parent else self.provenance

    @property
    def prevalence(self) -> float | None:
        """The proportion of disease among the calibration cases, or None without a healthy class."""
        healthy_class = self.form.healthy_index
        provenance = self.provenance
        return None if healthy_class is None else 1 - provenance.class_counts[healthy_class] / provenance.case_count

    @property
    def all_validations(self) -> tuple[ExternalValidation, ...]:
        """The temporal validation, if any, followed by the validations stored on this computer."""
        return (self.temporal_validation, *self.validations) if self.temporal_validation else self.validations

    @property
    def last_conclusive_validation(self) -> ExternalValidation | None:
        """The most recent conclusive validation, or None."""
        return next((validation for validation in reversed(self.all_validations) if validation.is_conclusive), None)

    @property
    def failed_validation(self) -> ExternalValidation | None:
        """The most recent conclusive validation if the model failed it, otherwise None."""
        validation = self.last_conclusive_validation
        return validation if validation and validation.failure_codes else None

    @property
    def inheritable_validations(self) -> tuple[ExternalValidation, ...]:
        """The validations that another version or a copy inherits: only a failure, since a pass is version-specific."""
        return (self.failed_validation.as_inherited(),) if self.failed_validation else ()

    def adapt_to_validation(self, validation: ExternalValidation) -> "Model":
        """Return the model with an active method for which `validation` has metrics.

        An inherited validation can lack this model's active method, but always has the consensus.
        """
        return self if self.method in validation.metrics else structs.replace(self, method=CONSENSUS)

    def strip_local_state(self) -> "Model":
        """Return a copy without `id`, `is_imported` and `validations`, as it is stored in a model file."""
        return structs.replace(self, id="", is_imported=False, validations=())

    def predict_probabilities(self, values: FloatArray) -> FloatArray:
        """Return the active method's probabilities (n_cases, n_classes) for `values` (n_cases, n_fields).

        No input checks are applied.
        """
        return self.fitted_methods.predict_with_method(self.method, values)

    @property
    def cutoffs(self) -> tuple[float, float] | None:
        """The (low, high) cut-offs, or None if the model has no bands."""
        return self.banding.cutoffs if self.banding else None

    def with_active_method(self, held_out: HeldOutPredictions, method: str, rule: BandRule | None = None) -> "Model":
        """Return an unsaved copy with `method` active and cut-offs fitted by `rule`.

        It inherits a failed validation.
        """
        banding = held_out.fit_banding(method, rule)
        return structs.replace(
            self.strip_local_state(),
            method=method,
            banding=banding,
            subgroups=compute_subgroup_metrics(held_out, method, banding),
            risk_groups=held_out.compute_risk_groups(method, banding) if banding else (),
            temporal_validation=None,
            validations=self.inheritable_validations,
        )


class TrainingResult(Struct, frozen=True):
    """A model, with its per-case results if they are available on this computer."""

    model: Model
    held_out: HeldOutPredictions | None
    # The datasets are in memory after training, and are never stored.
    dataset: Dataset | None = None  # The cases of `held_out`.
    later_dataset: Dataset | None = None  # The cases that were held out by date.
