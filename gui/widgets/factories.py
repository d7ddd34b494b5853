"""Factories for styled labels, buttons, inputs and layouts.

Text is always rendered as plain text, and every input has an accessible name.
"""

import html
from collections.abc import Callable, Iterable, Mapping

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtGui import QKeyEvent, QWheelEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QStyledItemDelegate,
    QVBoxLayout,
    QWidget,
)

from needlepoint.gui.theme import ICON_GREY, load_icon

STRETCH = None
# A layout child. In a tuple, the second element is the stretch factor; None is a stretchable space.
LayoutItem = QWidget | QLayout | tuple[QWidget | QLayout, int] | None


def create_label(text: str = "", kind: str = "", wrap: bool = True) -> QLabel:
    """Create a plain-text label.

    `kind` selects a style sheet rule: title, lead, heading, muted, small, figure or band.
    """
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setText(text)
    label.setWordWrap(wrap)
    label.setProperty("kind", kind)
    if wrap:
        label.setMinimumWidth(1)  # Prevents a single long word from widening the window.
    return label


def insert_wrap_points(name: str) -> str:
    """Insert a zero-width space after each underscore in `name`, so that a label can wrap there."""
    return name.replace("_", "_\u200b")


def escape_tooltip(text: str) -> str:
    """Escape `text` for use as a tooltip, in which Qt would otherwise render markup."""
    return f"<qt>{html.escape(text)}</qt>" if text else ""


def escape_mnemonics(text: str) -> str:
    """Escape each `&` in `text`, which a button or menu would otherwise treat as a shortcut marker."""
    return text.replace("&", "&&")


class _EnterKeyButton(QPushButton):
    """A push button that the Enter key activates."""

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.click()
        else:
            super().keyPressEvent(event)


def create_button(
    text: str, on_click: Callable[[], object] | None = None, icon_name: str = "", kind: str = "", tooltip: str = ""
) -> QPushButton:
    """Create a button that calls `on_click` without arguments.

    `kind` selects a style sheet rule: primary, quiet or chip. If `text` is empty, `tooltip` is the accessible name.
    """
    button = _EnterKeyButton(f" {escape_mnemonics(text)}" if icon_name and text else escape_mnemonics(text))
    button.setProperty("kind", kind)
    button.setAccessibleName(text or tooltip)
    button.setToolTip(escape_tooltip(tooltip))
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    button.setAutoDefault(False)  # Otherwise Enter in a dialog would press the button that last had focus.
    if icon_name:
        button.setIcon(load_icon(icon_name, "#ffffff" if kind == "primary" else ICON_GREY))
        button.setIconSize(QSize(16, 16))
    if on_click:
        button.clicked.connect(lambda: on_click())
    return button


def create_text_input(accessible_name: str, placeholder: str = "") -> QLineEdit:
    """Create a single-line text input that does not accept drops."""
    line_edit = QLineEdit()
    line_edit.setAccessibleName(accessible_name)
    line_edit.setPlaceholderText(placeholder)
    line_edit.setAcceptDrops(False)
    return line_edit


class _NoWheelComboBox(QComboBox):
    """A combo box that ignores the mouse wheel."""

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # Scrolling the page must not change the value under the pointer.


def create_combo_box(accessible_name: str, items: Iterable[str] = (), min_width_chars: int = 12) -> QComboBox:
    """Create a combo box whose width depends on `min_width_chars`, not on its longest item."""
    combo_box = _NoWheelComboBox()
    combo_box.setAccessibleName(accessible_name)
    combo_box.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    combo_box.setMinimumContentsLength(min_width_chars)
    combo_box.setItemDelegate(QStyledItemDelegate(combo_box))  # The default delegate ignores the style sheet.
    combo_box.addItems(list(items))
    return combo_box


def set_combo_box_items(combo_box: QComboBox, items: Mapping[str, str]) -> None:
    """Replace the items of `combo_box` without emitting signals.

    `items` maps keys to titles. The selected key stays selected if `items` contains it.
    """
    if list(items.items()) != [
        (combo_box.itemData(index), combo_box.itemText(index)) for index in range(combo_box.count())
    ]:
        selected_key = combo_box.currentData()
        with QSignalBlocker(combo_box):
            combo_box.clear()
            for key, title in items.items():
                combo_box.addItem(title, key)
            combo_box.setCurrentIndex(max(0, combo_box.findData(selected_key)))


