"""Tests of creating, verifying and restoring backups."""

import hashlib
import json
import os
import sqlite3
import time
import tracemalloc
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pyrage
import pytest
from msgspec import structs

from needlepoint.errors import InputError
from needlepoint.forms.form import Field
from needlepoint.messages.backup import BackupMessage, ErasureMessage
from needlepoint.messages.register import RegisterMessage
from needlepoint.messages.storage import StorageMessage
from needlepoint.models.model import ModelDescription
from needlepoint.models.model_file import read_model_file
from needlepoint.nuclei.case_measurements import PackedPhoto
from needlepoint.nuclei.scales import MicroscopeScale, load_scales, merge_scales
from needlepoint.presentation.register.backup_summaries import describe_backup, describe_restore
from needlepoint.register.backup import encryption
from needlepoint.register.backup.backup_file import create_backup, remove_stale_temp_directories
from needlepoint.register.backup.case_merging import CONFLICT_REVIEW_REASON, DUPLICATE_REVIEW_REASON, merge_revisions
from needlepoint.register.backup.encryption import PassphraseError
from needlepoint.register.backup.restore import reset_damaged_register, restore_backup
from needlepoint.register.catalog_editing import reclassify_diagnoses, save_template
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.records import Revision, derive_uid
from needlepoint.register.integrity import check_register
from needlepoint.register.store.migrations.linked_records import SEPARATION_REVIEW_REASON
from needlepoint.register.store.tables import RegisterStore
from tests.message_checks import contains_message, raises_code
from tests.register.v2_registers import COPY_KEY, COPY_PHOTO_CONTENT, COPY_PHOTO_DIGEST, ORIGINAL_KEY, write_v2_register

V2_FIXTURE_DIRECTORY = Path(__file__).parents[1] / "released" / "0.2"


@pytest.fixture
def backup_path(driver, tmp_path):
    """Return the path of a backup with one diagnosed case and its model."""
    driver.set_diagnosis(driver.add_case("A", "high"), "malignant")
    summary = describe_backup(driver.create_backup(tmp_path / "backup"))
    assert contains_message(summary, BackupMessage.BACKUP_COMPLETED, case_count=1, model_count=1)
    return tmp_path / "backup"


