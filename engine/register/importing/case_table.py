"""A table of cases with the role of each column, and the derivation of each row's organ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from needlepoint.forms.form import Form
from needlepoint.forms.reporting_systems import REPORTING_CATEGORIES
from needlepoint.forms.value_parsing import get_cell_texts
from needlepoint.prediction.batch import ScoredBatch
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.organs import ORGAN_BY_REPORTING_SYSTEM, find_site_organs
from needlepoint.table_io.table import Column, Table
from needlepoint.table_io.vocabulary import TermMatcher, normalize_words

DETAIL_ATTRIBUTES = ("name", "birth_date", "specimen_date", "site", "aspirator", "comment")
# Words of a site that give a position or a kind of lesion, and so contradict no organ.
_POSITION_TERMS = TermMatcher(
    "l r lt rt left right bilateral side upper lower inner outer central mid middle medial lateral superior inferior "
    "anterior posterior quadrant [ul][io]q o clock lobe pole lump mass nodule lesion swelling cyst of the"
)


@dataclass(frozen=True)
class CaseTable:
    """A table of cases, with the source column of each field and attribute."""

    table: Table
    form: Form  # The form that the table itself implies.
    field_columns: tuple[Column, ...]  # One for each of `form.fields`.
    attribute_columns: Mapping[str, Column]  # The id columns and those of DETAIL_ATTRIBUTES.
    categories: Sequence[str]
    label_columns: tuple[Column, ...] = ()  # The source columns of the categories and diagnoses.
    diagnoses: Sequence[str] = ()
    batch: ScoredBatch | None = None
    excluded_rows: frozenset[int] = frozenset()  # Row indices.
    organ_column: Column | None = None  # Set only for an export of a register.
    basis_column: Column | None = None  # Set only for an export of a register.

    def replace_detail_columns(self, detail_columns: Mapping[str, Column | None]) -> "CaseTable":
        """Return a copy that uses `detail_columns` for those attributes. None removes an attribute's column."""
        return replace(
            self,
            attribute_columns={
                attribute_name: column
                for attribute_name, column in {**self.attribute_columns, **detail_columns}.items()
                if column is not None
            },
        )


def build_batch_case_table(batch: ScoredBatch) -> CaseTable:
    """Build a case table from a scored `batch`, including the user's corrections."""
    case_columns = batch.case_columns
    categories = case_columns.categories.tolist()
    for row, correction in batch.corrections.items():
        categories[row] = correction.category
    return CaseTable(
        batch.table,
        batch.model.form,
        batch.field_columns,
        case_columns.attribute_columns,
        categories,
        case_columns.category_columns,
        batch=batch,
    )


def _infer_organ_from_category(catalog: Catalog, category: str, site: str) -> str:
    """Return the organ of the reporting system of `category`, or "" if `site` may denote another organ."""
    system = REPORTING_CATEGORIES[category].system if category in REPORTING_CATEGORIES else ""
    organ = ORGAN_BY_REPORTING_SYSTEM.get(system, "")
    if organ not in catalog.organs:
        return ""
    is_position_only = all(
        word.isdigit() or _POSITION_TERMS.matches_fully(word) for word in normalize_words(site).split()
    )
    return organ if is_position_only or organ in find_site_organs(site, catalog.organs.values()) else ""


def derive_row_organs(case_table: CaseTable, catalog: Catalog, organ: str = "") -> list[tuple[str, bool]]:
    """Return `(organ, is_inferred)` for each row. `is_inferred` is True if only the row's category implies the organ.

    The sources, in order, are `organ`, the organ column, the site and the category's reporting system.
    """
    row_count = len(case_table.table)
    if organ:
        return [(catalog.resolve_organ(organ), False)] * row_count

    @cache
    def derive_organ(organ_cell: str, site: str, category: str) -> tuple[str, bool]:
        if organ_cell:
            return (organ_cell if organ_cell in catalog.organs else catalog.derive_organ(organ_cell)), False
        if site_organ := catalog.derive_organ(site):
            return site_organ, False
        return _infer_organ_from_category(catalog, category, site), True

    organ_cells = get_cell_texts(case_table.organ_column, row_count)
    sites = get_cell_texts(case_table.attribute_columns.get("site"), row_count)
    return list(map(derive_organ, organ_cells, sites, case_table.categories))
