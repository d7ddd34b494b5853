"""Erasure records, and their application to the register and to per-case results.

Each erasure is a small file beside the database, so that it survives damage to the database and can be completed after
a crash. It contains only salted digests, called tombstones. A tombstone of a key erases that record here and in every
register that restores a backup. A tombstone of a case id or patient id never erases anything: it only causes a prompt.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from needlepoint.errors import InputError
from needlepoint.forms.value_parsing import get_cell_texts
from needlepoint.messages.backup import ErasureMessage
from needlepoint.models.library import ModelLibrary
from needlepoint.prediction.batch import ScoredBatch
from needlepoint.register.domain import records
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.patient import normalize_patient_id
from needlepoint.register.domain.records import NonNegativeInt, Timestamp, Uid, generate_uid
from needlepoint.register.erasure.moved_data import redact_moved_data
from needlepoint.register.register import Register
from needlepoint.register.store.row_encoding import add_checksum, verify_checksum
from needlepoint.register.store.tables import RegisterStore
from needlepoint.storage import create_directory, translate_os_errors, write_atomically
from needlepoint.table_io.labels import normalize_id
from needlepoint.validation.held_out import HeldOutPredictions

# "entry" is a case's key, a revision's uid or a row's origin; "result" is a row of a model's per-case results;
# "moved" is the origin of a revision that moved data from another patient's case to an erased one.
TombstoneKind = Literal["entry", "result", "photo", "patient", "case", "moved"]
TombstoneTarget = tuple[TombstoneKind, str]
_COPY_SUFFIX = ".copy"  # The checksummed copy of an erasure file. Releases 0.1 and 0.2 wrote none.


class ErasureRecord(msgspec.Struct, frozen=True):
    """The stored record of one erasure."""

    uid: Uid = msgspec.field(name="uid")
    erased_at: Timestamp = msgspec.field(name="erased")
    author: str = msgspec.field(name="author")
    case_count: NonNegativeInt = msgspec.field(name="entries")
    salt: Uid = msgspec.field(name="salt")
    tombstones: tuple[Uid, ...] = msgspec.field(name="marks")


def _compute_tombstone(salt: str, kind: TombstoneKind, key: str) -> str:
    return hashlib.blake2b(f"{kind}:{key}".encode(), digest_size=16, key=salt.encode()).hexdigest()


def collect_record_keys(case: Case) -> set[str]:
    """Return every key by which a replica, per-case results or an imported file can refer to `case`."""
    return {
        *case.all_keys,
        *(record_key for revision in case.revisions for record_key in (revision.uid, revision.origin) if record_key),
    }


def build_result_key(model_id: str, row: int) -> str:
    """Build the key of one row of a model's per-case results."""
    return f"{model_id}:{row}"


