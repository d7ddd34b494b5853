"""Matching of a model's fields to the columns of a new table."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from needlepoint.datasets.column_kinds import ColumnKind, infer_column_kind
from needlepoint.errors import InputError
from needlepoint.forms.form import Field
from needlepoint.messages.datasets import DatasetMessage
from needlepoint.table_io.column_names import NAME_NORMALIZERS, find_wisconsin_field, match_names
from needlepoint.table_io.labels import match_levels
from needlepoint.table_io.table import TEXT_DTYPE, Column, Table, parse_default_column_name

_ID_KINDS = (ColumnKind.ID, ColumnKind.METADATA, ColumnKind.RECORD_NUMBER)


def match_columns(
    table: Table, fields: Sequence[Field], required_indices: Collection[int] | None = None
) -> tuple[Column, ...]:
    """Return the column of `table` for each of `fields`, matched by name, or by position without a header.

    Names match in any order and any known spelling. In a table with a header, an absent field outside
    `required_indices` gets an empty column. Raise `InputError` if a required field has no column.
    """
    if not table.has_header:
        return _match_by_position(table, fields)
    column_by_field = _match_by_name(table, fields)
    empty_column = Column(
        "", np.full(len(table), "", TEXT_DTYPE), np.ones(len(table), bool), np.full(len(table), np.nan), False
    )
    required_indices = set(range(len(fields)) if required_indices is None else required_indices)
    column_by_field = {
        index: empty_column for index, field in enumerate(fields) if field.is_dropped or index not in required_indices
    } | column_by_field
    absent_names = [field.name for index, field in enumerate(fields) if index not in column_by_field]
    if absent_names and all(parse_default_column_name(field.name) is not None for field in fields):
        raise InputError(DatasetMessage.MODEL_REQUIRES_HEADERLESS_FILE, source=table.source)
    if absent_names:
        raise InputError(
            DatasetMessage.MODEL_COLUMNS_ABSENT,
            source=table.source,
            column_count=len(absent_names),
            columns=absent_names,
        )
    return tuple(column_by_field[index] for index in range(len(fields)))


def _match_by_name(table: Table, fields: Sequence[Field]) -> dict[int, Column]:
    """Map the index of each field that matches a column name to that column."""
    column_names = [column.name for column in table.columns]
    # Imaging tools also write "Area" and "Perimeter", which are not the WDBC measurements.
    wisconsin_measurements = {match.measurement for name in column_names if (match := find_wisconsin_field(name))}
    is_imaging_export = "Area" in column_names and wisconsin_measurements <= {"area", "perimeter", "compactness"}
    field_names = [field.name for field in fields]
    normalizers = NAME_NORMALIZERS[:-1] if is_imaging_export else NAME_NORMALIZERS
    matches = match_names(field_names, column_names, normalizers)
    if len(matches) < len(fields):  # Retry with base names, against each field's name and then its title.
        base_names = [
            column.base_name if column_index not in matches.values() else ""
            for column_index, column in enumerate(table.columns)
        ]
        base_name_counts = Counter(column.base_name for column in table.columns)
        base_names = [name if base_name_counts[name] == 1 else "" for name in base_names]
        name_by_field = dict(enumerate(field_names))
        title_by_field = {index: field.title for index, field in enumerate(fields) if field.label or field.unit}
        for text_by_field in (name_by_field, title_by_field):
            unmatched_fields = [index for index in text_by_field if index not in matches]
            new_matches = match_names([text_by_field[index] for index in unmatched_fields], base_names, normalizers)
            matches |= {unmatched_fields[index]: column_index for index, column_index in new_matches.items()}
    return {index: table.columns[column_index] for index, column_index in matches.items()}


def _match_by_position(table: Table, fields: Sequence[Field]) -> tuple[Column, ...]:
    """Return the first candidate selection of columns that is compatible with `fields`, or raise `InputError`."""
    columns = table.columns
    candidates = [columns, _select_training_positions(columns, fields)]
    if not any(field.levels for field in fields):
        candidates.append(_strip_label_columns(columns))
    for candidate in candidates:
        if (
            len(candidate) == len(fields)
            and all(map(_is_compatible, candidate, fields))
            and not _is_id_column(candidate[0])
        ):
            return candidate
    raise InputError(
        DatasetMessage.POSITIONAL_MATCH_FAILED,
        source=table.source,
        column_count=len(columns),
        field_count=len(fields),
        field_names=[field.name for field in fields],
    )


def _select_training_positions(columns: tuple[Column, ...], fields: Sequence[Field]) -> tuple[Column, ...]:
    """Return the columns at the positions that `fields` had in a headerless training file.

    Return an empty tuple if the positions are unknown, or if the columns may have shifted.
    """
    column_indices = [
        column_index
        for field in fields
        if (column_index := parse_default_column_name(field.name)) is not None and column_index >= 0
    ]
    if len(column_indices) < len(fields) or not column_indices or max(column_indices) >= len(columns):
        return ()
    last_index = max(column_indices)
    skipped_columns = [columns[index] for index in set(range(last_index)) - set(column_indices)]
    # If no column follows the last field, the file may lack its first column and still have its outcome.
    may_be_shifted = last_index == len(columns) - 1 and _can_be_outcome(columns[last_index])
    if may_be_shifted and not all(_is_label_column(column) or _is_code_column(column) for column in skipped_columns):
        return ()
    # The id column has moved.
    if (
        skipped_columns
        and not any(map(_is_label_column, skipped_columns))
        and any(map(_is_id_column, columns[last_index + 1 :]))
    ):
        return ()
    return tuple(columns[column_index] for column_index in column_indices)


def _strip_label_columns(columns: tuple[Column, ...]) -> tuple[Column, ...]:
    """Return `columns` without the leading id and text columns and the trailing text columns."""
    start = next((index for index, column in enumerate(columns) if not _is_label_column(column)), len(columns))
    end = len(columns)
    while end > start and _is_text_column(columns[end - 1]):
        end -= 1
    return columns[start:end]


def _can_be_outcome(column: Column) -> bool:
    """Return whether `column` is non-empty and has at most 6 distinct values, all integers or NaN."""
    values = np.unique(column.numbers)
    return len(values) <= 6 and not (np.nan_to_num(values) % 1).any() and not column.is_missing.all()


def _is_code_column(column: Column) -> bool:
    """Return whether `column` has at least 20 rows, and is empty or could be a coded outcome."""
    return len(column.cells) >= 20 and (_can_be_outcome(column) or bool(column.is_missing.all()))


def _is_id_column(column: Column) -> bool:
    return column.is_numeric and infer_column_kind(column) in _ID_KINDS


def _is_text_column(column: Column) -> bool:
    return not column.is_numeric and not column.is_missing.all()


def _is_label_column(column: Column) -> bool:
    return _is_text_column(column) or _is_id_column(column)


def _is_compatible(column: Column, field: Field) -> bool:
    """Return whether the content of `column` is plausible for `field`."""
    if field.is_dropped:
        return True
    if field.levels:
        return bool(
            column.is_missing.all() or len(column.cells) < 10 or (match_levels(column, field.levels) >= 0).any()
        )
    # In one or two rows, "12..3" is a typing error and does not indicate a different column.
    if _is_text_column(column):
        return len(column.cells) < 3 and all(text[:1].isdigit() for text in column.cells[~column.is_missing].tolist())
    return len(column.cells) < 10 or infer_column_kind(column) not in _ID_KINDS[:2]
