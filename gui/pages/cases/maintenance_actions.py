"""The dialogs and jobs that back up, restore, erase from and move the register."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from PySide6.QtCore import QStorageInfo
from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from needlepoint.concurrency.job_context import JobContext
from needlepoint.errors import InputError
from needlepoint.gui import dialogs
from needlepoint.gui.dialogs import FormDialog, create_line_edit, create_value_combo_box
from needlepoint.gui.widgets.author_input import AuthorInput
from needlepoint.gui.widgets.factories import Card, add_caption, create_label, create_row
from needlepoint.gui.widgets.page import Page
from needlepoint.gui.widgets.tables import CheckableTableModel, TableView, TextTableModel
from needlepoint.messages.backup import BackupMessage
from needlepoint.messages.cases_page import MaintenanceMessage
from needlepoint.messages.formatting import capitalize_first_letter
from needlepoint.presentation.register.backup_summaries import (
    describe_automatic_backups,
    describe_backup,
    describe_directory_change,
    describe_pending_erasures,
    describe_reset,
    describe_restore,
)
from needlepoint.presentation.register.erasure_summary import format_erasure_summary
from needlepoint.register import (
    BACKUP_SUFFIX,
    BackupOverwriteError,
    BackupResult,
    ErasureCandidate,
    ErasureRecord,
    ErasureScope,
    PassphraseError,
    PendingErasures,
    Register,
    RestoreResult,
    change_data_directory,
    create_backup,
    erase_patient_data,
    find_erasure_scope,
    format_timestamp,
    load_automatic_backup_settings,
    load_erasures,
    raise_if_directory_fixed,
    reset_damaged_register,
    restore_backup,
    run_due_automatic_backup,
    start_automatic_backups,
    stop_automatic_backups,
    suggest_backup_stem,
    validate_passphrase,
)
from needlepoint.storage import get_common_directory

BACKUP_FILE_FILTER = f"Needlepoint backups (*{BACKUP_SUFFIX})"
SHARED_DIRECTORY_OPTION = "Choose a common folder…"
PRIVATE_DIRECTORY_OPTION = "Use my private folder"
BACKUP_DIRECTORY_OPTION = "Choose a folder…"
CHANGE_BACKUPS_OPTION = "Change…"
STOP_BACKUPS_OPTION = "Stop them"
DECLINE_BACKUPS_OPTION = "Do not offer again"
RETRY_BACKUP_OPTION = "Try again"
ID_TYPE_TITLES = {"patient_id": "Patient id", "case_id": "Case id"}


def _create_password_input(accessible_name: str) -> QLineEdit:
    line_edit = create_line_edit(accessible_name, max_length=1000)
    line_edit.setEchoMode(QLineEdit.EchoMode.Password)
    return line_edit


def _prompt_for_new_passphrase(parent: QWidget, title: str, accept_caption: str) -> tuple[str | None] | None:
    """Prompt for a new backup passphrase.

    Return `(passphrase,)`, or `(None,)` if the user opts out of encryption, or None if the user cancels.
    """
    passphrase_input = _create_password_input("Passphrase")
    confirmation_input = _create_password_input("The same again")
    no_passphrase_checkbox = QCheckBox("Back up without a passphrase")
    for line_edit in (passphrase_input, confirmation_input):
        no_passphrase_checkbox.toggled.connect(line_edit.setDisabled)

    def validate_inputs() -> None:
        if not no_passphrase_checkbox.isChecked():
            validate_passphrase(passphrase_input.text())
            if passphrase_input.text() != confirmation_input.text():
                raise InputError(MaintenanceMessage.PASSPHRASE_CONFIRMATION_MISMATCH)

    explanation = "A backup holds every patient's data. Nobody can open it without its passphrase, not even you."
    inputs_layout = create_row((add_caption(passphrase_input), 1), (add_caption(confirmation_input), 1), spacing=12)
    dialog = FormDialog(
        parent,
        title,
        accept_caption,
        create_label(explanation, "muted"),
        inputs_layout,
        no_passphrase_checkbox,
    )
    if not dialog.with_validator(validate_inputs).run_modal():
        return None
    passphrase = None if no_passphrase_checkbox.isChecked() else passphrase_input.text()
    return (passphrase,)


def _create_table_card(table_view: TableView, table_model: TextTableModel) -> Card:
    table_view.setMinimumHeight(220)
    table_view.set_table_model(table_model)
    card = Card(table_view)
    card.body_layout.setContentsMargins(8, 6, 8, 6)
    return card


def _prompt_for_matches(
    parent: QWidget,
    title: str,
    accept_text: str,
    warning: str,
    matches: Sequence[ErasureCandidate],
    definite_descriptions: Sequence[str] = (),
) -> list[ErasureCandidate] | None:
    """Prompt for which of `matches` to erase. Return the checked matches, or None if the user cancels.

    `definite_descriptions` are listed above the matches, without check boxes.
    """
    rows = [
        *((description, "Erased where the backup was made") for description in definite_descriptions),
        *((match.description, match.reason) for match in matches),
    ]
    check_states: list[bool | None] = [*([None] * len(definite_descriptions)), *(match.is_likely for match in matches)]
    table_model = CheckableTableModel(
        ("What", "Why"),
        len(rows),
        lambda row_index, column_index: rows[row_index][column_index],
        lambda row_index, column_index: None if column_index else check_states[row_index],
    )
    table_view = TableView("What would be erased")
    dialog = FormDialog(
        parent, title, accept_text, create_label(warning), (_create_table_card(table_view, table_model), 1)
    )
    dialog.setMinimumWidth(860)
    table_view.setColumnWidth(0, 520)
    dialog.accept_button.setDefault(False)

    def on_toggled(row_index: int, _: int, is_checked: bool) -> None:
        check_states[row_index] = is_checked
        table_view.viewport().update()

    table_model.toggled.connect(on_toggled)
    if not dialog.run_modal():
        return None
    return [
        match
        for match, is_checked in zip(matches, check_states[len(definite_descriptions) :], strict=True)
        if is_checked
    ]


@dataclass(frozen=True)
class MaintenanceActions:
    """The maintenance actions of the Cases page.

    `run_write_job(progress_text, job, level="done")` runs a job that writes data, displays the message that it
    returns and reloads the register.
    """

    page: Page
    register: Register
    author_input: AuthorInput
    run_write_job: Callable[..., None]

    def create_backup(self) -> None:
        """Prompt for a passphrase and a path, and write the models and the register to one backup file."""
        passphrase_choice = _prompt_for_new_passphrase(self.page, "Protect the backup", "Back up…")
        if passphrase_choice is None:
            return
        path = dialogs.ask_save_path(
            self.page, "Back up the models and cases", suggest_backup_stem(), BACKUP_FILE_FILTER
        )
        if path:
            self._write_backup(path, passphrase_choice[0])

    def _write_backup(self, path: Path, passphrase: str | None, overwrite: bool = False) -> None:
        """Write a backup to `path`, prompting before it replaces a file that may hold what the register lacks."""

        def on_error(error: BaseException) -> None:
            if not isinstance(error, BackupOverwriteError):
                self.page.show_error(error)
                return
            question = BackupMessage.BACKUP_OVERWRITE_PROMPT.render(reason=error)
            if dialogs.confirm_action(self.page, question, "Replace it"):
                self._write_backup(path, passphrase, overwrite=True)

        def on_written(result: BackupResult) -> None:
            self._report_result(describe_backup(result), result.has_omissions)

        self.page.show_message()
        self.page.run_job(
            "Backing up",
            lambda job_context: create_backup(self.register, path, passphrase, job_context, overwrite),
            on_written,
            on_error,
            must_finish=True,
        )

    def _report_result(self, message: str, is_warning: bool) -> None:
        """Reload the register, and display `message` as a success or as a warning."""
        self.run_write_job("Reading", lambda _: message, level="warning" if is_warning else "done")

    def configure_automatic_backups(self, failure_reason: str = "") -> None:
        """Show the state of automatic backups, with any `failure_reason`, and start, change or stop them."""
        try:
            settings = load_automatic_backup_settings(self.register)
        except InputError as error:
            settings = None
            failure_reason = str(error)
        text = describe_automatic_backups(settings)
        if settings and settings.directory:
            options = [*([RETRY_BACKUP_OPTION] if failure_reason else []), CHANGE_BACKUPS_OPTION, STOP_BACKUPS_OPTION]
        else:
            options = [BACKUP_DIRECTORY_OPTION, *([] if settings else [DECLINE_BACKUPS_OPTION])]
        if failure_reason:
            text = BackupMessage.AUTOMATIC_BACKUP_FAILURE_DETAILS.render(reason=failure_reason, status=text)

        def stop_backups(_: JobContext) -> str:
            stop_automatic_backups(self.register)
            return BackupMessage.AUTOMATIC_BACKUP_STOPPED.render()

        def retry_backup(job_context: JobContext) -> str:
            result = run_due_automatic_backup(self.register, job_context)
            return describe_backup(result) if result else BackupMessage.AUTOMATIC_BACKUP_NOT_DUE.render()

        answer = dialogs.ask_question(self.page, text, *options)
        if answer in (STOP_BACKUPS_OPTION, DECLINE_BACKUPS_OPTION):
            self.run_write_job("Saving", stop_backups)
        elif answer == RETRY_BACKUP_OPTION:
            self.run_write_job("Backing up", retry_backup)
        elif answer:
            self._start_automatic_backups()

    def _start_automatic_backups(self) -> None:
        directory = dialogs.ask_directory(self.page, "A folder for the automatic backups")
        if directory is None:
            return
        passphrase_choice = _prompt_for_new_passphrase(self.page, "Protect the automatic backups", "Start")
        if passphrase_choice is None:
            return

        def start_backups(job_context: JobContext) -> str:
            result = start_automatic_backups(self.register, directory, passphrase_choice[0], job_context)
            return BackupMessage.AUTOMATIC_BACKUP_STARTED.render(summary=describe_backup(result))

        self.run_write_job("Backing up", start_backups)

    def choose_backup(self) -> None:
        """Prompt for a backup file and restore it."""
        if path := dialogs.ask_open_path(self.page, "Restore a backup", f"{BACKUP_FILE_FILTER};;All files (*)"):
            self.restore_backup(path)

    def restore_backup(
        self,
        path: Path,
        passphrase: str | None = None,
        confirmed_matches: Sequence[ErasureCandidate] | None = None,
        author: str = "",
    ) -> None:
        """Restore the backup at `path`, prompting for its passphrase and for confirmation of any erasures."""

        def on_done(result: RestoreResult | PendingErasures) -> None:
            if isinstance(result, RestoreResult):
                self._report_result(describe_restore(result), result.merge.needs_attention)
                return
            definite_descriptions = [capitalize_first_letter(case.description) for case in result.erased_cases]
            warning = describe_pending_erasures(result)
            matches = _prompt_for_matches(
                self.page, "Before restoring", "Restore", warning, result.candidates, definite_descriptions
            )
            if matches is not None and (confirming_author := self.author_input.require_author()):
                self.restore_backup(path, passphrase, matches, confirming_author)

        def on_error(error: BaseException) -> None:
            passphrase_input = _create_password_input("Passphrase")
            if not isinstance(error, PassphraseError):
                self.page.show_error(error)
                self.page.refresh()
                return
            dialog = FormDialog(
                self.page, "Restore a backup", "Open it", create_label(str(error)), add_caption(passphrase_input)
            )
            if dialog.with_required_inputs(passphrase_input).run_modal():
                self.restore_backup(path, passphrase_input.text())

        self.page.show_message()
        self.page.run_job(
            "Restoring",
            lambda job_context: restore_backup(self.register, path, passphrase, confirmed_matches, author, job_context),
            on_done,
            on_error,
            must_finish=True,
        )

    def replace_damaged_register(self) -> None:
        """Replace a damaged register with an empty one, after confirmation."""
        question = MaintenanceMessage.REPLACE_DAMAGED_REGISTER_PROMPT.render()
        if dialogs.confirm_action(self.page, question, "Start an empty one"):
            self.run_write_job("Saving", lambda _: describe_reset(reset_damaged_register(self.register)))

    def choose_patient_to_erase(self) -> None:
        """Prompt for a patient id or a case id, and start the erasure of that patient."""
        id_type_combo = create_value_combo_box("Find by", ID_TYPE_TITLES, "patient_id")
        id_input = create_line_edit("Id")
        explanation_label = create_label(
            "Only the fact of an erasure is kept. You will see what it covers before anything goes.", "muted"
        )
        inputs_layout = create_row(add_caption(id_type_combo), (add_caption(id_input), 1), spacing=12)
        if (
            FormDialog(self.page, "Erase a patient", "Continue", explanation_label, inputs_layout)
            .with_required_inputs(id_input)
            .run_modal()
        ):
            self.erase_patient(**{id_type_combo.currentData(): id_input.text()})

    def erase_patient(self, **identifier: str) -> None:
        """List the data that may belong to a patient, and erase the matches that the user confirms.

        `identifier` is one keyword argument: `selected_key`, `patient_id` or `case_id`.
        """

        def confirm_erasure(scope: ErasureScope) -> None:
            selected_matches = _prompt_for_matches(
                self.page, "Erase a patient", "Erase for good", scope.warning, scope.candidates
            )
            if selected_matches == [] and not scope.damaged_paths:
                self.page.show_message(MaintenanceMessage.NO_ERASURE_MATCH_SELECTED.render())
            elif selected_matches is not None and (author := self.author_input.require_author()):
                self.run_write_job(
                    "Erasing",
                    lambda _: format_erasure_summary(
                        erase_patient_data(self.register, scope, selected_matches, author)
                    ),
                )

        self.page.run_job("Looking", lambda _: find_erasure_scope(self.register, **identifier), confirm_erasure)

    def show_erasures(self) -> None:
        """Display the time, author and case count of each past erasure."""

        def show_dialog(past_erasures: list[ErasureRecord]) -> None:
            rows = [
                (format_timestamp(erasure.erased_at), erasure.author, f"{erasure.case_count:,}")
                for erasure in reversed(past_erasures)
            ]
            table_model = TextTableModel(
                ("Erased", "By", "Cases"), len(rows), lambda row_index, column_index: rows[row_index][column_index]
            )
            content = (
                _create_table_card(TableView("Erasures"), table_model)
                if rows
                else create_label("No patient has been erased.")
            )
            if FormDialog(self.page, "Past erasures", "Erase a patient…", content, reject_caption="Close").run_modal():
                self.choose_patient_to_erase()

        self.page.run_job("Reading", lambda _: load_erasures(self.register), show_dialog)

    def choose_data_directory(self) -> None:
        """Prompt for a shared or the private data directory, and switch the library and the register to it."""
        try:
            raise_if_directory_fixed()
            shared_directory = get_common_directory()
        except InputError as error:
            self.page.show_error(error)
            return
        if shared_directory:
            location = MaintenanceMessage.DATA_LOCATION_SHARED.render(directory=shared_directory)
            options = [SHARED_DIRECTORY_OPTION, PRIVATE_DIRECTORY_OPTION]
        else:
            location = MaintenanceMessage.DATA_LOCATION_PRIVATE.render(directory=self.register.directory)
            options = [SHARED_DIRECTORY_OPTION]
        question = MaintenanceMessage.DATA_DIRECTORY_PROMPT.render(location=location)
        answer = dialogs.ask_question(self.page, question, *options)
        new_directory = None
        if answer == SHARED_DIRECTORY_OPTION:
            new_directory = dialogs.ask_directory(self.page, "A folder that every login can reach")
        if new_directory or answer == PRIVATE_DIRECTORY_OPTION:
            file_system_type = (
                bytes(QStorageInfo(str(new_directory)).fileSystemType().data()).decode() if new_directory else ""
            )
            self.run_write_job(
                "Moving",
                lambda job_context: describe_directory_change(
                    change_data_directory(new_directory, file_system_type, job_context)
                ),
            )
