"""External and temporal validation, stored validations, and recalibration."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit

import needlepoint
from needlepoint.messages.datasets import DatasetMessage
from needlepoint.messages.results import CautionMessage, ResultMessage, VerdictMessage
from needlepoint.messages.workflows import WorkflowMessage
from needlepoint.models.external_validations import store_validation
from needlepoint.models.library import ModelLibrary
from needlepoint.models.model import ModelDescription
from needlepoint.presentation.models.model_statements import (
    UNVALIDATED_IMPORT_CAUTION,
    describe_excluded_rows,
    list_model_cautions,
)
from needlepoint.presentation.models.validation_summary import describe_miscalibration
from needlepoint.validation.risk_agreement import compute_risk_agreement
from tests.message_checks import contains_message, raises_code

pytestmark = pytest.mark.filterwarnings("ignore::needlepoint.DataWarning")
FAST_OPTIONS = {"outcome": "diagnosis", "positive": "malignant", "methods": "mars", "folds": 3}


def generate_cases(seed, case_count, log_odds_shift=0.0):
    """Generate `case_count` synthetic cases, adding `log_odds_shift` to the log odds of malignancy."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(10, 1, (case_count, 3)).round(3), columns=["size", "density", "depth"])
    is_malignant = rng.logistic(size=case_count) < (frame - 10) @ [2, 1, 0] - 2 + log_odds_shift
    case_ids = [f"S{seed}-{row:05}" for row in range(case_count)]
    return frame.assign(**{"case id": case_ids, "diagnosis": np.where(is_malignant, "malignant", "benign")})


@pytest.fixture(scope="module")
def model():
    return needlepoint.train(generate_cases(0, 1200), **FAST_OPTIONS)


def get_finding_codes(evaluation):
    return [finding.code for finding in evaluation.findings]


def test_miscalibration_is_first_finding_without_covariate_shift(model):
    external_frame = generate_cases(1, 600, 1.5)
    evaluation = model.evaluate(external_frame)
    agreement = evaluation.validation.agreement
    assert get_finding_codes(evaluation)[0] == "miscalibrated"
    assert "shifted" not in get_finding_codes(evaluation)
    assert agreement.observed == (external_frame.diagnosis == "malignant").sum()
    assert agreement.expected == pytest.approx(
        model.training_result.model.predict_probabilities(external_frame.iloc[:, :3].to_numpy())[:, 1].sum()
    )
    assert "miscalibrated" not in get_finding_codes(model.evaluate(generate_cases(2, 600)))


@pytest.mark.parametrize(("case_count", "fits_slope"), [(600, True), (120, False)])
def test_recalibration_matches_statsmodels_in_full_fit_and_folds(model, case_count, fits_slope, tmp_path):
    external_frame = generate_cases(1, case_count, 1.5)
    log_odds = logit(model.training_result.model.predict_probabilities(external_frame.iloc[:, :3].to_numpy())[:, 1])
    design = sm.add_constant(log_odds) if fits_slope else np.ones((case_count, 1))
    offset = np.zeros(case_count) if fits_slope else log_odds
    is_malignant = (external_frame.diagnosis == "malignant").to_numpy()

    def compute_reference_risks(row_selector):
        fit = sm.GLM(
            is_malignant[row_selector], design[row_selector], sm.families.Binomial(), offset=offset[row_selector]
        ).fit()
        return expit(design @ fit.params + offset)

    model.recalibrate(external_frame).save(tmp_path / "local.needlepoint")
    risks = needlepoint.load(tmp_path / "local.needlepoint").predict(external_frame)["probability"].dropna()
    np.testing.assert_allclose(risks, compute_reference_risks(slice(None))[risks.index], atol=1e-5)
    recalibrated_model = model.recalibrate(external_frame)
    out_of_fold = recalibrated_model.out_of_fold()
    for fold in (1, 10):
        is_in_fold = (out_of_fold["fold"] == fold).to_numpy()
        np.testing.assert_allclose(
            out_of_fold["consensus"][is_in_fold], compute_reference_risks(~is_in_fold)[is_in_fold], atol=1e-5
        )
    assert recalibrated_model.training_result.held_out.case_ids == tuple(external_frame["case id"])
    assert (recalibrated_model.training_result.model.parent.slope is not None) == fits_slope
    assert recalibrated_model.training_result.model.prevalence == pytest.approx(is_malignant.mean())


