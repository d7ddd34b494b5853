"""The objective that AOA minimises: an SVM's inner cross-validated log loss, with a weak prior."""

from dataclasses import dataclass

import numpy as np

from needlepoint.array_types import BoolArray, FloatArray
from needlepoint.methods.calibration import compute_log_loss, fit_calibration
from needlepoint.methods.predictors import KernelSvm
from needlepoint.methods.svm.solver import NystromBasis, SquaredHingeSolver
from needlepoint.methods.training_task import TrainingTask

# Rows: log2 C, and log2 gamma relative to the mean squared distance.
SEARCH_BOUNDS = np.array([[-4.0, 9.0], [-7.0, 3.0]])
PRIOR_PRECISION = 2.0
# PRIOR_COST applies per squared doubling from the prior values.
PRIOR_LOG_C = 0.0
PRIOR_LOG_GAMMA = -2.0
PRIOR_COST = 0.1
ENSEMBLE_SIZE = 6  # The number of best candidates that are averaged.
MAX_CACHED_FEATURE_ROWS = 35_000
LOGITS_PER_MARGIN = 3.0  # Approximately the slope that calibration fits, so that its initial value is close.


@dataclass(frozen=True)
class SvmCandidate:
    """A point of the integer lattice to which positions are rounded, so that most evaluations are cache hits."""

    log_c: int
    log_gamma: int
    column_mask: tuple[bool, ...]  # Empty means all columns.

    @classmethod
    def from_position(cls, position: FloatArray) -> "SvmCandidate":
        """Round a `position` in the unit hypercube. Dimensions after the first two select columns."""
        log_c, log_gamma = scale_to_bounds(position[:2]).round()
        column_positions = position[2:]
        # The column with the highest position is always included, so that the mask selects at least one.
        return cls(int(log_c), int(log_gamma), tuple(column_positions >= min(0.5, column_positions.max(initial=0.0))))

    @property
    def prior_cost(self) -> float:
        """The negative log prior. The prior mean of C increases with the kernel width."""
        log_gamma_offset = self.log_gamma - PRIOR_LOG_GAMMA
        return PRIOR_COST * ((self.log_c - PRIOR_LOG_C + 0.7 * log_gamma_offset) ** 2 + log_gamma_offset**2)


def scale_to_bounds(positions: FloatArray) -> FloatArray:
    """Map `positions` (..., 2) from the unit square to (log2 C, log2 relative gamma)."""
    return SEARCH_BOUNDS[:, 0] + positions * (SEARCH_BOUNDS[:, 1] - SEARCH_BOUNDS[:, 0])


