"""Builds the sentences that summarise a model's results and limitations."""

from dataclasses import dataclass

import numpy as np

from needlepoint.array_types import FloatArray
from needlepoint.forms.form import OTHER_LEVEL
from needlepoint.messages.formatting import format_list
from needlepoint.messages.results import CautionMessage, ResultMessage
from needlepoint.methods.catalogue import METHOD_NAMES
from needlepoint.methods.fit_summary import MarsRule
from needlepoint.models.field_profiles import ClusterProfile, FieldProfile
from needlepoint.models.model import Model
from needlepoint.presentation.models.terminology import (
    format_class_names,
    format_cutoff,
    format_field_value,
    format_percent,
    format_proportion_estimate,
    format_risk,
    format_whole_percent,
    get_outcome_terminology,
    quote_class_name,
)
from needlepoint.validation.bands import Band, BandCounts, compute_disease_risk
from needlepoint.validation.cutoffs import MAX_RULE_OUT_MISS_RATE, find_worst_miss_rate, get_cutoff_rates
from needlepoint.validation.intervals import Estimate, estimate_proportion_from_counts
from needlepoint.validation.metrics import ClassificationMetrics, compute_predictive_values

MIN_COMPARISON_CASES = 20
UNVALIDATED_IMPORT_CAUTION = CautionMessage.IMPORTED_MODEL_NOT_VALIDATED.render()
SHIFTED_CAUTION = CautionMessage.RECALIBRATED_ON_SHIFTED_CASES.render()
EXAMPLE_CAUTION = CautionMessage.EXAMPLE_MODEL_NOT_VALIDATED.render()
RETRAIN_CAUTION = CautionMessage.MODEL_LACKS_WHOLE_CASE_CHECKS.render()
CONFIRMED_ONLY_CAUTION = CautionMessage.TRAINED_ON_CONFIRMED_CASES_ONLY.render()
# Keyed by finding code.
FAILURE_DESCRIPTIONS = {
    "labels_look_swapped": CautionMessage.FAILURE_WORSE_THAN_CHANCE.render(),
    "chance": CautionMessage.FAILURE_AT_CHANCE_LEVEL.render(),
    "miscalibrated": CautionMessage.FAILURE_MISCALIBRATED.render(),
    "sensitivity_fell": CautionMessage.FAILURE_SENSITIVITY_FELL.render(),
    "accuracy_fell": CautionMessage.FAILURE_ACCURACY_FELL.render(),
}


def _describe_band_counts(case_noun: str, counts: tuple[int, ...]) -> str:
    """Return a sentence with the number of cases in each band. `counts` is indexed by `Band`."""
    no_result_count = counts[Band.NO_RESULT]
    message = ResultMessage.BAND_COUNTS_SUMMARY_WITH_NO_RESULT if no_result_count else ResultMessage.BAND_COUNTS_SUMMARY
    return message.render(
        case_count=sum(counts),
        case_noun=case_noun,
        high_count=counts[Band.HIGH],
        indeterminate_count=counts[Band.INDETERMINATE],
        low_count=counts[Band.LOW],
        no_result_count=no_result_count,
    )


def summarize_performance(
    model: Model, metrics: ClassificationMetrics, band_counts: BandCounts | None
) -> tuple[str, ...]:
    """Return sentences on the bands of the disease and healthy cases, or on accuracy if `band_counts` is None."""
    if band_counts is None:
        accuracy = metrics.accuracy
        summary = ResultMessage.ACCURACY_SUMMARY.render(
            case_count=accuracy.total, correct_count=accuracy.hits, accuracy_text=format_proportion_estimate(accuracy)
        )
        return (summary,)
    terminology = get_outcome_terminology(model)
    sentences = [
        _describe_band_counts(terminology.disease_cases, band_counts.disease),
        _describe_band_counts(terminology.healthy_cases, band_counts.healthy),
    ]
    if band_counts.missed_by_class:
        names = format_class_names(model)
        class_summaries = [
            f"{miss_rate.hits:,} of {miss_rate.total:,} “{names[class_index]}”"
            for class_index, miss_rate in band_counts.missed_by_class.items()
        ]
        sentences.insert(1, f"Called low, by class: {format_list(class_summaries, max_items=len(class_summaries))}.")
    return tuple(sentences)


def summarize_cross_validation(model: Model) -> tuple[str, ...]:
    """Return the performance summary of the model's cross-validation."""
    return summarize_performance(
        model, model.metrics[model.method], model.banding.band_counts if model.banding else None
    )


def format_chance_warning(metrics: ClassificationMetrics) -> str:
    """Return a warning if the AUC is not significantly above chance, and otherwise an empty string."""
    if metrics.is_better_than_chance or metrics.auc is None:
        return ""
    return CautionMessage.MODEL_AT_CHANCE_LEVEL.render()


