"""Fixtures for the register tests: scored example tables, and a driver for a register in a temporary directory."""

import itertools
import os
import signal
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from msgspec import structs

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT
from needlepoint.datasets.column_matching import match_columns
from needlepoint.datasets.column_roles import TableOverrides
from needlepoint.datasets.outcome_labels import LabelMeaning
from needlepoint.datasets.table_configuration import TableConfiguration
from needlepoint.errors import InputError
from needlepoint.models.library import ModelLibrary
from needlepoint.models.model import ModelDescription, TrainingResult
from needlepoint.prediction.batch import score_table
from needlepoint.prediction.case_info import CaseInfo
from needlepoint.prediction.single_case import predict_case
from needlepoint.register import case_editing
from needlepoint.register.backup.backup_file import create_backup
from needlepoint.register.backup.restore import PendingErasures, restore_backup
from needlepoint.register.case_entry import CaseEntry, save_entry
from needlepoint.register.case_listing import load_case_views, search_cases
from needlepoint.register.catalog_editing import save_template
from needlepoint.register.domain import records
from needlepoint.register.domain.entry_validation import create_revision
from needlepoint.register.domain.templates import TEMPLATE_PRESETS
from needlepoint.register.erasure.search import erase_patient_data, find_erasure_scope
from needlepoint.register.importing.case_table import build_batch_case_table
from needlepoint.register.importing.importer import RESOLUTIONS_BY_STATUS, import_rows
from needlepoint.register.importing.row_conversion import ImportTarget, build_import_rows
from needlepoint.register.importing.table_source import (
    build_case_table,
    list_known_forms,
    suggest_target_template,
    suggest_template_name,
)
from needlepoint.register.register import Register
from needlepoint.register.revising import apply_revision, build_photo_records
from needlepoint.register.store.queries import CaseSearch
from needlepoint.table_io.reader import read_table
from needlepoint.validation.bands import Band

NOBODY_UID = 65534
PHOTO_PROTOCOL_ID = "0123456789ab"  # The protocol of the photos that `RegisterDriver.attach_photo` adds.


def score_example_table(stem):
    """Score the example table with the file name `stem`, using the example model of the same name."""
    library = ModelLibrary(Path("no such folder"))
    listing = next(candidate for candidate in library.list_models().listings if candidate.path.stem == stem)
    model = library.load_model(listing.id)
    table = read_table(listing.path.with_suffix(".csv"))
    return score_table(model, table, match_columns(table, model.form.fields))


@pytest.fixture(scope="session")
def wdbc_batch():
    """Return the Wisconsin Diagnostic table, scored by its example model."""
    return score_example_table("wisconsin-diagnostic")


@pytest.fixture(scope="session")
def grades_batch():
    """Return the Wisconsin Original table, scored by its example model."""
    return score_example_table("wisconsin-original")


@pytest.fixture(scope="session")
def predictions_by_band(wdbc_batch):
    """Return one prediction for each band, keyed by the band's display name."""
    bands = wdbc_batch.scored_rows.bands.tolist()
    by_band = {
        band.display_name: predict_case(wdbc_batch.model, wdbc_batch.get_field_texts(bands.index(band)))
        for band in list(Band)[:3]
    }
    return by_band | {"no result": predict_case(wdbc_batch.model, wdbc_batch.get_field_texts(0), category="inadequate")}


