"""The Patient page's chooser of a template or a model."""

from PySide6.QtCore import QObject, Signal

from needlepoint.errors import InputError
from needlepoint.gui.preferences import load_preferences, update_preferences
from needlepoint.gui.widgets.factories import create_combo_box, set_combo_box_items
from needlepoint.gui.worker import Worker
from needlepoint.messages.patient_page import PatientPageMessage
from needlepoint.presentation.case_entry_state import CaseEntryState
from needlepoint.register import (
    Catalog,
    EntrySelection,
    EntrySnapshot,
    ErasureRecord,
    Register,
    TrainingReadiness,
    list_selection_titles,
    load_entry_snapshot,
)


class EntrySelector(QObject):
    """Fills `combo_box` and loads what is selected: a model at once, and a template in the background.

    `selection_loaded` carries an `EntrySelection`, or None if there is nothing to select.
    """

    selection_loaded = Signal(object)
    snapshot_loaded = Signal(object)
    warning_posted = Signal(str)
    failed = Signal(object)

    def __init__(self, parent: QObject, register: Register, entry_state: CaseEntryState) -> None:
        super().__init__(parent)
        self._register = register
        self._entry_state = entry_state
        self._worker = Worker(self)
        self._catalog = Catalog()
        self._known_erasures: frozenset[ErasureRecord] = frozenset()
        self.readiness_by_organ: dict[str, TrainingReadiness] = {}
        self.requested_key = load_preferences().model  # The id of a template or of a model.
        self.combo_box = create_combo_box("Template or model", min_width_chars=26)

    def select(self, requested_key: str) -> None:
        """Select the template or model with the id `requested_key`, falling back to the first one listed."""
        self.requested_key = requested_key
        self._update_selection(None, is_loading=True)
        saved_case = self._entry_state.saved_case
        arguments = (requested_key, saved_case.key if saved_case else "", self._entry_state.batch, self._known_erasures)

        def on_loaded(snapshot: EntrySnapshot) -> None:
            self._catalog = snapshot.catalog
            self.readiness_by_organ = snapshot.readiness_by_organ
            if self._entry_state.saved_case is saved_case:  # Otherwise the snapshot may predate the last save.
                self._known_erasures = snapshot.erasures
                self.snapshot_loaded.emit(snapshot)
            self._update_selection(snapshot.template_selection)

        def on_error(error: BaseException) -> None:
            current = self._entry_state.selection
            is_template_retained = current is not None and current.template is not None
            self._catalog = self._catalog if is_template_retained else Catalog()
            if current and is_template_retained and self.requested_key in self._catalog.templates:
                self.requested_key = current.key
            self._update_selection(current if is_template_retained else None)
            self.failed.emit(error)

        self._worker.start_job(lambda _: load_entry_snapshot(self._register, *arguments), on_loaded, on_error)

    def _load_model_selection(self, model_id: str) -> EntrySelection:
        """Select the model with `model_id`, which may have been validated since it was opened."""
        library = self._register.library
        current = self._entry_state.selection
        open_model = current.model if current and current.key == model_id else None
        model = library.attach_validations(open_model) if open_model else library.load_model(model_id)
        return EntrySelection.from_model(model, self._catalog.copy())

    def _update_selection(self, template_selection: EntrySelection | None, is_loading: bool = False) -> None:
        """Fill the combo box, and emit the requested selection.

        While `is_loading` is True, a key that is not a model's may be a template's, so no fallback is selected.
        """
        requested_key = self.requested_key
        try:
            titles = list_selection_titles(self._register.library, self._catalog)
            set_combo_box_items(self.combo_box, titles)
            key = requested_key if requested_key in titles else next(iter(titles), "")
            is_template = key in self._catalog.templates
            if is_loading and (is_template or requested_key not in ("", key)):
                return
            selection = template_selection if is_template or not key else self._load_model_selection(key)
        except InputError as error:
            self.combo_box.setCurrentIndex(-1)
            self.selection_loaded.emit(None)
            self.failed.emit(error)
            return
        self.combo_box.setCurrentIndex(self.combo_box.findData(key))
        current = self._entry_state.selection
        if selection:
            self.requested_key = selection.key
            if current is None or current.key != selection.key:
                update_preferences(model=selection.key)
        self.selection_loaded.emit(selection)
        if key and requested_key not in ("", key):
            self.warning_posted.emit(PatientPageMessage.REQUESTED_MODEL_UNAVAILABLE.render())
