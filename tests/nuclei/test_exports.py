"""Per-case summaries of ImageJ, QuPath and CellProfiler exports, and their join to an outcome table."""

import statistics

import numpy as np
import pytest
from msgspec.structs import replace

from needlepoint.datasets.column_roles import infer_table_plan
from needlepoint.datasets.table_review import review_table
from needlepoint.messages.nucleus_exports import NucleusExportMessage, NucleusSummaryMessage, OutcomeJoinMessage
from needlepoint.nuclei.exports import read_export_as_cases, read_nuclei, summarise
from needlepoint.nuclei.outcome_join import join_outcomes
from needlepoint.table_io.column_names import find_wisconsin_field
from needlepoint.table_io.table import NucleusRecipe
from tests.message_checks import contains_message, raises_code

AREAS = np.random.default_rng(0).uniform(30, 90, (13, 11)).round(2).tolist()
EXPORT_FORMATS = {
    "ImageJ": (" ,Label,Area,Mean,X,Y,Circ.,FeretAngle", "{n},{case}.tif:{n:04}-01,{area},9,{n},4,0.8,7", "Label"),
    "QuPath": (
        "Image\tObject ID\tName\tCentroid X µm\tNucleus: Area µm^2\tNucleus: Solidity\tCell: Area",
        "{case}.svs\tf{n}-{case}\t\t{n}\t{area}\t0.9\t200",
        "Image",
    ),
    "CellProfiler": (
        "ImageNumber,ObjectNumber,Metadata_Frame,Metadata_Case,AreaShape_Area,AreaShape_Center_X,Location_Center_X",
        "1,{n},0,{case},{area},{n},{n}",
        "Metadata_Case",
    ),
}
MEASUREMENTS_BY_TOOL = {
    "ImageJ": ("Area", "Mean", "Circ."),
    "QuPath": ("Nucleus: Area µm^2", "Nucleus: Solidity"),
    "CellProfiler": ("AreaShape_Area",),
}


def write_export(path, areas_by_case, tool="ImageJ"):
    """Write an export in the format of `tool` with one row for each area in `areas_by_case`, and return `path`."""
    header, line_template, _ = EXPORT_FORMATS[tool]
    nuclei = [(case_id, area) for case_id, areas in areas_by_case.items() for area in areas]
    lines = [
        line_template.format(n=nucleus_number, case=case_id, area=area)
        for nucleus_number, (case_id, area) in enumerate(nuclei, 1)
    ]
    path.write_text("\n".join([header, *lines]), "utf-8")
    return path


def read_case_table(path):
    """Read the exports at `path`, and return a table with one row for each case."""
    nuclei = read_nuclei([path])
    return summarise(nuclei, nuclei.recipe)


@pytest.mark.parametrize("tool", EXPORT_FORMATS)
def test_export_is_summarised_to_one_row_per_case(tmp_path, tool):
    nuclei = read_nuclei([write_export(tmp_path / "all.csv", {"a": AREAS[0], "b": AREAS[1], "c": [5, 6]}, tool)])
    assert nuclei.tool == tool
    expected_unit = "µm" if tool == "QuPath" else ""
    assert nuclei.recipe == NucleusRecipe(MEASUREMENTS_BY_TOOL[tool], EXPORT_FORMATS[tool][2], 10, expected_unit)
    table = summarise(nuclei, nuclei.recipe)
    expected = [statistics.mean(AREAS[1]), statistics.stdev(AREAS[1]) / 11**0.5, sum(sorted(AREAS[1])[-3:]) / 3]
    assert [column.numbers[1] for column in table.columns[1:4]] == pytest.approx(expected)
    assert len(table) == 2
    assert table.findings[-1].code == "too_few_nuclei"
    assert not any(find_wisconsin_field(column.name) for column in table.columns)


def test_imagej_summary_rows_are_skipped(tmp_path):
    path = write_export(tmp_path / "a.csv", {"a": AREAS[0]})
    rows = [f"\n{index},{name},999,9,1,4,0.8,7" for index, name in enumerate(["Mean", "SD", "Min", "Max"], 12)]
    path.write_text(path.read_text() + "".join(rows))
    table = read_case_table(path)
    assert len(table) == 1
    assert table.findings == ()


def test_export_directory_yields_same_values_in_training_and_prediction(tmp_path, read_table_content):
    directory = tmp_path / "exports"
    directory.mkdir()
    for case_index, areas in enumerate(AREAS):
        write_export(directory / f"C{case_index:02}.csv", {"Mask": areas})
    outcome_csv = "age,Case,diagnosis\n" + "".join(
        f"{50 + index},c{index:02}.TIF,{'BM'[index % 2]}\n" for index in range(13, 0, -1)
    )
    (directory / "outcomes.csv").write_text(outcome_csv)
    table = join_outcomes(read_case_table(directory), read_table_content(outcome_csv))
    messages = {finding.code: finding.message for finding in table.findings}
    assert contains_message(
        messages["files_left_out"], NucleusExportMessage.EXPORT_LACKS_MEASUREMENTS, file_name="outcomes.csv"
    )
    assert contains_message(messages["cases_unmatched"], OutcomeJoinMessage.JOIN_CASES_UNMATCHED, case_ids=["C00"])
    assert contains_message(
        messages["outcomes_unmatched"], OutcomeJoinMessage.JOIN_OUTCOMES_UNMATCHED, case_ids=["c13.TIF"]
    )
    dataset = review_table(table, infer_table_plan(table)).dataset
    assert dataset.case_ids[0] == "C01"
    assert dataset.labels.tolist() == [1, 0] * 6
    patient_table = read_export_as_cases(directory / "C01.csv", dataset.form.recipe)
    assert [column.name for column in patient_table.columns[1:]] == [field.name for field in dataset.form.fields]
    assert [column.numbers[0] for column in patient_table.columns[1:]] == dataset.values[0].tolist()


