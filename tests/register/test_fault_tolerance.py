"""Tests of crashes, full disks, read-only directories, newer file formats and concurrent instances."""

import errno
import itertools
import os
import random
import shutil
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from benchmarks.old_registers import create_format_1_register, create_format_2_register
from needlepoint.messages.register import RegisterMessage
from needlepoint.messages.storage import StorageMessage
from needlepoint.models import archive
from needlepoint.models.library import ModelLibrary
from needlepoint.models.model import ModelDescription
from needlepoint.register.integrity import IntegrityResult, check_register
from needlepoint.register.store import register_file
from tests.message_checks import contains_message, raises_code

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

# With one series of migration kills for each of two formats, there are 200 kills.
CASE_KILL_COUNT = 90
MODEL_KILL_COUNT = 30
BACKUP_KILL_COUNT = 30
MIGRATION_KILL_COUNT = 25


def save_until_killed(save, delay_fraction):
    """Call `save` repeatedly in a child process, kill the child, and return the results of the completed calls.

    The kill follows the first call after `delay_fraction` times that call's duration.
    """
    read_descriptor, write_descriptor = os.pipe()
    child_pid = os.fork()
    if not child_pid:
        try:
            for iteration in itertools.count():
                start_time = time.perf_counter()
                name = save(iteration)
                os.write(write_descriptor, f"{name} {time.perf_counter() - start_time}\n".encode())
        finally:
            os._exit(1)
    os.close(write_descriptor)
    with os.fdopen(read_descriptor) as stream:
        first_line = stream.readline()
        time.sleep(delay_fraction * float(first_line.split()[1]))
        os.kill(child_pid, signal.SIGKILL)
        assert os.WIFSIGNALED(os.waitpid(child_pid, 0)[1])
        return [line.split()[0] for line in (first_line, *stream)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("format_version", [1, 2])
def test_kills_during_migration_preserve_every_case(create_driver, wdbc_batch, tmp_path, monkeypatch, format_version):
    # A small cache makes the migration write to the file long before it commits, as a large register does.
    monkeypatch.setattr(register_file, "_PRAGMAS", (*register_file._PRAGMAS, "cache_size = 10"))
    if format_version == 1:
        create_format_1_register(wdbc_batch, tmp_path / "old", 20)
    else:
        create_format_2_register(wdbc_batch, tmp_path / "old", 20, photo_count=10, photo_bytes=20_000)
    expected_cases = create_driver(shutil.copytree(tmp_path / "old", tmp_path / "reference")).load_cases()
    assert len(expected_cases) == 20
    monkeypatch.setattr(ModelLibrary, "load_model", lambda *_: wdbc_batch.model)  # Loading would dominate the time.
    rng = random.Random(0)
    interrupted_count = 0
    for kill_index in range(MIGRATION_KILL_COUNT):
        directories = [shutil.copytree(tmp_path / "old", tmp_path / f"{kill_index}-{index}") for index in range(2)]

        def migrate(iteration, directories=directories):
            create_driver(directories[min(iteration, 1)]).register.load_catalog()
            return "migrated"

        save_until_killed(migrate, 0.7 * rng.random())
        interrupted_count += (directories[1] / "cases.sqlite-journal").exists()
        driver = create_driver(directories[1])
        assert check_register(driver.register) == IntegrityResult()
        assert driver.load_cases() == expected_cases
    assert interrupted_count


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_kills_during_saves_preserve_committed_writes(driver, create_driver, grades_batch, tmp_path):
    rng = random.Random(0)
    committed_ids = set()
    training_result = driver.register.library.load_training_result(grades_batch.model.id)
    backup_path = tmp_path / "backup"

    def save_case(name):
        driver.set_diagnosis(driver.add_case(name, comment="x" * 5000), "benign")
        return name

    def save_backup(name):
        save_case(name)
        driver.create_backup(backup_path)
        return name

    for kill_index in range(CASE_KILL_COUNT):
        committed_ids.update(
            save_until_killed(
                lambda iteration, kill_index=kill_index: save_case(f"{kill_index}-{iteration}"), rng.random()
            )
        )
        assert check_register(driver.register) == IntegrityResult()
        assert committed_ids <= {case.case_id for case in driver.load_cases().values() if case.diagnosis}
    for kill_index in range(MODEL_KILL_COUNT):
        library = ModelLibrary(tmp_path / f"library{kill_index}")
        model_ids = save_until_killed(
            lambda iteration, target_library=library: (
                target_library.save_model(training_result, f"{iteration}", ModelDescription()).model.id
            ),
            rng.random(),
        )
        library_contents = library.list_models()
        assert not library_contents.error_messages
        assert set(model_ids) <= {listing.id for listing in library_contents.listings}
        assert library.load_training_result(library_contents.listings[0].id).held_out is not None
    driver = create_driver(tmp_path / "small")
    other_driver = create_driver(tmp_path / "other")
    for kill_index in range(BACKUP_KILL_COUNT):
        names = save_until_killed(
            lambda iteration, kill_index=kill_index: save_backup(f"{kill_index}-{iteration}"), rng.random()
        )
        other_driver.restore_backup(backup_path)
        assert set(names) <= {case.case_id for case in other_driver.load_cases().values()}


def test_full_disk_leaves_register_and_backup_unchanged(driver, wdbc_batch, run_in_child, tmp_path):
    driver.add_case("A")
    driver.create_backup(tmp_path / "backup")
    before = driver.read_files()
    backup_content = (tmp_path / "backup").read_bytes()
    register_bytes = driver.register.file.path.stat().st_size
    # SQLite can report an exceeded file size limit as SQLITE_FULL or as SQLITE_IOERR.
    disk_error_texts = {
        message_code.render(directory=driver.register.directory)
        for message_code in (RegisterMessage.REGISTER_DISK_FULL, RegisterMessage.REGISTER_DISK_IO_ERROR)
    }
    assert (
        run_in_child(lambda: driver.import_batch(wdbc_batch), max_file_bytes=register_bytes + 8192) in disk_error_texts
    )
    assert run_in_child(lambda: driver.add_case("B"), max_file_bytes=0) in disk_error_texts
    error_text = run_in_child(lambda: driver.create_backup(tmp_path / "backup"), max_file_bytes=4096)
    assert contains_message(error_text, StorageMessage.FILE_OPERATION_FAILED, action="save", file_name="backup")
    assert driver.search_case_ids() == ["A"]
    assert driver.read_files() == before
    assert (tmp_path / "backup").read_bytes() == backup_content
    assert not list(tmp_path.glob(".*"))
    driver.add_case("B")


def test_page_limit_raises_disk_full_error(driver, wdbc_batch, monkeypatch):
    driver.add_case("A")
    monkeypatch.setattr(register_file, "_PRAGMAS", ("max_page_count = 40",))
    with raises_code(RegisterMessage.REGISTER_DISK_FULL, directory=driver.register.directory):
        driver.import_batch(wdbc_batch)
    assert driver.search_case_ids() == ["A"]


@pytest.mark.parametrize("file_mode", [0o444, 0o666])
def test_read_only_directory_allows_reads_and_rejects_writes(create_driver, public_directory, run_in_child, file_mode):
    clinic = create_driver(public_directory / "data")
    case_key = clinic.add_case("A")
    before = clinic.read_files()
    for path in (*clinic.register.directory.rglob("*"), clinic.register.directory):
        path.chmod(0o555 if path.is_dir() else file_mode)
    assert not run_in_child(lambda: clinic.load_case_view(case_key), unprivileged=True)
    error_text = run_in_child(lambda: clinic.add_case("B"), unprivileged=True)
    assert contains_message(error_text, RegisterMessage.REGISTER_NOT_ACCESSIBLE, directory=clinic.register.directory)
    error_text = run_in_child(lambda: create_driver(clinic.register.directory / "new").add_case("B"), unprivileged=True)
    assert contains_message(error_text, StorageMessage.FILE_OPERATION_FAILED, reason=os.strerror(errno.EACCES).lower())
    assert clinic.read_files() == before


def test_newer_register_format_is_rejected_and_unmodified(driver, wdbc_batch, tmp_path):
    driver.add_case("A")
    driver.create_backup(tmp_path / "backup")
    with closing(sqlite3.connect(driver.register.file.path)) as database, database:
        database.execute("DELETE FROM documents WHERE name = 'state'")  # A newer format would record its own version.
        database.execute(f"PRAGMA user_version = {register_file.FORMAT_VERSION + 1}")
    before = driver.read_files()
    for operation in (
        driver.search_cases,
        lambda: check_register(driver.register),
        lambda: driver.add_case("B"),
        lambda: driver.import_batch(wdbc_batch),
        lambda: driver.erase_patient(case_id="A"),
        lambda: driver.restore_backup(tmp_path / "backup"),
    ):
        with raises_code(RegisterMessage.REGISTER_FORMAT_TOO_NEW):
            operation()
    assert driver.read_files() == before


def test_newer_model_format_is_rejected_and_unmodified(driver, grades_batch, monkeypatch):
    library = driver.register.library
    training_result = library.load_training_result(grades_batch.model.id)
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT_VERSION", archive.FORMAT_VERSION + 1)
        library.save_model(training_result, "From the future", ModelDescription())
    before = driver.read_files()
    assert contains_message(library.list_models().error_messages[0], StorageMessage.ZIP_ARCHIVE_FORMAT_TOO_NEW)
    assert driver.read_files() == before


def test_concurrent_instances_share_register(driver, create_driver, run_in_child):
    def add_cases(instance_name):
        for iteration in range(12):
            create_driver(None).add_case(f"{instance_name}-{iteration}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_cases, range(4)))
    assert not run_in_child(lambda: add_cases("other"))
    assert len(set(driver.search_case_ids())) == 60


def test_lock_timeout_raises_busy_error(driver, monkeypatch):
    driver.add_case("A")
    monkeypatch.setattr(register_file, "BUSY_TIMEOUT_SECONDS", 0.05)
    with driver.register.open_write_transaction(), raises_code(RegisterMessage.REGISTER_BUSY):
        driver.add_case("B")
    assert driver.search_case_ids() == ["A"]
