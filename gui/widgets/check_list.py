"""Tables for dialogs."""

from collections.abc import Collection, Mapping, Sequence

from needlepoint.gui.widgets.factories import Card
from needlepoint.gui.widgets.tables import CheckableTableModel, TableView


def create_table_card(table_view: TableView) -> Card:
    """Create a frame around `table_view` that shows at least six rows."""
    table_view.setMinimumHeight(220)
    card = Card(table_view)
    card.body_layout.setContentsMargins(8, 6, 8, 6)
    return card


class CheckList(TableView):
    """A table with a check box in each row. `rows` maps each row's key to its cell texts."""

    def __init__(
        self,
        accessible_name: str,
        header: Sequence[str],
        rows: Mapping[str, Sequence[str]],
        checked_keys: Collection[str] = (),
    ) -> None:
        super().__init__(accessible_name)
        keys = self._keys = list(rows)
        check_states = self._check_states = [key in checked_keys for key in keys]
        table_model = CheckableTableModel(
            header,
            len(keys),
            lambda row_index, column_index: rows[keys[row_index]][column_index],
            lambda row_index, column_index: None if column_index else check_states[row_index],
        )
        table_model.toggled.connect(self._on_toggled)
        self.set_table_model(table_model)
        self.setColumnWidth(0, 340)

    @property
    def checked_keys(self) -> list[str]:
        """The keys of the checked rows, in row order."""
        return [key for key, is_checked in zip(self._keys, self._check_states, strict=True) if is_checked]

    def set_all_checked(self, is_checked: bool) -> None:
        """Check or uncheck every row."""
        self._check_states[:] = [is_checked] * len(self._keys)
        self.viewport().update()

    def _on_toggled(self, row_index: int, _: int, is_checked: bool) -> None:
        self._check_states[row_index] = is_checked
        self.viewport().update()
