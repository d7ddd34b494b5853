"""Messages about the case register: its file, its catalog, its cases, and imports into it."""

from needlepoint.messages.code import MessageCode


class RegisterMessage(MessageCode):
    """Messages about the register file and individual cases."""

    # The register file
    REGISTER_BUSY = (
        "The register is busy: another Needlepoint window is using it. Nothing was changed. Try again in a moment."
    )
    REGISTER_NOT_ACCESSIBLE = (
        "The register in {directory} is read-only or cannot be opened. Nothing was changed. Check the folder's "
        "permissions."
    )
    REGISTER_DISK_FULL = "The disk that holds {directory} is full. Nothing was changed. Free some space and try again."
    REGISTER_DISK_IO_ERROR = (
        "The disk that holds {directory} is full or failing. Nothing was changed. Check it and try again."
    )
    REGISTER_FORMAT_TOO_NEW = "The register was written by a newer Needlepoint. Update Needlepoint to use it."
    REGISTER_DAMAGED = "The register is damaged. Restore a backup on the Cases page: the damaged file will be kept."
    REGISTER_EMPTIED = (
        "The register has been emptied, removed or replaced by an older copy. Restore a backup on the Cases page: the "
        "damaged file will be kept."
    )
    REGISTER_LOST_CASES = (
        "The register has lost cases, or has been replaced by an older copy. Restore a backup on the Cases page: the "
        "damaged file will be kept."
    )
    OUTPUT_INSIDE_DATA_DIRECTORY = "Save it outside Needlepoint's data folder, best on another drive."
    CASE_NOT_IN_REGISTER = "That case is no longer in the register."
    PHOTO_NOT_IN_REGISTER = "That photo is no longer in the register."
    REGISTER_TEXT_TOO_LONG = "The {description} is longer than {max_length:,} characters. Shorten it."

    # Readiness for training
    READINESS_SUMMARY = "{case_count:count case}. Confirmed and adequate: {class_counts}."
    READINESS_NO_FIELDS = "These cases have no measurements, so they serve the audit and cannot train a model."
    READINESS_SUFFICIENT = "That is enough for a good model to show a sensitivity above {target_sensitivity:.0%}."
    READINESS_TRIAL_ONLY = "Enough for a trial model."
    READINESS_TOO_FEW_CASES = "Too few to train on yet."
    READINESS_SHORTFALL = (
        "{status} A useful one takes about {target_count} of each, to show a sensitivity above "
        "{target_sensitivity:.0%}. Still to collect: {shortfall}."
    )

    # Recording and correcting a case
    AUTHOR_REQUIRED = "Say who is entering: every change is recorded with its author."
    CASE_ID_REQUIRED = "Enter the case id, so that the case can be found again."
    CASE_DATE_INVALID = "The {description}, {text:quoted}, is not a date. Type it as 3 Apr 2026 or 2026-04-03."
    CASE_DATE_AMBIGUOUS = "The {description} is unclear: {reason} Type it as 3 Apr 2026 or 2026-04-03."
    CASE_DATE_IN_FUTURE = "The {description} is in the future. Check it, and this computer's clock."
    BIRTH_DATE_AFTER_SPECIMEN_DATE = "The date of birth is after the specimen date. Check both."
    PATIENT_ID_CONFLICT = (
        "That patient id is here with another name or date of birth: {existing_cases}.\n\nCheck the patient id."
    )
    CASE_ID_OF_ANOTHER_PATIENT = (
        "The register already has {existing_cases}. That is another patient's.\n\nCheck the case id. To correct the "
        "earlier case, open it on the Cases page."
    )
    CASE_EXISTS = "The register already has {existing_cases}."
    ENTRY_DIFFERS_FROM_CASE = "What you typed differs from it: {differences}."
    SAME_SPECIMEN_QUESTION = "{details}\n\nIs this the same patient and specimen?"
    CORRECTED_CASE_ID_IN_USE = "{case_description} has that case id already. They would stay two cases."
    CORRECTED_PATIENT_ID_IN_USE = "That patient id belongs to {existing_cases}. This case would join that patient."
    REJECTED_VALUE_REQUIRED = "The imported value of {field_title:quoted} was not valid. Enter it to get a result."
    CASE_CHANGE_NEEDS_CONFIRMATION = "{reason}"
    CASE_DAMAGED = (
        "The stored record of {case_description} is damaged, so it has been set aside. Restore a backup to repair it."
    )
    MODEL_IS_FOR_OTHER_ORGAN = "{model_title} was trained on {model_organ} cases, and this case is {organ}."
    MOVE_TARGET_IS_SOURCE = "Choose another case to move them to."
    MOVE_TARGET_HAS_DATA = "{case_description} already has {descriptions:list}. Remove that first."
    MOVED_DATA_NOTE = "Moved here from another case, where the reason given was: {reason}"
    NOTE_TEXT_REQUIRED = "Write the note first."
    WITHDRAWAL_REASON_REQUIRED = "Give the reason, for the case's history."

    # Entering one diagnosis
    DIAGNOSIS_BASIS_REQUIRED = "Say whether histology or follow-up confirmed the diagnosis."
    DIAGNOSIS_CLASS_REQUIRED = "Say what {diagnosis:quoted} counts as."
    DIAGNOSIS_RECLASSIFIES_ALL_CASES = "This changes what {diagnosis:quoted} counts as in every case that has it."
    CANCER_CLASSIFIED_AS_BENIGN = "{diagnosis:quoted} would count as {class_name}."
    DIAGNOSIS_CONTRADICTS_CYTOLOGY = (
        "The cytology of this case is malignant, and {diagnosis:quoted} counts as {class_name}."
    )

    # Photos of a case
    PHOTO_VALUES_NOT_EDITABLE = "{field_title} is measured in photos. Open those, and correct the outlines."
    CASE_PHOTOS_CHANGED_CONCURRENTLY = "Someone else has just changed this case's photos. Open them again."
    NO_REGISTER_DIAGNOSES_FOR_IDS = (
        "The register has no final diagnosis under any of these cases' ids. Use a table of them."
    )
    PHOTO_USED_BY_ANOTHER_CASE = "The register has the very same photo under {existing_cases}."
    PHOTO_SCALE_NEW_TO_FORM = (
        "The cases so far were measured at {known_scales:list 3} µm a pixel, and these photos at {new_scales:list 3}."
    )

    # Viewing and reporting a case
    CASE_WITHDRAWN = "This case is withdrawn, and is in no figure. {reason}"
    CASE_MISCLASSIFIED = "{model_title} called this case {classification}, and it proved {class_name}."
    CASE_NEEDS_REVIEW = "This case needs review. {reason}."
    CASE_HIGH_BY_OTHER_MODEL = "Another model, {model_title}, classifies this case as high risk ({risk})."
    CASE_DIAGNOSIS_OVERDUE = "The final diagnosis is overdue."
    CASE_PREDICTION_OUTDATED = "The case has changed since its result, and its model is not here to score it again."
    HISTORY_ATTRIBUTE_CORRECTED = "{attribute_title} corrected from {old_text:quoted} to {new_text:quoted}."
    HISTORY_NOTE = "Note: {note}"
    HISTORY_DIAGNOSIS_ENTERED = "Final diagnosis: {diagnosis}."
    HISTORY_DIAGNOSIS_ENTERED_WITH_BASIS = "Final diagnosis: {diagnosis}, by {basis}."
    HISTORY_DIAGNOSIS_RETRACTED = "Final diagnosis taken back."
    HISTORY_CASE_RECORDED = "Recorded."
    HISTORY_LINKED_RECORD_CREATED = "Recorded a second time, as a linked record."
    HISTORY_LINKED_RECORD_CHANGED = "In the linked record:"
    HISTORY_VALUES_ADDED = "Values added: {values:list 40}."
    HISTORY_VALUES_CHANGED = "Values changed: {changes:list 40}."
    HISTORY_VALUES_REMOVED = "Values removed: {values:list 40}."
    HISTORY_PHOTOS_ADDED = "{photo_count:count photo} added and measured."
    HISTORY_PHOTOS_CHANGED = "Photos measured again: the set now has {photo_count:count photo}."
    HISTORY_PHOTOS_REMOVED = "{photo_count:count photo} removed, with the measurements."
    HISTORY_PREDICTION = "{model_title}: {result}."
    HISTORY_PREDICTIONS_RETRACTED = "Earlier results of {model_titles:list} retracted."
    HISTORY_REVIEW_REQUESTED = "Listed for review."
    HISTORY_REVIEW_COMPLETED = "Reviewed."
    HISTORY_TEMPLATE_SET = "Template: {template_name}."
    HISTORY_OUTCOME_SET = "Diagnosis classes: {class_names:list 12}."
    REPORT_CASE_WITHDRAWN = "THIS CASE IS WITHDRAWN. {reason}"
    REPORT_DIAGNOSIS_KNOWN = "The final diagnosis is known: {diagnosis}. It replaces the model's estimate."
    REPORT_VALUE_CONFIRMED = "Confirmed by the user as correct: {warning}"
    REPORT_PHOTO_CAPTION = "{nucleus_count_text}; the bar is {scale_bar_microns:g} µm"
    REPORT_NO_PREDICTION = "Model's estimate: no result"
    REPORT_MODEL_FILE_MISSING = (
        "This is the result on record. The model's file is not on this computer, so its validation and its cautions "
        "cannot be shown."
    )
    REPORT_PREDICTION_NOT_REPRODUCED = (
        "This is the result on record. The model now gives another result for the same values, so check it."
    )
    REPORT_PHOTOS_UNREADABLE = "This case's photos cannot be read, so they are not shown."
    REPORT_RISK_RANGE = "With the values that were missing, the risk could be from {minimum} to {maximum}."

    # Scoring stored cases
    SCORING_COMPLETED = "{model_title} scored {case_count:count case}."
    SCORING_NO_RESULT = "Of those, {case_count:,} got no result, for an inadequate aspirate or a value to check."
    SCORING_CASES_SKIPPED = "Not scored: {reasons:list 6}."
    SCORING_ALREADY_CURRENT = "{case_count:,} already scored"
    SCORING_OTHER_ORGAN = "{case_count:,} of another organ"
    SCORING_NO_ORGAN = "{case_count:,} with no organ"
    SCORING_FIELDS_MISSING = "{case_count:,} without the model's fields"
    SCORING_INACTIVE = "{case_count:,} withdrawn or damaged"
    SCORING_ORGAN_REQUIRED = "The model is for {organ} cases. Set the organ on the Cases page, and score them again."

    # Exporting cases
    EXPORT_COMPLETED = "Wrote {case_count:count case} to {path}"
    EXPORT_DAMAGED_CASES_SKIPPED = "Left out as damaged: {case_descriptions}. Restore a backup to repair the register."

    # The register as training data
    REGISTER_DATASET_EMPTY = "No adequate case has these fields and a final diagnosis yet."
    REGISTER_DATASET_MIXES_PROTOCOLS = "A model can use the measurements of one photo protocol only. Untick the others."
    REGISTER_DATASET_SIZE = "{included_count:,} of {case_count:count case} are here."
    REGISTER_DATASET_WITH_EXCLUSIONS = "{summary} Left out: {exclusions:list}."
    REGISTER_DATASET_INADEQUATE = "{case_count:,} inadequate"
    REGISTER_DATASET_UNDIAGNOSED = "{case_count:,} with no final diagnosis"
    REGISTER_DATASET_UNCLASSIFIED = "{case_count:,} with a diagnosis of no class"
    REGISTER_DATASET_NO_VALUES = "{case_count:,} with fewer than half of the fields"
    REGISTER_DATASET_OTHER_CLASSES = "{case_count:,} with another set of diagnosis classes"


