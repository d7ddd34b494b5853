"""A small format 2 register with one pair of linked records, for the tests that merge separate migrations."""

import hashlib
import sqlite3
import zlib
from contextlib import closing

import msgspec

from needlepoint.forms.form import Field, Form
from needlepoint.register.domain.records import PhotoRecord, derive_uid
from needlepoint.register.store.migrations.chain import _V2_TABLES
from needlepoint.register.store.migrations.format_v2 import CaseHistoryV2, FormRecordV2, RevisionV2
from needlepoint.register.store.register_file import APPLICATION_ID, DATABASE_FILE_NAME

ORIGINAL_KEY = derive_uid("original")
COPY_KEY = derive_uid("copy")
SINGLE_KEY = derive_uid("single")
NOTES_BY_KEY = {ORIGINAL_KEY: "zq-original", COPY_KEY: "zq-copy", SINGLE_KEY: "zq-single"}
COPY_PHOTO_CONTENT = b"image of zq-copy"
COPY_PHOTO_DIGEST = hashlib.sha256(COPY_PHOTO_CONTENT).hexdigest()
_START_TIME = 16 * 10**14


def _build_form(name):
    return FormRecordV2(derive_uid(name), name, Form((Field(name),), "Final diagnosis", ("benign", "malignant"), 0))


def write_v2_register(directory, is_separated=False):
    """Write the register. If `is_separated`, the copy has since been given to another patient."""
    size_form = _build_form("Size")
    passes_form = _build_form("Passes")
    ids = {"case_id": "a1", "patient_id": "p1"}
    link = {"specimen_key": ORIGINAL_KEY}

    def build_first_revision(key, time_offset, changes, value, photos=None):
        time = _START_TIME + time_offset
        return RevisionV2(key, time, "AB", 0, changes, (value,), photos, note=NOTES_BY_KEY[key])

    photo = PhotoRecord(NOTES_BY_KEY[COPY_KEY], COPY_PHOTO_DIGEST, COPY_PHOTO_DIGEST)
    original = [
        build_first_revision(ORIGINAL_KEY, 0, ids, "12"),
        RevisionV2(derive_uid("link"), _START_TIME + 1, "AB", 1, link),
    ]
    copy = [build_first_revision(COPY_KEY, 1, ids | link, "3", (photo,))]
    if is_separated:
        original.append(RevisionV2(derive_uid("unlink"), _START_TIME + 2, "AB", 2, {"specimen_key": ""}))
        changes = {"specimen_key": "", "case_id": "c3", "patient_id": "p3"}
        copy.append(RevisionV2(derive_uid("unlink copy"), _START_TIME + 2, "AB", 1, changes))
    single = [build_first_revision(SINGLE_KEY, 0, {"case_id": "b2", "patient_id": "p2"}, "20")]
    histories = [
        CaseHistoryV2(ORIGINAL_KEY, size_form.key, tuple(original)),
        CaseHistoryV2(COPY_KEY, passes_form.key, tuple(copy)),
        CaseHistoryV2(SINGLE_KEY, size_form.key, tuple(single)),
    ]
    directory.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(directory / DATABASE_FILE_NAME)) as database, database:
        database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        database.execute("PRAGMA user_version = 2")
        for statement in _V2_TABLES:
            database.execute(statement)
        for form in (size_form, passes_form):
            database.execute("INSERT INTO forms (content) VALUES (?)", (msgspec.json.encode(form),))
        for history in histories:
            content = msgspec.json.encode(history)
            query = "INSERT INTO histories (key, content, checksum) VALUES (?, ?, ?)"
            database.execute(query, (history.key, content, zlib.crc32(content)))
        query = "INSERT INTO files (number, digest, content) VALUES (2, ?, ?)"
        database.execute(query, (COPY_PHOTO_DIGEST, COPY_PHOTO_CONTENT))
        database.execute("UPDATE state SET cases = ?", (len(histories),))
