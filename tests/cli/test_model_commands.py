"""End-to-end tests of the inspect, train, predict, evaluate and recalibrate commands."""

import csv
import io
import json
import os
import shlex
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.metrics import log_loss, roc_auc_score

from needlepoint.cli import main
from needlepoint.messages.datasets import DatasetMessage
from needlepoint.messages.interfaces import CliMessage
from needlepoint.messages.prediction import PredictionMessage
from needlepoint.messages.storage import StorageMessage
from needlepoint.messages.tables import TableMessage
from needlepoint.messages.training import TrainingMessage
from needlepoint.messages.workflows import WorkflowMessage
from needlepoint.models.model_file import read_model_file
from needlepoint.presentation.models.report_tables import build_reproduction_command
from needlepoint.table_io.writer import serialize_table
from tests.message_checks import contains_message

FAST_OPTIONS = ("--methods", "lda,mars", "--folds", "3")


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def run_json_command(*arguments):
    """Run a command with --json, assert that it succeeds, and return its parsed output."""
    result = run_command(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def parse_csv_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def get_finding_codes(report):
    return {finding["code"] for finding in report["findings"]}


def run_reproduction_command(model_path):
    """Run the command that the model's report gives, and return the id of the model that it trains."""
    _, *arguments = shlex.split(build_reproduction_command(read_model_file(model_path)))
    return run_json_command(*arguments)["model"]


@pytest.fixture
def write_wdbc_csv(tmp_path, wdbc_dataset):
    """Return a function that writes selected WDBC rows to a CSV file, with the given labels and scale factors."""

    def write_rows(
        row_selector=slice(None), labels=("B", "M"), scale_factors=1.0, file_name="cases.csv", outcome_name="diagnosis"
    ):
        columns = [
            *(wdbc_dataset.values * scale_factors)[row_selector].T,
            np.array(labels)[wdbc_dataset.labels[row_selector]].tolist(),
        ]
        (tmp_path / file_name).write_bytes(
            serialize_table([*(field.name for field in wdbc_dataset.form.fields), outcome_name], columns, ".csv")
        )
        return tmp_path / file_name

    return write_rows


def test_default_training_on_wdbc_meets_performance_targets(wdbc_file, tmp_path):
    report = run_json_command(
        "train", wdbc_file, "--out", tmp_path / "m.needlepoint", "--predictions", tmp_path / "p.csv"
    )
    assert (report["rows"], report["positive"]) == (569, "malignant")
    assert report["classes"] == {"benign": 357, "malignant": 212}
    assert {"consensus", "fcabfs_osvm", "mars_ann", "ann", "mars", "lda", "logistic"} <= set(report["methods"])
    assert report["methods"]["consensus"]["accuracy"] >= 0.97
    assert min(report["methods"][method]["auc"] for method in ("consensus", "fcabfs_osvm", "mars_ann")) >= 0.99
    bands = report["bands"]
    assert bands["undecided"]["value"] <= 0.18
    assert bands["missed"]["hits"] <= 2
    assert bands["false_alarms"]["hits"] <= 1
    cases = parse_csv_rows((tmp_path / "p.csv").read_text())
    assert [int(case["row"]) for case in cases] == list(range(1, 570))
    assert {int(case["fold"]) for case in cases} == set(range(1, 11))
    is_malignant = [case["outcome"] == "malignant" for case in cases]
    for method, metrics in report["methods"].items():
        scores = [float(case[method]) for case in cases]
        assert (metrics["auc"], metrics["log_loss"]) == pytest.approx(
            (roc_auc_score(is_malignant, scores), log_loss(is_malignant, scores))
        )


def test_metrics_are_invariant_to_label_coding(write_wdbc_csv, tmp_path):
    options = ("--out", tmp_path / "m", "--folds", 2, "--iterations", 2)
    reference_report, *other_reports = (
        run_json_command("train", write_wdbc_csv(slice(150), labels), "--positive", labels[1], *options)
        for labels in (("B", "M"), ("0", "1"), ("2", "4"), ("1", "0"))
    )
    for report in other_reports:
        assert report["methods"] == reference_report["methods"]
        assert report["bands"] == reference_report["bands"]


def test_train_requires_positive_label_and_confirmation_of_swapped_labels(write_wdbc_csv, tmp_path):
    coded_path = write_wdbc_csv(labels=("0", "1"))
    output_path = tmp_path / "m"
    assert run_json_command("inspect", coded_path)["positive"] is None
    for options, message_code, suggested_options in (
        ((), DatasetMessage.DISEASE_LABEL_REQUIRED, "--positive or --healthy"),
        (("--positive", "0"), DatasetMessage.OUTCOME_LABELS_LOOK_SWAPPED, "--positive or --confirm-labels"),
    ):
        result = run_command("train", coded_path, "--out", output_path, *options)
        assert result.exit_code == 2
        assert contains_message(result.stderr, message_code)
        assert contains_message(result.stderr, CliMessage.COMMAND_NEEDS_OPTIONS, options=suggested_options)
        assert not output_path.exists()
    assert (
        run_command(
            "train", coded_path, "--out", output_path, "--positive", "0", "--confirm-labels", *FAST_OPTIONS
        ).exit_code
        == 0
    )


def test_reproduction_command_trains_an_identical_model(mixed_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mixed.csv").write_bytes(mixed_file.read_bytes())
    options = ("--healthy", "normal", "--ignore", "density", "--subgroup", "site", "--seed", 7)
    report = run_json_command("train", "mixed.csv", *options, *FAST_OPTIONS, "--out", "m")
    assert run_reproduction_command(tmp_path / "m") == report["model"]


def test_predict_outputs_one_row_per_input_row(mixed_file, tmp_path):
    run_command("train", mixed_file, "--healthy", "normal", "--ignore", "site", "--out", tmp_path / "m", *FAST_OPTIONS)
    new_cases_path = tmp_path / "new.csv"
    new_cases_path.write_text(
        "MARGIN,Case ID,density,size,remark\nspiculated,007,58,17,=1+1\njagged,008,50,8,\nsmooth,009,50,,\n"
    )
    result = run_command("predict", tmp_path / "m", new_cases_path)
    output_rows = parse_csv_rows(result.stdout)
    assert result.exit_code == 0
    assert list(output_rows[0])[:5] == ["row", "Case ID", "probability", "band", "notes"]
    assert [(row["Case ID"], row["band"]) for row in output_rows[:2]] == [("007", "high"), ("008", "no result")]
    assert (output_rows[1]["probability"], output_rows[0]["remark"]) == ("", "'=1+1")
    assert contains_message(
        output_rows[2]["notes"], PredictionMessage.RISK_RANGE_OVER_EMPTY_FIELD, field_titles=["size"]
    )
    class_probabilities = [float(value) for name, value in output_rows[0].items() if name.startswith("probability:")]
    assert sum(class_probabilities) == pytest.approx(1, abs=1e-5)


def test_invalid_input_exits_with_code_2_and_one_message(wdbc_file, wdbc_model, mixed_file, tmp_path):
    model_path = wdbc_file.with_suffix(".needlepoint")
    original_bytes = mixed_file.read_bytes()
    absent_path = tmp_path / "absent.csv"
    invalid_path = tmp_path / "no" / "m"
    field_names = [field.name for field in wdbc_model.form.fields]
    for arguments, message_code, expected_values in (
        (("inspect", absent_path), TableMessage.TABLE_FILE_NOT_FOUND, {"path": absent_path}),
        (("inspect", mixed_file, "--outcome", "nothing"), TableMessage.TABLE_COLUMN_NOT_FOUND, {"column": "nothing"}),
        (("train", mixed_file, "--out", mixed_file), CliMessage.OUTPUT_PATH_IN_USE, {"file_name": "mixed.csv"}),
        (("train", mixed_file, "--out", invalid_path), CliMessage.OUTPUT_PATH_INVALID, {"path": invalid_path}),
        (
            ("train", mixed_file, "--out", tmp_path / "m", "--folds", 1),
            TrainingMessage.SETTING_OUT_OF_RANGE,
            {"setting_label": "folds"},
        ),
        (("predict", mixed_file, mixed_file), StorageMessage.ZIP_ARCHIVE_DAMAGED, {"file_name": "mixed.csv"}),
        (("predict", model_path, mixed_file), DatasetMessage.MODEL_COLUMNS_ABSENT, {"columns": field_names}),
    ):
        result = run_command(*arguments)
        assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
        assert contains_message(result.stderr, message_code, **expected_values)
    assert mixed_file.read_bytes() == original_bytes


class TestEvaluate:
    @pytest.fixture
    def model_path(self, write_wdbc_csv, tmp_path):
        run_command("train", write_wdbc_csv(slice(0, None, 2)), "--out", tmp_path / "m", *FAST_OPTIONS)
        return tmp_path / "m"

    def test_new_cases_report_no_shift_or_overlap(self, model_path, write_wdbc_csv):
        report = run_json_command("evaluate", model_path, write_wdbc_csv(slice(1, None, 2)))
        assert not get_finding_codes(report) & {"shifted", "training_data", "sensitivity_fell"}
        assert (report["rows"], report["positive"]) == (284, "M")
        assert report["methods"]["consensus"]["auc"] > 0.98

    def test_detects_reordered_or_extended_training_data(self, model_path, write_wdbc_csv):
        for row_selector in (np.arange(0, 569, 2)[::-1], np.r_[0:569:2, 1:99:2]):
            assert "training_data" in get_finding_codes(
                run_json_command("evaluate", model_path, write_wdbc_csv(row_selector))
            )

    def test_detects_training_subset_when_held_out_results_exist(self, wdbc_file, write_wdbc_csv):
        assert "training_data" in get_finding_codes(
            run_json_command("evaluate", wdbc_file.with_suffix(".needlepoint"), write_wdbc_csv(slice(0, 200, 3)))
        )

    def test_scaled_sizes_report_shift_and_lower_sensitivity(self, wdbc_file, wdbc_dataset, write_wdbc_csv):
        size_field_names = [
            field.name
            for field in wdbc_dataset.form.fields
            if any(word in field.name for word in ("radius", "perimeter", "area"))
        ]
        scaled_path = write_wdbc_csv(
            scale_factors=np.array(
                [0.75 if field.name in size_field_names else 1 for field in wdbc_dataset.form.fields]
            )
        )
        report = run_json_command("evaluate", wdbc_file.with_suffix(".needlepoint"), scaled_path)
        assert {"shifted", "sensitivity_fell"} <= get_finding_codes(report)
        shifted_labels = {field["label"] for field in report["shift"] if field["shifted"]}
        assert {"Mean radius", "Worst area"} <= shifted_labels
        assert len(shifted_labels) <= len(size_field_names)

    def test_unknown_label_coding_requires_positive_option(self, model_path, write_wdbc_csv):
        coded_path = write_wdbc_csv(slice(1, None, 2), ("1", "0"), outcome_name="target")
        stderr = run_command("evaluate", model_path, coded_path).stderr
        assert contains_message(stderr, WorkflowMessage.VALIDATION_LABELS_UNKNOWN, column="target")
        assert contains_message(
            stderr, CliMessage.COMMAND_NEEDS_OPTIONS, options="--positive, --healthy or --drop-label"
        )
        assert (
            run_json_command("evaluate", model_path, coded_path, "--positive", "0")["methods"]["consensus"]["auc"]
            > 0.98
        )
        assert "labels_look_swapped" in get_finding_codes(
            run_json_command("evaluate", model_path, coded_path, "--positive", "1")
        )

    def test_rejects_positive_label_absent_from_file(self, wdbc_file, write_wdbc_csv):
        result = run_command(
            "evaluate", wdbc_file.with_suffix(".needlepoint"), write_wdbc_csv(), "--positive", "malignant"
        )
        assert result.exit_code == 2
        assert contains_message(result.stderr, DatasetMessage.OPTION_LABEL_NOT_FOUND, label="malignant")

    def test_reports_incomplete_rows_and_absent_classes(self, model_path, write_wdbc_csv, wdbc_dataset):
        missing_factors = np.ones(wdbc_dataset.values.shape)
        missing_factors[:40, :16] = np.nan
        report = run_json_command(
            "evaluate", model_path, write_wdbc_csv(wdbc_dataset.labels == 0, scale_factors=missing_factors)
        )
        assert {"too_little", "class_absent"} <= get_finding_codes(report)
        assert report["rows"] == 357
        assert report["bands"]["no_result"]["healthy"] >= np.sum(wdbc_dataset.labels[:40] == 0)


def test_file_name_is_not_expanded_as_a_glob_on_windows(monkeypatch, tmp_path, wdbc_file):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cases [1].csv").write_bytes(wdbc_file.read_bytes())
    (tmp_path / "cases 1.csv").write_text("not,these")
    monkeypatch.setattr("sys.argv", ["needlepoint-cli", "inspect", "cases [1].csv"])
    monkeypatch.setattr("click.core.os", SimpleNamespace(name="nt", environ={}))
    with pytest.raises(SystemExit) as raised:
        main()
    assert raised.value.code == 0


def test_evaluate_accepts_nucleus_export_with_inline_or_separate_outcomes(tmp_path, pytestconfig):
    fixture_directory = pytestconfig.rootpath / "tests/released/0.1"
    model_id = json.loads((fixture_directory / "answers.json").read_text())["nuclei"]["id"]
    model_path = fixture_directory / "home/models" / f"{model_id}.needlepoint"
    header, *nucleus_lines = (fixture_directory / "nuclei.csv").read_text().splitlines()
    labels = ["benign", "malignant"] * 3
    (tmp_path / "own.csv").write_text(
        "\n".join(
            [
                f"{header},diagnosis",
                *(f"{line},{labels[row_index // 12]}" for row_index, line in enumerate(nucleus_lines)),
            ]
        )
    )
    (tmp_path / "truth.csv").write_text(
        "\n".join(["case id,diagnosis", *(f"S00{case_index},{labels[case_index]}" for case_index in range(6))])
    )
    stderr = run_command("evaluate", model_path, fixture_directory / "nuclei.csv").stderr
    assert contains_message(stderr, WorkflowMessage.OUTCOME_TABLE_REQUIRED, source="nuclei.csv")
    assert contains_message(stderr, CliMessage.COMMAND_NEEDS_OPTIONS, options="--outcomes")
    joined_report = run_json_command(
        "evaluate", model_path, fixture_directory / "nuclei.csv", "--outcomes", tmp_path / "truth.csv"
    )
    assert joined_report["classes"] == {"benign": 3, "malignant": 3}
    assert run_json_command("evaluate", model_path, tmp_path / "own.csv")["methods"] == joined_report["methods"]


def test_reproduction_command_includes_cutoffs_field_selection_and_split_date(wdbc_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    header, *lines = wdbc_file.read_text().splitlines()
    dated_lines = (f"{line},{2020 + row % 4}-06-15" for row, line in enumerate(lines))
    (tmp_path / "dated.csv").write_text("\n".join([f"{header},taken", *dated_lines]))
    options = ("--max-fields", 3, "--keep-field", "mean area", "--test-after", "2022-12-31", "--answer-with", "lda")
    report = run_json_command("train", "dated.csv", *options, "--low", "2%", "--high", 0.8, *FAST_OPTIONS, "--out", "m")
    assert (report["bands"]["low"], report["bands"]["high"], len(report["used_fields"])) == (0.02, 0.8, 3)
    assert report["later"]["rows"] == 142
    low_cutoff_metrics = report["bands"]["at_low"]
    assert low_cutoff_metrics["sensitivity"] == pytest.approx(1 - report["bands"]["missed"]["value"])
    assert run_reproduction_command(tmp_path / "m") == report["model"]


def test_recalibrate_records_parent_and_is_reproducible(write_wdbc_csv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parent_id = run_json_command("train", write_wdbc_csv(slice(0, None, 2)), "--out", "m", *FAST_OPTIONS)["model"]
    new_cases_path = write_wdbc_csv(slice(1, None, 2), ("1", "0"), outcome_name="target")
    child_report = run_json_command(
        "recalibrate", "m", new_cases_path, "--positive", "0", "--sensitivity", "95%", "--out", "local"
    )
    assert (child_report["parent"]["id"], child_report["rows"]) == (parent_id, 284)
    (tmp_path / "m").rename(f"{parent_id}.needlepoint")
    assert run_reproduction_command(tmp_path / "local") == child_report["model"]
    result = run_command("recalibrate", "local", new_cases_path, "--out", "local")
    assert contains_message(result.stderr, CliMessage.OUTPUT_PATH_IN_USE, file_name="local")


def test_pdf_report_is_written_without_a_display(mixed_file, tmp_path):
    arguments = ["train", mixed_file, "--healthy", "normal", *FAST_OPTIONS, "--out", "m", "--report", "m.pdf"]
    headless_environment = {
        name: value for name, value in os.environ.items() if name not in ("DISPLAY", "QT_QPA_PLATFORM")
    }
    subprocess.run(
        [sys.executable, "-m", "needlepoint.cli", *arguments], cwd=tmp_path, env=headless_environment, check=True
    )
    assert (tmp_path / "m.pdf").read_bytes().startswith(b"%PDF")
