"""Formatting of a model's observed performance as messages and tables."""

from needlepoint.findings import Finding
from needlepoint.messages.audit import MonitoringMessage
from needlepoint.messages.formatting import capitalize_first_letter
from needlepoint.presentation.models.model_statements import list_model_cautions
from needlepoint.presentation.models.report_tables import ReportTable
from needlepoint.presentation.models.terminology import (
    format_coefficient_estimate,
    format_percent,
    format_proportion_estimate,
    get_outcome_terminology,
)
from needlepoint.register.analytics.drift import WINDOW_CASE_COUNT
from needlepoint.register.analytics.monitoring import MonitoringResult, PerformanceMetrics
from needlepoint.register.domain.records import to_iso_date
from needlepoint.table_io.dates import format_date
from needlepoint.validation.bands import RISK_BANDS, Band
from needlepoint.validation.intervals import Estimate

WITHHELD = "Withheld"


def _format_fraction(estimate: Estimate | None) -> str:
    """Format the numerator and denominator of `estimate` as "3 of 10", or return a dash for None."""
    return f"{estimate.hits:,} of {estimate.total:,}" if estimate else "–"


def format_monitoring_summary(monitoring: MonitoringResult) -> str:
    """Return sentences with the number of confirmed cases, and of confirmed disease in the low band."""
    verb = "has" if monitoring.confirmed_count == 1 else "have"
    text = MonitoringMessage.MONITORING_SUMMARY.render(
        confirmed_count=monitoring.confirmed_count, case_count=monitoring.case_count, verb=verb
    )
    low_band = monitoring.band_statistics.get(Band.LOW)
    if low_band and low_band.disease_rate:
        text += " " + MonitoringMessage.MONITORING_LOW_BAND_SUMMARY.render(
            confirmed_count=low_band.disease_rate.total or 0,
            disease_count=low_band.disease_rate.hits or 0,
            disease=get_outcome_terminology(monitoring.model).disease,
        )
    return text


def collect_monitoring_findings(monitoring: MonitoringResult) -> tuple[Finding, ...]:
    """Return findings about model limitations, drift, excluded cases and verification bias."""
    findings = [Finding("model", caution, "warning") for caution in list_model_cautions(monitoring.model)]
    if monitoring.drift_warning:
        findings.append(Finding("drift", monitoring.drift_warning, "warning"))
    if monitoring.training_case_count:
        message = MonitoringMessage.MONITORING_TRAINING_CASES_EXCLUDED.render(case_count=monitoring.training_case_count)
        findings.append(Finding("training", message))
    if monitoring.withdrawn_false_negative_count:
        message = MonitoringMessage.MONITORING_WITHDRAWN_FALSE_NEGATIVES.render(
            case_count=monitoring.withdrawn_false_negative_count,
            disease=get_outcome_terminology(monitoring.model).disease,
        )
        findings.append(Finding("withdrawn", message, "warning"))
    low_band = monitoring.band_statistics.get(Band.LOW)
    bias_warning = MonitoringMessage.MONITORING_VERIFICATION_BIAS.render()
    if low_band and monitoring.is_sensitivity_withheld:
        message = MonitoringMessage.MONITORING_SENSITIVITY_WITHHELD.render(
            confirmed_fraction=_format_fraction(low_band.confirmation_rate)
        )
        findings.append(Finding("withheld", f"{message} {bias_warning}", "warning"))
    elif low_band and low_band.confirmation_rate.value < 1:
        message = MonitoringMessage.MONITORING_LOW_BAND_PARTLY_CONFIRMED.render(
            confirmed_fraction=_format_fraction(low_band.confirmation_rate)
        )
        sentences = [message, bias_warning]
        if monitoring.bias_corrected_rates:
            sensitivity, specificity = map(format_percent, monitoring.bias_corrected_rates)
            sentences.append(
                MonitoringMessage.MONITORING_BIAS_CORRECTED_RATES.render(
                    sensitivity=sensitivity, specificity=specificity
                )
            )
        findings.append(Finding("verification_bias", " ".join(sentences)))
    return tuple(findings)


def _format_calibration_slope(metrics: PerformanceMetrics) -> str:
    return format_coefficient_estimate(metrics.calibration.slope if metrics.calibration else None)


