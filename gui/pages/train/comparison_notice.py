"""The notice that advises whether a newly trained model should replace the model in use."""

from needlepoint.gui.dialogs import FormDialog
from needlepoint.gui.widgets.factories import STRETCH, create_button, create_label, create_row, wrap_layout
from needlepoint.gui.widgets.notice import Notice
from needlepoint.gui.widgets.tables import create_table_cards
from needlepoint.register import ModelComparison, ModelRecommendation

_NOTICE_LEVEL_BY_ADVICE = {ModelRecommendation.CHANGE: "done", ModelRecommendation.KEEP: "warning"}


class ComparisonNotice(Notice):
    """A notice with the advice of a model comparison, and a button that shows its metrics."""

    def __init__(self) -> None:
        self.details_button = create_button("Show the figures", self._show_metrics_dialog, kind="quiet")
        super().__init__("", "note", wrap_layout(create_row(self.details_button, STRETCH)))
        self.comparison: ModelComparison | None = None

    def show_comparison(self, comparison: ModelComparison | None) -> None:
        """Display `comparison`, or hide the notice if it is None."""
        self.comparison = comparison
        self.details_button.setVisible(bool(comparison and comparison.table))
        if comparison:
            self.show_message(comparison.text, _NOTICE_LEVEL_BY_ADVICE.get(comparison.recommendation, "note"))
        else:
            self.show_message()

    def _show_metrics_dialog(self) -> None:
        comparison = self.comparison
        if comparison and comparison.table:
            content_widgets = create_label(comparison.reason), *create_table_cards(comparison.table)
            dialog = FormDialog(self, comparison.recommendation.value, "Close", *content_widgets, reject_caption="")
            dialog.setMinimumSize(820, 440)
            dialog.run_modal()
