"""Writing of backup files, which contain the register and the models."""

import datetime
import hashlib
import shutil
import tempfile
import time
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, TypeVar

import msgspec

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext, ProgressEvent
from needlepoint.errors import InputError
from needlepoint.messages.backup import BackupMessage
from needlepoint.models.model_file import MODEL_SUFFIX
from needlepoint.nuclei.scales import load_scales
from needlepoint.register.backup.encryption import BackupKey, generate_backup_key, open_encrypting_writer
from needlepoint.register.backup.manifest import (
    CASES_MEMBER,
    CHECKSUM_MEMBER,
    FORMAT_VERSION,
    MANIFEST_MEMBER,
    MAX_BACKUP_BYTES,
    MAX_RECORD_BYTES,
    BackupHeader,
    BackupManifest,
    ModelFileEntry,
    read_backup_header,
    write_backup_header,
)
from needlepoint.register.backup.model_files import list_installed_model_ids, list_model_files
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.records import derive_uid
from needlepoint.register.erasure.tombstones import TombstoneIndex, load_erasures
from needlepoint.register.integrity import check_register
from needlepoint.register.register import Register
from needlepoint.storage import open_atomic_writer, translate_os_errors
from needlepoint.zip_archives import MAX_MEMBER_COUNT

T = TypeVar("T")
BACKUP_SUFFIX = ".npbackup"
_V2_TEMP_DIRECTORY_PATTERN = "needlepoint-backup-*"
_PHOTO_BATCH_SIZE = 50  # Files per read transaction, so that a backup does not block writers for long.


class BackupOverwriteError(InputError):
    """The output file may hold something that the new backup lacks."""


@dataclass(frozen=True)
class BackupResult:
    """What a backup contains, and what it left out."""

    path: Path
    is_encrypted: bool
    header: BackupHeader
    case_count: int
    model_count: int
    damaged_case_ids: tuple[str, ...]  # Cases that were left out.
    damaged_photo_case_ids: tuple[str, ...]  # Cases of which a photo was left out.
    model_errors: tuple[str, ...]  # The message of each model file that was left out.

    @property
    def has_omissions(self) -> bool:
        """Whether anything was left out."""
        return bool(self.damaged_case_ids or self.damaged_photo_case_ids or self.model_errors)


def suggest_backup_stem() -> str:
    """Return the default file name, without suffix, for a backup made today."""
    return f"Needlepoint {datetime.date.today()}"


def iter_with_progress(items: Iterable[T], item_count: int, job_context: JobContext, stage: str) -> Iterator[T]:
    """Yield `items`, and report progress for `stage` every 200 items."""
    for index, item in enumerate(items):
        if index % 200 == 0:
            job_context.emit_event(ProgressEvent(index / max(1, item_count), stage))
        yield item


def remove_stale_temp_directories() -> None:
    """Delete the unencrypted temporary files that release 0.2 left if it was killed during a backup or a restore.

    Directories modified in the last hour are skipped, because they may still be in use.
    """
    for directory in Path(tempfile.gettempdir()).glob(_V2_TEMP_DIRECTORY_PATTERN):
        with suppress(OSError):
            if time.time() - directory.stat().st_mtime > 3600:
                shutil.rmtree(directory)


def _write_member(archive: zipfile.ZipFile, member_name: str, chunks: Iterable[bytes]) -> str:
    """Write `chunks` to `archive` as `member_name`, and return their SHA-256 hex digest."""
    digest = hashlib.sha256()
    with archive.open(member_name, "w", force_zip64=True) as member:
        for chunk in chunks:
            digest.update(chunk)
            member.write(chunk)
    return digest.hexdigest()


