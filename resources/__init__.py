"""Icons, fonts, examples, report templates and field help."""

from pathlib import Path

FOLDER = Path(__file__).parent
