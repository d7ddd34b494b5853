"""FCABFS-OSVM (Ragab 2023).

The paper does not specify how the SVM uses the clusters. Here they provide the kernel's landmarks, and several SVMs are
averaged.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from needlepoint.array_types import FloatArray
from needlepoint.methods.estimator import LearningMethod
from needlepoint.methods.predictors import FuzzyClusters, SvmEnsemble
from needlepoint.methods.svm.aoa import iter_search_steps
from needlepoint.methods.svm.clustering import find_clusters
from needlepoint.methods.svm.landmarks import compute_landmarks, sample_distinct_patients
from needlepoint.methods.svm.search import PRIOR_PRECISION, SEARCH_BOUNDS, SvmCandidate, SvmObjective, scale_to_bounds
from needlepoint.methods.training_events import AoaSearchUpdate
from needlepoint.methods.training_task import FitResult, TrainingTask

MAX_SEARCH_ROWS = 3000


@dataclass
class FcabfsOsvm(LearningMethod):
    """An average of the best SVMs that the AOA search finds.

    `use_clustering=False` and `aoa="random"` exist for ablation benchmarks.
    """

    prior_precision = PRIOR_PRECISION

    aoa: str = "archimedes"
    agents: int = 10
    iterations: int = 12
    feature_search: bool = False
    use_clustering: bool = True

    def tune_and_fit(self, task: TrainingTask) -> FitResult:
        """Cluster the cases, search for C and gamma on a sample, and fit the best candidates on all cases."""
        clusters, landmarks = self._fit_clusters_and_landmarks(task)
        sample = task.sample_cases(MAX_SEARCH_ROWS)
        variances = sample.encoded.var(axis=0)
        objective = SvmObjective(sample, landmarks, variances)
        self._search_hyperparameters(objective)
        best_candidates = objective.get_best_candidates()
        if sample is not task:
            objective = SvmObjective(task, landmarks, variances)
        held_out_scores = []
        svms = {}
        # Sorted so that candidates with equal gamma reuse the cached features.
        for candidate in sorted(best_candidates, key=lambda candidate: candidate.log_gamma):
            cached_scores = objective.held_out_scores.get(candidate)
            held_out_scores.append(objective.cross_validate(candidate) if cached_scores is None else cached_scores)
            svms[candidate] = objective.fit_svm(candidate)
        ensemble = SvmEnsemble(clusters, landmarks, tuple(svms[candidate] for candidate in best_candidates))
        # A column subset does not apply to another task's columns.
        refit = None if self.feature_search else partial(self._refit, best_candidates)
        return FitResult(
            ensemble,
            np.mean(held_out_scores, axis=0),
            _format_hyperparameters(ensemble, best_candidates[0]),
            refit=refit,
        )

    def _refit(self, candidates: list[SvmCandidate], task: TrainingTask) -> SvmEnsemble:
        """Cluster `task` and fit `candidates` on it, without searching."""
        clusters, landmarks = self._fit_clusters_and_landmarks(task)
        objective = SvmObjective(task, landmarks, task.encoded.var(axis=0))
        return SvmEnsemble(clusters, landmarks, tuple(map(objective.fit_svm, candidates)))

    def _fit_clusters_and_landmarks(self, task: TrainingTask) -> tuple[FuzzyClusters, FloatArray]:
        """Return the fuzzy clusters and the landmarks (n_landmarks, n_columns)."""
        points = sample_distinct_patients(task.encoded, task.patient_indices, task.create_rng("patients"))
        if self.use_clustering:
            clusters = find_clusters(points, task.create_rng("clusters"), task.job_context)
        else:
            clusters = FuzzyClusters(np.ones(points.shape[1]), points.mean(axis=0, keepdims=True))
        return clusters, compute_landmarks(points, clusters.compute_memberships(points).argmax(axis=1))

    def _search_hyperparameters(self, objective: SvmObjective) -> None:
        """Run the AOA search, emitting an `AoaSearchUpdate` per iteration. `objective` stores the results."""
        task = objective.task
        dimension_count = 2 + (task.encoded.shape[1] if self.feature_search else 0)
        best_losses = []
        visited_positions = np.empty((0, 2))
        for swarm in iter_search_steps(
            objective, self.aoa, self.agents, dimension_count, self.iterations, task.create_rng("aoa")
        ):
            task.job_context.raise_if_cancelled()
            best_losses.append(swarm.costs.min())
            if task.has_listener:
                agent_positions = scale_to_bounds(swarm.positions[:, :2])
                best_position = scale_to_bounds(swarm.best_position[:2])
                visited_positions = np.unique(np.r_[visited_positions, agent_positions.round(1)], axis=0)
                task.job_context.emit_event(
                    AoaSearchUpdate(
                        agent_positions, visited_positions, best_position, SEARCH_BOUNDS, np.array(best_losses)
                    )
                )


def _format_hyperparameters(ensemble: SvmEnsemble, best_candidate: SvmCandidate) -> tuple[tuple[str, str], ...]:
    """Return the tuned hyperparameters as (name, value) pairs for display."""
    column_subset_rows = (
        (("SVM: columns used", f"{sum(best_candidate.column_mask)} of {len(best_candidate.column_mask)}"),)
        if best_candidate.column_mask
        else ()
    )
    return (
        ("Fuzzy clusters", str(len(ensemble.clusters.centres))),
        ("SVM: landmarks", str(len(ensemble.landmarks))),
        ("SVM: best C", f"{2.0**best_candidate.log_c:g}"),
        ("SVM: best gamma", f"{ensemble.svms[0].column_scales.max() ** 2:.3g}"),
        *column_subset_rows,
    )
