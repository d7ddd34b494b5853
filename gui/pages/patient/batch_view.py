"""The view of the predictions for all rows of a file."""

import math
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from needlepoint.array_types import IntArray
from needlepoint.gui.widgets.author_input import AuthorInput
from needlepoint.gui.widgets.factories import (
    Card,
    add_items,
    clear_layout,
    create_button,
    create_column,
    create_label,
    create_row,
)
from needlepoint.gui.widgets.notice import Notice
from needlepoint.gui.widgets.page import get_parent_page
from needlepoint.gui.widgets.tables import TableView, TextTableModel
from needlepoint.prediction.batch import ScoredBatch
from needlepoint.presentation.models.terminology import format_risk
from needlepoint.register import Catalog, ImportTarget, Register, build_batch_case_table, build_import_rows


def _create_table_model(batch: ScoredBatch) -> TextTableModel:
    header, columns = batch.build_export_table()

    def get_cell_text(row_index: int, column_index: int) -> str:
        value = columns[column_index][row_index]
        if isinstance(value, float):
            return "" if math.isnan(value) else format_risk(value, batch.model.banding)
        return str(value)

    def get_sort_order(column_index: int) -> IntArray:
        return batch.compute_sort_order(header[column_index], columns[column_index])

    result_columns = {"row", "probability", "band", "notes"}
    return TextTableModel(
        [name.capitalize() if name in result_columns else name for name in header],
        len(batch.table),
        get_cell_text,
        get_sort_order,
    )


class BatchView(QWidget):
    """A sortable table of a batch's results. Activating a row opens it in the form, to correct, confirm or explain."""

    row_activated = Signal(int)
    saved = Signal()

    def __init__(self, register: Register, author_input: AuthorInput) -> None:
        super().__init__()
        self._register = register
        self._author_input = author_input
        self.batch: ScoredBatch | None = None
        self.table = TableView("Results of the file")
        self._summary_label = create_label(kind="heading")
        self._findings_layout = create_column(spacing=6)
        self.back_button = create_button("Back to the form")
        self.save_button = create_button("Save all to the register…", self.save_to_register, "save")
        self.export_button = create_button("Save as a spreadsheet…", self._export_results, "download", "primary")
        hint_label = create_label(
            "Double-click a row, or press Enter on it, to see its reasons or to correct it.", "small"
        )
        card = Card(
            self._summary_label,
            (self.table, 1),
            create_row((hint_label, 1), self.back_button, self.save_button, self.export_button),
        )
        self.setLayout(create_column(self._findings_layout, (card, 1)))
        self.table.activated.connect(self._open_current_row)

    def show_batch(self, batch: ScoredBatch) -> None:
        """Display the results and the first three findings of `batch`."""
        self.batch = batch
        self._summary_label.setText(f"{batch.table.source} · {batch.summary}")
        clear_layout(self._findings_layout)
        add_items(self._findings_layout, *(Notice(finding.message, finding.level) for finding in batch.findings[:3]))
        self.table.set_table_model(_create_table_model(batch))
        self.save_button.setEnabled(True)

    def _open_current_row(self) -> None:
        row_index = self.table.get_current_source_row()
        if row_index is not None:
            self.row_activated.emit(row_index)

    def update_batch(self, batch: ScoredBatch) -> None:
        """Display a corrected `batch`, keeping the table's sort order and position."""
        self.batch = batch
        self._summary_label.setText(f"{batch.table.source} · {batch.summary}")
        self.save_button.setEnabled(True)
        new_model = _create_table_model(batch)
        self.table.table_model.get_source_text = new_model.get_source_text
        self.table.table_model.get_sort_order = new_model.get_sort_order
        self.table.viewport().update()

    def _export_results(self) -> None:
        if batch := self.batch:
            get_parent_page(self).export_table(f"{Path(batch.table.source).stem} results", batch.build_export_table)

    def save_to_register(self) -> None:
        """Prompt for the author and the case detail columns, then add every row to the register."""
        page = get_parent_page(self)
        batch = self.batch
        register = self._register
        page.wait_for_pending_jobs()
        if batch is None or not self.save_button.isEnabled():
            return

        def on_saved(message: str) -> None:
            self.save_button.setEnabled(self.batch is not batch)
            page.show_message(message, "done")
            self.saved.emit()

        def prompt_for_details(catalog: Catalog) -> None:
            from needlepoint.gui.questions.import_flow import AttributeMappingDialog, ImportFlow

            dialog = AttributeMappingDialog(
                page,
                "Save all to the register",
                build_batch_case_table(batch),
                self._author_input.text(),
                catalog.organs,
            )
            if dialog.with_required_inputs(dialog.author_edit).run_modal():
                target = ImportTarget(catalog, organ=dialog.organ)
                ImportFlow(page, register, self._author_input, on_saved).start(
                    partial(build_import_rows, dialog.case_table, target), dialog.author_edit.text()
                )

        page.run_job("Checking", lambda _: register.load_catalog(), prompt_for_details)
