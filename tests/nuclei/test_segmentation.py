"""The segmentation network, the outlines derived from its output, and the `measure` command."""

import csv
import threading
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageFilter

from needlepoint import resources
from needlepoint.cli import main
from needlepoint.concurrency.job_context import JobContext
from needlepoint.errors import JobCancelledError
from needlepoint.messages.interfaces import CliMessage
from needlepoint.messages.nucleus_exports import NucleusSummaryMessage
from needlepoint.messages.photos import PhotoFileMessage, PhotoQualityMessage, PhotoScaleMessage
from needlepoint.nuclei import segmentation_network
from needlepoint.nuclei.outline_geometry import compute_centroids
from needlepoint.nuclei.photo_files import DecodedPhoto, read_photo
from needlepoint.nuclei.protocol import AREA_COLUMN, EXAMPLE_PHOTO_DIRECTORY, EXAMPLE_SCALE
from needlepoint.nuclei.scales import MicroscopeScale
from needlepoint.nuclei.segmented_photo import segment_photo
from tests.message_checks import contains_message, raises_code
from tests.synthetic_photos import MICRONS_PER_PIXEL, compute_nucleus_centres, draw_synthetic_photo

EXAMPLE_PHOTO_PATH = sorted(EXAMPLE_PHOTO_DIRECTORY.glob("*.jpg"))[0]


def segment_image(image, scale=MICRONS_PER_PIXEL):
    """Segment `image` as a photo called a.jpg, at `scale` µm per pixel."""
    return segment_photo(DecodedPhoto("a.jpg", image), MicroscopeScale("", scale), store_jpeg=False)


def test_numpy_inference_matches_pytorch_outputs():
    with np.load(Path(__file__).with_name("pytorch_outputs.npz")) as reference:
        maps = segmentation_network.run_network(reference["pixels"], click=tuple(reference["click"]))
        assert reference["maps"][..., segmentation_network.NUCLEUS_CHANNEL].std() > 0.1
        assert maps == pytest.approx(reference["maps"], abs=1e-4)
    assert (resources.FOLDER / "outliner" / "weights.npz").stat().st_size < 5e6


def test_tiled_inference_matches_untiled_reports_progress_and_is_cancellable(monkeypatch):
    pixels = np.asarray(read_photo(EXAMPLE_PHOTO_PATH).image)[:500, :701]
    untiled_maps = segmentation_network.run_network(pixels)
    events = []
    cancel_event = threading.Event()
    monkeypatch.setattr(segmentation_network, "_MAX_TILE_PIXELS", 256)
    tiled_maps = segmentation_network.run_network(pixels, JobContext(events.append))
    assert [event.fraction for event in events] == [tile_index / 6 for tile_index in range(6)]
    assert np.abs(tiled_maps - untiled_maps)[..., segmentation_network.NUCLEUS_CHANNEL].mean() < 0.003
    with pytest.raises(JobCancelledError):
        segmentation_network.run_network(pixels, JobContext(lambda _: cancel_event.set(), cancel_event))


@pytest.mark.parametrize(("radius", "is_greyscale"), [(4, False), (8, False), (6, True)])
def test_synthetic_nuclei_are_detected_with_correct_centroids_and_areas(radius, is_greyscale):
    image = draw_synthetic_photo(radius)
    photo = segment_image(image.convert("L").convert("RGB") if is_greyscale else image)
    nearest_indices = np.abs(compute_nucleus_centres(12)[:, None] - compute_centroids(photo.outlines)).argmin(axis=1)
    assert len(photo.outlines) == photo.counted_mask.sum() == 12
    assert compute_centroids(photo.outlines)[nearest_indices] == pytest.approx(compute_nucleus_centres(12), abs=0.15)
    assert photo.measurements[nearest_indices, AREA_COLUMN] == pytest.approx(
        np.pi * (radius * 1.01 ** np.arange(12)) ** 2, rel=0.03
    )


def test_border_nuclei_are_outlined_but_not_counted():
    photo = segment_image(draw_synthetic_photo().crop((40, 0, 384, 288)))
    assert len(photo.outlines) == 12
    assert photo.counted_mask.sum() == 9


def test_measurements_are_invariant_to_resolution_and_white_balance():
    image = read_photo(EXAMPLE_PHOTO_PATH).image
    transformed_pixels = np.asarray(image.resize((2 * image.width, 2 * image.height))) * (1, 0.93, 0.8)
    photos = (
        segment_image(image, EXAMPLE_SCALE),
        segment_image(Image.fromarray(transformed_pixels.astype(np.uint8)), EXAMPLE_SCALE / 2),
    )
    original_medians, transformed_medians = (
        np.median(photo.measurements[photo.counted_mask], axis=0) for photo in photos
    )
    assert transformed_medians[AREA_COLUMN] == pytest.approx(original_medians[AREA_COLUMN], rel=0.03)
    assert transformed_medians == pytest.approx(original_medians, rel=0.1)


