"""Conversion of a table to a dataset, and the findings about its quality."""

import numpy as np
import pytest

from needlepoint.datasets.class_distribution import MAX_BARS, compute_class_distribution
from needlepoint.datasets.column_roles import ColumnRole, TableOverrides, infer_table_plan
from needlepoint.datasets.plan_options import build_plan_from_options
from needlepoint.datasets.quality_checks import compute_riley_sample_size
from needlepoint.datasets.table_review import review_table
from needlepoint.messages.datasets import DatasetMessage
from needlepoint.messages.forms import FormMessage
from needlepoint.table_io.reader import read_table
from tests.message_checks import contains_message


@pytest.fixture
def review_columns(build_csv_table):
    """Return a function that reviews a table of `columns` with the given plan options."""

    def review_columns(columns, **options):
        table = build_csv_table(columns)
        return review_table(table, build_plan_from_options(table, **options) if options else infer_table_plan(table))

    return review_columns


def get_messages_by_code(review):
    """Return the messages of the findings in `review`, keyed by finding code."""
    return {finding.code: finding.message for finding in review.findings}


def get_blocking_codes(review):
    """Return the codes of the blocking findings, and assert that `review` has a dataset only if there are none."""
    assert (review.dataset is None) == (review.findings[0].level == "stop")
    return [finding.code for finding in review.findings if finding.level == "stop"]


def test_only_rows_without_outcome_are_excluded(review_columns, sample_columns):
    sample_columns["diagnosis"][1:5] = ["", "pending", " m", "b "]
    sample_columns["radius_mean"][5:7] = ["12..3", "NA"]
    review = review_columns(sample_columns)
    dataset = review.dataset
    assert review.rows == 58
    assert dataset.excluded_row_count == 2
    assert review.missing_cells == 2
    assert (dataset.form.classes, dataset.form.healthy_index) == (("B", "M"), 0)
    assert dataset.row_numbers[:3].tolist() == [1, 4, 5]
    assert dataset.labels[:3].tolist() == [1, 1, 0]
    assert dataset.values[1:, 1].tolist() == sample_columns["area_mean"][3:]
    messages = get_messages_by_code(review)
    assert contains_message(
        messages["stray_cells"], DatasetMessage.CELL_VALUE_LOCATION, value="“12..3”", row_number=6, column="radius_mean"
    )
    column_count_text = DatasetMessage.COLUMN_MISSING_CELL_COUNT.render(cell_count=2, column="radius_mean")
    assert messages["missing_cells"] == DatasetMessage.MISSING_CELLS_IMPUTED.render(
        cell_count=2, column_counts=[column_count_text]
    )


def test_clean_table_has_only_class_balance_and_sample_size_findings(review_columns, sample_columns):
    assert set(get_messages_by_code(review_columns(sample_columns))) == {"class_balance", "few_cases"}


def test_numeric_labels_require_positive_label_and_show_class_medians(review_columns, sample_columns):
    sample_columns["diagnosis"] = [int(label == "B") for label in sample_columns["diagnosis"]]
    review = review_columns(sample_columns)
    assert get_blocking_codes(review) == ["positive_needed"]
    expected_median = np.median(sample_columns["radius_mean"][::3])
    assert review.label_summaries[0].median_description.startswith(f"median radius_mean {expected_median:.3g}")
    assert review_columns(sample_columns, positive=["0"]).dataset.form.classes == ("1", "0")
    assert get_blocking_codes(review_columns(sample_columns, positive=["1"])) == ["labels_look_swapped"]
    confirmed_review = review_columns(sample_columns, positive=["1"], labels_confirmed=True)
    assert not get_blocking_codes(confirmed_review)
    assert "labels_look_swapped" in get_messages_by_code(confirmed_review)


def test_multiclass_outcome_has_optional_healthy_label(build_csv_table, sample_columns):
    table = build_csv_table({**sample_columns, "diagnosis": [10, 2, 1] * 20})
    plan = infer_table_plan(table)
    assert get_blocking_codes(review_table(table, plan)) == ["positive_needed"]
    dataset = review_table(table, build_plan_from_options(table, healthy=["2"])).dataset
    assert (dataset.form.classes, dataset.form.healthy_index) == (("1", "2", "10"), 1)
    assert review_table(table, build_plan_from_options(table)).dataset.form.healthy_index is None


@pytest.mark.parametrize(
    ("labels", "expected_code"),
    [
        (["B"] * 60, "one_class"),
        (["malignant", "benign"] * 29 + ["benign", "malignnt"], "class_too_small"),
        (["malignant", "benign", "M"] * 20, "labels_mixed"),
        (np.arange(60) / 7, "outcome_needed"),
    ],
)
def test_untrainable_outcome_blocks_training(review_columns, sample_columns, labels, expected_code):
    assert get_blocking_codes(review_columns({**sample_columns, "diagnosis": labels}, outcome="diagnosis")) == [
        expected_code
    ]


