"""Templates, fields, organs, work lists, bulk actions and moves of data on the Cases page."""

import threading

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel

from needlepoint.forms.form import Field
from needlepoint.gui.pages.cases.correction_dialog import CaseValueInputs
from needlepoint.gui.pages.cases.photo_actions import NEW_PHOTO_SET_OPTION
from needlepoint.gui.pages.cases.template_dialog import FieldListEditor
from needlepoint.gui.photos.measure_dialog import MeasureDialog
from needlepoint.gui.widgets.check_list import CheckList
from needlepoint.gui.widgets.field_inputs import FieldInputs
from needlepoint.messages.cases_page import CasesPageMessage
from needlepoint.messages.register import CatalogMessage, RegisterMessage
from needlepoint.nuclei.scales import MicroscopeScale, save_scale
from needlepoint.prediction.case_info import CaseInfo
from needlepoint.register.case_editing import set_diagnosis
from needlepoint.register.case_entry import CaseEntry, save_entry
from needlepoint.register.catalog_editing import save_template
from needlepoint.register.domain.entry_validation import create_revision
from needlepoint.register.revising import apply_revision
from needlepoint.register.scoring import list_active_models
from needlepoint.register.store import queries
from tests.gui.case_list_helpers import activate_item, find_control, get_column_texts, get_visible_text
from tests.message_checks import contains_message
from tests.synthetic_photos import MICRONS_PER_PIXEL, draw_synthetic_photo

REMOVAL_ACTION = "Remove or move values and photos…"


@pytest.fixture
def template(window):
    return save_template(window.register, "Clinic", "", [Field("Age"), Field("Size"), Field("Side", ("Left", "Right"))])


@pytest.fixture
def add_case(window, template):
    """Return a function that saves a case with the values of `template`'s first fields, and returns its key."""

    def add_case(case_info, *texts):
        entry = CaseEntry(case_info, dict(zip(template.field_ids, texts, strict=False)), template.id)
        return save_entry(window.register, entry, "Ng").case.key

    return add_case


@pytest.fixture
def show_tab(window, wait_until_idle):
    def show_tab(tab_index=0):
        window.navigate_to("Cases")
        wait_until_idle(window)
        window.cases.tabs.setCurrentIndex(tab_index)

    return show_tab


def load_values(window, case_key):
    """Return a stored case's values by field title."""
    fields = window.register.load_catalog().fields
    [case] = window.register.load_cases([case_key])
    return {fields[field_id].title: text for field_id, text in case.values.items()}


def toggle_row(dialog, row_index, check_state=Qt.CheckState.Checked):
    table_model = dialog.findChild(CheckList).table_model
    table_model.setData(table_model.index(row_index, 0), check_state.value, Qt.ItemDataRole.CheckStateRole.value)


def test_template_is_renamed_reordered_and_extended_without_changing_cases(
    window, template, add_case, show_tab, click_button, form_dialog_stub
):
    case_key = add_case(CaseInfo("A"), "50", "12")
    save_template(window.register, "Other", "", [Field("Passes")])
    show_tab(1)

    def edit_fields(dialog):
        editor = dialog.findChild(FieldListEditor)
        editor.table.selectRow(0)
        find_control(dialog, "Remove").click()
        editor.table.selectRow(1)
        find_control(dialog, "Move up").click()
        activate_item(find_control(dialog, "Add an existing field"), "Passes")
        return {"Name of the template": "Neck", "Organ": "Thyroid", "New field": "Depth", "Details": "mm"}

    form_dialog_stub.answers = [edit_fields]
    click_button(window, "Edit…")
    catalog = window.register.load_catalog()
    edited = catalog.templates[template.id]
    assert (edited.name, edited.organ) == ("Neck", "thyroid")
    assert [catalog.fields[key].title for key in edited.field_ids] == ["Side", "Size", "Passes", "Depth (mm)"]
    assert load_values(window, case_key) == {"Age": "50", "Size": "12"}


