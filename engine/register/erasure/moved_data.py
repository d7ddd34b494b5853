"""Removal of an erased patient's values and photos from the history of a case that they were moved from."""

from collections.abc import Callable, Iterable

from msgspec import structs

from needlepoint.register.domain.case import Case
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.records import Revision, derive_move_origin
from needlepoint.register.store.tables import RegisterStore


def redact_moved_data(case: Case, is_erased_move: Callable[[str], bool]) -> Case:
    """Return `case` without the data that each move whose origin satisfies `is_erased_move` took from it.

    The case's current values and photos do not change.
    """
    revisions = list(case.revisions)
    for removal_index, removal in enumerate(case.revisions):
        if removal.origin and is_erased_move(removal.origin):
            revisions[:removal_index] = [_redact_revision(item, removal) for item in revisions[:removal_index]]
    return structs.replace(Case.from_revisions(case.key, revisions), other_organ_model_ids=case.other_organ_model_ids)


def _redact_revision(revision: Revision, removal: Revision) -> Revision:
    """Remove the values and photo sets that `removal` moved from `revision`, with the predictions that used them."""
    moved_ids = {key for key, step in removal.moved_since_steps.items() if step <= revision.step}
    return structs.replace(
        revision,
        values={key: text for key, text in revision.values.items() if not (text and key in moved_ids)},
        photo_sets={key: photos for key, photos in revision.photo_sets.items() if not (photos and key in moved_ids)},
        predictions=tuple(item for item in revision.predictions if not any(map(item.inputs.get, moved_ids))),
    )


def find_arrival_steps(
    catalog: Catalog, case: Case, field_ids: Iterable[str], protocol_ids: Iterable[str]
) -> dict[str, int]:
    """Map each of `field_ids` and `protocol_ids` to the step at which its current data entered `case`.

    Consecutive photo sets that share an image are versions of one set, and measurements arrive with their photos.
    """
    steps = {}
    for protocol_id in protocol_ids:
        image_digests = {photo.image_digest for photo in case.photo_sets[protocol_id]}
        for revision in reversed(case.revisions):
            if protocol_id in revision.photo_sets:
                if image_digests.isdisjoint(photo.image_digest for photo in revision.photo_sets[protocol_id]):
                    break
                steps[protocol_id] = revision.step
    for field_id in field_ids:
        revision = next(item for item in reversed(case.revisions) if field_id in item.values)
        protocol_id = catalog.fields[field_id].protocol_id
        is_measured = protocol_id in steps and protocol_id in revision.photo_sets
        steps[field_id] = steps[protocol_id] if is_measured else revision.step
    return steps


def collect_move_origins(store: RegisterStore, cases: Iterable[Case]) -> set[str]:
    """Return the origin of each move that can have brought data to `cases`, directly or through other cases."""
    origins: set[str] = set()
    revisions = [revision for case in cases for revision in case.revisions]
    while (
        new_origins := {derive_move_origin(item.uid) for item in revisions if item.values or item.photo_sets} - origins
    ):
        origins |= new_origins
        revisions = [
            revision
            for source in store.find_by_origins(new_origins)
            for revision in _list_affected_revisions(source, new_origins)
        ]
    return origins


def _list_affected_revisions(case: Case, origins: set[str]) -> list[Revision]:
    """Return the revisions of `case` that hold data which the moves with `origins` took from it."""
    redacted_case = redact_moved_data(case, origins.__contains__)
    return [old for old, new in zip(case.revisions, redacted_case.revisions, strict=True) if old != new]
