"""95% confidence intervals, clustered by patient where a patient has several rows."""

import math
from dataclasses import dataclass

import msgspec
import numpy as np
from msgspec import Struct

from needlepoint.array_types import BoolArray, FloatArray, IntArray

Z_95 = 1.959963984540054


class Estimate(Struct, frozen=True, omit_defaults=True):
    """A point estimate and its 95% confidence interval. A proportion also has its counts, `hits` out of `total`."""

    value: float = msgspec.field(name="value")
    low: float = msgspec.field(name="low")
    high: float = msgspec.field(name="high")
    hits: int | None = msgspec.field(name="hits", default=None)
    total: int | None = msgspec.field(name="total", default=None)

    def contains_value(self, value: float) -> bool:
        """Return True if `value` lies within the interval, including its limits."""
        return self.low <= value <= self.high


def compute_wilson_interval(proportion: float, sample_size: float) -> tuple[float, float]:
    """Return the (low, high) score interval of Wilson (1927), which has nonzero width at proportions of 0 and 1."""
    shrinkage = Z_95 * Z_95 / sample_size
    centre = (proportion + shrinkage / 2) / (1 + shrinkage)
    half_width = Z_95 * math.sqrt((proportion * (1 - proportion) + shrinkage / 4) / sample_size) / (1 + shrinkage)
    return max(0.0, min(proportion, centre - half_width)), min(1.0, max(proportion, centre + half_width))


def estimate_proportion_from_counts(hits: int, total: int, effective_size: float | None = None) -> Estimate | None:
    """Estimate `hits` / `total` with a Wilson interval, or return None if `total` is 0.

    `effective_size` is the equivalent number of independent cases, and defaults to `total`.
    """
    if not total:
        return None
    return Estimate(
        hits / total, *compute_wilson_interval(hits / total, effective_size or total), hits=hits, total=total
    )


def estimate_proportion(
    is_hit: BoolArray, is_included: BoolArray, patient_indices: IntArray | None = None
) -> Estimate | None:
    """Estimate the proportion of `is_hit` among the cases in `is_included`, or return None if there are none.

    Both masks have shape (n_cases,). With repeated patients, the sample size is divided by the design effect (Kish
    1965), which is at least 1. At a proportion of 0 or 1, the sample size is the patient count.
    """
    is_hit = is_hit[is_included]
    hits = int(is_hit.sum())
    total = len(is_hit)
    if patient_indices is None or not total:
        return estimate_proportion_from_counts(hits, total)
    hit_fraction = hits / total
    if hits in (0, total):
        return estimate_proportion_from_counts(hits, total, len(np.unique(patient_indices[is_included])))
    design_effect = np.sum(np.bincount(patient_indices[is_included], is_hit - hit_fraction) ** 2) / (
        total * hit_fraction * (1 - hit_fraction)
    )
    return estimate_proportion_from_counts(hits, total, total / max(1.0, float(design_effect)))


@dataclass(frozen=True)
class Statistic:
    """A value and each case's `influence` on it, shape (n_cases,), scaled so that the squares sum to its variance."""

    value: float
    influence: FloatArray

    def __sub__(self, other: "Statistic") -> "Statistic":
        return Statistic(self.value - other.value, self.influence - other.influence)

    def to_estimate(
        self, patient_indices: IntArray | None, lower_bound: float = -math.inf, upper_bound: float = math.inf
    ) -> Estimate:
        """Return the value with a normal interval clipped to the bounds. Influence is first summed per patient."""
        influence = self.influence if patient_indices is None else np.bincount(patient_indices, self.influence)
        half_width = Z_95 * math.sqrt(float(influence @ influence))
        return Estimate(
            self.value, max(lower_bound, self.value - half_width), min(upper_bound, self.value + half_width)
        )


def _compute_mean_influence(case_values: FloatArray) -> FloatArray:
    return (case_values - case_values.mean()) / math.sqrt(len(case_values) * max(1, len(case_values) - 1))


def compute_mean_statistic(case_values: FloatArray) -> Statistic:
    """Return the mean of `case_values` (n_cases,) with each case's influence."""
    return Statistic(float(case_values.mean()), _compute_mean_influence(case_values))


def compute_auc_statistic(scores: FloatArray, is_positive: BoolArray) -> Statistic:
    """Return the AUC of `scores` for `is_positive`, both of shape (n_cases,).

    The influence comes from the placement values of DeLong, DeLong and Clarke-Pearson (1988).
    """
    distinct_scores, ranks = np.unique(scores, return_inverse=True)

    def compute_fraction_below(group_mask: BoolArray) -> FloatArray:
        """Return the fraction of `group_mask` below each distinct score, counting ties as half."""
        counts = np.bincount(ranks[group_mask], minlength=len(distinct_scores))
        return (np.cumsum(counts) - counts / 2) / group_mask.sum()

    placements = compute_fraction_below(~is_positive)[ranks[is_positive]]
    influence = np.empty(len(scores))
    influence[is_positive] = _compute_mean_influence(placements)
    influence[~is_positive] = -_compute_mean_influence(compute_fraction_below(is_positive)[ranks[~is_positive]])
    return Statistic(float(placements.mean()), influence)
