"""The Cases and Audit pages, operated through their controls and dialogs."""

import pytest
from PySide6.QtCore import Qt, QTimer
from PySide6.QtPrintSupport import QPrintDialog
from PySide6.QtWidgets import QApplication, QComboBox, QLabel, QLineEdit, QPushButton, QTableView, QWidget

from needlepoint import storage
from needlepoint.datasets.column_matching import match_columns
from needlepoint.gui import dialogs
from needlepoint.gui.main_window import STARTUP_CHECK_DELAY_MS
from needlepoint.gui.pages.cases.maintenance_actions import BACKUP_DIRECTORY_OPTION, SHARED_DIRECTORY_OPTION
from needlepoint.gui.widgets.tables import ReportTableView
from needlepoint.messages.backup import BackupMessage, ErasureMessage
from needlepoint.messages.cases_page import CasesPageMessage, MaintenanceMessage
from needlepoint.messages.forms import FormMessage
from needlepoint.messages.prediction import PredictionMessage
from needlepoint.messages.register import CatalogMessage, RegisterMessage
from needlepoint.messages.window import WindowMessage
from needlepoint.prediction.batch import score_table
from needlepoint.prediction.case_info import CaseInfo
from needlepoint.register.case_editing import add_note, set_diagnosis
from needlepoint.register.case_entry import CaseEntry, save_entry
from needlepoint.register.domain import records
from needlepoint.register.drafts import load_drafts
from needlepoint.register.importing.case_table import build_batch_case_table
from needlepoint.register.importing.importer import import_rows
from needlepoint.register.importing.row_conversion import ImportTarget, build_import_rows
from needlepoint.register.store import register_file
from needlepoint.table_io.reader import read_table
from tests.gui.case_list_helpers import get_column_texts, get_visible_text
from tests.message_checks import contains_message

UNENCRYPTED_BACKUP_ANSWER = {"Back up without a passphrase": True}


@pytest.fixture(scope="module")
def scored_batch(wdbc_model, wdbc_file):
    table = read_table(wdbc_file)
    return score_table(wdbc_model, table, match_columns(table, wdbc_model.form.fields))


@pytest.fixture
def show_cases(window, wait_until_idle, scored_batch):
    """Return a function that records a high-risk case per `CaseInfo`, opens the Cases page and returns the keys."""

    def show_cases(*case_infos):
        field_texts = scored_batch.get_field_texts(1)
        entries = [CaseEntry(info, model=scored_batch.model, model_field_texts=field_texts) for info in case_infos]
        keys = [save_entry(window.register, entry, "Ng").case.key for entry in entries]
        window.navigate_to("Cases")
        wait_until_idle(window)
        return keys

    return show_cases


def test_empty_pages_show_placeholders_and_create_no_register(window, show_cases, wait_until_idle):
    show_cases()
    assert "No cases yet" in get_visible_text(window)
    window.navigate_to("Audit")
    wait_until_idle(window)
    assert "Nothing to audit yet" in get_visible_text(window)
    assert not window.register.file.path.exists()


def test_template_is_created_and_case_recorded_without_model(
    window, show_cases, click_button, form_dialog_stub, wait_until_idle
):
    show_cases()
    template_answers = {"New field": "Side", "Type": "One of a list"}
    form_dialog_stub.answers = [template_answers, template_answers | {"Details": "Left, Right"}]
    click_button(window, "Masood's index…")
    assert contains_message(form_dialog_stub.dialog_texts[0], CatalogMessage.FIELD_TOO_FEW_CHOICES, field_name="Side")
    click_button(window, "Masood's index…")
    assert "7 fields" in get_visible_text(window)
    click_button(window, "Record a case")
    page = window.patient
    page.patient_form.case_id_input.setText("M1")
    page.patient_form.category_combo.setCurrentText("Yokohama 4 Suspicious")
    next(button for button in page.findChildren(QPushButton) if button.accessibleName() == "Nucleoli 4").click()
    page.patient_form.field_inputs.set_text(0, "5")
    click_button(window, "Save")
    assert contains_message(get_visible_text(window), FormMessage.FIELD_GRADE_OUT_OF_RANGE, value=5, max_grade=4)
    page.patient_form.field_inputs.set_text(0, "3")
    click_button(window, "Save")
    show_cases()
    window.cases.tabs.setCurrentIndex(1)
    assert contains_message(
        get_visible_text(window),
        RegisterMessage.READINESS_SUMMARY,
        case_count=1,
        class_counts="0 cancers and 0 benign cases",
    )
    field_values = window.cases.case_panel.single_case.field_values
    assert [(field.title, text) for field, text in field_values] == [("Cellular arrangement", "3"), ("Nucleoli", "4")]
    assert get_column_texts(window, 3) == ["Yokohama 4 Suspicious"]