def add_items(layout: QBoxLayout, *items: LayoutItem) -> QBoxLayout:
    """Append widgets, layouts and stretches to `layout`, and return it."""
    for item in items:
        child, stretch = item if isinstance(item, tuple) else (item, 0)
        if child is STRETCH:
            layout.addStretch(1)
        elif isinstance(child, QLayout):
            layout.addLayout(child, stretch)
        else:
            layout.addWidget(child, stretch)
    return layout


def _configure_box_layout(layout: QBoxLayout, items: tuple[LayoutItem, ...], spacing: int, margin: int) -> QBoxLayout:
    """Set the spacing and margins of `layout`, append `items` and return it."""
    layout.setSpacing(spacing)
    layout.setContentsMargins(margin, margin, margin, margin)
    return add_items(layout, *items)


def create_row(*items: LayoutItem, spacing: int = 8, margin: int = 0) -> QBoxLayout:
    """Create a horizontal box layout of `items`."""
    return _configure_box_layout(QHBoxLayout(), items, spacing, margin)


def create_column(*items: LayoutItem, spacing: int = 10, margin: int = 0) -> QBoxLayout:
    """Create a vertical box layout of `items`."""
    return _configure_box_layout(QVBoxLayout(), items, spacing, margin)


def add_caption(widget: QWidget) -> QBoxLayout:
    """Return a layout that shows the accessible name of `widget` above it."""
    return create_column(create_label(widget.accessibleName(), "small", wrap=False), widget, spacing=3)


def wrap_layout(layout: QLayout) -> QWidget:
    """Return a new widget that has `layout` as its layout."""
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def clear_layout(layout: QLayout) -> None:
    """Remove and delete every widget and nested layout in `layout`."""
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()
        elif child_layout := item.layout():
            clear_layout(child_layout)
            child_layout.deleteLater()


def set_style_property(widget: QWidget, property_name: str, value: object) -> None:
    """Set a dynamic property that the style sheet reads, and repolish `widget` if the value changed."""
    if (widget.property(property_name) or None) != (value or None):
        widget.setProperty(property_name, value)
        widget.style().polish(widget)


def create_scroll_area(layout: QLayout) -> QScrollArea:
    """Create a scroll area that contains `layout`."""
    content = wrap_layout(layout)
    content.setObjectName("scrolled")
    scroll_area = QScrollArea()
    scroll_area.setWidgetResizable(True)
    scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    scroll_area.setWidget(content)
    scroll_area.verticalScrollBar().rangeChanged.connect(
        lambda _, maximum: layout.setContentsMargins(0, 0, 4 * bool(maximum), 0)
    )
    return scroll_area


class Card(QFrame):
    """A framed panel with an optional `title` and explanatory `note` above its items."""

    def __init__(self, *items: LayoutItem, title: str = "", note: str = "") -> None:
        super().__init__()
        self.setProperty("kind", "card")
        labels = [create_label(text, kind) for text, kind in ((title, "heading"), (note, "muted")) if text]
        heading_items = [create_column(*labels, spacing=2)] if labels else []
        self.body_layout = create_column(*heading_items, *items, margin=16)
        self.setLayout(self.body_layout)


def create_icon_label(icon_name: str, size: int, colour: str = ICON_GREY) -> QLabel:
    """Create a label that shows only an icon of `size` by `size` pixels."""
    label = QLabel()
    label.setPixmap(load_icon(icon_name, colour).pixmap(size, size))
    return label


def create_empty_state(icon_name: str, title: str, advice: str, *footer_items: QWidget | QLayout) -> QWidget:
    """Create the centred placeholder for an empty page or panel, with `advice` on what to do next."""
    labels = [create_icon_label(icon_name, 44), create_label(title, "lead"), create_label(advice, "muted")]
    for label in labels:
        label.setAlignment(Qt.AlignmentFlag.AlignCenter)
    content = wrap_layout(
        create_column(*labels, *(create_row(STRETCH, item, STRETCH) for item in footer_items), spacing=12)
    )
    content.setMaximumWidth(560)
    return wrap_layout(create_column(STRETCH, create_row(STRETCH, (content, 12), STRETCH), STRETCH))
