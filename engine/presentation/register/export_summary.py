"""The wording of what an export of the register omits."""

from needlepoint.messages.register import RegisterMessage
from needlepoint.register.analytics.table_export import RegisterExport


def format_export_warning(export: RegisterExport) -> str:
    """Return a warning that names the damaged cases that `export` omits, or "" if there are none."""
    if not export.damaged_cases:
        return ""
    descriptions = "; ".join(case.description for case in export.damaged_cases)
    return RegisterMessage.EXPORT_DAMAGED_CASES_SKIPPED.render(case_descriptions=descriptions)
