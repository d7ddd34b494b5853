"""Assesses whether a model is fit for rule-out and rule-in, with reasons and advice."""

import math
from dataclasses import dataclass

from needlepoint.messages.formatting import round_to_significant_digits
from needlepoint.messages.results import VerdictMessage
from needlepoint.models.external_validations import MIN_CONCLUSIVE_CLASS_CASES, ExternalValidation
from needlepoint.models.model import Model
from needlepoint.presentation.models.model_statements import (
    describe_failed_validation,
    find_highest_miss_rate,
    summarize_cross_validation,
)
from needlepoint.presentation.models.sample_size import format_sample_size_advice
from needlepoint.presentation.models.terminology import (
    format_score_estimate,
    format_whole_percent,
    get_outcome_terminology,
    quote_class_name,
)
from needlepoint.validation.bands import Band, BandCounts, Banding, build_default_rule
from needlepoint.validation.cutoffs import (
    MAX_RULE_OUT_MISS_RATE,
    MIN_RULE_IN_PPV,
    SAMPLE_SIZE_FACTORS,
    UseSuitability,
    evaluate_band_yields,
    evaluate_suitability,
    get_cutoff_rates,
)

# Keyed by (rules_out, rules_in).
VERDICT_TITLES = {
    (True, True): VerdictMessage.FIT_FOR_RULE_OUT_AND_RULE_IN,
    (True, False): VerdictMessage.FIT_FOR_RULE_OUT_ONLY,
    (False, True): VerdictMessage.FIT_FOR_RULE_IN_ONLY,
    (False, False): VerdictMessage.UNFIT_FOR_RULE_OUT_OR_RULE_IN,
}


@dataclass(frozen=True)
class FitForUse:
    """A model's verdict, worded identically in the window, the reports and the API.

    The field names are JSON keys of the command line.
    """

    rules_out: bool
    rules_in: bool
    title: str
    reasons: tuple[str, ...]
    advice: str

    @property
    def use_summary(self) -> str:
        """The supported uses, abbreviated for a table cell."""
        directions = [
            direction for direction, is_supported in (("out", self.rules_out), ("in", self.rules_in)) if is_supported
        ]
        return f"Rule {' and '.join(directions)}" if directions else "Neither"

    @property
    def lines(self) -> tuple[str, ...]:
        """The title, the reasons and the advice, as sentences."""
        advice = self.advice[0].lower() + self.advice[1:]
        return f"{self.title}.", *self.reasons, VerdictMessage.VERDICT_ADVICE.render(advice=advice)


def _format_band_counts(message: VerdictMessage, model: Model, band_counts: BandCounts, band: Band) -> str:
    """Format `message` with the numbers of disease and healthy cases in `band` and in all bands."""
    terminology = get_outcome_terminology(model)
    return message.render(
        disease_count=band_counts.disease[band],
        disease_total=sum(band_counts.disease),
        disease_cases=terminology.disease_cases,
        healthy_count=band_counts.healthy[band],
        healthy_total=sum(band_counts.healthy),
        healthy_cases=terminology.healthy_cases,
    )


def _explain_rule_out(model: Model, band_counts: BandCounts, evidence: UseSuitability) -> str:
    """Return the low band's counts and, if `evidence` does not support rule-out, the reason."""
    if band_counts.healthy[Band.LOW] + band_counts.disease[Band.LOW] == 0:
        return VerdictMessage.RULE_OUT_NO_LOW_CASES.render()
    counts_text = _format_band_counts(VerdictMessage.RULE_OUT_COUNTS, model, band_counts, Band.LOW)
    disease_cases, miss_rate = find_highest_miss_rate(model, band_counts)
    if evidence.is_suitable or miss_rate is None:
        return counts_text
    if miss_rate.high > MAX_RULE_OUT_MISS_RATE:
        reason = VerdictMessage.RULE_OUT_MISS_RATE_TOO_HIGH.render(
            max_miss_rate=miss_rate.high, disease_cases=disease_cases
        )
    elif not evaluate_band_yields(band_counts)[0]:
        reason = VerdictMessage.BAND_YIELD_TOO_LOW.render()
    else:
        reason = VerdictMessage.RULE_OUT_EVIDENCE_INSUFFICIENT.render()
    return f"{counts_text} {reason}"


def _explain_rule_in(model: Model, band_counts: BandCounts, evidence: UseSuitability) -> str:
    """Return the high band's counts and, if `evidence` does not support rule-in, the reason."""
    ppv = get_cutoff_rates(band_counts)[1].ppv
    if ppv is None:
        return VerdictMessage.RULE_IN_NO_HIGH_CASES.render()
    counts_text = _format_band_counts(VerdictMessage.RULE_IN_COUNTS, model, band_counts, Band.HIGH)
    if evidence.is_suitable:
        return counts_text
    if ppv.low < MIN_RULE_IN_PPV:
        disease_name = quote_class_name(model, get_outcome_terminology(model).disease)
        reason = VerdictMessage.RULE_IN_PPV_TOO_LOW.render(
            min_ppv_text=format_whole_percent(ppv.low), disease_name=disease_name
        )
    elif not evaluate_band_yields(band_counts)[1]:
        reason = VerdictMessage.BAND_YIELD_TOO_LOW.render()
    else:
        reason = VerdictMessage.RULE_IN_EVIDENCE_INSUFFICIENT.render()
    return f"{counts_text} {reason}"


