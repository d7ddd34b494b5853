"""The tabs of the four setup steps, beside the resulting form and findings."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import cast

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QTabWidget, QWidget

from needlepoint.datasets.table_configuration import OpenedTableFile, TableConfiguration
from needlepoint.findings import Finding
from needlepoint.gui.questions.diagnosis_step import DiagnosisStep
from needlepoint.gui.questions.fields_step import FieldsStep
from needlepoint.gui.questions.patients_step import PatientsStep
from needlepoint.gui.questions.table_step import TableStep
from needlepoint.gui.widgets.factories import (
    STRETCH,
    Card,
    add_items,
    clear_layout,
    create_button,
    create_column,
    create_label,
    create_row,
    create_scroll_area,
)
from needlepoint.gui.widgets.notice import Notice
from needlepoint.messages.formatting import format_count, format_list

STEP_TITLES = ("Table", "Diagnosis", "Patients", "Fields")
MAX_LISTED_FIELDS = 14


class TableSetupPanel(QWidget):
    """Holds the setup steps. It opens on the first step that needs an answer, or else on the fields step."""

    change_requested = Signal(object)

    def __init__(
        self,
        findings_title: str,
        get_findings: Callable[[TableConfiguration], Sequence[Finding]],
        *extra_widgets: QWidget,
    ) -> None:
        super().__init__()
        self._get_findings = get_findings
        self.table_step = TableStep()
        self.diagnosis_step = DiagnosisStep()
        self.patients_step = PatientsStep()
        self.fields_step = FieldsStep()
        self._steps = (self.table_step, self.diagnosis_step, self.patients_step, self.fields_step)
        self.tabs = QTabWidget(documentMode=True)
        self.tabs.setAccessibleName("Questions")
        for step in self._steps:
            self.tabs.addTab(step, "")
            step.change_requested.connect(self.change_requested)
        self._next_button = create_button(
            "Next question", lambda: self.tabs.setCurrentIndex(self.tabs.currentIndex() + 1), kind="quiet"
        )
        self.tabs.setCornerWidget(self._next_button)
        self.tabs.currentChanged.connect(
            lambda step_index: self._next_button.setVisible(step_index < len(STEP_TITLES) - 1)
        )
        card = Card(self.tabs)
        card.body_layout.setContentsMargins(16, 6, 16, 10)
        self._form_label = create_label()
        self._findings_layout = create_column(spacing=6)
        self._form_card = Card(self._form_label, title="The patient's form")
        self._side_panel = create_scroll_area(
            create_column(
                self._form_card, Card(self._findings_layout, title=findings_title), *extra_widgets, STRETCH, spacing=12
            )
        )
        self.setLayout(create_row((card, 9), (self._side_panel, 4), spacing=12))

    def show_table(
        self, opened_file: OpenedTableFile | None, configuration: TableConfiguration | None, is_new_file: bool
    ) -> None:
        """Display a table. `configuration` is None if `opened_file` cannot yet be parsed as one.

        If `is_new_file` is True, also select the initial step.
        """
        self.table_step.show_file(opened_file)
        first_blocked_index = self.show_configuration(configuration, opened_file.error_message if opened_file else "")
        if is_new_file:
            self.tabs.setCurrentIndex(len(STEP_TITLES) - 1 if first_blocked_index is None else first_blocked_index)
            self._side_panel.verticalScrollBar().setValue(0)

    def show_configuration(self, configuration: TableConfiguration | None, error_message: str = "") -> int | None:
        """Update every step, and return the index of the first that needs an answer, or None."""
        clear_layout(self._findings_layout)
        self._form_card.setVisible(configuration is not None)
        blocked_indices = [0]
        if configuration is None:
            add_items(self._findings_layout, Notice(error_message, "stop"))
        else:
            findings = self._get_findings(configuration)
            features = configuration.review.features
            add_items(self._findings_layout, *(Notice(finding.message, finding.level) for finding in findings))
            names_text = format_list(features, max_items=MAX_LISTED_FIELDS) or "none"
            self._form_label.setText(f"{format_count(len(features), 'field')}: {names_text}.")
            blocking_codes = {finding.code for finding in findings if finding.level == "stop"}
            blocked_indices = [
                step_index
                for step_index, step in enumerate(self._steps)
                if blocking_codes & set(step.blocking_finding_codes)
            ]
            for step in self._steps:
                step.show_configuration(configuration)
        for step_index, title in enumerate(STEP_TITLES):
            self.tabs.setTabText(
                step_index, f"{step_index + 1}  {title}{' · needs an answer' if step_index in blocked_indices else ''}"
            )
            self.tabs.setTabEnabled(step_index, configuration is not None or step_index == 0)
        self._move_side_panel_to_tab_order_end()
        return next(iter(blocked_indices), None)

    def _move_side_panel_to_tab_order_end(self) -> None:
        """Put the Next button and the side panel last in the tab order.

        Inputs that are created for each table would otherwise come after them.
        """
        focus_chain = list[QWidget]()
        widget = cast(QWidget, self)
        while (widget := widget.nextInFocusChain() or self) is not self:
            if self.isAncestorOf(widget) and widget.focusPolicy() & Qt.FocusPolicy.TabFocus and not widget.focusProxy():
                focus_chain.append(widget)
        trailing_widgets = [
            candidate
            for candidate in focus_chain
            if candidate in (self._next_button, self._side_panel) or self._side_panel.isAncestorOf(candidate)
        ]
        leading_widgets = [candidate for candidate in focus_chain if candidate not in trailing_widgets]
        for previous_widget, next_widget in pairwise([*leading_widgets[-1:], *trailing_widgets]):
            QWidget.setTabOrder(previous_widget, next_widget)