class _CaseEncoder:
    """Encodes cases as the lines of `CASES_MEMBER`, and collects what the rest of the backup needs of them."""

    def __init__(self, tombstones: TombstoneIndex) -> None:
        self._tombstones = tombstones
        self.case_count = 0
        self.last_case_key = ""
        self.damaged_case_ids: dict[str, str] = {}  # By case key.
        self.case_ids_by_digest: dict[str, str] = {}

    def _redact_case(self, case: Case) -> Case:
        return self._tombstones.redact_case(case) if self._tombstones and not case.is_damaged else case

    def iter_lines(self, cases: Iterable[Case]) -> Iterator[bytes]:
        """Yield a line for each of `cases` that is neither damaged nor covered by an unfinished erasure."""
        for case in map(self._redact_case, cases):
            if self._tombstones.is_case_erased(case):
                continue
            if case.is_damaged:
                self.damaged_case_ids[case.key] = case.case_id
                continue
            json_line = msgspec.json.encode(case.history) + b"\n"
            if len(json_line) > MAX_RECORD_BYTES:
                raise InputError(BackupMessage.BACKUP_CASE_TOO_LARGE, case_id=case.case_id)
            self.case_count += 1
            self.last_case_key = case.key
            self.case_ids_by_digest.update(dict.fromkeys(case.file_digests, case.case_id))
            yield json_line


def _write_photos(
    register: Register, archive: zipfile.ZipFile, case_ids_by_digest: Mapping[str, str], job_context: JobContext
) -> tuple[str, ...]:
    """Write the photo files to `archive`, and return the digests of those that have no intact copy."""
    omitted_digests = []
    digests = iter_with_progress(sorted(case_ids_by_digest), len(case_ids_by_digest), job_context, "Backing up photos")
    while batch := list(islice(digests, _PHOTO_BATCH_SIZE)):
        with register.open_read_transaction() as store:
            for digest in batch:
                job_context.raise_if_cancelled()
                content = store.find_file(digest)
                if content is None:
                    omitted_digests.append(digest)
                else:
                    archive.writestr(f"photos/{digest}", content, zipfile.ZIP_STORED)
    return tuple(omitted_digests)


def _write_model_files(
    register: Register, archive: zipfile.ZipFile, tombstones: TombstoneIndex, job_context: JobContext
) -> tuple[ModelFileEntry, ...]:
    entries = []
    for file in list_model_files(register.library):
        job_context.raise_if_cancelled()
        content = file.read_without_erased_rows(tombstones)
        if content is not None:
            entries.append(ModelFileEntry(file.model_id, file.suffix, hashlib.sha256(content).hexdigest()))
            archive.writestr(entries[-1].member_name, content)
    return tuple(entries)


def _write_archive(
    register: Register, stream: IO[bytes], path: Path, is_encrypted: bool, job_context: JobContext
) -> BackupResult:
    """Write the plaintext of a backup to `stream`. Raises `InputError` if it exceeds the size limits of a restore."""
    tombstones = TombstoneIndex(load_erasures(register))
    encoder = _CaseEncoder(tombstones)
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with register.open_read_transaction() as store:
            register_uid = store.register_uid
            transaction_count = store.transaction_count
            catalog = store.catalog
            laboratory = store.laboratory
            cases = iter_with_progress(store.iter_cases(), len(store), job_context, "Backing up")
            cases_sha256 = _write_member(archive, CASES_MEMBER, encoder.iter_lines(cases))
        omitted_digests = _write_photos(register, archive, encoder.case_ids_by_digest, job_context)
        manifest = BackupManifest(
            format=FORMAT_VERSION,
            case_count=encoder.case_count,
            cases_sha256=cases_sha256,
            catalog=catalog,
            files=_write_model_files(register, archive, tombstones, job_context),
            erasures=tuple(load_erasures(register)),
            laboratory=laboratory,
            scales=tuple(load_scales(register.directory)),
            omitted_digests=omitted_digests,
        )
        archive.writestr(CHECKSUM_MEMBER, _write_member(archive, MANIFEST_MEMBER, [msgspec.json.encode(manifest)]))
        model_ids = tuple(entry.id for entry in manifest.files if entry.suffix == MODEL_SUFFIX)
        damaged_items = sorted((*encoder.damaged_case_ids, *omitted_digests))
        header = BackupHeader(
            register_uid=register_uid,
            transaction_count=transaction_count,
            last_case_key=encoder.last_case_key,
            damage_digest=derive_uid(damaged_items) if damaged_items else "",
            model_ids=() if transaction_count else model_ids,
        )
        write_backup_header(archive, header)
        member_sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
    is_within_limits = (
        len(member_sizes) <= MAX_MEMBER_COUNT
        and sum(member_sizes.values()) <= MAX_BACKUP_BYTES
        and member_sizes[MANIFEST_MEMBER] <= MAX_RECORD_BYTES
    )
    if not is_within_limits:
        raise InputError(BackupMessage.BACKUP_REGISTER_TOO_LARGE)
    return BackupResult(
        path=path,
        is_encrypted=is_encrypted,
        header=header,
        case_count=encoder.case_count,
        model_count=len(model_ids),
        damaged_case_ids=tuple(encoder.damaged_case_ids.values()),
        damaged_photo_case_ids=tuple(sorted({encoder.case_ids_by_digest[digest] for digest in omitted_digests})),
        model_errors=tuple(register.library.list_models().error_messages),
    )


