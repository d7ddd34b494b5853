"""The dialog that configures how per-nucleus exports are aggregated into cases."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QWidget

from needlepoint.gui import dialogs
from needlepoint.gui.widgets.factories import (
    add_caption,
    create_button,
    create_combo_box,
    create_label,
    create_row,
    create_text_input,
)
from needlepoint.nuclei.exports import NucleusExports
from needlepoint.table_io.table import NucleusRecipe


class RecipeDialog(dialogs.FormDialog):
    """A dialog for the measurements to use, the column that identifies cases, and the outcomes file."""

    def __init__(self, parent: QWidget, nuclei: NucleusExports) -> None:
        proposed_recipe = self._proposed_recipe = nuclei.recipe
        self.outcomes_path: Path | None = None
        self._measurement_list = QListWidget()
        self._measurement_list.setAccessibleName("Measurements: each gives a mean, a standard error and a worst value")
        for name in nuclei.numeric_columns:
            item = QListWidgetItem(name, self._measurement_list)
            item.setCheckState(
                Qt.CheckState.Checked if name in proposed_recipe.measurements else Qt.CheckState.Unchecked
            )
        self._case_column_combo = create_combo_box(
            "Cases are told apart by", ["The file: one case in each", *nuclei.columns], 22
        )
        self._case_column_combo.setCurrentIndex(
            1 + nuclei.columns.index(proposed_recipe.case_column) if proposed_recipe.case_column else 0
        )
        self._min_nuclei_input = create_text_input("Fewest nuclei in a case")
        self._min_nuclei_input.setText(str(proposed_recipe.minimum_nuclei))
        self._outcomes_label = create_label("A table with each case's id and its diagnosis.", "muted")
        super().__init__(
            parent,
            "From nuclei to cases",
            "Make the cases",
            create_label(f"{nuclei.source}, read as an export of {nuclei.tool}.", "muted"),
            add_caption(self._measurement_list),
            create_row((add_caption(self._case_column_combo), 2), (add_caption(self._min_nuclei_input), 1)),
            create_row(
                create_button("Choose the table of outcomes…", self._choose_outcomes_file, "file-spreadsheet"),
                (self._outcomes_label, 1),
            ),
        )
        self._measurement_list.itemChanged.connect(self._update_accept_button)
        self._min_nuclei_input.textChanged.connect(self._update_accept_button)
        self._update_accept_button()

    def _choose_outcomes_file(self) -> None:
        if path := dialogs.ask_open_path(self, "Choose the table of outcomes"):
            self.outcomes_path = path
            self._outcomes_label.setText(path.name)
            self._update_accept_button()

    def _get_checked_measurements(self) -> tuple[str, ...]:
        items = (self._measurement_list.item(index) for index in range(self._measurement_list.count()))
        return tuple(item.text() for item in items if item.checkState() == Qt.CheckState.Checked)

    def _update_accept_button(self) -> None:
        min_nuclei_text = self._min_nuclei_input.text().strip()
        self.accept_button.setEnabled(
            bool(self.outcomes_path and self._get_checked_measurements())
            and min_nuclei_text.isdecimal()
            and len(min_nuclei_text) < 8
        )

    def get_recipe(self) -> NucleusRecipe:
        """Return the input values as a `NucleusRecipe`."""
        case_column = self._case_column_combo.currentText() if self._case_column_combo.currentIndex() else None
        return NucleusRecipe(
            self._get_checked_measurements(),
            case_column,
            int(self._min_nuclei_input.text()),
            self._proposed_recipe.unit,
        )
