"""Detection of the header and data rows in a grid, excluding titles, totals and footnotes."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from needlepoint.array_types import BoolArray, IntArray
from needlepoint.errors import InputError
from needlepoint.findings import Finding
from needlepoint.messages.formatting import format_list
from needlepoint.messages.tables import TableMessage
from needlepoint.table_io.dates import is_date_text
from needlepoint.table_io.grid import CellGrid
from needlepoint.table_io.limits import MAX_TITLE_ROWS, iterate_chunks
from needlepoint.table_io.number_parsing import is_missing, is_number, is_number_like
from needlepoint.table_io.table import format_default_column_name
from needlepoint.table_io.vocabulary import ID_NAMES, OUTCOME_NAMES, PATIENT_NAMES, TermMatcher

NO_HEADER = (0, 0)
_MAX_SAMPLED_COLUMNS = 120
_MAX_FOOTER_ROWS = 30
_UNIT_PATTERN = re.compile(
    r"[(\[].*[)\]]|[%°].?|([µμunmck]?(m|g|l|mol|s)|px|pixels?)(\^?[23²³])?|[^\s/]{1,8}/[^\s/]{1,8}|\d+ ?- ?\d+"
    r"|units?|years?|days?|mmhg|ratio|score|count|text|pcs|:?[-–—=_]+:?",
    re.I,
)
_GROUP_SUMMARY_PATTERN = re.compile(r"(mean|average|median|total)\b\W+\w", re.I)  # For example "Average (benign)".
_TOTAL_TERMS = TermMatcher("^(sub|grand_)?total(s|e|es)? ^(summe|gesamt|итого|合计)")
_SUMMARY_TERMS = TermMatcher("mean average median sum min max sd count n", _TOTAL_TERMS)


@dataclass(frozen=True)
class TableLayout:
    """The column names, and the rows and columns of a grid that contain data."""

    column_names: list[str]
    name_segments: list[tuple[str, ...]]
    units: list[str]
    header_rows: tuple[int, int]  # The first and last line number of the header, or NO_HEADER.
    column_slice: slice
    row_indices: IntArray
    findings: list[Finding]


def _is_value(text: str) -> bool:
    """Return whether `text` is a number, a number-like value such as "<0.1", or a date."""
    return is_number(text) or is_number_like(text) or is_date_text(text)


def _is_word(text: str) -> bool:
    """Return whether `text` is neither missing nor a value."""
    return not is_missing(text) and not _is_value(text)


def _sample_top_rows(grid: CellGrid) -> tuple[list[tuple[str, ...]], BoolArray]:
    """Return `(top_rows, is_value_column)`: a sample of the first rows, and a mask of the number and date columns."""
    columns = [cells[: 2 * MAX_TITLE_ROWS].tolist() for cells in grid.cells[:_MAX_SAMPLED_COLUMNS]]
    is_value, is_word = (
        np.array([list(map(predicate, cells)) for cells in columns]) for predicate in (_is_value, _is_word)
    )
    # The rows with the most values are data rows.
    is_data_row = is_value.sum(axis=0) >= 0.6 * is_value.sum(axis=0).max()
    is_value_column = np.zeros(len(grid.cells), bool)
    is_value_column[: len(columns)] = is_value[:, is_data_row].sum(axis=1) > is_word[:, is_data_row].sum(axis=1)
    return list(zip(*columns, strict=True)), is_value_column


def _find_header(grid: CellGrid, top_rows: list[tuple[str, ...]], is_value_column: BoolArray) -> tuple[list[int], int]:
    """Return `(header_indices, first_data_row)`. The header is the text rows directly above the values."""
    median_cell_count = np.median([sum(map(bool, cells)) for cells in top_rows[len(top_rows) // 2 :]])
    header_indices: list[int] = []
    for row_index, cells in enumerate(top_rows[:MAX_TITLE_ROWS]):
        distinct_texts = set(cells) - {""}
        value_column_cells = [text for text, has_values in zip(cells, is_value_column, strict=False) if has_values]
        value_count, word_count = (sum(map(predicate, value_column_cells)) for predicate in (_is_value, _is_word))
        # A merged title repeats in every cell of its row.
        cell_count = sum(map(bool, cells)) if len(distinct_texts) > 1 or len(cells) < 3 else 1
        is_sparse = (
            cell_count <= min(2, median_cell_count / 2)
            and any(map(_is_word, distinct_texts))
            and not (cell_count > 1 and _has_known_column_name(cells))
        )
        # A title, or export metadata.
        if (is_sparse and (not header_indices or not word_count)) or cells[0].startswith("# "):
            if header_indices and len(set(top_rows[header_indices[-1]]) - {""}) > median_cell_count / 2:
                return header_indices, row_index
            header_indices = []
        elif header_indices and any(
            _is_repeated_below(cells, top_rows[row_index + 1 :], index)
            for index in np.flatnonzero(~is_value_column[: len(cells)]).tolist()
        ):
            # A data row with words instead of numbers still shares a label with other rows.
            return header_indices, row_index
        elif word_count > value_count or (
            not header_indices and _is_header_row(cells, top_rows[row_index + 1 :], bool(is_value_column.any()))
        ):
            header_indices = (
                [*header_indices, row_index]
                if header_indices
                and grid.line_numbers[row_index] - grid.line_numbers[row_index - 1] <= _get_line_spacing(grid)
                else [row_index]
            )
        elif (
            header_indices and not value_count and distinct_texts and all(map(_UNIT_PATTERN.fullmatch, distinct_texts))
        ):
            header_indices.append(row_index)
        else:
            return header_indices, row_index
    return (header_indices, header_indices[-1] + 1) if header_indices else ([], 0)


def _get_line_spacing(grid: CellGrid) -> int:
    """Return the smallest line number difference between rows. It is 2 if an empty line follows every line."""
    return int(np.diff(grid.line_numbers[:MAX_TITLE_ROWS]).min())


def _is_repeated_below(cells: tuple[str, ...], following_rows: list[tuple[str, ...]], column_index: int) -> bool:
    """Return whether the word at `column_index` recurs in `following_rows`, ignoring repeated headers.

    Labels recur within a column; column names do not.
    """
    return _is_word(cells[column_index]) and any(
        row[column_index] == cells[column_index] and row != cells for row in following_rows
    )


def _has_known_column_name(cells: tuple[str, ...]) -> bool:
    """Return whether a cell is a known name of an id or outcome column."""
    return any(terms.matches_fully(text) for text in cells for terms in (ID_NAMES, OUTCOME_NAMES) if len(text) > 1)


def _is_header_row(cells: tuple[str, ...], following_rows: list[tuple[str, ...]], has_values: bool) -> bool:
    """Return whether `cells` is a header, where counting words and values does not decide it.

    In a table with values, a numeric header still contains a name such as "id" or "class". In a table of words, column
    names do not recur as labels do.
    """
    if len(cells) >= 4 and [text for text in cells if text][:4] == ["0", "1", "2", "3"] == sorted(cells[:4]):
        # pandas names unnamed columns 0, 1, 2 and so on.
        return has_values and any("." in text for row in following_rows for text in row)
    repeated_count = sum(_is_repeated_below(cells, following_rows, index) for index in range(len(cells)))
    if has_values:
        return _has_known_column_name(cells) and bool(following_rows) and not repeated_count
    return 2 * repeated_count < sum(map(bool, cells))


def _is_unit_row(cells: list[str]) -> bool:
    """Return whether most of the non-empty `cells` are units."""
    filled_cells = [text for text in cells if text]
    return 2 * sum(bool(_UNIT_PATTERN.fullmatch(text)) for text in filled_cells) > len(filled_cells)


def _parse_header(grid: CellGrid, header_indices: list[int]) -> tuple[list[tuple[str, ...]], list[str]]:
    """Return `(name_segments, units)` for the columns. A group name extends over the empty cells after it."""
    header_cells = [[" ".join(text.split()) for text in grid.get_row(row_index)] for row_index in header_indices]
    units = [""] * len(grid.cells)
    while len(header_cells) > 1 and _is_unit_row(header_cells[-1]):
        units = [text.strip("()[]-–—=_:") for text in header_cells.pop()]
    if header_cells and header_cells[-1][:4] == ["0", "1", "2", "3"]:
        header_cells = []
    for group_row in header_cells[:-1]:
        for index in range(1, len(group_row)):
            if not group_row[index] and header_cells[-1][index] and header_cells[-1][index - 1]:
                group_row[index] = group_row[index - 1]
    return [
        tuple(dict.fromkeys(row[index] for row in header_cells if row[index])) for index in range(len(units))
    ], units


def _is_footer(
    grid: CellGrid, row_index: int, first_data_row: int, is_value_column: BoolArray, has_totals: bool
) -> bool:
    """Return whether the row is a labelled summary or a note.

    "Min" and "Max" can be personal names, so in a text column they count only if `has_totals` is True.
    """
    cells = grid.get_row(row_index)[:_MAX_SAMPLED_COLUMNS]
    word_cells = [(index, text) for index, text in enumerate(cells) if _is_word(text)]
    if _GROUP_SUMMARY_PATTERN.match(cells[0]) and cells[0] not in grid.cells[0][first_data_row:row_index]:
        return True
    if len(word_cells) != 1:
        return False
    column_index, text = word_cells[0]
    cells_above = grid.cells[column_index][
        first_data_row : max(first_data_row + 1, min(row_index - 8, first_data_row + 2000))
    ].tolist()
    if sum(map(bool, cells)) == 1 and len(cells) > 2:
        return text.count(" ") > (
            0 if is_value_column[column_index] else 1 + max(cell.count(" ") for cell in cells_above)
        )
    is_leading = column_index < 2 or not any(cells[:column_index])
    is_summary_label = _SUMMARY_TERMS.matches_fully(text) and (
        has_totals or is_value_column[column_index] or (not any(cells[:column_index]) and text.lower() == "mean")
    )
    return (
        is_leading
        and text not in cells_above
        and bool(is_summary_label or _TOTAL_TERMS.matches_any_word(text) or text == "Mean")
    )


def _find_summary_rows(grid: CellGrid, first_data_row: int, names: list[str], is_value_column: BoolArray) -> BoolArray:
    """Return a mask of the footer rows and of the total rows among the data.

    Totals among the data are detected only in a value or id column: as a label, "total" can be a type of operation.
    """
    is_summary = np.zeros(len(grid), bool)
    footer_candidates = range(len(grid) - 1, max(first_data_row, len(grid) - _MAX_FOOTER_ROWS), -1)
    has_totals = any(
        _is_footer(grid, row_index, first_data_row, is_value_column, False) for row_index in footer_candidates[:5]
    )
    for row_index in footer_candidates:
        if not _is_footer(grid, row_index, first_data_row, is_value_column, has_totals):
            break
        is_summary[row_index] = True
    if is_value_column[0] or ID_NAMES.matches_any_word(names[0]) or PATIENT_NAMES.matches_any_word(names[0]):
        texts = (text for chunk in iterate_chunks(grid.cells[0]) for text in chunk)
        is_summary |= np.array(
            [("otal" in text or "OTAL" in text) and _TOTAL_TERMS.matches_any_word(text) for text in texts]
        )
    return is_summary


def build_declared_layout(grid: CellGrid, declared_names: list[str]) -> TableLayout:
    """Return the layout for a format that declares its column names."""
    names, findings = _make_names_unique(declared_names)
    return TableLayout(
        names, [()] * len(names), [""] * len(names), NO_HEADER, slice(len(names)), np.arange(len(grid)), findings
    )


def detect_layout(
    grid: CellGrid, separator: str | None, header_rows: tuple[int, int] | None, last_row: int | None
) -> TableLayout:
    """Detect the header and the data rows of `grid`.

    `header_rows` and `last_row` are line numbers that override the detection. `separator` is None for a worksheet.
    """
    top_rows, is_value_column = _sample_top_rows(grid)
    if header_rows is None:
        header_indices, first_data_row = _find_header(grid, top_rows, is_value_column)
        if separator == " ":  # A title that is split at spaces resembles a row of column names.
            header_indices = [
                row_index
                for row_index in header_indices
                if grid.row_widths[row_index] == grid.row_widths[header_indices[-1]]
            ]
    else:
        header_indices = np.flatnonzero(
            (grid.line_numbers >= header_rows[0]) & (grid.line_numbers <= header_rows[1])
        ).tolist()
        if header_rows != NO_HEADER and not 0 < len(header_indices) <= MAX_TITLE_ROWS:
            raise InputError(TableMessage.HEADER_LINE_EMPTY, line_number=header_rows[0])
        first_data_row = header_indices[-1] + 1 if header_indices else 0
    name_segments, units = _parse_header(grid, header_indices)
    names = [" ".join(segments) for segments in name_segments]
    is_data_row = np.arange(len(grid)) >= first_data_row
    for row_index in header_indices:
        if any(map(_is_word, grid.get_row(row_index))):
            is_data_row &= ~_find_repeated_headers(grid, row_index)
    if last_row is None:
        is_data_row &= ~_find_summary_rows(grid, first_data_row, names, is_value_column)
    else:
        is_data_row &= grid.line_numbers <= last_row
    row_indices = np.flatnonzero(is_data_row)
    findings = []
    if not len(row_indices):
        raise InputError(TableMessage.HEADER_WITHOUT_DATA)
    if separator:
        widest_header_index = max(header_indices, key=lambda row_index: grid.filled_widths[row_index], default=None)
        if widest_header_index is not None and _has_row_names(grid, widest_header_index, names[0], row_indices):
            names = ["", *names[:-1]]
            name_segments = [(), *name_segments[:-1]]
            units = ["", *units[:-1]]
        else:
            findings += _check_row_widths(grid, widest_header_index, row_indices, separator, is_value_column)
    if skipped_rows := sorted(set(np.flatnonzero(~is_data_row).tolist()) - set(header_indices)):
        message = TableMessage.NON_DATA_LINES_SKIPPED.render(
            line_list=format_list(grid.line_numbers[skipped_rows], len(skipped_rows)),
            first_data_line=int(grid.line_numbers[row_indices[0]]),
        )
        findings.append(Finding("lines_skipped", message))
    header_lines = (
        (int(grid.line_numbers[header_indices[0]]), int(grid.line_numbers[header_indices[-1]]))
        if header_indices
        else NO_HEADER
    )
    if any(len(segments) > 1 for segments in name_segments):
        message = TableMessage.HEADER_LINES_JOINED.render(first_line=header_lines[0], last_line=header_lines[1])
        findings.append(Finding("names_joined", message))
    column_slice = _find_used_columns(
        grid, names, row_indices, keep_empty=bool(separator) and not any(names) and len(row_indices) < 5
    )
    names, duplicate_findings = _make_names_unique(names[column_slice])
    return TableLayout(
        names,
        name_segments[column_slice],
        units[column_slice],
        header_lines,
        column_slice,
        row_indices,
        findings + duplicate_findings,
    )


def _find_repeated_headers(grid: CellGrid, header_index: int) -> BoolArray:
    """Return a mask of the rows that repeat the header row, as in concatenated files.

    Raise `InputError` if a row is a similar header with different columns.
    """
    names = [name.casefold() for name in grid.get_row(header_index)]
    header_words = {name for name in names if _is_word(name)}
    column_index = next(index for index, name in enumerate(names) if name)
    is_repeat = np.array(
        [text.casefold() in header_words for chunk in iterate_chunks(grid.cells[column_index]) for text in chunk]
    )
    is_repeat[: header_index + 1] = False
    for row_index in np.flatnonzero(is_repeat).tolist():
        cells = [text.casefold() for text in grid.get_row(row_index)]
        is_repeat[row_index] = cells == names
        if cells != names and len(header_words.intersection(cells)) > max(1, 0.6 * len(header_words)):
            raise InputError(TableMessage.SECOND_TABLE_IN_FILE, line_number=int(grid.line_numbers[row_index]))
    return is_repeat


def _has_row_names(grid: CellGrid, header_index: int, first_name: str, row_indices: IntArray) -> bool:
    """Return whether the first column contains R row numbers, whose missing heading shifts the names left."""
    if (grid.row_widths[row_indices] != grid.row_widths[header_index] + 1).any() or grid.filled_widths[
        row_indices
    ].max() <= grid.row_widths[header_index]:
        return False
    first_cells, second_cells = (grid.cells[column_index][row_indices[:200]].tolist() for column_index in (0, 1))
    is_row_numbering = (
        all(text.isdecimal() for text in first_cells)
        and len(set(first_cells)) == len(first_cells)
        and "1" in first_cells
    )
    is_id = ID_NAMES.matches_any_word(first_name) or PATIENT_NAMES.matches_any_word(first_name)
    has_ids_in_second_column = 2 * len(set(second_cells)) > len(second_cells) and not any(
        "." in text for text in second_cells
    )
    return is_row_numbering and len(first_cells) > 2 and (has_ids_in_second_column or not is_id)


def _check_row_widths(
    grid: CellGrid, header_index: int | None, row_indices: IntArray, separator: str, is_value_column: BoolArray
) -> list[Finding]:
    """Raise `InputError` if a row's cells may be in the wrong columns. Return a finding for short rows."""
    widths = grid.row_widths[row_indices]
    filled_widths = grid.filled_widths[row_indices]
    modal_width = int(np.bincount(widths).argmax())
    max_width = min_width = modal_width
    if header_index is not None and 2 * grid.row_widths[header_index] >= modal_width:
        max_width = int(grid.row_widths[header_index])
        min_width = int(grid.filled_widths[header_index])
    elif header_index is None:
        min_width = min(modal_width, int(filled_widths.max()))
    is_misaligned = (filled_widths > max_width) | ((widths > max(max_width, modal_width)) & (filled_widths > min_width))
    # Only the header ends with a separator.
    if header_index is not None and max_width > min_width and modal_width == min_width:
        is_misaligned |= filled_widths > min_width
    is_short = widths < min_width
    if separator == " ":
        is_misaligned |= is_short
    for index in np.flatnonzero(is_short)[:200]:
        last_column = int(filled_widths[index]) - 1
        is_misaligned[index] |= (
            last_column > 0 and is_value_column[last_column] and _is_word(grid.cells[last_column][row_indices[index]])
        )
    if is_misaligned.any():
        row_index = row_indices[is_misaligned.argmax()]
        raise InputError(
            TableMessage.LINE_CELL_COUNT_MISMATCH,
            line_number=int(grid.line_numbers[row_index]),
            cell_count=int(grid.row_widths[row_index]),
            expected_count=min_width,
        )
    if not is_short.any():
        return []
    line_list = format_list(grid.line_numbers[row_indices[is_short]], int(is_short.sum()))
    return [Finding("short_rows", TableMessage.LINES_TOO_SHORT.render(line_list=line_list), "warning")]


