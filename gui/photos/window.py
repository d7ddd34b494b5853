"""The base dialog for photo reviews, and the controls that select the measurement protocol."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QBoxLayout, QDialog, QWidget

from needlepoint.gui.photos.scale_dialog import ScaleSelector
from needlepoint.gui.widgets.factories import add_caption, create_column, create_combo_box, create_row
from needlepoint.gui.widgets.page import Page
from needlepoint.nuclei.protocol import SEGMENTATION_VERSION, STAINS
from needlepoint.table_io.table import SELECTION_MODE_LABELS, PhotoProtocol


class PhotoWindow(QDialog):
    """A large dialog that contains one `Page`, and can ask for confirmation before it closes."""

    def __init__(self, parent: QWidget, title: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setWindowFlag(Qt.WindowType.WindowMaximizeButtonHint)
        self.page = Page(title)
        self.setLayout(create_column(self.page))
        self.resize((self.screen().availableSize() - QSize(24, 56)).boundedTo(QSize(1700, 1100)))

    def confirm_close(self) -> bool:
        """Return True if the dialog can close. Subclasses ask the user first if work would be lost."""
        return True

    def reject(self) -> None:
        self.page.wait_for_pending_jobs()
        if self.confirm_close():
            self.page.worker.cancel()
            super().reject()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        # Enter finishes a stroke or applies the typed area, and must not also trigger the default button.
        if event.key() not in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            super().keyPressEvent(event)


class ProtocolControls:
    """Combo boxes for the stain, the nucleus selection mode and the scale."""

    def __init__(self, protocol: PhotoProtocol | None) -> None:
        self.stain_combo_box = create_combo_box(
            "Stain", dict.fromkeys([*STAINS, *([protocol.stain] if protocol else [])]), 22
        )
        self.stain_combo_box.setPlaceholderText("Choose")
        self.stain_combo_box.setCurrentIndex(self.stain_combo_box.findText(protocol.stain) if protocol else -1)
        self.selection_combo_box = create_combo_box("Nuclei that count", SELECTION_MODE_LABELS, 20)
        self.selection_combo_box.setCurrentIndex(int(bool(protocol and protocol.is_manual_selection)))
        self.scale_selector = ScaleSelector()

    @property
    def protocol(self) -> PhotoProtocol:
        """The selected protocol. Its `stain` is empty until the user selects one."""
        return PhotoProtocol(
            self.stain_combo_box.currentText(), bool(self.selection_combo_box.currentIndex()), SEGMENTATION_VERSION
        )

    def build_layout(self) -> QBoxLayout:
        """Return a row of the three combo boxes with their captions."""
        return create_row(
            *map(add_caption, (self.stain_combo_box, self.selection_combo_box, self.scale_selector.combo_box))
        )
