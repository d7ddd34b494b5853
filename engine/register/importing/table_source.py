"""Preparation of a laboratory's table of past cases for import, with the same configuration as for training."""

from itertools import count
from pathlib import Path

import numpy as np
from msgspec import structs

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.datasets.case_detail_columns import find_detail_columns, merge_id_and_detail_columns
from needlepoint.datasets.column_kinds import ColumnKind
from needlepoint.datasets.column_roles import (
    PREDICTOR_ROLES,
    REASON_OTHER_DIAGNOSIS,
    ColumnRole,
    TableOverrides,
    TablePlan,
)
from needlepoint.datasets.outcome_labels import LabelMeaning
from needlepoint.datasets.table_configuration import TableConfiguration
from needlepoint.datasets.table_review import build_predictor_field, read_reporting_categories
from needlepoint.errors import InputError
from needlepoint.findings import Finding
from needlepoint.forms.form import EXCLUDED_CLASS, OTHER_LEVEL, Field, Form
from needlepoint.messages.register import CaseImportMessage
from needlepoint.register.analytics.table_export import EXPORT_COLUMNS, RESERVED_NAME_SUFFIX
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.outcomes import BINARY_CLASSES, DEFAULT_OUTCOME_NAME
from needlepoint.register.domain.templates import Template
from needlepoint.register.importing.case_table import CaseTable, derive_row_organs
from needlepoint.register.importing.field_values import add_table_fields
from needlepoint.register.register import Register
from needlepoint.table_io.column_names import normalize_column_name
from needlepoint.table_io.labels import encode_labels, normalize_label
from needlepoint.table_io.table import Column, Table

# The findings of a table review that also apply to an import. The others concern only training.
_LABEL_FINDING_CODES = ("positive_needed", "healthy_needed", "labels_mixed", "labels_look_swapped", "labels_grouped")
_COLUMN_FINDING_CODES = ("leak_left_out", "record_numbers", "units_in_cells", "other_diagnoses", "category_unknown")
# The columns that identify an export of the register, by this or an earlier release.
_EXPORT_SIGNATURE = frozenset(
    ("case_id", "patient_id", "category", "diagnosis", "diagnosis_class", "withdrawn", "recorded", "entered_by", "key")
)
_EXPORT_DETAIL_HEADINGS = {
    "name": "name",
    "birth_date": "date_of_birth",
    "specimen_date": "specimen_date",
    "site": "site",
    "aspirator": "aspirator",
    "comment": "notes",
}
_DOCUMENTED_HEADINGS = {"case_id": "case id", "patient_id": "patient id"}
_MAX_UNRELATED_FIELD_COUNT = 3  # A table with more new fields than this, and than shared ones, gets its own template.


def collect_import_findings(configuration: TableConfiguration) -> tuple[Finding, ...]:
    """Return the findings that matter for an import, blocking ones first.

    A table without diagnoses can be imported, but one with ambiguous diagnoses cannot.
    """
    plan = configuration.plan
    findings = []
    outcome = plan.find_column(ColumnRole.OUTCOME)
    for finding in configuration.review.findings:
        has_no_diagnoses = REASON_OTHER_DIAGNOSIS not in plan.reasons if outcome is None else not plan.labels.levels
        if finding.code == "outcome_needed" and has_no_diagnoses:
            findings.append(Finding("no_diagnoses", CaseImportMessage.IMPORT_NO_DIAGNOSIS_COLUMN.render()))
        elif (
            finding.code in ("outcome_needed", *_LABEL_FINDING_CODES, *_COLUMN_FINDING_CODES)
            or finding in configuration.table.findings
        ):
            findings.append(finding)
        elif finding.code == "no_healthy_class":
            findings.append(
                Finding("positive_needed", CaseImportMessage.IMPORT_LABEL_MEANINGS_REQUIRED.render(), "stop")
            )
    if len(plan.labels.levels) == 1 and not plan.meanings:
        message = CaseImportMessage.IMPORT_SINGLE_LABEL_MEANING_REQUIRED.render(label=plan.labels.levels[0])
        findings.append(Finding("positive_needed", message, "stop"))
    if not plan.find_columns(ColumnRole.CYTOLOGY):
        findings.append(Finding("no_category", CaseImportMessage.IMPORT_NO_CATEGORY_COLUMN.render(), "warning"))
    return tuple(sorted(findings, key=lambda finding: finding.level != "stop"))


