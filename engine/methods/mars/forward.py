"""The MARS forward pass (Friedman 1991), which greedily adds the hinge pair that most reduces the squared error.

The selected terms are stored as an orthonormal basis. Each candidate's squared norm outside that basis, and its inner
product with the residuals, are updated as basis vectors are added, so a step takes a few array operations over all
columns and knots.

Departures from Friedman: the knots under every parent term come from one grid per column, and small tables have a
stricter stopping threshold.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from needlepoint.array_types import FloatArray
from needlepoint.concurrency.job_context import JobContext
from needlepoint.methods.mars.knots import KnotGrid
from needlepoint.methods.predictors import Hinge, MarsTerm

# 0.001 is Friedman's threshold. On a small table, such a gain is mostly noise.
MIN_R_SQUARED_GAIN = 0.001
MIN_R_SQUARED_GAIN_SMALL_TABLE = 0.002
SMALL_TABLE_ROWS = 1000
# A term is rejected if at most this fraction of its squared norm lies outside the basis.
LINEAR_DEPENDENCE_TOLERANCE = 1e-8


@dataclass(frozen=True)
class ForwardPassResult:
    """The terms, excluding the intercept, and the QR factorisation B = Q R of their design matrix for pruning.

    `r_factor` is R, shape (n_terms + 1, n_terms + 1).
    """

    terms: tuple[MarsTerm, ...]
    r_factor: FloatArray
    projections: FloatArray  # (n_terms + 1, n_targets): Q' times the targets.
    residual_sum_of_squares: float
    row_count: int
    term_counts: tuple[int, ...]  # After each step, including the intercept.
    r_squared: tuple[float, ...]


class _HingeCandidates:
    """The statistics of every candidate hinge under one parent term, each of shape (n_columns, n_knots).

    `squared_norms` and `linear_products` (inner products with the column's linear term) refer to the component outside
    the basis. `residual_products` has shape (n_targets, n_columns, n_knots).
    """

    def __init__(
        self, parent: MarsTerm, parent_values: FloatArray, knots: KnotGrid, basis: FloatArray, residuals: FloatArray
    ) -> None:
        self.parent = parent
        self.parent_values = parent_values
        self.knots = knots
        parent_squares = (parent_values**2)[None]
        sum_x0, sum_x1, sum_x2 = (knots.compute_power_sums(power, parent_squares)[0] for power in range(3))
        knot_values = knots.values
        column_minima = knots.values[:, -1:]
        self.squared_norms = sum_x2 - 2 * knot_values * sum_x1 + knot_values * knot_values * sum_x0
        self.linear_products = sum_x2 - (knot_values + column_minima) * sum_x1 + knot_values * column_minima * sum_x0
        self.min_squared_norms = LINEAR_DEPENDENCE_TOLERANCE * self.squared_norms + 1e-12 * sum_x2[:, -1:] + 1e-300
        support = knots.compute_power_sums(0, (parent_values != 0)[None].astype(np.float64))[0]
        # A product of hinges overfits a sparse corner more easily.
        end_span = knots.end_span * (2 if parent else 1)
        is_usable = knots.is_usable & (support >= end_span) & (support[:, -1:] - support >= end_span)
        self.min_hinge_squared_norms = np.where(is_usable, self.min_squared_norms, np.inf)
        for hinge in parent:
            self.min_squared_norms[hinge.column] = self.min_hinge_squared_norms[hinge.column] = np.inf
        self.residual_products = knots.compute_hinge_products(residuals * parent_values)
        self.project_out(knots.compute_hinge_products(basis * parent_values), None)

    def project_out(self, products: FloatArray, projections: FloatArray | None) -> None:
        """Remove from every candidate its components along new basis vectors.

        `products` (n_vectors, n_columns, n_knots) holds the vectors' inner products with the hinges. `projections`
        (n_vectors, n_targets) holds those with the residuals, or is None if the residuals are already orthogonal to
        them.
        """
        self.squared_norms -= np.einsum("vck,vck->ck", products, products)
        self.linear_products -= np.einsum("vck,vc->ck", products, products[:, :, -1])
        if projections is not None:
            self.residual_products -= (projections.T @ products.reshape(len(products), -1)).reshape(
                -1, *self.min_squared_norms.shape
            )

    def find_best(self) -> tuple[float, int, int]:
        """Return the largest reduction in the residual sum of squares, and its column index and knot index."""
        linear_squared_norms = self.squared_norms[:, -1:]
        inverse_linear_norms = 1.0 / np.where(
            linear_squared_norms > self.min_squared_norms[:, -1:], linear_squared_norms, np.inf
        )
        linear_residual_products = self.residual_products[:, :, -1:]
        slope = self.linear_products * inverse_linear_norms
        hinge_squared_norms = self.squared_norms - slope * self.linear_products
        hinge_residual_products = self.residual_products - slope * linear_residual_products
        gains = np.einsum("tck,tck->ck", hinge_residual_products, hinge_residual_products)
        gains /= np.where(hinge_squared_norms > self.min_hinge_squared_norms, hinge_squared_norms, np.inf)
        gains += (linear_residual_products**2).sum(axis=0) * inverse_linear_norms
        gains[:, -1] *= 1 + 1e-7  # Prefer the linear term if no hinge improves on it.
        column_index, knot_index = divmod(_find_first_maximum(gains), gains.shape[1])
        return float(gains[column_index, knot_index]), column_index, knot_index


def _find_first_maximum(gains: FloatArray) -> int:
    """Return the flat index of the first element of `gains` within a relative tolerance of the maximum.

    The tolerance prevents rounding, which depends on row order, from breaking ties.
    """
    return int((gains >= gains.max() * (1 - 1e-9)).argmax())


class _OrthonormalBasis:
    """An incremental Gram-Schmidt QR factorisation, with the residuals of `targets` (n_targets, n_rows)."""

    def __init__(self, targets: FloatArray, max_size: int) -> None:
        self.vectors = np.empty((max_size, targets.shape[1]))
        self.r_factor = np.zeros((max_size, max_size))
        self.projections = np.zeros((max_size, len(targets)))
        self.residuals = targets.copy()
        self.size = 0

    def try_add_term(self, term_values: FloatArray) -> bool:
        """Add `term_values` (n_rows,) to the basis. Return False, adding nothing, if it is linearly dependent."""
        basis_vectors = self.vectors[: self.size]
        squared_norm = term_values @ term_values
        coefficients = basis_vectors @ term_values
        orthogonal_component = term_values - coefficients @ basis_vectors
        # Severe cancellation: orthogonalise a second time.
        if orthogonal_component @ orthogonal_component < 1e-3 * squared_norm:
            correction = basis_vectors @ orthogonal_component
            orthogonal_component -= correction @ basis_vectors
            coefficients += correction
        if orthogonal_component @ orthogonal_component <= LINEAR_DEPENDENCE_TOLERANCE * squared_norm / 2:
            return False
        norm = np.sqrt(orthogonal_component @ orthogonal_component)
        self.vectors[self.size] = orthogonal_component = orthogonal_component / norm
        self.r_factor[: self.size + 1, self.size] = np.append(coefficients, norm)
        self.projections[self.size] = projection = self.residuals @ orthogonal_component
        self.residuals -= projection[:, None] * orthogonal_component
        self.size += 1
        return True

    @property
    def residual_sum_of_squares(self) -> float:
        """The sum of squared residuals over all targets."""
        return float(np.vdot(self.residuals, self.residuals))


def run_forward_pass(
    encoded: FloatArray,
    targets: FloatArray,
    degree: int,
    job_context: JobContext,
    on_step: Callable[[list[int], list[float]], None] | None = None,
) -> ForwardPassResult:
    """Fit `targets` (n_targets, n_rows) on `encoded` (n_rows, n_columns) by least squares with shared terms.

    `degree` is the maximum number of hinges per term. After each step, `on_step` receives the term counts and R-squared
    values so far.
    """
    row_count, column_count = encoded.shape
    encoded = np.asfortranarray(encoded)
    max_steps = min(200, max(20, 2 * column_count)) // 2
    knots = KnotGrid(encoded.T, job_context)
    basis = _OrthonormalBasis(targets, 2 * max_steps + 1)
    basis.try_add_term(np.ones(row_count))
    total_sum_of_squares = basis.residual_sum_of_squares
    min_gain = MIN_R_SQUARED_GAIN_SMALL_TABLE if row_count < SMALL_TABLE_ROWS else MIN_R_SQUARED_GAIN
    candidate_sets = [_HingeCandidates((), np.ones(row_count), knots, basis.vectors[:1], basis.residuals)]
    terms: list[MarsTerm] = []
    term_counts: list[int] = []
    r_squared: list[float] = []
    for _ in range(max_steps):
        job_context.raise_if_cancelled()
        best_candidates = [candidate_set.find_best() for candidate_set in candidate_sets]
        best_index = _find_first_maximum(np.array([candidate[0] for candidate in best_candidates]))
        (gain, column_index, knot_index), candidate_set = best_candidates[best_index], candidate_sets[best_index]
        # From `row_count / 2` terms up the GCV is infinite, so pruning would remove any further term.
        if gain <= min_gain * total_sum_of_squares or total_sum_of_squares < 1e-12 or basis.size >= row_count / 2:
            break
        previous_size = basis.size
        added_terms = []
        is_linear = knot_index == knots.values.shape[1] - 1
        sides = (0,) if is_linear else (1, -1)
        for side in sides:
            hinge = Hinge(column_index, side, float(knots.values[column_index, knot_index]))
            term_values = candidate_set.parent_values * hinge.evaluate(encoded)
            if basis.try_add_term(term_values):
                added_terms.append(((*candidate_set.parent, hinge), term_values))
        if not added_terms:
            break
        _update_candidates(candidate_sets, basis, previous_size, job_context)
        for term, term_values in added_terms:
            terms.append(term)
            if len(term) < degree:
                job_context.raise_if_cancelled()
                candidate_sets.append(
                    _HingeCandidates(term, term_values, knots, basis.vectors[: basis.size], basis.residuals)
                )
        term_counts.append(basis.size)
        r_squared.append(1 - basis.residual_sum_of_squares / total_sum_of_squares)
        if on_step:
            on_step(term_counts, r_squared)
    size = basis.size
    r_factor = basis.r_factor[:size, :size]
    projections = basis.projections[:size]
    return ForwardPassResult(
        tuple(terms),
        r_factor,
        projections,
        basis.residual_sum_of_squares,
        row_count,
        tuple(term_counts),
        tuple(r_squared),
    )


def _update_candidates(
    candidate_sets: list[_HingeCandidates], basis: _OrthonormalBasis, first_new_index: int, job_context: JobContext
) -> None:
    """Project the basis vectors from `first_new_index` onwards out of all `candidate_sets`.

    Eight sets share each sparse matrix product.
    """
    new_vectors = basis.vectors[first_new_index : basis.size]
    projections = basis.projections[first_new_index : basis.size]
    for start in range(0, len(candidate_sets), 8):
        job_context.raise_if_cancelled()
        batch = candidate_sets[start : start + 8]
        products = batch[0].knots.compute_hinge_products(
            np.concatenate([new_vectors * candidate_set.parent_values for candidate_set in batch])
        )
        for index, candidate_set in enumerate(batch):
            candidate_set.project_out(products[index * len(new_vectors) : (index + 1) * len(new_vectors)], projections)
