"""Charts of a model's performance."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from needlepoint.gui.plots.chart import Chart, Series, SeriesValues
from needlepoint.messages.formatting import capitalize_first_letter
from needlepoint.methods.catalogue import BASELINE, METHOD_NAMES
from needlepoint.models.model import Model
from needlepoint.presentation.models.feature_reduction_summary import describe_reference_model
from needlepoint.presentation.models.model_statements import VariableCurve
from needlepoint.presentation.models.terminology import format_coefficient_estimate, format_score_estimate
from needlepoint.validation.curves import (
    FALSE_POSITIVE_RATE_GRID,
    RECALL_GRID,
    THRESHOLD_GRID,
    CalibrationCurve,
    PerformanceCurves,
    compute_treat_all_net_benefit,
)
from needlepoint.validation.field_curve import FieldCurve
from needlepoint.validation.metrics import ClassificationMetrics

UNIT_INTERVAL = (0.0, 1.0)
UNIT_SQUARE_CHART = Chart("", "", x_range=UNIT_INTERVAL, y_range=UNIT_INTERVAL, square=True)
ROC_CHART = replace(UNIT_SQUARE_CHART, title="ROC curve", x_label="1 − specificity", y_label="Sensitivity")
NamedCurves = Sequence[tuple[str, PerformanceCurves, str | int]]


def build_roc_series(lines: Sequence[tuple[str, SeriesValues, str | int]]) -> list[Series]:
    """Return the chance diagonal and a ROC curve for each (name, sensitivity, colour) in `lines`.

    Each sensitivity array has one value per point of the false-positive-rate grid.
    """
    curves = [
        Series(name, np.r_[0, FALSE_POSITIVE_RATE_GRID], np.r_[0, sensitivity], colour=colour)
        for name, sensitivity, colour in lines
    ]
    return [Series("Chance", UNIT_INTERVAL, UNIT_INTERVAL, "guide", "faint"), *curves]


def build_calibration_chart(name: str, calibration: CalibrationCurve) -> Chart:
    """Return the chart of observed against predicted risk.

    Both axes end just after the largest value, so that the points of a rare disease are not crowded into a corner.
    """
    observed = calibration.observed
    predicted = calibration.predicted
    interval_bounds = [bound for estimate in observed for bound in (estimate.low, estimate.high)]
    axis_range = (0.0, min(1.0, math.ceil(10 * max(0.01, *interval_bounds, *predicted, 0)) / 10))
    series = [
        Series("Ideal", axis_range, axis_range, "guide", "faint"),
        Series("95% interval", np.repeat(predicted, 2), interval_bounds, "whiskers"),
        Series(f"{name}, with 95% intervals", predicted, [estimate.value for estimate in observed], "points"),
    ]
    slope, intercept = map(format_coefficient_estimate, (calibration.slope, calibration.intercept))
    note = f"Do the risks come true? Slope {slope}, ideally 1. Intercept {intercept}, ideally 0."
    return Chart(
        "Calibration", note, "Predicted risk", "Observed proportion", series, axis_range, axis_range, square=True
    )


def _build_decision_chart(named_curves: NamedCurves, prevalence: float) -> Chart:
    """Return the decision curve chart, with the net benefit of each model against treating all or none."""
    series = [
        Series("Treat all", THRESHOLD_GRID, compute_treat_all_net_benefit(prevalence), "dashed", "faint"),
        Series("Treat none", UNIT_INTERVAL, (0, 0), "guide", "faint"),
        *(Series(name, THRESHOLD_GRID, curves.net_benefit, colour=colour) for name, curves, colour in named_curves),
    ]
    note = "The model is worth using at the thresholds where its line is highest."
    return Chart(
        "Decision curve",
        note,
        "Threshold probability",
        "Net benefit",
        series,
        UNIT_INTERVAL,
        (-prevalence / 8, prevalence * 1.05),
    )


def build_curve_charts(
    metrics_by_method: Mapping[str, ClassificationMetrics], method: str, class_position: int = 0
) -> list[Chart]:
    """Return the ROC, precision-recall, calibration and decision charts of `method` and logistic regression.

    `class_position` is an index into `per_class`. The list is empty if that class has no curves.
    """
    colours: dict[str, str | int] = {BASELINE: 4, method: 0}
    named_curves = [
        (METHOD_NAMES[key], curves, colour)
        for key, colour in colours.items()
        if (curves := metrics_by_method[key].per_class[class_position].curves)
    ]
    if not named_curves:
        return []
    confusion = metrics_by_method[method].confusion
    prevalence = sum(confusion[metrics_by_method[method].per_class[class_position].label]) / sum(map(sum, confusion))
    auc_texts = {
        METHOD_NAMES[key]: format_score_estimate(metrics_by_method[key].per_class[class_position].auc)
        for key in colours
    }
    roc_lines = build_roc_series(
        [(f"{name}, AUC {auc_texts[name]}", curves.sensitivity, colour) for name, curves, colour in named_curves]
    )
    precision_lines = [
        Series(name, RECALL_GRID, curves.precision, colour=colour) for name, curves, colour in named_curves
    ]
    return [
        replace(ROC_CHART, note="Nearer the top left is better. The AUC has its 95% interval.", series=roc_lines),
        replace(
            UNIT_SQUARE_CHART,
            title="Precision and recall",
            note="How many calls are right, as more of the cases are found. Nearer the top right is better.",
            x_label="Recall (sensitivity)",
            y_label="Precision (PPV)",
            series=[Series("Chance", UNIT_INTERVAL, (prevalence, prevalence), "guide", "faint"), *precision_lines],
        ),
        build_calibration_chart(named_curves[-1][0], named_curves[-1][1].calibration),
        _build_decision_chart(named_curves, prevalence),
    ]


def build_partial_effect_chart(curve: VariableCurve) -> Chart:
    """Return the chart of one variable's partial effect in MARS."""
    series = [
        Series(name, curve.values, probabilities, "points" if curve.levels else "line", colour)
        for colour, (name, probabilities) in enumerate(curve.probabilities.items())
    ]
    note = "MARS's partial effect of this field, from a baseline of 50%. The height is not a patient's risk."
    axis_range = (-0.5, len(curve.levels) - 0.5) if curve.levels else None
    return Chart(
        "One field's effect",
        note,
        curve.label,
        "Probability",
        series,
        axis_range,
        UNIT_INTERVAL,
        curve.levels,
        percent="y",
    )


