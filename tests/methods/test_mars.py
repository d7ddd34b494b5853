"""Tests of MARS against R's earth, py-earth and brute-force search."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_friedman1

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT
from needlepoint.methods.mars import forward
from needlepoint.methods.mars.forward import run_forward_pass
from needlepoint.methods.mars.knots import KnotGrid
from needlepoint.methods.mars.pruning import prune_terms
from needlepoint.methods.predictors import evaluate_terms


def fit_mars(columns, target, degree=1):
    """Return the results of the forward pass and of pruning."""
    forward_result = run_forward_pass(columns, np.atleast_2d(target).astype(float), degree, DEFAULT_JOB_CONTEXT)
    return forward_result, prune_terms(forward_result, degree, columns.shape[1])


def solve_least_squares(terms, columns, target):
    """Return the least-squares weights of an intercept and `terms`, and the residual sum of squares."""
    design = evaluate_terms(((), *terms), columns)
    weights = np.linalg.lstsq(design, target)[0]
    return weights, float(((design @ weights - target) ** 2).sum())


def test_forward_steps_match_r_earth(wdbc_arrays, standardized_wdbc, monkeypatch):
    """Compare with earth 5.3.2 at fast.k=0, which stops at Friedman's threshold for any row count."""
    monkeypatch.setattr(forward, "SMALL_TABLE_ROWS", 0)
    forward_result, pruning_result = fit_mars(*standardized_wdbc)
    reference_steps = [
        (23, 1302, 0.6927),
        (27, 0.07926, 0.7794),
        (0, 17.68, 0.8027),
        (7, 0.07404, 0.8215),
        (1, 23.09, 0.834),
    ]
    for (column, knot, expected_r_squared), (hinge,), actual_r_squared in zip(
        reference_steps, forward_result.terms[::2], forward_result.r_squared, strict=False
    ):
        unscaled_values = wdbc_arrays[0][:, column]
        assert hinge.column == column
        assert hinge.knot * unscaled_values.std() + unscaled_values.mean() == pytest.approx(knot, rel=0.03)
        assert actual_r_squared == pytest.approx(expected_r_squared, abs=0.001)
    assert len(forward_result.terms) + 1 == pytest.approx(53, abs=2)
    assert len(pruning_result.terms) + 1 == pytest.approx(27, abs=4)
    assert pruning_result.gcv == pytest.approx(0.03136, rel=0.04)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("degree", [1, 2])
def test_predictions_match_pyearth(degree):
    pyearth = pytest.importorskip("pyearth")
    columns, target = make_friedman1(1600, 7, noise=0.5, random_state=0)
    reference_model = pyearth.Earth(max_degree=degree, max_terms=21, penalty=1 + degree).fit(
        columns[:600], target[:600]
    )
    terms = fit_mars(columns[:600], target[:600], degree)[1].terms
    predictions = (
        evaluate_terms(((), *terms), columns[600:]) @ solve_least_squares(terms, columns[:600], target[:600])[0]
    )
    reference_predictions = reference_model.predict(columns[600:])
    assert np.corrcoef(predictions, reference_predictions)[0, 1] > 0.99
    assert np.std(predictions - target[600:]) < 1.1 * np.std(reference_predictions - target[600:])


@pytest.mark.parametrize("degree", [1, 2])
def test_forward_steps_match_brute_force_search(degree):
    rng = np.random.default_rng(1)
    columns = rng.normal(size=(150, 3)).round(1)
    targets = np.column_stack([np.abs(columns[:, 0]) * (columns[:, 1] > 0), np.sin(columns[:, 2])])
    forward_result, _ = fit_mars(columns, targets.T, degree)
    knots = KnotGrid(columns.T, DEFAULT_JOB_CONTEXT)
    for term_count_before, term_count_after in zip(
        (1, *forward_result.term_counts[:3]), forward_result.term_counts, strict=False
    ):
        current_design = evaluate_terms(((), *forward_result.terms[: term_count_before - 1]), columns)
        min_residual = np.inf
        for parent, parent_values in zip(((), *forward_result.terms), current_design.T, strict=False):
            min_span = knots.end_span * (1 + len(parent))
            for column in {0, 1, 2} - {hinge.column for hinge in parent} if len(parent) < degree else ():
                column_values = columns[:, column]
                for knot in knots.values[column][knots.is_usable[column]]:
                    if (
                        min(
                            np.count_nonzero(parent_values[column_values > knot]),
                            np.count_nonzero(parent_values[column_values <= knot]),
                        )
                        < min_span
                    ):
                        continue
                    design = np.column_stack(
                        [
                            current_design,
                            parent_values * column_values,
                            parent_values * np.maximum(column_values - knot, 0),
                        ]
                    )
                    residuals = design @ np.linalg.lstsq(design, targets)[0] - targets
                    min_residual = min(min_residual, (residuals**2).sum())
        assert solve_least_squares(forward_result.terms[: term_count_after - 1], columns, targets)[1] == pytest.approx(
            min_residual
        )


def test_pruning_matches_refitting_every_subset():
    columns, target = make_friedman1(200, 8, noise=2.0, random_state=0)
    forward_result, pruning_result = fit_mars(columns, target)
    terms = list(forward_result.terms)
    subsets = []
    while terms:
        residual = solve_least_squares(terms, columns, target)[1]
        subsets.append((residual / (200 * (1 - (2 * len(terms) + 1) / 200) ** 2), set(terms)))
        terms.remove(
            min(
                terms,
                key=lambda candidate: solve_least_squares(
                    [term for term in terms if term != candidate], columns, target
                )[1],
            )
        )
    expected_gcv, expected_terms = min(subsets)
    assert pruning_result.gcv == pytest.approx(expected_gcv)
    assert set(pruning_result.terms) == expected_terms
    assert set(np.argsort(pruning_result.importance)[-5:]) == set(range(5))
    assert pruning_result.importance[3] == 100


@given(st.integers(0, 10**6), st.integers(4, 120), st.integers(1, 4), st.integers(0, 2), st.integers(1, 2))
def test_degenerate_columns_give_full_rank_terms_in_any_row_order(seed, row_count, column_count, decimals, degree):
    rng = np.random.default_rng(seed)
    columns = np.repeat(rng.normal(size=(row_count, column_count)).round(decimals), 1 + seed % 2, axis=1)
    target = np.abs(columns[:, 0]) + rng.normal(size=row_count)
    forward_result, pruning_result = fit_mars(columns, target, degree)
    assert np.linalg.matrix_rank(evaluate_terms(((), *forward_result.terms), columns)) == len(forward_result.terms) + 1
    assert forward_result.residual_sum_of_squares == pytest.approx(
        solve_least_squares(forward_result.terms, columns, target)[1]
    )
    assert np.abs(solve_least_squares(pruning_result.terms, columns, target)[0]).max() < 1e3
    row_order = rng.permutation(row_count)
    assert fit_mars(columns[row_order], target[row_order], degree)[0].terms == forward_result.terms


def test_binary_column_enters_as_linear_term():
    column = np.arange(100.0)[:, None] % 2
    assert [hinge.side for (hinge,) in fit_mars(column, column[:, 0])[1].terms] == [0]
