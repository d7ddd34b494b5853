"""Sends reports to a printer or a PDF file."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QDialog, QWidget

from needlepoint.concurrency.job_context import JobContext
from needlepoint.gui import dialogs
from needlepoint.gui.reports.pdf import (
    ReportDocument,
    find_unsupported_characters,
    open_pdf_viewer,
    paint_reports,
    render_pdf,
    set_page_layout,
)
from needlepoint.gui.widgets.page import Page
from needlepoint.messages.window import WindowMessage

if TYPE_CHECKING:
    from PySide6.QtPrintSupport import QPrinter


def choose_printer(parent: QWidget, job_name: str) -> "QPrinter | None":
    """Show the system's print dialog. Return the configured printer, or None if the user cancels."""
    from PySide6.QtPrintSupport import QAbstractPrintDialog, QPrintDialog, QPrinter

    printer = QPrinter(QPrinter.PrinterMode.HighResolution)
    printer.setDocName(job_name)
    set_page_layout(printer)
    dialog = QPrintDialog(printer, parent)
    dialog.setOption(QAbstractPrintDialog.PrintDialogOption.PrintPageRange, False)
    accepted = dialog.exec() == QDialog.DialogCode.Accepted
    dialog.deleteLater()
    return printer if accepted else None


def print_reports(
    page: Page, file_stem: str, build_reports: Callable[[JobContext], list[ReportDocument]], as_pdf: bool = False
) -> None:
    """Run `build_reports` in the background, then ask for a printer, or for a file if `as_pdf` is True.

    The user is warned first of characters that no font can draw.
    """

    def prepare_reports(job_context: JobContext) -> tuple[list[ReportDocument], list[str]]:
        reports = build_reports(job_context)
        return reports, find_unsupported_characters(reports)

    def on_prepared(result: tuple[list[ReportDocument], list[str]]) -> None:
        reports, unsupported_characters = result
        characters = [f"{character} (U+{ord(character):04X})" for character in unsupported_characters]
        warning = WindowMessage.FONT_LACKS_CHARACTERS.render(characters=characters)
        if unsupported_characters and not dialogs.confirm_action(page, warning, "Go on with the boxes"):
            return
        if as_pdf:
            if path := dialogs.ask_save_path(page, "Save as PDF", file_stem, dialogs.PDF_FILE_FILTER):
                page.write_file(
                    path, lambda job_context: render_pdf(reports, job_context), lambda: open_pdf_viewer(path)
                )
        # The job name has no patient data, because a shared print queue displays it.
        elif printer := choose_printer(page, "Needlepoint report"):
            printer_name = printer.printerName() or printer.outputFileName()
            message = WindowMessage.REPORTS_SENT_TO_PRINTER.render(report_count=len(reports), printer_name=printer_name)
            page.run_job(
                "Printing",
                lambda _: paint_reports(printer, reports),
                lambda _: page.show_message(message, "done"),
                must_finish=True,
            )

    page.run_job("Preparing", prepare_reports, on_prepared)
