"""Parsing of cells into field values. Training, the Patient page and batch prediction all use these rules."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.errors import InputError
from needlepoint.forms.form import OTHER_LEVEL, Field, Form
from needlepoint.forms.reporting_systems import (
    INADEQUATE,
    get_category_error,
    get_category_meaning,
    is_category_heading,
    parse_category_labels,
)
from needlepoint.messages.formatting import format_number
from needlepoint.messages.forms import FormMessage
from needlepoint.table_io.labels import match_levels, normalize_label
from needlepoint.table_io.number_parsing import is_missing, parse_number
from needlepoint.table_io.table import TEXT_DTYPE, Column

_PLAIN_DECIMAL = re.compile(r"[0-9]{1,9}(?:\.[0-9]{1,17})?")


@dataclass(frozen=True)
class InputWarning:
    """A message about one row, and the indices of the fields that it concerns."""

    field_indices: tuple[int, ...]
    message: str
    is_confirmable: bool = False  # True if it blocks the result only until the user confirms the values.


WarningsByRow = dict[int, list[InputWarning]]


@dataclass(frozen=True)
class ParsedValues:
    """Parsed values with shape (rows, fields), and the messages from parsing them.

    An empty or invalid cell is NaN. A categorical value is the index of its level.
    """

    values: FloatArray
    errors: WarningsByRow = field(default_factory=dict)  # Must be corrected before the row gets a result.
    notes: WarningsByRow = field(default_factory=dict)  # Cells that parsing converted to another value.

    def take_rows(self, rows: IntArray) -> "ParsedValues":
        """Return the values and messages of the rows at the indices `rows`."""
        return ParsedValues(
            self.values[rows], select_row_warnings(self.errors, rows), select_row_warnings(self.notes, rows)
        )

    def add_category_errors(self, categories: Sequence[str], column_name: str = "") -> "ParsedValues":
        """Return a copy with an error for each row whose reporting category is inadequate or unrecognized."""
        reasons = {category: get_category_error(category, column_name) for category in set(categories)}
        category_errors = {
            row: [InputWarning((), reasons[category])] for row, category in enumerate(categories) if reasons[category]
        }
        return replace(self, errors=merge_warnings(category_errors, self.errors))


def select_row_warnings(warnings_by_row: WarningsByRow, rows: IntArray) -> WarningsByRow:
    """Return the warnings of `rows`, keyed by each row's index in `rows`."""
    return (
        {
            new_row: warnings_by_row[old_row]
            for new_row, old_row in enumerate(rows.tolist())
            if old_row in warnings_by_row
        }
        if warnings_by_row
        else {}
    )


def merge_warnings(*mappings: Mapping[int, list[InputWarning]]) -> WarningsByRow:
    """Concatenate each row's warnings from all `mappings`, in order."""
    merged: WarningsByRow = {}
    for warnings_by_row in mappings:
        for row, row_warnings in warnings_by_row.items():
            merged.setdefault(row, []).extend(row_warnings)
    return merged


def _describe_number_error(text: str) -> str:
    """Return the message that explains why `text` is not a valid number."""
    try:
        parse_number(text)
    except InputError as error:
        return str(error)
    return FormMessage.FIELD_VALUE_NOT_A_NUMBER.render(text=text)


def _parse_numeric_column(field: Field, column: Column) -> tuple[FloatArray, BoolArray, BoolArray]:
    """Return `(values, is_invalid, is_converted)`. Missing-value codes and censored values count as converted."""
    is_non_numeric = column.is_non_numeric
    is_missing_code = np.zeros(len(column.numbers), bool)
    values = column.numbers.copy()
    if field.missing_codes:
        is_missing_code = np.isin(column.numbers, field.missing_codes)
    if field.missing_words and is_non_numeric.any():
        is_missing_code[is_non_numeric] = match_levels(column.take_rows(is_non_numeric), field.missing_words) >= 0
    if field.is_binary and is_non_numeric.any():
        boolean_values = match_levels(column.take_rows(is_non_numeric), ("no", "yes"))
        values[is_non_numeric] = np.where(boolean_values < 0, np.nan, boolean_values)
    if field.has_censored_values:
        values[is_non_numeric] = [parse_censored_limit(text) for text in column.cells[is_non_numeric].tolist()]
    is_invalid = is_non_numeric & ~is_missing_code & np.isnan(values)
    return (
        np.where(is_missing_code, np.nan, values),
        is_invalid,
        is_missing_code | (is_non_numeric & ~is_invalid & field.has_censored_values),
    )


def _parse_categorical_column(field: Field, column: Column) -> tuple[FloatArray, BoolArray, BoolArray]:
    """Return `(values, is_invalid, is_pooled)`. An unknown label is pooled if the field allows it, else invalid."""
    values = match_levels(column, field.levels)
    is_unknown = values < 0
    values[is_unknown] = (
        field.levels.index(OTHER_LEVEL) if field.has_pooled_levels and OTHER_LEVEL in field.levels else np.nan
    )
    return values, is_unknown & (not field.has_pooled_levels), is_unknown & field.has_pooled_levels


