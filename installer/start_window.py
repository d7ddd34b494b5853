"""Entry point of the bundled GUI program."""

import multiprocessing
import os
import sys

from installer.runtime import restore_environment
from needlepoint.gui.app import main

multiprocessing.freeze_support()  # See start_console.py.
restore_environment(os.environ)
os.environ["PYINSTALLER_RESET_ENVIRONMENT"] = "1"  # Makes worker processes set the search paths again.
if sys.platform == "linux" and os.environ.get("QT_QPA_PLATFORM") != "offscreen":
    os.environ["QT_QPA_PLATFORM"] = "xcb"  # On Wayland, the application runs through XWayland.
sys.exit(main())
