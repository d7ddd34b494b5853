"""Tests of the `audit` and `cases` commands."""

import csv
import json

import pytest
from click.testing import CliRunner

from needlepoint.cli import main
from needlepoint.cli.register_commands import PASSPHRASE_VARIABLE
from needlepoint.messages.audit import AuditMessage
from needlepoint.messages.interfaces import CliMessage
from needlepoint.messages.register import CaseImportMessage, CatalogMessage, RegisterMessage
from needlepoint.register.catalog_editing import save_template
from tests.message_checks import contains_message

LABEL_OPTIONS = ["--positive", "IDC", "--positive", "ILC"]


def run_cli(*arguments, exit_code=0, **options):
    """Run the command line with `arguments`, assert its `exit_code`, and return the result."""
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], **options)
    assert result.exit_code == exit_code, (result.output, result.exception)
    return result


@pytest.fixture
def spreadsheet_path(tmp_path):
    """Return the path of a CSV file with 30 cases, whose dates have an ambiguous day and month order."""
    diagnoses = ("IDC", "ILC", "Cyst", "Lipoma", "", "Cyst")
    lines = [
        f"N{index:03},H{index:03},{1 + index % 9:02}/0{1 + index % 2}/2025,C{1 + index % 5},{diagnoses[index % 6]}"
        for index in range(30)
    ]
    path = tmp_path / "archive.csv"
    path.write_text("\n".join(["Lab no,Hospital no,Date,Cytology,Histology", *lines]))
    return path


