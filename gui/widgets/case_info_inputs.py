"""The inputs for a case's identifiers, specimen details and cytology category."""

from collections.abc import Iterable
from functools import partial
from itertools import pairwise

from PySide6.QtCore import QEvent, QLocale, QObject, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit, QWidget

from needlepoint.forms.reporting_systems import find_categories_by_shortcut, get_category_title, list_category_keys
from needlepoint.gui.widgets.factories import (
    LayoutItem,
    add_caption,
    create_column,
    create_combo_box,
    create_row,
    create_text_input,
    set_combo_box_items,
    wrap_layout,
)
from needlepoint.messages.formatting import capitalize_first_letter
from needlepoint.prediction.case_info import ATTRIBUTE_LABELS, CaseInfo
from needlepoint.table_io.dates import format_date, parse_dates

_STRETCH_FACTORS_BY_ROW = (
    {"case_id": 5, "patient_id": 5, "name": 7, "birth_date": 5},
    {"specimen_date": 5, "site": 5, "aspirator": 5},
)


def normalize_date_input(line_edit: QLineEdit) -> None:
    """Rewrite the date in `line_edit` with the month's name, so that the parsed day and month order is visible."""
    date_format = QLocale.system().dateFormat(QLocale.FormatType.ShortFormat)
    if date := parse_dates([line_edit.text()], not date_format.startswith("M"))[line_edit.text()]:
        line_edit.setText(format_date(date))


class CaseInfoInputs(QWidget):
    """Two rows of inputs that edit a `CaseInfo`. Enter moves the focus to the next input.

    The organ input is hidden until `set_organs` is called.
    """

    edited = Signal()
    category_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.line_edits = {
            attribute_name: create_text_input(capitalize_first_letter(ATTRIBUTE_LABELS[attribute_name]))
            for stretch_factors in _STRETCH_FACTORS_BY_ROW
            for attribute_name in stretch_factors
        }
        self.category_combo = create_combo_box("Cytologist's category", min_width_chars=12)
        self.category_combo.view().setMinimumWidth(380)
        self.category_combo.installEventFilter(self)
        self._reporting_system = ""
        self._category_container = wrap_layout(add_caption(self.category_combo))
        self.organ_combo = create_combo_box("Organ", min_width_chars=8)
        self.organ_combo.view().setMinimumWidth(160)
        self._organs: list[str] = []
        self._organ_container = wrap_layout(add_caption(self.organ_combo))
        self._organ_container.hide()
        first_row_items = [
            (add_caption(self.line_edits[attribute_name]), stretch)
            for attribute_name, stretch in _STRETCH_FACTORS_BY_ROW[0].items()
        ]
        second_row_items: list[LayoutItem] = [
            (add_caption(self.line_edits[attribute_name]), stretch)
            for attribute_name, stretch in _STRETCH_FACTORS_BY_ROW[1].items()
        ]
        second_row_items.insert(list(_STRETCH_FACTORS_BY_ROW[1]).index("site") + 1, (self._organ_container, 5))
        self.setLayout(
            create_column(
                create_row(*first_row_items), create_row(*second_row_items, (self._category_container, 7)), spacing=5
            )
        )
        for attribute_name, line_edit in self.line_edits.items():
            line_edit.setMinimumWidth(60)
            line_edit.textChanged.connect(self.edited)
            if attribute_name.endswith("date"):
                line_edit.editingFinished.connect(partial(normalize_date_input, line_edit))
        self.category_combo.currentIndexChanged.connect(self.category_changed)
        self.organ_combo.currentIndexChanged.connect(self.edited)
        tab_order = [*self.line_edits.values(), self.category_combo]
        tab_order.insert(tab_order.index(self.line_edits["site"]) + 1, self.organ_combo)
        for previous_widget, next_widget in pairwise(tab_order):
            QWidget.setTabOrder(previous_widget, next_widget)

    def set_organs(self, organs: Iterable[str]) -> None:
        """Show the organ input. The next `set_case_info` lists `organs`, among which "" stands for no organ."""
        self._organs = list(organs)
        self._organ_container.show()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Select a category from a typed letter or digit, cycling through the categories that match.

        Qt's prefix search would select C1 for the C of C5, and would ignore a 5 typed alone.
        """
        if not (isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress and event.text().isalnum()):
            return False
        if matching_categories := find_categories_by_shortcut(self._reporting_system, event.text()):
            current_category = self.category_combo.currentData()
            next_category = (
                matching_categories[(matching_categories.index(current_category) + 1) % len(matching_categories)]
                if current_category in matching_categories
                else matching_categories[0]
            )
            self.category_combo.setCurrentIndex(self.category_combo.findData(next_category))
        return True

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.focusNextChild()
        else:
            super().keyPressEvent(event)

    def get_case_info(self) -> CaseInfo:
        """Return the input values as a `CaseInfo`."""
        texts = {attribute_name: line_edit.text().strip() for attribute_name, line_edit in self.line_edits.items()}
        category = self.category_combo.currentData() or ""
        return CaseInfo(**texts, category=category, organ=self.organ_combo.currentData() or "")

    def set_case_info(self, case_info: CaseInfo, reporting_system: str, accepts_category: bool = True) -> None:
        """Display `case_info` without emitting signals.

        An input whose text is unchanged keeps its cursor position. The category input is hidden if it is empty and
        `accepts_category` is False.
        """
        self._reporting_system = reporting_system
        with QSignalBlocker(self):
            for attribute_name, line_edit in self.line_edits.items():
                if line_edit.text().strip() != getattr(case_info, attribute_name):
                    line_edit.setText(getattr(case_info, attribute_name))
                    line_edit.setCursorPosition(0)
            organs = self._organs if case_info.organ in self._organs else [case_info.organ, *self._organs]
            set_combo_box_items(
                self.organ_combo, {organ: capitalize_first_letter(organ) or "Not set" for organ in organs}
            )
            self.organ_combo.setCurrentIndex(organs.index(case_info.organ))
            categories = list(dict.fromkeys(["", *list_category_keys(reporting_system), case_info.category]))
            if categories != [self.category_combo.itemData(index) for index in range(self.category_combo.count())]:
                self.category_combo.clear()
                for category in categories:
                    self.category_combo.addItem(get_category_title(category) or "Not yet reported", category)
            self.category_combo.setCurrentIndex(categories.index(case_info.category))
        self._category_container.setVisible(bool(case_info.category) or accepts_category)
