"""Cytology reporting systems, and the detection and parsing of the cytologist's category in a table.

A category is a string: empty, a key of `REPORTING_CATEGORIES`, or an unrecognized label in its original spelling.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from needlepoint.array_types import BoolArray, TextArray
from needlepoint.messages.formatting import quote_text
from needlepoint.messages.forms import FormMessage
from needlepoint.table_io.column_names import find_wisconsin_field, normalize_column_name
from needlepoint.table_io.labels import encode_labels, normalize_boolean_label, normalize_label
from needlepoint.table_io.table import TEXT_DTYPE, Column
from needlepoint.table_io.vocabulary import (
    CYTOLOGY_NAMES,
    HISTORY_NAMES,
    MEASUREMENT_NAMES,
    PENDING_OUTCOME_TERMS,
    REFERENCE_NAMES,
    STAFF_NAMES,
    TermMatcher,
    normalize_words,
)

INADEQUATE, BENIGN, UNCERTAIN, SUSPICIOUS, MALIGNANT = CATEGORY_MEANINGS = (
    "inadequate",
    "benign",
    "uncertain",
    "suspicious",
    "malignant",
)
REPORTING_SYSTEMS = {
    "yokohama": "IAC Yokohama (breast)",
    "c": "UK C1–C5 (breast)",
    "bethesda": "Bethesda (thyroid)",
    "thy": "UK Thy (thyroid)",
    "milan": "Milan (salivary gland)",
}


@dataclass(frozen=True)
class ReportingCategory:
    """One category of a reporting system, or a generic category if `system` and `code` are empty."""

    system: str
    code: str  # In Arabic numerals.
    key: str  # The stored value.
    name: str
    meaning: str

    @property
    def title(self) -> str:
        """The display text."""
        return f"{self.key} {self.name}" if self.system else self.name


_ROMAN_TO_ARABIC = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5", "vi": "6"}
_ARABIC_NUMERAL_SYSTEMS = ("c", "thy")
_GENERIC_CATEGORY_NAMES = ("Inadequate", "Benign", "Atypical", "Suspicious", "Malignant")
_AUS_NAME = "Atypia of undetermined significance"
_SUSPICIOUS_NAME = "Suspicious for malignancy"
_CATEGORY_DEFINITIONS = (
    *(
        ("", "", name.lower(), name, meaning)
        for name, meaning in zip(_GENERIC_CATEGORY_NAMES, CATEGORY_MEANINGS, strict=True)
    ),
    *(
        (
            "yokohama",
            f"{number}",
            f"Yokohama {number}",
            _GENERIC_CATEGORY_NAMES[number - 1],
            CATEGORY_MEANINGS[number - 1],
        )
        for number in range(1, 6)
    ),
    *(
        ("c", f"{number}", f"C{number}", _GENERIC_CATEGORY_NAMES[number - 1], CATEGORY_MEANINGS[number - 1])
        for number in range(1, 6)
    ),
    ("bethesda", "1", "Bethesda I", "Nondiagnostic", INADEQUATE),
    ("bethesda", "2", "Bethesda II", "Benign", BENIGN),
    ("bethesda", "3", "Bethesda III", _AUS_NAME, UNCERTAIN),
    ("bethesda", "4", "Bethesda IV", "Follicular neoplasm", UNCERTAIN),
    ("bethesda", "5", "Bethesda V", _SUSPICIOUS_NAME, SUSPICIOUS),
    ("bethesda", "6", "Bethesda VI", "Malignant", MALIGNANT),
    ("thy", "1", "Thy1", "Non-diagnostic", INADEQUATE),
    ("thy", "1c", "Thy1c", "Non-diagnostic, cystic", INADEQUATE),
    ("thy", "2", "Thy2", "Non-neoplastic", BENIGN),
    ("thy", "2c", "Thy2c", "Non-neoplastic, cystic", BENIGN),
    ("thy", "3", "Thy3", "Neoplasm possible", UNCERTAIN),
    ("thy", "3a", "Thy3a", "Atypia", UNCERTAIN),
    ("thy", "3f", "Thy3f", "Follicular neoplasm", UNCERTAIN),
    ("thy", "4", "Thy4", "Suspicious of malignancy", SUSPICIOUS),
    ("thy", "5", "Thy5", "Malignant", MALIGNANT),
    ("milan", "1", "Milan I", "Non-diagnostic", INADEQUATE),
    ("milan", "2", "Milan II", "Non-neoplastic", BENIGN),
    ("milan", "3", "Milan III", _AUS_NAME, UNCERTAIN),
    ("milan", "4a", "Milan IVA", "Benign neoplasm", BENIGN),
    ("milan", "4b", "Milan IVB", "Uncertain malignant potential", UNCERTAIN),
    ("milan", "5", "Milan V", _SUSPICIOUS_NAME, SUSPICIOUS),
    ("milan", "6", "Milan VI", "Malignant", MALIGNANT),
)
REPORTING_CATEGORIES = {row[2]: ReportingCategory(*row) for row in _CATEGORY_DEFINITIONS}

# Any term for inadequacy is sufficient. Other meanings must match the whole phrase, so "benign, but atypical cells" has
# no meaning.
_INADEQUATE_TERMS = TermMatcher(
    "inadequ(ate|acy) insufficient unsat* (non|not)_(diagnostic|representative|adequate|satisfactory) acellular"
)
_INADEQUATE_PREFIX = re.compile(r"inadequate|insufficient|unsat|(non|not)[- ]?(diagnostic|adequate|satisfactory)", re.I)
_TERMS_BY_MEANING = {
    BENIGN: TermMatcher("benign(_neoplasm)? neoplasm_benign non_neoplastic(_cystic)? negative_for_malignancy"),
    UNCERTAIN: TermMatcher(
        "atypi(a|cal)(_probably_benign)? (aus_)?atypia_of_undetermined_significance(_aus)? aus(_flus)? flus equivocal "
        "(suspicious_for_(a_)?)?follicular_neoplasm s?fn fn_sfn neoplasm_possible indeterminate uncertain sump "
        "(salivary_gland_)?(neoplasm_(of_)?)?uncertain_malignant_potential"
    ),
    SUSPICIOUS: TermMatcher("suspicious(_(of|for)_malignancy|_probably_malignant)? sfm"),
    MALIGNANT: TermMatcher("malignan(t|cy) positive_for_malignancy"),
}
_NO_CATEGORY_TERMS = TermMatcher(
    "(adequate|satisfactory|sufficient)(_for_(evaluation|diagnosis))? not_reported", PENDING_OUTCOME_TERMS
)
_LABEL_PATTERN = re.compile(
    r"(?:iac ?)?(?P<system>yokohama|bethesda|milan|thy|c(?= ?\d))? ?(?:(?:category|cat|class) ?)?"
    r"(?:(?P<figure>[1-6]|iv|vi?|i{1,3}) ?(?P<letter>[abcf])?(?: |$))?(?P<rest>.*)"
)
_LABEL_SEPARATOR = re.compile(r" [-–] |[:()]")
_CATEGORY_HEADING_WORDS = TermMatcher(
    "categor(y|ie|ia) cat milan thy tbsrtc result report* diagnos* dx class* grade opinion impression group system iac "
    r"uk the of final s \d+",
    CYTOLOGY_NAMES,
)
_SYSTEM_NAMES = TermMatcher("milan thy tbsrtc iac", CYTOLOGY_NAMES)
_ADEQUACY_NAMES = TermMatcher("(in)?adequa(te|cy) (un)?satisfactory (in)?sufficient")
_NON_CYTOLOGY_NAMES = TermMatcher(
    "clinical imaging radiolog* ultraso* us usg mammogra* mri rads passes", HISTORY_NAMES, MEASUREMENT_NAMES
)
_SITE_TERMS_BY_SYSTEM = {
    "yokohama": TermMatcher("breast mamm*"),
    "bethesda": TermMatcher("thyroid*"),
    "milan": TermMatcher("salivary parotid*"),
}


def get_category_meaning(category: str) -> str:
    """Return the element of `CATEGORY_MEANINGS` for `category`, or an empty string if it is unrecognized."""
    return REPORTING_CATEGORIES[category].meaning if category in REPORTING_CATEGORIES else ""


def get_category_title(category: str) -> str:
    """Return the display text of `category`."""
    return REPORTING_CATEGORIES[category].title if category in REPORTING_CATEGORIES else category


def list_category_keys(system: str) -> list[str]:
    """Return the category keys of `system`, or all keys if `system` is empty."""
    return [key for key, category in REPORTING_CATEGORIES.items() if not system or category.system == system]


def find_categories_by_shortcut(system: str, character: str) -> list[str]:
    """Return the keys of the categories of `system` whose code or name starts with `character`."""
    categories = (REPORTING_CATEGORIES[key] for key in list_category_keys(system))
    return [
        category.key
        for category in categories
        if character.casefold() in (category.code[:1], category.name[0].casefold())
    ]


def get_category_error(category: str, column_name: str = "") -> str:
    """Return the message that explains why `category` blocks a result, or an empty string if it does not."""
    location = f" under {quote_text(column_name)}" if column_name else ""
    if category and category not in REPORTING_CATEGORIES:
        return FormMessage.REPORTING_CATEGORY_UNRECOGNISED.render(category=category, location=location)
    if get_category_meaning(category) == INADEQUATE:
        return FormMessage.ASPIRATE_MARKED_INADEQUATE.render(location=location)
    return ""


def _parse_phrase_meaning(text: str) -> str:
    """Return the element of `CATEGORY_MEANINGS` that `text` expresses, or an empty string."""
    if _INADEQUATE_TERMS.matches_any_word(text):
        return INADEQUATE
    return next((meaning for meaning, phrases in _TERMS_BY_MEANING.items() if phrases.matches_fully(text)), "")


def _find_candidate_categories(label: str) -> list[ReportingCategory]:
    """Return every category, in any system, that `label` could denote."""
    first_segment, *other_segments = _LABEL_SEPARATOR.split(label)
    unsplit_matches = _match_unsplit_label(label)
    if len(unsplit_matches) == 1 or not other_segments or "?" in label:
        return unsplit_matches
    # For "Benign (C2)" or "VI - PTC", use the first segment, narrowed by any other recognized segment.
    matches = _match_unsplit_label(first_segment.strip())
    for segment_matches in filter(None, (_match_unsplit_label(segment.strip()) for segment in other_segments)):
        matches = [category for category in matches if category in segment_matches]
    return matches or unsplit_matches


def _match_unsplit_label(label: str) -> list[ReportingCategory]:
    """Return the categories that match `label` as one sequence of optional system, code and phrase."""
    key = normalize_label(label)
    match = _LABEL_PATTERN.fullmatch(key if key.isdecimal() else normalize_words(label))
    assert match is not None
    code = _ROMAN_TO_ARABIC.get(match["figure"], match["figure"] or "") + (match["letter"] or "")
    meaning = _parse_phrase_meaning(match["rest"])
    if "?" in label or not (code or meaning):
        return [REPORTING_CATEGORIES[INADEQUATE]] if meaning == INADEQUATE else []
    # "C2 fibroadenoma" is C2, but "2 passes" and "C2/C3" match no category.
    if match["rest"] and not meaning and (not match["system"] or re.search(r"\d|\b[iv]+\b", match["rest"])):
        return []
    return [
        category
        for category in REPORTING_CATEGORIES.values()
        if match["system"] in (None, category.system)
        and (
            match["system"] or match["figure"] not in _ROMAN_TO_ARABIC or category.system not in _ARABIC_NUMERAL_SYSTEMS
        )
        and code in ("", category.code)
        and meaning in ("", category.meaning)
    ]


def find_matching_systems(labels: Iterable[str], column_name: str = "") -> list[str]:
    """Return the systems that `column_name` names, or else those that recognize the most `labels`."""
    if named_systems := [
        system for system in REPORTING_SYSTEMS if system != "c" and system in normalize_words(column_name).split()
    ]:
        return named_systems
    systems_by_label = [{category.system for category in _find_candidate_categories(label)} for label in labels]
    # A label that names its system is not evidence about the bare numbers in the same column.
    systems_by_label = [systems for systems in systems_by_label if len(systems) > 1] or systems_by_label
    counts = {system: sum(system in systems for systems in systems_by_label) for system in REPORTING_SYSTEMS}
    return [system for system, count in counts.items() if count == max(counts.values())]


def parse_category_labels(labels: Sequence[str], column_name: str = "", default_system: str = "") -> list[str]:
    """Return the category of each of a column's `labels`. `default_system` applies only if several systems match."""
    systems = find_matching_systems(labels, column_name)
    systems = [default_system] if default_system in systems else systems

    def parse_label(label: str) -> str:
        if _NO_CATEGORY_TERMS.matches_fully(label):
            return ""
        candidates = _find_candidate_categories(label)
        candidates = [category for category in candidates if category.system in systems] or candidates
        if len({category.meaning for category in candidates}) != 1:
            return label
        name_matches = [category for category in candidates if normalize_words(category.name) == normalize_words(label)]
        if len(systems) == 1 and len(name_matches) == 1:
            return name_matches[0].key
        return (
            candidates[0].key
            if len(candidates) == 1
            else _GENERIC_CATEGORY_NAMES[CATEGORY_MEANINGS.index(candidates[0].meaning)].lower()
        )

    return [parse_label(label) for label in labels]


