"""A ZIP archive of one JSON manifest and numeric arrays. Reading one executes no code and uses bounded memory."""

import hashlib
import io
import math
import tokenize
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec
import numpy as np

from needlepoint.zip_archives import open_bounded_zip, translate_archive_errors

FORMAT_VERSION = 2
MANIFEST_NAME = "manifest.json"
ANNEX_NAME = "annex.json"  # Excluded from the checksum, so that adding an annex does not change a model's id.
MAX_MANIFEST_BYTES = 64 * 2**20
MAX_MEMBER_COUNT = 2000
MAX_MANIFEST_VALUES = 8_000_000  # A decoded empty list takes 30 times its JSON length in memory.
T = TypeVar("T")
# Converts decoded content in place to the next format version. The second argument loads an array by index.
FormatUpgrade = Callable[[dict[str, Any], Callable[[int], np.ndarray]], None]


class _Manifest(msgspec.Struct):
    format: int = msgspec.field(name="format")
    checksum: str = msgspec.field(name="checksum")
    content: msgspec.Raw = msgspec.field(name="content")


def _compute_checksum(content: bytes, arrays: list[bytes]) -> str:
    digest = hashlib.sha256(content)
    for array in arrays:
        digest.update(array)
    return digest.hexdigest()


def pack_archive(content: object) -> tuple[bytes, str]:
    """Serialise `content` deterministically, and return the archive's bytes and its SHA-256 checksum."""
    arrays: list[bytes] = []

    def encode_numpy_value(value: Any) -> Any:
        """Convert a NumPy scalar to a Python one, or append an array to `arrays` and return its index."""
        if isinstance(value, np.generic):
            return value.item()
        stream = io.BytesIO()
        np.lib.format.write_array(stream, np.asarray(value, order="C"), version=(1, 0), allow_pickle=False)
        arrays.append(stream.getvalue())
        return len(arrays) - 1

    content_json = msgspec.json.encode(content, enc_hook=encode_numpy_value)
    checksum = _compute_checksum(content_json, arrays)
    members = {MANIFEST_NAME: msgspec.json.encode(_Manifest(FORMAT_VERSION, checksum, msgspec.Raw(content_json)))}
    members |= {f"{index}.npy": array for index, array in enumerate(arrays)}
    return _build_zip(members), checksum


def _build_zip(members: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def replace_annex(archive_bytes: bytes, annex: object | None) -> bytes:
    """Return the valid archive `archive_bytes` with its annex replaced by `annex`, or removed if that is None."""
    with zipfile.ZipFile(io.BytesIO(archive_bytes)) as archive:
        if annex is None and ANNEX_NAME not in archive.namelist():
            return archive_bytes
        members = {name: archive.read(name) for name in archive.namelist() if name != ANNEX_NAME}
    if annex is not None:
        members[ANNEX_NAME] = msgspec.json.encode(annex, enc_hook=lambda numpy_scalar: numpy_scalar.item())
    return _build_zip(members)


def read_annex(path: Path, content_type: type[T], max_bytes: int, source: IO[bytes] | None = None) -> T | None:
    """Return the annex of the archive at `path` as `content_type`, or None if it has none."""
    with open_bounded_zip(path, "model", max_bytes, source) as archive, translate_archive_errors(path):
        return (
            msgspec.json.decode(archive.read_member(ANNEX_NAME, MAX_MANIFEST_BYTES), type=content_type)
            if ANNEX_NAME in archive
            else None
        )


def _parse_array(member: bytes) -> np.ndarray:
    """Parse the .npy bytes in `member` as a numeric array, or raise `ValueError`.

    The data is viewed before it is copied, so that a false shape in the header cannot cause a large allocation.
    """
    stream = io.BytesIO(member)
    np.lib.format.read_magic(stream)
    try:
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    except (SyntaxError, tokenize.TokenError) as error:
        raise ValueError("member must start with a valid .npy version 1.0 header") from error
    if dtype.kind not in "biuf":
        raise ValueError(f"member elements are not numbers: dtype.kind must be one of 'biuf', got {dtype.kind!r}")
    return np.frombuffer(member, dtype, math.prod(shape), stream.tell()).reshape(shape).copy()


def unpack_archive(
    path: Path,
    content_type: type[T],
    max_bytes: int,
    upgrades: Sequence[FormatUpgrade] = (),
    source: IO[bytes] | None = None,
) -> tuple[T, str]:
    """Return the content of the archive at `path` as `content_type`, and its verified checksum.

    `upgrades` convert an older format in memory. The file is unchanged, and so is the checksum, from which a model's id
    is derived. Raises `InputError` if the archive is damaged, has a newer format, or unpacks to more than `max_bytes`.
    With `source`, that stream is read instead of the file.
    """
    with open_bounded_zip(path, "model", max_bytes, source) as archive, translate_archive_errors(path):
        if len(archive) > MAX_MEMBER_COUNT:
            raise ValueError(f"archive must have at most {MAX_MEMBER_COUNT} members, got {len(archive)}")
        manifest_json, version = archive.read_manifest(MANIFEST_NAME, MAX_MANIFEST_BYTES, FORMAT_VERSION)
        value_count = sum(map(manifest_json.count, (b",", b"[", b"{")))
        if value_count > MAX_MANIFEST_VALUES:
            raise ValueError(f"manifest must have at most {MAX_MANIFEST_VALUES} values, got {value_count}")
        manifest = msgspec.json.decode(manifest_json, type=_Manifest)
        array_count = len(archive) - 1 - (ANNEX_NAME in archive)  # Every member except the manifest and the annex.
        arrays = [archive.read_member(f"{index}.npy", max_bytes) for index in range(array_count)]
        actual_checksum = _compute_checksum(bytes(manifest.content), arrays)
        if manifest.checksum != actual_checksum:
            raise ValueError(f"manifest.checksum must be {actual_checksum!r}, got {manifest.checksum!r}")

        def load_array(array_or_index: int | np.ndarray) -> np.ndarray:
            return array_or_index if isinstance(array_or_index, np.ndarray) else _parse_array(arrays[array_or_index])

        content = msgspec.json.decode(manifest.content)
        for upgrade in upgrades[version - 1 :]:
            upgrade(content, load_array)
        typed_content = msgspec.convert(
            content, content_type, dec_hook=lambda _, array_or_index: load_array(array_or_index), str_keys=True
        )
        return typed_content, manifest.checksum
