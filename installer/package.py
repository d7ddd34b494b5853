"""Assembles the source directories into the layout of the installed package. Uses only the standard library.

Python finds them through setuptools' editable install, but mypy, import-linter and PyInstaller need real directories.
"""

import shutil
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
STAGING_DIRECTORY = ROOT / "build" / "package"


def stage_package(output_directory: Path = STAGING_DIRECTORY) -> Path:
    """Replace `output_directory` with a copy of the package as pyproject.toml maps it, and return that directory."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    shutil.rmtree(output_directory, ignore_errors=True)
    for package, source in project["tool"]["setuptools"]["package-dir"].items():
        shutil.copytree(
            ROOT / source, output_directory.joinpath(*package.split(".")), ignore=shutil.ignore_patterns("__pycache__")
        )
    return output_directory
