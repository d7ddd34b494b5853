"""`needlepoint --self-test DIR`: verifies an installation by running the main workflow in the real window."""

import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PySide6.QtCore import QEventLoop

from needlepoint.concurrency.workers import WORKER_POOL
from needlepoint.gui.application import Application
from needlepoint.gui.help import UserGuideDialog
from needlepoint.gui.main_window import PAGE_ICONS, MainWindow
from needlepoint.gui.reports.model import write_model_report
from needlepoint.gui.reports.patient import build_patient_report
from needlepoint.gui.reports.pdf import paint_reports, set_page_layout
from needlepoint.gui.worker import Worker, stop_job_threads
from needlepoint.models.library import EXAMPLES_DIRECTORY, ModelLibrary
from needlepoint.models.model import ModelDescription
from needlepoint.nuclei.exports import read_nuclei, summarise
from needlepoint.nuclei.protocol import EXAMPLE_PHOTO_DIRECTORY, EXAMPLE_SCALE, STAINS, build_photo_recipe
from needlepoint.nuclei.scales import MicroscopeScale, save_scale
from needlepoint.presentation.register.case_report import build_case_reports
from needlepoint.register import (
    AUDIT_INDICATORS,
    HISTOLOGY,
    Register,
    correct_case,
    create_backup,
    load_case_views,
    restore_backup,
    set_diagnosis,
)
from needlepoint.table_io.reader import read_table
from needlepoint.table_io.writer import serialize_table
from needlepoint.validation.bands import Band

EXAMPLE_TABLE_PATH = EXAMPLES_DIRECTORY / "wisconsin-diagnostic.csv"
PASSPHRASE = "only a self-test"
STEP_TIMEOUT_SECONDS = 600


def _assert_step(condition: object, step_name: str) -> None:
    """Print that `step_name` passed, or raise RuntimeError if `condition` is false."""
    if not condition:
        raise RuntimeError(f"Self-test failed: {step_name}")
    print(f"ok: {step_name}", flush=True)


def _wait_until_idle(window: MainWindow, condition: Callable[[], object] = lambda: True) -> None:
    """Process events until no worker is busy and `condition()` is true for 30 consecutive polls, or the timeout."""
    loop = QEventLoop()
    deadline = time.monotonic() + STEP_TIMEOUT_SECONDS
    idle_poll_count = 0
    while idle_poll_count < 30 and time.monotonic() < deadline:
        loop.processEvents()
        time.sleep(0.005)
        is_busy = any(worker.is_busy for worker in window.findChildren(Worker))
        idle_poll_count = 0 if is_busy or not condition() else idle_poll_count + 1


def _check_nuclei_summary(directory: Path) -> None:
    export_path = directory / "nuclei.csv"
    export_path.write_text("Area,Circ.\n" + "".join(f"{40 + nucleus},0.5\n" for nucleus in range(11)), encoding="utf-8")
    nuclei = read_nuclei([export_path])
    _assert_step(summarise(nuclei, nuclei.recipe).columns[1].numbers[0] == 45, "summarise an export of nuclei")


def _check_statistical_file_readers(directory: Path) -> None:
    """Write and read an SPSS and a Stata file, each of which is read in a subprocess."""
    import pandas as pd
    import pyreadstat

    for file_name, write_file in (("cases.sav", pyreadstat.write_sav), ("cases.dta", pyreadstat.write_dta)):
        write_file(pd.DataFrame({"case": ["a", "b"], "area": [41.5, 97.0]}), directory / file_name)
        _assert_step(read_table(directory / file_name).columns[1].numbers.tolist() == [41.5, 97.0], f"read {file_name}")


def _check_worker_process() -> None:
    """Run a job in a worker process. Training continues if a worker fails, so it does not test this."""
    with WORKER_POOL.acquire_workers(1) as (worker,):
        _assert_step(
            worker.wait_until_ready(STEP_TIMEOUT_SECONDS) and worker.run_job(os.getpid) != os.getpid(),
            "run a job in a worker process",
        )


def _check_photo_measurement(window: MainWindow) -> None:
    from needlepoint.gui.photos.measure_dialog import MeasureDialog

    save_scale(MicroscopeScale("Self-test", EXAMPLE_SCALE))
    dialog = MeasureDialog(
        window, "", build_photo_recipe(STAINS[0]), dropped_paths=sorted(EXAMPLE_PHOTO_DIRECTORY.glob("*.jpg"))[:1]
    )
    dialog.show()
    _wait_until_idle(window)
    dialog.protocol_controls.stain_combo_box.setCurrentIndex(0)
    dialog.protocol_controls.stain_combo_box.activated.emit(0)
    _assert_step(
        dialog.accept_button.isEnabled() and dialog.review.nucleus_count > 30,
        f"measure a photo {dialog.page.notice.text}",
    )
    dialog.editor.select_tool("Draw")
    dialog.editor.viewer.stroke_finished.emit(np.array([10 + 10j, 20 + 10j, 20 + 20j, 10 + 20j]))
    _assert_step(dialog.review.can_undo and all(dialog.review.build_measurements().fields.values()), "draw an outline")
    dialog.accept()


