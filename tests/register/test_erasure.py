"""Tests of erasing a patient's data from the register, per-case results, drafts and restored backups."""

from types import SimpleNamespace

import numpy as np
import pytest
from msgspec import structs

from needlepoint.messages.backup import ErasureMessage
from needlepoint.models.model import ModelDescription
from needlepoint.models.model_file import MODEL_SUFFIX
from needlepoint.nuclei.case_measurements import PackedPhoto
from needlepoint.prediction.case_info import CaseInfo
from needlepoint.presentation.case_entry_state import Draft
from needlepoint.presentation.register.erasure_summary import format_erasure_summary
from needlepoint.register.backup.restore import restore_backup
from needlepoint.register.case_editing import add_note, remove_case_data, set_diagnosis
from needlepoint.register.case_entry import CaseEntry, save_entry
from needlepoint.register.case_photos import update_photo_measurements
from needlepoint.register.drafts import load_drafts, save_draft
from needlepoint.register.erasure import search
from needlepoint.register.erasure.search import ErasureResult, find_erasure_scope
from needlepoint.register.erasure.tombstones import (
    TombstoneIndex,
    apply_pending_erasures,
    create_erasure,
    load_erasures,
)
from needlepoint.register.integrity import IntegrityResult, check_register
from needlepoint.table_io.table import NucleusRecipe
from tests.message_checks import contains_message, raises_code

SENSITIVE_TEXTS = (
    "Zq-patient",
    "Zq-case",
    "Zq-second",
    "Zq-comment",
    "Zq-note",
    "Zq-histology",
    "17.9912345",
    "Zq-photo",
)


@pytest.fixture
def populated_driver(driver, wdbc_batch):
    """Return a driver with two cases of one patient that contain `SENSITIVE_TEXTS`, and 569 other cases.

    The patient's rows are written first, so that later inserts split and move their database pages.
    """
    entered_values = ["17.9912345", *wdbc_batch.get_field_texts(0)[1:]]
    case_info = CaseInfo("Zq-case", "Zq-patient", comment="Zq-comment " * 800)
    entry = CaseEntry(case_info, model=wdbc_batch.model, model_field_texts=entered_values)
    first_case = save_entry(driver.register, entry, "Ng").case
    driver.attach_photo(first_case.key, PackedPhoto("field 1", b"Zq-photo" * 9000, b"outlines"))
    case_key = driver.add_case("Zq-second", patient_id="ZQ-PATIENT")
    driver.import_batch(wdbc_batch)
    add_note(driver.register, case_key, "Zq-note", "Ng")
    set_diagnosis(driver.register, case_key, "benign", "histology", "Ng", "Zq-histology")
    assert all(map(driver.contains_text, SENSITIVE_TEXTS))
    return driver


def save_model_with_results(driver, batch, name="Ours", **id_columns):
    """Save a model whose per-case results begin with the ids in `id_columns`, and return the training result."""
    library = driver.register.library
    training_result = library.load_training_result(batch.model.id)
    id_columns = {
        column_name: (*texts, *map("other{}".format, range(len(texts), 569)))
        for column_name, texts in id_columns.items()
    }
    return library.save_model(
        structs.replace(training_result, held_out=structs.replace(training_result.held_out, **id_columns)),
        name,
        ModelDescription(),
    )


@pytest.mark.parametrize("identifiers", [{"patient_id": " zq-Patient"}, {"case_id": "ZQ-second"}])
def test_erasure_removes_patient_data_from_every_file(populated_driver, identifiers):
    result = populated_driver.erase_patient(**identifiers)
    assert format_erasure_summary(result) == ErasureMessage.ERASURE_COMPLETED.render(items=["2 cases"])
    assert not any(map(populated_driver.contains_text, SENSITIVE_TEXTS))
    assert [(erasure.author, erasure.case_count) for erasure in load_erasures(populated_driver.register)] == [("Ng", 2)]
    assert len(populated_driver.load_cases()) == 569


