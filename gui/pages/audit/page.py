"""The Audit page: performance metrics of the laboratory and of each model for a period."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QGridLayout, QStackedWidget, QTabWidget

from needlepoint.concurrency.job_context import JobContext
from needlepoint.errors import InputError
from needlepoint.gui import dialogs
from needlepoint.gui.diagnostics import report_error
from needlepoint.gui.pages.audit.linked_tables import create_linked_table_card
from needlepoint.gui.pages.audit.monitoring_cards import build_monitoring_tables, iter_monitoring_items
from needlepoint.gui.reports.patient import build_letterhead
from needlepoint.gui.reports.pdf import ReportDocument, build_report
from needlepoint.gui.reports.printing import print_reports
from needlepoint.gui.widgets.factories import (
    STRETCH,
    LayoutItem,
    add_items,
    clear_layout,
    create_button,
    create_column,
    create_combo_box,
    create_empty_state,
    create_label,
    create_row,
    set_combo_box_items,
    wrap_layout,
)
from needlepoint.gui.widgets.incremental import create_incremental_column
from needlepoint.gui.widgets.notice import Notice
from needlepoint.gui.widgets.page import Page
from needlepoint.gui.widgets.period_selector import PeriodSelector
from needlepoint.gui.worker import Worker
from needlepoint.messages.pages import AuditPageMessage
from needlepoint.presentation.register import audit_tables as sheets
from needlepoint.presentation.register import monitoring_tables as model_sheets
from needlepoint.presentation.register.audit_tables import CaseLink, LinkedTable
from needlepoint.presentation.register.catalog_texts import format_organ
from needlepoint.register import (
    AUDIT_INDICATORS,
    REPORTED_CASES,
    AuditOptions,
    CytologyAudit,
    LaboratorySettings,
    MonitoringResult,
    Register,
    ReportingPeriod,
    audit_register,
    load_audit_options,
    monitor_model,
)
from needlepoint.table_io.number_parsing import parse_percentage

_ALL_ORGANS_KEY = " "  # No organ has this name, and an empty string selects the cases that have no organ.


@dataclass(frozen=True)
class AuditPageData:
    """An audit and its tables, with the options for the page's organ, period and model selectors."""

    audit: CytologyAudit
    tables: list[LinkedTable]
    laboratory: LaboratorySettings
    options: AuditOptions


