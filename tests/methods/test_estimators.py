"""Tests of the linear methods, boosting, calibration and the training settings."""

import numpy as np
import pytest
from sklearn.datasets import load_wine, make_circles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT
from needlepoint.messages.training import TrainingMessage
from needlepoint.methods.boosting import BoostedTrees
from needlepoint.methods.calibration import fit_calibration, fit_logit_pool
from needlepoint.methods.discriminant import fit_discriminant
from needlepoint.methods.logistic import fit_ridge_logistic
from needlepoint.methods.probabilities import compute_log_softmax, convert_scores_to_logits
from needlepoint.methods.settings import SETTING_RANGES, Settings
from tests.message_checks import raises_code


def predict_probabilities(predictor, columns):
    return np.exp(compute_log_softmax(convert_scores_to_logits(predictor.compute_scores(columns)))).T


@pytest.mark.parametrize("class_count", [2, 3])
def test_logistic_regression_matches_scikit_learn(class_count):
    columns, labels = load_wine(return_X_y=True)
    columns = scale(columns)
    labels = np.minimum(labels, class_count - 1)
    targets = np.eye(class_count)[labels].T[1 if class_count == 2 else 0 :]
    reference = LogisticRegression(C=0.5, tol=1e-9, max_iter=1000).fit(columns, labels)
    predictor = fit_ridge_logistic(columns, targets, 2.0, DEFAULT_JOB_CONTEXT)
    np.testing.assert_allclose(predict_probabilities(predictor, columns), reference.predict_proba(columns), atol=2e-3)


@pytest.mark.parametrize("class_count", [2, 3])
def test_discriminant_matches_scikit_learn(class_count):
    columns, labels = load_wine(return_X_y=True)
    columns = scale(columns)
    labels = np.minimum(labels, class_count - 1)
    reference = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=13 / (178 + 13)).fit(columns, labels)
    predictor = fit_discriminant(columns, labels, class_count, DEFAULT_JOB_CONTEXT)
    np.testing.assert_allclose(predict_probabilities(predictor, columns), reference.predict_proba(columns), atol=1e-8)


@pytest.mark.parametrize("case_count", [600, 4000])
def test_boosting_test_accuracy_matches_inner_fold_accuracy_on_circles(fit_method, case_count):
    columns, labels = make_circles(2 * case_count, noise=0.15, factor=0.5, random_state=0)
    result = fit_method(BoostedTrees(), columns[:case_count], labels[:case_count])
    inner_accuracy = ((result.held_out_scores[:, 0] > 0) == labels[:case_count]).mean()
    predicted_labels = result.predictor.compute_scores(columns[case_count:])[:, 0] > 0
    assert (predicted_labels == labels[case_count:]).mean() == pytest.approx(inner_accuracy, abs=0.03)
    assert inner_accuracy > 0.92


def test_calibration_recovers_known_slope_and_intercept():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 3, (20_000, 1))
    labels = (rng.logistic(size=20_000) < 0.4 * scores[:, 0] - 1).astype(int)
    pool = fit_calibration(scores, labels, prior_precision=1.0)
    assert (pool.weights[0], np.diff(pool.intercepts)[0]) == pytest.approx((0.4, -1), abs=0.04)


def test_calibration_maps_anticorrelated_scores_to_prevalence():
    labels = np.arange(300) % 3 // 2
    scores = 1.0 - 2.0 * labels[:, None]
    calibrated_probabilities = np.exp(fit_calibration(scores, labels, prior_precision=1.0).calibrate_scores(scores))
    np.testing.assert_allclose(calibrated_probabilities[1], 1 / 3, atol=0.01)


def test_calibration_bounds_probability_on_small_separable_sample():
    labels = np.arange(20) % 2
    scores = 20.0 * labels[:, None] - 10
    calibration = fit_calibration(scores, labels, prior_precision=0.01)
    assert np.exp(calibration.calibrate_scores(scores)).max() == pytest.approx(10.5 / 11, abs=0.005)


def test_logit_pool_weights_only_informative_member():
    rng = np.random.default_rng(0)
    informative_scores, noise_scores = rng.normal(0, 2, (2, 3000, 1))
    labels = (rng.logistic(size=3000) < informative_scores[:, 0]).astype(int)
    member_logits = np.array([convert_scores_to_logits(noise_scores), convert_scores_to_logits(informative_scores)])
    pool = fit_logit_pool(member_logits, labels, np.full(2, 0.5), np.eye(2))
    np.testing.assert_allclose(pool.weights, [0, 1], atol=0.08)


@pytest.mark.parametrize("name", SETTING_RANGES)
def test_settings_reject_values_outside_range(name):
    minimum, maximum = SETTING_RANGES[name]
    for valid_value, invalid_value in ((minimum, minimum - 1), (maximum, maximum + 1)):
        assert getattr(Settings(**{name: valid_value}), name) == valid_value
        with raises_code(TrainingMessage.SETTING_OUT_OF_RANGE, minimum=minimum, maximum=maximum):
            Settings(**{name: invalid_value})


def test_settings_reject_unknown_method_and_aoa_variant():
    with raises_code(TrainingMessage.UNKNOWN_TRAINING_METHOD, method_key="nonesuch"):
        Settings(methods=("nonesuch",))
    with raises_code(TrainingMessage.UNKNOWN_AOA_VARIANT, variant="nonesuch"):
        Settings(aoa="nonesuch")
