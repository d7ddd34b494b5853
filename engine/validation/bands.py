"""The low, indeterminate and high risk bands: fitting their cut-offs, assigning cases and counting errors."""

import math
from collections.abc import Iterable
from enum import IntEnum

import msgspec
import numpy as np
from msgspec import Struct, structs

from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.errors import InputError
from needlepoint.messages.training import TrainingMessage
from needlepoint.validation.intervals import Estimate, estimate_proportion

CUTOFF_GRID_STEPS = 1000  # Cut-offs are multiples of 0.1%, the precision with which risks are displayed.


class Band(IntEnum):
    """The risk band of a prediction. A model without a healthy class reports `NO_BAND` with its probabilities."""

    LOW = 0
    INDETERMINATE = 1
    HIGH = 2
    NO_RESULT = 3
    NO_BAND = 4

    @property
    def display_name(self) -> str:
        """The band's name in exported files and messages; empty for `NO_BAND`."""
        return "" if self is Band.NO_BAND else self.name.lower().replace("_", " ")


RISK_BANDS = (Band.LOW, Band.INDETERMINATE, Band.HIGH)


class BandRule(Struct, frozen=True):
    """The rule that determines the cut-offs.

    A risk under `low` is low, and a risk from `high` up is high. If `sensitivity` is set, the low cut-off is reduced
    until that fraction of each disease class lies above it.
    """

    low: float = msgspec.field(name="low")
    high: float = msgspec.field(name="high")
    sensitivity: float | None = msgspec.field(name="sensitivity", default=None)

    def __post_init__(self) -> None:
        if not 0 <= self.low <= self.high < 1:
            raise InputError(TrainingMessage.CUTOFFS_OUT_OF_RANGE, low=self.low, high=self.high)
        if self.sensitivity is not None and not 0 < self.sensitivity <= 1:
            raise InputError(TrainingMessage.SENSITIVITY_OUT_OF_RANGE, sensitivity=self.sensitivity)


class RiskPredictions(Struct, frozen=True):
    """One method's predictions before cut-offs are applied, including those of cases that get no result.

    Every attribute except `probabilities` has shape (n_cases,).
    """

    probabilities: np.ndarray = msgspec.field(name="probabilities")  # (n_cases, n_classes)
    # Of disease or, without a healthy class, of the most probable class.
    probability: np.ndarray = msgspec.field(name="probability")
    # The range of `probability` over plausible values of the missing fields.
    min_probability: np.ndarray = msgspec.field(name="lowest")
    max_probability: np.ndarray = msgspec.field(name="highest")
    is_rejected: np.ndarray = msgspec.field(name="stopped")  # An input check prevents a result.
    is_atypical: np.ndarray = msgspec.field(name="atypical")  # The case is unlike the healthy training cases.

    def assign_bands(self, cutoffs: tuple[FloatArray | float, float] | None) -> IntArray:
        """Return each case's `Band` value, shape (n_cases,).

        `cutoffs` is (low, high), where low can have shape (n_cases,), or None for a model without bands. A case is low
        or high only if its whole probability range is, and an atypical case is never low.
        """
        if cutoffs is None:
            return np.where(self.is_rejected, Band.NO_RESULT, Band.NO_BAND)
        bands = assign_bands_by_cutoffs(self.max_probability, *cutoffs)
        is_uncertain = (bands != assign_bands_by_cutoffs(self.min_probability, *cutoffs)) | (
            self.is_atypical & (bands == Band.LOW)
        )
        return np.where(self.is_rejected, Band.NO_RESULT, np.where(is_uncertain, Band.INDETERMINATE, bands))

    def select_cases(self, case_indices: IntArray) -> "RiskPredictions":
        """Return the predictions of the cases in `case_indices`."""
        return RiskPredictions(*(array[case_indices] for array in structs.astuple(self)))

    @classmethod
    def concatenate(cls, batches: Iterable["RiskPredictions"]) -> "RiskPredictions":
        """Concatenate `batches` along the case axis."""
        arrays_by_attribute = zip(*map(structs.astuple, batches), strict=True)
        return cls(*map(np.concatenate, arrays_by_attribute))


class CutoffRates(Struct, frozen=True):
    """The performance of one cut-off as a binary test. A rate is None if its denominator is zero."""

    sensitivity: Estimate | None = msgspec.field(name="sensitivity")
    specificity: Estimate | None = msgspec.field(name="specificity")
    ppv: Estimate | None = msgspec.field(name="ppv")
    npv: Estimate | None = msgspec.field(name="npv")


