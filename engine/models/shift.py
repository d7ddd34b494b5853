"""Result types for the shift of new cases from the training cases. The `prediction` package measures it."""

import msgspec
from msgspec import Struct

from needlepoint.messages.models import ModelMessage


class FieldShift(Struct, frozen=True):
    """The shift of one field. For a category, it is Cohen's h of the level whose proportion changed most."""

    label: str = msgspec.field(name="label")
    before: str = msgspec.field(name="before")
    after: str = msgspec.field(name="after")
    distance: float = msgspec.field(name="distance")  # In training standard deviations.
    # The distance beyond which a shift is both material and statistically significant.
    limit: float = msgspec.field(name="limit")
    shifted: bool = msgspec.field(name="shifted")


class DatasetShift(Struct, frozen=True):
    """The shifts of all fields with enough new values, in descending order of distance."""

    fields: tuple[FieldShift, ...] = msgspec.field(name="fields")

    @property
    def has_shifted(self) -> bool:
        """Whether any field has shifted."""
        return any(field.shifted for field in self.fields)

    @property
    def most_shifted_field(self) -> FieldShift:
        """The field with the highest ratio of absolute distance to limit."""
        return max(self.fields, key=lambda field: abs(field.distance) / field.limit)

    @property
    def message(self) -> str:
        """The summary that is shown to the user."""
        if not self.fields:
            return ModelMessage.SHIFT_TOO_FEW_CASES.render()
        if not self.has_shifted:
            return ModelMessage.SHIFT_NOT_DETECTED.render()
        field_changes = [f"{field.label} ({field.before} → {field.after})" for field in self.fields if field.shifted]
        return ModelMessage.SHIFT_DETECTED.render(field_changes=field_changes)
