"""Benchmarks prediction for one patient and for large files."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.reporting import MarkdownTable, format_duration
from needlepoint.messages.formatting import format_count
from needlepoint.models.library import EXAMPLES_DIRECTORY
from needlepoint.models.model_file import read_model_file
from needlepoint.prediction.batch import score_table
from needlepoint.prediction.case_columns import match_field_columns
from needlepoint.prediction.single_case import predict_case, summarize_prediction
from needlepoint.table_io.reader import read_table
from needlepoint.table_io.writer import serialize_table

EXAMPLE_MODEL_PATH, EXAMPLE_TABLE_PATH = (
    EXAMPLES_DIRECTORY / f"wisconsin-diagnostic{suffix}" for suffix in (".needlepoint", ".csv")
)


def write_synthetic_patients(path: Path, row_count: int, incomplete_fraction: float = 0.0) -> Path:
    """Write `row_count` random WDBC cases with 1% noise to `path`, and return it.

    One cell is emptied in about `incomplete_fraction` of the rows.
    """
    ids, *fields, outcome = read_table(EXAMPLE_TABLE_PATH).columns
    rng = np.random.default_rng(0)
    sampled_rows = rng.integers(len(ids.cells), size=row_count)
    values = np.array([field.numbers[sampled_rows] for field in fields]) * rng.normal(1, 0.01, (len(fields), row_count))
    incomplete_rows = np.flatnonzero(rng.random(row_count) < incomplete_fraction)
    values[rng.integers(len(fields), size=len(incomplete_rows)), incomplete_rows] = np.nan
    columns = [[f"P{row:06}" for row in range(row_count)], *values.round(6), outcome.cells[sampled_rows]]
    path.write_bytes(serialize_table([column.name for column in (ids, *fields, outcome)], columns, ".csv"))
    return path


@threadpool_limits.wrap(limits=1)  # As in the window.
def _time_single_prediction(empty_field_count: int) -> float:
    """Return the median seconds to predict and explain one case that has `empty_field_count` empty fields."""
    model = read_model_file(EXAMPLE_MODEL_PATH)
    batch = score_table(model, *match_field_columns(model.form, read_table(EXAMPLE_TABLE_PATH), EXAMPLE_TABLE_PATH))
    times = []
    for row in range(40):
        field_texts = [""] * empty_field_count + list(batch.get_field_texts(row)[empty_field_count:])
        start_time = time.perf_counter()
        summarize_prediction(predict_case(model, field_texts, range(len(field_texts))))
        times.append(time.perf_counter() - start_time)
    return statistics.median(times)


def time_command(*arguments: str | Path) -> float:
    """Run needlepoint-cli with `arguments`, and return the elapsed seconds including start-up."""
    start_time = time.perf_counter()
    subprocess.run([sys.executable, "-m", "needlepoint.cli", *arguments], check=True, capture_output=True)
    return time.perf_counter() - start_time


def run(data_directory: Path) -> Iterator[MarkdownTable]:
    """Yield this benchmark's table."""
    rows = [
        (
            f"One patient with its explanation, {empty_field_count} fields empty",
            format_duration(_time_single_prediction(empty_field_count)),
        )
        for empty_field_count in (0, 5)
    ]
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        for row_count, incomplete_fraction, suffix in (
            (1, 0, ".csv"),
            (10_000, 0, ".csv"),
            (100_000, 0, ".csv"),
            (100_000, 0.02, ".csv"),
            (100_000, 0, ".xlsx"),
        ):
            table_path = write_synthetic_patients(directory / "patients.csv", row_count, incomplete_fraction)
            incomplete_text = f", {incomplete_fraction:.0%} incomplete" if incomplete_fraction else ""
            job = f"`predict`, {format_count(row_count, 'row')}{incomplete_text}, to {suffix}"
            rows.append(
                (
                    job,
                    format_duration(
                        time_command("predict", EXAMPLE_MODEL_PATH, table_path, "--out", directory / f"out{suffix}")
                    ),
                )
            )
        rows += [
            (f"`{job[0]}`, 100,000 rows", format_duration(time_command(*job, table_path)))
            for job in (["inspect"], ["evaluate", EXAMPLE_MODEL_PATH])
        ]
    yield MarkdownTable("Predicting (commands include start-up, reading and writing)", ("Job", "Time"), rows)
