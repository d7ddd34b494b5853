"""Renders report templates to a printer or a PDF. Everything here can run off the GUI thread."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from PySide6.QtCore import QBuffer, QIODevice, QMarginsF, QRectF, QSizeF, Qt, QUrl
from PySide6.QtGui import (
    QDesktopServices,
    QImage,
    QPagedPaintDevice,
    QPageLayout,
    QPageSize,
    QPainter,
    QPdfWriter,
    QTextDocument,
    QTextLayout,
)

from needlepoint import __version__, resources
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.errors import InputError
from needlepoint.gui.plots.result_drawings import PaintFunction
from needlepoint.gui.theme import LIGHT, create_text_font
from needlepoint.gui.widgets.factories import insert_wrap_points
from needlepoint.messages.window import WindowMessage
from needlepoint.presentation.models.terminology import DEVICE_CAUTION

PAGE_WIDTH, FOOTER_HEIGHT = 700, 26  # In the length units of the templates.
OVERSAMPLING_FACTOR = 4
COMPACT_ZOOM_FACTORS = (1.1, 1.0, 0.94, 0.88)
# Control characters would print as boxes, and a bidirectional override would print the id P123 as 321P.
_CONTROL_CHARACTER_REPLACEMENTS = dict.fromkeys((*range(9), *range(14, 32), 127), " ") | dict.fromkeys(
    (0x202D, 0x202E), ""
)


@cache
def _get_template_environment() -> Any:
    import jinja2

    loader = jinja2.FileSystemLoader(resources.FOLDER / "templates")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["breakable"] = insert_wrap_points
    return environment


def render_drawing(drawing: PaintFunction, width: int, height: int) -> QImage:
    """Render `drawing` on a white background, at `OVERSAMPLING_FACTOR` times `width` and `height`."""
    image = QImage(width * OVERSAMPLING_FACTOR, height * OVERSAMPLING_FACTOR, QImage.Format.Format_RGB32)
    image.fill(Qt.GlobalColor.white)
    with QPainter(image) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.scale(OVERSAMPLING_FACTOR, OVERSAMPLING_FACTOR)
        drawing(painter, QRectF(0, 0, width, height), LIGHT)
    return image


@dataclass(frozen=True)
class ReportDocument:
    """A rendered template and its images.

    `title` appears in each page's footer. If `compact` is True, the text is scaled slightly to fit one page.
    """

    title: str
    html: str
    images: Mapping[str, QImage]
    compact: bool = False


def build_report(
    template_name: str, title: str, images: Mapping[str, QImage], *, compact: bool = False, **values: Any
) -> ReportDocument:
    """Render the Jinja template `template_name` with `values`."""
    html = (
        _get_template_environment()
        .get_template(template_name)
        .render(colours=LIGHT, device_caution=DEVICE_CAUTION, **values)
    )
    return ReportDocument(
        title.translate(_CONTROL_CHARACTER_REPLACEMENTS),
        html.translate(_CONTROL_CHARACTER_REPLACEMENTS),
        images,
        compact,
    )


def find_unsupported_characters(reports: Iterable[ReportDocument]) -> list[str]:
    """Return the characters in `reports` that no installed font has, which would print as empty boxes."""
    characters = {
        character for report in reports for character in report.html + report.title if not character.isascii()
    }
    missing = []
    for character in sorted(character for character in characters if unicodedata.category(character)[0] not in "CZ"):
        layout = QTextLayout(character, create_text_font(11))
        layout.beginLayout()
        layout.createLine()
        layout.endLayout()
        if any(0 in glyph_run.glyphIndexes() for glyph_run in layout.glyphRuns()):  # Glyph 0 is the missing-glyph box.
            missing.append(character)
    return missing


def set_page_layout(device: QPagedPaintDevice) -> None:
    """Set `device` to A4 with the report margins."""
    device.setPageSize(QPageSize(QPageSize.PageSizeId.A4))
    device.setPageMargins(QMarginsF(16, 14, 16, 10), QPageLayout.Unit.Millimeter)


def _paginate_report(report: ReportDocument, page_height: float) -> tuple[QTextDocument, float]:
    """Return `(document, zoom)`: the paginated `report`, and the scale factor at which to paint it."""
    document = QTextDocument()
    font = create_text_font(11)
    font.setHintingPreference(font.HintingPreference.PreferNoHinting)
    document.setDefaultFont(font)
    document.setDocumentMargin(0)
    document.setUseDesignMetrics(True)
    for name, image in report.images.items():
        document.addResource(QTextDocument.ResourceType.ImageResource, QUrl(name), image)
    document.setHtml(report.html)
    for zoom in (*(COMPACT_ZOOM_FACTORS if report.compact else ()), 1.0):
        document.setPageSize(QSizeF(PAGE_WIDTH / zoom, page_height / zoom))
        if document.pageCount() == 1:
            break
    return document, zoom


def paint_reports(
    device: QPagedPaintDevice, reports: Iterable[ReportDocument], job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> None:
    """Paint `reports` on a printer or PDF writer. Each starts on a new page and has its own page numbers.

    Raises `InputError` if painting on `device` cannot begin.
    """
    page_height = device.height() * PAGE_WIDTH / device.width() - FOOTER_HEIGHT
    painter = QPainter()
    has_previous_page = False
    if not painter.begin(device):
        raise InputError(WindowMessage.PRINTER_REJECTED_JOB)
    with painter:
        painter.scale(device.width() / PAGE_WIDTH, device.width() / PAGE_WIDTH)
        for report in reports:
            job_context.raise_if_cancelled()
            document, zoom = _paginate_report(report, page_height)
            for page_index in range(document.pageCount()):
                if has_previous_page:
                    device.newPage()
                has_previous_page = True
                painter.save()
                painter.scale(zoom, zoom)
                painter.translate(0, -page_index * page_height / zoom)
                document.drawContents(
                    painter, QRectF(0, page_index * page_height / zoom, PAGE_WIDTH / zoom, page_height / zoom)
                )
                painter.restore()
                font = document.defaultFont()
                font.setPixelSize(9)
                painter.setFont(font)
                painter.setPen(LIGHT.get_colour("muted"))
                footer_rect = QRectF(0, page_height, PAGE_WIDTH, FOOTER_HEIGHT)
                align_bottom = Qt.AlignmentFlag.AlignBottom
                page_label = f"Needlepoint {__version__} · page {page_index + 1} of {document.pageCount()}"
                title = painter.fontMetrics().elidedText(report.title, Qt.TextElideMode.ElideRight, PAGE_WIDTH * 3 // 4)
                painter.drawText(footer_rect, align_bottom, title)
                painter.drawText(footer_rect, align_bottom | Qt.AlignmentFlag.AlignRight, page_label)


def render_pdf(reports: Sequence[ReportDocument], job_context: JobContext = DEFAULT_JOB_CONTEXT) -> bytes:
    """Return `reports` as the bytes of one PDF."""
    buffer = QBuffer()  # QPdfWriter reports no error if it cannot write a file, so render to memory.
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    writer = QPdfWriter(buffer)
    set_page_layout(writer)
    writer.setResolution(300)
    writer.setTitle(reports[0].title if len(reports) == 1 else "Reports")
    writer.setCreator(f"Needlepoint {__version__}")
    paint_reports(writer, reports, job_context)
    return bytes(buffer.data().data())


def render_template_to_pdf(template_name: str, title: str, images: Mapping[str, QImage], **values: Any) -> bytes:
    """Render one template with `values`, and return it as PDF bytes."""
    return render_pdf([build_report(template_name, title, images, **values)])


def open_pdf_viewer(path: Path) -> None:
    """Open `path` in the system's PDF viewer, from which it can be printed."""
    QDesktopServices.openUrl(QUrl.fromLocalFile(path.resolve()))
