"""Synthetic photos of nuclei with known positions and areas."""

import numpy as np
from PIL import Image, ImageDraw

MICRONS_PER_PIXEL = 0.25
GRID_CELL_PIXELS = 96  # The side of the square that contains each nucleus.


def compute_nucleus_centres(nucleus_count):
    """Return the centres of `nucleus_count` nuclei in a grid of 4 columns, as complex coordinates in µm."""
    return np.array(
        [
            MICRONS_PER_PIXEL * GRID_CELL_PIXELS * complex(index % 4 + 0.5, index // 4 + 0.5)
            for index in range(nucleus_count)
        ]
    )


def draw_synthetic_photo(radius=5.0, nucleus_count=12, seed=0):
    """Return an image of purple ellipses on a pale background.

    Ellipse i has the area of a circle whose radius is `radius * 1.01**i` µm.
    """
    rng = np.random.default_rng(seed)
    supersampled_pixels_per_micron = 4 / MICRONS_PER_PIXEL
    image = Image.new("RGB", (16 * GRID_CELL_PIXELS, 4 * GRID_CELL_PIXELS * -(-nucleus_count // 4)), (240, 234, 240))
    angles = np.linspace(0, 2 * np.pi, 90)
    for index, centre in enumerate(compute_nucleus_centres(nucleus_count)):
        elongation = rng.uniform(1, 1.2)
        unit_ellipse = (elongation * np.cos(angles) + 1j * np.sin(angles) / elongation) * np.exp(1j * rng.uniform(0, 3))
        # Pillow fills half a pixel beyond the outline.
        outline = (
            centre * supersampled_pixels_per_micron
            + (radius * 1.01**index * supersampled_pixels_per_micron - 0.5) * unit_ellipse
        )
        ImageDraw.Draw(image).polygon([(point.real, point.imag) for point in outline], fill=(85, 55, 135))
    return image.reduce(4)