def find_highest_miss_rate(model: Model, band_counts: BandCounts) -> tuple[str, Estimate | None]:
    """Return `(case_noun, miss_rate)` for the disease class that may be missed most often."""
    class_index, miss_rate = find_worst_miss_rate(band_counts)
    return get_outcome_terminology(
        model
    ).disease_cases if class_index is None else f"“{format_class_names(model)[class_index]}” cases", miss_rate


def _format_miss_rate_warning(model: Model) -> str:
    """Return a warning if the upper confidence limit of a miss rate is too high, and otherwise an empty string.

    This typically occurs when a disease class has few cases.
    """
    disease_cases, miss_rate = find_highest_miss_rate(model, model.banding.band_counts) if model.banding else ("", None)
    if miss_rate is None or miss_rate.high <= MAX_RULE_OUT_MISS_RATE:
        return ""
    return CautionMessage.MODEL_MISS_RATE_UNCERTAIN.render(
        case_count=miss_rate.total, disease_cases=disease_cases, max_miss_rate=miss_rate.high
    )


def describe_failed_validation(model: Model) -> str:
    """Return the reason why the latest validation of `model` failed, or an empty string if it did not."""
    validation = model.failed_validation
    if validation is None:
        return ""
    message = CautionMessage.LATEST_VALIDATION_FAILED.render(
        source=validation.source, reason=FAILURE_DESCRIPTIONS[validation.failure_codes[0]]
    )
    return f"{message} {CautionMessage.VALIDATION_FAILURE_INHERITED.render()}" if validation.is_inherited else message


def is_unvalidated_import(model: Model) -> bool:
    """Return True if `model` was imported and has no conclusive validation other than inherited ones."""
    return model.is_imported and not any(
        validation.is_conclusive and not validation.is_inherited for validation in model.validations
    )


def describe_single_field_checks(model: Model) -> str:
    """Return a note if training could not fit the whole-case typicality check, and otherwise an empty string."""
    if model.banding is None or model.whole_case is None or len(model.whole_case.typicality.field_indices):
        return ""
    return CautionMessage.SINGLE_FIELD_CHECKS_ONLY.render(healthy_cases=get_outcome_terminology(model).healthy_cases)


def list_model_cautions(model: Model) -> tuple[str, ...]:
    """Return the cautions that must be displayed wherever `model` is used."""
    cautions = (
        EXAMPLE_CAUTION if model.identity.is_example else "",
        UNVALIDATED_IMPORT_CAUTION if is_unvalidated_import(model) else "",
        describe_failed_validation(model),
        format_chance_warning(model.metrics[model.method]) or _format_miss_rate_warning(model),
        SHIFTED_CAUTION if model.parent and "shifted" in model.provenance.findings else "",
        CONFIRMED_ONLY_CAUTION if "verification_bias" in model.provenance.findings else "",
        RETRAIN_CAUTION if model.banding and model.whole_case is None else "",
    )
    return tuple(filter(None, cautions))


def list_cautions_not_in_verdict(model: Model) -> tuple[str, ...]:
    """Return the model's cautions, except those that the verdict already states.

    The verdict is recomputed when the cut-offs change, whereas the cautions are not.
    """
    verdict_cautions = (
        format_chance_warning(model.metrics[model.method]),
        _format_miss_rate_warning(model),
        describe_failed_validation(model),
    )
    return tuple(caution for caution in list_model_cautions(model) if caution not in verdict_cautions)


def classify_baseline_difference(metrics: ClassificationMetrics) -> str:
    """Return a short verdict on the paired difference in log loss from logistic regression."""
    if metrics.auc and not metrics.is_better_than_chance:
        return "No better than chance"
    if metrics.versus_baseline is None:
        return "The baseline"
    loss_difference = metrics.versus_baseline.log_loss
    if loss_difference.contains_value(0):
        return "Within noise"
    return "Better" if loss_difference.value < 0 else "Worse"


def describe_baseline_comparison(method: str, metrics: ClassificationMetrics) -> str:
    """Return a sentence comparing `method` with logistic regression, or an empty string if that is not possible."""
    if (
        metrics.versus_baseline is None
        or metrics.auc is None
        or sum(map(sum, metrics.confusion)) < MIN_COMPARISON_CASES
    ):
        return ""
    loss_difference = metrics.versus_baseline.log_loss
    name = METHOD_NAMES[method]
    if loss_difference.contains_value(0):
        return f"{name}: the difference from plain logistic regression is within noise."
    comparison = "better" if loss_difference.value < 0 else "worse"
    return f"{name}: the probabilities are {comparison} than plain logistic regression's."