class AuditPage(Page):
    """The Audit page. Metrics are computed on separate workers, so that changing the period never cancels printing."""

    case_list_requested = Signal(object, str)  # Carries the case numbers and a title for the list.
    cases_page_requested = Signal()

    def __init__(self, register: Register) -> None:
        super().__init__("Audit")
        self._register, self._audit_worker, self._monitoring_worker = register, Worker(self), Worker(self)
        self.audit_data: AuditPageData | None = None
        self.monitoring: MonitoringResult | None = None
        self.period_selector = PeriodSelector()
        self.organ_combo = create_combo_box("Organ", min_width_chars=12)
        self.model_combo = create_combo_box("Model", min_width_chars=30)
        self._action_buttons = (
            create_button("Standards…", self.edit_standards, tooltip="Your laboratory's own pass marks"),
            create_button("Export…", self.export_audit, "download"),
            create_button("Save as PDF…", partial(self.print_audit, True)),
            create_button("Print…", self.print_audit, "printer"),
        )
        add_items(self.actions_layout, *self._action_buttons)
        self._laboratory_layout = create_column()
        self._monitoring_layout = create_column()
        self.tabs = QTabWidget()
        self.tabs.setAccessibleName("Laboratory or models")
        self.tabs.addTab(wrap_layout(self._laboratory_layout), "Laboratory")
        model_selector_layout = create_row(self.model_combo, STRETCH)
        model_selector_layout.setContentsMargins(0, 12, 0, 8)
        self.tabs.addTab(
            wrap_layout(create_column(model_selector_layout, (self._monitoring_layout, 1), spacing=0)), "Models"
        )
        self.tabs.setCornerWidget(wrap_layout(create_row(self.period_selector, self.organ_combo)))
        advice = "Import your archive or record cases, and their categories are set against histology here."
        self._empty_view = create_empty_state(
            "shield-check",
            "Nothing to audit yet",
            advice,
            create_button("Go to the cases", self.cases_page_requested.emit),
        )
        self._view_stack = QStackedWidget()
        for view in (wrap_layout(create_column()), self._empty_view, self.tabs):
            self._view_stack.addWidget(view)
        self.body_layout.addWidget(self._view_stack, 1)
        self.subtitle_label.setText("Cytology against the final diagnosis. Click a count to list its cases.")
        self.organ_combo.currentIndexChanged.connect(self.refresh)
        self.period_selector.period_changed.connect(self.refresh)
        self.model_combo.currentIndexChanged.connect(self._refresh_monitoring)
        self.tabs.currentChanged.connect(self._refresh_monitoring)
        self._show_audit(None)

    @property
    def is_idle(self) -> bool:
        """Whether none of the page's workers is running a job."""
        return not any(worker.is_busy for worker in (self.worker, self._audit_worker, self._monitoring_worker))

    def refresh(self) -> None:
        """Recompute the audit, first clearing the display so that it never shows another period's metrics."""
        self._show_audit(None)
        self.show_message()
        organ_key = self.organ_combo.currentData()
        organ = None if organ_key == _ALL_ORGANS_KEY else organ_key
        try:
            period = ReportingPeriod(organ, *self.period_selector.get_date_range())
        except InputError as error:
            self._audit_worker.cancel()
            self.show_error(error)
            return

        def load_audit_data(_: JobContext) -> AuditPageData:
            audit = audit_register(self._register, period)
            laboratory = self._register.load_laboratory_settings()
            tables = sheets.build_audit_tables(audit, laboratory.standards) if audit.count_cases(REPORTED_CASES) else []
            return AuditPageData(audit, tables, laboratory, load_audit_options(self._register, period))

        self._audit_worker.start_job(load_audit_data, self._show_audit, self.show_error)

    def _iter_audit_items(self, audit_data: AuditPageData) -> Iterator[LayoutItem]:
        empty_message = AuditPageMessage.AUDIT_PERIOD_WITHOUT_CATEGORIES.render()
        yield create_label(
            sheets.format_audit_summary(audit_data.audit) if audit_data.tables else empty_message, "heading"
        )
        yield from (
            Notice(finding.message, finding.level) for finding in sheets.collect_audit_findings(audit_data.audit)
        )
        yield from (create_linked_table_card(linked_table, self._open_link) for linked_table in audit_data.tables)

    def _show_audit(self, audit_data: AuditPageData | None) -> None:
        """Display `audit_data`, or clear the page if it is None."""
        self.audit_data = audit_data
        self.monitoring = None
        for layout in (self._laboratory_layout, self._monitoring_layout):
            clear_layout(layout)
        for action_button in self._action_buttons:
            action_button.setEnabled(bool(audit_data and (audit_data.tables or audit_data.options.model_titles)))
        if audit_data is None:
            self._monitoring_worker.cancel()
            return
        self._view_stack.setCurrentWidget(self.tabs if audit_data.options.case_count else self._empty_view)
        organs = audit_data.options.organs
        selected_organ = audit_data.audit.period.organ
        # The selected organ stays listed after its last case has gone, so that the selector describes the display.
        organ_titles = {organ: format_organ(organ) for organ in (*organs, selected_organ) if organ is not None}
        set_combo_box_items(self.organ_combo, {_ALL_ORGANS_KEY: "All organs"} | organ_titles)
        self.period_selector.set_years(audit_data.options.years)
        set_combo_box_items(self.model_combo, audit_data.options.model_titles)
        self.organ_combo.setVisible(len(organs) > 1 or selected_organ is not None)
        self.model_combo.setVisible(bool(audit_data.options.model_titles))
        self._laboratory_layout.addWidget(create_incremental_column(self._iter_audit_items(audit_data)))
        self._refresh_monitoring()

    def _open_link(self, link: CaseLink) -> None:
        """Request a list of the cases that `link` counts."""
        if self.audit_data:
            period = self.audit_data.audit.period
            title = f"{link.title}; {sheets.format_period(period).replace('All', 'all')}"
            if period.organ is not None:
                title += f"; {format_organ(period.organ).lower()}"
            self.case_list_requested.emit(self.audit_data.audit.list_case_numbers(link.selection), title)

    def _compute_monitoring(self, model_id: str, period: ReportingPeriod) -> MonitoringResult:
        return monitor_model(self._register, self._register.library.load_model(model_id), period)

    def _refresh_monitoring(self) -> None:
        """Compute and display the selected model's metrics, if the Models tab is current."""

        def show_monitoring(monitoring: MonitoringResult | None, placeholder_text: str = "") -> None:
            self.monitoring = monitoring
            clear_layout(self._monitoring_layout)
            self._monitoring_layout.addWidget(
                create_incremental_column(
                    iter_monitoring_items(monitoring) if monitoring else [create_label(placeholder_text, "muted")]
                )
            )

        if self.audit_data is None or self.tabs.currentIndex() != 1:
            return
        model_id = self.model_combo.currentData()
        period = self.audit_data.audit.period
        if not model_id:
            show_monitoring(None, AuditPageMessage.AUDIT_PERIOD_WITHOUT_PREDICTIONS.render())
            return
        show_monitoring(None, "Working out the figures…")
        self._monitoring_worker.start_job(
            lambda _: self._compute_monitoring(model_id, period),
            show_monitoring,
            lambda error: show_monitoring(None, report_error(error)),
        )

    def print_audit(self, as_pdf: bool = False) -> None:
        """Print, or save as PDF, the metrics of the laboratory and of each model that is still in the library."""
        audit_data = self.audit_data
        if audit_data is None:
            return
        audit = audit_data.audit
        organ_title = "all organs" if audit.period.organ is None else format_organ(audit.period.organ).lower()
        scope = f"{sheets.format_period(audit.period)} · {organ_title}"

        def build_reports(_: JobContext) -> list[ReportDocument]:
            laboratory_tables = [linked_table.table for linked_table in audit_data.tables]
            sections = [
                {
                    "title": "",
                    "headline": sheets.format_audit_summary(audit),
                    "cautions": sheets.collect_audit_findings(audit),
                    "sheets": laboratory_tables,
                }
            ]
            for model_id, title in audit_data.options.model_titles.items():
                if self._register.find_model(model_id):
                    monitoring = self._compute_monitoring(model_id, audit.period)
                    summary = {
                        "headline": model_sheets.format_monitoring_summary(monitoring),
                        "cautions": model_sheets.collect_monitoring_findings(monitoring),
                    }
                    sections.append(
                        {"title": f"The model {title}", **summary, "sheets": build_monitoring_tables(monitoring)}
                    )
            images, heading = build_letterhead(audit_data.laboratory)
            return [
                build_report(
                    "audit.html", f"Audit · {scope}", images, compact=False, **heading, scope=scope, parts=sections
                )
            ]

        print_reports(self, "Audit", build_reports, as_pdf)

    def export_audit(self) -> None:
        """Save all audit metrics as a spreadsheet."""
        if audit_data := self.audit_data:
            self.export_table("Audit", lambda: sheets.build_audit_export(audit_data.audit))

    def edit_standards(self) -> None:
        """Prompt for the laboratory's target value of each audit measure, and save the values."""
        if self.audit_data is None:
            return
        current_standards = self.audit_data.laboratory.standards
        grid = QGridLayout()
        line_edits = {
            measure.key: dialogs.create_line_edit(
                measure.name, f"{current_standards[measure.key] * 100:g}" if measure.key in current_standards else "", 8
            )
            for measure in AUDIT_INDICATORS
        }
        for row_index, measure in enumerate(AUDIT_INDICATORS):
            bound_label = create_label("at least" if measure.higher_is_better else "at most", "muted", wrap=False)
            line_edits[measure.key].setFixedWidth(64)
            for column_index, widget in enumerate(
                (create_label(measure.name), bound_label, line_edits[measure.key], create_label("%", wrap=False))
            ):
                grid.addWidget(widget, row_index, column_index)
        grid.setColumnStretch(0, 1)

        def parse_standards() -> dict[str, float]:
            proportions = {
                key: parse_percentage(line_edit.text())
                for key, line_edit in line_edits.items()
                if line_edit.text().strip()
            }
            if not all(0 <= proportion <= 1 for proportion in proportions.values()):
                raise InputError(AuditPageMessage.AUDIT_STANDARD_OUT_OF_RANGE)
            return proportions

        explanation_label = create_label(
            "Needlepoint sets no pass marks. Enter those that your laboratory works to.", "muted"
        )
        if (
            dialogs.FormDialog(self, "Standards", "Save", explanation_label, grid)
            .with_validator(parse_standards)
            .run_modal()
        ):
            new_standards = parse_standards()
            self.run_job(
                "Saving",
                lambda _: self._register.update_laboratory_settings(standards=new_standards),
                lambda _: self.refresh(),
                must_finish=True,
            )
