"""Environment setup for the bundled GUI program, before Qt starts."""

from collections.abc import MutableMapping


def restore_environment(environment: MutableMapping[str, str]) -> None:
    """Remove PyInstaller's search paths from `environment`, so that a PDF viewer does not load bundled libraries.

    This process has already read LD_LIBRARY_PATH, and Qt finds its plugins through an embedded qt.conf.
    """
    for name in ("LD_LIBRARY_PATH", "QT_PLUGIN_PATH", "QML2_IMPORT_PATH"):
        environment.pop(name, None)
    if original := environment.pop("LD_LIBRARY_PATH_ORIG", ""):
        environment["LD_LIBRARY_PATH"] = original
