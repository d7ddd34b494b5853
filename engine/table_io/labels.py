"""Encoding of cells as labels. Labels that differ only in case, spaces or trailing decimal zeros are equal."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from needlepoint.array_types import FloatArray, IntArray
from needlepoint.table_io.limits import iterate_chunks
from needlepoint.table_io.table import Column
from needlepoint.table_io.vocabulary import NO_TERMS, YES_TERMS

_DECIMAL_NUMBER = re.compile(r"\+?(-?\d+)(?:[.,](\d*))?")
_ID_LABELS_CACHE: "WeakKeyDictionary[Column, EncodedLabels]" = WeakKeyDictionary()


def replace_invalid_unicode(text: str) -> str:
    """Replace each character that UTF-8 cannot encode, such as an undecodable byte of a file name, with "?"."""
    return text.encode(errors="replace").decode()


def normalize_id(text: str) -> str:
    """Return a comparison key for `text` that ignores case and whitespace."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def normalize_label(text: str) -> str:
    """Return a comparison key that ignores case, whitespace, a final full stop and trailing decimal zeros."""
    key = normalize_id(text)
    if match := _DECIMAL_NUMBER.fullmatch(key):
        return f"{match[1]}.{(match[2] or '').rstrip('0')}".rstrip(".")
    return key.rstrip(".") or key


def normalize_boolean_label(text: str) -> str:
    """Return "yes" or "no" for the common spellings of those words, and otherwise `normalize_label(text)`."""
    key = normalize_label(text)
    if key.isalnum():
        if YES_TERMS.matches_fully(key):
            return "yes"
        if NO_TERMS.matches_fully(key):
            return "no"
    return key


def is_yes_no_pair(levels: Sequence[str]) -> bool:
    """Return whether `levels` consists of one spelling of yes and one spelling of no."""
    return len(levels) == 2 and set(map(normalize_boolean_label, levels)) == {"yes", "no"}


def match_levels(column: Column, levels: Sequence[str]) -> FloatArray:
    """Return each cell's index in `levels`: NaN for a missing cell, and -1 for a cell that matches no level."""
    normalize = normalize_boolean_label if is_yes_no_pair(levels) else normalize_label
    index_by_key = {normalize(level): level_index for level_index, level in enumerate(levels)}
    level_indices: list[int] = []
    for chunk in iterate_chunks(column.cells):
        index_by_text = {text: index_by_key.get(normalize(text), -1) for text in set(chunk)}
        level_indices.extend(map(index_by_text.__getitem__, chunk))
    result = np.array(level_indices, float)
    # A level takes precedence over a missing-value marker: "-" matches a model's levels "+" and "-", even if the file
    # has no "+".
    result[column.is_missing & (result < 0)] = np.nan
    return result


@dataclass(frozen=True)
class EncodedLabels:
    """A column's distinct labels, each in its most frequent spelling, and one integer code per cell."""

    levels: tuple[str, ...]
    codes: IntArray  # Each cell's index in `levels`, or -1 if it is missing.

    @property
    def counts(self) -> IntArray:
        """The number of cells with each level."""
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.levels))

    def find_level(self, label: str | None) -> int | None:
        """Return the index of the level that equals `label` after normalization, or None."""
        keys = [normalize_label(level) for level in self.levels]
        return keys.index(normalize_label(label)) if label and normalize_label(label) in keys else None

    def select_levels(self, level_indices: Sequence[int]) -> "EncodedLabels":
        """Return the labels restricted to `level_indices`, in that order. Cells of other levels become missing."""
        new_codes = np.full(len(self.levels) + 1, -1)
        new_codes[list(level_indices)] = np.arange(len(level_indices))
        return EncodedLabels(tuple(self.levels[level_index] for level_index in level_indices), new_codes[self.codes])

    def sort_levels(self) -> "EncodedLabels":
        """Return the labels sorted independently of row order: numbers ascending, then words alphabetically."""
        keys = [normalize_label(level) for level in self.levels]
        sort_keys = [(float(key) if _DECIMAL_NUMBER.fullmatch(key) else np.inf, key) for key in keys]
        return self.select_levels(sorted(range(len(keys)), key=sort_keys.__getitem__))


def encode_labels(column: Column, normalize: Callable[[str], str] = normalize_label) -> EncodedLabels:
    """Encode `column`, merging cells with equal `normalize` keys. Levels are in order of first appearance."""
    spelling_counts: Counter[str] = Counter()
    present_cells = column.cells[~column.is_missing] if column.is_missing.any() else column.cells
    for chunk in iterate_chunks(present_cells):
        spelling_counts.update(chunk)
    code_by_key: dict[str, int] = {}
    levels: list[str] = []
    code_by_text = {}
    for text, count in spelling_counts.items():
        code = code_by_text[text] = code_by_key.setdefault(normalize(text), len(levels))
        if code == len(levels):
            levels.append(text)
        elif (count, text) > (spelling_counts[levels[code]], levels[code]):
            levels[code] = text
    codes = np.full(len(column.cells), -1)
    codes[~column.is_missing] = [code_by_text[text] for chunk in iterate_chunks(present_cells) for text in chunk]
    return EncodedLabels(tuple(levels), codes)


def encode_ids(column: Column) -> EncodedLabels:
    """Encode `column` with `normalize_id`. The result is cached, because mostly distinct ids are slow to encode."""
    if column not in _ID_LABELS_CACHE:
        _ID_LABELS_CACHE[column] = encode_labels(column, normalize_id)
    return _ID_LABELS_CACHE[column]