class TombstoneIndex:
    """The tombstones of a set of erasures, indexed for lookup.

    If `known_keys` has the unhashed key of every tombstone, a search of the store hashes only those keys.
    """

    def __init__(self, erasure_records: Iterable[ErasureRecord], known_keys: Collection[str] | None = None) -> None:
        self._known_keys = known_keys
        self._tombstones_by_salt: dict[str, set[str]] = defaultdict(set)
        for erasure in erasure_records:
            self._tombstones_by_salt[erasure.salt].update(erasure.tombstones)

    def __bool__(self) -> bool:
        return bool(self._tombstones_by_salt)

    def contains(self, kind: TombstoneKind, key: str) -> bool:
        """Return whether there is a tombstone of `kind` for `key`."""
        return any(
            _compute_tombstone(salt, kind, key) in tombstones for salt, tombstones in self._tombstones_by_salt.items()
        )

    def is_case_erased(self, case: Case) -> bool:
        """Return whether a key of `case`, or the origin of one of its revisions, has a tombstone."""
        return bool(self) and any(
            self.contains("entry", record_key)
            for record_key in {*case.all_keys, *(revision.origin for revision in case.revisions)}
        )

    def _contains_patient_id(self, patient_id: str) -> bool:
        """Look up the patient key, and the spelling that formats 1 and 2 hashed. A placeholder never matches."""
        id_key = normalize_patient_id(patient_id)
        return bool(id_key) and any(self.contains("patient", text) for text in {id_key, normalize_id(patient_id)})

    def matches_patient(self, case_id: str, patient_id: str, shared_ids: Collection[str] = ()) -> bool:
        """Return whether `patient_id` has a tombstone or, if it identifies nobody, whether `case_id` has one.

        Pass `patient_id` as entered: an older tombstone includes its leading zeros and punctuation.
        """
        id_key = normalize_patient_id(patient_id)
        if id_key and id_key not in shared_ids:
            return self._contains_patient_id(patient_id)
        return self.contains("case", normalize_id(case_id))

    def matches_any_id(self, id_text: str) -> bool:
        """Return whether `id_text` has a tombstone as a patient id or as a case id."""
        return self._contains_patient_id(id_text) or self.contains("case", normalize_id(id_text))

    def find_erased_cases(self, store: RegisterStore) -> list[Case]:
        """Return the cases in `store` of which a key or an origin has a tombstone."""
        if not self:
            return []
        record_keys = chain(store.iter_keys(self._known_keys), store.iter_origins(self._known_keys))
        return store.load_by_numbers(sorted({number for key, number in record_keys if self.contains("entry", key)}))

    def remove_erased_results(
        self, model_id: str, held_out: HeldOutPredictions, replica_keys: Collection[str] = ()
    ) -> HeldOutPredictions:
        """Return the per-case results of `model_id` without the erased rows, or `held_out` itself if it has none."""
        if held_out.case_keys:
            is_erased = [key in replica_keys or self.contains("entry", key) for key in held_out.case_keys]
        else:
            is_erased = [self.contains("result", build_result_key(model_id, row)) for row in held_out.rows.tolist()]
        return held_out.select_cases(np.flatnonzero(~np.array(is_erased))) if any(is_erased) else held_out

    def redact_case(self, case: Case) -> Case:
        """Return `case` without the data in its history that was moved to an erased case."""
        return redact_moved_data(case, partial(self.contains, "moved"))

    def find_redacted_cases(self, store: RegisterStore) -> list[Case]:
        """Return the result of `redact_case` for each undamaged case in `store` that it changes."""
        if not self:
            return []
        origins = store.iter_origins(self._known_keys)
        numbers = {number for origin, number in origins if self.contains("moved", origin)}
        cases = [case for case in store.load_by_numbers(sorted(numbers)) if not case.is_damaged]
        return [redacted_case for case in cases if (redacted_case := self.redact_case(case)) != case]


def list_erasure_file_names(register: Register) -> set[str]:
    """Return the names of the erasure files, so that a new erasure can be detected without reading any."""
    return {path.name for path in (register.directory / "erasures").glob("*.json")}


def load_erasures(register: Register) -> list[ErasureRecord]:
    """Load all erasure records, oldest first, and repair their files. Raises `InputError` if one has no intact copy."""
    directory = register.directory / "erasures"
    with translate_os_errors("read the folder", directory):
        paths = {
            path.with_suffix(".json") for suffix in (".json", _COPY_SUFFIX) for path in directory.glob(f"*{suffix}")
        }
        return sorted(map(_load_erasure, paths), key=lambda erasure: erasure.erased_at)


def _load_erasure(path: Path) -> ErasureRecord:
    """Decode the checksummed copy of the file at `path` or else that file, and rewrite whichever of them differs."""
    copy_path = path.with_suffix(_COPY_SUFFIX)
    contents = {}
    for file_path in (path, copy_path):
        with suppress(OSError):
            contents[file_path] = file_path.read_bytes()
    payload = verify_checksum(contents.get(copy_path, b"")) or (path.read_bytes() if path.exists() else b"")
    try:
        erasure = msgspec.json.decode(payload, type=ErasureRecord)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(ErasureMessage.ERASURE_RECORD_DAMAGED, path=path if path.exists() else copy_path) from error
    for file_path, expected_content in ((path, payload), (copy_path, add_checksum(payload))):
        if contents.get(file_path) != expected_content:
            with suppress(InputError):  # A read-only data directory stays usable.
                write_atomically(file_path, expected_content)
    return erasure


def has_erased_patient(erasure_records: Iterable[ErasureRecord], batch: ScoredBatch) -> bool:
    """Return whether a row of `batch` has the id of a patient in `erasure_records`."""
    tombstones = TombstoneIndex(erasure_records)
    if not tombstones:
        return False
    id_columns = (
        get_cell_texts(batch.case_columns.attribute_columns.get(attribute_name), len(batch.table))
        for attribute_name in ("case_id", "patient_id")
    )
    return any(tombstones.matches_patient(case_id, patient_id) for case_id, patient_id in zip(*id_columns, strict=True))


