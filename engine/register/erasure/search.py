"""Searching for all data of one patient, and erasing the items that the user selects."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from needlepoint.errors import InputError
from needlepoint.messages.backup import ErasureMessage
from needlepoint.messages.formatting import capitalize_first_letter, format_list, quote_text
from needlepoint.nuclei.review_drafts import delete_review_drafts, get_review_directory
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.entry_validation import validate_author
from needlepoint.register.domain.patient import PatientIdentity, is_same_name, normalize_patient_id
from needlepoint.register.drafts import load_drafts, save_draft
from needlepoint.register.erasure.case_matching import (
    collect_case_id_keys,
    find_patient_cases,
    find_related_cases,
    has_reliable_identity,
)
from needlepoint.register.erasure.moved_data import collect_move_origins
from needlepoint.register.erasure.tombstones import (
    TombstoneTarget,
    apply_pending_erasures,
    build_result_key,
    collect_record_keys,
    create_erasure,
    iter_per_case_results,
    save_erasure,
)
from needlepoint.register.register import Register
from needlepoint.register.store.tables import RegisterStore
from needlepoint.storage import translate_os_errors
from needlepoint.table_io.labels import normalize_id
from needlepoint.validation.held_out import HeldOutPredictions


@dataclass(frozen=True)
class ErasureCandidate:
    """A case, per-case result row, draft or photo review that may belong to the patient.

    It is selected by default if `is_likely` is True.
    """

    description: str
    reason: str
    is_likely: bool
    case: Case | None = None
    result_key: str = ""
    draft_name: str = ""
    review_case_id: str = ""  # Identifies outlines in an unfinished photo review.


@dataclass(frozen=True)
class ErasureScope:
    """Everything that an erasure could remove."""

    candidates: tuple[ErasureCandidate, ...]
    requested_ids: tuple[TombstoneTarget, ...]  # The ids that the user entered.
    damaged_paths: tuple[Path, ...]

    @property
    def warning(self) -> str:
        """The warning that the user must accept."""
        sentences = [ErasureMessage.ERASURE_IS_PERMANENT.render()]
        if self.damaged_paths:
            file_names = [path.name for path in self.damaged_paths]
            sentences.append(ErasureMessage.ERASURE_DELETES_DAMAGED_FILES.render(file_names=file_names))
        return " ".join(sentences)


@dataclass(frozen=True)
class ErasureResult:
    """The number of items of each kind that an erasure removed."""

    case_count: int
    result_row_count: int
    draft_count: int
    review_count: int


def build_case_candidate(case: Case, reason: str, is_likely: bool) -> ErasureCandidate:
    """Build the erasure candidate for `case`."""
    status = " (damaged)" if case.is_damaged else " (withdrawn)" if case.withdrawn else ""
    return ErasureCandidate(capitalize_first_letter(case.description) + status, reason, is_likely, case)


def find_result_candidates(
    results: Iterable[tuple[str, str, HeldOutPredictions]],
    is_target_id: Callable[[str], bool],
    ids_in_use: Collection[str],
) -> Iterator[ErasureCandidate]:
    """Yield a candidate for each per-case result row that has no case key and whose id satisfies `is_target_id`.

    A candidate is likely unless its id is in `ids_in_use`, the ids of other cases.
    """
    for model_id, title, held_out in results:
        id_columns = (
            []
            if held_out.case_keys
            else [id_column for id_column in (held_out.patient_ids, held_out.case_ids) if id_column]
        )
        for row, *row_ids in zip(held_out.rows.tolist(), *id_columns, strict=True):
            if row_id := next((row_id for row_id in row_ids if row_id and is_target_id(normalize_id(row_id))), ""):
                is_in_use = any(
                    key in ids_in_use for key in (normalize_id(row_id), normalize_patient_id(row_id)) if key
                )
                reason = ErasureMessage.ERASURE_REASON_ID_IN_USE if is_in_use else ErasureMessage.ERASURE_REASON_SAME_ID
                description = f"{quote_text(row_id)} in the per-case results of {title}"
                yield ErasureCandidate(
                    description,
                    reason.render(),
                    not is_in_use,
                    result_key=build_result_key(model_id, row),
                )


def find_draft_candidates(
    register: Register, is_target_id: Callable[[str, str], bool], patient_names: Collection[str] = ()
) -> Iterator[ErasureCandidate]:
    """Yield a candidate for each draft that satisfies `is_target_id(case_id, patient_id)` or has a listed name."""
    for draft_name, draft in load_drafts(register, all_logins=True).items():
        id_matches = [
            identifiers
            for identifiers in draft.all_identifiers
            if is_target_id(normalize_id(identifiers[0]), normalize_id(identifiers[1]))
        ]
        name_matches = [
            identifiers
            for identifiers in draft.all_identifiers
            if any(is_same_name(identifiers[2], patient_name) for patient_name in patient_names)
        ]
        for identifiers in (id_matches or name_matches)[:1]:
            reason = ErasureMessage.ERASURE_REASON_SAME_ID if id_matches else ErasureMessage.ERASURE_REASON_SAME_NAME
            yield ErasureCandidate(
                f"An unsaved case: {', '.join(filter(None, identifiers))}",
                reason.render(),
                bool(id_matches),
                draft_name=draft_name,
            )


def _find_review_candidates(register: Register, ids: Iterable[str]) -> list[ErasureCandidate]:
    """Return a candidate for each of `ids` that has an unfinished photo review."""
    case_ids = sorted(case_id for case_id in ids if get_review_directory(register.directory, case_id).exists())
    reason = ErasureMessage.ERASURE_REASON_SAME_ID.render()
    return [
        ErasureCandidate(
            f"Outlines of {quote_text(case_id)} in a review of photos", reason, True, review_case_id=case_id
        )
        for case_id in case_ids
    ]


def _load_requested_cases(store: RegisterStore, case_id: str, selected_key: str) -> list[Case]:
    """Return the case with `selected_key`, or those with `case_id`. Raises `InputError` for several patients."""
    if selected_key:
        return [store.load_case(selected_key)]
    cases = store.find_by_case_ids([case_id]) if normalize_id(case_id) else []
    cases = list(filter(has_reliable_identity, cases)) or cases
    shared_ids = store.find_shared_ids(case.identity for case in cases)
    if len({case.identity.get_key(shared_ids) or case.key for case in cases}) > 1:
        existing_cases = "; ".join(case.description for case in cases[:3])
        raise InputError(ErasureMessage.ERASURE_CASE_ID_AMBIGUOUS, existing_cases=existing_cases)
    return cases


def _find_case_candidates(
    store: RegisterStore, requested_cases: Sequence[Case], patient_id: str
) -> tuple[list[ErasureCandidate], set[str]]:
    """Return `(candidates, patient_ids)`, with the patient's ids as entered, except placeholders."""
    identities = {
        PatientIdentity(patient_id),
        *(case.identity for case in requested_cases if has_reliable_identity(case)),
    }
    shared_ids = store.find_shared_ids(identities)
    if normalize_id(patient_id) and not PatientIdentity(patient_id).get_id_key(shared_ids):
        raise InputError(ErasureMessage.ERASURE_PATIENT_ID_IS_PLACEHOLDER, patient_id=patient_id.strip())
    name_matches = store.find_by_identities(identities)
    shared_ids |= store.find_shared_ids(case.identity for case in name_matches)
    other_cases = [case for case in find_patient_cases(store, identities, shared_ids) if case not in requested_cases]
    identities |= {case.identity for case in other_cases if has_reliable_identity(case)}
    candidates = [
        build_case_candidate(case, reason.render(), True)
        for cases, reason in (
            (requested_cases, ErasureMessage.ERASURE_REASON_REQUESTED_CASE),
            (other_cases, ErasureMessage.ERASURE_REASON_SAME_PATIENT),
        )
        for case in cases
    ]
    patient_cases = [*requested_cases, *other_cases]
    for case, evidence, is_likely in find_related_cases(store, patient_cases, identities, shared_ids):
        reason_text = capitalize_first_letter(format_list([message_code.render() for message_code in evidence]))
        candidates.append(build_case_candidate(case, reason_text, is_likely))
    return candidates, {identity.patient_id for identity in identities if identity.get_id_key(shared_ids)}


