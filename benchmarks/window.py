"""Benchmarks each feature in the real window: its duration, and the longest stall of the event loop."""

import gc
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest.mock import patch

from PySide6.QtCore import QEventLoop, Qt, QTimer

from benchmarks.patients import EXAMPLE_TABLE_PATH, write_synthetic_patients
from benchmarks.reporting import MarkdownTable, format_duration
from needlepoint.datasets.column_roles import ColumnRole
from needlepoint.datasets.outcome_labels import LabelMeaning
from needlepoint.gui import dialogs
from needlepoint.gui.application import Application
from needlepoint.gui.main_window import PAGE_ICONS, MainWindow
from needlepoint.gui.reports import printing
from needlepoint.gui.reports.model import write_model_report
from needlepoint.gui.theme import THEME
from needlepoint.gui.worker import Worker, stop_job_threads
from needlepoint.models.model import ModelDescription

IDLE_SECONDS = 0.25  # A step ends after the window is idle for this long.
ENDURANCE_ROUND_COUNT = 200
FIRST_PATIENT_CSV = "\n".join(EXAMPLE_TABLE_PATH.read_text(encoding="utf-8").splitlines()[:2])
TRAINING_TABLES = (
    ("clinical/coimbra.csv", "2"),
    ("clinical/golub_leukemia.csv", "AML"),
    ("clinical/cardio_70k.csv", "1"),
)


class WindowDriver:
    """Runs actions in a window, and measures event loop stalls with a 2 ms timer."""

    def __init__(self, window: MainWindow) -> None:
        self.window = window
        self.rows: list[tuple[str, str, str]] = []

    def measure_action(
        self, action: Callable[[], object], stop_condition: Callable[[], bool] | None = None
    ) -> tuple[float, float]:
        """Run `action`, and return `(seconds, longest_stall_seconds)`.

        The measurement ends when `stop_condition()` is true or, by default, when the window is idle.
        """
        loop = QEventLoop()
        timer = QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
        start_time = last_tick_time = last_busy_time = time.perf_counter()
        longest_stall = 0.0
        workers = []

        def on_tick() -> None:
            nonlocal last_tick_time, last_busy_time, longest_stall
            now = time.perf_counter()
            longest_stall = max(longest_stall, now - last_tick_time)
            if now - last_tick_time > 0.012 or any(worker.is_busy for worker in workers):
                last_busy_time = now
            last_tick_time = now
            if stop_condition() if stop_condition else now - last_busy_time > IDLE_SECONDS:
                loop.quit()

        timer.timeout.connect(on_tick)
        timer.start()
        action()
        workers += self.window.findChildren(Worker)
        loop.exec()
        return max(last_busy_time - start_time, longest_stall), longest_stall

    def record_slowest(self, name: str, *actions: Callable[[], object]) -> tuple[float, float]:
        """Measure each of `actions`, add a row with the maxima, and return the slowest action's timing."""
        times = [self.measure_action(action) for action in actions]
        self.rows.append((name, *(format_duration(max(column)) for column in zip(*times, strict=True))))  # type: ignore[arg-type]
        return max(times)

    def open_table(self, path: Path, positive_label: str, name: str = "") -> tuple[float, float]:
        """Open the table at `path` for training, mark `positive_label` as disease, and return the timing of opening."""
        page = self.window.train
        timing = self.record_slowest(
            f"Open {name or path.name}", lambda: self.window.open_path(path, for_training=True)
        )
        if page.configuration.review.outcome is None:
            last_column = len(page.configuration.table.columns) - 1
            self.measure_action(
                lambda: page.update_overrides(lambda overrides: overrides.replace_role(last_column, ColumnRole.OUTCOME))
            )
        self.measure_action(
            page.setup_panel.diagnosis_step.meaning_radio_buttons[positive_label][LabelMeaning.DISEASE].click
        )
        return timing

    def cancel_after(self, seconds: float) -> float:
        """Train for `seconds`, cancel, and return the seconds until the job's thread has finished."""
        cancel_time = time.perf_counter() + seconds
        self.measure_action(self.window.train.start_training, lambda: time.perf_counter() > cancel_time)
        start_time = time.perf_counter()
        self.window.train.training_worker.cancel()
        stop_job_threads()
        elapsed_seconds = time.perf_counter() - start_time
        self.window.results.clear_results()  # Discard any finished result, which would prompt to be saved.
        return elapsed_seconds


def _time_training_workflow(driver: WindowDriver, path: Path, positive_label: str) -> None:
    window = driver.window
    driver.open_table(path, positive_label)
    driver.record_slowest("… train", window.train.start_training)
    driver.record_slowest("… open Results", lambda: window.navigate_to("Results"))
    tabs = window.results.tabs
    editor = window.results.band_editor
    assert editor is not None

    def drag_cutoff(risk: float) -> None:
        editor.cutoff_lines[0].setValue(risk)
        editor.cutoff_lines[0].sigDragged.emit(editor.cutoff_lines[0])

    driver.record_slowest("… drag a cut-off, each step", lambda: drag_cutoff(0.1), lambda: drag_cutoff(0.2))
    driver.record_slowest(
        "… slowest tab",
        *(lambda tab_index=tab_index: tabs.setCurrentIndex(tab_index) for tab_index in range(1, tabs.count())),
    )
    driver.record_slowest("… save", lambda: window.results.save_model(path.stem, ModelDescription()))
    if path == EXAMPLE_TABLE_PATH:
        window.navigate_to("Results")
        schemes = Qt.ColorScheme.Dark, Qt.ColorScheme.Light
        driver.record_slowest(
            "… switch between light and dark",
            *(lambda scheme=scheme: THEME.apply_colour_scheme(scheme) for scheme in schemes),
        )
    window.navigate_to("Train")
    driver.rows.append(
        ("… cancel", format_duration(max(driver.cancel_after(delay_seconds) for delay_seconds in (0.4, 0.9, 1.7))), "–")
    )


