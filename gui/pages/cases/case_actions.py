"""The actions that edit the selected case."""

from collections.abc import Callable
from functools import partial

from needlepoint.concurrency.job_context import JobContext
from needlepoint.gui import dialogs
from needlepoint.gui.pages.cases.action_context import ActionContext
from needlepoint.gui.pages.cases.case_dialogs import CaseEdit, prompt_for_diagnosis, prompt_for_review, prompt_for_text
from needlepoint.gui.pages.cases.case_panel import CasePanel
from needlepoint.gui.pages.cases.correction_dialog import prompt_for_correction
from needlepoint.gui.pages.cases.removal_dialog import prompt_for_removal
from needlepoint.messages.cases_page import CasesPageMessage
from needlepoint.register import (
    Case,
    CaseView,
    ConfirmationRequiredError,
    add_note,
    correct_case,
    mark_reviewed,
    remove_case_data,
    set_diagnosis,
    set_withdrawn,
)

# The title, input name and explanation of each text dialog.
_NOTE_DIALOG_TEXTS = ("Add a note", "Note", CasesPageMessage.CASE_NOTE_EXPLANATION.render())
_WITHDRAWAL_DIALOG_TEXTS = ("Withdraw this case", "Reason", CasesPageMessage.CASE_WITHDRAWAL_EXPLANATION.render())
_REINSTATEMENT_DIALOG_TEXTS = (
    "Reinstate this case",
    "Reason",
    CasesPageMessage.CASE_REINSTATEMENT_EXPLANATION.render(),
)


class CaseActions:
    """The dialogs and jobs that add a revision to the case that `case_panel` displays."""

    def __init__(self, context: ActionContext, case_panel: CasePanel) -> None:
        self._context = context
        self._page = context.page
        self._register = context.register
        self._case_panel = case_panel
        self._unsaved_edits: dict[tuple[str, str], CaseEdit] = {}  # Keyed by (case key, edit type).

    def _edit_selected_case(
        self,
        edit_type: str,
        prompt_for_edit: Callable[[CaseView, CaseEdit], CaseEdit | None],
        save_edit: Callable[[Case, CaseEdit, str, bool], Case],
    ) -> None:
        """Collect an edit of the selected case with `prompt_for_edit`, and save it with `save_edit`.

        `save_edit(case, case_edit, author, is_confirmed)` runs on the worker. Until it succeeds, the edit is cached
        under `edit_type` and prefills the dialog.
        """
        case_view = self._case_panel.single_case
        if case_view is None or case_view.case.is_damaged:
            return
        case = case_view.case
        edit_key = (case.key, edit_type)
        case_edit = prompt_for_edit(case_view, self._unsaved_edits.get(edit_key, CaseEdit()))
        if case_edit is None:
            self._unsaved_edits.pop(edit_key, None)
            return
        self._unsaved_edits[edit_key] = case_edit
        author = self._context.author_input.require_author()
        if not author:
            return

        def write_edit(is_confirmed: bool, _: JobContext) -> str:
            updated_case = save_edit(case, case_edit, author, is_confirmed)
            self._unsaved_edits.pop(edit_key, None)
            if updated_case == case:
                return CasesPageMessage.CASE_EDIT_UNCHANGED.render()
            if case_edit.target_key:
                [target] = self._register.load_cases([case_edit.target_key])
                return CasesPageMessage.CASE_DATA_MOVED.render(
                    source_description=case.description, target_description=target.description
                )
            return CasesPageMessage.CASE_EDIT_SAVED.render(case_id=case.case_id)

        def on_error(error: BaseException) -> None:
            if not isinstance(error, ConfirmationRequiredError):
                self._page.show_error(error)
            elif dialogs.confirm_action(self._page, str(error), "It is right as typed"):
                self._context.run_write_job("Saving", partial(write_edit, True), on_error)
            else:
                self._page.show_message(CasesPageMessage.CASE_EDIT_NOT_SAVED.render(), "warning")

        self._context.run_write_job("Saving", partial(write_edit, False), on_error)

    def open_case(self) -> None:
        """Show the case's details and values, and save any correction or addition."""

        def save_correction(case: Case, case_edit: CaseEdit, author: str, is_confirmed: bool) -> Case:
            assert case_edit.case_info is not None
            return correct_case(self._register, case, case_edit.case_info, case_edit.values, author, is_confirmed)

        self._edit_selected_case("correction", partial(prompt_for_correction, self._page), save_correction)

    def enter_diagnosis(self) -> None:
        """Prompt for the case's final diagnosis and save it."""

        def save_diagnosis(case: Case, edit: CaseEdit, author: str, is_confirmed: bool) -> Case:
            return set_diagnosis(
                self._register, case.key, edit.diagnosis, edit.basis, author, edit.text, edit.class_index, is_confirmed
            )

        self._edit_selected_case("diagnosis", partial(prompt_for_diagnosis, self._page), save_diagnosis)

    def add_note(self) -> None:
        """Prompt for a note and add it to the case's history."""
        self._edit_selected_case(
            "note",
            lambda case_view, draft: prompt_for_text(self._page, case_view, *_NOTE_DIALOG_TEXTS, draft),
            lambda case, case_edit, author, _: add_note(self._register, case.key, case_edit.text, author),
        )

    def toggle_withdrawal(self) -> None:
        """Prompt for a reason, and withdraw the case or reinstate it."""

        def prompt_for_reason(case_view: CaseView, draft: CaseEdit) -> CaseEdit | None:
            dialog_texts = _REINSTATEMENT_DIALOG_TEXTS if case_view.case.withdrawn else _WITHDRAWAL_DIALOG_TEXTS
            return prompt_for_text(self._page, case_view, *dialog_texts, draft)

        def save_withdrawal(case: Case, case_edit: CaseEdit, author: str, _: bool) -> Case:
            return set_withdrawn(self._register, case.key, case_edit.text, author, not case.withdrawn)

        self._edit_selected_case("withdrawal", prompt_for_reason, save_withdrawal)

    def mark_reviewed(self) -> None:
        """Take the case off the list of cases to review, after confirmation."""
        self._edit_selected_case(
            "review",
            partial(prompt_for_review, self._page),
            lambda case, case_edit, author, _: mark_reviewed(self._register, case.key, author, case_edit.text),
        )

    def remove_data(self) -> None:
        """Prompt for the values and photos that belong to another case, and remove or move them."""

        def save_removal(case: Case, edit: CaseEdit, author: str, _: bool) -> Case:
            field_ids = [key for key in edit.removed_ids if key in case.values]
            protocol_ids = [key for key in edit.removed_ids if key in case.photo_sets]
            return remove_case_data(
                self._register, case.key, field_ids, protocol_ids, edit.text, author, edit.target_key
            )

        self._edit_selected_case("removal", partial(prompt_for_removal, self._page, self._register), save_removal)
