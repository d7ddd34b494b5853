"""Dialogs that edit a field, an organ or the classes of diagnoses, and that select the fields to train on."""

import math
from dataclasses import dataclass

from PySide6.QtWidgets import QComboBox, QGridLayout, QLineEdit, QWidget

from needlepoint.errors import InputError
from needlepoint.forms.reporting_systems import REPORTING_SYSTEMS
from needlepoint.gui.dialogs import FormDialog, create_line_edit, create_value_combo_box
from needlepoint.gui.pages.cases.case_dialogs import create_class_combo
from needlepoint.gui.widgets.factories import (
    STRETCH,
    add_caption,
    create_column,
    create_label,
    create_row,
    create_scroll_area,
    wrap_layout,
)
from needlepoint.messages.cases_page import CasesPageMessage
from needlepoint.messages.formatting import format_number
from needlepoint.messages.register import CatalogMessage
from needlepoint.presentation.register.catalog_texts import (
    build_field_titles,
    build_organ_titles,
    describe_field_type,
)
from needlepoint.register import MAX_TEXT_LENGTH, Catalog, Organ
from needlepoint.table_io.number_parsing import is_number, parse_number

NEW_ORGAN_OPTION = "A new organ"


@dataclass(frozen=True)
class FieldEdit:
    """The content of the field dialog."""

    field_id: str
    label: str
    minimum: float | None
    maximum: float | None
    new_levels: tuple[str, ...]


def _split_list(text: str) -> tuple[str, ...]:
    """Return the non-blank items of the comma-separated `text`."""
    return tuple(item.strip() for item in text.split(",") if item.strip())


def _parse_limit(line_edit: QLineEdit) -> float | None:
    """Return the number in `line_edit`, or None if it is blank. Raises `InputError` for any other text."""
    text = line_edit.text().strip()
    if not text:
        return None
    if not is_number(text) or not math.isfinite(parse_number(text)):
        raise InputError(CasesPageMessage.FIELD_LIMIT_INVALID, text=text)
    return parse_number(text)


def prompt_for_field_edit(parent: QWidget, catalog: Catalog) -> FieldEdit | None:
    """Prompt for a field, and for its label, range and further levels. Return None if the user cancels."""
    field_combo = create_value_combo_box(
        "Field", build_field_titles(catalog.fields.values()), next(iter(catalog.fields)), 30
    )
    type_label = create_label(kind="muted")
    label_input = create_line_edit("Label")
    minimum_input = create_line_edit("Minimum", placeholder="No limit")
    maximum_input = create_line_edit("Maximum", placeholder="No limit")
    levels_input = create_line_edit("Choices to add", "", MAX_TEXT_LENGTH, "With commas between")
    range_container = wrap_layout(create_row(add_caption(minimum_input), add_caption(maximum_input), spacing=12))
    levels_container = wrap_layout(add_caption(levels_input))

    def show_field() -> None:
        definition = catalog.fields[field_combo.currentData()]
        field = definition.field
        type_label.setText(describe_field_type(definition)[:300])
        label_input.setText(field.label)
        label_input.setPlaceholderText(field.name)
        for line_edit, limit in ((minimum_input, definition.minimum), (maximum_input, definition.maximum)):
            line_edit.setText("" if limit is None else format_number(limit))
        levels_input.clear()
        range_container.setVisible(not (field.levels or field.max_grade or definition.is_from_photos))
        levels_container.setVisible(bool(field.levels))

    def build_field_edit() -> FieldEdit:
        definition = catalog.fields[field_combo.currentData()]
        minimum = _parse_limit(minimum_input)
        maximum = _parse_limit(maximum_input)
        if minimum is not None and maximum is not None and minimum > maximum:
            raise InputError(CatalogMessage.FIELD_RANGE_INVALID, field_title=definition.title)
        return FieldEdit(definition.id, label_input.text(), minimum, maximum, _split_list(levels_input.text()))

    levels_container.hide()
    field_combo.currentIndexChanged.connect(show_field)
    dialog = FormDialog(
        parent,
        "Edit a field",
        "Save",
        create_label(CasesPageMessage.FIELD_EDIT_EXPLANATION.render(), "muted"),
        create_column(add_caption(field_combo), type_label, spacing=4),
        add_caption(label_input),
        range_container,
        levels_container,
    )
    show_field()
    return build_field_edit() if dialog.with_validator(build_field_edit).run_modal() else None


