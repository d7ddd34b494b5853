"""Tests of importing cases from spreadsheets and scored batches."""

import re
import threading

import pytest
from msgspec import structs

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.datasets.column_matching import match_columns
from needlepoint.datasets.table_configuration import TableConfiguration
from needlepoint.errors import JobCancelledError
from needlepoint.messages.register import CaseImportMessage
from needlepoint.messages.tables import TableMessage
from needlepoint.models.model import ModelDescription
from needlepoint.prediction.batch import score_table
from needlepoint.presentation.register.case_report import build_case_reports
from needlepoint.presentation.register.import_summaries import describe_import_status
from needlepoint.register.analytics.monitoring import monitor_model
from needlepoint.register.analytics.table_export import build_export_table
from needlepoint.register.importing.diagnosis_import import plan_diagnosis_import
from needlepoint.register.importing.importer import ConflictResolution, ImportResult, import_rows, plan_import
from needlepoint.register.importing.row_conversion import ImportTarget, build_import_rows
from needlepoint.register.importing.row_matching import RowMatchStatus
from needlepoint.register.importing.table_source import build_case_table, build_initial_overrides
from needlepoint.register.store.queries import CaseFilter
from needlepoint.table_io.dates import AmbiguousDatesError
from needlepoint.table_io.writer import serialize_table
from needlepoint.validation.bands import Band
from tests.message_checks import contains_message, raises_code

HEADER = "Lab no,Hospital no,Name,DOB,Date,Site,Aspirator,Size,Cytology,Histology,Remarks,Phone\n"


def build_csv_text(row_count=24, year=2025, patient_prefix="H", has_histology=True):
    """Return a laboratory spreadsheet as CSV text, cycling through benign, malignant and inadequate cases."""
    diagnoses = ("Fibroadenoma", "IDC", "") if has_histology else ("", "", "")
    return HEADER + "".join(
        f"C{index:03},{patient_prefix}{index:04},Ann Lee{chr(97 + index)},{index + 1:02}/02/1960,"
        f"{index + 1:02}/03/{year},Left breast,"
        f"Dr {'AB'[index % 2]},{10 + index * 7 % 13}.5,C{(2, 5, 1)[index % 3]},"
        f"{diagnoses[index % 3]},{'Bloody' * (index == 4)},555 01{index:02}\n"
        for index in range(row_count)
    )


@pytest.fixture
def populated_driver(driver, read_csv_text):
    """Return a driver with the 24 cases of the default spreadsheet."""
    driver.import_table(read_csv_text(build_csv_text()), ["IDC"], ["Fibroadenoma"])
    return driver


def count_rows_by_status(driver, rows):
    """Plan the import of `rows`, and return the number of rows with each `RowMatchStatus`."""
    return {status: len(case_ids) for status, case_ids in plan_import(driver.register, rows).case_ids_by_status.items()}


def test_import_stores_attributes_and_diagnosis_and_omits_unused_columns(populated_driver, read_csv_text):
    case_view = populated_driver.search_cases("C004")[0]
    case = case_view.case
    assert (case.patient_id, case.name, case.birth_date) == ("H0004", "Ann Leee", "1960-02-05")
    assert (case.specimen_date, case.aspirator, case.site, case.category) == ("2025-03-05", "Dr A", "Left breast", "C5")
    assert (case_view.diagnosis, case.revisions[0].note) == ("IDC (malignant), by histology", "Bloody")
    assert len(populated_driver.load_cases()) == 24
    assert not populated_driver.contains_text("555 01")
    notice = populated_driver.build_table_rows(read_csv_text(build_csv_text())).notices[0]
    assert contains_message(notice, CaseImportMessage.IMPORT_COLUMN_UNUSED, columns=["Phone"])


def test_label_classes_are_required_and_persist_in_catalog(driver, read_csv_text):
    with raises_code(CaseImportMessage.IMPORT_BLOCKED_BY_FINDING, finding_code="positive_needed") as raised:
        driver.build_table_rows(read_csv_text(build_csv_text()))
    assert "Fibroadenoma" in str(raised.value)
    driver.import_table(read_csv_text(build_csv_text()), ["IDC"], ["Fibroadenoma"])
    result = driver.import_table(read_csv_text(build_csv_text(year=2026, patient_prefix="K")))
    assert result == ImportResult(24, 0, 0)
    with raises_code(CaseImportMessage.IMPORT_DIAGNOSIS_CLASS_CONFLICT):
        driver.build_table_rows(read_csv_text(build_csv_text()), ["Fibroadenoma"], ["IDC"])


