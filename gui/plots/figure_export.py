"""Render a `Chart` for print as SVG, PDF or PNG. This module can be used outside the GUI thread."""

from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QBuffer, QIODevice, QMarginsF, QPointF, QRectF, QSize, QSizeF, Qt
from PySide6.QtGui import QFont, QFontMetricsF, QImage, QPageSize, QPainter, QPdfWriter, QPen, QPolygonF
from PySide6.QtSvg import QSvgGenerator

from needlepoint.errors import InputError
from needlepoint.gui.plots.chart import Chart, Series, compute_tick_values, format_tick_label
from needlepoint.gui.theme import LIGHT, create_text_font
from needlepoint.messages.photos import ChartExportMessage

UNITS_PER_INCH = 96
DOTS_PER_INCH = 300
PLOT_HEIGHT, PLOT_WIDTH = 300, 440  # The area inside the axes, in 1/96 inch. A square chart uses the height for both.
LINE_HEIGHT = 17
MARGIN = 14
MAX_LABEL_CHARACTERS = 60
_PEN_STYLES = {
    "line": (1.8, Qt.PenStyle.SolidLine),
    "dashed": (1.4, Qt.PenStyle.DashLine),
    "guide": (1.0, Qt.PenStyle.DashLine),
    "whiskers": (1.0, Qt.PenStyle.SolidLine),
}
_MARKER_RADII = {"dots": 2.2, "points": 3.5, "mark": 5.5}


def _sanitize_label(text: str, max_characters: int = MAX_LABEL_CHARACTERS) -> str:
    """Return `text` on one line, truncated to `max_characters`, without the control characters that XML forbids."""
    text = "".join(filter(str.isprintable, " ".join(text.split())))
    return text if len(text) <= max_characters else f"{text[: max_characters - 1]}…"


def _create_font(bold: bool = False) -> QFont:
    font = create_text_font(12, bold)
    font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
    font.setFamilies([font.family(), "Arial", "sans-serif"])
    return font


def _compute_axis_range(chart: Chart, axis: str) -> tuple[float, float]:
    """Return the (low, high) range of `axis` ("x" or "y"): the chart's explicit range, or one covering every point."""
    if explicit_range := getattr(chart, f"{axis}_range"):
        # Padding keeps a curve along the edge from being hidden by the frame.
        padding = 0.02 * (explicit_range[1] - explicit_range[0]) if chart.square else 0
        return explicit_range[0] - padding, explicit_range[1] + padding
    values = np.concatenate([[], *(np.asarray(getattr(series, axis), float) for series in chart.series)])
    values = values[np.isfinite(values)] ** (0.5 if axis == "y" and chart.root_y else 1)
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    is_categorical = bool(getattr(chart, f"{axis}_ticks"))
    padding = 0.5 if is_categorical or high == low else (high - low) * 0.04
    starts_at_zero = any(series.style == ("bars" if axis == "y" else "rows") for series in chart.series)
    return 0.0 if starts_at_zero else low - padding, high + padding