def describe_lineage(model: Model) -> str:
    """Describe the parent and coefficients of a recalibrated model, or return an empty string for any other."""
    parent = model.parent
    if parent is None:
        return ""
    coefficients = f"intercept {parent.intercept:+.2f}".replace("-", "−")
    coefficients += " alone" if parent.slope is None else f", slope {parent.slope:.2f}"
    source = f"{parent.title}, id {parent.id}," if parent.id else parent.title
    provenance = model.provenance
    return ResultMessage.RECALIBRATION_LINEAGE.render(
        source=source, case_count=provenance.case_count, file_name=provenance.file, coefficients=coefficients
    )


def describe_short_form(model: Model) -> str:
    """List the fields of a model trained on a subset of its form, or return an empty string for any other."""
    if not model.provenance.settings.restricts_fields:
        return ""
    names = format_list([model.form.fields[index].title for index in model.used_field_indices], max_items=12)
    return f"It asks for {len(model.used_field_indices):,} of the form's {len(model.form.fields):,} fields: {names}."


def describe_excluded_rows(model: Model) -> str:
    """State how many rows of the source table were not used for training, and why."""
    provenance = model.provenance
    reserved_count = model.temporal_validation.cases if model.temporal_validation else 0
    sentences = [
        ResultMessage.SOURCE_TABLE_ROW_COUNT.render(
            file_name=provenance.file, row_count=provenance.case_count + provenance.dropped_row_count
        )
    ]
    reasons = [ResultMessage.EXCLUDED_WITHOUT_OUTCOME, ResultMessage.EXCLUDED_AS_INADEQUATE]
    if reserved_count:
        sentences.append(ResultMessage.ROWS_RESERVED_FOR_VALIDATION.render(row_count=reserved_count))
    if "--test-after" in provenance.options:
        reasons.append(
            ResultMessage.EXCLUDED_AS_LATER_CASES_OF_TRAINING_PATIENTS
            if reserved_count
            else ResultMessage.EXCLUDED_AS_LATER_CASES
        )
    elif model.parent:
        reasons.append(ResultMessage.EXCLUDED_AS_TRAINING_OVERLAP)
    if provenance.dropped_row_count > reserved_count:
        reasons_text = ", ".join(reason.render() for reason in reasons)
        sentences.append(
            ResultMessage.ROWS_EXCLUDED_FROM_TRAINING.render(
                row_count=provenance.dropped_row_count - reserved_count, reasons=reasons_text
            )
        )
    return " ".join(sentences)


def describe_prevalence(model: Model) -> str:
    """Return a sentence that gives the disease prevalence among the model's cases."""
    assert model.prevalence is not None
    return f"The usual risk among this model's cases is {format_risk(model.prevalence)}."


def _describe_observed_rate(model: Model, observed_rate: Estimate) -> str:
    verb = "was" if observed_rate.hits == 1 else "were"
    disease = quote_class_name(model, get_outcome_terminology(model).disease)
    low = format_whole_percent(observed_rate.low if observed_rate.hits else 0)
    high = format_whole_percent(observed_rate.high)
    rate_text = format_whole_percent(observed_rate.value)
    return f"{observed_rate.hits:,} {verb} {disease}: {rate_text} (95% interval {low} to {high})"


def describe_similar_risk_outcomes(model: Model, risk: float) -> str:
    """Describe the outcomes of validation cases in the risk group of `risk`.

    The result is empty if there is no such group, because it had too few cases.
    """
    for group in model.risk_groups:
        if group.low <= risk < group.high:
            low = format_cutoff(group.low)
            high = format_cutoff(group.high)
            if group.high == 1:
                risk_range = f"of {low} or more"
            elif group.low:
                risk_range = f"of {low} to {high}"
            else:
                risk_range = f"under {high}"
            rate_description = _describe_observed_rate(model, group.observed)
            return f"Of {group.observed.total:,} validation cases with a risk {risk_range}, {rate_description}."
    return ""


def describe_band_outcomes(model: Model, band: Band) -> str:
    """Describe the outcomes of the validation cases in `band`."""
    assert model.banding is not None
    disease_count = model.banding.band_counts.disease[band]
    case_count = disease_count + model.banding.band_counts.healthy[band]
    observed_rate = estimate_proportion_from_counts(disease_count, case_count)
    if observed_rate is None:
        return ResultMessage.BAND_HAS_NO_VALIDATION_CASES.render()
    return ResultMessage.BAND_OUTCOME_SUMMARY.render(
        case_count=case_count, outcome_text=_describe_observed_rate(model, observed_rate)
    )


