"""The background checks of the register, and its automatic backups. Slow modules are imported inside the jobs."""

from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial

from PySide6.QtCore import QObject, Signal

from needlepoint.concurrency.job_context import JobContext
from needlepoint.errors import InputError
from needlepoint.gui.diagnostics import report_error
from needlepoint.gui.worker import Worker
from needlepoint.messages.backup import BackupMessage
from needlepoint.messages.window import WindowMessage
from needlepoint.register import DamagedRegisterError, Register


class ReminderAction(Enum):
    """What the button of a reminder starts."""

    BACK_UP = auto()
    RESTORE = auto()
    CONFIGURE_BACKUPS = auto()


@dataclass(frozen=True)
class Reminder:
    """The content of the sidebar's reminder, which is hidden if `text` is empty."""

    text: str = ""
    level: str = "warning"
    button_text: str = "Back up…"
    action: ReminderAction = ReminderAction.BACK_UP


@dataclass(frozen=True)
class _RegisterStatus:
    """The result of one check."""

    is_unusable: bool = False
    days_without_backup: int = 0
    damaged_case_count: int = 0
    should_offer_backups: bool = False
    damage_description: str = ""  # Only a full check sets it.


def _read_register_status(register: Register, is_full_check: bool, job_context: JobContext) -> _RegisterStatus:
    """Check `register`. With `is_full_check`, also read all of it for damage, and finish any pending erasures."""
    from needlepoint.presentation.register.damage_summary import describe_damage
    from needlepoint.register import (
        CaseFilter,
        CaseSearch,
        apply_pending_erasures,
        check_register,
        purge_erased_results,
        remove_stale_temp_directories,
        search_cases,
        should_offer_automatic_backups,
    )

    remove_stale_temp_directories()
    damage_description = ""
    if is_full_check:
        damage_description = describe_damage(check_register(register, job_context))
        with suppress(InputError):  # The Cases page reports the error.
            apply_pending_erasures(register)
            purge_erased_results(register)
    should_offer_backups = False
    with suppress(InputError):  # The automatic backup reports damaged settings.
        should_offer_backups = should_offer_automatic_backups(register)
    return _RegisterStatus(
        days_without_backup=register.count_days_without_backup(),
        damaged_case_count=search_cases(register, CaseSearch(case_filter=CaseFilter.DAMAGED)).match_count,
        should_offer_backups=should_offer_backups,
        damage_description=damage_description,
    )


def _run_automatic_backup(register: Register, job_context: JobContext) -> bool:
    """Make the automatic backup if it is due, and return whether one was made."""
    from needlepoint.register import run_due_automatic_backup

    return run_due_automatic_backup(register, job_context) is not None


class RegisterMonitor(QObject):
    """Checks the register on request, then makes the automatic backup if it is due."""

    reminder_changed = Signal(object)  # Carries a `Reminder`.
    damage_found = Signal(str)  # Carries a message that names the damaged cases. The other cases are usable.
    register_unusable = Signal(object)  # Carries a `DamagedRegisterError`.

    def __init__(self, parent: QObject, register: Register) -> None:
        super().__init__(parent)
        self._register = register
        self._check_worker = Worker(self, is_low_priority=True)
        self._backup_worker = Worker(self)
        self._status = _RegisterStatus()
        self._is_check_pending = False
        self._is_full_check_pending = False
        self.backup_failure_reason = ""

    @property
    def reminder(self) -> Reminder:
        """The most urgent reminder."""
        status = self._status
        if status.is_unusable:
            return Reminder(WindowMessage.SIDEBAR_REGISTER_DAMAGED.render(), "stop", "Restore…", ReminderAction.RESTORE)
        if self.backup_failure_reason:
            text = BackupMessage.AUTOMATIC_BACKUP_FAILED.render()
            return Reminder(text, "stop", "Details…", ReminderAction.CONFIGURE_BACKUPS)
        if status.days_without_backup:
            return Reminder(WindowMessage.SIDEBAR_BACKUP_OVERDUE.render(day_count=status.days_without_backup))
        if status.damaged_case_count:
            text = WindowMessage.SIDEBAR_CASES_DAMAGED.render(case_count=status.damaged_case_count)
            return Reminder(text, "stop", "Restore…", ReminderAction.RESTORE)
        if status.should_offer_backups:
            text = BackupMessage.AUTOMATIC_BACKUP_OFFER.render()
            return Reminder(text, "note", "Set up…", ReminderAction.CONFIGURE_BACKUPS)
        return Reminder()

    def request_check(self, is_full_check: bool = False) -> None:
        """Start a check, or queue one after the running check."""
        self._is_check_pending = True
        self._is_full_check_pending |= is_full_check
        self._start_pending_check()

    def _start_pending_check(self) -> None:
        if self._check_worker.is_busy or not self._is_check_pending:
            return
        is_full_check = self._is_full_check_pending or self._status.is_unusable
        self._is_check_pending = False
        self._is_full_check_pending = False
        self._check_worker.start_job(
            partial(_read_register_status, self._register, is_full_check),
            self._on_checked,
            partial(self._on_check_failed, is_full_check),
        )

    def _on_checked(self, status: _RegisterStatus) -> None:
        self._status = status
        self.reminder_changed.emit(self.reminder)
        if status.damage_description:
            self.damage_found.emit(status.damage_description)
        if not self._backup_worker.is_busy:
            self._backup_worker.start_job(
                partial(_run_automatic_backup, self._register), self._on_backup_finished, self._on_backup_failed
            )
        self._start_pending_check()

    def _on_check_failed(self, was_full_check: bool, error: BaseException) -> None:
        if isinstance(error, DamagedRegisterError) and was_full_check:
            self._status = replace(self._status, is_unusable=True)
            self.reminder_changed.emit(self.reminder)
            self.register_unusable.emit(error)
        elif isinstance(error, DamagedRegisterError):  # A full check may be able to repair it.
            self.request_check(is_full_check=True)
        else:  # The register was busy or unreadable, so the next check must do what this one could not.
            self._is_full_check_pending |= was_full_check
        self._start_pending_check()

    def _on_backup_finished(self, is_written: bool) -> None:
        self.backup_failure_reason = ""
        self.reminder_changed.emit(self.reminder)
        if is_written:
            self.request_check()

    def _on_backup_failed(self, error: BaseException) -> None:
        self.backup_failure_reason = report_error(error)
        self.reminder_changed.emit(self.reminder)
