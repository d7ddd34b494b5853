"""Candidate MARS knots, and the inner products of vectors with all hinges at once.

The end span and the knot spacing are those of Friedman (1991), except that a column has at most about
`MAX_KNOTS_PER_COLUMN` knots.
"""

import numpy as np
from scipy.sparse import csr_array

from needlepoint.array_types import FloatArray
from needlepoint.concurrency.job_context import JobContext

MAX_KNOTS_PER_COLUMN = 100
ALPHA = 0.05  # Friedman's alpha: the probability that a run of noise attracts a knot.


def compute_end_span(column_count: int) -> int:
    """Return the minimum number of rows that must lie beyond a knot."""
    return int(3 + np.log2(column_count / ALPHA))


class KnotGrid:
    """The candidate knots of `column_values` (n_columns, n_rows).

    `values` has shape (n_columns, n_knots), in descending order. The last knot of a column is its minimum, whose hinge
    is linear.

    Rows are binned between the knots once. The inner product of a vector u with the hinge at t is then a cumulative sum
    over bins: sum(u x) - t sum(u), over the rows with x > t.
    """

    def __init__(self, column_values: FloatArray, job_context: JobContext) -> None:
        column_count, row_count = column_values.shape
        self.end_span = compute_end_span(column_count)
        spacing = max(
            1, int(-np.log2(-np.log1p(-ALPHA) / (column_count * row_count)) / 2.5), row_count // MAX_KNOTS_PER_COLUMN
        )
        ranks = np.append(np.arange(self.end_span, row_count - self.end_span, spacing), row_count - 1)
        self.values = np.empty((column_count, len(ranks)))
        row_order = np.empty((column_count, row_count), dtype=np.int32)
        sorted_values = np.empty((column_count, row_count))
        rows_above_knot = np.empty((column_count, len(ranks)), dtype=np.int32)
        for column_index, negated_values in enumerate(-column_values):
            job_context.raise_if_cancelled()
            row_order[column_index] = ranking = np.argsort(negated_values)
            negated_values = negated_values[ranking]
            sorted_values[column_index], self.values[column_index] = -negated_values, -negated_values[ranks]
            rows_above_knot[column_index] = np.searchsorted(negated_values, negated_values[ranks])
        # A tied knot duplicates the previous one, and a binary column has only a linear term.
        self.is_usable = np.diff(rows_above_knot, axis=1, prepend=0) > 0
        self.is_usable &= self.values > self.values[:, -1:]
        rows_above_knot[:, -1] = row_count
        bin_offsets = np.append(0, rows_above_knot + row_count * np.arange(column_count)[:, None]).astype(np.int32)
        shape = (self.values.size, row_count)
        self._bin_matrices = [
            csr_array((weights.ravel(), row_order.ravel(), bin_offsets), shape=shape)
            for weights in (np.ones_like(sorted_values), sorted_values, sorted_values**2)
        ]

    def compute_power_sums(self, power: int, vectors: FloatArray) -> FloatArray:
        """Return sum(u * x**power) over the rows above each knot, shape (n_vectors, n_columns, n_knots).

        u is each row of `vectors` (n_vectors, n_rows), and `power` is 0, 1 or 2.
        """
        bin_matrix = self._bin_matrices[power]
        # SciPy's sparse-dense matrix product is faster than a loop only from about four vectors.
        bin_sums = (
            np.array([bin_matrix @ vector for vector in vectors]) if len(vectors) < 4 else (bin_matrix @ vectors.T).T
        )
        return bin_sums.reshape(len(vectors), *self.values.shape).cumsum(axis=2)

    def compute_hinge_products(self, vectors: FloatArray) -> FloatArray:
        """Return sum(u * max(0, x - t)) for each row u of `vectors`, shape (n_vectors, n_columns, n_knots)."""
        return self.compute_power_sums(1, vectors) - self.values * self.compute_power_sums(0, vectors)
