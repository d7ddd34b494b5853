"""A laboratory's annual workflow in the main window: import, audit, training, scoring and retraining."""

import csv
import datetime

import numpy as np
import pytest

from needlepoint.datasets.outcome_labels import LabelMeaning
from needlepoint.gui.pages.cases.page import IMPORT_CASES_OPTION
from needlepoint.messages.audit import AuditMessage
from needlepoint.messages.register import CaseImportMessage, RegisterMessage
from needlepoint.messages.window import WindowMessage
from needlepoint.models.library import EXAMPLES_DIRECTORY
from needlepoint.models.model import ModelDescription
from needlepoint.presentation.register import audit_tables
from needlepoint.register.analytics.model_comparison import ModelRecommendation
from needlepoint.register.case_listing import list_case_keys
from needlepoint.register.scoring import list_active_models
from needlepoint.register.store.queries import CaseFilter, CaseSearch
from tests.message_checks import contains_message

CANCER_DIAGNOSES = ("IDC", "ILC", "DCIS", "Mucinous carcinoma")


def write_synthetic_clinic_files(output_directory, workbook):
    """Write a register, a year's cases and their diagnoses, using the example's grades and synthetic details."""
    with (EXAMPLES_DIRECTORY / "wisconsin-original.csv").open(encoding="utf-8") as stream:
        header, *source_rows = csv.reader(stream)
    rng = np.random.default_rng(0)
    rows = []
    for index, source_row in enumerate(source_rows[:270]):
        is_malignant = source_row[-1] == "malignant"
        category = rng.choice(
            [1, 2, 3, 4, 5], p=[0.06, 0.02, 0.1, 0.3, 0.52] if is_malignant else [0.1, 0.75, 0.1, 0.05, 0]
        )
        date = datetime.date(2025 + (index >= 150), 1, 3) + datetime.timedelta(2 * (index % 150))
        grades = source_row[1:-1] if category > 1 else [""] * 9
        diagnosis = rng.choice(CANCER_DIAGNOSES[:2] if is_malignant else ["Fibroadenoma", "Papilloma"])
        rows.append(
            [
                f"C{date:%y}/{index + 1000}",
                f"H{7 * index + 10**5}",
                date,
                f"Dr {'ABC'[index % 3]}",
                *grades,
                f"C{category}",
                diagnosis,
            ]
        )
    column_names = ["Lab no", "Hospital no", "Date", "Aspirator", *header[1:-1], "Cytology", "Histology"]
    workbook(Register=[["Breast FNA"], [], column_names, *rows[:150]]).rename(output_directory / "register.xlsx")
    workbook(Year=[row[:-1] for row in (column_names, *rows[150:])]).rename(output_directory / "year2026.xlsx")
    (output_directory / "histology2026.csv").write_text(
        "\n".join(f"{row[0]},{row[-1]}" for row in (column_names, *rows[150:]))
    )
    return output_directory


@pytest.fixture(params=["synthetic", "public"])
def clinic_directory(request, tmp_path, write_workbook):
    if request.param == "synthetic":
        return write_synthetic_clinic_files(tmp_path, write_workbook)
    return request.getfixturevalue("public_data_directory") / "faults/clinic"


