"""Exclusion of columns that leak the outcome, grouping of rows by patient, and retention of valid predictors."""

import json
import zipfile

import numpy as np
import pytest

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT
from needlepoint.datasets.column_matching import match_columns
from needlepoint.datasets.column_roles import ColumnRole, TableOverrides, infer_table_plan
from needlepoint.datasets.leakage import LeakKind
from needlepoint.datasets.plan_options import build_plan_from_options
from needlepoint.datasets.table_configuration import TableConfiguration, open_table_file
from needlepoint.datasets.table_review import review_table
from needlepoint.messages.datasets import DatasetMessage
from needlepoint.messages.workflows import WorkflowMessage
from needlepoint.methods.settings import Settings
from needlepoint.models.model_file import write_model_file
from needlepoint.prediction.batch import score_table
from needlepoint.presentation.models.model_statements import collect_stored_labels
from needlepoint.table_io.reader import ReadOptions
from needlepoint.validation.bands import Band
from needlepoint.workflows.evaluation import evaluate_on_table
from needlepoint.workflows.labelled_dataset import UnknownLabelsError
from needlepoint.workflows.training import train_model
from tests.message_checks import contains_message, raises_code

FAST_SETTINGS = Settings(("lda",), folds=3)
ROW_INDICES = np.arange(180)


def generate_cases(classes=("benign", "malignant"), seed=0):
    """Return (rng, class indices, columns) for 180 synthetic cases that are sorted by class."""
    rng = np.random.default_rng(seed)
    labels = ROW_INDICES * len(classes) // len(ROW_INDICES)
    numbers = {name: (rng.normal(20, 3, len(ROW_INDICES)) + 2 * labels).round(2) for name in ("a", "b", "c")}
    return rng, labels, {**numbers, "Histology": np.array(classes)[labels]}


def infer_role_reasons(table):
    """Return the inferred reason for each column's role, keyed by column name."""
    return dict(zip((column.name for column in table.columns), infer_table_plan(table).reasons, strict=True))


