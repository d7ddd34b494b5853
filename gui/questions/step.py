"""The base class of the table setup steps."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from needlepoint.datasets.table_configuration import TableConfiguration
from needlepoint.gui.widgets.factories import LayoutItem, create_column, create_label


class SetupStep(QWidget):
    """One setup step. `change_requested` carries a function from the current table overrides to the new ones."""

    change_requested = Signal(object)
    blocking_finding_codes: tuple[str, ...] = ()  # The codes of the findings that the user resolves in this step.

    def build_layout(self, question: str, advice: str, *items: LayoutItem) -> None:
        """Lay out `question` and `advice` as a heading above `items`."""
        self.setAccessibleName(question)
        self.setLayout(
            create_column(
                create_column(create_label(question, "lead"), create_label(advice, "muted"), spacing=2), *items
            )
        )
        layout = self.layout()
        assert layout is not None
        layout.setContentsMargins(0, 12, 0, 0)

    def show_configuration(self, configuration: TableConfiguration) -> None:
        """Update the controls to reflect `configuration`."""
        raise NotImplementedError
