"""Tests of the daily automatic backups and their rotation."""

import shutil

import pytest

from needlepoint.messages.backup import BackupMessage
from needlepoint.register.backup import automatic_backups
from needlepoint.register.backup.automatic_backups import (
    SETTINGS_FILE_NAME,
    load_automatic_backup_settings,
    run_due_automatic_backup,
    should_offer_automatic_backups,
    start_automatic_backups,
    stop_automatic_backups,
)
from needlepoint.register.backup.restore import reset_damaged_register, restore_backup
from tests.message_checks import raises_code


@pytest.fixture
def backup_directory(tmp_path, monkeypatch):
    """Return an empty directory, in which two automatic backups are retained."""
    monkeypatch.setattr(automatic_backups, "RETAINED_BACKUP_COUNT", 2)
    (tmp_path / "backups").mkdir()
    return tmp_path / "backups"


@pytest.fixture
def run_days(driver, set_clock_offset):
    """Return a function that adds a case and runs the due backup on each of the given days, and returns the paths."""

    def add_cases_and_back_up(*days):
        paths = []
        for day in days:
            set_clock_offset(day)
            driver.add_case(f"day {day}")
            paths.append(run_due_automatic_backup(driver.register).path)
        return paths

    return add_cases_and_back_up


def test_offer_starts_with_first_real_case_and_ends_when_declined(driver, masood_template):
    driver.add_case("scored by an example model")
    assert not should_offer_automatic_backups(driver.register)
    driver.add_template_case(masood_template, "A")
    assert should_offer_automatic_backups(driver.register)
    stop_automatic_backups(driver.register)
    assert not should_offer_automatic_backups(driver.register)
    assert run_due_automatic_backup(driver.register) is None


def test_passphrase_is_not_stored_but_opens_later_backups(driver, other_driver, backup_directory, run_days):
    driver.add_case("Zq-case")
    start_automatic_backups(driver.register, backup_directory, "correct horse")
    [path] = run_days(1)
    assert not driver.contains_text("correct horse")
    assert not driver.contains_text("AGE-SECRET-KEY")
    assert b"cases.jsonl" not in path.read_bytes()
    restore_backup(other_driver.register, path, "correct horse")
    assert other_driver.search_case_ids() == ["day 1", "Zq-case"]


def test_backup_is_due_once_a_day_and_only_after_a_change(driver, backup_directory, set_clock_offset):
    driver.add_case("A")
    start_automatic_backups(driver.register, backup_directory, None)
    driver.add_case("B")
    assert run_due_automatic_backup(driver.register) is None
    set_clock_offset(1)
    result = run_due_automatic_backup(driver.register)
    assert result.case_count == 2
    set_clock_offset(2)
    assert run_due_automatic_backup(driver.register) is None
    result.path.unlink()
    assert run_due_automatic_backup(driver.register).case_count == 2


def test_rotation_keeps_newest_backups_and_other_files(driver, other_driver, backup_directory, run_days):
    other_driver.add_case("theirs")
    other_path = start_automatic_backups(other_driver.register, backup_directory, None).path
    driver.add_case("A")
    manual_path = driver.create_backup(backup_directory / "manual.npbackup").path
    start_automatic_backups(driver.register, backup_directory, None)
    paths = run_days(900, 2, 3)  # The first has a wrong clock.
    assert set(backup_directory.iterdir()) == {other_path, manual_path, *paths[1:]}


@pytest.mark.parametrize("mishap", ["damaged case", "emptied", "older copy"])
def test_rotation_keeps_backup_that_holds_a_lost_case(driver, backup_directory, run_days, tmp_path, mishap):
    register = driver.register
    driver.add_case("A")
    start_automatic_backups(register, backup_directory, None)
    shutil.copytree(register.directory, tmp_path / "older copy")
    lost_key = driver.add_case("B", comment="Zq-note")
    [needed_path] = run_days(1)
    if mishap == "damaged case":
        register.file.path.write_bytes(register.file.path.read_bytes().replace(b"Zq-note", b"Zq-nota"))
    elif mishap == "emptied":
        register.file.path.unlink()
        reset_damaged_register(register)
    else:
        shutil.copytree(tmp_path / "older copy", register.directory, dirs_exist_ok=True)
    paths = run_days(2, 3, 4, 5, 6)
    assert [path.exists() for path in paths] == [False, False, False, True, True]
    driver.restore_backup(needed_path)
    assert driver.load_cases()[lost_key].revisions[0].note == "Zq-note"


def test_backup_to_missing_directory_fails_and_stays_due(driver, backup_directory, run_days):
    start_automatic_backups(driver.register, backup_directory, None)
    shutil.rmtree(backup_directory)
    with raises_code(BackupMessage.AUTOMATIC_BACKUP_DIRECTORY_MISSING, directory=backup_directory):
        run_days(1)
    backup_directory.mkdir()
    assert run_due_automatic_backup(driver.register).case_count == 1


def test_failed_start_saves_no_settings(driver, tmp_path):
    with raises_code(BackupMessage.AUTOMATIC_BACKUP_DIRECTORY_MISSING):
        start_automatic_backups(driver.register, tmp_path / "missing", None)
    assert load_automatic_backup_settings(driver.register) is None


def test_altered_settings_are_reported(driver, backup_directory):
    start_automatic_backups(driver.register, backup_directory, None)
    path = driver.register.directory / SETTINGS_FILE_NAME
    path.write_bytes(path.read_bytes().replace(b"Needlepoint automatic", b"Needlepoint automatik"))
    with raises_code(BackupMessage.AUTOMATIC_BACKUP_SETTINGS_DAMAGED):
        run_due_automatic_backup(driver.register)
