"""Splitting of a dataset by date into earlier cases for training and later cases for validation."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from needlepoint.array_types import TextArray
from needlepoint.datasets.case_detail_columns import BIRTH_DATE_NAMES
from needlepoint.datasets.dataset import Dataset
from needlepoint.datasets.training_limits import check_training_limits
from needlepoint.errors import InputError
from needlepoint.findings import Finding
from needlepoint.messages.datasets import DatasetMessage
from needlepoint.table_io.column_names import match_names
from needlepoint.table_io.dates import AmbiguousDatesError, format_date, parse_dates

MIN_LATER_CASES = 10
DEFAULT_EARLIER_FRACTION = 0.75  # The fraction of cases up to the suggested split date.


class DateColumnRequiredError(InputError):
    """The table has several date columns, and none was specified."""


@dataclass(frozen=True)
class TemporalSplit:
    """The earlier and later cases of a dataset. No patient is in both."""

    earlier: Dataset
    # Its `excluded_row_count` is the number of later rows of patients who also have earlier rows.
    later: Dataset
    findings: tuple[Finding, ...]
    options: tuple[str, ...]  # The command-line arguments that reproduce the split.


def list_case_date_columns(dataset: Dataset) -> list[str]:
    """Return the names of the date columns of `dataset`, except dates of birth."""
    return [name for name in dataset.dates if not BIRTH_DATE_NAMES.matches_any_word(name)]


def parse_split_options(options: Sequence[str]) -> tuple[str, str] | None:
    """Return `(split_date, column_name)` from the end of a run's `options`, or None if it had no split."""
    return (options[-3], options[-1]) if len(options) >= 4 and options[-4] == "--test-after" else None


def _resolve_date_column(dataset: Dataset, requested_name: str | None) -> str:
    """Return the date column that matches `requested_name`, or the only case date column if that is None."""
    names = list(dataset.dates)
    if not names:
        raise InputError(DatasetMessage.SPLIT_NO_DATE_COLUMN, source=dataset.source)
    if requested_name is not None:
        matches = match_names([requested_name], names)
        if not matches:
            raise InputError(DatasetMessage.SPLIT_NOT_A_DATE_COLUMN, column=requested_name, columns=names)
        return names[matches[0]]
    names = list_case_date_columns(dataset)
    if not names:
        raise InputError(DatasetMessage.SPLIT_ONLY_BIRTH_DATES, source=dataset.source)
    if len(names) > 1:
        raise DateColumnRequiredError(DatasetMessage.SPLIT_DATE_COLUMN_REQUIRED, columns=names)
    return names[0]


def _parse_date_column(dataset: Dataset, column_name: str) -> TextArray:
    """Return each case's ISO date, or an empty string where the cell is not a date."""
    cells = dataset.dates[column_name].tolist()
    try:
        date_by_cell = parse_dates(cells)
    except AmbiguousDatesError as error:
        raise InputError(
            DatasetMessage.SPLIT_COLUMN_DATES_AMBIGUOUS, column=column_name, reason=str(error), cause_code=error.code
        ) from None
    if not any(date_by_cell.values()):
        raise InputError(DatasetMessage.SPLIT_COLUMN_DATES_INCOMPLETE, column=column_name)
    return np.array([date_by_cell[cell] for cell in cells])


def _parse_split_date(date: str | datetime.date) -> str:
    """Return `date` as an ISO date. Raise `InputError` if it is invalid or ambiguous."""
    try:
        iso_date = parse_dates([str(date)])[str(date)]
    except AmbiguousDatesError:
        iso_date = ""
    if not iso_date:
        raise InputError(DatasetMessage.SPLIT_DATE_INVALID, text=str(date))
    return iso_date


def suggest_split_date(dataset: Dataset, column_name: str) -> str:
    """Return the ISO date after which about a quarter of the dated cases fall."""
    dates = np.sort(_parse_date_column(dataset, column_name))
    valid_dates = dates[dates != ""]
    return str(valid_dates[int(DEFAULT_EARLIER_FRACTION * (len(valid_dates) - 1))])


def split_by_date(dataset: Dataset, after: str | datetime.date, column_name: str | None = None) -> TemporalSplit:
    """Split `dataset` at the date `after`. Cases on that date and undated cases count as earlier.

    Later cases of patients who also have earlier cases are excluded. Raise `InputError` if either set is too small.
    """
    column_name = _resolve_date_column(dataset, column_name)
    split_date = _parse_split_date(after)
    dates = _parse_date_column(dataset, column_name)
    is_later = dates > split_date
    split_date_text = format_date(split_date)
    is_returning_patient = is_later & np.isin(dataset.patient_numbers, dataset.patient_numbers[~is_later])
    earlier = replace(
        dataset.select_cases(~is_later), excluded_row_count=dataset.excluded_row_count + int(is_later.sum())
    )
    later = replace(
        dataset.select_cases(is_later & ~is_returning_patient),
        source=f"{dataset.source} after {split_date_text}",
        excluded_row_count=int(is_returning_patient.sum()),
    )
    valid_dates = np.sort(dates[dates != ""])
    message_values = {
        "split_date": split_date_text,
        "column": column_name,
        "first_date": format_date(valid_dates[0]),
        "last_date": format_date(valid_dates[-1]),
    }
    if len(later.labels) < MIN_LATER_CASES:
        raise InputError(
            DatasetMessage.SPLIT_TOO_FEW_LATER_CASES,
            case_count=len(later.labels),
            min_cases=MIN_LATER_CASES,
            **message_values,
        )
    for finding in check_training_limits(earlier):
        raise InputError(
            DatasetMessage.SPLIT_TOO_FEW_EARLIER_CASES,
            reason=finding.message,
            cause_code=finding.code,
            **message_values,
        )
    findings = []
    if undated_count := len(dates) - len(valid_dates):
        message = DatasetMessage.SPLIT_UNDATED_ROWS.render(row_count=undated_count)
        findings.append(Finding("undated", message, "warning"))
    return TemporalSplit(earlier, later, tuple(findings), ("--test-after", split_date, "--date", column_name))
