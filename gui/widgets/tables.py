"""Table models and views: long tables that fetch only visible cells, and report tables shown at full height."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QMimeData, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QContextMenuEvent, QKeyEvent, QKeySequence, QPainter, QResizeEvent
from PySide6.QtWidgets import (
    QAbstractItemView,
    QApplication,
    QHeaderView,
    QMenu,
    QStyle,
    QStyledItemDelegate,
    QTableView,
)

from needlepoint.array_types import IntArray
from needlepoint.gui import dialogs
from needlepoint.gui.theme import THEME, create_text_font
from needlepoint.gui.widgets import factories
from needlepoint.gui.widgets.factories import STRETCH, Card, create_button, create_label, escape_tooltip
from needlepoint.presentation.models.report_tables import METRIC_DESCRIPTIONS, ReportTable
from needlepoint.table_io.writer import format_table_as_html, format_table_as_tsv, serialize_table

ModelIndex = QModelIndex | QPersistentModelIndex
ItemRole = Qt.ItemDataRole
ROOT_INDEX = QModelIndex()
MAX_COPIED_CELLS = 50_000
ROW_HEIGHT = 30
LINE_HEIGHT = 16
CELL_PADDING = 24
MAX_COLUMN_WIDTH_PX = 420
# Cached, because an enum lookup costs more than the rest of `data`, which Qt calls seven times per cell.
_DISPLAY_ROLE, _EDIT_ROLE, _TOOLTIP_ROLE, _FOREGROUND_ROLE = (
    role.value for role in (ItemRole.DisplayRole, ItemRole.EditRole, ItemRole.ToolTipRole, ItemRole.ForegroundRole)
)
_CHECK_STATE_ROLE = ItemRole.CheckStateRole.value
_COLOURED_BANDS = {"low", "indeterminate", "high"}


class TextTableModel(QAbstractTableModel):
    """A read-only table model whose cell text comes from `get_source_text(row, column)`.

    The model is sortable if given `get_sort_order(column)`, which returns the source row indices in ascending order.
    """

    def __init__(
        self,
        header: Sequence[str],
        row_count: int,
        get_source_text: Callable[[int, int], str],
        get_sort_order: Callable[[int], IntArray] | None = None,
    ) -> None:
        super().__init__()
        self.header = header
        self.get_source_text = get_source_text
        self.get_sort_order = get_sort_order
        self.row_order: IntArray = np.arange(row_count)

    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self.row_order)

    def columnCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self.header)

    def get_cell_text(self, row: int, column: int) -> str:
        """Return the text at `row` and `column`, where `row` is an index in the current sort order."""
        return self.get_source_text(int(self.row_order[row]), column)

    def data(self, index: ModelIndex, role: int = _DISPLAY_ROLE) -> Any:
        if role in (_DISPLAY_ROLE, _EDIT_ROLE):
            return self.get_cell_text(index.row(), index.column())
        if role == _TOOLTIP_ROLE:
            text = self.get_cell_text(index.row(), index.column())
            return escape_tooltip(text[:2000]) if len(text) > 24 else None
        if role == _FOREGROUND_ROLE and self.header[index.column()].lower() == "band":
            band = self.get_cell_text(index.row(), index.column()).lower()
            return THEME.colours.get_colour(band) if band in _COLOURED_BANDS else None
        return None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY_ROLE) -> Any:
        if role not in (_DISPLAY_ROLE, _TOOLTIP_ROLE) or orientation != Qt.Orientation.Horizontal:
            return None
        name = self.header[section]
        return name if role == _DISPLAY_ROLE else escape_tooltip(METRIC_DESCRIPTIONS.get(name, name))

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        if self.get_sort_order and column >= 0:
            self.beginResetModel()
            self.row_order = self.get_sort_order(column)[:: 1 if order == Qt.SortOrder.AscendingOrder else -1]
            self.endResetModel()


class CheckableTableModel(TextTableModel):
    """A table model with a check box in each cell for which `get_checked(row, column)` is not None.

    A click only emits `toggled(row, column, is_checked)`. The receiver must update the state that `get_checked` reads.
    """

    toggled = Signal(int, int, bool)

    def __init__(
        self,
        header: Sequence[str],
        row_count: int,
        get_source_text: Callable[[int, int], str],
        get_checked: Callable[[int, int], bool | None],
    ) -> None:
        super().__init__(header, row_count, get_source_text)
        self.get_checked = get_checked

    def flags(self, index: ModelIndex) -> Qt.ItemFlag:
        is_checkable = self.get_checked(index.row(), index.column()) is not None
        return super().flags(index) | Qt.ItemFlag.ItemIsUserCheckable if is_checkable else super().flags(index)

    def data(self, index: ModelIndex, role: int = _DISPLAY_ROLE) -> Any:
        if role != _CHECK_STATE_ROLE:
            return super().data(index, role)
        is_checked = self.get_checked(index.row(), index.column())
        if is_checked is None:
            return None
        return Qt.CheckState.Checked if is_checked else Qt.CheckState.Unchecked

    def setData(self, index: ModelIndex, value: Any, role: int = _EDIT_ROLE) -> bool:
        if role == _CHECK_STATE_ROLE:
            self.toggled.emit(index.row(), index.column(), Qt.CheckState(value) == Qt.CheckState.Checked)
        return role == _CHECK_STATE_ROLE


class TableView(QTableView):
    """A table view with row selection, in which Tab leaves the table and Ctrl+C copies the current row."""

    def __init__(self, accessible_name: str) -> None:
        super().__init__()
        self.setAccessibleName(accessible_name)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(ROW_HEIGHT)
        header = self.horizontalHeader()
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
        header.setHighlightSections(False)
        self.table_model = TextTableModel((), 0, lambda row, column: "")

    def _to_report_table(self) -> ReportTable:
        table_model = self.table_model
        column_indices = range(table_model.columnCount())
        rows = [
            tuple(table_model.get_cell_text(row, column_index) for column_index in column_indices)
            for row in range(table_model.rowCount())
        ]
        return ReportTable(self.accessibleName(), "", tuple(table_model.header), rows)

    def copy_table(self) -> None:
        """Copy the table and its header to the clipboard, as text and as HTML."""
        header, columns = self._to_report_table().to_columns()
        mime_data = QMimeData()
        mime_data.setText(format_table_as_tsv(header, columns))
        mime_data.setHtml(format_table_as_html(header, columns))
        QApplication.clipboard().setMimeData(mime_data)

    def save_table(self) -> None:
        """Prompt for a path, and save the table as a spreadsheet on the parent page's worker."""
        page = self._find_parent_page()
        report_table = self._to_report_table()
        if path := dialogs.ask_save_path(self, "Save the table", report_table.title, "Excel (*.xlsx);;CSV (*.csv)"):
            page.write_file(
                path, lambda job_context: serialize_table(*report_table.to_columns(), path.suffix, job_context)
            )

    def _find_parent_page(self) -> Any:
        """Return the nearest ancestor that has a `write_file` method, or None.

        Duck typing avoids importing the page classes.
        """
        page = self.parent()
        while page is not None and not hasattr(page, "write_file"):
            page = page.parent()
        return page

    def create_export_menu(self) -> QMenu:
        """Create a menu with the copy and save actions."""
        menu = QMenu(self)
        menu.addAction("Copy with headings", self.copy_table)
        menu.addAction("Save to Excel…", self.save_table)
        return menu

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        # Larger tables have a separate export that does not block the GUI thread.
        if (
            0 < self.table_model.rowCount() * self.table_model.columnCount() <= MAX_COPIED_CELLS
            and self._find_parent_page()
        ):
            menu = self.create_export_menu()
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            menu.popup(event.globalPos())

    def set_table_model(self, table_model: TextTableModel) -> None:
        """Display `table_model`, sizing the columns from the first rows only so that a long table appears quickly."""
        old_selection_model = self.selectionModel()
        self.setModel(table_model)
        self.table_model = table_model
        if old_selection_model:
            old_selection_model.deleteLater()
        self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(table_model.get_sort_order is not None)
        # While the last column stretches, each width change iterates over all columns, of which there can be thousands.
        self.horizontalHeader().setStretchLastSection(False)
        for index, width in enumerate(self.compute_preferred_widths()):
            self.setColumnWidth(index, width)
        self.horizontalHeader().setStretchLastSection(True)

    def compute_preferred_widths(self) -> list[int]:
        """Return the preferred width in pixels of each of the first 60 columns, measured on the first 30 rows."""
        table_model = self.table_model
        widths = []
        for column_index, name in enumerate(table_model.header[:60]):
            lines = [
                line
                for row in range(min(30, table_model.rowCount()))
                for line in table_model.get_cell_text(row, column_index).split("\n")
            ]
            longest_lines = sorted(lines, key=len)[-3:]
            text_width = max(
                self.fontMetrics().horizontalAdvance(line[:200]) for line in (*name.split("\n"), *longest_lines)
            )
            widths.append(min(MAX_COLUMN_WIDTH_PX, CELL_PADDING + text_width))
        return widths

    def get_current_source_row(self) -> int | None:
        """Return the current row's index in the unsorted data, or None if there is no current row."""
        index = self.currentIndex()
        return int(self.table_model.row_order[index.row()]) if index.isValid() else None

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy) and (index := self.currentIndex()).isValid():
            texts = (
                self.table_model.get_cell_text(index.row(), column) for column in range(self.table_model.columnCount())
            )
            QApplication.clipboard().setText(format_table_as_tsv(list(texts), []).removesuffix("\n"))
        else:
            super().keyPressEvent(event)


