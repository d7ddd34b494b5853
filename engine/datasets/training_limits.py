"""The limits that a dataset must meet for training. Both the table review and training enforce them."""

from collections.abc import Iterator

import numpy as np

from needlepoint.datasets.dataset import Dataset
from needlepoint.findings import Finding
from needlepoint.messages.datasets import DatasetMessage
from needlepoint.messages.formatting import format_count, format_list, quote_text

MIN_CASES_PER_CLASS = 5
MIN_PATIENTS_PER_CLASS = 3  # One each for testing, tuning and fitting.
MIN_PATIENTS = 12
MAX_CLASSES = 20


def count_patients_by_class(dataset: Dataset) -> list[int]:
    """Return the number of patients with at least one case of each class."""
    return [
        len(np.unique(dataset.patient_numbers[dataset.labels == class_index]))
        for class_index in range(len(dataset.form.classes))
    ]


def check_training_limits(dataset: Dataset) -> Iterator[Finding]:
    """Yield a finding with level "stop" for each reason why `dataset` cannot be used for training."""
    form = dataset.form
    values = dataset.values
    if len(form.classes) < 2:
        if form.classes:
            message = DatasetMessage.DATASET_SINGLE_CLASS.render(class_name=form.classes[0], column=form.outcome)
        else:
            message = DatasetMessage.DATASET_NO_CASES.render(column=form.outcome)
        yield Finding("one_class", message, "stop")
        return
    if len(form.classes) > MAX_CLASSES:
        message = DatasetMessage.DATASET_TOO_MANY_CLASSES.render(
            column=form.outcome, class_count=len(form.classes), max_classes=MAX_CLASSES
        )
        yield Finding("outcome_needed", message, "stop")
        return
    small_classes = []
    for class_index, (name, patient_count) in enumerate(
        zip(form.classes, count_patients_by_class(dataset), strict=True)
    ):
        row_numbers = dataset.row_numbers[dataset.labels == class_index]
        if len(row_numbers) < MIN_CASES_PER_CLASS:
            small_classes.append(
                f"{quote_text(name)} has {len(row_numbers)}"
                + (f" (row {format_list(row_numbers)})" if len(row_numbers) else "")
            )
        elif patient_count < MIN_PATIENTS_PER_CLASS:
            small_classes.append(f"{quote_text(name)} has {format_count(patient_count, 'patient')}")
    if small_classes:
        message = DatasetMessage.DATASET_CLASS_TOO_SMALL.render(
            min_cases=MIN_CASES_PER_CLASS, min_patients=MIN_PATIENTS_PER_CLASS, class_sizes=small_classes
        )
        yield Finding("class_too_small", message, "stop")
    elif (patient_count := len(np.unique(dataset.patient_numbers))) < MIN_PATIENTS:
        message = DatasetMessage.DATASET_TOO_FEW_PATIENTS.render(min_patients=MIN_PATIENTS, patient_count=patient_count)
        yield Finding("too_few_patients", message, "stop")
    if not values.size or not (np.fmax.reduce(values) > np.fmin.reduce(values)).any():
        yield Finding("features_needed", DatasetMessage.DATASET_NO_VARYING_COLUMN.render(), "stop")
    elif np.isinf(values).any():
        name = form.fields[int(np.isinf(values).any(axis=0).argmax())].name
        yield Finding("stray_cells", DatasetMessage.DATASET_INFINITE_VALUE.render(column=name), "stop")
