"""The reference classifiers that the consensus is compared with, each with its default settings."""

import warnings
from importlib.metadata import version

import numpy as np
from catboost import CatBoostClassifier
from joblib import Memory
from platformdirs import user_cache_path
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from benchmarks.comparison import split_with_reference_encoding
from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.datasets.dataset import Dataset

REFERENCE_CLASSIFIERS = {
    "Logistic": LogisticRegression(),
    "LDA": LinearDiscriminantAnalysis(),
    "SVC": CalibratedClassifierCV(SVC(), ensemble=False),
    "Forest": RandomForestClassifier(random_state=0),
    "Boosting": GradientBoostingClassifier(random_state=0),
    "MLP": MLPClassifier(random_state=0),
    "CatBoost": CatBoostClassifier(thread_count=1, verbose=False, allow_writing_files=False),
}
MAX_CATBOOST_FIELDS = 1000  # CatBoost is skipped on wider tables, where one fit takes minutes.
# The reference classifiers are slow, and their predictions change only with the library version.
_LIBRARY_VERSIONS = f"scikit-learn-{version('scikit-learn')}-catboost-{version('catboost')}"
_DISK_CACHE = Memory(user_cache_path("needlepoint-benchmarks") / _LIBRARY_VERSIONS, verbose=0)


@_DISK_CACHE.cache
def _fit_and_predict(
    classifier_name: str, train_features: FloatArray, labels: IntArray, test_features: FloatArray
) -> FloatArray:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return REFERENCE_CLASSIFIERS[classifier_name].fit(train_features, labels).predict_proba(test_features)


def predict_with_reference_classifiers(dataset: Dataset, test_mask: BoolArray) -> FloatArray:
    """Train on the cases outside `test_mask`, and return probabilities of shape (classifiers, test cases, classes)."""
    split = split_with_reference_encoding(dataset, test_mask)
    classifier_names = [
        classifier_name
        for classifier_name in REFERENCE_CLASSIFIERS
        if classifier_name != "CatBoost" or dataset.values.shape[1] <= MAX_CATBOOST_FIELDS
    ]
    return np.array([_fit_and_predict(classifier_name, *split) for classifier_name in classifier_names])