@pytest.mark.parametrize("reformat", [str, str.lower, lambda text: text.replace(",", ";").replace(".5", ",50")])
def test_reimport_is_idempotent_and_preserves_corrections(populated_driver, read_csv_text, reformat):
    case_key = populated_driver.search_cases("C001")[0].case.key
    populated_driver.correct_case(case_key, {0: "99"})
    before = populated_driver.load_cases()
    populated_driver.import_table(read_csv_text(reformat(build_csv_text())), resolution=ConflictResolution.FILL)
    assert populated_driver.load_cases() == before


def test_reimport_matches_corrected_withdrawn_and_erased_cases(populated_driver, read_csv_text):
    case_keys = [populated_driver.search_cases(case_id)[0].case.key for case_id in ("C001", "C002", "C003")]
    populated_driver.correct_case(case_keys[0], case_id="Z9")
    populated_driver.set_withdrawn(case_keys[1])
    populated_driver.erase_patient(selected_key=case_keys[2])
    assert count_rows_by_status(
        populated_driver, populated_driver.build_table_rows(read_csv_text(build_csv_text()))
    ) == {
        RowMatchStatus.KNOWN: 23,
        RowMatchStatus.ERASED: 1,
    }
    redated_rows = populated_driver.build_table_rows(read_csv_text(build_csv_text().replace("04/03", "14/03")))
    assert RowMatchStatus.RETURNED in count_rows_by_status(populated_driver, redated_rows)


def test_extended_table_reports_new_added_and_differing_rows(driver, read_csv_text):
    driver.import_table(read_csv_text(build_csv_text(20, has_histology=False)))
    extended_table = read_csv_text(build_csv_text().replace("Dr A,10.5,C2", "Dr A,10.5,C3", 1))
    rows = driver.build_table_rows(extended_table, ["IDC"], ["Fibroadenoma"])
    assert count_rows_by_status(driver, rows) == {
        RowMatchStatus.NEW: 4,
        RowMatchStatus.ADDS: 13,
        RowMatchStatus.DIFFERS: 1,
        RowMatchStatus.KNOWN: 6,
    }
    description = describe_import_status(plan_import(driver.register, rows), RowMatchStatus.DIFFERS)
    assert contains_message(
        description, CaseImportMessage.IMPORT_ROWS_DIFFER, row_count=1, case_ids="C000 (category C2 → C3)"
    )


@pytest.mark.parametrize(
    ("resolution", "expected"),
    [
        (ConflictResolution.KEEP_BOTH, [("C5", "IDC"), ("C2", "")]),
        (ConflictResolution.CORRECT, [("C5", "IDC")]),
        (ConflictResolution.FILL, [("C2", "IDC")]),
        (ConflictResolution.LEAVE_OUT, [("C2", "")]),
    ],
)
def test_conflicting_row_requires_resolution(driver, read_csv_text, resolution, expected):
    header = "Lab no,Hospital no,Site,Cytology,Histology\n"
    driver.import_table(
        read_csv_text(header + "C25/1,H1,Right,C2,\nC25/2,H2,Left,C3,IDC\nC25/3,H3,Left,C4,Cyst"), ["IDC"], ["Cyst"]
    )
    conflicting_table = read_csv_text(header + "C25/1,H1,Left,C5,IDC\nC25/4,H4,Left,C2,Cyst")
    with raises_code(CaseImportMessage.IMPORT_CONFLICT_UNRESOLVED, case_id="C25/1"):
        driver.import_table(conflicting_table)
    driver.import_table(conflicting_table, resolution=resolution)
    assert [(row.case.category, row.case.diagnosis) for row in driver.search_cases("C25/1")] == expected


