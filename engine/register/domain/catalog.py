"""The catalog: the laboratory's fields, templates, organs, outcomes and models. It holds no patient data."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import msgspec
import numpy as np
from msgspec import Struct, structs

from needlepoint.errors import InputError
from needlepoint.forms.form import Form
from needlepoint.messages.register import CatalogMessage
from needlepoint.models.model import MAX_MODEL_NAME_LENGTH, Model
from needlepoint.nuclei.protocol import build_photo_fields
from needlepoint.presentation.models.terminology import format_class_names
from needlepoint.register.domain.change_tracking import merge_properties, record_changes
from needlepoint.register.domain.fields import FieldDefinition, add_levels, define_field, has_wisconsin_grades
from needlepoint.register.domain.model_records import ModelRecord, get_model_organ
from needlepoint.register.domain.organs import DEFAULT_ORGANS, Organ, find_site_organs
from needlepoint.register.domain.outcomes import (
    DEFAULT_OUTCOME,
    ClassChange,
    Outcome,
    define_outcome,
    is_coded_diagnosis,
)
from needlepoint.register.domain.records import derive_short_id, derive_uid, validate_text_length
from needlepoint.register.domain.templates import Template
from needlepoint.table_io.column_names import normalize_column_name, normalize_field_name
from needlepoint.table_io.labels import normalize_label
from needlepoint.table_io.table import NucleusRecipe

_EntryT = TypeVar("_EntryT", FieldDefinition, Template, Organ, Outcome)


class Catalog(Struct):
    """The definitions that cases refer to by id, each dictionary in order of creation.

    A write transaction stores any change to its catalog. Fields and outcomes are never removed.
    """

    fields: dict[str, FieldDefinition] = msgspec.field(name="fields", default_factory=dict)
    templates: dict[str, Template] = msgspec.field(name="templates", default_factory=dict)
    organs: dict[str, Organ] = msgspec.field(
        name="organs", default_factory=lambda: {organ.name: organ for organ in DEFAULT_ORGANS}
    )
    outcomes: dict[str, Outcome] = msgspec.field(name="outcomes", default_factory=lambda: {"": DEFAULT_OUTCOME})
    models: dict[str, ModelRecord] = msgspec.field(name="models", default_factory=dict)
    # The field ids of each format 2 form by its key, in the order that the digests of its imported rows depend on.
    v2_field_ids: dict[str, tuple[str, ...]] = msgspec.field(name="v2_fields", default_factory=dict)

    def copy(self) -> "Catalog":
        """Return a catalog that can be changed without affecting this one."""
        return Catalog(*map(dict, structs.astuple(self)))

    def add_fields(self, definitions: Iterable[FieldDefinition]) -> tuple[str, ...]:
        """Return a distinct field id for each of `definitions`, adding those that no existing field matches.

        A field matches if it has the same unit and nucleus protocol, the same name in any usual spelling, and no
        other free-text protocol. An existing categorical field gains any new levels.
        """
        candidates_by_key: dict[object, list[str]] = {}
        for existing in self.fields.values():
            candidates_by_key.setdefault(_build_lookup_key(existing), []).append(existing.id)
        definitions = list(definitions)
        requested_names = {definition.field.name for definition in definitions}
        field_ids: dict[str, None] = {}
        for definition in definitions:
            # A field that another of `definitions` names exactly is reserved for that one.
            candidates = [
                candidate
                for candidate in map(self.fields.__getitem__, candidates_by_key.get(_build_lookup_key(definition), ()))
                if candidate.id not in field_ids
                and (candidate.field.name == definition.field.name or candidate.field.name not in requested_names)
            ]
            if match := _select_matching_field(definition, candidates):
                definition = add_levels(match, definition.field.levels)
            else:
                while definition.id in self.fields:
                    definition = structs.replace(definition, id=derive_short_id(definition.id, definition.field.name))
            self.fields[definition.id] = definition
            field_ids[definition.id] = None
        return tuple(field_ids)

    def add_photo_fields(self, recipe: NucleusRecipe) -> dict[str, str]:
        """Add the fields that `recipe` measures in photos, and return their ids by field name."""
        field_ids = self.add_fields(define_field(field, recipe) for field in build_photo_fields(recipe))
        return dict(zip(recipe.field_names, field_ids, strict=True))

    def find_recipe(self, protocol_id: str) -> NucleusRecipe | None:
        """Return the recipe of the fields that are measured by `protocol_id`, or None."""
        return next((field.recipe for field in self.fields.values() if field.protocol_id == protocol_id), None)

    def add_outcome(self, form: Form, class_names: tuple[str, ...]) -> Outcome:
        """Return the outcome that has `class_names`, after teaching it the diagnoses of `form` that it lacks."""
        outcome = define_outcome(form.outcome, class_names, form.healthy_index)
        outcome = self.outcomes.get(outcome.id, outcome)
        diagnoses = {name: index for index, name in enumerate(form.classes)} | form.class_by_diagnosis
        if normalize_label(form.outcome) != normalize_label(outcome.name) or not outcome.id:
            diagnoses = {name: index for name, index in diagnoses.items() if not is_coded_diagnosis(name)}
        self.outcomes[outcome.id] = outcome.with_new_diagnoses(diagnoses)
        return self.outcomes[outcome.id]

    def add_model(self, model: Model) -> ModelRecord:
        """Return the record of `model`, first matching its fields and classes with the catalog's if it is new."""
        record = self.models.get(model.id)
        if record and record.field_ids:
            return record
        form = model.form
        is_example = model.identity.is_example
        is_wisconsin_table = has_wisconsin_grades(form)
        quantiles = {profile.index: np.array(profile.quantiles, float) for profile in model.profiles}
        field_ids = tuple(field.register_field_id for field in form.fields)
        if len(self.fields.keys() & field_ids) < len(field_ids):  # It was not trained from this register's fields.
            field_ids = self.add_fields(
                define_field(
                    field,
                    form.recipe,
                    _get_text_protocol(model, field.name),
                    is_example,
                    quantiles.get(index),
                    is_wisconsin_table,
                )
                for index, field in enumerate(form.fields)
            )
        outcome_id = record.outcome_id if record else self.add_outcome(form, format_class_names(model)).id
        organ = record.organ if record else get_model_organ(model)
        record = ModelRecord(model.id, model.identity.title, model.banding, outcome_id, field_ids, is_example, organ)
        self.models[model.id] = record
        return record

    def get_model_class_index(self, model_id: str, case_outcome_id: str, diagnosis: str) -> int | None:
        """Return the class of a case's `diagnosis` among a model's classes. The case's outcome takes precedence."""
        case_outcome = self.outcomes[case_outcome_id]
        model_outcome = self.outcomes[self.models[model_id].outcome_id]
        class_index = case_outcome.get_class_index(diagnosis)
        if class_index is not None and case_outcome.has_classes(model_outcome.classes, model_outcome.healthy_index):
            return class_index
        return model_outcome.get_class_index(diagnosis)

    def put_template(self, name: str, field_ids: Sequence[str], organ: str = "", template_id: str = "") -> Template:
        """Create a template or, given `template_id`, change one. Raises `InputError` if `name` is empty or in use."""
        name = validate_text_length(" ".join(name.split()), "template's name", MAX_MODEL_NAME_LENGTH)
        if not name:
            raise InputError(CatalogMessage.TEMPLATE_NAME_REQUIRED)
        previous = self.get_template(template_id) if template_id else None
        if not (previous and previous.name == name) and self.find_template(name) not in (None, previous):
            raise InputError(CatalogMessage.TEMPLATE_NAME_IN_USE, template_name=name)
        if len({self.fields[field_id].protocol_id for field_id in field_ids} - {""}) > 1:
            raise InputError(CatalogMessage.TEMPLATE_MIXES_PROTOCOLS)
        if not previous:  # Two computers that create a template of one name get one template in a merge.
            template_id = derive_uid("template", normalize_column_name(name))
            while template_id in self.templates:
                template_id = derive_uid(template_id)
        template = Template(template_id, name, tuple(dict.fromkeys(field_ids)), self.resolve_organ(organ))
        if previous:
            template = revise_entry(previous, template)
        self.templates[template_id] = template
        return template

    def get_template(self, template_id: str) -> Template:
        """Return a template. Raises `InputError` if the register does not have it."""
        if template_id not in self.templates:
            raise InputError(CatalogMessage.TEMPLATE_NOT_IN_REGISTER)
        return self.templates[template_id]

    def find_template(self, name: str) -> Template | None:
        """Return the template called `name`, ignoring case and punctuation, or None."""
        key = normalize_column_name(name)
        return next(
            (template for template in self.templates.values() if normalize_column_name(template.name) == key), None
        )

    def build_form(self, field_ids: Sequence[str], organ: str = "", outcome_id: str = "") -> Form:
        """Build the `Form` that displays and parses the fields with `field_ids`, in that order."""
        definitions = [self.fields[field_id] for field_id in field_ids]
        outcome = self.outcomes[outcome_id]
        return Form(
            tuple(definition.field for definition in definitions),
            outcome.name,
            outcome.classes,
            outcome.healthy_index,
            next((definition.recipe for definition in definitions if definition.recipe), None),
            self.organs[organ].reporting_system if organ else "",
            class_by_diagnosis=outcome.class_by_diagnosis,
            organ=organ,
        )

    def resolve_organ(self, text: str) -> str:
        """Return the name of the organ that `text` names, or an empty string for empty `text`.

        Raises `InputError` if it names no organ, or several.
        """
        name = " ".join(text.casefold().split())
        if not name or name in self.organs:
            return name
        if organ := self.derive_organ(text):
            return organ
        raise InputError(CatalogMessage.ORGAN_UNKNOWN, organ=text, organs=list(self.organs))

    def derive_organ(self, site: str) -> str:
        """Return the one organ that `site` mentions, or an empty string."""
        organs = find_site_organs(site, self.organs.values())
        return organs[0] if len(organs) == 1 else ""

    def merge(self, other: "Catalog") -> list[ClassChange]:
        """Add the definitions and changes of `other`, and return the diagnoses whose class changed.

        Both computers reach the same result, and neither loses a change that the other does not contradict.
        """
        for field in other.fields.values():
            self.fields[field.id] = _merge_fields(*_order_editions(self.fields.get(field.id, field), field))
        for template in other.templates.values():
            newer, older = _order_editions(self.templates.get(template.id, template), template)
            self.templates[template.id] = _merge_templates(newer, older, self.fields)
        for organ in other.organs.values():
            self.organs[organ.name] = _merge_organs(*_order_editions(self.organs.get(organ.name, organ), organ))
        class_changes = []
        for outcome in other.outcomes.values():
            previous = self.outcomes.get(outcome.id, outcome)
            merged = self.outcomes[outcome.id] = _merge_outcomes(*_order_editions(previous, outcome))
            merged_indices = merged.properties
            class_changes += [
                ClassChange(name, previous.get_class_name(name), merged.get_class_name(name))
                for name, class_index in previous.class_by_diagnosis.items()
                if merged_indices[normalize_label(name)] != class_index
            ]
        for record in other.models.values():
            if record.id not in self.models or not self.models[record.id].field_ids:
                self.models[record.id] = record
        self.v2_field_ids = other.v2_field_ids | self.v2_field_ids
        return class_changes


