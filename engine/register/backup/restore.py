"""Restoring a backup, in two steps: finding what it would erase, then merging it into the register."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.messages.backup import ErasureMessage
from needlepoint.models.library import RESULTS_SUFFIX
from needlepoint.register.backup.backup_reader import open_backup
from needlepoint.register.backup.case_merging import split_separated_records
from needlepoint.register.backup.merging import MergeResult, MergeSource, merge_register
from needlepoint.register.backup.model_files import list_installed_model_ids
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.patient import normalize_patient_id
from needlepoint.register.erasure.search import (
    ErasureCandidate,
    build_case_candidate,
    find_draft_candidates,
    find_result_candidates,
)
from needlepoint.register.erasure.tombstones import TombstoneIndex, iter_per_case_results, load_erasures
from needlepoint.register.integrity import check_register
from needlepoint.register.register import Register
from needlepoint.register.store.documents import DamagedRegisterError
from needlepoint.table_io.labels import normalize_id


@dataclass(frozen=True)
class PendingErasures:
    """The data that a restore would erase."""

    erased_cases: tuple[Case, ...] = ()  # Local cases that were erased on the computer that made the backup.
    # Items that only share an id with an erased patient; erased only if the user selects them.
    candidates: tuple[ErasureCandidate, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.erased_cases or self.candidates)


@dataclass(frozen=True)
class RestoreResult:
    """The outcome of a restore."""

    merge: MergeResult
    quarantine_path: Path | None  # The damaged register file that was set aside, if any.
    is_salvaged: bool  # Whether the readable cases of that file are in the register.


@dataclass(frozen=True)
class ResetResult:
    """The outcome of replacing a damaged register with an empty one."""

    is_reset: bool  # False if the register was usable, and so was left as it is.
    quarantine_path: Path | None = None


def _find_erased_id_candidates(
    tombstones: TombstoneIndex, cases: Iterable[Case], shared_ids: Collection[str]
) -> list[ErasureCandidate]:
    """Return an unselected erasure candidate for each of `cases` that has the id of a patient in `tombstones`."""
    return [
        build_case_candidate(case, ErasureMessage.ERASURE_REASON_ERASED_ID.render(), False)
        for case in cases
        if tombstones.matches_patient(case.case_id, case.patient_id, shared_ids)
    ]


def _iter_result_candidates(
    register: Register,
    source: MergeSource,
    incoming_tombstones: TombstoneIndex,
    all_tombstones: TombstoneIndex,
    ids_in_use: Collection[str],
) -> Iterator[ErasureCandidate]:
    """Yield the rows of per-case results, on either side, that have the id of a patient erased on the other."""
    local_results = {entry[0]: entry for entry in iter_per_case_results(register.library)}
    retained_model_ids = local_results.keys() & list_installed_model_ids(register.library)
    incoming_results = {
        file.model_id: (file.model_id, source.model_titles.get(file.model_id, f"model {file.model_id}"), held_out)
        for file in source.model_files
        if file.suffix == RESULTS_SUFFIX and file.model_id not in retained_model_ids
        if (held_out := file.read_results())
    }
    retained_results = [entry for model_id, entry in local_results.items() if model_id not in incoming_results]
    for tombstones, results in ((incoming_tombstones, retained_results), (all_tombstones, incoming_results.values())):
        for candidate in find_result_candidates(results, tombstones.matches_any_id, ids_in_use):
            if not all_tombstones.contains("result", candidate.result_key):
                yield candidate


def _find_pending_erasures(register: Register, source: MergeSource, is_register_usable: bool) -> PendingErasures:
    """Find the data that the erasures of one side would or could remove from the other.

    A case is not offered if one side has both the case and the erasure, because that side has already decided that the
    case belongs to another patient.
    """
    local_erasures = load_erasures(register)
    incoming_tombstones = TombstoneIndex(set(source.erasures) - set(local_erasures))
    local_tombstones = TombstoneIndex(set(local_erasures) - set(source.erasures))
    all_tombstones = TombstoneIndex([*local_erasures, *source.erasures])
    if not all_tombstones:
        return PendingErasures()
    erased_cases: list[Case] = []
    candidates: list[ErasureCandidate] = []
    local_keys: dict[str, str] = {}  # The key of each remaining local case, by each of its keys.
    ids_in_use: set[str] = set()
    shared_ids: Collection[str] = ()
    if is_register_usable:
        with register.open_read_transaction() as store:
            shared_ids = store.find_shared_ids()
            covered_keys = {case.key for case in incoming_tombstones.find_erased_cases(store)}
            for stored_case in store.iter_cases():
                parts = source.split_local_case(stored_case, all_tombstones)
                for case in parts:
                    if stored_case.key in covered_keys and (len(parts) == 1 or all_tombstones.is_case_erased(case)):
                        erased_cases.append(case)
                        continue
                    local_keys.update(dict.fromkeys(case.all_keys, case.key))
                    ids_in_use |= {normalize_id(case.case_id), normalize_patient_id(case.patient_id)}
                    if incoming_tombstones and case.key not in source.primary_keys:
                        candidates += _find_erased_id_candidates(incoming_tombstones, [case], shared_ids)
    for incoming_case in source.iter_cases():
        for case in split_separated_records(incoming_case, lambda _: local_keys, all_tombstones):
            if case.key not in local_keys and not all_tombstones.is_case_erased(case):
                ids_in_use |= {normalize_id(case.case_id), normalize_patient_id(case.patient_id)}
                candidates += _find_erased_id_candidates(local_tombstones, [case], shared_ids)
    candidates += _iter_result_candidates(register, source, incoming_tombstones, all_tombstones, ids_in_use)
    candidates += find_draft_candidates(register, incoming_tombstones.matches_patient)
    return PendingErasures(tuple(erased_cases), tuple(candidates))


def restore_backup(
    register: Register,
    path: Path,
    passphrase: str | None = None,
    confirmed_candidates: Sequence[ErasureCandidate] | None = None,
    author: str = "",
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
) -> RestoreResult | PendingErasures:
    """Verify the backup at `path`, and merge it into `register`, repairing any damaged case or photo that it holds.

    If the restore would erase anything and `confirmed_candidates` is None, merge nothing and return `PendingErasures`.
    Call again with the candidates that the user selected.
    """
    with open_backup(path, passphrase, register.find_model, job_context) as source:
        integrity = None
        with suppress(DamagedRegisterError):
            integrity = check_register(register, job_context)
        if confirmed_candidates is None:
            pending_erasures = _find_pending_erasures(register, source, integrity is not None)
            if pending_erasures:
                return pending_erasures
        quarantine_path = integrity.quarantine_path if integrity else register.file.quarantine()
        merge_result = merge_register(register, source, job_context, confirmed_candidates or (), author)
    return RestoreResult(merge_result, quarantine_path, is_salvaged=integrity is not None)


def reset_damaged_register(register: Register) -> ResetResult:
    """Set aside a register of which nothing can be used, when there is no backup to restore."""
    try:
        check_register(register)
    except DamagedRegisterError:
        return ResetResult(True, register.file.quarantine())
    return ResetResult(False)