def is_category_heading(name: str) -> bool:
    """Return whether `name` is the heading of a reporting category column.

    "FNAC category" and "Cytology (1-5)" are; "FNA passes", "Cytology no" and "Cytologist" are not.
    """
    has_only_heading_words = all(map(_CATEGORY_HEADING_WORDS.matches_fully, normalize_words(name).split()))
    return has_only_heading_words and _SYSTEM_NAMES.matches_any_word(name) and not STAFF_NAMES.matches_any_word(name)


def _sample_distinct_labels(column: Column) -> list[str]:
    return list(set(column.cells[~column.is_missing][:5000].tolist()))[:200]


def is_category_column(column: Column) -> bool:
    """Return whether the heading and most labels of `column` denote categories, even if some resemble ids."""
    labels = _sample_distinct_labels(column) if is_category_heading(column.base_name) else []
    return 2 * sum(bool(_find_candidate_categories(label)) for label in labels) > len(labels)


def _rank_category_column(column: Column, category_column_name: str) -> int | None:
    """Rank how certainly `column` contains the reporting category, or return None if it does not.

    Rank 0 is a category heading or `category_column_name`. Rank 1 is a related heading with recognized labels. Rank 2
    is distinctive labels alone.
    """
    name = column.base_name
    if is_category_heading(name) or normalize_column_name(column.name) == normalize_column_name(category_column_name):
        return 0
    has_category_term = _SYSTEM_NAMES.matches_any_word(name) or "category" in normalize_words(name).split()
    if _NON_CYTOLOGY_NAMES.matches_any_word(name) or (column.is_numeric and not has_category_term):
        return None
    labels = _sample_distinct_labels(column)
    recognized_labels = [candidates for label in labels if (candidates := _find_candidate_categories(label))]
    if 2 * len(recognized_labels) <= len(labels):
        return None
    # Under another heading, bare numbers are not evidence, and "benign" and "malignant" indicate a final diagnosis.
    has_system_code = any(
        len(candidates) == 1 and candidates[0].system and not candidates[0].code.endswith(("6", "a", "b"))
        for candidates in recognized_labels
    )
    has_suspicious_label = any(
        candidates[0].meaning == SUSPICIOUS and not candidates[0].system for candidates in recognized_labels
    )
    if has_category_term:
        return 1
    return 2 if has_system_code or (has_suspicious_label and not REFERENCE_NAMES.matches_any_word(name)) else None


