"""Review of the public datasets with default options, compared with the values in their index.csv."""

import csv

import numpy as np
import pytest

from needlepoint.datasets.column_matching import match_columns
from needlepoint.datasets.column_roles import PREDICTOR_ROLES, ColumnRole, TableOverrides, infer_table_plan
from needlepoint.datasets.plan_options import build_plan_from_options
from needlepoint.datasets.table_review import review_table
from needlepoint.table_io.reader import read_table


def review_indexed_tables(directory):
    """Yield (index entry, table, plan, review) for each file in the index.csv of `directory`.

    Assert that the outcome column, class counts and row count match the index entry.
    """
    with (directory / "index.csv").open(encoding="utf-8") as stream:
        entries = list(csv.DictReader(stream))
    assert entries
    for entry in entries:
        table = read_table(directory / entry["file"])
        inferred_outcome = review_table(table, infer_table_plan(table)).outcome
        assert inferred_outcome in (entry["outcome"], None) or entry["outcome"].startswith("("), entry["file"]
        role_overrides = {}
        if not inferred_outcome and "outcome_position" not in entry:
            role_overrides[table.find_column_index(entry["outcome"])] = ColumnRole.OUTCOME
        plan = infer_table_plan(table, TableOverrides(role_overrides))
        review = review_table(table, plan)
        expected_counts = dict(count_text.split("=") for count_text in entry["class_counts"].split("; "))
        assert {summary.label: str(summary.count) for summary in review.class_summaries} == expected_counts, entry[
            "file"
        ]
        assert review.rows == int(entry["rows"]), entry["file"]
        yield entry, table, plan, review


def test_file_format_variants_match_index(public_data_directory):
    for entry, table, plan, review in review_indexed_tables(public_data_directory / "as-saved"):
        name = entry["file"]
        assert plan.find_column(ColumnRole.OUTCOME) + 1 == int(entry["outcome_position"]), name
        ignored_indices = {int(position) - 1 for position in entry["ignore_positions"].split()}
        leaking_indices = (
            [table.find_column_index("T_HIJO"), table.find_column_index("TU")]
            if name.startswith("osteoporosis")
            else []
        )
        assert not {*ignored_indices, *leaking_indices} & set(plan.find_columns(*PREDICTOR_ROLES)), name
        assert len(review.features) + len(leaking_indices) == int(entry["features"]), name
        missing_cell_count = review.missing_cells + sum(
            table.columns[index].is_missing.sum() for index in leaking_indices
        )
        assert missing_cell_count == int(entry["missing_feature_cells"]), name
        if len(review.class_summaries) > 2:
            continue
        healthy_label = next(
            summary.label for summary in review.class_summaries if summary.label != entry["positive_label"]
        )
        assert review_table(table, build_plan_from_options(table, positive=[entry["positive_label"]])).dataset, name
        if "MISLABELLED" in entry["peculiar"]:
            swapped_review = review_table(table, build_plan_from_options(table, positive=[healthy_label]))
            assert swapped_review.findings[0].code == "labels_look_swapped", name
        else:
            assert review.positive == (None if healthy_label[0].isdigit() else entry["positive_label"]), name


def test_clinical_tables_match_index(public_data_directory):
    for entry, table, _, review in review_indexed_tables(public_data_directory / "clinical"):
        excluded_names = {column.name for column in table.columns} - set(review.features)
        assert excluded_names == {entry["outcome"], *entry["id_columns"].split(), *entry["leak_columns"].split()}
        assert review.outcome == entry["outcome"]
        assert review.missing_cells == int(entry["missing_cells"])
        assert review.positive in (None, entry["positive_label"])
        assert len(review.findings) < 10


@pytest.mark.parametrize(
    ("file_name", "outcome_position", "expected_counts", "feature_count", "missing_cell_count"),
    [
        ("wdbc.data", 2, [357, 212], 30, 0),
        ("breast-cancer-wisconsin.data", 11, [458, 241], 9, 16),
        ("mammographic_masses.data", 6, [516, 445], 5, 162),
        ("heart.dat", 14, [150, 120], 13, 0),
        ("lung-cancer.data", 1, [9, 13, 10], 56, 5),
    ],
)
def test_published_headerless_files_have_expected_counts(
    public_data_directory, file_name, outcome_position, expected_counts, feature_count, missing_cell_count
):
    table = read_table(public_data_directory / "papers" / file_name)
    assert review_table(table, infer_table_plan(table)).outcome in (None, f"Column {outcome_position}")
    review = review_table(table, build_plan_from_options(table, outcome=str(outcome_position)))
    assert review.outcome == f"Column {outcome_position}"
    assert [summary.count for summary in review.class_summaries] == expected_counts
    assert len(review.features) == feature_count
    assert review.missing_cells == missing_cell_count
    plan = build_plan_from_options(table, outcome=str(outcome_position), positive=[review.class_summaries[1].label])
    fields = review_table(table, plan).dataset.form.fields
    assert tuple(column.name for column in match_columns(table, fields)) == review.features


def test_wdbc_fields_match_every_file_variant(public_data_directory):
    table = read_table(public_data_directory / "as-saved/wdbc.xlsx")
    dataset = review_table(table, infer_table_plan(table)).dataset
    suffixes = [".arff", "_kaggle_trailing_comma.csv", "_pandas_index_sklearn.csv", "_tab_decimal_comma.txt"]
    for suffix in [*suffixes, "_first_patient_as_header.csv"]:
        columns = match_columns(read_table(public_data_directory / f"as-saved/wdbc{suffix}"), dataset.form.fields)
        np.testing.assert_allclose(np.transpose([column.numbers for column in columns]), dataset.values, err_msg=suffix)


@pytest.mark.parametrize(
    ("file_name", "outcome", "row_count", "predictor_names", "excluded_names"),
    [
        ("ctg.xls", "NSP", 2126, "LB ASTV Tendency", "A B C D E AD DE LD FS SUSP CLASS"),
        ("appendicitis.xlsx", None, 430, "AppendixDiameter WBCCount", "TreatmentGroupBinar AppendicitisComplications"),
        ("neck_nodes.csv", "hpv_status", 277, "age sex", "id neck_dissection"),
        ("stroke.dta", "status", 226, "gcs stroke_type", "status"),
        ("omega3.sav", "b1", 308, "f4 f10", "id"),
    ],
)
def test_research_tables_have_expected_predictors(
    public_data_directory, file_name, outcome, row_count, predictor_names, excluded_names
):
    table = read_table(public_data_directory / "registers" / file_name)
    plan = build_plan_from_options(table, outcome=outcome)
    assert review_table(table, plan).rows == row_count
    assert all(plan.roles[table.find_column_index(column)] in PREDICTOR_ROLES for column in predictor_names.split())
    assert not any(plan.roles[table.find_column_index(column)] in PREDICTOR_ROLES for column in excluded_names.split())
