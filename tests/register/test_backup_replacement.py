"""Tests that a backup replaces only an earlier backup of the same register, and leaves no plaintext behind."""

import os
import signal

import pytest
from click.testing import CliRunner

from needlepoint.cli.register_commands import cases
from needlepoint.concurrency.job_context import JobContext
from needlepoint.errors import JobCancelledError
from needlepoint.messages.backup import BackupMessage
from needlepoint.messages.storage import StorageMessage
from needlepoint.nuclei.case_measurements import PackedPhoto
from needlepoint.register.backup.backup_file import create_backup, write_backup
from needlepoint.register.backup.encryption import generate_backup_key
from needlepoint.register.backup.restore import restore_backup
from tests.message_checks import contains_message, raises_code

PASSPHRASE = "correct horse"


@pytest.fixture(scope="module")
def backup_key():
    return generate_backup_key(PASSPHRASE)


@pytest.mark.parametrize("is_encrypted", [False, True])
def test_backup_replaces_only_earlier_backup_of_same_register(driver, other_driver, tmp_path, backup_key, is_encrypted):
    def back_up(current_driver, overwrite=False):
        key = backup_key if is_encrypted else None
        return write_backup(current_driver.register, tmp_path / "backup", key, JobContext(), overwrite).case_count

    assert [back_up(driver), back_up(driver)] == [0, 0]
    driver.add_case("A")
    driver.add_case("B")
    assert back_up(driver) == 2
    driver.erase_patient(case_id="B")
    assert back_up(driver) == 1
    content = (tmp_path / "backup").read_bytes()
    with raises_code(BackupMessage.BACKUP_OUTPUT_HAS_OTHER_CASES, file_name="backup"):
        back_up(other_driver)
    assert (tmp_path / "backup").read_bytes() == content
    assert back_up(other_driver, overwrite=True) == 0


def test_backup_command_needs_overwrite_option_for_unknown_file(driver, tmp_path):
    path = tmp_path / "backup"
    path.write_bytes(b"a letter")
    arguments = ["backup", str(path), "--no-passphrase"]
    error = CliRunner().invoke(cases, arguments).exception
    assert error.message_code is BackupMessage.BACKUP_OVERWRITE_OPTION_REQUIRED
    assert path.read_bytes() == b"a letter"
    driver.add_case("A")
    output = CliRunner().invoke(cases, [*arguments, "--overwrite"]).output
    assert contains_message(output, BackupMessage.BACKUP_COMPLETED, case_count=1)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("stage", ["Backing up photos", "Checking"])
def test_killed_backup_or_restore_leaves_no_plaintext(driver, other_driver, tmp_path, monkeypatch, backup_key, stage):
    driver.attach_photo(driver.add_case("A"), PackedPhoto("field 1", b"Zq-image", b"outlines"))
    directory = tmp_path / "output"
    directory.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(directory))
    job_context = JobContext(lambda event: event.stage == stage and os.kill(os.getpid(), signal.SIGKILL))
    child_pid = os.fork()
    if not child_pid:
        try:
            write_backup(driver.register, directory / "backup", backup_key, job_context)
            restore_backup(other_driver.register, directory / "backup", PASSPHRASE, job_context=job_context)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1]) == -signal.SIGKILL
    [path] = directory.iterdir()
    assert not any(text in path.read_bytes() for text in (b"cases.jsonl", b"Zq-image"))


def test_cancelled_encrypted_backup_leaves_no_file(driver, tmp_path, backup_key):
    driver.add_case("A")
    (tmp_path / "output").mkdir()
    job_context = JobContext()
    job_context.cancel_event.set()
    with pytest.raises(JobCancelledError):
        write_backup(driver.register, tmp_path / "output" / "backup", backup_key, job_context)
    assert not list((tmp_path / "output").iterdir())


def test_full_disk_during_encryption_is_reported_and_keeps_previous_backup(driver, tmp_path, backup_key, run_in_child):
    path = tmp_path / "backup"
    case_key = driver.add_case("A")
    create_backup(driver.register, path, None)
    content = path.read_bytes()
    driver.attach_photo(case_key, PackedPhoto("field 1", os.urandom(10**6), b"outlines"))
    error_text = run_in_child(
        lambda: write_backup(driver.register, path, backup_key, JobContext()), max_file_bytes=10**5
    )
    assert contains_message(error_text, StorageMessage.FILE_OPERATION_FAILED, reason="file too large")
    assert path.read_bytes() == content