class CatalogMessage(MessageCode):
    """Messages about fields, templates and organs."""

    TEMPLATE_NAME_REQUIRED = "Give the template a name."
    TEMPLATE_NAME_IN_USE = "There is a template called {template_name:quoted} already. Choose another name."
    TEMPLATE_NOT_IN_REGISTER = "That template is no longer in the register."
    TEMPLATE_MIXES_PROTOCOLS = "A template can show the measurements of one photo protocol only."
    FIELD_NAME_REQUIRED = "Give every field a name."
    FIELD_MAX_GRADE_INVALID = "Give the highest grade of {field_name:quoted}, from 2 to {max_grade_count}."
    FIELD_TOO_FEW_CHOICES = "Give at least two choices for {field_name:quoted}, with commas between."
    FIELD_RANGE_INVALID = "The minimum of {field_title:quoted} is above its maximum."
    FIELD_TYPE_CONFLICT = "There is a field called {field_title:quoted} of another type. Choose another name."
    VALUE_BELOW_MINIMUM = "{field_title}: {value:number} is below the field's minimum, {minimum:number}."
    VALUE_ABOVE_MAXIMUM = "{field_title}: {value:number} is above the field's maximum, {maximum:number}."
    ORGAN_NAME_REQUIRED = "Give the organ a name."
    ORGAN_UNKNOWN = "There is no organ {organ:quoted}. Choose from {organs:list 20}, or add it to the register."


