"""Prediction for a single case, with its cautions, explanation and display text."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.forms.value_parsing import InputWarning, ParsedValues, parse_entered_texts
from needlepoint.messages.prediction import PredictionMessage
from needlepoint.models.model import Model
from needlepoint.prediction.explanation import Explanation, explain_prediction
from needlepoint.prediction.missing_values import find_most_informative_field
from needlepoint.prediction.scoring import ScoredRows, filter_to_used_fields, predict_rows
from needlepoint.presentation.models.model_statements import (
    describe_band_outcomes,
    describe_prevalence,
    describe_similar_risk_outcomes,
    describe_single_field_checks,
)
from needlepoint.presentation.models.terminology import format_class_names, format_risk, get_outcome_terminology
from needlepoint.validation.bands import Band, assign_bands_by_cutoffs
from needlepoint.validation.cutoffs import evaluate_suitability


@dataclass(frozen=True)
class PredictionResult:
    """One case's probability, its range over plausible values of the empty fields, and its explanation."""

    probability: float
    min_probability: float
    max_probability: float
    class_probabilities: tuple[float, ...]
    empty_fields: tuple[int, ...]
    most_informative_field: int | None
    explanation: Explanation
    cautions: tuple[str, ...]


@dataclass(frozen=True)
class Prediction:
    """The entered texts and their outcome. `result` is None if an input warning prevents a result.

    If there is a result, `input_warnings` are those that the user confirmed.
    """

    model: Model
    field_texts: tuple[str, ...]
    band: Band
    input_warnings: tuple[InputWarning, ...]
    result: PredictionResult | None


def predict_case(
    model: Model, field_texts: Sequence[str], confirmed_fields: Collection[int] = (), category: str = ""
) -> Prediction:
    """Check, score and explain one case, given one text for each of the model's fields.

    Suspect values in the field indices `confirmed_fields` do not prevent a result.
    """
    entries = parse_entered_texts(model.form, [field_texts], model.used_field_indices).add_category_errors([category])
    scored_rows = predict_rows(model, entries, confirmed_fields)
    band = Band(scored_rows.bands[0])
    risks = scored_rows.risks
    result = None
    if band is not Band.NO_RESULT:
        empty_fields = tuple(np.flatnonzero(model.find_missing_fields(entries.values)[0]).tolist())
        result = PredictionResult(
            probability=float(risks.probability[0]),
            min_probability=float(risks.min_probability[0]),
            max_probability=float(risks.max_probability[0]),
            class_probabilities=tuple(risks.probabilities[0].tolist()),
            empty_fields=empty_fields,
            most_informative_field=find_most_informative_field(model, entries.values) if empty_fields else None,
            explanation=explain_prediction(model, entries.values[0]),
            cautions=tuple(collect_cautions(model, entries, scored_rows).get(0, ())),
        )
    return Prediction(model, tuple(field_texts), band, tuple(scored_rows.input_warnings.get(0, ())), result)


