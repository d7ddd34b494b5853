"""The case list, with search, filters, sorting and pagination."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from PySide6.QtCore import QItemSelectionModel, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QResizeEvent, QShortcut
from PySide6.QtWidgets import QLineEdit, QMenu, QStackedWidget, QWidget

from needlepoint.errors import InputError
from needlepoint.gui.theme import THEME, load_icon
from needlepoint.gui.widgets.factories import (
    STRETCH,
    Card,
    create_button,
    create_column,
    create_combo_box,
    create_empty_state,
    create_label,
    create_row,
    create_text_input,
    set_combo_box_items,
    wrap_layout,
)
from needlepoint.gui.widgets.notice import Notice
from needlepoint.gui.widgets.page import get_parent_page
from needlepoint.gui.widgets.period_selector import PeriodSelector
from needlepoint.gui.widgets.tables import CELL_PADDING, ItemRole, ModelIndex, TableView, TextTableModel
from needlepoint.messages.cases_page import CasesPageMessage
from needlepoint.presentation.register.catalog_texts import format_organ
from needlepoint.register import CaseFilter, CaseSearch, CaseView, RegisterSummary, SearchResultPage, SortColumn
from needlepoint.validation.bands import RISK_BANDS

ALL_ORGANS_KEY = "*"  # An empty key selects the cases that have no organ.
COLUMN_SORT_KEYS = list(SortColumn)
_MEASURED_ROW_COUNT = 20
_FOREGROUND_ROLE = ItemRole.ForegroundRole.value


def _get_diagnosis_colour(case_view: CaseView) -> str:
    """Return the theme colour name of a case's diagnosis cell, or an empty string for the default colour."""
    if case_view.misclassified_results:
        return "high"
    if case_view.case.diagnosis:
        return ""
    return "indeterminate" if case_view.is_overdue else "muted"


def _select_measured_rows(rows: tuple[CaseView, ...]) -> set[int]:
    """Return the indices of the rows that set the column widths: the first ones, and those with the longest ids."""
    if not rows:
        return set()
    case_id_lengths = [len(row.case.case_id) for row in rows]
    patient_lengths = [len(row.case.patient_id or row.case.name) for row in rows]
    longest_rows = {lengths.index(max(lengths)) for lengths in (case_id_lengths, patient_lengths)}
    return longest_rows | set(range(min(len(rows), _MEASURED_ROW_COUNT)))


class _CaseTableModel(TextTableModel):
    """The table model of the case list. Colours only repeat information that the cell text also gives."""

    def __init__(self, rows: tuple[CaseView, ...]) -> None:
        get_cells = cache(lambda row: rows[row].cells)  # Only the rows in view are formatted.
        super().__init__(
            [sort_key.title for sort_key in COLUMN_SORT_KEYS], len(rows), lambda row, column: get_cells(row)[column]
        )
        self.rows = rows
        self._get_row_colour = cache(lambda row: _get_diagnosis_colour(rows[row]))

    def data(self, index: ModelIndex, role: int = ItemRole.DisplayRole.value) -> Any:
        if role != _FOREGROUND_ROLE:
            return super().data(index, role)
        case_view = self.rows[index.row()]
        sort_key = COLUMN_SORT_KEYS[index.column()]
        result = case_view.case.find_current_prediction()
        if case_view.case.withdrawn or sort_key is SortColumn.DATE:
            return THEME.colours.get_colour("muted")
        if sort_key is SortColumn.RESULT and result and result.band in RISK_BANDS:
            return THEME.colours.get_colour(result.band.display_name)
        if sort_key is SortColumn.DIAGNOSIS and self._get_row_colour(index.row()):
            return THEME.colours.get_colour(self._get_row_colour(index.row()))
        return None