def prompt_for_organ(parent: QWidget, catalog: Catalog) -> Organ | None:
    """Prompt for a new or existing organ, with its reporting system and site names. Return None on cancel."""
    organ_combo = create_value_combo_box("Organ", {"": NEW_ORGAN_OPTION} | build_organ_titles(catalog), "")
    name_input = create_line_edit("Name")
    name_container = wrap_layout(add_caption(name_input))
    system_combo = create_value_combo_box("Reporting system", {"": "Several, or none"} | REPORTING_SYSTEMS, "", 20)
    sites_input = create_line_edit("Site names", "", MAX_TEXT_LENGTH, "With commas between")

    def show_organ() -> None:
        organ = catalog.organs.get(organ_combo.currentData(), Organ(""))
        name_container.setVisible(not organ.name)
        name_input.setText(organ.name)
        system_combo.setCurrentIndex(system_combo.findData(organ.reporting_system))
        sites_input.setText(", ".join(organ.site_names))

    def validate_name() -> None:
        name = " ".join(name_input.text().casefold().split())
        if not organ_combo.currentData() and name in catalog.organs:
            raise InputError(CasesPageMessage.ORGAN_NAME_IN_USE, organ=name)

    organ_combo.currentIndexChanged.connect(show_organ)
    dialog = FormDialog(
        parent,
        "Add or edit an organ",
        "Save",
        create_label(CasesPageMessage.ORGAN_EDIT_EXPLANATION.render(), "muted"),
        add_caption(organ_combo),
        create_row((name_container, 1), (add_caption(system_combo), 1), spacing=12),
        add_caption(sites_input),
    )
    if not dialog.with_required_inputs(name_input).with_validator(validate_name).run_modal():
        return None
    return Organ(name_input.text(), system_combo.currentData() or "", _split_list(sites_input.text()))


def prompt_for_diagnosis_classes(parent: QWidget, catalog: Catalog) -> dict[str, dict[str, int]] | None:
    """Prompt for the class of each known diagnosis.

    Return the changed class indices by outcome id and diagnosis, or None if the user cancels.
    """
    outcomes = [outcome for outcome in catalog.outcomes.values() if outcome.class_by_diagnosis]
    class_combos: dict[tuple[str, str], QComboBox] = {}
    grid = QGridLayout()
    grid.setColumnStretch(0, 1)
    for outcome in outcomes:
        if len(outcomes) > 1:
            grid.addWidget(create_label(f"{outcome.name}: {', '.join(outcome.classes)}", "heading"), grid.rowCount(), 0)
        for diagnosis in sorted(outcome.class_by_diagnosis, key=str.casefold):
            combo_box = create_class_combo(f"{diagnosis} counts as", outcome, outcome.class_by_diagnosis[diagnosis])
            class_combos[outcome.id, diagnosis] = combo_box
            row_index = grid.rowCount()
            grid.addWidget(create_label(diagnosis), row_index, 0)
            grid.addWidget(combo_box, row_index, 1)
    scroll_area = create_scroll_area(create_column(grid, STRETCH))
    scroll_area.setMinimumHeight(min(340, 40 * grid.rowCount()))
    explanation_label = create_label(CasesPageMessage.RECLASSIFICATION_EXPLANATION.render(), "muted")
    if not FormDialog(parent, "Reclassify diagnoses", "Save", explanation_label, (scroll_area, 1)).run_modal():
        return None
    changes: dict[str, dict[str, int]] = {}
    for (outcome_id, diagnosis), combo_box in class_combos.items():
        if combo_box.currentData() != catalog.outcomes[outcome_id].class_by_diagnosis[diagnosis]:
            changes.setdefault(outcome_id, {})[diagnosis] = combo_box.currentData()
    return changes