def collect_cautions(
    model: Model, entries: ParsedValues, scored_rows: ScoredRows, job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> dict[int, list[str]]:
    """Return the cautions for each row that has a result, keyed by row index.

    They cover a withheld low band, cells that cleaning changed, and the risk range over empty fields.
    """
    risks = scored_rows.risks
    cautions_by_row = defaultdict(list)
    if model.banding:
        withheld_message = PredictionMessage.LOW_BAND_WITHHELD.render(
            healthy_cases=get_outcome_terminology(model).healthy_cases
        )
        for row in np.flatnonzero(risks.is_atypical & (risks.probability < model.banding.low)).tolist():
            cautions_by_row[row].append(withheld_message)
    for row, remarks in filter_to_used_fields(model, entries.notes).items():
        cautions_by_row[row] += [remark.message for remark in remarks]
    is_empty = model.find_missing_fields(entries.values)
    has_risk_range = is_empty.any(axis=1) | (risks.min_probability < risks.max_probability)
    for row in np.flatnonzero(has_risk_range & ~risks.is_rejected).tolist():
        job_context.raise_if_cancelled()
        low, high = (format_risk(bound[row], model.banding) for bound in (risks.min_probability, risks.max_probability))
        risk_range = f"stays {low}" if low == high else f"could be from {low} to {high}"
        field_titles = [model.form.fields[index].title for index in np.flatnonzero(is_empty[row])]
        if not field_titles:
            message_code = PredictionMessage.RISK_RANGE_OVER_CATEGORIES
        elif len(field_titles) == 1:
            message_code = PredictionMessage.RISK_RANGE_OVER_EMPTY_FIELD
        else:
            message_code = PredictionMessage.RISK_RANGE_OVER_EMPTY_FIELDS
        cautions_by_row[row].append(message_code.render(field_titles=field_titles, risk_range=risk_range))
    return {row: row_cautions for row, row_cautions in cautions_by_row.items() if not risks.is_rejected[row]}


@dataclass(frozen=True)
class PredictionSummary:
    """The display text of a prediction, shared by the screen and the printed report."""

    caption: str
    probability: str
    band: str
    # False if the risk alone would be in the low band, where a marker on the scale would contradict `band`.
    is_shown_on_scale: bool
    cautions: tuple[str, ...]
    context: tuple[str, ...]
    # (class name, probability), most likely first; empty with only two classes.
    classes: tuple[tuple[str, str], ...]
    # (field, value, percentage points), from the baseline to the remainder.
    contribution_rows: tuple[tuple[str, str, str], ...]


def _build_contribution_rows(prediction: Prediction, result: PredictionResult) -> tuple[tuple[str, str, str], ...]:
    """Return `(field, value, points)` rows for the explanation. The last absorbs rounding, so that they sum exactly."""
    model = prediction.model
    explanation = result.explanation
    permille_values = [
        round(explanation.baseline * 1000),
        *(round(field_contribution.contribution * 1000) for field_contribution in explanation.contributions),
    ]
    labels = [("Starting point", "")]
    for index in (field_contribution.profile.index for field_contribution in explanation.contributions):
        labels.append((model.form.fields[index].title, prediction.field_texts[index].strip()))
    if len(model.profiles) > len(explanation.contributions):
        labels.append(("All other fields", ""))
        permille_values.append(0)
    permille_values[-1] += round(result.probability * 1000) - sum(permille_values)
    point_texts = [
        f"{permille_values[0] / 10:.1f}%",
        *(f"{permille / 10:+.1f}".replace("-", "−") for permille in permille_values[1:]),
    ]
    return tuple((*label_and_value, text) for label_and_value, text in zip(labels, point_texts, strict=True))


def _describe_track_record(model: Model, band: Band, result: PredictionResult) -> str:
    """Describe the outcomes of validation cases with a similar risk or, failing that, of those in `band`.

    Cases with a similar risk are not comparable if the risk alone would give a different band.
    """
    assert model.banding is not None
    band_from_risk = Band(assign_bands_by_cutoffs(np.array([result.probability]), *model.banding.cutoffs)[0])
    return (
        describe_similar_risk_outcomes(model, result.probability) if band_from_risk is band else ""
    ) or describe_band_outcomes(model, band)


def summarize_prediction(prediction: Prediction) -> PredictionSummary:
    """Return the display text for `prediction`, which must have a result."""
    model = prediction.model
    result = prediction.result
    assert result is not None
    caution_messages = list(result.cautions)
    if result.most_informative_field is not None and len(result.empty_fields) > 1:
        field_title = model.form.fields[result.most_informative_field].title
        caution_messages[-1] += " " + PredictionMessage.MOST_INFORMATIVE_FIELD.render(field_title=field_title)
    if model.banding and prediction.band in (Band.LOW, Band.HIGH):
        is_high = prediction.band is Band.HIGH
        rule_out, rule_in = evaluate_suitability(model.banding.band_counts)
        if is_high and not rule_in.is_suitable:
            caution_messages.append(PredictionMessage.RESULT_NOT_FIT_FOR_RULE_IN.render())
        if not is_high and not rule_out.is_suitable:
            caution_messages.append(PredictionMessage.RESULT_NOT_FIT_FOR_RULE_OUT.render())
    context = (
        [describe_prevalence(model), _describe_track_record(model, prediction.band, result)] if model.banding else []
    )
    if prediction.band is Band.LOW:
        context.append(describe_single_field_checks(model))
    ranked_classes = sorted(zip(result.class_probabilities, format_class_names(model), strict=True), reverse=True)
    return PredictionSummary(
        caption=get_outcome_terminology(model).risk_heading,
        probability=format_risk(result.probability, model.banding),
        band=prediction.band.display_name.capitalize() or ranked_classes[0][1],
        is_shown_on_scale=bool(
            model.banding and (prediction.band is Band.LOW or result.max_probability >= model.banding.low)
        ),
        cautions=tuple(caution_messages),
        context=tuple(filter(None, context)),
        classes=tuple(
            (name, format_risk(probability)) for probability, name in ranked_classes if len(ranked_classes) > 2
        ),
        contribution_rows=_build_contribution_rows(prediction, result),
    )
