"""Merging of another register into this one, used by a restore and by a change of data directory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from msgspec import structs

from needlepoint.concurrency.job_context import JobContext
from needlepoint.nuclei.scales import MicroscopeScale, merge_scales
from needlepoint.register.backup.case_merging import (
    CONFLICT_REVIEW_REASON,
    DUPLICATE_REVIEW_REASON,
    REPAIR_REVIEW_REASON,
    append_merge_revision,
    has_conflict,
    list_exclusive_revisions,
    merge_revisions,
    split_separated_records,
)
from needlepoint.register.backup.model_files import ModelFile, install_model_files
from needlepoint.register.domain.case import Case, match_cases_by_identifiers
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.outcomes import ClassChange
from needlepoint.register.domain.records import LaboratorySettings
from needlepoint.register.erasure.search import ErasureCandidate, build_case_candidate, record_erasure
from needlepoint.register.erasure.tombstones import (
    ErasureRecord,
    TombstoneIndex,
    apply_pending_erasures,
    load_erasures,
    purge_erased_results,
    purge_moved_data,
    save_erasure,
)
from needlepoint.register.register import Register
from needlepoint.register.store.tables import RegisterStore
from needlepoint.table_io.labels import normalize_id

MERGE_BATCH_SIZE = 1000


@dataclass(frozen=True)
class MergeSource:
    """The content of the register that is merged into the local one."""

    catalog: Catalog
    laboratory: LaboratorySettings
    erasures: Sequence[ErasureRecord]
    primary_keys: Mapping[str, str]  # The key of each case, by each of its `all_keys`.
    iter_cases: Callable[[], Iterator[Case]]
    find_file: Callable[[str], bytes | None]  # Reads an intact image or outline file by its digest.
    scales: Sequence[MicroscopeScale]
    model_files: Sequence[ModelFile]
    model_titles: Mapping[str, str] = field(default_factory=dict)  # By model id.

    def split_local_case(self, case: Case, tombstones: TombstoneIndex) -> list[Case]:
        """Split the local `case` into the cases that this source has for its linked records."""
        if case.is_damaged and case.key not in self.primary_keys:
            return [case]
        return split_separated_records(case, lambda _: self.primary_keys, tombstones)


@dataclass(frozen=True)
class MergeResult:
    """The changes that a merge made, and the cases that need manual review."""

    added_count: int = 0
    revised_count: int = 0
    added_model_count: int = 0
    skipped_erased_count: int = 0  # Incoming cases that were skipped because they had been erased.
    erased_count: int = 0  # Local cases that were erased.
    conflicting_case_ids: tuple[str, ...] = ()  # Cases whose local and incoming changes may be incompatible.
    unmerged_case_ids: tuple[str, ...] = ()  # Cases left unchanged because their format 1 entries are grouped apart.
    duplicate_case_ids: tuple[str, ...] = ()  # Cases that both sides may have recorded independently.
    split_case_ids: tuple[str, ...] = ()  # Cases whose linked records one side had separated.
    repaired_case_ids: tuple[str, ...] = ()
    partly_repaired_case_ids: tuple[str, ...] = ()  # Repaired cases that may have lost a change.
    repaired_photo_case_ids: tuple[str, ...] = ()
    damaged_case_ids: tuple[str, ...] = ()  # Damaged cases that the source could not repair.
    class_changes: tuple[ClassChange, ...] = ()  # Local diagnoses that now have another class.

    @property
    def needs_attention(self) -> bool:
        """Whether a person must check any case or diagnosis."""
        return any(
            (
                self.conflicting_case_ids,
                self.unmerged_case_ids,
                self.duplicate_case_ids,
                self.split_case_ids,
                self.partly_repaired_case_ids,
                self.damaged_case_ids,
                self.class_changes,
            )
        )


def _has_different_v1_grouping(
    local_case: Case, incoming_case: Case, keys_by_origin: Mapping[str, str], incoming_keys: Mapping[str, str]
) -> bool:
    """Return whether format 1 entries are one case on one side and two on the other, as after a withdrawal."""
    local_uids, incoming_uids = (
        {revision.uid for revision in case.revisions if revision.origin == revision.uid}
        for case in (local_case, incoming_case)
    )
    return any(keys_by_origin.get(uid, local_case.key) != local_case.key for uid in incoming_uids) or any(
        uid in incoming_keys for uid in local_uids - incoming_uids
    )


def _merge_laboratory_settings(local: LaboratorySettings, incoming: LaboratorySettings) -> LaboratorySettings:
    """Fill the gaps in `local` from `incoming`."""
    letterhead_settings = local if local.letterhead or local.logo else incoming
    return structs.replace(letterhead_settings, standards=incoming.standards | local.standards)


class _CaseMerger:
    """Merges the cases of a source, except erased ones, within one write transaction.

    Cases are matched by key or, if both computers imported the same row, by origin digest.
    """

    def __init__(
        self, register: Register, store: RegisterStore, source: MergeSource, tombstones: TombstoneIndex
    ) -> None:
        self._register = register
        self._store = store
        self._source = source
        self._tombstones = tombstones
        self._keys_by_origin: dict[str, str] = {}
        self._added_count = 0
        self.skipped_erased_keys: set[str] = set()
        self._revised_keys: set[str] = set()
        self._conflicting_ids: list[str] = []
        self._unmerged_ids: list[str] = []
        self._duplicate_ids: list[str] = []
        self._split_ids: dict[str, str] = {}  # By case key, as are the next two.
        self._repaired_ids: dict[str, str] = {}
        self._partly_repaired_ids: dict[str, str] = {}
        self._repaired_photo_ids: list[str] = []
        self._split_damaged_keys: set[str] = set()

    def merge_cases(self, job_context: JobContext) -> MergeResult:
        """Merge every case, and return what changed."""
        self._split_local_cases()
        self._keys_by_origin = self._store.map_origins_to_keys()
        incoming_cases = self._source.iter_cases()
        while batch := list(islice(incoming_cases, MERGE_BATCH_SIZE)):
            job_context.raise_if_cancelled()
            self._merge_batch([part for case in batch for part in self._split_incoming_case(case)])
        return MergeResult(
            added_count=self._added_count,
            revised_count=len(self._revised_keys),
            skipped_erased_count=len(self.skipped_erased_keys),
            conflicting_case_ids=tuple(dict.fromkeys(self._conflicting_ids)),
            unmerged_case_ids=tuple(dict.fromkeys(self._unmerged_ids)),
            duplicate_case_ids=tuple(self._duplicate_ids),
            split_case_ids=tuple(self._split_ids.values()),
            repaired_case_ids=tuple(self._repaired_ids.values()),
            partly_repaired_case_ids=tuple(self._partly_repaired_ids.values()),
            repaired_photo_case_ids=tuple(self._repaired_photo_ids),
            damaged_case_ids=tuple(
                case.case_id for case in self._store.iter_damaged_cases() if not self._tombstones.is_case_erased(case)
            ),
        )

    def _split_local_cases(self) -> None:
        """Split the local cases whose linked records the source has apart, and give each part its own photos."""
        store = self._store
        for case in store.iter_linked_cases():
            remaining, *separated = self._source.split_local_case(case, self._tombstones)
            if not separated:
                continue
            self._split_ids[case.key] = case.case_id
            if case.is_damaged:
                self._split_damaged_keys |= case.all_keys
            store.save_cases([remaining, *separated])
            for part in separated:
                self._copy_missing_files(part, store.find_file)
            store.remove_files(case.key, case.file_digests - remaining.file_digests)

    def _split_incoming_case(self, case: Case) -> list[Case]:
        parts = split_separated_records(case, self._store.map_primary_keys, self._tombstones)
        if len(parts) > 1:
            self._split_ids[case.key] = case.case_id
        return parts

    def _find_local_key(self, case: Case, local_keys: Mapping[str, str]) -> str | None:
        """Return the key of the local replica of `case`, given the primary keys of its batch in `local_keys`."""
        origin_keys = (self._keys_by_origin.get(revision.origin) for revision in case.revisions)
        return local_keys.get(case.key) or next(
            (key for key in origin_keys if key and key not in self._source.primary_keys), None
        )

    def _merge_batch(self, batch: Sequence[Case]) -> None:
        store = self._store
        primary_keys = store.map_primary_keys(case.key for case in batch)
        local_keys = {case.key: self._find_local_key(case, primary_keys) for case in batch}
        local_cases = store.find_by_keys(filter(None, local_keys.values()))
        added_cases: list[Case] = []
        revised_cases: dict[str, Case] = {}
        for case in batch:
            local_key = local_keys[case.key] or ""
            local_case = revised_cases.get(local_key) or local_cases.get(local_key)
            if self._tombstones.is_case_erased(case):
                self.skipped_erased_keys.add(case.key)
            elif _has_different_v1_grouping(local_case or case, case, self._keys_by_origin, self._source.primary_keys):
                self._unmerged_ids.append(case.case_id)
            elif local_case is None:
                added_cases.append(case)
            elif (merged_case := self._merge_case(local_case, case)) is not local_case:
                revised_cases[local_case.key] = merged_case
        store.save_cases([*added_cases, *revised_cases.values()])
        self._added_count += len(added_cases)
        for case in added_cases:
            self._copy_missing_files(case, self._source.find_file)
        for key, local_case in local_cases.items():
            copied_digests = self._copy_missing_files(revised_cases.get(key, local_case), self._source.find_file)
            if copied_digests and copied_digests & local_case.file_digests:
                self._repaired_photo_ids.append(local_case.case_id)
        self._mark_duplicates(added_cases)

    def _merge_case(self, local_case: Case, incoming_case: Case) -> Case:
        """Return the merge of two replicas, or `local_case` itself if it lacks nothing."""
        is_repair = local_case.is_damaged or local_case.key in self._split_damaged_keys
        if local_case.revisions == incoming_case.revisions and not is_repair:
            return local_case
        case = merge_revisions(local_case, incoming_case)
        local_revisions = list_exclusive_revisions(local_case, incoming_case)
        incoming_revisions = list_exclusive_revisions(incoming_case, local_case)
        review_reason = ""
        if is_repair:
            self._repaired_ids[case.key] = case.case_id
            if not self._store.is_repair_complete(case):
                self._partly_repaired_ids[case.key] = case.case_id
                review_reason = REPAIR_REVIEW_REASON
        elif local_case.revisions in (case.revisions, self._tombstones.redact_case(case).revisions):
            return local_case
        else:
            self._revised_keys.add(case.key)
            if has_conflict(local_revisions, incoming_revisions):
                self._conflicting_ids.append(local_case.case_id)
                review_reason = CONFLICT_REVIEW_REASON
        if review_reason or (local_revisions and incoming_revisions):
            return append_merge_revision(self._register, self._store.catalog, case, review_reason)
        return case

    def _copy_missing_files(self, case: Case, find_file: Callable[[str], bytes | None]) -> set[str]:
        """Store the files that `case` lacks and `find_file` has, and return their digests.

        A damaged file counts as missing, because `check_register` has unlisted it.
        """
        digests = case.file_digests
        copied_digests = set()
        for digest in sorted(digests and digests - self._store.list_file_digests(case.key)):
            content = find_file(digest)
            if content is not None:
                self._store.save_files(case.key, {digest: content})
                copied_digests.add(digest)
        return copied_digests

    def _mark_duplicates(self, added_cases: Sequence[Case]) -> None:
        """Mark for review both of each pair of an added case and a local-only case that appear to be one."""
        store = self._store
        local_cases_by_id: dict[str, list[Case]] = {}
        for case in store.find_by_case_ids(case.case_id for case in added_cases):
            if case.key not in self._source.primary_keys and not case.withdrawn:
                local_cases_by_id.setdefault(normalize_id(case.case_id), []).append(case)
        duplicates: dict[str, Case] = {}
        for case in added_cases:
            same_id_cases = local_cases_by_id.get(normalize_id(case.case_id))
            if same_id_cases and not case.withdrawn:
                shared_ids = store.find_shared_ids([case.identity])
                if matches := match_cases_by_identifiers(same_id_cases, case.identifiers, case.values, shared_ids)[0]:
                    self._duplicate_ids.append(case.case_id)
                    duplicates.update((duplicate.key, duplicate) for duplicate in (case, *matches))
        store.save_cases(
            [
                append_merge_revision(self._register, store.catalog, case, DUPLICATE_REVIEW_REASON)
                for case in duplicates.values()
            ]
        )


def merge_register(
    register: Register,
    source: MergeSource,
    job_context: JobContext,
    selected_candidates: Sequence[ErasureCandidate] = (),
    author: str = "",
) -> MergeResult:
    """Install the models of `source`, and merge its catalog and cases into `register` in one transaction.

    Then apply the erasures of both sides, and also erase `selected_candidates`.
    """
    added_model_count = install_model_files(
        register.library, source.model_files, TombstoneIndex(load_erasures(register))
    )
    with register.open_write_transaction() as store:
        local_erasures = load_erasures(register)
        tombstones = TombstoneIndex([*local_erasures, *source.erasures])
        class_changes = tuple(store.catalog.merge(source.catalog))
        store.laboratory = _merge_laboratory_settings(store.laboratory, source.laboratory)
        case_merger = _CaseMerger(register, store, source, tombstones)
        merge_result = case_merger.merge_cases(job_context)
        job_context.raise_if_cancelled()
        # A case that is erased through its origin digest also needs a tombstone for its own key.
        indirect_candidates = [
            build_case_candidate(case, "", True)
            for case in tombstones.find_erased_cases(store)
            if not tombstones.contains("entry", case.key)
        ]
        if selected_candidates or indirect_candidates:
            record_erasure(register, store, [*selected_candidates, *indirect_candidates], (), author)
        new_erasures = set(source.erasures) - set(local_erasures)
        # The tombstone of a separated record would erase the whole case if the split were then rolled back.
        for erasure in () if merge_result.split_case_ids else new_erasures:
            save_erasure(register, erasure)
    for erasure in new_erasures if merge_result.split_case_ids else ():
        save_erasure(register, erasure)
    merge_scales(register.directory, source.scales)
    erased_count = apply_pending_erasures(register)
    purge_erased_results(register, case_merger.skipped_erased_keys)
    purge_moved_data(register)
    return replace(
        merge_result, added_model_count=added_model_count, erased_count=erased_count, class_changes=class_changes
    )
