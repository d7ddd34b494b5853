"""Events that training emits for the live plots. Each holds the complete state so far."""

from dataclasses import dataclass

from needlepoint.array_types import FloatArray, IntArray


@dataclass(frozen=True)
class ClusteringUpdate:
    """The current state of fuzzy c-means, on a 2-D projection of a sample of the cases."""

    points: FloatArray  # (n_cases, 2)
    memberships: FloatArray  # (n_cases, n_clusters)
    centres: FloatArray  # (n_clusters, 2)


@dataclass(frozen=True)
class AoaSearchUpdate:
    """The current state of the AOA search. A position is (log2 C, log2 relative gamma)."""

    agent_positions: FloatArray  # (n_agents, 2)
    visited_positions: FloatArray  # (n_visited, 2): every position that an agent has occupied.
    best_position: FloatArray
    search_bounds: FloatArray  # ((min log2 C, max log2 C), (min log2 gamma, max log2 gamma))
    best_losses: FloatArray  # The lowest inner log loss after each iteration.


@dataclass(frozen=True)
class MarsUpdate:
    """The current state of MARS. `pruned_term_count` and `importance` are None until pruning has finished."""

    term_counts: IntArray  # (n_steps,): the number of terms after each forward step.
    r_squared: FloatArray
    pruned_term_count: int | None
    importance: FloatArray | None  # (n_fields,), from 0 to 100.


@dataclass(frozen=True)
class NetworkCurvesUpdate:
    """The learning curves of the network that uses all inputs. Each array has shape (n_checkpoints,)."""

    epochs: IntArray
    training_loss: FloatArray
    validation_loss: FloatArray
    training_accuracy: FloatArray
    validation_accuracy: FloatArray


@dataclass(frozen=True)
class HybridCurvesUpdate(NetworkCurvesUpdate):
    """The learning curves of the network whose inputs MARS selected."""


@dataclass(frozen=True)
class FoldFinished:
    """The consensus's out-of-fold predictions for every case that has been held out so far."""

    finished_fold_count: int
    total_fold_count: int
    labels: IntArray
    probabilities: FloatArray  # (n_cases, n_classes)
