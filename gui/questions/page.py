"""The base class of pages that open a table and show the setup steps for it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QPushButton

from needlepoint.concurrency.job_context import JobContext
from needlepoint.datasets.column_roles import TableOverrides
from needlepoint.datasets.table_configuration import (
    OpenedTableFile,
    OverridesFactory,
    TableConfiguration,
    open_table_file,
)
from needlepoint.forms.form import Form
from needlepoint.gui.questions.setup_panel import TableSetupPanel
from needlepoint.gui.widgets.factories import create_button
from needlepoint.gui.widgets.page import Page
from needlepoint.messages.formatting import format_count
from needlepoint.table_io.reader import ReadOptions


class TableSetupPage(Page):
    """A page that configures a table. `continue_button` is disabled while the configuration is being reviewed.

    `get_known_forms` returns the stored forms, which supply the meanings of known labels.
    """

    def __init__(
        self,
        title: str,
        continue_button: QPushButton,
        get_known_forms: Callable[[], Sequence[Form]],
        initial_overrides: OverridesFactory | None = None,
    ) -> None:
        super().__init__(title)
        self._continue_button = continue_button
        self.get_known_forms = get_known_forms
        self._initial_overrides = initial_overrides
        self.configuration: TableConfiguration | None = None
        self.opened_file: OpenedTableFile | None = None
        # Reapplied on reload, so that wrong read options do not discard the user's answers.
        self._last_edited_configuration: TableConfiguration | None = None
        tooltip = "After you have corrected the file"
        self.reload_button = create_button("Read again", lambda: self._reload_file(None), "rotate-ccw", tooltip=tooltip)
        self.worker.job_ended.connect(self._update_continue_button)
        QTimer.singleShot(15, self, lambda: self.setup_panel)

    @cached_property
    def setup_panel(self) -> TableSetupPanel:
        """The setup panel. It is created shortly after the page, so that the GUI is not blocked for both at once."""
        setup_panel = self.create_setup_panel()
        setup_panel.change_requested.connect(self.update_overrides)
        setup_panel.table_step.reload_requested.connect(self._reload_file)
        return setup_panel

    def create_setup_panel(self) -> TableSetupPanel:
        """Create the setup panel and add it to the page's layout."""
        raise NotImplementedError

    def can_continue(self, configuration: TableConfiguration) -> bool:
        """Return True if `configuration` is complete enough to continue."""
        raise NotImplementedError

    def show_setup_panel(self) -> None:
        """Show the setup panel, and update the subtitle and the continue button."""
        if self.configuration:
            sizes = (
                format_count(len(self.configuration.table), "row"),
                format_count(len(self.configuration.review.features), "field"),
            )
            self.subtitle_label.setText(" · ".join((self.configuration.table.source, *sizes)))
        elif self.opened_file:
            self.subtitle_label.setText(self.opened_file.source.name)
        self._update_continue_button()

    def _update_continue_button(self) -> None:
        self._continue_button.setEnabled(bool(self.configuration and self.can_continue(self.configuration)))

    def _reload_file(self, read_options: ReadOptions | None) -> None:
        if self.opened_file:
            self.read_file(self.opened_file.path, read_options or self.opened_file.source.read_options)

    def read_file(
        self, path: Path, reload_options: ReadOptions | None = None, on_loaded: Callable[[], object] | None = None
    ) -> None:
        """Open the table at `path` in the background, then call `on_loaded`.

        With `reload_options`, the file is read again with those options and the user's answers are preserved.
        """
        previous_answers = (self._last_edited_configuration if reload_options else None) or self._initial_overrides

        def on_opened(opened_file: OpenedTableFile) -> None:
            self.show_configuration(opened_file, opened_file.configuration, is_new_file=not reload_options)
            if on_loaded:
                on_loaded()

        def on_failure(error: BaseException) -> None:
            self.show_error(error)
            if reload_options and self.opened_file:  # Reset the controls to the read options of the displayed table.
                self.show_configuration(self.opened_file, self.configuration, is_new_file=False)

        self.show_message()
        self._continue_button.setEnabled(False)
        self.run_job(
            "Reading",
            lambda job_context: open_table_file(
                path, reload_options or ReadOptions(), self.get_known_forms(), previous_answers, job_context
            ),
            on_opened,
            on_failure,
        )

    def update_overrides(self, transform: Callable[[TableOverrides], TableOverrides]) -> None:
        """Apply `transform` to the table overrides, and review the result in the background.

        Each change builds on the previous one, so changes are queued.
        """
        self._continue_button.setEnabled(False)

        def compute_configuration(job_context: JobContext) -> TableConfiguration:
            assert self.configuration is not None
            return self.configuration.apply_overrides(transform(self.configuration.plan.overrides), job_context)

        def on_revised(configuration: TableConfiguration) -> None:
            self.configuration = self._last_edited_configuration = configuration
            self.setup_panel.show_configuration(configuration)
            self.show_setup_panel()

        self.run_job("Checking", compute_configuration, on_revised, must_finish=True)

    def show_configuration(
        self, opened_file: OpenedTableFile | None, configuration: TableConfiguration | None, is_new_file: bool = True
    ) -> None:
        """Display a table. `configuration` is None if `opened_file` cannot yet be parsed as one."""
        self.opened_file = opened_file
        self.configuration = configuration
        self._last_edited_configuration = configuration if is_new_file else self._last_edited_configuration
        self.setup_panel.show_table(opened_file, configuration, is_new_file)
        self.show_setup_panel()
