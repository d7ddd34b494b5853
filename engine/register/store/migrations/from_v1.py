"""Migration of the register and of backups from format 1 (entries and addenda) to format 2.

Format 1 related entries by case id alone. The migration merges entries into one case only if further evidence shows
that they are the same specimen.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct, structs

from needlepoint.forms.form import Field, Form
from needlepoint.forms.reporting_systems import get_category_error
from needlepoint.models.upgrades import upgrade_band_counts_from_v1
from needlepoint.register.domain.records import ModelId, NonNegativeInt, Timestamp, Uid, derive_uid
from needlepoint.register.store.migrations.format_v2 import (
    CaseAttributeV2,
    CaseV2,
    FormRecordV2,
    ModelLookup,
    ModelRecordV2,
    PredictionRecordV2,
    RevisionV2,
    create_form_for_model,
)
from needlepoint.table_io.labels import normalize_id
from needlepoint.validation.bands import Band, Banding

UNMATCHED_ENTRY_NOTE = (
    "Unmatched entry: another has this case id with other values, and no patient id shows whether it is the same "
    "specimen. If it is, withdraw the wrong one, and give the other the final diagnosis."
)


class ModelV1(Struct):
    """A model record in format 1."""

    id: ModelId = msgspec.field(name="id")
    title: str = msgspec.field(name="title")
    outcome: str = msgspec.field(name="outcome")
    classes: tuple[str, ...] = msgspec.field(name="classes")
    healthy: int | None = msgspec.field(name="healthy")
    banding: dict[str, Any] | None = msgspec.field(name="banding")


class _EntryRowV1(Struct, gc=False):
    """A row of the format 1 `entries` table."""

    number: NonNegativeInt = msgspec.field(name="number")
    uid: Uid = msgspec.field(name="uid")
    logged: Timestamp = msgspec.field(name="logged")
    case_id: str = msgspec.field(name="case_id")
    patient_id: str = msgspec.field(name="patient_id")
    entered_by: str = msgspec.field(name="entered_by")
    category: str = msgspec.field(name="category")
    comment: str = msgspec.field(name="comment")
    model_id: ModelId = msgspec.field(name="model_id")
    band: Band = msgspec.field(name="band")
    probability: float | None = msgspec.field(name="probability")
    called: NonNegativeInt | None = msgspec.field(name="called")


class _DetailsV1(Struct, gc=False):
    """The content of a row of the format 1 `details` table."""

    typed: tuple[str, ...] = msgspec.field(name="typed")
    confirmed: tuple[NonNegativeInt, ...] = msgspec.field(name="confirmed", default=())
    probabilities: tuple[float, ...] = msgspec.field(name="probabilities", default=())
    span: tuple[float, float] | None = msgspec.field(name="span", default=None)
    notes: str = msgspec.field(name="notes", default="")


class _AddendumV1(Struct, gc=False):
    """A row of the format 1 `addenda` table."""

    uid: Uid = msgspec.field(name="uid")
    added: Timestamp = msgspec.field(name="added")
    author: str = msgspec.field(name="author")
    kind: str = msgspec.field(name="kind")
    text: str = msgspec.field(name="text", default="")
    diagnosis: str = msgspec.field(name="diagnosis", default="")
    basis: str = msgspec.field(name="basis", default="")


class EntryV1(Struct, gc=False):
    """A format 1 entry with its details and addenda."""

    entry: _EntryRowV1 = msgspec.field(name="entry")
    details: _DetailsV1 = msgspec.field(name="details")
    addenda: tuple[_AddendumV1, ...] = msgspec.field(name="addenda", default=())


def format_entry_name(entry_number: int) -> str:
    """Return the name of an entry in the format 1 log, and in the per-case results of models trained from it."""
    return f"Entry {entry_number}"


def _convert_addendum(addendum: _AddendumV1) -> RevisionV2:
    changes_by_kind: dict[str, dict[CaseAttributeV2, str]] = {
        "diagnosis": {"diagnosis": addendum.diagnosis, "basis": addendum.basis},
        "withdrawn": {"withdrawn": addendum.text or "No reason given"},
        "reinstated": {"withdrawn": ""},
    }
    note = "" if addendum.kind == "withdrawn" else addendum.text
    return RevisionV2(
        addendum.uid, addendum.added, addendum.author, addendum.added, changes_by_kind.get(addendum.kind, {}), note=note
    )


def _convert_entry(v1_entry: EntryV1, form_key: str) -> CaseV2:
    """Convert a format 1 entry to a case on the form `form_key`.

    Format 1 gave each addendum a timestamp later than all known ones, so timestamps serve as Lamport steps.
    """
    entry = v1_entry.entry
    details = v1_entry.details
    category = "inadequate" if entry.category == "insufficient" else entry.category
    attributes: dict[CaseAttributeV2, str] = {
        "case_id": entry.case_id,
        "patient_id": entry.patient_id,
        "category": category,
    }
    prediction_fields = (entry.probability, entry.called, details.probabilities, details.span, details.confirmed)
    first_revision = RevisionV2(
        uid=entry.uid,
        time=entry.logged,
        author=entry.entered_by,
        step=entry.logged,
        changes={attribute_name: text for attribute_name, text in attributes.items() if text},
        values=details.typed,
        result=PredictionRecordV2(entry.model_id, entry.band, *prediction_fields, details.notes, category),
        note=entry.comment,
        source=format_entry_name(entry.number),
        origin=entry.uid,
    )
    return CaseV2.from_revisions(entry.uid, form_key, [first_revision, *map(_convert_addendum, v1_entry.addenda)])


def _build_form_record(v1_model: ModelV1, field_count: int, find_model: ModelLookup) -> FormRecordV2:
    """Build the form for `v1_model`, with `field_count` placeholder field names if the model file is unavailable."""
    if model := find_model(v1_model.id):
        return create_form_for_model(model)
    placeholder_fields = tuple(Field(f"Field {field_number}") for field_number in range(1, field_count + 1))
    return FormRecordV2(
        derive_uid(v1_model.id),
        v1_model.title,
        Form(placeholder_fields, v1_model.outcome, v1_model.classes, v1_model.healthy),
    )


def _convert_banding(v1_model: ModelV1) -> Banding | None:
    if v1_model.banding:
        upgrade_band_counts_from_v1(v1_model.banding["tally"])
    return msgspec.convert(v1_model.banding, Banding | None, str_keys=True)


def _is_same_specimen(case: CaseV2, other: CaseV2) -> bool:
    """Return whether two active entries with one case id have the same patient id.

    If either has no patient id, they must have the same form and identical values instead.
    """
    if case.get_attribute("withdrawn") or other.get_attribute("withdrawn"):
        return False
    if case.get_attribute("patient_id") and other.get_attribute("patient_id"):
        return normalize_id(case.get_attribute("patient_id")) == normalize_id(other.get_attribute("patient_id"))
    return case.form_key == other.form_key and case.values == other.values


def _merge_entries(entries: list[CaseV2], forms: dict[str, FormRecordV2]) -> list[CaseV2]:
    """Merge `entries`, which share a case id, into cases. A specimen on two forms gets its diagnoses on both."""
    cases: list[CaseV2] = []
    for entry in sorted(entries, key=lambda case: (case.revisions[0].time, case.key)):
        matching_indices = [
            index
            for index, case in enumerate(cases)
            if case.form_key == entry.form_key and _is_same_specimen(case, entry)
        ]
        if len(matching_indices) == 1:
            earlier_case, (first_revision, *addenda) = cases[matching_indices[0]], entry.revisions
            if get_category_error(
                earlier_case.get_attribute("category")
            ):  # A repeated entry with no category was scored as adequate.
                first_revision = structs.replace(first_revision, changes={"category": ""} | first_revision.changes)
            cases[matching_indices[0]] = CaseV2.from_revisions(
                earlier_case.key, earlier_case.form_key, (*earlier_case.revisions, first_revision, *addenda)
            )
        else:
            cases.append(entry)

    def collect_linked_diagnoses(case: CaseV2) -> list[RevisionV2]:
        linked_cases = [other for other in cases if other.form_key != case.form_key and _is_same_specimen(case, other)]
        compatible_cases = [
            other
            for other in linked_cases
            if set(forms[other.form_key].form.classes) == set(forms[case.form_key].form.classes)
        ]
        return [
            revision for other in compatible_cases for revision in other.revisions if "diagnosis" in revision.changes
        ]

    def build_unmatched_note(case: CaseV2) -> list[RevisionV2]:
        same_form_cases = [
            other
            for other in cases
            if other is not case and other.form_key == case.form_key and not other.get_attribute("withdrawn")
        ]
        is_ambiguous = not case.get_attribute("withdrawn") and any(
            not (case.get_attribute("patient_id") and other.get_attribute("patient_id")) for other in same_form_cases
        )
        first_revision = case.revisions[0]
        note = RevisionV2(
            derive_uid(first_revision.uid, UNMATCHED_ENTRY_NOTE),
            first_revision.time,
            step=first_revision.step + 1,
            note=UNMATCHED_ENTRY_NOTE,
        )
        return [note] if is_ambiguous else []

    return [
        CaseV2.from_revisions(
            case.key, case.form_key, (*case.revisions, *collect_linked_diagnoses(case), *build_unmatched_note(case))
        )
        for case in cases
    ]


def migrate_from_v1(
    models: Iterable[ModelV1], entries: Iterable[EntryV1], find_model: ModelLookup
) -> tuple[list[FormRecordV2], list[ModelRecordV2], list[CaseV2]]:
    """Convert format 1 `models` and `entries` to `(form_records, model_records, cases)`.

    The keys are deterministic, so copies and backups of one log that are migrated separately can still be merged.
    """
    v1_models = {model.id: model for model in models}
    forms: dict[str, FormRecordV2] = {}
    model_records: dict[str, ModelRecordV2] = {}
    entries_by_case_id: dict[str, list[CaseV2]] = defaultdict(list)
    for v1_entry in entries:
        model = v1_models[v1_entry.entry.model_id]
        if model.id not in model_records:
            form_record = _build_form_record(model, len(v1_entry.details.typed), find_model)
            forms.setdefault(form_record.key, form_record)
            model_records[model.id] = ModelRecordV2(model.id, model.title, form_record.key, _convert_banding(model))
        entries_by_case_id[normalize_id(v1_entry.entry.case_id)].append(
            _convert_entry(v1_entry, model_records[model.id].form_key)
        )
    cases: list[CaseV2] = []
    for entry_group in entries_by_case_id.values():
        cases += _merge_entries(entry_group, forms) if len(entry_group) > 1 else entry_group
    return list(forms.values()), list(model_records.values()), cases
