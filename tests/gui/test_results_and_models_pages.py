"""The Results and Models pages: cut-offs, reports, and model import and export."""

import re
import shutil
import subprocess

import pytest
from msgspec import structs
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QAbstractButton, QAbstractItemView, QComboBox, QLabel, QLineEdit, QPlainTextEdit

from needlepoint.forms.form import Field
from needlepoint.gui.dialogs import FormDialog
from needlepoint.gui.help import UserGuideDialog
from needlepoint.gui.main_window import PAGE_ICONS
from needlepoint.gui.plots.plot_card import PlotCard
from needlepoint.gui.reports.model import write_model_report
from needlepoint.gui.reports.validation import render_validation_report
from needlepoint.gui.theme import DARK, THEME
from needlepoint.gui.widgets.tables import ReportTableView
from needlepoint.messages.results import VerdictMessage
from needlepoint.messages.training import TrainingMessage
from needlepoint.models.model import ModelDescription, TrainingResult
from tests.message_checks import contains_message


@pytest.fixture
def results_page(window, wait_until_idle, wdbc_model):
    window.results.show_training_result(window.library.load_training_result(wdbc_model.id))
    window.navigate_to("Results")
    wait_until_idle(window)
    return window.results


def visit_tabs(window, settle):
    """Open every tab and detail section of the Results page, and return the titles of the sections' tables."""
    for tab_index in range(window.results.tabs.count()):
        window.results.tabs.setCurrentIndex(tab_index)
        settle(window)
        settle(window)
    titles = set()
    for detail_index in range(window.results.detail_combo.count()):
        window.results.detail_combo.setCurrentIndex(detail_index)
        settle(window)
        titles |= {view.accessibleName() for view in window.findChildren(ReportTableView)}
    return titles


def submit_text(qtbot, line_edit, text):
    line_edit.selectAll()
    qtbot.keyClicks(line_edit, text)
    qtbot.keyClick(line_edit, Qt.Key.Key_Return)


def test_dragging_cutoff_updates_counts_immediately(results_page):
    held_out = results_page.training_result.held_out
    cutoff_line = results_page.band_editor.cutoff_lines[0]
    cutoff_line.setValue(0.3)
    cutoff_line.sigDragged.emit(cutoff_line)
    risks = held_out.risks["consensus"]
    false_negative_count = int(
        ((risks.probability < 0.3) & ~risks.is_rejected & ~risks.is_atypical)[held_out.is_diseased].sum()
    )
    assert results_page.band_editor.errors_card.count_labels[0].text() == str(false_negative_count)
    assert contains_message(
        results_page.verdict_card.reasons_label.text(),
        VerdictMessage.RULE_OUT_COUNTS,
        disease_count=false_negative_count,
        disease_total=212,
        disease_cases="cancers",
    )
    assert results_page.cutoffs_card.table_view.table_model.get_cell_text(0, 0) == "Low, under 30%"
    assert results_page.cutoffs_card.table_view.table_model.get_cell_text(0, 1).endswith(
        f"{212 - false_negative_count} of 212"
    )
    cutoff_line.sigPositionChangeFinished.emit(cutoff_line)
    assert results_page.has_unsaved_model
    assert results_page.training_result.model.banding.low == 0.3


def test_dragged_low_cutoff_is_clamped_to_prevalence(results_page):
    cutoff_line = results_page.band_editor.cutoff_lines[0]
    cutoff_line.setValue(0.8)
    cutoff_line.sigDragged.emit(cutoff_line)
    cutoff_line.sigPositionChangeFinished.emit(cutoff_line)
    assert cutoff_line.value() == 0.372
    assert results_page.band_editor.low_cutoff_input.text() == "37.2"
    assert results_page.training_result.model.banding.low == 0.372


def test_sensitivity_and_cutoffs_accept_typed_values(qtbot, results_page):
    submit_text(qtbot, results_page.band_editor.sensitivity_input, "97%")
    assert results_page.training_result.model.banding.low > 0.05
    assert 0.015 < results_page.training_result.model.banding.band_counts.missed.value < 0.04
    submit_text(qtbot, results_page.band_editor.low_cutoff_input, "2,5")
    assert results_page.training_result.model.banding.low == 0.025
    submit_text(qtbot, results_page.band_editor.high_cutoff_input, "1")
    assert contains_message(results_page.notice.text, TrainingMessage.CUTOFFS_OUT_OF_RANGE)
    assert results_page.training_result.model.banding.high == 0.9


def test_closing_with_unsaved_model_requires_confirmation(window, results_page, prompt_stub):
    assert results_page.confirm_close()
    results_page.method_combo.setCurrentIndex(results_page.method_combo.findData("logistic"))
    results_page.method_combo.activated.emit(results_page.method_combo.currentIndex())
    assert results_page.training_result.model.method == "logistic"
    assert not window.close()
    prompt_stub.answers = ["Discard it"]
    assert window.close()
    assert len(prompt_stub.prompts) == 2


def test_plot_exports_as_png_and_csv(window, results_page, wait_until_idle, prompt_stub, tmp_path):
    prompt_stub.answers = [tmp_path / "plot.png", tmp_path / "plot.csv"]
    for save_plot in (results_page.band_editor.plot.save_figure, results_page.band_editor.plot.save_data_table):
        save_plot()
        wait_until_idle(window)
    assert round(QImage(tmp_path / "plot.png").dotsPerMeterX() * 0.0254) == 300
    assert sum(float(line.split(",")[-1]) for line in (tmp_path / "plot.csv").read_text().splitlines()[1:]) == 569


