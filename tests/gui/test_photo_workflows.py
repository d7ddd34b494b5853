"""Photo workflows in the main window: training from a directory, and predicting from one case's photos."""

import zipfile

import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from needlepoint.cli import main
from needlepoint.datasets.column_roles import infer_table_plan
from needlepoint.datasets.table_review import review_table
from needlepoint.forms.form import Field
from needlepoint.gui.pages.patient.save_bar import SAME_CASE_OPTION
from needlepoint.gui.pages.train.photo_workflow import REGISTER_SOURCE_OPTION, TABLE_SOURCE_OPTION
from needlepoint.gui.photos.measure_dialog import MeasureDialog
from needlepoint.gui.photos.study_dialog import StudyDialog
from needlepoint.gui.questions.import_flow import RESOLUTION_CAPTIONS
from needlepoint.gui.reports.patient import build_patient_report
from needlepoint.gui.reports.pdf import render_pdf
from needlepoint.messages.patient_page import PatientPageMessage
from needlepoint.messages.photos import PhotoScaleMessage, PhotoStudyMessage
from needlepoint.messages.prediction import CaseEntryMessage
from needlepoint.messages.register import CaseImportMessage, RegisterMessage
from needlepoint.methods.settings import Settings
from needlepoint.models.model import ModelDescription
from needlepoint.nuclei.photo_study import load_unfinished_plan
from needlepoint.nuclei.protocol import build_photo_fields, build_photo_recipe
from needlepoint.nuclei.scales import MicroscopeScale, save_scale
from needlepoint.prediction.case_info import CaseInfo
from needlepoint.prediction.single_case import summarize_prediction
from needlepoint.presentation.case_entry_state import CLEAR_CHOICE, NEW_PATIENT_CHOICE, SAME_PATIENT_CHOICE
from needlepoint.presentation.register.case_report import build_case_reports
from needlepoint.register.analytics.audit import REPORTED_CASES, audit_register
from needlepoint.register.analytics.training_table import build_register_dataset
from needlepoint.register.case_editing import set_diagnosis
from needlepoint.register.case_entry import CaseEntry, save_entry
from needlepoint.register.case_listing import search_cases
from needlepoint.register.case_photos import build_diagnosis_table, load_case_photos
from needlepoint.register.catalog_editing import save_template
from needlepoint.register.domain.model_records import collect_warning_fields
from needlepoint.register.erasure.search import erase_patient_data, find_erasure_scope
from needlepoint.register.importing.importer import ConflictResolution
from needlepoint.register.store.queries import CaseSearch, ReportingPeriod
from needlepoint.table_io.number_parsing import parse_columns
from needlepoint.table_io.reader import read_table
from needlepoint.table_io.table import TEXT_DTYPE, Table
from needlepoint.validation.bands import Band
from needlepoint.workflows.training import train_model
from tests.gui.patient_inputs import enter_case
from tests.message_checks import contains_message
from tests.synthetic_photos import MICRONS_PER_PIXEL, compute_nucleus_centres, draw_synthetic_photo

STAIN = "Papanicolaou"


@pytest.fixture
def dialog_actions(monkeypatch, wait_until_idle):
    """Return a queue of callbacks, one for each photo dialog that opens.

    The callback receives the dialog, which is then accepted. If the queue is empty, the dialog is rejected.
    """
    pending_actions = []

    def run_dialog(dialog):
        dialog.show()
        wait_until_idle(dialog)
        if not pending_actions:
            dialog.done(0)
        else:
            pending_actions.pop(0)(dialog)
            (dialog.accept_button if isinstance(dialog, MeasureDialog) else dialog.train_button).click()
        return dialog.result()

    for dialog_type in (MeasureDialog, StudyDialog):
        monkeypatch.setattr(dialog_type, "exec", run_dialog)
    save_scale(MicroscopeScale("Room 2", MICRONS_PER_PIXEL))
    return pending_actions


def create_stain_selector(stain):
    """Return a callback that selects `stain` in a photo dialog."""

    def select_stain(dialog):
        dialog.protocol_controls.stain_combo_box.setCurrentText(stain)
        dialog.protocol_controls.stain_combo_box.activated.emit(0)

    return select_stain