def revise_entry(previous: _EntryT, changed: _EntryT) -> _EntryT:
    """Return `changed` as the next edition of `previous`, or `previous` itself if nothing differs."""
    if structs.replace(changed, edition=previous.edition, change_ids=previous.change_ids) == previous:
        return previous
    return structs.replace(changed, edition=previous.edition + 1, change_ids=record_changes(previous, changed))


def _merge_fields(newer: FieldDefinition, older: FieldDefinition) -> FieldDefinition:
    properties, change_ids = merge_properties(newer, older)
    minimum, maximum = properties["range"]
    field = structs.replace(add_levels(newer, older.field.levels).field, label=properties["label"])
    return structs.replace(newer, field=field, minimum=minimum, maximum=maximum, change_ids=change_ids)


def _merge_templates(newer: Template, older: Template, fields: Mapping[str, FieldDefinition]) -> Template:
    """Merge two replicas. A template has one nucleus protocol, so only the fields of the first protocol stay."""
    properties, change_ids = merge_properties(newer, older)
    ordered_ids = dict.fromkeys((*properties["order"], *newer.field_ids, *older.field_ids))
    protocol_ids = {field_id: fields[field_id].protocol_id for field_id in ordered_ids if field_id in properties}
    first_protocol_id = next(filter(None, protocol_ids.values()), "")
    field_ids = tuple(key for key, protocol_id in protocol_ids.items() if protocol_id in ("", first_protocol_id))
    return Template(newer.id, properties["name"], field_ids, properties["organ"], newer.edition, change_ids)


