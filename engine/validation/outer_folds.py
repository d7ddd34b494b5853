"""Assignment of cases to the outer cross-validation folds."""

import numpy as np

from needlepoint.array_types import IntArray
from needlepoint.datasets.dataset import Dataset
from needlepoint.datasets.training_limits import check_training_limits, count_patients_by_class
from needlepoint.errors import InputError
from needlepoint.messages.training import TrainingMessage
from needlepoint.methods.fold_assignment import assign_folds, renumber_by_first_appearance
from needlepoint.methods.settings import Settings


def assign_outer_folds(dataset: Dataset, settings: Settings) -> IntArray:
    """Return each case's fold index in each repeat, shape (n_repeats, n_cases).

    The fold count is limited to the patient count of the smallest class. Raises `InputError` if `dataset` cannot be
    trained on.
    """
    patient_indices = renumber_by_first_appearance(dataset.patient_numbers)
    for finding in check_training_limits(dataset):
        raise InputError(TrainingMessage.CANNOT_CROSS_VALIDATE, reason=finding.message, finding_code=finding.code)
    fold_count = min(settings.folds, *count_patients_by_class(dataset))
    repeat_rngs = np.random.default_rng(settings.seed).spawn(settings.repeats)
    return np.array([assign_folds(dataset.labels, patient_indices, fold_count, rng) for rng in repeat_rngs])
