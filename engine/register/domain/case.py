"""A case, which is the fold of its revisions, and its comparison with an entry or an imported row."""

from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct, structs

from needlepoint.forms.reporting_systems import INADEQUATE, get_category_error, get_category_meaning
from needlepoint.prediction.case_info import ATTRIBUTE_LABELS
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.patient import IdentityMatch, PatientIdentity, compare_if_present
from needlepoint.register.domain.records import (
    CaseAttribute,
    CaseHistory,
    PhotoRecord,
    PredictionRecord,
    Revision,
    to_iso_date,
)
from needlepoint.table_io.dates import format_date
from needlepoint.table_io.labels import normalize_label
from needlepoint.validation.bands import Band

# Attributes that describe how a case is stored or confirmed. A difference in them is no contradiction.
_UNCOMPARED_ATTRIBUTES = ("basis", "outcome_id", "template_id")


class Case(Struct, frozen=True, gc=False):
    """One aspirate. Its `key` identifies it, because ids are mistyped and are reused every year.

    The text fields from `case_id` to `review_reason` are named by the stored `CaseAttribute` values.
    """

    key: str
    revisions: tuple[Revision, ...]
    values: dict[str, str]  # The non-empty texts, by field id.
    photo_sets: dict[str, tuple[PhotoRecord, ...]]  # The non-empty sets, by protocol id.
    case_id: str = ""
    patient_id: str = ""
    name: str = ""
    birth_date: str = ""
    specimen_date: str = ""
    organ: str = ""
    site: str = ""
    aspirator: str = ""
    category: str = ""
    diagnosis: str = ""  # As written. The outcome gives its class.
    basis: str = ""
    outcome_id: str = ""  # Empty for the default outcome, benign or malignant.
    template_id: str = ""  # The template that the case was entered on. It does not limit the case's fields.
    withdrawn: str = ""  # The reason for withdrawal.
    review_reason: str = ""  # Why a person must look at the case.
    # True if a stored revision is unreadable. The case then counts as withdrawn, and cannot be changed.
    is_damaged: bool = False
    rejected_field_ids: tuple[
        str, ...
    ] = ()  # Fields whose imported cell was invalid, and that have had no value since.
    # The models that scored the case and are for another organ than its present one. `with_model_organs` sets this.
    other_organ_model_ids: tuple[str, ...] = ()

    @classmethod
    def from_revisions(cls, key: str, revisions: Iterable[Revision]) -> "Case":
        """Apply `revisions` in an order that is the same on every computer."""
        ordered = tuple(sorted(revisions, key=lambda revision: (revision.step, revision.time, revision.uid)))
        attributes: dict[CaseAttribute, str] = {}
        values: dict[str, str] = {}
        photo_sets: dict[str, tuple[PhotoRecord, ...]] = {}
        rejected_ids: tuple[str, ...] = ()
        for revision in ordered:
            if not revision.linked_key:
                attributes.update(revision.changes)
            values.update(revision.values)
            photo_sets.update(revision.photo_sets)
            if rejected_ids or revision.rejected_field_ids:
                candidate_ids = {*rejected_ids, *revision.rejected_field_ids}
                rejected_ids = tuple(sorted(field_id for field_id in candidate_ids if not values.get(field_id)))
        if not all(values.values()):
            values = {field_id: text for field_id, text in values.items() if text}
        photo_sets = {protocol_id: photos for protocol_id, photos in photo_sets.items() if photos}
        return cls(
            key,
            ordered,
            values,
            photo_sets,
            **attributes,
            is_damaged=False,
            rejected_field_ids=rejected_ids,
            other_organ_model_ids=(),
        )

    def with_model_organs(self, catalog: Catalog) -> "Case":
        """Return the case with its predictions by models of another organ left out when they are read."""
        model_ids = {
            prediction.model_id
            for revision in (self.revisions if self.organ else ())
            for prediction in revision.predictions
            if (record := catalog.models.get(prediction.model_id)) and record.organ not in ("", self.organ)
        }
        other_ids = tuple(sorted(model_ids))
        return (
            self if other_ids == self.other_organ_model_ids else structs.replace(self, other_organ_model_ids=other_ids)
        )

    @property
    def history(self) -> CaseHistory:
        """The representation of the case in a backup."""
        return CaseHistory(self.key, self.revisions)

    @property
    def first_revision(self) -> Revision:
        """The revision that created the case."""
        return next((revision for revision in self.revisions if not revision.linked_key), self.revisions[0])

    @property
    def all_keys(self) -> set[str]:
        """The case's key, and the keys of the format 2 linked records that were merged into it."""
        return {self.key, *(revision.linked_key for revision in self.revisions if revision.linked_key)}

    @property
    def identity(self) -> PatientIdentity:
        """The patient's identifiers."""
        return PatientIdentity(self.patient_id, self.name, self.birth_date)

    @property
    def photos(self) -> tuple[PhotoRecord, ...]:
        """The current photos of every protocol."""
        return tuple(photo for photos in self.photo_sets.values() for photo in photos)

    @property
    def historical_photos(self) -> list[PhotoRecord]:
        """Every photo that the case has ever had."""
        return [photo for revision in self.revisions for photos in revision.photo_sets.values() for photo in photos]

    @property
    def file_digests(self) -> set[str]:
        """The digests of the image and outline files of `historical_photos`."""
        return {digest for photo in self.historical_photos for digest in (photo.image_digest, photo.outlines_digest)}

    @property
    def effective_date(self) -> str:
        """The specimen date, else the date of recording. It is empty for an undated case from a spreadsheet."""
        if self.specimen_date or not self.revisions:
            return self.specimen_date
        first_revision = self.first_revision
        return "" if first_revision.origin and not first_revision.predictions else to_iso_date(first_revision.time)

    @property
    def description(self) -> str:
        """The identifiers that distinguish the case from another with the same case id."""
        patient = f"patient {self.patient_id}" if self.patient_id else ""
        return ", ".join(filter(None, (f"case {self.case_id}", patient, self.name, format_date(self.effective_date))))

    def list_unretracted_predictions(self) -> list[tuple[Revision, PredictionRecord]]:
        """Return each prediction that was not retracted, of any organ, with its revision, oldest first."""
        pairs: list[tuple[Revision, PredictionRecord]] = []
        for revision in self.revisions:
            if revision.retracted_model_ids:
                pairs = [pair for pair in pairs if pair[1].model_id not in revision.retracted_model_ids]
            pairs += [(revision, prediction) for prediction in revision.predictions]
        return pairs

    def _list_valid_predictions(self) -> list[tuple[Revision, PredictionRecord]]:
        pairs = self.list_unretracted_predictions()
        return [pair for pair in pairs if pair[1].model_id not in self.other_organ_model_ids]

    @property
    def predictions(self) -> list[PredictionRecord]:
        """Every prediction that is neither retracted nor by a model of another organ, oldest first."""
        return [prediction for _, prediction in self._list_valid_predictions()]

    def is_current(self, prediction: PredictionRecord) -> bool:
        """Return whether `prediction` was made from the case's present values and adequacy."""
        if (
            self.rejected_field_ids
            and prediction.band != Band.NO_RESULT
            and prediction.inputs.keys() & self.rejected_field_ids
        ):
            return False
        if prediction.category != self.category and (
            bool(get_category_error(prediction.category)) != bool(get_category_error(self.category))
        ):
            return False
        return prediction.inputs == self.values or all(
            self.values.get(field_id, "") == text for field_id, text in prediction.inputs.items()
        )

    def find_current_prediction(self, model_id: str = "") -> PredictionRecord | None:
        """Return the latest current prediction of `model_id`, or of any model if that is empty."""
        for prediction in reversed(self.predictions):
            if model_id in ("", prediction.model_id) and self.is_current(prediction):
                return prediction
        return None

    @property
    def evaluated_predictions(self) -> dict[str, tuple[Revision, PredictionRecord]]:
        """For each model id, the prediction that monitoring counts: the last one before any diagnosis was entered."""
        diagnosis_steps: dict[str, int] = {}  # Each linked record had a clock of its own.
        for revision in self.revisions:
            if revision.changes.get("diagnosis"):
                diagnosis_steps.setdefault(revision.linked_key, revision.step)
        evaluated: dict[str, tuple[Revision, PredictionRecord]] = {}
        for revision, prediction in self._list_valid_predictions():
            if revision.step >= diagnosis_steps.get(revision.linked_key, revision.step + 1):
                continue
            is_blocked = prediction.band == Band.NO_RESULT and get_category_meaning(prediction.category) != INADEQUATE
            if not (is_blocked and prediction.model_id in evaluated):
                evaluated[prediction.model_id] = revision, prediction
        return evaluated

    @property
    def identifiers(self) -> dict[CaseAttribute, str]:
        """The attributes that `match_cases_by_identifiers` compares."""
        return {
            "patient_id": self.patient_id,
            "name": self.name,
            "birth_date": self.birth_date,
            "specimen_date": self.specimen_date,
        }

    def get_historical_values(self, attribute_name: CaseAttribute) -> set[str]:
        """Return every non-empty text that the attribute has had."""
        return {text for revision in self.revisions if (text := revision.changes.get(attribute_name))}


