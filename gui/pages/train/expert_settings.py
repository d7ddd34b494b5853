"""The collapsible card of expert training settings."""

from typing import Any

from PySide6.QtWidgets import QCheckBox, QGridLayout

from needlepoint.errors import InputError
from needlepoint.gui.theme import load_icon
from needlepoint.gui.widgets.factories import (
    Card,
    add_caption,
    create_button,
    create_column,
    create_combo_box,
    create_label,
    create_text_input,
    wrap_layout,
)
from needlepoint.messages.pages import TrainPageMessage
from needlepoint.methods.catalogue import BASELINE, METHODS
from needlepoint.methods.settings import SETTING_RANGES, Settings

INTEGER_SETTING_TITLES = {"agents": "AOA agents", "iterations": "AOA iterations", "mars_degree": "MARS degree"}
INTEGER_SETTING_TITLES |= {"folds": "Folds", "repeats": "Repeats", "seed": "Seed"}


class ExpertSettingsCard(Card):
    """Inputs for the training `Settings`, initially collapsed and filled with the defaults."""

    def __init__(self) -> None:
        defaults = Settings()
        self.method_checkboxes = {
            method.key: QCheckBox(method.name) for method in METHODS if not method.is_tree_baseline
        }
        self.integer_inputs = {key: create_text_input(name) for key, name in INTEGER_SETTING_TITLES.items()}
        self.aoa_combo = create_combo_box("AOA variant", ("Archimedes", "Arithmetic"))
        self.feature_search_checkbox = QCheckBox("Let AOA choose the SVM's features")
        self.trees_checkbox = QCheckBox("Also compare the papers' tree baselines")
        methods_grid = QGridLayout()
        integers_grid = QGridLayout()
        for index, (key, checkbox) in enumerate(self.method_checkboxes.items()):
            checkbox.setChecked(key in defaults.methods)
            methods_grid.addWidget(checkbox, *divmod(index, 2))
        self.method_checkboxes[BASELINE].setEnabled(False)
        self.method_checkboxes[BASELINE].setToolTip("Always trained: every other method is measured against it")
        for index, (key, line_edit) in enumerate(self.integer_inputs.items()):
            line_edit.setText(str(getattr(defaults, key)))
            line_edit.setToolTip("From {:,} to {:,}".format(*SETTING_RANGES[key]))
            integers_grid.addLayout(add_caption(line_edit), *divmod(index, 3))
        self._content = wrap_layout(
            create_column(
                create_label("Methods", "small"),
                methods_grid,
                add_caption(self.aoa_combo),
                integers_grid,
                self.feature_search_checkbox,
                self.trees_checkbox,
            )
        )
        self.toggle_button = create_button("Expert settings", self._toggle_content, "chevron-right", "quiet")
        super().__init__(self.toggle_button, self._content)
        self.body_layout.setContentsMargins(12, 8, 12, 8)
        self._content.hide()

    def _toggle_content(self) -> None:
        is_expanding = self._content.isHidden()
        self._content.setVisible(is_expanding)
        self.toggle_button.setIcon(load_icon("chevron-down" if is_expanding else "chevron-right"))

    def get_settings(self) -> Settings:
        """Return the input values as `Settings`. Raise an `InputError` that names any invalid setting."""
        integer_values: dict[str, Any] = {}
        for key, line_edit in self.integer_inputs.items():
            text = line_edit.text().strip()
            if not text.isdecimal() or len(text) > 20:
                raise InputError(TrainPageMessage.EXPERT_SETTING_NOT_INTEGER, setting_name=INTEGER_SETTING_TITLES[key])
            integer_values[key] = int(text)
        return Settings(
            methods=tuple(key for key, checkbox in self.method_checkboxes.items() if checkbox.isChecked()),
            aoa="arithmetic" if self.aoa_combo.currentIndex() else "archimedes",
            feature_search=self.feature_search_checkbox.isChecked(),
            trees=self.trees_checkbox.isChecked(),
            **integer_values,
        )