def save_erasure(register: Register, erasure: ErasureRecord) -> None:
    """Write `erasure` to its file in the data directory, and then to the checksummed copy."""
    path = create_directory(register.directory / "erasures") / f"{erasure.uid}.json"
    payload = msgspec.json.encode(erasure)
    write_atomically(path, payload)
    with suppress(InputError):  # The erasure is recorded, and `load_erasures` writes a missing copy.
        write_atomically(path.with_suffix(_COPY_SUFFIX), add_checksum(payload))


def create_erasure(
    register: Register, targets: Iterable[TombstoneTarget], case_count: int, author: str
) -> ErasureRecord:
    """Create an erasure record with a tombstone for each of `targets`.

    The register's existing salt is reused, so that a lookup computes only one digest.
    """
    salt = next((erasure.salt for erasure in load_erasures(register)), generate_uid())
    return ErasureRecord(
        generate_uid(),
        records.get_current_timestamp(),
        author,
        case_count,
        salt,
        tuple(sorted({_compute_tombstone(salt, *target) for target in targets})),
    )


def iter_per_case_results(library: ModelLibrary) -> Iterator[tuple[str, str, HeldOutPredictions]]:
    """Yield `(model_id, title, held_out)` for each of the user's models that has readable per-case results."""
    titles = {listing.id: listing.identity.title for listing in library.list_models().listings}
    for model_id in library.list_ids_with_results():
        with suppress(InputError):  # An erasure offers to delete an unreadable file separately.
            if held_out := library.read_results(model_id):
                yield model_id, titles.get(model_id, f"model {model_id}"), held_out


def purge_erased_results(register: Register, replica_keys: Collection[str] = ()) -> None:
    """Remove erased cases from the per-case results of every model. The models are not changed.

    `replica_keys` are the keys that erased cases have on another computer that imported the same rows.
    """
    tombstones = TombstoneIndex(load_erasures(register))
    for model_id, _, held_out in iter_per_case_results(register.library) if tombstones else ():
        remaining = tombstones.remove_erased_results(model_id, held_out, replica_keys)
        if remaining is not held_out:
            register.library.write_results(model_id, remaining)


def purge_ids_erased_since(register: Register, model_id: str, timestamp: int) -> None:
    """Remove the ids erased since `timestamp` from the per-case results of a new model.

    This covers erasures made while the model's training table was open.
    """
    tombstones = TombstoneIndex(erasure for erasure in load_erasures(register) if erasure.erased_at >= timestamp)
    if tombstones and (held_out := register.library.read_results(model_id)) and not held_out.case_keys:
        is_erased = np.array([tombstones.matches_any_id(case_id) for case_id in held_out.case_ids], bool)
        if is_erased.any():
            register.library.write_results(model_id, held_out.select_cases(np.flatnonzero(~is_erased)))


def purge_moved_data(register: Register) -> None:
    """Remove erased data that a restore has brought back into the history of a case that it was moved from."""
    tombstones = TombstoneIndex(load_erasures(register))
    with register.open_read_transaction() as store:
        if not tombstones.find_redacted_cases(store):
            return
    with register.open_write_transaction() as store:
        store.erase_cases((), tombstones.find_redacted_cases(store))


def apply_pending_erasures(register: Register, keys_by_erasure: Mapping[str, Collection[str]] | None = None) -> int:
    """Apply the erasures not yet applied to the database, and return the number of cases deleted.

    `keys_by_erasure` is the result of `record_erasure`, and only saves time. If this raises `InputError`, the erasures
    stay pending and the register stays usable.
    """
    erasure_records = load_erasures(register)
    with register.open_read_transaction() as store:
        applied_uids = store.applied_erasure_uids
    pending = [erasure for erasure in erasure_records if erasure.uid not in applied_uids]
    if not pending:
        return 0
    known_keys = (keys_by_erasure or {}).get(pending[0].uid) if len(pending) == 1 else None
    tombstones = TombstoneIndex(pending, known_keys)
    results_error = None
    try:
        purge_erased_results(register)
    except InputError as error:  # A results file that cannot be written must not keep the cases in the register.
        results_error = error
    with register.open_write_transaction() as store:
        erased_keys = [case.key for case in tombstones.find_erased_cases(store)]
        store.erase_cases(erased_keys, tombstones.find_redacted_cases(store))
        if not results_error:
            store.mark_erasures_applied(erasure.uid for erasure in pending)
    if results_error:
        raise results_error
    return len(erased_keys)
