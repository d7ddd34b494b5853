"""Generation of large registers in formats 1 and 2, for migration."""

import hashlib
import json
import random
import shutil
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np

from needlepoint.models.library import ModelLibrary
from needlepoint.prediction.batch import ScoredBatch
from needlepoint.register.domain.records import PhotoRecord, derive_uid, generate_uid, get_current_timestamp
from needlepoint.register.register import Register
from needlepoint.register.store.migrations.format_v2 import (
    CaseAttributeV2,
    CaseHistoryV2,
    ModelRecordV2,
    PredictionRecordV2,
    RevisionV2,
    create_form_for_model,
)
from needlepoint.validation.bands import Band

RELEASED_DIRECTORY = Path(__file__).parents[1] / "tests/released"
PHOTO_BYTES = 500_000


def build_case_attributes(row: int, case_count: int) -> dict[CaseAttributeV2, str]:
    """Return the ids, name, date within ten years, aspirator and category of generated case number `row`."""
    return {
        "case_id": f"FNA-{row:06}",
        "patient_id": f"H{row * 7919 % 999_983:06}",
        "name": f"Forename Surname{''.join(chr(97 + int(digit)) for digit in f'{row:06}')}",
        "specimen_date": str(np.datetime64("2016-01-01") + row * 3650 // case_count),
        "aspirator": f"Dr {chr(65 + row % 12)}",
        "category": f"C{(2, 2, 5, 2, 3, 4, 5, 2, 2, 2, 1)[row % 11]}",
    }


def _copy_empty_database(release: str, batch: ScoredBatch, directory: Path) -> tuple[Register, sqlite3.Connection]:
    """Copy the database of `release` to `directory` with the model of `batch`, and delete its rows."""
    register = Register(ModelLibrary(directory), directory)
    register.library.ensure_local_copy(batch.model)
    connection = sqlite3.connect(shutil.copy(RELEASED_DIRECTORY / release / "home/cases.sqlite", directory))
    connection.execute("PRAGMA secure_delete = ON")
    for (table,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
        if table not in ("state", "models"):
            connection.execute(f"DELETE FROM {table}")
    return register, connection


def create_format_1_register(batch: ScoredBatch, directory: Path, case_count: int) -> Register:
    """Create a format 1 register in `directory` with `case_count` entries, half of them diagnosed."""
    register, connection = _copy_empty_database("0.1", batch, directory)
    model_id = batch.model.id
    details = [
        json.dumps({"typed": batch.get_field_texts(row), "probabilities": [0.3, 0.7]})
        for row in range(min(len(batch.table), case_count))
    ]
    with closing(connection), connection:
        model_content = json.loads(connection.execute("SELECT content FROM models ORDER BY rowid").fetchone()[0])
        connection.execute("DELETE FROM models")
        connection.execute("INSERT INTO models VALUES (?, ?)", (model_id, json.dumps(model_content | {"id": model_id})))
        for row in range(case_count):
            ids = f"FNA-{row:06}", f"H{row:06}"
            entry = (row, generate_uid(), get_current_timestamp(), *ids, "Ng", "benign", "", model_id, 1, 0.7, 1)
            derived_columns = (*ids, "", 0, 1, None, "", 0)
            connection.execute(f"INSERT INTO entries VALUES ({', '.join('?' * 20)})", (*entry, *derived_columns))
            connection.execute("INSERT INTO details VALUES (?, ?)", (row, details[row % len(details)]))
            if row % 2:
                addendum = (row, generate_uid(), get_current_timestamp(), "Ng", "diagnosis", "", "benign", "histology")
                connection.execute("INSERT INTO addenda VALUES (?, ?, ?, ?, ?, ?, ?, ?)", addendum)
    return register


def create_format_2_register(
    batch: ScoredBatch, directory: Path, case_count: int, photo_count: int, photo_bytes: int = PHOTO_BYTES
) -> Register:
    """Create a format 2 register in `directory` with `case_count` scored cases, half of them diagnosed.

    The first `photo_count` cases each have a photo of `photo_bytes` bytes, which begins and ends with the case id.
    """
    register, connection = _copy_empty_database("0.2", batch, directory)
    model = batch.model
    form_record = create_form_for_model(model)
    model_record = ModelRecordV2(model.id, model.identity.title, form_record.key, None)
    field_texts = [tuple(batch.get_field_texts(row)) for row in range(min(len(batch.table), case_count))]
    rng = random.Random(0)
    encode = msgspec.json.encode
    with closing(connection), connection:
        connection.execute("DELETE FROM models")
        connection.execute("INSERT INTO forms VALUES (?, ?)", (form_record.key, encode(form_record)))
        connection.execute("INSERT INTO models VALUES (?, ?)", (model.id, encode(model_record)))
        connection.execute("UPDATE state SET cases = ?", (case_count,))
        for row in range(case_count):
            key = derive_uid("case", row)
            attributes = build_case_attributes(row, case_count)
            photos = None
            if row < photo_count:
                label = attributes["case_id"].encode()
                files = (label + rng.randbytes(photo_bytes) + label, b"outlines of " + label)
                digests = [hashlib.sha256(content).hexdigest() for content in files]
                photos = (PhotoRecord("field 1", digests[0], digests[1], derive_uid("photo", row), 0.25),)
                connection.executemany(
                    "INSERT INTO files VALUES (?, ?, ?)", zip((row, row), digests, files, strict=True)
                )
            band = Band.HIGH if row % 3 else Band.LOW
            probability = 0.9 if row % 3 else 0.01
            result = PredictionRecordV2(model.id, band, probability, round(probability), (1 - probability, probability))
            values = field_texts[row % len(field_texts)]
            time = get_current_timestamp()
            revisions = [RevisionV2(key, time, "Ng", 0, attributes, values, photos, result, origin=derive_uid(row))]
            if row % 2:
                diagnosis = "malignant" if row % 3 else "benign"
                revisions.append(
                    RevisionV2(generate_uid(), time, "Ng", 1, {"diagnosis": diagnosis, "basis": "histology"})
                )
            content = encode(CaseHistoryV2(key, form_record.key, tuple(revisions)))
            connection.execute("INSERT INTO histories VALUES (?, ?, ?, ?)", (row, key, content, zlib.crc32(content)))
            _insert_format_2_index_rows(connection, row, key, attributes)
    return register


def _insert_format_2_index_rows(
    connection: sqlite3.Connection, number: int, key: str, attributes: dict[CaseAttributeV2, str]
) -> None:
    texts = {name: text.lower().replace(" ", "") for name, text in attributes.items()}
    query = "INSERT INTO cases VALUES (?, 1, 0, NULL, NULL, 0, 0, 0.5, '', ?, ?, ?, '', '', ?, 0, ?)"
    connection.execute(
        query, (number, texts["specimen_date"], texts["case_id"], texts["patient_id"], texts["patient_id"], key)
    )
    connection.execute("INSERT INTO words VALUES (?, ?)", (number, "\x01".join(texts.values())))
