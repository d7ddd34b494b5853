"""The Patient page with a template: the model that applies, the organ, field errors, and saving a case again."""

import shutil
from pathlib import Path

import pytest
from msgspec import structs
from PySide6.QtWidgets import QLabel

from needlepoint.forms.form import Field
from needlepoint.forms.reporting_systems import list_category_keys
from needlepoint.gui.pages.patient.save_bar import REPLACE_CASE_OPTION
from needlepoint.messages.forms import FormMessage
from needlepoint.messages.patient_page import PatientPageMessage
from needlepoint.messages.register import CatalogMessage, RegisterMessage
from needlepoint.models.model import ModelDescription, ModelIdentity, TrainingResult
from needlepoint.prediction.case_info import CaseInfo
from needlepoint.register.case_editing import add_note
from needlepoint.register.catalog_editing import save_template, update_field
from needlepoint.register.drafts import generate_draft_name, load_drafts
from needlepoint.register.register import Register
from tests.gui.patient_inputs import enter_case
from tests.message_checks import contains_message

RELEASED_HOME = Path(__file__).parents[1] / "released" / "0.2" / "home"
GRADES = ["5", "1", "1", "1", "2", "1", "3", "1", "1"]
TEXTS = ["14", *GRADES]  # The size, then the model's fields.


@pytest.fixture
def template(window, grades_model, wait_until_idle):
    """Select and return a breast template with a size and the nine Wisconsin grades."""
    grade_fields = [Field(field.name, max_grade=10) for field in grades_model.form.fields]
    template = save_template(window.register, "Clinic", "breast", [Field("Size", unit="mm"), *grade_fields])
    window.patient.start_case_on_template(template.id)
    wait_until_idle(window)
    return template


@pytest.fixture
def breast_model(window, template, grades_model, wait_until_idle):
    """Save a breast model of the nine grades, as the Results page does, and return it."""
    form = structs.replace(grades_model.form, organ="breast")
    model = structs.replace(grades_model, form=form, identity=ModelIdentity("Ours", "2026-01-01"), id="")
    model = window.library.save_model(TrainingResult(model, None), "Ours", ModelDescription()).model
    window.patient.select_model_if_idle(model)
    wait_until_idle(window)
    return model


@pytest.fixture
def save_case(window, wait_until_idle):
    """Return a function that presses Save and returns every case in the register."""

    def save_case():
        window.patient.save_bar.save_button.click()
        wait_until_idle(window)
        with window.register.open_read_transaction() as store:
            return list(store.iter_cases())

    return save_case


def get_panel_text(page):
    return " ".join(label.text() for label in page.prediction_panel.findChildren(QLabel) if not label.isHidden())


def test_saved_model_scores_template_without_changing_its_fields(window, template, breast_model, save_case):
    page = window.patient
    assert page.model_combo.currentData() == template.id
    assert len(page.patient_form.field_inputs.fields) == 10
    assert contains_message(page.subtitle_label.text(), PatientPageMessage.TEMPLATE_MODEL, model_title="Ours")
    enter_case(page, CaseInfo("A1"), TEXTS)
    page.calculate_risk()
    assert page.prediction.field_texts == tuple(GRADES)
    (case,) = save_case()
    assert [case.values[field_id] for field_id in template.field_ids] == TEXTS
    assert (case.organ, case.template_id) == ("breast", template.id)
    assert case.find_current_prediction(breast_model.id).probability == page.prediction.result.probability


@pytest.mark.parametrize("selects_model", [False, True])
def test_case_of_another_organ_gets_no_risk_and_is_saved(
    window, breast_model, save_case, wait_until_idle, selects_model
):
    page = window.patient
    if selects_model:
        page.select_model_or_form(breast_model.id)
        wait_until_idle(window)
    enter_case(page, CaseInfo("A1"), GRADES if selects_model else TEXTS)
    page.calculate_risk()
    assert page.prediction.result
    inputs = page.patient_form.case_info_inputs
    inputs.line_edits["site"].setText("Left thyroid")
    assert page.prediction is None
    page.calculate_risk()
    assert page.prediction is None
    assert inputs.organ_combo.currentData() == "thyroid"
    categories = [inputs.category_combo.itemData(index) for index in range(1, inputs.category_combo.count())]
    assert categories == list_category_keys("bethesda")
    if selects_model:
        assert contains_message(get_panel_text(page), RegisterMessage.MODEL_IS_FOR_OTHER_ORGAN, organ="thyroid")
    (case,) = save_case()
    assert (case.organ, case.predictions, len(case.values)) == ("thyroid", [], 9 if selects_model else 10)