def find_erasure_scope(
    register: Register, patient_id: str = "", case_id: str = "", selected_key: str = ""
) -> ErasureScope:
    """Find all data that may belong to one patient, given a `patient_id`, a `case_id` or a case's `selected_key`.

    Raises `InputError` if nothing is given, nothing is found, or the id does not identify one patient.
    """
    if not (normalize_id(patient_id) or normalize_id(case_id) or selected_key):
        raise InputError(ErasureMessage.ERASURE_ID_REQUIRED)
    results = list(iter_per_case_results(register.library))
    with register.open_read_transaction() as store:
        requested_cases = _load_requested_cases(store, case_id, selected_key)
        candidates, patient_ids = _find_case_candidates(store, requested_cases, patient_id)
        likely_cases = [candidate.case for candidate in candidates if candidate.case and candidate.is_likely]
        id_keys = set(map(normalize_patient_id, patient_ids))
        case_ids = {normalize_id(case_id), *(text for case in likely_cases for text in collect_case_id_keys(case))} - {
            ""
        }
        v1_entry_names = {
            normalize_id(revision.source)
            for case in likely_cases
            for revision in case.revisions
            if revision.origin == revision.uid
        }
        texts = {*id_keys, *map(normalize_id, patient_ids), *case_ids, *v1_entry_names}
        ids_in_use = store.find_ids_in_use(texts, excluded_keys=[case.key for case in likely_cases])
        shared_ids = store.find_shared_ids(case.identity for case in likely_cases)

    def is_target_draft(draft_case_id: str, draft_patient_id: str) -> bool:
        id_key = PatientIdentity(draft_patient_id).get_id_key(shared_ids)
        return id_key in id_keys if id_key else draft_case_id in case_ids

    candidates += find_result_candidates(
        results, lambda text: text in texts or normalize_patient_id(text) in id_keys, ids_in_use
    )
    candidates += find_draft_candidates(register, is_target_draft, {case.name for case in likely_cases})
    candidates += _find_review_candidates(register, texts)
    unreadable_model_ids = sorted(
        set(register.library.list_ids_with_results()) - {model_id for model_id, _, _ in results}
    )
    damaged_paths = (
        *register.file.list_quarantined_files(),
        *map(register.library.get_results_path, unreadable_model_ids),
    )
    if not (candidates or damaged_paths):
        raise InputError(
            ErasureMessage.ERASURE_CASE_ID_NOT_FOUND if case_id else ErasureMessage.ERASURE_PATIENT_ID_NOT_FOUND
        )
    requested_ids: list[TombstoneTarget] = [
        ("patient", normalize_patient_id(patient_id)),
        ("case", normalize_id(case_id)),
    ]
    return ErasureScope(tuple(candidates), tuple(requested_ids), damaged_paths)


