"""Conversion of the register's confirmed cases to a training table."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from msgspec import structs

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext, ProgressEvent
from needlepoint.datasets.column_roles import ColumnRole, TableOverrides
from needlepoint.datasets.dataset import Dataset
from needlepoint.datasets.outcome_labels import MAX_OUTCOME_LABELS, LabelMeaning
from needlepoint.errors import InputError
from needlepoint.findings import Finding
from needlepoint.forms.form import Field, Form
from needlepoint.forms.reporting_systems import INADEQUATE, get_category_meaning
from needlepoint.forms.value_parsing import build_column_from_texts
from needlepoint.messages.audit import MonitoringMessage
from needlepoint.messages.formatting import capitalize_first_letter
from needlepoint.messages.register import RegisterMessage
from needlepoint.nuclei.protocol import build_unchecked_outlines_finding
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.fields import FieldDefinition, derive_protocol_id
from needlepoint.register.domain.outcomes import Outcome, find_class_in_outcome, map_pooled_outcomes
from needlepoint.register.register import Register
from needlepoint.register.store.queries import iter_trainable_cases
from needlepoint.table_io.column_names import normalize_field_name
from needlepoint.table_io.table import TEXT_DTYPE, Column, NucleusRecipe, Table


@dataclass(frozen=True)
class FieldCoverage:
    """A field, and the number of adequate, confirmed cases that have a value in it."""

    definition: FieldDefinition
    confirmed_case_count: int


@dataclass(frozen=True)
class RegisterDataset:
    """A training table, the configuration that the register implies for it, and the case in each row."""

    organ: str | None
    field_ids: tuple[str, ...]
    form: Form  # Has one field for each of `field_ids`, under its column's name.
    cases: list[Case]
    table: Table
    overrides: TableOverrides

    def attach_case_keys(self, dataset: Dataset) -> Dataset:
        """Return `dataset` with each row's case key, and with the register's organ, recipe, field ids and diagnoses."""
        case_keys = np.array([self.cases[row - 1].key for row in dataset.row_numbers.tolist()], TEXT_DTYPE)
        has_same_classes = dataset.form.classes == self.form.classes
        is_short_dictionary = len(self.form.class_by_diagnosis) <= MAX_OUTCOME_LABELS
        known_diagnoses = self.form.class_by_diagnosis if has_same_classes and is_short_dictionary else {}
        id_by_name = dict(zip((field.name for field in self.form.fields), self.field_ids, strict=True))
        fields = tuple(
            structs.replace(field, register_field_id=id_by_name.get(field.name, "")) for field in dataset.form.fields
        )
        form = structs.replace(
            dataset.form,
            fields=fields,
            class_by_diagnosis=known_diagnoses | dataset.form.class_by_diagnosis,
            recipe=self.form.recipe,
            organ=self.form.organ,
        )
        return replace(dataset, form=form, case_keys=case_keys)


def build_patient_group_key(case: Case, shared_ids: Collection[str] = ()) -> str:
    """Return the patient key of `case`, or the case's own key if it identifies nobody."""
    return case.identity.get_key(shared_ids) or case.key


def list_training_fields(register: Register, organ: str | None) -> tuple[FieldCoverage, ...]:
    """Return the fields that any adequate, confirmed case of `organ` has, in the catalog's order."""
    case_counts = Counter[str]()
    with register.open_read_transaction() as store:
        for case in iter_trainable_cases(store, organ):
            case_counts.update(case.values.keys())
        definitions = store.catalog.fields.values()
    return tuple(FieldCoverage(field, case_counts[field.id]) for field in definitions if field.id in case_counts)


def _build_text_column(name: str, texts: list[str]) -> Column:
    cells = np.array(texts, TEXT_DTYPE)
    return Column(name, cells, cells == "", np.full(len(texts), np.nan), False)


def _build_field_column(field: Field, texts: list[str]) -> Column:
    column = _build_text_column(field.name, texts) if field.levels else build_column_from_texts(field.name, texts)
    return replace(column, label=field.label, unit=field.unit)


