"""The input form for one patient's identifiers, category and measurements."""

from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QApplication, QWidget

from needlepoint.errors import InputError
from needlepoint.forms.form import Form
from needlepoint.gui.widgets.case_info_inputs import CaseInfoInputs
from needlepoint.gui.widgets.factories import (
    Card,
    add_items,
    clear_layout,
    create_button,
    create_column,
    create_label,
    create_row,
)
from needlepoint.gui.widgets.field_inputs import FieldInputs, create_field_inputs
from needlepoint.messages.patient_page import PatientPageMessage
from needlepoint.models.model import Model
from needlepoint.nuclei.case_measurements import PhotoMeasurements
from needlepoint.prediction.case_info import supports_cytology_category
from needlepoint.prediction.form_layout import FormLayout, build_form_layout, build_model_layout
from needlepoint.prediction.paste_parsing import ParsedPaste, parse_paste
from needlepoint.presentation.case_entry_state import CaseEntryState
from needlepoint.register import EntrySelection

if TYPE_CHECKING:
    from needlepoint.gui.photos.panel import PhotoPanel

NAVIGATION_HINT = "Move on with Tab or Enter."
DEFAULT_HINT = f"{NAVIGATION_HINT} Grey figures are the usual ranges."
_MAX_FIELDS_IN_SHORT_FORM = 3  # With no more typed fields than this, photos get most of the height.


