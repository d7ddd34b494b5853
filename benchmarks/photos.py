"""Benchmarks the segmentation network against Otsu thresholding with watershed, on photos outside its training set."""

import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.metrics import roc_auc_score

from benchmarks.reporting import MarkdownTable, format_duration
from benchmarks.watershed import segment_with_watershed
from needlepoint.datasets.plan_options import build_plan_from_options
from needlepoint.datasets.table_review import review_table
from needlepoint.methods.settings import CONSENSUS, Settings
from needlepoint.nuclei import outline_editing
from needlepoint.nuclei.case_summary import summarise_cases
from needlepoint.nuclei.outcome_join import join_outcomes
from needlepoint.nuclei.outline_geometry import build_label_image, compute_centroids
from needlepoint.nuclei.photo_files import DecodedPhoto, read_photo
from needlepoint.nuclei.protocol import MEASUREMENTS, build_photo_recipe
from needlepoint.nuclei.scales import MicroscopeScale
from needlepoint.nuclei.segmented_photo import SegmentedPhoto, build_working_images, segment_photo
from needlepoint.table_io.reader import read_table
from needlepoint.table_io.table import NucleusRecipe
from needlepoint.workflows.training import cross_validate_pipeline
from outliner.public_datasets import (
    DATASET_MICRONS_PER_PIXEL,
    load_point_annotated_photos,
    load_segmented_photos,
    read_rgb_pixels,
)

MAX_MATCH_DISTANCE_PIXELS = 10  # From a marked point to an outline's centroid.
HEADER = ("", "Needlepoint", "Otsu and watershed")


def run(data_directory: Path) -> Iterator[MarkdownTable]:
    """Yield this benchmark's tables."""
    for benchmark in (
        benchmark_outlines,
        benchmark_detection,
        benchmark_diagnosis,
        benchmark_synthetic_shapes,
        benchmark_camera_change,
        benchmark_speed,
    ):
        yield benchmark(data_directory / "photos")


@cache
def _segment_with_network(path: Path) -> SegmentedPhoto:
    return segment_photo(read_photo(path), MicroscopeScale("", DATASET_MICRONS_PER_PIXEL), store_jpeg=False)


def _get_network_labels(path: Path) -> np.ndarray:
    return build_label_image(
        _segment_with_network(path).outlines, _segment_with_network(path).size, DATASET_MICRONS_PER_PIXEL
    )


@cache
def _segment_with_watershed(path: Path) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    return segment_with_watershed(read_rgb_pixels(path))


