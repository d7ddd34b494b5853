"""Parsing of numbers with either decimal mark, from a single text or from a whole column."""

import math
import re
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from itertools import filterfalse

import numpy as np

from needlepoint.array_types import BoolArray, FloatArray, TextArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.errors import InputError
from needlepoint.messages.tables import TableMessage
from needlepoint.table_io.limits import iterate_chunks
from needlepoint.table_io.table import Column


class AmbiguousNumbersError(InputError):
    """The file does not determine whether its decimal mark is a point or a comma."""


_MISSING_MARKER = re.compile(
    r"|\?+|[-–—−]+|\.|n/?a|n\.a\.?|nan|null|missing|not (?:available|applicable|recorded|measured|done)"
    r"|<na>|\\n|#(n/[ad]|nv|н/д|#+)|#[^\s#]{2,12}[!?]|err:\d+",
    re.I,
)
_UNGROUPED_NUMBER = re.compile(r"[+-]?(?:\d+(?:([.,])\d*)?|([.,])\d+)(?:[eE][+-]?\d+)?")
_GROUPED_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}([ '’.,])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?")
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER_LIKE = re.compile(r"[<>≤≥~]=?\s*-?[.,]?\d[\d.,]*|\(\d[\d.,]*\)|\d+[.,]\d+-|\d\d+-")
_OTHER_MARK = {".": ",", ",": "."}
# Full-width forms, typographic minus signs and no-break spaces. NFKC would also turn 10² into 102.
_ASCII_TRANSLATION = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "−–\xa0\u202f\u2009", "--   "
)
# Larger values are not measurements, and their squares would overflow.
_MAX_MAGNITUDE = 1e100


def is_missing(text: str) -> bool:
    """Return whether `text` is empty or a common missing-value marker. The word "None" is not one."""
    return _MISSING_MARKER.fullmatch(text.strip()) is not None


def is_number_like(text: str) -> bool:
    """Return whether `text` is a qualified number that cannot be parsed, such as "<0.1" or "(12.5)"."""
    return _NUMBER_LIKE.fullmatch(text) is not None


def is_number(text: str) -> bool:
    """Return whether `text` is a number with either decimal mark."""
    return not math.isnan(_parse_value_and_mark(text)[0])


def parse_number(text: str) -> float:
    """Parse `text` with a decimal point or comma. Return NaN if it is missing.

    Raise `InputError` if it is not a number, or is ambiguous like "1,234".
    """
    text = _normalize_characters(text).strip()
    if is_missing(text):
        return math.nan
    if "," in text and _AMBIGUOUS_NUMBER.fullmatch(text):
        raise InputError(
            TableMessage.TYPED_NUMBER_AMBIGUOUS,
            text=text,
            as_integer=text.replace(",", ""),
            as_decimal=text.replace(",", "."),
        )
    value, _ = _parse_value_and_mark(text)
    if math.isnan(value):
        raise InputError(TableMessage.TEXT_NOT_A_NUMBER, text=text)
    return value


def _normalize_characters(text: str) -> str:
    """Replace full-width characters, typographic minus signs and no-break spaces with ASCII."""
    return text if text.isascii() else text.translate(_ASCII_TRANSLATION)


def _parse_value_and_mark(text: str) -> tuple[float, str | None]:
    """Return `(value, implied_decimal_mark)`, or `(nan, None)`. A single mark is treated as the decimal mark."""
    text = _normalize_characters(text)
    if match := _UNGROUPED_NUMBER.fullmatch(text):
        value = float(text.replace(",", "."))
        mark = match[1] or match[2]
    elif match := _GROUPED_NUMBER.fullmatch(text):
        value = float(text.replace(match[1], "").replace(",", "."))
        mark = match[2] or _OTHER_MARK.get(match[1])
    else:
        return math.nan, None
    return (value, mark) if abs(value) < _MAX_MAGNITUDE else (math.nan, None)


@dataclass(frozen=True)
class _ColumnScan:
    """A column parsed with every single mark treated as the decimal mark."""

    is_missing: BoolArray
    numbers: FloatArray
    is_numeric: bool
    proven_marks: frozenset[str]  # Marks that at least one cell proves to be decimal.
    ambiguous_marks: frozenset[str]  # Marks that occur only in ambiguous cells such as "1,234".


def parse_columns(
    names: Sequence[str],
    cells: Sequence[TextArray] | TextArray,
    *,
    decimal: str | None = None,
    default_decimal: str | None = ".",
    text_decimals: Set[str] | None = None,
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
) -> tuple[Column, ...]:
    """Parse each column of `cells` into a `Column`, inferring from all its cells whether it is numeric.

    The decimal mark of an ambiguous cell such as "1,234" or "1.234" comes from its own column, then from `decimal`,
    then from the other columns, then from `default_decimal`. Raise `AmbiguousNumbersError` if it stays undetermined in
    a numeric column.

    For a workbook, `text_decimals` contains the cells that were stored as text with a point. All other points come from
    formatting stored numbers, so they are neither ambiguous nor evidence.
    """
    scans = [_scan_column(column, text_decimals, job_context) for column in cells]
    file_marks = {mark for scan in scans if scan.is_numeric for mark in scan.proven_marks}
    columns = []
    for name, texts, scan in zip(names, cells, scans, strict=True):
        for mark in scan.ambiguous_marks:
            decimal_marks = set(scan.proven_marks)
            if not decimal_marks:
                decimal_marks = {decimal} if decimal else file_marks
            if mark == default_decimal and (mark in decimal_marks or not decimal_marks):
                continue
            if len(decimal_marks) != 1 and scan.is_numeric:
                raise _build_ambiguity_error(name, texts, mark)
            if decimal_marks != {mark}:
                is_ambiguous = _find_ambiguous_cells(texts, mark)
                if text_decimals is not None and mark == ".":
                    is_ambiguous[is_ambiguous] = [text in text_decimals for text in texts[is_ambiguous].tolist()]
                scan.numbers[is_ambiguous] = (
                    np.round(scan.numbers[is_ambiguous] * 1000) if len(decimal_marks) == 1 else np.nan
                )
        columns.append(Column(name, texts, scan.is_missing, scan.numbers, scan.is_numeric))
    return tuple(columns)


def _scan_column(cells: TextArray, text_decimals: Set[str] | None, job_context: JobContext) -> _ColumnScan:
    """Parse `cells`, and collect the evidence about their decimal mark."""
    numbers = np.empty(len(cells))
    missing_mask = np.zeros(len(cells), bool)
    proven_marks: set[str] = set()
    ambiguous_marks: set[str] = set()
    start = number_like_count = 0
    words: set[str] = set()
    for chunk in iterate_chunks(cells, job_context):
        joined_text = "\0".join(chunk)
        if joined_text.count("\0") >= len(chunk):  # A NUL within a cell would split it in two.
            chunk = [text.replace("\0", "\x01") for text in chunk]
            joined_text = "\0".join(chunk)
        if not joined_text.isascii():
            joined_text = _normalize_characters(joined_text)
            chunk = joined_text.split("\0")
        values = _parse_floats_fast(joined_text, chunk)
        unparsed_indices = np.flatnonzero(~(np.abs(values) < _MAX_MAGNITUDE))
        if len(unparsed_indices):
            texts = [chunk[index] for index in unparsed_indices.tolist()]
            is_missing_by_text = {text: is_missing(text) for text in set(texts)}
            value_by_text = {text: _parse_value_and_mark(text)[0] for text in is_missing_by_text}
            values[unparsed_indices] = [value_by_text[text] for text in texts]
            missing_mask[start + unparsed_indices] = [is_missing_by_text[text] for text in texts]
            number_like_count += sum(map(is_number_like, texts))
            words.update(
                text for text in is_missing_by_text if not is_missing_by_text[text] and math.isnan(value_by_text[text])
            )
        for mark in ".,":
            if mark not in proven_marks and mark in joined_text:
                _collect_mark_evidence(
                    mark,
                    chunk if text_decimals is None or mark == "," else text_decimals & set(chunk),
                    proven_marks,
                    ambiguous_marks,
                )
        numbers[start : start + len(chunk)] = values
        start += len(chunk)
    if words & {"+", "++"}:  # In a column with "+", such as a receptor status, "-" means negative.
        missing_mask &= cells != "-"
    number_count = len(cells) - np.count_nonzero(np.isnan(numbers)) + number_like_count
    is_numeric = bool(number_count > 0 and 2 * number_count >= len(cells) - np.count_nonzero(missing_mask))
    # A measurement column is numeric however often a word such as "not done" replaces a value.
    is_numeric = is_numeric or bool(len(words) <= 3 and number_count >= 10 and len(np.unique(numbers)) > 10)
    return _ColumnScan(
        missing_mask, numbers, is_numeric, frozenset(proven_marks), frozenset(ambiguous_marks - proven_marks)
    )


def _parse_floats_fast(joined_text: str, chunk: list[str]) -> FloatArray:
    """Parse ungrouped numbers with `float`; other cells give NaN. `joined_text` is `chunk` joined with NUL.

    Underscores are replaced first, because `float` would accept them.
    """
    if "," in joined_text or "_" in joined_text:
        chunk = joined_text.replace(",", ".").replace("_", "x").split("\0")
    try:
        return np.fromiter(map(float, chunk), float, len(chunk))
    except ValueError:
        return np.array([_parse_float_or_nan(text) if text[-1:].isdigit() else math.nan for text in chunk])


def _parse_float_or_nan(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _collect_mark_evidence(mark: str, chunk: Iterable[str], proven_marks: set[str], ambiguous_marks: set[str]) -> None:
    """Add the decimal marks implied by cells with `mark` to `proven_marks`.

    If `mark` is not proven and a cell with it is ambiguous, add `mark` to `ambiguous_marks`.
    """
    for text in filterfalse(_AMBIGUOUS_NUMBER.fullmatch, chunk):
        if mark in text and (implied_mark := _parse_value_and_mark(text)[1]):
            proven_marks.add(implied_mark)
            if implied_mark == mark:
                return
    if any(mark in text for text in filter(_AMBIGUOUS_NUMBER.fullmatch, chunk)):
        ambiguous_marks.add(mark)


def _find_ambiguous_cells(cells: TextArray, mark: str) -> BoolArray:
    """Return a mask of the `cells` in which `mark` could be a decimal mark or a thousands separator."""
    texts = (_normalize_characters(text) for chunk in iterate_chunks(cells) for text in chunk)
    return np.array([mark in text and _AMBIGUOUS_NUMBER.fullmatch(text) is not None for text in texts])


def _build_ambiguity_error(column_name: str, cells: TextArray, mark: str) -> AmbiguousNumbersError:
    row_index = int(_find_ambiguous_cells(cells, mark).argmax())
    text = _normalize_characters(cells[row_index])
    return AmbiguousNumbersError(
        TableMessage.DECIMAL_MARK_AMBIGUOUS,
        text=text,
        row_number=row_index + 1,
        column=column_name,
        as_integer=text.replace(mark, ""),
    )


def parse_percentage(text: str) -> float:
    """Parse a percentage from 0 to 100, with an optional "%", and return it as a fraction."""
    value = parse_number(text.strip().removesuffix("%"))
    if not 0 <= value <= 100:
        raise InputError(TableMessage.TYPED_PERCENTAGE_OUT_OF_RANGE)
    return value / 100


def parse_positive_number(text: str) -> float | None:
    """Parse `text` as a finite number above zero. Return None if it is not one."""
    try:
        value = parse_number(text)
    except InputError:
        return None
    return value if 0 < value < math.inf else None
