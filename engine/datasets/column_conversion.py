"""Conversion of table columns to the fields and arrays of a dataset."""

import re
from dataclasses import replace

import numpy as np
from msgspec import structs

from needlepoint.array_types import FloatArray, IntArray, TextArray
from needlepoint.datasets.column_kinds import MIN_CASES_PER_LEVEL
from needlepoint.datasets.dataset import Dataset
from needlepoint.datasets.leakage import is_generic_level
from needlepoint.forms.form import OTHER_LEVEL, Field
from needlepoint.table_io.labels import encode_labels, is_yes_no_pair, normalize_boolean_label
from needlepoint.table_io.table import TEXT_DTYPE, Column

MAX_LEVELS = 50
MAX_CATEGORY_P_VALUE = 0.05  # A category with a higher p-value is treated as unrelated to the outcome.
_DIGIT = re.compile(r"\d")


def build_categorical_field(column: Column, patient_groups: IntArray | None) -> Field:
    """Build a categorical field from `column`, pooling its rare labels.

    A label that few patients share could be a name or an id, so it becomes a level only if it is a generic term.
    `patient_groups` has each row's patient number, or is None if every row is a different patient.
    """
    labels = encode_labels(column, normalize_boolean_label)
    labels = labels if is_yes_no_pair(labels.levels) else encode_labels(column)
    counts = labels.counts
    if patient_groups is not None:
        level_patient_pairs = np.unique((labels.codes * len(patient_groups) + patient_groups)[labels.codes >= 0])
        counts = np.bincount(level_patient_pairs // len(patient_groups), minlength=len(counts))
    most_frequent = np.argsort(-counts, kind="stable")[:MAX_LEVELS].tolist()
    is_generic = [len(counts) <= 20 and is_generic_level(level) for level in labels.levels[:20]]
    retained_labels = labels.select_levels(
        [
            level_index
            for level_index in most_frequent
            if counts[level_index] >= MIN_CASES_PER_LEVEL or (level_index < 20 and is_generic[level_index])
        ]
    ).sort_levels()
    rare_count = np.count_nonzero((retained_labels.codes < 0) & ~column.is_missing)
    needs_other_level = (
        rare_count >= MIN_CASES_PER_LEVEL or not retained_labels.levels
    ) and OTHER_LEVEL not in retained_labels.levels
    return Field(
        column.name,
        (*retained_labels.levels, OTHER_LEVEL) if needs_other_level else retained_labels.levels,
        has_pooled_levels=bool(rare_count),
    )


def build_subgroup_labels(column: Column, is_personal: bool) -> TextArray:
    """Return each case's subgroup label in one spelling, or an empty string where it is missing.

    If `is_personal` is True, names are replaced with "person 1", "person 2" and so on, in alphabetical order.
    """
    labels = encode_labels(column).sort_levels()
    levels = (
        [f"person {person_number}" for person_number in range(1, len(labels.levels) + 1)]
        if is_personal
        else labels.levels
    )
    return np.array([*levels, ""], TEXT_DTYPE)[labels.codes]


def select_case_ids(case_id_column: Column | None, patient_column: Column | None) -> TextArray | None:
    """Return the id under which each case is saved in results, or None if there is none.

    Without `case_id_column`, `patient_column` is used if its cells contain digits, so that names are never saved.
    """
    if case_id_column is not None:
        return case_id_column.cells
    has_digits = patient_column is not None and all(
        map(_DIGIT.search, patient_column.cells[~patient_column.is_missing][:500].tolist())
    )
    return patient_column.cells if patient_column is not None and has_digits else None


def _compute_chi_squared_p_value(contingency_table: FloatArray) -> float:
    """Compute the p-value of Pearson's chi-squared test. `scipy.stats` is avoided: it takes 0.5 s to import."""
    from scipy.special import chdtrc

    expected = np.outer(contingency_table.sum(axis=1), contingency_table.sum(axis=0)) / contingency_table.sum()
    degrees_of_freedom = (contingency_table.shape[0] - 1) * (contingency_table.shape[1] - 1)
    return (
        float(chdtrc(degrees_of_freedom, ((contingency_table - expected) ** 2 / expected).sum()))
        if degrees_of_freedom
        else 1.0
    )


def drop_uninformative_categories(dataset: Dataset) -> Dataset:
    """Return `dataset` with each free-label category that is unrelated to the outcome marked as dropped.

    Such labels could be personal names. `dataset` is returned unchanged if no field would remain.
    """
    fields = list(dataset.form.fields)
    values = dataset.values
    for index, field in enumerate(fields):
        if not all(is_generic_level(level) or level == OTHER_LEVEL for level in field.levels):
            is_present = ~np.isnan(values[:, index])
            codes = np.unique(values[is_present, index], return_inverse=True)[1]
            labels = np.unique(dataset.labels[is_present], return_inverse=True)[1]
            contingency_table = np.zeros((codes.max(initial=0) + 1, labels.max(initial=0) + 1))
            np.add.at(contingency_table, (codes, labels), 1)
            if not is_present.any() or _compute_chi_squared_p_value(contingency_table) > MAX_CATEGORY_P_VALUE:
                fields[index] = Field(field.name, (OTHER_LEVEL,), is_dropped=True)
                values = np.where(np.arange(len(fields)) == index, np.nan, values)
    if all(field.is_dropped for field in fields):
        return dataset
    return replace(dataset, form=structs.replace(dataset.form, fields=tuple(fields)), values=values)
