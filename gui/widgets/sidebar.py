"""The sidebar, with page navigation, the author input and the register's maintenance reminder."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import QSize, Signal
from PySide6.QtWidgets import QApplication, QFrame, QLabel

from needlepoint.gui.widgets.author_input import AuthorInput
from needlepoint.gui.widgets.factories import (
    STRETCH,
    add_caption,
    create_button,
    create_column,
    create_label,
    create_row,
)
from needlepoint.gui.widgets.notice import Notice


class Sidebar(QFrame):
    """A column with one button per page. `icon_by_page` maps page names to icon names."""

    page_selected = Signal(str)

    def __init__(self, icon_by_page: Mapping[str, str]) -> None:
        super().__init__()
        self.setObjectName("sidebar")
        self.setFixedWidth(168)
        logo_label = QLabel()
        logo_label.setPixmap(QApplication.windowIcon().pixmap(26, 26))
        self.page_buttons = {
            page_name: create_button(page_name, partial(self.page_selected.emit, page_name), icon_name)
            for page_name, icon_name in icon_by_page.items()
        }
        for page_number, page_button in enumerate(self.page_buttons.values(), 1):
            page_button.setCheckable(True)
            page_button.setIconSize(QSize(18, 18))
            page_button.setToolTip(f"Ctrl+{page_number}")
        brand_layout = create_row(logo_label, create_label("Needlepoint", "lead", wrap=False), STRETCH, spacing=7)
        brand_layout.setContentsMargins(6, 8, 0, 16)
        footer_label = create_label("Decision support, not a cleared medical device. Works offline.", "small")
        footer_label.setMargin(6)
        self.author_input = AuthorInput()
        self.reminder_button = create_button("Back up…", kind="quiet")
        self.reminder_notice = Notice("", "warning", self.reminder_button)
        self.reminder_button.setStyleSheet("padding: 2px 0; font-size: 13px")
        author_layout = add_caption(self.author_input)
        author_layout.setContentsMargins(4, 10, 4, 2)
        self.setLayout(
            create_column(
                brand_layout,
                *self.page_buttons.values(),
                STRETCH,
                self.reminder_notice,
                author_layout,
                footer_label,
                spacing=3,
                margin=10,
            )
        )

    def set_current_page(self, current_page_name: str) -> None:
        """Check the button of `current_page_name` and uncheck the others."""
        for page_name, page_button in self.page_buttons.items():
            page_button.setChecked(page_name == current_page_name)

    def show_reminder(self, text: str, button_text: str, level: str = "warning") -> None:
        """Display a maintenance reminder with an action button, or hide it if `text` is empty."""
        self.reminder_notice.show_message(text, level)
        self.reminder_button.setText(button_text)
        self.reminder_button.setAccessibleName(button_text)