def test_recalibrated_model_generalizes_and_detects_overlap_with_both_datasets(model):
    recalibrated_model = model.recalibrate(generate_cases(1, 800, 1.5))
    evaluation = recalibrated_model.evaluate(generate_cases(3, 3000, 1.5))
    assert "miscalibrated" not in get_finding_codes(evaluation)
    assert evaluation.validation.band_counts.missed.value < 0.03
    assert all(
        recalibrated_model.evaluate(fitted_frame).validation.overlaps_training_data
        for fitted_frame in (generate_cases(0, 1200), generate_cases(1, 800, 1.5))
    )
    twice_recalibrated_model = recalibrated_model.recalibrate(generate_cases(4, 800))
    assert "miscalibrated" not in get_finding_codes(twice_recalibrated_model.evaluate(generate_cases(5, 1500)))
    assert twice_recalibrated_model.training_result.model.identity.version == 3
    assert twice_recalibrated_model.training_result.model.training_provenance.case_count == 1200


def test_multiclass_recalibration_preserves_disease_proportions(mixed_file, mixed_training_result):
    external_frame = pd.read_csv(mixed_file, keep_default_na=False, na_values=[""]).iloc[2:, 2:]
    external_frame = external_frame[(external_frame.diagnosis == "normal") | (external_frame.index % 2 == 0)].assign(
        density=lambda frame: frame.density + 0.01
    )
    parent = needlepoint.RiskModel(mixed_training_result)
    parent_predictions, recalibrated_predictions = (
        risk_model.predict(external_frame).dropna() for risk_model in (parent, parent.recalibrate(external_frame))
    )
    np.testing.assert_allclose(recalibrated_predictions.filter(like="probability:").sum(axis=1), 1, atol=1e-5)
    invasive_proportions = (
        predictions["probability:invasive"] / predictions["probability"]
        for predictions in (parent_predictions, recalibrated_predictions)
    )
    np.testing.assert_allclose(*invasive_proportions, atol=2e-3)
    assert recalibrated_predictions["probability"].mean() < parent_predictions["probability"].mean()


def test_recalibration_rejects_unsuitable_cases(model):
    external_frame = generate_cases(1, 300)
    swapped_frame = external_frame.assign(
        diagnosis=np.where(external_frame.diagnosis == "benign", "malignant", "benign")
    )
    noise_frame = external_frame.assign(diagnosis=np.where(external_frame.index % 2, "malignant", "benign"))
    for cases, message_code, expected_values in (
        (generate_cases(0, 1200), WorkflowMessage.RECALIBRATION_ON_TRAINING_DATA, {}),
        (external_frame.head(20), WorkflowMessage.RECALIBRATION_TOO_FEW_PATIENTS, {"min_count": 10}),
        (swapped_frame, WorkflowMessage.RECALIBRATION_LABELS_LOOK_SWAPPED, {}),
        (noise_frame, WorkflowMessage.RECALIBRATION_NO_BETTER_THAN_CHANCE, {}),
    ):
        with raises_code(message_code, **expected_values):
            model.recalibrate(cases)


def test_imported_model_has_caution_until_it_passes_validation(model, tmp_path):
    library = ModelLibrary()
    model.save(tmp_path / "theirs.needlepoint")
    library.import_model(tmp_path / "theirs.needlepoint")

    def validate_and_get_cautions(cases):
        store_validation(library.directory, model.id, model.evaluate(cases).validation)
        return " ".join(list_model_cautions(library.load_model(model.id)))

    assert UNVALIDATED_IMPORT_CAUTION in list_model_cautions(library.load_model(model.id))
    assert UNVALIDATED_IMPORT_CAUTION in validate_and_get_cautions(generate_cases(0, 1200))
    assert UNVALIDATED_IMPORT_CAUTION in validate_and_get_cautions(generate_cases(2, 12))
    assert contains_message(
        validate_and_get_cautions(generate_cases(1, 600, 1.5)), CautionMessage.FAILURE_MISCALIBRATED
    )
    assert validate_and_get_cautions(generate_cases(2, 600)) == validate_and_get_cautions(generate_cases(2, 600)) == ""
    loaded_model = library.load_model(model.id)
    assert len(loaded_model.validations) == 4
    needlepoint.RiskModel(library.load_training_result(model.id)).save(tmp_path / "again.needlepoint")
    assert (tmp_path / "again.needlepoint").read_bytes() == (tmp_path / "theirs.needlepoint").read_bytes()
    saved_model = library.save_model(model.training_result, "Ours", ModelDescription()).model
    assert not library.load_model(saved_model.id).is_imported


