"""Several networks with one hidden layer, trained together by back-propagation as one stacked array."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.concurrency.job_context import JobContext
from needlepoint.methods.predictors import LinearPredictor, MultilayerPerceptron
from needlepoint.methods.probabilities import compute_score_probabilities

LEARNING_RATE = 0.07
FULL_BATCH_STEPS = 60
MAX_FULL_BATCH_ROWS = 1000
BATCH_SIZE = 512
MINI_BATCH_EPOCHS = 12
MIN_MINI_BATCH_STEPS = 200
CHECKPOINT_COUNT = 20


@dataclass(frozen=True)
class StackSpec:
    """The settings that differ between the networks of a stack, with one row per network."""

    training_masks: BoolArray  # (n_networks, n_cases)
    input_masks: BoolArray  # (n_networks, n_columns)
    decays: FloatArray  # (n_networks,): the objective is summed log loss + decay / 2 * sum of squared weights.


def run_forward_pass(layers: list[FloatArray], inputs: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the hidden activations (n_networks, n_hidden, n_cases) and scores (n_networks, n_scores, n_cases).

    `layers` holds the hidden weights, output weights and output biases. `inputs` has shape (n_columns + 1, n_cases),
    and its last row is all ones.
    """
    hidden_weights, output_weights, output_biases = layers
    activations = (hidden_weights.reshape(-1, len(inputs)) @ inputs).reshape(*hidden_weights.shape[:2], -1)
    # An array of zeros is three times as fast as a scalar.
    np.maximum(activations, np.zeros(activations.shape[2], activations.dtype), out=activations)
    return activations, output_weights @ activations + output_biases


