"""Benchmarks the quality and speed of feature reduction, recalibration and the publication tables."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.reporting import MarkdownTable, format_duration, time_call
from benchmarks.safeguards import WHOLE_CASE_ERRORS
from benchmarks.tables import load_dataset
from needlepoint.datasets.dataset import Dataset
from needlepoint.forms.value_parsing import ParsedValues
from needlepoint.methods.settings import BASELINE, CONSENSUS, Settings
from needlepoint.prediction.scoring import predict_rows
from needlepoint.presentation.models.publication_tables import build_publication_tables
from needlepoint.validation.bands import Band
from needlepoint.workflows.evaluation import run_external_validation
from needlepoint.workflows.feature_reduction import compute_feature_reduction_curve
from needlepoint.workflows.labelled_dataset import LabelledDataset
from needlepoint.workflows.recalibration import recalibrate_model
from needlepoint.workflows.training import train_model

SEED_COUNT = 3
SHUFFLE_COUNT = 5
HALF_SPLIT_COUNT = 20
BASELINE_ONLY = (BASELINE,)


def _to_labelled_dataset(dataset: Dataset) -> LabelledDataset:
    return LabelledDataset(dataset, dataset.form.outcome, {"all": len(dataset.labels)}, None)


def _benchmark_feature_reduction(dataset: Dataset) -> MarkdownTable:
    rows = []
    for seed in range(SEED_COUNT):
        full_result = train_model(dataset, Settings(seed=seed))
        seconds, curve = time_call(partial(compute_feature_reduction_curve, full_result))
        aucs = {len(subset.field_indices): f"{subset.auc.value:.4f}" for subset in curve.points}
        training_seconds, reduced_result = time_call(partial(train_model, dataset, Settings(seed=seed, max_fields=4)))
        suggested = len(curve.suggested_point.field_indices) if curve.suggested_point else "none"
        cells = (*map(aucs.get, (3, 4, 8)), f"{curve.full_auc.value:.4f}", suggested, format_duration(seconds))
        rows.append(
            (
                seed,
                *cells,
                f"{reduced_result.model.metrics[CONSENSUS].auc.value:.4f}",
                format_duration(training_seconds),
            )
        )
    header = ("Seed", "3 fields", "4", "8", "All", "Suggested", "Curve's time", "Consensus on 4", "Its training")
    return MarkdownTable("A shorter form on WDBC: nested AUC", header, rows)


def _benchmark_halved_sizes(dataset: Dataset) -> MarkdownTable:
    """Count the cancers with halved sizes that are classified as low, for models with different numbers of fields.

    With fewer fields, the input checks have fewer values to compare.
    """
    halved = ParsedValues(WHOLE_CASE_ERRORS["Sizes halved"](dataset.values[dataset.labels == 1]))
    rows = []
    for max_fields in (3, 4, 8, 0):
        model = train_model(dataset, Settings(folds=5, max_fields=max_fields)).model
        rows.append((len(model.used_field_indices), int(np.sum(predict_rows(model, halved).bands == Band.LOW))))
    return MarkdownTable("WDBC's 212 cancers with their sizes halved", ("Fields", "Called low"), rows)


def _benchmark_shuffled_labels(dataset: Dataset) -> MarkdownTable:
    shuffled = (
        replace(dataset, labels=np.random.default_rng(seed).permutation(dataset.labels))
        for seed in range(SHUFFLE_COUNT)
    )
    curves = [
        compute_feature_reduction_curve(train_model(shuffled_dataset, Settings(BASELINE_ONLY)))
        for shuffled_dataset in shuffled
    ]
    aucs = np.array([[subset.auc.value for subset in curve.points] for curve in curves])
    row = (
        f"{aucs.mean():.3f}",
        f"{aucs.min():.3f}–{aucs.max():.3f}",
        sum(bool(curve.suggested_point) for curve in curves),
    )
    return MarkdownTable(
        f"WDBC with its labels shuffled {SHUFFLE_COUNT} times", ("Mean AUC", "Range", "Suggestions"), [row]
    )


def _benchmark_false_warnings(data_directory: Path) -> MarkdownTable:
    """Count the warnings when a model is validated on the other random half of its own dataset."""
    rows = []
    for name in ("WDBC", "Wisconsin Original", "Pima", "Stroke"):
        dataset = load_dataset(data_directory, name)
        validations = []
        for seed in range(HALF_SPLIT_COUNT):
            in_first_half = (
                np.random.default_rng(seed).random(dataset.patient_numbers.max() + 1)[dataset.patient_numbers] < 0.5
            )
            model = train_model(dataset.select_cases(in_first_half), Settings(BASELINE_ONLY)).model
            validations.append(
                run_external_validation(
                    model, _to_labelled_dataset(dataset.select_cases(~in_first_half)), is_known_disjoint=True
                )
            )
        warning_count = sum(
            any(finding.code == "miscalibrated" for finding in validation.findings) for validation in validations
        )
        rows.append((name, warning_count, sum(bool(validation.failure_codes) for validation in validations)))
    return MarkdownTable(
        f"Warnings in {HALF_SPLIT_COUNT} random halvings", ("Table", "Warned of miscalibration", "Failed"), rows
    )


def _benchmark_durations(data_directory: Path) -> MarkdownTable:
    rows = []
    for name in ("Coimbra", "WDBC", "Stroke", "Golub", "Cardio"):
        dataset = load_dataset(data_directory, name)
        training_result = train_model(dataset, Settings(BASELINE_ONLY))
        in_first_half = np.arange(len(dataset.labels)) % 2 == 0
        parent = train_model(dataset.select_cases(in_first_half), Settings(BASELINE_ONLY))
        new_cases = _to_labelled_dataset(dataset.select_cases(~in_first_half))
        jobs = (
            partial(compute_feature_reduction_curve, training_result),
            partial(build_publication_tables, training_result.model, dataset),
        )
        times = (format_duration(time_call(job)[0]) for job in (*jobs, partial(recalibrate_model, parent, new_cases)))
        rows.append((name, "{:,} × {:,}".format(*dataset.values.shape), *times))
    header = ("Table", "Size", "The curve", "Table 1 and odds ratios", "Recalibrating logistic regression on half")
    return MarkdownTable("Time", header, rows)


def run(data_directory: Path) -> Iterator[MarkdownTable]:
    """Yield this benchmark's tables."""
    with threadpool_limits(1):
        yield _benchmark_feature_reduction(load_dataset(data_directory, "WDBC"))
        yield _benchmark_halved_sizes(load_dataset(data_directory, "WDBC"))
        yield _benchmark_shuffled_labels(load_dataset(data_directory, "WDBC"))
        yield _benchmark_false_warnings(data_directory)
        yield _benchmark_durations(data_directory)
