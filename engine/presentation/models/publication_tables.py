"""Builds the tables that describe a dataset in a publication: Table 1 and odds ratios."""

from collections.abc import Iterator

import numpy as np

from needlepoint.array_types import FloatArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.datasets.dataset import Dataset
from needlepoint.forms.form import Field
from needlepoint.messages.formatting import capitalize_first_letter, format_count, format_number
from needlepoint.messages.results import ResultMessage
from needlepoint.models.model import Model
from needlepoint.presentation.models.report_tables import ReportTable
from needlepoint.presentation.models.terminology import (
    format_class_names,
    format_percent,
    format_ratio_estimate,
    get_outcome_terminology,
)
from needlepoint.validation.odds_ratios import OddsRatioFit, OddsRatios, RegressionTerm, compute_odds_ratios

MIN_EVENTS_PER_TERM = 10
MAX_TABLE_FIELDS = 60  # For a wider form, tables list only the fields most related to the outcome.


def select_table_fields(model: Model, field_indices: list[int]) -> list[int]:
    """Return `field_indices`, or the top-ranked fields in form order if there are over `MAX_TABLE_FIELDS`."""
    ranked_indices = [
        index
        for index in dict.fromkeys(model.fitted_methods.encoding.fields.tolist())
        if index in model.used_field_indices
    ]
    return field_indices if len(field_indices) <= MAX_TABLE_FIELDS else sorted(ranked_indices[:MAX_TABLE_FIELDS])


def _describe_omitted_fields(model: Model) -> str:
    """Return a note naming the categorical fields that training dropped, or an empty string.

    Their labels could be people's names, so no table shows them.
    """
    titles = [field.title for field in model.form.fields if field.is_dropped]
    return ResultMessage.DROPPED_FIELDS_NOT_TABULATED.render(field_titles=titles) if titles else ""


def _format_count_with_percent(count: int, total: int) -> str:
    return f"{count:,} ({format_percent(count / total)})" if total else "–"


def _format_quartiles(values: FloatArray) -> str:
    """Format `values`, which must contain no NaN, as the median and the interquartile range."""
    if not len(values):
        return "–"
    quartiles = np.quantile(values, (0.25, 0.5, 0.75))
    digits = max(3, len(f"{np.abs(quartiles).max():.0f}"))
    lower_quartile, median, upper_quartile = (format_number(value, digits) for value in quartiles.tolist())
    return f"{median} ({lower_quartile}{' to ' if lower_quartile.startswith('-') else '–'}{upper_quartile})".replace(
        "-", "−"
    )


def _iter_field_rows(field: Field, groups: list[FloatArray]) -> Iterator[tuple[str, ...]]:
    """Yield the Table 1 rows of `field`. `groups[0]` has the values of all cases, and the rest those of each class."""
    observed_groups = [group[~np.isnan(group)] for group in groups]
    missing_counts = (
        f"{len(group) - len(observed_values):,}" for group, observed_values in zip(groups, observed_groups, strict=True)
    )
    levels = (
        {1: "yes"} if field.is_binary and np.isin(observed_groups[0], (0, 1)).all() else dict(enumerate(field.levels))
    )
    for code, level in levels.items():
        yield (
            f"{field.title}: {level}",
            *(
                _format_count_with_percent(int(np.sum(observed_values == code)), len(observed_values))
                for observed_values in observed_groups
            ),
        )
    if not levels:
        yield field.title, *map(_format_quartiles, observed_groups)
    if len(observed_groups[0]) < len(groups[0]):
        yield f"{field.title}: missing", *missing_counts


