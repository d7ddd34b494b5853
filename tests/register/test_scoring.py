"""Tests of scoring stored cases, and of several models on one case."""

import pytest
from msgspec import structs

from needlepoint.datasets.column_matching import match_columns
from needlepoint.messages.register import RegisterMessage
from needlepoint.prediction.batch import score_table
from needlepoint.presentation.register.case_report import build_case_reports
from needlepoint.presentation.register.scoring_summary import format_scoring_result
from needlepoint.register.analytics.monitoring import monitor_model
from needlepoint.register.case_editing import remove_case_data, set_organ
from needlepoint.register.catalog_editing import save_template
from needlepoint.register.domain.model_records import score_values
from needlepoint.register.scoring import score_stored_cases
from needlepoint.register.store.queries import CaseFilter
from needlepoint.validation.bands import Band
from tests.message_checks import contains_message


def test_batch_scoring_stores_what_single_case_scoring_gives(driver, save_user_model, wdbc_batch, monkeypatch):
    monkeypatch.setattr("needlepoint.register.scoring._BATCH_SIZE", 5)
    model = save_user_model(wdbc_batch.model, "Ours")
    template = save_template(driver.register, "Nuclei", "", model.form.fields)
    for row in range(12):
        texts = list(wdbc_batch.get_field_texts(row * 40))
        texts[3] = {0: "", 1: "5.2"}.get(row, texts[3])
        driver.add_template_case(template, f"N{row}", texts, category="inadequate" if row == 2 else "")
    result = score_stored_cases(driver.register, model, "Ng")
    assert (result.scored_count, result.no_result_count) == (12, 2)
    model_record = driver.register.load_catalog().models[model.id]
    cases = driver.load_cases()
    for case in cases.values():
        assert case.predictions == [score_values(model, model_record, case.values, case.category)]
    assert score_stored_cases(driver.register, model, "Ng").already_current_count == 12
    assert driver.load_cases() == cases


def test_scoring_counts_each_reason_for_skipping(driver, save_user_model, wdbc_batch):
    model = save_user_model(wdbc_batch.model, "Ours", "breast")
    template = save_template(driver.register, "Nuclei", "", model.form.fields)
    texts = wdbc_batch.get_field_texts(1)
    case_keys = [
        driver.add_template_case(template, f"N{index}", texts[:value_count], organ=organ)
        for index, (organ, value_count) in enumerate(
            [("breast", 30), ("thyroid", 30), ("", 30), ("breast", 14), ("breast", 30)]
        )
    ]
    driver.set_withdrawn(case_keys[4])
    result = score_stored_cases(driver.register, model, "Ng", case_keys)
    assert result.scored_count == result.other_organ_count == result.no_organ_count == 1
    assert result.missing_fields_count == result.inactive_count == 1
    assert contains_message(format_scoring_result(result), RegisterMessage.SCORING_ORGAN_REQUIRED, organ="breast")
    assert [len(case.predictions) for case in driver.register.load_cases(case_keys)] == [1, 0, 0, 0, 0]


def test_model_that_scores_nothing_adds_no_fields(driver, masood_template, save_user_model, wdbc_batch):
    driver.add_template_case(masood_template, "A", "123412")
    catalog = driver.register.load_catalog()
    assert (
        score_stored_cases(driver.register, save_user_model(wdbc_batch.model, "Ours"), "Ng").missing_fields_count == 1
    )
    assert driver.register.load_catalog() == catalog


def test_prediction_after_diagnosis_is_not_monitored(driver, save_user_model, wdbc_batch, predictions_by_band):
    model = save_user_model(wdbc_batch.model, "Ours")
    template = save_template(driver.register, "Nuclei", "", model.form.fields)
    case_keys = [driver.add_template_case(template, name, predictions_by_band["low"].field_texts) for name in "AB"]
    driver.set_diagnosis(case_keys[0], "malignant")
    assert score_stored_cases(driver.register, model, "Ng").scored_count == 2
    driver.set_diagnosis(case_keys[1], "malignant")
    assert monitor_model(driver.register, model).case_count == 1
    assert driver.search_case_ids(case_filter=CaseFilter.MISCLASSIFIED) == ["B"]


