"""The Train page: opening files, assigning column roles, and cancelled or failed runs."""

import re

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox

from needlepoint.datasets.column_roles import ColumnRole
from needlepoint.datasets.outcome_labels import LabelMeaning
from needlepoint.gui import worker
from needlepoint.gui.diagnostics import get_log_path
from needlepoint.gui.pages.train.recipe_dialog import RecipeDialog
from needlepoint.gui.questions.fields_step import LABEL_COLUMN, NAME_COLUMN, SUBGROUP_COLUMN, UNIT_COLUMN
from needlepoint.messages.pages import TrainPageMessage
from needlepoint.messages.tables import TableMessage
from needlepoint.messages.window import WindowMessage
from needlepoint.methods.settings import Settings
from tests.message_checks import contains_message


@pytest.fixture
def open_training_file(window, wait_until_idle):
    def open_training_file(path):
        window.open_path(path, for_training=True)
        wait_until_idle(window)
        return window.train

    return open_training_file


def select_fast_settings(page):
    page.expert_settings.integer_inputs["folds"].setText("2")
    for key, checkbox in page.expert_settings.method_checkboxes.items():
        checkbox.setChecked(key in ("lda", "logistic"))


def test_consecutive_role_overrides_are_all_applied(window, open_training_file, wait_until_idle, mixed_file):
    page = open_training_file(mixed_file)
    for column_index in (2, 3, 5):
        page.update_overrides(
            lambda overrides, column_index=column_index: overrides.replace_role(column_index, ColumnRole.IGNORE)
        )
    for _ in range(3):
        wait_until_idle(window)
    assert page.configuration.review.features == ("margin",)


def test_expert_inputs_map_to_settings(window):
    expert_settings = window.train.expert_settings
    assert expert_settings.get_settings() == Settings()
    expert_settings.integer_inputs["seed"].setText("9")
    expert_settings.aoa_combo.setCurrentIndex(1)
    expert_settings.trees_checkbox.setChecked(True)
    assert expert_settings.get_settings() == Settings(seed=9, aoa="arithmetic", trees=True)


def test_training_restarts_after_cancellation(qtbot, window, open_training_file, wait_until_idle, wdbc_file):
    page = open_training_file(wdbc_file)
    with qtbot.waitSignal(page.training_worker.event_reported, timeout=60_000):
        page.train_button.click()
    page.progress_view.cancel_button.click()
    assert contains_message(page.notice.text, TrainPageMessage.TRAINING_RUN_CANCELLED)
    assert page.train_button.isVisible()
    select_fast_settings(page)
    page.train_button.click()
    wait_until_idle(window)
    assert list(window.results.training_result.model.metrics) == ["consensus", "lda", "logistic"]
    assert window.results.training_result.model.identity.is_example


def test_closing_during_training_prompts_and_stops_threads(qtbot, window, open_training_file, prompt_stub, wdbc_file):
    page = open_training_file(wdbc_file)
    with qtbot.waitSignal(page.training_worker.event_reported, timeout=60_000):
        page.train_button.click()
    job_threads = list(worker._JOB_THREADS)
    assert not window.close()
    prompt_stub.answers = ["Stop and close"]
    assert window.close()
    assert job_threads
    assert all(thread.isFinished() for thread in job_threads)


def test_unexpected_error_is_reported_without_patient_data(
    window, open_training_file, wait_until_idle, wdbc_file, monkeypatch
):
    def raise_with_case_id(dataset, *_):
        raise ValueError(dataset.case_ids[0])

    page = open_training_file(wdbc_file)
    monkeypatch.setattr("needlepoint.workflows.training.train_model", raise_with_case_id)
    page.train_button.click()
    wait_until_idle(window)
    assert contains_message(page.notice.text, WindowMessage.UNEXPECTED_ERROR_LOGGED, error_type="ValueError")
    assert page.train_button.isVisible()
    assert "ValueError" in get_log_path().read_text()
    assert "WD-001" not in get_log_path().read_text() + page.notice.text


def test_invalid_file_preserves_open_table(open_training_file, wdbc_file, tmp_path):
    (tmp_path / "empty.csv").touch()
    open_training_file(wdbc_file)
    page = open_training_file(tmp_path / "empty.csv")
    assert page.notice.text == TableMessage.TABLE_FILE_EMPTY.render()
    assert len(page.configuration.table) == 569


