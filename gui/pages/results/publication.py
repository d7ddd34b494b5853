"""The tables that describe a model's training cases, and the command that reproduces its training."""

from PySide6.QtWidgets import QApplication, QWidget

from needlepoint.datasets.dataset import Dataset
from needlepoint.gui.widgets.factories import (
    Card,
    add_items,
    clear_layout,
    create_button,
    create_column,
    create_label,
    create_row,
)
from needlepoint.gui.widgets.page import get_parent_page
from needlepoint.gui.widgets.tables import create_table_cards
from needlepoint.gui.worker import Worker
from needlepoint.models.model import Model
from needlepoint.presentation.models.publication_tables import build_publication_tables
from needlepoint.presentation.models.report_tables import ReportTable, build_reproduction_command


class DescriptiveTablesView(QWidget):
    """Table 1 and the odds ratios, computed on a separate worker so that no other job is cancelled."""

    def __init__(self, model: Model, dataset: Dataset) -> None:
        super().__init__()
        self._cards_layout = create_column(
            Card(create_label("Working out Table 1 and the odds ratios…", "muted")), spacing=12
        )
        self.setLayout(self._cards_layout)
        Worker(self).start_job(
            lambda job_context: build_publication_tables(model, dataset, job_context),
            self._show_tables,
            self._show_error,
        )

    def _show_tables(self, report_tables: tuple[ReportTable, ReportTable]) -> None:
        clear_layout(self._cards_layout)
        add_items(self._cards_layout, *create_table_cards(*report_tables))

    def _show_error(self, error: BaseException) -> None:
        clear_layout(self._cards_layout)
        get_parent_page(self).show_error(error)


def create_command_card(model: Model) -> Card:
    """Create a card with the command line that reproduces `model`, and a button to copy it."""
    command = build_reproduction_command(model)
    copy_button = create_button("Copy", lambda: QApplication.clipboard().setText(command), "clipboard-paste")
    note = "With the same file, this command gives the same model and cut-offs."
    return Card(create_row((create_label(command), 1), copy_button, spacing=16), title="Repeating the run", note=note)