def _derive_classes(plan: TablePlan) -> tuple[tuple[str, ...], int | None, dict[str, int]]:
    """Return `(class_names, healthy_class_index, class_index_by_label)` for the labels in `plan`."""
    if plan.is_multiclass:
        classes, healthy_class, diagnoses = plan.build_classes()
        return (
            classes.levels,
            healthy_class,
            {name: class_index for class_index, name in enumerate(classes.levels)} | diagnoses,
        )
    class_by_meaning = {LabelMeaning.HEALTHY: 0, LabelMeaning.DISEASE: 1, LabelMeaning.EXCLUDED: EXCLUDED_CLASS}
    return BINARY_CLASSES, 0, {name: class_by_meaning[LabelMeaning(plan.meanings[name])] for name in plan.labels.levels}


def _include_all_levels(field: Field, column: Column) -> Field:
    """Return `field` with every label of a categorical `column`, including the rare ones that training pools."""
    if not (field.levels or field.is_dropped or field.has_pooled_levels):
        return field
    labels = (*field.levels, *encode_labels(column).levels)
    levels = {normalize_label(label): label for label in labels if label != OTHER_LEVEL}
    return structs.replace(field, levels=tuple(levels.values()), has_pooled_levels=False, is_dropped=False)


def find_documented_column(table: Table, attribute_name: str) -> Column | None:
    """Return the column with the documented heading of "case_id" or "patient_id", or None."""
    heading = normalize_column_name(_DOCUMENTED_HEADINGS[attribute_name])
    return next((column for column in table.columns if normalize_column_name(column.name) == heading), None)


def _find_id_column_index(table: Table, plan: TablePlan, attribute_name: str, role: ColumnRole) -> int | None:
    """Return the index of the column with `role`: the user's choice, else the documented heading, else the proposal."""
    overridden_roles = plan.overrides.roles
    column = find_documented_column(table, attribute_name)
    if column and role not in overridden_roles.values() and table.columns.index(column) not in overridden_roles:
        return table.columns.index(column)
    return plan.find_column(role)


def _is_register_export(table: Table) -> bool:
    return {column.name for column in table.columns} >= _EXPORT_SIGNATURE


def _restore_exported_field_name(field: Field) -> Field:
    """Return `field` without the suffix that distinguishes it from one of `EXPORT_COLUMNS` in an export."""
    name = field.name.removesuffix(RESERVED_NAME_SUFFIX)
    return structs.replace(field, name=name) if name.casefold() in EXPORT_COLUMNS else field


def build_case_table(configuration: TableConfiguration, job_context: JobContext = DEFAULT_JOB_CONTEXT) -> CaseTable:
    """Build a case table from all rows, including inadequate and unconfirmed cases.

    Raises `InputError` if `configuration` has a blocking finding.
    """
    if blocking_findings := [finding for finding in collect_import_findings(configuration) if finding.level == "stop"]:
        raise InputError(
            CaseImportMessage.IMPORT_BLOCKED_BY_FINDING,
            reason=blocking_findings[0].message,
            finding_code=blocking_findings[0].code,
        )
    table = configuration.table
    plan = configuration.plan
    cytology_columns, system, categories = read_reporting_categories(table, plan)
    predictor_indices, (classes, healthy_class, diagnoses) = plan.find_columns(*PREDICTOR_ROLES), _derive_classes(plan)
    columns = tuple(table.columns[index] for index in predictor_indices)
    fields = tuple(
        _include_all_levels(
            build_predictor_field(plan, index, table.columns[index], None, job_context), table.columns[index]
        )
        for index in predictor_indices
    )
    outcome_columns = [table.columns[index] for index in plan.find_columns(ColumnRole.OUTCOME)]
    outcome_name = outcome_columns[0].name if outcome_columns else DEFAULT_OUTCOME_NAME
    cytology_column_name = cytology_columns[0].name if cytology_columns else ""
    form = Form(
        fields,
        outcome_name,
        classes,
        healthy_class,
        table.recipe or table.declared_recipe,
        system,
        cytology_column_name,
        diagnoses,
    )
    id_column_indices = {
        "case_id": _find_id_column_index(table, plan, "case_id", ColumnRole.CASE_ID),
        "patient_id": _find_id_column_index(table, plan, "patient_id", ColumnRole.PATIENT),
    }
    if (
        id_column_indices["patient_id"] is None
        and id_column_indices["case_id"] is not None
        and plan.kinds[id_column_indices["case_id"]] is ColumnKind.PATIENT
    ):
        id_column_indices["patient_id"] = id_column_indices["case_id"]
    id_columns = {
        attribute_name: table.columns[index] for attribute_name, index in id_column_indices.items() if index is not None
    }
    export_columns = {}
    if _is_register_export(table):
        export_columns = {column.name: column for column in table.columns if not column.is_missing.all()}
        details = {
            attribute_name: export_columns[heading]
            for attribute_name, heading in _EXPORT_DETAIL_HEADINGS.items()
            if heading in export_columns
        }
        form = structs.replace(form, fields=tuple(map(_restore_exported_field_name, fields)))
    else:
        details = find_detail_columns(
            table, {*columns, *cytology_columns, *outcome_columns, *filter(None, [id_columns.get("case_id")])}
        )
    attribute_columns = merge_id_and_detail_columns(id_columns, details)
    excluded_rows = plan.overrides.excluded_rows
    row_diagnoses = np.array([*plan.labels.levels, ""], object)[plan.labels.codes].tolist()
    return CaseTable(
        table,
        form,
        columns,
        attribute_columns,
        categories.tolist(),
        (*cytology_columns, *outcome_columns),
        row_diagnoses,
        excluded_rows=excluded_rows,
        organ_column=export_columns.get("organ"),
        basis_column=export_columns.get("confirmed_by"),
    )