def is_earlier_backup(register: Register, header: BackupHeader) -> bool:
    """Return whether `header` describes an earlier state of `register`.

    A copy of the data directory has the same uid, so the backup's last case must also be present or erased.
    """
    if not (header.transaction_count or header.last_case_key):
        return set(header.model_ids) <= list_installed_model_ids(register.library)
    with register.open_read_transaction() as store:
        if header.register_uid != store.register_uid or header.transaction_count > store.transaction_count:
            return False
        if not header.last_case_key or store.map_keys_to_numbers([header.last_case_key]):
            return True
    return TombstoneIndex(load_erasures(register)).contains("entry", header.last_case_key)


def can_repair_damage(old_header: BackupHeader, new_header: BackupHeader) -> bool:
    """Return whether the backup with `old_header` may hold a case or a photo that the new one left out as damaged."""
    return new_header.damage_digest not in ("", old_header.damage_digest)


def _read_replaceable_header(register: Register, path: Path) -> BackupHeader | None:
    """Return the header of the earlier backup of `register` at `path`, or None if `path` is missing or empty.

    Raises `BackupOverwriteError` for any other file.
    """
    with translate_os_errors("save", path):
        if not (path.is_file() and path.stat().st_size):
            return None
    header = read_backup_header(path)
    if header is None:
        raise BackupOverwriteError(BackupMessage.BACKUP_OUTPUT_UNRECOGNIZED, file_name=path.name)
    if not is_earlier_backup(register, header):
        raise BackupOverwriteError(BackupMessage.BACKUP_OUTPUT_HAS_OTHER_CASES, file_name=path.name)
    return header


def write_backup(
    register: Register, path: Path, key: BackupKey | None, job_context: JobContext, overwrite: bool = False
) -> BackupResult:
    """Write a backup to `path` atomically, encrypted with `key` unless that is None. See `create_backup`."""
    register.validate_output_path(path)
    check_register(register, job_context)
    old_header = None if overwrite else _read_replaceable_header(register, path)
    with open_atomic_writer(path) as stream:
        if key is None:
            result = _write_archive(register, stream, path, False, job_context)
        else:
            with zipfile.ZipFile(stream, "w") as archive:
                with open_encrypting_writer(archive, key) as plaintext_stream:
                    result = _write_archive(register, plaintext_stream, path, True, job_context)
                write_backup_header(archive, result.header)
        if old_header and can_repair_damage(old_header, result.header):
            raise BackupOverwriteError(BackupMessage.BACKUP_OUTPUT_NEEDED_FOR_REPAIR, file_name=path.name)
    register.file.mark_backed_up(result.header.transaction_count)
    return result


def create_backup(
    register: Register,
    path: Path,
    passphrase: str | None,
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
    overwrite: bool = False,
) -> BackupResult:
    """Write a backup to `path` atomically. It is unencrypted only if `passphrase` is None.

    Unless `overwrite` is True, raises `BackupOverwriteError` if `path` exists and is not an earlier backup of this
    register, or is one that may be needed to repair it.
    """
    key = None if passphrase is None else generate_backup_key(passphrase)
    return write_backup(register, path, key, job_context, overwrite)
