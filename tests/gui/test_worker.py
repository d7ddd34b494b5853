"""The priority of background jobs."""

import threading

from PySide6.QtCore import QObject

from needlepoint.gui.worker import Worker


def test_low_priority_job_pauses_at_an_event_until_other_jobs_end(qtbot):
    parent = QObject()
    release = threading.Event()
    reached_event = threading.Event()
    results = []

    def emit_and_return(job_context):
        reached_event.set()
        job_context.emit_event("progress")
        return "low priority"

    Worker(parent).start_job(lambda _: release.wait(30), lambda _: None, results.append)
    Worker(parent, is_low_priority=True).start_job(emit_and_return, results.append, results.append)
    qtbot.waitUntil(reached_event.is_set)
    qtbot.wait(100)
    results_while_blocked = list(results)
    release.set()
    qtbot.waitUntil(lambda: bool(results))
    assert results_while_blocked == []
    assert results == ["low priority"]
