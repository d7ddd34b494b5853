"""Training from photos: choose a directory, review the outlines, join the diagnoses and configure the table."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from needlepoint.concurrency.job_context import JobContext
from needlepoint.datasets.table_configuration import TableConfiguration
from needlepoint.gui import dialogs
from needlepoint.gui.photos.study_dialog import StudyDialog, StudyPlanDialog
from needlepoint.gui.questions.import_flow import AttributeMappingDialog, ImportFlow
from needlepoint.gui.questions.page import TableSetupPage
from needlepoint.gui.widgets.author_input import AuthorInput
from needlepoint.messages.pages import TrainPageMessage
from needlepoint.nuclei.outcome_join import join_outcomes
from needlepoint.nuclei.photo_files import DecodedPhoto, group_photos_by_case, read_first_valid_photo
from needlepoint.nuclei.photo_study import PhotoStudy, StudyPlan, load_unfinished_plan
from needlepoint.register import (
    CaseTable,
    Catalog,
    ImportTarget,
    Register,
    build_case_table,
    build_diagnosis_table,
    build_study_import_rows,
    load_known_photos,
)
from needlepoint.table_io.table import Table

RESUME_OPTION = "Go on with it"
OTHER_DIRECTORY_OPTION = "Choose another folder"
TABLE_SOURCE_OPTION = "In a table, beside each id"
REGISTER_SOURCE_OPTION = "In the register"
SAVE_AND_TRAIN_OPTION = "Keep them, then train"
TRAIN_ONLY_OPTION = "Only train"


class PhotoTrainingWorkflow:
    """The steps that turn a directory of photos into a training table. Jobs run on the Train page's worker."""

    def __init__(self, page: TableSetupPage, register: Register, author_input: AuthorInput) -> None:
        self._page = page
        self._register = register
        self._author_input = author_input
        self._unsaved_study: tuple[PhotoStudy, Table] | None = None

    def start_or_resume(self) -> None:
        """Offer to resume an unfinished review, or prompt for a directory of photos."""
        page = self._page
        plan = load_unfinished_plan()
        answer: str | None = OTHER_DIRECTORY_OPTION
        if plan:
            question = TrainPageMessage.RESUME_PHOTO_REVIEW_PROMPT.render(path=plan.directory)
            answer = dialogs.ask_question(page, question, RESUME_OPTION, OTHER_DIRECTORY_OPTION)
        if plan and answer == RESUME_OPTION:
            self.review_outlines(plan)
        elif answer and (
            directory := dialogs.ask_directory(page, "A folder with a photo, or a subfolder, for each case")
        ):
            self.open_directory(directory)

    def open_directory(self, directory: Path) -> None:
        """Find the photos in `directory`, prompt for how they were taken, and start the review."""

        def scan_directory(_: JobContext) -> tuple[dict[str, tuple[Path, ...]], DecodedPhoto]:
            photo_paths_by_case = group_photos_by_case([directory])
            return photo_paths_by_case, read_first_valid_photo(
                [path for paths in photo_paths_by_case.values() for path in paths]
            )

        def prompt_for_plan(scan_result: tuple[dict[str, tuple[Path, ...]], DecodedPhoto]) -> None:
            dialog = StudyPlanDialog(self._page, directory, *scan_result)
            if dialog.run_modal():
                self.review_outlines(dialog.build_plan())

        self._page.show_message()
        self._page.run_job("Reading", scan_directory, prompt_for_plan)

    def review_outlines(self, plan: StudyPlan) -> None:
        """Open the dialog that segments and reviews the photos of `plan`, then prompt for the diagnoses."""
        dialog = StudyDialog(self._page, plan, partial(load_known_photos, self._register, plan.recipe))
        is_accepted = dialog.exec() == dialog.DialogCode.Accepted
        dialog.deleteLater()
        self._page.show_message(TrainPageMessage.PHOTO_REVIEW_PROGRESS_SAVED.render())
        if is_accepted:
            self._prompt_for_diagnoses(dialog.study)

    def _prompt_for_diagnoses(self, study: PhotoStudy) -> None:
        page = self._page
        join_diagnoses = partial(self._join_diagnoses, study)
        question = TrainPageMessage.PHOTO_DIAGNOSES_SOURCE_PROMPT.render()
        answer = dialogs.ask_question(page, question, TABLE_SOURCE_OPTION, REGISTER_SOURCE_OPTION)
        if answer == REGISTER_SOURCE_OPTION:
            page.run_job("Reading", lambda _: build_diagnosis_table(self._register, list(study.cases)), join_diagnoses)
        elif answer and (path := dialogs.ask_open_path(page, "Choose the table of diagnoses")):
            page.open_table(path, join_diagnoses)

    def _join_diagnoses(self, study: PhotoStudy, diagnoses: Table) -> None:
        """Join the measurements of `study` with `diagnoses`, and display the table on the page."""

        def build_configuration(job_context: JobContext) -> TableConfiguration:
            return TableConfiguration.from_table(
                join_outcomes(study.build_table(), diagnoses), self._page.get_known_forms(), job_context
            )

        def on_joined(configuration: TableConfiguration) -> None:
            self._unsaved_study = study, configuration.table
            self._page.show_message()
            self._page.show_configuration(None, configuration)

        self._page.run_job("Gathering", build_configuration, on_joined)

    @property
    def has_unsaved_cases(self) -> bool:
        """Whether the page shows cases from photos that the user has neither saved nor declined to save."""
        return bool(
            self._unsaved_study
            and self._page.configuration
            and self._page.configuration.table is self._unsaved_study[1]
        )

    def prompt_to_save(self, on_done: Callable[[], object]) -> None:
        """Ask whether to save the cases to the register, then call `on_done` unless the user cancels."""
        question = TrainPageMessage.IMPORT_PHOTO_CASES_PROMPT.render()
        answer = dialogs.ask_question(self._page, question, SAVE_AND_TRAIN_OPTION, TRAIN_ONLY_OPTION)
        if answer == SAVE_AND_TRAIN_OPTION:
            self.save_to_register(on_done)
        elif answer:
            self._unsaved_study = None
            on_done()

    def save_to_register(self, on_done: Callable[[], object] | None = None) -> None:
        """Import the cases into the register with the page's table configuration, then call `on_done`."""
        page = self._page
        configuration = self._page.configuration
        if self._unsaved_study is None or configuration is None:
            return
        study = self._unsaved_study[0]

        def on_saved(message: str) -> None:
            self._unsaved_study = None
            page.run_job_blocking(
                "Saving", lambda _: study.delete_registered_drafts(load_known_photos(self._register, study.plan.recipe))
            )
            page.show_setup_panel()
            if on_done:
                on_done()
            page.show_message(message, "done")

        def prompt_for_details(case_table: CaseTable, catalog: Catalog) -> None:
            dialog = AttributeMappingDialog(
                page, "Keep in the register", case_table, self._author_input.text(), catalog.organs
            )
            if dialog.with_required_inputs(dialog.author_edit).run_modal():
                target = ImportTarget(catalog, organ=dialog.organ)
                build_rows = partial(build_study_import_rows, study, dialog.case_table, target)
                ImportFlow(page, self._register, self._author_input, on_saved).start(
                    build_rows, dialog.author_edit.text()
                )

        page.run_job(
            "Checking",
            lambda job_context: (build_case_table(configuration, job_context), self._register.load_catalog()),
            lambda prepared: prompt_for_details(*prepared),
        )
