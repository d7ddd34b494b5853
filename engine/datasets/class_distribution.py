"""The distribution of one column's values in each class, for plotting."""

from dataclasses import dataclass

import numpy as np

from needlepoint.array_types import FloatArray, IntArray
from needlepoint.datasets.column_roles import ColumnRole, TablePlan
from needlepoint.datasets.training_limits import MAX_CLASSES
from needlepoint.forms.form import OTHER_LEVEL
from needlepoint.table_io.labels import EncodedLabels, encode_labels
from needlepoint.table_io.table import Table

MAX_BARS = 12
_ALL_ROWS_LABEL = "All rows"


@dataclass(frozen=True)
class ClassDistribution:
    """A histogram if `bin_edges` is set, and otherwise a count of each level. Missing cells are not counted."""

    classes: tuple[str, ...]  # With two classes, the disease is second once it is known.
    bin_edges: FloatArray | None  # The first and last bins also count the outliers beyond them.
    levels: tuple[str, ...]
    counts: IntArray  # Shape (classes, bins) or (classes, levels).


def compute_class_distribution(table: Table, plan: TablePlan, column_index: int) -> ClassDistribution:
    """Count the values of a column by class, or over all rows if `plan` has no usable outcome."""
    classes = _get_plot_classes(table, plan)
    column = table.columns[column_index]
    bin_edges = None
    levels: tuple[str, ...] = ()
    is_number = ~np.isnan(column.numbers)
    is_categorical = plan.roles[column_index] in (ColumnRole.CATEGORY, ColumnRole.OUTCOME, ColumnRole.CYTOLOGY)
    if is_number.any() and (
        plan.roles[column_index] == ColumnRole.NUMBER or (column.is_numeric and not is_categorical)
    ):
        bin_edges = _compute_bin_edges(column.numbers[is_number])
        bar_count = len(bin_edges) - 1
        codes = np.where(is_number, np.searchsorted(bin_edges[1:-1], column.numbers, "right"), -1)
    else:
        labels = _pool_rare_levels(encode_labels(column))
        levels = labels.levels
        codes = labels.codes
        bar_count = len(labels.levels)
    is_counted = (codes >= 0) & (classes.codes >= 0)
    counts = np.bincount((classes.codes * bar_count + codes)[is_counted], minlength=len(classes.levels) * bar_count)
    return ClassDistribution(classes.levels, bin_edges, levels, counts.reshape(len(classes.levels), bar_count))


def _get_plot_classes(table: Table, plan: TablePlan) -> EncodedLabels:
    """Return the outcome classes, or a single class of all rows if there are none or too many."""
    classes = plan.build_classes()[0]
    return (
        classes
        if 1 <= len(classes.levels) <= MAX_CLASSES
        else EncodedLabels((_ALL_ROWS_LABEL,), np.zeros(len(table), int))
    )


def _compute_bin_edges(values: FloatArray) -> FloatArray:
    """Return histogram bin edges that cover `values`, excluding outliers."""
    percentile_5, percentile_95 = np.quantile(values, [0.05, 0.95])
    margin = 2 * (percentile_95 - percentile_5) or np.inf
    inliers = values[(values >= percentile_5 - margin) & (values <= percentile_95 + margin)]
    minimum = inliers.min()
    maximum = inliers.max()
    bin_count = int(np.clip(np.sqrt(len(values)), 8, 30))
    if maximum - minimum <= 1e-9 * abs(maximum):
        return np.array([-0.5, 0.5]) * max(1, 1e-6 * abs(maximum)) + minimum
    if maximum < 1e12 and (inliers == np.rint(inliers)).all():
        # Each bin spans the same number of integers; otherwise the wider bins would have higher counts.
        bin_width = 1 if maximum - minimum < 30 else np.ceil((maximum - minimum + 1) / bin_count)
        return minimum - 0.5 + bin_width * np.arange(np.ceil((maximum - minimum + 1) / bin_width) + 1)
    return np.linspace(minimum, maximum, bin_count + 1)


def _pool_rare_levels(labels: EncodedLabels) -> EncodedLabels:
    """Return `labels` sorted and limited to `MAX_BARS` levels, pooling the least frequent ones in the last."""
    if len(labels.levels) <= MAX_BARS:
        return labels.sort_levels()
    frequent_labels = labels.select_levels(
        np.argsort(-labels.counts, kind="stable")[: MAX_BARS - 1].tolist()
    ).sort_levels()
    return EncodedLabels(
        (*frequent_labels.levels, OTHER_LEVEL),
        np.where((frequent_labels.codes < 0) & (labels.codes >= 0), MAX_BARS - 1, frequent_labels.codes),
    )
