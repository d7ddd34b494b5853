"""Corrupt, oversized or unusually encoded input is either read correctly or rejected with an `InputError`."""

import json
import os
import random
import sys
import zipfile
from contextlib import suppress

import msgspec
import numpy as np
import pytest
import xlsxwriter
from msgspec import structs
from PIL import Image

from needlepoint.errors import InputError
from needlepoint.messages.models import ModelMessage
from needlepoint.messages.photos import PhotoFileMessage
from needlepoint.messages.prediction import CaseEntryMessage
from needlepoint.messages.storage import StorageMessage
from needlepoint.messages.tables import TableMessage
from needlepoint.models import archive
from needlepoint.models.library import ModelLibrary
from needlepoint.models.model_file import read_model_file, write_model_file
from needlepoint.nuclei.case_measurements import PhotoMeasurements
from needlepoint.nuclei.exports import read_nuclei, summarise
from needlepoint.nuclei.outline_geometry import POINTS_PER_OUTLINE
from needlepoint.nuclei.photo_files import group_photos_by_case, read_photo
from needlepoint.nuclei.photo_study import PhotoStudy, StudyPlan, load_unfinished_plan
from needlepoint.nuclei.protocol import MEASUREMENTS, build_photo_recipe
from needlepoint.nuclei.scales import MicroscopeScale
from needlepoint.nuclei.segmented_photo import SegmentedPhoto, pack_outlines, unpack_outlines
from needlepoint.prediction.form_layout import build_model_layout
from needlepoint.prediction.paste_parsing import MAX_UNMATCHED_NAMES, parse_paste
from needlepoint.presentation.case_entry_state import CaseEntryState
from needlepoint.presentation.models.library_overview import LibraryOverview, load_library_overview
from needlepoint.register.drafts import Draft, generate_draft_name, get_draft_path, load_drafts, save_draft
from needlepoint.register.register import Register
from needlepoint.table_io import limits, workbooks
from needlepoint.table_io.dates import parse_dates
from needlepoint.table_io.number_parsing import parse_columns
from needlepoint.table_io.reader import read_table
from needlepoint.table_io.table import TEXT_DTYPE
from tests.message_checks import contains_message, raises_code

NUCLEUS_EXPORT_CSV = " ,Label,Area,X,Y\n" + "".join(f"{row + 1},a.tif,{40 + row}.5,{row},2\n" for row in range(12))
LONG_TEXT = "x" * 5000
ODS_REPEATED_SPACES = '<text:s xmlns:text="urn:oasis:names:tc:opendocument:xmlns:text:1.0" text:c="5000"/>'
ODS_CONTENT_TEMPLATE = (
    '<d xmlns:table="urn:oasis:names:tc:opendocument:xmlns:table:1.0"><table:table>'
    '<table:table-row table:number-rows-repeated="20"><table:table-cell table:number-columns-repeated="20">'
    "<p>{}</p></table:table-cell></table:table-row></table:table></d>"
)


def iter_bit_flips(content):
    """Yield one copy of `content` for each byte, with the lowest bit of that byte inverted."""
    return (content[:index] + bytes([byte ^ 1]) + content[index + 1 :] for index, byte in enumerate(content))


@pytest.mark.parametrize("text", ["mardi 3 nov 2020", "mar, 3 nov 2020", "2020-11-03 10:00 (Marsden)"])
def test_date_parser_ignores_words_that_resemble_months(text):
    assert parse_dates([text]) == {text: "2020-11-03"}


def test_null_character_does_not_split_a_cell():
    (column,) = parse_columns(["size"], [np.array(["1\x002", "3,5", "µ\x00m", "4"], TEXT_DTYPE)])
    np.testing.assert_array_equal(column.numbers, [np.nan, 3.5, np.nan, 4])


def test_mismatched_encoding_is_rejected(read_table_content):
    with raises_code(TableMessage.ENCODING_MISMATCH, encoding="utf_16"):
        read_table_content("a,b\n1,2\n", encoding="utf_16")


