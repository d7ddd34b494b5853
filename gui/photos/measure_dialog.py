"""The "Measure from photos" dialog, which turns the photo files of one case into field values."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec import structs
from PySide6.QtCore import Qt
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QStackedWidget, QWidget

from needlepoint.concurrency.job_context import JobContext
from needlepoint.errors import InputError
from needlepoint.gui import dialogs
from needlepoint.gui.photos.outline_editor import OutlineEditor
from needlepoint.gui.photos.scale_dialog import prompt_new_scale
from needlepoint.gui.photos.window import PhotoWindow, ProtocolControls
from needlepoint.gui.widgets.factories import (
    STRETCH,
    Card,
    add_items,
    create_button,
    create_empty_state,
    create_label,
    create_row,
    wrap_layout,
)
from needlepoint.gui.widgets.notice import Notice
from needlepoint.messages.photos import PhotoProtocolMessage, PhotoReviewMessage, PhotoScaleMessage
from needlepoint.nuclei.case_measurements import PhotoMeasurements
from needlepoint.nuclei.photo_files import DecodedPhoto, list_case_photos, read_first_valid_photo
from needlepoint.nuclei.photo_review import PhotoReview, segment_files, start_subtask
from needlepoint.nuclei.protocol import EXAMPLE_PHOTO_DIRECTORY, EXAMPLE_SCALE, build_photo_recipe, validate_protocol
from needlepoint.nuclei.scales import MicroscopeScale, ensure_photo_size
from needlepoint.nuclei.segmented_photo import SegmentedPhoto, get_scale_warning, resegment_photo
from needlepoint.table_io.table import NucleusRecipe

_EXAMPLE_PHOTO_SCALE = MicroscopeScale("Example photos", EXAMPLE_SCALE)
_PRACTICE_NOTICE = PhotoReviewMessage.EXAMPLE_PHOTOS_FOR_PRACTICE.render()


class MeasureDialog(PhotoWindow):
    """A dialog to add, segment and review the photos of one case.

    `form_recipe` is the recipe of the case's form; if `is_case_saved`, the photos must use its protocol.
    `dropped_paths` are added when the dialog opens. With `is_example`, it shows the example photos for practice.
    """

    def __init__(
        self,
        parent: QWidget,
        subtitle: str,
        form_recipe: NucleusRecipe | None,
        photos: Sequence[SegmentedPhoto] = (),
        dropped_paths: Sequence[Path] = (),
        *,
        is_case_saved: bool = False,
        is_example: bool = False,
    ):
        super().__init__(parent, "Measure from photos")
        self.setAcceptDrops(True)
        self._form_protocol = form_recipe.photos if form_recipe else None
        self.protocol_controls = ProtocolControls(self._form_protocol)
        self.editor = OutlineEditor()
        self.blocking_notice = Notice()
        self._is_case_saved = is_case_saved
        if not photos:  # The stain is asked for each case, because a wrong stain cannot be detected.
            self.protocol_controls.stain_combo_box.setCurrentIndex(-1)
        self.review = PhotoReview(
            structs.replace(form_recipe or build_photo_recipe(""), photos=self.protocol_controls.protocol), photos
        )
        self.page.subtitle_label.setText(subtitle)
        self._new_scale_button = create_button("Set a scale…", self.prompt_new_scale, "ruler")
        self.page.actions_layout.addLayout(self.protocol_controls.build_layout())
        self.page.actions_layout.addWidget(self._new_scale_button, 0, Qt.AlignmentFlag.AlignBottom)
        self._remove_button = create_button(
            "", self._remove_photo, "trash-2", tooltip="Take this photo out of the case"
        )
        add_button = create_button("Add photos…", self.choose_photos, "image-plus", tooltip="Ctrl+O")
        self._photo_row = wrap_layout(create_row(self.editor.photo_selector, self._remove_button, add_button))
        self._choose_button = create_button("Choose photos…", self.choose_photos, "image-plus", "primary", "Ctrl+O")
        self._empty_state = self._build_empty_state()
        self._view_stack = QStackedWidget()
        for view in (self._empty_state, self.editor):
            self._view_stack.addWidget(view)
        self.accept_button = create_button("Use these measurements", self.accept, "check", "primary", "Ctrl+Enter")
        button_row = create_row(
            self._photo_row,
            STRETCH,
            create_button("Close" if is_example else "Cancel", self.reject),
            self.accept_button,
        )
        add_items(self.page.body_layout, self.blocking_notice, (self._view_stack, 1), button_row)

        if is_example:  # There is no case to receive the measurements.
            self.setAcceptDrops(False)
            for control in (self.accept_button, add_button, self._remove_button):
                control.hide()
        else:
            QShortcut(QKeySequence("Ctrl+O"), self, self.choose_photos)

        self.editor.review_changed.connect(self._update_controls)
        self.protocol_controls.stain_combo_box.activated.connect(self._on_protocol_changed)
        self.protocol_controls.selection_combo_box.activated.connect(self._on_protocol_changed)
        self.protocol_controls.scale_selector.combo_box.activated.connect(self._on_scale_changed)
        self.page.worker.job_ended.connect(self._update_controls)
        for keys in ("Ctrl+Return", "Ctrl+Enter"):
            QShortcut(QKeySequence(keys), self, self.accept_button.click)
        self.page.run_job(
            "Opening",
            partial(self.review.warm_caches, photos),
            partial(self._on_review_prepared, dropped_paths, is_example),
        )
        self._update_controls()

    def _on_review_prepared(self, dropped_paths: Sequence[Path], is_example: bool, _: None) -> None:
        self._show_review()
        if is_example:
            self.load_example_photos()
        else:
            self.add_photos(dropped_paths)

    def _build_empty_state(self) -> QWidget:
        example_button = create_button("Try the example photos", self.load_example_photos, kind="quiet")
        return Card(
            create_empty_state(
                "images",
                "Drop this aspirate's photos here",
                "JPEG, PNG, BMP or TIFF, taken with the 40× objective. You check every outline before it counts.",
                self._choose_button,
                create_row(create_label("No photos at hand?", "muted", wrap=False), example_button, spacing=4),
            )
        )

    def _show_review(self) -> None:
        self.editor.show_review(self.review)
        (self.editor.viewer if self.review.photos else self._choose_button).setFocus()

    def _get_protocol_mismatch(self) -> str:
        """Return how the selected protocol differs from the form's, or an empty string."""
        try:
            validate_protocol(self._form_protocol or self.review.protocol, self.review.protocol)
        except InputError as error:
            return str(error)
        return ""

    def _get_blocking_reason(self) -> str:
        """Return why the measurements cannot be used, or an empty string. The editor reports too few nuclei."""
        if any(photo.scale == _EXAMPLE_PHOTO_SCALE for photo in self.review.photos):
            return _PRACTICE_NOTICE
        if not self.review.protocol.stain:
            return PhotoProtocolMessage.PHOTO_STAIN_REQUIRED.render() if self.review.photos else ""
        return self._get_protocol_mismatch() if self._is_case_saved else ""

    def _update_controls(self) -> None:
        """Update the visible view, the notice and the enabled controls from the review and the worker."""
        is_busy = self.page.worker.is_busy
        photo = self.review.current_photo
        blocking_reason = self._get_blocking_reason()
        self._view_stack.setCurrentWidget(self.editor if photo and self.editor.review else self._empty_state)
        self._photo_row.setVisible(photo is not None)
        if photo and not is_busy:
            self.protocol_controls.scale_selector.select_scale(photo.scale)
        has_stain = bool(self.review.protocol.stain)
        mismatch = self._get_protocol_mismatch() if has_stain else ""
        if mismatch and not blocking_reason:
            self.blocking_notice.show_message(
                PhotoProtocolMessage.PHOTO_PROTOCOL_NOT_SCORED.render(reason=mismatch), "warning"
            )
        else:
            self.blocking_notice.show_message(
                blocking_reason, "stop" if has_stain and blocking_reason != _PRACTICE_NOTICE else "note"
            )
        self.accept_button.setEnabled(
            not (is_busy or blocking_reason or self.review.get_shortfall_message() or self.accept_button.isHidden())
        )
        for control in (self._view_stack, self._photo_row, self.protocol_controls.selection_combo_box):
            control.setEnabled(not is_busy)
        for control in (self.protocol_controls.scale_selector.combo_box, self._new_scale_button):
            control.setEnabled(not is_busy and blocking_reason != _PRACTICE_NOTICE)

    def _on_protocol_changed(self) -> None:
        protocol = self.protocol_controls.protocol
        question = PhotoProtocolMessage.NUCLEUS_SELECTION_RESET_WARNING.render()
        discards_edits = (
            protocol.is_manual_selection != self.review.protocol.is_manual_selection
            and self.review.has_selection_changes
        )
        if discards_edits and not dialogs.confirm_action(self, question, "Start afresh"):
            self.protocol_controls.selection_combo_box.setCurrentIndex(int(self.review.protocol.is_manual_selection))
            return
        self.review.set_protocol(protocol)
        self._show_review()

    def prompt_new_scale(self, sample_photo: DecodedPhoto | None = None) -> None:
        """Ask the user to calibrate a new scale, and apply it to the photos."""
        if not self.page.worker.is_busy and (scale := prompt_new_scale(self, sample_photo)):
            self.protocol_controls.scale_selector.select_scale(scale)
            self._on_scale_changed()

    def _on_scale_changed(self) -> None:
        """Segment all photos again if the selected scale differs from theirs."""
        scale = self.protocol_controls.scale_selector.selected_scale
        photos = self.review.photos
        manual_selection = self.review.protocol.is_manual_selection
        if scale is None or all(photo.scale == scale for photo in photos):
            return

        def resegment_photos(job_context: JobContext) -> list[SegmentedPhoto]:
            subtask_contexts = (
                start_subtask(job_context, index, len(photos), "Outlining") for index in range(len(photos))
            )
            resegmented_photos = [
                resegment_photo(photo, scale, manual_selection, subtask_context)
                for photo, subtask_context in zip(photos, subtask_contexts, strict=True)
            ]
            self.review.warm_caches(resegmented_photos, job_context)
            return resegmented_photos

        def on_finished(resegmented_photos: list[SegmentedPhoto]) -> None:
            self.review.replace_photos(resegmented_photos)
            self.page.show_message(PhotoReviewMessage.PHOTOS_RESEGMENTED.render())
            self._show_review()

        self.page.run_job("Outlining", resegment_photos, on_finished)
        self._update_controls()

    def choose_photos(self) -> None:
        """Open a file dialog, and add the selected photos."""
        self.add_photos(dialogs.ask_open_paths(self, "Choose this aspirate's photos", dialogs.PHOTO_FILE_FILTER))

    def load_example_photos(self) -> None:
        """Segment the bundled example photos at their known scale."""
        self._start_segmentation(sorted(EXAMPLE_PHOTO_DIRECTORY.glob("*.jpg")), _EXAMPLE_PHOTO_SCALE)

    def add_photos(self, paths: Sequence[Path]) -> None:
        """Segment and add the photo files or directories in `paths`, asking for the scale if none is selected."""
        if self.page.worker.is_busy:
            self.page.show_message(PhotoReviewMessage.PHOTO_SEGMENTATION_BUSY.render(), "warning")
            return
        try:
            paths = list_case_photos(paths)
            if not paths:
                return
            self.review.validate_photo_count(len(paths))
            if any(photo.scale == _EXAMPLE_PHOTO_SCALE for photo in self.review.photos):
                raise InputError(PhotoReviewMessage.EXAMPLE_PHOTOS_STILL_PRESENT)
        except InputError as error:
            self.page.show_error(error)
            return
        self.page.show_message()
        scale_selector = self.protocol_controls.scale_selector
        if scale_selector.selected_scale == _EXAMPLE_PHOTO_SCALE:
            scale_selector.select_scale(None)
        if scale_selector.selected_scale:
            self._start_segmentation(paths, scale_selector.selected_scale)
        else:
            self.page.run_job(
                "Reading", lambda _: read_first_valid_photo(paths), partial(self._prompt_scale_and_segment, paths)
            )

    def _prompt_scale_and_segment(self, paths: Sequence[Path], sample_photo: DecodedPhoto) -> None:
        scale_selector = self.protocol_controls.scale_selector
        new_scale_option = "Another: set its scale"
        titles = [scale.title for scale in scale_selector.scales]
        question = PhotoScaleMessage.SCALE_QUESTION.render()
        selected_title = dialogs.ask_choice(self, question, [*titles, new_scale_option]) if titles else new_scale_option
        if selected_title == new_scale_option:
            self.prompt_new_scale(sample_photo)
        elif selected_title:
            scale_selector.select_scale(scale_selector.scales[titles.index(selected_title)])
        if scale_selector.selected_scale:
            self._start_segmentation(paths, scale_selector.selected_scale)
        else:
            self.page.show_message(PhotoScaleMessage.SCALE_REQUIRED.render(), "warning")

    def _start_segmentation(self, paths: Sequence[Path], scale: MicroscopeScale) -> None:
        """Segment `paths` at `scale` in a background job, then add the photos and report those rejected."""

        def segment_photos(job_context: JobContext) -> list[SegmentedPhoto | str]:
            sized_scale = (
                scale
                if scale.photo_size or scale == _EXAMPLE_PHOTO_SCALE
                else ensure_photo_size(scale, read_first_valid_photo(paths).image.size)
            )
            results = list(segment_files(paths, sized_scale, self.review.protocol.is_manual_selection, job_context))
            self.review.warm_caches([result for result in results if isinstance(result, SegmentedPhoto)], job_context)
            return results

        def on_finished(results: list[SegmentedPhoto | str]) -> None:
            if rejections := self.review.add_photos(results):
                messages = [PhotoReviewMessage.PHOTO_NOT_ADDED.render(reason=reason) for reason in rejections[:4]]
                if len(rejections) > 4:
                    messages.append(PhotoReviewMessage.MORE_PHOTOS_REJECTED.render(photo_count=len(rejections) - 4))
                self.page.show_message("\n".join(messages), "warning")
            self._show_review()

        self.page.run_job("Outlining", segment_photos, on_finished)
        self._update_controls()

    def _remove_photo(self) -> None:
        self.review.remove_current_photo()
        self.editor.refresh()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(event.mimeData().hasUrls() and all(url.isLocalFile() for url in event.mimeData().urls()))

    def dropEvent(self, event: QDropEvent) -> None:
        self.add_photos([Path(url.toLocalFile()) for url in event.mimeData().urls()])

    def accept(self) -> None:
        scale_warning = get_scale_warning(self.review.photos)
        if not scale_warning or dialogs.confirm_action(self, scale_warning, "The scale is right"):
            super().accept()

    def run_modal(self) -> PhotoMeasurements | None:
        """Run the dialog, and return the measurements, or None if the user cancels."""
        accepted = self.exec() == self.DialogCode.Accepted
        self.deleteLater()
        return self.review.build_measurements() if accepted else None

    def confirm_close(self) -> bool:
        """Return True if there is no unsaved work, or the user agrees to discard it."""
        has_unsaved_work = (
            self.review.is_modified and self.review.photos and self._get_blocking_reason() != _PRACTICE_NOTICE
        )
        return not has_unsaved_work or dialogs.confirm_action(
            self, PhotoReviewMessage.PHOTO_REVIEW_UNSAVED.render(), "Discard them"
        )
