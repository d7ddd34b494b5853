"""The wording of the damage that a check of the register found."""

from collections.abc import Sequence

from needlepoint.messages.window import WindowMessage
from needlepoint.register.domain.case import Case
from needlepoint.register.integrity import IntegrityResult

_MAX_NAMED_CASES = 5


def _describe_cases(cases: Sequence[Case]) -> str:
    descriptions = [case.description for case in cases[:_MAX_NAMED_CASES]]
    if len(cases) > _MAX_NAMED_CASES:
        descriptions.append(f"and {len(cases) - _MAX_NAMED_CASES:,} more")
    return "; ".join(descriptions)


def describe_damage(result: IntegrityResult) -> str:
    """Return sentences that name the damaged cases in `result`, or an empty string if it found no damage."""
    sentences = []
    if result.quarantine_path:
        sentences.append(WindowMessage.DAMAGE_FILE_SALVAGED.render(file_name=result.quarantine_path.name))
    if result.damaged_cases:
        sentences.append(WindowMessage.DAMAGE_CASES_SET_ASIDE.render(cases=_describe_cases(result.damaged_cases)))
    if result.damaged_photo_cases:
        sentences.append(WindowMessage.DAMAGE_PHOTOS.render(cases=_describe_cases(result.damaged_photo_cases)))
    return " ".join([*sentences, WindowMessage.DAMAGE_ADVICE.render()]) if sentences else ""
