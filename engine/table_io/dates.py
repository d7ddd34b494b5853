"""Parsing and formatting of dates."""

import datetime
import re
from collections.abc import Iterable

from needlepoint.errors import InputError
from needlepoint.messages.tables import TableMessage

MONTH_ABBREVIATIONS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_SERIAL_DATE_EPOCH = datetime.date(1899, 12, 30)
_MONTH_PATTERN = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_TIME_PATTERN = r"(?:[ T,]+\d{1,2}:\d\d.{0,20})?"
_YEAR_LAST_DATE = re.compile(rf"\d{{1,2}}([-/.]) ?\d{{1,2}}\1 ?(?:\d{{4}}|\d\d){_TIME_PATTERN}", re.I)
_UNAMBIGUOUS_DATE = re.compile(
    rf"(?:\d{{4}}([-/.])\d{{1,2}}\1\d{{1,2}}|(?:[a-z]{{3,9}},? )?(?:\d{{1,2}}(?:st|nd|rd|th|\.)?[- /]?"
    rf"(?P<second>{_MONTH_PATTERN})[- /,]*|(?P<first>{_MONTH_PATTERN}) \d{{1,2}}(?:st|nd|rd|th)?,? )"
    rf"(?:\d{{4}}|\d\d)){_TIME_PATTERN}",
    re.I,
)


def is_date_text(text: str) -> bool:
    """Return whether `text` has the form of a date with a day, a month and a year."""
    return bool(_YEAR_LAST_DATE.fullmatch(text) or _UNAMBIGUOUS_DATE.fullmatch(text))


def is_serial_date(text: str) -> bool:
    """Return whether `text` could be a spreadsheet serial date (a count of days) from 1927 to 2064."""
    return bool(re.fullmatch(r"[1-5]\d{4}(\.\d+)?", text, re.ASCII))


class AmbiguousDatesError(InputError):
    """The texts do not determine whether the day or the month comes first."""


def _build_iso_date(year: str, month: int, day: str) -> str:
    """Return the ISO date, or an empty string if the date is invalid or before 1900."""
    current_year = datetime.date.today().year
    # Specimen and birth dates are never in the future, so a two-digit year is the latest matching year.
    full_year = int(year) if len(year) > 2 else current_year - (current_year - int(year)) % 100
    try:
        return datetime.date(full_year, month, int(day)).isoformat() if full_year >= 1900 else ""
    except ValueError:
        return ""


def _parse_both_orders(text: str) -> tuple[str, str]:
    """Return `(day_first_date, month_first_date)` as ISO dates. Each is empty if that order gives no valid date."""
    digit_groups = re.findall(r"\d+", text)
    if is_serial_date(text):
        iso_date = (_SERIAL_DATE_EPOCH + datetime.timedelta(int(digit_groups[0]))).isoformat()
        return iso_date, iso_date
    if _YEAR_LAST_DATE.fullmatch(text):
        return _build_iso_date(digit_groups[2], int(digit_groups[1]), digit_groups[0]), _build_iso_date(
            digit_groups[2], int(digit_groups[0]), digit_groups[1]
        )
    match = _UNAMBIGUOUS_DATE.fullmatch(text)
    if not match:
        return "", ""
    if month_name := match["first"] or match["second"]:
        iso_date = _build_iso_date(
            digit_groups[1], MONTH_ABBREVIATIONS.index(month_name[:3].title()) + 1, digit_groups[0]
        )
    else:
        iso_date = _build_iso_date(digit_groups[0], int(digit_groups[1]), digit_groups[2])
    return iso_date, iso_date


def parse_dates(texts: Iterable[str], day_first: bool | None = None) -> dict[str, str]:
    """Map each distinct text of one column to its ISO date, or to an empty string if it is not a date.

    A date that is valid in only one order, such as 31/01/2024, fixes the order for the whole column. Otherwise
    `day_first` applies; if that is None and the order affects a date, `AmbiguousDatesError` is raised.
    """
    candidates = {text: _parse_both_orders(text.strip()) for text in dict.fromkeys(texts)}
    proven_orders = {bool(dmy) for dmy, mdy in candidates.values() if bool(dmy) != bool(mdy)}
    if len(proven_orders) == 1:
        day_first = proven_orders.pop()
    if day_first is None:
        for text, (dmy, mdy) in candidates.items():
            if dmy and mdy and dmy != mdy:
                raise AmbiguousDatesError(TableMessage.DAY_MONTH_ORDER_AMBIGUOUS, text=text)
    return {text: (dmy or mdy) if day_first else (mdy or dmy) for text, (dmy, mdy) in candidates.items()}


def format_date(iso_date: str) -> str:
    """Format `iso_date` unambiguously for display, as in "3 Apr 2026". An empty string stays empty."""
    return f"{int(iso_date[8:])} {MONTH_ABBREVIATIONS[int(iso_date[5:7]) - 1]} {iso_date[:4]}" if iso_date else ""
