"""The Train page: open a table, answer four questions about it, and follow the training progress."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QMenu, QStackedWidget, QWidget

from needlepoint.concurrency.job_context import JobContext
from needlepoint.concurrency.workers import WORKER_POOL
from needlepoint.datasets.plan_options import format_plan_options
from needlepoint.datasets.table_configuration import TableConfiguration
from needlepoint.errors import InputError
from needlepoint.forms.form import Form
from needlepoint.gui import dialogs
from needlepoint.gui.pages.train.comparison_notice import ComparisonNotice
from needlepoint.gui.pages.train.expert_settings import ExpertSettingsCard
from needlepoint.gui.pages.train.progress_view import TrainingProgressView
from needlepoint.gui.pages.train.recipe_dialog import RecipeDialog
from needlepoint.gui.preferences import add_recent_path
from needlepoint.gui.questions.page import TableSetupPage
from needlepoint.gui.questions.setup_panel import TableSetupPanel
from needlepoint.gui.questions.training_fields import prompt_for_training_fields
from needlepoint.gui.widgets.author_input import AuthorInput
from needlepoint.gui.widgets.factories import (
    Card,
    add_items,
    create_button,
    create_empty_state,
    create_label,
    create_row,
)
from needlepoint.gui.worker import Worker
from needlepoint.messages.pages import TrainPageMessage
from needlepoint.models.library import EXAMPLES_DIRECTORY
from needlepoint.models.model import TrainingResult
from needlepoint.nuclei.exports import NucleusExports, read_nuclei, summarise
from needlepoint.nuclei.outcome_join import join_outcomes
from needlepoint.nuclei.protocol import is_photo_directory
from needlepoint.presentation.models.model_statements import describe_dropped_fields, summarize_cross_validation
from needlepoint.presentation.register.catalog_texts import format_organ
from needlepoint.register import (
    FieldCoverage,
    ModelComparison,
    Register,
    RegisterDataset,
    RegisterSummary,
    build_register_dataset,
    compare_models,
    find_active_model,
    list_erasure_file_names,
    list_known_forms,
    list_training_fields,
    summarise_register,
)
from needlepoint.table_io.reader import read_table

if TYPE_CHECKING:
    from needlepoint.gui.pages.train.photo_workflow import PhotoTrainingWorkflow


def _load_known_forms(register: Register) -> list[Form]:
    """Return the known forms, or only the library's if the register is unreadable, so that training still works."""
    try:
        return list_known_forms(register)
    except InputError:
        return register.library.list_active_forms()


def _preload_training_modules(job_context: JobContext) -> None:
    """Start the worker processes and import the training modules, while the user reviews the table."""
    WORKER_POOL.start_workers()
    from needlepoint.workflows.training import load_methods

    load_methods(job_context=job_context)


