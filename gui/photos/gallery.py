"""A grid of thumbnails of a case's nuclei at a common magnification, largest first."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QAbstractListModel, QItemSelectionModel, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from needlepoint.gui.photos.canvas import create_cosmetic_pen, to_qimage, to_qpoint, to_qpolygon
from needlepoint.gui.photos.viewer import EXCLUDED_COLOUR, INCLUDED_COLOUR, paint_cross
from needlepoint.gui.theme import THEME, create_text_font
from needlepoint.gui.widgets.tables import ROOT_INDEX, ModelIndex
from needlepoint.nuclei.illumination import WORKING_SCALE
from needlepoint.nuclei.photo_review import PhotoReview, describe_nucleus
from needlepoint.nuclei.protocol import AREA_COLUMN
from needlepoint.nuclei.segmented_photo import SegmentedPhoto, WorkingImages

_TILE_PIXELS = 68
_MARGIN_PIXELS = 3
_CAPTION_PIXELS = 15
_MIN_TILE_SPAN_MICRONS = 20.0  # A tile spans more if its nucleus does not fit.


class _NucleusListModel(QAbstractListModel):
    """A list model whose `entries` are (photo index, nucleus index) pairs into `photos`."""

    def __init__(self) -> None:
        super().__init__()
        self.photos: tuple[SegmentedPhoto, ...] = ()
        self.entries: list[tuple[int, int]] = []

    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self.entries)

    def get_nucleus(self, index: ModelIndex) -> tuple[SegmentedPhoto, int]:
        """Return `(photo, nucleus_index)` for the model `index`."""
        photo_index, nucleus_index = self.entries[index.row()]
        return self.photos[photo_index], nucleus_index

    def data(self, index: ModelIndex, role: int = 0) -> Any:
        is_description_role = role in (Qt.ItemDataRole.AccessibleTextRole, Qt.ItemDataRole.ToolTipRole)
        return describe_nucleus(*self.get_nucleus(index)) if is_description_role else None


class _NucleusTileDelegate(QStyledItemDelegate):
    """Paints the thumbnail of one nucleus, with its outline and its area."""

    def __init__(
        self, list_model: _NucleusListModel, get_working_images: Callable[[SegmentedPhoto], WorkingImages]
    ) -> None:
        super().__init__(list_model)
        self._list_model = list_model
        self._get_working_images = get_working_images

    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        return QSize(_TILE_PIXELS + 2 * _MARGIN_PIXELS, _TILE_PIXELS + _CAPTION_PIXELS + 2 * _MARGIN_PIXELS)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        photo, nucleus_index = self._list_model.get_nucleus(index)
        outline = photo.outlines[nucleus_index]
        included = photo.included[nucleus_index]
        centre = complex(outline.mean())
        half_span = max(_MIN_TILE_SPAN_MICRONS / 2, 1.1 * float(abs(outline - centre).max()))
        cell = QRectF(option.rect)
        tile = QRectF(cell.left() + _MARGIN_PIXELS, cell.top() + _MARGIN_PIXELS, _TILE_PIXELS, _TILE_PIXELS)
        painter.save()
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(cell, THEME.colours.get_colour("tint"))
            painter.setPen(create_cosmetic_pen(THEME.colours.get_colour("link"), 2))
            painter.drawRect(cell.adjusted(1, 1, -1, -1))
        painter.setFont(create_text_font(11))
        painter.setPen(THEME.colours.get_colour("muted" if included else "faint"))
        caption = cell.adjusted(0, _TILE_PIXELS + _MARGIN_PIXELS, 0, -2)
        painter.drawText(
            caption, Qt.AlignmentFlag.AlignCenter, f"{photo.measurements[nucleus_index, AREA_COLUMN]:.0f} µm²"
        )
        painter.setClipRect(tile)
        painter.fillRect(tile, THEME.colours.get_colour("border"))
        painter.translate(tile.center())
        painter.scale(_TILE_PIXELS / 2 / half_span, _TILE_PIXELS / 2 / half_span)
        painter.translate(-to_qpoint(centre))
        left, top = (max(0, int((coordinate - half_span) / WORKING_SCALE)) for coordinate in (centre.real, centre.imag))
        side = int(2 * half_span / WORKING_SCALE) + 2
        patch = self._get_working_images(photo).pixels[top : top + side, left : left + side]
        patch_bounds = (left, top, patch.shape[1], patch.shape[0])
        painter.drawImage(QRectF(*(WORKING_SCALE * bound for bound in patch_bounds)), to_qimage(patch))
        if not included:
            painter.fillRect(QRectF(*(WORKING_SCALE * bound for bound in patch_bounds)), QColor(255, 255, 255, 140))
        painter.setPen(create_cosmetic_pen(INCLUDED_COLOUR if included else EXCLUDED_COLOUR, 1.2))
        painter.drawPolygon(to_qpolygon(outline))
        if not included:
            painter.setPen(create_cosmetic_pen(EXCLUDED_COLOUR, 2))
            paint_cross(painter, centre, half_span / 4)
        painter.restore()


class NucleusGallery(QListView):
    """The thumbnail grid. A click or the space bar toggles the inclusion of a nucleus, and Shift selects a range."""

    toggle_requested = Signal(object)  # A list of (photo index, nucleus index).
    current_nucleus_changed = Signal(int, int)

    def __init__(self, get_working_images: Callable[[SegmentedPhoto], WorkingImages]) -> None:
        super().__init__()
        self.setAccessibleName("Nuclei, largest first")
        self._list_model = _NucleusListModel()
        self._list_model.setParent(self)
        self.setModel(self._list_model)
        self.setItemDelegate(_NucleusTileDelegate(self._list_model, get_working_images))
        self.setViewMode(QListView.ViewMode.IconMode)
        self.setMovement(QListView.Movement.Static)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setSelectionMode(QListView.SelectionMode.ContiguousSelection)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.verticalScrollBar().setSingleStep(24)
        self.setUniformItemSizes(True)
        self.setMinimumWidth(4 * (_TILE_PIXELS + 2 * _MARGIN_PIXELS) + 16)

    def show_review(self, review: PhotoReview) -> None:
        """Display the nuclei of `review`, preserving the scroll position and the current row."""
        list_model = self._list_model
        entries = review.list_gallery_entries()
        if entries == list_model.entries:
            list_model.photos = review.photos
            self.viewport().update()
            return
        scroll_position = self.verticalScrollBar().value()
        row = min(self.currentIndex().row(), len(entries) - 1)
        list_model.beginResetModel()
        list_model.photos = review.photos
        list_model.entries = entries
        list_model.endResetModel()
        self.blockSignals(True)
        self.selectionModel().setCurrentIndex(list_model.index(row), QItemSelectionModel.SelectionFlag.NoUpdate)
        self.blockSignals(False)
        self.doItemsLayout()
        self.verticalScrollBar().setValue(scroll_position)

    def currentChanged(self, current: ModelIndex, previous: ModelIndex) -> None:
        super().currentChanged(current, previous)
        if current.isValid():
            self.current_nucleus_changed.emit(*self._list_model.entries[current.row()])

    def _toggle_selection(self) -> None:
        selected_indices = self.selectedIndexes() or [self.currentIndex()]
        if selected_indices[0].isValid():
            self.toggle_requested.emit([self._list_model.entries[index.row()] for index in selected_indices])

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        if event.button() == Qt.MouseButton.LeftButton and self.indexAt(event.position().toPoint()).isValid():
            self._toggle_selection()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Space, Qt.Key.Key_Delete):
            self._toggle_selection()
        else:
            super().keyPressEvent(event)
