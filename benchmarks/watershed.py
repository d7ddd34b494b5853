"""The reference segmentation: Otsu's threshold and a watershed on the haematoxylin channel, with scikit-image."""

import numpy as np
from scipy import ndimage
from skimage import color, feature, filters, measure, morphology, segmentation

# The scikit-image properties closest to Needlepoint's measurements of size, shape and staining.
REGION_PROPERTIES = (
    "centroid",
    "area",
    "perimeter",
    "axis_major_length",
    "axis_minor_length",
    "feret_diameter_max",
    "solidity",
    "intensity_mean",
    "intensity_std",
)


def segment_with_watershed(pixels: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the label image and region properties of RGB `pixels` at about 0.25 µm/pixel."""
    haematoxylin = filters.gaussian(color.rgb2hed(pixels)[..., 0], 2)
    foreground = ndimage.binary_fill_holes(haematoxylin > filters.threshold_otsu(haematoxylin))
    foreground = morphology.remove_small_objects(foreground, max_size=80)
    distance = filters.gaussian(ndimage.distance_transform_edt(foreground), 2)
    peaks = feature.peak_local_max(distance, min_distance=7, labels=foreground.astype(int), exclude_border=False)
    markers = np.zeros(foreground.shape, int)
    markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    labels = segmentation.watershed(-distance, markers, mask=foreground)
    return labels, measure.regionprops_table(labels, color.rgb2gray(pixels), REGION_PROPERTIES)
