"""The Patient page's controls that save the case, and print or copy the saved case."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QMenu, QWidget

from needlepoint.concurrency.job_context import JobContext
from needlepoint.errors import InputError
from needlepoint.gui import dialogs
from needlepoint.gui.reports.patient import copy_case_reports, print_case_reports
from needlepoint.gui.widgets.author_input import AuthorInput
from needlepoint.gui.widgets.factories import add_caption, create_button, create_column, create_row, create_text_input
from needlepoint.gui.widgets.page import get_parent_page
from needlepoint.messages.patient_page import PatientPageMessage
from needlepoint.presentation.case_entry_state import CaseEntryState
from needlepoint.register import (
    CaseEntry,
    IdentifierConflicts,
    Register,
    SavedCase,
    find_continued_case_key,
    find_identifier_conflicts,
    save_entry,
)

SAME_CASE_OPTION = "Yes: add this to that case"
NEW_CASE_OPTION = "Another case: keep both"
REPLACE_CASE_OPTION = "Yes: replace what that case has"


class SaveBar(QWidget):
    """The comment input and the save, print and copy buttons.

    `entry_state_changed` is emitted whenever an action may have modified the `CaseEntryState`.
    """

    entry_state_changed = Signal()
    saved = Signal()
    case_id_required = Signal()

    def __init__(self, register: Register, author_input: AuthorInput, entry_state: CaseEntryState) -> None:
        super().__init__()
        self._register = register
        self._author_input = author_input
        self._entry_state = entry_state
        self.comment_input = create_text_input("Comment")
        self.save_button = create_button("Save", self.save_case, "save", tooltip="Save to the register (Ctrl+S)")
        self.print_button = create_button(
            "Print…", self.print_case, "printer", tooltip="Save, then print the report (Ctrl+P)"
        )
        self.pdf_button = create_button(
            "Save as PDF…", partial(self.print_case, True), tooltip="Save, then write the report to a file"
        )
        menu_button = create_button("", None, "ellipsis", tooltip="More ways to pass it on")
        menu = QMenu(self)
        menu.addAction("Copy as text", self.copy_case)
        menu_button.setMenu(menu)
        self.setLayout(
            create_column(
                add_caption(self.comment_input),
                create_row((self.save_button, 1), (self.print_button, 1), self.pdf_button, menu_button),
                spacing=8,
            )
        )

    def print_case(self, as_pdf: bool = False) -> None:
        """Save the case, then print its report or save the report as PDF."""
        page = get_parent_page(self)
        file_stem = f"Case {self._entry_state.case_info.case_id}"
        self.save_case(lambda case_key: print_case_reports(page, self._register, [case_key], file_stem, as_pdf))

    def copy_case(self) -> None:
        """Save the case, then copy its report to the clipboard as text."""
        self.save_case(lambda case_key: copy_case_reports(get_parent_page(self), self._register, [case_key]))

    def _finalize_entry(self) -> CaseEntry | None:
        """Return the entry ready for saving, or None if it cannot be saved. Any input error is displayed."""
        try:
            return self._entry_state.complete_entry()
        except InputError as error:
            get_parent_page(self).show_message(str(error), "warning")
            self.case_id_required.emit()
            return None
        finally:
            self.entry_state_changed.emit()

    def _resolve_identifier_conflicts(self, conflicts: IdentifierConflicts) -> str | None:
        """Ask whether the entry is one of the existing cases in `conflicts`.

        Return that case's key, an empty string to save a new case, or None to cancel.
        """
        if not (conflicts.possible_matches or conflicts.other_patient_cases):
            return "" if dialogs.confirm_action(self.window(), conflicts.question, "It is right as typed") else None
        case_key_by_option = {}
        for case in conflicts.possible_matches:
            option = REPLACE_CASE_OPTION if conflicts.differences[case.key] else SAME_CASE_OPTION
            case_key_by_option[f"{option} ({case.description})" if len(conflicts.possible_matches) > 1 else option] = (
                case.key
            )
        case_key_by_option[NEW_CASE_OPTION] = ""
        return case_key_by_option.get(
            dialogs.ask_question(self.window(), conflicts.question, *case_key_by_option) or ""
        )

    def save_case(self, on_saved: Callable[[str], object] | None = None) -> None:
        """Add or revise the case in the register, unless it is unchanged. Then call `on_saved` with its key."""
        page = get_parent_page(self)
        register = self._register
        entry_state = self._entry_state
        page.wait_for_pending_jobs()
        if entry_state.selection is None or (entry := self._finalize_entry()) is None:
            return

        def report_saved(case_key: str, is_revised: bool = False) -> None:
            message = PatientPageMessage.CASE_REVISED if is_revised else PatientPageMessage.CASE_SAVED_TO_REGISTER
            page.show_message(message.render(case_id=entry.case_info.case_id), "done")
            if on_saved:
                on_saved(case_key)

        if entry_state.saved_case_key:
            report_saved(entry_state.saved_case_key)
            return
        author = self._author_input.require_author()
        if not author:
            return

        def check_conflicts(_: JobContext) -> tuple[str | None, IdentifierConflicts | None]:
            continued_key = find_continued_case_key(register, entry)
            return continued_key, find_identifier_conflicts(register, entry, author, continued_key)

        def on_written(saved: SavedCase) -> None:
            entry_state.mark_saved(entry, saved)
            self.entry_state_changed.emit()
            self.saved.emit()
            report_saved(saved.case.key, not saved.is_new)

        def on_conflicts_checked(result: tuple[str | None, IdentifierConflicts | None]) -> None:
            continued_key, conflicts = result
            chosen_key = self._resolve_identifier_conflicts(conflicts) if conflicts else ""
            if chosen_key is not None:
                case_key = chosen_key or continued_key
                page.run_job(
                    "Saving", lambda _: save_entry(register, entry, author, case_key), on_written, must_finish=True
                )

        page.run_job("Saving", check_conflicts, on_conflicts_checked, must_finish=True)
