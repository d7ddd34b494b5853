"""The panel that replaces the input fields on the Patient page for a form that is measured in photos."""

from collections.abc import Callable

from PySide6.QtWidgets import QStackedWidget

from needlepoint.gui.photos.thumbnails import ThumbnailGrid
from needlepoint.gui.widgets.factories import (
    create_button,
    create_column,
    create_empty_state,
    create_label,
    create_row,
    wrap_layout,
)
from needlepoint.messages.formatting import format_list
from needlepoint.nuclei.case_measurements import PhotoMeasurements
from needlepoint.nuclei.photo_review import PhotoReview, format_area_summary, format_nucleus_count


class PhotoPanel(QStackedWidget):
    """A case's photos and a summary. Values cannot be typed, so none can come from another measurement method."""

    def __init__(self, open_measure_dialog: Callable[[], object]) -> None:
        super().__init__()
        self._displayed_measurements: PhotoMeasurements | None = None
        self.measure_button = create_button("Measure from photos…", open_measure_dialog, "images", "primary", "Ctrl+M")
        self.review_button = create_button("Check the outlines…", open_measure_dialog, "images", tooltip="Ctrl+M")
        self._thumbnails = ThumbnailGrid()
        self.summary_label = create_label(kind="heading")
        self._file_names_label = create_label(kind="muted")
        self.addWidget(
            create_empty_state("images", "No photos yet", "Drop this aspirate's photos here.", self.measure_button)
        )
        heading = create_row(
            (create_column(self.summary_label, self._file_names_label, spacing=1), 1), self.review_button
        )
        self.addWidget(wrap_layout(create_column(heading, (self._thumbnails, 1))))

    def show_measurements(self, measurements: PhotoMeasurements | None) -> None:
        """Display the photos in `measurements`, or the empty state if it is None."""
        if measurements is self._displayed_measurements:
            return
        self._displayed_measurements = measurements
        self.setCurrentIndex(int(measurements is not None))
        photos = [photo.unpack() for photo in measurements.photos] if measurements else []
        self._thumbnails.show_photos(photos)
        if measurements:
            review = PhotoReview(measurements.recipe, photos)
            self.summary_label.setText(
                f"{format_nucleus_count(review.nucleus_count)}. {format_area_summary(review.build_overview_table()[1])}"
            )
            self._file_names_label.setText(format_list([photo.name for photo in photos], max_items=4))
