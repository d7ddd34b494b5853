"""Setup step 3: which rows belong to the same patient."""

from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtWidgets import QCheckBox

from needlepoint.datasets.column_roles import ColumnRole
from needlepoint.datasets.table_configuration import TableConfiguration
from needlepoint.datasets.table_review import GROUPING_DESCRIPTIONS
from needlepoint.gui.questions.step import SetupStep
from needlepoint.gui.widgets.factories import STRETCH, add_caption, create_combo_box, create_label, create_row
from needlepoint.gui.widgets.tables import TableView, TextTableModel
from needlepoint.messages.formatting import format_list
from needlepoint.messages.window import WindowMessage

MAX_DISPLAYED_GROUPS = 500


class PatientsStep(SetupStep):
    """Selects the id columns, and lists the groups of rows that share a cross-validation fold."""

    blocking_finding_codes = ("too_few_patients",)

    def __init__(self) -> None:
        super().__init__()
        self.column_combo_boxes = {
            ColumnRole.CASE_ID: create_combo_box("Case id", min_width_chars=20),
            ColumnRole.PATIENT: create_combo_box("Patient", min_width_chars=20),
        }
        for role, combo_box in self.column_combo_boxes.items():
            combo_box.activated.connect(partial(self._on_column_selected, role))
        self.similarity_checkbox = QCheckBox(
            "Also group rows whose ids share a stem, or whose values are nearly the same"
        )
        self.similarity_checkbox.clicked.connect(
            lambda checked: self.change_requested.emit(partial(replace, group_by_similarity=checked))
        )
        self._summary_label = create_label()
        self.groups_view = TableView("Rows that are one patient's")
        self.build_layout(
            "Which rows are one patient?",
            "A patient's rows share a fold, so that nobody is tested on their own data. They may differ in diagnosis.",
            create_row(*map(add_caption, self.column_combo_boxes.values()), STRETCH, spacing=12),
            self.similarity_checkbox,
            self._summary_label,
            (self.groups_view, 1),
        )
        self._configuration: TableConfiguration | None = None

    def _on_column_selected(self, role: ColumnRole, item_index: int) -> None:
        """Assign `role` to the selected column. `item_index` 0 means no column."""
        assert self._configuration is not None
        if item_index:
            self.change_requested.emit(lambda overrides: overrides.replace_role(item_index - 1, role))
        elif (current_column := self._configuration.plan.find_column(role)) is not None:
            self.change_requested.emit(lambda overrides: overrides.replace_role(current_column, ColumnRole.IGNORE))

    def show_configuration(self, configuration: TableConfiguration) -> None:
        table = configuration.table
        plan = configuration.plan
        patient_numbers = configuration.review.patient_groups
        for role, combo_box in self.column_combo_boxes.items():
            if not self._configuration or self._configuration.table is not table:
                combo_box.clear()
                combo_box.addItems(["No such column", *(table_column.name for table_column in table.columns)])
            combo_box.setCurrentIndex(0 if (column_index := plan.find_column(role)) is None else column_index + 1)
        self._configuration = configuration
        self.similarity_checkbox.setChecked(plan.overrides.group_by_similarity)
        grouping_sentences = [
            finding.message.partition(". ")[0] + "."
            for finding in configuration.review.findings
            if finding.code in GROUPING_DESCRIPTIONS
        ]
        if grouping_sentences:
            self._summary_label.setText(" ".join(grouping_sentences))
        elif patient_numbers is None:
            self._summary_label.setText(WindowMessage.GROUPING_NEEDS_DIAGNOSIS_COLUMN.render())
        else:
            self._summary_label.setText(WindowMessage.NO_PATIENT_GROUPS_FOUND.render())
        patient_numbers = np.zeros(0, int) if patient_numbers is None else patient_numbers
        groups = np.unique(patient_numbers[patient_numbers >= 0])[:MAX_DISPLAYED_GROUPS]
        id_columns = [
            table.columns[source_column] for source_column in plan.find_columns(ColumnRole.CASE_ID, ColumnRole.PATIENT)
        ]

        def get_cell_text(view_row: int, view_column: int) -> str:
            row_indices = np.flatnonzero(patient_numbers == groups[view_row])
            cells = (
                row_indices + 1
                if view_column == 0
                else list(dict.fromkeys(id_columns[view_column - 1].cells[row_indices[:50]].tolist()))
            )
            return format_list(cells, len(cells), 8)

        self.groups_view.set_table_model(
            TextTableModel(["Rows", *(table_column.name for table_column in id_columns)], len(groups), get_cell_text)
        )
        self.groups_view.horizontalHeader().setVisible(bool(len(groups)))
