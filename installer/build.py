"""Build the bundle in dist/, then this system's installers beside it."""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from installer import linux_packages
from needlepoint import __version__

INSTALLER_DIRECTORY = Path(__file__).parent
ROOT = INSTALLER_DIRECTORY.parent
DIST_DIRECTORY = ROOT / "dist"
BUILD_DIRECTORY = ROOT / "build"
BUNDLE_DIRECTORY = DIST_DIRECTORY / "Needlepoint"
MAX_INSTALLED_BYTES = 400e6
MAX_DOWNLOAD_BYTES = 130e6


def _require_executable(name: str, install_hint: str, *extra_directories: str) -> str:
    """Return the path of the executable `name` on PATH or in `extra_directories`, or exit with `install_hint`."""
    if path := shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *extra_directories])):
        return path
    sys.exit(f"Building needs {name}. {install_hint}")


def _build_linux_packages(file_stem: str, temporary_directory: Path) -> Iterator[Path]:
    yield linux_packages.build_portable_archive(BUNDLE_DIRECTORY, DIST_DIRECTORY / f"{file_stem}-linux.tar.xz")
    yield linux_packages.build_debian_package(BUNDLE_DIRECTORY, temporary_directory, DIST_DIRECTORY)


def _build_windows_installer(file_stem: str, temporary_directory: Path) -> Iterator[Path]:
    makensis = _require_executable("makensis", "Install NSIS 3.", r"C:\Program Files (x86)\NSIS")
    installer_path = DIST_DIRECTORY / f"{file_stem}-setup.exe"
    values = {
        "VERSION": __version__,
        "BUNDLE": BUNDLE_DIRECTORY,
        "ICON": BUILD_DIRECTORY / "build" / "needlepoint.ico",
        "OUT": installer_path,
    }
    defines = [f"-D{name}={value}" for name, value in values.items()]
    subprocess.run([makensis, "-V2", *defines, INSTALLER_DIRECTORY / "windows" / "needlepoint.nsi"], check=True)
    yield installer_path


def _build_macos_image(file_stem: str, temporary_directory: Path) -> Iterator[Path]:
    subprocess.run(["ditto", DIST_DIRECTORY / "Needlepoint.app", temporary_directory / "Needlepoint.app"], check=True)
    (temporary_directory / "Applications").symlink_to("/Applications")
    image_path = DIST_DIRECTORY / f"{file_stem}-macos.dmg"
    create_command = ["hdiutil", "create", "-ov", "-format", "ULMO", "-volname", "Needlepoint"]
    subprocess.run([*create_command, "-srcfolder", str(temporary_directory), str(image_path)], check=True)
    yield image_path


def _check_size(path: Path, size_bytes: int, max_bytes: float) -> bool:
    """Print the size of `path`, and return True if `size_bytes` is at most `max_bytes`."""
    print(f"{path.relative_to(ROOT)}: {size_bytes / 1e6:.0f} MB, of at most {max_bytes / 1e6:.0f}", flush=True)
    return size_bytes <= max_bytes


def main() -> int:
    """Build the bundle and installers, and return the exit code, which is 1 if any exceeds its size limit."""
    parser = argparse.ArgumentParser(prog="python run.py build", description=__doc__)
    parser.add_argument("--bundle-only", action="store_true", help="make no installer or archive")
    arguments = parser.parse_args()
    if sys.platform == "linux":
        for name in ("objdump", "strip", "xz", "dpkg-shlibdeps"):
            _require_executable(name, "Build on Debian or Ubuntu, after: sudo apt install binutils dpkg-dev xz-utils")
    pyinstaller_command = [
        sys.executable,
        "-m",
        "PyInstaller",
        "--noconfirm",
        "--clean",
        "--log-level=WARN",
        "build.spec",
    ]
    if exit_code := subprocess.call(pyinstaller_command, cwd=ROOT):
        return exit_code
    size_checks = [
        _check_size(BUNDLE_DIRECTORY, linux_packages.compute_directory_size(BUNDLE_DIRECTORY), MAX_INSTALLED_BYTES)
    ]
    if sys.platform == "linux":
        print(f"It needs glibc {linux_packages.find_required_glibc_version(BUNDLE_DIRECTORY)} or newer.", flush=True)
    if not arguments.bundle_only:
        build_packages = {
            "linux": _build_linux_packages,
            "win32": _build_windows_installer,
            "darwin": _build_macos_image,
        }[sys.platform]
        with tempfile.TemporaryDirectory() as temporary_directory:
            for package_path in build_packages(
                f"Needlepoint-{__version__}-{platform.machine().lower()}", Path(temporary_directory)
            ):
                size_checks.append(_check_size(package_path, package_path.stat().st_size, MAX_DOWNLOAD_BYTES))
    return 0 if all(size_checks) else 1


if __name__ == "__main__":
    sys.exit(main())
