"""The Patient page: input is preserved exactly, and a prediction is cleared when its input changes."""

import time
from dataclasses import replace

import pytest
from msgspec import structs
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QLabel, QPushButton

from needlepoint.errors import InputError
from needlepoint.gui.pages.patient.save_bar import NEW_CASE_OPTION, SAME_CASE_OPTION
from needlepoint.gui.widgets.field_inputs import FieldList
from needlepoint.messages.patient_page import PatientPageMessage
from needlepoint.messages.prediction import CaseEntryMessage, PredictionMessage
from needlepoint.messages.register import RegisterMessage
from needlepoint.messages.results import CautionMessage
from needlepoint.methods.catalogue import METHOD_NAMES
from needlepoint.prediction.batch import score_table
from needlepoint.prediction.case_columns import match_field_columns
from needlepoint.prediction.case_info import CaseInfo
from needlepoint.prediction.form_layout import build_model_layout
from needlepoint.presentation.case_entry_state import DISCARD_CHOICE, NEW_PATIENT_CHOICE, SAME_PATIENT_CHOICE
from needlepoint.presentation.entry_status import DEFAULT_PLACEHOLDER_TEXTS
from needlepoint.presentation.models.report_tables import build_clusters_table
from needlepoint.presentation.register.case_report import build_case_reports
from needlepoint.register.case_editing import correct_case
from needlepoint.register.case_entry import CaseEntry, save_entry
from needlepoint.register.case_listing import search_cases
from needlepoint.register.drafts import load_drafts
from needlepoint.register.erasure.search import erase_patient_data, find_erasure_scope
from needlepoint.register.store.queries import CaseSearch
from needlepoint.table_io.reader import read_table
from needlepoint.validation.bands import Band
from tests.message_checks import contains_message


@pytest.fixture
def patient_page(window, wdbc_file):
    """Return the Patient page with the first WDBC case entered and its risk calculated."""
    window.patient.patient_form.paste_text("\t".join(wdbc_file.read_text().splitlines()[1].split(",")[1:-1]), 0)
    window.patient.calculate_risk()
    return window.patient


def get_label_text(widget):
    return " ".join(label.text() for label in widget.findChildren(QLabel) if not label.isHidden())


def enter_case_info(page, case_info):
    page.patient_form.case_id_input.setText(case_info.case_id)
    page.patient_form.case_info_inputs.line_edits["patient_id"].setText(case_info.patient_id)
    page.patient_form.category_combo.setCurrentIndex(page.patient_form.category_combo.findData(case_info.category))


def get_typed_case_info(page):
    """Return the displayed attributes without the organ, which the page fills in."""
    return replace(page.patient_form.case_info_inputs.get_case_info(), organ="")


def count_matching_cases(window, search_text):
    return search_cases(window.register, CaseSearch(search_text)).match_count


def click_last_button(widget, text):
    [button for button in widget.findChildren(QPushButton) if button.text() == text][-1].click()


def test_first_launch_selects_example_model_with_empty_form(window):
    assert contains_message(window.patient.caution_notice.text, CautionMessage.EXAMPLE_MODEL_NOT_VALIDATED)
    assert set(window.patient.patient_form.get_field_texts()) == {""}


def test_tab_order_matches_field_order(qtbot, window):
    form = window.patient.patient_form
    qtbot.waitUntil(window.isActiveWindow)
    form.category_combo.setFocus()
    for index in range(30):
        qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Tab)
        qtbot.keyClicks(QApplication.focusWidget(), f"{index},3100")
    assert form.get_field_texts() == [f"{index},3100" for index in range(30)]


def test_paste_shortcut_fills_consecutive_fields(qtbot, window):
    QApplication.clipboard().setText("1,5\n2\n3\n")
    qtbot.keyClick(
        window.patient.patient_form.field_inputs.get_tab_stops()[10], Qt.Key.Key_V, Qt.KeyboardModifier.ControlModifier
    )
    assert window.patient.patient_form.get_field_texts()[9:14] == ["", "1,5", "2", "3", ""]


