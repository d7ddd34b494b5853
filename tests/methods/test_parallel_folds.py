"""Tests of folds that run in worker processes or on other threads."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import BrokenExecutor
from functools import partial

import numpy as np
import pytest

from needlepoint.concurrency import job_queue, workers
from needlepoint.concurrency.job_context import JobContext
from needlepoint.concurrency.workers import WORKER_POOL, WorkerProcess, worker_processes
from needlepoint.errors import JobCancelledError
from needlepoint.methods.settings import Settings
from needlepoint.workflows.training import cross_validate_pipeline

FAST_SETTINGS = Settings(folds=4, agents=4, iterations=2)


@pytest.fixture(autouse=True)
def one_spare_core(monkeypatch):
    for module in (workers, job_queue):
        monkeypatch.setattr(module, "count_spare_cores", lambda: 1)


@pytest.fixture
def worker():
    """Yield a worker process that is ready for jobs, and assert that no child process remains afterwards."""
    with worker_processes():
        with WORKER_POOL.acquire_workers(1) as (worker_process,):
            assert worker_process.wait_until_ready(120)
        yield worker_process
    assert not multiprocessing.active_children()


@pytest.fixture(scope="module")
def serial_result(mixed_dataset):
    return cross_validate_pipeline(mixed_dataset, FAST_SETTINGS)


def assert_results_equal(actual, expected):
    for method_key, (risks,) in actual.risks.items():
        for field_name in risks.__struct_fields__:
            np.testing.assert_array_equal(
                getattr(risks, field_name), getattr(expected.risks[method_key][0], field_name)
            )
    np.testing.assert_array_equal(actual.fold_importance, expected.fold_importance)


def test_worker_processes_are_disabled_by_default(mixed_dataset):
    cross_validate_pipeline(mixed_dataset, Settings(("logistic",), folds=2))
    assert not multiprocessing.active_children()


def test_worker_process_result_equals_serial_result(mixed_dataset, serial_result, worker, monkeypatch):
    job_results = []
    original_run_job = WorkerProcess.run_job
    monkeypatch.setattr(
        WorkerProcess, "run_job", lambda self, job: job_results.append(original_run_job(self, job)) or job_results[-1]
    )
    assert_results_equal(
        cross_validate_pipeline(mixed_dataset, FAST_SETTINGS, JobContext(lambda event: None)), serial_result
    )
    assert job_results
    assert worker.process.is_alive()


def test_threaded_result_equals_serial_result(mixed_dataset, serial_result, monkeypatch):
    thread_names = set()
    monkeypatch.setattr(job_queue, "MIN_ROWS_FOR_THREADS", 0)
    job_context = JobContext(lambda event: thread_names.update(thread.name for thread in threading.enumerate()))
    assert_results_equal(cross_validate_pipeline(mixed_dataset, FAST_SETTINGS, job_context), serial_result)
    assert "fold" in thread_names


def test_fold_is_retried_after_worker_crash(mixed_dataset, serial_result, worker, monkeypatch):
    original_run_job = WorkerProcess.run_job
    monkeypatch.setattr(WorkerProcess, "run_job", lambda self, job: original_run_job(self, partial(os._exit, 1)))
    assert_results_equal(cross_validate_pipeline(mixed_dataset, FAST_SETTINGS), serial_result)
    worker.process.join(60)
    assert not worker.process.is_alive()


def test_cancellation_terminates_busy_worker_and_next_run_replaces_it(
    mixed_dataset, serial_result, worker, monkeypatch
):
    original_run_job = WorkerProcess.run_job
    job_context = JobContext()
    thread_count = threading.active_count()
    with monkeypatch.context() as patch:
        patch.setattr(
            WorkerProcess,
            "run_job",
            lambda self, job: job_context.cancel_event.set() or original_run_job(self, partial(time.sleep, 600)),
        )
        with pytest.raises(JobCancelledError):
            cross_validate_pipeline(mixed_dataset, FAST_SETTINGS, job_context)
    assert not worker.process.is_alive()
    assert threading.active_count() == thread_count
    assert_results_equal(cross_validate_pipeline(mixed_dataset, FAST_SETTINGS), serial_result)
    assert len(multiprocessing.active_children()) == 1


def test_busy_worker_exits_with_parent_process():
    script = (
        "import functools, os, threading, time\n"
        "from needlepoint.concurrency.workers import WorkerProcess\n"
        "worker = WorkerProcess()\n"
        "print(worker.wait_until_ready(120), flush=True)\n"
        "threading.Timer(0.3, os._exit, [0]).start()\n"
        "worker.run_job(functools.partial(time.sleep, 600))"
    )
    # The worker inherits stdout, so the pipe closes only when both processes have exited.
    completed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=150)
    assert completed.stdout == "True\n"
    assert completed.returncode == 0, completed.stderr


def test_subprocess_job_is_terminated_after_timeout(monkeypatch):
    monkeypatch.setattr(WORKER_POOL, "may_spawn", True)
    assert workers.run_in_subprocess(abs, -2, timeout_seconds=60) == 2
    with pytest.raises(BrokenExecutor):
        workers.run_in_subprocess(time.sleep, 600, timeout_seconds=0.1)
