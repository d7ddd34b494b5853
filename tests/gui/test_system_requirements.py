"""The checks of the operating system and its libraries that run before Qt starts.

The module under test cannot import the message catalogs, so these tests check only the values in its messages.
"""

import os
import re
import sys
from pathlib import Path

import pytest

from needlepoint.gui import system


@pytest.mark.skipif(sys.platform != "linux", reason="the user installs these libraries only on Linux")
def test_missing_library_message_names_its_package(monkeypatch):
    monkeypatch.setattr(system, "_try_load_library", lambda library: "cursor" not in library)
    assert "sudo apt install libxcb-cursor0\n" in system.describe_launch_problem("xcb")
    assert system.describe_launch_problem("offscreen") == ""


@pytest.mark.skipif(sys.platform == "win32", reason="the Windows installer checks the version itself")
@pytest.mark.parametrize(
    ("system_name", "release", "machine", "glibc_version", "expected_values"),
    [
        ("Darwin", "22.6.0", "arm64", (), ["macOS", "14"]),
        ("Darwin", "23.0.0", "arm64", (), []),
        ("Linux", "5.10.0", "x86_64", (2, 31), ["glibc", "2.34", "2.31"]),
        ("Linux", "5.14.0", "x86_64", (2, 34), []),
        ("Linux", "6.1.0", "aarch64", (2, 36), ["glibc", "2.39", "2.36"]),
        ("Linux", "6.6.0", "x86_64", (), ["glibc", "2.34", "C library"]),
    ],
)
def test_unsupported_system_message_gives_required_and_installed_versions(
    monkeypatch, system_name, release, machine, glibc_version, expected_values
):
    monkeypatch.setattr(os, "uname", lambda: os.uname_result((system_name, "clinic", release, "", machine)))
    monkeypatch.setattr(system, "_get_glibc_version", lambda: glibc_version)
    monkeypatch.setattr(system, "_try_load_library", lambda library: True)
    problem = system.describe_launch_problem("offscreen")
    assert re.search(".*".join(map(re.escape, expected_values)), problem)
    assert bool(problem) == bool(expected_values)


def test_fallback_libraries_load_only_if_missing_and_in_dependency_order(tmp_path, monkeypatch):
    dependencies = {"a": {"b"}, "b": {"c"}, "c": set(), "installed": set(), "unloadable": {"absent"}}
    loaded_fallbacks = []

    def try_load_library(library):
        name = Path(library).name
        if name == library:
            return name == "installed"
        if dependencies[name] <= set(loaded_fallbacks):
            loaded_fallbacks.append(name)
        return name in loaded_fallbacks

    for name in dependencies:
        (tmp_path / name).touch()
    monkeypatch.setattr(system, "_try_load_library", try_load_library)
    system._load_fallback_libraries(tmp_path)
    assert loaded_fallbacks == ["c", "b", "a"]
