"""Matching of imported rows to the cases of the whole register."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from needlepoint.concurrency.job_context import JobContext, ProgressEvent
from needlepoint.register.domain.case import Case, build_identity, describe_differences, match_cases_by_identifiers
from needlepoint.register.domain.patient import IdentityMatch, PatientIdentity, find_shared_ids, normalize_patient_name
from needlepoint.register.domain.records import CaseAttribute, Revision
from needlepoint.register.erasure.tombstones import TombstoneIndex, load_erasures
from needlepoint.register.importing.row_conversion import ImportRows
from needlepoint.register.importing.row_merging import (
    adapt_row,
    collect_fingerprints,
    describe_row_differences,
    has_new_data,
    remove_imported_data,
)
from needlepoint.register.register import Register
from needlepoint.register.store.tables import RegisterStore
from needlepoint.table_io.labels import normalize_id

_BATCH_SIZE = 2000
_DUPLICATE_CHECK_ATTRIBUTES: tuple[CaseAttribute, ...] = ("specimen_date", "birth_date", "site", "category")


class RowMatchStatus(Enum):
    """The outcome of matching a row. The names are JSON keys of the CLI."""

    NEW = auto()
    NAMESAKE = auto()  # New, with the case id of another case or row.
    ADDS = auto()
    KNOWN = auto()
    REPEATED = auto()  # Equal to an earlier row.
    SEVERAL = auto()  # Matches more than one case.
    ERASED = auto()
    DIFFERS = auto()  # Has a case's id and patient, and contradicts its findings.
    UNSURE = auto()  # Has a case's id, and nothing decides whether it is that case.
    TWIN = auto()  # Has a case's photos, or its patient and findings, under another id.
    RETURNED = auto()  # Has the id of an erased patient.
    OTHER_PATIENT = auto()  # May be a case, but contradicts that case's patient.


class RowMatch(NamedTuple):
    """A row with its status, and the case that it is or may be."""

    row: Revision
    status: RowMatchStatus
    case: Case | None = None
    adapted_row: Revision | None = None  # The part of `row` that can apply to `case`.


def find_import_shared_ids(store: RegisterStore, rows: Iterable[tuple[str, PatientIdentity]]) -> frozenset[str]:
    """Return the patient ids that serve many people in the register and in `rows` together.

    Each of `rows` is `(case_id, identity)`. A row that repeats a stored case's two ids is not counted twice.
    """
    stored_ids = {(case_id, id_key) for _, case_id, id_key in store.list_case_identifiers()}
    distinct_rows = {(normalize_id(case_id), identity) for case_id, identity in rows}
    identities = [
        identity
        for case_id, identity in distinct_rows
        if identity.name or identity.birth_date or (case_id, identity.get_id_key()) not in stored_ids
    ]
    identities += store.list_identities({identity.get_id_key() for _, identity in distinct_rows} - {""})
    return find_shared_ids(sorted(identities, key=lambda identity: (identity.name, identity.birth_date)))


def _get_case_id(row: Revision) -> str:
    return normalize_id(row.changes["case_id"])


def _group_by_case_id(cases: Iterable[Case]) -> dict[str, list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        groups[normalize_id(case.case_id)].append(case)
    return groups


def _index_by_former_case_id(store: RegisterStore) -> dict[str, list[Case]]:
    """Index the cases with a corrected case id by every id that they have had, which a file may still use."""
    cases_by_former_id = defaultdict(list)
    for case in store.iter_renamed_cases():
        for former_id in set(map(normalize_id, case.get_historical_values("case_id"))):
            cases_by_former_id[former_id].append(case)
    return cases_by_former_id


class _RowMatcher:
    """Matches the rows of one import, so that no case is matched to two rows."""

    def __init__(self, store: RegisterStore, rows: ImportRows, tombstones: TombstoneIndex) -> None:
        self._store = store
        self._rows = rows
        self._tombstones = tombstones
        self.shared_ids = find_import_shared_ids(
            store, ((row.changes["case_id"], build_identity(row.changes)) for row in rows.revisions)
        )
        self._cases_by_former_id = _index_by_former_case_id(store)
        self._claimed_keys: set[str] = set()
        self._seen_origins: set[str] = set()
        self._seen_case_ids: set[str] = set()
        self.reused_id_count = 0  # The number of rows whose case id the register has only for other specimens.
        self._imported_keys = self._claim_imported_cases()
        self._exact_matches = self._claim_exact_matches()

    def _claim_imported_cases(self) -> dict[str, str]:
        """Map the origin of each row that was imported before, in any format, to the key of its case."""
        keys_by_origin = self._store.map_origins_to_keys()
        imported_keys = {
            row.origin: keys_by_origin[row.origin] for row in self._rows.revisions if row.origin in keys_by_origin
        }
        self._claimed_keys.update(imported_keys.values())
        for row in self._rows.revisions:
            for v2_origin in self._rows.details[row.uid].v2_origins:
                key = keys_by_origin.get(v2_origin)
                if key and row.origin not in imported_keys and key not in self._claimed_keys:
                    imported_keys[row.origin] = key
                    self._claimed_keys.add(key)
        return imported_keys

    def _claim_exact_matches(self) -> dict[str, RowMatch]:
        """Match the rows that share a case id, as two lesions can, to the cases that they do not contradict.

        Return the matches by row origin. They take priority over inexact ones.
        """
        new_rows = {row.origin: row for row in reversed(self._rows.revisions) if row.origin not in self._imported_keys}
        id_counts = Counter(map(_get_case_id, new_rows.values()))
        repeated_ids = [case_id for case_id, row_count in id_counts.items() if row_count > 1]
        cases_by_id = _group_by_case_id(self._store.find_by_case_ids(repeated_ids))
        exact_matches = {}
        for row in reversed(new_rows.values()) if cases_by_id else ():
            candidates = self._filter_unclaimed(cases_by_id.get(_get_case_id(row), ()))
            match = self._classify_row(row, [case for case in candidates if not self._has_differences(case, row)], ())
            if match.case and match.status in (RowMatchStatus.ADDS, RowMatchStatus.KNOWN):
                exact_matches[row.origin] = match
                self._claimed_keys.add(match.case.key)
        return exact_matches

    def _filter_unclaimed(self, cases: Iterable[Case]) -> list[Case]:
        return [case for case in cases if not (case.withdrawn or case.key in self._claimed_keys)]

    def _has_differences(self, case: Case, row: Revision) -> bool:
        return bool(describe_row_differences(self._rows, case, adapt_row(self._rows, case, row, self.shared_ids)))

    def _match_identifiers(self, row: Revision, cases: Iterable[Case]) -> tuple[list[Case], list[Case]]:
        """Return `(definite_matches, possible_matches)`. A row that has all of a case's values may have more."""
        definite_matches = []
        possible_matches = []
        for case in cases:
            values = case.values if case.values and case.values.items() <= row.values.items() else row.values
            definite, possible = match_cases_by_identifiers([case], row.changes, values, self.shared_ids)
            definite_matches += definite
            possible_matches += possible
        return definite_matches, possible_matches

    def _is_probable_duplicate(self, case: Case, row: Revision) -> bool:
        """Return whether `case` and `row` share a photo, or are one patient's and agree on a date or on values."""
        if collect_fingerprints(row) & collect_fingerprints(case):
            return True
        if case.identity.compare(build_identity(row.changes), self.shared_ids) is IdentityMatch.DIFFERENT:
            return False
        attributes = {name: row.changes.get(name, "") for name in _DUPLICATE_CHECK_ATTRIBUTES}
        has_common_data = (case.specimen_date and attributes["specimen_date"]) or case.values.keys() & row.values.keys()
        return bool(has_common_data) and not describe_differences(self._rows.catalog, case, attributes, row.values)

    def _classify_row(self, row: Revision, same_id_cases: Sequence[Case], patient_cases: Sequence[Case]) -> RowMatch:
        """Compare a row that was not imported before with the cases that have its case id or its patient."""
        definite_matches, possible_matches = self._match_identifiers(row, same_id_cases)
        matches = (
            definite_matches
            or possible_matches
            or [case for case in patient_cases if self._is_probable_duplicate(case, row)][:1]
        )
        if len(matches) != 1:
            return RowMatch(row, RowMatchStatus.SEVERAL if matches else RowMatchStatus.NEW)
        [case] = matches
        adapted_row = adapt_row(self._rows, case, row, self.shared_ids)
        identity_match = case.identity.compare(build_identity(row.changes), self.shared_ids)
        if identity_match in (IdentityMatch.DIFFERENT, IdentityMatch.CONFLICTING):
            status = RowMatchStatus.OTHER_PATIENT
        elif not definite_matches:
            status = RowMatchStatus.UNSURE if possible_matches else RowMatchStatus.TWIN
        elif describe_row_differences(self._rows, case, adapted_row):
            status = RowMatchStatus.DIFFERS
        else:
            status = RowMatchStatus.ADDS if has_new_data(self._rows, case, adapted_row) else RowMatchStatus.KNOWN
        return RowMatch(row, status, case, adapted_row)

    def _match_imported_row(self, row: Revision, case: Case) -> RowMatch:
        adapted_row = remove_imported_data(case, adapt_row(self._rows, case, row, self.shared_ids))
        if case.withdrawn or not has_new_data(self._rows, case, adapted_row):
            return RowMatch(row, RowMatchStatus.KNOWN)
        return RowMatch(row, RowMatchStatus.ADDS, case, adapted_row)

    def _is_erased(self, row: Revision) -> bool:
        origins = (row.origin, *self._rows.details[row.uid].v2_origins)
        return bool(self._tombstones) and any(self._tombstones.contains("entry", origin) for origin in origins)

    def _match_new_row(self, row: Revision, same_id_cases: Sequence[Case], patient_cases: list[Case]) -> RowMatch:
        case_id = _get_case_id(row)
        if row.photo_sets:
            patient_cases = self._store.find_by_photo_fingerprints(collect_fingerprints(row)) + patient_cases
        active_cases = [case for case in same_id_cases if not case.withdrawn]
        candidates = self._filter_unclaimed(active_cases or self._cases_by_former_id.get(case_id, ()))
        match = self._classify_row(row, candidates, self._filter_unclaimed(patient_cases))
        if match.case and match.status is not RowMatchStatus.OTHER_PATIENT:
            self._claimed_keys.add(match.case.key)
        if match.status is not RowMatchStatus.NEW:
            return match
        # A new column must not bring back a case that was withdrawn after its import.
        withdrawn_cases = [
            case for case in same_id_cases if case.withdrawn and any(revision.origin for revision in case.revisions)
        ]
        if any(not self._has_differences(case, row) for case in self._match_identifiers(row, withdrawn_cases)[0]):
            return RowMatch(row, RowMatchStatus.KNOWN)
        patient_id = row.changes.get("patient_id", "")
        if self._tombstones and self._tombstones.matches_patient(case_id, patient_id, self.shared_ids):
            return RowMatch(row, RowMatchStatus.RETURNED)
        self.reused_id_count += bool(candidates)
        return RowMatch(row, RowMatchStatus.NAMESAKE) if active_cases or case_id in self._seen_case_ids else match

    def _list_lookup_keys(self, identity: PatientIdentity) -> list[str]:
        """Return the keys under which a patient's cases are indexed, to be compared in full afterwards."""
        id_key = identity.get_id_key(self.shared_ids)
        name_key = normalize_patient_name(identity.name)
        return [key for key in (id_key, name_key and f"name:{name_key}") if key]

    def match_batch(self, batch: Sequence[Revision]) -> Iterator[RowMatch]:
        """Yield the match of each row of `batch`. Batches must be passed in the order of the file."""
        store = self._store
        imported_cases = store.find_by_keys(filter(None, (self._imported_keys.get(row.origin) for row in batch)))
        new_rows = [row for row in batch if row.origin not in self._imported_keys]
        cases_by_id = _group_by_case_id(store.find_by_case_ids(row.changes["case_id"] for row in new_rows))
        cases_by_patient = defaultdict(list)
        for case in store.find_by_identities(build_identity(row.changes) for row in new_rows) if len(store) else ():
            for lookup_key in self._list_lookup_keys(case.identity):
                cases_by_patient[lookup_key].append(case)
        for row in batch:
            if row.origin in self._seen_origins:
                yield RowMatch(row, RowMatchStatus.REPEATED)
            elif row.origin in self._imported_keys:
                yield self._match_imported_row(row, imported_cases[self._imported_keys[row.origin]])
            elif self._is_erased(row):
                yield RowMatch(row, RowMatchStatus.ERASED)
            elif row.origin in self._exact_matches:
                yield self._exact_matches[row.origin]
            else:
                lookup_keys = self._list_lookup_keys(build_identity(row.changes)) if cases_by_patient else []
                patient_cases = [case for key in lookup_keys[:1] for case in cases_by_patient.get(key, ())]
                yield self._match_new_row(row, cases_by_id.get(_get_case_id(row), ()), patient_cases)
            self._seen_origins.add(row.origin)
            self._seen_case_ids.add(_get_case_id(row))


def match_rows(register: Register, store: RegisterStore, rows: ImportRows, job_context: JobContext) -> list[RowMatch]:
    """Return the match of each row, in the order of the file."""
    matcher = _RowMatcher(store, rows, TombstoneIndex(load_erasures(register)))
    matches: list[RowMatch] = []
    for start in range(0, len(rows.revisions), _BATCH_SIZE):
        job_context.emit_event(ProgressEvent(start / len(rows.revisions), "Matching"))
        matches += matcher.match_batch(rows.revisions[start : start + _BATCH_SIZE])
    if 2 * matcher.reused_id_count <= len(matches):
        return matches
    # Most rows reuse the id of another specimen, as next year's file does, so a case id alone is no evidence.
    return [
        RowMatch(match.row, RowMatchStatus.NAMESAKE)
        if match.status is RowMatchStatus.UNSURE
        and match.case
        and match.case.identity.compare(build_identity(match.row.changes), matcher.shared_ids) is IdentityMatch.UNKNOWN
        else match
        for match in matches
    ]