def test_surname_and_forename_columns_are_combined(driver, read_csv_text):
    def build_table(forename):
        return read_csv_text(
            "Lab no,Surname,Forename,Cytology\n"
            + "".join(f"N{index:03},Patel,{forename}{'ab'[index % 2]},C2\n" for index in range(20))
        )

    driver.import_table(build_table("Asha"))
    assert count_rows_by_status(driver, driver.build_table_rows(build_table("Meena"))) == {
        RowMatchStatus.NEW: 20,
        RowMatchStatus.NAMESAKE: 20,
    }
    diagnoses = read_csv_text("Lab no,Forename,Surname,Histology\nN000,Ashaa,PATEL,benign\nN001,Zoe,Patel,malignant")
    changes = plan_diagnosis_import(driver.register, diagnoses).changes
    assert [driver.load_case_view(change.case_key).case.name for change in changes] == ["Patel Ashaa"]


@pytest.mark.parametrize(
    "change_ids", [lambda text: text.replace("\nC0", "\nC-"), lambda text: re.sub(r"(?m)^[^,]*,", "", text)]
)
def test_same_specimens_with_different_ids_are_conflicts(populated_driver, read_csv_text, change_ids):
    changed_table = read_csv_text(change_ids(build_csv_text()))
    assert count_rows_by_status(populated_driver, populated_driver.build_table_rows(changed_table)) == {
        RowMatchStatus.TWIN: 24
    }
    before = populated_driver.load_cases()
    populated_driver.import_table(changed_table, resolution=ConflictResolution.FILL)
    assert populated_driver.load_cases() == before


def test_export_round_trips_without_withdrawn_cases(populated_driver, other_driver, read_csv_text):
    populated_driver.set_withdrawn(populated_driver.search_cases("C001")[0].case.key)
    exported = read_csv_text(serialize_table(*build_export_table(populated_driver.register), ".csv").decode())
    for current_driver in (populated_driver, other_driver):
        case_table = build_case_table(
            TableConfiguration.from_table(exported, (), DEFAULT_JOB_CONTEXT, build_initial_overrides(exported))
        )
        target = ImportTarget(current_driver.register.load_catalog())
        import_rows(current_driver.register, build_import_rows(case_table, target, "Ng"))
    active_cases = [
        [
            (row.case_info, row.case.values, row.status)
            for row in current_driver.search_cases()
            if not row.case.withdrawn
        ]
        for current_driver in (populated_driver, other_driver)
    ]
    assert active_cases[0] == active_cases[1]
    assert len(other_driver.load_cases()) == 23
    assert len(populated_driver.load_cases()) == 24


def test_site_and_aspirator_columns_are_attributes_and_not_fields(read_csv_text):
    table = read_csv_text(
        "Lab no,Site,Aspirator,Size,Cytology\n"
        + "".join(
            f"N{index:03},{('Left', 'Right')[index % 2]} breast,Dr {'ABC'[index % 3]},{10 + index * 7 % 13}.5,C2\n"
            for index in range(40)
        )
    )
    overrides = build_initial_overrides(table)
    case_table = build_case_table(TableConfiguration.from_table(table, (), DEFAULT_JOB_CONTEXT, overrides))
    assert [field.name for field in case_table.form.fields] == ["Size"]
    assert [case_table.attribute_columns[name].name for name in ("site", "aspirator")] == ["Site", "Aspirator"]


def test_export_has_canonical_numbers_that_match_the_stored_values(driver, read_csv_text):
    sizes = ["28,2", "29,0", "7,50", "12", *(f"{10 + index * 7 % 13},5" for index in range(20))]
    rows = "".join(f"N{index:03};H{index:04};{size};C2\n" for index, size in enumerate(sizes))
    driver.import_table(read_csv_text("Lab no;Hospital no;Size;Cytology\n" + rows))
    header, columns = build_export_table(driver.register)
    assert columns[header.index("Size")][:4] == ["28.2", "29", "7.5", "12"]

    expected_cases = driver.load_cases()
    exported = read_csv_text(serialize_table(header, columns, ".csv").decode())
    case_table = build_case_table(
        TableConfiguration.from_table(exported, (), DEFAULT_JOB_CONTEXT, build_initial_overrides(exported))
    )
    import_rows(driver.register, build_import_rows(case_table, ImportTarget(driver.register.load_catalog()), "Ng"))
    assert driver.load_cases() == expected_cases


