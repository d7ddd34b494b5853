"""A selector for all dates, one year or a custom date range."""

from collections.abc import Sequence

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from needlepoint.errors import InputError
from needlepoint.gui.widgets.case_info_inputs import normalize_date_input
from needlepoint.gui.widgets.factories import (
    create_combo_box,
    create_label,
    create_row,
    create_text_input,
    set_combo_box_items,
    wrap_layout,
)
from needlepoint.messages.pages import WidgetMessage
from needlepoint.register import parse_entered_date

CUSTOM_RANGE_KEY = "other"


class PeriodSelector(QWidget):
    """A combo box of periods, with two date inputs that are visible only for a custom range."""

    period_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.period_combo = create_combo_box("Period", min_width_chars=9)
        self.start_date_input = create_text_input("From")
        self.end_date_input = create_text_input("To")
        self._date_inputs_container = wrap_layout(
            create_row(
                create_label("from", "muted", False),
                self.start_date_input,
                create_label("to", "muted", False),
                self.end_date_input,
            )
        )
        self.setLayout(create_row(self.period_combo, self._date_inputs_container))
        self.set_years(())
        self._date_inputs_container.hide()
        self.period_combo.currentIndexChanged.connect(self._on_period_selected)
        for line_edit in (self.start_date_input, self.end_date_input):
            line_edit.setFixedWidth(104)
            line_edit.editingFinished.connect(lambda line_edit=line_edit: self._on_date_edited(line_edit))

    def _on_period_selected(self) -> None:
        self._date_inputs_container.setVisible(self.period_combo.currentData() == CUSTOM_RANGE_KEY)
        self.period_changed.emit()

    def _on_date_edited(self, line_edit: QLineEdit) -> None:
        normalize_date_input(line_edit)
        self.period_changed.emit()

    def set_years(self, years: Sequence[str]) -> None:
        """List `years` in the combo box. The selected year stays listed even if `years` omits it."""
        items = {"": "All dates"} | {year: year for year in years}
        selected_key = self.period_combo.currentData()
        if selected_key and selected_key != CUSTOM_RANGE_KEY:
            items[selected_key] = selected_key
        items[CUSTOM_RANGE_KEY] = "Other dates"
        set_combo_box_items(self.period_combo, items)

    def reset(self) -> None:
        """Select all dates without emitting `period_changed`."""
        with QSignalBlocker(self):
            self.period_combo.setCurrentIndex(0)

    def get_date_range(self) -> tuple[str, str]:
        """Return `(start_date, end_date)` in ISO format; an empty string means no bound.

        Raise `InputError` if a date is invalid or the range is reversed.
        """
        year = self.period_combo.currentData()
        if year != CUSTOM_RANGE_KEY:
            return (f"{year}-01-01", f"{year}-12-31") if year else ("", "")
        start_date = parse_entered_date(self.start_date_input.text(), "first date")
        end_date = parse_entered_date(self.end_date_input.text(), "last date")
        if end_date and end_date < start_date:
            raise InputError(WidgetMessage.PERIOD_INPUT_REVERSED)
        return start_date, end_date
