"""Tests of recording, correcting, reporting, searching and exporting cases."""

import subprocess
import sys
from pathlib import Path

import pytest
from msgspec import structs

from needlepoint.forms.form import Field
from needlepoint.messages.forms import FormMessage
from needlepoint.messages.prediction import PredictionMessage
from needlepoint.messages.register import RegisterMessage
from needlepoint.messages.tables import TableMessage
from needlepoint.models import library
from needlepoint.prediction.case_info import CaseInfo
from needlepoint.prediction.single_case import predict_case
from needlepoint.presentation.register.case_report import build_case_reports
from needlepoint.presentation.register.export_summary import format_export_warning
from needlepoint.register import case_listing
from needlepoint.register.analytics.drift import check_recent_drift
from needlepoint.register.analytics.monitoring import monitor_model
from needlepoint.register.analytics.table_export import build_export_table, build_register_export
from needlepoint.register.case_editing import ConfirmationRequiredError, add_note, set_diagnosis
from needlepoint.register.case_entry import CaseEntry, find_identifier_conflicts, save_entry
from needlepoint.register.case_listing import list_case_keys, search_cases, summarise_register
from needlepoint.register.catalog_editing import reclassify_diagnoses, save_template
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.patient import PatientIdentity
from needlepoint.register.domain.training_readiness import TARGET_CASES_PER_CLASS
from needlepoint.register.erasure.tombstones import apply_pending_erasures
from needlepoint.register.store.queries import CaseFilter, CaseSearch, SortColumn
from needlepoint.validation.bands import Band
from tests.message_checks import contains_message, raises_code


def build_model_entry(prediction, case_info):
    """Build the entry of a case that has the model and the values of `prediction`."""
    return CaseEntry(case_info, model=prediction.model, model_field_texts=prediction.field_texts)


def test_read_operations_create_no_files(driver, wdbc_batch, home_directory):
    assert summarise_register(driver.register).case_count == apply_pending_erasures(driver.register) == 0
    assert not driver.search_cases()
    assert not check_recent_drift(driver.register, wdbc_batch.model)
    assert not driver.register.count_days_without_backup()
    assert monitor_model(driver.register, wdbc_batch.model).case_count == 0
    assert not home_directory.exists()


def test_register_modules_do_not_import_sklearn_scipy_or_pandas():
    package_directory = Path(case_listing.__file__).parent
    modules = ", ".join(
        ".".join(("needlepoint.register", *path.relative_to(package_directory).with_suffix("").parts))
        for path in package_directory.rglob("[a-z]*.py")
    )
    script = f"import sys, {modules}; sys.exit(bool({{'sklearn', 'scipy', 'pandas'}} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_case_without_model_can_be_completed_later(driver, masood_template):
    case_info = CaseInfo(
        "C1", "P1", name="Ann Ö", birth_date="31.12.1960", specimen_date="3 Apr 2026", site="Left breast"
    )
    values = dict(zip(masood_template.field_ids, "12 341", strict=True))
    case_key = save_entry(driver.register, CaseEntry(case_info, values, masood_template.id), "Tech").case.key
    assert driver.search_case_ids(case_filter=CaseFilter.UNREPORTED) == ["C1"]
    later_entry = CaseEntry(CaseInfo("c 1", category="C4"), dict.fromkeys(values, ""), masood_template.id)
    assert [case.key for case in find_identifier_conflicts(driver.register, later_entry, "Dr").possible_matches] == [
        case_key
    ]
    save_entry(driver.register, later_entry, "Dr", case_key)
    set_diagnosis(driver.register, case_key, "IDC", "histology", "Dr", class_index=1)
    case_view = driver.load_case_view(case_key)
    assert [text for _, text in case_view.field_values] == list("12341")
    assert (case_view.case.birth_date, case_view.case.organ) == ("1960-12-31", "breast")
    assert (case_view.case.effective_date, case_view.case.category, case_view.case.find_current_prediction()) == (
        "2026-04-03",
        "C4",
        None,
    )
    assert case_view.diagnosis == "IDC (malignant), by histology"
    assert [revision.author for revision in case_view.case.revisions] == ["Tech", "Dr", "Dr"]


