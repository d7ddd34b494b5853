"""Conversion of the rows of a case table or scored batch to revisions that can be imported."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.datasets.case_detail_columns import is_source_column
from needlepoint.errors import InputError
from needlepoint.forms.form import EXCLUDED_CLASS, Form
from needlepoint.forms.value_parsing import get_cell_texts
from needlepoint.messages.formatting import quote_text
from needlepoint.messages.register import CaseImportMessage
from needlepoint.models.model import Model
from needlepoint.nuclei.case_measurements import PackedPhoto
from needlepoint.prediction.batch import ScoredBatch
from needlepoint.prediction.case_info import ATTRIBUTE_LABELS
from needlepoint.register.domain import records
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.entry_validation import validate_author
from needlepoint.register.domain.model_records import collect_warning_fields
from needlepoint.register.domain.outcomes import define_outcome
from needlepoint.register.domain.records import (
    DATE_ATTRIBUTES,
    DIAGNOSIS_BASES,
    HISTOLOGY,
    MAX_ID_LENGTH,
    MAX_TEXT_LENGTH,
    CaseAttribute,
    PredictionRecord,
    Revision,
    derive_uid,
    generate_uid,
    validate_text_length,
)
from needlepoint.register.importing.case_table import CaseTable, derive_row_organs
from needlepoint.register.importing.field_values import (
    FieldColumn,
    add_table_fields,
    read_columns_by_heading,
    read_field_columns,
)
from needlepoint.register.importing.row_origins import add_missing_case_id, derive_origins, derive_v2_form_origins
from needlepoint.register.revising import is_for_other_organ
from needlepoint.table_io.column_names import normalize_field_name
from needlepoint.table_io.dates import parse_dates
from needlepoint.table_io.labels import is_yes_no_pair
from needlepoint.table_io.vocabulary import REFERENCE_NAMES
from needlepoint.validation.bands import Band
from needlepoint.validation.metrics import predict_class_index


@dataclass(frozen=True)
class ImportTarget:
    """The catalog that rows are converted for, and the user's choices for all of them."""

    catalog: Catalog
    template_name: str = ""  # An existing or new template. A scored batch and a photo study have none.
    organ: str = ""  # The organ of every row. If empty, each row's own is derived.


class RowDetails(NamedTuple):
    """What matching needs to know about a row besides its revision."""

    row_number: int  # Starts at 1.
    v2_origins: tuple[str, ...]
    is_organ_inferred: bool
    has_invalid_cells: bool


@dataclass(frozen=True)
class ImportRows:
    """The revisions to import, with notices for the user."""

    catalog: Catalog  # A copy of the target's, with the fields, levels and diagnoses that the rows introduce.
    revisions: list[Revision]
    details: Mapping[str, RowDetails]  # By revision uid.
    outcome_id: str = ""  # The outcome that classifies the rows' diagnoses.
    template_name: str = ""
    field_ids: tuple[str, ...] = ()  # The table's fields, which join the template.
    model: Model | None = None
    notices: list[str] = field(default_factory=list)
    # Loads the photos that a row refers to by fingerprint.
    load_photos: Callable[[Revision], Sequence[PackedPhoto]] | None = None


def is_coded_label(label: str, labels: Sequence[str]) -> bool:
    """Return whether `label`, one of a column's `labels`, has meaning only with its header, such as 1 or "yes"."""
    return not any(map(str.isalpha, label)) or is_yes_no_pair(labels)


def _parse_dates(case_table: CaseTable, day_first: bool | None) -> dict[str, str]:
    """Map each date text to its ISO date. Both date columns are parsed together, assuming the same day order."""
    return parse_dates(
        (
            text
            for attribute_name in DATE_ATTRIBUTES
            for text in get_cell_texts(case_table.attribute_columns.get(attribute_name), 1)
        ),
        day_first,
    )


