"""Grouping of rows by patient, using shared ids, id stems, names and duplicate or nearly duplicate values.

A grouping is an integer array with one code per row. Rows with the same non-negative code belong to one patient.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from needlepoint.array_types import FloatArray, IntArray
from needlepoint.concurrency.job_context import JobContext
from needlepoint.datasets.column_kinds import ColumnKind, sample_cells
from needlepoint.datasets.training_limits import MIN_PATIENTS
from needlepoint.table_io import vocabulary as terms
from needlepoint.table_io.labels import EncodedLabels, encode_ids
from needlepoint.table_io.table import TEXT_DTYPE, Column

# This few duplicates cannot inflate a model's estimated performance by much.
_MAX_IGNORED_DUPLICATE_FRACTION = 0.02
_MIN_EXCESS_RATIO = 5
_MIN_GROUP_COUNT = 10
# S01a, S01 (1), S01_img1, S01 Pap
_ID_SUFFIX = re.compile(r"(?<=\d)[a-z]$| ?\(\w{1,8}\)$|[-_./# ]+(?:[^\W_]|&){1,10}$")
_CLINICAL_CODE = re.compile(r"\d[A-Za-z.]+\d")  # T2N1M0, C50.9
_DIGIT = re.compile(r"\d")
_MAX_SUFFIXES = 3
_DITTO_MARKS = ['"', "''", "”", "〃", ",,", "do", "-do-", "ditto"]
_FILE_EXTENSION = re.compile(r"\.[a-z]{3,4}$")
_NEIGHBOUR_COUNT = 20
# In independent data, even one-dimensional, under 60% of cases have a neighbour distance ratio this large.
_MIN_GAP_RATIO = 2.5
_MIN_GAP_FRACTION = 0.7
_EXPECTED_RANDOM_NEIGHBOURS = 0.002  # The expected number of unrelated neighbours within the duplicate radius.
_MAX_TIE_PROBABILITY = 0.02  # A field is continuous if two cases have the same value with a lower probability.
_SAMPLE_ROW_COUNT = 500
_MAX_COMPARED_ROWS = 20_000
_MAX_COMPARED_FIELDS = 60
_PATIENT_CANDIDATE_KINDS = (ColumnKind.CATEGORY, ColumnKind.TEXT, ColumnKind.NAME, ColumnKind.ID)


def find_first_duplicates(values: FloatArray) -> IntArray:
    """Return, for each row of `values`, the index of the first row with identical values."""
    first_index_by_row: dict[bytes, int] = {}
    return np.array([first_index_by_row.setdefault(row.tobytes(), index) for index, row in enumerate(values)])


def has_excess_duplicates(values: FloatArray, first_duplicates: IntArray, job_context: JobContext) -> bool:
    """Return whether duplicate rows are far more frequent than the resolution of `values` would explain."""
    group_sizes = np.bincount(first_duplicates)
    distinct_count = np.count_nonzero(group_sizes)
    if distinct_count < _MIN_GROUP_COUNT or len(first_duplicates) - distinct_count < max(
        3, _MAX_IGNORED_DUPLICATE_FRACTION * len(first_duplicates)
    ):
        return False
    # Pasting a table twice produces many rows that occur twice, and few that occur once or three times.
    size_frequencies = np.bincount(group_sizes[group_sizes > 0], minlength=4)
    if (
        size_frequencies[2:]
        > _MIN_GROUP_COUNT + _MIN_EXCESS_RATIO * (size_frequencies[1:-1] + np.append(size_frequencies[3:], 0))
    ).any():
        return True
    # If rows match by coincidence, other rows differ in only one column. Counting those accounts for correlated
    # columns.
    duplicate_pairs = _count_equal_pairs(first_duplicates)
    rng = np.random.default_rng(0)
    weights = [np.uint64(rng.integers(2**62)) for _ in values.T]
    row_hashes = np.zeros(len(first_duplicates), np.uint64)
    for column, weight in zip(values.T, weights, strict=True):
        job_context.raise_if_cancelled()
        row_hashes += _encode_values(column) * weight
    for column, weight in zip(values.T, weights, strict=True):
        job_context.raise_if_cancelled()
        codes = _encode_values(column)
        equal_pairs = _count_equal_pairs(codes)
        near_duplicate_pairs = _count_equal_pairs(row_hashes - codes * weight) - duplicate_pairs
        unequal_pairs = len(codes) * (len(codes) - 1) // 2 - equal_pairs
        if unequal_pairs and duplicate_pairs * unequal_pairs <= _MIN_EXCESS_RATIO * near_duplicate_pairs * equal_pairs:
            return False
    return True


def _encode_values(column: FloatArray) -> np.ndarray:
    return np.unique(column, return_inverse=True)[1].astype(np.uint64)


def _count_equal_pairs(keys: np.ndarray) -> int:
    counts = np.unique(keys, return_counts=True)[1]
    return int((counts * (counts - 1)).sum()) // 2


def infer_patient_columns(columns: Sequence[Column], kinds: Sequence[ColumnKind], outcomes: IntArray) -> list[Column]:
    """Return the columns with many repeated labels that each have one outcome, as patient names do."""
    return [
        column
        for column, kind in zip(columns, kinds, strict=True)
        if kind in _PATIENT_CANDIDATE_KINDS
        and not (
            terms.OUTCOME_NAMES.matches_any_word(column.name) or terms.REFERENCE_NAMES.matches_any_word(column.name)
        )
        and not any(map(_CLINICAL_CODE.search, sample_cells(column)))
        and _has_consistent_outcomes(encode_ids(column).codes, outcomes)
    ]


def _has_consistent_outcomes(codes: IntArray, outcomes: IntArray) -> bool:
    """Return whether repeated `codes` have mixed `outcomes` far less often than under independence."""
    is_complete = (codes >= 0) & (outcomes >= 0)
    codes = codes[is_complete]
    outcomes = outcomes[is_complete]
    group_sizes = np.bincount(codes)
    # Disease subtypes also have one outcome each, but the most frequent subtype covers many of the cases.
    if np.count_nonzero(group_sizes) < _MIN_GROUP_COUNT or not 1 < group_sizes.max() <= 0.15 * len(codes):
        return False
    class_fractions = np.bincount(outcomes) / len(outcomes)
    repeated_sizes = group_sizes[group_sizes > 1]
    expected_mixed_count = len(repeated_sizes) - sum((fraction**repeated_sizes).sum() for fraction in class_fractions)
    mixed_count = np.count_nonzero(
        np.bincount(np.unique(codes * len(class_fractions) + outcomes) // len(class_fractions)) > 1
    )
    # A patient can have lesions of different classes.
    return bool(expected_mixed_count >= 4 and mixed_count <= 0.4 * expected_mixed_count)


def merge_groupings(groupings: list[IntArray]) -> IntArray:
    """Return the connected components of the rows that share a code in any of `groupings`.

    The code -1 connects no rows.
    """
    groups = np.arange(len(groupings[0]))
    previous_groups = None
    while previous_groups is None or (groups != previous_groups).any():
        previous_groups = groups
        for codes in groupings:
            has_code = codes >= 0
            min_group_by_code = np.full(codes.max() + 1, len(groups))
            np.minimum.at(min_group_by_code, codes[has_code], groups[has_code])
            parent_groups = np.arange(len(groups))
            np.minimum.at(parent_groups, groups[has_code], min_group_by_code[codes[has_code]])
            while (parent_groups[parent_groups] != parent_groups).any():
                parent_groups = parent_groups[parent_groups]
            groups = parent_groups[groups]
    return np.unique(groups, return_inverse=True)[1]


def group_by_repeated_ids(columns: Iterable[Column | None]) -> list[IntArray]:
    """Return one grouping for each of `columns` in which an id repeats."""
    encoded_columns = (encode_ids(_mask_ditto_marks(column)) for column in columns if column is not None)
    return [ids.codes for ids in encoded_columns if ids.counts.max(initial=0) > 1]


def group_by_id_stems(column: Column) -> list[IntArray]:
    """Return a list with the grouping by id stem, as for S01_1 and S01_2, or an empty list.

    There must be many distinct stems, so that ids such as 24-001 and 24-002 are not grouped.
    """
    ids = encode_ids(column)
    groupings = []
    stems = [_FILE_EXTENSION.sub("", level.casefold()) for level in ids.levels]
    for _ in range(_MAX_SUFFIXES):
        previous_stems = stems
        stems = [
            stem if _DIGIT.search(stem := _ID_SUFFIX.sub("", previous_stem)) else previous_stem
            for previous_stem in stems
        ]
        if stems == previous_stems and len(set(stems)) == len(ids.levels):
            break
        levels, codes = np.unique(stems or [""], return_inverse=True)
        stem_labels = EncodedLabels(tuple(levels), np.append(codes, -1)[ids.codes])
        if len(levels) < MIN_PATIENTS or stem_labels.counts.max() > max(_MIN_GROUP_COUNT, 0.15 * len(ids.codes)):
            break
        groupings = [stem_labels.codes] if len(levels) < len(ids.levels) else []
    return groupings


def group_by_preceding_id(column: Column) -> list[IntArray]:
    """Return a list with the grouping that assigns each row without an id to the id above it.

    The list is empty unless many ids are missing or are ditto marks.
    """
    has_id = ~_mask_ditto_marks(column).is_missing
    return [np.cumsum(has_id) - 1] if has_id[:1].all() and 0.05 < has_id.mean() < 0.7 else []


def _mask_ditto_marks(column: Column) -> Column:
    is_ditto = np.isin(column.cells, np.array(_DITTO_MARKS, TEXT_DTYPE))
    return replace(column, is_missing=column.is_missing | is_ditto) if is_ditto.any() else column


def _estimate_duplicate_radius(
    neighbour_distances: FloatArray, field_count: int, row_count: int, compared_count: int
) -> float | None:
    """Return the distance within which rows belong to one patient, or None if there are no such rows.

    `neighbour_distances` has shape (sampled rows, `_NEIGHBOUR_COUNT`), and is ascending in each row.
    """
    # If most patients have repeated rows, most cases have a few close neighbours followed by a large gap.
    distance_ratios = (neighbour_distances[:, 1:] / neighbour_distances[:, :-1])[
        :, : max(1, row_count // _MIN_GROUP_COUNT - 1)
    ]
    if np.mean(has_gap := distance_ratios.max(axis=1) > _MIN_GAP_RATIO) > _MIN_GAP_FRACTION:
        inner_distances, outer_distances = (
            neighbour_distances[has_gap, distance_ratios[has_gap].argmax(axis=1) + offset] for offset in (0, 1)
        )
        return float(min(1.5 * np.quantile(inner_distances, 0.95), np.median(outer_distances) / 2))
    # Otherwise, derive the radius from the intrinsic dimension, estimated from the 10th and 20th neighbour distances.
    middle_distances = neighbour_distances[:, _NEIGHBOUR_COUNT // 2 - 1]
    last_distances = neighbour_distances[:, -1]
    dimension = min(field_count, np.log(2) / max(float(np.mean(np.log(last_distances / middle_distances))), 1e-9))
    radius = np.quantile(last_distances, 0.1) * (
        _EXPECTED_RANDOM_NEIGHBOURS * compared_count / row_count / _NEIGHBOUR_COUNT
    ) ** (1 / dimension)
    close_fraction = np.mean(neighbour_distances[:, 0] < radius) * row_count / compared_count
    return (
        float(radius)
        if close_fraction >= max(2 * _MAX_IGNORED_DUPLICATE_FRACTION, _MIN_GROUP_COUNT / row_count)
        else None
    )


def group_near_duplicates(values: FloatArray, job_context: JobContext) -> list[IntArray]:
    """Return a list with the grouping of rows that are far closer than independent rows would be.

    Repeated measurements of one slide are an example. The list is empty if there are no such rows.
    """
    row_count = len(values)
    scaled_columns = []
    joint_tie_probability = 1.0
    if row_count <= 2 * _NEIGHBOUR_COUNT:
        return []
    for column in values.T[:_MAX_COMPARED_FIELDS]:
        if np.isnan(column).mean() >= 0.1:
            continue
        tie_probability = _count_equal_pairs(column) / (row_count * (row_count - 1) / 2)
        if tie_probability < _MAX_TIE_PROBABILITY + 5 / row_count:
            percentile_10, median, percentile_90 = np.nanquantile(column, [0.1, 0.5, 0.9])
            scaled_columns.append(
                np.arcsinh((np.nan_to_num(column, nan=median) - median) / (percentile_90 - percentile_10 or 1))
            )
            joint_tie_probability *= max(tie_probability, 1e-9)
    if len(scaled_columns) < 2 or joint_tie_probability * row_count > 2 * _EXPECTED_RANDOM_NEIGHBOURS:
        return []
    points = np.transpose(scaled_columns)
    compared_points = points[np.random.default_rng(0).permutation(row_count)[:_MAX_COMPARED_ROWS]]
    sample = compared_points[:_SAMPLE_ROW_COUNT]
    squared_norms = (compared_points**2).sum(axis=1)
    squared_distances = (
        squared_norms + squared_norm - 2 * (compared_points @ point)
        for point, squared_norm in zip(sample, squared_norms, strict=False)
    )
    smallest_distances = [
        np.partition(row, _NEIGHBOUR_COUNT)[: _NEIGHBOUR_COUNT + 1].copy() for row in squared_distances
    ]
    neighbour_distances = np.sqrt(np.sort(smallest_distances)[:, 1:].clip(1e-12))
    radius = _estimate_duplicate_radius(neighbour_distances, len(scaled_columns), row_count, len(compared_points))
    if radius is None:
        return []
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import KDTree

    job_context.raise_if_cancelled()
    distinct_points, codes = np.unique(points, axis=0, return_inverse=True)
    pairs = KDTree(distinct_points).query_pairs(radius, output_type="ndarray").T
    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(distinct_points),) * 2)
    return [csgraph.connected_components(graph)[1][codes]]


def infer_patient_groups(
    patient_column: Column | None,
    case_id_column: Column | None,
    values: FloatArray,
    group_by_similarity: bool,
    job_context: JobContext,
) -> tuple[IntArray | None, dict[str, IntArray]]:
    """Return `(groups, groups_by_reason)` for the rows that must share a cross-validation fold.

    `groups` is None if no rows are grouped. `groups_by_reason` maps each finding code to the grouping that it
    contributed. If `group_by_similarity` is False, only repeated ids are used.
    """
    groupings_by_reason = {"repeated_ids": group_by_repeated_ids((patient_column, case_id_column))}
    if group_by_similarity:
        id_column = patient_column or case_id_column
        groupings_by_reason["shared_stems"] = group_by_id_stems(id_column) if id_column else []
        groupings_by_reason["continued_ids"] = group_by_preceding_id(id_column) if id_column else []
        first_duplicates = find_first_duplicates(values)
        groupings_by_reason["copied_rows"] = (
            [first_duplicates] if has_excess_duplicates(values, first_duplicates, job_context) else []
        )
        groupings_by_reason["close_rows"] = group_near_duplicates(values, job_context)
    groups: IntArray = np.arange(len(values))
    groups_by_reason = {}
    for reason, groupings in groupings_by_reason.items():
        if groupings and (merged_groups := merge_groupings([groups, *groupings])).max() < groups.max():
            groups, groups_by_reason[reason] = merged_groups, merge_groupings(groupings)
    return (groups if groups_by_reason else None), groups_by_reason