class _CaseTableView(TableView):
    """The table view of the case list, with multiple selection and columns fitted to its width."""

    def __init__(self) -> None:
        super().__init__("Cases")
        self.setSelectionMode(self.SelectionMode.ExtendedSelection)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self._preferred_widths: list[int] = []
        self.show_rows((), CaseSearch())

    def show_rows(self, rows: tuple[CaseView, ...], search: CaseSearch) -> None:
        """Display `rows`, which the register has already sorted, and set the sort indicator from `search`."""
        self.set_table_model(_CaseTableModel(rows))
        header = self.horizontalHeader()
        header.setSectionsClickable(True)
        header.setSortIndicatorShown(True)
        direction = Qt.SortOrder.DescendingOrder if search.descending else Qt.SortOrder.AscendingOrder
        header.setSortIndicator(COLUMN_SORT_KEYS.index(search.sort_column), direction)
        measured_rows = _select_measured_rows(rows)
        measure_width = self.fontMetrics().horizontalAdvance
        column_texts = (
            {name, *(self.table_model.get_cell_text(row, column_index) for row in measured_rows)}
            for column_index, name in enumerate(self.table_model.header)
        )
        self._preferred_widths = [
            CELL_PADDING + max(measure_width(text[:40]) for text in texts) for texts in column_texts
        ]
        self._resize_columns()

    def _resize_columns(self) -> None:
        """Distribute spare width equally, or shrink the long-text columns, which the case panel shows in full."""
        widths = self._preferred_widths
        spare_width = self.viewport().width() - sum(widths)
        if spare_width >= 0:
            weights = dict.fromkeys(range(len(widths)), 1)
        else:
            long_text_columns = (1, 2, 3, 5)
            weights = {index: max(0, widths[index] - 80) for index in long_text_columns}
        total_weight = max(1, sum(weights.values()))
        for index, width in enumerate(widths):
            self.setColumnWidth(index, width + weights.get(index, 0) * max(spare_width, -total_weight) // total_weight)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._resize_columns()


class CaseList(QWidget):
    """The search controls and their result table. The owner runs the search when `search_changed` is emitted."""

    search_changed = Signal()
    selection_changed = Signal()
    case_activated = Signal()
    organ_assignment_requested = Signal()
    scoring_requested = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._search = CaseSearch()
        self._rows = tuple[CaseView, ...]()
        self.search_input = create_text_input("Search the cases", "Id, name, date, diagnosis or note")
        self.search_input.addAction(load_icon("search"), QLineEdit.ActionPosition.LeadingPosition)
        self.filter_combo = create_combo_box(
            "Which cases to show", [case_filter.title for case_filter in CaseFilter], 11
        )
        self.period_selector = PeriodSelector()
        self.organ_combo = create_combo_box("Organ", min_width_chars=8)
        self.search_input.setMinimumWidth(150)
        for combo_box in (self.filter_combo, self.organ_combo):
            combo_box.view().setMinimumWidth(190)
        self._audit_filter_notice = Notice(
            "",
            "note",
            wrap_layout(create_row(create_button("Show all cases", self.reset_search, kind="quiet"), STRETCH)),
        )
        self.table = _CaseTableView()
        self._pagination_label = create_label(kind="muted", wrap=False)
        self._list_buttons = (
            create_button("Set organ…", self.organ_assignment_requested.emit, kind="quiet"),
            create_button("Score…", self.scoring_requested.emit, kind="quiet"),
        )
        self.sort_button = create_button("Sort", None, "", "quiet")
        self.previous_button = create_button("Previous", lambda: self._change_page(-1), kind="quiet")
        self.next_button = create_button("Next", lambda: self._change_page(1), kind="quiet")
        advice = "Change the search or the filter, or show every case."
        self._view_stack = QStackedWidget()
        self._view_stack.addWidget(self.table)
        self._view_stack.addWidget(
            create_empty_state("search", "No case matches", advice, create_button("Show all cases", self.reset_search))
        )
        card = Card(
            (self._view_stack, 1),
            create_row(
                self._pagination_label,
                STRETCH,
                *self._list_buttons,
                self.sort_button,
                self.previous_button,
                self.next_button,
            ),
        )
        card.body_layout.setContentsMargins(8, 6, 8, 6)
        card.body_layout.setSpacing(4)
        self._pagination_label.setIndent(9)
        self.setLayout(
            create_column(
                create_row((self.search_input, 1), self.period_selector, self.filter_combo, self.organ_combo),
                self._audit_filter_notice,
                (card, 1),
            )
        )
        self.organ_combo.hide()
        menu = QMenu(self)
        for sort_key in COLUMN_SORT_KEYS:
            menu.addAction(sort_key.title, partial(self._sort_by, sort_key))
        self.sort_button.setMenu(menu)
        self.search_input.textChanged.connect(self._restart_search)
        self.search_input.returnPressed.connect(self._focus_table)
        QShortcut(Qt.Key.Key_Down, self.search_input, self._focus_table, context=Qt.ShortcutContext.WidgetShortcut)
        self.filter_combo.currentIndexChanged.connect(self._restart_search)
        self.organ_combo.currentIndexChanged.connect(self._restart_search)
        self.period_selector.period_changed.connect(self._on_period_changed)
        self.table.horizontalHeader().sectionClicked.connect(lambda index: self._sort_by(COLUMN_SORT_KEYS[index]))
        self.table.activated.connect(self.case_activated)

    @property
    def search(self) -> CaseSearch:
        """The search parameters that the controls specify."""
        case_filter = list(CaseFilter)[self.filter_combo.currentIndex()]
        organ = self.organ_combo.currentData()
        return replace(
            self._search,
            text=self.search_input.text(),
            case_filter=case_filter,
            organ=None if organ == ALL_ORGANS_KEY else organ,
        )

    @property
    def selected_cases(self) -> list[CaseView]:
        """The selected cases, in row order."""
        row_indices = sorted(index.row() for index in self.table.selectionModel().selectedRows())
        return [self._rows[row_index] for row_index in row_indices]

    def reset_search(
        self, case_filter: CaseFilter = CaseFilter.ALL, case_numbers: Sequence[int] | None = None, title: str = ""
    ) -> None:
        """Clear the search controls and apply `case_filter` to all organs.

        If `case_numbers` is given, list only those cases, under a notice that names the audit count `title`.
        """
        with QSignalBlocker(self):
            self.search_input.clear()
            self.period_selector.reset()
            self.organ_combo.setCurrentIndex(0)
            self.filter_combo.setCurrentIndex(list(CaseFilter).index(case_filter))
        self._audit_filter_notice.show_message(
            CasesPageMessage.LIST_FILTERED_BY_AUDIT.render(title=title) if title else ""
        )
        self._update_search(page_index=0, case_numbers=case_numbers, start_date="", end_date="")

    def set_filter_options(self, summary: RegisterSummary) -> None:
        """Fill the year and organ filters from `summary`. The organ filter is hidden unless there are several."""
        organ_titles = {readiness.organ: format_organ(readiness.organ) for readiness in summary.organ_readiness}
        selected_organ = self.search.organ
        if selected_organ is not None:  # The running search has this filter, even if no case is left in it.
            organ_titles[selected_organ] = format_organ(selected_organ)
        set_combo_box_items(self.organ_combo, {ALL_ORGANS_KEY: "All organs"} | organ_titles)
        self.organ_combo.setVisible(len(organ_titles) > 1 or selected_organ is not None)
        self.period_selector.set_years(summary.years)

    def show_search_result(self, search_result: SearchResultPage) -> None:
        """Display one page of results, keeping the selection on the cases that are still listed."""
        selected_keys = {case_view.case.key for case_view in self.selected_cases}
        scroll_position = self.table.verticalScrollBar().value()
        self._rows, self._search = search_result.rows, replace(self._search, page_index=search_result.page_index)
        self.table.show_rows(search_result.rows, self._search)
        self._view_stack.setCurrentIndex(0 if search_result.rows else 1)
        self._pagination_label.setText(search_result.range_text)
        for button in (*self._list_buttons, self.sort_button):
            button.setVisible(bool(search_result.rows))
        for page_button, is_enabled in (
            (self.previous_button, search_result.page_index > 0),
            (self.next_button, search_result.page_index + 1 < search_result.page_count),
        ):
            page_button.setVisible(search_result.page_count > 1)
            page_button.setEnabled(is_enabled)
        selected_rows = [
            row_index for row_index, case_view in enumerate(search_result.rows) if case_view.case.key in selected_keys
        ]
        flags = QItemSelectionModel.SelectionFlag
        for row_index in reversed(selected_rows or [0]):
            self.table.selectionModel().setCurrentIndex(
                self.table.table_model.index(row_index, 0), flags.Select | flags.Rows
            )
        if selected_rows:
            self.table.verticalScrollBar().setValue(scroll_position)
        self.table.selectionModel().selectionChanged.connect(self._emit_selection_changed)
        self._emit_selection_changed()

    def _emit_selection_changed(self) -> None:
        self.selection_changed.emit()

    def _update_search(self, **changes: Any) -> None:
        """Replace the search parameters named in `changes` and emit `search_changed`."""
        self._search = replace(self._search, **changes)
        self.search_changed.emit()

    def _focus_table(self) -> None:
        self.table.setFocus()

    def _restart_search(self) -> None:
        self.table.clearSelection()  # Select the best match instead of a previously selected case.
        self._update_search(page_index=0)

    def _on_period_changed(self) -> None:
        try:
            start_date, end_date = self.period_selector.get_date_range()
        except InputError as error:
            get_parent_page(self).show_error(error)
        else:
            get_parent_page(self).show_message()
            self._update_search(page_index=0, start_date=start_date, end_date=end_date)

    def _change_page(self, page_offset: int) -> None:
        self._update_search(page_index=self._search.page_index + page_offset)

    def _sort_by(self, sort_key: SortColumn) -> None:
        """Sort by `sort_key`, reversing the direction if it is already the sort key."""
        is_same_key = sort_key is self._search.sort_column
        descending = not self._search.descending if is_same_key else sort_key in (SortColumn.DATE, SortColumn.RESULT)
        self._update_search(sort_column=sort_key, descending=descending, page_index=0)
