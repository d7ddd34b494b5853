"""Application of a plan to a table, producing the dataset and the findings to show before training."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from needlepoint.array_types import IntArray, TextArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.datasets.column_conversion import build_categorical_field, build_subgroup_labels, select_case_ids
from needlepoint.datasets.column_kinds import ColumnKind
from needlepoint.datasets.column_roles import (
    PREDICTOR_ROLES,
    REASON_INFERRED_PATIENT,
    REASON_OTHER_DIAGNOSIS,
    REASON_USER_OVERRIDE,
    ColumnRole,
    TablePlan,
)
from needlepoint.datasets.dataset import Dataset
from needlepoint.datasets.leakage import LeakKind, find_leaking_columns
from needlepoint.datasets.outcome_labels import MAX_OUTCOME_LABELS, LabelMeaning, infer_label_meanings
from needlepoint.datasets.patient_grouping import infer_patient_groups
from needlepoint.datasets.quality_checks import (
    check_dataset_quality,
    find_reversed_measurements,
    iterate_numeric_fields,
)
from needlepoint.datasets.training_limits import check_training_limits
from needlepoint.findings import Finding
from needlepoint.forms.form import Field, Form
from needlepoint.forms.missing_codes import build_numeric_field, report_missing_codes
from needlepoint.forms.reporting_systems import (
    REPORTING_CATEGORIES,
    find_category_columns,
    get_inadequate_mask,
    infer_reporting_system,
    parse_category_columns,
)
from needlepoint.forms.value_parsing import ParsedValues, parse_field_columns
from needlepoint.messages.datasets import DatasetMessage
from needlepoint.messages.formatting import (
    format_count,
    format_list,
    format_quoted_list,
    format_rounded_number,
    quote_text,
)
from needlepoint.table_io.column_names import find_wisconsin_field
from needlepoint.table_io.labels import EncodedLabels, encode_labels, normalize_label
from needlepoint.table_io.table import Column, Table

_FINDING_LEVEL_ORDER = ("stop", "warning", "note")
_PERSONAL_KINDS = (ColumnKind.NAME, ColumnKind.PATIENT, ColumnKind.ID, ColumnKind.RECORD_NUMBER)
GROUPING_DESCRIPTIONS = {
    "repeated_ids": "share a patient or case id",
    "shared_stems": "have ids with the same stem",
    "continued_ids": "stand under one id that is not repeated",
    "copied_rows": "have the same values, far more often than chance would give",
    "close_rows": "have values far closer than chance allows",
}
# The finding code, level and message for each reason to exclude a column.
_EXCLUSION_FINDINGS = {
    **{leak.value: ("leak_left_out", "warning", DatasetMessage.LEAKING_COLUMNS_EXCLUDED) for leak in LeakKind},
    ColumnKind.RECORD_NUMBER.value: ("record_numbers", "warning", DatasetMessage.RECORD_NUMBER_COLUMNS_EXCLUDED),
    ColumnKind.UNITS.value: ("units_in_cells", "warning", DatasetMessage.UNIT_COLUMNS_EXCLUDED),
    ColumnKind.CONSTANT.value: ("constant_columns", "note", DatasetMessage.CONSTANT_COLUMNS_EXCLUDED),
    REASON_OTHER_DIAGNOSIS: ("other_diagnoses", "warning", DatasetMessage.NON_PREDICTOR_COLUMNS_EXCLUDED),
    REASON_INFERRED_PATIENT: ("patient_guessed", "warning", DatasetMessage.PATIENT_COLUMN_INFERRED),
}
_DEFAULT_EXCLUSION_FINDING = ("columns_left_out", "note", DatasetMessage.NON_PREDICTOR_COLUMNS_EXCLUDED)


@dataclass(frozen=True)
class ClassSummary:
    """The size and median values of one label or class, which help the user to identify the disease."""

    label: str
    count: int
    median_description: str


@dataclass(frozen=True)
class TableReview:
    """The result of reviewing a table. `dataset` is None if and only if a finding has the level "stop"."""

    features: tuple[str, ...]
    findings: tuple[Finding, ...]
    missing_cells: int
    rows: int = 0  # The number of training rows.
    outcome: str | None = None
    positive: str | None = None
    label_summaries: tuple[ClassSummary, ...] = ()  # One per outcome label, before grouping into classes.
    class_summaries: tuple[ClassSummary, ...] = ()
    reporting_system: str = ""
    patient_groups: IntArray | None = None  # One group number per table row; -1 if the row is not grouped with another.
    dataset: Dataset | None = None


def review_table(table: Table, plan: TablePlan, job_context: JobContext = DEFAULT_JOB_CONTEXT) -> TableReview:
    """Apply `plan` to `table` and check the result. Each unresolved decision is a finding with the level "stop"."""
    predictor_indices = plan.find_columns(*PREDICTOR_ROLES)
    outcome_index = plan.find_column(ColumnRole.OUTCOME)
    features = tuple(table.columns[index].name for index in predictor_indices)
    findings = [*table.findings, *_report_excluded_columns(table, plan)]
    if outcome_index is None or not 1 <= len(plan.labels.levels) <= MAX_OUTCOME_LABELS:
        missing_count = sum(int(table.columns[index].is_missing.sum()) for index in predictor_indices)
        findings.append(_build_outcome_finding(table, plan))
        return TableReview(
            features,
            _sort_findings(findings),
            missing_count,
            reporting_system=read_reporting_categories(table, plan)[1],
        )

    outcome, (classes, healthy_index, class_by_diagnosis) = table.columns[outcome_index].name, plan.build_classes()
    category_sources, system, categories = read_reporting_categories(table, plan)
    included_rows, row_findings = _select_training_rows(plan, classes, get_inadequate_mask(categories))

    def get_included_column(index: int) -> Column:
        job_context.raise_if_cancelled()
        return table.columns[index].filter_rows(included_rows)

    patient_index = plan.find_column(ColumnRole.PATIENT)
    patient_column = None if patient_index is None else get_included_column(patient_index)
    case_id_index = plan.find_column(ColumnRole.CASE_ID)
    case_id_column = None if case_id_index is None else get_included_column(case_id_index)
    columns = tuple(map(get_included_column, predictor_indices))
    numeric_columns = [
        source_column.numbers
        for source_column, index in zip(columns, predictor_indices, strict=True)
        if plan.roles[index] is ColumnRole.NUMBER
    ]
    numeric_values = np.array(numeric_columns).reshape(len(numeric_columns), len(included_rows)).T
    patient_numbers, groupings = infer_patient_groups(
        patient_column,
        case_id_column,
        numeric_values,
        plan.overrides.group_by_similarity and bool(numeric_columns),
        job_context,
    )
    fields = tuple(
        build_predictor_field(plan, index, source_column, patient_numbers, job_context)
        for index, source_column in zip(predictor_indices, columns, strict=True)
    )
    category_column_name = category_sources[0].name if category_sources else ""
    form = Form(
        fields,
        outcome,
        classes.levels,
        healthy_index,
        table.recipe or table.declared_recipe,
        system,
        category_column_name,
        class_by_diagnosis,
    )
    parsed = parse_field_columns(form, columns) if columns else ParsedValues(np.empty((len(included_rows), 0)))
    personal_indices = [
        index
        for index in plan.subgroups
        if plan.kinds[index] in _PERSONAL_KINDS or plan.reasons[index] == REASON_INFERRED_PATIENT
    ]
    for source_column in map(get_included_column, personal_indices):
        names = encode_labels(source_column).sort_levels().levels
        message = DatasetMessage.SUBGROUP_NAMES_NUMBERED.render(column=source_column.name, names=names)
        findings.append(Finding("people_numbered", message))
    dataset = Dataset(
        source=table.source,
        form=form,
        values=parsed.values,
        labels=classes.codes[included_rows],
        row_numbers=included_rows + 1,
        case_ids=select_case_ids(case_id_column, patient_column),
        patient_groups=patient_numbers,
        patient_ids=select_case_ids(None, patient_column),
        subgroups={
            table.columns[index].name: build_subgroup_labels(get_included_column(index), index in personal_indices)
            for index in plan.subgroups
        },
        excluded_row_count=len(table) - len(included_rows),
        errors=parsed.errors,
        dates={
            table.columns[index].name: get_included_column(index).cells
            for index, kind in enumerate(plan.kinds)
            if kind is ColumnKind.DATE
        },
    )
    label_findings = [*_check_label_meanings(outcome, plan, classes, healthy_index)]
    has_valid_labels = all(finding.level != "stop" for finding in label_findings)
    label_findings += check_training_limits(dataset) if has_valid_labels else ()
    findings += [
        *label_findings,
        *row_findings,
        *report_missing_codes(fields, columns),
        *_report_patient_groupings(groupings),
    ]
    findings += [
        *_report_unusable_labels(fields, parsed, categories[included_rows].tolist()),
        *_check_included_leaks(table, plan, job_context),
    ]
    class_counts = np.bincount(dataset.labels, minlength=len(classes.levels))
    has_usable_classes = len(classes.levels) == 2 or (has_valid_labels and len(classes.levels) > 2)
    if fields and has_usable_classes and class_counts.all():
        findings += [
            *check_dataset_quality(dataset, columns, job_context),
            *_check_swapped_labels(dataset, healthy_index, plan.overrides.labels_confirmed),
        ]
    table_groups = np.full(len(table), -1)
    if patient_numbers is not None:
        table_groups[included_rows] = np.where(np.bincount(patient_numbers)[patient_numbers] > 1, patient_numbers, -1)
    can_train = all(finding.level != "stop" for finding in findings)
    checked_values = parsed.add_category_errors(categories[included_rows].tolist(), category_column_name)
    return TableReview(
        features=features,
        findings=_sort_findings(findings),
        missing_cells=int(np.isnan(parsed.values).sum()),
        rows=len(included_rows),
        outcome=outcome,
        positive=classes.levels[1] if len(classes.levels) == 2 and healthy_index == 0 else None,
        label_summaries=_summarize_classes(
            dataset, plan.labels.levels, plan.labels.codes[included_rows], plan.labels.counts
        ),
        class_summaries=_summarize_classes(dataset, classes.levels, dataset.labels, class_counts),
        reporting_system=system,
        patient_groups=table_groups,
        dataset=replace(dataset, errors=checked_values.errors) if can_train else None,
    )


def read_reporting_categories(table: Table, plan: TablePlan) -> tuple[list[Column], str, TextArray]:
    """Return `(category_columns, reporting_system, category_by_row)` for `table` under `plan`."""
    overridden_indices = [index for index, reason in enumerate(plan.reasons) if reason == REASON_USER_OVERRIDE]
    category_sources = [table.columns[index] for index in plan.find_columns(ColumnRole.CYTOLOGY)]
    category_sources += find_category_columns(
        [table.columns[index] for index in overridden_indices if plan.roles[index] in PREDICTOR_ROLES]
    )
    category_column_name = next(
        (table.columns[index].name for index in overridden_indices if plan.roles[index] is ColumnRole.CYTOLOGY), ""
    )
    system = plan.overrides.reporting_system or infer_reporting_system(
        category_sources, [table.source, *(column.name for column in table.columns)]
    )
    return category_sources, system, parse_category_columns(category_sources, len(table), system, category_column_name)


def _sort_findings(findings: list[Finding]) -> tuple[Finding, ...]:
    """Return `findings` sorted by level, most severe first."""
    return tuple(sorted(findings, key=lambda finding: _FINDING_LEVEL_ORDER.index(finding.level)))


def build_predictor_field(
    plan: TablePlan, index: int, column: Column, patient_numbers: IntArray | None, job_context: JobContext
) -> Field:
    """Build the field for the predictor `column`, which is at `index` in the table of `plan`."""
    job_context.raise_if_cancelled()
    field = (
        build_numeric_field(column)
        if plan.roles[index] is ColumnRole.NUMBER
        else build_categorical_field(column, patient_numbers)
    )
    label, unit = plan.overrides.titles.get(index, (column.label, column.unit))
    return structs.replace(field, label=label, unit=unit)


def _build_outcome_finding(table: Table, plan: TablePlan) -> Finding:
    """Return the finding that asks the user to select a usable outcome column."""
    outcome_index = plan.find_column(ColumnRole.OUTCOME)
    diagnosis_names = [
        column.name
        for column, reason in zip(table.columns, plan.reasons, strict=True)
        if reason == REASON_OTHER_DIAGNOSIS
    ]
    if outcome_index is not None and plan.labels.levels:
        message = DatasetMessage.OUTCOME_COLUMN_TOO_MANY_LABELS.render(
            column=table.columns[outcome_index].name, label_count=len(plan.labels.levels)
        )
    elif outcome_index is not None:
        message = DatasetMessage.OUTCOME_COLUMN_EMPTY.render(column=table.columns[outcome_index].name)
    elif len(diagnosis_names) > 1:
        message = DatasetMessage.OUTCOME_COLUMN_AMBIGUOUS.render(columns=diagnosis_names)
    else:
        message = DatasetMessage.OUTCOME_COLUMN_REQUIRED.render()
    return Finding("outcome_needed", message, "stop")


def _select_training_rows(
    plan: TablePlan, classes: EncodedLabels, is_inadequate: np.ndarray
) -> tuple[IntArray, list[Finding]]:
    """Return the indices of the training rows, and one finding per reason for excluding other rows."""
    is_excluded_by_user = np.isin(np.arange(len(is_inadequate)), list(plan.overrides.excluded_rows))
    exclusions = (
        ("rows_left_out", DatasetMessage.ROWS_EXCLUDED_BY_USER, is_excluded_by_user),
        ("inadequate", DatasetMessage.ROWS_EXCLUDED_AS_INADEQUATE, is_inadequate),
        ("no_outcome", DatasetMessage.ROWS_EXCLUDED_WITHOUT_OUTCOME, plan.labels.codes < 0),
        ("labels_left_out", DatasetMessage.ROWS_EXCLUDED_BY_LABEL, classes.codes < 0),
    )
    is_included = np.ones(len(is_inadequate), bool)
    findings = []
    for code, message_code, is_excluded in exclusions:
        row_numbers = np.flatnonzero(is_included & is_excluded) + 1
        if len(row_numbers):
            message = message_code.render(
                row_count=len(row_numbers), row_list=format_list(row_numbers, len(row_numbers))
            )
            findings.append(Finding(code, message, "warning" if code == "no_outcome" else "note"))
        is_included &= ~is_excluded
    return np.flatnonzero(is_included), findings


def _check_label_meanings(
    outcome_name: str, plan: TablePlan, classes: EncodedLabels, healthy_index: int | None
) -> Iterator[Finding]:
    """Yield findings for outcome labels that have no meaning, are grouped, or appear to be synonyms."""
    levels = plan.labels.levels
    unassigned_labels = [label for label in levels if label not in plan.meanings]
    if unassigned_labels and len(levels) > 1:
        count_by_label = dict(zip(levels, plan.labels.counts.tolist(), strict=True))
        label_counts = [
            DatasetMessage.LABEL_CASE_COUNT.render(label=label, case_count=count_by_label[label])
            for label in unassigned_labels
        ]
        if plan.is_multiclass:
            code = "healthy_needed"
            message_code = DatasetMessage.HEALTHY_LABEL_REQUIRED
        elif len(unassigned_labels) == len(levels) == 2:
            code = "positive_needed"
            message_code = DatasetMessage.DISEASE_LABEL_REQUIRED
        else:
            code = "positive_needed"
            message_code = DatasetMessage.LABEL_MEANINGS_REQUIRED
        yield Finding(code, message_code.render(column=outcome_name, label_counts=label_counts), "stop")
    elif healthy_index is None and len(classes.levels) == 2:
        yield Finding("positive_needed", DatasetMessage.BINARY_LABELS_UNASSIGNED.render(column=outcome_name), "stop")
    elif healthy_index is None and plan.is_multiclass:
        yield Finding(
            "no_healthy_class", DatasetMessage.OUTCOME_WITHOUT_HEALTHY_CLASS.render(column=outcome_name), "warning"
        )
    elif not plan.is_multiclass and len(classes.levels) == 2 < len(levels):
        message = DatasetMessage.OUTCOME_LABELS_GROUPED.render(
            disease_labels=[label for label in levels if plan.meanings[label] is LabelMeaning.DISEASE],
            healthy_labels=[label for label in levels if plan.meanings[label] is LabelMeaning.HEALTHY],
        )
        yield Finding("labels_grouped", message, "warning")
    recognized_keys = (
        [normalize_label(label) for label in infer_label_meanings(classes.levels)] if plan.is_multiclass else []
    )
    if synonym_pairs := [
        (abbreviation, full_label)
        for abbreviation in recognized_keys
        for full_label in recognized_keys
        if len(abbreviation) <= 3 < len(full_label) and full_label.startswith(abbreviation)
    ]:
        message = DatasetMessage.OUTCOME_LABELS_SYNONYMOUS.render(labels=synonym_pairs[0], column=outcome_name)
        yield Finding("labels_mixed", message, "stop")


def _report_excluded_columns(table: Table, plan: TablePlan) -> Iterator[Finding]:
    """Yield findings that list every automatically excluded column with its reason."""
    names_by_reason: dict[str, list[str]] = defaultdict(list)
    for column, role, reason in zip(table.columns, plan.roles, plan.reasons, strict=True):
        if role not in (*PREDICTOR_ROLES, ColumnRole.OUTCOME) and reason != REASON_USER_OVERRIDE:
            names_by_reason[reason].append(column.name)
    groups_by_finding: dict[tuple[str, str, DatasetMessage], list[str]] = defaultdict(list)
    for reason, names in names_by_reason.items():
        finding_key = _EXCLUSION_FINDINGS.get(reason, _DEFAULT_EXCLUSION_FINDING)
        groups_by_finding[finding_key].append(f"{format_quoted_list(names, 12)} ({reason})")
    for (code, level, message_code), column_groups in groups_by_finding.items():
        yield Finding(code, message_code.render(column_groups="; ".join(column_groups)), level)


def _check_included_leaks(table: Table, plan: TablePlan, job_context: JobContext) -> Iterator[Finding]:
    """Warn of the predictors that the user selected and that may reveal the outcome."""
    overridden_indices = [
        index for index in plan.find_columns(*PREDICTOR_ROLES) if plan.reasons[index] == REASON_USER_OVERRIDE
    ]
    if leaks := find_leaking_columns(table.columns, overridden_indices, *plan.build_classes()[:2], job_context):
        message = DatasetMessage.LEAKING_COLUMNS_INCLUDED.render(columns=[table.columns[index].name for index in leaks])
        yield Finding("leak_kept", message, "warning")


def _report_patient_groupings(groupings: dict[str, IntArray]) -> Iterator[Finding]:
    for code, groups in groupings.items():
        group_sizes = np.bincount(groups)
        message = DatasetMessage.ROWS_GROUPED_AS_PATIENTS.render(
            row_count=int(group_sizes[group_sizes > 1].sum()),
            group_count=int((group_sizes > 1).sum()),
            reason=GROUPING_DESCRIPTIONS[code],
        )
        yield Finding(code, message, "note" if code == "repeated_ids" else "warning")


def _report_unusable_labels(fields: Sequence[Field], parsed: ParsedValues, categories: list[str]) -> Iterator[Finding]:
    """Yield findings for pooled rare levels and for unrecognized reporting `categories`."""
    converted_fields = (
        fields[index] for row_notes in parsed.notes.values() for note in row_notes for index in note.field_indices
    )
    if rare_counts := Counter(field.name for field in converted_fields if field.levels):
        field_counts = [f"{quote_text(name)} ({format_count(count, 'case')})" for name, count in rare_counts.items()]
        yield Finding("rare_levels", DatasetMessage.RARE_LEVELS_REMOVED.render(field_counts=field_counts))
    if unknown_categories := sorted(set(categories) - {"", *REPORTING_CATEGORIES}):
        message = DatasetMessage.DATASET_CATEGORIES_UNRECOGNISED.render(categories=unknown_categories)
        yield Finding("category_unknown", message, "warning")


def _summarize_classes(
    dataset: Dataset, levels: Sequence[str], codes: IntArray, counts: IntArray
) -> tuple[ClassSummary, ...]:
    """Return a summary of each of `levels`. `codes` has the level index of each case in `dataset`."""
    field_indices = _select_summary_fields(dataset)
    summaries = []
    for code, (label, count) in enumerate(zip(levels, counts.tolist(), strict=True)):
        medians = []
        for index in field_indices:
            values = dataset.values[codes == code, index]
            values = values[~np.isnan(values)]
            if len(values):
                medians.append(f"{dataset.form.fields[index].name} {format_rounded_number(np.median(values))}")
        summaries.append(ClassSummary(label, count, f"median {', '.join(medians)}" if medians else ""))
    return tuple(summaries)


def _check_swapped_labels(dataset: Dataset, healthy_index: int | None, is_confirmed: bool) -> Iterator[Finding]:
    if healthy_index is not None and (reversed_names := find_reversed_measurements(dataset, healthy_index)):
        message_code = (
            DatasetMessage.SWAPPED_LABELS_CONFIRMED if is_confirmed else DatasetMessage.OUTCOME_LABELS_LOOK_SWAPPED
        )
        message = message_code.render(healthy_class=dataset.form.classes[healthy_index], field_names=reversed_names)
        yield Finding("labels_look_swapped", message, "warning" if is_confirmed else "stop")


def _select_summary_fields(dataset: Dataset) -> list[int]:
    """Return the indices of up to two numeric fields by which a clinician would recognize the classes.

    These are nuclear size fields if there are two, and otherwise the fields that differ most between classes.
    """
    size_field_indices = []
    separation_scores = {}
    class_count = len(dataset.form.classes)
    for index, values in iterate_numeric_fields(dataset):
        wisconsin_field = find_wisconsin_field(dataset.form.fields[index].name)
        if (
            wisconsin_field
            and wisconsin_field.statistic in ("mean", None)
            and wisconsin_field.measurement in ("radius", "area", "cell size", "cell shape")
        ):
            size_field_indices.append(index)
        is_present = ~np.isnan(values)
        values = values[is_present]
        labels = dataset.labels[is_present]
        if len(values) > 1 and (standard_deviation := values.std()) > 0:
            class_sums = np.bincount(labels, (values - values.mean()) / standard_deviation, class_count)
            separation_scores[index] = (class_sums**2 / np.maximum(np.bincount(labels, minlength=class_count), 1)).sum()
    return (
        size_field_indices[:2]
        if len(size_field_indices) > 1
        else sorted(separation_scores, key=separation_scores.__getitem__, reverse=True)[:2]
    )
