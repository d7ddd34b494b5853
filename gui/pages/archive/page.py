"""The page that imports a table of past cases into the register, using the same questions as training."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox

from needlepoint.concurrency.job_context import JobContext
from needlepoint.datasets.table_configuration import TableConfiguration
from needlepoint.gui import dialogs
from needlepoint.gui.questions.import_flow import AttributeMappingDialog, ImportFlow
from needlepoint.gui.questions.page import TableSetupPage
from needlepoint.gui.questions.setup_panel import TableSetupPanel
from needlepoint.gui.widgets.author_input import AuthorInput
from needlepoint.gui.widgets.factories import add_caption, add_items, create_button, create_row
from needlepoint.messages.register import CaseImportMessage
from needlepoint.register import (
    CaseTable,
    Catalog,
    ImportTarget,
    Register,
    Template,
    build_case_table,
    build_import_rows,
    build_initial_overrides,
    collect_import_findings,
    create_template_from_table,
    list_known_forms,
    suggest_target_template,
    suggest_template_name,
)


class ArchivePage(TableSetupPage):
    """The import page, which replaces the Cases page until `finished` is emitted.

    `finished` carries the message to display, which is empty if the user cancelled.
    """

    finished = Signal(str)

    def __init__(self, register: Register, author_input: AuthorInput) -> None:
        self.import_button = create_button("Import…", self.import_cases, "upload", "primary")
        super().__init__(
            "Import an archive", self.import_button, partial(list_known_forms, register), build_initial_overrides
        )
        self._register = register
        self._author_input = author_input
        self.form_only = False
        cancel_button = create_button("Cancel", lambda: self.finished.emit(""))
        add_items(
            self.actions_layout,
            self.reload_button,
            create_button("Open another…", self.choose_file, "folder-open"),
            cancel_button,
            self.import_button,
        )

    def create_setup_panel(self) -> TableSetupPanel:
        add_items(self.body_layout, (questions := TableSetupPanel("Before you import", collect_import_findings), 1))
        questions.hide()
        return questions

    def choose_file(self) -> None:
        """Prompt for a table file and open it."""
        if path := dialogs.ask_open_path(self, "Open a table of past cases"):
            self.open_file(path)

    def open_file(self, path: Path) -> bool:
        # If this file cannot be read, the previous one must not stay loaded.
        self.configuration = self.opened_file = None
        self.setup_panel.hide()
        self.subtitle_label.setText(path.name)
        self.read_file(path, on_loaded=self.setup_panel.show)
        return True

    def can_continue(self, configuration: TableConfiguration) -> bool:
        return all(finding.level != "stop" for finding in collect_import_findings(configuration))

    def import_cases(self) -> None:
        """Convert the table to cases on the worker, then prompt for their template and organ."""
        configuration = self.configuration
        if configuration is None or self.worker.is_busy:
            return

        def prepare_import(job_context: JobContext) -> tuple[CaseTable, Catalog, Template | None]:
            case_table = build_case_table(configuration, job_context)
            catalog = self._register.load_catalog()
            return case_table, catalog, None if self.form_only else suggest_target_template(catalog, case_table)

        self.run_job("Checking", prepare_import, lambda prepared: self._prompt_for_template(*prepared))

    def _prompt_for_template(self, case_table: CaseTable, catalog: Catalog, proposed: Template | None) -> None:
        """Prompt for the template, then import the cases or create only the template."""
        template_titles = {"": "A new template"} | {key: template.name for key, template in catalog.templates.items()}
        template_combo = dialogs.create_value_combo_box(
            "Template", template_titles, proposed.id if proposed else "", 22
        )
        name_input = dialogs.create_line_edit(
            "Name of the new template", suggest_template_name(catalog, case_table.table)
        )
        import_rows_checkbox = QCheckBox("Add its rows as cases")
        import_rows_checkbox.setChecked(not self.form_only)

        def update_enabled_inputs() -> None:
            for widget in (name_input, import_rows_checkbox):
                widget.setEnabled(not template_combo.currentData())

        template_combo.currentIndexChanged.connect(update_enabled_inputs)
        update_enabled_inputs()
        header_items = (
            create_row((add_caption(template_combo), 1), (add_caption(name_input), 1), spacing=12),
            import_rows_checkbox,
        )
        dialog = AttributeMappingDialog(
            self, "Import into the register", case_table, self._author_input.text(), catalog.organs, *header_items
        )
        dialog.with_required_inputs(dialog.author_edit, name_input).with_validator(
            lambda: template_combo.currentData() or catalog.copy().put_template(name_input.text(), ())
        )
        if not dialog.run_modal():
            return
        template = catalog.templates.get(template_combo.currentData())
        target = ImportTarget(catalog, template.name if template else name_input.text().strip(), dialog.organ)
        if template or import_rows_checkbox.isChecked():
            flow = ImportFlow(self, self._register, self._author_input, self.finished.emit)
            flow.start(partial(build_import_rows, dialog.case_table, target), dialog.author_edit.text())
            return
        self.run_job(
            "Saving",
            lambda _: create_template_from_table(self._register, case_table, target.template_name, target.organ),
            lambda created: self.finished.emit(
                CaseImportMessage.IMPORT_TEMPLATE_CREATED.render(template_name=created.name)
            ),
            must_finish=True,
        )
