"""Messages about the data directory, file operations and ZIP archives."""

from needlepoint.messages.code import MessageCode


class StorageMessage(MessageCode):
    """Errors from reading and writing files."""

    FILE_OPERATION_FAILED = "Could not {action} {file_name}: {reason}."
    COMMON_DIRECTORY_UNREACHABLE = (
        "The common data folder {directory} cannot be reached. Reconnect its drive, or choose another data folder."
    )
    COMMON_DIRECTORY_NOT_EMPTY = (
        "{directory} already holds other files, which must not be shared. Choose another place."
    )
    ZIP_ARCHIVE_DAMAGED = "{file_name} is damaged, has been altered, or is not a Needlepoint {file_kind}."
    ZIP_ARCHIVE_FORMAT_TOO_NEW = "{file_name} was saved by a newer Needlepoint. Update Needlepoint to open it."
    ZIP_ARCHIVE_TOO_LARGE = "{file_name} is larger than any Needlepoint {file_kind} ({limit_mb:,} MB unpacked)."
