"""Selection of the cases that are, or may be, one patient's."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from needlepoint.messages.backup import ErasureMessage
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.patient import IdentityMatch, PatientIdentity, is_same_name, normalize_patient_id
from needlepoint.register.erasure.moved_data import collect_move_origins
from needlepoint.register.store.tables import RegisterStore
from needlepoint.table_io.labels import normalize_id

_MIN_IDENTIFYING_VALUE_COUNT = 3  # Fewer values, such as an age and a size, are often equal by chance.
_CONTRADICTIONS = frozenset({IdentityMatch.DIFFERENT, IdentityMatch.CONFLICTING})


def has_reliable_identity(case: Case) -> bool:
    """Return whether the identifiers of `case` count. Those of a withdrawn case may be another patient's."""
    return case.is_damaged or not case.withdrawn


def collect_case_id_keys(case: Case) -> set[str]:
    """Return every normalized case id that `case` has had."""
    return set(map(normalize_id, (case.case_id, *case.get_historical_values("case_id")))) - {""}


def find_patient_cases(
    store: RegisterStore, identities: Collection[PatientIdentity], shared_ids: Collection[str]
) -> list[Case]:
    """Return the cases that are certainly those of the patient with `identities`."""
    cases = _find_consistent_cases(store, identities, shared_ids)
    # A case with the patient id supplies the name and date of birth, which identify cases that have no id.
    extended_identities = {*identities, *(case.identity for case in cases if has_reliable_identity(case))}
    further_cases = _find_consistent_cases(store, extended_identities, shared_ids)
    return list({case.key: case for case in (*cases, *further_cases)}.values())


def _find_consistent_cases(
    store: RegisterStore, identities: Collection[PatientIdentity], shared_ids: Collection[str]
) -> list[Case]:
    """Return the cases that match one of `identities`, and contradict neither those nor another matching case."""

    def compare_with_all(case: Case, others: Collection[PatientIdentity]) -> set[IdentityMatch]:
        return {case.identity.compare(other, shared_ids) for other in others}

    matches = [
        case
        for case in store.find_by_identities(identities)
        if IdentityMatch.SAME in compare_with_all(case, identities)
        and not compare_with_all(case, identities) & _CONTRADICTIONS
    ]
    matched_identities = {case.identity for case in matches if has_reliable_identity(case)}
    return [case for case in matches if not compare_with_all(case, matched_identities) & _CONTRADICTIONS]


def find_related_cases(
    store: RegisterStore,
    patient_cases: Sequence[Case],
    identities: Collection[PatientIdentity],
    shared_ids: Collection[str],
) -> Iterator[tuple[Case, list[ErasureMessage], bool]]:
    """Yield `(case, evidence, is_likely)` for each other case that shares an id, a name, a photo or values."""
    id_keys = {identity.get_id_key(shared_ids) for identity in identities} - {""}
    case_ids = {case_id for case in patient_cases for case_id in collect_case_id_keys(case)}
    fingerprints = {photo.fingerprint for case in patient_cases for photo in case.historical_photos} - {""}
    value_sets = [
        values
        for case in patient_cases
        for values in (case.values, *(revision.values for revision in case.revisions[:1]))
        if len(values) >= _MIN_IDENTIFYING_VALUE_COUNT
    ]
    # The rows of a damaged case cannot be redacted, and its revisions may no longer show the evidence.
    move_sources = [
        case for case in store.find_by_origins(collect_move_origins(store, patient_cases)) if case.is_damaged
    ]
    former_id_cases = store.find_by_former_patient_ids(id_keys)
    same_photo_cases = store.find_by_photo_fingerprints(fingerprints)
    visited_keys = {case.key for case in patient_cases}
    for case in chain(
        store.find_by_identities(identities),
        store.find_by_case_ids(case_ids),
        former_id_cases,
        same_photo_cases,
        move_sources,
        store.iter_renamed_cases(),
        store.iter_withdrawn_cases(),
    ):
        if case.key in visited_keys:
            continue
        visited_keys.add(case.key)
        has_same_values = case.values in value_sets
        evidence = {
            ErasureMessage.ERASURE_EVIDENCE_CONFLICTING_IDENTITY: normalize_patient_id(case.patient_id) in id_keys,
            ErasureMessage.ERASURE_EVIDENCE_FORMER_PATIENT_ID: case in former_id_cases,
            ErasureMessage.ERASURE_EVIDENCE_CASE_ID: bool(collect_case_id_keys(case) & case_ids),
            ErasureMessage.ERASURE_EVIDENCE_NAME: any(is_same_name(case.name, other.name) for other in identities),
            ErasureMessage.ERASURE_EVIDENCE_PHOTO: case in same_photo_cases,
            ErasureMessage.ERASURE_EVIDENCE_VALUES: has_same_values,
            ErasureMessage.ERASURE_EVIDENCE_MOVED_DATA: case in move_sources,
        }
        if any(evidence.values()):
            # A withdrawn case with the same values is an earlier entry under a mistyped id, unless it names another.
            details = PatientIdentity("", case.name, case.birth_date)
            is_other_person = any(details.compare(other) in _CONTRADICTIONS for other in identities)
            is_likely = has_same_values and not has_reliable_identity(case) and not is_other_person
            yield case, [message_code for message_code, applies in evidence.items() if applies], is_likely