@pytest.mark.parametrize(
    ("answer", "expected_code"),
    [
        ({"Name of the template": "clinic"}, CatalogMessage.TEMPLATE_NAME_IN_USE),
        ({"Name of the template": "New", "New field": "Side"}, CatalogMessage.FIELD_TYPE_CONFLICT),
    ],
)
def test_invalid_template_keeps_dialog_open(
    window, template, show_tab, click_button, form_dialog_stub, answer, expected_code
):
    show_tab(1)
    form_dialog_stub.answers = [answer]
    click_button(window, "From existing or new fields…")
    assert contains_message(form_dialog_stub.dialog_texts[0], expected_code)
    assert list(window.register.load_catalog().templates) == [template.id]


def test_field_label_range_and_levels_are_edited_and_enforced(
    window, template, add_case, show_tab, click_button, form_dialog_stub
):
    case_key = add_case(CaseInfo("A"), "50")
    show_tab(1)
    form_dialog_stub.answers = [
        {"Field": "Age", "Maximum": "old"},
        {"Field": "Age", "Label": "Age at FNA", "Maximum": "120"},
        {"Field": "Side", "Choices to add": "Midline"},
    ]
    for _ in range(3):
        click_button(window, "Fields…")
    assert contains_message(form_dialog_stub.dialog_texts[0], CasesPageMessage.FIELD_LIMIT_INVALID, text="old")
    assert window.register.load_catalog().fields[template.field_ids[2]].field.levels == ("Left", "Right", "Midline")
    show_tab()
    form_dialog_stub.answers = [{"Age at FNA": "500"}]
    click_button(window, "Open")
    assert contains_message(form_dialog_stub.dialog_texts[-1], CatalogMessage.VALUE_ABOVE_MAXIMUM, maximum=120)
    assert load_values(window, case_key) == {"Age at FNA": "50"}


def test_new_organ_is_derived_from_its_site_names(window, add_case, show_tab, click_button, form_dialog_stub):
    show_tab(1)
    form_dialog_stub.answers = [
        {"Name": "Thyroid"},
        {"Name": "Lung", "Site names": "hilum, lingula"},
        {"Organ": "Breast", "Reporting system": "UK C1–C5 (breast)"},
    ]
    for _ in range(3):
        click_button(window, "Organs…")
    assert contains_message(form_dialog_stub.dialog_texts[0], CasesPageMessage.ORGAN_NAME_IN_USE, organ="thyroid")
    breast = window.register.load_catalog().organs["breast"]
    assert (breast.reporting_system, breast.site_names[0]) == ("c", "nipple")
    assert window.register.load_cases([add_case(CaseInfo("A", site="Left hilum"))])[0].organ == "lung"


def test_reclassified_diagnosis_changes_class_of_its_cases(window, add_case, show_tab, click_button, form_dialog_stub):
    set_diagnosis(window.register, add_case(CaseInfo("A")), "Phyllodes", "histology", "Ng", class_index=0)
    show_tab(1)
    form_dialog_stub.answers = [{"Phyllodes counts as": "Malignant"}]
    click_button(window, "Diagnoses…")
    assert window.cases.case_panel.single_case.class_name == "malignant"


def test_training_request_has_organ_and_checked_fields(
    window, template, add_case, show_tab, click_button, form_dialog_stub
):
    for index in range(40):
        texts = (f"{30 + index}", f"{5 + index % 7}", "Left" if index < 4 else "")
        case_key = add_case(CaseInfo(f"T{index}", site="Thyroid"), *texts)
        set_diagnosis(window.register, case_key, ("benign", "malignant")[index % 2], "histology", "Ng")
    show_tab(1)
    requests = []
    window.cases.training_requested.connect(lambda *arguments: requests.append(arguments))

    def uncheck_age(dialog):
        table_model = dialog.findChild(CheckList).table_model
        rows = [(table_model.get_cell_text(row, 0), table_model.get_cell_text(row, 1)) for row in range(3)]
        assert rows == [("Age", "40"), ("Size", "40"), ("Side", "4")]
        toggle_row(dialog, 0, Qt.CheckState.Unchecked)
        return {}

    form_dialog_stub.answers = [uncheck_age]
    click_button(window, "Train on its confirmed cases…")
    assert requests == [("thyroid", (template.field_ids[1],))]
    assert window.current_page is window.train
    assert window.register.load_catalog().templates[template.id] == template


