"""The files that release 0.2 stored load without loss, and give the values that they gave then.

`make_0_2.py` wrote the fixtures and `0.2/expected/`. The keys of the expected values are frozen, so each
`describe_*` function maps the current attribute names to them.
"""

import hashlib
import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from operator import attrgetter, itemgetter
from pathlib import Path

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner
from msgspec import structs

import needlepoint
from needlepoint.cli import main
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT
from needlepoint.gui.preferences import Preferences, load_preferences
from needlepoint.models.archive import pack_archive, unpack_archive
from needlepoint.models.external_validations import ExternalValidation
from needlepoint.models.library import MAX_RESULTS_BYTES, ModelLibrary
from needlepoint.models.model_file import _ModelFileContent, read_model_file
from needlepoint.nuclei.photo_study import PhotoStudy, StudyPlan, load_unfinished_plan
from needlepoint.nuclei.scales import MicroscopeScale, load_scales
from needlepoint.nuclei.segmented_photo import pack_outlines, unpack_outlines
from needlepoint.register.backup.backup_file import create_backup
from needlepoint.register.backup.manifest import BackupManifestV2
from needlepoint.register.backup.restore import restore_backup
from needlepoint.register.case_photos import load_case_photos
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.records import LaboratorySettings
from needlepoint.register.drafts import Draft, load_drafts
from needlepoint.register.erasure.search import find_erasure_scope
from needlepoint.register.erasure.tombstones import ErasureRecord, TombstoneIndex, load_erasures
from needlepoint.register.integrity import check_register
from needlepoint.register.register import Register
from needlepoint.register.store.migrations.format_v2 import (
    CaseHistoryV2,
    FormRecordV2,
    ModelRecordV2,
    create_form_for_model,
)
from needlepoint.register.store.migrations.from_v2 import PROPAGATED_REVISION_SOURCE, UNLINK_REVISION_SOURCE
from needlepoint.register.store.migrations.linked_records import MIGRATION_REVISION_SOURCE
from needlepoint.table_io.labels import normalize_id

FIXTURE_DIRECTORY = Path(__file__).parent / "0.2"
TABLE_DIRECTORY = FIXTURE_DIRECTORY / "tables"
ERASED_PATIENT_ID = "H0005"
ERASED_CASE_ID = "FN0003"
# Absolute tolerances for retrained probabilities. Across x86 instruction sets, boosting differed by up to 3e-3, the
# consensus by 5e-4, and the other methods by under 1e-7.
DEFAULT_TOLERANCE = 1e-4
TOLERANCE_BY_METHOD = {"boosting": 3e-2, "consensus": 5e-3}

pytestmark = pytest.mark.filterwarnings("ignore::needlepoint.DataWarning")


def load_expected(name):
    return json.loads((FIXTURE_DIRECTORY / "expected" / f"{name}.json").read_bytes())


EXPECTED_MODELS = load_expected("models")
EXPECTED_CASES = load_expected("cases")
EXPECTED_REGISTER = load_expected("register")
EXPECTED_SESSION = load_expected("session")
# The linked records that release 0.2 showed with different states: one was withdrawn, or had another diagnosis class.
REVIEW_CASE_IDS = {"L-WITHDRAWN", "L-CLASS"}


@pytest.fixture
def register(home_directory):
    """Return a register on a copy of the stored data directory."""
    shutil.copytree(FIXTURE_DIRECTORY / "home", home_directory)
    return Register(ModelLibrary())


@pytest.fixture
def empty_register(tmp_path):
    return Register(ModelLibrary(tmp_path / "empty"), tmp_path / "empty")


def normalize_json(value):
    """Return `value` as it decodes from JSON, with lists for tuples."""
    return json.loads(json.dumps(value))


def run_json_command(*arguments):
    result = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


# Accessors for the register's cases. Update these when the representation of a case changes.


def load_cases(register):
    """Return every case by its key."""
    with register.open_read_transaction() as store:
        return {case.key: case for case in store.iter_cases()}


