"""Fitting of the encoding on a training fold: imputation, one-hot encoding, robust scaling and screening."""

import numpy as np

from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.datasets.dataset import Dataset
from needlepoint.methods.blocks import iter_blocks
from needlepoint.methods.encoding import ColumnEncoding

MIN_CASES_PER_LEVEL = 3  # A rarer level gets no column, because its weight would describe one or two patients.
MAX_ENCODED_COLUMNS = 200
# Distance between a binary column's encoded values. Standardising would let a rare value dominate distances.
INDICATOR_GAP = 1.5


def fit_encoding(
    values: FloatArray, is_categorical: BoolArray, labels: IntArray, job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> tuple[ColumnEncoding, int]:
    """Return the encoding of `values` (n_cases, n_fields), and the number of columns that were screened out.

    Screening retains the `MAX_ENCODED_COLUMNS` columns most related to `labels`. `is_categorical` has shape
    (n_fields,).
    """
    numeric_fields = np.flatnonzero(~is_categorical)
    partial_encodings = [
        _fit_numeric_encoding(values, numeric_fields[block])
        for block in iter_blocks(len(numeric_fields), len(values), job_context)
    ]
    for field_index in np.flatnonzero(is_categorical):
        job_context.raise_if_cancelled()
        partial_encodings.append(_fit_indicator_encoding(values[:, field_index], int(field_index)))
    encoding = ColumnEncoding(
        *(
            np.concatenate([getattr(partial_encoding, name) for partial_encoding in partial_encodings])
            for name in ColumnEncoding.__struct_fields__
        )
    )
    if not len(encoding.fields):
        # No field varies in this fold. With one column of zeros, every method predicts the prevalence.
        return ColumnEncoding(np.array([0]), np.array([2**31 - 1]), *np.array([[0.0], [1.0], [0.0], [1.0]])), 0
    column_indices = np.arange(len(encoding.fields))
    block_scores = [
        _compute_screening_scores(encoding.select_columns(column_indices[block]).encode(values), labels)
        for block in iter_blocks(len(column_indices), len(values), job_context)
    ]
    # Sort by descending variance ratio and break ties by content, so that the file's column order has no effect.
    variance_ratio, tie_breaker = np.round(np.concatenate(block_scores, axis=1), 10)
    order = np.lexsort((tie_breaker, -variance_ratio))
    return encoding.select_columns(order[:MAX_ENCODED_COLUMNS]), len(order[MAX_ENCODED_COLUMNS:])


def fit_dataset_encoding(dataset: Dataset, job_context: JobContext = DEFAULT_JOB_CONTEXT) -> tuple[ColumnEncoding, int]:
    """Return the result of `fit_encoding` for the fields of `dataset`."""
    is_categorical = np.array([bool(field.levels) for field in dataset.form.fields])
    return fit_encoding(dataset.values, is_categorical, dataset.labels, job_context)


def encode_in_blocks(encoding: ColumnEncoding, values: FloatArray, job_context: JobContext) -> FloatArray:
    """Encode `values` (n_cases, n_fields) as (n_cases, n_columns), checking for cancellation between blocks."""
    encoded = np.empty((len(values), len(encoding.fields)))
    for block in iter_blocks(*encoded.shape, job_context):
        encoded[block] = encoding.encode(values[block])
    return encoded


def _fit_numeric_encoding(values: FloatArray, field_indices: IntArray) -> ColumnEncoding:
    """Fit the encoding of the numeric fields in `field_indices`, omitting constant ones.

    Each is centred on its median and scaled by its standard deviation winsorised at 2.5%, which is robust to outliers.
    """
    sorted_values = np.sort(values[:, field_indices].T, axis=1)  # NaN sorts last
    last_ranks = np.maximum(np.count_nonzero(~np.isnan(sorted_values), axis=1) - 1, 0)
    is_varying = sorted_values[np.arange(len(field_indices)), last_ranks] > sorted_values[:, 0]
    sorted_values = sorted_values[is_varying]
    last_ranks = last_ranks[is_varying]
    field_indices = field_indices[is_varying]

    def take_at_ranks(ranks: IntArray) -> FloatArray:
        return np.take_along_axis(sorted_values, ranks[:, None], axis=1)

    centres = take_at_ranks(last_ranks // 2) / 2 + take_at_ranks((last_ranks + 1) // 2) / 2
    minima = sorted_values[:, :1]
    maxima = take_at_ranks(last_ranks)
    lower_limits = take_at_ranks(last_ranks // 40)
    upper_limits = take_at_ranks(last_ranks - last_ranks // 40)
    lower_limits, upper_limits = (
        np.where(upper_limits > lower_limits, lower_limits, minima),
        np.where(upper_limits > lower_limits, upper_limits, maxima),
    )
    # Dividing first prevents the squares from overflowing or underflowing in any units.
    half_range = upper_limits / 2 - lower_limits / 2
    spreads = (
        np.nanstd(np.clip(sorted_values, lower_limits, upper_limits) / half_range, axis=1, keepdims=True) * half_range
    )
    is_binary = ((sorted_values > minima) & (sorted_values < maxima)).sum(axis=1) == 0
    with np.errstate(over="ignore"):
        arcsinh_values = np.nan_to_num(np.arcsinh((sorted_values - centres) / spreads), posinf=710.0, neginf=-710.0)
    scales = np.where(is_binary, np.ptp(arcsinh_values, axis=1) / INDICATOR_GAP, arcsinh_values.std(axis=1))
    return ColumnEncoding(
        field_indices,
        np.full(len(field_indices), -1),
        centres[:, 0],
        spreads[:, 0],
        arcsinh_values.mean(axis=1),
        scales,
    )


def _fit_indicator_encoding(column: FloatArray, field_index: int) -> ColumnEncoding:
    """Fit one indicator column per level of `column` (n_cases,), or a single one if there are two levels.

    A missing cell is imputed with each level's proportion.
    """
    levels, first_indices, counts = np.unique(column[~np.isnan(column)], return_index=True, return_counts=True)
    order = np.lexsort((first_indices, counts))
    if len(levels) == 2:
        order = order[:1]
    is_usable = (counts[order] >= MIN_CASES_PER_LEVEL) & (counts[order] < counts.sum())
    order = order[is_usable][-MAX_ENCODED_COLUMNS:]
    ones = np.ones(len(order))
    # With so large a spread, arcsinh is effectively linear.
    spread = 1e3
    scales = ones / (spread * INDICATOR_GAP)
    proportions = counts[order] / max(1, counts.sum())
    return ColumnEncoding(
        np.full(len(order), field_index), levels[order].astype(np.int64), proportions, spread * ones, 0 * ones, scales
    )


def _compute_screening_scores(encoded: FloatArray, labels: IntArray) -> FloatArray:
    """Return each column's between-class fraction of variance and a tie-breaker, shape (2, n_columns).

    The tie-breaker is a fixed projection of the column's values.
    """
    centred = encoded - encoded.mean(axis=0)
    class_indicators = labels == np.unique(labels)[:, None]
    between_class_squares = ((class_indicators @ centred) ** 2 / class_indicators.sum(axis=1)[:, None]).sum(axis=0)
    return np.array([between_class_squares / (centred**2).sum(axis=0), np.sin(np.arange(len(labels))) @ centred])
