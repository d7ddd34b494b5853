"""Renderer-independent chart descriptions, shared by the screen, reports and spreadsheet export."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

SeriesValues = Sequence[float] | np.ndarray
SeriesStyle = Literal["line", "dashed", "guide", "dots", "points", "mark", "bars", "rows", "whiskers"]


@dataclass(frozen=True)
class Series:
    """One data series, whose `x` and `y` have shape (point_count,).

    The style "guide" is a thin reference line. "bars" are vertical bars at `x`, and "rows" are horizontal bars at `y`.
    "whiskers" connects consecutive pairs of points.
    """

    name: str
    x: SeriesValues
    y: SeriesValues
    style: SeriesStyle = "line"
    colour: str | int = 0  # The name of a theme colour, or an index into the series palette.
    width: float = 0.8  # Thickness of a bar, in data units.
    in_legend: bool = True


@dataclass(frozen=True)
class Chart:
    """The axes and series of a chart. `x_ticks` and `y_ticks`, if given, label the positions 0, 1, 2 and so on."""

    title: str
    note: str
    x_label: str = ""
    y_label: str = ""
    series: Sequence[Series] = ()
    x_range: tuple[float, float] | None = None
    y_range: tuple[float, float] | None = None
    x_ticks: Sequence[str] = ()
    y_ticks: Sequence[str] = ()
    percent: str = ""  # The axes that show fractions as percentages: "x", "y" or "xy".
    root_y: bool = False  # A square-root y scale, so that small counts are visible beside large ones.
    square: bool = False
    # Up to two (label, x) vertical lines, drawn only in exported figures.
    x_marks: Sequence[tuple[str, float]] = ()

    @property
    def legend_series(self) -> list[Series]:
        """The series to list in the legend; empty if there would be only one."""
        legend_entries = [series for series in self.series if series.in_legend and series.style != "whiskers"]
        return legend_entries if len(legend_entries) > 1 else []

    def to_table(self) -> tuple[list[str], list[Any]]:
        """Return `(header, columns)` with the series name, x and y of every point, excluding guide lines."""
        data_series = [series for series in self.series if series.style != "guide"]

        def collect_axis_values(axis: str, ticks: Sequence[str]) -> list[Any]:
            values = [float(value) for series in data_series for value in getattr(series, axis)]
            return [ticks[round(value)] for value in values] if ticks else values

        names = [series.name for series in data_series for _ in series.x]
        return ["Series", self.x_label or "x", self.y_label or "y"], [
            names,
            collect_axis_values("x", self.x_ticks),
            collect_axis_values("y", self.y_ticks),
        ]


def compute_tick_values(
    low: float, high: float, length_pixels: float, is_vertical: bool, is_sqrt_scale: bool
) -> list[float]:
    """Return round tick positions from `low` to `high`, for an axis that is `length_pixels` long.

    With `is_sqrt_scale`, the positions are the square roots of round numbers.
    """
    if is_sqrt_scale:
        ticks = [0.0]
        for value in (math.sqrt(mantissa * 10**power) for power in range(7) for mantissa in (1, 2, 5)):
            if ticks[-1] + high * 24 / max(length_pixels, 1) <= value <= high:
                ticks.append(value)
        return ticks
    short_axis_spacing = 24 if is_vertical else 36
    max_tick_count = max(2, length_pixels / short_axis_spacing) if length_pixels < 300 else length_pixels / 55
    min_step = max(high - low, 1e-12) / max_tick_count
    magnitude = 10 ** math.floor(math.log10(min_step))
    round_steps = [factor * magnitude for factor in (1, 2, 5, 10)]
    step = min(candidate for candidate in round_steps if candidate >= min_step * 0.999)
    return [step * multiple for multiple in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


def format_tick_label(value: float, is_percent: bool, is_sqrt_scale: bool) -> str:
    """Return the label of the tick at position `value`, without a scale prefix."""
    value = value**2 if is_sqrt_scale else round(value, 12) + 0.0
    return (f"{value * 100:.4g}%" if is_percent else f"{value:,.6g}").replace("-", "−")


def get_class_colour(class_index: int, class_count: int) -> str | int:
    """Return the theme colour "healthy" or "disease" for two classes, and otherwise a series palette index."""
    return ("healthy", "disease")[class_index] if class_count == 2 else class_index