def split_records(cases):
    """Return each format 2 record of `cases` by its key, as a case of its own revisions alone."""
    records = {}
    for case in cases:
        for key in case.all_keys:
            revisions = [
                structs.replace(revision, linked_key="")
                for revision in case.revisions
                if (revision.linked_key or case.key) == key and revision.source != MIGRATION_REVISION_SOURCE
            ]
            records[key] = Case.from_revisions(key, revisions)
    return records


def get_form_key(catalog, record):
    """Return the key of the format 2 form of `record`. An example model's form has no template."""
    if record.template_id:
        return record.template_id
    (form_key,) = (key for key, field_ids in catalog.v2_field_ids.items() if {*field_ids} == record.values.keys())
    return form_key


def describe_record(register, catalog, case):
    form_key = get_form_key(catalog, case)
    field_ids = catalog.v2_field_ids[form_key]
    return {
        "form": form_key,
        "case_id": case.case_id,
        "patient": [case.patient_id, case.name, case.birth_date],
        "specimen": [case.specimen_date, case.site, case.aspirator, case.category],
        "diagnosis": [case.diagnosis, case.basis],
        "withdrawn": case.withdrawn,
        "values": [case.values.get(field_id, "") for field_id in field_ids],
        "result": describe_result(case.find_current_prediction(), field_ids),
        "results": [describe_result(result, field_ids) for result in case.predictions],
        "photos": [[photo.name, photo.fingerprint, photo.microns_per_pixel, photo.checked] for photo in case.photos],
        "outlines": [describe_photo(photo) for photo in load_case_photos(register, case)],
    }


def describe_revision(uid, time, author, note, source, changes):
    """Describe a revision of either format, without the link that format 3 drops or the attributes that it adds."""
    changed_names = ("specimen_key", "organ", "template_id", "outcome_id")
    if source in (PROPAGATED_REVISION_SOURCE, UNLINK_REVISION_SOURCE):
        source = ""
    source = source.removeprefix(f"{UNLINK_REVISION_SOURCE}: ")
    return [
        uid,
        time,
        author,
        note,
        source,
        {name: text for name, text in changes.items() if name not in changed_names},
    ]


def describe_result(result, field_ids):
    return result and {
        "model": result.model_id,
        "band": result.band.display_name,
        "probability": result.probability,
        "probabilities": result.probabilities,
        "predicted_class": result.predicted_class,
        "range": result.probability_range,
        "confirmed": result.confirmed_fields,
        "notes": result.notes,
        "category": result.category,
        "values": [result.inputs[field_id] for field_id in field_ids],
    }


# Accessors for the other stored types.


def describe_scale(scale):
    return [scale.name, scale.microns_per_pixel, scale.photo_size]


def describe_photo(photo):
    return {
        "name": photo.name,
        "size": photo.size,
        "scale": describe_scale(photo.scale),
        "source": photo.file_digest,
        "fingerprint": photo.fingerprint,
        "checked": photo.checked,
        "included": photo.included.tolist(),
        "outlines_sha256": hashlib.sha256(photo.outlines.astype("<c8").tobytes()).hexdigest(),
        "values_sha256": hashlib.sha256(photo.measurements.astype("<f8").tobytes()).hexdigest(),
        "jpeg_sha256": hashlib.sha256(photo.jpeg).hexdigest(),
    }


def describe_recipe(recipe):
    if recipe is None:
        return None
    protocol = recipe.photos and [recipe.photos.stain, recipe.photos.is_manual_selection, recipe.photos.network_version]
    return [recipe.measurements, recipe.case_column, recipe.minimum_nuclei, recipe.unit, recipe.statistics, protocol]


def describe_field(field):
    return [
        *(
            field.name,
            field.levels,
            field.has_pooled_levels,
            field.missing_codes,
            field.missing_words,
            field.has_censored_values,
        ),
        *(field.is_binary, field.is_dropped, field.max_grade, field.label, field.unit),
    ]


def describe_form(form):
    return {
        "fields": [describe_field(field) for field in form.fields],
        "outcome": [form.outcome, form.classes, form.healthy_index, form.class_by_diagnosis],
        "reporting": [form.reporting_system, form.category_column],
        "recipe": describe_recipe(form.recipe),
    }


