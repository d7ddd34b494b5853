"""Scoring of rows. Cross-validation, the form, batches, external validation and replay all use `score_entries`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext, ProgressEvent
from needlepoint.forms.value_parsing import InputWarning, ParsedValues, WarningsByRow, merge_warnings
from needlepoint.messages.prediction import PredictionMessage
from needlepoint.methods.fitted_methods import MIN_RISK
from needlepoint.models.model import Model
from needlepoint.models.training_reference import ScoringModel, TrainingReference
from needlepoint.prediction.input_checks import find_suspect_values
from needlepoint.prediction.missing_values import compute_probability_ranges, mask_pooled_levels
from needlepoint.validation.bands import RiskPredictions, compute_reported_probability

MAX_CELLS_PER_CHUNK = 100_000  # Bounds memory use, and the interval between progress events and cancellation checks.
PROBABILITY_DECIMALS = 9  # Summation order, which depends on the batch, affects only later digits.


@dataclass(frozen=True)
class ScoredRows:
    """The risks and band that a model reports for each row. The risks are NaN where there is no result."""

    risks: RiskPredictions
    bands: IntArray
    input_warnings: WarningsByRow  # Includes the warnings that the user confirmed.


def find_incomplete_rows(model: TrainingReference, values: FloatArray) -> WarningsByRow:
    """Return a warning, keyed by row index, for each row that has fewer than half of the model's fields."""
    field_count = len(model.profiles)
    min_count = (len(model.profiles) + 1) // 2
    entered_counts = field_count - model.find_missing_fields(values).sum(axis=1)
    warnings_by_row: WarningsByRow = {}
    for row in np.flatnonzero(entered_counts < min_count).tolist():
        message = PredictionMessage.TOO_FEW_FIELDS_ENTERED.render(
            entered_count=int(entered_counts[row]), field_count=field_count, min_count=min_count
        )
        warnings_by_row[row] = [InputWarning((), message)]
    return warnings_by_row


def filter_to_used_fields(model: TrainingReference, input_warnings: WarningsByRow) -> WarningsByRow:
    """Return `input_warnings` without those about fields that cannot affect a result."""
    used_fields = set(model.used_field_indices)
    filtered = {
        row: [warning for warning in row_warnings if used_fields.issuperset(warning.field_indices)]
        for row, row_warnings in input_warnings.items()
    }
    return {row: row_warnings for row, row_warnings in filtered.items() if row_warnings}


def is_blocking_warning(warning: InputWarning, confirmed_fields: Collection[int]) -> bool:
    """Return True if `warning` prevents a result: it is an error, or a suspect value that is not confirmed."""
    return not (warning.is_confirmable and all(field in confirmed_fields for field in warning.field_indices))


def _collect_input_warnings(model: TrainingReference, entries: ParsedValues) -> WarningsByRow:
    """Return each row's input errors, suspect values and incompleteness warning.

    An incomplete row gets no warnings about suspect values, and a row with an error gets no incompleteness warning.
    """
    input_errors = filter_to_used_fields(model, entries.errors)
    incomplete_rows = find_incomplete_rows(model, entries.values)
    suspect_rows = {
        row: row_warnings
        for row, row_warnings in find_suspect_values(model, entries.values).items()
        if row not in incomplete_rows
    }
    return merge_warnings(
        input_errors,
        suspect_rows,
        {row: row_warnings for row, row_warnings in incomplete_rows.items() if row not in input_errors},
    )


def _clip_and_round(probabilities: FloatArray) -> FloatArray:
    """Clip `probabilities` away from 0 and 1, and round them so that they do not depend on the batch."""
    return probabilities.clip(MIN_RISK, 1 - MIN_RISK).round(PROBABILITY_DECIMALS)


def _compute_risks(
    model: ScoringModel, values: FloatArray, is_blocked: BoolArray, methods: Sequence[str]
) -> dict[str, RiskPredictions]:
    """Impute `values` and return each method's risks, with their range over empty fields for unblocked rows."""
    imputed_values = model.impute_missing(values)
    masked_values = mask_pooled_levels(model, values)
    probabilities = model.fitted_methods.predict(imputed_values, methods)
    is_atypical = np.zeros(len(values), bool)
    if model.whole_case:
        is_atypical = (
            model.whole_case.typicality.compute_squared_distance(imputed_values) > model.whole_case.typicality.limit
        )
    is_incomplete = model.find_missing_fields(masked_values).any(axis=1) & ~is_blocked
    ranges = {}
    if is_incomplete.any():
        ranges = compute_probability_ranges(
            model,
            masked_values[is_incomplete],
            {key: method_probabilities[is_incomplete] for key, method_probabilities in probabilities.items()},
        )
    risks = {}
    for key, class_probabilities in probabilities.items():
        reported_probability = compute_reported_probability(
            model.form.healthy_index, class_probabilities, class_probabilities.argmax(axis=1)
        )
        lowest = reported_probability.copy()
        highest = reported_probability.copy()
        if ranges:
            lowest[is_incomplete], highest[is_incomplete] = ranges[key]
        risks[key] = RiskPredictions(
            _clip_and_round(class_probabilities),
            _clip_and_round(reported_probability),
            _clip_and_round(lowest),
            _clip_and_round(highest),
            is_blocked,
            is_atypical,
        )
    return risks


def score_entries(
    model: ScoringModel,
    entries: ParsedValues,
    methods: Sequence[str] = (),
    confirmed_fields: Collection[int] = (),
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
) -> tuple[dict[str, RiskPredictions], WarningsByRow]:
    """Check, impute and score every row. Return `(risks_by_method, input_warnings)`.

    An empty `methods` means all methods. Rows that a warning blocks are scored too, because excluding them from a
    validation would bias its metrics upwards. Suspect values in the field indices `confirmed_fields` do not block a
    row.
    """
    row_count = len(entries.values)
    chunk_rows = max(1, MAX_CELLS_PER_CHUNK // entries.values.shape[1])
    risks_by_chunk: list[dict[str, RiskPredictions]] = []
    input_warnings: WarningsByRow = {}
    for start in range(0, row_count, chunk_rows):
        job_context.emit_event(ProgressEvent(start / row_count, "Scoring"))
        chunk = entries.take_rows(np.arange(start, min(row_count, start + chunk_rows)))
        chunk_warnings = _collect_input_warnings(model, chunk)
        is_blocked = np.zeros(len(chunk.values), bool)
        for row, row_warnings in chunk_warnings.items():
            is_blocked[row] = any(is_blocking_warning(warning, confirmed_fields) for warning in row_warnings)
        risks_by_chunk.append(_compute_risks(model, chunk.values, is_blocked, methods))
        input_warnings |= {start + row: row_warnings for row, row_warnings in chunk_warnings.items()}
    return {
        key: RiskPredictions.concatenate(chunk_risks[key] for chunk_risks in risks_by_chunk)
        for key in risks_by_chunk[0]
    }, input_warnings


def predict_rows(
    model: Model,
    entries: ParsedValues,
    confirmed_fields: Collection[int] = (),
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
) -> ScoredRows:
    """Return the risks and bands to report for patients: those of the model's chosen method, NaN in blocked rows."""
    risks_by_method, input_warnings = score_entries(model, entries, [model.method], confirmed_fields, job_context)
    risks = risks_by_method[model.method]
    for array in (risks.probabilities, risks.probability, risks.min_probability, risks.max_probability):
        array[risks.is_rejected] = np.nan
    return ScoredRows(risks, risks.assign_bands(model.cutoffs), input_warnings)
