"""Saving of a case from the Patient page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

from msgspec import structs

from needlepoint.messages.formatting import format_list
from needlepoint.messages.register import RegisterMessage
from needlepoint.models.model import Model
from needlepoint.nuclei.case_measurements import PackedPhoto, PhotoMeasurements
from needlepoint.prediction.case_info import ATTRIBUTE_LABELS, CaseInfo
from needlepoint.prediction.single_case import Prediction
from needlepoint.register.domain.case import Case, build_identity, describe_differences, match_cases_by_identifiers
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.entry_validation import create_revision, parse_case_attributes, validate_values
from needlepoint.register.domain.fields import derive_protocol_id
from needlepoint.register.domain.model_records import get_model_organ, replay_prediction
from needlepoint.register.domain.patient import IdentityMatch, PatientIdentity
from needlepoint.register.domain.records import DATE_ATTRIBUTES, CaseAttribute, Revision
from needlepoint.register.register import Register
from needlepoint.register.revising import apply_revision, attach_photos, is_for_other_organ
from needlepoint.register.store.tables import RegisterStore
from needlepoint.table_io.dates import format_date


@dataclass(frozen=True)
class ClearedData:
    """What the user removed from the page after saving the case with `case_key`. No other case loses anything."""

    case_key: str
    attribute_names: frozenset[str] = frozenset()
    field_ids: frozenset[str] = frozenset()
    protocol_id: str = ""  # The protocol of photos that were replaced by photos of another.


@dataclass(frozen=True)
class CaseEntry:
    """A case as entered. Only `cleared`, and never an empty text, removes what a stored case has.

    The page gives its typed values either by field id in `values`, for a template, or in `model_field_texts`, which has
    one text for each field of `model`. The values of photo fields come only from `photo_measurements`.
    """

    case_info: CaseInfo
    values: Mapping[str, str] = field(default_factory=dict)
    template_id: str = ""
    model: Model | None = None
    model_field_texts: Sequence[str] = ()
    confirmed_fields: frozenset[int] = frozenset()  # Indices into the fields of `model`.
    photo_measurements: PhotoMeasurements | None = None
    saved_case: Case | None = None  # The case that this entry continues, as the page last saved it.
    cleared: ClearedData | None = None


@dataclass(frozen=True)
class SavedCase:
    """The result of saving an entry. The page displays this, so that it cannot differ from the register."""

    case: Case
    is_new: bool
    model_field_texts: tuple[str, ...]  # The stored text of each field of the entry's model.
    prediction: Prediction | None  # The stored prediction of the entry's model, with its explanation.
    model_field_ids: tuple[str, ...] = ()  # The id of each field of the entry's model.
    photo_measurements: PhotoMeasurements | None = None  # The entry's photos, else one of the case's stored sets.

    @property
    def case_info(self) -> CaseInfo:
        """The stored attributes as the page displays them, without a comment."""
        texts = {name: getattr(self.case, name) for name in ATTRIBUTE_LABELS if name != "comment"}
        return CaseInfo(**texts | {name: format_date(texts[name]) for name in DATE_ATTRIBUTES})


@dataclass(frozen=True)
class IdentifierConflicts:
    """The active cases that have an entry's case id or patient id."""

    possible_matches: tuple[Case, ...]  # Cases that the entry may be.
    other_patient_cases: tuple[Case, ...]  # Cases with its case id that are another patient's.
    differences: dict[str, list[str]]  # What the entry would replace in each possible match, by case key.
    identity_conflicts: tuple[Case, ...]  # Cases with its patient id and another name or date of birth.

    @property
    def question(self) -> str:
        """The question to ask before saving."""
        cases = (*self.possible_matches, *self.other_patient_cases, *self.identity_conflicts)
        existing_cases = describe_cases(cases)
        if not (self.possible_matches or self.other_patient_cases):
            return RegisterMessage.PATIENT_ID_CONFLICT.render(existing_cases=existing_cases)
        if not self.possible_matches:
            return RegisterMessage.CASE_ID_OF_ANOTHER_PATIENT.render(existing_cases=existing_cases)
        details = RegisterMessage.CASE_EXISTS.render(existing_cases=existing_cases)
        if changes := [format_list(texts, max_items=6) for texts in self.differences.values() if texts]:
            details += " " + RegisterMessage.ENTRY_DIFFERS_FROM_CASE.render(differences="; or ".join(changes))
        return RegisterMessage.SAME_SPECIMEN_QUESTION.render(details=details)