def save_current_case(window, wait_until_idle):
    """Save the case on the Patient page, and return it from the register."""
    window.patient.save_bar.save_case()
    wait_until_idle(window)
    return window.register.load_cases([window.patient.entry_state.saved_case_key])[0]


def save_age_and_size_template(window, wait_until_idle):
    """Create a breast template with the fields Age and Size, and select it on the Patient page."""
    template = save_template(window.register, "Clinic", "breast", [Field("Age"), Field("Size")])
    window.patient.start_case_on_template(template.id)
    wait_until_idle(window)
    return template


def measure_photo(window, dialog_actions, directory, wait_until_idle):
    """Drop a synthetic photo on the window, and accept its measurements."""
    draw_synthetic_photo().save(directory / "field.png")
    dialog_actions.append(create_stain_selector(STAIN))
    window.open_path(directory / "field.png")
    wait_until_idle(window)


def test_first_photo_case_is_restored_saved_edited_and_erased_without_model(
    launch_window, wait_until_idle, dialog_actions, tmp_path, read_pdf_text, home_directory
):
    draw_synthetic_photo().save(path := tmp_path / "a.png")
    window = launch_window()
    assert window.patient.patient_form.model.identity.is_example
    window.patient.patient_form.case_id_input.setText("24-1")
    dialog_actions.append(create_stain_selector(STAIN))
    window.open_path(path)
    wait_until_idle(window)
    assert window.patient.patient_form.model.identity.is_example
    assert window.patient.prediction is None
    window.close()
    window.patient.draft_autosaver.release_lock()

    window = launch_window()  # The new window restores the unsaved photos from the draft.
    wait_until_idle(window)
    assert window.patient.patient_form.photo_panel.summary_label.text().startswith("12 nuclei")
    saved_case = save_current_case(window, wait_until_idle)
    (tmp_path / "a.pdf").write_bytes(
        render_pdf([build_patient_report(*build_case_reports(window.register, [saved_case.key]))])
    )
    assert contains_message(
        read_pdf_text(tmp_path / "a.pdf"),
        RegisterMessage.REPORT_PHOTO_CAPTION,
        nucleus_count_text="12 nuclei",
        scale_bar_microns=10,
    )

    window.navigate_to("Cases")
    wait_until_idle(window)
    window.cases.case_list.table.selectRow(0)
    dialog_actions.append(lambda dialog: dialog.editor.viewer.point_clicked.emit(compute_nucleus_centres(1)[0]))
    window.cases.case_panel.photos_requested.emit()
    wait_until_idle(window)
    (edited_case,) = window.register.load_cases([saved_case.key])
    assert load_case_photos(window.register, edited_case)[0].counted_mask.sum() == 11
    assert edited_case.values != saved_case.values
    scope = find_erasure_scope(window.register, selected_key=saved_case.key)
    erase_patient_data(window.register, scope, scope.candidates, "Ng")
    assert not any(b"JFIF" in data_path.read_bytes() for data_path in home_directory.rglob("*") if data_path.is_file())


def test_photos_are_not_saved_under_another_case_id(window, wait_until_idle, dialog_actions, prompt_stub, tmp_path):
    for seed in (0, 1):
        draw_synthetic_photo(seed=seed).save(tmp_path / f"{seed}.png")
    page = window.patient
    page.patient_form.case_id_input.setText("A")
    dialog_actions.append(create_stain_selector(STAIN))
    window.open_path(tmp_path / "0.png")
    wait_until_idle(window)
    page.patient_form.case_id_input.setText("B")
    prompt_stub.answers = [CLEAR_CHOICE]
    page.save_bar.save_case()
    wait_until_idle(window)
    assert page.entry_state.saved_case_key == ""
    assert page.entry_state.photo_measurements is None

    page.start_new_patient()
    page.patient_form.case_id_input.setText("C")
    dialog_actions.append(create_stain_selector(STAIN))
    window.open_path(tmp_path / "0.png")
    save_current_case(window, wait_until_idle)
    prompt_stub.answers = [NEW_PATIENT_CHOICE]
    dialog_actions.append(create_stain_selector(STAIN))
    window.open_path(tmp_path / "1.png")
    assert [photo.name for photo in page.entry_state.photo_measurements.photos] == ["1.png"]
    assert page.patient_form.case_id_input.text() == ""

    page.entry_state.discard_patient_data()
    dialog_actions.append(create_stain_selector(STAIN))
    window.open_path(tmp_path / "0.png")
    assert contains_message(prompt_stub.prompts[-1], RegisterMessage.PHOTO_USED_BY_ANOTHER_CASE)
    assert "case C" in prompt_stub.prompts[-1]
    assert page.entry_state.photo_measurements is None


