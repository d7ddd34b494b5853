"""The model file's round trip, its exclusion of patient data, and its integrity checks."""

import io
import json
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from needlepoint.datasets.plan_options import build_plan_from_options
from needlepoint.datasets.table_review import review_table
from needlepoint.errors import InputError
from needlepoint.messages.models import ModelMessage
from needlepoint.messages.storage import StorageMessage
from needlepoint.methods.settings import Settings
from needlepoint.models import archive, model_file
from needlepoint.models.library import EXAMPLES_DIRECTORY
from needlepoint.models.model_file import read_model_file, serialize_model, write_model_file
from needlepoint.table_io.reader import read_table
from needlepoint.workflows.training import train_model
from tests.message_checks import raises_code

EXAMPLE_MODEL_PATH = EXAMPLES_DIRECTORY / "wisconsin-original.needlepoint"


def read_zip_members(content):
    """Return the members of the ZIP archive `content` as bytes, keyed by name."""
    with zipfile.ZipFile(io.BytesIO(content)) as zip_file:
        return {name: zip_file.read(name) for name in zip_file.namelist()}


def write_zip(path, member_contents):
    """Write `member_contents` as a ZIP archive, and return `path`."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as zip_file:
        for name, content in member_contents.items():
            zip_file.writestr(name, content)
    return path


@pytest.fixture(scope="module")
def mixed_dataset(mixed_file):
    table = read_table(mixed_file)
    return review_table(table, build_plan_from_options(table, healthy=["normal"])).dataset


def test_model_round_trip_preserves_predictions(mixed_training_result, mixed_dataset, tmp_path):
    saved_model = write_model_file(mixed_training_result.model, tmp_path / "m.needlepoint")
    loaded_model = read_model_file(tmp_path / "m.needlepoint")
    values = mixed_dataset.values[:, :3]
    for key, expected in saved_model.fitted_methods.predict(values).items():
        assert np.array_equal(loaded_model.fitted_methods.predict(values)[key], expected)
    assert (loaded_model.id, loaded_model.metrics, loaded_model.banding) == (
        saved_model.id,
        saved_model.metrics,
        saved_model.banding,
    )


def test_model_file_is_deterministic_for_seed(mixed_dataset):
    file_contents = [
        serialize_model(train_model(mixed_dataset, Settings(folds=2, iterations=2, seed=seed)).model)[1]
        for seed in (1, 1, 2)
    ]
    assert file_contents[0] == file_contents[1] != file_contents[2]


def test_model_file_omits_identifiers_case_rows_and_small_subgroups(mixed_training_result):
    member_contents = read_zip_members(serialize_model(mixed_training_result.model)[1])
    assert not any(
        identifier in content
        for content in member_contents.values()
        for identifier in (b"ZQ0", b"Surname", b"Hermitage")
    )
    assert {group.level for group in mixed_training_result.model.subgroups} == {"north", "south"}
    arrays = [
        np.load(io.BytesIO(content), allow_pickle=False)
        for name, content in member_contents.items()
        if name.endswith(".npy")
    ]
    assert arrays
    assert not any(150 in array.shape for array in arrays)


def test_no_stored_vector_equals_a_training_case(wdbc_model, wdbc_dataset):
    arrays = [
        np.load(io.BytesIO(content))
        for name, content in read_zip_members(serialize_model(wdbc_model)[1]).items()
        if name.endswith(".npy")
    ]
    for case_values in (wdbc_dataset.values, wdbc_model.fitted_methods.encoding.encode(wdbc_dataset.values)):
        vectors = [
            matrix
            for array in arrays
            if array.ndim == 2
            for matrix in (array, array.T)
            if matrix.shape[1] == case_values.shape[1]
        ]
        assert vectors
        assert np.nanmin(np.abs(np.concatenate(vectors)[:, None] - case_values).max(axis=2)) > 0.01


@given(st.data())
def test_truncated_or_corrupted_file_is_rejected_or_loads_same_model(tmp_path_factory, grades_model, data):
    content = bytearray(EXAMPLE_MODEL_PATH.read_bytes())
    # The second strategy targets the end of the file, which holds the ZIP central directory.
    offset = data.draw(st.integers(0, len(content) - 1) | st.integers(len(content) - 3000, len(content) - 1))
    is_truncated = data.draw(st.booleans())
    if is_truncated:
        del content[offset:]
    else:
        content[offset] ^= data.draw(st.integers(1, 255))
    path = tmp_path_factory.getbasetemp() / "altered.needlepoint"
    path.write_bytes(content)
    try:
        outcome = read_model_file(path).id
    except InputError as error:
        outcome = str(error)
    assert outcome == grades_model.id or "altered.needlepoint" in outcome


def test_edited_band_threshold_is_rejected(tmp_path):
    member_contents = read_zip_members(EXAMPLE_MODEL_PATH.read_bytes())
    member_contents["manifest.json"] = member_contents["manifest.json"].replace(b'"high":0.9', b'"high":0.8')
    with raises_code(StorageMessage.ZIP_ARCHIVE_DAMAGED, file_name="m.needlepoint"):
        read_model_file(write_zip(tmp_path / "m.needlepoint", member_contents))


def test_probe_prediction_mismatch_is_rejected(grades_model, tmp_path):
    content, _ = archive.unpack_archive(EXAMPLE_MODEL_PATH, model_file._ModelFileContent, 2**24)
    path = tmp_path / "m.needlepoint"
    path.write_bytes(
        archive.pack_archive(structs.replace(content, probe_predictions=content.probe_predictions + 1e-4))[0]
    )
    with raises_code(ModelMessage.MODEL_PROBE_MISMATCH, file_name="m.needlepoint"):
        read_model_file(path)


def test_newer_format_version_is_rejected(tmp_path):
    path = write_zip(tmp_path / "m.needlepoint", {"manifest.json": json.dumps({"format": archive.FORMAT_VERSION + 1})})
    with raises_code(StorageMessage.ZIP_ARCHIVE_FORMAT_TOO_NEW, file_name="m.needlepoint"):
        read_model_file(path)


def test_oversized_archive_is_rejected_with_bounded_memory(tmp_path):
    path = write_zip(
        tmp_path / "m.needlepoint", read_zip_members(EXAMPLE_MODEL_PATH.read_bytes()) | {"0.npy": bytes(140 * 2**20)}
    )
    tracemalloc.start()
    with raises_code(StorageMessage.ZIP_ARCHIVE_TOO_LARGE, file_name="m.needlepoint"):
        read_model_file(path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 5 * 2**20


@pytest.mark.parametrize("header", [{"descr": "|O", "shape": (1,)}, {"descr": "<f8", "shape": (10**12,)}])
def test_object_and_oversized_array_headers_are_rejected(header):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, header | {"fortran_order": False})
    with pytest.raises(ValueError, match=r"not numbers|smaller than requested"):
        archive._parse_array(stream.getvalue() + bytes(64))


def test_failed_write_preserves_existing_file(grades_model, tmp_path, monkeypatch):
    path = tmp_path / "m.needlepoint"
    path.write_bytes(b"old")

    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", raise_disk_full)
    with raises_code(StorageMessage.FILE_OPERATION_FAILED, file_name="m.needlepoint", reason="no space left on device"):
        write_model_file(grades_model, path)
    assert [(file_path.name, file_path.read_bytes()) for file_path in tmp_path.iterdir()] == [("m.needlepoint", b"old")]


def test_predict_command_does_not_import_sklearn_scipy_pandas_or_qt(tmp_path):
    script = (
        "import sys; from needlepoint.cli import main; "
        "main(['predict', *sys.argv[1:]], standalone_mode=False); "
        "print([name for name in ('sklearn', 'scipy', 'pandas', 'PySide6') if name in sys.modules])"
    )
    arguments = [EXAMPLE_MODEL_PATH, EXAMPLE_MODEL_PATH.with_suffix(".csv"), "--out", tmp_path / "out.csv"]
    process = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True)
    assert process.stdout.strip() == "[]"
