"""Conversion of a pandas DataFrame to a `Table`, with the same parsing rules as for a file."""

from collections import Counter
from typing import Any

import numpy as np

from needlepoint.array_types import TextArray
from needlepoint.errors import InputError
from needlepoint.messages.tables import TableMessage
from needlepoint.table_io.limits import check_table_shape
from needlepoint.table_io.number_parsing import parse_columns
from needlepoint.table_io.protocol_column import attach_declared_recipe
from needlepoint.table_io.table import TEXT_DTYPE, Table

DATA_FRAME_SOURCE = "data frame"


def _format_value(value: object) -> str:
    """Format `value` as a cell, using the shortest round-trip form of a float.

    A trailing ".0" is removed, because pandas stores integers as floats in a column with missing values.
    """
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value).strip()


def _format_series(series: Any) -> TextArray:
    """Return the values of `series` as text cells, with an empty string for each missing value."""
    is_present = series.notna().to_numpy()
    present_values = series[is_present]
    cells = np.full(len(series), "", TEXT_DTYPE)
    # Converting float32 values to Python floats would add spurious digits.
    values = present_values.to_numpy() if str(present_values.dtype).lower() == "float32" else present_values.tolist()
    cells[is_present] = np.array([_format_value(value) for value in values], TEXT_DTYPE)
    return cells


def convert_frame_to_table(frame: Any, decimal: str | None = None) -> Table:
    """Return a `Table` with every row of `frame`, in order. `decimal` is the decimal mark of text cells."""
    names = [" ".join(map(str, name if isinstance(name, tuple) else (name,))).strip() for name in frame.columns]
    if frame.empty:
        raise InputError(TableMessage.DATA_FRAME_NO_ROWS if names else TableMessage.DATA_FRAME_NO_COLUMNS)
    if duplicate_names := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(TableMessage.DATA_FRAME_DUPLICATE_COLUMNS, columns=duplicate_names)
    check_table_shape(*frame.shape)
    columns = [series for _, series in frame.items()]
    object_columns = (series.tolist() for series in columns if series.dtype.kind == "O")
    text_decimals = {
        value.strip() for values in object_columns for value in values if isinstance(value, str) and "." in value
    }
    return attach_declared_recipe(
        Table(
            DATA_FRAME_SOURCE,
            parse_columns(names, list(map(_format_series, columns)), decimal=decimal, text_decimals=text_decimals),
        )
    )
