"""The `Form` and `Field` types: what a laboratory records for one type of aspirate, and how it is parsed."""

from collections.abc import Mapping
from itertools import count

import msgspec
from msgspec import Struct

from needlepoint.messages.formatting import capitalize_first_letter
from needlepoint.table_io.column_names import find_wisconsin_field, normalize_column_name
from needlepoint.table_io.labels import normalize_label
from needlepoint.table_io.table import NucleusRecipe, PhotoProtocol
from needlepoint.table_io.vocabulary import TermMatcher

OTHER_LEVEL = "(other)"  # The level into which rare labels are pooled.
EXCLUDED_CLASS = -1  # The class index of a diagnosis whose cases are excluded.

_BENIGN_MALIGNANT_TERMS = (TermMatcher("b ben benig* benin*"), TermMatcher("m mal mali?gn* malin cancer carcinoma"))
_STATISTIC_TITLE_TEMPLATES = {"mean": "Mean {}", "se": "{} SE", "worst": "Worst {}", None: "{}"}


class Field(Struct, frozen=True, omit_defaults=True):
    """One predictor. It is categorical if it has `levels`, and otherwise numeric."""

    name: str = msgspec.field(name="name")
    levels: tuple[str, ...] = msgspec.field(name="levels", default=())
    # Training data had rare labels. An unknown label becomes OTHER_LEVEL, or missing if the field lacks that level.
    has_pooled_levels: bool = msgspec.field(name="pooled", default=False)
    # Numbers that denote a missing value, such as -999.
    missing_codes: tuple[float, ...] = msgspec.field(name="missing_codes", default=())
    # Words that denote a missing value, such as "refused".
    missing_words: tuple[str, ...] = msgspec.field(name="missing_words", default=())
    # Training data had cells such as "<0.1", which are parsed as their limit.
    has_censored_values: bool = msgspec.field(name="censored", default=False)
    # A numeric field whose training values were 0 or 1. It also accepts no and yes.
    is_binary: bool = msgspec.field(name="tick", default=False)
    # A category that was unrelated to the outcome. Its levels are not stored.
    is_dropped: bool = msgspec.field(name="dropped", default=False)
    # If non-zero, the value is a visual grade from 1 to this number.
    max_grade: int = msgspec.field(name="grades", default=0)
    label: str = msgspec.field(name="label", default="")
    unit: str = msgspec.field(name="unit", default="")
    # In a model that was trained from the register, the id of the register's field that supplied the values.
    register_field_id: str = msgspec.field(name="register_field", default="")

    @property
    def title(self) -> str:
        """The display name with the unit: the label if set, else the standard Wisconsin name, else `name`."""
        wisconsin_field = find_wisconsin_field(self.name)
        name = self.label or self.name
        if wisconsin_field and not self.label and (wisconsin_field.family == "original" or wisconsin_field.statistic):
            name = capitalize_first_letter(
                _STATISTIC_TITLE_TEMPLATES[wisconsin_field.statistic].format(wisconsin_field.measurement)
            )
        return f"{name} ({self.unit})" if self.unit else name


class Form(Struct, frozen=True):
    """The predictor fields, the outcome and its classes, and the cytology reporting system."""

    fields: tuple[Field, ...] = msgspec.field(name="fields")
    outcome: str = msgspec.field(name="outcome")
    classes: tuple[str, ...] = msgspec.field(name="classes")  # With two classes, the disease is second.
    healthy_index: int | None = msgspec.field(name="healthy")  # 0 with two classes; None if no class is healthy.
    recipe: NucleusRecipe | None = msgspec.field(name="recipe", default=None)
    # A key of REPORTING_SYSTEMS, or empty if it is unknown.
    reporting_system: str = msgspec.field(name="system", default="")
    category_column: str = msgspec.field(name="category_column", default="")
    # The class index, or EXCLUDED_CLASS, of each label that is not a class name.
    class_by_diagnosis: dict[str, int] = msgspec.field(name="diagnoses", default_factory=dict)
    organ: str = msgspec.field(name="organ", default="")  # The organ of the training cases, if it is known.

    @property
    def photo_protocol(self) -> PhotoProtocol | None:
        """The protocol by which cases are measured in photos, or None."""
        return self.recipe.photos if self.recipe else None

    @property
    def photo_field_indices(self) -> set[int]:
        """The indices of the fields that are measured in photos and cannot be entered manually."""
        names = set(self.recipe.field_names) if self.recipe and self.recipe.photos else set()
        return {index for index, field in enumerate(self.fields) if field.name in names}


def has_cancer_term(diagnosis: str) -> bool:
    """Return whether `diagnosis` contains a word such as "carcinoma" or "malignant"."""
    return bool(_BENIGN_MALIGNANT_TERMS[1].matches_any_word(diagnosis))


def find_class_index(
    label: str, column_name: str, outcome: str, classes: tuple[str, ...], class_by_diagnosis: Mapping[str, int]
) -> int | None:
    """Return the index in `classes`, or `EXCLUDED_CLASS`, of the diagnosis `label`. Return None if it is unknown.

    A numeric code matches only if `column_name` matches `outcome`, because another file may assign its codes
    differently.
    """
    class_by_key = {
        normalize_label(name): class_index
        for name, class_index in (*zip(classes, count(), strict=False), *class_by_diagnosis.items())
    }
    key = normalize_label(label)
    if key in class_by_key and (
        any(map(str.isalpha, key)) or normalize_column_name(column_name) == normalize_column_name(outcome)
    ):
        return class_by_key[key]
    if len(classes) == 2 and all(
        class_terms.matches_fully(name) for class_terms, name in zip(_BENIGN_MALIGNANT_TERMS, classes, strict=True)
    ):
        return next(
            (
                class_index
                for class_index, class_terms in enumerate(_BENIGN_MALIGNANT_TERMS)
                if key.isalpha() and class_terms.matches_fully(label)
            ),
            None,
        )
    return None
