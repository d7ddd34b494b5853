"""Serialization of tables as CSV and XLSX."""

import csv
import io
import zipfile

import numpy as np
from python_calamine import CalamineWorkbook

from needlepoint.messages.tables import TableMessage
from needlepoint.table_io.writer import serialize_table
from tests.message_checks import raises_code

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "\t=A1", "{=A1}", "<r><f>1</f></r>"]


def round_trip_csv(header, columns):
    """Serialize a table as CSV, and return the rows that `csv.reader` parses from it."""
    return list(csv.reader(io.StringIO(serialize_table(header, columns, ".csv").decode(), newline="")))


def test_csv_escapes_formula_prefixes():
    rows = round_trip_csv(["=name"], [[*FORMULAS[:5], "a;=A1", "\t=A1"]])
    assert [row[0] for row in rows] == ["'=name", *(f"'{text}" for text in FORMULAS[:5]), "a;'=A1", "'\t'=A1"]


def test_csv_preserves_values():
    rows = round_trip_csv(["é", "b"], [["007", "-3.5", None], np.array([-0.25, np.nan, 2])])
    assert rows == [["\ufeffé", "b"], ["007", "-0.25"], ["-3.5", ""], ["", "2.0"]]


def test_xlsx_stores_numbers_and_text_without_formulas():
    values = ["007", "-3.5", None, np.float32(2), float("nan"), "12345678901234567", "12E3", 4]
    content = serialize_table(["=a", "b"], [FORMULAS, values], ".XLSX")
    rows = (
        CalamineWorkbook.from_filelike(io.BytesIO(content)).get_sheet_by_index(0, load_merged_cells=False).to_python()
    )
    assert [row[0].strip() for row in rows] == ["=a", *map(str.strip, FORMULAS)]
    assert [row[1] for row in rows[1:]] == ["007", "-3.5", "", 2, "", "12345678901234567", "12E3", 4]
    archive = zipfile.ZipFile(io.BytesIO(content))
    assert not any(b"<f>" in archive.read(name) for name in archive.namelist())


def test_large_csv_preserves_row_order():
    assert round_trip_csv(["n"], [np.arange(45_000)])[1:] == [[str(number)] for number in range(45_000)]


def test_unsupported_suffix_is_rejected():
    with raises_code(TableMessage.TABLE_SUFFIX_UNSUPPORTED):
        serialize_table(["a"], [[1]], ".pdf")


def test_xlsx_stores_number_like_ids_as_text(tmp_path):
    ids = ["24.10", "24.1", "1e5", "007"]
    (tmp_path / "out.xlsx").write_bytes(serialize_table(["case id", "size"], [ids, ["1.5", "2", "0.25", ""]], ".xlsx"))
    rows = (
        CalamineWorkbook.from_path(tmp_path / "out.xlsx").get_sheet_by_index(0, load_merged_cells=False).to_python()[1:]
    )
    assert list(zip(*rows, strict=True)) == [tuple(ids), (1.5, 2, 0.25, "")]


def test_csv_has_byte_order_mark_only_for_non_ascii_text():
    assert serialize_table(["size"], [["µm"]], ".csv").startswith(b"\xef\xbb\xbfsize")
    assert serialize_table(["size"], [["um"]], ".csv").startswith(b"size")


def test_xlsx_preserves_special_characters_and_all_rows(tmp_path):
    texts = ["a & <b>", " padded ", "bell\x07", "_x0041_", "<r>x</r>", "two\nlines", "é"] * 4000
    (tmp_path / "out.xlsx").write_bytes(serialize_table(["text", "row"], [texts, np.arange(len(texts)) / 4], ".xlsx"))
    rows = CalamineWorkbook.from_path(tmp_path / "out.xlsx").get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert rows == [["text", "row"], *([text, row / 4] for row, text in enumerate(texts))]