def test_template_is_created_from_table_columns_without_cases(
    window, show_cases, click_button, form_dialog_stub, prompt_stub, wdbc_file
):
    show_cases()
    prompt_stub.answers = [wdbc_file]
    form_dialog_stub.answers = [{"Name of the new template": "Ours"}]
    click_button(window, "From a table's columns…")
    click_button(window, "Import…")
    assert [len(template.field_ids) for template in window.register.load_catalog().templates.values()] == [30]
    assert get_column_texts(window, 1) == []


def test_case_list_supports_search_sorting_and_pagination(
    window, show_cases, click_button, wait_until_idle, scored_batch, qtbot
):
    rows = build_import_rows(build_batch_case_table(scored_batch), ImportTarget(window.register.load_catalog()), "Ng")
    import_rows(window.register, rows)
    show_cases()
    click_button(window, "Next")
    assert "101–200 of 569" in get_visible_text(window)
    qtbot.keyClicks(window.cases.case_list.search_input, "wd-00")
    click_button(window, "Case")
    assert get_column_texts(window, 1) == [f"WD-00{number}" for number in range(1, 10)]
    qtbot.keyClick(window.cases.case_list.table, Qt.Key.Key_Home, Qt.KeyboardModifier.ControlModifier)
    assert window.cases.case_panel.title_label.text() == "WD-001"
    qtbot.keyClicks(window.cases.case_list.search_input, "x")
    wait_until_idle(window)
    assert "No case matches" in get_visible_text(window)
    assert window.cases.case_panel.displayed_cases == []
    click_button(window, "Show all cases")
    assert "1–100 of 569" in get_visible_text(window)


def test_page_uses_plain_text_accessible_names_and_bounded_size(window, show_cases):
    show_cases(CaseInfo("<b>A</b>" + "x" * 190, "P" * 200, "benign", "<img src=x>" * 900, name="N" * 200))
    page = window.cases
    assert "<b>A</b>" in get_visible_text(window)
    assert contains_message(get_visible_text(window), PredictionMessage.CATEGORY_CONTRADICTS_BAND)
    assert {label.textFormat() for label in page.findChildren(QLabel) if label.text()} == {Qt.TextFormat.PlainText}
    inputs = [
        widget
        for widget in page.findChildren(QWidget)
        if isinstance(widget, QLineEdit | QComboBox | QPushButton | QTableView)
    ]
    assert all(widget.accessibleName() for widget in inputs)
    assert page.minimumSizeHint().width() < 1100
    assert page.minimumSizeHint().height() < 600


def test_history_records_diagnosis_correction_note_and_withdrawal(
    window, show_cases, click_button, form_dialog_stub, prompt_stub
):
    show_cases(CaseInfo("A"), CaseInfo("B"))
    form_dialog_stub.answers = [{"Final diagnosis": "Cyst", "Confirmed by": "Histology"}]
    click_button(window, "Enter diagnosis…")
    assert get_column_texts(window, 5) == ["Awaited", "Awaited"]
    form_dialog_stub.answers = [{"Final diagnosis": "Cyst", "Counts as": "Benign", "Confirmed by": "Histology"}]
    click_button(window, "Enter diagnosis…")
    click_button(window, "List what the model got wrong")
    assert get_column_texts(window, 1) == ["B"]
    assert get_column_texts(window, 5) == ["Cyst · model wrong"]
    form_dialog_stub.answers = [
        {"Case id": "a", "Cytologist's category": "Yokohama 1 Inadequate"},
        {"Note": "Second opinion"},
    ]
    prompt_stub.answers = ["It is right as typed"]
    for name in ("Open", "Add a note…"):
        click_button(window, name)
    assert contains_message(prompt_stub.prompts[0], RegisterMessage.CORRECTED_CASE_ID_IN_USE)
    assert contains_message(
        get_visible_text(window), RegisterMessage.HISTORY_ATTRIBUTE_CORRECTED, old_text="B", new_text="a"
    )
    assert "No result" in get_visible_text(window)
    assert "Note: Second opinion" in get_visible_text(window)
    form_dialog_stub.answers = [{"Reason": "Wrong slide"}]
    click_button(window, "Withdraw this case…")
    click_button(window, "Show all cases")
    assert get_column_texts(window, 5) == ["Withdrawn", "Awaited"]