def test_nucleus_exports_are_trained_and_used_for_prediction(
    window, open_training_file, wait_until_idle, tmp_path, monkeypatch
):
    rng = np.random.default_rng(0)
    export_directory = tmp_path / "exports"
    export_directory.mkdir()
    for case_index in range(40):
        areas = rng.normal(60 + 40 * (case_index % 2) + rng.normal(0, 6), 8, 15)
        lines = [
            f"{nucleus_number},{area:.2f},{rng.uniform(0.7, 0.9):.2f}" for nucleus_number, area in enumerate(areas, 1)
        ]
        (export_directory / f"C{case_index:02}.csv").write_text("\n".join([" ,Area,Circ.", *lines]))
    outcomes_path = tmp_path / "outcomes.csv"
    outcomes_path.write_text(
        "case id,diagnosis\n" + "\n".join(f"c{case_index:02},{'BM'[case_index % 2]}" for case_index in range(40))
    )

    def accept_with_outcomes(dialog):
        dialog.outcomes_path = outcomes_path
        return True

    monkeypatch.setattr(RecipeDialog, "run_modal", accept_with_outcomes)
    page = open_training_file(export_directory)
    select_fast_settings(page)
    page.train_button.click()
    wait_until_idle(window)
    window.results.save_model("Nuclei", window.results.training_result.model.description)
    window.navigate_to("Patient")
    window.open_path(export_directory / "C01.csv")
    wait_until_idle(window)
    assert window.patient.patient_form.case_id_input.text() == "C01"
    assert window.patient.prediction.result.probability > 0.5


def set_cell_checked(view, row_index, column_index, is_checked):
    state = Qt.CheckState.Checked if is_checked else Qt.CheckState.Unchecked
    view.table_model.setData(
        view.table_model.index(row_index, column_index), state.value, Qt.ItemDataRole.CheckStateRole.value
    )


def test_label_meanings_are_reused_from_saved_model(window, open_training_file, wait_until_idle, mixed_file, tmp_path):
    ambiguous_path = tmp_path / "unclear.csv"
    ambiguous_path.write_text(mixed_file.read_text().replace("normal", "cyst"))
    page = open_training_file(ambiguous_path)
    diagnosis_step = page.setup_panel.diagnosis_step
    assert not page.train_button.isEnabled()
    assert page.setup_panel.tabs.currentWidget() == diagnosis_step
    for text, meaning in (
        ("cyst", LabelMeaning.HEALTHY),
        ("in situ", LabelMeaning.DISEASE),
        ("invasive", LabelMeaning.DISEASE),
    ):
        diagnosis_step.meaning_radio_buttons[text][meaning].click()
    wait_until_idle(window)
    assert [(summary.label, summary.count) for summary in page.configuration.review.class_summaries] == [
        ("benign", 50),
        ("malignant", 100),
    ]
    select_fast_settings(page)
    page.train_button.click()
    wait_until_idle(window)
    window.results.save_model("Grouped", window.results.training_result.model.description)
    wait_until_idle(window)
    assert open_training_file(ambiguous_path).train_button.isEnabled()
    assert page.setup_panel.tabs.currentWidget() is page.setup_panel.fields_step


def test_misspelled_label_is_merged_in_multiclass_mode(
    window, open_training_file, wait_until_idle, mixed_file, tmp_path
):
    (tmp_path / "slip.csv").write_text(mixed_file.read_text().replace("invasive", "invasiv", 1))
    page = open_training_file(tmp_path / "slip.csv")
    page.setup_panel.diagnosis_step.multiclass_checkbox.click()
    wait_until_idle(window)
    assert not page.train_button.isEnabled()
    combo_box = page.setup_panel.diagnosis_step.meaning_combo_boxes["invasiv"]
    combo_box.activated.emit(combo_box.findText("The same as invasive"))
    wait_until_idle(window)
    assert page.configuration.review.dataset.form.classes == ("in situ", "invasive", "normal")


