"""Compares the speed and held-out quality of two implementations of one job."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.reporting import format_duration, time_call
from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.datasets.dataset import Dataset
from needlepoint.methods.calibration import fit_calibration
from needlepoint.methods.estimator import LearningMethod
from needlepoint.methods.fold_assignment import renumber_by_first_appearance
from needlepoint.methods.preprocessing import fit_encoding
from needlepoint.methods.probabilities import LogitPool
from needlepoint.methods.training_task import EncodedScorer, TrainingTask, assign_inner_folds

COMPARISON_HEADER = ("Job", "Peer", "Peer's time", "Ours", "Ratio", "Target", "Peer held out", "Ours held out")

# Maps (dataset, test_mask) to (training seconds, probabilities of the test cases).
FoldPredictor = Callable[[Dataset, BoolArray], tuple[float, FloatArray]]


@dataclass(frozen=True)
class PredictionQuality:
    """The log loss, accuracy and AUC of a set of predictions."""

    log_loss: float
    accuracy: float
    auc: float

    @classmethod
    def from_probabilities(cls, probabilities: FloatArray, labels: IntArray) -> "PredictionQuality":
        """Score `probabilities`, of shape (cases, classes), against `labels`."""
        scores = probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities
        accuracy = float((probabilities.argmax(axis=1) == labels).mean())
        return cls(log_loss(labels, probabilities), accuracy, roc_auc_score(labels, scores, multi_class="ovr"))

    def __str__(self) -> str:
        return f"{self.log_loss:.3f}, {self.accuracy:.1%}"


@dataclass(frozen=True)
class TimedResult:
    """One implementation's time for a job, and the quality of its result."""

    seconds: float
    quality: object


def build_comparison_row(
    job_name: str,
    reference_name: str,
    reference_result: TimedResult,
    needlepoint_result: TimedResult,
    target_speedup: int,
) -> tuple[object, ...]:
    """Return a table row with the columns of `COMPARISON_HEADER`."""
    ratio = f"{reference_result.seconds / needlepoint_result.seconds:.1f}x"
    times = format_duration(reference_result.seconds), format_duration(needlepoint_result.seconds)
    return (
        job_name,
        reference_name,
        *times,
        ratio,
        f"{target_speedup}x",
        reference_result.quality,
        needlepoint_result.quality,
    )


def iter_test_masks(folds: IntArray) -> Iterator[BoolArray]:
    """Yield a Boolean mask of the cases in each fold."""
    return (folds == fold for fold in np.unique(folds))


def cross_validate(predict_fold: FoldPredictor, dataset: Dataset, folds: IntArray) -> TimedResult:
    """Return the mean training time per fold, and the quality of all held-out predictions."""
    probabilities = np.empty((len(folds), len(dataset.form.classes)))
    times = []
    for test_mask in iter_test_masks(folds):
        seconds, probabilities[test_mask] = predict_fold(dataset, test_mask)
        times.append(seconds)
    return TimedResult(float(np.mean(times)), PredictionQuality.from_probabilities(probabilities, dataset.labels))


def get_categorical_mask(dataset: Dataset) -> BoolArray:
    """Return a Boolean mask of the categorical fields of `dataset`."""
    return np.array([bool(field.levels) for field in dataset.form.fields])


def build_reference_preprocessor(dataset: Dataset) -> Pipeline:
    """Return a conventional scikit-learn pipeline of imputation, one-hot encoding and scaling."""
    categorical_pipeline = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    )
    column_transformer = make_column_transformer(
        (SimpleImputer(strategy="median"), ~get_categorical_mask(dataset)),
        (categorical_pipeline, get_categorical_mask(dataset)),
    )
    return make_pipeline(column_transformer, StandardScaler())


def split_with_reference_encoding(dataset: Dataset, test_mask: BoolArray) -> tuple[FloatArray, IntArray, FloatArray]:
    """Return `(train_features, train_labels, test_features)`, encoded by the reference preprocessor."""
    preprocessor = build_reference_preprocessor(dataset)
    train_features = preprocessor.fit_transform(dataset.values[~test_mask])
    return train_features, dataset.labels[~test_mask], preprocessor.transform(dataset.values[test_mask])


def split_with_needlepoint_encoding(dataset: Dataset, test_mask: BoolArray) -> tuple[FloatArray, IntArray, FloatArray]:
    """Return `(train_features, train_labels, test_features)`, encoded as Needlepoint does."""
    encoding, _ = fit_encoding(dataset.values[~test_mask], get_categorical_mask(dataset), dataset.labels[~test_mask])
    return (
        encoding.encode(dataset.values[~test_mask]),
        dataset.labels[~test_mask],
        encoding.encode(dataset.values[test_mask]),
    )


def build_fold_predictor(method: LearningMethod, repeat_count: int = 1) -> FoldPredictor:
    """Return a `FoldPredictor` that fits and calibrates `method` on one core, as training does."""

    def predict_fold(dataset: Dataset, test_mask: BoolArray) -> tuple[float, FloatArray]:
        train_features, labels, test_features = split_with_needlepoint_encoding(dataset, test_mask)
        patients = renumber_by_first_appearance(dataset.patient_numbers[~test_mask])

        def fit() -> tuple[EncodedScorer, LogitPool]:
            folds = assign_inner_folds(labels, patients, (0,))
            result = method.tune_and_fit(
                TrainingTask(train_features, labels, len(dataset.form.classes), patients, folds, (0,))
            )
            return result.predictor, fit_calibration(result.held_out_scores, labels, method.prior_precision)

        with threadpool_limits(1):
            seconds, (predictor, calibration) = time_call(fit, repeat_count)
        return seconds, np.exp(calibration.calibrate_scores(predictor.compute_scores(test_features))).T

    return predict_fold
