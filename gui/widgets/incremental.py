"""Incremental processing on the GUI thread, so that the event loop runs between steps."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from PySide6.QtCore import QObject, Qt, QTimer
from PySide6.QtWidgets import QScrollArea

from needlepoint.gui.widgets.factories import STRETCH, LayoutItem, add_items, create_column, create_scroll_area

T = TypeVar("T")
EMPTY_STEP: tuple[LayoutItem, ...] = (STRETCH,)  # `yield from EMPTY_STEP` returns to the event loop and adds no item.


def process_incrementally(
    owner: QObject, items: Iterable[T], process_item: Callable[[T], object], on_done: Callable[[], object] | None = None
) -> None:
    """Call `process_item` on one of `items` per event loop iteration, then call `on_done`.

    Processing stops if `owner` is destroyed.
    """
    pending_items = iter(items)

    def process_next_item() -> None:
        for item in pending_items:
            process_item(item)
            QTimer.singleShot(1, owner, process_next_item)
            return
        if on_done:
            on_done()

    process_next_item()


def create_incremental_column(items: Iterable[LayoutItem]) -> QScrollArea:
    """Create a scrollable column to which `items` are added, one per event loop iteration."""
    cards_layout = create_column(spacing=12)
    cards_layout.setContentsMargins(0, 12, 0, 0)
    scroll_area = create_scroll_area(create_column(cards_layout, STRETCH, spacing=0))
    scroll_area.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    scroll_area.setAccessibleName("Results")

    def add_card(item: LayoutItem) -> None:
        if item is not STRETCH:
            add_items(cards_layout, item)

    process_incrementally(scroll_area, items, add_card)
    return scroll_area
