"""FCA-BFS: fuzzy c-means, initialised from the connected components that breadth-first search finds.

The steps are reconstructed from the abstract of Zhang, Zhai and Shahbaz (2019). Noise points are down-weighted instead
of removed, because in cytology most outlying cases are cancers.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from needlepoint.array_types import FloatArray, IntArray
from needlepoint.concurrency.job_context import JobContext
from needlepoint.methods.predictors import FuzzyClusters, compute_fuzzy_memberships, compute_squared_distances
from needlepoint.methods.training_events import ClusteringUpdate

RADIUS_QUANTILES = (0.005, 0.02, 0.06)  # Quantiles of the pairwise distances. Points within the radius are connected.
MAX_CLUSTER_COUNT = 8
MIN_GROUP_PATIENTS = 3
NOISE_WEIGHT = 0.5
MAX_SEARCH_ROWS = 300


def find_clusters(points: FloatArray, rng: np.random.Generator, job_context: JobContext) -> FuzzyClusters:
    """Cluster distinct `points` (n_points, n_columns), selecting the initialisation by the Xie-Beni index."""
    column_scales = _compute_column_scales(points)
    scaled_points = points * column_scales
    sample = scaled_points[rng.permutation(len(points))[:MAX_SEARCH_ROWS]]
    distances = compute_squared_distances(sample, sample)
    best_xie_beni = np.inf
    best_initialization = None
    for centres, radius, weights in _iter_initializations(sample, distances):
        job_context.raise_if_cancelled()
        fitted_centres = _prune_centres(run_fuzzy_c_means(sample, weights, centres, max_steps=15), sample)
        xie_beni_index = compute_xie_beni_index(sample, fitted_centres)
        if xie_beni_index < best_xie_beni:
            best_xie_beni = xie_beni_index
            best_initialization = (centres, radius, weights)
    if best_initialization is None:
        return FuzzyClusters(column_scales, scaled_points.mean(axis=0, keepdims=True))
    centres, radius, weights = best_initialization
    # A point is noise unless it lies within the radius of a sampled point that is not noise.
    is_neighbour = compute_squared_distances(scaled_points, sample[weights == 1.0]) <= radius + 1e-12
    on_step = _create_update_emitter(sample, job_context) if job_context.event_callback else None
    centres = run_fuzzy_c_means(
        scaled_points, np.where(is_neighbour.any(axis=1), 1.0, NOISE_WEIGHT), centres, 40, on_step
    )
    return FuzzyClusters(column_scales, _prune_centres(centres, scaled_points))


def run_fuzzy_c_means(
    points: FloatArray,
    weights: FloatArray,
    centres: FloatArray,
    max_steps: int,
    on_step: Callable[[FloatArray], None] | None = None,
) -> FloatArray:
    """Run weighted fuzzy c-means (Bezdek 1981) with fuzzifier 2, and return the centres.

    `points` has shape (n_points, n_columns), `weights` (n_points,), and the initial `centres` (n_clusters, n_columns).
    `on_step` receives the centres before each step.
    """
    squared_norms = np.einsum("ij,ij->i", points, points)
    tolerance = 1e-6 * points.var(axis=0).sum()
    for _ in range(max_steps):
        if on_step:
            on_step(centres)
        # Shape (n_clusters, n_points), for which the sums are fastest.
        distances = (-2.0 * centres) @ points.T + squared_norms + np.einsum("ij,ij->i", centres, centres)[:, None]
        centre_weights = compute_fuzzy_memberships(np.abs(distances).T).T ** 2 * weights
        previous_centres = centres
        centres = centre_weights @ points / centre_weights.sum(axis=1)[:, None]
        if ((centres - previous_centres) ** 2).sum() < tolerance:
            break
    return centres


def compute_xie_beni_index(points: FloatArray, centres: FloatArray) -> float:
    """Return the index of Xie and Beni (1991): compactness over minimum centre separation. Lower is better."""
    if len(centres) < 2:
        return 1e300
    distances = compute_squared_distances(points, centres)
    min_separation = compute_squared_distances(centres, centres)[np.triu_indices(len(centres), 1)].min()
    return float((compute_fuzzy_memberships(distances) ** 2 * distances).sum() / (len(points) * min_separation))


def _compute_column_scales(points: FloatArray) -> FloatArray:
    """Return factors (n_columns,) that scale each column to unit range and weight it by its variation.

    The weight in the squared distance is the column's coefficient of variation after scaling to [0, 1].
    """
    column_ranges = np.ptp(points, axis=0)
    is_varying = column_ranges > 0
    variation = np.zeros(len(column_ranges))
    variation[is_varying] = points.std(axis=0)[is_varying] / (points - points.min(axis=0)).mean(axis=0)[is_varying]
    return np.sqrt(variation / (variation.sum() or 1.0)) / np.where(is_varying, column_ranges, 1.0)


def _iter_initializations(sample: FloatArray, distances: FloatArray) -> Iterator[tuple[FloatArray, float, FloatArray]]:
    """Yield candidate initialisations as (centres, connection radius, weight of each sampled point).

    `distances` holds the pairwise squared distances of `sample`, shape (n_sample, n_sample).
    """
    if len(sample) < 2 * MIN_GROUP_PATIENTS:
        return
    min_component_size = max(MIN_GROUP_PATIENTS, len(sample) // 100)
    for radius in np.quantile(distances[np.triu_indices(len(sample), 1)], RADIUS_QUANTILES):
        _, component_labels = connected_components(csr_array(distances <= radius + 1e-12), directed=False)
        component_sizes = np.bincount(component_labels)
        is_in_component = component_sizes[component_labels] >= min_component_size
        largest_components: IntArray = np.argsort(-component_sizes, kind="stable")[
            : min(MAX_CLUSTER_COUNT, np.count_nonzero(component_sizes >= min_component_size))
        ]
        means = [sample[component_labels == component].mean(axis=0) for component in largest_components]
        if len(means) == 1 and not is_in_component.all():
            # With one dense component, the noise forms the second cluster.
            means.append(sample[~is_in_component].mean(axis=0))
        for centre_count in range(2, len(means) + 1):
            yield np.array(means[:centre_count]), radius, np.where(is_in_component, 1.0, NOISE_WEIGHT)


def _prune_centres(centres: FloatArray, points: FloatArray) -> FloatArray:
    """Remove centres that coincide with an earlier one, or have too few patients to preserve their privacy.

    If fewer than two remain, return the mean of `points`, shape (1, n_columns).
    """
    is_coincident = compute_squared_distances(centres, centres) < 1e-3 * points.var(axis=0).sum()
    centres = centres[~np.tril(is_coincident, -1).any(axis=1)]
    cluster_sizes = np.bincount(compute_squared_distances(points, centres).argmin(axis=1), minlength=len(centres))
    centres = centres[cluster_sizes >= MIN_GROUP_PATIENTS]
    return centres if len(centres) > 1 else points.mean(axis=0, keepdims=True)


def _create_update_emitter(sample: FloatArray, job_context: JobContext) -> Callable[[FloatArray], None]:
    """Return a callback that emits a `ClusteringUpdate` on the first two principal components of `sample`."""
    sample_mean = sample.mean(axis=0)
    axes = np.zeros((sample.shape[1], 2))
    leading_eigenvectors = np.linalg.eigh((sample - sample_mean).T @ (sample - sample_mean))[1][:, :-3:-1]
    axes[:, : leading_eigenvectors.shape[1]] = leading_eigenvectors * np.where(
        leading_eigenvectors.sum(axis=0) < 0, -1.0, 1.0
    )
    projected_sample = (sample - sample_mean) @ axes

    def emit_update(centres: FloatArray) -> None:
        memberships = compute_fuzzy_memberships(compute_squared_distances(sample, centres))
        job_context.emit_event(ClusteringUpdate(projected_sample, memberships, (centres - sample_mean) @ axes))

    return emit_update
