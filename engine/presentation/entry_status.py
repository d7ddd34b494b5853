"""The texts that tell the Patient page's user which model applies to the case, or why none does."""

from collections.abc import Mapping
from dataclasses import dataclass

from needlepoint.messages.patient_page import PatientPageMessage
from needlepoint.messages.register import RegisterMessage
from needlepoint.models.model import Model
from needlepoint.presentation.case_entry_state import CaseEntryState
from needlepoint.presentation.models.model_statements import list_model_cautions
from needlepoint.register.domain.model_records import get_model_organ
from needlepoint.register.domain.training_readiness import TrainingReadiness

DEFAULT_PLACEHOLDER_TEXTS = ("No result yet", "Enter the measurements, then calculate the risk.")
_PHOTO_PLACEHOLDER_TEXTS = ("No result yet", "Measure the photos, and check their outlines.")
_MAX_PROTOCOL_LENGTH = 200


@dataclass(frozen=True)
class EntryStatus:
    """The page's subtitle, its caution, and the title and advice that stand in for a missing prediction."""

    subtitle: str
    caution: str
    placeholder_texts: tuple[str, str]


def _describe_protocol(model: Model) -> str:
    photo_protocol = model.form.photo_protocol
    parts = (photo_protocol.description if photo_protocol else "", model.description.protocol)
    return ". ".join(filter(None, parts))[:_MAX_PROTOCOL_LENGTH] or "not recorded"


def _describe_missing_model(entry_state: CaseEntryState, readiness: TrainingReadiness | None) -> tuple[str, str]:
    """Return the title and advice for a case that no model applies to."""
    if model := entry_state.file_model:
        reason = RegisterMessage.MODEL_IS_FOR_OTHER_ORGAN.render(
            model_title=model.identity.title, model_organ=get_model_organ(model), organ=entry_state.organ
        )
        return "This model does not apply", PatientPageMessage.OTHER_ORGAN_ADVICE.render(reason=reason)
    advice = [PatientPageMessage.NO_MODEL_FOR_TEMPLATE.render()]
    models = entry_state.selection.template_models if entry_state.selection else {}
    photo_model = next((model for (organ, _), model in models.items() if organ == entry_state.organ), None)
    if photo_model and entry_state.photo_measurements is None:
        advice.insert(0, PatientPageMessage.TEMPLATE_MODEL_NEEDS_PHOTOS.render(model_title=photo_model.identity.title))
    elif photo_model:
        advice.insert(0, PatientPageMessage.CASE_PHOTO_RECIPE_MISMATCH.render())
    elif models and not entry_state.organ:
        advice.insert(0, PatientPageMessage.TEMPLATE_MODEL_NEEDS_ORGAN.render())
    elif readiness and readiness.case_count:
        advice += [readiness.summary, readiness.advice]
    return "No model applies", " ".join(advice)


def describe_entry_status(
    entry_state: CaseEntryState, readiness_by_organ: Mapping[str, TrainingReadiness]
) -> EntryStatus:
    """Describe the model that applies to the case in `entry_state`, which must have a selection."""
    selection = entry_state.selection
    assert selection is not None
    model = entry_state.file_model
    subtitle = "Model: none"
    cautions = []
    if model:
        message = PatientPageMessage.TEMPLATE_MODEL if selection.template else PatientPageMessage.MODEL_PROTOCOL
        subtitle = message.render(model_title=model.identity.title, protocol=_describe_protocol(model))
        cautions = list(list_model_cautions(model))
    if entry_state.has_photo_mismatch:
        cautions.append(PatientPageMessage.CASE_PHOTO_RECIPE_MISMATCH.render())
    if model is None or entry_state.model is None:
        placeholder_texts = _describe_missing_model(entry_state, readiness_by_organ.get(entry_state.organ))
    elif model.form.photo_protocol and entry_state.photo_measurements is None:
        placeholder_texts = _PHOTO_PLACEHOLDER_TEXTS
    else:
        placeholder_texts = DEFAULT_PLACEHOLDER_TEXTS
    return EntryStatus(subtitle, " ".join(cautions), placeholder_texts)
