"""Messages about validating, retraining, shortening and recalibrating a model."""

from needlepoint.messages.code import MessageCode


class WorkflowMessage(MessageCode):
    """Errors and findings from the workflows that take a trained model."""

    # Reading labelled cases.
    VALIDATION_OUTCOME_COLUMN_AMBIGUOUS = "Say which column holds the outcome."
    VALIDATION_OUTCOME_COLUMN_MISSING = "{source} has no outcome column, so the model cannot be validated on it."
    VALIDATION_OUTCOME_COLUMN_EMPTY = "{column:quoted} holds no outcome for any adequate aspirate."
    VALIDATION_LABELS_UNKNOWN = "Say what these labels of {column:quoted} mean: {labels:quoted_list 10}."
    OUTCOME_TABLE_REQUIRED = "{source} has nuclei but no diagnoses. Give a table of each case's diagnosis."
    OUTCOME_TABLE_NEEDS_NUCLEUS_EXPORT = (
        "{source} is no export of nuclei, so its diagnoses must stand in a column of its own."
    )

    # Rows that are excluded from a validation.
    EXCLUDED_INADEQUATE_ROWS = "Left out as inadequate aspirates, as they are in training: {row_count:count row}."
    EXCLUDED_ROWS_WITHOUT_OUTCOME = "Left out for having no outcome: {row_count:count row}."
    EXCLUDED_TRAINING_ROWS = "Left out, as the model learned from them: {row_count:count row}."
    EXCLUDED_TRAINING_PATIENT_ROWS = "Left out, as the model learned from their patients: {row_count:count row}."
    EXCLUDED_LATER_ROWS_OF_EARLIER_PATIENTS = (
        "Left out, as their patients also had earlier cases: {row_count:count later row}."
    )

    # Rows that count in a validation, though a patient would get no result.
    NO_RESULT_FOR_INCOMPLETE_ROWS = (
        "No result for under half of the fields, though counted in every figure: {row_count:count row}."
    )
    NO_RESULT_FOR_SUSPECT_VALUES = (
        "No result for a suspect value, though counted in every figure: {row_count:count row}."
    )
    NO_RESULT_FOR_UNREADABLE_CELLS = (
        "No result for an unreadable cell, though counted in every figure: {row_count:count row}."
    )
    NO_RESULT_FOR_UNKNOWN_CATEGORIES = (
        "No result for a category that is not understood, though counted in every figure: {row_count:count row}."
    )

    # External validation.
    VALIDATION_ALL_ROWS_INCOMPLETE = "No row of {source} has half of the model's fields, so none would get a result."
    VALIDATION_METRIC_FELL = "{metric_name} fell from {expected} in cross-validation to {observed} on these cases."
    VALIDATION_CLASSES_ABSENT = (
        "This file has no {class_names:quoted_list} case, so it says nothing of how well those are recognised."
    )
    VALIDATION_LABELS_LOOK_SWAPPED = (
        "The model is wrong more often than chance would be. This file's labels may be the other way round."
    )

    # Overlap with the training data.
    OVERLAP_DETECTED = (
        "{reason} The model has seen these cases, so the figures flatter it and cannot show that it is fit."
    )
    OVERLAP_FILE_IS_TRAINING_DATA = "This file is the model's training data."
    OVERLAP_FILE_CONTAINS_TRAINING_DATA = "This file contains the model's training data."
    OVERLAP_IDENTICAL_ROWS = "{row_count:count row} also stood in the training data."
    OVERLAP_MATCHING_CASE_IDS = "{row_count:count row} have the ids of training cases, and risks that match theirs."
    OVERLAP_MATCHING_PATIENT_IDS = (
        "The patient id of a training case is on {row_count:count row}, which leaves too few others. "
        "If these are other people, remove that column."
    )
    OVERLAP_MATCHING_MOMENTS = "These values agree with the training data far more closely than new cases' could."
    OVERLAP_IDS_REUSED = "Counted as new, though training had the same id, since ids are reused: {row_count:count row}."
    OVERLAP_UNCHECKED = (
        "Whether the model learned from some of these cases or patients cannot be checked without the per-case results "
        "of its training. If it did, the figures flatter it."
    )

    # Retraining and feature reduction.
    TRAINING_CASES_UNAVAILABLE = "This needs the training cases, which a saved model does not hold. Train it again."
    RECALIBRATED_MODEL_NOT_RETRAINABLE = (
        "This model was recalibrated, not trained, on these cases. Start from the one it came from."
    )
    TRAINING_TABLE_UNVERIFIABLE = "This model was trained on another computer, so its cases cannot be recognised here."
    TRAINING_TABLE_MISMATCH = (
        "{source} does not hold the model's cases in the rows where {training_file:quoted} had them."
    )
    ALLOWED_FIELDS_ALL_CONSTANT = "None of the fields that are allowed differs from case to case."

    # Changing the method or the cut-offs, and recalibration.
    ADJUSTMENT_NEEDS_HELD_OUT_PREDICTIONS = (
        "The method and the cut-offs can be changed only where the model's per-case results are kept."
    )
    METHOD_NOT_IN_MODEL = "This model has no method “{method}”. Choose from {allowed_methods}."
    RECALIBRATION_NEEDS_HEALTHY_CLASS = (
        "This model has no healthy class, so it has no risk to recalibrate. Train a new one."
    )
    RECALIBRATION_TOO_FEW_PATIENTS = (
        "Recalibration needs at least {min_count} {disease_cases} and as many {healthy_cases}, "
        "from different patients. There are {disease_count:,} and {healthy_count:,}."
    )
    RECALIBRATION_CLASS_TOO_SMALL = (
        "New bands need at least {min_count} patients of each class, and “{class_name}” has {patient_count}."
    )
    RECALIBRATION_ON_TRAINING_DATA = (
        "The model has learned from some or all of these cases. Recalibrate it on new ones alone."
    )
    RECALIBRATION_LABELS_LOOK_SWAPPED = (
        "The model is wrong more often than chance on these cases. Check what their labels mean."
    )
    RECALIBRATION_NO_BETTER_THAN_CHANCE = (
        "The model is no better than chance on these cases, which recalibration cannot mend. Train a new one."
    )
    RECALIBRATION_FIT_FAILED = (
        "The model's risks are too far from these outcomes to be recalibrated. Train a new model."
    )
