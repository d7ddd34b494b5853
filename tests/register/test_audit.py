"""Tests of the cytology audit against direct counts and statsmodels confidence intervals."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

from needlepoint.messages.audit import AuditMessage
from needlepoint.presentation.register import audit_tables as audit_tables
from needlepoint.register.analytics.audit import CytologyAudit, audit_import_rows, audit_register
from needlepoint.register.catalog_editing import save_template
from needlepoint.register.domain.outcomes import DEFAULT_OUTCOME
from needlepoint.register.store.queries import NO_LABEL, ReportingPeriod
from tests.message_checks import contains_message

CASES_STRATEGY = st.lists(
    st.tuples(
        st.sampled_from(["", "2025-12-31", "2026-01-01", "2026-12-31"]),
        st.sampled_from(["", "Dr Lee", "dr. lee", "Dr Rao"]),
        st.sampled_from(["", "C2/C3", "C1", "C2", "C3", "C4", "C5"]),
        st.sampled_from([NO_LABEL, -1, 0, 1]),
    ),
    max_size=40,
)


def count_expected_indicators(cases):
    """Return `(numerator, denominator)` for each audit indicator, counted directly from `cases`."""
    reported_cases = [(int(category[1]), label) for _, _, category, label in cases if len(category) == 2]
    cancer_categories = [category_number for category_number, label in reported_cases if label == 1]
    benign_categories = [category_number for category_number, label in reported_cases if label == 0]
    c5_labels = [label for category_number, label in reported_cases if category_number == 5 and label >= 0]
    return {
        "absolute_sensitivity": (cancer_categories.count(5), len(cancer_categories)),
        "complete_sensitivity": (
            sum(category_number >= 3 for category_number in cancer_categories),
            len(cancer_categories),
        ),
        "false_negative_rate": (cancer_categories.count(2), len(cancer_categories)),
        "inadequate_rate_from_cancers": (cancer_categories.count(1), len(cancer_categories)),
        "specificity": (benign_categories.count(2), len(benign_categories)),
        "positive_predictive_value": (c5_labels.count(1), len(c5_labels)),
        "inadequate_rate": (sum(category_number == 1 for category_number, _ in reported_cases), len(reported_cases)),
        "suspicious_rate": (
            sum(category_number in (3, 4) for category_number, _ in reported_cases),
            len(reported_cases),
        ),
    }


@settings(max_examples=25)
@given(CASES_STRATEGY, st.booleans())
def test_indicators_and_links_match_reference_counts(cases, is_limited_to_2026):
    period = ReportingPeriod(None, "2026-01-01", "2026-12-31") if is_limited_to_2026 else ReportingPeriod()
    audit = CytologyAudit([(index, "", *case, 0) for index, case in enumerate(cases)], {"": DEFAULT_OUTCOME}, period)
    cases = [case for case in cases if case[0].startswith("2026") or not is_limited_to_2026]
    serialized_audit = audit_tables.serialize_audit(audit)
    groups = [(serialized_audit, cases)]
    groups += [
        (group_cases, [case for case in cases if case[0][:4] == year])
        for year, group_cases in serialized_audit["by_year"].items()
    ]
    groups += [
        (year_indicators, [case for case in cases if case[1][-2:] == name[-2:]])
        for name, year_indicators in serialized_audit["by_aspirator"].items()
    ]
    for indicators, aspirator_indicators in groups:
        for key, (count, total) in count_expected_indicators(aspirator_indicators).items():
            assert (indicators[key]["count"], indicators[key]["of"]) == (count, total)
            interval = pytest.approx(proportion_confint(count, total, method="wilson"), abs=1e-12) if total else None
            assert indicators[key]["interval"] == interval
    for category, row in serialized_audit["categories"].items():
        labels = [label for _, _, case_category, label in cases if case_category == category]
        risks = [(row[key]["count"], row[key]["of"]) for key in ("risk_of_confirmed", "risk_of_all")]
        assert risks == [(labels.count(1), labels.count(1) + labels.count(0)), (labels.count(1), len(labels))]
    for linked_table in audit_tables.build_audit_tables(audit, {}):
        for (row, column), link in linked_table.links.items():
            last_cell_line = linked_table.table.rows[row][column].split("\n")[-1]
            displayed_count = int(last_cell_line.split()[0])
            assert len(audit.list_case_numbers(link.selection)) == displayed_count
    assert len({len(column) for column in audit_tables.build_audit_export(audit)[1]}) == 1


def test_audit_reports_exclusions_and_applies_laboratory_standards(driver):
    template = save_template(driver.register, "Plain", "breast", ())

    def add_case(case_id, **attributes):
        return driver.add_template_case(template, case_id, **attributes)

    driver.set_diagnosis(add_case("A", patient_id="P1", category="C5"), "malignant")
    driver.set_withdrawn(add_case("B", category="C2"))
    add_case("C", category="C2", site="Thyroid")
    add_case("D")
    driver.add_case("E", category="C2")
    audit = audit_register(driver.register, ReportingPeriod())
    assert audit_tables.format_audit_summary(audit) == AuditMessage.AUDIT_SUMMARY.render(
        aspirate_count=3, cancer_count=1, benign_count=0, unconfirmed_count=2
    )
    assert [finding.code for finding in audit_tables.collect_audit_findings(audit)] == [
        "unconfirmed",
        "no_category",
        "examples",
    ]
    for period, expected_count in (
        (ReportingPeriod("breast"), 2),
        (ReportingPeriod("thyroid"), 1),
        (ReportingPeriod(""), 0),
        (ReportingPeriod(template_id=template.id), 2),
    ):
        summary = audit_tables.format_audit_summary(audit_register(driver.register, period))
        assert contains_message(summary, AuditMessage.AUDIT_SUMMARY, aspirate_count=expected_count)

    without_standards = audit_tables.build_indicator_table(audit, {}).table
    with_standards = audit_tables.build_indicator_table(audit, {"absolute_sensitivity": 0.6, "specificity": 0.5}).table
    assert without_standards.header == with_standards.header[:-1]
    assert [row[-1] for row in with_standards.rows if row[-1]] == [
        AuditMessage.AUDIT_STANDARD_MET.render(standard=AuditMessage.AUDIT_STANDARD_MINIMUM.render(percent=60)),
        AuditMessage.AUDIT_STANDARD_MINIMUM.render(percent=50),
    ]


def test_file_audit_equals_register_audit_after_import(driver, read_csv_text):
    text = "Lab no;Date;Aspirator;Cytology;Histology\n" + "".join(
        f"N{index:03};{13 + index % 9}.01.{2024 + index % 2};"
        f"Dr {'AB'[index % 2]};C{1 + index % 5};{('IDC', 'Cyst', '')[index % 3]}\n"
        for index in range(40)
    )
    rows = driver.build_table_rows(read_csv_text(text), ["IDC"], ["Cyst"])
    driver.import_table(read_csv_text(text), ["IDC"], ["Cyst"])
    serialized_audit = audit_tables.serialize_audit(audit_import_rows(rows, ReportingPeriod()))
    assert (serialized_audit["aspirates"], serialized_audit["unconfirmed"], list(serialized_audit["by_year"])) == (
        40,
        13,
        ["2024", "2025"],
    )
    assert serialized_audit == audit_tables.serialize_audit(audit_register(driver.register, ReportingPeriod()))
