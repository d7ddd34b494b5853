"""The histogram of held-out risks with two adjustable cut-offs, and the error counts that they produce."""

from dataclasses import replace

import pyqtgraph as pg
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from needlepoint.errors import InputError
from needlepoint.gui.plots.chart import Chart, Series
from needlepoint.gui.plots.plot_card import PlotCard
from needlepoint.gui.theme import LIGHT, create_text_font
from needlepoint.gui.widgets.factories import (
    STRETCH,
    Card,
    add_caption,
    create_button,
    create_column,
    create_label,
    create_row,
    create_text_input,
)
from needlepoint.gui.widgets.page import get_parent_page
from needlepoint.messages.formatting import format_number
from needlepoint.messages.pages import ResultsPageMessage
from needlepoint.models.model import Model
from needlepoint.presentation.models.terminology import (
    format_cutoff,
    format_proportion_estimate,
    get_outcome_terminology,
)
from needlepoint.table_io.number_parsing import parse_percentage
from needlepoint.validation.bands import (
    Banding,
    BandRule,
    build_default_rule,
    build_rule_with_clamped_cutoff,
    build_rule_with_cutoff,
    override_rule,
)
from needlepoint.validation.held_out import HeldOutPredictions


def _build_histogram_chart(model: Model, held_out: HeldOutPredictions) -> Chart:
    bin_edges, healthy_counts, disease_counts = held_out.compute_risk_histogram(model.method)
    terminology = get_outcome_terminology(model)
    half_bin_width = (bin_edges[1] - bin_edges[0]) / 2
    series = [
        Series(
            terminology.healthy_cases,
            bin_edges[:-1] + half_bin_width * 0.55,
            healthy_counts,
            "bars",
            "healthy",
            half_bin_width * 0.9,
        ),
        Series(
            terminology.disease_cases,
            bin_edges[:-1] + half_bin_width * 1.45,
            disease_counts,
            "bars",
            "disease",
            half_bin_width * 0.9,
        ),
    ]
    note = "Each case's risk when the model had not seen it. Drag the two lines to move the cut-offs."
    return Chart(
        "Bands", note, terminology.risk_heading, "Cases (square-root scale)", series, (0, 1), percent="x", root_y=True
    )


class BandErrorsCard(Card):
    """A card with the counts of missed cases, false positives and inconclusive results."""

    def __init__(self, model: Model) -> None:
        names = get_outcome_terminology(model).missed_heading, "False positives", "Inconclusive"
        tooltips = (
            "Disease cases that were called low.",
            "Other cases that were called high.",
            "Cases that were indeterminate, or got no result.",
        )
        self.count_labels = [create_label(kind="title") for _ in names]
        self._proportion_labels = [create_label(kind="small") for _ in names]
        self._note_label = create_label(kind="small")
        metric_columns = [
            (create_column(create_label(name, "muted"), count_label, proportion_label, spacing=0), 1)
            for name, count_label, proportion_label in zip(
                names, self.count_labels, self._proportion_labels, strict=True
            )
        ]
        super().__init__(create_row(*metric_columns), self._note_label)
        for count_label, tooltip in zip(self.count_labels, tooltips, strict=True):
            count_label.setToolTip(tooltip)

    def show_banding(self, banding: Banding) -> None:
        """Display the counts and proportions of `banding`."""
        band_counts = banding.band_counts
        for count_label, proportion_label, estimate in zip(
            self.count_labels,
            self._proportion_labels,
            (band_counts.missed, band_counts.false_alarms, band_counts.undecided),
            strict=True,
        ):
            count_label.setText(f"{estimate.hits:,}" if estimate else "–")
            proportion_label.setText(format_proportion_estimate(estimate))
        if banding.rule.sensitivity is None:
            self._note_label.setText(ResultsPageMessage.CUTOFFS_SET_MANUALLY.render())
        else:
            self._note_label.setText(ResultsPageMessage.CUTOFFS_CROSS_FITTED.render())


