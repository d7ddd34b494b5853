"""The steps that add measured photos to the case on the Patient page."""

from collections.abc import Callable, Sequence
from pathlib import Path

from needlepoint.gui import dialogs
from needlepoint.gui.widgets.page import Page
from needlepoint.messages.formatting import capitalize_first_letter
from needlepoint.messages.patient_page import PatientPageMessage
from needlepoint.presentation.case_entry_state import NEW_PATIENT_CHOICE, SAME_PATIENT_CHOICE, CaseEntryState
from needlepoint.register import Register, find_photo_warnings


def measure_case_photos(
    page: Page,
    register: Register,
    entry_state: CaseEntryState,
    dropped_paths: Sequence[Path],
    on_state_changed: Callable[[], object],
) -> bool:
    """Run the measurement dialog on the case's photos and `dropped_paths`. Return True if the case got measurements."""
    from needlepoint.gui.photos.measure_dialog import MeasureDialog

    window = page.window()
    page.wait_for_pending_jobs()
    if dropped_paths and (entry_state.photo_measurements or entry_state.saved_case):
        description = entry_state.case_description
        question = PatientPageMessage.DROPPED_PHOTOS_PATIENT_PROMPT.render(case_description=description)
        answer = dialogs.ask_question(window, question, NEW_PATIENT_CHOICE, SAME_PATIENT_CHOICE)
        if answer is None or (answer == NEW_PATIENT_CHOICE and not entry_state.start_new_patient()):
            return False
    can_edit = entry_state.resolve_stale_entries()
    on_state_changed()
    if not can_edit:
        return False
    existing = entry_state.photo_measurements
    recipe = entry_state.selection.photo_recipe if entry_state.selection else None
    if existing and not (recipe and recipe.photos == existing.recipe.photos):
        recipe = existing.recipe
    photos = [photo.unpack() for photo in existing.photos] if existing else []
    subtitle = capitalize_first_letter(entry_state.case_description)
    measurements = MeasureDialog(window, subtitle, recipe, photos, dropped_paths).run_modal()
    if measurements is None:
        return False
    case_key = entry_state.saved_case.key if entry_state.saved_case else ""
    warnings = page.run_job_blocking("Checking", lambda _: find_photo_warnings(register, measurements, case_key))
    if warnings and not dialogs.confirm_action(window, " ".join(warnings), "Use these photos for this case"):
        return False
    entry_state.set_photo_measurements(measurements)
    on_state_changed()
    return True
