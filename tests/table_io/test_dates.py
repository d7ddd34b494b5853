"""Date detection, parsing and formatting."""

import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from needlepoint.messages.tables import TableMessage
from needlepoint.table_io.dates import AmbiguousDatesError, format_date, is_date_text, parse_dates
from tests.message_checks import raises_code

DATE_FORMATS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%d-%b-%y", "%B %d, %Y"]
DATE_FORMATS += ["%Y-%m-%dT23:30:00+02:00", "%d.%m.%Y 14:05", "%m/%d/%y 2:05 PM"]


@pytest.mark.parametrize("date_format", DATE_FORMATS)
def test_common_date_formats_are_detected(date_format):
    assert is_date_text(datetime.date(2024, 1, 31).strftime(date_format))


@pytest.mark.parametrize("text", ["12.5", "120/80", "1-2/24", "24-0017", "March"])
def test_non_date_text_is_not_detected_as_date(text):
    assert not is_date_text(text)


@given(st.dates(datetime.date(1970, 1, 1), datetime.date(2026, 1, 1)), st.sampled_from(DATE_FORMATS))
def test_unambiguous_date_determines_day_month_order_of_column(date, date_format):
    texts = [column_date.strftime(date_format) for column_date in (date, datetime.date(2024, 1, 31))]
    assert parse_dates(texts, day_first=False)[texts[0]] == date.isoformat()
    assert parse_dates([format_date(date.isoformat())]) == {format_date(date.isoformat()): date.isoformat()}


@pytest.mark.parametrize("texts", [["03/04/2026"], ["03/04/2026", "31/01/2026", "01/31/2026"]])
def test_ambiguous_day_month_order_raises_unless_specified(texts):
    with raises_code(TableMessage.DAY_MONTH_ORDER_AMBIGUOUS, text="03/04/2026") as raised:
        parse_dates(texts)
    assert isinstance(raised.value, AmbiguousDatesError)
    assert [parse_dates(texts, day_first)[texts[0]] for day_first in (True, False)] == ["2026-04-03", "2026-03-04"]


def test_invalid_dates_parse_to_empty_string():
    assert set(parse_dates(["", "31/02/2024", "2024-13-01", "March", "1 Jan 0024"]).values()) == {""}