class BandCounts(Struct, frozen=True):
    """The case counts and error rates of the bands. `disease` and `healthy` are counts indexed by `Band`."""

    disease: tuple[int, ...] = msgspec.field(name="disease")
    healthy: tuple[int, ...] = msgspec.field(name="healthy")
    missed: Estimate | None = msgspec.field(name="missed")  # The proportion of disease cases classified as low.
    # The proportion of healthy cases classified as high.
    false_alarms: Estimate | None = msgspec.field(name="false_alarms")
    # The proportion of cases that are indeterminate or have no result.
    undecided: Estimate | None = msgspec.field(name="undecided")
    # `missed` by class index; empty with fewer than two disease classes.
    missed_by_class: dict[int, Estimate] = msgspec.field(name="missed_by_class")
    # None in release 0.1. Read it through `cutoffs.get_cutoff_rates`.
    rates: tuple[CutoffRates, CutoffRates] | None = msgspec.field(name="rates", default=None)


class Banding(Struct, frozen=True):
    """A rule, the cut-offs fitted by it, and their cross-fitted band counts."""

    rule: BandRule = msgspec.field(name="rule")
    low: float = msgspec.field(name="low")
    high: float = msgspec.field(name="high")
    band_counts: BandCounts = msgspec.field(name="tally")

    @property
    def cutoffs(self) -> tuple[float, float]:
        """The (low, high) cut-offs."""
        return self.low, self.high


def compute_disease_risk(probabilities: FloatArray, healthy_class: int) -> FloatArray:
    """Sum `probabilities` (..., n_classes) over every class except `healthy_class`, giving shape (...)."""
    return np.delete(probabilities, healthy_class, axis=-1).sum(axis=-1)


def compute_reported_probability(
    healthy_class: int | None, probabilities: FloatArray, predicted_class: IntArray | int
) -> FloatArray:
    """Return the probability that a result reports, from `probabilities` (..., n_classes).

    This is the disease risk or, if `healthy_class` is None, the probability of `predicted_class`.
    """
    if healthy_class is not None:
        return compute_disease_risk(probabilities, healthy_class)
    is_predicted_class = np.arange(probabilities.shape[-1]) == np.asarray(predicted_class)[..., None]
    return np.sum(probabilities * is_predicted_class, axis=-1)


def build_default_rule(prevalence: float) -> BandRule:
    """Return the default rule for a disease with this `prevalence`.

    The low cut-off decreases with the prevalence, because a fixed 5% would classify much of a rare disease as low.
    """
    return BandRule(low=_round_down_to_grid(min(0.05, prevalence / 5)), high=0.9, sensitivity=0.98)


def build_rule_with_cutoff(banding: Banding, cutoff_index: int, risk: float) -> BandRule:
    """Return a rule with the low (`cutoff_index` 0) or high (1) cut-off set to `risk`.

    Setting the high cut-off preserves the sensitivity target, so a fitted low cut-off is still cross-fitted.
    """
    if not cutoff_index:
        return BandRule(risk, banding.high)
    return BandRule(max(banding.low, min(banding.rule.low, risk)), risk, banding.rule.sensitivity)


def override_rule(current_rule: BandRule, low: float | None, high: float | None, sensitivity: float | None) -> BandRule:
    """Return `current_rule` with the arguments that are not None applied.

    `low` without `sensitivity` fixes the low cut-off; with `sensitivity` it is an upper bound.
    """
    high = current_rule.high if high is None else high
    if low is None and sensitivity is None:
        return BandRule(min(current_rule.low, high), high, current_rule.sensitivity)
    return BandRule(high if low is None else low, high, sensitivity)


def build_rule_with_clamped_cutoff(banding: Banding, cutoff_index: int, risk: float) -> BandRule:
    """Return the rule after the low (`cutoff_index` 0) or high (1) cut-off is dragged to `risk`.

    `risk` is clamped to the valid range, and so that the cut-offs do not cross.
    """
    risk = min(max(risk, 0.0), 1 - 1 / CUTOFF_GRID_STEPS)
    return build_rule_with_cutoff(
        banding, cutoff_index, max(risk, banding.low) if cutoff_index else min(risk, banding.high)
    )


def _round_down_to_grid(risk: float) -> float:
    return math.floor(risk * CUTOFF_GRID_STEPS + 1e-9) / CUTOFF_GRID_STEPS


def _fit_class_low_cutoff(rule: BandRule, disease_risks: FloatArray) -> float:
    """Return the low cut-off for one disease class, from the risks of its n cases.

    As in conformal prediction (Vovk et al. 2005), a new case falls under the k-th lowest risk with probability k / (n +
    1). Unlike there, the cut-off is extrapolated if k is 0.
    """
    if rule.sensitivity is None:
        return _round_down_to_grid(rule.low)
    miss_budget = (1 - rule.sensitivity) * (len(disease_risks) + 1)
    if allowed_misses := min(len(disease_risks), math.floor(miss_budget + 1e-9)):
        cutoff = np.partition(disease_risks, allowed_misses - 1)[allowed_misses - 1]
    else:
        # There are too few cases to allow one miss. Under the lowest risk, the miss rate falls roughly in proportion to
        # the risk. So small a sample can also lack difficult cases entirely, so the upper bound is halved.
        cutoff = min(disease_risks.min() * min(miss_budget or 0.5, 0.5), rule.low / 2)
    return _round_down_to_grid(min(rule.low, float(cutoff)))


