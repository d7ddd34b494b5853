"""The Python API, its doctests, and the examples in docs/python.md."""

import doctest
import importlib
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import needlepoint
from needlepoint.messages.datasets import DatasetMessage
from needlepoint.messages.interfaces import ApiMessage
from needlepoint.messages.results import VerdictMessage
from needlepoint.messages.tables import TableMessage
from needlepoint.messages.training import TrainingMessage
from needlepoint.prediction.single_case import predict_case
from needlepoint.presentation.models.sample_size import compute_required_sample_size
from needlepoint.table_io.data_frames import convert_frame_to_table
from needlepoint.table_io.reader import read_table
from tests.message_checks import contains_message, raises_code

pytestmark = pytest.mark.filterwarnings("ignore::needlepoint.DataWarning")
FAST_OPTIONS = {"methods": "lda", "folds": 3}


@pytest.fixture(scope="module")
def manual_namespace(tmp_path_factory):
    """Execute the code blocks of docs/python.md, and return the resulting global namespace."""
    markdown = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    namespace = {"output_directory": tmp_path_factory.mktemp("manual")}
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("ignore", needlepoint.DataWarning)
        patch.chdir(namespace["output_directory"])
        patch.setenv("NEEDLEPOINT_HOME", str(namespace["output_directory"] / "home"))
        exec("\n".join(re.findall(r"```python\n(.*?)```", markdown, re.S)), namespace)
    return namespace


@pytest.fixture(scope="module")
def wdbc_frame(wdbc_file):
    return pd.read_csv(wdbc_file)


def test_manual_examples_run(manual_namespace):
    assert len(manual_namespace["short"].fields) == 4
    assert "worst texture" not in manual_namespace["short"].fields
    assert manual_namespace["local"].training_result.model.parent.id == manual_namespace["model"].id


@pytest.mark.parametrize("module_name", ["api.study", "api.model", "classifier"])
def test_doctests_pass(manual_namespace, module_name):
    failure_count, example_count = doctest.testmod(
        importlib.import_module(f"needlepoint.{module_name}"), extraglobs=manual_namespace
    )
    assert failure_count == 0
    assert example_count > 0


def test_frame_and_file_train_identical_models(mixed_file, mixed_training_result):
    frame = pd.read_csv(mixed_file, keep_default_na=False, na_values=[""])
    model = needlepoint.train(frame, healthy="normal", subgroup="site", folds=3, repeats=2, iterations=3)
    assert model.training_result.model.metrics == mixed_training_result.model.metrics
    assert model.training_result.model.banding == mixed_training_result.model.banding


def test_predict_preserves_index_and_matches_single_case_prediction(wdbc_frame, wdbc_file, wdbc_model):
    frame = wdbc_frame.sample(40, random_state=0).iloc[:, ::-1].set_axis([7, 7, *range(38)])
    frame.iloc[3, 1:31] = np.nan
    risks = needlepoint.load(wdbc_file.with_suffix(".needlepoint")).predict(frame)
    assert risks.index.equals(frame.index)
    for (_, row), (_, risk) in zip(frame.iterrows(), risks.iterrows(), strict=True):
        single_prediction = predict_case(wdbc_model, [str(row[field.name]) for field in wdbc_model.form.fields])
        expected = single_prediction.result.probability if single_prediction.result else np.nan
        assert (risk["band"], risk["probability"]) == (
            single_prediction.band.display_name,
            pytest.approx(expected, nan_ok=True),
        )
    assert risks["band"].iloc[3] == "no result"


