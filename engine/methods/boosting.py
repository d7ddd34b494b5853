"""Gradient-boosted oblivious trees, which capture the thresholds and interactions that smooth methods miss.

An oblivious tree applies the same split to every node of a level, as in CatBoost (Prokhorenkova et al. 2018). Leaf
values are Newton steps with an L2 penalty (Chen and Guestrin 2016). Unlike those, each tree selects from a small random
draw of candidate splits, so the sums for every leaf and candidate are one matrix product. One ensemble per inner fold
is trained alongside the final ensemble, and their held-out loss determines early stopping.
"""

import numpy as np

from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.methods.blocks import iter_blocks
from needlepoint.methods.calibration import compute_log_loss
from needlepoint.methods.estimator import LearningMethod
from needlepoint.methods.predictors import ObliviousTreeEnsemble
from needlepoint.methods.probabilities import compute_log_softmax, compute_score_probabilities, convert_scores_to_logits
from needlepoint.methods.training_task import FitResult, TrainingTask

TREE_DEPTH = 4
LEARNING_RATE = 0.12
LEAF_L2_PENALTY = 4.0
CANDIDATE_SPLITS_PER_TREE = 18  # Small, because randomising the splits helps more than finding the optimal ones.
MAX_TREE_COUNT = 300
EVALUATION_INTERVAL_ROUNDS, EARLY_STOPPING_ROUNDS = 10, 30  # One round adds one tree.
MAX_SPLIT_SEARCH_ROWS = 1500  # Splits are selected on a sample; leaf values are fitted on all cases.
BINS_PER_COLUMN = 48


class BoostedTrees(LearningMethod):
    """Newton boosting of the log loss, with early stopping on the inner folds."""

    def tune_and_fit(self, task: TrainingTask) -> FitResult:
        """Add trees until the held-out log loss stops improving, and keep the best number of them."""
        rng = task.create_rng("boosting")
        columns, thresholds, sampling_probabilities = _build_candidate_splits(task.sample_cases(5000).encoded)
        ensembles = _FoldEnsembles(task)
        trees: list[tuple[IntArray, FloatArray, FloatArray]] = []
        best_loss = np.inf
        best_tree_count = 0
        best_scores = ensembles.get_held_out_scores()
        while len(trees) < min(MAX_TREE_COUNT, best_tree_count + EARLY_STOPPING_ROUNDS):
            for candidate_indices in rng.choice(
                len(thresholds), (EVALUATION_INTERVAL_ROUNDS, CANDIDATE_SPLITS_PER_TREE), p=sampling_probabilities
            ):
                candidate_indices = np.unique(candidate_indices)
                selected_indices, leaf_values = ensembles.add_tree(
                    columns[candidate_indices], thresholds[candidate_indices], rng
                )
                trees.append(
                    (
                        columns[candidate_indices[selected_indices]],
                        thresholds[candidate_indices[selected_indices]],
                        leaf_values,
                    )
                )
            scores = ensembles.get_held_out_scores()
            loss = compute_log_loss(compute_log_softmax(convert_scores_to_logits(scores)), task.labels)
            if loss < best_loss - 2e-4:
                best_loss = loss
                best_tree_count = len(trees)
                best_scores = scores
        tree_columns, tree_thresholds, tree_leaf_values = (
            np.array(component) for component in zip(*trees[:best_tree_count], strict=True)
        )
        forest = ObliviousTreeEnsemble(
            tree_columns, tree_thresholds, tree_leaf_values.astype(np.float64), ensembles.final_intercepts
        )
        return FitResult(
            forest, best_scores, hyperparameters=(("Boosted trees: number of trees", str(best_tree_count)),)
        )


def _build_candidate_splits(encoded: FloatArray) -> tuple[IntArray, FloatArray, FloatArray]:
    """Return the column index, threshold and sampling probability of every candidate split.

    `encoded` has shape (n_cases, n_columns). Each returned array has shape (n_splits,).
    """
    ranks = (np.arange(1, BINS_PER_COLUMN) * len(encoded)) // BINS_PER_COLUMN
    thresholds = []
    for sorted_column in np.sort(encoded.T, axis=1):
        # Thresholds lie midway between adjacent values, so that rounding cannot move a training case across one.
        distinct_values = np.unique(sorted_column.round(9))
        value_indices = np.searchsorted(distinct_values, np.append(sorted_column[ranks].round(9), distinct_values[0]))
        value_indices = np.unique(np.minimum(value_indices, len(distinct_values) - 2))
        thresholds.append((distinct_values[value_indices] + distinct_values[value_indices + 1]) / 2)
    threshold_counts = np.array([len(column_thresholds) for column_thresholds in thresholds])
    # A binary column has one threshold, so uniform sampling over thresholds would rarely draw it.
    sampling_weights = np.repeat(threshold_counts**-0.7, threshold_counts)
    return (
        np.repeat(np.arange(len(thresholds)), threshold_counts),
        np.concatenate(thresholds),
        sampling_weights / sampling_weights.sum(),
    )


