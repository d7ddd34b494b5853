"""Detection of distribution shift between new cases and the training data."""

import math
from statistics import NormalDist

import numpy as np

from needlepoint.array_types import FloatArray
from needlepoint.models.field_profiles import FieldProfile
from needlepoint.models.model import Model
from needlepoint.models.shift import DatasetShift, FieldShift
from needlepoint.presentation.models.report_tables import ReportTable
from needlepoint.presentation.models.terminology import format_field_value

MIN_CASE_COUNT = 10
MIN_SHIFT_STANDARD_DEVIATIONS = 0.3  # In a large file, much smaller shifts are statistically significant but harmless.
FAMILY_WISE_ERROR_RATE = 0.01  # The probability of flagging any field when none has shifted.


def _measure_field_shift(
    model: Model, profile: FieldProfile, present_values: FloatArray
) -> tuple[str, str, float, float]:
    """Return `(training_text, new_text, distance, spread_ratio)` for one field.

    For a numeric field, the texts are medians and `distance` is the change in the winsorised mean, in training standard
    deviations. For a categorical field, they describe the level with the largest Cohen's h. `spread_ratio` is the new
    standard deviation over the training one, and is at least 1.
    """
    if profile.level_proportions:
        proportions = np.bincount(present_values.astype(int), minlength=len(profile.level_proportions)) / len(
            present_values
        )
        effect_sizes = 2 * (np.arcsin(np.sqrt(proportions)) - np.arcsin(np.sqrt(profile.level_proportions)))
        level = int(np.abs(effect_sizes).argmax())
        level_name = format_field_value(model, profile.index, level)
        return (
            f"{profile.level_proportions[level]:.0%} {level_name}",
            f"{proportions[level]:.0%} {level_name}",
            float(effect_sizes[level]),
            1.0,
        )
    winsorised = profile.transform_winsorised(present_values)
    training_spread = profile.spread or 1.0
    training_text, new_text = (
        format_field_value(model, profile.index, value, 3)
        for value in (profile.get_typical_value(), float(np.median(present_values)))
    )
    return (
        training_text,
        new_text,
        (float(winsorised.mean()) - profile.centre) / training_spread,
        max(1.0, float(winsorised.std()) / training_spread),
    )


def measure_shift(model: Model, values: FloatArray, error_rate: float = FAMILY_WISE_ERROR_RATE) -> DatasetShift:
    """Measure the shift of each field that has at least `MIN_CASE_COUNT` values in `values` (rows x fields).

    A field is flagged if its shift exceeds `MIN_SHIFT_STANDARD_DEVIATIONS` and is significant at the
    Bonferroni-corrected `error_rate`.
    """
    critical_z = NormalDist().inv_cdf(1 - error_rate / (2 * len(model.profiles)))
    field_shifts = []
    for profile in model.profiles:
        column = values[:, profile.index]
        present_values = column[~np.isnan(column)]
        if len(present_values) >= MIN_CASE_COUNT:
            training_text, new_text, distance, spread_ratio = _measure_field_shift(model, profile, present_values)
            standard_error = math.sqrt(spread_ratio**2 / len(present_values) + 1 / profile.case_count)
            limit = max(MIN_SHIFT_STANDARD_DEVIATIONS, critical_z * standard_error)
            title = model.form.fields[profile.index].title
            field_shifts.append(FieldShift(title, training_text, new_text, distance, limit, abs(distance) > limit))
    return DatasetShift(tuple(sorted(field_shifts, key=lambda field_shift: -abs(field_shift.distance))))


def build_shift_table(shift: DatasetShift) -> ReportTable:
    """Return a report table of the 60 fields with the largest shift."""
    rows = [
        (
            field_shift.label,
            field_shift.before,
            field_shift.after,
            f"{field_shift.distance:+.2f}".replace("-", "−"),
            "Shifted" if field_shift.shifted else "",
        )
        for field_shift in shift.fields[:60]
    ]
    note = "Medians, or the share of one category, furthest first."
    return ReportTable("Shift from the training data", note, ("Field", "In training", "Now", "Shift", ""), rows)
