"""Shape and staining measurements of each nucleus.

The first ten are Xcyt's (Street, Wolberg and Mangasarian, SPIE 1993), but in µm, and with compactness defined as in the
Wisconsin data. The paper does not specify chord and ruler lengths; here they are fixed fractions of the outline.

In this module, `centred` is a complex array (nucleus_count, POINTS_PER_OUTLINE) of outlines minus their centroids, in
µm.
"""

import numpy as np

from needlepoint.array_types import FloatArray
from needlepoint.nuclei.illumination import WORKING_SCALE
from needlepoint.nuclei.outline_geometry import (
    POINTS_PER_OUTLINE,
    Points,
    compute_areas,
    compute_centroids,
    compute_cross_product,
    get_next_points,
)
from needlepoint.nuclei.protocol import MEASUREMENTS

_CHORD_HALF_SPAN = POINTS_PER_OUTLINE // 16  # Outline points from the middle of a chord to each end.
# Fraction of the radius. A point this close to its chord counts as partly concave, so that the measurement is
# continuous under noise.
_CONCAVITY_SOFTNESS = 0.02
_RULER_STEPS = np.array([1, 2, 4, 8])  # In outline points; used for the fractal dimension.
_SYMMETRY_POSITIONS = (np.arange(10) + 0.5) / 10  # Fractions of the major axis.
# Relative radii of sampling rings of equal area. The outer 15% is omitted because it is blurred with the background.
_RING_RADII = 0.85 * np.sqrt((np.arange(6) + 0.5) / 6)
_BATCH_SIZE = 256


def measure_outlines(outlines: Points, transmittance: FloatArray) -> FloatArray:
    """Measure each outline, and return an array with shape (nucleus_count, len(MEASUREMENTS)).

    `outlines` is complex with shape (nucleus_count, POINTS_PER_OUTLINE), in µm. `transmittance` has shape (height,
    width), at the working scale. `MEASUREMENT_UNITS` gives the unit of each column of the result.
    """
    batches = [
        _measure_batch(outlines[start : start + _BATCH_SIZE], transmittance)
        for start in range(0, len(outlines), _BATCH_SIZE)
    ]
    return np.concatenate([np.empty((0, len(MEASUREMENTS))), *batches])


def _measure_batch(outlines: Points, transmittance: FloatArray) -> FloatArray:
    """Measure one batch of `outlines`. See `measure_outlines` for shapes and units."""
    centroids = compute_centroids(outlines)[:, None]
    area = compute_areas(outlines)
    centred = outlines - centroids
    radii = np.abs(centred)
    radius = radii.mean(axis=1)
    perimeters = np.stack(
        [np.abs(np.roll(centred, -step, axis=1) - centred).sum(axis=1) / step for step in _RULER_STEPS]
    )
    neighbour_radii = (np.roll(radii, 1, axis=1) + np.roll(radii, -1, axis=1)) / 2
    concavity, concave_points = _compute_concavity(centred, radius)
    aspect_ratio, direction = _compute_major_axis(centred)
    texture, density = _compute_staining(centred, centroids, transmittance)
    values = {
        "radius": radius,
        "texture": texture,
        "perimeter": perimeters[0],
        "area": area,
        "smoothness": np.abs(radii - neighbour_radii).mean(axis=1) / radius,
        "compactness": perimeters[0] ** 2 / (4 * np.pi * area) - 1,
        "concavity": concavity,
        "concave points": concave_points,
        "symmetry": _compute_asymmetry(centred / direction[:, None]),
        "fractal dimension": -np.polyfit(np.log(_RULER_STEPS), np.log(perimeters), 1)[0],
        "aspect ratio": aspect_ratio,
        "optical density": density,
    }
    return np.column_stack([values[name] for name in MEASUREMENTS])


