"""Detection of input values that are impossible, far outside the training range, or inconsistent with each other."""

from collections.abc import Iterator

import numpy as np

from needlepoint.array_types import BoolArray, FloatArray
from needlepoint.forms.value_parsing import InputWarning, WarningsByRow, merge_warnings
from needlepoint.messages.formatting import format_number
from needlepoint.messages.prediction import PredictionMessage
from needlepoint.models.field_profiles import FieldProfile
from needlepoint.models.training_reference import TrainingReference
from needlepoint.table_io.column_names import find_wisconsin_field

MAX_INCONSISTENT_FIELDS_PER_ROW = 3
# With more fields, some stay well above zero in the training data by chance alone.
MAX_FIELDS_FOR_LOWER_BOUND_CHECKS = 100
WISCONSIN_GRADES = np.arange(1, 11)
SuspectValue = tuple[int, int, str]  # Row index, field index, and the reason as a sentence fragment.


def _flag_rows(row_mask: BoolArray, field_index: int, reason: str) -> Iterator[SuspectValue]:
    """Yield `(row, field_index, reason)` for each row where `row_mask` is True."""
    return ((row, field_index, reason) for row in np.flatnonzero(row_mask).tolist())


def is_wisconsin_grade(model: TrainingReference, profile: FieldProfile) -> bool:
    """Return True if the field has the name of a Wisconsin grade and its training values are from 1 to 10.

    Occasional data-entry errors in the training values are tolerated.
    """
    recognized_field = find_wisconsin_field(model.form.fields[profile.index].name)
    if recognized_field is None or recognized_field.family != "original" or profile.level_proportions:
        return False
    inner_quantiles = profile.quantiles[1:-1]
    return (
        WISCONSIN_GRADES[0] <= inner_quantiles[0]
        and inner_quantiles[-1] <= WISCONSIN_GRADES[-1]
        and np.isin(inner_quantiles, WISCONSIN_GRADES).mean() > 0.5
    )


def _find_impossible_values(model: TrainingReference, values: FloatArray) -> Iterator[SuspectValue]:
    """Yield invalid grades, non-integers in graded fields, and negative values in non-negative fields."""
    numeric_profiles = [profile for profile in model.profiles if not profile.level_proportions]
    for profile in numeric_profiles:
        index = profile.index
        column = values[:, profile.index]
        training_minimum = profile.quantiles[0]
        if is_wisconsin_grade(model, profile):
            is_invalid_grade = ~np.isin(column, WISCONSIN_GRADES) & ~np.isnan(column)
            yield from _flag_rows(is_invalid_grade, index, PredictionMessage.SUSPECT_NOT_A_GRADE.render())
        elif profile.is_graded:
            yield from _flag_rows(column % 1 > 0, index, PredictionMessage.SUSPECT_NOT_AN_INTEGER.render())
        if training_minimum >= 0 and len(numeric_profiles) <= MAX_FIELDS_FOR_LOWER_BOUND_CHECKS:
            yield from _flag_rows(column < 0, index, PredictionMessage.SUSPECT_NEGATIVE.render())


def _find_worst_below_mean(model: TrainingReference, values: FloatArray) -> Iterator[SuspectValue]:
    """Yield the "worst" statistics that are less than the mean of the same measurement."""
    recognized_fields = {
        profile.index: find_wisconsin_field(model.form.fields[profile.index].name) for profile in model.profiles
    }
    index_by_feature = {
        (field.statistic, field.measurement): index for index, field in recognized_fields.items() if field
    }
    for (statistic, measurement), index in index_by_feature.items():
        mean_index = index_by_feature.get(("mean", measurement))
        if statistic == "worst" and mean_index is not None:
            reason = PredictionMessage.SUSPECT_WORST_BELOW_MEAN.render(measurement=measurement)
            yield from _flag_rows(values[:, index] < values[:, mean_index], index, reason)


