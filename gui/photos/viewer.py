"""A photo canvas that draws the outlines of the nuclei."""

import numpy as np
from PIL.Image import Image
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QKeyEvent, QPainter, QPolygonF

from needlepoint.gui.photos.canvas import (
    CLICK_GESTURE,
    HIGHLIGHT_COLOUR,
    PhotoCanvas,
    create_cosmetic_pen,
    to_qpoint,
    to_qpolygon,
)
from needlepoint.gui.widgets.notice import announce_to_screen_reader
from needlepoint.nuclei import overlay_rendering
from needlepoint.nuclei.outline_editing import find_nucleus_at
from needlepoint.nuclei.outline_geometry import compute_centroids
from needlepoint.nuclei.photo_review import describe_nucleus
from needlepoint.nuclei.protocol import AREA_COLUMN
from needlepoint.nuclei.segmented_photo import SegmentedPhoto

INCLUDED_COLOUR, EXCLUDED_COLOUR, TRUNCATED_COLOUR = (
    QColor(overlay_rendering.INCLUDED_COLOUR),
    QColor("#ff5a36"),
    QColor("#8e9aa6"),
)
_MAX_THICK_OUTLINE_COUNT = 250  # With more outlines in view, 1-pixel lines are used, which Qt draws many times faster.


def paint_cross(painter: QPainter, centre: complex, half_size: float) -> None:
    """Draw the cross that marks an excluded nucleus, so that its state does not depend on colour alone."""
    for diagonal in (half_size * (1 + 1j), half_size * (1 - 1j)):
        painter.drawLine(to_qpoint(centre - diagonal), to_qpoint(centre + diagonal))


class OutlineViewer(PhotoCanvas):
    """A photo with its outlines. With manual selection, an excluded nucleus is outlined only under the pointer."""

    def __init__(self) -> None:
        super().__init__("Photo")
        self.setAccessibleDescription("N and P go to the next and the previous nucleus, and the space bar clicks.")
        self.photo: SegmentedPhoto | None = None
        self.highlighted_index: int | None = None  # The nucleus selected in the gallery or by keyboard.
        self._manual_selection = False
        self._outlines_visible = True
        self._centroids = np.empty(0, complex)
        self._polygon_cache: dict[bytes, QPolygonF] = {}

    def is_showing_image(self, photo: SegmentedPhoto) -> bool:
        """Return True if `photo` has the same JPEG object and extent as the displayed photo."""
        return self.photo is not None and self.photo.jpeg is photo.jpeg and self.photo.extent == photo.extent

    def show_photo(self, photo: SegmentedPhoto, manual_selection: bool, image: Image | None = None) -> None:
        """Display the outlines of `photo`. If `image` is given, also replace the displayed image."""
        if self.photo is None or self.photo.outlines is not photo.outlines:
            self._centroids = compute_centroids(photo.outlines).astype(complex)
            self.highlighted_index = None
        self.photo = photo
        self._manual_selection = manual_selection
        if image:
            self._polygon_cache.clear()
            self.show_image(image, photo.extent, "µm")
        self.redraw()

    def set_outlines_visible(self, visible: bool) -> None:
        """Show the outlines, or hide them so that the edges of the nuclei can be inspected."""
        self._outlines_visible = visible
        self.redraw()

    def highlight_nucleus(self, index: int) -> None:
        """Draw a circle around nucleus `index`, and pan so that it is visible."""
        self.highlighted_index = index
        self.move_keyboard_pointer(self._centroids[index])

    def _get_polygon(self, outline: np.ndarray) -> QPolygonF:
        """Return the cached polygon of `outline`. Every second point is dropped if they are under 0.4 µm apart."""
        key = outline.tobytes()
        if key not in self._polygon_cache:
            self._polygon_cache[key] = to_qpolygon(outline[::2] if abs(outline[0] - outline[1]) < 0.4 else outline)
        return self._polygon_cache[key]

    def paint_overlay(self, painter: QPainter, visible_rect: QRectF) -> None:
        photo = self.photo
        if photo is None or not self._outlines_visible:
            return
        x = photo.outlines.real
        y = photo.outlines.imag
        visible_mask = (
            (x > visible_rect.left())
            & (x < visible_rect.right())
            & (y > visible_rect.top())
            & (y < visible_rect.bottom())
        ).any(axis=1)
        if self._manual_selection:
            visible_mask &= photo.included
        width = 1.8 if visible_mask.sum() <= _MAX_THICK_OUTLINE_COUNT else 1 / self.devicePixelRatioF()
        for colour, mask in (
            (TRUNCATED_COLOUR, photo.border_mask),
            (EXCLUDED_COLOUR, ~photo.included & ~photo.border_mask),
            (INCLUDED_COLOUR, photo.counted_mask),
        ):
            painter.setPen(create_cosmetic_pen(colour, width))
            for index in np.flatnonzero(visible_mask & mask).tolist():
                painter.drawPolygon(self._get_polygon(photo.outlines[index]))
                if colour is EXCLUDED_COLOUR:
                    paint_cross(painter, self._centroids[index], 0.22 * np.sqrt(photo.measurements[index, AREA_COLUMN]))

    def paint_pointer_overlay(self, painter: QPainter) -> None:
        photo = self.photo
        if photo is None:
            return
        painter.setPen(create_cosmetic_pen(HIGHLIGHT_COLOUR, 2.5))
        if self.highlighted_index is not None:
            radius = (
                np.abs(photo.outlines[self.highlighted_index] - self._centroids[self.highlighted_index]).max()
                + 7 / self.zoom
            )
            painter.drawEllipse(to_qpoint(self._centroids[self.highlighted_index]), float(radius), float(radius))
        if (
            self.gesture == CLICK_GESTURE
            and self.pointer is not None
            and (index := find_nucleus_at(photo, self.pointer)) is not None
        ):
            painter.setBrush(QColor(255, 255, 255, 70))
            painter.setPen(create_cosmetic_pen(QColor("white"), 1))
            painter.drawPolygon(self._get_polygon(photo.outlines[index]))
            painter.setBrush(Qt.BrushStyle.NoBrush)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        step = {Qt.Key.Key_N.value: 1, Qt.Key.Key_P.value: -1}.get(event.key())
        if step is None or self.photo is None or not len(self._centroids):
            super().keyPressEvent(event)
            return
        order = np.argsort(-self.photo.measurements[:, AREA_COLUMN], kind="stable").tolist()
        index = order[
            0 if self.highlighted_index is None else (order.index(self.highlighted_index) + step) % len(order)
        ]
        self.highlight_nucleus(index)
        announce_to_screen_reader(self, describe_nucleus(self.photo, index))
