"""Markdown tables and timing for benchmark results."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class MarkdownTable:
    """A titled table whose `str` is Markdown."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def __str__(self) -> str:
        all_rows = [self.header, ["---"] * len(self.header), *self.rows]
        return f"### {self.title}\n\n" + "".join(f"| {' | '.join(map(str, row))} |\n" for row in all_rows)


def time_call(function: Callable[[], Any], repeat_count: int = 1) -> tuple[float, Any]:
    """Call `function` `repeat_count` times, and return `(shortest_seconds, last_result)`."""
    times = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start_time)
    return min(times), result


def format_duration(seconds: float) -> str:
    """Format `seconds` to three significant digits, in milliseconds or seconds."""
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
