"""Feature reduction: held-out performance as a function of the number of fields."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs
from threadpoolctl import threadpool_limits

from needlepoint.array_types import FloatArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext, ProgressEvent
from needlepoint.datasets.column_conversion import drop_uninformative_categories
from needlepoint.datasets.dataset import Dataset
from needlepoint.errors import InputError
from needlepoint.messages.workflows import WorkflowMessage
from needlepoint.methods.field_selection import FieldSelector, validate_field_constraints
from needlepoint.methods.settings import BASELINE, Settings
from needlepoint.models.model import TrainingResult
from needlepoint.validation.field_curve import FieldCurve, build_field_curve
from needlepoint.workflows.retraining import get_retrainable_dataset
from needlepoint.workflows.training import fit_scorer

CANDIDATE_FIELD_COUNTS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20)  # In addition to the required fields.
MAX_CASES_PER_FIT = 3000


def _compute_sampling_fraction(dataset: Dataset) -> float:
    """Return the fraction of `dataset` to fit on, so that about `MAX_CASES_PER_FIT` cases are used.

    The fraction is raised so that the rarest class keeps a tenth of that number.
    """
    return min(1.0, MAX_CASES_PER_FIT * max(1 / len(dataset.labels), 0.1 / int(np.bincount(dataset.labels).min())))


def compute_feature_reduction_curve(
    training_result: TrainingResult,
    required_fields: Sequence[str] = (),
    excluded_fields: Sequence[str] = (),
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
) -> FieldCurve:
    """Cross-validate logistic regression for each candidate number of fields, on the model's outer folds.

    Fields are selected separately in each fold. `required_fields` and `excluded_fields` are field names.
    """
    model = training_result.model
    held_out = training_result.held_out
    dataset = get_retrainable_dataset(training_result)
    assert held_out is not None
    baseline_settings = Settings(methods=(BASELINE,), seed=model.provenance.settings.seed)
    selection_settings = structs.replace(
        baseline_settings,
        max_fields=len(required_fields) + CANDIDATE_FIELD_COUNTS[-1],
        keep_field=tuple(required_fields),
        drop_field=tuple(excluded_fields),
    )
    validate_field_constraints(dataset, selection_settings)
    folds = np.unique(held_out.folds).tolist()
    silent_context = JobContext(cancel_event=job_context.cancel_event)
    # If the short forms are fitted on a subsample, the full form is refitted on the same one for comparison.
    sampling_fraction = _compute_sampling_fraction(dataset)
    full_form_probabilities = np.empty_like(held_out.risks[BASELINE].probabilities) if sampling_fraction < 1 else None
    with threadpool_limits(1):
        overall_selection = FieldSelector(drop_uninformative_categories(dataset), selection_settings, silent_context)
        fields_by_count = {}
        for extra_count in (0, *CANDIDATE_FIELD_COUNTS):
            field_indices = overall_selection.select_best_fields(len(overall_selection.required_fields) + extra_count)
            if field_indices:
                fields_by_count[len(field_indices)] = field_indices
        probabilities_by_count = {
            field_count: np.empty_like(held_out.risks[BASELINE].probabilities) for field_count in fields_by_count
        }
        selection_counts: dict[int, Counter[int]] = {field_count: Counter() for field_count in fields_by_count}
        for fold_index, fold in enumerate(folds):
            is_test = held_out.folds == fold
            seed = (baseline_settings.seed, 1, fold + 1)
            fold_dataset = drop_uninformative_categories(dataset.select_cases(~is_test))
            selection = FieldSelector(fold_dataset, selection_settings, silent_context)
            test_set = dataset.select_cases(is_test)
            training_set = fold_dataset.select_cases(
                np.random.default_rng(seed).random(len(fold_dataset.labels)) < sampling_fraction
            )
            if full_form_probabilities is not None:
                full_form_probabilities[is_test] = _fit_and_predict(
                    training_set, test_set, model.used_field_indices, seed, silent_context
                )
            for candidate_index, field_count in enumerate(fields_by_count):
                job_context.emit_event(
                    ProgressEvent(
                        (fold_index + candidate_index / len(fields_by_count)) / len(folds), "Trying shorter forms"
                    )
                )
                # If every field is constant, any one of them predicts the prevalence.
                field_indices = selection.select_best_fields(field_count) or [0]
                probabilities_by_count[field_count][is_test] = _fit_and_predict(
                    training_set, test_set, field_indices, seed, silent_context
                )
                selection_counts[field_count].update(field_indices)
    if not fields_by_count:
        raise InputError(WorkflowMessage.ALLOWED_FIELDS_ALL_CONSTANT)
    selection_rates = {
        field_count: {
            field_index: selection_counts[field_count][field_index] / len(folds) for field_index in field_indices
        }
        for field_count, field_indices in fields_by_count.items()
    }
    return build_field_curve(
        held_out,
        model.method,
        len(model.used_field_indices),
        probabilities_by_count,
        selection_rates,
        tuple(required_fields),
        tuple(excluded_fields),
        full_form_probabilities,
    )


def _select_fields(dataset: Dataset, field_indices: Sequence[int]) -> Dataset:
    """Return `dataset` with only `field_indices`, so that the other columns of a wide table take no time."""
    form = structs.replace(dataset.form, fields=tuple(dataset.form.fields[index] for index in field_indices))
    return replace(dataset, form=form, values=dataset.values[:, list(field_indices)], errors={})


def _fit_and_predict(
    training_set: Dataset,
    test_set: Dataset,
    field_indices: Sequence[int],
    seed: tuple[int, ...],
    job_context: JobContext,
) -> FloatArray:
    """Fit logistic regression on `field_indices` of `training_set`, and return the probabilities for `test_set`."""
    fit = fit_scorer(Settings((BASELINE,)), _select_fields(training_set, field_indices), seed, job_context)
    return fit.predict_risks(_select_fields(test_set, field_indices).parsed_values, job_context)[BASELINE].probabilities