def modify_backup(path, modify, update_checksums=False):
    """Rewrite the backup at `path` after calling `modify(members, manifest)`, optionally with valid checksums."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(original_manifest := members["backup.json"])
    modify(members, manifest)
    if update_checksums:
        manifest["cases_sha256"] = hashlib.sha256(members["cases.jsonl"]).hexdigest()
    if manifest != json.loads(original_manifest):
        members["backup.json"] = json.dumps(manifest).encode()
    if update_checksums:
        members["backup.sha256"] = hashlib.sha256(members["backup.json"]).hexdigest()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def replace_in_cases(old, new):
    """Return a `modify` argument of `modify_backup` that replaces the bytes `old` with `new` in the cases."""
    return lambda members, _: members.update({"cases.jsonl": members["cases.jsonl"].replace(old, new)})


def test_restore_merges_without_deleting_local_data(driver, other_driver, wdbc_batch, tmp_path):
    model = driver.register.library.save_model(
        driver.register.library.load_training_result(wdbc_batch.model.id), "Ours", ModelDescription()
    ).model
    driver.register.library.set_retired(model.id)
    shared_key = driver.add_case("A")
    driver.create_backup(tmp_path / "first")
    other_driver.add_case("theirs")
    assert describe_restore(other_driver.restore_backup(tmp_path / "first")) == BackupMessage.RESTORE_COMPLETED.render(
        items=["1 case", "1 model"]
    )
    assert other_driver.register.library.load_held_out_predictions(model) is not None
    listings = other_driver.register.library.list_models().listings
    assert [listing.is_retired for listing in listings if listing.id == model.id] == [True]
    other_driver.register.library.set_retired(model.id, False)
    driver.set_diagnosis(shared_key, "benign")
    other_driver.set_diagnosis(shared_key, "malignant")
    driver.create_backup(tmp_path / "second")
    summary = describe_restore(other_driver.restore_backup(tmp_path / "second"))
    assert contains_message(summary, BackupMessage.RESTORE_COMPLETED, items=["changes to 1 case"])
    assert contains_message(summary, BackupMessage.RESTORE_CONFLICTING_CHANGES, case_ids=["A"])
    case_view = other_driver.load_case_view(shared_key)
    assert other_driver.search_case_ids() == ["A", "theirs"]
    assert case_view.case.diagnosis == "malignant"
    assert [revision.changes.get("diagnosis") for revision in case_view.case.revisions[1:3]] == ["benign", "malignant"]
    assert case_view.case.review_reason == CONFLICT_REVIEW_REASON
    assert not any(listing.is_retired for listing in other_driver.register.library.list_models().listings)


def test_corrupted_backup_is_rejected_or_restores_identical_cases(
    backup_path, driver, other_driver, create_driver, tmp_path
):
    content = backup_path.read_bytes()
    comment_offset = content.rindex(b'{"register"')  # A restore does not need the ZIP comment.
    for length in (0, 10, len(content) // 2, comment_offset - 1):
        backup_path.write_bytes(content[:length])
        with raises_code(StorageMessage.ZIP_ARCHIVE_DAMAGED, file_kind="backup"):
            other_driver.restore_backup(backup_path)
    assert not other_driver.register.directory.exists()
    for offset in (*range(0, 900, 23), *range(len(content) - 1400, len(content), 19)):
        backup_path.write_bytes(content[:offset] + bytes([content[offset] ^ 0x41]) + content[offset + 1 :])
        empty_driver = create_driver(tmp_path / str(offset))
        try:
            empty_driver.restore_backup(backup_path)
        except InputError:
            assert not empty_driver.register.directory.exists()
        else:
            assert empty_driver.search_cases() == driver.search_cases()


@pytest.mark.parametrize(
    ("modify", "update_checksums", "message_code"),
    [
        (
            lambda members, _: members.update({"cases.jsonl": members["cases.jsonl"].replace(b"malignant", b"benign")}),
            False,
            StorageMessage.ZIP_ARCHIVE_DAMAGED,
        ),
        (lambda _, manifest: manifest.update(files=[]), False, StorageMessage.ZIP_ARCHIVE_DAMAGED),
        (lambda members, _: members.update({"cases.jsonl": b""}), True, StorageMessage.ZIP_ARCHIVE_DAMAGED),
        (
            lambda members, _: members.update({"cases.jsonl": b" " * 40_000_000}),
            True,
            StorageMessage.ZIP_ARCHIVE_DAMAGED,
        ),
        (lambda _, manifest: manifest["files"][0].update(id="../elsewhere"), True, StorageMessage.ZIP_ARCHIVE_DAMAGED),
        (lambda _, manifest: manifest["catalog"].update(models={}), True, StorageMessage.ZIP_ARCHIVE_DAMAGED),
        (lambda _, manifest: manifest["catalog"].update(fields={}), True, StorageMessage.ZIP_ARCHIVE_DAMAGED),
        (lambda _, manifest: manifest["catalog"].update(outcomes={}), True, StorageMessage.ZIP_ARCHIVE_DAMAGED),
        (replace_in_cases(b'"values":{', b'"values":{"unknown":"1",'), True, StorageMessage.ZIP_ARCHIVE_DAMAGED),
        (replace_in_cases(b'"basis"', b'"outcome_id"'), True, StorageMessage.ZIP_ARCHIVE_DAMAGED),
        (
            lambda _, manifest: manifest.update(format=99, entries="new"),
            False,
            StorageMessage.ZIP_ARCHIVE_FORMAT_TOO_NEW,
        ),
    ],
)
def test_altered_backup_is_rejected_with_bounded_memory(
    backup_path, other_driver, modify, update_checksums, message_code
):
    modify_backup(backup_path, modify, update_checksums)
    tracemalloc.start()
    try:
        with raises_code(message_code):
            other_driver.restore_backup(backup_path)
        assert tracemalloc.get_traced_memory()[1] < 25e6
    finally:
        tracemalloc.stop()
    assert not other_driver.register.directory.exists()


def test_unknown_archive_members_are_ignored(backup_path, other_driver, tmp_path):
    modify_backup(backup_path, lambda members, _: members.update({"../stray.txt": b"x", "models/stray.txt": b"x"}))
    other_driver.restore_backup(backup_path)
    assert other_driver.search_case_ids() == ["A"]
    assert not list(tmp_path.rglob("stray*"))


def test_oversized_backup_is_rejected(backup_path, other_driver, monkeypatch):
    monkeypatch.setattr(encryption, "MAX_BACKUP_BYTES", 10_000)
    with raises_code(StorageMessage.ZIP_ARCHIVE_TOO_LARGE, file_kind="backup"):
        other_driver.restore_backup(backup_path)


def test_backup_cannot_overwrite_register_file(backup_path, driver):
    with raises_code(RegisterMessage.OUTPUT_INSIDE_DATA_DIRECTORY):
        driver.create_backup(driver.register.file.path)
    assert driver.search_case_ids() == ["A"]


@pytest.mark.parametrize(
    ("corrupt_file", "message_code"),
    [
        (lambda path: path.write_bytes(b"no database" * 1000), RegisterMessage.REGISTER_DAMAGED),
        (lambda path: path.write_bytes(b""), RegisterMessage.REGISTER_EMPTIED),
        (lambda path: path.unlink(), RegisterMessage.REGISTER_EMPTIED),
    ],
    ids=["overwritten", "empty", "missing"],
)
def test_unusable_register_is_detected_quarantined_and_restorable(backup_path, driver, corrupt_file, message_code):
    register_file = driver.register.file
    backup_content = backup_path.read_bytes()
    corrupt_file(register_file.path)
    damaged_content = register_file.path.read_bytes() if register_file.path.exists() else b""
    for operation in (lambda: check_register(driver.register), lambda: driver.create_backup(backup_path)):
        with raises_code(message_code):
            operation()
    assert backup_path.read_bytes() == backup_content
    driver.restore_backup(backup_path)
    assert [path.read_bytes() for path in register_file.list_quarantined_files()] == (
        [damaged_content] if damaged_content else []
    )
    assert driver.search_cases()[0].case.diagnosis == "malignant"


def delete_case_rows(path, _):
    """Delete all rows of the `cases` table in the database at `path`."""
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DELETE FROM cases")


@pytest.mark.parametrize(
    "corrupt_file",
    [
        lambda path, content: path.write_bytes(b"no database" + content),
        lambda path, content: path.write_bytes(content[: len(content) // 2]),
        lambda path, content: path.write_bytes(content[:8192] + b"\xff" * (len(content) - 8192)),
        delete_case_rows,
    ],
    ids=["invalid header", "truncated", "overwritten pages", "deleted rows"],
)
def test_restore_recovers_case_from_partly_damaged_register(backup_path, driver, corrupt_file):
    [(case_key, expected_case)] = driver.load_cases().items()
    corrupt_file(driver.register.file.path, driver.register.file.path.read_bytes())
    driver.restore_backup(backup_path)
    assert driver.load_cases()[case_key].revisions[:2] == expected_case.revisions
    assert not check_register(driver.register).damaged_cases


def test_outdated_register_file_is_detected_and_can_be_reset(driver):
    driver.add_case("A")
    older_content = driver.register.file.path.read_bytes()
    driver.add_case("B")
    assert not reset_damaged_register(driver.register).is_reset
    driver.register.file.path.write_bytes(older_content)
    with raises_code(RegisterMessage.REGISTER_LOST_CASES):
        driver.add_case("C")
    reset_damaged_register(driver.register)
    driver.add_case("C")
    assert driver.search_case_ids() == ["C"]


def test_encrypted_backup_requires_passphrase_and_uses_age_format(driver, other_driver, tmp_path):
    driver.add_case("Zq-case")
    path = tmp_path / "protected"
    with raises_code(BackupMessage.PASSPHRASE_TOO_SHORT, min_length=8):
        create_backup(driver.register, path, "")
    create_backup(driver.register, path, "caf\u00e9 au lait")
    for passphrase, message_code in (
        (None, BackupMessage.PASSPHRASE_REQUIRED),
        ("another one", BackupMessage.PASSPHRASE_INCORRECT),
    ):
        with raises_code(message_code, file_name="protected") as raised:
            restore_backup(other_driver.register, path, passphrase)
        assert raised.type is PassphraseError
    assert not other_driver.register.directory.exists()
    restore_backup(other_driver.register, path, "cafe\u0301 au lait")
    assert other_driver.load_cases() == driver.load_cases()
    with zipfile.ZipFile(path) as archive:
        assert archive.namelist() == ["key.age", "backup.age"]
        secret_key = pyrage.passphrase.decrypt(archive.read("key.age"), "caf\u00e9 au lait").decode().strip()
        plaintext = pyrage.decrypt(archive.read("backup.age"), [pyrage.x25519.Identity.from_str(secret_key)])
    assert b"cases.jsonl" in plaintext
    assert b"cases.jsonl" not in path.read_bytes()


def test_restore_includes_catalog_photos_and_letterhead(driver, other_driver, tmp_path):
    template = save_template(driver.register, "Plain", "", [Field("Age")])
    save_template(other_driver.register, "Plain", "", [Field("Size")])
    reclassify_diagnoses(driver.register, "", {"IDC": 1})
    reclassify_diagnoses(other_driver.register, "", {"Cyst": 0})
    driver.register.update_laboratory_settings(letterhead="St Anne's")
    case_key = driver.add_template_case(template, "A")
    driver.attach_photo(case_key, PackedPhoto("field 1", b"image", b"outlines"))
    driver.create_backup(tmp_path / "backup")
    other_driver.restore_backup(tmp_path / "backup")
    catalog = other_driver.register.load_catalog()
    assert catalog.outcomes[""].class_by_diagnosis == {"IDC": 1, "Cyst": 0}
    assert {catalog.fields[field_id].title for field_id in catalog.templates[template.id].field_ids} == {"Age", "Size"}
    assert (
        other_driver.register.read_photo_file(other_driver.load_case_view(case_key).case.photos[0].image_digest)
        == b"image"
    )
    assert other_driver.register.load_laboratory_settings().letterhead == "St Anne's"


def test_restore_deduplicates_table_imported_on_both_computers(driver, other_driver, read_csv_text, tmp_path):
    source_table = read_csv_text(
        "Lab no,Hospital no,Cytology\n" + "".join(f"C{index:03},H{index:03},C2\n" for index in range(20))
    )
    for current_driver in (driver, other_driver):
        current_driver.import_table(source_table)
    driver.erase_patient(patient_id="H001")
    driver.set_diagnosis(driver.search_cases("C002")[0].case.key, "benign")
    driver.create_backup(tmp_path / "backup")
    other_driver.restore_backup(tmp_path / "backup")
    assert len(other_driver.load_cases()) == 19
    assert other_driver.search_cases("C002")[0].case.diagnosis == "benign"


def test_table_imported_on_both_computers_conflicts_only_where_cases_differ(
    driver, other_driver, read_csv_text, tmp_path
):
    source_table = read_csv_text(
        "Lab no,Hospital no,Cytology\n" + "".join(f"C{index:03},H{index:03},C2\n" for index in range(20))
    )
    for current_driver in (driver, other_driver):
        current_driver.import_table(source_table)
        current_driver.set_diagnosis(current_driver.search_cases("C001")[0].case.key, "benign")
    driver.set_diagnosis(driver.search_cases("C002")[0].case.key, "benign")
    driver.correct_case(driver.search_cases("C003")[0].case.key, patient_id="H900")
    driver.correct_case(driver.search_cases("C004")[0].case.key, category="C4")
    driver.create_backup(tmp_path / "backup")
    assert sorted(other_driver.restore_backup(tmp_path / "backup").merge.conflicting_case_ids) == ["C003", "C004"]


def test_backup_reminder_starts_seven_days_after_first_change(driver, set_clock_offset, tmp_path):
    def count_days_at_offset(days):
        set_clock_offset(days)
        return driver.register.count_days_without_backup()

    driver.add_case("A")
    assert [count_days_at_offset(6), count_days_at_offset(8)] == [0, 8]
    driver.create_backup(tmp_path / "backup")
    assert count_days_at_offset(30) == 0
    driver.add_case("B")
    assert [count_days_at_offset(36), count_days_at_offset(37)] == [0, 7]


def test_restore_reports_case_entered_on_both_computers(driver, other_driver, tmp_path):
    for current_driver, patient_id in ((driver, "P2"), (other_driver, "P3")):
        current_driver.add_case("X9", patient_id="P1")
        current_driver.add_case("X8", patient_id=patient_id)
    driver.create_backup(tmp_path / "backup")
    summary = describe_restore(other_driver.restore_backup(tmp_path / "backup"))
    assert contains_message(summary, BackupMessage.RESTORE_DUPLICATE_CASES, case_ids=["X9"])
    review_reasons = sorted((case.case_id, case.review_reason) for case in other_driver.load_cases().values())
    assert review_reasons == [("X8", "")] * 2 + [("X9", DUPLICATE_REVIEW_REASON)] * 2


@pytest.fixture
def replicated_case(driver, other_driver, tmp_path):
    """Return the key of a case in both registers, and a function that restores the other's backup locally."""
    case_key = driver.add_case("C1", "high", patient_id="P1")
    driver.create_backup(tmp_path / "ours")
    other_driver.restore_backup(tmp_path / "ours")

    def restore_from_other():
        other_driver.create_backup(tmp_path / "theirs")
        return driver.restore_backup(tmp_path / "theirs")

    return case_key, restore_from_other