def build_performance_table(monitoring: MonitoringResult) -> ReportTable:
    """Build the table of observed performance next to validated performance."""
    observed = monitoring.observed
    validated = monitoring.validated
    terminology = get_outcome_terminology(monitoring.model)
    comparisons = {
        terminology.missed_heading: (
            observed.false_negative_rate,
            validated.false_negative_rate,
            monitoring.is_sensitivity_withheld,
        ),
        "False positives": (observed.false_positive_rate, validated.false_positive_rate, False),
        "Sensitivity": (observed.sensitivity, validated.sensitivity, monitoring.is_sensitivity_withheld),
        "Specificity": (observed.specificity, validated.specificity, False),
        "Accuracy": (observed.accuracy, validated.accuracy, monitoring.is_sensitivity_withheld),
    }
    rows: list[tuple[str, ...]] = [
        (
            name,
            WITHHELD if is_withheld else format_proportion_estimate(observed_estimate),
            _format_fraction(observed_estimate),
            format_proportion_estimate(validated_estimate),
        )
        for name, (observed_estimate, validated_estimate, is_withheld) in comparisons.items()
        if validated_estimate
    ]
    if monitoring.model.form.healthy_index is not None:
        rows.append(
            ("Calibration slope", _format_calibration_slope(observed), "", _format_calibration_slope(validated))
        )
    note = "With 95% intervals."
    if monitoring.model.banding:
        note += " " + MonitoringMessage.MONITORING_CUTOFF_NOTE.render()
    return ReportTable("Here and in validation", note, ("Figure", "In this clinic", "Cases", "Validated"), rows)


def build_band_table(monitoring: MonitoringResult) -> ReportTable:
    """Build the table of each band's confirmation rate and disease rate."""
    rows = [
        (
            capitalize_first_letter(band.display_name or "scored"),
            f"{_format_fraction(group.confirmation_rate)} ({group.confirmation_rate.value:.0%})",
            _format_fraction(group.disease_rate),
            format_proportion_estimate(group.disease_rate),
        )
        for band, group in monitoring.band_statistics.items()
    ]
    note = MonitoringMessage.MONITORING_CONFIRMATION_NOTE.render()
    header = ("Band", "Confirmed", f"Proved {get_outcome_terminology(monitoring.model).disease}", "As a share")
    column_count = 2 if monitoring.model.form.healthy_index is None else len(header)
    return ReportTable("Confirmed in each band", note, header[:column_count], [row[:column_count] for row in rows])


def build_cytologist_table(monitoring: MonitoringResult) -> ReportTable:
    """Build the table that compares model and cytologist on confirmed cases with a prediction and a category."""
    terminology = get_outcome_terminology(monitoring.model)
    band_descriptions = {
        Band.HIGH: "high; suspicious or malignant",
        Band.INDETERMINATE: "neither",
        Band.LOW: "low; benign",
    }
    rows: list[tuple[str, ...]] = []
    if monitoring.cytologist_comparison:
        for has_disease, case_noun in ((True, terminology.disease_cases), (False, terminology.healthy_cases)):
            for band, description in band_descriptions.items():
                cells = [f"{capitalize_first_letter(case_noun)} called {description}"]
                for rate in monitoring.cytologist_comparison[has_disease, band]:
                    cells += [format_proportion_estimate(rate), _format_fraction(rate)]
                rows.append(tuple(cells))
    note = "Confirmed cases with a result and a category. “Neither” includes atypical and inadequate aspirates."
    return ReportTable(
        "Model and cytologist on the same cases", note, ("", "Model", "Cases", "Cytologist", "Cases"), rows
    )


def build_category_table(monitoring: MonitoringResult) -> ReportTable:
    """Build the table of predictions and outcomes by cytology category."""
    rows = [
        (
            capitalize_first_letter(category),
            *(f"{group.band_counts[band]:,}" for band in RISK_BANDS),
            _format_fraction(group.confirmation_rate),
            format_proportion_estimate(group.disease_rate),
            f"{group.misclassified_count:,}",
        )
        for category, group in monitoring.category_statistics.items()
    ]
    band_titles = (capitalize_first_letter(band.display_name) for band in RISK_BANDS)
    header = (
        "Cytology",
        *band_titles,
        "Confirmed",
        f"Proved {get_outcome_terminology(monitoring.model).disease}",
        "Model wrong",
    )
    return ReportTable(
        "By cytology category", "A model often does worst where the cytologist was unsure.", header, rows
    )


def format_drift_note(monitoring: MonitoringResult) -> str:
    """Return the caption of the drift chart: what it shows, its date range, and since when drift has been flagged."""
    dates = [format_date(to_iso_date(point.timestamp)) for point in monitoring.drift]
    last_stable_index = max(
        (index for index, point in enumerate(monitoring.drift) if not point.shift.has_shifted), default=-1
    )
    date_range = " to ".join(dict.fromkeys(dates[:1] + dates[-1:]))
    note = MonitoringMessage.DRIFT_CHART_NOTE.render(
        window_size=WINDOW_CASE_COUNT,
        date_range=date_range,
        field_label=monitoring.drift[-1].shift.most_shifted_field.label,
    )
    if last_stable_index + 1 < len(dates):
        note += " " + MonitoringMessage.DRIFT_FLAGGED_SINCE.render(date=dates[last_stable_index + 1])
    return note
