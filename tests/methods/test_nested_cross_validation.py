"""Tests of nested cross-validation: accuracy, leakage, determinism, progress events and cancellation."""

import subprocess
import sys
import threading
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import log_loss, roc_auc_score

from needlepoint.concurrency.job_context import JobContext, ProgressEvent
from needlepoint.errors import JobCancelledError
from needlepoint.methods import training_events
from needlepoint.methods.catalogue import METHOD_NAMES
from needlepoint.methods.fit_summary_builder import build_fit_summary
from needlepoint.methods.logistic import RidgeLogisticRegression
from needlepoint.methods.settings import Settings
from needlepoint.workflows.training import cross_validate_pipeline, train_model

FAST_SETTINGS = Settings(folds=2, agents=4, iterations=2)
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def wdbc_result_and_events(wdbc_arrays, build_dataset):
    """Return the cross-validation result on WDBC at the default settings, and the events that it emitted."""
    events = []
    return cross_validate_pipeline(build_dataset(*wdbc_arrays), Settings(), JobContext(events.append)), events


@pytest.fixture(scope="module")
def baseline_result(mixed_dataset):
    return cross_validate_pipeline(mixed_dataset, FAST_SETTINGS)


def summarize_fit(result):
    return build_fit_summary(result.final_fit.methods, result.fold_importance)


def serialize_struct(struct):
    """Serialize `struct` and its arrays, for exact comparison."""
    return msgspec.msgpack.encode(struct, enc_hook=lambda array: (array.dtype.str, array.shape, array.tobytes()))


def test_wdbc_meets_accuracy_and_auc_targets(wdbc_arrays, wdbc_result_and_events):
    probabilities = {
        method_key: repeats[0, :, 1] for method_key, repeats in wdbc_result_and_events[0].probabilities.items()
    }
    assert ((probabilities["consensus"] > 0.5) == wdbc_arrays[1]).mean() >= 0.97
    for method_key in ("consensus", "fcabfs_osvm", "mars_ann"):
        assert roc_auc_score(wdbc_arrays[1], probabilities[method_key]) >= 0.99


def test_every_plot_event_is_emitted_and_last_matches_final_fit(wdbc_result_and_events):
    result, events = wdbc_result_and_events
    last_event_by_type = {type(event): event for event in events}
    fractions = [event.fraction for event in events if isinstance(event, ProgressEvent)]
    assert fractions == sorted(fractions)
    assert (fractions[0], fractions[-2]) == pytest.approx((0, 1))
    assert last_event_by_type[training_events.ClusteringUpdate].points.shape[1] == 2
    assert len(last_event_by_type[training_events.AoaSearchUpdate].best_losses) == Settings().iterations + 1
    assert tuple(last_event_by_type[training_events.MarsUpdate].importance) == summarize_fit(result).importance
    for curves in (
        last_event_by_type[training_events.NetworkCurvesUpdate],
        last_event_by_type[training_events.HybridCurvesUpdate],
    ):
        assert curves.training_loss[-1] < min(curves.training_loss[0], curves.validation_loss[-1])
    fold_events = [event for event in events if isinstance(event, training_events.FoldFinished)]
    assert [event.finished_fold_count for event in fold_events] == list(range(1, 11))
    np.testing.assert_array_equal(
        last_event_by_type[training_events.FoldFinished].probabilities, result.probabilities["consensus"][0]
    )


def test_mars_rules_use_original_field_units(build_dataset):
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.uniform(100, 200, 1500), rng.integers(3, size=1500)])
    risk = 0.02 + np.maximum(values[:, 0] - 160, 0) / 60 + 0.3 * (values[:, 1] == 2)
    dataset = build_dataset(values, rng.random(1500) < risk, level_counts={1: 3})
    fit_summary = summarize_fit(cross_validate_pipeline(dataset, Settings(("mars",), folds=2)))
    rules = sorted(fit_summary.rules, key=lambda rule: -rule.effects[1])
    (numeric_condition,), (level_condition,) = (rule.conditions for rule in rules[:2])
    assert (numeric_condition.field, numeric_condition.relation, numeric_condition.value) == (
        0,
        "above",
        pytest.approx(160, abs=6),
    )
    assert (level_condition.field, level_condition.relation, level_condition.value) == (1, "is", 2)
    assert fit_summary.selection_frequency == (1, 1)


