"""Organs, and the derivation of a case's organ from its site."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from needlepoint.register.domain.change_tracking import ChangeIds
from needlepoint.register.domain.records import NonNegativeInt
from needlepoint.table_io.vocabulary import normalize_words


class Organ(Struct, frozen=True, omit_defaults=True):
    """An organ that the laboratory aspirates. A case stores its `name`, which is in lower case and never changes."""

    name: str = msgspec.field(name="name")
    reporting_system: str = msgspec.field(name="system", default="")  # A key of REPORTING_SYSTEMS.
    # Words or phrases in a site that denote this organ, besides its name.
    site_names: tuple[str, ...] = msgspec.field(name="sites", default=())
    edition: NonNegativeInt = msgspec.field(name="edition", default=0)  # Incremented by each change.
    change_ids: ChangeIds = msgspec.field(name="changes", default_factory=dict)

    @property
    def properties(self) -> dict[str, object]:
        """The values that a merge treats independently."""
        return {"system": self.reporting_system} | {f"site:{name}": name for name in self.site_names}

    def matches_site(self, site: str) -> bool:
        """Return whether `site` contains the organ's name or one of its site names, in the singular or plural."""
        words = f" {normalize_words(site)} "
        terms = map(normalize_words, (self.name, *self.site_names))
        return any(f" {term} " in words or f" {term}s " in words for term in terms)


LYMPH_NODE = "lymph node"
DEFAULT_ORGANS = (
    Organ("breast", "yokohama", ("nipple", "areola", "subareolar", "retroareolar")),
    Organ("thyroid", "bethesda", ("isthmus",)),
    Organ("salivary gland", "milan", ("salivary", "parotid", "submandibular gland", "sublingual gland")),
    Organ(LYMPH_NODE, "", ("node", "lymphnode", "LN")),
)
ORGAN_BY_REPORTING_SYSTEM = {
    "yokohama": "breast",
    "c": "breast",
    "bethesda": "thyroid",
    "thy": "thyroid",
    "milan": "salivary gland",
}


def find_site_organs(site: str, organs: Iterable[Organ]) -> list[str]:
    """Return the names of the `organs` that `site` mentions. More than one, as in "parotid node", settles nothing."""
    return [organ.name for organ in organs if organ.matches_site(site)] if site else []
