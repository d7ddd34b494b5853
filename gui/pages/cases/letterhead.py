"""The dialog that edits the letterhead of the laboratory's reports."""

import io
from pathlib import Path

from PySide6.QtWidgets import QPlainTextEdit, QWidget

from needlepoint.errors import InputError
from needlepoint.gui import dialogs
from needlepoint.gui.widgets.factories import STRETCH, add_caption, create_button, create_label, create_row
from needlepoint.messages.cases_page import CasesPageMessage
from needlepoint.register import MAX_LETTERHEAD_LENGTH, LaboratorySettings, validate_text_length

MAX_LOGO_SIZE_PX = (800, 240)
MAX_SOURCE_IMAGE_PIXELS = 50_000_000


def _load_logo_png(path: Path) -> bytes:
    """Return the image at `path` as PNG bytes, scaled down to `MAX_LOGO_SIZE_PX` and without metadata.

    Raise `InputError` if the image is unreadable or exceeds `MAX_SOURCE_IMAGE_PIXELS`.
    """
    from PIL import Image

    try:
        with Image.open(path, formats=("PNG", "JPEG", "BMP")) as image:
            if image.width * image.height > MAX_SOURCE_IMAGE_PIXELS:
                raise ValueError(f"image must have at most {MAX_SOURCE_IMAGE_PIXELS} pixels, got size={image.size}")
            image.thumbnail(MAX_LOGO_SIZE_PX)
            thumbnail = image.convert("RGBA")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(CasesPageMessage.LOGO_IMAGE_UNREADABLE, file_name=path.name) from error
    thumbnail.info.clear()
    thumbnail.save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def prompt_for_letterhead(parent: QWidget, laboratory: LaboratorySettings) -> tuple[str, bytes] | None:
    """Prompt for the letterhead. Return `(text, logo_png)`, or None if the user cancels."""
    text_edit = QPlainTextEdit(laboratory.letterhead, tabChangesFocus=True)
    logo = laboratory.logo
    text_edit.setAccessibleName("The laboratory's name, then its address and telephone")
    text_edit.setFixedHeight(110)
    status = CasesPageMessage.LOGO_PRESENT if laboratory.logo else CasesPageMessage.LOGO_ABSENT
    status_label = create_label(status.render(), "muted", wrap=False)

    def set_logo(content: bytes, status_text: str) -> None:
        nonlocal logo
        logo = content
        status_label.setText(status_text)
        remove_button.setVisible(bool(content))

    def choose_logo() -> None:
        if path := dialogs.ask_open_path(dialog, "Choose the logo", "Pictures (*.png *.jpg *.jpeg *.bmp)"):
            try:
                set_logo(_load_logo_png(path), path.name[:40])
            except InputError as error:
                dialog.error_notice.show_message(str(error), "stop")

    remove_button = create_button(
        "Remove it", lambda: set_logo(b"", CasesPageMessage.LOGO_ABSENT.render()), kind="quiet"
    )
    dialog = dialogs.FormDialog(
        parent,
        "Letterhead",
        "Save",
        add_caption(text_edit),
        create_row(create_button("Choose a logo…", choose_logo), status_label, remove_button, STRETCH),
    )
    remove_button.setVisible(bool(laboratory.logo))
    dialog.with_validator(lambda: validate_text_length(text_edit.toPlainText(), "letterhead", MAX_LETTERHEAD_LENGTH))
    return (text_edit.toPlainText().strip(), logo) if dialog.run_modal() else None
