"""Scoring of every row in a table, with manual corrections and export."""

from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np
from msgspec import structs

from needlepoint.array_types import IntArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.findings import Finding
from needlepoint.forms.reporting_systems import get_category_title
from needlepoint.forms.value_parsing import (
    ParsedValues,
    format_cell_for_entry,
    parse_entered_texts,
    parse_field_columns,
)
from needlepoint.messages.formatting import quote_text
from needlepoint.messages.prediction import PredictionMessage
from needlepoint.models.model import Model
from needlepoint.prediction.case_columns import CaseColumns, find_case_columns
from needlepoint.prediction.case_info import CaseInfo, describe_category_conflict
from needlepoint.prediction.distribution_shift import DatasetShift, measure_shift
from needlepoint.prediction.scoring import ScoredRows, predict_rows
from needlepoint.prediction.single_case import collect_cautions
from needlepoint.presentation.models.terminology import format_class_name
from needlepoint.table_io.table import TEXT_DTYPE, Column, Table
from needlepoint.validation.bands import Band, RiskPredictions


@dataclass(frozen=True)
class RowCorrection:
    """The state of one row after the user edited it on the form."""

    field_texts: tuple[str, ...]
    confirmed_fields: frozenset[int]
    category: str


@dataclass(frozen=True)
class ScoredBatch:
    """The risks, band and notes of every row of a table, in the table's order."""

    model: Model
    table: Table
    field_columns: tuple[Column, ...]  # The table's column for each of the model's fields.
    case_columns: CaseColumns
    scored_rows: ScoredRows
    notes: list[str]
    shift: DatasetShift
    corrections: dict[int, RowCorrection]

    @property
    def id_column(self) -> Column | None:
        """The id column that is shown with the results, if the table has one."""
        return self.case_columns.identifiers.label

    def _get_original_texts(self, row: int) -> tuple[str, ...]:
        """Return the text of each field of `row` as it is in the file, ignoring any correction."""
        return tuple(map(format_cell_for_entry, self.model.form.fields, self.field_columns, repeat(row)))

    def get_field_texts(self, row: int) -> tuple[str, ...]:
        """Return the text of each field of `row` for the form, with any correction applied."""
        return self.corrections[row].field_texts if row in self.corrections else self._get_original_texts(row)

    def get_case_info(self, row: int) -> CaseInfo:
        """Return the ids, category and other attributes of `row`, with any corrected category."""
        original_info = self.case_columns.get_case_info(row)
        return (
            replace(original_info, category=self.corrections[row].category)
            if row in self.corrections
            else original_info
        )

    def describe_changes(self, row: int, correction: RowCorrection | None = None) -> str:
        """Describe how `correction`, by default the stored one, differs from `row` in the file. Return "" if not."""
        correction = correction or self.corrections.get(row)
        if correction is None:
            return ""
        original_texts = self._get_original_texts(row)
        fields = self.model.form.fields
        edits = [
            f"{fields[index].title} to {quote_text(correction.field_texts[index])}"
            for index in self.model.used_field_indices
            if correction.field_texts[index] != original_texts[index]
        ]
        if correction.category != self.case_columns.categories[row]:
            edits.append(f"the category to {quote_text(get_category_title(correction.category))}")
        return PredictionMessage.BATCH_ROW_EDITED.render(edits=edits) if edits else ""

    def with_correction(self, row: int, correction: RowCorrection) -> "ScoredBatch":
        """Return a copy of the batch in which `row` is rescored with `correction`."""
        entries = parse_entered_texts(
            self.model.form, [correction.field_texts], self.model.used_field_indices
        ).add_category_errors([correction.category])
        rescored = predict_rows(self.model, entries, correction.confirmed_fields)
        previous = self.scored_rows
        changes_text = self.describe_changes(row, correction)
        rescored_note = _build_row_notes(self.model, entries, rescored, [correction.category])[0]
        note = f"{changes_text} {rescored_note}".strip()
        array_pairs = zip(structs.astuple(previous.risks), structs.astuple(rescored.risks), strict=True)
        risks = RiskPredictions(
            *(_copy_with_item(batch_array, row, row_array[0]) for batch_array, row_array in array_pairs)
        )
        scored_rows = ScoredRows(
            risks,
            _copy_with_item(previous.bands, row, rescored.bands[0]),
            previous.input_warnings | {row: rescored.input_warnings.get(0, [])},
        )
        return replace(
            self,
            scored_rows=scored_rows,
            notes=_copy_with_item(self.notes, row, note),
            corrections=self.corrections | {row: correction},
        )

    @property
    def summary(self) -> str:
        """A sentence with the number of rows in each band."""
        band_counts = np.bincount(self.scored_rows.bands, minlength=len(Band))
        band_order = (Band.HIGH, Band.INDETERMINATE, Band.LOW, Band.NO_BAND, Band.NO_RESULT)
        fragments = [
            f"{band_counts[band]:,} {band.display_name or 'scored'}" for band in band_order if band_counts[band]
        ]
        return f"{len(self.table):,} {'row' if len(self.table) == 1 else 'rows'}: {', '.join(fragments)}."

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The findings about the whole file: distribution shift, the category column, and those from reading it."""
        shift_findings = [Finding("shifted", self.shift.message, "warning")] if self.shift.has_shifted else []
        heading = self.case_columns.category_heading
        category_findings = []
        if heading:
            category_findings.append(
                Finding("category_column", PredictionMessage.BATCH_CATEGORY_COLUMN.render(heading=heading))
            )
        return (*shift_findings, *category_findings, *self.table.findings)

    def compute_sort_order(self, column_name: str, cells: Any) -> IntArray:
        """Return the row indices that sort one exported column, given its name and `cells`.

        Bands sort by risk and numbers by value, with empty cells first.
        """
        if column_name == "band":
            cells = self.scored_rows.bands
        elif numeric_columns := [
            column for column in self.table.columns if column.cells is cells and column.is_numeric
        ]:
            cells = numeric_columns[0].numbers
        sort_keys = np.array(cells, TEXT_DTYPE) if isinstance(cells, list) else cells
        return np.argsort(
            np.nan_to_num(sort_keys, nan=-np.inf) if sort_keys.dtype.kind == "f" else sort_keys, kind="stable"
        )

    def build_result_columns(self) -> dict[str, Any]:
        """Return the result columns by name: probability, band, notes and, if multiclass, each class probability."""
        results: dict[str, Any] = {
            "probability": self.scored_rows.risks.probability,
            "band": np.array([band.display_name for band in Band], TEXT_DTYPE)[self.scored_rows.bands],
            "notes": self.notes,
        }
        if len(self.model.form.classes) > 2:
            results |= {
                f"probability:{name}": self.scored_rows.risks.probabilities[:, label]
                for label, name in enumerate(self.model.form.classes)
            }
        return results

    def build_export_table(self) -> tuple[list[str], list[Any]]:
        """Return `(header, columns)`: the row number, id and results, then the file's other non-field columns.

        An input column with the name of a result column gets the suffix " (input)".
        """
        results = self.build_result_columns()
        reserved_names = {"row", *results}
        excluded_names = {column.name for column in (*self.field_columns, self.id_column) if column}

        def map_input_columns_by_name(columns: list[Column]) -> dict[str, Any]:
            return {
                f"{column.name} (input)" if column.name.casefold() in reserved_names else column.name: column.cells
                for column in columns
            }

        export_columns = {
            "row": np.arange(1, len(self.table) + 1),
            **map_input_columns_by_name([self.id_column] if self.id_column else []),
            **results,
            **map_input_columns_by_name([column for column in self.table.columns if column.name not in excluded_names]),
        }
        return list(export_columns), list(export_columns.values())


def _copy_with_item(values: Any, index: int, value: object) -> Any:
    """Return a copy of the list or array `values` with `value` at `index`."""
    copy = values.copy()
    copy[index] = value
    return copy


def _build_row_notes(
    model: Model,
    entries: ParsedValues,
    scored_rows: ScoredRows,
    categories: list[str],
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
) -> list[str]:
    """Return one note per row, combining its input warnings, category conflict, most likely class and cautions."""
    notes = [""] * len(categories)
    if model.form.healthy_index is None:
        class_notes = [
            PredictionMessage.BATCH_MOST_LIKELY_CLASS.render(class_name=format_class_name(model, label))
            for label in range(len(model.form.classes))
        ]
        notes = [class_notes[label] for label in scored_rows.risks.probabilities.argmax(axis=1).tolist()]
    for row, row_cautions in collect_cautions(model, entries, scored_rows, job_context).items():
        notes[row] = " ".join([notes[row], *row_cautions]).strip()
    for row, category in enumerate(categories):
        if category and (conflict_message := describe_category_conflict(category, Band(scored_rows.bands[row]))):
            notes[row] = f"{conflict_message} {notes[row]}".strip()
    for row, input_warnings in scored_rows.input_warnings.items():
        warning_text = " ".join(warning.message for warning in input_warnings)
        if scored_rows.bands[row] == Band.NO_RESULT:
            notes[row] = warning_text
        else:
            notes[row] = f"{PredictionMessage.BATCH_ROW_CONFIRMED.render(warnings=warning_text)} {notes[row]}".strip()
    return notes


def score_table(
    model: Model,
    table: Table,
    field_columns: tuple[Column, ...],
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
    category_column: str | None = None,
) -> ScoredBatch:
    """Check and score every row of `table`. `category_column` names the column of the cytologist's category."""
    case_columns = find_case_columns(model.form, table, field_columns, category_column)
    categories = case_columns.categories.tolist()
    entries = parse_field_columns(model.form, field_columns, model.used_field_indices).add_category_errors(
        categories, case_columns.category_heading
    )
    scored_rows = predict_rows(model, entries, job_context=job_context)
    notes = _build_row_notes(model, entries, scored_rows, categories, job_context)
    return ScoredBatch(
        model, table, field_columns, case_columns, scored_rows, notes, measure_shift(model, entries.values), {}
    )