class TrainPage(TableSetupPage):
    """The Train page. `confirm_replace_results` is called before each run, which replaces the previous results."""

    training_finished = Signal(object)
    results_requested = Signal()

    def __init__(
        self, register: Register, author_input: AuthorInput, confirm_replace_results: Callable[[], bool]
    ) -> None:
        self.expert_settings, self.train_button = (
            ExpertSettingsCard(),
            create_button("Train", self.start_training, "play", "primary", "Ctrl+Enter"),
        )
        super().__init__("Train", self.train_button, partial(_load_known_forms, register))
        self._register = register
        self._author_input = author_input
        self._confirm_replace_results = confirm_replace_results
        self._register_dataset: RegisterDataset | None = None
        self._known_erasure_names: set[str] = set()
        self._photo_workflow: PhotoTrainingWorkflow | None = None
        self.save_to_register_button = create_button(
            "Keep in the register…",
            lambda: self._photo_workflow.save_to_register() if self._photo_workflow else None,
            "save",
        )
        self.training_worker = Worker(self)
        self.comparison_notice = ComparisonNotice()
        self._preload_worker = Worker(self)
        self._open_button = create_button("Open another…", self.choose_file, "folder-open")
        self._import_nuclei_button = self._create_import_nuclei_button()
        self._back_button = create_button("Back to the table", self.show_setup_panel)
        self.results_button = create_button("See the results", self.results_requested.emit, "chart-line", "primary")
        self._action_buttons = (
            self.reload_button,
            self.save_to_register_button,
            self._import_nuclei_button,
            self._open_button,
            self.train_button,
            self._back_button,
            self.results_button,
        )
        add_items(self.actions_layout, *self._action_buttons)

        self.progress_view = TrainingProgressView(self.training_worker.cancel)
        self._view_stack = QStackedWidget()
        for view in (self._create_start_view(), self.progress_view):
            self._view_stack.addWidget(view)
        add_items(self.body_layout, self.comparison_notice, (self._view_stack, 1))
        self.subtitle_label.setText("Learn from your own past cases. Nothing leaves this computer.")
        self._set_visible_buttons()

        self.training_worker.event_reported.connect(self.progress_view.show_event)
        self.training_worker.job_cancelled.connect(self._on_training_cancelled)

    def create_setup_panel(self) -> TableSetupPanel:
        questions = TableSetupPanel(
            "Before you train", lambda configuration: configuration.review.findings, self.expert_settings
        )
        self._view_stack.addWidget(questions)
        for key_sequence in ("Ctrl+Return", "Ctrl+Enter"):
            QShortcut(QKeySequence(key_sequence), questions, self.train_button.click)
        return questions

    def _create_import_nuclei_button(self) -> QWidget:
        menu_button = create_button(
            "Import nuclei…",
            None,
            "microscope",
            tooltip="One row for each nucleus, from ImageJ, QuPath or CellProfiler",
        )
        menu = QMenu(self)
        menu.addAction(
            "One long table…", lambda: self.load_nucleus_exports(dialogs.ask_open_path(self, "Choose the export"))
        )
        menu.addAction(
            "A folder of files…", lambda: self.load_nucleus_exports(dialogs.ask_directory(self, "Choose the folder"))
        )
        menu_button.setMenu(menu)
        return menu_button

    def _create_start_view(self) -> QWidget:
        example_buttons = [
            create_button(path.stem.replace("-", " ").title(), partial(self.open_file, path), kind="quiet")
            for path in sorted(EXAMPLES_DIRECTORY.glob("*.csv"))
        ]
        return Card(
            create_empty_state(
                "file-spreadsheet",
                "Open a table of past cases",
                "One row for each case, with its measurements and its confirmed diagnosis. "
                "Drop a spreadsheet, or a CSV, SPSS or Stata file here.",
                create_row(
                    create_button("Open a file…", self.choose_file, "folder-open", "primary"),
                    create_button("From the register", self.choose_register_cases, "clipboard-list"),
                ),
                create_row(
                    create_button(
                        "From photos…", self.choose_photos, "images", tooltip="A photo or a subfolder for each case"
                    ),
                    self._create_import_nuclei_button(),
                ),
                create_row(create_label("Or try an example:", "muted", wrap=False), *example_buttons, spacing=4),
            )
        )

    def _set_visible_buttons(self, *visible_buttons: QWidget) -> None:
        """Show `visible_buttons` and hide the other action buttons."""
        for action_button in self._action_buttons:
            action_button.setVisible(action_button in visible_buttons)

    def refresh(self) -> None:
        """Close a table that has no source file, such as one from the register or photos, after any new erasure."""
        previous_names = self._known_erasure_names
        self._known_erasure_names = list_erasure_file_names(self._register)
        if (
            self._known_erasure_names - previous_names
            and self.configuration
            and self.opened_file is None
            and not self.training_worker.is_busy
        ):
            self.configuration = self._register_dataset = None
            self._view_stack.setCurrentIndex(0)
            self._set_visible_buttons()
            self.show_message(TrainPageMessage.TABLE_CLOSED_AFTER_ERASURE.render())

    def _check_not_training(self) -> bool:
        """Return True if no training job is running; otherwise display a warning and return False."""
        if self.training_worker.is_busy:
            self.show_message(TrainPageMessage.TRAINING_ALREADY_RUNNING.render(), "warning")
        return not self.training_worker.is_busy

    def choose_file(self) -> None:
        """Prompt for a table file and open it."""
        if self._check_not_training() and (path := dialogs.ask_open_path(self, "Open a table of past cases")):
            self.open_file(path)

    def open_file(self, path: Path) -> bool:
        if path.is_dir() and is_photo_directory(path):
            self.choose_photos(path)
        elif path.is_dir():
            self.load_nucleus_exports(path)
        elif self._check_not_training():
            self.read_file(path, on_loaded=partial(add_recent_path, path))
        return True

    def choose_photos(self, directory: Path | None = None) -> None:
        """Start the photo training workflow on `directory`, prompting for one if it is None."""
        from needlepoint.gui.pages.train.photo_workflow import PhotoTrainingWorkflow

        if self._check_not_training():
            self._photo_workflow = self._photo_workflow or PhotoTrainingWorkflow(
                self, self._register, self._author_input
            )
            if directory:
                self._photo_workflow.open_directory(directory)
            else:
                self._photo_workflow.start_or_resume()

    def open_register_cases(self, organ: str | None, field_ids: Sequence[str]) -> None:
        """Load the confirmed cases of `organ`, with the fields in `field_ids`, as the training table."""

        def load_dataset(job_context: JobContext) -> tuple[RegisterDataset, TableConfiguration]:
            register_dataset = build_register_dataset(self._register, organ, field_ids, job_context)
            return register_dataset, TableConfiguration.from_table(
                register_dataset.table, (), job_context, register_dataset.overrides
            )

        def on_loaded(result: tuple[RegisterDataset, TableConfiguration]) -> None:
            self._register_dataset = result[0]
            self.show_configuration(None, result[1])

        if self._check_not_training():
            self.show_message()
            self.run_job("Gathering", load_dataset, on_loaded)

    def choose_register_cases(self) -> None:
        """Prompt for an organ, if several have enough confirmed cases, and then for its fields."""

        def prompt_for_organ(summary: RegisterSummary) -> None:
            organ_by_title = {
                f"{format_organ(readiness.organ)}: {readiness.summary}": readiness.organ
                for readiness in summary.organ_readiness
                if readiness.is_trainable
            }
            if not organ_by_title:
                self.show_message(TrainPageMessage.NO_TRAINABLE_ORGAN.render())
            elif len(organ_by_title) == 1:
                self._choose_register_fields(next(iter(organ_by_title.values())))
            elif selected_title := dialogs.ask_choice(
                self, TrainPageMessage.TRAINING_ORGAN_PROMPT.render(), list(organ_by_title)
            ):
                self._choose_register_fields(organ_by_title[selected_title])

        self.run_job("Reading", lambda _: summarise_register(self._register), prompt_for_organ)

    def _choose_register_fields(self, organ: str) -> None:
        def prompt_for_fields(coverages: Sequence[FieldCoverage]) -> None:
            if field_ids := prompt_for_training_fields(self, organ, coverages):
                self.open_register_cases(organ, field_ids)

        self.run_job("Reading", lambda _: list_training_fields(self._register, organ), prompt_for_fields)

    def load_nucleus_exports(self, path: Path | None) -> None:
        """Read the per-nucleus exports at `path`, and prompt for how to aggregate them into cases."""
        if path and self._check_not_training():
            self.run_read_job(
                lambda job_context, decimal_mark: read_nuclei([path], job_context, decimal=decimal_mark),
                self._prompt_for_recipe,
            )

    def _prompt_for_recipe(self, nuclei: NucleusExports) -> None:
        dialog = RecipeDialog(self, nuclei)
        if dialog.run_modal() and (outcomes_path := dialog.outcomes_path):
            recipe = dialog.get_recipe()

            def build_configuration(job_context: JobContext, decimal_mark: str | None) -> TableConfiguration:
                outcomes_table = read_table(outcomes_path, decimal=decimal_mark, job_context=job_context)
                return TableConfiguration.from_table(
                    join_outcomes(summarise(nuclei, recipe, job_context), outcomes_table),
                    self.get_known_forms(),
                    job_context,
                )

            self.run_read_job(build_configuration, partial(self.show_configuration, None))

    def can_continue(self, configuration: TableConfiguration) -> bool:
        return configuration.review.dataset is not None

    def show_setup_panel(self) -> None:
        super().show_setup_panel()
        self._view_stack.setCurrentWidget(self.setup_panel)
        self.comparison_notice.show_comparison(None)
        self._set_visible_buttons(self._open_button, self._import_nuclei_button, self.train_button)
        self.reload_button.setVisible(self.opened_file is not None)
        self.save_to_register_button.setVisible(bool(self._photo_workflow and self._photo_workflow.has_unsaved_cases))
        if WORKER_POOL.enabled:
            self._preload_worker.start_job(_preload_training_modules, lambda _: None, self.show_error)

    def start_training(self) -> None:
        """Start a training run on the open table with the expert settings."""
        configuration = self.configuration
        if configuration is None or (dataset := configuration.review.dataset) is None or self.worker.is_busy:
            return
        if self._photo_workflow and self._photo_workflow.has_unsaved_cases:
            self._photo_workflow.prompt_to_save(self.start_training)
            return
        try:
            settings = self.expert_settings.get_settings()
        except InputError as error:
            self.show_error(error)
            return
        if not self._confirm_replace_results():
            return
        is_example = self.opened_file is not None and self.opened_file.path.parent == EXAMPLES_DIRECTORY
        options = (
            format_plan_options(configuration.table, configuration.plan, self.opened_file.source.read_options)
            if self.opened_file
            else ()
        )

        register_dataset = (
            self._register_dataset
            if self._register_dataset and self._register_dataset.table is configuration.table
            else None
        )

        def train_and_compare(job_context: JobContext) -> tuple[TrainingResult, ModelComparison | None]:
            from needlepoint.workflows.training import train_model  # Loads SciPy off the GUI thread.

            training_dataset = register_dataset.attach_case_keys(dataset) if register_dataset else dataset
            training_result = train_model(
                training_dataset, settings, job_context, configuration.review.findings, options, is_example
            )
            if register_dataset is None:
                return training_result, None
            active_model = find_active_model(self._register, register_dataset.organ, register_dataset.field_ids)
            if active_model is None:
                return training_result, None
            return training_result, compare_models(self._register, active_model, training_result, register_dataset)

        self.show_message()
        self.training_worker.start_job(
            train_and_compare, lambda result: self._on_training_finished(*result), self._on_training_failed
        )
        self.progress_view.start_run(dataset)
        self._view_stack.setCurrentWidget(self.progress_view)
        self._set_visible_buttons()
        self.progress_view.setFocus()

    def _on_training_finished(self, training_result: TrainingResult, comparison: ModelComparison | None) -> None:
        self.comparison_notice.show_comparison(comparison)
        self.show_message(describe_dropped_fields(training_result.model))
        self.progress_view.finish_run(" ".join(summarize_cross_validation(training_result.model)))
        self._set_visible_buttons(self._back_button, self.results_button)
        self.results_button.setFocus()
        self.training_finished.emit(training_result)

    def _on_training_failed(self, error: BaseException) -> None:
        self.show_setup_panel()
        self.show_error(error)

    def _on_training_cancelled(self) -> None:
        self.show_setup_panel()
        self.show_message(TrainPageMessage.TRAINING_RUN_CANCELLED.render())

    def confirm_close(self) -> bool:
        question = TrainPageMessage.CLOSE_DURING_TRAINING_PROMPT.render()
        return not self.training_worker.is_busy or dialogs.confirm_action(self, question, "Stop and close")
