"""Tests of how imported rows get their organs and fields, and are kept apart from other patients' cases."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from needlepoint.cli import main
from needlepoint.datasets.column_matching import match_columns
from needlepoint.messages.register import CaseImportMessage
from needlepoint.prediction.batch import score_table
from needlepoint.register.importing.importer import ConflictResolution, ImportResult, import_rows, plan_import
from needlepoint.register.importing.row_matching import RowMatchStatus
from tests.message_checks import contains_message

RELEASE_0_2_DIRECTORY = Path(__file__).parents[1] / "released" / "0.2"


def build_csv_text(row_count=24, **cell_getters):
    """Return CSV text with case ids, and a column for each of `cell_getters`, which take the row index."""
    getters = {"case_id": lambda index: f"F{index:03}", **cell_getters}
    lines = [",".join(str(get_cell(index)) for get_cell in getters.values()) for index in range(row_count)]
    return "\n".join([",".join(name.replace("_", " ") for name in getters), *lines])


BASE_COLUMNS = {
    "patient_id": lambda index: f"P{index:03}",
    "cytology": lambda index: f"C{2 + index % 4}",
    "Size": lambda index: 10.5 + index * 7 % 13,
}


def get_values(driver, case_id):
    """Return the values of the only case with `case_id`, by field name."""
    fields = driver.register.load_catalog().fields
    (case,) = (case for case in driver.load_cases().values() if case.case_id == case_id)
    return {fields[field_id].field.name: text for field_id, text in case.values.items()}


@pytest.fixture
def run_import(tmp_path):
    """Return a function that runs `cases import --json` on CSV text, and returns the command's result."""

    def run_command(text, *options):
        path = tmp_path / "cases.csv"
        path.write_text(text)
        result = CliRunner().invoke(main, ["cases", "import", str(path), "--author", "Ng", "--json", *options])
        assert result.exit_code == 0, result.output
        return result

    return run_command


def test_new_column_joins_template_and_fills_existing_cases(driver, run_import):
    run_import(build_csv_text(**BASE_COLUMNS), "--form", "Ours")
    driver.set_withdrawn(driver.search_cases("F005")[0].case.key)
    result = run_import(build_csv_text(**BASE_COLUMNS, Passes=lambda index: 1 + index % 3), "--numeric", "Passes")
    report = json.loads(result.stdout)
    assert (report["form"], report["new"], report["adds"], report["known"]) == ("Ours", 0, 23, 1)
    catalog = driver.register.load_catalog()
    (template,) = catalog.templates.values()
    assert [catalog.fields[field_id].field.name for field_id in template.field_ids] == ["Size", "Passes"]
    assert (len(driver.load_cases()), get_values(driver, "F001")) == (24, {"Size": "17.5", "Passes": "2"})


def test_origin_is_independent_of_template_and_empty_cells(driver, run_import):
    run_import(build_csv_text(**BASE_COLUMNS), "--form", "First")
    driver.erase_patient(patient_id="P000")
    text = build_csv_text(Passes=lambda index: index % 3 + 1 if index > 1 else "", **BASE_COLUMNS)
    report = json.loads(run_import(text, "--form", "Second", "--numeric", "Passes").stdout)
    assert (report["erased"], report["known"], report["adds"], report["new"]) == (1, 1, 22, 0)


def test_invalid_cell_is_kept_as_note_and_new_level_joins_field(driver, read_csv_text):
    driver.import_table(read_csv_text(build_csv_text(**BASE_COLUMNS, Shape=lambda index: ("oval", "flat")[index % 2])))
    columns = BASE_COLUMNS | {
        "case_id": lambda index: f"G{index:03}",
        "patient_id": lambda index: f"Q{index:03}",
        "Size": lambda index: 10.5 + index * 7 % 13 if index else -12,
        "Shape": lambda index: ("oval", "flat")[index % 2] if index else "lobed",
    }
    rows = driver.build_table_rows(read_csv_text(build_csv_text(**columns)))
    assert contains_message(rows.notices[0], CaseImportMessage.IMPORT_INVALID_VALUES, row_count=1, texts=["-12"])
    import_rows(driver.register, rows)
    assert get_values(driver, "G000") == {"Shape": "lobed"}
    note = driver.search_cases("G000")[0].case.revisions[0].note
    assert contains_message(note, CaseImportMessage.IMPORT_INVALID_VALUE_NOTE, field_title="Size", text="-12")
    levels = [set(field.field.levels) for field in driver.register.load_catalog().fields.values()]
    assert levels == [set(), {"oval", "flat", "lobed"}]


@pytest.mark.parametrize(
    ("sites", "organ", "expected_organs", "expected_template_organ"),
    [
        (("Left breast", "Axillary node"), "", ["breast", "lymph node"], ""),
        (("", "Left upper outer quadrant"), "", ["breast", "breast"], "breast"),
        (("Liver", "Right"), "", ["", "breast"], ""),
        (("Liver", "Left breast"), "Thyroid", ["thyroid", "thyroid"], "thyroid"),
    ],
)
def test_organ_comes_from_option_then_site_then_category(
    driver, read_csv_text, sites, organ, expected_organs, expected_template_organ
):
    table = read_csv_text(build_csv_text(**BASE_COLUMNS, Site=lambda index: sites[index % 2]))
    import_rows(driver.register, driver.build_table_rows(table, organ=organ))
    assert [case.organ for case in driver.load_cases().values()] == expected_organs * 12
    assert [template.organ for template in driver.register.load_catalog().templates.values()] == [
        expected_template_organ
    ]


