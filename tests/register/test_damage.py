"""Tests of damage to the register's file: detection, salvage, and repair by a restore."""

import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from benchmarks.old_registers import create_format_2_register
from needlepoint.concurrency.job_context import JobContext
from needlepoint.errors import JobCancelledError
from needlepoint.messages.register import RegisterMessage
from needlepoint.nuclei.case_measurements import PackedPhoto
from needlepoint.register import integrity
from needlepoint.register.analytics.table_export import build_export_table
from needlepoint.register.case_editing import add_note
from needlepoint.register.erasure import search
from needlepoint.register.integrity import IntegrityResult, check_register
from needlepoint.register.store.schema import INDEX_TABLES, PAGE_BYTES
from tests.message_checks import raises_code

CASE_COUNT = 24


@pytest.fixture
def populated_driver(create_driver, wdbc_batch, tmp_path):
    """Return a driver with `CASE_COUNT` cases, some with photos, a long note or a diagnosis."""
    create_format_2_register(wdbc_batch, tmp_path / "home", CASE_COUNT - 1, photo_count=2, photo_bytes=9000)
    driver = create_driver(tmp_path / "home")
    key = driver.add_case("Zq-case", patient_id="Zq-007", name="Zq Name")
    add_note(driver.register, key, "Zq-note " * 1000, "Ng")
    driver.attach_photo(key, PackedPhoto("field 1", b"Zq-photo" * 900, b"outlines"))
    driver.register.update_laboratory_settings(letterhead="Cytology")
    return driver


def flip_byte(path, offset, mask=0x01):
    """Invert the bits `mask` of the byte at `offset`."""
    content = bytearray(path.read_bytes())
    content[offset] ^= mask
    path.write_bytes(content)


def damage_text(driver, text):
    """Change the first byte of the first occurrence of `text` in the register's file."""
    path = driver.register.file.path
    flip_byte(path, path.read_bytes().index(text))


def read_index_rows(driver):
    """Return the rows of the index tables by case key, without the numbers that a salvage can change."""
    rows = {}
    with driver.register.open_read_transaction() as store:
        for table in INDEX_TABLES.keys() - {"file_digests"}:
            cursor = store.execute(f"SELECT owner.key, t.* FROM {table} t JOIN case_keys owner USING (number)")
            number_index = [column[0] for column in cursor.description].index("number")
            for row in cursor:
                rows.setdefault(row[0], set()).add((table, *row[:number_index], *row[number_index + 1 :]))
    return rows


def list_damage_offsets(content, rng, sample_size):
    """Return the header's fields, and a sample each of page headers and of bytes that are in use."""
    page_offsets = [page + offset for page in range(PAGE_BYTES, len(content), PAGE_BYTES) for offset in range(16)]
    used_offsets = [offset for offset, value in enumerate(content) if value]
    index_offsets = [offset for offset in used_offsets if offset < 22 * PAGE_BYTES]
    samples = (rng.sample(offsets, sample_size) for offsets in (page_offsets, used_offsets, index_offsets))
    return [0, 16, 18, 19, 20, 31, 35, 47, 55, 59, 63, 71, 100, *(offset for sample in samples for offset in sample)]


def test_one_damaged_byte_affects_at_most_one_case(populated_driver, create_driver, tmp_path):
    register = populated_driver.register
    expected_cases = populated_driver.load_cases()
    expected_rows = read_index_rows(populated_driver)
    expected_catalog = register.load_catalog()
    populated_driver.create_backup(tmp_path / "good")
    rng = random.Random(0)
    for offset in list_damage_offsets(register.file.path.read_bytes(), rng, sample_size=25):
        shutil.rmtree(tmp_path / "copy", ignore_errors=True)
        driver = create_driver(shutil.copytree(register.directory, tmp_path / "copy"))
        mask = rng.choice([1 << rng.randrange(8), rng.randrange(1, 256)])
        print(f"offset {offset}, mask {mask}")
        flip_byte(driver.register.file.path, offset, mask)
        result = check_register(driver.register)
        damaged_keys = {case.key for case in result.damaged_cases}
        affected_keys = damaged_keys | {case.key for case in result.damaged_photo_cases}
        assert len(affected_keys) <= 1
        cases = driver.load_cases()
        rows = read_index_rows(driver)
        assert cases.keys() == expected_cases.keys()
        assert {key for key, case in cases.items() if case.is_damaged} == damaged_keys
        for key in cases.keys() - damaged_keys:
            assert (cases[key], rows[key]) == (expected_cases[key], expected_rows[key])
        for key in cases.keys() - affected_keys:
            assert all(map(driver.register.read_photo_file, cases[key].file_digests))
        assert driver.register.load_catalog() == expected_catalog
        assert driver.register.load_laboratory_settings().letterhead == "Cytology"
        driver.register.update_laboratory_settings(letterhead="Still writable")
        if affected_keys:
            build_export_table(driver.register)
            driver.create_backup(tmp_path / f"partial{offset}")
            driver.restore_backup(tmp_path / "good")
            assert check_register(driver.register) == IntegrityResult()
            assert [case.values for case in driver.register.load_cases(list(expected_cases))] == [
                case.values for case in expected_cases.values()
            ]


