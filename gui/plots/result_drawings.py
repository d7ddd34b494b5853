"""Two small graphics of a patient's result, painted identically on screen and in the printed report."""

from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from PySide6.QtWidgets import QWidget

from needlepoint.gui.plots.chart import get_class_colour
from needlepoint.gui.theme import THEME, ColourScheme, create_text_font
from needlepoint.models.model import Model
from needlepoint.prediction.explanation import FieldContribution
from needlepoint.prediction.single_case import PredictionResult
from needlepoint.presentation.models.terminology import format_cutoff
from needlepoint.validation.bands import RISK_BANDS, Banding

PaintFunction = Callable[[QPainter, QRectF, ColourScheme], None]
RISK_SCALE_HEIGHT = 54
REASON_STRIP_HEIGHT = 26
# Fixed fractions of the width, so that each band's name fits even if its risk range is narrow.
_BAND_EDGES = (0, 0.26, 0.74, 1)


def _set_alpha(colour: QColor, alpha: int) -> QColor:
    colour.setAlpha(alpha)
    return colour


def build_risk_scale_drawing(banding: Banding, result: PredictionResult) -> PaintFunction:
    """Return a function that paints the three risk bands, their cut-offs and the patient's risk.

    If fields are empty, it also paints the range of risks that their values could give.
    """

    def draw(painter: QPainter, area: QRectF, colours: ColourScheme) -> None:
        area = area.adjusted(7, 0, -7, 0)
        edges = [area.left() + fraction * area.width() for fraction in _BAND_EDGES]
        top = area.top() + 13

        def map_risk_to_x(risk: float) -> float:
            return float(np.interp(risk, (0, banding.low, banding.high, 1), edges))

        painter.setFont(create_text_font(11))
        for band in RISK_BANDS:
            box = QRectF(edges[band] + 1, top, edges[band + 1] - edges[band] - 2, 22)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(colours.get_colour(f"{band.display_name}_tint"))
            painter.drawRoundedRect(box, 5, 5)
            painter.setPen(colours.get_colour(band.display_name))
            painter.drawText(box, Qt.AlignmentFlag.AlignCenter, band.display_name.capitalize())
        painter.setPen(colours.get_colour("muted"))
        for edge, cutoff in ((edges[1], banding.low), (edges[2], banding.high)):
            painter.drawText(QRectF(edge - 40, top + 23, 80, 16), Qt.AlignmentFlag.AlignCenter, format_cutoff(cutoff))
        if result.empty_fields:
            painter.setPen(QPen(colours.get_colour("faint"), 4, c=Qt.PenCapStyle.RoundCap))
            painter.drawLine(
                QPointF(map_risk_to_x(result.min_probability), top - 6),
                QPointF(map_risk_to_x(result.max_probability), top - 6),
            )
        x = map_risk_to_x(result.probability)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(colours.get_colour("text"))
        painter.drawPolygon(QPolygonF([QPointF(x - 6, top - 10), QPointF(x + 6, top - 10), QPointF(x, top + 2)]))

    return draw


def select_compared_classes(model: Model, result: PredictionResult) -> tuple[int, int]:
    """Return the indices of the two classes that a reason is drawn against.

    They are the healthy class and the most probable other class or, if there is no healthy class, the second most
    probable and the most probable class.
    """
    ranked_classes = [
        int(class_index)
        for class_index in np.argsort(result.class_probabilities)[::-1]
        if class_index != model.form.healthy_index
    ]
    return (ranked_classes[1] if model.form.healthy_index is None else model.form.healthy_index), ranked_classes[0]


def build_reason_strip_drawing(reason: FieldContribution, classes: tuple[int, int]) -> PaintFunction:
    """Return a function that paints the value of `reason` against its distribution in the two `classes`.

    A numeric value is a tick across the central 50% and 90% intervals of each class. A category is a bar of its
    frequency in each class.
    """
    profile = reason.profile

    def draw(painter: QPainter, area: QRectF, colours: ColourScheme) -> None:
        area = area.adjusted(3, 3, -3, -3)
        class_summaries = [profile.by_class[class_index] for class_index in classes]
        all_values = [reason.value, *(value for summary in class_summaries for value in summary)]
        low, high = (0.0, 1.0) if profile.level_proportions else (min(all_values), max(all_values))

        def map_value_to_x(value: float) -> float:
            return area.left() + area.width() * ((value - low) / (high - low) if high > low else 0.5)

        painter.setPen(Qt.PenStyle.NoPen)
        for row_index, summary in enumerate(class_summaries):
            if not summary:
                continue
            spans = (
                ((0, 1), (0, summary[int(reason.value)]))
                if profile.level_proportions
                else ((summary[0], summary[4]), (summary[1], summary[3]))
            )
            for (start, end), alpha in zip(spans, (60, 210), strict=True):
                painter.setBrush(_set_alpha(colours.get_colour(get_class_colour(row_index, 2)), alpha))
                width = max(4.0, map_value_to_x(end) - map_value_to_x(start))
                painter.drawRoundedRect(
                    QRectF(map_value_to_x(start) - 1, area.center().y() - 7 + 8 * row_index, width, 6), 3, 3
                )
        if not profile.level_proportions:
            painter.setPen(QPen(colours.get_colour("text"), 2, c=Qt.PenCapStyle.RoundCap))
            painter.drawLine(
                QPointF(map_value_to_x(reason.value), area.top()), QPointF(map_value_to_x(reason.value), area.bottom())
            )

    return draw


class DrawingWidget(QWidget):
    """A fixed-height widget that paints `drawing` in the current theme's colours."""

    def __init__(self, drawing: PaintFunction, accessible_name: str, height: int) -> None:
        super().__init__()
        self._drawing = drawing
        self.setAccessibleName(accessible_name)
        self.setFixedHeight(height)
        self.setMinimumWidth(70)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._drawing(painter, QRectF(self.rect()), THEME.colours)
