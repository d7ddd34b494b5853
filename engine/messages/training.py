"""Messages about training settings, field selection and cut-offs."""

from needlepoint.messages.code import MessageCode


class TrainingMessage(MessageCode):
    """Messages about the options of a training run."""

    SETTING_OUT_OF_RANGE = "The setting “{setting_label}” must be between {minimum} and {maximum}."
    UNKNOWN_AOA_VARIANT = "There is no AOA variant “{variant}”. Choose archimedes or arithmetic."
    UNKNOWN_TRAINING_METHOD = "There is no method “{method_key}”. Choose from {allowed_keys}."

    KEEP_FIELD_WITHOUT_MAX_FIELDS = "A field can be kept only in a shorter form. Say how many fields that may have."
    TOO_MANY_REQUIRED_FIELDS = "{required_count} fields must be kept, but the most is {max_fields}."
    UNKNOWN_SELECTION_FIELD = "There is no field {field_name:quoted}. The fields are {field_names:quoted_list 8}."
    FIELD_BOTH_REQUIRED_AND_EXCLUDED = "{field_names:quoted_list} cannot be both kept and left out."
    ALL_FIELDS_EXCLUDED = "Every field is left out, so there is nothing to predict from."
    REQUIRED_CATEGORY_UNINFORMATIVE = (
        "{field_names:quoted_list} cannot be kept: a category that says nothing of the outcome is never used."
    )

    CANNOT_CROSS_VALIDATE = "{reason}"

    CUTOFFS_OUT_OF_RANGE = "The low cut-off must lie between 0% and the high cut-off, which must be under 100%."
    SENSITIVITY_OUT_OF_RANGE = "A sensitivity lies between 0% and 100%."
