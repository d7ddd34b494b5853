"""A widget that displays a photo and supports zooming, panning and drawing, by mouse or keyboard."""

import numpy as np
from PIL.Image import Image
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFocusEvent,
    QImage,
    QKeyEvent,
    QMouseEvent,
    QNativeGestureEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QPixmap,
    QPolygonF,
    QResizeEvent,
    QTransform,
    QWheelEvent,
)
from PySide6.QtWidgets import QSizePolicy, QWidget

from needlepoint.gui.theme import create_text_font
from needlepoint.nuclei.overlay_rendering import choose_scale_bar_length

Key = Qt.Key
CLICK_GESTURE, LINE_GESTURE, LOOP_GESTURE = "click", "line", "loop"  # What the left mouse button produces.
BACKGROUND_COLOUR, HIGHLIGHT_COLOUR, SHADOW_COLOUR = QColor("#20262e"), QColor("#ffe14d"), QColor(0, 0, 0, 170)
_ARROW_DIRECTIONS = {Key.Key_Left: -1, Key.Key_Right: 1, Key.Key_Up: -1j, Key.Key_Down: 1j}
_ZOOM_FACTORS = {Key.Key_Plus: 1.5, Key.Key_Equal: 1.5, Key.Key_Minus: 1 / 1.5}
_DRAG_THRESHOLD_PIXELS = 5  # A mouse movement up to this distance still counts as a click.
_MAX_MAGNIFICATION = 16  # Screen pixels per photo pixel.


def to_qpoint(point: complex) -> QPointF:
    """Convert the engine's complex point x + iy to a QPointF."""
    return QPointF(point.real, point.imag)


def to_qpolygon(points: np.ndarray) -> QPolygonF:
    """Convert complex `points` with shape (point_count,) to a QPolygonF."""
    return QPolygonF(list(map(to_qpoint, points.tolist())))


def to_qimage(pixels: np.ndarray) -> QImage:
    """Copy the uint8 RGB array `pixels`, with shape (height, width, 3), into a QImage."""
    pixels = np.ascontiguousarray(pixels)
    height, width = pixels.shape[:2]
    view = QImage(pixels.data, width, height, 3 * width, QImage.Format.Format_RGB888)
    return view.convertToFormat(QImage.Format.Format_RGB32)


def create_cosmetic_pen(colour: QColor, width: float) -> QPen:
    """Return a pen whose `width` is in screen pixels at any zoom."""
    cosmetic_pen = QPen(colour, width)
    cosmetic_pen.setCosmetic(True)
    return cosmetic_pen


def _get_event_position(event: QMouseEvent | QWheelEvent | QNativeGestureEvent) -> complex:
    """Return the position of `event` as x + iy, in widget pixels."""
    return complex(event.position().x(), event.position().y())