def test_edit_or_model_change_clears_prediction(qtbot, patient_page):
    def is_placeholder_visible():
        labels = patient_page.prediction_panel.findChildren(QLabel)
        return any(label.isVisible() and label.text() == DEFAULT_PLACEHOLDER_TEXTS[0] for label in labels)

    assert patient_page.prediction.band is Band.HIGH
    qtbot.wait(1)
    assert not is_placeholder_visible()
    qtbot.keyClicks(patient_page.patient_form.field_inputs.get_tab_stops()[0], "1")
    assert patient_page.prediction is None
    patient_page.calculate_risk()
    patient_page.select_model_or_form(patient_page.model_combo.itemData(1))
    qtbot.wait(1)
    assert patient_page.prediction is None
    qtbot.waitUntil(is_placeholder_visible)


def test_adding_case_id_preserves_prediction_but_changing_it_clears(patient_page):
    patient_page.patient_form.case_id_input.setText("A1")
    assert patient_page.prediction
    patient_page.calculate_risk()
    patient_page.patient_form.case_id_input.setText("A2")
    assert patient_page.prediction is None


def test_confirmation_applies_only_to_confirmed_value(patient_page):
    patient_page.patient_form.field_inputs.set_text(3, "100.1")
    patient_page.calculate_risk()
    assert patient_page.prediction.band is Band.NO_RESULT
    click_last_button(patient_page.prediction_panel, "It is right as typed")
    assert patient_page.prediction.result
    patient_page.patient_form.field_inputs.set_text(3, "10.01")
    patient_page.calculate_risk()
    assert patient_page.prediction.band is Band.NO_RESULT


def test_new_patient_prompts_for_unsaved_case_and_clears_form(patient_page, prompt_stub):
    patient_page.patient_form.case_id_input.setText("A1")
    patient_page.patient_form.category_combo.setCurrentIndex(2)
    patient_page.save_bar.comment_input.setText("note")
    patient_page.start_new_patient()
    assert patient_page.prediction
    assert contains_message(prompt_stub.prompts[0], CaseEntryMessage.ENTRY_UNSAVED, current_case="case A1")
    prompt_stub.answers = [DISCARD_CHOICE]
    patient_page.start_new_patient()
    assert {
        *patient_page.patient_form.get_field_texts(),
        patient_page.patient_form.case_id_input.text(),
        patient_page.patient_form.case_info_inputs.get_case_info().category,
        patient_page.save_bar.comment_input.text(),
    } == {""}
    assert patient_page.prediction is None


def test_category_is_checked_against_prediction(patient_page):
    patient_page.patient_form.category_combo.setCurrentText("Yokohama 2 Benign")
    assert contains_message(get_label_text(patient_page.prediction_panel), PredictionMessage.CATEGORY_CONTRADICTS_BAND)
    patient_page.patient_form.category_combo.setCurrentText("Yokohama 1 Inadequate")
    assert patient_page.prediction.result is None


def test_pdf_export_saves_case_once_and_escapes_markup(
    window, patient_page, wait_until_idle, tmp_path, prompt_stub, read_pdf_text
):
    case_id = "<b>A&1</b>"
    patient_page.patient_form.field_inputs.set_text(3, "100.1")
    patient_page.patient_form.case_id_input.setText(case_id)
    patient_page.confirm_values((3,))
    patient_page.save_bar.save_case()
    wait_until_idle(window)
    prompt_stub.answers = [tmp_path / "report.pdf"]
    patient_page.save_bar.pdf_button.click()
    wait_until_idle(window)
    assert count_matching_cases(window, case_id) == 1
    text = read_pdf_text(tmp_path / "report.pdf")
    for expected in (case_id, "Signature", "page 1 of 1"):
        assert expected in text
    assert contains_message(text, RegisterMessage.REPORT_VALUE_CONFIRMED, warning="Mean area 100.1")
    assert contains_message(text, CautionMessage.EXAMPLE_MODEL_NOT_VALIDATED)


