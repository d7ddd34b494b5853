"""Conversion of scores to probabilities, using only NumPy.

Logits have shape (n_classes, n_cases), because NumPy reduces a short first axis much faster than a short last axis.
"""

import msgspec
import numpy as np
from msgspec import Struct

from needlepoint.array_types import FloatArray

MIN_LOG_PROBABILITY = float(np.log(1e-6))  # Limits the confidence of any one member of a pool.


def convert_scores_to_logits(scores: FloatArray) -> FloatArray:
    """Convert `scores` (n_cases, n_scores) to logits (n_classes, n_cases)."""
    if scores.shape[1] == 1:
        return np.array([[-0.5], [0.5]]) * scores.T
    return np.ascontiguousarray(scores.T)


def compute_log_softmax(logits: FloatArray) -> FloatArray:
    """Return the log probabilities for `logits`, with classes on the first axis of both."""
    shifted = logits - logits.max(axis=0)
    return shifted - np.log(np.exp(shifted).sum(axis=0))


def compute_score_probabilities(scores: FloatArray) -> FloatArray:
    """Apply the sigmoid to one score, or the softmax to several. Input and output are (n_models, n_scores, n_cases)."""
    if scores.shape[1] == 1:
        return 0.5 * np.tanh(0.5 * scores) + 0.5
    # The lower bound avoids single-precision subnormal numbers, which are very slow on some processors.
    exponentials = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30.0))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def stack_member_logits(log_probabilities: list[FloatArray]) -> FloatArray:
    """Stack the members' log probabilities as (n_members, n_classes, n_cases), clipped at `MIN_LOG_PROBABILITY`."""
    return np.maximum(log_probabilities, MIN_LOG_PROBABILITY)


class LogitPool(Struct, frozen=True):
    """A weighted sum of logits. With one member it is that method's calibration; with several it is the consensus."""

    weights: np.ndarray = msgspec.field(name="weights")  # (n_members,)
    intercepts: np.ndarray = msgspec.field(name="intercepts")  # (n_classes,)

    def pool_logits(self, logits: FloatArray) -> FloatArray:
        """Combine `logits` (n_members, n_classes, n_cases) into log probabilities (n_classes, n_cases)."""
        pooled = (self.weights @ logits.reshape(len(logits), -1)).reshape(logits.shape[1:])
        return compute_log_softmax(pooled + self.intercepts[:, None])

    def calibrate_scores(self, scores: FloatArray) -> FloatArray:
        """Convert one method's `scores` (n_cases, n_scores) to log probabilities (n_classes, n_cases)."""
        return self.pool_logits(convert_scores_to_logits(scores)[None])
