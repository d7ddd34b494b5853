"""Nested cross-validation: the whole pipeline is fitted independently in each outer fold, then once on all cases."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, Protocol, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext, ProgressEvent
from needlepoint.concurrency.job_queue import JobQueue, start_job_queue
from needlepoint.datasets.dataset import Dataset
from needlepoint.forms.value_parsing import ParsedValues
from needlepoint.methods.catalogue import CONSENSUS
from needlepoint.methods.settings import Settings
from needlepoint.methods.training_events import FoldFinished
from needlepoint.validation.bands import RiskPredictions
from needlepoint.validation.outer_folds import assign_outer_folds

FoldKey = tuple[int, int]  # (repeat index, fold index)


class FittedPipeline(Protocol):
    """The interface of the result of one pipeline fit."""

    @property
    def importance(self) -> FloatArray | None:
        """The MARS importance of each field, shape (n_fields,), or None if MARS did not run."""

    def predict_risks(self, entries: ParsedValues, job_context: JobContext) -> dict[str, RiskPredictions]:
        """Return every method's predictions by key, computed exactly as for a new patient."""


FitT = TypeVar("FitT", bound=FittedPipeline)
# Arguments: the training dataset, a seed, a JobContext, and a callback that receives each completed fraction of the
# fit's expected time.
FitFunction = Callable[[Dataset, tuple[int, ...], JobContext, Callable[[float], None]], FitT]


@dataclass(frozen=True)
class CrossValidationResult(Generic[FitT]):
    """Each method's out-of-fold predictions, and the fit on all cases."""

    fold_indices: IntArray  # (n_repeats, n_cases)
    risks: dict[str, list[RiskPredictions]]  # By method key, with one entry per repeat.
    fold_importance: list[FloatArray]
    final_fit: FitT

    @property
    def probabilities(self) -> dict[str, FloatArray]:
        """Each method's out-of-fold probabilities, shape (n_repeats, n_cases, n_classes)."""
        return {
            method_key: np.array([repeat_risks.probabilities for repeat_risks in repeats])
            for method_key, repeats in self.risks.items()
        }