def test_frame_dtypes_convert_like_file_columns(tmp_path):
    frame = pd.DataFrame(
        {
            "single": np.array([17.99, 1.234, np.nan], "float32"),
            "nullable": pd.array([1, None, 3], "Int64"),
            "whole": [1.0, np.nan, 2.0],
            "tick": [True, False, True],
            "kind": pd.Categorical(["a", None, "None"]),
            "comma": ["1,5", " 2,25 ", "n/a"],
            7: [1e-12, np.inf, 1.001],
        }
    )
    columns = convert_frame_to_table(frame).columns
    assert [column.cells.tolist() for column in columns[:5]] == [
        ["17.99", "1.234", ""],
        ["1", "", "3"],
        ["1", "", "2"],
        ["True", "False", "True"],
        ["a", "", "None"],
    ]
    np.testing.assert_array_equal(columns[0].numbers, [17.99, 1.234, np.nan])
    np.testing.assert_array_equal(columns[5].numbers, [1.5, 2.25, np.nan])
    frame[[7, "tick"]].to_csv(tmp_path / "frame.csv", index=False)
    file_column = read_table(tmp_path / "frame.csv", header_rows=(1, 1)).columns[0]
    np.testing.assert_array_equal(
        [columns[6].numbers, columns[6].is_non_numeric], [file_column.numbers, file_column.is_non_numeric]
    )


