"""Benchmarks training on 40 to 120 cases, as a clinic would have, with the rest of each table as the test set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.parallel import Parallel, delayed

from benchmarks.classifiers import REFERENCE_CLASSIFIERS, predict_with_reference_classifiers
from benchmarks.comparison import split_with_reference_encoding
from benchmarks.reporting import MarkdownTable
from benchmarks.sampling import HELD_OUT_TABLES, SAMPLE_SIZES, TUNING_TABLES, build_population, sample_training_masks
from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.datasets.dataset import Dataset
from needlepoint.methods.settings import CONSENSUS, Settings
from needlepoint.prediction.scoring import score_entries
from needlepoint.validation.bands import Band
from needlepoint.workflows.training import train_model

SAMPLE_COUNT = 16
WDBC_SAMPLE_COUNT = 30
WDBC_TUNING_SAMPLE_COUNT = 30  # The first samples, which were used to choose the defaults and are skipped.


@dataclass(frozen=True)
class PooledPredictions:
    """The test-set labels, risks and bands of several training samples, concatenated."""

    labels: IntArray
    risks: FloatArray
    bands: IntArray

    @classmethod
    def from_samples(cls, dataset: Dataset, train_masks: Sequence[BoolArray]) -> "PooledPredictions":
        """Train a model on each of `train_masks`, and pool its predictions for the remaining cases."""
        sample_results = Parallel(n_jobs=2)(
            delayed(_train_and_predict)(dataset, train_mask) for train_mask in train_masks
        )
        return cls(*map(np.concatenate, zip(*sample_results, strict=True)))

    @property
    def loss(self) -> float:
        """The log loss."""
        return log_loss(self.labels, self.risks)

    @property
    def calibration_slope(self) -> float:
        """The slope of a logistic regression of the labels on the predicted log odds."""
        logits = np.log(self.risks / (1 - self.risks))[:, None]
        return LogisticRegression(C=1e6).fit(logits, self.labels).coef_.item()

    @property
    def miss_rate(self) -> float:
        """The proportion of disease cases in the low band."""
        return float(np.mean(self.bands[self.labels == 1] == Band.LOW))

    @property
    def false_positive_rate(self) -> float:
        """The proportion of healthy cases in the high band."""
        return float(np.mean(self.bands[self.labels == 0] == Band.HIGH))

    @property
    def decided_rate(self) -> float:
        """The proportion of cases in the low or high band."""
        return float(np.isin(self.bands, (Band.LOW, Band.HIGH)).mean())


def _train_and_predict(dataset: Dataset, train_mask: BoolArray) -> tuple[IntArray, FloatArray, IntArray]:
    """Train on `train_mask`, and return `(labels, risks, bands)` for the other cases.

    A case that an input check rejects counts as undecided, but its risk is still included in the log loss.
    """
    model = train_model(dataset.select_cases(train_mask), Settings()).model
    test_dataset = dataset.select_cases(~train_mask)
    risks = score_entries(model, test_dataset.parsed_values, [CONSENSUS])[0][CONSENSUS]
    return test_dataset.labels, risks.probability, risks.assign_bands(model.cutoffs)


def _compare_with_references(dataset: Dataset, sample_size: int) -> tuple[PooledPredictions, FloatArray] | None:
    """Return Needlepoint's predictions and the reference log losses, or None if there are too few samples."""
    train_masks = sample_training_masks(dataset, sample_size, SAMPLE_COUNT)
    if len(train_masks) < SAMPLE_COUNT:
        return None
    predictions = PooledPredictions.from_samples(dataset, train_masks)
    reference_probabilities = np.hstack(
        Parallel(n_jobs=2)(
            delayed(predict_with_reference_classifiers)(dataset, ~train_mask) for train_mask in train_masks
        )
    )
    return predictions, np.array(
        [log_loss(predictions.labels, probabilities) for probabilities in reference_probabilities]
    )


