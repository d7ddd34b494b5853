"""The training pipeline, from raw values to calibrated methods and their consensus. It uses training cases only."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pkgutil import resolve_name

import numpy as np

from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.datasets.dataset import Dataset
from needlepoint.methods.calibration import fit_calibration, fit_logit_pool
from needlepoint.methods.catalogue import MethodSpec
from needlepoint.methods.encoding import ColumnEncoding
from needlepoint.methods.estimator import LearningMethod
from needlepoint.methods.field_selection import select_fields
from needlepoint.methods.fitted_methods import CalibratedMethod, FittedMethods
from needlepoint.methods.fold_assignment import renumber_by_first_appearance
from needlepoint.methods.preprocessing import encode_in_blocks, fit_dataset_encoding
from needlepoint.methods.probabilities import LogitPool, stack_member_logits
from needlepoint.methods.settings import Settings
from needlepoint.methods.training_task import FitResult, TrainingTask, assign_inner_folds

WEIGHT_SHARE_PRECISION = 60.0  # Prior precision that shrinks the consensus weights towards the members' votes.
WEIGHT_SUM_PRECISION = 2.0  # Prior precision that shrinks the sum of the weights towards 1.
RELATIVE_REFIT_COST = 0.4  # Time of a refit as a fraction of a full fit, for the progress bar.
MIN_CASES_PER_DISCARDED_COLUMN = 50  # From this ratio up, screening adds negligible optimism to the inner folds.


@dataclass(frozen=True)
class PipelineFit:
    """The result of the pipeline: every fitted method, including tree baselines, and each one's `FitResult` by key."""

    fitted_methods: FittedMethods
    results: dict[str, FitResult]
    task: TrainingTask


def build_method(spec: MethodSpec, settings: Settings) -> LearningMethod:
    """Instantiate the estimator of `spec`, passing each setting for which it has a field of the same name."""
    method_class = resolve_name(f"needlepoint.methods.{spec.estimator_path}")
    return method_class(
        **{
            method_field.name: getattr(settings, method_field.name)
            for method_field in fields(method_class)
            if hasattr(settings, method_field.name)
        }
    )


