"""Changes to the laboratory's templates, fields, organs and diagnosis dictionary."""

from collections.abc import Mapping, Sequence

from msgspec import structs

from needlepoint.errors import InputError
from needlepoint.forms.form import Field
from needlepoint.messages.register import CatalogMessage
from needlepoint.register.domain.catalog import Catalog, revise_entry
from needlepoint.register.domain.fields import FieldDefinition, add_levels, define_field
from needlepoint.register.domain.organs import Organ
from needlepoint.register.domain.outcomes import Outcome
from needlepoint.register.domain.records import validate_text_length
from needlepoint.register.domain.templates import Template
from needlepoint.register.register import Register


def apply_template(
    catalog: Catalog, name: str, organ: str, fields: Sequence[str | Field | FieldDefinition], template_id: str = ""
) -> Template:
    """Do what `save_template` does to `catalog`. Applied to a copy, this validates the arguments."""
    field_ids = []
    for field in fields:
        if isinstance(field, str):
            field_ids.append(field)
            continue
        definition = define_field(field) if isinstance(field, Field) else field
        [field_id] = catalog.add_fields([definition])
        stored_field = catalog.fields[field_id].field
        has_other_grades = definition.field.max_grade not in (0, stored_field.max_grade) and stored_field.max_grade
        if has_other_grades or bool(stored_field.levels) != bool(definition.field.levels):
            raise InputError(CatalogMessage.FIELD_TYPE_CONFLICT, field_title=definition.title)
        field_ids.append(field_id)
    return catalog.put_template(name, field_ids, organ, template_id)


def save_template(
    register: Register, name: str, organ: str, fields: Sequence[str | Field | FieldDefinition], template_id: str = ""
) -> Template:
    """Create a template or, given `template_id`, change one. Each of `fields` is an existing id or a new field.

    No case changes: a field that leaves a template keeps its values.
    """
    with register.open_write_transaction() as store:
        return apply_template(store.catalog, name, organ, fields, template_id)


def update_field(
    register: Register,
    field_id: str,
    label: str,
    minimum: float | None = None,
    maximum: float | None = None,
    new_levels: Sequence[str] = (),
) -> FieldDefinition:
    """Set a field's label and range, and add `new_levels` to a categorical one. Stored values do not change."""
    with register.open_write_transaction() as store:
        previous = store.catalog.fields[field_id]
        if minimum is not None and maximum is not None and minimum > maximum:
            raise InputError(CatalogMessage.FIELD_RANGE_INVALID, field_title=previous.title)
        definition = add_levels(
            previous, [validate_text_length(level, "choice") for level in new_levels if level.strip()]
        )
        field = structs.replace(definition.field, label=validate_text_length(label, "field's label"))
        definition = structs.replace(definition, field=field, minimum=minimum, maximum=maximum)
        store.catalog.fields[field_id] = revise_entry(previous, definition)
        return store.catalog.fields[field_id]


def save_organ(register: Register, name: str, reporting_system: str, site_names: Sequence[str]) -> Organ:
    """Add an organ, or change the one called `name`. Stored cases do not change."""
    name = validate_text_length(" ".join(name.casefold().split()), "organ's name")
    if not name:
        raise InputError(CatalogMessage.ORGAN_NAME_REQUIRED)
    sites = tuple(validate_text_length(site, "site") for site in site_names if site.strip())
    with register.open_write_transaction() as store:
        previous = store.catalog.organs.get(name)
        organ = Organ(name, reporting_system, sites)
        if previous:
            organ = revise_entry(previous, organ)
        store.catalog.organs[name] = organ
    return organ


def reclassify_diagnoses(register: Register, outcome_id: str, class_by_diagnosis: Mapping[str, int]) -> Outcome:
    """Set the class of diagnoses in one outcome. Every case that has one of them follows."""
    with register.open_write_transaction() as store:
        outcomes = store.catalog.outcomes
        outcomes[outcome_id] = outcomes[outcome_id].with_diagnoses(class_by_diagnosis)
        return outcomes[outcome_id]
