"""The base class of message codes, and the format specifications that their templates can use."""

from collections.abc import Callable
from enum import Enum
from string import Formatter
from typing import Any

from needlepoint.messages.formatting import (
    format_count,
    format_list,
    format_number,
    format_quoted_list,
    format_rounded_number,
    quote_text,
)

_CONVERTERS: dict[str, Callable[[Any], str]] = {
    "quoted": quote_text,
    "figure": format_rounded_number,
    "number": format_number,
}


class _MessageFormatter(Formatter):
    """A `str.format` with the additional specifications that `MessageCode` lists."""

    def format_field(self, value: Any, format_spec: str) -> str:
        name, _, argument = format_spec.partition(" ")
        if name == "count":
            return format_count(value, argument)
        if name in ("list", "quoted_list"):
            format_items = format_list if name == "list" else format_quoted_list
            return format_items(value, max_items=int(argument)) if argument else format_items(value)
        if name in _CONVERTERS:
            return _CONVERTERS[name](value)
        return format(value, format_spec)


MESSAGE_FORMATTER = _MessageFormatter()


class MessageCode(Enum):
    """A message for the user. A member's name is its code, and its value is a `str.format` template.

    Besides the standard format specifications, a template can use these:

        {name:quoted}           “a”, shortened if long
        {names:quoted_list}     “a”, “b” and 3 more; `quoted_list 10` shows up to 10 items
        {items:list}            a, b and c; `list 10` shows up to 10 items
        {row_count:count row}   1 row, or 1,200 rows
        {value:figure}          three significant digits
        {value:number}          every digit, as the number could be typed
    """

    @property
    def code(self) -> str:
        """The member's name in lower case."""
        return self.name.lower()

    def render(self, /, **values: object) -> str:
        """Return the message text with its placeholders replaced by `values`."""
        return MESSAGE_FORMATTER.vformat(self.value, (), values)
