"""The record types that the register stores, with their timestamps and identifiers."""

import datetime
import hashlib
import os
import time
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from needlepoint.errors import InputError
from needlepoint.messages.register import RegisterMessage
from needlepoint.table_io.dates import format_date
from needlepoint.table_io.labels import replace_invalid_unicode
from needlepoint.validation.bands import Band

MICROSECONDS_PER_DAY = 86_400 * 10**6
MAX_ID_LENGTH = 200
MAX_TEXT_LENGTH = 10_000
MAX_LETTERHEAD_LENGTH = 1000
HISTOLOGY, FOLLOW_UP = DIAGNOSIS_BASES = ("histology", "follow-up")
ModelId = Annotated[str, Meta(pattern=r"^[0-9a-f]{12}\Z")]
ShortId = Annotated[str, Meta(pattern=r"^[0-9a-f]{12}\Z")]  # The id of a field or of a measurement protocol.
Uid = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]
Digest = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
Timestamp = Annotated[int, Meta(ge=0, le=2**54)]  # Microseconds since the Unix epoch.
NonNegativeInt = Annotated[int, Meta(ge=0, le=2**40)]
CaseAttribute = Literal[
    "case_id",
    "patient_id",
    "name",
    "birth_date",
    "specimen_date",
    "organ",
    "site",
    "aspirator",
    "category",
    "diagnosis",
    "basis",
    "outcome_id",
    "template_id",
    "withdrawn",
    "review_reason",
]
MERGE_REVISION_SOURCE = "Changes from two computers"  # Stored as the `source` of a revision that a merge creates.
DATE_ATTRIBUTES: tuple[CaseAttribute, ...] = ("birth_date", "specimen_date")  # Stored in ISO format.


def get_current_timestamp() -> int:
    """Return the current time in microseconds since the Unix epoch."""
    return time.time_ns() // 1000


def to_local_datetime(timestamp: int) -> datetime.datetime:
    """Convert `timestamp` to a naive datetime in the local time zone."""
    return datetime.datetime.fromtimestamp(timestamp / 1e6)


def to_iso_date(timestamp: int) -> str:
    """Return the local date of `timestamp` in ISO format."""
    return to_local_datetime(timestamp).date().isoformat()


def format_timestamp(timestamp: int) -> str:
    """Format `timestamp` as a local date and time, to the minute."""
    return f"{format_date(to_iso_date(timestamp))} {to_local_datetime(timestamp):%H:%M}"


def generate_uid() -> str:
    """Generate a random 128-bit hexadecimal identifier, which identifies a record in every replica of the register."""
    return os.urandom(16).hex()


def derive_uid(*content: object) -> str:
    """Derive a uid by hashing `content`, so that every computer gets the same uid for the same content."""
    return hashlib.blake2b(msgspec.json.encode(content), digest_size=16).hexdigest()


def derive_move_origin(addition_uid: str) -> str:
    """Derive the `origin` of the revision that removed the data which the revision `addition_uid` added elsewhere."""
    return derive_uid("moved", addition_uid)


def validate_text_length(text: str, description: str, max_length: int = MAX_ID_LENGTH) -> str:
    """Return `text` stripped and safe to store.

    Raises `InputError`, which refers to the text as `description`, if it is longer than `max_length` characters.
    """
    text = text.strip()
    if len(text) > max_length:
        raise InputError(RegisterMessage.REGISTER_TEXT_TOO_LONG, description=description, max_length=max_length)
    return text if text.isascii() else replace_invalid_unicode(text)


def derive_short_id(*content: object) -> str:
    """Derive a 48-bit id from `content`. Field ids are short because every stored value repeats one."""
    return derive_uid(*content)[:12]


