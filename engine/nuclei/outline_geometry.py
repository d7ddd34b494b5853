"""Geometry of nucleus outlines.

A point is the complex number x + iy, in µm from the top left corner of the photo. An outline is POINTS_PER_OUTLINE
evenly spaced points, ordered so that its signed area is positive. Several outlines form an array with shape
(outline_count, POINTS_PER_OUTLINE).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from needlepoint.array_types import BoolArray, FloatArray, IntArray

Points = NDArray[np.complexfloating[Any, Any]]

POINTS_PER_OUTLINE = 64
MIN_AREA_SQUARE_MICRONS = 5.0  # A smaller object is debris.
_MIN_WAVELENGTH_MICRONS = 2.5  # Shorter ripples in an outline are pixel artefacts.
_RASTER_SCALE = 0.1  # µm per pixel of the mask in which polygons are merged.
_CLOSING_RADIUS_MICRONS = 1.2  # Polygons closer than twice this distance are joined.


def get_next_points(points: Points) -> Points:
    """Return the successor of each point along the last axis, wrapping around."""
    return np.roll(points, -1, axis=-1)


def compute_cross_product(first: Points, second: Points) -> FloatArray:
    """Return the 2D cross product, which is twice the signed area of the triangle spanned by the two vectors."""
    return first.real * second.imag - first.imag * second.real


def compute_areas(outlines: Points) -> FloatArray:
    """Return the signed area of each outline in µm², by the shoelace formula. The last axis is reduced."""
    relative = outlines - outlines[..., :1]
    return compute_cross_product(relative, get_next_points(relative)).sum(axis=-1) / 2


def compute_centroids(outlines: Points) -> Points:
    """Return the centroid of the area enclosed by each outline, in µm. The last axis is reduced."""
    relative = outlines - outlines[..., :1]
    moments = (relative + get_next_points(relative)) * compute_cross_product(relative, get_next_points(relative))
    return outlines[..., 0] + moments.sum(axis=-1) / (6 * compute_areas(outlines))


def contains_points(polygons: Points, points: Points | complex) -> BoolArray:
    """Test by ray casting whether `polygons` (..., vertex_count) contain `points` (...), and return a boolean mask.

    The leading axes broadcast: pass several polygons and one point, or one polygon and several points.
    """
    start = polygons - np.asarray(points)[..., None]
    end = get_next_points(start)
    crosses_ray = ((start.imag > 0) != (end.imag > 0)) & (
        (compute_cross_product(start, end) > 0) == (end.imag > start.imag)
    )
    return crosses_ray.sum(axis=-1) % 2 == 1


def smooth_polygons(polygons: Sequence[Points]) -> Points:
    """Resample and smooth `polygons` of any length into outlines with shape (len(polygons), POINTS_PER_OUTLINE).

    The cut-off wavelength is fixed in µm, so that the result does not depend on the camera's resolution.
    """
    resampled = np.empty((len(polygons), 4 * POINTS_PER_OUTLINE), complex)
    perimeters = np.empty((len(polygons), 1))
    fractions = np.arange(4 * POINTS_PER_OUTLINE) / (4 * POINTS_PER_OUTLINE)
    for row, polygon in enumerate(polygons):
        closed = np.concatenate([polygon[-1:], polygon, polygon[:1]])
        arc_lengths = np.abs(closed[1:] - closed[:-1]).cumsum()
        arc_lengths -= arc_lengths[0]
        resampled[row], perimeters[row] = (
            np.interp(fractions * arc_lengths[-1], arc_lengths, closed[1:]),
            arc_lengths[-1],
        )
    frequencies = np.fft.fftfreq(4 * POINTS_PER_OUTLINE, 1 / (4 * POINTS_PER_OUTLINE))
    # A Butterworth filter, because a Gaussian filter would shrink the outline.
    filter_gains = 1 / (
        1 + (frequencies / np.clip(perimeters / _MIN_WAVELENGTH_MICRONS, 3, POINTS_PER_OUTLINE / 3)) ** 6
    )
    outlines = np.fft.ifft(np.fft.fft(resampled) * filter_gains)[:, ::4]
    return np.where(compute_areas(outlines)[:, None] < 0, outlines[:, ::-1], outlines)


def find_longest_contour(image: FloatArray) -> Points:
    """Return the longest contour of `image` (height, width) at level 0.5, in pixels from its top left corner.

    `image` must be below 0.5 along its whole border, so that the contour is closed.
    """
    from skimage.measure import find_contours

    contour = max(find_contours(image, 0.5), key=len)[:-1]
    return contour[:, 1] + 1j * contour[:, 0] + (0.5 + 0.5j)


def build_enclosing_outline(polygons: Sequence[Points], close_gaps: bool = False) -> Points | None:
    """Return one outline around `polygons`, which may self-intersect.

    With `close_gaps`, morphological closing joins nearby polygons. Return None if they stay disconnected, or if the
    area is under MIN_AREA_SQUARE_MICRONS.
    """
    from scipy import ndimage

    all_points = np.concatenate(polygons)
    origin = complex(all_points.real.min(), all_points.imag.min()) - 2 * _CLOSING_RADIUS_MICRONS * (1 + 1j)
    extent = complex(all_points.real.max(), all_points.imag.max()) - origin + 2 * _CLOSING_RADIUS_MICRONS * (1 + 1j)
    canvas = Image.new("1", (int(extent.real / _RASTER_SCALE), int(extent.imag / _RASTER_SCALE)))
    for polygon in polygons:
        ImageDraw.Draw(canvas).polygon(
            [(point.real, point.imag) for point in (polygon - origin) / _RASTER_SCALE], fill=1
        )
    mask = np.asarray(canvas)
    if close_gaps:
        dilated = ndimage.distance_transform_edt(~mask) <= _CLOSING_RADIUS_MICRONS / _RASTER_SCALE
        mask = ndimage.distance_transform_edt(dilated) > _CLOSING_RADIUS_MICRONS / _RASTER_SCALE
        if ndimage.label(mask)[1] > 1:
            return None
    # Pillow fills every pixel that an edge touches, which dilates the shape by half a pixel. The factor 0.75
    # compensates for that.
    smoothed_mask = 0.75 * ndimage.uniform_filter(ndimage.binary_fill_holes(mask).astype(float), 3)
    if smoothed_mask.max() <= 0.5:
        return None
    outline = smooth_polygons([origin + _RASTER_SCALE * find_longest_contour(smoothed_mask)])[0]
    return outline if compute_areas(outline) >= MIN_AREA_SQUARE_MICRONS else None


def find_edge_crossings(outlines: Points, start: complex, end: complex) -> FloatArray:
    """Return where the infinite line through `start` and `end` crosses each edge of `outlines`.

    The result has the shape of `outlines`. A value is 0 at `start`, 1 at `end`, and NaN if that edge is not crossed.
    """
    line = np.asarray(end - start)
    edges = get_next_points(outlines) - outlines
    sides = compute_cross_product(line, outlines - start) > 0
    with np.errstate(divide="ignore", invalid="ignore"):
        fractions = compute_cross_product(outlines - start, edges) / compute_cross_product(line, edges)
    return np.where(sides != np.roll(sides, -1, axis=-1), fractions, np.nan)


def split_outline(outline: Points, start: complex, end: complex) -> Points | None:
    """Split `outline` along the segment from `start` to `end`, and return an array (2, POINTS_PER_OUTLINE).

    The segment need not reach both sides. Return None if it covers less than half of the chord, or if either piece is
    under MIN_AREA_SQUARE_MICRONS.
    """
    fractions = find_edge_crossings(outline, start, end)
    crossed_edges = np.flatnonzero(~np.isnan(fractions))
    # Each row holds the two edges that bound one chord inside the outline.
    edge_pairs = crossed_edges[np.argsort(fractions[crossed_edges])].reshape(-1, 2)
    covered_fractions = np.diff(fractions[edge_pairs].clip(0, 1))[:, 0] / np.maximum(
        np.diff(fractions[edge_pairs])[:, 0], 1e-9
    )
    if not len(edge_pairs) or covered_fractions.max() < 0.5:
        return None
    first_edge, second_edge = np.sort(edge_pairs[covered_fractions.argmax()])
    first_point, second_point = (start + fractions[[edge]] * (end - start) for edge in (first_edge, second_edge))
    pieces = smooth_polygons(
        [
            np.concatenate([first_point, outline[first_edge + 1 : second_edge + 1], second_point]),
            np.concatenate([second_point, outline[second_edge + 1 :], outline[: first_edge + 1], first_point]),
        ]
    )
    return pieces if compute_areas(pieces).min() >= MIN_AREA_SQUARE_MICRONS else None


def build_label_image(outlines: Points, size: tuple[int, int], microns_per_pixel: float) -> IntArray:
    """Rasterise `outlines` into a uint16 image with shape (height, width), where `size` is (width, height).

    A pixel holds the 1-based index of the outline that contains its centre, or 0.
    """
    from skimage.draw import polygon

    labels = np.zeros(size[::-1], np.uint16)
    for label, outline in enumerate(outlines / microns_per_pixel - (0.5 + 0.5j), 1):
        labels[polygon(outline.imag, outline.real, labels.shape)] = label
    return labels
