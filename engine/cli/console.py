"""Command-line output: JSON, plain text and the progress bar."""

import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click
import msgspec

from needlepoint.api.model import Evaluation
from needlepoint.concurrency.job_context import JobContext, ProgressEvent
from needlepoint.findings import Finding
from needlepoint.methods.catalogue import METHOD_NAMES
from needlepoint.models.model import Model
from needlepoint.presentation.models.model_statements import (
    describe_baseline_comparison,
    describe_dropped_fields,
    describe_lineage,
    describe_short_form,
    describe_single_field_checks,
    list_cautions_not_in_verdict,
)
from needlepoint.presentation.models.report_tables import build_cutoffs_table, flatten_cell
from needlepoint.presentation.models.terminology import format_proportion_estimate, format_score_estimate
from needlepoint.presentation.models.validation_summary import summarize_validation
from needlepoint.presentation.models.verdict import evaluate_fitness_for_use
from needlepoint.validation.bands import Band, BandCounts
from needlepoint.validation.cutoffs import compute_cutoff_metrics, get_cutoff_rates
from needlepoint.validation.intervals import Estimate
from needlepoint.validation.metrics import ClassificationMetrics, PerClassMetrics

PROGRESS_BAR_STEPS = 200


@contextmanager
def show_progress_bar(label: str) -> Iterator[JobContext]:
    """Show a progress bar on stderr, and yield a `JobContext` whose progress events advance it."""
    bar: Any
    with click.progressbar(length=PROGRESS_BAR_STEPS, label=label, file=sys.stderr) as bar:

        def on_event(event: object) -> None:
            if isinstance(event, ProgressEvent) and (steps := int(event.fraction * PROGRESS_BAR_STEPS) - bar.pos) > 0:
                bar.update(steps)

        yield JobContext(on_event)


def _serialize_estimates(estimates: Mapping[str, Estimate | None]) -> dict[str, Any]:
    """Return each estimate's value by name, and their bounds under "intervals". Infinity becomes None, for JSON."""

    def replace_non_finite(value: float) -> float | None:
        return value if math.isfinite(value) else None

    values: dict[str, Any] = {
        name: estimate and replace_non_finite(estimate.value) for name, estimate in estimates.items()
    }
    return values | {
        "intervals": {
            name: [replace_non_finite(estimate.low), replace_non_finite(estimate.high)]
            for name, estimate in estimates.items()
            if estimate
        }
    }


def _collect_class_estimates(class_metrics: PerClassMetrics) -> dict[str, Estimate | None]:
    return {
        name: getattr(class_metrics, name) for name in ("sensitivity", "specificity", "ppv", "npv", "f_measure", "auc")
    }


def _build_method_json(model: Model, metrics: ClassificationMetrics) -> dict[str, Any]:
    """Return one method's metrics: with the calibration for two classes, or under "per_class" for more."""
    overall_estimates = {name: getattr(metrics, name) for name in ("accuracy", "error", "auc", "brier", "log_loss")}
    if len(metrics.per_class) > 1:
        content = _serialize_estimates(overall_estimates) | {
            "per_class": {
                model.form.classes[class_metrics.label]: _serialize_estimates(_collect_class_estimates(class_metrics))
                for class_metrics in metrics.per_class
            }
        }
    else:
        curves = metrics.per_class[0].curves
        calibration_estimates = {
            "calibration_slope": curves.calibration.slope if curves else None,
            "calibration_intercept": curves.calibration.intercept if curves else None,
        }
        content = _serialize_estimates(
            overall_estimates | _collect_class_estimates(metrics.per_class[0]) | calibration_estimates
        )
    return content | {"confusion": metrics.confusion, "versus_logistic": metrics.versus_baseline}


def build_results_json(
    model: Model, metrics_by_method: Mapping[str, ClassificationMetrics], band_counts: BandCounts | None
) -> dict[str, Any]:
    """Return the JSON keys that the output of cross-validation and of external validation have in common."""
    bands = None
    if model.banding and band_counts:
        counts_by_group = {"disease": band_counts.disease, "healthy": band_counts.healthy}
        bands = {
            "low": model.banding.low,
            "high": model.banding.high,
            "missed": band_counts.missed,
            "false_alarms": band_counts.false_alarms,
            "undecided": band_counts.undecided,
            "at_low": _serialize_estimates(compute_cutoff_metrics(get_cutoff_rates(band_counts)[0])),
            "at_high": _serialize_estimates(compute_cutoff_metrics(get_cutoff_rates(band_counts)[1])),
            **{group: counts[: Band.NO_RESULT] for group, counts in counts_by_group.items()},
            "no_result": {group: counts[Band.NO_RESULT] for group, counts in counts_by_group.items()},
            "missed_by_class": {
                model.form.classes[label]: miss_rate for label, miss_rate in band_counts.missed_by_class.items()
            },
        }
    methods = {key: _build_method_json(model, metrics) for key, metrics in metrics_by_method.items()}
    used_field_names = [model.form.fields[index].name for index in model.used_field_indices]
    return {
        "model": model.id,
        "used_fields": used_field_names,
        "class_order": model.form.classes,
        "methods": methods,
        "bands": bands,
    }


