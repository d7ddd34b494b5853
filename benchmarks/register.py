"""Benchmarks drift detection by simulation, and the register and its pages with 100,000 cases."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.old_registers import build_case_attributes, create_format_1_register
from benchmarks.register_storage import DEFAULT_CASE_COUNT, benchmark_storage, score_example_table
from benchmarks.reporting import MarkdownTable, format_duration
from needlepoint.array_types import FloatArray
from needlepoint.forms.value_parsing import parse_field_columns
from needlepoint.models.library import ModelLibrary
from needlepoint.models.model import Model
from needlepoint.prediction.batch import ScoredBatch, score_table
from needlepoint.prediction.case_info import CaseInfo
from needlepoint.prediction.distribution_shift import MIN_CASE_COUNT
from needlepoint.register.analytics.drift import WINDOW_CASE_COUNT, check_recent_drift, measure_window_shift
from needlepoint.register.analytics.monitoring import monitor_model
from needlepoint.register.analytics.table_export import build_export_table
from needlepoint.register.backup.backup_file import create_backup
from needlepoint.register.backup.restore import restore_backup
from needlepoint.register.case_entry import CaseEntry, save_entry
from needlepoint.register.importing.case_table import build_batch_case_table
from needlepoint.register.importing.diagnosis_import import apply_diagnosis_import, plan_diagnosis_import
from needlepoint.register.importing.importer import import_rows, plan_import
from needlepoint.register.importing.row_conversion import ImportTarget, build_import_rows
from needlepoint.register.register import Register
from needlepoint.register.store.migrations.format_v2 import CaseAttributeV2
from needlepoint.table_io.number_parsing import parse_columns
from needlepoint.table_io.table import TEXT_DTYPE
from needlepoint.table_io.writer import serialize_table

SIMULATION_COUNT = 200
SHRINK_FACTOR = 0.8
_HEADINGS: dict[CaseAttributeV2, str] = {
    "case_id": "Lab no",
    "patient_id": "Hospital no",
    "name": "Name",
    "specimen_date": "Date",
    "aspirator": "Aspirator",
    "category": "Cytology",
}


def shrink_size_fields(model: Model, values: FloatArray, area_power: int = 1) -> FloatArray:
    """Return WDBC `values` with lengths scaled by `SHRINK_FACTOR`, and areas by that to the power `area_power`."""
    powers = {"radius": 1, "perimeter": 1, "area": area_power}
    return values * [
        SHRINK_FACTOR ** sum(power for word, power in powers.items() if word in field.name)
        for field in model.form.fields
    ]


def count_cases_until_drift_flag(model: Model, stream: FloatArray, start: int = 0, step: int = 1) -> int | None:
    """Return the number of cases after `start` at which drift is first flagged, or None if it never is.

    `stream` is checked after every `step` cases.
    """
    ends = range(max(start + step, MIN_CASE_COUNT), len(stream) + 1, step)
    return next((end - start for end in ends if measure_window_shift(model, stream[:end]).has_shifted), None)


def _benchmark_drift(batch: ScoredBatch) -> MarkdownTable:
    model = batch.model
    rng = np.random.default_rng(1)
    values = parse_field_columns(model.form, batch.field_columns).values

    def sample_population() -> FloatArray:
        """Return a bootstrap resample, which differs from the training cases only by sampling error."""
        return rng.choice(values, len(values))

    rows = []
    for name, power in (("Size fields 20% smaller", 1), ("Lengths 20% smaller, areas 36%", 2)):
        detection_delays = []
        for _ in range(SIMULATION_COUNT):
            stream = rng.choice(sample_population(), WINDOW_CASE_COUNT + 300)
            stream[WINDOW_CASE_COUNT:] = shrink_size_fields(model, stream[WINDOW_CASE_COUNT:], power)
            detection_delays.append(count_cases_until_drift_flag(model, stream, WINDOW_CASE_COUNT) or np.inf)
        detection_rate_text = f"{np.mean(np.array(detection_delays) <= 60):.1%} within 60 cases"
        rows.append((name, detection_rate_text, f"{np.median(detection_delays):.0f}", f"{max(detection_delays):.0f}"))
    flagged = [
        count_cases_until_drift_flag(model, rng.choice(sample_population(), 1000)) is not None
        for _ in range(SIMULATION_COUNT)
    ]
    rows.append(("Unchanged, 1,000 cases", f"{np.mean(flagged):.1%}", "", ""))
    return MarkdownTable(
        f"Drift, {SIMULATION_COUNT} runs each", ("Stream", "Flagged", "Median cases", "Most cases"), rows
    )


def build_large_batch(batch: ScoredBatch, case_count: int) -> ScoredBatch:
    """Repeat the rows of `batch` to `case_count`.

    Each gets ids, a name, a date within ten years, one of 12 aspirators and a category.
    """
    _, *value_columns = (column.take_rows(np.arange(case_count) % len(batch.table)) for column in batch.table.columns)
    attributes = [build_case_attributes(row, case_count) for row in range(case_count)]
    attribute_cells = {heading: [row[name] for row in attributes] for name, heading in _HEADINGS.items()}
    columns = parse_columns(list(attribute_cells), [np.array(cells, TEXT_DTYPE) for cells in attribute_cells.values()])
    return score_table(batch.model, replace(batch.table, columns=(*columns, *value_columns)), tuple(value_columns[:-1]))


def _measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def _time_register_pages(directory: Path) -> list[tuple[str, float]]:
    """Return `(name, seconds)` for actions on the Cases and Audit pages. Needs a new process."""
    os.environ["NEEDLEPOINT_HOME"] = str(directory)
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    from PySide6.QtCore import QEventLoop, QTimer

    from needlepoint.gui.application import Application
    from needlepoint.gui.plots.plot_card import PlotCard
    from needlepoint.gui.widgets.tables import ReportTableView

    app = Application()
    window = app.open_window()
    stalls = [0.0]
    loop = QEventLoop()
    QTimer.singleShot(3000, loop.quit)  # Let the other pages' modules preload, as in normal use.
    loop.exec()

    def time_until_idle(action: Callable[[], object], is_ready: Callable[[], bool] = lambda: True) -> float:
        loop = QEventLoop()
        timer = QTimer(interval=2)
        tick_times = [time.perf_counter()]
        timer.timeout.connect(lambda: tick_times.append(time.perf_counter()))
        timer.timeout.connect(lambda: loop.quit() if window.current_page.is_idle and is_ready() else None)
        action()
        timer.start()
        loop.exec()
        stalls.append(np.diff(tick_times).max())
        return tick_times[-1] - tick_times[0]

    open_seconds = time_until_idle(lambda: window.navigate_to("Cases"))
    page = window.cases
    texts = ("f", "fna-05", "fna-054321", "nothing", "")
    search_seconds = max(time_until_idle(lambda text=text: page.case_list.search_input.setText(text)) for text in texts)
    audit_seconds = time_until_idle(
        lambda: window.navigate_to("Audit"), lambda: len(window.audit.findChildren(ReportTableView)) == 4
    )
    year_seconds = time_until_idle(lambda: window.audit.period_selector.period_combo.setCurrentIndex(2))
    window.audit.period_selector.period_combo.setCurrentIndex(0)
    monitoring_seconds = time_until_idle(
        lambda: window.audit.tabs.setCurrentIndex(1), lambda: len(window.audit.findChildren(PlotCard)) == 2
    )
    window.close()
    times = {
        "open Cases": open_seconds,
        "slowest search": search_seconds,
        "open Audit, which loads pandas": audit_seconds,
        "audit one year": year_seconds,
        "a model's monitoring": monitoring_seconds,
        "longest stall": max(stalls),
    }
    return [(f"Window: {name}", seconds) for name, seconds in times.items()]


def _time_register_operations(batch: ScoredBatch, directory: Path, case_count: int) -> Iterator[tuple[str, float]]:
    register, restore_target = (Register(ModelLibrary(directory / name), directory / name) for name in ("one", "two"))
    large_batch = build_large_batch(batch, case_count)
    model = batch.model
    half_table = replace(
        large_batch.table, columns=tuple(column.take_rows(slice(None, None, 2)) for column in large_batch.table.columns)
    )
    entry = CaseEntry(CaseInfo("One more"), model=model, model_field_texts=batch.get_field_texts(1))

    def save_batch() -> None:
        rows = build_import_rows(build_batch_case_table(large_batch), ImportTarget(register.load_catalog()), "Ng")
        if plan_import(register, rows).has_changes:
            import_rows(register, rows)

    def enter_half_of_diagnoses() -> None:
        apply_diagnosis_import(register, plan_diagnosis_import(register, half_table), "histology", "Ng")

    yield "Save the batch", _measure_seconds(save_batch)
    yield "Save it again, which adds nothing", _measure_seconds(save_batch)
    yield f"Enter {case_count // 2:,} diagnoses", _measure_seconds(enter_half_of_diagnoses)
    yield "Record one more case", _measure_seconds(lambda: save_entry(register, entry, "Ng"))
    yield "Drift flag", _measure_seconds(lambda: check_recent_drift(register, model))
    yield "Monitoring", _measure_seconds(lambda: monitor_model(register, model))
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield from pool.submit(_time_register_pages, register.directory).result()
    yield "Export as CSV", _measure_seconds(lambda: serialize_table(*build_export_table(register), ".csv"))
    yield (
        "Back up under a passphrase",
        _measure_seconds(lambda: create_backup(register, directory / "backup", "a passphrase")),
    )
    yield "Restore that", _measure_seconds(lambda: restore_backup(restore_target, directory / "backup", "a passphrase"))
    old_register = create_format_1_register(batch, directory / "old", case_count)
    yield "Migrate from format 1", _measure_seconds(old_register.load_catalog)


def run(data_directory: Path, case_count: int = DEFAULT_CASE_COUNT) -> Iterator[MarkdownTable]:
    """Yield this benchmark's tables."""
    yield benchmark_storage(case_count)
    with tempfile.TemporaryDirectory() as directory_name:
        batch = score_example_table(Path(directory_name))
        rows = [
            (job_name, format_duration(seconds))
            for job_name, seconds in _time_register_operations(batch, Path(directory_name), case_count)
        ]
    yield MarkdownTable(f"The register with {case_count:,} imported cases", ("Job", "Time"), rows)
    yield _benchmark_drift(batch)
