"""Opening and verifying a backup of any format. Nothing in it is extracted to a named file."""

import hashlib
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.messages.backup import BackupMessage
from needlepoint.models.library import MAX_RESULTS_BYTES, RESULTS_SUFFIX
from needlepoint.models.model import Model
from needlepoint.models.model_file import MAX_MODEL_BYTES, MODEL_SUFFIX, read_model_file
from needlepoint.register.backup.backup_file import iter_with_progress
from needlepoint.register.backup.encryption import PassphraseError, is_encrypted, open_decrypted_backup
from needlepoint.register.backup.manifest import (
    CASES_MEMBER,
    CHECKSUM_MEMBER,
    FORMAT_VERSION,
    MANIFEST_MEMBER,
    MAX_BACKUP_BYTES,
    MAX_PHOTO_BYTES,
    MAX_RECORD_BYTES,
    BackupManifest,
    BackupManifestV2,
    ModelFileEntry,
)
from needlepoint.register.backup.merging import MergeSource
from needlepoint.register.backup.model_files import MODEL_SUFFIXES, ModelFile
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.records import DATE_ATTRIBUTES, CaseHistory, PredictionRecord
from needlepoint.register.store.migrations.format_v2 import CaseHistoryV2, ModelLookup, ModelRecordV2
from needlepoint.register.store.migrations.from_v1 import EntryV1, ModelV1, migrate_from_v1
from needlepoint.register.store.migrations.from_v2 import MigrationFromV2
from needlepoint.table_io.dates import parse_dates
from needlepoint.zip_archives import BoundedZipArchive, open_bounded_zip, translate_archive_errors

T = TypeVar("T")
_CaseReader = Callable[[str], Iterator[Case]]  # Takes the name of the stage to report progress for.
_KEY_PATTERN = re.compile(r"[0-9a-f]{32}")


def _require_known_ids(description: str, ids: Iterable[str], known_ids: Iterable[str]) -> None:
    if unknown_ids := set(ids).difference(known_ids):
        raise ValueError(f"{description} must be in the catalog, got {sorted(unknown_ids)}")


def _validate_catalog(catalog: Catalog) -> None:
    """Raise `ValueError` unless each entry is stored under its id and refers only to other entries."""
    for entries in (catalog.fields, catalog.templates, catalog.outcomes, catalog.models):
        for entry_id, entry in entries.items():
            if entry.id != entry_id:
                raise ValueError(f"catalog entry {entry_id!r} must have that id, got {entry.id!r}")
    for template in catalog.templates.values():
        _require_known_ids(f"the fields of template {template.id}", template.field_ids, catalog.fields)
    for record in catalog.models.values():
        _require_known_ids(f"the fields of model {record.id}", record.field_ids, catalog.fields)
    outcome_ids = ("", *(record.outcome_id for record in catalog.models.values()))
    _require_known_ids("the outcomes of the models", outcome_ids, catalog.outcomes)
    for outcome in catalog.outcomes.values():
        last_index = max([outcome.healthy_index or 0, *outcome.class_by_diagnosis.values()])
        if last_index >= len(outcome.classes):
            raise ValueError(f"outcome {outcome.id!r}: class index must be below {len(outcome.classes)}: {last_index}")


def _validate_prediction(catalog: Catalog, prediction: PredictionRecord) -> None:
    _require_known_ids("model_id", [prediction.model_id], catalog.models)
    record = catalog.models[prediction.model_id]
    class_count = len(catalog.outcomes[record.outcome_id].classes)
    if (prediction.predicted_class or 0) >= class_count:
        raise ValueError(f"predicted_class must be in range({class_count}), got {prediction.predicted_class}")
    if record.field_ids and max(prediction.confirmed_fields, default=0) >= len(record.field_ids):
        raise ValueError(
            f"confirmed_fields must be in range({len(record.field_ids)}), got {prediction.confirmed_fields}"
        )


