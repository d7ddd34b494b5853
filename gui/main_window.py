"""The main window, which connects the pages' signals and creates each page on first use."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from PySide6.QtCore import QSize, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QStackedWidget

from needlepoint.gui import help
from needlepoint.gui.pages.patient.page import PatientPage
from needlepoint.gui.pages.welcome import WelcomePage
from needlepoint.gui.preferences import load_preferences, update_preferences
from needlepoint.gui.register_monitor import RegisterMonitor, Reminder, ReminderAction
from needlepoint.gui.widgets.factories import create_row, escape_mnemonics, wrap_layout
from needlepoint.gui.widgets.page import Page
from needlepoint.gui.widgets.sidebar import Sidebar
from needlepoint.gui.worker import Worker, stop_job_threads
from needlepoint.messages.window import WindowMessage
from needlepoint.models.library import ModelLibrary
from needlepoint.models.model import Model, TrainingResult
from needlepoint.models.model_file import MODEL_SUFFIX
from needlepoint.nuclei.protocol import has_photo_suffix
from needlepoint.register import Register, get_current_timestamp

if TYPE_CHECKING:
    from needlepoint.gui.pages.archive.page import ArchivePage
    from needlepoint.gui.pages.audit.page import AuditPage
    from needlepoint.gui.pages.cases.page import CasesPage
    from needlepoint.gui.pages.models.page import ModelsPage
    from needlepoint.gui.pages.results.page import ResultsPage
    from needlepoint.gui.pages.train.page import TrainPage

PAGE_ICONS = {
    "Patient": "user-round",
    "Cases": "clipboard-list",
    "Audit": "shield-check",
    "Train": "graduation-cap",
    "Results": "chart-line",
    "Models": "library",
}
STARTUP_CHECK_DELAY_MS = 300
REGISTER_CHECK_INTERVAL_MS = 3_600_000
PageT = TypeVar("PageT", bound=Page)


class MainWindow(QMainWindow):
    """The sidebar, the menus and the stack of pages. It starts on the Patient page with a model loaded."""

    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("Needlepoint")
        self.setAcceptDrops(True)
        self.library = ModelLibrary()
        self.register = Register(self.library)
        self._register_monitor = RegisterMonitor(self, self.register)
        self._opened_at = get_current_timestamp()
        self.sidebar = Sidebar(PAGE_ICONS)
        self._page_stack = QStackedWidget()
        self.sidebar.page_selected.connect(self.navigate_to)
        self.setCentralWidget(wrap_layout(create_row(self.sidebar, (self._page_stack, 1), spacing=0)))
        self.patient = self._add_page(PatientPage(self.register, self.sidebar.author_input))
        self.patient.archive_import_requested.connect(self._import_archive)
        self.sidebar.reminder_button.clicked.connect(self._on_reminder_clicked)
        self._register_monitor.reminder_changed.connect(self._show_reminder)
        self._register_monitor.damage_found.connect(self._show_damage)
        self._register_monitor.register_unusable.connect(self._show_register_error)
        check_timer = QTimer(self, interval=REGISTER_CHECK_INTERVAL_MS)
        check_timer.timeout.connect(self.check_register)
        check_timer.start()
        self._add_menus()
        if not self.restoreGeometry(load_preferences().geometry):
            screen_size = self.screen().availableSize()
            self.resize(screen_size.boundedTo(QSize(1366, 800)))
            # The screen is too small for the window plus its title bar.
            if screen_size.height() < 860 or screen_size.width() < 1400:
                self.setWindowState(Qt.WindowState.WindowMaximized)
        self.navigate_to("Patient")
        self.patient.patient_form.case_id_input.setFocus()
        QTimer.singleShot(STARTUP_CHECK_DELAY_MS, self, partial(self.check_register, full_check=True))

    def _add_page(self, page: PageT) -> PageT:
        self._page_stack.addWidget(page)
        return page

    @cached_property
    def welcome(self) -> WelcomePage:
        """The Welcome page."""
        page = WelcomePage()
        page.example_patient_requested.connect(
            lambda: self._run_page_action("Patient", self.patient.show_example_patient)
        )
        page.example_photo_requested.connect(self.patient.show_example_photos)
        page.archive_import_requested.connect(lambda: self.cases.choose_archive())
        page.new_form_requested.connect(lambda: self._run_page_action("Cases", self.cases.choose_template))
        page.file_dropped.connect(lambda path: self._run_page_action("Cases", lambda: self.cases.open_file(path)))
        return self._add_page(page)

    def show_welcome_if_first_use(self) -> None:
        """Show the Welcome page if there is no user model, unsaved case or register."""
        has_user_models = any(not listing.identity.is_example for listing in self.library.list_models().listings)
        if not (has_user_models or self.patient.entry_state.has_unsaved_changes or self.register.exists):
            self.navigate_to("Welcome")

    @cached_property
    def train(self) -> "TrainPage":
        """The Train page."""
        from needlepoint.gui.pages.train.page import TrainPage

        page = TrainPage(
            self.register,
            self.sidebar.author_input,
            confirm_replace_results=lambda: self.results.confirm_and_clear_results(),
        )
        page.training_finished.connect(lambda training_result: self.results.show_training_result(training_result))
        page.results_requested.connect(partial(self.navigate_to, "Results"))
        return self._add_page(page)

    @cached_property
    def results(self) -> "ResultsPage":
        """The Results page."""
        from needlepoint.gui.pages.results.page import ResultsPage

        page = ResultsPage(self.library)
        page.model_saved.connect(self.patient.select_model_if_idle)
        page.model_saved.connect(self._on_model_saved)
        page.train_page_requested.connect(partial(self.navigate_to, "Train"))
        return self._add_page(page)

    @cached_property
    def models(self) -> "ModelsPage":
        """The Models page."""
        from needlepoint.gui.pages.models.page import ModelsPage

        page = ModelsPage(self.library)
        page.model_use_requested.connect(self._use_model)
        page.results_requested.connect(self._show_results)
        return self._add_page(page)

    @cached_property
    def cases(self) -> "CasesPage":
        """The Cases page."""
        from needlepoint.gui.pages.cases.page import CasesPage

        page = CasesPage(self.register, self.sidebar.author_input)
        page.archive_import_requested.connect(self._import_archive)
        page.new_case_requested.connect(
            lambda template_id: self._run_page_action(
                "Patient", lambda: self.patient.start_case_on_template(template_id)
            )
        )
        page.training_requested.connect(self._train_on_register)
        page.register_changed.connect(self.patient.refresh)
        page.register_changed.connect(self.check_register)
        return self._add_page(page)

    @cached_property
    def archive(self) -> "ArchivePage":
        """The spreadsheet import page, which is displayed under the Cases entry of the sidebar."""
        from needlepoint.gui.pages.archive.page import ArchivePage

        page = ArchivePage(self.register, self.sidebar.author_input)
        page.finished.connect(self._on_import_finished)
        return self._add_page(page)

    @cached_property
    def audit(self) -> "AuditPage":
        """The Audit page."""
        from needlepoint.gui.pages.audit.page import AuditPage

        page = AuditPage(self.register)
        page.case_list_requested.connect(self._show_cases)
        page.cases_page_requested.connect(partial(self.navigate_to, "Cases"))
        return self._add_page(page)

    @property
    def current_page(self) -> Page:
        """The page that is displayed."""
        current = self._page_stack.currentWidget()
        assert isinstance(current, Page)
        return current

    def navigate_to(self, page_name: str) -> None:
        """Show and refresh a page. `page_name` in lower case must be the name of an attribute of this class."""
        self._activate_page(getattr(self, page_name.lower()), page_name)
        self.current_page.refresh()

    def _activate_page(self, page: Page, sidebar_name: str) -> None:
        """Show `page`, select `sidebar_name` in the sidebar, and move keyboard focus into the page.

        If focus stayed in the sidebar, Enter would navigate away again.
        """
        self._page_stack.setCurrentWidget(page)
        self.sidebar.set_current_page(sidebar_name)
        last_focused = page.focusWidget()
        (last_focused if last_focused and last_focused.isVisible() else page).setFocus()

    def _use_model(self, model_id: str) -> None:
        self.navigate_to("Patient")
        self.patient.select_model_or_form(model_id)

    def _show_results(self, training_result: TrainingResult) -> None:
        if self.train.training_worker.is_busy:
            self.current_page.show_message(WindowMessage.RESULTS_PAGE_RESERVED_BY_TRAINING.render(), "warning")
        elif self.results.confirm_close():
            self.results.show_training_result(training_result)
            self.navigate_to("Results")

    def _on_model_saved(self, model: Model) -> None:
        """Remove from the saved results of `model` any patient who was erased since its table was read."""
        from needlepoint.register import purge_ids_erased_since

        self.results.run_job_blocking(
            "Saving", lambda _: purge_ids_erased_since(self.register, model.id, self._opened_at)
        )
        self.check_register(full_check=True)

    def _train_on_register(self, organ: str, field_ids: tuple[str, ...]) -> None:
        self.navigate_to("Train")
        self.train.open_register_cases(organ, field_ids)

    def _import_archive(self, path: Path, form_only: bool = False) -> None:
        self._activate_page(self.archive, "Cases")
        self.archive.form_only = form_only
        self.archive.open_file(path)

    def _on_import_finished(self, message: str) -> None:
        self.navigate_to("Cases")
        self.cases.filter_cases()
        self.cases.show_message(message, "done")

    def _show_cases(self, case_numbers: list[int], title: str) -> None:
        self.navigate_to("Cases")
        self.cases.filter_cases(case_numbers=case_numbers, title=title)

    def check_register(self, full_check: bool = False) -> None:
        """Check the register in the background, make any automatic backup that is due, and update the reminder.

        With `full_check`, also read the whole register for damage and complete any unfinished erasures.
        """
        self._register_monitor.request_check(full_check)

    def _show_reminder(self, reminder: Reminder) -> None:
        self.sidebar.show_reminder(reminder.text, reminder.button_text, reminder.level)

    def _show_damage(self, description: str) -> None:
        self.current_page.refresh()
        self.current_page.show_message(description, "stop")

    def _show_register_error(self, error: BaseException) -> None:
        self.cases.show_read_error(error)
        self.current_page.show_error(error)

    def _on_reminder_clicked(self) -> None:
        action = self._register_monitor.reminder.action
        self.navigate_to("Cases")
        if action is ReminderAction.RESTORE:
            self.cases.restore_backup()
        elif action is ReminderAction.CONFIGURE_BACKUPS:
            self._configure_automatic_backups()
        else:
            self.cases.create_backup()

    def _configure_automatic_backups(self) -> None:
        self.cases.maintenance.configure_automatic_backups(self._register_monitor.backup_failure_reason)

    def open_path(self, path: Path, for_training: bool = False) -> None:
        """Import a model file, measure photos, or open a table, according to the type of `path`.

        A table goes to the current page, or to the Train page if `for_training` is True or the current page declines
        it.
        """
        if path.suffix.lower() == MODEL_SUFFIX:
            self.navigate_to("Models")
            self.models.import_model(path, select_after_import=True)
        elif has_photo_suffix(path) or (
            self.current_page is self.patient and self.patient.patient_form.photo_panel and path.is_dir()
        ):
            self._measure_photos([path])
        elif for_training or path.is_dir() or not self.current_page.open_file(path):
            self.navigate_to("Train")
            self.train.open_file(path)

    def _run_page_action(self, page_name: str, action: Callable[[], object]) -> None:
        """Navigate to the page `page_name`, then call `action`."""
        self.navigate_to(page_name)
        action()

    def _add_page_command(
        self, menu: QMenu, text: str, page_name: str, action: Callable[[], object], shortcut: str = ""
    ) -> None:
        """Add an item to `menu` that navigates to the page `page_name` and then calls `action`."""
        menu.addAction(text, QKeySequence(shortcut), lambda: self._run_page_action(page_name, action))

    def _add_menus(self) -> None:
        file_menu, go_menu, help_menu = (self.menuBar().addMenu(name) for name in ("&File", "&Go", "&Help"))
        # The lambdas defer the creation of each page until its command is used.
        self._add_page_command(file_menu, "&New patient", "Patient", lambda: self.patient.start_new_patient(), "Ctrl+N")
        self._add_page_command(
            file_menu, "&Load or score a file…", "Patient", lambda: self.patient.choose_file(), "Ctrl+L"
        )
        self._add_page_command(file_menu, "&Measure from photos…", "Patient", lambda: self.patient.measure_photos())
        file_menu.addSeparator()
        self._add_page_command(
            file_menu, "&Open a table to train on…", "Train", lambda: self.train.choose_file(), "Ctrl+O"
        )
        self._add_page_command(file_menu, "Train from &photos…", "Train", lambda: self.train.choose_photos())
        self._recent_menu = file_menu.addMenu("&Recent tables")
        file_menu.aboutToShow.connect(self._populate_recent_menu)
        self._add_page_command(file_menu, "&Import a model…", "Models", lambda: self.models.choose_model_file())
        file_menu.addSeparator()
        self._add_page_command(file_menu, "Import an &archive…", "Cases", lambda: self.cases.choose_archive())
        self._add_page_command(file_menu, "Letter&head…", "Cases", lambda: self.cases.edit_letterhead())
        self._add_page_command(file_menu, "&Back up…", "Cases", lambda: self.cases.create_backup())
        self._add_page_command(file_menu, "A&utomatic backups…", "Cases", self._configure_automatic_backups)
        self._add_page_command(file_menu, "R&estore a backup…", "Cases", lambda: self.cases.restore_backup())
        self._add_page_command(file_menu, "&Data folder…", "Cases", lambda: self.cases.choose_data_directory())
        file_menu.addSeparator()
        file_menu.addAction("&Quit", QKeySequence("Ctrl+Q"), self.close)
        for page_number, name in enumerate(PAGE_ICONS, 1):
            go_menu.addAction(f"&{name}", QKeySequence(f"Ctrl+{page_number}"), partial(self.navigate_to, name))
        help_menu.addAction(
            "&User guide",
            QKeySequence("F1"),
            lambda: help.UserGuideDialog(self, self.current_page.accessibleName()).show(),
        )
        help_menu.addAction("&Getting started", partial(self.navigate_to, "Welcome"))
        help_menu.addAction("&About Needlepoint", lambda: help.show_about_dialog(self))

    def _populate_recent_menu(self) -> None:
        self._recent_menu.clear()
        for path in map(Path, load_preferences().recent_paths):
            self._recent_menu.addAction(escape_mnemonics(path.name), partial(self.open_path, path, for_training=True))
        self._recent_menu.setEnabled(not self._recent_menu.isEmpty())

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        urls = event.mimeData().urls()
        has_photos = any(has_photo_suffix(Path(url.toLocalFile())) for url in urls)
        event.setAccepted(all(url.isLocalFile() for url in urls) and (has_photos or len(urls) == 1))

    def dropEvent(self, event: QDropEvent) -> None:
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls()]
        # Deferred, because the drag's source application blocks until this handler returns, dialogs included.
        open_dropped_files = (
            partial(self._measure_photos, paths) if len(paths) > 1 else partial(self.open_path, paths[0])
        )
        QTimer.singleShot(0, self, open_dropped_files)

    def _measure_photos(self, photo_paths: list[Path]) -> None:
        self.navigate_to("Patient")
        self.patient.measure_photos(photo_paths)

    def closeEvent(self, event: QCloseEvent) -> None:
        for page in self.findChildren(Page):
            page.wait_for_pending_jobs()
        if not all(page.confirm_close() for page in self.findChildren(Page)):
            event.ignore()
            return
        self.patient.draft_autosaver.release_lock()
        update_preferences(geometry=bytes(self.saveGeometry().data()))
        for worker in self.findChildren(Worker):
            worker.cancel()
        stop_job_threads()