def test_organ_implied_by_category_never_replaces_stored_organ(driver, read_csv_text):
    table = read_csv_text(build_csv_text(**BASE_COLUMNS))
    import_rows(driver.register, driver.build_table_rows(table, organ="lymph node"))
    extended_table = read_csv_text(build_csv_text(**BASE_COLUMNS, Age=lambda index: 40 + index * 5 % 17))
    assert driver.import_table(extended_table, resolution=ConflictResolution.CORRECT) == ImportResult(0, 24, 0)
    assert {case.organ for case in driver.load_cases().values()} == {"lymph node"}


@pytest.mark.parametrize("placeholder", ["unknown", "0", "none", "999999"])
def test_placeholder_id_joins_no_cases_across_years(driver, read_csv_text, placeholder):
    for prefix, category in ((70000, "C2"), (80000, "C5")):
        text = build_csv_text(
            patient_id=lambda index, prefix=prefix: prefix + index if index % 6 else placeholder,
            cytology=lambda index, category=category: "C3" if index % 12 else category,
        )
        assert driver.import_table(read_csv_text(text)) == ImportResult(24, 0, 0)
    assert driver.import_table(read_csv_text(text)) == ImportResult(0, 0, 0)


def test_id_shared_between_file_and_register_identifies_nobody(driver, read_csv_text):
    driver.add_case("A1", patient_id="4711", name="Ann Lee")
    driver.add_case("A2", patient_id="4711", name="Bea Kim")
    table = read_csv_text("case id,patient id,name,cytology\nA1,4711,,C5\nA3,4711,Cat Roy,C2\nA4,88,Dee Fox,C3")
    plan = plan_import(driver.register, driver.build_table_rows(table))
    assert plan.case_ids_by_status == {RowMatchStatus.UNSURE: ["A1"], RowMatchStatus.NEW: ["A3", "A4"]}


def test_row_of_another_patient_is_decided_on_its_own(driver, run_import):
    names = [f"Ann Lee{chr(97 + index)}" for index in range(24)]
    columns = {"name": names.__getitem__, "specimen_date": lambda _: "2025-03-17", "cytology": lambda _: "C2"}
    run_import(build_csv_text(**columns))
    names[14] = "Zoe Omega"
    text = build_csv_text(**columns, Size=BASE_COLUMNS["Size"])
    result = run_import(text, "--doubtful", "correct")
    report = json.loads(result.stdout)
    assert (report["adds"], report["other_patient"], get_values(driver, "F014")) == (23, 1, {})
    assert contains_message(result.stderr, CaseImportMessage.IMPORT_ROW_OTHER_PATIENT, row_number=15)
    run_import(text, "--row", "15=keep-both")
    actual = {(view.case.name, len(view.case.values)) for view in driver.search_cases("F014")}
    assert actual == {("Ann Leeo", 0), ("Zoe Omega", 1)}


def test_rows_imported_or_erased_by_release_0_2_are_recognised(home_directory, run_import):
    shutil.copytree(RELEASE_0_2_DIRECTORY / "home", home_directory, dirs_exist_ok=True)
    header, *lines = (RELEASE_0_2_DIRECTORY / "tables" / "archive.csv").read_text("utf-8").splitlines()
    report = json.loads(run_import("\n".join([header, *lines])).stdout)
    assert (report["new"], report["returned"], report["differs"], report["adds"]) == (0, 0, 0, 0)
    assert report["erased"] > 0
    assert report["known"] + report["erased"] == len(lines)
    extended_lines = [f"{header},Passes", *(f"{line},{1 + index % 3}" for index, line in enumerate(lines))]
    extended_report = json.loads(run_import("\n".join(extended_lines), "--numeric", "Passes").stdout)
    assert (extended_report["new"], extended_report["erased"]) == (0, report["erased"])
    assert extended_report["adds"] > 0


def test_scored_batch_adds_predictions_to_existing_cases(driver, wdbc_batch, read_csv_text):
    driver.import_table(read_csv_text(build_csv_text(**BASE_COLUMNS)))
    fields = wdbc_batch.model.form.fields
    columns = {
        field.name: lambda row, index=index: wdbc_batch.get_field_texts(row)[index]
        for index, field in enumerate(fields)
    }
    table = read_csv_text(build_csv_text(patient_id=BASE_COLUMNS["patient_id"], **columns))
    batch = score_table(wdbc_batch.model, table, match_columns(table, fields))
    assert driver.import_batch(batch) == ImportResult(0, 24, 0)
    cases = list(driver.load_cases().values())
    assert [case.find_current_prediction().band for case in cases] == batch.scored_rows.bands.tolist()
    assert {len(case.values) for case in cases} == {31}
