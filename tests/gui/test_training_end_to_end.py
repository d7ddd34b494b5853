"""The main workflow, from a CSV file to a prediction, with mouse and keyboard events."""

import shutil
from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QApplication, QLabel

from needlepoint.concurrency.job_context import ProgressEvent
from needlepoint.messages.formatting import format_number
from needlepoint.messages.results import VerdictMessage
from needlepoint.validation.bands import Band

LEFT_BUTTON = Qt.MouseButton.LeftButton


def test_csv_is_trained_saved_and_used_for_prediction(
    qtbot, launch_window, prompt_stub, wait_until_idle, wdbc_file, wdbc_dataset, tmp_path
):
    window = launch_window()
    qtbot.mouseClick(window.sidebar.page_buttons["Train"], LEFT_BUTTON)
    prompt_stub.answers = [Path(shutil.copy(wdbc_file, tmp_path))]
    window.train.choose_file()
    wait_until_idle(window)
    assert window.train.setup_panel.diagnosis_step.outcome_combo_box.currentText() == "diagnosis"
    assert window.train.configuration.review.positive == "malignant"

    event_types = []
    window.train.training_worker.event_reported.connect(lambda event: event_types.append(type(event)))
    qtbot.mouseClick(window.train.train_button, LEFT_BUTTON)
    wait_until_idle(window)
    assert event_types.count(ProgressEvent) > 3
    assert len(window.train.progress_view.plots) == 8
    assert all(plot.chart.series for plot in window.train.progress_view.plots.values())

    qtbot.mouseClick(window.train.results_button, LEFT_BUTTON)
    assert window.results.verdict_card.title_label.text() == VerdictMessage.FIT_FOR_RULE_OUT_AND_RULE_IN.render()

    def enter_model_name():
        dialog = QApplication.activeModalWidget()
        qtbot.keyClicks(dialog.name_input, "Our model")
        qtbot.mouseClick(dialog.accept_button, LEFT_BUTTON)

    QTimer.singleShot(0, enter_model_name)
    qtbot.mouseClick(window.results.save_button, LEFT_BUTTON)
    assert window.close()

    page = launch_window().patient
    assert page.model_combo.currentText() == "Our model"
    assert page.caution_notice.text == ""
    qtbot.waitUntil(page.isActiveWindow)
    page.patient_form.field_inputs.focus_field(0)
    for value in wdbc_dataset.values[1]:
        qtbot.keyClicks(QApplication.focusWidget(), format_number(value))
        qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Return)
    assert page.prediction.band is Band.HIGH
    assert {"Risk of malignancy", "High"} <= {label.text() for label in page.prediction_panel.findChildren(QLabel)}
