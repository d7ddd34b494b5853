"""The import of final diagnoses from a table."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QGridLayout, QWidget

from needlepoint.concurrency.job_context import JobContext
from needlepoint.gui.dialogs import FormDialog
from needlepoint.gui.pages.cases.action_context import ActionContext
from needlepoint.gui.pages.cases.case_dialogs import create_basis_combo, create_class_combo
from needlepoint.gui.widgets.factories import (
    STRETCH,
    LayoutItem,
    add_caption,
    create_column,
    create_label,
    create_scroll_area,
)
from needlepoint.messages.cases_page import CasesPageMessage
from needlepoint.messages.formatting import format_count
from needlepoint.presentation.register.import_summaries import describe_diagnosis_result, summarize_diagnosis_plan
from needlepoint.register import (
    DiagnosisImportPlan,
    apply_diagnosis_import,
    plan_diagnosis_import,
)
from needlepoint.table_io.table import Table

MAX_UNMAPPED_DIAGNOSES = 100


def confirm_diagnosis_import(parent: QWidget, plan: DiagnosisImportPlan) -> tuple[str, dict[int, int], bool] | None:
    """Ask whether to import the diagnoses in `plan`.

    Return `(basis, class_indices, overwrite)`, or None if the user cancels. `class_indices` maps the index of each
    unmapped diagnosis that the user classified to its class index.
    """
    basis_combo = create_basis_combo(plan.basis)
    grid = QGridLayout()
    class_combos = [
        create_class_combo(f"{unmapped.name} counts as", unmapped.outcome)
        for unmapped in plan.unmapped_diagnoses[:MAX_UNMAPPED_DIAGNOSES]
    ]
    for index, (unmapped, combo_box) in enumerate(zip(plan.unmapped_diagnoses, class_combos, strict=False)):
        grid.addWidget(create_label(f"{unmapped.name} ({format_count(unmapped.case_count, 'case')})"), index, 0)
        grid.addWidget(combo_box, index, 1)
    grid.setColumnStretch(0, 1)
    items: list[LayoutItem] = [create_label(text) for text in (plan.source, *summarize_diagnosis_plan(plan))]
    if class_combos:
        scroll_area = create_scroll_area(create_column(grid, STRETCH))
        scroll_area.setMinimumHeight(min(260, 38 * len(class_combos)))
        items += [
            create_label(CasesPageMessage.UNMAPPED_DIAGNOSES_EXPLANATION.render(), "muted"),
            scroll_area,
        ]
    overwrite_checkbox = QCheckBox("Replace the stored diagnoses that differ")
    items += [overwrite_checkbox] if plan.replacements else []
    items += [add_caption(basis_combo)] if plan.needs_basis else []
    dialog = FormDialog(parent, "Diagnoses from a file", "Enter them", *items)
    required_inputs = [basis_combo] if plan.needs_basis else []
    if not dialog.with_required_inputs(*required_inputs).run_modal():
        return None
    class_indices = {
        index: combo_box.currentData() for index, combo_box in enumerate(class_combos) if combo_box.currentIndex() >= 0
    }
    return basis_combo.currentData() or "", class_indices, overwrite_checkbox.isChecked()


def _confirm_and_apply_plan(context: ActionContext, plan: DiagnosisImportPlan) -> None:
    if not plan.changes:
        message = CasesPageMessage.FILE_WITHOUT_NEW_DIAGNOSES.render(source=plan.source)
        context.page.show_message(" ".join([message, *summarize_diagnosis_plan(plan)[1:]]), "warning")
        return
    answer = confirm_diagnosis_import(context.page, plan)
    if answer and (author := context.author_input.require_author()):
        basis, class_indices, overwrite = answer

        def save_diagnoses(_: JobContext) -> str:
            result = apply_diagnosis_import(context.register, plan, basis, author, class_indices, overwrite)
            return describe_diagnosis_result(result)

        context.run_write_job("Saving", save_diagnoses)


def import_diagnosis_file(context: ActionContext, path: Path) -> None:
    """Match the table at `path` with the register's cases, and enter its diagnoses after confirmation."""

    def match_rows(table: Table) -> None:
        context.page.run_job(
            "Matching",
            lambda _: plan_diagnosis_import(context.register, table),
            partial(_confirm_and_apply_plan, context),
        )

    context.page.open_table(path, match_rows)