def test_other_patient_with_same_case_id_is_not_preselected(driver):
    driver.add_case("shared", patient_id="P1")
    driver.add_case("shared", patient_id="P2")
    for identifiers, message_code in (
        ({"case_id": "shared"}, ErasureMessage.ERASURE_CASE_ID_AMBIGUOUS),
        ({"patient_id": "P9"}, ErasureMessage.ERASURE_PATIENT_ID_NOT_FOUND),
        ({"patient_id": " "}, ErasureMessage.ERASURE_ID_REQUIRED),
    ):
        with raises_code(message_code):
            driver.erase_patient(**identifiers)
    assert [candidate.is_likely for candidate in find_erasure_scope(driver.register, "P2").candidates] == [True, False]
    driver.erase_patient(patient_id="P2")
    assert [row.case.patient_id for row in driver.search_cases()] == ["P1"]


@pytest.mark.parametrize("mistyped_ids", [{"case_id": "Zq-1014"}, {"case_id": "Zq-1041", "patient_id": "Zq-77"}])
def test_withdrawn_case_with_mistyped_id_is_erased(driver, mistyped_ids):
    driver.set_withdrawn(driver.add_case(band="high", **mistyped_ids))
    driver.add_case("Zq-1041", "high", patient_id="Zq-7")
    driver.set_withdrawn(driver.add_case("someone else's"))
    driver.erase_patient(patient_id="Zq-7")
    assert driver.search_case_ids() == ["someone else's"]
    assert not driver.contains_text("Zq-")


def test_result_row_is_erased_by_case_key_and_model_is_unchanged(driver, wdbc_batch, tmp_path):
    erased_key, retained_key = (driver.add_case("Zq-case", patient_id=patient_id) for patient_id in ("P1", "P2"))
    training_result = save_model_with_results(
        driver, wdbc_batch, case_keys=[retained_key, erased_key], case_ids=["Zq-case"] * 2
    )
    library = driver.register.library
    before = library.export_model_bytes(training_result.model.id)
    driver.create_backup(tmp_path / "old")
    driver.erase_patient(patient_id="P1")
    for _ in range(2):
        remaining_results = library.load_held_out_predictions(training_result.model)
        assert remaining_results.case_keys[:2] == (retained_key, "other2")
        assert len(remaining_results.case_ids) == 568
        assert library.export_model_bytes(training_result.model.id) == before
        expected_probabilities = np.delete(training_result.held_out.risks["consensus"].probability, 1)
        assert np.array_equal(remaining_results.risks["consensus"].probability, expected_probabilities)
        (library.directory / f"{training_result.model.id}.results").unlink()
        driver.restore_backup(tmp_path / "old")


def test_result_rows_matched_only_by_id_require_confirmation(driver, other_driver, wdbc_batch, tmp_path):
    driver.add_case("A1", patient_id="P1")
    driver.add_case("A2", patient_id="P1")
    driver.add_case("A2", patient_id="P2")
    local_result = save_model_with_results(driver, wdbc_batch, case_ids=["a 1", "A2"])
    remote_result = save_model_with_results(other_driver, wdbc_batch, "Theirs", case_ids=["x", "A1"])
    scope = find_erasure_scope(driver.register, "P1")
    unique_row, shared_row = (candidate for candidate in scope.candidates if candidate.result_key)
    assert "“a 1”" in unique_row.description
    assert unique_row.is_likely
    assert "“A2”" in shared_row.description
    assert not shared_row.is_likely
    driver.erase_patient(patient_id="P1")
    assert driver.register.library.load_held_out_predictions(local_result.model).case_ids[0] == "A2"
    other_driver.create_backup(tmp_path / "theirs")
    (incoming_row,) = restore_backup(driver.register, tmp_path / "theirs").candidates
    assert "“A1”" in incoming_row.description
    driver.restore_backup(tmp_path / "theirs")
    assert driver.register.library.load_held_out_predictions(remote_result.model).case_ids[:2] == ("x", "other2")


