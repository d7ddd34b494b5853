"""Benchmarks the miss rate of the bands, and how often the input checks reject erroneous and valid cases."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.reporting import MarkdownTable
from benchmarks.sampling import sample_patient_mask
from benchmarks.tables import TABLES, load_dataset
from needlepoint.array_types import FloatArray, IntArray
from needlepoint.datasets.dataset import Dataset
from needlepoint.forms.form import Field, Form
from needlepoint.forms.value_parsing import ParsedValues
from needlepoint.methods.settings import Settings
from needlepoint.models.model import Model
from needlepoint.models.training_reference import TrainingReference, fit_training_reference
from needlepoint.prediction.input_checks import find_suspect_values
from needlepoint.prediction.scoring import predict_rows
from needlepoint.validation.bands import Band
from needlepoint.workflows.training import train_model

SPLIT_COUNT = 10
MAX_TEST_CASES = 2000


def _iter_reference_splits(
    model: Model, dataset: Dataset, training_size: int
) -> Iterator[tuple[TrainingReference, FloatArray]]:
    """Yield input checks fitted on about `training_size` cases, with the values of other patients' cases."""
    for train_mask in (sample_patient_mask(dataset, training_size, seed) for seed in range(SPLIT_COUNT)):
        yield (
            fit_training_reference(dataset.select_cases(train_mask), np.array(model.used_field_indices))[0],
            dataset.values[~train_mask][:MAX_TEST_CASES],
        )


def _compute_rejection_rate(reference: TrainingReference, values: FloatArray) -> float:
    return len(find_suspect_values(reference, values)) / len(values)


def _benchmark_decimal_errors(model: Model, dataset: Dataset) -> MarkdownTable:
    rows = []
    for training_size in (455, 90):
        false_rejection_rates = []
        detection_rates = []
        for reference, test_values in _iter_reference_splits(model, dataset, training_size):
            false_rejection_rates.append(_compute_rejection_rate(reference, test_values))
            for field_index in range(test_values.shape[1]):
                for factor in (10, 0.1):
                    corrupted_values = test_values[test_values[:, field_index] != 0]
                    corrupted_values[:, field_index] *= factor
                    detection_rates.append(_compute_rejection_rate(reference, corrupted_values))
        rows.append((training_size, f"{np.mean(detection_rates):.1%}", f"{np.mean(false_rejection_rates):.1%}"))
    header = ("Training cases", "Misplaced decimal points stopped", "Clean cases stopped")
    return MarkdownTable("Typing slips on held-out WDBC cases", header, rows)


def _predict_bands(model: Model, values: FloatArray) -> IntArray:
    return predict_rows(model, ParsedValues(values)).bands


def _halve_sizes(values: FloatArray) -> FloatArray:
    factors = np.ones(30)
    factors[[0, 2, 10, 12, 20, 22]], factors[[3, 13, 23]] = 0.5, 0.25
    return values * factors


WHOLE_CASE_ERRORS = {
    "As measured": lambda values: values,
    "Sizes halved": _halve_sizes,
    "Zeros for concavity": lambda values: values * ~np.isin(np.arange(30), [6, 7, 16, 17, 26, 27]),
    "Means as worsts": lambda values: np.c_[values[:, :20], values[:, :10]],
}


def _benchmark_whole_case_errors(wdbc: Dataset) -> MarkdownTable:
    """Measure how often cancers with a systematic input error are classified as low.

    At full size, each case is held out once in each of three shuffles. Smaller samples are tested on all other cases.
    """
    shuffles = [np.random.default_rng(seed).permutation(len(wdbc.labels)) % 10 for seed in range(3)]
    masks_by_size = {"512": [folds != fold for folds in shuffles for fold in range(10)]}
    masks_by_size |= {
        str(training_size): [sample_patient_mask(wdbc, training_size, seed) for seed in range(2 * SPLIT_COUNT)]
        for training_size in (90, 60)
    }
    rows = []
    for training_size, masks in masks_by_size.items():
        models = [train_model(wdbc.select_cases(train_mask), Settings()).model for train_mask in masks]
        is_cancer = np.concatenate([wdbc.labels[~train_mask] for train_mask in masks]) == 1
        bands = [
            np.concatenate(
                [
                    _predict_bands(model, corrupt(wdbc.values[~train_mask]))
                    for model, train_mask in zip(models, masks, strict=True)
                ]
            )
            for corrupt in WHOLE_CASE_ERRORS.values()
        ]
        decided_rate = np.isin(bands[0], (Band.LOW, Band.HIGH)).mean()
        rows.append(
            (
                training_size,
                f"{decided_rate:.1%}",
                *(f"{np.mean(case_bands[is_cancer] == Band.LOW):.1%}" for case_bands in bands),
            )
        )
    return MarkdownTable(
        "Held-out WDBC cancers called low", ("Training cases", "Clean cases decided", *WHOLE_CASE_ERRORS), rows
    )