def test_noise_gives_chance_level_auc_and_log_loss(build_dataset):
    rng = np.random.default_rng(0)
    labels = rng.permutation(120) % 2
    result = cross_validate_pipeline(
        build_dataset(rng.normal(size=(120, 400)), labels), Settings(folds=4, agents=4, iterations=2)
    )
    for method_key, (probabilities,) in result.probabilities.items():
        # The bound is three standard errors above chance. Screening outside the fold gives an AUC above 0.9.
        assert roc_auc_score(labels, probabilities[:, 1]) < 0.66, method_key
        assert log_loss(labels, probabilities) < 0.8, method_key
    assert len(result.final_fit.scorer.used_field_indices) == 200


def test_held_out_case_does_not_influence_fit_of_its_fold(mixed_dataset, baseline_result):
    fold_rows = np.flatnonzero(baseline_result.fold_indices[0] == 0)
    values = mixed_dataset.values.copy()
    values[fold_rows[::2], :3] *= 50
    perturbed_result = cross_validate_pipeline(replace(mixed_dataset, values=values), FAST_SETTINGS)
    for method_key, probabilities in baseline_result.probabilities.items():
        np.testing.assert_allclose(
            perturbed_result.probabilities[method_key][0, fold_rows[1::2]],
            probabilities[0, fold_rows[1::2]],
            atol=1e-12,
        )


def test_repeated_patient_rows_do_not_leak_across_folds_or_into_model(build_dataset):
    rng = np.random.default_rng(0)
    patients = rng.permutation(np.repeat(np.arange(60), 5))
    values = rng.normal(size=(60, 8))[patients] + rng.normal(0, 0.01, (300, 8))
    labels = patients % 2
    result = cross_validate_pipeline(build_dataset(values, labels, patients=patients), Settings(folds=3))
    assert len(set(zip(patients, result.fold_indices[0], strict=True))) == 60
    # Inner folds that split a patient would score perfectly, and calibration would then be overconfident on noise.
    assert 0.62 < log_loss(labels, result.probabilities["consensus"][0]) < 0.85
    svm_predictor = result.final_fit.scorer.fitted_methods.methods[0].predictor
    stored_points = np.vstack(
        [svm_predictor.landmarks, svm_predictor.clusters.centres / svm_predictor.clusters.column_scales]
    )
    assert cdist(stored_points, result.final_fit.scorer.fitted_methods.encoding.encode(values)).min() > 0.3


def test_duplicated_rows_do_not_become_landmarks(build_dataset):
    values = np.repeat(np.random.default_rng(0).normal(size=(15, 6)), 8, axis=0)
    fitted_methods = cross_validate_pipeline(
        build_dataset(values, values[:, 0] > 0), FAST_SETTINGS
    ).final_fit.scorer.fitted_methods
    assert cdist(fitted_methods.methods[0].predictor.landmarks, fitted_methods.encoding.encode(values)).min() > 0.3


def test_result_depends_on_seed_but_not_on_event_listener(mixed_dataset, baseline_result):
    def serialize_result(cross_validation):
        methods = cross_validation.final_fit.scorer.fitted_methods
        return serialize_struct((methods, summarize_fit(cross_validation), cross_validation.probabilities))

    repeated_result = cross_validate_pipeline(mixed_dataset, FAST_SETTINGS, JobContext(lambda event: None))
    assert serialize_result(repeated_result) == serialize_result(baseline_result)
    reseeded_result = cross_validate_pipeline(mixed_dataset, msgspec.structs.replace(FAST_SETTINGS, seed=1))
    assert serialize_struct(reseeded_result.final_fit.scorer.fitted_methods) != serialize_struct(
        baseline_result.final_fit.scorer.fitted_methods
    )


def test_result_is_invariant_to_class_level_and_column_order(mixed_dataset, baseline_result):
    values = mixed_dataset.values.copy()
    values[:, 3:] = [3, 1] - values[:, 3:]
    permuted_dataset = replace(
        mixed_dataset,
        values=values[:, ::-1],
        form=msgspec.structs.replace(mixed_dataset.form, fields=mixed_dataset.form.fields[::-1]),
        labels=(mixed_dataset.labels + 1) % 3,
    )
    result = cross_validate_pipeline(permuted_dataset, FAST_SETTINGS)
    for method_key, probabilities in baseline_result.probabilities.items():
        np.testing.assert_allclose(np.roll(result.probabilities[method_key], -1, axis=2), probabilities, atol=1e-9)


def test_row_prediction_is_independent_of_batch(mixed_dataset, baseline_result):
    fitted_methods = baseline_result.final_fit.scorer.fitted_methods
    batch = fitted_methods.predict(np.tile(mixed_dataset.values, (20, 1)))
    assert list(batch) == list(baseline_result.probabilities)
    for method_key, probabilities in batch.items():
        np.testing.assert_allclose(
            fitted_methods.predict_with_method(method_key, mixed_dataset.values[-1:])[0], probabilities[-1], atol=1e-12
        )
        assert (probabilities[:120].argmax(axis=1) == mixed_dataset.labels).mean() > 0.8


