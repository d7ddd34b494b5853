"""Colours, fonts and icons, following the system's light or dark setting."""

from dataclasses import asdict, dataclass
from functools import cache
from string import Template

from PySide6.QtCore import QChildEvent, QEvent, QObject, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QFont, QFontDatabase, QIcon, QPainter, QPalette, QPixmap
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QApplication, QMainWindow, QStackedWidget, QWidget
from shiboken6 import isValid

from needlepoint import resources

FONT_FAMILY = "Inter"
ICON_DIRECTORY = resources.FOLDER / "icons"
ICON_GREY = "#7d8a97"  # Legible in both themes, so icons are not redrawn on a theme change.


@dataclass(frozen=True)
class ColourScheme:
    """The colours of one theme. `healthy` and `disease` are distinguishable with colour blindness.

    The field names are also variables in style.qss and the report templates.
    """

    window: str
    card: str
    field: str
    border: str
    edge: str
    text: str
    muted: str
    faint: str
    accent: str
    accent_hover: str
    link: str
    tint: str
    low: str
    low_tint: str
    indeterminate: str
    indeterminate_tint: str
    high: str
    high_tint: str
    healthy: str
    disease: str
    series: tuple[str, ...]

    def get_colour(self, key: str | int) -> QColor:
        """Return the colour whose field name is `key`, or for an integer `key` that of `series`, cyclically."""
        return QColor(self.series[key % len(self.series)] if isinstance(key, int) else getattr(self, key))


# fmt: off
LIGHT = ColourScheme(
    window="#f4f6f8", card="#ffffff", field="#ffffff", border="#e3e8ed", edge="#c5ced7",
    text="#1b2733", muted="#586675", faint="#93a0ad",
    accent="#0f7b84", accent_hover="#0b6870", link="#0b6f78", tint="#e4f3f4",
    low="#1d7049", low_tint="#e2f4ea", indeterminate="#8a5a00", indeterminate_tint="#fdf2d9",
    high="#b3261e", high_tint="#fce9e7", healthy="#3a7cc4", disease="#dd6234",
    series=("#0f8b95", "#dd6234", "#7a5cc7", "#3a7cc4", "#c79500", "#c2478f", "#4f9a3c", "#6b7785"),
)
DARK = ColourScheme(
    window="#12171d", card="#1b222b", field="#141a21", border="#2a343f", edge="#414e5c",
    text="#e6ebf0", muted="#9eabb8", faint="#6a7886",
    accent="#12838d", accent_hover="#1796a1", link="#5ccbd3", tint="#173840",
    low="#6fd3a0", low_tint="#17362a", indeterminate="#f0c060", indeterminate_tint="#3a3018",
    high="#ff9188", high_tint="#432224", healthy="#66a6ea", disease="#f58a5e",
    series=("#3cc0ca", "#f58a5e", "#a890ee", "#66a6ea", "#e5bb3f", "#e87fba", "#80c96c", "#9eabb8"),
)
# fmt: on