def select_encoded_columns(
    dataset: Dataset, settings: Settings, job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> tuple[ColumnEncoding, int]:
    """Return the encoding of the selected columns, and how many fields and columns were discarded using the labels."""
    if not settings.restricts_fields:
        return fit_dataset_encoding(dataset, job_context)
    selected_fields, unselected_count = select_fields(dataset, settings, job_context)
    encoding, screened_out_count = fit_dataset_encoding(dataset.mask_other_fields(selected_fields), job_context)
    return encoding, unselected_count + screened_out_count


def fit_methods(
    dataset: Dataset,
    screening: tuple[ColumnEncoding, int],
    settings: Settings,
    seed: tuple[int, ...],
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
    advance_progress: Callable[[float], None] = lambda share: None,
) -> PipelineFit:
    """Fit and calibrate every method in `settings`, and fit their consensus.

    `screening` is the result of `select_encoded_columns`. `advance_progress` is called after each stage with that
    stage's fraction of the expected total time.
    """
    methods = {spec.key: build_method(spec, settings) for spec in settings.method_specs}
    encoding, discarded_count = screening
    # Numbering the classes by first appearance makes the result independent of their names.
    class_order = renumber_by_first_appearance(np.r_[dataset.labels, : len(dataset.form.classes)])[
        len(dataset.labels) :
    ]
    dataset = replace(
        dataset,
        labels=class_order[dataset.labels],
        patient_groups=renumber_by_first_appearance(dataset.patient_numbers),
    )
    task = _build_task(dataset, encoding, seed, job_context)
    needs_rescreening = len(dataset.labels) < MIN_CASES_PER_DISCARDED_COLUMN * discarded_count
    total_cost = 1 + needs_rescreening * RELATIVE_REFIT_COST * len(task.held_out_masks)
    results = {}
    for spec in settings.method_specs:
        results[spec.key] = methods[spec.key].tune_and_fit(task)
        advance_progress(
            spec.relative_cost / sum(method_spec.relative_cost for method_spec in settings.method_specs) / total_cost
        )
    held_out_scores = {key: result.held_out_scores for key, result in results.items()}
    if needs_rescreening:
        # Screening used every inner fold's labels. Calibrating on those scores would be overconfident on noise.
        silent_context = JobContext(cancel_event=job_context.cancel_event)
        for fold, is_held_out in enumerate(task.held_out_masks):
            for key, scores in _score_with_rescreening(
                dataset, is_held_out, settings, results, (*seed, fold), silent_context
            ).items():
                held_out_scores[key][is_held_out] = scores
            advance_progress(RELATIVE_REFIT_COST / total_cost)
    calibrated_methods = []
    for key, result in results.items():
        job_context.raise_if_cancelled()
        calibration = fit_calibration(held_out_scores[key], dataset.labels, methods[key].prior_precision)
        # A tree baseline is not a Predictor; it is removed before the model is saved.
        calibrated_methods.append(CalibratedMethod(key, result.predictor, calibration))  # type: ignore[arg-type]
    member_keys = tuple(spec.key for spec in settings.method_specs if spec.is_consensus_member)
    member_log_probabilities = [
        method.calibration.calibrate_scores(held_out_scores[method.key])
        for method in calibrated_methods
        if method.key in member_keys
    ]
    votes = np.array([spec.votes for spec in settings.method_specs if spec.is_consensus_member], dtype=np.float64)
    consensus = _fit_consensus(stack_member_logits(member_log_probabilities), dataset.labels, votes)
    return PipelineFit(
        FittedMethods(encoding, tuple(calibrated_methods), member_keys, consensus, tuple(class_order.tolist())),
        results,
        task,
    )


def _build_task(
    dataset: Dataset, encoding: ColumnEncoding, seed: tuple[int, ...], job_context: JobContext
) -> TrainingTask:
    """Encode `dataset` and assign its inner folds."""
    return TrainingTask(
        encoded=encode_in_blocks(encoding, dataset.values, job_context),
        labels=dataset.labels,
        class_count=len(dataset.form.classes),
        patient_indices=dataset.patient_numbers,
        fold_indices=assign_inner_folds(dataset.labels, dataset.patient_numbers, seed),
        seed=seed,
        job_context=job_context,
        column_fields=encoding.fields,
        field_count=dataset.values.shape[1],
    )


def _score_with_rescreening(
    dataset: Dataset,
    is_held_out: BoolArray,
    settings: Settings,
    results: dict[str, FitResult],
    seed: tuple[int, ...],
    job_context: JobContext,
) -> dict[str, FloatArray]:
    """Return each method's scores (n_held_out, n_scores) after screening and fitting without the held-out cases.

    The hyperparameters in `results` are reused where a method supports refitting.
    """
    training_dataset = dataset.select_cases(~is_held_out)
    encoding, _ = select_encoded_columns(training_dataset, settings, job_context)
    task = _build_task(training_dataset, encoding, seed, job_context)
    encoded = encoding.encode(dataset.values[is_held_out])
    scores = {}
    for spec in settings.method_specs:
        refit = results[spec.key].refit
        scores[spec.key] = (
            refit(task) if refit else build_method(spec, settings).tune_and_fit(task).predictor
        ).compute_scores(encoded)
    return scores


def _fit_consensus(logits: FloatArray, labels: IntArray, votes: FloatArray) -> LogitPool:
    """Fit the consensus weights, with a prior mean proportional to `votes` (n_members,).

    `logits` holds inner out-of-fold predictions, shape (n_members, n_classes, n_cases).
    """
    member_count = len(logits)
    precision = WEIGHT_SHARE_PRECISION * (np.eye(member_count) - 1 / member_count) + WEIGHT_SUM_PRECISION
    return fit_logit_pool(logits, labels, votes / votes.sum(), precision)