def cross_validate(
    dataset: Dataset, settings: Settings, fit_function: FitFunction[FitT], job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> CrossValidationResult[FitT]:
    """Run `fit_function` in every outer fold and on all cases.

    The result does not depend on the number of workers, or on whether events are reported. Only fits on the calling
    thread emit plot events, and the last of those is the final fit, which is saved.
    """
    fold_indices = assign_outer_folds(dataset, settings)
    fold_keys = [
        (repeat, int(fold)) for repeat, repeat_folds in enumerate(fold_indices) for fold in np.unique(repeat_folds)
    ]
    # No fit reads these attributes.
    minimal_dataset = replace(dataset, case_ids=None, case_keys=None, subgroups={}, dates={})
    jobs = [
        partial(
            _evaluate_fold,
            fit_function,
            minimal_dataset,
            fold_indices[repeat] == fold,
            (settings.seed, repeat + 1, fold + 1),
        )
        for repeat, fold in fold_keys
    ]
    with threadpool_limits(1), start_job_queue(jobs, dataset.values) as job_queue:
        run = _CrossValidationRun(dataset, fold_indices, fold_keys, job_queue, job_context)
        while len(job_queue.pending_indices) > job_queue.worker_count:
            run.process_next_fold(job_context)
        final_fit = run.run_final_fit(partial(fit_function, dataset, (settings.seed,), job_context))
        while len(run.fold_results) < len(fold_keys):
            run.process_next_fold(JobContext(cancel_event=job_context.cancel_event))
    job_context.emit_event(ProgressEvent(1.0, "Finished learning"))
    fold_importance = [
        importance for fold_key in fold_keys if (importance := run.fold_results[fold_key].importance) is not None
    ]
    return CrossValidationResult(fold_indices, run.collect_risks(), fold_importance, final_fit)


@dataclass(frozen=True)
class _FoldResult:
    risks: dict[str, RiskPredictions]
    importance: FloatArray | None


def _evaluate_fold(
    fit_function: FitFunction[FitT],
    dataset: Dataset,
    is_held_out: BoolArray,
    seed: tuple[int, ...],
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
    advance_progress: Callable[[float], None] = lambda fraction: None,
) -> _FoldResult:
    """Fit on the cases outside `is_held_out` (n_cases,), and predict the cases in it."""
    fitted = fit_function(dataset.select_cases(~is_held_out), seed, job_context, advance_progress)
    return _FoldResult(
        fitted.predict_risks(
            dataset.select_cases(is_held_out).parsed_values, JobContext(cancel_event=job_context.cancel_event)
        ),
        fitted.importance,
    )


class _CrossValidationRun:
    """The fold results and progress of one cross-validation. Only the calling thread accesses it."""

    def __init__(
        self,
        dataset: Dataset,
        fold_indices: IntArray,
        fold_keys: list[FoldKey],
        job_queue: JobQueue[_FoldResult],
        job_context: JobContext,
    ) -> None:
        self.labels = dataset.labels
        self.fold_indices = fold_indices
        self.fold_keys = fold_keys
        self.job_queue = job_queue
        self.job_context = job_context
        self.fold_results: dict[FoldKey, _FoldResult] = {}
        self._consensus_probabilities = np.zeros((*fold_indices.shape, len(dataset.form.classes)))
        self._is_predicted = np.zeros(fold_indices.shape, dtype=bool)
        self._completed_fits = 0.0
        self._has_started_final_fit = False

    def process_next_fold(self, job_context: JobContext) -> None:
        """Run an unclaimed fold on this thread or, if there is none, wait briefly for a worker's result."""
        job_index = self.job_queue.claim_job()
        self._advance_progress(0.0, wait=job_index is None)
        if job_index is not None:
            self._record_fold_result(job_index, self.job_queue.jobs[job_index](job_context, self._advance_progress))

    def run_final_fit(self, fit_function: Callable[[Callable[[float], None]], FitT]) -> FitT:
        """Run and return the fit on all cases. `fit_function` receives the progress callback."""
        self._has_started_final_fit = True
        self._advance_progress(0.0)
        return fit_function(self._advance_progress)

    def collect_risks(self) -> dict[str, list[RiskPredictions]]:
        """Return each method's out-of-fold predictions for each repeat, in the dataset's case order."""

        def collect_repeat(method_key: str, repeat: int) -> RiskPredictions:
            by_fold = RiskPredictions.concatenate(
                self.fold_results[fold_key].risks[method_key] for fold_key in self.fold_keys if fold_key[0] == repeat
            )
            return by_fold.select_cases(np.argsort(np.argsort(self.fold_indices[repeat], kind="stable")))

        return {
            method_key: [collect_repeat(method_key, repeat) for repeat in range(len(self.fold_indices))]
            for method_key in self.fold_results[0, 0].risks
        }

    def _advance_progress(self, fraction: float, wait: bool = False) -> None:
        """Add `fraction` of a fit to the progress, collect the workers' results, and emit a `Progress` event."""
        self._completed_fits += fraction
        for job_index, fold_result in self.job_queue.iter_results(wait):
            self._completed_fits += 1
            self._record_fold_result(job_index, fold_result)
        finished_count = len(self.fold_results)
        total_count = len(self.fold_keys)
        is_testing = finished_count < total_count and not self._has_started_final_fit
        stage = f"Testing on fold {finished_count + 1} of {total_count}" if is_testing else "Learning from all cases"
        self.job_context.emit_event(ProgressEvent(min(1.0, self._completed_fits / (total_count + 1)), stage))

    def _record_fold_result(self, job_index: int, fold_result: _FoldResult) -> None:
        """Store `fold_result`, and emit `FoldFinished` if the job has a listener."""
        repeat, fold = self.fold_keys[job_index]
        is_held_out = self.fold_indices[repeat] == fold
        self.fold_results[repeat, fold] = fold_result
        self._consensus_probabilities[repeat, is_held_out] = fold_result.risks[CONSENSUS].probabilities
        self._is_predicted[repeat, is_held_out] = True
        if self.job_context.event_callback:
            # Each case's prediction comes from the earliest repeat that has one.
            case_indices = np.flatnonzero(self._is_predicted.any(axis=0))
            probabilities = self._consensus_probabilities[self._is_predicted.argmax(axis=0)[case_indices], case_indices]
            self.job_context.emit_event(
                FoldFinished(len(self.fold_results), len(self.fold_keys), self.labels[case_indices], probabilities)
            )
