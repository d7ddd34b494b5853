"""The measurements made in photos, and the comparison of measurement protocols. Imports no imaging library."""

from itertools import product
from pathlib import Path

from needlepoint import resources
from needlepoint.errors import InputError
from needlepoint.findings import Finding
from needlepoint.forms.form import Field
from needlepoint.messages.formatting import capitalize_first_letter
from needlepoint.messages.photos import PhotoProtocolMessage, PhotoStudyMessage
from needlepoint.table_io.protocol_column import DEFAULT_MIN_NUCLEI
from needlepoint.table_io.table import SELECTION_MODE_LABELS, NucleusRecipe, PhotoProtocol, Table

# Increment this after any change to the weights, the outlines or the measurements. A model accepts only the version
# that it was trained with.
SEGMENTATION_VERSION = 1
PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff")
SLIDE_SUFFIXES = (".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".isyntax", ".qptiff", ".czi", ".vsi")
EXAMPLE_PHOTO_DIRECTORY = resources.FOLDER / "examples" / "photos"
EXAMPLE_SCALE = 0.247
STAINS = ("Papanicolaou", "Air-dried Giemsa or Diff-Quik", "Haematoxylin and eosin", "Another stain")
MEASUREMENT_UNITS = {
    "radius": "µm",
    "texture": "",
    "perimeter": "µm",
    "area": "µm²",
    "smoothness": "",
    "compactness": "",
    "concavity": "",
    "concave points": "",
    "symmetry": "",
    "fractal dimension": "",
    "aspect ratio": "",
    "optical density": "",
}
MEASUREMENTS = tuple(MEASUREMENT_UNITS)
AREA_COLUMN = MEASUREMENTS.index("area")
_STATISTICS = ("mean", "SE", "90th percentile", "worst")


def has_photo_suffix(path: Path) -> bool:
    """Return True if `path` has the suffix of a photo or a whole-slide scan."""
    return path.suffix.lower() in (*PHOTO_SUFFIXES, *SLIDE_SUFFIXES)


def is_photo_directory(directory: Path) -> bool:
    """Return True if most files in `directory` and its direct subdirectories are photos rather than, say, exports."""
    files = [path for path in (*directory.glob("*"), *directory.glob("*/*")) if path.suffix and not path.is_dir()]
    return 2 * sum(map(has_photo_suffix, files)) > len(files)


def build_photo_recipe(
    stain: str, manual_selection: bool = False, min_nuclei: int = DEFAULT_MIN_NUCLEI
) -> NucleusRecipe:
    """Return the recipe for a new form whose cases are measured in photos."""
    return NucleusRecipe(
        MEASUREMENTS, None, min_nuclei, "µm", _STATISTICS, PhotoProtocol(stain, manual_selection, SEGMENTATION_VERSION)
    )


def build_photo_fields(recipe: NucleusRecipe) -> tuple[Field, ...]:
    """Return a field with a short label and a unit for each measurement and statistic in `recipe`."""
    pairs = product(recipe.measurements, recipe.statistics)
    return tuple(
        Field(name, label=f"{capitalize_first_letter(measurement)}, {statistic}", unit=MEASUREMENT_UNITS[measurement])
        for name, (measurement, statistic) in zip(recipe.field_names, pairs, strict=True)
    )


def build_unchecked_outlines_finding(case_count: int) -> Finding:
    """Return the warning that the automatic outlines of `case_count` training cases were not reviewed."""
    message = PhotoStudyMessage.OUTLINES_UNCHECKED.render(case_count=case_count)
    return Finding("outlines_unchecked", message, "warning")


def validate_table_protocol(table: Table, expected: PhotoProtocol) -> None:
    """Raise InputError unless `table` states that its cases were measured with the `expected` protocol."""
    if table.declared_recipe is None or table.declared_recipe.photos is None:
        raise InputError(
            PhotoProtocolMessage.PHOTO_PROTOCOL_NOT_STATED, file_name=table.source, protocol=expected.description
        )
    validate_protocol(expected, table.declared_recipe.photos)


def validate_protocol(expected: PhotoProtocol, actual: PhotoProtocol) -> None:
    """Raise InputError if the `actual` protocol of a case differs from the `expected` protocol of its form."""
    comparisons = (
        (PhotoProtocolMessage.PHOTO_STAIN_DIFFERS, actual.stain, expected.stain),
        (
            PhotoProtocolMessage.NUCLEUS_SELECTION_DIFFERS,
            SELECTION_MODE_LABELS[actual.is_manual_selection],
            SELECTION_MODE_LABELS[expected.is_manual_selection],
        ),
        (PhotoProtocolMessage.SEGMENTATION_VERSION_DIFFERS, actual.network_version, expected.network_version),
    )
    differences = [
        message.render(actual=actual_value, expected=expected_value)
        for message, actual_value, expected_value in comparisons
        if actual_value != expected_value
    ]
    if differences:
        raise InputError(PhotoProtocolMessage.PHOTO_PROTOCOL_MISMATCH, differences=differences)
