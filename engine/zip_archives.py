"""Reading of untrusted ZIP archives in bounded memory: model files, held-out predictions and backups."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast

import msgspec

from needlepoint.errors import InputError
from needlepoint.messages.storage import StorageMessage
from needlepoint.storage import translate_os_errors

CHUNK_BYTES = 2**20
MAX_MEMBER_COUNT = 200_000
MAX_READ_BYTES = 160 * MAX_MEMBER_COUNT  # The central directory is the only read that can exceed CHUNK_BYTES.


@contextmanager
def translate_archive_errors(path: Path, file_kind: str = "model") -> Iterator[None]:
    """Convert every exception that a corrupt archive can cause to one `InputError` naming `file_kind`."""
    corruption_errors = (zipfile.BadZipFile, zlib.error, msgspec.MsgspecError, EOFError, RuntimeError, ArithmeticError)
    with translate_os_errors("open", path):
        try:
            yield
        except (*corruption_errors, AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(StorageMessage.ZIP_ARCHIVE_DAMAGED, file_name=path.name, file_kind=file_kind) from error


class _BoundedReader(io.BufferedReader):
    """A reader that rejects oversized reads, since `zipfile` reads a central directory of any size at once."""

    def read(self, size: int | None = -1) -> bytes:
        """Read up to `size` bytes. Raise `ValueError` if `size` exceeds `MAX_READ_BYTES`."""
        if size is not None and size > MAX_READ_BYTES:
            raise ValueError(f"size must be at most {MAX_READ_BYTES} bytes, got {size}")
        return super().read(size)


class _ManifestVersion(msgspec.Struct):
    """The format number, which every version of a manifest has."""

    format: int = msgspec.field(name="format")


class BoundedZipArchive:
    """An open ZIP archive whose members cannot decompress to more than their declared size."""

    def __init__(self, path: Path, file_kind: str, archive: zipfile.ZipFile) -> None:
        self.path = path
        self.file_kind = file_kind
        self._archive = archive

    def __len__(self) -> int:
        return len(self._archive.infolist())

    def __contains__(self, member_name: str) -> bool:
        return member_name in self._archive.namelist()

    @property
    def comment(self) -> bytes:
        """The comment of the whole archive."""
        return self._archive.comment

    def open_member(self, member_name: str, max_bytes: int) -> IO[bytes]:
        """Open a member. Raise `ValueError` if it exceeds `max_bytes` or uses an unsupported compression."""
        entry = self._archive.getinfo(member_name)
        if entry.file_size > max_bytes:
            raise ValueError(f"ZIP member {member_name!r}: file_size={entry.file_size} exceeds max_bytes={max_bytes}")
        # Deflate is the only compression that zipfile can decompress in chunks of bounded size.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(
                f"ZIP member {member_name!r}: compress_type must be ZIP_STORED or ZIP_DEFLATED, "
                f"got {entry.compress_type}"
            )
        return self._archive.open(entry)

    def iter_member_chunks(self, member_name: str, max_bytes: int) -> Iterator[bytes]:
        """Yield the content of a member of at most `max_bytes`, in chunks of `CHUNK_BYTES`."""
        with translate_archive_errors(self.path, self.file_kind), self.open_member(member_name, max_bytes) as member:
            yield from iter(lambda: member.read(CHUNK_BYTES), b"")

    def read_member(self, member_name: str, max_bytes: int) -> bytes:
        """Return the whole content of a member of at most `max_bytes`."""
        return b"".join(self.iter_member_chunks(member_name, max_bytes))

    def read_manifest(self, member_name: str, max_bytes: int, max_version: int) -> tuple[bytes, int]:
        """Return `(content, format_version)` of a JSON member. Raise `InputError` if newer than `max_version`."""
        content = self.read_member(member_name, max_bytes)
        version = msgspec.json.decode(content, type=_ManifestVersion).format
        if version > max_version:
            raise InputError(StorageMessage.ZIP_ARCHIVE_FORMAT_TOO_NEW, file_name=self.path.name)
        if version < 1:
            raise ValueError(f"ZIP member {member_name!r}: format must be from 1 to {max_version}, got {version}")
        return content, version


@contextmanager
def open_bounded_zip(
    path: Path, file_kind: str, max_bytes: int, source: IO[bytes] | None = None
) -> Iterator[BoundedZipArchive]:
    """Yield the archive at `path`. Raise `InputError` if it is corrupt or unpacks to more than `max_bytes`.

    With `source`, read that stream instead and leave it open. `path` then only names the archive in messages.
    """
    size_error = InputError(
        StorageMessage.ZIP_ARCHIVE_TOO_LARGE, file_name=path.name, file_kind=file_kind, limit_mb=max_bytes >> 20
    )
    with ExitStack() as stack:
        with translate_os_errors("open", path):
            if (source.seek(0, io.SEEK_END) if source else path.stat().st_size) > max_bytes:
                raise size_error
            stream = _BoundedReader(cast(io.RawIOBase, source) if source else io.FileIO(path))
        stack.callback(stream.detach if source else stream.close)
        with translate_archive_errors(path, file_kind):
            archive = zipfile.ZipFile(stream)
        if sum(entry.file_size for entry in archive.infolist()) > max_bytes:
            raise size_error
        yield BoundedZipArchive(path, file_kind, archive)
