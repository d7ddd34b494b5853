"""Thumbnails of a case's photos, with the outlines of the counted nuclei."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QRectF, QSize
from PySide6.QtGui import QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from needlepoint.gui.photos.canvas import to_qimage
from needlepoint.nuclei.overlay_rendering import render_annotated_photo
from needlepoint.nuclei.segmented_photo import SegmentedPhoto

_MAX_THUMBNAIL_PIXELS = 720  # Length of the longer side.
_MAX_THUMBNAIL_COUNT = 6
_SPACING_PIXELS = 8


class ThumbnailGrid(QWidget):
    """A grid of the first few photos, with the number of columns that makes them largest."""

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("The case's photos")
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self._images: list[QImage] = []

    def minimumSizeHint(self) -> QSize:
        return QSize(120, 90)

    def show_photos(self, photos: Sequence[SegmentedPhoto]) -> None:
        """Render and display the first _MAX_THUMBNAIL_COUNT of `photos`."""
        long_side_pixels = _MAX_THUMBNAIL_PIXELS if len(photos) < 3 else _MAX_THUMBNAIL_PIXELS // 2
        self._images = [
            to_qimage(np.asarray(render_annotated_photo(photo, long_side_pixels)[0]))
            for photo in photos[:_MAX_THUMBNAIL_COUNT]
        ]
        self.update()

    def _compute_cell_size(self, column_count: int) -> tuple[float, float]:
        """Return the (width, height) in pixels of a cell in a grid with `column_count` columns."""
        row_count = -(-len(self._images) // column_count)
        aspect_ratio = self._images[0].width() / self._images[0].height()
        width = min(
            (self.width() + _SPACING_PIXELS) / column_count - _SPACING_PIXELS,
            ((self.height() + _SPACING_PIXELS) / row_count - _SPACING_PIXELS) * aspect_ratio,
        )
        return width, width / aspect_ratio

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._images:
            return
        column_count = max(range(1, len(self._images) + 1), key=self._compute_cell_size)
        width, height = self._compute_cell_size(column_count)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            for index, image in enumerate(self._images):
                zoom = min(width / image.width(), height / image.height())
                left = index % column_count * (width + _SPACING_PIXELS)
                top = index // column_count * (height + _SPACING_PIXELS)
                painter.drawImage(QRectF(left, top, image.width() * zoom, image.height() * zoom), image)
