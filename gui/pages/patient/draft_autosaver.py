"""Autosave of the Patient page's unsaved case."""

from collections.abc import Callable

from PySide6.QtCore import QLockFile, QObject, QTimer, Signal

from needlepoint.errors import InputError
from needlepoint.register import Draft, Register, generate_draft_name, get_draft_path, load_drafts, save_draft

AUTOSAVE_DELAY_MS = 400  # Delay between an edit and the write of its draft.


class DraftAutosaver(QObject):
    """Writes one window's draft to disk, and holds a lock file so that other windows do not resume it."""

    draft_erased = Signal()
    write_failed = Signal(object)

    def __init__(self, parent: QObject, register: Register, get_draft: Callable[[], Draft | None]) -> None:
        super().__init__(parent)
        self._register = register
        self._get_draft = get_draft
        self._draft_name = generate_draft_name()
        self._last_written_draft: Draft | None = None
        self._lock: QLockFile | None = None
        self._timer = QTimer(self, singleShot=True, interval=AUTOSAVE_DELAY_MS)
        self._timer.timeout.connect(self.write_draft)

    def _try_lock_draft(self, draft_name: str) -> bool:
        """Lock the draft `draft_name` and use it as this window's draft. Return False if it is already locked."""
        lock = QLockFile(str(get_draft_path(self._register, draft_name).with_suffix(".lock")))
        lock.setStaleLockTime(0)  # A lock is stale only if its process has exited.
        if is_locked := lock.tryLock(0):
            self._draft_name = draft_name
            self._lock = lock
        return is_locked

    def resume_draft(self) -> Draft | None:
        """Lock and return the newest draft left by a closed or crashed window, or None if there is none."""
        self._last_written_draft = next(
            (draft for draft_name, draft in load_drafts(self._register).items() if self._try_lock_draft(draft_name)),
            None,
        )
        return self._last_written_draft

    def schedule_write(self) -> None:
        """Write the draft after `AUTOSAVE_DELAY_MS`, unless a write is already scheduled."""
        if not self._timer.isActive():
            self._timer.start()

    def write_draft(self) -> bool:
        """Write the draft now if it changed. On failure, emit `write_failed` and return False.

        Emit `draft_erased` first if the previously written file no longer exists.
        """
        self._timer.stop()
        try:
            if self._last_written_draft and not get_draft_path(self._register, self._draft_name).exists():
                self._last_written_draft = None
                self.draft_erased.emit()
            draft = self._get_draft()
            if draft != self._last_written_draft:
                save_draft(self._register, self._draft_name, draft)
                self._last_written_draft = draft
        except InputError as error:
            self.write_failed.emit(error)
            return False
        if draft and not self._lock:
            self._try_lock_draft(self._draft_name)
        return True

    def release_lock(self) -> None:
        """Release the lock, so that another window can resume the draft."""
        if self._lock:
            self._lock.unlock()
        self._lock = None
