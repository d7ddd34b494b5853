"""Templates, which decide only which fields the entry screen shows."""

from dataclasses import dataclass

import msgspec
from msgspec import Struct

from needlepoint.forms.form import Field
from needlepoint.register.domain.change_tracking import ChangeIds
from needlepoint.register.domain.records import NonNegativeInt, Uid


class Template(Struct, frozen=True, omit_defaults=True):
    """A named, ordered list of fields. Every attribute but `id` can change."""

    id: Uid = msgspec.field(name="id")
    name: str = msgspec.field(name="name")
    field_ids: tuple[str, ...] = msgspec.field(name="fields", default=())
    organ: str = msgspec.field(name="organ", default="")  # Empty if the template serves any organ.
    edition: NonNegativeInt = msgspec.field(name="edition", default=0)  # Incremented by each change.
    change_ids: ChangeIds = msgspec.field(name="changes", default_factory=dict)

    @property
    def properties(self) -> dict[str, object]:
        """The values that a merge treats independently. The membership of each field is one, keyed by its id."""
        return {"name": self.name, "organ": self.organ, "order": self.field_ids} | dict.fromkeys(self.field_ids, True)


@dataclass(frozen=True)
class TemplatePreset:
    """A published set of fields that a new template can start from."""

    name: str
    description: str
    organ: str = ""
    fields: tuple[Field, ...] = ()


def _build_graded_fields(names: str, grade_count: int) -> tuple[Field, ...]:
    """Build a field with `grade_count` grades for each of the comma-separated `names`."""
    return tuple(Field(name, max_grade=grade_count) for name in names.split(", "))


TEMPLATE_PRESETS = (
    TemplatePreset(
        "Wisconsin grades",
        "Nine grades from 1 to 10, judged by eye.",
        "breast",
        _build_graded_fields(
            "Clump thickness, Cell size uniformity, Cell shape uniformity, Marginal adhesion, Epithelial cell size, "
            "Bare nuclei, Bland chromatin, Normal nucleoli, Mitoses",
            10,
        ),
    ),
    TemplatePreset(
        "Masood's index",
        "Six grades from 1 to 4, judged by eye.",
        "breast",
        _build_graded_fields(
            "Cellular arrangement, Pleomorphism, Myoepithelial cells, Anisonucleosis, Nucleoli, Chromatin clumping", 4
        ),
    ),
    TemplatePreset("Category and histology", "No measurements: enough for an audit. Fields can be added later."),
)
