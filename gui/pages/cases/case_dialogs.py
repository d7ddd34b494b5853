"""Dialogs that edit a case or its diagnosis. They only collect input; the page saves it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from PySide6.QtWidgets import QComboBox, QWidget

from needlepoint.forms.form import EXCLUDED_CLASS
from needlepoint.gui.dialogs import FormDialog, create_line_edit, create_value_combo_box
from needlepoint.gui.widgets.factories import (
    add_caption,
    create_label,
    create_row,
)
from needlepoint.messages.cases_page import CasesPageMessage
from needlepoint.messages.formatting import capitalize_first_letter
from needlepoint.prediction.case_info import CaseInfo
from needlepoint.register import DIAGNOSIS_BASES, MAX_ID_LENGTH, MAX_TEXT_LENGTH, CaseView, Outcome

RETRACT_DIAGNOSIS_OPTION = "None: take the diagnosis back"


@dataclass(frozen=True)
class CaseEdit:
    """The input from a case dialog, which prefills the dialog again if saving fails."""

    text: str = ""
    diagnosis: str = ""
    basis: str = ""
    class_index: int | None = None
    case_info: CaseInfo | None = None
    values: Mapping[str, str] = field(default_factory=dict)  # By field id.
    removed_ids: tuple[str, ...] = ()  # The ids of fields and of photo protocols.
    target_key: str | None = None  # The case that receives the removed data.


def create_class_combo(accessible_name: str, outcome: Outcome, selected_class: int | None = None) -> QComboBox:
    """Create a combo box of the classes of `outcome`, for mapping a diagnosis to a class."""
    class_titles = dict(enumerate(map(capitalize_first_letter, outcome.classes)))
    return create_value_combo_box(accessible_name, class_titles | {EXCLUDED_CLASS: "Neither"}, selected_class)


def create_basis_combo(selected_basis: str = "") -> QComboBox:
    """Create a combo box of the methods by which a diagnosis can be confirmed."""
    return create_value_combo_box(
        "Confirmed by", {basis: capitalize_first_letter(basis) for basis in DIAGNOSIS_BASES}, selected_basis
    )


def prompt_for_diagnosis(parent: QWidget, case_view: CaseView, draft: CaseEdit) -> CaseEdit | None:
    """Prompt for the final diagnosis, its class and its basis, prefilled from `draft`. Return None if cancelled."""
    case = case_view.case
    outcome = case_view.outcome
    known_diagnoses = sorted(
        (name for name in outcome.class_by_diagnosis if any(map(str.isalpha, name))), key=str.casefold
    )
    diagnosis_titles = {name.casefold(): capitalize_first_letter(name) for name in (*outcome.classes, *known_diagnoses)}
    diagnosis_combo = create_value_combo_box(
        "Final diagnosis",
        {name: name for name in diagnosis_titles.values()} | ({"": RETRACT_DIAGNOSIS_OPTION} if case.diagnosis else {}),
        width_chars=24,
    )
    diagnosis_combo.setEditable(True)
    diagnosis_combo.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
    diagnosis_combo.setCompleter(None)  # type: ignore[arg-type]
    class_combo = create_class_combo("Counts as", outcome)
    basis_combo = create_basis_combo(draft.basis)
    note_input = create_line_edit("Note", draft.text, MAX_TEXT_LENGTH, "Optional, such as the histology number")

    remappable_diagnoses = {name.casefold() for name in known_diagnoses} - {name.casefold() for name in outcome.classes}

    def on_diagnosis_changed(text: str) -> None:
        class_index = outcome.get_class_index(text.strip()) if text.strip() else None
        class_combo.setEnabled(
            text != RETRACT_DIAGNOSIS_OPTION
            and (class_index is None or text.strip().casefold() in remappable_diagnoses)
        )
        basis_combo.setEnabled(text != RETRACT_DIAGNOSIS_OPTION)
        class_combo.setCurrentIndex(-1 if class_index is None else class_combo.findData(class_index))

    diagnosis_combo.currentTextChanged.connect(on_diagnosis_changed)
    diagnosis_combo.setEditText(draft.diagnosis)
    current_diagnosis_text = (
        f" It now stands as {case_view.diagnosis}, which stays in its history." if case.diagnosis else ""
    )
    case_summary = f"{capitalize_first_letter(case.description)}.{current_diagnosis_text}"
    dialog = FormDialog(
        parent,
        f"{'Correct' if case.diagnosis else 'Enter'} the final diagnosis of {case.case_id}",
        "Save",
        create_label(f"{case_summary} Choose a name, or type the one that the report gives.", "muted"),
        create_row(
            (add_caption(diagnosis_combo), 2), (add_caption(class_combo), 1), (add_caption(basis_combo), 1), spacing=12
        ),
        add_caption(note_input),
    )
    if not dialog.with_required_inputs(diagnosis_combo, class_combo, basis_combo).run_modal():
        return None
    name = (
        ""
        if diagnosis_combo.currentText() == RETRACT_DIAGNOSIS_OPTION
        else diagnosis_combo.currentText().strip()[:MAX_ID_LENGTH]
    )
    return CaseEdit(note_input.text(), name, basis_combo.currentData() or "", class_combo.currentData())


def prompt_for_text(
    parent: QWidget, case_view: CaseView, title: str, input_name: str, advice: str, draft: CaseEdit
) -> CaseEdit | None:
    """Prompt for a note or the reason for a change, prefilled from `draft`. Return None if cancelled."""
    text_input = create_line_edit(input_name, draft.text, MAX_TEXT_LENGTH if input_name == "Note" else MAX_ID_LENGTH)
    explanation_label = create_label(f"{capitalize_first_letter(case_view.case.description)}. {advice}", "muted")
    is_accepted = (
        FormDialog(parent, title, "Save", explanation_label, add_caption(text_input))
        .with_required_inputs(text_input)
        .run_modal()
    )
    return CaseEdit(text_input.text()) if is_accepted else None


def prompt_for_review(parent: QWidget, case_view: CaseView, draft: CaseEdit) -> CaseEdit | None:
    """Show why a case needs review, and prompt for an optional note. Return None if cancelled."""
    case = case_view.case
    note_input = create_line_edit("Note", draft.text, MAX_TEXT_LENGTH, "Optional")
    explanation = CasesPageMessage.CASE_REVIEW_EXPLANATION.render()
    dialog = FormDialog(
        parent,
        "Mark as reviewed",
        "Save",
        create_label(f"{capitalize_first_letter(case.description)}. {explanation}", "muted"),
        create_label(case.review_reason),
        add_caption(note_input),
    )
    return CaseEdit(note_input.text()) if dialog.run_modal() else None