@pytest.mark.parametrize(
    ("answer", "expected_case_count", "expected_notes"),
    [(None, 1, []), (SAME_CASE_OPTION, 1, ["More"]), (NEW_CASE_OPTION, 2, ["More"])],
)
def test_duplicate_case_id_prompts_for_resolution(
    window, patient_page, wait_until_idle, prompt_stub, answer, expected_case_count, expected_notes
):
    prompt_stub.answers = [answer]
    field_texts = patient_page.patient_form.get_field_texts()
    for comment in ("", "More"):
        patient_page.entry_state.discard_patient_data()
        patient_page.entry_state.apply_edits(field_texts, CaseInfo("A1", comment=comment))
        patient_page.save_bar.save_button.click()
        wait_until_idle(window)
    assert len(prompt_stub.prompts) == 1
    assert contains_message(prompt_stub.prompts[0], RegisterMessage.SAME_SPECIMEN_QUESTION)
    assert count_matching_cases(window, "A1") == expected_case_count
    revisions = search_cases(window.register, CaseSearch()).rows[0].case.revisions
    assert [revision.note for revision in revisions if revision.note] == expected_notes


def test_saving_requires_author(window, patient_page, wait_until_idle, form_dialog_stub):
    window.sidebar.author_input.clear()
    patient_page.patient_form.case_id_input.setText("A1")
    for answers, expected_case_count in (([], 0), ([{"Your name": "Rao"}], 1)):
        form_dialog_stub.answers = answers
        patient_page.save_bar.save_button.click()
        wait_until_idle(window)
        assert count_matching_cases(window, "Rao") == count_matching_cases(window, "A1") == expected_case_count


def test_draft_is_restored_only_after_its_lock_is_released(qtbot, launch_window, wait_until_idle):
    first_page = launch_window().patient
    first_page.select_model_or_form(first_page.model_combo.itemData(1))
    enter_case_info(first_page, case_info := CaseInfo("A1", "P1", "Yokohama 3"))
    first_page.patient_form.field_inputs.set_text(2, "7")
    qtbot.waitUntil(lambda: bool(load_drafts(first_page.window().register)))
    assert get_typed_case_info(launch_window().patient) == CaseInfo()
    first_page.draft_autosaver.release_lock()  # Simulate the exit of the first process.
    window = launch_window()
    assert get_typed_case_info(window.patient) == case_info
    assert window.patient.patient_form.get_field_texts() == first_page.patient_form.get_field_texts()
    assert contains_message(window.patient.notice.text, PatientPageMessage.DRAFT_RESUMED)
    window.patient.save_bar.save_button.click()
    wait_until_idle(window)
    assert window.close()
    assert load_drafts(window.register) == {}


def test_failed_save_preserves_form_and_writes_no_report(
    window, patient_page, wait_until_idle, monkeypatch, tmp_path, prompt_stub
):
    def raise_disk_full(*_):
        raise InputError(RegisterMessage.REGISTER_DISK_FULL, directory=tmp_path)

    monkeypatch.setattr(window.register, "open_write_transaction", raise_disk_full)
    patient_page.patient_form.case_id_input.setText("A1")
    field_texts = patient_page.patient_form.get_field_texts()
    prompt_stub.answers = [tmp_path / "report.pdf"]
    patient_page.save_bar.pdf_button.click()
    wait_until_idle(window)
    assert patient_page.notice.text == RegisterMessage.REGISTER_DISK_FULL.render(directory=tmp_path)
    assert patient_page.patient_form.get_field_texts() == field_texts
    assert not (tmp_path / "report.pdf").exists()


