"""Entry point of the bundled console program."""

import multiprocessing
import sys

from needlepoint.gui.system import describe_unsupported_system

# A worker process re-executes this program. freeze_support() runs the worker and exits, so main() is not reached.
multiprocessing.freeze_support()
if problem := describe_unsupported_system():
    sys.exit(problem)

from needlepoint.cli import main  # noqa: E402

main()
