"""Read per-nucleus exports of ImageJ, QuPath or CellProfiler, and summarise them to one row per case."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec import structs

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext, ProgressEvent
from needlepoint.errors import InputError
from needlepoint.findings import Finding
from needlepoint.messages.formatting import format_count, quote_text
from needlepoint.messages.nucleus_exports import NucleusExportMessage
from needlepoint.nuclei.case_summary import report_undersized_cases, summarise_cases
from needlepoint.nuclei.export_columns import (
    detect_export_tool,
    detect_length_unit,
    extract_case_ids,
    find_case_column,
    is_non_nucleus_table,
    list_measurement_columns,
    strip_file_extensions,
)
from needlepoint.table_io.column_names import NAME_NORMALIZERS, match_names, normalize_column_name
from needlepoint.table_io.labels import normalize_id, replace_invalid_unicode
from needlepoint.table_io.limits import check_table_shape
from needlepoint.table_io.number_parsing import parse_columns
from needlepoint.table_io.protocol_column import DEFAULT_MIN_NUCLEI
from needlepoint.table_io.reader import TABLE_SUFFIXES, read_table
from needlepoint.table_io.table import TEXT_DTYPE, Column, NucleusRecipe, Table

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class NucleusExports:
    """The tables of per-nucleus exports, and the summary recipe proposed for them."""

    source: str
    tool: str
    columns: tuple[str, ...]  # Names of the columns present in every file.
    numeric_columns: tuple[str, ...]  # The numeric subset of `columns`.
    recipe: NucleusRecipe
    tables: tuple[Table, ...]
    findings: tuple[Finding, ...] = ()


def read_nuclei(
    paths: Sequence[Path], job_context: JobContext = DEFAULT_JOB_CONTEXT, *, decimal: str | None = None
) -> NucleusExports:
    """Read the per-nucleus exports in `paths`, which are files or directories, and propose a recipe.

    An unusable file inside a directory is skipped and reported in a finding. InputError is raised for an unreadable
    file that is listed in `paths`, and for a subclass of InputError, which asks the user for a reading option.
    """
    files = _list_export_files(paths)
    tables = []
    skip_reasons = []
    row_count = 0
    for file_index, file in enumerate(files):
        job_context.emit_event(ProgressEvent(file_index / len(files), "Reading nuclei"))
        try:
            tables.append(read_table(file, decimal=decimal, job_context=job_context))
        except InputError as error:
            message = str(error)
            names_file = file.name in message
            if not names_file:
                message = NucleusExportMessage.EXPORT_FILE_REJECTED.render(file_name=file.name, reason=message)
            if file not in paths and type(error) is InputError:
                skip_reasons.append(message)
                continue
            if names_file:
                raise
            raise type(error)(
                NucleusExportMessage.EXPORT_FILE_REJECTED,
                file_name=file.name,
                reason=str(error),
                cause=error.message_code,
            ) from None
        row_count += len(tables[-1])
        check_table_shape(row_count, len(tables[-1].columns))
    if not tables:
        raise InputError(NucleusExportMessage.ALL_EXPORT_FILES_REJECTED, reason=skip_reasons[0])
    other_object_files = [table.source for table in tables if is_non_nucleus_table(table)]
    if len(other_object_files) == len(tables):
        raise InputError(NucleusExportMessage.EXPORTS_CONTAIN_NO_NUCLEI, file_names=other_object_files)
    skip_reasons += [
        NucleusExportMessage.EXPORT_CONTAINS_OTHER_OBJECTS.render(file_name=name) for name in other_object_files
    ]
    tables, unrelated_files = _partition_export_tables(
        [table for table in tables if table.source not in other_object_files]
    )
    file_by_unit = {detect_length_unit(table): table.source for table in tables}
    if len(file_by_unit) > 1:
        unit_descriptions = [f"{name} is in {unit or 'no stated unit'}" for unit, name in file_by_unit.items()]
        raise InputError(NucleusExportMessage.EXPORT_UNITS_DIFFER, unit_descriptions=unit_descriptions)
    skip_reasons += [NucleusExportMessage.EXPORT_LACKS_MEASUREMENTS.render(file_name=name) for name in unrelated_files]
    common_keys = set.intersection(
        *({normalize_column_name(column.name) for column in table.columns} for table in tables)
    )
    columns = [column for column in tables[0].columns if normalize_column_name(column.name) in common_keys]
    case_column = _detect_case_column(tables)
    measurements = [
        name
        for name in list_measurement_columns(tables[0])
        if normalize_column_name(name) in common_keys and name != case_column
    ]
    if not measurements:
        raise InputError(NucleusExportMessage.NO_COMMON_NUCLEUS_MEASUREMENTS)
    skipped_message = NucleusExportMessage.EXPORT_FILES_SKIPPED.render(
        file_count=len(skip_reasons), reasons=" ".join(skip_reasons[:5])
    )
    return NucleusExports(
        source=replace_invalid_unicode(paths[0].name) if len(paths) == 1 else format_count(len(tables), "file"),
        tool=detect_export_tool(tables[0]),
        columns=tuple(column.name for column in columns),
        numeric_columns=tuple(column.name for column in columns if column.is_numeric),
        recipe=NucleusRecipe(tuple(measurements), case_column, DEFAULT_MIN_NUCLEI, detect_length_unit(tables[0])),
        tables=tuple(tables),
        findings=(Finding("files_left_out", skipped_message, "warning"),) if skip_reasons else (),
    )


def summarise(nuclei: NucleusExports, recipe: NucleusRecipe, job_context: JobContext = DEFAULT_JOB_CONTEXT) -> Table:
    """Return a table of the statistics in `recipe`, with one row per case that has enough nuclei."""
    return report_undersized_cases(*_summarise_exports(nuclei, recipe, job_context))


def read_export_as_cases(
    path: Path, recipe: NucleusRecipe, job_context: JobContext = DEFAULT_JOB_CONTEXT, *, decimal: str | None = None
) -> Table:
    """Read the export at `path`, of one or more patients, and summarise it with a model's `recipe`.

    Raise InputError if the length unit differs from `recipe.unit` or any case has too few nuclei.
    """
    nuclei = read_nuclei([path], job_context, decimal=decimal)
    if recipe.unit and not nuclei.recipe.unit:
        raise InputError(NucleusExportMessage.EXPORT_UNIT_UNKNOWN, expected_unit=recipe.unit, file_name=path.name)
    if recipe.unit and nuclei.recipe.unit != recipe.unit:
        raise InputError(
            NucleusExportMessage.EXPORT_UNIT_MISMATCH,
            expected_unit=recipe.unit,
            file_name=path.name,
            unit=nuclei.recipe.unit,
        )
    adapted_recipe = structs.replace(recipe, case_column=_choose_prediction_case_column(nuclei, recipe))
    table, undersized_cases = _summarise_exports(nuclei, adapted_recipe, job_context)
    if undersized_cases:
        raise InputError(
            NucleusExportMessage.EXPORT_TOO_FEW_NUCLEI, min_nuclei=recipe.minimum_nuclei, case_counts=undersized_cases
        )
    return replace(table, columns=(*table.columns, *_extract_case_level_columns(nuclei, adapted_recipe)), recipe=recipe)


def _extract_case_level_columns(nuclei: NucleusExports, recipe: NucleusRecipe) -> tuple[Column, ...]:
    """Return the other columns that are constant within each case, such as the diagnosis or the category."""
    import pandas as pd

    non_measurement_columns = set(nuclei.numeric_columns) - set(nuclei.recipe.measurements)
    names = [
        name
        for name in nuclei.columns
        if name not in {*non_measurement_columns, *recipe.measurements, recipe.case_column}
    ]
    cells_by_column = {
        name: [text for table in nuclei.tables for text in _get_column(table, name).cells.tolist()] for name in names
    }
    case_ids = _get_case_ids(nuclei.tables, recipe.case_column)
    by_case = pd.DataFrame(cells_by_column, index=case_ids.index, dtype=object).groupby(case_ids, sort=False)
    names = [name for name in names if by_case[name].nunique().max() == 1]
    return parse_columns(names, [np.array(by_case[name].first().tolist(), TEXT_DTYPE) for name in names], decimal=".")


def _list_export_files(paths: Sequence[Path]) -> list[Path]:
    """Expand the directories in `paths` to their export files, and remove duplicates."""
    files_by_resolved_path: dict[Path, Path] = {}
    for path in paths:
        try:
            export_files = sorted(filter(_is_export_file, path.iterdir())) if path.is_dir() else [path]
        except OSError as error:
            raise InputError(
                NucleusExportMessage.EXPORT_PATH_UNREADABLE, path_name=path.name, reason=error.strerror
            ) from None
        files_by_resolved_path |= {file.resolve(): file for file in export_files}
    if not files_by_resolved_path:
        raise InputError(NucleusExportMessage.NO_EXPORT_FILES)
    return list(files_by_resolved_path.values())


def _is_export_file(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and not path.name.startswith((".", "~$")) and path.is_file()


def _partition_export_tables(tables: list[Table]) -> tuple[list[Table], list[str]]:
    """Return `(export_tables, other_file_names)`, separating out unrelated tables such as the outcomes.

    A table is an export if it has at least half of the set of measurements that covers the most rows.
    """
    measurement_keys = [set(map(normalize_column_name, list_measurement_columns(table))) for table in tables]
    row_counts: Counter[frozenset[str]] = Counter()
    for table, keys in zip(tables, measurement_keys, strict=True):
        row_counts[frozenset(keys)] += len(table) if keys else 0
    dominant_keys = row_counts.most_common(1)[0][0]
    export_flags = [2 * len(keys & dominant_keys) >= len(dominant_keys) for keys in measurement_keys]
    pairs = list(zip(tables, export_flags, strict=True))
    return [table for table, is_export in pairs if is_export], [
        table.source for table, is_export in pairs if not is_export
    ]


def _detect_case_column(tables: Sequence[Table]) -> str | None:
    """Return the name of the case id column common to all `tables`, or None if each file is one case."""
    case_columns = [column for table in tables if (column := find_case_column(table))]
    if len(case_columns) < len(tables) or len({normalize_column_name(column.name) for column in case_columns}) > 1:
        return None
    # A value that occurs in several files, such as "Mask" or image number 1, is generated by the tool and does not
    # identify a patient.
    names: list[str] = []
    for table, case_column in zip(tables, case_columns, strict=True):
        names += set(map(normalize_id, extract_case_ids(table, case_column)))
    is_tool_generated = case_columns[0].name.casefold() in ("label", "image", "imagenumber")
    return None if is_tool_generated and len(set(names)) < len(names) else case_columns[0].name


def _choose_prediction_case_column(nuclei: NucleusExports, recipe: NucleusRecipe) -> str | None:
    """Return the case id column to use when applying a model's `recipe`, or None if each file is one case.

    Several patients must not be pooled because the training files had one patient each or a different id column.
    """
    detected_column = nuclei.recipe.case_column
    if recipe.case_column and normalize_column_name(recipe.case_column) in map(normalize_column_name, nuclei.columns):
        is_usable = all(not _get_column(table, recipe.case_column).is_missing.all() for table in nuclei.tables)
        if is_usable and (detected_column or len(nuclei.tables) == 1):
            return recipe.case_column
    if detected_column is None or detected_column.casefold() == "imagenumber":
        return None
    for table in nuclei.tables:
        image_names = set(extract_case_ids(table, _get_column(table, detected_column))) - {""}
        stem = normalize_id(strip_file_extensions(table.source))
        if len(image_names) > 1 and not all(
            normalize_id(image_name).startswith(f"{stem}_") for image_name in image_names
        ):
            return detected_column
    return None


def _get_column(table: Table, name: str) -> Column:
    """Return the column of `table` that matches `name`, or raise InputError."""
    if matches := match_names([name], [column.name for column in table.columns], NAME_NORMALIZERS[:-1]):
        return table.columns[matches[0]]
    raise InputError(NucleusExportMessage.EXPORT_COLUMN_MISSING, file_name=table.source, column=name)


def _summarise_exports(
    nuclei: NucleusExports, recipe: NucleusRecipe, job_context: JobContext
) -> tuple[Table, list[str]]:
    """Return `(table, undersized_cases)`: the cases with enough nuclei, and a description of each other case."""
    if not recipe.measurements:
        raise InputError(NucleusExportMessage.NO_NUCLEUS_MEASUREMENT_SELECTED)
    case_ids = _get_case_ids(nuclei.tables, recipe.case_column)
    non_numeric_cells = []
    values_by_measurement = {}
    for name in recipe.measurements:
        job_context.raise_if_cancelled()
        columns = [_get_column(table, name) for table in nuclei.tables]
        values_by_measurement[name] = np.concatenate([column.numbers for column in columns])
        if np.isnan(values_by_measurement[name][case_ids.notna()]).all():
            raise InputError(NucleusExportMessage.EXPORT_COLUMN_NOT_NUMERIC, column=name, source=nuclei.source)
        for table, column in zip(nuclei.tables, columns, strict=True):
            for row in np.flatnonzero(column.is_non_numeric)[:1]:
                non_numeric_cells.append(
                    f"{quote_text(column.cells[row])} in row {row + 1} of {quote_text(name)} in {table.source}"
                )
    values = np.column_stack(list(values_by_measurement.values()))
    values_by_case = {str(case): values[rows] for case, rows in case_ids.groupby(case_ids, sort=False).indices.items()}
    table, undersized_cases = summarise_cases(nuclei.source, values_by_case, recipe)

    findings = list(nuclei.findings)
    if non_numeric_cells:
        message = NucleusExportMessage.EXPORT_NON_NUMERIC_CELLS.render(cell_descriptions=non_numeric_cells)
        findings.append(Finding("stray_cells", message, "warning"))
    if unassigned_row_count := case_ids.isna().sum():
        message = NucleusExportMessage.EXPORT_ROWS_WITHOUT_CASE.render(row_count=int(unassigned_row_count))
        findings.append(Finding("nuclei_without_case", message, "warning"))
    return replace(table, findings=tuple(findings)), undersized_cases


def _get_case_ids(tables: Sequence[Table], case_column: str | None) -> "pd.Series[str]":
    """Return the case id of each nucleus in `tables`, in its first spelling; NaN where the id is empty."""
    import pandas as pd

    if case_column:
        names = [name for table in tables for name in extract_case_ids(table, _get_column(table, case_column))]
    else:
        stems = [strip_file_extensions(table.source) for table in tables]
        if duplicate_stems := [stem for stem, count in Counter(map(normalize_id, stems)).items() if count > 1]:
            raise InputError(NucleusExportMessage.DUPLICATE_EXPORT_FILE_NAMES, file_stems=duplicate_stems)
        names = [stem for stem, table in zip(stems, tables, strict=True) for _ in range(len(table))]
    first_spellings = {normalize_id(name): name for name in reversed(dict.fromkeys(names))}
    return pd.Series(names, dtype=object).map(
        {name: first_spellings[normalize_id(name)] for name in set(names) if name}
    )
