"""Formatting of an audit as messages and tables, shared by the screen, the printed report and exports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from textwrap import wrap
from typing import Any

from needlepoint.findings import Finding
from needlepoint.forms.reporting_systems import REPORTING_CATEGORIES, get_category_title
from needlepoint.messages.audit import AuditMessage
from needlepoint.presentation.models.report_tables import ReportTable
from needlepoint.presentation.models.terminology import format_proportion_estimate
from needlepoint.register.analytics.audit import (
    AUDIT_INDICATORS,
    CANCER,
    NEITHER,
    NO_CANCER,
    REPORTED_CASES,
    UNCONFIRMED,
    AuditIndicator,
    AuditSelection,
    CytologyAudit,
    estimate_malignancy_risks,
)
from needlepoint.register.store.queries import ReportingPeriod
from needlepoint.table_io.dates import format_date
from needlepoint.validation.intervals import Estimate

EMPTY_GROUP_LABELS = {"aspirator": "Not recorded", "year": "No date"}
MAX_GROUP_COUNT = 60


@dataclass(frozen=True)
class CaseLink:
    """The title and selection of the cases behind a count."""

    title: str
    selection: AuditSelection


@dataclass(frozen=True)
class LinkedTable:
    """A report table with a link for each cell that shows a count, by `(row_index, column_index)`."""

    table: ReportTable
    links: Mapping[tuple[int, int], CaseLink]


LinkedCell = str | tuple[str, CaseLink]


def _build_linked_table(
    title: str, note: str, header: Sequence[str], rows: Sequence[Sequence[LinkedCell]]
) -> LinkedTable:
    texts = [tuple(cell if isinstance(cell, str) else cell[0] for cell in row) for row in rows]
    links = {
        (row_index, column_index): cell[1]
        for row_index, row in enumerate(rows)
        for column_index, cell in enumerate(row)
        if not isinstance(cell, str)
    }
    return LinkedTable(ReportTable(title, note, tuple(header), texts), links)


def _build_count_cell(count: int, title: str, selection: AuditSelection, text: str = "") -> LinkedCell:
    """Return a cell that shows `text` or else `count`, with a link to `selection` unless `count` is 0."""
    return (text or f"{count:,}", CaseLink(title, selection)) if count else text or "0"


def format_period(period: ReportingPeriod) -> str:
    """Format the date range of `period`."""
    start_date = format_date(period.start_date)
    end_date = format_date(period.end_date)
    if start_date and end_date:
        return f"{start_date} to {end_date}"
    if start_date:
        return f"From {start_date}"
    if end_date:
        return f"Up to {end_date}"
    return "All dates"


def format_audit_summary(audit: CytologyAudit) -> str:
    """Return a sentence with the numbers of all, confirmed and unconfirmed aspirates."""
    outcome_counts = audit.count_cases_by(REPORTED_CASES, "truth")
    return AuditMessage.AUDIT_SUMMARY.render(
        aspirate_count=audit.count_cases(REPORTED_CASES),
        cancer_count=outcome_counts.get(CANCER, 0),
        benign_count=outcome_counts.get(NO_CANCER, 0),
        unconfirmed_count=outcome_counts.get(UNCONFIRMED, 0),
    )


def collect_audit_findings(audit: CytologyAudit) -> list[Finding]:
    """Return findings about the cases that `audit` excludes, and their effect on the indicators."""
    outcome_counts = audit.count_cases_by(REPORTED_CASES, "truth")
    unknown_category_counts = audit.count_cases_by({"meaning": ("",)}, "category")
    uncategorised_count = unknown_category_counts.pop("", 0)
    findings = []
    if unconfirmed_count := outcome_counts.get(UNCONFIRMED):
        message = AuditMessage.AUDIT_UNCONFIRMED_CASES.render(case_count=unconfirmed_count)
        findings.append(Finding("unconfirmed", message, "warning"))
    if unclassified_count := outcome_counts.get(NEITHER):
        findings.append(Finding("neither", AuditMessage.AUDIT_UNCLASSIFIED_CASES.render(case_count=unclassified_count)))
    if uncategorised_count:
        message = AuditMessage.AUDIT_CATEGORY_MISSING.render(case_count=uncategorised_count)
        findings.append(Finding("no_category", message, "warning"))
    if unknown_category_counts:
        message = AuditMessage.AUDIT_CATEGORY_UNKNOWN.render(
            case_count=sum(unknown_category_counts.values()), categories=list(unknown_category_counts)
        )
        findings.append(Finding("category_unknown", message, "warning"))
    if audit.undated_count:
        message = AuditMessage.AUDIT_UNDATED_CASES.render(case_count=audit.undated_count)
        findings.append(Finding("undated", message, "warning"))
    if audit.example_count:
        message = AuditMessage.AUDIT_INCLUDES_EXAMPLE_CASES.render(case_count=audit.example_count)
        findings.append(Finding("examples", message, "warning"))
    if audit.cancer_classes not in ([], [CANCER]):
        findings.append(Finding("cancers", AuditMessage.AUDIT_CANCER_CLASSES.render(class_names=audit.cancer_classes)))
    return findings


def _format_standard(indicator: AuditIndicator, estimate: Estimate | None, standard: float | None) -> str:
    """Format the laboratory's `standard` for `indicator`, and whether `estimate` meets it."""
    if standard is None:
        return ""
    bound_code = (
        AuditMessage.AUDIT_STANDARD_MINIMUM if indicator.higher_is_better else AuditMessage.AUDIT_STANDARD_MAXIMUM
    )
    bound = bound_code.render(percent=standard * 100)
    if estimate is None:
        return bound
    is_met = estimate.value >= standard if indicator.higher_is_better else estimate.value <= standard
    verdict_code = AuditMessage.AUDIT_STANDARD_MET if is_met else AuditMessage.AUDIT_STANDARD_NOT_MET
    return verdict_code.render(standard=bound)


