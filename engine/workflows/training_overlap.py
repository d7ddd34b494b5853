"""Detection of training data among validation cases: identical rows, re-entered rows, or the same patients."""

import math
from collections.abc import Sequence

import numpy as np

from needlepoint.array_types import BoolArray, FloatArray, IntArray, TextArray
from needlepoint.datasets.dataset import Dataset
from needlepoint.findings import Finding
from needlepoint.messages.workflows import WorkflowMessage
from needlepoint.models.fingerprint import contains_fingerprinted_run
from needlepoint.models.model import Model
from needlepoint.table_io.labels import normalize_id
from needlepoint.validation.held_out import HeldOutPredictions

FALSE_POSITIVE_RATE = 1e-4  # The probability that one test reports new cases as training cases.
CRITICAL_Z_SCORE = 3.72  # The standard normal deviate of FALSE_POSITIVE_RATE.
CASES_PER_MOMENT = 3
MAX_MOMENT_COUNT = 120
MIN_RISK_CORRELATION = 0.5  # Drift over time also correlates the risks of two files, but more weakly.
SAME_PATIENT_AGREEMENT_RATE = 0.9  # The assumed probability that two aspirates of one patient have the same outcome.
ID_REUSE_LIKELIHOOD_RATIO = 20


def _count_identical_rows(row_hashes: IntArray, training_predictions: HeldOutPredictions) -> int:
    """Return the number of `row_hashes` that match a unique training row, or 0 if chance explains them.

    Only unique training rows count, because rows of graded fields repeat by chance.
    """
    distinct_hashes, hash_counts = np.unique(training_predictions.row_hashes, return_counts=True)
    if not len(distinct_hashes):
        return 0
    match_count = int(np.isin(row_hashes, distinct_hashes[hash_counts == 1]).sum())
    duplicate_rate = 1 - len(distinct_hashes) / hash_counts.sum()
    # Good (1953): a new row matches a unique row at twice the rate of duplicate pairs. `margin` allows for noise.
    expected_match_count = 2 * np.count_nonzero(hash_counts == 2) * len(row_hashes) / hash_counts.sum()
    margin = 3 * math.sqrt(expected_match_count * (1 + 2 * len(row_hashes) / hash_counts.sum()))
    return match_count if match_count > max(duplicate_rate * len(row_hashes), expected_match_count + margin) else 0


def _are_moments_too_similar(model: Model, values: FloatArray) -> bool:
    """Return True if the means and variances of `values` are improbably close to those of the training data.

    This tests the lower tail of Hotelling's T². It needs only the aggregates that a model file contains.
    """
    from scipy.special import chdtr

    first_moments = []
    second_moments = []
    for profile in model.profiles[:MAX_MOMENT_COUNT]:
        column = values[:, profile.index]
        if profile.level_proportions:
            is_present = ~np.isnan(column)
            first_moments += [
                is_present * ((column == level) - proportion)
                for level, proportion in enumerate(profile.level_proportions[:-1])
            ]
        elif profile.spread:
            first_moments.append(
                standardized := (profile.transform_winsorised(column) - profile.centre) / profile.spread
            )
            second_moments.append(standardized**2 - 1)
    moments = [*first_moments, *second_moments][: min(MAX_MOMENT_COUNT, len(values) // CASES_PER_MOMENT)]
    if not moments:
        return False
    deviations = np.nan_to_num(np.column_stack(moments))
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(deviations.T)))
    has_variance = variances > 1e-9
    # One or two counts can match exactly by chance, which the continuous distribution does not model.
    if has_variance.sum() < 4:
        return False
    squared_distance = np.sum((deviations.mean(axis=0) @ axes[:, has_variance]) ** 2 / variances[has_variance])
    return bool(
        chdtr(has_variance.sum(), squared_distance / (1 / len(values) + 1 / model.training_provenance.case_count))
        < FALSE_POSITIVE_RATE
    )


def _match_ids(new_ids: TextArray | None, training_ids: Sequence[str]) -> tuple[IntArray, IntArray]:
    """Return `(new_rows, training_rows)`: the rows whose id is in `training_ids`, and a training row for each.

    Leading zeros are ignored, because pandas and Excel remove them.
    """
    training_row_by_key = {normalize_id(text).lstrip("0"): row for row, text in enumerate(training_ids) if text}
    keys = (normalize_id(text).lstrip("0") if text else None for text in ([] if new_ids is None else new_ids.tolist()))
    matched_rows = np.array([-1 if key is None else training_row_by_key.get(key, -1) for key in keys], int)
    return np.flatnonzero(matched_rows >= 0), matched_rows[matched_rows >= 0]


