"""The input and the result of fitting one method."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.methods.blocks import copy_rows
from needlepoint.methods.fit_summary import TopologyResult
from needlepoint.methods.fold_assignment import assign_folds

INNER_FOLD_COUNT = 5
MIN_SAMPLED_ROWS_PER_CLASS = 150  # A class with fewer cases is sampled in full.


@dataclass(frozen=True)
class TrainingTask:
    """One encoded training set. All methods use the same inner folds, so that their scores can be pooled.

    `labels`, `patient_indices` and `fold_indices` have shape (n_cases,).
    """

    encoded: FloatArray  # (n_cases, n_columns)
    labels: IntArray
    class_count: int
    patient_indices: IntArray
    fold_indices: IntArray  # The inner fold of each case.
    seed: tuple[int, ...]
    job_context: JobContext = DEFAULT_JOB_CONTEXT
    column_fields: IntArray | None = None  # (n_columns,): each column's field index; None if columns are fields.
    field_count: int | None = None
    shared_cache: dict[object, Any] = field(default_factory=dict)  # Results that several methods need.

    @cached_property
    def targets(self) -> FloatArray:
        """The 0/1 class indicators, shape (n_scores, n_cases): one row for two classes, otherwise one per class."""
        first_class = 1 if self.class_count == 2 else 0
        scored_classes = np.arange(self.class_count)[first_class:]
        return (self.labels == scored_classes[:, None]).astype(np.float64)

    @cached_property
    def held_out_masks(self) -> BoolArray:
        """The mask of the cases that each inner fold holds out, shape (n_folds, n_cases)."""
        return self.fold_indices == np.unique(self.fold_indices)[:, None]

    @property
    def has_listener(self) -> bool:
        """Whether the job has a callback that receives plot events."""
        return self.job_context.event_callback is not None

    def copy_encoded_rows(self, case_mask: BoolArray) -> FloatArray:
        """Return a copy of the rows of `encoded` where `case_mask` (n_cases,) is True."""
        return copy_rows(self.encoded, case_mask, self.job_context)

    def create_rng(self, purpose: str) -> np.random.Generator:
        """Return a random generator seeded by `seed` and `purpose`.

        Separate streams make each method's result independent of which other methods are trained.
        """
        return np.random.default_rng([*self.seed, zlib.crc32(purpose.encode())])

    def sample_cases(self, row_count: int) -> "TrainingTask":
        """Return a stratified sample of about `row_count` cases, or `self` if the task has no more than that.

        Searches use it so that their cost does not grow with the table.
        """
        if len(self.labels) <= row_count:
            return self
        rng = self.create_rng("sample")
        class_samples = []
        for label in range(self.class_count):
            class_rows = np.flatnonzero(self.labels == label)
            class_samples.append(
                rng.permutation(class_rows)[
                    : max(MIN_SAMPLED_ROWS_PER_CLASS, len(class_rows) * row_count // len(self.labels))
                ]
            )
        sampled_rows = np.sort(np.concatenate(class_samples))
        return replace(
            self,
            encoded=self.encoded[sampled_rows],
            labels=self.labels[sampled_rows],
            patient_indices=self.patient_indices[sampled_rows],
            fold_indices=self.fold_indices[sampled_rows],
            shared_cache={},
        )

    def add_prior_cost(self, log_loss: float, prior_cost: float) -> float:
        """Return a candidate's mean `log_loss` plus its negative log prior, `prior_cost`, per case.

        Without the prior, selection on a small dataset would be dominated by noise.
        """
        return log_loss + prior_cost / len(self.labels)

    def aggregate_by_field(self, column_values: FloatArray) -> FloatArray:
        """Reduce `column_values` (n_columns,) to the maximum over each field's columns, shape (n_fields,)."""
        if self.column_fields is None or self.field_count is None:
            return column_values
        field_maxima = np.zeros(self.field_count)
        np.maximum.at(field_maxima, self.column_fields, column_values)
        return field_maxima


def assign_inner_folds(labels: IntArray, patient_indices: IntArray, seed: tuple[int, ...]) -> IntArray:
    """Return the inner fold index of each training case, shape (n_cases,)."""
    return assign_folds(labels, patient_indices, INNER_FOLD_COUNT, np.random.default_rng([*seed, INNER_FOLD_COUNT]))


class EncodedScorer(Protocol):
    """The interface of a predictor that scores encoded cases."""

    def compute_scores(self, encoded: FloatArray) -> FloatArray:
        """Return scores (n_cases, n_scores) for `encoded` (n_cases, n_columns)."""


@dataclass(frozen=True)
class FitResult:
    """A method's predictor, fitted on all cases of a task, and its inner out-of-fold scores."""

    predictor: EncodedScorer
    held_out_scores: FloatArray  # (n_cases, n_scores)
    hyperparameters: tuple[tuple[str, str], ...] = ()
    # Lazy, because only the final fit reports topologies.
    compute_topologies: Callable[[], tuple[TopologyResult, ...]] = tuple
    importance: FloatArray | None = None  # (n_columns,)
    # Fits another task with the same hyperparameters. If None, the method must be tuned again.
    refit: Callable[[TrainingTask], EncodedScorer] | None = None
