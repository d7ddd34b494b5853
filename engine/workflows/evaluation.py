"""External validation of a model on cases from another period or laboratory."""

import datetime
import math
from typing import Any

import numpy as np

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.datasets.temporal_split import MIN_LATER_CASES
from needlepoint.errors import InputError
from needlepoint.findings import Finding
from needlepoint.messages.workflows import WorkflowMessage
from needlepoint.models.external_validations import ExternalValidation
from needlepoint.models.fingerprint import compute_case_hashes, compute_fingerprint
from needlepoint.models.model import Model
from needlepoint.prediction.distribution_shift import measure_shift
from needlepoint.prediction.scoring import find_incomplete_rows, score_entries
from needlepoint.presentation.models.model_statements import format_chance_warning
from needlepoint.presentation.models.terminology import format_class_names, format_percent, format_proportion_estimate
from needlepoint.presentation.models.validation_summary import describe_miscalibration
from needlepoint.table_io.table import Table
from needlepoint.validation.aggregates import compute_metrics_by_method
from needlepoint.validation.bands import BandCounts, compute_band_counts
from needlepoint.validation.cutoffs import get_cutoff_rates
from needlepoint.validation.held_out import HeldOutPredictions, build_held_out_predictions
from needlepoint.validation.intervals import Estimate
from needlepoint.validation.metrics import ClassificationMetrics
from needlepoint.validation.risk_agreement import compute_risk_agreement
from needlepoint.workflows.labelled_dataset import LabelledDataset, build_row_count_findings, read_labelled_dataset
from needlepoint.workflows.training_overlap import detect_training_overlap, mark_training_patients

# Tolerated drop in sensitivity at each cut-off. The proportion classified as high varies between fits.
SENSITIVITY_MARGINS = {"low": 0.0, "high": 0.1}


def exclude_training_patients(
    labelled_dataset: LabelledDataset, training_predictions: HeldOutPredictions | None
) -> LabelledDataset:
    """Remove the rows of patients who were in the training data, unless too few rows would remain."""
    is_training_patient = mark_training_patients(labelled_dataset.dataset, training_predictions)
    if not is_training_patient.any() or np.count_nonzero(~is_training_patient) < MIN_LATER_CASES:
        return labelled_dataset
    return labelled_dataset.exclude_rows(
        is_training_patient, "patients_seen", WorkflowMessage.EXCLUDED_TRAINING_PATIENT_ROWS
    )


def _describe_metric_drop(
    metric_name: str, expected: Estimate | None, observed: Estimate | None, margin: float = 0.0
) -> str:
    """Return a message if `observed` is significantly more than `margin` below `expected`, or else "".

    The test uses Newcombe's interval for a difference, because the cross-validated estimate is also uncertain.
    """
    if not (expected and observed):
        return ""
    uncertainty = math.hypot(expected.value - expected.low, observed.high - observed.value)
    if expected.value - observed.value - margin > uncertainty:
        return WorkflowMessage.VALIDATION_METRIC_FELL.render(
            metric_name=metric_name,
            expected=format_percent(expected.value),
            observed=format_proportion_estimate(observed),
        )
    return ""


def _build_performance_findings(
    model: Model, metrics: ClassificationMetrics, band_counts: BandCounts | None
) -> list[Finding]:
    """Return warnings from comparing the external `metrics` and `band_counts` with the cross-validated ones.

    They cover a drop in sensitivity at a cut-off, a drop in multiclass accuracy, absent classes, and chance-level
    performance.
    """
    findings = []
    if model.banding and band_counts:
        rates_by_side = zip(
            SENSITIVITY_MARGINS, get_cutoff_rates(model.banding.band_counts), get_cutoff_rates(band_counts), strict=True
        )
        drop_messages = [
            _describe_metric_drop(
                f"Sensitivity at the {side} cut-off",
                expected.sensitivity,
                observed.sensitivity,
                SENSITIVITY_MARGINS[side],
            )
            for side, expected, observed in rates_by_side
        ]
        if any(drop_messages):
            findings.append(Finding("sensitivity_fell", " ".join(filter(None, drop_messages)), "warning"))
    if len(model.form.classes) > 2:
        message = _describe_metric_drop("Accuracy", model.metrics[model.method].accuracy, metrics.accuracy)
        if message:
            findings.append(Finding("accuracy_fell", message, "warning"))
    if absent_classes := [
        name
        for name, confusion_row in zip(format_class_names(model), metrics.confusion, strict=True)
        if not sum(confusion_row)
    ]:
        message = WorkflowMessage.VALIDATION_CLASSES_ABSENT.render(class_names=absent_classes)
        findings.append(Finding("class_absent", message, "warning"))
    if metrics.auc and metrics.auc.high < 0.5:
        message = WorkflowMessage.VALIDATION_LABELS_LOOK_SWAPPED.render()
        findings.append(Finding("labels_look_swapped", message, "warning"))
    elif warning := format_chance_warning(metrics):
        findings.append(Finding("chance", warning, "warning"))
    return findings