def test_different_photo_size_or_scale_requires_confirmation(
    window, wait_until_idle, dialog_actions, prompt_stub, tmp_path
):
    draw_synthetic_photo().save(tmp_path / "a.png")
    draw_synthetic_photo(seed=1).resize((300, 225)).save(tmp_path / "small.png")
    page = window.patient
    page.patient_form.case_id_input.setText("A")
    dialog_actions.append(create_stain_selector(STAIN))
    window.open_path(tmp_path / "a.png")
    wait_until_idle(window)
    save_current_case(window, wait_until_idle)
    page.start_new_patient()
    for expected_code, expected_values in (
        (PhotoScaleMessage.SCALE_PHOTO_SIZE_MISMATCH, {"long_side": 300, "short_side": 225}),
        (RegisterMessage.PHOTO_SCALE_NEW_TO_FORM, {"known_scales": ["0.25"], "new_scales": ["0.3"]}),
    ):
        dialog_actions.append(create_stain_selector(STAIN))
        window.open_path(tmp_path / "small.png")
        assert contains_message(prompt_stub.prompts[-1], expected_code, **expected_values)
        assert page.entry_state.photo_measurements is None
        save_scale(MicroscopeScale("Room 2", 0.3))


@pytest.fixture
def photo_series(window, wait_until_idle, dialog_actions, form_dialog_stub, prompt_stub, tmp_path):
    """Return a directory with photos of six cases, and a function that imports it and returns all cases.

    The function reads the diagnoses from the file at `diagnoses_path`, or from the register if that is None.
    """
    photo_directory = tmp_path / "series"
    photo_directory.mkdir()
    for number in range(6):
        draw_synthetic_photo(4 + number / 3, seed=number).save(photo_directory / f"S{number}.png")

    def import_photos(diagnoses_path, **resolutions):
        form_dialog_stub.answers = [{"Stain": STAIN}]
        prompt_stub.answers = [TABLE_SOURCE_OPTION, diagnoses_path] if diagnoses_path else [REGISTER_SOURCE_OPTION]
        dialog_actions.append(lambda dialog: None)
        window.train.open_file(photo_directory)
        wait_until_idle(window)
        form_dialog_stub.answers = [
            {},
            {
                f"Rows {name.replace('_', ' ')}": RESOLUTION_CAPTIONS[resolution]
                for name, resolution in resolutions.items()
            },
        ]
        window.train.save_to_register_button.click()
        wait_until_idle(window)
        with window.register.open_read_transaction() as store:
            return list(store.iter_cases())

    return photo_directory, import_photos


def test_reimporting_directory_prompts_for_conflicts_without_duplicates(
    window, photo_series, form_dialog_stub, tmp_path
):
    photo_directory, import_photos = photo_series
    diagnoses_path = tmp_path / "diagnoses.csv"
    rows = (f"S{number},P{number // 2},{['benign', 'malignant'][number // 3]}\n" for number in range(5))
    diagnoses_path.write_text(diagnoses_text := "case id,patient id,diagnosis\n" + "".join(rows))
    initial_cases = {case.case_id: case for case in import_photos(diagnoses_path)}
    assert [case.patient_id for case in initial_cases.values()] == ["P0", "P0", "P1", "P1", "P2"]
    finding = build_register_dataset(window.register, None, list(initial_cases["S0"].values)).table.findings[1]
    assert finding.code == "outlines_unchecked"
    assert contains_message(finding.message, PhotoStudyMessage.OUTLINES_UNCHECKED, case_count=5)

    for old_stem, new_stem in (("S0", "x"), ("S4", "S0"), ("x", "S4")):
        (photo_directory / f"{old_stem}.png").rename(photo_directory / f"{new_stem}.png")
    diagnoses_path.write_text(diagnoses_text.replace("S1,P0,benign", "S1,P0,malignant"))
    scope = find_erasure_scope(window.register, patient_id="P1")
    erase_patient_data(window.register, scope, scope.candidates, "Ng")
    reimported_cases = {
        case.case_id: case for case in import_photos(diagnoses_path, that_differ=ConflictResolution.CORRECT)
    }
    assert contains_message(form_dialog_stub.dialog_texts[-1], CaseImportMessage.IMPORT_ROWS_DIFFER)
    assert "S0 (other photos), S1 (diagnosis benign → malignant)" in form_dialog_stub.dialog_texts[-1]
    assert list(reimported_cases) == ["S0", "S1", "S4"]
    assert reimported_cases["S1"].diagnosis == "malignant"
    assert reimported_cases["S0"].values == initial_cases["S4"].values
    assert reimported_cases["S0"].photos[0].image_digest == initial_cases["S4"].photos[0].image_digest
    assert load_case_photos(window.register, reimported_cases["S0"])[0].counted_mask.sum() == 12


