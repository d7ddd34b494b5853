"""The performance of a model at each cut-off, and its suitability for ruling disease out or in."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from needlepoint.validation.bands import Band, BandCounts, CutoffRates, compute_cutoff_rates
from needlepoint.validation.intervals import Estimate, compute_wilson_interval

# Each criterion applies to the conservative end of a 95% interval.
MAX_RULE_OUT_MISS_RATE = 0.1
MAX_RULE_OUT_LIKELIHOOD_RATIO = 0.2
MIN_RULE_IN_PPV = 0.8
MIN_RULE_IN_LIKELIHOOD_RATIO = 5.0
# The low band must contain this fraction of healthy cases, and the high band of disease cases.
MIN_YIELD_FRACTION = 0.1
SAMPLE_SIZE_FACTORS = np.geomspace(1.2, 5, 30)  # Multiples of the current case count that can be recommended.


def compute_complement(proportion: Estimate) -> Estimate:
    """Return the estimate of 1 - `proportion`."""
    hits = None if proportion.total is None or proportion.hits is None else proportion.total - proportion.hits
    return Estimate(1 - proportion.value, 1 - proportion.high, 1 - proportion.low, hits, proportion.total)


def estimate_proportion_ratio(numerator: Estimate, denominator: Estimate) -> Estimate | None:
    """Estimate the ratio of two independent proportions by MOVER-R (Donner and Zou 2012).

    Either proportion can be zero. Returns None if both are.
    """

    def compute_lower_limit(dividend: Estimate, divisor: Estimate) -> float:
        product = dividend.value * divisor.value
        dividend_term = dividend.low * (2 * dividend.value - dividend.low)
        root = math.sqrt(max(0.0, product**2 - dividend_term * divisor.high * (2 * divisor.value - divisor.high)))
        return dividend_term / (product + root) if dividend_term else 0.0

    if not numerator.value and not denominator.value:
        return None
    inverse_lower_limit = compute_lower_limit(denominator, numerator)
    value = numerator.value / denominator.value if denominator.value else math.inf
    return Estimate(
        value, compute_lower_limit(numerator, denominator), 1 / inverse_lower_limit if inverse_lower_limit else math.inf
    )


def compute_likelihood_ratios(rates: CutoffRates) -> tuple[Estimate | None, Estimate | None]:
    """Return the positive and the negative likelihood ratio, each None if it is undefined."""
    if rates.sensitivity is None or rates.specificity is None:
        return None, None
    return (
        estimate_proportion_ratio(rates.sensitivity, compute_complement(rates.specificity)),
        estimate_proportion_ratio(compute_complement(rates.sensitivity), rates.specificity),
    )


def get_cutoff_rates(band_counts: BandCounts) -> tuple[CutoffRates, CutoffRates]:
    """Return the rates at the low cut-off (every band but low is positive) and at the high one (only high is)."""
    if band_counts.rates:
        return band_counts.rates
    # Release 0.1 stored only the counts.
    bands = np.repeat(np.tile(np.arange(len(band_counts.disease)), 2), band_counts.disease + band_counts.healthy)
    return compute_cutoff_rates(bands, np.arange(len(bands)) < sum(band_counts.disease), None)


def compute_cutoff_metrics(rates: CutoffRates) -> dict[str, Estimate | None]:
    """Return the four rates and two likelihood ratios of one cut-off, under their keys in the API and CLI."""
    positive_ratio, negative_ratio = compute_likelihood_ratios(rates)
    return structs.asdict(rates) | {"lr_positive": positive_ratio, "lr_negative": negative_ratio}


def find_worst_miss_rate(band_counts: BandCounts) -> tuple[int | None, Estimate | None]:
    """Return the index and miss rate of the disease class whose miss rate has the highest upper limit.

    Without per-class rates, return None and the overall miss rate.
    """
    if not band_counts.missed_by_class:
        return None, band_counts.missed
    return max(band_counts.missed_by_class.items(), key=lambda class_and_rate: class_and_rate[1].high)


def _project_proportion(proportion: Estimate | None, sample_size_factor: float) -> Estimate | None:
    """Return `proportion` with the Wilson interval that it would have with `sample_size_factor` times the cases."""
    if proportion is None or sample_size_factor == 1:
        return proportion
    return Estimate(
        proportion.value, *compute_wilson_interval(proportion.value, sample_size_factor * (proportion.total or 1))
    )


def _project_rates(rates: CutoffRates, sample_size_factor: float) -> CutoffRates:
    """Apply `_project_proportion` to each of `rates`."""
    return CutoffRates(*(_project_proportion(proportion, sample_size_factor) for proportion in structs.astuple(rates)))


def evaluate_band_yields(band_counts: BandCounts) -> tuple[bool, bool]:
    """Return whether enough healthy cases were classified as low, and whether enough disease cases were high."""
    is_low_band_useful = band_counts.healthy[Band.LOW] >= MIN_YIELD_FRACTION * sum(band_counts.healthy)
    is_high_band_useful = band_counts.disease[Band.HIGH] >= MIN_YIELD_FRACTION * sum(band_counts.disease)
    return is_low_band_useful, is_high_band_useful


def _meets_rule_out_criteria(band_counts: BandCounts, sample_size_factor: float) -> bool:
    """Return True if the low cut-off would meet the rule-out criteria with `sample_size_factor` times the cases."""
    miss_rate = _project_proportion(find_worst_miss_rate(band_counts)[1], sample_size_factor)
    negative_ratio = compute_likelihood_ratios(_project_rates(get_cutoff_rates(band_counts)[0], sample_size_factor))[1]
    return bool(
        miss_rate
        and negative_ratio
        and miss_rate.high <= MAX_RULE_OUT_MISS_RATE
        and negative_ratio.high <= MAX_RULE_OUT_LIKELIHOOD_RATIO
    )


def _meets_rule_in_criteria(band_counts: BandCounts, sample_size_factor: float) -> bool:
    """Return True if the high cut-off would meet the rule-in criteria with `sample_size_factor` times the cases."""
    rates = _project_rates(get_cutoff_rates(band_counts)[1], sample_size_factor)
    positive_ratio = compute_likelihood_ratios(rates)[0]
    return bool(
        rates.ppv
        and positive_ratio
        and rates.ppv.low >= MIN_RULE_IN_PPV
        and positive_ratio.low >= MIN_RULE_IN_LIKELIHOOD_RATIO
    )


@dataclass(frozen=True)
class UseSuitability:
    """Whether a model meets the criteria for one use: rule-out or rule-in.

    If not, `sample_size_factor` is the multiple of the case count that would meet them at the current rates, or None if
    none of `SAMPLE_SIZE_FACTORS` would.
    """

    is_suitable: bool
    sample_size_factor: float | None = None


def evaluate_suitability(band_counts: BandCounts) -> tuple[UseSuitability, UseSuitability]:
    """Return the suitability for rule-out and for rule-in."""

    def evaluate_use(meets_criteria: Callable[[BandCounts, float], bool], has_sufficient_yield: bool) -> UseSuitability:
        if not has_sufficient_yield:
            return UseSuitability(False)
        if meets_criteria(band_counts, 1):
            return UseSuitability(True)
        sufficient_factors = (factor for factor in SAMPLE_SIZE_FACTORS.tolist() if meets_criteria(band_counts, factor))
        return UseSuitability(False, next(sufficient_factors, None))

    rule_out, rule_in = map(
        evaluate_use, (_meets_rule_out_criteria, _meets_rule_in_criteria), evaluate_band_yields(band_counts)
    )
    return rule_out, rule_in
