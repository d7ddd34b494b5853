"""Photos in the register: the photos of a case, and the import of a photo study."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from msgspec import structs

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.errors import InputError
from needlepoint.forms.reporting_systems import get_category_title
from needlepoint.messages.formatting import format_number
from needlepoint.messages.register import RegisterMessage
from needlepoint.nuclei.case_measurements import PackedPhoto, PhotoMeasurements
from needlepoint.nuclei.protocol import build_photo_fields
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.entry_validation import create_revision
from needlepoint.register.domain.fields import derive_protocol_id
from needlepoint.register.domain.outcomes import DEFAULT_OUTCOME_NAME
from needlepoint.register.domain.records import PhotoRecord, Revision
from needlepoint.register.erasure.tombstones import TombstoneIndex, load_erasures
from needlepoint.register.importing.case_table import CaseTable
from needlepoint.register.importing.row_conversion import ImportRows, ImportTarget, build_import_rows
from needlepoint.register.register import Register
from needlepoint.register.revising import apply_revision, attach_photos
from needlepoint.table_io.labels import normalize_id
from needlepoint.table_io.table import TEXT_DTYPE, Column, NucleusRecipe, Table

if TYPE_CHECKING:
    from needlepoint.nuclei.photo_study import PhotoStudy, RegisteredPhotos
    from needlepoint.nuclei.segmented_photo import SegmentedPhoto


def load_case_photos(register: Register, case: Case, protocol_id: str | None = None) -> list["SegmentedPhoto"]:
    """Load the current photos of `case` with their outlines: those of `protocol_id`, or all if it is None."""
    photo_records = case.photos if protocol_id is None else case.photo_sets.get(protocol_id, ())
    with register.open_read_transaction() as store:
        packed_photos = [
            PackedPhoto(
                photo_record.name,
                store.read_file(photo_record.image_digest),
                store.read_file(photo_record.outlines_digest),
            )
            for photo_record in photo_records
        ]
    return [photo.unpack() for photo in packed_photos]


def update_photo_measurements(
    register: Register, displayed_case: Case, photo_measurements: PhotoMeasurements, author: str
) -> Case:
    """Add photos to a stored case or replace those of their protocol, with their values, and rescore the case.

    Raises `InputError` if the stored photos are no longer those of `displayed_case`.
    """
    protocol_id = derive_protocol_id(photo_measurements.recipe)
    with register.open_write_transaction() as store:
        case = store.load_case(displayed_case.key)
        if case.photo_sets.get(protocol_id) != displayed_case.photo_sets.get(protocol_id):
            raise InputError(RegisterMessage.CASE_PHOTOS_CHANGED_CONCURRENTLY)
        revision, files = attach_photos(store.catalog, create_revision(author), photo_measurements)
        case = apply_revision(register, store.catalog, case, revision)
        store.save_cases([case])
        store.save_files(case.key, files)
    return case


def load_known_photos(register: Register, recipe: NucleusRecipe) -> "RegisteredPhotos":
    """Load the outlines, without images, of all active cases that use `recipe`, with a test for erased photos."""
    from needlepoint.nuclei.photo_study import RegisteredPhotos
    from needlepoint.nuclei.segmented_photo import unpack_outlines

    protocol_id = derive_protocol_id(recipe)
    with register.open_read_transaction() as store:
        photos = [
            unpack_outlines(store.read_file(photo.outlines_digest))
            for case in store.iter_photo_cases(protocol_id)
            if not case.withdrawn
            for photo in case.photo_sets[protocol_id]
        ]
    return RegisteredPhotos(
        {photo.file_digest: photo for photo in photos},
        partial(TombstoneIndex(load_erasures(register)).contains, "photo"),
    )


def build_diagnosis_table(register: Register, case_ids: list[str]) -> Table:
    """Build a table of the final diagnoses that the register has for `case_ids`.

    An id is omitted if it may belong to several patients or has conflicting classes. Raises `InputError` if no row
    remains.
    """
    with register.open_read_transaction() as store:
        outcomes = store.catalog.outcomes
        cases = [case for case in store.find_by_case_ids(case_ids) if not case.withdrawn]
        shared_ids = store.find_shared_ids(case.identity for case in cases)
    cases_by_id: dict[str, list[Case]] = {}
    for case in cases:
        cases_by_id.setdefault(normalize_id(case.case_id), []).append(case)
    rows = []
    for same_id_cases in cases_by_id.values():
        # A case with no patient key can be anybody's.
        patient_keys = {case.identity.get_key(shared_ids) or case.key for case in same_id_cases}
        labelled_cases = [
            (case, class_name)
            for case in same_id_cases
            if (class_name := outcomes[case.outcome_id].get_class_name(case.diagnosis))
        ]
        if len(patient_keys) == 1 and len({class_name for _, class_name in labelled_cases}) == 1:
            rows.append(labelled_cases[0])
    if not rows:
        raise InputError(RegisterMessage.NO_REGISTER_DIAGNOSES_FOR_IDS)
    texts_by_column = {
        "Case id": [case.case_id for case, _ in rows],
        "Patient id": [case.patient_id for case, _ in rows],
        "Patient name": [case.name for case, _ in rows],
        "Date of birth": [case.birth_date for case, _ in rows],
        "Specimen date": [case.specimen_date for case, _ in rows],
        "Cytology category": [get_category_title(case.category) for case, _ in rows],
        DEFAULT_OUTCOME_NAME: [class_name for _, class_name in rows],
    }
    cells_by_column = {
        name: np.array(column_texts, TEXT_DTYPE) for name, column_texts in texts_by_column.items() if any(column_texts)
    }
    columns = (
        Column(name, column_cells, column_cells == "", np.full(len(rows), np.nan), False)
        for name, column_cells in cells_by_column.items()
    )
    return Table("The register", tuple(columns))


def build_study_import_rows(
    study: "PhotoStudy",
    case_table: CaseTable,
    target: ImportTarget,
    author: str,
    day_first: bool | None,
    job_context: JobContext,
) -> ImportRows:
    """Convert the diagnosed cases of `study` to import rows that refer to their photos by fingerprint.

    `case_table` is the study's table as the user configured it.
    """
    from needlepoint.nuclei.segmented_photo import pack_photo

    recipe = study.plan.recipe
    case_names = case_table.table.columns[0].cells.tolist()
    fields = build_photo_fields(recipe)
    undiagnosed_rows = {row for row, label in enumerate(case_table.diagnoses) if not label}
    source_form = structs.replace(case_table.form, fields=fields, recipe=recipe)
    excluded_rows = case_table.excluded_rows | undiagnosed_rows
    case_table = replace(
        case_table,
        form=source_form,
        field_columns=case_table.table.columns[1 : 1 + len(fields)],
        excluded_rows=excluded_rows,
    )
    import_rows = build_import_rows(case_table, target, author, day_first, job_context)
    case_names_by_uid = dict[str, str]()
    revisions = []
    included_names = [name for row_index, name in enumerate(case_names) if row_index not in excluded_rows]
    for name, row in zip(included_names, import_rows.revisions, strict=True):
        photos = tuple(
            PhotoRecord("", "", "", photo.fingerprint) for photo in study.cases[name] if photo.counted_mask.any()
        )
        revisions.append(structs.replace(row, photo_sets={derive_protocol_id(recipe): photos}))
        case_names_by_uid[row.uid] = name

    def load_photos(row: Revision) -> list[PackedPhoto]:
        return [
            pack_photo(photo)
            for photo in study.load_case_photos(case_names_by_uid[row.uid], DEFAULT_JOB_CONTEXT)
            if photo.counted_mask.any()
        ]

    return replace(import_rows, revisions=revisions, load_photos=load_photos)


def find_photo_warnings(register: Register, photo_measurements: PhotoMeasurements, case_key: str) -> list[str]:
    """Return warnings if a photo is in a case other than `case_key`, or has a scale that is new to its protocol."""
    fingerprints = {photo.fingerprint for photo in photo_measurements.photos}
    with register.open_read_transaction() as store:
        other_cases = [
            case
            for case in store.find_by_photo_fingerprints(fingerprints)
            if not case.withdrawn and case.key != case_key
        ]
        known_scales = store.list_photo_scales(derive_protocol_id(photo_measurements.recipe))
    case_descriptions = [
        case.description for case in other_cases if any(photo.fingerprint in fingerprints for photo in case.photos)
    ]
    warnings = []
    if case_descriptions:
        warnings.append(
            RegisterMessage.PHOTO_USED_BY_ANOTHER_CASE.render(existing_cases="; ".join(case_descriptions[:3]))
        )
    new_scales = {photo.microns_per_pixel for photo in photo_measurements.photos} - known_scales
    if known_scales and new_scales:
        warnings.append(
            RegisterMessage.PHOTO_SCALE_NEW_TO_FORM.render(
                known_scales=[format_number(scale, 4) for scale in sorted(known_scales)],
                new_scales=[format_number(scale, 4) for scale in sorted(new_scales)],
            )
        )
    return warnings
