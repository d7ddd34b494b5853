"""Worker processes for training on several cores. They are disabled until the program enables them."""

import faulthandler
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")
MAX_WORKER_COUNT = 5  # With the calling process, five workers complete the 11 fits of a training run in two rounds.
IDLE_TIMEOUT_SECONDS = 600  # An idle worker exits after this time, which frees its memory.
# Resolved by name, so that only the worker process imports SciPy.
PRELOAD_FUNCTION_NAME = "needlepoint.workflows.training:load_methods"


def count_spare_cores() -> int:
    """Return the number of available cores less one for the caller, up to `MAX_WORKER_COUNT`."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(MAX_WORKER_COUNT, core_count - 1)


def limit_library_threads() -> None:
    """Limit BLAS and OpenMP to one thread, including in libraries that are loaded later.

    The matrices are small, and idle threads busy-wait.
    """
    for variable_name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[variable_name] = "1"
    threadpool_limits(1)


def _exit_with_parent() -> None:
    """Block until the parent process ends, then exit this process."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)


def _run_worker_loop(job_connection: Any, result_connection: Any) -> None:
    """Preload the methods, signal readiness, then run jobs until the idle timeout.

    Any exception ends the worker silently. The parent then runs the job itself, so the exception is raised there.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent process handles Ctrl+C.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    limit_library_threads()
    with suppress(Exception):
        resolve_name(PRELOAD_FUNCTION_NAME)()
        result_connection.send(None)
        while job_connection.poll(IDLE_TIMEOUT_SECONDS):
            result_connection.send(job_connection.recv()())


class WorkerProcess:
    """A subprocess that runs one job at a time. After it exits, the methods raise `EOFError` or `OSError`."""

    def __init__(self) -> None:
        # Fork is unsafe with threads, and unavailable on Windows.
        context = multiprocessing.get_context("spawn")
        job_connection, self._job_connection = context.Pipe(duplex=False)
        self._result_connection, result_connection = context.Pipe(duplex=False)
        self.process = context.Process(target=_run_worker_loop, args=(job_connection, result_connection), daemon=True)
        self._is_ready = False
        with job_connection, result_connection:
            self.process.start()

    def wait_until_ready(self, timeout_seconds: float) -> bool:
        """Wait up to `timeout_seconds` for the worker to import its libraries. Return True if it has."""
        if not self._is_ready and self._result_connection.poll(timeout_seconds):
            self._result_connection.recv()
            self._is_ready = True
        return self._is_ready

    def run_job(self, job: Callable[[], T]) -> T:
        """Run `job` in the worker, which must be ready, and return its result."""
        self._job_connection.send(job)
        return self._result_connection.recv()


class WorkerPool:
    """The program's worker processes. Each is acquired by at most one training run at a time."""

    def __init__(self) -> None:
        self.enabled = False
        # Off by default: a spawned process imports the main script, which may have no `__main__` guard.
        self.may_spawn = False
        self._idle_workers: list[WorkerProcess] = []
        self._lock = threading.Lock()

    def start_workers(self) -> None:
        """Start the workers so that they import their libraries before they are needed. Do not wait for them."""
        with self.acquire_workers(count_spare_cores()):
            pass

    @contextmanager
    def acquire_workers(self, worker_count: int) -> Iterator[list[WorkerProcess]]:
        """Yield up to `worker_count` worker processes, and return them to the pool afterwards.

        Yield fewer if process creation raises `OSError`; start none if `enabled` is False.
        """
        with self._lock:
            live_workers = [worker for worker in self._idle_workers if worker.process.is_alive()]
            workers = live_workers[:worker_count]
            self._idle_workers = live_workers[worker_count:]
            with suppress(OSError):
                while self.enabled and len(workers) < worker_count:
                    workers.append(WorkerProcess())
        try:
            yield workers
        finally:
            with self._lock:
                self._idle_workers += workers
                surplus_workers = self._idle_workers[count_spare_cores() :]
                self._idle_workers = self._idle_workers[: count_spare_cores()]
            _kill_workers(surplus_workers)

    def stop_workers(self) -> None:
        """Disable the pool and kill its idle workers."""
        with self._lock:
            self.enabled, idle_workers, self._idle_workers = False, self._idle_workers, []
        _kill_workers(idle_workers)


def _kill_workers(workers: list[WorkerProcess]) -> None:
    for worker in workers:
        worker.process.kill()
        worker.process.join()


WORKER_POOL = WorkerPool()


def _run_with_timeout(timeout_seconds: float, job: Callable[..., T], *arguments: object) -> T:
    """Return `job(*arguments)`, or exit this process if it takes longer than `timeout_seconds`.

    The faulthandler timer is used because it fires even while an extension module holds the GIL.
    """
    with Path(os.devnull).open("w") as null_file:
        faulthandler.dump_traceback_later(timeout_seconds, exit=True, file=null_file)
        try:
            return job(*arguments)
        finally:
            faulthandler.cancel_dump_traceback_later()


def run_in_subprocess(job: Callable[..., T], *arguments: object, timeout_seconds: float | None = None) -> T:
    """Return `job(*arguments)`, run in a new process if the program allows spawning and in this one otherwise.

    Raise `BrokenExecutor` if the new process crashes or exceeds `timeout_seconds`.
    """
    if not (WORKER_POOL.may_spawn or WORKER_POOL.enabled):
        return job(*arguments)
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(
            partial(_run_with_timeout, timeout_seconds, job) if timeout_seconds else job, *arguments
        ).result()


@contextmanager
def worker_processes() -> Iterator[None]:
    """Train on every core within this block. The results are the same.

    Each worker imports the main script, so a script must keep its work under `if __name__ == "__main__":`.
    """
    if WORKER_POOL.enabled:
        yield
        return
    WORKER_POOL.enabled = True
    try:
        WORKER_POOL.start_workers()
        yield
    finally:
        WORKER_POOL.stop_workers()