def test_batch_is_scored_sorted_exported_saved_and_opened(
    window, wait_until_idle, prompt_stub, form_dialog_stub, wdbc_file, tmp_path
):
    page = window.patient
    window.open_path(wdbc_file)
    wait_until_idle(window)
    page.batch_view.table.sortByColumn(2, Qt.SortOrder.DescendingOrder)
    page.batch_view.table.selectRow(0)
    source_row_index = page.batch_view.table.get_current_source_row()
    assert page.batch_view.table.table_model.get_cell_text(0, 3) == "high"
    prompt_stub.answers = [tmp_path / "out.xlsx"]
    page.batch_view.export_button.click()
    wait_until_idle(window)
    form_dialog_stub.answers = [{"Entering as": "Rao"}, {}]
    page.batch_view.save_button.click()
    wait_until_idle(window)
    assert (tmp_path / "out.xlsx").read_bytes().startswith(b"PK")
    assert count_matching_cases(window, "Rao") == 569
    assert window.sidebar.author_input.text() == "Rao"
    page.batch_view.table.activated.emit(page.batch_view.table.currentIndex())
    assert page.patient_form.case_id_input.text() == f"WD-{source_row_index + 1:03}"
    assert page.prediction.result.probability == page.batch_view.batch.scored_rows.risks.probability[source_row_index]


def test_grade_button_sets_field_value(window):
    page = window.patient
    page.select_model_or_form(page.model_combo.itemData(1))
    next(
        button for button in page.patient_form.findChildren(QPushButton) if button.accessibleName() == "Mitoses 10"
    ).click()
    assert page.patient_form.get_field_texts() == [""] * 8 + ["10"]


def test_field_list_supports_enter_navigation_and_search(qtbot, wdbc_model):
    layout = build_model_layout(structs.replace(wdbc_model, profiles=wdbc_model.profiles[:25]))
    inputs = FieldList(layout, lambda text, start: False)
    qtbot.addWidget(inputs)
    inputs.show()
    inputs.activateWindow()
    qtbot.waitUntil(inputs.isActiveWindow)
    inputs.focus_field(0)
    for text in ("17,99", "10"):
        qtbot.keyClicks(QApplication.focusWidget(), text)
        qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Return)
    assert [inputs.get_text(index) for index in range(3)] == ["17,99", "10", ""]
    search_input, table = inputs.get_tab_stops()
    search_input.setText("WORST")
    assert sum(not table.isRowHidden(row_index) for row_index in range(25)) == 5


def test_pasting_new_patient_clears_previous_identifiers(patient_page, wdbc_file, prompt_stub):
    prompt_stub.answers = [NEW_PATIENT_CHOICE, NEW_PATIENT_CHOICE]
    header, *rows = wdbc_file.read_text().splitlines()
    enter_case_info(patient_page, CaseInfo("A1", "P1", category="Yokohama 5"))
    patient_page.calculate_risk()
    patient_page.patient_form.paste_text(f"{header}\n{rows[20]}", 0)
    assert get_typed_case_info(patient_page) == CaseInfo("WD-021")
    patient_page.calculate_risk()
    patient_page.patient_form.paste_text("\t".join(rows[0].split(",")[1:-1]), 0)
    assert get_typed_case_info(patient_page) == CaseInfo()


def test_paste_preserves_previously_typed_case_id(window, wdbc_file):
    window.patient.patient_form.case_id_input.setText("A1")
    window.patient.patient_form.paste_text("\t".join(wdbc_file.read_text().splitlines()[1].split(",")[1:-1]), 0)
    assert get_typed_case_info(window.patient) == CaseInfo("A1")


