"""Tests that every completed backup is restorable, and that encrypted backups are verified."""

import random
import zipfile

import pyrage
import pytest

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT
from needlepoint.messages.backup import BackupMessage
from needlepoint.messages.storage import StorageMessage
from needlepoint.nuclei.case_measurements import PackedPhoto
from needlepoint.presentation.register.backup_summaries import describe_backup, describe_restore
from needlepoint.register.backup import backup_file, encryption
from needlepoint.register.backup.case_merging import REPAIR_REVIEW_REASON
from needlepoint.register.case_editing import add_note
from needlepoint.register.integrity import IntegrityResult, check_register
from tests.message_checks import contains_message, raises_code


@pytest.fixture
def attached_photo(driver, masood_template):
    """Attach a photo to a new case "A", and return the photo record."""
    case_key = driver.add_template_case(masood_template, "A")
    return driver.attach_photo(case_key, PackedPhoto("field 1", b"Zq-image", b"outlines"))


def replace_register_bytes(driver, old, new):
    """Damage the register's file by replacing the bytes `old` with `new`."""
    path = driver.register.file.path
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


def test_damaged_photo_is_omitted_from_backup_and_repaired_by_restore(driver, other_driver, attached_photo, tmp_path):
    driver.create_backup(tmp_path / "good")
    replace_register_bytes(driver, b"Zq-image", b"Zq-imagf")
    summary = describe_backup(driver.create_backup(tmp_path / "backup"))
    assert contains_message(summary, BackupMessage.BACKUP_PHOTOS_DAMAGED, case_ids=["A"])
    assert other_driver.restore_backup(tmp_path / "backup").merge.added_count == 1
    assert other_driver.register.read_photo_file(attached_photo.outlines_digest) == b"outlines"
    for current_driver in (driver, other_driver):
        summary = describe_restore(current_driver.restore_backup(tmp_path / "good"))
        assert summary == BackupMessage.RESTORE_PHOTOS_REPAIRED.render(case_ids=["A"])
        assert current_driver.register.read_photo_file(attached_photo.image_digest) == b"Zq-image"
        assert check_register(current_driver.register) == IntegrityResult()


def test_damaged_case_is_omitted_from_backup_and_repaired_by_restore(driver, other_driver, tmp_path):
    case_key = driver.add_case("A")
    add_note(driver.register, case_key, "Zq-note", "Ng")
    driver.create_backup(tmp_path / "good")
    driver.set_diagnosis(case_key, "malignant")
    driver.add_case("B")
    expected_cases = driver.load_cases()
    replace_register_bytes(driver, b"Zq-note", b"Zq-nota")
    with raises_code(BackupMessage.BACKUP_OUTPUT_NEEDED_FOR_REPAIR, file_name="good"):
        driver.create_backup(tmp_path / "good")
    for _ in range(2):  # The second backup replaces one that lacks the same case.
        summary = describe_backup(driver.create_backup(tmp_path / "partial"))
        assert contains_message(summary, BackupMessage.BACKUP_CASES_DAMAGED, case_ids=["A"])
    other_driver.restore_backup(tmp_path / "partial")
    assert other_driver.search_case_ids() == ["B"]
    assert driver.restore_backup(tmp_path / "partial").merge.damaged_case_ids == ("A",)
    summary = describe_restore(driver.restore_backup(tmp_path / "good"))
    assert summary == BackupMessage.RESTORE_CASES_REPAIRED.render(case_ids=["A"])
    assert driver.load_cases() == expected_cases


def test_repair_from_backup_that_lacks_damaged_revision_needs_review(driver, tmp_path):
    case_key = driver.add_case("A")
    driver.create_backup(tmp_path / "backup")
    driver.set_diagnosis(case_key, "malignant")
    replace_register_bytes(driver, b'"diagnosis":"malignant"', b'"diagnosis":"benign   "')
    assert driver.restore_backup(tmp_path / "backup").merge.partly_repaired_case_ids == ("A",)
    case = driver.load_cases()[case_key]
    assert (case.is_damaged, case.diagnosis, case.review_reason) == (False, "", REPAIR_REVIEW_REASON)


@pytest.mark.usefixtures("attached_photo")
@pytest.mark.parametrize(
    ("limit_name", "value", "message_code"),
    [
        ("MAX_RECORD_BYTES", 100, BackupMessage.BACKUP_CASE_TOO_LARGE),
        ("MAX_RECORD_BYTES", 400, BackupMessage.BACKUP_CASE_TOO_LARGE),
        ("MAX_BACKUP_BYTES", 400, BackupMessage.BACKUP_REGISTER_TOO_LARGE),
        ("MAX_MEMBER_COUNT", 3, BackupMessage.BACKUP_REGISTER_TOO_LARGE),
    ],
)
def test_oversized_backup_does_not_overwrite_previous_backup(
    driver, tmp_path, monkeypatch, limit_name, value, message_code
):
    content = driver.create_backup(tmp_path / "backup").path.read_bytes()
    monkeypatch.setattr(backup_file, limit_name, value)
    with raises_code(message_code):
        backup_file.create_backup(driver.register, tmp_path / "backup", None, overwrite=True)
    assert (tmp_path / "backup").read_bytes() == content


def write_encrypted_backup(path, key, content):
    """Write an archive with `key` and `content` as the members of an encrypted backup, and return `path`."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(encryption.KEY_MEMBER, key)
        archive.writestr(encryption.CONTENT_MEMBER, content)
    return path


def decrypt_backup(path, passphrase=""):
    """Return the plaintext of the encrypted backup at `path`."""
    with encryption.open_decrypted_backup(path, passphrase, DEFAULT_JOB_CONTEXT) as plaintext:
        plaintext.seek(0)
        return plaintext.read()


def test_truncated_or_altered_ciphertext_is_rejected(tmp_path, monkeypatch):
    rng = random.Random(0)
    key = pyrage.x25519.Identity.generate()
    # Skip the key derivation, which takes about a second for each call.
    monkeypatch.setattr(encryption, "_run_isolated", lambda *_: str(key).encode())
    plaintext = rng.randbytes(70_000)
    ciphertext = pyrage.encrypt(plaintext, [key.to_public()])
    assert decrypt_backup(write_encrypted_backup(tmp_path / "backup", str(key), ciphertext)) == plaintext
    for offset in (*range(0, 200, 20), *rng.sample(range(len(ciphertext)), 10)):
        truncated = ciphertext[:offset]
        bit_flipped = ciphertext[:offset] + bytes([ciphertext[offset] ^ 1]) + ciphertext[offset + 1 :]
        for altered in (truncated, bit_flipped):
            with raises_code(StorageMessage.ZIP_ARCHIVE_DAMAGED, file_kind="backup"):
                decrypt_backup(write_encrypted_backup(tmp_path / "backup", str(key), altered))


def test_excessive_work_factor_is_not_reported_as_incorrect_passphrase(tmp_path):
    salt = "A" * 22
    base64_block = "A" * 43
    key = f"age-encryption.org/v1\n-> scrypt {salt} 40\n{base64_block}\n--- {base64_block}\n{base64_block}"
    with raises_code(BackupMessage.DECRYPTION_TOO_SLOW, file_name="backup"):
        decrypt_backup(write_encrypted_backup(tmp_path / "backup", key, b""), "a passphrase")
