"""Changing the data directory, and transferring the cases, models and drafts to the new one."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.errors import InputError
from needlepoint.messages.backup import BackupMessage
from needlepoint.models.library import RESULTS_SUFFIX, ModelLibrary
from needlepoint.nuclei.scales import load_scales
from needlepoint.register.backup.automatic_backups import SETTINGS_FILE_NAME, try_copy_automatic_backup_settings
from needlepoint.register.backup.merging import MergeResult, MergeSource, merge_register
from needlepoint.register.backup.model_files import list_model_files
from needlepoint.register.domain.case import Case
from needlepoint.register.drafts import load_drafts, save_draft
from needlepoint.register.erasure.tombstones import load_erasures
from needlepoint.register.register import Register
from needlepoint.register.store.tables import RegisterStore
from needlepoint.storage import (
    create_common_directory,
    get_common_directory,
    get_directory_override,
    get_user_data_directory,
    is_common_directory,
    set_common_directory,
    translate_os_errors,
)

_UNC_PREFIX = "\\\\"  # On Windows, a mapped drive resolves to a UNC path.
_NETWORK_FILE_SYSTEM_PATTERN = re.compile(
    r"nfs4?|cifs|smb(3|fs)?|afpfs|afs|9p|ceph|(web)?dav(fs)?|fuse\.(sshfs|rclone|gluster|gvfs|kio).*"
)
# The names of the directories that each service synchronises, as in "OneDrive - Hospital" or "Dropbox (Personal)".
_SYNCHRONIZED_NAME_PATTERNS = {
    "OneDrive": r"onedrive( ?- ?.+)?",
    "Dropbox": r"dropbox( \(.+\)|-.+)?|.+ dropbox",
    "iCloud": r"icloud ?drive(-.+| \(.+\))?|mobile documents|com~apple~clouddocs",
    "Google Drive": r"google ?drive(-.+| \(.+\)| file stream)?|my drive( \(.+\))?|shared drives",
    "a cloud service": r"cloudstorage",  # Every file provider on macOS.
}
# The entries that each service keeps at the root of a synchronised directory, whatever its name.
_SYNCHRONIZED_MARKER_NAMES = {
    "OneDrive": (".849C9593-D756-4E56-8D6E-42412F2A707B",),
    "Dropbox": (".dropbox.cache",),
    "Google Drive": (".shortcut-targets-by-id", ".tmp.drivedownload", ".tmp.driveupload"),
}
_ONEDRIVE_VARIABLES = ("OneDrive", "OneDriveCommercial", "OneDriveConsumer")


@dataclass(frozen=True)
class DirectoryChangeResult:
    """The outcome of a change of data directory."""

    directory: Path
    is_shared: bool
    merge: MergeResult | None  # None if `directory` already was the data directory.
    retained_directory: Path | None  # The previous shared directory, which keeps its data.


def find_synchronization_service(directory: Path) -> str:
    """Return the name of the cloud service that synchronises `directory`, or an empty string."""
    resolved = directory.resolve()
    if any(resolved.is_relative_to(Path(root).resolve()) for root in filter(None, map(os.getenv, _ONEDRIVE_VARIABLES))):
        return "OneDrive"
    for service_name, pattern in _SYNCHRONIZED_NAME_PATTERNS.items():
        if any(re.fullmatch(pattern, part, re.IGNORECASE) for part in resolved.parts):
            return service_name
    for parent in (resolved, *resolved.parents):
        # In the home directory, .dropbox is a directory of settings. At a synchronised root it is a file.
        if os.path.isfile(parent / ".dropbox"):  # noqa: PTH113  Path.is_file raises for a forbidden directory.
            return "Dropbox"
        for service_name, marker_names in _SYNCHRONIZED_MARKER_NAMES.items():
            if any(os.access(parent / name, os.F_OK) for name in marker_names):
                return service_name
    return ""


def _validate_location(location: Path, file_system: str) -> None:
    """Raise `InputError` if `location` is on a network drive or is synchronised by a cloud service."""
    if str(location.resolve()).startswith(_UNC_PREFIX) or _NETWORK_FILE_SYSTEM_PATTERN.fullmatch(file_system.lower()):
        raise InputError(BackupMessage.DATA_DIRECTORY_ON_NETWORK, directory=location)
    if service_name := find_synchronization_service(location):
        raise InputError(BackupMessage.DATA_DIRECTORY_SYNCHRONIZED, directory=location, service_name=service_name)


def raise_if_directory_fixed() -> None:
    """Raise `InputError` if `NEEDLEPOINT_HOME` fixes the data directory."""
    if directory := get_directory_override():
        raise InputError(BackupMessage.DATA_DIRECTORY_FIXED, directory=directory)


def _open_register(directory: Path) -> Register:
    return Register(ModelLibrary(directory), directory)


def _iter_intact_cases(store: RegisterStore) -> Iterator[Case]:
    """Yield every case. Raises `InputError` at a damaged one, which could be neither moved nor repaired later."""
    for case in store.iter_cases():
        if case.is_damaged:
            case_ids = dict.fromkeys(damaged.case_id for damaged in (case, *store.iter_damaged_cases()))
            raise InputError(BackupMessage.DATA_DIRECTORY_HAS_DAMAGED_CASES, case_ids=list(case_ids))
        yield case


def _copy_register(source: Register, target: Register, job_context: JobContext) -> MergeResult:
    """Merge the models and cases of `source` into `target`, and move its drafts."""
    with source.open_read_transaction() as store:
        merge_source = MergeSource(
            catalog=store.catalog,
            laboratory=store.laboratory,
            erasures=load_erasures(source),
            primary_keys=store.map_primary_keys(key for key, _, _ in store.list_case_identifiers()),
            iter_cases=lambda: _iter_intact_cases(store),
            find_file=store.find_file,
            scales=load_scales(source.directory),
            model_files=list_model_files(source.library),
        )
        merge_result = merge_register(target, merge_source, job_context)
    try_copy_automatic_backup_settings(source, target)
    for name, draft in load_drafts(source).items():
        save_draft(target, name, draft)
        save_draft(source, name, None)
    return merge_result


def _remove_private_cases(source: Register, target: Register) -> None:
    """Delete the private register and per-case results after the transfer, because erasures would not reach them.

    Quarantined files are moved to `target`.
    """
    with translate_os_errors("remove", source.file.path):
        for path in source.file.list_quarantined_files():
            shutil.move(path, target.directory / path.name)
        for file in list_model_files(source.library):
            if file.suffix == RESULTS_SUFFIX and (target.library.directory / file.name).exists():
                (source.library.directory / file.name).unlink()
        (source.directory / SETTINGS_FILE_NAME).unlink(missing_ok=True)
    source.file.remove()


def change_data_directory(
    location: Path | None, file_system: str = "", job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> DirectoryChangeResult:
    """Switch to the shared directory at or inside `location`, or to the private directory if it is None.

    Models and cases are transferred. `file_system` is the operating system's name for the file system type of
    `location`.
    """
    if location:
        _validate_location(location, file_system)
    raise_if_directory_fixed()
    previous_directory = get_common_directory()
    private_directory = get_user_data_directory()
    if location and location.resolve().is_relative_to(private_directory.resolve()):
        raise InputError(BackupMessage.DATA_DIRECTORY_PRIVATE)
    shared_directory = create_common_directory(location.resolve()) if location else None
    if shared_directory == previous_directory:
        return DirectoryChangeResult(shared_directory or private_directory, bool(shared_directory), None, None)
    source = _open_register(previous_directory or private_directory)
    target = _open_register(shared_directory or private_directory)
    is_source_reachable = previous_directory is None or is_common_directory(previous_directory)
    merge_result = _copy_register(source, target, job_context) if is_source_reachable else MergeResult()
    set_common_directory(shared_directory)
    if is_source_reachable:  # Another window may have recorded a case during the first pass.
        late_count = _copy_register(source, target, DEFAULT_JOB_CONTEXT).added_count
        merge_result = replace(merge_result, added_count=merge_result.added_count + late_count)
    if previous_directory is None:
        _remove_private_cases(source, target)
    return DirectoryChangeResult(target.directory, bool(shared_directory), merge_result, previous_directory)
