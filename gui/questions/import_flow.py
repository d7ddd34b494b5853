"""Dialogs for importing a table's rows into the register: column mapping, author and conflict resolution."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from PySide6.QtWidgets import QComboBox, QGridLayout, QScrollArea, QWidget

from needlepoint.concurrency.job_context import JobContext
from needlepoint.gui import dialogs
from needlepoint.gui.dialogs import FormDialog, create_line_edit, create_value_combo_box
from needlepoint.gui.widgets.author_input import AuthorInput
from needlepoint.gui.widgets.factories import (
    LayoutItem,
    add_caption,
    create_column,
    create_label,
    create_row,
    create_scroll_area,
)
from needlepoint.gui.widgets.notice import Notice
from needlepoint.gui.widgets.page import Page
from needlepoint.messages.formatting import capitalize_first_letter
from needlepoint.messages.register import CaseImportMessage
from needlepoint.messages.window import WindowMessage
from needlepoint.prediction.case_info import ATTRIBUTE_LABELS
from needlepoint.presentation.register.import_summaries import (
    describe_import_result,
    describe_import_status,
    describe_patient_conflict,
    summarize_import_plan,
)
from needlepoint.register import (
    DETAIL_ATTRIBUTES,
    RESOLUTIONS_BY_STATUS,
    CaseTable,
    ConflictResolution,
    ImportPlan,
    ImportRows,
    Register,
    RowMatchStatus,
    import_rows,
    plan_import,
)
from needlepoint.table_io.dates import AmbiguousDatesError

DAY_FIRST_BY_CAPTION = {"The day: 3 April": True, "The month: March 4": False}
_CONFLICT_CAPTIONS = {
    RowMatchStatus.DIFFERS: "Rows that differ",
    RowMatchStatus.UNSURE: "Rows that share only an id",
    RowMatchStatus.TWIN: "Rows under another id",
    RowMatchStatus.RETURNED: "Rows with an erased id",
}
RESOLUTION_CAPTIONS = {
    ConflictResolution.KEEP_BOTH: "Other specimens: add them as new cases",
    ConflictResolution.CORRECT: "The same specimens: correct the register from the file",
    ConflictResolution.FILL: "The same specimens: only fill in what the register lacks",
    ConflictResolution.LEAVE_OUT: "Leave these rows out",
}
_ROW_RESOLUTION_CAPTIONS = {
    ConflictResolution.LEAVE_OUT: "Leave this row out",
    ConflictResolution.KEEP_BOTH: "Another patient: add it as a new case",
    ConflictResolution.CORRECT: "The same patient: correct the register from the file",
    ConflictResolution.FILL: "The same patient: only fill in what the register lacks",
}
_MAX_PATIENT_CONFLICT_COUNT = 50  # The number of rows that one dialog asks about.
_MAX_UNSCROLLED_NOTICE_COUNT = 3
_SCROLL_AREA_SIZE = (820, 320)
_ATTRIBUTE_NAMES = ("case_id", "patient_id", *DETAIL_ATTRIBUTES)


class AttributeMappingDialog(FormDialog):
    """Asks which column holds each case attribute, for the organ of all rows, and for the user's name."""

    def __init__(
        self,
        parent: QWidget,
        title: str,
        case_table: CaseTable,
        author: str,
        organs: Iterable[str],
        *leading_items: LayoutItem,
    ) -> None:
        self._case_table = case_table
        self._combo_boxes = dict[str, QComboBox]()
        grid = QGridLayout()
        self._columns = columns = list(
            dict.fromkeys((*case_table.table.columns, *case_table.attribute_columns.values()))
        )
        column_names = {-1: "No such column"} | {
            column_index: table_column.name
            for column_index, table_column in enumerate(columns)
            if table_column not in case_table.label_columns
        }
        for grid_index, attribute_name in enumerate(_ATTRIBUTE_NAMES):
            selected_index = (
                columns.index(case_table.attribute_columns[attribute_name])
                if attribute_name in case_table.attribute_columns
                else -1
            )
            self._combo_boxes[attribute_name] = create_value_combo_box(
                capitalize_first_letter(ATTRIBUTE_LABELS[attribute_name]), column_names, selected_index
            )
            grid.addLayout(add_caption(self._combo_boxes[attribute_name]), *divmod(grid_index, 4))
        organ_captions = {"": "From each row's site or category"}
        organ_captions |= {organ: capitalize_first_letter(organ) for organ in organs}
        self.organ_combo = create_value_combo_box("Organ", organ_captions, "", 22)
        self.author_edit = create_line_edit("Entering as", author)
        prompt_label = create_label(f"Which columns of {case_table.table.source} give these?", "muted")
        last_row = create_row((add_caption(self.organ_combo), 1), (add_caption(self.author_edit), 1), spacing=12)
        super().__init__(parent, title, "Go on", *leading_items, prompt_label, grid, last_row)

    @property
    def organ(self) -> str:
        """The organ of every row, or an empty string to derive each row's own."""
        return self.organ_combo.currentData()

    @property
    def case_table(self) -> CaseTable:
        """The case table with the selected column mapping applied."""
        columns = self._columns
        column_indices = {
            attribute_name: combo_box.currentData() for attribute_name, combo_box in self._combo_boxes.items()
        }
        return self._case_table.replace_detail_columns(
            {
                attribute_name: columns[column_index] if column_index >= 0 else None
                for attribute_name, column_index in column_indices.items()
            }
        )


