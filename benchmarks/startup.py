"""Benchmarks the time from launch to a complete window, for the built bundle and for Orange 3.

Each program runs on a virtual display that is sampled every 10 ms. It is ready at the first frame that matches its
final stable frame, so neither a splash screen nor an empty window counts.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.environments import ensure_isolated_python
from benchmarks.reporting import MarkdownTable, format_duration

BUNDLE_DIRECTORY = Path(__file__).parents[1] / "dist" / "Needlepoint"
ORANGE_REQUIREMENTS = ("Orange3==3.40.0", "PyQt6==6.12.2", "PyQt6-WebEngine==6.140.1")
# These settings stop Orange from accessing the network at start-up.
ORANGE_SETTINGS = "[startup]\ncheck-updates=false\n[notifications]\ncheck-notifications=false\n"
SCREEN_WIDTH = 1366
SCREEN_HEIGHT = 768
LAUNCH_COUNT = 7
MAX_CHANGED_PIXEL_FRACTION = 0.002  # Between matching frames; allows for a blinking caret.
MIN_WINDOW_AREA_FRACTION = 0.3  # A main window covers more of the screen than this, and a message box less.
STABLE_SECONDS = 2.0
LAUNCH_TIMEOUT_SECONDS = 120.0


@dataclass(frozen=True)
class Frame:
    """One screen capture, with the seconds since launch and the process's memory use."""

    seconds: float
    pixels: np.ndarray
    resident_bytes: int

    def is_similar_to(self, other: "Frame") -> bool:
        """Return True if the two frames are nearly identical."""
        return bool(np.mean(self.pixels != other.pixels) < MAX_CHANGED_PIXEL_FRACTION)


@contextmanager
def _open_virtual_display(directory: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Start a black Xvfb display, and yield its name and a live view of every fourth pixel on each axis."""
    size = f"{SCREEN_WIDTH}x{SCREEN_HEIGHT}x24"
    command = ["Xvfb", "-displayfd", "1", "-br", "-noreset", "-screen", "0", size, "-fbdir", str(directory)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            display = f":{server.stdout.readline().strip()}"
            file = directory / "Xvfb_screen0"
            header_bytes = file.stat().st_size - 4 * SCREEN_WIDTH * SCREEN_HEIGHT
            yield display, np.memmap(file, np.uint32, "r", header_bytes, (SCREEN_HEIGHT, SCREEN_WIDTH))[::4, ::4]
        finally:
            server.terminate()


def _wait_for_stable_window(process: subprocess.Popen, screen: np.ndarray, start_time: float) -> tuple[Frame, Frame]:
    """Return the first frame of the complete window, and the frame after it was unchanged for `STABLE_SECONDS`."""
    last_changed_frame = None
    while process.poll() is None and (seconds := time.perf_counter() - start_time) < LAUNCH_TIMEOUT_SECONDS:
        resident_pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
        frame = Frame(seconds, np.array(screen), resident_pages * os.sysconf("SC_PAGE_SIZE"))
        if last_changed_frame is None or not frame.is_similar_to(last_changed_frame):
            last_changed_frame = frame
        elif (
            seconds - last_changed_frame.seconds > STABLE_SECONDS
            and np.mean(frame.pixels != 0) > MIN_WINDOW_AREA_FRACTION
        ):
            return last_changed_frame, frame
        time.sleep(0.01)
    raise RuntimeError(f"{process.args!r} exited or showed no stable window within {LAUNCH_TIMEOUT_SECONDS} seconds")


def _measure_launch(command: Sequence[str | Path], home_directory: Path) -> tuple[Frame, Frame]:
    with _open_virtual_display(home_directory) as (display, screen):
        environment = {"HOME": str(home_directory), "DISPLAY": display, "PATH": os.defpath, "LANG": "C.UTF-8"}
        start_time = time.perf_counter()
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            try:
                return _wait_for_stable_window(process, screen, start_time)
            finally:
                process.kill()


def _format_megabytes(size_bytes: float) -> str:
    return f"{size_bytes / 1e6:,.0f} MB"


def _build_row(name: str, directory: Path, launches: list[tuple[Frame, Frame]]) -> list[str]:
    seconds = [ready_frame.seconds for ready_frame, _ in launches]
    memory = [
        _format_megabytes(median(frame.resident_bytes for frame in frames)) for frames in zip(*launches, strict=True)
    ]
    size = sum(file.lstat().st_size for file in directory.rglob("*") if not file.is_dir())
    range_text = f"{format_duration(min(seconds))} to {format_duration(max(seconds))}"
    return [name, format_duration(median(seconds)), range_text, *memory, _format_megabytes(size)]


def run(data_directory: Path) -> Iterator[MarkdownTable]:
    """Yield this benchmark's table, or nothing if Linux, Xvfb or the bundle is unavailable."""
    if not (sys.platform == "linux" and shutil.which("Xvfb") and BUNDLE_DIRECTORY.is_dir()):
        print("startup is skipped: it needs Linux, Xvfb, and `python run.py build --bundle-only`.", file=sys.stderr)
        return
    orange_directory = ensure_isolated_python(*ORANGE_REQUIREMENTS).parents[1]
    commands: list[list[str | Path]] = [
        [BUNDLE_DIRECTORY / "needlepoint"],
        [orange_directory / "bin/python", "-m", "Orange.canvas", "--no-splash", "--no-welcome"],
    ]
    with tempfile.TemporaryDirectory() as temporary_directory:
        settings = Path(temporary_directory, ".config/biolab.si/Orange.ini")
        settings.parent.mkdir(parents=True)
        settings.write_text(ORANGE_SETTINGS)
        # The programs alternate. The first round only warms the caches and is discarded.
        rounds = [
            [_measure_launch(command, Path(temporary_directory)) for command in commands]
            for _ in range(LAUNCH_COUNT + 1)
        ][1:]
    needlepoint_launches, orange_launches = ([launch_pair[index] for launch_pair in rounds] for index in range(2))
    ratio = median(ready_frame.seconds for ready_frame, _ in orange_launches) / median(
        ready_frame.seconds for ready_frame, _ in needlepoint_launches
    )
    yield MarkdownTable(
        f"Warm start-up, median of {LAUNCH_COUNT}: Orange takes {ratio:.1f} times as long",
        ["Program", "Ready", "Range", "Memory then", f"Memory {STABLE_SECONDS:.0f} s later", "Installed"],
        [
            _build_row("Needlepoint, first launch", BUNDLE_DIRECTORY, needlepoint_launches),
            _build_row(
                f"Orange {ORANGE_REQUIREMENTS[0].split('==')[1]}, empty canvas", orange_directory, orange_launches
            ),
        ],
    )