def _add_diagnoses(catalog: Catalog, form: Form) -> tuple[str, dict[str, str]]:
    """Add the diagnoses of `form` to its outcome. Return the outcome's id, and the name to store for each label.

    A coded label is stored as its class name. Raises `InputError` if `catalog` classifies a diagnosis differently.
    """
    outcome = define_outcome(form.outcome, form.classes, form.healthy_index)
    outcome = catalog.outcomes.get(outcome.id, outcome)
    labels = list(form.class_by_diagnosis)
    stored_names = {"": ""}
    named_classes = {}
    for label, class_index in form.class_by_diagnosis.items():
        if class_index != EXCLUDED_CLASS and is_coded_label(label, labels):
            stored_names[label] = outcome.classes[class_index]
        else:
            stored_names[label] = label
            named_classes[label] = class_index
    conflicting_names = [
        name for name, class_index in named_classes.items() if outcome.get_class_index(name) not in (None, class_index)
    ]
    if conflicting_names:
        raise InputError(CaseImportMessage.IMPORT_DIAGNOSIS_CLASS_CONFLICT, diagnoses=conflicting_names)
    catalog.outcomes[outcome.id] = outcome.with_new_diagnoses(named_classes)
    return outcome.id, stored_names


def _iter_prediction_records(
    batch: ScoredBatch, categories: Sequence[str], field_columns: Sequence[FieldColumn]
) -> Iterator[PredictionRecord]:
    """Yield the prediction of each row of `batch`, with the texts that were scored."""
    risks = batch.scored_rows.risks
    model_id = batch.model.id
    used_columns = [field_columns[index] for index in batch.model.used_field_indices]
    arrays = (batch.scored_rows.bands, risks.probability, predict_class_index(risks.probabilities), risks.probabilities)
    columns = (array.tolist() for array in (*arrays, risks.min_probability, risks.max_probability))
    for row, (band, probability, predicted_class, probabilities, lowest, highest) in enumerate(
        zip(*columns, strict=True)
    ):
        inputs = {used.field_id: used.texts[row] for used in used_columns}
        if band == Band.NO_RESULT:
            yield PredictionRecord(model_id, Band.NO_RESULT, inputs, categories[row], notes=batch.notes[row])
            continue
        input_warnings = batch.scored_rows.input_warnings.get(row, ())
        yield PredictionRecord(
            model_id,
            Band(band),
            inputs,
            categories[row],
            probability=probability,
            predicted_class=predicted_class,
            probabilities=tuple(probabilities),
            probability_range=(lowest, highest),
            confirmed_fields=collect_warning_fields(input_warnings),
            notes=" ".join(input_warning.message for input_warning in input_warnings),
        )


def _read_attribute_columns(
    case_table: CaseTable, day_first: bool | None
) -> tuple[dict[CaseAttribute, list[str]], list[str], list[str]]:
    """Return `(attribute_texts, notes, notices)`, with a text and a note for each row.

    A date that cannot be parsed is moved to its row's note and reported in `notices`.
    """
    row_count = len(case_table.table)
    dates = _parse_dates(case_table, day_first)
    notices = []
    attribute_texts = {
        cast(CaseAttribute, attribute_name): get_cell_texts(column, row_count)
        for attribute_name, column in case_table.attribute_columns.items()
        if attribute_name != "comment"
    }
    notes = get_cell_texts(case_table.attribute_columns.get("comment"), row_count)
    validate_text_length(max(notes, key=len, default=""), "comment", MAX_TEXT_LENGTH)
    for attribute_name in (attribute_name for attribute_name in DATE_ATTRIBUTES if attribute_name in attribute_texts):
        invalid_rows = [row for row, text in enumerate(attribute_texts[attribute_name]) if text and not dates[text]]
        for row in invalid_rows:
            quoted_date = quote_text(attribute_texts[attribute_name][row])
            notes[row] = f"{notes[row]} The {ATTRIBUTE_LABELS[attribute_name]} was given as {quoted_date}.".strip()
        if invalid_rows:
            invalid_texts = [attribute_texts[attribute_name][row] for row in invalid_rows]
            notices.append(
                CaseImportMessage.IMPORT_INVALID_DATES.render(
                    description=ATTRIBUTE_LABELS[attribute_name], row_count=len(invalid_rows), texts=invalid_texts
                )
            )
        attribute_texts[attribute_name] = [text and dates[text] for text in attribute_texts[attribute_name]]
    for attribute_name, texts in attribute_texts.items():
        validate_text_length(max(texts, key=len, default=""), ATTRIBUTE_LABELS[attribute_name])
    attribute_texts["category"] = [text[:MAX_ID_LENGTH] for text in case_table.categories]
    return attribute_texts, notes, notices


