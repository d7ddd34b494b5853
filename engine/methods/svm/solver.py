"""A reduced SVM: Nystrom features (Williams and Seeger 2001), and a squared-hinge fit in the primal.

Unlike the usual Nystrom method, the landmarks are group means and not training cases.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.concurrency.job_context import JobContext
from needlepoint.methods.blocks import iter_blocks
from needlepoint.methods.predictors import KernelSvm, LinearPredictor, compute_squared_distances

RANK_TOLERANCE = 1e-5


@dataclass(frozen=True)
class NystromBasis:
    """The Gaussian kernel to the landmarks, whitened by the kernel matrix of the landmarks."""

    landmarks: FloatArray
    column_scales: FloatArray
    pivot_indices: IntArray  # (rank,): the landmarks that are linearly independent at this gamma.
    whitening: FloatArray

    @classmethod
    def from_landmarks(cls, landmarks: FloatArray, column_scales: FloatArray) -> "NystromBasis":
        """Build the basis of `landmarks` (n_landmarks, n_columns) by pivoted Cholesky factorisation."""
        kernel = np.exp(-compute_squared_distances(landmarks * column_scales, landmarks * column_scales))
        factor, pivots, rank, _ = lapack.dpstrf(kernel, tol=RANK_TOLERANCE)
        return cls(landmarks, column_scales, pivots[:rank] - 1, np.triu(lapack.dtrtri(factor[:rank, :rank])[0]))

    def compute_features(self, encoded: FloatArray, job_context: JobContext) -> FloatArray:
        """Return the features of `encoded`, shape (n_cases, rank + 1). The last is constant, for the intercept."""
        features = np.empty((len(encoded), len(self.pivot_indices) + 1))
        landmarks = self.landmarks[self.pivot_indices] * self.column_scales
        for block in iter_blocks(len(encoded), max(landmarks.shape), job_context):
            distances = compute_squared_distances(encoded[block] * self.column_scales, landmarks)
            # The lower bound avoids subnormal products, which are very slow on some processors.
            features[block, :-1] = np.exp(np.maximum(-distances, -50.0)) @ self.whitening
            features[block, -1] = 1.0
        return features

    def build_svm(self, weights: FloatArray) -> KernelSvm:
        """Convert `weights` (rank + 1, n_scores) to an SVM that is a weighted sum of kernels."""
        coefficients = np.zeros((len(self.landmarks), weights.shape[1]))
        coefficients[self.pivot_indices] = self.whitening @ weights[:-1]
        return KernelSvm(self.column_scales, LinearPredictor(coefficients, weights[-1].copy()))


class SquaredHingeSolver:
    """Minimises |w|^2 / 2 + C sum(max(0, 1 - y w.x)^2) over any subset of the cases.

    This is the finite Newton method of Keerthi and DeCoste (2005), with step halving instead of an exact line search.
    Each step is a ridge regression on the active set: the cases inside the margin. That set changes little between
    steps, folds and values of C, so its Gram matrix is updated incrementally.

    `features` has shape (n_cases, n_features), and `signs` (n_cases,) holds y as -1 or 1.
    """

    def __init__(self, features: FloatArray, signs: FloatArray, job_context: JobContext) -> None:
        self.features = features
        self.signs = signs
        self.watch = job_context
        self.active_set = np.zeros(len(signs), dtype=bool)
        self.gram = np.zeros((features.shape[1],) * 2)

    def solve(
        self, c: float, is_training: BoolArray, initial_active_set: BoolArray, tolerance: float = 3e-3
    ) -> tuple[FloatArray, FloatArray]:
        """Fit the cases in `is_training`, and return the weights (n_features,) and all cases' scores (n_cases,).

        `c` is the SVM's C. `is_training` and `initial_active_set` are masks of shape (n_cases,).
        """
        ridge = 0.5 / c
        active_set = initial_active_set & is_training
        weights = np.zeros(len(self.gram))
        scores = np.zeros(len(self.signs))
        objective = np.inf
        for _ in range(50):
            self._update_active_set(active_set)
            self.watch.raise_if_cancelled()
            system = self.gram.copy()
            system.ravel()[:: len(system) + 1] += ridge
            new_weights = lapack.dposv(system.T, (self.signs * active_set) @ self.features, lower=1, overwrite_a=1)[1]
            new_scores = self.features @ new_weights
            was_step_halved = False
            for _ in range(20):
                slack = np.maximum(1.0 - self.signs * new_scores, 0.0) * is_training
                new_objective = ridge * (new_weights @ new_weights) + slack @ slack
                if new_objective <= objective:
                    break
                was_step_halved = True
                new_weights = (weights + new_weights) / 2
                new_scores = (scores + new_scores) / 2
            weights = new_weights
            scores = new_scores
            objective = new_objective
            active_set = slack > 0
            # Another step could reduce only the contribution of the cases that crossed the margin.
            crossing_slacks = 1.0 - (self.signs * scores)[active_set != self.active_set]
            if not was_step_halved and crossing_slacks @ crossing_slacks <= tolerance * objective:
                break
        return weights, scores

    def _update_active_set(self, active_set: BoolArray) -> None:
        """Update `gram` to `active_set`, rebuilding it if that touches fewer rows."""
        if np.count_nonzero(active_set != self.active_set) > np.count_nonzero(active_set):
            self.active_set = np.zeros_like(active_set)
            self.gram[:] = 0.0
        for is_changed, update in ((active_set > self.active_set, np.add), (active_set < self.active_set, np.subtract)):
            rows = is_changed.nonzero()[0]
            for block in iter_blocks(len(rows), len(self.gram), self.watch):
                changed_features = self.features.take(rows[block], axis=0)
                update(self.gram, changed_features.T @ changed_features, out=self.gram)
        self.active_set = active_set
