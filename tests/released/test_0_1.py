"""The files that release 0.1 stored load without loss, and give the values that they gave then."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import pytest

from needlepoint.errors import InputError
from needlepoint.messages.register import RegisterMessage
from needlepoint.models.library import ModelLibrary
from needlepoint.prediction.batch import score_table
from needlepoint.prediction.case_columns import match_field_columns
from needlepoint.prediction.case_info import CaseInfo
from needlepoint.presentation.models.model_statements import RETRAIN_CAUTION, list_model_cautions
from needlepoint.presentation.register.case_report import build_case_reports
from needlepoint.register.backup.backup_file import create_backup
from needlepoint.register.backup.merging import MergeResult
from needlepoint.register.backup.restore import restore_backup
from needlepoint.register.case_entry import CaseEntry, save_entry
from needlepoint.register.case_listing import search_cases
from needlepoint.register.erasure.search import erase_patient_data, find_erasure_scope
from needlepoint.register.register import Register
from needlepoint.register.store import register_file
from needlepoint.register.store.migrations.from_v1 import UNMATCHED_ENTRY_NOTE
from needlepoint.register.store.queries import CaseFilter, CaseSearch
from needlepoint.register.store.schema import FORMAT_VERSION
from needlepoint.table_io.reader import read_table

FIXTURE_DIRECTORY = Path(__file__).parent / "0.1"
EXPECTED_MODELS = json.loads((FIXTURE_DIRECTORY / "answers.json").read_text(encoding="utf-8"))
EXPECTED_ENTRIES = json.loads(
    (FIXTURE_DIRECTORY / "cases.json").read_text(encoding="utf-8").replace('"insufficient"', '"inadequate"')
)


@pytest.fixture
def register(home_directory):
    """Return a register on a copy of the stored data directory. It is migrated on first use."""
    shutil.copytree(FIXTURE_DIRECTORY / "home", home_directory)
    return Register(ModelLibrary())


def load_cases(register):
    with register.open_read_transaction() as store:
        return {case.key: case for case in store.iter_cases()}


def assert_entries_migrated(register):
    """Assert that every entry and addendum of release 0.1 became a revision with the same content."""
    cases = load_cases(register).values()
    catalog = register.load_catalog()
    revisions = {revision.uid: (case, revision) for case in cases for revision in case.revisions}
    assert len(revisions) == sum(1 + len(expected["addenda"]) for expected in EXPECTED_ENTRIES)
    for expected in EXPECTED_ENTRIES:
        entry = expected["entry"]
        details = expected["details"]
        case, first_revision = revisions[entry["uid"]]
        actual_attributes = (
            first_revision.time,
            first_revision.author,
            first_revision.note,
            case.case_id,
            case.patient_id,
            first_revision.changes.get("category", ""),
        )
        assert actual_attributes == tuple(
            entry[name] for name in ("logged", "entered_by", "comment", "case_id", "patient_id", "category")
        )
        (result,) = json.loads(msgspec.json.encode(first_revision.predictions))
        assert [result.get(name) for name in ("model", "band", "probability", "predicted_class")] == [
            entry[name] for name in ("model_id", "band", "probability", "called")
        ]
        field_ids = catalog.models[entry["model_id"]].field_ids
        typed_texts = [first_revision.values.get(field_id, "") for field_id in field_ids]
        assert result["inputs"] == dict(zip(field_ids, typed_texts, strict=True))
        actual_details = result | {"typed": typed_texts, "span": result.get("range")}
        assert {name: actual_details.get(name) for name in details} == details
        for addendum in expected["addenda"]:
            addendum_case, addendum_revision = revisions[addendum["uid"]]
            assert (addendum_case.key, addendum_revision.time, addendum_revision.author) == (
                case.key,
                addendum["added"],
                addendum["author"],
            )
            assert addendum.get("text", "") in (addendum_revision.note, addendum_revision.changes.get("withdrawn"))
            assert addendum_revision.changes.get("diagnosis", "") == addendum.get("diagnosis", "")
    assert (
        len(build_case_reports(register, [case.key for case in cases])) == len(EXPECTED_ENTRIES) - 1
    )  # A-1 has two entries.


def duplicate_entry(register, entry_number, uid_character, **changes):
    """Copy the format 1 entry `entry_number`, with a uid of 32 `uid_character`s, a later time and `changes`."""
    with closing(sqlite3.connect(register.file.path)) as database, database:
        database.row_factory = sqlite3.Row
        row = dict(database.execute("SELECT * FROM entries WHERE number = ?", (entry_number,)).fetchone())
        row |= {"number": None, "uid": uid_character * 32, "logged": row["logged"] + 10**9, **changes}
        new_entry_number = database.execute(
            f"INSERT INTO entries VALUES ({', '.join('?' * len(row))})", [*row.values()]
        ).lastrowid
        database.execute(
            "INSERT INTO details SELECT ?, content FROM details WHERE number = ?", (new_entry_number, entry_number)
        )


def dump_database(path):
    """Return the format version and the SQL dump of the database at `path`."""
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0], list(connection.iterdump())


@pytest.mark.parametrize("kind", EXPECTED_MODELS)
def test_model_gives_the_stored_id_probabilities_and_bands(register, kind):
    expected = EXPECTED_MODELS[kind]
    path = FIXTURE_DIRECTORY / ("nuclei.csv" if kind == "nuclei" else "patients.csv")
    model = register.library.load_model(expected["id"])
    scored_rows = score_table(model, *match_field_columns(model.form, read_table(path), path)).scored_rows
    assert (model.id, scored_rows.bands.tolist()) == (expected["id"], expected["bands"])
    np.testing.assert_allclose(scored_rows.risks.probability, np.array(expected["probability"], float), atol=1e-8)
    assert (RETRAIN_CAUTION in list_model_cautions(model)) == (kind != "types")


@pytest.mark.parametrize("kind", EXPECTED_MODELS)
def test_held_out_results_load_and_model_can_be_resaved(register, kind):
    expected = EXPECTED_MODELS[kind]
    training_result = register.library.load_training_result(expected["id"])
    assert list(training_result.held_out.case_ids) == expected["case_ids"]
    np.testing.assert_allclose(
        training_result.held_out.risks["consensus"].probabilities[:, -1], expected["held_out"], atol=1e-8
    )
    if banding := training_result.model.banding:
        assert [list(banding.cutoffs), list(banding.band_counts.disease[:3])] == [
            expected["cut_offs"],
            expected["tally"][0],
        ]
    resaved_result = register.library.load_training_result(
        register.library.save_model(training_result, "Again", training_result.model.description).model.id
    )
    assert list_model_cautions(resaved_result.model) == list_model_cautions(training_result.model)


def test_migration_preserves_every_entry_and_status(register):
    assert_entries_migrated(register)
    assert dump_database(register.file.path)[0] == FORMAT_VERSION
    assert [listing.is_retired for listing in register.library.list_models().listings].count(True) == 1
    statuses = {
        row.case.case_id: row.status for row in search_cases(register, CaseSearch("A-")).rows if not row.is_overdue
    }
    assert {"A-1": "Benign", "A-2": "Malignant", "A-4": "Withdrawn"}.items() <= statuses.items()


def test_unrelated_entries_with_equal_case_id_become_separate_cases(register):
    duplicate_entry(register, 2, "a", patient_id="P-OTHER", comment="")
    duplicate_entry(register, 4, "b")
    with closing(sqlite3.connect(register.file.path)) as database, database:
        database.execute(
            "INSERT INTO addenda VALUES (4, ?, 9, 'AB', 'diagnosis', '', 'benign', 'histology')", ("c" * 32,)
        )
    history_lengths = {
        row.case.key: len(row.history)
        for row in search_cases(register, CaseSearch(case_filter=CaseFilter.PENDING)).rows
    }
    assert (history_lengths["a" * 32], history_lengths["b" * 32]) == (1, 1)


def test_migration_succeeds_without_model_file(register):
    (register.library.directory / f"{EXPECTED_MODELS['categories']['id']}.needlepoint").unlink()
    case_row = search_cases(register, CaseSearch("A-2")).rows[0]
    assert (case_row.field_values[0][1], case_row.class_name) == ("15,2", "malignant")
    assert case_row.case.find_current_prediction().probability == EXPECTED_ENTRIES[1]["entry"]["probability"]


def test_erasure_matches_held_out_row_by_case_id(register):
    scope = find_erasure_scope(register, case_id="fn0003")
    erase_patient_data(register, scope, scope.candidates, "AB")
    for kind in ("numbers", "categories"):
        assert register.library.load_training_result(EXPECTED_MODELS[kind]["id"]).held_out.case_ids[2:4] == (
            "FN0002",
            "FN0004",
        )


def test_interrupted_migration_rolls_back(register):
    original_dump = dump_database(register.file.path)
    code = (
        "import os\n"
        "from needlepoint.models.library import ModelLibrary\n"
        "from needlepoint.register.register import Register\n"
        "from needlepoint.register.store import register_file, tables\n"
        "register_file._PRAGMAS += ('cache_size = 1',)\n"
        "save_cases = tables.RegisterStore.save_cases\n"
        "tables.RegisterStore.save_cases = lambda store, cases: (save_cases(store, cases), os._exit(9))\n"
        "Register(ModelLibrary()).load_catalog()"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 9
    assert Path(f"{register.file.path}-journal").exists()
    assert dump_database(register.file.path) == original_dump
    assert_entries_migrated(register)


def test_read_only_register_is_migrated_in_memory(register, monkeypatch):
    def raise_not_accessible(_):
        raise InputError(RegisterMessage.REGISTER_NOT_ACCESSIBLE, directory=register.directory)

    monkeypatch.setattr(register_file.RegisterFile, "open_write_transaction", raise_not_accessible)
    assert_entries_migrated(register)
    assert dump_database(register.file.path)[0] == 1


def test_backup_restores_and_its_erasure_persists(register, tmp_path):
    first_register, second_register = (
        Register(ModelLibrary(tmp_path / name), tmp_path / name) for name in ("first", "second")
    )
    restore_backup(first_register, FIXTURE_DIRECTORY / "before-erasure.npbackup")
    pending_erasures = restore_backup(first_register, FIXTURE_DIRECTORY / "after-erasure.npbackup")
    assert [case.patient_id for case in pending_erasures.erased_cases] == ["P-ERASED"]
    restore_backup(first_register, FIXTURE_DIRECTORY / "after-erasure.npbackup", None, [], "AB")
    assert restore_backup(first_register, FIXTURE_DIRECTORY / "before-erasure.npbackup").merge.skipped_erased_count == 1
    create_backup(first_register, tmp_path / "new.npbackup", None)
    restore_backup(second_register, tmp_path / "new.npbackup")
    assert_entries_migrated(second_register)
    assert all(second_register.library.load_training_result(model["id"]).held_out for model in EXPECTED_MODELS.values())
    assert restore_backup(register, tmp_path / "new.npbackup").merge == MergeResult()
    assert load_cases(register) == load_cases(second_register)


def execute_sql(register, statement, *values):
    """Execute `statement` directly on the register's database, without migrating it."""
    with closing(sqlite3.connect(register.file.path)) as database, database:
        database.execute(statement, values)


