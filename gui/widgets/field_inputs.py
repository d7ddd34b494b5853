"""Input widgets for a form's fields.

All hold plain text, so that typed values are never clipped, rounded or autocompleted.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QAction, QContextMenuEvent, QKeyEvent, QKeySequence
from PySide6.QtWidgets import (
    QAbstractItemView,
    QApplication,
    QComboBox,
    QGridLayout,
    QHeaderView,
    QLineEdit,
    QStyledItemDelegate,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from needlepoint.gui.theme import THEME
from needlepoint.gui.widgets.factories import (
    STRETCH,
    create_button,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    create_scroll_area,
    create_text_input,
    escape_tooltip,
    insert_wrap_points,
    set_style_property,
)
from needlepoint.gui.widgets.tables import ROW_HEIGHT, ModelIndex
from needlepoint.prediction.form_layout import STATISTIC_LABELS, FormField, FormLayout

MAX_GRID_FIELD_COUNT = 45  # A form with more fields is shown as a searchable list.
# Called with the clipboard text and a field index; returns True if it handled the paste.
PasteHandler = Callable[[str, int], bool]


def describe_field(field: FormField) -> str:
    """Return the label, meaning and typical or allowed values of `field` as one text."""
    values_text = f"Usually {field.usual_range}." if field.usual_range else ""
    if field.choices:
        values_text = (
            f"One of: {', '.join(field.choices)}."
            if field.is_categorical
            else f"A grade from {field.choices[0]} to {field.choices[-1]}."
        )
    return " ".join(filter(None, (f"{field.label}.", field.help_text, values_text)))


class _FieldEventFilter(QObject):
    """An event filter for a field's input: Enter advances the focus, and a paste can fill several fields."""

    def __init__(self, field_inputs: "FieldInputs", field: FormField, widget: QWidget, line_edit: QLineEdit) -> None:
        super().__init__(widget)
        self._field_inputs = field_inputs
        self._field = field
        self._line_edit = line_edit
        widget.installEventFilter(self)

    def _paste_clipboard(self) -> None:
        """Pass the clipboard text to the paste handler, or insert it in this field if the handler declines it."""
        text = QApplication.clipboard().text()
        if not self._field_inputs.paste_handler(text, self._field.index):
            self._line_edit.insert(text.strip())

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.FocusIn:
            self._field_inputs.field_focused.emit(describe_field(self._field))
        elif isinstance(event, QContextMenuEvent):
            menu = self._line_edit.createStandardContextMenu()
            if paste_action := menu.findChild(QAction, "edit-paste"):
                menu.removeAction(paste_action)
            menu.addAction("Paste", self._paste_clipboard)
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            menu.popup(event.globalPos())
            return True
        elif isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress:
            if event.matches(QKeySequence.StandardKey.Paste):
                self._paste_clipboard()
                return True
            if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
                self._field_inputs.focus_next_field(self._field)
                return True
        return False


class FieldInputs(QWidget):
    """The base class of widgets that hold one text per field, addressed by the field's index in the form.

    `field_focused` carries the field's description. `completed` is emitted on Enter in the last field.
    """

    edited = Signal()
    field_focused = Signal(str)
    completed = Signal()

    def __init__(self, form_layout: FormLayout, paste_handler: PasteHandler) -> None:
        super().__init__()
        self.fields = form_layout.fields
        self.paste_handler = paste_handler

    def get_text(self, field_index: int) -> str:
        """Return the text of the field at `field_index`."""
        raise NotImplementedError

    def set_text(self, field_index: int, text: str) -> None:
        """Set the text of the field at `field_index`."""
        raise NotImplementedError

    def focus_field(self, field_index: int) -> None:
        """Give keyboard focus to the field at `field_index`."""
        raise NotImplementedError

    def highlight_fields(self, field_indices: Collection[int]) -> None:
        """Highlight only the fields at `field_indices`, whose input warnings block the prediction."""
        raise NotImplementedError

    def get_tab_stops(self) -> list[QWidget]:
        """Return the focusable widgets in tab order."""
        raise NotImplementedError

    def focus_next_field(self, field: FormField) -> None:
        """Focus the field after `field`, or emit `completed` if `field` is the last."""
        if remaining_fields := self.fields[self.fields.index(field) + 1 :]:
            self.focus_field(remaining_fields[0].index)
        else:
            self.completed.emit()

    def create_editor(self, field: FormField) -> tuple[QWidget, QLineEdit]:
        """Create an empty input for `field`, and return `(widget, line_edit)`; they differ for a combo box."""
        widget: QWidget
        if field.is_categorical:
            widget = combo_box = create_combo_box(field.label, field.choices, 16)
            combo_box.setEditable(True)
            combo_box.setCompleter(None)  # type: ignore[arg-type]
            combo_box.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
            combo_box.setCurrentIndex(-1)
            line_edit = combo_box.lineEdit()
            assert line_edit is not None
            line_edit.setAccessibleName(field.label)
        else:
            widget = line_edit = create_text_input(field.label)
        widget.setAccessibleDescription(describe_field(field))
        _FieldEventFilter(self, field, widget, line_edit)
        return widget, line_edit


