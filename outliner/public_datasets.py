"""Load the public photo datasets, and define which photos may be used for training."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

DATASET_MICRONS_PER_PIXEL = 0.25  # The same in every dataset that states its scale.
SEGMENTED_DATASETS = ("tnbc", "dsb2018", "nuinsseg")  # Their licences allow training.


@dataclass(frozen=True, eq=False)
class PointAnnotatedPhoto:
    """A CRIC photo, in which annotators marked each epithelial nucleus with a point."""

    path: Path
    points: np.ndarray  # (x, y) in pixels, shape (point_count, 2).
    abnormal: np.ndarray  # Boolean, shape (point_count,).


def read_rgb_pixels(path: Path) -> np.ndarray:
    """Return the photo at `path` as a uint8 RGB array with shape (height, width, 3)."""
    return np.array(Image.open(path).convert("RGB"))


def load_segmented_photos(directory: Path) -> list[tuple[Path, np.ndarray]]:
    """Return (path, labels) for each photo in `directory`. The manual labels have shape (height, width)."""
    return [
        (path, np.array(Image.open(path.with_suffix(".labels.png"))).astype(np.int32))
        for path in sorted(directory.glob("*.jpg"))
    ]


def load_point_annotated_photos(directory: Path, *, held_out: bool) -> list[PointAnnotatedPhoto]:
    """Return every third CRIC photo in `directory` if `held_out`, and otherwise the rest, which are for training."""
    with (directory / "nuclei.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    photos = []
    for index, name in enumerate(sorted({row["photo"] for row in rows})):
        if (index % 3 == 2) == held_out:
            photo_rows = [row for row in rows if row["photo"] == name]
            points = np.array([(float(row["x"]), float(row["y"])) for row in photo_rows])
            photos.append(
                PointAnnotatedPhoto(
                    directory / name, points, np.array([row["class"] != "negative" for row in photo_rows])
                )
            )
    return photos
