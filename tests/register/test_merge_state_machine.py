"""Stateful property test of merging two registers with colliding ids, skewed clocks and separate migrations."""

import itertools
import re
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from needlepoint.forms.form import Field
from needlepoint.nuclei.case_measurements import PackedPhoto
from needlepoint.register.analytics.monitoring import monitor_model
from needlepoint.register.backup.restore import PendingErasures, restore_backup
from needlepoint.register.case_editing import add_note, remove_case_data, set_diagnosis, set_organ
from needlepoint.register.catalog_editing import save_template
from needlepoint.register.domain import records
from needlepoint.register.erasure.search import erase_patient_data, find_erasure_scope
from needlepoint.register.scoring import score_stored_cases
from needlepoint.register.store.queries import CaseFilter
from tests.register.conftest import PHOTO_PROTOCOL_ID
from tests.register.v2_registers import COPY_KEY, NOTES_BY_KEY, ORIGINAL_KEY, write_v2_register

COMPUTER_INDICES = st.sampled_from([0, 1])
ITEM_INDICES = st.integers(0, 50)
CASE_IDS = st.sampled_from(["a1", "A 1", "b2"])
PATIENT_IDS = st.sampled_from(["", "p1", "P 1", "p2"])
# A token is a note, a photo's name or a field's value that occurs once in a run.
TOKEN_PATTERN = re.compile(rb"zq-[a-z]+|7\d{4}\.125")


@dataclass
class ExpectedState:
    """The expected content of one register. A linked record has its own key here."""

    tokens_by_key: dict[str, frozenset[str]] = field(default_factory=dict)
    erased_keys: frozenset[str] = frozenset()
    is_linked: bool = False  # Whether the records with ORIGINAL_KEY and COPY_KEY are one case.

    def copy(self):
        return replace(self, tokens_by_key=dict(self.tokens_by_key))

    @property
    def case_keys(self):
        return [key for key in self.tokens_by_key if not (self.is_linked and key == COPY_KEY)]

    def merge(self, other):
        self.erased_keys |= other.erased_keys
        self.is_linked &= other.is_linked
        self.tokens_by_key = {
            key: self.tokens_by_key.get(key, frozenset()) | other.tokens_by_key.get(key, frozenset())
            for key in self.tokens_by_key | other.tokens_by_key
            if key not in self.erased_keys
        }


def find_tokens(content):
    """Return the tokens in the bytes `content`."""
    return {token.decode() for token in TOKEN_PATTERN.findall(content)}


