"""Describes the results of feature reduction (the search for a shorter form) in sentences and tables."""

from needlepoint.messages.formatting import capitalize_first_letter, format_count, format_list
from needlepoint.messages.results import CautionMessage, ResultMessage
from needlepoint.methods.settings import BASELINE
from needlepoint.models.model import Model
from needlepoint.presentation.models.report_tables import ReportTable
from needlepoint.presentation.models.terminology import (
    format_difference_estimate,
    format_percent,
    format_score_estimate,
    get_outcome_terminology,
)
from needlepoint.validation.bands import Band, Banding
from needlepoint.validation.field_curve import FieldCurve, FieldCurvePoint

SHORT_FORM_CAUTION = CautionMessage.SHORT_FORM_WEAKENS_CHECKS.render()


def describe_reference_model(model: Model, curve: FieldCurve) -> str:
    """Return the name of the full model that the field subsets of `curve` are compared with."""
    is_baseline = curve.reference_method == BASELINE != model.method
    return f"{'logistic regression' if is_baseline else 'the model'} on {format_count(curve.full_field_count, 'field')}"


def describe_suggested_subset(model: Model, curve: FieldCurve) -> str:
    """Return a sentence that gives the suggested number of fields, or the reason why none is suggested."""
    if curve.full_auc.low <= 0.5:
        return ResultMessage.SHORT_FORM_FULL_MODEL_AT_CHANCE_LEVEL.render()
    subset = curve.suggested_point
    if subset is None:
        return ResultMessage.SHORT_FORM_NOT_FOUND.render(reference_name=describe_reference_model(model, curve))
    return ResultMessage.SHORT_FORM_SUGGESTED.render(
        field_count=len(subset.field_indices),
        auc=subset.auc.value,
        reference_auc=curve.full_auc.value,
        reference_name=describe_reference_model(model, curve),
    )


def describe_field_subset(model: Model, subset: FieldCurvePoint) -> str:
    """List the fields of `subset`, and how many of them fewer than half of the folds selected."""
    names = format_list([model.form.fields[index].title for index in subset.field_indices], max_items=20)
    stable_field_count = sum(selection_frequency >= 0.5 for selection_frequency in subset.selection_frequencies)
    if stable_field_count == len(subset.field_indices):
        return f"{names}."
    unstable_field_count = len(subset.field_indices) - stable_field_count
    return f"{names}. Most folds chose otherwise for {unstable_field_count} of these, so others would do as well."


def build_field_subsets_table(model: Model, curve: FieldCurve) -> ReportTable:
    """Return a table with one row for each subset size in `curve`."""
    rows = []
    previous_indices = tuple[int, ...]()

    def format_field_difference(field_indices: tuple[int, ...], excluded_indices: tuple[int, ...]) -> str:
        return format_list(
            [model.form.fields[index].title for index in field_indices if index not in excluded_indices], max_items=8
        )

    for subset in curve.points:
        removed_fields = format_field_difference(previous_indices, subset.field_indices)
        verdict = "Within noise" if subset.is_within_noise else "Worse"
        change = format_field_difference(subset.field_indices, previous_indices) + (
            f"; drops {removed_fields}" if removed_fields else ""
        )
        rows.append(
            (
                str(len(subset.field_indices)),
                change,
                format_score_estimate(subset.auc),
                format_difference_estimate(subset.auc_difference),
                verdict,
            )
        )
        previous_indices = subset.field_indices
    reference_description = describe_reference_model(model, curve)
    note = (
        f"Logistic regression on held-out cases, against {reference_description}. Each fold chose its own fields; "
        "those named are the choice on all the cases."
    )
    return ReportTable("Each length", note, ("Fields", "Adds", "AUC", "Difference from the full form", "Verdict"), rows)


def build_reduction_cost_table(original_model: Model, model: Model, banding: Banding) -> ReportTable:
    """Compare the missed and decided cases of the reduced `model` at `banding` with those of `original_model`."""

    def build_row(name: str, row_model: Model, row_banding: Banding | None) -> tuple[str, ...]:
        assert row_banding is not None
        disease_counts = row_banding.band_counts.disease
        healthy_counts = row_banding.band_counts.healthy
        case_count = sum(disease_counts) + sum(healthy_counts)
        decided_count = (
            disease_counts[Band.LOW] + disease_counts[Band.HIGH] + healthy_counts[Band.LOW] + healthy_counts[Band.HIGH]
        )
        return (
            f"{name}: {format_count(len(row_model.used_field_indices), 'field')}",
            f"{disease_counts[Band.LOW]:,} of {sum(disease_counts):,}",
            f"{decided_count:,} of {case_count:,} ({format_percent(decided_count / case_count)})",
            format_score_estimate(row_model.metrics[row_model.method].auc),
        )

    header = (
        "Form",
        f"{capitalize_first_letter(get_outcome_terminology(model).disease_cases)} called low",
        "Cases decided: low or high",
        "AUC",
    )
    rows = [build_row("Before", original_model, original_model.banding), build_row("Now", model, banding)]
    return ReportTable(
        "What the shorter form costs", f"On held-out cases as they were recorded. {SHORT_FORM_CAUTION}", header, rows
    )
