"""The QApplication subclass: theme, garbage collection and uncaught exceptions."""

import gc
import sys
from pathlib import Path
from types import TracebackType

from PySide6.QtCore import QEvent, QTimer
from PySide6.QtGui import QFileOpenEvent
from PySide6.QtWidgets import QApplication

from needlepoint import __version__
from needlepoint.concurrency.workers import WORKER_POOL, limit_library_threads
from needlepoint.gui import dialogs
from needlepoint.gui.diagnostics import report_error
from needlepoint.gui.main_window import MainWindow
from needlepoint.gui.theme import THEME
from needlepoint.gui.worker import Worker

GC_INTERVAL_MS = 1000
COLLECTIONS_PER_FULL_COLLECTION = 30


def _preload_page_modules(_: object) -> None:
    """Import the modules of the pages that are created lazily. Runs as a worker job."""
    import needlepoint.gui.pages.audit.page
    import needlepoint.gui.pages.cases.page
    import needlepoint.gui.pages.models.page
    import needlepoint.gui.pages.results.page
    import needlepoint.gui.pages.train.page  # noqa: F401


class GarbageCollectionTimer(QTimer):
    """Runs Python's cycle collector on the GUI thread only.

    Automatic collection would destroy widgets on whichever thread triggered it.
    """

    def __init__(self, parent: QApplication) -> None:
        super().__init__(parent)
        self._frozen_module_count = 0
        gc.disable()
        self.timeout.connect(self._collect_garbage)
        self.start(GC_INTERVAL_MS)

    def _collect_garbage(self) -> None:
        if len(sys.modules) > self._frozen_module_count + 50:
            # A large library was imported. Its objects are permanent, and traversing them would block the GUI.
            self._frozen_module_count = len(sys.modules)
            gc.freeze()
        gc.collect(2 if gc.get_count()[2] >= COLLECTIONS_PER_FULL_COLLECTION else 1)


class Application(QApplication):
    """The application object, which owns one main window."""

    def __init__(self) -> None:
        super().__init__(sys.argv[:1])
        self.setApplicationName("Needlepoint")
        self.setApplicationVersion(__version__)
        self.setDesktopFileName("needlepoint")
        self.window: MainWindow | None = None
        sys.excepthook = self._show_error
        # Painting acquires the GIL many times, and the default switch interval adds 5 ms to each wait.
        sys.setswitchinterval(0.0005)
        limit_library_threads()
        WORKER_POOL.enabled = True
        GarbageCollectionTimer(self)
        THEME.install(self)

    def open_window(self) -> MainWindow:
        """Create and show the main window, then import the other pages in the background."""
        self.window = window = MainWindow()
        window.show_welcome_if_first_use()
        window.show()
        QTimer.singleShot(
            100,
            window,
            lambda: Worker(window).start_job(_preload_page_modules, lambda _: None, window.patient.show_error),
        )
        return window

    def run(self, path: Path | None) -> int:
        """Open the window, and the file at `path` if given. Run the event loop and return its exit code."""
        window = self.open_window()
        if path:
            window.open_path(path, for_training=True)
        return self.exec()

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QFileOpenEvent) and self.window:  # macOS passes a double-clicked file as an event.
            self.window.open_path(Path(event.file()), for_training=True)
        return super().event(event)

    def _show_error(
        self, error_type: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        """Display an uncaught exception. Installed as `sys.excepthook`."""
        if isinstance(error, KeyboardInterrupt):
            self.closeAllWindows()
        elif self.window and self.window.isVisible():
            self.window.current_page.show_error(error)
        else:
            dialogs.show_message_box(None, report_error(error))
