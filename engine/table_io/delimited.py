"""Readers for text formats: CSV dialects and ARFF."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice

from needlepoint.errors import InputError
from needlepoint.messages.tables import TableMessage
from needlepoint.table_io.grid import NumberedRow, RowStream
from needlepoint.table_io.number_parsing import is_number

# A table has too little text to detect among more encodings: "°C" would be decoded as Chinese. The user can select any
# other encoding explicitly.
_CANDIDATE_ENCODINGS = ["utf_16", "cp1252", "cp1251"]
_SEPARATORS = "\t;,| "
_SAMPLE_LINE_COUNT = 200
_INVISIBLE_CHARACTERS = re.compile(r"\x1b\[[\d;]*m|[\0\x1a\ufeff\u200b]")
_CONTROL_CHARACTER = re.compile(r"[\x01-\x08\x0e-\x1f]")
_QUOTED_CELL = re.compile(r'"[^"]*"')
_SEPARATOR_IN_CELL = re.compile(r"[\t;,|]|\d +-?\d")
_ARFF_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'([^']*)'|"([^"]*)"|([^\s{]+))""", re.I)
_DOCUMENT_SIGNATURE = re.compile(r"%PDF|\{\\rtf|<[?!]|<html|<table|[\[{]\s*[\"{]")  # PDF, RTF, XML, HTML or JSON


def read_text_rows(data: bytes, encoding: str | None, separator: str | None) -> RowStream:
    """Return the rows of a CSV or ARFF file, detecting `encoding` and `separator` if they are None."""
    encoding = encoding or _detect_encoding(data)
    lines = _decode_lines(data, encoding)
    sample_lines = list(islice(lines, _SAMPLE_LINE_COUNT))
    sample_text = "".join(line[:2000] for line in sample_lines).lstrip()
    is_binary = len(_CONTROL_CHARACTER.findall(sample_text)) > len(sample_text) / 100
    if is_binary or _DOCUMENT_SIGNATURE.match(sample_text):
        raise InputError(TableMessage.FILE_NOT_A_TABLE)
    if re.search(r"^\s*@(relation|attribute)\s", sample_text, re.I | re.M) or all(
        line[:1] in "%\n" for line in sample_lines
    ):
        return _read_arff_rows(chain(sample_lines, lines), encoding)
    if separator_directive := re.match(r'"?sep=(.)"?[,;\t]*\n', sample_text, re.I):
        sample_lines[next(index for index, line in enumerate(sample_lines) if line.strip())] = "\n"
    if not separator:
        separator = (
            separator_directive[1]
            if separator_directive and separator_directive[1] != '"'
            else _detect_separator(sample_text)
        )
    return RowStream(_parse_csv_rows(chain(sample_lines, lines), separator), separator, encoding)


def _detect_encoding(data: bytes) -> str:
    """Detect the encoding of `data`.

    Valid UTF-8 is accepted without the statistical detector, which misidentifies one such file in eight.
    """
    from charset_normalizer import from_bytes

    try:
        data.decode()
    except UnicodeDecodeError:
        match = from_bytes(data, cp_isolation=_CANDIDATE_ENCODINGS, threshold=2).best()
        return match.encoding if match else "cp1252"
    return "utf_8"


def _decode_lines(data: bytes, encoding: str) -> Iterator[str]:
    """Yield the decoded lines of `data`, without invisible characters and with Markdown code fences blanked."""
    try:
        stream = io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace")
        while line_batch := stream.readlines(200_000):
            text = "".join(line_batch)
            if not text.isascii() or any(character in text for character in "\0\x1a\x1b"):
                line_batch = [_INVISIBLE_CHARACTERS.sub("", line) for line in line_batch]
            if "```" in text:
                line_batch = ["\n" if line.startswith("```") else line for line in line_batch]
            yield from line_batch
    except LookupError:
        raise InputError(TableMessage.ENCODING_UNKNOWN, encoding=encoding) from None
    except UnicodeError:
        raise InputError(TableMessage.ENCODING_MISMATCH, encoding=encoding) from None


