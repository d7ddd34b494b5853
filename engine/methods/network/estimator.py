"""The back-propagation network, and the MARS-ANN hybrid of Chou et al. (2004).

Chou et al. train one network on the variables that MARS selects. Because that selection is unstable, this
implementation averages several networks, each on the variables selected in a different subset of the training cases.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.methods.calibration import compute_log_loss
from needlepoint.methods.estimator import LearningMethod
from needlepoint.methods.fit_summary import TopologyResult
from needlepoint.methods.mars.estimator import select_terms, select_terms_per_fold
from needlepoint.methods.mars.pruning import PruningResult
from needlepoint.methods.network.learning_curves import LearningCurves
from needlepoint.methods.network.stack import NetworkStack, StackSpec
from needlepoint.methods.predictors import MultilayerPerceptron
from needlepoint.methods.probabilities import compute_log_softmax, convert_scores_to_logits
from needlepoint.methods.training_events import HybridCurvesUpdate, NetworkCurvesUpdate
from needlepoint.methods.training_task import FitResult, TrainingTask

HIDDEN_UNIT_COUNTS = (4, 16)
WEIGHT_DECAYS = (1.5, 4.0, 9.0)
# PRIOR_COST applies per squared doubling from PRIOR_DECAY, and once for the smaller hidden layer.
PRIOR_DECAY = 4.0
PRIOR_COST = 1.0
ENSEMBLE_SIZE = 8
MAX_SEARCH_ROWS = 5000


@dataclass(frozen=True)
class _TopologyTrial:
    """The inner cross-validation of one hidden layer size and weight decay."""

    hidden_unit_count: int
    decay: float
    curves: LearningCurves
    network_indices: IntArray  # (n_folds,): indices into `curves.stack`.
    held_out_scores: FloatArray
    log_loss: float
    accuracy: float

    @property
    def prior_cost(self) -> float:
        """The negative log prior of this size and weight decay."""
        return PRIOR_COST * (
            np.log2(self.decay / PRIOR_DECAY) ** 2 + (self.hidden_unit_count < max(HIDDEN_UNIT_COUNTS))
        )


class NeuralNetwork(LearningMethod):
    """An average of networks on all inputs, with hidden layer size and weight decay selected on the inner folds."""

    key = "ann"
    name = "Neural network"
    event_type: type[NetworkCurvesUpdate] = NetworkCurvesUpdate

    def select_inputs(self, task: TrainingTask) -> BoolArray:
        """Return the mask of the columns that a network trained on all cases may use, shape (n_columns,)."""
        return np.ones(task.encoded.shape[1], dtype=bool)

    def select_inputs_per_fold(self, task: TrainingTask) -> BoolArray:
        """Return the mask of the columns that each inner fold's network may use, shape (n_folds, n_columns)."""
        return np.ones((len(task.held_out_masks), task.encoded.shape[1]), dtype=bool)

    def tune_and_fit(self, task: TrainingTask) -> FitResult:
        """Select the topology on the inner folds, then average `ENSEMBLE_SIZE` networks trained on all cases."""
        input_mask = self.select_inputs(task)
        fold_input_masks = self.select_inputs_per_fold(task)
        sample = task.sample_cases(MAX_SEARCH_ROWS)
        sample_input_masks = fold_input_masks[np.isin(np.unique(task.fold_indices), sample.fold_indices)]
        trials = [
            trial
            for hidden_unit_count in HIDDEN_UNIT_COUNTS
            for trial in self._run_trials(sample, sample_input_masks, hidden_unit_count)
        ]
        best_trial = min(trials, key=lambda trial: sample.add_prior_cost(trial.log_loss, trial.prior_cost))
        if task.has_listener:
            task.job_context.emit_event(best_trial.curves.build_event(self.event_type, best_trial.network_indices))
        held_out_scores = best_trial.held_out_scores
        if sample is not task:
            held_out_scores = _compute_held_out_scores(
                self._train_stack(task, ~task.held_out_masks, fold_input_masks, best_trial),
                np.arange(len(fold_input_masks)),
                task,
            )
        predictor = self._fit_ensemble(
            best_trial, task, np.vstack([fold_input_masks, *[input_mask] * (ENSEMBLE_SIZE - len(fold_input_masks))])
        )
        hyperparameters = (
            (f"{self.name}: hidden units", str(best_trial.hidden_unit_count)),
            (f"{self.name}: weight decay", f"{best_trial.decay:g}"),
        )
        compute_topologies = partial(self._summarize_trials, trials, best_trial)
        return FitResult(
            predictor, held_out_scores, hyperparameters, compute_topologies, refit=partial(self._refit, best_trial)
        )

    def _run_trials(
        self, task: TrainingTask, input_masks: BoolArray, hidden_unit_count: int
    ) -> Iterator[_TopologyTrial]:
        """Yield one trial per weight decay for `hidden_unit_count`, as in the sensitivity analysis of Chou et al.

        `input_masks` has shape (n_folds, n_columns).
        """
        fold_count = len(task.held_out_masks)
        stack_spec = StackSpec(
            np.tile(~task.held_out_masks, (len(WEIGHT_DECAYS), 1)),
            np.tile(input_masks, (len(WEIGHT_DECAYS), 1)),
            np.repeat(WEIGHT_DECAYS, fold_count),
        )
        networks_by_decay = dict(
            zip(WEIGHT_DECAYS, np.arange(len(stack_spec.decays)).reshape(-1, fold_count), strict=True)
        )
        rng = task.create_rng(f"{self.key} {hidden_unit_count}")
        stack = NetworkStack(stack_spec, hidden_unit_count, len(task.targets), rng)
        curves = LearningCurves(stack, task)

        def on_checkpoint(epoch: int) -> None:
            curves.record_checkpoint(epoch)
            if task.has_listener and hidden_unit_count == max(HIDDEN_UNIT_COUNTS):
                task.job_context.emit_event(curves.build_event(self.event_type, networks_by_decay[PRIOR_DECAY]))

        stack.train(task.encoded, task.targets, rng, task.job_context, on_checkpoint)
        for decay, network_indices in networks_by_decay.items():
            held_out_scores = _compute_held_out_scores(stack, network_indices, task)
            log_probabilities = compute_log_softmax(convert_scores_to_logits(held_out_scores))
            accuracy = float((log_probabilities.argmax(axis=0) == task.labels).mean())
            yield _TopologyTrial(
                hidden_unit_count,
                decay,
                curves,
                network_indices,
                held_out_scores,
                compute_log_loss(log_probabilities, task.labels),
                accuracy,
            )

    def _train_stack(
        self, task: TrainingTask, training_masks: BoolArray, input_masks: BoolArray, trial: _TopologyTrial
    ) -> NetworkStack:
        """Train a stack of networks with the hyperparameters of `trial`.

        `training_masks` has shape (n_networks, n_cases), and `input_masks` (n_networks, n_columns).
        """
        rng = task.create_rng(self.key)
        stack = NetworkStack(
            StackSpec(training_masks, input_masks, np.full(len(training_masks), trial.decay)),
            trial.hidden_unit_count,
            len(task.targets),
            rng,
        )
        stack.train(task.encoded, task.targets, rng, task.job_context)
        return stack

    def _fit_ensemble(self, trial: _TopologyTrial, task: TrainingTask, input_masks: BoolArray) -> MultilayerPerceptron:
        """Train one network per row of `input_masks` on all cases, and return their average."""
        training_masks = np.ones((len(input_masks), len(task.labels)), dtype=bool)
        return self._train_stack(task, training_masks, input_masks, trial).average_networks(np.arange(len(input_masks)))

    def _refit(self, trial: _TopologyTrial, task: TrainingTask) -> MultilayerPerceptron:
        """Fit a single network with the hyperparameters of `trial`, since each inner fold also has only one."""
        return self._fit_ensemble(trial, task, self.select_inputs(task)[None])

    def _summarize_trials(self, trials: list[_TopologyTrial], best_trial: _TopologyTrial) -> tuple[TopologyResult, ...]:
        return tuple(
            TopologyResult(
                *(self.key, trial.hidden_unit_count, trial.decay, trial.log_loss, trial.accuracy),
                trial.curves.find_convergence_epoch(trial.network_indices),
                is_selected=trial is best_trial,
            )
            for trial in trials
        )


