"""Editing of one case's outlines, and resumable review of a directory of cases."""

import os
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import needlepoint
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.errors import InputError, JobCancelledError
from needlepoint.messages.photos import (
    OutlineEditMessage,
    PhotoFileMessage,
    PhotoProtocolMessage,
    PhotoReviewMessage,
    PhotoScaleMessage,
    PhotoStudyMessage,
)
from needlepoint.messages.tables import TableMessage
from needlepoint.nuclei import outline_editing, photo_study
from needlepoint.nuclei.photo_files import DecodedPhoto
from needlepoint.nuclei.photo_review import PhotoReview
from needlepoint.nuclei.photo_study import PhotoStudy, RegisteredPhotos, StudyPlan, load_unfinished_plan
from needlepoint.nuclei.protocol import AREA_COLUMN, build_photo_recipe, validate_protocol
from needlepoint.nuclei.scales import MicroscopeScale, compute_scale_from_line, load_scales, save_scale
from needlepoint.nuclei.segmented_photo import pack_outlines, resegment_photo, segment_photo, unpack_outlines
from needlepoint.table_io.table import PhotoProtocol
from tests.message_checks import contains_message, raises_code
from tests.synthetic_photos import MICRONS_PER_PIXEL, compute_nucleus_centres, draw_synthetic_photo

RECIPE = build_photo_recipe("Papanicolaou")
MICROSCOPE_SCALE = MicroscopeScale("Room 2", MICRONS_PER_PIXEL)
NUCLEUS_CENTRES = compute_nucleus_centres(12)
UNIT_CIRCLE = np.exp(1j * np.linspace(0, 2 * np.pi, 40))


@pytest.fixture(scope="module")
def photo():
    return segment_photo(DecodedPhoto("a.png", draw_synthetic_photo()), MICROSCOPE_SCALE)


def get_area_at(review, point):
    """Return the area in µm² of the nucleus at `point` in the current photo of `review`."""
    return review.current_photo.measurements[outline_editing.find_nucleus_at(review.current_photo, point), AREA_COLUMN]


def test_clicks_exclude_nuclei_and_too_few_nuclei_yield_no_field_values(photo):
    review = PhotoReview(RECIPE, [photo])
    original_values = review.compute_field_values()
    for point in NUCLEUS_CENTRES[:3]:
        review.edit_current_photo(partial(outline_editing.apply_click, point=point))
    assert review.nucleus_count == 9
    assert not any(review.compute_field_values().values())
    assert contains_message(review.get_shortfall_message(), PhotoReviewMessage.TOO_FEW_NUCLEI_DETECTED, min_nuclei=10)
    for _ in range(3):
        review.undo()
    assert review.compute_field_values() == original_values
    assert not review.is_modified
    assert not review.can_undo
    review.redo()
    assert review.nucleus_count == 11


def test_click_segments_undetected_nucleus(photo):
    is_other_nucleus = np.arange(12) != outline_editing.find_nucleus_at(photo, NUCLEUS_CENTRES[5])
    incomplete_photo = replace(
        photo,
        outlines=photo.outlines[is_other_nucleus],
        measurements=photo.measurements[is_other_nucleus],
        included=photo.included[is_other_nucleus],
    )
    review = PhotoReview(RECIPE, [incomplete_photo])
    review.edit_current_photo(partial(outline_editing.apply_click, point=NUCLEUS_CENTRES[5] + 1))
    assert review.nucleus_count == 12
    assert get_area_at(review, NUCLEUS_CENTRES[5]) == pytest.approx(
        photo.measurements[~is_other_nucleus, AREA_COLUMN][0], rel=0.05
    )


