"""Lay out a model's performance curves in a grid."""

from collections.abc import Iterator, Mapping

from PySide6.QtWidgets import QGridLayout

from needlepoint.gui.plots.performance_charts import build_curve_charts
from needlepoint.gui.plots.plot_card import PlotCard
from needlepoint.gui.widgets.factories import STRETCH, LayoutItem, create_combo_box, create_label, create_row
from needlepoint.gui.widgets.incremental import EMPTY_STEP
from needlepoint.models.model import Model
from needlepoint.presentation.models.terminology import format_class_names
from needlepoint.validation.metrics import ClassificationMetrics


def build_curve_plots(model: Model, metrics_by_method: Mapping[str, ClassificationMetrics]) -> Iterator[LayoutItem]:
    """Yield the layout items of the four performance curves, with a class selector if there are over two classes."""
    evaluated_classes = [
        (position, class_metrics.label)
        for position, class_metrics in enumerate(metrics_by_method[model.method].per_class)
        if class_metrics.curves
    ]
    if not evaluated_classes:
        return
    plots: list[PlotCard] = []
    class_selector = create_combo_box(
        "Class against the rest", (format_class_names(model)[index] for _, index in evaluated_classes), 20
    )

    def show_class(selected_index: int) -> None:
        for plot, chart in zip(
            plots,
            build_curve_charts(metrics_by_method, model.method, evaluated_classes[selected_index][0]),
            strict=False,
        ):
            plot.show_chart(chart)

    if len(model.form.classes) > 2:
        class_selector.currentIndexChanged.connect(show_class)
        yield create_row(create_label("One class against the rest:", wrap=False), class_selector, STRETCH)
    grid = QGridLayout()
    grid.setSpacing(12)
    grid.setColumnStretch(0, 1)
    grid.setColumnStretch(1, 1)
    yield grid
    for position, chart in enumerate(build_curve_charts(metrics_by_method, model.method, evaluated_classes[0][0])):
        plots.append(PlotCard(chart, 270))
        grid.addWidget(plots[-1], *divmod(position, 2))
        yield from EMPTY_STEP
