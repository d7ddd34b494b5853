"""The record type for notes, warnings and blocking problems about the user's input."""

import msgspec
from msgspec import Struct


class Finding(Struct, frozen=True):
    """A note, warning or blocking problem about a table, with a stable `code` and a `message` for the user.

    A message can quote cell contents, so only `code` may be stored in a model file.
    """

    code: str = msgspec.field(name="code")
    message: str = msgspec.field(name="message")
    level: str = msgspec.field(name="level", default="note")  # "note", "warning", or "stop" if it prevents training.
