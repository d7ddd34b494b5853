"""The outline editor: a toolbar, a photo viewer and a gallery that operate on one `PhotoReview`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QButtonGroup, QHeaderView, QPushButton, QTabWidget, QWidget

from needlepoint.errors import InputError
from needlepoint.gui.photos.canvas import CLICK_GESTURE, LINE_GESTURE, LOOP_GESTURE
from needlepoint.gui.photos.gallery import NucleusGallery
from needlepoint.gui.photos.viewer import OutlineViewer
from needlepoint.gui.widgets.factories import (
    STRETCH,
    Card,
    create_button,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    create_text_input,
    set_style_property,
)
from needlepoint.gui.widgets.notice import Notice, announce_to_screen_reader
from needlepoint.gui.widgets.tables import TableView, TextTableModel
from needlepoint.messages.photos import OutlineEditMessage
from needlepoint.nuclei import outline_editing
from needlepoint.nuclei.outline_geometry import Points
from needlepoint.nuclei.photo_files import decode_jpeg
from needlepoint.nuclei.photo_review import PhotoReview, format_area_summary, format_nucleus_count
from needlepoint.nuclei.segmented_photo import SegmentedPhoto, WorkingImages, get_scale_warning
from needlepoint.table_io.number_parsing import parse_positive_number

StrokeEdit = Callable[[SegmentedPhoto, WorkingImages, Points], SegmentedPhoto]


class OutlineTool(NamedTuple):
    """A tool of the toolbar. `stroke_edit` is None for a tool that takes only clicks."""

    icon_name: str
    shortcut_key: str
    gesture: str
    stroke_edit: StrokeEdit | None
    hint: str


TOOLS = {
    "Select": OutlineTool(
        "mouse-pointer-click",
        "V",
        CLICK_GESTURE,
        None,
        "Click a nucleus to include or exclude it, or a missed one to outline it. Drag to move; scroll to zoom.",
    ),
    "Draw": OutlineTool(
        "pencil",
        "D",
        LOOP_GESTURE,
        outline_editing.add_drawn_outline,
        "Drag around a nucleus. Your outline replaces any that it covers.",
    ),
    "Split": OutlineTool(
        "scissors",
        "S",
        LINE_GESTURE,
        outline_editing.split_nuclei,
        "Drag a line across an outline, where two nuclei meet.",
    ),
    "Merge": OutlineTool(
        "merge",
        "M",
        LINE_GESTURE,
        outline_editing.merge_nuclei,
        "Drag a line from one part of a nucleus to the other.",
    ),
    "Exclude region": OutlineTool(
        "lasso",
        "R",
        LOOP_GESTURE,
        lambda photo, _, stroke: outline_editing.exclude_region(photo, stroke),
        "Drag around all that should not count.",
    ),
}
_KEYBOARD_HINTS = {
    CLICK_GESTURE: "Keys: N and P visit the nuclei, arrows move, Space clicks.",
    LINE_GESTURE: "Keys: arrows move, Space marks each end.",
    LOOP_GESTURE: "Keys: arrows move, Space marks a corner, Enter closes.",
}


class OutlineEditor(QWidget):
    """A widget for correcting the outlines of one case. The parent must add `photo_selector` to its own layout."""

    review_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.review: PhotoReview | None = None
        self.show_file_names = True
        self._active_tool = "Select"
        self.viewer, self.gallery = (
            OutlineViewer(),
            NucleusGallery(lambda photo: self._active_review.get_working_images(photo)),
        )
        self.tool_buttons = {name: self._create_tool_button(name) for name in TOOLS}
        group = QButtonGroup(self)
        for tool_button in self.tool_buttons.values():
            group.addButton(tool_button)
        self.min_area_input = create_text_input("Exclude all under this area, in µm²", "µm²")
        self.min_area_input.setFixedWidth(58)
        self._undo_button = self._create_action_button(
            "undo-2", "Undo", "Ctrl+Z", lambda: self._apply_change(PhotoReview.undo)
        )
        self._redo_button = self._create_action_button(
            "redo-2", "Redo", "Ctrl+Y", lambda: self._apply_change(PhotoReview.redo)
        )
        self._add_shortcut("Ctrl+Shift+Z", self._redo_button.click)
        self._outlines_toggle = self._create_action_button("eye", "Show the outlines", "O", lambda: None)
        self._outlines_toggle.setCheckable(True)
        self._outlines_toggle.setChecked(True)
        zoom_buttons = [
            create_button("", partial(self.viewer.zoom_by, 1 / 1.5), "zoom-out", "tool", "Zoom out (−)"),
            create_button("", partial(self.viewer.zoom_by, 1.5), "zoom-in", "tool", "Zoom in (+)"),
            create_button("", self.viewer.fit_to_view, "maximize", "tool", "Show the whole photo (0)"),
        ]
        area_filter_row = create_row(
            create_button("Exclude under", self.exclude_small_nuclei, kind="tool"), self.min_area_input, spacing=2
        )
        toolbar = create_row(
            *self.tool_buttons.values(),
            area_filter_row,
            STRETCH,
            self._undo_button,
            self._redo_button,
            self._outlines_toggle,
            *zoom_buttons,
            spacing=2,
        )
        self.photo_selector = create_combo_box("Photo on show", min_width_chars=24)
        self.hint_label = create_label(kind="muted")
        self.scale_notice = Notice()
        # A fixed height keeps the photo from moving when the hint changes.
        self.hint_label.setFixedHeight(2 * self.hint_label.fontMetrics().lineSpacing() + 4)
        self.count_label = create_label(kind="lead")
        self.area_label = create_label(kind="muted")
        self.measurements_table = TableView("Measurements")
        tabs = QTabWidget()
        tabs.addTab(self.gallery, "Nuclei")
        tabs.addTab(self.measurements_table, "Measurements")
        side_panel = Card(create_column(self.count_label, self.area_label, spacing=2), (tabs, 1))
        side_panel.setFixedWidth(self.gallery.minimumWidth() + 36)
        self.setLayout(
            create_row(
                (create_column(toolbar, (self.viewer, 1), self.scale_notice, self.hint_label, spacing=6), 1),
                side_panel,
                spacing=12,
            )
        )
        self._connect_signals()
        self.select_tool("Select")

    def _add_shortcut(self, keys: str, action: Callable[[], object]) -> None:
        QShortcut(QKeySequence(keys), self, action, context=Qt.ShortcutContext.WindowShortcut)

    def _create_action_button(self, icon_name: str, name: str, keys: str, action: Callable[[], object]) -> QPushButton:
        """Return an icon button that calls `action`, and register `keys` as its shortcut."""
        tool_button = create_button("", action, icon_name, "tool", f"{name} ({keys})")
        self._add_shortcut(keys, tool_button.click)
        return tool_button

    def _create_tool_button(self, name: str) -> QPushButton:
        tool = TOOLS[name]
        tool_button = create_button(
            name.removeprefix("Exclude ").capitalize(),
            partial(self.select_tool, name),
            tool.icon_name,
            "tool",
            f"{name} ({tool.shortcut_key})",
        )
        tool_button.setCheckable(True)
        self._add_shortcut(tool.shortcut_key, tool_button.click)
        return tool_button

    def _connect_signals(self) -> None:
        self.viewer.point_clicked.connect(self._on_point_clicked)
        self.viewer.stroke_finished.connect(self._apply_tool_to_stroke)
        self.gallery.toggle_requested.connect(
            lambda nuclei: self._apply_change(lambda review: review.toggle_nuclei(nuclei))
        )
        self.gallery.current_nucleus_changed.connect(self._on_gallery_nucleus_changed)
        self._outlines_toggle.toggled.connect(self.viewer.set_outlines_visible)
        self.photo_selector.activated.connect(self.show_photo)
        self.min_area_input.returnPressed.connect(self.exclude_small_nuclei)
        for keys, step in (("PgDown", 1), ("PgUp", -1)):
            self._add_shortcut(keys, partial(self._cycle_photo, step))

    @property
    def _active_review(self) -> PhotoReview:
        assert self.review is not None
        return self.review

    def select_tool(self, name: str) -> None:
        """Activate the tool `name`, a key of TOOLS, for the mouse and the space bar."""
        self._active_tool = name
        self.tool_buttons[name].setChecked(True)
        self.viewer.set_gesture(TOOLS[name].gesture)
        self.viewer.setFocus()
        self._show_hint()

    def _show_hint(self, error_message: str = "") -> None:
        """Show the active tool's usage hint, or `error_message` if it is not empty."""
        tool = TOOLS[self._active_tool]
        gesture, hint = tool.gesture, tool.hint
        if gesture == CLICK_GESTURE and self.review and self.review.protocol.is_manual_selection:
            hint = "Click each nucleus that should count, and again to drop it. Drag to move, and scroll to zoom."
        self.hint_label.setText(error_message or f"{hint}\n{_KEYBOARD_HINTS[gesture]}")
        self.hint_label.setIndent(10 if error_message else 0)
        set_style_property(self.hint_label, "band", "indeterminate" if error_message else "")

    def _apply_change(self, change: Callable[[PhotoReview], object]) -> None:
        """Call `change` on the review and refresh the widgets. An InputError is shown in place of the hint."""
        if self.review is None or self.review.current_photo is None:
            return
        try:
            change(self.review)
        except InputError as error:
            self._show_hint(str(error))
            announce_to_screen_reader(self, str(error))
            return
        self.refresh()
        announce_to_screen_reader(self, self.count_label.text())

    def _on_point_clicked(self, point: complex) -> None:
        self._outlines_toggle.setChecked(True)
        if not self.viewer.is_keyboard_pointer:
            self.viewer.highlighted_index = None
        self._apply_change(lambda review: review.edit_current_photo(partial(outline_editing.apply_click, point=point)))

    def _apply_tool_to_stroke(self, stroke: np.ndarray) -> None:
        """Show the outlines, and apply the active tool's `stroke_edit` with `stroke` to the displayed photo."""
        self._outlines_toggle.setChecked(True)
        if edit := TOOLS[self._active_tool].stroke_edit:
            self._apply_change(
                lambda review: review.edit_current_photo(
                    lambda photo, working_images: edit(photo, working_images, stroke)
                )
            )

    def exclude_small_nuclei(self) -> None:
        """Exclude the nuclei smaller than the area in `min_area_input`, in every photo of the case."""
        min_area = parse_positive_number(self.min_area_input.text())
        if min_area is None:
            self.min_area_input.setFocus()
            self._show_hint(OutlineEditMessage.NUCLEUS_AREA_THRESHOLD_REQUIRED.render())
        else:
            self._apply_change(lambda review: review.exclude_small_nuclei(min_area))
            self.viewer.setFocus()  # Otherwise Ctrl+Z would undo the typing in the text field.

    def exclude_current_photo(self) -> None:
        """Exclude every nucleus of the displayed photo."""
        self._apply_change(PhotoReview.exclude_current_photo)

    def _cycle_photo(self, step: int) -> None:
        """Move `step` photos forward or back, wrapping around."""
        if self.review and self.review.photos:
            self.show_photo((self.review.current_index + step) % len(self.review.photos))

    def show_photo(self, photo_index: int) -> None:
        """Display the photo at `photo_index`."""
        self._active_review.current_index = photo_index
        self.refresh()

    def _on_gallery_nucleus_changed(self, photo_index: int, nucleus_index: int) -> None:
        if photo_index != self._active_review.current_index:
            self.show_photo(photo_index)
        self.viewer.highlight_nucleus(nucleus_index)

    def show_review(self, review: PhotoReview) -> None:
        """Start editing `review`, on which `warm_caches` has been called."""
        self.review = review
        self.gallery.scrollToTop()
        self.gallery.clearSelection()
        self.refresh()

    def refresh(self) -> None:
        """Update every child widget from the review, and emit `review_changed`."""
        review = self._active_review
        if photo := review.current_photo:
            self.viewer.show_photo(
                photo,
                review.protocol.is_manual_selection,
                None if self.viewer.is_showing_image(photo) else decode_jpeg(photo.jpeg),
            )
        self.gallery.show_review(review)
        self.photo_selector.clear()
        for photo_number, listed_photo in enumerate(review.photos, 1):
            self.photo_selector.addItem(
                f"Photo {photo_number} of {len(review.photos)}"
                + (f": {listed_photo.name}" if self.show_file_names else "")
            )
        self.photo_selector.setCurrentIndex(review.current_index)
        self._undo_button.setEnabled(review.can_undo)
        self._redo_button.setEnabled(review.can_redo)
        self.scale_notice.show_message(get_scale_warning(review.photos), "warning")
        header, rows = review.build_overview_table()
        self.count_label.setText(format_nucleus_count(review.nucleus_count))
        self.area_label.setText(review.get_shortfall_message() or format_area_summary(rows))
        self._measurements_model = TextTableModel(
            header, len(rows), lambda row_index, column_index: rows[row_index][column_index]
        )
        self.measurements_table.setModel(self._measurements_model)
        self.measurements_table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.measurements_table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.ResizeToContents)
        self._show_hint()
        self.review_changed.emit()