class PhotoCanvas(QWidget):
    """A zoomable photo on which the user clicks points and draws strokes.

    Points are complex numbers in photo units (µm or pixels). `extent` is the photo's width + i * height in those units,
    and `zoom` is widget pixels per photo unit.
    """

    point_clicked = Signal(object)
    stroke_finished = Signal(object)

    def __init__(self, accessible_name: str) -> None:
        super().__init__()
        self.setAccessibleName(accessible_name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumSize(320, 240)
        self.setMouseTracking(True)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.gesture = CLICK_GESTURE
        self.extent = 1 + 1j
        self.unit = ""
        self.zoom = 1.0
        self._view_centre = 0j
        self._is_fitted = True
        self.pointer: complex | None = None
        self.is_keyboard_pointer = False
        self._pyramid: list[QImage] = []  # Each level is half the size of the previous one.
        self._cached_frame: QPixmap | None = None  # Everything that does not depend on the pointer.
        self._stroke: list[complex] = []
        self._press_position: complex | None = None
        self._press_point = 0j
        self._is_panning = self._has_dragged = False

    def show_image(self, image: Image, extent: complex, unit: str = "") -> None:
        """Display `image`, which spans `extent`, fitted to the view. A non-empty `unit` adds a scale bar."""
        self._pyramid = [to_qimage(np.asarray(image))]
        self.extent = extent
        self.unit = unit
        self._stroke = []
        self.pointer = None
        self.fit_to_view()

    def set_gesture(self, gesture: str) -> None:
        """Set the gesture of the left mouse button and the space bar, and discard any unfinished stroke."""
        self.gesture = gesture
        self._stroke = []
        self.update()

    def redraw(self) -> None:
        """Discard the cached frame, and schedule a repaint of the photo and its overlay."""
        self._cached_frame = None
        self.update()

    def paint_overlay(self, painter: QPainter, visible_rect: QRectF) -> None:
        """Paint the cached overlay, in photo units. Subclasses override this."""

    def paint_pointer_overlay(self, painter: QPainter) -> None:
        """Paint the overlay that depends on the pointer, in photo units. Subclasses override this."""

    @property
    def _widget_centre(self) -> complex:
        return complex(self.width(), self.height()) / 2

    @property
    def _fit_zoom(self) -> float:
        """The zoom at which the whole photo fits the widget."""
        return min(self.width() / self.extent.real, self.height() / self.extent.imag)

    def map_to_widget(self, point: complex) -> complex:
        """Convert `point` from photo units to widget pixels."""
        return (point - self._view_centre) * self.zoom + self._widget_centre

    def _map_to_photo(self, position: complex) -> complex:
        return (position - self._widget_centre) / self.zoom + self._view_centre

    def _clamp_to_photo(self, point: complex) -> complex:
        return complex(min(max(point.real, 0), self.extent.real), min(max(point.imag, 0), self.extent.imag))

    def fit_to_view(self) -> None:
        """Zoom and pan so that the whole photo is visible."""
        self.zoom = self._fit_zoom
        self._is_fitted = True
        self.centre_on(self.extent / 2)

    def centre_on(self, point: complex) -> None:
        """Centre the view on `point`, without panning beyond the edges of the photo."""
        half_view = self._widget_centre / self.zoom
        x = min(half_view.real, self.extent.real / 2)
        y = min(half_view.imag, self.extent.imag / 2)
        self._view_centre = complex(
            min(max(point.real, x), self.extent.real - x), min(max(point.imag, y), self.extent.imag - y)
        )
        self.redraw()

    def zoom_by(self, factor: float, anchor: complex | None = None) -> None:
        """Multiply the zoom by `factor`, keeping the photo point `anchor` (by default the view's centre) fixed."""
        if self._pyramid:
            anchor = self._view_centre if anchor is None else anchor
            previous_zoom = self.zoom
            max_zoom = _MAX_MAGNIFICATION * self._pyramid[0].width() / self.extent.real
            self.zoom = max(self._fit_zoom, min(self.zoom * factor, max_zoom))
            self._is_fitted = self.zoom == self._fit_zoom
            self.centre_on(anchor + (self._view_centre - anchor) * previous_zoom / self.zoom)

    def move_keyboard_pointer(self, point: complex) -> None:
        """Move the keyboard pointer to `point`, and pan so that it is visible."""
        self.pointer = self._clamp_to_photo(point)
        self.is_keyboard_pointer = True
        offset = self.map_to_widget(self.pointer) - self._widget_centre
        if abs(offset.real) > 0.9 * self._widget_centre.real or abs(offset.imag) > 0.9 * self._widget_centre.imag:
            self.centre_on(self.pointer)
        self.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._is_fitted:
            self.fit_to_view()
        else:
            self.zoom_by(1)

    def _build_transform(self) -> QTransform:
        """Return the transform from photo units to widget pixels."""
        origin = self.map_to_widget(0j)
        return QTransform(self.zoom, 0, 0, self.zoom, origin.real, origin.imag)

    def _select_pyramid_level(self) -> QImage:
        """Return the smallest pyramid level at least as wide as the displayed photo, adding levels as needed.

        Downscaling by more than half in one step causes aliasing.
        """
        required_width = self.zoom * self.extent.real * self.devicePixelRatioF()
        while (smallest_level := self._pyramid[-1]).width() >= 2 * required_width and smallest_level.height() > 1:
            self._pyramid.append(
                smallest_level.scaledToWidth(smallest_level.width() // 2, Qt.TransformationMode.SmoothTransformation)
            )
        return next((level for level in reversed(self._pyramid) if level.width() >= required_width), self._pyramid[0])

    def _render_frame(self) -> QPixmap:
        """Render the photo, its overlay and the scale bar to a pixmap of the widget's size."""
        frame = QPixmap(self.size() * self.devicePixelRatioF())
        frame.setDevicePixelRatio(self.devicePixelRatioF())
        frame.fill(BACKGROUND_COLOUR)
        if self._pyramid:
            with QPainter(frame) as painter:
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
                painter.setTransform(self._build_transform())
                painter.drawImage(QRectF(QPointF(), to_qpoint(self.extent)), self._select_pyramid_level())
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                self.paint_overlay(painter, self._build_transform().inverted()[0].mapRect(QRectF(self.rect())))
                painter.resetTransform()
                if self.unit:
                    self._paint_scale_bar(painter)
        return frame

    def _paint_scale_bar(self, painter: QPainter) -> None:
        length = choose_scale_bar_length(150 / self.zoom)
        box = QRectF(12, self.height() - 48, length * self.zoom + 20, 36)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(SHADOW_COLOUR)
        painter.drawRoundedRect(box, 6, 6)
        painter.fillRect(QRectF(box.left() + 10, box.bottom() - 11, length * self.zoom, 3), Qt.GlobalColor.white)
        painter.setPen(Qt.GlobalColor.white)
        painter.setFont(create_text_font(12))
        painter.drawText(box.adjusted(0, 2, 0, -12), Qt.AlignmentFlag.AlignCenter, f"{length:g} {self.unit}")

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._cached_frame is None:
            self._cached_frame = self._render_frame()
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._cached_frame)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setTransform(self._build_transform())
            self.paint_pointer_overlay(painter)
            for colour, width in ((SHADOW_COLOUR, 4), (HIGHLIGHT_COLOUR, 2)):
                painter.setPen(create_cosmetic_pen(colour, width))
                if self._stroke and self.pointer is not None:
                    painter.drawPolyline(to_qpolygon(np.array([*self._stroke, self.pointer])))
                if self.is_keyboard_pointer and self.pointer is not None and self.hasFocus():
                    for direction in np.array([1, -1, 1j, -1j]) / self.zoom:
                        painter.drawLine(
                            to_qpoint(self.pointer + 4 * direction), to_qpoint(self.pointer + 11 * direction)
                        )

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QNativeGestureEvent) and event.gestureType() == Qt.NativeGestureType.ZoomNativeGesture:
            self.zoom_by(1 + event.value(), self._map_to_photo(_get_event_position(event)))
            return True
        return super().event(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoom_by(1.25 ** (event.angleDelta().y() / 120), self._map_to_photo(_get_event_position(event)))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self._pyramid and self._press_position is None:
            self._press_position = _get_event_position(event)
            self._has_dragged = False
            self.is_keyboard_pointer = False
            self._press_point = self.pointer = self._map_to_photo(self._press_position)
            self._is_panning = self.gesture == CLICK_GESTURE or event.button() != Qt.MouseButton.LeftButton
            self._stroke = [] if self._is_panning else [self._clamp_to_photo(self._press_point)]

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        position = _get_event_position(event)
        self.is_keyboard_pointer = False
        if self._press_position is not None:
            self._has_dragged |= abs(position - self._press_position) > _DRAG_THRESHOLD_PIXELS
            if self._is_panning and self._has_dragged:
                self.centre_on(self._press_point - (position - self._widget_centre) / self.zoom)
            elif self._stroke and self.gesture == LOOP_GESTURE:
                self._stroke.append(self._clamp_to_photo(self._map_to_photo(position)))
        self.pointer = self._map_to_photo(position)
        self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._press_position is not None:
            self._press_position = None
            if self._stroke:
                self._stroke.append(self._clamp_to_photo(self._map_to_photo(_get_event_position(event))))
                self._finish_stroke()
            elif (
                self.gesture == CLICK_GESTURE and not self._has_dragged and event.button() == Qt.MouseButton.LeftButton
            ):
                self.point_clicked.emit(self._press_point)

    def leaveEvent(self, event: QEvent) -> None:
        if not self.is_keyboard_pointer and self._press_position is None:
            self.pointer = None
            self.update()

    def focusInEvent(self, event: QFocusEvent) -> None:
        if event.reason() in (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason):
            self.move_keyboard_pointer(self._view_centre if self.pointer is None else self.pointer)

    def _finish_stroke(self) -> None:
        stroke = np.array(self._stroke)
        self._stroke = []
        self.update()
        self.stroke_finished.emit(stroke)

    def _apply_gesture_at(self, point: complex) -> None:
        """Handle the space bar: emit a click at `point`, or append it to the stroke."""
        if self.gesture == CLICK_GESTURE:
            self.point_clicked.emit(point)
            return
        self._stroke.append(point)
        if self.gesture == LINE_GESTURE and len(self._stroke) == 2:
            self._finish_stroke()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = event.key()
        modifiers = event.modifiers()
        pointer = self._view_centre if self.pointer is None else self.pointer
        if key in _ARROW_DIRECTIONS:
            if modifiers & Qt.KeyboardModifier.ControlModifier:
                step_pixels = 1
            elif modifiers & Qt.KeyboardModifier.ShiftModifier:
                step_pixels = 40
            else:
                step_pixels = 5
            self.move_keyboard_pointer(pointer + _ARROW_DIRECTIONS[Key(key)] * step_pixels / self.zoom)
        elif key in _ZOOM_FACTORS:
            self.zoom_by(_ZOOM_FACTORS[Key(key)], pointer)
        elif key == Key.Key_0:
            self.fit_to_view()
        elif key == Key.Key_Space and self._pyramid:
            self.move_keyboard_pointer(pointer)
            self._apply_gesture_at(self._clamp_to_photo(pointer))
        elif key in (Key.Key_Return, Key.Key_Enter) and self._stroke:
            self._stroke.append(self._clamp_to_photo(pointer))
            self._finish_stroke()
        elif key == Key.Key_Escape and self._stroke:
            self.set_gesture(self.gesture)
        else:
            super().keyPressEvent(event)
