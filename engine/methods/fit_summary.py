"""The stored, human-readable summary of a fit. It holds aggregates only."""

from typing import Literal

import msgspec
from msgspec import Struct


class MarsCondition(Struct, frozen=True):
    """One factor of a MARS term. `value` is a knot in the field's raw units, or a level index."""

    field: int = msgspec.field(name="field")
    relation: Literal["above", "below", "is", "linear"] = msgspec.field(name="relation")
    value: float = msgspec.field(name="value")


class MarsRule(Struct, frozen=True):
    """One MARS term, and its effect on each class's log odds across the range of the training cases."""

    conditions: tuple[MarsCondition, ...] = msgspec.field(name="conditions")
    effects: tuple[float, ...] = msgspec.field(name="effects")


class TopologyResult(Struct, frozen=True):
    """The inner cross-validation result of one combination of hidden layer size and weight decay."""

    method: str = msgspec.field(name="method")
    hidden_unit_count: int = msgspec.field(name="hidden")
    decay: float = msgspec.field(name="decay")
    log_loss: float = msgspec.field(name="log_loss")
    accuracy: float = msgspec.field(name="accuracy")
    epochs: int = msgspec.field(name="epochs")
    is_selected: bool = msgspec.field(name="chosen")


class FitSummary(Struct, frozen=True):
    """The rules, importances and hyperparameters of the final fit.

    An attribute is empty if its method was not trained.
    """

    rules: tuple[MarsRule, ...] = msgspec.field(name="rules", default=())
    importance: tuple[float, ...] = msgspec.field(name="importance", default=())  # Per field, from 0 to 100.
    # Per field, the fraction of outer folds in which MARS selected it.
    selection_frequency: tuple[float, ...] = msgspec.field(name="chosen_share", default=())
    # (name, value), formatted for display.
    hyperparameters: tuple[tuple[str, str], ...] = msgspec.field(name="tuned", default=())
    topologies: tuple[TopologyResult, ...] = msgspec.field(name="topologies", default=())
