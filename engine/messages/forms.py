"""Messages about a form's field values and the cytologist's category."""

from needlepoint.messages.code import MessageCode


class FormMessage(MessageCode):
    """Messages about parsing field values and reporting categories."""

    # Field values
    FIELD_VALUE_WARNING = "{field_title}: {reason}"
    FIELD_VALUES_INVALID = "{reason}"
    FIELD_VALUE_NOT_A_NUMBER = "{text:quoted} is not a number."
    FIELD_VALUE_CENSORED = "{text:quoted} counts as {limit:number}."
    FIELD_VALUE_NOT_MEASURED = "{text:quoted} means “not measured”."
    FIELD_LEVEL_UNKNOWN = "{text:quoted} is not a category that the model knows ({levels:list})."
    FIELD_LEVEL_POOLED = (
        "{text:quoted} is not a category that the model knows ({levels:list}), so it counts as {replacement}."
    )
    FIELD_GRADE_OUT_OF_RANGE = "{field_title}: {value:number} is not a grade from 1 to {max_grade}."

    # Missing-value codes
    MISSING_CODES_APPLIED = "Taken to mean “not measured”, in training and for new patients: {codes:list}."
    MISSING_CODES_SUSPECTED = (
        "Kept as numbers, though far from the rest: {codes:list}. If they mean “not measured”, empty them."
    )
    MISSING_CODE_CELL_COUNT = "{missing_code:number} in {column:quoted} ({cell_count:count cell})"
    CENSORED_CELLS_USE_LIMIT = "Cells such as “<0.1” count as their limit in {columns:quoted_list}."

    # The cytologist's category. `location` is empty, or " under " and a quoted column name.
    REPORTING_CATEGORY_UNRECOGNISED = (
        "The cytologist's category {category:quoted}{location} is not understood. Give it with its system, as in "
        "“C5”, “Bethesda V” or “Thy5”, or name the system in the column's heading."
    )
    ASPIRATE_MARKED_INADEQUATE = (
        "The aspirate is marked inadequate{location}, so its measurements cannot support a result."
    )
