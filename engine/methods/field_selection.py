"""Selection of the fields of a shorter form, using training cases only.

The algorithm is forward selection followed by sequential replacement (Miller 2002), by the AIC of a ridge logistic
regression. To save time, only a shortlist of fields, ranked by score statistic, is fitted at each step.
"""

from collections.abc import Sequence

import numpy as np

from needlepoint.array_types import FloatArray, IntArray
from needlepoint.concurrency.job_context import JobContext
from needlepoint.datasets.column_conversion import drop_uninformative_categories
from needlepoint.datasets.dataset import Dataset
from needlepoint.errors import InputError
from needlepoint.forms.form import Form
from needlepoint.messages.training import TrainingMessage
from needlepoint.methods.calibration import compute_log_loss
from needlepoint.methods.logistic import MAX_SEARCH_ROWS, fit_ridge_logistic
from needlepoint.methods.preprocessing import encode_in_blocks, fit_dataset_encoding
from needlepoint.methods.probabilities import compute_log_softmax, convert_scores_to_logits
from needlepoint.methods.settings import Settings
from needlepoint.methods.training_task import TrainingTask
from needlepoint.table_io.column_names import match_names

RIDGE_PENALTY = 3.0
MAX_SWAP_PASSES, MAX_SWAPPABLE_FIELDS = 3, 20  # Swaps do not improve a form with more fields.
SHORTLIST_LENGTH = 4  # The number of fields with the highest score statistics that are then fitted in full.


def _find_field_index(form: Form, name: str) -> int:
    """Return the index of the field whose name, or else title, matches `name`. Raises `InputError` if none does."""
    names = [field.name for field in form.fields]
    for candidate_names in (names, [field.title for field in form.fields]):
        if matches := match_names([name], candidate_names):
            return matches[0]
    raise InputError(TrainingMessage.UNKNOWN_SELECTION_FIELD, field_name=name, field_names=names)


def get_required_and_optional_fields(form: Form, settings: Settings) -> tuple[list[int], list[int]]:
    """Return the indices of the fields in `settings.keep_field`, and of those neither required nor excluded.

    Raises `InputError` for an unknown field, a field that is both required and excluded, or if all are excluded.
    """
    required_fields = {_find_field_index(form, name) for name in settings.keep_field}
    excluded_fields = {_find_field_index(form, name) for name in settings.drop_field}
    if conflicting_fields := required_fields & excluded_fields:
        field_names = [form.fields[index].name for index in conflicting_fields]
        raise InputError(TrainingMessage.FIELD_BOTH_REQUIRED_AND_EXCLUDED, field_names=field_names)
    if len(excluded_fields) == len(form.fields):
        raise InputError(TrainingMessage.ALL_FIELDS_EXCLUDED)
    return sorted(required_fields), [
        index for index in range(len(form.fields)) if index not in required_fields | excluded_fields
    ]


def validate_field_constraints(dataset: Dataset, settings: Settings) -> None:
    """Raise `InputError` if `settings` names an unknown field, or requires one that training would drop."""
    required_fields = get_required_and_optional_fields(dataset.form, settings)[0]
    fields = drop_uninformative_categories(dataset).form.fields if required_fields else ()
    if dropped_names := [fields[index].name for index in required_fields if fields[index].is_dropped]:
        raise InputError(TrainingMessage.REQUIRED_CATEGORY_UNINFORMATIVE, field_names=dropped_names)


def _fit_columns(task: TrainingTask, column_indices: IntArray) -> tuple[float, FloatArray]:
    """Fit on `column_indices`, and return the penalised deviance and the probabilities (n_scores, n_cases)."""
    encoded = task.encoded[:, column_indices]
    predictor = fit_ridge_logistic(encoded, task.targets, RIDGE_PENALTY, task.job_context)
    log_probabilities = compute_log_softmax(convert_scores_to_logits(predictor.compute_scores(encoded)))
    deviance = 2 * len(task.labels) * compute_log_loss(log_probabilities, task.labels) + RIDGE_PENALTY * float(
        np.sum(predictor.weights**2)
    )
    return deviance, np.exp(log_probabilities[-len(task.targets) :])


def _compute_score_statistics(task: TrainingTask, column_indices: IntArray, probabilities: FloatArray) -> FloatArray:
    """Return Rao's score statistic for adding each column, summed over classes, shape (n_columns,).

    `probabilities` (n_scores, n_cases) comes from the fit on `column_indices`.
    """
    design = np.c_[np.ones(len(task.labels)), task.encoded[:, column_indices]]
    statistics = np.zeros(task.encoded.shape[1])
    for target, probability in zip(task.targets, probabilities, strict=True):
        weighted = task.encoded * (probability * (1 - probability))[:, None]
        cross_information = design.T @ weighted
        information = (design.T * (probability * (1 - probability))) @ design + RIDGE_PENALTY * np.eye(design.shape[1])
        variance = np.sum(weighted * task.encoded, axis=0) - np.sum(
            cross_information * np.linalg.solve(information, cross_information), axis=0
        )
        statistics += ((target - probability) @ task.encoded) ** 2 / (variance + RIDGE_PENALTY)
    return statistics