def test_restore_reports_diagnosis_concurrent_with_id_correction(driver, other_driver, replicated_case):
    case_key, restore_from_other = replicated_case
    driver.correct_case(case_key, case_id="C9", patient_id="P9")
    other_driver.set_diagnosis(case_key, "benign")
    assert restore_from_other().merge.conflicting_case_ids == ("C9",)


def test_both_computers_rescore_merged_corrections_alike(driver, other_driver, replicated_case, tmp_path):
    case_key, restore_from_other = replicated_case
    driver.correct_case(case_key, {1: "20"}, is_confirmed=True)
    other_driver.correct_case(case_key, {4: "0.1"}, is_confirmed=True)
    driver.create_backup(tmp_path / "ours")
    restore_from_other()
    other_driver.restore_backup(tmp_path / "ours")
    case = driver.load_cases()[case_key]
    prediction = case.find_current_prediction()
    field_texts = driver.register.load_catalog().models[prediction.model_id].get_field_texts(prediction.inputs)
    assert (field_texts[1], field_texts[4], case.review_reason) == ("20", "0.1", "")
    assert other_driver.load_cases()[case_key] == case


@pytest.mark.parametrize(("notes", "expected_note"), [(("b", "aa"), "aa"), (("ab", "aa"), "ab")])
def test_revisions_with_one_uid_resolve_to_longer_then_greater_encoding(notes, expected_note):
    key = derive_uid("case")
    replicas = [Case.from_revisions(key, [Revision(key, 0, note=note)]) for note in notes]
    for merged_case in (merge_revisions(*replicas), merge_revisions(*reversed(replicas))):
        assert [revision.note for revision in merged_case.revisions] == [expected_note]


