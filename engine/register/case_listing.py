"""Read-only views of cases, with their status, prediction and history formatted for display."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from needlepoint.forms.reporting_systems import get_category_title
from needlepoint.messages.formatting import capitalize_first_letter
from needlepoint.messages.register import RegisterMessage
from needlepoint.prediction.case_info import ATTRIBUTE_LABELS, CaseInfo, describe_category_conflict
from needlepoint.register.case_history import (
    HistoryEntry,
    build_history,
    format_classification,
    format_prediction,
    format_prediction_risk,
)
from needlepoint.register.domain import records
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.fields import FieldDefinition
from needlepoint.register.domain.outcomes import Outcome, find_class_in_outcome, map_pooled_outcomes
from needlepoint.register.domain.records import DATE_ATTRIBUTES, PredictionRecord, to_iso_date
from needlepoint.register.domain.training_readiness import TrainingReadiness
from needlepoint.register.register import Register
from needlepoint.register.store.case_index import compute_diagnosis_due_date, is_misclassified
from needlepoint.register.store.queries import (
    PAGE_SIZE,
    CaseFilter,
    CaseSearch,
    ClassCount,
    count_cases,
    count_cases_by_class,
    fetch_case_keys,
    fetch_case_page,
    list_years,
)
from needlepoint.table_io.dates import format_date
from needlepoint.validation.bands import Band

_MAX_NOTE_LENGTH = 400


@dataclass(frozen=True)
class CaseView:
    """A case with the catalog that is needed to display it."""

    case: Case
    catalog: Catalog
    # Omits file names and superseded identifiers, which may belong to another patient.
    for_report: bool = False

    @property
    def case_info(self) -> CaseInfo:
        """The attributes of the case, formatted for editing."""
        attributes = {
            attribute_name: getattr(self.case, attribute_name)
            for attribute_name in ATTRIBUTE_LABELS
            if attribute_name != "comment"
        }
        return CaseInfo(
            **attributes
            | {attribute_name: format_date(attributes[attribute_name]) for attribute_name in DATE_ATTRIBUTES}
        )

    @property
    def outcome(self) -> Outcome:
        """The classes that the case's diagnosis can have."""
        return self.catalog.outcomes[self.case.outcome_id]

    @property
    def field_values(self) -> list[tuple[FieldDefinition, str]]:
        """The case's values with their fields: first in the order of its template, then in the catalog's."""
        template = self.catalog.templates.get(self.case.template_id)
        field_ids = dict.fromkeys((*(template.field_ids if template else ()), *self.catalog.fields))
        values = self.case.values
        return [(self.catalog.fields[field_id], values[field_id]) for field_id in field_ids if field_id in values]

    @property
    def current_predictions(self) -> list[PredictionRecord]:
        """The current prediction of each model that has one, latest first."""
        predictions: dict[str, PredictionRecord] = {}
        for prediction in filter(self.case.is_current, reversed(self.case.predictions)):
            predictions.setdefault(prediction.model_id, prediction)
        return list(predictions.values())

    @property
    def class_index(self) -> int | None:
        """The class index of the final diagnosis, or None if it is absent or unmapped."""
        return self.outcome.get_class_index(self.case.diagnosis)

    @property
    def class_name(self) -> str:
        """The class name of the final diagnosis, or "" if it has no class."""
        return self.outcome.get_class_name(self.case.diagnosis)

    @property
    def diagnosis(self) -> str:
        """The name of the final diagnosis, followed by its class and its basis."""
        case = self.case
        class_name = self.class_name
        class_suffix = f" ({class_name})" if class_name and class_name.casefold() != case.diagnosis.casefold() else ""
        return capitalize_first_letter(case.diagnosis) + class_suffix + (f", by {case.basis}" if case.basis else "")

    def _get_model_outcome(self, prediction: PredictionRecord) -> Outcome:
        return self.catalog.outcomes[self.catalog.models[prediction.model_id].outcome_id]

    def _get_model_class_index(self, prediction: PredictionRecord) -> int | None:
        return self.catalog.get_model_class_index(prediction.model_id, self.case.outcome_id, self.case.diagnosis)

    @property
    def misclassified_results(self) -> list[PredictionRecord]:
        """The predictions that count towards model performance and contradict the final diagnosis."""
        if self.case.withdrawn:
            return []
        return [
            prediction
            for _, prediction in self.case.evaluated_predictions.values()
            if is_misclassified(
                self._get_model_outcome(prediction).healthy_index,
                prediction,
                self._get_model_class_index(prediction),
            )
        ]

    @property
    def is_overdue(self) -> bool:
        """Whether the due date of the final diagnosis has passed."""
        due_date = compute_diagnosis_due_date(self.case, self.case.find_current_prediction())
        return due_date is not None and due_date < to_iso_date(records.get_current_timestamp())

    def format_classification(self, result: PredictionRecord) -> str:
        """Return the band name of `result` or, for a model without bands, the name of the predicted class."""
        return format_classification(self.catalog, result)

    def format_risk(self, result: PredictionRecord) -> str:
        """Format the probability of `result`, or return "" if it has none."""
        return format_prediction_risk(self.catalog, result)

    def format_result(self, result: PredictionRecord | None) -> str:
        """Format the classification and probability of `result`, or return "" if it is None."""
        return format_prediction(self.catalog, result) if result else ""

    @property
    def disagreement(self) -> str:
        """A warning if the cytology category and the current prediction contradict each other, and otherwise ""."""
        result = self.case.find_current_prediction()
        return describe_category_conflict(self.case.category, result.band) if result else ""

    @property
    def status(self) -> str:
        """The final diagnosis, or else whether the case is withdrawn, overdue or awaiting one."""
        if self.case.withdrawn:
            return "Damaged" if self.case.is_damaged else "Withdrawn"
        if not self.case.diagnosis:
            return "Overdue" if self.is_overdue else "Awaited"
        return capitalize_first_letter(self.case.diagnosis) + (" · model wrong" if self.misclassified_results else "")

    @property
    def cells(self) -> tuple[str, ...]:
        """The row of the case list, with one text for each `SortColumn`."""
        case = self.case
        category = get_category_title(case.category) + (" · disagrees" if self.disagreement else "")
        patient = case.patient_id or case.name
        return (
            format_date(case.effective_date),
            case.case_id,
            patient,
            category,
            self.format_result(case.find_current_prediction()),
            self.status,
        )

    @property
    def warnings(self) -> list[tuple[str, str]]:
        """The `(message, severity)` pairs to show above the case."""
        case = self.case
        if case.is_damaged:
            return [(RegisterMessage.CASE_DAMAGED.render(case_description=case.description), "stop")]
        result = case.find_current_prediction()
        warnings = []
        if case.withdrawn:
            warnings.append((RegisterMessage.CASE_WITHDRAWN.render(reason=case.withdrawn), "note"))
        elif case.review_reason:
            warnings.append((RegisterMessage.CASE_NEEDS_REVIEW.render(reason=case.review_reason), "warning"))
        for wrong_result in self.misclassified_results:
            message = RegisterMessage.CASE_MISCLASSIFIED.render(
                model_title=self.catalog.models[wrong_result.model_id].title,
                classification=self.format_classification(wrong_result).lower(),
                class_name=self._get_model_outcome(wrong_result).classes[
                    self._get_model_class_index(wrong_result) or 0
                ],
            )
            warnings.append((message, "stop"))
        if self.is_overdue:
            warnings.append((RegisterMessage.CASE_DIAGNOSIS_OVERDUE.render(), "warning"))
        if self.disagreement:
            warnings.append((self.disagreement, "warning"))
        if self.model_disagreement:
            warnings.append((self.model_disagreement, "warning"))
        if result and result.band is Band.NO_RESULT:
            warnings.append((result.notes[:_MAX_NOTE_LENGTH], "note"))
        if case.predictions and not result:
            warnings.append((RegisterMessage.CASE_PREDICTION_OUTDATED.render(), "note"))
        return warnings

    @property
    def model_disagreement(self) -> str:
        """A warning if another model's current prediction is high and the latest one is not, and otherwise ""."""
        predictions = self.current_predictions
        high_prediction = next((prediction for prediction in predictions if prediction.band is Band.HIGH), None)
        if high_prediction is None or high_prediction is predictions[0]:
            return ""
        return RegisterMessage.CASE_HIGH_BY_OTHER_MODEL.render(
            model_title=self.catalog.models[high_prediction.model_id].title, risk=self.format_risk(high_prediction)
        )

    @property
    def history(self) -> list[HistoryEntry]:
        """The formatted revisions, oldest first."""
        return build_history(self.case, self.catalog, self.for_report)