@pytest.mark.parametrize(
    ("case_info", "author", "message_code", "expected_values"),
    [
        (CaseInfo(" "), "Ng", RegisterMessage.CASE_ID_REQUIRED, {}),
        (CaseInfo("x" * 201), "Ng", RegisterMessage.REGISTER_TEXT_TOO_LONG, {"max_length": 200}),
        (CaseInfo("A", comment="x" * 10_001), "Ng", RegisterMessage.REGISTER_TEXT_TOO_LONG, {"max_length": 10_000}),
        (CaseInfo("A"), " ", RegisterMessage.AUTHOR_REQUIRED, {}),
        (
            CaseInfo("A", specimen_date="03/04/2026"),
            "Ng",
            RegisterMessage.CASE_DATE_AMBIGUOUS,
            {"cause": TableMessage.DAY_MONTH_ORDER_AMBIGUOUS},
        ),
        (CaseInfo("A", specimen_date="2962-01-01"), "Ng", RegisterMessage.CASE_DATE_IN_FUTURE, {}),
        (CaseInfo("A", specimen_date="31/02/2026"), "Ng", RegisterMessage.CASE_DATE_INVALID, {"text": "31/02/2026"}),
        (
            CaseInfo("A", specimen_date="1960-01-01", birth_date="2026-01-01"),
            "Ng",
            RegisterMessage.BIRTH_DATE_AFTER_SPECIMEN_DATE,
            {},
        ),
    ],
)
def test_save_entry_rejects_invalid_attributes(
    driver, masood_template, case_info, author, message_code, expected_values
):
    with raises_code(message_code, **expected_values):
        save_entry(driver.register, CaseEntry(case_info, template_id=masood_template.id), author)
    assert not driver.search_cases()


@pytest.mark.parametrize(
    ("entered_values", "message_code", "expected_values"),
    [
        ("111115", FormMessage.FIELD_GRADE_OUT_OF_RANGE, {"value": 5, "max_grade": 4}),
        ("11111x", FormMessage.FIELD_VALUE_NOT_A_NUMBER, {"text": "x"}),
    ],
)
def test_save_entry_rejects_invalid_field_values(
    driver, masood_template, entered_values, message_code, expected_values
):
    with raises_code(FormMessage.FIELD_VALUES_INVALID) as raised:
        driver.add_template_case(masood_template, "A", entered_values)
    assert contains_message(str(raised.value), message_code, **expected_values)
    assert not driver.search_cases()


def test_organ_readiness_reports_counts_and_shortfall(driver, masood_template):
    outcomes = [("C5", "malignant")] * 6 + [("C2", "benign")] * 6 + [("C1", "benign")]
    for index, (category, diagnosis) in enumerate(outcomes):
        case_key = driver.add_template_case(masood_template, f"{index}", "123412", category=category)
        driver.set_diagnosis(case_key, diagnosis)
        (readiness,) = summarise_register(driver.register).organ_readiness
        assert readiness.is_trainable == (index >= 11)
    assert readiness.organ == "breast"
    assert readiness.summary == RegisterMessage.READINESS_SUMMARY.render(
        case_count=13, class_counts="6 cancers and 6 benign cases"
    )
    assert TARGET_CASES_PER_CLASS == 73
    assert contains_message(
        readiness.advice,
        RegisterMessage.READINESS_SHORTFALL,
        target_count=73,
        shortfall="67 cancers and 67 benign cases",
    )


def test_diagnosis_class_follows_outcome_dictionary(driver):
    case_key = driver.add_case("A")
    with raises_code(RegisterMessage.DIAGNOSIS_CLASS_REQUIRED, diagnosis="DCIS"):
        set_diagnosis(driver.register, case_key, "DCIS", "histology", "Ng")
    with raises_code(RegisterMessage.DIAGNOSIS_BASIS_REQUIRED):
        set_diagnosis(driver.register, case_key, "benign", "", "Ng")
    set_diagnosis(driver.register, case_key, "DCIS", "histology", "Ng", class_index=0)
    assert not driver.search_cases(case_filter=CaseFilter.MISCLASSIFIED)
    reclassify_diagnoses(driver.register, "", {"dcis": 1})
    assert [
        (row.case.diagnosis, row.class_name) for row in driver.search_cases(case_filter=CaseFilter.MISCLASSIFIED)
    ] == [("DCIS", "malignant")]