class SvmObjective:
    """Evaluates candidates on one task, and caches the results.

    `landmarks` has shape (n_landmarks, n_columns), and `variances` (n_columns,). An active set is the mask of the cases
    inside the margin; those of earlier candidates warm-start the solver.
    """

    def __init__(self, task: TrainingTask, landmarks: FloatArray, variances: FloatArray) -> None:
        self.task = task
        self.landmarks = landmarks
        self.variances = variances
        self.signs = 2.0 * task.targets - 1.0
        self.losses: dict[SvmCandidate, float] = {}
        self.held_out_scores: dict[SvmCandidate, FloatArray] = {}
        self.active_sets: dict[tuple[int, int], BoolArray] = {}  # (n_folds, n_scores, n_cases), by (log_c, log_gamma).
        self._feature_cache: dict[tuple[int, tuple[bool, ...]], tuple[NystromBasis, FloatArray]] = {}

    def __call__(self, position: FloatArray) -> float:
        """Return the calibrated inner log loss, plus the prior cost, of the candidate at `position`."""
        candidate = SvmCandidate.from_position(position)
        if candidate not in self.losses:
            scores = self.held_out_scores[candidate] = self.cross_validate(candidate)
            calibration = fit_calibration(scores, self.task.labels, PRIOR_PRECISION)
            loss = compute_log_loss(calibration.calibrate_scores(scores), self.task.labels)
            self.losses[candidate] = self.task.add_prior_cost(loss, candidate.prior_cost)
            self.held_out_scores = {
                best_candidate: self.held_out_scores[best_candidate] for best_candidate in self.get_best_candidates()
            }
        return self.losses[candidate]

    def get_best_candidates(self) -> list[SvmCandidate]:
        """Return up to `ENSEMBLE_SIZE` of the evaluated candidates, in ascending order of loss."""
        return sorted(self.held_out_scores, key=self.losses.__getitem__)[:ENSEMBLE_SIZE]

    def cross_validate(self, candidate: SvmCandidate) -> FloatArray:
        """Return the inner out-of-fold scores of `candidate`, shape (n_cases, n_scores)."""
        features = self._get_basis_and_features(candidate)[1]
        held_out_scores = np.empty(self.signs.shape)
        nearest_active_sets = self._find_nearest_active_sets(candidate)
        active_sets = np.ones((len(self.task.held_out_masks), *self.signs.shape), dtype=bool)
        for score_index, signs in enumerate(self.signs):
            solver = SquaredHingeSolver(features, signs, self.task.job_context)
            for fold, is_held_out in enumerate(self.task.held_out_masks):
                initial_active_set = (
                    active_sets[fold - 1, score_index]
                    if nearest_active_sets is None
                    else nearest_active_sets[fold, score_index]
                )
                scores = solver.solve(2.0**candidate.log_c, ~is_held_out, initial_active_set)[1]
                held_out_scores[score_index, is_held_out] = scores[is_held_out]
                active_sets[fold, score_index] = signs * scores < 1.0
        self.active_sets[candidate.log_c, candidate.log_gamma] = active_sets
        return LOGITS_PER_MARGIN * held_out_scores.T

    def fit_svm(self, candidate: SvmCandidate) -> KernelSvm:
        """Fit the SVM of `candidate` on all cases of the task."""
        basis, features = self._get_basis_and_features(candidate)
        is_training = np.ones(len(features), dtype=bool)
        nearest_active_sets = self._find_nearest_active_sets(candidate)
        initial_active_sets = (
            np.ones(self.signs.shape, dtype=bool) if nearest_active_sets is None else nearest_active_sets[0]
        )
        weights = [
            SquaredHingeSolver(features, signs, self.task.job_context).solve(
                2.0**candidate.log_c, is_training, initial_active_set
            )[0]
            for signs, initial_active_set in zip(self.signs, initial_active_sets, strict=True)
        ]
        return basis.build_svm(LOGITS_PER_MARGIN * np.array(weights).T)

    def _find_nearest_active_sets(self, candidate: SvmCandidate) -> BoolArray | None:
        """Return the active sets of the evaluated candidate most similar to `candidate`, or None if there is none."""

        def compute_distance(other: tuple[int, int]) -> int:
            # Halving gamma and doubling C barely changes a smooth SVM.
            log_c_offset = other[0] - candidate.log_c
            log_gamma_offset = other[1] - candidate.log_gamma
            return abs(log_c_offset + log_gamma_offset) + abs(log_gamma_offset)

        return self.active_sets[min(self.active_sets, key=compute_distance)] if self.active_sets else None

    def _get_basis_and_features(self, candidate: SvmCandidate) -> tuple[NystromBasis, FloatArray]:
        """Return the basis for the gamma and columns of `candidate`, and the features (n_cases, n_features)."""
        cache_key = candidate.log_gamma, candidate.column_mask
        if cache_key not in self._feature_cache:
            # The search revisits each gamma often, but the features of a large table cannot all be cached.
            if len(self._feature_cache) * len(self.task.labels) > MAX_CACHED_FEATURE_ROWS:
                self._feature_cache.clear()
            column_mask = np.array(candidate.column_mask or [True] * len(self.variances))
            mean_squared_distance = 2.0 * self.variances[column_mask].sum() or 1.0
            basis = NystromBasis.from_landmarks(
                self.landmarks, column_mask * np.sqrt(2.0**candidate.log_gamma / mean_squared_distance)
            )
            self._feature_cache[cache_key] = basis, basis.compute_features(self.task.encoded, self.task.job_context)
        return self._feature_cache[cache_key]