def test_markup_in_names_is_escaped_in_tabs_and_report(window, wait_until_idle, mixed_training_result, tmp_path):
    model = mixed_training_result.model
    fields = tuple(Field(f"<i>{field.name}</i>", field.levels) for field in model.form.fields)
    classes = tuple(f"<u>{name}" for name in model.form.classes)
    markup_form = structs.replace(model.form, fields=fields, classes=classes)
    markup_model = structs.replace(model, form=markup_form)
    window.results.show_training_result(TrainingResult(markup_model, mixed_training_result.held_out))
    window.navigate_to("Results")
    window.results.save_model("<h1>Name", ModelDescription(intended_use="<img src=x>"))
    assert visit_tabs(window, wait_until_idle) >= {
        "Each class",
        "By subgroup",
        "Over the repeats",
        "MARS rules",
        "Most confidently wrong",
    }
    markup_labels = [
        label for label in window.findChildren(QLabel) if any(tag in label.text() for tag in ("<i>", "<u>", "<h1>"))
    ]
    assert markup_labels
    assert {label.textFormat() for label in markup_labels} == {Qt.TextFormat.PlainText}
    write_model_report(window.results, window.results.training_result.model, tmp_path / "model.pdf")
    while not (tmp_path / "model.pdf").exists():
        wait_until_idle(window)
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not installed")
    text = subprocess.run(["pdftotext", tmp_path / "model.pdf", "-"], capture_output=True, text=True, check=True).stdout
    for expected in ("<h1>Name", "<img src=x>", "<i>size</i>", "TRIPOD+AI", "Repeating the run"):
        assert expected in text
    # The model has no reproduction command, so the section gives the seed in prose.
    reproduction_text = text.partition("Repeating the run")[2]
    assert str(model.provenance.settings.seed) in re.findall(r"\d+", reproduction_text.strip().splitlines()[0])
    assert "--" not in reproduction_text


def test_imported_model_shows_results_without_held_out_predictions(window, wait_until_idle, wdbc_model):
    window.results.show_training_result(TrainingResult(wdbc_model, None))
    window.navigate_to("Results")
    visit_tabs(window, wait_until_idle)
    assert window.results.band_editor is None
    assert not window.results.method_combo.isEnabled()
    assert "ROC curve" in {plot.chart.title for plot in window.results.findChildren(PlotCard)}


def test_model_is_exported_retired_and_imported(
    window, wait_until_idle, prompt_stub, mixed_training_result, tmp_path, monkeypatch
):
    dialog_texts = []

    def record_text_and_accept(dialog):
        dialog_texts.append(dialog.findChild(QPlainTextEdit).toPlainText())
        return True

    monkeypatch.setattr(FormDialog, "run_modal", record_text_and_accept)
    model = window.library.save_model(mixed_training_result, "Ours", ModelDescription()).model
    window.navigate_to("Models")
    wait_until_idle(window)
    prompt_stub.answers = [tmp_path / "ours.needlepoint"]
    window.models._export_model()
    assert "margin: None, smooth, spiculated" in dialog_texts[0]
    wait_until_idle(window)
    window.models.retire_button.click()
    wait_until_idle(window)
    window.navigate_to("Patient")
    assert window.patient.model_combo.findData(model.id) == -1
    for path in window.library.directory.iterdir():
        path.unlink()
    window.open_path(tmp_path / "ours.needlepoint")
    wait_until_idle(window)
    assert window.current_page == window.patient
    assert window.patient.patient_form.model.id == model.id


def test_validation_prompts_for_meaning_of_numeric_labels(window, wait_until_idle, prompt_stub, wdbc_file, tmp_path):
    coded_path = tmp_path / "coded.csv"
    coded_path.write_text(wdbc_file.read_text().replace("malignant", "0").replace("benign", "1"))
    window.navigate_to("Models")
    wait_until_idle(window)
    prompt_stub.answers = ["malignant", "benign"]
    window.open_path(coded_path)
    wait_until_idle(window)
    model, validation, *_ = window.models.displayed_validation
    assert validation.metrics["consensus"].auc.value > 0.99
    assert validation.findings[0].code == "training_data"
    assert render_validation_report(model, validation).startswith(b"%PDF")


def test_inputs_have_accessible_names_and_pages_fit_small_screen(window, results_page, wait_until_idle, wdbc_file):
    visit_tabs(window, wait_until_idle)
    window.open_path(wdbc_file, for_training=True)
    for name in PAGE_ICONS:
        window.navigate_to(name)
        wait_until_idle(window)
    inputs = [
        widget
        for widget_type in (QLineEdit, QComboBox, QAbstractItemView, QAbstractButton)
        for widget in window.findChildren(widget_type)
    ]
    focusable_inputs = [
        widget
        for widget in inputs
        if not widget.objectName().startswith(("qt_", "Scroll")) and widget.focusPolicy() & Qt.FocusPolicy.TabFocus
    ]
    unnamed_inputs = [
        widget
        for widget in focusable_inputs
        if widget.window() is window and not (widget.accessibleName() or getattr(widget, "text", str)())
    ]
    assert len(focusable_inputs) > 60
    assert unnamed_inputs == []
    assert window.minimumSizeHint().width() <= 1366
    assert window.minimumSizeHint().height() <= 690


def test_plot_background_uses_dark_theme(results_page):
    THEME.apply_colour_scheme(Qt.ColorScheme.Dark)
    try:
        assert results_page.band_editor.plot.canvas.backgroundBrush().color().name() == DARK.card
    finally:
        THEME.apply_colour_scheme(Qt.ColorScheme.Light)


def test_user_guide_opens_offline(window):
    assert "Patient" in UserGuideDialog(window).browser.toPlainText()
