"""Inference of a column's kind from its name and cells, without using the outcome."""

import re
from collections.abc import Callable, Sequence
from enum import Enum

import numpy as np

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.table_io import vocabulary as terms
from needlepoint.table_io.column_names import find_wisconsin_field
from needlepoint.table_io.dates import is_date_text
from needlepoint.table_io.labels import encode_labels
from needlepoint.table_io.table import Column, parse_default_column_name

MIN_CASES_PER_LEVEL = 5  # A label with fewer cases could identify a person.
MIN_ID_UNIQUE_FRACTION = 0.9
_SAMPLE_CELL_COUNT = 500
_MAX_CATEGORY_LABELS = 12
# More columns of nearly unique integers are measurements, as in a gene expression array.
_MAX_RECORD_NUMBER_COLUMNS = 3
_TIME_OR_MONTH = re.compile(r"\d{1,2}:\d\d(:\d\d)?|(19|20)\d\d-(0[1-9]|1[0-2])")
_NUMBER_WITH_UNIT = re.compile(r"-?\d+(?:[.,]\d+)? ?[^\W\d_]{0,4}[%²³]?")
_NAME_WITH_TITLE_OR_INITIAL = re.compile(r"(Dr|Mr|Mrs|Ms|Miss|Prof)\.? .+|[A-Z]\. ?[A-Z][a-z]+")


class ColumnKind(Enum):
    """The type of content in a column. Each value is the reason that is displayed to the user."""

    NUMBER = ""
    CATEGORY = "a few repeated labels"
    EMPTY = "empty"
    CONSTANT = "the same in every row"
    METADATA = "bookkeeping"
    ID = "identifies the case"
    RECORD_NUMBER = "whole numbers that seldom repeat, like record numbers"
    PATIENT = "identifies the patient"
    NAME = "names or contact details"
    DATE = "dates"
    UNITS = "numbers with units typed after them"
    TEXT = "free text"


def infer_column_kinds(columns: Sequence[Column], job_context: JobContext = DEFAULT_JOB_CONTEXT) -> list[ColumnKind]:
    """Infer the kind of each of a table's `columns`."""
    kinds = []
    for column in columns:
        job_context.raise_if_cancelled()
        kinds.append(infer_column_kind(column))
    if kinds.count(ColumnKind.RECORD_NUMBER) > _MAX_RECORD_NUMBER_COLUMNS:
        return [ColumnKind.NUMBER if kind is ColumnKind.RECORD_NUMBER else kind for kind in kinds]
    return kinds


def infer_column_kind(column: Column) -> ColumnKind:
    """Infer the kind of `column`."""
    if column.is_missing.all():
        return ColumnKind.EMPTY
    return _infer_numeric_kind(column) if column.is_numeric else _infer_text_kind(column)