def test_patient_id_index_groups_folds(wdbc_frame):
    frame = wdbc_frame.drop(columns="case id").set_axis(
        pd.Index([f"P{row_index // 3:04}" for row_index in range(569)], name="patient id")
    )
    folds = needlepoint.train(frame, **FAST_OPTIONS).out_of_fold()["fold"]
    assert (folds.groupby(np.arange(569) // 3).nunique() == 1).all()


def test_invalid_arguments_raise_specific_errors(wdbc_frame):
    coded_frame = wdbc_frame.assign(diagnosis=(wdbc_frame["diagnosis"] == "malignant").astype(int))
    with pytest.raises(TypeError) as raised:
        needlepoint.train(wdbc_frame, ignor="mean area")
    assert contains_message(
        str(raised.value), ApiMessage.UNKNOWN_KEYWORD_WITH_SUGGESTION, name="ignor", suggestion="ignore"
    )
    with pytest.raises(TypeError) as raised:
        needlepoint.train(wdbc_frame.to_numpy())
    assert contains_message(str(raised.value), ApiMessage.UNSUPPORTED_DATA_TYPE, type_name="ndarray")
    with raises_code(ApiMessage.STUDY_NEEDS_KEYWORDS, finding_code="positive_needed", keywords="positive= or healthy="):
        needlepoint.train(coded_frame)
    with raises_code(TableMessage.DATA_FRAME_NO_ROWS):
        needlepoint.train(wdbc_frame.head(0))
    with raises_code(TableMessage.DATA_FRAME_DUPLICATE_COLUMNS, columns=["mean area"]):
        needlepoint.train(wdbc_frame[["mean area", "mean area", "diagnosis"]])
    with raises_code(TrainingMessage.CUTOFFS_OUT_OF_RANGE):
        needlepoint.train(wdbc_frame, low=5)
    with raises_code(TrainingMessage.UNKNOWN_SELECTION_FIELD, field_name="girth"):
        needlepoint.train(wdbc_frame, max_fields=2, keep_field="girth")
    with raises_code(DatasetMessage.SPLIT_NO_DATE_COLUMN):
        needlepoint.train(wdbc_frame, test_after="2024-01-01")
    assert needlepoint.train(coded_frame, "diagnosis", 1, **FAST_OPTIONS).verdict.rules_in


def test_excluded_leaking_column_emits_warning(wdbc_frame):
    leaking_frame = wdbc_frame.assign(treatment=np.where(wdbc_frame["diagnosis"] == "malignant", "mastectomy", "none"))
    with pytest.warns(needlepoint.DataWarning, match="treatment"):
        assert "treatment" not in needlepoint.train(leaking_frame, **FAST_OPTIONS).fields


def test_heavy_dependencies_are_imported_lazily(wdbc_file):
    code = (
        "import sys, needlepoint\n"
        "def loaded(): return {'numpy', 'pandas', 'scipy', 'sklearn', 'PySide6'} & set(sys.modules)\n"
        "assert not loaded()\n"
        "from needlepoint.cli import main\n"
        "model = needlepoint.load(sys.argv[1]); model.batch(sys.argv[2]); assert loaded() == {'numpy'}\n"
        "model.predict(sys.argv[2]); assert loaded() == {'numpy', 'pandas'}"
    )
    subprocess.run([sys.executable, "-c", code, wdbc_file.with_suffix(".needlepoint"), wdbc_file], check=True)


def test_out_of_fold_index_aligns_with_source_rows(wdbc_frame, tmp_path):
    frame = wdbc_frame.sample(frac=1, random_state=1)
    frame.loc[3, "diagnosis"] = None
    frame.to_csv(tmp_path / "cases.csv", index=False)
    for source, table in ((frame, frame), (tmp_path / "cases.csv", pd.read_csv(tmp_path / "cases.csv"))):
        model = needlepoint.train(source, **FAST_OPTIONS).with_cutoffs(high=0.8)
        joined_frame = table.join(model.out_of_fold())
        assert joined_frame["outcome"].fillna("").tolist() == table["diagnosis"].fillna("").tolist()
        assert model.predict(source)["probability"].equals(model.predict(table)["probability"])


def test_training_reports_exactly_one_required_sample_size(wdbc_frame):
    with pytest.warns(needlepoint.DataWarning) as caught_warnings:
        model = needlepoint.train(wdbc_frame.iloc[::2], **FAST_OPTIONS)
    warning_texts = [str(warning.message) for warning in caught_warnings]
    assert DatasetMessage.RILEY_CRITERIA_NOT_MET.render() in warning_texts
    assert not re.search(r"\d", DatasetMessage.RILEY_CRITERIA_NOT_MET.render())
    min_case_count = compute_required_sample_size(model.training_result.model).min_case_count
    advice = VerdictMessage.ADVISE_MORE_CASES_FOR_STABILITY.render(min_case_count=min_case_count, case_count=285)
    assert model.verdict.advice == advice
    # The summary puts the first letter of the advice in lower case.
    full_text = " ".join([*warning_texts, *(finding.message for finding in model.findings), repr(model)]).lower()
    assert full_text.count(advice.lower()) == 1
    # The estimate before training requires more than 569 cases; the one from the model's R² does not.
    pretraining_findings = needlepoint.inspect(wdbc_frame).review.findings
    training_findings = needlepoint.train(wdbc_frame, **FAST_OPTIONS).findings
    assert "few_cases" in {finding.code for finding in pretraining_findings}
    assert "few_cases" not in {finding.code for finding in training_findings}


def test_integer_categorical_dtype_becomes_categorical_field(wdbc_frame):
    frame = wdbc_frame[["mean texture", "diagnosis"]].assign(
        shape=pd.qcut(wdbc_frame["mean area"], 3, labels=[2, 3, 1])
    )
    assert set(needlepoint.train(frame, **FAST_OPTIONS).training_result.model.form.fields[1].levels) == {"1", "2", "3"}
    assert not needlepoint.train(frame, numeric="shape", **FAST_OPTIONS).training_result.model.form.fields[1].levels


def test_cutoffs_accept_proportions_or_percentages_above_resolution(manual_namespace):
    assert manual_namespace["model"].with_cutoffs(low="2%", high="80 %").cutoffs == (0.02, 0.8)
    with raises_code(ApiMessage.CUTOFF_BELOW_RESOLUTION):
        manual_namespace["model"].with_cutoffs(low=0.0004)
    for low in ("2", [0.02]):
        with raises_code(ApiMessage.INVALID_PROPORTION_KEYWORD, name="low"):
            manual_namespace["model"].with_cutoffs(low=low)


def test_cost_beside_matches_out_of_fold_band_counts(manual_namespace):
    cost = manual_namespace["short"].cost_beside(manual_namespace["model"])
    for model, (missed_text, decided_text, _) in zip(
        (manual_namespace["model"], manual_namespace["short"]), cost.to_numpy(), strict=True
    ):
        out_of_fold = model.out_of_fold()
        assert missed_text == f"{((out_of_fold.outcome == 'malignant') & (out_of_fold.band == 'low')).sum()} of 102"
        assert decided_text.startswith(f"{out_of_fold.band.isin(['low', 'high']).sum()} of 285")
