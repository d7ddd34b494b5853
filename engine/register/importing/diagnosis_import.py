"""Import of final diagnoses from a table, in two steps: planning the changes, then applying them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from msgspec import structs

from needlepoint.datasets.case_detail_columns import find_event_date_columns
from needlepoint.errors import InputError
from needlepoint.forms.form import EXCLUDED_CLASS
from needlepoint.forms.value_parsing import get_cell_texts
from needlepoint.messages.register import CaseImportMessage
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.entry_validation import create_revision
from needlepoint.register.domain.outcomes import Outcome
from needlepoint.register.domain.patient import IdentityMatch, PatientIdentity
from needlepoint.register.domain.records import (
    HISTOLOGY,
    MAX_ID_LENGTH,
    CaseAttribute,
    generate_uid,
    validate_text_length,
)
from needlepoint.register.importing.diagnosis_columns import (
    BASIS_TERMS,
    DiagnosisColumns,
    parse_basis,
    select_diagnosis_columns,
)
from needlepoint.register.importing.row_conversion import is_coded_label
from needlepoint.register.importing.row_matching import find_import_shared_ids
from needlepoint.register.register import Register
from needlepoint.register.revising import apply_revision
from needlepoint.register.store.tables import RegisterStore
from needlepoint.table_io import vocabulary as terms
from needlepoint.table_io.column_names import normalize_column_name
from needlepoint.table_io.dates import parse_dates
from needlepoint.table_io.labels import encode_labels, normalize_id, normalize_label
from needlepoint.table_io.table import Column, Table


@dataclass(frozen=True)
class DiagnosisChange:
    """A diagnosis to set on one case. If `basis` is empty, the user must supply it."""

    case_key: str
    case_id: str
    case_description: str  # As it was when matched, to detect a concurrent correction.
    diagnosis: str
    basis: str
    stored_diagnosis: str  # The diagnosis that the case has now.
    is_replacement: bool  # Whether the change replaces a stored diagnosis or its basis.


@dataclass(frozen=True)
class UnmappedDiagnosis:
    """A diagnosis name that has no class in an outcome. Its cases are skipped unless the user assigns one."""

    outcome: Outcome
    name: str
    case_count: int


@dataclass(frozen=True)
class DiagnosisImportPlan:
    """The changes that a table would make, and what happens to its other rows."""

    source: str
    columns: DiagnosisColumns
    changes: tuple[DiagnosisChange, ...]
    unchanged_count: int
    skipped_rows: Mapping[CaseImportMessage, Sequence[str]]  # The id or the diagnosis of each row, by reason.
    basis: str  # The basis that the header of the diagnosis column implies, if any.
    unmapped_diagnoses: tuple[UnmappedDiagnosis, ...]

    @property
    def needs_basis(self) -> bool:
        """Whether the user must specify how the diagnoses were confirmed."""
        return any(not change.basis for change in self.changes)

    @property
    def replacements(self) -> list[DiagnosisChange]:
        """The changes that are made only if the user agrees to overwrite."""
        return [change for change in self.changes if change.is_replacement]


@dataclass(frozen=True)
class DiagnosisImportResult:
    """The numbers of cases that got a diagnosis, that were skipped for its lack of a class, and that kept their own."""

    entered_count: int
    unclassified_count: int
    not_overwritten_count: int


def _parse_possible_dates(column: Column | None, row_count: int) -> list[set[str]]:
    """Return the set of ISO dates that each cell can mean, read both day-first and month-first."""
    texts = get_cell_texts(column, row_count)
    interpretations = [parse_dates(texts, day_first) for day_first in (True, False)]
    return [{dates.get(text, "") for dates in interpretations} - {""} for text in texts]


def _find_latest_event_dates(table: Table) -> list[str]:
    """Return the latest ISO date that each row's event date columns can mean, or "" if there is none."""
    latest_dates = [""] * len(table)
    for column in find_event_date_columns(table.columns):
        latest_dates = [
            max([latest_date, *possible_dates])
            for latest_date, possible_dates in zip(latest_dates, _parse_possible_dates(column, len(table)), strict=True)
        ]
    return latest_dates


def _select_matching_cases(
    candidates: Sequence[Case],
    identity: PatientIdentity,
    birth_dates: set[str],
    event_date: str,
    shared_ids: Collection[str],
) -> list[Case] | CaseImportMessage:
    """Return the `candidates` that match a row or, if none does, the reason. `birth_dates` are the cell's readings."""
    if not candidates:
        return CaseImportMessage.DIAGNOSIS_ROW_CASE_NOT_FOUND
    cases_by_match = defaultdict(list)
    for case in candidates:
        birth_date = case.birth_date if case.birth_date in birth_dates else min(birth_dates, default="")
        cases_by_match[case.identity.compare(structs.replace(identity, birth_date=birth_date), shared_ids)].append(case)
    cases = (
        cases_by_match[IdentityMatch.SAME]
        or cases_by_match[IdentityMatch.POSSIBLE]
        or cases_by_match[IdentityMatch.UNKNOWN]
    )
    if not cases:
        has_other_id = identity.get_id_key(shared_ids) and not cases_by_match[IdentityMatch.CONFLICTING]
        if has_other_id:
            return CaseImportMessage.DIAGNOSIS_ROW_OTHER_PATIENT
        return CaseImportMessage.DIAGNOSIS_ROW_IDENTITY_MISMATCH
    cases = [case for case in cases if not event_date or event_date >= case.specimen_date]
    return cases or CaseImportMessage.DIAGNOSIS_ROW_PREDATES_SPECIMEN


