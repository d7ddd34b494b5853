"""The report of one case, written for the referring surgeon."""

import math
from collections.abc import Iterator

import numpy as np
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication

from needlepoint.concurrency.job_context import JobContext, ProgressEvent
from needlepoint.gui.plots.result_drawings import RISK_SCALE_HEIGHT, build_risk_scale_drawing
from needlepoint.gui.reports.pdf import ReportDocument, build_report, render_drawing
from needlepoint.gui.reports.printing import print_reports
from needlepoint.gui.widgets.page import Page
from needlepoint.messages.register import RegisterMessage
from needlepoint.messages.window import WindowMessage
from needlepoint.presentation.models.model_statements import summarize_cross_validation
from needlepoint.presentation.register.case_report import CaseReport, build_case_reports
from needlepoint.register import LaboratorySettings, Register, format_timestamp, get_current_timestamp

MAX_PRINTED_VALUES = 90  # More would be illegible. The register has all values.
VALUE_COLUMN_COUNT = 3
MAX_PRINTED_PHOTOS = 6
SMALL_PHOTO_SIZE = 200
LARGE_PHOTO_SIZE = 280
MAX_LOGO_HEIGHT_UNITS = 52
MAX_LOGO_WIDTH_UNITS = 200


def build_letterhead(laboratory: LaboratorySettings) -> tuple[dict[str, QImage], dict[str, object]]:
    """Return `(images, template_values)` for the letterhead of `laboratory`."""
    logo = QImage.fromData(laboratory.logo) if laboratory.logo else QImage()
    scale = min(MAX_LOGO_HEIGHT_UNITS / max(1, logo.height()), MAX_LOGO_WIDTH_UNITS / max(1, logo.width()))
    size = None if logo.isNull() else (round(logo.width() * scale), round(logo.height() * scale))
    values: dict[str, object] = {
        "letterhead": laboratory.letterhead.splitlines(),
        "logo": size,
        "printed": format_timestamp(get_current_timestamp()),
    }
    return {"logo": logo} if size else {}, values


def _iter_captioned_photos(case_report: CaseReport) -> Iterator[tuple[QImage, str]]:
    """Yield `(image, caption)` for each printed photo, with the outlines of its included nuclei."""
    for photo in case_report.photos[:MAX_PRINTED_PHOTOS]:
        from needlepoint.gui.photos.canvas import to_qimage
        from needlepoint.nuclei.overlay_rendering import render_annotated_photo
        from needlepoint.nuclei.photo_review import format_nucleus_count

        image, scale_bar_microns = render_annotated_photo(
            photo, 3 * (SMALL_PHOTO_SIZE if len(case_report.photos) > 2 else LARGE_PHOTO_SIZE)
        )
        yield (
            to_qimage(np.asarray(image)),
            RegisterMessage.REPORT_PHOTO_CAPTION.render(
                nucleus_count_text=format_nucleus_count(int(photo.counted_mask.sum())),
                scale_bar_microns=scale_bar_microns,
            ),
        )


def build_patient_report(case_report: CaseReport) -> ReportDocument:
    """Build the report of one case.

    It fits one page unless the history needs more, and the history is never truncated.
    """
    images, letterhead_values = build_letterhead(case_report.laboratory)
    prediction = case_report.prediction
    verdict = case_report.verdict
    values = case_report.values[:MAX_PRINTED_VALUES]
    if prediction and prediction.result and prediction.model.banding and verdict and verdict.is_shown_on_scale:
        images["scale"] = render_drawing(
            build_risk_scale_drawing(prediction.model.banding, prediction.result), 380, RISK_SCALE_HEIGHT
        )
    photos = []
    for photo_index, (image, caption) in enumerate(_iter_captioned_photos(case_report)):
        images[f"photo{photo_index}"] = image
        photos.append((f"photo{photo_index}", image.width() // 3, image.height() // 3, caption))
    row_count = math.ceil(len(values) / VALUE_COLUMN_COUNT)
    return build_report(
        "patient.html",
        case_report.title,
        images,
        compact=True,
        **letterhead_values,
        case=case_report,
        verdict=verdict,
        model=case_report.model,
        model_record=case_report.model_record,
        band=case_report.stored_prediction and case_report.stored_prediction.band.display_name,
        validated=summarize_cross_validation(case_report.model) if case_report.model else (),
        scale="scale" in images,
        photos=photos,
        photo_protocol=case_report.photo_protocol,
        values=[values[start::row_count] for start in range(row_count)],
        more_values=len(case_report.values) - len(values),
    )


def print_case_reports(
    page: Page, register: Register, case_keys: list[str], file_stem: str, as_pdf: bool = False
) -> None:
    """Print the current reports of the cases `case_keys`, or save them as one PDF if `as_pdf` is True."""

    def build_reports(job_context: JobContext) -> list[ReportDocument]:
        reports: list[ReportDocument] = []
        for case_key in case_keys:
            job_context.emit_event(ProgressEvent(len(reports) / len(case_keys), "Preparing"))
            reports += map(build_patient_report, build_case_reports(register, [case_key]))
        return reports

    print_reports(page, file_stem, build_reports, as_pdf)


def copy_case_reports(page: Page, register: Register, case_keys: list[str]) -> None:
    """Copy the reports of the cases `case_keys` to the clipboard as plain text."""

    def set_clipboard_text(texts: list[str]) -> None:
        QApplication.clipboard().setText("\n\n".join(texts))
        page.show_message(WindowMessage.REPORT_COPIED_TO_CLIPBOARD.render(), "done")

    page.run_job(
        "Copying",
        lambda _: [case_report.text for case_report in build_case_reports(register, case_keys)],
        set_clipboard_text,
    )
