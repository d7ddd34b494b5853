"""Separate touching nuclei by grouping the pixels that point to the same centre.

The idea is Cellpose's (Stringer et al., Nature Methods 2021). Here each pixel points directly at the centroid of its
nucleus, and the paths are followed on the pixel grid by pointer jumping.
"""

import numpy as np

from needlepoint.array_types import BoolArray, FloatArray, IntArray

MAX_STEP_PIXELS = 4.0  # Maximum length of a step towards a centre, in output map pixels.
_POINTER_JUMP_COUNT = 5


def group_pixels(foreground_mask: BoolArray, steps: FloatArray) -> IntArray:
    """Return a label image with shape (height, width): a positive label for each nucleus, and 0 for the background.

    `foreground_mask` has shape (height, width). `steps` has shape (height, width, 2), and holds each pixel's (y, x)
    step towards its centre as a fraction of MAX_STEP_PIXELS.
    """
    from scipy import ndimage

    height, width = foreground_mask.shape
    rows, columns = np.nonzero(foreground_mask)
    pixel_indices = np.arange(len(rows), dtype=np.int32)
    index_image = np.full(foreground_mask.shape, -1, np.int32)
    index_image[rows, columns] = pixel_indices
    offsets = np.rint(steps[rows, columns] * MAX_STEP_PIXELS).astype(np.int32)
    targets = index_image[np.clip(rows + offsets[:, 0], 0, height - 1), np.clip(columns + offsets[:, 1], 0, width - 1)]
    points_to_background = targets < 0
    targets[points_to_background] = pixel_indices[points_to_background]
    for _ in range(_POINTER_JUMP_COUNT):
        targets = targets[targets]
    centre_mask = np.zeros(foreground_mask.shape, bool)
    centre_mask[rows[targets], columns[targets]] = True
    labels = np.zeros(foreground_mask.shape, np.int32)
    labels[rows, columns] = ndimage.label(centre_mask, np.ones((3, 3)))[0][rows[targets], columns[targets]]
    return labels
