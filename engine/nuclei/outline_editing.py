"""Manual corrections to the outlines of one photo.

Each edit returns a new `SegmentedPhoto` or raises InputError. Points are complex numbers x + iy in µm, and a `stroke`
is an array of them with shape (point_count,).
"""

from dataclasses import replace

import numpy as np

from needlepoint.array_types import BoolArray, IntArray
from needlepoint.errors import InputError
from needlepoint.messages.photos import OutlineEditMessage
from needlepoint.nuclei.morphometry import measure_outlines
from needlepoint.nuclei.outline_geometry import (
    Points,
    build_enclosing_outline,
    compute_centroids,
    contains_points,
    find_edge_crossings,
    split_outline,
)
from needlepoint.nuclei.protocol import AREA_COLUMN
from needlepoint.nuclei.segmentation import segment_nucleus_at
from needlepoint.nuclei.segmented_photo import SegmentedPhoto, WorkingImages

_MAX_OUTLINE_WIDTH_MICRONS = 100.0  # Upper limit for a drawn or merged outline.


def find_nucleus_at(photo: SegmentedPhoto, point: complex) -> int | None:
    """Return the index of the smallest outline that contains `point`, or None if there is none."""
    nearby_indices = np.flatnonzero(np.abs(photo.outlines[:, 0] - point) < _MAX_OUTLINE_WIDTH_MICRONS)
    containing_indices = nearby_indices[contains_points(photo.outlines[nearby_indices], point)]
    return (
        int(containing_indices[photo.measurements[containing_indices, AREA_COLUMN].argmin()])
        if len(containing_indices)
        else None
    )


def set_nuclei_included(photo: SegmentedPhoto, selection: IntArray | BoolArray, included: bool) -> SegmentedPhoto:
    """Return `photo` with the nuclei in `selection` (indices or a boolean mask) included or excluded.

    Return the same object if nothing changes.
    """
    included_mask = photo.included.copy()
    included_mask[selection] = included
    return photo if (included_mask == photo.included).all() else replace(photo, included=included_mask)


def apply_click(photo: SegmentedPhoto, working_images: WorkingImages, point: complex) -> SegmentedPhoto:
    """Toggle the inclusion of the nucleus at `point`, or segment an undetected nucleus there.

    A `point` outside the photo is ignored. Raise InputError if no nucleus is found or it touches the border.
    """
    if not (0 <= point.real < photo.extent.real and 0 <= point.imag < photo.extent.imag):
        return photo
    index = find_nucleus_at(photo, point)
    if index is None:
        outline = segment_nucleus_at(working_images.pixels, point)
        if outline is None:
            raise InputError(OutlineEditMessage.NO_NUCLEUS_AT_CLICK)
        # A click just outside an existing outline segments the same nucleus again: toggle it, and add no duplicate.
        index = find_nucleus_at(photo, complex(compute_centroids(outline)))
        if index is None or contains_points(outline, point):
            return _add_outline(photo, working_images, outline)
    if photo.border_mask[index]:
        raise InputError(OutlineEditMessage.NUCLEUS_TOUCHES_BORDER)
    return set_nuclei_included(photo, np.array([index]), not photo.included[index])


def add_drawn_outline(photo: SegmentedPhoto, working_images: WorkingImages, stroke: Points) -> SegmentedPhoto:
    """Add the outline enclosed by `stroke`, replacing any outlines that it overlaps."""
    if max(np.ptp(stroke.real), np.ptp(stroke.imag)) > _MAX_OUTLINE_WIDTH_MICRONS:
        raise InputError(OutlineEditMessage.DRAWN_OUTLINE_TOO_LARGE)
    if len(stroke) < 3 or (outline := build_enclosing_outline([stroke])) is None:
        raise InputError(OutlineEditMessage.DRAWN_OUTLINE_TOO_SMALL)
    return _add_outline(photo, working_images, outline)


