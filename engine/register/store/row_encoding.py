"""The checksummed encodings of the rows of `revisions` and `documents`."""

import zlib

import msgspec

from needlepoint.register.domain.records import Revision

_CHECKSUM_BYTES = 4
_KEY_BYTES = 32
_decode_revision = msgspec.json.Decoder(Revision).decode


class StateRecord(msgspec.Struct, frozen=True):
    """The checksummed copy of the format version and the `state` table. It tells damage from a newer or older file."""

    format_version: int = msgspec.field(name="format_version")
    register_uid: str = msgspec.field(name="register_uid")
    transaction_count: int = msgspec.field(name="transaction_count")
    case_count: int = msgspec.field(name="case_count")


def add_checksum(payload: bytes) -> bytes:
    """Prefix `payload` with its CRC-32."""
    return zlib.crc32(payload).to_bytes(_CHECKSUM_BYTES) + payload


def verify_checksum(content: bytes | None) -> bytes | None:
    """Return the payload of a checksummed row, or None if the row is damaged or was overwritten with zeros."""
    if not content:
        return None
    payload = content[_CHECKSUM_BYTES:]
    return payload if payload and zlib.crc32(payload).to_bytes(_CHECKSUM_BYTES) == content[:_CHECKSUM_BYTES] else None


def encode_revision_row(case_key: str, revision: Revision) -> bytes:
    """Encode a row of `revisions`: a CRC-32, the case's key and the revision's JSON. It depends on no other row."""
    return add_checksum(case_key.encode() + msgspec.json.encode(revision))


def decode_revision_row(content: bytes | None) -> tuple[str, Revision] | None:
    """Return `(case_key, revision)`, or None if the row is damaged or was overwritten with zeros."""
    payload = verify_checksum(content)
    return (payload[:_KEY_BYTES].decode(), _decode_revision(payload[_KEY_BYTES:])) if payload else None
