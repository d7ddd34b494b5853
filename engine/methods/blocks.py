"""Block-wise iteration over large arrays, with a cancellation check before each block."""

from collections.abc import Iterator

import numpy as np

from needlepoint.array_types import BoolArray, FloatArray
from needlepoint.concurrency.job_context import JobContext

MAX_BLOCK_CELLS = 500_000


def iter_blocks(item_count: int, cells_per_item: int, job_context: JobContext) -> Iterator[slice]:
    """Yield slices that cover `item_count` items in blocks of about `MAX_BLOCK_CELLS` cells.

    Raises `JobCancelledError` before a block if the job has been cancelled.
    """
    block_length = max(1, MAX_BLOCK_CELLS // max(1, cells_per_item))
    for start in range(0, item_count, block_length):
        job_context.raise_if_cancelled()
        yield slice(start, start + block_length)


def copy_rows(table: FloatArray, row_mask: BoolArray, job_context: JobContext) -> FloatArray:
    """Return a copy of the rows of `table` (n_rows, n_columns) where `row_mask` (n_rows,) is True."""
    row_indices = row_mask.nonzero()[0]
    selected_rows = np.empty((len(row_indices), table.shape[1]))
    for block in iter_blocks(len(row_indices), table.shape[1], job_context):
        selected_rows[block] = table[row_indices[block]]
    return selected_rows