def _resolve_diagnosis_name(outcome: Outcome, text: str, column_name: str, labels: Sequence[str]) -> str:
    """Return the diagnosis name to store for `text`, or "" if it is a code that cannot be interpreted.

    A code is interpreted only if `column_name` is the outcome's name, and is stored as its class name.
    """
    if not is_coded_label(text, labels):
        return text
    if normalize_column_name(column_name) != normalize_column_name(outcome.name):
        return ""
    class_index = outcome.get_class_index(text, column_name)
    return "" if class_index is None or class_index == EXCLUDED_CLASS else outcome.classes[class_index]


@dataclass
class _DiagnosisMatches:
    """The diagnosis changes for each matched case, and the remaining rows grouped by the reason for skipping them."""

    cases: dict[str, Case] = field(default_factory=dict)
    changes_by_case: dict[str, dict[str, DiagnosisChange]] = field(default_factory=lambda: defaultdict(dict))
    skipped_rows: dict[CaseImportMessage, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add_change(self, case: Case, diagnosis: str, basis: str) -> None:
        """Record that a row gives `diagnosis` to `case`."""
        is_other_diagnosis = normalize_label(case.diagnosis) != normalize_label(diagnosis)
        is_replacement = bool(case.diagnosis) and (is_other_diagnosis or case.basis not in ("", basis))
        self.cases[case.key] = case
        self.changes_by_case[case.key][normalize_label(diagnosis)] = DiagnosisChange(
            case.key, case.case_id, case.description, diagnosis, basis, case.diagnosis, is_replacement
        )


def _match_rows(store: RegisterStore, table: Table, columns: DiagnosisColumns) -> _DiagnosisMatches:
    """Match each row of `table` to the one active case that it diagnoses."""
    row_count = len(table)
    case_ids, patient_ids, names, texts, bases = (
        get_cell_texts(column, row_count)
        for column in (columns.case_id, columns.patient_id, columns.name, columns.diagnosis, columns.basis)
    )
    identities = list(map(PatientIdentity, patient_ids, names))
    shared_ids = find_import_shared_ids(store, zip(case_ids, identities, strict=True))
    candidates = defaultdict(list)
    for case in store.find_by_case_ids(case_ids) if columns.case_id else store.find_by_identities(identities):
        lookup_key = normalize_id(case.case_id) if columns.case_id else case.identity.get_id_key(shared_ids)
        if lookup_key and not case.withdrawn:
            candidates[lookup_key].append(case)
    labels = encode_labels(columns.diagnosis).levels
    outcomes = store.catalog.outcomes
    resolve_name = cache(
        lambda outcome_id, text: _resolve_diagnosis_name(outcomes[outcome_id], text, columns.diagnosis.name, labels)
    )
    event_dates = _find_latest_event_dates(table)
    birth_dates = _parse_possible_dates(columns.birth_date, row_count)
    matches = _DiagnosisMatches()
    for row, (identity, text, basis) in enumerate(zip(identities, texts, bases, strict=True)):
        row_id = case_ids[row] if columns.case_id else identity.patient_id
        lookup_key = normalize_id(row_id) if columns.case_id else identity.get_id_key(shared_ids)
        cases = _select_matching_cases(
            candidates.get(lookup_key, ()), identity, birth_dates[row], event_dates[row], shared_ids
        )
        if not text or terms.PENDING_OUTCOME_TERMS.matches_fully(text):
            matches.skipped_rows[CaseImportMessage.DIAGNOSIS_ROW_PENDING].append(row_id)
        elif isinstance(cases, CaseImportMessage):
            matches.skipped_rows[cases].append(row_id)
        elif len(cases) > 1 and columns.case_id:
            matches.skipped_rows[CaseImportMessage.DIAGNOSIS_ROW_NEEDS_PATIENT_ID].append(row_id)
        elif len(cases) > 1:
            matches.skipped_rows[CaseImportMessage.DIAGNOSIS_ROW_NEEDS_CASE_ID].append(row_id)
        elif basis and not parse_basis(basis):
            matches.skipped_rows[CaseImportMessage.DIAGNOSIS_ROW_UNKNOWN_BASIS].append(row_id)
        elif "?" in text or len(text) > MAX_ID_LENGTH:
            matches.skipped_rows[CaseImportMessage.DIAGNOSIS_ROW_NOT_FINAL].append(text)
        elif diagnosis := resolve_name(cases[0].outcome_id, text):
            matches.add_change(cases[0], diagnosis, parse_basis(basis))
        else:
            matches.skipped_rows[CaseImportMessage.DIAGNOSIS_ROW_AMBIGUOUS_CODE].append(text)
    return matches


def plan_diagnosis_import(
    register: Register, table: Table, case_id_heading: str | None = None, patient_heading: str | None = None
) -> DiagnosisImportPlan:
    """Match the rows of `table` to active cases, without saving. Uncertain rows are skipped and reported.

    `case_id_heading` and `patient_heading` name the id columns. Otherwise those are detected.
    """
    with register.open_read_transaction() as store:
        outcomes = store.catalog.outcomes
        known_case_ids = {case_id for _, case_id, _ in store.list_case_identifiers()}
        columns = select_diagnosis_columns(table, known_case_ids, case_id_heading, patient_heading)
        matches = _match_rows(store, table, columns)
    changes = []
    unchanged_count = 0
    unmapped_names: dict[tuple[str, str], list[str]] = defaultdict(list)
    get_class_index = cache(lambda outcome_id, name: outcomes[outcome_id].get_class_index(name))
    for case_key, case_changes in matches.changes_by_case.items():
        case = matches.cases[case_key]
        change = next(iter(case_changes.values()))
        if len(case_changes) > 1:
            matches.skipped_rows[CaseImportMessage.DIAGNOSIS_ROW_CONTRADICTORY].append(case.case_id)
        elif normalize_label(case.diagnosis) == normalize_label(change.diagnosis) and change.basis in ("", case.basis):
            unchanged_count += 1
        else:
            changes.append(change)
            if get_class_index(case.outcome_id, change.diagnosis) is None:
                unmapped_names[case.outcome_id, normalize_label(change.diagnosis)].append(change.diagnosis)
    unmapped_diagnoses = [
        UnmappedDiagnosis(outcomes[outcome_id], names[0], len(names))
        for (outcome_id, _), names in unmapped_names.items()
    ]
    unmapped_diagnoses.sort(key=lambda unmapped_diagnosis: -unmapped_diagnosis.case_count)
    return DiagnosisImportPlan(
        table.source,
        columns,
        tuple(changes),
        unchanged_count,
        dict(matches.skipped_rows),
        HISTOLOGY if BASIS_TERMS[HISTOLOGY].matches_any_word(columns.diagnosis.name) else "",
        tuple(unmapped_diagnoses),
    )


def apply_diagnosis_import(
    register: Register,
    plan: DiagnosisImportPlan,
    basis: str,
    author: str,
    class_assignments: Mapping[int, int] | None = None,
    overwrite: bool = False,
) -> DiagnosisImportResult:
    """Apply `plan` in one transaction. A stored diagnosis is replaced only if `overwrite` is True.

    `basis` is used for rows that have none. `class_assignments` maps indices into `plan.unmapped_diagnoses` to class
    indices.
    """
    changes = [change for change in plan.changes if overwrite or not change.is_replacement]
    if basis not in BASIS_TERMS and not all(change.basis for change in changes):
        raise InputError(CaseImportMessage.DIAGNOSIS_IMPORT_BASIS_REQUIRED)
    base_revision = structs.replace(
        create_revision(author), source=validate_text_length(plan.source[:MAX_ID_LENGTH], "file's name")
    )
    with register.open_write_transaction() as store:
        outcomes = store.catalog.outcomes
        for diagnosis_index, class_index in (class_assignments or {}).items():
            unmapped = plan.unmapped_diagnoses[diagnosis_index]
            outcome_id = unmapped.outcome.id
            outcomes[outcome_id] = outcomes[outcome_id].with_diagnoses({unmapped.name: class_index})
        cases = store.find_by_keys(change.case_key for change in changes)
        revised_cases = []
        unclassified_count = 0
        get_class_index = cache(lambda outcome_id, name: outcomes[outcome_id].get_class_index(name))
        for change in changes:
            case = cases.get(change.case_key)
            if case is None:
                continue
            if (case.description, case.diagnosis) != (change.case_description, change.stored_diagnosis):
                raise InputError(
                    CaseImportMessage.DIAGNOSIS_IMPORT_CASE_CHANGED, case_description=change.case_description
                )
            if get_class_index(case.outcome_id, change.diagnosis) is None:
                unclassified_count += 1
                continue
            attributes: dict[CaseAttribute, str] = {"diagnosis": change.diagnosis, "basis": change.basis or basis}
            revision = structs.replace(base_revision, uid=generate_uid(), changes=attributes)
            revised_cases.append(apply_revision(register, store.catalog, case, revision))
        store.save_cases(revised_cases)
    return DiagnosisImportResult(len(revised_cases), unclassified_count, len(plan.changes) - len(changes))
