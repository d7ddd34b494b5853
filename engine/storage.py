"""Location of the data directory, file permissions, and atomic writes.

A common directory is a data directory that several operating system accounts share.
"""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_data_path

from needlepoint.errors import InputError
from needlepoint.messages.storage import StorageMessage

POINTER_FILE_NAME = "data-folder.txt"  # In the user data directory. It contains the path of the common directory.
COMMON_MARKER_FILE_NAME = "common-folder.txt"  # Its presence marks a directory as common.


def get_directory_override() -> Path | None:
    """Return the directory in the NEEDLEPOINT_HOME environment variable, or None if it is not set."""
    directory = os.environ.get("NEEDLEPOINT_HOME")
    return Path(directory) if directory else None


def get_user_data_directory() -> Path:
    """Return the private data directory of the current account."""
    return get_directory_override() or user_data_path("Needlepoint", appauthor=False)


def get_common_directory() -> Path | None:
    """Return the common directory that this account uses, or None if it has none or NEEDLEPOINT_HOME is set."""
    pointer_path = get_user_data_directory() / POINTER_FILE_NAME
    with translate_os_errors("read", pointer_path):
        if get_directory_override() or not pointer_path.exists():
            return None
        return Path(os.fsdecode(pointer_path.read_bytes().rstrip(b"\r\n")))


def get_data_directory() -> Path:
    """Return the directory of the models and the register: the common one if set, else the private one."""
    return get_common_directory() or get_user_data_directory()


def set_common_directory(directory: Path | None) -> None:
    """Make the common `directory` this account's data directory. None reverts to the private directory."""
    pointer_path = get_user_data_directory() / POINTER_FILE_NAME
    if directory:
        create_directory(pointer_path.parent)
        write_atomically(pointer_path, os.fsencode(directory))
    else:
        with translate_os_errors("remove", pointer_path):
            pointer_path.unlink(missing_ok=True)


def check_path_reachable(path: Path) -> None:
    """Raise `InputError` if `path` is inside a common directory that is unavailable.

    This prevents an empty data directory from being created at the same location.
    """
    common_directory = get_common_directory()
    if common_directory and path.is_relative_to(common_directory) and not is_common_directory(common_directory):
        raise InputError(StorageMessage.COMMON_DIRECTORY_UNREACHABLE, directory=common_directory)


@contextmanager
def translate_os_errors(action: str, path: Path) -> Iterator[None]:
    """Convert `OSError` to an `InputError` that names `action` (a verb phrase), the file and the cause."""
    try:
        yield
    except OSError as error:
        reason = (error.strerror or str(error)).lower()
        raise InputError(
            StorageMessage.FILE_OPERATION_FAILED, action=action, file_name=path.name, reason=reason
        ) from error


def is_common_directory(directory: Path) -> bool:
    """Return True if `directory` contains the marker file of a common directory."""
    return os.access(directory / COMMON_MARKER_FILE_NAME, os.F_OK)


def _get_common_directory_mode(path: Path) -> int | None:
    """Return the permission bits of the common directory among the three nearest parents of `path`, or None."""
    return next(
        (stat.S_IMODE(directory.stat().st_mode) for directory in path.parents[:3] if is_common_directory(directory)),
        None,
    )


def _apply_common_permissions(path: Path) -> None:
    """Give `path` the permissions of its common directory, if it is in one. Files get no execute bits."""
    mode = _get_common_directory_mode(path)
    if mode is not None:
        path.chmod(mode if path.is_dir() else mode & 0o666)


def create_directory(directory: Path) -> Path:
    """Create `directory` and its missing parents, and return it. Outside a common directory the mode is 0o700."""
    check_path_reachable(directory)
    with translate_os_errors("create the folder", directory):
        for path in (*reversed(directory.parents), directory):
            if not path.is_dir():
                path.mkdir(mode=_get_common_directory_mode(path) or 0o700, exist_ok=True)
                _apply_common_permissions(path)
    return directory


def create_common_directory(parent_directory: Path) -> Path:
    """Return `parent_directory` if it is a common directory, or else its common subdirectory "Needlepoint".

    The subdirectory is created if necessary. Access is limited to the group of `parent_directory` if that is
    group-writable but not world-writable, and is otherwise open to every account. Raise `InputError` if the
    subdirectory already contains other files.
    """
    directory = parent_directory if is_common_directory(parent_directory) else parent_directory / "Needlepoint"
    if not is_common_directory(directory):
        with translate_os_errors("create the folder", directory):
            directory.mkdir(exist_ok=True)
            if any(directory.iterdir()):
                raise InputError(StorageMessage.COMMON_DIRECTORY_NOT_EMPTY, directory=directory)
            parent_status = parent_directory.stat()
            is_group_only = parent_status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) == stat.S_IWGRP
            if is_group_only and hasattr(os, "chown"):
                os.chown(directory, -1, parent_status.st_gid)
            directory.chmod(0o2770 if is_group_only else 0o777)
            (directory / COMMON_MARKER_FILE_NAME).write_text(
                "Needlepoint shares this folder between logins. Keep this file.\n"
            )
            _apply_common_permissions(directory / COMMON_MARKER_FILE_NAME)
    return directory


def create_empty_file(path: Path) -> None:
    """Create an empty file at `path` unless one exists. Outside a common directory the mode is 0o600."""
    with translate_os_errors("create", path):
        if not path.exists():
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
            _apply_common_permissions(path)


def _sync_to_disk(file_descriptor: int) -> None:
    """Flush the file's data to the storage device."""
    os.fsync(file_descriptor)
    if sys.platform == "darwin":  # On macOS, fsync does not flush the drive's cache.
        import fcntl

        with suppress(OSError):  # Some file systems do not support F_FULLFSYNC.
            fcntl.fcntl(file_descriptor, fcntl.F_FULLFSYNC)


@contextmanager
def open_atomic_writer(path: Path) -> Iterator[BinaryIO]:
    """Yield a stream to a temporary file that replaces `path` when the block ends without an exception.

    `path` therefore has either its old content or the complete new content. Outside a common directory the mode is
    0o600.
    """
    with translate_os_errors("save", path):
        # Avoid mkstemp: on Windows it retries for hours in a directory that denies writing.
        temporary_path = path.with_name(f".needlepoint-{os.urandom(8).hex()}.part")
        file_descriptor = os.open(
            temporary_path, os.O_CREAT | os.O_EXCL | os.O_WRONLY | getattr(os, "O_BINARY", 0), 0o600
        )
        try:
            with os.fdopen(file_descriptor, "wb") as stream:
                yield stream
                stream.flush()
                _sync_to_disk(stream.fileno())
            _apply_common_permissions(temporary_path)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    """Replace the file at `path` with `content`, or leave it unchanged on failure."""
    with open_atomic_writer(path) as stream:
        stream.write(content)
