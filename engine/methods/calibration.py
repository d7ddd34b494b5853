"""Fitting of a `LogitPool` to held-out scores.

With one member this is Platt scaling (Platt 1999); with several it is stacking (Wolpert 1992). Unlike those, the
weights are non-negative and have a Gaussian prior, and small classes get less target smoothing than Platt's.
"""

import numpy as np

from needlepoint.array_types import FloatArray, IntArray
from needlepoint.methods.probabilities import LogitPool, compute_log_softmax, convert_scores_to_logits

INTERCEPT_PRECISION = 0.3
MIN_PSEUDOCOUNT = 0.5
FULL_PSEUDOCOUNT_CASES = 250
MAX_NEWTON_STEPS = 30


def compute_log_loss(log_probabilities: FloatArray, labels: IntArray) -> float:
    """Return the mean log loss of `log_probabilities` (n_classes, n_cases) against `labels` (n_cases,)."""
    return -float(log_probabilities[labels, np.arange(len(labels))].mean())


def fit_calibration(scores: FloatArray, labels: IntArray, prior_precision: float) -> LogitPool:
    """Fit one slope, and an intercept per class, to `scores` (n_cases, n_scores).

    The slope has a Gaussian prior with mean 1 and precision `prior_precision`.
    """
    return fit_logit_pool(convert_scores_to_logits(scores)[None], labels, np.ones(1), np.array([[prior_precision]]))


def fit_logit_pool(
    logits: FloatArray, labels: IntArray, prior_mean: FloatArray, prior_precision: FloatArray
) -> LogitPool:
    """Fit the maximum a posteriori non-negative weights and the intercepts under a Gaussian prior.

    `logits` has shape (n_members, n_classes, n_cases), `prior_mean` (n_members,) and `prior_precision` (n_members,
    n_members). While any weight is negative, the most negative is fixed at zero and the others are refitted.
    """
    member_count, class_count, _ = logits.shape
    targets = _build_smoothed_targets(labels, class_count)
    weights, intercepts = _fit_map_parameters(logits, targets, prior_mean, prior_precision)
    is_free = np.ones(member_count, dtype=bool)
    while weights.min() < 0:
        is_free[weights.argmin()] = False
        weights = np.zeros(member_count)
        free_precision = prior_precision[np.ix_(is_free, is_free)]
        # The prior mean of the free weights, conditional on the others being zero.
        conditional_mean = np.linalg.solve(free_precision, (prior_precision @ prior_mean)[is_free])
        weights[is_free], intercepts = _fit_map_parameters(logits[is_free], targets, conditional_mean, free_precision)
    return LogitPool(weights, intercepts)


def _build_smoothed_targets(labels: IntArray, class_count: int) -> FloatArray:
    """Return Platt's smoothed targets, shape (n_classes, n_cases).

    Platt adds one misclassified pseudo-case per class, which limits the confidence that a run of correct predictions
    can produce. A class with fewer than `FULL_PSEUDOCOUNT_CASES` cases gets a fractional pseudocount, because a whole
    one would make a model of a small dataset underconfident.
    """
    class_sizes = np.bincount(labels)[labels]
    pseudocounts = np.clip(class_sizes / FULL_PSEUDOCOUNT_CASES, MIN_PSEUDOCOUNT, 1.0)
    smoothing = pseudocounts / (class_sizes + 2 * pseudocounts)
    return np.where(labels == np.arange(class_count)[:, None], 1.0 - smoothing, smoothing / (class_count - 1))


def _fit_map_parameters(
    logits: FloatArray, targets: FloatArray, prior_mean: FloatArray, prior_precision: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the maximum a posteriori weights (n_members,) and intercepts (n_classes,), by damped Newton steps."""
    member_count, class_count, case_count = logits.shape
    flat_logits = logits.reshape(member_count, class_count * case_count)
    observed_moments = np.concatenate([flat_logits @ targets.ravel(), targets.sum(axis=1)])
    joint_prior_mean = np.concatenate([prior_mean, np.zeros(class_count)])
    joint_prior_precision = INTERCEPT_PRECISION * np.eye(member_count + class_count)
    joint_prior_precision[:member_count, :member_count] = prior_precision

    def evaluate_objective(parameters: FloatArray) -> tuple[float, FloatArray]:
        """Return the negative log posterior and the log probabilities (n_classes, n_cases)."""
        log_probabilities = compute_log_softmax(
            (parameters[:member_count] @ flat_logits).reshape(class_count, case_count) + parameters[member_count:, None]
        )
        return float(
            0.5 * (parameters - joint_prior_mean) @ joint_prior_precision @ (parameters - joint_prior_mean)
            - np.vdot(targets, log_probabilities)
        ), log_probabilities

    parameters = joint_prior_mean
    objective, log_probabilities = evaluate_objective(parameters)
    for _ in range(MAX_NEWTON_STEPS):
        moments, hessian = _compute_moments(logits, np.exp(log_probabilities))
        gradient = moments - observed_moments + joint_prior_precision @ (parameters - joint_prior_mean)
        step = np.linalg.solve(hessian + joint_prior_precision, gradient)
        if gradient @ step < 1e-2:
            parameters = parameters - step
            break
        trial_objective, log_probabilities = evaluate_objective(parameters - step)
        while trial_objective > objective:
            step /= 2
            trial_objective, log_probabilities = evaluate_objective(parameters - step)
        parameters = parameters - step
        objective = trial_objective
    return parameters[:member_count], parameters[member_count:]


def _compute_moments(logits: FloatArray, probabilities: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean and covariance of the logits and class indicators under `probabilities`, summed over cases.

    The shapes are (n,) and (n, n), where n = n_members + n_classes.
    """
    member_count, class_count, case_count = logits.shape
    weighted_logits = logits * probabilities
    means = np.concatenate([weighted_logits.sum(axis=1), probabilities])
    second_moments = np.zeros((member_count + class_count, member_count + class_count))
    flat_shape = (member_count, class_count * case_count)
    second_moments[:member_count, :member_count] = weighted_logits.reshape(flat_shape) @ logits.reshape(flat_shape).T
    second_moments[:member_count, member_count:] = weighted_logits.sum(axis=2)
    second_moments[member_count:, :member_count] = second_moments[:member_count, member_count:].T
    mean_sums = means.sum(axis=1)
    np.fill_diagonal(second_moments[member_count:, member_count:], mean_sums[member_count:])
    return mean_sums, second_moments - means @ means.T