class PredictionRecord(Struct, frozen=True, omit_defaults=True, gc=False):
    """One model's output for one revision of a case, with the inputs that were scored."""

    model_id: ModelId = msgspec.field(name="model")
    band: Band = msgspec.field(name="band")
    # The text of every field that the model uses, by field id. An empty text is an input that was missing.
    inputs: dict[str, str] = msgspec.field(name="inputs", default_factory=dict)
    category: str = msgspec.field(name="category", default="")  # The cytology category at the time of scoring.
    probability: Annotated[float, Meta(ge=0, le=1)] | None = msgspec.field(name="probability", default=None)
    # Index of the most probable class.
    predicted_class: NonNegativeInt | None = msgspec.field(name="predicted_class", default=None)
    probabilities: tuple[float, ...] = msgspec.field(name="probabilities", default=())
    # Minimum and maximum probability over plausible values of the empty fields.
    probability_range: tuple[float, float] | None = msgspec.field(name="range", default=None)
    # Indices into model.form.fields whose input warnings the user confirmed.
    confirmed_fields: tuple[NonNegativeInt, ...] = msgspec.field(name="confirmed", default=())
    notes: str = msgspec.field(name="notes", default="")  # Messages of the input warnings, confirmed or not.


class PhotoRecord(Struct, frozen=True):
    """A reference to a photo of a case. The image and outline files are stored under their SHA-256 digests."""

    name: str = msgspec.field(name="name")
    image_digest: Digest = msgspec.field(name="image")
    outlines_digest: Digest = msgspec.field(name="outlines")
    fingerprint: str = msgspec.field(name="fingerprint", default="")  # Hash of the pixel data.
    microns_per_pixel: float = msgspec.field(name="microns", default=0.0)
    checked: bool = msgspec.field(name="checked", default=True)  # Whether a person reviewed the outlines.


class Revision(Struct, frozen=True, omit_defaults=True, gc=False):
    """One immutable change to a case.

    It contains only what changed, so that concurrent changes on two computers both survive a merge.

    `step` is a Lamport clock: one more than the highest step that the case had. It takes precedence over `time` in
    ordering revisions.
    """

    uid: Uid = msgspec.field(name="uid")
    time: Timestamp = msgspec.field(name="time")
    author: str = msgspec.field(name="author", default="")
    step: Timestamp = msgspec.field(name="step", default=0)
    changes: dict[CaseAttribute, str] = msgspec.field(name="changes", default_factory=dict)
    # The new text of each changed field, by field id. An empty text removes the value.
    values: dict[str, str] = msgspec.field(name="values", default_factory=dict)
    # For each changed protocol id, all the photos that the case now has under it.
    photo_sets: dict[str, tuple[PhotoRecord, ...]] = msgspec.field(name="photos", default_factory=dict)
    predictions: tuple[PredictionRecord, ...] = msgspec.field(name="predictions", default=())
    # Models whose earlier predictions were made from another case's data, and no longer count for this one.
    retracted_model_ids: tuple[ModelId, ...] = msgspec.field(name="retracted", default=())
    note: str = msgspec.field(name="note", default="")
    source: str = msgspec.field(name="source", default="")  # For example, the name of the imported file.
    # Digest of the imported row, used to recognise the row in later imports. See also `derive_move_origin`.
    origin: str = msgspec.field(name="origin", default="")
    # The key of the format 2 linked record that this revision was migrated from, unless that is the case's own key.
    # The `changes` of such a revision are history only.
    linked_key: str = msgspec.field(name="linked_key", default="")
    # If this revision moved data to another case: for each field id and protocol id, the step at which that data
    # entered this case. Earlier values and photos are the case's own.
    moved_since_steps: dict[str, Timestamp] = msgspec.field(name="moved_since", default_factory=dict)
    # Fields whose imported cell was invalid. A model that uses one gives no result until it has a value.
    rejected_field_ids: tuple[str, ...] = msgspec.field(name="rejected", default=())


class CaseHistory(Struct, frozen=True, gc=False):
    """A case in a backup. `key` is the uid of the revision that created the case."""

    key: Uid = msgspec.field(name="key")
    revisions: Annotated[tuple[Revision, ...], Meta(min_length=1)] = msgspec.field(name="revisions")


class LaboratorySettings(Struct, frozen=True, omit_defaults=True):
    """The laboratory's letterhead, logo and audit standards."""

    letterhead: str = msgspec.field(name="letterhead", default="")
    logo: bytes = msgspec.field(name="logo", default=b"")  # PNG data.
    # The laboratory's threshold for each audit indicator, by indicator key.
    standards: dict[str, float] = msgspec.field(name="standards", default_factory=dict)
