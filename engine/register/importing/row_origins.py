"""The digests by which an imported row is recognised in later imports, and the ids of rows that have none."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence

from msgspec import structs

from needlepoint.register.domain.case import build_identity
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.patient import find_shared_ids
from needlepoint.register.domain.records import DATE_ATTRIBUTES, CaseAttribute, derive_uid
from needlepoint.register.store.migrations.from_v2 import derive_v2_origins

_V2_DISTINGUISHING_ATTRIBUTES: tuple[CaseAttribute, ...] = ("patient_id", "name", *DATE_ATTRIBUTES)


def add_missing_case_id(
    changes: dict[CaseAttribute, str], source: str, row_number: int, texts: Iterable[str]
) -> dict[CaseAttribute, str]:
    """Return `changes` with a case id. A hash of `texts` distinguishes rows from two files with the same name."""
    if "case_id" in changes:
        return changes
    row_hash = hashlib.sha256("\n".join((*texts, changes.get("patient_id", ""))).encode()).hexdigest()[:6]
    return changes | {"case_id": f"{source} row {row_number} ({row_hash})"}


def _bind_to_file(origins: list[str], is_distinguished: Iterable[bool]) -> list[str]:
    """Add a digest of the whole file to the origin of each row that could equal a row in another year's file."""
    file_digest = derive_uid(origins)
    return [
        origin if is_unique else derive_uid(origin, file_digest)
        for origin, is_unique in zip(origins, is_distinguished, strict=True)
    ]


def derive_origins(row_changes: Sequence[Mapping[CaseAttribute, str]], value_digests: Sequence[str]) -> list[str]:
    """Return the origin of each row. It depends only on the file's non-empty cells, and not on the register."""
    identities = list(map(build_identity, row_changes))
    shared_ids = find_shared_ids(identities)
    origins = [
        derive_uid(sorted(changes.items()), digest) for changes, digest in zip(row_changes, value_digests, strict=True)
    ]
    is_distinguished = (
        bool(identity.get_key(shared_ids)) or any(map(changes.get, DATE_ATTRIBUTES))
        for identity, changes in zip(identities, row_changes, strict=True)
    )
    return _bind_to_file(origins, is_distinguished)


def derive_v2_form_origins(
    catalog: Catalog,
    form_key: str,
    source: str,
    changes_by_row: Mapping[int, dict[CaseAttribute, str]],
    texts_by_field_id: Mapping[str, Sequence[str]],
) -> list[str]:
    """Return the origin that each row had if release 0.2 imported it onto the form with `form_key`.

    `changes_by_row` is by row index, and has no generated case ids, because those depended on the form.
    """
    field_ids = catalog.v2_field_ids[form_key]
    form_catalog = structs.replace(catalog, v2_field_ids={form_key: field_ids})
    origins = []
    for row, changes in changes_by_row.items():
        values = {key: texts_by_field_id[key][row] if key in texts_by_field_id else "" for key in field_ids}
        v2_changes = add_missing_case_id(changes, source, row + 1, values.values())
        origins += derive_v2_origins(form_catalog, v2_changes, values)
    is_distinguished = (any(map(changes.get, _V2_DISTINGUISHING_ATTRIBUTES)) for changes in changes_by_row.values())
    return _bind_to_file(origins, is_distinguished)
