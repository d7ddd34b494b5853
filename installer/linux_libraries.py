"""Decides which of the build machine's shared libraries the Linux bundle includes, and where."""

import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from PyInstaller.depend.bindepend import get_imports

from installer.contents import TocEntry, is_system_library
from needlepoint.gui.system import FALLBACK_LIBRARY_DIRECTORY

# Never bundled: every Linux has these, and the system's other libraries require the system's versions.
CORE_LIBRARY_PATTERN = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util|gcc_s|stdc\+\+))\.so")
# libxkbcommon and libxkbcommon-x11 share private structures, so mixing a bundled and a system copy crashes.
XKBCOMMON_PREFIX = "libxkbcommon"
# CUPS is never bundled: a system without it has no printer, and it depends on TLS and Kerberos libraries.
PRINT_PLUGIN_DIRECTORY = "plugins/printsupport"


def _find_system_dependencies(entries: Iterable[TocEntry]) -> dict[str, str]:
    """Return the paths, by name, of the non-core system libraries that `entries` link to."""
    dependencies = (dependency for _, source, _ in entries for dependency in get_imports(source))
    return {
        name: path
        for name, path in dependencies
        if path and is_system_library(path) and not CORE_LIBRARY_PATTERN.match(name)
    }


def _strip_binary(entry: TocEntry, work_directory: Path) -> TocEntry:
    """Return `entry` with a stripped copy as its source if it is one of Python's own binaries.

    Those can consist mostly of debug symbols. Binaries from wheels are unchanged, because strip breaks some.
    """
    name, source, type_code = entry
    if type_code == "SYMLINK" or not (name.startswith("libpython") or "lib-dynload" in name):
        return entry
    stripped_path = work_directory / Path(name).name
    subprocess.run(["strip", "--strip-unneeded", "-o", stripped_path, source], check=True)
    return name, str(stripped_path), type_code


def arrange_libraries(entries: list[TocEntry], work_directory: Path) -> list[TocEntry]:
    """Return `entries` with Qt's system libraries moved to the fallback directory.

    The application loads those only if the system lacks them. Core and printing libraries are removed.
    """
    package_binaries = [
        entry for entry in entries if entry[2] in ("BINARY", "EXTENSION") and not is_system_library(entry[1])
    ]
    python_dependencies = _find_system_dependencies(entry for entry in package_binaries if "PySide6" not in entry[0])
    qt_dependencies = _find_system_dependencies(
        entry for entry in package_binaries if "PySide6" in entry[0] and PRINT_PLUGIN_DIRECTORY not in entry[0]
    )
    print_dependencies = set(
        _find_system_dependencies(entry for entry in package_binaries if PRINT_PLUGIN_DIRECTORY in entry[0])
    ) - {*qt_dependencies, *python_dependencies}
    fallback_libraries = {
        name: path
        for name, path in qt_dependencies.items()
        if not (name in python_dependencies or name.startswith(XKBCOMMON_PREFIX))
    }
    excluded_names = {*fallback_libraries, *print_dependencies}
    bundled_entries = [
        _strip_binary(entry, work_directory)
        for entry in entries
        if not (entry[0] in excluded_names or CORE_LIBRARY_PATTERN.match(entry[0]))
    ]
    return bundled_entries + [
        (f"{FALLBACK_LIBRARY_DIRECTORY}/{name}", path, "BINARY") for name, path in sorted(fallback_libraries.items())
    ]
