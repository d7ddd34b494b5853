"""Reduction of an imported row to what it changes in the case that it matches."""

from collections.abc import Collection

from msgspec import structs

from needlepoint.register.domain.case import Case, build_identity, describe_differences, is_changed_value
from needlepoint.register.domain.patient import normalize_patient_name
from needlepoint.register.domain.records import Revision
from needlepoint.register.importing.row_conversion import ImportRows
from needlepoint.register.revising import is_for_other_organ


def collect_fingerprints(record: Case | Revision) -> set[str]:
    """Return the pixel fingerprints of the photos of `record`."""
    return {photo.fingerprint for photos in record.photo_sets.values() for photo in photos}


def adapt_row(rows: ImportRows, case: Case, row: Revision, shared_ids: Collection[str]) -> Revision:
    """Return `row` without the parts that can neither contradict nor change `case`."""
    changes = dict(row.changes)
    if case.patient_id and build_identity(changes).get_id_key(shared_ids) in ("", case.identity.get_id_key()):
        changes.pop("patient_id", None)
    if case.name and normalize_patient_name(changes.get("name", "")) in ("", normalize_patient_name(case.name)):
        changes.pop("name", None)
    if rows.details[row.uid].is_organ_inferred and (case.organ or (case.site and "site" not in changes)):
        changes.pop("organ", None)
    # A table's numbers never replace those that were measured in the case's photos.
    fixed_protocol_ids = case.photo_sets.keys() - row.photo_sets.keys()
    values = row.values
    if fixed_protocol_ids:
        fields = rows.catalog.fields
        values = {key: text for key, text in values.items() if fields[key].protocol_id not in fixed_protocol_ids}
    is_other_organ = rows.model and is_for_other_organ(rows.model, case.organ)
    return structs.replace(row, changes=changes, values=values, predictions=() if is_other_organ else row.predictions)


def describe_row_differences(rows: ImportRows, case: Case, row: Revision) -> list[str]:
    """Describe each part of an adapted `row` that contradicts `case`."""
    changes = row.changes
    if row.photo_sets and _has_same_class(rows, case, row):  # A study can take its class names from the register.
        changes = changes | {"diagnosis": ""}
    differences = describe_differences(rows.catalog, case, changes, {} if row.photo_sets else row.values)
    if row.photo_sets.keys() & case.photo_sets.keys() and not row.values.items() <= case.values.items():
        is_same_photos = collect_fingerprints(row) <= collect_fingerprints(case)
        differences.append("other outlines" if is_same_photos else "other photos")
    return differences


def _has_same_class(rows: ImportRows, case: Case, row: Revision) -> bool:
    """Return whether the diagnosis of `row` is only the name of the class of the diagnosis of `case`."""
    class_name = rows.catalog.outcomes[case.outcome_id].get_class_name(case.diagnosis)
    return bool(class_name) and not is_changed_value(row.changes.get("diagnosis"), class_name)


def extract_new_data(rows: ImportRows, case: Case, row: Revision, fill_only: bool = False) -> Revision:
    """Return an adapted `row` reduced to what differs from `case` or, if `fill_only` is True, to what `case` lacks."""

    def should_apply(text: str, stored_text: str) -> bool:
        return is_changed_value(text, stored_text) and not (fill_only and stored_text)

    changes = {name: text for name, text in row.changes.items() if should_apply(text, getattr(case, name))}
    if row.photo_sets and _has_same_class(rows, case, row):
        changes.pop("diagnosis", None)
    if "diagnosis" in changes:
        changes["outcome_id"] = _select_outcome_id(rows, case, changes["diagnosis"])
    else:
        changes.pop("basis", None)
    photo_sets = row.photo_sets
    if not photo_sets:
        values = {key: text for key, text in row.values.items() if should_apply(text, case.values.get(key, ""))}
    elif photo_sets.keys() & case.photo_sets.keys() and (fill_only or row.values.items() <= case.values.items()):
        values = {}
        photo_sets = {}
    else:  # Photos are stored only together with all of the values that were measured in them.
        values = dict.fromkeys(rows.field_ids, "") | row.values
    note = "" if any(row.note in revision.note for revision in case.revisions) else row.note
    return structs.replace(row, changes=changes, values=values, photo_sets=photo_sets, note=note)


def _select_outcome_id(rows: ImportRows, case: Case, diagnosis: str) -> str:
    """Return the outcome id of `case` if both outcomes agree on whether `diagnosis` is benign, else that of `rows`."""
    case_outcome = rows.catalog.outcomes[case.outcome_id]
    row_outcome = rows.catalog.outcomes[rows.outcome_id]
    if case_outcome is row_outcome or not (
        case_outcome.get_class_name(diagnosis) and row_outcome.get_class_name(diagnosis)
    ):
        return row_outcome.id
    is_benign = [outcome.get_class_index(diagnosis) == outcome.healthy_index for outcome in (case_outcome, row_outcome)]
    return case_outcome.id if is_benign[0] == is_benign[1] else row_outcome.id


def remove_imported_data(case: Case, row: Revision) -> Revision:
    """Reduce `row`, which was imported before, to what `case` has never had, so that later corrections stand."""
    field_ids = {field_id for revision in case.revisions for field_id in revision.values}
    protocol_ids = {protocol_id for revision in case.revisions for protocol_id in revision.photo_sets}
    retracted_ids = {model_id for revision in case.revisions for model_id in revision.retracted_model_ids}
    organ = "" if case.get_historical_values("organ") else row.changes.get("organ", "")
    return structs.replace(
        row,
        changes={"organ": organ} if organ else {},
        values={field_id: text for field_id, text in row.values.items() if field_id not in field_ids},
        photo_sets={key: photos for key, photos in row.photo_sets.items() if key not in protocol_ids},
        predictions=tuple(prediction for prediction in row.predictions if prediction.model_id not in retracted_ids),
        note="",
        rejected_field_ids=tuple(field_id for field_id in row.rejected_field_ids if field_id not in field_ids),
    )


def has_new_data(rows: ImportRows, case: Case, row: Revision) -> bool:
    """Return whether an adapted `row` fills a gap in `case`, or has a prediction by a model that has not scored it."""
    new_data = extract_new_data(rows, case, row, fill_only=True)
    if new_data.changes or new_data.values or (new_data.note and rows.details[row.uid].has_invalid_cells):
        return True
    return any(
        all(stored.model_id != prediction.model_id for stored in case.predictions) for prediction in row.predictions
    )
