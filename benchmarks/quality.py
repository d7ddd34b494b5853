"""Benchmarks the consensus against seven reference classifiers with default settings, on identical folds."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from benchmarks.classifiers import REFERENCE_CLASSIFIERS, predict_with_reference_classifiers
from benchmarks.comparison import PredictionQuality, iter_test_masks
from benchmarks.reporting import MarkdownTable
from benchmarks.tables import OTHER_SHAPE_TABLES, TWO_CLASS_TABLES, load_dataset
from needlepoint.array_types import FloatArray, IntArray
from needlepoint.datasets.dataset import Dataset
from needlepoint.methods.settings import CONSENSUS, Settings
from needlepoint.validation.bands import Band
from needlepoint.workflows.training import cross_validate_pipeline, train_model


def run(data_directory: Path) -> Iterator[MarkdownTable]:
    """Yield this benchmark's tables."""
    losses = np.array(
        [
            [quality.log_loss for quality in _score_all_classifiers(load_dataset(data_directory, name))]
            for name in TWO_CLASS_TABLES
        ]
    )
    losses = np.column_stack([losses[:, :-1], losses[:, :-1].min(axis=1), losses[:, -1]])
    named_rows = zip([*TWO_CLASS_TABLES, "**Mean**"], [*losses, losses.mean(axis=0)], strict=True)
    rows = [(name, *(f"{loss:.3f}" for loss in row_values)) for name, row_values in named_rows]
    yield MarkdownTable(
        "Log loss on two-class tables", ("Table", *REFERENCE_CLASSIFIERS, "Best peer", "Consensus"), rows
    )
    yield _benchmark_other_shapes(data_directory)
    yield _benchmark_wdbc(load_dataset(data_directory, "WDBC"))


def _score_all_classifiers(dataset: Dataset, seed: int = 0) -> list[PredictionQuality]:
    """Return the held-out quality of each reference classifier, followed by that of the consensus."""
    cross_validation = cross_validate_pipeline(dataset, Settings(seed=seed))
    predictions = [
        *_cross_validate_references(dataset, cross_validation.fold_indices[0]),
        cross_validation.probabilities[CONSENSUS][0],
    ]
    return [PredictionQuality.from_probabilities(probabilities, dataset.labels) for probabilities in predictions]


def _cross_validate_references(dataset: Dataset, folds: IntArray) -> FloatArray:
    """Return held-out probabilities of shape (classifiers, cases, classes)."""
    by_fold = Parallel(n_jobs=2)(
        delayed(predict_with_reference_classifiers)(dataset, test_mask) for test_mask in iter_test_masks(folds)
    )
    predictions = np.empty((len(by_fold[0]), len(folds), len(dataset.form.classes)))
    for test_mask, fold in zip(iter_test_masks(folds), by_fold, strict=True):
        predictions[:, test_mask] = fold
    return predictions


def _benchmark_other_shapes(data_directory: Path) -> MarkdownTable:
    rows = []
    for name in OTHER_SHAPE_TABLES:
        dataset = load_dataset(data_directory, name)
        # Lung has 32 cases, so one case changes accuracy by 3 points and a single split is too noisy.
        seeds = range(5 if name == "Lung" else 1)
        *reference_accuracies, consensus_accuracy = np.mean(
            [[quality.accuracy for quality in _score_all_classifiers(dataset, seed)] for seed in seeds], axis=0
        )
        best_index = int(np.argmax(reference_accuracies))
        shape = f"{len(dataset.labels):,} x {len(dataset.form.fields):,}"
        difference = f"{100 * (consensus_accuracy - reference_accuracies[best_index]):+.1f}"
        rows.append(
            (
                name,
                shape,
                len(dataset.form.classes),
                f"{reference_accuracies[best_index]:.1%} ({list(REFERENCE_CLASSIFIERS)[best_index]})",
                f"{consensus_accuracy:.1%}",
                difference,
            )
        )
    return MarkdownTable(
        "Accuracy on other shapes", ("Table", "Size", "Classes", "Best peer", "Consensus", "Points"), rows
    )


def _benchmark_wdbc(dataset: Dataset) -> MarkdownTable:
    metric_rows = []
    for seed in range(3):
        training_result = train_model(dataset, Settings(seed=seed))
        held_out = training_result.held_out
        keys = (CONSENSUS, "fcabfs_osvm", "mars_ann")
        consensus, svm, hybrid = (
            PredictionQuality.from_probabilities(held_out.risks[key].probabilities, dataset.labels) for key in keys
        )
        case_bands = held_out.assign_bands(CONSENSUS, training_result.model.banding)
        is_cancer = held_out.is_diseased
        is_low = case_bands == Band.LOW
        is_high = case_bands == Band.HIGH
        band_metrics = (is_low | is_high).mean(), (is_low & is_cancer).sum(), (is_high & ~is_cancer).sum()
        metric_rows.append((consensus.accuracy, consensus.auc, svm.auc, hybrid.auc, *band_metrics))
    formats = (".1%", ".4f", ".4f", ".4f", ".1%", ".2g", ".2g")
    named_rows = zip([0, 1, 2, "**Mean**"], [*metric_rows, np.mean(metric_rows, axis=0)], strict=True)
    header = ("Seed", "Accuracy", "AUC", "FCABFS-OSVM AUC", "MARS-ANN AUC", "Decided", "Cancers low", "Benign high")
    return MarkdownTable(
        "The consensus on WDBC", header, [(seed, *map(format, row_values, formats)) for seed, row_values in named_rows]
    )
