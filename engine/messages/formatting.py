"""Formatting of counts, lists, quotations and numbers for messages."""

from collections.abc import Iterable, Sequence
from itertools import islice


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in the singular or plural, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quote_text(text: str) -> str:
    """Return `text` in quotation marks, with whitespace collapsed and truncated to 60 characters."""
    text = " ".join(text[:200].split())
    return f"“{text if len(text) <= 60 else text[:59] + '…'}”"


def format_list(items: Iterable[object], total_count: int | None = None, max_items: int = 5) -> str:
    """Join `items` as "a, b and c". Beyond `max_items`, end with the number omitted, as in "a, b and 3 more".

    If `total_count` is given, it is used as the length of `items`, and only `max_items` items are consumed.
    """
    item_texts = [str(item) for item in (items if total_count is None else islice(items, max_items))]
    omitted_count = (len(item_texts) if total_count is None else total_count) - max_items
    if omitted_count > 0:
        item_texts = [*item_texts[:max_items], f"{omitted_count:,} more"]
    return " and ".join(filter(None, [", ".join(item_texts[:-1]), *item_texts[-1:]]))


def format_quoted_list(names: Sequence[str], max_items: int = 5) -> str:
    """Quote each of `names` and join them as `format_list` does."""
    return format_list(map(quote_text, names), len(names), max_items)


def format_rounded_number(value: float) -> str:
    """Format `value` to three significant digits, or as an integer if its magnitude is from 100 to 1e12."""
    return f"{value:.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"


def round_to_significant_digits(value: float, digits: int) -> float:
    """Round `value` to `digits` significant digits."""
    return float(f"{value:.{digits}g}")


def format_number(value: float, digits: int | None = None) -> str:
    """Format `value` as text that the number parser accepts: exactly, or to `digits` significant digits."""
    import numpy as np  # Every error imports this module, and the window starts without NumPy.

    value = value if digits is None else round_to_significant_digits(value, digits)
    is_positional = value == 0 or 1e-9 < abs(value) < 1e15
    return np.format_float_positional(value + 0.0, trim="-") if is_positional else repr(float(value))


def capitalize_first_letter(text: str) -> str:
    """Return `text` with its first character in upper case and the others unchanged."""
    return text[:1].upper() + text[1:]
