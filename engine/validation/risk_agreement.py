"""Agreement between predicted risks and observed outcomes, overall and by range of risk."""

from itertools import pairwise

import msgspec
import numpy as np
from msgspec import Struct

from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.validation.curves import CalibrationCurve, compute_calibration_curve
from needlepoint.validation.intervals import Estimate, estimate_proportion

# Miscalibration is reported only if a whole 95% interval lies outside its range, so that neither noise nor a negligible
# deviation raises a warning.
ACCEPTABLE_RATIO_RANGE = (0.9, 1.1)
ACCEPTABLE_INTERCEPT_RANGE = (-0.2, 0.2)
ACCEPTABLE_SLOPE_RANGE = (0.8, 1.25)
RISK_EDGES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.99)
TARGET_GROUP_PATIENTS = 10
MIN_GROUP_PATIENTS = 5


def _is_interval_outside(estimate: Estimate | None, acceptable_range: tuple[float, float]) -> bool:
    """Return True if the whole interval of `estimate` lies outside `acceptable_range`; False if it is None."""
    return estimate is not None and (estimate.high < acceptable_range[0] or estimate.low > acceptable_range[1])


class RiskAgreement(Struct, frozen=True):
    """The `observed` number of disease cases, the `expected` number (the sum of the risks), and their `ratio`."""

    case_count: int = msgspec.field(name="cases")
    observed: int = msgspec.field(name="observed")
    expected: float = msgspec.field(name="expected")
    ratio: Estimate = msgspec.field(name="ratio")
    calibration: CalibrationCurve = msgspec.field(name="calibration")

    @property
    def is_ratio_miscalibrated(self) -> bool:
        """Whether the observed / expected ratio lies outside its acceptable range."""
        return _is_interval_outside(self.ratio, ACCEPTABLE_RATIO_RANGE)

    @property
    def is_mean_risk_miscalibrated(self) -> bool:
        """Whether the risks are too low or too high on average. False unless both outcomes occur."""
        is_miscalibrated = self.is_ratio_miscalibrated or _is_interval_outside(
            self.calibration.intercept, ACCEPTABLE_INTERCEPT_RANGE
        )
        return is_miscalibrated and 0 < self.observed < self.case_count

    @property
    def is_slope_miscalibrated(self) -> bool:
        """Whether the risks are too extreme or too moderate."""
        return _is_interval_outside(self.calibration.slope, ACCEPTABLE_SLOPE_RANGE)

    @property
    def is_only_underconfident(self) -> bool:
        """Whether the only miscalibration is risks that are too moderate, which errs towards indeterminate."""
        slope = self.calibration.slope
        return (
            self.is_slope_miscalibrated
            and slope is not None
            and slope.value > 1
            and not self.is_mean_risk_miscalibrated
        )


def compute_risk_agreement(risk: FloatArray, is_diseased: BoolArray, patient_indices: IntArray | None) -> RiskAgreement:
    """Compare `risk` with `is_diseased`, both of shape (n_cases,).

    The ratio's interval is that of the observed proportion, divided by the mean risk.
    """
    observed_proportion = estimate_proportion(is_diseased, np.ones_like(is_diseased), patient_indices)
    mean_risk = float(risk.mean())
    assert observed_proportion is not None
    ratio = Estimate(
        observed_proportion.value / mean_risk, observed_proportion.low / mean_risk, observed_proportion.high / mean_risk
    )
    return RiskAgreement(
        len(risk),
        int(is_diseased.sum()),
        float(risk.sum()),
        ratio,
        compute_calibration_curve(risk, is_diseased, patient_indices),
    )


class RiskGroup(Struct, frozen=True):
    """The observed proportion of disease among validation cases with `low` <= risk < `high`."""

    low: float = msgspec.field(name="low")
    high: float = msgspec.field(name="high")
    observed: Estimate = msgspec.field(name="observed")


def compute_risk_groups(
    risk: FloatArray, is_diseased: BoolArray, patient_indices: IntArray | None, cutoffs: tuple[float, float]
) -> tuple[RiskGroup, ...]:
    """Group the cases by `risk` (n_cases,) into ranges that do not cross `cutoffs`.

    Ranges are widened to `TARGET_GROUP_PATIENTS` where the band has that many. A range with fewer than
    `MIN_GROUP_PATIENTS` is omitted.
    """

    def build_range_mask(low: float, high: float) -> BoolArray:
        return (risk >= low) & (risk < high)

    def count_patients(low: float, high: float) -> int:
        is_in_range = build_range_mask(low, high)
        return int(is_in_range.sum()) if patient_indices is None else len(np.unique(patient_indices[is_in_range]))

    groups = []
    for band_start, band_end in pairwise((0.0, *cutoffs, 1.0)):
        edges = [band_start]
        for edge in RISK_EDGES:
            if min(count_patients(edges[-1], edge), count_patients(edge, band_end)) >= TARGET_GROUP_PATIENTS:
                edges.append(edge)
        for low, high in pairwise((*edges, band_end)):
            if count_patients(low, high) >= MIN_GROUP_PATIENTS and (
                observed_proportion := estimate_proportion(is_diseased, build_range_mask(low, high), patient_indices)
            ):
                groups.append(RiskGroup(low, high, observed_proportion))
    return tuple(groups)
