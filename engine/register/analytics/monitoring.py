"""The observed performance of a model on the register's cases that have a final diagnosis."""

from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.forms.reporting_systems import BENIGN, CATEGORY_MEANINGS, SUSPICIOUS
from needlepoint.forms.value_parsing import parse_entered_texts
from needlepoint.models.fingerprint import compute_row_hashes
from needlepoint.models.model import Model
from needlepoint.register.analytics.drift import DriftPoint, compute_drift_history, format_drift_warning
from needlepoint.register.domain.patient import PatientIdentity
from needlepoint.register.register import Register
from needlepoint.register.store.queries import (
    ReportingPeriod,
    count_withdrawn_false_negatives,
    fetch_prediction_rows,
    find_scored_case_numbers,
)
from needlepoint.register.store.tables import RegisterStore
from needlepoint.validation.bands import RISK_BANDS, Band, BandCounts, compute_band_counts
from needlepoint.validation.curves import MIN_BIN_CASES, CalibrationCurve, compute_calibration_curve
from needlepoint.validation.held_out import HeldOutPredictions
from needlepoint.validation.intervals import Estimate, estimate_proportion, estimate_proportion_from_counts

_BAND_ORDER = (Band.LOW, Band.INDETERMINATE, Band.HIGH, Band.NO_BAND, Band.NO_RESULT)


@dataclass(frozen=True)
class GroupStatistics:
    """Statistics of the cases in one band or one cytology category."""

    confirmation_rate: Estimate  # Among the scored cases.
    disease_rate: Estimate | None  # Among the confirmed cases.
    band_counts: tuple[int, ...]  # Scored cases, indexed by Band.
    misclassified_count: int


@dataclass(frozen=True)
class PerformanceMetrics:
    """Performance at the low cut-off, or accuracy for a model without bands.

    A metric is None if it has no cases or is withheld.
    """

    sensitivity: Estimate | None = None
    specificity: Estimate | None = None
    accuracy: Estimate | None = None
    false_negative_rate: Estimate | None = None
    false_positive_rate: Estimate | None = None
    calibration: CalibrationCurve | None = None


@dataclass(frozen=True)
class MonitoringResult:
    """The performance of one model in this laboratory. Each case is counted once."""

    model: Model = field(compare=False)
    case_count: int
    confirmed_count: int
    band_statistics: dict[Band, GroupStatistics]
    category_statistics: dict[str, GroupStatistics]
    is_sensitivity_withheld: bool  # True if fewer than half of the low-band cases are confirmed.
    observed: PerformanceMetrics
    validated: PerformanceMetrics
    bias_corrected_rates: tuple[float, float] | None  # Sensitivity and specificity, corrected for verification bias.
    drift: tuple[DriftPoint, ...]
    cytologist_comparison: dict[tuple[bool, Band], tuple[Estimate | None, ...]]
    withdrawn_false_negative_count: int
    training_case_count: int  # Cases excluded because the model was trained on them.

    @property
    def drift_warning(self) -> str:
        """The drift warning for the latest cases, as on the Patient page, or ""."""
        return format_drift_warning(self.drift[-1].shift) if self.drift else ""


@dataclass(frozen=True)
class _ScoredCases:
    """Parallel arrays with one element for each scored case."""

    bands: IntArray
    probabilities: FloatArray
    predicted_classes: IntArray
    labels: IntArray  # Class indices; -1 for unconfirmed cases.
    is_misclassified: BoolArray
    categories: IntArray
    patient_indices: IntArray


def _find_training_case_numbers(store: RegisterStore, model: Model, held_out: HeldOutPredictions | None) -> set[int]:
    """Return the numbers of the scored cases that have the id and the values of a training case of `model`."""
    if held_out is None:
        return set()
    case_numbers = find_scored_case_numbers(store, model.id, held_out.case_ids)
    if not case_numbers:
        return set()
    model_record = store.catalog.copy().add_model(model)
    rows = [model_record.get_field_texts(case.values) for case in store.load_by_numbers(case_numbers)]
    values = parse_entered_texts(model.form, rows, range(len(model.form.fields))).values
    is_training_case = np.isin(compute_row_hashes(values), held_out.row_hashes)
    return set(compress(case_numbers, is_training_case))


