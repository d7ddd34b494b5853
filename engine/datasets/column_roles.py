"""The plan for converting a table to a dataset: the user's overrides, completed with inferred column roles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

import numpy as np

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.datasets.column_kinds import MIN_CASES_PER_LEVEL, ColumnKind, infer_column_kinds
from needlepoint.datasets.identifier_columns import find_identifier_columns
from needlepoint.datasets.leakage import find_leaking_columns
from needlepoint.datasets.outcome_labels import (
    LabelMeaning,
    LabelMeanings,
    encode_outcome_labels,
    find_diagnosis_columns,
    group_labels_into_classes,
    infer_label_meanings,
    infer_outcome_column,
    is_opinion_heading,
)
from needlepoint.forms.form import EXCLUDED_CLASS, Form, find_class_index
from needlepoint.forms.reporting_systems import find_category_columns, is_category_column
from needlepoint.table_io.column_names import normalize_column_name
from needlepoint.table_io.labels import EncodedLabels, encode_ids
from needlepoint.table_io.table import Table
from needlepoint.table_io.vocabulary import REFERENCE_NAMES


class ColumnRole(StrEnum):
    """How a column is used. Only `NUMBER` and `CATEGORY` columns are predictors."""

    OUTCOME = "outcome"
    NUMBER = "number"
    CATEGORY = "category"
    CYTOLOGY = "cytologist's category"
    CASE_ID = "case id"
    PATIENT = "patient"
    IGNORE = "ignore"


PREDICTOR_ROLES = (ColumnRole.NUMBER, ColumnRole.CATEGORY)
REASON_USER_OVERRIDE = "your choice"
REASON_OTHER_DIAGNOSIS = "another diagnosis, or an opinion of it"
REASON_INFERRED_PATIENT = "many labels that each keep to one diagnosis, like names"
REASON_NOT_IN_EXPORT = "not in an export of nuclei"
_PREDICTION_COLUMN_NAMES = ("model", "model_name", "band", "probability", "notes")
_SINGLE_COLUMN_ROLES = (ColumnRole.OUTCOME, ColumnRole.CASE_ID, ColumnRole.PATIENT)
_ROLE_BY_KIND = {ColumnKind.NUMBER: ColumnRole.NUMBER, ColumnKind.CATEGORY: ColumnRole.CATEGORY}


@dataclass(frozen=True)
class TableOverrides:
    """The user's explicit settings for a table. Column and row indices are 0-based."""

    roles: Mapping[int, ColumnRole] = field(default_factory=dict)
    meanings: LabelMeanings = field(default_factory=dict)
    is_multiclass: bool | None = None  # Whether each disease is a separate class. None to infer it.
    labels_confirmed: bool = False
    group_by_similarity: bool = True  # Whether rows that only appear to be from one patient share a fold.
    subgroups: Mapping[int, bool] = field(default_factory=dict)
    titles: Mapping[int, tuple[str, str]] = field(default_factory=dict)  # (label, unit) by column index.
    excluded_rows: frozenset[int] = frozenset()
    reporting_system: str | None = None

    def replace_role(self, column_index: int, role: ColumnRole) -> "TableOverrides":
        """Return a copy with `role` for the column. Changing the outcome column resets the label settings."""
        roles = {
            other_index: other_role
            for other_index, other_role in self.roles.items()
            if other_role is not role or role not in _SINGLE_COLUMN_ROLES
        }
        updated = replace(self, roles={**roles, column_index: role})
        if role is ColumnRole.OUTCOME or self.roles.get(column_index) is ColumnRole.OUTCOME:
            return replace(updated, meanings={}, is_multiclass=None, labels_confirmed=False)
        return updated

    def replace_meanings(self, meanings: LabelMeanings) -> "TableOverrides":
        """Return a copy with `meanings` updated. This resets `labels_confirmed`, which covered the old ones."""
        return replace(self, meanings={**self.meanings, **meanings}, labels_confirmed=False)


@dataclass(frozen=True)
class TablePlan:
    """The user's overrides, completed with inferred defaults.

    `kinds`, `roles` and `reasons` have one item per column.
    """

    overrides: TableOverrides
    kinds: tuple[ColumnKind, ...]
    roles: tuple[ColumnRole, ...]
    reasons: tuple[str, ...]
    subgroups: tuple[int, ...]
    labels: EncodedLabels  # The labels of the outcome column.
    meanings: LabelMeanings
    is_multiclass: bool

    def find_columns(self, *roles: ColumnRole) -> list[int]:
        """Return the indices of the columns that have any of `roles`."""
        return [index for index, role in enumerate(self.roles) if role in roles]

    def find_column(self, role: ColumnRole) -> int | None:
        """Return the index of the first column with `role`, or None."""
        return self.roles.index(role) if role in self.roles else None

    def build_classes(self) -> tuple[EncodedLabels, int | None, dict[str, int]]:
        """Return `(classes, healthy_index, class_by_diagnosis)`, as `group_labels_into_classes` does."""
        return group_labels_into_classes(self.labels, self.meanings, self.is_multiclass)


