"""Setup step 1: a preview of the file's raw cells, and the options for reading it."""

from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QLineEdit

from needlepoint.datasets.column_roles import TableOverrides
from needlepoint.datasets.table_configuration import OpenedTableFile, TableConfiguration
from needlepoint.errors import InputError
from needlepoint.gui.questions.step import SetupStep
from needlepoint.gui.widgets.factories import add_caption, create_combo_box, create_row, create_text_input, wrap_layout
from needlepoint.gui.widgets.page import get_parent_page
from needlepoint.gui.widgets.tables import CheckableTableModel, TableView
from needlepoint.messages.window import WindowMessage
from needlepoint.table_io.layout import NO_HEADER
from needlepoint.table_io.reader import parse_header_rows

SEPARATORS = {",": "Comma", ";": "Semicolon", "\t": "Tab", "|": "Bar", " ": "Space"}
DECIMAL_MARKS = {None: "As found", ".": "Point", ",": "Comma"}
ENCODINGS = {
    "utf_8": "Unicode (UTF-8)",
    "utf_16": "Unicode (UTF-16)",
    "cp1252": "Western",
    "cp850": "Western (DOS)",
    "mac_roman": "Western (Mac)",
    "cp1250": "Central European",
    "cp1257": "Baltic",
    "cp1254": "Turkish",
    "cp1253": "Greek",
    "cp1251": "Cyrillic",
    "cp1255": "Hebrew",
    "cp1256": "Arabic",
    "cp874": "Thai",
    "gb18030": "Chinese (GBK)",
    "cp950": "Chinese (Big5)",
    "cp932": "Japanese",
    "cp949": "Korean",
}


def _populate_combo_box(combo_box: QComboBox, captions: dict[Any, str], current_value: object) -> None:
    """Fill `combo_box` from `captions` and select `current_value`, which is added if it is missing."""
    combo_box.clear()
    for value, caption in (
        captions if current_value in captions else captions | {current_value: str(current_value)}
    ).items():
        combo_box.addItem(caption, value)
        if value == current_value:
            combo_box.setCurrentIndex(combo_box.count() - 1)


def _set_row_included(row_index: int, is_included: bool, overrides: TableOverrides) -> TableOverrides:
    """Return `overrides` with the row `row_index` included or excluded."""
    return replace(
        overrides,
        excluded_rows=overrides.excluded_rows - {row_index} if is_included else overrides.excluded_rows | {row_index},
    )