def _disambiguate_column_name(name: str, fields: tuple[Field, ...]) -> str:
    """Return `name`, with a suffix if one of `fields` has the same name."""
    return f"{name} (register)" if any(field.name.casefold() == name.casefold() for field in fields) else name


def _combine_recipes(definitions: Sequence[FieldDefinition]) -> NucleusRecipe | None:
    """Return a recipe that produces every nucleus field of `definitions`. Raises `InputError` for two protocols."""
    recipes = [definition.recipe for definition in definitions if definition.recipe]
    if len(set(map(derive_protocol_id, recipes))) > 1:
        raise InputError(RegisterMessage.REGISTER_DATASET_MIXES_PROTOCOLS)
    if not recipes:
        return None
    measurements = dict.fromkeys(name for recipe in recipes for name in recipe.measurements)
    statistics = dict.fromkeys(name for recipe in recipes for name in recipe.statistics)
    return structs.replace(recipes[0], measurements=tuple(measurements), statistics=tuple(statistics))


def _build_uniquely_named_fields(
    definitions: Sequence[FieldDefinition], recipe: NucleusRecipe | None
) -> tuple[Field, ...]:
    """Return the fields of `definitions`, numbering a name that is repeated or that `recipe` reserves."""
    used_keys = set(map(normalize_field_name, recipe.field_names)) if recipe else set()
    fields = []
    for definition in definitions:
        field = definition.field
        number = 1
        while not definition.recipe and normalize_field_name(field.name) in used_keys:
            number += 1
            field = structs.replace(field, name=f"{definition.field.name} ({number})")
        used_keys.add(normalize_field_name(field.name))
        fields.append(field)
    return tuple(fields)


class _CaseSelection:
    """The cases that can train a model on some fields, and the number that each rule excluded."""

    def __init__(self, catalog: Catalog, active_cases: list[Case], field_ids: Sequence[str]) -> None:
        self.cases = active_cases
        self.active_count = len(active_cases)
        self.excluded_counts: dict[RegisterMessage, int] = {}
        get_class_name = cache(lambda outcome_id, diagnosis: catalog.outcomes[outcome_id].get_class_name(diagnosis))
        required_ids = set(field_ids)
        self._exclude(
            RegisterMessage.REGISTER_DATASET_NO_VALUES,
            lambda case: 2 * len(required_ids.intersection(case.values)) < max(1, len(required_ids)),
        )
        self._exclude(
            RegisterMessage.REGISTER_DATASET_INADEQUATE, lambda case: get_category_meaning(case.category) == INADEQUATE
        )
        self._exclude(RegisterMessage.REGISTER_DATASET_UNDIAGNOSED, lambda case: not case.diagnosis)
        self._exclude(
            RegisterMessage.REGISTER_DATASET_UNCLASSIFIED,
            lambda case: not get_class_name(case.outcome_id, case.diagnosis),
        )
        if not self.cases:
            raise InputError(RegisterMessage.REGISTER_DATASET_EMPTY)
        pooled_outcomes = map_pooled_outcomes(catalog.outcomes.values())
        [(outcome_id, _)] = Counter(pooled_outcomes[case.outcome_id].id for case in self.cases).most_common(1)
        self.outcome: Outcome = catalog.outcomes[outcome_id]
        self._exclude(
            RegisterMessage.REGISTER_DATASET_OTHER_CLASSES,
            lambda case: pooled_outcomes[case.outcome_id].id != outcome_id,
        )
        get_pooled_name = cache(lambda name: self.outcome.classes[find_class_in_outcome(name, self.outcome)])
        self.class_names = [get_pooled_name(get_class_name(case.outcome_id, case.diagnosis)) for case in self.cases]

    def _exclude(self, reason: RegisterMessage, is_excluded: Callable[[Case], bool]) -> None:
        remaining_cases = [case for case in self.cases if not is_excluded(case)]
        if len(remaining_cases) < len(self.cases):
            self.excluded_counts[reason] = len(self.cases) - len(remaining_cases)
        self.cases = remaining_cases

    def build_findings(self, recipe: NucleusRecipe | None) -> tuple[Finding, ...]:
        """Build the findings about the excluded cases, and about outlines of `recipe` that nobody checked."""
        summary = RegisterMessage.REGISTER_DATASET_SIZE.render(
            included_count=len(self.cases), case_count=self.active_count
        )
        if self.excluded_counts:
            exclusions = [reason.render(case_count=count) for reason, count in self.excluded_counts.items()]
            summary = RegisterMessage.REGISTER_DATASET_WITH_EXCLUSIONS.render(summary=summary, exclusions=exclusions)
        finding = Finding("register", summary)
        if RegisterMessage.REGISTER_DATASET_UNDIAGNOSED in self.excluded_counts:
            bias_warning = MonitoringMessage.MONITORING_VERIFICATION_BIAS.render()
            finding = Finding("verification_bias", f"{summary} {bias_warning}", "warning")
        protocol_id = derive_protocol_id(recipe) if recipe else ""
        unchecked_count = sum(
            not all(photo.checked for photo in case.photo_sets.get(protocol_id, ())) for case in self.cases
        )
        return (finding, build_unchecked_outlines_finding(unchecked_count)) if unchecked_count else (finding,)