def build_model_json(model: Model) -> dict[str, Any]:
    """Return the JSON content for the model's cross-validation and its fitness for use."""
    content = build_results_json(model, model.metrics, model.banding.band_counts if model.banding else None)
    return content | {"repeats": model.repeats, "verdict": evaluate_fitness_for_use(model)}


def build_validation_json(evaluation: Evaluation) -> dict[str, Any]:
    """Return the JSON content for an external validation."""
    model = evaluation.model
    validation = evaluation.validation
    calibration = None
    if agreement := validation.agreement:
        calibration_estimates = {
            "ratio": agreement.ratio,
            "slope": agreement.calibration.slope,
            "intercept": agreement.calibration.intercept,
        }
        calibration = {"observed": agreement.observed, "expected": agreement.expected} | _serialize_estimates(
            calibration_estimates
        )
    content: dict[str, Any] = {
        "outcome": validation.outcome,
        "positive": validation.positive,
        "classes": validation.classes,
        "missing_cells": validation.missing_cells,
    }
    content |= {
        "findings": evaluation.findings,
        "rows": validation.cases,
        "features": [field.name for field in model.form.fields],
    }
    return (
        content
        | build_results_json(model, validation.metrics, validation.band_counts)
        | {"calibration": calibration, "shift": validation.shift.fields}
    )


def print_json(content: Mapping[str, Any]) -> None:
    """Print `content` as ASCII-only JSON, which decodes identically under every code page."""
    click.echo(json.dumps(msgspec.to_builtins(content), indent=2))


def print_findings(findings: Iterable[Finding], use_stderr: bool = False) -> None:
    """Print each finding on its own line, prefixed by its level."""
    for finding in findings:
        click.echo(f"{finding.level.capitalize()}: {finding.message}", err=use_stderr)


def _print_lines(lines: Iterable[str]) -> None:
    click.echo("\n".join(filter(None, lines)))


def _print_metrics(
    model: Model, metrics_by_method: Mapping[str, ClassificationMetrics], band_counts: BandCounts | None
) -> None:
    """Print the metrics at the cut-offs, then one line for each method."""
    if model.banding and band_counts:
        report_table = build_cutoffs_table(model.banding, {"": band_counts})
        click.echo()
        for name, low, high in zip(report_table.header, *report_table.rows, strict=True):
            click.echo(f"{name:14}{flatten_cell(low):38}{flatten_cell(high)}")
    width = max(len(METHOD_NAMES[key]) for key in metrics_by_method) + 2
    click.echo(f"\n{'Method':{width}}{'Accuracy':22}{'AUC':22}Log loss")
    for key, metrics in metrics_by_method.items():
        accuracy_text = format_proportion_estimate(metrics.accuracy)
        auc_text = format_score_estimate(metrics.auc)
        loss_text = format_score_estimate(metrics.log_loss)
        click.echo(f"{METHOD_NAMES[key]:{width}}{accuracy_text:22}{auc_text:22}{loss_text}")


def print_model(model: Model) -> None:
    """Print the model's fitness for use, then its cross-validated metrics."""
    baseline = describe_baseline_comparison(model.method, model.metrics[model.method])
    _print_lines(
        (
            *evaluate_fitness_for_use(model).lines,
            *list_cautions_not_in_verdict(model),
            describe_lineage(model),
            describe_short_form(model),
        )
    )
    _print_lines((baseline, describe_single_field_checks(model), describe_dropped_fields(model)))
    _print_metrics(model, model.metrics, model.banding.band_counts if model.banding else None)


def print_validation(evaluation: Evaluation) -> None:
    """Print the observed and expected counts and the findings, then the metrics."""
    _print_lines(summarize_validation(evaluation.model, evaluation.validation))
    print_findings(evaluation.findings)
    _print_metrics(evaluation.model, evaluation.validation.metrics, evaluation.validation.band_counts)