def test_spreadsheet_serial_numbers_are_parsed_as_dates(driver, read_csv_text):
    driver.import_table(
        read_csv_text("Lab no,Date,Cytology\n" + "".join(f"N{index:03},{45658 + index},C2\n" for index in range(20)))
    )
    assert driver.search_cases("N001")[0].case.specimen_date == "2025-01-02"


def test_reused_case_ids_of_other_patients_create_new_cases(populated_driver, read_csv_text):
    rows = populated_driver.build_table_rows(
        read_csv_text(build_csv_text(year=2026, patient_prefix="K", has_histology=False))
    )
    assert count_rows_by_status(populated_driver, rows) == {RowMatchStatus.NEW: 24, RowMatchStatus.NAMESAKE: 24}
    import_rows(populated_driver.register, rows)
    assert [(row.case.patient_id, row.case.diagnosis) for row in populated_driver.search_cases("C001")] == [
        ("K0001", ""),
        ("H0001", "IDC"),
    ]


@pytest.mark.parametrize(
    ("resolution", "expected_case_count"), [(ConflictResolution.CORRECT, 20), (ConflictResolution.KEEP_BOTH, 40)]
)
def test_match_on_case_id_only_requires_resolution(driver, read_csv_text, resolution, expected_case_count):
    csv_texts = [
        "Lab no,Cytology\n" + "".join(f"N{index:03},C{category}\n" for index in range(20)) for category in (2, 5)
    ]
    driver.import_table(read_csv_text(csv_texts[0]))
    with raises_code(CaseImportMessage.IMPORT_CONFLICT_UNRESOLVED, case_id="N000"):
        driver.import_table(read_csv_text(csv_texts[1]))
    driver.import_table(read_csv_text(csv_texts[1]), resolution=resolution)
    assert len(driver.load_cases()) == expected_case_count


def test_numeric_labels_are_stored_as_class_names(driver, read_csv_text):
    for prefix, malignant in (("A", "1"), ("B", "0")):
        text = "Lab no,Cytology,Diagnosis\n" + "".join(f"{prefix}{index:03},C2,{index % 2}\n" for index in range(20))
        driver.import_table(read_csv_text(text), [malignant], [str(1 - int(malignant))])
    assert [driver.search_cases(case_id)[0].class_name for case_id in ("A001", "B001")] == ["malignant", "benign"]


def test_ambiguous_dates_require_order_and_invalid_dates_become_notes(driver, read_csv_text):
    text = build_csv_text(12).replace("02/03/2025", "early March")
    with raises_code(TableMessage.DAY_MONTH_ORDER_AMBIGUOUS) as raised:
        driver.build_table_rows(read_csv_text(text), ["IDC"], ["Fibroadenoma"])
    assert raised.type is AmbiguousDatesError
    import_rows(
        driver.register, driver.build_table_rows(read_csv_text(text), ["IDC"], ["Fibroadenoma"], day_first=False)
    )
    assert driver.search_cases("C000")[0].case.specimen_date == "2025-01-03"
    assert [row.case.effective_date for row in driver.search_cases("early March")] == [""]


def test_batch_import_stores_entered_values_and_reproducible_predictions(driver, wdbc_batch, read_csv_text):
    header = ";".join(["MRN", *(field.name for field in wdbc_batch.model.form.fields)])
    rows = [
        [f"00{row_index // 2}", *(text.replace(".", ",") for text in wdbc_batch.get_field_texts(row_index))]
        for row_index in range(1, 9)
    ]
    rows[1][2], rows[2][3] = "?", "12..3"
    source_table = read_csv_text("\n".join([header, *map(";".join, rows)]))
    batch = score_table(wdbc_batch.model, source_table, match_columns(source_table, wdbc_batch.model.form.fields))
    assert driver.import_batch(batch) == ImportResult(8, 0, 0)
    model_record = driver.register.load_catalog().models[batch.model.id]
    for row_index, case in enumerate(driver.load_cases().values()):
        assert case.patient_id == rows[row_index][0]
        assert case.case_id.startswith(f"{source_table.source} row {row_index + 1} ")
        if row_index == 2:  # The invalid cell is not stored, and the case is not scored without it.
            assert (len(case.values), case.predictions, "12..3" in case.revisions[0].note) == (29, [], True)
            continue
        assert tuple(model_record.get_field_texts(case.values)) == batch.get_field_texts(row_index)
        (report,) = build_case_reports(driver.register, [case.key])
        assert case.find_current_prediction().band == batch.scored_rows.bands[row_index] == report.prediction.band
    assert batch.scored_rows.bands[2] == Band.NO_RESULT
    assert count_rows_by_status(driver, driver.build_batch_rows(batch)) == {RowMatchStatus.KNOWN: 8}


