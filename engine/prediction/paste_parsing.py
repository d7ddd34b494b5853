"""Parsing of pasted spreadsheet text (a row, a column, a grid or name-value pairs) into form fields."""

import re
from dataclasses import dataclass

import numpy as np

from needlepoint.datasets.case_detail_columns import is_source_column
from needlepoint.errors import InputError
from needlepoint.forms.form import Form
from needlepoint.messages.prediction import CaseEntryMessage
from needlepoint.prediction.case_columns import find_case_columns
from needlepoint.prediction.case_info import CaseInfo
from needlepoint.prediction.form_layout import STATISTIC_LABELS, FormLayout
from needlepoint.table_io.column_names import normalize_field_name
from needlepoint.table_io.labels import replace_invalid_unicode
from needlepoint.table_io.number_parsing import parse_columns
from needlepoint.table_io.table import TEXT_DTYPE, Table

MAX_PASTE_LENGTH = 1_000_000
MAX_UNMATCHED_NAMES = 2000
EMPTY_CASE_INFO = CaseInfo()
_VALUE_PATTERN = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?|\?", re.IGNORECASE)
_NAME_VALUE_PATTERN = re.compile(r"(.*\S)\s*[:=]\s*(.*)|(.*?[^\W\d_].*?)(?:,\s*|\s+)([-+]?[\d.,]+)")


@dataclass(frozen=True)
class ParsedPaste:
    """The pasted text for each field index, and any case attributes that were pasted with them."""

    field_texts: dict[int, str]
    case_info: CaseInfo = EMPTY_CASE_INFO
    unmatched_names: tuple[str, ...] = ()  # Names that match neither a field nor a case attribute.


def _split_cells(line: str) -> list[str]:
    """Split `line` at tabs, semicolons, spaces between numbers, or commas.

    A single comma is not a separator, because it may be a decimal comma.
    """
    if "\t" in line or ";" in line:
        cells = line.split("\t" if "\t" in line else ";")
    elif len(line.split()) > 2 and ", " not in line and all(map(_VALUE_PATTERN.fullmatch, line.split())):
        cells = line.split()
    else:
        cells = line.split(",") if line.count(",") > 1 else [line]
    return [cell.strip().strip('"') for cell in cells]


def _split_name_and_value(line: str) -> list[str]:
    """Split a line such as "name: value" or "name 1.5" into two cells. Split any other line as `_split_cells` does."""
    match = None
    if "\t" not in line and ";" not in line and len(line) <= 300:
        match = _NAME_VALUE_PATTERN.fullmatch(line.strip())
    return [group for group in match.groups() if group is not None] if match else _split_cells(line)


def _build_paste(form: Form, field_texts: dict[int, str], other_values: dict[str, str]) -> ParsedPaste:
    """Return `field_texts` with the ids, category and other attributes in `other_values`, detected as in a file."""
    if not other_values:
        return ParsedPaste(field_texts)
    if len(other_values) > MAX_UNMATCHED_NAMES:
        raise InputError(CaseEntryMessage.PASTE_TOO_LARGE)
    columns = parse_columns(
        list(other_values), [np.array([text], TEXT_DTYPE) for text in other_values.values()], decimal="."
    )
    case_columns = find_case_columns(form, Table("The paste", columns), ())
    used_columns = [
        column
        for column in columns
        if column in case_columns.category_columns
        or any(
            is_source_column(attribute_column, column) for attribute_column in case_columns.attribute_columns.values()
        )
    ]
    return ParsedPaste(
        field_texts,
        case_columns.get_case_info(0),
        tuple(column.name for column in columns if column not in used_columns),
    )


def _parse_named_values(form: Form, lines: list[str]) -> ParsedPaste | None:
    """Parse a header with one row of values, or name-value pairs. Return None if `lines` name no field."""
    index_by_key = {normalize_field_name(field.title): index for index, field in enumerate(form.fields)}
    index_by_key |= {normalize_field_name(field.name): index for index, field in enumerate(form.fields)}
    header = _split_cells(lines[0])
    if sum(normalize_field_name(name) in index_by_key for name in header) > 1:
        if len(lines) != 2:
            raise InputError(CaseEntryMessage.PASTE_NEEDS_ONE_ROW)
        values = _split_cells(lines[1])
        if any(values[len(header) :]):
            raise InputError(CaseEntryMessage.PASTE_ROW_LONGER_THAN_HEADER)
        pairs = list(zip(header, values, strict=False))
    else:
        named_rows = [cells for cells in map(_split_name_and_value, lines) if len(cells) > 1]
        if any(any(cells[2:]) and normalize_field_name(cells[0]) in index_by_key for cells in named_rows):
            raise InputError(CaseEntryMessage.PASTE_NAME_WITH_SEVERAL_VALUES)
        pairs = [(cells[0], cells[1]) for cells in named_rows]
    matches = [
        (index_by_key[normalize_field_name(name)], value)
        for name, value in pairs
        if normalize_field_name(name) in index_by_key
    ]
    if len(dict(matches)) < len(matches):
        raise InputError(CaseEntryMessage.PASTE_DUPLICATE_FIELD)
    other_values = {name: value for name, value in pairs if name and normalize_field_name(name) not in index_by_key}
    return _build_paste(form, dict(matches), other_values) if matches else None


def parse_paste(form: Form, layout: FormLayout, text: str, start_field: int) -> ParsedPaste | None:
    """Parse pasted `text`. Return None if it is a single value, and raise `InputError` if it fits no shape.

    Unnamed values are assigned in the training file's column order if there is one for every field, and otherwise in
    tab order from the field index `start_field`.
    """
    if len(text) > MAX_PASTE_LENGTH:
        raise InputError(CaseEntryMessage.PASTE_TOO_LARGE)
    lines = replace_invalid_unicode(text).removesuffix("\n").splitlines() or [""]
    if named_paste := _parse_named_values(form, [line for line in lines if line.strip()] or [""]):
        return named_paste
    if len(text.strip().splitlines()) == 1:
        lines = [next(line for line in lines if line.strip())]
    rows = [_split_cells(line) for line in lines]
    tab_order = [field.index for field in layout.fields]
    if len(rows) == len(layout.grid_rows) and all(len(row) == len(STATISTIC_LABELS) for row in rows):
        column_major_cells = [cell for column in zip(*rows, strict=True) for cell in column]
        return ParsedPaste(dict(zip(tab_order, column_major_cells, strict=True)))
    if len(rows) > 1 and any(len(row) > 1 for row in rows):
        raise InputError(CaseEntryMessage.PASTE_SHAPE_UNRECOGNIZED)
    values = [cell for row in rows for cell in row]
    if len(values) == 1:
        return None
    if len(values) == len(form.fields):
        return ParsedPaste(dict(enumerate(values)))
    remaining_fields = tab_order[tab_order.index(start_field) :]
    if len(values) > len(remaining_fields):
        raise InputError(
            CaseEntryMessage.PASTE_TOO_MANY_VALUES,
            value_count=len(values),
            field_count=len(remaining_fields),
            field_titles=[form.fields[index].title for index in remaining_fields],
        )
    return ParsedPaste(dict(zip(remaining_fields, values, strict=False)))