def test_size_limit_counts_shared_text_once_per_cell(write_workbook, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 1_000_000)
    assert len(read_table(write_workbook(cases=[["id", "note"], *([row, LONG_TEXT] for row in range(100))]))) == 100
    for name, text in (("text.ods", LONG_TEXT), ("spaces.ods", ODS_REPEATED_SPACES)):
        with zipfile.ZipFile(tmp_path / name, "w") as workbook_file:
            workbook_file.writestr("content.xml", ODS_CONTENT_TEMPLATE.format(text))
    # The limit must apply before Calamine runs, since Calamine aborts the process if it runs out of memory.
    monkeypatch.setattr(workbooks, "CalamineWorkbook", None)
    for path in (write_workbook(cases=[[LONG_TEXT] * 20] * 20), tmp_path / "text.ods", tmp_path / "spaces.ods"):
        with raises_code(TableMessage.TABLE_FILE_TOO_LARGE, limit_mb=1):
            read_table(path)


def test_size_limit_counts_merged_text_once_per_cell(tmp_path, monkeypatch):
    with xlsxwriter.Workbook(tmp_path / "cases.xlsx") as workbook_file:
        sheet = workbook_file.add_worksheet()
        sheet.merge_range("A1:T20", LONG_TEXT)
        sheet.write("T21", 1)
    monkeypatch.setattr(limits, "MAX_BYTES", 1_000_000)
    with raises_code(TableMessage.TABLE_FILE_TOO_LARGE, limit_mb=1):
        read_table(tmp_path / "cases.xlsx")


def test_corrupt_nucleus_export_is_summarised_or_rejected(tmp_path):
    rng = random.Random(0)
    path = tmp_path / "nuclei.csv"
    case_counts = set()
    for _ in range(100):
        index = rng.randrange(60)
        path.write_text(
            NUCLEUS_EXPORT_CSV[:index] + rng.choice([*',"\n\t;.', "1e400", ""]) + NUCLEUS_EXPORT_CSV[index + 2 :]
        )
        try:
            nuclei = read_nuclei([path])
            case_counts.add(len(summarise(nuclei, nuclei.recipe)))
        except InputError:
            case_counts.add(None)
    assert case_counts == {1, None}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems' file names are Unicode")
def test_undecodable_file_name_is_accepted(tmp_path):
    name = os.fsdecode(b"M\xfcller")
    path = tmp_path / f"{name}.csv"
    path.write_text(NUCLEUS_EXPORT_CSV)
    nuclei = read_nuclei([path])
    table = summarise(nuclei, structs.replace(nuclei.recipe, case_column=None))
    assert (table.source, table.columns[0].cells.tolist()) == ("M?ller.csv", ["M?ller"])
    (tmp_path / f"{name}.png").touch()
    assert list(group_photos_by_case([tmp_path])) == ["M?ller"]


def test_paste_accepts_surrogates_and_rejects_too_many_names(grades_model):
    form = grades_model.form
    layout = build_model_layout(grades_model)
    first_line = f"{form.fields[0].name}: 1\n"
    assert parse_paste(form, layout, first_line + "remark: \ud800é\0x", 0).field_texts == {0: "1"}
    with raises_code(CaseEntryMessage.PASTE_TOO_LARGE):
        parse_paste(
            form, layout, first_line + "".join(f"n{number}: 1\n" for number in range(MAX_UNMATCHED_NAMES + 1)), 0
        )


def test_photo_exceeding_side_limit_is_rejected(tmp_path):
    Image.new("L", (70_000, 2)).save(tmp_path / "strip.png")
    with raises_code(PhotoFileMessage.PHOTO_SIDE_TOO_LONG, file_name="strip.png"):
        read_photo(tmp_path / "strip.png")


def test_every_bit_flip_in_stored_outlines_is_detected():
    arrays = np.ones((1, POINTS_PER_OUTLINE), complex), np.ones((1, len(MEASUREMENTS))), np.ones(1, bool)
    content = pack_outlines(SegmentedPhoto("a.jpg", (400, 300), MicroscopeScale("40×", 0.25), *arrays))
    assert unpack_outlines(content).size == (400, 300)
    for corrupt_bytes in (b"", *iter_bit_flips(content)):
        with raises_code(PhotoFileMessage.STORED_OUTLINES_DAMAGED):
            unpack_outlines(corrupt_bytes)


