"""Laboratory-wide field definitions: their ids, their default ranges and the validation of their values."""

from collections.abc import Sequence

import msgspec
import numpy as np
from msgspec import Struct, structs

from needlepoint.array_types import FloatArray
from needlepoint.errors import InputError
from needlepoint.forms.form import Field, Form
from needlepoint.forms.value_parsing import build_column_from_texts, parse_field_columns
from needlepoint.messages.forms import FormMessage
from needlepoint.messages.register import CatalogMessage
from needlepoint.register.domain.change_tracking import ChangeIds
from needlepoint.register.domain.records import NonNegativeInt, ShortId, derive_short_id, validate_text_length
from needlepoint.table_io.column_names import find_wisconsin_field, normalize_column_name, normalize_field_name
from needlepoint.table_io.labels import normalize_label
from needlepoint.table_io.table import NucleusRecipe
from needlepoint.table_io.vocabulary import TermMatcher

MAX_GRADE_COUNT = 10
_MIN_PROPORTION_IN_RANGE = 0.95  # A column's few typing errors must not widen its default range.
_NON_NEGATIVE_TERMS = TermMatcher(
    "size age area radius diameter perimeter length width depth height volume weight count passes mm cm ml years"
)
_SIGNED_TERMS = TermMatcher("change difference delta log z score scaled standardi[sz]ed")
_GRADE_TERMS = TermMatcher("grade grading")


class FieldDefinition(Struct, frozen=True, omit_defaults=True):
    """A field that any case can have. Its label, range and levels can change; its name, unit and protocol cannot."""

    id: ShortId = msgspec.field(name="id")
    field: Field = msgspec.field(name="field")
    minimum: float | None = msgspec.field(name="minimum", default=None)
    maximum: float | None = msgspec.field(name="maximum", default=None)
    # Set if the field is a statistic of nuclei.
    recipe: NucleusRecipe | None = msgspec.field(name="recipe", default=None)
    # The free-text measurement protocol of the model that introduced the field.
    protocol: str = msgspec.field(name="protocol", default="")
    # An example model's fields are never matched with the laboratory's own.
    is_example: bool = msgspec.field(name="example", default=False)
    edition: NonNegativeInt = msgspec.field(name="edition", default=0)  # Incremented by each change.
    change_ids: ChangeIds = msgspec.field(name="changes", default_factory=dict)

    @property
    def properties(self) -> dict[str, object]:
        """The values that a merge treats independently. Levels are only added, so they need no history."""
        return {"label": self.field.label, "range": (self.minimum, self.maximum)}

    @property
    def title(self) -> str:
        """The display name, with the unit."""
        return self.field.title

    @property
    def is_from_photos(self) -> bool:
        """Whether the value is measured in photos, and so cannot be typed."""
        return bool(self.recipe and self.recipe.photos)

    @property
    def protocol_id(self) -> str:
        """The id of the way in which nuclei are measured for this field, or an empty string."""
        return derive_protocol_id(self.recipe) if self.recipe else ""

    @property
    def match_key(self) -> tuple[str, str, bool]:
        """What two fields must have in common, besides their name, to hold the same quantity."""
        return normalize_column_name(self.field.unit), self.protocol_id, self.is_example

    def find_errors(self, texts: Sequence[str]) -> dict[str, str]:
        """Map each of `texts` that has the wrong type, range or level to a message. An empty text is valid."""
        texts = [text for text in dict.fromkeys(texts) if text]
        if not texts:
            return {}
        form = Form((self.field,), "", (), None)
        parsed = parse_field_columns(form, [build_column_from_texts(self.field.name, texts)])
        values = parsed.values[:, 0]
        # A level that denotes an inadequate aspirate blocks a prediction, but is a valid value.
        errors = {texts[row]: warnings[0].message for row, warnings in parsed.errors.items() if np.isnan(values[row])}
        if not self.field.levels:
            for row in np.flatnonzero(self._find_out_of_range(values)).tolist():
                errors[texts[row]] = self._describe_range_error(values[row])
        return errors

    def _find_out_of_range(self, values: FloatArray) -> np.ndarray:
        if self.field.max_grade:
            return ~np.isnan(values) & ~np.isin(values, np.arange(1, self.field.max_grade + 1))
        minimum = -np.inf if self.minimum is None else self.minimum
        maximum = np.inf if self.maximum is None else self.maximum
        return (values < minimum) | (values > maximum)

    def _describe_range_error(self, value: float) -> str:
        if self.field.max_grade:
            return FormMessage.FIELD_GRADE_OUT_OF_RANGE.render(
                field_title=self.title, value=value, max_grade=self.field.max_grade
            )
        if self.minimum is not None and value < self.minimum:
            return CatalogMessage.VALUE_BELOW_MINIMUM.render(field_title=self.title, value=value, minimum=self.minimum)
        return CatalogMessage.VALUE_ABOVE_MAXIMUM.render(field_title=self.title, value=value, maximum=self.maximum)


