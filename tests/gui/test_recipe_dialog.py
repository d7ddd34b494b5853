"""Input validation in the dialog that aggregates per-nucleus exports into cases."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLineEdit, QListWidget, QPushButton

from needlepoint.gui.pages.train.recipe_dialog import RecipeDialog
from needlepoint.nuclei.exports import read_nuclei


@pytest.fixture
def recipe_dialog(qtbot, tmp_path):
    """Return a dialog for an ImageJ export that has two measurements."""
    export_path = tmp_path / "C01.csv"
    rows = [f"{number},{60 + number}.5,0.{70 + number}" for number in range(1, 16)]
    export_path.write_text("\n".join([" ,Area,Circ.", *rows]))
    dialog = RecipeDialog(None, read_nuclei([export_path]))
    qtbot.addWidget(dialog)
    return dialog


def test_accept_button_requires_outcomes_file_measurement_and_numeric_minimum(recipe_dialog, prompt_stub, tmp_path):
    accept_button = recipe_dialog.accept_button
    measurement_list = recipe_dialog.findChild(QListWidget)
    min_nuclei_input = recipe_dialog.findChild(QLineEdit)
    buttons_by_name = {button.accessibleName(): button for button in recipe_dialog.findChildren(QPushButton)}
    outcomes_button = buttons_by_name["Choose the table of outcomes…"]

    # The proposed recipe supplies the measurements and the minimum, so only the outcomes file is missing.
    assert not accept_button.isEnabled()
    outcomes_button.click()  # The stub has no answer, so it cancels the file dialog.
    assert not accept_button.isEnabled()
    prompt_stub.answers = [tmp_path / "outcomes.csv"]
    outcomes_button.click()
    assert accept_button.isEnabled()

    for index in range(measurement_list.count()):
        measurement_list.item(index).setCheckState(Qt.CheckState.Unchecked)
    assert not accept_button.isEnabled()
    (area_item,) = measurement_list.findItems("Area", Qt.MatchFlag.MatchExactly)
    area_item.setCheckState(Qt.CheckState.Checked)
    assert accept_button.isEnabled()

    for invalid_text in ("", " ", "ten", "2.5", "-3", "²", "12345678"):
        min_nuclei_input.setText(invalid_text)
        assert not accept_button.isEnabled(), f"minimum {invalid_text!r} enabled the accept button"
        min_nuclei_input.setText("12")
        assert accept_button.isEnabled()

    recipe = recipe_dialog.get_recipe()
    assert recipe.measurements == ("Area",)
    assert recipe.minimum_nuclei == 12
    assert recipe_dialog.outcomes_path == tmp_path / "outcomes.csv"