def describe_validation(validation):
    return {
        "source": validation.source,
        "classes": validation.classes,
        "failures": validation.failure_codes,
        "inherited": validation.is_inherited,
        "auc": validation.metrics["consensus"].auc.value,
        "band_counts": validation.band_counts and [validation.band_counts.disease, validation.band_counts.healthy],
        "observed": validation.agreement.observed,
        "findings": [[finding.code, finding.level] for finding in validation.findings],
        "shift": [[field.label, field.distance, field.limit, field.shifted] for field in validation.shift.fields],
    }


def describe_settings(settings):
    return [
        *(settings.methods, settings.aoa, settings.agents, settings.iterations, settings.feature_search),
        *(settings.mars_degree, settings.folds, settings.repeats, settings.seed, settings.trees),
        *(settings.max_fields, settings.keep_field, settings.drop_field),
    ]


def describe_model(model):
    identity = model.identity
    description = model.description
    banding = model.banding
    parent = model.parent
    return {
        "id": model.id,
        "identity": [identity.name, identity.created, identity.version, identity.is_example],
        "description": [
            *(description.intended_use, description.source, description.reference_standard, description.software),
            *(description.units, description.magnification, description.stain),
        ],
        "form": describe_form(model.form),
        "settings": describe_settings(model.provenance.settings),
        "provenance": [model.provenance.class_counts, model.provenance.patient_count, model.provenance.options],
        "methods": [model.method, model.methods],
        "used": model.used_field_indices,
        "limits": [model.plausibility.misfit_limit, model.plausibility.range_limit, model.whole_case.typicality.limit],
        "cutoffs": banding
        and [banding.low, banding.high, banding.rule.low, banding.rule.high, banding.rule.sensitivity],
        "band_counts": banding and [banding.band_counts.disease, banding.band_counts.healthy],
        "auc": {key: [metrics.auc.value, metrics.auc.low, metrics.auc.high] for key, metrics in model.metrics.items()},
        "parent": parent and [parent.id, parent.intercept, parent.slope],
        "validations": [describe_validation(validation) for validation in model.all_validations],
    }


def describe_held_out(held_out):
    return {
        "case_ids": held_out.case_ids,
        "case_keys": held_out.case_keys,
        "patient_ids": held_out.patient_ids,
        "patients": None if held_out.patients is None else held_out.patients.tolist(),
        "rows": held_out.rows.tolist(),
        "labels": held_out.labels.tolist(),
        "folds": held_out.folds.tolist(),
        "subgroups": [
            [grouping.name, grouping.levels, grouping.level_indices.tolist()] for grouping in held_out.subgroup_columns
        ],
        "probability": held_out.risks["consensus"].probability.tolist(),
    }


def describe_draft(draft):
    return {
        "subject": draft.subject_id,
        "texts": draft.entries,
        "recipe": draft.photo_measurements and describe_recipe(draft.photo_measurements.recipe),
        "values": draft.photo_measurements and draft.photo_measurements.fields,
        "photos": [
            [photo.name, photo.fingerprint, photo.microns_per_pixel, photo.checked, describe_photo(photo.unpack())]
            for photo in (draft.photo_measurements.photos if draft.photo_measurements else ())
        ],
    }


# Assertions.


def assert_contains(actual, expected, path="$"):
    """Assert that `actual` has every key and value of `expected`, at any depth. It may have additional keys."""
    if isinstance(expected, dict):
        assert isinstance(actual, dict), path
        for key, value in expected.items():
            assert key in actual, f"{path}.{key} is missing"
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert isinstance(actual, list), path
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-9), path
    else:
        assert actual == expected, path


def assert_round_trip(document, stored_type):
    """Assert that decoding the JSON `document` as `stored_type` and encoding it again loses nothing."""
    encoded = msgspec.json.encode(msgspec.json.decode(document, type=stored_type))
    assert_contains(json.loads(encoded), json.loads(document))


