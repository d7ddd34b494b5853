"""Linear discriminant analysis."""

import numpy as np

from needlepoint.array_types import FloatArray, IntArray
from needlepoint.concurrency.job_context import JobContext
from needlepoint.methods.blocks import iter_blocks
from needlepoint.methods.estimator import LearningMethod
from needlepoint.methods.predictors import LinearPredictor
from needlepoint.methods.training_task import FitResult, TrainingTask


class LinearDiscriminant(LearningMethod):
    """Fisher's linear discriminant, with the covariance shrunk towards a multiple of the identity.

    The target is that of Ledoit and Wolf (2004), but the shrinkage is fixed at one pseudo-case per column.
    """

    prior_precision = 1.0

    def tune_and_fit(self, task: TrainingTask) -> FitResult:
        """Fit on each inner fold and on all cases. There are no hyperparameters."""
        held_out_scores = np.empty(task.targets.T.shape)
        for is_held_out in task.held_out_masks:
            predictor = fit_discriminant(
                task.copy_encoded_rows(~is_held_out), task.labels[~is_held_out], task.class_count, task.job_context
            )
            held_out_scores[is_held_out] = predictor.compute_scores(task.copy_encoded_rows(is_held_out))
        return FitResult(
            fit_discriminant(task.encoded, task.labels, task.class_count, task.job_context), held_out_scores
        )


def fit_discriminant(
    encoded: FloatArray, labels: IntArray, class_count: int, job_context: JobContext
) -> LinearPredictor:
    """Fit the log posterior odds of Gaussian classes with a shared covariance.

    `encoded` has shape (n_cases, n_columns), and `labels` has shape (n_cases,).
    """
    case_count, column_count = encoded.shape
    class_indicators = (labels == np.arange(class_count)[:, None]).astype(np.float64)
    class_sizes = np.maximum(class_indicators.sum(axis=1), 0.5)  # A fold can lack a class.
    class_sums = class_indicators @ encoded
    class_means = class_sums / class_sizes[:, None]
    gram_matrix = sum(encoded[block].T @ encoded[block] for block in iter_blocks(case_count, column_count, job_context))
    within_covariance = (gram_matrix - class_sums.T @ class_means) / case_count
    shrinkage = column_count / (case_count + column_count)
    covariance = (1 - shrinkage) * within_covariance + shrinkage * max(
        np.trace(within_covariance) / column_count, 1e-3
    ) * np.eye(column_count)
    weights = np.linalg.solve(covariance, class_means.T)
    intercepts = np.log(class_sizes) - 0.5 * (class_means.T * weights).sum(axis=0)
    if class_count == 2:
        return LinearPredictor(np.diff(weights, axis=1), np.diff(intercepts))
    return LinearPredictor(weights, intercepts)