class FieldGrid(FieldInputs):
    """Field inputs with one widget per field, arranged by measurement and statistic or one per row."""

    def __init__(self, form_layout: FormLayout, paste_handler: PasteHandler) -> None:
        super().__init__(form_layout, paste_handler)
        self._editors = {field.index: self.create_editor(field) for field in form_layout.fields}
        grid = QGridLayout()
        grid.setHorizontalSpacing(8)
        grid.setVerticalSpacing(7)
        if form_layout.grid_rows:
            self._lay_out_by_statistic(grid, form_layout)
        else:
            self._lay_out_by_field(grid, form_layout)
        self._scroll_area = create_scroll_area(create_column(grid, STRETCH))
        self.setLayout(create_column(self._scroll_area))
        for _, line_edit in self._editors.values():
            line_edit.textChanged.connect(self.edited)

    def _lay_out_by_statistic(self, grid: QGridLayout, form_layout: FormLayout) -> None:
        """Add the inputs to `grid` with one row per measurement and one column per statistic."""
        row_count = len(form_layout.grid_rows)
        for row_index, name in enumerate(form_layout.grid_rows):
            grid.addWidget(title_label := create_label(insert_wrap_points(name), wrap=len(name) > 18), row_index + 1, 0)
            title_label.setMinimumWidth(110)
            title_label.setToolTip(escape_tooltip(form_layout.fields[row_index].help_text))
        for index, name in enumerate(STATISTIC_LABELS.values()):
            grid.addWidget(create_label(name, "heading", wrap=False), 0, 1 + 2 * index, 1, 2)
            grid.setColumnStretch(1 + 2 * index, 1)
        for index, field in enumerate(form_layout.fields):
            row_index = 1 + index % row_count
            column_index = 1 + 2 * (index // row_count)
            self._editors[field.index][0].setMinimumWidth(72)
            grid.addWidget(self._editors[field.index][0], row_index, column_index)
            grid.addWidget(
                range_label := create_label(field.usual_range, "small", wrap=False), row_index, column_index + 1
            )
            range_label.setToolTip("The usual range: the middle 95% of the training cases")

    def _lay_out_by_field(self, grid: QGridLayout, form_layout: FormLayout) -> None:
        """Add the inputs to `grid` with one row per field."""
        for row_index, field in enumerate(form_layout.fields):
            widget, line_edit = self._editors[field.index]
            title_label = create_label(insert_wrap_points(field.label))
            title_label.setToolTip(escape_tooltip(describe_field(field)))
            grid.addWidget(title_label, row_index, 0)
            if field.is_categorical:
                grid.addLayout(create_row(widget, STRETCH), row_index, 1)
            else:
                widget.setFixedWidth(52 if field.choices else 110)
                trailing_widgets = self._create_grade_buttons(field, line_edit)
                if not trailing_widgets:
                    range_text = f"usually {field.usual_range}" if field.usual_range else ""
                    trailing_widgets = [create_label(range_text, "small", wrap=False)]
                grid.addLayout(create_row(widget, *trailing_widgets, STRETCH, spacing=4), row_index, 1)
        grid.setColumnStretch(0, 1)
        grid.setColumnStretch(1, 2)

    def _create_grade_buttons(self, field: FormField, line_edit: QLineEdit) -> Sequence[QWidget]:
        """Create one toggle button per grade of `field`, synchronized with `line_edit`.

        The buttons take no focus, because keyboard users type the grade.
        """
        grade_buttons = [create_button(grade, kind="chip") for grade in field.choices]

        def update_checked_button(text: str) -> None:
            for grade_button in grade_buttons:
                grade_button.setChecked(grade_button.text() == text.strip())

        for grade_button, grade in zip(grade_buttons, field.choices, strict=True):
            grade_button.setCheckable(True)
            grade_button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            grade_button.setAccessibleName(f"{field.label} {grade}")
            grade_button.clicked.connect(lambda is_checked, grade=grade: line_edit.setText(grade if is_checked else ""))
        line_edit.textChanged.connect(update_checked_button)
        return grade_buttons

    def get_text(self, field_index: int) -> str:
        return self._editors[field_index][1].text()

    def set_text(self, field_index: int, text: str) -> None:
        self._editors[field_index][1].setText(text)
        self._editors[field_index][1].setCursorPosition(0)

    def focus_field(self, field_index: int) -> None:
        widget, line_edit = self._editors[field_index]
        widget.setFocus()
        line_edit.selectAll()
        self._scroll_area.ensureWidgetVisible(widget)

    def highlight_fields(self, field_indices: Collection[int]) -> None:
        for index, (widget, _) in self._editors.items():
            set_style_property(widget, "queried", index in field_indices)

    def get_tab_stops(self) -> list[QWidget]:
        return [widget for widget, _ in self._editors.values()]


class _ValueDelegate(QStyledItemDelegate):
    """An item delegate that edits the value column of a `FieldList`."""

    def __init__(self, field_list: "FieldList") -> None:
        super().__init__(field_list)
        self._field_list = field_list

    def createEditor(self, parent: QWidget, option: Any, index: ModelIndex) -> QWidget:
        field = self._field_list.fields[index.row()]
        widget, line_edit = self._field_list.create_editor(field)
        widget.setParent(parent)
        line_edit.setText(self._field_list.get_text(field.index))
        line_edit.textChanged.connect(lambda text: self._field_list.set_text(field.index, text))
        return widget

    def setEditorData(self, editor: QWidget, index: ModelIndex) -> None:
        line_edit = editor.lineEdit() if isinstance(editor, QComboBox) else editor
        if isinstance(line_edit, QLineEdit) and line_edit.text() != index.data():
            line_edit.setText(index.data())

    def setModelData(self, editor: QWidget, model: Any, index: ModelIndex) -> None:
        """Do nothing, because the editor stores its text on every keystroke."""


class FieldList(FieldInputs):
    """Field inputs as a searchable table, for long forms. Only the current field has an editor widget."""

    def __init__(self, form_layout: FormLayout, paste_handler: PasteHandler) -> None:
        super().__init__(form_layout, paste_handler)
        self._row_by_field_index = {field.index: row_index for row_index, field in enumerate(form_layout.fields)}
        self._value_items = {field.index: QTableWidgetItem("") for field in form_layout.fields}
        self._search_input = create_text_input("Find a field", f"Find one of {len(form_layout.fields):,} fields")
        table = self._table = QTableWidget(len(form_layout.fields), 3)
        table.setShowGrid(False)
        table.setTabKeyNavigation(False)
        table.setAccessibleName("Fields")
        table.setHorizontalHeaderLabels(["Field", "Value", "Usual"])
        table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        table.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        table.verticalHeader().hide()
        table.verticalHeader().setDefaultSectionSize(ROW_HEIGHT)
        table.setEditTriggers(QAbstractItemView.EditTrigger.AllEditTriggers)
        table.setItemDelegateForColumn(1, _ValueDelegate(self))
        for row_index, field in enumerate(form_layout.fields):
            table.setItem(row_index, 1, self._value_items[field.index])
            for column_index, text in ((0, field.label), (2, field.usual_range)):
                table.setItem(row_index, column_index, item := QTableWidgetItem(text))
                item.setFlags(Qt.ItemFlag.ItemIsEnabled)
        table.currentCellChanged.connect(self._select_value_column)
        self._search_input.textChanged.connect(self._filter_rows)
        self.setLayout(create_column(self._search_input, table))

    def _select_value_column(self, row_index: int, column_index: int) -> None:
        """Move the current cell to the value column of its row."""
        if row_index >= 0 and column_index != 1:
            self._table.setCurrentCell(row_index, 1)

    def _filter_rows(self, search_text: str) -> None:
        for row_index, field in enumerate(self.fields):
            self._table.setRowHidden(row_index, search_text.strip().casefold() not in field.label.casefold())

    def get_text(self, field_index: int) -> str:
        return self._value_items[field_index].text()

    def set_text(self, field_index: int, text: str) -> None:
        if text != self.get_text(field_index):
            self._value_items[field_index].setText(text)
            self.edited.emit()

    def focus_field(self, field_index: int) -> None:
        if self._table.isRowHidden(self._row_by_field_index[field_index]):
            self._search_input.clear()
        self._table.setFocus()
        self._table.setCurrentCell(self._row_by_field_index[field_index], 1)

    def highlight_fields(self, field_indices: Collection[int]) -> None:
        for index, item in self._value_items.items():
            item.setData(
                Qt.ItemDataRole.BackgroundRole,
                THEME.colours.get_colour("high_tint") if index in field_indices else None,
            )

    def get_tab_stops(self) -> list[QWidget]:
        return [self._search_input, self._table]


def create_field_inputs(form_layout: FormLayout, paste_handler: PasteHandler) -> FieldInputs:
    """Create a `FieldGrid`, or a `FieldList` if `form_layout` has more than `MAX_GRID_FIELD_COUNT` fields."""
    return (FieldGrid if len(form_layout.fields) <= MAX_GRID_FIELD_COUNT else FieldList)(form_layout, paste_handler)
