"""Sample randomly rotated, scaled and warped crops from the training photos, on the training device."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

CROP_PIXELS = 256
MAX_LABELS_PER_PHOTO = 2048


@dataclass(frozen=True, eq=False)
class TrainingExample:
    """A training photo with its nucleus labels."""

    pixels: np.ndarray  # uint8 RGB, shape (height, width, 3).
    labels: np.ndarray  # Shape (height, width); 0 is the background.
    weights: np.ndarray | None = None  # Loss weights, shape (height, width); None means all 1.
    # (x, y) in pixels, shape (point_count, 2). Most crops are centred near these.
    focus_points: np.ndarray | None = None


@dataclass(frozen=True)
class ExampleSource:
    """A dataset of examples, with its relative share of the crops and its (min, max) zoom."""

    examples: list[TrainingExample]
    sampling_weight: float
    zoom_range: tuple[float, float]
    is_tissue: bool = False  # Tissue sections, which are sometimes augmented to resemble smears.


@dataclass(frozen=True)
class CropBatch:
    """A batch of crops. Each tensor has shape (batch_size, channels, height, width).

    `images` has 3 channels with values from 0 to 1, `labels` and `weights` have 1, and `is_tissue` has shape
    (batch_size, 1, 1, 1).
    """

    images: Tensor
    labels: Tensor
    weights: Tensor
    is_tissue: Tensor


def sample_uniform(reference: Tensor, low: float | Tensor, high: float | Tensor, channels: int = 1) -> Tensor:
    """Return uniform samples in [`low`, `high`) with shape (len(reference), channels, 1, 1), on the same device."""
    return low + (high - low) * torch.rand(len(reference), channels, 1, 1, device=reference.device)


def sample_bernoulli(reference: Tensor, probability: float) -> Tensor:
    """Return a mask with shape (len(reference), 1, 1, 1) that is True with the given `probability`."""
    return sample_uniform(reference, 0, 1) < probability


def sample_smooth_noise(reference: Tensor, grid_size: int, channels: int = 1) -> Tensor:
    """Return Gaussian noise on a square grid of `grid_size` cells per side, interpolated to the crop size.

    The result has shape (len(reference), channels, CROP_PIXELS, CROP_PIXELS).
    """
    noise = torch.randn(len(reference), channels, grid_size, grid_size, device=reference.device)
    return functional.interpolate(functional.interpolate(noise, 64, mode="bicubic"), CROP_PIXELS, mode="bilinear")


class CropSampler:
    """Samples crops from all photos, which are concatenated in one tensor so that a batch needs only a few look-ups."""

    def __init__(self, sources: list[ExampleSource], device: torch.device) -> None:
        rng = np.random.default_rng(0)
        examples = []
        candidates = []
        candidate_weights = []
        pixel_offset = 0
        for source in sources:
            for example in source.examples:
                height, width = example.labels.shape
                centres = rng.uniform(0, 1, (256, 2)) * (width, height)
                if example.focus_points is not None:
                    centres[64:] = rng.choice(example.focus_points, 192) + rng.normal(0, 45, (192, 2))
                candidates += [
                    (pixel_offset, width, height, x, y, *np.log(source.zoom_range), source.is_tissue)
                    for x, y in centres
                ]
                examples.append(example)
                pixel_offset += height * width
            example_weights = np.sqrt(
                [
                    len(np.unique(item.labels if item.focus_points is None else item.focus_points))
                    for item in source.examples
                ]
            )
            candidate_weights.append(np.repeat(source.sampling_weight * example_weights / example_weights.sum(), 256))

        def concatenate_on_device(arrays: list[np.ndarray]) -> Tensor:
            return torch.from_numpy(np.concatenate(arrays)).to(device)

        self.pixels = concatenate_on_device([item.pixels.reshape(-1, 3) for item in examples])
        self.labels = concatenate_on_device(
            [(item.labels % MAX_LABELS_PER_PHOTO).astype(np.int16).ravel() for item in examples]
        )
        weights = [np.ones(item.labels.shape) if item.weights is None else item.weights for item in examples]
        self.weights = concatenate_on_device([item.astype(np.float16).ravel() for item in weights])
        self.candidates = concatenate_on_device([np.array(candidates)])
        self.cumulative_weights = concatenate_on_device(candidate_weights).cumsum(0)

    def sample_batch(self, batch_size: int) -> CropBatch:
        """Return `batch_size` random crops. Pixels beyond the edge of a photo are reflected, and have zero weight."""
        device = self.pixels.device
        candidate_indices = torch.searchsorted(
            self.cumulative_weights, torch.rand(batch_size, device=device) * self.cumulative_weights[-1]
        )
        candidate = self.candidates[candidate_indices.clamp(max=len(self.candidates) - 1), :, None, None, None]
        pixel_offset = candidate[:, 0].long()
        width, height, x, y, min_log_zoom, max_log_zoom, is_tissue = candidate[:, 1:].float().unbind(1)
        zoom = (min_log_zoom + (max_log_zoom - min_log_zoom) * sample_uniform(x, 0, 1) ** 1.4).exp()
        stretch = sample_uniform(x, -0.2, 0.2).exp()
        angle = sample_uniform(x, 0, 2 * math.pi)
        offsets = torch.arange(CROP_PIXELS, device=device) - (CROP_PIXELS - 1) / 2
        warp = sample_smooth_noise(x, 14, 2) * sample_uniform(x, 0, 3) * sample_bernoulli(x, 0.5)
        u = (offsets + warp[:, :1]) * stretch / zoom * torch.where(sample_bernoulli(x, 0.5), 1, -1)
        v = (offsets[:, None] + warp[:, 1:]) / stretch / zoom
        crop_radius = CROP_PIXELS / 2.4 / zoom
        x, y = (
            _clamp_to_margin(coordinate, size, crop_radius) + sample_uniform(x, -8, 8)
            for coordinate, size in ((x, width), (y, height))
        )
        x = x + u * angle.cos() - v * angle.sin()
        y = y + u * angle.sin() + v * angle.cos()
        inside_mask = (x >= 0) & (x <= width - 1) & (y >= 0) & (y <= height - 1)
        x = _reflect_coordinate(x, width)
        y = _reflect_coordinate(y, height)
        row_stride = width.long()
        top_left_index = pixel_offset + y.long() * row_stride + x.long()
        x_fraction = x.frac()[..., None]
        y_fraction = y.frac()[..., None]
        top, bottom = (
            torch.lerp(self.pixels[pixel_index].float(), self.pixels[pixel_index + 1].float(), x_fraction)
            for pixel_index in (top_left_index, top_left_index + row_stride)
        )
        nearest_index = pixel_offset + y.round().long() * row_stride + x.round().long()
        images = torch.lerp(top, bottom, y_fraction)[:, 0].permute(0, 3, 1, 2).contiguous() / 255
        return CropBatch(
            images,
            self.labels[nearest_index].long() * inside_mask,
            self.weights[nearest_index].float() * inside_mask,
            is_tissue > 0,
        )


def _clamp_to_margin(coordinate: Tensor, size: Tensor, crop_radius: Tensor) -> Tensor:
    """Clamp a crop's centre `coordinate` to at least `crop_radius` pixels from both ends of an axis, if it fits."""
    margin = torch.minimum(crop_radius, size / 2)
    return coordinate.clamp(margin, size - margin)


def _reflect_coordinate(coordinate: Tensor, size: Tensor) -> Tensor:
    """Reflect `coordinate` into [0, size - 1), so that the next pixel is also valid for interpolation."""
    max_coordinate = size - 1.01
    return (max_coordinate - (coordinate.remainder(2 * max_coordinate) - max_coordinate).abs()).clamp(min=0)