def assert_cases_match(register):
    """Assert that each stored record is whole, and that linked records are one case with the data of all."""
    catalog = register.load_catalog()
    cases = load_cases(register).values()
    records = split_records(cases)
    actual = {key: describe_record(register, catalog, record) for key, record in records.items()}
    assert normalize_json(actual) == EXPECTED_CASES
    linked_keys = sorted(sorted(case.all_keys) for case in cases if len(case.all_keys) > 1)
    assert linked_keys == EXPECTED_REGISTER["linked_keys"]
    assert {case.case_id for case in cases if case.review_reason} == REVIEW_CASE_IDS
    for case in cases:
        case_records = [records[key] for key in case.all_keys]
        active_records = [record for record in case_records if not record.withdrawn] or case_records
        assert case.values == {key: text for record in active_records for key, text in record.values.items()}
        assert case.predictions == [prediction for record in active_records for prediction in record.predictions]
        for record in active_records:
            for name in ("case_id", "identifiers", "site", "aspirator", "category", "diagnosis", "basis", "withdrawn"):
                assert getattr(case, name) == getattr(record, name)
        original = records[case.key]
        assert case.photos == original.photos
        assert_diagnosis_class_matches(catalog, case, get_form_key(catalog, original))


def assert_diagnosis_class_matches(catalog, case, form_key):
    """Assert that the diagnosis of `case` has the class that the form with `form_key` gave it."""
    _, classes, _, class_by_diagnosis = EXPECTED_REGISTER["forms"][form_key][4]["outcome"]
    expected_indices = {name: index for index, name in enumerate(classes)} | class_by_diagnosis
    assert catalog.outcomes[case.outcome_id].get_class_index(case.diagnosis) == expected_indices.get(case.diagnosis)


def assert_catalog_matches(catalog):
    """Assert that `catalog` has the name, fields and recipe of each stored form, and each model's classes."""
    assert catalog.v2_field_ids.keys() == EXPECTED_REGISTER["forms"].keys()
    for form_key, (name, _, is_example, edition, expected_form) in EXPECTED_REGISTER["forms"].items():
        field_ids = catalog.v2_field_ids[form_key]
        template = catalog.templates.get(form_key)
        actual_template = template and (template.name, template.field_ids, template.edition)
        assert actual_template == (None if is_example else (name, field_ids, edition))
        actual_form = normalize_json(describe_form(catalog.build_form(field_ids)))
        assert actual_form["recipe"] == expected_form["recipe"]
        for actual_field, expected_field in zip(actual_form["fields"], expected_form["fields"], strict=True):
            # Forms share a field, so its training-specific attributes can be those of another form.
            assert (actual_field[0], actual_field[8], actual_field[10]) == itemgetter(0, 8, 10)(expected_field)
            assert set(actual_field[1]) >= set(expected_field[1])
    assert catalog.models.keys() == EXPECTED_REGISTER["models"].keys()
    for model_id, (title, form_key, cutoffs) in EXPECTED_REGISTER["models"].items():
        record = catalog.models[model_id]
        assert [record.title, record.banding and list(record.banding.cutoffs)] == [title, cutoffs]
        assert set(record.field_ids) == set(catalog.v2_field_ids[form_key])
        _, classes, healthy_index, class_by_diagnosis = EXPECTED_REGISTER["forms"][form_key][4]["outcome"]
        outcome = catalog.outcomes[record.outcome_id]
        assert (list(outcome.classes), outcome.healthy_index) == (classes, healthy_index)
        assert {name: outcome.get_class_index(name) for name in class_by_diagnosis} == class_by_diagnosis


