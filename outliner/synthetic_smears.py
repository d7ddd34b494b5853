"""Synthetic smears with exact labels: large, pale and lobed nuclei in cytoplasm, among red cells and debris."""

import numpy as np
from scipy import ndimage

SMEAR_PIXELS = 512
_SUPERSAMPLING_FACTOR = 3  # Samples along each side of a pixel.
_HAEMATOXYLIN_ABSORBANCE = np.array([0.9, 1.25, 0.6])
_RED_CELL_ABSORBANCE = np.array([0.5, 1.15, 1.0])


def _sample_shape(
    rng: np.random.Generator, centre: np.ndarray, radius: float, roughness: float
) -> tuple[tuple[slice, slice], np.ndarray, np.ndarray]:
    """Sample a lobed ellipse at `centre` (y, x) with the given `radius`, both in pixels.

    Return `(window, coverage, relative_radius)`: the slices of its bounding box and, for each pixel in that box, the
    covered fraction and the distance from the centre, which is 1 at the edge.
    """
    stretch = np.sqrt(1 + rng.exponential(0.35))
    max_radius = radius * stretch * (1 + 3 * roughness) + 2
    low = np.clip(centre - max_radius, 0, SMEAR_PIXELS - 1).astype(int)
    high = np.clip(centre + max_radius + 1, 1, SMEAR_PIXELS).astype(int)
    y, x = (
        (np.arange(low[i] * _SUPERSAMPLING_FACTOR, high[i] * _SUPERSAMPLING_FACTOR) + 0.5) / _SUPERSAMPLING_FACTOR
        - centre[i]
        for i in (0, 1)
    )
    rotated = ((x + 1j * y[:, None]) * np.exp(1j * rng.uniform(0, np.pi))).astype(np.complex64)
    unstretched = rotated.real / stretch + 1j * rotated.imag * stretch
    angles = np.linspace(-np.pi, np.pi, 361)
    harmonics = sum(rng.normal() * 2 / k * np.cos(k * angles + rng.uniform(0, 7)) for k in range(2, 8))
    edge_radii = radius * np.clip(1 + roughness * harmonics, 0.45, 1 + 3 * roughness)
    relative_radius = np.abs(unstretched) / np.interp(np.angle(unstretched), angles, edge_radii)
    block_shape = (high[0] - low[0], _SUPERSAMPLING_FACTOR, high[1] - low[1], _SUPERSAMPLING_FACTOR)
    window = (slice(low[0], high[0]), slice(low[1], high[1]))
    return (
        window,
        (relative_radius < 1).reshape(block_shape).mean(axis=(1, 3)),
        relative_radius.reshape(block_shape).mean(axis=(1, 3)),
    )


def _sample_texture(rng: np.random.Generator, sigma: float) -> np.ndarray:
    """Return unit-variance noise with shape (SMEAR_PIXELS, SMEAR_PIXELS), smoothed over `sigma` pixels."""
    noise = ndimage.gaussian_filter(rng.normal(size=(SMEAR_PIXELS, SMEAR_PIXELS)), sigma)
    return noise / noise.std()


def _sample_stain_colour(rng: np.random.Generator, base_colour: np.ndarray, log_sd: float) -> np.ndarray:
    """Return a random variation of the RGB absorbance `base_colour`, with shape (3,) and mean 1."""
    colour = base_colour * np.exp(rng.normal(0, log_sd, 3))
    return colour / colour.mean()


