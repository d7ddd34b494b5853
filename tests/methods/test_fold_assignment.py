"""Tests of stratified, patient-grouped fold assignment."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from needlepoint.messages.datasets import DatasetMessage
from needlepoint.messages.training import TrainingMessage
from needlepoint.methods.fold_assignment import assign_folds
from needlepoint.methods.settings import Settings
from needlepoint.validation.outer_folds import assign_outer_folds
from tests.message_checks import contains_message, raises_code


@given(st.lists(st.integers(0, 3), min_size=10, max_size=200), st.integers(2, 10))
def test_folds_are_stratified_by_class(labels, fold_count):
    labels = np.array(labels)
    folds = assign_folds(labels, np.arange(len(labels)), fold_count, np.random.default_rng(0))
    for case_mask in (labels >= 0, *(labels == label for label in range(4))):
        assert np.ptp(np.bincount(folds[case_mask], minlength=fold_count)) <= 1


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 30)), min_size=10, max_size=200))
def test_rows_of_one_patient_share_fold(rows):
    labels, patients = np.array(rows).T
    folds = assign_folds(labels, patients, 5, np.random.default_rng(0))
    assert len(set(zip(patients, folds, strict=True))) == len(set(patients))


def test_small_class_reduces_fold_count_and_repeats_differ(build_dataset):
    dataset = build_dataset(np.arange(60)[:, None], np.arange(60) < 5)
    first_repeat, second_repeat = assign_outer_folds(dataset, Settings(repeats=2))
    assert sorted(first_repeat[:5]) == [0, 1, 2, 3, 4] == sorted(set(first_repeat))
    assert (first_repeat != second_repeat).any()


@pytest.mark.parametrize(
    ("values", "labels", "patients", "message_code", "message_values"),
    [
        (
            range(40),
            [0] * 39 + [1],
            None,
            DatasetMessage.DATASET_CLASS_TOO_SMALL,
            {"class_sizes": ["“class 1” has 1 (row 40)"]},
        ),
        (
            range(40),
            [0] * 30 + [1] * 10,
            np.minimum(np.arange(40), 31),
            DatasetMessage.DATASET_CLASS_TOO_SMALL,
            {"class_sizes": ["“class 1” has 2 patients"]},
        ),
        (range(40), [0] * 40, None, DatasetMessage.DATASET_SINGLE_CLASS, {"class_name": "class 0"}),
        (
            range(8),
            [0, 1] * 4,
            None,
            DatasetMessage.DATASET_CLASS_TOO_SMALL,
            {"class_sizes": ["“class 0” has 4 (row 1, 3, 5 and 7)", "“class 1” has 4 (row 2, 4, 6 and 8)"]},
        ),
        (range(300), np.arange(300) % 30, None, DatasetMessage.DATASET_TOO_MANY_CLASSES, {"class_count": 30}),
        ([5] * 39 + [np.nan], [0, 1] * 20, None, DatasetMessage.DATASET_NO_VARYING_COLUMN, {}),
        ([*range(39), np.inf], [0, 1] * 20, None, DatasetMessage.DATASET_INFINITE_VALUE, {"column": "field 0"}),
    ],
)
def test_untrainable_dataset_is_rejected_with_reason(
    build_dataset, values, labels, patients, message_code, message_values
):
    dataset = build_dataset(np.array(values)[:, None], labels, patients=patients)
    with raises_code(TrainingMessage.CANNOT_CROSS_VALIDATE) as raised:
        assign_outer_folds(dataset, Settings())
    assert contains_message(raised.value.values["reason"], message_code, **message_values)