def _find_inadequate_cells(column: Column) -> BoolArray:
    """Return a mask of the cells that mark the aspirate as inadequate.

    These are yes/no answers under an adequacy heading, and cells that start with a term for inadequacy.
    """
    labels = encode_labels(column)
    has_adequacy_heading = _ADEQUACY_NAMES.matches_any_word(column.name)
    inadequate_answer = "yes" if _INADEQUATE_TERMS.matches_any_word(column.name) else "no"
    is_inadequate_level = [
        (has_adequacy_heading and normalize_boolean_label(text) == inadequate_answer)
        or bool(_INADEQUATE_PREFIX.match(text))
        for text in labels.levels
    ]
    return np.array([*is_inadequate_level, False])[labels.codes]


def find_category_columns(columns: Sequence[Column], category_column_name: str = "") -> list[Column]:
    """Return the best-ranked reporting category columns, followed by the columns that state only adequacy."""
    filled_columns = [column for column in columns if not column.is_missing.all()]
    ranks = {
        column: rank
        for column in filled_columns
        if (rank := _rank_category_column(column, category_column_name)) is not None
    }
    best_columns = [column for column, rank in ranks.items() if rank == min(ranks.values())]

    def is_adequacy_column(column: Column) -> bool:
        if _ADEQUACY_NAMES.matches_any_word(column.name):
            return True
        is_unrelated = (
            column.is_numeric
            or _NON_CYTOLOGY_NAMES.matches_any_word(column.name)
            or REFERENCE_NAMES.matches_any_word(column.name)
        )
        return not is_unrelated and any(map(_INADEQUATE_PREFIX.match, column.cells[~column.is_missing].tolist()))

    return best_columns + [
        column for column in filled_columns if column not in best_columns and is_adequacy_column(column)
    ]