@dataclass
class RegisterDriver:
    """Performs user operations on `register`, with defaults for the author and other arguments."""

    register: Register
    predictions_by_band: dict

    def add_case(self, case_id, band="low", existing_case_key=None, **case_info):
        """Record a case with a prediction in `band`, and return its key."""
        prediction = self.predictions_by_band[band]
        entry = CaseEntry(
            CaseInfo(case_id, **case_info), model=prediction.model, model_field_texts=prediction.field_texts
        )
        return save_entry(self.register, entry, "Ng", existing_case_key).case.key

    def add_template_case(self, template, case_id, texts=(), existing_case_key=None, **case_info):
        """Record a case on `template` with `texts` in the order of its fields and no model, and return its key."""
        values = dict(zip(template.field_ids, texts, strict=False))
        entry = CaseEntry(CaseInfo(case_id, **case_info), values, template.id)
        return save_entry(self.register, entry, "Ng", existing_case_key).case.key

    def attach_photo(self, case_key, packed_photo):
        """Attach `packed_photo` to a case without decoding its image, and return the photo record."""
        photos, files = build_photo_records([packed_photo])
        revision = structs.replace(create_revision("Ng"), photo_sets={PHOTO_PROTOCOL_ID: photos})
        with self.register.open_write_transaction() as store:
            store.save_cases([apply_revision(self.register, store.catalog, store.load_case(case_key), revision)])
            store.save_files(case_key, files)
        return photos[0]

    def build_batch_rows(self, batch):
        """Convert the scored `batch` to import rows."""
        return build_import_rows(build_batch_case_table(batch), ImportTarget(self.register.load_catalog()), "Ng")

    def import_batch(self, batch):
        """Import the scored `batch`, and return the summary."""
        return import_rows(self.register, self.build_batch_rows(batch))

    def build_table_rows(self, table, malignant_labels=(), benign_labels=(), day_first=None, organ=""):
        """Convert `table` to import rows for the suggested template, or for a new one if none matches."""
        meanings = dict.fromkeys(malignant_labels, LabelMeaning.DISEASE) | dict.fromkeys(
            benign_labels, LabelMeaning.HEALTHY
        )
        configuration = TableConfiguration.from_table(
            table,
            list_known_forms(self.register),
            DEFAULT_JOB_CONTEXT,
            TableOverrides(meanings=meanings, is_multiclass=False),
        )
        case_table = build_case_table(configuration)
        catalog = self.register.load_catalog()
        template = suggest_target_template(catalog, case_table, organ)
        template_name = template.name if template else suggest_template_name(catalog, table)
        return build_import_rows(case_table, ImportTarget(catalog, template_name, organ), "Ng", day_first)

    def import_table(self, table, malignant_labels=(), benign_labels=(), resolution=None):
        """Import `table`, apply `resolution` to every conflict, and return the summary."""
        return import_rows(
            self.register,
            self.build_table_rows(table, malignant_labels, benign_labels),
            dict.fromkeys(RESOLUTIONS_BY_STATUS, resolution),
        )

    def load_case_view(self, case_key):
        """Load the view of the case with `case_key`."""
        return load_case_views(self.register, [case_key])[0]

    def set_diagnosis(self, case_key, diagnosis):
        """Set the final diagnosis of a case, with histology as its basis."""
        case_editing.set_diagnosis(self.register, case_key, diagnosis, "histology", "Ng")

    def correct_case(self, case_key, values=None, is_confirmed=False, **attributes):
        """Correct the `attributes` of a case and its `values`, and return the case.

        A key of `values` is a field id, or an index into the fields of the case's last model or else of its template.
        """
        case_view = self.load_case_view(case_key)
        case = case_view.case

        def get_field_id(index):
            if case.predictions:
                return case_view.catalog.models[case.predictions[-1].model_id].field_ids[index]
            return case_view.catalog.templates[case.template_id].field_ids[index]

        edits = {get_field_id(key) if isinstance(key, int) else key: text for key, text in (values or {}).items()}
        case_info = replace(case_view.case_info, **attributes)
        return case_editing.correct_case(self.register, case, case_info, edits, "Ng", is_confirmed)

    def set_withdrawn(self, case_key, withdrawn=True):
        """Withdraw a case, or reinstate it if `withdrawn` is False."""
        case_editing.set_withdrawn(self.register, case_key, "In error", "Ng", withdrawn)

    def erase_patient(self, **identifiers):
        """Erase the preselected candidates for `identifiers`, and return the summary."""
        scope = find_erasure_scope(self.register, **identifiers)
        return erase_patient_data(
            self.register, scope, [candidate for candidate in scope.candidates if candidate.is_likely], "Ng"
        )

    def create_backup(self, path):
        """Write an unencrypted backup to `path`, and return the summary."""
        return create_backup(self.register, path, None)

    def restore_backup(self, path):
        """Restore the backup at `path`, confirm the preselected erasures, and return the summary."""
        result = restore_backup(self.register, path)
        if isinstance(result, PendingErasures):
            result = restore_backup(
                self.register, path, None, [candidate for candidate in result.candidates if candidate.is_likely], "Ng"
            )
        return result

    def search_cases(self, text="", **search_options):
        """Return one page of the case views that match `text` and `search_options`."""
        return search_cases(self.register, CaseSearch(text, **search_options)).rows

    def search_case_ids(self, text="", **search_options):
        """Return the case ids on one page of search results."""
        return [case_view.case.case_id for case_view in self.search_cases(text, **search_options)]

    def load_cases(self):
        """Load all cases, indexed by case key."""
        with self.register.open_read_transaction() as store:
            return {case.key: case for case in store.iter_cases()}

    def read_files(self):
        """Read every file in the data directory, indexed by path."""
        return {path: path.read_bytes() for path in self.register.directory.rglob("*") if path.is_file()}

    def contains_text(self, text):
        """Return whether any file in the data directory contains `text`, ignoring letter case."""
        return any(text.lower().encode() in content.lower() for content in self.read_files().values())