def sample_cells(column: Column) -> list[str]:
    """Return about `_SAMPLE_CELL_COUNT` evenly spaced non-missing cells of `column`."""
    rows = np.flatnonzero(~column.is_missing)
    return column.cells[rows[:: max(1, len(rows) // _SAMPLE_CELL_COUNT)]].tolist()


def _infer_kind_from_name(column: Column) -> ColumnKind | None:
    """Return the kind that the column's name implies, or None.

    An id name counts only with many distinct values, because a 0/1 outcome can be named "case".
    """
    name = column.base_name
    if terms.METADATA_NAMES.matches_any_word(name):
        return ColumnKind.METADATA
    if terms.CONTACT_NAMES.matches_any_word(name) or terms.STAFF_NAMES.matches_any_word(name):
        return ColumnKind.NAME
    # The comparison is case-sensitive: PT is prothrombin time, and pT is a tumour stage.
    is_patient_name = (
        terms.PATIENT_NAMES.matches_any_word(name)
        or terms.PATIENT_NAMES.matches_fully(column.name)
        or name in ("Pt", "Pt.")
    )
    if not (is_patient_name or terms.ID_NAMES.matches_any_word(name) or terms.ID_NAMES.matches_fully(column.name)):
        return None
    sample = sample_cells(column)
    if len(set(sample)) > min(3 if is_patient_name else _MAX_CATEGORY_LABELS, len(sample) / 4):
        return ColumnKind.PATIENT if is_patient_name else ColumnKind.ID
    return ColumnKind.METADATA if "id" in terms.normalize_words(name).split() else None


def _infer_numeric_kind(column: Column) -> ColumnKind:
    name = column.base_name
    values = column.numbers[~np.isnan(column.numbers)]
    if (
        column.is_non_numeric.sum() >= max(MIN_CASES_PER_LEVEL, 0.1 * len(values))
        and len(set(sample_cells(column))) <= _MAX_CATEGORY_LABELS
    ):
        return ColumnKind.CATEGORY  # Stages such as 3a, or bins such as >10.
    if find_wisconsin_field(name) or not len(values):
        return ColumnKind.NUMBER
    is_integer = bool((values % 1 == 0).all())
    distinct_count = len(np.unique(values))
    # For example 101.1, 101.2.
    is_serial_numbering = distinct_count >= MIN_ID_UNIQUE_FRACTION * len(
        values
    ) and not terms.MEASUREMENT_NAMES.matches_any_word(name)
    kind = _infer_kind_from_name(column)
    if kind and (is_integer or is_serial_numbering or "id" in terms.normalize_words(name).split()):
        return kind
    if values.min() >= 1900 and terms.DATE_NAMES.matches_any_word(name):
        return ColumnKind.DATE
    if not is_integer or values.min() < 0 or terms.MEASUREMENT_NAMES.matches_any_word(name):
        return ColumnKind.NUMBER
    is_unnamed = parse_default_column_name(name) is not None
    if distinct_count == len(values) == np.ptp(values) + 1 and (
        distinct_count >= 15 or (is_unnamed and distinct_count > 2)
    ):
        return ColumnKind.METADATA if values.min() <= 1 else ColumnKind.ID
    minimum_cell = column.cells[np.nanargmin(column.numbers)]
    if (is_unnamed and np.median(values) >= 100_000) or (
        len(minimum_cell) > 2 and minimum_cell.startswith("0") and minimum_cell.isdigit()
    ):
        return ColumnKind.ID
    is_nearly_unique = distinct_count >= max(20, MIN_ID_UNIQUE_FRACTION * len(values)) and np.median(values) >= 1000
    is_rounded = np.mean(values % 10 == 0) > 0.5  # Counts are often rounded; record numbers are not.
    return ColumnKind.RECORD_NUMBER if is_nearly_unique and not is_rounded else ColumnKind.NUMBER


def _infer_text_kind(column: Column) -> ColumnKind:
    name = column.base_name
    sample = sample_cells(column)

    def matches_majority(predicate: Callable[[str], object]) -> bool:
        return 2 * sum(bool(predicate(text)) for text in sample) > len(sample)

    if matches_majority(is_date_text) or matches_majority(_TIME_OR_MONTH.fullmatch):
        return ColumnKind.DATE
    if kind := _infer_kind_from_name(column):
        return kind
    counts = encode_labels(column).counts
    has_digits = matches_majority(re.compile(r"\d").search)
    filled_count = int(counts.sum())
    has_few_labels = len(counts) <= _MAX_CATEGORY_LABELS and 2 * len(counts) <= filled_count
    if terms.DATE_NAMES.matches_any_word(name) and has_digits and not has_few_labels:
        return ColumnKind.DATE
    if terms.PERSON_NAMES.matches_any_word(name) or matches_majority(_NAME_WITH_TITLE_OR_INITIAL.fullmatch):
        return ColumnKind.ID if has_digits and not has_few_labels else ColumnKind.NAME
    if terms.NOTE_NAMES.matches_any_word(name) or matches_majority(lambda text: len(text) > 60):
        return ColumnKind.TEXT
    if len(counts) == 1 and filled_count == len(column.cells) > 1:
        return ColumnKind.CONSTANT
    if has_few_labels:
        return ColumnKind.CATEGORY
    if matches_majority(lambda text: text.istitle() and " " in text and len(text) < 40) and not has_digits:
        return ColumnKind.NAME
    if matches_majority(_NUMBER_WITH_UNIT.fullmatch) and len({text.lstrip("-0123456789., ") for text in sample}) <= 3:
        return ColumnKind.UNITS
    # Ids rarely repeat. Clinical codes, such as T2N1M0 or C50.9, often do.
    is_numbered = matches_majority(re.compile(r"\d\d").search) and matches_majority(lambda text: text.count(" ") <= 1)
    if (
        has_digits
        and (is_numbered or len(counts) >= MIN_ID_UNIQUE_FRACTION * filled_count)
        and 2 * len(counts) > filled_count
    ):
        return ColumnKind.ID
    return ColumnKind.CATEGORY if 2 * counts[counts >= MIN_CASES_PER_LEVEL].sum() >= filled_count else ColumnKind.TEXT