def test_table_without_predictors_blocks_training(review_columns, sample_columns):
    assert get_blocking_codes(review_columns(sample_columns, ignore=["1", "2"])) == ["features_needed"]


def test_suspect_values_are_reported_and_retained(review_columns, sample_columns):
    sample_columns |= {"glucose": [0] * 6 + list(range(80, 107)) * 2, "lens": [40] * 60}
    sample_columns["area_mean"][9] = 70_000
    for cells in (sample_columns["radius_mean"], sample_columns["area_mean"]):
        cells[1] = cells[2] = cells[0]
    sample_columns["radius_mean"][5], sample_columns["area_mean"][5] = (
        sample_columns["radius_mean"][4],
        sample_columns["area_mean"][4],
    )
    review = review_columns(sample_columns)
    messages = get_messages_by_code(review)
    assert contains_message(
        messages["far_values"], DatasetMessage.CELL_VALUE_LOCATION, value=70_000, row_number=10, column="area_mean"
    )
    assert contains_message(
        messages["suspect_zeros"], DatasetMessage.ZEROS_MAY_BE_MISSING, column_counts=["“glucose” (6)"]
    )
    assert contains_message(messages["constant_columns"], DatasetMessage.PREDICTORS_CONSTANT, columns=["lens"])
    assert contains_message(
        messages["conflicting_labels"], DatasetMessage.DUPLICATE_ROW_PAIR, row_number=2, earlier_row_number=1
    )
    assert contains_message(
        messages["duplicate_rows"], DatasetMessage.DUPLICATE_ROW_PAIR, row_number=6, earlier_row_number=5
    )
    assert review.dataset.values.shape == (60, 4)


def test_leaking_column_is_reported_whether_excluded_or_included(review_columns, sample_columns):
    sample_columns["copy"] = [int(label == "M") for label in sample_columns["diagnosis"]]
    assert "“copy”" in get_messages_by_code(review_columns(sample_columns))["leak_left_out"]
    message = get_messages_by_code(review_columns(sample_columns, numeric=["copy"]))["leak_kept"]
    assert contains_message(message, DatasetMessage.LEAKING_COLUMNS_INCLUDED, columns=["copy"])


@pytest.mark.parametrize(
    "ids", [[f"{'Aa'[row // 30]}{row % 30}" for row in range(60)], [f"S{row % 30}_{row // 30}" for row in range(60)]]
)
def test_repeated_ids_are_grouped_as_one_patient(review_columns, sample_columns, ids):
    patient_groups = review_columns({"id": ids, **sample_columns}).dataset.patient_groups
    assert patient_groups[:30].tolist() == patient_groups[30:].tolist()
    assert len(set(patient_groups)) == 30


@pytest.mark.parametrize("duplicated_rows", [list(range(60)) * 2, list(range(10))])
def test_duplicated_rows_are_grouped(review_columns, sample_columns, duplicated_rows):
    rows = [*range(60), *duplicated_rows]
    review = review_columns({name: [cells[row] for row in rows] for name, cells in sample_columns.items()})
    assert review.dataset.patient_groups.tolist() == rows
    grouped_row_count = len(duplicated_rows) + len(set(duplicated_rows))
    assert contains_message(
        get_messages_by_code(review)["copied_rows"],
        DatasetMessage.ROWS_GROUPED_AS_PATIENTS,
        row_count=grouped_row_count,
    )


def test_duplicated_rows_merge_patient_groups(review_columns, sample_columns):
    patient_ids = [f"P{row // 2}" for row in range(60)] + [f"Q{(row + 1) // 2}" for row in range(4)]
    dataset = review_columns(
        {"patient": patient_ids, **{name: cells + cells[:4] for name, cells in sample_columns.items()}}
    ).dataset
    assert np.flatnonzero(dataset.patient_groups == 0).tolist() == [0, 1, 2, 3, 60, 61, 62, 63]


@pytest.mark.parametrize(("column_count", "row_count"), [(2, 300), (4, 100), (6, 600), (9, 600)])
def test_coincidental_duplicates_of_ordinal_grades_are_not_grouped(review_columns, column_count, row_count):
    rng = np.random.default_rng(1)
    is_malignant = rng.random(row_count) < 0.3
    grades = {f"g{index}": 1 + rng.binomial(9, 0.04 + 0.3 * is_malignant) for index in range(column_count)}
    review = review_columns({**grades, "diagnosis": np.where(is_malignant, "M", "B")})
    assert "duplicate_rows" in get_messages_by_code(review)
    assert review.dataset.patient_groups is None


