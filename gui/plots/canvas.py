"""Draw a `Chart` on screen with pyqtgraph."""

import html
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QResizeEvent, QWheelEvent

from needlepoint.gui.plots.chart import Chart, Series, compute_tick_values, format_tick_label
from needlepoint.gui.theme import THEME, ColourScheme, create_text_font

_PEN_STYLES = {
    "line": (2.0, Qt.PenStyle.SolidLine),
    "dashed": (1.6, Qt.PenStyle.DashLine),
    "guide": (1.0, Qt.PenStyle.DashLine),
}
_SYMBOL_STYLES = {"dots": ("o", 5, 150), "points": ("o", 8, 235), "mark": ("star", 17, 255)}  # (symbol, size, alpha)
MAX_TICK_CHARACTERS = 21
AXIS_MARGIN_DIFFERENCE_PIXELS = 30  # The axes and margins take this much more width than height.


class _PlainNumberAxis(pg.AxisItem):
    """An axis with unscaled tick labels, because pyqtgraph's scale prefixes ("x0.001") are easily overlooked."""

    is_percent = False
    is_sqrt_scale = False

    def tickValues(self, minVal: float, maxVal: float, size: float) -> list[Any]:
        return [(1, compute_tick_values(minVal, maxVal, size, self.orientation == "left", self.is_sqrt_scale))]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        return [format_tick_label(value, self.is_percent, self.is_sqrt_scale) for value in values]


class ChartCanvas(pg.PlotWidget):
    """A pyqtgraph widget that draws a `Chart`. Plot items are reused between charts, which keeps live updates fast."""

    def __init__(self) -> None:
        self._chart = Chart("", "")
        super().__init__(axisItems={side: _PlainNumberAxis(side) for side in ("left", "bottom")}, enableMenu=False)
        self._pen_scale = self.devicePixelRatioF()  # Pen widths are in device pixels.
        self._items: dict[tuple[int, str, str | int], Any] = {}
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setAcceptDrops(False)
        self.plotItem.hideButtons()
        self.plotItem.setMouseEnabled(False, False)
        self._update_margins()
        for side in ("left", "bottom"):
            axis = self.plotItem.getAxis(side)
            axis.enableAutoSIPrefix(False)
            axis.setTickFont(create_text_font(11))
            axis.label.setFont(create_text_font(11))
            axis.setStyle(tickLength=3, maxTickLevel=1, maxTextLevel=1, hideOverlappingLabels=False)
        self._apply_theme_colours()
        THEME.changed.connect(self._on_theme_changed)

    @property
    def colours(self) -> ColourScheme:
        """The colours of the current theme."""
        return THEME.colours

    def sizeHint(self) -> QSize:
        return QSize(160, self.minimumHeight())

    def _update_margins(self) -> None:
        """Set the margins, centring a square chart horizontally."""
        side_margin = (
            max(0, self.width() - self.height() - AXIS_MARGIN_DIFFERENCE_PIXELS) // 2 if self._chart.square else 0
        )
        self.plotItem.setContentsMargins(side_margin, 6, 14 + side_margin, 0)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if event is not None and "plotItem" in vars(self):  # pyqtgraph also calls this during construction.
            self._update_margins()  # Before resizing, or the old margins would stop the plot from shrinking.
        super().resizeEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # Let the page scroll instead.

    def _apply_theme_colours(self) -> None:
        self.setBackground(self.colours.card)
        for side in ("left", "bottom"):
            self.plotItem.getAxis(side).setPen(self.colours.edge, width=self._pen_scale)
            self.plotItem.getAxis(side).setTextPen(self.colours.muted)

    def _on_theme_changed(self) -> None:
        self._apply_theme_colours()
        chart = self._chart
        self.draw_chart(Chart("", ""))
        self.draw_chart(chart)

    def draw_chart(self, chart: Chart) -> None:
        """Replace the displayed chart with `chart`."""
        previous_chart = self._chart
        self._chart = chart
        keys = [(index, series.style, series.colour) for index, series in enumerate(chart.series)]
        for key in set(self._items) - set(keys):
            self.plotItem.removeItem(self._items.pop(key))
        for key, series in zip(keys, chart.series, strict=True):
            if key not in self._items:
                self._items[key] = self._create_item(series)
                self._items[key].setZValue(key[0])
                self.plotItem.addItem(self._items[key])
            x = np.asarray(series.x, float)
            y = np.asarray(series.y, float) ** (0.5 if chart.root_y else 1)
            if series.style == "bars":
                self._items[key].setOpts(x=x, height=y, width=series.width)
            elif series.style == "rows":
                self._items[key].setOpts(x=None, x0=0, width=x, y=y, height=series.width)
            else:
                self._items[key].setData(x=x, y=y)
        if chart.square != previous_chart.square:
            self._update_margins()
        for side, letter in (("bottom", "x"), ("left", "y")):
            self._update_axis(side, letter, chart, previous_chart)

    def _update_axis(self, side: str, axis_name: str, chart: Chart, previous_chart: Chart) -> None:
        """Apply the label, ticks and range of `chart` to the axis at `side`. `axis_name` is "x" or "y"."""
        axis = self.plotItem.getAxis(side)
        axis_label, ticks, axis_range = (
            getattr(chart, f"{axis_name}_{suffix}") for suffix in ("label", "ticks", "range")
        )
        axis.is_percent = axis_name in chart.percent
        axis.is_sqrt_scale = axis_name == "y" and chart.root_y
        if axis_label != getattr(previous_chart, f"{axis_name}_label"):
            axis.setLabel(html.escape(axis_label), color=self.colours.muted)
        if ticks or getattr(previous_chart, f"{axis_name}_ticks"):
            max_characters = MAX_TICK_CHARACTERS if axis_name == "y" else max(4, 60 // max(1, len(ticks)))
            tick_labels = [tick if len(tick) <= max_characters else f"{tick[: max_characters - 1]}…" for tick in ticks]
            axis.setTicks([list(enumerate(tick_labels))] if ticks else None)
        if axis_name == "y":
            max_label_width = max(
                (self.fontMetrics().horizontalAdvance(tick[:MAX_TICK_CHARACTERS]) for tick in ticks), default=0
            )
            axis.setWidth(max_label_width * 0.88 + 12 if ticks else 60)
        if axis_range:
            self.plotItem.vb.setRange(**{f"{axis_name}Range": axis_range}, padding=0.02)
        else:
            self.plotItem.vb.enableAutoRange(axis_name)

    def _create_item(self, series: Series) -> Any:
        """Return an empty pyqtgraph item with the style and colour of `series`."""
        colour = self.colours.get_colour(series.colour)
        if series.style in _SYMBOL_STYLES:
            symbol, size, opacity = _SYMBOL_STYLES[series.style]
            colour.setAlpha(opacity)
            return pg.ScatterPlotItem(symbol=symbol, size=size, brush=colour, pen=None)
        if series.style in ("bars", "rows"):
            colour.setAlpha(215)
            return pg.BarGraphItem(x=[0], height=[0], width=1, brush=colour, pen=pg.mkPen(None))
        width, pen_style = _PEN_STYLES.get(series.style, (1.2, Qt.PenStyle.SolidLine))
        connect_mode = "pairs" if series.style == "whiskers" else "finite"
        return pg.PlotCurveItem(
            pen=pg.mkPen(colour, width=width * self._pen_scale, style=pen_style), connect=connect_mode, antialias=True
        )
