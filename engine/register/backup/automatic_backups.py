"""Daily backups to a chosen directory. The passphrase is not stored: only a public key and the wrapped secret key."""

import threading
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.errors import InputError
from needlepoint.messages.backup import BackupMessage
from needlepoint.register.backup.backup_file import (
    BACKUP_SUFFIX,
    BackupResult,
    can_repair_damage,
    is_earlier_backup,
    write_backup,
)
from needlepoint.register.backup.encryption import BackupKey, generate_backup_key
from needlepoint.register.backup.manifest import BackupHeader, read_backup_header
from needlepoint.register.domain import records
from needlepoint.register.erasure.tombstones import list_erasure_file_names
from needlepoint.register.register import Register
from needlepoint.storage import create_directory, translate_os_errors, write_atomically

SETTINGS_FILE_NAME = "automatic-backups.json"
RETAINED_BACKUP_COUNT = 14
_FILE_NAME_PREFIX = "Needlepoint automatic "
_DUE_BACKUP_LOCK = threading.Lock()  # The background check and a retry must not both make the day's backup.


class AutomaticBackupSettings(Struct, frozen=True):
    """The content of `SETTINGS_FILE_NAME`, whose presence also records that automatic backups were offered."""

    directory: str = msgspec.field(name="directory", default="")  # Empty if automatic backups are off.
    key: BackupKey | None = msgspec.field(name="key", default=None)  # None for backups without a passphrase.
    last_backup_date: str = msgspec.field(name="last_date", default="")
    last_file_name: str = msgspec.field(name="last_file", default="")
    last_state_digest: str = msgspec.field(name="last_state", default="")  # See `_derive_state_digest`.


class _SettingsFile(Struct, frozen=True):
    """The settings with a checksum, because a damaged key would give backups that nobody can open."""

    settings: AutomaticBackupSettings = msgspec.field(name="settings")
    checksum: str = msgspec.field(name="checksum")


def load_automatic_backup_settings(register: Register) -> AutomaticBackupSettings | None:
    """Load the settings, or return None if none were ever saved. Raises `InputError` if they are damaged."""
    path = register.directory / SETTINGS_FILE_NAME
    with translate_os_errors("read", path):
        if not path.exists():
            return None
        content = path.read_bytes()
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        stored = msgspec.json.decode(content, type=_SettingsFile)
        if stored.checksum == records.derive_uid(stored.settings):
            return stored.settings
    raise InputError(BackupMessage.AUTOMATIC_BACKUP_SETTINGS_DAMAGED)


def _save_settings(register: Register, settings: AutomaticBackupSettings) -> None:
    content = msgspec.json.encode(_SettingsFile(settings, records.derive_uid(settings)))
    write_atomically(create_directory(register.directory) / SETTINGS_FILE_NAME, content)


def try_copy_automatic_backup_settings(source: Register, target: Register) -> None:
    """Give `target` the automatic backup settings of `source`, unless it has its own.

    An `InputError` from a failed read or write is suppressed, and leaves the settings of `target` unchanged.
    """
    with suppress(InputError):  # The window reports damaged settings, or offers automatic backups again.
        settings = load_automatic_backup_settings(source)
        if settings and not (load_automatic_backup_settings(target) or AutomaticBackupSettings()).directory:
            _save_settings(target, settings)


def should_offer_automatic_backups(register: Register) -> bool:
    """Return whether `register` has real cases, and automatic backups were never started or declined."""
    if load_automatic_backup_settings(register) is not None:
        return False
    with register.open_read_transaction() as store:
        return bool(store.fetch_scalar("SELECT EXISTS (SELECT 1 FROM cases WHERE NOT is_example)"))


