"""Render a photo with its outlines and a scale bar, for the form and the report."""

import numpy as np
from PIL import Image, ImageDraw

from needlepoint.nuclei.photo_files import decode_jpeg
from needlepoint.nuclei.segmented_photo import SegmentedPhoto

INCLUDED_COLOUR = "#00d95f"
_SUPERSAMPLING_FACTOR = 2  # Pillow does not antialias lines, so the image is drawn larger and then reduced.


def choose_scale_bar_length(max_length: float) -> float:
    """Return the largest value of the form 1, 2 or 5 times a power of ten that does not exceed `max_length`."""
    power = 10 ** np.floor(np.log10(max_length))
    return float(max(step * power for step in (1, 2, 5) if step * power <= max_length))


def render_annotated_photo(photo: SegmentedPhoto, long_side_pixels: int) -> tuple[Image.Image, float]:
    """Return `(image, bar_microns)`: `photo` with its counted nuclei outlined, and the length of its scale bar."""
    pixels_per_micron = _SUPERSAMPLING_FACTOR * long_side_pixels / max(photo.extent.real, photo.extent.imag)
    size = (
        max(_SUPERSAMPLING_FACTOR, round(photo.extent.real * pixels_per_micron)),
        max(_SUPERSAMPLING_FACTOR, round(photo.extent.imag * pixels_per_micron)),
    )
    image = decode_jpeg(photo.jpeg).resize(size, Image.Resampling.BILINEAR)
    image_draw = ImageDraw.Draw(image)
    line_width = max(2, long_side_pixels // 150)
    for outline in (photo.outlines[photo.counted_mask] * pixels_per_micron).tolist():
        image_draw.line([(point.real, point.imag) for point in (*outline, outline[0])], INCLUDED_COLOUR, line_width)
    bar_microns = choose_scale_bar_length(photo.extent.real / 5)
    left = 8 * line_width
    bottom = image.height - 8 * line_width
    image_draw.rectangle(
        (
            left - line_width,
            bottom - 3 * line_width,
            left + bar_microns * pixels_per_micron + line_width,
            bottom + line_width,
        ),
        "white",
    )
    image_draw.rectangle((left, bottom - 2 * line_width, left + bar_microns * pixels_per_micron, bottom), "black")
    return image.reduce(_SUPERSAMPLING_FACTOR), bar_microns
