"""Sampling of plausible values for empty fields, and the resulting range of the risk."""

from statistics import NormalDist

import numpy as np

from needlepoint.array_types import FloatArray, IntArray
from needlepoint.forms.form import OTHER_LEVEL
from needlepoint.models.field_profiles import PROFILE_QUANTILES
from needlepoint.models.model import Model
from needlepoint.models.training_reference import ScoringModel, TrainingReference
from needlepoint.validation.bands import compute_reported_probability

DRAW_COUNT = 32
MAX_CELLS_PER_CHUNK = 1_000_000
_QUANTILE_LEVELS = np.linspace(0.005, 0.995, DRAW_COUNT)
_NORMAL_QUANTILES = np.array([NormalDist().inv_cdf(level) for level in _QUANTILE_LEVELS])


def mask_pooled_levels(model: TrainingReference, values: FloatArray) -> FloatArray:
    """Return `values` with each pooled category level set to NaN.

    A pooled label may be a misspelling of any level, so the risk range must cover all of them.
    """
    masked_values = values.copy()
    for index in model.used_field_indices:
        field = model.form.fields[index]
        if field.has_pooled_levels and OTHER_LEVEL in field.levels:
            masked_values[masked_values[:, index] == field.levels.index(OTHER_LEVEL), index] = np.nan
    return masked_values


def _build_latin_hypercube(model: TrainingReference) -> IntArray:
    """Return quantile indices of shape (draws, fields): a fixed Latin hypercube, so that ranges are reproducible.

    The first draw puts every field at the extreme typical of the healthy class, and the second at the opposite extreme.
    """
    quantile_indices = np.zeros((DRAW_COUNT, len(model.form.fields)), int)
    disease_labels = [label for label in range(len(model.form.classes)) if label != model.form.healthy_index]
    # NumPy guarantees that the RandomState stream is the same in every version.
    rng = np.random.RandomState(0)
    for profile in model.profiles:
        class_centres = [
            float(np.mean(class_quantiles or profile.quantiles or 0)) for class_quantiles in profile.by_class
        ]
        is_higher_in_disease = class_centres[disease_labels[-1]] >= class_centres[model.form.healthy_index or 0]
        extreme_indices = (0, DRAW_COUNT - 1) if is_higher_in_disease else (DRAW_COUNT - 1, 0)
        quantile_indices[:, profile.index] = np.r_[extreme_indices, 1 + rng.permutation(DRAW_COUNT - 2)]
    return quantile_indices


def sample_plausible_cases(model: TrainingReference, values: FloatArray) -> FloatArray:
    """Return an array of shape (rows, draws, fields) in which the NaNs of `values` are plausible samples."""
    hypercube = _build_latin_hypercube(model)
    gaussian = model.plausibility
    marginal_draws = np.full(hypercube.shape, np.nan)
    for profile in model.profiles:
        quantile_indices = hypercube[:, profile.index]
        if profile.level_proportions:
            marginal_draws[:, profile.index] = np.argsort(profile.level_proportions)[::-1][
                quantile_indices % np.count_nonzero(profile.level_proportions)
            ]
        else:
            quantile_values = np.interp(_QUANTILE_LEVELS[quantile_indices], PROFILE_QUANTILES, profile.quantiles)
            marginal_draws[:, profile.index] = quantile_values.round() if profile.is_graded else quantile_values
    cases = np.where(np.isnan(values)[:, None, :], marginal_draws, values[:, None, :])
    deviations = gaussian.compute_deviations(values)
    conditional_means = gaussian.impute_deviations(deviations)[0]
    noise = _NORMAL_QUANTILES[hypercube[:, gaussian.joint_field_indices]]
    for rows, missing_columns, covariance in gaussian.iter_missing_batches(deviations):
        offsets = np.einsum("rij,drj->rdi", np.linalg.cholesky(covariance), noise[:, missing_columns])
        # Several fields are implausible at their extremes together: shrink to the joint distance of one.
        offsets[:, :2] /= np.sqrt(missing_columns.shape[1])
        sampled_deviations = np.repeat(conditional_means[rows, None, :], DRAW_COUNT, axis=1)
        np.put_along_axis(
            sampled_deviations,
            missing_columns[:, None, :],
            np.take_along_axis(sampled_deviations, missing_columns[:, None, :], 2) + offsets,
            2,
        )
        sampled_values = np.take_along_axis(gaussian.restore_values(sampled_deviations), missing_columns[:, None, :], 2)
        cases[
            rows[:, None, None],
            np.arange(DRAW_COUNT)[None, :, None],
            gaussian.joint_field_indices[missing_columns][:, None, :],
        ] = sampled_values
    return cases


def compute_probability_ranges(
    model: ScoringModel, values: FloatArray, probabilities: dict[str, FloatArray]
) -> dict[str, tuple[FloatArray, FloatArray]]:
    """Return each method's `(lowest, highest)` reported probability for rows of `values` with empty fields.

    `probabilities` are each method's class probabilities for those rows after imputation.
    """
    method_keys = list(probabilities)
    healthy_label = model.form.healthy_index
    sampled_probabilities: dict[str, list[FloatArray]] = {key: [] for key in method_keys}
    chunk_rows = max(1, MAX_CELLS_PER_CHUNK // (DRAW_COUNT * values.shape[1]))
    for start in range(0, len(values), chunk_rows):
        cases = sample_plausible_cases(model, values[start : start + chunk_rows])
        for key, chunk_probabilities in model.fitted_methods.predict(
            cases.reshape(-1, values.shape[1]), method_keys
        ).items():
            sampled_probabilities[key].append(chunk_probabilities.reshape(len(cases), DRAW_COUNT, -1))
    # The methods themselves impute the training median. Extend the upper bound to include that result.
    median_probabilities = model.fitted_methods.predict(values, method_keys)
    ranges = {}
    for key, method_probabilities in probabilities.items():
        predicted_classes = method_probabilities.argmax(axis=1)
        reported_probabilities = compute_reported_probability(
            healthy_label,
            np.concatenate([method_probabilities[:, None], np.concatenate(sampled_probabilities[key])], 1),
            predicted_classes[:, None],
        )
        ranges[key] = (
            reported_probabilities.min(axis=1),
            np.maximum(
                reported_probabilities.max(axis=1),
                compute_reported_probability(healthy_label, median_probabilities[key], predicted_classes),
            ),
        )
    return ranges


def find_most_informative_field(model: Model, values: FloatArray) -> int:
    """Return the index of the empty field that alone changes the probability most. `values` has one row."""
    empty_fields = np.flatnonzero(model.find_missing_fields(values)[0])
    imputed_values = model.impute_missing(values)[0]
    draws = sample_plausible_cases(model, values)[0]
    trial_values = np.quantile(draws[:, empty_fields], np.linspace(0, 1, 6), axis=0, method="nearest").T
    cases = np.tile(imputed_values, (*trial_values.shape, 1))
    cases[np.arange(len(empty_fields)), :, empty_fields] = trial_values
    probabilities = model.predict_probabilities(cases.reshape(-1, len(imputed_values))).reshape(*trial_values.shape, -1)
    return int(empty_fields[np.ptp(probabilities, axis=1).max(axis=1).argmax()])
