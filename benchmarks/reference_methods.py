"""Reference implementations that several benchmarks share."""

import warnings

import numpy as np
from pyearth import Earth

from needlepoint.array_types import FloatArray

SVC_GRID = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}


def fit_pyearth(features: FloatArray, target: FloatArray, degree: int) -> Earth:
    """Fit pyearth with the term limit and penalty that Needlepoint and R's earth use."""
    max_terms = min(200, max(20, 2 * features.shape[1])) + 1
    with warnings.catch_warnings(action="ignore"):
        return Earth(max_degree=degree, max_terms=max_terms, penalty=2 if degree == 1 else 3).fit(features, target)
