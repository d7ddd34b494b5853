"""The feature reduction curve, and models that are retrained on fewer fields."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from msgspec import structs

import needlepoint
from needlepoint.messages.datasets import DatasetMessage
from needlepoint.messages.training import TrainingMessage
from needlepoint.messages.workflows import WorkflowMessage
from needlepoint.methods.settings import Settings
from needlepoint.models.library import ModelLibrary
from needlepoint.prediction.form_layout import build_model_layout
from needlepoint.presentation.models.feature_reduction_summary import build_field_subsets_table
from needlepoint.table_io.reader import read_table
from needlepoint.table_io.writer import format_table_as_tsv
from needlepoint.workflows.feature_reduction import compute_feature_reduction_curve
from needlepoint.workflows.retraining import attach_training_dataset, retrain_model
from tests.message_checks import raises_code

pytestmark = pytest.mark.filterwarnings("ignore::needlepoint.DataWarning")


@pytest.fixture
def wdbc_training_result(wdbc_model, wdbc_file):
    return attach_training_dataset(ModelLibrary().load_training_result(wdbc_model.id), read_table(wdbc_file))


def test_four_wdbc_fields_reach_auc_0_99(wdbc_training_result):
    curve = compute_feature_reduction_curve(wdbc_training_result)
    points_by_field_count = {len(point.field_indices): point for point in curve.points}
    assert points_by_field_count[4].auc.value >= 0.99
    assert not points_by_field_count[1].is_within_noise
    assert "'" not in format_table_as_tsv(*build_field_subsets_table(wdbc_training_result.model, curve).to_columns())
    assert curve.suggested_point is next(point for point in curve.points if point.auc_difference.high >= 0)


def test_selection_among_noise_fields_stays_at_chance_level():
    """Selection outside the folds would give an AUC near 0.75. Average four tables, since one varies by 0.07."""
    options = {"outcome": "ill", "positive": 1, "methods": "logistic", "folds": 3}
    curves = []
    risks = []
    for seed in range(4):
        values = np.random.default_rng(seed).normal(size=(150, 120))
        frame = pd.DataFrame(values).add_prefix("gene ").assign(ill=np.arange(150) % 2)
        curves.append(needlepoint.train(frame, **options).shorter_forms())
        risks.append(needlepoint.train(frame, max_fields=5, **options).predict(frame)["probability"])
    assert np.mean([curve["auc"] for curve in curves]) == pytest.approx(0.5, abs=0.08)
    assert not any(curve["suggested"].any() for curve in curves)
    # The selected fields overfit the training cases, and calibration must shrink the risks to compensate.
    assert pd.concat(risks).std() < 0.12


def test_reduced_model_preserves_form_and_requires_only_selected_fields(wdbc_training_result, wdbc_file, tmp_path):
    settings = Settings(("lda",), folds=3, max_fields=3, keep_field=("Mean symmetry",), drop_field=("worst_perimeter",))
    needlepoint.RiskModel(retrain_model(wdbc_training_result, settings)).save(tmp_path / "short.needlepoint")
    reduced_model = needlepoint.load(tmp_path / "short.needlepoint")
    frame = pd.read_csv(wdbc_file)
    model = reduced_model.training_result.model
    assert model.form == wdbc_training_result.model.form
    assert [field.index for field in build_model_layout(model).fields] == model.used_field_indices
    assert len(reduced_model.fields) == 3
    assert "mean symmetry" in reduced_model.fields
    assert "worst perimeter" not in reduced_model.fields
    unused_columns = frame.columns.difference([*reduced_model.fields, "case id", "diagnosis"])
    assert reduced_model.predict(frame[reduced_model.fields]).equals(
        reduced_model.predict(frame.assign(**dict.fromkeys(unused_columns, "junk")))
    )
    assert reduced_model.evaluate(frame[[*reduced_model.fields, "diagnosis"]]).validation.overlaps_training_data
    with raises_code(DatasetMessage.MODEL_COLUMNS_ABSENT, columns=["mean symmetry"]):
        reduced_model.predict(frame.drop(columns="mean symmetry"))


def test_required_and_excluded_fields_apply_to_every_subset_size(mixed_training_result):
    field_names = [field.name for field in mixed_training_result.model.form.fields]
    dataset = mixed_training_result.dataset
    permutation = np.random.default_rng(0).permutation(150)
    curve = compute_feature_reduction_curve(
        mixed_training_result, required_fields=["margin"], excluded_fields=["density"]
    )
    assert [[field_names[index] for index in point.field_indices] for point in curve.points] == [
        ["margin"],
        ["margin", "size"],
    ]
    with raises_code(TrainingMessage.REQUIRED_CATEGORY_UNINFORMATIVE, field_names=["margin"]):
        compute_feature_reduction_curve(
            structs.replace(mixed_training_result, dataset=replace(dataset, values=dataset.values[permutation])),
            required_fields=["margin"],
        )
    with raises_code(TrainingMessage.ALL_FIELDS_EXCLUDED):
        compute_feature_reduction_curve(mixed_training_result, excluded_fields=field_names)


def test_attach_training_dataset_rejects_reordered_table(
    wdbc_training_result, wdbc_dataset, wdbc_file, read_table_content
):
    np.testing.assert_array_equal(wdbc_training_result.dataset.values, wdbc_dataset.values)
    header, first_line, second_line, *remaining_lines = wdbc_file.read_text().splitlines()
    with raises_code(WorkflowMessage.TRAINING_TABLE_MISMATCH, source="cases.csv"):
        attach_training_dataset(
            structs.replace(wdbc_training_result, dataset=None),
            read_table_content("\n".join([header, second_line, first_line, *remaining_lines])),
        )


def test_subsampling_a_large_table_does_not_bias_auc_differences():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(12_000, 3)), columns=["a", "b", "c"])
    frame["ill"] = (rng.logistic(size=12_000) < frame.a + frame.b).astype(int)
    curve_frame = needlepoint.train(frame, "ill", 1, methods="logistic", folds=2).shorter_forms()
    assert curve_frame["suggested"].tolist() == [False, True, False]
    assert curve_frame.loc[3, "difference"] == pytest.approx(0, abs=1e-9)
