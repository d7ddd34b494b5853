"""Reproduces the experiments of both source papers with nested cross-validation, and ablates their methods."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score, recall_score
from sklearn.utils.parallel import Parallel, delayed

from benchmarks.comparison import PredictionQuality, build_fold_predictor, cross_validate
from benchmarks.reporting import MarkdownTable
from benchmarks.tables import TWO_CLASS_TABLES, load_dataset
from needlepoint.array_types import FloatArray, IntArray
from needlepoint.datasets.dataset import Dataset
from needlepoint.methods.catalogue import METHOD_NAMES, METHODS
from needlepoint.methods.fit_summary import FitSummary
from needlepoint.methods.fit_summary_builder import build_fit_summary
from needlepoint.methods.network.estimator import MarsNetwork, NeuralNetwork
from needlepoint.methods.settings import Settings
from needlepoint.methods.svm.estimator import FcabfsOsvm
from needlepoint.validation.outer_folds import assign_outer_folds
from needlepoint.workflows.training import cross_validate_pipeline

REPEAT_COUNT = 3
ITERATION_COUNTS = (100, 200, 300, 400, 500)
CHOU_METHODS = ("lda", "mars", "ann", "mars_ann")
WDBC_COLUMNS = [
    f"{statistic} {feature}"
    for statistic in ("mean", "SE of", "worst")
    for feature in (
        *("radius", "texture", "perimeter", "area", "smoothness", "compactness"),
        *("concavity", "concave points", "symmetry", "fractal dimension"),
    )
]
ABLATION_METHODS = {
    "FCABFS-OSVM": FcabfsOsvm(),
    "No clustering": FcabfsOsvm(use_clustering=False),
    "Arithmetic": FcabfsOsvm(aoa="arithmetic"),
    "Random search": FcabfsOsvm(aoa="random"),
    "MARS-ANN": MarsNetwork(),
    "No MARS": NeuralNetwork(),
}


def run(data_directory: Path) -> Iterator[MarkdownTable]:
    """Yield this benchmark's tables."""
    for name in ("Lung", "Mammographic", "Statlog Heart"):
        yield _reproduce_ragab(name, load_dataset(data_directory, name))
    yield from _reproduce_chou(load_dataset(data_directory, "WDBC"))
    yield _benchmark_ablations(data_directory)


def _reproduce_ragab(name: str, dataset: Dataset) -> MarkdownTable:
    """Compare FCABFS-OSVM at each iteration count with the tree baselines, as in Ragab et al."""

    def predict_held_out(iteration_count: int) -> dict[str, FloatArray]:
        settings = Settings(
            ("fcabfs_osvm",),
            iterations=iteration_count,
            repeats=REPEAT_COUNT,
            trees=iteration_count == ITERATION_COUNTS[0],
        )
        return cross_validate_pipeline(dataset, settings).probabilities

    runs = Parallel(n_jobs=2)(delayed(predict_held_out)(iteration_count) for iteration_count in ITERATION_COUNTS)
    probabilities_by_method = {
        f"FCABFS-OSVM, {iteration_count} iterations": run_probabilities["fcabfs_osvm"]
        for iteration_count, run_probabilities in zip(ITERATION_COUNTS, runs, strict=True)
    }
    probabilities_by_method |= {entry.name: runs[0][entry.key] for entry in METHODS if entry.is_tree_baseline}
    rows = []
    for method, repeats in probabilities_by_method.items():
        *rates, auc = np.mean([_compute_metrics(probabilities, dataset.labels) for probabilities in repeats], axis=0)
        rows.append((method, *(f"{rate:.1%}" for rate in rates), f"{auc:.3f}"))
    return MarkdownTable(name, ("Method", "Sensitivity", "Specificity", "Accuracy", "Error", "F-measure", "AUC"), rows)


