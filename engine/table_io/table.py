"""The `Table` and `Column` types, and the description of how nuclei were measured."""

from dataclasses import dataclass, replace

import msgspec
import numpy as np
from msgspec import Struct

from needlepoint.array_types import BoolArray, FloatArray, IntArray, TextArray
from needlepoint.errors import InputError
from needlepoint.findings import Finding
from needlepoint.messages.tables import TableMessage
from needlepoint.table_io.column_names import match_names

TEXT_DTYPE = np.dtypes.StringDType()


# Indexed by PhotoProtocol.is_manual_selection.
SELECTION_MODE_LABELS = ("All that are found", "Only those that are clicked")


class PhotoProtocol(Struct, frozen=True):
    """How nuclei are measured in photos.

    Each setting affects every measurement, so a model accepts only the protocol that it was trained with.
    """

    stain: str = msgspec.field(name="stain")
    # True if only the nuclei that the user clicks are measured.
    is_manual_selection: bool = msgspec.field(name="picked")
    network_version: int = msgspec.field(name="outliner")  # The version of the segmentation network.

    @property
    def description(self) -> str:
        """A one-line description of the protocol."""
        selection_mode = SELECTION_MODE_LABELS[self.is_manual_selection].lower()
        return f"{self.stain}; nuclei: {selection_mode}; outliner {self.network_version}"


class NucleusRecipe(Struct, frozen=True, omit_defaults=True):
    """How per-nucleus rows are aggregated into one case, using the same statistics for each measurement."""

    measurements: tuple[str, ...] = msgspec.field(name="measurements")
    case_column: str | None = msgspec.field(name="case_column")  # None if each file is one case.
    minimum_nuclei: int = msgspec.field(name="minimum_nuclei")
    unit: str = msgspec.field(name="unit", default="")  # The unit of length, if the export declares it.
    # Keys of the nucleus summary statistics.
    statistics: tuple[str, ...] = msgspec.field(name="statistics", default=("mean", "SE", "worst"))
    # None if another program measured the nuclei.
    photos: PhotoProtocol | None = msgspec.field(name="photos", default=None)

    @property
    def field_names(self) -> tuple[str, ...]:
        """The field name of each statistic of each measurement, grouped by measurement.

        The suffix keeps these names from matching WDBC columns, whose scales differ.
        """
        return tuple(f"{name} ({statistic} of nuclei)" for name in self.measurements for statistic in self.statistics)


@dataclass(frozen=True, eq=False)
class Column:
    """One table column, both as text and as parsed numbers."""

    name: str
    cells: TextArray  # Without leading or trailing whitespace.
    is_missing: BoolArray
    numbers: FloatArray  # NaN where the cell is missing or is not a number.
    is_numeric: bool
    name_segments: tuple[str, ...] = ()  # One segment per header row.
    label: str = ""  # The SPSS or Stata variable label.
    unit: str = ""  # From the header's unit row.

    @property
    def is_non_numeric(self) -> BoolArray:
        """A mask of the cells that are neither missing nor numbers."""
        return ~self.is_missing & np.isnan(self.numbers)

    @property
    def base_name(self) -> str:
        """The name without its group prefix from a multi-row header."""
        return self.name_segments[-1] if self.name_segments else self.name

    def take_rows(self, rows: IntArray | BoolArray | slice) -> "Column":
        """Return a column with only the selected `rows`."""
        return replace(self, cells=self.cells[rows], is_missing=self.is_missing[rows], numbers=self.numbers[rows])

    def filter_rows(self, rows: IntArray) -> "Column":
        """Return `take_rows(rows)` for distinct ascending `rows`, or this column itself if all rows are selected."""
        return self if len(rows) == len(self.cells) else self.take_rows(rows)


@dataclass(frozen=True, eq=False)
class Table:
    """The data rows of one file or worksheet. Column names are unique."""

    source: str  # The file name, without its directory.
    columns: tuple[Column, ...]
    has_header: bool = True  # False if the columns have default names.
    findings: tuple[Finding, ...] = ()
    # Set if the table was aggregated from nuclei. The columns are then a case id and the recipe's fields.
    recipe: NucleusRecipe | None = None
    sheet_names: tuple[str, ...] = ()  # All worksheets of the workbook.
    line_numbers: IntArray | None = None  # The 1-based line number of each row in its file or worksheet.
    # Set if the file declares how its cases were measured in photos.
    declared_recipe: NucleusRecipe | None = None

    def __len__(self) -> int:
        return len(self.columns[0].cells) if self.columns else 0

    def find_column_index(self, name_or_position: str) -> int:
        """Return the index of the column with this name, in any case or known spelling, or at this 1-based position.

        Raise `InputError` if there is no such column.
        """
        requested_name = name_or_position.strip()
        names = [column.name for column in self.columns]
        if matches := match_names([requested_name], names):
            return matches[0]
        if matches := match_names([requested_name], [column.base_name for column in self.columns]):
            return matches[0]
        if requested_name.isdecimal() and len(requested_name) < 10 and 1 <= int(requested_name) <= len(names):
            return int(requested_name) - 1
        raise InputError(
            TableMessage.TABLE_COLUMN_NOT_FOUND,
            source=self.source,
            column=requested_name,
            column_count=len(names),
            columns=names,
        )


def format_default_column_name(index: int) -> str:
    """Return the name for an unnamed column at the 0-based `index`."""
    return f"Column {index + 1}"


def parse_default_column_name(name: str) -> int | None:
    """Return the index from which `format_default_column_name` produces `name`, or None."""
    prefix, _, position = name.partition(" ")
    return int(position) - 1 if prefix == "Column" and position.isdecimal() and len(position) < 10 else None