def _load_scored_cases(
    store: RegisterStore, model: Model, period: ReportingPeriod, training_numbers: set[int]
) -> _ScoredCases:
    """Load the cases that `model` scored in `period`, except `training_numbers`."""
    category_indices = {meaning: index for index, meaning in enumerate(CATEGORY_MEANINGS)}
    indices_by_patient: dict[str, int] = {}
    rows: list[tuple[float, ...]] = []
    shared_ids = store.find_shared_ids()
    for row in fetch_prediction_rows(store, model.id, period):
        *numeric_columns, meaning, case_number, patient_id, patient_name, birth_date = row
        if case_number in training_numbers:
            continue
        patient_key = PatientIdentity(patient_id, patient_name, birth_date).get_key(shared_ids)
        # A case that identifies nobody is treated as a separate patient.
        patient_index = indices_by_patient.setdefault(patient_key, len(rows)) if patient_key else len(rows)
        rows.append((*numeric_columns, category_indices.get(meaning, -1), patient_index))
    columns = np.fromiter(rows, np.dtype((float, 7))).T
    bands, _, predicted_classes, labels, misclassified_flags, categories, patient_indices = columns.astype(int)
    return _ScoredCases(
        bands, columns[1], predicted_classes, labels, misclassified_flags > 0, categories, patient_indices
    )


def _compute_group_statistics(model: Model, cases: _ScoredCases, group_mask: BoolArray) -> GroupStatistics | None:
    """Compute the statistics of the cases in `group_mask`, or return None if there are none."""
    is_confirmed = cases.labels >= 0
    confirmation_rate = estimate_proportion(is_confirmed, group_mask)
    if confirmation_rate is None:
        return None
    disease_rate = None
    if model.form.healthy_index is not None:
        disease_rate = estimate_proportion(
            cases.labels != model.form.healthy_index, group_mask & is_confirmed, cases.patient_indices
        )
    band_counts = tuple(np.bincount(cases.bands[group_mask], minlength=len(Band)).tolist())
    return GroupStatistics(confirmation_rate, disease_rate, band_counts, int(cases.is_misclassified[group_mask].sum()))


def _compute_rates(
    band_counts: BandCounts, calibration_curve: CalibrationCurve | None, is_sensitivity_withheld: bool = False
) -> PerformanceMetrics:
    def compute_complement(rate: Estimate | None) -> Estimate | None:
        if rate is None:
            return None
        hits = None if rate.total is None else rate.total - (rate.hits or 0)
        return Estimate(1 - rate.value, 1 - rate.high, 1 - rate.low, hits, rate.total)

    false_negative_rate = None if is_sensitivity_withheld else band_counts.missed
    specificity = estimate_proportion_from_counts(band_counts.healthy[Band.LOW], sum(band_counts.healthy))
    return PerformanceMetrics(
        compute_complement(false_negative_rate),
        specificity,
        None,
        false_negative_rate,
        band_counts.false_alarms,
        calibration_curve,
    )


def _get_validated_performance(model: Model) -> PerformanceMetrics:
    metrics = model.metrics[model.method]
    if model.banding is None or model.form.healthy_index is None:
        return PerformanceMetrics(accuracy=metrics.accuracy)
    curves = metrics.per_class[0].curves if len(model.form.classes) == 2 else None
    return _compute_rates(model.banding.band_counts, curves.calibration if curves else None)


def _compute_observed_performance(
    model: Model, cases: _ScoredCases, is_sensitivity_withheld: bool
) -> PerformanceMetrics:
    """Compute the performance of `model` on the confirmed `cases`."""
    is_confirmed = cases.labels >= 0
    is_evaluable = is_confirmed & (cases.bands != Band.NO_RESULT)
    if model.form.healthy_index is None or not is_confirmed.any():
        return PerformanceMetrics(
            accuracy=estimate_proportion(cases.predicted_classes == cases.labels, is_evaluable, cases.patient_indices)
        )
    is_diseased = cases.labels != model.form.healthy_index
    can_calibrate = is_evaluable.sum() >= MIN_BIN_CASES and 0 < is_diseased[is_evaluable].sum() < is_evaluable.sum()
    # Selecting cases for biopsy by their prediction does not bias the risk at a given prediction, so calibration
    # remains valid.
    calibration_curve = (
        compute_calibration_curve(
            cases.probabilities[is_evaluable], is_diseased[is_evaluable], cases.patient_indices[is_evaluable]
        )
        if can_calibrate
        else None
    )
    return _compute_rates(
        compute_band_counts(
            cases.bands[is_confirmed], is_diseased[is_confirmed].astype(int), 0, cases.patient_indices[is_confirmed]
        ),
        calibration_curve,
        is_sensitivity_withheld,
    )