def test_ambiguous_entries_remain_separate_with_a_note(register):
    execute_sql(register, "UPDATE entries SET case_id = 'Y', patient_id = '' WHERE number IN (1, 2)")
    rows = search_cases(register, CaseSearch(UNMATCHED_ENTRY_NOTE)).rows
    assert [row.case.case_id for row in rows] == ["Y", "Y"]


def test_repeat_entry_without_category_supersedes_inadequate_entry(register):
    duplicate_entry(register, 2, "a", category="")
    execute_sql(register, "UPDATE entries SET category = 'insufficient', band = 3, probability = NULL WHERE number = 2")
    (row,) = search_cases(register, CaseSearch("A-2")).rows
    assert (row.case.category, row.case.find_current_prediction().probability) == (
        "",
        EXPECTED_ENTRIES[1]["entry"]["probability"],
    )


def test_restore_does_not_merge_withdrawn_entry_from_another_register(register, tmp_path):
    duplicate_entry(register, 2, "a", band=0, probability=0.001)
    shutil.copytree(register.directory, tmp_path / "other")
    execute_sql(
        register,
        "INSERT INTO addenda VALUES ((SELECT max(number) FROM entries), ?, 9, 'AB', 'withdrawn', '', '', '')",
        "c" * 32,
    )
    registers = [register, Register(ModelLibrary(tmp_path / "other"), tmp_path / "other")]
    for target_register, source_register in (registers, registers[::-1]):
        original_cases = load_cases(target_register)
        create_backup(source_register, tmp_path / "backup", None, overwrite=True)
        assert restore_backup(target_register, tmp_path / "backup").merge.unmerged_case_ids == ("A-2",)
        assert load_cases(target_register) == original_cases


