"""Held-out performance by number of fields, and the shortest form that is not significantly worse than the full one."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from needlepoint.array_types import FloatArray, IntArray
from needlepoint.methods.settings import BASELINE, Settings
from needlepoint.validation.held_out import HeldOutPredictions
from needlepoint.validation.intervals import Estimate
from needlepoint.validation.metrics import PredictionStatistics, estimate_auc


@dataclass(frozen=True)
class FieldCurvePoint:
    """The held-out performance of a form with one number of fields."""

    field_indices: tuple[int, ...]  # As selected on all cases.
    selection_frequencies: tuple[float, ...]  # Per field, the fraction of folds that also selected it.
    auc: Estimate
    log_loss: Estimate
    auc_difference: Estimate  # This AUC minus that of the full form.

    @property
    def is_within_noise(self) -> bool:
        """Whether the upper limit of `auc_difference` is at least zero."""
        return self.auc_difference.high >= 0


@dataclass(frozen=True)
class FieldCurve:
    """One point per evaluated field count, in ascending order."""

    points: tuple[FieldCurvePoint, ...]
    full_field_count: int
    full_auc: Estimate
    reference_method: str  # Key of the method whose fit on the full form the points are compared with.
    required_field_names: tuple[str, ...]
    excluded_field_names: tuple[str, ...]

    @property
    def suggested_point(self) -> FieldCurvePoint | None:
        """The shortest reduced form that is within noise, if both it and the full form are better than chance."""
        for point in self.points:
            is_better_than_chance = point.auc.low > 0.5 and self.full_auc.low > 0.5
            if point.is_within_noise and is_better_than_chance and len(point.field_indices) < self.full_field_count:
                return point
        return None

    def build_settings(self, base_settings: Settings, field_count: int) -> Settings:
        """Return `base_settings` changed to train on `field_count` fields under this curve's constraints."""
        return structs.replace(
            base_settings,
            max_fields=field_count,
            keep_field=self.required_field_names,
            drop_field=self.excluded_field_names,
        )


def _estimate_auc_difference(
    scores: PredictionStatistics, reference: PredictionStatistics, patient_indices: IntArray | None
) -> Estimate:
    """Estimate the AUC of `scores` minus that of `reference`, paired on the same cases."""
    assert scores.auc is not None
    assert reference.auc is not None
    return (scores.auc - reference.auc).to_estimate(patient_indices)


def build_field_curve(
    held_out: HeldOutPredictions,
    method: str,
    full_field_count: int,
    probabilities_by_count: Mapping[int, FloatArray],
    frequencies_by_count: Mapping[int, Mapping[int, float]],
    required_field_names: tuple[str, ...],
    excluded_field_names: tuple[str, ...],
    sampled_baseline_probabilities: FloatArray | None,
) -> FieldCurve:
    """Build the curve from out-of-fold probabilities (n_cases, n_classes) for each field count.

    `frequencies_by_count` maps each count to the selection frequency of each of its fields.

    The reference is `method` on the full form, unless that is significantly better than logistic regression. A reduced
    logistic fit could then never match it, so logistic regression is the reference, and only the effect of removing
    fields is measured. If the reduced fits were trained on a sample, `sampled_baseline_probabilities` holds the
    predictions of the full regression on the same sample, and is the reference.
    """
    labels = held_out.labels
    patient_indices = held_out.patients
    method_scores, baseline_scores = (
        PredictionStatistics(held_out.risks[reference_method].probabilities, labels)
        for reference_method in (method, BASELINE)
    )
    reference_method, reference = (
        (BASELINE, baseline_scores)
        if _estimate_auc_difference(baseline_scores, method_scores, patient_indices).high < 0
        else (method, method_scores)
    )
    if sampled_baseline_probabilities is not None:
        reference_method = BASELINE
        reference = PredictionStatistics(sampled_baseline_probabilities, labels)

    def estimate_curve_auc(scores: PredictionStatistics) -> Estimate:
        assert scores.auc is not None
        return estimate_auc(scores.auc, int(np.bincount(labels).min()), patient_indices)

    def build_point(field_count: int) -> FieldCurvePoint:
        scores = PredictionStatistics(probabilities_by_count[field_count], labels)
        loss = scores.log_loss.to_estimate(patient_indices, 0.0)
        difference = _estimate_auc_difference(scores, reference, patient_indices)
        return FieldCurvePoint(
            tuple(frequencies_by_count[field_count]),
            tuple(frequencies_by_count[field_count].values()),
            estimate_curve_auc(scores),
            loss,
            difference,
        )

    return FieldCurve(
        tuple(map(build_point, probabilities_by_count)),
        full_field_count,
        estimate_curve_auc(reference),
        reference_method,
        required_field_names,
        excluded_field_names,
    )
