"""Readers for Excel and OpenDocument workbooks."""

import datetime
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from xml.etree.ElementTree import Element, iterparse

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from needlepoint.concurrency.job_context import JobContext
from needlepoint.errors import InputError, JobCancelledError
from needlepoint.messages.tables import TableMessage
from needlepoint.table_io.grid import NumberedRow, RowStream
from needlepoint.table_io.limits import MAX_TITLE_ROWS, check_byte_size, check_table_shape
from needlepoint.table_io.number_parsing import is_number

_ODS_TABLE_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_SPACE_COUNT_ATTRIBUTE = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}c"
_ODS_STRING_ATTRIBUTE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}string-value"
_ODS_COUNT_ATTRIBUTES = ("columns-repeated", "rows-spanned", "columns-spanned")
_LONG_STRING_BYTES = 200
_FILLED_CELL = re.compile(rb"""r=["']([A-Za-z]{1,7})(\d{1,12})["'][^<>]*(?<!/)>""")
_SHARED_CELL = re.compile(rb"""t=["']s["'][^<>]*>\s*<[\w:]+>(\d{1,9})<""")


MergedRange = tuple[int, int, int, int]  # 0-based (first row, first column, last row, last column)


@dataclass(frozen=True)
class _Worksheet:
    """A worksheet's rows and merged cells, independent of the file format."""

    rows: Iterator[Sequence[object]]
    row_count: int
    merged_ranges: Sequence[MergedRange]


@dataclass(frozen=True)
class _Workbook:
    """A workbook whose worksheets are loaded on demand, independent of the file format."""

    is_visible_by_sheet: dict[str, bool]
    load_sheet: Callable[[str], _Worksheet]


@dataclass(frozen=True)
class _SheetCandidate:
    """A non-empty worksheet, with the measures that decide whether it is the one to read."""

    name: str
    row_count: int
    header_score: float  # The highest fraction of distinct texts in any of the first rows.
    rows: Iterator[tuple[int, Sequence[object]]]


def read_workbook_rows(data: bytes, sheet: str | None, job_context: JobContext) -> RowStream:
    """Return the rows of `sheet`, a name or 1-based position, or else of the sheet most likely to contain the cases."""
    candidates = []
    with _translate_workbook_errors():
        workbook = _open_zipped_workbook(data, job_context) if data.startswith(b"PK") else _open_xls(data)
        sheet_names = tuple(workbook.is_visible_by_sheet)
        visible_names = [name for name in sheet_names if workbook.is_visible_by_sheet[name]] or sheet_names
        candidate_names = [_find_sheet(sheet_names, sheet)] if sheet else visible_names
        for name in candidate_names:
            job_context.raise_if_cancelled()
            worksheet = workbook.load_sheet(name)
            rows = (row for row in enumerate(_expand_merged_cells(worksheet), 1) if any(cell != "" for cell in row[1]))
            if top_rows := list(islice(rows, MAX_TITLE_ROWS)):
                row_count = worksheet.row_count if len(top_rows) == MAX_TITLE_ROWS else len(top_rows)
                header_score = max(_score_header(cells) for _, cells in top_rows)
                candidates.append(_SheetCandidate(name, row_count, header_score, chain(top_rows, rows)))
    if not candidates:
        if sheet is None:
            raise InputError(TableMessage.WORKBOOK_EMPTY)
        raise InputError(TableMessage.WORKSHEET_EMPTY, sheet=sheet)
    # A cover sheet is short, and a calculation sheet has empty or duplicate column names.
    max_row_count = max(candidate.row_count for candidate in candidates)
    long_candidates = [candidate for candidate in candidates if 2 * candidate.row_count > max_row_count]
    selected = max(long_candidates, key=lambda candidate: candidate.header_score)
    text_decimals: set[str] = set()
    return RowStream(
        _format_rows(selected.rows, text_decimals),
        sheet_name=selected.name,
        sheet_names=sheet_names,
        text_decimals=text_decimals,
    )


def _score_header(cells: Sequence[object]) -> float:
    """Return the number of distinct non-empty texts in `cells`, as a fraction of all cells."""
    return len({cell for cell in cells if type(cell) is str} - {""}) / len(cells)


