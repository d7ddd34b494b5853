"""Tests of metrics, intervals and curves against scikit-learn, SciPy, statsmodels and R's pROC."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

from needlepoint.validation import curves
from needlepoint.validation.intervals import (
    Z_95,
    compute_auc_statistic,
    compute_mean_statistic,
    estimate_proportion,
    estimate_proportion_from_counts,
)
from needlepoint.validation.metrics import (
    PredictionStatistics,
    compute_metrics,
    compute_predictive_values,
    predict_class_index,
)


def simulate_predictions(class_count, case_count=300, seed=0):
    """Return `(probabilities, labels)` of a simulated classifier that is better than chance."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(class_count, size=case_count)
    odds = np.exp(rng.normal(size=(case_count, class_count)) + 1.5 * np.eye(class_count)[labels])
    return odds / odds.sum(axis=1, keepdims=True), labels


@given(st.integers(1, 5000), st.floats(0, 1))
def test_wilson_interval_matches_statsmodels(total, proportion):
    success_count = round(total * proportion)
    estimate = estimate_proportion_from_counts(success_count, total)
    assert (estimate.low, estimate.high) == pytest.approx(
        proportion_confint(success_count, total, method="wilson"), abs=1e-9
    )
    assert estimate.high > estimate.low


def test_binary_metrics_match_scikit_learn():
    probabilities, labels = simulate_predictions(2)
    actual_metrics = compute_metrics(PredictionStatistics(probabilities, labels))
    predicted_labels = probabilities.argmax(axis=1)
    disease_metrics = actual_metrics.per_class[0]
    pairs = [
        (actual_metrics.accuracy, metrics.accuracy_score(labels, predicted_labels)),
        (actual_metrics.error, metrics.zero_one_loss(labels, predicted_labels)),
        (actual_metrics.auc, metrics.roc_auc_score(labels, probabilities[:, 1])),
        (actual_metrics.brier, metrics.brier_score_loss(labels, probabilities[:, 1])),
        (actual_metrics.log_loss, metrics.log_loss(labels, probabilities)),
        (disease_metrics.sensitivity, metrics.recall_score(labels, predicted_labels)),
        (disease_metrics.specificity, metrics.recall_score(labels, predicted_labels, pos_label=0)),
        (disease_metrics.ppv, metrics.precision_score(labels, predicted_labels)),
        (disease_metrics.npv, metrics.precision_score(labels, predicted_labels, pos_label=0)),
        (disease_metrics.f_measure, metrics.f1_score(labels, predicted_labels)),
    ]
    for estimate, reference in pairs:
        assert estimate.value == pytest.approx(reference)
        assert estimate.low < reference < estimate.high
    assert np.array_equal(actual_metrics.confusion, metrics.confusion_matrix(labels, predicted_labels))


def test_multiclass_metrics_match_scikit_learn():
    probabilities, labels = simulate_predictions(4)
    actual_metrics = compute_metrics(PredictionStatistics(probabilities, labels))
    assert actual_metrics.auc.value == pytest.approx(metrics.roc_auc_score(labels, probabilities, multi_class="ovr"))
    assert actual_metrics.brier.value == pytest.approx(metrics.brier_score_loss(labels, probabilities))
    expected = metrics.f1_score(labels, probabilities.argmax(axis=1), average=None)
    assert [class_metrics.f_measure.value for class_metrics in actual_metrics.per_class] == pytest.approx(expected)


def test_auc_intervals_match_proc():
    # Expected values are from pROC 1.18.0 on the same tied scores: ci.auc(a) and roc.test(a, b)$conf.int.
    case_numbers = np.arange(1, 81)
    is_diseased = (case_numbers * 7) % 10 < 4
    first_auc = compute_auc_statistic((case_numbers * 37) % 11 + 5.0 * is_diseased, is_diseased)
    second_auc = compute_auc_statistic((case_numbers * 13) % 31 + 9.0 * is_diseased, is_diseased)
    single_estimate = first_auc.to_estimate(None)
    difference_estimate = (first_auc - second_auc).to_estimate(None)
    assert (single_estimate.low, single_estimate.value, single_estimate.high) == pytest.approx(
        (0.781093585, 0.8590494792, 0.9370053733)
    )
    assert (difference_estimate.low, difference_estimate.high) == pytest.approx((-0.0600233139, 0.1915337306))