def _benchmark_missing_values(data_directory: Path) -> MarkdownTable:
    """Compare band proportions in cross-validation and in prediction, with 20% of the values missing.

    Each half of the cases is used once for training and once for prediction.
    """
    rows = []
    for name in ("WDBC", "Wisconsin Original", "Kidney disease"):
        complete_dataset = load_dataset(data_directory, name)
        validation_bands = []
        prediction_bands = []
        for seed in range(SPLIT_COUNT // 2):
            missing_mask = np.random.default_rng(seed).random(complete_dataset.values.shape) < 0.2
            dataset = replace(complete_dataset, values=np.where(missing_mask, np.nan, complete_dataset.values))
            half_mask = sample_patient_mask(complete_dataset, len(missing_mask) // 2, seed)
            for train_mask in (half_mask, ~half_mask):
                training_result = train_model(dataset.select_cases(train_mask), Settings())
                validation_bands.append(
                    training_result.held_out.assign_bands(training_result.model.method, training_result.model.banding)
                )
                prediction_bands.append(_predict_bands(training_result.model, dataset.values[~train_mask]))
        band_proportions = [
            np.bincount(np.concatenate(band_arrays), minlength=4) / sum(map(len, band_arrays))
            for band_arrays in (validation_bands, prediction_bands)
        ]
        cells = []
        for validation_rate, prediction_rate in zip(*band_proportions, strict=True):
            variance_sum = validation_rate * (1 - validation_rate) + prediction_rate * (1 - prediction_rate)
            margin = 1.96 * np.sqrt(variance_sum / len(missing_mask))
            cells.append(f"{validation_rate:.1%} and {prediction_rate:.1%} (±{margin:.1%})")
        rows.append((name, *cells))
    header = ("Table", "Low", "Indeterminate", "High", "No result")
    return MarkdownTable(
        "A fifth of the cells empty: shares in validation and in use, with their sampling error", header, rows
    )


def _benchmark_rare_cancer() -> MarkdownTable:
    """Measure misses on synthetic data with a common, separable benign disease and a rare, overlapping cancer."""
    centres = np.array([[0, 0, 0, 0, 0], [3, 3, 0, 0, 0], [0, 0, 1.5, 1.5, 1]])
    form = Form(tuple(map(Field, "abcde")), "diagnosis", ("normal", "benign disease", "carcinoma"), 0)
    rows = []
    for cancer_count in (8, 15, 30, 60):
        miss_rates = []
        rule_out_rates = []
        for seed in range(3 * SPLIT_COUNT):
            rng = np.random.default_rng(seed)
            labels = np.repeat([0, 1, 2], [300, 400, cancer_count])
            values = rng.normal(10 + centres[labels])
            model = train_model(
                Dataset("made up", form, values, labels, np.arange(len(labels))), Settings(seed=seed)
            ).model
            for rates, label in ((miss_rates, 2), (rule_out_rates, 0)):
                rates.append(np.mean(_predict_bands(model, rng.normal(10 + centres[[label] * 1000])) == Band.LOW))
        rows.append((cancer_count, f"{np.mean(miss_rates):.1%}", f"{np.mean(rule_out_rates):.1%}"))
    header = ("Cancers among 700 other cases", "New cancers called low", "New normal cases called low")
    return MarkdownTable("A rare cancer among common benign disease, mean of 30 seeds", header, rows)


def run(data_directory: Path) -> Iterator[MarkdownTable]:
    """Yield this benchmark's tables."""
    yield _benchmark_whole_case_errors(load_dataset(data_directory, "WDBC"))
    yield _benchmark_missing_values(data_directory)
    yield _benchmark_rare_cancer()
    yield from _benchmark_default_settings(data_directory)


def _benchmark_default_settings(data_directory: Path) -> Iterator[MarkdownTable]:
    rows = []
    for name in TABLES:
        dataset = load_dataset(data_directory, name)
        if name == "Lung":
            continue
        model = train_model(dataset, Settings()).model
        if name == "WDBC":
            yield _benchmark_decimal_errors(model, dataset)
        rejection_rate = np.mean(
            [
                _compute_rejection_rate(*split)
                for split in _iter_reference_splits(model, dataset, len(dataset.labels) * 4 // 5)
            ]
        )
        band_cells = ["–"] * 3
        if model.banding:
            band_counts = model.banding.band_counts
            counts = [
                f"{estimate.hits:,} of {estimate.total:,} ({estimate.value:.1%})"
                for estimate in (band_counts.missed, band_counts.false_alarms)
                if estimate
            ]
            band_cells = [*counts, f"{1 - band_counts.undecided.value:.1%}" if band_counts.undecided else "–"]
        rows.append((name, *band_cells, f"{rejection_rate:.1%}"))
    header = ("Table", "Disease called low", "Others called high", "Decided", "Clean cases stopped")
    yield MarkdownTable("Default bands and input checks", header, rows)
