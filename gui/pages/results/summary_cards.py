"""Cards with a model's verdict and its metrics at the cut-offs. Both update when the cut-offs change."""

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QScrollArea, QWidget

from needlepoint.errors import InputError
from needlepoint.gui.theme import load_icon
from needlepoint.gui.widgets.factories import (
    STRETCH,
    Card,
    create_button,
    create_column,
    create_label,
    create_row,
    create_text_input,
)
from needlepoint.gui.widgets.tables import ReportTableCard
from needlepoint.models.model import Model
from needlepoint.presentation.models.model_statements import format_predictive_values
from needlepoint.presentation.models.report_tables import build_cutoffs_table
from needlepoint.presentation.models.verdict import evaluate_fitness_for_use
from needlepoint.table_io.number_parsing import parse_percentage
from needlepoint.validation.bands import Banding


class VerdictCard(Card):
    """A card that states what the model is suitable for, why, and what would improve it most."""

    def __init__(self, model: Model) -> None:
        self.title_label = create_label(kind="lead")
        self.reasons_label = create_label()
        self.advice_label = create_label(kind="muted")
        super().__init__(create_column(self.title_label, self.reasons_label, self.advice_label, spacing=5))
        self.show_model(model)

    def show_model(self, model: Model) -> None:
        """Display the verdict for `model` at its own cut-offs."""
        self._model = model
        self.show_banding(model.banding)

    def show_banding(self, banding: Banding | None) -> None:
        """Display the verdict at the cut-offs of `banding`."""
        verdict = evaluate_fitness_for_use(self._model, banding)
        self.title_label.setText(verdict.title)
        self.reasons_label.setText("\n".join(verdict.reasons))
        self.advice_label.setText(verdict.lines[-1])


class CutoffsCard(ReportTableCard):
    """A table of the metrics at each cut-off, with the predictive values at a prevalence that the user enters."""

    def __init__(self, banding: Banding) -> None:
        super().__init__(build_cutoffs_table(banding))
        self._banding = banding
        self.prevalence_input = create_text_input("Your own prevalence (%)", "Your prevalence (%)")
        self.predictive_values_label = create_label(kind="muted")
        self.prevalence_input.setFixedWidth(150)
        self.prevalence_input.textChanged.connect(self._update_predictive_values)
        self.body_layout.addLayout(create_row(self.prevalence_input, (self.predictive_values_label, 1), spacing=12))
        self._update_predictive_values()

    def show_banding(self, banding: Banding) -> None:
        """Recompute the metrics for `banding`."""
        self._banding = banding
        self.table_view.set_report_table(build_cutoffs_table(banding))
        self._update_predictive_values()

    def _update_predictive_values(self) -> None:
        text = self.prevalence_input.text().strip()
        default_text = "Predictive values depend on how common the disease is."
        try:
            self.predictive_values_label.setText(
                format_predictive_values(self._banding.band_counts, parse_percentage(text)) if text else default_text
            )
        except InputError as error:
            self.predictive_values_label.setText(str(error))


class CollapsibleSection(QWidget):
    """A button that shows or hides `content`, which is initially hidden."""

    def __init__(self, title: str, content: QWidget) -> None:
        super().__init__()
        self._content, self.toggle_button = (
            content,
            create_button(title, self._toggle_content, "chevron-right", "quiet"),
        )
        self.setLayout(create_column(create_row(self.toggle_button, STRETCH), content, spacing=8))
        content.hide()

    def _toggle_content(self) -> None:
        is_expanding = self._content.isHidden()
        self._content.setVisible(is_expanding)
        self.toggle_button.setIcon(load_icon("chevron-down" if is_expanding else "chevron-right"))
        if is_expanding:
            QTimer.singleShot(50, self, self._scroll_to_content)

    def _scroll_to_content(self) -> None:
        ancestor = self.parent()
        while ancestor is not None and not isinstance(ancestor, QScrollArea):
            ancestor = ancestor.parent()
        if ancestor is not None:
            ancestor.ensureWidgetVisible(self._content)
