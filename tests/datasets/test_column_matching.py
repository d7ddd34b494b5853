"""Normalization of column names and labels, and matching of a model's fields to columns."""

import numpy as np
import pytest

from needlepoint.datasets.column_matching import match_columns
from needlepoint.datasets.identifier_columns import find_remaining_identifier_columns
from needlepoint.forms.form import Field
from needlepoint.messages.datasets import DatasetMessage
from needlepoint.messages.tables import TableMessage
from needlepoint.table_io.column_names import WisconsinField, find_wisconsin_field, normalize_field_name
from needlepoint.table_io.labels import match_levels, normalize_label
from tests.message_checks import raises_code


def match_first_row(table, *names):
    """Match fields called `names` to the columns of `table`, and return the first cell of each matched column."""
    return [column.cells[0] for column in match_columns(table, [Field(name) for name in names])]


@pytest.mark.parametrize(
    "names",
    [
        ["radius_mean", "mean radius", "radius1", "Radius.Mean", "radius", "MeanRadius"],
        ["radius_se", "radius error", "Radius.SE", "radius2"],
        ["concave points_worst", "worst concave points", "concave_points3"],
        ["Uniformity of Cell Size", "Cell.size", "cell_size_uniformity"],
        ["Cl.thickness", "Clump Thickness"],
        ["Blood Urea", " blood_urea", "BLOOD-UREA"],
    ],
)
def test_name_variants_normalize_to_same_key(names):
    assert len(set(map(normalize_field_name, names))) == 1


def test_distinct_names_normalize_to_distinct_keys():
    names = ["radius1", "radius2", "radius3", "radius.1", "CD4+", "CD4-", "x1.2", "x12", "AreaShape_MeanRadius"]
    names += ["Nucleus: Area", "area", "Area (mean of nuclei)", "cell size", "epithelial cell size", "%", "#"]
    assert len(set(map(normalize_field_name, names))) == len(names)
    assert find_wisconsin_field("fractal dimension error") == WisconsinField("wdbc", "fractal dimension", "se")


def test_labels_are_normalized_and_matched_to_levels(read_table_content):
    assert normalize_label(" Not ckd") == normalize_label("notckd")
    assert normalize_label("1") == normalize_label("1.0") != normalize_label("10")
    column = read_table_content("g,x\nMILD,1\n?,1\nodd,1\n2.0,1\n-,1\n").columns[0]
    np.testing.assert_equal(match_levels(column, ["2", "mild", "-"]), [1, np.nan, -1, 0, 2])


def test_find_column_index_accepts_name_or_position(read_table_content):
    table = read_table_content("id,mean radius,1\n5,6,7\n")
    assert [table.find_column_index(name) for name in ("ID", "radius_mean", "1", "2")] == [0, 1, 2, 1]
    with raises_code(TableMessage.TABLE_COLUMN_NOT_FOUND, column="4"):
        table.find_column_index("4")


def test_columns_match_by_name_in_any_order(read_table_content):
    table = read_table_content("AGE,extra,mean radius,Case No\n61,x,17.9,007\n")
    assert match_first_row(table, "radius_mean", "age") == ["17.9", "61"]
    matched_columns = match_columns(table, [Field("radius_mean"), Field("age")])
    assert find_remaining_identifier_columns(table, matched_columns).label.name == "Case No"
    with raises_code(DatasetMessage.MODEL_COLUMNS_ABSENT, column_count=2, columns=["area", "bmi"]):
        match_first_row(table, "age", "area", "bmi")


def test_ambiguous_or_approximate_names_do_not_match(read_table_content):
    table = read_table_content("radius,radius_mean\n1,2\n")
    assert match_first_row(table, "radius_mean", "radius") == ["2", "1"]
    with raises_code(TableMessage.COLUMN_NAME_AMBIGUOUS, candidates=["radius", "radius_mean"], column="mean radius"):
        match_first_row(table, "mean radius")
    with raises_code(DatasetMessage.MODEL_COLUMNS_ABSENT, columns=["age"]):
        match_first_row(read_table_content("age,age\n1,2\n"), "age")
    with raises_code(DatasetMessage.MODEL_COLUMNS_ABSENT, columns=["mean area"]):
        match_first_row(read_table_content(" ,Area,Perim.\n1,50,25\n"), "mean area")


@pytest.mark.parametrize("line", ["1.5,2.5", "842302,M,1.5,2.5", "842302,1.5,2.5", "A7,1.5,2.5,M"])
@pytest.mark.parametrize("names", [("Column 3", "Column 4"), ("radius", "area")])
def test_headerless_file_matches_by_position(read_table_content, line, names):
    assert match_first_row(read_table_content(line), *names) == ["1.5", "2.5"]


def test_training_layout_matches_with_or_without_outcome_column(read_table_content):
    for line in ("1000025,5,1,2", "1000025,5,1"):
        assert match_first_row(read_table_content(line), "Column 2", "Column 3") == ["5", "1"]


@pytest.mark.parametrize("line", ["5,1,2", "5", "1000025,5", "2,1,5,1000025", "7,M,5,1,2"])
def test_ambiguous_positional_match_is_rejected(read_table_content, line):
    with raises_code(DatasetMessage.POSITIONAL_MATCH_FAILED, field_count=2):
        match_first_row(read_table_content(line), "Column 2", "Column 3")


def test_positional_match_allows_empty_column(read_table_content):
    assert match_first_row(read_table_content("2.5,,M,1\n3.5,,B,0\n" * 10), "Column 1", "Column 4") == ["2.5", "1"]