def test_draw_split_merge_and_exclude_update_counts_and_areas(photo):
    review = PhotoReview(RECIPE, [photo])
    review.edit_current_photo(partial(outline_editing.add_drawn_outline, stroke=NUCLEUS_CENTRES[0] + 7 * UNIT_CIRCLE))
    assert review.nucleus_count == 12
    assert get_area_at(review, NUCLEUS_CENTRES[0]) == pytest.approx(49 * np.pi, rel=0.02)
    review.edit_current_photo(partial(outline_editing.split_nuclei, stroke=NUCLEUS_CENTRES[0] + np.array([-8j, 8j])))
    assert review.nucleus_count == 13
    assert get_area_at(review, NUCLEUS_CENTRES[0] + 3) == pytest.approx(24.5 * np.pi, rel=0.02)
    review.edit_current_photo(partial(outline_editing.merge_nuclei, stroke=NUCLEUS_CENTRES[0] + np.array([-3, 3])))
    assert review.nucleus_count == 12
    assert get_area_at(review, NUCLEUS_CENTRES[0]) == pytest.approx(49 * np.pi, rel=0.03)
    with raises_code(OutlineEditMessage.OUTLINES_TOO_FAR_APART):
        review.edit_current_photo(partial(outline_editing.merge_nuclei, stroke=NUCLEUS_CENTRES[:2]))
    review.edit_current_photo(
        lambda current_photo, _: outline_editing.exclude_region(
            current_photo, (NUCLEUS_CENTRES[10] + NUCLEUS_CENTRES[11]) / 2 + 18 * UNIT_CIRCLE
        )
    )
    assert review.nucleus_count == 10
    review.exclude_small_nuclei(120)
    assert review.nucleus_count == 1
    gallery_areas = [
        review.current_photo.measurements[index, AREA_COLUMN] for _, index in review.list_gallery_entries()
    ]
    assert gallery_areas == sorted(review.current_photo.measurements[:, AREA_COLUMN], reverse=True)


POINT_STRATEGY = st.builds(complex, st.floats(0, 96), st.floats(0, 72))


@given(st.lists(st.tuples(st.sampled_from("dsm"), st.lists(POINT_STRATEGY, min_size=2, max_size=5)), max_size=3))
def test_arbitrary_stroke_yields_finite_measurements_or_input_error_and_is_undoable(photo, strokes):
    review = PhotoReview(RECIPE, [photo])
    for tool, stroke in strokes:
        previous_photos = review.photos
        try:
            edit = {
                "d": outline_editing.add_drawn_outline,
                "s": outline_editing.split_nuclei,
                "m": outline_editing.merge_nuclei,
            }[tool]
            review.edit_current_photo(partial(edit, stroke=np.array(stroke)))
        except InputError:
            assert review.photos is previous_photos
    assert np.isfinite(review.current_photo.measurements).all()
    while review.can_undo:
        review.undo()
    assert review.current_photo is photo


def test_manual_selection_starts_with_no_nuclei(photo):
    review = PhotoReview(RECIPE, [photo])
    review.set_protocol(PhotoProtocol("Papanicolaou", True, 1))
    assert (review.nucleus_count, review.list_gallery_entries()) == (0, [])
    review.edit_current_photo(partial(outline_editing.apply_click, point=NUCLEUS_CENTRES[2]))
    assert review.nucleus_count == len(review.list_gallery_entries()) == 1


@pytest.mark.parametrize(
    ("actual_protocol", "difference_code", "expected_values"),
    [
        (
            PhotoProtocol("Giemsa", False, 1),
            PhotoProtocolMessage.PHOTO_STAIN_DIFFERS,
            {"actual": "Giemsa", "expected": "Pap"},
        ),
        (PhotoProtocol("Pap", True, 1), PhotoProtocolMessage.NUCLEUS_SELECTION_DIFFERS, {}),
        (
            PhotoProtocol("Pap", False, 2),
            PhotoProtocolMessage.SEGMENTATION_VERSION_DIFFERS,
            {"actual": 2, "expected": 1},
        ),
    ],
)
def test_protocol_mismatch_is_rejected(actual_protocol, difference_code, expected_values):
    with raises_code(PhotoProtocolMessage.PHOTO_PROTOCOL_MISMATCH) as raised:
        validate_protocol(PhotoProtocol("Pap", False, 1), actual_protocol)
    assert contains_message(str(raised.value), difference_code, **expected_values)


