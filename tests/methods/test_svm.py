"""Tests of the SVM solver, the AOA search, clustering and landmark selection."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, LinearSVC

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT
from needlepoint.methods.svm.aoa import iter_search_steps
from needlepoint.methods.svm.clustering import find_clusters
from needlepoint.methods.svm.estimator import FcabfsOsvm
from needlepoint.methods.svm.landmarks import MAX_LANDMARK_COUNT, partition_clusters
from needlepoint.methods.svm.solver import NystromBasis, SquaredHingeSolver


@pytest.mark.parametrize("c", [0.1, 4.0, 200.0])
def test_solver_matches_scikit_learn_when_every_row_is_landmark(standardized_wdbc, c):
    columns, labels = (array[::3] for array in standardized_wdbc)
    basis = NystromBasis.from_landmarks(columns, np.full(30, np.sqrt(0.02)))
    features = basis.compute_features(columns, DEFAULT_JOB_CONTEXT)
    np.testing.assert_allclose(features[:, :-1] @ features[:, :-1].T, rbf_kernel(columns, gamma=0.02), atol=1e-4)
    solver = SquaredHingeSolver(features, 2.0 * labels - 1, DEFAULT_JOB_CONTEXT)
    # One solver is reused for several training subsets, as it is for the inner folds.
    for training_mask in np.arange(len(labels)) % 3 != np.arange(3)[:, None]:
        scores = solver.solve(c, training_mask, solver.active_set, tolerance=0.0)[1]
        reference = LinearSVC(C=c, dual=False, tol=1e-12).fit(features[training_mask, :-1], labels[training_mask])
        np.testing.assert_allclose(scores, reference.decision_function(features[:, :-1]), atol=1e-4)


def test_tuned_svm_agrees_with_exact_kernel_svm(fit_method, standardized_wdbc):
    columns, labels = standardized_wdbc
    predicted_labels = (
        fit_method(FcabfsOsvm(), columns[::2], labels[::2]).predictor.compute_scores(columns[1::2])[:, 0] > 0
    )
    reference_labels = SVC(C=3).fit(columns[::2], labels[::2]).predict(columns[1::2])
    assert (predicted_labels == reference_labels).mean() > 0.97


def test_feature_search_drops_noise_columns(fit_method):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(200, 8))
    labels = columns[:, 0] * columns[:, 1] > 0
    is_used = (
        fit_method(FcabfsOsvm(feature_search=True, agents=15), columns, labels).predictor.svms[0].column_scales > 0
    )
    assert is_used[:2].all()
    assert is_used.sum() <= 4


@pytest.mark.parametrize("variant", ["archimedes", "arithmetic"])
@pytest.mark.parametrize("optimum", [(0.83, 0.17, 0.71), (0.08, 0.93, 0.35)])
def test_aoa_outperforms_random_search_on_off_centre_optimum(variant, optimum):
    def measure_search_error(variant, seed):
        swarms = list(
            iter_search_steps(
                lambda position: np.linalg.norm(position - optimum), variant, 20, 3, 50, np.random.default_rng(seed)
            )
        )
        assert (np.diff([swarm.costs for swarm in swarms], axis=0) <= 0).all()
        assert all(((swarm.positions >= 0) & (swarm.positions <= 1)).all() for swarm in swarms)
        return np.linalg.norm(swarms[-1].best_position - optimum)

    aoa_error, random_search_error = (
        np.median([measure_search_error(search_variant, seed) for seed in range(5)])
        for search_variant in (variant, "random")
    )
    assert aoa_error < min(0.02, random_search_error / 2)


def test_clustering_finds_separate_blobs():
    points, blob_labels = make_blobs(300, centers=[[0, 0], [10, 0], [0, 10]], random_state=0)
    memberships = find_clusters(points, np.random.default_rng(0), DEFAULT_JOB_CONTEXT).compute_memberships(points)
    assert adjusted_rand_score(blob_labels, memberships.argmax(axis=1)) == 1
    np.testing.assert_allclose(memberships.sum(axis=1), 1)


def test_wdbc_clusters_have_high_class_purity(standardized_wdbc):
    columns, labels = standardized_wdbc
    clustering = find_clusters(columns, np.random.default_rng(0), DEFAULT_JOB_CONTEXT)
    clusters = clustering.compute_memberships(columns).argmax(axis=1)
    majority_counts = [np.bincount(labels[clusters == cluster]).max() for cluster in set(clusters)]
    assert sum(majority_counts) / len(labels) > 0.88


@pytest.mark.parametrize("case_count", [8, 100, 1000])
def test_landmark_groups_partition_each_cluster_with_min_size_three(case_count):
    clusters = np.arange(case_count) % 2
    groups = partition_clusters(np.random.default_rng(0).normal(size=(case_count, 4)), clusters)
    assert sorted(np.concatenate(groups)) == list(range(case_count))
    assert all(len(group) >= 3 and len(set(clusters[group])) == 1 for group in groups)
    assert len(groups) == pytest.approx(min(MAX_LANDMARK_COUNT, case_count / 3), abs=2)