def test_changing_saved_case_id_clears_other_inputs(window, patient_page, wait_until_idle, tmp_path, prompt_stub):
    enter_case_info(patient_page, CaseInfo("A1", "P1", category="Yokohama 5"))
    patient_page.save_bar.comment_input.setText("note")
    patient_page.save_bar.save_case()
    prompt_stub.answers = [tmp_path / "at once.pdf"]
    patient_page.save_bar.pdf_button.click()
    wait_until_idle(window)
    assert count_matching_cases(window, "A1") == 1
    assert (tmp_path / "at once.pdf").exists()
    patient_page.patient_form.case_id_input.setText("A2")
    assert get_typed_case_info(patient_page) == CaseInfo("A2")
    assert patient_page.save_bar.comment_input.text() == ""
    assert set(patient_page.patient_form.get_field_texts()) == {""}


def test_batch_applies_patient_id_and_category_columns(window, wait_until_idle, wdbc_file, tmp_path):
    header, *rows = wdbc_file.read_text().splitlines()
    path = tmp_path / "two.csv"
    path.write_text(f"{header},Patient ID,Yokohama\n{rows[19]},007,Insufficient\n{rows[0]},008,C2")
    window.open_path(path)
    wait_until_idle(window)
    batch = window.patient.batch_view.batch
    assert batch.scored_rows.bands[0] == Band.NO_RESULT
    assert contains_message(batch.notes[1], PredictionMessage.CATEGORY_CONTRADICTS_BAND)
    window.patient.batch_view.row_activated.emit(0)
    assert get_typed_case_info(window.patient) == CaseInfo("WD-020", "007", category="Yokohama 1")


def test_model_change_preserves_entered_case(window, patient_page, mixed_training_result):
    field_texts = patient_page.patient_form.get_field_texts()
    saved_model = window.library.save_model(
        mixed_training_result, "Trial", mixed_training_result.model.description
    ).model
    patient_page.select_model_if_idle(saved_model)
    assert patient_page.prediction
    example_model_id = patient_page.patient_form.model.id
    patient_page.select_model_or_form(saved_model.id)
    patient_page.select_model_or_form(example_model_id)
    assert patient_page.patient_form.get_field_texts() == field_texts


def test_enter_moves_focus_from_case_id_to_fields(qtbot, window):
    qtbot.waitUntil(window.isActiveWindow)
    for text in ("A1", "P1", "", "", "13/4/2026", "", "", "", "", "17,99"):
        qtbot.keyClicks(QApplication.focusWidget(), text)
        qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Return)
    assert get_typed_case_info(window.patient) == CaseInfo("A1", "P1", specimen_date="13 Apr 2026")
    assert window.patient.patient_form.get_field_texts()[0] == "17,99"


def test_single_row_file_preserves_typed_details_for_same_patient(
    window, wait_until_idle, prompt_stub, wdbc_file, tmp_path
):
    (tmp_path / "one.csv").write_text("\n".join(wdbc_file.read_text().splitlines()[:2]))
    case_info = CaseInfo("A1", "P1", category="Yokohama 1")
    enter_case_info(window.patient, case_info)
    prompt_stub.answers = [SAME_PATIENT_CHOICE]
    window.open_path(tmp_path / "one.csv")
    wait_until_idle(window)
    assert get_typed_case_info(window.patient) == case_info
    assert window.patient.prediction.band == Band.NO_RESULT