def test_directory_photos_join_the_cases_that_have_the_diagnoses(window, photo_series):
    for number in range(6):
        entry = CaseEntry(CaseInfo(f"S{number}", category="C5", aspirator="Rao"))
        case = save_entry(window.register, entry, "Ng").case
        set_diagnosis(window.register, case.key, ["benign", "malignant"][number % 2], "histology", "Ng")
    _, import_photos = photo_series
    cases = import_photos(None, that_share_only_an_id=ConflictResolution.FILL)
    assert [(case.aspirator, len(case.photos)) for case in cases] == [("Rao", 1)] * 6
    assert audit_register(window.register, ReportingPeriod()).count_cases(REPORTED_CASES) == 6


def test_measuring_recorded_case_adds_to_it_and_checks_file_name(
    window, wait_until_idle, dialog_actions, prompt_stub, tmp_path
):
    original_case = save_entry(window.register, CaseEntry(CaseInfo("C27-2", category="C5")), "Ng").case
    draw_synthetic_photo().save(path := tmp_path / "c27-29 b.png")
    window.patient.patient_form.case_id_input.setText("C27-2")
    dialog_actions.append(create_stain_selector(STAIN))
    window.open_path(path)
    wait_until_idle(window)
    prompt_stub.answers = [SAME_PATIENT_CHOICE, SAME_CASE_OPTION]
    case = save_current_case(window, wait_until_idle)
    assert contains_message(
        prompt_stub.prompts[0], CaseEntryMessage.ENTRY_PHOTOS_NAME_ANOTHER_CASE, photo_names=["c27-29 b.png"]
    )
    assert (case.key, case.category, len(case.photos)) == (original_case.key, "C5", 1)
    assert search_cases(window.register, CaseSearch()).match_count == 1


def test_measuring_unsaved_case_keeps_everything_typed(window, wait_until_idle, dialog_actions, tmp_path):
    template = save_age_and_size_template(window, wait_until_idle)
    page = window.patient
    case_info = CaseInfo("A", "P1", "Yokohama 3", name="Ann", site="Left breast", aspirator="Rao", organ="breast")
    enter_case(page, case_info, ["61", "14"])
    page.save_bar.comment_input.setText("Firm")
    measure_photo(window, dialog_actions, tmp_path, wait_until_idle)
    assert page.model_combo.currentData() == template.id
    assert page.patient_form.case_info_inputs.get_case_info() == case_info
    assert (page.patient_form.get_field_texts(), page.save_bar.comment_input.text()) == (["61", "14"], "Firm")
    assert page.patient_form.photo_panel.isVisible()
    assert page.patient_form.field_inputs.isVisible()
    case = save_current_case(window, wait_until_idle)
    assert [case.values[field_id] for field_id in template.field_ids] == ["61", "14"]
    assert (case.site, case.category, len(case.photos)) == ("Left breast", "Yokohama 3", 1)