def assign_bands_by_cutoffs(risk: FloatArray, low: FloatArray | float, high: float) -> IntArray:
    """Return the `Band` value of each element of `risk` (n_cases,). `low` is a scalar or has the same shape."""
    return (risk >= low).astype(int) + (risk >= high)


def compute_cutoff_rates(
    bands: IntArray, is_diseased: BoolArray, patient_indices: IntArray | None
) -> tuple[CutoffRates, CutoffRates]:
    """Return the rates at the low and at the high cut-off, from `bands` and `is_diseased` (n_cases,).

    A case that is indeterminate or has no result is positive at the low cut-off and negative at the high one.
    """
    low_rates, high_rates = (
        CutoffRates(
            sensitivity=estimate_proportion(is_positive, is_diseased, patient_indices),
            specificity=estimate_proportion(~is_positive, ~is_diseased, patient_indices),
            ppv=estimate_proportion(is_diseased, is_positive, patient_indices),
            npv=estimate_proportion(~is_diseased, ~is_positive, patient_indices),
        )
        for is_positive in (bands != Band.LOW, bands == Band.HIGH)
    )
    return low_rates, high_rates


def compute_band_counts(
    bands: IntArray, labels: IntArray, healthy_class: int, patient_indices: IntArray | None = None
) -> BandCounts:
    """Count `bands` (n_cases,) against the true `labels` (n_cases,)."""
    is_diseased = labels != healthy_class
    is_low = bands == Band.LOW
    disease_classes = np.unique(labels[is_diseased]).tolist()
    missed_by_class = {
        label: estimate_proportion(is_low, labels == label, patient_indices)
        for label in disease_classes
        if len(disease_classes) > 1
    }
    return BandCounts(
        disease=tuple(np.bincount(bands[is_diseased], minlength=Band.NO_RESULT + 1).tolist()),
        healthy=tuple(np.bincount(bands[~is_diseased], minlength=Band.NO_RESULT + 1).tolist()),
        missed=estimate_proportion(is_low, is_diseased, patient_indices),
        false_alarms=estimate_proportion(bands == Band.HIGH, ~is_diseased, patient_indices),
        undecided=estimate_proportion(~is_low & (bands != Band.HIGH), np.ones_like(is_diseased), patient_indices),
        missed_by_class={label: miss_rate for label, miss_rate in missed_by_class.items() if miss_rate},
        rates=compute_cutoff_rates(bands, is_diseased, patient_indices),
    )


def _fit_low_cutoff(rule: BandRule, risk: FloatArray, labels: IntArray, healthy_class: int) -> float:
    """Return the minimum of the disease classes' low cut-offs.

    The rule is applied per class, because pooling would let the common diseases mask the misses of a rare one.
    """
    disease_classes = np.unique(labels[labels != healthy_class])
    if not len(disease_classes):
        return _round_down_to_grid(rule.low)
    # Regardless of the rule, a risk above the prevalence or above 0.5 is never low.
    ceiling = _round_down_to_grid(min(0.5, float(np.mean(labels != healthy_class))))
    return min(ceiling, *(_fit_class_low_cutoff(rule, risk[labels == label]) for label in disease_classes))


def assign_cross_fitted_bands(
    rule: BandRule, risks: RiskPredictions, labels: IntArray, healthy_class: int, fold_indices: IntArray
) -> IntArray:
    """Return each case's band, shape (n_cases,), using a low cut-off that was fitted on the other folds."""
    training_masks = (fold_indices != fold for fold in range(fold_indices.max() + 1))
    low_cutoffs = np.array(
        [
            _fit_low_cutoff(rule, risks.probability[is_training], labels[is_training], healthy_class)
            for is_training in training_masks
        ]
    )
    return risks.assign_bands((low_cutoffs[fold_indices], _round_down_to_grid(rule.high)))


def fit_banding(
    rule: BandRule,
    risks: RiskPredictions,
    labels: IntArray,
    healthy_class: int,
    fold_indices: IntArray,
    patient_indices: IntArray | None = None,
) -> Banding:
    """Fit the cut-offs on all cases, and compute cross-fitted band counts."""
    band_counts = compute_band_counts(
        assign_cross_fitted_bands(rule, risks, labels, healthy_class, fold_indices),
        labels,
        healthy_class,
        patient_indices,
    )
    return Banding(
        rule,
        _fit_low_cutoff(rule, risks.probability, labels, healthy_class),
        _round_down_to_grid(rule.high),
        band_counts,
    )