def _correct_verification_bias(model: Model, cases: _ScoredCases) -> tuple[float, float] | None:
    """Return `(sensitivity, specificity)` corrected for verification bias, after Begg and Greenes (1983).

    Each confirmed case is weighted by the inverse of its band's confirmation rate. Return None if all cases are
    confirmed, a band has no confirmed case, or only one class is confirmed.
    """
    bands = np.where(cases.bands == Band.NO_RESULT, Band.INDETERMINATE, cases.bands)
    is_confirmed = cases.labels >= 0
    total_counts, confirmed_counts = (
        np.bincount(case_bands, minlength=len(Band)) for case_bands in (bands, bands[is_confirmed])
    )
    is_diseased = cases.labels[is_confirmed] != model.form.healthy_index
    is_low = bands[is_confirmed] == Band.LOW
    if (
        (total_counts == confirmed_counts).all()
        or total_counts[confirmed_counts == 0].any()
        or is_diseased.all()
        or not is_diseased.any()
    ):
        return None
    weights = (total_counts / np.maximum(confirmed_counts, 1))[bands[is_confirmed]]
    sensitivity = np.average(~is_low[is_diseased], weights=weights[is_diseased])
    return float(sensitivity), float(np.average(is_low[~is_diseased], weights=weights[~is_diseased]))


def _compare_with_cytologist(model: Model, cases: _ScoredCases) -> dict[tuple[bool, Band], tuple[Estimate | None, ...]]:
    """Return `(model_rate, cytologist_rate)` by `(has_disease, band)`, for confirmed cases with a category.

    Benign cytology counts as low, suspicious or malignant as high, and the rest as indeterminate.
    """
    is_comparable = (cases.labels >= 0) & (cases.categories >= 0)
    is_diseased = cases.labels != model.form.healthy_index
    if model.banding is None or not is_comparable.any():
        return {}
    conditions = [
        cases.categories == CATEGORY_MEANINGS.index(BENIGN),
        cases.categories >= CATEGORY_MEANINGS.index(SUSPICIOUS),
    ]
    cytology_bands = np.select(conditions, [Band.LOW, Band.HIGH], Band.INDETERMINATE)
    bands = np.where(cases.bands == Band.NO_RESULT, Band.INDETERMINATE, cases.bands)
    return {
        (has_disease, band): tuple(
            estimate_proportion(case_bands == band, is_comparable & (is_diseased == has_disease), cases.patient_indices)
            for case_bands in (bands, cytology_bands)
        )
        for has_disease in (True, False)
        for band in RISK_BANDS
    }


def monitor_model(register: Register, model: Model, period: ReportingPeriod | None = None) -> MonitoringResult:
    """Compute the observed and validated performance of `model`, from predictions made before the diagnosis."""
    held_out = register.library.read_results(model.id)
    with register.open_read_transaction() as store:
        training_numbers = _find_training_case_numbers(store, model, held_out)
        cases = _load_scored_cases(store, model, period or ReportingPeriod(), training_numbers)
        drift = compute_drift_history(store, model)
        withdrawn_false_negative_count = count_withdrawn_false_negatives(store, model.id, model.form.healthy_index)
    band_statistics = {
        band: group for band in _BAND_ORDER if (group := _compute_group_statistics(model, cases, cases.bands == band))
    }
    category_statistics = {
        category: group
        for category_index, category in enumerate(CATEGORY_MEANINGS)
        if (group := _compute_group_statistics(model, cases, cases.categories == category_index))
    }
    is_sensitivity_withheld = Band.LOW in band_statistics and band_statistics[Band.LOW].confirmation_rate.value < 0.5
    return MonitoringResult(
        model=model,
        case_count=len(cases.bands),
        confirmed_count=int((cases.labels >= 0).sum()),
        band_statistics=band_statistics,
        category_statistics=category_statistics,
        is_sensitivity_withheld=is_sensitivity_withheld,
        observed=_compute_observed_performance(model, cases, is_sensitivity_withheld),
        validated=_get_validated_performance(model),
        bias_corrected_rates=None
        if is_sensitivity_withheld or model.form.healthy_index is None
        else _correct_verification_bias(model, cases),
        drift=drift,
        cytologist_comparison=_compare_with_cytologist(model, cases),
        withdrawn_false_negative_count=withdrawn_false_negative_count,
        training_case_count=len(training_numbers),
    )
