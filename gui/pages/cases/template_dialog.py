"""The dialog that creates or edits a template."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QItemSelectionModel, Signal
from PySide6.QtWidgets import QWidget

from needlepoint.errors import InputError
from needlepoint.forms.form import Field
from needlepoint.gui.dialogs import FormDialog, create_line_edit, create_value_combo_box
from needlepoint.gui.widgets.check_list import create_table_card
from needlepoint.gui.widgets.factories import (
    STRETCH,
    add_caption,
    create_button,
    create_column,
    create_label,
    create_row,
)
from needlepoint.gui.widgets.tables import TableView, TextTableModel
from needlepoint.messages.cases_page import CasesPageMessage
from needlepoint.presentation.register.catalog_texts import (
    build_field_titles,
    build_organ_titles,
    describe_field_type,
    describe_photo_protocol,
)
from needlepoint.register import (
    MAX_TEXT_LENGTH,
    Catalog,
    FieldDefinition,
    apply_template,
    create_custom_field,
    define_field,
)

FIELD_KIND_TITLES = {"number": "A number", "grade": "A grade from 1", "choice": "One of a list"}
FIELD_DETAIL_PLACEHOLDERS = {
    "number": "Unit, if any",
    "grade": "Highest grade",
    "choice": "Choices, with commas between",
}


@dataclass(frozen=True)
class TemplateEdit:
    """The content of the template dialog. Each of `fields` is an existing field's id, or a new field."""

    name: str = ""
    organ: str = ""
    fields: Sequence[str | Field] = ()
    template_id: str = ""