def describe_cases(cases: Sequence[Case]) -> str:
    """Return the first three distinct descriptions of `cases` as one phrase."""
    return "; ".join(list(dict.fromkeys(case.description for case in cases))[:3])


def find_patient_id_cases(
    store: RegisterStore, identity: PatientIdentity, excluded_key: str | None
) -> tuple[list[Case], list[Case]]:
    """Return `(cases, conflicting_cases)`: the active cases with the patient id of `identity`, except `excluded_key`.

    `conflicting_cases` are those that have another name or date of birth. A placeholder id has no cases.
    """
    id_key = identity.get_id_key(store.find_shared_ids([identity]))
    cases = [
        case
        for case in (store.find_by_identities([identity]) if id_key else ())
        if not case.withdrawn and case.key != excluded_key and case.identity.get_id_key() == id_key
    ]
    return cases, [case for case in cases if case.identity.compare(identity) is IdentityMatch.CONFLICTING]


def _collect_typed_values(catalog: Catalog, entry: CaseEntry) -> dict[str, str]:
    """Return the entry's validated, non-empty typed values by field id."""
    values = dict(entry.values)
    if entry.model and entry.model_field_texts:
        values |= zip(catalog.add_model(entry.model).field_ids, entry.model_field_texts, strict=True)
    typed_values = {
        field_id: text
        for field_id, text in values.items()
        if text.strip() and not catalog.fields[field_id].is_from_photos
    }
    return validate_values(catalog, typed_values)


def _build_entry_revision(
    catalog: Catalog, entry: CaseEntry, author: str, existing_case: Case | None = None
) -> tuple[Revision, dict[str, bytes]]:
    """Validate `entry`, and return its revision with its photos' files by digest."""
    changes = {name: text for name, text in parse_case_attributes(entry.case_info).items() if text}
    template = catalog.get_template(entry.template_id) if entry.template_id else None
    defaults: dict[CaseAttribute, str] = {
        "organ": (template and template.organ) or (get_model_organ(entry.model) if entry.model else ""),
        "template_id": entry.template_id,
    }
    if organ := catalog.resolve_organ(changes.get("organ", "")) or catalog.derive_organ(changes.get("site", "")):
        changes["organ"] = organ
    if entry.model and existing_case is None and not is_for_other_organ(entry.model, organ or defaults["organ"]):
        defaults["outcome_id"] = catalog.add_model(entry.model).outcome_id
    if defaults["organ"] not in catalog.organs:
        del defaults["organ"]
    changes = {
        name: text for name, text in defaults.items() if text and not (existing_case and getattr(existing_case, name))
    } | changes
    revision = create_revision(author, changes, entry.case_info.comment)
    revision = structs.replace(revision, values=_collect_typed_values(catalog, entry))
    if entry.photo_measurements:
        return attach_photos(catalog, revision, entry.photo_measurements)
    return revision, {}


def _add_removals(catalog: Catalog, case: Case, revision: Revision, cleared: ClearedData) -> Revision:
    """Return `revision` with the removal of `cleared` from `case`. What `revision` itself sets is not removed."""
    changes = {name: "" for name in get_args(CaseAttribute) if name in cleared.attribute_names}
    photo_sets = {protocol_id: () for protocol_id in case.photo_sets if protocol_id == cleared.protocol_id}
    values = {
        field_id: ""
        for field_id in case.values
        if field_id in cleared.field_ids or catalog.fields[field_id].protocol_id in photo_sets
    }
    return structs.replace(
        revision,
        changes=changes | revision.changes,
        values=values | revision.values,
        photo_sets={**photo_sets, **revision.photo_sets},
    )


