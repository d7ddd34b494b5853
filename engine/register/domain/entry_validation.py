"""Validation of what a user enters about a case."""

from collections.abc import Mapping
from typing import cast

from needlepoint.errors import InputError
from needlepoint.messages.forms import FormMessage
from needlepoint.messages.register import RegisterMessage
from needlepoint.prediction.case_info import ATTRIBUTE_LABELS, CaseInfo
from needlepoint.register.domain import records
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.records import (
    DATE_ATTRIBUTES,
    MAX_TEXT_LENGTH,
    MICROSECONDS_PER_DAY,
    CaseAttribute,
    Revision,
    generate_uid,
    to_iso_date,
    validate_text_length,
)
from needlepoint.table_io.dates import AmbiguousDatesError, parse_dates

_MAX_REPORTED_ERRORS = 3


def validate_author(author: str) -> str:
    """Return `author` stripped. Raises `InputError` if it is empty or too long."""
    author = validate_text_length(author, "name")
    if not author:
        raise InputError(RegisterMessage.AUTHOR_REQUIRED)
    return author


def create_revision(author: str, changes: Mapping[CaseAttribute, str] | None = None, note: str = "") -> Revision:
    """Create a revision by `author` with a new uid and the current time, after validating its texts."""
    validated_changes = {
        attribute_name: validate_text_length(text, ATTRIBUTE_LABELS.get(attribute_name, attribute_name))
        for attribute_name, text in (changes or {}).items()
    }
    return Revision(
        generate_uid(),
        records.get_current_timestamp(),
        validate_author(author),
        0,
        validated_changes,
        note=validate_text_length(note, "note", MAX_TEXT_LENGTH),
    )


def parse_entered_date(text: str, description: str) -> str:
    """Return the date in `text` in ISO format, or "" if `text` is blank.

    Raises `InputError`, which refers to the date as `description`, if it is invalid or ambiguous.
    """
    if not text.strip():
        return ""
    try:
        date = parse_dates([text])[text]
    except AmbiguousDatesError as error:
        raise InputError(
            RegisterMessage.CASE_DATE_AMBIGUOUS, description=description, reason=str(error), cause=error.message_code
        ) from None
    if not date:
        raise InputError(RegisterMessage.CASE_DATE_INVALID, description=description, text=text)
    return date


def parse_case_attributes(case_info: CaseInfo) -> dict[CaseAttribute, str]:
    """Validate `case_info`, and return its attributes as the register stores them, without the comment."""
    attributes = {
        cast(CaseAttribute, attribute_name): text.strip()
        for attribute_name, text in vars(case_info).items()
        if attribute_name != "comment"
    }
    if not attributes["case_id"]:
        raise InputError(RegisterMessage.CASE_ID_REQUIRED)
    attributes |= {
        attribute_name: parse_entered_date(attributes[attribute_name], ATTRIBUTE_LABELS[attribute_name])
        for attribute_name in DATE_ATTRIBUTES
    }
    if future_dates := [
        ATTRIBUTE_LABELS[attribute_name]
        for attribute_name in DATE_ATTRIBUTES
        if attributes[attribute_name] > to_iso_date(records.get_current_timestamp() + MICROSECONDS_PER_DAY)
    ]:
        raise InputError(RegisterMessage.CASE_DATE_IN_FUTURE, description=future_dates[0])
    if "" < attributes["specimen_date"] < attributes["birth_date"]:
        raise InputError(RegisterMessage.BIRTH_DATE_AFTER_SPECIMEN_DATE)
    return attributes


def validate_values(catalog: Catalog, values: Mapping[str, str]) -> dict[str, str]:
    """Return typed `values`, which are by field id, stripped and safe to store.

    Raises `InputError` if one has the wrong type, range or level, or if its field is measured in photos.
    """
    values = {field_id: validate_text_length(text, "value", MAX_TEXT_LENGTH) for field_id, text in values.items()}
    errors: list[str] = []
    for field_id, text in values.items():
        field = catalog.fields[field_id]
        if field.is_from_photos:
            raise InputError(RegisterMessage.PHOTO_VALUES_NOT_EDITABLE, field_title=field.title)
        errors += field.find_errors([text]).values()
    if errors:
        raise InputError(FormMessage.FIELD_VALUES_INVALID, reason=" ".join(errors[:_MAX_REPORTED_ERRORS]))
    return values
