"""Derivation of the organ of a format 2 record, which stored none."""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

from needlepoint.forms.reporting_systems import REPORTING_CATEGORIES
from needlepoint.register.domain.organs import DEFAULT_ORGANS, ORGAN_BY_REPORTING_SYSTEM, find_site_organs
from needlepoint.register.store.migrations.format_v2 import CaseV2, FormRecordV2
from needlepoint.table_io.vocabulary import TermMatcher, normalize_words

# A site of only these words and numbers gives a position within an organ. Any other word may name another organ.
_POSITION_TERMS = TermMatcher(
    "left right l r lt rt bilateral upper lower inner outer central medial lateral mid superior inferior quadrant "
    "uoq uiq loq liq lobe pole side o clock oclock cm mm lump mass nodule lesion cyst swelling at of"
)


@lru_cache(maxsize=4096)
def _find_named_organs(site: str) -> tuple[str, ...]:
    return tuple(find_site_organs(site, DEFAULT_ORGANS))


@lru_cache(maxsize=4096)
def _is_position_only(site: str) -> bool:
    return all(_POSITION_TERMS.matches_fully(word) or word.isdecimal() for word in normalize_words(site).split())


def _get_category_organ(category: str) -> str:
    """Return the organ of the reporting system that `category` belongs to, or an empty string."""
    definition = REPORTING_CATEGORIES.get(category)
    return ORGAN_BY_REPORTING_SYSTEM.get(definition.system, "") if definition else ""


class OrganDerivation:
    """Derives organs from sites and reporting systems. Pass every record to `add_record` first.

    A format 2 form had one reporting system even if it held several organs. So a system is used only where no record of
    the same form contradicts it.
    """

    def __init__(self, forms: Mapping[str, FormRecordV2]) -> None:
        self._forms = forms
        self._observed_organs: dict[str, set[str]] = defaultdict(set)  # By form key.
        # Each (form key, organ) whose system's categories were also given to a site of another organ.
        self._contradicted_systems: set[tuple[str, str]] = set()

    def add_record(self, record: CaseV2) -> None:
        """Collect the organs that the site and the category of an active `record` indicate."""
        if record.get_attribute("withdrawn"):
            return
        site_organs = _find_named_organs(record.get_attribute("site"))
        category_organ = _get_category_organ(record.get_attribute("category"))
        self._observed_organs[record.form_key].update(site_organs or filter(None, [category_organ]))
        if site_organs and category_organ not in site_organs:
            self._contradicted_systems.add((record.form_key, category_organ))

    def get_form_organ(self, form_key: str) -> str:
        """Return the organ of the form's reporting system, or an empty string if a record is of another organ."""
        organ = ORGAN_BY_REPORTING_SYSTEM.get(self._forms[form_key].form.reporting_system, "")
        return organ if self._observed_organs[form_key] <= {organ} else ""

    def derive_organ(self, form_key: str, site: str, category: str) -> str:
        """Return the organ of `site`, else of the system of `category`, else of the form, else an empty string."""
        site_organs = _find_named_organs(site)
        if len(site_organs) == 1:
            return site_organs[0]
        if self._forms[form_key].example or not _is_position_only(site):
            return ""
        if category_organ := _get_category_organ(category):
            return "" if (form_key, category_organ) in self._contradicted_systems else category_organ
        return self.get_form_organ(form_key)
