"""Import of rows into the register, in two steps: planning, then saving. No row is imported twice."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

from msgspec import structs

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext, ProgressEvent
from needlepoint.errors import InputError
from needlepoint.messages.register import CaseImportMessage
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.records import CaseAttribute, Revision
from needlepoint.register.domain.templates import Template
from needlepoint.register.importing.row_conversion import ImportRows
from needlepoint.register.importing.row_matching import RowMatch, RowMatchStatus, match_rows
from needlepoint.register.importing.row_merging import describe_row_differences, extract_new_data
from needlepoint.register.register import Register
from needlepoint.register.revising import apply_revision, build_photo_records
from needlepoint.register.store.tables import RegisterStore


class ConflictResolution(Enum):
    """How to handle a row that conflicts with a stored case. The values are those of `--doubtful`."""

    KEEP_BOTH = "keep-both"
    CORRECT = "correct"
    FILL = "fill"
    LEAVE_OUT = "leave-out"


# The statuses for which one answer covers all rows. A row of another patient is always decided on its own.
RESOLUTIONS_BY_STATUS: dict[RowMatchStatus, tuple[ConflictResolution, ...]] = {
    RowMatchStatus.DIFFERS: tuple(ConflictResolution),
    RowMatchStatus.UNSURE: tuple(ConflictResolution),
    RowMatchStatus.TWIN: tuple(ConflictResolution),
    RowMatchStatus.RETURNED: (ConflictResolution.KEEP_BOTH, ConflictResolution.LEAVE_OUT),
}
_BATCH_SIZE = 2000


@dataclass(frozen=True)
class RowConflict:
    """A row that may be a stored case, with what it contradicts in that case."""

    row_number: int
    case_id: str
    case_description: str
    differences: tuple[str, ...]


@dataclass(frozen=True)
class ImportPlan:
    """A preview of an import."""

    rows: ImportRows
    case_ids_by_status: dict[RowMatchStatus, list[str]]  # A NAMESAKE row is also listed as NEW.
    conflicts_by_status: dict[RowMatchStatus, list[RowConflict]]
    organ_counts: dict[str, int]  # The number of rows of each organ. The key is empty for rows with none.
    new_field_titles: tuple[str, ...]  # The fields that an existing template gains.
    is_template_organ_cleared: bool

    @property
    def conflicts(self) -> list[RowMatchStatus]:
        """The statuses for which the user must choose a resolution."""
        return [status for status in RESOLUTIONS_BY_STATUS if self.case_ids_by_status.get(status)]

    @property
    def patient_conflicts(self) -> list[RowConflict]:
        """The rows that contradict their case's patient. Each is left out unless it has a resolution of its own."""
        return self.conflicts_by_status.get(RowMatchStatus.OTHER_PATIENT, [])

    @property
    def has_changes(self) -> bool:
        """Whether the import could change the register."""
        statuses = (RowMatchStatus.NEW, RowMatchStatus.ADDS, RowMatchStatus.OTHER_PATIENT, *RESOLUTIONS_BY_STATUS)
        return any(map(self.case_ids_by_status.get, statuses))


@dataclass(frozen=True)
class ImportResult:
    """What an import stored."""

    added_count: int
    updated_count: int
    skipped_count: int  # Conflicting rows that were left out.


def _put_template(catalog: Catalog, rows: ImportRows) -> Template | None:
    """Create the template of `rows`, or add their fields to it. It has an organ only if no row has another."""
    if not rows.template_name:
        return None
    organs = {row.changes.get("organ", "") for row in rows.revisions}
    template = catalog.find_template(rows.template_name)
    if template is None:
        return catalog.put_template(rows.template_name, rows.field_ids, organs.pop() if len(organs) == 1 else "")
    organ = template.organ if organs <= {"", template.organ} else ""
    return catalog.put_template(template.name, (*template.field_ids, *rows.field_ids), organ, template.id)


def plan_import(register: Register, rows: ImportRows, job_context: JobContext = DEFAULT_JOB_CONTEXT) -> ImportPlan:
    """Match `rows` to the register's cases without saving anything."""
    with register.open_read_transaction() as store:
        rows.catalog.merge(store.catalog)  # A stored case may use a definition that is newer than the rows.
        matches = match_rows(register, store, rows, job_context)
    case_ids_by_status = defaultdict(list)
    conflicts_by_status: dict[RowMatchStatus, list[RowConflict]] = defaultdict(list)
    for row, status, case, adapted_row in matches:
        case_id = row.changes["case_id"]
        case_ids_by_status[status].append(case_id)
        if status is RowMatchStatus.NAMESAKE:
            case_ids_by_status[RowMatchStatus.NEW].append(case_id)
        if case and adapted_row and status not in (RowMatchStatus.ADDS, RowMatchStatus.KNOWN):
            differences = tuple(describe_row_differences(rows, case, adapted_row))
            conflict = RowConflict(rows.details[row.uid].row_number, case_id, case.description, differences)
            conflicts_by_status[status].append(conflict)
    template = _put_template(rows.catalog.copy(), rows)
    previous = rows.catalog.templates.get(template.id) if template else None
    new_field_ids = [key for key in rows.field_ids if key not in previous.field_ids] if previous else []
    return ImportPlan(
        rows,
        dict(case_ids_by_status),
        dict(conflicts_by_status),
        dict(Counter(row.changes.get("organ", "") for row in rows.revisions).most_common()),
        tuple(rows.catalog.fields[field_id].title for field_id in new_field_ids),
        bool(template and previous and template.organ != previous.organ),
    )


