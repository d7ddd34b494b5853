"""Setup step 4: the columns that become the fields of the patient's form."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from PySide6.QtCore import QRect, Qt, QTimer, Signal
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QAbstractItemView, QComboBox, QHeaderView, QStyledItemDelegate, QWidget

from needlepoint.datasets.class_distribution import ClassDistribution, compute_class_distribution
from needlepoint.datasets.column_kinds import ColumnKind
from needlepoint.datasets.column_roles import PREDICTOR_ROLES, ColumnRole, TableOverrides
from needlepoint.datasets.table_configuration import TableConfiguration
from needlepoint.gui.plots.chart import Chart, Series, get_class_colour
from needlepoint.gui.plots.plot_card import PlotCard
from needlepoint.gui.questions.step import SetupStep
from needlepoint.gui.theme import load_icon
from needlepoint.gui.widgets.factories import create_combo_box
from needlepoint.gui.widgets.page import get_parent_page
from needlepoint.gui.widgets.tables import CheckableTableModel, ModelIndex, TableView
from needlepoint.gui.worker import Worker
from needlepoint.messages.formatting import capitalize_first_letter

NAME_COLUMN, ROLE_COLUMN, REASON_COLUMN, LABEL_COLUMN, UNIT_COLUMN, SUBGROUP_COLUMN = range(6)
HEADER = ("Column", "Used as", "Why", "Label", "Unit", "Subgroup")
COLUMN_WIDTHS = (180, 104, 250, 84, 48, 72)
DEFAULT_CHART_NOTE = "By class. Choose another column above."


def _build_distribution_chart(column_name: str, reason: str, distribution: ClassDistribution) -> Chart:
    """Return a bar chart of one column's `distribution` by class, with `reason` as its note."""
    class_count, bin_count = distribution.counts.shape
    edges = np.arange(bin_count + 1) - 0.5 if distribution.bin_edges is None else distribution.bin_edges
    bar_width = 0.86 * (edges[1] - edges[0]) / class_count if bin_count else 1
    centres = (edges[1:] + edges[:-1]) / 2
    series = [
        Series(
            label,
            centres + (class_index - (class_count - 1) / 2) * bar_width,
            counts,
            "bars",
            get_class_colour(class_index, class_count),
            bar_width,
        )
        for class_index, (label, counts) in enumerate(zip(distribution.classes, distribution.counts, strict=True))
    ]
    return Chart(
        column_name,
        f"{capitalize_first_letter(reason)}." if reason else DEFAULT_CHART_NOTE,
        "",
        "Cases",
        series if bin_count else (),
        x_ticks=distribution.levels,
    )


class _FieldTableModel(CheckableTableModel):
    """A table model whose role, label and unit cells are editable. `text_edited` carries (row, column, text)."""

    text_edited = Signal(int, int, str)

    def flags(self, index: ModelIndex) -> Qt.ItemFlag:
        editable = index.column() == ROLE_COLUMN or (
            index.column() in (LABEL_COLUMN, UNIT_COLUMN) and self.get_checked(index.row(), NAME_COLUMN)
        )
        return super().flags(index) | Qt.ItemFlag.ItemIsEditable if editable else super().flags(index)

    def setData(self, index: ModelIndex, value: Any, role: int = Qt.ItemDataRole.EditRole) -> bool:
        if role == Qt.ItemDataRole.EditRole and value != index.data():
            self.text_edited.emit(index.row(), index.column(), " ".join(value.split())[:80])
        return super().setData(index, value, role)


