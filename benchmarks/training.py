"""Benchmarks default training on WDBC against an equivalent built from reference libraries, both on two cores."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.utils.parallel import Parallel, delayed

from benchmarks.comparison import (
    COMPARISON_HEADER,
    PredictionQuality,
    TimedResult,
    build_comparison_row,
    build_reference_preprocessor,
    iter_test_masks,
)
from benchmarks.reference_methods import SVC_GRID, fit_pyearth
from benchmarks.reporting import MarkdownTable, time_call
from benchmarks.tables import load_dataset
from needlepoint.array_types import BoolArray, FloatArray
from needlepoint.concurrency.job_context import JobContext
from needlepoint.datasets.dataset import Dataset
from needlepoint.methods.settings import CONSENSUS, Settings
from needlepoint.workflows.training import cross_validate_pipeline

NETWORK_GRID = {"hidden_layer_sizes": [(4,), (16,)], "alpha": [1.0, 3.0, 9.0]}


def run(data_directory: Path) -> Iterator[MarkdownTable]:
    """Yield this benchmark's table."""
    dataset = load_dataset(data_directory, "WDBC")
    seconds, cross_validation = time_call(
        lambda: cross_validate_pipeline(dataset, Settings(), JobContext(lambda event: None)), repeat_count=3
    )
    needlepoint_result = TimedResult(
        seconds, PredictionQuality.from_probabilities(cross_validation.probabilities[CONSENSUS][0], dataset.labels)
    )
    # The last mask is empty, for the final fit on all cases.
    test_masks = [*iter_test_masks(cross_validation.fold_indices[0]), np.zeros(len(dataset.labels), dtype=bool)]
    seconds, predictions = time_call(
        lambda: Parallel(n_jobs=2)(delayed(_fit_reference_ensemble)(dataset, test_mask) for test_mask in test_masks)
    )
    probabilities = sum(
        test_mask[:, None] * prediction for test_mask, prediction in zip(test_masks, predictions, strict=True)
    )
    reference_result = TimedResult(seconds, PredictionQuality.from_probabilities(probabilities, dataset.labels))
    row = build_comparison_row(
        "Nested, all methods", "SVC grid, pyearth, two MLP grids", reference_result, needlepoint_result, 15
    )
    yield MarkdownTable("Whole training", COMPARISON_HEADER, [row])


def _fit_reference_ensemble(dataset: Dataset, test_mask: BoolArray) -> FloatArray:
    """Fit an SVM, a network and a MARS-network hybrid outside `test_mask`; return mean probabilities for all cases."""
    features = build_reference_preprocessor(dataset).fit(dataset.values[~test_mask]).transform(dataset.values)
    train_features = features[~test_mask]
    labels = dataset.labels[~test_mask]
    svm = GridSearchCV(SVC(), SVC_GRID).fit(train_features, labels).best_estimator_
    predictions = [CalibratedClassifierCV(svm, ensemble=False).fit(train_features, labels).predict_proba(features)]
    terms = fit_pyearth(train_features, labels.astype(float), 1).basis_.piter()
    selected_columns = sorted({column for term in terms for column in term.variables()})
    for inputs in (slice(None), selected_columns):
        search = GridSearchCV(MLPClassifier(solver="lbfgs", random_state=0), NETWORK_GRID, scoring="neg_log_loss")
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            predictions.append(search.fit(train_features[:, inputs], labels).predict_proba(features[:, inputs]))
    return np.mean(predictions, axis=0)
