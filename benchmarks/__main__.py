"""Run benchmarks and print their tables as Markdown."""

import argparse
import importlib
import sys
import time
from pathlib import Path

from needlepoint.concurrency.workers import worker_processes

# Each is a module of this package with `run(data_directory: Path) -> Iterator[MarkdownTable]`.
BENCHMARKS = (
    "quality",
    "small",
    "svm",
    "mars",
    "networks",
    "training",
    "scale",
    "papers",
    "safeguards",
    "adoption",
    "patients",
    "photos",
    "window",
    "features",
    "register",
    "startup",
)


def main() -> None:
    """Run the benchmarks named on the command line, or all of them."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds papers/, clinical/ and photos/")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; all by default")
    arguments = parser.parse_args()
    if unknown_names := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(sorted(unknown_names))}")
    if not (arguments.data / "papers").is_dir():
        parser.error(f"{arguments.data} has no folder papers/")
    for name in arguments.names or BENCHMARKS:
        start_time = time.perf_counter()
        with worker_processes():  # As in the window and the command line.
            for table in importlib.import_module(f"benchmarks.{name}").run(arguments.data):
                print(table, flush=True)
        print(f"{name} took {time.perf_counter() - start_time:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