def build_table_one(model: Model, dataset: Dataset) -> ReportTable:
    """Return descriptive statistics of `dataset` by outcome class, before imputation."""
    group_masks = [
        np.ones(len(dataset.labels), bool),
        *(dataset.labels == label for label in range(len(model.form.classes))),
    ]
    rows = [("Cases", *(f"{int(mask.sum()):,}" for mask in group_masks))]
    if dataset.patient_groups is not None:
        rows.append(("Patients", *(f"{len(np.unique(dataset.patient_groups[mask])):,}" for mask in group_masks)))
    field_indices = [index for index, field in enumerate(model.form.fields) if not field.is_dropped]
    selected_indices = select_table_fields(model, field_indices)
    has_missing_value = np.isnan(dataset.values[:, selected_indices]).sum(axis=1) > 0
    rows.append(("Cases with a missing value", *(f"{int(has_missing_value[mask].sum()):,}" for mask in group_masks)))
    for index in selected_indices:
        rows += _iter_field_rows(model.form.fields[index], [dataset.values[mask, index] for mask in group_masks])
    note = "Median (lower to upper quartile), or count (share of the cases that have a value)."
    if len(selected_indices) < len(field_indices):
        selection_text = f"{len(selected_indices)} of {len(field_indices):,}"
        note += f" These are the {selection_text} fields that differ most between the classes."
    note = f"{note} {_describe_omitted_fields(model)}".strip()
    return ReportTable(
        "Table 1: the cases", note, ("Field", "All", *map(capitalize_first_letter, format_class_names(model))), rows
    )


def compute_model_odds_ratios(
    model: Model, dataset: Dataset, job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> OddsRatios:
    """Compute odds ratios for the fields that `model` uses. The result is empty without a healthy class."""
    return compute_odds_ratios(
        dataset,
        [] if model.form.healthy_index is None else select_table_fields(model, model.used_field_indices),
        job_context,
    )


def describe_contrast(model: Model, term: RegressionTerm) -> str:
    """Describe the comparison that the odds ratio of `term` represents."""
    field = model.form.fields[term.field_index]
    if term.level is None or term.reference_level is None:
        return "yes against no" if field.is_binary else f"per {format_number(term.step)}"
    return f"{field.levels[term.level]} against {field.levels[term.reference_level]}"


def build_odds_ratio_table(model: Model, odds: OddsRatios) -> ReportTable:
    """Return a table of unadjusted and adjusted odds ratios, with notes on their limitations."""

    def format_cell(fit: OddsRatioFit | None, term: RegressionTerm) -> str:
        ratio = fit.ratios.get(term) if fit else None
        return format_ratio_estimate(ratio) + (" †" if fit and term in fit.firth_terms else "")

    rows = [
        (
            model.form.fields[term.field_index].title,
            describe_contrast(model, term),
            f"{odds.unadjusted[term.field_index].case_count:,}",
            format_cell(odds.unadjusted[term.field_index], term),
            format_cell(odds.adjusted, term),
        )
        for term in odds.terms
    ]
    odds_heading = get_outcome_terminology(model).risk_heading.replace("Risk", "Odds")
    notes = [f"{odds_heading} by plain logistic regression, with 95% intervals."]
    if odds.adjusted:
        notes.append(
            f"Adjusted is for all these fields, in the {format_count(odds.adjusted.case_count, 'case')} that have them."
        )
        if odds.adjusted.minority_count < MIN_EVENTS_PER_TERM * len(odds.adjusted.ratios):
            notes.append("That is few cases for so many terms, so the adjusted ratios are unstable.")
    else:
        notes.append("There are too many fields, or too few complete cases, to adjust for all of them.")
    has_undefined_ratio = any(
        term not in fit.ratios
        for term in odds.terms
        for fit in (odds.unadjusted[term.field_index], odds.adjusted)
        if fit
    )
    if has_undefined_ratio:
        notes.append(ResultMessage.ODDS_RATIO_UNDEFINED_NOTE.render())
    if odds.is_clustered_by_patient:
        notes.append("Intervals allow for patients with several rows, except where marked †.")
    if any(fit and fit.firth_terms for fit in (odds.adjusted, *odds.unadjusted.values())):
        notes.append(ResultMessage.ODDS_RATIO_FIRTH_NOTE.render())
    if model.provenance.settings.max_fields:
        notes.append("The fields were chosen on these cases, which exaggerates their ratios.")
    note = " ".join((*notes, _describe_omitted_fields(model))).strip()
    return ReportTable("Odds ratios", note, ("Field", "Comparison", "Cases", "Unadjusted", "Adjusted"), rows)


def build_publication_tables(
    model: Model, dataset: Dataset, job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> tuple[ReportTable, ReportTable]:
    """Return Table 1 and the odds ratio table of `dataset`."""
    return build_table_one(model, dataset), build_odds_ratio_table(
        model, compute_model_odds_ratios(model, dataset, job_context)
    )
