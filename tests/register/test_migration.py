"""The migration of a format 2 register: determinism, monitoring, linked records and organs."""

import shutil
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from needlepoint.errors import InputError
from needlepoint.forms.form import Field, Form
from needlepoint.messages.register import RegisterMessage
from needlepoint.models.library import ModelLibrary
from needlepoint.register.analytics.monitoring import monitor_model
from needlepoint.register.backup.backup_file import create_backup
from needlepoint.register.backup.restore import restore_backup
from needlepoint.register.case_editing import set_organ
from needlepoint.register.case_listing import list_case_keys
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.fields import define_field
from needlepoint.register.domain.model_records import ModelRecord
from needlepoint.register.domain.records import PredictionRecord, Revision, derive_short_id, derive_uid
from needlepoint.register.register import Register
from needlepoint.register.store.migrations.format_v2 import CaseHistoryV2, FormRecordV2, RevisionV2
from needlepoint.register.store.migrations.linked_records import DISAGREEMENT_REVIEW_REASON, merge_linked_records
from needlepoint.register.store.queries import CaseFilter, CaseSearch, ReportingPeriod
from needlepoint.register.store.register_file import RegisterFile
from needlepoint.register.store.schema import FORMAT_VERSION
from needlepoint.validation.bands import Band

V2_DIRECTORY = Path(__file__).parents[1] / "released" / "0.2" / "home"
# What release 0.2 reports for that directory: each model's (scored cases, confirmed cases, low, indeterminate, high).
V2_MONITORING_COUNTS = {
    "63a4ba866788": (25, 5, 0, 15, 6),
    "73ccf8741cf7": (0, 0, 0, 0, 0),
    "2852b20485bb": (1, 0, 0, 0, 0),
    "ccf7ffe0e923": (1, 0, 0, 1, 0),
    "dd2b5a1b3dfd": (1, 0, 1, 0, 0),
    "ea9bade72923": (1, 1, 0, 0, 1),
}


def copy_v2_register(directory, has_model_files=True):
    """Return a register on a copy of the format 2 directory. It is migrated on first use."""
    ignored_patterns = () if has_model_files else ("*.needlepoint",)
    shutil.copytree(V2_DIRECTORY, directory, ignore=shutil.ignore_patterns(*ignored_patterns))
    return Register(ModelLibrary(directory), directory)


@pytest.fixture
def v2_register(tmp_path):
    return copy_v2_register(tmp_path / "first")


def load_cases(register):
    with register.open_read_transaction() as store:
        return {case.key: case for case in store.iter_cases()}


