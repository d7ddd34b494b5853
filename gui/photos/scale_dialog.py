"""A dialog to calibrate a microscope's scale, and a selector for the saved scales."""

from pathlib import Path

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QComboBox, QWidget

from needlepoint.errors import InputError
from needlepoint.gui import dialogs
from needlepoint.gui.diagnostics import report_error
from needlepoint.gui.photos.canvas import (
    HIGHLIGHT_COLOUR,
    LINE_GESTURE,
    SHADOW_COLOUR,
    PhotoCanvas,
    create_cosmetic_pen,
    to_qpoint,
)
from needlepoint.gui.widgets.factories import (
    add_caption,
    create_button,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    create_text_input,
    wrap_layout,
)
from needlepoint.gui.widgets.notice import Notice
from needlepoint.gui.worker import Worker
from needlepoint.messages.formatting import format_number, round_to_significant_digits
from needlepoint.messages.photos import PhotoScaleMessage
from needlepoint.nuclei.photo_files import DecodedPhoto, read_photo
from needlepoint.nuclei.scales import (
    MicroscopeScale,
    compute_scale_from_line,
    find_scale_by_name,
    load_scales,
    save_scale,
    validate_scale,
)
from needlepoint.table_io.number_parsing import parse_positive_number


class _MicrometerCanvas(PhotoCanvas):
    """A photo of a stage micrometer with the calibration `line`, whose endpoints are in photo pixels."""

    line: tuple[complex, complex] | None = None

    def paint_overlay(self, painter: QPainter, visible_rect: QRectF) -> None:
        if self.line and (line_vector := self.line[1] - self.line[0]):
            tick = 8j * line_vector / abs(line_vector) / self.zoom
            for colour, width in ((SHADOW_COLOUR, 4), (HIGHLIGHT_COLOUR, 2)):
                painter.setPen(create_cosmetic_pen(colour, width))
                for start, end in (self.line, *((endpoint - tick, endpoint + tick) for endpoint in self.line)):
                    painter.drawLine(to_qpoint(start), to_qpoint(end))


