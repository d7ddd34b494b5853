"""Assertions about errors and messages that depend on their codes and values, and not on their wording."""

import re
from contextlib import contextmanager

import pytest

from needlepoint.errors import InputError
from needlepoint.messages.code import MESSAGE_FORMATTER


@contextmanager
def raises_code(message_code, /, **expected_values):
    """Assert that the block raises an `InputError` with `message_code` and at least `expected_values`."""
    with pytest.raises(InputError) as raised:
        yield raised
    assert raised.value.message_code is message_code, f"expected {message_code}, got {raised.value.message_code}"
    assert {name: raised.value.values[name] for name in expected_values} == expected_values


def contains_message(text, message_code, /, **expected_values):
    """Return True if `text` contains the message, with `expected_values` and any text for its other placeholders.

    Use this where only rendered text is available: a label, a PDF or a command's output. White space is ignored.
    """
    parts = list(MESSAGE_FORMATTER.parse(message_code.value))
    unknown_names = expected_values.keys() - {name for _, name, _, _ in parts}
    if unknown_names:
        raise ValueError(f"{message_code} has no placeholders {sorted(unknown_names)}")
    if not expected_values and not any(re.search(r"\w", literal) for literal, *_ in parts):
        raise ValueError(f"{message_code} has no fixed words, so it would match any text")
    pattern = ""
    for literal, name, format_spec, conversion in parts:
        pattern += re.escape(_remove_spaces(literal))
        if name in expected_values:
            value = MESSAGE_FORMATTER.convert_field(expected_values[name], conversion)
            value_text = _remove_spaces(MESSAGE_FORMATTER.format_field(value, format_spec))
            is_leading_number = not pattern and value_text[:1].isdigit()
            pattern += r"(?<!\d)" * is_leading_number + re.escape(value_text)  # "5 rows" must not match "25 rows".
        elif name is not None and pattern:
            pattern += ".*?"
    return re.search(pattern, _remove_spaces(text)) is not None


def _remove_spaces(text):
    """Remove white space, except for a single space between two digits."""
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(text.split()))
