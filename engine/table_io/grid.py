"""A rectangular grid of a file's text cells, before headers and column types are detected."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from needlepoint.array_types import IntArray, TextArray
from needlepoint.concurrency.job_context import JobContext
from needlepoint.errors import InputError
from needlepoint.messages.tables import TableMessage
from needlepoint.table_io.limits import CHUNK_CELL_COUNT, check_byte_size, check_table_shape
from needlepoint.table_io.table import TEXT_DTYPE

NumberedRow = tuple[int, list[str]]  # (1-based line number in the file, cells)


@dataclass(frozen=True)
class RowStream:
    """An iterator over a file's rows, and the metadata that its format provides."""

    rows: Iterator[NumberedRow]
    separator: str | None = None
    encoding: str | None = None
    sheet_name: str | None = None
    sheet_names: tuple[str, ...] = ()
    column_names: list[str] | None = None  # Set if the format declares them.
    column_labels: list[str] | None = None
    # Workbook numbers that are stored as text with a point. Filled while `rows` is iterated.
    text_decimals: set[str] | None = None


@dataclass(frozen=True)
class CellGrid:
    """The non-empty rows of a file, stored by column."""

    cells: list[TextArray]  # One array of stripped text per column.
    line_numbers: IntArray  # The 1-based line number of each row in the file.
    row_widths: IntArray  # The number of cells stored in each row.
    filled_widths: IntArray  # The number of cells in each row up to its last non-empty one.

    def __len__(self) -> int:
        return len(self.line_numbers)

    def get_row(self, index: int) -> list[str]:
        """Return the cells of the row at `index`."""
        return [column[index] for column in self.cells]


def build_grid(rows: Iterable[NumberedRow], job_context: JobContext) -> CellGrid:
    """Collect the non-empty `rows` into a grid. Raise `InputError` as soon as a size limit is exceeded."""
    blocks = []
    row_metadata = []
    row_count = column_count = character_count = 0
    for batch in _batch_rows(rows, job_context):
        widths = [len(cells) for _, cells in batch]
        batch_width = max(widths)
        row_count = row_count + len(batch)
        column_count = max(column_count, batch_width)
        check_table_shape(row_count, column_count)
        character_count += sum(len("".join(cells)) for _, cells in batch)
        check_byte_size(character_count)  # A workbook can store one shared string for many cells.
        padded_rows = [
            cells if len(cells) == batch_width else cells + [""] * (batch_width - len(cells)) for _, cells in batch
        ]
        block = np.strings.strip(np.array(padded_rows, TEXT_DTYPE))
        is_filled = block != ""
        is_row_filled = is_filled.any(axis=1)
        filled_widths = batch_width - is_filled[:, ::-1].argmax(axis=1)
        blocks.append(block if is_row_filled.all() else block[is_row_filled])
        row_metadata.append(
            np.array([[line_number for line_number, _ in batch], widths, filled_widths])[:, is_row_filled]
        )
    if not any(map(len, blocks)):
        raise InputError(TableMessage.TABLE_FILE_EMPTY)
    line_numbers, row_widths, filled_widths = np.concatenate(row_metadata, axis=1)
    return CellGrid(
        _transpose_blocks(blocks, column_count, len(line_numbers), job_context), line_numbers, row_widths, filled_widths
    )


def _transpose_blocks(
    blocks: list[TextArray], column_count: int, row_count: int, job_context: JobContext
) -> list[TextArray]:
    """Move the cells of the row `blocks` into one array per column, leaving `blocks` empty.

    Columns are allocated in groups, because allocating or freeing a single array would block the GUI thread.
    """
    columns_per_group = max(1, 10 * CHUNK_CELL_COUNT // row_count)
    column_groups = {
        first_column: np.zeros((min(columns_per_group, column_count - first_column), row_count), TEXT_DTYPE)
        for first_column in range(0, column_count, columns_per_group)
    }
    while blocks:
        job_context.raise_if_cancelled()
        block = blocks.pop().T
        row_count -= block.shape[1]
        for first_column, column_group in column_groups.items():
            block_slice = block[first_column : first_column + columns_per_group]
            column_group[: len(block_slice), row_count : row_count + block.shape[1]] = block_slice
    return [column for column_group in column_groups.values() for column in column_group]


def _batch_rows(rows: Iterable[NumberedRow], job_context: JobContext) -> Iterator[list[NumberedRow]]:
    """Yield the non-empty `rows` in batches of about `CHUNK_CELL_COUNT` cells."""
    batch: list[NumberedRow] = []
    batch_width = 0
    for row_index, row in enumerate(rows):
        if row_index % 256 == 0:
            job_context.raise_if_cancelled()
            # Empty rows count as half, because some programs write one after every line.
            check_table_shape(row_index // 2, 0)
        if any(row[1]):
            batch.append(row)
            batch_width = max(batch_width, len(row[1]))
            if len(batch) * batch_width >= CHUNK_CELL_COUNT:
                yield batch
                batch = []
                batch_width = 0
    if batch:
        yield batch
