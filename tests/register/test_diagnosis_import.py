"""Tests of importing final diagnoses from a table."""

import pytest

from needlepoint.messages.register import CaseImportMessage
from needlepoint.presentation.register.import_summaries import summarize_diagnosis_plan
from needlepoint.register.importing.diagnosis_import import (
    DiagnosisImportResult,
    apply_diagnosis_import,
    plan_diagnosis_import,
)
from tests.message_checks import contains_message, raises_code


@pytest.fixture
def populated_driver(driver):
    """Return a driver with four cases, of which A3 and A4 belong to one patient."""
    for case_id, patient_id in (("A1", "P1"), ("A2", "P2"), ("A3", "P3"), ("A4", "P3")):
        driver.add_case(case_id, patient_id=patient_id)
    return driver


def has_skipped_rows(plan, skip_reason, **expected_values):
    """Return whether the summary of `plan` reports rows that were skipped for `skip_reason`."""
    return any(
        contains_message(
            line, CaseImportMessage.DIAGNOSIS_IMPORT_ROWS_SKIPPED, reason=skip_reason.render(), **expected_values
        )
        for line in summarize_diagnosis_plan(plan)
    )


def get_diagnoses(driver):
    """Return `(class_name, basis)` for each diagnosed case, keyed by case id."""
    return {
        case_view.case.case_id: (case_view.class_name, case_view.case.basis)
        for case_view in driver.search_cases()
        if case_view.case.diagnosis
    }


@pytest.mark.parametrize(
    "text",
    [
        "case id,diagnosis\nA1,benign\nA2,malignant",
        "Histology 2024\n\nHistology;Accession no\nB; a 1\n\nM;a2",
        "No,Ref,Cytology diagnosis,Final diagnosis\n1,A1,malignant,Benign\n2,A2,benign,MALIGNANT",
        "patient id,outcome\nP1,benign\nP2,carcinoma",
        "case id,histology number,histology date,histology\nA1,H1,2024-01-31,benign\nA2,H2,2024-02-01,malignant",
    ],
)
def test_diagnosis_import_accepts_common_file_layouts(populated_driver, read_csv_text, text):
    plan = plan_diagnosis_import(populated_driver.register, read_csv_text(text))
    assert not get_diagnoses(populated_driver)
    with raises_code(CaseImportMessage.DIAGNOSIS_IMPORT_BASIS_REQUIRED):
        apply_diagnosis_import(populated_driver.register, plan, "", "Ng")
    apply_diagnosis_import(populated_driver.register, plan, "histology", "Ng")
    assert get_diagnoses(populated_driver) == {"A1": ("benign", "histology"), "A2": ("malignant", "histology")}
    assert not plan_diagnosis_import(populated_driver.register, read_csv_text(text)).changes


def test_diagnosis_import_reads_basis_column_and_overwrites_only_on_request(populated_driver, read_csv_text):
    populated_driver.set_diagnosis(populated_driver.search_cases("A2")[0].case.key, "benign")
    text = "case id,diagnosis,confirmed by\nA1,benign,Follow up\nA2,malignant,histology"
    plan = plan_diagnosis_import(populated_driver.register, read_csv_text(text))
    expected_line = CaseImportMessage.DIAGNOSIS_IMPORT_WOULD_REPLACE.render(
        case_count=1, replacements=["A2 (benign → malignant)"]
    )
    assert expected_line in summarize_diagnosis_plan(plan)
    assert apply_diagnosis_import(populated_driver.register, plan, "", "Ng") == DiagnosisImportResult(1, 0, 1)
    assert get_diagnoses(populated_driver)["A2"] == ("benign", "histology")
    plan = plan_diagnosis_import(populated_driver.register, read_csv_text(text))
    apply_diagnosis_import(populated_driver.register, plan, "", "Ng", overwrite=True)
    assert get_diagnoses(populated_driver) == {"A1": ("benign", "follow-up"), "A2": ("malignant", "histology")}


