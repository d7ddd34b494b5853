"""Drafts of unsaved cases, stored in the data directory so that they survive a crash and can be erased."""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from needlepoint.nuclei.case_measurements import PhotoMeasurements
from needlepoint.register.domain.records import derive_uid, generate_uid
from needlepoint.register.register import Register
from needlepoint.storage import create_directory, get_user_data_directory, translate_os_errors, write_atomically

IDENTIFIER_ATTRIBUTES = ("case_id", "patient_id", "name")
IdentifierValues = tuple[str, ...]  # One text for each of IDENTIFIER_ATTRIBUTES.
EntryKey = str | tuple[str]  # A `CaseInfo` attribute name, or a 1-tuple of a field's title.


class SavedEntry(Struct, frozen=True):
    """The key of the case that an entry was last saved as, with the ids of the values and photos that it had."""

    case_key: str = msgspec.field(name="case")
    field_ids: tuple[tuple[EntryKey, str], ...] = msgspec.field(name="fields")  # `(entry_key, field_id)` pairs.
    protocol_id: str = msgspec.field(name="protocol")


class Draft(Struct, frozen=True):
    """An unsaved case. Each of `entries` is `(entry_key, text, identifiers_at_entry, is_confirmed)`."""

    subject_id: str = msgspec.field(name="subject")  # The id of a template or of a model.
    entries: tuple[tuple[EntryKey, str, IdentifierValues, bool], ...] = msgspec.field(name="texts")
    photo_measurements: PhotoMeasurements | None = msgspec.field(name="measured", default=None)
    saved_entry: SavedEntry | None = msgspec.field(name="continues", default=None)
    cleared_keys: frozenset[EntryKey] = msgspec.field(name="cleared", default=frozenset())  # Emptied since that save.

    @property
    def all_identifiers(self) -> list[IdentifierValues]:
        """The draft's current identifiers, then every set of identifiers that one of its texts was entered under."""
        text_by_key = {entry_key: text for entry_key, text, _, _ in self.entries}
        return [
            tuple(text_by_key.get(attribute_name, "") for attribute_name in IDENTIFIER_ATTRIBUTES),
            *{identifiers for _, _, identifiers, _ in self.entries if identifiers},
        ]


def _get_login_key() -> str:
    """Return a short key that identifies the current operating system login."""
    return derive_uid(ascii(get_user_data_directory()))[:8]


def get_draft_path(register: Register, name: str) -> Path:
    """Return the file path of the draft called `name`."""
    return register.directory / "drafts" / f"{name}.json"


def generate_draft_name() -> str:
    """Generate a unique draft name for one window, prefixed with the login key."""
    return f"{_get_login_key()}-{generate_uid()[:8]}"


def load_drafts(register: Register, all_logins: bool = False) -> dict[str, Draft]:
    """Load the drafts of the current login, or of all logins, by name and newest first. Skip unreadable files."""
    drafts_by_time_and_name = {}
    pattern = get_draft_path(register, "*" if all_logins else f"{_get_login_key()}-*")
    for path in pattern.parent.glob(pattern.name):
        # Another window may have just deleted its draft.
        with suppress(OSError, msgspec.MsgspecError, UnicodeError):
            drafts_by_time_and_name[path.stat().st_mtime_ns, path.stem] = msgspec.json.decode(
                path.read_bytes(), type=Draft
            )
    return {
        name: drafts_by_time_and_name[modified_time, name]
        for modified_time, name in sorted(drafts_by_time_and_name, reverse=True)
    }


def save_draft(register: Register, name: str, draft: Draft | None) -> None:
    """Write `draft` under `name`, or delete that draft if `draft` is None."""
    path = get_draft_path(register, name)
    if draft:
        create_directory(path.parent)
        write_atomically(path, msgspec.json.encode(draft))
    else:
        with translate_os_errors("delete", path):
            path.unlink(missing_ok=True)
