"""The photo dialogs, with mouse and keyboard input."""

import os

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QWidget

from needlepoint.gui.photos import measure_dialog
from needlepoint.gui.photos.measure_dialog import MeasureDialog
from needlepoint.gui.photos.scale_dialog import ScaleDialog
from needlepoint.gui.photos.study_dialog import StudyDialog
from needlepoint.messages.photos import OutlineEditMessage, PhotoProtocolMessage, PhotoReviewMessage, PhotoScaleMessage
from needlepoint.nuclei.photo_study import StudyPlan
from needlepoint.nuclei.protocol import build_photo_recipe
from needlepoint.nuclei.scales import MicroscopeScale, load_scales, save_scale
from tests.message_checks import contains_message
from tests.synthetic_photos import MICRONS_PER_PIXEL, compute_nucleus_centres, draw_synthetic_photo

Key = Qt.Key
LEFT_BUTTON = Qt.MouseButton.LeftButton
CONTROL_MODIFIER = Qt.KeyboardModifier.ControlModifier
RECIPE = build_photo_recipe("Papanicolaou")
MICROSCOPE_SCALE = MicroscopeScale("Room 2", MICRONS_PER_PIXEL)
NUCLEUS_CENTRES = compute_nucleus_centres(12)


@pytest.fixture
def show_dialog(qtbot, prompt_stub, wait_until_idle):
    qtbot.addWidget(parent := QWidget())

    def show_dialog(dialog_type, *arguments):
        dialog = dialog_type(parent, *arguments)
        dialog.resize(1300, 700)
        dialog.show()
        dialog.activateWindow()
        qtbot.waitExposed(dialog)
        wait_until_idle(dialog)
        return dialog

    return show_dialog


@pytest.fixture
def photo_path(tmp_path):
    draw_synthetic_photo().save(tmp_path / "a.png")
    return tmp_path / "a.png"


@pytest.fixture
def loaded_dialog(show_dialog, wait_until_idle, photo_path):
    save_scale(MICROSCOPE_SCALE)
    dialog = show_dialog(MeasureDialog, "Case 1", RECIPE)
    dialog.add_photos([photo_path, photo_path.with_name("absent.jpg")])
    wait_until_idle(dialog)
    return dialog


def to_widget_position(canvas, point):
    """Convert `point`, a complex number in photo coordinates, to a position in `canvas`."""
    position = canvas.map_to_widget(point)
    return QPoint(round(position.real), round(position.imag))


def drag_mouse(canvas, points):
    QTest.mousePress(canvas, LEFT_BUTTON, pos=to_widget_position(canvas, points[0]))
    for point in points[1:]:
        QTest.mouseMove(canvas, to_widget_position(canvas, point))
    QTest.mouseRelease(canvas, LEFT_BUTTON, pos=to_widget_position(canvas, points[-1]))


def test_outlines_are_edited_by_mouse(loaded_dialog):
    editor = loaded_dialog.editor
    viewer = loaded_dialog.editor.viewer
    gallery = loaded_dialog.editor.gallery
    assert contains_message(loaded_dialog.page.notice.text, PhotoReviewMessage.PHOTO_NOT_ADDED)
    assert "absent.jpg" in loaded_dialog.page.notice.text
    assert editor.count_label.text() == "12 nuclei"
    viewer.zoom_by(1.3, NUCLEUS_CENTRES[5])
    drag_mouse(viewer, [NUCLEUS_CENTRES[5], NUCLEUS_CENTRES[5] + 3])  # A drag pans the photo and toggles no nucleus.
    QTest.mouseClick(viewer, LEFT_BUTTON, pos=to_widget_position(viewer, NUCLEUS_CENTRES[5]))
    assert editor.count_label.text() == "11 nuclei"
    editor.tool_buttons["Split"].click()
    drag_mouse(viewer, NUCLEUS_CENTRES[6] + np.array([-8j, 8j]))
    assert editor.count_label.text() == "12 nuclei"
    editor.tool_buttons["Merge"].click()
    drag_mouse(viewer, NUCLEUS_CENTRES[5:7])
    assert contains_message(editor.hint_label.text(), OutlineEditMessage.OUTLINES_TOO_FAR_APART)
    QTest.mouseClick(gallery.viewport(), LEFT_BUTTON, pos=gallery.visualRect(gallery.model().index(0)).center())
    assert not loaded_dialog.review.current_photo.included[loaded_dialog.review.list_gallery_entries()[0][1]]
    editor.tool_buttons["Exclude region"].click()
    viewer.fit_to_view()
    drag_mouse(viewer, (NUCLEUS_CENTRES[0] + NUCLEUS_CENTRES[1]) / 2 + np.array([-20 - 9j, 20 - 9j, 20 + 9j, -20 + 9j]))
    assert editor.count_label.text() == "9 nuclei"
    assert not loaded_dialog.accept_button.isEnabled()
    assert contains_message(editor.area_label.text(), PhotoReviewMessage.TOO_FEW_NUCLEI_DETECTED, min_nuclei=10)


