"""Tests of cut-off selection, and that the reported band counts are unbiased."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from needlepoint.messages.training import TrainingMessage
from needlepoint.presentation.models.terminology import format_risk
from needlepoint.validation.bands import (
    BandRule,
    RiskPredictions,
    assign_bands_by_cutoffs,
    build_default_rule,
    build_rule_with_clamped_cutoff,
    fit_banding,
)
from tests.message_checks import raises_code


def build_risk_predictions(risk):
    """Build two-class predictions with the disease probabilities `risk`, and no range or flags."""
    all_false = np.zeros(len(risk), bool)
    return RiskPredictions(np.c_[1 - risk, risk], risk, risk, risk, all_false, all_false)


def simulate_cases(seed, case_count=400):
    """Return `(risks, labels, healthy_index, folds)` for perfectly calibrated cases."""
    rng = np.random.default_rng(seed)
    risk = rng.beta(0.6, 1.2, case_count)
    return build_risk_predictions(risk), (rng.random(case_count) < risk).astype(int), 0, np.arange(case_count) % 10


def test_default_low_cutoff_decreases_with_prevalence():
    assert (build_default_rule(0.4).low, build_default_rule(0.05).low) == pytest.approx((0.05, 0.01))


def test_target_sensitivity_holds_on_new_cases_and_miss_rate_is_unbiased():
    reported_miss_rates = []
    actual_miss_rates = []
    for seed in range(150):
        banding = fit_banding(BandRule(0.9, 0.9, 0.9), *simulate_cases(seed))
        risks, labels, *_ = simulate_cases(1000 + seed, 4000)
        reported_miss_rates.append(banding.band_counts.missed.value)
        actual_miss_rates.append(np.mean(risks.probability[labels == 1] < banding.low))
    assert 0.085 < np.mean(actual_miss_rates) <= 0.102
    assert np.mean(reported_miss_rates) == pytest.approx(np.mean(actual_miss_rates), abs=0.005)


def test_band_counts_use_out_of_fold_cutoffs():
    risk = np.array([0.02, 0.6, 0.7, 0.8, 0.005])
    is_diseased = np.array([True, True, True, True, False])
    banding = fit_banding(
        build_default_rule(0.5), build_risk_predictions(risk), is_diseased.astype(int), 0, np.arange(5)
    )
    assert banding.low == 0.002
    assert banding.band_counts.disease == (1, 3, 0, 0)


@given(st.floats(0, 1), st.integers(0, 999), st.integers(0, 999))
def test_displayed_risk_is_in_same_band_as_exact_risk(risk, first_permille, second_permille):
    low, high = sorted((first_permille / 1000, second_permille / 1000))
    banding = fit_banding(BandRule(low, high), *simulate_cases(0, 20))
    text = format_risk(risk, banding)
    displayed_risk = {"under 1%": 0.0001, "over 99%": 0.9999}.get(text) or round(float(text[:-1]) / 100, 3)
    assert text not in ("0%", "0.0%", "100%", "100.0%")
    # A risk just below a cut-off is never displayed as the cut-off itself.
    displayed_band, exact_band = assign_bands_by_cutoffs(np.array([displayed_risk, risk]), banding.low, banding.high)
    assert displayed_band == exact_band


def test_changing_high_cutoff_preserves_low_cutoff_and_miss_rate():
    cases = simulate_cases(3)
    original_banding = fit_banding(BandRule(0.9, 0.9, 0.9), *cases)
    updated_banding = fit_banding(build_rule_with_clamped_cutoff(original_banding, 1, 0.7), *cases)
    assert (updated_banding.low, updated_banding.high, updated_banding.band_counts.missed) == (
        original_banding.low,
        0.7,
        original_banding.band_counts.missed,
    )


def test_crossed_cutoffs_are_clamped_or_rejected():
    banding = fit_banding(BandRule(0.1, 0.6), *simulate_cases(0))
    assert build_rule_with_clamped_cutoff(banding, 0, 0.8) == BandRule(0.6, 0.6)
    assert build_rule_with_clamped_cutoff(banding, 1, 0.0) == BandRule(0.1, 0.1)
    with raises_code(TrainingMessage.CUTOFFS_OUT_OF_RANGE):
        BandRule(0.7, 0.6)


def test_low_cutoff_limits_miss_rate_of_rare_disease_class():
    risk = np.r_[np.full(100, 0.001), np.full(400, 0.99), np.linspace(0.02, 0.9, 15)]
    labels = np.repeat([0, 1, 2], [100, 400, 15])
    banding = fit_banding(build_default_rule(0.8), build_risk_predictions(risk), labels, 0, np.arange(515) % 10)
    assert banding.low == 0.006
    miss_rates = banding.band_counts.missed_by_class.values()
    assert [(miss_rate.hits, miss_rate.total) for miss_rate in miss_rates] == [(0, 400), (1, 15)]


@pytest.mark.parametrize(("disease_count", "expected_low"), [(48, 0.025), (49, 0.05)])
def test_low_cutoff_is_halved_for_few_disease_cases(disease_count, expected_low):
    labels = np.repeat([0, 1], [60, disease_count])
    risks = build_risk_predictions(np.where(labels, 0.99, 0.01))
    assert fit_banding(build_default_rule(0.4), risks, labels, 0, np.arange(len(labels)) % 10).low == expected_low