class PatientForm(Card):
    """The case entry form, whose inputs are rebuilt for each template or model.

    `message_posted` carries the text and level of a message for the page to display.
    """

    edited = Signal()
    category_changed = Signal()
    completed = Signal()
    photos_requested = Signal()
    pasted = Signal(object)
    message_posted = Signal(str, str)

    def __init__(self) -> None:
        super().__init__()
        self.case_info_inputs = CaseInfoInputs()
        self.case_id_input, self.category_combo = (
            self.case_info_inputs.line_edits["case_id"],
            self.case_info_inputs.category_combo,
        )
        self._inputs_layout = create_column()
        self._hint_label = create_label(DEFAULT_HINT, "small")
        self._hint_label.setFixedHeight(32)
        self._paste_button = create_button(
            "Paste", self.paste_clipboard, "clipboard-paste", tooltip="Paste a row, a column or name-value pairs"
        )
        self._calculate_button = create_button(
            "Calculate risk", self.completed.emit, kind="primary", tooltip="Ctrl+Enter"
        )
        add_items(
            self.body_layout,
            self.case_info_inputs,
            (self._inputs_layout, 1),
            create_row((self._hint_label, 1), self._paste_button, self._calculate_button),
        )
        self.case_info_inputs.edited.connect(self.edited)
        self.case_info_inputs.category_changed.connect(self.category_changed)
        self.model: Model | None = None  # The model that applies to the displayed case.
        self.form: Form | None = None
        self.photo_panel: PhotoPanel | None = None
        self._form_layout = FormLayout((), ())
        self.field_inputs: FieldInputs = create_field_inputs(self._form_layout, self.paste_text)

    def build_inputs(self, selection: EntrySelection) -> None:
        """Rebuild the inputs for the typed fields of `selection`."""
        clear_layout(self._inputs_layout)
        self.photo_panel = None
        self.form = selection.form
        self._form_layout = build_model_layout(selection.model) if selection.model else build_form_layout(self.form)
        if photo_field_indices := self.form.photo_field_indices:
            self._form_layout = FormLayout(
                tuple(field for field in self._form_layout.fields if field.index not in photo_field_indices), ()
            )
        has_typed_fields = bool(self._form_layout.fields)
        self._paste_button.setVisible(has_typed_fields)
        self.field_inputs = create_field_inputs(self._form_layout, self.paste_text)
        self._inputs_layout.addWidget(self.field_inputs, 1)
        self.field_inputs.edited.connect(self.edited)
        self.field_inputs.completed.connect(self.completed)
        self.field_inputs.field_focused.connect(self._hint_label.setText)
        self._hint_label.setText((DEFAULT_HINT if selection.model else NAVIGATION_HINT) if has_typed_fields else "")
        self._update_tab_order()

    def _update_tab_order(self) -> None:
        """Set the tab order again, because Qt appends new widgets to it."""
        photo_buttons = [self.photo_panel.measure_button, self.photo_panel.review_button] if self.photo_panel else []
        # Calculate precedes Paste; otherwise Tab and Enter from the last field would paste over the typed values.
        tab_order = [
            self.category_combo,
            *self.field_inputs.get_tab_stops(),
            *photo_buttons,
            self._calculate_button,
            self._paste_button,
        ]
        for previous_widget, next_widget in pairwise(tab_order):
            QWidget.setTabOrder(previous_widget, next_widget)

    def _show_photos(self, measurements: PhotoMeasurements | None) -> None:
        """Show the photo panel below the typed fields if the case has photos or the fields need them."""
        is_needed = measurements is not None or bool(self.form and self.form.photo_protocol)
        if is_needed and self.photo_panel is None:
            from needlepoint.gui.photos.panel import PhotoPanel

            self.photo_panel = PhotoPanel(self.photos_requested.emit)
            is_short = len(self._form_layout.fields) <= _MAX_FIELDS_IN_SHORT_FORM
            self._inputs_layout.addWidget(self.photo_panel, 2 if is_short else 1)
            self._update_tab_order()
        elif self.photo_panel and not is_needed:
            self._inputs_layout.removeWidget(self.photo_panel)
            self.photo_panel.hide()
            self.photo_panel.deleteLater()
            self.photo_panel = None
        if self.photo_panel:
            self.photo_panel.show_measurements(measurements)
        self.field_inputs.setVisible(not is_needed or bool(self._form_layout.fields))

    def show_entry(self, entry_state: CaseEntryState) -> None:
        """Display `entry_state` without emitting signals. An unchanged input keeps its cursor position."""
        selection = entry_state.selection
        assert selection is not None
        self.model = entry_state.model
        field_texts = entry_state.field_texts
        with QSignalBlocker(self):
            for field in self._form_layout.fields:
                if self.field_inputs.get_text(field.index) != field_texts[field.index]:
                    self.field_inputs.set_text(field.index, field_texts[field.index])
        organ = entry_state.organ
        self.case_info_inputs.set_organs([*([] if entry_state.derived_organ else [""]), *selection.catalog.organs])
        self.case_info_inputs.set_case_info(
            replace(entry_state.case_info, organ=organ),
            selection.get_reporting_system(organ),
            selection.model is None or bool(organ) or supports_cytology_category(selection.model),
        )
        self._show_photos(entry_state.photo_measurements)
        self._calculate_button.setVisible(self.model is not None)

    def get_field_texts(self) -> list[str]:
        """Return one text per form field, in field order. Fields without an input have an empty text."""
        texts = [""] * len(self.form.fields if self.form else ())
        for field in self._form_layout.fields:
            texts[field.index] = self.field_inputs.get_text(field.index)
        return texts

    def paste_text(self, text: str, start_index: int) -> bool:
        """Parse `text` as values for several fields, beginning at `start_index`, and emit `pasted`.

        Return False if `text` is a single value, which the caller must handle.
        """
        assert self.form is not None
        try:
            paste = parse_paste(self.form, self._form_layout, text, start_index)
        except InputError as error:
            self.message_posted.emit(PatientPageMessage.PASTE_REJECTED.render(reason=error), "stop")
            return True
        if paste is not None:
            self.pasted.emit(paste)
        return paste is not None

    def report_paste(self, paste: ParsedPaste) -> None:
        """Report how many fields `paste` filled, and warn of retained values and unmatched names."""
        unfilled_indices = [field.index for field in self._form_layout.fields if field.index not in paste.field_texts]
        field_count = len(self._form_layout.fields)
        summary = PatientPageMessage.PASTE_FILLED_FIELDS.render(
            filled_count=field_count - len(unfilled_indices), field_count=field_count
        )
        warnings = []
        if retained_count := sum(bool(self.field_inputs.get_text(index)) for index in unfilled_indices):
            warnings.append(PatientPageMessage.PASTE_RETAINED_VALUES.render(value_count=retained_count))
        if unfilled_indices and paste.unmatched_names:
            warnings.append(PatientPageMessage.PASTE_UNMATCHED_NAMES.render(names=paste.unmatched_names))
        self._hint_label.setText(summary)
        self.message_posted.emit(" ".join([summary, *warnings]) if warnings else "", "warning")

    def paste_clipboard(self) -> None:
        """Paste the clipboard text, beginning at the first field."""
        if self._form_layout.fields and not self.paste_text(
            QApplication.clipboard().text(), self._form_layout.fields[0].index
        ):
            self.message_posted.emit(PatientPageMessage.PASTE_NEEDS_SEVERAL_VALUES.render(), "note")
