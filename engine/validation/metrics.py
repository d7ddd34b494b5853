"""Classification metrics of one method, with confidence intervals."""

import msgspec
import numpy as np
from msgspec import Struct

from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.validation.curves import PerformanceCurves, compute_performance_curves
from needlepoint.validation.intervals import (
    Estimate,
    Statistic,
    compute_auc_statistic,
    compute_mean_statistic,
    compute_wilson_interval,
    estimate_proportion,
)


class PerClassMetrics(Struct, frozen=True):
    """One-versus-rest metrics of class `label`, with each case assigned its most probable class.

    A metric is None if its denominator is zero.
    """

    label: int = msgspec.field(name="label")
    sensitivity: Estimate | None = msgspec.field(name="sensitivity")
    specificity: Estimate | None = msgspec.field(name="specificity")
    ppv: Estimate | None = msgspec.field(name="ppv")
    npv: Estimate | None = msgspec.field(name="npv")
    f_measure: Estimate | None = msgspec.field(name="f_measure")
    auc: Estimate | None = msgspec.field(name="auc")
    curves: PerformanceCurves | None = msgspec.field(name="curves")


class MetricDifferences(Struct, frozen=True):
    """A method's metrics minus those of logistic regression on the same cases."""

    accuracy: Estimate = msgspec.field(name="accuracy")
    log_loss: Estimate = msgspec.field(name="log_loss")
    auc: Estimate | None = msgspec.field(name="auc")


class ClassificationMetrics(Struct, frozen=True):
    """One method's metrics on held-out cases."""

    accuracy: Estimate = msgspec.field(name="accuracy")
    error: Estimate = msgspec.field(name="error")
    auc: Estimate | None = msgspec.field(name="auc")  # The macro-average if there are more than two classes.
    brier: Estimate = msgspec.field(name="brier")
    log_loss: Estimate = msgspec.field(name="log_loss")
    # Indexed by [true class][predicted class].
    confusion: tuple[tuple[int, ...], ...] = msgspec.field(name="confusion")
    # Only the disease class if there are two classes.
    per_class: tuple[PerClassMetrics, ...] = msgspec.field(name="per_class")
    versus_baseline: MetricDifferences | None = msgspec.field(name="versus_baseline")

    @property
    def is_better_than_chance(self) -> bool:
        """Whether the lower confidence limit of the AUC exceeds 0.5."""
        return self.auc is not None and self.auc.low > 0.5


def predict_class_index(probabilities: FloatArray) -> IntArray:
    """Return the most probable class (n_cases,) from `probabilities` (n_cases, n_classes).

    A tie goes to the higher index, so that a probability of 0.5 is not classified as benign.
    """
    return probabilities.shape[1] - 1 - probabilities[:, ::-1].argmax(axis=1)


def estimate_auc(auc: Statistic, smallest_class_size: int, patient_indices: IntArray | None) -> Estimate:
    """Return `auc` with DeLong's interval.

    The variance is zero under perfect separation, so Wilson's interval on `smallest_class_size` is used then.
    """
    if not auc.influence.any():
        return Estimate(auc.value, *compute_wilson_interval(auc.value, smallest_class_size))
    return auc.to_estimate(patient_indices, 0.0, 1.0)


def compute_predictive_values(
    sensitivity: float, specificity: float, prevalence: float
) -> tuple[float | None, float | None]:
    """Return the positive and negative predictive values at `prevalence`, each None if it is undefined."""
    true_positive_fraction = sensitivity * prevalence
    true_negative_fraction = specificity * (1 - prevalence)
    positive_fraction = true_positive_fraction + (1 - specificity) * (1 - prevalence)
    ppv = true_positive_fraction / positive_fraction if positive_fraction > 0 else None
    npv = true_negative_fraction / (1 - positive_fraction) if positive_fraction < 1 else None
    return ppv, npv