@pytest.mark.parametrize(
    ("text", "skip_reason", "examples"),
    [
        ("case id,diagnosis\nA1,1\nA2,0", CaseImportMessage.DIAGNOSIS_ROW_AMBIGUOUS_CODE, ["1", "0"]),
        (
            "case id,diagnosis\nA1,benign?\nA2,?malignant",
            CaseImportMessage.DIAGNOSIS_ROW_NOT_FINAL,
            ["benign?", "?malignant"],
        ),
        ("case id,diagnosis\nA1,pending\nA2,", CaseImportMessage.DIAGNOSIS_ROW_PENDING, ["A1", "A2"]),
        ("case id,diagnosis\nZ9,benign", CaseImportMessage.DIAGNOSIS_ROW_CASE_NOT_FOUND, ["Z9"]),
        ("case id,diagnosis\nA1,benign\na1,malignant", CaseImportMessage.DIAGNOSIS_ROW_CONTRADICTORY, ["A1"]),
        ("case id,patient id,diagnosis\nA1,P2,benign", CaseImportMessage.DIAGNOSIS_ROW_OTHER_PATIENT, ["A1"]),
        ("case id,UR number,diagnosis\nA1,P900,benign", CaseImportMessage.DIAGNOSIS_ROW_OTHER_PATIENT, ["A1"]),
        ("patient id,diagnosis\nunknown,benign", CaseImportMessage.DIAGNOSIS_ROW_CASE_NOT_FOUND, ["unknown"]),
        ("patient id,diagnosis\nP3,benign", CaseImportMessage.DIAGNOSIS_ROW_NEEDS_CASE_ID, ["P3"]),
    ],
)
def test_uncertain_rows_are_skipped_and_reported(populated_driver, read_csv_text, text, skip_reason, examples):
    plan = plan_diagnosis_import(populated_driver.register, read_csv_text(text))
    assert not plan.changes
    assert has_skipped_rows(plan, skip_reason, examples=examples)


@pytest.mark.parametrize(
    ("text", "message_code"),
    [
        ("case id,cytology\nA1,benign\nA2,malignant", CaseImportMessage.DIAGNOSIS_IMPORT_COLUMN_MISSING),
        ("age,diagnosis\n50,benign", CaseImportMessage.DIAGNOSIS_IMPORT_ID_COLUMN_MISSING),
        ("id,diagnosis,outcome\nA1,benign,malignant", CaseImportMessage.DIAGNOSIS_IMPORT_COLUMN_AMBIGUOUS),
    ],
)
def test_missing_or_ambiguous_column_is_rejected(populated_driver, read_csv_text, text, message_code):
    with raises_code(message_code):
        plan_diagnosis_import(populated_driver.register, read_csv_text(text))


def test_unmapped_diagnosis_requires_class_assignment(populated_driver, read_csv_text):
    text = "case id,histology\nA1,IDC\nA2,idc\nA3,no malignancy\nA4,not benign"
    plan = plan_diagnosis_import(populated_driver.register, read_csv_text(text))
    assert [(unmapped.name, unmapped.case_count) for unmapped in plan.unmapped_diagnoses] == [
        ("IDC", 2),
        ("no malignancy", 1),
        ("not benign", 1),
    ]
    result = apply_diagnosis_import(populated_driver.register, plan, plan.basis, "Ng", {0: 1, 1: 0})
    assert result == DiagnosisImportResult(3, 1, 0)
    actual = [
        (case_view.case.diagnosis, case_view.class_name)
        for case_view in populated_driver.search_cases(descending=False)
    ]
    assert actual == [("IDC", "malignant"), ("idc", "malignant"), ("no malignancy", "benign"), ("", "")]


def test_shared_case_id_requires_patient_id_and_withdrawn_case_is_ignored(populated_driver, read_csv_text):
    populated_driver.add_case("A1", patient_id="P9")
    populated_driver.set_withdrawn(populated_driver.add_case("A2", patient_id="P8"))
    plan = plan_diagnosis_import(
        populated_driver.register, read_csv_text("case id,histology\nA1,malignant\nA2,malignant")
    )
    assert [populated_driver.load_case_view(change.case_key).case.patient_id for change in plan.changes] == ["P2"]
    assert has_skipped_rows(plan, CaseImportMessage.DIAGNOSIS_ROW_NEEDS_PATIENT_ID, examples=["A1"])
    plan = plan_diagnosis_import(
        populated_driver.register, read_csv_text("case id,patient id,histology\nA1,P9,malignant\nA1,P1,benign")
    )
    assert [populated_driver.load_case_view(change.case_key).case.patient_id for change in plan.changes] == ["P9", "P1"]