def record_erasure(
    register: Register,
    store: RegisterStore,
    selected_candidates: Sequence[ErasureCandidate],
    requested_ids: Iterable[TombstoneTarget],
    author: str,
) -> dict[str, set[str]]:
    """Write tombstones for `selected_candidates` and `requested_ids`, and delete the selected drafts and reviews.

    Return the unhashed keys of the tombstones by the erasure's uid, for `apply_pending_erasures`.
    """
    targets = list(requested_ids)
    selected_cases = {candidate.case.key: candidate.case for candidate in selected_candidates if candidate.case}
    cases = [*selected_cases.values(), *store.find_by_keys(selected_cases).values()]
    shared_ids = store.find_shared_ids(case.identity for case in cases)
    targets += [("entry", record_key) for record_key in store.list_record_keys(selected_cases)]
    targets += [("moved", origin) for origin in collect_move_origins(store, cases)]
    for case in cases:
        targets += [("entry", record_key) for record_key in collect_record_keys(case)]
        if has_reliable_identity(case):
            targets += [("photo", photo.fingerprint) for photo in case.photos]
            targets += [("case", normalize_id(case.case_id)), ("patient", case.identity.get_id_key(shared_ids))]
    for candidate in selected_candidates:
        targets.append(("result", candidate.result_key))
        if candidate.draft_name:
            save_draft(register, candidate.draft_name, None)
        if candidate.review_case_id:
            delete_review_drafts(register.directory, candidate.review_case_id)
    erasure = create_erasure(register, (target for target in targets if target[1]), len(selected_cases), author)
    save_erasure(register, erasure)
    return {erasure.uid: {key for _, key in targets}}


def _find_dependent_candidates(
    register: Register, store: RegisterStore, scope: ErasureScope, selected_candidates: Sequence[ErasureCandidate]
) -> list[ErasureCandidate]:
    """Return the result rows and reviews that have the id of a selected case that was not a likely candidate.

    Ids that a remaining case also has are skipped, as are candidates that `scope` already offered.
    """
    keys_to_erase = {candidate.case.key for candidate in selected_candidates if candidate.case}
    case_ids = {
        text
        for candidate in selected_candidates
        if candidate.case and not candidate.is_likely
        for text in collect_case_id_keys(candidate.case)
    }
    case_ids -= {
        normalize_id(case.case_id) for case in store.find_by_case_ids(case_ids) if case.key not in keys_to_erase
    }
    if not case_ids:
        return []
    already_offered = {(candidate.result_key, candidate.review_case_id) for candidate in scope.candidates}
    candidates = (
        *find_result_candidates(iter_per_case_results(register.library), case_ids.__contains__, ()),
        *_find_review_candidates(register, case_ids),
    )
    return [
        candidate for candidate in candidates if (candidate.result_key, candidate.review_case_id) not in already_offered
    ]


def erase_patient_data(
    register: Register, scope: ErasureScope, selected_candidates: Sequence[ErasureCandidate], author: str
) -> ErasureResult:
    """Erase `selected_candidates` and the damaged files in `scope`.

    Raises `InputError` with `ERASURE_DEFERRED` if the erasure is recorded but `apply_pending_erasures` must finish it.
    """
    author = validate_author(author)
    keys_by_erasure = None
    try:
        with register.open_write_transaction() as store:
            for path in scope.damaged_paths:
                with translate_os_errors("delete", path):
                    path.unlink(missing_ok=True)
            selected_candidates = [
                *selected_candidates,
                *_find_dependent_candidates(register, store, scope, selected_candidates),
            ]
            keys_by_erasure = record_erasure(register, store, selected_candidates, scope.requested_ids, author)
        apply_pending_erasures(register, keys_by_erasure)
    except InputError as error:
        if keys_by_erasure is None:
            raise
        raise InputError(ErasureMessage.ERASURE_DEFERRED, reason=str(error), cause=error.message_code) from error
    return ErasureResult(
        case_count=sum(candidate.case is not None for candidate in selected_candidates),
        result_row_count=sum(bool(candidate.result_key) for candidate in selected_candidates),
        draft_count=sum(bool(candidate.draft_name) for candidate in selected_candidates),
        review_count=sum(bool(candidate.review_case_id) for candidate in selected_candidates),
    )
