"""Messages of the Cases page."""

from needlepoint.messages.code import MessageCode


class CasesPageMessage(MessageCode):
    """Messages about listing and editing cases and templates."""

    DROPPED_BACKUP_PROMPT = "Add the models and cases in {file_name} to those that are here?"
    DROPPED_TABLE_PROMPT = "What does {file_name} hold?"
    ERASURE_CHECK_FAILED = "An erasure could not be checked or finished. {reason}"
    LIST_FILTERED_BY_AUDIT = "From the audit: {title}."
    CASE_EDIT_UNCHANGED = "Nothing was changed."
    CASE_EDIT_SAVED = "Added to the history of {case_id}."
    CASE_EDIT_NOT_SAVED = "Nothing was saved. Open the case again to correct what you typed."
    CASE_MEASUREMENTS_SAVED = "The new measurements are in the history of {case_id}."
    CASE_NOTE_EXPLANATION = "The note joins its history, and cannot be changed later."
    CASE_WITHDRAWAL_EXPLANATION = "It stays in the register, but is in no figure and takes no diagnosis."
    CASE_REINSTATEMENT_EXPLANATION = "It will count again."
    CASE_REVIEW_EXPLANATION = "It leaves the list of cases to review. Make any correction first."
    CASE_CORRECTION_EXPLANATION = "Each change is kept as a revision, with its date and author."
    CASE_RESCORING_EXPLANATION = "A changed value is scored again."
    PHOTO_SET_PROMPT = "Which photos do you want to open?"
    PHOTO_SET_REPLACEMENT_PROMPT = "This case already has {photo_set}. The new photos would replace them."
    REMOVAL_EXPLANATION = (
        "Tick what does not belong to this case. It stays in the history. Results that were made from it no longer "
        "count."
    )
    REMOVAL_SELECTION_REQUIRED = "Tick the values or photos that do not belong to this case."
    MOVE_TARGET_MATCH_COUNT = "{case_count:count other case} found."
    CASE_DATA_MOVED = "Moved from {source_description} to {target_description}."
    WORK_LIST_DAMAGED = "{case_count:count damaged case}."
    WORK_LIST_NEEDS_REVIEW = "{case_count:count case} to review."
    WORK_LIST_NO_ORGAN = "{case_count:count case} without an organ."
    ORGAN_ASSIGNMENT_EXPLANATION = (
        "This replaces any organ that the cases have. A result from a model for another organ no longer counts."
    )
    ORGAN_ASSIGNED = "The organ of {case_count:count case} is now {organ}."
    SCORING_EXPLANATION = (
        "The model scores the cases of its organ that have its fields. A result that is made after the final diagnosis "
        "does not count in the model's monitoring."
    )
    SCORING_CANCELLED = "Scoring was stopped. The cases scored so far keep their predictions."
    SCORING_MODELS_UNAVAILABLE = "No model is in use. Train or import one first."
    TEMPLATE_PRESET_PROMPT = "What do you record for each aspirate?"
    TEMPLATE_EXPLANATION = (
        "Every case has ids, dates, site, aspirator, category and diagnosis. The template adds these fields to the "
        "entry screen. You can change it at any time: stored values stay."
    )
    TEMPLATE_FIELD_REPEATED = "The template already has the field {field_title:quoted}."
    TEMPLATE_SAVED = "The template {template_name:quoted} is saved."
    TEMPLATE_LIST_EMPTY = "No templates yet. A template lists the fields that you enter for a case."
    READINESS_LIST_EMPTY = "No cases yet."
    FIELD_EDIT_EXPLANATION = "The change applies to every template. Stored values do not change."
    FIELD_LIMIT_INVALID = "{text:quoted} is not a number."
    FIELD_SAVED = "The field {field_title:quoted} is saved."
    ORGAN_EDIT_EXPLANATION = (
        "A new case gets this organ if its site contains the name or one of the site names. Stored cases do not change."
    )
    ORGAN_NAME_IN_USE = "The organ {organ:quoted} exists already. Choose it from the list to edit it."
    ORGAN_SAVED = "The organ {organ:quoted} is saved."
    RECLASSIFICATION_EXPLANATION = (
        "Every case with one of these diagnoses follows it into its class, in the audit and in training."
    )
    DIAGNOSES_RECLASSIFIED = "Reclassified in every case: {diagnoses:quoted_list}."
    TRAINING_FIELDS_EXPLANATION = "Tick the fields that the model may use. No template changes."
    TRAINING_FIELDS_REQUIRED = "Tick at least one field."
    UNMAPPED_DIAGNOSES_EXPLANATION = (
        "These diagnoses have no class yet. Cases whose diagnosis you do not classify are left out."
    )
    FILE_WITHOUT_NEW_DIAGNOSES = "{source} has no new diagnosis."
    LETTERHEAD_SAVED = "The letterhead is saved."
    LOGO_IMAGE_UNREADABLE = "{file_name} is not a PNG, JPEG or BMP picture of at most 50 megapixels."
    LOGO_PRESENT = "There is a logo."
    LOGO_ABSENT = "There is no logo."


class MaintenanceMessage(MessageCode):
    """Messages about backing up, restoring, erasing and moving the register."""

    PASSPHRASE_CONFIRMATION_MISMATCH = "The two passphrases differ. Type them again."
    REPLACE_DAMAGED_REGISTER_PROMPT = "The cases in the damaged register will no longer be shown."
    NO_ERASURE_MATCH_SELECTED = "Nothing was ticked, so nothing was erased."
    DATA_DIRECTORY_PROMPT = (
        "The models and cases are {location}.\n\nStaff with separate logins can share a common folder. Every login "
        "that can reach it can read and change the cases. Your models and cases come along."
    )
    DATA_LOCATION_SHARED = "shared with other logins in {directory}"
    DATA_LOCATION_PRIVATE = "private to this login, in {directory}"
