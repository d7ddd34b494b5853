"""The `measure` command, which segments photos and writes a table of nuclei or of cases."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from needlepoint.cli.console import show_progress_bar
from needlepoint.cli.options import PATH_TYPE, check_output_paths, write_table
from needlepoint.errors import InputError
from needlepoint.messages.formatting import format_count
from needlepoint.messages.interfaces import CliMessage
from needlepoint.nuclei.case_summary import WORST_VALUE_COUNT, summarise_cases
from needlepoint.nuclei.protocol import MEASUREMENTS, STAINS, build_photo_recipe
from needlepoint.nuclei.scales import MicroscopeScale, validate_scale
from needlepoint.storage import translate_os_errors, write_atomically
from needlepoint.table_io.protocol_column import DEFAULT_MIN_NUCLEI, PROTOCOL_COLUMN

if TYPE_CHECKING:
    from needlepoint.nuclei.segmented_photo import SegmentedPhoto

_STAINS_BY_OPTION = dict(zip(("pap", "giemsa", "he", "other"), STAINS, strict=True))


def _prepare_label_paths(directory: Path, photos_by_case: dict[str, tuple[Path, ...]]) -> dict[Path, Path]:
    """Create `directory`, and return the path in it of each photo's label image.

    If any photos have the same stem, every name is prefixed with its case id. Raise `InputError` if a label image in a
    photo's own directory would be overwritten.
    """
    stems = [path.stem.casefold() for paths in photos_by_case.values() for path in paths]
    are_stems_unique = len(set(stems)) == len(stems)
    names = {
        path: path.stem if are_stems_unique else f"{case_id}.{path.name}"
        for case_id, paths in photos_by_case.items()
        for path in paths
    }
    label_paths = {path: directory / f"{name}.labels.png" for path, name in names.items()}
    if any(label_path.exists() and label_path.parent.samefile(path.parent) for path, label_path in label_paths.items()):
        raise InputError(CliMessage.LABEL_IMAGES_WOULD_BE_OVERWRITTEN, directory=directory)
    with translate_os_errors("create the folder", directory):
        directory.mkdir(parents=True, exist_ok=True)
    return label_paths


def _write_label_image(path: Path, photo: "SegmentedPhoto") -> None:
    """Write a PNG image in which each nucleus outline of `photo` is filled with its own label number."""
    from PIL import Image

    from needlepoint.nuclei.outline_geometry import build_label_image

    content = io.BytesIO()
    Image.fromarray(build_label_image(photo.outlines, photo.size, photo.scale.microns_per_pixel)).save(
        content, "PNG", compress_level=1
    )
    write_atomically(path, content.getvalue())


def _write_nucleus_table(path: Path, measured_photos: list[tuple[str, "SegmentedPhoto"]]) -> None:
    """Write one row per nucleus of the `(case_id, photo)` pairs. Excluded nuclei have empty measurements."""
    from needlepoint.nuclei.outline_geometry import compute_centroids

    columns_by_photo: list[list[Any]] = []
    for case_id, photo in measured_photos:
        nucleus_count = len(photo.outlines)
        # Centroids are complex numbers x + iy. Convert them from µm to pixels, with pixel centres at integers.
        centroids = compute_centroids(photo.outlines).astype(complex) / photo.scale.microns_per_pixel - 0.5 - 0.5j
        id_columns = [[case_id] * nucleus_count, [photo.name] * nucleus_count, np.arange(1, nucleus_count + 1)]
        position_columns = [centroids.real.round(1), centroids.imag.round(1)]
        values = np.where(photo.counted_mask[:, None], photo.measurements, np.nan).round(6)
        columns_by_photo.append([*id_columns, *position_columns, np.where(photo.counted_mask, "yes", "no"), *values.T])
    columns = [np.concatenate(column).tolist() for column in zip(*columns_by_photo, strict=True)]
    write_table(path, ["case", "photo", "nucleus", "x", "y", "used", *MEASUREMENTS], columns)


@click.command()
@click.argument("photos", metavar="PHOTO_OR_FOLDER...", type=PATH_TYPE, nargs=-1, required=True)
@click.option("--scale", metavar="UM_PER_PIXEL", type=float, required=True, help="The µm that one pixel spans.")
@click.option("--out", metavar="CSV", type=PATH_TYPE, help="Write a row for each nucleus.")
@click.option("--cases", "cases_file", metavar="CSV", type=PATH_TYPE, help="Write a row for each case.")
@click.option(
    "--labels", metavar="DIR", type=PATH_TYPE, help="Write NAME.labels.png for each photo, with every outline."
)
@click.option(
    "--minimum",
    type=click.IntRange(WORST_VALUE_COUNT),
    default=DEFAULT_MIN_NUCLEI,
    show_default=True,
    help="Fewest nuclei in a case.",
)
@click.option(
    "--stain", type=click.Choice(list(_STAINS_BY_OPTION)), help="Record the protocol in --cases, for a model to check."
)
def measure(
    photos: tuple[Path, ...],
    scale: float,
    out: Path | None,
    cases_file: Path | None,
    labels: Path | None,
    minimum: int,
    stain: str | None,
) -> None:
    """Outline and measure the nuclei in photos. In a folder, each photo or subfolder is a case."""
    from needlepoint.nuclei.photo_files import group_photos_by_case
    from needlepoint.nuclei.photo_review import format_nucleus_count, segment_files
    from needlepoint.nuclei.segmented_photo import find_shared_photos, pool_measurements

    validate_scale(scale)
    photos_by_case = group_photos_by_case(photos)
    case_ids, paths = zip(
        *((case_id, path) for case_id, case_photos in photos_by_case.items() for path in case_photos), strict=True
    )
    check_output_paths(list(paths), out, cases_file)
    label_paths = _prepare_label_paths(labels, photos_by_case) if labels else {}
    measured_photos = []
    photo_errors = []
    measured_by_case = dict[str, list["SegmentedPhoto"]]()
    with show_progress_bar("Measuring") as job_context:
        results = segment_files(paths, MicroscopeScale("", scale), False, job_context, store_jpeg=False)
        for case_id, path, result in zip(case_ids, paths, results, strict=True):
            if isinstance(result, str):
                photo_errors.append(result if case_id == path.stem else f"{case_id}: {result}")
                continue
            measured_photos.append((case_id, result))
            measured_by_case.setdefault(case_id, []).append(result)
            if labels:
                _write_label_image(label_paths[path], result)
    if not measured_photos:
        raise InputError(CliMessage.MEASURE_ALL_PHOTOS_REJECTED, photo_errors="\n".join(photo_errors))
    for sharing_case_ids in find_shared_photos(measured_photos).values():
        click.echo(CliMessage.MEASURE_CASES_SHARE_PHOTO.render(case_ids=sharing_case_ids), err=True)
    for photo_error in photo_errors:
        click.echo(f"Warning: {photo_error}", err=True)
    values = {case_id: pool_measurements(case_photos) for case_id, case_photos in measured_by_case.items()}
    recipe = build_photo_recipe(_STAINS_BY_OPTION.get(stain or "", ""), min_nuclei=minimum)
    table, undersized_cases = summarise_cases("", values, recipe)
    if out:
        _write_nucleus_table(out, measured_photos)
    if cases_file:
        columns = dict[str, Any](
            zip(("case", *recipe.field_names), (column.cells for column in table.columns), strict=True)
        )
        if stain and recipe.photos:
            columns[PROTOCOL_COLUMN] = [recipe.photos.description] * len(table)
        write_table(cases_file, list(columns), list(columns.values()))
    if undersized_cases:
        click.echo(
            CliMessage.MEASURE_CASES_TOO_FEW_NUCLEI.render(min_count=minimum, case_ids=undersized_cases), err=True
        )
    nucleus_total = format_nucleus_count(sum(map(len, values.values())))
    rejection_summary = f" Refused: {format_count(len(photo_errors), 'photo')}." if photo_errors else ""
    click.echo(f"Measured {nucleus_total} in {format_count(len(measured_photos), 'photo')}.{rejection_summary}")


COMMANDS = (measure,)
