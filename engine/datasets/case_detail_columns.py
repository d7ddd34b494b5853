"""Detection of the columns with a case's name, dates, site, aspirator and comment.

The user sees each detected column before its values are stored.
"""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from needlepoint.datasets.column_kinds import sample_cells
from needlepoint.forms.value_parsing import get_cell_texts
from needlepoint.table_io import vocabulary as terms
from needlepoint.table_io.dates import is_date_text, is_serial_date
from needlepoint.table_io.table import TEXT_DTYPE, Column, Table

BIRTH_DATE_NAMES = terms.TermMatcher("dob d_o_b born birth* geburt* naissance nacimiento nascimento nascita")
_SITE_NAMES = terms.TermMatcher("site organ (anatomical_)?location")
_ASPIRATOR_NAMES = terms.TermMatcher("aspirator operator (aspirated|performed|taken|done)_by")
_POST_SPECIMEN_NAMES = terms.TermMatcher("report* sign* authori*", terms.REFERENCE_NAMES, terms.AFTER_DIAGNOSIS_NAMES)
_NON_PATIENT_NAMES = terms.TermMatcher(
    "model file image test doctor dr hospital clinic", terms.STAFF_NAMES, _ASPIRATOR_NAMES, _SITE_NAMES
)


def _contains_dates(column: Column) -> bool:
    """Return whether most sampled cells are dates. Serial dates count only under a date heading."""
    sample = sample_cells(column)
    is_date = (
        is_date_text
        if not column.is_numeric
        else is_serial_date
        if terms.DATE_NAMES.matches_any_word(column.name)
        else None
    )
    return is_date is not None and 2 * sum(map(is_date, sample)) > len(sample)


def find_event_date_columns(columns: Iterable[Column]) -> list[Column]:
    """Return the date columns other than dates of birth."""
    return [
        column for column in columns if not BIRTH_DATE_NAMES.matches_any_word(column.name) and _contains_dates(column)
    ]


def _join_name_columns(columns: list[Column]) -> Column:
    """Join the name `columns` into one column, because a surname alone is shared by too many patients."""
    cells = [
        " ".join(filter(None, row_cells))
        for row_cells in zip(*(get_cell_texts(column, 0) for column in columns), strict=True)
    ]
    name_segments = tuple(column.name for column in columns)
    texts = np.array(cells, TEXT_DTYPE)
    return Column(" + ".join(name_segments), texts, texts == "", np.full(len(cells), np.nan), False, name_segments)


def is_source_column(detail_column: Column, column: Column) -> bool:
    """Return whether `column` is `detail_column` or one of the columns that were joined to form it."""
    return column is detail_column or (
        " + ".join(detail_column.name_segments) == detail_column.name and column.name in detail_column.name_segments
    )


def find_detail_columns(table: Table, excluded_columns: Collection[Column] = ()) -> dict[str, Column]:
    """Map each `CaseInfo` attribute that a heading clearly identifies to its column.

    `excluded_columns` can still supply the site and the aspirator, which may also be fields.
    """
    text_columns = [column for column in table.columns if not column.is_numeric and not column.is_missing.all()]
    available_columns = [
        column for column in table.columns if column not in excluded_columns and not column.is_missing.all()
    ]
    name_columns = [
        column
        for column in text_columns
        if terms.PERSON_NAMES.matches_any_word(column.base_name)
        and not _NON_PATIENT_NAMES.matches_any_word(column.base_name)
    ]
    name_columns = [column for column in name_columns if column in available_columns]
    candidates = {
        "name": [_join_name_columns(name_columns)] if len(name_columns) > 1 else name_columns,
        "birth_date": [
            column
            for column in available_columns
            if BIRTH_DATE_NAMES.matches_any_word(column.name) and _contains_dates(column)
        ],
        "specimen_date": find_event_date_columns(
            column for column in available_columns if not _POST_SPECIMEN_NAMES.matches_any_word(column.name)
        ),
        "site": [column for column in text_columns if _SITE_NAMES.matches_any_word(column.base_name)],
        "aspirator": [column for column in text_columns if _ASPIRATOR_NAMES.matches_any_word(column.base_name)],
        "comment": [
            column
            for column in text_columns
            if terms.NOTE_NAMES.matches_any_word(column.base_name) and column in available_columns
        ],
    }
    return {attribute_name: columns[0] for attribute_name, columns in candidates.items() if columns}


def merge_id_and_detail_columns(
    id_columns: Mapping[str, Column | None], detail_columns: Mapping[str, Column]
) -> dict[str, Column]:
    """Merge `id_columns` and `detail_columns`, omitting each id column that is the source of a detail.

    A name is not a patient id, because two people can share it.
    """
    distinct_id_columns = {
        attribute_name: column
        for attribute_name, column in id_columns.items()
        if column and not any(is_source_column(detail_column, column) for detail_column in detail_columns.values())
    }
    return distinct_id_columns | {**detail_columns}
