"""The user guide, which displays the bundled Markdown files, and the About dialog."""

import re

from PySide6.QtCore import Qt, QTimer, QUrl
from PySide6.QtGui import QTextBlock, QTextCursor
from PySide6.QtWidgets import QDialog, QTextBrowser, QWidget

from needlepoint import __version__, resources
from needlepoint.gui import dialogs
from needlepoint.gui.widgets.factories import STRETCH, create_button, create_column, create_row
from needlepoint.presentation.models.terminology import DEVICE_CAUTION
from needlepoint.storage import get_data_directory

# An installed package has the docs in its resources; a source checkout has them at its root.
DOCS_DIRECTORY = next(filter(lambda path: path.is_dir(), (resources.FOLDER / "docs", resources.FOLDER.parent / "docs")))


def _to_anchor(heading: str) -> str:
    """Return the URL fragment that Markdown links use for `heading`."""
    return re.sub(r"[^\w -]", "", heading.casefold()).replace(" ", "-")


class UserGuideDialog(QDialog):
    """A non-modal viewer of the manual, initially scrolled to `heading`."""

    def __init__(self, parent: QWidget, heading: str = "") -> None:
        super().__init__(parent)
        self.setWindowTitle("Needlepoint user guide")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(820, 640)
        self.browser = QTextBrowser(openLinks=False)
        self.browser.setAccessibleName("User guide")
        self.browser.document().setDocumentMargin(24)
        self.browser.anchorClicked.connect(self._open_link)
        self.browser.sourceChanged.connect(self._apply_spacing)
        back_button = create_button("Back", self.browser.backward)
        back_button.setEnabled(False)
        self.browser.backwardAvailable.connect(back_button.setEnabled)
        self.setLayout(
            create_column(
                (self.browser, 1), create_row(back_button, STRETCH, create_button("Close", self.close)), margin=12
            )
        )
        self.browser.setSource(QUrl.fromLocalFile(DOCS_DIRECTORY / "guide.md"))
        QTimer.singleShot(0, self, lambda: self._scroll_to_heading(heading))

    def _scroll_to_heading(self, heading: str) -> None:
        for block in self._list_blocks():
            if block.blockFormat().headingLevel() and _to_anchor(block.text()) == _to_anchor(heading):
                top = self.browser.document().documentLayout().blockBoundingRect(block).top()
                self.browser.verticalScrollBar().setValue(int(top) - 12)

    def _list_blocks(self) -> list[QTextBlock]:
        document = self.browser.document()
        return [document.findBlockByNumber(block_number) for block_number in range(document.blockCount())]

    def _open_link(self, link: QUrl) -> None:
        """Open `link` only if it refers to a page of the manual. The application never accesses the network."""
        if link.isRelative() and (not link.path() or (DOCS_DIRECTORY / link.path()).is_file()):
            self.browser.setSource(link)
            self._scroll_to_heading(link.fragment())

    def _apply_spacing(self) -> None:
        """Set the margins of the loaded page's headings, paragraphs, lists and tables."""
        for block in self._list_blocks():
            block_format = block.blockFormat()
            cursor = QTextCursor(block)
            if table := cursor.currentTable():
                table_format = table.format()
                table_format.setBorder(0)
                table_format.setCellPadding(5)
                table_format.setTopMargin(8)
                table.setFormat(table_format)
            elif not block_format.nonBreakableLines():  # The lines of a code block get no margin.
                body_margin = 4 if block.textList() else 10
                block_format.setTopMargin(20 if block_format.headingLevel() else body_margin)
                cursor.setBlockFormat(block_format)


def show_about_dialog(parent: QWidget) -> None:
    """Show the version, the device caution, the data directory and the licences."""
    paragraphs = (
        f"Needlepoint {__version__}",
        DEVICE_CAUTION,
        f"Models and the register are in {get_data_directory()}. Nothing is sent anywhere.",
        "MIT licence. Built on Qt and PySide6 (LGPL 3), NumPy, SciPy, scikit-learn, pyqtgraph and others. The "
        "example data are by W. Wolberg, O. Mangasarian and N. Street, University of Wisconsin, and the example photos "
        "by Rezende and others (both CC BY 4.0). An installed copy has every licence, and the credits of the photos "
        "that the outliner learned from, in LICENCES.txt.",
    )
    dialogs.show_message_box(parent, "\n\n".join(paragraphs))
