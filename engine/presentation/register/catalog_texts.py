"""The display names of organs, fields and photo sets."""

from collections import Counter
from collections.abc import Iterable

from needlepoint.messages.formatting import capitalize_first_letter, format_count, format_number
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.fields import FieldDefinition
from needlepoint.table_io.table import NucleusRecipe

_MAX_PROTOCOL_LENGTH = 60


def format_organ(organ: str) -> str:
    """Return the display name of `organ`, which is empty for the cases that have none."""
    return capitalize_first_letter(organ) or "No organ"


def build_organ_titles(catalog: Catalog) -> dict[str, str]:
    """Map the name of each organ in `catalog` to its display name."""
    return {organ: format_organ(organ) for organ in catalog.organs}


def describe_photo_protocol(recipe: NucleusRecipe | None) -> str:
    """Return the stain and the selection mode of `recipe`, or an empty string if it is not for photos."""
    if not (recipe and recipe.photos):
        return ""
    return recipe.photos.stain + (", clicked nuclei" if recipe.photos.is_manual_selection else "")


def make_titles_distinct(titles: dict[str, str]) -> dict[str, str]:
    """Return `titles` with a sequence number appended to each repetition of a title."""
    occurrence_counts = Counter[str]()
    distinct_titles = {}
    for key, title in titles.items():
        occurrence_counts[title] += 1
        distinct_titles[key] = title if occurrence_counts[title] == 1 else f"{title} ({occurrence_counts[title]})"
    return distinct_titles


def _describe_field_origin(definition: FieldDefinition) -> str:
    if definition.is_example:
        return "example model"
    if definition.is_from_photos:
        return f"photos, {describe_photo_protocol(definition.recipe)}"
    return "nucleus table" if definition.recipe else definition.protocol[:_MAX_PROTOCOL_LENGTH]


def build_field_titles(definitions: Iterable[FieldDefinition]) -> dict[str, str]:
    """Map each field's id to a distinct title. Fields with the same title also state how they are measured."""
    definitions = list(definitions)
    title_counts = Counter(definition.title for definition in definitions)
    titles = {}
    for definition in definitions:
        origin = _describe_field_origin(definition) if title_counts[definition.title] > 1 else ""
        titles[definition.id] = f"{definition.title} · {origin}" if origin else definition.title
    return make_titles_distinct(titles)


def build_photo_set_titles(catalog: Catalog, case: Case) -> dict[str, str]:
    """Map the protocol id of each photo set of `case` to a distinct title."""
    titles = {}
    for protocol_id, photos in case.photo_sets.items():
        parts = (format_count(len(photos), "photo"), describe_photo_protocol(catalog.find_recipe(protocol_id)))
        titles[protocol_id] = ", ".join(filter(None, parts))
    return make_titles_distinct(titles)


def describe_field_type(definition: FieldDefinition) -> str:
    """Describe the values that a field accepts, as in "Grade from 1 to 4"."""
    field = definition.field
    if definition.is_from_photos:
        return "Measured in photos"
    if field.levels:
        return f"One of: {', '.join(field.levels)}"
    if field.max_grade:
        return f"Grade from 1 to {field.max_grade}"
    limits = (("at least", definition.minimum), ("at most", definition.maximum))
    return ", ".join(["Number", *(f"{name} {format_number(limit)}" for name, limit in limits if limit is not None)])