def _validate_cases(catalog: Catalog, cases: Iterable[Case]) -> tuple[dict[str, str], set[str]]:
    """Validate `cases` against `catalog`, and return `(primary_keys, file_digests)`.

    This prevents a restore from failing partway or from storing a case that cannot be displayed.
    """
    primary_keys: dict[str, str] = {}
    digests: set[str] = set()
    dates: set[str] = set()
    field_ids: set[str] = set()
    outcome_ids: set[str] = set()
    for case in cases:
        for key in case.all_keys:
            if key in primary_keys or not _KEY_PATTERN.fullmatch(key):
                raise ValueError(f"case key must be a unique uid, got {key!r}")
            primary_keys[key] = case.key
        for revision in case.revisions:
            field_ids.update(revision.values, revision.rejected_field_ids)
            outcome_ids.add(revision.changes.get("outcome_id", ""))
            dates.update(revision.changes.get(attribute_name, "") for attribute_name in DATE_ATTRIBUTES)
            for prediction in revision.predictions:
                field_ids.update(prediction.inputs)
                _validate_prediction(catalog, prediction)
        digests |= case.file_digests
    _require_known_ids("the fields of the cases", field_ids, catalog.fields)
    _require_known_ids("the outcomes of the cases", outcome_ids, catalog.outcomes)
    for text, date in parse_dates(dates, True).items():
        if text != date:
            raise ValueError(f"{DATE_ATTRIBUTES} must be empty or ISO dates, got {text!r}")
    return primary_keys, digests