def _merge_organs(newer: Organ, older: Organ) -> Organ:
    properties, change_ids = merge_properties(newer, older)
    reporting_system = properties.pop("system")
    return Organ(newer.name, reporting_system, tuple(properties.values()), newer.edition, change_ids)


def _merge_outcomes(newer: Outcome, older: Outcome) -> Outcome:
    """Merge two replicas. Of concurrent classes, a disease wins over exclusion, and both over the healthy class."""
    class_indices, change_ids = merge_properties(newer, older, lambda index: (index != newer.healthy_index, index))
    names = {normalize_label(name): name for name in (*older.class_by_diagnosis, *newer.class_by_diagnosis)}
    class_by_diagnosis = {names[key]: class_index for key, class_index in class_indices.items()}
    return structs.replace(newer, class_by_diagnosis=class_by_diagnosis, change_ids=change_ids)


def _order_editions(entry: _EntryT, other_entry: _EntryT) -> tuple[_EntryT, _EntryT]:
    """Return two replicas of a definition as `(newer, older)`. Their content breaks a tie."""
    first, second = ((replica.edition, msgspec.json.encode(replica)) for replica in (entry, other_entry))
    return (entry, other_entry) if first >= second else (other_entry, entry)


def _build_lookup_key(definition: FieldDefinition) -> object:
    return normalize_field_name(definition.field.name), definition.match_key


def _select_matching_field(definition: FieldDefinition, candidates: list[FieldDefinition]) -> FieldDefinition | None:
    """Return the candidate with the protocol of `definition`, else the only one where either protocol is empty."""
    same_protocol = [candidate for candidate in candidates if candidate.protocol == definition.protocol]
    if same_protocol:
        return max(same_protocol, key=lambda candidate: candidate.field.name == definition.field.name)
    compatible = [candidate for candidate in candidates if not (candidate.protocol and definition.protocol)]
    return compatible[0] if len(compatible) == 1 else None


def _get_text_protocol(model: Model, field_name: str) -> str:
    """Return the free-text protocol of `model`, unless the field is measured in photos, whose recipe is exact."""
    recipe = model.form.recipe
    return "" if recipe and recipe.photos and field_name in recipe.field_names else model.description.protocol
