"""Formats a model's classes, field values and estimates in clinical terms."""

import math
from dataclasses import dataclass

from needlepoint.messages.formatting import format_number
from needlepoint.messages.results import CautionMessage
from needlepoint.models.model import Model
from needlepoint.table_io.column_names import find_wisconsin_field
from needlepoint.table_io.labels import normalize_label
from needlepoint.validation.bands import CUTOFF_GRID_STEPS, Banding
from needlepoint.validation.intervals import Estimate

DEVICE_CAUTION = CautionMessage.NOT_A_MEDICAL_DEVICE.render()


@dataclass(frozen=True)
class OutcomeTerminology:
    """The terms for the disease and healthy classes of a model's outcome."""

    disease: str  # "malignant"
    healthy: str  # "benign"
    disease_cases: str  # "cancers"
    healthy_cases: str
    missed_heading: str
    risk_heading: str


def _is_cancer_outcome(model: Model, healthy_key: str, disease_key: str) -> bool:
    """Return True if the labels mean benign and malignant, or have no letters and every field is a Wisconsin one."""
    if not any(map(str.isalpha, healthy_key + disease_key)):
        known_fields = (find_wisconsin_field(field.name) for field in model.form.fields)
        return all(field and (field.statistic or field.family == "original") for field in known_fields)
    return (healthy_key, disease_key) == ("b", "m") or (
        healthy_key.startswith("benig") and disease_key.startswith("malign")
    )


def get_outcome_terminology(model: Model) -> OutcomeTerminology:
    """Return the terms for the outcome of `model`. Cancer terms are used only if the outcome is certainly cancer."""
    if model.form.healthy_index is None:
        return OutcomeTerminology(
            "disease", "healthy", "disease cases", "healthy cases", "Missed cases", "Most likely class"
        )
    label_keys = [normalize_label(label) for label in model.form.classes]
    if len(label_keys) == 2 and _is_cancer_outcome(model, *label_keys):
        return OutcomeTerminology(
            "malignant", "benign", "cancers", "benign cases", "Missed cancers", "Risk of malignancy"
        )
    healthy = format_class_name(model, model.form.healthy_index)
    disease = format_class_name(model, 1) if len(label_keys) == 2 else f"not {healthy}"
    return OutcomeTerminology(
        disease, healthy, f"“{disease}” cases", f"“{healthy}” cases", "Missed cases", f"Risk of “{disease}”"
    )


def format_class_name(model: Model, class_index: int) -> str:
    """Return a class's label, prefixed with the outcome's name if it is a numeric code or a yes/no value."""
    name = model.form.classes[class_index]
    is_code = not any(map(str.isalpha, name)) or name.casefold() in ("yes", "no", "y", "n", "true", "false")
    return f"{model.form.outcome} = {name}" if is_code else name


def format_class_names(model: Model) -> tuple[str, ...]:
    """Return the display name of every class, for sentences and legends."""
    if len(model.form.classes) == 2:
        return get_outcome_terminology(model).healthy, get_outcome_terminology(model).disease
    return tuple(format_class_name(model, class_index) for class_index in range(len(model.form.classes)))


def quote_class_name(model: Model, name: str) -> str:
    """Return `name` for use inside a sentence: in quotation marks, unless the outcome uses the cancer terms."""
    return name if get_outcome_terminology(model).disease_cases == "cancers" else f"“{name}”"


def format_field_value(model: Model, field_index: int, value: float, digits: int | None = None) -> str:
    """Return the level name of a categorical `value`, or a numeric one to `digits` significant digits."""
    levels = model.form.fields[field_index].levels
    return levels[int(value)] if levels else format_number(value, digits)


def format_risk(risk: float, banding: Banding | None = None) -> str:
    """Format `risk` as a whole percentage, never 0% or 100%.

    One decimal is shown only if rounding would move the value across a cut-off of `banding`.
    """

    def is_in_same_band(displayed_risk: float) -> bool:
        return banding is None or all((displayed_risk >= cutoff) == (risk >= cutoff) for cutoff in banding.cutoffs)

    if risk < 0.01 and is_in_same_band(0):
        return "under 1%"
    if risk > 0.99 and is_in_same_band(1):
        return "over 99%"
    if 0.01 <= risk <= 0.99 and is_in_same_band(rounded_risk := round(risk * 100) / 100):
        return f"{rounded_risk:.0%}"
    step_count = round(risk * CUTOFF_GRID_STEPS)
    return format_percent(
        (step_count if is_in_same_band(step_count / CUTOFF_GRID_STEPS) else step_count - 1) / CUTOFF_GRID_STEPS
    )


def format_whole_percent(proportion: float) -> str:
    """Format `proportion` as a whole percentage, with one decimal only if it is within 0.95 points of 0% or 100%."""
    return format_percent(proportion) if 0 < proportion < 0.0095 or 0.9905 < proportion < 1 else f"{proportion:.0%}"


def format_cutoff(cutoff: float) -> str:
    """Format `cutoff` as an exact percentage, omitting a decimal of zero."""
    return format_percent(cutoff).replace(".0%", "%")


def format_percent(proportion: float) -> str:
    """Format `proportion` as a percentage with one decimal."""
    return f"{proportion:.1%}"


def format_proportion_estimate(estimate: Estimate | None) -> str:
    """Format a proportion and its confidence interval as percentages, or a dash for None."""
    if estimate is None:
        return "–"
    return f"{estimate.value:.1%} ({estimate.low * 100:.1f}–{estimate.high * 100:.1f})"


def format_coefficient_estimate(estimate: Estimate | None) -> str:
    """Format a calibration slope or intercept with its confidence interval, or a dash for None."""
    if estimate is None:
        return "–"
    return f"{estimate.value:.2f} ({estimate.low:.2f} to {estimate.high:.2f})".replace("-", "−")


def format_score_estimate(estimate: Estimate | None) -> str:
    """Format an AUC or a loss with its confidence interval, or a dash for None."""
    return "–" if estimate is None else f"{estimate.value:.3f} ({estimate.low:.3f}–{estimate.high:.3f})"


def _format_ratio(value: float) -> str:
    """Format one ratio to about three significant digits, clamping very large and very small values."""
    if value in (0, math.inf):
        return "∞" if value else "0"
    if value >= 10_000:
        return ">9,999"
    if 0 < value < 0.001:
        return "<0.001"
    if value >= 100:
        return f"{value:,.0f}"
    if value >= 10:
        return f"{value:,.1f}"
    return f"{value:,.3f}" if 0 < value < 0.1 else f"{value:,.2f}"


def format_ratio_estimate(estimate: Estimate | None) -> str:
    """Format a ratio with its confidence interval to about three significant digits, or a dash for None."""
    if estimate is None:
        return "–"
    value, low, high = map(_format_ratio, (estimate.value, estimate.low, estimate.high))
    return f"{value} ({low}{' to ' if high[0] in '<>' else '–'}{high})"


def format_difference_estimate(estimate: Estimate | None, scale: float = 1, digits: int = 3) -> str:
    """Format a difference and its confidence interval, multiplied by `scale`, or a dash for None."""
    if estimate is None:
        return "–"
    # No plus sign: a spreadsheet would interpret a cell that starts with one as a formula.
    value, low, high = (f"{bound * scale:z.{digits}f}" for bound in (estimate.value, estimate.low, estimate.high))
    return f"{value} ({low} to {high})".replace("-", "−")
