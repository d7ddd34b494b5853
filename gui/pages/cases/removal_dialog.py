"""The dialog that removes wrong values or photos from a case, or moves them to another case."""

from PySide6.QtWidgets import QWidget

from needlepoint.errors import InputError
from needlepoint.forms.reporting_systems import get_category_title
from needlepoint.gui.diagnostics import report_error
from needlepoint.gui.dialogs import FormDialog, create_line_edit, create_value_combo_box
from needlepoint.gui.pages.cases.case_dialogs import CaseEdit
from needlepoint.gui.widgets.check_list import CheckList, create_table_card
from needlepoint.gui.widgets.factories import add_caption, create_column, create_label, create_row
from needlepoint.gui.worker import Worker
from needlepoint.messages.cases_page import CasesPageMessage
from needlepoint.messages.formatting import capitalize_first_letter, format_list
from needlepoint.presentation.register.catalog_texts import build_field_titles, build_photo_set_titles
from needlepoint.register import (
    MAX_TEXT_LENGTH,
    Case,
    CaseSearch,
    CaseView,
    Register,
    SearchResultPage,
    format_timestamp,
    search_cases,
)
from needlepoint.table_io.dates import format_date

REMOVAL_ACTIONS = {False: "Remove them", True: "Move them to another case"}


def _describe_target(case: Case) -> str:
    """Return every detail that distinguishes `case` from another case with the same id."""
    details = (
        capitalize_first_letter(case.description),
        case.birth_date and f"born {format_date(case.birth_date)}",
        case.site or case.organ,
        get_category_title(case.category),
        f"recorded {format_timestamp(case.first_revision.time)}",
    )
    return ", ".join(filter(None, details))


class TargetCaseSelector(QWidget):
    """A search input and a combo box of its matches. No match is ever preselected."""

    def __init__(self, register: Register, source_key: str) -> None:
        super().__init__()
        self._register = register
        self._source_key = source_key
        self._worker = Worker(self)
        self.search_input = create_line_edit("Find the case", placeholder="Id, name or date")
        self.case_combo = create_value_combo_box("Move to", {}, width_chars=30)
        self._description_label = create_label(kind="muted")
        inputs = create_row((add_caption(self.search_input), 1), (add_caption(self.case_combo), 3), spacing=12)
        self.setLayout(create_column(inputs, self._description_label, spacing=4))
        self.search_input.textChanged.connect(self._start_search)
        self.case_combo.currentTextChanged.connect(self._description_label.setText)

    def _start_search(self, text: str) -> None:
        self.case_combo.clear()
        self._worker.cancel()
        register = self._register
        if text.strip():
            self._worker.start_job(
                lambda _: search_cases(register, CaseSearch(text)), self._show_matches, self._show_error
            )

    def _show_matches(self, search_result: SearchResultPage) -> None:
        for case_view in search_result.rows:
            if case_view.case.key != self._source_key and not case_view.case.withdrawn:
                self.case_combo.addItem(_describe_target(case_view.case), case_view.case.key)
        self.case_combo.setCurrentIndex(-1)
        message = CasesPageMessage.MOVE_TARGET_MATCH_COUNT.render(case_count=self.case_combo.count())
        self._description_label.setText(message)

    def _show_error(self, error: BaseException) -> None:
        self._description_label.setText(report_error(error))


def prompt_for_removal(parent: QWidget, register: Register, case_view: CaseView, draft: CaseEdit) -> CaseEdit | None:
    """Prompt for the values and photo sets to remove, and for a case to move them to. Return None if cancelled."""
    case = case_view.case
    catalog = case_view.catalog
    photo_rows = {
        protocol_id: (title, format_list([photo.name for photo in case.photo_sets[protocol_id]]))
        for protocol_id, title in build_photo_set_titles(catalog, case).items()
    }
    typed_fields = [catalog.fields[field_id] for field_id in case.values if not catalog.fields[field_id].is_from_photos]
    value_rows = {key: (title, case.values[key]) for key, title in build_field_titles(typed_fields).items()}
    check_list = CheckList(
        "Values and photos", ("Field or photos", "Value"), photo_rows | value_rows, draft.removed_ids
    )
    action_combo = create_value_combo_box("Action", REMOVAL_ACTIONS, bool(draft.target_key), 22)
    reason_input = create_line_edit("Reason", draft.text, MAX_TEXT_LENGTH)
    target_selector = TargetCaseSelector(register, case.key)

    def update_target_selector() -> None:
        target_selector.setEnabled(action_combo.currentData())  # Only an enabled input is required.
        target_selector.setVisible(action_combo.currentData())

    def validate_selection() -> None:
        if not check_list.checked_keys:
            raise InputError(CasesPageMessage.REMOVAL_SELECTION_REQUIRED)

    explanation = CasesPageMessage.REMOVAL_EXPLANATION.render()
    dialog = FormDialog(
        parent,
        "Remove or move values and photos",
        "Save",
        create_label(f"{capitalize_first_letter(case.description)}. {explanation}", "muted"),
        (create_table_card(check_list), 1),
        create_row((add_caption(action_combo), 1), (add_caption(reason_input), 3), spacing=12),
        target_selector,
    )
    dialog.setMinimumWidth(780)
    action_combo.currentIndexChanged.connect(update_target_selector)
    update_target_selector()
    dialog.with_required_inputs(reason_input, target_selector.case_combo).with_validator(validate_selection)
    if not dialog.run_modal():
        return None
    target_key = target_selector.case_combo.currentData() if action_combo.currentData() else None
    return CaseEdit(reason_input.text(), removed_ids=tuple(check_list.checked_keys), target_key=target_key)