@pytest.mark.parametrize("is_local_separated", [False, True])
def test_records_separated_on_either_computer_are_split(driver, other_driver, tmp_path, is_local_separated):
    write_v2_register(driver.register.directory, is_local_separated)
    write_v2_register(other_driver.register.directory, not is_local_separated)
    other_driver.create_backup(tmp_path / "backup")
    assert driver.restore_backup(tmp_path / "backup").merge.split_case_ids == ("a1",)
    original, copy = driver.register.load_cases([ORIGINAL_KEY, COPY_KEY])
    assert (original.patient_id, list(original.values.values()), original.photos) == ("p1", ["12"], ())
    assert (copy.patient_id, list(copy.values.values())) == ("p3", ["3"])
    assert original.review_reason == SEPARATION_REVIEW_REASON
    assert driver.register.read_photo_file(COPY_PHOTO_DIGEST) == COPY_PHOTO_CONTENT
    driver.erase_patient(patient_id="p3")
    assert not driver.contains_text("zq-copy")


def test_erasure_of_separated_record_spares_case_that_it_was_merged_into(driver, other_driver, tmp_path):
    write_v2_register(driver.register.directory)
    write_v2_register(other_driver.register.directory, is_separated=True)
    driver.set_diagnosis(ORIGINAL_KEY, "malignant")
    other_driver.erase_patient(patient_id="p3")
    other_driver.create_backup(tmp_path / "backup")
    assert driver.restore_backup(tmp_path / "backup").merge.erased_count == 1
    assert driver.load_cases()[ORIGINAL_KEY].diagnosis == "malignant"
    assert not driver.contains_text("zq-copy")