class PredictionStatistics:
    """The statistics that several metrics share, from `probabilities` (n_cases, n_classes) and `labels` (n_cases,)."""

    def __init__(self, probabilities: FloatArray, labels: IntArray) -> None:
        self.probabilities = probabilities
        self.labels = labels
        class_count = probabilities.shape[1]
        self.evaluated_classes = range(class_count) if class_count > 2 else range(1, 2)
        self.predicted_labels = predict_class_index(probabilities)
        self.accuracy = compute_mean_statistic((self.predicted_labels == labels).astype(float))
        self.log_loss = compute_mean_statistic(
            -np.log(np.maximum(probabilities[np.arange(len(labels)), labels], 1e-15))
        )
        self.auc_by_class = {
            label: compute_auc_statistic(probabilities[:, label], labels == label)
            for label in self.evaluated_classes
            if 0 < np.count_nonzero(labels == label) < len(labels)
        }
        self.auc: Statistic | None = None
        if class_aucs := list(self.auc_by_class.values()):
            self.auc = Statistic(
                float(np.mean([class_auc.value for class_auc in class_aucs])),
                np.mean([class_auc.influence for class_auc in class_aucs], axis=0),
            )


def _estimate_f_measure(
    is_positive: BoolArray, is_predicted_positive: BoolArray, patient_indices: IntArray | None
) -> Estimate | None:
    # F = 2J / (1 + J) increases with the Jaccard index J, so the interval of J maps to that of F.
    jaccard_index = estimate_proportion(
        is_positive & is_predicted_positive, is_positive | is_predicted_positive, patient_indices
    )
    if jaccard_index is None:
        return None
    value, low, high = (
        2 * jaccard_value / (1 + jaccard_value)
        for jaccard_value in (jaccard_index.value, jaccard_index.low, jaccard_index.high)
    )
    return Estimate(value, low, high)


def _compute_class_metrics(
    statistics: PredictionStatistics, label: int, patient_indices: IntArray | None
) -> PerClassMetrics:
    is_positive = statistics.labels == label
    is_predicted_positive = statistics.predicted_labels == label
    auc = statistics.auc_by_class.get(label)
    return PerClassMetrics(
        label=label,
        sensitivity=estimate_proportion(is_predicted_positive, is_positive, patient_indices),
        specificity=estimate_proportion(~is_predicted_positive, ~is_positive, patient_indices),
        ppv=estimate_proportion(is_positive, is_predicted_positive, patient_indices),
        npv=estimate_proportion(~is_positive, ~is_predicted_positive, patient_indices),
        f_measure=_estimate_f_measure(is_positive, is_predicted_positive, patient_indices),
        auc=estimate_auc(auc, int(min(is_positive.sum(), (~is_positive).sum())), patient_indices) if auc else None,
        curves=compute_performance_curves(statistics.probabilities[:, label], is_positive, patient_indices)
        if auc
        else None,
    )


def compute_metrics(
    statistics: PredictionStatistics,
    patient_indices: IntArray | None = None,
    baseline: PredictionStatistics | None = None,
) -> ClassificationMetrics:
    """Compute all metrics of one method, with paired differences from `baseline` if it is given."""
    labels = statistics.labels
    class_count = statistics.probabilities.shape[1]
    is_correct = statistics.predicted_labels == labels
    all_cases = np.ones(len(labels), bool)
    accuracy = estimate_proportion(is_correct, all_cases, patient_indices)
    error = estimate_proportion(~is_correct, all_cases, patient_indices)
    assert accuracy is not None
    assert error is not None
    squared_errors = (statistics.probabilities - np.eye(class_count)[labels]) ** 2
    confusion = np.bincount(labels * class_count + statistics.predicted_labels, minlength=class_count**2).reshape(
        class_count, class_count
    )
    class_sizes = confusion.sum(axis=1)
    differences = None
    if baseline:
        differences = MetricDifferences(
            accuracy=(statistics.accuracy - baseline.accuracy).to_estimate(patient_indices),
            log_loss=(statistics.log_loss - baseline.log_loss).to_estimate(patient_indices),
            auc=(statistics.auc - baseline.auc).to_estimate(patient_indices)
            if statistics.auc and baseline.auc
            else None,
        )
    return ClassificationMetrics(
        accuracy=accuracy,
        error=error,
        auc=estimate_auc(statistics.auc, int(class_sizes[class_sizes > 0].min()), patient_indices)
        if statistics.auc
        else None,
        brier=compute_mean_statistic(squared_errors[:, statistics.evaluated_classes].sum(axis=1)).to_estimate(
            patient_indices, 0.0
        ),
        log_loss=statistics.log_loss.to_estimate(patient_indices, 0.0),
        confusion=tuple(map(tuple, confusion.tolist())),
        per_class=tuple(
            _compute_class_metrics(statistics, label, patient_indices) for label in statistics.evaluated_classes
        ),
        versus_baseline=differences,
    )
