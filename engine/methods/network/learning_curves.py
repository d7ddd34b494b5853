"""Training and validation curves of the networks in a `NetworkStack`."""

import numpy as np

from needlepoint.array_types import FloatArray, IntArray
from needlepoint.methods.network.stack import NetworkStack, run_forward_pass
from needlepoint.methods.probabilities import compute_log_softmax
from needlepoint.methods.training_events import NetworkCurvesUpdate
from needlepoint.methods.training_task import TrainingTask

MAX_EVALUATED_CASES = 1000
CONVERGENCE_TOLERANCE = 0.02  # As a fraction of the range of the training loss.


class LearningCurves:
    """Stores a stack's weights at each checkpoint, and evaluates networks only on request."""

    def __init__(self, stack: NetworkStack, task: TrainingTask) -> None:
        rows = np.sort(task.create_rng("curves").permutation(len(task.labels))[:MAX_EVALUATED_CASES])
        self.stack, self.inputs, self.labels = stack, stack.build_inputs(task.encoded[rows]), task.labels[rows]
        is_training = stack.spec.training_masks[:, rows]
        subset_masks = np.array([is_training, ~is_training])
        self.case_weights = subset_masks / np.maximum(subset_masks.sum(axis=2, keepdims=True), 1)
        self._checkpoints: dict[int, list[FloatArray]] = {}
        self._metrics_cache: dict[tuple[int, ...], FloatArray] = {}

    def record_checkpoint(self, epoch: int) -> None:
        """Store a copy of the current weights for `epoch`, and invalidate its cached metrics."""
        self._checkpoints[epoch] = [layer.copy() for layer in self.stack.layers]
        self._metrics_cache = {
            cache_key: metrics for cache_key, metrics in self._metrics_cache.items() if cache_key[0] != epoch
        }

    def _evaluate_checkpoint(self, epoch: int, network_indices: IntArray) -> FloatArray:
        """Return the networks' mean metrics at `epoch`, shape (2, 2): (loss, accuracy) by (training, validation)."""
        cache_key = (epoch, *network_indices.tolist())
        if cache_key not in self._metrics_cache:
            layers = [layer[network_indices] for layer in self._checkpoints[epoch]]
            logits = run_forward_pass(layers, self.inputs)[1].transpose(1, 0, 2)
            if len(logits) == 1:
                logits = np.concatenate([np.zeros_like(logits), logits])
            log_probabilities = compute_log_softmax(logits)
            true_log_probabilities = np.take_along_axis(log_probabilities, self.labels[None, None], axis=0)[0]
            case_metrics = np.array([-true_log_probabilities, true_log_probabilities == log_probabilities.max(axis=0)])
            self._metrics_cache[cache_key] = np.einsum(
                "mnc,snc->ms", case_metrics, self.case_weights[:, network_indices]
            ) / len(network_indices)
        return self._metrics_cache[cache_key]

    def _compute_curves(self, network_indices: IntArray) -> FloatArray:
        """Return `_evaluate_checkpoint` for every checkpoint, shape (2, 2, n_checkpoints)."""
        return np.array([self._evaluate_checkpoint(epoch, network_indices) for epoch in self._checkpoints]).transpose(
            1, 2, 0
        )

    def build_event(self, event_type: type[NetworkCurvesUpdate], network_indices: IntArray) -> NetworkCurvesUpdate:
        """Return an `event_type` with the mean curves of the networks in `network_indices`."""
        loss, accuracy = self._compute_curves(network_indices)
        return event_type(np.array(list(self._checkpoints)), loss[0], loss[1], accuracy[0], accuracy[1])

    def find_convergence_epoch(self, network_indices: IntArray) -> int:
        """Return the first recorded epoch from which the networks' mean training loss stays near its final value."""
        loss = self._compute_curves(network_indices)[0, 0]
        unconverged_indices = np.flatnonzero(np.abs(loss - loss[-1]) > CONVERGENCE_TOLERANCE * np.ptp(loss))
        checkpoint_index = unconverged_indices[-1] + 1 if len(unconverged_indices) else 0
        return list(self._checkpoints)[checkpoint_index]