def test_packed_outlines_round_trip_and_duplicate_photo_is_rejected(photo):
    review = PhotoReview(RECIPE, [unpack_outlines(pack_outlines(photo), photo.jpeg)])
    assert review.compute_field_values() == PhotoReview(RECIPE, [photo]).compute_field_values()
    assert contains_message(review.add_photos([photo])[0], PhotoReviewMessage.PHOTO_ALREADY_ADDED, file_name="a.png")
    with raises_code(PhotoFileMessage.STORED_OUTLINES_DAMAGED):
        unpack_outlines(pack_outlines(photo)[:-5])


def test_scales_are_saved_validated_and_applied(photo):
    save_scale(MicroscopeScale("Room 2", compute_scale_from_line(400, 50), (960, 1280)))
    save_scale(MicroscopeScale("room 2", compute_scale_from_line(400, 100), (960, 1280)))
    (scale,) = load_scales()
    assert scale.microns_per_pixel == 0.25
    assert scale.get_size_warning((1280, 959)) == ""
    size_warning = scale.get_size_warning((640, 480))
    assert contains_message(size_warning, PhotoScaleMessage.SCALE_PHOTO_SIZE_MISMATCH, long_side=640, short_side=480)
    with raises_code(PhotoScaleMessage.SCALE_LINE_TOO_SHORT):
        compute_scale_from_line(20, 10)
    resegmented_photo = resegment_photo(photo, MicroscopeScale("", MICRONS_PER_PIXEL * 1.2), manual_selection=False)
    assert resegmented_photo.measurements[:, AREA_COLUMN].sum() == pytest.approx(
        1.44 * photo.measurements[:, AREA_COLUMN].sum(), rel=0.03
    )


@pytest.fixture
def study_plan(tmp_path):
    """Return the plan of a study of three cases: two with one photo each, and one with a subdirectory of two."""
    directory = tmp_path / "cases"
    (directory / "Smith").mkdir(parents=True)
    for seed, name in enumerate(("Jones.png", "Brown.png", "Smith/1.png", "Smith/2.png")):
        draw_synthetic_photo(4 + seed / 2, seed=seed).save(directory / name)
    return StudyPlan(os.fsencode(directory), RECIPE, MICROSCOPE_SCALE)


def open_segmented_study(study_plan):
    """Return a `PhotoStudy` for `study_plan`, with all of its photos segmented."""
    study = PhotoStudy(study_plan)
    study.segment_all_photos(DEFAULT_JOB_CONTEXT)
    return study


def test_study_resumes_after_cancellation_and_stores_no_case_ids(study_plan, home_directory, monkeypatch):
    def cancel_at_half_progress(event):
        if event.stage == "Outlining" and event.fraction >= 0.5:
            job_context.cancel_event.set()

    job_context = JobContext(cancel_at_half_progress)
    with pytest.raises(JobCancelledError):
        PhotoStudy(study_plan).segment_all_photos(job_context)
    segmentation_calls = []

    def record_and_segment_photo(*args, **kwargs):
        segmentation_calls.append(args)
        return segment_photo(*args, **kwargs)

    monkeypatch.setattr(photo_study, "segment_photo", record_and_segment_photo)
    first_study = open_segmented_study(load_unfinished_plan())
    review = first_study.open_review("Jones", DEFAULT_JOB_CONTEXT)
    review.edit_current_photo(partial(outline_editing.apply_click, point=NUCLEUS_CENTRES[0]))
    first_study.save_case("Jones", review.photos, checked=True)
    second_study = open_segmented_study(study_plan)
    assert len(segmentation_calls) == 2  # Only the photos that were not segmented before the cancellation.
    assert second_study.checked_case_ids == {"Jones"}
    assert {case_id: second_study.count_nuclei(case_id) for case_id in second_study.cases} == {
        "Brown": 12,
        "Jones": 11,
        "Smith": 24,
    }
    table = second_study.build_table()
    assert table.columns[0].cells.tolist() == ["Brown", "Jones", "Smith"]
    assert {column.name: column.cells[1] for column in table.columns[1:]} == review.compute_field_values()
    assert not any(b"Jones" in path.read_bytes() for path in home_directory.rglob("*") if path.is_file())
    second_study.delete_registered_drafts(
        RegisteredPhotos(
            {photo.file_digest: photo for case_photos in second_study.cases.values() for photo in case_photos}, bool
        )
    )
    assert not any(path.is_file() for path in home_directory.rglob("*"))