@dataclass
class MarsNetwork(NeuralNetwork):
    """The MARS-ANN hybrid: a `NeuralNetwork` restricted to the columns that MARS selects."""

    key = "mars_ann"
    name = "MARS-ANN hybrid"
    event_type = HybridCurvesUpdate

    mars_degree: int = 1

    def select_inputs(self, task: TrainingTask) -> BoolArray:
        """Return the mask of the columns that MARS selects on all cases, shape (n_columns,)."""
        return _build_input_mask(select_terms(task, self.mars_degree), task)

    def select_inputs_per_fold(self, task: TrainingTask) -> BoolArray:
        """Return the mask of the columns that MARS selects in each inner fold, shape (n_folds, n_columns)."""
        return np.array(
            [
                _build_input_mask(pruning_result, task)
                for pruning_result in select_terms_per_fold(task, self.mars_degree)
            ]
        )

    def tune_and_fit(self, task: TrainingTask) -> FitResult:
        """Fit the networks, and add the MARS column importance to the result."""
        return replace(super().tune_and_fit(task), importance=select_terms(task, self.mars_degree).importance)


def _build_input_mask(pruning_result: PruningResult, task: TrainingTask) -> BoolArray:
    """Return the mask of the columns that occur in any term of `pruning_result`, shape (n_columns,)."""
    return np.isin(np.arange(task.encoded.shape[1]), [hinge.column for term in pruning_result.terms for hinge in term])


def _compute_held_out_scores(stack: NetworkStack, network_indices: IntArray, task: TrainingTask) -> FloatArray:
    """Return out-of-fold scores (n_cases, n_scores). `network_indices` gives the network of each inner fold."""
    scores = np.empty(task.targets.T.shape)
    for network_index, is_held_out in zip(network_indices, task.held_out_masks, strict=True):
        scores[is_held_out] = stack.average_networks(network_index[None]).compute_scores(
            task.copy_encoded_rows(is_held_out)
        )
    return scores
