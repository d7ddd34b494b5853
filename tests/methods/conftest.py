"""Datasets and fixtures for the tests of the classification methods."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from needlepoint.datasets.dataset import Dataset
from needlepoint.forms.form import Field, Form
from needlepoint.methods.training_task import TrainingTask, assign_inner_folds


def create_dataset(values, labels, level_counts=None, patients=None, classes=None):
    """Build a `Dataset` from arrays. `level_counts` maps each categorical field's index to its level count."""
    values = np.asarray(values, dtype=float)
    labels = np.asarray(labels, dtype=int)
    level_counts_by_index = level_counts or {}
    fields = []
    for field_index in range(values.shape[1]):
        level_names = tuple(f"level {level_index}" for level_index in range(level_counts_by_index.get(field_index, 0)))
        fields.append(Field(f"field {field_index}", level_names))
    classes = classes or tuple(f"class {class_index}" for class_index in range(labels.max() + 1))
    row_numbers = np.arange(1, len(labels) + 1)
    form = Form(tuple(fields), "outcome", classes, 0)
    return Dataset("made.csv", form, values, labels, row_numbers, patient_groups=patients)


@pytest.fixture(scope="module", autouse=True)
def single_blas_thread():
    """Limit BLAS to one thread, as training does. More threads only busy-wait on small matrices."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def build_dataset():
    """Return the function that builds a `Dataset` from arrays."""
    return create_dataset


@pytest.fixture(scope="session")
def fit_method():
    """Return a function that tunes and fits one method on two classes, from columns that need no encoding."""

    def fit_method(method, columns, labels):
        labels = np.asarray(labels, int)
        patients = np.arange(len(labels))
        inner_folds = assign_inner_folds(labels, patients, (0,))
        return method.tune_and_fit(TrainingTask(columns, labels, 2, patients, inner_folds, (0,)))

    return fit_method


@pytest.fixture(scope="session")
def wdbc_arrays():
    """Return the WDBC `(values, labels)`, where label 1 is malignant."""
    values, is_benign = load_breast_cancer(return_X_y=True)
    return values, 1 - is_benign


@pytest.fixture(scope="session")
def standardized_wdbc(wdbc_arrays):
    """Return the WDBC `(values, labels)`, with each column scaled to zero mean and unit variance."""
    return scale(wdbc_arrays[0]), wdbc_arrays[1]


@pytest.fixture(scope="session")
def mixed_dataset():
    """Return a dataset with three classes, three numeric fields, two categorical fields and missing values."""
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=120)
    numbers = np.exp(0.5 * rng.normal(size=(120, 3)) + np.eye(3)[labels])
    grade = np.where(rng.random(120) < 0.6, labels, rng.integers(4, size=120))
    values = np.column_stack([numbers, grade, rng.integers(2, size=120)])
    values[rng.random(values.shape) < 0.05] = np.nan
    return create_dataset(values, labels, level_counts={3: 4, 4: 2})