def assert_register_matches(register):
    """Assert that `register` has the cases, forms, laboratory, scales and models that remain after the erasure."""
    assert_cases_match(register)
    assert_catalog_matches(register.load_catalog())
    laboratory = register.load_laboratory_settings()
    assert [laboratory.letterhead, laboratory.logo.hex(), laboratory.standards] == EXPECTED_REGISTER["laboratory"]
    scales = [describe_scale(scale) for scale in load_scales(register.directory)]
    assert normalize_json(scales) == EXPECTED_SESSION["scales"]
    retired_by_id = {listing.id: listing.is_retired for listing in register.library.list_models().listings}
    for kind, expected in EXPECTED_MODELS.items():
        model_id = expected["model"]["id"]
        held_out = register.library.read_results(model_id)
        assert retired_by_id[model_id] == expected["retired"], kind
        assert normalize_json(describe_model(register.library.load_model(model_id))) == expected["model"], kind
        assert normalize_json(held_out and describe_held_out(held_out)) == expected["results"], kind


def read_member(path, name):
    with zipfile.ZipFile(path) as archive:
        return archive.read(name)


# Models.


@pytest.mark.parametrize("kind", EXPECTED_MODELS)
def test_model_gives_the_stored_probabilities_and_bands(kind):
    expected = EXPECTED_MODELS[kind]
    model = needlepoint.load(FIXTURE_DIRECTORY / "home" / "models" / f"{expected['model']['id']}.needlepoint")
    scored_rows = model.batch(TABLE_DIRECTORY / expected["input_table"]).scored_rows
    assert scored_rows.bands.tolist() == expected["bands"]
    np.testing.assert_allclose(scored_rows.risks.probabilities, np.array(expected["probabilities"], float), atol=1e-7)


def test_model_file_with_an_annex_keeps_its_failed_validation(empty_register):
    path = FIXTURE_DIRECTORY / "with-annex.needlepoint"
    expected = load_expected("annex")
    assert normalize_json(describe_model(read_model_file(path))) == expected
    imported = empty_register.library.load_model(empty_register.library.import_model(path).id)
    assert list(imported.failed_validation.failure_codes) == expected["validations"][0]["failures"]
    assert_round_trip(read_member(path, "annex.json"), ExternalValidation)


@pytest.mark.parametrize("kind", EXPECTED_MODELS)
def test_model_archives_round_trip(kind, tmp_path):
    library = ModelLibrary(FIXTURE_DIRECTORY / "home")
    model_id = EXPECTED_MODELS[kind]["model"]["id"]
    path = library.directory / f"{model_id}.needlepoint"
    contents = {path: unpack_archive(path, _ModelFileContent, MAX_RESULTS_BYTES)[0]}
    path = library.directory / f"{model_id}.results"
    if path.exists():
        contents[path] = library.read_results(model_id)
    path = library.directory / f"{model_id}.validations"
    if path.exists():
        contents[path] = unpack_archive(path, tuple[ExternalValidation, ...], MAX_RESULTS_BYTES)[0]
    for path, content in contents.items():
        copy_path = tmp_path / path.name
        copy_path.write_bytes(pack_archive(content)[0])
        actual, expected = (json.loads(read_member(archive, "manifest.json")) for archive in (copy_path, path))
        assert_contains(actual["content"], expected["content"], path.name)


def test_training_with_the_same_table_and_seed_gives_the_stored_predictions():
    expected = load_expected("training")
    model = needlepoint.train(TABLE_DIRECTORY / "training.csv", **expected["options"])
    held_out = model.training_result.held_out
    assert (model.fields, held_out.folds.tolist()) == (expected["fields"], expected["folds"])
    assert list(held_out.risks) == list(expected["out_of_fold"])
    for method, probabilities in expected["out_of_fold"].items():
        tolerance = TOLERANCE_BY_METHOD.get(method, DEFAULT_TOLERANCE)
        np.testing.assert_allclose(held_out.risks[method].probability, probabilities, atol=tolerance, err_msg=method)
    predictions = model.predict(TABLE_DIRECTORY / "validation.csv")["probability"]
    np.testing.assert_allclose(
        predictions, np.array(expected["predictions"], float), atol=TOLERANCE_BY_METHOD["consensus"]
    )


# The register.


def test_data_directory_has_the_stored_cases_forms_and_models(register):
    assert not check_register(register).damaged_cases
    assert_register_matches(register)