def test_import_of_diagnoses_replaces_stored_ones_only_if_checked(
    window, show_cases, click_button, form_dialog_stub, prompt_stub, tmp_path
):
    [case_key] = show_cases(CaseInfo("FNA-1"))
    set_diagnosis(window.register, case_key, "benign", "histology", "Ng")
    path = tmp_path / "diagnoses.csv"
    path.write_text("case id,diagnosis,confirmed by\nFNA-1,malignant,histology\n")
    for is_checked, expected_diagnosis in ((False, "benign"), (True, "malignant")):
        prompt_stub.answers = [path]
        form_dialog_stub.answers = [{"Replace the stored diagnoses that differ": is_checked}]
        click_button(window, "Final diagnoses…")
        assert window.register.load_cases([case_key])[0].diagnosis == expected_diagnosis


def test_diagnosis_dialog_restores_input_after_failed_save(
    window, show_cases, click_button, form_dialog_stub, monkeypatch
):
    show_cases(CaseInfo("A"))
    monkeypatch.setattr(register_file, "BUSY_TIMEOUT_SECONDS", 0.05)
    form_dialog_stub.answers = [
        {"Final diagnosis": "Malignant", "Confirmed by": "Follow-up", "Note": "A long note"},
        {},
    ]
    with window.register.open_write_transaction():
        click_button(window, "Enter diagnosis…")
    assert contains_message(window.cases.notice.text, RegisterMessage.REGISTER_BUSY)
    click_button(window, "Enter diagnosis…")
    history_text = RegisterMessage.HISTORY_DIAGNOSIS_ENTERED_WITH_BASIS.render(diagnosis="Malignant", basis="follow-up")
    assert f"{history_text} Note: A long note" in get_visible_text(window)


def test_multiple_cases_print_without_truncation(window, show_cases, click_button, qtbot, tmp_path, read_pdf_text):
    window.register.update_laboratory_settings(letterhead="St Anne's <i>\n1 Mill Lane")
    case_info = CaseInfo(
        "A", "P1", "C5", name="Ann Lee", birth_date="1960-02-13", specimen_date="2026-04-13", site="Left"
    )
    first_key, _ = show_cases(case_info, CaseInfo("B"))
    for note_index in range(3):
        add_note(
            window.register,
            first_key,
            " ".join(f"w{note_index}x{word_index}" for word_index in range(1000)) + f" end{note_index}",
            "Ng",
        )
    show_cases()
    window.cases.case_list.table.selectAll()

    def accept_print_dialog():
        dialog = QApplication.activeModalWidget()
        if isinstance(dialog, QPrintDialog):
            poll_timer.stop()
            dialog.printer().setOutputFileName(str(tmp_path / "printed.pdf"))
            dialog.done(QPrintDialog.DialogCode.Accepted)

    poll_timer = QTimer(interval=10, timeout=accept_print_dialog)
    poll_timer.start()
    click_button(window, "Print…")
    printed_text = read_pdf_text(tmp_path / "printed.pdf")
    assert printed_text.count("St Anne's <i>") == 2
    assert printed_text.count("page 1 of") == 2
    assert {f"w{note_index}x{word_index}" for note_index in range(3) for word_index in range(1000)} <= set(
        printed_text.split()
    )
    assert all(
        expected_text in printed_text
        for expected_text in ("Ann Lee", "13 Feb 1960", "13 Apr 2026", "Left", "C5 Malignant", "end2")
    )
    click_button(window, "Copy as text")
    assert QApplication.clipboard().text().count("Risk of malignancy:") == 2


def test_unsupported_characters_prompt_before_pdf_export(window, show_cases, click_button, prompt_stub):
    show_cases(CaseInfo("A", name="Zoë \U00016e40"))
    click_button(window, "Save as PDF…")
    assert len(prompt_stub.prompts) == 1
    assert contains_message(prompt_stub.prompts[0], WindowMessage.FONT_LACKS_CHARACTERS)
    assert "U+16E40" in prompt_stub.prompts[0]
    assert "ë" not in prompt_stub.prompts[0]


def test_clicking_audit_count_filters_case_list(
    window, show_cases, wait_until_idle, click_button, form_dialog_stub, qtbot
):
    show_cases(
        *(
            CaseInfo(f"{index}", category=f"C{1 + index % 2}", specimen_date=f"{2025 + index // 3}-01-13")
            for index in range(5)
        )
    )
    window.navigate_to("Audit")
    wait_until_idle(window)
    form_dialog_stub.answers = [{"Inadequate rate": "25"}]
    click_button(window, "Standards…")
    window.audit.period_selector.period_combo.setCurrentText("2025")
    wait_until_idle(window)
    view = window.audit.findChildren(ReportTableView)[0]
    assert view.table_model.get_cell_text(6, 5) == "At most 25%: not met"
    qtbot.mouseClick(
        view.viewport(), Qt.MouseButton.LeftButton, pos=view.visualRect(view.table_model.index(6, 2)).center()
    )
    wait_until_idle(window)
    assert window.current_page == window.cases
    assert get_column_texts(window, 1) == ["2", "0"]
    assert contains_message(
        get_visible_text(window),
        CasesPageMessage.LIST_FILTERED_BY_AUDIT,
        title="Reported inadequate; 1 Jan 2025 to 31 Dec 2025",
    )


