"""Draws small training samples from the benchmark tables, of the sizes that a clinic might collect."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
from msgspec import structs

from benchmarks.tables import load_dataset
from needlepoint.array_types import BoolArray
from needlepoint.datasets.dataset import Dataset
from needlepoint.datasets.training_limits import check_training_limits

SAMPLE_SIZES = (40, 60, 90, 120)
TUNING_TABLES = (
    "WDBC",
    "Mammographic",
    "Statlog Heart",
    "Coimbra",
    "Pima",
    "Parkinson's",
    "Kidney disease",
    "Hepatitis",
)
HELD_OUT_TABLES = ("Wisconsin Original", "Heart failure", "Stroke", "Fetal health", "Cardio")
MAX_POPULATION_CASES = 1250
MIN_TEST_CASES = 25
# At a lower prevalence, 40 cases would often include too few disease cases for training.
MIN_PREVALENCE = 0.2


def sample_patient_mask(dataset: Dataset, sample_size: int, seed: int) -> BoolArray:
    """Return a Boolean mask of about `sample_size` random cases, with all rows of each selected patient."""
    patients = dataset.patient_numbers
    rank = np.random.default_rng(seed).permutation(patients.max() + 1)[patients]
    return rank <= np.sort(rank)[sample_size - 1]


@cache
def build_population(data_directory: Path, name: str) -> Dataset:
    """Load the table `name` as healthy (0) versus all other classes (1).

    Healthy cases are subsampled to reach `MIN_PREVALENCE`, and the result to about `MAX_POPULATION_CASES`.
    """
    dataset = load_dataset(data_directory, name)
    form = structs.replace(dataset.form, classes=("healthy", "disease"), healthy_index=0)
    diseased = dataset.labels != dataset.form.healthy_index
    dataset = replace(dataset, form=form, labels=diseased.astype(np.int64))
    healthy_fraction = diseased.mean() / (1 - diseased.mean()) * (1 / MIN_PREVALENCE - 1)
    dataset = dataset.select_cases(diseased | (np.random.default_rng(0).random(len(diseased)) < healthy_fraction))
    return dataset.select_cases(sample_patient_mask(dataset, min(MAX_POPULATION_CASES, len(dataset.labels)), 0))


def sample_training_masks(dataset: Dataset, sample_size: int, sample_count: int) -> list[BoolArray]:
    """Return up to `sample_count` masks of random samples that satisfy the training limits.

    The result is empty if the samples would have too few patients, or leave fewer than `MIN_TEST_CASES`.
    """

    def iter_trainable_masks() -> Iterator[BoolArray]:
        for seed in range(1000 * sample_size, 1000 * sample_size + 10 * sample_count):
            train_mask = sample_patient_mask(dataset, sample_size, seed)
            if (
                not any(check_training_limits(dataset.select_cases(train_mask)))
                and len(np.unique(dataset.labels[~train_mask])) == 2
            ):
                yield train_mask

    return (
        list(islice(iter_trainable_masks(), sample_count))
        if len(dataset.labels) - sample_size >= MIN_TEST_CASES
        else []
    )