def test_predictions_after_diagnosis_are_excluded_from_monitoring(driver, wdbc_batch):
    library = driver.register.library
    driver.import_table(wdbc_batch.table)
    training_result = library.load_training_result(wdbc_batch.model.id)
    identity = structs.replace(training_result.model.identity, is_example=False)
    model = library.save_model(
        structs.replace(training_result, model=structs.replace(training_result.model, identity=identity)),
        "Ours",
        ModelDescription(),
    ).model
    result = driver.import_batch(score_table(model, wdbc_batch.table, wdbc_batch.field_columns))
    assert result == ImportResult(0, 569, 0)
    assert len(driver.search_cases(case_filter=CaseFilter.HIGH)) == 100  # One full page.
    assert monitor_model(driver.register, model).case_count == 0


def test_cancelled_batch_import_saves_no_cases(driver, wdbc_batch):
    cancel_event = threading.Event()
    with pytest.raises(JobCancelledError):
        import_rows(
            driver.register,
            driver.build_batch_rows(wdbc_batch),
            job_context=JobContext(lambda _: cancel_event.set(), cancel_event),
        )
    assert not driver.search_cases()


def test_known_row_keeps_its_case_when_second_specimen_shares_id(driver, read_csv_text):
    driver.import_table(read_csv_text(build_csv_text()), ["IDC"], ["Fibroadenoma"])
    header, left_line, *other_lines = (
        build_csv_text().replace("Remarks", "Other").replace("C000,H0000", "c000,H0000").splitlines()
    )
    right_line = left_line.replace("Left", "Right").replace("C2,Fibroadenoma", "C5,IDC")
    source_table = read_csv_text("\n".join([header, right_line, left_line, *other_lines]))
    rows = driver.build_table_rows(source_table)
    # The site column now varies, so it is inferred as a field, which the known cases gain.
    assert count_rows_by_status(driver, rows) == {
        RowMatchStatus.ADDS: 24,
        RowMatchStatus.NEW: 1,
        RowMatchStatus.NAMESAKE: 1,
    }
    import_rows(driver.register, rows)
    actual = {(row.case.site, row.case.diagnosis) for row in driver.search_cases("C000")}
    assert len(driver.search_cases("C000")) == 2
    assert actual == {("Left breast", "Fibroadenoma"), ("Right breast", "IDC")}


def test_changed_row_with_former_case_id_is_conflict(driver, read_csv_text):
    text = re.sub(r",H\d+,Ann Lee.,", ",,,", build_csv_text())
    driver.import_table(read_csv_text(text), ["IDC"], ["Fibroadenoma"])
    driver.correct_case(driver.search_cases("C002")[0].case.key, case_id="Z9")
    rows = driver.build_table_rows(read_csv_text(text.replace("C1,,", "C1,IDC,", 1)))
    assert count_rows_by_status(driver, rows) == {RowMatchStatus.KNOWN: 23, RowMatchStatus.DIFFERS: 1}


def test_same_case_id_with_different_birth_date_is_patient_conflict(driver, read_csv_text):
    text = re.sub(r",H\d+,Ann Lee.,", ",,,", build_csv_text())
    driver.import_table(read_csv_text(text), ["IDC"], ["Fibroadenoma"])
    rows = driver.build_table_rows(read_csv_text(text.replace("01/02/1960", "01/02/1988")))
    assert count_rows_by_status(driver, rows) == {RowMatchStatus.KNOWN: 23, RowMatchStatus.OTHER_PATIENT: 1}