def _resolve_match(
    rows: ImportRows,
    match: RowMatch,
    resolutions: Mapping[RowMatchStatus, ConflictResolution],
    row_resolutions: Mapping[int, ConflictResolution],
) -> ConflictResolution | None:
    """Return what to do with the row of `match`, or None if it has nothing to import."""
    status = match.status
    if status in (RowMatchStatus.NEW, RowMatchStatus.NAMESAKE):
        return ConflictResolution.KEEP_BOTH
    if status is RowMatchStatus.ADDS:
        return ConflictResolution.FILL
    if status is RowMatchStatus.OTHER_PATIENT:
        return row_resolutions.get(rows.details[match.row.uid].row_number, ConflictResolution.LEAVE_OUT)
    if status not in RESOLUTIONS_BY_STATUS:
        return None
    resolution = resolutions.get(status)
    if resolution is None:
        raise InputError(CaseImportMessage.IMPORT_CONFLICT_UNRESOLVED, case_id=match.row.changes["case_id"])
    return resolution if resolution in RESOLUTIONS_BY_STATUS[status] else ConflictResolution.LEAVE_OUT


def _save_revisions(
    register: Register, store: RegisterStore, rows: ImportRows, revisions: Sequence[tuple[Case | None, Revision]]
) -> int:
    """Apply each revision to its case, or create one for None. Return the number of stored cases that changed."""
    cases = []
    files_by_key = {}
    updated_count = 0
    for previous, revision in revisions:
        files: dict[str, bytes] = {}
        if revision.photo_sets and rows.load_photos:
            photo_records, files = build_photo_records(rows.load_photos(revision))
            revision = structs.replace(revision, photo_sets=dict.fromkeys(revision.photo_sets, photo_records))
        case = apply_revision(register, store.catalog, previous, revision)
        if case is not previous:
            cases.append(case)
            updated_count += previous is not None
            if files:
                files_by_key[case.key] = files
    store.save_cases(cases)
    for case_key, files in files_by_key.items():
        store.save_files(case_key, files)
    return updated_count


def import_rows(
    register: Register,
    rows: ImportRows,
    resolutions: Mapping[RowMatchStatus, ConflictResolution] | None = None,
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
    row_resolutions: Mapping[int, ConflictResolution] | None = None,
) -> ImportResult:
    """Import `rows` in one transaction.

    `row_resolutions` decides the rows that contradict their case's patient, by row number. Raises `InputError` if a
    status in `RESOLUTIONS_BY_STATUS` occurs that has no entry in `resolutions`.
    """
    revisions: list[tuple[Case | None, Revision]] = []
    revised_keys: set[str] = set()
    skipped_count = 0
    updated_count = 0
    with register.open_write_transaction() as store:
        _merge_catalogs(register, store, rows)
        template = _put_template(store.catalog, rows)
        defaults: dict[CaseAttribute, str] = {
            "outcome_id": rows.outcome_id,
            "template_id": template.id if template else "",
        }
        for match in match_rows(register, store, rows, job_context):
            resolution = _resolve_match(rows, match, resolutions or {}, row_resolutions or {})
            case = match.case
            if resolution is ConflictResolution.KEEP_BOTH:
                revisions.append((None, structs.replace(match.row, changes=match.row.changes | defaults)))
            elif resolution is ConflictResolution.LEAVE_OUT or (resolution and case and case.key in revised_keys):
                skipped_count += 1
            elif resolution and case and match.adapted_row:
                revised_keys.add(case.key)
                fill_only = resolution is ConflictResolution.FILL
                revisions.append((case, extract_new_data(rows, case, match.adapted_row, fill_only)))
        # Photos are loaded one case at a time, so that a large study need not fit in memory.
        batch_size = 1 if rows.load_photos else _BATCH_SIZE
        for start in range(0, len(revisions), batch_size):
            job_context.emit_event(ProgressEvent(start / len(revisions), "Saving"))
            updated_count += _save_revisions(register, store, rows, revisions[start : start + batch_size])
        job_context.raise_if_cancelled()
    return ImportResult(len(revisions) - len(revised_keys), updated_count, skipped_count)


def _merge_catalogs(register: Register, store: RegisterStore, rows: ImportRows) -> None:
    """Give the register and `rows` each other's definitions. Raises `InputError` if they disagree."""
    stored_outcome = store.catalog.outcomes.get(rows.outcome_id)
    row_outcome = rows.catalog.outcomes[rows.outcome_id]
    diagnoses = {row.changes.get("diagnosis", "") for row in rows.revisions}
    if stored_outcome and any(
        stored_outcome.get_class_index(name) not in (None, row_outcome.get_class_index(name)) for name in diagnoses
    ):
        raise InputError(CaseImportMessage.IMPORT_CATALOG_CHANGED_CONCURRENTLY)
    additions = structs.replace(rows.catalog, templates={}, organs={}, outcomes={})
    store.catalog.merge(additions)
    store.catalog.outcomes[row_outcome.id] = (stored_outcome or row_outcome).with_new_diagnoses(
        row_outcome.class_by_diagnosis
    )
    if rows.model and register.register_model(store, rows.model).field_ids != rows.field_ids:
        raise InputError(CaseImportMessage.IMPORT_CATALOG_CHANGED_CONCURRENTLY)
    rows.catalog.merge(store.catalog)