def build_indicator_table(audit: CytologyAudit, standards: Mapping[str, float]) -> LinkedTable:
    """Build the table of indicators with their definitions and, if any are set, the laboratory's `standards`."""
    rows = []
    for indicator in AUDIT_INDICATORS:
        estimate = audit.estimate_indicator(indicator)
        numerator, denominator = (estimate.hits or 0, estimate.total or 0) if estimate else (0, 0)
        numerator_title, denominator_title = indicator.definition.split(", out of ")
        count_cells = (
            _build_count_cell(numerator, numerator_title, {**indicator.denominator, **indicator.numerator}),
            _build_count_cell(denominator, denominator_title, indicator.denominator),
        )
        row = (indicator.name, format_proportion_estimate(estimate), *count_cells, indicator.definition)
        rows.append((*row, _format_standard(indicator, estimate, standards.get(indicator.key))) if standards else row)
    header = ("Figure", "Value (95% interval)", "Count", "Out of", "Definition", "Your standard")
    return _build_linked_table("Figures", "Inadequate aspirates count in every total.", header[: len(rows[0])], rows)


def build_category_table(audit: CytologyAudit) -> LinkedTable:
    """Build the table of cytology category against final diagnosis, with each category's risk of malignancy."""
    category_counts = audit.category_counts
    rows = []
    columns = {CANCER: "Malignant", NO_CANCER: "Benign", NEITHER: "Neither", UNCONFIRMED: "Unconfirmed"}
    if not any(counts[NEITHER] for counts in category_counts.values()):
        del columns[NEITHER]
    for category, counts in category_counts.items():
        title = get_category_title(category)
        category_selection = {"category": (category,)}
        cells = [
            _build_count_cell(counts[outcome], f"{title}, {name.lower()}", {**category_selection, "truth": (outcome,)})
            for outcome, name in columns.items()
        ]
        rows.append(
            (
                title,
                *cells,
                _build_count_cell(sum(counts.values()), title, category_selection),
                *map(format_proportion_estimate, estimate_malignancy_risks(counts)),
            )
        )
    note = AuditMessage.AUDIT_MALIGNANCY_RISK_NOTE.render()
    header = ("Cytology", *columns.values(), "All", "Risk, of confirmed cases", "Risk, of all cases")
    return _build_linked_table("Category against final diagnosis", note, header, rows)


def _build_multiline_cell(estimate: Estimate | None, title: str, selection: AuditSelection) -> LinkedCell:
    """Return a cell with the value, confidence interval and counts of `estimate` on separate lines."""
    if estimate is None:
        return "–"
    text = (
        format_proportion_estimate(estimate).replace(" (", "\n").removesuffix(")")
        + f"\n{estimate.hits:,} of {estimate.total:,}"
    )
    return _build_count_cell(estimate.hits or 0, title, selection, text)