class CaseImportMessage(MessageCode):
    """Messages about importing cases or final diagnoses from a table."""

    # Configuring the table
    IMPORT_NO_DIAGNOSIS_COLUMN = "No column gives a final diagnosis, so the cases will await one."
    IMPORT_NO_CATEGORY_COLUMN = "No column is taken as the cytologist's category."
    IMPORT_LABEL_MEANINGS_REQUIRED = "Say which labels are benign, and which malignant."
    IMPORT_SINGLE_LABEL_MEANING_REQUIRED = "Say what {label:quoted} means."
    IMPORT_BLOCKED_BY_FINDING = "{reason}"

    # Converting rows to revisions
    IMPORT_DIAGNOSIS_CLASS_CONFLICT = (
        "The register gives {diagnoses:quoted_list} another class than you did here. Change your answer, or change the "
        "class on the Cases page."
    )
    IMPORT_INVALID_VALUES = (
        "Not valid for {field_title:quoted}, and so kept as a note, in {row_count:count row}: {texts:quoted_list 3}."
    )
    IMPORT_INVALID_VALUE_NOTE = "{field_title} was given as {text:quoted}."
    IMPORT_PREDICTIONS_OMITTED = (
        "Saved with no result, because a value is invalid or the model is for another organ: {row_count:count row}."
    )
    IMPORT_INVALID_DATES = (
        "Not a {description}, and so kept as a note, in {row_count:count row}: {texts:quoted_list 3}."
    )
    IMPORT_ROWS_EXCLUDED = "Left out as unticked, withdrawn or unmatched: {row_count:count row}."
    IMPORT_COLUMN_UNUSED = "Not kept: the column {columns:quoted_list 8}."
    IMPORT_COLUMNS_UNUSED = "Not kept: the columns {columns:quoted_list 8}."

    # Matching rows to cases
    IMPORT_ROWS_NEW = "{row_count:count row} will be added to the register."
    IMPORT_ROWS_SHARE_CASE_ID = (
        "Of those, {row_count:,} {verb} a case id with another case, and both are kept whole: {case_ids}."
    )
    IMPORT_ROWS_EXTEND_CASES = "{row_count:count row} will add to cases that are here."
    IMPORT_ROWS_ALREADY_PRESENT = "Already here: {row_count:count row}."
    IMPORT_ROWS_DUPLICATED = "Left out as an exact repeat of an earlier row: {case_ids}."
    IMPORT_ROWS_AMBIGUOUS = "Left out, because each could be any of several cases: {case_ids}."
    IMPORT_ROWS_ERASED = "Left out, because they were erased: {row_count:count row}."
    IMPORT_ROWS_DIFFER = "A case has the id and the patient of {row_count:count row}, but differs: {case_ids}."
    IMPORT_ROWS_MATCH_ID_ONLY = (
        "A case has the id of {row_count:count row}, and nothing shows whether it is the same: {case_ids}."
    )
    IMPORT_ROWS_MATCH_OTHER_ID = (
        "A case under another id has the photos, or the patient and the findings, of {row_count:count row}: {case_ids}."
    )
    IMPORT_ROW_OTHER_PATIENT = "Row {row_number} names another patient than {case_description}: {differences}."
    IMPORT_PATIENT_CONFLICTS_NOT_SHOWN = (
        "Also left out, for the same reason: {row_count:count row}. Import the file again to decide on them."
    )
    IMPORT_ROW_OPTION_HINT = "Such a row is left out unless --row NUMBER=CHOICE decides it. The choices are {choices}."
    IMPORT_ROW_OPTION_INVALID = (
        "--row needs NUMBER=CHOICE, with the number of a row that names another patient and one of {choices}, but got "
        "{text:quoted}."
    )
    IMPORT_ORGAN_COUNTS = "Rows by organ: {counts:list 10}."
    IMPORT_TEMPLATE_CREATED = "The template {template_name:quoted} is ready for cases."
    IMPORT_TEMPLATE_USED = "The template is {template_name:quoted}."
    IMPORT_TEMPLATE_GAINS_FIELDS = "The template {template_name:quoted} will gain {field_titles:quoted_list 8}."
    IMPORT_TEMPLATE_ORGAN_CLEARED = "The template will no longer be for one organ, because these rows have others."
    IMPORT_ROWS_HAVE_ERASED_ID = "A patient who was erased had the id of {row_count:count row}: {case_ids}."

    # Saving the rows
    IMPORT_CATALOG_CHANGED_CONCURRENTLY = (
        "The register's fields or diagnoses have just changed. Nothing was saved: try again."
    )
    IMPORT_CONFLICT_UNRESOLVED = "Say whether {case_id:quoted} is a case that the register has."
    IMPORT_CASES_ADDED = "Added {case_count:count case}."
    IMPORT_CASES_UPDATED = "Updated {case_count:count case}."
    IMPORT_CONFLICTS_SKIPPED = "Left out {row_count:count doubtful row}."

    # Final diagnoses from a table
    DIAGNOSIS_IMPORT_COLUMN_AMBIGUOUS = "{columns:quoted_list} could each be the final diagnosis. Keep one of them."
    DIAGNOSIS_IMPORT_COLUMN_MISSING = "{source} needs a column of final diagnoses, headed “Diagnosis”."
    DIAGNOSIS_IMPORT_ID_COLUMN_MISSING = "{source} needs a column of the register's case ids, headed “Case id”."
    DIAGNOSIS_IMPORT_WILL_ENTER = "{case_count:count case} will get a final diagnosis from the column {column:quoted}."
    DIAGNOSIS_IMPORT_ID_COLUMN_AMBIGUOUS = (
        "{columns:quoted_list} could each be the register's case id. Give the right one the heading “Case id”."
    )
    DIAGNOSIS_IMPORT_MATCHED_BY = "Rows are matched to cases by {columns:quoted_list}."
    DIAGNOSIS_IMPORT_WOULD_REPLACE = (
        "The file differs from the stored diagnosis of {case_count:count case}: {replacements:list}."
    )
    DIAGNOSIS_IMPORT_NOT_REPLACED = "Kept the stored diagnosis of {case_count:count case}."
    DIAGNOSIS_IMPORT_OVERWRITE_HINT = "Add --overwrite to replace stored diagnoses."
    DIAGNOSIS_IMPORT_UNCHANGED = "{case_count:count case} already had the same diagnosis."
    DIAGNOSIS_IMPORT_ROWS_SKIPPED = "{row_count:count row} left out, {reason}: {examples:quoted_list 3}."
    DIAGNOSIS_IMPORT_BASIS_REQUIRED = "Say whether histology or follow-up confirmed the diagnoses."
    DIAGNOSIS_IMPORT_CASE_CHANGED = (
        "Meanwhile, {case_description} was corrected. Nothing was saved: open the file again."
    )
    DIAGNOSIS_IMPORT_COMPLETED = "Entered the final diagnosis of {case_count:count case}."
    DIAGNOSIS_IMPORT_UNCLASSIFIED = "Left out, because their diagnosis has no class: {case_count:count case}."

    # Values of `reason` in DIAGNOSIS_IMPORT_ROWS_SKIPPED
    DIAGNOSIS_ROW_OTHER_PATIENT = "recorded for another patient"
    DIAGNOSIS_ROW_CASE_NOT_FOUND = "not in the register"
    DIAGNOSIS_ROW_IDENTITY_MISMATCH = "recorded with another name or date of birth"
    DIAGNOSIS_ROW_PREDATES_SPECIMEN = "dated before the specimen was taken"
    DIAGNOSIS_ROW_NEEDS_PATIENT_ID = (
        "several cases fit (add a name or a patient id that tells them apart, or enter it by hand)"
    )
    DIAGNOSIS_ROW_NEEDS_CASE_ID = "several cases fit (add the case id, or enter it by hand)"
    DIAGNOSIS_ROW_PENDING = "no diagnosis yet"
    DIAGNOSIS_ROW_UNKNOWN_BASIS = "confirmed by neither histology nor follow-up"
    DIAGNOSIS_ROW_NOT_FINAL = "not a final diagnosis"
    DIAGNOSIS_ROW_AMBIGUOUS_CODE = "a code that could mean either class"
    DIAGNOSIS_ROW_CONTRADICTORY = "the file gives two diagnoses"