def _benchmark_tables(data_directory: Path, title: str, names: Sequence[str]) -> Iterator[MarkdownTable]:
    comparisons = {
        (name, sample_size): _compare_with_references(build_population(data_directory, name), sample_size)
        for name in names
        for sample_size in SAMPLE_SIZES
    }
    rows = []
    for sample_size in SAMPLE_SIZES:
        predictions, reference_losses = zip(
            *filter(None, (comparisons[name, sample_size] for name in names)), strict=True
        )
        metric_rows = [
            (result.loss, result.calibration_slope, result.miss_rate, result.false_positive_rate, result.decided_rate)
            for result in predictions
        ]
        loss, slope, *rates = np.mean(metric_rows, axis=0)
        loss_by_classifier = dict(zip(REFERENCE_CLASSIFIERS, np.mean(reference_losses, axis=0), strict=True))
        losses = (
            loss_by_classifier["Logistic"],
            loss_by_classifier["CatBoost"],
            np.min(reference_losses, axis=1).mean(),
            loss,
        )
        rates.insert(1, max(result.miss_rate for result in predictions))
        rows.append(
            (
                sample_size,
                len(predictions),
                *(f"{value:.3f}" for value in losses),
                f"{slope:.2f}",
                *(f"{value:.1%}" for value in rates),
            )
        )
    header = ("Cases", "Tables", "Logistic", "CatBoost", "Best peer", "Consensus", "Slope")
    yield MarkdownTable(title, (*header, "Disease low", "… at worst", "Others high", "Decided"), rows)
    table_rows = [
        (name, *(_format_cell(comparisons[name, sample_size]) for sample_size in SAMPLE_SIZES)) for name in names
    ]
    yield MarkdownTable(
        "Log loss (the best peer's), slope and disease low", ("Table", *map(str, SAMPLE_SIZES)), table_rows
    )


def _format_cell(comparison: tuple[PooledPredictions, FloatArray] | None) -> str:
    if comparison is None:
        return "–"
    predictions, reference_losses = comparison
    loss_text = f"{predictions.loss:.3f} ({reference_losses.min():.3f})"
    return f"{loss_text}, {predictions.calibration_slope:.2f}, {predictions.miss_rate:.1%}"


def _benchmark_wdbc(dataset: Dataset) -> MarkdownTable:
    rows = []
    for sample_size in (30, 90):
        train_masks = sample_training_masks(dataset, sample_size, WDBC_TUNING_SAMPLE_COUNT + WDBC_SAMPLE_COUNT)[
            WDBC_TUNING_SAMPLE_COUNT:
        ]
        predictions = PooledPredictions.from_samples(dataset, train_masks)
        splits = (split_with_reference_encoding(dataset, ~train_mask) for train_mask in train_masks)
        logistic = [
            clone(REFERENCE_CLASSIFIERS["Logistic"]).fit(*training_data).predict_proba(test_features)
            for *training_data, test_features in splits
        ]
        logistic_loss = log_loss(predictions.labels, np.vstack(logistic))
        in_risk_range = (predictions.risks >= 0.8) & (predictions.risks < 0.9)
        losses = (
            f"{logistic_loss:.3f}",
            f"{predictions.loss:.3f}",
            f"{1 - predictions.loss / logistic_loss:.1%}",
            f"{predictions.calibration_slope:.2f}",
        )
        rates = (
            predictions.labels[in_risk_range].mean(),
            predictions.miss_rate,
            predictions.false_positive_rate,
            predictions.decided_rate,
        )
        rows.append((sample_size, *losses, *(f"{rate:.1%}" for rate in rates)))
    header = ("Cases", "Logistic", "Consensus", "Gain", "Slope", "Malignant, of risks of 80 to 90%")
    return MarkdownTable("WDBC", (*header, "Cancers low", "Benign high", "Decided"), rows)


def run(data_directory: Path) -> Iterator[MarkdownTable]:
    """Yield this benchmark's tables."""
    yield _benchmark_wdbc(build_population(data_directory, "WDBC"))
    yield from _benchmark_tables(data_directory, "Tables that chose the defaults", TUNING_TABLES)
    yield from _benchmark_tables(data_directory, "Tables kept apart", HELD_OUT_TABLES)
