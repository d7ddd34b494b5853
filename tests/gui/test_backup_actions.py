"""Window tests of replacing a backup, and of automatic backups."""

import shutil

from PySide6.QtGui import QAction

from needlepoint.gui import dialogs
from needlepoint.gui.pages.cases.maintenance_actions import (
    BACKUP_DIRECTORY_OPTION,
    RETRY_BACKUP_OPTION,
    STOP_BACKUPS_OPTION,
)
from needlepoint.messages.backup import BackupMessage
from needlepoint.models.library import ModelLibrary
from needlepoint.prediction.case_info import CaseInfo
from needlepoint.register.backup.backup_file import create_backup
from needlepoint.register.case_entry import CaseEntry, save_entry
from needlepoint.register.domain import records
from needlepoint.register.register import Register
from tests.message_checks import contains_message

NO_PASSPHRASE = {"Back up without a passphrase": True}


def add_case(register, case_id):
    save_entry(register, CaseEntry(CaseInfo(case_id)), "Ng")


def test_backup_of_other_register_is_replaced_only_after_confirmation(
    window, prompt_stub, form_dialog_stub, wait_until_idle, tmp_path
):
    other_register = Register(ModelLibrary(tmp_path / "other"), tmp_path / "other")
    add_case(other_register, "A")
    path = create_backup(other_register, tmp_path / "good.npbackup", None).path
    content = path.read_bytes()
    window.navigate_to("Cases")
    for answer, is_retained in ((None, True), ("Replace it", False)):
        form_dialog_stub.answers = [NO_PASSPHRASE]
        prompt_stub.answers = [path, answer]
        window.cases.create_backup()
        wait_until_idle(window)
        assert contains_message(prompt_stub.prompts[-1], BackupMessage.BACKUP_OUTPUT_HAS_OTHER_CASES)
        assert (path.read_bytes() == content) == is_retained
    assert contains_message(window.cases.notice.text, BackupMessage.BACKUP_COMPLETED, case_count=0)


def test_automatic_backups_are_offered_run_report_failure_and_stop(
    window, prompt_stub, form_dialog_stub, wait_until_idle, tmp_path, monkeypatch
):
    notice = window.sidebar.reminder_notice
    directory = tmp_path / "backups"
    directory.mkdir()
    monkeypatch.setattr(dialogs, "ask_directory", lambda *_: directory)
    start_time = records.get_current_timestamp()

    def add_case_on_day(day):
        monkeypatch.setattr(records, "get_current_timestamp", lambda: start_time + day * records.MICROSECONDS_PER_DAY)
        add_case(window.register, f"day {day}")
        window.check_register()
        wait_until_idle(window)

    def click_notice(answer):
        prompt_stub.answers = [answer]
        window.sidebar.reminder_button.click()
        wait_until_idle(window)

    window.check_register()
    wait_until_idle(window)
    assert not notice.isVisible()
    add_case_on_day(0)
    assert notice.isVisible()
    assert notice.text == BackupMessage.AUTOMATIC_BACKUP_OFFER.render()
    form_dialog_stub.answers = [NO_PASSPHRASE]
    click_notice(BACKUP_DIRECTORY_OPTION)
    add_case_on_day(1)
    assert (len(list(directory.iterdir())), notice.isVisible()) == (2, False)
    shutil.rmtree(directory)
    add_case_on_day(2)
    assert notice.text == BackupMessage.AUTOMATIC_BACKUP_FAILED.render()
    directory.mkdir()
    click_notice(RETRY_BACKUP_OPTION)
    assert contains_message(prompt_stub.prompts[-1], BackupMessage.AUTOMATIC_BACKUP_DIRECTORY_MISSING)
    assert (len(list(directory.iterdir())), notice.isVisible()) == (1, False)
    prompt_stub.answers = [STOP_BACKUPS_OPTION]
    next(action for action in window.findChildren(QAction) if action.text() == "A&utomatic backups…").trigger()
    wait_until_idle(window)
    add_case_on_day(3)
    assert (len(list(directory.iterdir())), notice.isVisible()) == (1, False)