def test_patients_with_same_case_id_raise_conflict_and_remain_separate(driver, wdbc_batch, predictions_by_band):
    first_key = driver.add_case("FNA 7", patient_id="P1", comment="Her note")
    driver.set_diagnosis(first_key, "malignant")
    prediction = predictions_by_band["high"]
    conflicts = find_identifier_conflicts(driver.register, build_model_entry(prediction, CaseInfo("fna7", "P2")), "Ng")
    assert conflicts.possible_matches == ()
    existing_description = driver.load_case_view(first_key).case.description
    assert contains_message(
        conflicts.question, RegisterMessage.CASE_ID_OF_ANOTHER_PATIENT, existing_cases=existing_description
    )
    assert "P1" in conflicts.question

    second_key = driver.add_case("fna7", "high", patient_id="P2")
    first_report, second_report = build_case_reports(driver.register, [first_key, second_key])
    assert contains_message(first_report.text, RegisterMessage.REPORT_DIAGNOSIS_KNOWN)
    assert not contains_message(second_report.text, RegisterMessage.REPORT_DIAGNOSIS_KNOWN)
    assert not second_report.case_view.diagnosis
    assert "Her note" not in second_report.text
    assert "P1" not in second_report.text
    assert [row.case.key for row in driver.search_cases(case_filter=CaseFilter.PENDING)] == [second_key]
    driver.set_diagnosis(second_key, "malignant")
    monitoring = monitor_model(driver.register, wdbc_batch.model)
    assert (monitoring.case_count, monitoring.band_statistics[Band.LOW].misclassified_count) == (2, 1)


def test_conflict_question_lists_differences(driver, predictions_by_band):
    driver.add_case("N5", "high", site="Right", category="C5")
    low_prediction = predictions_by_band["low"]
    conflicts = find_identifier_conflicts(
        driver.register,
        build_model_entry(low_prediction, CaseInfo("N5", site="Left", category="C2")),
        "Ng",
    )
    assert contains_message(conflicts.question, RegisterMessage.ENTRY_DIFFERS_FROM_CASE)
    assert "category C5 → C2, site Right → Left, Mean radius" in conflicts.question


def test_new_case_does_not_inherit_diagnosis_of_withdrawn_case(driver):
    mistyped_key = driver.add_case("A")
    driver.set_diagnosis(mistyped_key, "benign")
    driver.set_withdrawn(mistyped_key)
    assert driver.load_case_view(driver.add_case("A", "high")).status == "Awaited"


def test_correction_adds_revision_with_new_prediction(driver, wdbc_batch, predictions_by_band):
    case_key = driver.add_case("A", patient_id="P1", name="Wrong Name")
    driver.correct_case(
        case_key, dict(enumerate(predictions_by_band["high"].field_texts)), case_id="B", name="Right Name"
    )
    case_view = driver.load_case_view(case_key)
    assert [result.band for result in case_view.case.predictions] == [Band.LOW, Band.HIGH]
    assert [tuple(result.inputs.values()) for result in case_view.case.predictions] == [
        predictions_by_band[band].field_texts for band in ("low", "high")
    ]
    assert case_view.case.find_current_prediction().probability == predictions_by_band["high"].result.probability
    assert contains_message(
        case_view.history[1].description,
        RegisterMessage.HISTORY_ATTRIBUTE_CORRECTED,
        attribute_title="Case id",
        old_text="A",
        new_text="B",
    )
    assert "Wrong Name" not in str(build_case_reports(driver.register, [case_key])[0].history)
    assert driver.correct_case(case_key) == case_view.case
    assert driver.correct_case(case_key, category="C2").predictions == case_view.case.predictions
    assert driver.correct_case(case_key, category="C1").find_current_prediction().band is Band.NO_RESULT
    assert driver.correct_case(case_key, category="C5").find_current_prediction().band is Band.HIGH


def test_stored_inadequate_category_suppresses_new_prediction(driver):
    case_key = driver.add_case("A", "no result", category="inadequate")
    assert (
        driver.load_case_view(driver.add_case("A", "low", existing_case_key=case_key))
        .case.find_current_prediction()
        .band
        is Band.NO_RESULT
    )


