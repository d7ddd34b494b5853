"""The dialog that shows a case's details and values, and corrects or adds to them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTabWidget, QWidget

from needlepoint.gui.dialogs import FormDialog, create_line_edit, create_value_combo_box
from needlepoint.gui.pages.cases.case_dialogs import CaseEdit
from needlepoint.gui.widgets.case_info_inputs import CaseInfoInputs
from needlepoint.gui.widgets.check_list import create_table_card
from needlepoint.gui.widgets.factories import add_caption, clear_layout, create_column, create_label, wrap_layout
from needlepoint.gui.widgets.field_inputs import FieldInputs, create_field_inputs
from needlepoint.gui.widgets.tables import TableView, TextTableModel
from needlepoint.messages.cases_page import CasesPageMessage
from needlepoint.prediction.case_info import CaseInfo
from needlepoint.prediction.form_layout import build_form_layout
from needlepoint.presentation.register.catalog_texts import build_field_titles
from needlepoint.register import MAX_TEXT_LENGTH, CaseView, Catalog, parse_case_attributes, validate_values

_FIELD_ROW_HEIGHT_PX = 38
_MAX_FIELDS_HEIGHT_PX = 230


class CaseValueInputs(QWidget):
    """Inputs for the typed fields with `field_ids`, and a combo box that adds any of `addable_ids`."""

    completed = Signal()

    def __init__(
        self, catalog: Catalog, field_ids: Sequence[str], addable_ids: Sequence[str], values: Mapping[str, str]
    ) -> None:
        super().__init__()
        self._catalog = catalog
        self._field_ids = list(field_ids)
        self._titles = build_field_titles(catalog.fields[field_id] for field_id in (*field_ids, *addable_ids))
        self._inputs_layout = create_column()
        self.add_field_combo = create_value_combo_box("Add a field", {key: self._titles[key] for key in addable_ids})
        self.add_field_combo.setPlaceholderText("Add a field…")
        self.setLayout(create_column((self._inputs_layout, 1), self.add_field_combo))
        self.add_field_combo.setHidden(not addable_ids)
        self.add_field_combo.activated.connect(self._add_field)
        self._field_inputs = self._create_inputs(values)

    def _create_inputs(self, values: Mapping[str, str]) -> FieldInputs:
        """Replace the inputs with one for each of `_field_ids`, filled from `values`."""
        form_layout = build_form_layout(self._catalog.build_form(self._field_ids))
        fields = tuple(replace(field, label=self._titles[self._field_ids[field.index]]) for field in form_layout.fields)
        field_inputs = create_field_inputs(replace(form_layout, fields=fields), lambda text, start_index: False)
        for field in fields:
            field_inputs.set_text(field.index, values.get(self._field_ids[field.index], ""))
        row_count = len(form_layout.grid_rows) + 1 if form_layout.grid_rows else len(fields)
        field_inputs.setMinimumHeight(min(_MAX_FIELDS_HEIGHT_PX, _FIELD_ROW_HEIGHT_PX * row_count))
        field_inputs.completed.connect(self.completed)
        clear_layout(self._inputs_layout)
        self._inputs_layout.addWidget(field_inputs)
        return field_inputs

    def _add_field(self, item_index: int) -> None:
        values = self.get_values()
        self._field_ids.append(self.add_field_combo.itemData(item_index))
        self.add_field_combo.removeItem(item_index)
        self.add_field_combo.setCurrentIndex(-1)
        self.add_field_combo.setEnabled(self.add_field_combo.count() > 0)
        self._field_inputs = self._create_inputs(values)
        self._field_inputs.show()  # It must be laid out before it can scroll to the new field.
        self._inputs_layout.activate()
        self._field_inputs.focus_field(len(self._field_ids) - 1)

    def get_values(self) -> dict[str, str]:
        """Return the text of each input, by field id."""
        inputs = self._field_inputs
        return {self._field_ids[field.index]: inputs.get_text(field.index) for field in inputs.fields}


def _create_value_inputs(case_view: CaseView, draft: CaseEdit) -> CaseValueInputs:
    """Create inputs for the case's fields. An example model's fields can be added only to a case that it scored."""
    case = case_view.case
    catalog = case_view.catalog
    typed_fields = {
        field_id: definition
        for field_id, definition in catalog.fields.items()
        if not (definition.is_from_photos or definition.field.is_dropped)
    }
    template = catalog.templates.get(case.template_id)
    candidate_ids = [
        *(template.field_ids if template else ()),
        *(definition.id for definition, _ in case_view.field_values),
        *draft.values,
    ]
    field_ids = dict.fromkeys(field_id for field_id in candidate_ids if field_id in typed_fields)
    scored_ids = {field_id for prediction in case.predictions for field_id in prediction.inputs}
    addable_ids = [
        field_id
        for field_id, definition in typed_fields.items()
        if field_id not in field_ids and (field_id in scored_ids or not definition.is_example)
    ]
    return CaseValueInputs(catalog, list(field_ids), addable_ids, case.values | dict(draft.values))


def _add_photo_measurements(value_inputs: QWidget, case_view: CaseView) -> QWidget:
    """Return `value_inputs`, beside a read-only tab of the values that were measured in photos if there are any."""
    definitions = [definition for definition, _ in case_view.field_values if definition.is_from_photos]
    rows = [(title, case_view.case.values[field_id]) for field_id, title in build_field_titles(definitions).items()]
    if not rows:
        return value_inputs
    table_view = TableView("Measured in photos")
    table_view.set_table_model(TextTableModel(("Field", "Value"), len(rows), lambda row, column: rows[row][column]))
    tabs = QTabWidget()
    tabs.setAccessibleName("Values")
    for title, widget in (("Typed values", value_inputs), ("Measured in photos", create_table_card(table_view))):
        layout = create_column(widget)
        layout.setContentsMargins(0, 8, 0, 0)
        tabs.addTab(wrap_layout(layout), title)
    tabs.setCurrentIndex(int(len(rows) == len(case_view.case.values)))
    return tabs


def prompt_for_correction(parent: QWidget, case_view: CaseView, draft: CaseEdit) -> CaseEdit | None:
    """Show a case's details and values for editing, prefilled from `draft`. Return None if closed without saving."""
    case = case_view.case
    catalog = case_view.catalog
    case_info_inputs = CaseInfoInputs()
    value_inputs = _create_value_inputs(case_view, draft)
    reason_input = create_line_edit("Reason", draft.text, MAX_TEXT_LENGTH, "Optional")

    def build_case_edit() -> CaseEdit:
        edited_values = {
            field_id: text
            for field_id, text in value_inputs.get_values().items()
            if text.strip() != case.values.get(field_id, "").strip()
        }
        case_info = replace(case_info_inputs.get_case_info(), comment=reason_input.text())
        return CaseEdit(reason_input.text(), case_info=case_info, values=edited_values)

    def validate_inputs() -> None:
        parse_case_attributes(case_info_inputs.get_case_info())
        validate_values(catalog, build_case_edit().values)

    def show_case_info(edited_info: CaseInfo) -> None:
        organ = catalog.organs.get(edited_info.organ)
        case_info_inputs.set_case_info(edited_info, organ.reporting_system if organ else "")

    def show_organ_of_site(site: str) -> None:
        """Select the organ that `site` names, if any. The user can still select another."""
        if organ := catalog.derive_organ(site):
            show_case_info(replace(case_info_inputs.get_case_info(), organ=organ))

    explanations = [CasesPageMessage.CASE_CORRECTION_EXPLANATION.render()]
    if case.predictions:
        explanations.append(CasesPageMessage.CASE_RESCORING_EXPLANATION.render())
    dialog = FormDialog(
        parent,
        f"Case {case.case_id[:60]}",
        "Save changes",
        create_label(" ".join(explanations), "muted"),
        case_info_inputs,
        (_add_photo_measurements(value_inputs, case_view), 1),
        add_caption(reason_input),
        reject_caption="Close",
    )
    case_info_inputs.set_organs(["", *catalog.organs])
    show_case_info(draft.case_info or case_view.case_info)
    # The categories on offer are those of the organ's reporting system.
    case_info_inputs.organ_combo.activated.connect(lambda: show_case_info(case_info_inputs.get_case_info()))
    case_info_inputs.line_edits["site"].textEdited.connect(show_organ_of_site)
    dialog.setMinimumWidth(860)
    value_inputs.completed.connect(reason_input.setFocus)
    return build_case_edit() if dialog.with_validator(validate_inputs).run_modal() else None
