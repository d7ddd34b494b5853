"""The Shorter form tab, which searches for a model with fewer fields."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from needlepoint.gui.plots.performance_charts import build_field_count_chart
from needlepoint.gui.plots.plot_card import PlotCard
from needlepoint.gui.widgets.factories import (
    STRETCH,
    Card,
    add_items,
    clear_layout,
    create_button,
    create_column,
    create_combo_box,
    create_empty_state,
    create_label,
    create_row,
)
from needlepoint.gui.widgets.tables import CheckableTableModel, ReportTableCard, TableView, create_table_cards
from needlepoint.messages.formatting import format_count
from needlepoint.models.model import Model, TrainingResult
from needlepoint.presentation.models.feature_reduction_summary import (
    SHORT_FORM_CAUTION,
    build_field_subsets_table,
    build_reduction_cost_table,
    describe_field_subset,
    describe_suggested_subset,
)
from needlepoint.validation.bands import Banding
from needlepoint.validation.field_curve import FieldCurve

ALWAYS_COLUMN, NEVER_COLUMN = 1, 2  # Indices of the check box columns.
INTRODUCTION = (
    "Fewer fields are quicker to measure and to type. See how few will do, judged on cases that were held out."
)


class ReductionCostCard(ReportTableCard):
    """A table that compares the bands of a reduced model with those of `original_model`."""

    def __init__(self, original_model: Model, model: Model) -> None:
        assert model.banding is not None
        super().__init__(build_reduction_cost_table(original_model, model, model.banding))
        self._models = original_model, model

    def show_banding(self, banding: Banding) -> None:
        """Recompute the table for `banding`."""
        self.table_view.set_report_table(build_reduction_cost_table(*self._models, banding))


class FeatureReductionView(QWidget):
    """The controls and results of the feature reduction search.

    `search_requested` carries the required and the excluded field names. `training_requested` carries the `Settings` of
    the model to train.
    """

    search_requested = Signal(object, object)
    training_requested = Signal(object)

    def __init__(self, training_result: TrainingResult) -> None:
        super().__init__()
        self._training_result = training_result
        model = training_result.model
        self.curve: FieldCurve | None = None
        self._fields = [field for field in model.form.fields if not field.is_dropped]
        settings = model.provenance.settings
        self._checked_column_by_field = dict.fromkeys(settings.keep_field, ALWAYS_COLUMN) | dict.fromkeys(
            settings.drop_field, NEVER_COLUMN
        )
        self.fields_table = TableView("Fields to force in or out")
        table_model = CheckableTableModel(
            ("Field", "Always", "Never"),
            len(self._fields),
            lambda row_index, constraints_card: "" if constraints_card else self._fields[row_index].title,
            lambda row_index, column_index: (
                self._checked_column_by_field.get(self._fields[row_index].name) == column_index
                if column_index
                else None
            ),
        )
        table_model.toggled.connect(self._on_field_toggled)
        self.fields_table.set_table_model(table_model)
        self.fields_table.setColumnWidth(0, min(210, self.fields_table.columnWidth(0)))
        self.fields_table.setMinimumHeight(330)
        self._result_layout = create_column(spacing=12)
        self._table_layout = create_column()
        note = "Tick a field that the form must ask for, or one that it must not."
        column_index = Card(self.fields_table, title="Your own choices", note=note)
        self.setLayout(
            create_column(
                create_row((self._result_layout, 2), (column_index, 1), spacing=12), self._table_layout, spacing=12
            )
        )
        self._reset_results()

    def _reset_results(self) -> None:
        """Discard the search results, and display the button that starts a search."""
        self.curve = None
        clear_layout(self._result_layout)
        clear_layout(self._table_layout)
        self.search_button = create_button("Find a shorter form", self._request_search, "search", "primary")
        title = f"This model asks for {format_count(len(self._training_result.model.used_field_indices), 'field')}"
        add_items(
            self._result_layout, Card(create_empty_state("clipboard-list", title, INTRODUCTION, self.search_button))
        )

    def _on_field_toggled(self, row_index: int, column_index: int, is_checked: bool) -> None:
        self._checked_column_by_field[self._fields[row_index].name] = column_index if is_checked else 0
        self.fields_table.viewport().update()
        if self.curve:  # The curve was computed with other constraints.
            self._reset_results()

    def _request_search(self) -> None:
        required_fields = tuple(
            name for name, column_index in self._checked_column_by_field.items() if column_index == ALWAYS_COLUMN
        )
        excluded_fields = tuple(
            name for name, column_index in self._checked_column_by_field.items() if column_index == NEVER_COLUMN
        )
        self.search_requested.emit(required_fields, excluded_fields)

    def show_curve(self, curve: FieldCurve) -> None:
        """Display `curve`, with a selector for the number of fields to train on."""
        self.curve, model = curve, self._training_result.model
        suggested_length = curve.suggested_point
        description_label = create_label(kind="muted")
        titles = (
            format_count(len(length.field_indices), "field") + (", suggested" if length is suggested_length else "")
            for length in curve.points
        )
        self.length_combo = create_combo_box("Length of the form", titles, 18)
        self.length_combo.currentIndexChanged.connect(
            lambda index: description_label.setText(describe_field_subset(model, curve.points[index]))
        )
        self.length_combo.setCurrentIndex(
            curve.points.index(suggested_length) if suggested_length else len(curve.points) - 1
        )
        description_label.setText(describe_field_subset(model, curve.points[self.length_combo.currentIndex()]))
        self.train_button = create_button("Train this shorter model", self._request_training, "play", "primary")
        clear_layout(self._result_layout)
        summary_card = Card(
            create_label(describe_suggested_subset(model, curve), "heading"),
            create_row(self.length_combo, self.train_button, STRETCH),
            description_label,
            create_label(SHORT_FORM_CAUTION, "muted"),
        )
        add_items(self._result_layout, summary_card, (PlotCard(build_field_count_chart(model, curve), 200), 1))
        add_items(self._table_layout, *create_table_cards(build_field_subsets_table(model, curve)))

    def _request_training(self) -> None:
        assert self.curve is not None
        field_count = len(self.curve.points[self.length_combo.currentIndex()].field_indices)
        self.training_requested.emit(
            self.curve.build_settings(self._training_result.model.provenance.settings, field_count)
        )