def test_suspect_correction_requires_confirmation(driver):
    case_key = driver.add_case("A")
    driver.add_case("B")
    with raises_code(RegisterMessage.CASE_CHANGE_NEEDS_CONFIRMATION) as raised:
        driver.correct_case(case_key, case_id="b")
    assert raised.type is ConfirmationRequiredError
    assert contains_message(str(raised.value), RegisterMessage.CORRECTED_CASE_ID_IN_USE)
    with raises_code(RegisterMessage.CASE_CHANGE_NEEDS_CONFIRMATION) as raised:
        driver.correct_case(case_key, {3: "5.2"})
    assert raised.type is ConfirmationRequiredError
    assert contains_message(str(raised.value), PredictionMessage.SUSPECT_VALUE, field_title="Mean area", value=5.2)
    assert len(driver.load_case_view(case_key).history) == 1
    assert driver.correct_case(case_key, {3: "5.2"}, is_confirmed=True).find_current_prediction().confirmed_fields
    assert contains_message(
        build_case_reports(driver.register, [case_key])[0].text, RegisterMessage.REPORT_VALUE_CONFIRMED
    )


@pytest.mark.parametrize("days", [-400, 0, 400])
def test_monitoring_ignores_rescoring_after_diagnosis_despite_clock_skew(
    driver, wdbc_batch, predictions_by_band, set_clock_offset, days
):
    case_key = driver.add_case("A", "indeterminate")
    driver.add_case("A", "low", existing_case_key=case_key)
    driver.set_diagnosis(case_key, "malignant")
    set_clock_offset(days)
    set_diagnosis(driver.register, case_key, "", "", "Ng")
    driver.add_case("A", "high", existing_case_key=case_key)
    driver.set_diagnosis(case_key, "malignant")
    driver.correct_case(case_key, {0: predictions_by_band["high"].field_texts[0] + "1"})
    assert driver.load_case_view(case_key).case.find_current_prediction().band is Band.HIGH
    assert list(monitor_model(driver.register, wdbc_batch.model).band_statistics) == [Band.LOW]
    assert driver.search_case_ids(case_filter=CaseFilter.MISCLASSIFIED) == ["A"]
    driver.set_withdrawn(case_key)
    assert monitor_model(driver.register, wdbc_batch.model).withdrawn_false_negative_count == 1


def test_report_reproduces_prediction_of_retired_model_without_example_files(driver, wdbc_batch, monkeypatch, tmp_path):
    entered_values = list(wdbc_batch.get_field_texts(1))
    entered_values[1], entered_values[4] = "177,7", ""
    input_warnings = predict_case(wdbc_batch.model, entered_values).input_warnings
    confirmed_fields = [field_index for input_warning in input_warnings for field_index in input_warning.field_indices]
    original_prediction = predict_case(wdbc_batch.model, entered_values, confirmed_fields)
    entry = CaseEntry(
        CaseInfo("C-1", comment='50% "sure"; -- no'),
        model=wdbc_batch.model,
        model_field_texts=entered_values,
        confirmed_fields=frozenset(confirmed_fields),
    )
    case_key = save_entry(driver.register, entry, "Ng").case.key
    driver.register.library.set_retired(wdbc_batch.model.id)
    monkeypatch.setattr(library, "EXAMPLES_DIRECTORY", tmp_path)
    report = build_case_reports(driver.register, [case_key])[0]
    assert report.prediction.result.probability == original_prediction.result.probability
    assert ("Mean texture", "177,7") in report.values
    with driver.register.open_write_transaction() as store:
        case = store.load_case(case_key)
        (revision,) = case.revisions
        altered_prediction = structs.replace(revision.predictions[0], probability=0.5)
        altered_revision = structs.replace(revision, predictions=(altered_prediction,))
        store.save_cases([structs.replace(case, revisions=(altered_revision,))])
    (report,) = build_case_reports(driver.register, [case_key])
    assert (report.verdict.probability, report.prediction) == ("50%", None)
    assert contains_message(report.text, RegisterMessage.REPORT_PREDICTION_NOT_REPRODUCED)


@pytest.mark.parametrize("band", ["low", "indeterminate", "high"])
def test_report_prints_stored_prediction_without_model_file(driver, wdbc_batch, monkeypatch, tmp_path, band):
    case_key = driver.add_case("A", band)
    expected_verdict = build_case_reports(driver.register, [case_key])[0].verdict
    monkeypatch.setattr(library, "EXAMPLES_DIRECTORY", tmp_path)
    for path in driver.register.library.directory.iterdir():
        path.unlink()
    (report,) = build_case_reports(driver.register, [case_key])
    assert report.model is None
    assert f"{expected_verdict.caption}: {expected_verdict.probability} ({band})" in report.text
    assert wdbc_batch.model.id in report.text
    assert contains_message(report.text, RegisterMessage.REPORT_MODEL_FILE_MISSING)