class _RoleDelegate(QStyledItemDelegate):
    """Edits a role cell with a combo box. `role_selected` carries (row, role)."""

    role_selected = Signal(int, object)

    def paint(self, painter: QPainter, option: Any, index: ModelIndex) -> None:
        super().paint(painter, option, index)
        load_icon("chevron-down").paint(painter, QRect(option.rect.right() - 26, option.rect.center().y() - 6, 14, 14))

    def createEditor(self, parent: QWidget, option: Any, index: ModelIndex) -> QWidget:
        combo_box = create_combo_box("Role", (role.capitalize() for role in ColumnRole))
        view_row = index.row()
        combo_box.setParent(parent)

        def on_activated(role_index: int) -> None:
            self.closeEditor.emit(combo_box)
            self.role_selected.emit(view_row, list(ColumnRole)[role_index])

        combo_box.activated.connect(on_activated)
        QTimer.singleShot(0, combo_box, combo_box.showPopup)
        return combo_box

    def setEditorData(self, editor: QWidget, index: ModelIndex) -> None:
        assert isinstance(editor, QComboBox)
        editor.setCurrentText(index.data())

    def setModelData(self, editor: QWidget, model: Any, index: ModelIndex) -> None:
        """Do nothing: the change is applied through `role_selected`."""


