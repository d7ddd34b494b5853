"""Live charts of a training run, built from its progress events."""

from dataclasses import replace

import numpy as np

from needlepoint.array_types import FloatArray
from needlepoint.datasets.dataset import Dataset
from needlepoint.gui.plots.chart import Chart, Series, SeriesStyle
from needlepoint.gui.plots.performance_charts import ROC_CHART, build_roc_series
from needlepoint.methods.training_events import (
    AoaSearchUpdate,
    ClusteringUpdate,
    FoldFinished,
    MarsUpdate,
    NetworkCurvesUpdate,
)
from needlepoint.validation.curves import compute_pooled_roc_curve

CLUSTERS_CHART = Chart("Fuzzy clusters", "Similar cases, flattened to two axes.", "Component 1", "Component 2")
AGENTS_CHART = Chart("AOA search", "Agents try settings for the SVM.", "log₂ C", "log₂ gamma")
CONVERGENCE_CHART = Chart("AOA convergence", "The best setting so far.", "Iteration", "Inner log loss")
MARS_FIT_CHART = Chart("MARS fit", "Terms are added, then pruned.", "Terms", "R²")
IMPORTANCE_CHART = Chart("MARS importance", "The variables that matter most.", "Importance", x_range=(0, 100))
LOSS_CHART = Chart("Network loss", "Dashed: training. Solid: validation.", "Epoch", "Log loss")
ACCURACY_CHART = Chart("Network accuracy", "Dashed: training. Solid: validation.", "Epoch", "Accuracy", percent="y")
RUNNING_ROC_CHART = replace(ROC_CHART, title="ROC on unseen cases", note="Grows as the folds finish.")
EMPTY_CHARTS = (
    RUNNING_ROC_CHART,
    CLUSTERS_CHART,
    AGENTS_CHART,
    CONVERGENCE_CHART,
    MARS_FIT_CHART,
    IMPORTANCE_CHART,
    LOSS_CHART,
    ACCURACY_CHART,
)
MAX_IMPORTANCE_BARS = 8


def _build_scatter_series(
    name: str, points: FloatArray, style: SeriesStyle, colour: str | int, in_legend: bool = True
) -> Series:
    """Return a series from `points` with shape (point_count, 2)."""
    return Series(name, points[:, 0], points[:, 1], style, colour, in_legend=in_legend)


def _build_cluster_charts(event: ClusteringUpdate) -> list[Chart]:
    assignments = event.memberships.argmax(axis=1)
    cluster_series = [
        _build_scatter_series(
            f"Cluster {cluster_index + 1}",
            event.points[assignments == cluster_index],
            "dots",
            cluster_index,
            len(event.centres) < 4,
        )
        for cluster_index in range(len(event.centres))
    ]
    return [
        replace(
            CLUSTERS_CHART, series=[*cluster_series, _build_scatter_series("Centres", event.centres, "mark", "text")]
        )
    ]


def _build_search_charts(event: AoaSearchUpdate) -> list[Chart]:
    agents = [
        _build_scatter_series("Earlier", event.visited_positions, "dots", "faint"),
        _build_scatter_series("Agents", event.agent_positions, "points", 0),
        _build_scatter_series("Best", event.best_position[None], "mark", 1),
    ]
    (left, right), (bottom, top) = event.search_bounds.tolist()
    curve = Series("Best", np.arange(len(event.best_losses)), event.best_losses)
    return [
        replace(AGENTS_CHART, series=agents, x_range=(left, right), y_range=(bottom, top)),
        replace(CONVERGENCE_CHART, series=[curve]),
    ]


def _build_mars_charts(event: MarsUpdate, dataset: Dataset) -> list[Chart]:
    fit_series = [Series("Fit", event.term_counts, event.r_squared, colour=2)]
    if event.pruned_term_count is None or event.importance is None or not len(event.term_counts):
        return [replace(MARS_FIT_CHART, series=fit_series)]
    fit_series.append(
        Series(
            f"{event.pruned_term_count} kept",
            [event.pruned_term_count] * 2,
            [event.r_squared.min(), event.r_squared.max()],
            "guide",
            "muted",
        )
    )
    top_indices = [
        index for index in np.argsort(event.importance)[-MAX_IMPORTANCE_BARS:] if event.importance[index] > 0
    ]
    bars = (
        [Series("Importance", event.importance[top_indices], range(len(top_indices)), "rows", 2, 0.7)]
        if top_indices
        else []
    )
    names = [dataset.form.fields[index].title for index in top_indices]
    return [replace(MARS_FIT_CHART, series=fit_series), replace(IMPORTANCE_CHART, series=bars, y_ticks=names)]


def _build_network_charts(latest_events: dict[type, NetworkCurvesUpdate]) -> list[Chart]:
    """Return the loss and accuracy charts, from the latest event of each type of network."""

    def build_series(metric: str) -> list[Series]:
        series = []
        for event_type, event in latest_events.items():
            name, colour = ("Plain network", 3) if event_type is NetworkCurvesUpdate else ("MARS hybrid", 1)
            training, validation = (getattr(event, f"{subset}_{metric}") for subset in ("training", "validation"))
            series.append(Series(f"{name}, training", event.epochs, training, "dashed", colour, in_legend=False))
            series.append(Series(name, event.epochs, validation, "line", colour))
        return series

    return [replace(LOSS_CHART, series=build_series("loss")), replace(ACCURACY_CHART, series=build_series("accuracy"))]


def _build_roc_charts(event: FoldFinished) -> list[Chart]:
    sensitivity = compute_pooled_roc_curve(event.probabilities, event.labels)
    if sensitivity is None:
        return []
    note = f"{event.finished_fold_count} of {event.total_fold_count} folds, {len(event.labels):,} cases."
    return [replace(RUNNING_ROC_CHART, note=note, series=build_roc_series([("Consensus", sensitivity, 0)]))]


class TrainingChartBuilder:
    """Converts the events of one training run to charts, which are identified by their titles."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._latest_network_events: dict[type, NetworkCurvesUpdate] = {}

    def handle_event(self, event: object) -> list[Chart]:
        """Return the updated charts for `event`, or an empty list if it affects none."""
        match event:
            case ClusteringUpdate():
                return _build_cluster_charts(event)
            case AoaSearchUpdate():
                return _build_search_charts(event)
            case MarsUpdate():
                return _build_mars_charts(event, self._dataset)
            case NetworkCurvesUpdate():
                self._latest_network_events[type(event)] = event
                return _build_network_charts(self._latest_network_events)
            case FoldFinished():
                return _build_roc_charts(event)
        return []