class _FoldEnsembles:
    """One ensemble for each inner fold, followed by the final ensemble, which trains on all cases.

    `scores` has shape (n_ensembles, n_scores, n_cases), and `training_mask` has shape (n_ensembles, 1, n_cases).
    """

    def __init__(self, task: TrainingTask) -> None:
        self.task = task
        self.targets = task.targets.astype(np.float32)
        self.fold_indices = task.held_out_masks.argmax(axis=0)
        self.training_mask = np.vstack([~task.held_out_masks, np.ones(len(task.labels), dtype=bool)])[:, None]
        class_priors = ((self.targets * self.training_mask).sum(axis=2) + 1.0) / (self.training_mask.sum(axis=2) + 2.0)
        initial_scores = np.log(class_priors / (1 - class_priors) if len(self.targets) == 1 else class_priors)
        self.final_intercepts = initial_scores[-1].astype(np.float64)
        self.scores = np.repeat(initial_scores[:, :, None], len(task.labels), axis=2).astype(np.float32)

    def get_held_out_scores(self) -> FloatArray:
        """Return each case's current scores from the ensemble that excludes it, shape (n_cases, n_scores)."""
        return self.scores[self.fold_indices, :, np.arange(len(self.fold_indices))].astype(np.float64)

    def add_tree(
        self, columns: IntArray, thresholds: FloatArray, rng: np.random.Generator
    ) -> tuple[IntArray, FloatArray]:
        """Add one tree to each ensemble, and return the final ensemble's tree.

        `columns` and `thresholds`, shape (n_candidates,), define the candidate splits. The result is the selected
        candidate indices, shape (TREE_DEPTH,), and the leaf values, shape (n_leaves, n_scores).
        """
        ensemble_count, score_count, case_count = self.scores.shape
        sample_rows = (
            slice(None) if case_count <= MAX_SPLIT_SEARCH_ROWS else rng.integers(case_count, size=MAX_SPLIT_SEARCH_ROWS)
        )
        selected_splits = _select_splits(
            self._compute_derivatives(sample_rows), self.task.encoded[sample_rows].T[columns] > thresholds[:, None]
        )
        derivative_sums = np.zeros((2 * score_count, ensemble_count * 2**TREE_DEPTH))
        leaf_indices_by_block = []
        for block in iter_blocks(case_count, 4 * ensemble_count * score_count, self.task.job_context):
            split_outcomes = (
                self.task.encoded[block].T[columns[selected_splits]] > thresholds[selected_splits, None]
            ).view(np.uint8)
            leaf_indices = (split_outcomes << np.arange(TREE_DEPTH, dtype=np.uint8)[:, None]).sum(
                axis=1, dtype=np.uint8
            )
            leaf_indices = leaf_indices + 2**TREE_DEPTH * np.arange(ensemble_count)[:, None]
            leaf_indices_by_block.append((block, leaf_indices))
            for leaf_sums, derivative in zip(
                derivative_sums, self._compute_derivatives(block).swapaxes(0, 1), strict=True
            ):
                leaf_sums += np.bincount(leaf_indices.ravel(), derivative.ravel(), len(leaf_sums))
        leaf_values = (
            LEARNING_RATE * derivative_sums[:score_count] / (derivative_sums[score_count:] + LEAF_L2_PENALTY)
        ).astype(np.float32)
        for block, leaf_indices in leaf_indices_by_block:
            self.scores[:, :, block] += leaf_values.take(leaf_indices, axis=1).swapaxes(0, 1)
        return selected_splits[-1], leaf_values[:, -(2**TREE_DEPTH) :].T

    def _compute_derivatives(self, rows: slice | IntArray) -> FloatArray:
        """Return the negative gradients followed by the Hessians, shape (n_ensembles, 2 * n_scores, n_rows).

        Both are zero for the cases that an ensemble holds out.
        """
        probabilities = compute_score_probabilities(self.scores[:, :, rows])
        derivatives = np.concatenate(
            [self.targets[:, rows] - probabilities, probabilities * (1 - probabilities)], axis=1
        )
        derivatives *= self.training_mask[:, :, rows]
        return derivatives


def _select_splits(derivatives: FloatArray, split_outcomes: BoolArray) -> IntArray:
    """Select greedily, level by level, the splits that reduce the loss most.

    `derivatives` has shape (n_ensembles, 2 * n_scores, n_cases), and `split_outcomes` has shape (n_candidates,
    n_cases). Returns candidate indices, shape (n_ensembles, TREE_DEPTH).
    """
    ensemble_count = len(derivatives)
    score_count = derivatives.shape[1] // 2
    case_count = derivatives.shape[2]
    # The additional last row is true for every case, so its sums are the totals of each leaf.
    split_indicators = np.ones((len(split_outcomes) + 1, case_count), dtype=np.float32)
    split_indicators[:-1] = split_outcomes
    # The mean Hessian over the scores is sufficient for selecting splits, and nearly halves the work.
    leaf_derivatives = np.concatenate(
        [derivatives[:, :score_count], derivatives[:, score_count:].mean(axis=1, keepdims=True)], axis=1
    )[None]
    true_branch_sums = (leaf_derivatives.reshape(-1, case_count) @ split_indicators.T).reshape(
        *leaf_derivatives.shape[:3], -1
    )
    selected_splits = np.empty((ensemble_count, TREE_DEPTH), dtype=np.int64)
    for level in range(TREE_DEPTH):
        branch_sums = np.concatenate([true_branch_sums, true_branch_sums[..., -1:] - true_branch_sums])
        gains = ((branch_sums[:, :, :-1] ** 2).sum(axis=2) / (branch_sums[:, :, -1] + LEAF_L2_PENALTY)).sum(axis=0)
        selected_splits[:, level] = gains[:, :-1].argmax(axis=1)
        if level < TREE_DEPTH - 1:
            upper_derivatives = leaf_derivatives * split_indicators[selected_splits[:, level], None]
            upper_true_branch_sums = (upper_derivatives.reshape(-1, case_count) @ split_indicators.T).reshape(
                true_branch_sums.shape
            )
            true_branch_sums = np.concatenate([true_branch_sums - upper_true_branch_sums, upper_true_branch_sums])
            if level < TREE_DEPTH - 2:
                leaf_derivatives = np.concatenate([leaf_derivatives - upper_derivatives, upper_derivatives])
    return selected_splits
