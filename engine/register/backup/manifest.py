"""The stored structures of a backup file.

A backup is a ZIP of JSON, photos and model files. It contains no database, so a restore never opens an untrusted SQLite
file.
"""

import zipfile
from pathlib import Path

import msgspec
from msgspec import Struct

from needlepoint.errors import InputError
from needlepoint.nuclei.scales import MicroscopeScale
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.records import Digest, LaboratorySettings, ModelId, NonNegativeInt, Uid
from needlepoint.register.erasure.tombstones import ErasureRecord
from needlepoint.register.store.migrations.format_v2 import FormRecordV2
from needlepoint.zip_archives import open_bounded_zip

FORMAT_VERSION = 3
MANIFEST_MEMBER = "backup.json"
CHECKSUM_MEMBER = "backup.sha256"
CASES_MEMBER = "cases.jsonl"
MAX_BACKUP_BYTES = 64 * 2**30  # Uncompressed size.
MAX_RECORD_BYTES = 8 * 2**20  # Applies to the manifest and to each case.
MAX_PHOTO_BYTES = 512 * 2**20


class ModelFileEntry(Struct):
    """The manifest entry of one model-related file."""

    id: ModelId = msgspec.field(name="id")
    suffix: str = msgspec.field(name="suffix")
    sha256: str = msgspec.field(name="sha256")

    @property
    def member_name(self) -> str:
        """The name of the file in the ZIP archive."""
        return f"models/{self.id}{self.suffix}"


class BackupManifest(Struct):
    """The content of `MANIFEST_MEMBER`: checksums, and all records other than cases."""

    format: int = msgspec.field(name="format")
    case_count: NonNegativeInt = msgspec.field(name="entries")  # The number of lines in CASES_MEMBER.
    cases_sha256: str = msgspec.field(name="cases_sha256")
    catalog: Catalog = msgspec.field(name="catalog")
    files: tuple[ModelFileEntry, ...] = msgspec.field(name="files")
    erasures: tuple[ErasureRecord, ...] = msgspec.field(name="erasures")
    laboratory: LaboratorySettings = msgspec.field(name="laboratory")
    scales: tuple[MicroscopeScale, ...] = msgspec.field(name="scales")
    # The photo files that were left out because they were damaged in the register.
    omitted_digests: tuple[Digest, ...] = msgspec.field(name="omitted")


class BackupManifestV2(Struct):
    """The content of `MANIFEST_MEMBER` in formats 1 and 2."""

    format: int = msgspec.field(name="format")
    case_count: NonNegativeInt = msgspec.field(name="entries")
    cases_sha256: str = msgspec.field(name="cases_sha256")
    models: msgspec.Raw = msgspec.field(name="models")  # Its type depends on `format`.
    files: tuple[ModelFileEntry, ...] = msgspec.field(name="files")
    erasures: tuple[ErasureRecord, ...] = msgspec.field(name="erasures")
    forms: tuple[FormRecordV2, ...] = msgspec.field(name="forms", default=())
    laboratory: LaboratorySettings = msgspec.field(name="laboratory", default_factory=LaboratorySettings)
    # The actual SHA-256 of each damaged photo file, by the digest that names it.
    damaged_digests: dict[Digest, Digest] = msgspec.field(name="damaged", default_factory=dict)
    scales: tuple[MicroscopeScale, ...] = msgspec.field(name="scales", default=())


class BackupHeader(Struct, frozen=True):
    """The state of the register that a backup holds. It is the ZIP comment, which is readable without a passphrase.

    It contains no patient data, and a restore does not read it.
    """

    register_uid: Uid = msgspec.field(name="register")
    transaction_count: NonNegativeInt = msgspec.field(name="transactions")
    last_case_key: str = msgspec.field(name="last_case")  # The key of the case that arrived last, if any.
    # A digest of the damaged cases and photos that were left out. Empty if the backup is complete.
    damage_digest: str = msgspec.field(name="damage")
    # Set only if `transaction_count` is 0: a register that was never written has no lasting uid.
    model_ids: tuple[ModelId, ...] = msgspec.field(name="models", default=())


def read_backup_header(path: Path) -> BackupHeader | None:
    """Return the header of the backup at `path`, or None if the file is unreadable or has none."""
    try:
        with open_bounded_zip(path, "backup", MAX_BACKUP_BYTES) as archive:
            return msgspec.json.decode(archive.comment, type=BackupHeader)
    except (InputError, msgspec.DecodeError, UnicodeDecodeError):
        return None


def write_backup_header(archive: zipfile.ZipFile, header: BackupHeader) -> None:
    """Store `header` in `archive`, which must be the outermost ZIP of the backup."""
    archive.comment = msgspec.json.encode(header)
