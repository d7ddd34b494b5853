"""Aggregate descriptions of the training cases, by field and by cluster."""

import math

import msgspec
import numpy as np
from msgspec import Struct

from needlepoint.array_types import FloatArray, IntArray
from needlepoint.datasets.dataset import Dataset
from needlepoint.messages.formatting import round_to_significant_digits
from needlepoint.validation.aggregates import MIN_REPORTED_GROUP_PATIENTS, count_patients_per_group

PROFILE_QUANTILES = np.r_[0.001, 0.025, np.linspace(0.05, 0.95, 19), 0.975, 0.999]
BOX_PLOT_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
MAX_GRADE_COUNT = 11
MIN_CASES_FOR_QUANTILES = 15  # The quantiles of fewer values would disclose those values.


class FieldProfile(Struct, frozen=True):
    """The training distribution of one field: quantiles for a number, or level proportions for a category."""

    index: int = msgspec.field(name="index")
    case_count: int = msgspec.field(name="cases")  # The number of cases with a value.
    # BOX_PLOT_QUANTILES or level proportions; empty for a very small class.
    by_class: tuple[tuple[float, ...], ...] = msgspec.field(name="by_class")
    level_proportions: tuple[float, ...] = msgspec.field(name="shares", default=())
    quantiles: tuple[float, ...] = msgspec.field(name="quantiles", default=())  # At PROFILE_QUANTILES.
    is_graded: bool = msgspec.field(name="graded", default=False)  # The values are a few integers, such as 1 to 10.
    scale: float = msgspec.field(name="scale", default=1.0)
    # `centre` and `spread` are the mean and standard deviation after `transform_winsorised`.
    centre: float = msgspec.field(name="centre", default=0.0)
    spread: float = msgspec.field(name="spread", default=0.0)

    @property
    def central_range(self) -> tuple[float, float]:
        """The 2.5th and 97.5th percentiles of a numeric field."""
        return self.quantiles[1], self.quantiles[-2]

    def get_typical_value(self, label: int | None = None) -> float:
        """Return the median or the most frequent level index, within class `label` if that class is large enough."""
        class_summary = () if label is None else self.by_class[label]
        if self.level_proportions:
            return float(np.argmax(class_summary or self.level_proportions))
        quantiles = class_summary or self.quantiles
        return quantiles[len(quantiles) // 2]

    def transform_winsorised(self, values: FloatArray) -> FloatArray:
        """Clip `values` to the training range, and return arcsinh(value / scale)."""
        return np.arcsinh(np.clip(values, self.quantiles[0], self.quantiles[-1]) / self.scale)


class ClusterTrait(Struct, frozen=True):
    """A field in which a cluster differs from the training cases overall."""

    field: int = msgspec.field(name="field")
    value: float = msgspec.field(name="value")  # The cluster's median, or its most frequent level index.
    is_higher: bool = msgspec.field(name="higher")


class ClusterProfile(Struct, frozen=True):
    """A summary of the training cases whose highest membership is in one fuzzy cluster."""

    number: int = msgspec.field(name="number")
    class_counts: tuple[int, ...] = msgspec.field(name="class_counts")
    traits: tuple[ClusterTrait, ...] = msgspec.field(name="traits")


def compute_arcsinh_scale(present_values: FloatArray, quantile: float = 0.02) -> float:
    """Return the `quantile` of the nonzero magnitudes of `present_values`, to two significant digits.

    `arcsinh(x / scale)` is approximately logarithmic above this scale, and linear below it.
    """
    magnitudes = np.sort(np.abs(present_values[present_values != 0]))
    return (
        round_to_significant_digits(float(compute_sorted_quantiles(magnitudes, quantile)), 2)
        if len(magnitudes)
        else 1.0
    )


def compute_sorted_quantiles(
    sorted_values: FloatArray, quantile_levels: FloatArray | tuple[float, ...] | float
) -> FloatArray:
    """Return the quantiles of `sorted_values`. `np.quantile` is equivalent, but too slow to call in every fold."""
    return np.interp(np.multiply(quantile_levels, len(sorted_values) - 1), np.arange(len(sorted_values)), sorted_values)


def compute_robust_range(sorted_values: FloatArray) -> tuple[float, float]:
    """Return the range of `sorted_values` without the extreme 0.1% at each end.

    The limits are rounded outwards, so that they do not disclose a patient's value.
    """
    outlier_count = math.floor(PROFILE_QUANTILES[0] * (len(sorted_values) - 1))
    low = float(sorted_values[outlier_count])
    high = float(sorted_values[-1 - outlier_count])

    def round_outwards(value: float, direction: int) -> float:
        magnitude = min(abs(value), high - low)
        step = 10.0 ** (math.floor(math.log10(magnitude)) - 1) if magnitude > 1e-300 else 0.0
        if not step:
            return value
        rounded = direction * math.ceil(direction * value / step - 1e-9) * step
        return round_to_significant_digits(rounded, 12) + 0.0  # Adding 0.0 converts -0.0 to 0.0.

    return round_outwards(low, -1), round_outwards(high, 1)


def _compute_level_proportions(present_values: FloatArray, level_count: int) -> tuple[float, ...]:
    return tuple(
        (np.bincount(present_values.astype(int), minlength=level_count) / max(1, len(present_values))).round(4).tolist()
    )


def _compute_smoothed_quantiles(
    present_values: FloatArray, quantile_levels: FloatArray | tuple[float, ...]
) -> tuple[float, ...]:
    """Return quantiles of the three-point moving average of the sorted values, to four significant digits.

    The averaging prevents a quantile from being one patient's value. Grades are not averaged.
    """
    sorted_values = np.sort(present_values)
    if len(sorted_values) >= MIN_CASES_FOR_QUANTILES and np.count_nonzero(np.diff(sorted_values)) >= MAX_GRADE_COUNT:
        sorted_values = (sorted_values[:-2] + sorted_values[1:-1] + sorted_values[2:]) / 3
    return tuple(
        round_to_significant_digits(value, 4)
        for value in compute_sorted_quantiles(sorted_values, quantile_levels).tolist()
    )


def _summarize_class(class_values: FloatArray, level_count: int) -> tuple[float, ...]:
    """Return one class's level proportions, or its quantiles if `level_count` is 0; nothing if it is too small."""
    if len(class_values) < MIN_CASES_FOR_QUANTILES:
        return ()
    if level_count:
        return _compute_level_proportions(class_values, level_count)
    return _compute_smoothed_quantiles(class_values, BOX_PLOT_QUANTILES)


def build_field_profile(dataset: Dataset, field_index: int) -> FieldProfile:
    """Summarise the distribution of the field `field_index` in `dataset`, overall and by class."""
    is_present = ~np.isnan(dataset.values[:, field_index])
    present_values = dataset.values[is_present, field_index]
    labels = dataset.labels[is_present]
    level_count = len(dataset.form.fields[field_index].levels)
    values_by_class = [present_values[labels == label] for label in range(len(dataset.form.classes))]
    by_class = tuple(_summarize_class(class_values, level_count) for class_values in values_by_class)
    if level_count:
        return FieldProfile(
            field_index,
            len(present_values),
            by_class,
            level_proportions=_compute_level_proportions(present_values, level_count),
        )
    (low, high), scale = compute_robust_range(np.sort(present_values)), compute_arcsinh_scale(present_values)
    winsorised = np.arcsinh(np.clip(present_values, low, high) / scale)
    return FieldProfile(
        field_index,
        len(present_values),
        by_class,
        quantiles=(
            low,
            *_compute_smoothed_quantiles(
                present_values if len(present_values) >= MIN_CASES_FOR_QUANTILES else np.array([low, high]),
                PROFILE_QUANTILES[1:-1],
            ),
            high,
        ),
        is_graded=bool(high - low < MAX_GRADE_COUNT and np.all(present_values == present_values.round())),
        scale=scale,
        centre=float(winsorised.mean()),
        spread=float(winsorised.std()),
    )


def _compute_trait(profile: FieldProfile, present_values: FloatArray) -> tuple[float, ClusterTrait]:
    """Return the distance of a cluster's values from all cases, in standard deviations, and the trait."""
    if profile.level_proportions:
        proportions = np.array(_compute_level_proportions(present_values, len(profile.level_proportions)))
        level = int(proportions.argmax())
        return 2 * (proportions[level] - profile.level_proportions[level]), ClusterTrait(profile.index, level, True)
    standardised_difference = (float(profile.transform_winsorised(present_values).mean()) - profile.centre) / (
        profile.spread or 1
    )
    return abs(standardised_difference), ClusterTrait(
        profile.index, round_to_significant_digits(float(np.median(present_values)), 3), standardised_difference > 0
    )


def build_cluster_profiles(
    dataset: Dataset, profiles: tuple[FieldProfile, ...], cluster_labels: IntArray
) -> tuple[ClusterProfile, ...]:
    """Summarise each cluster that has enough patients by its four most distinctive fields.

    `cluster_labels` (n_cases,) gives the cluster in which each case has its highest membership.
    """
    clusters = []
    for cluster_index in np.flatnonzero(
        count_patients_per_group(cluster_labels, dataset.patient_groups) >= MIN_REPORTED_GROUP_PATIENTS
    ).tolist():
        is_in_cluster = cluster_labels == cluster_index
        traits = []
        for profile in profiles:
            column = dataset.values[is_in_cluster, profile.index]
            present_values = column[~np.isnan(column)]
            if len(present_values) >= MIN_REPORTED_GROUP_PATIENTS:
                traits.append(_compute_trait(profile, present_values))
        traits.sort(key=lambda distance_and_trait: -distance_and_trait[0])
        class_counts = np.bincount(dataset.labels[is_in_cluster], minlength=len(dataset.form.classes))
        clusters.append(
            ClusterProfile(cluster_index, tuple(class_counts.tolist()), tuple(trait for _, trait in traits[:4]))
        )
    return tuple(clusters)
