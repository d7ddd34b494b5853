"""Attribution of one case's probability to its fields, using Shapley values."""

from dataclasses import dataclass

import numpy as np

from needlepoint.array_types import FloatArray
from needlepoint.models.field_profiles import FieldProfile
from needlepoint.models.model import Model
from needlepoint.validation.bands import compute_reported_probability

MAX_SAMPLED_CASES = 1500
MAX_SAMPLED_CELLS = 1_000_000
MAX_LISTED_CONTRIBUTIONS = 5


@dataclass(frozen=True)
class FieldContribution:
    """The `contribution` of one field's `value` to the probability."""

    profile: FieldProfile
    value: float
    contribution: float


@dataclass(frozen=True)
class Explanation:
    """An additive explanation: `baseline`, the `contributions` and `remainder` sum to the case's probability."""

    baseline: float  # The mean probability of each class's typical case, weighted by class frequency.
    contributions: tuple[FieldContribution, ...]
    remainder: float


def _estimate_shapley_values(model: Model, case_values: FloatArray, predicted_class: int) -> tuple[float, FloatArray]:
    """Return `(baseline, shapley_values)`, with one value for each field that the model uses.

    The values are sampled (Strumbelj and Kononenko 2014) from fixed permutations and their reverses. Each permutation
    changes a typical case into `case_values` one field at a time, so its steps sum exactly to the difference in
    probability.
    """
    used_fields = np.array(model.used_field_indices)
    weights = np.array(model.provenance.class_counts) / model.provenance.case_count
    reference_cases = np.array([model.build_typical_case(label) for label in range(len(weights))])
    if len(weights) > 2:  # A pair of permutations for each class would cost more time than it adds accuracy.
        reference_cases = model.build_typical_case()[None]
        weights = np.ones(1)
    permutation_count = min(MAX_SAMPLED_CASES, MAX_SAMPLED_CELLS // len(case_values)) // (
        len(reference_cases) * (len(used_fields) + 1)
    )
    rng = np.random.RandomState(0)
    ranks = np.array([rng.permutation(len(used_fields)) for _ in range(max(1, permutation_count // 2))])
    ranks = np.r_[ranks, len(used_fields) - 1 - ranks]
    has_case_value = np.zeros((len(ranks), len(used_fields) + 1, len(case_values)), bool)
    has_case_value[:, :, used_fields] = ranks[:, None, :] < np.arange(len(used_fields) + 1)[:, None]
    sampled_cases = np.where(has_case_value, case_values, reference_cases[:, None, None, :])
    probabilities = compute_reported_probability(
        model.form.healthy_index,
        model.predict_probabilities(sampled_cases.reshape(-1, len(case_values))),
        predicted_class,
    )
    probability_paths = np.tensordot(weights, probabilities.reshape(sampled_cases.shape[:3]), 1)
    return float(probability_paths[0, 0]), np.take_along_axis(np.diff(probability_paths), ranks, 1).mean(axis=0)


def explain_prediction(model: Model, values: FloatArray) -> Explanation:
    """Return the largest contributions to the probability of one case, given its `values` for every field.

    An empty field is never listed, because its imputed value only reflects the other fields.
    """
    case_values = model.impute_missing(values[None])[0]
    is_empty = np.isnan(values[model.used_field_indices])
    predicted_class = int(model.predict_probabilities(case_values[None]).argmax())
    baseline, shapley_values = _estimate_shapley_values(model, case_values, predicted_class)
    order = np.lexsort((-np.abs(shapley_values), is_empty))
    listed_count = min(MAX_LISTED_CONTRIBUTIONS, int((~is_empty).sum()))
    contributions = tuple(
        FieldContribution(
            model.profiles[profile_index],
            float(case_values[model.profiles[profile_index].index]),
            float(shapley_values[profile_index]),
        )
        for profile_index in order[:listed_count]
    )
    return Explanation(baseline, contributions, float(shapley_values[order[listed_count:]].sum()))