class BandEditor(QWidget):
    """An editor for the low and high cut-offs, by dragging or typing.

    `banding_previewed` carries the `Banding` during a drag. `rule_committed` carries the `BandRule` when an edit ends.
    """

    banding_previewed = Signal(object)
    rule_committed = Signal(object)

    def __init__(self, model: Model, held_out: HeldOutPredictions) -> None:
        super().__init__()
        assert model.banding is not None
        self._method = model.method
        self._held_out = held_out
        self._banding = model.banding
        self.plot = PlotCard(_build_histogram_chart(model, held_out), 210)
        self.errors_card = BandErrorsCard(model)
        self.cutoff_lines = [self._add_cutoff_line("Low cut-off", 0.94), self._add_cutoff_line("High cut-off", 0.84)]
        self.low_cutoff_input = create_text_input("Low is under (%)")
        self.high_cutoff_input = create_text_input("High is from (%)")
        self.sensitivity_input = create_text_input("Or ask for a sensitivity (%)")
        for cutoff_index, line_edit in enumerate((self.low_cutoff_input, self.high_cutoff_input)):
            line_edit.editingFinished.connect(
                lambda cutoff_index=cutoff_index, line_edit=line_edit: self._on_input_edited(line_edit, cutoff_index)
            )
        self.sensitivity_input.editingFinished.connect(lambda: self._on_input_edited(self.sensitivity_input, None))
        defaults_button = create_button("Use the defaults", lambda: self._commit_rule(None), "rotate-ccw", "quiet")
        controls_card = Card(
            create_row(add_caption(self.low_cutoff_input), add_caption(self.high_cutoff_input)),
            create_row((add_caption(self.sensitivity_input), 1), (create_column(STRETCH, defaults_button), 1)),
        )
        self.setLayout(
            create_row((self.plot, 3), (create_column((self.errors_card, 1), controls_card, spacing=12), 2), spacing=12)
        )
        self._show_banding(model.banding)

    def _add_cutoff_line(self, label_text: str, label_position: float) -> pg.InfiniteLine:
        colour = LIGHT.series[0]
        line = pg.InfiniteLine(
            movable=True,
            bounds=(0, 1),
            pen=pg.mkPen(colour, width=2),
            hoverPen=pg.mkPen(colour, width=4),
            label=label_text,
            labelOpts={"position": label_position, "color": colour},
        )
        line.label.setFont(create_text_font(12, bold=True))
        line.addMarker("<|>", 0.5, 12)
        line.setCursor(Qt.CursorShape.SizeHorCursor)
        line.setZValue(10)
        line.sigDragged.connect(self._on_line_dragged)
        line.sigPositionChangeFinished.connect(lambda: self._commit_rule(self._banding.rule))
        self.plot.canvas.addItem(line, ignoreBounds=True)
        return line

    def _on_line_dragged(self, line: pg.InfiniteLine) -> None:
        self._preview_rule(build_rule_with_clamped_cutoff(self._banding, self.cutoff_lines.index(line), line.value()))

    def _on_input_edited(self, line_edit: QLineEdit, cutoff_index: int | None) -> None:
        """Commit the percentage in `line_edit`. `cutoff_index` is 0 for low, 1 for high, or None for sensitivity."""
        if not line_edit.isModified():
            return
        line_edit.setModified(False)
        try:
            proportion = parse_percentage(line_edit.text())
            current_banding = self._banding
            if cutoff_index is None:
                self._commit_rule(override_rule(current_banding.rule, None, None, proportion))
            else:
                self._commit_rule(build_rule_with_cutoff(current_banding, cutoff_index, proportion))
        except InputError as error:
            get_parent_page(self).show_error(error)
            self._show_banding(self._banding)

    def _preview_rule(self, rule: BandRule | None) -> None:
        """Display and emit the banding for `rule`, or for the default rule if it is None."""
        banding = self._held_out.fit_banding(self._method, rule)
        assert banding is not None
        self._show_banding(banding)
        self.banding_previewed.emit(banding)

    def _commit_rule(self, rule: BandRule | None) -> None:
        self._preview_rule(rule)
        self.rule_committed.emit(self._banding.rule)

    def _show_banding(self, banding: Banding) -> None:
        self._banding = banding
        self.errors_card.show_banding(banding)
        marks = (
            (f"Low under {format_cutoff(banding.low)}", banding.low),
            (f"High from {format_cutoff(banding.high)}", banding.high),
        )
        self.plot.chart = replace(self.plot.chart, x_marks=marks)
        for line, line_edit, cutoff in zip(
            self.cutoff_lines, (self.low_cutoff_input, self.high_cutoff_input), (banding.low, banding.high), strict=True
        ):
            line.setValue(cutoff)
            line_edit.setText(format_number(cutoff * 100, 4))
        target_sensitivity = banding.rule.sensitivity
        self.sensitivity_input.setText(
            format_number(target_sensitivity * 100, 6)
            if target_sensitivity and banding.rule.low > build_default_rule(1).low
            else ""
        )
