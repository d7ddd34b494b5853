"""Benchmarks SVM tuning on WDBC.

The reference implementations are timed for the search only, and Needlepoint from clustering to calibration.
"""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import optuna
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.svm import SVC

from benchmarks.comparison import (
    COMPARISON_HEADER,
    FoldPredictor,
    build_comparison_row,
    build_fold_predictor,
    cross_validate,
    split_with_reference_encoding,
)
from benchmarks.environments import ensure_isolated_python
from benchmarks.reference_methods import SVC_GRID
from benchmarks.reporting import MarkdownTable, time_call
from benchmarks.tables import load_dataset
from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.datasets.dataset import Dataset
from needlepoint.methods.settings import Settings
from needlepoint.methods.svm.estimator import FcabfsOsvm
from needlepoint.validation.outer_folds import assign_outer_folds

MEALPY_REQUIREMENT = "mealpy==3.0.3"


def run(data_directory: Path) -> Iterator[MarkdownTable]:
    """Yield this benchmark's table."""
    dataset = load_dataset(data_directory, "WDBC")
    folds = assign_outer_folds(dataset, Settings(folds=5))[0]
    mealpy_result, grid_result, optuna_result = (
        cross_validate(_build_svc_predictor(search), dataset, folds)
        for search in (_search_with_mealpy, _search_with_grid, _search_with_optuna)
    )
    long_search_result, default_search_result = (
        cross_validate(build_fold_predictor(method, repeat_count=3), dataset, folds)
        for method in (FcabfsOsvm(agents=20, iterations=25), FcabfsOsvm())
    )
    rows = [
        build_comparison_row(
            "AOA, 20 agents x 25 iterations", "mealpy ArchOA over SVC", mealpy_result, long_search_result, 30
        ),
        build_comparison_row("Default search", "GridSearchCV 11 x 10, 2 cores", grid_result, default_search_result, 8),
        build_comparison_row("Default search", "Optuna, 100 trials", optuna_result, default_search_result, 8),
    ]
    yield MarkdownTable("SVM search", COMPARISON_HEADER, rows)


def _build_svc_predictor(search: Callable[[FloatArray, IntArray], tuple[float, float, float]]) -> FoldPredictor:
    """Return a fold predictor that fits a calibrated SVC. `search` returns `(seconds, C, gamma)`."""

    def predict_fold(dataset: Dataset, test_mask: BoolArray) -> tuple[float, FloatArray]:
        train_features, labels, test_features = split_with_reference_encoding(dataset, test_mask)
        seconds, c, gamma = search(train_features, labels)
        calibrated = CalibratedClassifierCV(SVC(C=c, gamma=gamma), ensemble=False).fit(train_features, labels)
        return seconds, calibrated.predict_proba(test_features)

    return predict_fold


def _search_with_grid(features: FloatArray, labels: IntArray) -> tuple[float, float, float]:
    # Start the worker processes outside the timing.
    GridSearchCV(SVC(), {"C": [1, 2]}, n_jobs=2).fit(features, labels)
    seconds, search = time_call(lambda: GridSearchCV(SVC(), SVC_GRID, n_jobs=2, refit=False).fit(features, labels))
    return seconds, search.best_params_["C"], search.best_params_["gamma"]


def _search_with_optuna(features: FloatArray, labels: IntArray) -> tuple[float, float, float]:
    def compute_accuracy(trial: optuna.Trial) -> float:
        parameters = {
            name: trial.suggest_float(name, min(grid), max(grid), log=True) for name, grid in SVC_GRID.items()
        }
        return cross_val_score(SVC(**parameters), features, labels, cv=5).mean()

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    seconds, _ = time_call(lambda: study.optimize(compute_accuracy, n_trials=100))
    return seconds, study.best_params["C"], study.best_params["gamma"]


def _search_with_mealpy(features: FloatArray, labels: IntArray) -> tuple[float, float, float]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        np.savez(data_path := Path(temporary_directory, "cases.npz"), columns=features, labels=labels)
        command = [
            ensure_isolated_python(MEALPY_REQUIREMENT, "scikit-learn"),
            "-I",
            Path(__file__).with_name("mealpy_peer.py"),
            data_path,
        ]
        seconds, c, gamma = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return seconds, c, gamma
