"""Outcomes: the classes that final diagnoses fall into, and the dictionary that assigns them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import msgspec
from msgspec import Struct, structs

from needlepoint.forms.form import EXCLUDED_CLASS, find_class_index
from needlepoint.register.domain.change_tracking import ChangeIds, record_changes
from needlepoint.register.domain.records import NonNegativeInt, derive_uid, validate_text_length
from needlepoint.table_io.labels import normalize_label

BINARY_CLASSES = ("benign", "malignant")
DEFAULT_OUTCOME_NAME = "Final diagnosis"


class Outcome(Struct, frozen=True):
    """A set of diagnosis classes. Most laboratories have only the default one, whose `id` is empty."""

    id: str = msgspec.field(name="id")
    name: str = msgspec.field(name="name")
    classes: tuple[str, ...] = msgspec.field(name="classes")  # With two classes, the disease is second.
    healthy_index: int | None = msgspec.field(name="healthy")
    # The class index, or EXCLUDED_CLASS, of each diagnosis that is not a class name.
    class_by_diagnosis: dict[str, int] = msgspec.field(name="diagnoses", default_factory=dict)
    edition: NonNegativeInt = msgspec.field(name="edition", default=0)  # Incremented by each change.
    change_ids: ChangeIds = msgspec.field(name="changes", default_factory=dict)

    @property
    def properties(self) -> dict[str, int]:
        """The class index of each normalized diagnosis, which a merge treats independently."""
        return {normalize_label(name): class_index for name, class_index in self.class_by_diagnosis.items()}

    def get_class_index(self, diagnosis: str, column_name: str | None = None) -> int | None:
        """Return the class index of `diagnosis`, `EXCLUDED_CLASS` if it is excluded, or None if it is not mapped.

        A numeric code is read only if `column_name`, the header that it came from, is None or the outcome's name.
        """
        if not diagnosis:
            return None
        return find_class_index(diagnosis, column_name or self.name, self.name, self.classes, self.class_by_diagnosis)

    def get_class_name(self, diagnosis: str) -> str:
        """Return the name of the class of `diagnosis`, or an empty string if it is excluded or not mapped."""
        class_index = self.get_class_index(diagnosis)
        return "" if class_index is None or class_index == EXCLUDED_CLASS else self.classes[class_index]

    def has_classes(self, classes: tuple[str, ...], healthy_index: int | None) -> bool:
        """Return whether this outcome has the same `classes` in the same order, ignoring letter case."""
        return healthy_index == self.healthy_index and (
            list(map(normalize_label, classes)) == list(map(normalize_label, self.classes))
        )

    def with_diagnoses(self, class_by_diagnosis: Mapping[str, int]) -> "Outcome":
        """Return a copy with `class_by_diagnosis` added or replaced. A class's own name cannot be remapped."""
        outcome = self._update_mapping(class_by_diagnosis)
        return structs.replace(outcome, change_ids=record_changes(self, outcome))

    def _update_mapping(self, class_by_diagnosis: Mapping[str, int]) -> "Outcome":
        class_keys = set(map(normalize_label, self.classes))
        entries = {normalize_label(name): (name, index) for name, index in self.class_by_diagnosis.items()}
        for name, class_index in class_by_diagnosis.items():
            key = normalize_label(name)
            if key not in class_keys and (key not in entries or entries[key][1] != class_index):
                entries[key] = validate_text_length(name, "diagnosis"), class_index
        mapping = dict(entries.values())
        if mapping == self.class_by_diagnosis:
            return self
        return structs.replace(self, class_by_diagnosis=mapping, edition=self.edition + 1)

    def with_new_diagnoses(self, class_by_diagnosis: Mapping[str, int]) -> "Outcome":
        """Return a copy with those of `class_by_diagnosis` that have no class yet. The result is deterministic."""
        return self._update_mapping(
            {name: index for name, index in class_by_diagnosis.items() if self.get_class_index(name) is None}
        )


@dataclass(frozen=True)
class ClassChange:
    """A diagnosis whose class a merge changed. An empty class name means that the diagnosis is excluded."""

    diagnosis: str
    old_class_name: str
    new_class_name: str


DEFAULT_OUTCOME = Outcome("", DEFAULT_OUTCOME_NAME, BINARY_CLASSES, 0)


def define_outcome(name: str, classes: tuple[str, ...], healthy_index: int | None) -> Outcome:
    """Return the default outcome if it has these classes, or else a new one with an id derived from them."""
    if DEFAULT_OUTCOME.has_classes(classes, healthy_index):
        return DEFAULT_OUTCOME
    return Outcome(derive_uid(list(map(normalize_label, classes)), healthy_index), name, classes, healthy_index)


def map_pooled_outcomes(outcomes: Iterable[Outcome]) -> dict[str, Outcome]:
    """Map each outcome's id to the first of `outcomes` that has the same class names and the same healthy class."""
    first_outcomes: dict[object, Outcome] = {}
    pooled_outcomes = {}
    for outcome in outcomes:
        names = list(map(normalize_label, outcome.classes))
        healthy_name = None if outcome.healthy_index is None else names[outcome.healthy_index]
        pooled_outcomes[outcome.id] = first_outcomes.setdefault((frozenset(names), healthy_name), outcome)
    return pooled_outcomes


def find_class_in_outcome(class_name: str, outcome: Outcome) -> int:
    """Return the index in `outcome` of `class_name`, a class of an outcome that is pooled with it."""
    return list(map(normalize_label, outcome.classes)).index(normalize_label(class_name))


def is_coded_diagnosis(diagnosis: str) -> bool:
    """Return whether `diagnosis` is a code such as 1, which another file may use for the opposite class."""
    return not any(map(str.isalpha, diagnosis))
