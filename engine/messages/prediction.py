"""Messages about entering, checking and scoring cases."""

from needlepoint.messages.code import MessageCode


class PredictionMessage(MessageCode):
    """Input warnings, cautions about a result, and notes on the rows of a scored file."""

    # Input warnings.
    TOO_FEW_FIELDS_ENTERED = (
        "Too little was entered: {entered_count} of {field_count} fields. A result needs at least {min_count}."
    )
    SUSPECT_VALUE = "{field_title} {value:number} {reason}."
    SUSPECT_SIMULTANEOUS_ZEROS = (
        "{field_titles:list 3} are zero together, as they seldom were in training. "
        "If they were not measured, leave them empty."
    )
    SUSPECT_EQUAL_FIELDS = (
        "{equalities:list 2}, as they seldom did in training. Check that no column was copied into another."
    )

    # Values of `reason` in SUSPECT_VALUE.
    SUSPECT_NOT_A_GRADE = "is not a grade from 1 to 10"
    SUSPECT_NOT_AN_INTEGER = "is not a whole number, as it was in every training case"
    SUSPECT_NEGATIVE = "is negative, which it never was in training"
    SUSPECT_WORST_BELOW_MEAN = "is below the mean {measurement}: check both"
    SUSPECT_INCONSISTENT = "does not fit the other values; about {expected} was expected"
    SUSPECT_OUT_OF_RANGE = "is far outside the training range, {minimum:number} to {maximum:number}"

    # Cautions about a result.
    LOW_BAND_WITHHELD = (
        "Not called low: taken together, the values are unlike those of the {healthy_cases} that "
        "the model learned from, so the risk shown may be too low. Check the units and the measurements."
    )
    RISK_RANGE_OVER_EMPTY_FIELD = "{field_titles:list 3} is empty: over plausible values the result {risk_range}."
    RISK_RANGE_OVER_EMPTY_FIELDS = "{field_titles:list 3} are empty: over plausible values the result {risk_range}."
    RISK_RANGE_OVER_CATEGORIES = "Over the known categories the result {risk_range}."
    MOST_INFORMATIVE_FIELD = "Entering {field_title} would help most."
    RESULT_NOT_FIT_FOR_RULE_IN = "This model has not been shown fit for ruling in."
    RESULT_NOT_FIT_FOR_RULE_OUT = "This model has not been shown fit for ruling out."
    CATEGORY_CONTRADICTS_BAND = (
        "The cytologist's category ({category}) and the model's band ({band}) disagree. Review the case."
    )

    # A scored file.
    BATCH_CATEGORY_COLUMN = "The cytologist's category is taken from “{heading}”."
    BATCH_ROW_EDITED = "Changed by hand: {edits:list}."
    BATCH_ROW_CONFIRMED = "Confirmed as correct: {warnings}"
    BATCH_MOST_LIKELY_CLASS = "Most likely: {class_name}."

    EXAMPLE_MODEL_RETIRED = "The example model is retired. Put it back in use on the Models page to try it."


class CaseEntryMessage(MessageCode):
    """Errors and questions about what is typed or pasted on the Patient page."""

    PASTE_TOO_LARGE = "That is too much to be one patient's values. Use “Score a file” for several patients."
    PASTE_NEEDS_ONE_ROW = "Paste the header with exactly one patient's row. Use “Score a file” for several."
    PASTE_ROW_LONGER_THAN_HEADER = "The pasted row has more values than its header has names."
    PASTE_NAME_WITH_SEVERAL_VALUES = "Paste each name with exactly one value beside it."
    PASTE_DUPLICATE_FIELD = "The pasted text names a field twice. Paste one patient at a time."
    PASTE_SHAPE_UNRECOGNIZED = "Paste one row, one column, or names with their values. These names match no field."
    PASTE_TOO_MANY_VALUES = (
        "{value_count} values were pasted, but from here there is room for {field_count} ({field_titles:list 2}). "
        "Copy the measurements alone, or copy the header with them."
    )

    ENTRY_NEEDS_CASE_ID = "Enter the case id first: the register and the report need it."
    ENTRY_MEASUREMENTS_WITHOUT_PHOTOS = (
        "These photo measurements came without their photos, so they cannot be saved here. "
        "Measure the photos, or import the file on the Cases page."
    )

    ENTRY_HAS_STALE_ITEMS = "The form is now for {current_case}, but still holds {items:list} of {previous_case}."
    ENTRY_UNSAVED = "The form holds {current_case}, which is not in the register."
    ENTRY_HIDDEN_VALUES_UNSAVED = (
        "The register has {current_case} without {field_titles:quoted_list 6}, typed on another template or model. "
        "Select that one and save again to keep what you typed."
    )
    ENTRY_NEW_VALUES_LABELLED = "The new values are labelled {new_case}, and the form holds {current_case}."
    ENTRY_NEW_VALUES_UNLABELLED = "The new values have no id, and the form holds {current_case}."
    ENTRY_CATEGORY_CONFLICT = (
        "The cytologist's category is {current_category} on the form, but {new_category} with the new values. "
        "Which is right?"
    )
    ENTRY_PHOTOS_NAME_ANOTHER_CASE = (
        "The form is for {current_case}, but its photos are named as another case's: {photo_names:quoted_list 3}."
    )
