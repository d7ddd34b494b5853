"""Messages about model files, the model library and data shift."""

from needlepoint.messages.code import MessageCode


class ModelMessage(MessageCode):
    """Messages about saved models and their validations."""

    MODEL_NOT_IN_LIBRARY = "Model {model_id} is not in the library. Import its file, or restore a backup."
    MODEL_NAME_LENGTH_INVALID = "Give the model a name of at most {max_length} characters."
    MODEL_PROBE_MISMATCH = "{file_name} does not give the answers that it gave when it was saved, so it cannot be used."
    MODEL_ANNEX_INVALID = "{file_name} is damaged: the validation that it carries is not a failure of this model."
    MODEL_VALIDATIONS_UNREADABLE = (
        "The validations of model {model_id} cannot be read, so it may have failed one. {reason} If it is damaged, "
        "delete it from {directory}, then restore a backup or validate the model again."
    )

    SHIFT_TOO_FEW_CASES = "There are too few cases to tell whether they have shifted from the training data."
    SHIFT_NOT_DETECTED = "No field has shifted from the training data."
    SHIFT_DETECTED = (
        "These cases have shifted from the training data: {field_changes:list 3}. If the camera, software, "
        "units or kind of patient has changed, the model's validated figures no longer hold."
    )
