"""Join the outcomes in a second table to measured cases, by case id."""

from dataclasses import dataclass, replace

import numpy as np

from needlepoint.array_types import IntArray
from needlepoint.datasets.column_kinds import ColumnKind, infer_column_kinds
from needlepoint.datasets.outcome_labels import infer_outcome_column
from needlepoint.errors import InputError
from needlepoint.findings import Finding
from needlepoint.messages.nucleus_exports import OutcomeJoinMessage
from needlepoint.nuclei.export_columns import strip_file_extensions
from needlepoint.table_io.labels import normalize_id, normalize_label
from needlepoint.table_io.table import Column, Table
from needlepoint.table_io.vocabulary import METADATA_NAMES

_IDENTIFIER_KINDS = (ColumnKind.ID, ColumnKind.RECORD_NUMBER, ColumnKind.PATIENT, ColumnKind.NAME, ColumnKind.TEXT)


@dataclass(frozen=True)
class _JoinCandidate:
    """The result of matching case ids against one `column` of the outcome table."""

    column: Column
    row_indices: IntArray  # Shape (case_count,): each case's row in the outcome table, or -1.
    ambiguous_ids: list[str]
    unmatched_outcome_ids: list[str]


def join_outcomes(cases: Table, outcomes: Table) -> Table:
    """Return `cases` with the columns of `outcomes` appended. A case with no unambiguous match gets empty cells.

    Ids may differ in letter case, spaces and a file extension, but not in leading zeros. Raise InputError if no column
    of `outcomes` contains the ids, or if two columns match them differently.
    """
    case_ids = cases.columns[0].cells.tolist()
    kinds = infer_column_kinds(outcomes.columns)
    outcome_index = infer_outcome_column(outcomes.columns)
    compared_columns = (
        outcomes.columns if outcome_index is None else outcomes.columns[outcome_index : outcome_index + 1]
    )
    joins = [_match_id_column(case_ids, column, compared_columns) for column in _find_id_columns(outcomes, kinds)]
    joins.sort(key=lambda join: -np.count_nonzero(join.row_indices >= 0))
    if not joins or not ((joins[0].row_indices >= 0).any() or joins[0].ambiguous_ids):
        raise InputError(
            OutcomeJoinMessage.JOIN_ID_COLUMN_NOT_FOUND, file_name=outcomes.source, example_ids=case_ids[:3]
        )
    best = joins[0]
    for other in joins[1:]:
        matched_by_both = (best.row_indices >= 0) & (other.row_indices >= 0)
        if (
            2 * matched_by_both.sum() > (best.row_indices >= 0).sum()
            and (best.row_indices != other.row_indices)[matched_by_both].any()
        ):
            column_names = [best.column.name, other.column.name]
            raise InputError(
                OutcomeJoinMessage.JOIN_ID_COLUMN_AMBIGUOUS, columns=column_names, file_name=outcomes.source
            )
    used_names = {column.name for column in cases.columns}
    added_columns = [
        _align_column(column, best.row_indices, used_names) for column in outcomes.columns if column is not best.column
    ]
    ambiguous_ids = set(best.ambiguous_ids)
    unmatched_ids = [
        name for name, row in zip(case_ids, best.row_indices, strict=True) if row < 0 and name not in ambiguous_ids
    ]
    problems = (
        ("cases_unmatched", unmatched_ids, OutcomeJoinMessage.JOIN_CASES_UNMATCHED),
        ("outcomes_unmatched", best.unmatched_outcome_ids, OutcomeJoinMessage.JOIN_OUTCOMES_UNMATCHED),
        ("join_ambiguous", best.ambiguous_ids, OutcomeJoinMessage.JOIN_ROWS_AMBIGUOUS),
    )
    findings = [
        Finding(
            code,
            message.render(file_name=outcomes.source, case_count=len(problem_ids), case_ids=problem_ids),
            "warning",
        )
        for code, problem_ids, message in problems
        if problem_ids
    ]
    return replace(
        cases, columns=(*cases.columns, *added_columns), findings=(*cases.findings, *outcomes.findings, *findings)
    )


def _find_id_columns(outcomes: Table, kinds: list[ColumnKind]) -> list[Column]:
    """Return the columns of `outcomes` that may contain case ids.

    Most numeric columns are excluded, because the ids 1, 2, 3 would also match an age or a row counter.
    """
    pairs = list(zip(outcomes.columns, kinds, strict=True))
    candidates = [column for column, kind in pairs if kind in _IDENTIFIER_KINDS or not column.is_numeric]
    first_column = outcomes.columns[0]
    if not any(kind in (ColumnKind.ID, ColumnKind.PATIENT) for kind in kinds) and first_column.is_numeric:
        is_header_valid = not outcomes.has_header or not first_column.name.startswith("Column ")
        if is_header_valid and not METADATA_NAMES.matches_any_word(first_column.name):
            candidates.append(first_column)
    return candidates


def _normalise_case_id(text: str) -> str:
    return normalize_id(strip_file_extensions(text))


def _match_id_column(case_ids: list[str], column: Column, compared_columns: tuple[Column, ...]) -> _JoinCandidate:
    """Match `case_ids` against `column`. A case is ambiguous if its matching rows differ in `compared_columns`."""
    import pandas as pd

    cells = column.cells.tolist()
    row_signatures = [
        "\t".join(normalize_label(other.cells[row]) for other in compared_columns if other is not column)
        for row in range(len(cells))
    ]
    outcome_rows = pd.DataFrame(
        {"key": map(_normalise_case_id, cells), "cell": cells, "signature": row_signatures, "row": range(len(cells))}
    )
    outcome_rows = outcome_rows[~column.is_missing]
    cases = pd.DataFrame({"key": map(_normalise_case_id, case_ids), "name": case_ids, "case": range(len(case_ids))})
    key_matches = cases.assign(shared=cases["key"].duplicated(keep=False)).merge(outcome_rows, on="key")
    # If two case ids normalise to the same key, only an exact spelling matches.
    matches_by_case = key_matches[~key_matches["shared"] | (key_matches["cell"] == key_matches["name"])].groupby("case")
    is_consistent = matches_by_case["signature"].nunique() == 1
    matched_rows = matches_by_case["row"].first()[is_consistent]
    row_indices = matched_rows.reindex(cases["case"], fill_value=-1).to_numpy(int)
    ambiguous_ids = [case_ids[case] for case in key_matches["case"].unique() if row_indices[case] < 0]
    unmatched_outcome_ids = (
        outcome_rows[~outcome_rows["key"].isin(cases["key"])].drop_duplicates("key")["cell"].tolist()
    )
    return _JoinCandidate(column, row_indices, ambiguous_ids, unmatched_outcome_ids)


def _align_column(column: Column, row_indices: IntArray, used_names: set[str]) -> Column:
    """Return `column` reordered by `row_indices`, with a missing cell where the index is -1.

    The column gets a name that is not in `used_names`, and that name is added to the set.
    """
    name = column.name
    while name in used_names:
        name += " (outcomes)"
    used_names.add(name)
    joined = replace(column.take_rows(row_indices), name=name)
    joined.cells[row_indices < 0], joined.is_missing[row_indices < 0], joined.numbers[row_indices < 0] = (
        "",
        True,
        np.nan,
    )
    return joined