def test_organ_is_set_on_selected_cases_and_on_every_listed_page(
    window, add_case, show_tab, click_button, form_dialog_stub, wait_until_idle
):
    case_count = queries.PAGE_SIZE + 5
    keys = [add_case(CaseInfo(f"N{index}")) for index in range(case_count)]
    breast_key = add_case(CaseInfo("B", site="Left breast"))
    show_tab()
    assert contains_message(get_visible_text(window), CasesPageMessage.WORK_LIST_NO_ORGAN, case_count=case_count)
    click_button(window, "List the cases without an organ")
    selected_case = window.cases.case_panel.single_case.case
    form_dialog_stub.answers = [
        {"Organ": "Lymph node"},
        {"Organ": "Thyroid", "Cases": f"All that are listed ({case_count - 1})"},
    ]
    for _ in range(2):
        click_button(window, "Set organ…")
    organs = {case.key: case.organ for case in window.register.load_cases([*keys, breast_key])}
    assert organs == dict.fromkeys(keys, "thyroid") | {selected_case.key: "lymph node", breast_key: "breast"}
    assert not window.cases.work_list_notices.isVisible()
    click_button(window, "Show all cases")
    window.cases.case_list.organ_combo.setCurrentText("Lymph node")
    wait_until_idle(window)
    assert get_column_texts(window, 1) == [selected_case.case_id]


def test_case_to_review_shows_reason_until_marked_reviewed(window, add_case, show_tab, click_button, form_dialog_stub):
    case_key = add_case(CaseInfo("A"))
    add_case(CaseInfo("B"))
    with window.register.open_write_transaction() as store:
        revision = create_revision("Ng", {"review_reason": "Two sites differ"})
        store.save_cases([apply_revision(window.register, store.catalog, store.load_case(case_key), revision)])
    show_tab()
    click_button(window, "List the cases to review")
    assert get_column_texts(window, 1) == ["A"]
    assert contains_message(get_visible_text(window), RegisterMessage.CASE_NEEDS_REVIEW, reason="Two sites differ")
    form_dialog_stub.answers = [{}]
    click_button(window, "Mark as reviewed…")
    assert get_column_texts(window, 1) == []
    assert not contains_message(get_visible_text(window), CasesPageMessage.WORK_LIST_NEEDS_REVIEW)


def test_open_case_shows_template_fields_and_other_values_and_adds_field(
    window, template, add_case, show_tab, click_button, form_dialog_stub
):
    case_key = add_case(CaseInfo("A", site="Left breast"), "50", "12")
    save_template(window.register, "Clinic", "", template.field_ids[:0:-1], template.id)
    save_template(window.register, "Other", "", [Field("Passes")])
    show_tab()

    def add_passes(dialog):
        assert [field.label for field in dialog.findChild(FieldInputs).fields] == ["Side", "Size", "Age"]
        find_control(dialog, "Size").setText("14")
        activate_item(dialog.findChild(CaseValueInputs).add_field_combo, "Passes")
        return {"Passes": "3"}

    form_dialog_stub.answers = [add_passes]
    click_button(window, "Open")
    assert load_values(window, case_key) == {"Age": "50", "Size": "14", "Passes": "3"}
    assert window.register.load_cases([case_key])[0].organ == "breast"


