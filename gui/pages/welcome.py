"""The Welcome page, which offers three ways to start."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QPushButton

from needlepoint.gui.theme import LIGHT
from needlepoint.gui.widgets.factories import (
    STRETCH,
    Card,
    add_items,
    create_button,
    create_column,
    create_icon_label,
    create_label,
    create_row,
)
from needlepoint.gui.widgets.page import Page

WORKFLOW_SUMMARY = (
    "The register and its audit work from the first day. Once you have confirmed cases, Needlepoint learns from them, "
    "says what the model is fit for, and gives each new patient a risk."
)


def _create_option_card(icon_name: str, title: str, description: str, *buttons: QPushButton) -> Card:
    text_layout = create_column(create_label(title, "lead"), create_label(description, "muted"), spacing=6)
    card = Card(
        create_icon_label(icon_name, 36, LIGHT.series[0]), text_layout, STRETCH, create_column(*buttons, spacing=8)
    )
    card.body_layout.setContentsMargins(22, 22, 22, 22)
    card.body_layout.setSpacing(14)
    card.setMinimumHeight(290)
    return card


class WelcomePage(Page):
    """The page shown at launch until the laboratory has its own template, case or model."""

    example_patient_requested = Signal()
    example_photo_requested = Signal()
    archive_import_requested = Signal()
    new_form_requested = Signal()
    file_dropped = Signal(object)

    def __init__(self) -> None:
        super().__init__("Welcome to Needlepoint")
        self.subtitle_label.setText(
            "A register, an audit and a risk model for your aspirates. Nothing leaves this computer."
        )
        self.example_patient_button = create_button(
            "Try an example patient", self.example_patient_requested.emit, kind="primary"
        )
        option_cards = (
            _create_option_card(
                "microscope",
                "See it work",
                "Read the risk of a patient from public data, or outline the nuclei in a photo of a smear.",
                self.example_patient_button,
                create_button("Try an example photo", self.example_photo_requested.emit),
            ),
            _create_option_card(
                "file-spreadsheet",
                "Bring in my register",
                "The Excel, CSV, SPSS or Stata file that you keep now, untidy as it is. You get its audit at once.",
                create_button("Choose the file…", self.archive_import_requested.emit, kind="primary"),
            ),
            _create_option_card(
                "clipboard-list",
                "Start recording cases",
                "Choose what you record for each aspirate: cytology and histology alone, grades, or your own fields.",
                create_button("New template…", self.new_form_requested.emit, kind="primary"),
            ),
        )
        add_items(
            self.body_layout,
            STRETCH,
            create_row(*((card, 1) for card in option_cards), spacing=16),
            create_label(WORKFLOW_SUMMARY, "muted"),
            STRETCH,
            STRETCH,
        )

    def refresh(self) -> None:
        self.example_patient_button.setFocus()

    def open_file(self, path: Path) -> bool:
        self.file_dropped.emit(path)
        return True