@pytest.mark.parametrize(
    ("degrade_image", "message_code"),
    [
        (lambda image: image.filter(ImageFilter.GaussianBlur(7)), PhotoQualityMessage.PHOTO_BLURRED),
        (lambda image: image.point(lambda level: level + 140), PhotoQualityMessage.PHOTO_OVEREXPOSED),
        (lambda image: image.point(lambda level: level * 3), PhotoQualityMessage.PHOTO_OVEREXPOSED),
        (lambda image: image.point(lambda level: level // 12), PhotoQualityMessage.PHOTO_TOO_DARK),
        (
            lambda image: Image.fromarray(np.random.default_rng(0).integers(225, 240, (400, 400, 3), np.uint8)),
            PhotoQualityMessage.PHOTO_BLANK,
        ),
        (lambda image: image.resize((40, 30)), PhotoScaleMessage.SCALE_FIELD_OF_VIEW_IMPLAUSIBLE),
    ],
)
def test_low_quality_photo_is_rejected(degrade_image, message_code):
    with raises_code(message_code, file_name="a.jpg"):
        segment_image(degrade_image(read_photo(EXAMPLE_PHOTO_PATH).image))


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_measure_command_processes_directory_and_skips_damaged_files(tmp_path):
    photo_directory = tmp_path / "photos"
    (photo_directory / "B").mkdir(parents=True)
    draw_synthetic_photo(4).save(photo_directory / "A.png")
    draw_synthetic_photo(4, 4).save(photo_directory / "few.png")
    for seed in (1, 2):
        draw_synthetic_photo(6, 8, seed).save(photo_directory / "B" / f"{seed}.tif")
    (photo_directory / "cut.jpg").write_bytes(EXAMPLE_PHOTO_PATH.read_bytes()[:5000])
    output_options = ["--out", tmp_path / "n.csv", "--cases", tmp_path / "c.csv", "--labels", tmp_path / "labels"]
    result = CliRunner().invoke(
        main, list(map(str, ["measure", photo_directory, "--scale", MICRONS_PER_PIXEL, *output_options]))
    )
    assert result.exit_code == 0
    assert contains_message(result.stderr, PhotoFileMessage.PHOTO_FILE_DAMAGED, file_name="cut.jpg")
    nucleus_count_text = NucleusSummaryMessage.CASE_NUCLEUS_COUNT.render(case_id="few", nucleus_count=4)
    assert contains_message(result.stderr, CliMessage.MEASURE_CASES_TOO_FEW_NUCLEI, case_ids=[nucleus_count_text])
    nucleus_rows = read_csv_rows(tmp_path / "n.csv")
    case_rows = {row["case"]: row for row in read_csv_rows(tmp_path / "c.csv")}
    assert list(case_rows) == ["A", "B"]
    pooled_areas = [float(row["area"]) for row in nucleus_rows if row["case"] == "B"]
    assert len(pooled_areas) == 16
    assert float(case_rows["B"]["area (mean of nuclei)"]) == pytest.approx(np.mean(pooled_areas), rel=5e-4)
    label_image = np.asarray(Image.open(tmp_path / "labels" / "A.labels.png"))
    assert (label_image.dtype, label_image.shape) == (np.uint16, (288, 384))
    for row in (row for row in nucleus_rows if row["photo"] == "A.png"):
        y, x = np.nonzero(label_image == int(row["nucleus"]))
        assert (x.mean(), y.mean()) == pytest.approx((float(row["x"]), float(row["y"])), abs=0.2)
        assert len(x) * MICRONS_PER_PIXEL**2 == pytest.approx(float(row["area"]), rel=0.02)


@pytest.mark.parametrize("scale_options", [[], ["--scale", "0"], ["--scale", "nan"], ["--scale", "40"]])
def test_measure_command_rejects_missing_or_invalid_scale(scale_options):
    result = CliRunner().invoke(main, ["measure", str(EXAMPLE_PHOTO_PATH), *scale_options])
    assert result.exit_code == 2
    if scale_options:
        assert contains_message(result.stderr, PhotoScaleMessage.SCALE_OUT_OF_RANGE)
    else:
        assert "--scale" in result.stderr
