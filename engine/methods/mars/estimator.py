"""MARS (Friedman 1991) as a classifier.

Terms are selected by least squares on the 0/1 class indicators. Unlike Friedman's, their weights are then fitted by
ridge logistic regression.
"""

from dataclasses import dataclass

import numpy as np

from needlepoint.array_types import FloatArray
from needlepoint.concurrency.job_context import JobContext
from needlepoint.methods.blocks import iter_blocks
from needlepoint.methods.estimator import LearningMethod
from needlepoint.methods.logistic import fit_ridge_logistic
from needlepoint.methods.mars.forward import run_forward_pass
from needlepoint.methods.mars.pruning import PruningResult, prune_terms
from needlepoint.methods.predictors import MarsPredictor, evaluate_terms
from needlepoint.methods.training_events import MarsUpdate
from needlepoint.methods.training_task import FitResult, TrainingTask

RIDGE_PENALTY = 1.0
MAX_SEARCH_CELLS = 1_000_000  # In a larger table, terms are selected on a sample and weighted on all cases.


def select_terms(task: TrainingTask, degree: int) -> PruningResult:
    """Return the terms that MARS selects on all cases of `task`. The result is cached in `task.shared_cache`."""
    cache_key = (select_terms, degree)
    if cache_key not in task.shared_cache:
        task.shared_cache[cache_key] = _select_terms_with_events(_sample_for_term_search(task, degree), degree)
    return task.shared_cache[cache_key]


def select_terms_per_fold(task: TrainingTask, degree: int) -> tuple[PruningResult, ...]:
    """Return the terms that MARS selects on the training cases of each inner fold. The result is cached."""
    cache_key = (select_terms_per_fold, degree)
    if cache_key not in task.shared_cache:
        sample = _sample_for_term_search(task, degree)
        fold_results = []
        for fold in np.unique(task.fold_indices):
            is_training = sample.fold_indices != fold
            forward_result = run_forward_pass(
                sample.encoded[is_training], sample.targets[:, is_training], degree, task.job_context
            )
            fold_results.append(prune_terms(forward_result, degree, task.encoded.shape[1]))
        task.shared_cache[cache_key] = tuple(fold_results)
    return task.shared_cache[cache_key]


def _sample_for_term_search(task: TrainingTask, degree: int) -> TrainingTask:
    return task.sample_cases(MAX_SEARCH_CELLS // (task.encoded.shape[1] * degree**2))


def _select_terms_with_events(task: TrainingTask, degree: int) -> PruningResult:
    """Run the forward and backward passes, emitting a `MarsUpdate` after each forward step and after pruning."""

    def emit_step(term_counts: list[int], r_squared: list[float]) -> None:
        task.job_context.emit_event(MarsUpdate(np.array(term_counts), np.array(r_squared), None, None))

    forward_result = run_forward_pass(
        task.encoded, task.targets, degree, task.job_context, emit_step if task.has_listener else None
    )
    pruning_result = prune_terms(forward_result, degree, task.encoded.shape[1])
    if task.has_listener:
        term_counts = np.array(forward_result.term_counts or [1])
        r_squared = np.array(forward_result.r_squared or [0.0])
        task.job_context.emit_event(
            MarsUpdate(
                term_counts,
                r_squared,
                len(pruning_result.terms) + 1,
                task.aggregate_by_field(pruning_result.importance),
            )
        )
    return pruning_result


@dataclass
class Mars(LearningMethod):
    """Multivariate adaptive regression splines: additive if `mars_degree` is 1, with products of two hinges if 2."""

    mars_degree: int = 1

    def tune_and_fit(self, task: TrainingTask) -> FitResult:
        """Select and weight the terms on all cases, and separately in each inner fold."""
        predictor = self._fit_predictor(task)
        held_out_scores = np.empty(task.targets.T.shape)
        for pruning_result, is_held_out in zip(
            select_terms_per_fold(task, self.mars_degree), task.held_out_masks, strict=True
        ):
            fold_predictor = _fit_term_weights(
                pruning_result, task.copy_encoded_rows(~is_held_out), task.targets[:, ~is_held_out], task.job_context
            )
            held_out_scores[is_held_out] = fold_predictor.compute_scores(task.copy_encoded_rows(is_held_out))
        hyperparameters = (("MARS: terms kept", str(len(predictor.terms) + 1)),)
        importance = select_terms(task, self.mars_degree).importance
        return FitResult(predictor, held_out_scores, hyperparameters, importance=importance, refit=self._fit_predictor)

    def _fit_predictor(self, task: TrainingTask) -> MarsPredictor:
        return _fit_term_weights(select_terms(task, self.mars_degree), task.encoded, task.targets, task.job_context)


def _fit_term_weights(
    pruning_result: PruningResult, encoded: FloatArray, targets: FloatArray, job_context: JobContext
) -> MarsPredictor:
    """Fit the selected terms' weights to `targets` (n_scores, n_cases) by ridge logistic regression."""
    term_matrix = np.empty((len(encoded), len(pruning_result.terms)))
    for block in iter_blocks(len(encoded), encoded.shape[1], job_context):
        term_matrix[block] = evaluate_terms(pruning_result.terms, encoded[block])
    return MarsPredictor(pruning_result.terms, fit_ridge_logistic(term_matrix, targets, RIDGE_PENALTY, job_context))
