"""Progress reporting and cancellation for long-running jobs."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from needlepoint.errors import JobCancelledError


@dataclass(frozen=True)
class ProgressEvent:
    """The completed `fraction` of a job's expected duration, from 0 to 1, and the name of its current `stage`."""

    fraction: float
    stage: str


@dataclass(frozen=True)
class JobContext:
    """An event callback and a cancellation flag for one job. The callback runs on the job's thread.

    Each event contains the complete state so far, so a slow listener can discard all but the latest of each type.
    """

    event_callback: Callable[[object], None] | None = None
    cancel_event: threading.Event = field(default_factory=threading.Event)

    def raise_if_cancelled(self) -> None:
        """Raise `JobCancelledError` if `cancel_event` is set."""
        if self.cancel_event.is_set():
            raise JobCancelledError

    def emit_event(self, event: object) -> None:
        """Pass `event` to `event_callback`, or raise `JobCancelledError` if the job is cancelled."""
        self.raise_if_cancelled()
        if self.event_callback:
            self.event_callback(event)


DEFAULT_JOB_CONTEXT = JobContext()
