"""Size limits for tables, and chunked iteration that keeps the GUI responsive."""

from collections.abc import Iterator

from needlepoint.array_types import TextArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.errors import InputError
from needlepoint.messages.tables import TableMessage

MAX_ROWS = 1_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 50_000_000
MAX_BYTES = 500_000_000
MAX_TITLE_ROWS = 100

# No single call on this many cells holds the GIL for more than a few milliseconds.
CHUNK_CELL_COUNT = 20_000


def check_table_shape(row_count: int, column_count: int) -> None:
    """Raise `InputError` if a table exceeds the size limits, allowing `MAX_TITLE_ROWS` for titles and headers."""
    data_row_count = row_count - MAX_TITLE_ROWS
    if data_row_count > MAX_ROWS:
        raise InputError(TableMessage.TABLE_TOO_MANY_ROWS, max_rows=MAX_ROWS)
    if column_count > MAX_COLUMNS:
        raise InputError(TableMessage.TABLE_TOO_MANY_COLUMNS, max_columns=MAX_COLUMNS)
    if data_row_count * column_count > MAX_CELLS:
        raise InputError(TableMessage.TABLE_TOO_MANY_CELLS, max_cells=MAX_CELLS)


def check_byte_size(size_bytes: int) -> None:
    """Raise `InputError` if `size_bytes` exceeds `MAX_BYTES`."""
    if size_bytes > MAX_BYTES:
        raise InputError(TableMessage.TABLE_FILE_TOO_LARGE, limit_mb=MAX_BYTES // 1_000_000)


def iterate_chunks(cells: TextArray, job_context: JobContext = DEFAULT_JOB_CONTEXT) -> Iterator[list[str]]:
    """Yield `cells` as lists of at most `CHUNK_CELL_COUNT` strings, checking for cancellation before each list."""
    for start in range(0, len(cells), CHUNK_CELL_COUNT):
        job_context.raise_if_cancelled()
        yield cells[start : start + CHUNK_CELL_COUNT].tolist()
