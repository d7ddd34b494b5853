"""The Results page: a model's performance on held-out cases."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from PySide6.QtCore import QTimer, Signal
from PySide6.QtGui import QKeySequence, QShortcut, QShowEvent
from PySide6.QtWidgets import QTabWidget

from needlepoint.concurrency.job_context import JobContext
from needlepoint.datasets.temporal_split import TemporalSplit, list_case_date_columns, split_by_date
from needlepoint.errors import InputError
from needlepoint.gui import dialogs
from needlepoint.gui.pages.results import detail_sections, temporal_validation
from needlepoint.gui.pages.results.band_editor import BandEditor, BandErrorsCard
from needlepoint.gui.pages.results.feature_reduction import FeatureReductionView, ReductionCostCard
from needlepoint.gui.pages.results.publication import DescriptiveTablesView, create_command_card
from needlepoint.gui.pages.results.save_dialog import SaveModelDialog
from needlepoint.gui.pages.results.summary_cards import CollapsibleSection, CutoffsCard, VerdictCard
from needlepoint.gui.plots.curve_grid import build_curve_plots
from needlepoint.gui.plots.validation_cards import build_validation_cards
from needlepoint.gui.reports.model import export_model_report
from needlepoint.gui.widgets.factories import (
    STRETCH,
    Card,
    LayoutItem,
    add_items,
    clear_layout,
    create_button,
    create_column,
    create_combo_box,
    create_empty_state,
    create_label,
    create_row,
    wrap_layout,
)
from needlepoint.gui.widgets.incremental import create_incremental_column
from needlepoint.gui.widgets.notice import Notice
from needlepoint.gui.widgets.page import Page
from needlepoint.gui.widgets.tables import create_table_cards
from needlepoint.messages.formatting import format_count
from needlepoint.messages.pages import ResultsPageMessage
from needlepoint.methods.catalogue import METHOD_NAMES
from needlepoint.methods.settings import Settings
from needlepoint.models.library import ModelLibrary
from needlepoint.models.model import ModelDescription, TrainingResult
from needlepoint.presentation.models import report_tables
from needlepoint.presentation.models.model_statements import (
    describe_lineage,
    describe_short_form,
    list_cautions_not_in_verdict,
)
from needlepoint.presentation.models.report_tables import build_reproduction_command
from needlepoint.presentation.models.validation_summary import build_validation_history_table
from needlepoint.table_io.table import Table
from needlepoint.validation.bands import BandRule
from needlepoint.validation.field_curve import FieldCurve
from needlepoint.workflows.recalibration import apply_method_and_cutoffs
from needlepoint.workflows.retraining import attach_training_dataset, get_training_dataset, retrain_model

T = TypeVar("T")
SAVE_OPTION = "Save it"
DISCARD_OPTION = "Discard it"
DETAIL_BUILDERS = {
    "Methods": detail_sections.iter_method_items,
    "Subgroups and classes": detail_sections.iter_subgroup_items,
    "What was learned": detail_sections.iter_learned_structure_items,
    "Cases to review": detail_sections.iter_misclassification_items,
}
VALIDATION_TAB_INDEX = 2
MODELS_PAGE_HINT = (
    "To validate a saved model on another file, or to recalibrate it to another laboratory, go to Models."
)


class ResultsPage(Page):
    """The Results page. A model without an id is unsaved, and is never discarded without confirmation."""

    model_saved = Signal(object)
    train_page_requested = Signal()

    def __init__(self, library: ModelLibrary) -> None:
        super().__init__("Results")
        self._library = library
        self.training_result: TrainingResult | None = None
        self.band_editor: BandEditor | None = None
        self.reduction_cost_card: ReductionCostCard | None = None
        self._is_locked = False
        self._previous_result: TrainingResult | None = None  # The result before retraining, which Undo restores.
        self.undo_button = create_button(
            "Undo", self._undo_retraining, "rotate-ccw", tooltip="Back to the model as it was before this run"
        )
        self._report_button = create_button("Report…", self._prompt_for_report, "file-text")
        self.save_button = create_button("Save model…", self.prompt_to_save, "save", "primary", "Ctrl+S")
        self._action_buttons = (self._report_button, self.save_button)
        add_items(self.actions_layout, self.undo_button, *self._action_buttons)
        self._tab_builders: dict[str, Callable[[TrainingResult], Iterator[LayoutItem]]] = {
            "Summary": self._iter_summary_items,
            "Shorter form": self._iter_feature_reduction_items,
            "Validation": self._iter_validation_items,
            "For a paper": self._iter_publication_items,
            "Details": lambda training_result: DETAIL_BUILDERS[self.detail_combo.currentText()](training_result),
        }
        self.detail_combo = create_combo_box("Detail", DETAIL_BUILDERS, 22)
        self.method_combo = create_combo_box("Method that answers", min_width_chars=28)
        self.method_combo.setToolTip("The consensus is the safer choice: picking the best score afterwards flatters it")
        self.tabs = QTabWidget(documentMode=True)
        self.tabs.setAccessibleName("Sections")
        self._tab_layouts = [create_column() for _ in self._tab_builders]
        selectors_layout = create_row(self.detail_combo, STRETCH, self.method_combo)
        selectors_layout.setContentsMargins(0, 12, 0, 0)
        for name, tab_layout in zip(self._tab_builders, self._tab_layouts, strict=True):
            self.tabs.addTab(
                wrap_layout(
                    create_column(selectors_layout, (tab_layout, 1), spacing=0) if name == "Details" else tab_layout
                ),
                name,
            )
        advice = "Train a model, or open a saved one on the Models page."
        self._empty_view = Card(
            create_empty_state(
                "chart-line",
                "No results yet",
                advice,
                create_button("Go to Train", self.train_page_requested.emit, kind="primary"),
            )
        )
        add_items(self.body_layout, (self._empty_view, 1), (self.tabs, 1))
        self.clear_results()
        self.tabs.currentChanged.connect(self.refresh)
        self.detail_combo.currentIndexChanged.connect(self._show_detail)
        self.worker.job_ended.connect(self._unlock_controls)
        self.method_combo.activated.connect(lambda: self._adjust_model(self.method_combo.currentData(), None))
        QShortcut(QKeySequence.StandardKey.Save, self, self.save_button.click)

    @property
    def has_unsaved_model(self) -> bool:
        """Whether the displayed model has not been saved to the library."""
        return self.training_result is not None and not self.training_result.model.id

    def clear_results(self) -> None:
        """Discard the displayed results and show the empty view."""
        self._cancel_locking_job()
        self.training_result = self.band_editor = self._previous_result = None
        self.undo_button.hide()
        self.show_message()
        self.subtitle_label.setText("How a model did on cases that it had not seen.")
        self._empty_view.show()
        for widget in (self.tabs, *self._action_buttons):
            widget.hide()
        for tab_layout in self._tab_layouts:
            clear_layout(tab_layout)

    def confirm_and_clear_results(self) -> bool:
        """Clear the page for a new training run. Return False if the user keeps the unsaved model instead."""
        if is_confirmed := self.confirm_close():
            self.clear_results()
        return is_confirmed

    def show_training_result(
        self, training_result: TrainingResult, previous_result: TrainingResult | None = None
    ) -> None:
        """Display `training_result`. If `previous_result` is given, the Undo button restores it."""
        self._cancel_locking_job()
        self._previous_result = previous_result
        self.undo_button.setVisible(previous_result is not None)
        self.show_message()
        self._empty_view.hide()
        for widget in (self.tabs, *self._action_buttons):
            widget.show()
        self.method_combo.clear()
        for key in training_result.model.methods:
            self.method_combo.addItem(f"Answer with: {METHOD_NAMES[key]}", key)
        self.method_combo.setCurrentIndex(self.method_combo.findData(training_result.model.method))
        self.method_combo.setEnabled(training_result.held_out is not None)
        self._set_training_result(training_result, first_stale_tab_index=0)
        self.tabs.setCurrentIndex(0)

    def _set_training_result(self, training_result: TrainingResult, first_stale_tab_index: int) -> None:
        """Set the current result, and clear the tabs from `first_stale_tab_index` on so that they are rebuilt."""
        self.training_result = training_result
        model = training_result.model
        save_status = "not saved yet" if self.has_unsaved_model else f"saved {model.identity.created}"
        size_text = f"{model.provenance.case_count:,} cases, {format_count(len(model.used_field_indices), 'field')}"
        self.subtitle_label.setText(f"{model.identity.title} · {size_text} · {save_status}")
        self.save_button.setEnabled(self.has_unsaved_model)
        for tab_layout in self._tab_layouts[first_stale_tab_index:]:
            clear_layout(tab_layout)
        self.refresh()

    def refresh(self) -> None:
        tab_layout = self._tab_layouts[self.tabs.currentIndex()]
        if self.training_result and self.isVisible() and not tab_layout.count():
            tab_layout.addWidget(
                create_incremental_column(
                    self._tab_builders[self.tabs.tabText(self.tabs.currentIndex())](self.training_result)
                )
            )

    def showEvent(self, event: QShowEvent) -> None:
        # By default the method combo box gets the focus, and an arrow key meant for scrolling would change it.
        if not event.spontaneous():
            QTimer.singleShot(0, self, self.tabs.setFocus)

    def _show_detail(self) -> None:
        clear_layout(self._tab_layouts[-1])
        self.refresh()

    def _iter_summary_items(self, training_result: TrainingResult) -> Iterator[LayoutItem]:
        model = training_result.model
        self.verdict_card = VerdictCard(model)
        self.band_editor = None
        yield self.verdict_card
        yield from (Notice(caution, "warning") for caution in list_cautions_not_in_verdict(model))
        yield from (
            create_label(text, "muted") for text in (describe_lineage(model), describe_short_form(model)) if text
        )
        if model.banding is None:
            yield from create_table_cards(report_tables.build_confusion_table(model, model.metrics[model.method]))
            return
        self.cutoffs_card = CutoffsCard(model.banding)
        self.reduction_cost_card = None
        if self._previous_result and self._previous_result.model.provenance.settings != model.provenance.settings:
            self.reduction_cost_card = ReductionCostCard(self._previous_result.model, model)
            yield self.reduction_cost_card
        if training_result.held_out:
            self.band_editor = BandEditor(model, training_result.held_out)
            self.band_editor.banding_previewed.connect(self.verdict_card.show_banding)
            self.band_editor.banding_previewed.connect(self.cutoffs_card.show_banding)
            if self.reduction_cost_card:
                self.band_editor.banding_previewed.connect(self.reduction_cost_card.show_banding)
            self.band_editor.rule_committed.connect(lambda rule: self._adjust_model(model.method, rule))
            yield self.band_editor
        else:
            yield (errors_card := BandErrorsCard(model))
            errors_card.show_banding(model.banding)
        self.metrics_section = CollapsibleSection(
            "Sensitivity, specificity, predictive values and likelihood ratios", self.cutoffs_card
        )
        yield self.metrics_section

    def _create_unavailable_card(
        self, training_result: TrainingResult, title: str, requires_retraining: bool = True
    ) -> Card | None:
        """Return a card that explains why the section `title` is unavailable, or None if it is available.

        The section needs the model's training cases. If `requires_retraining` is True, the model must also not be a
        recalibration.
        """
        model = training_result.model
        if requires_retraining and model.parent:
            return Card(
                title=title,
                note=ResultsPageMessage.SECTION_NEEDS_PARENT_MODEL.render(parent_title=model.parent.title),
            )
        if training_result.dataset is not None:
            return None
        if training_result.held_out is None:
            return Card(title=title, note=ResultsPageMessage.SECTION_NEEDS_LOCAL_MODEL.render())
        note = ResultsPageMessage.SECTION_NEEDS_TRAINING_TABLE.render(file_name=model.provenance.file)
        return Card(
            create_row(create_button("Open that table…", self._choose_training_table, "folder-open"), STRETCH),
            title=title,
            note=note,
        )

    def _iter_feature_reduction_items(self, training_result: TrainingResult) -> Iterator[LayoutItem]:
        if card := self._create_unavailable_card(training_result, "Find a shorter form"):
            yield card
            return
        self.feature_reduction_view = FeatureReductionView(training_result)
        self.feature_reduction_view.search_requested.connect(self._search_reduced_forms)
        self.feature_reduction_view.training_requested.connect(self._train_reduced_model)
        yield self.feature_reduction_view

    def _iter_validation_items(self, training_result: TrainingResult) -> Iterator[LayoutItem]:
        model = training_result.model
        if model.temporal_validation:
            yield create_label(f"Tested on {model.temporal_validation.source}.", "heading")
            yield from build_validation_cards(model, model.temporal_validation)
        elif card := self._create_unavailable_card(training_result, temporal_validation.TITLE):
            yield card
        elif training_result.dataset and list_case_date_columns(training_result.dataset):
            self.temporal_validation_card = temporal_validation.TemporalValidationCard(training_result.dataset)
            self.temporal_validation_card.validation_requested.connect(self._run_temporal_validation)
            yield self.temporal_validation_card
        else:
            yield Card(title=temporal_validation.TITLE, note=ResultsPageMessage.SECTION_NEEDS_CASE_DATES.render())
        if model.validations:
            yield from create_table_cards(build_validation_history_table(model))
        yield create_label(MODELS_PAGE_HINT, "muted")

    def _iter_publication_items(self, training_result: TrainingResult) -> Iterator[LayoutItem]:
        model = training_result.model
        export_buttons = (
            [create_button("Export each case's predictions…", self._export_predictions, "download")]
            if training_result.held_out
            else []
        )
        yield create_row(
            (create_label("Each … button saves a figure as SVG, PDF or PNG, or copies a table.", "muted"), 1),
            *export_buttons,
        )
        if model.banding:
            yield from create_table_cards(report_tables.build_cutoffs_table(model.banding))
        yield from build_curve_plots(model, model.metrics)
        if card := self._create_unavailable_card(training_result, "Table 1 and odds ratios", requires_retraining=False):
            yield card
        elif training_result.dataset:
            yield DescriptiveTablesView(model, training_result.dataset)
        if build_reproduction_command(model):
            yield create_command_card(model)

    def _run_locking_job(
        self, progress_text: str, job: Callable[[JobContext], T], on_done: Callable[[T], object]
    ) -> None:
        """Run a `job` that depends on the displayed model, disabling the controls that change it until the job ends."""
        self.wait_for_pending_jobs()
        self.show_message()
        self.run_job(progress_text, job, on_done)
        self._set_locked(True)

    def _set_locked(self, is_locked: bool) -> None:
        self._is_locked = is_locked
        for widget in (self.tabs, self.undo_button, self._report_button):
            widget.setEnabled(not is_locked)
        self.save_button.setEnabled(self.has_unsaved_model and not is_locked)

    def _unlock_controls(self) -> None:
        self._set_locked(False)

    def _cancel_locking_job(self) -> None:
        if self._is_locked:
            self.worker.cancel()

    def _choose_training_table(self) -> None:
        """Prompt for the model's training table, and attach its cases to the current result."""

        def on_table_read(table: Table) -> None:
            if training_result := self.training_result:
                self._run_locking_job(
                    "Checking",
                    lambda _: attach_training_dataset(training_result, table),
                    lambda result_with_cases: self._set_training_result(result_with_cases, 1),
                )

        if path := dialogs.ask_open_path(self, "Open the table that the model was trained on"):
            self.open_table(path, on_table_read)

    def _search_reduced_forms(self, required_fields: tuple[str, ...], excluded_fields: tuple[str, ...]) -> None:
        training_result = self.training_result
        assert training_result is not None

        def search_forms(job_context: JobContext) -> FieldCurve:
            # Loads SciPy off the GUI thread.
            from needlepoint.workflows.feature_reduction import compute_feature_reduction_curve

            return compute_feature_reduction_curve(training_result, required_fields, excluded_fields, job_context)

        self._run_locking_job("Trying shorter forms", search_forms, self.feature_reduction_view.show_curve)

    def _train_reduced_model(self, settings: Settings) -> None:
        if previous_result := self.training_result:
            job = partial(retrain_model, previous_result, settings, None)
            self._run_locking_job(
                "Training the shorter model",
                job,
                lambda new_result: self.show_training_result(new_result, previous_result),
            )

    def _run_temporal_validation(self, split_date: str, date_column: str) -> None:
        """Retrain on the cases up to `split_date` in `date_column`, and validate on the later cases."""
        previous_result = self.training_result
        assert previous_result is not None

        def retrain_on_earlier_cases(job_context: JobContext) -> tuple[TrainingResult, TemporalSplit]:
            periods = split_by_date(get_training_dataset(previous_result), split_date, date_column)
            return retrain_model(previous_result, None, periods, job_context), periods

        def on_retrained(result: tuple[TrainingResult, TemporalSplit]) -> None:
            new_result, periods = result
            self.show_training_result(new_result, previous_result)
            self.tabs.setCurrentIndex(VALIDATION_TAB_INDEX)
            message = ResultsPageMessage.RETRAINED_ON_EARLIER_CASES.render()
            self.show_message(" ".join((message, *(finding.message for finding in periods.findings))))

        self._run_locking_job("Training on the earlier cases", retrain_on_earlier_cases, on_retrained)

    def _undo_retraining(self) -> None:
        if self._previous_result:
            self.show_training_result(self._previous_result)

    def _adjust_model(self, method: str, rule: BandRule | None) -> None:
        """Replace the model with an unsaved copy that uses `method` and `rule`, if either differs.

        A `rule` of None keeps the current rule.
        """
        training_result = self.training_result
        assert training_result is not None
        model = training_result.model
        rule = rule or (model.banding.rule if model.banding else None)
        if training_result.held_out and (method != model.method or (model.banding and rule != model.banding.rule)):
            self.show_message()
            job = partial(apply_method_and_cutoffs, training_result, method, rule)
            adjusted_result = (
                job()
                if training_result.later_dataset is None
                else self.run_job_blocking("Validating on the later cases", job)
            )
            self._set_training_result(adjusted_result, first_stale_tab_index=int(method == model.method))
            if method == model.method:
                self.verdict_card.show_model(adjusted_result.model)

    def prompt_to_save(self) -> bool:
        """Prompt for a name and save the model. Return True if no unsaved model remains."""
        if self.training_result is None or not self.has_unsaved_model:
            return True
        self._cancel_locking_job()
        dialog = SaveModelDialog(self, self.training_result.model)
        while dialog.exec() and not self.save_model(dialog.name_input.text(), dialog.get_description()):
            dialogs.show_message_box(self, self.notice.text)
        dialog.deleteLater()
        return not self.has_unsaved_model

    def save_model(self, name: str, description: ModelDescription) -> bool:
        """Add the model to the library. On an `InputError`, display it and return False."""
        assert self.training_result is not None
        training_result = self.training_result
        try:
            saved_result = self.run_job_blocking(
                "Saving", lambda _: self._library.save_model(training_result, name, description)
            )
        except InputError as error:
            self.show_error(error)
            return False
        self._set_training_result(
            saved_result,
            first_stale_tab_index=len(self._tab_layouts)
            if saved_result.model.failed_validation == training_result.model.failed_validation
            else 0,
        )
        self.show_message(
            ResultsPageMessage.MODEL_SAVE_COMPLETED.render(model_title=saved_result.model.identity.title), "done"
        )
        self.model_saved.emit(saved_result.model)
        return True

    def confirm_close(self) -> bool:
        if self.training_result is None or not self.has_unsaved_model:
            return True
        question = ResultsPageMessage.UNSAVED_MODEL_PROMPT.render(model_name=self.training_result.model.identity.name)
        answer = dialogs.ask_question(self.window(), question, SAVE_OPTION, DISCARD_OPTION)
        return answer == DISCARD_OPTION or (answer == SAVE_OPTION and self.prompt_to_save())

    def _export_predictions(self) -> None:
        if self.training_result and (held_out := self.training_result.held_out):
            model = self.training_result.model
            self.export_table(
                f"{model.identity.name} predictions", partial(held_out.build_export_table, model.method, model.banding)
            )

    def _prompt_for_report(self) -> None:
        if self.training_result:
            export_model_report(self, self.training_result.model, self.training_result.dataset)
