"""Reading of records directly from the pages of a damaged SQLite file.

It follows https://www.sqlite.org/fileformat2.html, but uses neither the file header, the schema nor the b-trees, so
damage to those hides no record. The records are unverified: the caller must check each one.
"""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from needlepoint.register.store.schema import PAGE_BYTES

_INDEX_INTERIOR_PAGE = 2
_INDEX_LEAF_PAGE = 10
_TABLE_LEAF_PAGE = 13
_LEAF_HEADER_BYTES = 8
_PAGE_NUMBER_BYTES = 4
_MAX_LOCAL_BYTES = PAGE_BYTES - 35
_MIN_LOCAL_BYTES = (PAGE_BYTES - 12) * 32 // 255 - 23
_MAX_RECORD_HEADER_BYTES = 127
_FIXED_VALUE_BYTES = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0)  # By serial type.

RecordValue = int | float | str | bytes | None


class ScannedRecord(NamedTuple):
    """A record that may be a row."""

    values: list[RecordValue]
    row_id: int | None  # None in an index or a WITHOUT ROWID table.
    file_offset: int
    is_counted: bool  # Whether the page's cell count includes it. If not, it is stale or the count is damaged.


def _read_varint(content: bytes, offset: int) -> tuple[int, int]:
    """Return `(value, next_offset)`."""
    value = 0
    for index in range(offset, offset + 8):
        value = value << 7 | content[index] & 0x7F
        if content[index] < 0x80:
            return value, index + 1
    raise ValueError(f"the varint at offset {offset} exceeds 8 bytes")


def _get_value_size(serial_type: int) -> int:
    return _FIXED_VALUE_BYTES[serial_type] if serial_type < 12 else (serial_type - 12) // 2


def _decode_value(serial_type: int, content: bytes) -> RecordValue:
    if serial_type >= 12:
        return content.decode(errors="replace") if serial_type % 2 else content
    if serial_type == 7:
        return struct.unpack(">d", content)[0]
    if serial_type in (8, 9):
        return serial_type - 8
    return int.from_bytes(content, signed=True) if content else None


class PageScanner:
    """The records of the database file that `stream` reads."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._page_count = -(-stream.seek(0, os.SEEK_END) // PAGE_BYTES)

    def _read_page(self, page_number: int) -> bytes:
        if not 1 <= page_number <= self._page_count:
            raise ValueError(f"page_number must be from 1 to {self._page_count}, got {page_number}")
        self._stream.seek((page_number - 1) * PAGE_BYTES)
        return self._stream.read(PAGE_BYTES).ljust(PAGE_BYTES, b"\0")

    def iter_records(self) -> Iterator[ScannedRecord]:
        """Yield every record that can be parsed, except those of the schema."""
        for page_number in range(2, self._page_count + 1):
            page = self._read_page(page_number)
            page_offset = (page_number - 1) * PAGE_BYTES
            # The page type may be the damaged byte, so every page is also read as a leaf of a table.
            yield from self._iter_page_records(page, page_offset, has_row_ids=True, child_pointer_bytes=0)
            if page[0] in (_INDEX_LEAF_PAGE, _INDEX_INTERIOR_PAGE):
                child_pointer_bytes = _PAGE_NUMBER_BYTES if page[0] == _INDEX_INTERIOR_PAGE else 0
                yield from self._iter_page_records(page, page_offset, False, child_pointer_bytes)

    def _iter_page_records(
        self, page: bytes, page_offset: int, has_row_ids: bool, child_pointer_bytes: int
    ) -> Iterator[ScannedRecord]:
        """Follow the cell pointers until several in succession are invalid, because the cell count may be damaged."""
        cell_count = int.from_bytes(page[3:5])
        failure_count = 0
        for cell_index, pointer_offset in enumerate(range(_LEAF_HEADER_BYTES + child_pointer_bytes, PAGE_BYTES, 2)):
            cell_offset = int.from_bytes(page[pointer_offset : pointer_offset + 2]) + child_pointer_bytes
            try:
                values, row_id = self._parse_cell(page, cell_offset, has_row_ids)
            except (ValueError, IndexError):
                failure_count += 1
                if failure_count > 2 and not (page[0] == _TABLE_LEAF_PAGE and cell_index < cell_count):
                    return
            else:
                failure_count = 0
                yield ScannedRecord(values, row_id, page_offset + cell_offset, cell_index < cell_count)

    def read_table_record(self, file_offset: int) -> list[RecordValue]:
        """Read again the values of a scanned record that has a row id."""
        page_index, cell_offset = divmod(file_offset, PAGE_BYTES)
        return self._parse_cell(self._read_page(page_index + 1), cell_offset, has_row_id=True)[0]

    def _parse_cell(self, page: bytes, offset: int, has_row_id: bool) -> tuple[list[RecordValue], int | None]:
        """Return `(values, row_id)`. Raises `ValueError` or `IndexError` if no record starts at `offset`."""
        payload_size, offset = _read_varint(page, offset)
        row_id = None
        if has_row_id:
            row_id, offset = _read_varint(page, offset)
        header_size = page[offset]
        if not 2 <= header_size <= min(payload_size, _MAX_RECORD_HEADER_BYTES):
            raise ValueError(f"invalid record header size {header_size}")
        serial_types = []
        type_offset = offset + 1
        while type_offset < offset + header_size:
            serial_type, type_offset = _read_varint(page, type_offset)
            serial_types.append(serial_type)
        if header_size + sum(map(_get_value_size, serial_types)) != payload_size:
            raise ValueError(f"the record's values do not fill its {payload_size} bytes")
        payload = self._read_payload(page, offset, payload_size)
        values = []
        start = header_size
        for serial_type in serial_types:
            stop = start + _get_value_size(serial_type)
            values.append(_decode_value(serial_type, payload[start:stop]))
            start = stop
        return values, row_id

    def _read_payload(self, page: bytes, offset: int, payload_size: int) -> bytes:
        """Read a cell's payload, with its overflow pages."""
        overflow_capacity = PAGE_BYTES - _PAGE_NUMBER_BYTES
        local_size = payload_size
        if payload_size > _MAX_LOCAL_BYTES:
            local_size = _MIN_LOCAL_BYTES + (payload_size - _MIN_LOCAL_BYTES) % overflow_capacity
            local_size = local_size if local_size <= _MAX_LOCAL_BYTES else _MIN_LOCAL_BYTES
        if offset + local_size > PAGE_BYTES or payload_size > self._page_count * PAGE_BYTES:
            raise ValueError(f"a payload of {payload_size} bytes does not fit at offset {offset}")
        chunks = [page[offset : offset + local_size]]
        pointer = page[offset + local_size : offset + local_size + _PAGE_NUMBER_BYTES]
        for _ in range(local_size, payload_size, overflow_capacity):
            overflow_page = self._read_page(int.from_bytes(pointer))
            pointer = overflow_page[:_PAGE_NUMBER_BYTES]
            chunks.append(overflow_page[_PAGE_NUMBER_BYTES:])
        return b"".join(chunks)[:payload_size]
