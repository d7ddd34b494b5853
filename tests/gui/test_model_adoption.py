"""Feature reduction, publication tables and figures, validation and recalibration in the main window."""

import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PySide6.QtWidgets import QApplication, QLabel

import needlepoint
from needlepoint.gui.plots.chart import Chart, Series
from needlepoint.gui.plots.figure_export import export_chart
from needlepoint.gui.plots.performance_charts import build_curve_charts
from needlepoint.gui.plots.training_charts import EMPTY_CHARTS
from needlepoint.gui.reports.validation import render_validation_report
from needlepoint.gui.widgets.tables import ReportTableView
from needlepoint.messages.results import CautionMessage, ResultMessage
from needlepoint.models.library import ModelLibrary
from needlepoint.models.model import ModelDescription
from needlepoint.presentation.models.report_tables import ReportTable
from needlepoint.register.backup.backup_file import create_backup
from needlepoint.register.backup.restore import restore_backup
from needlepoint.register.register import Register
from needlepoint.table_io.reader import read_table
from tests.message_checks import contains_message

pytestmark = pytest.mark.filterwarnings("ignore::needlepoint.DataWarning")
SVG_NAMESPACE = "{http://www.w3.org/2000/svg}"


def write_synthetic_cases(path, seed, shift=0.0):
    """Write 500 synthetic dated cases to `path`, adding `shift` to the log-odds of malignancy. Return `path`."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(10, 1, (500, 4)).round(3), columns=["size", "density", "depth", "width"])
    is_malignant = rng.logistic(size=500) < (frame - 10) @ [2, 1.5, 0, 0] - 1.5 + shift
    dates = pd.date_range("2020-01-01", periods=500)
    frame.assign(taken=dates, diagnosis=np.where(is_malignant, "malignant", "benign")).to_csv(path, index=False)
    return path


@pytest.fixture
def model(tmp_path):
    return needlepoint.train(write_synthetic_cases(tmp_path / "ours.csv", 0), methods="lda", folds=3)


@pytest.fixture
def results_page(window, wait_until_idle, model):
    window.results.show_training_result(model.training_result)
    window.navigate_to("Results")
    wait_until_idle(window)
    return window.results


def open_tab(window, settle, name):
    tabs = window.results.tabs
    tabs.setCurrentIndex([tabs.tabText(index) for index in range(tabs.count())].index(name))
    for _ in range(3):
        settle(window)


def get_visible_text(page):
    return " ".join(label.text() for label in page.findChildren(QLabel) if label.isVisible())


def test_reduced_model_is_suggested_trained_saved_and_undone(window, results_page, wait_until_idle):
    open_tab(window, wait_until_idle, "Shorter form")
    results_page.feature_reduction_view.fields_table.table_model.toggled.emit(3, 1, True)
    results_page.feature_reduction_view.search_button.click()
    wait_until_idle(window)
    assert results_page.feature_reduction_view.length_combo.currentText() == "3 fields, suggested"
    results_page.feature_reduction_view.train_button.click()
    wait_until_idle(window)
    cost_table = results_page.reduction_cost_card.table_view.table_model
    assert cost_table.get_cell_text(0, 0) == "Before: 4 fields"
    assert cost_table.get_cell_text(1, 0) == "Now: 3 fields"
    assert cost_table.get_cell_text(1, 1).startswith(
        f"{results_page.training_result.model.banding.band_counts.missed.hits} of"
    )
    assert results_page.save_model("Short", ModelDescription())
    assert window.library.load_model(results_page.training_result.model.id).used_field_indices == [0, 1, 3]
    assert window.library.load_held_out_predictions(results_page.training_result.model) is not None
    results_page.undo_button.click()
    assert len(results_page.training_result.model.used_field_indices) == 4


def test_new_training_result_cancels_dependent_job(window, results_page, wait_until_idle, mixed_training_result):
    open_tab(window, wait_until_idle, "Validation")
    results_page.temporal_validation_card.validate_button.click()
    assert not results_page.tabs.isEnabled()
    results_page.show_training_result(mixed_training_result)
    wait_until_idle(window)
    assert results_page.training_result is mixed_training_result
    assert results_page.tabs.isEnabled()


def test_temporal_validation_holds_out_later_cases_and_tracks_cutoffs(window, results_page, wait_until_idle):
    open_tab(window, wait_until_idle, "Validation")
    assert results_page.temporal_validation_card.date_input.text() == "2021-01-09"
    results_page.temporal_validation_card.validate_button.click()
    wait_until_idle(window)
    assert contains_message(get_visible_text(results_page), ResultMessage.OBSERVED_AND_EXPECTED_COUNTS, case_count=125)
    open_tab(window, wait_until_idle, "Summary")
    initial_band_counts = results_page.training_result.model.temporal_validation.band_counts
    cutoff_line = results_page.band_editor.cutoff_lines[0]
    cutoff_line.setValue(0.5)
    cutoff_line.sigDragged.emit(cutoff_line)
    cutoff_line.sigPositionChangeFinished.emit(cutoff_line)
    assert (
        results_page.training_result.model.temporal_validation.band_counts.disease[0] > initial_band_counts.disease[0]
    )


def test_saved_model_publication_tables_are_copied_and_exported(
    window, results_page, model, wait_until_idle, prompt_stub, tmp_path
):
    saved_model = window.library.save_model(model.training_result, "Ours", ModelDescription()).model
    results_page.show_training_result(window.library.load_training_result(saved_model.id))
    prompt_stub.answers = [tmp_path / "ours.csv", tmp_path / "odds.xlsx"]
    results_page._choose_training_table()
    wait_until_idle(window)
    open_tab(window, wait_until_idle, "For a paper")
    views = {view.accessibleName(): view for view in results_page.findChildren(ReportTableView) if view.isVisible()}
    views["Table 1: the cases"].copy_table()
    lines = [line.split("\t") for line in QApplication.clipboard().text().splitlines()]
    assert lines == [["Field", "All", "Benign", "Malignant"], *model.table_one().reset_index().to_numpy().tolist()]
    views["Odds ratios"].save_table()
    wait_until_idle(window)
    adjusted_column = read_table(tmp_path / "odds.xlsx").columns[-1]
    assert adjusted_column.name == "Adjusted"
    assert float(adjusted_column.cells[0].split()[0]) == pytest.approx(
        model.odds_ratios()["adjusted"].iloc[0], rel=0.01
    )


def test_copied_table_escapes_formulas_and_markup():
    view = ReportTableView(ReportTable("Table", "", ("Field", "<b>"), [("=1+1", "9%\n8–10\n9 of 100")]))
    view.copy_table()
    assert QApplication.clipboard().text() == "Field\t<b>\n'=1+1\t9% (8–10; 9 of 100)\n"
    assert "&lt;b&gt;" in QApplication.clipboard().mimeData().html()
    QApplication.clipboard().clear()
    view.deleteLater()


def test_roc_figure_is_square_vector_graphic_with_auc_legend(wdbc_model):
    roc_chart = build_curve_charts(wdbc_model.metrics, "consensus")[0]
    svg = ElementTree.fromstring(export_chart(roc_chart, ".svg"))
    texts = [element.text.strip() for element in svg.iter(f"{SVG_NAMESPACE}text")]
    auc = wdbc_model.metrics["consensus"].auc
    legend_text = f"Consensus, AUC {auc.value:.3f} ({auc.low:.3f}–{auc.high:.3f})"
    assert {"Sensitivity", "1 − specificity", legend_text} <= set(texts)
    frame = list(svg.iter(f"{SVG_NAMESPACE}rect"))[1]
    assert frame.get("width") == frame.get("height")
    assert b"/Subtype /Image" not in export_chart(roc_chart, ".pdf")


def test_svg_export_handles_empty_charts_and_escapes_text():
    markup_text = '<script>&"\x01'
    row_chart = Chart(
        markup_text,
        markup_text,
        markup_text,
        markup_text,
        [Series(markup_text, [3, np.nan], [0, 1], "rows")] * 2,
        y_ticks=(markup_text, "b"),
    )
    for chart in (*EMPTY_CHARTS, row_chart):
        svg = ElementTree.fromstring(export_chart(chart, ".svg"))
    assert '<script>&"' in {element.text.strip() for element in svg.iter(f"{SVG_NAMESPACE}text")}


def test_imported_model_is_validated_recalibrated_and_backed_up(window, model, wait_until_idle, tmp_path):
    model.save(tmp_path / "theirs.needlepoint")
    window.open_path(tmp_path / "theirs.needlepoint")
    wait_until_idle(window)
    assert contains_message(get_visible_text(window.patient), CautionMessage.IMPORTED_MODEL_NOT_VALIDATED)
    window.navigate_to("Models")
    wait_until_idle(window)
    window.open_path(write_synthetic_cases(tmp_path / "here.csv", 1, 1.5))
    wait_until_idle(window)
    assert contains_message(get_visible_text(window.models), ResultMessage.RISKS_MISCALIBRATED)
    assert contains_message(get_visible_text(window.models), ResultMessage.CALIBRATION_RATIO_FAULT, direction="low")
    assert window.models.validations_table.table_model.get_cell_text(0, 0) == "here.csv"
    if shutil.which("pdftotext"):
        pdf = render_validation_report(*window.models.displayed_validation[:2])
        text = subprocess.run(["pdftotext", "-", "-"], input=pdf, capture_output=True, check=True).stdout.decode()
        # The counts precede the miscalibration warning, and both precede the metrics table.
        text_before_metrics = text[: text.index("Sensitivity")]
        warning_prefix = ResultMessage.RISKS_MISCALIBRATED.value.partition("{")[0]
        text_before_warning = text_before_metrics[: text_before_metrics.index(warning_prefix)]
        assert contains_message(text_before_warning, ResultMessage.OBSERVED_AND_EXPECTED_COUNTS)
        assert contains_message(text_before_metrics, ResultMessage.CALIBRATION_RATIO_FAULT, direction="low")
    window.navigate_to("Patient")
    wait_until_idle(window)
    assert contains_message(get_visible_text(window.patient), CautionMessage.FAILURE_MISCALIBRATED)
    window.navigate_to("Models")
    window.models.recalibrate_button.click()
    wait_until_idle(window)
    assert window.current_page is window.results
    assert contains_message(
        get_visible_text(window.results), ResultMessage.RECALIBRATION_LINEAGE, source=f"ours, id {model.id},"
    )
    assert window.results.save_model("ours", ModelDescription())
    assert window.results.training_result.model.identity.title == "ours (version 2)"
    create_backup(window.register, tmp_path / "all.npbackup", None)
    restored_register = Register(ModelLibrary(tmp_path / "other"), tmp_path / "other")
    restore_backup(restored_register, tmp_path / "all.npbackup")
    assert restored_register.library.load_model(model.id).validations == window.library.load_model(model.id).validations


def test_inherited_validation_opens_without_the_selected_method(window, model, wait_until_idle, tmp_path):
    mars_model = needlepoint.train(tmp_path / "ours.csv", methods="mars", folds=3, answer_with="mars")
    saved_mars_model, saved_lda_model = (
        window.library.save_model(trained_model.training_result, "Ours", ModelDescription()).model
        for trained_model in (mars_model, model)
    )
    window.library.record_validation(
        saved_lda_model, model.evaluate(write_synthetic_cases(tmp_path / "here.csv", 1, 1.5)).validation
    )
    window.navigate_to("Models")
    wait_until_idle(window)
    window.models.refresh(saved_mars_model.id)
    wait_until_idle(window)
    assert window.models.validations_table.table_model.get_cell_text(0, 6).endswith("(inherited)")
    window.models.validations_table.selectRow(0)
    window.models.validations_table.clicked.emit(window.models.validations_table.currentIndex())
    wait_until_idle(window)
    assert contains_message(get_visible_text(window.models), ResultMessage.VALIDATION_METRICS_INHERITED)
    assert render_validation_report(*window.models.displayed_validation[:2]).startswith(b"%PDF")
