"""The check of a register for damage, and the repair of what can be repaired without a backup."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext, ProgressEvent
from needlepoint.errors import InputError
from needlepoint.register.domain.case import Case
from needlepoint.register.erasure.tombstones import TombstoneIndex, apply_pending_erasures, load_erasures
from needlepoint.register.register import Register
from needlepoint.register.store.documents import DamagedRegisterError
from needlepoint.register.store.salvage import salvage_register
from needlepoint.register.store.verification import RowFindings, repair_rows, verify_rows, verify_structure
from needlepoint.storage import translate_os_errors

_BATCH_SIZE = 200  # Cases in each transaction, so that the check does not block a writer for long.
_CHECK_LOCK = threading.Lock()  # Two threads must not salvage one file.


@dataclass(frozen=True)
class IntegrityResult:
    """The damage that a register has after a check."""

    damaged_cases: tuple[Case, ...] = ()  # They count as withdrawn until a restore repairs them.
    damaged_photo_cases: tuple[Case, ...] = ()  # They lack an intact photo file. Their values are intact and in use.
    quarantine_path: Path | None = None  # The damaged file, if this check replaced it with a salvaged one.


def check_register(register: Register, job_context: JobContext = DEFAULT_JOB_CONTEXT) -> IntegrityResult:
    """Read the whole register, mark its damaged cases, and repair what can be derived again.

    If the file's structure is damaged, its readable rows are salvaged into a new file, and the damaged file is kept.
    Raises `DamagedRegisterError` if nothing can be used, or if the file was emptied or replaced by an older copy.
    `job_context` can cancel the check until a salvage starts.
    """
    with suppress(DamagedRegisterError):
        return _check_and_repair(register, job_context)
    with _CHECK_LOCK:
        try:  # Another thread may have salvaged the file meanwhile.
            return _check_and_repair(register, JobContext(cancel_event=job_context.cancel_event))
        except DamagedRegisterError as error:
            quarantine_path = salvage_register(register.file, error)
        is_deleted = _apply_erasures_after_salvage(register, quarantine_path)
        result = _check_and_repair(register, DEFAULT_JOB_CONTEXT)
    return IntegrityResult(result.damaged_cases, result.damaged_photo_cases, None if is_deleted else quarantine_path)


def _check_and_repair(register: Register, job_context: JobContext) -> IntegrityResult:
    """Verify and repair the rows in place. Raises `DamagedRegisterError` if the file must be salvaged."""
    with register.open_read_transaction() as store, store.interrupt_on_cancellation(job_context):
        numbers = verify_structure(store)
    register.file.verify_write_version()
    damaged_cases: list[Case] = []
    damaged_photo_cases: list[Case] = []
    boundaries = [None, *numbers[_BATCH_SIZE::_BATCH_SIZE], None]
    for batch_index, (start, stop) in enumerate(pairwise(boundaries)):
        job_context.emit_event(ProgressEvent(batch_index / len(boundaries), "Checking the register"))
        with register.open_read_transaction() as store:
            findings = verify_rows(store, start, stop)
        if findings.needs_repair:
            findings = _repair_range(register, start, stop) or findings
        damaged_cases += findings.damaged_cases
        damaged_photo_cases += findings.damaged_photo_cases
    return IntegrityResult(tuple(damaged_cases), tuple(damaged_photo_cases))


def _repair_range(register: Register, start: int | None, stop: int | None) -> RowFindings | None:
    """Repair the rows of a range of case numbers. Return None if the register cannot be written now."""
    try:
        with register.open_write_transaction() as store:
            findings = verify_rows(store, start, stop)
            repair_rows(store, findings)
    except DamagedRegisterError:
        raise
    except InputError:  # A read-only register can still be exported and backed up.
        return None
    return findings


def _apply_erasures_after_salvage(register: Register, quarantine_path: Path) -> bool:
    """Finish the erasures that damage interrupted. Return whether the damaged file held erased data and was deleted."""
    has_erased_data = False
    with suppress(InputError):  # The erasures stay pending.
        tombstones = TombstoneIndex(load_erasures(register))
        with register.open_read_transaction() as store:
            has_erased_data = bool(tombstones.find_erased_cases(store) or tombstones.find_redacted_cases(store))
        if has_erased_data:
            with translate_os_errors("delete", quarantine_path):
                quarantine_path.unlink()
        apply_pending_erasures(register)
    return has_erased_data and not quarantine_path.exists()