def _compute_concavity(centred: Points, radius: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return `(concavity, concave_points)`, each dimensionless with shape (nucleus_count,).

    `concavity` is the mean depth of the outline inside its chords, divided by `radius`. `concave_points` is the
    fraction of the points that are inside their chords.
    """
    chord_starts = np.roll(centred, _CHORD_HALF_SPAN, axis=1)
    chord_ends = np.roll(centred, -_CHORD_HALF_SPAN, axis=1)
    depths = (
        compute_cross_product(chord_ends - chord_starts, centred - chord_starts)
        / np.maximum(np.abs(chord_ends - chord_starts), 1e-6)
        / radius[:, None]
    )
    scaled_depths = depths / _CONCAVITY_SOFTNESS
    return _CONCAVITY_SOFTNESS * np.logaddexp(0, scaled_depths).mean(axis=1), (
        0.5 + 0.5 * np.tanh(scaled_depths / 2)
    ).mean(axis=1)


def _compute_major_axis(centred: Points) -> tuple[FloatArray, Points]:
    """Return `(aspect_ratio, direction)` of the ellipse with the same second moments as each outline.

    Both have shape (nucleus_count,). `direction` is a unit complex number along the major axis.
    """
    next_points = get_next_points(centred)
    weights = compute_cross_product(centred, next_points)
    isotropic_moment = (
        weights * (np.abs(centred) ** 2 + (centred * next_points.conj()).real + np.abs(next_points) ** 2)
    ).sum(axis=1)
    anisotropic_moment = (weights * (centred**2 + centred * next_points + next_points**2)).sum(axis=1)
    ratio = np.sqrt(
        (isotropic_moment + np.abs(anisotropic_moment))
        / np.maximum(isotropic_moment - np.abs(anisotropic_moment), 1e-6 * isotropic_moment)
    )
    return ratio, np.exp(0.5j * np.angle(anisotropic_moment))


def _compute_asymmetry(aligned: Points) -> FloatArray:
    """Return the difference in extent between the two sides of the major axis, divided by their sum.

    `aligned` holds centred outlines, rotated so that the major axis is horizontal. The result has shape
    (nucleus_count,).
    """
    x = aligned.real[:, None].astype(np.float32)
    y = aligned.imag[:, None].astype(np.float32)
    left = x.min(axis=2, keepdims=True)
    right = x.max(axis=2, keepdims=True)
    offsets = x - (left + (right - left) * _SYMMETRY_POSITIONS[:, None].astype(np.float32))
    next_offsets = np.roll(offsets, -1, axis=2)
    nucleus, position, edge = crossing_indices = np.nonzero((offsets > 0) != (next_offsets > 0))
    start = y[nucleus, 0, edge]
    end = y[nucleus, 0, (edge + 1) % POINTS_PER_OUTLINE]
    heights = start + (end - start) * offsets[crossing_indices] / (
        offsets[crossing_indices] - next_offsets[crossing_indices]
    )
    top = np.full(offsets.shape[:2], -np.inf)
    bottom = np.full(offsets.shape[:2], np.inf)
    np.maximum.at(top, (nucleus, position), heights)
    np.minimum.at(bottom, (nucleus, position), heights)
    return np.abs(top + bottom).sum(axis=1) / (np.abs(top) + np.abs(bottom)).sum(axis=1)


def _compute_staining(centred: Points, centroids: Points, transmittance: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return `(texture, optical_density)`, each with shape (nucleus_count,).

    `texture` is the standard deviation of the grey level on a 0-255 scale, and `optical_density` is the mean of
    -log10(transmittance). Pixels are sampled along radial lines, each weighted by the area of its sector.
    """
    next_points = get_next_points(centred)
    sample_points = (centroids[..., None] + (centred + next_points)[..., None] / 2 * _RING_RADII) / WORKING_SCALE
    rows = sample_points.imag.astype(int).clip(0, len(transmittance) - 1)
    columns = sample_points.real.astype(int).clip(0, transmittance.shape[1] - 1)
    samples = transmittance[rows, columns]
    weights = compute_cross_product(centred, next_points).clip(min=0)

    def compute_weighted_mean(values: FloatArray) -> FloatArray:
        return np.average(values.mean(axis=2), axis=1, weights=weights)

    grey_level_sd = 255 * np.sqrt(compute_weighted_mean((samples - compute_weighted_mean(samples)[:, None, None]) ** 2))
    optical_density = compute_weighted_mean(-np.log10(samples))
    return grey_level_sd, optical_density
