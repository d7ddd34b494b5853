"""Guards against data entry errors, and keyboard-only input."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from needlepoint.datasets.column_roles import PREDICTOR_ROLES
from needlepoint.datasets.plan_options import build_plan_from_options
from needlepoint.gui import dialogs
from needlepoint.gui.widgets.case_info_inputs import CaseInfoInputs
from needlepoint.messages.register import RegisterMessage
from needlepoint.prediction.case_info import CaseInfo
from needlepoint.presentation.case_entry_state import CLEAR_CHOICE
from needlepoint.register.case_editing import ConfirmationRequiredError, set_diagnosis
from needlepoint.register.case_entry import CaseEntry, save_entry
from needlepoint.register.case_listing import search_cases
from needlepoint.register.catalog_editing import save_template
from needlepoint.register.domain.fields import create_custom_field
from needlepoint.register.store.queries import CaseSearch
from needlepoint.table_io.reader import read_table
from needlepoint.validation.bands import override_rule
from tests.message_checks import contains_message, raises_code


@pytest.fixture
def template(window):
    return save_template(window.register, "Plain", "breast", [create_custom_field("Age", "number", "")])


def add_case(window, template, case_id, **attributes):
    entry = CaseEntry(CaseInfo(case_id, **attributes), {template.field_ids[0]: "50"}, template.id)
    return save_entry(window.register, entry, "Ng").case


@pytest.mark.parametrize(
    ("reporting_system", "keys", "expected_category"),
    [("c", "1", "C1"), ("c", "C", ""), ("c", "C5", "C5"), ("c", "m", "C5"), ("yokohama", "4", "Yokohama 4")],
)
def test_category_is_selected_by_typing_number_or_name(qtbot, reporting_system, keys, expected_category):
    qtbot.addWidget(inputs := CaseInfoInputs())
    inputs.set_case_info(CaseInfo(), reporting_system)
    QTest.keyClicks(inputs.category_combo, keys)
    assert inputs.get_case_info().category == expected_category


def test_enter_accepts_dialog_after_focus_passes_cancel(window, qtbot):
    dialog = dialogs.FormDialog(window, "Note", "Save", note_input := dialogs.create_line_edit("Note"))
    dialog.show()
    dialog.activateWindow()
    qtbot.waitActive(dialog)
    for key in (Qt.Key.Key_Tab, Qt.Key.Key_Tab, Qt.Key.Key_Tab):
        QTest.keyClick(dialog.focusWidget(), key)
    note_input.setFocus()
    QTest.keyClick(note_input, Qt.Key.Key_Return)
    assert dialog.result() == dialog.DialogCode.Accepted


def test_classifying_cancer_as_benign_needs_confirmation_and_is_reversible(window, template):
    first_key = add_case(window, template, "A").key
    second_key = add_case(window, template, "B", category="C5").key

    def enter_diagnosis(key, class_index, is_confirmed=False):
        set_diagnosis(
            window.register,
            key,
            "Invasive carcinoma",
            "histology",
            "Ng",
            class_index=class_index,
            is_confirmed=is_confirmed,
        )

    def assert_confirmation_required(key, class_index, cause_code, **expected_values):
        with raises_code(RegisterMessage.CASE_CHANGE_NEEDS_CONFIRMATION) as raised:
            enter_diagnosis(key, class_index)
        assert raised.type is ConfirmationRequiredError
        assert contains_message(str(raised.value), cause_code, diagnosis="Invasive carcinoma", **expected_values)

    assert_confirmation_required(first_key, 0, RegisterMessage.CANCER_CLASSIFIED_AS_BENIGN, class_name="benign")
    enter_diagnosis(first_key, 0, is_confirmed=True)
    assert_confirmation_required(second_key, 0, RegisterMessage.DIAGNOSIS_CONTRADICTS_CYTOLOGY, class_name="benign")
    assert_confirmation_required(second_key, 1, RegisterMessage.DIAGNOSIS_RECLASSIFIES_ALL_CASES)
    enter_diagnosis(second_key, 1, is_confirmed=True)
    assert [row.class_name for row in search_cases(window.register, CaseSearch()).rows] == ["malignant", "malignant"]


def test_search_selects_exact_case_id_match(window, template, wait_until_idle):
    for case_id in ("T1", "T11", "T12"):
        add_case(window, template, case_id)
    window.navigate_to("Cases")
    for text in ("T", "t1"):
        window.cases.case_list.search_input.setText(text)
        wait_until_idle(window)
    assert window.cases.case_panel.single_case.case.case_id == "T1"


def test_new_case_starts_empty_and_prompts_on_patient_id_conflict(window, template, wait_until_idle, prompt_stub):
    add_case(window, template, "T5", patient_id="H5", name="Pat Five")
    page = window.patient
    page.show_example_patient()
    window.cases.new_case_requested.emit(template.id)
    wait_until_idle(window)
    assert page.entry_state.selection.template.name == "Plain"
    assert page.entry_state.case_info == CaseInfo()
    for attribute_name, text in {"case_id": "T13", "patient_id": "H5", "name": "Zoe Young"}.items():
        page.patient_form.case_info_inputs.line_edits[attribute_name].setText(text)
    page.patient_form.field_inputs.set_text(0, "41")
    for answers, is_saved in (([], False), (["It is right as typed"], True)):
        prompt_stub.answers = answers
        page.save_bar.save_case()
        wait_until_idle(window)
        assert contains_message(prompt_stub.prompts[-1], RegisterMessage.PATIENT_ID_CONFLICT)
        assert "Pat Five" in prompt_stub.prompts[-1]
        assert bool(page.entry_state.saved_case_key) == is_saved
    page.patient_form.field_inputs.set_text(0, "42")
    assert page.notice.text == ""


def test_clearing_form_during_save_records_no_case(window, template, wait_until_idle, prompt_stub):
    window.cases.new_case_requested.emit(template.id)
    wait_until_idle(window)
    window.patient.patient_form.case_id_input.setText("T13")
    window.patient.patient_form.field_inputs.set_text(0, "41")
    window.patient.patient_form.case_id_input.setText("T31")
    prompt_stub.answers = [CLEAR_CHOICE]
    window.patient.save_bar.save_case()
    wait_until_idle(window)
    assert search_cases(window.register, CaseSearch()).match_count == 0


@pytest.mark.parametrize("attribute_name", ["case_id", "patient_id", "name"])
def test_typing_an_identifier_clears_example_values(window, attribute_name):
    window.patient.show_example_patient()
    window.patient.patient_form.case_info_inputs.line_edits[attribute_name].setText("H777")
    assert set(window.patient.patient_form.get_field_texts()) == {""}
    assert window.patient.prediction is None


@pytest.mark.parametrize(("low_cutoff", "sensitivity"), [(0.6, None), (None, 0.8)])
def test_low_cutoff_override_is_clamped_to_prevalence(window, low_cutoff, sensitivity):
    model = window.patient.patient_form.model
    rule = override_rule(model.banding.rule, low_cutoff, None, sensitivity)
    assert (
        window.library.load_held_out_predictions(model).fit_banding(model.method, rule).low == 0.372
    )  # Prevalence: 212/569.


def test_prediction_output_columns_are_not_predictors(tmp_path):
    rows = (
        f"{index % 7}.5,{index % 9 / 10},"
        f"{['low', 'high', 'indeterminate'][index % 3]},{['benign', 'malignant'][index % 2]}"
        for index in range(60)
    )
    (tmp_path / "a.csv").write_text("\n".join(["size,probability,band,diagnosis", *rows]))
    assert build_plan_from_options(read_table(tmp_path / "a.csv")).find_columns(*PREDICTOR_ROLES) == [0]
