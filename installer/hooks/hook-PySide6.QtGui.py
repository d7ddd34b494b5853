"""Replaces PyInstaller's hook, which takes every plugin: GPL-only ones, network ones and the whole of GTK."""

from PyInstaller.utils.hooks.qt import add_qt6_dependencies

from installer.contents import filter_qt_plugins

hiddenimports, binaries, datas = add_qt6_dependencies(__file__)
binaries = filter_qt_plugins(binaries)