class _BackupReader:
    """Verifies all of an open backup, and presents it in the current format."""

    def __init__(self, archive: BoundedZipArchive, job_context: JobContext) -> None:
        self._archive = archive
        self._job_context = job_context
        manifest_json, version = archive.read_manifest(MANIFEST_MEMBER, MAX_RECORD_BYTES, FORMAT_VERSION)
        self._manifest: BackupManifest | BackupManifestV2
        if version == FORMAT_VERSION:
            self._manifest = msgspec.json.decode(manifest_json, type=BackupManifest)
        else:
            self._manifest = msgspec.json.decode(manifest_json, type=BackupManifestV2)
        self._models: dict[str, Model] = {}

    def build_merge_source(self, find_local_model: ModelLookup) -> MergeSource:
        """Verify the backup and return its content. Raises `ValueError` or a decoding error if it is invalid."""
        manifest = self._manifest
        self._verify_checksum(
            MANIFEST_MEMBER, self._archive.read_member(CHECKSUM_MEMBER, 64).decode(), MAX_RECORD_BYTES
        )
        self._verify_checksum(CASES_MEMBER, manifest.cases_sha256, MAX_BACKUP_BYTES)
        model_files = [self._verify_model_file(entry) for entry in manifest.files]
        read_cases: _CaseReader
        if isinstance(manifest, BackupManifest):
            catalog = manifest.catalog
            read_cases = self._read_current_cases
            omitted_digests = set(manifest.omitted_digests)
        else:
            catalog, read_cases = self._migrate(
                manifest, lambda model_id: self._models.get(model_id) or find_local_model(model_id)
            )
            omitted_digests = set(manifest.damaged_digests)
        _validate_catalog(catalog)
        primary_keys, digests = _validate_cases(catalog, read_cases("Checking"))
        digests -= omitted_digests
        for digest in digests:
            self._verify_checksum(f"photos/{digest}", digest, MAX_PHOTO_BYTES)

        def find_file(digest: str) -> bytes | None:
            return self._archive.read_member(f"photos/{digest}", MAX_PHOTO_BYTES) if digest in digests else None

        return MergeSource(
            catalog=catalog,
            laboratory=manifest.laboratory,
            erasures=manifest.erasures,
            primary_keys=primary_keys,
            iter_cases=partial(read_cases, "Restoring"),
            find_file=find_file,
            scales=manifest.scales,
            model_files=model_files,
            model_titles={model.id: model.identity.title for model in self._models.values()},
        )

    def _read_current_cases(self, stage: str) -> Iterator[Case]:
        return (Case.from_revisions(line.key, line.revisions) for line in self._decode_lines(CaseHistory, stage))

    def _migrate(self, manifest: BackupManifestV2, find_model: ModelLookup) -> tuple[Catalog, _CaseReader]:
        """Apply the register's own migrations to a backup of format 1 or 2."""
        if manifest.format == 1:
            v1_models = msgspec.json.decode(manifest.models, type=list[ModelV1])
            forms, models, cases = migrate_from_v1(v1_models, self._decode_lines(EntryV1, "Checking"), find_model)
        else:
            forms = list(manifest.forms)
            models = msgspec.json.decode(manifest.models, type=list[ModelRecordV2])
        migration = MigrationFromV2(forms, models, find_model)

        def read_histories(stage: str) -> Iterator[CaseHistoryV2]:
            histories = (
                iter_with_progress((case.history for case in cases), len(cases), self._job_context, stage)
                if manifest.format == 1
                else self._decode_lines(CaseHistoryV2, stage)
            )
            for history in histories:
                field_count = len(migration.catalog.v2_field_ids[history.form_key])
                if any(len(revision.values) not in (0, field_count) for revision in history.revisions):
                    raise ValueError(f"case {history.key}: values must have length {field_count}")
                yield history

        return migration.catalog, lambda stage: migration.convert_cases(partial(read_histories, stage))

    def _verify_checksum(self, member_name: str, expected_sha256: str, max_bytes: int) -> None:
        digest = hashlib.sha256()
        for chunk in self._archive.iter_member_chunks(member_name, max_bytes):
            self._job_context.raise_if_cancelled()
            digest.update(chunk)
        if digest.hexdigest() != expected_sha256:
            raise ValueError(
                f"ZIP member {member_name!r} must have SHA-256 {expected_sha256}, got {digest.hexdigest()}"
            )

    def _verify_model_file(self, entry: ModelFileEntry) -> ModelFile:
        if entry.suffix not in MODEL_SUFFIXES:
            raise ValueError(f"entry.suffix must be one of {MODEL_SUFFIXES}, got {entry.suffix!r}")
        max_bytes = MAX_RESULTS_BYTES if entry.suffix == RESULTS_SUFFIX else MAX_MODEL_BYTES
        self._verify_checksum(entry.member_name, entry.sha256, max_bytes)
        file = ModelFile(entry.id, entry.suffix, partial(self._archive.read_member, entry.member_name, max_bytes))
        if entry.suffix == MODEL_SUFFIX:
            model = read_model_file(Path(file.name), io.BytesIO(file.read_content()))
            if model.id != entry.id:
                raise ValueError(f"ZIP member {entry.member_name!r} must contain model {entry.id}, got {model.id}")
            self._models[model.id] = model
        return file

    def _decode_lines(self, record_type: type[T], stage: str) -> Iterator[T]:
        """Decode each line of `CASES_MEMBER` as `record_type`, and check the line count against the manifest."""
        decode = msgspec.json.Decoder(record_type).decode
        expected_count = self._manifest.case_count
        line_count = 0
        with (
            translate_archive_errors(self._archive.path, "backup"),
            self._archive.open_member(CASES_MEMBER, MAX_BACKUP_BYTES) as member,
        ):
            lines = iter(partial(io.BufferedReader(member).readline, MAX_RECORD_BYTES), b"")  # type: ignore[type-var]
            for line in iter_with_progress(lines, expected_count, self._job_context, stage):
                line_count += 1
                yield decode(line)
            if line_count != expected_count:
                raise ValueError(f"ZIP member {CASES_MEMBER!r} must have {expected_count} lines, got {line_count}")


@contextmanager
def open_backup(
    path: Path, passphrase: str | None, find_model: ModelLookup, job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> Iterator[MergeSource]:
    """Decrypt the backup at `path` if necessary, verify all of it, and yield its content.

    `find_model` supplies any model that the migration of an older backup needs and the backup lacks.
    """
    with ExitStack() as stack:
        plaintext = None
        if is_encrypted(path):
            if not passphrase:
                raise PassphraseError(BackupMessage.PASSPHRASE_REQUIRED, file_name=path.name)
            plaintext = stack.enter_context(open_decrypted_backup(path, passphrase, job_context))
        archive = stack.enter_context(open_bounded_zip(path, "backup", MAX_BACKUP_BYTES, plaintext))
        with translate_archive_errors(path, "backup"):
            source = _BackupReader(archive, job_context).build_merge_source(find_model)
        yield source
