"""The model report, structured by the TRIPOD+AI checklist."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from PySide6.QtGui import QImage

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.datasets.dataset import Dataset
from needlepoint.gui import dialogs
from needlepoint.gui.plots.chart import Chart
from needlepoint.gui.plots.figure_export import DOTS_PER_INCH, render_chart_image
from needlepoint.gui.plots.performance_charts import build_curve_charts
from needlepoint.gui.reports.pdf import open_pdf_viewer, render_template_to_pdf
from needlepoint.gui.widgets.page import Page
from needlepoint.messages.formatting import format_list
from needlepoint.methods.catalogue import METHOD_NAMES
from needlepoint.models.model import Model
from needlepoint.presentation.models import report_tables
from needlepoint.presentation.models.model_statements import (
    describe_baseline_comparison,
    describe_excluded_rows,
    describe_lineage,
    describe_short_form,
    list_model_cautions,
)
from needlepoint.presentation.models.publication_tables import build_publication_tables
from needlepoint.presentation.models.sample_size import describe_sample_size
from needlepoint.presentation.models.terminology import format_class_names
from needlepoint.presentation.models.validation_summary import (
    build_validation_history_table,
    build_validation_tables,
    summarize_validation,
)
from needlepoint.presentation.models.verdict import evaluate_fitness_for_use
from needlepoint.validation.metrics import ClassificationMetrics

MAX_CHART_WIDTH_UNITS = 335
CHART_UNITS_PER_INCH = 78


class ChartPlacement(NamedTuple):
    """The image name, size and note of a chart in a report template."""

    name: str
    width: int
    height: int
    note: str


def render_charts(charts: Sequence[Chart]) -> tuple[dict[str, QImage], list[ChartPlacement]]:
    """Render `charts`, and return their images by name and their placements in order."""
    images = {f"plot{chart_index}": render_chart_image(chart) for chart_index, chart in enumerate(charts)}

    def compute_placement(name: str, chart: Chart) -> ChartPlacement:
        image = images[name]
        scale = min(CHART_UNITS_PER_INCH / DOTS_PER_INCH, MAX_CHART_WIDTH_UNITS / image.width())
        return ChartPlacement(name, round(image.width() * scale), round(image.height() * scale), chart.note)

    return images, list(map(compute_placement, images, charts))


def build_rarest_class_charts(
    model: Model, metrics_by_method: Mapping[str, ClassificationMetrics]
) -> tuple[str, list[Chart]]:
    """Return `(caption, charts)` for the curves of the disease class or, with several classes, the rarest.

    The caption names the class, and is empty for a binary outcome.
    """
    metrics = metrics_by_method[model.method]
    indices_with_curves = [index for index, class_metrics in enumerate(metrics.per_class) if class_metrics.curves]
    if not indices_with_curves:
        return "", []
    class_index = min(indices_with_curves, key=lambda index: sum(metrics.confusion[metrics.per_class[index].label]))
    caption = f"The curves set the rarest class, {format_class_names(model)[class_index]}, against the rest."
    return caption if len(metrics.per_class) > 1 else "", build_curve_charts(
        metrics_by_method, model.method, class_index
    )


def render_model_report(
    model: Model, dataset: Dataset | None = None, job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> bytes:
    """Return the report of `model` as PDF bytes. With its training `dataset`, include Table 1 and odds ratios."""
    metrics = model.metrics[model.method]
    temporal_validation = model.temporal_validation
    curves_caption, charts = build_rarest_class_charts(model, model.metrics)
    images, placements = render_charts(charts)
    counts = zip(model.provenance.class_counts, format_class_names(model), strict=True)
    input_fields = (model.form.fields[index] for index in model.required_field_indices)
    return render_template_to_pdf(
        "model.html",
        f"{model.identity.title} · {model.id or 'not saved'}",
        images,
        model=model,
        run=model.provenance,
        method=METHOD_NAMES[model.method],
        members=format_list([METHOD_NAMES[method_key] for method_key in model.fitted_methods.members], max_items=9),
        cautions=list_model_cautions(model),
        verdict=[*evaluate_fitness_for_use(model).lines, describe_baseline_comparison(model.method, metrics)],
        lineage=describe_lineage(model),
        short_form=describe_short_form(model),
        classes=format_list([f"{count:,} {name}" for count, name in counts], max_items=20),
        predictors=format_list([field.title for field in input_fields if not field.is_dropped], max_items=60),
        cases_left=describe_excluded_rows(model),
        sample_size=describe_sample_size(model),
        sheets=report_tables,
        metrics=metrics,
        case_sheets=build_publication_tables(model, dataset, job_context) if dataset else (),
        later_lines=summarize_validation(model, temporal_validation) if temporal_validation else (),
        validations=[
            build_validation_history_table(model),
            *(build_validation_tables(model, temporal_validation) if temporal_validation else ()),
        ],
        plots=placements,
        plotted=curves_caption,
    )


def write_model_report(
    page: Page, model: Model, path: Path, on_saved: Callable[[], object] | None = None, dataset: Dataset | None = None
) -> None:
    """Write the report to `path` on the worker of `page`, then call `on_saved`."""
    page.write_file(path, lambda job_context: render_model_report(model, dataset, job_context), on_saved)


def export_model_report(page: Page, model: Model, dataset: Dataset | None = None) -> None:
    """Ask for an output path, write the report there and open it in the PDF viewer."""
    if path := dialogs.ask_save_path(page, "Save the model's report", model.identity.title, dialogs.PDF_FILE_FILTER):
        write_model_report(page, model, path, lambda: open_pdf_viewer(path), dataset)
