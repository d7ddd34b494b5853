"""Tests of the neural network and the MARS-network hybrid."""

import numpy as np
import pytest
from scipy.special import log_softmax

from needlepoint.methods.network.estimator import MarsNetwork, NeuralNetwork
from needlepoint.methods.network.stack import NetworkStack, StackSpec


@pytest.mark.parametrize("class_count", [2, 3])
def test_gradient_matches_finite_differences(class_count):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(25, 4))
    labels = rng.integers(class_count, size=25)
    targets = np.eye(class_count)[labels].T[1 if class_count == 2 else 0 :]
    stack_spec = StackSpec(rng.random((2, 25)) < 0.8, np.ones((2, 4), dtype=bool), np.array([0.5, 3.0]))
    stack = NetworkStack(stack_spec, 3, len(targets), rng, np.float64)
    stack.parameters[:] = rng.normal(size=len(stack.parameters))

    def compute_objective():
        total = 0.0
        for network_index, (training_mask, decay) in enumerate(
            zip(stack_spec.training_masks, stack_spec.decays, strict=True)
        ):
            model = stack.average_networks(np.array([network_index]))
            scores = model.compute_scores(columns)
            log_probabilities = log_softmax(np.hstack([0 * scores, scores]) if class_count == 2 else scores, axis=1)
            squared_norms = [
                (parameters**2).sum()
                for parameters in (model.hidden.weights, model.output.weights, model.hidden.intercepts)
            ]
            total += (
                decay / 2 * np.dot(squared_norms, [1, 1, 0.1])
                - log_probabilities[np.arange(25), labels][training_mask].sum()
            ) / training_mask.sum()
        return total

    numeric_gradient = []
    for step in 1e-6 * np.eye(len(stack.parameters)):
        stack.parameters += step
        upper_objective = compute_objective()
        stack.parameters -= 2 * step
        numeric_gradient.append((upper_objective - compute_objective()) / 2e-6)
        stack.parameters += step
    case_weights = (stack_spec.training_masks / stack_spec.training_masks.sum(axis=1, keepdims=True))[:, None]
    np.testing.assert_allclose(
        stack.compute_gradient(stack.build_inputs(columns), targets, case_weights), numeric_gradient, atol=1e-6
    )


@pytest.mark.parametrize("case_count", [300, 2500])
def test_network_learns_xor_with_full_batches_and_mini_batches(fit_method, case_count):
    columns = np.random.default_rng(0).normal(size=(case_count + 500, 2))
    labels = columns[:, 0] * columns[:, 1] > 0
    result = fit_method(NeuralNetwork(), columns[:case_count], labels[:case_count])
    assert ((result.predictor.compute_scores(columns[case_count:])[:, 0] > 0) == labels[case_count:]).mean() > 0.93
    (selected_topology,) = (topology for topology in result.compute_topologies() if topology.is_selected)
    assert selected_topology.log_loss < min(topology.log_loss for topology in result.compute_topologies()) + 0.01


def test_hybrid_uses_only_columns_selected_by_mars(fit_method):
    columns = np.random.default_rng(0).normal(size=(400, 12))
    columns[:, 3] = np.sign(columns[:, 3])
    weights = fit_method(MarsNetwork(), columns, columns[:, 3] > 0).predictor.hidden.weights
    assert np.flatnonzero(weights.any(axis=1)).tolist() == [3]
