"""The actions that apply to several cases: setting their organ, and scoring them."""

from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtWidgets import QComboBox

from needlepoint.concurrency.job_context import JobContext
from needlepoint.errors import JobCancelledError
from needlepoint.gui.dialogs import FormDialog, create_value_combo_box
from needlepoint.gui.pages.cases.action_context import ActionContext
from needlepoint.gui.pages.cases.case_list import CaseList
from needlepoint.gui.widgets.factories import add_caption, create_label, create_row
from needlepoint.messages.cases_page import CasesPageMessage
from needlepoint.messages.formatting import format_count
from needlepoint.models.model import Model
from needlepoint.presentation.register.catalog_texts import build_organ_titles, make_titles_distinct
from needlepoint.presentation.register.scoring_summary import format_scoring_result
from needlepoint.register import Catalog, list_active_models, list_case_keys, score_stored_cases, set_organ

_SELECTED_SCOPE = "selected"
_ALL_SCOPE = "all"


def _create_scope_combo(selected_count: int, all_title: str) -> QComboBox:
    """Create a combo box that chooses between the selected cases, which are the default, and `all_title`."""
    titles = {_SELECTED_SCOPE: format_count(selected_count, "selected case")} if selected_count else {}
    titles[_ALL_SCOPE] = all_title
    return create_value_combo_box("Cases", titles, next(iter(titles)), 20)


@dataclass(frozen=True)
class BulkActions:
    """The dialogs and jobs that change the selected cases of `case_list`, or all of them."""

    context: ActionContext
    case_list: CaseList

    def _get_selected_keys(self) -> list[str]:
        return [case_view.case.key for case_view in self.case_list.selected_cases]

    def assign_organ(self) -> None:
        """Prompt for an organ, and set it on the selected cases or on all that are listed."""
        register = self.context.register
        search = self.case_list.search
        selected_keys = self._get_selected_keys()
        # The keys are read first, so that the change covers exactly the cases that the dialog counts.
        self.context.page.run_job(
            "Reading",
            lambda _: (register.load_catalog(), list_case_keys(register, search)),
            lambda result: self._prompt_and_assign_organ(*result, selected_keys),
        )

    def _prompt_and_assign_organ(
        self, catalog: Catalog, listed_keys: Sequence[str], selected_keys: Sequence[str]
    ) -> None:
        organ_combo = create_value_combo_box("Organ", build_organ_titles(catalog))
        scope_combo = _create_scope_combo(len(selected_keys), f"All that are listed ({len(listed_keys):,})")
        dialog = FormDialog(
            self.context.page,
            "Set the organ",
            "Save",
            create_label(CasesPageMessage.ORGAN_ASSIGNMENT_EXPLANATION.render(), "muted"),
            create_row((add_caption(scope_combo), 1), (add_caption(organ_combo), 1), spacing=12),
        )
        if not dialog.with_required_inputs(organ_combo).run_modal():
            return
        organ = organ_combo.currentData()
        case_keys = selected_keys if scope_combo.currentData() == _SELECTED_SCOPE else listed_keys
        if author := self.context.author_input.require_author():

            def save_organs(_: JobContext) -> str:
                changed_count = set_organ(self.context.register, case_keys, organ, author)
                if not changed_count:
                    return CasesPageMessage.CASE_EDIT_UNCHANGED.render()
                return CasesPageMessage.ORGAN_ASSIGNED.render(case_count=changed_count, organ=organ)

            self.context.run_write_job("Saving", save_organs)

    def score_cases(self) -> None:
        """Prompt for a model, and score the selected cases or every case with it."""
        selected_keys = self._get_selected_keys()
        self.context.page.run_job(
            "Reading",
            lambda _: list_active_models(self.context.register),
            lambda models: self._prompt_and_score(models, selected_keys),
        )

    def _prompt_and_score(self, models: Sequence[Model], selected_keys: Sequence[str]) -> None:
        if not models:
            self.context.page.show_message(CasesPageMessage.SCORING_MODELS_UNAVAILABLE.render(), "warning")
            return
        model_titles = make_titles_distinct({model.id: model.identity.title for model in models})
        model_combo = create_value_combo_box("Model", model_titles, width_chars=28)
        scope_combo = _create_scope_combo(len(selected_keys), "Every case in the register")
        dialog = FormDialog(
            self.context.page,
            "Score stored cases",
            "Score",
            create_label(CasesPageMessage.SCORING_EXPLANATION.render(), "muted"),
            create_row((add_caption(scope_combo), 2), (add_caption(model_combo), 3), spacing=12),
        )
        if not dialog.with_required_inputs(model_combo).run_modal():
            return
        model = models[model_combo.currentIndex()]
        case_keys = selected_keys if scope_combo.currentData() == _SELECTED_SCOPE else None
        if author := self.context.author_input.require_author():

            def save_predictions(job_context: JobContext) -> str:
                try:
                    result = score_stored_cases(self.context.register, model, author, case_keys, job_context)
                except JobCancelledError:
                    return CasesPageMessage.SCORING_CANCELLED.render()
                return format_scoring_result(result)

            self.context.run_write_job("Scoring", save_predictions, is_cancellable=True)
