"""Benchmarks default training on the longest and the widest table, each in a separate process."""

import resource
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path

from benchmarks.reporting import MarkdownTable, format_duration, time_call
from benchmarks.tables import load_dataset
from needlepoint.concurrency.job_context import JobContext
from needlepoint.concurrency.workers import worker_processes
from needlepoint.methods.settings import CONSENSUS, Settings
from needlepoint.workflows.training import cross_validate_pipeline

JOBS = (("WDBC", 1), ("Cardio", 10), ("Cardio", 1), ("Golub", 1))  # (table name, row stride)


def run(data_directory: Path) -> Iterator[MarkdownTable]:
    """Yield this benchmark's table."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = [pool.submit(_profile_training, data_directory, name, row_stride).result() for name, row_stride in JOBS]
    header = ("Table", "Size", "Time", "Peak memory", "A worker's", "AUC", "Longest stall", "Longest wait to cancel")
    yield MarkdownTable("Scale", header, rows)


class _RecordingCancelEvent(threading.Event):
    """A cancellation event that is never set, and records the time of each `is_set` call."""

    def __init__(self) -> None:
        super().__init__()
        self.poll_times: list[float] = []

    def is_set(self) -> bool:
        self.poll_times.append(time.perf_counter())
        return False


def _format_longest_interval(times: list[float]) -> str:
    return format_duration(max(later - earlier for earlier, later in pairwise(times)))


def _format_peak_memory(usage_target: int) -> str:
    return f"{resource.getrusage(usage_target).ru_maxrss / (2**20 if sys.platform == 'darwin' else 2**10):.0f} MiB"


def _profile_training(data_directory: Path, name: str, row_stride: int) -> tuple[object, ...]:
    """Cross-validate on every `row_stride`-th row of the table `name`, and return a row of time and memory results."""
    tick_times = []
    finished = threading.Event()
    cancel_event = _RecordingCancelEvent()

    def record_ticks() -> None:
        # Simulates an event loop, which needs the GIL every few milliseconds.
        while not finished.wait(0.005):
            tick_times.append(time.perf_counter())

    with worker_processes():
        full_dataset = load_dataset(data_directory, name)
        dataset = replace(
            full_dataset,
            values=full_dataset.values[::row_stride],
            labels=full_dataset.labels[::row_stride],
            row_numbers=full_dataset.row_numbers[::row_stride],
        )
        threading.Thread(target=record_ticks, daemon=True).start()
        seconds, cross_validation = time_call(
            lambda: cross_validate_pipeline(dataset, Settings(), JobContext(lambda event: None, cancel_event))
        )
        finished.set()
    peaks = _format_peak_memory(resource.RUSAGE_SELF), _format_peak_memory(resource.RUSAGE_CHILDREN)
    from benchmarks.comparison import PredictionQuality  # Imported late, to exclude scikit-learn from the peak.

    auc = PredictionQuality.from_probabilities(cross_validation.probabilities[CONSENSUS][0], dataset.labels).auc
    size = f"{len(dataset.labels):,} x {len(dataset.form.fields):,}"
    return (
        name,
        size,
        format_duration(seconds),
        *peaks,
        f"{auc:.3f}",
        _format_longest_interval(tick_times),
        _format_longest_interval(cancel_event.poll_times),
    )