@pytest.fixture
def dated_frame():
    """Return 700 cases on consecutive days. The last 300, after 3 February 2021, have higher log odds."""
    frame = pd.concat([generate_cases(0, 400), generate_cases(1, 300, 1.5)], ignore_index=True)
    return frame.assign(taken=pd.date_range("2020-01-01", periods=700).strftime("%d/%m/%Y"))


def test_temporal_split_validates_on_cases_excluded_from_training(dated_frame, tmp_path):
    model = needlepoint.train(
        dated_frame.sample(frac=1, random_state=0).sort_index(), test_after="3 Feb 2021", **FAST_OPTIONS
    )
    earlier_only_model = needlepoint.train(dated_frame.head(400), **FAST_OPTIONS)
    assert model.predict(dated_frame).equals(earlier_only_model.predict(dated_frame))
    assert model.later.validation.metrics == earlier_only_model.evaluate(dated_frame.tail(300)).validation.metrics
    assert get_finding_codes(model.later)[0] == "miscalibrated"
    assert not model.verdict.rules_out
    adjusted_model = model.with_cutoffs(low=0.3)
    assert (
        adjusted_model.later.validation.band_counts.disease[0]
        == (adjusted_model.predict(dated_frame.tail(300)).band == "low")[dated_frame.diagnosis == "malignant"].sum()
    )
    model.save(tmp_path / "earlier.needlepoint")
    assert needlepoint.load(tmp_path / "earlier.needlepoint").later.validation == model.later.validation


def test_temporal_split_separates_patients_and_warns_of_undated_rows(dated_frame):
    dated_frame["patient"] = [f"P{row % 650:04}" for row in range(700)]
    dated_frame.loc[500:509, "taken"] = ""
    with pytest.warns(needlepoint.DataWarning) as caught_warnings:
        model = needlepoint.train(dated_frame, test_after="2021-02-03", **FAST_OPTIONS)
    warning_text = " ".join(str(warning.message) for warning in caught_warnings)
    assert contains_message(warning_text, DatasetMessage.SPLIT_UNDATED_ROWS, row_count=10)
    assert (model.training_result.model.provenance.case_count, model.later.validation.cases) == (410, 240)
    assert "patients_seen" in get_finding_codes(model.later)


def test_temporal_split_rejects_unusable_dates(dated_frame):
    with_two_date_columns = dated_frame.assign(reported="2022-01-01")
    with_birth_dates = dated_frame.rename(columns={"taken": "Date of birth"})
    with_ambiguous_dates = dated_frame.assign(taken=["01/02/2020", "03/04/2021"] * 350)
    for frame, split_date, message_code, expected_values in (
        (dated_frame, "03/02/2021", DatasetMessage.SPLIT_DATE_INVALID, {"text": "03/02/2021"}),
        (dated_frame, "2030-01-01", DatasetMessage.SPLIT_TOO_FEW_LATER_CASES, {"first_date": "1 Jan 2020"}),
        (dated_frame, "2020-01-03", DatasetMessage.SPLIT_TOO_FEW_EARLIER_CASES, {"split_date": "3 Jan 2020"}),
        (with_two_date_columns, "2021-02-03", DatasetMessage.SPLIT_DATE_COLUMN_REQUIRED, {}),
        (with_birth_dates, "2021-02-03", DatasetMessage.SPLIT_ONLY_BIRTH_DATES, {}),
        (with_ambiguous_dates, "2020-12-31", DatasetMessage.SPLIT_COLUMN_DATES_AMBIGUOUS, {"column": "taken"}),
    ):
        with raises_code(message_code, **expected_values):
            needlepoint.train(frame, test_after=split_date, **FAST_OPTIONS)


def test_coincidentally_identical_rows_are_not_training_overlap():
    def generate_rounded_cases(seed):
        return generate_cases(seed, 1500).round(1)

    model = needlepoint.train(generate_rounded_cases(0), **FAST_OPTIONS)
    assert not model.evaluate(generate_rounded_cases(1)).validation.overlaps_training_data
    assert model.evaluate(
        pd.concat([generate_rounded_cases(1), generate_rounded_cases(0).head(150)])
    ).validation.overlaps_training_data