def _describe_cell(field: Field, text: str, is_invalid: bool) -> str:
    """Return the message for an invalid or converted cell of `field` that contains `text`."""
    if field.levels:
        if is_invalid:
            return FormMessage.FIELD_LEVEL_UNKNOWN.render(text=text, levels=field.levels)
        replacement = OTHER_LEVEL if OTHER_LEVEL in field.levels else "empty"
        return FormMessage.FIELD_LEVEL_POOLED.render(text=text, levels=field.levels, replacement=replacement)
    if is_invalid:
        return _describe_number_error(text)
    limit = parse_censored_limit(text)
    if np.isnan(limit):
        return FormMessage.FIELD_VALUE_NOT_MEASURED.render(text=text)
    return FormMessage.FIELD_VALUE_CENSORED.render(text=text, limit=limit)


def _find_inadequate_levels(form: Form, field: Field) -> dict[int, str]:
    """Map the index of each level of `field` that denotes an inadequate aspirate to its error message.

    The reporting category can itself be a predictor, and must then still block the result.
    """
    if not field.levels or not is_category_heading(field.name):
        return {}
    categories = parse_category_labels(field.levels, field.name, form.reporting_system)
    return {
        level_index: get_category_error(category)
        for level_index, category in enumerate(categories)
        if get_category_meaning(category) == INADEQUATE
    }


def parse_field_columns(
    form: Form, columns: Sequence[Column], field_indices: Iterable[int] | None = None
) -> ParsedValues:
    """Parse `columns`, one per field of `form`. If `field_indices` is given, the other fields stay NaN."""
    parsed = ParsedValues(np.full((len(columns[0].cells), len(columns)), np.nan))
    for index in range(len(columns)) if field_indices is None else field_indices:
        field = form.fields[index]
        column = columns[index]
        if field.is_dropped:
            continue
        parse_column = _parse_categorical_column if field.levels else _parse_numeric_column
        values, is_invalid, is_converted = parse_column(field, column)
        parsed.values[:, index] = values
        for row in np.flatnonzero(is_invalid | is_converted).tolist():
            reason = _describe_cell(field, str(column.cells[row]), is_invalid[row])
            message = FormMessage.FIELD_VALUE_WARNING.render(field_title=field.title, reason=reason)
            warnings_by_row = parsed.errors if is_invalid[row] else parsed.notes
            warnings_by_row.setdefault(row, []).append(InputWarning((index,), message))
        for level_index, reason in _find_inadequate_levels(form, field).items():
            for row in np.flatnonzero(values == level_index).tolist():
                parsed.errors.setdefault(row, []).append(InputWarning((index,), reason))
    return parsed


def _parse_number_or_nan(text: str) -> float:
    try:
        return parse_number(text)
    except InputError:
        return np.nan


def parse_censored_limit(text: str) -> float:
    """Return the limit in a censored value such as "<0.1" or ">= 10", or NaN for any other `text`."""
    return _parse_number_or_nan(text.lstrip("<>≤≥= ")) if text.startswith(tuple("<>≤≥")) else np.nan


def build_column_from_texts(name: str, texts: Sequence[str]) -> Column:
    """Build a numeric column from manually entered `texts`.

    Each text is parsed independently, so an ambiguous one such as "1,234" is not a number.
    """
    cells = [text.strip() for text in texts]
    missing_mask = np.zeros(len(cells), bool)
    # Plain decimals, which nearly all stored values are, skip the much slower general parser.
    numbers = np.array([float(cell) if _PLAIN_DECIMAL.fullmatch(cell) else np.nan for cell in cells])
    for row in np.flatnonzero(np.isnan(numbers)).tolist():
        missing_mask[row] = is_missing(cells[row])
        numbers[row] = _parse_number_or_nan(cells[row])
    return Column(name, np.array(cells, TEXT_DTYPE), missing_mask, numbers, True)


def parse_entered_texts(form: Form, rows: Sequence[Sequence[str]], field_indices: Sequence[int]) -> ParsedValues:
    """Parse the fields at `field_indices` from `rows`, each of which has one text per field of `form`."""
    columns = [build_column_from_texts("", [""] * len(rows))] * len(form.fields)
    for index in field_indices:
        columns[index] = build_column_from_texts(form.fields[index].name, [row[index] for row in rows])
    return parse_field_columns(form, columns, field_indices)


def format_cell_for_entry(field: Field, column: Column, row: int) -> str:
    """Return the cell at `row` as text that parses to the same value without the context of its column."""
    cell = str(column.cells[row])
    value = float(column.numbers[row])
    if column.is_missing[row]:
        return cell if normalize_label(cell) in map(normalize_label, field.levels) else ""
    return cell if field.levels or np.isnan(value) or _parse_number_or_nan(cell) == value else format_number(value)


def get_cell_texts(column: Column | None, row_count: int) -> list[str]:
    """Return the cells of `column`, with missing cells empty, or `row_count` empty strings if it is None."""
    return np.where(column.is_missing, "", column.cells).tolist() if column else [""] * row_count


def format_column_for_entry(field: Field, column: Column) -> list[str]:
    """Apply `format_cell_for_entry` to all of `column`, once per distinct cell.

    A column whose cells `float` parses to the same values is returned without formatting.
    """
    with suppress(ValueError):
        present_column = column.take_rows(~column.is_missing)
        if np.array_equal(present_column.cells.astype(float), present_column.numbers):
            return get_cell_texts(column, len(column.cells))
    cells = column.cells.tolist()
    row_by_cell = {cell: row for row, cell in enumerate(cells)}
    text_by_cell = {cell: format_cell_for_entry(field, column, row) for cell, row in row_by_cell.items()}
    return [text_by_cell[cell] for cell in cells]
