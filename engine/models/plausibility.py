"""Plausibility checks of a case's numeric values, individually and jointly.

A multivariate Gaussian over the arcsinh-transformed values gives the distribution of each value conditional on the
others. It detects typing errors, and imputes missing values.
"""

from collections.abc import Iterator

import msgspec
import numpy as np
from msgspec import Struct, structs

from needlepoint.array_types import FloatArray, IntArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.models.field_profiles import compute_arcsinh_scale, compute_robust_range

MAX_JOINT_FIELDS = 60
MIN_PATIENTS_PER_JOINT_FIELD = 3  # With fewer, patients' rows could be recovered from the covariance.
COVARIANCE_RIDGE = 0.005
MAX_THRESHOLD_CASES = 3000
SMALL_SAMPLE_FOLD_COUNT = 20
FALSE_WARNING_RATE = 0.01  # The fraction of valid cases that the joint check may reject.


class PlausibilityModel(Struct, frozen=True):
    """The training range of each numeric field, and a Gaussian over the first n_joint of them.

    `field_indices`, `scale`, `minima` and `maxima` have shape (n_numeric,), `mean` (n_joint,) and `precision` (n_joint,
    n_joint). In the methods, `values` has shape (n_cases, n_fields) and `deviations` (n_cases, n_joint), with NaN for a
    missing value.
    """

    field_indices: np.ndarray = msgspec.field(name="fields")
    scale: np.ndarray = msgspec.field(name="scale")
    minima: np.ndarray = msgspec.field(name="lowest")
    maxima: np.ndarray = msgspec.field(name="highest")
    mean: np.ndarray = msgspec.field(name="mean")
    precision: np.ndarray = msgspec.field(name="precision")
    misfit_limit: float = msgspec.field(name="misfit_limit", default=0.0)
    range_limit: float = msgspec.field(name="range_limit", default=0.0)

    @property
    def joint_field_indices(self) -> IntArray:
        """The indices of the fields in the Gaussian, shape (n_joint,)."""
        return self.field_indices[: len(self.mean)]

    def compute_deviations(self, values: FloatArray) -> FloatArray:
        """Return the arcsinh-transformed joint fields minus their mean, shape (n_cases, n_joint)."""
        return np.arcsinh(values[:, self.joint_field_indices] / self.scale[: len(self.mean)]) - self.mean

    def restore_values(self, deviations: FloatArray) -> FloatArray:
        """Invert `compute_deviations`, and clip the raw values to the training range."""
        joint_slice = slice(len(self.mean))
        values = np.sinh(np.clip(deviations + self.mean, -500, 500)) * self.scale[joint_slice]
        return np.clip(values, self.minima[joint_slice], self.maxima[joint_slice])

    def compute_range_excess(self, values: FloatArray) -> FloatArray:
        """Return each value's distance outside its training range, shape (n_cases, n_numeric).

        The unit is the width of the range on the arcsinh scale. The result is negative inside the range, and NaN if
        missing.
        """
        low = np.arcsinh(self.minima / self.scale)
        high = np.arcsinh(self.maxima / self.scale)
        transformed_values = np.arcsinh(values[:, self.field_indices] / self.scale)
        return np.maximum(transformed_values - high, low - transformed_values) / np.maximum(high - low, 0.1)

    def iter_missing_batches(self, deviations: FloatArray) -> Iterator[tuple[IntArray, IntArray, FloatArray]]:
        """Yield batches of rows that have the same number k of missing values.

        Each batch is the row indices (n_rows,), the missing columns (n_rows, k) and their conditional covariance
        (n_rows, k, k).
        """
        is_missing = np.isnan(deviations)
        missing_counts = is_missing.sum(axis=1)
        for missing_count in np.flatnonzero(np.bincount(missing_counts[missing_counts > 0])):
            matching_rows = np.flatnonzero(missing_counts == missing_count)
            for rows in np.array_split(matching_rows, 1 + len(matching_rows) // 1000):
                missing_columns = np.nonzero(is_missing[rows])[1].reshape(len(rows), missing_count)
                yield (
                    rows,
                    missing_columns,
                    np.linalg.inv(self.precision[missing_columns[:, :, None], missing_columns[:, None, :]]),
                )

    def impute_deviations(self, deviations: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return `deviations` with conditional means imputed, and each present value's conditional precision.

        Both have shape (n_cases, n_joint).
        """
        imputed = np.nan_to_num(deviations)
        conditional_precision = np.tile(np.diag(self.precision), (len(imputed), 1))
        for rows, missing_columns, covariance in self.iter_missing_batches(deviations):
            cross_precision = self.precision[missing_columns]
            gain = covariance @ cross_precision
            imputed[rows[:, None], missing_columns] = -np.einsum("rmj,rj->rm", gain, imputed[rows])
            conditional_precision[rows] -= np.einsum("rmj,rmj->rj", cross_precision, gain)
        return imputed, conditional_precision

    def compute_misfit(self, deviations: FloatArray) -> FloatArray:
        """Return each value's absolute z-score conditional on the others, shape (n_cases, n_joint); 0 if missing."""
        imputed, conditional_precision = self.impute_deviations(deviations)
        return np.where(
            np.isnan(deviations),
            0,
            np.abs(imputed @ self.precision) / np.sqrt(np.maximum(conditional_precision, 1e-12)),
        )


def _fit_ranges_and_gaussian(
    values: FloatArray, field_indices: IntArray, scale: FloatArray, joint_count: int
) -> PlausibilityModel:
    """Fit the ranges, and the Gaussian over the first `joint_count` fields.

    Missing values are handled by expectation-maximisation (Dempster, Laird and Rubin 1977), with four iterations and a
    fixed mean.
    """
    sorted_values = np.sort(values[:, field_indices].T, axis=1)  # NaN sorts last
    present_counts = np.count_nonzero(~np.isnan(sorted_values), axis=1).tolist()
    ranges = [
        compute_robust_range(column[:present_count]) if present_count else (0.0, 0.0)
        for column, present_count in zip(sorted_values, present_counts, strict=True)
    ]
    minima, maxima = np.array(ranges).reshape(-1, 2).T
    winsorised = np.arcsinh(np.clip(values[:, field_indices], minima, maxima) / scale)[:, :joint_count]
    mean = np.nanmean(winsorised, axis=0)
    deviations = winsorised - mean
    ridge = np.diag(COVARIANCE_RIDGE * np.nanvar(winsorised, axis=0) + 1e-9)
    imputed = np.nan_to_num(deviations)
    conditional_covariance_sum = np.zeros((joint_count, joint_count))
    iteration_count = 4 if np.isnan(deviations).any() else 1
    for remaining_iterations in reversed(range(iteration_count)):
        precision = np.linalg.inv((imputed.T @ imputed + conditional_covariance_sum) / len(imputed) + ridge)
        plausibility = PlausibilityModel(field_indices, scale, minima, maxima, mean, precision)
        if not remaining_iterations:
            break
        imputed = plausibility.impute_deviations(deviations)[0]
        conditional_covariance_sum = np.zeros((joint_count, joint_count))
        for _, missing_columns, covariance in plausibility.iter_missing_batches(deviations):
            np.add.at(
                conditional_covariance_sum, (missing_columns[:, :, None], missing_columns[:, None, :]), covariance
            )
    return plausibility


def has_sufficient_variation(column: FloatArray) -> bool:
    """Return True if `column` (n_cases,) suits a Gaussian: not binary, nearly constant or mostly missing."""
    counts = np.unique(column[~np.isnan(column)], return_counts=True)[1]
    return len(counts) >= 8 and counts.max() < 0.8 * counts.sum() and counts.sum() >= len(column) / 2


def fit_plausibility(
    values: FloatArray,
    numeric_fields: IntArray,
    patient_indices: IntArray | None,
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
) -> PlausibilityModel:
    """Fit the plausibility model on the `numeric_fields` of `values` (n_cases, n_fields).

    The limits are quantiles of held-out scores, because in-sample scores would reject too many new cases.
    """
    patient_indices = np.arange(len(values)) if patient_indices is None else patient_indices
    is_varied_field = np.array(
        [has_sufficient_variation(values[:, field_index]) for field_index in numeric_fields], bool
    )
    field_indices = np.r_[numeric_fields[is_varied_field], numeric_fields[~is_varied_field]]
    scale = np.array([compute_arcsinh_scale(column[~np.isnan(column)]) for column in values[:, field_indices].T])
    joint_count = min(
        int(is_varied_field.sum()), len(np.unique(patient_indices)) // MIN_PATIENTS_PER_JOINT_FIELD, MAX_JOINT_FIELDS
    )
    sample_rows = np.random.default_rng(0).permutation(len(values))[:MAX_THRESHOLD_CASES]
    fold_count = SMALL_SAMPLE_FOLD_COUNT if len(sample_rows) < 300 else 10
    fold_indices = np.unique(patient_indices[sample_rows], return_inverse=True)[1] % fold_count
    misfits = []
    excesses = []
    for fold in np.unique(fold_indices):
        job_context.raise_if_cancelled()
        plausibility = _fit_ranges_and_gaussian(
            values[sample_rows[fold_indices != fold]], field_indices, scale, joint_count
        )
        held_out_values = values[sample_rows[fold_indices == fold]]
        misfits.append(
            plausibility.compute_misfit(plausibility.compute_deviations(held_out_values)).max(axis=1, initial=0)
        )
        excesses.append(np.nan_to_num(plausibility.compute_range_excess(held_out_values)).max(axis=1, initial=0))
    return structs.replace(
        _fit_ranges_and_gaussian(values, field_indices, scale, joint_count),
        misfit_limit=max(4.0, float(np.quantile(np.concatenate(misfits), 1 - FALSE_WARNING_RATE))),
        range_limit=float(np.clip(np.quantile(np.concatenate(excesses), 1 - FALSE_WARNING_RATE), 0.4, 3.0)),
    )
