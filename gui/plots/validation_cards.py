"""The cards that present a validation on new cases, on both the Results page and the Models page."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from needlepoint.findings import Finding
from needlepoint.gui.plots.curve_grid import build_curve_plots
from needlepoint.gui.plots.performance_charts import build_calibration_chart
from needlepoint.gui.plots.plot_card import PlotCard
from needlepoint.gui.widgets.factories import STRETCH, Card, LayoutItem, create_column, create_label, create_row
from needlepoint.gui.widgets.notice import Notice
from needlepoint.gui.widgets.tables import create_table_cards
from needlepoint.models.external_validations import ExternalValidation
from needlepoint.models.model import Model
from needlepoint.prediction.distribution_shift import build_shift_table
from needlepoint.presentation.models.validation_summary import (
    build_validation_tables,
    describe_outcome_mapping,
    summarize_validation,
)


def build_validation_cards(
    model: Model, validation: ExternalValidation, file_findings: Sequence[Finding] = ()
) -> Iterator[LayoutItem]:
    """Yield the layout items of `validation`: the summary, warnings and calibration, then the tables and curves.

    `file_findings` are the findings from reading the file of new cases.
    """
    headline, *detail_lines = summarize_validation(model, validation)
    findings = (*validation.findings, *file_findings)
    warnings = [Notice(finding.message, finding.level) for finding in findings if finding.level != "note"]
    notes = " ".join(
        (describe_outcome_mapping(validation), *(finding.message for finding in findings if finding.level == "note"))
    )
    summary_card = Card(
        create_label(headline, "lead"),
        *warnings,
        *map(create_label, detail_lines),
        create_label(notes, "muted"),
        STRETCH,
    )
    if validation.agreement and validation.agreement.calibration.observed:
        chart = build_calibration_chart("These cases", validation.agreement.calibration)
        plot = PlotCard(replace(chart, note="Points above the line mean that the risks were too low."), 220)
        yield create_row((summary_card, 3), (create_column(plot, spacing=0), 2), spacing=12)
    else:
        yield summary_card
    for report_table in (*build_validation_tables(model, validation), build_shift_table(validation.shift)):
        yield from create_table_cards(report_table)
    yield from build_curve_plots(model, validation.metrics)
