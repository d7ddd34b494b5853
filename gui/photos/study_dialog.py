"""Dialogs for training from a directory of photos, whose cases are reviewed without showing their diagnoses."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, QSize, QTimer
from PySide6.QtGui import QIcon, QKeySequence, QPixmap, QShortcut
from PySide6.QtWidgets import QCheckBox, QListWidget, QWidget

from needlepoint.concurrency.job_context import JobContext
from needlepoint.errors import InputError
from needlepoint.gui import dialogs
from needlepoint.gui.photos.outline_editor import OutlineEditor
from needlepoint.gui.photos.scale_dialog import prompt_new_scale
from needlepoint.gui.photos.window import PhotoWindow, ProtocolControls
from needlepoint.gui.theme import THEME, load_icon
from needlepoint.gui.widgets.factories import (
    STRETCH,
    Card,
    add_caption,
    add_items,
    create_button,
    create_column,
    create_label,
    create_row,
    wrap_layout,
)
from needlepoint.gui.widgets.notice import Notice
from needlepoint.messages.photos import PhotoReviewMessage, PhotoStudyMessage
from needlepoint.nuclei.photo_files import DecodedPhoto
from needlepoint.nuclei.photo_review import PhotoReview, format_nucleus_count
from needlepoint.nuclei.photo_study import (
    NO_REGISTERED_PHOTOS,
    PhotoStudy,
    RegisteredPhotos,
    StudyPlan,
    find_suffixed_case_ids,
    load_unfinished_plan,
)
from needlepoint.nuclei.protocol import build_photo_recipe
from needlepoint.nuclei.scales import ensure_photo_size
from needlepoint.nuclei.segmented_photo import SegmentedPhoto

_AUTOSAVE_DELAY_MS = 1500  # Measured from the last edit.


class StudyPlanDialog(dialogs.FormDialog):
    """A dialog that asks for the protocol and scale of the photos in `directory`. `sample_photo` is one of them."""

    def __init__(
        self, parent: QWidget, directory: Path, cases: dict[str, tuple[Path, ...]], sample_photo: DecodedPhoto
    ) -> None:
        self._directory = directory
        self._sample_photo = sample_photo
        previous_plan = load_unfinished_plan()
        previous_plan = previous_plan if previous_plan and previous_plan.directory == directory else None
        self.protocol_controls = ProtocolControls(previous_plan.recipe.photos if previous_plan else None)
        if previous_plan:
            self.protocol_controls.scale_selector.select_scale(previous_plan.scale)
        contents = PhotoStudyMessage.PHOTO_STUDY_CONTENTS.render(
            directory_name=directory.name,
            photo_count=sum(map(len, cases.values())),
            case_count=len(cases),
            example_ids=list(cases)[:3],
        )
        suffixed_ids = find_suffixed_case_ids(cases)
        warning = PhotoStudyMessage.PHOTO_STUDY_SIMILAR_CASE_IDS.render(case_ids=suffixed_ids) if suffixed_ids else ""
        new_scale_button = create_button("Set a scale…", self._prompt_new_scale, "ruler")
        super().__init__(
            parent,
            "From photos",
            "Outline the nuclei",
            create_label(contents),
            Notice(warning, "warning"),
            create_label(
                "All must have one stain and one scale. The model will answer only for cases measured alike.", "muted"
            ),
            create_row(
                add_caption(self.protocol_controls.stain_combo_box),
                add_caption(self.protocol_controls.selection_combo_box),
            ),
            create_row(
                (add_caption(self.protocol_controls.scale_selector.combo_box), 1),
                create_column(STRETCH, new_scale_button, spacing=0),
            ),
        )
        for control in (self.protocol_controls.stain_combo_box, self.protocol_controls.scale_selector.combo_box):
            control.currentIndexChanged.connect(self._update_accept_button)
        self._update_accept_button()

    def _prompt_new_scale(self) -> None:
        if scale := prompt_new_scale(self, self._sample_photo):
            self.protocol_controls.scale_selector.select_scale(scale)

    def _update_accept_button(self) -> None:
        self.accept_button.setEnabled(
            bool(self.protocol_controls.protocol.stain and self.protocol_controls.scale_selector.selected_scale)
        )

    def build_plan(self) -> StudyPlan:
        """Return the plan for the selected protocol and scale."""
        protocol = self.protocol_controls.protocol
        scale = self.protocol_controls.scale_selector.selected_scale
        assert scale is not None
        return StudyPlan(
            os.fsencode(self._directory),
            build_photo_recipe(protocol.stain, protocol.is_manual_selection),
            ensure_photo_size(scale, self._sample_photo.image.size),
        )


class StudyDialog(PhotoWindow):
    """A dialog to review each case of a photo study. Edits are saved automatically.

    It is accepted when the user proceeds to training. `load_registered_photos` queries the register.
    """

    def __init__(
        self,
        parent: QWidget,
        plan: StudyPlan,
        load_registered_photos: Callable[[], RegisteredPhotos] = lambda: NO_REGISTERED_PHOTOS,
    ) -> None:
        super().__init__(parent, "From photos")
        assert plan.recipe.photos is not None
        self.study = PhotoStudy(plan)
        self._load_registered_photos = load_registered_photos
        self._current_case_id = ""
        self._saved_photos: tuple[SegmentedPhoto, ...] = ()
        self.page.subtitle_label.setText(f"{plan.recipe.photos.description}; {plan.scale.title}")
        self.editor = OutlineEditor()
        self.case_list = QListWidget()
        self.progress_label = create_label(kind="heading")
        self.editor.show_file_names = False
        self.case_list.setAccessibleName("Cases")
        self.case_list.setIconSize(QSize(16, 16))
        self.show_names_checkbox = QCheckBox("Show names")
        self.show_names_checkbox.setToolTip("A file's name may give the diagnosis away")
        case_panel = Card(self.progress_label, (self.case_list, 1), self.show_names_checkbox)
        case_panel.body_layout.setContentsMargins(10, 12, 10, 12)
        case_panel.setFixedWidth(140)
        self._workspace = wrap_layout(create_row(case_panel, (self.editor, 1), spacing=12))
        self.next_button = create_button(
            "Checked; next case", self.mark_checked_and_advance, "check", "primary", "Ctrl+Enter"
        )
        self.train_button = create_button("Go on to training…", self.accept, "graduation-cap")
        self._close_button = create_button("Close for now", self.reject, tooltip="Your work is kept")
        self._exclude_photo_button = create_button(
            "Leave this photo out", self.editor.exclude_current_photo, tooltip="None of its nuclei will count"
        )
        add_items(
            self.page.body_layout,
            (self._workspace, 1),
            create_row(
                self.editor.photo_selector,
                self._exclude_photo_button,
                STRETCH,
                self._close_button,
                self.train_button,
                self.next_button,
            ),
        )
        self._autosave_timer = QTimer(self, singleShot=True, interval=_AUTOSAVE_DELAY_MS)
        self._autosave_timer.timeout.connect(self._save_current_case)
        self.editor.review_changed.connect(self._autosave_timer.start)
        self.case_list.currentRowChanged.connect(self._open_case)
        self.show_names_checkbox.toggled.connect(self._set_names_visible)
        for keys in ("Ctrl+Return", "Ctrl+Enter"):
            QShortcut(QKeySequence(keys), self, self.next_button.click)
        self._set_editing_enabled(False)
        self.train_button.setEnabled(False)
        self.page.worker.job_cancelled.connect(self._on_job_cancelled)
        self.page.show_message(PhotoStudyMessage.PHOTO_STUDY_STARTED.render())
        self.page.run_job("Outlining", self._segment_photos, self._on_segmentation_finished)

    def _set_editing_enabled(self, enabled: bool) -> None:
        for control in (self.editor, self.editor.photo_selector, self._exclude_photo_button, self.next_button):
            control.setEnabled(enabled)

    def _segment_photos(self, job_context: JobContext) -> None:
        self.study.segment_all_photos(job_context, self._load_registered_photos())

    def _on_job_cancelled(self) -> None:
        """Close the dialog if the initial segmentation was cancelled."""
        if not self.case_list.count():
            self.reject()

    def _on_segmentation_finished(self, _: None) -> None:
        rejections = self.study.rejections
        messages = [PhotoStudyMessage.PHOTO_SKIPPED.render(reason=reason) for reason in rejections[:3]]
        if len(rejections) > 3:
            messages.append(PhotoReviewMessage.MORE_PHOTOS_REJECTED.render(photo_count=len(rejections) - 3))
        self.page.show_message("\n".join(messages), "warning")
        with QSignalBlocker(self.case_list):
            self.case_list.addItems([""] * len(self.study.cases))
        self._refresh_case_list()
        self.train_button.setEnabled(True)
        self.case_list.setCurrentRow(self._find_next_unchecked(0) or 0)

    def _refresh_case_list(self) -> None:
        study = self.study
        checked_ids = self.study.checked_case_ids
        blank_icon = QPixmap(16, 16)
        blank_icon.fill("transparent")
        for index, case_id in enumerate(study.cases):
            item = self.case_list.item(index)
            nucleus_count = study.count_nuclei(case_id)
            item.setText(case_id if self.show_names_checkbox.isChecked() else f"Case {index + 1}")
            if nucleus_count < study.plan.recipe.minimum_nuclei:
                item.setIcon(load_icon("triangle-alert", THEME.colours.indeterminate))
                item.setToolTip(f"Only {format_nucleus_count(nucleus_count)}: too few to train on")
            else:
                item.setIcon(
                    load_icon("circle-check", THEME.colours.low) if case_id in checked_ids else QIcon(blank_icon)
                )
                item.setToolTip(
                    f"{format_nucleus_count(nucleus_count)}, {'checked' if case_id in checked_ids else 'not checked'}"
                )
        self.progress_label.setText(f"{len(checked_ids)} of {len(study.cases)} checked")

    def _set_names_visible(self, visible: bool) -> None:
        self.editor.show_file_names = visible
        if self._current_case_id:
            self._refresh_case_list()
            self.editor.refresh()

    def _find_next_unchecked(self, start: int) -> int | None:
        """Return the index of the first unchecked case from `start`, wrapping around, or None if all are checked."""
        case_ids = list(self.study.cases)
        checked_ids = self.study.checked_case_ids
        indices = (index % len(case_ids) for index in range(start, start + len(case_ids)))
        return next((index for index in indices if case_ids[index] not in checked_ids), None)

    def _save_current_case(self, checked: bool = False) -> bool:
        """Save the open case if it was edited or `checked` is True. Return False if writing fails."""
        review = self.editor.review
        if review and self._current_case_id and (checked or review.photos != self._saved_photos):
            try:
                self.study.save_case(
                    self._current_case_id,
                    review.photos,
                    checked or self._current_case_id in self.study.checked_case_ids,
                )
            except InputError as error:
                self.page.show_error(error)
                return False
            self._saved_photos = review.photos
            self._refresh_case_list()
        return True

    def _open_case(self, index: int) -> None:
        """Save the open case, then load the case at `index` in the background."""
        case_ids = list(self.study.cases)
        if not self._save_current_case():
            with QSignalBlocker(self.case_list):
                self.case_list.setCurrentRow(case_ids.index(self._current_case_id))
            return
        list_had_focus = self.case_list.hasFocus()
        self._current_case_id = ""
        self._set_editing_enabled(False)

        def on_case_loaded(review: PhotoReview) -> None:
            self._current_case_id = case_ids[index]
            self._saved_photos = review.photos
            self._set_editing_enabled(True)
            self.editor.show_review(review)
            (self.case_list if list_had_focus else self.editor.viewer).setFocus()

        self.page.run_job("Opening", partial(self.study.open_review, case_ids[index]), on_case_loaded)

    def mark_checked_and_advance(self) -> None:
        """Mark the open case as checked, and open the next unchecked case."""
        if not self._save_current_case(checked=True):
            return
        index = self._find_next_unchecked(self.case_list.currentRow())
        if index is None:
            self.page.show_message(PhotoStudyMessage.PHOTO_STUDY_ALL_CHECKED.render(), "done")
            self.train_button.setFocus()
        else:
            self.page.show_message()
            self.editor.viewer.setFocus()
            self.case_list.setCurrentRow(index)

    def confirm_close(self) -> bool:
        """Save the open case. Return True if that succeeds or the user agrees to close anyway."""
        if self._save_current_case():
            return True
        return dialogs.confirm_action(self, PhotoStudyMessage.OUTLINE_CORRECTIONS_NOT_SAVED.render(), "Close anyway")

    def accept(self) -> None:
        if self._save_current_case():
            self.page.worker.cancel()
            super().accept()