def _suggest_next_step(model: Model) -> str:
    """Return advice on sample size, validation or monitoring, for a model whose cut-offs need no change."""
    if model.last_conclusive_validation is None:
        return format_sample_size_advice(model) or VerdictMessage.ADVISE_EXTERNAL_VALIDATION.render()
    return format_sample_size_advice(model) or VerdictMessage.ADVISE_RECORDING_DIAGNOSES.render()


def _choose_advice(model: Model, banding: Banding, rule_out: UseSuitability, rule_in: UseSuitability) -> str:
    """Return the action that would most improve the verdict, given the evidence for `rule_out` and `rule_in`."""
    if rule_out.is_suitable and rule_in.is_suitable:
        return _suggest_next_step(model)
    default_band_rule = build_default_rule(model.prevalence or 0)
    if not rule_out.is_suitable and not rule_out.sample_size_factor and banding.low > default_band_rule.low:
        return VerdictMessage.ADVISE_LOWER_LOW_CUTOFF.render()
    if (
        not rule_in.is_suitable
        and not rule_in.sample_size_factor
        and banding.high < default_band_rule.high
        and banding.band_counts.healthy[Band.HIGH]
    ):
        return VerdictMessage.ADVISE_HIGHER_HIGH_CUTOFF.render()
    for evidence, direction in ((rule_out, "out"), (rule_in, "in")):
        if evidence.sample_size_factor:
            case_count = round_to_significant_digits(
                math.ceil(evidence.sample_size_factor * model.provenance.case_count), 2
            )
            return VerdictMessage.ADVISE_MORE_CASES_FOR_USE.render(case_count=case_count, direction=direction)
    return format_sample_size_advice(model) or VerdictMessage.ADVISE_BETTER_FIELDS.render(
        growth_factor=SAMPLE_SIZE_FACTORS[-1]
    )


def _choose_advice_after_failure(validation: ExternalValidation) -> str:
    """Return advice to recalibrate if that can correct the failure of `validation`, and otherwise to retrain."""
    is_miscalibrated = validation.failure_codes[0] == "miscalibrated"
    if not is_miscalibrated or validation.shift.has_shifted or validation.overlaps_training_data:
        return VerdictMessage.ADVISE_RETRAINING.render()
    agreement = validation.agreement
    if (
        agreement is not None
        and min(agreement.observed, agreement.case_count - agreement.observed) >= MIN_CONCLUSIVE_CLASS_CASES
    ):
        return VerdictMessage.ADVISE_RECALIBRATION.render()
    return VerdictMessage.ADVISE_MORE_CASES_FOR_RECALIBRATION.render()


def evaluate_fitness_for_use(model: Model, banding: Banding | None = None) -> FitForUse:
    """Return the verdict on `model` at the cut-offs of `banding`, which defaults to `model.banding`."""
    metrics = model.metrics[model.method]
    banding = banding or model.banding
    if not metrics.is_better_than_chance:
        title = VerdictMessage.UNFIT_AT_CHANCE_LEVEL.render()
        reason = VerdictMessage.HELD_OUT_AUC_AT_CHANCE_LEVEL.render(auc_text=format_score_estimate(metrics.auc))
        return FitForUse(False, False, title, (reason,), VerdictMessage.ADVISE_BETTER_FIELDS_OR_MORE_CASES.render())
    if failed_validation := model.failed_validation:
        title = VerdictMessage.UNFIT_AFTER_FAILED_VALIDATION.render()
        return FitForUse(
            False, False, title, (describe_failed_validation(model),), _choose_advice_after_failure(failed_validation)
        )
    if banding is None:
        title = VerdictMessage.VERDICT_WITHOUT_HEALTHY_CLASS.render()
        return FitForUse(False, False, title, summarize_cross_validation(model), _suggest_next_step(model))
    rule_out, rule_in = evaluate_suitability(banding.band_counts)
    rule_out_reason = _explain_rule_out(model, banding.band_counts, rule_out)
    if not banding.low:
        # The band counts come from per-fold cut-offs, which can be above 0 even though the final cut-off is 0.
        rule_out = UseSuitability(False)
        rule_out_reason = VerdictMessage.RULE_OUT_CUTOFF_IS_ZERO.render()
    title = VERDICT_TITLES[rule_out.is_suitable, rule_in.is_suitable].render()
    reasons = rule_out_reason, _explain_rule_in(model, banding.band_counts, rule_in)
    return FitForUse(
        rule_out.is_suitable, rule_in.is_suitable, title, reasons, _choose_advice(model, banding, rule_out, rule_in)
    )