def _build_overrides(form: Form, has_categories: bool) -> TableOverrides:
    """Build the roles of the table's first columns, and the meaning of each class."""
    category_role = ColumnRole.CYTOLOGY if has_categories else ColumnRole.IGNORE
    roles = (ColumnRole.CASE_ID, ColumnRole.PATIENT, category_role, ColumnRole.OUTCOME, ColumnRole.IGNORE)
    meanings = {
        name: LabelMeaning.HEALTHY if class_index == form.healthy_index else LabelMeaning.DISEASE
        for class_index, name in enumerate(form.classes)
    }
    return TableOverrides(
        dict(enumerate(roles)),
        meanings,
        is_multiclass=len(form.classes) > 2,
        group_by_similarity=False,
        reporting_system=form.reporting_system or None,
    )


def build_register_dataset(
    register: Register, organ: str | None, field_ids: Sequence[str], job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> RegisterDataset:
    """Build a training table of the fields `field_ids` from the active, adequate, confirmed cases of `organ`.

    A case needs at least half of the fields, as it does to be scored. Raises `InputError` if there is no such case, or
    if the fields are of two photo protocols.
    """
    field_ids = tuple(dict.fromkeys(field_ids))
    with register.open_read_transaction() as store:
        catalog = store.catalog
        definitions = [catalog.fields[field_id] for field_id in field_ids]
        recipe = _combine_recipes(definitions)
        stored_cases = store.iter_cases() if organ is None else store.iter_organ_cases(organ)
        selection = _CaseSelection(catalog, [case for case in stored_cases if not case.withdrawn], field_ids)
        shared_ids = store.find_shared_ids()
    cases = selection.cases
    form = catalog.build_form(field_ids, organ or "", selection.outcome.id)
    form = structs.replace(form, fields=_build_uniquely_named_fields(definitions, recipe), recipe=recipe)
    patient_numbers: dict[str, int] = {}
    patient_keys = (build_patient_group_key(case, shared_ids) for case in cases)
    metadata_columns = (
        ("Case id", [case.case_id for case in cases]),
        ("Patient", [f"Patient {patient_numbers.setdefault(key, len(patient_numbers) + 1)}" for key in patient_keys]),
        ("Cytology category", [case.category for case in cases]),
        (form.outcome, selection.class_names),
        ("Specimen date", [case.effective_date for case in cases]),
    )
    columns = [
        _build_text_column(_disambiguate_column_name(name, form.fields), texts) for name, texts in metadata_columns
    ]
    for index, (field_id, field) in enumerate(zip(field_ids, form.fields, strict=True)):
        job_context.emit_event(ProgressEvent(index / len(field_ids), "Gathering the confirmed cases"))
        columns.append(_build_field_column(field, [case.values.get(field_id, "") for case in cases]))
    source = capitalize_first_letter(f"{organ} cases") if organ else "Register cases"
    table = Table(source, tuple(columns), findings=selection.build_findings(recipe))
    overrides = _build_overrides(form, any(case.category for case in cases))
    return RegisterDataset(organ, field_ids, form, cases, table, overrides)
