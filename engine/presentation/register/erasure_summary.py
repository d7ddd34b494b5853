"""The summary of a completed erasure."""

from needlepoint.messages.backup import ErasureMessage
from needlepoint.messages.formatting import format_count
from needlepoint.register.erasure.search import ErasureResult


def format_erasure_summary(result: ErasureResult) -> str:
    """Return what was erased, and what the user must still do."""
    counts = {
        "case": result.case_count,
        "per-case result": result.result_row_count,
        "unsaved case": result.draft_count,
        "unfinished review": result.review_count,
    }
    erased_items = [format_count(count, noun) for noun, count in counts.items() if count]
    return ErasureMessage.ERASURE_COMPLETED.render(items=erased_items or ["the damaged files"])