def test_backup_after_failed_erasure_has_tombstones_and_omits_case(driver, other_driver, tmp_path, monkeypatch):
    driver.add_case("A")
    driver.attach_photo(driver.add_case("Zq-case"), PackedPhoto("field 1", b"Zq-image", b"outlines"))
    driver.create_backup(tmp_path / "backup")
    other_driver.restore_backup(tmp_path / "backup")

    def raise_disk_full(*_):
        raise InputError(RegisterMessage.REGISTER_DISK_FULL, directory=tmp_path)

    with monkeypatch.context() as patch:
        patch.setattr(RegisterStore, "erase_cases", raise_disk_full)
        with raises_code(ErasureMessage.ERASURE_DEFERRED):
            driver.erase_patient(case_id="Zq-case")
        assert driver.create_backup(tmp_path / "backup").case_count == 1
    with zipfile.ZipFile(tmp_path / "backup") as archive:
        assert not any(b"Zq-" in archive.read(name) for name in ("cases.jsonl", "backup.json"))
        assert not any(name.startswith("photos/") for name in archive.namelist())
    other_driver.restore_backup(tmp_path / "backup")
    assert other_driver.search_case_ids() == ["A"]


def test_restore_merges_validations_and_keeps_failure(driver, other_driver, save_user_model, wdbc_batch, tmp_path):
    model = save_user_model(wdbc_batch.model, "Ours")
    driver.create_backup(tmp_path / "backup")
    other_driver.restore_backup(tmp_path / "backup")
    failed = read_model_file(V2_FIXTURE_DIRECTORY / "with-annex.needlepoint").validations[0]
    failed = structs.replace(failed, date="2026-01-01", is_inherited=False)
    passed = structs.replace(failed, findings=())
    later_passed = structs.replace(passed, date="2026-02-01", fingerprint="other data")
    driver.register.library.record_validation(model, failed)
    for validation in (passed, later_passed):
        other_driver.register.library.record_validation(model, validation)
    for source, target in ((driver, other_driver), (other_driver, driver)):
        create_backup(source.register, tmp_path / "backup", None, overwrite=True)
        target.restore_backup(tmp_path / "backup")
        validations = target.register.library.load_model(model.id).validations
        assert [(item.date, bool(item.failure_codes)) for item in validations] == [
            ("2026-01-01", True),
            ("2026-02-01", False),
        ]