def generate_smear(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `(pixels, labels)`: a uint8 RGB image (SMEAR_PIXELS, SMEAR_PIXELS, 3) and its int32 label image.

    Every fourth `seed` gives uniform shapes on a blank background, from which the network learns the exact edge
    position.
    """
    rng = np.random.default_rng(seed)
    is_plain = seed % 4 == 0
    typical_radius = np.exp(rng.uniform(np.log(9), np.log(48)))
    background = np.zeros((SMEAR_PIXELS, SMEAR_PIXELS, 3))
    nuclei = np.zeros((SMEAR_PIXELS, SMEAR_PIXELS, 3))
    total_coverage = np.zeros((SMEAR_PIXELS, SMEAR_PIXELS))
    labels = np.zeros((SMEAR_PIXELS, SMEAR_PIXELS), np.int32)
    fine_texture = _sample_texture(rng, rng.uniform(0.7, 1.6))
    coarse_texture = _sample_texture(rng, rng.uniform(2, 5))
    stain = _sample_stain_colour(rng, _HAEMATOXYLIN_ABSORBANCE, 0.2)
    cytoplasm = _sample_stain_colour(rng, np.ones(3), 0.45)
    stain_intensity = rng.uniform(0.45, 1.5)
    crowding = rng.uniform(0, 0.9)
    centre = rng.uniform(0, SMEAR_PIXELS, 2)
    for label in range(1, int(np.clip(rng.uniform(0.15, 0.6) * SMEAR_PIXELS**2 / (np.pi * typical_radius**2), 6, 220))):
        radius = min(typical_radius * np.exp(rng.normal(0, 0.28)), 75)
        adjacent_centre = centre + (typical_radius + radius) * np.sin(rng.uniform(0, 7) + np.array([0, np.pi / 2]))
        centre = adjacent_centre % SMEAR_PIXELS if rng.random() < crowding else rng.uniform(0, SMEAR_PIXELS, 2)
        window, coverage, relative_radius = _sample_shape(rng, centre, radius, rng.choice([0, 0.03, 0.06, 0.12]))
        if (coverage * total_coverage[window]).sum() > (0 if is_plain else 0.12) * min(
            coverage.sum(), np.pi * typical_radius**2
        ):
            continue
        density = np.full(coverage.shape, stain_intensity * np.exp(rng.normal(0, 0.25)))
        if not is_plain:
            central_pallor = rng.uniform(0, 0.85) * (rng.random() < 0.45)
            density *= 1 - central_pallor * np.clip((1 - relative_radius) * radius / rng.uniform(2, 6) - 0.3, 0, 1)
            density *= np.exp(
                rng.uniform(0.03, 0.3) * fine_texture[window] + rng.uniform(0, 0.2) * coarse_texture[window]
            )
            density += rng.uniform(0, 0.8) * (coarse_texture[window] > 1.7) * (relative_radius < 0.7)
            cell_window, cell_coverage, _ = _sample_shape(
                rng, centre + rng.normal(0, radius / 5, 2), _sample_cell_radius(rng, radius), 0.08
            )
            background[cell_window] += (cell_coverage * stain_intensity * rng.uniform(0, 0.38))[..., None] * cytoplasm
        nuclei[window] += coverage[..., None] * (
            density[..., None] * stain - nuclei[window] * total_coverage[window][..., None]
        )
        total_coverage[window] = np.maximum(total_coverage[window], coverage)
        labels[window][coverage > 0.5] = label
    if is_plain:
        nuclei /= np.maximum(total_coverage, 1e-6)[..., None]
        transmittance = 1 - total_coverage[..., None] * (1 - np.exp(-nuclei))
    else:
        background = (
            np.minimum(background, 0.6 * stain_intensity * cytoplasm)
            * np.exp(0.08 * fine_texture + 0.12 * coarse_texture)[..., None]
        )
        background += _generate_red_cells(rng, stain_intensity) * (1 - total_coverage[..., None])
        background += (rng.uniform(0, 0.7) * (_sample_texture(rng, 1.2) > rng.uniform(2.3, 4)))[..., None] * stain
        transmittance = ndimage.gaussian_filter(np.exp(-background - nuclei), rng.uniform(0.4, 1.3), axes=(0, 1))
    return np.rint(250 * transmittance.clip(0, 1)).astype(np.uint8), labels


def _sample_cell_radius(rng: np.random.Generator, radius: float) -> float:
    return min(radius * rng.uniform(1.25, 2.6), 130)


def _generate_red_cells(rng: np.random.Generator, stain_intensity: float) -> np.ndarray:
    """Return the absorbance of randomly placed red cells, with shape (SMEAR_PIXELS, SMEAR_PIXELS, 3)."""
    density = np.zeros((SMEAR_PIXELS, SMEAR_PIXELS))
    radius = rng.uniform(11, 19)
    pallor = rng.uniform(0.1, 0.8)
    for _ in range(rng.choice([0, 0, 30, 130])):
        window, coverage, relative_radius = _sample_shape(rng, rng.uniform(0, SMEAR_PIXELS, 2), radius, 0.02)
        density[window] = np.maximum(density[window], coverage * (1 - pallor * np.exp(-5 * relative_radius**2)))
    return (
        density[..., None]
        * _sample_stain_colour(rng, _RED_CELL_ABSORBANCE, 0.2)
        * stain_intensity
        * rng.uniform(0.12, 0.4)
    )
