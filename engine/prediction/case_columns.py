"""Detection of a table's field columns, identifier columns and cytology category columns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from needlepoint.array_types import TextArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.datasets.case_detail_columns import find_detail_columns, merge_id_and_detail_columns
from needlepoint.datasets.column_matching import match_columns
from needlepoint.datasets.identifier_columns import IdentifierColumns, find_remaining_identifier_columns
from needlepoint.datasets.plan_options import NONE_OPTION
from needlepoint.errors import InputError
from needlepoint.forms.form import Form
from needlepoint.forms.reporting_systems import find_category_columns, parse_category_columns
from needlepoint.nuclei.exports import read_export_as_cases
from needlepoint.nuclei.protocol import validate_table_protocol
from needlepoint.prediction.case_info import CaseInfo
from needlepoint.table_io.table import Column, Table


@dataclass(frozen=True)
class CaseColumns:
    """The columns of a table that describe each case, other than its measurements."""

    identifiers: IdentifierColumns
    category_columns: tuple[Column, ...]  # The columns that contain the cytologist's category.
    categories: TextArray
    detail_columns: Mapping[str, Column]  # Keyed by `CaseInfo` attribute name.

    @property
    def category_heading(self) -> str:
        """The names of the category columns, joined for use between quotation marks."""
        return "” or “".join(column.name for column in self.category_columns)

    @property
    def attribute_columns(self) -> dict[str, Column]:
        """The column for each `CaseInfo` attribute except `category`."""
        return merge_id_and_detail_columns(
            {"case_id": self.identifiers.case, "patient_id": self.identifiers.patient}, self.detail_columns
        )

    def get_case_info(self, row: int) -> CaseInfo:
        """Return the attributes of the case in `row`."""
        texts = {
            attribute_name: "" if column.is_missing[row] else str(column.cells[row])
            for attribute_name, column in self.attribute_columns.items()
        }
        return CaseInfo(**texts, category=str(self.categories[row]))


def find_case_columns(
    form: Form, table: Table, excluded_columns: Collection[Column], category_column: str | None = None
) -> CaseColumns:
    """Detect the identifier, category and detail columns of `table`, ignoring `excluded_columns`.

    `category_column` is the name of the category column, "none" if there is none, or None to detect it.
    """
    identifiers = find_remaining_identifier_columns(table, excluded_columns)
    if category_column is None:
        used_columns = {*excluded_columns, identifiers.label, identifiers.patient}
        category_column_name = form.category_column
        reported_columns = find_category_columns(
            [column for column in table.columns if column not in used_columns], category_column_name
        )
    else:
        reported_columns = (
            []
            if category_column.casefold() == NONE_OPTION
            else [table.columns[table.find_column_index(category_column)]]
        )
        category_column_name = reported_columns[0].name if reported_columns else ""
    details = find_detail_columns(table, {*excluded_columns, *reported_columns, *filter(None, [identifiers.case])})
    return CaseColumns(
        identifiers,
        tuple(reported_columns),
        parse_category_columns(reported_columns, len(table), form.reporting_system, category_column_name),
        details,
    )


def match_field_columns(
    form: Form,
    table: Table,
    path: Path | None,
    decimal: str | None = None,
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
    required_fields: Collection[int] | None = None,
) -> tuple[Table, tuple[Column, ...]]:
    """Return `(case_table, field_columns)`, with one column for each field of `form`.

    If the columns do not match and `form` was built from nuclei, the file at `path` is read as a nucleus export and
    aggregated by case.
    """
    if form.photo_protocol:
        validate_table_protocol(table, form.photo_protocol)
        return table, match_columns(table, form.fields, required_fields)
    try:
        return table, match_columns(table, form.fields, required_fields)
    except InputError:
        if form.recipe is None or path is None:
            raise
    table = read_export_as_cases(path, form.recipe, job_context, decimal=decimal)
    return table, match_columns(table, form.fields, required_fields)