def test_photos_are_added_to_saved_case_and_replaced_when_stain_is_corrected(
    window, wait_until_idle, dialog_actions, prompt_stub, tmp_path
):
    save_age_and_size_template(window, wait_until_idle)
    enter_case(window.patient, CaseInfo("A"), ["61", "14"])
    case_key = save_current_case(window, wait_until_idle).key
    prompt_stub.answers = [SAME_PATIENT_CHOICE]
    measure_photo(window, dialog_actions, tmp_path, wait_until_idle)
    first_case = save_current_case(window, wait_until_idle)
    dialog_actions.append(create_stain_selector("Another stain"))
    window.patient.measure_photos()
    case = save_current_case(window, wait_until_idle)
    assert (first_case.key, case.key, len(prompt_stub.prompts)) == (case_key, case_key, 1)
    assert (len(case.photos), len(case.values)) == (1, len(first_case.values))
    assert case.photo_sets.keys() != first_case.photo_sets.keys()


def save_photo_age_size_model(window):
    """Train and save a model of synthetic photo measurements, age and size."""
    recipe = build_photo_recipe(STAIN)
    rng = np.random.default_rng(0)
    is_malignant = np.arange(120) % 2
    reference = window.patient.entry_state.photo_measurements.fields
    columns = {
        name: (float(reference[name]) + 1e-3) * rng.normal(1 + 0.1 * is_malignant, 0.1) for name in recipe.field_names
    }
    columns |= {"Age": rng.normal(55 + 10 * is_malignant, 9), "Size": rng.normal(14 + 4 * is_malignant, 3)}
    cells = [np.array([f"{value:.6g}" for value in values], TEXT_DTYPE) for values in columns.values()]
    cells.append(np.array(["benign", "malignant"], TEXT_DTYPE)[is_malignant])
    table = Table("mixed.csv", parse_columns([*columns, "diagnosis"], cells))
    dataset = review_table(table, infer_table_plan(table)).dataset
    result = train_model(dataset, Settings(methods=("logistic",), folds=3, repeats=1))
    form = replace(result.model.form, recipe=recipe, organ="breast")
    fields = (*build_photo_fields(recipe), *form.fields[-2:])
    model = replace(result.model, form=replace(form, fields=fields))
    return window.library.save_model(replace(result, model=model), "Photos, age and size", ModelDescription()).model


@pytest.mark.parametrize("selects_model", [False, True])
def test_saving_with_model_of_photos_age_and_size_keeps_values_and_result(
    window, wait_until_idle, dialog_actions, prompt_stub, tmp_path, read_pdf_text, selects_model
):
    template = save_age_and_size_template(window, wait_until_idle)
    page = window.patient
    enter_case(page, CaseInfo("A", site="Left breast"), ["61", "14"])
    measure_photo(window, dialog_actions, tmp_path, wait_until_idle)
    model = save_photo_age_size_model(window)
    page.select_model_or_form(model.id if selects_model else template.id)
    wait_until_idle(window)
    page.calculate_risk()
    page.confirm_values(collect_warning_fields(page.prediction.input_warnings))
    prediction = page.prediction
    assert prediction.field_texts[-2:] == ("61", "14")

    case = save_current_case(window, wait_until_idle)
    stored = case.find_current_prediction(model.id)
    assert page.patient_form.get_field_texts()[-2:] == ["61", "14"]
    assert [case.values[field_id] for field_id in template.field_ids] == ["61", "14"]
    assert page.prediction.band == stored.band == prediction.band
    assert page.prediction.result.probability == stored.probability == prediction.result.probability
    prompt_stub.answers = [tmp_path / "report.pdf"]
    page.save_bar.pdf_button.click()
    wait_until_idle(window)
    assert summarize_prediction(prediction).probability in read_pdf_text(tmp_path / "report.pdf")


def test_directory_segmentation_requires_stain(window, dialog_actions, form_dialog_stub, wait_until_idle, photo_series):
    form_dialog_stub.answers = [{}]
    window.train.open_file(photo_series[0])
    wait_until_idle(window)
    assert load_unfinished_plan() is None