def test_erasure_requires_confirmation_and_clears_patient_form(window, show_cases, click_button, form_dialog_stub):
    window.patient.patient_form.case_info_inputs.line_edits["patient_id"].setText("P2")
    window.patient.patient_form.field_inputs.set_text(0, "17")
    show_cases(CaseInfo("A", "P1"), CaseInfo("B", "P2"), CaseInfo("C", "P2"))
    for answers, expected_case_ids in (([], ["C", "B", "A"]), ([{}], ["A"])):
        form_dialog_stub.answers = answers
        click_button(window, "Erase this patient…")
        assert get_column_texts(window, 1) == expected_case_ids
    assert contains_message(window.cases.notice.text, ErasureMessage.ERASURE_COMPLETED)
    assert window.patient.patient_form.get_field_texts()[0] == ""
    assert load_drafts(window.register) == {}
    assert "P2" not in get_visible_text(window)


def test_backup_validates_passphrase_and_clears_reminder(
    window, show_cases, click_button, form_dialog_stub, prompt_stub, wait_until_idle, tmp_path, monkeypatch
):
    show_cases(CaseInfo("A"))
    future_timestamp = records.get_current_timestamp() + 9 * 86_400 * 10**6
    monkeypatch.setattr(records, "get_current_timestamp", lambda: future_timestamp)
    window.check_register()
    wait_until_idle(window)
    assert window.sidebar.reminder_notice.text == WindowMessage.SIDEBAR_BACKUP_OVERDUE.render(day_count=9)
    passphrase_answer = {"Passphrase": "four plain words"}
    form_dialog_stub.answers = [
        {},
        passphrase_answer,
        passphrase_answer | {"The same again": "four plain words"},
        passphrase_answer,
    ]
    prompt_stub.answers = [tmp_path / "b"] * 2
    for _ in range(3):
        window.sidebar.reminder_button.click()
        wait_until_idle(window)
    assert contains_message(form_dialog_stub.dialog_texts[0], BackupMessage.PASSPHRASE_TOO_SHORT, min_length=8)
    assert contains_message(form_dialog_stub.dialog_texts[1], MaintenanceMessage.PASSPHRASE_CONFIRMATION_MISMATCH)
    assert window.sidebar.reminder_notice.text == ""
    click_button(window, "Restore a backup…")
    assert contains_message(form_dialog_stub.dialog_texts[-1], BackupMessage.PASSPHRASE_REQUIRED)
    assert window.cases.notice.text == BackupMessage.RESTORE_NOTHING_NEW.render()


@pytest.fixture
def relaunch_with_damage(
    window, launch_window, show_cases, click_button, form_dialog_stub, prompt_stub, tmp_path, qtbot
):
    """Return a function that backs up the cases A and C, corrupts the register's bytes, and opens a new window."""

    def relaunch_with_damage(corrupt_content):
        show_cases(CaseInfo("A", name="Ann Lee"), CaseInfo("C"))
        qtbot.wait(STARTUP_CHECK_DELAY_MS)  # The first window's check must not find the damage.
        form_dialog_stub.answers = [UNENCRYPTED_BACKUP_ANSWER]
        prompt_stub.answers = [tmp_path / "backup"] * 2
        click_button(window, "Back up…")
        window.register.file.path.write_bytes(corrupt_content(window.register.file.path.read_bytes()))
        new_window = launch_window()
        qtbot.waitUntil(lambda: new_window.sidebar.reminder_button.text() == "Restore…", timeout=60_000)
        return new_window

    return relaunch_with_damage


def test_emptied_register_is_reported_at_launch_and_restored(relaunch_with_damage, wait_until_idle):
    window = relaunch_with_damage(lambda content: b"")
    assert window.sidebar.reminder_notice.text == WindowMessage.SIDEBAR_REGISTER_DAMAGED.render()
    assert contains_message(window.patient.notice.text, RegisterMessage.REGISTER_EMPTIED)
    window.sidebar.reminder_button.click()
    wait_until_idle(window)
    assert sorted(get_column_texts(window, 1)) == ["A", "C"]
    assert window.sidebar.reminder_notice.text == ""