def _compute_overlaps(true_labels: np.ndarray, predicted_labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the intersection over union and the area ratio, each of shape (true nuclei, predicted nuclei)."""
    true_labels, predicted_labels = (
        np.unique(np.append(0, labels), return_inverse=True)[1][1:] for labels in (true_labels, predicted_labels)
    )
    intersections = np.zeros((true_labels.max() + 1, predicted_labels.max() + 2))
    np.add.at(intersections, (true_labels, predicted_labels), 1)
    true_areas = intersections.sum(axis=1, keepdims=True)
    predicted_areas = intersections.sum(axis=0)
    return (intersections / np.maximum(true_areas + predicted_areas - intersections, 1))[1:, 1:], (
        predicted_areas / np.maximum(true_areas, 1)
    )[1:, 1:]


def _classify_extreme_nuclei(path: Path, true_labels: np.ndarray) -> np.ndarray:
    """Return a (nuclei, 3) mask of whether each true nucleus is in the largest, palest and least convex quintile."""
    from skimage.measure import regionprops_table

    table = regionprops_table(true_labels, read_rgb_pixels(path).mean(axis=2), ("area", "intensity_mean", "solidity"))
    properties = np.column_stack([table["area"], table["intensity_mean"], -table["solidity"]])
    return properties >= np.percentile(properties, 80, axis=0)


def _score_segmentation(photos: list[tuple[Path, np.ndarray]], get_labels: Callable[[Path], np.ndarray]) -> list[str]:
    """Return the formatted panoptic quality, match rates and median area error of `get_labels` on `photos`."""
    qualities = []
    matched = []
    area_errors = []
    for path, true_labels in photos:
        predicted_labels = get_labels(path)
        overlaps, ratios = _compute_overlaps(true_labels, predicted_labels)
        is_match = overlaps > 0.5
        qualities.append(
            2 * overlaps[is_match].sum() / (len(overlaps) + len(np.unique(predicted_labels[predicted_labels > 0])))
        )
        matched.append(is_match.any(axis=1))
        area_errors.append(np.abs(ratios[is_match] - 1))
    is_matched = np.concatenate(matched)
    extreme_masks = np.concatenate([_classify_extreme_nuclei(path, true_labels) for path, true_labels in photos])
    proportions = [
        is_matched.mean(),
        *(is_matched[mask].mean() for mask in extreme_masks.T),
        np.median(np.concatenate(area_errors)),
    ]
    return [f"{np.mean(qualities):.3f}", *(f"{proportion:.0%}" for proportion in proportions)]


def benchmark_outlines(photo_directory: Path) -> MarkdownTable:
    """Compare segmentations with the manual outlines of MoNuSeg."""
    names = ("panoptic quality", "nuclei matched", "of the largest fifth", "of the palest fifth")
    names += ("of the most irregular fifth", "median error in area")
    photos = load_segmented_photos(photo_directory / "monuseg")
    columns = (
        _score_segmentation(photos, _get_network_labels),
        _score_segmentation(photos, lambda path: _segment_with_watershed(path)[0]),
    )
    return MarkdownTable("MoNuSeg: outlines against people's", HEADER, list(zip(names, *columns, strict=True)))


def _find_covered_points(labels: np.ndarray, marked_points: np.ndarray) -> np.ndarray:
    """Return whether each point is within 3 pixels of a labelled region.

    Many points were marked on a nucleus's edge.
    """
    return np.array([labels[max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4].any() for x, y in marked_points.astype(int)])


def benchmark_detection(photo_directory: Path) -> MarkdownTable:
    """Compare detected nuclei with the manually marked points of the held-out CRIC smears."""
    photos = load_point_annotated_photos(photo_directory / "cric", held_out=True)
    abnormal = np.concatenate([photo.abnormal for photo in photos])
    columns = []
    for get_labels, centroids in zip(
        (_get_network_labels, lambda path: _segment_with_watershed(path)[0]),
        (
            [
                compute_centroids(_segment_with_network(photo.path).outlines) / DATASET_MICRONS_PER_PIXEL - (0.5 + 0.5j)
                for photo in photos
            ],
            [
                table["centroid-1"] + 1j * table["centroid-0"]
                for table in (_segment_with_watershed(photo.path)[1] for photo in photos)
            ],
        ),
        strict=True,
    ):
        distances = [
            np.abs((photo.points @ [1, 1j])[:, None] - photo_centroids)
            for photo, photo_centroids in zip(photos, centroids, strict=True)
        ]
        is_detected = np.concatenate(
            [photo_distances.min(axis=1, initial=np.inf) <= MAX_MATCH_DISTANCE_PIXELS for photo_distances in distances]
        )
        is_covered = np.concatenate([_find_covered_points(get_labels(photo.path), photo.points) for photo in photos])
        proportions = (is_detected.mean(), is_detected[abnormal].mean(), is_covered.mean(), is_covered[abnormal].mean())
        columns.append(
            [*(f"{proportion:.1%}" for proportion in proportions), f"{np.mean(list(map(len, centroids))):.0f}"]
        )
    names = (f"found, of {len(abnormal)} marked", f"found, of {abnormal.sum()} abnormal")
    names += ("marks in or beside an outline", "the same, of the abnormal", "outlines a photo")
    return MarkdownTable(f"CRIC: {len(photos)} held-out Pap smears", HEADER, list(zip(names, *columns, strict=True)))


def compute_nested_auc(measurements_by_case: dict[str, np.ndarray], recipe: NucleusRecipe) -> str:
    """Return the formatted mean and range of the cross-validated AUC over five seeds.

    Cases whose names differ only in the last character share a fold.
    """
    with tempfile.TemporaryDirectory() as temporary_directory:
        lines = [
            f"{name},{name[:-1]},{'malignant' if 'malignant' in name else 'benign'}\n" for name in measurements_by_case
        ]
        path = Path(temporary_directory, "diagnoses.csv")
        path.write_text("".join(["case id,patient,diagnosis\n", *lines]))
        table = join_outcomes(summarise_cases("ucsb", measurements_by_case, recipe)[0], read_table(path))
    dataset = review_table(table, build_plan_from_options(table, outcome="diagnosis", patient="patient")).dataset
    assert dataset is not None
    probabilities_by_seed = [
        cross_validate_pipeline(dataset, Settings(seed=seed)).probabilities[CONSENSUS][0][:, 1] for seed in range(5)
    ]
    aucs = [roc_auc_score(dataset.labels, probabilities) for probabilities in probabilities_by_seed]
    return f"{np.mean(aucs):.3f} ({min(aucs):.3f} to {max(aucs):.3f})"


def benchmark_diagnosis(photo_directory: Path) -> MarkdownTable:
    """Compare the AUC of models trained on uncorrected segmentations of the UCSB photos."""
    paths = sorted((photo_directory / "ucsb").glob("*.jpg"))
    recipe = build_photo_recipe("")
    network_auc = compute_nested_auc(
        {
            path.stem: _segment_with_network(path).measurements[_segment_with_network(path).counted_mask]
            for path in paths
        },
        recipe,
    )
    names = tuple(name for name in _segment_with_watershed(paths[0])[1] if not name.startswith("centroid"))
    watershed_measurements = {
        path.stem: np.column_stack([_segment_with_watershed(path)[1][name] for name in names]) for path in paths
    }
    watershed_auc = compute_nested_auc(
        watershed_measurements, NucleusRecipe(names, None, recipe.minimum_nuclei, statistics=recipe.statistics)
    )
    return MarkdownTable(
        f"UCSB: from {len(paths)} uncorrected photos to a diagnosis",
        HEADER,
        [("nested AUC", network_auc, watershed_auc)],
    )


def _draw_synthetic_shapes(shape_name: str, scale: float) -> tuple[DecodedPhoto, np.ndarray]:
    """Return a photo of 16 shapes of radius 4 to 10 µm at `scale` µm/pixel, and their true contours in µm."""
    from skimage.draw import polygon2mask

    angles = np.linspace(0, 2 * np.pi, 720, endpoint=False)
    tile_microns = 40
    unit_contour = {
        "circles": np.exp(1j * angles),
        "ellipses": 1.35 * np.cos(angles) + 0.75j * np.sin(angles),
        "lobed shapes": (1 + 0.15 * np.cos(3 * angles)) * np.exp(1j * angles),
    }[shape_name]
    tile_pixels = round(tile_microns / scale)
    contours = []
    tiles = []
    for shape_index, radius in enumerate(np.linspace(4, 10, 16)):
        contour = radius * unit_contour * np.exp(1j * shape_index) + (tile_microns / 2 + 0.07 * shape_index) * (1 + 1j)
        supersampled_contour = contour[::6] / scale * 4 - (0.5 + 0.5j)
        mask = polygon2mask(
            (4 * tile_pixels, 4 * tile_pixels), np.column_stack([supersampled_contour.imag, supersampled_contour.real])
        )
        tiles.append(mask.reshape(tile_pixels, 4, tile_pixels, 4).mean(axis=(1, 3)))
        contours.append(contour + tile_pixels * scale * complex(shape_index % 4, shape_index // 4))
    coverage = np.block([tiles[start : start + 4] for start in range(0, 16, 4)])[..., None]
    pixels = (1 - coverage) * (240, 236, 240) + coverage * (85, 55, 135)
    return DecodedPhoto(shape_name, Image.fromarray(pixels.round().astype(np.uint8))), np.array(contours)


def benchmark_synthetic_shapes(photo_directory: Path) -> MarkdownTable:
    """Measure the area and perimeter errors on synthetic shapes."""
    rows = []
    for shape_name in ("circles", "ellipses", "lobed shapes"):
        for scale in (0.125, 0.25):
            photo, contours = _draw_synthetic_shapes(shape_name, scale)
            segmented = segment_photo(photo, MicroscopeScale("", scale))
            next_vertices = np.roll(contours, -1, axis=1)
            nearest = np.abs(contours.mean(axis=1)[:, None] - compute_centroids(segmented.outlines)).argmin(axis=1)
            true_values = {
                "area": (contours.conj() * next_vertices).imag.sum(axis=1) / 2,
                "perimeter": np.abs(next_vertices - contours).sum(axis=1),
            }
            errors = [
                np.abs(segmented.measurements[nearest, MEASUREMENTS.index(name)] / true_values[name] - 1)
                for name in true_values
            ]
            rows.append(
                (
                    f"{shape_name} at {scale} µm",
                    *(f"{relative_errors.mean():.2%} ({relative_errors.max():.2%})" for relative_errors in errors),
                )
            )
    return MarkdownTable("Drawn shapes, from the photo: mean (largest) error", ("", "Area", "Perimeter"), rows)


def simulate_other_camera(photo: DecodedPhoto) -> DecodedPhoto:
    """Return `photo` at twice the resolution, with warmer lighting and stronger JPEG compression."""
    larger = np.asarray(photo.image.resize((2 * photo.image.width, 2 * photo.image.height), Image.Resampling.BICUBIC))
    content = io.BytesIO()
    Image.fromarray((larger * (1.0, 0.93, 0.8)).astype(np.uint8)).save(content, "JPEG", quality=60)
    return DecodedPhoto(photo.name, Image.open(content))


def benchmark_camera_change(photo_directory: Path) -> MarkdownTable:
    """Measure how much each photo's median measurements change with a simulated different camera."""
    paths = [photo.path for photo in load_point_annotated_photos(photo_directory / "cric", held_out=True)][::3]
    paths += (
        sorted((photo_directory / "monuseg").glob("*.jpg"))[::2] + sorted((photo_directory / "ucsb").glob("*.jpg"))[::6]
    )
    relative_changes = []
    for path in paths:
        pair = (
            _segment_with_network(path),
            segment_photo(
                simulate_other_camera(read_photo(path)),
                MicroscopeScale("", DATASET_MICRONS_PER_PIXEL / 2),
                store_jpeg=False,
            ),
        )
        original_medians, simulated_medians = (
            np.median(segmented.measurements[segmented.counted_mask], axis=0) for segmented in pair
        )
        relative_changes.append(np.abs(simulated_medians / original_medians - 1))
    rows = [
        (name, f"{np.median(changes):.1%}", f"{changes.max():.1%}")
        for name, changes in zip(MEASUREMENTS, np.array(relative_changes).T, strict=True)
    ]
    title = f"Another camera: how far the medians of {len(paths)} photos move"
    return MarkdownTable(title, ("", "In the median photo", "In the worst photo"), rows)


def _measure_median_seconds(function: Callable[[], object], repeat_count: int = 1) -> float:
    times = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        function()
        times.append(time.perf_counter() - start_time)
    return float(np.median(times))


def _profile_measure_command(photo_path: Path) -> tuple[float, float]:
    """Return the elapsed seconds and peak memory in MB of the `measure` command, including start-up."""
    script = (
        "import sys; from needlepoint.cli import main; main(sys.argv[1:], standalone_mode=False); "
        "print(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')))"
    )
    command = [
        sys.executable,
        "-c",
        script,
        "measure",
        photo_path,
        "--scale",
        str(DATASET_MICRONS_PER_PIXEL),
        "--out",
        photo_path.with_suffix(".csv"),
    ]
    start_time = time.perf_counter()
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return time.perf_counter() - start_time, int(output.split()[-1]) / 1024


def benchmark_speed(photo_directory: Path) -> MarkdownTable:
    """Time segmentation, the `measure` command and click-to-outline."""
    rows = []
    scale = MicroscopeScale("", DATASET_MICRONS_PER_PIXEL)
    smear_paths = [photo.path for photo in load_point_annotated_photos(photo_directory / "cric", held_out=True)]
    for name, paths in (("MoNuSeg", sorted((photo_directory / "monuseg").glob("*.jpg"))), ("CRIC", smear_paths[:12])):
        photos = list(map(read_photo, paths))
        megapixels = sum(photo.image.width * photo.image.height for photo in photos) / 1e6
        network_seconds = (
            _measure_median_seconds(
                lambda photos=photos: [segment_photo(photo, scale, store_jpeg=False) for photo in photos], 3
            )
            / megapixels
        )
        watershed_seconds = (
            _measure_median_seconds(
                lambda photos=photos: [segment_with_watershed(np.asarray(photo.image)) for photo in photos]
            )
            / megapixels
        )
        rows.append(
            (
                f"{name}, a megapixel",
                format_duration(network_seconds),
                f"{format_duration(watershed_seconds)} ({watershed_seconds / network_seconds:.1f} times as long)",
            )
        )
    tiles = [read_rgb_pixels(path)[:948] for path in smear_paths[:4]]
    large_pixels = np.pad(np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])]), ((0, 58), (0, 0), (0, 0)), "reflect")
    photo = DecodedPhoto("large", Image.fromarray(large_pixels))
    network_seconds = _measure_median_seconds(lambda: segment_photo(photo, scale), 3)
    watershed_seconds = _measure_median_seconds(lambda: segment_with_watershed(large_pixels))
    rows.append(("5 megapixels", format_duration(network_seconds), format_duration(watershed_seconds)))
    with tempfile.TemporaryDirectory() as temporary_directory:
        photo.image.save(path := Path(temporary_directory, "large.jpg"), quality=92)
        seconds, megabytes = _profile_measure_command(path)
    rows.append(("the same by `measure`, with start-up", f"{format_duration(seconds)}, {megabytes:.0f} MB", ""))
    segmented = segment_photo(photo, scale)
    working_image = build_working_images(segmented)
    retained_mask = np.arange(len(segmented.outlines)) % 2 == 0
    partial_segmentation = SegmentedPhoto(
        "",
        segmented.size,
        scale,
        segmented.outlines[retained_mask],
        segmented.measurements[retained_mask],
        segmented.included[retained_mask],
    )
    removed_centres = compute_centroids(segmented.outlines[~retained_mask & segmented.counted_mask])[:50].tolist()
    slowest = max(
        _measure_median_seconds(
            lambda point=point: outline_editing.apply_click(partial_segmentation, working_image, point)
        )
        for point in removed_centres
    )
    rows.append(("outlining a clicked nucleus, slowest of 50", format_duration(slowest), ""))
    return MarkdownTable("Speed of outlining and measuring", HEADER, rows)