class TableStep(SetupStep):
    """Previews the file. `reload_requested` carries the read options that the user selected."""

    reload_requested = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.sheet_combo_box = create_combo_box("Sheet", min_width_chars=10)
        self.separator_combo_box = create_combo_box("Separator", min_width_chars=8)
        self.decimal_combo_box = create_combo_box("Decimal mark", min_width_chars=7)
        self.encoding_combo_box = create_combo_box("Encoding", min_width_chars=13)
        self.header_rows_edit = create_text_input("Header lines")
        self.last_row_edit = create_text_input("Last line")
        self.header_rows_edit.setToolTip("3, or 2-3 if the names run over two lines, or 0 if there is no header")
        self.preview_view = TableView("The file as it was saved")
        # Keyed by the field names of the read options.
        inputs: dict[str, QComboBox | QLineEdit] = {
            "sheet": self.sheet_combo_box,
            "header_rows": self.header_rows_edit,
            "last_row": self.last_row_edit,
            "separator": self.separator_combo_box,
            "decimal": self.decimal_combo_box,
            "encoding": self.encoding_combo_box,
        }
        self._option_containers = {
            option_name: wrap_layout(add_caption(widget)) for option_name, widget in inputs.items()
        }
        for option_name, widget in inputs.items():
            if isinstance(widget, QComboBox):
                widget.activated.connect(
                    lambda _, option_name=option_name, combo_box=widget: self._set_read_option(
                        option_name, combo_box.currentData()
                    )
                )
            else:
                widget.setMaximumWidth(96)
                widget.editingFinished.connect(partial(self._on_line_number_edited, option_name, widget))
        self._options_bar = wrap_layout(create_row(*self._option_containers.values(), None))
        self.build_layout(
            "Is this your table?", "Untick a row to leave it out.", self._options_bar, (self.preview_view, 1)
        )
        self._opened_file: OpenedTableFile | None = None
        self._configuration: TableConfiguration | None = None

    def _set_read_option(self, option_name: str, value: Any) -> None:
        assert self._opened_file is not None
        read_options = self._opened_file.source.read_options
        # Line numbers of one sheet do not apply to another.
        read_options = (
            replace(read_options, header_rows=None, last_row=None) if option_name == "sheet" else read_options
        )
        self.reload_requested.emit(replace(read_options, **{option_name: value}))

    def _on_line_number_edited(self, option_name: str, line_edit: QLineEdit) -> None:
        if not line_edit.isModified():
            return
        line_edit.setModified(False)
        try:
            line_range = parse_header_rows(line_edit.text()) if line_edit.text().strip() else None
            self._set_read_option(
                option_name, line_range[1] if line_range and option_name == "last_row" else line_range
            )
        except InputError as error:
            get_parent_page(self).show_error(
                error if option_name == "header_rows" else InputError(WindowMessage.LAST_LINE_NOT_A_NUMBER)
            )

    def show_file(self, opened_file: OpenedTableFile | None) -> None:
        """Show the read options and cells of `opened_file`. If it is None, hide the options."""
        self._opened_file = opened_file
        self._configuration = None
        self._options_bar.setVisible(opened_file is not None)
        if opened_file is None:
            return
        file_format = opened_file.source.row_stream
        read_options = opened_file.source.read_options
        layout = opened_file.layout
        _populate_combo_box(
            self.sheet_combo_box,
            {sheet_name: sheet_name for sheet_name in file_format.sheet_names},
            file_format.sheet_name,
        )
        _populate_combo_box(self.separator_combo_box, SEPARATORS, file_format.separator)
        _populate_combo_box(self.decimal_combo_box, DECIMAL_MARKS, read_options.decimal)
        _populate_combo_box(self.encoding_combo_box, ENCODINGS, file_format.encoding)
        first_header_line, last_header_line = (layout.header_rows if layout else read_options.header_rows) or NO_HEADER
        header_text = (
            f"{first_header_line}-{last_header_line}"
            if first_header_line < last_header_line
            else str(first_header_line)
        )
        self.header_rows_edit.setText(header_text if layout or first_header_line else "")
        line_numbers = opened_file.configuration.table.line_numbers if opened_file.configuration else None
        self.last_row_edit.setText(str(read_options.last_row or ("" if line_numbers is None else line_numbers[-1])))
        visibility = {
            "sheet": len(file_format.sheet_names) > 1,
            "separator": file_format.separator,
            "encoding": file_format.encoding,
        }
        for option_name, container in self._option_containers.items():
            container.setVisible(bool(visibility.get(option_name, file_format.column_names is None)))
        self._show_raw_grid(opened_file)

    def _show_raw_grid(self, opened_file: OpenedTableFile) -> None:
        """Show every line of the file, marked as header, data row or excluded."""
        grid = opened_file.source.grid
        layout = opened_file.layout
        columns = grid.cells[layout.column_slice] if layout else grid.cells
        case_grid_rows = (
            layout.row_indices[: len(opened_file.configuration.table)].tolist()
            if layout and opened_file.configuration
            else []
        )
        row_indices = dict(zip(case_grid_rows, range(len(case_grid_rows)), strict=True))
        first_header_line, last_header_line = layout.header_rows if layout else NO_HEADER

        def get_cell_text(view_row: int, view_column: int) -> str:
            if view_column > 1:
                return str(columns[view_column - 2][view_row])
            if view_column == 0:
                return str(grid.line_numbers[view_row])
            if view_row in row_indices:
                return f"Row {row_indices[view_row] + 1}"
            if first_header_line <= grid.line_numbers[view_row] <= last_header_line:
                return "Header"
            return "Left out" if layout else ""

        self._set_preview_model(
            ["Line", "Read as", *(layout.column_names if layout else [""] * len(columns))],
            len(grid),
            get_cell_text,
            row_indices.get,
        )

    def _set_preview_model(self, header: list[str], row_count: int, get_cell_text: Any, get_row_index: Any) -> None:
        """Display a preview with a checkbox on each data row.

        `get_row_index` maps a view row to its table row index, or to None if it is not a data row.
        """

        def get_check_state(view_row: int, view_column: int) -> bool | None:
            row_index = get_row_index(view_row) if view_column == 1 and self._configuration else None
            return (
                None
                if row_index is None or not self._configuration
                else row_index not in self._configuration.plan.overrides.excluded_rows
            )

        table_model = CheckableTableModel(header, row_count, get_cell_text, get_check_state)
        table_model.toggled.connect(
            lambda view_row, _, is_included: self.change_requested.emit(
                partial(_set_row_included, get_row_index(view_row), is_included)
            )
        )
        self.preview_view.set_table_model(table_model)
        self.preview_view.setColumnWidth(1, 120)

    def show_configuration(self, configuration: TableConfiguration) -> None:
        if self._opened_file is None and not (self._configuration and self._configuration.table is configuration.table):
            columns = configuration.table.columns

            def get_cell_text(row_index: int, view_column: int) -> str:
                if view_column > 1:
                    return str(columns[view_column - 2].cells[row_index])
                return f"Row {row_index + 1}" if view_column == 1 else ""

            self._set_preview_model(
                ["", "Read as", *(column.name for column in columns)], len(configuration.table), get_cell_text, int
            )
        self._configuration = configuration
        self.preview_view.setColumnHidden(0, self._opened_file is None)
        self.preview_view.viewport().update()
