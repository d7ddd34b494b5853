"""Changes to stored cases: corrections, diagnoses, notes, organs, withdrawal, and moving data between cases."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import structs

from needlepoint.errors import InputError
from needlepoint.forms.form import has_cancer_term
from needlepoint.forms.reporting_systems import MALIGNANT, get_category_meaning
from needlepoint.messages.formatting import capitalize_first_letter
from needlepoint.messages.register import RegisterMessage
from needlepoint.prediction.case_info import CaseInfo
from needlepoint.prediction.single_case import predict_case
from needlepoint.register.case_entry import describe_cases, find_patient_id_cases
from needlepoint.register.domain.case import Case, build_identity
from needlepoint.register.domain.entry_validation import create_revision, parse_case_attributes, validate_values
from needlepoint.register.domain.model_records import collect_warning_fields
from needlepoint.register.domain.outcomes import Outcome
from needlepoint.register.domain.records import (
    DIAGNOSIS_BASES,
    CaseAttribute,
    Revision,
    derive_move_origin,
    generate_uid,
)
from needlepoint.register.erasure.moved_data import find_arrival_steps
from needlepoint.register.register import Register
from needlepoint.register.revising import apply_revision
from needlepoint.register.store.tables import RegisterStore

_BATCH_SIZE = 1000


class ConfirmationRequiredError(InputError):
    """A change that is made only after the user confirms it."""

    def __init__(self, warnings: Sequence[str]) -> None:
        super().__init__(RegisterMessage.CASE_CHANGE_NEEDS_CONFIRMATION, reason=" ".join(warnings))


def _save_revision(register: Register, store: RegisterStore, case: Case, revision: Revision) -> Case:
    case = apply_revision(register, store.catalog, case, revision)
    store.save_cases([case])
    return case


def _amend_case(register: Register, case_key: str, revision: Revision) -> Case:
    with register.open_write_transaction() as store:
        return _save_revision(register, store, store.load_case(case_key), revision)


def _iter_identity_warnings(store: RegisterStore, case: Case, changes: Mapping[CaseAttribute, str]) -> Iterator[str]:
    """Yield a warning if `changes` give `case` a patient id in use, or contradict the other cases of its patient id."""
    identity = build_identity({**case.identifiers, **changes})
    if identity == case.identity:
        return
    patient_cases, conflicting_cases = find_patient_id_cases(store, identity, case.key)
    if conflicting_cases:
        yield RegisterMessage.PATIENT_ID_CONFLICT.render(existing_cases=describe_cases(conflicting_cases))
    elif patient_cases and identity.get_id_key() != case.identity.get_id_key():
        yield RegisterMessage.CORRECTED_PATIENT_ID_IN_USE.render(existing_cases=describe_cases(patient_cases))


def correct_case(
    register: Register,
    displayed_case: Case,
    case_info: CaseInfo,
    values: Mapping[str, str],
    author: str,
    is_confirmed: bool = False,
) -> Case:
    """Save what the user changed in `displayed_case`. `case_info.comment` gives the reason.

    `values` are by field id, and can include fields that the case does not have yet. An empty text removes a value.
    The organ is `case_info.organ`, whatever the site. Raises `ConfirmationRequiredError` for a case id or patient id in
    use, a conflicting identity or a suspect value, unless `is_confirmed` is True.
    """
    changes = {
        name: text for name, text in parse_case_attributes(case_info).items() if text != getattr(displayed_case, name)
    }
    edits = {key: text for key, text in values.items() if text.strip() != displayed_case.values.get(key, "").strip()}
    with register.open_write_transaction() as store:
        catalog = store.catalog
        case = store.load_case(displayed_case.key)
        if "organ" in changes:
            changes["organ"] = catalog.resolve_organ(changes["organ"])
        revision = create_revision(author, changes, case_info.comment)
        revision = structs.replace(revision, values=validate_values(catalog, edits))
        warnings = [
            RegisterMessage.CORRECTED_CASE_ID_IN_USE.render(case_description=capitalize_first_letter(other.description))
            for other in (store.find_by_case_ids([changes["case_id"]]) if "case_id" in changes else ())
            if other.key != case.key and not other.withdrawn
        ]
        warnings += _iter_identity_warnings(store, case, revision.changes)
        predictions = (
            structs.replace(case, organ=changes.get("organ", case.organ)).with_model_organs(catalog).predictions
        )
        model = register.find_model(predictions[-1].model_id) if predictions and edits else None
        suspect_fields: tuple[int, ...] = ()
        if model:
            field_texts = catalog.add_model(model).get_field_texts(case.values | revision.values)
            suspects = [
                warning for warning in predict_case(model, field_texts).input_warnings if warning.is_confirmable
            ]
            warnings += [warning.message for warning in suspects]
            suspect_fields = collect_warning_fields(suspects)
        if warnings and not is_confirmed:
            raise ConfirmationRequiredError(warnings)
        case = apply_revision(register, catalog, case, revision, model if suspect_fields else None, suspect_fields)
        store.save_cases([case])
    return case


def _iter_diagnosis_warnings(outcome: Outcome, case: Case, diagnosis: str, class_index: int) -> Iterator[str]:
    """Yield a warning for each reason to doubt that `diagnosis` belongs in `class_index`."""
    known_index = outcome.get_class_index(diagnosis)
    if known_index not in (None, class_index):
        yield RegisterMessage.DIAGNOSIS_RECLASSIFIES_ALL_CASES.render(diagnosis=diagnosis)
    if class_index != outcome.healthy_index:
        return
    class_name = outcome.classes[class_index]
    if known_index != class_index and has_cancer_term(diagnosis):
        yield RegisterMessage.CANCER_CLASSIFIED_AS_BENIGN.render(diagnosis=diagnosis, class_name=class_name)
    if get_category_meaning(case.category) == MALIGNANT:
        yield RegisterMessage.DIAGNOSIS_CONTRADICTS_CYTOLOGY.render(diagnosis=diagnosis, class_name=class_name)


def set_diagnosis(
    register: Register,
    case_key: str,
    diagnosis: str,
    basis: str,
    author: str,
    note: str = "",
    class_index: int | None = None,
    is_confirmed: bool = True,
) -> Case:
    """Enter or correct a final diagnosis, or retract it if `diagnosis` is empty.

    `class_index` classifies the diagnosis in the case's outcome, for every case that has it. Raises
    `ConfirmationRequiredError` for a doubtful class, unless `is_confirmed` is True.
    """
    diagnosis = diagnosis.strip()
    if diagnosis and basis not in DIAGNOSIS_BASES:
        raise InputError(RegisterMessage.DIAGNOSIS_BASIS_REQUIRED)
    revision = create_revision(author, {"diagnosis": diagnosis, "basis": basis if diagnosis else ""}, note)
    with register.open_write_transaction() as store:
        case = store.load_case(case_key)
        outcome = store.catalog.outcomes[case.outcome_id]
        if diagnosis:
            class_index = outcome.get_class_index(diagnosis) if class_index is None else class_index
            if class_index is None:
                raise InputError(RegisterMessage.DIAGNOSIS_CLASS_REQUIRED, diagnosis=diagnosis)
            warnings = list(_iter_diagnosis_warnings(outcome, case, diagnosis, class_index))
            if warnings and not is_confirmed:
                raise ConfirmationRequiredError(warnings)
            if class_index != outcome.get_class_index(diagnosis):
                store.catalog.outcomes[outcome.id] = outcome.with_diagnoses({diagnosis: class_index})
        return _save_revision(register, store, case, revision)


def add_note(register: Register, case_key: str, note: str, author: str) -> Case:
    """Add `note` to a case's history."""
    if not note.strip():
        raise InputError(RegisterMessage.NOTE_TEXT_REQUIRED)
    return _amend_case(register, case_key, create_revision(author, note=note))


