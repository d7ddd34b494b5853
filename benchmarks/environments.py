"""Creates virtual environments for reference implementations whose requirements conflict with Needlepoint's."""

import os
import subprocess
import sys
import venv
from pathlib import Path

from platformdirs import user_cache_path


def ensure_isolated_python(*requirements: str) -> Path:
    """Return the Python executable of an environment with `requirements`, creating it on first use.

    The environment is named after the first requirement.
    """
    environment_directory = user_cache_path("needlepoint-benchmarks") / requirements[0].replace("==", "-")
    python = environment_directory / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not (environment_directory / "ready").exists():
        venv.create(environment_directory, with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True, stdout=sys.stderr)
        (environment_directory / "ready").touch()
    return python
