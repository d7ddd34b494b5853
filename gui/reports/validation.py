"""The report of a validation on new cases."""

from needlepoint.gui.plots.performance_charts import build_calibration_chart
from needlepoint.gui.reports.model import build_rarest_class_charts, render_charts
from needlepoint.gui.reports.pdf import render_template_to_pdf
from needlepoint.models.external_validations import ExternalValidation
from needlepoint.models.model import Model
from needlepoint.prediction.distribution_shift import build_shift_table
from needlepoint.presentation.models.model_statements import EXAMPLE_CAUTION, describe_lineage
from needlepoint.presentation.models.report_tables import build_methods_table
from needlepoint.presentation.models.validation_summary import (
    build_validation_tables,
    describe_outcome_mapping,
    summarize_validation,
)
from needlepoint.table_io.dates import format_date


def render_validation_report(model: Model, validation: ExternalValidation) -> bytes:
    """Return the report of `validation` as PDF bytes, starting with observed and expected counts and calibration."""
    curves_caption, charts = build_rarest_class_charts(model, validation.metrics)
    agreement = validation.agreement
    leading_charts = (
        [build_calibration_chart("These cases", agreement.calibration)]
        if agreement and agreement.calibration.observed
        else []
    )
    if leading_charts and not curves_caption:
        # For a binary outcome, the curves include the same calibration chart.
        charts = [chart for chart in charts if chart.title != leading_charts[0].title]
    charts = [*leading_charts, *charts]
    images, placements = render_charts(charts)
    return render_template_to_pdf(
        "validation.html",
        f"{model.identity.title} on {validation.source}",
        images,
        model=model,
        validation=validation,
        day=format_date(validation.date),
        about=f"{describe_outcome_mapping(validation)} {describe_lineage(model)}",
        lines=summarize_validation(model, validation),
        cautions=[EXAMPLE_CAUTION] if model.identity.is_example else [],
        sheets=build_validation_tables(model, validation),
        details=(build_methods_table(validation.metrics), build_shift_table(validation.shift)),
        calibration=placements[: len(leading_charts)],
        plots=placements[len(leading_charts) :],
        plotted=curves_caption,
    )
