"""Detection of drift between recently entered values and a model's training data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from needlepoint.array_types import FloatArray
from needlepoint.forms.value_parsing import parse_entered_texts
from needlepoint.messages.audit import MonitoringMessage
from needlepoint.models.model import Model
from needlepoint.models.shift import DatasetShift
from needlepoint.prediction.distribution_shift import measure_shift
from needlepoint.register.register import Register
from needlepoint.register.store.queries import fetch_latest_scored_cases
from needlepoint.register.store.tables import RegisterStore

WINDOW_CASE_COUNT = 60
FALSE_ALARM_RATE = 2e-4  # For a single test. It is small because the test is repeated after every case.
MAX_POINT_COUNT = 40


@dataclass(frozen=True)
class DriftPoint:
    """The drift test for the window that ends at one case."""

    case_count: int  # Cases scored up to the end of the window.
    timestamp: int
    shift: DatasetShift


def measure_window_shift(model: Model, values: FloatArray) -> DatasetShift:
    """Measure the shift of the last `WINDOW_CASE_COUNT` rows of `values` from the training data."""
    return measure_shift(model, values[-WINDOW_CASE_COUNT:], FALSE_ALARM_RATE)


def _measure_case_shift(store: RegisterStore, model: Model, scored_cases: Sequence[tuple[int, int]]) -> DatasetShift:
    """Measure the shift of `scored_cases`, given as `(case_number, timestamp)` pairs.

    Cases with no result are included, because a change of scale is what triggers input warnings.
    """
    if not scored_cases:
        return DatasetShift(())
    model_record = store.catalog.copy().add_model(model)
    cases = store.load_by_numbers([number for number, _ in scored_cases])
    rows = [model_record.get_field_texts(case.values) for case in cases]
    return measure_window_shift(model, parse_entered_texts(model.form, rows, model.used_field_indices).values)


def format_drift_warning(shift: DatasetShift) -> str:
    """Return a warning that names the shifted fields of `shift`, or "" if there are none."""
    shifted_fields = [f"{field.label} ({field.before} → {field.after})" for field in shift.fields if field.shifted]
    if not shifted_fields:
        return ""
    return MonitoringMessage.DRIFT_DETECTED.render(shifted_fields=shifted_fields)


def check_recent_drift(register: Register, model: Model) -> str:
    """Return a warning if the latest cases scored by `model` have drifted, and otherwise ""."""
    with register.open_read_transaction() as store:
        return format_drift_warning(
            _measure_case_shift(store, model, fetch_latest_scored_cases(store, model.id, WINDOW_CASE_COUNT))
        )


def compute_drift_history(store: RegisterStore, model: Model) -> tuple[DriftPoint, ...]:
    """Run the drift test at evenly spaced cases, oldest first. The last point is the current window."""
    rows = fetch_latest_scored_cases(store, model.id)
    stride = max(5, math.ceil(len(rows) / MAX_POINT_COUNT))
    points = [
        DriftPoint(
            len(rows) - offset,
            rows[offset][1],
            _measure_case_shift(store, model, rows[offset : offset + WINDOW_CASE_COUNT]),
        )
        for offset in range(0, len(rows), stride)
    ]
    return tuple(point for point in reversed(points) if point.shift.fields)
