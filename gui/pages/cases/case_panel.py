"""The panel that shows the selected case's result, history and actions."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QMenu, QStackedWidget, QWidget

from needlepoint.forms.reporting_systems import get_category_title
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
    set_style_property,
    wrap_layout,
)
from needlepoint.gui.widgets.notice import Notice
from needlepoint.messages.formatting import capitalize_first_letter, format_count, format_list
from needlepoint.presentation.register.catalog_texts import format_organ
from needlepoint.register import CaseView

PANEL_WIDTH_PX = 320
MAX_HISTORY_EVENTS = 60


def _build_case_details(case_view: CaseView) -> dict[str, str]:
    """Return the non-empty details of `case_view`, keyed by caption."""
    case = case_view.case
    case_info = case_view.case_info
    specimen_text = ", ".join(
        filter(None, (case_info.site, case_info.specimen_date, case_info.aspirator and f"by {case_info.aspirator}"))
    )
    details = {
        "Final diagnosis": case_view.diagnosis or "None yet",
        "Cytology": get_category_title(case.category) or "Not yet reported",
        "Specimen": specimen_text,
        "Organ": format_organ(case.organ) if case.organ else "Not set",
    }
    return {name: text for name, text in details.items() if text}


def _create_captioned_text(caption: str, text: str) -> QWidget:
    return wrap_layout(create_column(create_label(caption, "small"), create_label(text), spacing=1))


class CasePanel(Card):
    """A panel whose buttons act on the displayed cases. A multiple selection can only be printed or copied."""

    diagnosis_requested = Signal()
    edit_requested = Signal()
    photos_requested = Signal()
    new_photos_requested = Signal()
    removal_requested = Signal()
    review_completed = Signal()
    print_requested = Signal(bool)  # The argument is True to save as PDF.
    copy_requested = Signal()
    note_requested = Signal()
    withdrawal_requested = Signal()
    erasure_requested = Signal()

    def __init__(self) -> None:
        self._view_stack = QStackedWidget()
        super().__init__((self._view_stack, 1))
        self.displayed_cases: list[CaseView] = []
        self.setFixedWidth(PANEL_WIDTH_PX)
        self.title_label = create_label(kind="lead")
        self._patient_label = create_label(kind="muted")
        self._band_label = create_label(kind="band", wrap=False)
        self._risk_label = create_label(kind="lead", wrap=False)
        self._result_container = wrap_layout(create_row(self._band_label, self._risk_label, STRETCH, spacing=10))
        self._details_layout = create_column(spacing=10)
        self._diagnosis_button = create_button("Enter diagnosis…", self.diagnosis_requested.emit, kind="primary")
        open_button = create_button(
            "Open",
            self.edit_requested.emit,
            "file-text",
            tooltip="See, correct or add values, details and the category",
        )
        self._photos_button = create_button(
            "", self.photos_requested.emit, "images", tooltip="Open the photos and their outlines"
        )
        self._single_case_buttons = wrap_layout(
            create_row((self._diagnosis_button, 1), open_button, self._photos_button)
        )
        menu_button = create_button("", None, "ellipsis", tooltip="More for this case")
        menu = QMenu(self)
        menu.addAction("Copy as text", self.copy_requested.emit)
        new_photos_action = menu.addAction("Add photos…", self.new_photos_requested.emit)
        self._removal_action = menu.addAction("Remove or move values and photos…", self.removal_requested.emit)
        note_action = menu.addAction("Add a note…", self.note_requested.emit)
        self._withdrawal_action = menu.addAction("", self.withdrawal_requested.emit)
        self._editing_actions = (new_photos_action, self._removal_action, note_action, self._withdrawal_action)
        menu.addSeparator()
        self._erasure_action = menu.addAction("Erase this patient…", self.erasure_requested.emit)
        self._review_button = create_button("Mark as reviewed…", self.review_completed.emit, "check")
        menu_button.setMenu(menu)
        self._scroll_area = create_scroll_area(create_column(self._details_layout, STRETCH))
        self._scroll_area.setAccessibleName("About this case")
        self._scroll_area.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        print_button = create_button("Print…", lambda: self.print_requested.emit(False), "printer")
        output_buttons = create_row(
            (print_button, 1), create_button("Save as PDF…", lambda: self.print_requested.emit(True)), menu_button
        )
        content_layout = create_column(
            create_column(self.title_label, self._patient_label, spacing=1),
            self._result_container,
            (self._scroll_area, 1),
            self._review_button,
            self._single_case_buttons,
            output_buttons,
        )
        self._view_stack.addWidget(
            wrap_layout(create_column(create_label("Select a case to see its result and history.", "muted"), STRETCH))
        )
        self._view_stack.addWidget(wrap_layout(content_layout))

    @property
    def single_case(self) -> CaseView | None:
        """The displayed case, or None unless exactly one is displayed."""
        return self.displayed_cases[0] if len(self.displayed_cases) == 1 else None

    def show_cases(self, cases: list[CaseView]) -> None:
        """Display the details of one case, the ids of several, or a placeholder if `cases` is empty."""
        if cases == self.displayed_cases:
            return
        self.displayed_cases = cases
        self._view_stack.setCurrentIndex(int(bool(cases)))
        clear_layout(self._details_layout)
        is_editable = len(cases) == 1 and not cases[0].case.is_damaged
        self._single_case_buttons.setVisible(is_editable)
        self._review_button.setVisible(
            is_editable and bool(cases[0].case.review_reason) and not cases[0].case.withdrawn
        )
        for action in self._editing_actions:
            action.setVisible(is_editable)
        self._erasure_action.setVisible(len(cases) == 1)
        self._result_container.setVisible(bool(self.single_case and self.single_case.case.find_current_prediction()))
        if self.single_case:
            self._show_single_case(self.single_case)
        else:
            self.title_label.setText(format_count(len(cases), "case"))
            self._patient_label.setText(format_list([case_view.case.case_id for case_view in cases], max_items=12))

    def _show_single_case(self, case_view: CaseView) -> None:
        case = case_view.case
        case_info = case_view.case_info
        self.title_label.setText(case.case_id)
        self._photos_button.setVisible(bool(case.photos))
        patient_details = (
            case.name,
            case.patient_id and f"patient {case.patient_id}",
            case_info.birth_date and f"born {case_info.birth_date}",
        )
        self._patient_label.setText(
            capitalize_first_letter(", ".join(filter(None, patient_details))) or "No patient id"
        )
        if result := case.find_current_prediction():
            self._band_label.setText(case_view.format_classification(result)[:20])
            self._risk_label.setText(case_view.format_risk(result))
            set_style_property(self._band_label, "band", "" if case.withdrawn else result.band.display_name)
        button_text = "Correct diagnosis…" if case.diagnosis else "Enter diagnosis…"
        # The shorter text leaves space for the photos button.
        self._diagnosis_button.setText("Diagnosis…" if case.photos else button_text)
        self._diagnosis_button.setAccessibleName(button_text)
        self._diagnosis_button.setEnabled(not case.withdrawn)
        self._removal_action.setEnabled(bool(case.values or case.photo_sets))
        self._withdrawal_action.setText("Reinstate this case…" if case.withdrawn else "Withdraw this case…")
        add_items(self._details_layout, *(Notice(*warning) for warning in case_view.warnings))
        add_items(
            self._details_layout,
            *(_create_captioned_text(*detail) for detail in _build_case_details(case_view).items()),
            create_label("History", "heading"),
        )
        history = case_view.history
        hidden_count = len(history) - MAX_HISTORY_EVENTS
        if hidden_count > 0:
            add_items(
                self._details_layout, create_label(f"{hidden_count:,} earlier lines are only on the report.", "muted")
            )
        add_items(
            self._details_layout,
            *(_create_captioned_text(event.attribution, event.description) for event in history[-MAX_HISTORY_EVENTS:]),
        )