def start_automatic_backups(
    register: Register, directory: Path, passphrase: str | None, job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> BackupResult:
    """Make a backup in `directory` now and, if that succeeds, one every day from now on."""
    key = None if passphrase is None else generate_backup_key(passphrase)
    settings = AutomaticBackupSettings(str(directory.resolve()), key)
    result, settings = _write_automatic_backup(register, settings, job_context)
    _save_settings(register, settings)
    return result


def stop_automatic_backups(register: Register) -> None:
    """Make no more automatic backups, and do not offer them again. Existing backups are kept."""
    _save_settings(register, AutomaticBackupSettings())


def _derive_state_digest(register: Register) -> str:
    """Return a digest that changes whenever the register, its erasures or its models do."""
    with register.open_read_transaction() as store:
        register_state = (store.register_uid, store.transaction_count)
    with translate_os_errors("read the folder", register.library.directory):
        model_files = [(ascii(path.name), path.stat().st_mtime_ns) for path in register.library.directory.glob("[!.]*")]
    return records.derive_uid(register_state, sorted(list_erasure_file_names(register)), sorted(model_files))


def _get_current_date() -> str:
    return records.to_iso_date(records.get_current_timestamp())


def _write_automatic_backup(
    register: Register, settings: AutomaticBackupSettings, job_context: JobContext
) -> tuple[BackupResult, AutomaticBackupSettings]:
    """Write a new backup and rotate the old ones. Return the result, and `settings` updated with it."""
    directory = Path(settings.directory)
    # It is never created: on the mount point of an absent drive, that would put the backups on the local disk.
    with translate_os_errors("open", directory):
        if not directory.is_dir():
            raise InputError(BackupMessage.AUTOMATIC_BACKUP_DIRECTORY_MISSING, directory=directory)
    date = _get_current_date()
    state_digest = _derive_state_digest(register)
    path = directory / f"{_FILE_NAME_PREFIX}{date} {records.generate_uid()[:6]}{BACKUP_SUFFIX}"
    result = write_backup(register, path, settings.key, job_context)
    _rotate_backups(register, result)
    return result, structs.replace(
        settings, last_backup_date=date, last_file_name=path.name, last_state_digest=state_digest
    )


def _rotate_backups(register: Register, newest: BackupResult) -> None:
    """Delete the oldest automatic backups beyond `RETAINED_BACKUP_COUNT`, of those that `newest` makes redundant."""
    redundant: list[tuple[BackupHeader, Path]] = []
    for path in newest.path.parent.glob(f"{_FILE_NAME_PREFIX}*{BACKUP_SUFFIX}"):
        header = read_backup_header(path) if path != newest.path else None
        if header is None or header.register_uid != newest.header.register_uid:
            continue
        if is_earlier_backup(register, header) and not can_repair_damage(header, newest.header):
            redundant.append((header, path))
    # The order does not depend on the clock, which may have been wrong.
    redundant.sort(key=lambda entry: (entry[0].transaction_count, entry[1].name), reverse=True)
    for _, path in redundant[RETAINED_BACKUP_COUNT - 1 :]:
        with suppress(OSError):  # The next rotation tries again.
            path.unlink()


def run_due_automatic_backup(register: Register, job_context: JobContext = DEFAULT_JOB_CONTEXT) -> BackupResult | None:
    """Make today's automatic backup, or return None if they are off, it exists, or nothing has changed since the last.

    Raises `InputError` if it fails. It then stays due.
    """
    with _DUE_BACKUP_LOCK:
        return _write_backup_if_due(register, job_context)


def _write_backup_if_due(register: Register, job_context: JobContext) -> BackupResult | None:
    settings = load_automatic_backup_settings(register)
    if not (settings and settings.directory) or settings.last_backup_date == _get_current_date():
        return None
    is_unchanged = settings.last_state_digest == _derive_state_digest(register)
    with suppress(OSError):
        if is_unchanged and Path(settings.directory, settings.last_file_name).exists():
            return None
    result, updated_settings = _write_automatic_backup(register, settings, job_context)
    if load_automatic_backup_settings(register) == settings:  # The user may have changed them meanwhile.
        _save_settings(register, updated_settings)
    return result