def build_field_count_chart(model: Model, curve: FieldCurve) -> Chart:
    """Return the chart of held-out AUC against the number of fields."""
    field_counts = [len(point.field_indices) for point in curve.points]
    auc_estimates = [point.auc for point in curve.points]
    x_range = (0, field_counts[-1] + 1)
    interval_bounds = [bound for estimate in auc_estimates for bound in (estimate.low, estimate.high)]
    series = [
        Series(
            capitalize_first_letter(describe_reference_model(model, curve)),
            x_range,
            [curve.full_auc.value] * 2,
            "dashed",
            "faint",
        ),
        Series("95% interval", np.repeat(field_counts, 2), interval_bounds, "whiskers", "faint"),
    ]
    for name, is_within_noise, colour in (("Worse", False, "muted"), ("Within noise", True, 0)):
        if points := [point for point in curve.points if point.is_within_noise is is_within_noise]:
            series.append(
                Series(
                    name,
                    [len(point.field_indices) for point in points],
                    [point.auc.value for point in points],
                    "points",
                    colour,
                )
            )
    if suggested := curve.suggested_point:
        series.append(Series("Suggested", [len(suggested.field_indices)], [suggested.auc.value], "mark", 1))
    note = "Each fold chose its own fields. Noise is judged on the same cases, so it is narrower than these intervals."
    return Chart("Performance by number of fields", note, "Number of fields", "AUC", series, x_range)