def test_selected_reporting_system_is_stored_in_overrides(window, open_training_file, wait_until_idle, mixed_file):
    page = open_training_file(mixed_file)
    system_combo_box = page.setup_panel.diagnosis_step.system_combo_box
    system_combo_box.setCurrentIndex(0)
    system_combo_box.activated.emit(0)
    wait_until_idle(window)
    assert page.configuration.plan.overrides.reporting_system == system_combo_box.itemData(0)


def test_swapped_labels_require_confirmation(window, open_training_file, wait_until_idle, wdbc_file):
    page = open_training_file(wdbc_file)
    assert page.train_button.isEnabled()
    page.setup_panel.tabs.setCurrentIndex(1)
    diagnosis_step = page.setup_panel.diagnosis_step
    diagnosis_step.meaning_radio_buttons["benign"][LabelMeaning.DISEASE].click()
    wait_until_idle(window)
    assert not page.train_button.isEnabled()
    assert diagnosis_step.confirmation_checkbox.isVisible()
    diagnosis_step.confirmation_checkbox.click()
    wait_until_idle(window)
    assert page.train_button.isEnabled()


def test_field_table_edits_selection_label_unit_and_role(
    qtbot, window, open_training_file, wait_until_idle, mixed_file
):
    page = open_training_file(mixed_file)
    fields_step = page.setup_panel.fields_step
    size_row, density_row, site_row = (fields_step.column_order.index(column_index) for column_index in (2, 3, 5))
    set_cell_checked(fields_step.table_view, density_row, NAME_COLUMN, False)
    set_cell_checked(fields_step.table_view, site_row, SUBGROUP_COLUMN, True)
    for column_index, text in ((LABEL_COLUMN, "Lump size"), (UNIT_COLUMN, "mm")):
        fields_step.table_view.table_model.setData(
            fields_step.table_view.table_model.index(size_row, column_index), text
        )
    wait_until_idle(window)
    dataset = page.configuration.review.dataset
    assert [field.title for field in dataset.form.fields] == ["Lump size (mm)", "margin", "site"]
    assert list(dataset.subgroups) == ["site"]
    fields_step.table_view.selectRow(site_row)
    qtbot.keyClick(fields_step.table_view, Qt.Key.Key_Return)
    fields_step.table_view.findChild(QComboBox).activated.emit(list(ColumnRole).index(ColumnRole.IGNORE))
    wait_until_idle(window)
    assert page.configuration.plan.roles[5] is ColumnRole.IGNORE
    assert fields_step.plot.chart.x_ticks == ("Hermitage", "north", "south")


def test_ambiguous_table_is_previewed_and_reading_options_apply(
    qtbot, window, open_training_file, wait_until_idle, tmp_path
):
    path = tmp_path / "unclear.csv"
    path.write_text("size;diagnosis\n" + "\n".join(f"1,{230 + row};{'BM'[row % 2]}" for row in range(20)))
    page = open_training_file(path)
    table_step = page.setup_panel.table_step
    assert page.configuration is None
    assert page.setup_panel.tabs.currentWidget() == table_step
    assert table_step.preview_view.table_model.get_cell_text(1, 2) == "1,230"
    table_step.decimal_combo_box.setCurrentText("Comma")
    table_step.decimal_combo_box.activated.emit(table_step.decimal_combo_box.currentIndex())
    wait_until_idle(window)
    table_step.last_row_edit.selectAll()
    qtbot.keyClicks(table_step.last_row_edit, "19")
    qtbot.keyClick(table_step.last_row_edit, Qt.Key.Key_Return)
    wait_until_idle(window)
    set_cell_checked(table_step.preview_view, 2, 1, False)
    wait_until_idle(window)
    assert page.configuration.review.dataset.values[:, 0].tolist() == [
        1.23,
        *((1232 + row) / 1000 for row in range(16)),
    ]


def test_inferred_patient_grouping_can_be_disabled(window, open_training_file, wait_until_idle, mixed_file, tmp_path):
    (tmp_path / "stems.csv").write_text(re.sub(r"ZQ(\d{4})(\d)", r"S\1_\2", mixed_file.read_text()))
    patients_step = open_training_file(tmp_path / "stems.csv").setup_panel.patients_step
    assert patients_step.groups_view.table_model.rowCount() == 15
    patients_step.similarity_checkbox.click()
    wait_until_idle(window)
    assert window.train.configuration.review.dataset.patient_groups is None