def test_value_moves_to_the_case_chosen_among_two_with_one_id(
    window, add_case, show_tab, click_button, form_dialog_stub, wait_until_idle
):
    ann_key = add_case(CaseInfo("B", "P1", name="Ann Lee"))
    eve_key = add_case(CaseInfo("B", "P2", name="Eve Roy"))
    source_key = add_case(CaseInfo("A", "P3"), "50", "12")
    show_tab()

    def choose_target(dialog):
        toggle_row(dialog, 1)
        find_control(dialog, "Action").setCurrentText("Move them to another case")
        find_control(dialog, "Reason").setText("Typed on the wrong case")
        find_control(dialog, "Find the case").setText("B")
        wait_until_idle(dialog)
        assert not dialog.accept_button.isEnabled()
        target_combo = find_control(dialog, "Move to")
        return {"Move to": target_combo.itemText(target_combo.findText("Ann Lee", Qt.MatchFlag.MatchContains))}

    form_dialog_stub.answers = [choose_target]
    click_button(window, REMOVAL_ACTION)
    assert [load_values(window, key) for key in (source_key, ann_key, eve_key)] == [{"Age": "50"}, {"Size": "12"}, {}]
    assert contains_message(window.cases.notice.text, CasesPageMessage.CASE_DATA_MOVED)


def test_photos_are_added_to_typed_case_and_removed(
    window, add_case, show_tab, click_button, form_dialog_stub, prompt_stub, wait_until_idle, monkeypatch, tmp_path
):
    case_key = add_case(CaseInfo("A"), "50")
    draw_synthetic_photo().save(tmp_path / "field.png")
    save_scale(MicroscopeScale("Room 2", MICRONS_PER_PIXEL))

    def measure_photo(dialog):
        dialog.show()
        wait_until_idle(dialog)
        activate_item(dialog.protocol_controls.stain_combo_box, "Papanicolaou")
        dialog.add_photos([tmp_path / "field.png"])
        wait_until_idle(dialog)
        dialog.accept_button.click()
        return dialog.result()

    monkeypatch.setattr(MeasureDialog, "exec", measure_photo)
    show_tab()
    click_button(window, "Add photos…")
    [measured_case] = window.register.load_cases([case_key])
    assert [photo.name for photo in measured_case.photos] == ["field.png"]
    assert load_values(window, case_key)["Age"] == "50"
    assert len(measured_case.values) > 10

    prompt_stub.answers = [NEW_PHOTO_SET_OPTION]
    click_button(window, "Add photos…")
    assert contains_message(prompt_stub.prompts[-1], CasesPageMessage.PHOTO_SET_REPLACEMENT_PROMPT)
    form_dialog_stub.answers = [{"Age": "51"}]
    click_button(window, "Open")
    [corrected_case] = window.register.load_cases([case_key])
    assert corrected_case.photos == measured_case.photos
    assert len(corrected_case.values) == len(measured_case.values)

    form_dialog_stub.answers = [lambda dialog: toggle_row(dialog, 0) or {"Reason": "Another patient's slide"}]
    click_button(window, REMOVAL_ACTION)
    assert window.register.load_cases([case_key])[0].photos == ()
    assert load_values(window, case_key) == {"Age": "51"}


def test_catalog_texts_are_plain_on_templates_tab(window, show_tab):
    save_template(window.register, "<img src=x>", "", [Field("<b>x</b>", unit="<i>")])
    show_tab(1)
    assert "<img src=x>" in get_visible_text(window)
    labels = window.cases.templates_view.findChildren(QLabel)
    assert {label.textFormat() for label in labels if label.text()} == {Qt.TextFormat.PlainText}


def test_cancel_button_stops_scoring(qtbot, window, add_case, show_tab, form_dialog_stub, wait_until_idle, monkeypatch):
    has_started = threading.Event()

    def wait_for_cancellation(register, model, author, case_keys, job_context):
        has_started.set()
        job_context.cancel_event.wait(10)
        job_context.raise_if_cancelled()

    monkeypatch.setattr("needlepoint.gui.pages.cases.bulk_actions.score_stored_cases", wait_for_cancellation)
    add_case(CaseInfo("A"))
    show_tab()
    form_dialog_stub.answers = [{"Model": list_active_models(window.register)[0].identity.title}]
    window.cases.case_list.scoring_requested.emit()
    qtbot.waitUntil(has_started.is_set)
    cancel_button = window.cases._cancel_job_button
    assert not cancel_button.isHidden()
    cancel_button.click()
    wait_until_idle(window)
    assert contains_message(window.cases.notice.text, CasesPageMessage.SCORING_CANCELLED)
