"""Detection of training cases and training patients in validation data."""

import numpy as np
import pandas as pd
import pytest

import needlepoint
from needlepoint.messages.results import ResultMessage
from needlepoint.messages.workflows import WorkflowMessage
from tests.message_checks import contains_message, raises_code

pytestmark = pytest.mark.filterwarnings("ignore::needlepoint.DataWarning")
FAST_OPTIONS = {"methods": "logistic", "folds": 3}


@pytest.fixture(scope="module")
def wdbc_frame(wdbc_file):
    return pd.read_csv(wdbc_file)


@pytest.fixture(scope="module")
def model(wdbc_frame):
    return needlepoint.train(wdbc_frame.iloc[::2], **FAST_OPTIONS)


def get_finding_codes(evaluation):
    return {finding.code for finding in evaluation.findings}


def test_model_file_detects_modified_training_table_without_held_out_results(model, wdbc_frame, tmp_path):
    model.save(tmp_path / "ours.needlepoint")
    loaded_model = needlepoint.load(tmp_path / "ours.needlepoint")
    training_frame = wdbc_frame.iloc[::2].drop(columns="case id")
    corrected_frame = training_frame.copy()
    corrected_frame.iloc[3, 4] += 0.1
    for table in (training_frame.round(3), corrected_frame, training_frame.iloc[1:], wdbc_frame):
        evaluation = loaded_model.evaluate(table)
        assert evaluation.validation.overlaps_training_data
        assert contains_message(repr(evaluation), WorkflowMessage.OVERLAP_DETECTED)
        with raises_code(WorkflowMessage.RECALIBRATION_ON_TRAINING_DATA):
            loaded_model.recalibrate(table)
    new_evaluation = loaded_model.evaluate(wdbc_frame.iloc[1::2])
    assert not new_evaluation.validation.overlaps_training_data
    assert contains_message(repr(new_evaluation), WorkflowMessage.OVERLAP_UNCHECKED)
    assert not contains_message(repr(new_evaluation), WorkflowMessage.OVERLAP_DETECTED)


def test_matching_ids_indicate_overlap_only_if_risks_match(model, wdbc_frame):
    training_frame = wdbc_frame.iloc[::2]
    new_frame = wdbc_frame.iloc[1::2]
    mixed_evaluation = model.evaluate(pd.concat([training_frame.sample(25, random_state=0).round(2), new_frame]))
    assert contains_message(
        mixed_evaluation.findings[0].message, WorkflowMessage.OVERLAP_MATCHING_CASE_IDS, row_count=25
    )
    # Both tables are sorted by diagnosis, so that rows with the same id mostly have the same outcome.
    case_ids = [f"C{row:03}" for row in range(284)]
    first_frame, second_frame = (
        frame.sort_values("diagnosis").head(284).assign(**{"case id": case_ids})
        for frame in (training_frame, new_frame)
    )
    reused_id_evaluation = needlepoint.train(first_frame, **FAST_OPTIONS).evaluate(second_frame)
    assert not reused_id_evaluation.validation.overlaps_training_data
    assert "ids_shared" in get_finding_codes(reused_id_evaluation)


def generate_paired_cases(seed, patient_numbers):
    """Generate two cases for each of `patient_numbers`. Both are malignant if the number is divisible by 3."""
    patient_numbers = np.repeat(patient_numbers, 2)
    is_malignant = patient_numbers % 3 == 0
    values = np.random.default_rng(seed).normal(10 + is_malignant[:, None], 1, (len(is_malignant), 3)).round(3)
    frame = pd.DataFrame(values, columns=["size", "density", "depth"])
    return frame.assign(
        MRN=[f"H{patient_number:04}" for patient_number in patient_numbers],
        diagnosis=np.where(is_malignant, "malignant", "benign"),
    )


def test_training_patients_are_excluded_from_validation_and_recalibration():
    model = needlepoint.train(generate_paired_cases(0, np.arange(100)), patient="MRN", **FAST_OPTIONS)
    assert model.evaluate(generate_paired_cases(1, np.arange(100))).validation.overlaps_training_data
    overlapping_frame = generate_paired_cases(2, np.arange(90, 200))
    evaluation = model.evaluate(overlapping_frame)
    new_patient_evaluation = model.evaluate(overlapping_frame.iloc[20:])
    assert evaluation.validation.cases == 200
    assert "patients_seen" in get_finding_codes(evaluation)
    assert evaluation.validation.metrics == new_patient_evaluation.validation.metrics
    assert model.recalibrate(overlapping_frame).out_of_fold().index.tolist() == list(range(20, 220))
    reused_id_frame = generate_paired_cases(3, np.arange(1, 101)).assign(
        MRN=generate_paired_cases(0, np.arange(100))["MRN"]
    )
    evaluation = model.evaluate(reused_id_frame)
    assert evaluation.validation.cases == 200
    assert not evaluation.validation.overlaps_training_data


def test_training_cases_give_no_recalibration_advice_but_can_fail_validation(model, wdbc_frame):
    training_frame = wdbc_frame.iloc[::2]
    evaluation = model.evaluate(training_frame)
    assert evaluation.validation.agreement.is_only_underconfident
    summary = repr(evaluation)
    assert not contains_message(summary, ResultMessage.RECALIBRATE_BEFORE_USE)
    assert not contains_message(summary, ResultMessage.RECALIBRATION_WOULD_SHARPEN_RISKS)
    scaled_frame = training_frame.assign(
        **{name: 0.7 * column for name, column in training_frame.filter(regex="radius|perimeter").items()}
    )
    scaled_frame = scaled_frame.assign(
        **{name: 0.49 * column for name, column in training_frame.filter(regex="area").items()}
    )
    scaled_validation = model.evaluate(scaled_frame).validation
    assert scaled_validation.overlaps_training_data
    assert scaled_validation.is_conclusive
    assert scaled_validation.failure_codes
