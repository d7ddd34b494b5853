"""Conversion of the API's data sources and keyword arguments to the engine's types."""

import os
import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from needlepoint.datasets.column_kinds import ColumnKind, infer_column_kind
from needlepoint.errors import InputError
from needlepoint.findings import Finding
from needlepoint.messages.interfaces import ApiMessage
from needlepoint.table_io.data_frames import convert_frame_to_table
from needlepoint.table_io.number_parsing import parse_percentage
from needlepoint.table_io.reader import ReadOptions, parse_header_rows, read_table
from needlepoint.table_io.table import Table
from needlepoint.validation.bands import CUTOFF_GRID_STEPS, BandRule, override_rule

if TYPE_CHECKING:
    from pandas import DataFrame

DataSource: TypeAlias = "DataFrame | str | os.PathLike[str]"
READ_OPTION_NAMES = tuple(vars(ReadOptions()))
_NON_PREDICTOR_KINDS = (ColumnKind.ID, ColumnKind.PATIENT, ColumnKind.NAME, ColumnKind.DATE, ColumnKind.RECORD_NUMBER)


class DataWarning(UserWarning):
    """A warning about the input data. The window shows the same findings in amber."""


def emit_data_warnings(findings: Iterable[Finding]) -> None:
    """Issue a `DataWarning` for each finding of level "warning", attributed to the code that called the API."""
    for finding in findings:
        if finding.level == "warning":
            warnings.warn(finding.message, DataWarning, stacklevel=3)


def to_string_tuple(value: Any) -> tuple[str, ...]:
    """Convert None, a single value or an iterable of values to a tuple of strings."""
    if value is None:
        return ()
    if isinstance(value, Iterable) and not isinstance(value, str):
        return tuple(map(str, value))
    return (str(value),)


def check_option_names(options: Mapping[str, Any], allowed_names: Collection[str]) -> None:
    """Raise `TypeError`, with the closest match if any, for a key of `options` that is not in `allowed_names`."""
    for name in options:
        if name in allowed_names:
            continue
        suggestions = get_close_matches(name, allowed_names, 1)
        if suggestions:
            raise TypeError(ApiMessage.UNKNOWN_KEYWORD_WITH_SUGGESTION.render(name=name, suggestion=suggestions[0]))
        raise TypeError(ApiMessage.UNKNOWN_KEYWORD.render(name=name))


def pop_read_options(options: dict[str, Any]) -> ReadOptions:
    """Remove the file-reading options from `options`, and return them as `ReadOptions`."""
    values = {name: options.pop(name, None) for name in READ_OPTION_NAMES}
    if isinstance(values["header_rows"], int | str):
        values["header_rows"] = parse_header_rows(str(values["header_rows"]))
    if values["decimal"] not in (None, ".", ","):
        raise InputError(ApiMessage.INVALID_DECIMAL_KEYWORD)
    return ReadOptions(**values)


def get_source_path(data: DataSource) -> Path | None:
    """Return `data` as a path, or None if it is a DataFrame."""
    return Path(data) if isinstance(data, str | os.PathLike) else None


def get_source_index(data: Any) -> Any:
    """Return the index of `data`, or None if it is a path."""
    return None if get_source_path(data) else data.index


def _parse_proportion(name: str, value: Any) -> float | None:
    """Convert a number, or a percentage such as "2%", to a float. `name` is the argument to name in an error."""
    if isinstance(value, str) and value.strip().endswith("%"):
        value = parse_percentage(value)
    if value is not None and (isinstance(value, bool) or not isinstance(value, Real)):
        raise InputError(ApiMessage.INVALID_PROPORTION_KEYWORD, name=name)
    return None if value is None else float(value)


def override_band_rule(base_rule: BandRule, low: Any, high: Any, sensitivity: Any) -> BandRule:
    """Return `base_rule` with whichever of `low`, `high` and `sensitivity` are not None.

    Raise `InputError` for a positive cut-off that would be rounded down to zero.
    """
    low = _parse_proportion("low", low)
    high = _parse_proportion("high", high)
    if any(cutoff is not None and 0 < cutoff < 1 / CUTOFF_GRID_STEPS for cutoff in (low, high)):
        raise InputError(ApiMessage.CUTOFF_BELOW_RESOLUTION)
    return override_rule(base_rule, low, high, _parse_proportion("sensitivity", sensitivity))


def load_table(data: DataSource, read_options: ReadOptions, requested_columns: Collection[object] = ()) -> Table:
    """Read a file, or convert a DataFrame, to a `Table`.

    A named index level becomes a column if it is in `requested_columns` or contains ids, names or dates.
    """
    if path := get_source_path(data):
        return read_table(path, **vars(read_options))
    from pandas import DataFrame

    if not isinstance(data, DataFrame):
        raise TypeError(ApiMessage.UNSUPPORTED_DATA_TYPE.render(type_name=type(data).__name__))
    if replace(read_options, decimal=None) != ReadOptions():
        raise InputError(ApiMessage.READ_OPTIONS_NEED_FILE)
    table = convert_frame_to_table(data, read_options.decimal)
    level_names = data.index.names
    index_levels = {
        name: level_number
        for level_number, name in enumerate(level_names)
        if name is not None and name not in data.columns
    }
    if index_levels:
        index_frame = DataFrame(
            {name: data.index.get_level_values(level_number) for name, level_number in index_levels.items()}
        )
        index_table = convert_frame_to_table(index_frame, read_options.decimal)
        index_columns = (
            column
            for column in index_table.columns
            if column.name in requested_columns or infer_column_kind(column) in _NON_PREDICTOR_KINDS
        )
        table = replace(table, columns=(*table.columns, *index_columns))
    return table
