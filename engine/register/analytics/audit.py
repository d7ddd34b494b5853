"""The audit of cytology categories against final diagnoses. No outcome is assumed for unconfirmed cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from needlepoint.forms.form import EXCLUDED_CLASS
from needlepoint.forms.reporting_systems import (
    BENIGN,
    CATEGORY_MEANINGS,
    INADEQUATE,
    MALIGNANT,
    REPORTING_CATEGORIES,
    SUSPICIOUS,
    UNCERTAIN,
    get_category_meaning,
)
from needlepoint.register.domain.outcomes import Outcome
from needlepoint.register.importing.row_conversion import ImportRows
from needlepoint.register.register import Register
from needlepoint.register.store.queries import NO_LABEL, AuditRow, ReportingPeriod, fetch_audit_rows
from needlepoint.table_io.labels import normalize_label
from needlepoint.table_io.vocabulary import classify_disease_label
from needlepoint.validation.intervals import Estimate, estimate_proportion_from_counts

if TYPE_CHECKING:
    import pandas as pd

# The outcome of a case according to its final diagnosis.
CANCER, NO_CANCER, NEITHER, UNCONFIRMED = OUTCOMES = ("malignant", "benign", "neither", "unconfirmed")
AuditSelection = Mapping[str, Sequence[str]]  # The allowed values, by column name.
REPORTED_CASES: AuditSelection = {"meaning": CATEGORY_MEANINGS}
_GROUP_COLUMNS = ["year", "aspirator", "category", "meaning", "truth"]


@dataclass(frozen=True)
class AuditIndicator:
    """An audit indicator: the proportion of the `denominator` cases that also match `numerator`."""

    key: str
    name: str
    definition: str
    denominator: AuditSelection
    numerator: AuditSelection
    higher_is_better: bool


def _build_cancer_indicator(
    key: str, name: str, reported_as: str, *meanings: str, higher_is_better: bool
) -> AuditIndicator:
    """Build an indicator for the proportion of confirmed cancers whose category has one of `meanings`."""
    definition = f"Cancers reported {reported_as}, out of all confirmed cancers"
    return AuditIndicator(
        key, name, definition, {**REPORTED_CASES, "truth": (CANCER,)}, {"meaning": meanings}, higher_is_better
    )


AUDIT_INDICATORS = (
    _build_cancer_indicator(
        "absolute_sensitivity", "Absolute sensitivity", "malignant", MALIGNANT, higher_is_better=True
    ),
    _build_cancer_indicator(
        "complete_sensitivity",
        "Complete sensitivity",
        "atypical, suspicious or malignant",
        *(UNCERTAIN, SUSPICIOUS, MALIGNANT),
        higher_is_better=True,
    ),
    _build_cancer_indicator("false_negative_rate", "False-negative rate", "benign", BENIGN, higher_is_better=False),
    _build_cancer_indicator(
        "inadequate_rate_from_cancers", "Inadequate rate from cancers", "inadequate", INADEQUATE, higher_is_better=False
    ),
    AuditIndicator(
        "specificity",
        "Specificity",
        "Benign lesions reported benign, out of all confirmed benign lesions",
        {**REPORTED_CASES, "truth": (NO_CANCER,)},
        {"meaning": (BENIGN,)},
        True,
    ),
    AuditIndicator(
        "positive_predictive_value",
        "Predictive value of “malignant”",
        "Cancers, out of the confirmed cases reported malignant",
        {"meaning": (MALIGNANT,), "truth": (CANCER, NO_CANCER)},
        {"truth": (CANCER,)},
        True,
    ),
    AuditIndicator(
        "inadequate_rate",
        "Inadequate rate",
        "Reported inadequate, out of all aspirates",
        REPORTED_CASES,
        {"meaning": (INADEQUATE,)},
        False,
    ),
    AuditIndicator(
        "suspicious_rate",
        "Suspicious rate",
        "Reported atypical or suspicious, out of all aspirates",
        REPORTED_CASES,
        {"meaning": (UNCERTAIN, SUSPICIOUS)},
        False,
    ),
)


def _map_classes_to_outcomes(outcome: Outcome) -> dict[int, str]:
    """Map each class index of `outcome` to one of `OUTCOMES`. Any class with a clearly benign name is not a cancer."""
    if outcome.healthy_index is None:
        return dict.fromkeys((*range(len(outcome.classes)), EXCLUDED_CLASS), NEITHER)
    benign_flags = [
        class_index == outcome.healthy_index or classify_disease_label(name) is False
        for class_index, name in enumerate(outcome.classes)
    ]
    return {class_index: NO_CANCER if is_benign else CANCER for class_index, is_benign in enumerate(benign_flags)} | {
        EXCLUDED_CLASS: NEITHER
    }


def _filter_frame(frame: "pd.DataFrame", selection: AuditSelection) -> "pd.DataFrame":
    for column, values in selection.items():
        frame = frame[frame[column].isin(values)]
    return frame


class CytologyAudit:
    """The audited cases of one period. Every count belongs to an `AuditSelection`, whose cases can be listed."""

    def __init__(self, rows: Sequence[AuditRow], outcomes: Mapping[str, Outcome], period: ReportingPeriod) -> None:
        import pandas as pd

        frame = pd.DataFrame(
            rows, columns=["number", "outcome_id", "day", "aspirator", "category", "label", "is_example"], dtype=object
        )
        self.period = period
        has_date = frame["day"] != ""
        self.undated_count = int((~has_date).sum()) if period.start_date or period.end_date else 0
        if period.start_date or period.end_date:
            frame = frame[has_date & (frame["day"] >= period.start_date) & (frame["day"] <= (period.end_date or "9"))]
        used_outcomes = [outcomes[outcome_id] for outcome_id in frame["outcome_id"].unique()]
        example_count = int(frame["is_example"].sum())
        # No warning is needed if all cases are examples.
        self.example_count = example_count if example_count < len(frame) else 0
        self.cancer_classes = sorted(
            {
                outcome.classes[class_index]
                for outcome in used_outcomes
                for class_index, truth in _map_classes_to_outcomes(outcome).items()
                if truth == CANCER
            }
        )
        truths = pd.Series(UNCONFIRMED, frame.index, object)
        for outcome in used_outcomes:
            is_labelled = (frame["outcome_id"] == outcome.id) & (frame["label"] != NO_LABEL)
            truths[is_labelled] = frame["label"][is_labelled].map(_map_classes_to_outcomes(outcome))
        spellings: dict[str, str] = {}
        canonical_names = {
            name: spellings.setdefault(_normalize_aspirator(name), name)
            for name in frame["aspirator"].value_counts().index
        }
        self._cases = frame.assign(
            year=frame["day"].map({day: day[:4] for day in frame["day"].unique()}),
            aspirator=frame["aspirator"].map(canonical_names),
            meaning=frame["category"].map(
                {category: get_category_meaning(category) for category in frame["category"].unique()}
            ),
            truth=truths,
        )
        self._counts = self._cases.groupby(_GROUP_COLUMNS).size().rename("cases").reset_index()

    def count_cases(self, selection: AuditSelection) -> int:
        """Count the cases that match `selection`."""
        return int(_filter_frame(self._counts, selection)["cases"].sum())

    def count_cases_by(self, selection: AuditSelection, group_column: str) -> dict[str, int]:
        """Count the cases that match `selection`, for each value of `group_column`."""
        return _filter_frame(self._counts, selection).groupby(group_column)["cases"].sum().to_dict()

    def list_case_numbers(self, selection: AuditSelection) -> list[int]:
        """Return the register's row numbers of the cases that match `selection`."""
        return _filter_frame(self._cases, selection)["number"].tolist()

    def estimate_indicator(self, indicator: AuditIndicator) -> Estimate | None:
        """Estimate `indicator` with a Wilson interval, or return None if its denominator is 0."""
        return estimate_proportion_from_counts(
            self.count_cases({**indicator.denominator, **indicator.numerator}), self.count_cases(indicator.denominator)
        )

    def estimate_indicator_by(self, indicator: AuditIndicator, group_column: str) -> dict[str, Estimate | None]:
        """Estimate `indicator` for each value of `group_column`, which is "aspirator" or "year"."""
        numerators = self.count_cases_by({**indicator.denominator, **indicator.numerator}, group_column)
        denominators = self.count_cases_by(indicator.denominator, group_column)
        return {
            group: estimate_proportion_from_counts(numerators.get(group, 0), denominators.get(group, 0))
            for group in self.list_groups(group_column)
        }

    def list_groups(self, group_column: str) -> list[str]:
        """Return the sorted values of `group_column`, with the empty value last."""
        return sorted(
            self.count_cases_by(REPORTED_CASES, group_column), key=lambda group: (not group, group.casefold())
        )

    @property
    def category_counts(self) -> dict[str, dict[str, int]]:
        """The case counts by reported category and then by outcome, in the order of the reporting system."""
        counts_by_outcome = {
            outcome: self.count_cases_by({**REPORTED_CASES, "truth": (outcome,)}, "category") for outcome in OUTCOMES
        }
        ordered_categories = sorted(
            self.count_cases_by(REPORTED_CASES, "category"), key=list(REPORTING_CATEGORIES).index
        )
        if len({REPORTING_CATEGORIES[category].system for category in ordered_categories}) > 1:
            ordered_categories.sort(key=lambda category: CATEGORY_MEANINGS.index(get_category_meaning(category)))
        return {
            category: {outcome: counts_by_outcome[outcome].get(category, 0) for outcome in OUTCOMES}
            for category in ordered_categories
        }