class FieldSelector:
    """Selects the best fields by AIC for any field count. The levels of a category are selected together."""

    def __init__(self, dataset: Dataset, settings: Settings, job_context: JobContext) -> None:
        self.required_fields, optional_fields = get_required_and_optional_fields(dataset.form, settings)
        self.candidate_count = len(self.required_fields) + len(optional_fields)
        # The groups are screened separately, so that screening a wide table cannot discard a required field.
        encodings = [
            fit_dataset_encoding(dataset.mask_other_fields(field_group), job_context)[0]
            for field_group in (self.required_fields, optional_fields)
            if field_group
        ]
        column_fields = np.concatenate([encoding.fields for encoding in encodings])
        encoded = np.hstack([encode_in_blocks(encoding, dataset.values, job_context) for encoding in encodings])
        is_allowed = np.isin(column_fields, [*self.required_fields, *optional_fields])
        patient_indices = dataset.patient_numbers
        task = TrainingTask(
            encoded[:, is_allowed],
            dataset.labels,
            len(dataset.form.classes),
            patient_indices,
            0 * patient_indices,
            (settings.seed,),
            job_context,
        )
        self._task = task.sample_cases(MAX_SEARCH_ROWS)
        self._column_fields = column_fields[is_allowed]
        self._aic_penalties = (
            2 * len(task.targets) * np.bincount(self._column_fields, minlength=len(dataset.form.fields))
        )
        self._optional_fields = [
            field for field in dict.fromkeys(self._column_fields.tolist()) if field not in self.required_fields
        ]
        self._forward_order = list(self.required_fields)

    def _get_column_indices(self, selected_fields: Sequence[int]) -> IntArray:
        """Return the indices of the encoded columns of `selected_fields`."""
        return np.flatnonzero(np.isin(self._column_fields, selected_fields))

    def _compute_aic(self, selected_fields: Sequence[int]) -> float:
        return _fit_columns(self._task, self._get_column_indices(selected_fields))[0] + float(
            self._aic_penalties[list(selected_fields)].sum()
        )

    def _find_best_addition(self, selected_fields: Sequence[int]) -> tuple[int, float]:
        """Return the best field to add to `selected_fields`, and the AIC with it added."""
        column_indices = self._get_column_indices(selected_fields)
        statistics = _compute_score_statistics(self._task, column_indices, _fit_columns(self._task, column_indices)[1])
        gains = np.bincount(self._column_fields, statistics, len(self._aic_penalties)) - self._aic_penalties
        shortlist = sorted(
            (field for field in self._optional_fields if field not in selected_fields), key=lambda field: -gains[field]
        )
        return min(
            ((field, self._compute_aic([*selected_fields, field])) for field in shortlist[:SHORTLIST_LENGTH]),
            key=lambda field_and_aic: field_and_aic[1],
        )

    def select_best_fields(self, field_count: int) -> list[int]:
        """Return the indices of up to `field_count` fields, by forward selection and then swaps.

        Swaps help because an early choice is often suboptimal once other fields have been added.
        """
        while len(self._forward_order) < min(field_count, len(self.required_fields) + len(self._optional_fields)):
            self._forward_order.append(self._find_best_addition(self._forward_order)[0])
        selected_fields = self._forward_order[:field_count]
        aic = self._compute_aic(selected_fields)
        for _ in range(
            MAX_SWAP_PASSES if len(selected_fields) - len(self.required_fields) <= MAX_SWAPPABLE_FIELDS else 0
        ):
            previous_aic = aic
            for position in range(len(self.required_fields), len(selected_fields)):
                field, swapped_aic = self._find_best_addition(
                    [*selected_fields[:position], *selected_fields[position + 1 :]]
                )
                if swapped_aic < aic - 1e-6:
                    selected_fields[position], aic = field, swapped_aic
            if aic == previous_aic:
                break
        return selected_fields


def select_fields(dataset: Dataset, settings: Settings, job_context: JobContext) -> tuple[list[int], int]:
    """Return the field indices of the shorter form, and how many fields were discarded using the labels."""
    if not settings.max_fields:
        return get_required_and_optional_fields(dataset.form, settings)[1], 0
    selector = FieldSelector(dataset, settings, job_context)
    selected_fields = selector.select_best_fields(settings.max_fields)
    return selected_fields, selector.candidate_count - len(selected_fields)
