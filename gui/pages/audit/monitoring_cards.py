"""Cards that show a model's observed performance and input drift in this laboratory."""

from collections.abc import Iterator

from PySide6.QtWidgets import QWidget

from needlepoint.gui.plots.chart import Chart, Series
from needlepoint.gui.plots.performance_charts import build_calibration_chart
from needlepoint.gui.plots.plot_card import PlotCard
from needlepoint.gui.widgets.factories import STRETCH, Card, LayoutItem, create_label, create_row
from needlepoint.gui.widgets.incremental import EMPTY_STEP
from needlepoint.gui.widgets.notice import Notice
from needlepoint.gui.widgets.tables import create_table_cards
from needlepoint.messages.pages import AuditPageMessage
from needlepoint.presentation.models.report_tables import ReportTable
from needlepoint.presentation.register import monitoring_tables as sheets
from needlepoint.register import MonitoringResult


def build_drift_chart(monitoring: MonitoringResult) -> Chart | None:
    """Build a chart of the largest field shift against the number of scored cases.

    Return None if `monitoring` has no drift data.
    """
    if not monitoring.drift:
        return None
    case_counts = [point.case_count for point in monitoring.drift]
    field_shifts = [point.shift.most_shifted_field for point in monitoring.drift]
    distances = [abs(field_shift.distance) for field_shift in field_shifts]
    limits = [field_shift.limit for field_shift in field_shifts]
    series = [Series("Limit", case_counts, limits, "dashed", "muted"), Series("Shift", case_counts, distances)]
    for colour_index, field_label in enumerate(
        dict.fromkeys(field_shift.label for field_shift in field_shifts if field_shift.shifted), 1
    ):
        point_indices = [
            index
            for index, field_shift in enumerate(field_shifts)
            if field_shift.shifted and field_shift.label == field_label
        ]
        series.append(
            Series(
                f"Drifted: {field_label[:30]}",
                [case_counts[index] for index in point_indices],
                [distances[index] for index in point_indices],
                "points",
                colour_index,
            )
        )
    y_range = (0, 1.1 * max(*distances, *limits))
    return Chart(
        "Drift of the inputs",
        sheets.format_drift_note(monitoring),
        "Cases scored",
        "Shift (SD)",
        series,
        y_range=y_range,
    )


def _create_plot_or_placeholder(chart: Chart | None, title: str, advice: str) -> QWidget:
    """Create a plot of `chart`, or a card with `title` and `advice` if `chart` is None."""
    return PlotCard(chart, 200) if chart else Card(STRETCH, title=title, note=advice)


def build_monitoring_tables(monitoring: MonitoringResult) -> list[ReportTable]:
    """Return one model's cytologist comparison, metrics, bands and categories tables, in that order."""
    return [
        build_table(monitoring)
        for build_table in (
            sheets.build_cytologist_table,
            sheets.build_performance_table,
            sheets.build_band_table,
            sheets.build_category_table,
        )
    ]


def iter_monitoring_items(monitoring: MonitoringResult) -> Iterator[LayoutItem]:
    """Yield the layout items for one model's metrics and drift, one at a time."""
    cytologist_table, metrics_table, bands_table, categories_table = build_monitoring_tables(monitoring)
    yield create_label(sheets.format_monitoring_summary(monitoring), "heading")
    yield from (Notice(finding.message, finding.level) for finding in sheets.collect_monitoring_findings(monitoring))
    yield from create_table_cards(cytologist_table)
    yield create_row(*((card, 1) for card in create_table_cards(metrics_table, bands_table)), spacing=12)
    yield (plots_layout := create_row(spacing=12))
    if monitoring.model.form.healthy_index is not None:
        calibration = monitoring.observed.calibration
        chart = build_calibration_chart("In this laboratory", calibration) if calibration else None
        plots_layout.addWidget(
            _create_plot_or_placeholder(chart, "Calibration", AuditPageMessage.CALIBRATION_PLOT_NEEDS_CASES.render()), 1
        )
        yield from EMPTY_STEP
    advice = AuditPageMessage.DRIFT_PLOT_NEEDS_CASES.render()
    plots_layout.addWidget(_create_plot_or_placeholder(build_drift_chart(monitoring), "Drift of the inputs", advice), 1)
    yield from EMPTY_STEP
    yield from create_table_cards(categories_table)