class ScaleDialog(dialogs.FormDialog):
    """A dialog in which a scale is typed, or computed from a line drawn along a stage micrometer.

    `sample_photo` is a photo that the scale is for. It supplies the photo size and any calibration in its metadata.
    """

    def __init__(self, parent: QWidget, sample_photo: DecodedPhoto | None = None) -> None:
        self.scale: MicroscopeScale | None = None
        self._photo_size = sample_photo.image.size if sample_photo else None
        self.name_input = create_text_input("Microscope and objective", "Room 2 Olympus, 40×")
        self.scale_input = create_text_input("µm a pixel")
        self.length_input = create_text_input("Length of the line, in µm")
        self.micrometer_canvas = _MicrometerCanvas("Photo of the stage micrometer")
        self.notice = Notice()
        self.micrometer_canvas.set_gesture(LINE_GESTURE)
        instructions = create_label(
            "Drag from one mark to a distant one, on the same side of each. Scroll to zoom, and drag with the right "
            "button to move. Keys: arrows move, Space marks each end. A small division is usually 10 µm.",
            "muted",
        )
        self._micrometer_panel = wrap_layout(
            create_column(
                (self.micrometer_canvas, 1),
                create_row((instructions, 3), (add_caption(self.length_input), 1), spacing=16),
            )
        )
        open_button = create_button(
            "Measure it on a photo of a stage micrometer…", self._choose_micrometer_photo, "ruler"
        )
        super().__init__(
            parent,
            "Set the scale",
            "Save the scale",
            create_label(
                "Do this once for each microscope, objective and camera setting. Every size depends on it.", "muted"
            ),
            create_row((add_caption(self.name_input), 3), (add_caption(self.scale_input), 1)),
            create_row(open_button, None),
            (self._micrometer_panel, 1),
            self.notice,
        )
        self._micrometer_panel.hide()
        self.resize(560, 260)
        self.worker = Worker(self)
        self.micrometer_canvas.stroke_finished.connect(self._on_line_drawn)
        self.length_input.textChanged.connect(self._update_scale_from_line)
        if sample_photo and sample_photo.metadata_scale:
            self.scale_input.setText(format_number(sample_photo.metadata_scale, 5))
            self.notice.show_message(PhotoScaleMessage.SCALE_FROM_PHOTO_METADATA.render(file_name=sample_photo.name))

    def _choose_micrometer_photo(self) -> None:
        if path := dialogs.ask_open_path(self, "Choose the photo of the stage micrometer", dialogs.PHOTO_FILE_FILTER):
            self.open_micrometer_photo(path)

    def open_micrometer_photo(self, path: Path) -> None:
        """Load the photo at `path` in the background, and display it for drawing the calibration line."""

        def on_photo_loaded(photo: DecodedPhoto) -> None:
            self._photo_size = photo.image.size
            self.micrometer_canvas.line = None
            self.micrometer_canvas.show_image(photo.image, complex(*photo.image.size))
            self.notice.show_message()
            self._micrometer_panel.show()
            available_geometry = self.screen().availableGeometry()
            self.resize(min(980, available_geometry.width() - 60), min(760, available_geometry.height() - 80))
            self.move(available_geometry.center() - self.rect().center())
            self.micrometer_canvas.setFocus()

        self.worker.start_job(
            lambda _: read_photo(path),
            on_photo_loaded,
            lambda error: self.notice.show_message(report_error(error), "stop"),
        )

    def _on_line_drawn(self, stroke: np.ndarray) -> None:
        self.micrometer_canvas.line = complex(stroke[0]), complex(stroke[-1])
        self.micrometer_canvas.redraw()
        self.length_input.setFocus()
        self._update_scale_from_line()

    def _update_scale_from_line(self) -> None:
        """Fill `scale_input` from the drawn line and its typed length in µm."""
        if self.micrometer_canvas.line:
            self.scale_input.clear()
            self.notice.show_message()
            if length_microns := parse_positive_number(self.length_input.text()):
                start, end = self.micrometer_canvas.line
                try:
                    self.scale_input.setText(
                        format_number(compute_scale_from_line(abs(end - start), length_microns), 5)
                    )
                except InputError as error:
                    self.notice.show_message(str(error), "warning")

    def accept(self) -> None:
        name = " ".join(self.name_input.text().split())[:80]
        microns_per_pixel = parse_positive_number(self.scale_input.text())
        try:
            if not name or microns_per_pixel is None:
                (self.scale_input if name else self.name_input).setFocus()
                raise InputError(PhotoScaleMessage.SCALE_INPUT_INCOMPLETE)
            scale = MicroscopeScale(
                name,
                validate_scale(microns_per_pixel),
                (min(self._photo_size), max(self._photo_size)) if self._photo_size else None,
            )
            if existing_scale := find_scale_by_name(name):
                question = PhotoScaleMessage.SCALE_ALREADY_SET.render(
                    scale_name=name, microns_per_pixel=round_to_significant_digits(existing_scale.microns_per_pixel, 4)
                )
                if not dialogs.confirm_action(self, question, "Replace it"):
                    return
            save_scale(scale)
        except InputError as error:
            self.notice.show_message(str(error), "warning")
            return
        self.scale = scale
        super().accept()


def prompt_new_scale(parent: QWidget, sample_photo: DecodedPhoto | None = None) -> MicroscopeScale | None:
    """Run a `ScaleDialog`, and return the scale that it saved, or None if the user cancels."""
    dialog = ScaleDialog(parent, sample_photo)
    return dialog.scale if dialog.run_modal() else None


class ScaleSelector:
    """A combo box of the saved scales. If there are several, none is preselected: a wrong scale is hard to detect."""

    def __init__(self) -> None:
        self.combo_box: QComboBox = create_combo_box("Microscope and objective", min_width_chars=30)
        self.scales: list[MicroscopeScale] = []
        saved = load_scales()
        self.select_scale(saved[0] if len(saved) == 1 else None)

    @property
    def selected_scale(self) -> MicroscopeScale | None:
        """The selected scale, or None."""
        return self.scales[self.combo_box.currentIndex()] if self.combo_box.currentIndex() >= 0 else None

    def select_scale(self, scale: MicroscopeScale | None) -> None:
        """Reload the saved scales, and select `scale`.

        `scale` is added if it is not saved, as when a photo was measured before its microscope was recalibrated.
        """
        self.scales = list(dict.fromkeys([*load_scales(), *filter(None, [scale])]))
        self.combo_box.clear()
        self.combo_box.setPlaceholderText("Choose" if self.scales else "No scale is set yet")
        self.combo_box.addItems([listed_scale.title for listed_scale in self.scales])
        self.combo_box.setCurrentIndex(self.scales.index(scale) if scale else -1)