def run_external_validation(
    model: Model,
    labelled_dataset: LabelledDataset,
    training_predictions: HeldOutPredictions | None = None,
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
    is_known_disjoint: bool = False,
) -> ExternalValidation:
    """Score every case as a patient would be scored, and return the metrics and findings.

    `training_predictions` are the model's held-out predictions, if available. With `is_known_disjoint`, the check for
    overlap with the training data is skipped. Raise `InputError` if every row is too incomplete for a result.
    """
    labelled_dataset = exclude_training_patients(labelled_dataset, training_predictions)
    dataset = labelled_dataset.dataset
    healthy_label = model.form.healthy_index
    incomplete_rows = find_incomplete_rows(model, dataset.values)
    if len(incomplete_rows) == len(dataset.labels):
        raise InputError(WorkflowMessage.VALIDATION_ALL_ROWS_INCOMPLETE, source=dataset.source)
    risks_by_method, input_warnings = score_entries(model, dataset.parsed_values, job_context=job_context)
    row_hashes = compute_case_hashes(dataset, model.form, model.required_field_indices)
    held_out = build_held_out_predictions(dataset, np.zeros_like(dataset.labels), risks_by_method, row_hashes)
    model_risks = risks_by_method[model.method]
    metrics_by_method = compute_metrics_by_method(held_out, job_context)
    shift = measure_shift(model, dataset.values)
    band_counts = (
        None
        if healthy_label is None
        else compute_band_counts(
            model_risks.assign_bands(model.cutoffs), dataset.labels, healthy_label, held_out.patients
        )
    )
    calibration_agreement = (
        None
        if healthy_label is None
        else compute_risk_agreement(model_risks.probability, held_out.is_diseased, held_out.patients)
    )
    overlap_finding = (
        None
        if is_known_disjoint
        else detect_training_overlap(model, dataset, row_hashes, model_risks.probability, training_predictions)
    )
    is_training_data = overlap_finding is not None and overlap_finding.code == "training_data"
    miscalibration_message = ""
    # A model is always underconfident on its own training cases, so that alone is not reported.
    if calibration_agreement and not (is_training_data and calibration_agreement.is_only_underconfident):
        miscalibration_message = describe_miscalibration(calibration_agreement)
    suspect_row_count = sum(
        any(warning.is_confirmable for warning in row_warnings) for row_warnings in input_warnings.values()
    )
    findings = [
        overlap_finding,
        Finding("miscalibrated", miscalibration_message, "warning") if miscalibration_message else None,
        Finding("shifted", shift.message, "warning") if shift.has_shifted else None,
        *_build_performance_findings(model, metrics_by_method[model.method], band_counts),
        *labelled_dataset.findings,
        *build_row_count_findings(
            ("too_little", WorkflowMessage.NO_RESULT_FOR_INCOMPLETE_ROWS, len(incomplete_rows)),
            ("suspect_values", WorkflowMessage.NO_RESULT_FOR_SUSPECT_VALUES, suspect_row_count),
        ),
    ]
    return ExternalValidation(
        source=dataset.source,
        date=datetime.date.today().isoformat(),
        fingerprint=compute_fingerprint(row_hashes),
        outcome=labelled_dataset.outcome,
        classes=labelled_dataset.label_counts,
        positive=labelled_dataset.positive,
        missing_cells=int(np.isnan(dataset.values[:, model.required_field_indices]).sum()),
        metrics=metrics_by_method,
        band_counts=band_counts,
        agreement=calibration_agreement,
        shift=shift,
        findings=tuple(sorted(filter(None, findings), key=lambda finding: finding.level != "warning")),
    )


def evaluate_on_table(
    model: Model, table: Table, *, training_predictions: HeldOutPredictions | None = None, **label_options: Any
) -> ExternalValidation:
    """Validate `model` on `table`. `label_options` are keyword arguments of `read_labelled_dataset`."""
    return run_external_validation(model, read_labelled_dataset(model, table, **label_options), training_predictions)
