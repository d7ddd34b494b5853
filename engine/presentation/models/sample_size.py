"""Checks a model's sample size against Riley's criteria, using the model's cross-validated R²."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from needlepoint.datasets.quality_checks import build_sample_size_finding, compute_riley_sample_size
from needlepoint.findings import Finding
from needlepoint.messages.results import ResultMessage, VerdictMessage
from needlepoint.models.model import Model

SAMPLE_SIZE_FINDING_CODES = ("few_cases", "enough_cases")
MIN_R_SQUARED = 0.01  # Below this value the minimum sample size diverges and is meaningless.


def compute_nagelkerke_r_squared(model: Model) -> float:
    """Compute Nagelkerke's R² from the held-out log loss, so that it needs no correction for optimism."""
    class_proportions = np.array(model.provenance.class_counts) / model.provenance.case_count
    entropy = -float(class_proportions @ np.log(class_proportions))
    return float(np.expm1(-2 * (entropy - model.metrics[model.method].log_loss.value)) / np.expm1(-2 * entropy))


@dataclass(frozen=True)
class SampleSizeRequirement:
    """Riley's minimum sample size for the rarest class against the rest."""

    parameter_count: int  # Includes every candidate parameter, selected or not.
    r_squared: float
    min_case_count: int | None  # None if `r_squared` is below MIN_R_SQUARED.
    max_parameter_count: int  # The most parameters that the sample supports, capped at `parameter_count`.


def compute_required_sample_size(model: Model) -> SampleSizeRequirement:
    """Compute the sample size requirement of `model`. The result is not meaningful for a recalibrated model."""
    provenance = model.provenance
    model_r_squared = min(compute_nagelkerke_r_squared(model), 0.99)
    fields = (field for field in model.form.fields if field.name not in provenance.settings.drop_field)
    parameter_count = sum(max(1, len(field.levels) - 1) for field in fields)
    prevalence = min(provenance.class_counts) / provenance.case_count
    if model_r_squared < MIN_R_SQUARED:
        return SampleSizeRequirement(parameter_count, model_r_squared, None, 0)
    max_parameter_count = sum(
        compute_riley_sample_size(count, prevalence, model_r_squared) <= provenance.case_count
        for count in range(1, parameter_count + 1)
    )
    return SampleSizeRequirement(
        parameter_count,
        model_r_squared,
        compute_riley_sample_size(parameter_count, prevalence, model_r_squared),
        max_parameter_count,
    )


def format_sample_size_advice(model: Model) -> str:
    """Return advice if the sample is below the minimum size, and otherwise an empty string.

    Fewer predictors are suggested only if that would satisfy the minimum.
    """
    requirement = compute_required_sample_size(model)
    if model.parent or requirement.min_case_count is None or requirement.min_case_count <= model.provenance.case_count:
        return ""
    if requirement.max_parameter_count:
        return VerdictMessage.ADVISE_MORE_CASES_OR_FEWER_PREDICTORS.render(
            min_case_count=requirement.min_case_count,
            case_count=model.provenance.case_count,
            max_predictor_count=requirement.max_parameter_count,
        )
    return VerdictMessage.ADVISE_MORE_CASES_FOR_STABILITY.render(
        min_case_count=requirement.min_case_count, case_count=model.provenance.case_count
    )


def update_sample_size_findings(findings: Iterable[Finding], model: Model) -> tuple[Finding, ...]:
    """Return `findings` with the pre-training sample size finding recomputed from the trained `model`.

    The finding is removed if no minimum can be computed.
    """
    min_case_count = compute_required_sample_size(model).min_case_count
    updated_findings = []
    for finding in findings:
        if finding.code not in SAMPLE_SIZE_FINDING_CODES:
            updated_findings.append(finding)
        elif min_case_count is not None:
            updated_findings.append(build_sample_size_finding(min_case_count <= model.provenance.case_count))
    return tuple(updated_findings)


def describe_sample_size(model: Model) -> str:
    """Return the sample size paragraph of the model report."""
    requirement = compute_required_sample_size(model)
    case_count = model.provenance.case_count
    if model.parent:
        return ResultMessage.SAMPLE_SIZE_OF_RECALIBRATION.render(
            training_case_count=model.training_provenance.case_count, case_count=case_count
        )
    if requirement.min_case_count is None:
        return ResultMessage.SAMPLE_SIZE_MINIMUM_UNDEFINED.render(case_count=case_count)
    requirement_text = ResultMessage.SAMPLE_SIZE_MINIMUM.render(
        case_count=case_count,
        parameter_count=requirement.parameter_count,
        r_squared=requirement.r_squared,
        min_case_count=requirement.min_case_count,
    )
    is_met = case_count >= requirement.min_case_count
    conclusion = ResultMessage.SAMPLE_SIZE_MINIMUM_MET if is_met else ResultMessage.SAMPLE_SIZE_MINIMUM_NOT_MET
    return f"{requirement_text} {conclusion.render()}"
