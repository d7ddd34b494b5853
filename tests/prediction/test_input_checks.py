"""Tests that input errors are flagged with their field, and that valid cases pass."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs
from sklearn.covariance import ShrunkCovariance
from sklearn.preprocessing import scale

from needlepoint.forms.value_parsing import ParsedValues
from needlepoint.messages.formatting import format_number
from needlepoint.messages.forms import FormMessage
from needlepoint.messages.prediction import PredictionMessage
from needlepoint.messages.results import CautionMessage
from needlepoint.models.field_profiles import build_field_profile
from needlepoint.models.plausibility import fit_plausibility
from needlepoint.models.training_reference import fit_training_reference
from needlepoint.prediction.input_checks import find_suspect_values
from needlepoint.prediction.scoring import predict_rows
from needlepoint.prediction.single_case import predict_case, summarize_prediction
from needlepoint.presentation.models.model_statements import describe_single_field_checks
from needlepoint.validation.bands import Band
from tests.message_checks import contains_message


def fit_reference_on_rows(dataset, rows):
    """Fit the input checks on `rows` of `dataset` only."""
    return fit_training_reference(dataset.select_cases(np.isin(np.arange(569), rows)), np.arange(30))[0]


@pytest.mark.parametrize("training_size", [90, 400])
def test_decimal_point_errors_are_flagged_and_valid_cases_pass(wdbc_dataset, training_size):
    false_positive_rates = []
    detection_rates = []
    field_identified_flags = []
    for seed in range(4):
        order = np.random.default_rng(seed).permutation(569)
        model = fit_reference_on_rows(wdbc_dataset, order[:training_size])
        test_values = wdbc_dataset.values[order[training_size:]]
        concave_values = test_values[test_values[:, 6] > 0]  # Cases with zero concavity are flagged by design.
        false_positive_rates.append(len(find_suspect_values(model, concave_values)) / len(concave_values))
        for field_index in range(30):
            corrupted_values = np.tile(test_values[test_values[:, field_index] > 0][:20], (2, 1))
            corrupted_values[:, field_index] *= np.repeat([10, 0.1], 20)
            warnings_by_row = find_suspect_values(model, corrupted_values)
            detection_rates.append(len(warnings_by_row) / 40)
            field_identified_flags += [
                any(field_index in warning.field_indices for warning in row_warnings)
                for row_warnings in warnings_by_row.values()
            ]
    assert np.mean(false_positive_rates) <= 0.03
    assert np.mean(detection_rates) >= 0.98
    assert np.mean(field_identified_flags) >= 0.98


def test_misfit_with_missing_values_matches_marginal_gaussian(wdbc_model, wdbc_dataset):
    gaussian = wdbc_model.plausibility
    deviations = gaussian.compute_deviations(wdbc_dataset.values[:1])
    is_present = np.ones(30, bool)
    is_present[[2, 11, 23]] = False
    precision = np.linalg.inv(np.linalg.inv(gaussian.precision)[np.ix_(is_present, is_present)])
    expected = np.abs(precision @ deviations[0, is_present]) / np.sqrt(np.diag(precision))
    assert gaussian.compute_misfit(np.where(is_present, deviations, np.nan))[0, is_present] == pytest.approx(expected)


def test_covariance_field_count_is_limited_to_third_of_patient_count(wdbc_dataset):
    assert len(fit_plausibility(wdbc_dataset.values[:45], np.arange(30), None).joint_field_indices) == 15
    assert len(fit_plausibility(wdbc_dataset.values[:90], np.arange(30), np.arange(90) // 3).joint_field_indices) == 10


def test_inconsistent_value_is_flagged_and_confirmable(wdbc_model, wdbc_dataset):
    field_texts = [format_number(value) for value in wdbc_dataset.values[0]]
    field_texts[3] = "100.1"
    unconfirmed = predict_case(wdbc_model, field_texts)
    confirmed = predict_case(wdbc_model, field_texts, {3})
    assert (unconfirmed.band, unconfirmed.result) == (Band.NO_RESULT, None)
    reason = PredictionMessage.SUSPECT_INCONSISTENT.render(expected="1000")
    expected_message = PredictionMessage.SUSPECT_VALUE.render(field_title="Mean area", value=100.1, reason=reason)
    assert [warning.message for warning in unconfirmed.input_warnings] == [expected_message]
    assert confirmed.result is not None
    assert confirmed.input_warnings == unconfirmed.input_warnings


@pytest.mark.parametrize("text", ["11", "2.5", "0", "-1"])
def test_invalid_grade_gives_no_result(grades_model, text):
    prediction = predict_case(grades_model, [*"53335333", text])
    assert prediction.band is Band.NO_RESULT
    message = prediction.input_warnings[0].message
    assert contains_message(message, PredictionMessage.SUSPECT_VALUE, field_title="Mitoses", value=float(text))
    assert contains_message(message, PredictionMessage.SUSPECT_NOT_A_GRADE)


def test_worst_value_below_mean_is_flagged(wdbc_model, wdbc_dataset):
    values = wdbc_dataset.values[[19]].copy()
    values[0, 21] = values[0, 1] * 0.99
    assert 21 in [warning.field_indices[0] for warning in find_suspect_values(wdbc_model, values)[0]]


@pytest.mark.parametrize("text", ["<0.1", "12..3", "1,234", "abc", "inf"])
def test_non_numeric_text_is_not_confirmable(grades_model, text):
    prediction = predict_case(grades_model, [text, *"11121311"], {0})
    assert prediction.band is Band.NO_RESULT
    message = prediction.input_warnings[0].message
    assert contains_message(message, FormMessage.FIELD_VALUE_WARNING, field_title="Clump thickness")


def test_unknown_level_is_flagged_and_none_is_valid_level(mixed_training_result):
    message = predict_case(mixed_training_result.model, ["8", "50", "jagged"]).input_warnings[0].message
    assert contains_message(message, FormMessage.FIELD_LEVEL_UNKNOWN, text="jagged")
    assert predict_case(mixed_training_result.model, ["11", "54", " none."]).result.empty_fields == ()


def test_too_few_fields_or_inadequate_aspirate_give_no_result(grades_model):
    message = predict_case(grades_model, [*"1111", *[""] * 5]).input_warnings[0].message
    assert contains_message(message, PredictionMessage.TOO_FEW_FIELDS_ENTERED, entered_count=4, field_count=9)
    assert predict_case(grades_model, [*"111121311"]).band is Band.LOW
    assert predict_case(grades_model, [*"111121311"], category="inadequate").band is Band.NO_RESULT


@pytest.mark.parametrize("value", [0.0, 25.0])
def test_wide_range_positive_field_has_lower_bound(mixed_training_result, wdbc_dataset, value):
    counts = np.tile(np.geomspace(440, 29_000, 569)[:, None], 30)
    model = structs.replace(
        mixed_training_result.model,
        whole_case=None,
        profiles=(build_field_profile(replace(wdbc_dataset, values=counts), 0),),
        plausibility=fit_plausibility(counts, np.arange(1), None),
    )
    assert list(find_suspect_values(model, np.array([[25_000.0], [value]]))) == [1]


def corrupt_values(values, error_type):
    """Return a copy of the WDBC `values` with an error of `error_type` in every row."""
    values = values.copy()
    if error_type == "halved":
        values[:, [0, 2, 10, 12, 20, 22]] /= 2
        values[:, [3, 13, 23]] /= 4
    elif error_type == "zeros":
        values[:, [6, 7, 16, 17, 26, 27]] = 0
    else:
        values[:, 20:] = values[:, :10]
    return values


@pytest.mark.parametrize("error_type", ["halved", "zeros", "means as worsts"])
def test_whole_case_errors_do_not_put_disease_cases_in_low_band(wdbc_model, wdbc_dataset, error_type):
    entries = ParsedValues(corrupt_values(wdbc_dataset.values[wdbc_dataset.labels == 1], error_type))
    assert np.mean(predict_rows(wdbc_model, entries).bands == Band.LOW) <= 0.02
    unchecked_model = structs.replace(wdbc_model, whole_case=None)
    assert np.mean(predict_rows(unchecked_model, entries).bands == Band.LOW) > 0.1


@pytest.mark.parametrize(
    ("error_type", "message_code", "field_title"),
    [
        ("zeros", PredictionMessage.SUSPECT_SIMULTANEOUS_ZEROS, "Mean concavity"),
        ("means as worsts", PredictionMessage.SUSPECT_EQUAL_FIELDS, "Mean radius"),
    ],
)
def test_zeroed_or_copied_fields_give_one_confirmable_warning(
    wdbc_model, wdbc_dataset, error_type, message_code, field_title
):
    field_texts = [format_number(value) for value in corrupt_values(wdbc_dataset.values[[9]], error_type)[0]]
    warning = predict_case(wdbc_model, field_texts).input_warnings[0]
    assert contains_message(warning.message, message_code)
    assert field_title in warning.message
    assert predict_case(wdbc_model, field_texts, warning.field_indices[1:]).band is Band.NO_RESULT
    assert predict_case(wdbc_model, field_texts, range(30)).result


def test_atypical_low_risk_case_is_indeterminate_with_caution(wdbc_model, wdbc_dataset):
    values = corrupt_values(wdbc_dataset.values[wdbc_dataset.labels == 1], "halved")
    row = np.flatnonzero(predict_rows(wdbc_model, ParsedValues(values)).risks.probability < wdbc_model.banding.low)[0]
    prediction = predict_case(wdbc_model, [format_number(value) for value in values[row]])
    assert prediction.band is Band.INDETERMINATE
    summary = summarize_prediction(prediction)
    assert contains_message(summary.cautions[0], PredictionMessage.LOW_BAND_WITHHELD, healthy_cases="benign cases")
    assert not summary.is_shown_on_scale


def test_typicality_distance_matches_shrunk_covariance_mahalanobis(wdbc_model, wdbc_dataset):
    typicality = wdbc_model.whole_case.typicality
    benign_values = np.arcsinh(
        wdbc_dataset.values[(wdbc_dataset.labels == 0) & (wdbc_dataset.values[:, 6] > 0)] / typicality.scale
    )
    reference = ShrunkCovariance(shrinkage=0.05).fit(scale(benign_values)).mahalanobis(scale(benign_values))
    assert typicality.compute_squared_distance(np.sinh(benign_values) * typicality.scale) == pytest.approx(
        reference, rel=1e-3
    )


def test_model_without_typicality_check_shows_caution(mixed_training_result, wdbc_model, wdbc_dataset):
    assert contains_message(
        describe_single_field_checks(mixed_training_result.model), CautionMessage.SINGLE_FIELD_CHECKS_ONLY
    )
    assert not describe_single_field_checks(wdbc_model)
    small_reference = fit_reference_on_rows(
        wdbc_dataset, np.flatnonzero((wdbc_dataset.labels == 0) & (wdbc_dataset.values[:, 6] > 0))[:36]
    )
    assert len(small_reference.whole_case.typicality.field_indices) == 12
