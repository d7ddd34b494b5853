"""Data quality checks that run before training. They report findings and never change a value."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from needlepoint.array_types import FloatArray, IntArray
from needlepoint.concurrency.job_context import JobContext
from needlepoint.datasets.dataset import Dataset
from needlepoint.datasets.leakage import has_disease_only_value
from needlepoint.datasets.patient_grouping import find_first_duplicates
from needlepoint.findings import Finding
from needlepoint.messages.datasets import DatasetMessage
from needlepoint.messages.formatting import format_list, format_rounded_number, quote_text
from needlepoint.table_io.column_names import find_wisconsin_field
from needlepoint.table_io.table import Column

GRADE_RANGE = (1.0, 10.0)

_LARGER_IN_CANCER = ("radius", "perimeter", "area", "compactness", "concavity", "concave points")


def iterate_numeric_fields(dataset: Dataset) -> Iterator[tuple[int, FloatArray]]:
    """Yield `(field_index, values)` for each numeric field of `dataset`."""
    return ((index, dataset.values[:, index]) for index, field in enumerate(dataset.form.fields) if not field.levels)


def check_dataset_quality(dataset: Dataset, columns: Sequence[Column], job_context: JobContext) -> list[Finding]:
    """Run every check that needs no user decision. `columns` has the source column of each field."""
    findings: list[Finding] = []
    checks = (
        _check_disease_only_levels(dataset),
        _check_class_balance(dataset),
        _check_sample_size(dataset),
        _check_non_numeric_cells(dataset, columns),
        _check_missing_cells(dataset),
        _check_duplicate_rows(dataset),
        _check_value_distributions(dataset),
    )
    for check in checks:
        job_context.raise_if_cancelled()
        findings.extend(check)
    return findings


def find_reversed_measurements(dataset: Dataset, healthy_index: int) -> list[str]:
    """Return the Wisconsin fields that are clearly lower in the disease classes, if most tested fields are.

    A non-empty result suggests that the outcome labels are swapped.
    """
    tested_count = 0
    reversed_names = []
    measurements = set()
    has_statistic_name = False
    for index, values in iterate_numeric_fields(dataset):
        wisconsin_field = find_wisconsin_field(dataset.form.fields[index].name)
        if (
            not wisconsin_field
            or wisconsin_field.statistic == "se"
            or (wisconsin_field.family == "wdbc" and wisconsin_field.measurement not in _LARGER_IN_CANCER)
        ):
            continue
        is_present = ~np.isnan(values)
        healthy_values = np.sort(values[is_present & (dataset.labels == healthy_index)])
        disease_values = values[is_present & (dataset.labels != healthy_index)]
        if len(healthy_values) and len(disease_values):
            tested_count += 1
            measurements.add(wisconsin_field.measurement)
            has_statistic_name = has_statistic_name or wisconsin_field.statistic is not None
            doubled_ranks = np.searchsorted(healthy_values, disease_values, "left") + np.searchsorted(
                healthy_values, disease_values, "right"
            )
            auc = doubled_ranks.mean() / (2 * len(healthy_values))
            if auc < 0.35:
                reversed_names.append(dataset.form.fields[index].name)
    # A single generic name such as "area" need not be a Wisconsin measurement.
    return (
        reversed_names
        if 2 * len(reversed_names) > tested_count and (has_statistic_name or len(measurements) > 1)
        else []
    )


def compute_riley_sample_size(parameter_count: int, prevalence: float, nagelkerke_r2: float = 0.5) -> int:
    """Compute the minimum sample size for a binary prediction model.

    Source: Riley et al., Statistics in Medicine 2019.
    """
    max_cox_snell_r2 = 1 - (prevalence**prevalence * (1 - prevalence) ** (1 - prevalence)) ** 2
    cox_snell_r2 = nagelkerke_r2 * max_cox_snell_r2
    shrinkages = (0.9, cox_snell_r2 / (cox_snell_r2 + 0.05 * max_cox_snell_r2))
    sample_sizes = [
        parameter_count / ((shrinkage - 1) * math.log(1 - cox_snell_r2 / shrinkage)) for shrinkage in shrinkages
    ]
    return math.ceil(max(*sample_sizes, (1.96 / 0.05) ** 2 * prevalence * (1 - prevalence)))


def _check_class_balance(dataset: Dataset) -> Iterator[Finding]:
    """Report the class sizes, as a warning if a class is rare."""
    counts = np.bincount(dataset.labels)
    fractions = counts / counts.sum()
    class_counts = [
        f"{count:,} {quote_text(name)} ({fraction:.0%})"
        for name, count, fraction in zip(dataset.form.classes, counts, fractions, strict=True)
    ]
    if fractions.min() < 0.2 / len(counts):
        yield Finding(
            "class_balance", DatasetMessage.CLASS_COUNTS_IMBALANCED.render(class_counts=class_counts), "warning"
        )
    else:
        yield Finding("class_balance", DatasetMessage.CLASS_COUNTS_SUMMARY.render(class_counts=class_counts))


def _check_disease_only_levels(dataset: Dataset) -> Iterator[Finding]:
    """Warn of categorical and binary fields with a level that occurs only in disease cases."""
    categorical_fields = (
        (field, values)
        for field, values in zip(dataset.form.fields, dataset.values.T, strict=True)
        if field.levels or field.is_binary
    )
    if names := [
        field.name
        for field, values in categorical_fields
        if has_disease_only_value(values, dataset.labels, dataset.form.healthy_index)
    ]:
        yield Finding("one_sided", DatasetMessage.LEVEL_ONLY_IN_DISEASE.render(columns=names), "warning")


def build_sample_size_finding(is_sufficient: bool) -> Finding:
    """Return the finding on whether the sample size meets Riley's criteria.

    It states no required size, because that depends on the model's R², which is known only after training.
    """
    if is_sufficient:
        return Finding("enough_cases", DatasetMessage.RILEY_CRITERIA_MET.render())
    return Finding("few_cases", DatasetMessage.RILEY_CRITERIA_NOT_MET.render(), "warning")


def _check_sample_size(dataset: Dataset) -> Iterator[Finding]:
    parameter_count = sum(max(1, len(field.levels) - 1) for field in dataset.form.fields)
    case_count = len(dataset.labels)
    # With more than two classes, use the prevalence of the rarest class.
    yield build_sample_size_finding(
        case_count >= compute_riley_sample_size(parameter_count, np.bincount(dataset.labels).min() / case_count)
    )


def _check_non_numeric_cells(dataset: Dataset, columns: Sequence[Column]) -> Iterator[Finding]:
    invalid_cells = [
        (columns[index], row)
        for row, errors in dataset.errors.items()
        for error in errors
        for index in error.field_indices
    ]
    if invalid_cells:
        descriptions = (
            DatasetMessage.CELL_VALUE_LOCATION.render(
                value=quote_text(column.cells[row]), row_number=dataset.row_numbers[row], column=column.name
            )
            for column, row in invalid_cells
        )
        message = DatasetMessage.NON_NUMERIC_CELLS_IGNORED.render(
            cell_list=format_list(descriptions, len(invalid_cells), 10)
        )
        yield Finding("stray_cells", message, "warning")


def _check_missing_cells(dataset: Dataset) -> Iterator[Finding]:
    """Report the missing cells, and warn if their frequency differs between classes."""
    class_sizes = np.bincount(dataset.labels)
    missing_counts = []
    for field, is_missing in zip(dataset.form.fields, np.isnan(dataset.values).T, strict=True):
        if is_missing.any():
            missing_counts.append((field.name, np.bincount(dataset.labels[is_missing], minlength=len(class_sizes))))
    if not missing_counts:
        return
    missing_counts.sort(key=lambda item: (-item[1].sum(), item[0]))

    message = DatasetMessage.MISSING_CELLS_IMPUTED.render(
        cell_count=int(sum(counts.sum() for _, counts in missing_counts)),
        column_counts=[
            DatasetMessage.COLUMN_MISSING_CELL_COUNT.render(cell_count=counts.sum(), column=name)
            for name, counts in missing_counts
        ],
    )
    yield Finding("missing_cells", message)
    if uneven_columns := [
        name for name, counts in missing_counts if np.ptp(counts / class_sizes) > 0.25 and counts.sum() >= 10
    ]:
        yield Finding(
            "missing_by_class", DatasetMessage.MISSINGNESS_DIFFERS_BY_CLASS.render(columns=uneven_columns), "warning"
        )


def _check_duplicate_rows(dataset: Dataset) -> Iterator[Finding]:
    first_duplicates = find_first_duplicates(dataset.values)
    duplicate_rows = np.flatnonzero(first_duplicates != np.arange(len(first_duplicates)))
    is_conflicting = dataset.labels[duplicate_rows] != dataset.labels[first_duplicates[duplicate_rows]]

    def format_row_pairs(rows: IntArray) -> str:
        return format_list(
            (
                DatasetMessage.DUPLICATE_ROW_PAIR.render(
                    row_number=dataset.row_numbers[row], earlier_row_number=dataset.row_numbers[first_duplicates[row]]
                )
                for row in rows
            ),
            len(rows),
            3,
        )

    consistent_rows = duplicate_rows[~is_conflicting]
    if len(consistent_rows):
        message = DatasetMessage.DUPLICATE_ROWS_SAME_OUTCOME.render(
            row_count=len(consistent_rows), pair_list=format_row_pairs(consistent_rows)
        )
        yield Finding("duplicate_rows", message)
    conflicting_rows = duplicate_rows[is_conflicting]
    if len(conflicting_rows):
        message = DatasetMessage.DUPLICATE_ROWS_DIFFERENT_OUTCOME.render(
            row_count=len(conflicting_rows), pair_list=format_row_pairs(conflicting_rows)
        )
        yield Finding("conflicting_labels", message, "warning")


def _check_value_distributions(dataset: Dataset) -> Iterator[Finding]:
    """Report constant columns, suspect zeros and outliers, sorting each column only once."""
    constant_columns = [field.name for field in dataset.form.fields if len(field.levels) == 1]
    zero_descriptions = []
    outliers = []
    for index, values in iterate_numeric_fields(dataset):
        name = dataset.form.fields[index].name
        sorted_values = np.sort(values[~np.isnan(values)])
        if not len(sorted_values) or sorted_values[0] == sorted_values[-1]:
            constant_columns.append(name)
            continue
        if count := _count_suspect_zeros(name, sorted_values):
            zero_descriptions.append(f"{quote_text(name)} ({count:,})")
            sorted_values = sorted_values[count:]
            values = np.where(values == 0, np.nan, values)
        lower_fence, upper_fence = (
            GRADE_RANGE if _is_wisconsin_grade(name, sorted_values) else _compute_outlier_fences(sorted_values)
        )
        if sorted_values[0] < lower_fence or sorted_values[-1] > upper_fence:
            outlier_rows = np.flatnonzero((values < lower_fence) | (values > upper_fence))
            excess = np.maximum(lower_fence - values[outlier_rows], values[outlier_rows] - upper_fence) / max(
                upper_fence - lower_fence, 1e-100
            )
            outliers.append((excess.max(), name, len(outlier_rows), outlier_rows[excess.argmax()], index))
    if constant_columns:
        yield Finding("constant_columns", DatasetMessage.PREDICTORS_CONSTANT.render(columns=constant_columns))
    if zero_descriptions:
        yield Finding(
            "suspect_zeros", DatasetMessage.ZEROS_MAY_BE_MISSING.render(column_counts=zero_descriptions), "warning"
        )
    if outliers:
        outlier_descriptions = []
        for _, name, count, row, index in sorted(outliers, reverse=True):
            value_text = format_rounded_number(dataset.values[row, index])
            suffix = f" (and {count - 1:,} more there)" if count > 1 else ""
            location = DatasetMessage.CELL_VALUE_LOCATION.render(
                value=value_text, row_number=dataset.row_numbers[row], column=name
            )
            outlier_descriptions.append(location + suffix)
        yield Finding(
            "far_values", DatasetMessage.DATASET_OUTLIERS_FOUND.render(outliers=outlier_descriptions), "warning"
        )


def _get_quantiles(sorted_values: FloatArray, fractions: Sequence[float]) -> list[float]:
    """Return the nearest-rank quantile of `sorted_values` for each of `fractions`."""
    return [float(sorted_values[round(fraction * (len(sorted_values) - 1))]) for fraction in fractions]


def _count_suspect_zeros(name: str, sorted_values: FloatArray) -> int:
    """Return the number of zeros if the other values lie well above zero, and otherwise 0."""
    if sorted_values[0] != 0 or find_wisconsin_field(name):
        return 0
    zero_count = int(np.searchsorted(sorted_values, 0, "right"))
    nonzero_values = sorted_values[zero_count:]
    if (
        len(nonzero_values) < 20
        or zero_count > 0.6 * len(sorted_values)
        or np.count_nonzero(np.diff(nonzero_values)) < 10
    ):
        return 0
    percentile_1, percentile_10 = _get_quantiles(nonzero_values, (0.01, 0.1))
    resolution = np.diff(np.unique(nonzero_values)).min()
    return zero_count if percentile_1 > 4 * resolution and percentile_1 > 0.3 * percentile_10 else 0


def _is_wisconsin_grade(name: str, sorted_values: FloatArray) -> bool:
    """Return whether `name` is a Wisconsin Original grade and over 90% of its values are integers from 1 to 10."""
    wisconsin_field = find_wisconsin_field(name)
    return bool(
        wisconsin_field and wisconsin_field.family == "original" and np.isin(sorted_values, range(1, 11)).mean() > 0.9
    )


def _compute_outlier_fences(sorted_values: FloatArray) -> tuple[float, float]:
    """Return `(lower, upper)` outlier limits, wide enough for the long tails of sizes and concentrations."""
    percentile_5, median, percentile_95 = _get_quantiles(sorted_values, (0.05, 0.5, 0.95))
    if len(sorted_values) < 20 or percentile_5 == percentile_95:
        return -math.inf, math.inf
    margin = 5 * (percentile_95 - percentile_5)
    lower_fence = percentile_5 - margin
    # If all values are well above zero, a misplaced decimal point can also produce a value that is too small.
    if percentile_5 > 0.4 * median > 0 and np.count_nonzero(np.diff(sorted_values)) > 10:
        lower_fence = max(lower_fence, percentile_5 / 4)
    return lower_fence, percentile_95 + margin
