"""Runs slow jobs on a background thread, and delivers their events and results on the GUI thread."""

import atexit
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TypeVar

from PySide6.QtCore import QObject, QThread, QTimer, Signal

from needlepoint.concurrency.job_context import JobContext, ProgressEvent
from needlepoint.errors import JobCancelledError

T = TypeVar("T")
POLL_INTERVAL_MS = 10
POLLS_PER_EVENT = 5
# A job is throttled while the time since the last poll is in this range. Above it, the GUI thread is blocked by
# something else.
MIN_THROTTLE_LAG_SECONDS = 0.025
MAX_THROTTLE_LAG_SECONDS = 0.5


class _ThrottlingCancelEvent(threading.Event):
    """A cancellation event whose `is_set` blocks the job while the GUI thread's poll is overdue.

    NumPy releases and reacquires the GIL so quickly that a waiting thread can be starved.
    """

    def __init__(self) -> None:
        super().__init__()
        self.last_poll_time = time.monotonic()

    def is_set(self) -> bool:
        while MIN_THROTTLE_LAG_SECONDS < time.monotonic() - self.last_poll_time < MAX_THROTTLE_LAG_SECONDS:
            if self.wait(0.003):
                break
        return super().is_set()


def _store_latest_event(events: dict[type, object], lock: AbstractContextManager[Any], event: object) -> None:
    with lock:
        events[type(event)] = event


def _wait_for_other_jobs(cancel_event: threading.Event, _event: object) -> None:
    """Block until no job of normal priority is running, or until `cancel_event` is set."""
    while any(job_thread.isRunning() and not job_thread.is_low_priority for job_thread in list(_JOB_THREADS)):
        if cancel_event.wait(POLL_INTERVAL_MS / 1000):
            break


class _JobThread(QThread):
    """The thread and state of one job. It references no widget, so a cancelled job cannot affect the window.

    It starts its job after the earlier threads of the same worker finish. It is a QThread because reports lay out text
    on it.
    """

    def __init__(self, job: Callable[[JobContext], Any], worker_id: int, is_low_priority: bool) -> None:
        super().__init__()
        self._job = job
        self.worker_id = worker_id
        self.is_low_priority = is_low_priority
        self._predecessors = [job_thread for job_thread in _JOB_THREADS if job_thread.worker_id == worker_id]
        self.events: dict[type, object] = {}  # The latest event of each type, longest pending first.
        self.lock = threading.Lock()
        self.cancel_event = _ThrottlingCancelEvent()
        event_callback: Callable[[object], None] = partial(_store_latest_event, self.events, self.lock)
        if is_low_priority:
            event_callback = partial(_wait_for_other_jobs, self.cancel_event)
        self.job_context = JobContext(event_callback, self.cancel_event)
        self.result: Any = None
        self.error: BaseException | None = None

    def pop_events(self) -> list[object]:
        """Remove and return the progress event and at most one other, so that one poll redraws at most one plot."""
        with self.lock:
            oldest_type = next((event_type for event_type in self.events if event_type is not ProgressEvent), None)
            return [
                self.events.pop(event_type) for event_type in (ProgressEvent, oldest_type) if event_type in self.events
            ]

    def run(self) -> None:
        while self._predecessors:
            self._predecessors.pop().wait()
        try:
            self.job_context.raise_if_cancelled()
            self.result = self._job(self.job_context)
        except BaseException as error:
            self.error = error


# Keeps threads alive after their page is deleted: Qt aborts if a running QThread is destroyed.
_JOB_THREADS: list[_JobThread] = []


@atexit.register
def stop_job_threads() -> None:
    """Cancel every job and wait for its thread to finish."""
    for job_thread in _JOB_THREADS:
        job_thread.job_context.cancel_event.set()
    for job_thread in _JOB_THREADS:
        job_thread.wait()
    _JOB_THREADS.clear()


class Worker(QObject):
    """Runs one background job at a time.

    Each job ends exactly once, on the GUI thread: success, failure or cancellation.

    With `is_low_priority`, a job's events are not reported. Instead it pauses at each one while any other job runs, so
    that it does not compete for the GIL. It must not hold a lock or a transaction when it emits an event.
    """

    event_reported = Signal(object)
    job_ended = Signal()
    job_cancelled = Signal()

    def __init__(self, parent: QObject, is_low_priority: bool = False) -> None:
        super().__init__(parent)
        self._is_low_priority = is_low_priority
        self._job_thread: _JobThread | None = None
        self._poll_count = 0
        self._poll_timer = QTimer(self, interval=POLL_INTERVAL_MS)
        self._poll_timer.timeout.connect(self._poll_job)

    @property
    def is_busy(self) -> bool:
        """Whether a job has started and not yet ended."""
        return self._job_thread is not None

    def start_job(
        self,
        job: Callable[[JobContext], T],
        on_success: Callable[[T], object],
        on_failure: Callable[[BaseException], object],
    ) -> None:
        """Cancel any running job and start `job`. Its result goes to `on_success`, or its exception to `on_failure`."""
        self.cancel()
        _JOB_THREADS[:] = [job_thread for job_thread in _JOB_THREADS if not job_thread.isFinished()]
        self._job_thread = _JobThread(job, id(self), self._is_low_priority)
        self._on_success = on_success
        self._on_failure = on_failure
        _JOB_THREADS.append(self._job_thread)
        self._job_thread.start()
        self._poll_timer.start()

    def cancel(self) -> None:
        """End the job immediately for the GUI. Its thread stops at its next cancellation check."""
        if self._job_thread:
            self._job_thread.job_context.cancel_event.set()
            self._detach_job()
            self.job_cancelled.emit()

    def request_cancellation(self) -> None:
        """Set the job's cancellation flag, but keep waiting for the job's outcome."""
        if self._job_thread:
            self._job_thread.job_context.cancel_event.set()

    def _detach_job(self) -> None:
        self._job_thread = None
        self._poll_timer.stop()
        self.job_ended.emit()

    def _poll_job(self) -> None:
        """Emit the job's pending events and, once it has finished and none remain, deliver its outcome."""
        job_thread = self._job_thread
        if job_thread is None:
            return
        self._poll_count += 1
        job_thread.cancel_event.last_poll_time = time.monotonic()
        is_finished = job_thread.isFinished()
        if is_finished or self._poll_count % POLLS_PER_EVENT == 0:
            for event in job_thread.pop_events():
                self.event_reported.emit(event)
        if not is_finished or job_thread.events or job_thread is not self._job_thread:
            return
        self._detach_job()
        if isinstance(job_thread.error, JobCancelledError):
            self.job_cancelled.emit()
        elif job_thread.error:
            self._on_failure(job_thread.error)
        else:
            self._on_success(job_thread.result)
