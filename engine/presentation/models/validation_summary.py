"""Describes a validation on new cases in sentences and tables, starting with observed and expected counts."""

from needlepoint.messages.formatting import capitalize_first_letter
from needlepoint.messages.results import ResultMessage
from needlepoint.models.external_validations import ExternalValidation
from needlepoint.models.model import Model
from needlepoint.presentation.models import report_tables
from needlepoint.presentation.models.model_statements import FAILURE_DESCRIPTIONS, summarize_performance
from needlepoint.presentation.models.report_tables import ReportTable
from needlepoint.presentation.models.terminology import (
    format_coefficient_estimate,
    format_ratio_estimate,
    format_score_estimate,
    get_outcome_terminology,
)
from needlepoint.table_io.dates import format_date
from needlepoint.validation.risk_agreement import RiskAgreement


def _format_expected_count(agreement: RiskAgreement) -> str:
    return f"{agreement.expected:,.{0 if agreement.expected >= 10 else 1}f}"


def describe_miscalibration(agreement: RiskAgreement) -> str:
    """Describe the calibration faults in `agreement` and their remedy, or return an empty string if there are none."""
    faults = []
    slope = agreement.calibration.slope
    if agreement.is_mean_risk_miscalibrated:
        direction = "low" if agreement.observed > agreement.expected else "high"
        if agreement.is_ratio_miscalibrated:
            fault = ResultMessage.CALIBRATION_RATIO_FAULT.render(
                direction=direction, observed_count=agreement.observed, expected_text=_format_expected_count(agreement)
            )
        else:
            intercept_text = format_coefficient_estimate(agreement.calibration.intercept)
            fault = ResultMessage.CALIBRATION_INTERCEPT_FAULT.render(direction=direction, intercept_text=intercept_text)
        faults.append(fault)
    if agreement.is_slope_miscalibrated and slope:
        direction = "extreme" if slope.value < 1 else "moderate"
        faults.append(ResultMessage.CALIBRATION_SLOPE_FAULT.render(direction=direction, slope=slope.value))
    if not faults:
        return ""
    sentences = [ResultMessage.RISKS_MISCALIBRATED.render(faults=", and ".join(faults))]
    if agreement.is_mean_risk_miscalibrated and not agreement.is_ratio_miscalibrated:
        sentences.append(ResultMessage.ONLY_INTERCEPT_SHOWS_MISCALIBRATION.render())
    if agreement.is_only_underconfident:
        sentences.append(ResultMessage.RECALIBRATION_WOULD_SHARPEN_RISKS.render())
    else:
        sentences.append(ResultMessage.RECALIBRATE_BEFORE_USE.render())
    return " ".join(sentences)


def describe_observed_and_expected(model: Model, validation: ExternalValidation) -> tuple[str, ...]:
    """Return a headline of observed and expected counts, then a line of calibration statistics.

    The result is empty if the model has no healthy class.
    """
    agreement = validation.agreement
    if agreement is None:
        return ()
    calibration = agreement.calibration
    return (
        ResultMessage.OBSERVED_AND_EXPECTED_COUNTS.render(
            case_count=agreement.case_count,
            expected_text=_format_expected_count(agreement),
            disease_cases=get_outcome_terminology(model).disease_cases,
            verb="was" if agreement.observed == 1 else "were",
            observed_count=agreement.observed,
        ),
        f"Observed / expected {format_ratio_estimate(agreement.ratio)}, ideally 1. "
        f"Calibration slope {format_coefficient_estimate(calibration.slope)}, ideally 1; "
        f"intercept {format_coefficient_estimate(calibration.intercept)}, ideally 0.",
    )


def summarize_validation(model: Model, validation: ExternalValidation) -> tuple[str, ...]:
    """Return sentences on observed and expected counts, calibration and band counts, in that order."""
    metrics = validation.metrics[model.method]
    band_sentences = (
        ()
        if validation.is_inherited and validation.agreement
        else summarize_performance(model, metrics, validation.band_counts)
    )
    return *describe_observed_and_expected(model, validation), *band_sentences


def describe_outcome_mapping(validation: ExternalValidation) -> str:
    """Name the outcome column and the disease label of `validation`, and state whether it is inherited."""
    disease_clause = f", with “{validation.positive}” as the disease" if validation.positive else ""
    inherited_note = f" {ResultMessage.VALIDATION_METRICS_INHERITED.render()}" if validation.is_inherited else ""
    return f"Outcome: {validation.outcome}{disease_clause}.{inherited_note}"


def build_validation_tables(model: Model, validation: ExternalValidation) -> tuple[ReportTable, ...]:
    """Return the tables of metrics at the model's cut-offs, then those of cut-off-independent metrics."""
    metrics = validation.metrics[model.method]
    cutoff_tables = []
    if model.banding and validation.band_counts:
        band_counts_by_dataset = {"these cases": validation.band_counts, "cross-validation": model.banding.band_counts}
        cutoff_tables = [report_tables.build_cutoffs_table(model.banding, band_counts_by_dataset)]
    multiclass_tables = (
        [report_tables.build_class_metrics_table(model, metrics), report_tables.build_confusion_table(model, metrics)]
        if len(metrics.per_class) > 1
        else []
    )
    return (
        *cutoff_tables,
        report_tables.build_metric_comparison_table(model.metrics[model.method], metrics),
        *multiclass_tables,
    )


def describe_validation_result(validation: ExternalValidation) -> str:
    """Return the result of `validation` as a short phrase for a table cell."""
    if not validation.is_conclusive:
        return "No validation: training cases" if validation.overlaps_training_data else "Too few cases to tell"
    if validation.failure_codes:
        return capitalize_first_letter(FAILURE_DESCRIPTIONS[validation.failure_codes[0]]) + (
            " (inherited)" if validation.is_inherited else ""
        )
    codes = {finding.code for finding in validation.findings}
    minor_findings = {"miscalibrated": "Its risks were too moderate", "shifted": "It held, though fields had shifted"}
    return next((text for code, text in minor_findings.items() if code in codes), "No fault found")


def build_validation_history_table(model: Model) -> ReportTable:
    """Return a table with one row for each validation of `model`."""

    def build_row(validation: ExternalValidation) -> tuple[str, ...]:
        agreement = validation.agreement
        miss_rate = validation.band_counts.missed if validation.band_counts else None
        return (
            validation.source,
            format_date(validation.date),
            f"{validation.cases:,}",
            f"{agreement.observed:,} / {_format_expected_count(agreement)}" if agreement else "–",
            format_score_estimate(validation.metrics[model.adapt_to_validation(validation).method].auc),
            f"{miss_rate.hits:,} of {miss_rate.total:,}" if miss_rate else "–",
            describe_validation_result(validation),
        )

    header = ("Validated on", "Date", "Cases", "Observed / expected", "AUC", "Missed", "Result")
    note = "On cases from another time or place, at the model's own cut-offs."
    return ReportTable("Validations", note, header, [build_row(validation) for validation in model.all_validations])