def build_group_table(audit: CytologyAudit, group_column: str) -> LinkedTable:
    """Build the table of indicators by aspirator or by year. It has no rows if no case has a `group_column` value."""
    groups = audit.list_groups(group_column)
    group_sizes = audit.count_cases_by(REPORTED_CASES, group_column)
    rows = []
    largest_groups = (
        set(sorted(groups, key=group_sizes.__getitem__, reverse=True)[:MAX_GROUP_COUNT]) if any(groups) else set()
    )
    estimates = [audit.estimate_indicator_by(indicator, group_column) for indicator in AUDIT_INDICATORS]
    for group in (group for group in groups if group in largest_groups):
        name = group or EMPTY_GROUP_LABELS[group_column]
        group_selection = {group_column: (group,)}
        cells = [
            _build_multiline_cell(
                group_estimates[group],
                f"{name}: {indicator.definition.split(', out of')[0].lower()}",
                {**indicator.denominator, **indicator.numerator, **group_selection},
            )
            for indicator, group_estimates in zip(AUDIT_INDICATORS, estimates, strict=True)
        ]
        rows.append((name, _build_count_cell(group_sizes[group], name, {**REPORTED_CASES, **group_selection}), *cells))
    truncation_note = (
        f" Only the {MAX_GROUP_COUNT} with most aspirates are shown." if len(groups) > MAX_GROUP_COUNT else ""
    )
    header = (
        group_column.capitalize(),
        "Aspirates",
        *("\n".join(wrap(indicator.name, 16)) for indicator in AUDIT_INDICATORS),
    )
    return _build_linked_table(
        f"By {group_column}", f"Each figure with its 95% interval and its counts.{truncation_note}", header, rows
    )


def build_audit_tables(audit: CytologyAudit, standards: Mapping[str, float]) -> list[LinkedTable]:
    """Build all audit tables, omitting empty ones."""
    tables = [
        build_indicator_table(audit, standards),
        build_category_table(audit),
        *(build_group_table(audit, group_column) for group_column in EMPTY_GROUP_LABELS),
    ]
    return [linked_table for linked_table in tables if linked_table.table.rows]


def _serialize_estimate(estimate: Estimate | None) -> dict[str, Any]:
    if estimate is None:
        return {"value": None, "count": 0, "of": 0, "interval": None}
    return {
        "value": estimate.value,
        "count": estimate.hits,
        "of": estimate.total,
        "interval": [estimate.low, estimate.high],
    }


def serialize_audit(audit: CytologyAudit) -> dict[str, Any]:
    """Return all counts, estimates and findings of `audit` for JSON output."""
    content: dict[str, Any] = {
        "aspirates": audit.count_cases(REPORTED_CASES),
        "from": audit.period.start_date,
        "to": audit.period.end_date,
    }
    content["unconfirmed"] = audit.count_cases({**REPORTED_CASES, "truth": (UNCONFIRMED,)})
    content |= {
        indicator.key: _serialize_estimate(audit.estimate_indicator(indicator)) for indicator in AUDIT_INDICATORS
    }
    content["categories"] = {
        category: {
            "meaning": REPORTING_CATEGORIES[category].meaning,
            **counts,
            **dict(
                zip(
                    ("risk_of_confirmed", "risk_of_all"),
                    map(_serialize_estimate, estimate_malignancy_risks(counts)),
                    strict=True,
                )
            ),
        }
        for category, counts in audit.category_counts.items()
    }
    for group_column in EMPTY_GROUP_LABELS:
        estimates = {
            indicator.key: audit.estimate_indicator_by(indicator, group_column) for indicator in AUDIT_INDICATORS
        }
        content[f"by_{group_column}"] = {
            group: {key: _serialize_estimate(group_estimates[group]) for key, group_estimates in estimates.items()}
            for group in audit.list_groups(group_column)
        }
    return content | {"findings": collect_audit_findings(audit)}


def build_audit_export(audit: CytologyAudit) -> tuple[list[str], list[Any]]:
    """Return `(header, columns)` for a spreadsheet with one row for each estimate and count."""
    rows: list[tuple[object, ...]] = []

    def add_row(table: str, group: str, name: str, estimate: Estimate | None) -> None:
        numbers = (
            (estimate.value, estimate.low, estimate.high, estimate.hits, estimate.total)
            if estimate
            else (None, None, None, 0, 0)
        )
        rows.append((format_period(audit.period), table, group, name, *numbers))

    for indicator in AUDIT_INDICATORS:
        add_row("all", "", indicator.name, audit.estimate_indicator(indicator))
    for category, counts in audit.category_counts.items():
        for denominator_name, risk in zip(("confirmed", "all"), estimate_malignancy_risks(counts), strict=True):
            add_row("category", get_category_title(category), f"Risk of malignancy, of {denominator_name} cases", risk)
        total = sum(counts.values())
        row_prefix = (format_period(audit.period), "category", get_category_title(category))
        rows += [
            (*row_prefix, outcome.capitalize(), None, None, None, count, total) for outcome, count in counts.items()
        ]
    for group_column, empty_label in EMPTY_GROUP_LABELS.items():
        for indicator in AUDIT_INDICATORS:
            for group, estimate in audit.estimate_indicator_by(indicator, group_column).items():
                add_row(group_column, group or empty_label, indicator.name, estimate)
    header = ["period", "by", "group", "figure", "value", "lower", "upper", "count", "of"]
    return header, [list(column) for column in zip(*rows, strict=True)]