def test_each_model_keeps_its_own_prediction_on_one_case(
    driver, save_user_model, wdbc_batch, grades_batch, predictions_by_band
):
    nuclei_model = save_user_model(wdbc_batch.model, "Nuclei", "breast")
    grades_model = save_user_model(grades_batch.model, "Grades", "breast")
    template = save_template(driver.register, "Both", "breast", nuclei_model.form.fields + grades_model.form.fields)
    low_grades = grades_batch.get_field_texts(grades_batch.scored_rows.bands.tolist().index(Band.LOW))
    case_key = driver.add_template_case(template, "A", predictions_by_band["high"].field_texts + low_grades)
    for model in (nuclei_model, grades_model):
        score_stored_cases(driver.register, model, "Ng", [case_key])
    case_view = driver.load_case_view(case_key)
    assert [(item.model_id, item.band, len(item.inputs)) for item in case_view.current_predictions] == [
        (grades_model.id, Band.LOW, 9),
        (nuclei_model.id, Band.HIGH, 30),
    ]
    report_text = build_case_reports(driver.register, [case_key])[0].text
    for text in (report_text, str(case_view.warnings)):
        assert contains_message(text, RegisterMessage.CASE_HIGH_BY_OTHER_MODEL, model_title="Nuclei")

    driver.correct_case(case_key, dict(zip(template.field_ids, predictions_by_band["low"].field_texts, strict=False)))
    case_view = driver.load_case_view(case_key)
    assert [(item.model_id, item.band) for item in case_view.current_predictions] == [
        (grades_model.id, Band.LOW),
        (nuclei_model.id, Band.LOW),
    ]
    for title in ("Nuclei", "Grades"):
        assert contains_message(
            case_view.history[-1].description, RegisterMessage.HISTORY_PREDICTION, model_title=title
        )

    set_organ(driver.register, [case_key], "thyroid", "Ng")
    case_view = driver.load_case_view(case_key)
    assert not case_view.case.predictions
    description = case_view.history[-1].description
    assert not contains_message(description, RegisterMessage.HISTORY_PREDICTIONS_RETRACTED)
    assert contains_message(
        description, RegisterMessage.HISTORY_ATTRIBUTE_CORRECTED, old_text="breast", new_text="thyroid"
    )


@pytest.fixture
def false_negative(driver, save_user_model, wdbc_batch, predictions_by_band):
    """Return a breast model, and the key of a malignant case that it scored as low."""
    model = save_user_model(wdbc_batch.model, "Ours", "breast")
    template = save_template(driver.register, "Nuclei", "breast", model.form.fields)
    case_key = driver.add_template_case(template, "A", predictions_by_band["low"].field_texts)
    score_stored_cases(driver.register, model, "Ng")
    driver.set_diagnosis(case_key, "malignant")
    return model, case_key


def test_undoing_organ_change_restores_predictions(driver, false_negative):
    model, case_key = false_negative
    for organ, expected_ids in (("thyroid", []), ("breast", ["A"])):
        set_organ(driver.register, [case_key], organ, "Ng")
        assert driver.search_case_ids(case_filter=CaseFilter.MISCLASSIFIED) == expected_ids
        assert monitor_model(driver.register, model).case_count == len(expected_ids)
        assert (build_case_reports(driver.register, [case_key])[0].prediction is not None) == bool(expected_ids)


def test_removing_values_retracts_prediction_of_other_organ(driver, false_negative):
    _, case_key = false_negative
    case = driver.correct_case(case_key, organ="thyroid")
    remove_case_data(driver.register, case_key, list(case.values), (), "Wrong case", "Ng")
    assert not driver.correct_case(case_key, organ="breast").predictions


def test_index_follows_change_of_model_record_organ(driver, false_negative):
    model, case_key = false_negative
    set_organ(driver.register, [case_key], "thyroid", "Ng")
    for organ, expected_ids in (("", ["A"]), ("breast", [])):
        with driver.register.open_write_transaction() as store:
            store.catalog.models[model.id] = structs.replace(store.catalog.models[model.id], organ=organ)
        assert driver.search_case_ids(case_filter=CaseFilter.MISCLASSIFIED) == expected_ids


@pytest.mark.parametrize("is_scored_before_import", [False, True])
def test_rejected_cell_prevents_result_until_entered(driver, grades_batch, read_csv_text, is_scored_before_import):
    model = grades_batch.model

    def import_first_cell(text):
        header = ",".join(["case id", "patient id", *(field.name for field in model.form.fields)])
        table = read_csv_text(f"{header}\nA,P1,{text}{',1' * 8}\nB,P2{',1' * 9}")
        driver.import_batch(score_table(model, table, match_columns(table, model.form.fields)))

    if is_scored_before_import:
        import_first_cell("")
    import_first_cell("11")
    score_stored_cases(driver.register, model, "Ng")
    case_key = next(case.key for case in driver.load_cases().values() if case.case_id == "A")
    prediction = driver.correct_case(case_key, {1: "2"}).find_current_prediction()
    assert prediction.band is Band.NO_RESULT
    assert contains_message(prediction.notes, RegisterMessage.REJECTED_VALUE_REQUIRED)
    assert build_case_reports(driver.register, [case_key])[0].prediction.band is Band.NO_RESULT
    assert driver.correct_case(case_key, {0: "1"}).find_current_prediction().band is Band.LOW