@pytest.fixture(scope="session")
def create_driver(predictions_by_band):
    """Return a function that creates a driver for the register in a given directory."""
    return lambda directory: RegisterDriver(Register(ModelLibrary(directory), directory), predictions_by_band)


@pytest.fixture
def driver(create_driver):
    """Return a driver whose register uses the current data directory, as the main window's does."""
    return create_driver(None)


@pytest.fixture
def masood_template(driver):
    """Add a breast template with the six Masood grades to the register, and return it."""
    return save_template(driver.register, "Masood", "breast", TEMPLATE_PRESETS[1].fields)


@pytest.fixture
def save_user_model(driver):
    """Return a function that saves a copy of an example model as the laboratory's own, and returns the copy."""

    def save_copy(example_model, name, organ="", **description):
        identity = structs.replace(example_model.identity, is_example=False)
        form = structs.replace(example_model.form, organ=organ, reporting_system="")
        training_result = TrainingResult(structs.replace(example_model, identity=identity, form=form), None)
        return driver.register.library.save_model(training_result, name, ModelDescription(**description)).model

    return save_copy


@pytest.fixture
def read_csv_text(tmp_path):
    """Return a function that writes text to a new CSV file and reads it as a table."""
    file_numbers = itertools.count()

    def write_and_read(text):
        path = tmp_path / f"table{next(file_numbers)}.csv"
        path.write_text(text, encoding="utf-8")
        return read_table(path)

    return write_and_read


@pytest.fixture
def public_directory():
    """Yield a temporary directory that other accounts can access, unlike `tmp_path`."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture
def run_in_child():
    """Return a function that runs a job in a forked process and returns its `InputError` text, or "".

    The job can run under an unprivileged account, or with files limited to `max_file_bytes`.
    """
    resource = pytest.importorskip("resource")

    def run_job(job, unprivileged=False, max_file_bytes=None):
        read_descriptor, write_descriptor = os.pipe()
        child_pid = os.fork()
        if not child_pid:
            try:
                if unprivileged and os.geteuid() == 0:
                    os.setgroups([])
                    os.setgid(NOBODY_UID)
                    os.setuid(NOBODY_UID)
                if max_file_bytes is not None:
                    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
                    resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
                job()
            except BaseException as error:
                os.write(
                    write_descriptor, (str(error) if isinstance(error, InputError) else f"CRASH {error!r}").encode()
                )
            finally:
                os._exit(0)
        os.close(write_descriptor)
        with os.fdopen(read_descriptor) as stream:
            error_text = stream.read()
        os.waitpid(child_pid, 0)
        assert not error_text.startswith("CRASH"), error_text
        return error_text

    return run_job


@pytest.fixture
def other_driver(create_driver, tmp_path):
    """Return a driver for a second register, which simulates another computer."""
    return create_driver(tmp_path / "other")


@pytest.fixture
def set_clock_offset(monkeypatch):
    """Return a function that offsets the register's clock by a positive or negative number of days."""
    get_real_timestamp = records.get_current_timestamp
    return lambda days: monkeypatch.setattr(
        records, "get_current_timestamp", lambda: get_real_timestamp() + days * 86_400 * 10**6
    )