def test_cases_have_the_stored_revisions(register):
    get_stored_attributes = attrgetter("uid", "time", "author", "note", "source", "changes")
    actual = {
        key: [describe_revision(*get_stored_attributes(revision)) for revision in record.revisions]
        for key, record in split_records(load_cases(register).values()).items()
    }
    expected = {
        key: [describe_revision(*revision) for revision in revisions]
        for key, revisions in load_expected("histories").items()
    }
    assert actual == expected
    separated_ids = [
        case.case_id
        for case in load_cases(register).values()
        if any(revision.source.startswith(UNLINK_REVISION_SOURCE) for revision in case.revisions)
    ]
    assert sorted(separated_ids) == ["L-OTHER", "L-RENAMED", "L-RENAMED", "L-SEPARATED"]


def test_audit_gives_the_stored_metrics(register):
    assert_contains(run_json_command("audit"), EXPECTED_REGISTER["audit"])


def test_form_key_of_a_model_is_computed_as_before(register):
    """A migration from format 1 derives the key from the encoded recipe, so it must match that of release 0.2."""
    model = register.library.load_model(EXPECTED_MODELS["photos"]["model"]["id"])
    assert create_form_for_model(model).key == EXPECTED_REGISTER["photo_form_keys"][0]


def test_photo_measurements_use_the_migrated_fields(register):
    catalog = register.load_catalog()
    recipes = (register.find_model(EXPECTED_MODELS["photos"]["model"]["id"]).form.recipe, load_unfinished_plan().recipe)
    for recipe, form_key in zip(recipes, EXPECTED_REGISTER["photo_form_keys"], strict=True):
        assert set(catalog.add_photo_fields(recipe).values()) == set(catalog.v2_field_ids[form_key])


def test_importing_the_same_table_again_adds_no_case(register):
    arguments = ("--form", "Archive", "--author", "GH", "--doubtful", "leave-out")
    counts = run_json_command("cases", "import", TABLE_DIRECTORY / "archive.csv", *arguments)
    assert {key: count for key, count in counts.items() if count} == {"form": "Archive", "known": 39, "erased": 1}
    assert_cases_match(register)


def test_register_documents_round_trip(home_directory):
    shutil.copytree(FIXTURE_DIRECTORY / "home", home_directory)
    queries = {
        "SELECT content FROM histories": CaseHistoryV2,
        "SELECT content FROM forms": FormRecordV2,
        "SELECT content FROM models": ModelRecordV2,
        "SELECT laboratory FROM state": LaboratorySettings,
    }
    with closing(sqlite3.connect(home_directory / "cases.sqlite")) as database:
        for query, stored_type in queries.items():
            rows = database.execute(query).fetchall()
            assert rows, query
            for (document,) in rows:
                assert_round_trip(document, stored_type)


# Erasure and backups.


def test_erasure_matches_every_kind_of_tombstone(register):
    (erasure,) = load_erasures(register)
    assert [erasure.uid, erasure.erased_at, erasure.author, erasure.case_count] == EXPECTED_REGISTER["erasure"]
    tombstone_index = TombstoneIndex([erasure])
    assert [
        tombstone for tombstone in EXPECTED_REGISTER["erased_marks"] if not tombstone_index.contains(*tombstone)
    ] == []
    assert tombstone_index.matches_any_id(normalize_id(ERASED_PATIENT_ID))
    assert tombstone_index.matches_any_id(normalize_id(ERASED_CASE_ID))
    assert not tombstone_index.matches_any_id(normalize_id("H0006"))


def test_restoring_the_older_backup_does_not_restore_the_erased_patient(register):
    restore_backup(register, FIXTURE_DIRECTORY / "before-erasure.npbackup", None, [], "AB")
    assert_register_matches(register)
    assert ERASED_PATIENT_ID.encode() not in register.file.path.read_bytes()


