"""Tests of a model's observed performance and input drift on the register's cases."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs
from sklearn.metrics import recall_score
from statsmodels.stats.proportion import proportion_confint

from benchmarks.register import count_cases_until_drift_flag, shrink_size_fields
from needlepoint.datasets.column_matching import match_columns
from needlepoint.forms.value_parsing import parse_field_columns
from needlepoint.messages.audit import MonitoringMessage
from needlepoint.models.model import ModelDescription, TrainingResult
from needlepoint.prediction.batch import score_table
from needlepoint.prediction.case_info import CaseInfo
from needlepoint.presentation.register import monitoring_tables as monitoring_tables
from needlepoint.register.analytics.drift import check_recent_drift
from needlepoint.register.analytics.monitoring import monitor_model
from needlepoint.register.case_entry import CaseEntry, save_entry
from needlepoint.register.importing.diagnosis_import import apply_diagnosis_import, plan_diagnosis_import
from needlepoint.register.store.queries import CaseFilter, ReportingPeriod
from needlepoint.table_io.table import TEXT_DTYPE
from needlepoint.validation.bands import Band
from tests.message_checks import contains_message


def select_batch_rows(batch, row_indices):
    """Return a new scored batch with the rows of `batch` at `row_indices`."""
    table = replace(batch.table, columns=tuple(column.take_rows(row_indices) for column in batch.table.columns))
    return score_table(batch.model, table, match_columns(table, batch.model.form.fields))


def import_diagnoses(driver, table):
    """Import the final diagnoses in `table`, with histology as their basis."""
    apply_diagnosis_import(driver.register, plan_diagnosis_import(driver.register, table), "histology", "Ng")


def get_malignant_mask(batch):
    """Return a boolean mask of the malignant rows of `batch`."""
    return batch.table.columns[-1].cells == "malignant"


def test_metrics_match_references_and_count_each_case_once(driver, wdbc_batch):
    for _ in range(2):
        driver.import_batch(wdbc_batch)
    import_diagnoses(driver, wdbc_batch.table)
    monitoring = monitor_model(driver.register, wdbc_batch.model)
    is_scored = wdbc_batch.scored_rows.bands != Band.NO_RESULT
    is_malignant = get_malignant_mask(wdbc_batch)
    is_positive = wdbc_batch.scored_rows.bands != Band.LOW
    assert monitoring.case_count == monitoring.confirmed_count == 569
    assert not monitoring.is_sensitivity_withheld
    assert monitoring.bias_corrected_rates is None
    for rate, label in ((monitoring.observed.sensitivity, True), (monitoring.observed.specificity, False)):
        assert rate.value == pytest.approx(recall_score(is_malignant, is_positive, pos_label=label))
        assert (rate.low, rate.high) == pytest.approx(proportion_confint(rate.hits, rate.total, method="wilson"))
    assert (
        sum(proportion.hits for proportion in monitoring.observed.calibration.observed) == is_malignant[is_scored].sum()
    )
    assert monitoring.validated.sensitivity.value == 1 - wdbc_batch.model.banding.band_counts.missed.value


def test_sensitivity_is_withheld_then_corrected_for_verification_bias(driver, wdbc_batch):
    low_band_keys = [driver.add_case(f"L{index}", category="benign") for index in range(10)]
    for index in range(8):
        driver.set_diagnosis(driver.add_case(f"H{index}", "high", category="malignant"), "malignant")
    for index, case_key in enumerate(low_band_keys[:4]):
        driver.set_diagnosis(case_key, "benign" if index else "malignant")
    monitoring = monitor_model(driver.register, wdbc_batch.model)
    assert monitoring.is_sensitivity_withheld
    assert monitoring.observed.sensitivity is None
    assert monitoring.observed.false_negative_rate is None
    assert monitoring.observed.accuracy is None
    assert ("Sensitivity", "Withheld") in [
        row[:2] for row in monitoring_tables.build_performance_table(monitoring).rows
    ]
    assert monitoring_tables.build_band_table(monitoring).rows[0][:3] == ("Low", "4 of 10 (40%)", "1 of 4")
    summary = monitoring_tables.format_monitoring_summary(monitoring)
    assert contains_message(
        summary, MonitoringMessage.MONITORING_LOW_BAND_SUMMARY, confirmed_count=4, disease_count=1, disease="malignant"
    )
    driver.set_diagnosis(low_band_keys[4], "benign")
    monitoring = monitor_model(driver.register, wdbc_batch.model)
    # Half of the low cases are confirmed, so the one false negative has a weight of 2.
    assert monitoring.observed.sensitivity.value == 8 / 9
    assert monitoring.bias_corrected_rates == (8 / 10, 1.0)
    finding = monitoring_tables.collect_monitoring_findings(monitoring)[-1]
    assert finding.code == "verification_bias"
    assert contains_message(finding.message, MonitoringMessage.MONITORING_BIAS_CORRECTED_RATES, sensitivity="80.0%")
    assert monitoring_tables.build_category_table(monitoring).rows[0][:5] == ("Benign", "10", "0", "0", "5 of 10")
    assert monitoring_tables.build_cytologist_table(monitoring).rows[2][::2] == (
        "Cancers called low; benign",
        "1 of 9",
        "1 of 9",
    )
    assert (
        monitor_model(driver.register, wdbc_batch.model, ReportingPeriod(None, "2001-01-01", "2001-12-31")).case_count
        == 0
    )


def test_model_without_bands_is_evaluated_by_predicted_class(driver, wdbc_batch):
    library = driver.register.library
    form = structs.replace(wdbc_batch.model.form, healthy_index=None)
    training_result = TrainingResult(structs.replace(wdbc_batch.model, form=form, banding=None), None)
    model = library.save_model(training_result, "X", ModelDescription()).model
    save_entry(
        driver.register, CaseEntry(CaseInfo("A"), model=model, model_field_texts=wdbc_batch.get_field_texts(1)), "Ng"
    )
    case_view = driver.search_cases()[0]
    assert case_view.format_classification(case_view.case.predictions[0]).lower() == case_view.outcome.classes[1]
    driver.set_diagnosis(case_view.case.key, case_view.outcome.classes[0])
    monitoring = monitor_model(driver.register, model)
    assert driver.search_case_ids(case_filter=CaseFilter.MISCLASSIFIED) == ["A"]
    assert [(row[0], row[2]) for row in monitoring_tables.build_performance_table(monitoring).rows] == [
        ("Accuracy", "0 of 1")
    ]
    assert monitoring_tables.build_band_table(monitoring).rows == [("Scored", "1 of 1 (100%)")]


def test_drift_is_flagged_within_sixty_cases_with_few_false_positives(wdbc_batch):
    values = parse_field_columns(wdbc_batch.model.form, wdbc_batch.field_columns).values
    rng = np.random.default_rng(0)
    for _ in range(20):
        stream = np.vstack([rng.choice(values, 60), shrink_size_fields(wdbc_batch.model, rng.choice(values, 60))])
        assert count_cases_until_drift_flag(wdbc_batch.model, stream, start=60, step=10) is not None
    # benchmarks/register.py checks for drift after every case, and uses more runs.
    flags = [count_cases_until_drift_flag(wdbc_batch.model, rng.choice(values, 1000), step=20) for _ in range(60)]
    assert sum(flag is not None for flag in flags) < 0.05 * len(flags)


def test_drift_warning_uses_most_recent_cases(driver, wdbc_batch, grades_batch, read_csv_text):
    driver.import_batch(select_batch_rows(wdbc_batch, np.argsort(get_malignant_mask(wdbc_batch))))
    assert not check_recent_drift(driver.register, wdbc_batch.model)
    values = shrink_size_fields(
        wdbc_batch.model, parse_field_columns(wdbc_batch.model.form, wdbc_batch.field_columns).values[::9]
    )
    lines = [[field.name for field in wdbc_batch.model.form.fields], *values.round(6).tolist()]
    shifted_table = read_csv_text("\n".join(",".join(map(str, line)) for line in lines))
    driver.import_batch(
        score_table(wdbc_batch.model, shifted_table, match_columns(shifted_table, wdbc_batch.model.form.fields))
    )
    warning = check_recent_drift(driver.register, wdbc_batch.model)
    assert contains_message(warning, MonitoringMessage.DRIFT_DETECTED)
    assert warning == monitor_model(driver.register, wdbc_batch.model).drift_warning
    assert not check_recent_drift(driver.register, grades_batch.model)
    assert monitor_model(driver.register, wdbc_batch.model).drift[-1].case_count == 569 + len(values)


def test_monitoring_excludes_training_cases(driver, wdbc_batch):
    library = driver.register.library
    training_result = library.load_training_result(wdbc_batch.model.id)
    model = library.save_model(training_result, "Ours", ModelDescription()).model
    other_ids_column = replace(
        wdbc_batch.table.columns[0].take_rows(np.arange(30)), cells=wdbc_batch.table.columns[0].cells[30:60]
    )
    training_table = select_batch_rows(wdbc_batch, np.arange(30)).table
    driver.import_batch(score_table(model, training_table, training_table.columns[1:-1]))
    scaled_columns = [
        replace(column, numbers=column.numbers * 1.01, cells=(column.numbers * 1.01).astype(TEXT_DTYPE))
        for column in training_table.columns[1:-1]
    ]
    driver.import_batch(
        score_table(model, replace(training_table, columns=(other_ids_column, *scaled_columns)), tuple(scaled_columns))
    )
    monitoring = monitor_model(driver.register, model)
    assert (monitoring.training_case_count, monitoring.case_count) == (30, 30)