class Theme(QObject):
    """The active colour scheme. Custom-painted widgets read `colours`, and plots connect to `changed`."""

    changed = Signal()
    colours = LIGHT
    _style_sheet = ""

    def install(self, app: QApplication) -> None:
        """Set the font, style and icon of `app`, and track the system's colour scheme."""
        load_fonts()
        app.setStyle("Fusion")
        app.setFont(create_text_font(13))
        app.setWindowIcon(QIcon(str(ICON_DIRECTORY / "needlepoint.svg")))
        app.styleHints().colorSchemeChanged.connect(self.apply_colour_scheme)
        self.apply_colour_scheme(app.styleHints().colorScheme())

    def apply_colour_scheme(self, scheme: Qt.ColorScheme) -> None:
        """Apply the palette and style sheet for `scheme` to the whole application."""
        colours = self.colours = DARK if scheme == Qt.ColorScheme.Dark else LIGHT
        palette = QPalette(QColor(colours.card), QColor(colours.window))
        role = QPalette.ColorRole
        for roles, colour in (
            ((role.WindowText, role.Text, role.ButtonText, role.ToolTipText), colours.text),
            ((role.Base, role.AlternateBase, role.ToolTipBase), colours.card),
            ((role.Highlight, role.Accent), colours.accent),
            ((role.HighlightedText,), "#ffffff"),
            ((role.PlaceholderText,), colours.faint),
            ((role.Link,), colours.link),
        ):
            for colour_role in roles:
                palette.setColor(colour_role, QColor(colour))
        app = QApplication.instance()
        assert isinstance(app, QApplication)
        app.setPalette(palette)
        template = Template((resources.FOLDER / "style.qss").read_text(encoding="utf-8"))
        self._style_sheet = template.substitute(asdict(colours), icons=ICON_DIRECTORY.as_posix())
        if app.styleSheet():
            self._restyle_incrementally(app)
        else:
            app.setStyleSheet(self._style_sheet)
        self.changed.emit()

    def _restyle_incrementally(self, app: QApplication) -> None:
        """Give each page an overriding style sheet, because replacing the application's takes most of a second."""
        windows = [widget for widget in app.topLevelWidgets() if widget.parent() is None]
        containers = [
            container
            for window in windows
            if isinstance(window, QMainWindow)
            for container in _list_container_widgets(window)
        ]
        for container in containers:
            container.installEventFilter(self)
        widgets = [
            *windows,
            *(child for container in containers for child in container.children() if isinstance(child, QWidget)),
        ]
        self._schedule_restyle(
            sorted((widget for widget in widgets if widget not in containers), key=QWidget.isVisible)
        )

    def _schedule_restyle(self, widgets: list[QWidget]) -> None:
        """Apply the style sheet to `widgets`, last first, one per event loop iteration."""

        def apply_to_next_widget() -> None:
            widget = widgets.pop()
            if isValid(widget):
                widget.setStyleSheet(self._style_sheet)
            self._schedule_restyle(widgets)

        if widgets:
            QTimer.singleShot(3, self, apply_to_next_widget)

    def eventFilter(self, container: QObject, event: QEvent) -> bool:
        """Apply the overriding style sheet to a page or dialog that is created after a theme change."""
        if isinstance(event, QChildEvent) and event.polished() and isinstance(child := event.child(), QWidget):
            window = child.window()
            if child.styleSheet() != self._style_sheet and not (
                isinstance(window, QMainWindow) and child in _list_container_widgets(window)
            ):
                child.setStyleSheet(self._style_sheet)
        return False


def _list_container_widgets(window: QMainWindow) -> list[QWidget]:
    """Return the widgets that only contain the pages. A style sheet on one of them would restyle every page at once."""
    central_widget = window.centralWidget() or window
    return [
        window,
        central_widget,
        *(child for child in central_widget.children() if isinstance(child, QStackedWidget)),
    ]


THEME = Theme()


def load_fonts() -> None:
    """Register the bundled fonts with Qt."""
    for font_path in sorted((resources.FOLDER / "fonts").glob("*.otf")):
        QFontDatabase.addApplicationFont(str(font_path))


def create_text_font(pixel_size: int, bold: bool = False) -> QFont:
    """Return the application's font at `pixel_size`."""
    font = QFont(FONT_FAMILY)
    font.setPixelSize(pixel_size)
    font.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    font.setHintingPreference(QFont.HintingPreference.PreferVerticalHinting)
    # Inter's contextual alternates draw "->" as an arrow, and use raised hyphens that a PDF search cannot match.
    font.setFeature(QFont.Tag("calt"), 0)
    return font


@cache
def load_icon(name: str, colour: str = ICON_GREY) -> QIcon:
    """Render the SVG icon `name` in `colour`, at a resolution sufficient for 200% display scaling."""
    pixmap = QPixmap(96, 96)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        QSvgRenderer((ICON_DIRECTORY / f"{name}.svg").read_bytes().replace(b"currentColor", colour.encode())).render(
            painter
        )
    return QIcon(pixmap)
