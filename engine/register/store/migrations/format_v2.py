"""The record types of register format 2, in which a case has one form and holds its values by field index."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, structs

from needlepoint.forms.form import Form, find_class_index
from needlepoint.models.model import Model
from needlepoint.presentation.models.terminology import format_class_names
from needlepoint.register.domain.records import ModelId, NonNegativeInt, PhotoRecord, Timestamp, Uid, derive_uid
from needlepoint.table_io.labels import normalize_label
from needlepoint.validation.bands import Band, Banding

ModelLookup = Callable[[str], Model | None]
CaseAttributeV2 = Literal[
    "case_id",
    "patient_id",
    "name",
    "birth_date",
    "specimen_date",
    "site",
    "aspirator",
    "category",
    "diagnosis",
    "basis",
    "withdrawn",
    "specimen_key",
]


class FormRecordV2(Struct, frozen=True):
    """A form as stored in the register.

    Its fields and classes never change, because cases store their values by field index.
    """

    key: Uid = msgspec.field(name="key")
    name: str = msgspec.field(name="name")
    form: Form = msgspec.field(name="form")
    protocol: str = msgspec.field(name="protocol", default="")
    example: bool = msgspec.field(name="example", default=False)
    # Incremented when the name, reporting system or diagnosis mapping changes.
    edition: NonNegativeInt = msgspec.field(name="edition", default=0)

    def get_class_index(self, diagnosis: str, column_name: str | None = None) -> int | None:
        """Return the class index of `diagnosis`, `EXCLUDED_CLASS` if it is excluded, or None if it is not mapped.

        `column_name` is the header of the column that the diagnosis came from. It defaults to the form's outcome.
        """
        form = self.form
        return find_class_index(
            diagnosis, column_name or form.outcome, form.outcome, form.classes, form.class_by_diagnosis
        )


class ModelRecordV2(Struct, frozen=True):
    """The model metadata needed to list a model's cases without opening its file."""

    id: ModelId = msgspec.field(name="id")
    title: str = msgspec.field(name="title")
    form_key: Uid = msgspec.field(name="form")  # The form on which the model's new cases are recorded.
    banding: Banding | None = msgspec.field(name="banding")


class PredictionRecordV2(Struct, frozen=True, omit_defaults=True, gc=False):
    """One model's prediction for one revision of a case."""

    model_id: ModelId = msgspec.field(name="model")
    band: Band = msgspec.field(name="band")
    probability: Annotated[float, Meta(ge=0, le=1)] | None = msgspec.field(name="probability", default=None)
    # Index of the most probable class.
    predicted_class: NonNegativeInt | None = msgspec.field(name="called", default=None)
    probabilities: tuple[float, ...] = msgspec.field(name="probabilities", default=())
    # Minimum and maximum probability over plausible values of the empty fields.
    probability_range: tuple[float, float] | None = msgspec.field(name="span", default=None)
    # Indices into model.form.fields whose input warnings the user confirmed.
    confirmed_fields: tuple[NonNegativeInt, ...] = msgspec.field(name="confirmed", default=())
    notes: str = msgspec.field(name="notes", default="")  # Messages of the input warnings, confirmed or not.
    category: str = msgspec.field(name="category", default="")
    # The values that were scored; empty if they are the values of the containing revision.
    values: tuple[str, ...] = msgspec.field(name="values", default=())


class RevisionV2(Struct, frozen=True, omit_defaults=True, gc=False):
    """One immutable change to a case.

    It contains only what changed, so that concurrent changes on two computers both survive a merge.

    `step` is a Lamport clock: one more than the highest step that the case had. It takes precedence over `time` in
    ordering revisions.
    """

    uid: Uid = msgspec.field(name="uid")
    time: Timestamp = msgspec.field(name="time")
    author: str = msgspec.field(name="author", default="")
    step: Timestamp = msgspec.field(name="step", default=0)
    changes: dict[CaseAttributeV2, str] = msgspec.field(name="changes", default_factory=dict)
    # Entered text for each field of the form; None means unchanged.
    values: tuple[str | None, ...] = msgspec.field(name="values", default=())
    # Replaces all photos of the case; None means unchanged.
    photos: tuple[PhotoRecord, ...] | None = msgspec.field(name="photos", default=None)
    result: PredictionRecordV2 | None = msgspec.field(name="result", default=None)
    note: str = msgspec.field(name="note", default="")
    source: str = msgspec.field(name="source", default="")  # For example, the name of the imported file.
    # Digest of the imported row, used to recognise the row in later imports.
    origin: str = msgspec.field(name="origin", default="")
    # The keys of `changes` that were copied from a linked record on another form.
    propagated_attributes: tuple[CaseAttributeV2, ...] = msgspec.field(name="taken", default=())


class CaseHistoryV2(Struct, frozen=True, gc=False):
    """The stored representation of a case. `key` is the uid of the revision that created the case."""

    key: Uid = msgspec.field(name="key")
    form_key: Uid = msgspec.field(name="form")
    revisions: Annotated[tuple[RevisionV2, ...], Meta(min_length=1)] = msgspec.field(name="revisions")


@dataclass(frozen=True)
class CaseV2:
    """The state of a format 2 case after all its revisions."""

    key: str
    form_key: str
    revisions: tuple[RevisionV2, ...]
    values: tuple[str, ...]
    attributes: dict[CaseAttributeV2, str]

    @classmethod
    def from_revisions(cls, key: str, form_key: str, revisions: Iterable[RevisionV2]) -> "CaseV2":
        """Apply `revisions` in the order that release 0.2 used."""
        ordered = tuple(sorted(revisions, key=lambda revision: (revision.step, revision.time, revision.uid)))
        attributes: dict[CaseAttributeV2, str] = {}
        values: tuple[str, ...] = ()
        for revision in ordered:
            attributes.update(revision.changes)
            values = apply_positional_changes(values, revision.values)
        return cls(key, form_key, ordered, values, attributes)

    @property
    def history(self) -> CaseHistoryV2:
        """The stored representation of the case."""
        return CaseHistoryV2(self.key, self.form_key, self.revisions)

    def get_attribute(self, attribute_name: CaseAttributeV2) -> str:
        """Return the current text of an attribute, or an empty string."""
        return self.attributes.get(attribute_name, "")


def apply_positional_changes(values: tuple[str, ...], changes: Sequence[str | None]) -> tuple[str, ...]:
    """Return `values` with each element replaced by the element of `changes` at its index, unless that is None."""
    if not changes:
        return values
    previous_values = values or ("",) * len(changes)
    return tuple(old if new is None else new for old, new in zip(previous_values, changes, strict=True))


def derive_form_key(form: Form, *extra_content: object) -> str:
    """Derive a key from the form's content, so that the same form created on two computers merges in a restore."""
    return derive_uid([field.name for field in form.fields], form.classes, form.healthy_index, *extra_content)


def create_form_for_model(model: Model) -> FormRecordV2:
    """Create a form record from `model`. Versions of a model get the same key while their protocol is unchanged."""
    model_form = model.form
    display_classes = format_class_names(model)
    identity = model.identity
    protocol = model.description.protocol
    class_aliases = {
        name: class_index
        for class_index, name in enumerate(model_form.classes)
        if normalize_label(name) != normalize_label(display_classes[class_index])
    }
    form = structs.replace(
        model_form, classes=display_classes, class_by_diagnosis=class_aliases | model_form.class_by_diagnosis
    )
    return FormRecordV2(
        derive_form_key(form, protocol, identity.is_example, model_form.recipe),
        identity.name,
        form,
        protocol,
        identity.is_example,
    )