def read_format_version(register):
    with closing(sqlite3.connect(register.file.path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def insert_v2_form(register, name, reporting_system="", fields=()):
    """Insert a form into the unmigrated register, and return its key."""
    form = Form(fields, "Final diagnosis", ("benign", "malignant"), 0, reporting_system=reporting_system)
    record = FormRecordV2(derive_uid(name), name, form)
    with closing(sqlite3.connect(register.file.path)) as database, database:
        database.execute("INSERT INTO forms (key, content) VALUES (?, ?)", (record.key, msgspec.json.encode(record)))
    return record.key


def insert_v2_record(register, form_key, case_id, values=(), corrections=(), **attributes):
    """Insert a record into the unmigrated register, with one more revision for each of `corrections`."""
    key = derive_uid(form_key, case_id)
    revisions = [RevisionV2(key, 10**15, "AB", changes={"case_id": case_id, **attributes}, values=values)]
    for step, changes in enumerate(corrections, 1):
        revisions.append(RevisionV2(derive_uid(key, step), 10**15 + step, "AB", step, changes))
    content = msgspec.json.encode(CaseHistoryV2(key, form_key, tuple(revisions)))
    with closing(sqlite3.connect(register.file.path)) as database, database:
        query = "INSERT INTO histories (key, content, checksum) VALUES (?, ?, ?)"
        database.execute(query, (key, content, zlib.crc32(content)))
        database.execute("UPDATE state SET cases = cases + 1")
    return key


def exchange_backups(registers, path):
    """Restore a backup of each of two `registers` into the other."""
    for source, target in (registers, registers[::-1]):
        create_backup(source, path, None, overwrite=True)
        restore_backup(target, path)


@pytest.mark.parametrize("has_model_files", [(True, True), (False, False), (True, False)])
def test_copies_migrate_to_equal_cases_and_merge_without_change(tmp_path, has_model_files):
    registers = [copy_v2_register(tmp_path / str(index), flag) for index, flag in enumerate(has_model_files)]
    expected_cases = load_cases(registers[0])
    expected_catalog = registers[0].load_catalog()
    assert load_cases(registers[1]) == expected_cases
    other_catalog = registers[1].load_catalog()
    if has_model_files == (True, False):  # Only a model's file gives the order of its fields.
        assert not any(record.field_ids for record in other_catalog.models.values() if not record.is_example)
        other_catalog.models = expected_catalog.models
    assert other_catalog == expected_catalog
    exchange_backups(registers, tmp_path / "backup")
    for register in registers:
        assert load_cases(register) == expected_cases
        assert register.load_catalog() == expected_catalog


def test_migrated_predictions_hold_for_every_organ(v2_register):
    scored_cases = {key: case for key, case in load_cases(v2_register).items() if case.predictions}
    assert set_organ(v2_register, list(scored_cases), "lymph node", "Ng") == len(scored_cases)
    assert [case.predictions for case in v2_register.load_cases(list(scored_cases))] == [
        case.predictions for case in scored_cases.values()
    ]


def test_model_file_that_returns_after_the_migration_gets_the_same_fields(tmp_path, v2_register):
    catalog = copy_v2_register(tmp_path / "second", has_model_files=False).load_catalog()
    for model_id, expected_record in v2_register.load_catalog().models.items():
        assert catalog.add_model(v2_register.find_model(model_id)) == expected_record


@pytest.mark.parametrize("model_id", V2_MONITORING_COUNTS)
def test_monitoring_counts_the_same_predictions(v2_register, model_id):
    monitoring = monitor_model(v2_register, v2_register.find_model(model_id), ReportingPeriod())
    bands = [
        case.evaluated_predictions[model_id][1].band
        for case in load_cases(v2_register).values()
        if model_id in case.evaluated_predictions and not case.withdrawn
    ]
    actual_counts = (monitoring.case_count, monitoring.confirmed_count, *map(bands.count, range(3)))
    assert actual_counts == V2_MONITORING_COUNTS[model_id]


@pytest.mark.parametrize(("copy_text", "needs_review"), [("21", True), ("12", False), ("", False)])
def test_linked_records_that_disagree_keep_both_values_and_need_review(v2_register, copy_text, needs_review):
    size = Field("Lump size", unit="mm")
    original_form = insert_v2_form(v2_register, "Clinic", fields=(size,))
    copy_form = insert_v2_form(v2_register, "Bench", fields=(Field("Passes"), size))
    specimen_key = derive_uid(original_form, "S-1")
    link = {"specimen_key": specimen_key}
    insert_v2_record(v2_register, original_form, "S-1", ("12",), [link])
    copy_key = insert_v2_record(v2_register, copy_form, "S-1", ("3", copy_text), **link)
    (case,) = [case for case in load_cases(v2_register).values() if case.case_id == "S-1"]
    passes_id, size_id = v2_register.load_catalog().templates[copy_form].field_ids
    assert (case.key, case.all_keys) == (specimen_key, {specimen_key, copy_key})
    assert case.values == {size_id: "12", passes_id: "3"}
    assert {"12", copy_text} - {""} <= {revision.values.get(size_id) for revision in case.revisions}
    assert case.review_reason == (DISAGREEMENT_REVIEW_REASON if needs_review else "")
    assert ("12 or 21" in case.revisions[-1].note) == needs_review
    assert (case.key in list_case_keys(v2_register, CaseSearch(case_filter=CaseFilter.NEEDS_REVIEW))) == needs_review


@pytest.mark.parametrize(
    ("reporting_system", "records", "template_organ"),
    [
        ("bethesda", [("", "benign", "thyroid"), ("Left lobe", "", "thyroid"), ("Isthmus", "", "thyroid")], "thyroid"),
        ("c", [("Right UOQ, 2 o'clock", "C2", "breast"), ("Liver", "C2", "")], "breast"),
        ("milan", [("Parotid node", "Milan II", "")], ""),
        ("", [("", "benign", ""), ("", "Milan II", "salivary gland"), ("Left breast", "", "breast")], ""),
        # A site of another organ rules out the form's system, but not a category's.
        ("c", [("Lymph node", "", "lymph node"), ("", "benign", ""), ("", "C2", "breast")], ""),
        # So does a category of another organ's system.
        ("c", [("", "Bethesda II", "thyroid"), ("", "", "")], ""),
        # A system that was used for another organ settles nothing.
        ("c", [("Thyroid", "C2", "thyroid"), ("", "C2", "")], ""),
    ],
)
def test_organ_comes_from_the_site_else_from_the_system(v2_register, reporting_system, records, template_organ):
    form_key = insert_v2_form(v2_register, "Aspirates", reporting_system)
    expected_organs = {
        insert_v2_record(v2_register, form_key, f"S-{index}", site=site, category=category): organ
        for index, (site, category, organ) in enumerate(records)
    }
    assert {case.key: case.organ for case in v2_register.load_cases(list(expected_organs))} == expected_organs
    assert v2_register.load_catalog().templates[form_key].organ == template_organ


@pytest.mark.parametrize(("corrected_site", "expected_organ"), [("Thyroid", "thyroid"), ("Liver", "")])
def test_organ_follows_a_corrected_site(v2_register, corrected_site, expected_organ):
    form_key = insert_v2_form(v2_register, "Aspirates", "c")
    key = insert_v2_record(v2_register, form_key, "S-1", corrections=[{"site": corrected_site}], site="Left breast")
    assert v2_register.load_cases([key])[0].organ == expected_organ


def test_copies_that_derive_different_organs_agree_after_a_merge(tmp_path):
    registers = [copy_v2_register(tmp_path / name) for name in ("first", "second")]
    for register in registers:
        form_key = insert_v2_form(register, "Aspirates", "c")
        key = insert_v2_record(register, form_key, "S-1")
    insert_v2_record(registers[1], form_key, "S-2", site="Thyroid")
    assert [register.load_cases([key])[0].organ for register in registers] == ["breast", ""]
    exchange_backups(registers, tmp_path / "backup")
    assert load_cases(registers[0]) == load_cases(registers[1])
    assert registers[0].load_cases([key])[0].organ == ""
    assert [register.load_catalog().templates[form_key].organ for register in registers] == ["", ""]


def test_read_only_register_is_migrated_in_memory(v2_register, tmp_path, monkeypatch):
    def raise_not_accessible(_):
        raise InputError(RegisterMessage.REGISTER_NOT_ACCESSIBLE, directory=v2_register.directory)

    expected_cases = load_cases(copy_v2_register(tmp_path / "writable"))
    original_bytes = v2_register.file.path.read_bytes()
    monkeypatch.setattr(RegisterFile, "open_write_transaction", raise_not_accessible)
    assert load_cases(v2_register) == expected_cases
    photo = next(photo for case in expected_cases.values() for photo in case.photos)
    assert v2_register.read_photo_file(photo.image_digest).startswith(b"\xff\xd8")
    assert v2_register.file.path.read_bytes() == original_bytes


def test_register_with_a_counter_file_is_migrated_and_keeps_counting(v2_register):
    counter_path = v2_register.directory / "cases.changes"
    transaction_count = int(counter_path.read_bytes())
    assert (read_format_version(v2_register), transaction_count > 0) == (2, True)
    assert len(load_cases(v2_register)) == 73  # 77 records, of which 8 are linked in pairs.
    assert read_format_version(v2_register) == FORMAT_VERSION
    assert int(counter_path.read_bytes()) == transaction_count + 1


def test_older_copy_of_a_format_2_register_is_refused_unmigrated(v2_register):
    (v2_register.directory / "cases.changes").write_bytes(b"9999")
    with pytest.raises(InputError) as error_info:
        load_cases(v2_register)
    assert str(error_info.value) == RegisterMessage.REGISTER_LOST_CASES.render()
    assert read_format_version(v2_register) == 2


@pytest.mark.parametrize(
    ("sizes", "copy_category", "expected_current"),
    [
        (("12", "12"), "", [True, True]),
        (("", ""), "", [True, True]),
        (("", "12"), "", [False, True]),
        (("12", ""), "", [True, False]),
        (("12", "12.0"), "", [True, False]),
        (("12", "12"), "inadequate", [False, True]),
    ],
)
def test_linked_predictions_stay_current_or_case_is_listed_for_review(sizes, copy_category, expected_current):
    catalog = Catalog()
    size_id, *record_field_ids = catalog.add_fields(define_field(Field(name)) for name in ("Size", "Age", "Passes"))
    records = []
    for field_id, size, category in zip(record_field_ids, sizes, ("", copy_category), strict=True):
        model_id = derive_short_id(field_id)
        catalog.models[model_id] = ModelRecord(model_id, "Ours", None, "", (size_id, field_id), False)
        values = {size_id: size, field_id: "3"}
        prediction = PredictionRecord(model_id, Band.HIGH, values, category)
        key = derive_uid(field_id)
        revision = Revision(key, 0, changes={"category": category}, values=values, predictions=(prediction,))
        records.append(Case.from_revisions(key, [revision]))
    case = merge_linked_records(records, catalog)
    assert [bool(case.find_current_prediction(model_id)) for model_id in catalog.models] == expected_current
    assert case.review_reason == ("" if all(expected_current) else DISAGREEMENT_REVIEW_REASON)
