"""Detect photos that are too dark, blank, overexposed or blurred to be measured."""

import numpy as np

from needlepoint.array_types import FloatArray, IntArray
from needlepoint.messages.photos import PhotoQualityMessage
from needlepoint.nuclei.illumination import estimate_white_point

_MIN_BACKGROUND_LEVEL = 35  # On a 0-255 scale.
_SATURATION_LEVEL = 252
_MIN_EDGE_CONTRAST = 0.1  # A difference in transmittance.
# The gradient over 2 pixels divided by that over 8 pixels: 1 for a step edge and 0.25 for a linear ramp.
_MIN_SHARPNESS_RATIO = 0.385
_MIN_EDGE_PIXELS = 8  # Minimum sample for a statistic, so that one speck of debris cannot decide it.


def find_quality_defect(pixels: IntArray, transmittance: FloatArray) -> PhotoQualityMessage | None:
    """Return the message code of the photo's first quality defect, or None if it can be measured.

    `pixels` is uint8 RGB with shape (height, width, 3), and `transmittance` has shape (height, width). Both are at the
    working scale.
    """
    if estimate_white_point(pixels).max() < _MIN_BACKGROUND_LEVEL:
        return PhotoQualityMessage.PHOTO_TOO_DARK
    cropped = transmittance[: len(transmittance) // 2 * 2, : transmittance.shape[1] // 2 * 2]
    downsampled = (cropped[::2, ::2] + cropped[1::2, ::2] + cropped[::2, 1::2] + cropped[1::2, 1::2]) / 4
    short_gradients = _compute_gradient_magnitudes(downsampled, 2)
    long_gradients = _compute_gradient_magnitudes(downsampled, 8)
    edge_pixel_count = int((long_gradients > _MIN_EDGE_CONTRAST).sum())
    if edge_pixel_count < _MIN_EDGE_PIXELS:
        return PhotoQualityMessage.PHOTO_BLANK
    rank = max(_MIN_EDGE_PIXELS, min(edge_pixel_count // 50, len(long_gradients) // 500))
    min_transmittance = -_find_nth_largest(-downsampled.ravel(), 2 * rank)
    if _is_overexposed(pixels[::3, ::3], transmittance[::3, ::3], min_transmittance):
        return PhotoQualityMessage.PHOTO_OVEREXPOSED
    if _find_nth_largest(short_gradients, rank) < _MIN_SHARPNESS_RATIO * _find_nth_largest(long_gradients, rank):
        return PhotoQualityMessage.PHOTO_BLURRED
    return None


def _compute_gradient_magnitudes(transmittance: FloatArray, lag: int) -> FloatArray:
    """Return the gradient magnitude of `transmittance` over `lag` pixels, at every second pixel, flattened."""
    here = transmittance[:-lag:2, :-lag:2]
    return np.hypot(transmittance[lag::2, :-lag:2] - here, transmittance[:-lag:2, lag::2] - here).ravel()


def _find_nth_largest(values: FloatArray, rank: int) -> float:
    return float(np.partition(values, -rank)[-rank])


def _is_overexposed(pixels: IntArray, transmittance: FloatArray, min_transmittance: float) -> bool:
    """Return True if the background is saturated and either no region is dark or stained pixels are saturated too.

    A saturated background alone does not affect the measurements.
    """
    red, green, blue = (pixels[..., channel] >= _SATURATION_LEVEL for channel in range(3))
    white_fraction = (red & green & blue).mean()
    stained_mask = transmittance < 0.8
    saturated_stain_fraction = ((red | green | blue) & stained_mask).sum() / max(stained_mask.sum(), 1)
    return bool(
        (white_fraction > 0.35 and min_transmittance > 0.48)
        or (white_fraction > 0.5 and saturated_stain_fraction > 0.12)
    )
