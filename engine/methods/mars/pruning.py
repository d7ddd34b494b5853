"""The MARS backward pass (Friedman 1991).

It removes terms one at a time, and selects the subset with the lowest generalised cross-validation (GCV) score.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from needlepoint.array_types import FloatArray
from needlepoint.methods.mars.forward import ForwardPassResult
from needlepoint.methods.predictors import MarsTerm


@dataclass(frozen=True)
class PruningResult:
    """The terms that remain after pruning, excluding the intercept."""

    terms: tuple[MarsTerm, ...]
    gcv: float
    importance: FloatArray  # (n_columns,), from 0 to 100.


def compute_gcv(residual_sums: FloatArray, term_counts: FloatArray, row_count: int, degree: int) -> FloatArray:
    """Return Friedman's GCV criterion, which penalises each knot as well as each coefficient.

    `residual_sums`, `term_counts` and the result have shape (n_subsets,).
    """
    effective_parameters = term_counts + (2 if degree == 1 else 3) * (term_counts - 1) / 2
    free_fraction = np.maximum(1 - effective_parameters / row_count, 0.0)
    return np.divide(
        residual_sums, row_count * free_fraction**2, out=np.full(len(term_counts), np.inf), where=free_fraction > 0
    )


def prune_terms(forward_result: ForwardPassResult, degree: int, column_count: int) -> PruningResult:
    """Select the subset of terms with the lowest GCV, and compute each column's importance.

    The importance is the square root of the GCV reduction over the nested subsets that contain the column, scaled to a
    maximum of 100.
    """
    ranking, residual_sums = _run_backward_elimination(forward_result)
    # The lower bound makes a perfect fit select its smallest subset regardless of rounding.
    clipped_sums = np.maximum(residual_sums, 1e-12 * residual_sums[0])
    gcv_scores = compute_gcv(clipped_sums, np.arange(1.0, len(residual_sums) + 1), forward_result.row_count, degree)
    best_size = int(gcv_scores.argmin())
    importance = np.zeros(column_count)
    for rank, term_index in enumerate(ranking[:best_size]):
        for hinge in forward_result.terms[term_index]:
            # Every subset from this rank up to `best_size` contains the column, so their gains telescope.
            importance[hinge.column] = max(importance[hinge.column], gcv_scores[rank] - gcv_scores[best_size])
    importance = 100 * np.sqrt(importance / (importance.max() or 1.0))
    return PruningResult(
        tuple(forward_result.terms[term_index] for term_index in sorted(ranking[:best_size])),
        float(gcv_scores[best_size]),
        importance,
    )


def _run_backward_elimination(forward_result: ForwardPassResult) -> tuple[list[int], FloatArray]:
    """Return the term indices in reverse order of removal, and the residual sums of squares (n_terms + 1,).

    Element k of the sums is for the intercept plus the first k of those terms.
    """
    # inverse_factor @ inverse_factor.T is the inverse of B'B.
    inverse_factor = lapack.dtrtri(forward_result.r_factor)[0]
    coefficients = inverse_factor @ forward_result.projections
    exclusion_costs = np.zeros(len(inverse_factor))
    exclusion_costs[0] = np.inf  # The intercept is never removed.
    removed_terms = []
    residual_sums = [forward_result.residual_sum_of_squares]
    for _ in forward_result.terms:
        variances = np.einsum("ij,ij->i", inverse_factor, inverse_factor) + 1e-300
        costs = (
            np.einsum("ij,ij->i", coefficients, coefficients) / (variances + (exclusion_costs > 0)) + exclusion_costs
        )
        term_index = int(costs.argmin())
        # Downdating the factor instead of the inverse itself keeps the variances positive.
        downdate = (inverse_factor @ inverse_factor[term_index] / variances[term_index])[:, None]
        coefficients -= downdate * coefficients[term_index]
        inverse_factor -= downdate * inverse_factor[term_index]
        exclusion_costs[term_index] = np.inf
        removed_terms.append(term_index - 1)
        residual_sums.append(residual_sums[-1] + costs[term_index])
    return removed_terms[::-1], np.array(residual_sums[::-1])