def _detect_separator(sample_text: str) -> str:
    """Return the separator that puts the most characters of `sample_text` in cells with no other separator.

    `csv.Sniffer` counts characters, so decimal commas and title lines mislead it.
    """
    lines = [line.strip(" ") for line in _QUOTED_CELL.sub("q", sample_text).split("\n") if line.strip()][:60]

    # A separator that occurs equally often in every line takes precedence over spaces within cells.
    for separator in _SEPARATORS.rstrip():
        separator_counts = {line.count(separator) for line in lines}
        if (
            len(lines) > 1
            and len(separator_counts) == 1
            and 0 not in separator_counts
            and not re.search(r"\d,\d", lines[0])
        ):
            return separator

    def score_separator(separator: str) -> float:
        """Return the total length of the cells that are numbers or contain no other separator."""
        rows = [line[:400].split(separator) for line in lines if separator in line[:400]]
        if separator == " " and 2 * len(rows) <= len(lines):
            return 0
        cells = (cell.strip() for row in rows for cell in row)
        clean_length = sum(len(cell) + 1 for cell in cells if not _SEPARATOR_IN_CELL.search(cell) or is_number(cell))
        return clean_length * (0.95 if separator == " " else 1)

    return max(_SEPARATORS, key=score_separator)


def _parse_csv_rows(lines: Iterator[str], separator: str) -> Iterator[NumberedRow]:
    """Yield `(line_number, cells)` for each CSV record."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    previous_line_number = previous_width = 0
    try:
        for cells in reader:
            if reader.line_num > previous_line_number + 1 and _has_unclosed_quote(cells, separator, previous_width):
                raise csv.Error
            yield previous_line_number + 1, cells
            previous_line_number = reader.line_num
            previous_width = len(cells) or previous_width
    except csv.Error:
        raise InputError(TableMessage.CSV_UNCLOSED_QUOTE, line_number=previous_line_number + 1) from None


def _has_unclosed_quote(cells: list[str], separator: str, expected_width: int) -> bool:
    """Return whether a multi-line cell appears to contain whole rows, as after an unclosed quotation mark."""
    min_separator_count = max(expected_width, len(cells), 2) - 1
    continuation_lines = [line for cell in cells for line in cell.split("\n")[1:] if line]
    if any(cell.endswith("\n") for cell in cells[-1:]) and len(cells) < expected_width:
        return True
    return separator != " " and any(line.count(separator) >= min_separator_count for line in continuation_lines)


def _read_arff_rows(lines: Iterator[str], encoding: str) -> RowStream:
    """Parse the attribute names of an ARFF file, and return them with an iterator over its data rows."""
    numbered_lines = (
        (line_number, line.strip()) for line_number, line in enumerate(lines, 1) if not line.lstrip().startswith("%")
    )
    attribute_names = []
    for _, line in numbered_lines:
        if line.lower().startswith("@data"):
            break
        if match := _ARFF_ATTRIBUTE.match(line):
            attribute_names.append(match[1] or match[2] or match[3] or "")
    return RowStream(
        (
            (line_number, _parse_arff_cells(line_number, line, len(attribute_names)))
            for line_number, line in numbered_lines
        ),
        encoding=encoding,
        column_names=attribute_names,
    )


def _parse_arff_cells(line_number: int, line: str, attribute_count: int) -> list[str]:
    if line.startswith("{"):
        raise InputError(TableMessage.ARFF_SPARSE_UNSUPPORTED)
    separator = "," if "," in line else " "
    quote_character = min("'\"", key=(line + "'\"").index)
    try:
        reader = csv.reader(
            [line.replace("\t", " ")],
            delimiter=separator,
            quotechar=quote_character,
            escapechar="\\",
            skipinitialspace=True,
        )
        cells = next(reader, [])
    except csv.Error:
        raise InputError(TableMessage.ARFF_CELL_TOO_LONG, line_number=line_number) from None
    if len(cells) > attribute_count:  # ARFF writes a missing value as "?", so an empty cell comes from an extra comma.
        cells = [cell for cell in cells if cell.strip()]
    if cells and len(cells) != attribute_count:
        raise InputError(
            TableMessage.ARFF_VALUE_COUNT_MISMATCH,
            line_number=line_number,
            value_count=len(cells),
            attribute_count=attribute_count,
        )
    return cells
