"""The content of a case report, shared by the printed version and the plain text for a laboratory system."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from needlepoint.errors import InputError
from needlepoint.forms.reporting_systems import get_category_title
from needlepoint.messages.formatting import capitalize_first_letter
from needlepoint.messages.register import RegisterMessage
from needlepoint.models.model import Model
from needlepoint.prediction.single_case import Prediction, PredictionSummary, summarize_prediction
from needlepoint.presentation.models.model_statements import EXAMPLE_CAUTION, list_model_cautions
from needlepoint.presentation.models.terminology import DEVICE_CAUTION, format_risk
from needlepoint.register.case_history import HistoryEntry, list_printable_revisions
from needlepoint.register.case_listing import CaseView, load_case_views
from needlepoint.register.case_photos import load_case_photos
from needlepoint.register.domain.model_records import ModelRecord, replay_prediction
from needlepoint.register.domain.outcomes import BINARY_CLASSES
from needlepoint.register.domain.records import LaboratorySettings, PredictionRecord
from needlepoint.register.register import Register
from needlepoint.table_io.dates import format_date
from needlepoint.table_io.vocabulary import TermMatcher

if TYPE_CHECKING:
    from needlepoint.nuclei.segmented_photo import SegmentedPhoto

LabelledValues = list[tuple[str, str]]
# Laterality is a field, but surgeons expect it next to the site.
_LATERALITY_TERMS = TermMatcher("side laterality")


@dataclass(frozen=True)
class CaseReport:
    """The current state of a case and its history, prepared for a report."""

    case_view: CaseView
    laboratory: LaboratorySettings
    # The stored prediction, recomputed for its explanation. None if that is impossible or gives another result.
    prediction: Prediction | None = None
    photos: Sequence["SegmentedPhoto"] = ()
    model: Model | None = None  # The model of the stored prediction, if its file can be read.
    has_unreadable_photos: bool = False

    @cached_property
    def stored_prediction(self) -> PredictionRecord | None:
        """The case's latest current prediction, which is the one that is printed."""
        return self.case_view.case.find_current_prediction()

    @property
    def model_record(self) -> ModelRecord | None:
        """The register's record of the model that made `stored_prediction`."""
        return self.case_view.catalog.models[self.stored_prediction.model_id] if self.stored_prediction else None

    @property
    def photo_protocol(self) -> str:
        """The protocols and the scales of the case's photos."""
        recipes = map(self.case_view.catalog.find_recipe, self.case_view.case.photo_sets)
        descriptions = [recipe.photos.description for recipe in recipes if recipe and recipe.photos]
        return "; ".join(dict.fromkeys((*descriptions, *(photo.scale.title for photo in self.photos))))

    @property
    def title(self) -> str:
        """The case description that is printed on every page."""
        return self.case_view.case.description.replace("case", "Case", 1)

    @property
    def patient(self) -> LabelledValues:
        """The patient's name, id and date of birth, where known."""
        case = self.case_view.case
        values_by_label = {
            "Patient": case.name,
            "Patient id": case.patient_id,
            "Date of birth": format_date(case.birth_date),
        }
        return [(name, text) for name, text in values_by_label.items() if text]

    @property
    def specimen(self) -> LabelledValues:
        """The case id, organ, site, date, laterality and aspirator, where known."""
        case = self.case_view.case
        values_by_label = {
            "Case": case.case_id,
            "Organ": capitalize_first_letter(case.organ),
            "Site": case.site,
            "Specimen date": format_date(case.specimen_date),
        }
        values_by_label |= {name: text for name, text in self.values if _LATERALITY_TERMS.matches_fully(name)} | {
            "Aspirator": case.aspirator
        }
        return [(name, text) for name, text in values_by_label.items() if text]

    @property
    def findings(self) -> LabelledValues:
        """The final diagnosis, followed by the cytology category."""
        case = self.case_view.case
        diagnosis_items = [("Final diagnosis", self.case_view.diagnosis)] if case.diagnosis else []
        shows_cytology = case.category or case.organ or not self.stored_prediction
        return diagnosis_items + (
            [("Cytology", get_category_title(case.category) or "Not yet reported")] if shows_cytology else []
        )

    @property
    def verdict(self) -> PredictionSummary | None:
        """The formatted prediction, or None if the model gave no result."""
        stored = self.stored_prediction
        if stored is None or stored.probability is None:
            return None
        summary = summarize_prediction(self.prediction) if self.prediction else self._summarize_without_model(stored)
        return replace(
            summary, probability=self.case_view.format_risk(stored), band=self.case_view.format_classification(stored)
        )

    def _summarize_without_model(self, stored: PredictionRecord) -> PredictionSummary:
        """Return the caption, the classes and the range of `stored`, from the register alone."""
        model_record = self.case_view.catalog.models[stored.model_id]
        outcome = self.case_view.catalog.outcomes[model_record.outcome_id]
        if outcome.healthy_index is None:
            caption = "Most likely class"
        elif outcome.classes == BINARY_CLASSES:
            caption = "Risk of malignancy"
        elif len(outcome.classes) == 2:
            caption = f"Risk of “{outcome.classes[1]}”"
        else:
            caption = f"Risk of “not {outcome.classes[outcome.healthy_index]}”"
        cautions = []
        minimum, maximum = (format_risk(risk, model_record.banding) for risk in stored.probability_range or (0, 0))
        if minimum != maximum:
            cautions.append(RegisterMessage.REPORT_RISK_RANGE.render(minimum=minimum, maximum=maximum))
        ranked_classes = sorted(zip(stored.probabilities, outcome.classes, strict=False), reverse=True)
        return PredictionSummary(
            caption=caption,
            probability="",
            band="",
            is_shown_on_scale=False,
            cautions=tuple(cautions),
            context=(),
            classes=tuple((name, format_risk(risk)) for risk, name in ranked_classes if len(ranked_classes) > 2),
            contribution_rows=(),
        )

    @property
    def alerts(self) -> list[str]:
        """The notices for the top of the report."""
        case = self.case_view.case
        alerts = []
        if case.withdrawn:
            alerts.append(RegisterMessage.REPORT_CASE_WITHDRAWN.render(reason=case.withdrawn))
        if case.diagnosis and self.verdict:
            alerts.append(RegisterMessage.REPORT_DIAGNOSIS_KNOWN.render(diagnosis=self.case_view.diagnosis))
        if case.review_reason and not case.withdrawn:
            alerts.append(RegisterMessage.CASE_NEEDS_REVIEW.render(reason=case.review_reason))
        return alerts

    @property
    def cautions(self) -> list[str]:
        """The caveats on the prediction, or the reasons why it has no result."""
        stored = self.stored_prediction
        cautions = [RegisterMessage.REPORT_PHOTOS_UNREADABLE.render()] if self.has_unreadable_photos else []
        if stored is None:
            return cautions
        cautions += [self.case_view.disagreement, self.case_view.model_disagreement]
        if verdict := self.verdict:
            cautions += verdict.cautions
            cautions.append(stored.notes and RegisterMessage.REPORT_VALUE_CONFIRMED.render(warning=stored.notes))
        else:
            cautions.append(stored.notes)
        if self.model is None:
            cautions.append(RegisterMessage.REPORT_MODEL_FILE_MISSING.render())
            cautions.append(EXAMPLE_CAUTION if self.case_view.catalog.models[stored.model_id].is_example else "")
        else:
            if self.prediction is None:
                cautions.append(RegisterMessage.REPORT_PREDICTION_NOT_REPRODUCED.render())
            cautions += list_model_cautions(self.model)
        return list(filter(None, cautions))

    @property
    def values(self) -> LabelledValues:
        """The non-empty field values, with their titles."""
        return [(definition.title, text.strip()) for definition, text in self.case_view.field_values if text.strip()]

    @property
    def history(self) -> list[HistoryEntry]:
        """All revisions, without file names and superseded identifiers."""
        return replace(self.case_view, for_report=True).history

    @property
    def text(self) -> str:
        """The report as plain text."""
        lines = [*self.alerts, *(f"{name}: {text}" for name, text in (*self.patient, *self.specimen, *self.findings))]
        if model_verdict := self.verdict:
            lines += [
                f"{model_verdict.caption}: {model_verdict.probability} ({model_verdict.band.lower()})",
                *model_verdict.context,
            ]
        elif self.stored_prediction:
            lines.append(RegisterMessage.REPORT_NO_PREDICTION.render())
        lines += self.cautions
        notes = (revision.note for revision in list_printable_revisions(self.case_view.case))
        lines += [RegisterMessage.HISTORY_NOTE.render(note=note) for note in notes if note]
        if model_record := self.model_record:
            lines.append(f"Model: {model_record.title}, id {model_record.id}. {DEVICE_CAUTION}")
        return "\n".join(lines)


def _build_case_report(register: Register, case_view: CaseView, laboratory: LaboratorySettings) -> CaseReport:
    """Build the report of one case. A missing model file or photo does not prevent it."""
    case = case_view.case
    if case.is_damaged:
        raise InputError(RegisterMessage.CASE_DAMAGED, case_description=case.description)
    model = None
    prediction = None
    if stored := case.find_current_prediction():
        with suppress(InputError):
            model = register.library.load_model(stored.model_id)
            prediction = replay_prediction(
                model, case_view.catalog.copy().add_model(model), stored, case.rejected_field_ids
            )
    try:
        photos = load_case_photos(register, case)
    except InputError:
        return CaseReport(case_view, laboratory, prediction, (), model, has_unreadable_photos=True)
    return CaseReport(case_view, laboratory, prediction, photos, model)


def build_case_reports(register: Register, keys: Sequence[str]) -> list[CaseReport]:
    """Build a report for each of the cases with `keys`. Raises `InputError` for a damaged case."""
    laboratory = register.load_laboratory_settings()
    return [_build_case_report(register, case_view, laboratory) for case_view in load_case_views(register, keys)]
