"""The sentences that preview and report an import of cases or of final diagnoses."""

from needlepoint.messages.formatting import format_list
from needlepoint.messages.register import CaseImportMessage
from needlepoint.register.importing.diagnosis_import import DiagnosisImportPlan, DiagnosisImportResult
from needlepoint.register.importing.importer import RESOLUTIONS_BY_STATUS, ImportPlan, ImportResult, RowConflict
from needlepoint.register.importing.row_matching import RowMatchStatus

_MAX_EXAMPLE_COUNT = 4
_MAX_DIFFERENCE_LENGTH = 80
_MESSAGE_BY_STATUS = {
    RowMatchStatus.NEW: CaseImportMessage.IMPORT_ROWS_NEW,
    RowMatchStatus.NAMESAKE: CaseImportMessage.IMPORT_ROWS_SHARE_CASE_ID,
    RowMatchStatus.ADDS: CaseImportMessage.IMPORT_ROWS_EXTEND_CASES,
    RowMatchStatus.KNOWN: CaseImportMessage.IMPORT_ROWS_ALREADY_PRESENT,
    RowMatchStatus.REPEATED: CaseImportMessage.IMPORT_ROWS_DUPLICATED,
    RowMatchStatus.SEVERAL: CaseImportMessage.IMPORT_ROWS_AMBIGUOUS,
    RowMatchStatus.ERASED: CaseImportMessage.IMPORT_ROWS_ERASED,
    RowMatchStatus.DIFFERS: CaseImportMessage.IMPORT_ROWS_DIFFER,
    RowMatchStatus.UNSURE: CaseImportMessage.IMPORT_ROWS_MATCH_ID_ONLY,
    RowMatchStatus.TWIN: CaseImportMessage.IMPORT_ROWS_MATCH_OTHER_ID,
    RowMatchStatus.RETURNED: CaseImportMessage.IMPORT_ROWS_HAVE_ERASED_ID,
}


def _format_differences(conflict: RowConflict) -> str:
    return format_list([text[:_MAX_DIFFERENCE_LENGTH] for text in conflict.differences], max_items=3)


def describe_import_status(plan: ImportPlan, status: RowMatchStatus) -> str:
    """Return a sentence about the rows that have `status`, with the differences of the first few."""
    case_ids = plan.case_ids_by_status[status]
    examples = [
        f"{conflict.case_id} ({_format_differences(conflict)})" if conflict.differences else conflict.case_id
        for conflict in plan.conflicts_by_status.get(status, [])[:_MAX_EXAMPLE_COUNT]
    ]
    return _MESSAGE_BY_STATUS[status].render(
        row_count=len(case_ids),
        verb="shares" if len(case_ids) == 1 else "share",
        case_ids=format_list(examples or case_ids, len(case_ids), _MAX_EXAMPLE_COUNT),
    )


def describe_patient_conflict(conflict: RowConflict) -> str:
    """Return a sentence about one row that contradicts its case's patient."""
    return CaseImportMessage.IMPORT_ROW_OTHER_PATIENT.render(
        row_number=conflict.row_number,
        case_description=conflict.case_description,
        differences=_format_differences(conflict),
    )


def summarize_import_plan(plan: ImportPlan) -> list[str]:
    """Return the sentences that account for the rows without a conflict, the organs and the template."""
    lines = [
        describe_import_status(plan, status)
        for status in _MESSAGE_BY_STATUS
        if plan.case_ids_by_status.get(status) and status not in RESOLUTIONS_BY_STATUS
    ]
    if not plan.has_changes:
        return lines
    if any(plan.organ_counts):
        counts = [f"{row_count:,} {organ or 'with none'}" for organ, row_count in plan.organ_counts.items()]
        lines.append(CaseImportMessage.IMPORT_ORGAN_COUNTS.render(counts=counts))
    template_name = plan.rows.template_name
    if plan.new_field_titles:
        lines.append(
            CaseImportMessage.IMPORT_TEMPLATE_GAINS_FIELDS.render(
                template_name=template_name, field_titles=plan.new_field_titles
            )
        )
    elif template_name:
        lines.append(CaseImportMessage.IMPORT_TEMPLATE_USED.render(template_name=template_name))
    if plan.is_template_organ_cleared:
        lines.append(CaseImportMessage.IMPORT_TEMPLATE_ORGAN_CLEARED.render())
    return lines


def describe_import_result(result: ImportResult) -> str:
    """Return what an import of cases stored."""
    sentences = []
    if result.added_count or not result.updated_count:
        sentences.append(CaseImportMessage.IMPORT_CASES_ADDED.render(case_count=result.added_count))
    if result.updated_count:
        sentences.append(CaseImportMessage.IMPORT_CASES_UPDATED.render(case_count=result.updated_count))
    if result.skipped_count:
        sentences.append(CaseImportMessage.IMPORT_CONFLICTS_SKIPPED.render(row_count=result.skipped_count))
    return " ".join(sentences)


def summarize_diagnosis_plan(plan: DiagnosisImportPlan) -> list[str]:
    """Return the sentences that account for every row. The first gives the number of new diagnoses."""
    columns = plan.columns
    replacements = [
        f"{change.case_id} ({change.stored_diagnosis} → {change.diagnosis})" for change in plan.replacements
    ]
    id_column_names = [column.name for column in (columns.case_id, columns.patient_id) if column]
    lines = [
        CaseImportMessage.DIAGNOSIS_IMPORT_WILL_ENTER.render(
            case_count=len(plan.changes) - len(replacements), column=columns.diagnosis.name
        ),
        CaseImportMessage.DIAGNOSIS_IMPORT_MATCHED_BY.render(columns=id_column_names),
    ]
    if replacements:
        lines.append(
            CaseImportMessage.DIAGNOSIS_IMPORT_WOULD_REPLACE.render(
                case_count=len(replacements), replacements=replacements
            )
        )
    if plan.unchanged_count:
        lines.append(CaseImportMessage.DIAGNOSIS_IMPORT_UNCHANGED.render(case_count=plan.unchanged_count))
    for reason, row_texts in plan.skipped_rows.items():
        lines.append(
            CaseImportMessage.DIAGNOSIS_IMPORT_ROWS_SKIPPED.render(
                row_count=len(row_texts), reason=reason.render(), examples=list(dict.fromkeys(row_texts))
            )
        )
    return lines


def describe_diagnosis_result(result: DiagnosisImportResult) -> str:
    """Return what an import of final diagnoses stored."""
    sentences = [CaseImportMessage.DIAGNOSIS_IMPORT_COMPLETED.render(case_count=result.entered_count)]
    if result.unclassified_count:
        sentences.append(CaseImportMessage.DIAGNOSIS_IMPORT_UNCLASSIFIED.render(case_count=result.unclassified_count))
    if result.not_overwritten_count:
        sentences.append(
            CaseImportMessage.DIAGNOSIS_IMPORT_NOT_REPLACED.render(case_count=result.not_overwritten_count)
        )
    return " ".join(sentences)