def test_versions_and_copies_inherit_failed_validation_until_they_pass(model, tmp_path):
    library = ModelLibrary()
    other_library = ModelLibrary(tmp_path / "elsewhere")

    def save_to_library(risk_model):
        return library.save_model(risk_model.training_result, "Ours", ModelDescription()).model

    def record_validation(saved_model, cases):
        library.record_validation(
            saved_model, needlepoint.RiskModel(library.load_training_result(saved_model.id)).evaluate(cases).validation
        )

    original_model = save_to_library(model)
    older_version = save_to_library(model.with_cutoffs(high=0.8))
    record_validation(original_model, generate_cases(1, 600, 1.5))
    record_validation(original_model, generate_cases(0, 1200).round(2))
    failed_model = needlepoint.RiskModel(library.load_training_result(original_model.id))
    adjusted_model = failed_model.with_cutoffs(high=0.89)
    newer_version = save_to_library(adjusted_model)
    other_method_version = save_to_library(model.with_cutoffs(answer_with="mars"))
    (tmp_path / "sent.needlepoint").write_bytes(library.export_model_bytes(original_model.id))
    adjusted_model.save(tmp_path / "moved.needlepoint")
    exported_model = needlepoint.load(tmp_path / "sent.needlepoint")
    assert exported_model.id == other_library.import_model(tmp_path / "sent.needlepoint").id == original_model.id
    training_results = [
        *(library.load_training_result(version.id) for version in (older_version, newer_version, other_method_version)),
        other_library.load_training_result(original_model.id),
    ]
    loaded_models = map(
        needlepoint.load, (tmp_path / "moved.needlepoint", library.directory / f"{original_model.id}.needlepoint")
    )
    for risk_model in (
        failed_model,
        adjusted_model,
        exported_model,
        *loaded_models,
        *map(needlepoint.RiskModel, training_results),
    ):
        assert contains_message(risk_model.verdict.title, VerdictMessage.UNFIT_AFTER_FAILED_VALIDATION)
        assert repr(risk_model).count(CautionMessage.FAILURE_MISCALIBRATED.render()) == 1
    assert UNVALIDATED_IMPORT_CAUTION in list_model_cautions(other_library.load_model(original_model.id))
    assert failed_model.recalibrate(generate_cases(1, 600, 1.5)).verdict.rules_out
    record_validation(newer_version, generate_cases(2, 600))
    assert library.load_model(newer_version.id).failed_validation is None
    assert library.load_model(original_model.id).failed_validation


def test_failed_temporal_validation_persists_and_recalibration_uses_later_rows(dated_frame, tmp_path):
    model = needlepoint.train(dated_frame.assign(born="1950-01-01"), test_after="2021-02-03", **FAST_OPTIONS)
    assert model.verdict.advice == VerdictMessage.ADVISE_RECALIBRATION.render()
    description = describe_excluded_rows(model.training_result.model)
    assert contains_message(description, ResultMessage.SOURCE_TABLE_ROW_COUNT, row_count=700)
    assert description.endswith(ResultMessage.ROWS_RESERVED_FOR_VALIDATION.render(row_count=300))
    assert not contains_message(description, ResultMessage.ROWS_EXCLUDED_FROM_TRAINING)
    assert len(model.with_cutoffs(high=0.8).training_result.model.all_validations) == 1
    reloaded_result = ModelLibrary().load_training_result(
        ModelLibrary().save_model(model.training_result, "Ours", ModelDescription()).model.id
    )
    verdict = needlepoint.RiskModel(reloaded_result).with_cutoffs(high=0.8).verdict
    assert contains_message(verdict.title, VerdictMessage.UNFIT_AFTER_FAILED_VALIDATION)
    model.save(tmp_path / "earlier.needlepoint")
    expected = model.recalibrate(dated_frame.tail(300)).predict(dated_frame)
    for parent in (model, needlepoint.load(tmp_path / "earlier.needlepoint")):
        assert parent.recalibrate(dated_frame).predict(dated_frame).equals(expected)


def test_intercept_only_miscalibration_is_attributed_to_intercept():
    risk = np.repeat([0.08, 0.9], [80, 23])
    agreement = compute_risk_agreement(risk, np.isin(np.arange(103), range(80, 103)), None)
    assert agreement.ratio.contains_value(1)
    description = describe_miscalibration(agreement)
    intercept_text = f"−{-agreement.calibration.intercept.value:.2f}"
    assert contains_message(
        description, ResultMessage.CALIBRATION_INTERCEPT_FAULT, direction="high", intercept_text=intercept_text
    )
    assert not contains_message(description, ResultMessage.CALIBRATION_RATIO_FAULT)
