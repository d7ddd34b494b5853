"""Correct a photo for illumination, exposure and stain intensity.

In this module, `pixels` is a uint8 RGB array with shape (height, width, 3).
"""

import numpy as np

from needlepoint.array_types import FloatArray, IntArray

WORKING_SCALE = 1 / 3  # µm per pixel. Every photo is resampled to this scale.
_WHITE_PERCENTILE = 99.0
_DARK_PERCENTILE = 99.7
_TARGET_DARK_ABSORBANCE = 1.5  # In natural-log units.
_GAIN_RANGE = (0.6, 2.0)
_SAMPLE_PIXEL_COUNT = 100_000
_LUMINANCE_WEIGHTS = np.array([0.299, 0.587, 0.114])


def _sample_pixels(pixels: IntArray) -> FloatArray:
    """Return a regular subsample of `pixels` for estimating percentiles, with shape (sample_count, 3)."""
    step = max(1, int(np.sqrt(pixels.shape[0] * pixels.shape[1] / _SAMPLE_PIXEL_COUNT)))
    return pixels[::step, ::step].reshape(-1, 3).astype(np.float32)


def estimate_white_point(pixels: IntArray) -> FloatArray:
    """Return the RGB colour of the slide's background, with shape (3,) and values from 1 to 255."""
    return np.maximum(np.percentile(_sample_pixels(pixels), _WHITE_PERCENTILE, axis=0), 1)


def compute_absorbance(levels: FloatArray, white_point: FloatArray) -> FloatArray:
    """Return the absorbance of the 0-255 `levels` relative to `white_point`, in natural-log units."""
    return np.log((white_point + 1) / (levels + 1))


def normalise_colours(pixels: IntArray) -> IntArray:
    """Return `pixels` with a white background and a standard absorbance in the darkest regions.

    This is the input of the segmentation network. It has the shape and dtype of `pixels`.
    """
    white_point = estimate_white_point(pixels)
    dark_absorbance = np.percentile(
        compute_absorbance(_sample_pixels(pixels), white_point).mean(axis=1), _DARK_PERCENTILE
    )
    gain = np.clip(_TARGET_DARK_ABSORBANCE / max(dark_absorbance, 1e-3), *_GAIN_RANGE)
    corrected_levels = np.exp(-gain * compute_absorbance(np.arange(256.0)[:, None], white_point))
    lookup_table = np.rint(255 * np.minimum(corrected_levels, 1)).astype(np.uint8)
    return np.stack([lookup_table[:, channel].take(pixels[..., channel]) for channel in range(3)], axis=-1)


def compute_transmittance(pixels: IntArray) -> FloatArray:
    """Return the luminance-weighted fraction of light that each pixel transmits, with shape (height, width)."""
    lookup_tables = (
        _LUMINANCE_WEIGHTS * np.exp(-compute_absorbance(np.arange(256.0)[:, None], estimate_white_point(pixels)))
    ).astype(np.float32)
    red, green, blue = (lookup_tables[:, channel].take(pixels[..., channel]) for channel in range(3))
    return red + green + blue
