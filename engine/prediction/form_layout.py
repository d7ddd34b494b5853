"""The order, grid arrangement and help text of the fields on the entry form."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import product

from msgspec import structs

from needlepoint import resources
from needlepoint.forms.form import OTHER_LEVEL, Field, Form
from needlepoint.messages.formatting import capitalize_first_letter, format_number
from needlepoint.models.model import Model
from needlepoint.prediction.input_checks import WISCONSIN_GRADES, is_wisconsin_grade
from needlepoint.table_io.column_names import find_wisconsin_field

STATISTIC_LABELS = {"mean": "Mean", "se": "Standard error", "worst": "Worst"}


@dataclass(frozen=True)
class FormField:
    """One input of the entry form. `index` is its position in the form's fields."""

    index: int
    label: str
    usual_range: str
    help_text: str
    choices: tuple[str, ...]  # The levels of a categorical field, or the grades of a graded one.
    is_categorical: bool


@dataclass(frozen=True)
class FormLayout:
    """The inputs in tab order. In a grid, the order runs down the column of each of `STATISTIC_LABELS` in turn."""

    fields: tuple[FormField, ...]
    grid_rows: tuple[str, ...]  # Row labels; empty unless the fields form a complete grid.


@cache
def _load_field_help() -> dict[str, str]:
    """Return the help text for each Wisconsin measurement, by name."""
    return json.loads((resources.FOLDER / "field_help.json").read_text(encoding="utf-8"))


def _build_form_field(index: int, field: Field, usual_range: str = "", grades: Iterable[int] = ()) -> FormField:
    recognized_field = find_wisconsin_field(field.name)
    # A bare "texture" or "area" is ambiguous. Only a Wisconsin field name identifies the measurement.
    help_text = (
        _load_field_help()[recognized_field.measurement]
        if recognized_field and (recognized_field.statistic or recognized_field.family == "original")
        else ""
    )
    return FormField(
        index, field.title, usual_range, help_text, field.levels or tuple(map(str, grades)), bool(field.levels)
    )


def build_model_layout(model: Model) -> FormLayout:
    """Return the layout of the fields that can affect the result of `model`, with their usual ranges."""
    fields = []
    for profile in model.profiles:
        field = model.form.fields[profile.index]
        usual_range = ""
        grades = range(0)
        if not field.levels:
            low, high = profile.central_range
            if profile.is_graded:
                low = math.floor(low)
                high = math.ceil(high)
            digits = 2 if 0 <= 2 * low < high < 100 else 3
            separator = " to " if low < 0 else "–"
            usual_range = separator.join(format_number(bound, digits) for bound in (low, high))
        if is_wisconsin_grade(model, profile):
            grades = range(WISCONSIN_GRADES[0], WISCONSIN_GRADES[-1] + 1)
        elif profile.is_graded:
            grades = range(int(profile.quantiles[0]), int(profile.quantiles[-1]) + 1)
        fields.append(_build_form_field(profile.index, field, usual_range, grades))
    return _arrange_fields(model.form, fields)


def build_form_layout(form: Form) -> FormLayout:
    """Return the layout of a `form` that has no model, and therefore no usual ranges."""
    fields = [structs.replace(field, levels=_remove_other_level(field.levels)) for field in form.fields]
    form_fields = [
        _build_form_field(index, field, grades=range(1, field.max_grade + 1))
        for index, field in enumerate(fields)
        if not field.is_dropped
    ]
    return _arrange_fields(form, form_fields)


def _remove_other_level(levels: tuple[str, ...]) -> tuple[str, ...]:
    """Return `levels` without the pooled level `OTHER`, unless it is the only one."""
    return tuple(level for level in levels if level != OTHER_LEVEL) or levels


def _arrange_fields(form: Form, fields: list[FormField]) -> FormLayout:
    """Arrange `fields` as a grid of measurements by statistics if they fill one exactly, or else as a list."""
    recognized_fields = ((find_wisconsin_field(form.fields[field.index].name), field) for field in fields)
    cells = {
        (str(recognized.statistic), recognized.measurement): field
        for recognized, field in recognized_fields
        if recognized and recognized.statistic
    }
    measurements = [name for name in _load_field_help() if ("mean", name) in cells]
    if form.recipe and len(form.recipe.statistics) == len(STATISTIC_LABELS):
        field_by_label = {field.label: field for field in fields}
        measurements = list(form.recipe.measurements)
        names = zip(product(measurements, STATISTIC_LABELS), form.recipe.field_names, strict=True)
        cells = {
            (statistic, measurement): field_by_label[name]
            for (measurement, statistic), name in names
            if name in field_by_label
        }
    grid = [
        cells[statistic, name] for statistic in STATISTIC_LABELS for name in measurements if (statistic, name) in cells
    ]
    if grid and len(grid) == len(fields) == len(STATISTIC_LABELS) * len(measurements):
        return FormLayout(tuple(grid), tuple(map(capitalize_first_letter, measurements)))
    return FormLayout(tuple(fields), ())
