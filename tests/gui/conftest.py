"""Fixtures that run the real main window, with stubs for its modal dialogs."""

import gc
import shutil
import subprocess
import sys

import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QLabel, QLineEdit, QMenu, QPushButton

from needlepoint.gui import dialogs, worker
from needlepoint.gui.main_window import MainWindow
from needlepoint.gui.theme import THEME


@pytest.fixture(scope="session", autouse=True)
def installed_theme(qapp):
    THEME.install(qapp)


@pytest.fixture(autouse=True)
def thread_leak_check(qapp):
    """Collect garbage only on the GUI thread, as the application does, and assert that no thread leaks."""
    gc.disable()
    initial_thread_ids = set(sys._current_frames())
    yield
    worker.stop_job_threads()
    qapp.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect(1)
    gc.enable()
    # `threading.enumerate` still lists a finished QThread, so compare the threads that have a stack frame.
    assert set(sys._current_frames()) <= initial_thread_ids


class PromptStub:
    """A stub for modal prompts. Records each prompt and returns the next of `answers`, or None (Cancel)."""

    def __init__(self):
        self.prompts = []
        self.answers = []

    def __call__(self, parent, text, *options):
        self.prompts.append(text)
        return self.answers.pop(0) if self.answers else None


@pytest.fixture
def prompt_stub(monkeypatch):
    stub = PromptStub()
    for name in ("ask_question", "ask_choice", "show_message_box", "ask_open_path", "ask_save_path"):
        monkeypatch.setattr(dialogs, name, stub)
    monkeypatch.setattr("PySide6.QtGui.QDesktopServices.openUrl", lambda url: True)
    return stub


@pytest.fixture
def launch_window(qtbot, prompt_stub):
    """Return a function that opens a new main window."""
    windows = []

    def launch_window():
        window = MainWindow()
        windows.append(window)
        window.sidebar.author_input.setText("Ng")
        window.resize(1366, 700)
        window.show()
        window.activateWindow()
        qtbot.waitExposed(window)
        return window

    yield launch_window
    for window in windows:
        for job_worker in window.findChildren(worker.Worker):
            job_worker.cancel()
        window.patient.draft_autosaver.release_lock()
        window.hide()
        window.deleteLater()


@pytest.fixture
def window(launch_window):
    return launch_window()


@pytest.fixture
def wait_until_idle(qtbot):
    """Return a function that waits until no worker of a window is busy."""

    def wait_until_idle(window):
        for _ in range(3):
            qtbot.waitUntil(
                lambda: not any(job_worker.is_busy for job_worker in window.findChildren(worker.Worker)),
                timeout=120_000,
            )
            qtbot.wait(15)

    return wait_until_idle


def set_input_value(widget, value):
    """Set the value of a line edit, combo box or check box."""
    if isinstance(widget, QLineEdit):
        widget.setText(value)
    elif isinstance(widget, QComboBox):
        widget.setCurrentText(value)
    else:
        widget.setChecked(value)


class FormDialogStub:
    """A stub for `FormDialog.run_modal`. Each item of `answers` maps one dialog's input names to values.

    An item can also be a function that operates the dialog and then returns that mapping.
    """

    def __init__(self):
        self.answers = []
        self.dialog_texts = []

    def submit_dialog(self, dialog):
        """Enter the next answer and click the accept button, or cancel if there is none. Return True if accepted."""
        if self.answers and callable(self.answers[0]):
            self.answers[0] = self.answers[0](dialog)
        inputs = [widget for widget_type in (QLineEdit, QComboBox) for widget in dialog.findChildren(widget_type)]
        inputs_by_name = {
            widget.accessibleName(): widget for widget in inputs if not isinstance(widget.parent(), QComboBox)
        }
        assert "" not in inputs_by_name
        inputs_by_name |= {checkbox.text(): checkbox for checkbox in dialog.findChildren(QCheckBox)}
        if self.answers:
            for name, value in self.answers.pop(0).items():
                set_input_value(inputs_by_name[name], value)
            dialog.accept_button.click()
        self.dialog_texts.append(" ".join(label.text() for label in dialog.findChildren(QLabel)))
        dialog.deleteLater()
        return dialog.result() == dialog.DialogCode.Accepted


@pytest.fixture
def form_dialog_stub(monkeypatch):
    stub = FormDialogStub()
    monkeypatch.setattr(dialogs.FormDialog, "run_modal", lambda dialog: stub.submit_dialog(dialog))
    return stub


@pytest.fixture
def click_button(wait_until_idle):
    """Return a function that clicks a visible button or a menu action of the current page, by name."""

    def click_button(window, name):
        buttons = [
            button
            for button in window.current_page.findChildren(QPushButton)
            if button.accessibleName() == name and button.isVisible()
        ]
        actions = [
            action
            for menu in window.current_page.findChildren(QMenu)
            for action in menu.actions()
            if action.text() == name
        ]
        if buttons:
            buttons[0].click()
        else:
            actions[0].trigger()
        wait_until_idle(window)

    return click_button


@pytest.fixture
def read_pdf_text():
    """Return a function that extracts the text of a PDF file, with white space collapsed."""

    def read_pdf_text(path):
        if not shutil.which("pdftotext"):
            pytest.skip("pdftotext is not installed")
        return " ".join(
            subprocess.run(["pdftotext", path, "-"], capture_output=True, text=True, check=True).stdout.split()
        )

    return read_pdf_text