def _load_photo_measurements(store: RegisterStore, case: Case, model: Model | None) -> PhotoMeasurements | None:
    """Load the photo set of `case` that `model` uses, else its first. Return None if it has no photos."""
    model_protocol_id = derive_protocol_id(model.form.recipe) if model and model.form.recipe else ""
    protocol_id = model_protocol_id if model_protocol_id in case.photo_sets else next(iter(case.photo_sets), "")
    recipe = store.catalog.find_recipe(protocol_id) if protocol_id else None
    if recipe is None:
        return None
    photos = tuple(
        PackedPhoto(
            photo.name,
            store.read_file(photo.image_digest),
            store.read_file(photo.outlines_digest),
            photo.fingerprint,
            photo.microns_per_pixel,
            photo.checked,
        )
        for photo in case.photo_sets[protocol_id]
    )
    field_ids = store.catalog.copy().add_photo_fields(recipe)
    return PhotoMeasurements(recipe, photos, {name: case.values.get(key, "") for name, key in field_ids.items()})


def find_continued_case_key(register: Register, entry: CaseEntry) -> str | None:
    """Return the key of `entry.saved_case` if the register has it unchanged, so that it is revised with no question."""
    saved_case = entry.saved_case
    if saved_case is None:
        return None
    with register.open_read_transaction() as store:
        return saved_case.key if store.find_by_keys([saved_case.key]).get(saved_case.key) == saved_case else None


def find_identifier_conflicts(
    register: Register, entry: CaseEntry, author: str, continued_case_key: str | None = None
) -> IdentifierConflicts | None:
    """Validate `entry`, and return the cases that the user must be asked about before it is saved, or None.

    With `continued_case_key`, the case id is settled, and only a changed patient identity is checked.
    """
    with register.open_read_transaction() as store:
        catalog = store.catalog
        revision, _ = _build_entry_revision(catalog, entry, author)
        identity = build_identity(revision.changes)
        shared_ids = store.find_shared_ids([identity])
        same_id_cases = [case for case in store.find_by_case_ids([entry.case_info.case_id]) if not case.withdrawn]
        _, identity_conflicts = find_patient_id_cases(store, identity, continued_case_key)
    if continued_case_key and entry.saved_case:
        same_id_cases = []
        if identity == entry.saved_case.identity:
            identity_conflicts = []
    if not (same_id_cases or identity_conflicts):
        return None
    definite, possible = match_cases_by_identifiers(same_id_cases, revision.changes, {}, shared_ids)
    matches = tuple(definite or possible)
    differences = {case.key: describe_differences(catalog, case, revision.changes, revision.values) for case in matches}
    other_cases = tuple(case for case in same_id_cases if case not in matches)
    return IdentifierConflicts(matches, other_cases, differences, tuple(identity_conflicts))


def save_entry(register: Register, entry: CaseEntry, author: str, existing_case_key: str | None = None) -> SavedCase:
    """Save `entry` as a new case, or as a revision of the case with `existing_case_key`.

    The entry's model scores the case's values as they are then stored, if any of its fields has a value. A model of
    another organ scores nothing, and only names the fields of `model_field_texts`.
    """
    with register.open_write_transaction() as store:
        catalog = store.catalog
        existing_case = store.load_case(existing_case_key) if existing_case_key else None
        revision, files = _build_entry_revision(catalog, entry, author, existing_case)
        if existing_case and entry.cleared and entry.cleared.case_key == existing_case.key:
            revision = _add_removals(catalog, existing_case, revision, entry.cleared)
        model = entry.model
        model_record = register.register_model(store, model) if model else None
        values = (existing_case.values if existing_case else {}) | revision.values
        has_inputs = model_record and any(model_record.get_field_texts(values))
        case = apply_revision(
            register, catalog, existing_case, revision, model if has_inputs else None, entry.confirmed_fields
        )
        store.save_cases([case])
        store.save_files(case.key, files)
        photo_measurements = entry.photo_measurements or _load_photo_measurements(store, case, model)
    is_new = existing_case is None
    if not (model and model_record):
        return SavedCase(case, is_new, (), None, (), photo_measurements)
    stored_prediction = case.find_current_prediction(model.id)
    prediction = (
        replay_prediction(model, model_record, stored_prediction, case.rejected_field_ids)
        if stored_prediction
        else None
    )
    field_texts = tuple(model_record.get_field_texts(case.values))
    return SavedCase(case, is_new, field_texts, prediction, model_record.field_ids, photo_measurements)
