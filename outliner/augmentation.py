"""Random augmentations that simulate other specimens, stains and cameras.

`images` (values 0-1) and `density` (absorbance in natural-log units) have shape (batch_size, 3, height, width).
`labels` has shape (batch_size, 1, height, width).
"""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from outliner.crops import (
    CROP_PIXELS,
    MAX_LABELS_PER_PHOTO,
    CropBatch,
    sample_bernoulli,
    sample_smooth_noise,
    sample_uniform,
)

LABEL_COUNT = 2 * MAX_LABELS_PER_PHOTO  # The labels of a crop, plus those of nuclei pasted into it.
# Ruifrok and Johnston's haematoxylin, eosin and DAB.
_STAIN_VECTORS = torch.tensor([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])


def sum_by_label(labels: Tensor, values: Tensor) -> Tensor:
    """Sum `values`, broadcast to the shape of `labels`, over each label. Return shape (batch_size, LABEL_COUNT)."""
    flat_labels = labels.flatten(1)
    # Background pixels are spread over 512 extra bins, because atomic adds into one bin are slow on a GPU.
    background_bins = LABEL_COUNT + torch.arange(flat_labels.shape[1], device=flat_labels.device) % 512
    sums = torch.zeros(len(flat_labels), LABEL_COUNT + 512, device=flat_labels.device)
    return sums.scatter_add_(
        1, torch.where(flat_labels > 0, flat_labels, background_bins), values.expand_as(labels).flatten(1)
    )[:, :LABEL_COUNT]


def look_up_by_label(labels: Tensor, table: Tensor) -> Tensor:
    """Replace each label by its entry in `table` (batch_size, LABEL_COUNT). The result has the shape of `labels`."""
    return table.gather(1, labels.flatten(1)).view_as(labels)


def _sample_per_nucleus(labels: Tensor) -> Tensor:
    """Return an image in which all pixels of a label share one uniform random value in [0, 1)."""
    return look_up_by_label(labels, torch.rand(len(labels), LABEL_COUNT, device=labels.device))


def _apply_gaussian_blur(images: Tensor, sigma: Tensor, radius: int = 4) -> Tensor:
    """Blur each image with its own `sigma`, using a kernel truncated at `radius`. Both are in pixels."""
    batch_size, channels = images.shape[:2]
    offsets = torch.arange(-radius, radius + 1, device=images.device)
    kernel = (-0.5 * (offsets / sigma.view(-1, 1)) ** 2).softmax(1).repeat_interleave(channels, 0)
    flat = functional.pad(images, (radius,) * 4, "replicate").flatten(0, 1)[None].contiguous()
    for axis_kernel in (kernel[:, None, None, :], kernel[:, None, :, None]):
        flat = functional.conv2d(flat, axis_kernel, groups=batch_size * channels)
    return flat.view_as(images)


def _paste_nuclei(batch: CropBatch) -> CropBatch:
    """Paste nuclei from the adjacent crop of `batch` into some crops, to increase crowding."""
    donor_labels = batch.labels.roll(1, 0)
    labels = batch.labels
    overlap = sum_by_label(donor_labels, (labels > 0).float()) / sum_by_label(
        donor_labels, torch.ones_like(batch.weights)
    ).clamp(min=1)
    paste_mask = (
        (donor_labels > 0)
        & (look_up_by_label(donor_labels, overlap) < 0.2)
        & (_sample_per_nucleus(donor_labels) < sample_uniform(donor_labels, 0.2, 1))
    )
    paste_mask &= sample_bernoulli(donor_labels, 0.25) & (batch.weights.roll(1, 0) > 0)
    alpha = _apply_gaussian_blur(paste_mask.float(), sample_uniform(donor_labels, 0.7, 1.5))
    donor_images = batch.images.roll(1, 0)
    images = torch.lerp(batch.images, torch.minimum(donor_images, donor_images * batch.images.sqrt() * 1.15), alpha)
    return replace(batch, images=images, labels=torch.where(paste_mask, donor_labels + MAX_LABELS_PER_PHOTO, labels))


def _fade_nuclei(density: Tensor, labels: Tensor) -> Tensor:
    """Fade some nuclei towards their background, and clear the centre of others. Both kinds are easily missed."""
    background_mask = (labels == 0).float()
    local_sums = _apply_gaussian_blur(
        functional.avg_pool2d(torch.cat([density * background_mask, background_mask], 1), 8),
        sample_uniform(density, 2, 3),
        6,
    )
    background_density = functional.interpolate(
        local_sums[:, :3] / (local_sums[:, 3:] + 1e-4), CROP_PIXELS, mode="bilinear"
    )
    nucleus_samples = _sample_per_nucleus(labels)
    fade_strength = (
        (nucleus_samples < 0.3) * (nucleus_samples + 0.3) * (1 - background_mask) * sample_bernoulli(density, 0.4)
    )
    density = torch.lerp(
        density, background_density, _apply_gaussian_blur(fade_strength, sample_uniform(density, 1, 2))
    )
    edges = torch.stack([labels.roll(shift, axis) != labels for shift in (-3, 3) for axis in (2, 3)]).any(0)
    clearing_strength = (
        (nucleus_samples > 0.55)
        * (nucleus_samples - 0.2)
        * (1 - background_mask)
        * ~edges
        * sample_bernoulli(density, 0.25)
    )
    texture = (0.9 + 0.25 * sample_smooth_noise(density, 48)).clamp(0, 1.15)
    return density * (1 - _apply_gaussian_blur(clearing_strength, sample_uniform(density, 1, 2)) * texture)


