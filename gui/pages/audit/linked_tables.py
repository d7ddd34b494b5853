"""Audit tables in which each count links to its cases."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import Qt

from needlepoint.gui.theme import THEME
from needlepoint.gui.widgets.factories import Card
from needlepoint.gui.widgets.tables import ItemRole, ModelIndex, ReportTableView, TextTableModel, create_table_cards
from needlepoint.presentation.register.audit_tables import CaseLink, LinkedTable

_FOREGROUND_ROLE = ItemRole.ForegroundRole.value
_TOOLTIP_ROLE = ItemRole.ToolTipRole.value


class _LinkedTableModel(TextTableModel):
    """A table model that gives linked cells the link colour and a tooltip."""

    def __init__(self, linked_table: LinkedTable) -> None:
        rows = linked_table.table.rows
        super().__init__(linked_table.table.header, len(rows), lambda row, column: rows[row][column])
        self._links = linked_table.links

    def data(self, index: ModelIndex, role: int = ItemRole.DisplayRole.value) -> Any:
        if role in (_FOREGROUND_ROLE, _TOOLTIP_ROLE) and (index.row(), index.column()) in self._links:
            return THEME.colours.get_colour("link") if role == _FOREGROUND_ROLE else "List these cases"
        return super().data(index, role)


def create_linked_table_card(linked_table: LinkedTable, on_link_activated: Callable[[CaseLink], object]) -> Card:
    """Create a table card that calls `on_link_activated` when a linked cell is clicked or activated with Enter."""
    card = create_table_cards(linked_table.table)[0]
    view = card.findChildren(ReportTableView)[0]
    view.set_table_model(_LinkedTableModel(linked_table))
    view.setSelectionBehavior(view.SelectionBehavior.SelectItems)
    view.setMouseTracking(True)

    def on_cell_activated(index: ModelIndex) -> None:
        if link := linked_table.links.get((index.row(), index.column())):
            on_link_activated(link)

    def update_cursor(index: ModelIndex) -> None:
        is_link = (index.row(), index.column()) in linked_table.links
        view.viewport().setCursor(Qt.CursorShape.PointingHandCursor if is_link else Qt.CursorShape.ArrowCursor)

    view.clicked.connect(on_cell_activated)
    view.activated.connect(on_cell_activated)
    view.entered.connect(update_cursor)
    return card