def test_damaged_case_is_named_at_launch_and_others_stay_usable(
    relaunch_with_damage, wait_until_idle, click_button, form_dialog_stub, prompt_stub, tmp_path
):
    window = relaunch_with_damage(lambda content: content.replace(b'"case_id":"A"', b'"case_id":"B"'))
    wait_until_idle(window)
    assert contains_message(window.patient.notice.text, WindowMessage.DAMAGE_CASES_SET_ASIDE)
    assert "case a" in window.patient.notice.text.lower()
    window.navigate_to("Cases")
    wait_until_idle(window)
    form_dialog_stub.answers = [{"Note": "Still usable"}]
    click_button(window, "Add a note…")
    assert window.cases.notice.text == CasesPageMessage.CASE_EDIT_SAVED.render(case_id="C")
    prompt_stub.answers.insert(0, tmp_path / "export.csv")
    click_button(window, "Export…")
    assert contains_message(window.cases.notice.text, RegisterMessage.EXPORT_DAMAGED_CASES_SKIPPED)
    click_button(window, "List the damaged cases")
    assert window.cases.case_panel.single_case.case.is_damaged
    window.sidebar.reminder_button.click()
    wait_until_idle(window)
    assert get_column_texts(window, 1) == []
    click_button(window, "Show all cases")
    assert get_column_texts(window, 1) == ["C", "A"]
    assert window.sidebar.reminder_notice.text == ""


def test_automatic_backups_are_offered_run_daily_and_report_failure(
    window, form_dialog_stub, prompt_stub, wait_until_idle, tmp_path, monkeypatch
):
    def check_after_days(day_count):
        monkeypatch.setattr(records, "get_current_timestamp", lambda: start_time + day_count * 86_400 * 10**6)
        save_entry(window.register, CaseEntry(CaseInfo(f"Day {day_count}")), "Ng")
        window.check_register()
        wait_until_idle(window)

    start_time = records.get_current_timestamp()
    backup_directory = tmp_path / "backups"
    backup_directory.mkdir()
    monkeypatch.setattr(dialogs, "ask_directory", lambda *_: backup_directory)
    check_after_days(0)
    assert window.sidebar.reminder_notice.text == BackupMessage.AUTOMATIC_BACKUP_OFFER.render()
    prompt_stub.answers = [BACKUP_DIRECTORY_OPTION]
    form_dialog_stub.answers = [UNENCRYPTED_BACKUP_ANSWER]
    window.sidebar.reminder_button.click()
    wait_until_idle(window)
    assert window.sidebar.reminder_notice.text == ""
    check_after_days(1)
    assert len(list(backup_directory.glob("*.npbackup"))) == 2
    backup_directory.rename(tmp_path / "unplugged")
    check_after_days(2)
    assert window.sidebar.reminder_notice.text == BackupMessage.AUTOMATIC_BACKUP_FAILED.render()


def test_page_reloads_after_move_to_shared_directory(
    window, show_cases, click_button, prompt_stub, tmp_path, monkeypatch
):
    show_cases()
    click_button(window, "Data folder…")
    assert contains_message(window.cases.notice.text, BackupMessage.DATA_DIRECTORY_FIXED)
    monkeypatch.setattr(storage, "user_data_path", lambda *_, **__: tmp_path / "own")
    monkeypatch.delenv("NEEDLEPOINT_HOME")
    show_cases(CaseInfo("A"))
    prompt_stub.answers = [SHARED_DIRECTORY_OPTION]
    monkeypatch.setattr(dialogs, "ask_directory", lambda *_: tmp_path)
    click_button(window, "Data folder…")
    assert window.register.directory == tmp_path / "Needlepoint"
    assert get_column_texts(window, 1) == ["A"]


def test_case_list_filters_by_year_or_date_range(window, show_cases, wait_until_idle):
    dates_by_case_id = {"A": "2024-12-31", "B": "2025-01-01", "C": "2025-06-30"}
    show_cases(*(CaseInfo(case_id, specimen_date=date) for case_id, date in dates_by_case_id.items()))
    period_selector = window.cases.case_list.period_selector
    period_selector.period_combo.setCurrentText("2025")
    wait_until_idle(window)
    assert get_column_texts(window, 1) == ["C", "B"]
    period_selector.period_combo.setCurrentText("Other dates")
    period_selector.end_date_input.setText("1 Jan 2025")
    period_selector.end_date_input.editingFinished.emit()
    wait_until_idle(window)
    assert get_column_texts(window, 1) == ["B", "A"]
