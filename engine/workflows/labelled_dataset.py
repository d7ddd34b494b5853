"""Reading of new cases with known outcomes, using the form of an existing model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from needlepoint.array_types import BoolArray, IntArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.datasets.column_conversion import select_case_ids
from needlepoint.datasets.column_matching import match_columns
from needlepoint.datasets.dataset import Dataset
from needlepoint.datasets.identifier_columns import find_remaining_identifier_columns
from needlepoint.datasets.outcome_labels import (
    LabelMeaning,
    encode_outcome_labels,
    infer_label_meanings,
    infer_outcome_column,
)
from needlepoint.datasets.patient_grouping import infer_patient_groups
from needlepoint.datasets.plan_options import infer_remaining_meanings, parse_label_options
from needlepoint.datasets.temporal_split import parse_split_options
from needlepoint.errors import InputError
from needlepoint.findings import Finding
from needlepoint.forms.form import EXCLUDED_CLASS, Form, find_class_index
from needlepoint.forms.reporting_systems import get_category_error, get_inadequate_mask
from needlepoint.forms.value_parsing import parse_field_columns
from needlepoint.messages.code import MessageCode
from needlepoint.messages.workflows import WorkflowMessage
from needlepoint.models.model import Model
from needlepoint.nuclei.outcome_join import join_outcomes
from needlepoint.prediction.case_columns import find_case_columns, match_field_columns
from needlepoint.prediction.scoring import filter_to_used_fields
from needlepoint.table_io.column_names import normalize_column_name
from needlepoint.table_io.labels import EncodedLabels, normalize_label
from needlepoint.table_io.table import Column, Table


class OutcomeColumnRequiredError(InputError):
    """The outcome column cannot be inferred. `column_names` lists the candidates."""

    def __init__(self, column_names: tuple[str, ...]) -> None:
        super().__init__(WorkflowMessage.VALIDATION_OUTCOME_COLUMN_AMBIGUOUS)
        self.column_names = column_names


class OutcomeTableRequiredError(InputError):
    """A nucleus export contains no diagnoses, so a separate outcome table is required."""


class UnknownLabelsError(InputError):
    """The outcome column contains `labels` that the model's form cannot map to a class."""

    def __init__(self, outcome_name: str, labels: list[str]) -> None:
        super().__init__(WorkflowMessage.VALIDATION_LABELS_UNKNOWN, column=outcome_name, labels=labels)
        self.labels = labels


@dataclass(frozen=True)
class LabelledDataset:
    """Cases with known outcomes for validation or recalibration, and how their labels were read."""

    dataset: Dataset
    outcome: str
    label_counts: dict[str, int]  # The number of cases with each of the file's labels.
    positive: str | None
    findings: tuple[Finding, ...] = ()  # These contain row counts only, never cell contents.
    options: tuple[str, ...] = ()  # Command-line arguments that reproduce this reading of the labels.
    # Each case's index into `label_counts`; None if the labels are the model's classes.
    label_indices: IntArray | None = None

    def exclude_rows(self, is_excluded: BoolArray, finding_code: str, message_code: MessageCode) -> "LabelledDataset":
        """Return a copy without the rows where `is_excluded` is True, and with a finding that counts them."""
        all_label_indices = self.dataset.labels if self.label_indices is None else self.label_indices
        label_indices = all_label_indices[~is_excluded]
        excluded_count = int(is_excluded.sum())
        return replace(
            self,
            dataset=replace(
                self.dataset.select_cases(~is_excluded),
                excluded_row_count=self.dataset.excluded_row_count + excluded_count,
            ),
            label_counts=dict(
                zip(
                    self.label_counts,
                    np.bincount(label_indices, minlength=len(self.label_counts)).tolist(),
                    strict=True,
                )
            ),
            findings=(*self.findings, *build_row_count_findings((finding_code, message_code, excluded_count))),
            label_indices=label_indices,
        )