def _normalize_aspirator(name: str) -> str:
    """Return a key that is equal for spellings such as "Dr. Lee" and "dr lee"."""
    return normalize_label(name.replace(".", ""))


def estimate_malignancy_risks(outcome_counts: Mapping[str, int]) -> tuple[Estimate | None, Estimate | None]:
    """Return a category's risk of malignancy among confirmed cases (upper estimate) and all cases (lower estimate)."""
    return estimate_proportion_from_counts(
        outcome_counts[CANCER], outcome_counts[CANCER] + outcome_counts[NO_CANCER]
    ), estimate_proportion_from_counts(outcome_counts[CANCER], sum(outcome_counts.values()))


def audit_register(register: Register, period: ReportingPeriod) -> CytologyAudit:
    """Audit the register's active cases in `period`."""
    with register.open_read_transaction() as store:
        rows = fetch_audit_rows(store, period)
        outcomes = store.catalog.outcomes
    return CytologyAudit(rows, outcomes, period)


def audit_import_rows(rows: ImportRows, period: ReportingPeriod) -> CytologyAudit:
    """Audit `rows` as if they had been imported."""
    cases = list({row.origin: row.changes for row in rows.revisions}.values())
    get_class_index = cache(rows.catalog.outcomes[rows.outcome_id].get_class_index)
    table_rows = [
        (
            number,
            rows.outcome_id,
            case.get("specimen_date", ""),
            case.get("aspirator", ""),
            case.get("category", ""),
            NO_LABEL if (class_index := get_class_index(case.get("diagnosis", ""))) is None else class_index,
            0,
        )
        for number, case in enumerate(cases)
    ]
    return CytologyAudit(table_rows, rows.catalog.outcomes, period)