def test_corrupt_draft_or_plan_is_restored_or_skipped(home_directory):
    recipe = structs.replace(build_photo_recipe("Pap"), measurements=("area",), statistics=("mean",))
    register = Register(ModelLibrary())
    name = generate_draft_name()
    entry_state = CaseEntryState(lambda *_: None)
    restored_states = []
    save_draft(
        register, name, Draft("form", (("case_id", "A", (), False),), PhotoMeasurements(recipe, (), {"area": "5"}))
    )
    for corrupt_bytes in iter_bit_flips(get_draft_path(register, name).read_bytes()):
        get_draft_path(register, name).write_bytes(corrupt_bytes)
        for draft in load_drafts(register).values():
            entry_state.restore_draft(draft)
            restored_states.append((entry_state.case_info.case_id, entry_state.photo_measurements))
    assert any(case_id == "A" and measurements for case_id, measurements in restored_states)
    (home_directory / "photo-review").mkdir()
    for corrupt_bytes in iter_bit_flips(
        msgspec.json.encode(StudyPlan(b"photos", recipe, MicroscopeScale("40×", 0.25)))
    ):
        (home_directory / "photo-review" / "plan.json").write_bytes(corrupt_bytes)
        if plan := load_unfinished_plan():
            assert PhotoStudy(plan).plan.recipe.photos


def test_inconsistent_model_file_is_rejected(grades_model, tmp_path):
    model = grades_model
    path = tmp_path / "model.needlepoint"
    truncated_ranges = structs.replace(model.plausibility, maxima=model.plausibility.maxima[:-1])
    for changes in (
        {"metrics": {}},
        {"form": structs.replace(model.form, healthy_index=2)},
        {"plausibility": truncated_ranges},
    ):
        write_model_file(structs.replace(model, **changes), path)
        with raises_code(StorageMessage.ZIP_ARCHIVE_DAMAGED, file_name=path.name):
            read_model_file(path)


def test_corrupt_array_header_is_rejected(tmp_path, monkeypatch):
    path = tmp_path / "model"
    path.write_bytes(archive.pack_archive(np.arange(3))[0])
    with zipfile.ZipFile(path) as original_archive:
        manifest = original_archive.read(archive.MANIFEST_NAME)
        array = original_archive.read("0.npy")
    monkeypatch.setattr(archive, "_compute_checksum", lambda *_: json.loads(manifest)["checksum"])
    unpacked_arrays = []
    for corrupt_bytes in (array, *iter_bit_flips(array)):
        path.write_bytes(archive._build_zip({archive.MANIFEST_NAME: manifest, "0.npy": corrupt_bytes}))
        with suppress(InputError):
            unpacked_arrays.append(archive.unpack_archive(path, np.ndarray, 2**20)[0].tolist())
    assert unpacked_arrays[0] == [0, 1, 2]
    assert len(unpacked_arrays) < len(array) / 2


def test_manifest_exceeding_value_limit_is_rejected(tmp_path, monkeypatch):
    path = tmp_path / "model"
    path.write_bytes(archive.pack_archive([[]] * 100)[0])
    assert len(archive.unpack_archive(path, list, 2**20)[0]) == 100
    monkeypatch.setattr(archive, "MAX_MANIFEST_VALUES", 100)
    with raises_code(StorageMessage.ZIP_ARCHIVE_DAMAGED, file_name=path.name):
        archive.unpack_archive(path, list, 2**20)


def test_library_overview_reports_corrupt_validations_file(grades_model):
    library = ModelLibrary()
    library.ensure_local_copy(grades_model)
    (library.directory / f"{grades_model.id}.validations").write_bytes(b"PK")
    overview = load_library_overview(library, LibraryOverview((), frozenset(), ()))
    assert grades_model.id in [model.id for model in overview.models]
    (error_message,) = overview.error_messages
    assert contains_message(error_message, ModelMessage.MODEL_VALIDATIONS_UNREADABLE, model_id=grades_model.id)