def _train_and_save_model(window: MainWindow, output_directory: Path) -> str:
    """Train on the example table, save the model and its report, and return the model's id."""
    # Converting the table to a workbook also tests the spreadsheet libraries.
    columns = read_table(EXAMPLE_TABLE_PATH).columns
    workbook_path = window.library.directory.with_name("cases.xlsx")
    workbook_path.write_bytes(
        serialize_table([column.name for column in columns], [column.cells for column in columns], ".xlsx")
    )
    _check_nuclei_summary(workbook_path.parent)
    _check_statistical_file_readers(workbook_path.parent)
    window.open_path(workbook_path, for_training=True)
    _wait_until_idle(window)
    _assert_step(window.train.train_button.isEnabled(), f"read the table {window.train.notice.text}")
    window.train.train_button.click()
    _wait_until_idle(window)
    training_result = window.results.training_result
    _assert_step(
        training_result and training_result.model.metrics[training_result.model.method].accuracy.value > 0.95,
        f"train {window.train.notice.text}",
    )
    _assert_step(all(plot.chart.series for plot in window.train.progress_view.plots.values()), "draw the live plots")
    _check_worker_process()
    window.train.results_button.click()
    for tab_index in range(window.results.tabs.count()):
        window.results.tabs.setCurrentIndex(tab_index)
        _wait_until_idle(window)
    _assert_step(
        window.results.save_model("Self-test", ModelDescription(intended_use="Testing this installation")),
        "save the model",
    )
    assert window.results.training_result is not None
    model = window.results.training_result.model
    write_model_report(window.results, model, output_directory / "model.pdf")
    _wait_until_idle(window, lambda: "model.pdf" in window.results.notice.text)
    _assert_step((output_directory / "model.pdf").read_bytes().startswith(b"%PDF"), "print the model's report")
    return model.id


def _print_case_report(window: MainWindow, path: Path) -> None:
    """Print the saved case's report to `path` through QPrinter, as for a physical printer."""
    from PySide6.QtPrintSupport import QPrinter

    printer = QPrinter(QPrinter.PrinterMode.HighResolution)
    printer.setOutputFileName(str(path))
    set_page_layout(printer)
    paint_reports(
        printer,
        map(build_patient_report, build_case_reports(window.register, [window.patient.entry_state.saved_case_key])),
    )


def _check_audit_and_backup(window: MainWindow) -> None:
    register = window.register
    case_key = window.patient.entry_state.saved_case_key
    case_view = load_case_views(register, [case_key])[0]
    correct_case(
        register,
        case_view.case,
        replace(case_view.case_info, category="C5"),
        case_view.case.values,
        "Self-test",
    )
    set_diagnosis(register, case_key, "malignant", HISTOLOGY, "Self-test")
    window.navigate_to("Audit")
    _wait_until_idle(window)
    estimate = window.audit.audit_data and window.audit.audit_data.audit.estimate_indicator(AUDIT_INDICATORS[0])
    _assert_step(
        estimate and (estimate.hits, estimate.total) == (1, 1), f"audit the register {window.audit.notice.text}"
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        backup_path = Path(temporary_directory, "backup")
        restored_register = Register(
            ModelLibrary(Path(temporary_directory, "other")), Path(temporary_directory, "other")
        )
        create_backup(register, backup_path, PASSPHRASE)
        restore_backup(restored_register, backup_path, PASSPHRASE)
        _assert_step(
            restored_register.load_cases([case_key]) == register.load_cases([case_key]),
            "back up under a passphrase, and restore",
        )


def _check_saved_model_workflow(window: MainWindow, model_id: str, output_directory: Path) -> None:
    """Predict, save and print a case with the model `model_id`, then test the audit, photos and every page."""
    page = window.patient
    _assert_step(page.patient_form.model and page.patient_form.model.id == model_id, "reopen the model")
    page.patient_form.paste_text("\n".join(EXAMPLE_TABLE_PATH.read_text(encoding="utf-8").splitlines()[:2]), 0)
    page.calculate_risk()
    _assert_step(page.prediction and page.prediction.band is Band.HIGH, "call a cancer high")
    window.sidebar.author_input.setText("Self-test")
    page.save_bar.save_case()
    _wait_until_idle(window)
    _assert_step(page.entry_state.saved_case_key, f"record the case {page.notice.text}")
    _print_case_report(window, output_directory / "patient.pdf")
    _assert_step((output_directory / "patient.pdf").read_bytes().startswith(b"%PDF"), "print the patient's report")
    window.grab().save(str(output_directory / "window.png"))
    _check_audit_and_backup(window)
    _check_photo_measurement(window)
    for name in PAGE_ICONS:
        window.navigate_to(name)
        _wait_until_idle(window)
    _assert_step("Patient" in UserGuideDialog(window).browser.toPlainText(), "open every page and the user guide")


def run_self_test(app: Application, output_directory: Path) -> int:
    """Run the self-test, write its reports to `output_directory`, and return the exit code.

    The caller must point NEEDLEPOINT_HOME at a temporary directory.
    """
    errors: list[BaseException] = []
    sys.excepthook = lambda error_type, error, error_traceback: errors.append(error)
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        first_window = app.open_window()
        model_id = _train_and_save_model(first_window, output_directory)
        first_window.close()
        _check_saved_model_workflow(app.open_window(), model_id, output_directory)
    except Exception as error:
        errors.append(error)
    stop_job_threads()
    report = "".join(line for error in errors for line in traceback.format_exception(error)) or "Self-test passed.\n"
    print(report, end="", file=sys.stderr if errors else sys.stdout)
    if output_directory.is_dir():  # A windowed Windows program has no console.
        (output_directory / "self-test.txt").write_text(report, encoding="utf-8")
    return 1 if errors else 0