def test_erasure_includes_drafts_of_all_logins(driver):
    for name, patient_id in (("ann-1", "Zq-patient"), ("bob-1", "P2")):
        save_draft(
            driver.register, name, Draft("", (("patient_id", patient_id, (), False), (("Age",), "50", (), False)))
        )
    assert driver.erase_patient(patient_id="zq-patient") == ErasureResult(0, 0, draft_count=1, review_count=0)
    assert list(load_drafts(driver.register, all_logins=True)) == ["bob-1"]
    assert not driver.contains_text("Zq-")


def test_interrupted_erasure_is_completed_later(populated_driver, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(search, "apply_pending_erasures", lambda *arguments: 0)
        populated_driver.erase_patient(patient_id="Zq-patient")
    assert populated_driver.contains_text("Zq-case")
    assert apply_pending_erasures(populated_driver.register) == 2
    assert not any(map(populated_driver.contains_text, SENSITIVE_TEXTS))


def test_restore_previews_erasures_and_preserves_unrelated_case_with_same_id(populated_driver, other_driver, tmp_path):
    unrelated_key = other_driver.add_case("Zq-case", "high", patient_id="Zq-patient")
    populated_driver.create_backup(tmp_path / "old")
    other_driver.restore_backup(tmp_path / "old")
    populated_driver.erase_patient(patient_id="Zq-patient")
    populated_driver.restore_backup(tmp_path / "old")
    assert len(populated_driver.load_cases()) == 569
    populated_driver.create_backup(tmp_path / "new")
    before = other_driver.read_files()
    pending_erasures = restore_backup(other_driver.register, tmp_path / "new")
    assert len(pending_erasures.erased_cases) == 2
    assert other_driver.read_files() == before
    assert [(candidate.case.key, candidate.is_likely) for candidate in pending_erasures.candidates] == [
        (unrelated_key, False)
    ]
    other_driver.restore_backup(tmp_path / "new")
    assert [row.case.key for row in other_driver.search_cases("zq-")] == [unrelated_key]
    assert not any(map(other_driver.contains_text, SENSITIVE_TEXTS[2:]))


def test_restore_erases_confirmed_candidates(driver, other_driver, tmp_path):
    driver.add_case("A", patient_id="Zq-patient")
    driver.erase_patient(patient_id="Zq-patient")
    other_driver.add_case("B", patient_id="Zq-patient")
    other_driver.create_backup(tmp_path / "theirs")
    pending_erasures = restore_backup(driver.register, tmp_path / "theirs")
    restore_backup(driver.register, tmp_path / "theirs", None, pending_erasures.candidates, "Ng")
    assert not driver.contains_text("Zq-")


def test_case_recorded_after_erasure_is_restored_despite_clock_skew(driver, other_driver, set_clock_offset, tmp_path):
    driver.add_case("old", patient_id="P1")
    set_clock_offset(900)
    driver.erase_patient(patient_id="P1")
    set_clock_offset(0)
    driver.add_case("new", patient_id="P1")
    driver.create_backup(tmp_path / "backup")
    restore_backup(other_driver.register, tmp_path / "backup")
    assert other_driver.search_case_ids() == driver.search_case_ids() == ["new"]


def test_erasure_persists_after_register_corruption(populated_driver, tmp_path):
    populated_driver.create_backup(tmp_path / "old")
    populated_driver.erase_patient(patient_id="Zq-patient")
    populated_driver.register.file.path.write_bytes(b"rubbish" * 1000)
    populated_driver.restore_backup(tmp_path / "old")
    assert not any(map(populated_driver.contains_text, SENSITIVE_TEXTS))


def test_erasure_warns_about_and_deletes_quarantined_register(populated_driver, tmp_path):
    populated_driver.create_backup(tmp_path / "old")
    register_file = populated_driver.register.file
    register_file.path.write_bytes(b"rubbish" + register_file.path.read_bytes())
    populated_driver.restore_backup(tmp_path / "old")
    warning = find_erasure_scope(populated_driver.register, "Zq-patient").warning
    (quarantined_path,) = register_file.list_quarantined_files()
    assert contains_message(warning, ErasureMessage.ERASURE_DELETES_DAMAGED_FILES, file_names=[quarantined_path.name])
    populated_driver.erase_patient(patient_id="Zq-patient")
    assert not any(map(populated_driver.contains_text, SENSITIVE_TEXTS))


def test_erasure_deletes_damaged_results_and_updates_orphaned_results(populated_driver, wdbc_batch):
    library = populated_driver.register.library
    truncated_model_id, orphaned_model_id = (
        save_model_with_results(populated_driver, wdbc_batch, name, case_ids=["Zq-case"]).model.id
        for name in ("Cut", "Orphan")
    )
    path = library.get_results_path(truncated_model_id)
    path.write_bytes(path.read_bytes()[:-10])
    (library.directory / f"{orphaned_model_id}{MODEL_SUFFIX}").unlink()
    warning = find_erasure_scope(populated_driver.register, "Zq-patient").warning
    assert contains_message(warning, ErasureMessage.ERASURE_DELETES_DAMAGED_FILES, file_names=[path.name])
    populated_driver.erase_patient(patient_id="Zq-patient")
    assert not path.exists()
    assert library.read_results(orphaned_model_id).case_ids[:1] == ("other1",)


def test_result_rows_are_matched_and_removed_by_patient_id(mixed_training_result):
    patient_ids = tuple(f"H{row // 2}" for row in range(150))
    held_out = structs.replace(mixed_training_result.held_out, patient_ids=patient_ids)
    candidates = search.find_result_candidates([("m", "Ours", held_out)], "h0".__eq__, ())
    assert [candidate.result_key for candidate in candidates] == ["m:1", "m:2"]
    assert held_out.select_cases(np.arange(2, 150)).patient_ids == patient_ids[2:]


def test_draft_matched_only_by_name_is_not_preselected(driver):
    driver.add_case("A", patient_id="P1", name="Ann Smith")
    save_draft(driver.register, "ann-1", Draft("", (("case_id", "B", (), False), ("name", "Smith, Ann", (), False))))
    (draft,) = (
        candidate for candidate in search.find_erasure_scope(driver.register, "P1").candidates if candidate.draft_name
    )
    assert draft.reason == ErasureMessage.ERASURE_REASON_SAME_NAME.render()
    assert not draft.is_likely


def map_preselection(driver, **identifiers):
    """Return whether each case that an erasure offers is preselected, by case id."""
    candidates = find_erasure_scope(driver.register, **identifiers).candidates
    return {candidate.case.case_id: candidate.is_likely for candidate in candidates if candidate.case}


def test_patient_key_selects_cases_and_loose_matches_are_not_preselected(driver):
    ann = {"name": "Ann Smith", "birth_date": "1970-01-13"}
    key = driver.add_case("selected", patient_id="00123", **ann)
    driver.add_case("other spelling", patient_id="123")
    driver.add_case("name and birth date", name="SMITH, Ann", birth_date="1970-01-13")
    driver.add_case("name only", name="Ann Smith")
    driver.add_case("other id", patient_id="456", **ann)
    driver.add_case("conflict", patient_id="123", name="Bea Jones")
    driver.correct_case(driver.add_case("former id", patient_id="1-23"), patient_id="789")
    driver.add_case("unrelated", patient_id="1234")
    assert map_preselection(driver, selected_key=key) == {
        "selected": True,
        "other spelling": True,
        "name and birth date": True,
        "name only": False,
        "other id": False,
        "conflict": False,
        "former id": False,
    }
    # The id alone cannot tell which of two people is meant.
    preselection = map_preselection(driver, patient_id="0123")
    assert (preselection["selected"], preselection["conflict"]) == (False, False)


@pytest.mark.parametrize("patient_id", ["0", "unknown", "999999", "4711"])
def test_placeholder_id_identifies_nobody(driver, patient_id):
    for case_id, name in (("A", "Ann Smith"), ("B", "Bea Jones"), ("C", "Cleo Park")):
        driver.add_case(case_id, patient_id=patient_id, name=name)
    with raises_code(ErasureMessage.ERASURE_PATIENT_ID_IS_PLACEHOLDER, patient_id=patient_id):
        driver.erase_patient(patient_id=patient_id)
    assert map_preselection(driver, case_id="A") == {"A": True}
    driver.erase_patient(case_id="A")
    assert sorted(driver.search_case_ids()) == ["B", "C"]
    assert not TombstoneIndex(load_erasures(driver.register)).matches_patient("D", patient_id)


def test_tombstones_match_patient_key_and_format_2_spelling(driver):
    driver.add_case("A", patient_id="00123")
    driver.erase_patient(patient_id="123")
    format_2_erasure = create_erasure(driver.register, [("patient", "h-0045"), ("patient", "unknown")], 1, "Ng")
    tombstones = TombstoneIndex([*load_erasures(driver.register), format_2_erasure])
    patient_ids = ("123", "0123", "H-0045", "1230", "unknown")
    assert [tombstones.matches_patient("B", text) for text in patient_ids] == [True, True, True, False, False]


def test_moved_data_is_erased_from_history_of_source_case(driver, other_driver, tmp_path):
    source_key = driver.add_case("source", patient_id="P1")
    field_id = next(iter(driver.load_cases()[source_key].predictions[0].inputs))
    driver.correct_case(source_key, {field_id: "17.9912345"}, is_confirmed=True)
    driver.attach_photo(source_key, PackedPhoto("Zq-name", b"Zq-photo" * 900, b"Zq-outlines"))
    protocol_ids = list(driver.load_cases()[source_key].photo_sets)
    owner_key = source_key
    for case_id in ("intermediate", "Zq-case"):
        target_key = save_entry(driver.register, CaseEntry(CaseInfo(case_id)), "Ng").case.key
        remove_case_data(driver.register, owner_key, [field_id], protocol_ids, "Wrong case", "Ng", target_key)
        owner_key = target_key
    expected_values = driver.load_cases()[source_key].values
    driver.create_backup(tmp_path / "old")
    other_driver.restore_backup(tmp_path / "old")
    driver.erase_patient(case_id="Zq-case")
    driver.create_backup(tmp_path / "new")
    for computer, backup_name in ((driver, None), (driver, "old"), (other_driver, "new")):
        if backup_name:
            computer.restore_backup(tmp_path / backup_name)
        assert not computer.contains_text("Zq-")
        assert not computer.contains_text("17.9912345")
        assert sorted(computer.search_case_ids()) == ["intermediate", "source"]
        assert computer.load_cases()[source_key].values == expected_values
        assert check_register(computer.register) == IntegrityResult()


def test_erasure_keeps_source_case_data_that_moved_data_replaced(driver, tmp_path):
    source_key = driver.add_case("source", patient_id="P1")
    driver.attach_photo(source_key, PackedPhoto("own", b"own image", b"own outlines"))
    original_case = driver.load_cases()[source_key]
    field_id = next(iter(original_case.values))
    driver.correct_case(source_key, {field_id: "17.9912345"}, is_confirmed=True)
    for outlines in (b"Zq-outlines", b"Zq-corrected outlines"):
        driver.attach_photo(source_key, PackedPhoto("Zq-name", b"Zq-photo", outlines))
    target_key = save_entry(driver.register, CaseEntry(CaseInfo("Zq-case")), "Ng").case.key
    remove_case_data(driver.register, source_key, [field_id], original_case.photo_sets, "Wrong case", "Ng", target_key)
    driver.create_backup(tmp_path / "old")
    driver.erase_patient(case_id="Zq-case")
    for _ in range(2):
        assert driver.load_cases()[source_key].revisions[:2] == original_case.revisions
        assert driver.register.read_photo_file(original_case.photos[0].image_digest) == b"own image"
        assert not any(map(driver.contains_text, ("Zq-", "17.9912345")))
        driver.restore_backup(tmp_path / "old")


def test_erasure_redacts_only_measurements_of_moved_photos(driver):
    source_key, target_key = (driver.add_case(case_id) for case_id in ("source", "Zq-case"))
    recipe = NucleusRecipe(("area",), None, 1, "µm")
    first_name, *other_names = recipe.field_names

    def replace_photos(image, outlines, text):
        fields = {first_name: text} | dict.fromkeys(other_names, "5")
        measurements = SimpleNamespace(recipe=recipe, fields=fields, photos=[PackedPhoto("field", image, outlines)])
        return update_photo_measurements(driver.register, driver.load_cases()[source_key], measurements, "Ng")

    original_case = replace_photos(b"own image", b"own outlines", "11.5")
    replace_photos(b"Zq-photo", b"Zq-outlines", "17.9912345")
    replace_photos(b"Zq-photo", b"Zq-corrected outlines", "17.9954321")
    remove_case_data(driver.register, source_key, [], original_case.photo_sets, "Wrong case", "Ng", target_key)
    driver.erase_patient(case_id="Zq-case")
    assert driver.load_cases()[source_key].revisions[:2] == original_case.revisions
    assert not any(map(driver.contains_text, ("Zq-", "17.9912345", "17.9954321")))


@pytest.mark.parametrize("file_index", [0, 1])
@pytest.mark.parametrize("damage", ["truncated", "changed digit", "deleted"])
def test_damaged_erasure_file_is_repaired_from_other_copy(driver, tmp_path, file_index, damage):
    driver.add_case("Zq-case")
    driver.create_backup(tmp_path / "old")
    driver.erase_patient(case_id="Zq-case")
    (erasure,) = load_erasures(driver.register)
    path = sorted((driver.register.directory / "erasures").iterdir(), reverse=True)[file_index]
    content = path.read_bytes()
    changed_salt = ("1" if erasure.salt[0] == "0" else "0") + erasure.salt[1:]
    if damage == "deleted":
        path.unlink()
    else:
        changed_content = content.replace(erasure.salt.encode(), changed_salt.encode())
        path.write_bytes(content[:20] if damage == "truncated" else changed_content)
    driver.restore_backup(tmp_path / "old")
    assert not driver.load_cases()
    assert path.read_bytes() == content


def test_erasure_with_no_intact_copy_is_reported(driver):
    driver.add_case("A")
    driver.erase_patient(case_id="A")
    for path in (driver.register.directory / "erasures").iterdir():
        path.write_bytes(b"")
    with raises_code(ErasureMessage.ERASURE_RECORD_DAMAGED):
        load_erasures(driver.register)


def test_erasure_on_full_disk_is_deferred_and_blocks_nothing(populated_driver, other_driver, run_in_child, tmp_path):
    error_text = run_in_child(lambda: populated_driver.erase_patient(patient_id="Zq-patient"), max_file_bytes=20_000)
    assert contains_message(error_text, ErasureMessage.ERASURE_DEFERRED)
    populated_driver.add_case("B")
    assert populated_driver.contains_text("Zq-case")
    populated_driver.create_backup(tmp_path / "backup")
    other_driver.restore_backup(tmp_path / "backup")
    apply_pending_erasures(populated_driver.register)
    for computer in (populated_driver, other_driver):
        assert not any(map(computer.contains_text, SENSITIVE_TEXTS))
        assert len(computer.load_cases()) == 570
