"""Identify the columns in the per-nucleus exports of ImageJ, QuPath and CellProfiler."""

import re

import numpy as np

from needlepoint.table_io.table import Column, Table, parse_default_column_name
from needlepoint.table_io.vocabulary import ID_NAMES, METADATA_NAMES, PATIENT_NAMES, TermMatcher

_TOOL_PATTERNS = {
    "CellProfiler": re.compile(r"AreaShape_|^ObjectNumber$", re.I),
    "QuPath": re.compile(r"^Nucleus: |^Centroid X|^Object ID$", re.I),
    "ImageJ": re.compile(r"^(Perim\.|Circ\.|(Min)?Feret|IntDen|StdDev|Area)$", re.I),
}
# Position, orientation and numbering are not properties of the nucleus itself.
_NON_MEASUREMENT_TERMS = TermMatcher(
    "^([xyz]|[xy]m|b[xy]|feret_[xy]|[xy]_?start|slice|frame|ch|label|name|class(ification)?|roi|nucleus|cell|group)$ "
    "angle orientation centroid center centre location bounding_box metadata parent children "
    "(object|image|nucleus|cell|group)_(number|no|index) file_name path_name"
)
_IMAGEJ_ROI_PATTERN = re.compile(r"\d{4,}(-\d+)+")
_FILE_EXTENSION = re.compile(
    r"(\.ome)?\.(tiff?|png|jpe?g|jp2|bmp|gif|svs|ndpi|czi|nd2|lif|lsm|mrxs|scn|vsi|dcm|csv|tsv|txt|xlsx?)"
    r"( - .*)?$",  # QuPath appends the series name.
    re.I,
)


def detect_export_tool(table: Table) -> str:
    """Return the name of the program that probably wrote `table`, judging by its column names."""
    names = [column.name for column in table.columns]
    return next((tool for tool, pattern in _TOOL_PATTERNS.items() if any(map(pattern.search, names))), "another tool")


def list_measurement_columns(table: Table) -> list[str]:
    """Return the names of the numeric columns of `table` that measure a nucleus."""
    names = [
        column.name
        for column in table.columns
        if column.is_numeric
        and parse_default_column_name(column.name) is None
        and not any(
            terms.matches_any_word(column.name)
            for terms in (_NON_MEASUREMENT_TERMS, ID_NAMES, PATIENT_NAMES, METADATA_NAMES)
        )
    ]
    # QuPath also measures the cell and the cytoplasm, but only estimates their outlines.
    return [name for name in names if name.casefold().startswith("nucleus:")] or names


def find_case_column(table: Table) -> Column | None:
    """Return the column that most likely identifies the case of each nucleus, or None."""
    ranked = [(rank, index) for index, column in enumerate(table.columns) if (rank := _rank_case_column(column.name))]
    for _, index in sorted(ranked):
        column = table.columns[index]
        if column.is_missing.mean() < 0.5 and 2 * len(set(extract_case_ids(table, column))) <= max(2, len(table)):
            return column
    return None


def _rank_case_column(name: str) -> int | None:
    """Return the priority of column `name` as a case id, from 1 (best) to 7, or None if it cannot be one."""
    bare_name = re.sub(r"^(image_)?metadata_", "", name.casefold())
    if re.search(r"object|nucle|cell|roi|parent", bare_name):
        return None
    if bare_name == "imagenumber":
        return 7
    if bare_name in ("image", "label"):
        return 3
    if bare_name.startswith(("filename", "image_filename")):
        return 4
    if bare_name == "filelocation":
        return 5
    if ID_NAMES.matches_any_word(bare_name):
        return 1
    if PATIENT_NAMES.matches_any_word(bare_name):
        return 2
    is_metadata = bare_name != name.casefold()
    if is_metadata and not re.search("frame|time|series|channel|site|size|^[ctz]$", bare_name):
        return 6
    return None


def extract_case_ids(table: Table, column: Column) -> list[str]:
    """Return the case id that `column` gives for each nucleus, or an empty string where it is missing.

    ImageJ's Label is "title:roi:slice", and each slice of a stack is a case. CellProfiler may give a file URL.
    """
    slice_column = next((candidate for candidate in table.columns if candidate.name == "Slice"), None)
    is_stack = slice_column is not None and len(set(slice_column.cells.tolist())) > 1

    def parse_case_id(text: str) -> str:
        if text.startswith("file:"):
            return text.rpartition("/")[2].replace("%20", " ")
        if column.name.casefold() != "label":
            return text
        title, *suffixes = (fragment.strip() for fragment in text.split(":"))
        if not (is_stack and suffixes) or _IMAGEJ_ROI_PATTERN.fullmatch(suffixes[-1]):
            return title
        return f"{title}:{suffixes[-1]}" if suffixes[-1].isdecimal() else suffixes[-1]

    cells = np.where(column.is_missing, "", column.cells).tolist()
    case_id_by_text = {text: parse_case_id(text) for text in set(cells)}
    return [case_id_by_text[text] for text in cells]


def detect_length_unit(table: Table) -> str:
    """Return "pixels" or "µm" for a QuPath export, or an empty string if the unit is not stated.

    QuPath uses the same measurement names for both units; only the centroid's column name differs.
    """
    units = (column.name.split()[-1] for column in table.columns if column.name.startswith("Centroid X "))
    return next(("pixels" if unit == "px" else "µm" for unit in units), "")


def is_non_nucleus_table(table: Table) -> bool:
    """Return True if `table` holds CellProfiler's cells or cytoplasm.

    Those tables have the same columns as the table of nuclei, plus a reference to the parent nucleus.
    """
    return any(column.name.casefold().startswith("parent_nucle") for column in table.columns)


def strip_file_extensions(name: str) -> str:
    """Return `name` without up to two image or table file extensions."""
    return _FILE_EXTENSION.sub("", _FILE_EXTENSION.sub("", name.strip())) or name
