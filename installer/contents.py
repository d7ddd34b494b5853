"""Selects the modules and files that the PyInstaller bundle includes."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePath

TocEntry = tuple[str, str, str]  # PyInstaller's (name in the bundle, source path, type code).

# Dependencies reference these, but the application never needs them. readline and gdbm are also GPL.
EXCLUDED_MODULES = [
    *(
        "matplotlib",
        "openpyxl",
        "odf",
        "sqlalchemy",
        "rich",
        "yaml",
        "pygments",
        "hypothesis",
        "pytest",
        "_pytest",
        "mypy",
    ),
    *("imageio", "networkx", "tifffile", "skimage.data", "skimage.io", "PIL.ImageQt", "PIL.ImageTk", "PIL._avif"),
    *("PIL._webp", "PIL._imagingft", "PIL._imagingcms"),
    *("pip", "setuptools", "pkg_resources", "distutils", "_distutils_hack", "pydoc_data", "lib2to3"),
    *("tkinter", "curses", "_curses", "readline", "dbm", "ssl", "_ssl"),
    "_hashlib",  # OpenSSL. hashlib has built-in SHA-256 and BLAKE2.
    *("scipy.cluster", "scipy.io", "scipy.signal", "sklearn.cluster", "sklearn.gaussian_process", "sklearn.manifold"),
    *("PySide6.QtNetwork", "PySide6.QtDBus", "PySide6.QtUiTools", "pyqtgraph.opengl", "sklearn.datasets"),
]
# Imported by scikit-learn's compiled tree code, which PyInstaller cannot analyse.
HIDDEN_IMPORTS = ["sklearn.neighbors._quad_tree"]
QT_PLUGIN_PATTERN = re.compile(
    r"(lib)?(qxcb|qwindows|qcocoa|qoffscreen|qsvg|qsvgicon|cupsprintersupport|qxdgdesktopportal|(compose|ibus)platforminputcontextplugin)"
)
# All of these are LGPL. Some other Qt modules are GPL only.
QT_MODULES = {"Core", "DBus", "Gui", "OpenGL", "OpenGLWidgets", "PrintSupport", "Svg", "Test", "Widgets", "XcbQpa"}
EXCLUDED_FILE_PATTERN = re.compile(
    r"PySide6/(Qt/)?translations/|opengl32sw\.dll|sklearn/datasets/|\.(pyx|pxd|pxi|tp|lib)$"
    r"|^(api-ms-win-.*|ucrtbase|icuuc)\.dll"  # Windows 10 components, which a bundled copy would shadow.
)


def list_package_modules(package_root: Path) -> list[str]:
    """Return the name of every module under `package_root`, because methods and pages are imported dynamically."""
    files = (file for file in package_root.rglob("*.py") if "examples" not in file.relative_to(package_root).parts)
    return sorted(
        ".".join(file.relative_to(package_root).with_suffix("").parts).removesuffix(".__init__") for file in files
    )


def list_data_files(package_root: Path) -> list[tuple[str, str]]:
    """Return `(source_path, bundle_directory)` for every non-Python file under `package_root`."""
    return [
        (str(file), str(file.parent.relative_to(package_root)))
        for file in sorted(package_root.rglob("*"))
        if file.is_file() and file.suffix not in (".py", ".pyc")
    ]


def is_system_library(source: str) -> bool:
    """Return True if `source` is a shared library of the Linux distribution, other than libpython."""
    return source.startswith(("/lib", "/usr/lib")) and bool(re.match("lib(?!python)", Path(source).name))


def should_bundle(name: str) -> bool:
    """Return True unless `name`, a file that PyInstaller collected, matches `EXCLUDED_FILE_PATTERN`."""
    return not EXCLUDED_FILE_PATTERN.search(PurePath(name).as_posix())


def filter_qt_plugins(binaries: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Return `binaries` without unused Qt plugins.

    This must run before PyInstaller's dependency analysis, so that the plugins' libraries are excluded too.
    """
    return [
        (source, destination_directory)
        for source, destination_directory in binaries
        if "plugins" not in PurePath(destination_directory).parts or QT_PLUGIN_PATTERN.fullmatch(PurePath(source).stem)
    ]


def check_qt_modules(file_names: Iterable[str]) -> None:
    """Raise SystemExit if `file_names` includes a Qt module that is not in `QT_MODULES`."""
    module_names = {
        match[1] for name in file_names if (match := re.match(r"(?:lib)?Qt6?([A-Z]\w+)", PurePath(name).name))
    }
    if unapproved_modules := module_names - QT_MODULES:
        raise SystemExit(
            f"The bundle would hold Qt modules that are not in QT_MODULES: {', '.join(sorted(unapproved_modules))}"
        )
