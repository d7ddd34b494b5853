"""The table reader that training, prediction and validation share."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.errors import InputError
from needlepoint.findings import Finding
from needlepoint.messages.tables import TableMessage
from needlepoint.table_io.delimited import read_text_rows
from needlepoint.table_io.grid import CellGrid, RowStream, build_grid
from needlepoint.table_io.labels import replace_invalid_unicode
from needlepoint.table_io.layout import TableLayout, build_declared_layout, detect_layout
from needlepoint.table_io.limits import MAX_BYTES, check_byte_size
from needlepoint.table_io.number_parsing import parse_columns
from needlepoint.table_io.protocol_column import attach_declared_recipe
from needlepoint.table_io.spss_stata import SPSS_STATA_SIGNATURE, read_spss_stata_rows
from needlepoint.table_io.table import Column, Table

TABLE_SUFFIXES = (
    ".csv",
    ".tsv",
    ".txt",
    ".tab",
    ".dat",
    ".data",
    ".arff",
    ".xlsx",
    ".xlsm",
    ".xls",
    ".ods",
    ".sav",
    ".dta",
)
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_IMAGEJ_COLUMN_NAMES = {"StdDev", "Circ.", "Perim.", "Feret", "IntDen", "XM", "%Area"}


@dataclass(frozen=True)
class ReadOptions:
    """The user's options for reading a file. An option that is None is detected automatically."""

    sheet: str | None = None
    header_rows: tuple[int, int] | None = None  # The first and last 1-based line of the header, or NO_HEADER.
    last_row: int | None = None  # The 1-based line number of the last data row.
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class TableSource:
    """A file's raw cells, which can be displayed even if they do not form a valid table."""

    name: str
    read_options: ReadOptions
    row_stream: RowStream
    grid: CellGrid


def parse_header_rows(text: str) -> tuple[int, int]:
    """Parse "3", "2-3", or "0" for no header, into `(first_line, last_line)`."""
    match = re.fullmatch(r"(\d{1,7})(?: ?[-–] ?(\d{1,7}))?", text.strip())
    first_line, last_line = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
    if first_line > last_line or first_line == 0 < last_line:
        raise InputError(TableMessage.HEADER_ROWS_SYNTAX_INVALID)
    return first_line, last_line


def open_source(path: Path, read_options: ReadOptions, job_context: JobContext = DEFAULT_JOB_CONTEXT) -> TableSource:
    """Read the raw cells of the file at `path`, detecting its format from its content and not its extension."""
    data = _read_file_bytes(path)
    if data.startswith(_WORKBOOK_SIGNATURES):
        from needlepoint.table_io.workbooks import read_workbook_rows

        row_stream = read_workbook_rows(data, read_options.sheet, job_context)
    elif SPSS_STATA_SIGNATURE.match(data):
        row_stream = read_spss_stata_rows(data)
    else:
        row_stream = read_text_rows(data, read_options.encoding, read_options.separator)
    del data
    return TableSource(
        replace_invalid_unicode(path.name), read_options, row_stream, build_grid(row_stream.rows, job_context)
    )


def detect_source_layout(source: TableSource) -> TableLayout:
    """Return the layout of `source`, using its declared column names if the format has them."""
    if source.row_stream.column_names is not None:
        return build_declared_layout(source.grid, source.row_stream.column_names)
    return detect_layout(
        source.grid, source.row_stream.separator, source.read_options.header_rows, source.read_options.last_row
    )


