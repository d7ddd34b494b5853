"""Benchmarks one least-squares MARS fit (forward pass and pruning) against R's earth and pyearth."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from benchmarks.comparison import COMPARISON_HEADER, TimedResult, build_comparison_row, iter_test_masks
from benchmarks.reference_methods import fit_pyearth
from benchmarks.reporting import MarkdownTable, time_call
from benchmarks.tables import load_dataset
from needlepoint.array_types import FloatArray, IntArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT
from needlepoint.methods.mars.forward import run_forward_pass
from needlepoint.methods.mars.pruning import prune_terms
from needlepoint.methods.predictors import evaluate_terms
from needlepoint.methods.settings import Settings
from needlepoint.validation.outer_folds import assign_outer_folds

Regression = Callable[[FloatArray, FloatArray, FloatArray, int], tuple[float, FloatArray]]
REPEAT_COUNT = 3


def run(data_directory: Path) -> Iterator[MarkdownTable]:
    """Yield this benchmark's table."""
    dataset = load_dataset(data_directory, "WDBC")
    wdbc = scale(dataset.values), dataset.labels.astype(float), assign_outer_folds(dataset, Settings())[0]
    rows = []
    for degree in (1, 2):
        needlepoint_result = _cross_validate_regression(_run_needlepoint, *wdbc, degree)
        rows.append(
            build_comparison_row(
                f"WDBC, degree {degree}",
                "R earth",
                _cross_validate_regression(_run_r_earth, *wdbc, degree),
                needlepoint_result,
                2,
            )
        )
        rows.append(
            build_comparison_row(
                f"WDBC, degree {degree}",
                "pyearth",
                _cross_validate_regression(_run_pyearth, *wdbc, degree),
                needlepoint_result,
                20,
            )
        )
    features, target = make_friedman1(40_000, 20, noise=1.0, random_state=0)
    friedman = scale(features), target, np.arange(len(target)) % 2
    rows.append(
        build_comparison_row(
            "Friedman 1, 20,000 x 20",
            "R earth",
            _cross_validate_regression(_run_r_earth, *friedman, 1),
            _cross_validate_regression(_run_needlepoint, *friedman, 1),
            2,
        )
    )
    yield MarkdownTable("MARS", COMPARISON_HEADER, rows)


def _cross_validate_regression(
    regression: Regression, features: FloatArray, target: FloatArray, folds: IntArray, degree: int
) -> TimedResult:
    """Return the mean fit time per fold and the held-out R² of `regression`."""
    predicted = np.empty(len(target))
    times = []
    for test_mask in iter_test_masks(folds):
        seconds, predicted[test_mask] = regression(
            features[~test_mask], target[~test_mask], features[test_mask], degree
        )
        times.append(seconds)
    return TimedResult(float(np.mean(times)), f"R² {1 - np.mean((predicted - target) ** 2) / target.var():.3f}")


def _run_needlepoint(
    train_features: FloatArray, target: FloatArray, test_features: FloatArray, degree: int
) -> tuple[float, FloatArray]:
    """Return `(fit_seconds, test_predictions)` for Needlepoint's MARS."""

    def fit() -> Callable[[FloatArray], FloatArray]:
        terms = (
            (),
            *prune_terms(
                run_forward_pass(train_features, target[None], degree, DEFAULT_JOB_CONTEXT),
                degree,
                train_features.shape[1],
            ).terms,
        )
        weights = np.linalg.lstsq(evaluate_terms(terms, train_features), target)[0]
        return lambda features: evaluate_terms(terms, features) @ weights

    with threadpool_limits(1):
        seconds, predict = time_call(fit, REPEAT_COUNT)
    return seconds, predict(test_features)


def _run_pyearth(
    train_features: FloatArray, target: FloatArray, test_features: FloatArray, degree: int
) -> tuple[float, FloatArray]:
    """Return `(fit_seconds, test_predictions)` for pyearth."""
    seconds, model = time_call(lambda: fit_pyearth(train_features, target, degree))
    return seconds, model.predict(test_features)


def _run_r_earth(
    train_features: FloatArray, target: FloatArray, test_features: FloatArray, degree: int
) -> tuple[float, FloatArray]:
    """Return `(fit_seconds, test_predictions)` for R's earth, run by Rscript."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        files = Path(temporary_directory, "training"), Path(temporary_directory, "testing")
        np.savetxt(files[0], np.column_stack([train_features, target]))
        np.savetxt(files[1], test_features)
        command = ["Rscript", Path(__file__).with_name("earth.R"), *files, str(degree), str(REPEAT_COUNT)]
        output_values = np.array(
            subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split(), dtype=float
        )
    return output_values[0], output_values[1:]
