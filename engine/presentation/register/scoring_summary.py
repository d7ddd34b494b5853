"""The wording of the result of scoring stored cases."""

from needlepoint.messages.register import RegisterMessage
from needlepoint.register.scoring import ScoringResult


def format_scoring_result(result: ScoringResult) -> str:
    """Return sentences that say how many cases were scored, and why the others were not."""
    sentences = [
        RegisterMessage.SCORING_COMPLETED.render(model_title=result.model_title, case_count=result.scored_count)
    ]
    if result.no_result_count:
        sentences.append(RegisterMessage.SCORING_NO_RESULT.render(case_count=result.no_result_count))
    skipped_counts = {
        RegisterMessage.SCORING_ALREADY_CURRENT: result.already_current_count,
        RegisterMessage.SCORING_OTHER_ORGAN: result.other_organ_count,
        RegisterMessage.SCORING_NO_ORGAN: result.no_organ_count,
        RegisterMessage.SCORING_FIELDS_MISSING: result.missing_fields_count,
        RegisterMessage.SCORING_INACTIVE: result.inactive_count,
    }
    if reasons := [reason.render(case_count=count) for reason, count in skipped_counts.items() if count]:
        sentences.append(RegisterMessage.SCORING_CASES_SKIPPED.render(reasons=reasons))
    if result.no_organ_count:
        sentences.append(RegisterMessage.SCORING_ORGAN_REQUIRED.render(organ=result.model_organ))
    return " ".join(sentences)
