"""The training targets and the loss of the segmentation network."""

import torch
from torch import Tensor
from torch.nn import functional

from needlepoint.nuclei.pixel_grouping import MAX_STEP_PIXELS
from outliner.augmentation import LABEL_COUNT, look_up_by_label, sum_by_label
from outliner.crops import CropBatch, sample_bernoulli, sample_uniform
from outliner.model import UNet


def compute_loss(network: UNet, batch: CropBatch) -> Tensor:
    """Run `network` on `batch` with simulated clicks, and return the scalar loss.

    The loss is cross-entropy plus Dice for all nuclei and for the clicked nuclei, plus the smooth L1 error of the steps
    towards the nucleus centres.
    """
    labels = batch.labels
    device = batch.labels.device
    batch_size = len(labels)
    map_size = labels.shape[-1] // 2
    coordinates = (torch.arange(2 * map_size, device=device) - 0.5) / 2  # In pixels of the output maps.
    area = sum_by_label(labels, torch.ones_like(batch.weights))
    centres = [
        sum_by_label(labels, axis_coordinates) / area.clamp(min=1)
        for axis_coordinates in (coordinates[:, None], coordinates)
    ]
    steps = torch.cat(
        [
            look_up_by_label(labels, centres[0]) - coordinates[:, None],
            look_up_by_label(labels, centres[1]) - coordinates,
        ],
        1,
    )
    steps = steps / steps[:, :1].hypot(steps[:, 1:]).clamp(min=MAX_STEP_PIXELS) * (labels > 0)
    nucleus_target = functional.avg_pool2d((labels > 0).float(), 2)
    steps = functional.avg_pool2d(steps, 2) / nucleus_target.clamp(min=0.25)

    click_probability = (sample_uniform(labels, 0.05, 0.6) * sample_bernoulli(labels, 0.4)).view(-1, 1)
    is_clicked = (torch.rand(batch_size, LABEL_COUNT, device=device) < click_probability) & (area > 40)
    click_jitter = 0.22 * (area / 4 / torch.pi).sqrt()
    y, x = (
        (centre + click_jitter * torch.randn_like(centre)).round().long().clamp(0, map_size - 1) for centre in centres
    )
    clicks = torch.zeros(batch_size, map_size * map_size, device=device).scatter_reduce_(
        1, y * map_size + x, is_clicked.float(), "amax"
    )
    clicks = functional.max_pool2d(clicks.view(batch_size, 1, map_size, map_size), 3, 1, 1)
    clicked_target = functional.avg_pool2d(look_up_by_label(labels, is_clicked.float()), 2)

    with torch.autocast(device.type, torch.bfloat16):
        maps = network(batch.images, clicks)
    weights = functional.avg_pool2d(batch.weights, 2)
    # Small nuclei get more weight per pixel, because merging one with its neighbour is as much an error as for a large
    # one.
    size_weights = functional.avg_pool2d(
        look_up_by_label(labels, (600 / area.clamp(min=1)).sqrt().clamp(0.6, 2)) * (labels > 0), 2
    )
    step_errors = functional.smooth_l1_loss(maps[:, 1:3], steps, reduction="none", beta=0.3).sum(1, keepdim=True)
    step_loss = (step_errors * size_weights * weights).sum() / (size_weights * weights).sum().clamp(min=1)
    return (
        _compute_mask_loss(maps[:, :1], nucleus_target, weights)
        + 0.5 * _compute_mask_loss(maps[:, 3:], clicked_target, weights)
        + step_loss
    )


def _compute_mask_loss(logits: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    """Return 2 x cross-entropy + Dice loss. All arguments have shape (batch_size, 1, height, width)."""
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, target, weights)
    probabilities = logits.sigmoid()
    dice = ((probabilities - target) ** 2 * weights).sum() / (((probabilities**2 + target**2) * weights).sum() + 1)
    return 2 * cross_entropy + dice