class MergeStateMachine(RuleBasedStateMachine):
    """Tags each change with a unique token, so that it can be traced through backups and merges."""

    def __init__(self, create_driver, grades_batch, monkeypatch, get_real_timestamp):
        super().__init__()
        self.temp_directory = tempfile.TemporaryDirectory()
        self.drivers = [create_driver(Path(self.temp_directory.name, name)) for name in "ab"]
        self.grades_batch = grades_batch
        self.monkeypatch = monkeypatch
        self.get_real_timestamp = get_real_timestamp
        self.expected_states = [ExpectedState(), ExpectedState()]
        self.day_offsets = [0, 0]
        self.backups = []
        self.tokens = (f"7{index:04}.125" for index in itertools.count())
        self.first_bands = {}
        self.later_scored_keys = set()
        self.data_tokens = set()  # The tokens that are values or photos.
        self.move_source_keys = set()

    def teardown(self):
        self.temp_directory.cleanup()

    def activate_computer(self, computer_index):
        """Apply the clock offset of the computer at `computer_index`, and return its driver."""
        offset = self.day_offsets[computer_index] * records.MICROSECONDS_PER_DAY
        self.monkeypatch.setattr(records, "get_current_timestamp", lambda: self.get_real_timestamp() + offset)
        return self.drivers[computer_index]

    def select_case_key(self, computer_index, item_index):
        case_keys = self.expected_states[computer_index].case_keys
        return case_keys[item_index % len(case_keys)] if case_keys else None

    def modify_case(self, computer_index, item_index, apply_change):
        """Call `apply_change(driver, case_key, token)` for one of the computer's cases, if it has any."""
        if case_key := self.select_case_key(computer_index, item_index):
            token = next(self.tokens)
            apply_change(self.activate_computer(computer_index), case_key, token)
            self.expected_states[computer_index].tokens_by_key[case_key] |= {token}

    @initialize(separations=st.sampled_from([None, (False, False), (False, True), (True, False)]))
    def start_from_v2_registers(self, separations):
        for computer_index, is_separated in enumerate(separations or ()):
            write_v2_register(self.drivers[computer_index].register.directory, is_separated)
            tokens_by_key = {key: frozenset([note]) for key, note in NOTES_BY_KEY.items()}
            self.expected_states[computer_index] = ExpectedState(tokens_by_key, is_linked=not is_separated)

    @rule(computer_index=COMPUTER_INDICES, days=st.sampled_from([-900, -1, 0, 900]))
    def set_clock_offset(self, computer_index, days):
        self.day_offsets[computer_index] = days

    @rule(
        computer_index=COMPUTER_INDICES, case_id=CASE_IDS, patient_id=PATIENT_IDS, band=st.sampled_from(["low", "high"])
    )
    def add_case(self, computer_index, case_id, patient_id, band):
        token = next(self.tokens)
        case_key = self.activate_computer(computer_index).add_case(case_id, band, patient_id=patient_id, comment=token)
        self.expected_states[computer_index].tokens_by_key[case_key] = frozenset([token])
        self.first_bands[case_key] = band

    @rule(computer_index=COMPUTER_INDICES, item_index=ITEM_INDICES, case_id=CASE_IDS, patient_id=PATIENT_IDS)
    def correct_ids(self, computer_index, item_index, case_id, patient_id):
        def apply_change(driver, case_key, token):
            case = driver.correct_case(
                case_key, is_confirmed=True, case_id=case_id, patient_id=patient_id, comment=token
            )
            assert (case.case_id, case.patient_id) == (case_id, patient_id)

        self.modify_case(computer_index, item_index, apply_change)

    @rule(computer_index=COMPUTER_INDICES, item_index=ITEM_INDICES, withdrawn=st.booleans())
    def set_withdrawn(self, computer_index, item_index, withdrawn):
        def apply_change(driver, case_key, token):
            driver.set_withdrawn(case_key, withdrawn)
            assert bool(add_note(driver.register, case_key, token, "Ng").withdrawn) == withdrawn

        self.modify_case(computer_index, item_index, apply_change)

    @rule(
        computer_index=COMPUTER_INDICES,
        item_index=ITEM_INDICES,
        class_index=st.sampled_from([0, 1]),
        rescore=st.booleans(),
    )
    def set_diagnosis(self, computer_index, item_index, class_index, rescore):
        def apply_change(driver, case_key, token):
            diagnosis = f"type {token[:5]} {class_index}"
            set_diagnosis(driver.register, case_key, diagnosis, "histology", "Ng", token, class_index)
            if rescore and case_key in self.first_bands:
                prediction = driver.predictions_by_band["high" if class_index else "low"]
                field_ids = driver.register.load_catalog().models[prediction.model.id].field_ids
                values = dict(zip(field_ids, prediction.field_texts, strict=True))
                driver.correct_case(case_key, values, is_confirmed=True)
            assert driver.load_case_view(case_key).case.diagnosis == diagnosis

        self.modify_case(computer_index, item_index, apply_change)

    @rule(computer_index=COMPUTER_INDICES, item_index=ITEM_INDICES, field_name=st.sampled_from(["Depth", "Weight"]))
    def add_field_and_value(self, computer_index, item_index, field_name):
        def apply_change(driver, case_key, token):
            template = driver.register.load_catalog().find_template("Clinic")
            fields = [*(template.field_ids if template else ()), Field(field_name)]
            save_template(driver.register, "Clinic", "", fields, template.id if template else "")
            [field_id] = [
                key for key, item in driver.register.load_catalog().fields.items() if item.title == field_name
            ]
            assert driver.correct_case(case_key, {field_id: token}, is_confirmed=True).values[field_id] == token
            self.data_tokens.add(token)

        self.modify_case(computer_index, item_index, apply_change)

    @rule(computer_index=COMPUTER_INDICES, item_index=ITEM_INDICES)
    def attach_photo(self, computer_index, item_index):
        def apply_change(driver, case_key, token):
            driver.attach_photo(case_key, PackedPhoto(token, f"image of {token}".encode(), b"outlines"))
            self.data_tokens.add(token)

        self.modify_case(computer_index, item_index, apply_change)

    @rule(computer_index=COMPUTER_INDICES, item_index=ITEM_INDICES, row_index=st.integers(0, 5))
    def score_later(self, computer_index, item_index, row_index):
        def apply_change(driver, case_key, token):
            model = self.grades_batch.model
            with driver.register.open_write_transaction() as store:
                field_ids = store.catalog.add_model(model).field_ids
            values = dict(zip(field_ids, self.grades_batch.get_field_texts(row_index), strict=True))
            driver.correct_case(case_key, values, is_confirmed=True, comment=token)
            set_organ(driver.register, [case_key], "breast", "Ng")
            score_stored_cases(driver.register, model, "Ng", [case_key])
            case = driver.load_cases()[case_key]
            assert case.withdrawn or case.find_current_prediction(model.id)
            self.later_scored_keys.add(case_key)

        self.modify_case(computer_index, item_index, apply_change)

    @rule(computer_index=COMPUTER_INDICES, source_index=ITEM_INDICES, target_index=ITEM_INDICES)
    def move_data(self, computer_index, source_index, target_index):
        driver = self.activate_computer(computer_index)
        cases = driver.load_cases()
        sources = [
            case
            for case in cases.values()
            if PHOTO_PROTOCOL_ID in case.photo_sets or self.data_tokens & {*case.values.values()}
        ]
        if not sources or len(cases) < 2:
            return
        source = sources[source_index % len(sources)]
        target = [case for case in cases.values() if case is not source][target_index % (len(cases) - 1)]
        values = {
            key: text for key, text in source.values.items() if text in self.data_tokens and key not in target.values
        }
        photos = () if PHOTO_PROTOCOL_ID in target.photo_sets else source.photo_sets.get(PHOTO_PROTOCOL_ID, ())
        if values or photos:
            protocol_ids = [PHOTO_PROTOCOL_ID] if photos else []
            remove_case_data(driver.register, source.key, values, protocol_ids, "Wrong case", "Ng", target.key)
            moved_tokens = {*values.values(), *(photo.name for photo in photos)}
            self.expected_states[computer_index].tokens_by_key[target.key] |= moved_tokens
            self.move_source_keys.add(source.key)

    @rule(computer_index=COMPUTER_INDICES, item_index=ITEM_INDICES)
    def erase_case(self, computer_index, item_index):
        """Erase one case, and deselect every other candidate."""
        state = self.expected_states[computer_index]
        if case_key := self.select_case_key(computer_index, item_index):
            register = self.activate_computer(computer_index).register
            scope = find_erasure_scope(register, selected_key=case_key)
            selected = [candidate for candidate in scope.candidates if candidate.case.key == case_key]
            erase_patient_data(register, scope, selected, "Ng")
            erased_keys = {case_key, COPY_KEY} if state.is_linked and case_key == ORIGINAL_KEY else {case_key}
            state.merge(ExpectedState(erased_keys=frozenset(erased_keys), is_linked=True))

    @rule(computer_index=COMPUTER_INDICES)
    def create_backup(self, computer_index):
        path = Path(self.temp_directory.name, f"backup{len(self.backups)}")
        self.activate_computer(computer_index).create_backup(path)
        self.backups.append((path, self.expected_states[computer_index].copy()))

    @precondition(lambda self: self.backups)
    @rule(computer_index=COMPUTER_INDICES, item_index=ITEM_INDICES)
    def restore_backup(self, computer_index, item_index):
        path, backup_state = self.backups[-1 - item_index % len(self.backups)]
        local_state = self.expected_states[computer_index]
        driver = self.activate_computer(computer_index)
        cases_before = driver.load_cases()
        expected_erased_keys = backup_state.erased_keys & set(local_state.tokens_by_key)
        result = restore_backup(driver.register, path)
        if isinstance(result, PendingErasures):
            assert {key for case in result.erased_cases for key in case.all_keys} == expected_erased_keys
            assert driver.load_cases() == cases_before
            assert not any(candidate.is_likely for candidate in result.candidates)
            restore_backup(driver.register, path, None, [], "Ng")
        else:
            assert not expected_erased_keys
        local_state.merge(backup_state)

    @rule(computer_index=COMPUTER_INDICES)
    def transfer_backup(self, computer_index):
        self.create_backup(computer_index)
        self.restore_backup(1 - computer_index, 0)

    @rule(computer_index=COMPUTER_INDICES, is_simultaneous=st.booleans())
    def exchange_backups(self, computer_index, is_simultaneous):
        """Check that both computers converge, and that nothing erased stays in their files."""
        if is_simultaneous:
            self.create_backup(0)
            self.create_backup(1)
            self.restore_backup(0, 0)
            self.restore_backup(1, 1)
        self.transfer_backup(computer_index)
        self.transfer_backup(1 - computer_index)
        first, second = self.drivers
        assert first.load_cases() == second.load_cases()
        assert first.register.load_catalog() == second.register.load_catalog()
        for driver in self.drivers:
            case_tokens = find_tokens(msgspec.json.encode([case.history for case in driver.load_cases().values()]))
            assert find_tokens(driver.register.file.path.read_bytes()) == case_tokens

    @invariant()
    def check_no_case_has_foreign_tokens(self):
        for driver, state in zip(self.drivers, self.expected_states, strict=True):
            cases = driver.load_cases()
            assert cases.keys() == set(state.case_keys)
            actual_tokens = defaultdict(set)
            for case in cases.values():
                for revision in case.revisions:
                    actual_tokens[revision.linked_key or case.key] |= find_tokens(msgspec.json.encode(revision))
                for photo in case.historical_photos:
                    assert driver.register.read_photo_file(photo.image_digest) == f"image of {photo.name}".encode()
                assert all(case.find_current_prediction(prediction.model_id) for prediction in case.predictions)
            for key, expected_tokens in state.tokens_by_key.items():
                # Data that was moved to an erased case is also erased from the history of its first case.
                erasable_tokens = self.data_tokens if key in self.move_source_keys and state.erased_keys else set()
                assert expected_tokens - erasable_tokens <= actual_tokens[key] <= expected_tokens

    @invariant()
    def check_work_lists_and_monitoring(self):
        for driver, state in zip(self.drivers, self.expected_states, strict=True):
            rows = driver.search_cases()
            for row in rows:
                diagnosis = row.case.diagnosis
                assert not diagnosis or f"{diagnosis.split()[1]}.125" in state.tokens_by_key[row.case.key]
                assert row.class_index == (int(diagnosis[-1]) if diagnosis else None)
            active_rows = [row for row in rows if not row.case.withdrawn]
            pending_keys = {row.case.key for row in active_rows if not row.case.diagnosis}
            assert {row.case.key for row in driver.search_cases(case_filter=CaseFilter.PENDING)} == pending_keys
            scored_rows = [row for row in active_rows if row.case.key in self.first_bands]
            expected_keys = {
                row.case.key for row in scored_rows if row.class_index == (self.first_bands[row.case.key] == "low")
            }
            actual_keys = {row.case.key for row in driver.search_cases(case_filter=CaseFilter.MISCLASSIFIED)}
            assert expected_keys <= actual_keys <= expected_keys | self.later_scored_keys
            model = driver.predictions_by_band["low"].model
            assert not scored_rows or monitor_model(driver.register, model).case_count == len(scored_rows)


def test_merge_isolates_patients_preserves_unerased_cases_and_converges(create_driver, grades_batch, monkeypatch):
    get_real_timestamp = records.get_current_timestamp
    run_state_machine_as_test(
        lambda: MergeStateMachine(create_driver, grades_batch, monkeypatch, get_real_timestamp),
        settings=settings(max_examples=25, stateful_step_count=25),
    )
