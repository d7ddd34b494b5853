"""Model updates that need no retraining: a different method or cut-offs, and recalibration on new cases."""

import datetime
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
from msgspec import structs

from needlepoint.array_types import BoolArray, FloatArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext, ProgressEvent
from needlepoint.datasets.dataset import Dataset
from needlepoint.datasets.temporal_split import parse_split_options, split_by_date
from needlepoint.datasets.training_limits import MIN_CASES_PER_CLASS, count_patients_by_class
from needlepoint.errors import InputError
from needlepoint.findings import Finding
from needlepoint.messages.workflows import WorkflowMessage
from needlepoint.methods.catalogue import METHOD_NAMES
from needlepoint.methods.fitted_methods import Recalibration
from needlepoint.methods.settings import Settings
from needlepoint.models.external_validations import MIN_CONCLUSIVE_CLASS_CASES
from needlepoint.models.fingerprint import compute_case_hashes, compute_fingerprint
from needlepoint.models.model import Model, ParentModel, TrainingResult
from needlepoint.prediction.scoring import score_entries
from needlepoint.presentation.models.terminology import format_class_names, get_outcome_terminology
from needlepoint.validation.aggregates import compute_metrics_by_method
from needlepoint.validation.bands import BandRule, RiskPredictions
from needlepoint.validation.held_out import build_held_out_predictions
from needlepoint.validation.logistic_regression import compute_logit, fit_unpenalised_logistic
from needlepoint.validation.outer_folds import assign_outer_folds
from needlepoint.workflows.evaluation import exclude_training_patients, run_external_validation
from needlepoint.workflows.labelled_dataset import LabelledDataset
from needlepoint.workflows.training_overlap import detect_training_overlap

# Each minimum applies separately to the patients with the disease and to those without it.
MIN_PATIENTS_FOR_INTERCEPT = MIN_CONCLUSIVE_CLASS_CASES
MIN_PATIENTS_FOR_SLOPE = 100
ERRORS_BY_FINDING_CODE = {
    "training_data": WorkflowMessage.RECALIBRATION_ON_TRAINING_DATA,
    "labels_look_swapped": WorkflowMessage.RECALIBRATION_LABELS_LOOK_SWAPPED,
    "chance": WorkflowMessage.RECALIBRATION_NO_BETTER_THAN_CHANCE,
}


