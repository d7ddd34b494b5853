"""The Cases page, which lists and edits the register's cases and templates."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QMenu, QPushButton, QStackedWidget, QTabWidget

from needlepoint.concurrency.job_context import JobContext
from needlepoint.errors import InputError
from needlepoint.gui import dialogs
from needlepoint.gui.pages.cases.action_context import ActionContext
from needlepoint.gui.pages.cases.bulk_actions import BulkActions
from needlepoint.gui.pages.cases.case_actions import CaseActions
from needlepoint.gui.pages.cases.case_list import CaseList
from needlepoint.gui.pages.cases.case_panel import CasePanel
from needlepoint.gui.pages.cases.catalog_actions import CatalogActions
from needlepoint.gui.pages.cases.diagnosis_import import import_diagnosis_file
from needlepoint.gui.pages.cases.maintenance_actions import MaintenanceActions
from needlepoint.gui.pages.cases.photo_actions import PhotoActions
from needlepoint.gui.pages.cases.templates_view import TemplatesView
from needlepoint.gui.pages.cases.work_list_notices import WorkListNotices
from needlepoint.gui.reports.patient import copy_case_reports, print_case_reports
from needlepoint.gui.widgets.author_input import AuthorInput
from needlepoint.gui.widgets.factories import (
    add_items,
    create_button,
    create_column,
    create_empty_state,
    create_row,
    wrap_layout,
)
from needlepoint.gui.widgets.page import Page
from needlepoint.gui.worker import Worker
from needlepoint.messages.cases_page import CasesPageMessage
from needlepoint.messages.formatting import format_count
from needlepoint.presentation.register.damage_summary import describe_damage
from needlepoint.presentation.register.export_summary import format_export_warning
from needlepoint.register import (
    BACKUP_SUFFIX,
    TEMPLATE_PRESETS,
    CaseFilter,
    DamagedRegisterError,
    Register,
    RegisterSummary,
    SearchResultPage,
    apply_pending_erasures,
    build_register_export,
    check_register,
    search_cases,
    summarise_register,
)
from needlepoint.table_io.writer import serialize_table

IMPORT_CASES_OPTION = "Cases to import"
IMPORT_DIAGNOSES_OPTION = "Final diagnoses of cases that are here"


class CasesPage(Page):
    """The Cases page. Searches run on a separate worker, so that typing never cancels a backup."""

    archive_import_requested = Signal(object, bool)  # Carries the path and `form_only`.
    new_case_requested = Signal(str)  # Carries a template id.
    training_requested = Signal(str, object)  # Carries an organ and a tuple of field ids.
    register_changed = Signal()

    def __init__(self, register: Register, author_input: AuthorInput) -> None:
        super().__init__("Cases")
        self.register = register
        self._list_worker = Worker(self)
        self._has_cases = False
        self._is_summary_stale = True
        self._read_error_message = ""
        self._action_context = ActionContext(self, register, author_input, self._run_write_job)
        self.maintenance = MaintenanceActions(self, register, author_input, self._run_write_job)
        self.catalog_actions = CatalogActions(self._action_context)
        self.case_list = CaseList()
        self.case_panel = CasePanel()
        self.work_list_notices = WorkListNotices()
        self.templates_view = TemplatesView(self._create_new_template_button())
        self._case_actions = CaseActions(self._action_context, self.case_panel)
        self._photo_actions = PhotoActions(self._action_context, self.case_panel)
        self._bulk_actions = BulkActions(self._action_context, self.case_list)
        self._build_layout()
        self._connect_case_list()
        self._connect_case_panel()
        self._connect_templates_view()
        QShortcut(QKeySequence.StandardKey.Find, self, self._focus_search)

    def _connect_case_list(self) -> None:
        case_list = self.case_list
        case_list.search_changed.connect(self._reload_list)
        case_list.selection_changed.connect(lambda: self.case_panel.show_cases(case_list.selected_cases))
        case_list.case_activated.connect(self._case_actions.open_case)
        case_list.organ_assignment_requested.connect(self._bulk_actions.assign_organ)
        case_list.scoring_requested.connect(self._bulk_actions.score_cases)
        self.work_list_notices.filter_requested.connect(self.filter_cases)

    def _connect_case_panel(self) -> None:
        panel = self.case_panel
        panel.diagnosis_requested.connect(self._case_actions.enter_diagnosis)
        panel.edit_requested.connect(self._case_actions.open_case)
        panel.note_requested.connect(self._case_actions.add_note)
        panel.withdrawal_requested.connect(self._case_actions.toggle_withdrawal)
        panel.review_completed.connect(self._case_actions.mark_reviewed)
        panel.removal_requested.connect(self._case_actions.remove_data)
        panel.photos_requested.connect(self._photo_actions.open_photos)
        panel.new_photos_requested.connect(self._photo_actions.add_or_replace_photos)
        panel.print_requested.connect(self._print_selected_cases)
        panel.copy_requested.connect(lambda: copy_case_reports(self, self.register, self._selected_case_keys))
        panel.erasure_requested.connect(
            lambda: self.maintenance.erase_patient(selected_key=self._selected_case_keys[0])
        )

    def _connect_templates_view(self) -> None:
        view = self.templates_view
        view.new_case_requested.connect(self.new_case_requested)
        view.template_edit_requested.connect(self.catalog_actions.edit_template)
        view.field_edit_requested.connect(self.catalog_actions.edit_field)
        view.organ_edit_requested.connect(self.catalog_actions.edit_organ)
        view.reclassification_requested.connect(self.catalog_actions.edit_diagnosis_classes)
        view.training_requested.connect(
            lambda organ: self.catalog_actions.choose_training_fields(organ, self.training_requested.emit)
        )

    def _create_new_template_button(self) -> QPushButton:
        menu_button = create_button("New template…", None, "file-text")
        menu = QMenu(self)
        for preset in TEMPLATE_PRESETS:
            menu.addAction(f"{preset.name}…", partial(self.catalog_actions.create_template, preset, None))
        menu.addSeparator()
        menu.addAction("From a table's columns…", partial(self.choose_archive, True))
        menu.addAction("From existing or new fields…", partial(self.catalog_actions.create_template, None, None))
        menu_button.setMenu(menu)
        return menu_button

    def _build_layout(self) -> None:
        self._import_button = create_button("Import…", None, "upload")
        menu = QMenu(self)
        menu.addAction("An archive of cases…", partial(self.choose_archive, False))
        menu.addAction("Final diagnoses…", self.import_diagnoses)
        self._import_button.setMenu(menu)
        self._export_button = create_button(
            "Export…", self.export_register, "download", tooltip="Every case, as CSV or Excel"
        )
        menu_button = create_button("", None, "ellipsis", tooltip="Letterhead, backups, data folder and erasure")
        menu = QMenu(self)
        menu.addAction("Letterhead…", self.edit_letterhead)
        menu.addAction("Automatic backups…", lambda: self.maintenance.configure_automatic_backups())
        menu.addAction("Restore a backup…", self.restore_backup)
        menu.addAction("Data folder…", self.choose_data_directory)
        menu.addSeparator()
        menu.addAction("Erase a patient…", self.maintenance.choose_patient_to_erase)
        menu.addAction("Past erasures", self.maintenance.show_erasures)
        menu_button.setMenu(menu)
        self._action_buttons = (
            self._import_button,
            self._export_button,
            create_button("Back up…", self.create_backup, "database-backup"),
        )
        add_items(self.actions_layout, *self._action_buttons, menu_button)
        self.tabs = QTabWidget()
        self.tabs.setAccessibleName("Cases or templates")
        list_and_panel = create_row((self.case_list, 1), self.case_panel, spacing=12)
        for name, content in (
            ("Cases", create_column(self.work_list_notices, (list_and_panel, 1))),
            ("Templates", create_column(self.templates_view)),
        ):
            content.setContentsMargins(0, 12, 0, 0)
            self.tabs.addTab(wrap_layout(content), name)
        self.overdue_button = create_button(
            "", lambda: self.filter_cases(CaseFilter.OVERDUE), kind="quiet", tooltip="List the overdue cases"
        )
        self.misclassified_button = create_button(
            "",
            lambda: self.filter_cases(CaseFilter.MISCLASSIFIED),
            kind="quiet",
            tooltip="List what the model got wrong",
        )
        self.tabs.setCornerWidget(wrap_layout(create_row(self.overdue_button, self.misclassified_button)))
        advice = "Import the table that you keep now, or create a template and record cases. Neither needs a model."
        import_archive_button = create_button(
            "Import an archive…", partial(self.choose_archive, False), "upload", "primary"
        )
        start_buttons = create_row(
            import_archive_button,
            self._create_new_template_button(),
            create_button("Restore a backup…", self.restore_backup),
        )
        self._empty_view = create_empty_state("clipboard-list", "No cases yet", advice, start_buttons)
        self._replace_register_button = create_button(
            "Start an empty register…", self.maintenance.replace_damaged_register
        )
        recovery_buttons = create_row(
            create_button("Try again", self.refresh),
            create_button("Restore a backup…", self.restore_backup),
            self._replace_register_button,
        )
        advice = "The message above says why. Nothing has been changed."
        self._error_view = create_empty_state("triangle-alert", "The register cannot be read", advice, recovery_buttons)
        self._view_stack = QStackedWidget()
        for view in (wrap_layout(create_column()), self._empty_view, self._error_view, self.tabs):
            self._view_stack.addWidget(view)
        self.body_layout.addWidget(self._view_stack, 1)
        self.subtitle_label.setText("Every aspirate, and what it proved to be.")

    @property
    def is_idle(self) -> bool:
        """Whether none of the page's workers is running a job."""
        return not (self.worker.is_busy or self._list_worker.is_busy)

    @property
    def _selected_case_keys(self) -> list[str]:
        return [case_view.case.key for case_view in self.case_panel.displayed_cases]

    def refresh(self) -> None:
        """Reload the register, which another page or window may have changed."""
        self._is_summary_stale = True
        self._reload_list()

    def open_file(self, path: Path) -> bool:
        """Restore a dropped backup, or import a dropped table as cases or as final diagnoses."""
        if path.suffix == BACKUP_SUFFIX:
            question = CasesPageMessage.DROPPED_BACKUP_PROMPT.render(file_name=path.name)
            if dialogs.confirm_action(self, question, "Restore"):
                self.maintenance.restore_backup(path)
            return True
        question = CasesPageMessage.DROPPED_TABLE_PROMPT.render(file_name=path.name)
        import_option = (
            dialogs.ask_question(self, question, IMPORT_CASES_OPTION, IMPORT_DIAGNOSES_OPTION)
            if self._has_cases
            else IMPORT_CASES_OPTION
        )
        if import_option == IMPORT_CASES_OPTION:
            self.archive_import_requested.emit(path, False)
        elif import_option:
            import_diagnosis_file(self._action_context, path)
        return True

    def _reload_list(self) -> None:
        """Run the current search on the list worker.

        If the summary is stale, also finish pending erasures and reload the summary. After a read error, check the
        register's integrity first.
        """
        search = self.case_list.search
        is_summary_stale = self._is_summary_stale
        had_read_error = bool(self._read_error_message)

        def search_register(job_context: JobContext) -> tuple[SearchResultPage, RegisterSummary | None, str]:
            warning = describe_damage(check_register(self.register, job_context)) if had_read_error else ""
            if not is_summary_stale:
                return search_cases(self.register, search), None, warning
            try:
                apply_pending_erasures(self.register)
            except InputError as error:
                warning = f"{warning} {CasesPageMessage.ERASURE_CHECK_FAILED.render(reason=error)}".strip()
            return search_cases(self.register, search), summarise_register(self.register), warning

        self._list_worker.start_job(search_register, lambda result: self._show_list(*result), self.show_read_error)

    def _show_list(self, search_result: SearchResultPage, summary: RegisterSummary | None, warning: str) -> None:
        if warning:
            self.show_message(warning, "warning")
        elif self._read_error_message and self.notice.text == self._read_error_message:
            self.show_message()
        if summary:
            self._show_summary(summary)
        self.case_list.show_search_result(search_result)

    def _show_summary(self, summary: RegisterSummary) -> None:
        self._is_summary_stale = False
        self._read_error_message = ""
        self._has_cases = bool(summary.case_count)
        has_content = self._has_cases or bool(summary.catalog.templates)
        self._view_stack.setCurrentWidget(self.tabs if has_content else self._empty_view)
        for action_button in self._action_buttons:
            action_button.setVisible(has_content or action_button is self._action_buttons[-1])
        if not self._has_cases:
            self.tabs.setCurrentIndex(int(has_content))
        self.case_list.set_filter_options(summary)
        self.templates_view.show_catalog(summary.catalog, summary.organ_readiness)
        self.work_list_notices.show_counts(
            {
                CaseFilter.DAMAGED: summary.damaged_count,
                CaseFilter.NEEDS_REVIEW: summary.review_count,
                CaseFilter.NO_ORGAN: summary.no_organ_count,
            }
        )
        overdue_text = f"{summary.overdue_count:,} overdue"
        misclassified_text = f"Model wrong in {format_count(summary.misclassified_count, 'case')}"
        for filter_button, case_count, text in (
            (self.overdue_button, summary.overdue_count, overdue_text),
            (self.misclassified_button, summary.misclassified_count, misclassified_text),
        ):
            filter_button.setText(text)
            filter_button.setVisible(bool(case_count))

    def show_read_error(self, error: BaseException) -> None:
        """Replace the case list with the error view, and display the message for `error`."""
        self.show_error(error)
        self._is_summary_stale, self._read_error_message = True, self.notice.text
        self._view_stack.setCurrentWidget(self._error_view)
        self._replace_register_button.setVisible(isinstance(error, DamagedRegisterError))
        for action_button in self._action_buttons:
            action_button.hide()

    def filter_cases(
        self, case_filter: CaseFilter = CaseFilter.ALL, case_numbers: Sequence[int] | None = None, title: str = ""
    ) -> None:
        """List the cases that match `case_filter`, or the `case_numbers` of the audit count named `title`."""
        self.tabs.setCurrentIndex(0)
        self.case_list.reset_search(case_filter, case_numbers, title)

    def _focus_search(self) -> None:
        self.tabs.setCurrentIndex(0)
        self.case_list.search_input.setFocus()
        self.case_list.search_input.selectAll()

    def _run_write_job(
        self,
        progress_text: str,
        job: Callable[[JobContext], str],
        on_error: Callable[[BaseException], object] | None = None,
        level: str = "done",
        *,
        is_cancellable: bool = False,
    ) -> None:
        """Run a `job` that writes data and display the message that it returns, in the style of `level`.

        The list is reloaded and `register_changed` is emitted whether the job succeeds or fails.
        """

        def refresh_and_report(report_result: Callable[[], object]) -> None:
            self.refresh()
            self.register_changed.emit()
            report_result()

        self.show_message()
        self.run_job(
            progress_text,
            job,
            lambda message: refresh_and_report(lambda: self.show_message(message, level)),
            lambda error: refresh_and_report(lambda: (on_error or self.show_error)(error)),
            must_finish=True,
            is_cancellable=is_cancellable,
        )

    def _print_selected_cases(self, as_pdf: bool) -> None:
        case_view = self.case_panel.single_case
        file_stem = (
            f"Case {case_view.case.case_id}" if case_view else format_count(len(self._selected_case_keys), "case")
        )
        print_case_reports(self, self.register, self._selected_case_keys, file_stem, as_pdf)

    def choose_template(self) -> None:
        """Prompt for a preset, create a template from it and request the template's first case."""
        self.catalog_actions.choose_preset(self.new_case_requested.emit)

    def choose_archive(self, form_only: bool = False) -> None:
        """Prompt for a table of past cases and request its import, or only a template of its columns if `form_only`."""
        if path := dialogs.ask_open_path(self, "Open a table of past cases"):
            self.archive_import_requested.emit(path, form_only)

    def import_diagnoses(self) -> None:
        """Prompt for a table of case ids and final diagnoses, and import it after confirmation."""
        if path := dialogs.ask_open_path(self, "A table of case ids and final diagnoses"):
            import_diagnosis_file(self._action_context, path)

    def export_register(self) -> None:
        """Save all cases, or those of the selected organ, as a spreadsheet."""
        organ = self.case_list.search.organ
        path = dialogs.ask_save_path(self, "Save as a spreadsheet", "Register", dialogs.SPREADSHEET_FILE_FILTER)
        if path is None:
            return
        warnings: list[str] = []

        def build_content(job_context: JobContext) -> bytes:
            self.register.validate_output_path(path)
            export = build_register_export(self.register, organ, job_context)
            warnings.append(format_export_warning(export))
            return serialize_table(export.header, export.columns, path.suffix, job_context)

        def show_omissions() -> None:
            if warnings[0]:
                self.show_message(f"{self.notice.text} {warnings[0]}", "warning")

        self.write_file(path, build_content, show_omissions)

    def edit_letterhead(self) -> None:
        """Prompt for the letterhead of the reports and save it."""
        self.catalog_actions.edit_letterhead()

    def create_backup(self) -> None:
        """Write the models and the register to one backup file."""
        self.maintenance.create_backup()

    def restore_backup(self) -> None:
        """Prompt for a backup file and merge its models and cases."""
        self.maintenance.choose_backup()

    def choose_data_directory(self) -> None:
        """Prompt for another data directory and switch to it."""
        self.maintenance.choose_data_directory()