def derive_protocol_id(recipe: NucleusRecipe) -> str:
    """Derive an id from the parts of `recipe` that affect a measured value."""
    return derive_short_id(recipe.unit, recipe.minimum_nuclei, recipe.photos)


def has_wisconsin_grades(form: Form) -> bool:
    """Return whether several fields of `form` are named as Wisconsin grades. A lone "Mitoses" may be a count."""
    return sum(map(_has_wisconsin_grade_name, form.fields)) > 1


def _has_wisconsin_grade_name(field: Field) -> bool:
    """Return whether `field` has the name of one of the nine Wisconsin grades."""
    wisconsin_field = find_wisconsin_field(field.name)
    return wisconsin_field is not None and wisconsin_field.family == "original"


def define_field(
    field: Field,
    recipe: NucleusRecipe | None = None,
    protocol: str = "",
    is_example: bool = False,
    observed_values: FloatArray | None = None,
    is_wisconsin_table: bool = False,
) -> FieldDefinition:
    """Define `field` with a default range, and with an id that every computer derives alike.

    `recipe` applies only if it produces the field. `observed_values` are the numbers of the column that introduces it.
    Only with `is_wisconsin_table` does a name such as "Mitoses" make the field a grade, whose scale cannot be edited.
    """
    if recipe and field.name not in recipe.field_names:
        recipe = None
    field = structs.replace(field, register_field_id="")
    definition = FieldDefinition("", field, recipe=recipe, protocol=protocol, is_example=is_example)
    field_id = derive_short_id(normalize_field_name(field.name), *definition.match_key, protocol)
    return _apply_default_range(structs.replace(definition, id=field_id), observed_values, is_wisconsin_table)


def _apply_default_range(
    definition: FieldDefinition, observed_values: FloatArray | None, is_wisconsin_table: bool
) -> FieldDefinition:
    """Limit a grade to its scale and a size to non-negative values, unless `observed_values` contradict that."""
    field = definition.field
    if field.levels or field.max_grade:
        return definition
    numbers = np.empty(0) if observed_values is None else observed_values[~np.isnan(observed_values)]

    def is_typical(is_in_range: np.ndarray) -> bool:
        return not len(numbers) or bool(is_in_range.mean() > _MIN_PROPORTION_IN_RANGE)

    if is_wisconsin_table and _has_wisconsin_grade_name(field) and len(numbers):
        if is_typical(np.isin(numbers, np.arange(1, MAX_GRADE_COUNT + 1))):
            return structs.replace(definition, field=structs.replace(field, max_grade=MAX_GRADE_COUNT))
    elif _GRADE_TERMS.matches_any_word(field.name) and is_typical((numbers >= 0) & (numbers <= MAX_GRADE_COUNT)):
        return structs.replace(definition, minimum=0.0, maximum=float(MAX_GRADE_COUNT))
    title = f"{field.name} {field.unit}"
    is_size = _NON_NEGATIVE_TERMS.matches_any_word(title) and not _SIGNED_TERMS.matches_any_word(title)
    return structs.replace(definition, minimum=0.0) if is_size and is_typical(numbers >= 0) else definition


def create_custom_field(name: str, kind: str, detail: str) -> Field:
    """Create a user-defined field.

    `detail` is the unit if `kind` is "number", the highest grade if it is "grade", and the comma-separated levels if it
    is "choice".
    """
    name = validate_text_length(" ".join(name.split()), "field's name")
    if not name:
        raise InputError(CatalogMessage.FIELD_NAME_REQUIRED)
    detail = detail.strip()
    if kind == "grade":
        if detail not in map(str, range(2, MAX_GRADE_COUNT + 1)):
            raise InputError(CatalogMessage.FIELD_MAX_GRADE_INVALID, field_name=name, max_grade_count=MAX_GRADE_COUNT)
        return Field(name, max_grade=int(detail))
    if kind == "choice":
        levels = {
            normalize_label(level): validate_text_length(level, "choice")
            for level in detail.split(",")
            if level.strip()
        }
        if len(levels) < 2:
            raise InputError(CatalogMessage.FIELD_TOO_FEW_CHOICES, field_name=name)
        return Field(name, tuple(levels.values()))
    return Field(name, unit=validate_text_length(detail, "unit"))


def add_levels(definition: FieldDefinition, levels: Sequence[str]) -> FieldDefinition:
    """Return a categorical `definition` with those of `levels` that it lacks. A numeric one is returned unchanged."""
    known_keys = set(map(normalize_label, definition.field.levels))
    new_levels = [level for level in levels if normalize_label(level) not in known_keys]
    if not known_keys or not new_levels:
        return definition
    field = structs.replace(definition.field, levels=(*definition.field.levels, *new_levels))
    return structs.replace(definition, field=field)