def _are_risks_correlated(new_risks: FloatArray, training_risks: FloatArray, outcomes: IntArray) -> bool:
    """Return True if the paired risks have a significant rank correlation within each group of `outcomes`.

    Ids that were reassigned to other cases would give no such correlation.
    """
    distinct_outcomes, group_indices = np.unique(outcomes, return_inverse=True)
    ranks = (np.searchsorted(np.sort(risks), risks) for risks in (new_risks, training_risks))
    new_residuals, training_residuals = (
        rank - (np.bincount(group_indices, rank) / np.bincount(group_indices))[group_indices] for rank in ranks
    )
    degrees_of_freedom = len(outcomes) - len(distinct_outcomes) - 2
    norm_product = np.linalg.norm(new_residuals) * np.linalg.norm(training_residuals)
    if degrees_of_freedom < 3 or not norm_product:
        return False
    return bool(
        new_residuals @ training_residuals / norm_product
        > max(MIN_RISK_CORRELATION, math.tanh(CRITICAL_Z_SCORE / math.sqrt(degrees_of_freedom)))
    )


def mark_training_patients(dataset: Dataset, training_predictions: HeldOutPredictions | None) -> BoolArray:
    """Return a mask of the rows whose patient id is in the training data.

    The mask is all False if the outcomes under those ids disagree enough to show that the ids were reassigned.
    """
    is_training_patient = np.zeros(len(dataset.labels), bool)
    if training_predictions is None:
        return is_training_patient
    new_rows, training_rows = _match_ids(dataset.patient_ids, training_predictions.patient_ids)
    if len(new_rows):
        training_rows, first_indices = np.unique(training_rows, return_index=True)
        new_labels = dataset.labels[new_rows[first_indices]]
        training_labels = training_predictions.labels[training_rows]
        expected_agreement = sum(
            np.mean(new_labels == label) * np.mean(training_labels == label) for label in np.unique(new_labels)
        )
        chance_agreement = float(np.clip(expected_agreement, 1e-9, SAME_PATIENT_AGREEMENT_RATE))
        agreement_count = int(np.sum(new_labels == training_labels))
        reuse_log_likelihood_ratio = agreement_count * math.log(chance_agreement / SAME_PATIENT_AGREEMENT_RATE)
        reuse_log_likelihood_ratio += (len(new_labels) - agreement_count) * math.log(
            (1 - chance_agreement) / (1 - SAME_PATIENT_AGREEMENT_RATE)
        )
        is_training_patient[new_rows] = reuse_log_likelihood_ratio < math.log(ID_REUSE_LIKELIHOOD_RATIO)
    return is_training_patient


def detect_training_overlap(
    model: Model,
    dataset: Dataset,
    row_hashes: IntArray,
    risks: FloatArray,
    training_predictions: HeldOutPredictions | None,
) -> Finding | None:
    """Return a warning if `dataset` overlaps the training data, a note if that is uncertain, or else None.

    `risks` are the model's probabilities for `dataset`, and `training_predictions` are its held-out predictions, if
    available.
    """

    def build_warning(evidence: str) -> Finding:
        return Finding("training_data", WorkflowMessage.OVERLAP_DETECTED.render(reason=evidence), "warning")

    for provenance in (model.provenance, model.training_provenance):
        if contains_fingerprinted_run(row_hashes, provenance.fingerprint, provenance.case_count):
            if len(row_hashes) == provenance.case_count:
                return build_warning(WorkflowMessage.OVERLAP_FILE_IS_TRAINING_DATA.render())
            return build_warning(WorkflowMessage.OVERLAP_FILE_CONTAINS_TRAINING_DATA.render())
    note = None
    # The held-out predictions of a recalibrated model cover only its recalibration cases.
    if training_predictions is None or model.parent:
        note = Finding("overlap_unchecked", WorkflowMessage.OVERLAP_UNCHECKED.render())
    if training_predictions is not None:
        if identical_count := _count_identical_rows(row_hashes, training_predictions):
            return build_warning(WorkflowMessage.OVERLAP_IDENTICAL_ROWS.render(row_count=identical_count))
        new_rows, training_rows = _match_ids(dataset.case_ids, training_predictions.case_ids)
        outcome_pairs = (
            dataset.labels[new_rows] * len(training_predictions.classes) + training_predictions.labels[training_rows]
        )
        if len(new_rows) and _are_risks_correlated(
            risks[new_rows], training_predictions.risks[model.method].probability[training_rows], outcome_pairs
        ):
            return build_warning(WorkflowMessage.OVERLAP_MATCHING_CASE_IDS.render(row_count=len(new_rows)))
        if training_patient_row_count := int(mark_training_patients(dataset, training_predictions).sum()):
            return build_warning(
                WorkflowMessage.OVERLAP_MATCHING_PATIENT_IDS.render(row_count=training_patient_row_count)
            )
        patient_id_rows, _ = _match_ids(dataset.patient_ids, training_predictions.patient_ids)
        if shared_id_count := len(np.union1d(new_rows, patient_id_rows)):
            note = Finding("ids_shared", WorkflowMessage.OVERLAP_IDS_REUSED.render(row_count=shared_id_count))
    if _are_moments_too_similar(model, dataset.values):
        return build_warning(WorkflowMessage.OVERLAP_MATCHING_MOMENTS.render())
    return note
