"""Segment and review a directory of photos of past cases, over any number of sessions.

Between sessions, each photo's outlines are saved in the data directory under a digest of the photo's file, so a
replaced photo never gets the outlines of its predecessor. No pixels are saved there.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct

from needlepoint.concurrency.job_context import JobContext
from needlepoint.errors import InputError
from needlepoint.findings import Finding
from needlepoint.messages.photos import PhotoScaleMessage, PhotoStudyMessage
from needlepoint.nuclei.case_summary import report_undersized_cases, summarise_cases
from needlepoint.nuclei.photo_files import compute_file_digest, group_photos_by_case, read_photo
from needlepoint.nuclei.photo_review import MAX_PHOTOS_PER_CASE, PhotoReview, start_subtask
from needlepoint.nuclei.protocol import build_photo_fields, build_unchecked_outlines_finding
from needlepoint.nuclei.review_drafts import REVIEW_DIRECTORY_NAME, delete_review_drafts, get_review_directory
from needlepoint.nuclei.scales import MicroscopeScale
from needlepoint.nuclei.segmented_photo import (
    SegmentedPhoto,
    encode_stored_copy,
    find_shared_photos,
    get_scale_warning,
    pack_outlines,
    pool_measurements,
    segment_photo,
    unpack_outlines,
)
from needlepoint.storage import create_directory, get_data_directory, translate_os_errors, write_atomically
from needlepoint.table_io.labels import replace_invalid_unicode
from needlepoint.table_io.table import NucleusRecipe, Table


class StudyPlan(Struct, frozen=True):
    """The directory of photos to measure, with the recipe and the scale to use."""

    encoded_directory: bytes = msgspec.field(name="folder")
    recipe: NucleusRecipe = msgspec.field(name="recipe")
    scale: MicroscopeScale = msgspec.field(name="scale")

    @property
    def directory(self) -> Path:
        """The directory of photos."""
        return Path(os.fsdecode(self.encoded_directory))


@dataclass(frozen=True)
class RegisteredPhotos:
    """The outlines that the register already stores, and a test for photos of erased patients."""

    outlines: Mapping[str, SegmentedPhoto]  # Keyed by file digest.
    is_erased: Callable[[str], bool]  # Takes a pixel fingerprint.


NO_REGISTERED_PHOTOS = RegisteredPhotos({}, lambda _: False)


def find_suffixed_case_ids(case_ids: Iterable[str]) -> list[str]:
    """Return the sorted ids that consist of another id, a separator and a suffix.

    Such ids suggest that several photos of one case were not put in a subdirectory.
    """
    unique_ids = set(case_ids)
    return sorted(
        case_id
        for case_id in unique_ids
        if any(case_id[: separator.start()] in unique_ids for separator in re.finditer(r"[\W_]", case_id))
    )


def _get_drafts_directory() -> Path:
    return get_data_directory() / REVIEW_DIRECTORY_NAME


def load_unfinished_plan() -> StudyPlan | None:
    """Return the plan of the most recently started study, or None if it is finished or unreadable."""
    with suppress(OSError, msgspec.MsgspecError):
        plan = msgspec.json.decode((_get_drafts_directory() / "plan.json").read_bytes(), type=StudyPlan)
        return plan if plan.recipe.photos else None
    return None


class PhotoStudy:
    """The segmented photos of all cases in a `StudyPlan`.

    Cases are ordered by file digest and not by id, because an id may reveal the diagnosis.
    """

    def __init__(self, plan: StudyPlan) -> None:
        assert plan.recipe.photos is not None
        self.plan = plan
        self._manual_selection = plan.recipe.photos.is_manual_selection
        self.cases: dict[str, tuple[SegmentedPhoto, ...]] = {}  # The photos have an empty `jpeg`.
        self.rejections: list[str] = []
        self._paths_by_digest: dict[str, Path] = {}

    def _get_draft_path(self, case_id: str, digest: str) -> Path:
        """Return the draft path for the file with `digest`. It also depends on the protocol and the scale."""
        draft_key = msgspec.json.encode([digest, self.plan.recipe.photos, self.plan.scale.microns_per_pixel])
        return get_review_directory(get_data_directory(), case_id) / hashlib.sha256(draft_key).hexdigest()

    def _save_draft(self, case_id: str, photo: SegmentedPhoto) -> None:
        path = self._get_draft_path(case_id, photo.file_digest)
        create_directory(path.parent)
        write_atomically(path, pack_outlines(replace(photo, name="")))

    def _compute_case_digests(self, job_context: JobContext) -> dict[str, list[str]]:
        """Map each case id to the digests of its files, recording unreadable files and oversized cases as rejected."""
        digests = dict[str, dict[str, None]]()
        paths_by_case = group_photos_by_case([self.plan.directory])
        for index, (case_id, paths) in enumerate(paths_by_case.items()):
            start_subtask(job_context, index, 20 * len(paths_by_case), "Reading")
            if len(paths) > MAX_PHOTOS_PER_CASE:
                self.rejections.append(
                    PhotoStudyMessage.PHOTO_STUDY_CASE_TOO_LARGE.render(case_id=case_id, photo_count=len(paths))
                )
                continue
            for path in paths:
                try:
                    self._paths_by_digest[digest := compute_file_digest(path)] = path
                    digests.setdefault(case_id, {})[digest] = None
                except InputError as error:
                    self.rejections.append(str(error))
        return {
            case_id: list(digests[case_id]) for case_id in sorted(digests, key=lambda case_id: min(digests[case_id]))
        }

    def _load_or_segment_photo(
        self, case_id: str, digest: str, registered_photos: RegisteredPhotos, job_context: JobContext
    ) -> SegmentedPhoto:
        """Return the photo's outlines from a draft or the register, or else segment the photo and save a draft."""
        path = self._paths_by_digest[digest]
        draft_path = self._get_draft_path(case_id, digest)
        # If the case's directory was renamed, the draft is stored under the previous case id.
        for candidate_path in chain([draft_path], _get_drafts_directory().glob(f"*/{draft_path.name}")):
            with suppress(OSError, InputError):
                photo = unpack_outlines(candidate_path.read_bytes())
                candidate_path.replace(create_directory(draft_path.parent) / draft_path.name)
                return replace(photo, name=replace_invalid_unicode(path.name))
        registered_photo = registered_photos.outlines.get(digest)
        if registered_photo and registered_photo.scale.microns_per_pixel == self.plan.scale.microns_per_pixel:
            return registered_photo
        photo = segment_photo(
            read_photo(path), self.plan.scale, job_context, manual_selection=self._manual_selection, store_jpeg=False
        )
        if registered_photos.is_erased(photo.fingerprint):
            raise InputError(PhotoStudyMessage.PHOTO_OF_ERASED_PATIENT, file_name=path.name)
        self._save_draft(case_id, photo)
        return photo

    def segment_all_photos(
        self, job_context: JobContext, registered_photos: RegisteredPhotos = NO_REGISTERED_PHOTOS
    ) -> None:
        """Fill `cases`, segmenting each photo that has no saved outlines.

        A photo that occurs in several cases is rejected for all of them. Raise InputError if no photo is usable.
        """
        write_atomically(create_directory(_get_drafts_directory()) / "plan.json", msgspec.json.encode(self.plan))
        files = [
            (case_id, digest)
            for case_id, digests in self._compute_case_digests(job_context).items()
            for digest in digests
        ]
        photos: dict[tuple[str, str], SegmentedPhoto] = {}
        for index, (case_id, digest) in enumerate(files):
            try:
                photo = self._load_or_segment_photo(
                    case_id, digest, registered_photos, start_subtask(job_context, index, len(files), "Outlining")
                )
                photos.setdefault((case_id, photo.fingerprint), photo)
            except InputError as error:
                self.rejections.append(
                    str(error) if self._paths_by_digest[digest].stem == case_id else f"{case_id}: {error}"
                )
        shared_photo_cases = find_shared_photos((case_id, photo) for (case_id, _), photo in photos.items())
        self.rejections += [
            PhotoStudyMessage.PHOTO_SHARED_BY_CASES.render(case_ids=case_ids)
            for case_ids in shared_photo_cases.values()
        ]
        for (case_id, fingerprint), photo in photos.items():
            if fingerprint not in shared_photo_cases:
                self.cases[case_id] = (*self.cases.get(case_id, ()), photo)
        if not self.cases:
            raise InputError(PhotoStudyMessage.NO_PHOTO_MEASURED, reasons=" ".join(self.rejections[:3]))

    @property
    def checked_case_ids(self) -> set[str]:
        """The ids of the cases whose outlines a person has reviewed."""
        return {case_id for case_id, photos in self.cases.items() if all(photo.checked for photo in photos)}

    def load_case_photos(self, case_id: str, job_context: JobContext) -> tuple[SegmentedPhoto, ...]:
        """Return the photos of `case_id` with their JPEGs loaded. Raise InputError if a file has changed."""
        photos = []
        for photo in self.cases[case_id]:
            job_context.raise_if_cancelled()
            decoded_photo = read_photo(self._paths_by_digest[photo.file_digest])
            if decoded_photo.file_digest != photo.file_digest:
                raise InputError(PhotoStudyMessage.PHOTO_CHANGED_SINCE_SEGMENTATION)
            photos.append(replace(photo, jpeg=encode_stored_copy(decoded_photo)))
        return tuple(photos)

    def open_review(self, case_id: str, job_context: JobContext) -> PhotoReview:
        """Return a review of `case_id` with its photos loaded and its caches warmed."""
        review = PhotoReview(self.plan.recipe, self.load_case_photos(case_id, job_context))
        review.warm_caches(review.photos, job_context)
        return review

    def save_case(self, case_id: str, photos: Sequence[SegmentedPhoto], checked: bool) -> None:
        """Save the outlines of `photos` as the drafts of `case_id`, with the given `checked` state."""
        saved_photos = tuple(replace(photo, jpeg=b"", checked=checked) for photo in photos)
        for photo in saved_photos:
            self._save_draft(case_id, photo)
        self.cases[case_id] = saved_photos

    def count_nuclei(self, case_id: str) -> int:
        """Return the number of counted nuclei in the photos of `case_id`."""
        return sum(int(photo.counted_mask.sum()) for photo in self.cases[case_id])

    def build_table(self) -> Table:
        """Return a table with one row per case that has enough nuclei, so that all photos of a case share a fold."""
        values = {case_id: pool_measurements(self.cases[case_id]) for case_id in sorted(self.cases)}
        table = report_undersized_cases(
            *summarise_cases(replace_invalid_unicode(self.plan.directory.name), values, self.plan.recipe)
        )
        findings = list(table.findings)
        if self.rejections:
            message = PhotoStudyMessage.PHOTOS_SKIPPED_SUMMARY.render(
                photo_count=len(self.rejections), reasons=" ".join(self.rejections[:5])
            )
            findings.append(Finding("photos_left_out", message, "warning"))
        if unchecked_count := len(set(table.columns[0].cells.tolist()) - self.checked_case_ids):
            findings.append(build_unchecked_outlines_finding(unchecked_count))
        if scale_warnings := {
            case_id: warning for case_id, photos in self.cases.items() if (warning := get_scale_warning(photos))
        }:
            first_warning = next(iter(scale_warnings.values()))
            message = PhotoScaleMessage.SCALE_WARNING_FOR_CASES.render(
                case_ids=list(scale_warnings), reason=first_warning
            )
            findings.append(Finding("scale_in_doubt", message, "warning"))
        pairs = zip(table.columns[1:], build_photo_fields(self.plan.recipe), strict=True)
        columns = [replace(column, label=field.label, unit=field.unit) for column, field in pairs]
        return replace(table, columns=(table.columns[0], *columns), findings=tuple(findings))

    def delete_registered_drafts(self, registered_photos: RegisteredPhotos) -> None:
        """Delete the saved plan, and the drafts of the cases whose outlines are now in the register."""
        for case_id, photos in self.cases.items():
            registered_versions = [registered_photos.outlines.get(photo.file_digest) for photo in photos]
            if all(
                registered_version and np.array_equal(registered_version.included, photo.included)
                for registered_version, photo in zip(registered_versions, photos, strict=True)
            ):
                delete_review_drafts(get_data_directory(), case_id)
        with translate_os_errors("remove", path := _get_drafts_directory() / "plan.json"):
            path.unlink(missing_ok=True)
