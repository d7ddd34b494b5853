"""The attributes of a case other than its measurements."""

from dataclasses import dataclass

from needlepoint.forms.reporting_systems import (
    BENIGN,
    MALIGNANT,
    SUSPICIOUS,
    UNCERTAIN,
    get_category_meaning,
    get_category_title,
)
from needlepoint.messages.prediction import PredictionMessage
from needlepoint.models.model import Model
from needlepoint.presentation.models.terminology import format_class_names
from needlepoint.validation.bands import Band

CONFLICTING_BAND_BY_CATEGORY = {BENIGN: Band.HIGH, UNCERTAIN: Band.HIGH, SUSPICIOUS: Band.LOW, MALIGNANT: Band.LOW}


ATTRIBUTE_LABELS = {
    "case_id": "case id",
    "patient_id": "patient id",
    "name": "name",
    "birth_date": "date of birth",
    "specimen_date": "specimen date",
    "site": "site",
    "organ": "organ",
    "aspirator": "aspirator",
    "category": "category",
    "comment": "comment",
}


@dataclass(frozen=True)
class CaseInfo:
    """A case's attributes as entered. `category` is the cytologist's, and is never derived from a risk."""

    case_id: str = ""
    patient_id: str = ""
    category: str = ""
    comment: str = ""
    name: str = ""
    birth_date: str = ""
    specimen_date: str = ""
    site: str = ""
    aspirator: str = ""
    organ: str = ""


def supports_cytology_category(model: Model) -> bool:
    """Return True if `model` was trained with a category, has cancer classes, or has fields from nuclei."""
    form = model.form
    class_text = " ".join(format_class_names(model)).casefold()
    is_about_cancer = any(word in class_text for word in ("malign", "cancer", "carcinom", "benig"))
    return bool(form.reporting_system or form.category_column or form.recipe or is_about_cancer)


def describe_category_conflict(category: str, band: Band) -> str:
    """Return a warning if the cytologist's `category` contradicts the model's `band`, or else ""."""
    if CONFLICTING_BAND_BY_CATEGORY.get(get_category_meaning(category)) is not band:
        return ""
    return PredictionMessage.CATEGORY_CONTRADICTS_BAND.render(
        category=get_category_title(category), band=band.display_name
    )
