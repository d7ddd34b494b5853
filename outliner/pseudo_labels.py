"""Generate pseudo-labels from CRIC's point annotations, by running the network with a click at each point."""

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from torch.nn import functional

from needlepoint.nuclei.illumination import WORKING_SCALE, normalise_colours
from needlepoint.nuclei.pixel_grouping import group_pixels
from outliner.crops import TrainingExample
from outliner.model import UNet
from outliner.public_datasets import DATASET_MICRONS_PER_PIXEL, PointAnnotatedPhoto

_MIN_MEAN_PROBABILITY = 0.8  # Threshold for training on an outline that has no annotation.
_MAX_CENTRE_OFFSET_PIXELS = 12  # An outline whose centroid is further from a point does not match it.
_IGNORE_RADIUS_PIXELS = 45  # The loss ignores this radius around a point with no matching outline.
_MIN_AREA_PIXELS = 35


@torch.no_grad()
def _predict_maps(network: UNet, pixels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the output maps averaged over the four flips, with shape (padded_height / 2, padded_width / 2, 4).

    `pixels` has shape (height, width, 3), and is padded to multiples of 32. `points` holds the clicks as (x, y) in
    pixels, with shape (point_count, 2).
    """
    height, width = pixels.shape[:2]
    images = torch.from_numpy(pixels).to(network.head.weight.device).permute(2, 0, 1)[None] / 255
    images = functional.pad(images, (0, -width % 32, 0, -height % 32), "reflect")
    clicks = torch.zeros_like(images[:, :1, ::2, ::2])
    for x, y in (points // 2).astype(int).tolist():
        clicks[..., max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2] = 1
    predictions = []
    for axes in ((), (2,), (3,), (2, 3)):
        maps = network(images.flip(axes), clicks.flip(axes)).flip(axes)
        maps[:, [axis - 1 for axis in axes]] *= -1
        maps[:, [0, 3]] = maps[:, [0, 3]].sigmoid()
        predictions.append(maps)
    return torch.stack(predictions).mean(0)[0].permute(1, 2, 0).cpu().numpy()


def build_pseudo_labelled_example(network: UNet, photo: PointAnnotatedPhoto) -> TrainingExample:
    """Segment `photo` with `network`, and return it as a training example with loss weights.

    The weight is 3 for annotated abnormal nuclei, 2 for other annotated nuclei, 1 for confident unannotated nuclei and
    the background, and 0 for uncertain regions.
    """
    image = Image.open(photo.path).convert("RGB")
    zoom = DATASET_MICRONS_PER_PIXEL / WORKING_SCALE
    pixels = normalise_colours(np.array(image.resize((round(image.width * zoom), round(image.height * zoom)))))
    points = photo.points * zoom
    height, width = pixels.shape[:2]
    maps = _predict_maps(network, pixels, points)
    map_probability = np.maximum(maps[..., 0], maps[..., 3])
    groups = ndimage.grey_dilation(labels := group_pixels(map_probability > 0.5, maps[..., 1:3]), 3)
    groups = np.where(labels > 0, labels, groups).repeat(2, 0).repeat(2, 1)[:height, :width]
    probability = ndimage.zoom(map_probability, 2, order=1, grid_mode=True, mode="nearest")[:height, :width]
    labels = groups * (probability > 0.5)

    def average_by_label(values: np.ndarray) -> np.ndarray:
        return np.bincount(labels.ravel(), values.ravel()) / np.maximum(area, 1)

    area = np.bincount(labels.ravel())
    y, x = np.indices(labels.shape)
    centres = np.stack([average_by_label(x), average_by_label(y)], axis=1)
    label_weights = np.where(
        (average_by_label(probability) > _MIN_MEAN_PROBABILITY) & (area >= _MIN_AREA_PIXELS), 1.0, 0.0
    )
    label_weights[0] = 1
    ignore_mask = np.zeros(labels.shape, bool)
    is_marked = np.zeros(len(area), bool)
    for point, abnormal in zip(points, photo.abnormal, strict=True):
        label = labels[min(int(point[1]), height - 1), min(int(point[0]), width - 1)]
        if (
            label
            and area[label] >= _MIN_AREA_PIXELS
            and np.hypot(*(centres[label] - point)) <= _MAX_CENTRE_OFFSET_PIXELS * zoom
        ):
            label_weights[label], is_marked[label] = 3 if abnormal else 2, True
        else:
            ignore_mask |= (x - point[0]) ** 2 + (y - point[1]) ** 2 < (_IGNORE_RADIUS_PIXELS * zoom) ** 2
    # A nucleus's weight extends beyond its edge; otherwise the loss would bias the outline outwards.
    weights = (
        ndimage.maximum_filter(label_weights[labels], 13)
        * (label_weights[labels] > 0)
        * ~(ignore_mask & ~is_marked[labels])
    )
    new_labels = np.cumsum(label_weights > 0) - 1
    focus_points = np.concatenate([points, points[photo.abnormal], points[photo.abnormal]])
    return TrainingExample(pixels, (new_labels * (label_weights > 0))[labels], weights, focus_points)