class _MetricCellDelegate(QStyledItemDelegate):
    """An item delegate that paints a value in bold, above its interval and counts in small grey text."""

    def paint(self, painter: QPainter, option: Any, index: ModelIndex) -> None:
        value_text, _, details = index.data().partition("\n")
        if not details:
            super().paint(painter, option, index)
            return
        option.widget.style().drawPrimitive(
            QStyle.PrimitiveElement.PE_PanelItemViewItem, option, painter, option.widget
        )
        text_rect = option.rect.adjusted(9, 7, 0, 0)
        for text, font, colour in (
            (value_text, create_text_font(13, True), "text"),
            (details, create_text_font(11), "muted"),
        ):
            painter.setFont(font)
            painter.setPen(THEME.colours.get_colour(colour))
            painter.drawText(text_rect, Qt.AlignmentFlag.AlignLeft, text)
            text_rect.adjust(0, LINE_HEIGHT + 2, 0, 0)


class ReportTableView(TableView):
    """A view of a `ReportTable` at full height, with columns fitted to the width and long text wrapped."""

    def __init__(self, report_table: ReportTable) -> None:
        super().__init__(report_table.title)
        self.setWordWrap(True)
        self.setItemDelegate(_MetricCellDelegate(self))
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.set_report_table(report_table)

    def set_report_table(self, report_table: ReportTable) -> None:
        """Replace the displayed table with `report_table`."""
        self.set_table_model(
            TextTableModel(
                report_table.header, len(report_table.rows), lambda row, column: report_table.rows[row][column]
            )
        )
        self._preferred_widths = self.compute_preferred_widths()
        if self.isVisible():
            self._resize_sections()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._resize_sections()

    def _resize_sections(self) -> None:
        """Fit the column widths to the view's width, then fit the row heights and the view's height to the text."""
        widths = np.array(self._preferred_widths, float)
        spare_width = self.width() - widths.sum()
        weights = widths.copy() if spare_width >= 0 else np.maximum(widths - 130, 0)
        widths += weights / max(1, weights.sum()) * max(spare_width, -weights.sum())
        for column_index, width in enumerate(widths):
            self.setColumnWidth(column_index, int(width))
        font_metrics = self.fontMetrics()
        height = self.horizontalHeader().sizeHint().height()
        for row in range(self.table_model.rowCount()):
            text_rects = (
                font_metrics.boundingRect(
                    0,
                    0,
                    int(width) - CELL_PADDING + 4,
                    0,
                    Qt.TextFlag.TextWordWrap,
                    self.table_model.get_cell_text(row, column_index),
                )
                for column_index, width in enumerate(widths)
            )
            self.setRowHeight(row, max(text_rect.height() for text_rect in text_rects) + ROW_HEIGHT - LINE_HEIGHT)
            height += self.rowHeight(row)
        self.setFixedHeight(height + (14 if widths.sum() > self.width() + 1 else 0))


class ReportTableCard(Card):
    """A card that shows a `ReportTable` under its title, with a menu to copy or save it."""

    def __init__(self, report_table: ReportTable) -> None:
        self.table_view = ReportTableView(report_table)
        menu_button = create_button("", None, "ellipsis", "quiet", "Copy or save this table")
        menu_button.setMenu(self.table_view.create_export_menu())
        labels = [
            create_label(text, kind)
            for text, kind in ((report_table.title, "heading"), (report_table.note, "muted"))
            if text
        ]
        heading = factories.create_row(
            (factories.create_column(*labels, spacing=2), 1), factories.create_column(menu_button, STRETCH, spacing=0)
        )
        super().__init__(heading, self.table_view, STRETCH)


def create_table_cards(*report_tables: ReportTable) -> list[Card]:
    """Create a card for each of `report_tables` that has rows."""
    return [ReportTableCard(report_table) for report_table in report_tables if report_table.rows]
