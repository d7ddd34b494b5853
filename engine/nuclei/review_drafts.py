"""Storage location of the outlines of an unfinished photo review, used to resume the review and to erase a case."""

import hashlib
import shutil
from pathlib import Path

from needlepoint.storage import translate_os_errors
from needlepoint.table_io.labels import normalize_id

REVIEW_DIRECTORY_NAME = "photo-review"


def get_review_directory(data_directory: Path, case_id: str) -> Path:
    """Return the directory under `data_directory` for the draft outlines of `case_id`, named by a hash of the id."""
    return (
        data_directory
        / REVIEW_DIRECTORY_NAME
        / hashlib.sha256(normalize_id(case_id).encode(errors="replace")).hexdigest()[:32]
    )


def delete_review_drafts(data_directory: Path, case_id: str) -> None:
    """Delete the draft outlines of `case_id`, if there are any."""
    with translate_os_errors("delete", review_directory := get_review_directory(data_directory, case_id)):
        if review_directory.exists():
            shutil.rmtree(review_directory)