def test_diagnosis_dated_before_specimen_is_not_matched(driver, read_csv_text):
    old_key, new_key = (driver.add_case("A1", specimen_date=f"{year}-01-13") for year in (2019, 2025))
    plan = plan_diagnosis_import(driver.register, read_csv_text("case id,date,histology\nA1,20/03/2019,malignant"))
    assert [change.case_key for change in plan.changes] == [old_key]
    driver.set_withdrawn(old_key)
    plan = plan_diagnosis_import(driver.register, read_csv_text("case id,date,histology\nA1,20/03/2019,malignant"))
    assert plan.changes == ()
    assert has_skipped_rows(plan, CaseImportMessage.DIAGNOSIS_ROW_PREDATES_SPECIMEN, examples=["A1"])
    assert driver.load_case_view(new_key).status == "Overdue"


@pytest.mark.parametrize(
    ("name", "birth_date", "is_matched"),
    [
        ("SMITH, A.", "02/03/1950", True),
        ("", "", True),
        ("Mary Jones", "02/03/1950", False),
        ("Ann Smith", "02/03/1988", False),
    ],
)
def test_row_with_conflicting_name_or_birth_date_is_skipped(driver, read_csv_text, name, birth_date, is_matched):
    driver.add_case("A1", "high", patient_id="P1", name="Ann Smith", birth_date="1950-03-02")
    text = (
        "case id;patient id;name;date of birth;diagnosis\n"
        f"A1;P1;{name};{birth_date};benign\nA2;P2;Eve Day;01/01/1960;benign"
    )
    plan = plan_diagnosis_import(driver.register, read_csv_text(text))
    assert len(plan.changes) == int(is_matched)
    assert has_skipped_rows(plan, CaseImportMessage.DIAGNOSIS_ROW_IDENTITY_MISMATCH) == (not is_matched)


def test_plan_is_rejected_after_concurrent_id_correction(populated_driver, read_csv_text):
    plan = plan_diagnosis_import(populated_driver.register, read_csv_text("case id,diagnosis\nA1,benign\nA2,malignant"))
    case = populated_driver.search_cases("A1")[0].case
    populated_driver.correct_case(case.key, case_id="A9", patient_id="P9")
    with raises_code(CaseImportMessage.DIAGNOSIS_IMPORT_CASE_CHANGED, case_description=case.description) as raised:
        apply_diagnosis_import(populated_driver.register, plan, "histology", "Ng")
    assert "A1" in str(raised.value)
    assert "P1" in str(raised.value)
    assert not get_diagnoses(populated_driver)


@pytest.mark.parametrize("headings", ["histology no,case id", "Ref no,Case_ID", "histology no,Lab no"])
def test_case_id_heading_beats_column_with_more_known_ids(populated_driver, read_csv_text, headings):
    table = read_csv_text(f"{headings},diagnosis\nA3,A1,malignant\nA4,Z9,benign")
    plan = plan_diagnosis_import(populated_driver.register, table)
    assert [(change.case_id, change.diagnosis) for change in plan.changes] == [("A1", "malignant")]
    summary = " ".join(summarize_diagnosis_plan(plan))
    assert contains_message(summary, CaseImportMessage.DIAGNOSIS_IMPORT_MATCHED_BY, columns=[headings.split(",")[1]])


def test_two_columns_with_known_ids_require_a_choice(populated_driver, read_csv_text):
    table = read_csv_text("Ref no,Lab no,Who,diagnosis\nA3,A1,P1,malignant\nA4,A2,P7,benign")
    with raises_code(CaseImportMessage.DIAGNOSIS_IMPORT_ID_COLUMN_AMBIGUOUS, columns=["Ref no", "Lab no"]):
        plan_diagnosis_import(populated_driver.register, table)
    plan = plan_diagnosis_import(populated_driver.register, table, "Lab no", "Who")
    assert [change.case_id for change in plan.changes] == ["A1"]
    assert plan.skipped_rows == {CaseImportMessage.DIAGNOSIS_ROW_OTHER_PATIENT: ["A2"]}


def test_plan_is_rejected_after_concurrent_diagnosis(populated_driver, read_csv_text):
    plan = plan_diagnosis_import(populated_driver.register, read_csv_text("case id,histology\nA1,benign"))
    populated_driver.set_diagnosis(plan.changes[0].case_key, "malignant")
    with raises_code(CaseImportMessage.DIAGNOSIS_IMPORT_CASE_CHANGED):
        apply_diagnosis_import(populated_driver.register, plan, "histology", "Ng")
    assert get_diagnoses(populated_driver) == {"A1": ("malignant", "histology")}
