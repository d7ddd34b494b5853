"""Detection of the outcome column, and the mapping of its labels to classes."""

from collections.abc import Mapping, Sequence
from enum import Enum

import numpy as np

from needlepoint.datasets.leakage import can_predict_labels
from needlepoint.forms.form import EXCLUDED_CLASS
from needlepoint.forms.reporting_systems import find_category_columns
from needlepoint.table_io import vocabulary as terms
from needlepoint.table_io.labels import EncodedLabels, encode_labels, is_yes_no_pair
from needlepoint.table_io.table import Column

MAX_OUTCOME_LABELS = 200
_MAX_OUTCOME_CODES = 6  # A numeric column with more distinct values is not inferred to be the outcome.
_NONSPECIFIC_LABELS = ("abnormal", "normal")


class LabelMeaning(Enum):
    """The meaning that the user can assign to an outcome label."""

    HEALTHY = "benign"
    DISEASE = "malignant"
    EXCLUDED = "left out"


# Keyed by label. A string value is another label, of which the key is an alias.
LabelMeanings = Mapping[str, LabelMeaning | str]


def encode_outcome_labels(column: Column) -> EncodedLabels:
    """Encode the outcome `column`, treating labels such as "pending" as missing."""
    labels = encode_labels(column)
    if len(labels.levels) > MAX_OUTCOME_LABELS:
        return labels
    return labels.select_levels(
        [
            level_index
            for level_index, level in enumerate(labels.levels)
            if not terms.PENDING_OUTCOME_TERMS.matches_fully(level)
        ]
    ).sort_levels()


def infer_label_meanings(labels: Sequence[str]) -> dict[str, LabelMeaning]:
    """Return the meanings of the unambiguous `labels`. Numeric codes and tumour names are never included."""
    is_disease_by_label = {label: terms.classify_disease_label(label, labels) for label in labels[:MAX_OUTCOME_LABELS]}
    return {
        label: LabelMeaning.DISEASE if is_disease else LabelMeaning.HEALTHY
        for label, is_disease in is_disease_by_label.items()
        if is_disease is not None
    }


def is_opinion_heading(name: str) -> bool:
    """Return whether the column `name` refers to a provisional opinion or to the patient's history."""
    return terms.OPINION_NAMES.matches_any_word(name) or terms.HISTORY_NAMES.matches_any_word(name)


def _has_recognized_labels(labels: EncodedLabels) -> bool:
    """Return whether recognized labels cover over half of the labelled cells and a tenth of all cells."""
    recognized_indices = [labels.levels.index(label) for label in infer_label_meanings(labels.levels)]
    return labels.counts[recognized_indices].sum() > max(labels.counts.sum() / 2, len(labels.codes) / 10)


def _is_non_diagnosis_heading(name: str) -> bool:
    """Return whether the column `name` refers to the patient's history, a measurement or a date."""
    matchers = (terms.HISTORY_NAMES, terms.MEASUREMENT_NAMES, terms.DATE_NAMES)
    return any(matcher.matches_any_word(name) for matcher in matchers)


def _is_pending_reference_column(column: Column) -> bool:
    """Return whether `column` has a histology heading and no diagnosis in any row."""
    name = column.base_name
    return (
        terms.REFERENCE_NAMES.matches_any_word(name)
        and not (_is_non_diagnosis_heading(name) or is_opinion_heading(name))
        and not encode_outcome_labels(column).levels
    )


def _has_cytology_labels(column: Column) -> bool:
    """Return whether `column` contains reporting categories under a heading that does not denote a diagnosis."""
    name = column.base_name
    has_diagnosis_heading = terms.REFERENCE_NAMES.matches_any_word(name) or terms.OUTCOME_NAMES.matches_any_word(name)
    return not has_diagnosis_heading and bool(find_category_columns([column]))