class NetworkStack:
    """Networks with the same number of ReLU units. Cases are on the last axis, so that inner loops are long.

    `hidden_weights` (n_networks, n_hidden, n_columns + 1), `output_weights` (n_networks, n_scores, n_hidden) and
    `output_biases` (n_networks, n_scores, 1) are views of the flat array `parameters`.
    """

    def __init__(
        self,
        spec: StackSpec,
        hidden_unit_count: int,
        score_count: int,
        rng: np.random.Generator,
        dtype: type = np.float32,
    ) -> None:
        network_count, input_count = spec.input_masks.shape
        self.spec = spec
        self._shapes = (
            (network_count, hidden_unit_count, input_count + 1),
            (network_count, score_count, hidden_unit_count),
            (network_count, score_count, 1),
        )
        self.parameters: FloatArray = np.zeros(sum(int(np.prod(shape)) for shape in self._shapes), dtype)
        self._gradient, self._decay = np.zeros_like(self.parameters), np.zeros_like(self.parameters)
        self.layers = self._split_layers(self.parameters)
        self.hidden_weights, self.output_weights, self.output_biases = self.layers
        self._layer_gradients = self._split_layers(self._gradient)
        self._input_masks: FloatArray = np.column_stack([spec.input_masks, np.ones(network_count)]).astype(dtype)[
            :, None
        ]
        fan_in = self._input_masks.sum(axis=2, keepdims=True)
        self.hidden_weights[:] = rng.standard_normal(self.hidden_weights.shape) * self._input_masks / np.sqrt(fan_in)
        hidden_decay, output_decay, _ = self._split_layers(self._decay)
        hidden_decay[:] = output_decay[:] = (spec.decays / spec.training_masks.sum(axis=1))[:, None, None]
        hidden_decay[:, :, -1] *= 0.1

    def _split_layers(self, flat_values: FloatArray) -> list[FloatArray]:
        """Return views of `flat_values` in the shapes of the hidden weights, output weights and output biases."""
        ends = np.cumsum([np.prod(shape) for shape in self._shapes])
        return [
            layer_values.reshape(shape)
            for layer_values, shape in zip(np.split(flat_values, ends[:-1]), self._shapes, strict=True)
        ]

    def compute_gradient(self, inputs: FloatArray, targets: FloatArray, case_weights: FloatArray) -> FloatArray:
        """Return the gradient of each network's weighted log loss plus weight decay, in the layout of `parameters`.

        `inputs` has shape (n_columns + 1, n_cases), `targets` (n_scores, n_cases) and `case_weights` (n_networks, 1,
        n_cases). The next call overwrites the returned array.
        """
        activations, scores = run_forward_pass(self.layers, inputs)
        errors = compute_score_probabilities(scores)
        errors -= targets
        errors *= case_weights
        hidden_gradient, output_gradient, bias_gradient = self._layer_gradients
        np.matmul(errors, activations.transpose(0, 2, 1), out=output_gradient)
        errors.sum(axis=2, keepdims=True, out=bias_gradient)
        np.greater(activations, 0, out=activations)
        # With one score, the output weights factor out of the sum over cases, which saves a pass over the activations.
        activations *= errors if len(targets) == 1 else self.output_weights.transpose(0, 2, 1) @ errors
        np.matmul(activations.reshape(-1, inputs.shape[1]), inputs.T, out=hidden_gradient.reshape(-1, len(inputs)))
        if len(targets) == 1:
            hidden_gradient *= self.output_weights.transpose(0, 2, 1)
        hidden_gradient *= self._input_masks
        self._gradient += self._decay * self.parameters
        return self._gradient

    def train(
        self,
        encoded: FloatArray,
        targets: FloatArray,
        rng: np.random.Generator,
        job_context: JobContext,
        on_checkpoint: Callable[[int], None] | None = None,
    ) -> None:
        """Train with Adam (Kingma and Ba 2015), with beta2 = 0.99 and a cosine learning rate schedule.

        `encoded` has shape (n_cases, n_columns), and `targets` (n_scores, n_cases). `on_checkpoint` is called with the
        epoch number `CHECKPOINT_COUNT` times.
        """
        case_count = len(encoded)
        batch_size = case_count if case_count <= MAX_FULL_BATCH_ROWS else BATCH_SIZE
        step_count = (
            FULL_BATCH_STEPS
            if batch_size == case_count
            else max(MIN_MINI_BATCH_STEPS, MINI_BATCH_EPOCHS * case_count // batch_size)
        )
        learning_rate = LEARNING_RATE * np.sqrt(FULL_BATCH_STEPS / step_count)
        class_priors = (targets.sum(axis=1) + 1) / (case_count + 2)
        self.output_biases[:] = np.log(class_priors / (1 - class_priors) if len(targets) == 1 else class_priors)[
            :, None
        ]
        first_moment = np.zeros_like(self.parameters)
        second_moment = np.zeros_like(self.parameters)
        for step, batch_arrays in zip(
            range(1, step_count + 1), self._iter_batches(encoded, targets, batch_size, rng), strict=False
        ):
            job_context.raise_if_cancelled()
            gradient = self.compute_gradient(*batch_arrays)
            first_moment += 0.1 * (gradient - first_moment)
            second_moment += 0.01 * (gradient * gradient - second_moment)
            step_size = (
                learning_rate
                * np.cos(np.pi / 2 * (step - 1) / step_count) ** 2
                * np.sqrt(1 - 0.99**step)
                / (1 - 0.9**step)
            )
            self.parameters -= float(step_size) * first_moment / (np.sqrt(second_moment) + 1e-5)
            if on_checkpoint and step * CHECKPOINT_COUNT // step_count > (step - 1) * CHECKPOINT_COUNT // step_count:
                epoch = math.ceil(step * batch_size / case_count)
                on_checkpoint(epoch)

    def _iter_batches(
        self, encoded: FloatArray, targets: FloatArray, batch_size: int, rng: np.random.Generator
    ) -> Iterator[tuple[FloatArray, FloatArray, FloatArray]]:
        """Yield the arguments of `compute_gradient` for each batch, indefinitely."""
        dtype = self.parameters.dtype
        case_weights = (
            self.spec.training_masks / self.spec.training_masks.mean(axis=1, keepdims=True) / batch_size
        ).astype(dtype)[:, None]
        targets = targets.astype(dtype)
        if batch_size == len(encoded):
            yield from repeat((self.build_inputs(encoded), targets, case_weights))
        while True:
            order = rng.permutation(len(encoded))
            for start in range(0, len(order) - batch_size + 1, batch_size):
                rows = order[start : start + batch_size]
                yield (
                    self.build_inputs(encoded.take(rows, axis=0)),
                    targets.take(rows, axis=1),
                    case_weights.take(rows, axis=2),
                )

    def build_inputs(self, encoded: FloatArray) -> FloatArray:
        """Transpose `encoded` (n_cases, n_columns) and append a row of ones, giving (n_columns + 1, n_cases)."""
        inputs = np.ones((encoded.shape[1] + 1, len(encoded)), self.parameters.dtype)
        inputs[:-1] = encoded.T
        return inputs

    def average_networks(self, network_indices: IntArray) -> MultilayerPerceptron:
        """Return one network whose score is the mean score of the networks in `network_indices`."""
        hidden_weights = np.concatenate(self.hidden_weights[network_indices], dtype=np.float64)
        output_weights = np.concatenate(self.output_weights[network_indices], axis=1, dtype=np.float64) / len(
            network_indices
        )
        output_biases = self.output_biases[network_indices, :, 0].mean(axis=0, dtype=np.float64)
        return MultilayerPerceptron(
            LinearPredictor(hidden_weights[:, :-1].T.copy(), hidden_weights[:, -1].copy()),
            LinearPredictor(output_weights.T.copy(), output_biases),
        )
