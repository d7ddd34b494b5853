"""The view of a running training job: progress, remaining time and live plots."""

import time
from collections.abc import Callable

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QGridLayout, QProgressBar, QWidget

from needlepoint.concurrency.job_context import ProgressEvent
from needlepoint.datasets.dataset import Dataset
from needlepoint.gui.plots.chart import Chart
from needlepoint.gui.plots.plot_card import PlotCard
from needlepoint.gui.plots.training_charts import EMPTY_CHARTS, TrainingChartBuilder
from needlepoint.gui.widgets.factories import Card, create_button, create_column, create_label, create_row

PLOTS_PER_ROW = 4


def _format_duration(seconds: float) -> str:
    return f"{max(1, round(seconds))} s" if seconds < 90 else f"{round(seconds / 60)} min"


class TrainingProgressView(QWidget):
    """The progress view. Its plots are created one at a time, so that the event loop never blocks for all eight."""

    def __init__(self, on_cancel: Callable[[], object]) -> None:
        super().__init__()
        self.cancel_button = create_button("Cancel", on_cancel, "x")
        self.stage_label = create_label(kind="heading")
        self._time_label = create_label(kind="muted", wrap=False)
        self._progress_bar = QProgressBar(maximum=1000, textVisible=False)
        self._progress_bar.setAccessibleName("Training progress")
        self._grid = QGridLayout()
        self._grid.setSpacing(10)
        for column_index in range(PLOTS_PER_ROW):
            self._grid.setColumnStretch(column_index, 1)
        status_card = Card(
            create_row(
                (create_column(create_row((self.stage_label, 1), self._time_label), self._progress_bar), 1),
                self.cancel_button,
                spacing=16,
            )
        )
        status_card.body_layout.setContentsMargins(16, 10, 16, 12)
        self.setLayout(create_column(status_card, (self._grid, 1)))
        self.plots: dict[str, PlotCard] = {}
        self._charts = {chart.title: chart for chart in EMPTY_CHARTS}
        QTimer.singleShot(0, self, self._add_next_plot)

    def _add_next_plot(self) -> None:
        plot_index = len(self.plots)
        title = EMPTY_CHARTS[plot_index].title
        self.plots[title] = PlotCard(self._charts[title], 120)
        self._grid.addWidget(self.plots[title], *divmod(plot_index, PLOTS_PER_ROW))
        self._grid.setRowStretch(plot_index // PLOTS_PER_ROW, 1)
        if len(self.plots) < len(EMPTY_CHARTS):
            QTimer.singleShot(15, self, self._add_next_plot)

    def start_run(self, dataset: Dataset) -> None:
        """Reset the plots, the progress bar and the timer for a run on `dataset`."""
        self._live_charts = TrainingChartBuilder(dataset)
        self._start_time = time.monotonic()
        self._show_progress(ProgressEvent(0, "Getting ready"))
        self._show_charts(list(EMPTY_CHARTS))
        self.cancel_button.show()

    def show_event(self, event: object) -> None:
        """Update the progress bar or the plots from a training `event`."""
        if isinstance(event, ProgressEvent):
            self._show_progress(event)
        else:
            self._show_charts(self._live_charts.handle_event(event))

    def finish_run(self, headline: str) -> None:
        """Mark the run as complete, and display `headline` and the elapsed time."""
        self._progress_bar.setValue(self._progress_bar.maximum())
        self.stage_label.setText(headline)
        self.cancel_button.hide()
        self._time_label.setText(f"Finished in {_format_duration(time.monotonic() - self._start_time)}")

    def _show_charts(self, charts: list[Chart]) -> None:
        for chart in charts:
            if self._charts[chart.title] is not chart and chart.title in self.plots:
                self.plots[chart.title].show_chart(chart)
            self._charts[chart.title] = chart

    def _show_progress(self, progress: ProgressEvent) -> None:
        self.stage_label.setText(f"{progress.stage}…")
        self._progress_bar.setValue(int(progress.fraction * self._progress_bar.maximum()))
        elapsed_seconds = time.monotonic() - self._start_time
        can_estimate = progress.fraction > 0.03
        self._time_label.setText(
            f"About {_format_duration(elapsed_seconds / progress.fraction - elapsed_seconds)} left"
            if can_estimate
            else ""
        )
