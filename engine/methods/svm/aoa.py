"""The two optimisers that are abbreviated as AOA, each minimising over the unit hypercube.

The Archimedes optimisation algorithm follows Hashim et al. (2021), and the arithmetic optimisation algorithm follows
Abualigah et al. (2021). In both, a proposed position is clipped to the hypercube and accepted only if its cost is
lower.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from needlepoint.array_types import FloatArray


@dataclass(frozen=True)
class Swarm:
    """The agents' positions and their `costs` (n_agents,) after one iteration."""

    positions: FloatArray  # (n_agents, n_dimensions)
    costs: FloatArray

    @property
    def best_position(self) -> FloatArray:
        """The position with the lowest cost, shape (n_dimensions,)."""
        return self.positions[self.costs.argmin()]


class RandomSearchStrategy:
    """Proposes uniformly random positions. It is also the base class of the AOA strategies."""

    def __init__(self, shape: tuple[int, int], rng: np.random.Generator) -> None:
        self.shape = shape
        self.rng = rng

    def draw_uniform(self) -> FloatArray:
        """Return uniform random numbers in [0, 1), shape (n_agents, n_dimensions)."""
        return self.rng.random(self.shape)

    def propose_positions(self, swarm: Swarm, elapsed_fraction: float) -> FloatArray:
        """Return new positions (n_agents, n_dimensions).

        `elapsed_fraction` is the iteration number over their total.
        """
        return self.draw_uniform()


class ArchimedesStrategy(RandomSearchStrategy):
    """The Archimedes optimisation algorithm (Hashim et al. 2021), with the paper's constants C1 to C4.

    Unlike the paper, it caps the factor T that multiplies the best position at 1.
    """

    C1 = 2.0
    C2 = 6.0
    C3 = 2.0
    C4 = 0.5

    def __init__(self, shape: tuple[int, int], rng: np.random.Generator) -> None:
        super().__init__(shape, rng)
        self.density, self.volume, self.acceleration = self.draw_uniform(), self.draw_uniform(), self.draw_uniform()

    def propose_positions(self, swarm: Swarm, elapsed_fraction: float) -> FloatArray:
        """Move relative to a random agent in early iterations (collision), and to the best agent later."""
        transfer_operator = np.exp(elapsed_fraction - 1)
        density_factor = np.exp(1 - elapsed_fraction) - elapsed_fraction
        agent_count = self.shape[0]
        best_index = swarm.costs.argmin()
        self.density += self.draw_uniform() * (self.density[best_index] - self.density)
        self.volume += self.draw_uniform() * (self.volume[best_index] - self.volume)
        is_colliding = transfer_operator <= 0.5
        partner_indices = (
            self.rng.integers(agent_count, size=agent_count) if is_colliding else np.full(agent_count, best_index)
        )
        raw_acceleration = (
            self.density[partner_indices] + self.volume[partner_indices] * self.acceleration[partner_indices]
        ) / (self.density * self.volume)
        self.acceleration = 0.9 * (raw_acceleration - raw_acceleration.min()) / (np.ptp(raw_acceleration) + 1e-12) + 0.1
        step = self.draw_uniform() * self.acceleration * density_factor
        if is_colliding:
            return swarm.positions + self.C1 * step * (swarm.positions[partner_indices] - swarm.positions)
        direction = np.where(2 * self.draw_uniform() - self.C4 <= 0.5, 1.0, -1.0)
        # Without the cap at 1, the search is biased towards the origin.
        target = min(1.0, self.C3 * transfer_operator) * swarm.best_position
        return swarm.best_position + direction * self.C2 * step * (target - swarm.positions)


class ArithmeticStrategy(RandomSearchStrategy):
    """The arithmetic optimisation algorithm (Abualigah et al. 2021)."""

    STEP_SCALE = 0.5

    def propose_positions(self, swarm: Swarm, elapsed_fraction: float) -> FloatArray:
        """Explore by division or multiplication, or exploit by subtraction or addition, around the best position."""
        exploitation_probability = 0.2 + 0.7 * elapsed_fraction
        step_size = 1 - elapsed_fraction**0.2
        is_exploring = self.draw_uniform() > exploitation_probability
        uses_first_operator = self.draw_uniform() < 0.5
        exploration_positions = (
            swarm.best_position * self.STEP_SCALE * np.where(uses_first_operator, 1 / (step_size + 1e-12), step_size)
        )
        exploitation_positions = swarm.best_position + step_size * self.STEP_SCALE * np.where(
            uses_first_operator, -1.0, 1.0
        )
        return np.where(is_exploring, exploration_positions, exploitation_positions)


SEARCH_STRATEGIES: dict[str, type[RandomSearchStrategy]] = {
    "archimedes": ArchimedesStrategy,
    "arithmetic": ArithmeticStrategy,
    "random": RandomSearchStrategy,
}


def iter_search_steps(
    cost_function: Callable[[FloatArray], float],
    variant: str,
    agent_count: int,
    dimension_count: int,
    iteration_count: int,
    rng: np.random.Generator,
) -> Iterator[Swarm]:
    """Minimise `cost_function`, yielding the initial swarm and then the swarm after each iteration.

    `variant` is a key of `SEARCH_STRATEGIES`. `cost_function` receives one position, shape (dimension_count,).
    """
    strategy = SEARCH_STRATEGIES[variant]((agent_count, dimension_count), rng)
    positions = strategy.draw_uniform()
    swarm = Swarm(positions, np.array([cost_function(position) for position in positions]))
    yield swarm
    for iteration in range(1, iteration_count + 1):
        proposed_positions = np.clip(strategy.propose_positions(swarm, iteration / iteration_count), 0.0, 1.0)
        costs = np.array([cost_function(position) for position in proposed_positions])
        is_improved = costs < swarm.costs
        swarm = Swarm(
            np.where(is_improved[:, None], proposed_positions, swarm.positions),
            np.where(is_improved, costs, swarm.costs),
        )
        yield swarm
