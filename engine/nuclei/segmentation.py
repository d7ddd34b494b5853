"""Convert the segmentation network's output maps to outlines, for a whole photo or for one clicked nucleus."""

import numpy as np

from needlepoint.array_types import FloatArray, IntArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.nuclei.illumination import WORKING_SCALE
from needlepoint.nuclei.outline_geometry import (
    MIN_AREA_SQUARE_MICRONS,
    Points,
    compute_areas,
    find_longest_contour,
    smooth_polygons,
)
from needlepoint.nuclei.pixel_grouping import group_pixels
from needlepoint.nuclei.segmentation_network import CLICKED_CHANNEL, NUCLEUS_CHANNEL, STEP_CHANNELS, run_network

_MAP_SCALE = 2 * WORKING_SCALE  # µm per pixel of the output maps.
_MIN_PIXEL_PROBABILITY = 0.2  # Threshold for the foreground mask.
_MIN_MEAN_PROBABILITY = 0.42  # Threshold for keeping a nucleus, averaged over its pixels.
_CLICK_PATCH_RADIUS = 48  # Map pixels on each side of a click that are passed to the network.
_CLICK_TOLERANCE = 3  # Map pixels by which a click may miss the nucleus.
_MIN_CLICK_PROBABILITY = 0.1  # Threshold for finding a nucleus at a click.


def segment_nuclei(pixels: IntArray, job_context: JobContext = DEFAULT_JOB_CONTEXT) -> Points:
    """Return the outlines of all nuclei, with shape (nucleus_count, POINTS_PER_OUTLINE), in µm.

    `pixels` is a colour-normalised RGB array (height, width, 3) at the working scale.
    """
    return extract_outlines(run_network(pixels, job_context), job_context)


def extract_outlines(maps: FloatArray, job_context: JobContext = DEFAULT_JOB_CONTEXT) -> Points:
    """Return the outlines (nucleus_count, POINTS_PER_OUTLINE), in µm, in the network's `maps` (height, width, 4)."""
    probability = np.ascontiguousarray(maps[..., NUCLEUS_CHANNEL])
    foreground_mask = probability > _MIN_PIXEL_PROBABILITY
    labels = group_pixels(foreground_mask, maps[..., STEP_CHANNELS])
    pixel_counts, probability_sums = (
        np.bincount(labels[foreground_mask], weights) for weights in (None, probability[foreground_mask])
    )
    selected_labels = np.flatnonzero(
        (pixel_counts * _MAP_SCALE**2 >= MIN_AREA_SQUARE_MICRONS)
        & (probability_sums >= _MIN_MEAN_PROBABILITY * pixel_counts)
    )
    return _trace_outlines(labels, probability, selected_labels, job_context)


def segment_nucleus_at(pixels: IntArray, point: complex) -> Points | None:
    """Return the outline (POINTS_PER_OUTLINE,) of the nucleus at `point`, both in µm, or None if none is found.

    `pixels` is as for `segment_nuclei`. The click is an input to the network, which tells it that a nucleus is there.
    """
    row = int(point.imag / _MAP_SCALE)
    column = int(point.real / _MAP_SCALE)
    top = max(row - _CLICK_PATCH_RADIUS, 0)
    left = max(column - _CLICK_PATCH_RADIUS, 0)
    patch = pixels[2 * top : 2 * (row + _CLICK_PATCH_RADIUS), 2 * left : 2 * (column + _CLICK_PATCH_RADIUS)]
    row = row - top
    column = column - left
    maps = run_network(patch, click=(row, column))
    click_window = np.s_[
        max(row - _CLICK_TOLERANCE, 0) : row + _CLICK_TOLERANCE + 1,
        max(column - _CLICK_TOLERANCE, 0) : column + _CLICK_TOLERANCE + 1,
    ]
    peak_probability = maps[click_window][..., CLICKED_CHANNEL].max()
    if peak_probability < _MIN_CLICK_PROBABILITY:
        return None
    probability = (maps[..., CLICKED_CHANNEL] / peak_probability).clip(max=1)
    labels = group_pixels(probability > _MIN_PIXEL_PROBABILITY, maps[..., STEP_CHANNELS])
    nearby_labels = labels[click_window]
    most_common_label = np.bincount(nearby_labels[nearby_labels > 0]).argmax()
    outlines = _trace_outlines(labels, probability, np.array([most_common_label]))
    return outlines[0] + _MAP_SCALE * complex(left, top) if len(outlines) else None


def _trace_outlines(
    labels: IntArray, probability: FloatArray, selected_labels: IntArray, job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> Points:
    """Return the smoothed outlines, in µm, of the regions `selected_labels`, dropping those that are too small.

    `labels` and `probability` have the shape (height, width) of the maps. The boundary of a distinct nucleus is at
    probability 0.5, or midway to a touching nucleus. A pale nucleus barely exceeds 0.5 and would shrink under that
    rule, so its threshold is lowered according to its median probability.
    """
    from scipy.ndimage import find_objects

    boxes = find_objects(labels)
    polygons = []
    labels = np.pad(labels, 1)
    probability = np.pad(probability.astype(float), 1)
    for label in selected_labels.tolist():
        job_context.raise_if_cancelled()
        rows, columns = boxes[label - 1]
        box = np.s_[rows.start : rows.stop + 2, columns.start : columns.stop + 2]
        label_mask = labels[box] == label
        box_probability = probability[box]
        sorted_probabilities = np.sort(box_probability[label_mask])
        box_probability = np.minimum(
            box_probability
            / max(sorted_probabilities[len(sorted_probabilities) // 2] ** 2, 2 * _MIN_PIXEL_PROBABILITY),
            1,
        )
        contour_image = np.where(label_mask, box_probability, np.minimum(box_probability, 0.999 - box_probability))
        polygons.append(_MAP_SCALE * (find_longest_contour(contour_image) + complex(columns.start - 1, rows.start - 1)))
    outlines = smooth_polygons(polygons)
    return outlines[compute_areas(outlines) >= MIN_AREA_SQUARE_MICRONS]