def test_photo_directory_is_trained_and_used_for_prediction(
    window, wait_until_idle, dialog_actions, form_dialog_stub, prompt_stub, tmp_path, home_directory
):
    photo_directory = tmp_path / "series"
    photo_directory.mkdir()
    lines = ["case id,patient id,diagnosis"]
    for number in range(24):
        draw_synthetic_photo(4 + 2 * (number % 2) + number / 40, seed=number).save(photo_directory / f"S{number}.png")
        lines.append(f"S{number},P{number},{['benign', 'malignant'][number % 2]}")
    diagnoses_path = tmp_path / "diagnoses.csv"
    diagnoses_path.write_text("\n".join(lines))
    form_dialog_stub.answers = [{"Stain": STAIN}]
    window.open_path(photo_directory, for_training=True)
    wait_until_idle(window)
    scope = find_erasure_scope(window.register, case_id="s3")  # The review is still incomplete.
    assert erase_patient_data(window.register, scope, scope.candidates, "Ng").review_count == 1
    assert len(list((home_directory / "photo-review").glob("*/*"))) == 23

    (photo_directory / "S3.png").unlink()
    for _ in range(2):  # The second import adds no case.
        form_dialog_stub.answers = [{"Stain": STAIN}, {}, {}]
        prompt_stub.answers = [TABLE_SOURCE_OPTION, diagnoses_path]
        dialog_actions.append(lambda dialog: None)
        window.train.open_file(photo_directory)
        wait_until_idle(window)
        window.train.save_to_register_button.click()
        wait_until_idle(window)
    with window.register.open_read_transaction() as store:
        assert len(store) == 23
    assert len(build_diagnosis_table(window.register, ["S1", "S2", "S99"])) == 2
    settings = replace(window.train.expert_settings.get_settings(), methods=("logistic",), folds=3)
    window.train.expert_settings.get_settings = lambda: settings
    window.train.train_button.click()
    wait_until_idle(window)
    scope = find_erasure_scope(window.register, case_id="S5")  # The Train and Results pages still hold this case.
    erase_patient_data(window.register, scope, scope.candidates, "Ng")
    assert window.results.save_model("Ours", ModelDescription())
    window.navigate_to("Train")
    stored_case_ids = window.library.read_results(window.results.training_result.model.id).case_ids
    assert len(stored_case_ids) == 22
    assert "S5" not in stored_case_ids
    assert window.train.configuration is None
    model = window.results.training_result.model
    page = window.patient

    window.navigate_to("Patient")
    draw_synthetic_photo(6.3, seed=99).save(path := tmp_path / "new.png")
    page.patient_form.case_id_input.setText("N1")
    dialog_actions.append(create_stain_selector(STAIN))
    window.open_path(path)
    suspect_fields = [
        field for input_warning in page.prediction.input_warnings for field in input_warning.field_indices
    ]
    page.confirm_values(tuple(suspect_fields))
    assert page.prediction.band is not Band.LOW
    assert page.prediction.result.probability > 0.5
    case = save_current_case(window, wait_until_idle)
    assert len(case.values) == len(model.form.fields)
    assert len(case.photos) == 1
    assert case.find_current_prediction().model_id == model.id

    (model_path,) = (home_directory / "models").glob(f"{model.id}.needlepoint")
    with zipfile.ZipFile(model_path) as archive:
        assert not any(b"JFIF" in archive.read(name) or b"S1.png" in archive.read(name) for name in archive.namelist())
    for stain_options, expected_exit_code in (([], 2), (["--stain", "giemsa"], 2), (["--stain", "pap"], 0)):
        CliRunner().invoke(
            main, ["measure", str(path), "--scale", "0.25", "--cases", str(diagnoses_path), *stain_options]
        )
        assert (
            CliRunner().invoke(main, ["predict", str(model_path), str(diagnoses_path)]).exit_code == expected_exit_code
        )
    # The measured table declares its protocol, so a model that is trained on it has the same protocol.
    assert read_table(diagnoses_path).declared_recipe == model.form.recipe

    page.start_new_patient()
    draw_synthetic_photo(6.3, seed=98).save(path)
    dialog_actions.append(create_stain_selector("Another stain"))
    window.open_path(path)
    wait_until_idle(window)
    assert page.model_combo.currentData() == model.id
    assert contains_message(page.caution_notice.text, PatientPageMessage.CASE_PHOTO_RECIPE_MISMATCH)
    assert page.prediction.result is None
    assert page.entry_state.photo_measurements is not None