def test_annual_import_audit_training_and_retraining_workflow(
    window, wait_until_idle, click_button, form_dialog_stub, prompt_stub, clinic_directory, tmp_path, read_pdf_text
):
    def load_audit():
        window.navigate_to("Audit")
        wait_until_idle(window)
        return audit_tables.serialize_audit(window.audit.audit_data.audit)

    def train_on_register():
        window.navigate_to("Cases")
        window.cases.tabs.setCurrentIndex(1)
        wait_until_idle(window)
        form_dialog_stub.answers = [{}]
        for name in ("Train on its confirmed cases…", "Train"):
            click_button(window, name)
        return window.results.training_result.model.provenance.case_count

    window.navigate_to("Cases")
    wait_until_idle(window)
    window.open_path(clinic_directory / "register.xlsx")
    wait_until_idle(window)
    assert not window.archive.import_button.isEnabled()
    for name in list(window.archive.setup_panel.diagnosis_step.meaning_radio_buttons):
        meaning = LabelMeaning.DISEASE if name in CANCER_DIAGNOSES else LabelMeaning.HEALTHY
        window.archive.setup_panel.diagnosis_step.meaning_radio_buttons[name][meaning].click()
        wait_until_idle(window)
    form_dialog_stub.answers = [{"Name of the new template": "Breast"}, {}, {}]
    prompt_stub.answers = [IMPORT_CASES_OPTION]
    click_button(window, "Import…")
    assert window.cases.notice.text == CaseImportMessage.IMPORT_CASES_ADDED.render(case_count=150)
    window.open_path(clinic_directory / "register.xlsx")
    wait_until_idle(window)
    click_button(window, "Import…")
    already_present_text = CaseImportMessage.IMPORT_ROWS_ALREADY_PRESENT.render(row_count=150)
    assert window.cases.notice.text == f"{WindowMessage.IMPORT_WOULD_CHANGE_NOTHING.render()} {already_present_text}"

    first_year_audit = load_audit()
    assert first_year_audit["aspirates"] == 150
    assert first_year_audit["unconfirmed"] == 0
    assert len(first_year_audit["by_aspirator"]) == 3
    assert train_on_register() == 150 - first_year_audit["inadequate_rate"]["count"]
    assert window.train.comparison_notice.comparison is None
    assert window.results.save_model("Breast", ModelDescription())

    # The first year's cases are scored with hindsight, so monitoring must not count them below.
    window.navigate_to("Cases")
    window.cases.filter_cases()
    wait_until_idle(window)
    model = list_active_models(window.register)[0]
    form_dialog_stub.answers = [{"Model": model.identity.title, "Cases": "Every case in the register"}]
    click_button(window, "Score…")
    first_year_cases = window.register.load_cases(list_case_keys(window.register, CaseSearch()))
    scored_keys = {case.key for case in first_year_cases if case.find_current_prediction(model.id)}
    # An inadequate aspirate has no grades, and at most an age, a side and a size.
    assert scored_keys == {case.key for case in first_year_cases if len(case.values) > 3}
    assert contains_message(window.cases.notice.text, RegisterMessage.SCORING_COMPLETED, case_count=len(scored_keys))

    # A field that joins the template can be filled in on an earlier case, which keeps its values and prediction.
    window.cases.tabs.setCurrentIndex(1)
    form_dialog_stub.answers = [{"New field": "Needle gauge"}]
    click_button(window, "Edit…")
    window.cases.filter_cases(CaseFilter.HIGH)
    wait_until_idle(window)
    earlier_case = window.cases.case_panel.single_case.case
    form_dialog_stub.answers = [{"Needle gauge": "23"}]
    click_button(window, "Open")
    [template] = window.register.load_catalog().templates.values()
    [extended_case] = window.register.load_cases([earlier_case.key])
    assert extended_case.values == earlier_case.values | {template.field_ids[-1]: "23"}
    assert extended_case.predictions == earlier_case.predictions

    window.navigate_to("Patient")
    wait_until_idle(window)
    window.open_path(clinic_directory / "year2026.xlsx")
    wait_until_idle(window)
    form_dialog_stub.answers = [{}, {}]
    click_button(window, "Save all to the register…")
    assert window.patient.notice.text == CaseImportMessage.IMPORT_CASES_ADDED.render(case_count=120)
    assert load_audit()["unconfirmed"] == 120

    window.navigate_to("Cases")
    form_dialog_stub.answers = [{}]
    prompt_stub.answers = [clinic_directory / "histology2026.csv"]
    click_button(window, "Final diagnoses…")
    assert window.cases.notice.text == CaseImportMessage.DIAGNOSIS_IMPORT_COMPLETED.render(case_count=120)
    two_year_audit = load_audit()
    assert two_year_audit["aspirates"] == 270
    assert two_year_audit["unconfirmed"] == 0
    assert two_year_audit["by_year"]["2025"]["complete_sensitivity"] == first_year_audit["complete_sensitivity"]
    window.audit.tabs.setCurrentIndex(1)
    wait_until_idle(window)
    assert window.audit.monitoring.case_count == window.audit.monitoring.confirmed_count == 120
    prompt_stub.answers = [tmp_path / "audit.pdf", tmp_path / "audit.xlsx"]
    for name in ("Save as PDF…", "Export…"):
        click_button(window, name)

    assert train_on_register() == 270 - two_year_audit["inadequate_rate"]["count"]
    comparison = window.train.comparison_notice.comparison
    assert comparison.case_count == 120 - two_year_audit["by_year"]["2026"]["inadequate_rate"]["count"]
    if comparison.recommendation is ModelRecommendation.CHANGE:
        assert comparison.log_loss_difference.high < 0
    assert window.train.comparison_notice.text.startswith(comparison.recommendation.value)

    window.navigate_to("Cases")
    window.cases.filter_cases()
    wait_until_idle(window)
    prompt_stub.answers = [tmp_path / "case.pdf"]
    click_button(window, "Save as PDF…")
    case = window.cases.case_panel.single_case.case
    assert all(
        expected_text in read_pdf_text(tmp_path / "case.pdf")
        for expected_text in (case.case_id, case.patient_id, case.diagnosis)
    )
    audit_text = read_pdf_text(tmp_path / "audit.pdf")
    assert contains_message(audit_text, AuditMessage.AUDIT_SUMMARY, aspirate_count=270)
    assert "By year" in audit_text
    assert "Model and cytologist" in audit_text
    assert (tmp_path / "audit.xlsx").read_bytes().startswith(b"PK")