def _create_resolution_combo(name: str, captions: dict[ConflictResolution, str]) -> QComboBox:
    return create_value_combo_box(name, {key.value: caption for key, caption in captions.items()}, width_chars=40)


def _wrap_in_scroll_area(notices: list[Notice]) -> QScrollArea:
    scroll_area = create_scroll_area(create_column(*notices, spacing=8))
    scroll_area.setMinimumSize(*_SCROLL_AREA_SIZE)
    return scroll_area


def _ask_conflict_resolutions(
    parent: QWidget, import_plan: ImportPlan
) -> tuple[dict[RowMatchStatus, ConflictResolution], dict[int, ConflictResolution]] | None:
    """Show `import_plan`. Return the resolutions by status and those by row number, or None if the user cancels."""
    lines = [*summarize_import_plan(import_plan), *import_plan.rows.notices]
    notices = []
    status_combos = {}
    for status in import_plan.conflicts:
        captions = {resolution: RESOLUTION_CAPTIONS[resolution] for resolution in RESOLUTIONS_BY_STATUS[status]}
        status_combos[status] = _create_resolution_combo(_CONFLICT_CAPTIONS[status], captions)
        notices.append(Notice(describe_import_status(import_plan, status), "warning", status_combos[status]))
    row_combos = {}
    for conflict in import_plan.patient_conflicts[:_MAX_PATIENT_CONFLICT_COUNT]:
        combo_box = _create_resolution_combo(f"Row {conflict.row_number}", _ROW_RESOLUTION_CAPTIONS)
        combo_box.setCurrentIndex(0)
        row_combos[conflict.row_number] = combo_box
        notices.append(Notice(describe_patient_conflict(conflict), "warning", combo_box))
    if hidden_count := len(import_plan.patient_conflicts) - len(row_combos):
        notices.append(
            Notice(CaseImportMessage.IMPORT_PATIENT_CONFLICTS_NOT_SHOWN.render(row_count=hidden_count), "warning")
        )
    items: list[LayoutItem] = [create_label(line) for line in lines]
    items += notices if len(notices) <= _MAX_UNSCROLLED_NOTICE_COUNT else [_wrap_in_scroll_area(notices)]
    dialog = FormDialog(parent, "Before anything is saved", "Save", *items)
    if not dialog.with_required_inputs(*status_combos.values()).run_modal():
        return None
    return (
        {status: ConflictResolution(combo_box.currentData()) for status, combo_box in status_combos.items()},
        {row_number: ConflictResolution(combo_box.currentData()) for row_number, combo_box in row_combos.items()},
    )


@dataclass(frozen=True)
class ImportFlow:
    """Runs an import from an accepted `AttributeMappingDialog` to the saved cases.

    `on_finished` receives the summary message.
    """

    page: Page
    register: Register
    author_input: AuthorInput
    on_finished: Callable[[str], object]

    def start(
        self,
        build_rows: Callable[[str, bool | None, JobContext], ImportRows],
        author: str,
        day_first: bool | None = None,
    ) -> None:
        """Plan the import of `build_rows(author, day_first, job_context)`, and ask for confirmation.

        If the dates are ambiguous, ask for their order and start again.
        """
        self.author_input.set_author(author)

        def build_plan(job_context: JobContext) -> ImportPlan:
            return plan_import(self.register, build_rows(author, day_first, job_context), job_context)

        def on_failure(error: BaseException) -> None:
            if not isinstance(error, AmbiguousDatesError):
                self.page.show_error(error)
                return
            question = WindowMessage.ASK_IMPORT_DATE_ORDER.render(reason=str(error))
            if date_order := dialogs.ask_question(self.page, question, *DAY_FIRST_BY_CAPTION):
                self.start(build_rows, author, DAY_FIRST_BY_CAPTION[date_order])

        self.page.show_message()
        self.page.run_job("Checking", build_plan, self._confirm_and_import, on_failure)

    def _confirm_and_import(self, import_plan: ImportPlan) -> None:
        if not import_plan.has_changes:
            lines = [WindowMessage.IMPORT_WOULD_CHANGE_NOTHING.render(), *summarize_import_plan(import_plan)]
            self.on_finished(" ".join(lines))
            return
        answer = _ask_conflict_resolutions(self.page, import_plan)
        if answer is None:
            return
        resolutions, row_resolutions = answer

        def save_rows(job_context: JobContext) -> str:
            result = import_rows(self.register, import_plan.rows, resolutions, job_context, row_resolutions)
            return describe_import_result(result)

        self.page.run_job("Saving", save_rows, self.on_finished, must_finish=True)