def test_report_starts_with_latest_diagnosis_and_includes_full_history(driver, set_clock_offset):
    case_key = driver.add_case("A", category="C2")
    driver.set_diagnosis(case_key, "benign")
    add_note(driver.register, case_key, "long " * 1900 + "end", "Ng")
    set_clock_offset(-30)
    driver.set_diagnosis(case_key, "malignant")
    report = build_case_reports(driver.register, [case_key])[0]
    assert report.text.startswith(RegisterMessage.REPORT_DIAGNOSIS_KNOWN.render(diagnosis=report.case_view.diagnosis))
    assert report.case_view.diagnosis.startswith("Malignant")
    assert [history_entry.description for history_entry in report.history][1:] == [
        RegisterMessage.HISTORY_DIAGNOSIS_ENTERED_WITH_BASIS.render(diagnosis="benign", basis="histology"),
        RegisterMessage.HISTORY_NOTE.render(note="long " * 1900 + "end"),
        RegisterMessage.HISTORY_DIAGNOSIS_ENTERED_WITH_BASIS.render(diagnosis="malignant", basis="histology"),
    ]


@pytest.mark.parametrize(("days", "expected_ids"), [(41, ""), (43, "DCB"), (366, "DCBA")])
def test_overdue_filter_depends_on_category_and_band(driver, set_clock_offset, days, expected_ids):
    driver.add_case("A", category="benign")
    driver.add_case("B", "high")
    driver.add_case("C", category="suspicious")
    driver.add_case("D", "no result", category="inadequate")
    driver.set_diagnosis(driver.add_case("E", "high"), "benign")
    set_clock_offset(days)
    assert driver.search_case_ids(case_filter=CaseFilter.OVERDUE) == list(expected_ids)
    assert [row.case.case_id for row in driver.search_cases() if row.is_overdue] == list(expected_ids)
    summary = summarise_register(driver.register)
    assert (summary.overdue_count, summary.misclassified_count) == (len(expected_ids), 1)
    assert driver.search_case_ids(case_filter=CaseFilter.MISCLASSIFIED) == ["E"]
    assert driver.search_case_ids(case_filter=CaseFilter.DISAGREED) == ["C"]


def test_search_matches_text_literally_and_sorts(driver):
    driver.add_case("b_1", "high", comment="100% sure", category="malignant")
    driver.add_case("Bx1", name="Müller", category="benign", specimen_date="2020-03-01")
    driver.add_case("a'1", "indeterminate", patient_id="P 77")
    expected_id_by_query = {"b_": "b_1", "%": "b_1", "MÜLL": "Bx1", "2020-03": "Bx1", "'": "a'1", "p77": "a'1"}
    assert {text: driver.search_case_ids(text) for text in expected_id_by_query} == {
        text: [case_id] for text, case_id in expected_id_by_query.items()
    }
    assert driver.search_case_ids(sort_column=SortColumn.RESULT) == ["b_1", "a'1", "Bx1"]
    assert driver.search_case_ids(sort_column=SortColumn.CASE, descending=False) == ["a'1", "b_1", "Bx1"]
    assert driver.search_case_ids(sort_column=SortColumn.CATEGORY) == ["b_1", "Bx1", "a'1"]


@pytest.mark.parametrize("max_listed_matches", [0, 5000])
def test_pagination_returns_each_case_once(driver, wdbc_batch, monkeypatch, max_listed_matches):
    monkeypatch.setattr("needlepoint.register.store.queries._MAX_LISTED_MATCHES", max_listed_matches)
    driver.import_batch(wdbc_batch)
    for sort_column in SortColumn:
        case_ids = [
            case_id
            for page_index in range(6)
            for case_id in driver.search_case_ids("wd-", sort_column=sort_column, page_index=page_index)
        ]
        assert sorted(case_ids) == wdbc_batch.id_column.cells.tolist()
        all_keys = list_case_keys(driver.register, CaseSearch("wd-", sort_column=sort_column))
        assert [case.case_id for case in driver.register.load_cases(all_keys)] == case_ids
    assert search_cases(driver.register, CaseSearch(page_index=99)).range_text == "501–569 of 569"


