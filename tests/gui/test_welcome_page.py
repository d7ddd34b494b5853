"""The Welcome page, which opens on first use."""

import pytest
from PySide6.QtCore import QPoint

from needlepoint.gui.photos.measure_dialog import MeasureDialog
from needlepoint.messages.patient_page import PatientPageMessage
from needlepoint.messages.results import CautionMessage
from needlepoint.presentation.case_entry_state import DISCARD_CHOICE
from needlepoint.register.domain.templates import TEMPLATE_PRESETS
from needlepoint.validation.bands import Band
from tests.message_checks import contains_message


@pytest.fixture
def first_use_window(window, wait_until_idle):
    window.show_welcome_if_first_use()
    wait_until_idle(window)
    assert window.current_page is window.welcome
    return window


def test_example_patient_is_scored_and_cleared_without_prompt(first_use_window, click_button, prompt_stub):
    click_button(first_use_window, "Try an example patient")
    assert first_use_window.current_page == first_use_window.patient
    assert first_use_window.patient.prediction.band == Band.HIGH
    assert contains_message(first_use_window.patient.caution_notice.text, CautionMessage.EXAMPLE_MODEL_NOT_VALIDATED)
    form_position = first_use_window.patient.patient_form.mapTo(first_use_window, QPoint())
    first_use_window.patient.patient_form.case_id_input.setText("C1")
    first_use_window.patient.layout().activate()
    assert set(first_use_window.patient.patient_form.get_field_texts()) == {""}
    assert first_use_window.patient.prediction is None
    assert prompt_stub.prompts == []
    assert contains_message(first_use_window.patient.notice.text, PatientPageMessage.FORM_CLEARED_FOR_NEXT_PATIENT)
    assert first_use_window.patient.patient_form.mapTo(first_use_window, QPoint()) == form_position


def test_example_patient_prompts_before_discarding_unsaved_case(first_use_window, click_button, prompt_stub):
    first_use_window.patient.patient_form.field_inputs.set_text(0, "17")
    for answers, is_example_loaded in (([], False), ([DISCARD_CHOICE], True)):
        prompt_stub.answers = answers
        first_use_window.navigate_to("Welcome")
        click_button(first_use_window, "Try an example patient")
        assert (first_use_window.patient.prediction is not None) == is_example_loaded
        assert (first_use_window.patient.patient_form.get_field_texts()[0] != "17") == is_example_loaded


def test_example_photos_are_segmented_but_cannot_be_accepted(
    first_use_window, click_button, wait_until_idle, monkeypatch
):
    dialog_states = []

    def record_dialog_state(dialog):
        dialog.show()
        wait_until_idle(dialog)
        dialog_states.append((dialog.review.nucleus_count > 30, dialog.accept_button.isEnabled()))

    monkeypatch.setattr(MeasureDialog, "exec", record_dialog_state)
    click_button(first_use_window, "Try an example photo")
    assert dialog_states == [(True, False)]


def test_creating_a_template_opens_patient_page_and_disables_welcome(
    first_use_window, launch_window, click_button, prompt_stub, form_dialog_stub
):
    prompt_stub.answers = [TEMPLATE_PRESETS[0].name]
    form_dialog_stub.answers = [{"Organ": "Any organ"}]
    click_button(first_use_window, "New template…")
    assert first_use_window.current_page == first_use_window.patient
    assert first_use_window.patient.model_combo.currentText() == f"{TEMPLATE_PRESETS[0].name} (template)"
    second_window = launch_window()
    second_window.show_welcome_if_first_use()
    assert second_window.current_page is second_window.patient


def test_choosing_a_file_opens_archive_import(first_use_window, click_button, prompt_stub, wdbc_file):
    prompt_stub.answers = [wdbc_file]
    click_button(first_use_window, "Choose the file…")
    assert first_use_window.current_page == first_use_window.archive
    assert len(first_use_window.archive.configuration.table) == 569
