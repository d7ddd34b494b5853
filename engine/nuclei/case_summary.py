"""Summarise the nuclei of each case into field values. Both imported exports and photos use this module."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from needlepoint.array_types import FloatArray
from needlepoint.errors import InputError
from needlepoint.findings import Finding
from needlepoint.messages.nucleus_exports import NucleusSummaryMessage
from needlepoint.table_io.table import TEXT_DTYPE, Column, NucleusRecipe, Table

WORST_VALUE_COUNT = 3  # The "worst" statistic is the mean of this many largest values.
# Each function takes the values of one measurement, sorted in ascending order.
STATISTICS: dict[str, Callable[[FloatArray], float]] = {
    "mean": lambda values: values.mean(),
    "SE": lambda values: values.std(ddof=1) / np.sqrt(len(values)),
    "90th percentile": lambda values: float(np.interp(0.9 * (len(values) - 1), np.arange(len(values)), values)),
    "worst": lambda values: values[-WORST_VALUE_COUNT:].mean(),
}


def summarise_case(values: FloatArray, recipe: NucleusRecipe) -> list[str]:
    """Return the text of each field in `recipe`, from `values` with shape (nucleus_count, measurement_count).

    A text is empty if its measurement has too few values. Rounding happens here, so that the form displays exactly the
    number that scoring a whole file would use.
    """
    if recipe.minimum_nuclei < WORST_VALUE_COUNT:
        raise InputError(NucleusSummaryMessage.MINIMUM_NUCLEI_TOO_LOW, worst_count=WORST_VALUE_COUNT)
    if not set(recipe.statistics) <= set(STATISTICS):
        raise InputError(NucleusSummaryMessage.UNSUPPORTED_NUCLEUS_STATISTIC)
    cells = []
    significant_digits = 4 if recipe.photos else 6  # Outlines are not accurate to more than 4 digits.
    for column in np.sort(values.astype(float), axis=0).T:
        present_values = column[~np.isnan(column)]
        has_enough_values = len(present_values) >= recipe.minimum_nuclei
        cells += [
            f"{STATISTICS[name](present_values):.{significant_digits}g}" if has_enough_values else ""
            for name in recipe.statistics
        ]
    return cells


def summarise_cases(source: str, cases: Mapping[str, FloatArray], recipe: NucleusRecipe) -> tuple[Table, list[str]]:
    """Return `(table, undersized_cases)`: the cases with enough nuclei, and a description of each other case.

    `cases` maps a case id to an array with shape (nucleus_count, measurement_count).
    """
    nucleus_counts = {case: int((~np.isnan(values)).any(axis=1).sum()) for case, values in cases.items()}
    cells_by_case = {case: summarise_case(values, recipe) for case, values in cases.items()}
    case_ids = [case for case, count in nucleus_counts.items() if count >= recipe.minimum_nuclei]
    columns = [
        Column(
            "Case id",
            np.array(case_ids, TEXT_DTYPE),
            np.zeros(len(case_ids), bool),
            np.full(len(case_ids), np.nan),
            False,
        )
    ]
    for field_index, name in enumerate(recipe.field_names):
        cells = [cells_by_case[case][field_index] for case in case_ids]
        numbers = np.array([float(cell or "nan") for cell in cells])
        columns.append(Column(name, np.array(cells, TEXT_DTYPE), np.isnan(numbers), numbers, True))
    undersized_cases = [
        NucleusSummaryMessage.CASE_NUCLEUS_COUNT.render(case_id=case, nucleus_count=count)
        for case, count in nucleus_counts.items()
        if count < recipe.minimum_nuclei
    ]
    return Table(source, tuple(columns), recipe=recipe), undersized_cases


def report_undersized_cases(table: Table, undersized_cases: list[str]) -> Table:
    """Return `table` with a warning that lists `undersized_cases`. Raise InputError if `table` has no rows."""
    assert table.recipe is not None
    if not len(table):
        raise InputError(
            NucleusSummaryMessage.NO_CASE_HAS_ENOUGH_NUCLEI,
            min_nuclei=table.recipe.minimum_nuclei,
            case_counts=undersized_cases,
        )
    if not undersized_cases:
        return table
    message = NucleusSummaryMessage.CASES_WITH_TOO_FEW_NUCLEI.render(
        min_nuclei=table.recipe.minimum_nuclei, case_counts=undersized_cases
    )
    return replace(table, findings=(*table.findings, Finding("too_few_nuclei", message, "warning")))