def test_corrections_and_confirmations_propagate_to_batch_and_register(
    window, wait_until_idle, form_dialog_stub, wdbc_file, tmp_path
):
    header, first_row = wdbc_file.read_text().splitlines()[:2]
    mistyped_row = first_row.replace("1001.0", "100.1")
    (tmp_path / "two.csv").write_text("\n".join([header, mistyped_row, mistyped_row.replace("WD-001", "WD-900")]))
    page = window.patient
    window.open_path(tmp_path / "two.csv")
    wait_until_idle(window)
    page.batch_view.row_activated.emit(0)
    page.patient_form.field_inputs.set_text(3, "1001")
    page.calculate_risk()
    page.calculate_risk()
    page.batch_view.row_activated.emit(1)
    page.confirm_values((3,))
    batch = page.batch_view.batch
    assert batch.scored_rows.risks.probability[1] == page.prediction.result.probability
    assert batch.notes[0] == PredictionMessage.BATCH_ROW_EDITED.render(edits=["Mean area to “1001”"])
    assert batch.notes[1].startswith(PredictionMessage.BATCH_ROW_CONFIRMED.render(warnings="Mean area 100.1"))
    form_dialog_stub.answers = [{}, {}, {}]
    page.batch_view.save_to_register()
    wait_until_idle(window)
    keys = [case_view.case.key for case_view in search_cases(window.register, CaseSearch()).rows]
    assert all(report.verdict for report in build_case_reports(window.register, keys))
    window.open_path(tmp_path / "two.csv")
    wait_until_idle(window)
    page.batch_view.save_to_register()
    wait_until_idle(window)
    assert "WD-001 (Mean area 1001 → 100.1)" in form_dialog_stub.dialog_texts[-1]
    assert count_matching_cases(window, "WD-") == 2


def test_tab_then_enter_from_last_field_calculates_without_pasting(qtbot, window, patient_page):
    qtbot.waitUntil(window.isActiveWindow)
    QApplication.clipboard().setText("1\n2\n3")
    patient_page.patient_form.field_inputs.set_text(0, "17.9")
    field_texts = patient_page.patient_form.get_field_texts()
    patient_page.patient_form.field_inputs.focus_field(29)
    qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Tab)
    qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Return)
    assert patient_page.patient_form.get_field_texts() == field_texts
    assert patient_page.prediction.band == Band.HIGH


def test_prediction_panel_omits_cluster_and_method_names(patient_page):
    panel_text = get_label_text(patient_page.prediction_panel)
    assert "What moved this result" in panel_text
    cluster_heading = build_clusters_table(patient_page.patient_form.model).header[0]
    for term in (cluster_heading, *METHOD_NAMES.values()):
        assert term.lower() not in panel_text.lower()


def test_close_waits_for_queued_jobs_in_order(window):
    job_results = []
    for number in range(12):
        window.patient.run_job(
            "Saving", lambda _, result=number: time.sleep(0.01) or result, job_results.append, must_finish=True
        )
    assert window.close()
    assert job_results == list(range(12))


def test_external_correction_clears_saved_case_from_form(window, patient_page, wait_until_idle):
    enter_case_info(patient_page, CaseInfo("C1", "P1"))
    patient_page.save_bar.save_case()
    wait_until_idle(window)
    assert patient_page.prediction
    (case_view,) = search_cases(window.register, CaseSearch("C1")).rows
    correct_case(
        window.register,
        case_view.case,
        case_view.case_info,
        {next(iter(case_view.case.values)): "9"},
        "Ng",
        is_confirmed=True,
    )
    patient_page.refresh()
    wait_until_idle(window)
    assert patient_page.prediction is None
    assert set(patient_page.patient_form.get_field_texts()) == {""}
    assert contains_message(patient_page.notice.text, PatientPageMessage.FORM_CLEARED_AFTER_CASE_CHANGE)


def test_erasing_a_batch_patient_closes_the_batch(window, patient_page, wdbc_file, wait_until_idle):
    model = patient_page.patient_form.model
    table = read_table(wdbc_file)
    patient_page.entry_state.set_batch(score_table(model, *match_field_columns(model.form, table, wdbc_file)))
    for case_id, is_batch_open in (
        ("Elsewhere", True),
        (patient_page.entry_state.batch.get_case_info(3).case_id, False),
    ):
        entry = CaseEntry(CaseInfo(case_id), model=model, model_field_texts=patient_page.entry_state.field_texts)
        save_entry(window.register, entry, "Ng")
        scope = find_erasure_scope(window.register, case_id=case_id)
        erase_patient_data(window.register, scope, scope.candidates, "Ng")
        patient_page.refresh()
        wait_until_idle(window)
        assert (patient_page.entry_state.batch is not None) == is_batch_open
