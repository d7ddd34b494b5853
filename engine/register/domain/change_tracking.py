"""The causal history of each property of a catalog entry, which tells a later change from a concurrent one.

Each change adds a random id to its property's history. A property that has never changed has one implicit id that is
derived from its value, so that equal defaults and separate migrations have equal histories.
"""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from needlepoint.register.domain.records import derive_short_id, generate_uid

ChangeIds = dict[str, tuple[str, ...]]  # The sorted history of each changed property, by property key.


class TrackedEntry(Protocol):
    """A catalog entry whose properties are merged independently."""

    @property
    def properties(self) -> Mapping[str, Any]:
        """The value of each property, by key. No value is None."""

    @property
    def change_ids(self) -> ChangeIds:
        """The history of each changed property."""


def _get_history(key: str, value: object, change_ids: ChangeIds) -> set[str]:
    return set(change_ids.get(key) or (() if value is None else (derive_short_id(value),)))


def record_changes(previous: TrackedEntry, changed: TrackedEntry) -> ChangeIds:
    """Return the change ids of `previous`, with a new id for each property that differs in `changed`."""
    old_values, new_values = previous.properties, changed.properties
    change_ids = dict(previous.change_ids)
    for key in old_values.keys() | new_values.keys():
        if old_values.get(key) != new_values.get(key):
            history = _get_history(key, old_values.get(key), previous.change_ids)
            change_ids[key] = tuple(sorted({*history, derive_short_id(generate_uid())}))
    return dict(sorted(change_ids.items()))


def merge_properties(
    preferred: TrackedEntry, other: TrackedEntry, get_priority: Callable[[Any], Any] = lambda _: 0
) -> tuple[dict[str, Any], ChangeIds]:
    """Return `(properties, change_ids)` of the merge of two replicas.

    A value replaces another if its history includes the other's. Of concurrent values, a present one wins over a
    removed one, then the one with the higher `get_priority`, then that of `preferred`.
    """
    first_values, second_values = preferred.properties, other.properties
    properties = {}
    change_ids = {}
    for key in {**first_values, **second_values, **preferred.change_ids, **other.change_ids}:
        first, second = first_values.get(key), second_values.get(key)
        first_history = _get_history(key, first, preferred.change_ids)
        second_history = _get_history(key, second, other.change_ids)
        if first_history > second_history:
            value = first
        elif first_history < second_history:
            value = second
        else:
            value = max((item for item in (first, second) if item is not None), key=get_priority, default=None)
        if value is not None:
            properties[key] = value
        if (history := first_history | second_history) != _get_history(key, value, {}):
            change_ids[key] = tuple(sorted(history))
    return properties, dict(sorted(change_ids.items()))