def _find_saved_meanings(labels: Sequence[str], column_name: str, forms: Sequence[Form]) -> dict[str, LabelMeaning]:
    """Return the meanings that the benign/malignant `forms`, newest first, assign to `labels`.

    Numeric and one-letter codes are skipped, because their meaning differs between files.
    """
    meanings: dict[str, LabelMeaning] = {}
    for form in (form for form in forms if form.classes == (LabelMeaning.HEALTHY.value, LabelMeaning.DISEASE.value)):
        for label in (label for label in labels if len(label) > 1 and any(map(str.isalpha, label))):
            class_index = find_class_index(label, column_name, form.outcome, form.classes, form.class_by_diagnosis)
            if class_index is not None:
                meanings.setdefault(
                    label, LabelMeaning.EXCLUDED if class_index == EXCLUDED_CLASS else list(LabelMeaning)[class_index]
                )
    return meanings


def _resolve_label_meanings(
    labels: EncodedLabels, column_name: str, overrides: TableOverrides, forms: Sequence[Form]
) -> tuple[LabelMeanings, bool]:
    """Return `(meanings, is_multiclass)`. Overrides take precedence over saved, then recognized, meanings."""
    saved_meanings = _find_saved_meanings(labels.levels, column_name, forms)
    recognized_meanings = infer_label_meanings(labels.levels)
    meanings: dict[str, LabelMeaning | str] = {**recognized_meanings, **saved_meanings}
    # Ignore an override whose label no longer exists. An alias applies only to a multiclass outcome.
    user_meanings = {
        label: meaning
        for label, meaning in overrides.meanings.items()
        if label in labels.levels
        and (isinstance(meaning, LabelMeaning) or (overrides.is_multiclass and meaning in labels.levels))
    }
    meanings |= user_meanings
    included_labels = [label for label in labels.levels if meanings.get(label) is not LabelMeaning.EXCLUDED]
    is_multiclass = overrides.is_multiclass
    if is_multiclass is None:
        has_one_healthy_label = list(recognized_meanings.values()).count(LabelMeaning.HEALTHY) == 1 and len(
            recognized_meanings
        ) < len(included_labels)
        is_multiclass = (
            len(included_labels) > 2
            and has_one_healthy_label
            and labels.counts.min() >= MIN_CASES_PER_LEVEL
            and set(saved_meanings) <= set(recognized_meanings)
        )
    if is_multiclass and LabelMeaning.HEALTHY in meanings.values():
        meanings = dict.fromkeys(included_labels, LabelMeaning.DISEASE) | meanings
    # With both "benign" and "normal", the user must select the healthy label.
    if is_multiclass and list(recognized_meanings.values()).count(LabelMeaning.HEALTHY) > 1:
        meanings = {
            label: meaning for label, meaning in meanings.items() if meaning is not LabelMeaning.HEALTHY
        } | user_meanings
    return meanings, bool(is_multiclass)