def test_paired_difference_interval_matches_scipy():
    first_probabilities, labels = simulate_predictions(2)
    second_probabilities, _ = simulate_predictions(2, seed=1)
    losses = [
        -np.log(probabilities[np.arange(len(labels)), labels])
        for probabilities in (first_probabilities, second_probabilities)
    ]
    difference = compute_metrics(
        PredictionStatistics(first_probabilities, labels), baseline=PredictionStatistics(second_probabilities, labels)
    ).versus_baseline.log_loss
    expected = stats.norm.interval(0.95, np.mean(losses[0] - losses[1]), stats.sem(losses[0] - losses[1]))
    assert (difference.low, difference.high) == pytest.approx(expected)


def test_patient_clustered_interval_matches_statsmodels():
    rng = np.random.default_rng(2)
    patients = rng.integers(40, size=240)
    scores = rng.normal(size=40)[patients] + rng.normal(size=240) / 3
    fit = sm.OLS(scores, np.ones(240)).fit(cov_type="cluster", cov_kwds={"groups": patients, "use_correction": False})
    estimate = compute_mean_statistic(scores).to_estimate(patients)
    assert (estimate.high - estimate.value) / Z_95 == pytest.approx(fit.bse[0] * np.sqrt(240 / 239))


@pytest.mark.parametrize("success_count", [20, 17])
def test_duplicated_patient_rows_do_not_narrow_interval(success_count):
    patients = np.repeat(np.arange(20), 6)
    estimate = estimate_proportion(patients < success_count, np.ones(120, bool), patients)
    assert (estimate.low, estimate.high) == pytest.approx(proportion_confint(success_count, 20, method="wilson"))


def test_perfect_separation_keeps_wide_intervals():
    labels = np.repeat([0, 1], 10)
    actual_metrics = compute_metrics(PredictionStatistics(np.eye(2)[labels] * 0.8 + 0.1, labels))
    assert actual_metrics.auc.value == 1
    assert max(actual_metrics.auc.low, actual_metrics.per_class[0].sensitivity.low) < 0.75
    assert actual_metrics.per_class[0].curves.calibration.slope is None


def test_calibration_slope_and_intercept_match_statsmodels():
    probabilities, labels = simulate_predictions(2)
    logit = np.log(probabilities[:, 1] / probabilities[:, 0])
    family = sm.families.Binomial()
    calibration = curves.compute_calibration_curve(probabilities[:, 1], labels == 1)
    models = sm.GLM(labels, sm.add_constant(logit), family), sm.GLM(labels, np.ones(300), family, offset=logit)
    for estimate, model in zip((calibration.slope, calibration.intercept), models, strict=True):
        fit = model.fit(cov_type="HC0")
        assert (estimate.value, estimate.low, estimate.high) == pytest.approx((fit.params[-1], *fit.conf_int()[-1]))
    assert sum(observed_rate.total for observed_rate in calibration.observed) == 300
    assert min(observed_rate.total for observed_rate in calibration.observed) >= curves.MIN_BIN_CASES


def test_roc_precision_and_net_benefit_curves_match_definitions():
    probabilities, labels = simulate_predictions(2, 3000)
    scores = probabilities[:, 1]
    is_diseased = labels == 1
    actual_curves = curves.compute_performance_curves(scores, is_diseased, None)
    assert np.trapezoid(actual_curves.sensitivity, curves.FALSE_POSITIVE_RATE_GRID) == pytest.approx(
        metrics.roc_auc_score(is_diseased, scores), abs=0.002
    )
    assert np.trapezoid(actual_curves.precision, curves.RECALL_GRID) == pytest.approx(
        metrics.average_precision_score(is_diseased, scores), abs=0.005
    )
    for threshold, benefit in zip(curves.THRESHOLD_GRID, actual_curves.net_benefit, strict=True):
        is_positive = scores >= threshold
        expected = np.mean(is_positive & is_diseased) - np.mean(is_positive & ~is_diseased) * threshold / (
            1 - threshold
        )
        assert benefit == pytest.approx(expected, abs=1e-4)


def test_predictive_values_account_for_prevalence():
    # Of 1,000 cases: 90 true positives, 10 false negatives, 180 false positives and 720 true negatives.
    assert compute_predictive_values(0.9, 0.8, 0.1) == pytest.approx((90 / 270, 720 / 730))


def test_tied_probabilities_predict_disease_class():
    assert predict_class_index(np.array([[0.5, 0.5]])).tolist() == [1]


def test_random_labels_are_not_better_than_chance():
    probabilities, labels = simulate_predictions(2)
    _, random_labels = simulate_predictions(2, seed=3)
    assert compute_metrics(PredictionStatistics(probabilities, labels)).is_better_than_chance
    assert not compute_metrics(PredictionStatistics(probabilities, random_labels)).is_better_than_chance
