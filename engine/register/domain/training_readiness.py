"""How far the confirmed cases are from what training needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count

from needlepoint.datasets.training_limits import MIN_CASES_PER_CLASS, MIN_PATIENTS
from needlepoint.messages.formatting import format_count, format_list, quote_text
from needlepoint.messages.register import RegisterMessage
from needlepoint.register.domain.outcomes import BINARY_CLASSES, Outcome
from needlepoint.validation.intervals import compute_wilson_interval

TARGET_SENSITIVITY = 0.95
TARGET_CASES_PER_CLASS = next(
    case_count for case_count in count(1) if compute_wilson_interval(1, case_count)[0] > TARGET_SENSITIVITY
)


def _format_class_counts(outcome: Outcome, class_counts: Mapping[int, int]) -> str:
    """Format `class_counts` as a list in prose, with the disease classes first."""
    class_indices = sorted(class_counts, key=lambda class_index: class_index == outcome.healthy_index)
    if outcome.classes == BINARY_CLASSES:
        return format_list(
            [
                format_count(class_counts[class_index], "cancer" if class_index else "benign case")
                for class_index in class_indices
            ]
        )
    return format_list(
        [f"{class_counts[class_index]:,} {quote_text(outcome.classes[class_index])}" for class_index in class_indices],
        max_items=8,
    )


@dataclass(frozen=True)
class TrainingReadiness:
    """The counts of one organ's confirmed, adequate cases, compared with what training needs."""

    organ: str  # Empty for the cases that have no organ.
    outcome: Outcome
    class_counts: Mapping[int | None, int]  # By class index; unconfirmed and inadequate cases are under None.
    has_values: bool  # Whether any confirmed case has a field value.

    @property
    def _confirmed_counts(self) -> dict[int, int]:
        return {class_index: self.class_counts.get(class_index, 0) for class_index in range(len(self.outcome.classes))}

    def _compute_shortfall(self, required_count: int) -> dict[int, int]:
        """Return how many more cases each class needs to reach `required_count`, omitting classes that have enough."""
        return {
            class_index: required_count - case_count
            for class_index, case_count in self._confirmed_counts.items()
            if case_count < required_count
        }

    @property
    def case_count(self) -> int:
        """The number of active cases of the organ."""
        return sum(self.class_counts.values())

    @property
    def is_trainable(self) -> bool:
        """Whether the cases have fields, and the minimum number of cases for training."""
        confirmed_count = self.case_count - self.class_counts.get(None, 0)
        has_enough_cases = confirmed_count >= MIN_PATIENTS and not self._compute_shortfall(MIN_CASES_PER_CLASS)
        return self.has_values and has_enough_cases

    @property
    def progress(self) -> float:
        """The size of the smallest class as a fraction of `TARGET_CASES_PER_CLASS`, at most 1."""
        return 1 - max(self._compute_shortfall(TARGET_CASES_PER_CLASS).values(), default=0) / TARGET_CASES_PER_CLASS

    @property
    def summary(self) -> str:
        """A message that gives the case counts."""
        class_counts = _format_class_counts(self.outcome, self._confirmed_counts)
        return RegisterMessage.READINESS_SUMMARY.render(case_count=self.case_count, class_counts=class_counts)

    @property
    def advice(self) -> str:
        """A message that says how many more cases are needed."""
        if not self.has_values:
            return RegisterMessage.READINESS_NO_FIELDS.render()
        if self.progress == 1:
            return RegisterMessage.READINESS_SUFFICIENT.render(target_sensitivity=TARGET_SENSITIVITY)
        status = RegisterMessage.READINESS_TRIAL_ONLY if self.is_trainable else RegisterMessage.READINESS_TOO_FEW_CASES
        return RegisterMessage.READINESS_SHORTFALL.render(
            status=status.render(),
            target_count=TARGET_CASES_PER_CLASS,
            target_sensitivity=TARGET_SENSITIVITY,
            shortfall=_format_class_counts(self.outcome, self._compute_shortfall(TARGET_CASES_PER_CLASS)),
        )