def find_diagnosis_columns(columns: Sequence[Column]) -> dict[int, EncodedLabels]:
    """Map the index of each diagnosis column, recognized by its heading or its labels, to those labels."""
    labels_by_column = {}
    for index, column in enumerate(columns):
        name = column.base_name
        has_reference_heading = terms.REFERENCE_NAMES.matches_any_word(name)
        has_outcome_heading = terms.OUTCOME_NAMES.matches_any_word(name)
        if _is_non_diagnosis_heading(name):
            continue
        if not (has_reference_heading or has_outcome_heading) and (
            column.is_numeric or len(set(column.cells[:2000].tolist())) > MAX_OUTCOME_LABELS
        ):
            continue
        labels = encode_outcome_labels(column)
        # Yes and no under "Histology" state whether it was performed. "Normal" and "abnormal" can describe any sign.
        is_procedure_flag = has_reference_heading and is_yes_no_pair(labels.levels) and not column.is_numeric
        has_cancer_labels = _has_recognized_labels(labels) and not any(
            terms.normalize_words(level) in _NONSPECIFIC_LABELS for level in labels.levels[:2]
        )
        if 0 < len(labels.levels) <= max(2, len(column.cells) / 3) and (
            has_cancer_labels or ((has_reference_heading or has_outcome_heading) and not is_procedure_flag)
        ):
            labels_by_column[index] = labels
    return labels_by_column


def infer_outcome_column(columns: Sequence[Column]) -> int | None:
    """Return the index of the outcome column, or None if it is ambiguous.

    A diagnosis column qualifies if it is the only one, if it is the only histology column, or if the others agree with
    it. A histology column takes precedence even if it is empty, because another column may be the cytologist's opinion.
    """
    labels_by_column = {
        index: labels
        for index, labels in find_diagnosis_columns(columns).items()
        if not is_opinion_heading(columns[index].name)
        and not _has_cytology_labels(columns[index])
        and not (columns[index].is_numeric and len(labels.levels) > _MAX_OUTCOME_CODES)
    }
    reference_indices = [
        index for index in labels_by_column if terms.REFERENCE_NAMES.matches_any_word(columns[index].base_name)
    ]
    if not reference_indices:
        for index, column in enumerate(columns):
            if _is_pending_reference_column(column):
                return index
    candidate_indices = reference_indices or list(labels_by_column)
    for best_index in [index for index in candidate_indices if _has_recognized_labels(labels_by_column[index])][
        -1:
    ] or candidate_indices[: len(candidate_indices) == 1]:
        if all(
            can_predict_labels(labels_by_column[other_index].codes, labels_by_column[best_index].codes)
            for other_index in candidate_indices
            if other_index != best_index
        ):
            return best_index
    return None


def group_labels_into_classes(
    labels: EncodedLabels, meanings: LabelMeanings, is_multiclass: bool
) -> tuple[EncodedLabels, int | None, dict[str, int]]:
    """Return `(classes, healthy_index, class_by_diagnosis)` for `labels` under `meanings`.

    `class_by_diagnosis` has the class index of each label that is not a class name. With two classes, the disease is
    second. A label without a meaning remains a separate class.
    """
    labels_by_meaning = {
        label_meaning: [label for label in labels.levels if meanings.get(label) is label_meaning]
        for label_meaning in LabelMeaning
    }
    is_grouped = max(len(labels_by_meaning[LabelMeaning.HEALTHY]), len(labels_by_meaning[LabelMeaning.DISEASE])) > 1

    def resolve_class_name(label: str) -> str | None:
        meaning = meanings.get(label)
        if isinstance(meaning, str):
            return meaning if isinstance(meanings.get(meaning), str) else resolve_class_name(meaning)
        if meaning is LabelMeaning.EXCLUDED:
            return None
        if is_multiclass:
            return labels_by_meaning[LabelMeaning.HEALTHY][0] if meaning is LabelMeaning.HEALTHY else label
        return meaning.value if meaning and is_grouped else label

    class_names = [resolve_class_name(label) for label in labels.levels]
    healthy_name = (
        resolve_class_name(labels_by_meaning[LabelMeaning.HEALTHY][0])
        if labels_by_meaning[LabelMeaning.HEALTHY]
        else None
    )
    classes = [name for name in dict.fromkeys(class_names) if name is not None]
    classes = sorted(classes, key=lambda name: name != healthy_name) if len(classes) == 2 else classes
    class_indices = [EXCLUDED_CLASS if name is None else classes.index(name) for name in class_names]
    class_by_diagnosis = {
        label: class_index
        for label, name, class_index in zip(labels.levels, class_names, class_indices, strict=True)
        if label != name
    }
    healthy_index = None if healthy_name is None else classes.index(healthy_name)
    return (
        EncodedLabels(tuple(classes), np.array([*class_indices, -1])[labels.codes]),
        healthy_index,
        class_by_diagnosis,
    )
