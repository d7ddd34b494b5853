"""Migration from format 2, which has fixed forms and linked records, to format 3, which has one case per aspirate.

Every id is derived from the stored content, so copies of a register that are migrated separately can still be merged.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import cast

from msgspec import structs

from needlepoint.errors import InputError
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.fields import add_levels, define_field, derive_protocol_id
from needlepoint.register.domain.model_records import ModelRecord
from needlepoint.register.domain.organs import DEFAULT_ORGANS, ORGAN_BY_REPORTING_SYSTEM
from needlepoint.register.domain.outcomes import Outcome, define_outcome, is_coded_diagnosis
from needlepoint.register.domain.records import CaseAttribute, PredictionRecord, Revision, derive_short_id, derive_uid
from needlepoint.register.domain.templates import Template
from needlepoint.register.store.migrations.format_v2 import (
    CaseHistoryV2,
    CaseV2,
    FormRecordV2,
    ModelLookup,
    ModelRecordV2,
    PredictionRecordV2,
    RevisionV2,
    apply_positional_changes,
    derive_form_key,
)
from needlepoint.register.store.migrations.linked_records import find_linked_groups, merge_linked_records
from needlepoint.register.store.migrations.organ_derivation import OrganDerivation
from needlepoint.table_io.column_names import match_names

PROPAGATED_REVISION_SOURCE = "Copied from a linked record"
UNLINK_REVISION_SOURCE = "Separated from a linked record"  # A prefix: any format 2 source follows it.


class MigrationFromV2:
    """Converts the forms and models of a format 2 register or backup to `catalog`, and then its cases."""

    def __init__(self, forms: Iterable[FormRecordV2], models: Iterable[ModelRecordV2], find_model: ModelLookup) -> None:
        self.catalog = Catalog()
        self._forms = {form_record.key: form_record for form_record in forms}
        self._outcome_ids: dict[str, str] = {}  # By form key.
        self._organ_derivation = OrganDerivation(self._forms)
        models = list(models)
        # A format 1 log that was upgraded without a model's file has a form of unnamed fields for that model.
        self._unnamed_form_keys = {derive_uid(model.id) for model in models}
        for form_record in sorted(self._forms.values(), key=lambda form_record: form_record.key):
            self._add_fields(form_record)
            self._add_outcome(form_record)
        for form_record in self._forms.values():
            self._add_template(form_record)
        for model_record in models:
            self._add_model(model_record, find_model)
        restore_field_names(self.catalog, find_model)

    def _add_fields(self, form_record: FormRecordV2) -> None:
        """Define the form's fields. Forms share a field that has one name, unit and protocol."""
        form = form_record.form
        # A protocol that was attached after the form's creation can differ between computers, so it is not in the id.
        is_protocol_in_key = form_record.key == derive_form_key(
            form, form_record.protocol, form_record.example, form.recipe
        )
        photo_indices = form.photo_field_indices
        field_ids: dict[str, None] = {}
        for index, field in enumerate(form.fields):
            protocol = form_record.protocol if is_protocol_in_key and index not in photo_indices else ""
            definition = define_field(field, form.recipe, protocol, form_record.example)
            if definition.id in field_ids or form_record.key in self._unnamed_form_keys:
                definition = structs.replace(definition, id=derive_short_id(form_record.key, index))
            self.catalog.fields[definition.id] = add_levels(
                self.catalog.fields.get(definition.id, definition), field.levels
            )
            field_ids[definition.id] = None
        self.catalog.v2_field_ids[form_record.key] = tuple(field_ids)

    def _add_outcome(self, form_record: FormRecordV2) -> None:
        """Share an outcome with the forms of the same classes, unless that would change the class of a diagnosis."""
        form = form_record.form
        outcome = define_outcome(form.outcome, form.classes, form.healthy_index)
        outcome = self.catalog.outcomes.get(outcome.id, outcome)
        is_compatible = all(
            not (is_coded_diagnosis(name) and outcome.name != form.outcome)
            and outcome.get_class_index(name) in (None, class_index)
            for name, class_index in form.class_by_diagnosis.items()
        )
        if not is_compatible:
            outcome = Outcome(form_record.key, form.outcome, form.classes, form.healthy_index)
        edition = max(outcome.edition, form_record.edition)
        outcome = structs.replace(outcome.with_new_diagnoses(form.class_by_diagnosis), edition=edition)
        self.catalog.outcomes[outcome.id] = outcome
        self._outcome_ids[form_record.key] = outcome.id

    def _add_template(self, form_record: FormRecordV2) -> None:
        system = form_record.form.reporting_system
        organ = ORGAN_BY_REPORTING_SYSTEM.get(system, "")
        if form_record.example:
            return
        if organ and system not in (default_organ.reporting_system for default_organ in DEFAULT_ORGANS):
            self.catalog.organs[organ] = structs.replace(self.catalog.organs[organ], reporting_system=system, edition=1)
        field_ids = self.catalog.v2_field_ids[form_record.key]
        self.catalog.templates[form_record.key] = Template(
            form_record.key, form_record.name, field_ids, organ, form_record.edition
        )

    def _add_model(self, model_record: ModelRecordV2, find_model: ModelLookup) -> None:
        form_record = self._forms[model_record.form_key]
        form_field_ids = self.catalog.v2_field_ids[form_record.key]
        field_ids: tuple[str, ...] = ()
        if model := find_model(model_record.id):
            model_names = [field.name for field in model.form.fields]
            try:
                form_indices = match_names(model_names, [field.name for field in form_record.form.fields])
            except InputError:
                form_indices = {}
            if len(form_indices) == len(model_names):
                field_ids = tuple(form_field_ids[form_indices[index]] for index in range(len(model_names)))
        self.catalog.models[model_record.id] = ModelRecord(
            model_record.id,
            model_record.title,
            model_record.banding,
            self._outcome_ids[form_record.key],
            field_ids,
            form_record.example,
        )

    def convert_cases(self, read_histories: Callable[[], Iterable[CaseHistoryV2]]) -> Iterator[Case]:
        """Return an iterator over every case. Read `catalog` after this call, which sets the templates' organs.

        `read_histories` is called twice, so that only linked records stay in memory.
        """

        def iter_records() -> Iterator[CaseV2]:
            for record in map(_fold_history, read_histories()):
                self._organ_derivation.add_record(record)
                yield record

        group_by_key = find_linked_groups(iter_records())
        for form_key, template in self.catalog.templates.items():
            organ = self._organ_derivation.get_form_organ(form_key)
            self.catalog.templates[form_key] = structs.replace(template, organ=organ)
        return self._iter_cases(read_histories(), group_by_key)

    def _iter_cases(
        self, histories: Iterable[CaseHistoryV2], group_by_key: Mapping[str, tuple[str, ...]]
    ) -> Iterator[Case]:
        pending_records: dict[tuple[str, ...], dict[str, Case]] = defaultdict(dict)
        for history in histories:
            case = self._convert_record(history)
            group = group_by_key.get(case.key)
            if group is None:
                yield case
                continue
            pending_records[group][case.key] = case
            if len(pending_records[group]) == len(group):
                records = pending_records.pop(group)
                yield merge_linked_records([records[key] for key in group], self.catalog)

    def _convert_record(self, history: CaseHistoryV2) -> Case:
        form_record = self._forms[history.form_key]
        field_ids = self.catalog.v2_field_ids[history.form_key]
        recipe = form_record.form.recipe
        protocol_id = derive_protocol_id(recipe) if recipe else derive_short_id()
        revisions: list[Revision] = []
        site = category = organ = ""
        for old in _fold_history(history).revisions:
            is_first = not revisions
            changes = self._convert_changes(old, form_record, is_first)
            site = changes.get("site", site)
            category = changes.get("category", category)
            derived_organ = self._organ_derivation.derive_organ(history.form_key, site, category)
            if derived_organ != organ:
                changes["organ"] = organ = derived_organ
            predictions = (self._convert_prediction(old.result, old, field_ids),) if old.result else ()
            revisions.append(
                Revision(
                    old.uid,
                    old.time,
                    old.author,
                    old.step,
                    changes,
                    {
                        field_id: text
                        for field_id, text in zip(field_ids, old.values, strict=False)
                        if text or (text is not None and not is_first)
                    },
                    {} if old.photos is None else {protocol_id: old.photos},
                    predictions,
                    note=old.note,
                    source=_convert_source(old, is_first),
                    origin=old.origin,
                )
            )
        return Case.from_revisions(history.key, revisions)

    def _convert_changes(self, old: RevisionV2, form_record: FormRecordV2, is_first: bool) -> dict[CaseAttribute, str]:
        """Convert a revision's attributes. The first revision also gets the form's template and outcome."""
        changes = cast(dict[CaseAttribute, str], dict(old.changes))
        cast(dict[str, str], changes).pop("specimen_key", None)
        if is_first and not form_record.example:
            changes["template_id"] = form_record.key
        if is_first and self._outcome_ids[form_record.key]:
            changes["outcome_id"] = self._outcome_ids[form_record.key]
        return changes

    def _convert_prediction(
        self, result: PredictionRecordV2, revision: RevisionV2, field_ids: tuple[str, ...]
    ) -> PredictionRecord:
        """Convert a prediction. Its inputs are all of the form's values, so that it does not depend on a file."""
        texts = result.values or apply_positional_changes((), revision.values)
        inputs = dict(zip(field_ids, texts, strict=False))
        return PredictionRecord(
            result.model_id,
            result.band,
            inputs,
            result.category,
            result.probability,
            result.predicted_class,
            result.probabilities,
            result.probability_range,
            result.confirmed_fields,
            result.notes,
        )


