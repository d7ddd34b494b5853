"""Reading of delimited text, workbooks, and SPSS and Stata files."""

import contextlib
import csv
import datetime
import io
import subprocess
import sys
import threading
import zipfile

import pandas as pd
import pyreadstat
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from needlepoint.concurrency.job_context import JobContext
from needlepoint.datasets.class_distribution import compute_class_distribution
from needlepoint.datasets.column_matching import match_columns
from needlepoint.datasets.column_roles import infer_table_plan
from needlepoint.datasets.table_review import review_table
from needlepoint.errors import InputError, JobCancelledError
from needlepoint.forms.form import Field
from needlepoint.messages.formatting import format_list
from needlepoint.messages.tables import TableMessage
from needlepoint.table_io import limits
from needlepoint.table_io.number_parsing import AmbiguousNumbersError
from needlepoint.table_io.reader import read_table
from tests.message_checks import contains_message, raises_code

HEADER_LINE = "id,größe,area,atypia\n"
DATA_LINES = "007,17.99,1001.5,None\n008,11.2,420,mild\n009,12.5,?,None\n"
CLEAN_CSV = HEADER_LINE + DATA_LINES
SHARED_FIXTURE_SETTINGS = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)


def get_cells_by_column(table):
    """Return the cell texts of `table`, keyed by column name."""
    return {column.name: column.cells.tolist() for column in table.columns}


FILE_VARIANTS = {
    "clean": CLEAN_CSV,
    "CRLF": CLEAN_CSV.replace("\n", "\r\n"),
    "CR": CLEAN_CSV.replace("\n", "\r"),
    "byte order mark": CLEAN_CSV.encode("utf-8-sig"),
    "UTF-16": CLEAN_CSV.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CLEAN_CSV.encode("cp1252"),
    "semicolons and decimal commas": CLEAN_CSV.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN_CSV.replace(",", "\t").replace(".", ","),
    "spaces and decimal commas": CLEAN_CSV.replace(",", "  ").replace(".", ","),
    "padding": CLEAN_CSV.replace(",", " , "),
    "margins": "".join(f",{line},,\n" for line in CLEAN_CSV.split()),
    "empty rows": f"\n,,,\n{HEADER_LINE}\n  \n{DATA_LINES},,,\n",
    "title": "Aspirates, 2024\n\n" + CLEAN_CSV,
    "export details": "Exported,2024-10-15\nRows:,3\n# by the lab\n" + CLEAN_CSV,
    "sep line": "sep=;\n" + CLEAN_CSV.replace(",", ";"),
    "code fence": f"```csv\n{CLEAN_CSV}```\n",
    "Markdown": "".join(
        f"|{line}|\n" for line in f"{HEADER_LINE}---,---,---,---\n{DATA_LINES}".replace(",", "|").split()
    ),
    "units": f"{HEADER_LINE},µm,µm²,\n{DATA_LINES}",
    "dashes for units": f"{HEADER_LINE},-,-,\n{DATA_LINES}",
    "totals": CLEAN_CSV + "Total,41.69,1421.5,\n",
    "summary rows": CLEAN_CSV + "Min,11.2,420,\nMean,13.9,710,\nSD,3.6,411,\n",
    "unlabelled totals": CLEAN_CSV + ",41.69,1421.5,\n",
    "subtotal": CLEAN_CSV.replace("009", "TOTAL 2023,29.19,1421.5,1 mild\n009"),
    "title split at its spaces": "Breast aspirates of the last year\n" + CLEAN_CSV.replace(",", " "),
    "footnote": CLEAN_CSV + "\nSource: the archive\n",
    "header repeated": CLEAN_CSV.replace("009", HEADER_LINE + "009"),
    "ARFF": "% c\n@RELATION r\n@attribute id string\n@attribute 'größe' real\n@attribute area real\n"
    "@attribute atypia {None,mild}\n@data\n" + DATA_LINES.replace("mild", ",'mild'"),
}