def build_table(source: TableSource, layout: TableLayout, job_context: JobContext = DEFAULT_JOB_CONTEXT) -> Table:
    """Parse the cells of `source` that `layout` selects into named, typed columns.

    Raise `AmbiguousNumbersError` if the decimal mark is neither given nor determined by the data.
    """
    grid = source.grid
    read_options = source.read_options
    row_stream = source.row_stream
    if len(layout.column_names) == 1 and _is_unsplit_line(
        layout.column_names[0], grid.cells[layout.column_slice][0][layout.row_indices[0]]
    ):
        raise InputError(TableMessage.SEPARATOR_NOT_DETECTED)
    # Spreadsheets write semicolons or tabs in locales where the point separates thousands. ImageJ never groups digits.
    default_decimal = (
        None if row_stream.separator in (";", "\t") and not _IMAGEJ_COLUMN_NAMES & set(layout.column_names) else "."
    )
    text_decimals = set[str]() if row_stream.column_labels else row_stream.text_decimals
    cells = _extract_data_cells(grid, layout, job_context)
    parsed_columns = parse_columns(
        layout.column_names,
        cells,
        decimal=read_options.decimal,
        default_decimal=default_decimal,
        text_decimals=text_decimals,
        job_context=job_context,
    )
    column_metadata = zip(
        parsed_columns,
        layout.name_segments,
        row_stream.column_labels or [""] * len(parsed_columns),
        layout.units,
        strict=True,
    )
    columns = tuple(
        replace(column, name_segments=name_segments, label=label, unit=unit)
        for column, name_segments, label, unit in column_metadata
    )
    line_numbers = grid.line_numbers[layout.row_indices]
    findings = list(layout.findings)
    if read_options.last_row is None and _is_last_row_sum(columns):
        findings.append(
            Finding("lines_skipped", TableMessage.SUM_LINE_SKIPPED.render(line_number=int(line_numbers[-1])))
        )
        columns = tuple(column.take_rows(slice(-1)) for column in columns)
        line_numbers = line_numbers[:-1]
    if other_sheets := [name for name in row_stream.sheet_names if name != row_stream.sheet_name]:
        message = TableMessage.WORKSHEET_SELECTED.render(sheet=row_stream.sheet_name or "", other_sheets=other_sheets)
        findings.append(Finding("sheet_chosen", message))
    if row_stream.encoding and not read_options.encoding and not row_stream.encoding.startswith("utf"):
        message = TableMessage.ENCODING_GUESSED.render(encoding=row_stream.encoding)
        findings.append(Finding("encoding_guessed", message, "warning"))
    has_header = any(layout.name_segments) or bool(row_stream.column_names)
    return attach_declared_recipe(
        Table(
            source.name,
            columns,
            has_header,
            tuple(findings),
            sheet_names=row_stream.sheet_names,
            line_numbers=line_numbers,
        )
    )


def read_table(path: Path, *, job_context: JobContext = DEFAULT_JOB_CONTEXT, **read_options: Any) -> Table:
    """Read the file at `path` as a `Table`. The keywords in `read_options` are fields of `ReadOptions`."""
    source = open_source(path, ReadOptions(**read_options), job_context)
    return build_table(source, detect_source_layout(source), job_context)


def _read_file_bytes(path: Path) -> bytes:
    """Return the content of `path`. Raise `InputError` if it is unreadable, too large or empty."""
    try:
        if path.is_dir():
            raise InputError(TableMessage.TABLE_PATH_IS_DIRECTORY, file_name=path.name)
        size_bytes = path.stat().st_size
        check_byte_size(size_bytes)
        with path.open("rb") as stream:
            data = stream.read(size_bytes or MAX_BYTES + 1)  # A pipe reports a size of 0.
    except FileNotFoundError:
        raise InputError(TableMessage.TABLE_FILE_NOT_FOUND, path=path) from None
    except PermissionError:
        raise InputError(TableMessage.TABLE_FILE_PERMISSION_DENIED, file_name=path.name) from None
    except OSError as error:
        raise InputError(TableMessage.TABLE_FILE_UNREADABLE, file_name=path.name, reason=error.strerror) from None
    check_byte_size(len(data))
    if not data or data.isspace():
        raise InputError(TableMessage.TABLE_FILE_EMPTY)
    return data


def _is_unsplit_line(name: str, cell: str) -> bool:
    """Return whether the column `name` and its first `cell` contain a separator equally often, twice or more."""
    return any(name.count(separator) == cell.count(separator) >= 2 for separator in ",;\t")


def _extract_data_cells(grid: CellGrid, layout: TableLayout, job_context: JobContext) -> list[np.ndarray]:
    """Return the data cells of each column, as views if the data rows are contiguous."""
    first_row, last_row = layout.row_indices[[0, -1]]
    row_selection = (
        slice(first_row, last_row + 1) if last_row - first_row + 1 == len(layout.row_indices) else layout.row_indices
    )
    columns = []
    for column in grid.cells[layout.column_slice]:
        job_context.raise_if_cancelled()
        columns.append(column[row_selection])
    return columns


def _is_last_row_sum(columns: tuple[Column, ...]) -> bool:
    """Return whether the last row contains the sums of the other rows and none of their labels.

    Values up to 10 are ignored, because small grades can equal a sum by coincidence.
    """
    numeric_columns = [column.numbers for column in columns[:200] if column.is_numeric and abs(column.numbers[-1]) > 10]
    sum_count = sum(
        abs(np.nansum(numbers[:-1]) - numbers[-1]) <= 1e-4 * abs(numbers[-1]) for numbers in numeric_columns
    )
    text_columns = [column for column in columns[:200] if not column.is_numeric and not column.is_missing[-1]]
    has_repeated_label = any(column.cells[-1] in column.cells[:-1] for column in text_columns) if sum_count else True
    return (
        not has_repeated_label
        and len(columns[0].cells) > 3
        and sum_count >= max(1 + bool(text_columns), 0.7 * len(numeric_columns))
    )
