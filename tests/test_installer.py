"""The bundle's content rules and the setup script, run.py. `.ci/run` builds and runs the bundle itself."""

import ast
import re
import runpy
import shutil
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

import run
from installer import contents, metadata, notices
from installer.package import stage_package
from installer.runtime import restore_environment
from needlepoint.gui.system import BASE_LIBRARIES, MIN_GLIBC_VERSIONS, MIN_MACOS_VERSION, X11_LIBRARIES
from needlepoint.methods.catalogue import METHODS

PROJECT_ROOT = run.ROOT
PROJECT_METADATA = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def test_constraints_satisfy_every_requirement():
    lines = run.CONSTRAINTS.read_text(encoding="utf-8").splitlines()
    pairs = (line.split("==") for line in lines if not line.startswith("#"))
    pins = {canonicalize_name(name): version for name, version in pairs}
    for group in (PROJECT_METADATA["dependencies"], *PROJECT_METADATA["optional-dependencies"].values()):
        for requirement in map(Requirement, group):
            assert pins[canonicalize_name(requirement.name)] in requirement.specifier


@pytest.mark.parametrize("version", ["3.9.6", "3.10.13", "3.11.0", "3.14.0", "3.14.1", "3.14.2", "3.15.0"])
def test_setup_script_version_check_matches_requires_python(version, monkeypatch):
    exit_message = ""
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", tuple(map(int, version.split("."))))
        try:
            runpy.run_path(run.__file__)
        except SystemExit as system_exit:
            exit_message = system_exit.code
    if version in SpecifierSet(PROJECT_METADATA["requires-python"]):
        assert not exit_message
    else:
        # The script runs before the package is installed, so its message cannot come from a catalog.
        assert re.findall(r"3(?:\.\d+)+", exit_message) == ["3.11", "3.14", "3.14.1", version]


def test_setup_script_parses_as_python_3_7():
    assert ast.parse(Path(run.__file__).read_bytes(), feature_version=(3, 7)).body


def test_unsupported_system_is_reported_before_installation(monkeypatch):
    monkeypatch.setattr(run, "describe_unsupported_system", lambda: "Too old.")
    monkeypatch.setattr(run, "install_requirements", lambda extra: pytest.fail("pip was started"))
    with pytest.raises(SystemExit, match="Too old"):
        run.main(["cli"])


def test_minimum_os_versions_match_installed_qt_wheel():
    linux_tags = [f"manylinux_{major}_{minor}_{machine}" for machine, (major, minor) in MIN_GLIBC_VERSIONS.items()]
    tag = distribution("PySide6_Essentials").read_text("WHEEL").split("Tag: ")[1].split()[0]
    assert tag.split("-")[-1] in (*linux_tags, f"macosx_{MIN_MACOS_VERSION}_0_universal2", "win_amd64")
    assert metadata.MACOS_INFO_PLIST["LSMinimumSystemVersion"] == "14.0"


def test_build_packages_include_every_gui_library():
    packages = (PROJECT_ROOT / "installer/linux/build-packages.txt").read_text(encoding="utf-8").split()
    assert {debian_package for debian_package, _ in (BASE_LIBRARIES | X11_LIBRARIES).values()} <= set(packages)


def test_dynamically_imported_methods_are_bundled(tmp_path):
    assert {f"needlepoint.methods.{spec.estimator_path.split(':')[0]}" for spec in METHODS} <= set(
        contents.list_package_modules(stage_package(tmp_path))
    )


def test_bundle_includes_guide_example_model_and_weights(tmp_path):
    bundled_paths = {
        Path(target_directory, Path(source).name).as_posix()
        for source, target_directory in contents.list_data_files(stage_package(tmp_path))
    }
    assert {
        "needlepoint/resources/docs/guide.md",
        "needlepoint/resources/examples/wisconsin-diagnostic.needlepoint",
        "needlepoint/resources/outliner/weights.npz",
    } <= bundled_paths


def test_rust_wheel_notice_lists_its_crates():
    text = notices._build_wheel_notice(distribution("pyrage"))[1]
    assert "Permission is hereby granted" in text
    assert re.search(r"^curve25519-dalek [\d.]+; BSD-3-Clause; \w", text, re.MULTILINE)


@pytest.mark.parametrize(
    ("library_path", "module_name"),
    [
        ("PySide6/Qt/lib/libQt6VirtualKeyboard.so.6", "VirtualKeyboard"),
        ("PySide6/Qt6Network.dll", "Network"),
        ("QtLottie.framework/A/QtLottie", "Lottie"),
    ],
)
def test_unapproved_qt_module_fails_the_build(library_path, module_name):
    contents.check_qt_modules(["libQt6Core.so.6", "PySide6/QtWidgets.pyd"])
    with pytest.raises(SystemExit, match=module_name):
        contents.check_qt_modules([library_path])


def test_plugin_filter_retains_only_listed_plugins():
    listed_plugins = [(name, "PySide6/plugins/platforms") for name in ("qwindows.dll", "libqcocoa.dylib", "libqxcb.so")]
    unlisted_plugins = [(name, "PySide6/Qt/plugins/any") for name in ("libqvnc.so", "qtvirtualkeyboardplugin.dll")]
    assert contents.filter_qt_plugins(listed_plugins + unlisted_plugins) == listed_plugins


@pytest.mark.parametrize("user_environment", [{}, {"LD_LIBRARY_PATH": "/own"}])
def test_restore_environment_removes_bundle_library_paths(user_environment):
    environment = {"LD_LIBRARY_PATH": "/bundle", "QT_PLUGIN_PATH": "/bundle/plugins", "HOME": "/home"}
    environment |= {f"{name}_ORIG": value for name, value in user_environment.items()}
    restore_environment(environment)
    assert environment == {"HOME": "/home"} | user_environment


def test_requirements_are_reinstalled_only_after_failure_or_change(tmp_path, monkeypatch):
    pip_targets = []
    exit_codes = iter([1, 0, 0])
    monkeypatch.setattr(run, "VENV", tmp_path)
    monkeypatch.setattr(run, "CONSTRAINTS", Path(shutil.copy(run.CONSTRAINTS, tmp_path)))
    monkeypatch.setattr(run, "ensure_environment", lambda: None)

    def record_pip_call(*arguments, working_directory):
        pip_targets.append(arguments[-1])
        return next(exit_codes)

    monkeypatch.setattr(run, "run_python", record_pip_call)
    assert not run.install_requirements("test")
    assert run.install_requirements("test")
    assert run.install_requirements("test")
    assert run.install_requirements()
    assert pip_targets == [".[test]", ".[test]"]
    run.CONSTRAINTS.write_text("numpy==3\n")
    assert run.install_requirements()
    assert pip_targets[2:] == ["."]