@pytest.mark.parametrize("variant_name", FILE_VARIANTS)
def test_common_file_variants_read_as_same_table(read_table_content, variant_name):
    table = read_table_content(FILE_VARIANTS[variant_name])
    assert [column.name for column in table.columns] == ["id", "größe", "area", "atypia"]
    ids, size, area, atypia = table.columns
    assert ids.cells.tolist() == ["007", "008", "009"]
    assert size.numbers.tolist() == [17.99, 11.2, 12.5]
    assert area.is_missing.tolist() == [False, False, True]
    assert atypia.cells[~atypia.is_missing].tolist() == ["None", "mild", "None"]


def test_skipped_lines_are_reported(read_table_content):
    (finding,) = read_table_content(f"Title\n{CLEAN_CSV}Total,1,2,\n").findings
    assert finding.message == TableMessage.NON_DATA_LINES_SKIPPED.render(
        line_list=format_list([1, 6]), first_data_line=3
    )


@pytest.mark.parametrize(
    ("text", "expected_names", "expected_row_count"),
    [
        ("radius,area\n17.9,1001\n", ["radius", "area"], 1),
        ("radius,area\n<0.1,?\n", ["radius", "area"], 1),
        ("Na,K\n140,4.1\n", ["Na", "K"], 1),
        ("mean radius\n17.9\n11\n", ["mean radius"], 2),
        ("842302,M,17.9\n", ["Column 1", "Column 2", "Column 3"], 1),
        ("1,5;2,5\n3,5;4,5\n", ["Column 1", "Column 2"], 2),
        ("?,?,?,M\n1,2,3,B\n4,5,6,M\n", ["Column 1", "Column 2", "Column 3", "Column 4"], 3),
        ("0,1,2,3\n5.1,3.5,1.4,0.2\n", ["Column 1", "Column 2", "Column 3", "Column 4"], 1),
        ("ID,Dx,,\n7,M,1,2\n8,B,3,4\n", ["ID", "Dx", "Column 3", "Column 4"], 2),
        ("id,400,402,class\nA1,0.1,0.2,M\nA2,0.3,0.4,B\n", ["id", "400", "402", "class"], 2),
        ("shape,margin\nround,clear\nround,vague\n", ["shape", "margin"], 2),
        ("a,b\n1,2.5,M\n2,3.5,B\n3,1.5,B\n", ["Column 1", "a", "b"], 3),
        ("id,mean,,worst,\n,r,a,r,a\n1,2,3,4,5\n", ["id", "mean r", "mean a", "worst r", "worst a"], 1),
        ("r,a,r\n1,2,3\n", ["r (column 1)", "a", "r (column 3)"], 1),
        ('id,note,x\n1,"two\nlines; a, b",3\n', ["id", "note", "x"], 1),
        ("name,a,b\nAnn,1,2\nBo,3,7\nMax,2,2\n", ["name", "a", "b"], 3),
        ("id,size,a\n1,small,2\n2,large,7\n3,average,2\n", ["id", "size", "a"], 3),
        ("name,a,b\nAnn Lee,1,2\nBo Li,,\n", ["name", "a", "b"], 2),
        ("Archive,2024\n1,2,3,4,M\n5,6,7,8,B\n", [f"Column {column_count}" for column_count in range(1, 6)], 2),
        ("operation,a\ntotal,1\nsubtotal,2\ntotal,9\n", ["operation", "a"], 3),
        ("a,b,c\n1,2,3\n2,4,6\n3,6,9\n", ["a", "b", "c"], 3),
        ("id,a,b,dx\nC1,NK,QNS,B\nC2,1,2,M\nC3,3,5,B\n", ["id", "a", "b", "dx"], 3),
        ("id,a,dx\nC1,1,B\nC2,2,M\nC3,3,B\nAverage (benign),2,B\n", ["id", "a", "dx"], 3),
        ("Image,dx\nC1-23 40x a.tif,B\nC2-23 40x a.tif,M\n", ["Image", "dx"], 2),
        ("sample id, cell size, dx\n7, 1, B\n8, 2, M\n", ["sample id", "cell size", "dx"], 2),
    ],
)
def test_header_rows_are_distinguished_from_data_rows(read_table_content, text, expected_names, expected_row_count):
    table = read_table_content(text)
    assert list(get_cells_by_column(table)) == expected_names
    assert len(table) == expected_row_count


