"""Assignment of a table's columns to the catalog's fields, and validation of their cells."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from needlepoint.concurrency.job_context import JobContext, ProgressEvent
from needlepoint.datasets.column_matching import match_columns
from needlepoint.errors import InputError
from needlepoint.forms.form import Field
from needlepoint.forms.value_parsing import format_column_for_entry
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.fields import FieldDefinition, add_levels, define_field, has_wisconsin_grades
from needlepoint.register.importing.case_table import CaseTable
from needlepoint.table_io.column_names import normalize_column_name, normalize_field_name
from needlepoint.table_io.labels import encode_labels
from needlepoint.table_io.table import Column


@dataclass(frozen=True)
class FieldColumn:
    """The cells of one column as texts of a catalog field, including invalid ones."""

    field_id: str
    column: Column
    texts: list[str]


def _reuse_template_field(definition: FieldDefinition, template_fields: Sequence[FieldDefinition]) -> FieldDefinition:
    """Return the template's field of that name if the column states no unit, with new levels, or else `definition`."""
    matches = [
        candidate
        for candidate in template_fields
        if normalize_field_name(candidate.field.name) == normalize_field_name(definition.field.name)
        and candidate.protocol_id == definition.protocol_id
    ]
    if len(matches) != 1 or definition.field.unit:
        return definition
    return add_levels(matches[0], definition.field.levels)


def add_table_fields(catalog: Catalog, case_table: CaseTable, template_field_ids: Sequence[str]) -> tuple[str, ...]:
    """Add the fields and levels of `case_table` that `catalog` lacks, and return the id of each of its fields."""
    pairs = list(zip(case_table.form.fields, case_table.field_columns, strict=True))
    if case_table.batch:
        field_ids = catalog.add_model(case_table.batch.model).field_ids
        for field_id, (field, column) in zip(field_ids, pairs, strict=True):
            if field.has_pooled_levels:  # The model accepts levels that it does not list.
                catalog.fields[field_id] = add_levels(catalog.fields[field_id], encode_labels(column).levels)
        return field_ids
    template_fields = [catalog.fields[field_id] for field_id in template_field_ids]
    form = case_table.form
    is_wisconsin_table = has_wisconsin_grades(form)
    return catalog.add_fields(
        _reuse_template_field(
            define_field(field, form.recipe, observed_values=column.numbers, is_wisconsin_table=is_wisconsin_table),
            template_fields,
        )
        for field, column in pairs
    )


def read_field_columns(case_table: CaseTable, field_ids: Sequence[str], job_context: JobContext) -> list[FieldColumn]:
    """Read the column of each field of `case_table`, with the corrections of its batch applied."""
    batch = case_table.batch
    field_columns = []
    for index, (field, column) in enumerate(zip(case_table.form.fields, case_table.field_columns, strict=True)):
        job_context.emit_event(ProgressEvent(index / len(field_ids), "Reading the cases"))
        texts = format_column_for_entry(field, column) if column.name else [""] * len(case_table.table)
        if batch and index in batch.model.used_field_indices:
            for row, correction in batch.corrections.items():
                texts[row] = correction.field_texts[index]
        field_columns.append(FieldColumn(field_ids[index], column, texts))
    return field_columns


def _has_other_unit(field: Field, column: Column) -> bool:
    return bool(column.unit) and normalize_column_name(column.unit) != normalize_column_name(field.unit)


def read_columns_by_heading(
    catalog: Catalog, case_table: CaseTable, field_ids: Sequence[str], known_columns: Sequence[FieldColumn]
) -> list[FieldColumn]:
    """Read the columns that are headed as one of `field_ids` and are not among `known_columns`.

    Such a column was not proposed as a field, for example because it is constant in this table.
    """
    known_ids = {known.field_id for known in known_columns}
    used_columns = {known.column for known in known_columns}
    field_ids = [field_id for field_id in field_ids if field_id not in known_ids]
    fields = tuple(catalog.fields[field_id].field for field_id in field_ids)
    if fields and case_table.table.has_header:
        with suppress(InputError):  # Ambiguous headings match nothing, and are reported as not kept.
            columns = match_columns(case_table.table, fields, ())
            return [
                FieldColumn(field_id, column, format_column_for_entry(field, column))
                for field_id, field, column in zip(field_ids, fields, columns, strict=True)
                if column.name and column not in used_columns and not _has_other_unit(field, column)
            ]
    return []
