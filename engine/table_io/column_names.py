"""Column name normalization and matching, including the spellings of the two Wisconsin datasets' columns."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from needlepoint.errors import InputError
from needlepoint.messages.tables import TableMessage

WisconsinStatistic = Literal["mean", "se", "worst"]


@dataclass(frozen=True)
class WisconsinField:
    """A column of the Wisconsin Diagnostic (WDBC) or Wisconsin Original dataset."""

    family: Literal["wdbc", "original"]
    measurement: str
    statistic: WisconsinStatistic | None  # None for a grade, and for a bare name such as "radius"


_WDBC_SPELLINGS = {
    "radius": "radius",
    "texture": "texture",
    "perimeter": "perimeter",
    "area": "area",
    "smoothness": "smoothness",
    "compactness": "compactness",
    "concavity": "concavity",
    "concave points": "concavepoints concavepoint concavepts nconcave",
    "symmetry": "symmetry",
    "fractal dimension": "fractaldimension fractaldim fracdim fractal",
}
_STATISTIC_SPELLINGS: dict[WisconsinStatistic, str] = {
    "mean": "mean avg average",
    "se": "se error err stderr stderror standarderror sterr sem",
    "worst": "worst largest extreme",
}
_STATISTIC_BY_DIGIT: dict[str, WisconsinStatistic] = {"1": "mean", "2": "se", "3": "worst"}
_ORIGINAL_SPELLINGS = {
    "clump thickness": "clumpthickness clthickness clump clumpthick",
    "cell size": "cellsize uniformityofcellsize uniformitycellsize cellsizeuniformity unifcellsize uniformcellsize "
    "sizeuniformity uniformityofsize uniformitysize unifsize",
    "cell shape": "cellshape uniformityofcellshape uniformitycellshape cellshapeuniformity unifcellshape "
    "uniformcellshape shapeuniformity uniformityofshape uniformityshape unifshape",
    "marginal adhesion": "marginaladhesion margadhesion margadh adhesion",
    "epithelial cell size": "epithelialcellsize singleepithelialcellsize singleepicellsize singleepithcellsize "
    "epithcsize epithelialsize singleepithelialsize epithcellsize singepisize",
    "bare nuclei": "barenuclei barenucleoli barenuc",
    "bland chromatin": "blandchromatin blcromatin blchromatin blandchrom",
    "normal nucleoli": "normalnucleoli normnucleoli normnucl",
    "mitoses": "mitoses mitosis",
}


def _build_spelling_index() -> dict[str, WisconsinField]:
    """Map every normalized spelling of a Wisconsin column to its `WisconsinField`."""
    field_by_spelling = {
        spelling: WisconsinField("original", measurement, None)
        for measurement, spellings in _ORIGINAL_SPELLINGS.items()
        for spelling in spellings.split()
    }
    for measurement, spellings in _WDBC_SPELLINGS.items():
        for spelling in spellings.split():
            field_by_spelling[spelling] = WisconsinField("wdbc", measurement, None)
            for digit, statistic in _STATISTIC_BY_DIGIT.items():
                field_by_spelling[spelling + digit] = WisconsinField("wdbc", measurement, statistic)
            for statistic, affixes in _STATISTIC_SPELLINGS.items():
                for affix in affixes.split():
                    field_by_spelling[spelling + affix] = field_by_spelling[affix + spelling] = WisconsinField(
                        "wdbc", measurement, statistic
                    )
    return field_by_spelling


_WISCONSIN_FIELD_BY_SPELLING = _build_spelling_index()
# Signs are preserved, because CD4+ differs from CD4- and a percentage from a count. So is a separator between digits.
_PUNCTUATION = re.compile(r"(?<=\d)([\W_]+)(?=\d)|(?![+%<>]|-$)[\x00-/:-@\[-`{-\xa9\u2010-\u2027]")
# pandas and R rename duplicates as "radius.1"; that digit does not identify a statistic.
_DUPLICATE_SUFFIX = re.compile(r"[.(]\d\)?$")


@lru_cache(maxsize=65_536)
def normalize_column_name(name: str) -> str:
    """Return a comparison key for `name` that ignores case, spacing and punctuation."""
    folded = unicodedata.normalize("NFKC", name).casefold().strip()
    return _PUNCTUATION.sub(lambda match: "." if match[1] else "", folded) or folded


def find_wisconsin_field(name: str) -> WisconsinField | None:
    """Return the Wisconsin column of which `name` is a common spelling, or None."""
    return None if _DUPLICATE_SUFFIX.search(name) else _WISCONSIN_FIELD_BY_SPELLING.get(normalize_column_name(name))


def normalize_field_name(name: str) -> str:
    """Return a key like `normalize_column_name` that is also equal for all spellings of one Wisconsin column."""
    wisconsin_field = find_wisconsin_field(name)
    if wisconsin_field is None:
        return normalize_column_name(name)
    # Copies of WDBC that contain only the ten means name them without a statistic.
    return f"{wisconsin_field.family}:{wisconsin_field.measurement}:{wisconsin_field.statistic or 'mean'}"


# Strictest first.
NAME_NORMALIZERS: tuple[Callable[[str], str], ...] = (str, str.casefold, normalize_column_name, normalize_field_name)


def match_names(
    requested_names: Sequence[str],
    available_names: Sequence[str],
    normalizers: Sequence[Callable[[str], str]] = NAME_NORMALIZERS,
) -> dict[int, int]:
    """Map the index of each of `requested_names` that has a match to its index in `available_names`.

    `normalizers` are applied in order, so a loose match never takes a name that another requested name matches exactly.
    Raise `InputError` if several available names match equally well.
    """
    matches: dict[int, int] = {}
    for normalize in normalizers:
        if len(matches) == len(requested_names):
            break
        matched_indices = set(matches.values())
        available_by_key = defaultdict(list)
        requested_by_key = defaultdict(list)
        for available_index, name in enumerate(available_names):
            if available_index not in matched_indices:
                available_by_key[normalize(name)].append(available_index)
        for requested_index, name in enumerate(requested_names):
            if requested_index not in matches:
                requested_by_key[normalize(name)].append(requested_index)
        for name, requested_indices in requested_by_key.items():
            if len(available_by_key[name]) > 1:
                raise InputError(
                    TableMessage.COLUMN_NAME_AMBIGUOUS,
                    candidates=[available_names[available_index] for available_index in available_by_key[name]],
                    column=requested_names[requested_indices[0]],
                )
            if available_by_key[name] and len(requested_indices) == 1:
                matches[requested_indices[0]] = available_by_key[name][0]
    return matches