def _simulate_smear(density: Tensor, batch: CropBatch) -> Tensor:
    """Make some tissue sections resemble smears: fade the tissue around nuclei, and add translucent cytoplasm."""
    selected = sample_bernoulli(density, 0.25) & batch.is_tissue
    nucleus_mask = _apply_gaussian_blur((batch.labels > 0).float(), sample_uniform(density, 1, 2.5))
    density = density * (1 - selected * sample_uniform(density, 0, 0.85) * (1 - nucleus_mask))
    for grid_size in (4, 7):
        cytoplasm_mask = (
            sample_uniform(density, 8, 50) * (sample_smooth_noise(density, grid_size) - sample_uniform(density, 0, 1))
        ).sigmoid()
        colour = sample_uniform(density, 0.1, 1, 3) * sample_uniform(density, 0.1, 0.7)
        density = density + selected * cytoplasm_mask * colour * (1 + 0.15 * sample_smooth_noise(density, 40))
    return density


def _perturb_stains(density: Tensor, stains: Tensor, unmixing: Tensor) -> Tensor:
    """Randomly change the stain amounts and colours, then the hue, saturation and contrast."""
    batch_size = len(density)
    strength = sample_uniform(density, 0, 1)[:, 0]
    amounts = (torch.randn(batch_size, 1, 3, device=density.device) * 0.3 * strength).exp()
    colours = stains + torch.randn(batch_size, 3, 3, device=density.device) * 0.13 * strength
    density = torch.einsum("bchw,bcd->bdhw", density, (unmixing * amounts) @ colours)
    grey = density.mean(1, keepdim=True)
    chroma = density - grey
    hue_angle = sample_uniform(density, -1, 1) * torch.where(sample_bernoulli(density, 0.12), math.pi, 0.35)
    chroma = chroma * hue_angle.cos() + (chroma.roll(1, 1) - chroma.roll(-1, 1)) / math.sqrt(3) * hue_angle.sin()
    density = (grey + chroma * sample_uniform(density, -0.6, 0.5).exp()).clamp(min=1e-4)
    density = density ** sample_uniform(density, -0.35, 0.35).exp() * sample_uniform(density, -0.5, 0.45).exp()
    return density * (1 + 0.12 * sample_uniform(density, 0, 1) * sample_smooth_noise(density, 5))


def _simulate_jpeg(images: Tensor) -> Tensor:
    """Simulate JPEG artefacts: half-resolution chroma, and quantised DCT coefficients in 8 x 8 blocks."""
    indices = torch.arange(8, device=images.device)
    dct_matrix = (
        (math.pi * indices[:, None] * (indices + 0.5) / 8).cos()
        / 2
        / torch.where(indices[:, None] == 0, math.sqrt(2), 1)
    )
    quantization_steps = ((12 + 6 * (indices + indices[:, None])) / 255 * sample_uniform(images, 0.1, 1.1))[
        ..., None, None, :, :
    ]

    def quantize_dct(planes: Tensor) -> Tensor:
        blocks = planes.unflatten(3, (-1, 8)).unflatten(2, (-1, 8)).transpose(3, 4)
        coefficients = (dct_matrix @ blocks @ dct_matrix.T / quantization_steps).round() * quantization_steps
        return (dct_matrix.T @ coefficients @ dct_matrix).transpose(3, 4).reshape(planes.shape)

    grey = images.mean(1, keepdim=True)
    return quantize_dct(grey) + functional.interpolate(
        quantize_dct(functional.avg_pool2d(images - grey, 2)), CROP_PIXELS, mode="bilinear"
    )


def _simulate_camera(density: Tensor) -> Tensor:
    """Convert `density` to images with random white balance, exposure, blur or sharpening, noise and compression."""
    images = (-density).exp() * sample_uniform(density, 0.95, 1.05, 3) * sample_uniform(density, 0.88, 1.1)
    images = torch.where(sample_bernoulli(images, 0.06), images.mean(1, keepdim=True), images)
    blurred = _apply_gaussian_blur(images, sample_uniform(images, 0.5, 1.9))
    images = torch.lerp(
        images,
        blurred,
        torch.where(sample_bernoulli(images, 0.3), 1, -sample_uniform(images, 0, 1.6) * sample_bernoulli(images, 0.6)),
    )
    noise = torch.randn_like(images[:, :1]) + 0.5 * torch.randn_like(images)
    images = images + noise * sample_uniform(images, 0, 0.2) ** 2
    return torch.where(sample_bernoulli(images, 0.35), _simulate_jpeg(images), images).clamp(0, 1)


class Augmentation:
    """A callable that applies all augmentations to a batch, each to a random subset of the crops."""

    def __init__(self, device: torch.device) -> None:
        self.stains = _STAIN_VECTORS.to(device)
        self.unmixing = _STAIN_VECTORS.inverse().to(device)

    def __call__(self, batch: CropBatch) -> CropBatch:
        """Return an augmented copy of `batch`."""
        batch = _paste_nuclei(batch)
        density = _simulate_smear(_fade_nuclei(-batch.images.clamp(min=0.01).log(), batch.labels), batch)
        return replace(batch, images=_simulate_camera(_perturb_stains(density, self.stains, self.unmixing)))