@pytest.mark.parametrize(
    ("content", "message_code", "expected_values"),
    [
        ("", TableMessage.TABLE_FILE_EMPTY, {}),
        (",,\n,,\n", TableMessage.TABLE_FILE_EMPTY, {}),
        (HEADER_LINE, TableMessage.HEADER_WITHOUT_DATA, {}),
        (bytes(range(256)) * 9, TableMessage.FILE_NOT_A_TABLE, {}),
        ("<html><table>", TableMessage.FILE_NOT_A_TABLE, {}),
        (b"PK\x03\x04 broken", TableMessage.WORKBOOK_DAMAGED, {}),
        (
            CLEAN_CSV + "010,17,99,420,mild\n",
            TableMessage.LINE_CELL_COUNT_MISMATCH,
            {"line_number": 5, "cell_count": 5, "expected_count": 4},
        ),
        (
            CLEAN_CSV + "010,420,mild\n",
            TableMessage.LINE_CELL_COUNT_MISMATCH,
            {"line_number": 5, "cell_count": 3, "expected_count": 4},
        ),
        ("a b c\n1 2 3\n4 5\n6 7 8\n", TableMessage.LINE_CELL_COUNT_MISMATCH, {"line_number": 3, "cell_count": 2}),
        (CLEAN_CSV.replace("mild", '"mild'), TableMessage.CSV_UNCLOSED_QUOTE, {"line_number": 3}),
        ("@relation r\n@attribute a real\n@data\n{0 1}\n", TableMessage.ARFF_SPARSE_UNSUPPORTED, {}),
        (CLEAN_CSV + "area,größe,id,atypia\n420,11,010,mild\n", TableMessage.SECOND_TABLE_IN_FILE, {"line_number": 5}),
        ('"id,a,b"\n"1,2,3"\n', TableMessage.SEPARATOR_NOT_DETECTED, {}),
        (b"\xd0\xcf\x11\xe0" + bytes(600), TableMessage.WORKBOOK_DAMAGED, {}),
        ("x," * 20_001 + "\n", TableMessage.TABLE_TOO_MANY_COLUMNS, {"max_columns": 20_000}),
    ],
    ids=range(15),
)
def test_invalid_file_raises_specific_error(read_table_content, content, message_code, expected_values):
    with raises_code(message_code, **expected_values):
        read_table_content(content)


def test_row_and_byte_limits_are_enforced(read_table_content, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 1000)
    assert len(read_table_content("a,b\n" + "1,2\n" * 1000)) == 1000
    with raises_code(TableMessage.TABLE_TOO_MANY_ROWS, max_rows=1000):
        read_table_content("a,b\n" + "1,2\n" * 2000)
    monkeypatch.setattr(limits, "MAX_BYTES", 10)
    with raises_code(TableMessage.TABLE_FILE_TOO_LARGE):
        read_table_content(CLEAN_CSV)


def test_missing_file_and_directory_paths_are_rejected(tmp_path):
    with raises_code(TableMessage.TABLE_FILE_NOT_FOUND, path=tmp_path / "absent.csv"):
        read_table(tmp_path / "absent.csv")
    with raises_code(TableMessage.TABLE_PATH_IS_DIRECTORY, file_name=tmp_path.name):
        read_table(tmp_path)


def test_point_in_semicolon_file_is_ambiguous(read_table_content):
    with raises_code(TableMessage.DECIMAL_MARK_AMBIGUOUS, text="1.250", column="a") as raised:
        read_table_content("a;b\n1.250;7\n")
    assert isinstance(raised.value, AmbiguousNumbersError)
    assert read_table_content("a;b\n1.250;7\n", decimal=",").columns[0].numbers[0] == 1250


def test_number_format_is_inferred_from_all_rows(read_table_content):
    table = read_table_content("a;b\n" + "1,250;7\n" * 45_000 + "0,5;12..3\n")
    assert table.columns[0].numbers[[0, -1]].tolist() == [1.25, 0.5]
    assert table.columns[1].is_non_numeric.nonzero()[0].tolist() == [45_000]


