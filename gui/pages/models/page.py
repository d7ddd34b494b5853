"""The Models page: the library of saved models."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QPlainTextEdit, QStackedWidget

from needlepoint.concurrency.job_context import JobContext
from needlepoint.findings import Finding
from needlepoint.gui import dialogs
from needlepoint.gui.plots.validation_cards import build_validation_cards
from needlepoint.gui.reports.model import export_model_report
from needlepoint.gui.reports.pdf import open_pdf_viewer
from needlepoint.gui.reports.validation import render_validation_report
from needlepoint.gui.widgets.factories import (
    STRETCH,
    Card,
    add_items,
    clear_layout,
    create_button,
    create_column,
    create_label,
    create_row,
    wrap_layout,
)
from needlepoint.gui.widgets.incremental import create_incremental_column
from needlepoint.gui.widgets.notice import Notice
from needlepoint.gui.widgets.page import Page
from needlepoint.gui.widgets.tables import ROW_HEIGHT, TableView, TextTableModel
from needlepoint.gui.worker import Worker
from needlepoint.messages.pages import ModelsPageMessage
from needlepoint.models.external_validations import ExternalValidation
from needlepoint.models.library import ModelLibrary
from needlepoint.models.model import Model, TrainingResult
from needlepoint.presentation.models.library_overview import LibraryOverview, load_library_overview
from needlepoint.presentation.models.model_statements import (
    UNVALIDATED_IMPORT_CAUTION,
    collect_stored_labels,
    describe_failed_validation,
    describe_lineage,
    describe_short_form,
    is_unvalidated_import,
)
from needlepoint.presentation.models.terminology import format_class_names
from needlepoint.presentation.models.validation_summary import build_validation_history_table
from needlepoint.presentation.models.verdict import evaluate_fitness_for_use
from needlepoint.table_io.table import Table
from needlepoint.workflows.evaluation import run_external_validation
from needlepoint.workflows.labelled_dataset import (
    LabelledDataset,
    OutcomeColumnRequiredError,
    OutcomeTableRequiredError,
    UnknownLabelsError,
    build_case_table,
    read_labelled_dataset,
)
from needlepoint.workflows.recalibration import recalibrate_model

SUBTITLE = "A saved model never changes and is never deleted, so every saved case can be replayed."
RECALIBRATE_TOOLTIP = "Fit its risks and bands to new cases whose outcome is known, as a new version"
MAX_LABEL_PROMPTS = 30  # Each unknown label needs its own prompt.


class DisplayedValidation(NamedTuple):
    """A displayed validation and its model. `labelled_dataset` is set only if the validation was just computed."""

    model: Model
    validation: ExternalValidation
    labelled_dataset: LabelledDataset | None = None
    read_findings: tuple[Finding, ...] = ()  # Findings from reading the file; they are not stored.


class ModelsPage(Page):
    """The page that lists, imports, exports, validates and retires models."""

    model_use_requested = Signal(str)
    results_requested = Signal(object)

    def __init__(self, library: ModelLibrary) -> None:
        super().__init__("Models")
        self._library, self._list_worker = library, Worker(self)
        self._overview = LibraryOverview((), frozenset(), ())
        self.displayed_validation: DisplayedValidation | None = None
        self._import_button = create_button("Import a model…", self.choose_model_file, "upload")
        self._back_button = create_button("Back to the models", self._show_list)
        self._report_button = create_button("Report…", self._save_validation_report, "file-text")
        self.recalibrate_button = create_button(
            "Recalibrate", self._recalibrate_displayed_model, "rotate-ccw", tooltip=RECALIBRATE_TOOLTIP
        )
        add_items(
            self.actions_layout, self._import_button, self.recalibrate_button, self._report_button, self._back_button
        )
        self.validations_table = TableView("Validations of this model")
        self._caution_notice = Notice()
        self.validations_table.setToolTip("Click a validation to open it")
        self.models_table = TableView("Saved models")
        self._problems_notice = Notice()
        self._name_label = create_label(kind="lead")
        self._summary_label = create_label()
        self._details_label = create_label(kind="muted")
        self.use_button = create_button(
            "Use for patients", lambda: self.model_use_requested.emit(self.selected_model.id), "user-round", "primary"
        )
        self.retire_button = create_button(
            "Retire",
            self._toggle_retired,
            "archive",
            tooltip="Takes it off the Patient page, and keeps it for the cases that used it",
        )
        buttons_layout = create_row(
            self.use_button,
            create_button("Results", self.open_results, "chart-line"),
            create_button(
                "Validate…",
                self._choose_validation_file,
                "shield-check",
                tooltip="Test it on new cases whose outcome is known",
            ),
            create_button("Recalibrate…", self._choose_recalibration_file, "rotate-ccw", tooltip=RECALIBRATE_TOOLTIP),
            create_button("Report…", lambda: export_model_report(self, self.selected_model), "file-text"),
            create_button(
                "Export…",
                self._export_model,
                "download",
                tooltip="The model alone: no patient's row and no per-case result",
            ),
            STRETCH,
            self.retire_button,
        )
        self._selected_model_card = Card(
            create_column(self._name_label, self._summary_label, self._details_label, spacing=4),
            self._caution_notice,
            self.validations_table,
            buttons_layout,
        )
        self._list_view = wrap_layout(
            create_column(self._problems_notice, (Card(self.models_table), 1), self._selected_model_card, spacing=12)
        )
        self._validation_layout = create_column()
        self._view_stack = QStackedWidget()
        self._view_stack.addWidget(self._list_view)
        self._view_stack.addWidget(wrap_layout(self._validation_layout))
        add_items(self.body_layout, (self._view_stack, 1))
        self._selected_model_card.hide()
        self.models_table.activated.connect(self.open_results)
        for signal in (self.validations_table.clicked, self.validations_table.activated):
            signal.connect(self._open_validation)
        self._show_list()

    @property
    def selected_model(self) -> Model:
        """The selected model."""
        return self._overview.models[self.models_table.get_current_source_row() or 0]

    def refresh(self, model_id: str = "") -> None:
        previous_overview = self._overview
        selected_model_id = model_id or (self.selected_model.id if previous_overview.models else "")
        self._list_worker.start_job(
            lambda job_context: load_library_overview(self._library, previous_overview, job_context),
            lambda library_overview: self._show_overview(library_overview, selected_model_id),
            self.show_error,
        )

    def _show_overview(self, library_overview: LibraryOverview, selected_model_id: str) -> None:
        """Fill the models table from `library_overview` and select `selected_model_id`."""
        self._overview = library_overview
        report_table = library_overview.build_table()
        self._problems_notice.show_message(" ".join(library_overview.error_messages), "stop")
        self.models_table.set_table_model(
            TextTableModel(
                report_table.header,
                len(report_table.rows),
                lambda row_index, column_index: report_table.rows[row_index][column_index],
            )
        )
        self.models_table.selectionModel().currentRowChanged.connect(self._show_selected_model)
        self.models_table.selectRow(
            next(
                (row_index for row_index, model in enumerate(library_overview.models) if model.id == selected_model_id),
                0,
            )
        )
        self._selected_model_card.setVisible(bool(library_overview.models))

    def _show_selected_model(self) -> None:
        model = self.selected_model
        is_retired = self.selected_model.id in self._overview.retired_ids
        self._name_label.setText(model.identity.title)
        self._summary_label.setText(
            " ".join(
                filter(
                    None,
                    (f"{evaluate_fitness_for_use(model).title}.", describe_lineage(model), describe_short_form(model)),
                )
            )
        )
        self._caution_notice.show_message(
            describe_failed_validation(model) or (UNVALIDATED_IMPORT_CAUTION if is_unvalidated_import(model) else ""),
            "warning",
        )
        report_table = build_validation_history_table(model)
        self.validations_table.set_table_model(
            TextTableModel(
                report_table.header,
                len(report_table.rows),
                lambda row_index, column_index: report_table.rows[row_index][column_index],
            )
        )
        self.validations_table.setFixedHeight(ROW_HEIGHT * (1 + min(3, len(report_table.rows))) + 2)
        self.validations_table.setVisible(bool(report_table.rows))
        self.validations_table.scrollToBottom()
        details = {"Intended use": model.description.intended_use, "Protocol": model.description.protocol}
        details |= {"Cases from": model.description.source, "Id": model.id}
        self._details_label.setText("\n".join(f"{name}: {text[:240]}" for name, text in details.items() if text))
        self.use_button.setEnabled(not is_retired)
        self.retire_button.setText(" Bring back" if is_retired else " Retire")
        self.retire_button.setAccessibleName(self.retire_button.text().strip())

    def _show_list(self) -> None:
        self.subtitle_label.setText(SUBTITLE)
        self._view_stack.setCurrentWidget(self._list_view)
        self._back_button.hide()
        self._report_button.hide()
        self.recalibrate_button.hide()
        self._import_button.show()

    def open_results(self) -> None:
        """Load the selected model's results and request their display on the Results page."""
        model_id = self.selected_model.id
        self.run_job("Opening", lambda _: self._library.load_training_result(model_id), self.results_requested.emit)

    def choose_model_file(self) -> None:
        """Prompt for a model file and import it."""
        if path := dialogs.ask_open_path(self, "Import a model", dialogs.MODEL_FILE_FILTER):
            self.import_model(path)

    def import_model(self, path: Path, select_after_import: bool = False) -> None:
        """Verify the model file at `path` and add it to the library.

        If `select_after_import` is True, also request its use on the Patient page.
        """

        def on_imported(model: Model) -> None:
            self._show_list()
            self.show_message(ModelsPageMessage.MODEL_IMPORT_COMPLETED.render(model_title=model.identity.title), "done")
            self.refresh(model.id)
            if select_after_import:
                self.model_use_requested.emit(model.id)

        self.run_job("Importing", lambda _: self._library.import_model(path), on_imported, must_finish=True)

    def _export_model(self) -> None:
        """Show the user data that the selected model's file contains, then prompt for a path and write the file."""
        model = self.selected_model
        labels_text = "\n".join(
            f"{name}: {', '.join(label_values)}" for name, label_values in collect_stored_labels(model).items()
        )
        labels_view = QPlainTextEdit(labels_text, readOnly=True, tabChangesFocus=True)
        labels_view.setAccessibleName("Labels in the model file")
        advice = ModelsPageMessage.MODEL_EXPORT_CONTENTS.render(file_name=model.provenance.file)
        if failed_validation := model.failed_validation:
            advice += " " + ModelsPageMessage.MODEL_EXPORT_INCLUDES_FAILURE.render(source=failed_validation.source)
        if not dialogs.FormDialog(
            self, "What will leave this computer", "Export…", create_label(advice), labels_view
        ).run_modal():
            return
        if path := dialogs.ask_save_path(self, "Export the model", model.identity.title, dialogs.MODEL_FILE_FILTER):
            self.write_file(path, lambda _: self._library.export_model_bytes(model.id))

    def _toggle_retired(self) -> None:
        model_id = self.selected_model.id
        should_retire = self.selected_model.id not in self._overview.retired_ids
        self.run_job(
            "Saving",
            lambda _: self._library.set_retired(model_id, should_retire),
            lambda _: self.refresh(),
            must_finish=True,
        )

    def _choose_validation_file(self) -> None:
        if path := dialogs.ask_open_path(self, "Choose new cases whose outcome is known"):
            self.open_file(path)

    def open_file(self, path: Path) -> bool:
        if self._overview.models:
            self.open_table(path, partial(self._read_labelled_cases, self._validate_model, self.selected_model, path))
        return bool(self._overview.models)

    def _choose_recalibration_file(self, model: Model | None = None) -> None:
        if path := dialogs.ask_open_path(self, "Choose your own cases, with their outcomes"):
            self.open_table(
                path, partial(self._read_labelled_cases, self._recalibrate_model, model or self.selected_model, path)
            )

    def _read_labelled_cases(
        self,
        on_done: Callable[[Model, LabelledDataset, tuple[Finding, ...]], None],
        model: Model,
        path: Path,
        table: Table,
        diagnoses: Table | None = None,
        **label_options: Any,
    ) -> None:
        """Read `table` as labelled cases of `model`, and pass them to `on_done`.

        If the diagnoses, the outcome column or a label's meaning is missing, prompt for it and retry with the answer in
        `diagnoses` or `label_options`.
        """
        retry = partial(self._read_labelled_cases, on_done, model, path, table)

        def read_dataset(job_context: JobContext) -> tuple[LabelledDataset, tuple[Finding, ...]]:
            case_table = build_case_table(model, table, path, diagnoses, job_context=job_context)
            return read_labelled_dataset(
                model, case_table, job_context=job_context, **label_options
            ), case_table.findings

        def on_error(error: BaseException) -> None:
            if isinstance(error, OutcomeTableRequiredError) and diagnoses is None:
                self.show_message(str(error))
                if diagnoses_path := dialogs.ask_open_path(self, "Choose the table of diagnoses"):
                    self.open_table(diagnoses_path, retry)
            elif isinstance(error, OutcomeColumnRequiredError):
                if outcome_column := dialogs.ask_choice(self, str(error), error.column_names):
                    retry(diagnoses, outcome=outcome_column)
            elif isinstance(error, UnknownLabelsError) and len(error.labels) <= MAX_LABEL_PROMPTS:
                if label_mapping := self._prompt_for_label_mapping(model, error.labels):
                    retry(diagnoses, **label_options, **label_mapping)
            else:
                self.show_error(error)

        self.run_job("Reading", read_dataset, lambda result: on_done(model, *result), on_error)

    def _validate_model(
        self, model: Model, labelled_dataset: LabelledDataset, read_findings: tuple[Finding, ...]
    ) -> None:
        def on_validated(validation: ExternalValidation) -> None:
            self._show_validation(DisplayedValidation(model, validation, labelled_dataset, read_findings))
            save_validation = partial(self._library.record_validation, model, validation)
            self.run_job("Saving", lambda _: save_validation(), lambda _: self.refresh(), must_finish=True)

        self.run_job(
            "Validating",
            lambda job_context: run_external_validation(
                model, labelled_dataset, self._library.load_held_out_predictions(model), job_context
            ),
            on_validated,
        )

    def _recalibrate_model(self, model: Model, labelled_dataset: LabelledDataset, _: tuple[Finding, ...] = ()) -> None:
        def on_recalibrated(training_result: TrainingResult) -> None:
            self._show_list()
            self.results_requested.emit(training_result)

        self.show_message()
        self.run_job(
            "Recalibrating",
            lambda job_context: recalibrate_model(
                self._library.load_training_result(model.id), labelled_dataset, job_context
            ),
            on_recalibrated,
        )

    def _recalibrate_displayed_model(self) -> None:
        """Recalibrate on the displayed validation's cases, or prompt for a file if they are not loaded."""
        if self.displayed_validation and self.displayed_validation.labelled_dataset:
            self._recalibrate_model(self.displayed_validation.model, self.displayed_validation.labelled_dataset)
        elif self.displayed_validation:
            self._choose_recalibration_file(self.displayed_validation.model)

    def _prompt_for_label_mapping(self, model: Model, labels: list[str]) -> dict[str, list[str]] | None:
        """Prompt for the meaning of each of `labels`.

        Return the labels grouped under the keyword arguments of `evaluate`, or None if the user cancels.
        """
        class_options = (
            dict(zip(format_class_names(model), ("healthy", "positive"), strict=True))
            if len(model.form.classes) == 2
            else {}
        )
        options = class_options | {"leave these cases out": "drop_label"}
        label_mapping: dict[str, list[str]] = {option: [] for option in options.values()}
        for label_text in labels:
            question = ModelsPageMessage.LABEL_MEANING_PROMPT.render(label=label_text)
            answer = dialogs.ask_choice(self, question, list(options))
            if answer is None:
                return None
            label_mapping[options[answer]].append(label_text)
        return label_mapping

    def _open_validation(self) -> None:
        row_index = self.validations_table.get_current_source_row()
        if row_index is not None:
            validation = self.selected_model.all_validations[row_index]
            self._show_validation(DisplayedValidation(self.selected_model.adapt_to_validation(validation), validation))

    def _show_validation(self, displayed_validation: DisplayedValidation) -> None:
        self.displayed_validation = displayed_validation
        model, validation, _, read_findings = displayed_validation
        self.subtitle_label.setText(f"{model.identity.title}, validated on {validation.source}")
        clear_layout(self._validation_layout)
        self._validation_layout.addWidget(
            create_incremental_column(build_validation_cards(model, validation, read_findings))
        )
        self._view_stack.setCurrentIndex(1)
        self._import_button.hide()
        self._back_button.show()
        self._report_button.show()
        self.recalibrate_button.setVisible(model.banding is not None and not validation.overlaps_training_data)

    def _save_validation_report(self) -> None:
        displayed_validation = self.displayed_validation
        if displayed_validation and (
            path := dialogs.ask_save_path(self, "Save the report", "Validation", dialogs.PDF_FILE_FILTER)
        ):
            self.write_file(
                path,
                lambda _: render_validation_report(displayed_validation.model, displayed_validation.validation),
                lambda: open_pdf_viewer(path),
            )
