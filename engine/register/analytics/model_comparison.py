"""Comparison of a retrained model with the active one, on cases that neither was trained on."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum
from itertools import compress

import numpy as np

from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.forms.value_parsing import ParsedValues, parse_entered_texts
from needlepoint.messages.audit import MonitoringMessage
from needlepoint.messages.formatting import format_count
from needlepoint.models.fingerprint import compute_row_hashes
from needlepoint.models.model import Model, TrainingResult
from needlepoint.prediction.scoring import score_entries
from needlepoint.presentation.models.report_tables import ReportTable
from needlepoint.presentation.models.terminology import format_score_estimate, get_outcome_terminology
from needlepoint.register.analytics.training_table import RegisterDataset, build_patient_group_key
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.model_records import get_model_organ
from needlepoint.register.domain.patient import normalize_patient_id
from needlepoint.register.register import Register
from needlepoint.register.scoring import list_active_models
from needlepoint.register.store.queries import list_model_ids_by_last_use
from needlepoint.table_io.labels import normalize_id
from needlepoint.validation.bands import Band
from needlepoint.validation.intervals import Estimate, Statistic, compute_auc_statistic, compute_mean_statistic

MIN_CASES_PER_CLASS = 10
NEGLIGIBLE_LOG_LOSS_DIFFERENCE = 0.02


class ModelRecommendation(Enum):
    """The recommendation on whether to switch to the new model."""

    CHANGE = "Change to the new model."
    KEEP = "Keep the model in use."
    EQUIVALENT = "No need to change."
    INCONCLUSIVE = "Too few to tell."


@dataclass(frozen=True)
class ModelComparison:
    """A recommendation, its reason, and the statistics that support it."""

    recommendation: ModelRecommendation
    reason: str
    case_count: int
    log_loss_difference: Estimate | None = None  # The new model's minus the active model's.
    table: ReportTable | None = None

    @property
    def text(self) -> str:
        """The recommendation followed by its reason."""
        return f"{self.recommendation.value} {self.reason}"


def find_active_model(register: Register, organ: str | None, field_ids: Collection[str]) -> Model | None:
    """Return the model in use for cases of `organ` that have the fields `field_ids`, or None.

    Of the models that are not retired, apply to `organ` and use no other field, it is the one that gave the latest
    prediction, or else the newest. An `organ` of None accepts a model of any organ.
    """
    with register.open_read_transaction() as store:
        catalog = store.catalog
        used_model_ids = list_model_ids_by_last_use(store)
    available_ids = set(field_ids)
    models = {}
    for model in list_active_models(register):
        if organ is None or get_model_organ(model) in ("", organ):
            model_field_ids = catalog.copy().add_model(model).field_ids
            if available_ids.issuperset(model_field_ids[index] for index in model.used_field_indices):
                models[model.id] = model
    return next((models[model_id] for model_id in (*used_model_ids, *models) if model_id in models), None)


def _has_any_id(case: Case, case_ids: set[str], patient_ids: set[str]) -> bool:
    """Return whether `case` has one of `patient_ids`, or has ever had one of `case_ids`. Both are normalized."""
    known_ids = (*case.get_historical_values("case_id"), *(revision.source for revision in case.revisions))
    return case.identity.get_id_key() in patient_ids or not case_ids.isdisjoint(map(normalize_id, known_ids))


def _flag_training_cases(register: Register, model: Model, cases: list[Case], entries: ParsedValues) -> BoolArray:
    """Return a mask of the `cases` whose patient may be in the training data of `model` or of its parent model."""
    library = register.library
    is_seen = np.zeros(len(cases), bool)
    training_keys = set[str]()
    for held_out in (
        library.load_held_out_predictions(model),
        *([library.read_results(model.parent.id)] if model.parent else []),
    ):
        # Trained elsewhere: only a prediction made before the diagnosis shows that a case is unseen.
        if held_out is None:
            is_seen |= [model.id not in case.evaluated_predictions for case in cases]
        elif held_out.case_keys:
            training_keys.update(held_out.case_keys)
            is_seen |= [any(revision.uid in training_keys for revision in case.revisions) for case in cases]
        elif case_ids := set(map(normalize_id, held_out.case_ids)) - {""}:
            patient_ids = set(map(normalize_patient_id, (*held_out.case_ids, *held_out.patient_ids))) - {""}
            is_seen |= [_has_any_id(case, case_ids, patient_ids) for case in cases]
        else:
            is_seen |= np.isin(compute_row_hashes(entries.values), held_out.row_hashes)
    with register.open_read_transaction() as store:
        shared_ids = store.find_shared_ids()
        # This finds training cases that are not among `cases`, and those that were linked records in format 2.
        seen_cases = [*store.find_by_keys(training_keys).values(), *compress(cases, is_seen)]
    seen_patients = {build_patient_group_key(case, shared_ids) for case in seen_cases}
    return np.array([build_patient_group_key(case, shared_ids) in seen_patients for case in cases], bool)


def _format_difference(estimate: Estimate) -> str:
    return f"{estimate.value:+.3f} ({estimate.low:+.3f} to {estimate.high:+.3f})".replace("-", "−")


def _choose_recommendation(
    difference: Estimate, extra_false_negatives: int, disease_cases: str, cases_description: str
) -> tuple[ModelRecommendation, str]:
    """Return `(recommendation, reason)` from the confidence interval of the log loss `difference`, new minus old."""
    if difference.low > 0:
        return ModelRecommendation.KEEP, MonitoringMessage.NEW_MODEL_LESS_ACCURATE.render(
            cases_description=cases_description
        )
    if difference.high < 0 and extra_false_negatives > 0:
        return ModelRecommendation.KEEP, MonitoringMessage.NEW_MODEL_MORE_FALSE_NEGATIVES.render(
            cases_description=cases_description, disease_cases=disease_cases
        )
    if difference.high < 0:
        return ModelRecommendation.CHANGE, MonitoringMessage.NEW_MODEL_MORE_ACCURATE.render(
            cases_description=cases_description
        )
    if max(-difference.low, difference.high) < NEGLIGIBLE_LOG_LOSS_DIFFERENCE:
        return ModelRecommendation.EQUIVALENT, MonitoringMessage.NEW_MODEL_EQUIVALENT.render(
            cases_description=cases_description
        )
    return ModelRecommendation.INCONCLUSIVE, MonitoringMessage.NEW_MODEL_DIFFERENCE_INCONCLUSIVE.render(
        cases_description=cases_description
    )


def compare_models(
    register: Register, active_model: Model, training_result: TrainingResult, register_dataset: RegisterDataset
) -> ModelComparison:
    """Compare the predictions of `active_model` with the out-of-fold ones in `training_result`, paired by case."""
    assert training_result.held_out is not None
    held_out = training_result.held_out
    title = active_model.identity.title
    catalog = register.load_catalog()
    model_record = catalog.add_model(active_model)
    if not catalog.outcomes[model_record.outcome_id].has_classes(held_out.classes, held_out.healthy):
        return ModelComparison(
            ModelRecommendation.INCONCLUSIVE, MonitoringMessage.NEW_MODEL_CLASSES_DIFFER.render(model_title=title), 0
        )
    cases = [register_dataset.cases[row - 1] for row in held_out.rows.tolist()]
    entered_values = [model_record.get_field_texts(case.values) for case in cases]
    entries = parse_entered_texts(active_model.form, entered_values, range(len(active_model.form.fields)))
    unseen_rows = np.flatnonzero(~_flag_training_cases(register, active_model, cases, entries))
    labels = held_out.labels[unseen_rows]
    cases_description = f"the {format_count(len(unseen_rows), 'case')} that {title} never saw"
    if np.bincount(labels, minlength=len(held_out.classes)).min() < MIN_CASES_PER_CLASS:
        reason = MonitoringMessage.NEW_MODEL_TOO_FEW_UNSEEN_CASES.render(
            min_case_count=MIN_CASES_PER_CLASS, cases_description=cases_description
        )
        return ModelComparison(ModelRecommendation.INCONCLUSIVE, reason, len(unseen_rows))
    patients = None if held_out.patients is None else held_out.patients[unseen_rows]
    old_risks = score_entries(active_model, entries.take_rows(unseen_rows), [active_model.method])[0][
        active_model.method
    ]
    new_risks = held_out.risks[training_result.model.method].select_cases(unseen_rows)

    def build_paired_row(name: str, statistics: list[Statistic], upper_bound: float = np.inf) -> tuple[str, ...]:
        estimate_texts = (
            format_score_estimate(statistic.to_estimate(patients, 0, upper_bound)) for statistic in statistics
        )
        return name, *estimate_texts, _format_difference((statistics[1] - statistics[0]).to_estimate(patients))

    def compute_log_loss(probabilities: FloatArray) -> Statistic:
        return compute_mean_statistic(-np.log(probabilities[np.arange(len(unseen_rows)), labels]))

    losses = [compute_log_loss(risks.probabilities) for risks in (old_risks, new_risks)]
    terminology = get_outcome_terminology(active_model)
    extra_false_negatives = 0
    table_rows = [build_paired_row("Log loss (lower is better)", losses)]
    if held_out.healthy is not None:
        is_diseased = labels != held_out.healthy
        bands: list[IntArray] = [
            old_risks.assign_bands(active_model.cutoffs),
            held_out.assign_bands(training_result.model.method, training_result.model.banding)[unseen_rows],
        ]
        table_rows.append(
            build_paired_row(
                "AUC", [compute_auc_statistic(risks.probability, is_diseased) for risks in (old_risks, new_risks)], 1
            )
        )
        band_selections = {
            f"{terminology.disease_cases.capitalize()} called low": (is_diseased, (Band.LOW,)),
            f"{terminology.healthy_cases.capitalize()} called high": (~is_diseased, (Band.HIGH,)),
            "Called low or high": (np.ones(len(unseen_rows), bool), (Band.LOW, Band.HIGH)),
        }
        for name, (case_mask, counted_bands) in band_selections.items():
            old_count, new_count = (int(np.isin(model_bands[case_mask], counted_bands).sum()) for model_bands in bands)
            change_text = f"{new_count - old_count:+,}".replace("-", "−") if new_count != old_count else "0"
            table_rows.append(
                (name, f"{old_count:,} of {case_mask.sum():,}", f"{new_count:,} of {case_mask.sum():,}", change_text)
            )
        extra_false_negatives = int(
            (bands[1][is_diseased] == Band.LOW).sum() - (bands[0][is_diseased] == Band.LOW).sum()
        )
    difference = (losses[1] - losses[0]).to_estimate(patients)
    note = f"On {cases_description}. The new model's answers are out of fold. With 95% intervals, paired by case."
    table = ReportTable("The model in use and the new one", note, ("Figure", "In use", "New", "Difference"), table_rows)
    return ModelComparison(
        *_choose_recommendation(difference, extra_false_negatives, terminology.disease_cases, cases_description),
        len(unseen_rows),
        difference,
        table,
    )