def test_chosen_organ_overrides_site(window, template, save_case):
    enter_case(window.patient, CaseInfo("A1", site="Left breast"), ["14"])
    window.patient.patient_form.case_info_inputs.organ_combo.setCurrentText("Lymph node")
    assert [case.organ for case in save_case()] == ["lymph node"]


def test_field_errors_are_shown_and_prevent_saving_without_model(window, template, save_case):
    enter_case(window.patient, CaseInfo("A1"), ["-12", "55"])
    assert save_case() == []
    panel_text = get_panel_text(window.patient)
    assert contains_message(panel_text, CatalogMessage.VALUE_BELOW_MINIMUM, value=-12)
    assert contains_message(panel_text, FormMessage.FIELD_GRADE_OUT_OF_RANGE, value=55)
    assert window.patient.entry_state.queried_fields == {0, 1}


def test_saving_again_revises_case_and_removes_cleared_values(window, template, save_case, prompt_stub):
    page = window.patient
    enter_case(page, CaseInfo("A1", aspirator="Rao"), ["14", "5"])
    page.save_bar.comment_input.setText("Firm")
    save_case()
    enter_case(page, CaseInfo("A1", name="Ann"), ["", "6"])
    save_case()
    page.patient_form.field_inputs.set_text(1, "7")
    (case,) = save_case()
    assert prompt_stub.prompts == []
    assert (case.values, case.aspirator, case.name) == ({template.field_ids[1]: "7"}, "", "Ann")
    assert [revision.note for revision in case.revisions] == ["Firm", "", ""]
    assert page.patient_form.get_field_texts()[:2] == ["", "7"]
    assert contains_message(page.notice.text, PatientPageMessage.CASE_REVISED, case_id="A1")


def test_saving_again_prompts_if_case_changed_elsewhere(window, template, save_case, prompt_stub):
    enter_case(window.patient, CaseInfo("A1"), ["14", "5"])
    (case,) = save_case()
    enter_case(window.patient, CaseInfo("A1"), ["", "6"])
    add_note(window.register, case.key, "Seen", "Rao")
    prompt_stub.answers = [REPLACE_CASE_OPTION]
    (case,) = save_case()
    assert contains_message(prompt_stub.prompts[0], RegisterMessage.SAME_SPECIMEN_QUESTION)
    assert case.values == {template.field_ids[1]: "6"}


def test_changing_field_label_keeps_typed_value(window, template, wait_until_idle):
    enter_case(window.patient, CaseInfo("A1"), ["14"])
    update_field(window.register, template.field_ids[0], "Diameter")
    window.patient.refresh()
    wait_until_idle(window)
    assert window.patient.patient_form.field_inputs.fields[0].label == "Diameter (mm)"
    assert window.patient.patient_form.get_field_texts()[0] == "14"


@pytest.mark.parametrize("draft_path", sorted((RELEASED_HOME / "drafts").glob("*.json")), ids=lambda path: path.stem)
def test_draft_of_release_0_2_resumes_whole(launch_window, wait_until_idle, home_directory, draft_path):
    shutil.copytree(RELEASED_HOME, home_directory, ignore=shutil.ignore_patterns("drafts"))
    (home_directory / "drafts").mkdir()
    shutil.copy(draft_path, home_directory / "drafts" / f"{generate_draft_name()}.json")
    (draft,) = load_drafts(Register(None)).values()
    window = launch_window()
    wait_until_idle(window)
    page = window.patient
    assert page.model_combo.currentData() == draft.subject_id
    assert set(page.entry_state.build_draft(draft.subject_id).entries) >= set(draft.entries)
    assert page.entry_state.photo_measurements == draft.photo_measurements
    typed_texts = [text for key, text, _, _ in draft.entries if isinstance(key, tuple) and "\n" not in key[0]]
    assert list(filter(None, page.patient_form.get_field_texts())) == typed_texts
    assert contains_message(page.notice.text, PatientPageMessage.DRAFT_RESUMED)