def _find_used_columns(grid: CellGrid, names: list[str], row_indices: IntArray, keep_empty: bool) -> slice:
    """Return the slice of columns without the empty margins, unless `keep_empty` is True.

    In a few rows without a header, empty outer columns can be missing values.
    """
    if keep_empty:
        return slice(0, int(grid.row_widths[row_indices].max()))
    end = max(
        int(grid.filled_widths[row_indices].max()), *(index + 1 if name else 0 for index, name in enumerate(names))
    )
    start = next(index for index in range(end) if names[index] or (grid.cells[index] != "")[row_indices].any())
    return slice(start, end)


def _make_names_unique(names: list[str]) -> tuple[list[str], list[Finding]]:
    """Return `(unique_names, findings)`, with a default name for each unnamed column.

    Every occurrence of a duplicate name gets its position as a suffix, so that none appears to be the only one.
    """
    names = [name or format_default_column_name(index) for index, name in enumerate(names)]
    duplicate_names = [name for name, count in Counter(names).items() if count > 1]
    while len(set(names)) < len(names):
        counts = Counter(names)
        names = [f"{name} (column {index})" if counts[name] > 1 else name for index, name in enumerate(names, 1)]
    message = TableMessage.COLUMN_NAMES_DUPLICATED.render(columns=duplicate_names)
    return names, [Finding("repeated_names", message, "warning")] if duplicate_names else []