def _compute_metrics(probabilities: FloatArray, labels: IntArray) -> tuple[float, ...]:
    """Return sensitivity, specificity, accuracy, error, F-measure and AUC.

    The class metrics are for the disease class or, with more than two classes, the one-versus-rest mean.
    """
    predicted = probabilities.argmax(axis=1)
    quality = PredictionQuality.from_probabilities(probabilities, labels)
    classes = [1] if probabilities.shape[1] == 2 else range(probabilities.shape[1])
    pairs = [(labels == label, predicted == label) for label in classes]
    rates = [
        (
            recall_score(true_mask, predicted_mask),
            recall_score(~true_mask, ~predicted_mask),
            f1_score(true_mask, predicted_mask),
        )
        for true_mask, predicted_mask in pairs
    ]
    sensitivity, specificity, f_measure = np.mean(rates, axis=0)
    return sensitivity, specificity, quality.accuracy, 1 - quality.accuracy, f_measure, quality.auc


def _reproduce_chou(dataset: Dataset) -> Iterator[MarkdownTable]:
    """Yield the method comparison, variable importance and topology tables of Chou et al."""
    cross_validation = cross_validate_pipeline(dataset, Settings(CHOU_METHODS, repeats=REPEAT_COUNT))
    rows = []
    for key in CHOU_METHODS:
        metrics = np.mean(
            [_compute_metrics(repeat, dataset.labels) for repeat in cross_validation.probabilities[key]], axis=0
        )
        sensitivity, specificity, accuracy, *_, auc = metrics
        errors = f"{1 - specificity:.1%}", f"{1 - sensitivity:.1%}"
        rows.append((METHOD_NAMES[key], f"{accuracy:.1%}", *errors, f"{auc:.4f}"))
    yield MarkdownTable(
        "WDBC", ("Method", "Accuracy", "Benign called malignant", "Malignant called benign", "AUC"), rows
    )
    fit_details = build_fit_summary(cross_validation.final_fit.methods, cross_validation.fold_importance)
    yield _build_variables_table(fit_details)
    topology_rows = [
        (
            *(
                METHOD_NAMES[topology.method],
                topology.hidden_unit_count,
                f"{topology.decay:g}",
                f"{topology.log_loss:.4f}",
            ),
            *(f"{topology.accuracy:.1%}", topology.epochs, "chosen" if topology.is_selected else ""),
        )
        for topology in fit_details.topologies
    ]
    header = ("Method", "Hidden units", "Decay", "Inner log loss", "Inner accuracy", "Epochs to converge", "")
    yield MarkdownTable("Topologies", header, topology_rows)


def _build_variables_table(fit_details: FitSummary) -> MarkdownTable:
    variables = zip(fit_details.importance, fit_details.selection_frequency, WDBC_COLUMNS, strict=True)
    rows = [
        (name, f"{importance:.0f}", f"{selection_frequency:.0%}")
        for importance, selection_frequency, name in sorted(variables)[::-1]
        if importance > 0
    ]
    return MarkdownTable("Variables that MARS keeps", ("Variable", "Importance", "Outer folds that kept it"), rows)


def _benchmark_ablations(data_directory: Path) -> MarkdownTable:
    def compute_log_losses(dataset: Dataset) -> list[float]:
        folds = assign_outer_folds(dataset, Settings())[0]
        return [
            cross_validate(build_fold_predictor(method), dataset, folds).quality.log_loss
            for method in ABLATION_METHODS.values()
        ]

    losses = np.array(
        Parallel(n_jobs=2)(delayed(compute_log_losses)(load_dataset(data_directory, name)) for name in TWO_CLASS_TABLES)
    )
    named_losses = zip([*TWO_CLASS_TABLES, "**Mean**"], [*losses, losses.mean(axis=0)], strict=True)
    rows = [(name, *(f"{loss:.3f}" for loss in row_losses)) for name, row_losses in named_losses]
    return MarkdownTable("Held-out log loss with and without each part", ("Table", *ABLATION_METHODS), rows)
