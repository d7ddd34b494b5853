"""The register data that the Patient page loads in the background."""

from collections.abc import Set
from dataclasses import dataclass

from needlepoint.prediction.batch import ScoredBatch
from needlepoint.register.case_listing import summarise_register
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.training_readiness import TrainingReadiness
from needlepoint.register.entry_selection import EntrySelection, list_selection_titles, load_template_selection
from needlepoint.register.erasure.tombstones import ErasureRecord, has_erased_patient, load_erasures
from needlepoint.register.register import Register


@dataclass(frozen=True)
class EntrySnapshot:
    """The catalog, the selected template, and what has happened to the patients that the page shows."""

    catalog: Catalog
    template_selection: EntrySelection | None  # None if a model is selected.
    readiness_by_organ: dict[str, TrainingReadiness]  # Empty if a model is selected.
    case_key: str  # The key of the case that the entry was saved as, or an empty string.
    stored_case: Case | None  # That case as it is now.
    erasures: frozenset[ErasureRecord]
    is_patient_erased: bool  # Whether that case, or a patient of the batch, was erased.


def load_entry_snapshot(
    register: Register, requested_key: str, case_key: str, batch: ScoredBatch | None, known_erasures: Set[ErasureRecord]
) -> EntrySnapshot:
    """Load the snapshot for the template or model with `requested_key`, or for the default if that is unavailable."""
    with register.open_read_transaction() as store:
        catalog = store.catalog
        stored_case = store.find_by_keys([case_key]).get(case_key)
    erasures = frozenset(load_erasures(register))
    is_patient_erased = bool(case_key and not stored_case) or bool(
        batch and has_erased_patient(erasures - known_erasures, batch)
    )
    titles = list_selection_titles(register.library, catalog)
    selected_key = requested_key if requested_key in titles else next(iter(titles), "")
    selection = None
    readiness_by_organ: dict[str, TrainingReadiness] = {}
    if selected_key in catalog.templates:
        selection = load_template_selection(register, catalog, selected_key)
        for readiness in summarise_register(register).organ_readiness:
            readiness_by_organ.setdefault(readiness.organ, readiness)
    return EntrySnapshot(catalog, selection, readiness_by_organ, case_key, stored_case, erasures, is_patient_erased)
