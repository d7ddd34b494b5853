"""An inline message that needs no dialog."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QAccessible, QAccessibleAnnouncementEvent
from PySide6.QtWidgets import QFrame, QLabel, QWidget

from needlepoint.gui.theme import load_icon
from needlepoint.gui.widgets.factories import (
    STRETCH,
    create_button,
    create_column,
    create_label,
    create_row,
    set_style_property,
)

_ICON_BY_LEVEL = {
    "note": ("info", "#2a9aa3"),
    "done": ("circle-check", "#35a06c"),
    "warning": ("triangle-alert", "#c48a14"),
    "stop": ("octagon-x", "#dd5348"),
}


def announce_to_screen_reader(source: QWidget, text: str) -> None:
    """Send `text` to the screen reader, if one is active."""
    if QAccessible.isActive():
        QAccessible.updateAccessibility(QAccessibleAnnouncementEvent(source, text))


class Notice(QFrame):
    """An inline message, hidden while its text is empty. `level` is note, done, warning or stop."""

    def __init__(self, text: str = "", level: str = "note", *footer_widgets: QWidget, closable: bool = False) -> None:
        super().__init__()
        self._icon_label = QLabel()
        self._text_label = create_label()
        self._text_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        layout = create_row(
            create_column(self._icon_label, STRETCH, spacing=0),
            (create_column(self._text_label, *footer_widgets, spacing=6), 1),
        )
        layout.setContentsMargins(10, 7, 10, 7)
        if closable:
            close_button = create_button("", self.show_message, "x", "quiet", "Dismiss")
            close_button.setFixedHeight(18)
            layout.addWidget(close_button, 0, Qt.AlignmentFlag.AlignTop)
        self.setLayout(layout)
        self.show_message(text, level)

    @property
    def text(self) -> str:
        """The displayed message."""
        return self._text_label.text()

    def show_message(self, text: str = "", level: str = "note") -> None:
        """Display `text` in the style of `level`, or hide the notice if `text` is empty."""
        self._text_label.setText(text)
        self._icon_label.setPixmap(load_icon(*_ICON_BY_LEVEL[level]).pixmap(16, 16))
        set_style_property(self, "level", level)
        # Showing a widget that has no parent would open a top-level window.
        if not text or self.parentWidget():
            self.setVisible(bool(text))
