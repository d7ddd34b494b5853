"""Tests of parsing pasted text into field values."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from needlepoint.errors import InputError
from needlepoint.messages.prediction import CaseEntryMessage
from needlepoint.prediction.form_layout import build_model_layout
from needlepoint.prediction.paste_parsing import parse_paste
from tests.message_checks import raises_code

GRADE_TEXTS = dict(enumerate("511121311"))


def parse_field_texts(model, text, start=0):
    """Return the texts by field index for `text` pasted at field `start`, or None if it is a single value."""
    parsed_paste = parse_paste(model.form, build_model_layout(model), text, start)
    return parsed_paste and parsed_paste.field_texts


@pytest.mark.parametrize("separator", ["\t", ";", ",", ", ", " ", "\n", "\r\n"])
def test_pasted_row_or_column_fills_all_fields(grades_model, separator):
    assert parse_field_texts(grades_model, separator.join(GRADE_TEXTS.values()) + "\r\n", start=4) == GRADE_TEXTS


def test_empty_cells_preserve_field_positions(grades_model):
    assert parse_field_texts(grades_model, "\t1\t\t2", start=2) == {2: "", 3: "1", 4: "", 5: "2"}
    assert parse_field_texts(grades_model, "1\n\n2\n") == {0: "1", 1: "", 2: "2"}


@pytest.mark.parametrize(
    "text",
    [
        "id\tarea_mean\tradius_mean\n842302\t1001\t17,99",
        "Mean radius\t17,99\narea_mean\t1001\ndiagnosis\tM",
        "radius_mean: 17,99\nMEAN AREA = 1001",
        "mean radius 17,99\nmean area,1001",
    ],
)
def test_named_values_match_fields_in_any_order_or_spelling(wdbc_model, text):
    assert parse_field_texts(wdbc_model, text, start=20) == {0: "17,99", 3: "1001"}


def test_pasted_block_fills_field_grid(wdbc_model):
    text = "\n".join(f"{row}\t{row + 10}\t{row + 20}" for row in range(10))
    assert parse_field_texts(wdbc_model, text) == {index: str(index) for index in range(30)}


@pytest.mark.parametrize("text", ["17,99", "17.99\n", "1 001,5", ""])
def test_single_value_is_not_parsed_as_paste(wdbc_model, text):
    assert parse_field_texts(wdbc_model, text) is None


@pytest.mark.parametrize(
    ("text", "message_code", "message_values"),
    [
        ("1000025\t" + "\t".join(GRADE_TEXTS.values()), CaseEntryMessage.PASTE_TOO_MANY_VALUES, {"value_count": 10}),
        ("mitoses\tbare nuclei\n1\t2\n3\t4", CaseEntryMessage.PASTE_NEEDS_ONE_ROW, {}),
        ("mitoses\t1\nmitoses\t2", CaseEntryMessage.PASTE_DUPLICATE_FIELD, {}),
        ("mitoses\t1\t2\nbare nuclei\t3\t4", CaseEntryMessage.PASTE_NAME_WITH_SEVERAL_VALUES, {}),
        ("height\t1\nweight\t2", CaseEntryMessage.PASTE_SHAPE_UNRECOGNIZED, {}),
    ],
)
def test_ambiguous_paste_is_rejected(grades_model, text, message_code, message_values):
    with raises_code(message_code, **message_values):
        parse_field_texts(grades_model, text)


@given(
    st.lists(
        st.sampled_from(["mitoses", "1", "2,5", "\t", "\n", ",", ";", ":", " ", '"', "\r"]) | st.text(max_size=3)
    ).map("".join)
)
def test_arbitrary_paste_is_rejected_or_assigned_verbatim(grades_model, text):
    try:
        field_texts = parse_field_texts(grades_model, text) or {}
    except InputError:
        field_texts = {}
    assert all(0 <= index < 9 and value in text for index, value in field_texts.items())
