"""Construction of numeric fields, including detection of the codes and words that denote a missing value."""

from collections.abc import Iterator, Sequence

import numpy as np

from needlepoint.findings import Finding
from needlepoint.forms.form import Field
from needlepoint.forms.value_parsing import parse_censored_limit
from needlepoint.messages.formatting import quote_text
from needlepoint.messages.forms import FormMessage
from needlepoint.table_io.labels import encode_labels
from needlepoint.table_io.table import Column

_MIN_OTHER_VALUES = 10
_MIN_WORD_OCCURRENCES = 3  # A less frequent word in a numeric column is treated as a typing error.
_MAX_CODES = 3
# Thresholds for the ratio of a code's magnitude to the largest magnitude of the other values.
_CERTAIN_RATIO = 50
_IMPLAUSIBLE_RATIO = 5
_SUSPECT_RATIO = 1.5


def build_numeric_field(column: Column) -> Field:
    """Build a numeric field from `column`, detecting missing-value codes and words, and censored values."""
    non_numeric_labels = encode_labels(column.take_rows(column.is_non_numeric))
    repeated_words = (
        word
        for word, count in zip(non_numeric_labels.levels, non_numeric_labels.counts, strict=True)
        if count >= _MIN_WORD_OCCURRENCES
    )
    return Field(
        column.name,
        missing_codes=tuple(code for code, is_certain in _detect_missing_codes(column) if is_certain),
        missing_words=tuple(sorted(word for word in repeated_words if not any(map(str.isdigit, word)))),
        has_censored_values=not all(np.isnan(parse_censored_limit(text)) for text in non_numeric_labels.levels),
        is_binary=bool(np.isin(column.numbers[~column.is_missing], (0, 1)).all()),
    )


def report_missing_codes(fields: Sequence[Field], columns: Sequence[Column]) -> Iterator[Finding]:
    """Yield findings for the applied and suspected missing-value codes, and for censored values."""
    applied_codes = list[str]()
    suspected_codes = list[str]()
    for field, column in zip(fields, columns, strict=True):
        for code, is_certain in () if field.levels else _detect_missing_codes(column):
            cell_count = int((column.numbers == code).sum())
            (applied_codes if is_certain else suspected_codes).append(
                FormMessage.MISSING_CODE_CELL_COUNT.render(missing_code=code, column=column.name, cell_count=cell_count)
            )
        applied_codes += [f"{quote_text(word)} in {quote_text(column.name)}" for word in field.missing_words]
    if applied_codes:
        yield Finding("missing_codes", FormMessage.MISSING_CODES_APPLIED.render(codes=applied_codes), "warning")
    if suspected_codes:
        yield Finding("suspect_codes", FormMessage.MISSING_CODES_SUSPECTED.render(codes=suspected_codes), "warning")
    if censored_columns := [field.name for field in fields if field.has_censored_values]:
        yield Finding("limits", FormMessage.CENSORED_CELLS_USE_LIMIT.render(columns=censored_columns))


def _detect_missing_codes(column: Column) -> Iterator[tuple[float, bool]]:
    """Yield `(code, is_certain)` for each repeated integer that lies far from all other values of `column`."""
    values, counts = np.unique(column.numbers[~np.isnan(column.numbers)], return_counts=True)
    is_repeated_extreme = (counts > 1) & ((values < 0) | (values >= 77))
    is_code_like = (values % 1 == 0) & (is_repeated_extreme | np.isin(values, (-999, -9999)))
    # Negative values first, then the largest values.
    extreme_indices = np.argsort(np.where(values < 0, -np.inf, -values), kind="stable")[:_MAX_CODES]
    leading_code_count = int(np.cumprod(is_code_like[extreme_indices]).sum())
    for code_count in range(leading_code_count, 0, -1):
        other_values = np.delete(values, extreme_indices[:code_count])
        codes = values[extreme_indices[:code_count]]
        if (
            len(other_values) < 2
            or counts.sum() - counts[extreme_indices[:code_count]].sum() < _MIN_OTHER_VALUES
            or other_values[0] < 0 > codes.min() > -99
        ):
            continue
        magnitude_ratios = np.abs(codes) / max(-other_values[0], other_values[-1], 1)
        # On a scale of -1, 0 and 1, the value -1 is an ordinary step.
        has_wrong_sign = (codes < 0) & (other_values[0] >= 0) & (other_values[0] - codes > np.diff(other_values).min())
        code_digits = [f"{abs(code):.0f}" for code in codes]
        is_all_nines = np.array([set(text) == {"9"} for text in code_digits])
        # 888 and 998 are codes. 100 or 120 can be a real value or an assay limit, unless it is extremely far out.
        has_repeated_digits = np.array(
            [len(text) > 1 and len(set(text[: max(2, len(text) - 1)])) == 1 for text in code_digits]
        )
        if (has_wrong_sign | (magnitude_ratios >= np.where(is_all_nines, _SUSPECT_RATIO, _IMPLAUSIBLE_RATIO))).all():
            is_certain = (magnitude_ratios >= np.where(has_repeated_digits, _IMPLAUSIBLE_RATIO, _CERTAIN_RATIO)) | (
                has_wrong_sign & is_all_nines
            )
            yield from zip(codes.tolist(), is_certain.tolist(), strict=True)
            return
