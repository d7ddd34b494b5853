"""Renders PDF reports without a window, for the command line."""

from functools import cache

from PySide6.QtCore import QCoreApplication
from PySide6.QtGui import QGuiApplication

from needlepoint.gui.reports.model import render_model_report
from needlepoint.gui.reports.validation import render_validation_report
from needlepoint.gui.theme import load_fonts
from needlepoint.models.external_validations import ExternalValidation
from needlepoint.models.model import Model, TrainingResult


@cache
def _ensure_application() -> QCoreApplication:
    """Return the Qt application, creating an offscreen one if necessary.

    Qt cannot lay out text without one. The cache keeps it from being garbage-collected.
    """
    application = QCoreApplication.instance() or QGuiApplication(["needlepoint", "-platform", "offscreen"])
    load_fonts()
    return application


def render_model_pdf_headless(training_result: TrainingResult) -> bytes:
    """Return the model report of `training_result` as PDF bytes."""
    _ensure_application()
    return render_model_report(training_result.model, training_result.dataset)


def render_validation_pdf_headless(model: Model, validation: ExternalValidation) -> bytes:
    """Return the report of `validation` as PDF bytes."""
    _ensure_application()
    return render_validation_report(model, validation)
