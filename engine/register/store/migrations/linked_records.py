"""Merging of the format 2 records of one specimen into one case, and the reverse for records separated elsewhere."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from msgspec import structs

from needlepoint.forms.reporting_systems import get_category_title
from needlepoint.prediction.case_info import ATTRIBUTE_LABELS
from needlepoint.register.domain.case import Case, is_changed_value
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.patient import normalize_patient_id
from needlepoint.register.domain.records import MAX_TEXT_LENGTH, CaseAttribute, PhotoRecord, Revision, derive_uid
from needlepoint.register.store.migrations.format_v2 import CaseAttributeV2, CaseV2
from needlepoint.table_io.labels import normalize_id

# These texts are stored.
MIGRATION_REVISION_SOURCE = "Linked records merged"
DISAGREEMENT_REVIEW_REASON = "Its linked records disagreed"
SEPARATION_REVIEW_REASON = "A linked record was separated on another computer: check what was entered since"

_COMPARED_ATTRIBUTES: tuple[CaseAttributeV2, ...] = ("name", "birth_date", "specimen_date", "site", "category")
_MERGED_ATTRIBUTES: tuple[CaseAttribute, ...] = (
    "case_id",
    "patient_id",
    "name",
    "birth_date",
    "specimen_date",
    "organ",
    "site",
    "aspirator",
    "category",
    "diagnosis",
    "basis",
)


class _RecordSummary(NamedTuple):
    """What grouping needs of a record. Summaries sort with the original record first."""

    is_copy: bool
    creation_time: int
    key: str
    form_key: str
    details: tuple[str, ...]  # One for each of _COMPARED_ATTRIBUTES.


def find_linked_groups(records: Iterable[CaseV2]) -> dict[str, tuple[str, ...]]:
    """Map the key of each record that shares its specimen to the keys of all that specimen's records, original first.

    Records share a specimen if they were linked. So do records on different forms that have one case id, one patient id
    and no contradicting detail, which release 0.2 counted once in its audit.
    """
    linked: dict[str, list[_RecordSummary]] = defaultdict(list)
    unlinked: dict[tuple[str, str], list[_RecordSummary]] = defaultdict(list)
    for record in records:
        first_revision = record.revisions[0]
        details = tuple(map(record.get_attribute, _COMPARED_ATTRIBUTES))
        is_copy = "specimen_key" in first_revision.changes
        summary = _RecordSummary(is_copy, first_revision.time, record.key, record.form_key, details)
        patient_id = normalize_patient_id(record.get_attribute("patient_id"))
        if specimen_key := record.get_attribute("specimen_key"):
            linked[specimen_key].append(summary)
        elif patient_id and not record.get_attribute("withdrawn"):
            unlinked[normalize_id(record.get_attribute("case_id")), patient_id].append(summary)
    groups = [*linked.values(), *filter(_is_one_specimen, unlinked.values())]
    key_groups = (tuple(summary.key for summary in sorted(group)) for group in groups if len(group) > 1)
    return {key: keys for keys in key_groups for key in keys}


def _is_one_specimen(group: list[_RecordSummary]) -> bool:
    """Return whether unlinked records with the same ids are each on another form, and agree in every detail."""
    return len({summary.form_key for summary in group}) == len(group) and not any(
        other_text and is_changed_value(text, other_text)
        for summary, other in combinations(group, 2)
        for text, other_text in zip(summary.details, other.details, strict=True)
    )


def merge_linked_records(records: Sequence[Case], catalog: Catalog) -> Case:
    """Merge converted `records`, original first, into one case that has all their revisions.

    A last revision states the result. The first active record that has a text decides it. If records disagree, or
    the result outdates a record's prediction, that revision describes each difference and marks the case for review.
    """
    original = records[0]
    revisions = [*original.revisions]
    known_uids = {revision.uid for revision in revisions}
    for record in records[1:]:
        for revision in record.revisions:
            # Format 1 diagnoses were copied to each record under one uid.
            uid = derive_uid(revision.uid, record.key) if revision.uid in known_uids else revision.uid
            known_uids.add(uid)
            revisions.append(structs.replace(revision, uid=uid, linked_key=record.key))
    merged = Case.from_revisions(original.key, revisions)
    active_records = [record for record in records if not record.withdrawn] or list(records)
    attributes, values, photo_sets, differences = _reconcile_records(active_records, catalog)
    withdrawn_records = [record for record in records if record not in active_records]
    differences += [f"one record was withdrawn ({record.withdrawn})" for record in withdrawn_records]
    reconciled = structs.replace(merged, values=values, category=attributes["category"])
    differences += [
        f"the result of {catalog.models[model_id].title} was scored from other values"
        for record in active_records
        for model_id in dict.fromkeys(prediction.model_id for prediction in record.predictions)
        if (current := record.find_current_prediction(model_id)) and not reconciled.is_current(current)
    ]
    if differences:
        attributes["review_reason"] = DISAGREEMENT_REVIEW_REASON
    active_model_ids = {prediction.model_id for record in active_records for prediction in record.predictions}
    resolution = Revision(
        uid=derive_uid(sorted(known_uids)),
        time=max(revision.time for revision in revisions),
        step=merged.revisions[-1].step + 1,
        changes={name: text for name, text in attributes.items() if text != getattr(merged, name)},
        values={
            field_id: values.get(field_id, "")
            for field_id, text in (dict.fromkeys(values, "") | merged.values).items()
            if text != values.get(field_id, "")
        },
        photo_sets={
            protocol_id: photo_sets.get(protocol_id, ())
            for protocol_id in sorted({*photo_sets, *merged.photo_sets})
            if photo_sets.get(protocol_id) != merged.photo_sets.get(protocol_id)
        },
        retracted_model_ids=tuple(
            sorted({prediction.model_id for prediction in merged.predictions} - active_model_ids)
        ),
        note=f"{DISAGREEMENT_REVIEW_REASON}: {'; '.join(differences)}."[:MAX_TEXT_LENGTH] if differences else "",
        source=MIGRATION_REVISION_SOURCE,
    )
    has_effect = resolution.changes or resolution.values or resolution.photo_sets or resolution.retracted_model_ids
    return Case.from_revisions(original.key, [*revisions, resolution]) if has_effect else merged


def _reconcile_records(
    records: Sequence[Case], catalog: Catalog
) -> tuple[dict[CaseAttribute, str], dict[str, str], dict[str, tuple[PhotoRecord, ...]], list[str]]:
    """Return `(attributes, values, photo_sets, differences)`, taking each from the first record that has it."""
    differences: list[str] = []

    def select_text(label: str, texts: Iterable[str]) -> str:
        first_text, *other_texts = [text for text in texts if text] or [""]
        differences.extend(
            f"{label} {get_category_title(first_text)} or {get_category_title(text)}"
            for text in other_texts
            if is_changed_value(text, first_text)
        )
        return first_text

    attributes = {
        name: select_text(ATTRIBUTE_LABELS.get(name, name), (getattr(record, name) for record in records))
        for name in _MERGED_ATTRIBUTES
    }
    attributes["withdrawn"] = records[0].withdrawn
    attributes["template_id"] = next((record.template_id for record in records if record.template_id), "")
    outcomes = [catalog.outcomes[record.outcome_id] for record in records]
    diagnosis = attributes["diagnosis"]
    classifying_outcomes = [outcome for outcome in outcomes if outcome.get_class_index(diagnosis) is not None]
    attributes["outcome_id"] = (classifying_outcomes or outcomes)[0].id
    select_text(
        f"{diagnosis} counts as", (outcome.get_class_name(diagnosis) or "neither" for outcome in classifying_outcomes)
    )
    values = {
        field_id: select_text(catalog.fields[field_id].title, (record.values.get(field_id, "") for record in records))
        for field_id in dict.fromkeys(field_id for record in records for field_id in record.values)
    }
    photo_sets: dict[str, tuple[PhotoRecord, ...]] = {}
    for record in records:
        for protocol_id, photos in record.photo_sets.items():
            if photo_sets.setdefault(protocol_id, photos) != photos:
                differences.append("two sets of photos")
    return attributes, values, photo_sets, differences


def split_linked_records(case: Case, separated_keys: Collection[str]) -> list[Case]:
    """Split the linked records with `separated_keys` off `case`, because another copy of the register has them apart.

    Return the remaining case first. It keeps, and is marked for review for, any change made since the migration.
    """
    remaining = [
        revision
        for revision in case.revisions
        if revision.linked_key not in separated_keys and revision.source != MIGRATION_REVISION_SOURCE
    ]
    last_revision = case.revisions[-1]
    review = Revision(
        derive_uid(case.key, sorted(separated_keys)),
        last_revision.time,
        step=last_revision.step + 1,
        changes={"review_reason": SEPARATION_REVIEW_REASON},
    )
    separated_cases = [
        Case.from_revisions(
            key, (structs.replace(revision, linked_key="") for revision in case.revisions if revision.linked_key == key)
        )
        for key in sorted(separated_keys)
    ]
    return [Case.from_revisions(case.key, [*remaining, review]), *separated_cases]
