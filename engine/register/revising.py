"""The one function that appends a revision to a case, and keeps the case's predictions in step with its values."""

import hashlib
from collections.abc import Collection, Iterable

from msgspec import structs

from needlepoint.models.model import Model
from needlepoint.nuclei.case_measurements import PackedPhoto, PhotoMeasurements
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.fields import derive_protocol_id
from needlepoint.register.domain.model_records import get_model_organ, score_values
from needlepoint.register.domain.records import (
    MAX_ID_LENGTH,
    PhotoRecord,
    PredictionRecord,
    Revision,
    validate_text_length,
)
from needlepoint.register.register import Register


def build_photo_records(photos: Iterable[PackedPhoto]) -> tuple[tuple[PhotoRecord, ...], dict[str, bytes]]:
    """Return `(photo_records, files)`, where `files` maps each SHA-256 digest to its content."""
    photo_records = []
    files: dict[str, bytes] = {}
    for photo in photos:
        image_digest = hashlib.sha256(photo.jpeg).hexdigest()
        outlines_digest = hashlib.sha256(photo.outlines).hexdigest()
        name = validate_text_length(photo.name[:MAX_ID_LENGTH], "photo's name")
        photo_records.append(
            PhotoRecord(name, image_digest, outlines_digest, photo.fingerprint, photo.microns_per_pixel, photo.checked)
        )
        files |= {image_digest: photo.jpeg, outlines_digest: photo.outlines}
    return tuple(photo_records), files


def attach_photos(
    catalog: Catalog, revision: Revision, measurements: PhotoMeasurements
) -> tuple[Revision, dict[str, bytes]]:
    """Return `revision` with the photos and values of `measurements` added, and the photos' files by digest.

    They replace the case's photos of the same protocol, and no other value.
    """
    field_ids = catalog.add_photo_fields(measurements.recipe)
    photo_records, files = build_photo_records(measurements.photos)
    values = {field_id: measurements.fields.get(name, "") for name, field_id in field_ids.items()}
    photo_sets = {derive_protocol_id(measurements.recipe): photo_records}
    return structs.replace(revision, values=revision.values | values, photo_sets=photo_sets), files


def score_case(catalog: Catalog, case: Case, model: Model, confirmed_fields: Collection[int] = ()) -> PredictionRecord:
    """Score the present values of `case`. An earlier confirmation holds for as long as its value is unchanged."""
    model_record = catalog.add_model(model)
    all_confirmed = set(confirmed_fields)
    for previous in case.predictions:
        if previous.model_id == model.id:
            for index in previous.confirmed_fields:
                field_id = model_record.field_ids[index]
                if previous.inputs.get(field_id) == case.values.get(field_id, ""):
                    all_confirmed.add(index)
    return score_values(model, model_record, case.values, case.category, all_confirmed, case.rejected_field_ids)


def is_for_other_organ(model: Model, organ: str) -> bool:
    """Return whether `model` and a case of `organ` both have an organ, and the two differ."""
    return bool(organ) and get_model_organ(model) not in ("", organ)


def apply_revision(
    register: Register,
    catalog: Catalog,
    case: Case | None,
    requested: Revision,
    model: Model | None = None,
    confirmed_fields: Collection[int] = (),
) -> Case:
    """Return `case` with `requested` appended, reduced to what it changes. Nothing is stored.

    With no `case`, a new one is created. If nothing changes, `case` itself is returned. Every model whose prediction
    the change outdates scores the case again. So does `model`, with the indices of its `confirmed_fields`.
    """
    previous = case or Case.from_revisions(requested.uid, ())
    is_repeated_note = bool(previous.revisions) and requested.note == previous.revisions[-1].note
    revision = structs.replace(
        requested,
        step=previous.revisions[-1].step + 1 if previous.revisions else requested.step,
        changes={name: text for name, text in requested.changes.items() if text != getattr(previous, name)},
        values={key: text for key, text in requested.values.items() if text != previous.values.get(key, "")},
        photo_sets={
            key: photos for key, photos in requested.photo_sets.items() if photos != previous.photo_sets.get(key, ())
        },
        note="" if is_repeated_note else requested.note,
        rejected_field_ids=tuple(
            key for key in requested.rejected_field_ids if key not in (*previous.values, *previous.rejected_field_ids)
        ),
    )
    if previous.is_damaged:  # The store refuses it.
        return previous
    revision = _update_predictions(register, catalog, previous, revision, model, confirmed_fields)
    has_effect = any(
        (revision.changes, revision.values, revision.photo_sets, revision.predictions, revision.retracted_model_ids)
    )
    if case and not (has_effect or revision.note or revision.rejected_field_ids):
        return case
    return Case.from_revisions(previous.key, (*previous.revisions, revision)).with_model_organs(catalog)


def _update_predictions(
    register: Register,
    catalog: Catalog,
    previous: Case,
    revision: Revision,
    requested_model: Model | None,
    confirmed_fields: Collection[int],
) -> Revision:
    """Return `revision` with the new predictions that its changes require, and without any that repeat a stored one."""
    if not (requested_model or revision.predictions or previous.list_unretracted_predictions()):
        return revision
    supplied = {prediction.model_id: prediction for prediction in revision.predictions}
    revised = Case.from_revisions(previous.key, (*previous.revisions, structs.replace(revision, predictions=())))
    revised = revised.with_model_organs(catalog)
    # Ordered by latest use, so that the model whose prediction was shown last is still last.
    model_ids = [prediction.model_id for prediction in (*revised.predictions, *revision.predictions)]
    model_ids += [requested_model.id] if requested_model else []
    ordered_ids = list(reversed(dict.fromkeys(reversed(model_ids))))
    predictions: list[PredictionRecord] = []
    for model_id in ordered_ids:
        is_requested = requested_model is not None and model_id == requested_model.id
        current = revised.find_current_prediction(model_id)
        prediction = supplied.get(model_id)
        if prediction is None or not revised.is_current(prediction):
            model = requested_model if is_requested else register.find_model(model_id)
            if model and is_for_other_organ(model, revised.organ):
                continue
            if model and (is_requested or not current):
                prediction = score_case(catalog, revised, model, confirmed_fields if is_requested else ())
            else:
                prediction = current
        shown = predictions[-1] if predictions else revised.find_current_prediction()
        must_be_last = model_id == ordered_ids[-1] and shown != prediction
        if prediction and (prediction != current or must_be_last):
            predictions.append(prediction)
    return structs.replace(revision, predictions=tuple(predictions))