def test_recipe_is_enforced_at_prediction(tmp_path):
    recipe = NucleusRecipe(("Area",), None, 10)
    path = write_export(tmp_path / "two.csv", {"a": AREAS[0], "b": AREAS[1]})
    assert read_export_as_cases(path, recipe).columns[0].cells.tolist() == ["a.tif", "b.tif"]
    with raises_code(NucleusExportMessage.EXPORT_TOO_FEW_NUCLEI, min_nuclei=12) as raised:
        read_export_as_cases(path, replace(recipe, minimum_nuclei=12))
    assert contains_message(
        str(raised.value), NucleusSummaryMessage.CASE_NUCLEUS_COUNT, case_id="a.tif", nucleus_count=11
    )
    with raises_code(NucleusExportMessage.EXPORT_COLUMN_MISSING, column="Solidity"):
        read_export_as_cases(path, replace(recipe, measurements=("Solidity",)))
    path.write_text("Area\n" + "\n".join(map(str, AREAS[0])))
    assert read_export_as_cases(path, replace(recipe, case_column="Label")).columns[0].cells.tolist() == ["two"]


def test_ambiguous_ids_are_not_joined(tmp_path, read_table_content):
    case_table = read_case_table(
        write_export(tmp_path / "all.csv", dict(zip(["1", "007", "x", "y", "1.1"], AREAS, strict=False)))
    )
    table = join_outcomes(
        case_table, read_table_content("age,id,diagnosis\n1,7,M\n40,x,M\n41,X,B\n42,y,B\n42,y,b\n43,1.10,M\n44,1,B\n")
    )
    assert table.columns[-1].cells.tolist() == ["B", "", "", "B", ""]
    finding = next(finding for finding in table.findings if finding.code == "join_ambiguous")
    assert contains_message(finding.message, OutcomeJoinMessage.JOIN_ROWS_AMBIGUOUS, case_ids=["x.tif"])
    with raises_code(OutcomeJoinMessage.JOIN_ID_COLUMN_NOT_FOUND):
        join_outcomes(case_table, read_table_content("id,age,diagnosis\nq5,1,M\n"))


def write_lines(path, header, rows):
    """Write `header` and `rows` as lines of a text file, and return `path`."""
    path.write_text("\n".join([header, *rows]), "utf-8")
    return path


def test_unit_is_stored_in_recipe_and_mismatch_is_rejected(tmp_path):
    rows = [f"M.tif\t{index}.5\t{area}" for index, area in enumerate(AREAS[0])]
    micron_path, pixel_path = (
        write_lines(tmp_path / f"{unit}.txt", f"Image\tCentroid X {unit}\tNucleus: Area", rows) for unit in ("µm", "px")
    )
    recipe = read_nuclei([micron_path]).recipe
    assert len(read_export_as_cases(micron_path, recipe)) == 1
    with raises_code(NucleusExportMessage.EXPORT_UNIT_MISMATCH, expected_unit="µm", file_name="px.txt", unit="pixels"):
        read_export_as_cases(pixel_path, recipe)
    with raises_code(NucleusExportMessage.EXPORT_UNITS_DIFFER):
        read_nuclei([tmp_path])


def test_cellprofiler_cell_table_is_skipped_and_file_url_provides_case_id(tmp_path):
    header = "ImageNumber,ObjectNumber,Metadata_FileLocation,AreaShape_Area"
    write_lines(
        tmp_path / "Nuclei.csv",
        header,
        [f"1,{index},file:/lab/P%201.tif,{area}" for index, area in enumerate(AREAS[0])],
    )
    cell_export_path = write_lines(
        tmp_path / "Cells.csv",
        f"{header},Parent_Nuclei",
        [f"1,{index},file:/lab/P%201.tif,900,{index}" for index in range(30)],
    )
    table = read_case_table(tmp_path)
    assert table.columns[0].cells.tolist() == ["P 1.tif"]
    assert table.columns[1].numbers[0] == pytest.approx(np.mean(AREAS[0]))
    with raises_code(NucleusExportMessage.EXPORTS_CONTAIN_NO_NUCLEI, file_names=["Cells.csv"]):
        read_nuclei([cell_export_path])


def test_stack_slices_are_cases_and_point_is_decimal_mark(tmp_path):
    rows = [
        f"{index + 1};aspirates:{index:04}-0001:P{index % 3};{40 + index}.250;1.125;{index % 3 + 1}"
        for index in range(33)
    ]
    table = read_case_table(write_lines(tmp_path / "stack.csv", " ;Label;Area;StdDev;Slice", rows))
    assert table.columns[0].cells.tolist() == ["P0", "P1", "P2"]
    assert table.columns[1].numbers[0] == 55.25


def test_qupath_series_name_joins_to_slide_id(tmp_path, read_table_content):
    rows = [f"P0.ndpi - 20x\t{index}.5\t{area}" for index, area in enumerate(AREAS[0])]
    case_table = read_case_table(write_lines(tmp_path / "all.txt", "Image\tCentroid X µm\tNucleus: Area", rows))
    assert join_outcomes(case_table, read_table_content("id,diagnosis\nP1,B\nP0,M\n")).columns[-1].cells.tolist() == [
        "M"
    ]
