"""Selection of the columns of a table of final diagnoses."""

from dataclasses import dataclass
from functools import cache

from needlepoint.datasets.case_detail_columns import find_detail_columns, is_source_column
from needlepoint.datasets.column_kinds import ColumnKind, infer_column_kinds
from needlepoint.datasets.identifier_columns import find_remaining_identifier_columns
from needlepoint.datasets.outcome_labels import infer_outcome_column, is_opinion_heading
from needlepoint.errors import InputError
from needlepoint.forms.value_parsing import get_cell_texts
from needlepoint.messages.register import CaseImportMessage
from needlepoint.register.domain.records import FOLLOW_UP, HISTOLOGY
from needlepoint.register.importing.table_source import find_documented_column
from needlepoint.table_io import vocabulary as terms
from needlepoint.table_io.labels import normalize_id
from needlepoint.table_io.table import Column, Table

BASIS_TERMS = {
    HISTOLOGY: terms.TermMatcher("histo* (core_)?biopsy core excision surgery surgical"),
    FOLLOW_UP: terms.TermMatcher("(clinical_|imaging_)?follow_up fu"),
}


@dataclass(frozen=True)
class DiagnosisColumns:
    """The column that has each role. At least one of `case_id` and `patient_id` is set."""

    diagnosis: Column
    case_id: Column | None
    patient_id: Column | None
    name: Column | None
    birth_date: Column | None
    basis: Column | None


@cache
def parse_basis(text: str) -> str:
    """Return `HISTOLOGY` or `FOLLOW_UP` if `text` is a term for it, and otherwise ""."""
    return next((basis for basis, basis_terms in BASIS_TERMS.items() if basis_terms.matches_fully(text)), "")


def _find_basis_column(table: Table) -> Column | None:
    """Return the first column in which at least half of the distinct texts name a diagnosis basis, or None."""
    for column in table.columns:
        texts = set() if column.is_numeric else set(get_cell_texts(column, 0)) - {""}
        if texts and sum(bool(parse_basis(text)) for text in texts) >= len(texts) / 2:
            return column
    return None


def _find_diagnosis_column(table: Table, candidate_columns: tuple[Column, ...]) -> Column:
    """Return the one of `candidate_columns` that holds final diagnoses.

    Raises `InputError` unless there is just one.
    """
    excluded_kinds = (ColumnKind.ID, ColumnKind.PATIENT, ColumnKind.DATE, ColumnKind.METADATA, ColumnKind.EMPTY)
    columns = tuple(
        column
        for column, kind in zip(candidate_columns, infer_column_kinds(candidate_columns), strict=True)
        if kind not in excluded_kinds
        and not is_opinion_heading(column.name)
        and terms.normalize_words(column.name) != "band"
    )
    for header_terms in (terms.REFERENCE_NAMES, terms.OUTCOME_NAMES):
        matching_columns = [column for column in columns if header_terms.matches_any_word(column.name)]
        if len(matching_columns) > 1:
            raise InputError(
                CaseImportMessage.DIAGNOSIS_IMPORT_COLUMN_AMBIGUOUS,
                columns=[column.name for column in matching_columns],
            )
        if matching_columns:
            return matching_columns[0]
    column_index = infer_outcome_column(columns)
    if column_index is None:
        raise InputError(CaseImportMessage.DIAGNOSIS_IMPORT_COLUMN_MISSING, source=table.source)
    return columns[column_index]


def _infer_case_id_column(table: Table, patient_column: Column | None, known_case_ids: set[str]) -> Column | None:
    """Return the only column that has any of `known_case_ids`, or else one whose header names an id, or None.

    Numeric columns that are not ids are excluded, because grades and row numbers can match by coincidence. So is a
    histology number, which can use the same series as the aspirates. Raises `InputError` if several columns match.
    """
    kinds = zip(table.columns, infer_column_kinds(table.columns), strict=True)
    columns = [
        column
        for column, kind in kinds
        if column is not patient_column
        and (kind is ColumnKind.ID or not column.is_numeric)
        and not terms.REFERENCE_NAMES.matches_any_word(column.name)
    ]
    matching_columns = [
        column for column in columns if not known_case_ids.isdisjoint(map(normalize_id, get_cell_texts(column, 0)))
    ]
    if len(matching_columns) > 1:
        raise InputError(
            CaseImportMessage.DIAGNOSIS_IMPORT_ID_COLUMN_AMBIGUOUS, columns=[column.name for column in matching_columns]
        )
    id_columns = (column for column in columns if terms.ID_NAMES.matches_any_word(column.name))
    return matching_columns[0] if matching_columns else next(id_columns, None)


def select_diagnosis_columns(
    table: Table, known_case_ids: set[str], case_id_heading: str | None = None, patient_heading: str | None = None
) -> DiagnosisColumns:
    """Select the columns of `table`. A given heading comes first, then the documented one, then any other column."""
    details = find_detail_columns(table)
    case_id_column = table.columns[table.find_column_index(case_id_heading)] if case_id_heading else None
    patient_column = table.columns[table.find_column_index(patient_heading)] if patient_heading else None
    if not case_id_column and find_documented_column(table, "case_id") is not patient_column:
        case_id_column = find_documented_column(table, "case_id")
    if not patient_column and find_documented_column(table, "patient_id") is not case_id_column:
        patient_column = find_documented_column(table, "patient_id")
    if not patient_column:
        used_columns = [
            column
            for column in table.columns
            if column is case_id_column or any(is_source_column(detail, column) for detail in details.values())
        ]
        patient_column = find_remaining_identifier_columns(table, used_columns).patient
    case_id_column = case_id_column or _infer_case_id_column(table, patient_column, known_case_ids - {""})
    if not (case_id_column or patient_column):
        raise InputError(CaseImportMessage.DIAGNOSIS_IMPORT_ID_COLUMN_MISSING, source=table.source)
    basis_column = _find_basis_column(table)
    diagnosis_column = _find_diagnosis_column(
        table, tuple(column for column in table.columns if column not in (case_id_column, patient_column, basis_column))
    )
    return DiagnosisColumns(
        diagnosis_column, case_id_column, patient_column, details.get("name"), details.get("birth_date"), basis_column
    )
