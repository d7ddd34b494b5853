"""Aggregation of held-out predictions into the metrics that a model file may store."""

from collections.abc import Sequence

import msgspec
import numpy as np
from msgspec import Struct

from needlepoint.array_types import BoolArray, IntArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.methods.settings import BASELINE
from needlepoint.validation.bands import BandCounts, Banding, RiskPredictions, compute_band_counts
from needlepoint.validation.held_out import HeldOutPredictions
from needlepoint.validation.intervals import Estimate, estimate_proportion
from needlepoint.validation.metrics import ClassificationMetrics, PredictionStatistics, compute_metrics, estimate_auc

MIN_REPORTED_GROUP_PATIENTS = 5  # No statistic of a smaller group is stored.


class SubgroupMetrics(Struct, frozen=True):
    """The active method's metrics within one level of a subgroup column."""

    column: str = msgspec.field(name="column")
    level: str = msgspec.field(name="level")
    case_count: int = msgspec.field(name="cases")
    accuracy: Estimate | None = msgspec.field(name="accuracy")
    auc: Estimate | None = msgspec.field(name="auc")
    band_counts: BandCounts | None = msgspec.field(name="tally")


class RepeatMetrics(Struct, frozen=True):
    """One method's metrics in one repeat of the cross-validation."""

    accuracy: float = msgspec.field(name="accuracy")
    auc: float | None = msgspec.field(name="auc")
    log_loss: float = msgspec.field(name="log_loss")


def count_patients_per_group(group_indices: IntArray, patient_indices: IntArray | None) -> IntArray:
    """Return the number of distinct patients in each group, shape (n_groups,), from `group_indices` (n_cases,)."""
    if patient_indices is None:
        return np.bincount(group_indices)
    group_patient_pairs = np.unique(np.c_[group_indices, patient_indices], axis=0)
    return np.bincount(group_patient_pairs[:, 0])


def compute_metrics_by_method(
    held_out: HeldOutPredictions, job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> dict[str, ClassificationMetrics]:
    """Return every method's metrics by key, with their differences from logistic regression."""
    baseline = PredictionStatistics(held_out.risks[BASELINE].probabilities, held_out.labels)
    metrics_by_method = {}
    for method_key, risks in held_out.risks.items():
        job_context.raise_if_cancelled()
        statistics = PredictionStatistics(risks.probabilities, held_out.labels)
        metrics_by_method[method_key] = compute_metrics(
            statistics, held_out.patients, None if method_key == BASELINE else baseline
        )
    return metrics_by_method


def compute_repeat_metrics(repeats: Sequence[RiskPredictions], labels: IntArray) -> tuple[RepeatMetrics, ...]:
    """Return the metrics of each repeat separately. Averaging predictions over repeats would be optimistic."""
    repeat_statistics = (PredictionStatistics(risks.probabilities, labels) for risks in repeats)
    return tuple(
        RepeatMetrics(
            statistics.accuracy.value, statistics.auc.value if statistics.auc else None, statistics.log_loss.value
        )
        for statistics in repeat_statistics
    )


def compute_subgroup_metrics(
    held_out: HeldOutPredictions, method: str, banding: Banding | None
) -> tuple[SubgroupMetrics, ...]:
    """Return the metrics of `method` in each subgroup level with at least `MIN_REPORTED_GROUP_PATIENTS` patients."""
    bands = held_out.assign_bands(method, banding)
    healthy_class = held_out.healthy

    def compute_level_metrics(column: str, level: str, is_in_level: BoolArray) -> SubgroupMetrics:
        labels = held_out.labels[is_in_level]
        patient_indices = None if held_out.patients is None else held_out.patients[is_in_level]
        statistics = PredictionStatistics(held_out.risks[method].probabilities[is_in_level], labels)
        smallest_class_size = int(np.unique(labels, return_counts=True)[1].min())
        return SubgroupMetrics(
            column=column,
            level=level,
            case_count=len(labels),
            accuracy=estimate_proportion(
                statistics.predicted_labels == labels, np.ones(len(labels), bool), patient_indices
            ),
            auc=estimate_auc(statistics.auc, smallest_class_size, patient_indices) if statistics.auc else None,
            band_counts=None
            if healthy_class is None
            else compute_band_counts(bands[is_in_level], labels, healthy_class, patient_indices),
        )

    return tuple(
        compute_level_metrics(
            subgroup_column.name, subgroup_column.levels[level], subgroup_column.level_indices == level
        )
        for subgroup_column in held_out.subgroup_columns
        for level in np.flatnonzero(
            count_patients_per_group(subgroup_column.level_indices, held_out.patients) >= MIN_REPORTED_GROUP_PATIENTS
        )
    )
