"""Messages of the Patient page."""

from needlepoint.messages.code import MessageCode


class PatientPageMessage(MessageCode):
    """Messages about entering, scoring and saving a case."""

    DRAFT_RESUMED = "This case was not saved when Needlepoint last closed. Check it, then save it or start anew."
    DRAFT_WRITE_FAILED = "This case would not survive a crash. {reason}"
    DISCARD_BATCH_CORRECTIONS_PROMPT = "Rows of the open file were corrected by hand, and are not in the register."
    FORM_CLEARED_AFTER_CASE_CHANGE = (
        "The form was cleared, since {case_description} has changed. It is on the Cases page."
    )
    FORM_CLEARED_FOR_NEXT_PATIENT = "The form has been cleared for the next patient."
    REQUESTED_MODEL_UNAVAILABLE = "That model is retired or cannot be opened, so another is chosen. Check which."
    CASE_PHOTO_RECIPE_MISMATCH = (
        "This case's photos were measured in another way than the model's, so the model does not use them."
    )
    NO_MODEL_FOR_TEMPLATE = "The case can be saved without a risk."
    TEMPLATE_MODEL_NEEDS_ORGAN = "Enter the site or choose the organ to use a model."
    TEMPLATE_MODEL_NEEDS_PHOTOS = "Measure this aspirate's photos to use {model_title}."
    OTHER_ORGAN_ADVICE = "{reason} The case can be saved without a risk."
    MODEL_PROTOCOL = "Protocol: {protocol}"
    TEMPLATE_MODEL = "Model: {model_title} · Protocol: {protocol}"
    CASE_REVISED = "Case {case_id} is updated in the register."
    DROPPED_PHOTOS_PATIENT_PROMPT = "The form holds {case_description}. Whose are these photos?"
    CASE_SAVED_TO_REGISTER = "Case {case_id} is in the register."
    INPUT_WARNING_CONFIRMED = "You confirmed: {reason}"
    MORE_INPUT_WARNINGS = "And {warning_count} more. Check the units, and that this is the right model."
    PASTE_REJECTED = "Nothing was pasted. {reason}"
    PASTE_FILLED_FIELDS = "Filled {filled_count} of {field_count} fields."
    PASTE_RETAINED_VALUES = "{value_count:count earlier value} stayed."
    PASTE_UNMATCHED_NAMES = "No field is called {names:quoted_list}."
    PASTE_NEEDS_SEVERAL_VALUES = "Copy a row, a column or name-value pairs from a spreadsheet first."