def _expand_merged_cells(sheet: _Worksheet) -> Iterator[Sequence[object]]:
    """Yield the rows of `sheet`, with each merged cell's value copied to every cell of its range."""
    ranges_by_first_row: dict[int, list[MergedRange]] = defaultdict(list)
    for merged_range in sheet.merged_ranges:
        ranges_by_first_row[merged_range[0]].append(merged_range)
    active_ranges: dict[MergedRange, object] = {}
    for row_index, cells in enumerate(sheet.rows):
        active_ranges = {
            merged_range: value for merged_range, value in active_ranges.items() if merged_range[2] >= row_index
        }
        active_ranges |= {
            merged_range: cells[merged_range[1]]
            for merged_range in ranges_by_first_row.get(row_index, ())
            if 0 <= merged_range[1] < len(cells)
        }
        if active_ranges:
            cells = list(cells)
            for (_, first_column, _, last_column), value in active_ranges.items():
                cells[first_column : last_column + 1] = [value] * len(cells[first_column : last_column + 1])
        yield cells


def _open_zipped_workbook(data: bytes, job_context: JobContext) -> _Workbook:
    """Open an .xlsx or .ods workbook with calamine, after checking its size limits."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_byte_size(sum(member.file_size for member in archive.infolist()))
        ods_ranges = _scan_ods(archive, job_context) if "content.xml" in archive.namelist() else None
        if ods_ranges is None:
            _check_xlsx_size(archive, job_context)
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))

    def load_sheet(name: str) -> _Worksheet:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=ods_ranges is None)
        absolute_ranges = (
            ods_ranges[name] if ods_ranges else [(*first, *last) for first, last in sheet.merged_cell_ranges or ()]
        )
        left_margin = sheet.start[1] if sheet.start else 0  # calamine omits the empty left margin from each row.
        merged_ranges = [
            (top, first - left_margin, bottom, last - left_margin) for top, first, bottom, last in absolute_ranges
        ]
        return _Worksheet(sheet.iter_rows() if sheet.height else iter(()), sheet.height, merged_ranges)

    sheets = [entry for entry in workbook.sheets_metadata if entry.typ == SheetTypeEnum.WorkSheet]
    return _Workbook({entry.name: entry.visible == SheetVisibleEnum.Visible for entry in sheets}, load_sheet)


def _scan_ods(archive: zipfile.ZipFile, job_context: JobContext) -> dict[str, list[MergedRange]]:
    """Return each sheet's merged ranges, which calamine does not provide for ODS.

    Raise `InputError` if repeated rows or cells would expand beyond the size limits.
    """
    ranges_by_sheet: dict[str, list[MergedRange]] = {}
    row_index = max_width = character_count = 0
    sheet_ranges: list[MergedRange] = []
    for _, element in iterparse(archive.open("content.xml")):
        if element.tag == f"{_ODS_TABLE_NAMESPACE}table":
            ranges_by_sheet[element.get(f"{_ODS_TABLE_NAMESPACE}name", "")], sheet_ranges, row_index, max_width = (
                sheet_ranges,
                [],
                0,
                0,
            )
        elif element.tag == f"{_ODS_TABLE_NAMESPACE}table-row":
            job_context.raise_if_cancelled()
            column_index = 0
            row_repeats = int(element.get(f"{_ODS_TABLE_NAMESPACE}number-rows-repeated", 1))
            for cell in element:
                column_repeats, row_span, column_span = (
                    int(cell.get(f"{_ODS_TABLE_NAMESPACE}number-{attribute_name}", 1))
                    for attribute_name in _ODS_COUNT_ATTRIBUTES
                )
                if row_span * column_span > 1:
                    sheet_ranges.append(
                        (row_index, column_index, row_index + row_span - 1, column_index + column_span - 1)
                    )
                column_index += column_repeats
                if len(cell) or any(name.endswith("value-type") for name in cell.attrib):
                    check_table_shape(row_index + row_repeats, max_width := max(max_width, column_index))
                    character_count += row_repeats * column_repeats * _count_ods_characters(cell)
            check_byte_size(character_count)
            row_index += row_repeats
            element.clear()
    return ranges_by_sheet


def _count_ods_characters(cell: Element) -> int:
    """Return the length of the text of `cell`, expanding runs of spaces that are stored as counts."""
    space_count = sum(abs(int(element.get(_ODS_SPACE_COUNT_ATTRIBUTE, 0))) for element in cell.iter())
    return space_count + len(cell.get(_ODS_STRING_ATTRIBUTE, "")) + sum(map(len, cell.itertext()))


def _open_xls(data: bytes) -> _Workbook:
    """Open an .xls workbook with xlrd, because calamine aborts the process on some damaged .xls files."""
    import xlrd

    try:
        workbook = xlrd.open_workbook(file_contents=data, logfile=io.StringIO(), ragged_rows=True, formatting_info=True)
    except xlrd.XLRDError as error:
        # An encrypted .xlsx file is stored in the .xls container format.
        if "encrypted" in str(error) or "EncryptedPackage".encode("utf-16-le") in data:
            raise InputError(TableMessage.WORKBOOK_ENCRYPTED) from None
        raise

    def convert_cell(cell_type: int, stored_value: object) -> object:
        if cell_type == xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(stored_value, workbook.datemode)
        if cell_type == xlrd.XL_CELL_ERROR:
            return ""
        return bool(stored_value) if cell_type == xlrd.XL_CELL_BOOLEAN else stored_value

    def load_sheet(name: str) -> _Worksheet:
        sheet = workbook.sheet_by_name(name)
        rows = (
            list(map(convert_cell, sheet.row_types(row_index), sheet.row_values(row_index)))
            for row_index in range(sheet.nrows)
        )
        return _Worksheet(
            rows, sheet.nrows, [(top, left, end - 1, right - 1) for top, end, left, right in sheet.merged_cells]
        )

    return _Workbook({sheet.name: not sheet.visibility for sheet in workbook.sheets()}, load_sheet)


@contextmanager
def _translate_workbook_errors() -> Iterator[None]:
    """Convert any failure of a workbook parser to an `InputError`."""
    try:
        yield
    except (InputError, JobCancelledError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in the Rust reader does not derive from Exception.
        raise InputError(TableMessage.WORKBOOK_DAMAGED) from error


def _check_xlsx_size(archive: zipfile.ZipFile, job_context: JobContext) -> None:
    """Raise `InputError` if `archive` is not a workbook, or if reading it would exhaust memory.

    calamine allocates every cell in a sheet's bounding rectangle, and copies a shared string into each cell that uses
    it.
    """
    members = archive.infolist()
    if not any(member.filename.lower().endswith("workbook.xml") for member in members):
        raise InputError(TableMessage.FILE_NOT_A_WORKBOOK)
    string_sizes = _measure_shared_strings(archive)
    copied_bytes = 0
    for member in members:
        row_count = column_count = 0
        with archive.open(member) as stream:
            tail = b""
            while block := stream.read(200_000):
                job_context.raise_if_cancelled()
                if cells := _FILLED_CELL.findall(tail + block):
                    column_letters, row_numbers = map(set, zip(*cells, strict=True))
                    column_count = max(column_count, *map(_parse_column_letters, column_letters))
                    row_count = max(row_count, *map(int, row_numbers))
                    check_table_shape(row_count, column_count)
                copied_bytes += (
                    sum(string_sizes.get(index, 0) for index in _SHARED_CELL.findall(block)) if string_sizes else 0
                )
                check_byte_size(copied_bytes)
                tail = block[-200:]


def _measure_shared_strings(archive: zipfile.ZipFile) -> dict[bytes, int]:
    """Map the index of each long shared string to its size in bytes.

    Short strings are omitted, because each takes no more memory than the XML of its cell.
    """
    name = next((name for name in archive.namelist() if name.lower().endswith("sharedstrings.xml")), None)
    xml = archive.read(name) if name else b""
    start_offsets = (match.start() for match in re.finditer(rb"<(?:\w+:)?si\b", xml))
    sizes = (end - start for start, end in pairwise(chain(start_offsets, [len(xml)])))
    return {b"%d" % index: size for index, size in enumerate(sizes) if size > _LONG_STRING_BYTES}


def _parse_column_letters(letters: bytes) -> int:
    """Convert column letters such as b"AB" to a 1-based column number."""
    return sum((letter - 64) * 26**exponent for exponent, letter in enumerate(reversed(letters.upper())))


def _find_sheet(names: tuple[str, ...], name_or_position: str) -> str:
    name_by_key = {str(position): name for position, name in enumerate(names, 1)}
    name_by_key |= {name.strip().casefold(): name for name in names}
    if sheet_name := name_by_key.get(name_or_position.strip().casefold()):
        return sheet_name
    raise InputError(TableMessage.WORKSHEET_NOT_FOUND, sheet=name_or_position, sheets=names)


def _format_rows(rows: Iterator[tuple[int, Sequence[object]]], text_decimals: set[str]) -> Iterator[NumberedRow]:
    """Yield `(line_number, cells)` with each cell as text, updating `text_decimals`."""
    while True:
        with _translate_workbook_errors():
            line_number, row = next(rows, (0, ()))
        if not line_number:
            return
        yield (
            line_number,
            [
                repr(cell).removesuffix(".0") if type(cell) is float else _format_cell(cell, text_decimals)
                for cell in row
            ],
        )


def _format_cell(cell: object, text_decimals: set[str]) -> str:
    """Format a non-float `cell` as text. Add it to `text_decimals` if it is a number with a point."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return str(cell.date())
    text = str(cell).replace("\0", "").strip()
    if "." in text and is_number(text):
        text_decimals.add(text)
    return text
