"""Training from the register and the audit, each for one organ, in the main window."""

import numpy as np
import pytest
from msgspec import structs

from needlepoint.forms.form import Field
from needlepoint.messages.pages import TrainPageMessage
from needlepoint.models.model import ModelDescription
from needlepoint.presentation.register.audit_tables import serialize_audit
from needlepoint.register.case_editing import set_organ
from needlepoint.register.case_listing import list_case_keys, summarise_register
from needlepoint.register.catalog_editing import save_template
from needlepoint.register.domain.entry_validation import create_revision
from needlepoint.register.revising import apply_revision
from needlepoint.register.store.queries import CaseSearch

CASE_COUNT_BY_SITE = {"Left breast": 44, "Thyroid": 36, "": 3}


@pytest.fixture
def template(window):
    """Save confirmed cases of two organs, and some with no organ, on one template. Return the template."""
    register = window.register
    template = save_template(register, "Aspirates", "", [Field("Size", unit="mm"), Field("Density"), Field("Depth")])
    rng = np.random.default_rng(0)
    sites = [site for site, case_count in CASE_COUNT_BY_SITE.items() for _ in range(case_count)]
    with register.open_write_transaction() as store:
        cases = []
        for index, site in enumerate(sites):
            diagnosis = ("benign", "malignant")[index % 2]
            values = {field_id: f"{rng.normal(10 + index % 2):.2f}" for field_id in template.field_ids}
            changes = {"case_id": f"C{index}", "organ": store.catalog.derive_organ(site), "template_id": template.id}
            revision = create_revision("AB", changes | {"category": diagnosis, "diagnosis": diagnosis})
            cases.append(apply_revision(register, store.catalog, None, structs.replace(revision, values=values)))
        store.save_cases(cases)
    return template


def test_empty_register_has_no_trainable_organ(window, wait_until_idle, click_button):
    window.navigate_to("Train")
    wait_until_idle(window)
    click_button(window, "From the register")
    assert window.train.notice.text == TrainPageMessage.NO_TRAINABLE_ORGAN.render()


def test_selected_organ_gives_the_training_table(window, template, click_button, prompt_stub, form_dialog_stub):
    window.navigate_to("Train")
    prompt_stub.answers = [f"Thyroid: {summarise_register(window.register).organ_readiness[1].summary}"]
    form_dialog_stub.answers = [{}]
    click_button(window, "From the register")
    assert prompt_stub.prompts == [TrainPageMessage.TRAINING_ORGAN_PROMPT.render()]
    assert window.train.configuration.review.dataset.values.shape == (36, 3)


def test_training_on_some_fields_changes_no_template_or_entry_fields(window, template, wait_until_idle, click_button):
    def get_entry_field_count():
        window.navigate_to("Patient")
        wait_until_idle(window)
        return len(window.patient.patient_form.get_field_texts())

    window.patient.start_case_on_template(template.id)
    assert get_entry_field_count() == 3
    expected_catalog = window.register.load_catalog()
    window.navigate_to("Train")
    window.train.open_register_cases("breast", template.field_ids[:2])
    wait_until_idle(window)
    window.train.expert_settings.integer_inputs["folds"].setText("2")
    for method, checkbox in window.train.expert_settings.method_checkboxes.items():
        checkbox.setChecked(method == "logistic")
    click_button(window, "Train")
    model = window.results.training_result.model
    assert (model.form.organ, model.provenance.case_count) == ("breast", 44)
    assert [field.title for field in model.form.fields] == ["Size (mm)", "Density"]
    assert window.results.save_model("Breast", ModelDescription())
    assert get_entry_field_count() == 3
    assert window.register.load_catalog() == expected_catalog


def test_audit_is_limited_to_the_selected_organ(window, template, wait_until_idle):
    def count_aspirates(organ_title):
        window.audit.organ_combo.setCurrentText(organ_title)
        wait_until_idle(window)
        assert window.audit.organ_combo.currentText() == organ_title
        return serialize_audit(window.audit.audit_data.audit)["aspirates"]

    window.navigate_to("Audit")
    wait_until_idle(window)
    expected_counts = {"All organs": 83, "Breast": 44, "Thyroid": 36, "No organ": 3}
    assert {title: count_aspirates(title) for title in expected_counts} == expected_counts
    set_organ(window.register, list_case_keys(window.register, CaseSearch(organ="")), "thyroid", "AB")
    window.audit.refresh()
    assert (count_aspirates("No organ"), count_aspirates("Thyroid")) == (0, 39)