def test_read_table_can_be_cancelled(read_table_content):
    cancel_event = threading.Event()
    cancel_event.set()
    with pytest.raises(JobCancelledError):
        read_table_content(CLEAN_CSV, job_context=JobContext(cancel_event=cancel_event))


def test_workbook_sheet_selection_and_cell_conversion(write_workbook):
    rows = [["id", "day", "grade", "ok"], ["007", datetime.date(2024, 3, 1), 5.0, True], [8, None, 2.5, False]]
    path = write_workbook(Cover=[["Archive"]], Cases=rows, Other=[["a", "b"], [1, 2]])
    table = read_table(path)
    assert table.sheet_names == ("Cover", "Cases", "Other")
    assert table.findings[0].message == TableMessage.WORKSHEET_SELECTED.render(
        sheet="Cases", other_sheets=["Cover", "Other"]
    )
    assert list(get_cells_by_column(table).values()) == [
        ["007", "8"],
        ["2024-03-01", ""],
        ["5", "2.5"],
        ["TRUE", "FALSE"],
    ]
    assert get_cells_by_column(read_table(path, sheet="other")) == {"a": ["1"], "b": ["2"]}
    with raises_code(TableMessage.WORKSHEET_NOT_FOUND, sheet="Absent"):
        read_table(path, sheet="Absent")


def test_decimal_mark_inference_applies_only_to_workbook_text_cells(write_workbook):
    table = read_table(write_workbook(S=[["a", "b"], [1.234, "1.390"], ["17,99", "320,5"]]))
    assert [column.numbers.tolist() for column in table.columns] == [[1.234, 17.99], [1390, 320.5]]


def test_sparse_sheet_over_cell_limit_is_rejected_before_loading(write_workbook):
    with raises_code(TableMessage.TABLE_TOO_MANY_CELLS):
        read_table(write_workbook(S=[[1], *[[]] * 9000, [None] * 16_000 + [1]]))


def test_workbook_over_unpacked_size_limit_is_rejected(write_workbook, monkeypatch):
    path = write_workbook(S=[["a"], [1]])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(3_000_000))
    monkeypatch.setattr(limits, "MAX_BYTES", 2_000_000)
    with raises_code(TableMessage.TABLE_FILE_TOO_LARGE, limit_mb=2):
        read_table(path)