def _time_prediction_workflow(driver: WindowDriver, output_directory: Path) -> None:
    window = driver.window
    page = driver.window.patient
    window.navigate_to("Patient")
    page.patient_form.paste_text(FIRST_PATIENT_CSV, 0)
    driver.record_slowest("Calculate one patient", page.calculate_risk)
    window.sidebar.author_input.setText("Ng")
    with (
        patch.object(dialogs, "ask_save_path", lambda *_: output_directory / "patient.pdf"),
        patch.object(printing, "open_pdf_viewer"),
    ):
        driver.record_slowest("Save the case and its PDF", page.save_bar.pdf_button.click)
    model = page.patient_form.model
    assert model is not None
    driver.record_slowest("Model report", lambda: write_model_report(page, model, output_directory / "model.pdf"))
    file = write_synthetic_patients(output_directory / "patients.csv", 100_000)
    driver.record_slowest("Score 100,000 rows", lambda: page.open_file(file))
    driver.record_slowest(
        "… sort",
        *(
            lambda column_index=column_index: page.batch_view.table.sortByColumn(
                column_index, Qt.SortOrder.DescendingOrder
            )
            for column_index in range(5)
        ),
    )
    with patch.object(dialogs, "ask_save_path", lambda *_: output_directory / "results.xlsx"):
        driver.record_slowest(
            "… export to Excel", lambda: page.export_table("results", page.batch_view.batch.build_export_table)
        )
    assert (output_directory / "results.xlsx").exists()
    window.navigate_to("Models")
    driver.measure_action(lambda: None)
    driver.record_slowest("Validate on 100,000 rows", lambda: window.models.open_file(file))
    driver.open_table(file, "malignant", "100,000 rows to train on")


def _get_resident_megabytes() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def _benchmark_endurance(driver: WindowDriver) -> MarkdownTable:
    """Measure memory and threads over repeated rounds of cancelled training, training and prediction. Needs Linux."""
    window = driver.window
    rows = []
    driver.open_table(EXAMPLE_TABLE_PATH, "malignant")
    window.train.expert_settings.integer_inputs["folds"].setText("2")
    window.train.expert_settings.integer_inputs["iterations"].setText("2")
    window.patient.patient_form.paste_text(FIRST_PATIENT_CSV, 0)
    for round_number in range(1, ENDURANCE_ROUND_COUNT + 1):
        window.navigate_to("Train")
        driver.cancel_after(0.02 * (round_number % 10))
        driver.measure_action(window.train.start_training, lambda: not window.train.training_worker.is_busy)
        for step in (
            lambda: window.navigate_to("Results"),
            window.results.clear_results,
            window.patient.calculate_risk,
        ):
            driver.measure_action(step, lambda: True)
        if round_number in (20, ENDURANCE_ROUND_COUNT // 2, ENDURANCE_ROUND_COUNT):
            driver.measure_action(lambda: None)
            threads = len(list(Path("/proc/self/task").iterdir()))
            rows.append((round_number, f"{_get_resident_megabytes():.0f} MB", threads))
    return MarkdownTable("Train, cancel and predict, again and again", ("Rounds", "Memory", "Threads"), rows)


def main(data_directory: Path, mode: str) -> None:
    """Run the "features" or "endurance" `mode` in this process, and print its table."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["NEEDLEPOINT_HOME"] = temporary_directory
        app = Application()
        driver = WindowDriver(app.open_window())
        driver.window.resize(1366, 700)
        driver.measure_action(lambda: time.sleep(0.1))
        if mode == "endurance":
            print(_benchmark_endurance(driver))
            return
        driver.record_slowest(
            "First visit to a page, slowest",
            *(lambda name=name: driver.window.navigate_to(name) for name in PAGE_ICONS),
        )
        _time_prediction_workflow(driver, Path(temporary_directory))
        for path, positive_label in (
            (EXAMPLE_TABLE_PATH, "malignant"),
            *((data_directory / file, label) for file, label in TRAINING_TABLES),
        ):
            _time_training_workflow(driver, path, positive_label)
        print(MarkdownTable("Through the window", ("Action", "Time", "Longest stall"), driver.rows))


def run(data_directory: Path) -> Iterator[str]:
    """Yield the table of each mode, run in a new process so that no module is preloaded."""
    for mode in ("features", "endurance"):
        command = [sys.executable, "-m", "benchmarks.window", str(data_directory), mode]
        yield subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
