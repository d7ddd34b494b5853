"""Derivation of the index tables' rows from a case."""

import datetime
from functools import cache
from typing import NamedTuple

from needlepoint.forms.reporting_systems import BENIGN, get_category_meaning
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.patient import normalize_patient_id, normalize_patient_name
from needlepoint.register.domain.records import CaseAttribute, PredictionRecord, to_iso_date
from needlepoint.table_io.labels import normalize_id
from needlepoint.validation.bands import Band

BIOPSY_INTERVAL = datetime.timedelta(weeks=6)
FOLLOW_UP_INTERVAL = datetime.timedelta(days=365)
_SEARCHED_ATTRIBUTES: tuple[CaseAttribute, ...] = (
    "case_id",
    "patient_id",
    "name",
    "specimen_date",
    "birth_date",
    "site",
    "aspirator",
    "diagnosis",
)


class CaseRow(NamedTuple):
    """A row of `cases`. The ids and the name are normalized, and `class_index` is in the case's own outcome."""

    number: int
    revision_count: int
    is_withdrawn: bool
    is_damaged: bool
    needs_review: bool
    is_renamed: bool  # Whether the case id has been corrected.
    is_example: bool  # Whether all of the case's predictions are by example models.
    has_values: bool
    organ: str
    outcome_id: str
    class_index: int | None
    due_date: str | None
    is_misclassified: bool
    band: int | None
    probability: float | None
    category: str
    meaning: str
    day: str
    aspirator: str
    case_id: str
    patient_id: str
    patient_name: str
    birth_date: str
    template_id: str
    last_model_id: str | None  # The model that scored the case last, even after its diagnosis.
    last_scoring_time: int | None


class CaseKeyRow(NamedTuple):
    """A row of `case_keys`: the key of a case, or of a linked record that was merged into it."""

    key: str
    number: int
    is_primary: bool


class SearchTextRow(NamedTuple):
    """A row of `search_texts`."""

    number: int
    text: str


class OriginRow(NamedTuple):
    """A row of `origins`."""

    number: int
    origin: str


class PhotoRow(NamedTuple):
    """A row of `photos`, for a photo that the case has or once had."""

    number: int
    fingerprint: str
    protocol_id: str
    microns_per_pixel: float
    is_current: bool


class PredictionRow(NamedTuple):
    """A row of `predictions`, for a prediction that monitoring counts. `class_index` is in the model's outcome."""

    number: int
    model_id: str
    band: int
    probability: float | None
    predicted_class: int | None
    class_index: int | None
    is_misclassified: bool
    time: int
    shuffle: int  # Breaks ties at random: a batch has one time, and its file may be sorted.


ROW_TYPES = {
    "cases": CaseRow,
    "case_keys": CaseKeyRow,
    "search_texts": SearchTextRow,
    "origins": OriginRow,
    "photos": PhotoRow,
    "predictions": PredictionRow,
}


def is_misclassified(healthy_class: int | None, prediction: PredictionRecord, class_index: int | None) -> bool:
    """Return whether disease was low, a healthy case was high or, without bands, another class was predicted."""
    if class_index is None or class_index < 0:
        return False
    if prediction.band == Band.NO_BAND:
        return prediction.predicted_class != class_index
    return prediction.band == (Band.HIGH if class_index == healthy_class else Band.LOW)


def compute_diagnosis_due_date(case: Case, prediction: PredictionRecord | None) -> str | None:
    """Return the ISO date after which the diagnosis is overdue, or None if none is awaited.

    Follow-up suffices only for a case that neither the model nor the cytologist suspects.
    """
    if case.diagnosis or case.withdrawn:
        return None
    benign_opinions = {prediction.band == Band.LOW} if prediction else set()
    if case.category:
        benign_opinions.add(get_category_meaning(case.category) == BENIGN)
    start_date = min(case.effective_date or to_iso_date(case.first_revision.time), "9000-01-01")
    interval = FOLLOW_UP_INTERVAL if benign_opinions == {True} else BIOPSY_INTERVAL
    return (datetime.date.fromisoformat(start_date) + interval).isoformat()


def format_former_id_term(id_key: str) -> str:
    """Return the term that the search text has for a normalized patient id that the case no longer has."""
    return f"\x02{id_key}\x02"


