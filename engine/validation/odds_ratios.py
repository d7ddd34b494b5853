"""Odds ratios from unpenalised logistic regression, in the fields' raw units."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext, ProgressEvent
from needlepoint.datasets.dataset import Dataset
from needlepoint.table_io.labels import is_yes_no_pair, normalize_boolean_label
from needlepoint.validation.intervals import Estimate
from needlepoint.validation.logistic_regression import FirthRegression, fit_unpenalised_logistic

MAX_ADJUSTED_TERMS = 60
MIN_CASES_PER_TERM = 3
# An odds ratio is omitted as uninformative if its upper limit is this multiple of its lower limit.
MAX_INTERVAL_RATIO = 1e6


@dataclass(frozen=True)
class RegressionTerm:
    """A regressor: a numeric field per `step` units, or the indicator of `level` against `reference_level`.

    The reference level is "no" for a yes/no field, and otherwise the most frequent level.
    """

    field_index: int
    step: float = 1.0
    level: int | None = None
    reference_level: int | None = None

    def build_column(self, values: FloatArray) -> FloatArray:
        """Return the term's column (n_cases,) from `values` (n_cases, n_fields)."""
        field_values = values[:, self.field_index]
        return field_values / self.step if self.level is None else (field_values == self.level).astype(float)


@dataclass(frozen=True)
class OddsRatioFit:
    """The odds ratios of one regression.

    `ratios` omits a term that is constant, is linearly dependent on earlier terms, or has a nearly unbounded interval.
    """

    ratios: dict[RegressionTerm, Estimate]
    case_count: int
    minority_count: int  # The number of cases with the less frequent outcome.
    firth_terms: frozenset[RegressionTerm] = frozenset()  # Terms without a finite maximum likelihood estimate.


@dataclass(frozen=True)
class OddsRatios:
    """The unadjusted odds ratios of each field, and the adjusted ones from all fields together."""

    terms: tuple[RegressionTerm, ...]
    unadjusted: dict[int, OddsRatioFit]  # By field index.
    adjusted: OddsRatioFit | None  # None if there are too many terms for the complete cases.
    is_clustered_by_patient: bool


def _iter_field_terms(dataset: Dataset, field_index: int) -> Iterator[RegressionTerm]:
    """Yield one term per non-reference level of a category, or one term for a number; none if it is constant.

    A number with a very small or large spread gets a power of ten as its step, because its odds ratio per unit would be
    extreme or round to 1.00.
    """
    present_values = dataset.values[~np.isnan(dataset.values[:, field_index]), field_index]
    distinct_values, counts = np.unique(present_values, return_counts=True)
    if len(distinct_values) < 2:
        return
    if levels := dataset.form.fields[field_index].levels:
        most_frequent_level = int(distinct_values[counts.argmax()])
        reference_level = (
            list(map(normalize_boolean_label, levels)).index("no") if is_yes_no_pair(levels) else most_frequent_level
        )
        yield from (
            RegressionTerm(field_index, level=int(level), reference_level=reference_level)
            for level in distinct_values
            if level != reference_level
        )
    else:
        spread = float(np.ptp(distinct_values) if len(distinct_values) == 2 else present_values.std())
        yield RegressionTerm(field_index, 1.0 if 0.3 <= spread < 30 else 10.0 ** math.floor(math.log10(spread)))


def _find_independent_columns(centred: FloatArray) -> list[int]:
    """Return the indices of the columns of `centred` (n_cases, n_terms) that are independent of earlier ones."""
    independent_indices: list[int] = []
    basis = centred[:, :0]
    for column_index, column in enumerate(centred.T):
        residual = column - basis @ (basis.T @ column)
        if np.linalg.norm(residual) > 1e-5 * np.linalg.norm(column):
            independent_indices.append(column_index)
            basis = np.c_[basis, residual / np.linalg.norm(residual)]
    return independent_indices


def _compute_safe_exp(value: float) -> float:
    """Return exp(`value`), or infinity where that would overflow."""
    return math.exp(value) if value < 700 else math.inf