@dataclass(frozen=True)
class SearchResultPage:
    """One page of search results."""

    rows: tuple[CaseView, ...]
    match_count: int
    page_index: int

    @property
    def page_count(self) -> int:
        """The number of pages needed for all matches, at least 1."""
        return max(1, -(-self.match_count // PAGE_SIZE))

    @property
    def range_text(self) -> str:
        """The position of this page among the matches, as its first and last row numbers and the total."""
        offset = self.page_index * PAGE_SIZE
        return f"{offset + 1:,}–{offset + len(self.rows):,} of {self.match_count:,}" if self.rows else ""


def search_cases(register: Register, search: CaseSearch) -> SearchResultPage:
    """Return the requested page of the cases that match `search`."""
    with register.open_read_transaction() as store:
        cases, match_count, page_index = fetch_case_page(store, search)
        return SearchResultPage(tuple(CaseView(case, store.catalog) for case in cases), match_count, page_index)


def list_case_keys(register: Register, search: CaseSearch) -> list[str]:
    """Return the keys of the cases on every page of `search`, in its order."""
    with register.open_read_transaction() as store:
        return fetch_case_keys(store, search)


def load_case_views(register: Register, keys: Sequence[str]) -> list[CaseView]:
    """Load the current views of the cases with `keys`."""
    with register.open_read_transaction() as store:
        return [CaseView(store.load_case(key), store.catalog) for key in keys]


@dataclass(frozen=True)
class RegisterSummary:
    """Counts for the whole register."""

    catalog: Catalog
    case_count: int
    overdue_count: int
    misclassified_count: int
    review_count: int
    no_organ_count: int
    damaged_count: int
    # One for each organ that has active cases, in the catalog's order. The cases with no organ are last.
    organ_readiness: tuple[TrainingReadiness, ...]
    years: list[str]


def _compute_readiness(catalog: Catalog, organ: str, counts: Iterable[ClassCount]) -> TrainingReadiness:
    """Compute an organ's readiness in the outcome that has most confirmed cases with values."""
    pooled_outcomes = map_pooled_outcomes(catalog.outcomes.values())
    counts = list(counts)

    def rank_outcome(outcome: Outcome) -> tuple[int, int, int]:
        members = [count for count in counts if pooled_outcomes[count.outcome_id] is outcome]
        confirmed = [count for count in members if count.class_index is not None]
        return (
            sum(count.with_values_count for count in confirmed),
            sum(count.case_count for count in confirmed),
            sum(count.case_count for count in members),
        )

    outcome = max(pooled_outcomes.values(), key=rank_outcome)
    class_counts = Counter[int | None]()
    for count in counts:
        class_index = None
        if count.class_index is not None and pooled_outcomes[count.outcome_id] is outcome:
            class_index = find_class_in_outcome(catalog.outcomes[count.outcome_id].classes[count.class_index], outcome)
        class_counts[class_index] += count.case_count
    return TrainingReadiness(organ, outcome, dict(class_counts), any(count.with_values_count for count in counts))


def summarise_register(register: Register) -> RegisterSummary:
    """Count the cases in each work list, and compute each organ's readiness for training."""
    work_lists = (
        CaseFilter.OVERDUE,
        CaseFilter.MISCLASSIFIED,
        CaseFilter.NEEDS_REVIEW,
        CaseFilter.NO_ORGAN,
        CaseFilter.DAMAGED,
    )
    with register.open_read_transaction() as store:
        catalog = store.catalog
        case_counts = count_cases(store, (CaseFilter.ALL, *work_lists))
        counts_by_organ = defaultdict(list)
        for count in count_cases_by_class(store):
            counts_by_organ[count.organ].append(count)
        years = list_years(store)
    return RegisterSummary(
        catalog=catalog,
        case_count=case_counts[CaseFilter.ALL],
        overdue_count=case_counts[CaseFilter.OVERDUE],
        misclassified_count=case_counts[CaseFilter.MISCLASSIFIED],
        review_count=case_counts[CaseFilter.NEEDS_REVIEW],
        no_organ_count=case_counts[CaseFilter.NO_ORGAN],
        damaged_count=case_counts[CaseFilter.DAMAGED],
        organ_readiness=tuple(
            _compute_readiness(catalog, organ, counts_by_organ[organ])
            for organ in (*catalog.organs, "")
            if organ in counts_by_organ
        ),
        years=years,
    )