def build_identity(attributes: Mapping[CaseAttribute, str]) -> PatientIdentity:
    """Build the identity that the `attributes` of an entry or a row give."""
    return PatientIdentity(
        attributes.get("patient_id", ""), attributes.get("name", ""), attributes.get("birth_date", "")
    )


def is_changed_value(text: str | None, stored_value: str) -> bool:
    """Return whether `text` is non-empty and differs from `stored_value` beyond case, spaces and a decimal zero."""
    return bool(text and text != stored_value and normalize_label(text) != normalize_label(stored_value))


def describe_differences(
    catalog: Catalog, case: Case, attributes: Mapping[CaseAttribute, str], values: Mapping[str, str]
) -> list[str]:
    """Describe each of `attributes` and `values` that contradicts `case`, as in "site Right → Left"."""
    comparisons = [
        (ATTRIBUTE_LABELS.get(attribute_name, attribute_name), getattr(case, attribute_name), text)
        for attribute_name, text in attributes.items()
        if attribute_name not in _UNCOMPARED_ATTRIBUTES
        and not (
            attribute_name == "patient_id" and build_identity(attributes).get_id_key() == case.identity.get_id_key()
        )
    ]
    comparisons += [
        (catalog.fields[field_id].title, case.values[field_id], text)
        for field_id, text in values.items()
        if case.values.get(field_id, text) != text
    ]
    return [
        f"{label} {stored_value} → {text}"
        for label, stored_value, text in comparisons
        if stored_value and is_changed_value(text, stored_value)
    ]