@pytest.mark.parametrize(
    ("missing_code", "is_treated_as_missing"),
    [(-999, True), (9999, True), (999, True), (99, True), (-1, False), (888888, True)],
)
def test_missing_value_codes_are_applied_or_reported_as_suspect(
    review_columns, sample_columns, missing_code, is_treated_as_missing
):
    sample_columns["radius_mean"][:4] = [missing_code] * 4
    review = review_columns(sample_columns)
    message = get_messages_by_code(review)["missing_codes" if is_treated_as_missing else "suspect_codes"]
    assert contains_message(
        message, FormMessage.MISSING_CODE_CELL_COUNT, missing_code=missing_code, column="radius_mean", cell_count=4
    )
    np.testing.assert_equal(review.dataset.values[:4, 0], np.nan if is_treated_as_missing else missing_code)
    assert review.missing_cells == 4 * is_treated_as_missing


def test_in_range_values_are_not_missing_value_codes(review_columns, sample_columns):
    sample_columns |= {"trend": [-1, 0, 1, 1] * 15, "age": [99, 99, *range(35, 93)]}
    sample_columns["area_mean"][:2] = [999, 999]
    assert not {"missing_codes", "suspect_codes"} & set(get_messages_by_code(review_columns(sample_columns)))


def test_empty_patient_ids_are_not_grouped(review_columns, sample_columns):
    dataset = review_columns(
        {"patient id": ["P1", "P1"] + [""] * 58, "id": [1, *range(2, 60), 2], **sample_columns}
    ).dataset
    assert dataset.patient_groups[0] == dataset.patient_groups[1] == dataset.patient_groups[59]
    assert len(set(dataset.patient_groups)) == 58


def test_rare_levels_are_omitted_from_fields(review_columns, sample_columns):
    sample_columns["atypia"] = ["mild", "None"] * 28 + ["severe", "Mrs Lee", "Mrs Lee", "A-1234"]
    sample_columns["who"] = [f"Name{chr(65 + row % 26)} {row}" for row in range(60)]
    dataset = review_columns(sample_columns, categorical=["who"]).dataset
    assert [field.levels for field in dataset.form.fields[2:]] == [("mild", "None", "severe"), ("(other)",)]
    np.testing.assert_equal(dataset.values[-5:-2, 2], [1, 2, np.nan])


def test_subgroup_column_is_not_a_predictor(review_columns, sample_columns):
    review = review_columns({**sample_columns, "site": ["North", "North", "north", ""] * 15}, subgroup=["site"])
    assert "site" not in review.features
    assert review.dataset.subgroups["site"][:4].tolist() == ["North", "North", "North", ""]


def test_riley_sample_size_matches_published_example():
    # Riley et al., BMJ 2020: 30 parameters, 5% prevalence and a Cox-Snell R² of 0.05 need 5,249 participants.
    max_r_squared = 1 - np.exp(2 * (0.05 * np.log(0.05) + 0.95 * np.log(0.95)))
    assert compute_riley_sample_size(30, 0.05, 0.05 / max_r_squared) == 5249
    assert compute_riley_sample_size(1, 0.5) == 385


def test_class_distribution_bins_numeric_and_categorical_columns(build_csv_table, sample_columns):
    sample_columns["area_mean"][0] = 1e7
    table = build_csv_table({**sample_columns, "note": [f"n{row}" for row in range(60)], "grade": [1, 2, 4, 4] * 15})
    plan = infer_table_plan(table)
    area_distribution = compute_class_distribution(table, plan, 1)
    assert area_distribution.bin_edges[-1] < 2000
    clipped_areas = np.clip(sample_columns["area_mean"][::3], *area_distribution.bin_edges[[0, -1]])
    assert area_distribution.counts[1].tolist() == np.histogram(clipped_areas, area_distribution.bin_edges)[0].tolist()
    note_distribution = compute_class_distribution(table, plan, 3)
    assert len(note_distribution.levels) == MAX_BARS
    assert note_distribution.counts.sum(axis=1).tolist() == [40, 20]
    assert compute_class_distribution(table, plan, 4).counts.sum(axis=0).tolist() == [15, 15, 0, 30]
    plan_without_outcome = infer_table_plan(table, TableOverrides({2: ColumnRole.IGNORE}))
    assert compute_class_distribution(table, plan_without_outcome, 0).counts.sum(axis=1).tolist() == [60]


def test_outlier_grade_is_reported_and_yokohama_column_is_not_a_predictor(tmp_path):
    rows = [
        f"{55 if row == 12 else 1 + row % 10},{row * 7 % 10 + 1},C{2 + row % 4},{'BM'[row % 3 == 0]}"
        for row in range(40)
    ]
    path = tmp_path / "grades.csv"
    path.write_text("\n".join(["FNAC audit", "", "Clump thickness,Mitoses,Yokohama,Histology", *rows]))
    table = read_table(path)
    review = review_table(table, build_plan_from_options(table, separate_rows=True))
    assert contains_message(
        get_messages_by_code(review)["far_values"],
        DatasetMessage.CELL_VALUE_LOCATION,
        value=55,
        row_number=13,
        column="Clump thickness",
    )
    assert review.features == ("Clump thickness", "Mitoses")
    assert list(review.dataset.subgroups) == ["Yokohama"]
    assert table.line_numbers[12] == 16
