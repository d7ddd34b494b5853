"""Tests of a case's history, and of moving data between cases."""

from needlepoint.messages.register import RegisterMessage
from needlepoint.presentation.register.case_report import build_case_reports
from needlepoint.register.analytics.monitoring import monitor_model
from needlepoint.register.case_editing import mark_reviewed, remove_case_data
from needlepoint.register.case_listing import CaseView, summarise_register
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.records import PhotoRecord, Revision, generate_uid
from needlepoint.register.store.migrations.from_v2 import PROPAGATED_REVISION_SOURCE, UNLINK_REVISION_SOURCE
from needlepoint.register.store.migrations.linked_records import merge_linked_records
from needlepoint.register.store.queries import CaseFilter
from tests.message_checks import contains_message, raises_code


def build_case(*revision_contents, start_time=0):
    """Build a case with one revision for each dictionary of `Revision` fields."""
    revisions = [
        Revision(generate_uid(), 10**15 + start_time + step, "Ng", step, **content)
        for step, content in enumerate(revision_contents)
    ]
    return Case.from_revisions(revisions[0].uid, revisions)


def test_history_names_changed_values_by_field_title(driver, masood_template):
    case_key = driver.add_template_case(masood_template, "A", "12")
    driver.correct_case(case_key, {0: "3", 1: "", 4: "2"})
    assert driver.load_case_view(case_key).history[-1].description == " ".join(
        (
            RegisterMessage.HISTORY_VALUES_ADDED.render(values=["Nucleoli 2"]),
            RegisterMessage.HISTORY_VALUES_CHANGED.render(changes=["Cellular arrangement 1 → 3"]),
            RegisterMessage.HISTORY_VALUES_REMOVED.render(values=["Pleomorphism 2"]),
        )
    )


def test_history_describes_photo_sets():
    photo = PhotoRecord("a.jpg", "0" * 64, "1" * 64)
    case = build_case({}, *({"photo_sets": {"a" * 12: (photo,) * count}} for count in (2, 3, 0)))
    assert [entry.description for entry in CaseView(case, Catalog()).history[1:]] == [
        RegisterMessage.HISTORY_PHOTOS_ADDED.render(photo_count=2),
        RegisterMessage.HISTORY_PHOTOS_CHANGED.render(photo_count=3),
        RegisterMessage.HISTORY_PHOTOS_REMOVED.render(photo_count=3),
    ]


def test_merged_linked_records_are_described_and_reviewed(driver, masood_template):
    first_id, second_id = masood_template.field_ids[:2]
    original = build_case({"changes": {"case_id": "A", "name": "Ann Lee"}, "values": {first_id: "1"}})
    linked_record = build_case(
        {"changes": {"case_id": "A", "name": "Bea Rao"}, "values": {first_id: "4", second_id: "2"}},
        {"changes": {"site": "Left"}},
        start_time=10,
    )
    with driver.register.open_write_transaction() as store:
        store.save_cases([merge_linked_records([original, linked_record], store.catalog)])
    (case_view,) = driver.search_cases(case_filter=CaseFilter.NEEDS_REVIEW)
    assert contains_message(case_view.warnings[0][0], RegisterMessage.CASE_NEEDS_REVIEW)
    _, creation, change, resolution = (entry.description for entry in case_view.history)
    assert contains_message(creation, RegisterMessage.HISTORY_LINKED_RECORD_CREATED)
    assert "Cellular arrangement 4" in creation
    assert contains_message(change, RegisterMessage.HISTORY_LINKED_RECORD_CHANGED)
    assert contains_message(resolution, RegisterMessage.HISTORY_VALUES_CHANGED, changes=["Cellular arrangement 4 → 1"])
    assert "Bea Rao" in resolution
    (report,) = build_case_reports(driver.register, [original.key])
    assert "Bea Rao" not in report.text + str(report.history)
    assert summarise_register(driver.register).review_count == 1
    mark_reviewed(driver.register, original.key, "Ng")
    description = driver.load_case_view(original.key).history[-1].description
    assert description == RegisterMessage.HISTORY_REVIEW_COMPLETED.render()
    assert summarise_register(driver.register).review_count == 0


def test_report_omits_diagnosis_of_separated_record():
    case = build_case(
        {"changes": {"case_id": "A"}},
        {"changes": {"diagnosis": "IDC", "basis": "histology"}, "source": PROPAGATED_REVISION_SOURCE},
        {"changes": {"diagnosis": "", "basis": ""}, "source": UNLINK_REVISION_SOURCE},
    )
    assert "IDC" in str(CaseView(case, Catalog()).history)
    assert len(CaseView(case, Catalog(), for_report=True).history) == 1


def test_moving_values_retracts_their_prediction(driver, wdbc_batch, masood_template):
    source_key = driver.add_case("A", "low", patient_id="P1")
    driver.set_diagnosis(source_key, "malignant")
    target_key = driver.add_template_case(masood_template, "B", "12", patient_id="P2")
    source, target = driver.register.load_cases([source_key, target_key])
    remove_case_data(driver.register, source_key, source.values, (), "Wrong case", "Ng", target_key)
    new_source, new_target = driver.register.load_cases([source_key, target_key])
    assert (new_source.values, new_source.predictions) == ({}, [])
    assert new_target.values == target.values | source.values
    assert contains_message(new_target.revisions[-1].note, RegisterMessage.MOVED_DATA_NOTE, reason="Wrong case")
    assert (new_target.patient_id, new_target.diagnosis, new_target.predictions) == ("P2", "", [])
    assert monitor_model(driver.register, wdbc_batch.model).case_count == 0
    description = driver.load_case_view(source_key).history[-1].description
    assert contains_message(description, RegisterMessage.HISTORY_PREDICTIONS_RETRACTED)


def test_moving_values_never_overwrites_the_target(driver, masood_template):
    case_keys = [driver.add_template_case(masood_template, *case) for case in (("A", "12"), ("B", "3"))]
    cases = driver.load_cases()
    with raises_code(RegisterMessage.MOVE_TARGET_HAS_DATA, descriptions=["Cellular arrangement"]):
        remove_case_data(driver.register, case_keys[0], masood_template.field_ids, (), "Wrong", "Ng", case_keys[1])
    assert driver.load_cases() == cases