def test_extreme_and_empty_rows_get_valid_probabilities(baseline_result):
    values = np.full((4, 5), [[np.nan], [1e308], [-np.inf], [99]])
    for probabilities in baseline_result.final_fit.scorer.fitted_methods.predict(values).values():
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_prediction_does_not_import_sklearn_scipy_or_pandas():
    script = "import sys, needlepoint.methods.fitted_methods, needlepoint.methods.settings; print(*sys.modules)"
    module_names = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"sklearn", "scipy", "pandas"} & set(module_names)


def test_settings_select_methods_and_comparison_trees(mixed_dataset, baseline_result):
    settings = Settings(("mars_ann",), folds=2, repeats=2, trees=True)
    result = cross_validate_pipeline(mixed_dataset, settings)
    method_keys = ["consensus", "mars_ann", "logistic", "stump", "random_tree", "j48", "id3"]
    assert (
        list(result.probabilities)
        == method_keys
        == [method_key for method_key in METHOD_NAMES if method_key in method_keys]
    )
    assert result.probabilities["j48"].shape == (2, 120, 3)
    assert (
        list(train_model(mixed_dataset, settings).model.fitted_methods.predict(mixed_dataset.values)) == method_keys[:3]
    )
    assert result.final_fit.scorer.fitted_methods.compute_memberships(mixed_dataset.values) is None
    np.testing.assert_array_equal(result.probabilities["mars_ann"][0], baseline_result.probabilities["mars_ann"][0])


def build_degenerate_tables():
    """Return the arguments of `build_dataset` for each degenerate table, by description."""
    rng = np.random.default_rng(0)
    labels = np.arange(32) % 2
    signal = rng.normal(size=(32, 1)) + 5 * labels[:, None]
    rare_value_columns = np.column_stack([signal, np.arange(32) == 5])
    return {
        "one column": (signal, labels),
        "perfect separation on one yes-or-no column": (labels[:, None], labels),
        "constant, empty and duplicated columns": (np.hstack([signal, signal, 0 * signal, np.nan * signal]), labels),
        "a level seen once": (rare_value_columns, labels, {1: 2}),
        "a number that differs once": (rare_value_columns, labels),
        "a class of five": (signal + 9 * (np.arange(32) < 5)[:, None], np.where(np.arange(32) < 5, 2, labels)),
    }


@pytest.mark.parametrize("name", build_degenerate_tables())
def test_degenerate_tables_train_successfully(build_dataset, name):
    dataset = build_dataset(*build_degenerate_tables()[name])
    result = cross_validate_pipeline(dataset, Settings(folds=3, agents=4, iterations=2, mars_degree=2, trees=True))
    for probabilities in result.probabilities.values():
        np.testing.assert_allclose(probabilities.sum(axis=2), 1, atol=2e-6)  # Probabilities are clipped at 1e-6.
    assert (result.probabilities["consensus"][0].argmax(axis=1) == dataset.labels).mean() > 0.8


def test_fold_with_constant_columns_predicts_prevalence(build_dataset):
    result = cross_validate_pipeline(
        build_dataset((np.arange(40) == 0)[:, None], np.arange(40) % 4 == 1), FAST_SETTINGS
    )
    assert result.probabilities["consensus"][0, 0, 1] == pytest.approx(0.25, abs=0.06)


@pytest.mark.parametrize(
    "event_type",
    [
        training_events.ClusteringUpdate,
        training_events.AoaSearchUpdate,
        training_events.MarsUpdate,
        training_events.NetworkCurvesUpdate,
    ],
)
def test_cancellation_stops_events_and_threads(mixed_dataset, event_type):
    events_after_cancel = []

    def on_event(event):
        if job_context.cancel_event.is_set():
            events_after_cancel.append(event)
        if type(event) is event_type:
            job_context.cancel_event.set()

    job_context = JobContext(on_event)
    thread_count = threading.active_count()
    with pytest.raises(JobCancelledError):
        cross_validate_pipeline(mixed_dataset, Settings(), job_context)
    assert events_after_cancel == []
    assert threading.active_count() == thread_count


def test_fold_exception_propagates_without_setting_cancel_event(mixed_dataset, monkeypatch):
    monkeypatch.setattr(RidgeLogisticRegression, "tune_and_fit", lambda self, task: 1 / 0)
    job_context = JobContext()
    with pytest.raises(ZeroDivisionError):
        cross_validate_pipeline(mixed_dataset, FAST_SETTINGS, job_context)
    assert not job_context.cancel_event.is_set()
