"""Unpenalised logistic regression, and Firth's regression for data without a finite maximum likelihood estimate."""

from dataclasses import dataclass

import numpy as np

from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.concurrency.job_context import JobContext
from needlepoint.validation.intervals import Z_95, Estimate, Statistic

MAX_NEWTON_STEPS = 60
MAX_FIRTH_STEPS = 500
MAX_PROFILE_STEPS = 100


def compute_logit(risk: FloatArray) -> FloatArray:
    """Return the log odds of `risk`, which is first clipped away from 0 and 1."""
    clipped = np.clip(risk, 1e-12, 1 - 1e-12)
    return np.log(clipped / (1 - clipped))


def _compute_sigmoid(scores: FloatArray) -> FloatArray:
    return 0.5 + 0.5 * np.tanh(scores / 2)


@dataclass(frozen=True)
class LogitFit:
    """A maximum likelihood fit, with `weights` (n_weights,) and their `covariance` (n_weights, n_weights)."""

    weights: FloatArray
    covariance: FloatArray
    gradients: FloatArray  # (n_cases, n_weights): each case's contribution to the score function.

    def estimate_wald(self, weight_index: int) -> Estimate:
        """Return the weight at `weight_index` with its Wald interval."""
        value = float(self.weights[weight_index])
        half_width = Z_95 * float(np.sqrt(self.covariance[weight_index, weight_index]))
        return Estimate(value, value - half_width, value + half_width)

    def estimate_robust(self, weight_index: int, patient_indices: IntArray | None) -> Estimate:
        """Return the weight at `weight_index` with its sandwich interval, clustered by patient."""
        return Statistic(float(self.weights[weight_index]), self.gradients @ self.covariance[weight_index]).to_estimate(
            patient_indices
        )


def fit_unpenalised_logistic(
    design: FloatArray, outcomes: BoolArray, offset: FloatArray | float = 0.0
) -> LogitFit | None:
    """Fit `outcomes` (n_cases,) on `design` (n_cases, n_weights) by Newton's method with a limited step size.

    Returns None if the likelihood has no finite maximum, as when the columns separate the classes.
    """
    weights = np.zeros(design.shape[1])
    for _ in range(MAX_NEWTON_STEPS):
        risk = _compute_sigmoid(design @ weights + offset)
        information = (design.T * (risk * (1 - risk))) @ design
        if np.linalg.cond(information) > 1e12:
            return None
        step = np.linalg.solve(information, design.T @ (outcomes - risk))
        weights += step / max(1.0, np.abs(step).max() / 2)
        if np.abs(step).max() < 1e-7:
            # Under complete separation, the gradient rounds to zero before the information matrix is ill-conditioned.
            is_separated = np.linalg.eigvalsh(information)[0] < 1e-9
            return (
                None
                if is_separated
                else LogitFit(weights, np.linalg.inv(information), design * (outcomes - risk)[:, None])
            )
    return None


class FirthRegression:
    """Penalised logistic regression (Firth 1993), with the profile intervals of Heinze and Schemper (2002).

    `design` (n_cases, n_weights) must have full rank, and its columns should have similar scales.
    """

    def __init__(self, design: FloatArray, outcomes: BoolArray, job_context: JobContext) -> None:
        self._design = design
        self._outcomes = outcomes
        self._job_context = job_context
        self.weights, self._max_log_likelihood, _, augmented_information = self._maximize_likelihood(
            np.zeros(design.shape[1]), None
        )
        self._covariance = np.linalg.inv(augmented_information)

    def _evaluate_likelihood(self, weights: FloatArray) -> tuple[float, FloatArray, FloatArray]:
        """Return the penalised log likelihood, its gradient, and the information matrix of Firth's augmented data."""
        design = self._design
        scores = self._design @ weights
        risk = _compute_sigmoid(scores)
        variance = np.exp(-np.abs(scores) - 2 * np.logaddexp(0, -np.abs(scores)))
        information = (design.T * variance) @ design
        sign, log_determinant = np.linalg.slogdet(information)
        if sign <= 0:
            return -np.inf, weights, information
        leverage = variance * np.einsum("ij,ij->i", design @ np.linalg.inv(information), design)
        log_likelihood = float(self._outcomes @ scores - np.logaddexp(0, scores).sum() + log_determinant / 2)
        gradient = design.T @ (self._outcomes - risk + leverage * (0.5 - risk))
        return log_likelihood, gradient, (design.T * (variance * (1 + leverage))) @ design

    def _maximize_likelihood(
        self, weights: FloatArray, fixed_index: int | None
    ) -> tuple[FloatArray, float, FloatArray, FloatArray]:
        """Maximise the penalised likelihood from `weights`, holding the weight at `fixed_index` constant.

        Returns the optimal weights followed by the result of `_evaluate_likelihood` at them.
        """
        is_free = np.arange(len(weights)) != fixed_index
        log_likelihood, gradient, augmented_information = self._evaluate_likelihood(weights)
        for _ in range(MAX_FIRTH_STEPS if np.isfinite(log_likelihood) else 0):
            self._job_context.raise_if_cancelled()
            step = np.zeros(len(weights))
            step[is_free] = np.linalg.solve(augmented_information[np.ix_(is_free, is_free)], gradient[is_free])
            if gradient @ step < (1e-12 if fixed_index is None else 1e-7):
                break
            while (trial := self._evaluate_likelihood(weights + step))[0] < log_likelihood and np.abs(
                step
            ).max() > 1e-12:
                step /= 2
            weights, (log_likelihood, gradient, augmented_information) = weights + step, trial
        return weights, log_likelihood, gradient, augmented_information

    def _find_profile_limit(self, weight_index: int, direction: int) -> float:
        """Return the lower (`direction` -1) or upper (1) profile limit of one weight, or infinity if none is found.

        It takes bracketed Newton steps on the square root of the profile deviance.
        """
        search_direction = direction * self._covariance[weight_index] / self._covariance[weight_index, weight_index]
        inner_distance = 0.0
        outer_distance = np.inf
        inner_weights = self.weights
        distance = Z_95 * float(np.sqrt(self._covariance[weight_index, weight_index])) / 2
        for _ in range(MAX_PROFILE_STEPS):
            weights, log_likelihood, gradient, _ = self._maximize_likelihood(
                inner_weights + search_direction * (distance - inner_distance), weight_index
            )
            root_deviance = np.sqrt(2 * max(self._max_log_likelihood - log_likelihood, 1e-12))
            if abs(root_deviance - Z_95) < 1e-4 or (root_deviance > Z_95 and distance - inner_distance < 1e-6):
                return float(weights[weight_index])
            if root_deviance < Z_95 and outer_distance - distance < 0.05 * outer_distance:
                # The outer end of the bracket may have been evaluated at a lower local maximum.
                outer_distance = np.inf
            slope = -direction * gradient[weight_index] / root_deviance
            newton_distance = (
                distance + (Z_95 - root_deviance) / slope if slope > 0 and np.isfinite(root_deviance) else np.inf
            )
            if root_deviance < Z_95:
                inner_distance = distance
                inner_weights = weights
            else:
                outer_distance = distance
            newton_distance = min(newton_distance, 2 * distance)
            distance = (
                newton_distance
                if inner_distance < newton_distance < outer_distance
                else (inner_distance + outer_distance) / 2
            )
        return direction * np.inf

    def estimate_profile(self, weight_index: int) -> Estimate:
        """Return the weight at `weight_index` with its profile likelihood interval."""
        return Estimate(
            float(self.weights[weight_index]),
            self._find_profile_limit(weight_index, -1),
            self._find_profile_limit(weight_index, 1),
        )