def test_outlines_are_edited_by_keyboard(loaded_dialog):
    viewer = loaded_dialog.editor.viewer
    review = loaded_dialog.review
    QTest.keyClicks(viewer, "n ")
    assert not review.current_photo.included[review.list_gallery_entries()[0][1]]
    loaded_dialog.editor.select_tool("Draw")
    viewer.move_keyboard_pointer(NUCLEUS_CENTRES[0] + 6 + 6j)
    for key in (Key.Key_Left, Key.Key_Up, Key.Key_Right):
        QTest.keyClick(viewer, Key.Key_Space)
        for _ in range(20):
            QTest.keyClick(viewer, key)
    QTest.keyClick(viewer, Key.Key_Return)
    assert review.current_photo.measurements[-1, 3] == pytest.approx((100 / viewer.zoom) ** 2, rel=0.03)
    initial_nucleus_count = review.nucleus_count
    loaded_dialog.editor.min_area_input.setFocus()
    QTest.keyClicks(loaded_dialog.editor.min_area_input, "500\r")
    assert review.nucleus_count == 0
    assert loaded_dialog.isVisible()
    QTest.keyClick(viewer, Key.Key_Z, CONTROL_MODIFIER)
    assert review.nucleus_count == initial_nucleus_count
    assert viewer.hasFocus()


def test_stain_mismatch_shows_notice_and_closing_prompts(loaded_dialog, prompt_stub):
    loaded_dialog.protocol_controls.stain_combo_box.setCurrentIndex(1)
    loaded_dialog.protocol_controls.stain_combo_box.activated.emit(1)
    assert contains_message(loaded_dialog.blocking_notice.text, PhotoProtocolMessage.PHOTO_PROTOCOL_MISMATCH)
    assert loaded_dialog.accept_button.isEnabled()
    loaded_dialog.reject()
    assert len(prompt_stub.prompts) == 1
    assert loaded_dialog.isVisible()


def test_adding_photos_requires_explicit_scale(show_dialog, wait_until_idle, photo_path, prompt_stub, monkeypatch):
    monkeypatch.setattr(measure_dialog, "prompt_new_scale", lambda *_: None)
    for scales in ((), (MICROSCOPE_SCALE, MicroscopeScale("Room 3", 0.5))):
        for scale in scales:
            save_scale(scale)
        dialog = show_dialog(MeasureDialog, "", RECIPE)
        dialog.add_photos([photo_path])
        wait_until_idle(dialog)
        assert dialog.review.photos == ()
        assert contains_message(dialog.page.notice.text, PhotoScaleMessage.SCALE_REQUIRED)
    prompt_stub.answers = [MICROSCOPE_SCALE.title]
    dialog.add_photos([photo_path])
    wait_until_idle(dialog)
    assert dialog.review.current_photo.scale == MicroscopeScale(
        MICROSCOPE_SCALE.name, MICROSCOPE_SCALE.microns_per_pixel, (288, 384)
    )


def test_scale_is_calibrated_from_micrometer_line(show_dialog, wait_until_idle, photo_path):
    dialog = show_dialog(ScaleDialog)
    dialog.open_micrometer_photo(photo_path)
    wait_until_idle(dialog)
    drag_mouse(dialog.micrometer_canvas, [40 + 100j, 340 + 100j])
    dialog.length_input.setText("60")
    dialog.accept_button.click()
    assert not load_scales()
    dialog.name_input.setText("Room 2")
    dialog.accept_button.click()
    assert load_scales()[0].microns_per_pixel == pytest.approx(0.2, rel=0.005)


def test_directory_review_hides_case_ids_and_resumes(show_dialog, wait_until_idle, tmp_path):
    photo_directory = tmp_path / "cases"
    photo_directory.mkdir()
    for seed, name in enumerate(("benign 1", "malignant 1")):
        draw_synthetic_photo(seed=seed).save(photo_directory / f"{name}.png")
    plan = StudyPlan(os.fsencode(photo_directory), RECIPE, MICROSCOPE_SCALE)
    first_dialog = show_dialog(StudyDialog, plan)
    assert [first_dialog.case_list.item(0).text(), first_dialog.editor.photo_selector.currentText()] == [
        "Case 1",
        "Photo 1 of 1",
    ]
    first_dialog.next_button.click()
    wait_until_idle(first_dialog)
    QTest.keyClicks(first_dialog.editor.viewer, "n ")
    first_dialog.reject()
    resumed_dialog = show_dialog(StudyDialog, plan)
    assert resumed_dialog.progress_label.text() == "1 of 2 checked"
    assert resumed_dialog.case_list.currentRow() == 1
    assert resumed_dialog.editor.count_label.text() == "11 nuclei"
