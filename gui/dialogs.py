"""Modal dialogs: file selection, messages, confirmations and small forms."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QFileDialog, QLineEdit, QMessageBox, QWidget

from needlepoint.errors import InputError
from needlepoint.gui.preferences import load_preferences, update_preferences
from needlepoint.gui.widgets.factories import (
    LayoutItem,
    create_button,
    create_column,
    create_combo_box,
    create_label,
    create_text_input,
)
from needlepoint.gui.widgets.notice import Notice
from needlepoint.messages.window import WindowMessage
from needlepoint.models.model_file import MODEL_SUFFIX

TABLE_FILE_FILTER = (
    "Tables (*.csv *.tsv *.txt *.tab *.dat *.data *.arff *.xlsx *.xlsm *.xls *.ods *.sav *.dta);;All files (*)"
)
MODEL_FILE_FILTER = f"Needlepoint models (*{MODEL_SUFFIX})"
SPREADSHEET_FILE_FILTER = "CSV (*.csv);;Excel (*.xlsx)"
PHOTO_FILE_FILTER = "Photos (*.jpg *.jpeg *.png *.bmp *.tif *.tiff);;All files (*)"
PDF_FILE_FILTER = "PDF (*.pdf)"


def _get_initial_directory() -> Path:
    """Return the directory of the last selected file, or the home directory."""
    return Path(load_preferences().last_directory or Path.home())


def _accept_selected_path(file_name: str) -> Path | None:
    """Return `file_name` as a path and save its directory for the next dialog, or None if it is empty."""
    if not file_name:
        return None
    update_preferences(last_directory=str(Path(file_name).parent))
    return Path(file_name)


def ask_open_path(parent: QWidget, title: str, file_filter: str = TABLE_FILE_FILTER) -> Path | None:
    """Ask for an existing file. Return None if the user cancels."""
    return _accept_selected_path(
        QFileDialog.getOpenFileName(parent, title, str(_get_initial_directory()), file_filter)[0]
    )


def ask_open_paths(parent: QWidget, title: str, file_filter: str) -> list[Path]:
    """Ask for existing files. Return an empty list if the user cancels."""
    return list(
        filter(
            None,
            map(
                _accept_selected_path,
                QFileDialog.getOpenFileNames(parent, title, str(_get_initial_directory()), file_filter)[0],
            ),
        )
    )


def ask_directory(parent: QWidget, title: str) -> Path | None:
    """Ask for an existing directory. Return None if the user cancels."""
    return _accept_selected_path(QFileDialog.getExistingDirectory(parent, title, str(_get_initial_directory())))


def ask_save_path(parent: QWidget, title: str, default_stem: str, file_filter: str) -> Path | None:
    """Ask for an output path, which always has one of the extensions in `file_filter`. Return None on cancel."""
    suffixes = re.findall(r"\*(\.\w+)", file_filter)
    safe_stem = re.sub(r"[^\w ()-]+", "-", default_stem).strip(" -")[:80] or "Needlepoint"
    file_name, selected_filter = QFileDialog.getSaveFileName(
        parent, title, str(_get_initial_directory() / f"{safe_stem}{suffixes[0]}"), file_filter
    )
    path = _accept_selected_path(file_name)
    if path is None or path.suffix.lower() in suffixes:
        return path
    path = path.with_name(path.name + next((suffix for suffix in suffixes if suffix in selected_filter), suffixes[0]))
    if not path.exists():
        return path
    question = WindowMessage.CONFIRM_FILE_REPLACEMENT.render(file_name=path.name)
    return path if confirm_action(parent, question, "Replace it") else None


def _create_message_box(parent: QWidget | None, text: str) -> QMessageBox:
    message_box = QMessageBox(QMessageBox.Icon.NoIcon, "Needlepoint", text, parent=parent)
    message_box.setTextFormat(Qt.TextFormat.PlainText)
    message_box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return message_box


def show_message_box(parent: QWidget | None, text: str) -> None:
    """Show `text` in a modal message box."""
    _create_message_box(parent, text).exec()


def ask_question(parent: QWidget, text: str, *answers: str) -> str | None:
    """Show `text` with a button for each of `answers`, and return the clicked one.

    Cancel is the default button, and returns None.
    """
    message_box = _create_message_box(parent, text)
    clicked_answers: list[str] = []
    for answer in answers:
        message_box.addButton(answer, QMessageBox.ButtonRole.AcceptRole).clicked.connect(
            lambda _=False, clicked_answer=answer: clicked_answers.append(clicked_answer)
        )
    message_box.setDefaultButton(message_box.addButton("Cancel", QMessageBox.ButtonRole.RejectRole))
    message_box.exec()
    return clicked_answers[0] if clicked_answers else None


def confirm_action(parent: QWidget, text: str, accept_caption: str) -> bool:
    """Return True if the user clicks the `accept_caption` button rather than Cancel."""
    return ask_question(parent, text, accept_caption) == accept_caption


class FormDialog(QDialog):
    """A modal dialog with input widgets above an accept button and an optional reject button."""

    def __init__(
        self, parent: QWidget, title: str, accept_caption: str, *content: LayoutItem, reject_caption: str = "Cancel"
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setMinimumWidth(520)
        self.accept_button = create_button(accept_caption, self.accept, kind="primary")
        buttons = QDialogButtonBox()
        buttons.addButton(self.accept_button, QDialogButtonBox.ButtonRole.ActionRole)
        if reject_caption:
            buttons.addButton(create_button(reject_caption, self.reject), QDialogButtonBox.ButtonRole.ActionRole)
        self.accept_button.setDefault(True)
        self.error_notice = Notice()
        self._validator: Callable[[], object] = lambda: None
        self.setLayout(
            create_column(create_label(title, "lead"), *content, self.error_notice, buttons, spacing=14, margin=22)
        )
        # Qt's size hint ignores word wrapping.
        width = max(self.minimumWidth(), self.sizeHint().width())
        self.resize(width, max(self.sizeHint().height(), self.heightForWidth(width)))

    def with_required_inputs(self, *inputs: QLineEdit | QComboBox) -> Self:
        """Disable the accept button while any enabled widget in `inputs` is blank. Return the dialog."""

        def update_accept_button() -> None:
            texts = (
                widget.text() if isinstance(widget, QLineEdit) else widget.currentText()
                for widget in inputs
                if widget.isEnabled()
            )
            self.accept_button.setEnabled(all(map(str.strip, texts)))

        for line_edit in self.findChildren(QLineEdit):
            line_edit.textChanged.connect(update_accept_button)
        for combo_box in self.findChildren(QComboBox):
            combo_box.currentTextChanged.connect(update_accept_button)
        update_accept_button()
        return self

    def with_validator(self, validator: Callable[[], object]) -> Self:
        """Call `validator` on accept; if it raises `InputError`, show the message and stay open. Return the dialog."""
        self._validator = validator
        return self

    def accept(self) -> None:
        try:
            self._validator()
        except InputError as error:
            self.error_notice.show_message(str(error), "stop")
        else:
            super().accept()

    def run_modal(self) -> bool:
        """Show the dialog, and return True if it was accepted.

        Its inputs can be read until control returns to the event loop, which deletes it.
        """
        accepted = self.exec() == QDialog.DialogCode.Accepted
        self.deleteLater()
        return accepted


def ask_choice(parent: QWidget, text: str, choices: Sequence[str]) -> str | None:
    """Ask for one of `choices`, with none preselected. Return None if the user cancels."""
    combo_box = create_value_combo_box(text, {name: name for name in choices})
    return (
        combo_box.currentText()
        if FormDialog(parent, text, "Go on", combo_box).with_required_inputs(combo_box).run_modal()
        else None
    )


def create_value_combo_box(
    accessible_name: str, items: Mapping[Any, str], selected_value: Any = None, width_chars: int = 12
) -> QComboBox:
    """Return a combo box of `items`, which maps values to captions.

    Nothing is selected unless `selected_value` is given, so that pressing Enter by accident records nothing.
    """
    combo_box = create_combo_box(accessible_name, min_width_chars=width_chars)
    combo_box.setPlaceholderText("Choose…")
    for value, text in items.items():
        combo_box.addItem(text, value)
    combo_box.setCurrentIndex(list(items).index(selected_value) if selected_value in items else -1)
    return combo_box


def create_line_edit(accessible_name: str, text: str = "", max_length: int = 200, placeholder: str = "") -> QLineEdit:
    """Return a line edit that contains `text` and accepts up to `max_length` characters."""
    line_edit = create_text_input(accessible_name, placeholder)
    line_edit.setMaxLength(max_length)
    line_edit.setText(text)
    return line_edit