@pytest.mark.parametrize("classes", [("benign", "malignant"), ("normal", "adenoma", "papillary", "medullary")])
def test_leak_kinds_are_detected_for_binary_and_multiclass_outcomes(build_csv_table, classes):
    rng, labels, columns = generate_cases(classes)
    is_last_class = labels == labels.max()
    noise = rng.random(len(ROW_INDICES))
    extra_columns = {
        "Depth": (np.where(is_last_class & (noise < 0.7), noise.round(2), ""), LeakKind.PRESENCE),
        "Seen by": (np.where(is_last_class ^ (noise < 0.04), "oncology", "clinic"), LeakKind.MARKER),
        "Flag": ((is_last_class & (noise < 0.8)).astype(int), LeakKind.MARKER),
        "Tray": (1 + ROW_INDICES // 14, LeakKind.ORDER),
        "Period": ([f"week {row % (180 // len(classes)) // 9}" for row in ROW_INDICES], LeakKind.ORDER),
        "Chemotherapy": (rng.choice(["yes", "no"], len(ROW_INDICES)), LeakKind.HEADING),
    }
    reason_by_column = infer_role_reasons(
        build_csv_table(columns | {name: cells for name, (cells, _) in extra_columns.items()})
    )
    assert {name: reason_by_column[name] for name in "abc"} == dict.fromkeys("abc", "")
    assert {name: reason_by_column[name] for name in extra_columns} == {
        name: leak.value for name, (_, leak) in extra_columns.items()
    }


def test_all_one_hot_subtype_columns_are_excluded(build_csv_table):
    _, labels, columns = generate_cases()
    subtype = 3 * labels + ROW_INDICES % 3
    reason_by_column = infer_role_reasons(
        build_csv_table(
            columns | {f"t{subtype_index}": (subtype == subtype_index).astype(int) for subtype_index in range(6)}
        )
    )
    assert {reason_by_column[f"t{subtype_index}"] for subtype_index in range(6)} == {LeakKind.COPY.value}


@pytest.mark.parametrize("name", ["a", "years", "x1", "x2"])
@pytest.mark.parametrize("within_classes", [False, True])
def test_sorting_by_measurement_excludes_no_predictor(build_csv_table, name, within_classes):
    rng, labels, columns = generate_cases()
    columns |= {
        "years": rng.integers(20, 80, 180),
        "x1": rng.normal(300 + 30 * labels, 40).round(),
        "x2": 1 + rng.binomial(9, 0.1 + 0.3 * labels),
    }
    order = np.lexsort((columns[name], labels * within_classes))
    table = build_csv_table({key: cells[order] for key, cells in columns.items()})
    assert len(review_table(table, infer_table_plan(table)).features) == 6


def test_record_number_column_is_excluded_unless_overridden(build_csv_table):
    rng, _, columns = generate_cases()
    table = build_csv_table({"Folio": rng.integers(10_000, 99_999, 180), **columns})
    review = review_table(table, infer_table_plan(table))
    finding = next(finding for finding in review.findings if finding.code == "record_numbers")
    assert contains_message(finding.message, DatasetMessage.RECORD_NUMBER_COLUMNS_EXCLUDED)
    assert "“Folio”" in finding.message
    assert "Folio" in review_table(table, build_plan_from_options(table, numeric=["Folio"])).features


@pytest.mark.parametrize(
    "pattern",
    [
        "S{:02}{letter}",
        "S{:02}_00{n}",
        "S{:02}_img{n}.tif",
        "S{:02} ({n})",
        "S{:02}-A{n}",
        "C1{:02}/23 {letter}&E",
        "1{:02}.{n}",
        "C{:02}-23 40x field{n}.tif",
    ],
)
def test_ids_with_common_stem_are_grouped_despite_different_diagnoses(build_csv_table, pattern):
    ids = [pattern.format(row % 60, n=row // 60 + 1, letter="abc"[row // 60]) for row in ROW_INDICES]
    table = build_csv_table({"Image": ids, **generate_cases()[2]})
    assert review_table(table, infer_table_plan(table)).dataset.patient_groups.tolist() == (ROW_INDICES % 60).tolist()
    assert review_table(table, build_plan_from_options(table, separate_rows=True)).dataset.patient_groups is None


@pytest.mark.parametrize("pattern", ["24-{:04}", "C25/{}", "T{:03}", "{}.tif", "201{1}-{0}"])
def test_sequential_ids_are_not_grouped(build_csv_table, pattern):
    table = build_csv_table(
        {"Case no": [pattern.format(row + 1, row // 26) for row in ROW_INDICES], **generate_cases()[2]}
    )
    assert review_table(table, infer_table_plan(table)).dataset.patient_groups is None


@pytest.mark.parametrize(
    ("field_count", "patient_indices"),
    [(3, ROW_INDICES // 5), (10, ROW_INDICES // 12), (10, np.where(ROW_INDICES < 40, ROW_INDICES // 2, ROW_INDICES))],
)
def test_near_duplicate_rows_without_ids_are_grouped(build_csv_table, field_count, patient_indices):
    rng = np.random.default_rng(1)
    values = rng.normal(20, 3, (180, field_count))[patient_indices] + rng.normal(0, 0.03, (180, field_count))
    table = build_csv_table(
        {
            **{f"m{index}": field_values.round(3) for index, field_values in enumerate(values.T)},
            "diagnosis": np.array(["B", "M"])[patient_indices % 2],
        }
    )
    patient_groups = review_table(table, infer_table_plan(table)).dataset.patient_groups
    assert patient_groups.tolist() == np.unique(patient_indices, return_inverse=True)[1].tolist()


def test_inadequate_and_dropped_rows_are_excluded_and_reported(build_csv_table):
    table = build_csv_table(generate_cases()[2] | {"Cytology": ["C1", "C2", "C3", "C4", "C5"] * 36})
    review = review_table(table, build_plan_from_options(table, drop_row=[2]))
    assert review.features == ("a", "b", "c")
    assert review.rows == 143
    assert review.dataset.form.reporting_system == "c"
    finding = next(finding for finding in review.findings if finding.code == "inadequate")
    assert contains_message(finding.message, DatasetMessage.ROWS_EXCLUDED_AS_INADEQUATE, row_count=36)


def test_prediction_accepts_cell_formats_accepted_in_training(build_csv_table):
    rng, labels, columns = generate_cases()
    columns["a"] = np.where(ROW_INDICES % 3 == 0, "888888", columns["a"])
    columns["b"] = np.where(ROW_INDICES == 7, "not available", np.where(columns["b"] > 27, ">27", columns["b"]))
    has_grooves = rng.random(180) < 0.3 + 0.3 * labels
    columns |= {"grooves": np.where(has_grooves, "TRUE", "FALSE"), "smoker": ROW_INDICES % 2}
    table = build_csv_table(columns)
    model = train_model(review_table(table, infer_table_plan(table)).dataset, FAST_SETTINGS).model
    reformatted_table = build_csv_table(
        columns | {"grooves": has_grooves.astype(int), "smoker": np.where(ROW_INDICES % 2, "Y", "no")}
    )
    original_scores, reformatted_scores = (
        score_table(model, input_table, match_columns(input_table, model.form.fields)).scored_rows
        for input_table in (table, reformatted_table)
    )
    assert all(
        warning.is_confirmable for row_warnings in original_scores.input_warnings.values() for warning in row_warnings
    )
    assert np.mean(original_scores.bands == Band.NO_RESULT) < 0.02
    np.testing.assert_array_equal(original_scores.risks.probability, reformatted_scores.risks.probability)


def test_evaluation_requires_meanings_only_for_new_labels(build_csv_table):
    columns = generate_cases(("cyst", "adenoma", "IDC", "DCIS"))[2]
    table = build_csv_table(columns)
    model = train_model(
        review_table(table, build_plan_from_options(table, positive=["IDC", "DCIS"])).dataset, FAST_SETTINGS
    ).model
    assert evaluate_on_table(model, table).metrics["consensus"].confusion[1][1] > 45
    later_table = build_csv_table(columns | {"Histology": np.where(ROW_INDICES > 170, "ILC", columns["Histology"])})
    with raises_code(WorkflowMessage.VALIDATION_LABELS_UNKNOWN, column="Histology", labels=["ILC"]) as raised:
        evaluate_on_table(model, later_table)
    assert isinstance(raised.value, UnknownLabelsError)
    assert raised.value.labels == ["ILC"]
    assert sum(evaluate_on_table(model, later_table, positive=["ILC"]).band_counts.disease) == 90
    assert sum(evaluate_on_table(model, later_table, drop_label=["ILC"]).band_counts.disease) == 81


def test_model_file_omits_personal_names_and_small_class_quantiles(build_csv_table, tmp_path):
    rng, _, columns = generate_cases()
    surnames = ["Quillfeather", "Okonkwo", "Szymanek", "Lindqvist"]
    columns |= {
        "Histology": np.where(ROW_INDICES < 175, "benign", "malignant"),
        "Kdo": np.array(surnames)[ROW_INDICES % 4],
    }
    table = build_csv_table(columns | {"Aspirator": rng.choice(["Dr Halloran", "Mr Oyelaran"], 180)})
    model = train_model(
        review_table(table, build_plan_from_options(table, subgroup=["Aspirator"])).dataset, FAST_SETTINGS
    ).model
    write_model_file(model, tmp_path / "model.zip")
    with zipfile.ZipFile(tmp_path / "model.zip") as archive:
        manifest = archive.read("manifest.json").decode()
    assert not [name for name in (*surnames, "Halloran", "Oyelaran") if name in manifest]
    assert {tuple(profile["by_class"][1]) for profile in json.loads(manifest)["content"]["model"]["profiles"]} == {()}
    assert collect_stored_labels(model) == {"Histology": ("benign", "malignant"), "Aspirator": ("person 1", "person 2")}
    table_without_names = build_csv_table({name: columns[name] for name in ("a", "b", "c", "Histology")})
    assert "training_data" in [finding.code for finding in evaluate_on_table(model, table_without_names).findings]


def test_review_blocks_dataset_with_too_few_patients(build_csv_table):
    table = build_csv_table({"Patient id": [f"P{row // 18}" for row in ROW_INDICES], **generate_cases()[2]})
    assert review_table(table, infer_table_plan(table)).findings[0].code == "too_few_patients"


def test_stage_and_treatment_columns_are_excluded_and_disease_only_level_is_reported(build_csv_table):
    rng, labels, columns = generate_cases()
    extra_columns = {"Grade": labels * rng.integers(1, 4, 180), "Op": rng.choice(["Mastectomy", "Excision"], 180)}
    table = build_csv_table(
        columns
        | extra_columns
        | {"RT": np.where(labels & (ROW_INDICES % 3 == 0), "Y", "N"), "TSH": [100] * 3 + [1.5, 2.5, 4] * 59}
    )
    review = review_table(table, infer_table_plan(table))
    assert review.features == ("a", "b", "c", "RT", "TSH")
    assert review.missing_cells == 0
    finding = next(finding for finding in review.findings if finding.code == "one_sided")
    assert contains_message(finding.message, DatasetMessage.LEVEL_ONLY_IN_DISEASE, columns=["RT"])


@pytest.mark.parametrize("continuation_cell", ["", "''"])
def test_blank_or_ditto_id_is_grouped_with_preceding_id(build_csv_table, continuation_cell):
    table = build_csv_table(
        {"Lab no": [continuation_cell if row % 3 else f"C{row}/23" for row in ROW_INDICES], **generate_cases()[2]}
    )
    assert review_table(table, infer_table_plan(table)).dataset.patient_groups.tolist() == (ROW_INDICES // 3).tolist()


def test_overrides_are_remapped_when_file_is_reread(build_csv_table, tmp_path):
    table = build_csv_table(generate_cases()[2])
    overrides = TableOverrides({1: ColumnRole.IGNORE}, excluded_rows=frozenset({5}))
    previous_configuration = TableConfiguration.from_table(table, (), DEFAULT_JOB_CONTEXT, overrides)
    header, *lines = (tmp_path / "cases.csv").read_text().splitlines()
    # Inserting a column and deleting two rows shifts the column index by 1 and the row index by -2.
    (tmp_path / "cases.csv").write_text("\n".join([f"new,{header}", *(f"0.5,{line}" for line in lines[2:])]))
    reopened = open_table_file(tmp_path / "cases.csv", ReadOptions(), (), previous_configuration, DEFAULT_JOB_CONTEXT)
    remapped_overrides = reopened.configuration.plan.overrides
    assert remapped_overrides.roles == {2: ColumnRole.IGNORE}
    assert remapped_overrides.excluded_rows == {3}
