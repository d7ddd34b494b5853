"""ROC, precision-recall, calibration and decision curves.

Curves are sampled on fixed grids, so that a model file can store them without per-case data. `scores` and `is_positive`
have shape (n_cases,).
"""

import msgspec
import numpy as np
from msgspec import Struct

from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.validation.intervals import Estimate, estimate_proportion
from needlepoint.validation.logistic_regression import compute_logit, fit_unpenalised_logistic

FALSE_POSITIVE_RATE_GRID = np.linspace(0, 1, 121) ** 2  # Densest near zero, where good models differ.
RECALL_GRID = 1 - FALSE_POSITIVE_RATE_GRID[::-1]
THRESHOLD_GRID = np.linspace(0.01, 0.95, 95)
CALIBRATION_EDGES = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.98, np.inf)
MIN_BIN_CASES = 10


class CalibrationCurve(Struct, frozen=True):
    """Mean predicted and observed risk per bin. `slope` and `intercept` are None if they cannot be estimated."""

    predicted: tuple[float, ...] = msgspec.field(name="predicted")
    observed: tuple[Estimate, ...] = msgspec.field(name="observed")
    slope: Estimate | None = msgspec.field(name="slope")
    intercept: Estimate | None = msgspec.field(name="intercept")


class PerformanceCurves(Struct, frozen=True):
    """The curves of one class against the rest."""

    sensitivity: tuple[float, ...] = msgspec.field(name="sensitivity")  # On FALSE_POSITIVE_RATE_GRID.
    precision: tuple[float, ...] = msgspec.field(name="precision")  # On RECALL_GRID.
    net_benefit: tuple[float, ...] = msgspec.field(name="net_benefit")  # On THRESHOLD_GRID.
    calibration: CalibrationCurve = msgspec.field(name="calibration")


def _count_positives_by_threshold(
    scores: FloatArray, is_positive: BoolArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the distinct scores in descending order, and the true and false positive counts with each as threshold."""
    negated_thresholds, ranks = np.unique(-scores, return_inverse=True)
    return -negated_thresholds, np.cumsum(np.bincount(ranks, is_positive)), np.cumsum(np.bincount(ranks, ~is_positive))


def compute_roc_curve(scores: FloatArray, is_positive: BoolArray) -> FloatArray:
    """Return the sensitivity at each point of `FALSE_POSITIVE_RATE_GRID`."""
    _, true_positives, false_positives = _count_positives_by_threshold(scores, is_positive)
    return np.interp(
        FALSE_POSITIVE_RATE_GRID,
        np.r_[0, false_positives / false_positives[-1]],
        np.r_[0, true_positives / true_positives[-1]],
    )


def compute_net_benefit(
    true_positive_fraction: FloatArray | float, false_positive_fraction: FloatArray | float
) -> FloatArray:
    """Return the net benefit (Vickers and Elkin 2006) on `THRESHOLD_GRID`.

    Both arguments are fractions of all cases.
    """
    return true_positive_fraction - false_positive_fraction * THRESHOLD_GRID / (1 - THRESHOLD_GRID)


def compute_treat_all_net_benefit(prevalence: float) -> FloatArray:
    """Return the net benefit on `THRESHOLD_GRID` of classifying every case as disease."""
    return compute_net_benefit(prevalence, 1 - prevalence)


def compute_calibration_curve(
    scores: FloatArray, is_positive: BoolArray, patient_indices: IntArray | None = None
) -> CalibrationCurve:
    """Compute the observed risk per bin, the calibration slope (Cox 1958) and calibration-in-the-large.

    Bins are merged until each has at least `MIN_BIN_CASES` cases.
    """
    predicted = []
    observed = []
    bin_start = -np.inf
    for edge in CALIBRATION_EDGES:
        is_in_bin = (scores >= bin_start) & (scores < edge)
        remaining_count = np.count_nonzero(scores >= edge)
        is_large_enough = is_in_bin.sum() >= MIN_BIN_CASES
        leaves_small_remainder = 0 < remaining_count < MIN_BIN_CASES
        if (
            is_large_enough
            and not leaves_small_remainder
            and (observed_proportion := estimate_proportion(is_positive, is_in_bin, patient_indices))
        ):
            predicted.append(float(scores[is_in_bin].mean()))
            observed.append(observed_proportion)
            bin_start = edge
    log_odds = compute_logit(scores)
    ones = np.ones((len(scores), 1))
    fits = (
        fit_unpenalised_logistic(np.c_[ones, log_odds], is_positive),
        fit_unpenalised_logistic(ones, is_positive, log_odds),
    )
    slope, intercept = (fit.estimate_robust(-1, patient_indices) if fit else None for fit in fits)
    return CalibrationCurve(tuple(predicted), tuple(observed), slope, intercept)


def compute_performance_curves(
    scores: FloatArray, is_positive: BoolArray, patient_indices: IntArray | None
) -> PerformanceCurves:
    """Compute the ROC, precision-recall, decision and calibration curves. `is_positive` must contain both values."""
    thresholds, true_positives, false_positives = _count_positives_by_threshold(scores, is_positive)
    recall_indices = np.searchsorted(true_positives / true_positives[-1], np.maximum(RECALL_GRID, 1e-12))
    threshold_indices = np.searchsorted(-thresholds, -THRESHOLD_GRID, side="right")
    benefit = compute_net_benefit(
        np.r_[0, true_positives][threshold_indices] / len(scores),
        np.r_[0, false_positives][threshold_indices] / len(scores),
    )
    raw_curves = (
        compute_roc_curve(scores, is_positive),
        (true_positives / (true_positives + false_positives))[recall_indices],
        benefit,
    )
    sensitivity, precision, benefits = (tuple(curve.round(4).tolist()) for curve in raw_curves)
    return PerformanceCurves(
        sensitivity, precision, benefits, compute_calibration_curve(scores, is_positive, patient_indices)
    )


def compute_pooled_roc_curve(probabilities: FloatArray, labels: IntArray) -> FloatArray | None:
    """Return the ROC curve of the disease class or, with more than two classes, the micro-average.

    `probabilities` has shape (n_cases, n_classes). Returns None unless there are both positives and negatives.
    """
    is_positive = labels[:, None] == np.arange(probabilities.shape[1])
    evaluated_classes = slice(1, 2) if probabilities.shape[1] == 2 else slice(None)
    scores = probabilities[:, evaluated_classes].ravel()
    is_positive = is_positive[:, evaluated_classes].ravel()
    return compute_roc_curve(scores, is_positive) if 0 < is_positive.sum() < len(is_positive) else None
