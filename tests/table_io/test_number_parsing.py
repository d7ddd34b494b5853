"""Parsing of typed numbers and of numeric columns."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from needlepoint.errors import InputError
from needlepoint.messages.tables import TableMessage
from needlepoint.table_io.number_parsing import AmbiguousNumbersError, is_missing, parse_columns, parse_number
from needlepoint.table_io.table import TEXT_DTYPE
from tests.message_checks import raises_code


def parse_cell_lists(*cell_lists, **options):
    """Parse each list of cell texts in `cell_lists` as a column, named c0, c1 and so on."""
    return parse_columns(
        [f"c{index}" for index in range(len(cell_lists))],
        [np.array(cells, TEXT_DTYPE) for cells in cell_lists],
        **options,
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    {
        "17,99": 17.99, "0,123": 0.123, "1.234": 1.234, "1,234.5": 1234.5, "1.234,5": 1234.5, "1234,567": 1234.567,
        "1\xa0234,5": 1234.5, "1'234.5": 1234.5, "1,234,567": 1234567, "−3": -3, "１２．５": 12.5, " .5 ": 0.5,
        "7e-05": 7e-5, "1,5E+03": 1500, "+2": 2,
    }.items(),
)  # fmt: skip
def test_parse_number_accepts_locale_formats(text, expected):
    assert parse_number(text) == expected


@pytest.mark.parametrize("text", ["inf", "1e999", "1_000", "<0.1", "12..3", "1,23,4", "1.2.3", "10²", "None", "1 2"])
def test_parse_number_rejects_non_numeric_text(text):
    with raises_code(TableMessage.TEXT_NOT_A_NUMBER, text=text):
        parse_number(text)


def test_ambiguous_number_error_suggests_both_interpretations():
    with raises_code(TableMessage.TYPED_NUMBER_AMBIGUOUS, as_integer="1234", as_decimal="1.234"):
        parse_number("1,234")


@pytest.mark.parametrize("text", ["", " ? ", "NA", "n/a", "-", "NaN", "#DIV/0!", "#N/A", "#WERT!", "NULL"])
def test_missing_value_markers_parse_as_nan(text):
    assert is_missing(text)
    assert math.isnan(parse_number(text))


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ([["1,234", "12.5"]], {}, 1234),
        ([["1,234", "12,5"]], {}, 1.234),
        ([["1.234", "987,5"]], {}, 1234),
        ([["1,234", "1,234,567"]], {}, 1234),
        ([["1,234", "7"], ["0,5", "1"]], {}, 1.234),
        ([["1,234", "7"], ["0.5", "1"]], {}, 1234),
        ([["1.234", "7"]], {}, 1.234),
        ([["1,234", "7"]], {"decimal": ","}, 1.234),
        ([["1,234", "7"]], {"decimal": "."}, 1234),
        ([["1.234", "7"]], {"decimal": ","}, 1234),
        ([["1.234", "0.5"]], {"decimal": ","}, 1.234),
    ],
)
def test_decimal_mark_precedence_is_column_then_option_then_file(cells, options, expected):
    assert parse_cell_lists(*cells, **options)[0].numbers[0] == expected


@pytest.mark.parametrize("other_columns", [[], [["0,5", "1"], ["0.5", "1"]]])
def test_unresolved_decimal_mark_raises(other_columns):
    with raises_code(TableMessage.DECIMAL_MARK_AMBIGUOUS, text="1,234", row_number=2, column="c0") as raised:
        parse_cell_lists(["7", "1,234"], *other_columns)
    assert isinstance(raised.value, AmbiguousNumbersError)


@pytest.mark.parametrize(
    ("cells", "non_numeric_count"),
    [(["1", "12..3", "2", "?"], 1), (["<0.1", "<0.1", "0.4"], 2), (["declined"] * 30 + list(map(str, range(12))), 30)],
)
def test_column_with_non_numeric_cells_remains_numeric(cells, non_numeric_count):
    (column,) = parse_cell_lists(cells)
    assert column.is_numeric
    assert column.is_non_numeric.sum() == non_numeric_count


def test_minus_is_not_missing_in_column_with_plus():
    assert parse_cell_lists(["+", "-", ""])[0].is_missing.tolist() == [False, False, True]


@given(st.lists(st.floats(-1e9, 1e9), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]), st.integers(0, 5))
def test_formatted_numbers_round_trip(values, separators, decimal_digits):
    cells = [f"{value:,.{decimal_digits}f}".translate(str.maketrans(",.", separators)) for value in values]
    (column,) = parse_cell_lists(cells, decimal=separators[1])
    assert column.numbers.tolist() == [float(f"{value:.{decimal_digits}f}") for value in values]


@given(st.lists(st.text("0123456789.,-+e_ nafi−１", max_size=7).map(str.strip), min_size=1, max_size=5))
def test_column_parser_agrees_with_single_value_parser(cells):
    for text in cells:
        try:
            expected = parse_number(text)
        except InputError as error:
            if error.message_code is TableMessage.TYPED_NUMBER_AMBIGUOUS:
                continue
            expected = math.nan
        (column,) = parse_cell_lists([text, "1"])
        np.testing.assert_equal(column.numbers[0], expected)
        assert column.is_missing[0] == is_missing(text)
