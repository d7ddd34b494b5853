"""The input for the name of the current user."""

from PySide6.QtWidgets import QLineEdit

from needlepoint.gui import dialogs
from needlepoint.gui.preferences import load_preferences, update_preferences
from needlepoint.gui.widgets.factories import add_caption, create_label
from needlepoint.register import MAX_ID_LENGTH


class AuthorInput(QLineEdit):
    """A sidebar input whose text is recorded as the author of every revision."""

    def __init__(self) -> None:
        super().__init__(load_preferences().entered_by, placeholderText="Your name", maxLength=MAX_ID_LENGTH)
        self.setAccessibleName("Entering as")
        self.setAcceptDrops(False)
        self.editingFinished.connect(lambda: self.set_author(self.text()))

    def set_author(self, name: str) -> str:
        """Display `name` without surrounding whitespace, store it in the preferences and return it."""
        self.setText(name := name.strip())
        self.setCursorPosition(0)
        update_preferences(entered_by=name)
        return name

    def require_author(self) -> str:
        """Return the author's name, prompting for it if the input is empty.

        Return an empty string if the user cancels the prompt.
        """
        if not self.text().strip():
            name_input = dialogs.create_line_edit("Your name")
            explanation_label = create_label("Every change is recorded with its author.", "muted")
            dialog = dialogs.FormDialog(
                self.window(), "Who is entering?", "Go on", explanation_label, add_caption(name_input)
            )
            if dialog.with_required_inputs(name_input).run_modal():
                self.setText(name_input.text())
        return self.set_author(self.text())
