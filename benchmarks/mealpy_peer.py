"""Tunes scikit-learn's SVC with mealpy's Archimedes optimiser, and prints [seconds, C, gamma] as JSON.

This script runs in a separate virtual environment.
"""

import json
import sys
import time

import numpy as np
from mealpy import ArchOA, FloatVar
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

LOWER_BOUNDS, UPPER_BOUNDS = (-5, -15), (15, 3)  # log2 C and log2 gamma

if __name__ == "__main__":
    arrays = np.load(sys.argv[1])
    features = arrays["columns"]
    labels = arrays["labels"]

    def compute_accuracy(position: np.ndarray) -> float:
        """Return the five-fold accuracy of an SVM whose log2 C and log2 gamma are `position`."""
        # mealpy evaluates points far outside the bounds, for which libsvm does not terminate.
        c, gamma = 2 ** position.clip(LOWER_BOUNDS, UPPER_BOUNDS)
        return cross_val_score(SVC(C=c, gamma=gamma), features, labels, cv=5).mean()

    problem = {
        "obj_func": compute_accuracy,
        "bounds": FloatVar(lb=LOWER_BOUNDS, ub=UPPER_BOUNDS),
        "minmax": "max",
        "log_to": None,
    }
    start_time = time.perf_counter()
    best = ArchOA.OriginalArchOA(epoch=25, pop_size=20).solve(problem, seed=0)
    print(json.dumps([time.perf_counter() - start_time, *(2 ** best.solution.clip(LOWER_BOUNDS, UPPER_BOUNDS))]))