def test_merge_with_a_copy_migrated_without_model_files_keeps_the_named_fields(register, tmp_path):
    shutil.copytree(register.directory, tmp_path / "other", ignore=shutil.ignore_patterns("models"))
    other_register = Register(ModelLibrary(tmp_path / "other"), tmp_path / "other")
    expected_cases = load_cases(register)
    for target_register, source_register in ((register, other_register), (other_register, register)):
        create_backup(source_register, tmp_path / "backup", None, overwrite=True)
        restore_backup(target_register, tmp_path / "backup")
        assert load_cases(target_register) == expected_cases


def test_field_names_are_recovered_when_model_file_is_restored(register, tmp_path):
    path = register.library.directory / f"{EXPECTED_MODELS['categories']['id']}.needlepoint"
    path.rename(tmp_path / "away")
    assert search_cases(register, CaseSearch("A-2")).rows[0].field_values[0][0].field.name == "Field 1"
    (tmp_path / "away").rename(path)
    case_row = search_cases(register, CaseSearch("A-2")).rows[0]
    form = case_row.catalog.build_form(case_row.catalog.models[path.stem].field_ids)
    assert form.fields == register.library.load_model(path.stem).form.fields
    assert len(build_case_reports(register, [case_row.case.key])) == 1


def test_erasing_additional_candidate_removes_its_held_out_row(register):
    model = register.library.load_model(EXPECTED_MODELS["categories"]["id"])
    for case_id in ("Z1", EXPECTED_MODELS["categories"]["case_ids"][7]):
        save_entry(register, CaseEntry(CaseInfo(case_id, name="Ann Lee"), model=model), "AB")
    scope = find_erasure_scope(register, case_id="Z1")
    erase_patient_data(register, scope, scope.candidates, "AB")
    assert EXPECTED_MODELS["categories"]["case_ids"][7] not in register.library.read_results(model.id).case_ids
