"""Passphrase encryption of backups in the age format.

The passphrase mode of pyrage cannot stream, and a backup with photos may not fit in memory. An encrypted backup is
therefore a ZIP of two age files: a key encrypted with the passphrase, and the backup encrypted with that key. `age -d
-i key.age backup.age` decrypts it.
"""

import os
import tempfile
import unicodedata
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar, cast

import msgspec

from needlepoint.concurrency.job_context import JobContext
from needlepoint.errors import InputError
from needlepoint.messages.backup import BackupMessage
from needlepoint.register.backup.manifest import MAX_BACKUP_BYTES
from needlepoint.storage import translate_os_errors
from needlepoint.zip_archives import open_bounded_zip, translate_archive_errors

T = TypeVar("T")
KEY_MEMBER = "key.age"
CONTENT_MEMBER = "backup.age"
MIN_PASSPHRASE_LENGTH = 8
_MAX_KEY_BYTES = 4096


class PassphraseError(InputError):
    """The passphrase of an encrypted backup is missing or incorrect."""


class BackupKey(msgspec.Struct, frozen=True):
    """What is needed to encrypt a backup. It can be stored, because it decrypts nothing without the passphrase."""

    recipient: str = msgspec.field(name="recipient")  # The age public key.
    wrapped_key: bytes = msgspec.field(name="wrapped_key")  # The age secret key, encrypted with the passphrase.


class _SequentialWriter:
    """A stream that cannot seek and that keeps the exception of a failed write, whose type pyrage discards."""

    def __init__(self, stream: IO[bytes], before_write: Callable[[], object] = lambda: None) -> None:
        self._stream = stream
        self._before_write = before_write
        self.error: BaseException | None = None

    def write(self, content: bytes) -> int:
        try:
            self._before_write()
            return self._stream.write(content)
        except BaseException as error:
            self.error = error
            raise

    def flush(self) -> None:
        """Do nothing: the owner of the underlying stream flushes it."""


def validate_passphrase(passphrase: str) -> None:
    """Raise `InputError` if `passphrase` is shorter than `MIN_PASSPHRASE_LENGTH`."""
    if len(passphrase) < MIN_PASSPHRASE_LENGTH:
        raise InputError(BackupMessage.PASSPHRASE_TOO_SHORT, min_length=MIN_PASSPHRASE_LENGTH)


def is_encrypted(path: Path) -> bool:
    """Return whether the backup at `path` needs a passphrase."""
    with open_bounded_zip(path, "backup", MAX_BACKUP_BYTES) as archive:
        return KEY_MEMBER in archive


def _run_isolated(operation: Callable[..., T], passphrase: str, *arguments: object) -> T:
    """Run `operation` in a subprocess, because pyrage's scrypt holds the GIL for seconds and would freeze the GUI."""
    from needlepoint.concurrency.workers import run_in_subprocess

    try:
        return run_in_subprocess(operation, unicodedata.normalize("NFC", passphrase), *arguments)
    except BrokenExecutor as error:
        raise InputError(BackupMessage.PASSPHRASE_OUT_OF_MEMORY) from error


def _generate_wrapped_key(passphrase: str) -> BackupKey:
    import pyrage

    identity = pyrage.x25519.Identity.generate()
    return BackupKey(str(identity.to_public()), pyrage.passphrase.encrypt(f"{identity}\n".encode(), passphrase))


def _unwrap_key(passphrase: str, wrapped_key: bytes, file_name: str) -> bytes:
    import pyrage

    try:
        return pyrage.passphrase.decrypt(wrapped_key, passphrase)
    except pyrage.DecryptError as error:
        # age calibrates the scrypt work factor on the encrypting computer.
        if "Excessive work" in str(error):
            raise InputError(BackupMessage.DECRYPTION_TOO_SLOW, file_name=file_name) from None
        raise PassphraseError(BackupMessage.PASSPHRASE_INCORRECT, file_name=file_name) from None


def generate_backup_key(passphrase: str) -> BackupKey:
    """Generate a key that `passphrase` unlocks. Raises `InputError` if `passphrase` is too short."""
    validate_passphrase(passphrase)
    return _run_isolated(_generate_wrapped_key, passphrase)


def _encrypt_pipe(read_descriptor: int, archive: zipfile.ZipFile, key: BackupKey) -> None:
    """Encrypt everything that arrives on `read_descriptor` to `archive`, and close the descriptor."""
    with os.fdopen(read_descriptor, "rb") as plaintext, archive.open(CONTENT_MEMBER, "w", force_zip64=True) as member:
        import pyrage

        writer = _SequentialWriter(member)
        try:
            pyrage.encrypt_io(plaintext, writer, [pyrage.x25519.Recipient.from_str(key.recipient)])
        except (pyrage.EncryptError, OSError) as error:
            raise writer.error or OSError(str(error)) from error


@contextmanager
def open_encrypting_writer(archive: zipfile.ZipFile, key: BackupKey) -> Iterator[IO[bytes]]:
    """Yield a stream whose content is encrypted with `key` into `archive`. No plaintext reaches the disk.

    pyrage can only read its input, so it runs on a second thread at the other end of a pipe.
    """
    archive.writestr(KEY_MEMBER, key.wrapped_key)
    read_descriptor, write_descriptor = os.pipe()
    with ThreadPoolExecutor(1) as executor:
        encryption = executor.submit(_encrypt_pipe, read_descriptor, archive, key)
        pipe = os.fdopen(write_descriptor, "wb")
        writer = _SequentialWriter(pipe)
        try:
            yield cast(IO[bytes], writer)
        except OSError:
            if writer.error:  # The pipe is broken because the encryption failed, so its exception is the cause.
                encryption.result()
            raise
        finally:
            with suppress(OSError):
                pipe.close()
        encryption.result()


@contextmanager
def open_decrypted_backup(path: Path, passphrase: str, job_context: JobContext) -> Iterator[IO[bytes]]:
    """Yield the plaintext of the backup at `path`. Raises `PassphraseError` if `passphrase` is wrong.

    The plaintext is in an anonymous temporary file, which the operating system deletes even if this process is killed.
    """
    import pyrage

    with translate_os_errors("open", path):
        plaintext = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        with open_bounded_zip(path, "backup", MAX_BACKUP_BYTES) as archive, translate_archive_errors(path, "backup"):
            wrapped_key = archive.read_member(KEY_MEMBER, _MAX_KEY_BYTES)
            secret_key = _run_isolated(_unwrap_key, passphrase, wrapped_key, path.name)
            writer = _SequentialWriter(plaintext, job_context.raise_if_cancelled)
            try:
                with archive.open_member(CONTENT_MEMBER, MAX_BACKUP_BYTES) as member:
                    pyrage.decrypt_io(member, writer, [pyrage.x25519.Identity.from_str(secret_key.decode().strip())])
            except (pyrage.DecryptError, pyrage.IdentityError, OSError) as error:
                raise writer.error or ValueError(
                    f"ZIP member {CONTENT_MEMBER!r} cannot be decrypted with the key in {KEY_MEMBER!r}"
                ) from error
            plaintext.flush()
        yield plaintext
    finally:
        with suppress(OSError):  # After a failed write, closing would fail again.
            plaintext.close()
