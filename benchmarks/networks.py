"""Benchmarks training an ensemble of eight networks with 16 hidden units on WDBC."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from benchmarks.comparison import (
    COMPARISON_HEADER,
    build_comparison_row,
    cross_validate,
    split_with_needlepoint_encoding,
    split_with_reference_encoding,
)
from benchmarks.reporting import MarkdownTable, time_call
from benchmarks.tables import load_dataset
from needlepoint.array_types import BoolArray, FloatArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT
from needlepoint.datasets.dataset import Dataset
from needlepoint.methods.network.stack import NetworkStack, StackSpec
from needlepoint.methods.probabilities import compute_log_softmax, convert_scores_to_logits
from needlepoint.methods.settings import Settings
from needlepoint.validation.outer_folds import assign_outer_folds

NETWORK_COUNT = 8
HIDDEN_UNIT_COUNT = 16
WEIGHT_DECAY = 1.0


def run(data_directory: Path) -> Iterator[MarkdownTable]:
    """Yield this benchmark's table."""
    dataset = load_dataset(data_directory, "WDBC")
    folds = assign_outer_folds(dataset, Settings())[0]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        needlepoint_result = cross_validate(_run_needlepoint, dataset, folds)
        reference_results = {
            solver: cross_validate(partial(_run_scikit_learn, solver), dataset, folds) for solver in ("lbfgs", "adam")
        }
    rows = [
        build_comparison_row("8 networks", f"MLPClassifier, {solver}", result, needlepoint_result, 2)
        for solver, result in reference_results.items()
    ]
    yield MarkdownTable("Networks", COMPARISON_HEADER, rows)


def _run_needlepoint(dataset: Dataset, test_mask: BoolArray) -> tuple[float, FloatArray]:
    train_features, labels, test_features = split_with_needlepoint_encoding(dataset, test_mask)

    def train() -> NetworkStack:
        full_masks = (np.ones((NETWORK_COUNT, size), dtype=bool) for size in train_features.shape)
        stack = NetworkStack(
            StackSpec(*full_masks, np.full(NETWORK_COUNT, WEIGHT_DECAY)),
            HIDDEN_UNIT_COUNT,
            1,
            rng := np.random.default_rng(0),
        )
        stack.train(train_features, labels[None].astype(float), rng, DEFAULT_JOB_CONTEXT)
        return stack

    seconds, stack = time_call(train)
    return seconds, np.exp(
        compute_log_softmax(
            convert_scores_to_logits(stack.average_networks(np.arange(NETWORK_COUNT)).compute_scores(test_features))
        )
    ).T


def _run_scikit_learn(solver: str, dataset: Dataset, test_mask: BoolArray) -> tuple[float, FloatArray]:
    train_features, labels, test_features = split_with_reference_encoding(dataset, test_mask)
    # Needlepoint's weight decay suits L-BFGS. The default, near zero, stops sooner but overfits badly.
    networks = [
        MLPClassifier((HIDDEN_UNIT_COUNT,), solver=solver, alpha=WEIGHT_DECAY, random_state=seed)
        for seed in range(NETWORK_COUNT)
    ]
    seconds, _ = time_call(lambda: [network.fit(train_features, labels) for network in networks])
    return seconds, np.mean([network.predict_proba(test_features) for network in networks], axis=0)
