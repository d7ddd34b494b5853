"""Tests that no sequence of actions associates one patient's values with another patient's identifiers."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from msgspec import structs

from needlepoint.forms.form import Field
from needlepoint.messages.prediction import CaseEntryMessage, PredictionMessage
from needlepoint.models.library import ModelLibrary
from needlepoint.prediction.batch import score_table
from needlepoint.prediction.case_info import ATTRIBUTE_LABELS, CaseInfo
from needlepoint.prediction.paste_parsing import ParsedPaste
from needlepoint.presentation.case_entry_state import (
    CLEAR_CHOICE,
    DISCARD_CHOICE,
    KEEP_CHOICE,
    NEW_PATIENT_CHOICE,
    SAME_PATIENT_CHOICE,
    CaseEntryState,
)
from needlepoint.register.case_entry import find_continued_case_key, save_entry
from needlepoint.register.catalog_editing import save_template
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.drafts import Draft
from needlepoint.register.entry_selection import EntrySelection, load_template_selection
from needlepoint.register.register import Register
from needlepoint.table_io.number_parsing import parse_columns
from needlepoint.table_io.table import TEXT_DTYPE, Table
from tests.message_checks import contains_message

# Each text identifies its patient: patient n has grade n in every field.
PATIENTS = {
    patient_number: CaseInfo(
        f"case-{patient_number}", f"patient-{patient_number}", f"C{patient_number + 1}", f"about {patient_number}"
    )
    for patient_number in (1, 2, 3)
}
PATIENT_STRATEGY = st.sampled_from(list(PATIENTS))


def build_batch(model):
    """Score a table with one row for each of `PATIENTS`."""
    names = ["case id", "patient id", *(field.name for field in model.form.fields)]
    rows = [
        [case_info.case_id, case_info.patient_id, *[str(patient_number)] * 9]
        for patient_number, case_info in PATIENTS.items()
    ]
    table = Table("three.csv", parse_columns(names, [np.array(cells, TEXT_DTYPE) for cells in zip(*rows, strict=True)]))
    return score_table(model, table, table.columns[2:])


@pytest.fixture
def register(monkeypatch):
    library = ModelLibrary()
    monkeypatch.setattr(library, "ensure_local_copy", lambda model: None)  # The reduced model has no file.
    return Register(library)


def save_state(state, register, existing_case_key=None):
    """Save the entry as the page does, and return the stored case."""
    entry = state.complete_entry()
    saved = save_entry(register, entry, "Ng", existing_case_key or find_continued_case_key(register, entry))
    state.mark_saved(entry, saved)
    return saved.case


def edit_entry(state, texts_by_index=None, **attributes):
    """Replace the field texts in `texts_by_index`, and the case attributes in `attributes`."""
    return state.apply_edits(
        [(texts_by_index or {}).get(index, text) for index, text in enumerate(state.field_texts)],
        replace(state.case_info, **attributes),
    )


def test_no_action_sequence_mixes_two_patients(grades_model, register):
    reduced_model = structs.replace(grades_model, profiles=grades_model.profiles[:6], whole_case=None, id="0" * 12)
    with register.open_write_transaction() as store:
        catalog = store.catalog
        template = catalog.put_template("Grades", catalog.add_model(grades_model).field_ids[::-1], "breast")
    template_models = {("breast", ""): grades_model}
    selections = [
        EntrySelection.from_model(grades_model),
        EntrySelection.from_model(reduced_model),
        EntrySelection(catalog.build_form(template.field_ids), catalog, template, None, template_models),
    ]

    class CaseEntryMachine(RuleBasedStateMachine):
        """A user who switches patients without clearing the form, and answers each prompt correctly or cancels."""

        def __init__(self):
            super().__init__()
            self.state = CaseEntryState(self.answer_prompt)
            self.patient = 1
            self.incoming_patient = 1
            self.should_cancel = False
            self.state.set_selection(EntrySelection.from_model(grades_model))

        def answer_prompt(self, question, *choices):
            if self.should_cancel:
                return None
            correct_choice = SAME_PATIENT_CHOICE if self.incoming_patient == self.patient else NEW_PATIENT_CHOICE
            return next(choice for choice in (correct_choice, CLEAR_CHOICE, DISCARD_CHOICE) if choice in choices)

        @rule(should_cancel=st.sampled_from([False, False, True]))
        def set_cancel_mode(self, should_cancel):
            self.should_cancel = should_cancel

        @rule(attribute_name=st.sampled_from(["case_id", "patient_id", "category", "comment"]))
        def type_attribute(self, attribute_name):
            text = getattr(PATIENTS[self.patient], attribute_name)
            if attribute_name.endswith("_id") and not getattr(self.state.case_info, attribute_name):
                for length in range(len(text) + 1):  # One edit per keystroke.
                    edit_entry(self.state, **{attribute_name: text[:length]})
            edit_entry(self.state, **{attribute_name: text})

        @rule(field_indices=st.sets(st.integers(0, 8), min_size=1))
        def type_values(self, field_indices):
            edit_entry(self.state, dict.fromkeys(field_indices, str(self.patient)))

        @rule(patient=PATIENT_STRATEGY, attribute_name=st.sampled_from(["case_id", "patient_id"]))
        def overwrite_identifier(self, patient, attribute_name):
            if getattr(self.state.case_info, attribute_name) == getattr(PATIENTS[self.patient], attribute_name):
                # An identifier typed after the values counts as still being typed until another text changes.
                # Clear field 0 in that case, so that retyping it is a change.
                if set(self.state._identifiers_at_entry.values()) - {self.state._identifiers}:
                    edit_entry(self.state, {0: ""})
                self.type_values({0})
                self.patient = patient
                edit_entry(self.state, **{attribute_name: getattr(PATIENTS[patient], attribute_name)})

        @rule(
            patient=PATIENT_STRATEGY,
            attribute_names=st.sets(st.sampled_from(["case_id", "patient_id", "category"])),
            value_count=st.sampled_from([3, 9]),
            is_file=st.booleans(),
        )
        def paste_or_load(self, patient, attribute_names, value_count, is_file):
            current_info = self.state.case_info
            has_comparable_id = any(getattr(current_info, name) for name in attribute_names - {"category"})
            # If nothing distinguishes the patients, the state must assume that new values are for the current one.
            is_change_detectable = self.state.has_values and (
                value_count == 9 or is_file or attribute_names - {"category"}
            )
            has_no_stale_entries = not self.state._find_stale_keys()
            if patient != self.patient and not (has_no_stale_entries and (has_comparable_id or is_change_detectable)):
                return
            self.incoming_patient = patient
            case_info = CaseInfo(**{name: getattr(PATIENTS[patient], name) for name in attribute_names})
            if self.state.apply_paste(ParsedPaste(dict.fromkeys(range(value_count), str(patient)), case_info), is_file):
                self.patient = patient

        @rule(patient=PATIENT_STRATEGY)
        def open_batch_row(self, patient):
            self.state.set_batch(self.state.batch or build_batch(self.state.model))
            if self.state.open_batch_row(patient - 1):
                self.patient = patient

        @rule(patient=PATIENT_STRATEGY)
        def start_new_patient(self, patient):
            previous_texts = self.state.field_texts
            if self.state.start_new_patient():
                self.patient = patient
                assert (set(self.state.field_texts), self.state.case_info) == ({""}, CaseInfo())
            else:
                assert self.state.field_texts == previous_texts

        @rule(index=st.integers(0, len(selections) - 1))
        def change_selection(self, index):
            self.state.set_selection(selections[index])

        @rule()
        def calculate_prediction(self):
            self.state.calculate_prediction()

        @precondition(lambda self: self.state.prediction and self.state.case_info.case_id)
        @rule(is_printed=st.booleans())
        def save_or_print(self, is_printed):
            case = save_state(self.state, register)
            assert case.get_historical_values("case_id") == {PATIENTS[self.patient].case_id}
            assert {text for revision in case.revisions for text in revision.values.values()} <= {"", str(self.patient)}
            assert not self.state.has_unsaved_changes
            assert not is_printed or (self.state.complete_entry() and self.state.saved_case_key)

        @rule()
        def restore_after_crash(self):
            if draft := self.state.build_draft(""):
                field_texts = self.state.field_texts
                selection = self.state.selection
                self.state = CaseEntryState(self.answer_prompt)
                self.state.restore_draft(msgspec.json.decode(msgspec.json.encode(draft), type=Draft))
                self.state.set_selection(selection)
                assert self.state.field_texts == field_texts

        @invariant()
        def check_prediction_has_one_patient(self):
            if prediction := self.state.prediction:
                assert prediction.model is self.state.model
                form_indices = self.state.selection.map_to_form_indices(prediction.model)
                for index in prediction.model.used_field_indices:
                    assert prediction.field_texts[index] == self.state.field_texts[form_indices[index]]
                assert set(prediction.field_texts) <= {"", str(self.patient)}
                for name, text in vars(replace(self.state.case_info, organ="")).items():
                    assert text in ("", getattr(PATIENTS[self.patient], name))

        @invariant()
        def check_batch_rows_keep_their_values(self):
            for row in self.state.batch.corrections if self.state.batch else ():
                assert set(self.state.batch.get_field_texts(row)) <= {"", str(row + 1)}

    run_state_machine_as_test(CaseEntryMachine, settings=settings(max_examples=120, stateful_step_count=25))


@pytest.fixture
def entry_state(grades_model):
    """Return a state with patient 1 entered and calculated.

    Its `queued_answers` holds the user's next answers, and `questions` records each question asked.
    """

    def answer_question(question, *_):
        state.questions.append(question)
        return state.queued_answers.pop(0) if state.queued_answers else None

    state = CaseEntryState(answer_question)
    state.questions = []
    state.queued_answers = []
    state.set_selection(EntrySelection.from_model(grades_model))
    state.apply_edits(["1"] * 9, PATIENTS[1])
    state.calculate_prediction()
    return state


def test_changing_id_of_saved_case_clears_values(entry_state, register):
    save_state(entry_state, register)
    assert edit_entry(entry_state, case_id="case-2")
    assert (set(entry_state.field_texts), entry_state.case_info, entry_state.questions) == (
        {""},
        CaseInfo("case-2"),
        [],
    )
    assert entry_state.complete_entry().saved_case is None
    assert (entry_state.prediction, entry_state.saved_case_key) == (None, "")


def test_correcting_id_keeps_values_after_confirmation(entry_state):
    edit_entry(entry_state, case_id="case-11")
    entry_state.calculate_prediction()
    assert entry_state.prediction is None
    attribute_items = [f"the {ATTRIBUTE_LABELS[name]}" for name in ("patient_id", "category", "comment")]
    assert contains_message(
        entry_state.questions[0],
        CaseEntryMessage.ENTRY_HAS_STALE_ITEMS,
        items=["9 values", *attribute_items],
        previous_case="case case-1, patient patient-1",
    )
    entry_state.queued_answers = [KEEP_CHOICE]
    entry_state.calculate_prediction()
    assert (entry_state.complete_entry().case_info.case_id, entry_state.field_texts) == ("case-11", ["1"] * 9)


def test_loading_new_patient_replaces_all_previous_identifiers(entry_state):
    entry_state.queued_answers = [NEW_PATIENT_CHOICE]
    entry_state.apply_paste(
        ParsedPaste(dict.fromkeys(range(9), "2"), CaseInfo(patient_id="patient-2")), is_complete_case=True
    )
    assert entry_state.case_info == CaseInfo(patient_id="patient-2")


def test_conflicting_pasted_category_prompts_user(entry_state):
    assert not entry_state.apply_paste(ParsedPaste({0: "2"}, CaseInfo("CASE-1", category="C1")))
    assert contains_message(
        entry_state.questions[0], CaseEntryMessage.ENTRY_CATEGORY_CONFLICT, new_category="C1 Inadequate"
    )
    entry_state.queued_answers = ["C1 Inadequate"]
    entry_state.apply_paste(ParsedPaste({0: "2"}, CaseInfo("CASE-1", category="C1")))
    entry_state.calculate_prediction()
    assert entry_state.prediction.result is None


def test_batch_correction_note_survives_reopening_and_recalculation(entry_state, grades_model):
    entry_state.queued_answers = [DISCARD_CHOICE]
    entry_state.set_batch(build_batch(grades_model))
    entry_state.open_batch_row(0)
    edit_entry(entry_state, {8: "2"})
    for action in (
        entry_state.calculate_prediction,
        entry_state.calculate_prediction,
        lambda: entry_state.open_batch_row(0),
        entry_state.calculate_prediction,
    ):
        action()
        assert entry_state.batch.notes[0] == PredictionMessage.BATCH_ROW_EDITED.render(edits=["Mitoses to “2”"])


def test_changing_id_reverts_corrections_of_batch_row(entry_state, grades_model):
    entry_state.queued_answers = [DISCARD_CHOICE, KEEP_CHOICE]
    entry_state.set_batch(build_batch(grades_model))
    entry_state.open_batch_row(2)
    edit_entry(entry_state, dict.fromkeys(range(9), "1"))
    entry_state.calculate_prediction()
    edit_entry(entry_state, case_id="case-9")
    entry_state.calculate_prediction()
    assert entry_state.batch.get_field_texts(2) == ("3",) * 9
    assert entry_state.batch.corrections == {}
    assert entry_state.has_unsaved_changes


def test_partly_edited_saved_case_keeps_values_after_id_change(entry_state, register):
    save_state(entry_state, register)
    edit_entry(entry_state, {0: "3"})
    edit_entry(entry_state, case_id="case-2")
    entry_state.queued_answers = [KEEP_CHOICE]
    entry_state.calculate_prediction()
    assert (entry_state.prediction.field_texts, entry_state.case_info) == (("3", *"1" * 8), CaseInfo("case-2"))


def test_changing_name_marks_entries_stale(entry_state):
    edit_entry(entry_state, name="Ann")
    entry_state.calculate_prediction()
    edit_entry(entry_state, name="Bea")
    assert (entry_state.prediction, entry_state.complete_entry()) == (None, None)
    assert contains_message(
        entry_state.questions[0],
        CaseEntryMessage.ENTRY_HAS_STALE_ITEMS,
        previous_case="case case-1, patient patient-1, Ann",
    )


def test_saving_applies_attributes_from_register(entry_state, register):
    edit_entry(entry_state, category="C1", site="Left")
    case_key = save_state(entry_state, register).key
    entry_state.start_new_patient()
    entry_state.apply_edits(["1"] * 9, CaseInfo("case-1"))
    entry_state.calculate_prediction()
    assert entry_state.prediction.result
    save_state(entry_state, register, case_key)
    assert entry_state.prediction.result is None
    assert (entry_state.case_info.site, entry_state.saved_case_key) == ("Left", case_key)


def test_replacing_the_only_identifier_starts_another_case(entry_state, register):
    entry_state.discard_patient_data()
    entry_state.set_selection(EntrySelection.from_model(entry_state.model, Catalog(organs={})))
    edit_entry(entry_state, case_id="case-1")
    first_key = save_state(entry_state, register).key
    edit_entry(entry_state, {0: "2"}, case_id="case-2")
    entry_state.queued_answers = [KEEP_CHOICE]
    assert save_state(entry_state, register).key != first_key


def test_confirming_a_value_after_saving_requires_another_save(entry_state, register):
    edit_entry(entry_state, {0: "10", 8: "10"})
    save_state(entry_state, register)
    assert entry_state.saved_case_key
    entry_state.confirm_suspect_values([0, 8])
    assert entry_state.saved_case_key == ""


@pytest.mark.parametrize(
    ("site", "expected_organ"),
    [("Left thyroid", "thyroid"), ("Parotid node", "salivary gland"), ("Node in the breast", "breast"), ("", "breast")],
)
def test_organ_comes_from_site_and_otherwise_from_model(entry_state, grades_model, site, expected_organ):
    breast_model = structs.replace(grades_model, form=structs.replace(grades_model.form, organ="breast"))
    entry_state.set_selection(EntrySelection.from_model(breast_model))
    edit_entry(entry_state, site=site)
    assert entry_state.organ == expected_organ
    assert (entry_state.prediction is not None) == (expected_organ == "breast")


def test_chosen_organ_lasts_until_site_names_a_new_one(entry_state):
    edit_entry(entry_state, site="Left breast")
    edit_entry(entry_state, organ="lymph node")
    edit_entry(entry_state, site="Left breast, tail")
    assert entry_state.organ == "lymph node"
    edit_entry(entry_state, site="Thyroid")
    assert entry_state.organ == "thyroid"


def test_values_of_another_selection_stay_unsaved(entry_state, register):
    model_selection = entry_state.selection
    template = save_template(register, "Clinic", "", [Field("Age"), Field("Size")])
    template_selection = load_template_selection(register, register.load_catalog(), template.id)
    entry_state.set_selection(template_selection)
    edit_entry(entry_state, {0: "52", 1: "14"})
    entry_state.set_selection(model_selection)
    assert save_state(entry_state, register).key == entry_state.saved_case_key
    assert entry_state.build_draft(model_selection.key)
    assert not entry_state.start_new_patient()
    assert contains_message(
        entry_state.questions[0], CaseEntryMessage.ENTRY_HIDDEN_VALUES_UNSAVED, field_titles=["Age", "Size"]
    )
    entry_state.set_selection(template_selection)
    assert len(save_state(entry_state, register).values) == 11
    assert not entry_state.has_unsaved_changes


def test_value_cleared_before_restart_is_removed_from_its_case(entry_state, register):
    case_key = save_state(entry_state, register).key
    edit_entry(entry_state, {0: ""}, category="")
    resumed_state = CaseEntryState(lambda *_: None)
    resumed_state.restore_draft(msgspec.json.decode(msgspec.json.encode(entry_state.build_draft("")), type=Draft))
    resumed_state.set_selection(entry_state.selection)
    case = save_state(resumed_state, register, case_key)
    assert (len(case.values), case.category, resumed_state.field_texts[0]) == (8, "", "")
