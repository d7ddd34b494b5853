"""A job queue that the calling thread shares with worker processes or, if there are none, worker threads."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

from needlepoint.array_types import FloatArray
from needlepoint.concurrency.job_context import JobContext
from needlepoint.concurrency.workers import WORKER_POOL, WorkerProcess, count_spare_cores

T = TypeVar("T")
POLL_INTERVAL_SECONDS = 0.01  # Timeout for each poll of the result queue or a starting worker.
MIN_ROWS_FOR_THREADS = 3000  # On smaller tables, threads only contend for the GIL.
MAX_WORKER_MEMORY_BYTES = 2e9  # For all workers together.
# A worker needs about this base amount, plus this multiple of the table's size.
WORKER_BASE_MEMORY_BYTES = 1.5e8
TABLE_COPIES_PER_WORKER = 20


class JobQueue(Generic[T]):
    """A queue of jobs that the caller and the workers claim. The caller never waits for a worker to start.

    A worker that fails requeues its job and exits, so that a reproducible exception is raised in the caller.
    """

    def __init__(self, jobs: Sequence[Callable[..., T]], worker_count: int) -> None:
        self.jobs = jobs
        self.worker_count = worker_count
        self.pending_indices = deque(range(len(jobs)))
        self.stop_event = threading.Event()
        self._results: SimpleQueue[tuple[int, T]] = SimpleQueue()

    def claim_job(self) -> int | None:
        """Remove and return the index of the next pending job, or return None if there is none."""
        with suppress(IndexError):
            return self.pending_indices.popleft()
        return None

    def iter_results(self, wait: bool = False) -> Iterator[tuple[int, T]]:
        """Yield (job index, result) for each new result from the workers.

        If `wait` is True, block for up to `POLL_INTERVAL_SECONDS` for the first one.
        """
        with suppress(Empty):
            yield self._results.get(wait, POLL_INTERVAL_SECONDS)
            while True:
                yield self._results.get_nowait()

    def run_worker_loop(self, worker: WorkerProcess | None) -> None:
        """Claim and run jobs until none is pending or `stop_event` is set.

        Jobs run in the process `worker`, or on this thread if it is None.
        """
        job_index = None
        try:
            while (
                worker
                and self.pending_indices
                and not self.stop_event.is_set()
                and not worker.wait_until_ready(POLL_INTERVAL_SECONDS)
            ):
                pass
            while not self.stop_event.is_set():
                if worker and not worker.wait_until_ready(0):
                    break
                job_index = self.claim_job()
                if job_index is None:
                    break
                job = self.jobs[job_index]
                result = worker.run_job(job) if worker else job(job_context=JobContext(cancel_event=self.stop_event))
                self._results.put((job_index, result))
                job_index = None
        except Exception:
            if worker:
                worker.process.kill()
            if job_index is not None:
                self.pending_indices.append(job_index)


@contextmanager
def start_job_queue(jobs: Sequence[Callable[..., T]], table: FloatArray) -> Iterator[JobQueue[T]]:
    """Start workers on `jobs` and yield the queue. The workers are stopped on exit.

    Each job must be picklable and accept an optional `job_context` keyword. The size of `table` (n_cases, n_fields)
    determines the number of workers, and whether threads are used when there are no processes.
    """
    max_workers_by_memory = max(
        1, int(MAX_WORKER_MEMORY_BYTES / (WORKER_BASE_MEMORY_BYTES + TABLE_COPIES_PER_WORKER * table.nbytes))
    )
    worker_count = min(count_spare_cores(), max_workers_by_memory, len(jobs))
    with WORKER_POOL.acquire_workers(worker_count) as workers:
        thread_count = worker_count if len(table) >= MIN_ROWS_FOR_THREADS else 0
        thread_workers: Sequence[WorkerProcess | None] = workers or [None] * thread_count
        job_queue = JobQueue(jobs, len(thread_workers))
        threads = [
            threading.Thread(target=job_queue.run_worker_loop, args=(worker,), name="fold") for worker in thread_workers
        ]
        for thread in threads:
            thread.start()
        try:
            yield job_queue
        except BaseException:
            job_queue.stop_event.set()
            for worker in workers:
                worker.process.kill()
                worker.process.join()
            raise
        finally:
            job_queue.stop_event.set()
            for thread in threads:
                thread.join()
