"""Renders the application's SVG icon to the Windows and macOS icon formats."""

from pathlib import Path

from PIL import Image
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

from needlepoint import resources

SVG_PATH = resources.FOLDER / "icons" / "needlepoint.svg"
ICON_SIZE_PIXELS = 1024


def write_icon(path: Path) -> Path:
    """Write an .ico or .icns file with every size that the format supports, and return `path`."""
    image = QImage(ICON_SIZE_PIXELS, ICON_SIZE_PIXELS, QImage.Format.Format_RGBA8888)
    image.fill(0)
    with QPainter(image) as painter:
        QSvgRenderer(str(SVG_PATH)).render(painter)
    Image.frombytes("RGBA", (ICON_SIZE_PIXELS, ICON_SIZE_PIXELS), bytes(image.constBits())).save(path)
    return path
