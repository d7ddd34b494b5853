"""The description of a case's revisions and stored predictions in words."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec import structs

from needlepoint.forms.reporting_systems import get_category_title
from needlepoint.messages.formatting import capitalize_first_letter, quote_text
from needlepoint.messages.register import RegisterMessage
from needlepoint.prediction.case_info import ATTRIBUTE_LABELS
from needlepoint.presentation.models.terminology import format_risk
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.records import (
    DATE_ATTRIBUTES,
    CaseAttribute,
    PredictionRecord,
    Revision,
    format_timestamp,
)
from needlepoint.register.store.migrations.from_v2 import PROPAGATED_REVISION_SOURCE, UNLINK_REVISION_SOURCE
from needlepoint.register.store.migrations.linked_records import MIGRATION_REVISION_SOURCE
from needlepoint.table_io.dates import format_date

_PERSONAL_ATTRIBUTES = ("patient_id", "name", "birth_date")
_LINKED_RECORD_SOURCES = (PROPAGATED_REVISION_SOURCE, UNLINK_REVISION_SOURCE, MIGRATION_REVISION_SOURCE)


@dataclass(frozen=True)
class HistoryEntry:
    """One revision, formatted for display."""

    attribution: str  # The time and the author.
    description: str


def format_attribute(attribute_name: str, text: str) -> str:
    """Format `text`, a stored value of the attribute `attribute_name`, for display."""
    if attribute_name in DATE_ATTRIBUTES:
        return format_date(text)
    return get_category_title(text) if attribute_name == "category" else text


def format_classification(catalog: Catalog, prediction: PredictionRecord) -> str:
    """Return the band name of `prediction` or, for a model without bands, the name of the predicted class."""
    outcome = catalog.outcomes[catalog.models[prediction.model_id].outcome_id]
    return capitalize_first_letter(prediction.band.display_name or outcome.classes[prediction.predicted_class or 0])


def format_prediction_risk(catalog: Catalog, prediction: PredictionRecord) -> str:
    """Format the probability of `prediction`, or return "" if it has none."""
    if prediction.probability is None:
        return ""
    return format_risk(prediction.probability, catalog.models[prediction.model_id].banding)


def format_prediction(catalog: Catalog, prediction: PredictionRecord) -> str:
    """Format the classification and the probability of `prediction`."""
    texts = (format_classification(catalog, prediction), format_prediction_risk(catalog, prediction))
    return " · ".join(filter(None, texts))


@dataclass
class _RecordState:
    """What the earlier revisions of a case, or of a linked record that was merged into it, have set."""

    is_created: bool = False
    attributes: dict[CaseAttribute, str] = field(default_factory=dict)
    values: dict[str, str] = field(default_factory=dict)
    photo_counts: dict[str, int] = field(default_factory=dict)  # By protocol id.

    def apply_data(self, revision: Revision) -> None:
        """Apply the values and the photos of `revision`."""
        self.values.update(revision.values)
        self.photo_counts.update({protocol_id: len(photos) for protocol_id, photos in revision.photo_sets.items()})


class _HistoryWriter:
    """Describes the revisions of one case, which it must be given in order."""

    def __init__(self, catalog: Catalog, for_report: bool) -> None:
        self._catalog = catalog
        self._for_report = for_report
        self._states: dict[str, _RecordState] = defaultdict(_RecordState)  # By linked key.

    def describe_revision(self, revision: Revision) -> str:
        """Return the text of the history entry for `revision`, which can be empty."""
        state = self._states[revision.linked_key]
        sentences = list(self._describe_content(revision, state))
        if sentences and revision.linked_key and state.is_created and not self._for_report:
            sentences.insert(0, RegisterMessage.HISTORY_LINKED_RECORD_CHANGED.render())
        state.is_created = True
        state.attributes.update(revision.changes)
        state.apply_data(revision)
        if revision.linked_key:  # Its values and photos are the case's too.
            self._states[""].apply_data(revision)
        return " ".join(sentences)

    def _describe_content(self, revision: Revision, state: _RecordState) -> Iterator[str]:
        if state.is_created:
            yield from self._describe_attributes(revision, state)
            yield from self._describe_data(revision, state)
        elif revision.linked_key:
            yield RegisterMessage.HISTORY_LINKED_RECORD_CREATED.render()
            yield from self._describe_data(revision, state)
        elif self._for_report or not revision.source:
            yield RegisterMessage.HISTORY_CASE_RECORDED.render()
        if revision.source and not self._for_report:
            yield _describe_source(revision)
        yield from self._describe_status(revision, state)
        yield from self._describe_predictions(revision)
        if revision.note:
            yield RegisterMessage.HISTORY_NOTE.render(note=revision.note)

    def _describe_attributes(self, revision: Revision, state: _RecordState) -> Iterator[str]:
        """Yield a sentence for each identifier or detail that `revision` changes."""
        for name, text in revision.changes.items():
            old_text = state.attributes.get(name, "")
            if text == old_text:
                continue
            if name in ATTRIBUTE_LABELS:
                yield self._describe_attribute(name, old_text, text)
            elif name == "template_id" and text in self._catalog.templates and not self._for_report:
                yield RegisterMessage.HISTORY_TEMPLATE_SET.render(template_name=self._catalog.templates[text].name)
            elif name == "outcome_id" and not self._for_report:
                yield RegisterMessage.HISTORY_OUTCOME_SET.render(class_names=self._catalog.outcomes[text].classes)

    def _describe_attribute(self, name: str, old_text: str, text: str) -> str:
        title = capitalize_first_letter(ATTRIBUTE_LABELS[name])
        if self._for_report and name in _PERSONAL_ATTRIBUTES:
            return f"{title} corrected." if old_text else f"{title} added."
        old_text = format_attribute(name, old_text)
        text = format_attribute(name, text)
        if old_text and text:
            return RegisterMessage.HISTORY_ATTRIBUTE_CORRECTED.render(
                attribute_title=title, old_text=old_text, new_text=text
            )
        return f"{title} added: {quote_text(text)}." if text else f"{title} {quote_text(old_text)} removed."

    def _describe_data(self, revision: Revision, state: _RecordState) -> Iterator[str]:
        """Yield sentences for the changed values and photo sets.

        The measurements of a photo set that is added or removed as a whole are not listed.
        """
        whole_protocol_ids = set()
        for protocol_id, photos in revision.photo_sets.items():
            old_count = state.photo_counts.get(protocol_id, 0)
            if photos and old_count:
                yield RegisterMessage.HISTORY_PHOTOS_CHANGED.render(photo_count=len(photos))
            elif photos or old_count:
                message = RegisterMessage.HISTORY_PHOTOS_ADDED if photos else RegisterMessage.HISTORY_PHOTOS_REMOVED
                yield message.render(photo_count=len(photos) or old_count)
                whole_protocol_ids.add(protocol_id)
        added, changed, removed = [], [], []
        for field_id, text in revision.values.items():
            definition = self._catalog.fields[field_id]
            old_text = state.values.get(field_id, "")
            if text == old_text or (definition.is_from_photos and definition.protocol_id in whole_protocol_ids):
                continue
            if old_text and text:
                changed.append(f"{definition.title} {old_text} → {text}")
            elif text:
                added.append(f"{definition.title} {text}")
            else:
                removed.append(f"{definition.title} {old_text}")
        if added:
            yield RegisterMessage.HISTORY_VALUES_ADDED.render(values=added)
        if changed:
            yield RegisterMessage.HISTORY_VALUES_CHANGED.render(changes=changed)
        if removed:
            yield RegisterMessage.HISTORY_VALUES_REMOVED.render(values=removed)

    def _describe_status(self, revision: Revision, state: _RecordState) -> Iterator[str]:
        """Yield sentences for a change of the diagnosis, of the withdrawal and of the need for review."""
        changes = revision.changes
        attributes = state.attributes | changes
        if "diagnosis" in changes or "basis" in changes:
            diagnosis = attributes.get("diagnosis")
            basis = attributes.get("basis")
            if diagnosis and basis:
                yield RegisterMessage.HISTORY_DIAGNOSIS_ENTERED_WITH_BASIS.render(diagnosis=diagnosis, basis=basis)
            elif diagnosis:
                yield RegisterMessage.HISTORY_DIAGNOSIS_ENTERED.render(diagnosis=diagnosis)
            elif state.attributes.get("diagnosis"):
                yield RegisterMessage.HISTORY_DIAGNOSIS_RETRACTED.render()
        if "withdrawn" in changes:
            yield f"Withdrawn: {changes['withdrawn']}" if changes["withdrawn"] else "Reinstated."
        if changes.get("review_reason"):
            yield RegisterMessage.HISTORY_REVIEW_REQUESTED.render()
        elif "review_reason" in changes:
            yield RegisterMessage.HISTORY_REVIEW_COMPLETED.render()

    def _describe_predictions(self, revision: Revision) -> Iterator[str]:
        models = self._catalog.models
        if revision.retracted_model_ids:
            titles = [models[model_id].title for model_id in revision.retracted_model_ids]
            yield RegisterMessage.HISTORY_PREDICTIONS_RETRACTED.render(model_titles=titles)
        for prediction in revision.predictions:
            result = format_prediction(self._catalog, prediction).lower()
            yield RegisterMessage.HISTORY_PREDICTION.render(
                model_title=models[prediction.model_id].title, result=result
            )


def _describe_source(revision: Revision) -> str:
    if revision.source.startswith(_LINKED_RECORD_SOURCES):
        return f"{revision.source}."
    return f"{revision.source} of the case log." if revision.origin == revision.uid else f"From {revision.source}."


def list_printable_revisions(case: Case) -> list[Revision]:
    """Return the revisions without what a migrated linked record contributed and the case no longer has.

    That may be another patient's. So may the note of a migration, which quotes both records.
    """
    last_unlink_step = max(
        (revision.step for revision in case.revisions if revision.source.startswith(UNLINK_REVISION_SOURCE)), default=-1
    )
    revisions = []
    for revision in case.revisions:
        if revision.linked_key:
            revision = structs.replace(revision, changes={})
        elif revision.step <= last_unlink_step:
            changes = {
                name: text
                for name, text in revision.changes.items()
                if name == "withdrawn" or (text and text == getattr(case, name))
            }
            revision = structs.replace(revision, changes=changes)
        if revision.source == MIGRATION_REVISION_SOURCE:
            revision = structs.replace(revision, note="")
        revisions.append(revision)
    return revisions


def build_history(case: Case, catalog: Catalog, for_report: bool = False) -> list[HistoryEntry]:
    """Describe the revisions of `case`, oldest first. `for_report` omits file names and superseded identifiers."""
    writer = _HistoryWriter(catalog, for_report)
    revisions = list_printable_revisions(case) if for_report else list(case.revisions)
    if any(revision.linked_key for revision in revisions):
        # Each linked record counted its own steps, so only the time orders revisions of different records.
        revisions = _interleave_by_time(revisions)
    entries = []
    for revision in revisions:
        if description := writer.describe_revision(revision):
            attribution = " · ".join(filter(None, (format_timestamp(revision.time), revision.author)))
            entries.append(HistoryEntry(attribution, description))
    return entries


def _interleave_by_time(revisions: list[Revision]) -> list[Revision]:
    """Merge the revisions of several records by time, and keep the order within each record."""
    revisions_by_record: dict[str, list[Revision]] = {"": []}
    for revision in revisions:
        revisions_by_record.setdefault(revision.linked_key, []).append(revision)
    return list(
        heapq.merge(
            *revisions_by_record.values(),
            key=lambda revision: (revision.time, revision.source == MIGRATION_REVISION_SOURCE),
        )
    )