def _read_valid_values(
    catalog: Catalog, field_columns: Sequence[FieldColumn], rows: Sequence[int], job_context: JobContext
) -> tuple[dict[int, dict[str, str]], dict[int, dict[str, str]], list[str]]:
    """Return `(values_by_row, notes_by_row, notices)`. A cell that its field rejects goes to a note, by field id."""
    values_by_row: dict[int, dict[str, str]] = {row: {} for row in rows}
    notes_by_row: dict[int, dict[str, str]] = {}
    notices = []
    for field_column in field_columns:
        job_context.raise_if_cancelled()
        definition = catalog.fields[field_column.field_id]
        texts = field_column.texts
        validate_text_length(max(texts, key=len, default=""), "value", MAX_TEXT_LENGTH)
        errors = definition.find_errors(texts)
        invalid_texts = []
        for row in rows:
            text = texts[row]
            if text in errors:
                invalid_texts.append(text)
                note = CaseImportMessage.IMPORT_INVALID_VALUE_NOTE.render(field_title=definition.title, text=text)
                notes_by_row.setdefault(row, {})[definition.id] = note
            elif text:
                values_by_row[row][definition.id] = text
        if invalid_texts:
            notices.append(
                CaseImportMessage.IMPORT_INVALID_VALUES.render(
                    field_title=definition.title, row_count=len(invalid_texts), texts=list(dict.fromkeys(invalid_texts))
                )
            )
    return values_by_row, notes_by_row, notices


def _derive_value_digests(
    case_table: CaseTable, field_columns: Sequence[FieldColumn], rows: Sequence[int]
) -> list[str]:
    """Return a digest of the non-empty field cells of each of `rows`, whatever the order of the columns."""
    names = (normalize_field_name(source_field.name) for source_field in case_table.form.fields)
    named_texts = sorted(zip(names, (column.texts for column in field_columns), strict=True))
    return [derive_uid([(name, texts[row]) for name, texts in named_texts if texts[row]]) for row in rows]


def _collect_v2_origins(
    catalog: Catalog,
    case_table: CaseTable,
    field_columns: Sequence[FieldColumn],
    source: str,
    changes_by_row: Mapping[int, dict[CaseAttribute, str]],
) -> list[tuple[str, ...]]:
    """Return, for each row, its origin on each format 2 form."""
    origins_by_form = []
    for form_key, field_ids in catalog.v2_field_ids.items():
        # Format 2 matched a column to a form's field by name alone.
        texts_by_name = {
            normalize_field_name(source_field.name): column.texts
            for source_field, column in zip(case_table.form.fields, field_columns, strict=True)
        }
        names = {field_id: normalize_field_name(catalog.fields[field_id].field.name) for field_id in field_ids}
        texts_by_id = {field_id: texts_by_name[name] for field_id, name in names.items() if name in texts_by_name}
        other_ids = [field_id for field_id in field_ids if field_id not in texts_by_id]
        for column in (*field_columns, *read_columns_by_heading(catalog, case_table, other_ids, field_columns)):
            texts_by_id[column.field_id] = column.texts
        origins_by_form.append(derive_v2_form_origins(catalog, form_key, source, changes_by_row, texts_by_id))
    return list(zip(*origins_by_form, strict=True)) or [()] * len(changes_by_row)


def _describe_omissions(case_table: CaseTable, field_columns: Sequence[FieldColumn]) -> list[str]:
    """Return notices about the rows and the columns of `case_table` that are not imported."""
    detail_columns = case_table.attribute_columns.values()
    used_columns = {*case_table.label_columns, case_table.organ_column, case_table.basis_column}
    used_columns.update(used.column for used in field_columns)
    unused_names = [
        column.name
        for column in case_table.table.columns
        if column not in used_columns
        and not column.is_missing.all()
        and not any(is_source_column(detail_column, column) for detail_column in detail_columns)
    ]
    notices = []
    if case_table.excluded_rows:
        notices.append(CaseImportMessage.IMPORT_ROWS_EXCLUDED.render(row_count=len(case_table.excluded_rows)))
    if len(unused_names) == 1:
        notices.append(CaseImportMessage.IMPORT_COLUMN_UNUSED.render(columns=unused_names))
    elif unused_names:
        notices.append(CaseImportMessage.IMPORT_COLUMNS_UNUSED.render(columns=unused_names))
    return notices