def attach_temporal_validation(
    training_result: TrainingResult, job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> TrainingResult:
    """Validate the model on the cases that were held back by date, if any, and attach the result."""
    dataset = training_result.later_dataset
    if dataset is None:
        return training_result
    form = training_result.model.form
    class_counts = dict(
        zip(form.classes, np.bincount(dataset.labels, minlength=len(form.classes)).tolist(), strict=True)
    )
    notes = []
    if dataset.excluded_row_count:
        message = WorkflowMessage.EXCLUDED_LATER_ROWS_OF_EARLIER_PATIENTS.render(row_count=dataset.excluded_row_count)
        notes.append(Finding("patients_seen", message))
    labelled_dataset = LabelledDataset(
        dataset, form.outcome, class_counts, form.classes[1] if len(class_counts) == 2 else None, tuple(notes)
    )
    validation = run_external_validation(
        training_result.model, labelled_dataset, job_context=job_context, is_known_disjoint=True
    )
    other_validations = tuple(
        existing for existing in training_result.model.validations if existing.source != validation.source
    )
    return structs.replace(
        training_result,
        model=structs.replace(training_result.model, temporal_validation=validation, validations=other_validations),
    )


def apply_method_and_cutoffs(
    training_result: TrainingResult, method: str, rule: BandRule | None, job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> TrainingResult:
    """Return an unsaved version of the model that reports the risks of `method`, with cut-offs from `rule`."""
    if training_result.held_out is None:
        raise InputError(WorkflowMessage.ADJUSTMENT_NEEDS_HELD_OUT_PREDICTIONS)
    if method not in training_result.model.methods:
        raise InputError(
            WorkflowMessage.METHOD_NOT_IN_MODEL, method=method, allowed_methods=", ".join(training_result.model.methods)
        )
    model = training_result.model.with_active_method(training_result.held_out, method, rule)
    return attach_temporal_validation(structs.replace(training_result, model=model), job_context)


def _fit_recalibration(risks: FloatArray, is_diseased: BoolArray, healthy_label: int, fit_slope: bool) -> Recalibration:
    """Fit a logistic recalibration of `risks`: an intercept and, with `fit_slope`, a slope.

    The slope is fixed at 1 if its estimate is not positive or not finite. Raise `InputError` if the intercept has no
    estimate.
    """
    log_odds = compute_logit(risks)
    ones = np.ones((len(risks), 1))
    fit = fit_unpenalised_logistic(np.c_[ones, log_odds], is_diseased) if fit_slope else None
    if fit and fit.weights[1] > 0:
        return Recalibration(healthy_label, *fit.weights.tolist())
    fit = fit_unpenalised_logistic(ones, is_diseased, log_odds)
    if fit is None:
        raise InputError(WorkflowMessage.RECALIBRATION_FIT_FAILED)
    return Recalibration(healthy_label, float(fit.weights[0]), 1.0)


def _append_recalibrations(model: Model, recalibration_by_method: Mapping[str, Recalibration]) -> Model:
    """Return `model` with one more recalibration step for each method."""
    steps = (*model.fitted_methods.recalibrations, dict(recalibration_by_method))
    return structs.replace(model, fitted_methods=structs.replace(model.fitted_methods, recalibrations=steps))


def _count_minority_patients(model: Model, dataset: Dataset) -> int:
    """Return the smaller of the patient counts with and without the disease.

    Raise `InputError` if that count, or the count in any class, is too small for recalibration.
    """
    is_diseased = dataset.labels != model.form.healthy_index
    terminology = get_outcome_terminology(model)
    disease_count, healthy_count = (
        len(np.unique(dataset.patient_numbers[mask])) for mask in (is_diseased, ~is_diseased)
    )
    if min(disease_count, healthy_count) < MIN_PATIENTS_FOR_INTERCEPT:
        raise InputError(
            WorkflowMessage.RECALIBRATION_TOO_FEW_PATIENTS,
            min_count=MIN_PATIENTS_FOR_INTERCEPT,
            disease_cases=terminology.disease_cases,
            healthy_cases=terminology.healthy_cases,
            disease_count=disease_count,
            healthy_count=healthy_count,
        )
    for name, patient_count in zip(format_class_names(model), count_patients_by_class(dataset), strict=True):
        if patient_count < MIN_CASES_PER_CLASS:
            raise InputError(
                WorkflowMessage.RECALIBRATION_CLASS_TOO_SMALL,
                min_count=MIN_CASES_PER_CLASS,
                class_name=name,
                patient_count=patient_count,
            )
    return min(disease_count, healthy_count)


def select_recalibration_cases(parent_result: TrainingResult, labelled_dataset: LabelledDataset) -> LabelledDataset:
    """Remove the training cases and training patients from `labelled_dataset`.

    If it is the table that was split at a date for training, only the cases after that date remain.
    """
    model = parent_result.model
    dataset = labelled_dataset.dataset
    date_split = parse_split_options(model.provenance.options)
    if date_split and date_split[1] in dataset.dates:
        with suppress(InputError):  # If the split fails, this is not the training table.
            periods = split_by_date(dataset, *date_split)
            row_hashes = compute_case_hashes(periods.earlier, model.form, model.required_field_indices)
            risks_by_method, _ = score_entries(model, periods.earlier.parsed_values, [model.method])
            risks = risks_by_method[model.method].probability
            overlap_finding = detect_training_overlap(model, periods.earlier, row_hashes, risks, parent_result.held_out)
            if overlap_finding and overlap_finding.code == "training_data":
                is_later = np.isin(dataset.row_numbers, periods.later.row_numbers)
                labelled_dataset = labelled_dataset.exclude_rows(
                    ~is_later, "earlier_cases", WorkflowMessage.EXCLUDED_TRAINING_ROWS
                )
                labelled_dataset = replace(
                    labelled_dataset, dataset=replace(labelled_dataset.dataset, source=periods.later.source)
                )
    return exclude_training_patients(labelled_dataset, parent_result.held_out)


def recalibrate_model(
    parent_result: TrainingResult, labelled_dataset: LabelledDataset, job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> TrainingResult:
    """Return an unsaved model version whose risks and bands are fitted to `labelled_dataset`.

    Its metrics are cross-validated on those cases.
    """
    model = parent_result.model
    healthy_label = parent_result.model.form.healthy_index
    if healthy_label is None:
        raise InputError(WorkflowMessage.RECALIBRATION_NEEDS_HEALTHY_CLASS)
    labelled_dataset = select_recalibration_cases(parent_result, labelled_dataset)
    dataset = labelled_dataset.dataset
    fit_slope = _count_minority_patients(model, dataset) >= MIN_PATIENTS_FOR_SLOPE
    silent_context = JobContext(cancel_event=job_context.cancel_event)
    findings = run_external_validation(model, labelled_dataset, parent_result.held_out, silent_context).findings
    for finding in findings:
        if finding.code in ERRORS_BY_FINDING_CODE:
            raise InputError(ERRORS_BY_FINDING_CODE[finding.code])
    original_risks = score_entries(model, dataset.parsed_values, job_context=silent_context)[0]
    is_diseased = dataset.labels != healthy_label

    def fit_recalibrations(row_mask: BoolArray) -> dict[str, Recalibration]:
        return {
            key: _fit_recalibration(
                recalibration.probability[row_mask], is_diseased[row_mask], healthy_label, fit_slope
            )
            for key, recalibration in original_risks.items()
        }

    folds = assign_outer_folds(dataset, Settings())[0]
    risks_by_fold = []
    for fold in range(folds.max() + 1):
        job_context.emit_event(ProgressEvent(fold / (folds.max() + 1), "Recalibrating"))
        fold_model = _append_recalibrations(model, fit_recalibrations(folds != fold))
        test_risks, _ = score_entries(
            fold_model, dataset.select_cases(folds == fold).parsed_values, job_context=silent_context
        )
        risks_by_fold.append(test_risks)
    # The risks are in fold order. This permutation restores the order of the dataset.
    original_order = np.argsort(np.argsort(folds, kind="stable"))
    risks = {
        key: RiskPredictions.concatenate(fold_risks[key] for fold_risks in risks_by_fold).select_cases(original_order)
        for key in METHOD_NAMES
        if key in original_risks
    }
    held_out = build_held_out_predictions(
        dataset, folds, risks, compute_case_hashes(dataset, model.form, model.required_field_indices)
    )
    final_recalibrations = fit_recalibrations(np.ones_like(is_diseased))
    method_risks = final_recalibrations[model.method]
    new_model = structs.replace(
        _append_recalibrations(model, final_recalibrations),
        identity=structs.replace(
            model.identity, created=datetime.date.today().isoformat(), version=model.identity.version + 1
        ),
        parent=ParentModel(
            model.id,
            model.identity.title,
            model.training_provenance,
            method_risks.intercept,
            None if method_risks.slope == 1 else method_risks.slope,
        ),
        provenance=structs.replace(
            model.provenance,
            file=dataset.source,
            class_counts=tuple(np.bincount(dataset.labels).tolist()),
            patient_count=None if held_out.patients is None else int(held_out.patients.max()) + 1,
            dropped_row_count=dataset.excluded_row_count,
            missing_cells=int(np.isnan(dataset.values[:, model.required_field_indices]).sum()),
            fold_count=int(folds.max()) + 1,
            fingerprint=compute_fingerprint(held_out.row_hashes),
            findings=(
                *model.training_provenance.findings,
                *(finding.code for finding in findings if finding.code == "shifted"),
            ),
            options=labelled_dataset.options,
        ),
        metrics=compute_metrics_by_method(held_out, job_context),
        repeats={},
        temporal_validation=None,
        validations=(),
    )
    return TrainingResult(new_model.with_active_method(held_out, model.method), held_out, dataset)
