"""The keys under which the Patient page holds its texts, and the comparison of the identifiers that they belong to."""

import re

from needlepoint.forms.form import Form
from needlepoint.nuclei.case_measurements import PhotoMeasurements
from needlepoint.register.drafts import EntryKey, IdentifierValues
from needlepoint.table_io.labels import normalize_id
from needlepoint.table_io.table import PhotoProtocol


def _build_photo_key(field_name: str, protocol: PhotoProtocol) -> EntryKey:
    """Return the entry key of a field measured from photos.

    The key includes `protocol`, so that the value never fills a field of the same name that uses another protocol.
    """
    return (f"{field_name}\n{protocol.description}",)


def build_field_keys(form: Form) -> list[EntryKey]:
    """Return a distinct entry key for each field of `form`. Typed fields with one title share a key across forms."""
    field_keys: list[EntryKey] = [(field.title,) for field in form.fields]
    if len(set(field_keys)) < len(field_keys):
        field_keys = [(field.name,) for field in form.fields]
    if len(set(field_keys)) < len(field_keys):  # A template can have one name in two units or protocols.
        field_keys = [(f"{field.title} #{index}",) for index, field in enumerate(form.fields)]
    if form.photo_protocol:
        for index in form.photo_field_indices:
            field_keys[index] = _build_photo_key(form.fields[index].name, form.photo_protocol)
    return field_keys


def build_photo_texts(photo_measurements: PhotoMeasurements) -> dict[EntryKey, str]:
    """Return the text of each field in `photo_measurements`, by entry key."""
    assert photo_measurements.recipe.photos is not None
    return {
        _build_photo_key(name, photo_measurements.recipe.photos): text
        for name, text in photo_measurements.fields.items()
    }


def is_named_for_other_case(file_name: str, case_id: str) -> bool:
    """Return True if `file_name` starts with an id that differs from `case_id` only in its numbers."""
    normalized_id = normalize_id(case_id)
    # The case id as a pattern in which each run of digits matches any number.
    id_pattern = r"\d+".join(map(re.escape, re.split(r"\d+", normalized_id)))
    match = re.match(id_pattern, normalize_id(file_name))
    return bool(match and match[0] != normalized_id)


def describe_identifiers(identifiers: IdentifierValues) -> str:
    """Return `identifiers` as a phrase, such as "case 12, patient 34"."""
    fragments = [f"{prefix}{text}" for prefix, text in zip(("case ", "patient ", ""), identifiers, strict=True) if text]
    return ", ".join(fragments) or "a case with no id"


def has_identifier_conflict(first: IdentifierValues, second: IdentifierValues) -> bool:
    """Return True if any identifier is present in both `first` and `second` with different values."""
    return any(
        first_id and second_id and normalize_id(first_id) != normalize_id(second_id)
        for first_id, second_id in zip(first, second, strict=True)
    )