def build_initial_overrides(table: Table) -> TableOverrides:
    """Return the initial overrides for importing `table`: two classes, as the audit compares benign with malignant.

    The site and aspirator columns are not proposed as fields, because every case already has those attributes.
    For an export of the register, also set the column roles and label meanings, and exclude withdrawn rows.
    """
    column_indices = {column.name: index for index, column in enumerate(table.columns)}
    if not _is_register_export(table):
        details = find_detail_columns(table)
        detail_indices = [table.columns.index(details[name]) for name in ("site", "aspirator") if name in details]
        return TableOverrides(roles=dict.fromkeys(detail_indices, ColumnRole.IGNORE), is_multiclass=False)
    exported_names = column_indices.keys() & {*EXPORT_COLUMNS, "form"}
    roles = dict.fromkeys(exported_names, ColumnRole.IGNORE) | {
        "case_id": ColumnRole.CASE_ID,
        "patient_id": ColumnRole.PATIENT,
    }
    roles |= {"category": ColumnRole.CYTOLOGY, "diagnosis": ColumnRole.OUTCOME}
    diagnoses, class_names, withdrawn = (
        table.columns[column_indices[name]].cells.tolist() for name in ("diagnosis", "diagnosis_class", "withdrawn")
    )
    meaning_by_class = {"": LabelMeaning.EXCLUDED, **dict(zip(BINARY_CLASSES, LabelMeaning, strict=False))}
    return TableOverrides(
        roles={column_indices[name]: role for name, role in roles.items()},
        meanings={
            name: meaning_by_class[class_name]
            for name, class_name in zip(diagnoses, class_names, strict=True)
            if class_name in meaning_by_class
        },
        is_multiclass=False,
        excluded_rows=frozenset(row for row, text in enumerate(withdrawn) if text.casefold() == "yes"),
    )


def list_known_forms(register: Register) -> list[Form]:
    """Return the forms that can supply label meanings: those of the register's outcomes, then those of the models."""
    catalog = register.load_catalog()
    return [
        *(
            catalog.build_form((), outcome_id=key)
            for key, outcome in catalog.outcomes.items()
            if outcome.edition or key
        ),
        *register.library.list_active_forms(),
    ]


def suggest_target_template(catalog: Catalog, case_table: CaseTable, organ: str = "") -> Template | None:
    """Return the template that shares the most fields with `case_table`, or None if none is similar.

    A template for another organ or photo protocol is never suggested. The latest template wins a tie.
    """
    organs = {row_organ for row_organ, _ in derive_row_organs(case_table, catalog, organ)} - {""}
    scores = {}
    for template in reversed(catalog.templates.values()):
        draft_catalog = catalog.copy()
        field_ids = set(add_table_fields(draft_catalog, case_table, template.field_ids))
        shared_count = len(field_ids.intersection(template.field_ids))
        protocol_ids = {draft_catalog.fields[field_id].protocol_id for field_id in field_ids.union(template.field_ids)}
        if (
            2 * shared_count >= len(template.field_ids)
            and len(field_ids) - shared_count <= max(shared_count, _MAX_UNRELATED_FIELD_COUNT)
            and len(protocol_ids - {""}) <= 1
            and (not template.organ or organs <= {template.organ})
        ):
            scores[template.id] = shared_count, -len(template.field_ids)
    return catalog.templates[max(scores, key=scores.__getitem__)] if scores else None


def suggest_template_name(catalog: Catalog, table: Table) -> str:
    """Return a name for a new template: the file name of `table`, with a number appended if it is in use."""
    stem = Path(table.source).stem[:80] or "Template"
    numbered_names = (f"{stem} {number}" if number > 1 else stem for number in count(1))
    return next(name for name in numbered_names if not catalog.find_template(name))


def create_template_from_table(register: Register, case_table: CaseTable, name: str, organ: str = "") -> Template:
    """Create a template that has the fields of `case_table`, without importing its rows."""
    with register.open_write_transaction() as store:
        return store.catalog.put_template(name, add_table_fields(store.catalog, case_table, ()), organ)