def _build_search_text(case: Case) -> str:
    """Return the text that a search looks in. Corrected ids stay in it, so that an erasure finds them."""
    texts: dict[str | None, None] = {case.case_id: None, case.patient_id: None}
    for revision in case.revisions:
        texts |= dict.fromkeys((*map(revision.changes.get, _SEARCHED_ATTRIBUTES), revision.author, revision.note))
    patient_ids = case.get_historical_values("patient_id") - {case.patient_id}
    former_id_keys = set(map(normalize_patient_id, patient_ids)) - {"", normalize_patient_id(case.patient_id)}
    texts |= dict.fromkeys(map(format_former_id_term, sorted(former_id_keys)))
    return normalize_id("\x01".join(filter(None, texts)))


class IndexRowBuilder:
    """Collects the index rows of several cases in `rows`, by table name."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._get_class_index = cache(lambda outcome_id, text: catalog.outcomes[outcome_id].get_class_index(text))
        self._get_model_class_index = cache(catalog.get_model_class_index)
        self.rows: dict[str, list[tuple[object, ...]]] = {table: [] for table in ROW_TYPES}

    def add_case(self, number: int, case: Case) -> None:
        """Add the rows of `case`, which is stored under `number`."""
        case = case.with_model_organs(self._catalog)
        has_error = False
        for revision, prediction in case.evaluated_predictions.values():
            outcome_id = self._catalog.models[prediction.model_id].outcome_id
            class_index = self._get_model_class_index(prediction.model_id, case.outcome_id, case.diagnosis)
            is_error = is_misclassified(self._catalog.outcomes[outcome_id].healthy_index, prediction, class_index)
            has_error |= is_error
            self.rows["predictions"].append(
                PredictionRow(
                    number,
                    prediction.model_id,
                    prediction.band,
                    prediction.probability,
                    prediction.predicted_class,
                    class_index,
                    is_error,
                    revision.time,
                    int(revision.uid[:7], 16),
                )
            )
        self.rows["cases"].append(self._build_case_row(number, case, has_error))
        self.rows["case_keys"] += [CaseKeyRow(key, number, key == case.key) for key in case.all_keys]
        self.rows["search_texts"].append(SearchTextRow(number, _build_search_text(case)))
        for revision in case.revisions:
            if revision.origin:
                self.rows["origins"].append(OriginRow(number, revision.origin))
            for protocol_id, photos in revision.photo_sets.items():
                current_photos = case.photo_sets.get(protocol_id, ())
                self.rows["photos"] += [
                    PhotoRow(number, photo.fingerprint, protocol_id, photo.microns_per_pixel, photo in current_photos)
                    for photo in photos
                ]

    def _build_case_row(self, number: int, case: Case, has_error: bool) -> CaseRow:
        prediction = case.find_current_prediction()
        is_example = {self._catalog.models[record.model_id].is_example for record in case.predictions} == {True}
        last_scoring = next((revision for revision in reversed(case.revisions) if revision.predictions), None)
        return CaseRow(
            number=number,
            revision_count=len(case.revisions),
            is_withdrawn=bool(case.withdrawn),
            is_damaged=case.is_damaged,
            needs_review=bool(case.review_reason) and not case.withdrawn,
            is_renamed=len(case.get_historical_values("case_id")) > 1,
            is_example=is_example and not case.template_id,
            has_values=bool(case.values),
            organ=case.organ,
            outcome_id=case.outcome_id,
            class_index=self._get_class_index(case.outcome_id, case.diagnosis),
            due_date=compute_diagnosis_due_date(case, prediction),
            is_misclassified=has_error and not case.withdrawn,
            band=prediction.band if prediction else None,
            probability=prediction.probability if prediction else None,
            category=case.category,
            meaning=get_category_meaning(case.category),
            day=case.effective_date,
            aspirator=case.aspirator,
            case_id=normalize_id(case.case_id),
            patient_id=normalize_patient_id(case.patient_id),
            patient_name=normalize_patient_name(case.name),
            birth_date=case.birth_date,
            template_id=case.template_id,
            last_model_id=last_scoring.predictions[-1].model_id if last_scoring else None,
            last_scoring_time=last_scoring.time if last_scoring else None,
        )