def _find_outcome_column(
    model: Model, table: Table, field_columns: tuple[Column, ...], requested_column: str | None
) -> Column:
    """Return `requested_column`, or else the column named as the model's outcome, or else an evident outcome.

    Raise `InputError` or one of its subclasses if there is none.
    """
    if requested_column:
        return table.columns[table.find_column_index(requested_column)]
    other_columns = [column for column in table.columns if column not in field_columns]
    for column in other_columns:
        if table.has_header and normalize_column_name(column.name) == normalize_column_name(model.form.outcome):
            return column
    proposed_index = infer_outcome_column(table.columns)
    if proposed_index is not None and table.columns[proposed_index] in other_columns:
        return table.columns[proposed_index]
    if table.recipe:
        raise OutcomeTableRequiredError(WorkflowMessage.OUTCOME_TABLE_REQUIRED, source=table.source)
    if not other_columns:
        raise InputError(WorkflowMessage.VALIDATION_OUTCOME_COLUMN_MISSING, source=table.source)
    raise OutcomeColumnRequiredError(tuple(column.name for column in other_columns))


def _map_labels_to_classes(
    form: Form,
    outcome_name: str,
    labels: EncodedLabels,
    positive: Sequence[str],
    healthy: Sequence[str],
    dropped_labels: Sequence[str],
) -> list[int]:
    """Return the model's class index, or `EXCLUDED_CLASS`, for each level of `labels`.

    Raise `UnknownLabelsError` for levels that neither `form` nor the options define.
    """
    is_binary = len(form.classes) == 2
    levels = labels.levels
    # With more than two classes no option can define a coded label, so it is read as in training.
    heading = outcome_name if is_binary else form.outcome
    class_by_level = {
        level: find_class_index(level, heading, form.outcome, form.classes, form.class_by_diagnosis) for level in levels
    }
    # A script may name the disease label even though the file contains only healthy cases.
    positive = [
        text
        for text in positive
        if set(class_by_level.values()) != {0} or normalize_label(text) != normalize_label(form.classes[-1])
    ]
    meaning_by_level = parse_label_options(labels, positive, healthy, dropped_labels)
    if is_binary:
        unstated_levels = [level for level in levels if level not in meaning_by_level]
        unseen_levels = [level for level in unstated_levels if class_by_level[level] is None]
        has_two_levels = (
            len([level for level in levels if meaning_by_level.get(level) is not LabelMeaning.EXCLUDED]) == 2
        )
        inferred_meanings = {
            level: meaning for level, meaning in infer_label_meanings(levels).items() if level in unseen_levels
        }
        if has_two_levels or max(len(positive), len(healthy)) > 1:
            inferred_meanings |= infer_remaining_meanings(
                unstated_levels if has_two_levels else unseen_levels, positive, healthy
            )
        meaning_by_level = inferred_meanings | meaning_by_level
    class_by_meaning = {LabelMeaning.EXCLUDED: EXCLUDED_CLASS} | (
        {LabelMeaning.HEALTHY: 0, LabelMeaning.DISEASE: 1} if is_binary else {}
    )
    class_by_level |= {
        level: class_by_meaning[meaning] for level, meaning in meaning_by_level.items() if meaning in class_by_meaning
    }
    if unknown_levels := [level for level, class_index in class_by_level.items() if class_index is None]:
        raise UnknownLabelsError(outcome_name, unknown_levels)
    return [class_index for class_index in class_by_level.values() if class_index is not None]


def build_case_table(
    model: Model,
    table: Table,
    path: Path | None,
    outcome_table: Table | None,
    decimal: str | None = None,
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
) -> Table:
    """Return a table with one row per case, aggregating the file at `path` if it is a nucleus export.

    The diagnoses in `outcome_table`, which is allowed only with a nucleus export, are joined by case id.
    """
    case_table, _ = match_field_columns(model.form, table, path, decimal, job_context, model.required_field_indices)
    if outcome_table and not case_table.recipe:
        raise InputError(WorkflowMessage.OUTCOME_TABLE_NEEDS_NUCLEUS_EXPORT, source=table.source)
    return join_outcomes(case_table, outcome_table) if outcome_table else case_table


