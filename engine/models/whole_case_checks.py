"""Checks for data entry errors in which each individual value is plausible but the case as a whole is not.

Throughout, `values` has shape (n_cases, n_fields).
"""

import msgspec
import numpy as np
from msgspec import Struct, structs

from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.models.field_profiles import compute_arcsinh_scale, compute_robust_range
from needlepoint.models.plausibility import (
    MAX_JOINT_FIELDS,
    MAX_THRESHOLD_CASES,
    MIN_PATIENTS_PER_JOINT_FIELD,
    has_sufficient_variation,
)

RARE_FRACTION = 0.1  # An event is rare if it occurs in less than this fraction of the training cases.
EQUAL_PAIRS_FALSE_WARNING_RATE = 0.005  # The fraction of training cases that may exceed the limit on equal pairs.
MAX_COMPARED_FIELDS = 100
MIN_TYPICALITY_FIELDS = 3
MIN_TYPICALITY_PATIENTS = 15
COVARIANCE_SHRINKAGE = 0.05  # Towards the diagonal.
TYPICALITY_QUANTILE = 0.98  # The fraction of held-out healthy cases that lie within the limit.
THRESHOLD_FOLD_COUNT = 10


class CoincidenceCheck(Struct, frozen=True):
    """Detects copied columns and zeros entered for "not measured", from fields that were rarely equal or zero.

    `field_indices` and `is_rarely_zero` have shape (n_compared,).
    """

    field_indices: np.ndarray = msgspec.field(name="fields")
    is_rarely_zero: np.ndarray = msgspec.field(name="seldom_zero")
    # (n_compared, n_compared), strictly upper triangular.
    is_rarely_equal: np.ndarray = msgspec.field(name="seldom_equal")
    # The largest number of equal pairs that is attributed to coincidence.
    max_equal_pairs: int = msgspec.field(name="most_equal")

    def find_unusual_zeros(self, values: FloatArray) -> dict[int, IntArray]:
        """Map each row index with two or more zeros in rarely zero fields to the indices of those fields."""
        is_unusual_zero = (values[:, self.field_indices] == 0) & self.is_rarely_zero
        return {
            row: self.field_indices[is_unusual_zero[row]]
            for row in np.flatnonzero(is_unusual_zero.sum(axis=1) > 1).tolist()
        }

    def find_equal_pairs(self, values: FloatArray) -> dict[int, IntArray]:
        """Map each row index with more than `max_equal_pairs` equal pairs to their field indices (n_pairs, 2)."""
        field_values = np.where(values[:, self.field_indices] == 0, np.nan, values[:, self.field_indices])
        duplicate_counts = np.count_nonzero(np.diff(np.sort(field_values, axis=1), axis=1) == 0, axis=1)
        pairs_by_row = {}
        for row in np.flatnonzero(duplicate_counts * (duplicate_counts + 1) // 2 > self.max_equal_pairs).tolist():
            pairs = np.argwhere((field_values[row, :, None] == field_values[row]) & self.is_rarely_equal)
            if len(pairs) > self.max_equal_pairs:
                pairs_by_row[row] = self.field_indices[pairs]
        return pairs_by_row


class TypicalityCheck(Struct, frozen=True):
    """A Gaussian over the healthy cases' varied numeric fields, after an arcsinh transform.

    `field_indices` is empty if there were too few fields or patients. A squared distance above `limit` is atypical.
    """

    field_indices: np.ndarray = msgspec.field(name="fields")
    scale: np.ndarray = msgspec.field(name="scale")
    mean: np.ndarray = msgspec.field(name="mean")
    precision: np.ndarray = msgspec.field(name="precision")
    limit: float = msgspec.field(name="limit")

    def compute_squared_distance(self, values: FloatArray) -> FloatArray:
        """Return the squared Mahalanobis distance of each case, shape (n_cases,). No used value may be missing."""
        deviations = np.arcsinh(values[:, self.field_indices] / self.scale) - self.mean
        return np.einsum("ij,ij->i", deviations @ self.precision, deviations)


class WholeCaseChecks(Struct, frozen=True):
    """The coincidence check and the typicality check of a model."""

    coincidences: CoincidenceCheck = msgspec.field(name="coincidences")
    typicality: TypicalityCheck = msgspec.field(name="typicality")


def _fit_coincidence_check(values: FloatArray, field_indices: IntArray) -> CoincidenceCheck:
    field_values = values[:, field_indices]
    is_rarely_zero = (field_values == 0).sum(axis=0) < RARE_FRACTION * np.count_nonzero(~np.isnan(field_values), axis=0)
    is_equal = (field_values[:, :, None] == field_values[:, None, :]) & (field_values != 0)[:, None, :]
    is_rarely_equal = np.triu(is_equal.mean(axis=0) < RARE_FRACTION, 1)
    pair_counts = (is_equal & is_rarely_equal).sum(axis=(1, 2))
    # Add 1, because the same cases determined which pairs count. A copied column adds many pairs.
    max_equal_pairs = 1 + int(np.quantile(pair_counts, 1 - EQUAL_PAIRS_FALSE_WARNING_RATE, method="lower"))
    return CoincidenceCheck(field_indices, is_rarely_zero, is_rarely_equal, max_equal_pairs)


def _fit_gaussian(transformed_values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean (n_fields,) and the shrunken precision matrix (n_fields, n_fields)."""
    mean = transformed_values.mean(axis=0)
    covariance = (transformed_values - mean).T @ (transformed_values - mean) / len(transformed_values)
    return mean, np.linalg.inv(
        (1 - COVARIANCE_SHRINKAGE) * covariance + np.diag(COVARIANCE_SHRINKAGE * np.diag(covariance) + 1e-9)
    )


def _fit_typicality_check(
    raw_values: FloatArray, imputed_values: FloatArray, numeric_fields: IntArray, patient_indices: IntArray
) -> TypicalityCheck:
    """Fit the typicality check on healthy cases, given their values before and after imputation.

    The limit is a quantile of held-out distances, because in-sample ones are too small and would flag too many cases.
    """
    patient_indices = np.unique(patient_indices, return_inverse=True)[1]
    patient_count = patient_indices.max(initial=-1) + 1
    varied_fields = np.array(
        [field_index for field_index in numeric_fields if has_sufficient_variation(raw_values[:, field_index])], int
    )
    field_indices = varied_fields[: min(patient_count // MIN_PATIENTS_PER_JOINT_FIELD, MAX_JOINT_FIELDS)]
    if len(field_indices) < MIN_TYPICALITY_FIELDS or patient_count < MIN_TYPICALITY_PATIENTS:
        return TypicalityCheck(field_indices[:0], np.ones(0), np.zeros(0), np.zeros((0, 0)), 0.0)
    columns = imputed_values[:, field_indices].T
    scale = np.array([compute_arcsinh_scale(column, 0.5) for column in columns])
    minima, maxima = np.array([compute_robust_range(np.sort(column)) for column in columns]).T
    winsorised = np.arcsinh(np.clip(columns.T, minima, maxima) / scale)
    fold_indices = patient_indices % THRESHOLD_FOLD_COUNT
    distances = np.empty(len(imputed_values))
    for fold in range(THRESHOLD_FOLD_COUNT):
        fold_check = TypicalityCheck(field_indices, scale, *_fit_gaussian(winsorised[fold_indices != fold]), 0.0)
        distances[fold_indices == fold] = fold_check.compute_squared_distance(imputed_values[fold_indices == fold])
    limit = float(np.quantile(distances, TYPICALITY_QUANTILE))
    return structs.replace(TypicalityCheck(field_indices, scale, *_fit_gaussian(winsorised), 0.0), limit=limit)


def fit_whole_case_checks(
    values: FloatArray,
    imputed_values: FloatArray,
    numeric_fields: IntArray,
    is_healthy: BoolArray,
    patient_indices: IntArray,
) -> WholeCaseChecks:
    """Fit both checks on `numeric_fields`. `imputed_values` is `values` after imputation."""
    shuffled_rows = np.random.default_rng(0).permutation(len(values))
    sample = values[shuffled_rows[:MAX_THRESHOLD_CASES]]
    varied_fields = np.array(
        [field_index for field_index in numeric_fields if has_sufficient_variation(sample[:, field_index])], int
    )
    coincidences = _fit_coincidence_check(sample, varied_fields[:MAX_COMPARED_FIELDS])
    # Exclude cases with unusual zeros, so that they do not widen the typical region.
    healthy_rows = np.sort(shuffled_rows[is_healthy[shuffled_rows]][:MAX_THRESHOLD_CASES])
    healthy_rows = np.delete(healthy_rows, list(coincidences.find_unusual_zeros(values[healthy_rows])))
    return WholeCaseChecks(
        coincidences,
        _fit_typicality_check(
            values[healthy_rows], imputed_values[healthy_rows], numeric_fields, patient_indices[healthy_rows]
        ),
    )