def _select_storable_predictions(
    case_table: CaseTable,
    field_columns: Sequence[FieldColumn],
    values_by_row: Mapping[int, Mapping[str, str]],
    organs: Sequence[tuple[str, bool]],
) -> dict[int, PredictionRecord]:
    """Return the batch's predictions by row index, except those for another organ or from an invalid cell.

    A row with an invalid cell is not scored without it, because that could turn a refusal into a low result.
    """
    batch = case_table.batch
    if batch is None:
        return {}
    return {
        row: prediction
        for row, prediction in enumerate(_iter_prediction_records(batch, case_table.categories, field_columns))
        if row in values_by_row
        and all(field_id in values_by_row[row] for field_id, text in prediction.inputs.items() if text)
        and not is_for_other_organ(batch.model, organs[row][0])
    }


def build_import_rows(
    case_table: CaseTable,
    target: ImportTarget,
    author: str,
    day_first: bool | None = None,
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
) -> ImportRows:
    """Convert each included row of `case_table` to a revision. The catalog of `target` is not changed.

    Raises `AmbiguousDatesError` if `day_first` is None and the day order cannot be inferred.
    """
    batch = case_table.batch
    catalog = target.catalog.copy()
    author = validate_author(author)
    source = validate_text_length(case_table.table.source[: MAX_ID_LENGTH - 30], "file's name")
    rows = [row for row in range(len(case_table.table)) if row not in case_table.excluded_rows]
    attribute_texts, notes, notices = _read_attribute_columns(case_table, day_first)
    outcome_id = catalog.add_model(batch.model).outcome_id if batch else ""
    if case_table.diagnoses:
        outcome_id, stored_names = _add_diagnoses(catalog, case_table.form)
        basis = HISTOLOGY if REFERENCE_NAMES.matches_any_word(case_table.form.outcome) else ""
        attribute_texts["diagnosis"] = [stored_names[label] for label in case_table.diagnoses]
        exported_bases = get_cell_texts(case_table.basis_column, len(case_table.table))
        attribute_texts["basis"] = [
            (exported_basis if exported_basis in DIAGNOSIS_BASES else basis) if label else ""
            for label, exported_basis in zip(case_table.diagnoses, exported_bases, strict=True)
        ]
    changes_by_row = {row: {name: texts[row] for name, texts in attribute_texts.items() if texts[row]} for row in rows}

    template = catalog.find_template(target.template_name) if target.template_name else None
    template_field_ids = template.field_ids if template else ()
    field_ids = add_table_fields(catalog, case_table, template_field_ids)
    field_columns = read_field_columns(case_table, field_ids, job_context)
    typed_field_ids = [field_id for field_id in template_field_ids if not catalog.fields[field_id].is_from_photos]
    all_columns = field_columns + read_columns_by_heading(catalog, case_table, typed_field_ids, field_columns)
    values_by_row, invalid_notes, value_notices = _read_valid_values(catalog, all_columns, rows, job_context)
    notices += value_notices + _describe_omissions(case_table, all_columns)
    organs = derive_row_organs(case_table, catalog, target.organ)
    predictions = _select_storable_predictions(case_table, field_columns, values_by_row, organs)
    if batch and len(predictions) < len(rows):
        notices.append(CaseImportMessage.IMPORT_PREDICTIONS_OMITTED.render(row_count=len(rows) - len(predictions)))

    value_digests = _derive_value_digests(case_table, field_columns, rows)
    row_changes = [
        add_missing_case_id(changes_by_row[row], source, row + 1, [digest])
        for row, digest in zip(rows, value_digests, strict=True)
    ]
    origins = derive_origins(row_changes, value_digests)
    v2_origins = _collect_v2_origins(catalog, case_table, field_columns, source, changes_by_row)
    timestamp = records.get_current_timestamp()
    revisions = []
    details = {}
    for index, row in enumerate(rows):
        organ, is_organ_inferred = organs[row]
        correction_note = batch.describe_changes(row) if batch and row in batch.corrections else ""
        revision = Revision(
            generate_uid(),
            timestamp,
            author,
            changes=row_changes[index] | {"organ": organ} if organ else row_changes[index],
            values=values_by_row[row],
            predictions=(predictions[row],) if row in predictions else (),
            note=" ".join(filter(None, (notes[row], *invalid_notes.get(row, {}).values(), correction_note))),
            source=source,
            origin=origins[index],
            rejected_field_ids=tuple(invalid_notes.get(row, ())),
        )
        revisions.append(revision)
        details[revision.uid] = RowDetails(row + 1, v2_origins[index], is_organ_inferred, row in invalid_notes)
    template_name = template.name if template else target.template_name
    model = batch.model if batch else None
    return ImportRows(catalog, revisions, details, outcome_id, template_name, field_ids, model, notices)
