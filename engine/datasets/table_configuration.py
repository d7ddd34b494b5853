"""The state of the Train page: an opened file, the user's overrides, and the resulting plan and review."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from needlepoint.concurrency.job_context import JobContext
from needlepoint.datasets.column_roles import ColumnRole, TableOverrides, TablePlan, infer_table_plan
from needlepoint.datasets.table_review import TableReview, review_table
from needlepoint.errors import InputError
from needlepoint.forms.form import Form
from needlepoint.table_io.layout import TableLayout
from needlepoint.table_io.reader import ReadOptions, TableSource, build_table, detect_source_layout, open_source
from needlepoint.table_io.table import Table

T = TypeVar("T")
OverridesFactory = Callable[[Table], TableOverrides]


@dataclass(frozen=True)
class TableConfiguration:
    """A table with its plan and the review of that plan."""

    table: Table
    plan: TablePlan
    review: TableReview
    forms: Sequence[Form]  # The forms of saved models, which supply known label meanings.

    @classmethod
    def from_table(
        cls, table: Table, forms: Sequence[Form], job_context: JobContext, overrides: TableOverrides | None = None
    ) -> "TableConfiguration":
        """Infer a plan for `table` and review it."""
        plan = infer_table_plan(table, overrides, forms=forms, job_context=job_context)
        return cls(table, plan, review_table(table, plan, job_context), forms)

    def apply_overrides(self, overrides: TableOverrides, job_context: JobContext) -> "TableConfiguration":
        """Return the configuration of the same table with `overrides` replacing the current ones."""
        plan = infer_table_plan(
            self.table, overrides, previous_plan=self.plan, forms=self.forms, job_context=job_context
        )
        return replace(self, plan=plan, review=review_table(self.table, plan, job_context))


@dataclass(frozen=True)
class OpenedTableFile:
    """A file's raw cells, with either its configuration or the error that prevents parsing it as a table."""

    path: Path
    source: TableSource
    layout: TableLayout | None = None
    configuration: TableConfiguration | None = None
    error_message: str = ""


def open_table_file(
    path: Path,
    read_options: ReadOptions,
    forms: Sequence[Form],
    previous: TableConfiguration | OverridesFactory | None,
    job_context: JobContext,
) -> OpenedTableFile:
    """Read and configure the file at `path`.

    `previous` is a configuration whose overrides apply to the columns and rows that still exist, or a function that
    returns the initial overrides for the table.
    """
    source = open_source(path, read_options, job_context)
    try:
        layout = detect_source_layout(source)
        table = build_table(source, layout, job_context)
    except InputError as error:
        return OpenedTableFile(path, source, error_message=str(error))
    overrides: TableOverrides | None = None
    if isinstance(previous, TableConfiguration):
        overrides = _transfer_overrides(previous, table)
    elif previous is not None:
        overrides = previous(table)
    return OpenedTableFile(path, source, layout, TableConfiguration.from_table(table, forms, job_context, overrides))


def _transfer_overrides(previous: TableConfiguration, table: Table) -> TableOverrides:
    """Return the overrides of `previous` adapted to `table`, matching columns by name and rows by content."""
    old_overrides = previous.plan.overrides
    index_by_name = {column.name: index for index, column in enumerate(table.columns)}
    new_index_by_old = {
        index: index_by_name[column.name]
        for index, column in enumerate(previous.table.columns)
        if column.name in index_by_name
    }

    def remap_columns(value_by_column: Mapping[int, T]) -> dict[int, T]:
        return {new_index_by_old[index]: value for index, value in value_by_column.items() if index in new_index_by_old}

    excluded_rows: set[int] = set()
    for row in old_overrides.excluded_rows if new_index_by_old else ():
        cell_matches = [
            table.columns[new_index].cells == previous.table.columns[index].cells[row]
            for index, new_index in new_index_by_old.items()
        ]
        matching_rows = np.flatnonzero(np.all(cell_matches, axis=0)).tolist()
        excluded_rows |= {row} if row in matching_rows else set(matching_rows[:1])
    has_outcome_column = previous.plan.find_column(ColumnRole.OUTCOME) in new_index_by_old
    return replace(
        old_overrides
        if has_outcome_column
        else replace(old_overrides, meanings={}, is_multiclass=None, labels_confirmed=False),
        roles=remap_columns(old_overrides.roles),
        subgroups=remap_columns(old_overrides.subgroups),
        titles=remap_columns(old_overrides.titles),
        excluded_rows=frozenset(excluded_rows),
    )
