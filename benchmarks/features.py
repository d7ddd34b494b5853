"""Times each modelling feature through the Python API, the command line and the window, at three table sizes."""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

import needlepoint
from benchmarks.patients import time_command
from benchmarks.reporting import MarkdownTable, format_duration, time_call
from needlepoint.concurrency.workers import WORKER_POOL
from needlepoint.methods.settings import Settings
from needlepoint.table_io.reader import read_table
from needlepoint.table_io.writer import serialize_table

ROW_COUNTS = (60, 600, 6000)
OUTCOME_OPTIONS = {"outcome": "cardio", "positive": "1"}
JOB_NAMES = (
    "Read and check",
    "Train",
    "Train on 4 fields",
    "Find a shorter form",
    "Table 1 and odds ratios",
    "Predict",
    "Validate",
    "Recalibrate",
    "Model report",
)
SecondsByJob = dict[str, float]


def _write_sample_files(data_directory: Path, output_directory: Path) -> Iterator[tuple[Path, Path]]:
    """Yield `(training_path, test_path)` for each of `ROW_COUNTS`, with disjoint samples of that size."""
    columns = read_table(data_directory / "clinical/cardio_70k.csv").columns
    order = np.random.default_rng(0).permutation(len(columns[0].cells))
    for row_count in ROW_COUNTS:
        paths = output_directory / f"past{row_count}.csv", output_directory / f"new{row_count}.csv"
        for path, rows in zip(paths, (order[:row_count], order[-row_count:]), strict=True):
            path.write_bytes(
                serialize_table([column.name for column in columns], [column.cells[rows] for column in columns], ".csv")
            )
        yield paths


def _time_python_api(training_path: Path, test_path: Path) -> SecondsByJob:
    seconds, model = time_call(partial(needlepoint.train, training_path, **OUTCOME_OPTIONS))
    jobs: dict[str, Callable[[], object]] = {
        "Read and check": partial(needlepoint.inspect, training_path, **OUTCOME_OPTIONS),
        "Train on 4 fields": partial(needlepoint.train, training_path, **OUTCOME_OPTIONS, max_fields=4),
        "Find a shorter form": model.shorter_forms,
        "Table 1 and odds ratios": lambda: (model.table_one(), model.odds_ratios()),
        "Predict": partial(model.predict, test_path),
        "Validate": partial(model.evaluate, test_path),
        "Recalibrate": partial(model.recalibrate, test_path),
    }
    return {"Train": seconds} | {name: time_call(job)[0] for name, job in jobs.items()}


def _time_command_line(training_path: Path, test_path: Path) -> SecondsByJob:
    model_path = training_path.with_suffix(".needlepoint")
    second_model_path = test_path.with_suffix(".needlepoint")
    outcome_flags = [f"--{name}={value}" for name, value in OUTCOME_OPTIONS.items()]
    return {
        "Read and check": time_command("inspect", training_path, *outcome_flags),
        "Train": time_command("train", training_path, *outcome_flags, "--out", model_path),
        "Train on 4 fields": time_command(
            "train", training_path, *outcome_flags, "--max-fields=4", "--out", second_model_path
        ),
        "Predict": time_command("predict", model_path, test_path),
        "Validate": time_command("evaluate", model_path, test_path),
        "Recalibrate": time_command("recalibrate", model_path, test_path, "--out", second_model_path),
        "Model report": time_command("report", model_path, "--out", training_path.with_suffix(".pdf")),
    }


def _time_window(training_path: Path, test_path: Path) -> SecondsByJob:
    """Time each job in the window, with the longest event loop stall under "stall". Needs a new process."""
    from benchmarks.window import WindowDriver
    from needlepoint.gui import dialogs
    from needlepoint.gui.application import Application
    from needlepoint.gui.reports.model import write_model_report
    from needlepoint.models.model import ModelDescription

    app = Application()
    window = app.open_window()
    driver = WindowDriver(window)
    driver.measure_action(lambda: None)
    window.navigate_to("Train")
    times = {
        "Read and check": driver.open_table(training_path, OUTCOME_OPTIONS["positive"]),
        "Train": driver.measure_action(window.train.start_training),
    }
    results = window.results
    models = window.models
    driver.measure_action(lambda: window.navigate_to("Results"))
    driver.measure_action(lambda: results.save_model("Timed", ModelDescription()))
    times["Table 1 and odds ratios"] = driver.measure_action(lambda: results.tabs.setCurrentIndex(3))
    times["Model report"] = driver.measure_action(
        lambda: write_model_report(results, results.training_result.model, training_path.with_suffix(".pdf"))
    )
    driver.measure_action(lambda: results.tabs.setCurrentIndex(1))
    times["Find a shorter form"] = driver.measure_action(
        lambda: results.feature_reduction_view.search_requested.emit((), ())
    )
    times["Train on 4 fields"] = driver.measure_action(
        lambda: results.feature_reduction_view.training_requested.emit(Settings(max_fields=4))
    )
    assert len(results.training_result.model.used_field_indices) == 4
    saved_model = window.patient.patient_form.model
    results.clear_results()
    window.navigate_to("Patient")
    times["Predict"] = driver.measure_action(lambda: window.patient.open_file(test_path))
    assert window.patient.batch_view.batch is not None
    driver.measure_action(lambda: window.navigate_to("Models"))
    driver.measure_action(lambda: models.refresh(saved_model.id))
    times["Validate"] = driver.measure_action(lambda: models.open_file(test_path))
    with patch.object(dialogs, "ask_open_path", lambda *_: test_path):
        times["Recalibrate"] = driver.measure_action(lambda: models._choose_recalibration_file(saved_model))
    assert results.training_result.model.parent
    return {name: seconds for name, (seconds, _) in times.items()} | {
        "stall": max(timing[1] for timing in times.values())
    }


def _time_window_in_subprocess(training_path: Path, test_path: Path) -> SecondsByJob:
    environment = os.environ | {"NEEDLEPOINT_HOME": str(training_path.with_suffix(".home"))}
    command = [sys.executable, "-m", "benchmarks.features", training_path, test_path]
    return json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)


def run(data_directory: Path) -> Iterator[MarkdownTable]:
    """Yield this benchmark's table."""
    WORKER_POOL.stop_workers()  # The Python API is timed at its default, without worker processes.
    with tempfile.TemporaryDirectory() as temporary_directory, warnings.catch_warnings(action="ignore"):
        files = list(_write_sample_files(data_directory, Path(temporary_directory)))
        _time_python_api(*files[0])  # Warm-up, to import the libraries.
        times = [
            [time_interface(*paths) for paths in files]
            for time_interface in (_time_window_in_subprocess, _time_command_line, _time_python_api)
        ]

    def format_cell(timings_by_size: list[SecondsByJob], job_name: str) -> str:
        return (
            ", ".join(f"{timing[job_name]:.2f}" for timing in timings_by_size)
            if job_name in timings_by_size[0]
            else "–"
        )

    rows = [
        (job_name, *(format_cell(timings_by_size, job_name) for timings_by_size in times)) for job_name in JOB_NAMES
    ]
    rows.append(("Longest stall", ", ".join(format_duration(timing["stall"]) for timing in times[0]), "–", "–"))
    yield MarkdownTable("Seconds for 60, 600 and 6,000 cases", ("Job", "Window", "Command line", "Python"), rows)


if __name__ == "__main__":
    print(json.dumps(_time_window(*map(Path, sys.argv[1:]))))
