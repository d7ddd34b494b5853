"""What the Patient page has selected: a template with the models that apply to it, or one model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from needlepoint.forms.form import Form
from needlepoint.models.library import ModelLibrary
from needlepoint.models.model import Model
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.fields import derive_protocol_id
from needlepoint.register.domain.model_records import get_model_organ
from needlepoint.register.domain.organs import DEFAULT_ORGANS, find_site_organs
from needlepoint.register.domain.templates import Template
from needlepoint.register.register import Register
from needlepoint.table_io.table import NucleusRecipe


@dataclass(frozen=True, eq=False)
class EntrySelection:
    """The fields that the page shows, and the models that can score them. Exactly one of `template` and `model` is set.

    It holds the model for every organ and photo protocol, so that an edit never waits for the register.
    """

    form: Form
    catalog: Catalog
    template: Template | None = None
    model: Model | None = None
    # The template's models by `(organ, protocol_id)`. The protocol id is empty for a case without photos.
    template_models: Mapping[tuple[str, str], Model] = field(default_factory=dict)

    @classmethod
    def from_model(cls, model: Model, catalog: Catalog | None = None) -> "EntrySelection":
        """Select `model` directly. Without `catalog`, the organs are the default ones."""
        return cls(model.form, catalog or Catalog(), model=model)

    @property
    def key(self) -> str:
        """The id of the template or of the model."""
        subject = self.template or self.model
        assert subject is not None
        return subject.id

    @cached_property
    def visible_indices(self) -> Sequence[int]:
        """The indices of the fields of `form` that the page shows."""
        if self.model:
            return self.model.used_field_indices
        return [index for index, form_field in enumerate(self.form.fields) if not form_field.is_dropped]

    @property
    def photo_recipe(self) -> NucleusRecipe | None:
        """The recipe that new photos should follow: that of the fields, else that of one of the template's models."""
        forms = (self.form, *(model.form for model in self.template_models.values()))
        return next((form.recipe for form in forms if form.photo_protocol), None)

    def has_same_fields(self, other: "EntrySelection | None") -> bool:
        """Return whether `other` is the same template or model, with the same fields."""
        return other is not None and (other.key, other.form.fields) == (self.key, self.form.fields)

    def is_superseded_by(self, model: Model) -> bool:
        """Return whether a newly saved `model` may replace this selection: an example, or a model of the same name."""
        identity = self.model.identity if self.model else None
        return identity is not None and (identity.is_example or identity.name == model.identity.name)

    def find_model(self, organ: str, protocol_id: str) -> Model | None:
        """Return the selected model, of any organ, or the template's model for `organ` and photos of `protocol_id`."""
        return self.model or self.template_models.get((organ, protocol_id)) or self.template_models.get((organ, ""))

    def map_to_form_indices(self, model: Model) -> dict[int, int]:
        """Map the index of each field of `model` that `form` has to its index in `form`."""
        if self.template is None:
            return {index: index for index in range(len(self.form.fields))}
        index_by_id = {field_id: index for index, field_id in enumerate(self.template.field_ids)}
        model_field_ids = self.catalog.add_model(model).field_ids
        return {
            index: index_by_id[field_id] for index, field_id in enumerate(model_field_ids) if field_id in index_by_id
        }

    def derive_organ(self, site: str, protocol_id: str) -> str:
        """Return the organ that `site` mentions, else that of the template or model, else an empty string."""
        model = self.find_model("", protocol_id)
        default_organ = (self.template.organ if self.template else "") or (get_model_organ(model) if model else "")
        if default_organ not in self.catalog.organs:
            default_organ = ""
        site_organs = find_site_organs(site, self.catalog.organs.values())
        if not site_organs or default_organ in site_organs:
            return default_organ
        # A site that mentions only other organs, as "parotid node" does, must not leave a breast model in use.
        return site_organs[0] if len(site_organs) == 1 or default_organ else ""

    def get_reporting_system(self, organ: str) -> str:
        """Return the reporting system of `organ`, or an empty string if categories of every system are allowed.

        A directly selected model's own system is used for its organ until the laboratory changes that organ's settings.
        """
        definition = self.catalog.organs.get(organ)
        is_configured = definition is not None and definition not in DEFAULT_ORGANS
        model = self.model
        if model and model.form.reporting_system and not is_configured and organ in ("", get_model_organ(model)):
            return model.form.reporting_system
        return definition.reporting_system if definition else ""

    def find_field_errors(self, field_texts: Sequence[str]) -> dict[int, str]:
        """Map the index of each typed field whose text has the wrong type, range or level to a message."""
        if self.template:
            field_ids = self.template.field_ids
        else:
            assert self.model is not None
            field_ids = self.catalog.add_model(self.model).field_ids
        return {
            index: message
            for index in self.visible_indices
            if not (definition := self.catalog.fields[field_ids[index]]).is_from_photos
            for message in definition.find_errors([field_texts[index].strip()]).values()
        }


def list_selection_titles(library: ModelLibrary, catalog: Catalog) -> dict[str, str]:
    """Return the title of each model that is not retired and of each template, by id. The first is the default."""
    listings = library.list_models().listings
    titles = {listing.id: listing.identity.title for listing in listings if not listing.is_retired}
    return titles | {template.id: f"{template.name} (template)" for template in catalog.templates.values()}


def load_template_selection(register: Register, catalog: Catalog, template_id: str) -> EntrySelection:
    """Select the template with `template_id`, and find its model for each organ and photo protocol."""
    from needlepoint.register.analytics.model_comparison import find_active_model

    template = catalog.get_template(template_id)
    catalog = catalog.copy()
    photo_field_ids: dict[str, set[str]] = {"": set()}
    for listing in register.library.list_models().listings:
        model = None if listing.is_retired or listing.identity.is_example else register.find_model(listing.id)
        if model and model.form.recipe and model.form.photo_protocol:
            field_ids = photo_field_ids.setdefault(derive_protocol_id(model.form.recipe), set())
            field_ids.update(catalog.add_photo_fields(model.form.recipe).values())
    models = {}
    for organ in ("", *catalog.organs):
        for protocol_id, field_ids in photo_field_ids.items():
            if model := find_active_model(register, organ, (*template.field_ids, *field_ids)):
                catalog.add_model(model)
                models[organ, protocol_id] = register.library.attach_validations(model)
    return EntrySelection(catalog.build_form(template.field_ids, template.organ), catalog, template, None, models)