def infer_table_plan(
    table: Table,
    overrides: TableOverrides | None = None,
    *,
    previous_plan: TablePlan | None = None,
    forms: Sequence[Form] = (),
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
) -> TablePlan:
    """Infer the role of each column of `table` that `overrides` does not set, and the outcome label meanings.

    Ids, dates, names, free text, other diagnoses and leaking columns are predictors only by override. `previous_plan`,
    for the same table, avoids inferring the column kinds again. Saved `forms` supply label meanings.
    """
    overrides = overrides or TableOverrides()
    columns = table.columns
    # The case id column and the recipe's fields.
    derived_column_count = 1 + len(table.recipe.field_names) if table.recipe else 0
    kinds = list(previous_plan.kinds) if previous_plan else infer_column_kinds(columns, job_context)
    kinds[:derived_column_count] = [ColumnKind.ID, *[ColumnKind.NUMBER] * derived_column_count][:derived_column_count]
    roles = [_ROLE_BY_KIND.get(kind, ColumnRole.IGNORE) for kind in kinds]
    reasons = [kind.value for kind in kinds]
    for index, role in overrides.roles.items():
        roles[index], reasons[index] = role, REASON_USER_OVERRIDE
    unassigned_indices = [index for index in range(len(columns)) if index not in overrides.roles]

    def assign_role(index: int, role: ColumnRole, reason: str) -> None:
        """Set the role and reason of an unassigned column.

        It is ignored if a single-column `role` is already in use.
        """
        if index in unassigned_indices:
            unassigned_indices.remove(index)
            roles[index], reasons[index] = (
                ColumnRole.IGNORE if role in _SINGLE_COLUMN_ROLES and role in roles else role,
                reason,
            )

    if (
        ColumnRole.OUTCOME not in roles
        and (outcome_position := infer_outcome_column([columns[index] for index in unassigned_indices])) is not None
    ):
        assign_role(unassigned_indices[outcome_position], ColumnRole.OUTCOME, "plainly the diagnosis")
    saved_outcome_names = {
        normalize_column_name(form.outcome) for form in forms if REFERENCE_NAMES.matches_any_word(form.outcome)
    }
    if (
        ColumnRole.OUTCOME not in roles
        and len(
            matching_indices := [
                index
                for index in unassigned_indices
                if normalize_column_name(columns[index].name) in saved_outcome_names
            ]
        )
        == 1
    ):
        # A table with few rows cannot identify its outcome column by content.
        assign_role(matching_indices[0], ColumnRole.OUTCOME, "the diagnosis of an earlier form")
    outcome = columns[roles.index(ColumnRole.OUTCOME)] if ColumnRole.OUTCOME in roles else None
    labels = encode_outcome_labels(outcome) if outcome else EncodedLabels((), np.full(len(table), -1))
    meanings, is_multiclass = _resolve_label_meanings(labels, outcome.name if outcome else "", overrides, forms)
    classes, healthy_index, _ = group_labels_into_classes(labels, meanings, is_multiclass)

    if {"band", "probability"} <= {column.name for column in columns}:  # The file is an export of predictions.
        for index in [index for index in unassigned_indices if columns[index].name in _PREDICTION_COLUMN_NAMES]:
            assign_role(index, ColumnRole.IGNORE, "a model's answer")
    usable_kinds = (*_ROLE_BY_KIND, ColumnKind.TEXT, ColumnKind.CONSTANT)
    usable_indices = [
        index for index in unassigned_indices if kinds[index] in usable_kinds or is_category_column(columns[index])
    ]
    for column in find_category_columns([columns[index] for index in usable_indices]):
        assign_role(columns.index(column), ColumnRole.CYTOLOGY, "the cytologist's own answer")
    for usable_position in find_diagnosis_columns([columns[index] for index in usable_indices]):
        assign_role(usable_indices[usable_position], ColumnRole.IGNORE, REASON_OTHER_DIAGNOSIS)
    id_columns = find_identifier_columns(
        [columns[index] for index in unassigned_indices],
        [kinds[index] for index in unassigned_indices],
        classes.codes if outcome else None,
    )
    if id_columns.case:
        index = columns.index(id_columns.case)
        assign_role(index, ColumnRole.CASE_ID, reasons[index])
    if id_columns.patient:
        is_patient_id = ColumnRole.CASE_ID in roles or encode_ids(id_columns.patient).counts.max() > 1
        index = columns.index(id_columns.patient)
        assign_role(index, ColumnRole.PATIENT if is_patient_id else ColumnRole.CASE_ID, reasons[index])
    for column in id_columns.inferred_patient_columns:
        assign_role(columns.index(column), ColumnRole.PATIENT, REASON_INFERRED_PATIENT)
    for index in [
        index for index in unassigned_indices if 0 < derived_column_count <= index and roles[index] in PREDICTOR_ROLES
    ]:
        assign_role(index, ColumnRole.IGNORE, REASON_NOT_IN_EXPORT)
    predictor_indices = [index for index in unassigned_indices if roles[index] in PREDICTOR_ROLES]
    for index, leak in find_leaking_columns(columns, predictor_indices, classes, healthy_index, job_context).items():
        assign_role(index, ColumnRole.IGNORE, leak.value)

    opinion_indices = {
        index
        for index, reason in enumerate(reasons)
        if reason == REASON_OTHER_DIAGNOSIS and is_opinion_heading(columns[index].name)
    }
    default_subgroups = dict.fromkeys(
        opinion_indices | {index for index, role in enumerate(roles) if role is ColumnRole.CYTOLOGY}, True
    )
    subgroups = tuple(
        sorted(index for index, is_selected in (default_subgroups | {**overrides.subgroups}).items() if is_selected)
    )
    return TablePlan(overrides, tuple(kinds), tuple(roles), tuple(reasons), subgroups, labels, meanings, is_multiclass)