def test_restore_erases_identical_imported_row_but_not_similar_row(driver, other_driver, read_csv_text, tmp_path):
    header = "Lab no,Hospital no,Cytology,Histology\n"
    shared_text = header + "".join(
        f"S{index},H{index},C{2 + index % 2 * 3},{('benign', 'malignant')[index % 2]}\n" for index in range(12)
    )
    for current_driver, row_count in ((driver, 12), (other_driver, 14)):
        current_driver.import_table(replace(read_csv_text(shared_text), source="shared.csv"))
        rows = (
            f"FNA-{index},C{2 + index % 2 * 3},{('benign', 'malignant')[index % 2]}\n" for index in range(row_count)
        )
        current_driver.import_table(
            replace(read_csv_text("Lab no,Cytology,Histology\n" + "".join(rows)), source="register.csv")
        )
    other_driver.erase_patient(case_id="S0")
    other_driver.erase_patient(case_id="FNA-0")
    other_driver.create_backup(tmp_path / "theirs")
    driver.restore_backup(tmp_path / "theirs")
    assert driver.search_case_ids("S0") == []
    assert driver.search_case_ids("FNA-0") == ["FNA-0"]
    assert len(driver.search_case_ids("FNA-5")) == 2


def test_only_stale_backup_temp_directories_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for name, age_seconds in (("needlepoint-backup-old", 4000), ("needlepoint-backup-new", 5), ("another", 4000)):
        (tmp_path / name).mkdir()
        os.utime(tmp_path / name, (time.time() - age_seconds,) * 2)
    remove_stale_temp_directories()
    assert not (tmp_path / "needlepoint-backup-old").exists()
    assert (tmp_path / "needlepoint-backup-new").exists()
    assert (tmp_path / "another").exists()


def test_restore_adds_scales_without_overwriting(driver, other_driver, tmp_path):
    merge_scales(driver.register.directory, [MicroscopeScale("Room 2", 0.25), MicroscopeScale("Room 3", 0.2)])
    merge_scales(other_driver.register.directory, [MicroscopeScale("room 3", 0.3)])
    driver.create_backup(tmp_path / "backup")
    other_driver.restore_backup(tmp_path / "backup")
    assert load_scales(other_driver.register.directory) == [
        MicroscopeScale("room 3", 0.3),
        MicroscopeScale("Room 2", 0.25),
    ]