def set_withdrawn(register: Register, case_key: str, reason: str, author: str, is_withdrawn: bool = True) -> Case:
    """Exclude a case that was recorded in error from every figure, or reinstate it."""
    if not reason.strip():
        raise InputError(RegisterMessage.WITHDRAWAL_REASON_REQUIRED)
    changes: dict[CaseAttribute, str] = {"withdrawn": reason if is_withdrawn else ""}
    return _amend_case(register, case_key, create_revision(author, changes, "" if is_withdrawn else reason))


def mark_reviewed(register: Register, case_key: str, author: str, note: str = "") -> Case:
    """Take a case off the list of cases to review."""
    return _amend_case(register, case_key, create_revision(author, {"review_reason": ""}, note))


def set_organ(register: Register, case_keys: Sequence[str], organ: str, author: str) -> int:
    """Set the organ of the cases with `case_keys`, and return how many changed. Damaged cases are skipped."""
    changed_count = 0
    with register.open_write_transaction() as store:
        revision = create_revision(author, {"organ": store.catalog.resolve_organ(organ)})
        for start in range(0, len(case_keys), _BATCH_SIZE):
            revised_cases = [
                apply_revision(register, store.catalog, case, structs.replace(revision, uid=generate_uid()))
                for case in store.find_by_keys(case_keys[start : start + _BATCH_SIZE]).values()
                if case.organ != revision.changes["organ"] and not case.is_damaged
            ]
            store.save_cases(revised_cases)
            changed_count += len(revised_cases)
    return changed_count