def read_labelled_dataset(
    model: Model,
    table: Table,
    *,
    outcome: str | None = None,
    positive: Sequence[str] = (),
    healthy: Sequence[str] = (),
    drop_label: Sequence[str] = (),
    category: str | None = None,
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
) -> LabelledDataset:
    """Read every adequate aspirate in `table` that has an outcome.

    Rows with suspect values are included, because excluding them would bias the metrics upwards. The keyword arguments
    match the command-line options of the same names.
    """
    field_columns = match_columns(table, model.form.fields, model.required_field_indices)
    outcome_column = _find_outcome_column(model, table, field_columns, outcome)
    outcome_labels = encode_outcome_labels(outcome_column)
    class_by_label = _map_labels_to_classes(
        model.form, outcome_column.name, outcome_labels, positive, healthy, drop_label
    )
    disease_labels = [level for level, label in zip(outcome_labels.levels, class_by_label, strict=True) if label == 1]
    all_categories = find_case_columns(model.form, table, (*field_columns, outcome_column), category).categories
    # An empty cell has the code -1, which selects the appended EXCLUDED_CLASS.
    labels = np.array([*class_by_label, EXCLUDED_CLASS])[outcome_labels.codes]
    is_inadequate = get_inadequate_mask(all_categories)
    selected_rows = np.flatnonzero((labels != EXCLUDED_CLASS) & ~is_inadequate)
    if not len(selected_rows):
        raise InputError(WorkflowMessage.VALIDATION_OUTCOME_COLUMN_EMPTY, column=outcome_column.name)
    categories = all_categories[selected_rows].tolist()
    entries = parse_field_columns(
        model.form, [field_column.filter_rows(selected_rows) for field_column in field_columns]
    )
    identifiers = find_remaining_identifier_columns(table, (*field_columns, outcome_column), outcome_labels.codes)
    patient_ids, case_ids = (
        id_column.filter_rows(selected_rows) if id_column else None
        for id_column in (identifiers.patient, identifiers.case)
    )
    measured_values = entries.values[:, ~np.isnan(entries.values).all(axis=0)]
    date_column_names = (parse_split_options(model.provenance.options) or ())[1:]
    dataset = Dataset(
        source=table.source,
        form=model.form,
        values=entries.values,
        labels=labels[selected_rows],
        row_numbers=selected_rows + 1,
        case_ids=select_case_ids(case_ids, patient_ids),
        patient_groups=infer_patient_groups(
            patient_ids, case_ids, measured_values, bool(measured_values.size), job_context
        )[0],
        patient_ids=select_case_ids(None, patient_ids),
        dates={
            date_column.name: date_column.cells[selected_rows]
            for date_column in table.columns
            if date_column.name in date_column_names
        },
        excluded_row_count=len(table) - len(selected_rows),
        errors=entries.add_category_errors(categories).errors,
    )
    refused_category_count = sum(map(bool, map(get_category_error, categories)))
    inadequate_count = int(is_inadequate.sum())
    findings = build_row_count_findings(
        ("inadequate", WorkflowMessage.EXCLUDED_INADEQUATE_ROWS, inadequate_count),
        ("no_outcome", WorkflowMessage.EXCLUDED_ROWS_WITHOUT_OUTCOME, dataset.excluded_row_count - inadequate_count),
        (
            "unreadable_cells",
            WorkflowMessage.NO_RESULT_FOR_UNREADABLE_CELLS,
            len(filter_to_used_fields(model, entries.errors)),
        ),
        ("category_refused", WorkflowMessage.NO_RESULT_FOR_UNKNOWN_CATEGORIES, refused_category_count),
    )
    values_by_flag = {
        "--outcome": [outcome_column.name],
        "--positive": positive,
        "--healthy": healthy,
        "--drop-label": drop_label,
        "--category": [category] if category else [],
    }
    command_arguments: list[str] = []
    for flag, flag_values in values_by_flag.items():
        for value in flag_values:
            command_arguments += [flag, value]
    label_counts = np.bincount(outcome_labels.codes[selected_rows], minlength=len(class_by_label)).tolist()
    return LabelledDataset(
        dataset,
        outcome_column.name,
        dict(zip(outcome_labels.levels, label_counts, strict=True)),
        ", ".join(disease_labels) if len(model.form.classes) == 2 and disease_labels else None,
        findings,
        tuple(command_arguments),
        outcome_labels.codes[selected_rows],
    )


def build_row_count_findings(*notes: tuple[str, MessageCode, int]) -> tuple[Finding, ...]:
    """Return a finding for each `(finding_code, message_code, row_count)` whose `row_count` is not zero."""
    return tuple(
        Finding(finding_code, message_code.render(row_count=row_count))
        for finding_code, message_code, row_count in notes
        if row_count
    )
