"""Merging of two replicas of one case. Every result is deterministic, so that both computers converge."""

from collections.abc import Callable, Iterable, Mapping

import msgspec

from needlepoint.register.domain.case import Case
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.records import MERGE_REVISION_SOURCE, Revision, derive_uid
from needlepoint.register.erasure.tombstones import TombstoneIndex
from needlepoint.register.register import Register
from needlepoint.register.revising import apply_revision
from needlepoint.register.store.migrations.from_v2 import has_unnamed_fields
from needlepoint.register.store.migrations.linked_records import MIGRATION_REVISION_SOURCE, split_linked_records

# These texts are stored.
CONFLICT_REVIEW_REASON = "Two computers changed it in ways that may clash: check its history"
DUPLICATE_REVIEW_REASON = "Two computers seem to have recorded it: withdraw one of the pair"
REPAIR_REVIEW_REASON = "It was repaired from a backup, which may lack a change: check it against the report"

_IDENTITY_ATTRIBUTES = {"case_id", "patient_id", "name"}


def merge_revisions(local_case: Case, incoming_case: Case) -> Case:
    """Return the case that has the revisions of both, under the local key.

    Separate migrations can give one uid different content. The one with named fields is kept, then the longer encoding,
    then the greater. If only the organ differs, the one without it is kept: its register contradicted that organ.
    """
    revisions = {revision.uid: revision for revision in local_case.revisions}
    for revision in incoming_case.revisions:
        known = revisions.setdefault(revision.uid, revision)
        if known != revision:
            revisions[revision.uid] = max(known, revision, key=_rank_encoding)
    return Case.from_revisions(local_case.key, revisions.values())


def _rank_encoding(revision: Revision) -> tuple[bool, int, bytes, bool, bytes]:
    changes = {name: text for name, text in revision.changes.items() if name != "organ"}
    encoding = msgspec.json.encode(msgspec.structs.replace(revision, changes=changes))
    has_named_fields = not has_unnamed_fields(revision)
    return has_named_fields, len(encoding), encoding, not revision.changes.get("organ"), msgspec.json.encode(revision)


def list_exclusive_revisions(case: Case, other_case: Case) -> list[Revision]:
    """Return the revisions of `case` whose uid `other_case` lacks."""
    other_uids = {revision.uid for revision in other_case.revisions}
    return [revision for revision in case.revisions if revision.uid not in other_uids]


def _collect_changes(revisions: Iterable[Revision]) -> dict[object, object]:
    """Return the last content that people's `revisions` give to each attribute, field and photo set."""
    changes: dict[object, object] = {}
    for revision in revisions:
        if revision.source != MIGRATION_REVISION_SOURCE:
            changes.update(revision.changes.items())
            changes.update((("field", field_id), text) for field_id, text in revision.values.items())
            changes.update((("photos", protocol_id), photos) for protocol_id, photos in revision.photo_sets.items())
    changes.pop("review_reason", None)
    return changes


def has_conflict(local_revisions: Iterable[Revision], incoming_revisions: Iterable[Revision]) -> bool:
    """Return whether both sides set one item differently, or one changed the identity and the other any other item.

    Items that both sides set alike, as by importing the same row, are ignored.
    """
    local_changes = _collect_changes(local_revisions)
    incoming_changes = _collect_changes(incoming_revisions)
    if any(local_changes[key] != incoming_changes[key] for key in local_changes.keys() & incoming_changes.keys()):
        return True
    local_keys = local_changes.keys() - incoming_changes.keys()
    incoming_keys = incoming_changes.keys() - local_changes.keys()
    return any(
        keys & _IDENTITY_ATTRIBUTES and other_keys - _IDENTITY_ATTRIBUTES
        for keys, other_keys in ((local_keys, incoming_keys), (incoming_keys, local_keys))
    )


def append_merge_revision(register: Register, catalog: Catalog, case: Case, review_reason: str = "") -> Case:
    """Return `case` with its outdated predictions scored again, and with `review_reason` if that is not empty.

    `case` itself is returned if neither changes it.
    """
    revision = Revision(
        uid=derive_uid(sorted(revision.uid for revision in case.revisions)),
        time=max(revision.time for revision in case.revisions),
        changes={"review_reason": review_reason} if review_reason else {},
        source=MERGE_REVISION_SOURCE,
    )
    return apply_revision(register, catalog, case, revision)


def split_separated_records(
    case: Case, map_other_keys: Callable[[set[str]], Mapping[str, str]], tombstones: TombstoneIndex
) -> list[Case]:
    """Split off each linked record of `case` that the other side has apart from it, or erased without it.

    `map_other_keys` maps each of the given keys that the other side has to the key of its case there. Return `[case]`
    if there is nothing to split.
    """
    linked_keys = case.all_keys - {case.key}
    if not linked_keys:
        return [case]
    other_keys = map_other_keys(case.all_keys)
    separated_keys = {
        key
        for key in linked_keys
        if other_keys.get(key, case.key) != case.key
        or (key not in other_keys and case.key in other_keys and tombstones.contains("entry", key))
    }
    return split_linked_records(case, separated_keys) if separated_keys else [case]