class _FigureRenderer:
    """The layout and painting of one chart, in units of 1/96 inch."""

    def __init__(self, chart: Chart, show_title: bool) -> None:
        self.chart = chart
        self.show_title = show_title
        self.font_metrics = QFontMetricsF(_create_font())
        self.axis_ranges = {axis: _compute_axis_range(chart, axis) for axis in "xy"}
        width = PLOT_HEIGHT if chart.square else PLOT_WIDTH
        self.ticks = {"x": self._compute_ticks("x", width), "y": self._compute_ticks("y", PLOT_HEIGHT)}
        max_tick_width = max((self.font_metrics.horizontalAdvance(text) for _, text in self.ticks["y"]), default=0)
        top = MARGIN + (LINE_HEIGHT + 6 if show_title else 0) + (LINE_HEIGHT if chart.x_marks else 0)
        self.plot_area = QRectF(MARGIN + LINE_HEIGHT + max_tick_width + 10, top, width, PLOT_HEIGHT)
        self.legend_series = chart.legend_series
        legend_width = max(
            (self.font_metrics.horizontalAdvance(_sanitize_label(series.name)) + 30 for series in self.legend_series),
            default=0,
        )
        self.size = QSize(
            round(self.plot_area.left() + max(width + 10, legend_width) + MARGIN),
            round(self.plot_area.bottom() + 2 * LINE_HEIGHT + 12 + LINE_HEIGHT * len(self.legend_series) + MARGIN),
        )

    def _compute_ticks(self, axis: str, length: int) -> list[tuple[float, str]]:
        """Return (position, label) for each tick of `axis`, which is `length` units long."""
        if names := getattr(self.chart, f"{axis}_ticks"):
            max_characters = 30 if axis == "y" else max(4, 66 // len(names))
            return [(index, _sanitize_label(name, max_characters)) for index, name in enumerate(names)]
        is_sqrt_scale = axis == "y" and self.chart.root_y
        values = compute_tick_values(*self.axis_ranges[axis], length, axis == "y", is_sqrt_scale)
        return [(value, format_tick_label(value, axis in self.chart.percent, is_sqrt_scale)) for value in values]

    def _map_to_page(self, x: float, y: float) -> QPointF:
        """Convert data coordinates to page coordinates."""
        (left, right), (bottom, top) = self.axis_ranges["x"], self.axis_ranges["y"]
        return QPointF(
            self.plot_area.left() + (x - left) / (right - left) * self.plot_area.width(),
            self.plot_area.bottom() - (y - bottom) / (top - bottom) * self.plot_area.height(),
        )

    def _draw_text(self, painter: QPainter, x: float, y: float, text: str, anchor: float) -> None:
        """Draw `text` vertically centred on `y`, with the fraction `anchor` of its width to the left of `x`."""
        painter.drawText(QPointF(x - anchor * self.font_metrics.horizontalAdvance(text), y + 4), text)

    def _clip_polyline(self, points: list[QPointF]) -> list[QPointF]:
        """Clip the polyline `points` at the bottom of the plot area.

        The clipping is done here because SVG viewers handle clip paths inconsistently.
        """
        bottom = self.plot_area.bottom()
        for index, point in enumerate(points[1:], 1):
            if point.y() > bottom + 0.01 and (previous_point := points[index - 1]).y() <= bottom + 0.01:
                clamped_tail = [QPointF(vertex.x(), min(vertex.y(), bottom)) for vertex in points[index:]]
                crossing = previous_point + (point - previous_point) * (
                    (bottom - previous_point.y()) / (point.y() - previous_point.y())
                )
                if any(vertex.y() < bottom for vertex in clamped_tail):
                    return [*points[:index], crossing, *clamped_tail]
                return [*points[:index], crossing]
        return points

    def _apply_series_style(self, painter: QPainter, series: Series) -> None:
        colour = LIGHT.get_colour(series.colour)
        if series.style in _PEN_STYLES:
            width, pen_style = _PEN_STYLES[series.style]
            painter.setPen(QPen(colour, width, pen_style, Qt.PenCapStyle.FlatCap, Qt.PenJoinStyle.RoundJoin))
            painter.setBrush(Qt.BrushStyle.NoBrush)
        else:
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(colour)

    def _draw_series(self, painter: QPainter, series: Series) -> None:
        y_values = np.asarray(series.y, float) ** (0.5 if self.chart.root_y else 1)
        pairs = [pair for pair in zip(np.asarray(series.x, float), y_values, strict=True) if np.isfinite(pair).all()]
        points = [self._map_to_page(*pair) for pair in pairs]
        half_width = series.width / 2
        self._apply_series_style(painter, series)
        if series.style in _MARKER_RADII:
            for point in points:
                painter.drawEllipse(point, _MARKER_RADII[series.style], _MARKER_RADII[series.style])
        elif series.style in ("bars", "rows"):
            for x, y in pairs:
                corners = (
                    ((x - half_width, y), (x + half_width, 0))
                    if series.style == "bars"
                    else ((0, y + half_width), (x, y - half_width))
                )
                painter.drawRect(QRectF(*(self._map_to_page(*corner) for corner in corners)))
        elif series.style == "whiskers":
            for start, end in zip(points[::2], points[1::2], strict=True):
                painter.drawLine(start, end)
        else:
            painter.drawPolyline(QPolygonF(self._clip_polyline(points)))

    def _draw_axes(self, painter: QPainter) -> None:
        area = self.plot_area
        chart = self.chart
        painter.setPen(QPen(LIGHT.get_colour("text"), 1))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawRect(area)
        for value, text in self.ticks["x"]:
            x = self._map_to_page(value, 0).x()
            painter.drawLine(QPointF(x, area.bottom()), QPointF(x, area.bottom() + 4))
            self._draw_text(painter, x, area.bottom() + 14, text, 0.5)
        for value, text in self.ticks["y"]:
            y = self._map_to_page(0, value).y()
            painter.drawLine(QPointF(area.left() - 4, y), QPointF(area.left(), y))
            self._draw_text(painter, area.left() - 7, y, text, 1)
        self._draw_text(
            painter, area.center().x(), area.bottom() + 14 + LINE_HEIGHT, _sanitize_label(chart.x_label), 0.5
        )
        painter.save()
        painter.translate(MARGIN + 4, area.center().y())
        painter.rotate(-90)
        self._draw_text(painter, 0, 0, _sanitize_label(chart.y_label), 0.5)
        painter.restore()
        for side, (name, value) in enumerate(chart.x_marks):
            x = self._map_to_page(value, 0).x()
            painter.setPen(QPen(LIGHT.get_colour("text"), 1, Qt.PenStyle.DashLine))
            painter.drawLine(QPointF(x, area.top()), QPointF(x, area.bottom()))
            self._draw_text(painter, (area.left(), area.right())[side], area.top() - 9, name, side)

    def paint(self, painter: QPainter) -> None:
        """Paint the background, axes, series, legend and optional title."""
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.fillRect(QRectF(0, 0, self.size.width(), self.size.height()), Qt.GlobalColor.white)
        painter.setFont(_create_font())
        self._draw_axes(painter)
        for series in self.chart.series:
            self._draw_series(painter, series)
        for index, series in enumerate(self.legend_series):
            x = self.plot_area.left()
            y = self.plot_area.bottom() + 3 * LINE_HEIGHT + 6 + index * LINE_HEIGHT
            self._apply_series_style(painter, series)
            if series.style in _PEN_STYLES:
                painter.drawLine(QPointF(x, y), QPointF(x + 22, y))
            else:
                painter.drawEllipse(QPointF(x + 11, y), 4, 4)
            painter.setPen(LIGHT.get_colour("text"))
            self._draw_text(painter, x + 30, y, _sanitize_label(series.name), 0)
        if self.show_title:
            painter.setPen(LIGHT.get_colour("text"))
            painter.setFont(_create_font(bold=True))
            self._draw_text(painter, self.plot_area.left(), MARGIN + 6, _sanitize_label(self.chart.title), 0)


def render_chart_image(chart: Chart, show_title: bool = True) -> QImage:
    """Render `chart` on a white background at 300 dpi."""
    renderer = _FigureRenderer(chart, show_title)
    scale = DOTS_PER_INCH / UNITS_PER_INCH
    image = QImage(renderer.size * scale, QImage.Format.Format_RGB32)
    image.fill(Qt.GlobalColor.white)
    with QPainter(image) as painter:
        painter.scale(scale, scale)
        renderer.paint(painter)
    image.setDotsPerMeterX(round(DOTS_PER_INCH / 0.0254))
    image.setDotsPerMeterY(image.dotsPerMeterX())
    return image


def _write_png(chart: Chart, buffer: QBuffer) -> None:
    render_chart_image(chart, show_title=False).save(buffer, "PNG")  # type: ignore[call-overload]  # The stubs require bytes.


def _write_svg(chart: Chart, buffer: QBuffer) -> None:
    renderer = _FigureRenderer(chart, show_title=False)
    svg = QSvgGenerator()
    svg.setOutputDevice(buffer)
    svg.setResolution(UNITS_PER_INCH)
    svg.setSize(renderer.size)
    svg.setViewBox(QRectF(0, 0, renderer.size.width(), renderer.size.height()))
    svg.setTitle(_sanitize_label(chart.title))
    svg.setDescription(_sanitize_label(chart.note, 400))
    with QPainter(svg) as painter:
        renderer.paint(painter)


def _write_pdf(chart: Chart, buffer: QBuffer) -> None:
    renderer = _FigureRenderer(chart, show_title=False)
    pdf = QPdfWriter(buffer)
    inches = QSizeF(renderer.size) / UNITS_PER_INCH
    pdf.setPageSize(QPageSize(inches, QPageSize.Unit.Inch, "", QPageSize.SizeMatchPolicy.ExactMatch))
    pdf.setPageMargins(QMarginsF())
    pdf.setResolution(UNITS_PER_INCH)
    pdf.setTitle(_sanitize_label(chart.title))
    with QPainter(pdf) as painter:
        renderer.paint(painter)


_WRITERS: dict[str, Callable[[Chart, QBuffer], None]] = {".svg": _write_svg, ".pdf": _write_pdf, ".png": _write_png}


def export_chart(chart: Chart, suffix: str) -> bytes:
    """Return `chart` as a file in the format of `suffix`, without a title, because a journal sets the caption.

    Raise InputError unless `suffix` is .svg, .pdf or .png.
    """
    if suffix.lower() not in _WRITERS:
        raise InputError(ChartExportMessage.FIGURE_FORMAT_UNSUPPORTED)
    buffer = QBuffer()
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    _WRITERS[suffix.lower()](chart, buffer)
    return bytes(buffer.data().data())