def test_export_has_one_row_per_case(driver, masood_template, wdbc_batch):
    assert build_export_table(driver.register)[1][0] == []
    driver.set_withdrawn(driver.add_case("A", "high", patient_id="007"))
    case_key = driver.add_template_case(masood_template, "B", "123412", category="C5")
    set_diagnosis(driver.register, case_key, "IDC", "histology", "Ng", class_index=1)
    header, columns = build_export_table(driver.register)
    first_row, second_row = (dict(zip(header, row, strict=True)) for row in zip(*columns, strict=True))
    assert list(first_row.values())[:8] == [
        "A",
        "007",
        wdbc_batch.model.id,
        "",
        "high",
        first_row["probability"],
        "",
        "yes",
    ]
    assert list(second_row.values())[:9] == ["B", "", "", "C5", "", None, "IDC", "no", "malignant"]
    assert second_row["Anisonucleosis"] == "4"
    assert first_row["Anisonucleosis"] == ""
    assert first_row["probability"] > 0.9
    assert (second_row["organ"], second_row["form"]) == ("breast", "Masood")


def test_export_distinguishes_fields_with_one_name(driver):
    fields = [Field("Size", unit="mm"), Field("Size", unit="cm"), Field("Organ")]
    driver.add_template_case(save_template(driver.register, "Sizes", "", fields), "A", ["12", "3", "7"])
    header, columns = build_export_table(driver.register)
    assert list(zip(header, columns, strict=True))[-3:] == [
        ("Size (mm)", ["12"]),
        ("Size (cm)", ["3"]),
        ("Organ (value)", ["7"]),
    ]


def test_damaged_case_is_listed_and_named_but_not_exported_or_printed(driver):
    driver.add_case("A")
    damaged_key = "d" * 32
    with driver.register.open_write_transaction() as store:
        store.save_damaged_case(Case.from_revisions(damaged_key, ()), "b7", PatientIdentity("p7"))
    export = build_register_export(driver.register)
    assert export.columns[0] == ["A"]
    assert contains_message(
        format_export_warning(export),
        RegisterMessage.EXPORT_DAMAGED_CASES_SKIPPED,
        case_descriptions="case b7, patient p7",
    )
    (case_view,) = driver.search_cases(case_filter=CaseFilter.DAMAGED)
    assert (case_view.cells[-1], case_view.history) == ("Damaged", [])
    assert contains_message(case_view.warnings[0][0], RegisterMessage.CASE_DAMAGED)
    assert not driver.search_cases(case_filter=CaseFilter.WITHDRAWN)
    assert summarise_register(driver.register).damaged_count == 1
    with raises_code(RegisterMessage.CASE_DAMAGED):
        build_case_reports(driver.register, [damaged_key])


def test_search_and_summary_separate_organs(driver):
    template = save_template(driver.register, "Any organ", "", ())
    for case_id, site in (("A", "Left thyroid"), ("B", "Right breast"), ("C", "Neck"), ("D", "Neck")):
        case_key = driver.add_template_case(template, case_id, site=site)
    driver.set_withdrawn(case_key)
    assert [driver.search_case_ids(organ=organ) for organ in (None, "thyroid", "")] == [list("DCBA"), ["A"], ["D", "C"]]
    assert driver.search_case_ids(case_filter=CaseFilter.NO_ORGAN) == ["C"]
    summary = summarise_register(driver.register)
    assert (summary.case_count, summary.no_organ_count) == (4, 1)
    assert [(item.organ, item.case_count) for item in summary.organ_readiness] == [
        ("breast", 1),
        ("thyroid", 1),
        ("", 1),
    ]


@pytest.mark.parametrize(
    ("other_name", "expected_code"),
    [("Beth Bell", RegisterMessage.PATIENT_ID_CONFLICT), ("", RegisterMessage.CORRECTED_PATIENT_ID_IN_USE)],
)
def test_correction_to_patient_id_in_use_requires_confirmation(driver, other_name, expected_code):
    case_key = driver.add_case("A", patient_id="P1", name="Ann Ames")
    driver.add_case("B", patient_id="P2", name=other_name)
    with pytest.raises(ConfirmationRequiredError) as raised:
        driver.correct_case(case_key, patient_id="p-2")
    assert contains_message(str(raised.value), expected_code)
    assert driver.correct_case(case_key, patient_id="P3").patient_id == "P3"
    assert driver.correct_case(case_key, patient_id="P2", is_confirmed=True).patient_id == "P2"
    assert driver.correct_case(case_key, aspirator="Ng").aspirator == "Ng"


def test_correction_stores_given_organ_whatever_the_site(driver):
    case_key = driver.add_case("A", site="Left breast")
    assert driver.correct_case(case_key, site="Near the thyroid").organ == "breast"