def _find_inconsistent_values(model: TrainingReference, values: FloatArray) -> Iterator[SuspectValue]:
    """Yield the values that are improbable given the other values in their row.

    The least probable value is reported and masked, then the row is checked again, because one wrong value makes
    correlated fields look improbable too.
    """
    gaussian = model.plausibility
    if not len(gaussian.joint_field_indices):
        return
    rows = np.arange(len(values))
    deviations = gaussian.compute_deviations(values)
    for _ in range(MAX_INCONSISTENT_FIELDS_PER_ROW):
        misfit_scores = gaussian.compute_misfit(deviations)
        is_inconsistent = misfit_scores.max(axis=1) > gaussian.misfit_limit
        rows = rows[is_inconsistent]
        deviations = deviations[is_inconsistent]
        worst_columns = misfit_scores[is_inconsistent].argmax(axis=1)
        deviations[np.arange(len(rows)), worst_columns] = np.nan
        expected = gaussian.restore_values(gaussian.impute_deviations(deviations)[0])[
            np.arange(len(rows)), worst_columns
        ]
        for row, field_index, expected_value in zip(
            rows.tolist(), gaussian.joint_field_indices[worst_columns].tolist(), expected.tolist(), strict=True
        ):
            yield (
                row,
                field_index,
                PredictionMessage.SUSPECT_INCONSISTENT.render(expected=format_number(expected_value, 2)),
            )


def _find_out_of_range_values(model: TrainingReference, values: FloatArray) -> Iterator[SuspectValue]:
    """Yield the values that are far outside their field's range in the training data."""
    plausibility = model.plausibility
    is_out_of_range = plausibility.compute_range_excess(values) > plausibility.range_limit
    if len(plausibility.field_indices) <= MAX_FIELDS_FOR_LOWER_BOUND_CHECKS:
        # The log-like transform is flat near zero, so it cannot detect values that are far too small.
        is_out_of_range |= (plausibility.minima > 0) & (
            values[:, plausibility.field_indices] < plausibility.minima / 10
        )
    for column_index in np.flatnonzero(is_out_of_range.any(axis=0)):
        reason = PredictionMessage.SUSPECT_OUT_OF_RANGE.render(
            minimum=plausibility.minima[column_index], maximum=plausibility.maxima[column_index]
        )
        yield from _flag_rows(is_out_of_range[:, column_index], int(plausibility.field_indices[column_index]), reason)


def _find_rare_coincidences(model: TrainingReference, values: FloatArray) -> WarningsByRow:
    """Return warnings for fields that are zero together, or equal to each other, if that was rare in training."""
    if model.whole_case is None:
        return {}
    fields = model.form.fields
    coincidences = model.whole_case.coincidences
    input_warnings: WarningsByRow = {}
    for row, zero_fields in coincidences.find_unusual_zeros(values).items():
        field_titles = [fields[index].title for index in zero_fields]
        message = PredictionMessage.SUSPECT_SIMULTANEOUS_ZEROS.render(field_titles=field_titles)
        input_warnings[row] = [InputWarning(tuple(zero_fields.tolist()), message, is_confirmable=True)]
    for row, equal_pairs in coincidences.find_equal_pairs(values).items():
        equalities = [f"{fields[second].title} equals {fields[first].title}" for first, second in equal_pairs]
        message = PredictionMessage.SUSPECT_EQUAL_FIELDS.render(equalities=equalities)
        input_warnings.setdefault(row, []).append(
            InputWarning(tuple(dict.fromkeys(equal_pairs[:, 1].tolist())), message, is_confirmable=True)
        )
    return input_warnings


def find_suspect_values(model: TrainingReference, values: FloatArray) -> WarningsByRow:
    """Return the warnings about suspect `values` (rows x fields) by row, with the first reason for each value."""
    coincidence_warnings = _find_rare_coincidences(model, values)
    warnings_by_row: dict[int, dict[int, InputWarning]] = {}
    for check in (
        _find_impossible_values,
        _find_inconsistent_values,
        _find_worst_below_mean,
        _find_out_of_range_values,
    ):
        for row, field_index, reason in check(model, values):
            if not any(field_index in warning.field_indices for warning in coincidence_warnings.get(row, ())):
                message = PredictionMessage.SUSPECT_VALUE.render(
                    field_title=model.form.fields[field_index].title, value=values[row, field_index], reason=reason
                )
                warnings_by_row.setdefault(row, {}).setdefault(
                    field_index, InputWarning((field_index,), message, is_confirmable=True)
                )
    return merge_warnings(
        coincidence_warnings,
        {row: list(warning_by_field.values()) for row, warning_by_field in warnings_by_row.items()},
    )