def test_intact_register_is_not_modified(populated_driver):
    before = populated_driver.read_files()
    assert check_register(populated_driver.register) == IntegrityResult()
    assert populated_driver.read_files() == before


def test_damaged_revision_marks_its_case_without_salvage(populated_driver):
    damage_text(populated_driver, b"Zq-case")
    for _ in range(2):
        result = check_register(populated_driver.register)
        assert [(case.case_id, case.name) for case in result.damaged_cases] == [("zq-case", "name zq")]
        assert result.quarantine_path is None
    with raises_code(RegisterMessage.CASE_DAMAGED):
        add_note(populated_driver.register, result.damaged_cases[0].key, "A note", "Ng")


def test_damaged_header_is_salvaged_and_file_is_kept(populated_driver, tmp_path):
    register = populated_driver.register
    expected_cases = populated_driver.load_cases()
    flip_byte(register.file.path, 0)
    damaged_content = register.file.path.read_bytes()
    result = check_register(register)
    assert register.file.list_quarantined_files() == [result.quarantine_path]
    assert result.quarantine_path.read_bytes() == damaged_content
    assert populated_driver.load_cases() == expected_cases
    populated_driver.create_backup(tmp_path / "backup")


def test_older_copy_and_unrelated_file_are_not_salvaged(populated_driver):
    path = populated_driver.register.file.path
    older_content = path.read_bytes()
    populated_driver.add_case("Newer")
    for content, message_code in (
        (older_content, RegisterMessage.REGISTER_LOST_CASES),
        (b"rubbish" * 5000, RegisterMessage.REGISTER_DAMAGED),
        (b"", RegisterMessage.REGISTER_EMPTIED),
    ):
        path.write_bytes(content)
        before = populated_driver.read_files()
        with raises_code(message_code):
            check_register(populated_driver.register)
        assert populated_driver.read_files() == before


@pytest.mark.parametrize("text", [b"Zq-case", b"Zq-note", b"Zq-photo"])
def test_erasure_removes_damaged_rows(populated_driver, text):
    damage_text(populated_driver, text)
    check_register(populated_driver.register)
    assert populated_driver.erase_patient(patient_id="zq007").case_count == 1
    assert not populated_driver.contains_text("Zq-")
    assert check_register(populated_driver.register) == IntegrityResult()


def test_salvage_completes_pending_erasure_and_keeps_no_copy(populated_driver, monkeypatch):
    monkeypatch.setattr(search, "apply_pending_erasures", lambda *arguments: 0)
    populated_driver.erase_patient(patient_id="Zq-007")
    flip_byte(populated_driver.register.file.path, 0)
    assert check_register(populated_driver.register) == IntegrityResult()
    assert not populated_driver.contains_text("Zq-")
    assert len(populated_driver.load_cases()) == CASE_COUNT - 1


def test_damaged_format_2_history_is_kept_and_repaired_by_restore(create_driver, wdbc_batch, tmp_path):
    create_format_2_register(wdbc_batch, tmp_path / "home", 5, photo_count=2, photo_bytes=100)
    intact_driver = create_driver(shutil.copytree(tmp_path / "home", tmp_path / "intact"))
    intact_driver.create_backup(tmp_path / "backup")
    driver = create_driver(tmp_path / "home")
    with closing(sqlite3.connect(driver.register.file.path)) as database, database:
        database.execute("UPDATE histories SET content = CAST(replace(content, 'Dr B', 'Zq B') AS BLOB)")
    (damaged_case,) = check_register(driver.register).damaged_cases
    assert (damaged_case.case_id, damaged_case.patient_id, damaged_case.values) == ("fna-000001", "h007919", {})
    assert driver.contains_text("Zq B")
    driver.restore_backup(tmp_path / "backup")
    assert check_register(driver.register) == IntegrityResult()
    assert driver.load_cases()[damaged_case.key].values == intact_driver.load_cases()[damaged_case.key].values
    assert not driver.contains_text("Zq B")


@pytest.mark.parametrize("function_name", ["verify_structure", "verify_rows"])
def test_cancelled_check_stops_and_changes_nothing(populated_driver, monkeypatch, function_name):
    job_context = JobContext()
    verify = getattr(integrity, function_name)
    results = []

    def cancel_and_verify(*arguments):
        job_context.cancel_event.set()
        results.append(verify(*arguments))
        return results[-1]

    monkeypatch.setattr(integrity, "_BATCH_SIZE", 2)
    monkeypatch.setattr("needlepoint.register.store.documents._PROGRESS_INSTRUCTION_COUNT", 10)
    monkeypatch.setattr(integrity, function_name, cancel_and_verify)
    expected_files = populated_driver.read_files()
    with pytest.raises(JobCancelledError):
        check_register(populated_driver.register, job_context)
    assert len(results) == (function_name == "verify_rows")
    assert populated_driver.read_files() == expected_files
