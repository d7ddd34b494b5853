"""Export of the register as a single table."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext, ProgressEvent
from needlepoint.forms.value_parsing import build_column_from_texts
from needlepoint.messages.formatting import format_number
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.fields import FieldDefinition
from needlepoint.register.domain.records import to_local_datetime
from needlepoint.register.register import Register

EXPORT_COLUMNS = (
    *("case_id", "patient_id", "model", "category", "band", "probability", "diagnosis", "withdrawn"),
    *("diagnosis_class", "confirmed_by", "name", "date_of_birth", "specimen_date", "site", "aspirator"),
    *("form", "model_name", "recorded", "entered_by", "notes", "key", "organ"),
)
RESERVED_NAME_SUFFIX = " (value)"  # Appended to a field's name that is one of EXPORT_COLUMNS.
_PROGRESS_INTERVAL = 2000
_CANONICAL_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d*[1-9])?", re.ASCII)


@dataclass(frozen=True)
class RegisterExport:
    """A table with one row for each case, and the damaged cases that it omits."""

    header: list[str]
    columns: list[Any]
    damaged_cases: tuple[Case, ...]

    @property
    def case_count(self) -> int:
        """The number of rows."""
        return len(self.columns[0])


def _build_fixed_cells(catalog: Catalog, case: Case, class_name: str) -> tuple[object, ...]:
    """Return the cells of `case` under `EXPORT_COLUMNS`."""
    prediction = case.find_current_prediction()
    model_id = prediction.model_id if prediction else ""
    template = catalog.templates.get(case.template_id)
    first_revision = case.first_revision
    return (
        *(case.case_id, case.patient_id, model_id, case.category),
        *((prediction.band.display_name, prediction.probability) if prediction else ("", None)),
        *(case.diagnosis, "yes" if case.withdrawn else "no", class_name, case.basis),
        *(case.name, case.birth_date, case.specimen_date, case.site, case.aspirator),
        template.name if template else "",
        catalog.models[model_id].title if model_id else "",
        to_local_datetime(first_revision.time).isoformat(" ", "seconds"),
        first_revision.author,
        " | ".join(filter(None, (*(revision.note for revision in case.revisions), case.withdrawn))),
        case.key,
        case.organ,
    )


def _build_value_column_names(definitions: Sequence[FieldDefinition]) -> list[str]:
    """Return each field's name. Fields of one name are told apart by their unit or protocol, or else by a number."""
    name_counts = Counter(definition.field.name.casefold() for definition in definitions)
    used_keys = set(EXPORT_COLUMNS)
    names = []
    for definition in definitions:
        name = definition.field.name
        detail = "example" if definition.is_example else definition.field.unit or definition.protocol
        if name_counts[name.casefold()] > 1 and detail:
            name = f"{name} ({detail})"
        elif name.casefold() in EXPORT_COLUMNS:
            name = name + RESERVED_NAME_SUFFIX
        unique_name = name
        number = 1
        while unique_name.casefold() in used_keys:
            number += 1
            unique_name = f"{name} ({number})"
        used_keys.add(unique_name.casefold())
        names.append(unique_name)
    return names


def _build_value_column(definition: FieldDefinition, case_values: Sequence[dict[str, str]]) -> list[str]:
    """Return each case's value of a field, with numbers in canonical notation.

    A spreadsheet would treat a stored "28,2" or "29.0" as text, and omit it from sums and means.
    """
    texts = [values.get(definition.id, "") for values in case_values]
    if definition.field.levels:
        return texts
    other_texts = [text for text in set(texts) if not _CANONICAL_NUMBER.fullmatch(text)]
    numbers = build_column_from_texts("", other_texts).numbers.tolist()
    replacements = {
        text: format_number(number) for text, number in zip(other_texts, numbers, strict=True) if np.isfinite(number)
    }
    return [replacements.get(text, text) for text in texts] if replacements else texts


def build_register_export(
    register: Register, organ: str | None = None, job_context: JobContext = DEFAULT_JOB_CONTEXT, template_id: str = ""
) -> RegisterExport:
    """Build a table of the current state of each case, including withdrawn ones, with its latest prediction.

    `organ` and `template_id` select the cases. There is a column for each field that one of them, or the template of
    one of them, has.
    """
    fixed_rows = []
    case_values = []
    damaged_cases = []
    with register.open_read_transaction() as store:
        catalog = store.catalog
        get_class_name = cache(lambda outcome_id, diagnosis: catalog.outcomes[outcome_id].get_class_name(diagnosis))
        case_count = len(store)
        template_ids = {template_id}
        for index, case in enumerate(store.iter_cases() if organ is None else store.iter_organ_cases(organ)):
            if index % _PROGRESS_INTERVAL == 0:
                job_context.emit_event(ProgressEvent(index / case_count, "Exporting"))
            if case.is_damaged:
                damaged_cases.append(case)
            elif template_id in ("", case.template_id):
                fixed_rows.append(_build_fixed_cells(catalog, case, get_class_name(case.outcome_id, case.diagnosis)))
                case_values.append(case.values)
                template_ids.add(case.template_id)
    template_fields = (template.field_ids for template in catalog.templates.values() if template.id in template_ids)
    field_ids = set[str]().union(*case_values, *template_fields)
    definitions = [definition for definition in catalog.fields.values() if definition.id in field_ids]
    columns = [list(column) for column in zip(*fixed_rows, strict=True)] or [[] for _ in EXPORT_COLUMNS]
    columns += [_build_value_column(definition, case_values) for definition in definitions]
    return RegisterExport([*EXPORT_COLUMNS, *_build_value_column_names(definitions)], columns, tuple(damaged_cases))


def build_export_table(
    register: Register, organ: str | None = None, job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> tuple[list[str], list[Any]]:
    """Return the `(header, columns)` of `build_register_export`."""
    export = build_register_export(register, organ, job_context)
    return export.header, export.columns
