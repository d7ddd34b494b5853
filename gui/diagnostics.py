"""Logs unexpected errors without patient data, and describes errors to the user."""

import platform
import traceback
from contextlib import closing, suppress
from pathlib import Path

from needlepoint import __version__
from needlepoint.errors import InputError
from needlepoint.messages.window import WindowMessage
from needlepoint.storage import create_directory, get_data_directory

MAX_LOG_BYTES = 1_000_000
LOG_BACKUP_COUNT = 1


def get_log_path() -> Path:
    """Return the path of the diagnostic log."""
    return get_data_directory() / "errors.log"


def _append_log_record(path: Path, message: str) -> None:
    """Append `message` with a timestamp to the log at `path`, rotating the file if it is full.

    The file is closed afterwards: it can be shared between logins, and Windows cannot rename an open file.
    """
    # Imported here because `logging.handlers` is not needed at start-up.
    import logging
    from logging.handlers import RotatingFileHandler

    class SilentFileHandler(RotatingFileHandler):
        """Ignores write errors. The base class prints them with their exception context, which can be patient data."""

        def handleError(self, record: logging.LogRecord) -> None:
            pass

    handler = SilentFileHandler(
        path, maxBytes=MAX_LOG_BYTES, backupCount=LOG_BACKUP_COUNT, encoding="utf-8", delay=True
    )
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s\n", datefmt="%Y-%m-%d %H:%M:%S"))
    with closing(handler):
        handler.handle(logging.makeLogRecord({"msg": message}))


def _log_error(error: BaseException) -> None:
    """Log the type and traceback locations of `error`, but not its message, which can contain patient data."""
    lines = [f"Needlepoint {__version__} on {platform.platform()}"]
    for frame, line_number in traceback.walk_tb(error.__traceback__):
        lines.append(f"  {frame.f_globals.get('__name__')}:{line_number} in {frame.f_code.co_qualname}")
    lines.append(type(error).__qualname__)
    with suppress(OSError, InputError):
        path = get_log_path()
        create_directory(path.parent)
        _append_log_record(path, "\n".join(lines))


def report_error(error: BaseException) -> str:
    """Return the message to show for `error`, and log the error unless it is an `InputError`."""
    if isinstance(error, InputError):
        return str(error)
    _log_error(error)
    if isinstance(error, MemoryError):
        return WindowMessage.OUT_OF_MEMORY_IN_WINDOW.render()
    return WindowMessage.UNEXPECTED_ERROR_LOGGED.render(error_type=type(error).__name__, log_path=get_log_path())
