"""The fitted predictors that a model file stores. They need only NumPy.

Each `compute_scores` maps `encoded` (n_cases, n_columns) to uncalibrated scores (n_cases, n_scores). With two classes
there is one score, that of the second class; otherwise there is one per class.
"""

import msgspec
import numpy as np
from msgspec import Struct

from needlepoint.array_types import FloatArray


def compute_squared_distances(points: FloatArray, reference_points: FloatArray) -> FloatArray:
    """Return the pairwise squared Euclidean distances, shape (n, m).

    `points` has shape (n, n_columns), and `reference_points` has shape (m, n_columns).
    """
    distances = points @ (-2.0 * reference_points.T)
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    distances += np.einsum("ij,ij->i", reference_points, reference_points)
    return np.maximum(distances, 0.0, out=distances)


def compute_fuzzy_memberships(distances: FloatArray) -> FloatArray:
    """Return fuzzy c-means memberships (fuzzifier 2) from squared `distances`. Both are (n_cases, n_clusters)."""
    inverse_distances = 1.0 / (distances + 1e-12)
    return inverse_distances / inverse_distances.sum(axis=1, keepdims=True)


class FuzzyClusters(Struct, frozen=True):
    """Fuzzy cluster centres under a weighted Euclidean distance."""

    column_scales: np.ndarray = msgspec.field(name="stretch")  # (n_columns,)
    # (n_clusters, n_columns), already multiplied by `column_scales`.
    centres: np.ndarray = msgspec.field(name="centres")

    def compute_memberships(self, encoded: FloatArray) -> FloatArray:
        """Return memberships (n_cases, n_clusters) for `encoded` (n_cases, n_columns). Each row sums to 1."""
        return compute_fuzzy_memberships(compute_squared_distances(encoded * self.column_scales, self.centres))


class LinearPredictor(Struct, frozen=True, tag="linear"):
    """An affine function of the columns."""

    weights: np.ndarray = msgspec.field(name="weights")  # (n_columns, n_scores)
    intercepts: np.ndarray = msgspec.field(name="intercepts")

    def compute_scores(self, encoded: FloatArray) -> FloatArray:
        """Return the weighted sum of the columns plus the intercepts, shape (n_cases, n_scores)."""
        return encoded @ self.weights + self.intercepts


class KernelSvm(Struct, frozen=True):
    """One SVM: a weighted sum of Gaussian kernels centred on the landmarks."""

    # (n_columns,): the square root of gamma, or 0 for an excluded column.
    column_scales: np.ndarray = msgspec.field(name="stretch")
    output: LinearPredictor = msgspec.field(name="output")


class SvmEnsemble(Struct, frozen=True, tag="kernels"):
    """An average of several SVMs that share their landmarks."""

    clusters: FuzzyClusters = msgspec.field(name="clusters")
    # (n_landmarks, n_columns); each is the mean of several patients.
    landmarks: np.ndarray = msgspec.field(name="landmarks")
    svms: tuple[KernelSvm, ...] = msgspec.field(name="machines")

    def compute_scores(self, encoded: FloatArray) -> FloatArray:
        """Return the mean score of the SVMs, shape (n_cases, n_scores)."""
        svm_scores = []
        for svm in self.svms:
            kernel = compute_squared_distances(encoded * svm.column_scales, self.landmarks * svm.column_scales)
            svm_scores.append(svm.output.compute_scores(np.exp(np.negative(kernel, out=kernel), out=kernel)))
        return np.mean(svm_scores, axis=0)


class Hinge(Struct, frozen=True):
    """A MARS basis function: max(0, x - knot) if `side` is 1, max(0, knot - x) if -1, and x - knot if 0."""

    column: int = msgspec.field(name="column")
    side: int = msgspec.field(name="side")
    knot: float = msgspec.field(name="knot")

    def evaluate(self, encoded: FloatArray) -> FloatArray:
        """Return the hinge's value (n_cases,) for `encoded` (n_cases, n_columns)."""
        shifted = encoded[:, self.column] - self.knot
        return np.maximum(self.side * shifted, 0.0) if self.side else shifted


MarsTerm = tuple[Hinge, ...]


def evaluate_terms(terms: tuple[MarsTerm, ...], encoded: FloatArray) -> FloatArray:
    """Return the product of each term's hinges, shape (n_cases, n_terms)."""
    values = np.ones((len(terms), len(encoded)))
    for row, term in zip(values, terms, strict=True):
        for hinge in term:
            row *= hinge.evaluate(encoded)
    return values.T


class MarsPredictor(Struct, frozen=True, tag="splines"):
    """A weighted sum of MARS terms."""

    terms: tuple[MarsTerm, ...] = msgspec.field(name="terms")
    output: LinearPredictor = msgspec.field(name="output")

    def compute_scores(self, encoded: FloatArray) -> FloatArray:
        """Return the weighted sum of the terms, shape (n_cases, n_scores)."""
        return self.output.compute_scores(evaluate_terms(self.terms, encoded))


class MultilayerPerceptron(Struct, frozen=True, tag="perceptron"):
    """A network with one hidden ReLU layer. An average of networks is stored as one network with all their units."""

    hidden: LinearPredictor = msgspec.field(name="hidden")
    output: LinearPredictor = msgspec.field(name="output")

    def compute_scores(self, encoded: FloatArray) -> FloatArray:
        """Return the output layer's values, shape (n_cases, n_scores)."""
        activations = self.hidden.compute_scores(encoded)
        return self.output.compute_scores(np.maximum(activations, 0.0, out=activations))


class ObliviousTreeEnsemble(Struct, frozen=True, tag="forest"):
    """A sum of oblivious trees. The outcomes of a tree's splits are the bits of the leaf index."""

    columns: np.ndarray = msgspec.field(name="columns")  # (n_trees, n_levels)
    thresholds: np.ndarray = msgspec.field(name="cuts")  # (n_trees, n_levels)
    leaf_values: np.ndarray = msgspec.field(name="leaves")  # (n_trees, n_leaves, n_scores)
    intercepts: np.ndarray = msgspec.field(name="intercepts")

    def compute_scores(self, encoded: FloatArray) -> FloatArray:
        """Return the sum of the trees' leaf values plus the intercepts, shape (n_cases, n_scores)."""
        by_column = np.ascontiguousarray(encoded.T)
        tree_count, leaf_count, score_count = self.leaf_values.shape
        leaf_indices = np.zeros((tree_count, len(encoded)), dtype=np.uint8)
        for level, (columns, thresholds) in enumerate(zip(self.columns.T, self.thresholds.T, strict=True)):
            leaf_indices += (by_column[columns] > thresholds[:, None]) * np.uint8(2**level)
        tree_scores = self.leaf_values.reshape(-1, score_count).take(
            leaf_indices + leaf_count * np.arange(tree_count)[:, None], axis=0
        )
        return tree_scores.sum(axis=0) + self.intercepts


Predictor = LinearPredictor | SvmEnsemble | MarsPredictor | MultilayerPerceptron | ObliviousTreeEnsemble