def parse_category_columns(
    columns: Sequence[Column], row_count: int, default_system: str = "", category_column_name: str = ""
) -> TextArray:
    """Return each row's category. The first non-empty column applies, unless a later one blocks the result.

    The column named `category_column_name` is parsed as categories even if its heading is not recognized.
    """
    categories = np.full(row_count, "", TEXT_DTYPE)
    is_blocked = np.zeros(row_count, bool)
    for column in columns:
        if _rank_category_column(column, category_column_name) is None or _ADEQUACY_NAMES.matches_any_word(column.name):
            blocks_result = _find_inadequate_cells(column) & ~get_inadequate_mask(categories)
            categories[blocks_result], is_blocked = INADEQUATE, is_blocked | blocks_result
            continue
        labels = encode_labels(column)
        category_by_level = [*parse_category_labels(labels.levels, column.name, default_system), ""]
        blocks_result = np.array([bool(get_category_error(category)) for category in category_by_level])[labels.codes]
        is_assigned = ~is_blocked & (blocks_result | (categories == ""))
        categories[is_assigned] = np.array(category_by_level, TEXT_DTYPE)[labels.codes[is_assigned]]
        is_blocked |= blocks_result
    return categories


def get_inadequate_mask(categories: TextArray) -> BoolArray:
    """Return a mask of the `categories` that denote an inadequate aspirate."""
    return np.array([get_category_meaning(category) == INADEQUATE for category in categories.tolist()], bool)


def infer_reporting_system(columns: Sequence[Column], names: Sequence[str]) -> str:
    """Return the reporting system of a training file, or an empty string if it is ambiguous.

    The first of the category `columns` decides; ties are resolved by the anatomical site that the file and column
    `names` mention.
    """
    systems = (
        find_matching_systems(encode_labels(columns[0]).levels, columns[0].name) if columns else list(REPORTING_SYSTEMS)
    )
    if len(systems) > 1:
        site_systems = {
            system for system, terms in _SITE_TERMS_BY_SYSTEM.items() if any(map(terms.matches_any_word, names))
        }
        wisconsin_fields = (find_wisconsin_field(name) for name in names)
        if not site_systems and any(
            wisconsin_field and (wisconsin_field.statistic or wisconsin_field.family == "original")
            for wisconsin_field in wisconsin_fields
        ):
            site_systems = {"yokohama"}
        systems = [system for system in systems if system in site_systems]
    return systems[0] if len(systems) == 1 else ""
