"""The base class of all pages, with a heading, a message area and a background worker."""

from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QProgressBar, QWidget

from needlepoint.concurrency.job_context import JobContext, ProgressEvent
from needlepoint.gui import dialogs
from needlepoint.gui.diagnostics import report_error
from needlepoint.gui.widgets.factories import (
    STRETCH,
    create_button,
    create_column,
    create_label,
    create_row,
    wrap_layout,
)
from needlepoint.gui.widgets.notice import Notice, announce_to_screen_reader
from needlepoint.gui.worker import Worker
from needlepoint.messages.pages import WidgetMessage
from needlepoint.storage import write_atomically
from needlepoint.table_io.number_parsing import AmbiguousNumbersError
from needlepoint.table_io.reader import read_table
from needlepoint.table_io.table import Table
from needlepoint.table_io.writer import serialize_table

T = TypeVar("T")
PROGRESS_DELAY_MS = 250  # Delay before the progress bar of a running job appears.
DECIMAL_MARKS = {"The point: 1.5": ".", "The comma: 1,5": ","}


class Page(QWidget):
    """A page of the main window. Subclasses add buttons to `actions_layout` and content to `body_layout`."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self.setObjectName("page")
        self.setAccessibleName(title)
        self.subtitle_label = create_label(kind="muted")
        self.notice = Notice(closable=True)
        self.actions_layout = create_row()
        self._progress_label = create_label(kind="muted", wrap=False)
        self._progress_bar = QProgressBar(textVisible=False)
        self._progress_bar.setAccessibleName("Progress")
        self.worker = Worker(self)
        self._cancel_job_button = create_button("Cancel", self._cancel_job, kind="quiet")
        self._progress_container = wrap_layout(
            create_row(self._progress_label, (self._progress_bar, 1), self._cancel_job_button, spacing=12)
        )
        self._progress_delay_timer = QTimer(self, singleShot=True, interval=PROGRESS_DELAY_MS)
        self._progress_delay_timer.timeout.connect(self._progress_container.show)
        self._must_finish = False
        self._queued_jobs: deque[Callable[[], None]] = deque()
        self._is_in_callback = False
        self.worker.job_cancelled.connect(self._start_next_job)
        self.worker.event_reported.connect(self._show_progress)
        self.worker.job_ended.connect(self._progress_delay_timer.stop)
        self.worker.job_ended.connect(self._progress_container.hide)
        heading = create_column(create_label(title, "title", wrap=False), self.subtitle_label, spacing=0)
        self.body_layout = create_column(
            create_row((heading, 1), create_column(self.actions_layout, STRETCH, spacing=0), spacing=16),
            self.notice,
            self._progress_container,
        )
        self.body_layout.setContentsMargins(22, 14, 22, 16)
        self.setLayout(self.body_layout)
        self._progress_container.hide()

    def hideEvent(self, event: QHideEvent) -> None:
        if self.notice.property("level") == "done" and not event.spontaneous():
            self.show_message()  # A success message is out of date when the page is next shown.

    def refresh(self) -> None:
        """Update the content. The main window calls this each time it shows the page."""

    def open_file(self, path: Path) -> bool:
        """Open a file that was dropped on the page. Return False if the page does not handle it."""
        return False

    def confirm_close(self) -> bool:
        """Return True if the window can close, prompting first if unsaved work would be lost."""
        return True

    def show_message(self, text: str = "", level: str = "note") -> None:
        """Display `text` in the page's notice and announce it, or hide the notice if `text` is empty."""
        self.notice.show_message(text, level)
        announce_to_screen_reader(self, text)

    def show_error(self, error: BaseException) -> None:
        """Display the user-facing message for `error`."""
        self.show_message(report_error(error), "stop")

    def run_job(
        self,
        progress_text: str,
        job: Callable[[JobContext], T],
        on_done: Callable[[T], object],
        on_error: Callable[[BaseException], object] | None = None,
        *,
        must_finish: bool = False,
        is_cancellable: bool = False,
    ) -> None:
        """Run `job` on the worker, and pass its result to `on_done` or its exception to `on_error`.

        The running job is cancelled unless it was started with `must_finish`, which jobs that write data must set. In
        that case `job` is queued. Queued jobs start in request order, each after the previous job's callback returns.
        `is_cancellable` gives a `must_finish` job a Cancel button, which only sets its cancellation flag.
        """

        def start_job() -> None:
            self.worker.start_job(
                job,
                partial(self._invoke_callback, on_done),
                partial(self._invoke_callback, on_error or self.show_error),
            )
            self._must_finish = must_finish
            self._cancel_job_button.setVisible(is_cancellable or not must_finish)
            self._progress_label.setText(f"{progress_text}…")
            self._progress_bar.setRange(0, 0)
            self._progress_delay_timer.start()

        # A job requested from another job's callback is its continuation, so it runs before the queued jobs.
        if (self.worker.is_busy and self._must_finish) or (self._queued_jobs and not self._is_in_callback):
            self._queued_jobs.append(start_job)
        else:
            start_job()

    def _cancel_job(self) -> None:
        if self._must_finish:
            self.worker.request_cancellation()
        else:
            self.worker.cancel()

    def _invoke_callback(self, callback: Callable[[Any], object], result: object) -> None:
        """Call `callback` with `result`, then start the next queued job."""
        was_in_callback = self._is_in_callback
        self._is_in_callback = True
        try:
            callback(result)
        finally:
            self._is_in_callback = was_in_callback
            self._start_next_job()

    def _start_next_job(self) -> None:
        if self._queued_jobs and not self.worker.is_busy and not self._is_in_callback:
            self._queued_jobs.popleft()()

    def wait_for_pending_jobs(self) -> None:
        """Block until all `must_finish` and queued jobs have ended. The window repaints but ignores user input."""
        event_loop = QEventLoop()
        self.worker.job_ended.connect(event_loop.quit)
        while self.worker.is_busy and (self._must_finish or self._queued_jobs):
            event_loop.exec(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)

    def run_job_blocking(self, progress_text: str, job: Callable[[JobContext], T]) -> T:
        """Run `job` on the worker, block until it ends, and return its result or raise its exception."""
        results: list[T] = []
        errors: list[BaseException] = []
        self.wait_for_pending_jobs()
        self.run_job(progress_text, job, results.append, errors.append, must_finish=True)
        self.wait_for_pending_jobs()
        if errors:
            raise errors[0]
        return results[0]

    def run_read_job(
        self,
        job: Callable[[JobContext, str | None], T],
        on_done: Callable[[T], object],
        decimal_mark: str | None = None,
    ) -> None:
        """Run a `job` that reads a file, passing it `decimal_mark`.

        If the job raises because the decimal mark is ambiguous, prompt for the mark and retry.
        """

        def on_error(error: BaseException) -> None:
            if not isinstance(error, AmbiguousNumbersError):
                self.show_error(error)
                return
            question = WidgetMessage.DECIMAL_MARK_PROMPT.render(reason=error)
            if answer := dialogs.ask_question(self, question, *DECIMAL_MARKS):
                self.run_read_job(job, on_done, DECIMAL_MARKS[answer])

        self.show_message()
        self.run_job("Reading", lambda job_context: job(job_context, decimal_mark), on_done, on_error)

    def open_table(self, path: Path, on_done: Callable[[Table], object], sheet_name: str | None = None) -> None:
        """Read the table at `path` and pass it to `on_done`, prompting for the sheet if the workbook has several."""

        def on_table_read(table: Table) -> None:
            if sheet_name or len(table.sheet_names) < 2:
                on_done(table)
                return
            question = WidgetMessage.WORKSHEET_PROMPT.render(source=table.source)
            if selected_sheet := dialogs.ask_choice(self, question, table.sheet_names):
                self.open_table(path, on_done, selected_sheet)

        self.run_read_job(
            lambda job_context, decimal_mark: read_table(
                path, sheet=sheet_name, decimal=decimal_mark, job_context=job_context
            ),
            on_table_read,
        )

    def write_file(
        self,
        path: Path,
        build_content: Callable[[JobContext], bytes],
        on_done: Callable[[], object] | None = None,
        success_message: str = "",
    ) -> None:
        """Call `build_content` on the worker and write its result to `path` atomically."""

        def on_written(_: None) -> None:
            self.show_message(success_message or WidgetMessage.PAGE_FILE_SAVED.render(path=path), "done")
            if on_done:
                on_done()

        self.run_job(
            "Saving",
            lambda job_context: write_atomically(path, build_content(job_context)),
            on_written,
            must_finish=True,
            is_cancellable=True,  # The write is atomic.
        )

    def export_table(self, file_stem: str, build_table: Callable[[], tuple[list[str], list[Any]]]) -> None:
        """Prompt for a path, and save the `(header, columns)` that `build_table` returns as CSV or xlsx."""
        if path := dialogs.ask_save_path(self, "Save as a spreadsheet", file_stem, dialogs.SPREADSHEET_FILE_FILTER):
            self.write_file(path, lambda job_context: serialize_table(*build_table(), path.suffix, job_context))

    def _show_progress(self, event: object) -> None:
        if isinstance(event, ProgressEvent):
            self._progress_bar.setRange(0, 1000)
            self._progress_bar.setValue(int(event.fraction * 1000))


def get_parent_page(widget: QWidget) -> Page:
    """Return the `Page` that is, or contains, `widget`."""
    while not isinstance(widget, Page):
        parent = widget.parentWidget()
        assert parent is not None
        widget = parent
    return widget
