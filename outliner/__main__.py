"""Train the outliner, and write its weights and the outputs that the NumPy pass is tested against."""

import argparse
from pathlib import Path

import numpy as np
import torch

from outliner.model import UNet
from outliner.public_datasets import SEGMENTED_DATASETS
from outliner.synthetic_smears import generate_smear
from outliner.training import train_network

REPOSITORY_ROOT = Path(__file__).parents[1]
REFERENCE_CLICK = (20, 30)  # (row, column) in the output maps.


@torch.no_grad()
def compute_reference_outputs(weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Run PyTorch with the rounded `weights` on a synthetic smear, to give the NumPy implementation a reference.

    Return the arrays "pixels" (96, 128, 3), "click" (2,) and "maps" (48, 64, 4).
    """
    pixels = generate_smear(1)[0][:96, :128]
    clicks = torch.zeros(1, 1, 48, 64)
    clicks[..., REFERENCE_CLICK[0] - 1 : REFERENCE_CLICK[0] + 2, REFERENCE_CLICK[1] - 1 : REFERENCE_CLICK[1] + 2] = 1
    maps = UNet.from_weights(weights)(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255, clicks)[0]
    maps[[0, 3]] = maps[[0, 3]].sigmoid()
    return {"pixels": pixels, "click": np.array(REFERENCE_CLICK), "maps": maps.permute(1, 2, 0).numpy()}


def main() -> None:
    """Parse the command line, train the network, and save its weights and reference outputs."""
    parser = argparse.ArgumentParser(prog="python run.py outliner", description=__doc__)
    parser.add_argument("photos", type=Path, help=f"the folder that holds {', '.join(SEGMENTED_DATASETS)} and cric")
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--batch", type=int, default=8, help="crops in a step")
    parser.add_argument("--drawn", type=int, default=160, help="drawn smears to add")
    parser.add_argument("--weights", type=Path, default=REPOSITORY_ROOT / "resources" / "outliner" / "weights.npz")
    parser.add_argument("--reference", type=Path, default=REPOSITORY_ROOT / "tests" / "nuclei" / "pytorch_outputs.npz")
    arguments = parser.parse_args()
    if missing_datasets := [name for name in (*SEGMENTED_DATASETS, "cric") if not (arguments.photos / name).is_dir()]:
        parser.error(f"{arguments.photos} lacks {', '.join(missing_datasets)}")
    weights = train_network(arguments.photos, arguments.steps, arguments.batch, arguments.drawn).export_weights()
    np.savez_compressed(arguments.weights, **weights)
    np.savez_compressed(arguments.reference, **compute_reference_outputs(weights))


if __name__ == "__main__":
    main()
