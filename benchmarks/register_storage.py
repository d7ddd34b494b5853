"""Benchmarks the register's size targets, with 100,000 cases and 1 GB of photos.

`python -m benchmarks.register_storage --cases N` scales both.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from benchmarks.old_registers import PHOTO_BYTES, build_case_attributes, create_format_2_register
from benchmarks.reporting import MarkdownTable, format_duration
from needlepoint.datasets.column_matching import match_columns
from needlepoint.models.library import ModelLibrary
from needlepoint.prediction.batch import ScoredBatch, score_table
from needlepoint.presentation.register.audit_tables import build_audit_tables
from needlepoint.register.analytics.audit import audit_register
from needlepoint.register.case_editing import add_note
from needlepoint.register.case_listing import search_cases
from needlepoint.register.domain.records import derive_uid
from needlepoint.register.erasure.search import erase_patient_data, find_erasure_scope
from needlepoint.register.integrity import check_register
from needlepoint.register.register import Register
from needlepoint.register.store.queries import CaseFilter, CaseSearch, ReportingPeriod, SortColumn
from needlepoint.table_io.reader import read_table

DEFAULT_CASE_COUNT = 100_000
PHOTO_BYTES_PER_CASE = 10_000


class Duration(NamedTuple):
    """The time that a job took, in seconds."""

    elapsed: float
    cpu: float


def measure_duration(job: Callable[[], object]) -> Duration:
    """Run `job`, and return its duration."""
    start_time = time.perf_counter()
    start_cpu_time = time.process_time()
    job()
    return Duration(time.perf_counter() - start_time, time.process_time() - start_cpu_time)


def score_example_table(directory: Path) -> ScoredBatch:
    """Return the Wisconsin Diagnostic table, scored by its example model in a library in `directory`."""
    library = ModelLibrary(directory)
    listing = next(item for item in library.list_models().listings if item.path.stem == "wisconsin-diagnostic")
    model = library.load_model(listing.id)
    table = read_table(listing.path.with_suffix(".csv"))
    return score_table(model, table, match_columns(table, model.form.fields))


def _read_peak_memory_bytes() -> int:
    if sys.platform == "linux":  # There, `ru_maxrss` begins at the parent's peak.
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    import resource  # Windows lacks this module.

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _measure_erasure(directory: Path, patient_id: str) -> tuple[Duration, int]:
    """Find and erase a patient, and return the duration and the rise in peak memory in bytes. Needs a new process."""
    register = Register(ModelLibrary(directory), directory)

    def erase_patient() -> None:
        scope = find_erasure_scope(register, patient_id)
        erase_patient_data(register, scope, [item for item in scope.candidates if item.is_likely], "Ng")

    initial_bytes = _read_peak_memory_bytes()
    return measure_duration(erase_patient), _read_peak_memory_bytes() - initial_bytes


def _measure_jobs(register: Register, case_count: int) -> Iterator[tuple[str, Duration, str]]:
    """Yield `(job_name, duration, target)`, beginning with the migration of `register`."""

    def measure_slowest(searches: list[CaseSearch]) -> Duration:
        return max(measure_duration(partial(search_cases, register, search)) for search in searches)

    def build_audit() -> None:
        build_audit_tables(audit_register(register, ReportingPeriod()), {})

    yield "Migrate from format 2", measure_duration(register.load_catalog), "60 s"
    yield "Open a transaction", measure_duration(register.load_catalog), ""
    yield "Add a note", measure_duration(lambda: add_note(register, derive_uid("case", 0), "A note", "Ng")), ""
    texts = ("", "f", "fna-00", "fna-004321", "surnameab", "nothing")
    yield "Slowest search", measure_slowest([CaseSearch(text) for text in texts]), "100 ms"
    searches = [
        CaseSearch(text, case_filter, None, sort_column)
        for text in ("", "fna-00")
        for case_filter in CaseFilter
        for sort_column in SortColumn
    ]
    yield "… with a filter and a sort", measure_slowest(searches), "100 ms"
    yield "First audit, which imports pandas", measure_duration(build_audit), "1 s"
    yield "Audit", measure_duration(build_audit), "1 s"
    yield "Check for damage", measure_duration(lambda: check_register(register)), ""
    patient_id = build_case_attributes(1, case_count)["patient_id"]
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        duration, extra_bytes = pool.submit(_measure_erasure, register.directory, patient_id).result()
    yield f"Erase a patient, with {extra_bytes / 1e6:.0f} MB of extra memory", duration, "2 s, 100 MB"


def benchmark_storage(case_count: int = DEFAULT_CASE_COUNT) -> MarkdownTable:
    """Measure a register of `case_count` cases, with `PHOTO_BYTES_PER_CASE` of photos for each."""
    photo_count = case_count * PHOTO_BYTES_PER_CASE // PHOTO_BYTES
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        register = create_format_2_register(score_example_table(directory), directory, case_count, photo_count)
        rows = [
            (job_name, *map(format_duration, duration), target)
            for job_name, duration, target in _measure_jobs(register, case_count)
        ]
    title = f"The register with {case_count:,} cases and {photo_count * PHOTO_BYTES / 1e6:,.0f} MB of photos"
    return MarkdownTable(title, ("Job", "Time", "CPU time", "Target"), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.register_storage", description=__doc__)
    parser.add_argument("--cases", type=int, default=DEFAULT_CASE_COUNT, help="the number of cases")
    print(benchmark_storage(parser.parse_args().cases))
