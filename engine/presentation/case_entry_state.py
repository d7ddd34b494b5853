"""The state of the Patient page: the entered texts, the patient they belong to, and their prediction."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Protocol

from needlepoint.errors import InputError
from needlepoint.forms.reporting_systems import get_category_meaning, get_category_title
from needlepoint.messages.formatting import format_count
from needlepoint.messages.prediction import CaseEntryMessage
from needlepoint.models.model import Model
from needlepoint.nuclei.case_measurements import PhotoMeasurements
from needlepoint.prediction.batch import RowCorrection, ScoredBatch
from needlepoint.prediction.case_info import ATTRIBUTE_LABELS, CaseInfo
from needlepoint.prediction.paste_parsing import ParsedPaste
from needlepoint.prediction.single_case import Prediction, predict_case
from needlepoint.presentation.entry_keys import (
    build_field_keys,
    build_photo_texts,
    describe_identifiers,
    has_identifier_conflict,
    is_named_for_other_case,
)
from needlepoint.presentation.entry_save_record import SaveRecord
from needlepoint.register.case_entry import CaseEntry, SavedCase
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.fields import derive_protocol_id
from needlepoint.register.domain.model_records import collect_warning_fields, withhold_for_rejected_fields
from needlepoint.register.drafts import IDENTIFIER_ATTRIBUTES, Draft, EntryKey, IdentifierValues
from needlepoint.register.entry_selection import EntrySelection
from needlepoint.register.revising import is_for_other_organ
from needlepoint.table_io.column_names import normalize_column_name
from needlepoint.table_io.labels import normalize_id

CLEAR_CHOICE = "Clear them"
KEEP_CHOICE = "Keep them: they are this patient's"
NEW_PATIENT_CHOICE = "Start a new patient"
SAME_PATIENT_CHOICE = "They are this patient's"
DISCARD_CHOICE = "Discard it"

_ATTRIBUTE_PHRASES = {attribute_name: f"the {label}" for attribute_name, label in ATTRIBUTE_LABELS.items()}
_SCORED_ATTRIBUTES = ("category",)  # The attributes that affect a prediction.
_ORGAN_ATTRIBUTES = ("site", "organ")  # The attributes that decide which model applies.


class QuestionCallback(Protocol):
    """A callback that shows a question with a button for each choice."""

    def __call__(self, question: str, /, *choices: str) -> str | None:
        """Return the chosen one of `choices`, or None if the user cancels."""


def _is_same_entry(entry: CaseEntry, other: CaseEntry) -> bool:
    """Return whether two entries are equal. Models are compared by id, because they hold arrays."""
    has_same_model = (entry.model and entry.model.id) == (other.model and other.model.id)
    return has_same_model and replace(entry, model=None) == replace(other, model=None)


class CaseEntryState:
    """The entry form's state for one patient at a time.

    Each text records the identifiers that it was entered under. It is stale if those differ from the current
    identifiers, and nothing is calculated while any text is stale. `prediction` is either None or computed from exactly
    the current texts.
    """

    def __init__(self, ask_question: QuestionCallback) -> None:
        self._ask_question = ask_question
        self.selection: EntrySelection | None = None
        self.batch: ScoredBatch | None = None
        self._field_keys: list[EntryKey] = []
        self._visible_fields: Sequence[int] = ()  # Indices of the fields that the form shows.
        self._photo_fields: set[int] = set()  # Indices of the read-only fields that are measured from photos.
        self._reset_entry()

    def _reset_entry(self) -> None:
        """Clear the texts, photos and prediction. Keep the selection and the batch."""
        self.prediction: Prediction | None = None
        self.field_errors: dict[int, str] = {}  # By field index. There is no prediction while there is any.
        # Includes the fields of earlier selections, so that switching loses no input.
        self._texts: dict[EntryKey, str] = {}
        self._identifiers_at_entry: dict[EntryKey, IdentifierValues] = {}
        self._photo_measurements: PhotoMeasurements | None = None
        self._confirmed_keys: set[EntryKey] = set()
        self._saved_texts: dict[EntryKey, str] = {}
        # The texts that `_last_save` left out, because the selection did not have their fields.
        self._unstored_texts: dict[EntryKey, str] = {}
        self._last_save: SaveRecord | None = None
        self._is_same_case = False  # Whether no identifier was replaced since `_last_save`.
        self._is_result_saved = False  # Whether the model, photos and confirmations are those of `_last_save`.
        self._cleared_keys: set[EntryKey] = set()  # The texts that the user emptied since `_last_save`.
        self._batch_row: int | None = None
        self._batch_before_edits: ScoredBatch | None = None  # The batch at the time when `_batch_row` was opened.

    @property
    def field_texts(self) -> list[str]:
        """The text of each of the form's fields."""
        return [self._texts.get(entry_key, "") for entry_key in self._field_keys]

    @property
    def case_info(self) -> CaseInfo:
        """The entered case attributes. `organ` is empty unless it was chosen, pasted or saved."""
        return CaseInfo(
            **{attribute_name: self._texts.get(attribute_name, "") for attribute_name in _ATTRIBUTE_PHRASES}
        )

    @property
    def organ(self) -> str:
        """The case's organ: the one entered, else that of the site, else that of the template or model."""
        if self.selection is None:
            return ""
        if text := self._texts.get("organ", ""):
            catalog = self.selection.catalog
            return text if text in catalog.organs else catalog.derive_organ(text) or text
        return self.derived_organ

    @property
    def derived_organ(self) -> str:
        """The organ that the case has if none is entered."""
        return self.selection.derive_organ(self._texts.get("site", ""), self._protocol_id) if self.selection else ""

    @property
    def model(self) -> Model | None:
        """The model that applies to the case, or None."""
        organ = self.organ
        model = self.selection.find_model(organ, self._protocol_id) if self.selection else None
        return None if model is None or is_for_other_organ(model, organ) else model

    @property
    def file_model(self) -> Model | None:
        """The model that scores a file: the selected one whatever the case's organ, else the one that applies."""
        return (self.selection.model or self.model) if self.selection else None

    @property
    def _protocol_id(self) -> str:
        photo_measurements = self.photo_measurements
        return derive_protocol_id(photo_measurements.recipe) if photo_measurements else ""

    @property
    def has_photo_mismatch(self) -> bool:
        """Whether the model needs photos that are measured in another way than the case's."""
        model = self.model
        recipe = model.form.recipe if model and model.form.photo_protocol else None
        return recipe is not None and self._protocol_id not in ("", derive_protocol_id(recipe))

    def _map_model_keys(self) -> dict[int, EntryKey]:
        """Map the index of each of the model's fields that the case can fill to its entry key."""
        model = self.model
        if model is None or self.selection is None:
            return {}
        form_indices = self.selection.map_to_form_indices(model)
        keys = {index: self._field_keys[form_index] for index, form_index in form_indices.items()}
        photo_indices = model.form.photo_field_indices
        if self.has_photo_mismatch:
            return {index: entry_key for index, entry_key in keys.items() if index not in photo_indices}
        model_keys = build_field_keys(model.form) if photo_indices else []
        return keys | {index: model_keys[index] for index in photo_indices}

    @property
    def confirmed_fields(self) -> frozenset[int]:
        """The indices of the model's fields whose suspect values the user has confirmed."""
        model_keys = self._map_model_keys() if self._confirmed_keys else {}
        return frozenset(index for index, entry_key in model_keys.items() if entry_key in self._confirmed_keys)

    @property
    def queried_fields(self) -> set[int]:
        """The indices of the form's fields that have an error or an unconfirmed input warning."""
        if self.prediction is None or self.selection is None:
            return set(self.field_errors)
        form_indices = self.selection.map_to_form_indices(self.prediction.model)
        warning_fields = set(collect_warning_fields(self.prediction.input_warnings)) - self.confirmed_fields
        return {form_indices[index] for index in warning_fields if index in form_indices}

    @property
    def photo_measurements(self) -> PhotoMeasurements | None:
        """The photo measurements, or None once any of their values has been cleared as stale."""
        texts = build_photo_texts(self._photo_measurements) if self._photo_measurements else {}
        return (
            self._photo_measurements
            if all(self._texts.get(entry_key, "") == text for entry_key, text in texts.items())
            else None
        )

    @property
    def case_description(self) -> str:
        """The current identifiers as a phrase."""
        return describe_identifiers(self._identifiers)

    @property
    def has_values(self) -> bool:
        """Whether any field, as opposed to a case attribute, has a text."""
        return any(entry_key not in _ATTRIBUTE_PHRASES for entry_key in self._texts)

    @property
    def has_unsaved_changes(self) -> bool:
        """Whether clearing the form would lose input that is in neither the register nor the batch."""
        batch_case_info = None
        if self.batch and self._batch_row is not None and self.prediction:
            batch_case_info = self.batch.get_case_info(self._batch_row)
        is_in_batch = batch_case_info == self.case_info
        has_content = self.has_values or any(entry_key not in IDENTIFIER_ATTRIBUTES for entry_key in self._texts)
        has_content |= bool(
            self._texts and self._last_save and self._cleared_keys & self._last_save.field_id_by_key.keys()
        )
        return has_content and self._texts != self._saved_texts and not is_in_batch

    @property
    def saved_case_key(self) -> str:
        """The key of the case in the register if the form is unchanged since it was saved, or else ""."""
        case = self.saved_case
        is_unchanged = self._is_result_saved and self._texts == self._saved_texts | self._unstored_texts
        return case.key if case and is_unchanged else ""

    @property
    def saved_case(self) -> Case | None:
        """The case as it was last saved if the form still holds that case, edited or not, or else None."""
        case = self._last_save.case if self._last_save else None
        if case is None or not self._is_same_case:
            return None
        has_same_identifiers = all(
            normalize_id(getattr(case, attribute_name)) in ("", normalize_id(self._texts.get(attribute_name, "")))
            for attribute_name in IDENTIFIER_ATTRIBUTES
        )
        return case if has_same_identifiers else None

    @property
    def _identifiers(self) -> IdentifierValues:
        return tuple(self._texts.get(attribute_name, "") for attribute_name in IDENTIFIER_ATTRIBUTES)

    def _find_stale_keys(self) -> list[EntryKey]:
        """Return the keys of the texts that were entered under an identifier that has since changed."""
        current_ids = [normalize_id(text) for text in self._identifiers]
        return [
            entry_key
            for entry_key, identifiers in self._identifiers_at_entry.items()
            if any(
                normalize_id(id_at_entry) not in ("", current_id)
                for id_at_entry, current_id in zip(identifiers, current_ids, strict=True)
            )
        ]

    def _assign_current_identifiers(self) -> None:
        """Record the current identifiers for every text that is not stale."""
        stale_keys = set(self._find_stale_keys())
        self._identifiers_at_entry |= {
            entry_key: self._identifiers for entry_key in self._texts if entry_key not in stale_keys
        }

    def _set_text(self, entry_key: EntryKey, text: str) -> None:
        """Set or, if `text` is empty, remove a text.

        A change discards its confirmation and any dependent prediction.
        """
        if text != self._texts.get(entry_key, ""):
            self._texts.pop(entry_key, None)
            if text:
                self._texts[entry_key] = text
            self._identifiers_at_entry.pop(entry_key, None)
            self._confirmed_keys.discard(entry_key)
            if entry_key not in _ATTRIBUTE_PHRASES or entry_key in _SCORED_ATTRIBUTES:
                self.prediction = None
                self.field_errors = {}
            elif entry_key in _ORGAN_ATTRIBUTES:
                self._discard_other_model_prediction()

    def _discard_other_model_prediction(self) -> None:
        """Discard the prediction if its model no longer applies."""
        if self.prediction and self.prediction.model.id != self._model_id:
            self.prediction = None

    @property
    def _model_id(self) -> str | None:
        model = self.model
        return model.id if model else None

    def set_selection(self, selection: EntrySelection | None) -> None:
        """Switch to a template or a model, or update the present one. Texts are retained in fields of the same name."""
        previous = self.selection
        previous_keys = self._field_keys
        previous_model_id = self._model_id
        self.selection = selection
        if selection and selection.has_same_fields(previous):
            self._is_result_saved &= self._model_id == previous_model_id
            self._discard_other_model_prediction()
            return
        self.batch = None
        self.prediction = None
        self.field_errors = {}
        self._batch_row = None
        self._is_result_saved = False
        if previous:  # Otherwise they are those of a resumed draft.
            self._confirmed_keys.clear()
        self._field_keys = build_field_keys(selection.form) if selection else []
        self._visible_fields = selection.visible_indices if selection else ()
        self._photo_fields = selection.form.photo_field_indices if selection else set()
        if selection and selection.template:
            previous_ids = previous.template.field_ids if previous and previous.template else ()
            self._rename_keys(selection.template.field_ids, dict(zip(previous_ids, previous_keys, strict=False)))

    def _rename_keys(self, field_ids: Sequence[str], previous_key_by_id: dict[str, EntryKey]) -> None:
        """Move texts to the fields with `field_ids` whose label has changed, or was spelled otherwise in a draft."""
        hidden_keys = {
            normalize_column_name(entry_key[0]): entry_key
            for entry_key in self._texts.keys() - set(self._field_keys)
            if isinstance(entry_key, tuple)
        }
        for field_id, new_key in zip(field_ids, self._field_keys, strict=True):
            old_key = previous_key_by_id.get(field_id) or hidden_keys.get(normalize_column_name(new_key[0]))
            if old_key is None or old_key not in self._texts or old_key in self._field_keys or new_key in self._texts:
                continue
            self._texts[new_key] = self._texts.pop(old_key)
            if old_key in self._identifiers_at_entry:
                self._identifiers_at_entry[new_key] = self._identifiers_at_entry.pop(old_key)
            if old_key in self._saved_texts:
                self._saved_texts[new_key] = self._saved_texts.pop(old_key)
            if self._last_save and old_key in self._last_save.field_id_by_key:
                self._last_save.field_id_by_key[new_key] = self._last_save.field_id_by_key.pop(old_key)

    def _resolve_organ_edit(self, case_info: CaseInfo) -> str:
        """Return the organ text after the edit in `case_info`. A site that names a new organ undoes a choice."""
        entered_organ = self._texts.get("organ", "")
        if case_info.organ not in (entered_organ, self.organ):
            return case_info.organ
        if entered_organ and self.selection:
            derive_organ = self.selection.catalog.derive_organ
            if derive_organ(case_info.site) not in ("", derive_organ(self._texts.get("site", ""))):
                return ""
        return entered_organ

    def apply_edits(self, field_texts: Sequence[str], case_info: CaseInfo) -> bool:
        """Apply the user's edits. Return True if a changed identifier caused a saved case's values to be cleared."""
        previous_identifiers = self._identifiers
        previous_keys = set(self._texts)
        case_info = replace(case_info, organ=self._resolve_organ_edit(case_info))
        for attribute_name in IDENTIFIER_ATTRIBUTES:
            self._set_text(attribute_name, getattr(case_info, attribute_name))
        edits = {
            self._field_keys[index]: field_texts[index]
            for index in self._visible_fields
            if index not in self._photo_fields
        }
        edits |= {
            attribute_name: getattr(case_info, attribute_name)
            for attribute_name in _ATTRIBUTE_PHRASES
            if attribute_name not in IDENTIFIER_ATTRIBUTES
        }
        edits = {entry_key: text for entry_key, text in edits.items() if text != self._texts.get(entry_key, "")}
        for entry_key, text in edits.items():
            self._set_text(entry_key, text)
        self._cleared_keys |= previous_keys - self._texts.keys()
        if edits:
            self._assign_current_identifiers()
        if self._identifiers == previous_identifiers or not (stale_keys := self._find_stale_keys()):
            return False
        self.prediction = None
        if self._batch_row is not None:  # Undo the row's corrections, which may belong to the new patient.
            self.batch = self._batch_before_edits
            self._batch_row = None
        # If any value was edited, an unchanged one may also be the new patient's, so ask instead of clearing it.
        are_values_unchanged = all(
            self._saved_texts.get(entry_key) == text
            for entry_key, text in self._texts.items()
            if entry_key not in _ATTRIBUTE_PHRASES
        )
        keys_to_clear = [
            entry_key
            for entry_key in stale_keys
            if self._saved_texts.get(entry_key) == self._texts[entry_key]
            and (are_values_unchanged or entry_key in _ATTRIBUTE_PHRASES)
        ]
        for entry_key in keys_to_clear:
            self._set_text(entry_key, "")
        self._saved_texts = {}
        self._is_same_case = False
        is_cleared = are_values_unchanged and bool(keys_to_clear)
        if is_cleared:
            self._last_save = None
        return is_cleared

    def resolve_stale_entries(self) -> bool:
        """Ask whether to clear or keep any stale texts, so that the form has one patient. Return False on cancel."""
        if stale_keys := self._find_stale_keys():
            value_count = sum(entry_key not in _ATTRIBUTE_PHRASES for entry_key in stale_keys)
            item_phrases = [format_count(value_count, "value")] if value_count else []
            item_phrases += [
                phrase for attribute_name, phrase in _ATTRIBUTE_PHRASES.items() if attribute_name in stale_keys
            ]
            question = CaseEntryMessage.ENTRY_HAS_STALE_ITEMS.render(
                current_case=describe_identifiers(self._identifiers),
                items=item_phrases,
                previous_case=describe_identifiers(self._identifiers_at_entry[stale_keys[0]]),
            )
            choice = self._ask_question(question, CLEAR_CHOICE, KEEP_CHOICE)
            if choice is None:
                return False
            for entry_key in stale_keys:
                self._identifiers_at_entry.pop(entry_key)
                if choice == CLEAR_CHOICE:
                    self._set_text(entry_key, "")
        self._assign_current_identifiers()
        return True

    def confirm_discard(self) -> bool:
        """Return True if the form can be cleared, asking the user first if it has unsaved changes."""
        question = CaseEntryMessage.ENTRY_UNSAVED.render(current_case=self.case_description)
        if self.saved_case_key and self._unstored_texts:
            field_titles = [entry_key[0].partition("\n")[0] for entry_key in self._unstored_texts]
            question = CaseEntryMessage.ENTRY_HIDDEN_VALUES_UNSAVED.render(
                current_case=self.case_description, field_titles=field_titles
            )
        return not self.has_unsaved_changes or self._ask_question(question, DISCARD_CHOICE) is not None

    def start_new_patient(self) -> bool:
        """Clear the form. Return False, and change nothing, if the user keeps an unsaved case."""
        if is_confirmed := self.confirm_discard():
            self._reset_entry()
        return is_confirmed

    def apply_paste(self, paste: ParsedPaste, is_complete_case: bool = False) -> bool:
        """Fill the form from `paste`, asking about conflicting identifiers or categories. Return False on cancel.

        `is_complete_case` marks values that are a whole case, as from a file, even if they do not fill every field.
        """
        if not self.resolve_stale_entries():
            return False
        pasted_info = paste.case_info
        current_ids = self._identifiers
        pasted_ids = tuple(getattr(pasted_info, attribute_name) for attribute_name in IDENTIFIER_ATTRIBUTES)
        is_complete_case = is_complete_case or set(self._visible_fields) <= set(paste.field_texts)
        # Compare the first identifier that either side has. The case id leads, as a patient can have several cases.
        deciding_index = next(
            (
                position
                for position in range(len(IDENTIFIER_ATTRIBUTES))
                if current_ids[position] or pasted_ids[position]
            ),
            0,
        )
        has_conflict = has_identifier_conflict(current_ids, pasted_ids)
        is_same_case = (
            not has_conflict
            and normalize_id(current_ids[deciding_index]) == normalize_id(pasted_ids[deciding_index]) != ""
        )
        may_be_other_case = not is_same_case and self.has_values and (is_complete_case or any(pasted_ids))
        if has_conflict or may_be_other_case:
            current_case = describe_identifiers(current_ids) + (
                ", which is not in the register" if self.has_unsaved_changes else ""
            )
            if any(pasted_ids):
                question = CaseEntryMessage.ENTRY_NEW_VALUES_LABELLED.render(
                    new_case=describe_identifiers(pasted_ids), current_case=current_case
                )
            else:
                question = CaseEntryMessage.ENTRY_NEW_VALUES_UNLABELLED.render(current_case=current_case)
            choice = (
                self._ask_question(question, NEW_PATIENT_CHOICE, SAME_PATIENT_CHOICE)
                if self.has_unsaved_changes or not self.has_values
                else NEW_PATIENT_CHOICE
            )
            if choice is None:
                return False
            if choice == NEW_PATIENT_CHOICE:
                self._reset_entry()
            elif has_conflict:
                pasted_info = replace(pasted_info, **dict.fromkeys(IDENTIFIER_ATTRIBUTES, ""))
        categories = (self.case_info.category, pasted_info.category)
        category_meanings = {get_category_meaning(category) or category for category in categories if category}
        if len(category_meanings) > 1:
            current_category, pasted_category = (get_category_title(category) for category in categories)
            question = CaseEntryMessage.ENTRY_CATEGORY_CONFLICT.render(
                current_category=current_category, new_category=pasted_category
            )
            choice = self._ask_question(question, current_category, pasted_category)
            if choice is None:
                return False
            pasted_info = replace(pasted_info, category="") if choice == current_category else pasted_info
        self._set_text("organ", self._resolve_organ_edit(replace(self.case_info, site=pasted_info.site)))
        for attribute_name, text in asdict(pasted_info).items():
            if text and not (attribute_name in IDENTIFIER_ATTRIBUTES and attribute_name in self._texts):
                self._set_text(attribute_name, text)
        for index in set(self._visible_fields) & set(paste.field_texts):
            self._set_text(self._field_keys[index], paste.field_texts[index])
            if not paste.field_texts[index]:
                self._cleared_keys.add(self._field_keys[index])
        self._assign_current_identifiers()
        return True

    def set_photo_measurements(self, photo_measurements: PhotoMeasurements) -> None:
        """Replace the photo measurements and their field values. Call `resolve_stale_entries` first."""
        if self._photo_measurements:
            for entry_key in build_photo_texts(self._photo_measurements):
                self._set_text(entry_key, "")
        for entry_key, text in build_photo_texts(photo_measurements).items():
            self._set_text(entry_key, text)
        if photo_measurements != self._photo_measurements:
            self._saved_texts = {}
        self._photo_measurements = photo_measurements
        self._discard_other_model_prediction()
        self._batch_row = None
        self._assign_current_identifiers()

    def load_example(self, field_texts: Sequence[str]) -> None:
        """Fill in and calculate the example case, and mark it as saved so that clearing it needs no confirmation."""
        self._reset_entry()
        self.apply_paste(
            ParsedPaste(dict(enumerate(field_texts)), CaseInfo("Example", "Example", name="Example patient"))
        )
        self.calculate_prediction()
        self._saved_texts = dict(self._texts)

    def set_batch(self, batch: ScoredBatch) -> None:
        """Store `batch`, so that `open_batch_row` can open its rows."""
        self.batch = batch
        self._batch_row = None

    def build_row_paste(self, batch: ScoredBatch, row: int) -> ParsedPaste:
        """Return `row` of `batch` as a paste into the form's fields."""
        assert self.selection is not None
        texts = batch.get_field_texts(row)
        form_indices = self.selection.map_to_form_indices(batch.model)
        return ParsedPaste({form_indices[index]: texts[index] for index in form_indices}, batch.get_case_info(row))

    def open_batch_row(self, row: int) -> bool:
        """Put `row` of the batch on the form and calculate it. Return False if the user keeps an unsaved case."""
        assert self.batch is not None
        if not self.start_new_patient():
            return False
        self.apply_paste(self.build_row_paste(self.batch, row))
        if (correction := self.batch.corrections.get(row)) and self._model_id == self.batch.model.id:
            self._confirm_model_fields(correction.confirmed_fields)
        self.calculate_prediction()
        self._batch_row = row
        self._batch_before_edits = self.batch
        return True

    def calculate_prediction(self) -> None:
        """Resolve stale texts, then check and score the form. If a batch row is open, update it too."""
        if not self.resolve_stale_entries() or self.selection is None:
            return
        model = self.model
        # A directly selected model reports the errors of its own fields.
        is_checked_by_model = model is not None and self.selection.template is None
        self.field_errors = {} if is_checked_by_model else self.selection.find_field_errors(self.field_texts)
        if model is None or self.field_errors:
            self.prediction = None
            return
        texts_by_index = {index: self._texts.get(entry_key, "") for index, entry_key in self._map_model_keys().items()}
        field_texts = tuple(texts_by_index.get(index, "") for index in range(len(model.form.fields)))
        category = self.case_info.category
        self.prediction = predict_case(model, field_texts, self.confirmed_fields, category)
        if (case := self.saved_case) and case.rejected_field_ids:
            model_record = self.selection.catalog.add_model(model)
            self.prediction = withhold_for_rejected_fields(self.prediction, model_record, case.rejected_field_ids)
        if self.batch and self._batch_row is not None and self.batch.model.id == model.id:
            correction = RowCorrection(field_texts, self.confirmed_fields, category)
            self.batch = self.batch.with_correction(self._batch_row, correction)

    def _confirm_model_fields(self, field_indices: Iterable[int]) -> None:
        model_keys = self._map_model_keys()
        self._confirmed_keys |= {model_keys[index] for index in field_indices if index in model_keys}

    def confirm_suspect_values(self, field_indices: Sequence[int]) -> None:
        """Accept the suspect values of the model's `field_indices` as correct, and recalculate."""
        self._confirm_model_fields(field_indices)
        self._is_result_saved = False
        self.calculate_prediction()

    def complete_entry(self) -> CaseEntry | None:
        """Return the case to save, calculating it if necessary.

        Return None if the user cancels or clears any text, or if there are `field_errors`. Raise `InputError` if there
        is no case id, or if photo measurements came from a file without their photos.
        """
        if not self.case_info.case_id:
            raise InputError(CaseEntryMessage.ENTRY_NEEDS_CASE_ID)
        previous_texts = dict(self._texts)
        # If resolving cleared any text, this is no longer the case that the user chose to save.
        if not self.resolve_stale_entries() or self._texts != previous_texts:
            return None
        if self.saved_case_key:
            return self._build_entry()
        photo_measurements = self.photo_measurements
        field_texts = self.field_texts
        if photo_measurements is None and any(field_texts[index] for index in self._photo_fields):
            raise InputError(CaseEntryMessage.ENTRY_MEASUREMENTS_WITHOUT_PHOTOS)
        saved_names = {photo.name for photo in self.saved_case.photos} if self.saved_case else set()
        mismatched_names = [
            photo.name
            for photo in (photo_measurements.photos if photo_measurements else ())
            if photo.name not in saved_names and is_named_for_other_case(photo.name, self.case_info.case_id)
        ]
        if mismatched_names:
            question = CaseEntryMessage.ENTRY_PHOTOS_NAME_ANOTHER_CASE.render(
                current_case=self.case_description, photo_names=mismatched_names
            )
            if self._ask_question(question, SAME_PATIENT_CHOICE) is None:
                return None
        if self.prediction is None and self.has_visible_values:
            self.calculate_prediction()
        return None if self.field_errors else self._build_entry()

    @property
    def has_visible_values(self) -> bool:
        """Whether any field of the form or of its model has a text."""
        keys = (*(self._field_keys[index] for index in self._visible_fields), *self._map_model_keys().values())
        return any(entry_key in self._texts for entry_key in keys)

    def _build_entry(self) -> CaseEntry:
        """Return the form's content as the register takes it."""
        assert self.selection is not None
        template = self.selection.template
        case_info = replace(self.case_info, organ=self.organ)
        if self._last_save and self.saved_case and case_info.comment == self._last_save.comment:
            case_info = replace(case_info, comment="")  # The case's history has it.
        visible_texts = {index: self._texts.get(self._field_keys[index], "") for index in self._visible_fields}
        field_texts = tuple(visible_texts.get(index, "") for index in range(len(self._field_keys)))
        cleared_keys = self._cleared_keys - self._texts.keys()
        return CaseEntry(
            case_info,
            values=dict(zip(template.field_ids, field_texts, strict=True)) if template else {},
            template_id=template.id if template else "",
            model=self.file_model,
            model_field_texts=() if template else field_texts,
            confirmed_fields=self.confirmed_fields,
            photo_measurements=self.photo_measurements,
            saved_case=self.saved_case,
            cleared=self._last_save.collect_cleared_data(cleared_keys, self._protocol_id) if self._last_save else None,
        )

    def mark_saved(self, entry: CaseEntry, saved: SavedCase) -> None:
        """Show `saved`, which is the result of saving `entry`, unless the form has changed since.

        The stored case can have more than was entered. A text whose field the selection lacks stays unsaved.
        """
        if self.selection is None or self._find_stale_keys() or not _is_same_entry(entry, self._build_entry()):
            return
        template = self.selection.template
        field_ids = template.field_ids if template else saved.model_field_ids
        field_id_by_key = {
            self._field_keys[index]: field_ids[index]
            for index in self._visible_fields
            if index not in self._photo_fields
        }
        comment = self.case_info.comment
        for entry_key, field_id in field_id_by_key.items():
            self._set_text(entry_key, saved.case.values.get(field_id, ""))
        for attribute_name, text in asdict(replace(saved.case_info, comment=comment)).items():
            self._set_text(attribute_name, text)
        if saved.photo_measurements and not self.photo_measurements:
            self.set_photo_measurements(saved.photo_measurements)
        self._identifiers_at_entry.clear()
        self._assign_current_identifiers()
        self.prediction = saved.prediction
        self._discard_other_model_prediction()
        if self.prediction and self.prediction.result:
            self._confirm_model_fields(collect_warning_fields(self.prediction.input_warnings))
        if self._last_save and self._last_save.case_key == saved.case.key:
            field_id_by_key = self._last_save.field_id_by_key | field_id_by_key
        self._last_save = SaveRecord(saved.case.key, field_id_by_key, self._protocol_id, saved.case, comment)
        photo_texts = build_photo_texts(self.photo_measurements) if self.photo_measurements else {}
        self._unstored_texts = self._last_save.select_unstored_texts(self._texts, photo_texts)
        self._saved_texts = {key: text for key, text in self._texts.items() if key not in self._unstored_texts}
        self._cleared_keys.clear()
        self._is_same_case = True
        self._is_result_saved = True

    def build_draft(self, subject_id: str) -> Draft | None:
        """Return a draft of the form for `subject_id`, or None if it has no unsaved changes."""
        if not self.has_unsaved_changes:
            return None
        entries = (
            (entry_key, text, self._identifiers_at_entry.get(entry_key, ()), entry_key in self._confirmed_keys)
            for entry_key, text in self._texts.items()
        )
        saved_entry = self._last_save.to_saved_entry() if self._last_save else None
        cleared_keys = frozenset(self._cleared_keys if saved_entry else ())
        return Draft(subject_id, tuple(entries), self.photo_measurements, saved_entry, cleared_keys)

    def restore_draft(self, draft: Draft) -> None:
        """Replace the form's content with `draft`."""
        self._reset_entry()
        self._photo_measurements = draft.photo_measurements
        self._last_save = SaveRecord.from_saved_entry(draft.saved_entry) if draft.saved_entry else None
        self._cleared_keys = set(draft.cleared_keys)
        for entry_key, text, identifiers, is_confirmed in draft.entries:
            self._texts[entry_key] = text
            if len(identifiers) == len(IDENTIFIER_ATTRIBUTES):
                self._identifiers_at_entry[entry_key] = identifiers
            if is_confirmed:
                self._confirmed_keys.add(entry_key)
        photo_texts = build_photo_texts(draft.photo_measurements) if draft.photo_measurements else {}
        for entry_key, text in photo_texts.items():
            if text and entry_key not in self._texts:
                self._texts[entry_key] = text
                self._identifiers_at_entry[entry_key] = self._identifiers

    def discard_patient_data(self) -> None:
        """Clear the form and the batch without confirmation, because their patient may have been erased."""
        self._reset_entry()
        self.batch = None
