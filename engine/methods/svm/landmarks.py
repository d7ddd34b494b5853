"""The kernel's landmarks: means of small disjoint groups of patients within the fuzzy clusters."""

import numpy as np

from needlepoint.array_types import FloatArray, IntArray
from needlepoint.methods.predictors import compute_squared_distances
from needlepoint.methods.svm.clustering import MIN_GROUP_PATIENTS

MAX_LANDMARK_COUNT = 96
MAX_POINT_COUNT = 3000


def sample_distinct_patients(encoded: FloatArray, patient_indices: IntArray, rng: np.random.Generator) -> FloatArray:
    """Return one random row of `encoded` per patient, without duplicates, shape (n_points, n_columns).

    A mean of several points is therefore never one patient's row. At most `MAX_POINT_COUNT` are returned.
    """
    shuffled_rows = rng.permutation(len(patient_indices))
    first_per_patient = np.sort(np.unique(patient_indices[shuffled_rows], return_index=True)[1])
    rows = shuffled_rows[first_per_patient][: 4 * MAX_POINT_COUNT]
    # Duplicate rows have equal random projections.
    projections = np.einsum("ij,j->i", encoded[rows], rng.standard_normal(encoded.shape[1])).round(10)
    first_per_projection = np.sort(np.unique(projections, return_index=True)[1])
    return encoded[rows[first_per_projection][:MAX_POINT_COUNT]]


def partition_clusters(points: FloatArray, cluster_labels: IntArray) -> list[IntArray]:
    """Bisect each cluster of `points` (n_points, n_columns) recursively, and return each group's row indices.

    The groups are disjoint. Each has at least `MIN_GROUP_PATIENTS` points, unless its cluster has fewer.
    """
    group_size = max(MIN_GROUP_PATIENTS, len(points) / MAX_LANDMARK_COUNT)
    cluster_rows = [np.flatnonzero(cluster_labels == cluster) for cluster in np.unique(cluster_labels)]
    pending_splits = [(rows, int(len(rows) / group_size)) for rows in cluster_rows]
    groups: list[IntArray] = []
    while pending_splits:
        rows, group_count = pending_splits.pop()
        if group_count < 2:
            groups.append(rows)
            continue
        centred = points[rows] - points[rows].sum(axis=0) / len(rows)
        # One power iteration from the furthest point approximates the first principal component.
        direction = centred @ centred[np.einsum("ij,ij->i", centred, centred).argmax()] @ centred
        rows = rows[np.argsort(centred @ direction, kind="stable")]
        split_index = len(rows) * (group_count // 2) // group_count
        pending_splits += [(rows[:split_index], group_count // 2), (rows[split_index:], group_count - group_count // 2)]
    return groups


def compute_landmarks(points: FloatArray, cluster_labels: IntArray) -> FloatArray:
    """Return the group means, shape (n_landmarks, n_columns), except those that coincide with a point."""
    means = np.array([points[group].mean(axis=0) for group in partition_clusters(points, cluster_labels)])
    is_distinct_from_points = compute_squared_distances(means, points).min(axis=1) > 1e-9
    # If none remains, use a position that matches no patient. The kernel still distinguishes the few points.
    return means[is_distinct_from_points] if is_distinct_from_points.any() else points.max(axis=0, keepdims=True) + 1.0
