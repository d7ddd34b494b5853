"""Messages of the shared widgets, and of the Archive, Audit, Models, Results and Train pages."""

from needlepoint.messages.code import MessageCode


class WidgetMessage(MessageCode):
    """Messages of the base page class and the shared input widgets."""

    DECIMAL_MARK_PROMPT = "{reason}\n\nWhich is this file's decimal mark?"
    WORKSHEET_PROMPT = "Which sheet of {source} holds the cases?"
    PAGE_FILE_SAVED = "Saved {path}"
    PERIOD_INPUT_REVERSED = "The period ends before it begins. Check both dates."


class AuditPageMessage(MessageCode):
    """Messages of the Audit page."""

    AUDIT_STANDARD_OUT_OF_RANGE = "A standard lies between 0% and 100%."
    AUDIT_PERIOD_WITHOUT_CATEGORIES = "No case of this period has a cytologist's category."
    AUDIT_PERIOD_WITHOUT_PREDICTIONS = "No model scored a case of this period before its diagnosis."
    CALIBRATION_PLOT_NEEDS_CASES = "Enter the final diagnosis of at least ten cases, of both kinds, to see this."
    DRIFT_PLOT_NEEDS_CASES = "Save at least ten cases to see this."


class ModelsPageMessage(MessageCode):
    """Messages of the Models page."""

    MODEL_IMPORT_COMPLETED = "{model_title} is in the library. Validate it on your own cases before you rely on it."
    MODEL_EXPORT_CONTENTS = (
        "The file holds no patient's row. It does hold the columns' names, the name "
        "{file_name:quoted} and these labels from your table. Check that none of them names a person."
    )
    MODEL_EXPORT_INCLUDES_FAILURE = "The figures of the validation that it failed, on {source:quoted}, go with it."
    LABEL_MEANING_PROMPT = "What does {label:quoted} mean?"


class ResultsPageMessage(MessageCode):
    """Messages of the Results page."""

    CUTOFFS_CROSS_FITTED = "Each case is counted with a low cut-off that was fitted without it."
    CUTOFFS_SET_MANUALLY = "Cut-offs that are tuned by eye on these cases will do a little worse on new ones."
    SPLIT_DATE_SUGGESTED = "This date holds back about a quarter of the cases."
    SECTION_NEEDS_PARENT_MODEL = "This model is a recalibration. Start from {parent_title}."
    SECTION_NEEDS_LOCAL_MODEL = "This needs the model's cases, and it was trained on another computer."
    SECTION_NEEDS_TRAINING_TABLE = "This needs the model's cases, which it does not hold. They were in {file_name}."
    SECTION_NEEDS_CASE_DATES = "This needs each case's date, and the table has no column of them."
    SECTION_NEEDS_CASE_RESULTS = (
        "Per-case results stay on the computer that trained the model, and this one was imported."
    )
    SECTION_NEEDS_SUBGROUP_COLUMN = (
        "Give a column, such as the cytologist's category, the role “Subgroup” before training."
    )
    NO_MISCLASSIFIED_CASES = "Every case was called correctly. With few cases, that can be luck."
    RETRAINED_ON_EARLIER_CASES = (
        "The model on show learned from the earlier cases alone. Undo brings back the one from all of them."
    )
    MODEL_SAVE_COMPLETED = "{model_title} is saved. You will find it at the top of the Patient page."
    UNSAVED_MODEL_PROMPT = "The model “{model_name}” has not been saved."


class TrainPageMessage(MessageCode):
    """Messages of the Train page."""

    EXPERT_SETTING_NOT_INTEGER = "The expert setting “{setting_name}” must be a whole number."
    TABLE_CLOSED_AFTER_ERASURE = "A patient has been erased, so the table was closed. Gather the cases again."
    TRAINING_ALREADY_RUNNING = "Training is under way. Wait for it, or cancel it first."
    NO_TRAINABLE_ORGAN = "No organ has enough confirmed cases yet. The Cases page shows how many each needs."
    TRAINING_ORGAN_PROMPT = "Which organ?"
    TRAINING_RUN_CANCELLED = "Training was cancelled. Nothing was saved."
    CLOSE_DURING_TRAINING_PROMPT = "Training is still under way."
    RESUME_PHOTO_REVIEW_PROMPT = "The review of {path} is not finished."
    PHOTO_REVIEW_PROGRESS_SAVED = "The outlines are kept. From photos goes on where you stopped."
    PHOTO_DIAGNOSES_SOURCE_PROMPT = "Where are the final diagnoses? A case's id is its photo's or its folder's name."
    IMPORT_PHOTO_CASES_PROMPT = (
        "Keep these cases and their photos in the register? They are then backed up, and count when you retrain."
    )
