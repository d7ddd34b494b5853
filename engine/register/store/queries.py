"""SQL queries for case lists, the audit and model monitoring."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import msgspec
import numpy as np

from needlepoint.forms.reporting_systems import CATEGORY_MEANINGS, INADEQUATE
from needlepoint.prediction.case_info import CONFLICTING_BAND_BY_CATEGORY
from needlepoint.register.domain import records
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.patient import normalize_patient_id
from needlepoint.register.store.case_reader import encode_json_array
from needlepoint.register.store.tables import RegisterStore
from needlepoint.table_io.labels import normalize_id
from needlepoint.validation.bands import Band

PAGE_SIZE = 100
NO_LABEL = -2
# Case number, outcome id, date, aspirator, category, class index and example flag.
AuditRow = tuple[int, str, str, str, str, int, int]
_BATCH_SIZE = 1000
# Above this many text matches, testing each case in a mask is faster than passing a list of case numbers.
_MAX_LISTED_MATCHES = 5000
_DISAGREEMENT_CONDITION = "band = CASE meaning {} END".format(
    " ".join(f"WHEN '{meaning}' THEN {band}" for meaning, band in CONFLICTING_BAND_BY_CATEGORY.items())
)
_DATE_RANGE_CONDITION = "(:first = '' OR day >= :first) AND (:last = '' OR day BETWEEN '0' AND :last)"
_SCOPE_CONDITION = (
    "NOT is_withdrawn AND (:organ IS NULL OR organ = :organ) AND (:template = '' OR template_id = :template)"
)
_PERIOD_CONDITION = f"{_SCOPE_CONDITION} AND {_DATE_RANGE_CONDITION}"
_TRAINABLE_CONDITION = f"meaning != '{INADEQUATE}' AND class_index >= 0"


class CaseFilter(Enum):
    """A filter for the case list. Each value is `(title, SQL condition)`."""

    ALL = "All cases", "1"
    UNREPORTED = "Awaiting cytology", "category = '' AND NOT is_withdrawn"
    PENDING = "Awaiting diagnosis", "due_date IS NOT NULL"
    OVERDUE = "Overdue", "due_date < :today"
    CONFIRMED = "Confirmed", "class_index IS NOT NULL AND NOT is_withdrawn"
    MISCLASSIFIED = "Model was wrong", "is_misclassified"
    DISAGREED = "Cytologist disagreed", f"{_DISAGREEMENT_CONDITION} AND NOT is_withdrawn"
    HIGH = "High", f"band = {Band.HIGH}"
    INDETERMINATE = "Indeterminate", f"band = {Band.INDETERMINATE}"
    LOW = "Low", f"band = {Band.LOW}"
    NO_RESULT = "No result", f"band = {Band.NO_RESULT}"
    NEEDS_REVIEW = "To review", "needs_review"
    NO_ORGAN = "No organ", "organ = '' AND NOT is_withdrawn"
    WITHDRAWN = "Withdrawn", "is_withdrawn AND NOT is_damaged"
    DAMAGED = "Damaged", "is_damaged"

    def __init__(self, title: str, condition: str) -> None:
        self.title = title
        self.condition = condition


class SortColumn(Enum):
    """A sortable column of the case list. Each value is `(title, SQL sort expression)`."""

    DATE = "Date", "day"
    CASE = "Case", "case_id"
    PATIENT = "Patient", "patient_id"
    CATEGORY = "Cytology", f"instr('{' '.join(CATEGORY_MEANINGS)}', nullif(meaning, ''))"
    RESULT = "Result", "probability"
    DIAGNOSIS = "Final diagnosis", "coalesce(class_index + 4, 1 + (due_date < :today))"

    def __init__(self, title: str, sort_expression: str) -> None:
        self.title = title
        self.sort_expression = sort_expression


@dataclass(frozen=True)
class CaseSearch:
    """Criteria for listing cases. `text` is searched for in ids, names, dates, diagnoses and notes."""

    text: str = ""
    case_filter: CaseFilter = CaseFilter.ALL
    organ: str | None = None  # None selects every organ, and an empty string the cases that have none.
    sort_column: SortColumn = SortColumn.DATE
    descending: bool = True
    page_index: int = 0
    # Restricts the search, for example to the cases behind an audit count.
    case_numbers: Sequence[int] | None = None
    start_date: str = ""  # Inclusive ISO dates; empty means no limit.
    end_date: str = ""


@dataclass(frozen=True)
class ReportingPeriod:
    """The organ and the inclusive ISO date range that statistics are computed for. An empty date is no limit."""

    organ: str | None = None  # None selects every organ, and an empty string the cases that have none.
    start_date: str = ""
    end_date: str = ""
    template_id: str = ""  # If set, only the cases that were entered on this template count.


class ClassCount(NamedTuple):
    """The number of active cases that have one organ, outcome and class."""

    organ: str
    outcome_id: str
    class_index: int | None  # None for the cases that are inadequate or have no class.
    case_count: int
    with_values_count: int  # How many of them have a field value.


def _get_today() -> str:
    return records.to_iso_date(records.get_current_timestamp())


def _build_period_parameters(period: ReportingPeriod) -> dict[str, object]:
    """Build the named SQL parameters of `_PERIOD_CONDITION`."""
    return {"organ": period.organ, "template": period.template_id, "first": period.start_date, "last": period.end_date}


def _build_number_mask(json_numbers: str) -> bytes:
    """Return one byte for each case number from 1, which is 1 if the number is in the array `json_numbers`."""
    return np.bincount(msgspec.json.decode(json_numbers)).astype(np.uint8)[1:].tobytes()


class _SearchQuery:
    """The SQL clauses and parameters of one `CaseSearch`."""

    def __init__(self, store: RegisterStore, search: CaseSearch) -> None:
        self._store = store
        self._search = search
        self._text = normalize_id(search.text)
        self._parameters: dict[str, object] = {
            "text": self._text,
            "today": _get_today(),
            "organ": search.organ,
            "first": search.start_date,
            "last": search.end_date,
        }
        self._known_match_count: int | None = None
        conditions = [search.case_filter.condition] if search.case_filter is not CaseFilter.ALL else []
        if search.organ is not None:
            conditions.append("organ = :organ")
        if search.start_date or search.end_date:
            conditions.append(_DATE_RANGE_CONDITION)
        if search.case_numbers is not None:
            conditions.append("number IN (SELECT value FROM json_each(:numbers))")
            self._parameters["numbers"] = encode_json_array(search.case_numbers)
        if self._text:
            query = "SELECT count(*), json_group_array(number) FROM search_texts WHERE instr(text, :text)"
            text_match_count, matches = store.execute(query, self._parameters).fetchone()
            self._known_match_count = None if conditions else text_match_count
            if text_match_count <= _MAX_LISTED_MATCHES:
                conditions.append("number IN (SELECT value FROM json_each(:matches))")
                self._parameters["matches"] = matches
            else:
                conditions.append("substr(:mask, number, 1) = x'01'")
                self._parameters["mask"] = _build_number_mask(matches)
        self._where_clause = f"WHERE {' AND '.join(conditions)}" if conditions else ""

    def count_matches(self) -> int:
        """Count the matching cases."""
        if self._known_match_count is not None:
            return self._known_match_count
        return self._store.execute(f"SELECT count(*) FROM cases {self._where_clause}", self._parameters).fetchone()[0]

    def select_column(self, expression: str, limit: int = -1, offset: int = 0) -> list[Any]:
        """Return the SQL `expression` of each matching case, in the search's order. A negative `limit` is none."""
        direction = "DESC" if self._search.descending else "ASC"
        order = f"{self._search.sort_column.sort_expression} {direction}, number {direction}"
        if self._text and self._store.fetch_scalar("SELECT EXISTS (SELECT 1 FROM cases WHERE case_id = ?)", self._text):
            order = f"case_id = :text DESC, {order}"  # An exact case id sorts first, so T1 precedes T11.
        query = f"SELECT {expression} FROM cases {self._where_clause} ORDER BY {order} LIMIT {limit} OFFSET {offset}"
        return [value for (value,) in self._store.execute(query, self._parameters)]