def test_changed_or_shared_photo_is_rejected(study_plan):
    first_study = open_segmented_study(study_plan)
    shutil.copy(study_plan.directory / "Smith" / "1.png", study_plan.directory / "Jones.png")
    with raises_code(PhotoStudyMessage.PHOTO_CHANGED_SINCE_SEGMENTATION):
        first_study.open_review("Jones", DEFAULT_JOB_CONTEXT)
    second_study = open_segmented_study(study_plan)
    assert {case_id: len(photos) for case_id, photos in second_study.cases.items()} == {"Brown": 1, "Smith": 1}
    assert contains_message(second_study.rejections[0], PhotoStudyMessage.PHOTO_SHARED_BY_CASES)


def test_same_pixels_in_different_formats_are_duplicates(study_plan):
    with Image.open(study_plan.directory / "Jones.png") as image:
        for path in ("Smith/3.tif", "Smith/4.bmp"):
            image.save(study_plan.directory / path)
    assert {case_id: len(photos) for case_id, photos in open_segmented_study(study_plan).cases.items()} == {
        "Brown": 1,
        "Smith": 2,
    }


def test_corrections_persist_after_case_directory_is_renamed(study_plan):
    first_study = open_segmented_study(study_plan)
    review = first_study.open_review("Smith", DEFAULT_JOB_CONTEXT)
    review.exclude_current_photo()
    first_study.save_case("Smith", review.photos, checked=True)
    (study_plan.directory / "Smith").rename(study_plan.directory / "24-7")
    second_study = open_segmented_study(study_plan)
    assert second_study.checked_case_ids == {"24-7"}
    assert second_study.count_nuclei("24-7") == 12


def test_suffixed_case_ids_are_detected():
    assert photo_study.find_suffixed_case_ids(["24-103", "24-103 (2)", "24-103_b", "24-1030", "25-1"]) == [
        "24-103 (2)",
        "24-103_b",
    ]


def test_model_trained_on_measured_table_enforces_protocol(tmp_path):
    recipe = build_photo_recipe("Papanicolaou")
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(9, 1, (40, 3)).round(3), columns=list(recipe.field_names[:3]))
    frame.insert(0, "diagnosis", ["benign", "malignant"] * 20)
    other_protocol = build_photo_recipe("Another stain").photos.description
    for name, protocol in {
        "ours": recipe.photos.description,
        "theirs": other_protocol,
        "mixed": [recipe.photos.description, other_protocol] * 20,
    }.items():
        frame.assign(protocol=protocol).to_csv(tmp_path / f"{name}.csv", index=False)
    model = needlepoint.train(tmp_path / "ours.csv", methods="logistic", folds=3)
    assert len(model.predict(tmp_path / "ours.csv")) == 40
    stain_difference = PhotoProtocolMessage.PHOTO_STAIN_DIFFERS.render(actual="Another stain", expected="Papanicolaou")
    with raises_code(PhotoProtocolMessage.PHOTO_PROTOCOL_MISMATCH, differences=[stain_difference]):
        model.predict(tmp_path / "theirs.csv")
    with raises_code(PhotoProtocolMessage.PHOTO_PROTOCOL_MISMATCH, differences=[stain_difference]):
        model.predict(frame.assign(protocol=other_protocol))
    with raises_code(TableMessage.TABLE_PROTOCOLS_MIXED):
        needlepoint.train(tmp_path / "mixed.csv")
