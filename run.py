"""Set Needlepoint up in .venv, and run it. Needs only Python 3.11 to 3.14.

python run.py [FILE]        open the window
python run.py test [...]    run the tests; the rest goes to pytest
python run.py coverage      run the tests, and report their coverage in htmlcov/
python run.py cli ...       run needlepoint-cli
python run.py lint          check style, types and imports
python run.py build [...]   build this system's installers in dist/
python run.py examples      rebuild the example models
python run.py outliner ...  train the network that outlines nuclei
python run.py bench ...     run benchmarks
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

# An older Python must reach this check, so this file uses only 3.7 syntax. pyproject.toml explains the versions.
if not (3, 11) <= sys.version_info < (3, 15) or sys.version_info[:3] == (3, 14, 1):
    current_version = ".".join(map(str, sys.version_info[:3]))
    sys.exit(f"Needlepoint needs Python 3.11 to 3.14, other than 3.14.1. This is Python {current_version}.")

import tomllib
import venv
from importlib.util import find_spec

from gui.system import describe_launch_problem, describe_unsupported_system
from installer.package import stage_package

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS_DIRECTORY = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = SCRIPTS_DIRECTORY / ("python.exe" if os.name == "nt" else "python")
CONSTRAINTS = ROOT / "constraints.txt"


def run_python(*arguments: str, working_directory: Path | None = None, import_path: Path | None = None) -> int:
    """Run the Python of .venv with `arguments`, and return its exit code.

    `import_path` becomes PYTHONPATH. -P keeps the current directory out of sys.path.
    """
    environment = os.environ | {"PYTHONPATH": str(import_path)} if import_path else None
    return subprocess.call([PYTHON, "-P", *arguments], cwd=working_directory, env=environment)


def ensure_environment() -> None:
    """Create .venv, unless a complete one exists."""
    marker_path = VENV / "finished"
    if marker_path.exists() and PYTHON.exists():
        return
    if not find_spec("ensurepip"):
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        sys.exit(f"This Python cannot make an environment. On Debian or Ubuntu: sudo apt install python{version}-venv")
    shutil.rmtree(VENV, ignore_errors=True)
    venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    marker_path.touch()


def install_requirements(extra: str = "") -> bool:
    """Install the project with the optional dependency group `extra`, and return True on success.

    pip is skipped if the same requirements are already installed.
    """
    ensure_environment()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    requirements_digest = hashlib.sha256(
        repr((ROOT, project["project"], project["tool"]["setuptools"], CONSTRAINTS.read_bytes())).encode()
    ).hexdigest()
    stamp_path = VENV / f"installed-{extra or 'app'}"
    if stamp_path.exists() and stamp_path.read_text(encoding="ascii") == requirements_digest:
        return True
    print(f"Installing the {extra or 'application'} libraries in {VENV}...", file=sys.stderr, flush=True)
    # Wheels only, so that no compiler is needed.
    pip_arguments = ("-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--only-binary", ":all:")
    if run_python(
        *pip_arguments,
        "--constraint",
        CONSTRAINTS.name,
        "--editable",
        f".[{extra}]" if extra else ".",
        working_directory=ROOT,
    ):
        return False
    for path in (stamp_path, VENV / "installed-app"):
        path.write_text(requirements_digest, encoding="ascii")
    return True


def prepare_environment(extra: str = "", qt_platform: str | None = None) -> None:
    """Install the requirements of `extra`, or exit with the reason.

    With `qt_platform`, first check that Qt can start.
    """
    error_message = describe_unsupported_system() if qt_platform is None else describe_launch_problem(qt_platform)
    if error_message:
        sys.exit(error_message)
    if not install_requirements(extra):
        sys.exit("The libraries could not be installed; pip's reason is above. The first run needs the internet.")


def run_linters() -> int:
    """Run every linter, even after one fails, and return 1 if any failed."""
    staging_directory = stage_package()
    exit_codes = [
        run_python("-m", *check.split(), working_directory=ROOT)
        for check in ("ruff check", "ruff format --check", "mypy")
    ]
    return int(
        any(
            [
                *exit_codes,
                subprocess.call([SCRIPTS_DIRECTORY / "lint-imports", ROOT / "pyproject.toml"], cwd=staging_directory),
            ]
        )
    )


def main(arguments: list[str]) -> int:
    """Run the command in `arguments`, and return its exit code."""
    command = arguments[0] if arguments else ""
    command_arguments = arguments[1:]
    if command in ("help", "-h", "--help"):
        print(__doc__)
        return 0
    if command in ("test", "coverage"):
        prepare_environment("test", os.environ.get("QT_QPA_PLATFORM", "offscreen"))
        if not install_requirements("reference"):
            print("py-earth2 could not be installed here, so the comparisons with it are skipped.", file=sys.stderr)
        options = ["--numprocesses=auto", "--maxprocesses=4", "--dist=loadgroup"]
        if command == "coverage":
            options += ["--cov", "--cov-report=term", "--cov-report=html"]
        return run_python("-m", "pytest", *options, *command_arguments, working_directory=ROOT)
    if command == "lint":
        prepare_environment("lint")
        return run_linters()
    if command == "cli":
        prepare_environment()
        return subprocess.call([SCRIPTS_DIRECTORY / "needlepoint-cli", *command_arguments])
    if command == "build":
        prepare_environment("build", "offscreen")
        return run_python("-m", "installer.build", *command_arguments, import_path=ROOT)
    if command == "examples":
        prepare_environment()
        return run_python("-m", "needlepoint.resources.examples.rebuild", *command_arguments)
    if command == "outliner":
        prepare_environment("outliner")
        return run_python("-m", "outliner", *command_arguments, import_path=ROOT)
    if command == "bench":
        prepare_environment("bench")
        return run_python("-m", "benchmarks", *command_arguments, import_path=ROOT)
    prepare_environment(qt_platform="")
    return run_python("-m", "needlepoint.gui.app", *arguments)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
