"""The distribution of the training cases, which is used to check a new case and impute its missing values."""

import msgspec
import numpy as np
from msgspec import Struct, structs

from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.datasets.dataset import Dataset
from needlepoint.forms.form import Form
from needlepoint.methods.fitted_methods import FittedMethods
from needlepoint.models.field_profiles import FieldProfile, build_field_profile
from needlepoint.models.plausibility import PlausibilityModel, fit_plausibility
from needlepoint.models.whole_case_checks import WholeCaseChecks, fit_whole_case_checks


class TrainingReference(Struct, frozen=True, kw_only=True):
    """The field profiles and input checks of one training set. Each fold fits its own."""

    form: Form = msgspec.field(name="form")
    profiles: tuple[FieldProfile, ...] = msgspec.field(name="profiles")  # One for each field that can affect a result.
    plausibility: PlausibilityModel = msgspec.field(name="plausibility")
    whole_case: WholeCaseChecks | None = msgspec.field(name="whole_case")  # None in a model trained by release 0.1.

    @property
    def used_field_indices(self) -> list[int]:
        """The indices of the fields that can affect a result."""
        return [profile.index for profile in self.profiles]

    def build_typical_case(self, label: int | None = None) -> FloatArray:
        """Return a synthetic case (n_fields,) of typical values, within class `label` or overall.

        Unused fields are NaN.
        """
        case = np.full(len(self.form.fields), np.nan)
        case[self.used_field_indices] = [profile.get_typical_value(label) for profile in self.profiles]
        return case

    def find_missing_fields(self, values: FloatArray) -> BoolArray:
        """Return the mask of the missing values in used fields. `values` and the mask are (n_cases, n_fields)."""
        return np.isnan(values) & ~np.isnan(self.build_typical_case())

    def impute_missing(self, values: FloatArray) -> FloatArray:
        """Return `values` (n_cases, n_fields) with the missing values of used fields imputed.

        A field in the joint Gaussian gets its conditional mean, and any other field its typical value.
        """
        if not self.find_missing_fields(values).any():
            return values
        gaussian = self.plausibility
        imputed_values = values.copy()
        deviations = gaussian.compute_deviations(values)
        conditional_means = gaussian.restore_values(gaussian.impute_deviations(deviations)[0])
        imputed_values[:, gaussian.joint_field_indices] = np.where(
            np.isnan(deviations), conditional_means, values[:, gaussian.joint_field_indices]
        )
        return np.where(np.isnan(imputed_values), self.build_typical_case(), imputed_values)


class ScoringModel(TrainingReference, frozen=True, kw_only=True):
    """A training reference and fitted methods: all that scoring needs. Each fold has one, and `Model` extends it."""

    fitted_methods: FittedMethods = msgspec.field(name="fitted")


def fit_training_reference(
    dataset: Dataset, field_indices: IntArray, job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> tuple[TrainingReference, FloatArray]:
    """Fit the reference on `field_indices`. Return it and the imputed values of `dataset` (n_cases, n_fields)."""
    used_fields = [index for index in field_indices.tolist() if not np.isnan(dataset.values[:, index]).all()]
    numeric_fields = np.array([index for index in used_fields if not dataset.form.fields[index].levels], int)
    reference = TrainingReference(
        form=dataset.form,
        profiles=tuple(build_field_profile(dataset, index) for index in used_fields),
        plausibility=fit_plausibility(dataset.values, numeric_fields, dataset.patient_groups, job_context),
        whole_case=None,
    )
    imputed_values = reference.impute_missing(dataset.values)
    is_healthy = dataset.labels == dataset.form.healthy_index
    whole_case = fit_whole_case_checks(
        dataset.values, imputed_values, numeric_fields, is_healthy, dataset.patient_numbers
    )
    return structs.replace(reference, whole_case=whole_case), imputed_values
