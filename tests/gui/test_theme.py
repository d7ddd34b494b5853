"""Switching between the light and dark colour schemes."""

from PySide6.QtCore import Qt

from needlepoint.gui.help import UserGuideDialog
from needlepoint.gui.theme import DARK, LIGHT, THEME


def get_corner_colour(widget):
    return widget.grab().toImage().pixelColor(1, 1).name()


def test_colour_scheme_applies_to_existing_and_new_widgets(window, qtbot):
    try:
        THEME.apply_colour_scheme(Qt.ColorScheme.Dark)
        qtbot.waitUntil(
            lambda: (get_corner_colour(window.patient), get_corner_colour(window.sidebar)) == (DARK.window, DARK.card)
        )
        window.navigate_to("Models")
        assert get_corner_colour(window.models) == DARK.window
        assert get_corner_colour(UserGuideDialog(window)) == DARK.window
    finally:
        THEME.apply_colour_scheme(Qt.ColorScheme.Light)
    qtbot.waitUntil(
        lambda: (get_corner_colour(window.patient), get_corner_colour(window.models)) == (LIGHT.window, LIGHT.window)
    )
