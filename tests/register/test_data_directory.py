"""Tests of changing the data directory and sharing it between accounts."""

import os
import shutil

import pytest

from needlepoint import storage
from needlepoint.messages.backup import BackupMessage
from needlepoint.messages.register import RegisterMessage
from needlepoint.messages.storage import StorageMessage
from needlepoint.presentation.register.backup_summaries import describe_directory_change
from needlepoint.presentation.register.case_report import build_case_reports
from needlepoint.register.backup.automatic_backups import load_automatic_backup_settings, start_automatic_backups
from needlepoint.register.backup.data_directory import change_data_directory, find_synchronization_service
from tests.message_checks import contains_message, raises_code

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs permission bits")


@pytest.fixture
def switch_user(monkeypatch, tmp_path):
    """Return a function that simulates logging in as a user, and returns that user's private data directory."""

    def set_user(user_name):
        monkeypatch.delenv("NEEDLEPOINT_HOME", raising=False)
        monkeypatch.setattr(storage, "user_data_path", lambda *_, **__: tmp_path / user_name)
        return tmp_path / user_name

    return set_user


def collect_permission_modes(directory):
    """Return the set of permission modes of `directory` and everything in it."""
    return {path.stat().st_mode & 0o777 for path in (directory, *directory.rglob("*"))}


@requires_posix
def test_default_directory_is_private(driver):
    driver.add_case("A")
    driver.add_case("B")
    driver.erase_patient(case_id="B")
    assert collect_permission_modes(driver.register.directory) == {0o600, 0o700}


def test_cases_move_from_private_to_common_directory(driver, create_driver, switch_user, public_directory):
    for user_name in ("ann", "bob"):
        private_directory = switch_user(user_name)
        case_key = driver.add_case(f"{user_name}-case")
        result = change_data_directory(public_directory if user_name == "ann" else public_directory / "Needlepoint")
        assert contains_message(describe_directory_change(result), BackupMessage.DATA_DIRECTORY_CHANGED, case_count=1)
        assert not create_driver(private_directory).contains_text(f"{user_name}-case")
    assert (
        driver.register.library.directory.parent
        == driver.register.directory
        == public_directory.resolve() / "Needlepoint"
    )
    assert driver.search_case_ids() == ["bob-case", "ann-case"]
    assert build_case_reports(driver.register, [case_key])[0].verdict
    assert change_data_directory(public_directory).merge is None
    assert change_data_directory(None).retained_directory == public_directory.resolve() / "Needlepoint"
    assert (driver.register.directory, len(driver.search_case_ids())) == (private_directory, 2)
    switch_user("ann")
    assert len(driver.search_case_ids()) == 2


@requires_posix
@pytest.mark.parametrize(("parent_mode", "expected"), [(0o755, {0o777, 0o666}), (0o770, {0o770, 0o660})])
def test_common_directory_permissions_depend_on_parent_mode(
    driver, switch_user, public_directory, parent_mode, expected
):
    switch_user("ann")
    public_directory.chmod(parent_mode)
    driver.add_case("A")
    change_data_directory(public_directory)
    driver.erase_patient(case_id="A")
    assert collect_permission_modes(driver.register.directory) == expected


def test_other_account_can_modify_common_directory(
    driver, create_driver, switch_user, public_directory, run_in_child, monkeypatch
):
    switch_user("ann")
    driver.add_case("A")
    change_data_directory(public_directory)
    other_driver = create_driver(driver.register.directory)
    monkeypatch.setenv("NEEDLEPOINT_HOME", str(public_directory))

    def modify_register():
        other_driver.add_case("B")
        other_driver.erase_patient(case_id="A")

    assert not run_in_child(modify_register, unprivileged=True)
    assert other_driver.search_case_ids() == ["B"]


def test_missing_common_directory_is_not_recreated(driver, switch_user, public_directory):
    switch_user("ann")
    change_data_directory(public_directory)
    shutil.rmtree(driver.register.directory)
    for operation in (driver.search_cases, lambda: driver.add_case("A")):
        with raises_code(StorageMessage.COMMON_DIRECTORY_UNREACHABLE, directory=driver.register.directory):
            operation()
    change_data_directory(None)
    driver.add_case("A")


