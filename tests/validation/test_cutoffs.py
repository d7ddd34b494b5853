"""Tests of the metrics at each cut-off, the fitness-for-use verdict and the calibration checks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs
from sklearn.metrics import class_likelihood_ratios, precision_score, recall_score
from statsmodels.stats.proportion import confint_proportions_2indep

from needlepoint.datasets.quality_checks import compute_riley_sample_size
from needlepoint.messages.formatting import format_number
from needlepoint.messages.results import ResultMessage, VerdictMessage
from needlepoint.models.library import ModelLibrary
from needlepoint.prediction.single_case import predict_case, summarize_prediction
from needlepoint.presentation.models.model_statements import describe_similar_risk_outcomes
from needlepoint.presentation.models.sample_size import (
    compute_nagelkerke_r_squared,
    compute_required_sample_size,
    format_sample_size_advice,
)
from needlepoint.presentation.models.terminology import format_risk
from needlepoint.presentation.models.verdict import FitForUse, evaluate_fitness_for_use
from needlepoint.validation.bands import Band, Banding, build_default_rule, compute_band_counts
from needlepoint.validation.cutoffs import compute_cutoff_metrics, estimate_proportion_ratio, get_cutoff_rates
from needlepoint.validation.intervals import estimate_proportion_from_counts
from needlepoint.validation.risk_agreement import compute_risk_agreement, compute_risk_groups
from tests.message_checks import contains_message


def build_bands_and_labels(disease_counts, healthy_counts):
    """Return `(bands, labels)` with the given counts of low, indeterminate, high and no-result cases."""
    bands = np.repeat(np.tile(range(4), 2), [*disease_counts, *healthy_counts])
    return bands, (np.arange(len(bands)) < sum(disease_counts)).astype(int)


def build_banding(disease_counts, healthy_counts, low=0.05, high=0.9):
    return Banding(
        build_default_rule(0.4),
        low,
        high,
        compute_band_counts(*build_bands_and_labels(disease_counts, healthy_counts), 0),
    )


def test_cutoff_metrics_match_scikit_learn():
    bands, labels = build_bands_and_labels((4, 20, 70, 6), (150, 30, 9, 11))
    counts = compute_band_counts(bands, labels, 0)
    for rates, is_positive in zip(get_cutoff_rates(counts), (bands != Band.LOW, bands == Band.HIGH), strict=True):
        proportions = [
            score(labels, is_positive, pos_label=positive_label)
            for score in (recall_score, precision_score)
            for positive_label in (1, 0)
        ]
        expected = [*proportions, *class_likelihood_ratios(labels, is_positive)]
        assert [estimate.value for estimate in compute_cutoff_metrics(rates).values()] == pytest.approx(expected)
    assert get_cutoff_rates(structs.replace(counts, rates=None)) == get_cutoff_rates(counts)


@pytest.mark.parametrize("counts", [(70, 100, 9, 200), (4, 100, 150, 200), (30, 60, 25, 70)])
def test_ratio_interval_approximates_score_interval(counts):
    ratio = estimate_proportion_ratio(
        estimate_proportion_from_counts(*counts[:2]), estimate_proportion_from_counts(*counts[2:])
    )
    expected = confint_proportions_2indep(*counts, method="score", compare="ratio", correction=False)
    assert (ratio.low, ratio.high) == pytest.approx(expected, rel=0.03)


@given(st.integers(0, 30), st.integers(0, 30))
def test_ratio_interval_contains_estimate_with_zero_counts(numerator_count, denominator_count):
    ratio = estimate_proportion_ratio(
        estimate_proportion_from_counts(numerator_count, 30), estimate_proportion_from_counts(denominator_count, 30)
    )
    if numerator_count == denominator_count == 0:
        assert ratio is None
    else:
        assert ratio.low <= ratio.value <= ratio.high
        assert ratio.low < ratio.high


@pytest.mark.parametrize(
    ("disease_counts", "healthy_counts", "low", "rules_out", "rules_in", "advice_code"),
    [
        ((1, 30, 180, 0), (280, 70, 1, 0), 0.05, True, True, VerdictMessage.ADVISE_EXTERNAL_VALIDATION),
        ((1, 210, 0, 0), (200, 150, 0, 0), 0.05, True, False, VerdictMessage.ADVISE_BETTER_FIELDS),
        ((0, 5, 20, 0), (30, 10, 0, 0), 0.05, False, True, VerdictMessage.ADVISE_MORE_CASES_FOR_USE),
        ((0, 211, 0, 0), (3, 340, 0, 0), 0.05, False, False, VerdictMessage.ADVISE_BETTER_FIELDS),
        ((40, 10, 160, 0), (340, 10, 1, 0), 0.6, False, True, VerdictMessage.ADVISE_LOWER_LOW_CUTOFF),
        ((1, 30, 180, 0), (280, 70, 1, 0), 0.0, False, True, VerdictMessage.ADVISE_BETTER_FIELDS),
        ((0, 16900, 400, 0), (300, 17300, 20, 0), 0.05, False, False, VerdictMessage.ADVISE_BETTER_FIELDS),
        ((0, 0, 0, 211), (0, 0, 0, 350), 0.05, False, False, VerdictMessage.ADVISE_BETTER_FIELDS),
    ],
)
def test_verdict_and_advice_depend_on_band_counts(
    wdbc_model, disease_counts, healthy_counts, low, rules_out, rules_in, advice_code
):
    verdict = evaluate_fitness_for_use(wdbc_model, build_banding(disease_counts, healthy_counts, low))
    assert (verdict.rules_out, verdict.rules_in) == (rules_out, rules_in)
    assert contains_message(verdict.advice, advice_code)


@pytest.mark.parametrize(
    ("rules_out", "rules_in", "expected_summary"),
    [(True, True, "Rule out and in"), (True, False, "Rule out"), (False, True, "Rule in"), (False, False, "Neither")],
)
def test_use_summary_lists_supported_uses(rules_out, rules_in, expected_summary):
    assert FitForUse(rules_out, rules_in, title="", reasons=(), advice="").use_summary == expected_summary


def test_high_miss_rate_in_rare_class_prevents_rule_out(mixed_training_result):
    bands = np.repeat([0, 2, 0, 2], [900, 900, 4, 16])
    counts = compute_band_counts(bands, np.repeat([0, 1, 2], [900, 900, 20]), 0)
    model = structs.replace(
        mixed_training_result.model, form=structs.replace(mixed_training_result.model.form, healthy_index=0)
    )
    assert counts.missed.high < 0.02
    assert not evaluate_fitness_for_use(model, Banding(build_default_rule(0.5), 0.05, 0.9, counts)).rules_out


def test_required_sample_size_uses_cross_validated_r_squared(wdbc_model):
    held_out = ModelLibrary().load_held_out_predictions(wdbc_model)
    true_class_probabilities = held_out.risks["consensus"].probabilities[np.arange(569), held_out.labels]
    null_log_likelihood = 212 * np.log(212 / 569) + 357 * np.log(357 / 569)
    nagelkerke = (1 - np.exp(2 * (null_log_likelihood - np.log(true_class_probabilities).sum()) / 569)) / (
        1 - np.exp(2 * null_log_likelihood / 569)
    )
    assert compute_nagelkerke_r_squared(wdbc_model) == pytest.approx(nagelkerke)
    min_case_count = compute_required_sample_size(wdbc_model).min_case_count
    assert min_case_count == compute_riley_sample_size(30, 212 / 569, nagelkerke)
    assert min_case_count < 569

    def format_advice(counts):
        return format_sample_size_advice(
            structs.replace(wdbc_model, provenance=structs.replace(wdbc_model.provenance, class_counts=counts))
        )

    assert contains_message(
        format_advice((240, 140)), VerdictMessage.ADVISE_MORE_CASES_OR_FEWER_PREDICTORS, case_count=380
    )
    assert contains_message(format_advice((60, 40)), VerdictMessage.ADVISE_MORE_CASES_FOR_STABILITY, case_count=100)


@pytest.mark.parametrize(
    ("risk", "low", "expected_text"),
    [
        (0.062, 0.05, "6%"),
        (0.004, 0.05, "under 1%"),
        (0.047, 0.05, "4.7%"),
        (0.04996, 0.05, "4.9%"),
        (0.044, 0.042, "4.4%"),
        (0.006, 0.004, "0.6%"),
        (0.897, 0.05, "89.7%"),
        (0.9, 0.05, "90%"),
        (0.998, 0.05, "over 99%"),
    ],
)
def test_risk_is_rounded_to_whole_percent_unless_that_crosses_cutoff(risk, low, expected_text):
    assert format_risk(risk, build_banding((1, 1, 1, 0), (1, 1, 1, 0), low)) == expected_text


def test_risk_groups_subdivide_bands_and_match_held_out_outcomes(wdbc_model):
    held_out = ModelLibrary().load_held_out_predictions(wdbc_model)
    risks = held_out.risks["consensus"]
    assert describe_similar_risk_outcomes(wdbc_model, 0.06) != describe_similar_risk_outcomes(wdbc_model, 0.86)
    for group in wdbc_model.risk_groups:
        is_in_group = (risks.probability >= group.low) & (risks.probability < group.high) & ~risks.is_rejected
        assert (group.observed.hits, group.observed.total) == (
            held_out.is_diseased[is_in_group].sum(),
            is_in_group.sum(),
        )
        assert not any(group.low < cutoff < group.high for cutoff in wdbc_model.cutoffs)


def test_risk_groups_with_few_patients_are_omitted():
    risk = np.r_[np.linspace(0.001, 0.04, 60), 0.3, 0.5, np.full(40, 0.95)]
    groups = compute_risk_groups(risk, risk > 0.4, np.r_[0:62, np.arange(40) // 10 + 62], (0.05, 0.9))
    assert sum(group.observed.total for group in groups) == 60


def test_case_withheld_from_low_band_reports_band_outcomes(wdbc_model, wdbc_dataset):
    is_size_field = [
        any(word in field.name for word in ("radius", "perimeter", "area")) for field in wdbc_model.form.fields
    ]
    halved_rows = (row * np.where(is_size_field, 0.5, 1) for row in wdbc_dataset.values[wdbc_dataset.labels == 1])
    predictions = (predict_case(wdbc_model, list(map(format_number, row)), range(30)) for row in halved_rows)
    withheld_prediction = next(
        prediction
        for prediction in predictions
        if prediction.result.probability < 0.05 and prediction.band is Band.INDETERMINATE
    )
    prevalence_text, outcomes_text = summarize_prediction(withheld_prediction).context
    assert "37%" in prevalence_text
    assert contains_message(outcomes_text, ResultMessage.BAND_OUTCOME_SUMMARY)


@pytest.mark.parametrize(
    ("shift", "slope", "min_flagged", "max_flagged"), [(0, 1, 0, 2), (1, 1, 38, 40), (0, 0.45, 38, 40)]
)
def test_miscalibration_is_detected_with_few_false_positives(shift, slope, min_flagged, max_flagged):
    rng = np.random.default_rng(0)
    flagged_count = 0
    for _ in range(40):
        log_odds = rng.normal(-1, 2, 500)
        agreement = compute_risk_agreement(
            1 / (1 + np.exp(-log_odds)), rng.logistic(size=500) < shift + slope * log_odds, None
        )
        flagged_count += agreement.is_mean_risk_miscalibrated or agreement.is_slope_miscalibrated
    assert min_flagged <= flagged_count <= max_flagged