def format_predictive_values(band_counts: BandCounts, prevalence: float) -> str:
    """Format the NPV of the low band and the PPV of the high band at the given `prevalence`."""
    low_rates, high_rates = get_cutoff_rates(band_counts)
    npv_text = ppv_text = "–"
    if low_rates.sensitivity and low_rates.specificity:
        _, npv = compute_predictive_values(low_rates.sensitivity.value, low_rates.specificity.value, prevalence)
        npv_text = "–" if npv is None else format_percent(npv)
    if high_rates.sensitivity and high_rates.specificity:
        ppv, _ = compute_predictive_values(high_rates.sensitivity.value, high_rates.specificity.value, prevalence)
        ppv_text = "–" if ppv is None else format_percent(ppv)
    return f"NPV of low {npv_text}, PPV of high {ppv_text}"


def describe_cluster_composition(model: Model, cluster: ClusterProfile) -> str:
    """List the number of cases of each class in `cluster`, largest first."""
    counts = sorted(zip(cluster.class_counts, format_class_names(model), strict=True), reverse=True)
    return format_list([f"{count:,} {quote_class_name(model, name)}" for count, name in counts if count])


def describe_cluster_traits(model: Model, cluster: ClusterProfile) -> str:
    """List the field values that distinguish `cluster`."""
    descriptions = []
    for trait in cluster.traits:
        field_title = model.form.fields[trait.field].title
        value = format_field_value(model, trait.field, trait.value)
        levels = model.form.fields[trait.field].levels
        descriptions.append(
            f"{field_title} mostly {value}"
            if levels
            else f"{field_title} {'high' if trait.is_higher else 'low'} ({value})"
        )
    return ", ".join(descriptions)


def describe_mars_rule(model: Model, rule: MarsRule) -> tuple[str, str]:
    """Return `(condition, effect)` as text for one MARS term."""
    templates = {"above": "{} rises above {}", "below": "{} falls below {}", "is": "{} is {}", "linear": "{} rises"}
    conditions = [
        templates[condition.relation].format(
            model.form.fields[condition.field].title, format_field_value(model, condition.field, condition.value, 3)
        )
        for condition in rule.conditions
    ]
    class_index = int(np.argmax(rule.effects))
    effect_size = max(rule.effects) - min(rule.effects)
    return " and ".join(
        conditions
    ), f"towards {format_class_names(model)[class_index]}, by up to {effect_size:.1f} in log odds"


@dataclass(frozen=True)
class VariableCurve:
    """The MARS probabilities as a function of one field, scaled to equal odds at the field's typical value."""

    label: str
    values: FloatArray
    levels: tuple[str, ...]
    probabilities: dict[str, FloatArray]


def compute_variable_curve(model: Model, profile: FieldProfile) -> VariableCurve:
    """Compute the MARS response over the usual range of one field. `model` must include MARS."""
    field = model.form.fields[profile.index]
    values = np.arange(len(field.levels), dtype=float) if field.levels else np.linspace(*profile.central_range, 80)
    cases = np.tile(model.build_typical_case(), (len(values) + 1, 1))
    cases[1:, profile.index] = values
    # The typical case's risk is often so low that no single field changes it, so rescale it to equal odds.
    class_probabilities = np.maximum(model.fitted_methods.predict_with_method("mars", cases), 1e-300)
    class_probabilities = class_probabilities[1:] / class_probabilities[0]
    class_probabilities /= class_probabilities.sum(axis=1, keepdims=True)
    if model.form.healthy_index is None:
        curves = dict(zip(format_class_names(model), class_probabilities.T, strict=True))
    else:
        curves = {
            get_outcome_terminology(model).risk_heading: compute_disease_risk(
                class_probabilities, model.form.healthy_index
            )
        }
    return VariableCurve(field.title, values, field.levels, curves)


def collect_stored_labels(model: Model) -> dict[str, tuple[str, ...]]:
    """Return every cell text of the training table that the model file stores, keyed by column name."""
    labels = {model.form.outcome: (*model.form.classes, *model.form.class_by_diagnosis)}
    for field in model.form.fields:
        labels[field.name] = tuple(text for text in (*field.levels, *field.missing_words) if text != OTHER_LEVEL)
    for group in model.subgroups:
        labels[group.column] = tuple(dict.fromkeys((*labels.get(group.column, ()), group.level)))
    return {name: texts for name, texts in labels.items() if texts}


def describe_dropped_fields(model: Model) -> str:
    """Name the categorical fields that training dropped, or return an empty string if there are none."""
    names = [field.name for field in model.form.fields if field.is_dropped]
    return ResultMessage.CATEGORY_FIELDS_DROPPED.render(field_names=names) if names else ""
