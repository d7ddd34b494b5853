"""The editable state of one case's photos while the user reviews their outlines."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec import structs

from needlepoint.concurrency.job_context import JobContext, ProgressEvent
from needlepoint.errors import InputError
from needlepoint.messages.formatting import capitalize_first_letter, format_rounded_number
from needlepoint.messages.photos import PhotoReviewMessage
from needlepoint.nuclei.case_measurements import PhotoMeasurements
from needlepoint.nuclei.case_summary import WORST_VALUE_COUNT, summarise_case
from needlepoint.nuclei.outline_editing import set_nuclei_included
from needlepoint.nuclei.photo_files import read_photo
from needlepoint.nuclei.protocol import AREA_COLUMN, MEASUREMENT_UNITS
from needlepoint.nuclei.scales import MicroscopeScale
from needlepoint.nuclei.segmentation import segment_nucleus_at
from needlepoint.nuclei.segmented_photo import (
    SegmentedPhoto,
    WorkingImages,
    build_working_images,
    pack_photo,
    pool_measurements,
    segment_photo,
)
from needlepoint.table_io.table import NucleusRecipe, PhotoProtocol

MAX_PHOTOS_PER_CASE = 40
_MAX_UNDO_STEPS = 100


def format_nucleus_count(count: int) -> str:
    """Return `count` with its noun, such as '1 nucleus' or '1,200 nuclei'."""
    return "1 nucleus" if count == 1 else f"{count:,} nuclei"


def describe_nucleus(photo: SegmentedPhoto, index: int) -> str:
    """Return the area and the inclusion state of nucleus `index`, for a screen reader or a tooltip."""
    inclusion = "included" if photo.included[index] else "excluded"
    state = "cut by the edge" if photo.border_mask[index] else inclusion
    return f"{photo.measurements[index, AREA_COLUMN]:.0f} µm², {state}"


def format_area_summary(rows: Sequence[Sequence[str]]) -> str:
    """Return the mean and worst area from the `rows` of an overview table, which a cytologist can check visually."""
    _, mean, worst = rows[0]
    return f"Area: mean {mean} µm², largest three {worst} µm²"


def start_subtask(job_context: JobContext, completed_count: int, total_count: int, stage: str) -> JobContext:
    """Report the start of a subtask, and return a context that scales its progress to the whole job.

    The job has `total_count` equal subtasks, of which `completed_count` are finished.
    """

    def report_progress(event: object) -> None:
        if isinstance(event, ProgressEvent):
            job_context.emit_event(ProgressEvent((completed_count + event.fraction) / total_count, stage))

    job_context.emit_event(ProgressEvent(completed_count / total_count, stage))
    return JobContext(report_progress, job_context.cancel_event)


def segment_files(
    paths: Sequence[Path],
    scale: MicroscopeScale,
    manual_selection: bool,
    job_context: JobContext,
    store_jpeg: bool = True,
) -> Iterator[SegmentedPhoto | str]:
    """Yield the segmented photo for each of `paths`, or the error message if the file is rejected."""
    for index, path in enumerate(paths):
        subtask_context = start_subtask(job_context, index, len(paths), f"Outlining photo {index + 1} of {len(paths)}")
        try:
            yield segment_photo(
                read_photo(path), scale, subtask_context, manual_selection=manual_selection, store_jpeg=store_jpeg
            )
        except InputError as error:
            yield str(error)


@dataclass(frozen=True)
class _ReviewSnapshot:
    """An entry of the undo or redo stack."""

    photos: tuple[SegmentedPhoto, ...]
    current_index: int


class PhotoReview:
    """The photos of one case, the index of the displayed photo, and the undo and redo history."""

    def __init__(self, recipe: NucleusRecipe, photos: Sequence[SegmentedPhoto] = ()) -> None:
        assert recipe.photos is not None
        self.recipe = recipe
        self.protocol = recipe.photos
        self.photos = self._initial_photos = tuple(photos)
        self.current_index = 0
        self._redo_stack: list[_ReviewSnapshot] = []
        self._undo_stack: list[_ReviewSnapshot] = []
        self._working_image_cache: dict[tuple[bytes, complex], WorkingImages] = {}

    @property
    def current_photo(self) -> SegmentedPhoto | None:
        """The displayed photo, or None if there are no photos."""
        return self.photos[self.current_index] if self.photos else None

    @property
    def is_modified(self) -> bool:
        """Whether the photos differ from those that the review started with."""
        return self.photos != self._initial_photos

    @property
    def has_selection_changes(self) -> bool:
        """Whether the user has included or excluded any nucleus."""
        return any((photo.included == self.protocol.is_manual_selection).any() for photo in self.photos)

    @property
    def can_undo(self) -> bool:
        """Whether the undo stack is not empty."""
        return bool(self._undo_stack)

    @property
    def can_redo(self) -> bool:
        """Whether the redo stack is not empty."""
        return bool(self._redo_stack)

    def replace_photos(self, photos: Sequence[SegmentedPhoto], current_index: int | None = None) -> None:
        """Replace all photos as one undoable step, and optionally display the photo at `current_index`."""
        if tuple(photos) != self.photos:
            self._undo_stack = [*self._undo_stack[-_MAX_UNDO_STEPS:], _ReviewSnapshot(self.photos, self.current_index)]
            self._redo_stack.clear()
            self.photos = tuple(photos)
            self.current_index = max(
                0, min(self.current_index if current_index is None else current_index, len(photos) - 1)
            )

    def edit_current_photo(self, apply_edit: Callable[[SegmentedPhoto, WorkingImages], SegmentedPhoto]) -> None:
        """Replace the displayed photo with the result of `apply_edit`, as one undoable step."""
        self.replace_photos(
            [
                apply_edit(photo, self.get_working_images(photo)) if photo is self.current_photo else photo
                for photo in self.photos
            ]
        )

    def toggle_nuclei(self, nuclei: Sequence[tuple[int, int]]) -> None:
        """Exclude `nuclei`, given as (photo index, nucleus index), or include them if all are already excluded."""
        should_include = not any(self.photos[photo_index].included[index] for photo_index, index in nuclei)
        updated_photos = []
        for photo_index, photo in enumerate(self.photos):
            nucleus_indices = np.array([index for owner_index, index in nuclei if owner_index == photo_index], int)
            updated_photos.append(set_nuclei_included(photo, nucleus_indices, should_include))
        self.replace_photos(updated_photos)

    def exclude_small_nuclei(self, min_area: float) -> None:
        """Exclude the nuclei whose area is under `min_area` µm², in every photo."""
        self.replace_photos(
            [set_nuclei_included(photo, photo.measurements[:, AREA_COLUMN] < min_area, False) for photo in self.photos]
        )

    def set_protocol(self, protocol: PhotoProtocol) -> None:
        """Switch to `protocol`. A change of selection mode resets all inclusions and clears the undo history."""
        if protocol.is_manual_selection != self.protocol.is_manual_selection:
            self.photos = tuple(
                set_nuclei_included(photo, np.ones_like(photo.included), not protocol.is_manual_selection)
                for photo in self.photos
            )
            self._undo_stack = []
            self._redo_stack = []
        self.recipe = structs.replace(self.recipe, photos=protocol)
        self.protocol = protocol

    def get_working_images(self, photo: SegmentedPhoto) -> WorkingImages:
        """Return the working-scale images of `photo`, which are cached after the first call."""
        key = (photo.jpeg, photo.extent)
        if key not in self._working_image_cache:
            self._working_image_cache[key] = build_working_images(photo)
        return self._working_image_cache[key]

    def warm_caches(self, photos: Sequence[SegmentedPhoto], job_context: JobContext) -> None:
        """Cache the working images of `photos`, so that the first click is fast. Run this as a background job.

        One simulated click also imports the libraries that click segmentation needs.
        """
        for photo in photos:
            job_context.raise_if_cancelled()
            self.get_working_images(photo)
        if photos and len(photos[0].outlines):
            segment_nucleus_at(self.get_working_images(photos[0]).pixels, complex(photos[0].outlines[0].mean()))

    def add_photos(self, results: Sequence[SegmentedPhoto | str]) -> list[str]:
        """Append the new photos in `results`, and return the error messages, with one for each duplicate photo."""
        photos = list(self.photos)
        rejections = []
        for result in results:
            if isinstance(result, str):
                rejections.append(result)
            elif duplicate := next((photo for photo in photos if photo.fingerprint == result.fingerprint), None):
                rejections.append(
                    PhotoReviewMessage.PHOTO_ALREADY_ADDED.render(file_name=result.name, existing_name=duplicate.name)
                )
            else:
                photos.append(result)
        self.replace_photos(photos, len(self.photos))
        return rejections

    def validate_photo_count(self, added_count: int) -> None:
        """Raise InputError if `added_count` more photos would exceed MAX_PHOTOS_PER_CASE.

        So many photos are more likely to be a directory of several cases.
        """
        if len(self.photos) + added_count > MAX_PHOTOS_PER_CASE:
            raise InputError(PhotoReviewMessage.TOO_MANY_PHOTOS_IN_CASE, max_photos=MAX_PHOTOS_PER_CASE)

    def remove_current_photo(self) -> None:
        """Remove the displayed photo from the case."""
        self.replace_photos([photo for photo in self.photos if photo is not self.current_photo])

    def exclude_current_photo(self) -> None:
        """Exclude every nucleus of the displayed photo."""
        self.edit_current_photo(lambda photo, _: set_nuclei_included(photo, np.ones_like(photo.included), False))

    def undo(self) -> None:
        """Undo the last step, and display the photo that it changed."""
        self._restore_snapshot(self._undo_stack, self._redo_stack)

    def redo(self) -> None:
        """Redo the last undone step."""
        self._restore_snapshot(self._redo_stack, self._undo_stack)

    def _restore_snapshot(self, source_stack: list[_ReviewSnapshot], target_stack: list[_ReviewSnapshot]) -> None:
        """Restore the top snapshot of `source_stack`, if any, and push the present photos on `target_stack`."""
        if source_stack:
            snapshot = source_stack.pop()
            target_stack.append(_ReviewSnapshot(self.photos, snapshot.current_index))
            self.photos, self.current_index = (
                snapshot.photos,
                max(0, min(snapshot.current_index, len(snapshot.photos) - 1)),
            )

    @property
    def nucleus_count(self) -> int:
        """The number of counted nuclei in all photos."""
        return sum(int(photo.counted_mask.sum()) for photo in self.photos)

    def compute_field_values(self) -> dict[str, str]:
        """Return the text of each recipe field by name. All are empty if there are too few nuclei."""
        return dict(
            zip(self.recipe.field_names, summarise_case(pool_measurements(self.photos), self.recipe), strict=True)
        )

    def build_overview_table(self) -> tuple[list[str], list[list[str]]]:
        """Return `(header, rows)`, with the mean and worst value of each measurement. Area is the first row."""
        recipe = structs.replace(self.recipe, statistics=("mean", "worst"), minimum_nuclei=WORST_VALUE_COUNT)
        cells = [
            format_rounded_number(float(cell)) if cell else ""
            for cell in summarise_case(pool_measurements(self.photos), recipe)
        ]
        titles = [
            capitalize_first_letter(f"{name} ({unit})" if unit else name) for name, unit in MEASUREMENT_UNITS.items()
        ]
        rows = [list(row) for row in zip(titles, cells[::2], cells[1::2], strict=True)]
        return ["Measurement", "Mean", "Worst"], [rows.pop(AREA_COLUMN), *rows]

    def build_measurements(self) -> PhotoMeasurements:
        """Return the photos, marked as checked, and their field values.

        Raise InputError if there are too few nuclei.
        """
        if shortfall_code := self._get_shortfall_code():
            raise InputError(shortfall_code, min_nuclei=self.recipe.minimum_nuclei)
        photos = tuple(pack_photo(replace(photo, checked=True)) for photo in self.photos)
        return PhotoMeasurements(self.recipe, photos, self.compute_field_values())

    def get_shortfall_message(self) -> str:
        """Return the message that the case has too few nuclei, or an empty string if it has enough."""
        shortfall_code = self._get_shortfall_code()
        return shortfall_code.render(min_nuclei=self.recipe.minimum_nuclei) if shortfall_code else ""

    def _get_shortfall_code(self) -> PhotoReviewMessage | None:
        """Return the message code for too few nuclei in this selection mode, or None if there are enough."""
        if self.nucleus_count >= self.recipe.minimum_nuclei:
            return None
        if self.protocol.is_manual_selection:
            return PhotoReviewMessage.TOO_FEW_NUCLEI_SELECTED
        return PhotoReviewMessage.TOO_FEW_NUCLEI_DETECTED

    def list_gallery_entries(self) -> list[tuple[int, int]]:
        """Return (photo index, nucleus index) of each nucleus not truncated by the border, by descending area.

        With manual selection, only included nuclei are listed.
        """
        entries: list[tuple[int, int]] = []
        areas: list[float] = []
        for photo_index, photo in enumerate(self.photos):
            nucleus_indices = np.flatnonzero(
                photo.counted_mask if self.protocol.is_manual_selection else ~photo.border_mask
            )
            entries += [(photo_index, index) for index in nucleus_indices.tolist()]
            areas += photo.measurements[nucleus_indices, AREA_COLUMN].tolist()
        descending_order = np.argsort(areas, kind="stable")[::-1]
        return [entries[index] for index in descending_order.tolist()]
