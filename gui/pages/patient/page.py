"""The Patient page: select a template or a model, enter one case or score a file, and view the risk."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QHideEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QStackedWidget

from needlepoint.concurrency.job_context import JobContext
from needlepoint.gui import dialogs
from needlepoint.gui.pages.patient.batch_view import BatchView
from needlepoint.gui.pages.patient.draft_autosaver import DraftAutosaver
from needlepoint.gui.pages.patient.patient_form import PatientForm
from needlepoint.gui.pages.patient.photo_flow import measure_case_photos
from needlepoint.gui.pages.patient.prediction_panel import PredictionPanel
from needlepoint.gui.pages.patient.save_bar import SaveBar
from needlepoint.gui.pages.patient.selector import EntrySelector
from needlepoint.gui.widgets.author_input import AuthorInput
from needlepoint.gui.widgets.factories import (
    add_items,
    create_button,
    create_column,
    create_empty_state,
    create_row,
    wrap_layout,
)
from needlepoint.gui.widgets.notice import Notice
from needlepoint.gui.widgets.page import Page
from needlepoint.gui.worker import Worker
from needlepoint.messages.patient_page import PatientPageMessage
from needlepoint.models.model import Model
from needlepoint.nuclei.protocol import has_photo_suffix
from needlepoint.prediction.batch import ScoredBatch, score_table
from needlepoint.prediction.case_columns import match_field_columns
from needlepoint.prediction.example_case import load_example_case
from needlepoint.prediction.paste_parsing import ParsedPaste
from needlepoint.prediction.single_case import Prediction
from needlepoint.presentation.case_entry_state import CaseEntryState
from needlepoint.presentation.entry_status import describe_entry_status
from needlepoint.register import EntrySelection, EntrySnapshot, Register, check_recent_drift
from needlepoint.table_io.table import Table


class PatientPage(Page):
    """The Patient page, which forwards user input to a `CaseEntryState` and displays that state."""

    archive_import_requested = Signal(object)

    def __init__(self, register: Register, author_input: AuthorInput) -> None:
        super().__init__("Patient")
        self._library = register.library
        self._register = register
        self.entry_state = CaseEntryState(
            lambda question, *options: dialogs.ask_question(self.window(), question, *options)
        )
        self._displayed_prediction: Prediction | None = None
        self._displayed_errors: dict[int, str] = {}
        self._drift_worker = Worker(self)
        self.selector = EntrySelector(self, register, self.entry_state)
        self.model_combo = self.selector.combo_box
        self.draft_autosaver = DraftAutosaver(
            self, register, lambda: self.entry_state.build_draft(self.selector.requested_key)
        )
        if draft := self.draft_autosaver.resume_draft():
            self.entry_state.restore_draft(draft)
            self.selector.requested_key = draft.subject_id

        self._back_to_batch_button = create_button("Back to the file", self._show_batch_view)
        load_button = create_button(
            "Load or score a file…",
            self.choose_file,
            "folder-open",
            tooltip="One patient fills the form; several are scored together",
        )
        new_patient_button = create_button("New patient", self.start_new_patient, "user-round-plus", tooltip="Ctrl+N")
        self.measure_button = create_button("Measure from photos…", self.measure_photos, "images", tooltip="Ctrl+M")
        add_items(
            self.actions_layout,
            self.model_combo,
            self._back_to_batch_button,
            self.measure_button,
            load_button,
            new_patient_button,
        )
        self.save_bar = SaveBar(register, author_input, self.entry_state)
        self.batch_view = BatchView(register, author_input)
        self.patient_form, self.prediction_panel = PatientForm(), PredictionPanel(self.save_bar)
        self.caution_notice = Notice()
        self.drift_notice = Notice()
        self._side_layout = create_column((self.prediction_panel, 1))
        self._single_case_view = wrap_layout(create_row((self.patient_form, 8), (self._side_layout, 5), spacing=12))
        self.prediction_panel.setMinimumWidth(340)
        self._empty_view = create_empty_state(
            "library", "No template or model is ready", "Start a template on the Cases page, or train a model."
        )
        self._view_stack = QStackedWidget()
        for view in (self._single_case_view, self.batch_view, self._empty_view):
            self._view_stack.addWidget(view)
        add_items(self.body_layout, self.caution_notice, (self._view_stack, 1))
        self._position_notices()
        self._back_to_batch_button.hide()
        self._view_stack.hide()
        self._connect_signals()
        if draft:
            self.show_message(PatientPageMessage.DRAFT_RESUMED.render())

    def _connect_signals(self) -> None:
        self.model_combo.activated.connect(self._on_model_selected)
        self.selector.selection_loaded.connect(self._set_selection)
        self.selector.snapshot_loaded.connect(self._check_saved_case)
        self.selector.warning_posted.connect(lambda text: self.show_message(text, "warning"))
        self.selector.failed.connect(self.show_error)
        self._view_stack.currentChanged.connect(self._position_notices)
        self.patient_form.edited.connect(self._on_form_edited)
        self.patient_form.category_changed.connect(self._on_category_changed)
        self.save_bar.comment_input.textChanged.connect(self._on_form_edited)
        self.patient_form.completed.connect(self.calculate_risk)
        self.patient_form.pasted.connect(self._apply_paste)
        self.patient_form.message_posted.connect(self.show_message)
        self.patient_form.photos_requested.connect(self.measure_photos)
        self.prediction_panel.correction_requested.connect(self._focus_field_for_correction)
        self.prediction_panel.field_focus_requested.connect(
            lambda field_index: self.patient_form.field_inputs.focus_field(field_index)
        )
        self.prediction_panel.values_confirmed.connect(self.confirm_values)
        self.save_bar.entry_state_changed.connect(self._show_entry_state)
        self.save_bar.saved.connect(self.refresh)
        self.save_bar.case_id_required.connect(self.patient_form.case_id_input.setFocus)
        self.draft_autosaver.draft_erased.connect(self._discard_erased_patient)
        self.draft_autosaver.write_failed.connect(
            lambda error: self.show_message(PatientPageMessage.DRAFT_WRITE_FAILED.render(reason=error), "warning")
        )
        self.batch_view.back_button.clicked.connect(self._show_single_case_view)
        self.batch_view.row_activated.connect(self._open_batch_row)
        self.batch_view.saved.connect(self.refresh)
        for key_sequence, action in (
            ("Ctrl+Return", self.calculate_risk),
            ("Ctrl+Enter", self.calculate_risk),
            ("Ctrl+M", self.measure_photos),
            ("Ctrl+S", self.save_bar.save_case),
            ("Ctrl+P", self.save_bar.print_case),
        ):
            QShortcut(
                QKeySequence(key_sequence), self._single_case_view, action, context=Qt.ShortcutContext.WindowShortcut
            )

    @property
    def prediction(self) -> Prediction | None:
        """The displayed prediction."""
        return self.entry_state.prediction

    def _position_notices(self) -> None:
        """Move the notices beside the form while it is visible, so that they cannot shift its fields during typing."""
        layout, insert_index = (
            (self._side_layout, 0)
            if self._view_stack.currentWidget() is self._single_case_view
            else (self.body_layout, 1)
        )
        for notice in (self.drift_notice, self.notice):
            layout.insertWidget(insert_index, notice)
            notice.setVisible(bool(notice.text))

    def _on_model_selected(self) -> None:
        requested_key = self.model_combo.currentData()
        current_key = self.selector.requested_key
        self.select_model_or_form(
            requested_key if requested_key == current_key or self._confirm_discard_batch() else current_key
        )

    def _confirm_discard_batch(self) -> bool:
        """Return True if the batch can be discarded, prompting first if it has unsaved corrections."""
        batch = self.entry_state.batch
        if (
            batch is None
            or not any(map(batch.describe_changes, batch.corrections))
            or not self.batch_view.save_button.isEnabled()
        ):
            return True
        question = PatientPageMessage.DISCARD_BATCH_CORRECTIONS_PROMPT.render()
        return dialogs.confirm_action(self.window(), question, "Discard the corrections")

    def refresh(self) -> None:
        self.draft_autosaver.write_draft()
        self.selector.select(self.selector.requested_key)

    def hideEvent(self, event: QHideEvent) -> None:
        self.draft_autosaver.write_draft()  # The draft must be on disk for an erasure to find it.
        super().hideEvent(event)

    def select_model_or_form(self, requested_key: str) -> None:
        """Select the model or template with the id `requested_key`, falling back to the first one listed."""
        self.selector.select(requested_key)

    def select_model_if_idle(self, model: Model) -> None:
        """Select a newly saved `model`, unless that would replace a template, entered data or an unrelated model."""
        is_idle = not self.entry_state.has_values and self.entry_state.batch is None
        selection = self.entry_state.selection
        is_replaceable = is_idle and (selection is None or selection.is_superseded_by(model))
        self.selector.select(model.id if is_replaceable else self.selector.requested_key)

    def _check_saved_case(self, snapshot: EntrySnapshot) -> None:
        """Clear the entry if its saved case was erased, or if it was changed elsewhere and has no edits here."""
        saved_case = self.entry_state.saved_case
        if snapshot.case_key != (saved_case.key if saved_case else ""):
            return
        if snapshot.is_patient_erased:
            self._discard_erased_patient()
        elif snapshot.stored_case and snapshot.stored_case != saved_case and not self.entry_state.has_unsaved_changes:
            self.start_new_patient()
            description = snapshot.stored_case.description
            self.show_message(PatientPageMessage.FORM_CLEARED_AFTER_CASE_CHANGE.render(case_description=description))

    def _set_selection(self, selection: EntrySelection | None) -> None:
        """Display `selection`, rebuilding the inputs if its fields are new, or the empty view if it is None."""
        has_same_fields = selection is not None and selection.has_same_fields(self.entry_state.selection)
        self.entry_state.set_selection(selection)
        if has_same_fields:
            self._show_entry_state()
            self._check_drift()
            return
        is_first_selection = self._view_stack.isHidden()
        self.batch_view.batch = None
        self._view_stack.show()
        self._show_single_case_view()
        if selection is None:
            self.patient_form.model = None
            self.subtitle_label.clear()
            self.caution_notice.show_message()
            self._view_stack.setCurrentWidget(self._empty_view)
        else:
            self.patient_form.build_inputs(selection)
            self._show_entry_state()
            if is_first_selection:
                self.patient_form.case_id_input.setFocus()
            else:
                self.show_message()
        self._check_drift()

    def _discard_erased_patient(self) -> None:
        """Clear the entry and the batch without prompting, after a displayed patient was erased."""
        self.entry_state.discard_patient_data()
        self.batch_view.batch = None
        self._show_entry_state()
        self._show_single_case_view()

    def _check_drift(self) -> None:
        if model := self.entry_state.model:
            self._drift_worker.start_job(
                lambda _: check_recent_drift(self._register, model),
                lambda text: self.drift_notice.show_message(text, "warning"),
                self.show_error,
            )
        else:
            self._drift_worker.cancel()
            self.drift_notice.show_message()

    def _show_entry_state(self) -> None:
        """Update the widgets from the entry state, and schedule a draft write."""
        entry_state = self.entry_state
        if entry_state.selection is None:
            return
        self.draft_autosaver.schedule_write()
        previous_model = self.patient_form.model
        self.patient_form.show_entry(entry_state)
        if self.patient_form.model is not previous_model:
            self._check_drift()
        self.measure_button.setVisible(self.patient_form.photo_panel is None)
        status = describe_entry_status(entry_state, self.selector.readiness_by_organ)
        self.subtitle_label.setText(status.subtitle)
        if status.caution != self.caution_notice.text:
            self.caution_notice.show_message(status.caution, "warning")
        if self.save_bar.comment_input.text().strip() != entry_state.case_info.comment:
            with QSignalBlocker(self.save_bar.comment_input):
                self.save_bar.comment_input.setText(entry_state.case_info.comment)
        if entry_state.batch and entry_state.batch is not self.batch_view.batch:
            self.batch_view.update_batch(entry_state.batch)
        prediction = entry_state.prediction
        if prediction is not self._displayed_prediction or entry_state.field_errors != self._displayed_errors:
            self._displayed_prediction = prediction
            self._displayed_errors = entry_state.field_errors
            self.show_message()
            self.patient_form.field_inputs.highlight_fields(entry_state.queried_fields)
            if prediction:
                category = entry_state.case_info.category
                self.prediction_panel.show_prediction(prediction, category, entry_state.confirmed_fields)
            elif entry_state.field_errors:
                self.prediction_panel.show_field_errors(entry_state.field_errors)
        if not (prediction or entry_state.field_errors):
            self.prediction_panel.set_placeholder(*status.placeholder_texts)

    def start_case_on_template(self, template_id: str) -> None:
        """Start a new case on the template with `template_id`."""
        self.start_new_patient()
        self.selector.select(template_id)
        self.patient_form.case_id_input.setFocus()

    def start_new_patient(self) -> None:
        """Clear the form for a new case, unless the user chooses to keep unsaved input."""
        self.wait_for_pending_jobs()
        if self.entry_state.selection and self.entry_state.start_new_patient():
            self.show_message()
            self._show_entry_state()
            self._show_single_case_view()
            self.patient_form.case_id_input.setFocus()

    def _on_form_edited(self) -> None:
        case_info = replace(
            self.patient_form.case_info_inputs.get_case_info(), comment=self.save_bar.comment_input.text().strip()
        )
        was_cleared = self.entry_state.apply_edits(self.patient_form.get_field_texts(), case_info)
        if self.notice.property("level") == "done" and not self.entry_state.saved_case_key:
            self.show_message()
        self._show_entry_state()
        if was_cleared:
            self.show_message(PatientPageMessage.FORM_CLEARED_FOR_NEXT_PATIENT.render())

    def _on_category_changed(self) -> None:
        had_result = self.prediction is not None
        self._on_form_edited()
        if had_result:
            self.calculate_risk()

    def _apply_paste(self, paste: ParsedPaste, is_whole_case: bool = False) -> bool:
        """Apply `paste` to the entry and report the filled fields. Return True if it was applied."""
        was_applied = self.entry_state.apply_paste(paste, is_whole_case)
        self._show_entry_state()
        if was_applied:
            self.patient_form.report_paste(paste)
        return was_applied

    def calculate_risk(self) -> None:
        """Validate and score the form's values."""
        self.entry_state.calculate_prediction()
        self._show_entry_state()
        if self.prediction_panel.first_warning_button and not self.patient_form.category_combo.hasFocus():
            self.prediction_panel.first_warning_button.setFocus()
        elif self.entry_state.model is None:
            self.save_bar.save_button.setFocus()

    def _focus_field_for_correction(self, field_index: int) -> None:
        """Focus the input of the model's field at `field_index`, or open the photos if it is measured from them."""
        model = self.entry_state.model
        selection = self.entry_state.selection
        if model is None or selection is None:
            return
        if field_index in model.form.photo_field_indices:
            self.measure_photos()
        else:
            self.patient_form.field_inputs.focus_field(selection.map_to_form_indices(model)[field_index])

    def confirm_values(self, field_indices: tuple[int, ...]) -> None:
        """Accept the values at `field_indices` despite their input warnings."""
        self.entry_state.confirm_suspect_values(field_indices)
        self._show_entry_state()

    def measure_photos(self, dropped_paths: Sequence[Path] = ()) -> None:
        """Open the measurement dialog with the case's photos and any `dropped_paths`. Typed values are kept."""
        if self.entry_state.selection is None:
            return
        if measure_case_photos(self, self._register, self.entry_state, dropped_paths, self._show_entry_state):
            self._show_single_case_view()
            model = self.entry_state.model
            if model and model.form.photo_protocol:
                self.calculate_risk()

    def show_example_patient(self) -> None:
        """Display the prediction for an example patient."""
        if self._confirm_discard_batch() and self.entry_state.start_new_patient():
            model, field_texts = load_example_case(self._library)
            self._set_selection(EntrySelection.from_model(model))
            self.selector.select(model.id)
            self.entry_state.load_example(field_texts)
            self._show_entry_state()

    def show_example_photos(self) -> None:
        """Open the measurement dialog on the example photos, which are never added to a case."""
        from needlepoint.gui.photos.measure_dialog import MeasureDialog

        MeasureDialog(self.window(), "", None, is_example=True).run_modal()

    def choose_file(self) -> None:
        """Prompt for a file of one or more patients and open it."""
        if self.entry_state.selection and (path := dialogs.ask_open_path(self, "Load one patient, or score several")):
            self.open_file(path)

    def open_file(self, path: Path) -> bool:
        model = self.entry_state.file_model
        if has_photo_suffix(path):
            self.measure_photos([path])
            return True
        if model is None:
            if self.entry_state.selection:
                self.archive_import_requested.emit(path)
            return self.entry_state.selection is not None

        def score_file(table: Table, job_context: JobContext, decimal_mark: str | None) -> ScoredBatch:
            return score_table(
                model,
                *match_field_columns(model.form, table, path, decimal_mark, job_context, model.required_field_indices),
                job_context,
            )

        def on_scored(batch: ScoredBatch) -> None:
            current_model = self.entry_state.file_model
            if current_model and current_model.id == model.id:
                self._load_batch(batch)

        self.open_table(path, lambda table: self.run_read_job(partial(score_file, table), on_scored))
        return True

    def _load_batch(self, batch: ScoredBatch) -> None:
        """Display `batch` as a table, or load it into the form if it has only one row."""
        if len(batch.table) > 1:
            if not self._confirm_discard_batch():
                return
            self.entry_state.set_batch(batch)
            self.batch_view.show_batch(batch)
            self._show_batch_view()
        elif self._apply_paste(self.entry_state.build_row_paste(batch, 0), is_whole_case=True):
            self._show_single_case_view()
            self.calculate_risk()

    def _show_batch_view(self) -> None:
        self._back_to_batch_button.hide()
        self._view_stack.setCurrentWidget(self.batch_view)
        self.batch_view.table.setFocus()

    def _show_single_case_view(self) -> None:
        self._back_to_batch_button.setVisible(self.batch_view.batch is not None)
        self._view_stack.setCurrentWidget(self._single_case_view)

    def _open_batch_row(self, row_index: int) -> None:
        if self.entry_state.open_batch_row(row_index):
            self._show_entry_state()
        self._show_single_case_view()

    def confirm_close(self) -> bool:
        return self._confirm_discard_batch() and (
            self.draft_autosaver.write_draft() or self.entry_state.confirm_discard()
        )
