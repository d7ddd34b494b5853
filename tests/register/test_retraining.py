"""Tests of training on the register's confirmed cases, and of comparing the new model with the active one."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs
from scipy import stats

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT
from needlepoint.datasets.table_configuration import TableConfiguration
from needlepoint.forms.form import Field
from needlepoint.forms.value_parsing import parse_field_columns
from needlepoint.messages.register import RegisterMessage
from needlepoint.methods.settings import Settings
from needlepoint.models.model import ModelDescription
from needlepoint.register.analytics.model_comparison import ModelRecommendation, compare_models, find_active_model
from needlepoint.register.analytics.training_table import build_register_dataset, list_training_fields
from needlepoint.register.case_listing import summarise_register
from needlepoint.register.catalog_editing import save_template
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.entry_validation import create_revision
from needlepoint.register.domain.fields import define_field
from needlepoint.register.domain.outcomes import Outcome
from needlepoint.register.scoring import score_stored_cases
from needlepoint.table_io.table import NucleusRecipe, PhotoProtocol
from needlepoint.workflows.training import train_model
from tests.message_checks import contains_message, raises_code

FAST_SETTINGS = Settings(folds=3, methods=("logistic", "lda"))
PHOTO_PROTOCOL = PhotoProtocol("Papanicolaou", False, 1)


def build_csv_text(patient_prefix, row_count, effect, seed=0):
    """Return CSV text in which the class means differ by 0.7 SD in "First" and by `effect` SD in "Second"."""
    rng = np.random.default_rng(seed)
    lines = ["Lab no,Hospital no,First,Second,Cytology,Histology"]
    for index in range(row_count):
        first, second = rng.normal([10 + 0.7 * (index % 2), 10 + effect * (index % 2)])
        lines.append(
            f"N{index:03},{patient_prefix}{index:04},{first:.3f},{second:.3f},C3,{('benign', 'malignant')[index % 2]}"
        )
    return "\n".join(lines)


def store_cases(driver, field_ids, case_count, get_attributes=lambda index: {}):
    """Store breast cases of alternating class, with the attributes of `get_attributes` and a value in each field."""
    rng = np.random.default_rng(0)
    cases = []
    for index in range(case_count):
        attributes = {"case_id": f"N{index}", "organ": "breast", "diagnosis": ("benign", "malignant")[index % 2]}
        values = {field_id: f"{rng.normal(10 + index % 2):.3f}" for field_id in field_ids}
        revision = structs.replace(create_revision("Ng", attributes | get_attributes(index)), values=values)
        cases.append(Case.from_revisions(revision.uid, [revision]))
    with driver.register.open_write_transaction() as store:
        store.save_cases(cases)
    return [case.key for case in cases]


def train_on_register(driver, organ=None, field_ids=()):
    """Train on `field_ids`, by default all fields, and return `(training_result, register_dataset, dataset)`."""
    field_ids = field_ids or [coverage.definition.id for coverage in list_training_fields(driver.register, organ)]
    register_dataset = build_register_dataset(driver.register, organ, field_ids)
    dataset = register_dataset.attach_case_keys(
        TableConfiguration.from_table(
            register_dataset.table, (), DEFAULT_JOB_CONTEXT, register_dataset.overrides
        ).review.dataset
    )
    return train_model(dataset, FAST_SETTINGS), register_dataset, dataset


def test_register_dataset_equals_source_table_without_excluded_cases(driver, wdbc_batch):
    with raises_code(RegisterMessage.REGISTER_DATASET_EMPTY):
        build_register_dataset(driver.register, None, ())
    driver.import_table(wdbc_batch.table)
    case_keys = list(driver.load_cases())
    driver.set_withdrawn(case_keys[0])
    driver.correct_case(case_keys[1], category="C1")
    coverages = list_training_fields(driver.register, None)
    assert [coverage.confirmed_case_count for coverage in coverages] == [567] * 30
    register_dataset = build_register_dataset(driver.register, None, [coverage.definition.id for coverage in coverages])
    dataset = register_dataset.attach_case_keys(
        TableConfiguration.from_table(
            register_dataset.table, (), DEFAULT_JOB_CONTEXT, register_dataset.overrides
        ).review.dataset
    )
    assert (
        tuple(structs.replace(field, register_field_id="") for field in dataset.form.fields)
        == wdbc_batch.model.form.fields
    )
    assert dataset.case_keys.tolist() == case_keys[2:]
    assert np.array_equal(
        dataset.values, parse_field_columns(wdbc_batch.model.form, wdbc_batch.field_columns).values[2:]
    )
    assert np.array_equal(dataset.labels, wdbc_batch.table.columns[-1].cells[2:] == "malignant")
    assert contains_message(
        register_dataset.table.findings[0].message, RegisterMessage.REGISTER_DATASET_INADEQUATE, case_count=1
    )


@pytest.mark.parametrize(
    ("new_case_count", "effect", "expected_recommendation"),
    [
        (12, 3, ModelRecommendation.INCONCLUSIVE),
        (40, 0, ModelRecommendation.INCONCLUSIVE),
        (300, 3, ModelRecommendation.CHANGE),
    ],
)
def test_model_comparison_is_paired_on_unseen_cases(
    driver, read_csv_text, new_case_count, effect, expected_recommendation
):
    driver.import_table(read_csv_text(build_csv_text("H", 60, 0)))
    first_result, register_dataset, _ = train_on_register(driver)
    assert find_active_model(driver.register, None, register_dataset.field_ids) is None
    old_model = driver.register.library.save_model(first_result, "Ours", ModelDescription(stain="Pap")).model
    driver.import_table(
        read_csv_text(
            build_csv_text("K", new_case_count, effect, seed=1).replace("K0000", "H0000").replace("N000", "M000")
        )
    )
    new_result, register_dataset, dataset = train_on_register(driver)
    assert find_active_model(driver.register, None, register_dataset.field_ids).id == old_model.id
    comparison = compare_models(driver.register, old_model, new_result, register_dataset)
    assert comparison.recommendation == expected_recommendation
    assert (
        comparison.case_count == new_case_count - 1
    )  # One new case belongs to a patient in the old model's training data.
    if comparison.log_loss_difference:
        row_indices = np.arange(61, 60 + new_case_count)
        true_class_index = (np.arange(len(row_indices)), dataset.labels[row_indices])
        log_loss_differences = np.log(
            old_model.predict_probabilities(dataset.values[row_indices])[true_class_index]
            / new_result.held_out.risks["consensus"].probabilities[row_indices][true_class_index]
        )
        assert (comparison.log_loss_difference.low, comparison.log_loss_difference.high) == pytest.approx(
            stats.norm.interval(0.95, log_loss_differences.mean(), stats.sem(log_loss_differences)), abs=1e-5
        )


def test_restore_removes_result_row_of_erased_case_that_has_another_key(driver, other_driver, read_csv_text, tmp_path):
    source_table = read_csv_text(build_csv_text("H", 60, 3))
    for current_driver in (driver, other_driver):
        current_driver.import_table(source_table)
    training_result = train_on_register(other_driver)[0]
    model = other_driver.register.library.save_model(training_result, "Ours", ModelDescription()).model
    other_driver.create_backup(tmp_path / "backup")
    driver.erase_patient(patient_id="H0007")
    for _ in range(2):
        driver.restore_backup(tmp_path / "backup")
        case_ids = driver.register.library.read_results(model.id).case_ids
        assert sorted(case_ids) == [f"N{index:03}" for index in range(60) if index != 7]


def test_comparison_rejects_worse_model_and_excludes_possibly_seen_cases(driver, read_csv_text):
    driver.import_table(read_csv_text(build_csv_text("H", 200, 3)))
    old_model = driver.register.library.save_model(train_on_register(driver)[0], "Ours", ModelDescription()).model
    driver.import_table(read_csv_text(build_csv_text("K", 100, 3, seed=1)))
    _, register_dataset, dataset = train_on_register(driver)
    shuffled_dataset = replace(dataset, values=np.random.default_rng(0).permutation(dataset.values))
    new_result = train_model(shuffled_dataset, FAST_SETTINGS)
    assert (
        compare_models(driver.register, old_model, new_result, register_dataset).recommendation
        is ModelRecommendation.KEEP
    )
    (driver.register.library.directory / f"{old_model.id}.results").unlink()
    assert compare_models(driver.register, old_model, new_result, register_dataset).case_count == 0


def test_model_resolves_to_its_training_fields_despite_protocol_and_repeated_names(driver):
    recipe = NucleusRecipe(("area",), None, 10, "µm", photos=PHOTO_PROTOCOL)
    with driver.register.open_write_transaction() as store:
        catalog = store.catalog
        photo_ids = tuple(catalog.add_photo_fields(recipe).values())
        typed_ids = [
            catalog.add_fields([definition])[0]
            for definition in (
                define_field(Field("Age"), protocol="MGG"),
                define_field(Field("Age"), protocol="Pap"),
                define_field(Field("Size", unit="mm")),
                define_field(Field("Size", unit="cm")),
                define_field(Field(recipe.field_names[0])),
            )
        ]
    field_ids = (typed_ids[0], *typed_ids[2:], *photo_ids)
    save_template(driver.register, "Entry", "breast", typed_ids[:2])
    store_cases(driver, field_ids, 60)
    store_cases(driver, field_ids, 10, lambda index: {"organ": "thyroid"})
    catalog = driver.register.load_catalog()
    training_result, _, dataset = train_on_register(driver, "breast", field_ids)
    model = driver.register.library.save_model(training_result, "Ours", ModelDescription(stain="Pap")).model
    assert (len(dataset.labels), model.form.organ, model.form.recipe) == (60, "breast", recipe)
    assert model.form.photo_field_indices == {4, 5, 6}
    result = score_stored_cases(driver.register, driver.register.library.load_model(model.id), "Ng")
    assert (result.scored_count, result.other_organ_count) == (60, 10)
    new_catalog = driver.register.load_catalog()
    assert new_catalog.models[model.id].field_ids == field_ids
    assert (new_catalog.fields, new_catalog.templates) == (catalog.fields, catalog.templates)


def test_training_refuses_fields_of_two_photo_protocols(driver):
    with driver.register.open_write_transaction() as store:
        field_ids = [
            field_id
            for minimum_nuclei in (10, 20)
            for field_id in store.catalog.add_photo_fields(
                NucleusRecipe(("area",), None, minimum_nuclei, "µm", photos=PHOTO_PROTOCOL)
            ).values()
        ]
    with raises_code(RegisterMessage.REGISTER_DATASET_MIXES_PROTOCOLS):
        build_register_dataset(driver.register, "breast", field_ids)


def test_folds_group_cases_by_patient_key(driver, masood_template):
    patient_ids = ["00123", "123", "unknown", "unknown", "0", "0", "H-9", "h9"]
    store_cases(driver, masood_template.field_ids, 8, lambda index: {"patient_id": patient_ids[index]})
    table = build_register_dataset(driver.register, "breast", masood_template.field_ids).table
    assert table.columns[1].cells.tolist() == [f"Patient {number}" for number in (1, 1, 2, 3, 4, 5, 6, 6)]


def test_training_pools_outcomes_with_same_class_names(driver, masood_template):
    with driver.register.open_write_transaction() as store:
        store.catalog.outcomes["same"] = Outcome("same", "Class", ("Benign", "Malignant"), 0, {"4": 1})
        store.catalog.outcomes["other"] = Outcome("other", "Relapse", ("stable", "relapsed"), 0)
    field_ids = masood_template.field_ids
    store_cases(driver, field_ids, 2)
    store_cases(driver, field_ids, 2, lambda index: {"outcome_id": "same", "diagnosis": "4"})
    store_cases(driver, field_ids, 3, lambda index: {"outcome_id": "other", "diagnosis": "stable"})
    (readiness,) = summarise_register(driver.register).organ_readiness
    assert readiness.class_counts == {0: 1, 1: 3, None: 3}
    store_cases(driver, field_ids[:2], 5)
    table = build_register_dataset(driver.register, "breast", field_ids).table
    assert table.columns[3].cells.tolist() == ["benign", "malignant", "malignant", "malignant"]
    assert contains_message(table.findings[0].message, RegisterMessage.REGISTER_DATASET_OTHER_CLASSES, case_count=3)
    assert contains_message(table.findings[0].message, RegisterMessage.REGISTER_DATASET_NO_VALUES, case_count=5)


def test_comparison_finds_training_cases_by_linked_record_key(driver):
    field_ids = save_template(driver.register, "Entry", "", [Field("First"), Field("Second")]).field_ids
    case_keys = store_cases(driver, field_ids, 60)
    result, register_dataset, _ = train_on_register(driver)
    old_model = driver.register.library.save_model(result, "Ours", ModelDescription()).model
    linked_keys = [f"{index:032x}" for index in range(35)]
    with driver.register.open_write_transaction() as store:
        for case_key, linked_key in zip(case_keys, linked_keys, strict=False):
            revision = structs.replace(create_revision("Ng"), linked_key=linked_key)
            store.save_cases([Case.from_revisions(case_key, [*store.load_case(case_key).revisions, revision])])
    driver.register.library.write_results(
        old_model.id, structs.replace(result.held_out, case_keys=(*linked_keys, *[""] * 25))
    )
    assert compare_models(driver.register, old_model, result, register_dataset).case_count == 25


def test_active_model_is_the_one_that_gave_the_latest_prediction(driver):
    field_ids = save_template(driver.register, "Entry", "", [Field("First"), Field("Second")]).field_ids
    case_keys = store_cases(driver, field_ids, 40)
    training_result = train_on_register(driver, "breast")[0]
    register = driver.register
    first, second = (register.library.save_model(training_result, name, ModelDescription()).model for name in "AB")
    for model, case_key in zip((first, second, first, second, first), case_keys, strict=False):
        score_stored_cases(register, model, "Ng", [case_key])
        assert find_active_model(register, "breast", field_ids).id == model.id
    register.library.set_retired(first.id)
    assert find_active_model(register, "breast", field_ids).id == second.id
    assert find_active_model(register, "thyroid", field_ids) is None
    assert find_active_model(register, "breast", field_ids[:1]) is None
