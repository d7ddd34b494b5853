"""Per-user preferences that persist between launches."""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import MsgspecError, Struct, json, structs

from needlepoint.errors import InputError
from needlepoint.storage import create_directory, get_user_data_directory, write_atomically

MAX_RECENT_FILES = 8


class Preferences(Struct, frozen=True):
    """The contents of preferences.json. They are not essential, so read and write errors are ignored."""

    geometry: bytes = msgspec.field(name="geometry", default=b"")
    model: str = msgspec.field(name="model", default="")
    last_directory: str = msgspec.field(name="folder", default="")
    entered_by: str = msgspec.field(name="entered_by", default="")
    recent_paths: tuple[str, ...] = msgspec.field(name="recent", default=())


def load_preferences() -> Preferences:
    """Return the saved preferences, or the defaults if they cannot be read."""
    try:
        return json.decode((get_user_data_directory() / "preferences.json").read_bytes(), type=Preferences)
    except (OSError, MsgspecError):
        return Preferences()


def update_preferences(**changes: object) -> None:
    """Save `changes`, whose keywords are field names of `Preferences`."""
    current = load_preferences()
    updated = structs.replace(current, **changes)
    if updated != current:
        with suppress(InputError, UnicodeError):
            write_atomically(create_directory(get_user_data_directory()) / "preferences.json", json.encode(updated))


def add_recent_path(path: Path) -> None:
    """Move or insert `path` at the start of the list of recent training files."""
    update_preferences(
        recent_paths=tuple(dict.fromkeys([str(path.resolve()), *load_preferences().recent_paths]))[:MAX_RECENT_FILES]
    )
