"""Checks the operating system and its libraries before Qt starts.

run.py imports this module before anything is installed, so it can import only the standard library.
"""

import ctypes
import os
import sys
from contextlib import suppress
from pathlib import Path

# The oldest systems for which the pinned Qt version has wheels.
MIN_MACOS_VERSION = 14
MIN_DARWIN_VERSION = 23  # The kernel version of that macOS release.
MIN_GLIBC_VERSIONS = {"x86_64": (2, 34), "aarch64": (2, 39)}
FALLBACK_LIBRARY_DIRECTORY = "spare-libraries"  # In the portable Linux bundle, holds copies of desktop libraries.

# The shared libraries that Qt needs on Linux, mapped to (Debian or Ubuntu package, Fedora package).
BASE_LIBRARIES = {
    "libGL.so.1": ("libgl1", "libglvnd-glx"),
    "libEGL.so.1": ("libegl1", "libglvnd-egl"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon"),
}
X11_LIBRARIES = {
    "libX11-xcb.so.1": ("libx11-xcb1", "libX11-xcb"),
    "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11"),
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm"),
    "libxcb-image.so.0": ("libxcb-image0", "xcb-util-image"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms"),
    "libxcb-render-util.so.0": ("libxcb-render-util0", "xcb-util-renderutil"),
    "libxcb-randr.so.0": ("libxcb-randr0", "libxcb"),
    "libxcb-shape.so.0": ("libxcb-shape0", "libxcb"),
    "libxcb-sync.so.1": ("libxcb-sync1", "libxcb"),
    "libxcb-xfixes.so.0": ("libxcb-xfixes0", "libxcb"),
}


def ensure_standard_streams() -> None:
    """Replace missing stdout and stderr with the null device.

    A windowed Windows program has no standard streams, and libraries write to them regardless.
    """
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115


def _get_glibc_version() -> tuple[int, ...]:
    """Return the glibc version as `(major, minor)`, or an empty tuple if the C library is not glibc."""
    if sys.platform == "linux":
        with suppress(OSError, ValueError):
            version = (os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc ")
            return tuple(map(int, version.split(".")[:2]))
    return ()


def describe_unsupported_system() -> str:
    """Return a message if the operating system is too old for the dependencies, and otherwise an empty string.

    Without this check, pip would report only that it found no matching version.
    """
    if sys.platform == "win32":
        return ""
    uname = os.uname()
    # Use the kernel version: macOS reports 10.16 to a Python that was built with an older SDK.
    if uname.sysname == "Darwin" and int(uname.release.split(".")[0]) < MIN_DARWIN_VERSION:
        return f"Needlepoint needs macOS {MIN_MACOS_VERSION} or newer."
    if uname.sysname == "Linux" and _get_glibc_version() < (min_version := MIN_GLIBC_VERSIONS.get(uname.machine, ())):
        required_text, installed_text = (".".join(map(str, version)) for version in (min_version, _get_glibc_version()))
        installed_library = installed_text or "another C library"
        return f"Needlepoint needs a Linux with glibc {required_text} or newer. This one has {installed_library}."
    return ""


def _try_load_library(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def _load_fallback_libraries(directory: Path) -> None:
    """Load from `directory` each shared library that the system lacks."""
    # Prefer the system's copy: only that is certain to match its fonts, drivers and settings.
    pending = [path for path in directory.glob("*") if not _try_load_library(path.name)]
    # A library loads only after its dependencies, so repeat until a pass loads nothing new.
    while (failed := [path for path in pending if not _try_load_library(str(path))]) != pending:
        pending = failed


def describe_launch_problem(qt_platform: str | None = None) -> str:
    """Return the reason why Qt cannot open a window and its remedy, or an empty string if it can.

    Qt itself would abort the process. `qt_platform` defaults to QT_QPA_PLATFORM. In a frozen bundle, this also loads
    the fallback libraries.
    """
    if problem := describe_unsupported_system():
        return problem
    if sys.platform != "linux":
        return ""
    if bundle_directory := getattr(sys, "_MEIPASS", None):
        _load_fallback_libraries(Path(bundle_directory, FALLBACK_LIBRARY_DIRECTORY))
    qt_platform = qt_platform or os.environ.get("QT_QPA_PLATFORM", "")
    is_headless = qt_platform.startswith(("offscreen", "minimal", "vnc"))
    is_wayland = "WAYLAND_DISPLAY" in os.environ and qt_platform != "xcb"
    required_libraries = BASE_LIBRARIES if is_headless or is_wayland else BASE_LIBRARIES | X11_LIBRARIES
    if missing_packages := [
        packages for library, packages in required_libraries.items() if not _try_load_library(library)
    ]:
        debian_packages, fedora_packages = (
            " ".join(dict.fromkeys(names)) for names in zip(*missing_packages, strict=True)
        )
        return (
            "Needlepoint's window needs system libraries that this computer lacks. Install them with:\n"
            f"  Debian, Ubuntu:  sudo apt install {debian_packages}\n"
            f"  Fedora:          sudo dnf install {fedora_packages}"
        )
    if not (is_headless or is_wayland or os.environ.get("DISPLAY")):
        return "There is no display to open a window on. Use a desktop session, or needlepoint-cli."
    return ""
