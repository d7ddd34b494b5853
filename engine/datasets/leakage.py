"""Detection of target leakage: columns that may be known only after the diagnosis, unlike strong predictors."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum

import numpy as np

from needlepoint.array_types import FloatArray, IntArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.table_io import vocabulary as terms
from needlepoint.table_io.column_names import find_wisconsin_field
from needlepoint.table_io.labels import EncodedLabels, encode_labels
from needlepoint.table_io.table import Column

_MIN_COPY_AGREEMENT = 0.98  # A manually entered copy contains occasional errors.
_RARE_CLASS_ERROR_FACTOR = 5  # A single class may have this multiple of the overall error rate.
_MIN_CASES = 10
_MIN_CASES_FOR_SEPARATION = 150  # With fewer cases, a valid measurement can separate the classes perfectly.
_MIN_MARKER_PRECISION = 0.8  # The fraction of a label's cases that are in one class.
_MIN_MARKER_RECALL = 2 / 3  # The fraction of that class's cases that have such a label.
_MIN_MARKER_CHI_SQUARED = 20
_MIN_NONDECREASING_FRACTION = 0.95  # Of the differences between consecutive cases of a class.
_PERIOD_LABEL = re.compile(r"\d|^(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.I)


class LeakKind(Enum):
    """How a column reveals the outcome. Each value is the reason that is displayed to the user."""

    COPY = "a recoded copy of the diagnosis"
    PRESENCE = "filled in for only some diagnoses"
    MARKER = "marks most cases of one disease, and few others"
    THRESHOLD = "a cut-off on it gives the diagnosis exactly"
    ORDER = "follows the file's order, like a batch or a block number"
    HEADING = "treatment or follow-up"


def find_leaking_columns(
    columns: Sequence[Column],
    candidate_indices: Iterable[int],
    classes: EncodedLabels,
    healthy_index: int | None,
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
) -> dict[int, LeakKind]:
    """Map each of `candidate_indices` whose column reveals the outcome `classes` to its `LeakKind`."""
    labelled_rows = np.flatnonzero(classes.codes >= 0)
    candidate_indices = list(candidate_indices)
    leaks = {
        index: LeakKind.HEADING
        for index in candidate_indices
        if terms.AFTER_DIAGNOSIS_NAMES.matches_any_word(columns[index].name)
        and not terms.HISTORY_NAMES.matches_any_word(columns[index].name)
    }
    if len(labelled_rows) < _MIN_CASES or not 2 <= len(classes.levels) <= len(labelled_rows) / 3:
        return leaks
    labels = classes.codes[labelled_rows]
    binary_columns = {}
    row_order_columns = dict[int, FloatArray]()
    for index in candidate_indices:
        job_context.raise_if_cancelled()
        column = columns[index]
        column_labels = None if column.is_numeric else encode_labels(column).sort_levels()
        values = (
            column.numbers if column_labels is None else np.where(column.is_missing, np.nan, column_labels.codes)
        )[labelled_rows]
        if index not in leaks and (leak := _detect_leak(column, column_labels, values, labels, healthy_index)):
            leaks[index] = leak
            row_order_columns |= {index: values} if leak is LeakKind.ORDER else {}
        if len(set(values[:50].tolist())) <= 2 and len(np.unique(values)) == 2:
            binary_columns[index] = values == values.max()
    leaks |= {
        index: LeakKind.COPY
        for column_indices in _find_one_hot_outcomes(binary_columns, labels)
        for index in column_indices
        if index not in leaks
    }
    for index, values in row_order_columns.items():
        if any(
            _is_strongly_correlated(values, columns[other_index].numbers[labelled_rows])
            for other_index in candidate_indices
            if other_index not in leaks
        ):
            del leaks[index]  # The column is derived from a measurement, like an age group.
    threshold_indices = [index for index, leak in leaks.items() if leak is LeakKind.THRESHOLD]
    # If many columns separate the classes perfectly, the classes really are well separated.
    return (
        leaks
        if len(threshold_indices) <= 2
        else {index: leak for index, leak in leaks.items() if index not in threshold_indices}
    )


def _build_contingency_table(codes: IntArray, labels: IntArray) -> IntArray:
    """Return the case counts with shape (codes, classes)."""
    class_count = labels.max() + 1
    return np.bincount(codes * class_count + labels, minlength=(codes.max() + 1) * class_count).reshape(-1, class_count)


def can_predict_labels(codes: IntArray, labels: IntArray, min_agreement: float = _MIN_COPY_AGREEMENT) -> bool:
    """Return whether each code's most frequent class is correct for nearly all cases, in rare classes too.

    Cases with a negative value in `codes` or `labels` are ignored.
    """
    is_complete = (codes >= 0) & (labels >= 0)
    if not is_complete.any():
        return False
    contingency_table = _build_contingency_table(codes[is_complete], labels[is_complete])
    correct_counts = np.bincount(
        contingency_table.argmax(axis=1), contingency_table.max(axis=1), contingency_table.shape[1]
    )
    class_sizes = contingency_table.sum(axis=0)
    return bool(
        np.count_nonzero(class_sizes) > 1
        and correct_counts.sum() >= min_agreement * is_complete.sum()
        and (class_sizes - correct_counts <= _RARE_CLASS_ERROR_FACTOR * (1 - min_agreement) * class_sizes + 1e-9).all()
    )


def _detect_leak(
    column: Column, column_labels: EncodedLabels | None, values: FloatArray, labels: IntArray, healthy_index: int | None
) -> LeakKind | None:
    """Return how `column` reveals `labels`, or None. `column_labels` is None for a numeric column."""
    if _is_presence_class_dependent(~np.isnan(values), labels, healthy_index):
        return LeakKind.PRESENCE
    class_sizes = np.bincount(labels)
    is_present = ~np.isnan(values)
    values = values[is_present]
    labels = labels[is_present]
    is_wisconsin_field = find_wisconsin_field(column.base_name) is not None
    if len(values) < _MIN_CASES:
        return None
    if column_labels and 2 * sum(map(terms.AFTER_DIAGNOSIS_NAMES.matches_any_word, column_labels.levels)) >= len(
        column_labels.levels
    ):
        return None if terms.HISTORY_NAMES.matches_any_word(column.name) else LeakKind.HEADING
    if column_labels is None and not is_wisconsin_field and _is_constant_when_healthy(values, labels, healthy_index):
        return LeakKind.PRESENCE
    if column_labels or len(set(values[:40].tolist())) <= 3 * len(class_sizes):
        levels, codes = np.unique(values, return_inverse=True)
        # In a small dataset, a grade can separate the classes by coincidence.
        has_enough_cases = (
            len(levels) <= len(values) / 5
            and not is_wisconsin_field
            and len(values) >= (30 if column_labels else _MIN_CASES_FOR_SEPARATION)
        )
        if (len(levels) <= len(class_sizes) and can_predict_labels(codes, labels)) or (
            has_enough_cases and can_predict_labels(codes, labels, 1)
        ):
            return LeakKind.COPY
        is_ordinal = len(levels) > 2 and (column_labels is None or all(map(is_generic_level, column_labels.levels)))
        if not is_ordinal and not is_wisconsin_field and _is_disease_marker(codes, labels, class_sizes, healthy_index):
            return LeakKind.MARKER
    if (
        not is_wisconsin_field
        and not terms.MEASUREMENT_NAMES.matches_any_word(column.name)
        and _is_row_order_proxy(column_labels, values, labels)
    ):
        return LeakKind.ORDER
    if (
        column_labels is None
        and len(values) >= _MIN_CASES_FOR_SEPARATION
        and not is_wisconsin_field
        and _is_perfectly_separating(values, labels)
    ):
        return LeakKind.THRESHOLD
    return None


def is_generic_level(level: str) -> bool:
    """Return whether `level` is a grade or a generic term, and so cannot be a personal name."""
    return terms.GENERIC_LEVEL_TERMS.matches_fully(level) or not level.strip("+-")


def _is_presence_class_dependent(is_filled: np.ndarray, labels: IntArray, healthy_index: int | None) -> bool:
    """Return whether cells are filled for only one class, or never for the healthy class.

    The test applies only where at least 7 filled cells would be expected under independence.
    """
    filled_counts = np.bincount(labels, is_filled)
    class_sizes = np.bincount(labels)
    expected_counts = class_sizes * is_filled.mean()
    class_masks = [np.arange(len(class_sizes)) != filled_counts.argmax(), np.arange(len(class_sizes)) == healthy_index]
    return any(
        expected_counts[class_mask].sum() >= 7
        and filled_counts[class_mask].sum() <= 0.05 * expected_counts[class_mask].sum()
        for class_mask in class_masks
    )


def _is_constant_when_healthy(values: FloatArray, labels: IntArray, healthy_index: int | None) -> bool:
    """Return whether nearly all healthy cases share one value that disease cases rarely have.

    Such a value, like stage 0 for every benign case, is equivalent to an empty cell.
    """
    healthy_values = values[labels == healthy_index]
    disease_values = values[labels != healthy_index]
    if min(len(healthy_values), len(disease_values)) < _MIN_CASES or len(np.unique(disease_values)) < 2:
        return False
    return bool(
        np.mean(healthy_values == np.median(healthy_values)) >= _MIN_COPY_AGREEMENT
        and np.mean(disease_values == np.median(healthy_values)) <= 0.05
    )


def has_disease_only_value(values: FloatArray, labels: IntArray, healthy_index: int | None) -> bool:
    """Return whether a binary or categorical value occurs in many disease cases and in no healthy case."""
    is_present = ~np.isnan(values)
    if healthy_index is None or not is_present.any():
        return False
    contingency_table = _build_contingency_table(
        np.unique(values[is_present], return_inverse=True)[1], (labels[is_present] == healthy_index).astype(int)
    )
    null_probability = (1 - np.mean(labels[is_present] == healthy_index)) ** contingency_table[:, 0]
    return bool(((contingency_table.sum(axis=1) == contingency_table[:, 0]) & (null_probability < 1e-4)).any())


def _is_disease_marker(codes: IntArray, labels: IntArray, class_sizes: IntArray, healthy_index: int | None) -> bool:
    """Return whether some levels occur in most cases of one disease class and in few other cases."""
    contingency_table = _build_contingency_table(codes, labels)
    level_counts = contingency_table.sum(axis=1)
    for class_index in set(range(contingency_table.shape[1])) - {healthy_index}:
        is_marker_level = (contingency_table[:, class_index] >= _MIN_MARKER_PRECISION * level_counts) & (
            level_counts >= 3
        )
        has_marker = is_marker_level[codes]
        is_in_class = labels == class_index
        if (
            0 < has_marker.sum() < len(has_marker)
            and not is_in_class.all()
            and contingency_table[is_marker_level, class_index].sum() >= _MIN_MARKER_RECALL * class_sizes[class_index]
        ):
            is_significant = len(codes) * np.corrcoef(has_marker, is_in_class)[0, 1] ** 2 >= _MIN_MARKER_CHI_SQUARED
            if is_significant and has_marker[~is_in_class].mean() <= 1 - _MIN_MARKER_PRECISION:
                return True
    return False


def _find_one_hot_outcomes(binary_columns: dict[int, np.ndarray], labels: IntArray) -> Iterator[list[int]]:
    """Yield the indices of each run of adjacent binary columns that is a one-hot encoding of the class."""
    for first_index in binary_columns:
        column_indices = list[int]()
        row_sums = np.zeros(len(labels), int)
        while (index := first_index + len(column_indices)) in binary_columns and (
            row_sums := row_sums + binary_columns[index]
        ).max() == 1:
            column_indices.append(index)
            if (
                row_sums.all()
                and len(column_indices) > 2
                and can_predict_labels(
                    np.argmax([binary_columns[column_index] for column_index in column_indices], axis=0), labels, 0.95
                )
            ):
                yield column_indices


def _is_strongly_correlated(first_values: FloatArray, second_values: FloatArray) -> bool:
    complete_pairs = np.array([first_values, second_values])[:, ~np.isnan(first_values + second_values)]
    return bool(
        complete_pairs.shape[1] >= _MIN_CASES
        and np.ptp(complete_pairs, axis=1).all()
        and abs(np.corrcoef(complete_pairs)[0, 1]) > 0.9
    )


def _diff_consecutive_rows_per_class(values: FloatArray, labels: IntArray) -> FloatArray:
    """Return the differences between the `values` of consecutive rows of each class, concatenated in class order."""
    return np.concatenate([np.diff(values[labels == class_index]) for class_index in np.unique(labels)])


def _is_increasing_within_classes(values: FloatArray, labels: IntArray) -> bool:
    """Return whether `values` increases several times, and almost never decreases, within each class's rows."""
    differences = _diff_consecutive_rows_per_class(values, labels)
    return bool(
        np.mean(differences >= 0) >= _MIN_NONDECREASING_FRACTION
        and np.sum(differences > 0) >= 3 + 5 * np.sum(differences < 0)
    )


