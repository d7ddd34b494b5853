"""Entry point of the `needlepoint` command, which opens the main window."""

import argparse
import gc
import os
import sys
import tempfile
from pathlib import Path

from needlepoint import __version__
from needlepoint.gui.system import describe_launch_problem, ensure_standard_streams


def main() -> int:
    """Open the main window or run the self-test, and return the exit code."""
    ensure_standard_streams()
    parser = argparse.ArgumentParser(prog="needlepoint", description="Offline decision support for FNAC.")
    parser.add_argument("file", nargs="?", type=Path, help="a model to use, or a table to train on")
    parser.add_argument(
        "--self-test",
        metavar="DIR",
        type=Path,
        help="drive the window through its main job, and leave the reports in DIR",
    )
    parser.add_argument("--version", action="version", version=f"Needlepoint {__version__}")
    arguments = parser.parse_args()
    if error_message := describe_launch_problem():
        print(error_message, file=sys.stderr)
        return 1
    gc.disable()  # Automatic collection slows the imports, and Application collects on a timer instead.
    from needlepoint.gui.application import Application

    if arguments.self_test:
        from needlepoint.gui.self_test import run_self_test

        # Windows cannot delete an open file, such as a window's lock file. That must not fail the self-test.
        with tempfile.TemporaryDirectory(prefix="needlepoint-", ignore_cleanup_errors=True) as temporary_directory:
            os.environ["NEEDLEPOINT_HOME"] = temporary_directory
            return run_self_test(Application(), arguments.self_test)
    return Application().run(arguments.file)


if __name__ == "__main__":
    sys.exit(main())
