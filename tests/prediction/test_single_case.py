"""Tests of the prediction for one case, with and without empty fields, and of its agreement with a batch."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from needlepoint.forms.value_parsing import ParsedValues
from needlepoint.messages.formatting import format_number
from needlepoint.prediction.batch import score_table
from needlepoint.prediction.case_columns import match_field_columns
from needlepoint.prediction.scoring import predict_rows
from needlepoint.prediction.single_case import predict_case, summarize_prediction
from needlepoint.table_io.reader import read_table
from needlepoint.validation.bands import Band


def score_file(model, path):
    return score_table(model, *match_field_columns(model.form, read_table(path), path))


def test_decimal_comma_equals_decimal_point(wdbc_model, wdbc_dataset):
    field_texts = [format_number(value) for value in wdbc_dataset.values[40]]
    comma_texts = [field_texts[0].replace(".", ","), *field_texts[1:]]
    assert (
        predict_case(wdbc_model, comma_texts).result.probability
        == predict_case(wdbc_model, field_texts).result.probability
    )


@given(st.integers(0, 568), st.sets(st.integers(0, 29), max_size=6))
def test_contributions_sum_to_probability(wdbc_model, wdbc_dataset, row, empty_indices):
    field_texts = [
        "" if index in empty_indices else format_number(value) for index, value in enumerate(wdbc_dataset.values[row])
    ]
    prediction = predict_case(wdbc_model, field_texts, range(30))
    result = prediction.result
    explanation = prediction.result.explanation
    total = (
        explanation.baseline
        + sum(field_contribution.contribution for field_contribution in explanation.contributions)
        + explanation.remainder
    )
    assert total == pytest.approx(result.probability, abs=2e-6)
    assert 0 < result.min_probability <= result.probability <= result.max_probability < 1
    displayed_total = sum(
        float(points.replace("−", "-").rstrip("%"))
        for _, _, points in summarize_prediction(prediction).contribution_rows
    )
    assert displayed_total == pytest.approx(100 * result.probability, abs=0.051)


def test_only_abnormal_grade_has_largest_contribution(grades_model):
    contributions = predict_case(grades_model, [*"32223", "10", *"321"], range(9)).result.explanation.contributions
    assert max(contributions, key=lambda field_contribution: field_contribution.contribution).profile.index == 5


@pytest.mark.parametrize("empty_count", [3, 10, 15])
def test_empty_fields_do_not_move_disease_cases_to_low_band(wdbc_model, wdbc_dataset, empty_count):
    rng = np.random.default_rng(empty_count)
    values = wdbc_dataset.values.copy()
    for row in values:
        row[rng.choice(30, empty_count, replace=False)] = np.nan
    complete_rows, incomplete_rows = (
        predict_rows(wdbc_model, ParsedValues(input_values, {}), range(30))
        for input_values in (wdbc_dataset.values, values)
    )
    assert not np.any(
        (incomplete_rows.bands == Band.LOW) & (wdbc_dataset.labels == 1) & (complete_rows.bands != Band.LOW)
    )
    is_above_minimum = incomplete_rows.risks.min_probability <= complete_rows.risks.probability
    is_below_maximum = complete_rows.risks.probability <= incomplete_rows.risks.max_probability
    assert np.mean(is_above_minimum & is_below_maximum) > 0.85
    assert np.all(incomplete_rows.risks.max_probability[incomplete_rows.bands == Band.LOW] < wdbc_model.banding.low)
    assert np.all(incomplete_rows.risks.min_probability[incomplete_rows.bands == Band.HIGH] >= wdbc_model.banding.high)


def test_empty_categorical_field_spans_all_levels_and_is_most_informative(mixed_training_result):
    model = mixed_training_result.model
    result = predict_case(model, ["9", "52", ""]).result
    risks = [predict_case(model, ["9", "52", level]).result.probability for level in model.form.fields[2].levels]
    assert result.min_probability == pytest.approx(min(risks))
    assert result.max_probability >= max(risks) - 1e-9
    assert result.most_informative_field == 2


def test_multiclass_risk_is_complement_of_healthy_probability(mixed_training_result):
    model = mixed_training_result.model
    prediction = predict_case(model, ["17", "58", "spiculated"])
    healthy_probability = prediction.result.class_probabilities[model.form.classes.index("normal")]
    assert prediction.result.probability == pytest.approx(1 - healthy_probability, abs=1e-5)
    assert prediction.band is Band.HIGH
    assert summarize_prediction(prediction).classes[0][0] == "invasive"


def test_batch_row_equals_single_case_prediction(grades_model, wdbc_file):
    batch = score_file(grades_model, wdbc_file.with_name("wisconsin-original.csv"))
    annotated_rows = [row for row, note in enumerate(batch.notes) if note]
    assert len(annotated_rows) >= 16
    for row in [*annotated_rows, *range(20)]:
        single_prediction = predict_case(grades_model, batch.get_field_texts(row))
        assert single_prediction.band == batch.scored_rows.bands[row]
        if single_prediction.result:
            assert single_prediction.result.probability == batch.scored_rows.risks.probability[row]
            assert single_prediction.result.max_probability == batch.scored_rows.risks.max_probability[row]
        else:
            assert " ".join(warning.message for warning in single_prediction.input_warnings) == batch.notes[row]


def test_ambiguous_number_resolved_by_column_is_normalized_in_field_texts(mixed_training_result, tmp_path):
    path = tmp_path / "two.csv"
    path.write_text("size;density;margin;notes\n8,125;50,5;smooth;a\n9,5;51;None;b\n", encoding="utf-8")
    batch = score_file(mixed_training_result.model, path)
    assert batch.get_field_texts(0) == ("8.125", "50,5", "smooth")
    assert batch.build_export_table()[0][-1] == "notes (input)"