def test_read_table_does_not_import_pandas_scipy_or_sklearn(write_workbook):
    script = (
        "import sys, pathlib, needlepoint.nuclei.exports\n"
        "import needlepoint.datasets.column_matching, needlepoint.datasets.table_review\n"
        "needlepoint.table_io.reader.read_table(pathlib.Path(sys.argv[1]))\n"
        "assert not {'pandas', 'scipy', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, write_workbook(S=[["a"], [1]])], check=True)


TEXT_FRAGMENTS = [
    *',,,;\t "\n\n\n.-?|%#\0',
    "1",
    "2.5",
    "1,234",
    "1e99",
    "M",
    "B",
    "id",
    "Total",
    "é",
    "sep=",
    "@data",
    "µm",
]
TEXT_FRAGMENTS += ["@attribute a real\n", "2024-01-31", "class", "mean radius"]
CELL_STRATEGY = st.sampled_from(
    ["", "?", "0", "1", "1", "2.5", "-7", "1e99", "M", "B", "M", "B", "<1", "Total", "1/2/2024"]
)
GRID_STRATEGY = st.integers(1, 4).flatmap(
    lambda column_count: st.lists(
        st.lists(CELL_STRATEGY, min_size=column_count, max_size=column_count).map(",".join), max_size=40
    )
)


@SHARED_FIXTURE_SETTINGS
@given(
    st.binary(max_size=60)
    | st.lists(st.sampled_from(TEXT_FRAGMENTS), max_size=40).map("".join)
    | GRID_STRATEGY.map("\n".join)
)
def test_arbitrary_content_yields_reviewable_table_or_input_error(read_table_content, content):
    try:
        table = read_table_content(content)
    except InputError:
        return
    assert len(table) > 0
    assert {len(column.cells) for column in table.columns} == {len(table)}
    assert len(get_cells_by_column(table)) == len(table.columns)
    plan = infer_table_plan(table)
    review = review_table(table, plan)
    assert (review.dataset is None) == any(finding.level == "stop" for finding in review.findings)
    assert compute_class_distribution(table, plan, 0).counts.sum() <= len(table)


@settings(SHARED_FIXTURE_SETTINGS, max_examples=40)
@given(st.integers(4, 4000), st.binary(min_size=1, max_size=4))
def test_corrupted_workbook_is_read_correctly_or_rejected(
    read_table_content, write_workbook, offset, replacement_bytes
):
    content = write_workbook(S=[["a", "b"], [1, 2]]).read_bytes()
    with contextlib.suppress(InputError):
        assert get_cells_by_column(
            read_table_content(content[:offset] + replacement_bytes + content[offset + len(replacement_bytes) :])
        ) == {"a": ["1"], "b": ["2"]}


@SHARED_FIXTURE_SETTINGS
@given(
    st.lists(
        st.tuples(st.text('ab ,;"é', min_size=1, max_size=6), st.floats(-1e6, 1e6), st.integers(0, 99)), min_size=1
    ),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
)
def test_delimited_text_round_trips(read_table_content, rows, separator, decimal_mark):
    text = io.StringIO()
    body = [(f"x{note}x", f"{number:.2f}".replace(".", decimal_mark), age) for note, number, age in rows]
    csv.writer(text, delimiter=separator).writerows([("note", "size", "age"), *body])
    table = read_table_content(text.getvalue())
    assert table.columns[0].cells.tolist() == [row[0] for row in body]
    assert table.columns[1].numbers.tolist() == [float(f"{row[1]:.2f}") for row in rows]


@pytest.mark.parametrize(
    ("text", "expected_row_count"),
    [
        ("a,b\n1,1\n2,1\n3,1\n1,2\n7,5\n", 5),
        ("a,b,side\n10,1,L\n20,1,R\n30,1,L\n10,2,R\n70,5,L\n", 5),
        ("a,b\n10.5,1\n20,1\n30,1\n10,2\n70.5,5\n", 4),
    ],
)
def test_last_data_row_is_not_mistaken_for_totals(read_table_content, text, expected_row_count):
    assert len(read_table_content(text)) == expected_row_count


def test_multi_row_header_is_joined_and_matches_model_fields(read_table_content):
    table = read_table_content("Case,Nucleus,,Grade of\n" + HEADER_LINE + ",(µm),(µm²),\n" + DATA_LINES)
    assert list(get_cells_by_column(table)) == ["Case id", "Nucleus größe", "Nucleus area", "Grade of atypia"]
    assert [column.unit for column in table.columns] == ["", "µm", "µm²", ""]
    assert match_columns(table, [Field("area"), Field("Nucleus größe")]) == (table.columns[2], table.columns[1])


def test_read_options_override_detection(read_table_content):
    text = "Sägen|x\n1|2\nzłośliwy|a,b\n3|4,5\n6|7,5\n8|9,5\n".encode("cp1250")
    table = read_table_content(text, encoding="cp1250", separator="|", header_rows=(3, 3), last_row=5, decimal=",")
    assert list(get_cells_by_column(table)) == ["złośliwy", "a,b"]
    assert table.columns[1].numbers.tolist() == [4.5, 7.5]
    assert len(read_table_content(CLEAN_CSV, header_rows=(0, 0))) == 4
    with raises_code(TableMessage.ENCODING_UNKNOWN, encoding="nonesuch"):
        read_table_content(CLEAN_CSV, encoding="nonesuch")
    finding = read_table_content(CLEAN_CSV.encode("cp1252")).findings[0]
    assert contains_message(finding.message, TableMessage.ENCODING_GUESSED, encoding="cp1252")


def test_merged_cell_value_fills_its_range(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "merged.xlsx") as xlsx_workbook:
        sheet = xlsx_workbook.add_worksheet()
        sheet.merge_range(0, 1, 0, 3, "Aspirates of 2026")
        sheet.write_row(1, 1, ["patient", "size", "age"])
        sheet.merge_range(2, 1, 4, 1, "P1")
        sheet.write_column(2, 2, [1, 2, 3])
        sheet.merge_range(2, 3, 3, 3, "50")
    assert get_cells_by_column(read_table(tmp_path / "merged.xlsx")) == {
        "patient": ["P1"] * 3,
        "size": ["1", "2", "3"],
        "age": ["50", "50", ""],
    }


def write_ods(path, rows_xml):
    """Write an OpenDocument spreadsheet with one sheet, whose rows are the XML `rows_xml`, and return `path`."""
    namespaces = " ".join(
        f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{prefix}:1.0"' for prefix in ("office", "table", "text")
    )
    sheet = f'<table:table table:name="S">{rows_xml}</table:table>'
    body = f"<office:body><office:spreadsheet>{sheet}</office:spreadsheet></office:body>"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document-content {namespaces}>{body}</office:document-content>")
    return path


def test_ods_expands_merged_cells_and_enforces_cell_limit(tmp_path):
    def build_cell_xml(text, attributes=""):
        return f'<table:table-cell office:value-type="string" {attributes}><text:p>{text}</text:p></table:table-cell>'

    lines = [
        build_cell_xml("id") + build_cell_xml("size"),
        build_cell_xml("P1", 'table:number-rows-spanned="2"') + build_cell_xml(1),
        "<table:covered-table-cell/>" + build_cell_xml(2),
    ]
    path = write_ods(tmp_path / "cases.ods", "".join(f"<table:table-row>{line}</table:table-row>" for line in lines))
    assert get_cells_by_column(read_table(path)) == {"id": ["P1", "P1"], "size": ["1", "2"]}
    repeated_cell = build_cell_xml(1, 'table:number-columns-repeated="1000"')
    with raises_code(TableMessage.TABLE_TOO_MANY_CELLS):
        read_table(
            write_ods(path, f'<table:table-row table:number-rows-repeated="900000">{repeated_cell}</table:table-row>')
        )


def test_row_limit_applies_to_spss_file_without_row_count(tmp_path, monkeypatch):
    path = tmp_path / "cases.sav"
    pyreadstat.write_sav(pd.DataFrame({"size": range(300), "age": range(300)}), path)
    original_bytes = path.read_bytes()
    # Bytes 80 to 83 of the header hold the row count, and -1 means that it is unknown.
    path.write_bytes(original_bytes[:80] + b"\xff" * 4 + original_bytes[84:])
    assert len(read_table(path)) == 300
    monkeypatch.setattr(limits, "MAX_ROWS", 100)
    with raises_code(TableMessage.TABLE_TOO_MANY_ROWS, max_rows=100):
        read_table(path)


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_spss_and_stata_value_labels_and_missing_values_are_applied(tmp_path, suffix):
    frame = pd.DataFrame({"dx": [1, 2, 1], "size": [1.234, 99, 20], "grade": [1, 5, 10]})
    labels = {"dx": {1: "benign", 2: "malignant"}, "grade": {1: "low", 10: "high"}, "size": {99: "not measured"}}
    missing_options = {"missing_ranges": {"grade": [5]}} if suffix == "sav" else {}
    path = tmp_path / f"cases.{suffix}"
    write_file = getattr(pyreadstat, f"write_{suffix}")
    write_file(
        frame, path, column_labels=["Diagnosis", "Lump size", ""], variable_value_labels=labels, **missing_options
    )
    table = read_table(path)
    assert get_cells_by_column(table)["dx"] == ["benign", "malignant", "benign"]
    assert get_cells_by_column(table)["size"] == ["1.234", "", "20"]
    assert table.columns[1].label == "Lump size"
    assert get_cells_by_column(table)["grade"] == (["low", "", "high"] if missing_options else ["1", "5", "10"])
    path.write_bytes(path.read_bytes()[:300])
    with raises_code(TableMessage.STATISTICAL_FILE_DAMAGED):
        read_table(path)