def remove_case_data(
    register: Register,
    case_key: str,
    field_ids: Collection[str],
    protocol_ids: Collection[str],
    reason: str,
    author: str,
    target_key: str | None = None,
) -> Case:
    """Remove typed values, and whole photo sets with their measurements, that belong to another case.

    Predictions that were made from them are retracted. With `target_key`, they are added to that case, which must not
    have them already. They stay in the history of the case that they came from, which is returned.
    """
    with register.open_write_transaction() as store:
        catalog = store.catalog
        case = store.load_case(case_key)
        photo_sets = {key: photos for key, photos in case.photo_sets.items() if key in protocol_ids}
        validate_values(catalog, dict.fromkeys(field_ids, ""))
        values = {
            field_id: text
            for field_id, text in case.values.items()
            if field_id in field_ids or catalog.fields[field_id].protocol_id in photo_sets
        }
        origin = ""
        if target_key:
            note = RegisterMessage.MOVED_DATA_NOTE.render(reason=reason)
            addition = structs.replace(create_revision(author, note=note), values=values, photo_sets=photo_sets)
            _add_moved_data(register, store, case, store.load_case(target_key), addition)
            origin = derive_move_origin(addition.uid)  # An erasure of the target follows it to this history.
        model_ids = {
            prediction.model_id
            for _, prediction in case.list_unretracted_predictions()
            if any(prediction.inputs.get(field_id) for field_id in values)
        }
        removal = structs.replace(
            create_revision(author, note=reason),
            values=dict.fromkeys(values, ""),
            photo_sets=dict.fromkeys(photo_sets, ()),
            retracted_model_ids=tuple(sorted(model_ids)),
            origin=origin,
            moved_since_steps=find_arrival_steps(catalog, case, values, photo_sets) if target_key else {},
        )
        return _save_revision(register, store, case, removal)


def _add_moved_data(register: Register, store: RegisterStore, source: Case, target: Case, addition: Revision) -> None:
    if target.key == source.key:
        raise InputError(RegisterMessage.MOVE_TARGET_IS_SOURCE)
    occupied = ["photos" for protocol_id in addition.photo_sets if protocol_id in target.photo_sets] or [
        store.catalog.fields[field_id].title for field_id in addition.values if field_id in target.values
    ]
    if occupied:
        description = capitalize_first_letter(target.description)
        raise InputError(RegisterMessage.MOVE_TARGET_HAS_DATA, case_description=description, descriptions=occupied)
    target = _save_revision(register, store, target, addition)
    missing_digests = target.file_digests - store.list_file_digests(target.key)
    store.save_files(target.key, {digest: store.read_file(digest) for digest in missing_digests})
