"""Messages of the Python API and the command line."""

from needlepoint.messages.code import MessageCode


class ApiMessage(MessageCode):
    """Errors about the arguments of the Python API. The command line passes most of them on."""

    UNKNOWN_KEYWORD = "There is no option {name!r}."
    UNKNOWN_KEYWORD_WITH_SUGGESTION = "There is no option {name!r}. Did you mean {suggestion!r}?"
    UNSUPPORTED_DATA_TYPE = "Give a pandas DataFrame or a file's path, not {type_name}."
    INVALID_DECIMAL_KEYWORD = "The decimal mark is “.” or “,”."
    READ_OPTIONS_NEED_FILE = "Only a file has a sheet, a header, a last row, a separator or an encoding."
    OUTCOME_TABLE_WITH_DATAFRAME = (
        "A second table of diagnoses serves an export of nuclei. Join it to the frame instead."
    )
    INVALID_PROPORTION_KEYWORD = "Give {name} as a share, such as 0.02, or as a percentage, such as “2%”."
    CUTOFF_BELOW_RESOLUTION = (
        "Cut-offs are whole tenths of a percent, so the least is 0.001. Give 0 to call no case low."
    )
    CUTOFF_KEYWORDS_NEED_HEALTHY_CLASS = "With no healthy class there are no bands, and so no cut-offs to set."
    STUDY_BLOCKED = "{reason}"
    STUDY_NEEDS_KEYWORDS = "{reason} Use {keywords}."
    DATE_COLUMN_WITHOUT_TEST_AFTER = "A column of dates is named, but not the date after which to test."
    INVALID_ANSWER_WITH_METHOD = "“{method}” cannot answer. Choose from {allowed_methods}."
    INVALID_MODEL_NAME_KEYWORD = "Give the model a name of at most {max_length} characters."
    MODEL_HAS_NO_DISEASE_RISK = (
        "This model has no healthy class, so it has no risk of disease, no bands and no odds ratios."
    )
    CLASSIFIER_DATE_COLUMN = (
        "The column {column!r} holds dates or times, which are no predictor. Drop it or convert it."
    )
    OUT_OF_FOLD_PREDICTIONS_UNAVAILABLE = "A model file holds no per-case results. Train the model again to get them."


class CliMessage(MessageCode):
    """Errors, warnings and prompts of `needlepoint-cli`."""

    # Messages that wrap another one.
    COMMAND_BLOCKED = "{reason}"
    COMMAND_NEEDS_OPTIONS = "{reason} Use {options}."
    REPORT_RENDERER_UNAVAILABLE = "{system_problem}"

    # Options and output files.
    INVALID_SEPARATOR_OPTION = "The separator is one character, or “tab” or “space”."
    INVALID_PROPORTION_OPTION = "{text:quoted} is not a share. Write it as 0.05 or as 5%."
    OUTPUT_PATH_IN_USE = "Writing to {file_name} would overwrite another file of this command. Choose another name."
    OUTPUT_PATH_INVALID = "Cannot write to {path}: name a file in a folder that exists."
    OUTPUT_WOULD_OVERWRITE_ARCHIVE = "{file_name} is not a table, and would be overwritten. Choose another name."
    REPORT_SUFFIX_NOT_PDF = "Give the report a name that ends in .pdf."

    # The `measure` command.
    LABEL_IMAGES_WOULD_BE_OVERWRITTEN = (
        "{directory} has labels beside its photos, which would be overwritten. Choose another folder."
    )
    MEASURE_ALL_PHOTOS_REJECTED = "{photo_errors}"
    MEASURE_CASES_SHARE_PHOTO = "Warning: {case_ids:quoted_list} have the very same photo."
    MEASURE_CASES_TOO_FEW_NUCLEI = "Warning: Too few nuclei for a case, which needs {min_count}: {case_ids:list 20}."

    # The `audit` and `cases` commands.
    AUTHOR_OPTION_REQUIRED = "Say who is entering, with --author."
    FORM_OPTION_UNKNOWN = "The register has no template {form_name:quoted}. It has {available_forms}."
    FORM_OPTION_WITH_FILE = "--form chooses among the register's cases, so it cannot go with a file."
    COLUMN_OPTIONS_NEED_FILE = (
        "Options about columns and labels need a file. The register's cases are classed by its dictionary of diagnoses."
    )
    ATTRIBUTE_COLUMNS_USED = "Taking the {columns}."
    NO_ATTRIBUTE_COLUMNS = "No column identifies the cases."
    DOUBTFUL_OPTION_REQUIRED = "{reason} Nothing was imported. Use --doubtful {choices}."
    IMPORT_COMMAND_HAS_ONLY_DIAGNOSES = (
        "The file has no categories and no values. For final diagnoses alone, use “cases diagnoses”."
    )
    IMPORT_COMMAND_NOTHING_NEW = "Nothing is new."
    CONFIRMED_BY_OPTION_REQUIRED = "Say whether histology or follow-up confirmed the diagnoses. Use --confirmed-by."
    DIAGNOSES_COMMAND_UNCLASSIFIED = "The form has no class for {diagnoses:quoted_list 12}. Class them in the window."
    BACKUP_PASSPHRASE_NOT_GIVEN = "No passphrase was given. Type one, or set {variable_name}, or use --no-passphrase."
    RESTORE_PASSPHRASE_NOT_GIVEN = "No passphrase was given. Type one, or set {variable_name}."
    RESTORE_COMMAND_ERASES_CASE = "Goes: {case_description}. It was erased where the backup was made."
    RESTORE_COMMAND_CONFIRM_ERASURE = "Erase these for good, and restore?"
    RESTORE_COMMAND_DECLINED = "Nothing was changed. To erase these and restore, use --yes."