class FieldsStep(SetupStep):
    """Lists every column for the user to review, starting with usable columns that are ignored.

    No statistic can distinguish a consequence of the diagnosis, such as a treatment, from a true predictor.
    """

    blocking_finding_codes = ("features_needed",)

    def __init__(self) -> None:
        super().__init__()
        self.table_view, role_delegate = TableView("Columns, and whether each is a field"), _RoleDelegate(self)
        role_delegate.role_selected.connect(lambda view_row, role: self._set_role(self.column_order[view_row], role))
        self.table_view.setItemDelegateForColumn(ROLE_COLUMN, role_delegate)
        self.table_view.setEditTriggers(QAbstractItemView.EditTrigger.EditKeyPressed)
        self.table_view.clicked.connect(self._open_editor)
        self.table_view.activated.connect(
            lambda index: self._open_editor(
                index.siblingAtColumn(ROLE_COLUMN) if index.column() < LABEL_COLUMN else index
            )
        )
        self.plot, self._worker = PlotCard(Chart("Column", DEFAULT_CHART_NOTE), 90), Worker(self)
        self.build_layout(
            "Which of these will you know before the diagnosis?",
            "The ticked columns become the patient's form. Untick any that you will only know afterwards.",
            (self.table_view, 3),
            (self.plot, 2),
        )
        self.column_order: list[int] = []  # The source column index of each view row.
        self._previous_roles: dict[int, ColumnRole] = {}  # By source column, so that a second click undoes the first.
        self._configuration: TableConfiguration | None = None

    def _open_editor(self, index: ModelIndex) -> None:
        if self.table_view.table_model.flags(index) & Qt.ItemFlag.ItemIsEditable and not self.table_view.indexWidget(
            index
        ):
            self.table_view.edit(index)

    def _set_role(self, source_column: int, role: ColumnRole) -> None:
        self.change_requested.emit(lambda overrides: overrides.replace_role(source_column, role))

    def _get_label_and_unit(self, source_column: int, overrides: TableOverrides) -> tuple[str, str]:
        assert self._configuration is not None
        table_column = self._configuration.table.columns[source_column]
        return overrides.titles.get(source_column, (table_column.label, table_column.unit))

    def _on_text_edited(self, view_row: int, view_column: int, text: str) -> None:
        source_column = self.column_order[view_row]

        def apply_title(overrides: TableOverrides) -> TableOverrides:
            name, unit = self._get_label_and_unit(source_column, overrides)
            return replace(
                overrides,
                titles={
                    **overrides.titles,
                    source_column: (text, unit) if view_column == LABEL_COLUMN else (name, text),
                },
            )

        self.change_requested.emit(apply_title)

    def _on_toggled(self, view_row: int, view_column: int, checked: bool) -> None:
        """Apply a change of the subgroup checkbox, or of the checkbox that includes a column as a predictor."""
        assert self._configuration is not None
        source_column = self.column_order[view_row]
        if view_column == SUBGROUP_COLUMN:
            self.change_requested.emit(
                lambda overrides: replace(overrides, subgroups={**overrides.subgroups, source_column: checked})
            )
            return
        is_numeric = (
            self._configuration.table.columns[source_column].is_numeric
            and self._configuration.plan.kinds[source_column] is not ColumnKind.CATEGORY
        )
        previous_role = self._previous_roles.get(source_column)
        self._previous_roles[source_column] = self._configuration.plan.roles[source_column]
        if previous_role and (previous_role in PREDICTOR_ROLES) == checked:
            self._set_role(source_column, previous_role)
        elif checked:
            self._set_role(source_column, ColumnRole.NUMBER if is_numeric else ColumnRole.CATEGORY)
        else:
            self._set_role(source_column, ColumnRole.IGNORE)

    def _get_cell_text(self, view_row: int, view_column: int) -> str:
        assert self._configuration is not None
        source_column = self.column_order[view_row]
        plan = self._configuration.plan
        texts = (
            self._configuration.table.columns[source_column].name,
            plan.roles[source_column].capitalize(),
            plan.reasons[source_column],
        )
        return (*texts, *self._get_label_and_unit(source_column, plan.overrides), "")[view_column]

    def _get_check_state(self, view_row: int, view_column: int) -> bool | None:
        """Return whether a cell is checked, or None if it has no checkbox."""
        assert self._configuration is not None
        source_column = self.column_order[view_row]
        plan = self._configuration.plan
        if plan.roles[source_column] is ColumnRole.OUTCOME or view_column not in (NAME_COLUMN, SUBGROUP_COLUMN):
            return None
        return (
            plan.roles[source_column] in PREDICTOR_ROLES
            if view_column == NAME_COLUMN
            else source_column in plan.subgroups
        )

    def show_configuration(self, configuration: TableConfiguration) -> None:
        previous = self._configuration
        self._configuration = configuration
        plan = configuration.plan
        if (
            not previous
            or previous.table is not configuration.table
            or previous.plan.labels.levels != plan.labels.levels
        ):
            self._previous_roles.clear()
            predictor_kinds = (ColumnKind.NUMBER, ColumnKind.CATEGORY, ColumnKind.RECORD_NUMBER)
            needs_review = [
                role is ColumnRole.IGNORE and kind in predictor_kinds
                for role, kind in zip(plan.roles, plan.kinds, strict=True)
            ]
            self.column_order = sorted(
                range(len(plan.roles)),
                key=lambda column_index: (
                    not needs_review[column_index],
                    plan.roles[column_index] not in PREDICTOR_ROLES,
                ),
            )
            table_model = _FieldTableModel(HEADER, len(self.column_order), self._get_cell_text, self._get_check_state)
            table_model.toggled.connect(self._on_toggled)
            table_model.text_edited.connect(self._on_text_edited)
            self.table_view.set_table_model(table_model)
            self.table_view.selectionModel().currentRowChanged.connect(self._plot_current_column)
            self.table_view.selectRow(0)
            self.table_view.horizontalHeader().setStretchLastSection(False)
            self.table_view.horizontalHeader().setSectionResizeMode(REASON_COLUMN, QHeaderView.ResizeMode.Stretch)
            for view_column, width in enumerate(COLUMN_WIDTHS):
                self.table_view.setColumnWidth(view_column, width)
        self.table_view.viewport().update()
        self._plot_current_column()

    def _plot_current_column(self) -> None:
        configuration = self._configuration
        if configuration and (view_row := self.table_view.get_current_source_row()) is not None:
            source_column = self.column_order[view_row]
            name = configuration.table.columns[source_column].name
            compute_distribution = partial(
                compute_class_distribution, configuration.table, configuration.plan, source_column
            )
            self._worker.start_job(
                lambda _: _build_distribution_chart(
                    name, configuration.plan.reasons[source_column], compute_distribution()
                ),
                self.plot.show_chart,
                get_parent_page(self).show_error,
            )
