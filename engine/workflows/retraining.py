"""Retraining a model on its training cases, with fewer fields or without the cases after a date."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.datasets.column_kinds import ColumnKind, infer_column_kind
from needlepoint.datasets.column_matching import match_columns
from needlepoint.datasets.dataset import Dataset
from needlepoint.datasets.temporal_split import TemporalSplit
from needlepoint.errors import InputError
from needlepoint.findings import Finding
from needlepoint.forms.value_parsing import parse_field_columns
from needlepoint.messages.workflows import WorkflowMessage
from needlepoint.methods.settings import Settings
from needlepoint.models.fingerprint import compute_case_hashes
from needlepoint.models.model import TrainingResult
from needlepoint.prediction.case_columns import find_case_columns
from needlepoint.table_io.table import Table
from needlepoint.validation.bands import build_default_rule
from needlepoint.workflows.recalibration import apply_method_and_cutoffs


def get_training_dataset(training_result: TrainingResult) -> Dataset:
    """Return the cases that the model was fitted on. Raise `InputError` if they are not attached."""
    if training_result.dataset is None:
        raise InputError(WorkflowMessage.TRAINING_CASES_UNAVAILABLE)
    return training_result.dataset


def get_retrainable_dataset(training_result: TrainingResult) -> Dataset:
    """Return the training cases. Raise `InputError` if they are not attached or the model is recalibrated."""
    if training_result.model.parent:
        raise InputError(WorkflowMessage.RECALIBRATED_MODEL_NOT_RETRAINABLE)
    return get_training_dataset(training_result)


def retrain_model(
    training_result: TrainingResult,
    settings: Settings | None = None,
    periods: TemporalSplit | None = None,
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
) -> TrainingResult:
    """Train an unsaved model with other `settings`, or on only the earlier of `periods`.

    A custom band rule and any failed validation are copied to the new model.
    """
    from needlepoint.workflows.training import train_model  # Deferred, because it imports SciPy.

    previous_model = training_result.model
    dataset = get_retrainable_dataset(training_result)
    provenance = previous_model.provenance
    findings = [Finding(code, "", "warning") for code in provenance.findings]
    options = (*provenance.options, *(periods.options if periods else ()))
    new_result = train_model(
        periods.earlier if periods else dataset, settings or provenance.settings, job_context, findings, options
    )
    identity = structs.replace(previous_model.identity, created=new_result.model.identity.created)
    model = structs.replace(new_result.model, identity=identity, description=previous_model.description)
    rule = None
    if previous_model.banding and previous_model.banding.rule != build_default_rule(previous_model.prevalence or 0):
        rule = previous_model.banding.rule
    later_dataset = periods.later if periods else training_result.later_dataset
    model = structs.replace(model, validations=previous_model.inheritable_validations)
    return apply_method_and_cutoffs(
        structs.replace(new_result, model=model, later_dataset=later_dataset), previous_model.method, rule, job_context
    )


def attach_training_dataset(training_result: TrainingResult, table: Table) -> TrainingResult:
    """Return `training_result` with its training cases, rebuilt from the original training `table`.

    Raise `InputError` if the held-out predictions are unavailable, or if the row hashes do not match `table`.
    """
    model = training_result.model
    held_out = training_result.held_out
    if held_out is None:
        raise InputError(WorkflowMessage.TRAINING_TABLE_UNVERIFIABLE)
    mismatch_error = InputError(
        WorkflowMessage.TRAINING_TABLE_MISMATCH, source=table.source, training_file=model.provenance.file
    )
    row_indices = held_out.rows - 1
    if row_indices.max() >= len(table):
        raise mismatch_error
    columns = match_columns(table, model.form.fields, model.required_field_indices)
    categories = find_case_columns(model.form, table, columns).categories[row_indices].tolist()
    entries = parse_field_columns(
        model.form, [column.take_rows(row_indices) for column in columns]
    ).add_category_errors(categories)
    dataset = Dataset(model.provenance.file, model.form, entries.values, held_out.labels, held_out.rows)
    if not np.array_equal(compute_case_hashes(dataset, model.form, model.required_field_indices), held_out.row_hashes):
        raise mismatch_error
    other_columns = (column for column in table.columns if column not in columns)
    dataset = replace(
        dataset,
        case_ids=np.array(held_out.case_ids) if held_out.case_ids else None,
        case_keys=np.array(held_out.case_keys) if held_out.case_keys else None,
        patient_groups=held_out.patients,
        patient_ids=np.array(held_out.patient_ids) if held_out.patient_ids else None,
        subgroups={
            grouping.name: np.array(grouping.levels)[grouping.level_indices] for grouping in held_out.subgroup_columns
        },
        excluded_row_count=model.provenance.dropped_row_count,
        errors=entries.errors,
        dates={
            column.name: column.cells[row_indices]
            for column in other_columns
            if infer_column_kind(column) is ColumnKind.DATE
        },
    )
    return structs.replace(training_result, dataset=dataset)