def _convert_source(old: RevisionV2, is_first: bool) -> str:
    """Return a revision's source. It marks the changes that a report omits, because they may be another patient's."""
    if not is_first and "specimen_key" in old.changes and "specimen_key" not in old.propagated_attributes:
        return f"{UNLINK_REVISION_SOURCE}: {old.source}" if old.source else UNLINK_REVISION_SOURCE
    return old.source or (PROPAGATED_REVISION_SOURCE if old.propagated_attributes else "")


def _fold_history(history: CaseHistoryV2) -> CaseV2:
    return CaseV2.from_revisions(history.key, history.form_key, history.revisions)


def has_unnamed_fields(revision: Revision) -> bool:
    """Return whether `revision` is a format 1 entry that was migrated without its model's file."""
    return any(derive_short_id(derive_uid(record.model_id), 0) in record.inputs for record in revision.predictions)


def restore_field_names(catalog: Catalog, find_model: ModelLookup) -> None:
    """Name the fields of format 1 cases that were migrated without their model's file, once that file is available."""
    for record in [record for record in catalog.models.values() if not record.field_ids]:
        field_ids = catalog.v2_field_ids.get(derive_uid(record.id))
        model = find_model(record.id) if field_ids else None
        if model and field_ids and len(field_ids) == len(model.form.fields):
            for field_id, field in zip(field_ids, model.form.fields, strict=True):
                definition = define_field(
                    field, model.form.recipe, model.description.protocol, model.identity.is_example
                )
                catalog.fields[field_id] = structs.replace(definition, id=field_id, edition=1)
            catalog.models[record.id] = structs.replace(record, field_ids=field_ids)


def derive_v2_origins(catalog: Catalog, changes: Mapping[CaseAttribute, str], values: Mapping[str, str]) -> list[str]:
    """Return each origin that release 0.2 could have given to an imported row with these `changes` and `values`.

    A row that was imported or erased before the migration is recognised by them.
    """
    v2_changes = {name: text for name, text in changes.items() if name not in ("organ", "template_id", "outcome_id")}
    return [
        derive_uid(form_key, v2_changes, [values.get(field_id, "") for field_id in field_ids])
        for form_key, field_ids in catalog.v2_field_ids.items()
    ]
