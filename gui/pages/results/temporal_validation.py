"""The inputs for a temporal validation, which tests on the cases after a date."""

from PySide6.QtCore import Signal

from needlepoint.datasets.dataset import Dataset
from needlepoint.datasets.temporal_split import list_case_date_columns, suggest_split_date
from needlepoint.errors import InputError
from needlepoint.gui.widgets.factories import (
    STRETCH,
    Card,
    add_caption,
    create_button,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    create_text_input,
)
from needlepoint.messages.pages import ResultsPageMessage

TITLE = "Validate on the later cases"
NOTE = (
    "Trains again on the cases up to a date, and tests on those after it. That shows whether the model holds over time."
)


class TemporalValidationCard(Card):
    """A card that asks for a split date. `validation_requested` carries the date and its column's name."""

    validation_requested = Signal(str, str)

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self.date_column_combo = create_combo_box("Column of dates", list_case_date_columns(dataset), 20)
        self.date_input = create_text_input("Last day to train on", "Year-month-day")
        self._note_label = create_label(kind="muted")
        self.validate_button = create_button("Train and validate", self._request_validation, "shield-check", "primary")
        inputs_layout = create_row(
            add_caption(self.date_column_combo),
            add_caption(self.date_input),
            create_column(STRETCH, self.validate_button),
            STRETCH,
            spacing=12,
        )
        super().__init__(inputs_layout, self._note_label, title=TITLE, note=NOTE)
        self.date_column_combo.currentIndexChanged.connect(self._suggest_date)
        self.date_input.textEdited.connect(self._note_label.clear)
        self.date_input.returnPressed.connect(self._request_validation)
        self._suggest_date()

    def _suggest_date(self) -> None:
        try:
            self.date_input.setText(suggest_split_date(self._dataset, self.date_column_combo.currentText()))
            self._note_label.setText(ResultsPageMessage.SPLIT_DATE_SUGGESTED.render())
        except InputError as error:
            self.date_input.clear()
            self._note_label.setText(str(error))

    def _request_validation(self) -> None:
        self.validation_requested.emit(self.date_input.text().strip(), self.date_column_combo.currentText())