def test_restoring_the_newer_backup_applies_its_erasure(empty_register):
    restore_backup(empty_register, FIXTURE_DIRECTORY / "before-erasure.npbackup")
    record_keys = split_records(load_cases(empty_register).values()).keys()
    assert record_keys == {*EXPECTED_CASES, *EXPECTED_REGISTER["erased_keys"]}
    pending_erasures = restore_backup(empty_register, FIXTURE_DIRECTORY / "after-erasure.npbackup")
    assert sorted(case.key for case in pending_erasures.erased_cases) == EXPECTED_REGISTER["erased_keys"]
    restore_backup(empty_register, FIXTURE_DIRECTORY / "after-erasure.npbackup", None, [], "AB")
    assert_register_matches(empty_register)


def test_protected_backup_restores_with_its_passphrase(empty_register):
    restore_backup(empty_register, FIXTURE_DIRECTORY / "protected.npbackup", EXPECTED_REGISTER["passphrase"], [], "AB")
    assert_register_matches(empty_register)


def test_new_backup_of_the_stored_register_restores(register, empty_register, tmp_path):
    create_backup(register, tmp_path / "new.npbackup", None)
    restore_backup(empty_register, tmp_path / "new.npbackup", None, [], "AB")
    assert_register_matches(empty_register)


def test_backup_with_a_damaged_photo_restores(empty_register):
    restore_backup(empty_register, FIXTURE_DIRECTORY / "damaged-photo.npbackup")
    assert len(load_cases(empty_register)) == 1


@pytest.mark.parametrize("name", ["before-erasure", "after-erasure", "damaged-photo"])
def test_backup_documents_round_trip(name):
    path = FIXTURE_DIRECTORY / f"{name}.npbackup"
    assert_round_trip(read_member(path, "backup.json"), BackupManifestV2)
    for line in read_member(path, "cases.jsonl").splitlines():
        assert_round_trip(line, CaseHistoryV2)


# Drafts, preferences and the unfinished photo review.


def test_drafts_load_and_an_erasure_finds_them(register):
    actual = {name: describe_draft(draft) for name, draft in load_drafts(register, all_logins=True).items()}
    assert normalize_json(actual) == EXPECTED_SESSION["drafts"]
    (match,) = find_erasure_scope(register, patient_id="P-D-1").candidates
    assert match.draft_name in actual


def test_preferences_load(register):
    preferences = load_preferences()
    actual = [preferences.geometry.hex(), preferences.model, preferences.last_directory, preferences.entered_by]
    assert [*actual, list(preferences.recent_paths)] == EXPECTED_SESSION["preferences"]


def test_photo_review_resumes_with_its_edited_outlines(register, monkeypatch):
    monkeypatch.chdir(FIXTURE_DIRECTORY)  # the plan stores the relative path "photos"
    plan = load_unfinished_plan()
    assert normalize_json(describe_recipe(plan.recipe)) == EXPECTED_SESSION["review_recipe"]
    study = PhotoStudy(plan)
    study.segment_all_photos(DEFAULT_JOB_CONTEXT)
    actual = {case_id: [describe_photo(photo) for photo in photos] for case_id, photos in study.cases.items()}
    assert normalize_json(actual) == EXPECTED_SESSION["review"]
    (match,) = find_erasure_scope(register, case_id="R0").candidates
    assert match.review_case_id == normalize_id("R0")


@pytest.mark.parametrize(
    ("pattern", "stored_type"),
    [
        ("drafts/*.json", Draft),
        ("erasures/*.json", ErasureRecord),
        ("photo-review/plan.json", StudyPlan),
        ("preferences.json", Preferences),
        ("scales.json", list[MicroscopeScale]),
    ],
)
def test_json_files_round_trip(pattern, stored_type):
    paths = list((FIXTURE_DIRECTORY / "home").glob(pattern))
    assert paths
    for path in paths:
        assert_round_trip(path.read_bytes(), stored_type)


def test_outline_files_round_trip():
    documents = [path.read_bytes() for path in (FIXTURE_DIRECTORY / "home").glob("photo-review/*/*")]
    assert len(documents) == len(EXPECTED_SESSION["review"])
    for document in documents:
        encoded = pack_outlines(unpack_outlines(document))
        actual, expected = (msgspec.msgpack.decode(content[:-4]) for content in (encoded, document))  # less the CRC-32
        assert_contains(actual, expected)
