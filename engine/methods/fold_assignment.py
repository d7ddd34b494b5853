"""Stratified, grouped assignment of cases to folds, for both outer and inner cross-validation."""

import numpy as np

from needlepoint.array_types import IntArray


def renumber_by_first_appearance(codes: IntArray) -> IntArray:
    """Renumber `codes` (n,) from 0 in order of first appearance, so that their original values have no effect."""
    _, first_indices, inverse_indices = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_indices))[inverse_indices]


def assign_folds(labels: IntArray, patient_indices: IntArray, fold_count: int, rng: np.random.Generator) -> IntArray:
    """Return the fold index of each case. `labels`, `patient_indices` and the result have shape (n_cases,).

    A patient's rows share a fold, and each class is distributed as evenly as that allows.
    """
    labels = renumber_by_first_appearance(labels)
    patient_indices = renumber_by_first_appearance(patient_indices)
    class_size_ranks = np.argsort(np.argsort(np.bincount(labels), kind="stable"))
    rows_per_patient = np.bincount(patient_indices)
    # A patient with several outcomes is stratified by the rarest one, whose balance matters most.
    strata = np.full(len(rows_per_patient), len(class_size_ranks))
    np.minimum.at(strata, patient_indices, class_size_ranks[labels])
    # Descending size balances the folds, and the random factor makes the order differ between repeats.
    order = np.lexsort((-rows_per_patient * rng.uniform(0.7, 1.3, len(rows_per_patient)), strata))
    patient_folds = np.empty(len(rows_per_patient), dtype=np.int64)
    patient_folds[order] = np.arange(len(rows_per_patient)) % fold_count
    return patient_folds[patient_indices]
