"""Detection of case and patient identifier columns, shared by training, scoring, validation and imports."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from needlepoint.array_types import IntArray
from needlepoint.datasets.column_kinds import ColumnKind, infer_column_kind, sample_cells
from needlepoint.datasets.patient_grouping import infer_patient_columns
from needlepoint.table_io.table import Column, Table
from needlepoint.table_io.vocabulary import ID_NAMES, PERSON_NAMES

_MAX_TEXT_SAMPLE_CELLS = 2000


@dataclass(frozen=True)
class IdentifierColumns:
    """The columns of a table that identify its cases and patients."""

    case: Column | None
    patient: Column | None
    label: Column | None  # The column that best distinguishes the rows, displayed with their results.
    inferred_patient_columns: tuple[Column, ...] = ()  # Columns whose values, but not headings, suggest patient names.


def find_identifier_columns(
    columns: Sequence[Column], kinds: Sequence[ColumnKind], outcomes: IntArray | None = None
) -> IdentifierColumns:
    """Select the identifier columns, preferring headings to content.

    If `outcomes` (each row's class index) is given, patient columns are also inferred from their values.
    """

    def filter_by_kind(requested_kind: ColumnKind) -> list[Column]:
        return [column for column, kind in zip(columns, kinds, strict=True) if kind is requested_kind]

    def score_case_id_column(column: Column) -> tuple[bool, int]:
        return ID_NAMES.matches_any_word(column.base_name), len(set(sample_cells(column)))

    case_column = max(
        filter_by_kind(ColumnKind.ID) or filter_by_kind(ColumnKind.RECORD_NUMBER),
        key=score_case_id_column,
        default=None,
    )
    patient_column = next(iter(filter_by_kind(ColumnKind.PATIENT)), None)
    name_columns = [column for column in filter_by_kind(ColumnKind.NAME) if PERSON_NAMES.matches_fully(column.name)]
    counter_columns = [
        column for column in filter_by_kind(ColumnKind.METADATA) if column.name.lower() in ("n", "no", "row", "index")
    ]
    label_column = next(filter(None, (case_column, patient_column, *name_columns, *counter_columns)), None)
    inferred_columns = [] if outcomes is None else infer_patient_columns(columns, kinds, outcomes)
    return IdentifierColumns(
        case_column,
        patient_column,
        label_column,
        tuple(column for column in inferred_columns if column is not case_column),
    )


def find_remaining_identifier_columns(
    table: Table, excluded_columns: Collection[Column] = (), outcomes: IntArray | None = None
) -> IdentifierColumns:
    """Select the identifier columns of `table` outside `excluded_columns`, such as a model's fields."""
    excluded_columns = set(excluded_columns)
    remaining_columns = [column for column in table.columns if column not in excluded_columns]
    kinds = [infer_column_kind(_truncate_text_column(column)) for column in remaining_columns]
    # Without an id heading, nearly unique numbers may be a measurement, and must not identify a patient's result.
    kinds = [ColumnKind.NUMBER if kind is ColumnKind.RECORD_NUMBER else kind for kind in kinds]
    detected = find_identifier_columns(remaining_columns, kinds, outcomes)
    if table.recipe:
        return IdentifierColumns(table.columns[0], detected.patient, table.columns[0])
    # One patient can have several aspirates, so a name is not a case id.
    name_column = detected.label if detected.label and PERSON_NAMES.matches_fully(detected.label.name) else None
    patient_column = next(filter(None, (detected.patient, name_column, *detected.inferred_patient_columns)), None)
    return IdentifierColumns(None if detected.case is name_column else detected.case, patient_column, detected.label)


def _truncate_text_column(column: Column) -> Column:
    """Limit a text column to its first non-missing cells, because classifying text is slow.

    Consecutive cells are used, so that repeated values remain detectable.
    """
    return (
        column if column.is_numeric else column.take_rows(np.flatnonzero(~column.is_missing)[:_MAX_TEXT_SAMPLE_CELLS])
    )