def test_failed_directory_change_preserves_current_directory(driver, switch_user, public_directory):
    private_directory = switch_user("ann")
    driver.add_case("A")
    (public_directory / "Needlepoint").mkdir()
    (public_directory / "Needlepoint" / "letter.txt").touch()
    (storage.create_common_directory(private_directory.parent) / "cases.sqlite").write_bytes(b"rubbish" * 100)
    for location, message_code in (
        (public_directory, StorageMessage.COMMON_DIRECTORY_NOT_EMPTY),
        (private_directory, BackupMessage.DATA_DIRECTORY_PRIVATE),
        (private_directory.parent, RegisterMessage.REGISTER_DAMAGED),
    ):
        with raises_code(message_code):
            change_data_directory(location)
        assert (driver.register.directory, driver.search_case_ids()) == (private_directory, ["A"])


def test_environment_variable_overrides_common_directory(switch_user, public_directory, monkeypatch):
    private_directory = switch_user("ann")
    change_data_directory(public_directory)
    monkeypatch.setenv("NEEDLEPOINT_HOME", str(private_directory))
    assert storage.get_data_directory() == private_directory
    with raises_code(BackupMessage.DATA_DIRECTORY_FIXED, directory=private_directory):
        change_data_directory(None)


@pytest.mark.parametrize("file_system", ["nfs4", "cifs", "smbfs", "fuse.sshfs", "fuse.gvfsd-fuse"])
def test_network_file_system_is_rejected(driver, switch_user, public_directory, file_system):
    private_directory = switch_user("ann")
    with raises_code(BackupMessage.DATA_DIRECTORY_ON_NETWORK, directory=public_directory):
        change_data_directory(public_directory, file_system)
    assert (driver.register.directory, list(public_directory.iterdir())) == (private_directory, [])
    assert change_data_directory(public_directory, "ext4").is_shared


@pytest.mark.parametrize(
    ("relative_path", "service_name"),
    [
        ("OneDrive/Lab", "OneDrive"),
        ("OneDrive - St Anne's/Lab", "OneDrive"),
        ("Dropbox (Personal)", "Dropbox"),
        ("Library/Mobile Documents/com~apple~CloudDocs/Lab", "iCloud"),
        ("iCloudDrive", "iCloud"),
        ("Library/CloudStorage/GoogleDrive-ng@example.org/Lab", "Google Drive"),
        ("My Drive/Lab", "Google Drive"),
    ],
)
def test_synchronized_directory_is_rejected(driver, switch_user, public_directory, relative_path, service_name):
    private_directory = switch_user("ann")
    location = public_directory / relative_path
    location.mkdir(parents=True)
    with raises_code(BackupMessage.DATA_DIRECTORY_SYNCHRONIZED, service_name=service_name):
        change_data_directory(location, "ext4")
    assert (driver.register.directory, list(location.iterdir())) == (private_directory, [])


def test_renamed_synchronized_directory_is_recognized(public_directory, monkeypatch):
    (public_directory / ".dropbox").mkdir()  # The client's settings, as in a home directory.
    for name in ("Team", "Work", "Drive D"):
        (public_directory / name / "Lab").mkdir(parents=True)
    (public_directory / "Team" / ".dropbox").touch()
    monkeypatch.setenv("OneDriveCommercial", str(public_directory / "Work"))
    services = [find_synchronization_service(public_directory / name / "Lab") for name in ("Team", "Work", "Drive D")]
    assert services == ["Dropbox", "OneDrive", ""]


def test_damaged_case_is_not_left_behind(driver, switch_user, public_directory):
    private_directory = switch_user("ann")
    driver.add_case("a", comment="Zq-note")
    path = driver.register.file.path
    path.write_bytes(path.read_bytes().replace(b"Zq-note", b"Zq-nota"))
    with raises_code(BackupMessage.DATA_DIRECTORY_HAS_DAMAGED_CASES, case_ids=["a"]):
        change_data_directory(public_directory)
    assert (driver.register.directory, len(driver.load_cases())) == (private_directory, 1)


def test_automatic_backups_continue_in_new_directory(driver, switch_user, public_directory, tmp_path):
    switch_user("ann")
    start_automatic_backups(driver.register, tmp_path, None)
    change_data_directory(public_directory)
    assert load_automatic_backup_settings(driver.register).directory == str(tmp_path)
