"""Writers for CSV, XLSX and clipboard tables. No text cell is written so that it can run as a formula."""

import codecs
import csv
import html
import io
import math
import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.errors import InputError
from needlepoint.messages.tables import TableMessage
from needlepoint.table_io.limits import CHUNK_CELL_COUNT

CellValue = str | float | None
ColumnValues = Sequence[Any] | np.ndarray

_SHEET_MEMBER_NAME = "xl/worksheets/sheet1.xml"
_MAX_SHEET_ROWS = 1_048_576
_MAX_SHEET_COLUMNS = 16_384
_MAX_CELL_CHARACTERS = 32_767
# At about 50 bytes per cell, the XML stays within the 2 GB limit of a non-ZIP64 entry.
_MAX_SHEET_CELLS = 30_000_000
# XLSX escapes these characters as _xHHHH_, so an underscore that starts such a sequence must be escaped too.
_XML_ESCAPE_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_SIGNED_NUMBER = re.compile(r"[+-](\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
# A spreadsheet stores 15 digits and drops leading and trailing zeros: id 24.10 would become 24.1, a different case.
_LOSSLESS_NUMBER = re.compile(r"0|(?=.{1,15}$)-?(0(?=\.)|[1-9]\d*)(\.\d*[1-9])?", re.ASCII)
# In locales whose list separator is a semicolon, a spreadsheet starts a new cell after each semicolon.
_FORMULA_START = re.compile(r"^(?=\s*[=+@＝＋－＠-]|[\t\r])|(?<=[;\t\r\n])(?=[ \"]*(?:[=@]|[+-].*[(|!]))")


def serialize_table(
    header: Sequence[str], columns: Sequence[ColumnValues], suffix: str, job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> bytes:
    """Return the content of a .csv (UTF-8) or .xlsx file, according to `suffix`. NaN and None are empty cells."""
    if len(header) != len(columns):
        raise ValueError(f"header must have one name for each of the {len(columns)} columns, got {len(header)}")
    column_lengths = {len(column) for column in columns}
    if len(column_lengths) > 1:
        raise ValueError(f"columns must all have the same length, got lengths {sorted(column_lengths)}")
    if suffix.lower() == ".csv":
        return _serialize_csv(header, columns, job_context)
    if suffix.lower() == ".xlsx":
        return _serialize_xlsx(header, columns, job_context)
    raise InputError(TableMessage.TABLE_SUFFIX_UNSUPPORTED)


def _iterate_clipboard_rows(header: Sequence[str], columns: Sequence[Sequence[str]]) -> Iterator[list[str]]:
    """Yield the header and each row, with whitespace collapsed and formulas escaped."""
    for row in (header, *zip(*columns, strict=True)):
        yield list(map(str, _escape_formulas([" ".join(cell.split()) for cell in row])))


def format_table_as_tsv(header: Sequence[str], columns: Sequence[Sequence[str]]) -> str:
    """Format the table as tab-separated lines for the clipboard."""
    buffer = io.StringIO()
    csv.writer(buffer, delimiter="\t", lineterminator="\n").writerows(_iterate_clipboard_rows(header, columns))
    return buffer.getvalue()


def format_table_as_html(header: Sequence[str], columns: Sequence[Sequence[str]]) -> str:
    """Format the table as HTML for pasting into a word processor."""
    rows = (
        "".join(f"<td>{html.escape(cell)}</td>" for cell in row) for row in _iterate_clipboard_rows(header, columns)
    )
    return f'<meta charset="utf-8"><table>{"".join(f"<tr>{row}</tr>" for row in rows)}</table>'


def _iterate_blocks(columns: Sequence[ColumnValues], job_context: JobContext) -> Iterator[list[list[CellValue]]]:
    """Yield consecutive blocks of rows, each as one list of Python values per column."""
    rows_per_block = max(1, CHUNK_CELL_COUNT // max(1, len(columns)))
    for start in range(0, len(columns[0]) if len(columns) else 0, rows_per_block):
        job_context.raise_if_cancelled()
        yield [_convert_cells(column[start : start + rows_per_block]) for column in columns]


def _convert_cells(values: ColumnValues) -> list[CellValue]:
    if isinstance(values, np.ndarray):
        if values.dtype.kind in "iuT" or (values.dtype.kind == "f" and np.isfinite(values).all()):
            return values.tolist()
        values = values.tolist()
    return [value if type(value) is str else _convert_cell(value) for value in values]


def _convert_cell(value: object) -> CellValue:
    """Convert `value` to a Python number or string, or to None if it is missing. Infinity becomes text."""
    if isinstance(value, float | np.floating):
        if math.isnan(value):
            return None
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return int(value)
    return None if value is None else str(value)


def _escape_formulas(cells: Sequence[CellValue]) -> list[CellValue]:
    """Insert an apostrophe wherever a spreadsheet would start a formula in a text cell."""
    return [
        _FORMULA_START.sub("'", cell)
        if isinstance(cell, str) and not cell.replace(".", "").isalnum() and not _SIGNED_NUMBER.fullmatch(cell)
        else cell
        for cell in cells
    ]


def _serialize_csv(header: Sequence[str], columns: Sequence[ColumnValues], job_context: JobContext) -> bytes:
    buffer = io.BytesIO()
    text_stream = io.TextIOWrapper(buffer, "utf-8", errors="replace", newline="", write_through=True)
    writer = csv.writer(text_stream)
    writer.writerow(_escape_formulas(header))
    for block in _iterate_blocks(columns, job_context):
        writer.writerows(zip(*map(_escape_formulas, block), strict=True))
    content = buffer.getvalue()
    # Without a byte order mark, Excel reads UTF-8 as Windows-1252. ASCII is the same in both.
    return content if content.isascii() else codecs.BOM_UTF8 + content


def _can_store_as_numbers(column: ColumnValues, job_context: JobContext) -> bool:
    """Return whether every text in `column` can be stored as a number without loss.

    The decision applies to the whole column, because a spreadsheet sorts numbers and texts separately.
    """
    texts = (
        cell for (cells,) in _iterate_blocks([column], job_context) for cell in cells if cell and isinstance(cell, str)
    )
    return all(map(_LOSSLESS_NUMBER.fullmatch, texts))


def _create_header_workbook(header: Sequence[str]) -> zipfile.ZipFile:
    """Return an in-memory XLSX archive that contains only the formatted `header` row."""
    import xlsxwriter

    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:  # Temporary files would contain patient data.
        sheet = workbook.add_worksheet()
        sheet.freeze_panes(1, 0)
        bold_format = workbook.add_format({"bold": True})
        for index, name in enumerate(header):
            # XlsxWriter copies text that is wrapped in <r> tags into the file as markup.
            sheet.write_string(0, index, f"{name} " if name.startswith("<r>") else name, bold_format)
            sheet.set_column(index, index, min(40, max(12, len(name) + 2)))
    return zipfile.ZipFile(buffer)


def _format_cell_xml(column_letters: str, row_number: int, cell: CellValue, as_number: bool) -> str:
    if cell is None or cell == "":
        return ""
    if as_number or not isinstance(cell, str):
        return f'<c r="{column_letters}{row_number}"><v>{cell}</v></c>'
    text = _XML_ESCAPE_PATTERN.sub(
        lambda match: f"_x{ord(match[0]):04X}_", html.escape(cell[:_MAX_CELL_CHARACTERS], quote=False)
    )
    return f'<c r="{column_letters}{row_number}" t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>'


def _iterate_rows_xml(
    columns: Sequence[ColumnValues], column_letters: Sequence[str], job_context: JobContext
) -> Iterator[str]:
    first_row_number = 2
    as_numbers = [_can_store_as_numbers(column, job_context) for column in columns]
    for block in _iterate_blocks(columns, job_context):
        rows_xml = []
        for row_number, cells in enumerate(zip(*block, strict=True), first_row_number):
            cells_xml = "".join(map(_format_cell_xml, column_letters, repeat(row_number), cells, as_numbers))
            rows_xml.append(f'<row r="{row_number}">{cells_xml}</row>')
        yield "".join(rows_xml)
        first_row_number += len(block[0])


def _serialize_xlsx(header: Sequence[str], columns: Sequence[ColumnValues], job_context: JobContext) -> bytes:
    """Create a workbook with XlsxWriter, and stream the data rows into its worksheet XML.

    XlsxWriter's in-memory mode keeps one object per cell, and garbage collection of millions of them blocks the GUI
    thread.
    """
    from xlsxwriter.utility import xl_col_to_name

    row_count = len(columns[0]) if len(columns) else 0
    if len(columns) > _MAX_SHEET_COLUMNS or row_count >= _MAX_SHEET_ROWS or row_count * len(columns) > _MAX_SHEET_CELLS:
        raise InputError(TableMessage.TABLE_TOO_LARGE_FOR_EXCEL)
    buffer = io.BytesIO()
    column_letters = [xl_col_to_name(index) for index in range(len(columns))]
    with (
        _create_header_workbook(header) as header_workbook,
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as workbook,
    ):
        for member_name in header_workbook.namelist():
            if member_name != _SHEET_MEMBER_NAME or not row_count:
                workbook.writestr(member_name, header_workbook.read(member_name))
                continue
            dimension_xml = f'<dimension ref="A1:{column_letters[-1]}{row_count + 1}"/>'
            sheet_xml = re.sub("<dimension .*?/>", dimension_xml, header_workbook.read(member_name).decode())
            xml_prefix, closing_tag, xml_suffix = sheet_xml.partition("</sheetData>")
            with workbook.open(member_name, "w") as sheet:
                for fragment in chain(
                    [xml_prefix], _iterate_rows_xml(columns, column_letters, job_context), [closing_tag, xml_suffix]
                ):
                    sheet.write(fragment.encode(errors="replace"))
    return buffer.getvalue()