def _is_row_order_proxy(column_labels: EncodedLabels | None, values: FloatArray, labels: IntArray) -> bool:
    """Return whether the column follows the row order, like a batch number.

    A file can also be sorted by a measurement, but a measurement has a peak and a counter is uniformly distributed.
    """
    if len(values) < 2 * _MIN_CASES or (values % 1).any():
        return False
    if column_labels:  # Each label forms one contiguous run per class.
        change_count = np.count_nonzero(_diff_consecutive_rows_per_class(values, labels))
        max_change_count = len(column_labels.levels) * (labels.max() + 1)
        return bool(
            len(column_labels.levels) > 3
            and all(map(_PERIOD_LABEL.search, column_labels.levels))
            and change_count < min(max_change_count, len(values) / 3)
        )
    if not _is_increasing_within_classes(values, labels):
        return False
    bin_counts = np.histogram(values, min(5, len(np.unique(values))))[0]
    return bool((values.min() <= 1 or values.min() >= 100) and bin_counts.max() <= 3 * bin_counts.min())


def _is_perfectly_separating(values: FloatArray, labels: IntArray) -> bool:
    """Return whether the ranges of `values` in the classes do not overlap."""
    groups = [values[labels == class_index] for class_index in range(labels.max() + 1)]
    if len(groups) < 2 or min(map(len, groups)) < _MIN_CASES:
        return False
    ranges = np.array(sorted((group.min(), group.max()) for group in groups))
    return bool((ranges[1:, 0] > ranges[:-1, 1]).all())
