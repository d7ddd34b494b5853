"""Scoring of stored cases, one or all, with a model that applies to them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from msgspec import structs

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext, ProgressEvent
from needlepoint.forms.value_parsing import parse_entered_texts
from needlepoint.models.model import Model
from needlepoint.prediction.scoring import predict_rows
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.entry_validation import create_revision
from needlepoint.register.domain.model_records import (
    ModelRecord,
    get_model_organ,
    has_model_inputs,
    select_model_inputs,
)
from needlepoint.register.domain.records import PredictionRecord, Revision, generate_uid
from needlepoint.register.register import Register
from needlepoint.register.revising import apply_revision, is_for_other_organ, score_case
from needlepoint.register.store.queries import list_active_case_keys
from needlepoint.register.store.tables import RegisterStore
from needlepoint.validation.bands import Band
from needlepoint.validation.metrics import predict_class_index

_BATCH_SIZE = 5000  # Each batch is one transaction, so another window never waits long for the register.


class _SkipReason(Enum):
    INACTIVE = auto()
    OTHER_ORGAN = auto()
    FIELDS_MISSING = auto()
    NO_ORGAN = auto()
    ALREADY_CURRENT = auto()


@dataclass(frozen=True)
class ScoringResult:
    """How many cases a model scored, and why it skipped the others."""

    model_title: str
    model_organ: str  # Empty if the model applies to any organ.
    scored_count: int
    no_result_count: int  # Scored cases whose prediction is blocked, as by an inadequate aspirate or a suspect value.
    already_current_count: int
    other_organ_count: int
    no_organ_count: int  # Cases that have the model's fields, and could be scored once they have its organ.
    missing_fields_count: int
    inactive_count: int  # Requested cases that are withdrawn or damaged.


def list_active_models(register: Register) -> list[Model]:
    """Return the readable models that are not retired: the user's, newest first, and then the examples."""
    listings = register.library.list_models().listings
    models = (register.find_model(listing.id) for listing in listings if not listing.is_retired)
    return [model for model in models if model]


def _find_inapplicability(model: Model, model_record: ModelRecord, case: Case) -> _SkipReason | None:
    """Return why `model` does not apply to `case`, or None if it does."""
    if case.withdrawn:
        return _SkipReason.INACTIVE
    if is_for_other_organ(model, case.organ):
        return _SkipReason.OTHER_ORGAN
    if not has_model_inputs(model, model_record, case.values):
        return _SkipReason.FIELDS_MISSING
    # An organ that is only implied by the model's reporting system must not exclude its own training cases.
    return _SkipReason.NO_ORGAN if model.form.organ and not case.organ else None


def _predict_cases(model: Model, model_record: ModelRecord, cases: Sequence[Case]) -> list[PredictionRecord]:
    """Return what `score_values` returns for each of `cases` when no value is confirmed, from one call to the model."""
    rows = [model_record.get_field_texts(case.values) for case in cases]
    entries = parse_entered_texts(model.form, rows, model.used_field_indices)
    scored_rows = predict_rows(model, entries.add_category_errors([case.category for case in cases]))
    risks = scored_rows.risks
    probabilities = risks.probability.tolist()
    class_probabilities = risks.probabilities.tolist()
    predicted_classes = predict_class_index(risks.probabilities).tolist()
    ranges = list(zip(risks.min_probability.tolist(), risks.max_probability.tolist(), strict=True))
    predictions = []
    for row, (case, band) in enumerate(zip(cases, map(Band, scored_rows.bands.tolist()), strict=True)):
        notes = " ".join(warning.message for warning in scored_rows.input_warnings.get(row, ()))
        inputs = select_model_inputs(model, model_record, rows[row])
        prediction = PredictionRecord(model.id, band, inputs, case.category, notes=notes)
        if band is not Band.NO_RESULT:
            prediction = structs.replace(
                prediction,
                probability=probabilities[row],
                predicted_class=predicted_classes[row],
                probabilities=tuple(class_probabilities[row]),
                probability_range=ranges[row],
            )
        predictions.append(prediction)
    return predictions


def _store_predictions(
    register: Register, store: RegisterStore, model: Model, cases: Sequence[Case], revision: Revision
) -> int:
    """Score and save `cases`, each with its own copy of `revision`. Return how many got no result."""
    model_record = register.register_model(store, model)
    revised_cases = []
    no_result_count = 0
    for case, prediction in zip(cases, _predict_cases(model, model_record, cases), strict=True):
        may_be_confirmed = prediction.band is Band.NO_RESULT and any(
            earlier.confirmed_fields for earlier in case.predictions
        )
        if may_be_confirmed or case.rejected_field_ids:  # `_predict_cases` considers neither.
            prediction = score_case(store.catalog, case, model)
        no_result_count += prediction.band is Band.NO_RESULT
        case_revision = structs.replace(revision, uid=generate_uid(), predictions=(prediction,))
        revised_cases.append(apply_revision(register, store.catalog, case, case_revision))
    store.save_cases(revised_cases)
    return no_result_count


def score_stored_cases(
    register: Register,
    model: Model,
    author: str,
    case_keys: Sequence[str] | None = None,
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
) -> ScoringResult:
    """Score those of the cases with `case_keys`, by default all active cases, that `model` applies to.

    A case that has a current prediction by `model` is not changed, so a cancelled run can simply be repeated.
    """
    revision = create_revision(author)
    if case_keys is None:
        with register.open_read_transaction() as store:
            case_keys = list_active_case_keys(store)
    counts = Counter[_SkipReason | None]()
    no_result_count = 0
    for start in range(0, len(case_keys), _BATCH_SIZE):
        job_context.emit_event(ProgressEvent(start / len(case_keys), "Scoring"))
        with register.open_write_transaction() as store:
            # A model that scores nothing must add no field to the register.
            model_record = store.catalog.copy().add_model(model)
            cases = {case.key: case for case in store.find_by_keys(case_keys[start : start + _BATCH_SIZE]).values()}
            pending_cases = []
            for case in cases.values():
                reason = _find_inapplicability(model, model_record, case)
                if reason is None and case.find_current_prediction(model.id):
                    reason = _SkipReason.ALREADY_CURRENT
                counts[reason] += 1
                if reason is None:
                    pending_cases.append(case)
            if pending_cases:
                no_result_count += _store_predictions(register, store, model, pending_cases, revision)
    return ScoringResult(
        model_title=model.identity.title,
        model_organ=get_model_organ(model),
        scored_count=counts[None],
        no_result_count=no_result_count,
        already_current_count=counts[_SkipReason.ALREADY_CURRENT],
        other_organ_count=counts[_SkipReason.OTHER_ORGAN],
        no_organ_count=counts[_SkipReason.NO_ORGAN],
        missing_fields_count=counts[_SkipReason.FIELDS_MISSING],
        inactive_count=counts[_SkipReason.INACTIVE],
    )
