"""Reader for SPSS and Stata files that applies their value labels and declared missing values."""

import io
import re
from typing import Any

from needlepoint.errors import InputError
from needlepoint.messages.tables import TableMessage
from needlepoint.table_io.grid import RowStream
from needlepoint.table_io.limits import MAX_CELLS, MAX_ROWS, MAX_TITLE_ROWS, check_table_shape
from needlepoint.table_io.number_parsing import is_missing

SPSS_STATA_SIGNATURE = re.compile(rb"\$FL[23]|<stata_dta>|[\x68-\x73][\x01\x02]\x01")
MIN_TIMEOUT_SECONDS = 60
MIN_READ_BYTES_PER_SECOND = 500_000


def _format_cells(values: list[Any], value_labels: dict[Any, str]) -> list[str]:
    """Format `values` as text, using `value_labels` only if every value has one.

    Partial labels, such as those of a scale's end points, would mix words into a numeric column. Of those, only labels
    that denote a missing value apply.
    """
    distinct_values = {value for value in values if value is not None and value == value}
    if not distinct_values <= set(value_labels):
        value_labels = {value: "" for value, text in value_labels.items() if is_missing(text)}
    text_by_value = {
        value: value_labels.get(value, f"{value:.15g}" if type(value) is float else str(value))
        for value in distinct_values
    }
    return [text_by_value.get(value, "") for value in values]


def _read_columns(data: bytes) -> tuple[list[str], list[str], list[list[str]]]:
    """Return `(column_names, column_labels, cells_by_column)`."""
    import pyreadstat

    read_file: Any = pyreadstat.read_sav if data.startswith(b"$FL") else pyreadstat.read_dta
    metadata = read_file(io.BytesIO(data), metadataonly=True, output_format="dict")[1]
    check_table_shape(metadata.number_rows or 0, metadata.number_columns)
    # A file need not declare its row count.
    max_rows = min(MAX_ROWS, MAX_CELLS // max(metadata.number_columns, 1)) + MAX_TITLE_ROWS
    columns, metadata = read_file(io.BytesIO(data), row_limit=max_rows + 1, output_format="dict")
    check_table_shape(max(map(len, columns.values()), default=0), len(columns))
    cells = [
        _format_cells(list(values), metadata.variable_value_labels.get(name, {})) for name, values in columns.items()
    ]
    return list(columns), [label or "" for label in metadata.column_labels], cells


def read_spss_stata_rows(data: bytes) -> RowStream:
    """Return the rows of a file that starts with `SPSS_STATA_SIGNATURE`.

    The parser runs in a subprocess with a timeout, because a damaged file can crash or hang it.
    """
    from needlepoint.concurrency.workers import run_in_subprocess

    try:
        names, labels, cells = run_in_subprocess(
            _read_columns, data, timeout_seconds=MIN_TIMEOUT_SECONDS + len(data) / MIN_READ_BYTES_PER_SECOND
        )
    except (InputError, ImportError):
        raise
    except Exception as error:
        raise InputError(TableMessage.STATISTICAL_FILE_DAMAGED) from error
    return RowStream(enumerate(map(list, zip(*cells, strict=True)), 1), column_names=names, column_labels=labels)