def test_audit_import_diagnoses_and_export_commands(spreadsheet_path, tmp_path, home_directory):
    assert "--positive" in run_cli("audit", spreadsheet_path, exit_code=2).stderr
    assert "--positive" in run_cli("audit", spreadsheet_path, "--positive", "IDC", exit_code=2).stderr
    (tmp_path / "three.csv").write_text(spreadsheet_path.read_text().replace("ILC", "IDC").replace("Lipoma", "Benign"))
    assert "“Cyst”" in run_cli("audit", tmp_path / "three.csv", "--positive", "IDC", exit_code=2).stderr
    result = run_cli("audit", tmp_path / "three.csv", "--positive", "IDC", "--healthy", "Cyst")
    assert contains_message(result.stdout, AuditMessage.AUDIT_SUMMARY, cancer_count=10)
    file_audit = json.loads(run_cli("audit", spreadsheet_path, *LABEL_OPTIONS, "--json").stdout)
    sensitivity = file_audit["absolute_sensitivity"]
    assert (sensitivity["value"], sensitivity["count"], sensitivity["of"]) == (0.2, 2, 10)
    assert not home_directory.exists()

    result = run_cli("cases", "import", spreadsheet_path, *LABEL_OPTIONS, exit_code=2)
    assert contains_message(result.stderr, CliMessage.COMMAND_NEEDS_OPTIONS, options="--dates")
    result = run_cli("cases", "import", spreadsheet_path, *LABEL_OPTIONS, "--dates", "dmy")
    assert contains_message(result.stdout, CaseImportMessage.IMPORT_CASES_ADDED, case_count=30)
    result = run_cli("cases", "import", spreadsheet_path, "--dates", "dmy")
    assert contains_message(result.stdout, CliMessage.IMPORT_COMMAND_NOTHING_NEW)
    assert json.loads(run_cli("audit", "--json").stdout) == file_audit
    result = run_cli("audit", "--from", "1 Feb 2025", "--form", "Archive")
    assert contains_message(result.stdout, AuditMessage.AUDIT_SUMMARY, aspirate_count=15)

    (tmp_path / "later.csv").write_text("Lab no,Histology\nN004,ILC\nN010,Phyllodes")
    result = run_cli("cases", "diagnoses", tmp_path / "later.csv")
    assert contains_message(result.stdout, CaseImportMessage.DIAGNOSIS_IMPORT_COMPLETED, case_count=1)
    run_cli("cases", "export", "--out", tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert len(rows) == 30
    assert [rows[4][name] for name in ("case_id", "diagnosis", "withdrawn")] == ["N004", "ILC", "no"]

    for arguments, message_code in (
        (("audit", "--form", "Nope"), CliMessage.FORM_OPTION_UNKNOWN),
        (("audit", *LABEL_OPTIONS), CliMessage.COLUMN_OPTIONS_NEED_FILE),
        (("cases", "export", "--out", home_directory / "cases.sqlite"), RegisterMessage.OUTPUT_INSIDE_DATA_DIRECTORY),
    ):
        assert contains_message(run_cli(*arguments, exit_code=2).stderr, message_code)


def test_backup_and_restore_read_passphrase_and_confirm_erasures(driver, other_driver, tmp_path):
    driver.add_case("A")
    path = tmp_path / "backup"
    other_environment = {"NEEDLEPOINT_HOME": str(other_driver.register.directory)}
    result = run_cli("cases", "backup", path, exit_code=2)
    assert contains_message(result.stderr, CliMessage.BACKUP_PASSPHRASE_NOT_GIVEN)
    assert "--no-passphrase" in result.stderr
    run_cli("cases", "backup", path, input="four plain words\n" * 2)
    result = run_cli("cases", "restore", path, exit_code=2, env=other_environment)
    assert contains_message(result.stderr, CliMessage.RESTORE_PASSPHRASE_NOT_GIVEN, variable_name=PASSPHRASE_VARIABLE)
    run_cli("cases", "restore", path, env=other_environment | {PASSPHRASE_VARIABLE: "four plain words"})
    assert other_driver.search_case_ids() == ["A"]
    driver.erase_patient(case_id="A")
    run_cli("cases", "backup", path, "--no-passphrase")
    result = run_cli("cases", "restore", path, exit_code=2, env=other_environment)
    description = other_driver.search_cases("A")[0].case.description
    assert contains_message(result.stderr, CliMessage.RESTORE_COMMAND_ERASES_CASE, case_description=description)
    assert other_driver.search_case_ids() == ["A"]
    run_cli("cases", "restore", path, "--yes", env=other_environment)
    assert other_driver.search_case_ids() == []


def test_score_command_imports_model_and_export_has_its_prediction(
    driver, other_driver, save_user_model, wdbc_batch, tmp_path
):
    model = save_user_model(wdbc_batch.model, "Ours", "breast")
    model_path = tmp_path / "ours.model"
    model_path.write_bytes(driver.register.library.export_model_bytes(model.id))
    template = save_template(other_driver.register, "Nuclei", "", model.form.fields)
    for case_id, site in (("A", "Breast"), ("B", "Thyroid")):
        other_driver.add_template_case(
            template, case_id, wdbc_batch.get_field_texts(1), site=site, category="malignant"
        )
    environment = {"NEEDLEPOINT_HOME": str(other_driver.register.directory)}
    output = run_cli("cases", "score", model_path, env=environment).stdout
    assert contains_message(output, RegisterMessage.SCORING_COMPLETED, model_title="Ours", case_count=1)
    assert contains_message(output, RegisterMessage.SCORING_OTHER_ORGAN, case_count=1)
    counts = json.loads(run_cli("cases", "score", model_path, "--json", env=environment).stdout)
    assert (counts["scored_count"], counts["already_current_count"]) == (0, 1)

    def export_rows(*options):
        run_cli("cases", "export", "--out", tmp_path / "out.csv", *options, env=environment)
        rows = csv.DictReader((tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines())
        return [(row["case_id"], row["organ"], row["band"]) for row in rows]

    assert export_rows() == export_rows("--form", "nuclei") == [("A", "breast", "high"), ("B", "thyroid", "")]
    assert export_rows("--organ", "Thyroid") == [("B", "thyroid", "")]
    for organ, expected_count in (("breast", 1), ("none", 0)):
        audit = json.loads(run_cli("audit", "--organ", organ, "--json", env=environment).stdout)
        assert audit["aspirates"] == expected_count
    error_text = run_cli("audit", "--organ", "spleen", exit_code=2, env=environment).stderr
    assert contains_message(error_text, CatalogMessage.ORGAN_UNKNOWN, organ="spleen")


def export_rows(path):
    """Export the register to `path`, and return its rows as dictionaries."""
    run_cli("cases", "export", "--out", path)
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


@pytest.mark.parametrize(
    ("categories", "extra_heading", "extra_cell"),
    [
        (("Benign", "Malignant"), ",Histology", ","),
        (("Benign", "Malignant"), ",Histology", ",awaited"),
        (("Benign", "Malignant", "Suspicious", "Atypical", "Inadequate"), ",Histology", ","),
        (("Benign", "Malignant", "Suspicious", "Atypical", "Inadequate"), "", ""),
    ],
)
def test_import_never_stores_category_as_diagnosis(tmp_path, home_directory, categories, extra_heading, extra_cell):
    expected_categories = [categories[index % len(categories)] for index in range(20)]
    lines = [f"N{index:03},{category}{extra_cell}" for index, category in enumerate(expected_categories)]
    (tmp_path / "recent.csv").write_text("\n".join([f"Lab no,Category{extra_heading}", *lines]))
    run_cli("cases", "import", tmp_path / "recent.csv")
    rows = export_rows(tmp_path / "out.csv")
    assert [row["diagnosis"] for row in rows] == [""] * 20
    assert [row["category"].capitalize() for row in rows] == expected_categories


def test_export_round_trip_preserves_case_attributes(tmp_path, home_directory, monkeypatch):
    lines = [f"N{index:03},C{2 + index % 4},{('left', 'right')[index % 2]} breast,Note {index}" for index in range(24)]
    (tmp_path / "archive.csv").write_text("\n".join(["Lab no,Cytology,Site,Comment", *lines]))
    run_cli("cases", "import", tmp_path / "archive.csv", "--categorical", "Site")
    (tmp_path / "later.csv").write_text(
        "case id,diagnosis,confirmed by\nN000,benign,follow-up\nN003,malignant,histology"
    )
    run_cli("cases", "diagnoses", tmp_path / "later.csv")
    expected_rows = export_rows(tmp_path / "first.csv")
    assert "Site (value)" in expected_rows[0]
    result = run_cli("cases", "import", tmp_path / "first.csv")
    assert contains_message(result.stdout, CliMessage.IMPORT_COMMAND_NOTHING_NEW)

    monkeypatch.setenv("NEEDLEPOINT_HOME", str(tmp_path / "other_home"))
    run_cli("cases", "import", tmp_path / "first.csv")
    rows = export_rows(tmp_path / "second.csv")
    for row in (*rows, *expected_rows):
        del row["form"], row["recorded"], row["key"]
    assert rows == expected_rows


@pytest.mark.parametrize("label", ["not done", "awaited"])
def test_drop_label_accepts_text_that_denotes_no_diagnosis(spreadsheet_path, label):
    spreadsheet_path.write_text(spreadsheet_path.read_text().replace(",\n", f",{label}\n"))
    result = run_cli("audit", spreadsheet_path, *LABEL_OPTIONS, "--drop-label", label, "--json")
    assert json.loads(result.stdout)["unconfirmed"] == 5
