"""The tree baselines of Ragab (2023), as their nearest scikit-learn equivalents. They are never saved."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from needlepoint.array_types import FloatArray, IntArray
from needlepoint.methods.estimator import LearningMethod
from needlepoint.methods.training_task import FitResult, TrainingTask

MAX_TRAINING_CELLS = 100_000  # Fitting a tree cannot be cancelled, so a larger table is sampled.


@dataclass(frozen=True)
class TreePredictor:
    """A decision tree with Laplace-smoothed log counts, `leaf_scores` (n_nodes, n_scores), as its scores."""

    tree: DecisionTreeClassifier
    leaf_scores: FloatArray

    def compute_scores(self, encoded: FloatArray) -> FloatArray:
        """Return the scores of the leaf that each case reaches, shape (n_cases, n_scores)."""
        return self.leaf_scores[self.tree.apply(encoded)]


class DecisionTreeMethod(LearningMethod):
    """A decision tree with the entropy criterion. Subclasses set `tree_options` for `DecisionTreeClassifier`."""

    prior_precision = 1.0
    tree_options: ClassVar[dict[str, Any]] = {}

    def tune_and_fit(self, task: TrainingTask) -> FitResult:
        """Fit one tree per inner fold and a final tree, on a sample of about `MAX_TRAINING_CELLS` cells."""
        sample = task.sample_cases(MAX_TRAINING_CELLS // task.encoded.shape[1])
        held_out_scores = np.empty(task.targets.T.shape)
        for fold in np.unique(task.fold_indices):
            is_held_out = task.fold_indices == fold
            held_out_scores[is_held_out] = self._fit_tree(
                sample, np.flatnonzero(sample.fold_indices != fold)
            ).compute_scores(task.copy_encoded_rows(is_held_out))
        return FitResult(self._fit_tree(sample, np.arange(len(sample.labels))), held_out_scores)

    def _fit_tree(self, task: TrainingTask, row_indices: IntArray) -> TreePredictor:
        task.job_context.raise_if_cancelled()
        encoded = task.encoded[row_indices]
        labels = task.labels[row_indices]
        seed = int(task.create_rng("tree").integers(2**31))
        tree = DecisionTreeClassifier(criterion="entropy", random_state=seed, **self.tree_options).fit(encoded, labels)
        class_counts = np.ones((tree.tree_.node_count, task.class_count))
        np.add.at(class_counts, (tree.apply(encoded), labels), 1.0)
        log_counts = np.log(class_counts)
        return TreePredictor(tree, np.diff(log_counts, axis=1) if task.class_count == 2 else log_counts)


class DecisionStump(DecisionTreeMethod):
    """A tree with one split."""

    tree_options: ClassVar[dict[str, Any]] = {"max_depth": 1}


class RandomTree(DecisionTreeMethod):
    """A tree in which each split is the best among a random subset of the columns."""

    tree_options: ClassVar[dict[str, Any]] = {"max_features": "log2"}


class PrunedTree(DecisionTreeMethod):
    """An approximation of J48, with cost-complexity pruning instead of error-based pruning."""

    tree_options: ClassVar[dict[str, Any]] = {"min_samples_leaf": 2, "ccp_alpha": 0.01}


class FullTree(DecisionTreeMethod):
    """An approximation of ID3: a tree that is grown until its leaves are pure."""