def _estimate_by_maximum_likelihood(
    design: FloatArray, outcomes: BoolArray, patient_indices: IntArray | None
) -> dict[int, Estimate]:
    """Return the maximum likelihood estimate of each coefficient that has one, by column index.

    The last column of `design` (n_cases, n_terms + 1) is the intercept. A level whose cases all have one outcome has no
    finite estimate, and the other estimates converge to those of a fit without its cases.
    """
    is_included = np.ones(len(outcomes), bool)
    estimable_indices = []
    for column_index, column in enumerate(design.T[:-1]):
        distinct_values = np.unique(column)
        level_masks = [column == value for value in distinct_values] if len(distinct_values) == 2 else []
        if separated_masks := [
            level_mask for level_mask in level_masks if outcomes[level_mask].all() or not outcomes[level_mask].any()
        ]:
            is_included &= ~np.any(separated_masks, axis=0)
        else:
            estimable_indices.append(column_index)
    if not estimable_indices or not is_included.any():
        return {}
    fit = fit_unpenalised_logistic(design[is_included][:, [*estimable_indices, -1]], outcomes[is_included])
    if not fit:
        return {}
    if patient_indices is None:
        return {
            column_index: fit.estimate_wald(weight_index) for weight_index, column_index in enumerate(estimable_indices)
        }
    return {
        column_index: fit.estimate_robust(weight_index, patient_indices[is_included])
        for weight_index, column_index in enumerate(estimable_indices)
    }


def _fit_odds_ratios(
    values: FloatArray,
    is_diseased: BoolArray,
    patient_indices: IntArray | None,
    terms: Sequence[RegressionTerm],
    job_context: JobContext,
) -> OddsRatioFit:
    """Fit `terms` on the complete cases of `values` (n_cases, n_fields), using Firth's method for separated terms."""
    is_complete = ~np.isnan(values[:, [term.field_index for term in terms]]).any(axis=1)
    outcomes = is_diseased[is_complete]
    case_count = int(is_complete.sum())
    if not 0 < outcomes.sum() < case_count or case_count < MIN_CASES_PER_TERM * len(terms):
        return OddsRatioFit({}, case_count, 0)
    columns = np.column_stack([term.build_column(values)[is_complete] for term in terms])
    centred = np.where(np.ptp(columns, axis=0) > 0, columns - columns.mean(axis=0), 0)
    independent_indices = _find_independent_columns(centred)
    standard_deviations = centred[:, independent_indices].std(axis=0)
    design = np.c_[centred[:, independent_indices] / standard_deviations, np.ones(case_count)]
    estimates = _estimate_by_maximum_likelihood(
        design, outcomes, None if patient_indices is None else patient_indices[is_complete]
    )
    if separated_indices := [
        column_index for column_index in range(len(independent_indices)) if column_index not in estimates
    ]:
        firth_regression = FirthRegression(design, outcomes, job_context)
        for column_index in separated_indices:
            estimates[column_index] = firth_regression.estimate_profile(column_index)
    ratios = {}
    for column_index, standard_deviation in enumerate(standard_deviations.tolist()):
        value, low, high = (
            standardised_value / standard_deviation
            for standardised_value in (
                estimates[column_index].value,
                estimates[column_index].low,
                estimates[column_index].high,
            )
        )
        if high - low < math.log(MAX_INTERVAL_RATIO):
            ratios[terms[independent_indices[column_index]]] = Estimate(
                _compute_safe_exp(value), _compute_safe_exp(low), _compute_safe_exp(high)
            )
    minority_count = int(min(outcomes.sum(), (~outcomes).sum()))
    return OddsRatioFit(
        ratios,
        case_count,
        minority_count,
        frozenset(terms[independent_indices[column_index]] for column_index in separated_indices).intersection(ratios),
    )


def compute_odds_ratios(
    dataset: Dataset, field_indices: Sequence[int], job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> OddsRatios:
    """Compute the unadjusted and adjusted odds ratios of disease for the fields in `field_indices`.

    Disease is any class except the healthy one. Each regression uses the cases that have all of its fields.
    """
    is_diseased = dataset.labels != dataset.form.healthy_index
    terms_by_field = {
        field_index: field_terms
        for field_index in field_indices
        if (field_terms := list(_iter_field_terms(dataset, field_index)))
    }
    terms = [term for field_terms in terms_by_field.values() for term in field_terms]
    unadjusted = {}
    for finished_count, (field_index, field_terms) in enumerate(terms_by_field.items()):
        job_context.emit_event(ProgressEvent(finished_count / len(terms_by_field) / 2, "Fitting"))
        unadjusted[field_index] = _fit_odds_ratios(
            dataset.values, is_diseased, dataset.patient_groups, field_terms, job_context
        )
    adjusted = (
        _fit_odds_ratios(dataset.values, is_diseased, dataset.patient_groups, terms, job_context)
        if 0 < len(terms) <= MAX_ADJUSTED_TERMS
        else None
    )
    adjusted = adjusted if adjusted and adjusted.ratios else None
    return OddsRatios(tuple(terms), unadjusted, adjusted, dataset.patient_groups is not None)
