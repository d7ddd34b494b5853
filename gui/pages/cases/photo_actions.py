"""The actions that add photos to the selected case, or correct their outlines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from needlepoint.concurrency.job_context import JobContext
from needlepoint.gui import dialogs
from needlepoint.gui.pages.cases.action_context import ActionContext
from needlepoint.gui.pages.cases.case_panel import CasePanel
from needlepoint.messages.cases_page import CasesPageMessage
from needlepoint.messages.formatting import capitalize_first_letter
from needlepoint.presentation.register.catalog_texts import build_photo_set_titles
from needlepoint.register import (
    CaseView,
    derive_protocol_id,
    find_photo_warnings,
    load_case_photos,
    update_photo_measurements,
)
from needlepoint.table_io.table import NucleusRecipe

if TYPE_CHECKING:
    from needlepoint.nuclei.segmented_photo import SegmentedPhoto

NEW_PHOTO_SET_OPTION = "New photos, with another stain or selection"


def _find_template_recipe(case_view: CaseView) -> NucleusRecipe | None:
    """Return the photo recipe of the case's template, unless it has none or the case already has such photos."""
    catalog = case_view.catalog
    template = catalog.templates.get(case_view.case.template_id)
    for field_id in template.field_ids if template else ():
        definition = catalog.fields[field_id]
        if definition.is_from_photos and definition.protocol_id not in case_view.case.photo_sets:
            return definition.recipe
    return None


@dataclass(frozen=True)
class PhotoActions:
    """The dialogs and jobs for the photos of the case that `case_panel` displays."""

    context: ActionContext
    case_panel: CasePanel

    def open_photos(self) -> None:
        """Open one of the case's photo sets for review, prompting for which if there are several."""
        if case_view := self.case_panel.single_case:
            self._choose_photo_set(case_view, can_create=False)

    def add_or_replace_photos(self) -> None:
        """Add photos to one of the case's photo sets, or measure a new set, which replaces any of the same protocol."""
        if case_view := self.case_panel.single_case:
            self._choose_photo_set(case_view, can_create=True)

    def _choose_photo_set(self, case_view: CaseView, can_create: bool) -> None:
        case = case_view.case
        options = {title: key for key, title in build_photo_set_titles(case_view.catalog, case).items()}
        if can_create:
            options[NEW_PHOTO_SET_OPTION] = ""
        title = next(iter(options), None)
        if len(options) > 1:
            title = dialogs.ask_choice(self.context.page, CasesPageMessage.PHOTO_SET_PROMPT.render(), list(options))
        if title is None:
            return
        protocol_id = options[title]
        if not protocol_id:
            self._measure_photos(case_view, _find_template_recipe(case_view), ())
            return
        self.context.page.run_job(
            "Opening",
            lambda _: load_case_photos(self.context.register, case, protocol_id),
            lambda photos: self._measure_photos(case_view, case_view.catalog.find_recipe(protocol_id), photos),
        )

    def _measure_photos(
        self, case_view: CaseView, recipe: NucleusRecipe | None, stored_photos: Sequence["SegmentedPhoto"]
    ) -> None:
        """Open the measurement dialog on `stored_photos`, and save the result if it differs."""
        from needlepoint.gui.photos.measure_dialog import MeasureDialog

        page = self.context.page
        register = self.context.register
        case = case_view.case
        subtitle = capitalize_first_letter(case.description)
        dialog = MeasureDialog(page.window(), subtitle, recipe, stored_photos, is_case_saved=bool(stored_photos))
        measurements = dialog.run_modal()
        if not (measurements and dialog.review.is_modified):
            return
        warnings = page.run_job_blocking("Checking", lambda _: find_photo_warnings(register, measurements, case.key))
        replaced_title = build_photo_set_titles(case_view.catalog, case).get(derive_protocol_id(measurements.recipe))
        if replaced_title and not stored_photos:
            warnings.append(CasesPageMessage.PHOTO_SET_REPLACEMENT_PROMPT.render(photo_set=replaced_title))
        if warnings and not dialogs.confirm_action(page, " ".join(warnings), "Use these photos for this case"):
            return
        if author := self.context.author_input.require_author():

            def save_measurements(_: JobContext) -> str:
                update_photo_measurements(register, case, measurements, author)
                return CasesPageMessage.CASE_MEASUREMENTS_SAVED.render(case_id=case.case_id)

            self.context.run_write_job("Saving", save_measurements)
