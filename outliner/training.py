"""The training loop of the segmentation network."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from needlepoint.nuclei.illumination import WORKING_SCALE, normalise_colours
from outliner.augmentation import Augmentation
from outliner.crops import CropSampler, ExampleSource, TrainingExample
from outliner.loss import compute_loss
from outliner.model import UNet
from outliner.pseudo_labels import build_pseudo_labelled_example
from outliner.public_datasets import (
    DATASET_MICRONS_PER_PIXEL,
    SEGMENTED_DATASETS,
    load_point_annotated_photos,
    load_segmented_photos,
    read_rgb_pixels,
)
from outliner.synthetic_smears import generate_smear

SAMPLING_WEIGHTS = {"tnbc": 0.34, "dsb2018": 0.17, "nuinsseg": 0.12, "drawn": 0.13, "cric": 0.24}
ZOOM_RANGE = (0.55, 2.6)  # Extends well above 1, because malignant nuclei are large.
RELABELLING_FRACTIONS = (0.3, 0.6)  # Fractions of the training steps after which CRIC's pseudo-labels are regenerated.
_AVERAGING_INTERVAL_STEPS = 8


def _scale_zoom_range(min_zoom: float, max_zoom: float) -> tuple[float, float]:
    """Convert a zoom range relative to the working scale into one relative to the datasets' pixels."""
    return min_zoom * DATASET_MICRONS_PER_PIXEL / WORKING_SCALE, max_zoom * DATASET_MICRONS_PER_PIXEL / WORKING_SCALE


def _build_synthetic_example(seed: int) -> TrainingExample:
    pixels, labels = generate_smear(seed)
    return TrainingExample(normalise_colours(pixels), labels)


def train_network(directory: Path, step_count: int, batch_size: int, synthetic_count: int) -> UNet:
    """Train on the datasets in `directory` and `synthetic_count` synthetic smears, using a GPU if there is one.

    Return the network with the exponential moving average of the weights.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    sources = []
    for name in SEGMENTED_DATASETS:
        examples = [
            TrainingExample(normalise_colours(read_rgb_pixels(path)), labels)
            for path, labels in load_segmented_photos(directory / name)
        ]
        sources.append(ExampleSource(examples, SAMPLING_WEIGHTS[name], _scale_zoom_range(*ZOOM_RANGE), is_tissue=True))
    with ThreadPoolExecutor() as pool:
        sources.append(
            ExampleSource(
                list(pool.map(_build_synthetic_example, range(synthetic_count))),
                SAMPLING_WEIGHTS["drawn"],
                _scale_zoom_range(0.8, 1.4),
            )
        )
    annotated_photos = load_point_annotated_photos(directory / "cric", held_out=False)
    crop_sampler = CropSampler(sources, device)
    augment = Augmentation(device)

    network = UNet().to(device, memory_format=torch.channels_last)
    decay = 1 - min(1, 25 * _AVERAGING_INTERVAL_STEPS / step_count)
    averaged_network = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True).eval()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, step_count, pct_start=0.05, cycle_momentum=False)
    start_time = time.monotonic()
    for step in range(1, step_count + 1):
        loss = compute_loss(network, augment(crop_sampler.sample_batch(batch_size)))
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2)
        optimiser.step()
        schedule.step()
        if step % _AVERAGING_INTERVAL_STEPS == 0:
            averaged_network.update_parameters(network)
        if step in [int(fraction * step_count) for fraction in RELABELLING_FRACTIONS]:
            with ThreadPoolExecutor(8) as pool:
                pseudo_labelled = list(
                    pool.map(
                        lambda photo: build_pseudo_labelled_example(averaged_network.module, photo), annotated_photos
                    )
                )
            crop_sampler = CropSampler(
                [*sources, ExampleSource(pseudo_labelled, SAMPLING_WEIGHTS["cric"], (0.7, 1.7))], device
            )
        if step % max(1, step_count // 20) == 0:
            print(
                f"step {step} of {step_count}: loss {loss.item():.3f}, {time.monotonic() - start_time:.0f} s",
                flush=True,
            )
    return averaged_network.module