def split_nuclei(photo: SegmentedPhoto, working_images: WorkingImages, stroke: Points) -> SegmentedPhoto:
    """Split in two each outline crossed by the line segment from the first to the last point of `stroke`."""
    start = complex(stroke[0])
    end = complex(stroke[-1])
    halves_by_index = {
        index: split_outline(photo.outlines[index], start, end) for index in _find_touched_outlines(photo, start, end)
    }
    successful_splits = {index: pair for index, pair in halves_by_index.items() if pair is not None}
    if not successful_splits:
        raise InputError(OutlineEditMessage.SPLIT_LINE_MISSES_OUTLINE)
    return _replace_outlines(
        photo, working_images, np.array(list(successful_splits)), np.concatenate(list(successful_splits.values()))
    )


def merge_nuclei(photo: SegmentedPhoto, working_images: WorkingImages, stroke: Points) -> SegmentedPhoto:
    """Merge the outlines touched by the line segment from the first to the last point of `stroke`."""
    touched_indices = _find_touched_outlines(photo, complex(stroke[0]), complex(stroke[-1]))
    if len(touched_indices) < 2:
        raise InputError(OutlineEditMessage.MERGE_NEEDS_TWO_OUTLINES)
    stroke_length = abs(stroke[-1] - stroke[0])
    outline = (
        build_enclosing_outline(list(photo.outlines[touched_indices]), close_gaps=True)
        if stroke_length < _MAX_OUTLINE_WIDTH_MICRONS
        else None
    )
    if outline is None:
        raise InputError(OutlineEditMessage.OUTLINES_TOO_FAR_APART)
    return _replace_outlines(photo, working_images, touched_indices, outline[None])


def exclude_region(photo: SegmentedPhoto, stroke: Points) -> SegmentedPhoto:
    """Exclude every nucleus whose centroid is inside the polygon `stroke`."""
    inside_mask = contains_points(stroke, compute_centroids(photo.outlines)) & photo.counted_mask
    if not inside_mask.any():
        raise InputError(OutlineEditMessage.NO_NUCLEUS_IN_REGION)
    return set_nuclei_included(photo, inside_mask, False)


def _find_touched_outlines(photo: SegmentedPhoto, start: complex, end: complex) -> IntArray:
    """Return the indices of the outlines that the segment from `start` to `end` crosses or starts in."""
    fractions = find_edge_crossings(photo.outlines, start, end)
    return np.flatnonzero(((fractions >= 0) & (fractions <= 1)).any(axis=1) | contains_points(photo.outlines, start))


def _add_outline(photo: SegmentedPhoto, working_images: WorkingImages, outline: Points) -> SegmentedPhoto:
    """Add `outline`, removing overlapping outlines so that no nucleus is counted twice.

    Two outlines overlap if either contains the centroid of the other.
    """
    new_centroid = complex(compute_centroids(outline))
    centroids = compute_centroids(photo.outlines)
    nearby_indices = np.flatnonzero(np.abs(centroids - new_centroid) < _MAX_OUTLINE_WIDTH_MICRONS)
    overlap_mask = contains_points(outline, centroids[nearby_indices]) | contains_points(
        photo.outlines[nearby_indices], new_centroid
    )
    return _replace_outlines(photo, working_images, nearby_indices[overlap_mask], outline[None])


def _replace_outlines(
    photo: SegmentedPhoto, working_images: WorkingImages, removed_indices: IntArray, new_outlines: Points
) -> SegmentedPhoto:
    """Delete the nuclei at `removed_indices`, then measure and append `new_outlines` as included nuclei."""
    new_outlines = new_outlines.astype(np.complex64)
    return replace(
        photo,
        outlines=np.concatenate([np.delete(photo.outlines, removed_indices, axis=0), new_outlines]),
        measurements=np.concatenate(
            [
                np.delete(photo.measurements, removed_indices, axis=0),
                measure_outlines(new_outlines, working_images.transmittance),
            ]
        ),
        included=np.concatenate([np.delete(photo.included, removed_indices), np.ones(len(new_outlines), bool)]),
    )