def _is_same_case(
    case: Case, attributes: Mapping[CaseAttribute, str], values: Mapping[str, str], shared_ids: Collection[str]
) -> bool | None:
    """Return whether a row with the case id of `case` is that case, or None if the identifiers do not decide it."""
    identity = build_identity(attributes)
    identity_match = case.identity.compare(identity, shared_ids)
    is_same_date = compare_if_present(case.specimen_date, attributes.get("specimen_date", ""))
    if identity_match is IdentityMatch.DIFFERENT:
        has_two_ids = case.identity.get_id_key(shared_ids) and identity.get_id_key(shared_ids)
        return None if is_same_date and not has_two_ids else False
    if identity_match is IdentityMatch.CONFLICTING:
        return None
    if identity_match is not IdentityMatch.UNKNOWN:
        return None if is_same_date is False else True
    if is_same_date is not None:
        return is_same_date
    entered_values = {field_id: text for field_id, text in values.items() if text}
    return True if entered_values and entered_values.items() <= case.values.items() else None


def match_cases_by_identifiers(
    cases: Iterable[Case],
    attributes: Mapping[CaseAttribute, str],
    values: Mapping[str, str],
    shared_ids: Collection[str] = (),
) -> tuple[list[Case], list[Case]]:
    """Compare `cases`, which have a row's case id, with that row's `attributes` and `values`.

    Return `(definite_matches, possible_matches)`. Cases of another patient are omitted.
    """
    comparisons = [(_is_same_case(case, attributes, values, shared_ids), case) for case in cases]
    return (
        [case for is_same, case in comparisons if is_same],
        [case for is_same, case in comparisons if is_same is None],
    )