class FieldListEditor(QWidget):
    """An ordered list of fields, with the controls that add, remove and reorder them."""

    error_changed = Signal(str)

    def __init__(self, catalog: Catalog, fields: Sequence[str | Field]) -> None:
        super().__init__()
        self._catalog = catalog
        self._field_titles = build_field_titles(catalog.fields.values())
        self.fields = list(fields)
        self.table = TableView("Fields of the template")
        self.table.setSelectionMode(TableView.SelectionMode.ContiguousSelection)
        self._up_button = create_button("Move up", partial(self._move_selection, -1), "chevron-up")
        self._down_button = create_button("Move down", partial(self._move_selection, 1), "chevron-down")
        self._remove_button = create_button("Remove", self._remove_selection, "x")
        self._existing_combo = create_value_combo_box("Add an existing field", {}, width_chars=24)
        self._existing_combo.setPlaceholderText("Add an existing field…")
        self._name_input = create_line_edit("New field", placeholder="Name")
        self._kind_combo = create_value_combo_box("Type", FIELD_KIND_TITLES, "number")
        self._detail_input = create_line_edit("Details", "", MAX_TEXT_LENGTH, FIELD_DETAIL_PLACEHOLDERS["number"])
        self._add_button = create_button("Add field", self._on_add_clicked)
        self._add_button.setEnabled(False)
        self.setLayout(
            create_column(
                (
                    create_row(
                        (create_table_card(self.table), 1),
                        create_column(self._up_button, self._down_button, self._remove_button, STRETCH),
                    ),
                    1,
                ),
                self._existing_combo,
                create_row(
                    (add_caption(self._name_input), 1),
                    add_caption(self._kind_combo),
                    (add_caption(self._detail_input), 1),
                    create_column(create_label(" ", "small"), self._add_button, spacing=3),
                ),
            )
        )
        self._existing_combo.activated.connect(self._add_existing_fields)
        self._name_input.textChanged.connect(lambda text: self._add_button.setEnabled(bool(text.strip())))
        self._kind_combo.currentIndexChanged.connect(
            lambda: self._detail_input.setPlaceholderText(FIELD_DETAIL_PLACEHOLDERS[self._kind_combo.currentData()])
        )
        self._show_fields()

    def _get_definition(self, field: str | Field) -> FieldDefinition:
        return self._catalog.fields[field] if isinstance(field, str) else define_field(field)

    def _get_cell_text(self, fields: Sequence[str | Field], row_index: int, column_index: int) -> str:
        field = fields[row_index]
        if column_index:
            return describe_field_type(self._get_definition(field))
        return self._field_titles[field] if isinstance(field, str) else field.title

    def _get_selected_rows(self) -> list[int]:
        return sorted(index.row() for index in self.table.selectionModel().selectedRows())

    def _show_fields(self, selected_rows: Sequence[int] = ()) -> None:
        """Display `fields` with `selected_rows` selected, and offer the catalog's other fields."""
        get_cell_text = partial(self._get_cell_text, tuple(self.fields))
        self.table.set_table_model(TextTableModel(("Field", "Type"), len(self.fields), get_cell_text))
        self.table.setColumnWidth(0, 280)
        flags = QItemSelectionModel.SelectionFlag
        for row_index in selected_rows:
            index = self.table.table_model.index(row_index, 0)
            self.table.selectionModel().setCurrentIndex(index, flags.Select | flags.Rows)
            self.table.scrollTo(index)
        self.table.selectionModel().selectionChanged.connect(self._update_buttons)
        self._update_buttons()
        self._offer_existing_fields()

    def _offer_existing_fields(self) -> None:
        """Fill the combo box with the unused fields. The measurements of one photo protocol are a single item."""
        used_ids = {field for field in self.fields if isinstance(field, str)}
        ids_by_title: dict[str, list[str]] = {}
        for definition in self._catalog.fields.values():
            if definition.id in used_ids or definition.is_example:
                continue
            title = self._field_titles[definition.id]
            if definition.is_from_photos:
                title = f"Measurements from photos: {describe_photo_protocol(definition.recipe)}"
            ids_by_title.setdefault(title, []).append(definition.id)
        self._existing_combo.clear()
        for title, field_ids in ids_by_title.items():
            self._existing_combo.addItem(title, field_ids)
        self._existing_combo.setCurrentIndex(-1)
        self._existing_combo.setHidden(not ids_by_title)

    def _update_buttons(self) -> None:
        rows = self._get_selected_rows()
        self._up_button.setEnabled(bool(rows) and rows[0] > 0)
        self._down_button.setEnabled(bool(rows) and rows[-1] < len(self.fields) - 1)
        self._remove_button.setEnabled(bool(rows))

    def _move_selection(self, offset: int) -> None:
        """Move the selected rows, which are contiguous, by `offset` rows."""
        rows = self._get_selected_rows()
        moved_fields = self.fields[rows[0] : rows[-1] + 1]
        del self.fields[rows[0] : rows[-1] + 1]
        self.fields[rows[0] + offset : rows[0] + offset] = moved_fields
        self._show_fields([row_index + offset for row_index in rows])

    def _remove_selection(self) -> None:
        rows = self._get_selected_rows()
        del self.fields[rows[0] : rows[-1] + 1]
        self._show_fields()

    def _add_existing_fields(self, item_index: int) -> None:
        self.fields += self._existing_combo.itemData(item_index)
        self._show_fields([len(self.fields) - 1])

    def add_typed_field(self) -> None:
        """Append the new field in the inputs, if they are not blank. Raises `InputError` if it is invalid."""
        if not (self._name_input.text().strip() or self._detail_input.text().strip()):
            return
        field = create_custom_field(self._name_input.text(), self._kind_combo.currentData(), self._detail_input.text())
        if any(self._get_definition(other).title.casefold() == field.title.casefold() for other in self.fields):
            raise InputError(CasesPageMessage.TEMPLATE_FIELD_REPEATED, field_title=field.title)
        self.fields.append(field)
        self._name_input.clear()
        self._detail_input.clear()
        self._show_fields([len(self.fields) - 1])

    def _on_add_clicked(self) -> None:
        try:
            self.add_typed_field()
        except InputError as error:
            self.error_changed.emit(str(error))
        else:
            self.error_changed.emit("")
            self._name_input.setFocus()


def prompt_for_template(
    parent: QWidget, catalog: Catalog, initial: TemplateEdit, description: str = ""
) -> TemplateEdit | None:
    """Prompt for a template's name, organ and fields, prefilled from `initial`. Return None if the user cancels."""
    name_input = create_line_edit("Name of the template", initial.name)
    organ_combo = create_value_combo_box("Organ", {"": "Any organ"} | build_organ_titles(catalog), initial.organ)
    field_editor = FieldListEditor(catalog, initial.fields)

    def validate_inputs() -> None:
        field_editor.add_typed_field()
        apply_template(
            catalog.copy(), name_input.text(), organ_combo.currentData(), field_editor.fields, initial.template_id
        )

    dialog = FormDialog(
        parent,
        "Edit the template" if initial.template_id else "New template",
        "Save",
        create_label(f"{description} {CasesPageMessage.TEMPLATE_EXPLANATION.render()}".strip(), "muted"),
        create_row((add_caption(name_input), 2), (add_caption(organ_combo), 1), spacing=12),
        (field_editor, 1),
    )
    dialog.setMinimumWidth(720)
    field_editor.error_changed.connect(lambda message: dialog.error_notice.show_message(message, "stop"))
    if not dialog.with_required_inputs(name_input).with_validator(validate_inputs).run_modal():
        return None
    return TemplateEdit(name_input.text(), organ_combo.currentData(), tuple(field_editor.fields), initial.template_id)