def fetch_case_page(store: RegisterStore, search: CaseSearch) -> tuple[list[Case], int, int]:
    """Return `(cases, match_count, page_index)` for `search`. The page index is clamped to the last page."""
    query = _SearchQuery(store, search)
    match_count = query.count_matches()
    page_index = max(0, min(search.page_index, (match_count - 1) // PAGE_SIZE))
    numbers = query.select_column("number", PAGE_SIZE, page_index * PAGE_SIZE) if match_count else []
    return store.load_by_numbers(numbers), match_count, page_index


def fetch_case_keys(store: RegisterStore, search: CaseSearch) -> list[str]:
    """Return the keys of the cases on every page of `search`, in its order."""
    key_expression = "(SELECT key FROM case_keys WHERE number = cases.number AND is_primary)"
    return _SearchQuery(store, search).select_column(key_expression)


def count_cases(store: RegisterStore, case_filters: Sequence[CaseFilter]) -> dict[CaseFilter, int]:
    """Count the cases that match each of `case_filters`, in one table scan."""
    columns = ", ".join(f"count(*) FILTER (WHERE {case_filter.condition})" for case_filter in case_filters)
    counts = store.execute(f"SELECT {columns} FROM cases", {"today": _get_today()}).fetchone()
    return dict(zip(case_filters, counts, strict=True))


def count_cases_by_class(store: RegisterStore) -> list[ClassCount]:
    """Count the active cases by organ, outcome and class."""
    query = f"""
        SELECT organ, outcome_id, iif({_TRAINABLE_CONDITION}, class_index, NULL), count(*), sum(has_values) FROM cases
        WHERE NOT is_withdrawn GROUP BY 1, 2, 3
    """
    return [ClassCount(*row) for row in store.execute(query)]


def iter_trainable_cases(store: RegisterStore, organ: str | None) -> Iterator[Case]:
    """Yield the active, adequate cases of `organ` that have a value and a diagnosis with a class."""
    query = f"SELECT number FROM cases WHERE {_SCOPE_CONDITION} AND has_values AND {_TRAINABLE_CONDITION}"
    numbers = [number for (number,) in store.execute(query, _build_period_parameters(ReportingPeriod(organ)))]
    for start in range(0, len(numbers), _BATCH_SIZE):
        yield from (case for case in store.load_by_numbers(numbers[start : start + _BATCH_SIZE]) if not case.is_damaged)


def list_active_case_keys(store: RegisterStore) -> list[str]:
    """Return the keys of the active cases, in order of arrival."""
    query = "SELECT key FROM cases JOIN case_keys USING (number) WHERE is_primary AND NOT is_withdrawn ORDER BY number"
    return [key for (key,) in store.execute(query)]


def list_years(store: RegisterStore) -> list[str]:
    """Return the years that have cases, latest first."""
    query = "SELECT DISTINCT day FROM cases WHERE day > ''"
    return sorted({day[:4] for (day,) in store.execute(query)}, reverse=True)


def fetch_audit_rows(store: RegisterStore, period: ReportingPeriod) -> list[AuditRow]:
    """Return a row for each active case of the organ and template of `period`, whatever its date."""
    columns = f"number, outcome_id, day, aspirator, category, coalesce(class_index, {NO_LABEL}), is_example"
    query = f"SELECT {columns} FROM cases WHERE {_SCOPE_CONDITION}"
    return store.execute(query, _build_period_parameters(period)).fetchall()


def list_model_ids_by_last_use(store: RegisterStore) -> list[str]:
    """Return the ids of the models that have scored a case, starting with the one that gave the latest prediction."""
    query = """
        SELECT model_id FROM (
            SELECT model_id, max(time) AS time, 0 AS is_last FROM predictions GROUP BY 1
            UNION ALL
            SELECT last_model_id, max(last_scoring_time), 1 FROM cases WHERE last_model_id IS NOT NULL GROUP BY 1
        ) ORDER BY time DESC, is_last DESC
    """
    return list(dict.fromkeys(model_id for (model_id,) in store.execute(query)))


def list_used_model_ids(store: RegisterStore, period: ReportingPeriod) -> list[str]:
    """Return the ids of the models that scored a case in `period` before its diagnosis, latest first."""
    query = f"""
        SELECT time FROM predictions CROSS JOIN cases USING (number)
        WHERE model_id = :model AND {_PERIOD_CONDITION} ORDER BY time DESC LIMIT 1
    """
    parameters = _build_period_parameters(period)
    latest_times = {
        model_id: time
        for model_id in store.catalog.models
        for (time,) in store.execute(query, parameters | {"model": model_id})
    }
    return sorted(latest_times, key=latest_times.__getitem__, reverse=True)


def fetch_prediction_rows(store: RegisterStore, model_id: str, period: ReportingPeriod) -> list[tuple[Any, ...]]:
    """Return a row for each prediction by `model_id` in `period` that counts towards its performance.

    The columns are band, probability, predicted class, true class, misclassification flag, category meaning, case
    number, and the normalized patient id, name and date of birth. An absent class is -1.
    """
    query = f"""
        SELECT predictions.band, coalesce(predictions.probability, 0), coalesce(predicted_class, -1),
        coalesce(predictions.class_index, -1), predictions.is_misclassified, meaning, number,
        patient_id, patient_name, birth_date
        FROM predictions JOIN cases USING (number) WHERE +model_id = :model AND {_PERIOD_CONDITION}
    """
    return store.execute(query, _build_period_parameters(period) | {"model": model_id}).fetchall()


def find_scored_case_numbers(store: RegisterStore, model_id: str, ids: Sequence[str]) -> list[int]:
    """Return the numbers of the cases that `model_id` is evaluated on and whose case id or patient id is in `ids`."""
    query = """
        SELECT number FROM predictions JOIN cases USING (number) WHERE model_id = :model AND (
            case_id IN (SELECT value FROM json_each(:case_ids))
            OR patient_id IN (SELECT value FROM json_each(:patient_ids))
        )
    """
    parameters = {
        "model": model_id,
        "case_ids": encode_json_array(set(map(normalize_id, ids)) - {""}),
        "patient_ids": encode_json_array(set(map(normalize_patient_id, ids)) - {""}),
    }
    return [number for (number,) in store.execute(query, parameters)]


def count_withdrawn_false_negatives(store: RegisterStore, model_id: str, healthy_class: int | None) -> int:
    """Count the withdrawn cases that `model_id` placed in the low band and whose diagnosis is a disease class."""
    query = f"""
        SELECT count(*) FROM cases CROSS JOIN predictions USING (number)
        WHERE is_withdrawn AND model_id = ? AND predictions.band = {Band.LOW}
        AND predictions.class_index >= 0 AND predictions.class_index != ?
    """
    return store.fetch_scalar(query, model_id, healthy_class)


def fetch_latest_scored_cases(store: RegisterStore, model_id: str, limit: int = -1) -> list[tuple[int, int]]:
    """Return `(case_number, timestamp)` for the adequate, active cases that `model_id` scored, latest first.

    A negative `limit` returns all of them.
    """
    query = f"""
        SELECT number, time FROM predictions JOIN cases USING (number)
        WHERE model_id = ? AND NOT is_withdrawn AND meaning != '{INADEQUATE}' ORDER BY time DESC, shuffle DESC LIMIT ?
    """
    return store.execute(query, (model_id, limit)).fetchall()
