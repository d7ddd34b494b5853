"""The actions of the Templates tab, which change the catalog and never a case."""

from collections.abc import Callable
from dataclasses import dataclass

from needlepoint.concurrency.job_context import JobContext
from needlepoint.gui import dialogs
from needlepoint.gui.pages.cases import catalog_dialogs
from needlepoint.gui.pages.cases.action_context import ActionContext
from needlepoint.gui.pages.cases.letterhead import prompt_for_letterhead
from needlepoint.gui.pages.cases.template_dialog import TemplateEdit, prompt_for_template
from needlepoint.gui.questions.training_fields import prompt_for_training_fields
from needlepoint.messages.cases_page import CasesPageMessage
from needlepoint.register import (
    TEMPLATE_PRESETS,
    Catalog,
    FieldCoverage,
    LaboratorySettings,
    TemplatePreset,
    list_training_fields,
    reclassify_diagnoses,
    save_organ,
    save_template,
    update_field,
)

CUSTOM_FIELDS_OPTION = "Fields of my own"


@dataclass(frozen=True)
class CatalogActions:
    """The dialogs and jobs that edit templates, fields, organs, diagnosis classes and the letterhead."""

    context: ActionContext

    def _prompt_and_save_template(
        self, catalog: Catalog, initial: TemplateEdit, description: str, on_saved: Callable[[str], object] | None
    ) -> None:
        """Edit `initial` in the template dialog and save it. Then call `on_saved` with the template's id."""
        edit = prompt_for_template(self.context.page, catalog, initial, description)
        if edit is None:
            return
        saved_ids: list[str] = []

        def save_edit(_: JobContext) -> str:
            template = save_template(self.context.register, edit.name, edit.organ, edit.fields, edit.template_id)
            saved_ids.append(template.id)
            return CasesPageMessage.TEMPLATE_SAVED.render(template_name=template.name)

        self.context.run_write_job("Saving", save_edit)
        if on_saved:
            self.context.page.wait_for_pending_jobs()
            if saved_ids:
                on_saved(saved_ids[0])

    def create_template(self, preset: TemplatePreset | None, on_saved: Callable[[str], object] | None = None) -> None:
        """Prompt for a new template that starts from `preset`, if given. Pass its id to `on_saved`."""
        initial = TemplateEdit(preset.name, preset.organ, preset.fields) if preset else TemplateEdit()
        description = preset.description if preset else ""
        self.context.run_with_catalog(
            lambda catalog: self._prompt_and_save_template(catalog, initial, description, on_saved)
        )

    def choose_preset(self, on_saved: Callable[[str], object]) -> None:
        """Prompt for a preset, then for a new template. Pass its id to `on_saved`."""
        presets = {preset.name: preset for preset in TEMPLATE_PRESETS}
        question = CasesPageMessage.TEMPLATE_PRESET_PROMPT.render()
        if name := dialogs.ask_choice(self.context.page, question, [*presets, CUSTOM_FIELDS_OPTION]):
            self.create_template(presets.get(name), on_saved)

    def edit_template(self, template_id: str) -> None:
        """Prompt for changes to a template's name, organ and fields."""

        def show_dialog(catalog: Catalog) -> None:
            template = catalog.get_template(template_id)
            initial = TemplateEdit(template.name, template.organ, template.field_ids, template_id)
            self._prompt_and_save_template(catalog, initial, "", None)

        self.context.run_with_catalog(show_dialog)

    def edit_field(self) -> None:
        """Prompt for a field, and for changes to its label, range and levels."""

        def show_dialog(catalog: Catalog) -> None:
            if edit := catalog_dialogs.prompt_for_field_edit(self.context.page, catalog):

                def save_edit(_: JobContext) -> str:
                    definition = update_field(
                        self.context.register, edit.field_id, edit.label, edit.minimum, edit.maximum, edit.new_levels
                    )
                    return CasesPageMessage.FIELD_SAVED.render(field_title=definition.title)

                self.context.run_write_job("Saving", save_edit)

        self.context.run_with_catalog(show_dialog)

    def edit_organ(self) -> None:
        """Prompt for a new organ, or for changes to one."""

        def show_dialog(catalog: Catalog) -> None:
            if edit := catalog_dialogs.prompt_for_organ(self.context.page, catalog):

                def save_edit(_: JobContext) -> str:
                    organ = save_organ(self.context.register, edit.name, edit.reporting_system, edit.site_names)
                    return CasesPageMessage.ORGAN_SAVED.render(organ=organ.name)

                self.context.run_write_job("Saving", save_edit)

        self.context.run_with_catalog(show_dialog)

    def edit_diagnosis_classes(self) -> None:
        """Prompt for the class of each known diagnosis, and save those that changed."""

        def show_dialog(catalog: Catalog) -> None:
            if changes := catalog_dialogs.prompt_for_diagnosis_classes(self.context.page, catalog):

                def save_changes(_: JobContext) -> str:
                    for outcome_id, class_by_diagnosis in changes.items():
                        reclassify_diagnoses(self.context.register, outcome_id, class_by_diagnosis)
                    diagnoses = [diagnosis for classes in changes.values() for diagnosis in classes]
                    return CasesPageMessage.DIAGNOSES_RECLASSIFIED.render(diagnoses=diagnoses)

                self.context.run_write_job("Saving", save_changes)

        self.context.run_with_catalog(show_dialog)

    def choose_training_fields(self, organ: str, on_selected: Callable[[str, tuple[str, ...]], object]) -> None:
        """Prompt for the fields of `organ` to train on, and call `on_selected(organ, field_ids)`."""

        def show_dialog(coverages: tuple[FieldCoverage, ...]) -> None:
            if field_ids := prompt_for_training_fields(self.context.page, organ, coverages):
                on_selected(organ, tuple(field_ids))

        self.context.page.run_job("Reading", lambda _: list_training_fields(self.context.register, organ), show_dialog)

    def edit_letterhead(self) -> None:
        """Prompt for the letterhead of the reports and save it."""
        register = self.context.register

        def show_dialog(laboratory: LaboratorySettings) -> None:
            if text_and_logo := prompt_for_letterhead(self.context.page, laboratory):

                def save_letterhead(_: JobContext) -> str:
                    register.update_laboratory_settings(letterhead=text_and_logo[0], logo=text_and_logo[1])
                    return CasesPageMessage.LETTERHEAD_SAVED.render()

                self.context.run_write_job("Saving", save_letterhead)

        self.context.page.run_job("Reading", lambda _: register.load_laboratory_settings(), show_dialog)
