"""Tests of the dialogs that import a table of cases."""

from needlepoint.messages.register import CaseImportMessage
from tests.message_checks import contains_message


def test_organ_is_chosen_once_and_each_row_of_another_patient_separately(
    window, wait_until_idle, form_dialog_stub, tmp_path
):
    def import_names(names, *answers):
        lines = [f"F{index:02},{name},2025-03-17,C2" for index, name in enumerate(names)]
        path = tmp_path / "cases.csv"
        path.write_text("\n".join(["case id,name,specimen date,cytology", *lines]))
        window.archive.open_file(path)
        wait_until_idle(window)
        form_dialog_stub.answers = list(answers)
        window.archive.import_cases()
        wait_until_idle(window)

    names = [f"Ann Lee{chr(97 + index)}" for index in range(20)]
    import_names(names, {"Entering as": "Ng", "Organ": "Lymph node"}, {})
    other_names = [f"Zoe Roy{chr(97 + index)}" for index in range(5)]
    import_names(other_names + names[5:], {"Organ": "Thyroid"}, {"Row 2": "Another patient: add it as a new case"})
    assert contains_message(form_dialog_stub.dialog_texts[-1], CaseImportMessage.IMPORT_ROW_OTHER_PATIENT, row_number=5)
    with window.register.open_read_transaction() as store:
        actual = [(case.name, case.organ) for case in store.iter_cases()]
    assert actual == [*((name, "lymph node") for name in names), ("Zoe Royb", "thyroid")]
