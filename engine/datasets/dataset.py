"""The `Dataset` type: labelled cases, ready for training."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from needlepoint.array_types import BoolArray, FloatArray, IntArray, TextArray
from needlepoint.forms.form import Form
from needlepoint.forms.value_parsing import ParsedValues, WarningsByRow, select_row_warnings


@dataclass(frozen=True)
class Dataset:
    """The rows of a table that have an outcome, with their parsed values and class labels."""

    source: str  # The file name, without its directory.
    form: Form
    values: FloatArray  # Shape (cases, fields), encoded as in ParsedValues.
    labels: IntArray  # Indices into form.classes.
    row_numbers: IntArray  # Each case's 1-based position among the file's data rows.
    case_ids: TextArray | None = None
    patient_groups: IntArray | None = None  # Rows of the same patient have the same number.
    subgroups: dict[str, TextArray] = field(default_factory=dict)
    excluded_row_count: int = 0  # The number of the file's rows that are not in the dataset.
    errors: WarningsByRow = field(default_factory=dict)  # As in ParsedValues.
    case_keys: TextArray | None = None  # Set if the cases come from the register.
    dates: dict[str, TextArray] = field(default_factory=dict)  # The unparsed cells of each date column.
    patient_ids: TextArray | None = None  # Never contains names.

    @property
    def parsed_values(self) -> ParsedValues:
        """The values and errors, in the form that scoring takes."""
        return ParsedValues(self.values, self.errors)

    @property
    def patient_numbers(self) -> IntArray:
        """Each case's patient number. If `patient_groups` is None, every case has a different number."""
        return np.arange(len(self.labels)) if self.patient_groups is None else self.patient_groups

    def select_cases(self, is_selected: BoolArray) -> "Dataset":
        """Return a dataset of the cases for which the mask `is_selected` is True."""
        indices = np.flatnonzero(is_selected)
        return replace(
            self,
            values=self.values[indices],
            labels=self.labels[indices],
            row_numbers=self.row_numbers[indices],
            case_ids=None if self.case_ids is None else self.case_ids[indices],
            case_keys=None if self.case_keys is None else self.case_keys[indices],
            patient_groups=None if self.patient_groups is None else self.patient_groups[indices],
            patient_ids=None if self.patient_ids is None else self.patient_ids[indices],
            subgroups={name: cells[indices] for name, cells in self.subgroups.items()},
            errors=select_row_warnings(self.errors, indices),
            dates={name: cells[indices] for name, cells in self.dates.items()},
        )

    def mask_other_fields(self, field_indices: Sequence[int]) -> "Dataset":
        """Return a copy in which every field outside `field_indices` is NaN."""
        return replace(
            self, values=np.where(np.isin(np.arange(self.values.shape[1]), field_indices), self.values, np.nan)
        )
