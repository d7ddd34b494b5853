"""Messages about per-nucleus export files, their per-case summaries, and the outcome tables joined to them."""

from needlepoint.messages.code import MessageCode


class NucleusExportMessage(MessageCode):
    """Messages about reading the exports of ImageJ, QuPath and CellProfiler."""

    EXPORT_PATH_UNREADABLE = "{path_name} cannot be read: {reason}."
    NO_EXPORT_FILES = "There are no CSV, text or Excel files to read there."
    EXPORT_FILE_REJECTED = "{file_name}: {reason}"
    ALL_EXPORT_FILES_REJECTED = "{reason}"
    EXPORTS_CONTAIN_NO_NUCLEI = (
        "{file_names:quoted_list} holds cells or cytoplasm, not nuclei. Choose CellProfiler's table of nuclei."
    )
    EXPORT_CONTAINS_OTHER_OBJECTS = "{file_name} holds other objects than nuclei."
    EXPORT_LACKS_MEASUREMENTS = "{file_name} lacks the measurements that the other files have."
    EXPORT_FILES_SKIPPED = "Left out: {file_count:count file}. {reasons}"
    EXPORT_UNITS_DIFFER = (
        "The exports differ in their unit: {unit_descriptions:list}. Export them all with the same calibration."
    )
    NO_COMMON_NUCLEUS_MEASUREMENTS = (
        "No measurement of nuclei is in every file. Export them with the same settings and a header."
    )
    EXPORT_UNIT_MISMATCH = "The model was trained in {expected_unit}, but {file_name} is in {unit}. Export it again."
    EXPORT_UNIT_UNKNOWN = (
        "The model was trained in {expected_unit}, but {file_name} has no centroids to tell its unit by. "
        "Export it again."
    )
    EXPORT_TOO_FEW_NUCLEI = "The model needs at least {min_nuclei} nuclei for a case, but {case_counts:list}."
    EXPORT_COLUMN_MISSING = "{file_name} lacks the column {column:quoted}. Export the nuclei with the usual settings."
    NO_NUCLEUS_MEASUREMENT_SELECTED = "Choose at least one measurement."
    EXPORT_COLUMN_NOT_NUMERIC = "{column:quoted} holds no numbers in {source}."
    EXPORT_NON_NUMERIC_CELLS = "Not numbers, and so not counted: {cell_descriptions:list}."
    EXPORT_ROWS_WITHOUT_CASE = "Left out for naming no case: {row_count:count row}."
    DUPLICATE_EXPORT_FILE_NAMES = "Two files are called {file_stems:quoted_list}. Name each file after its case."


class NucleusSummaryMessage(MessageCode):
    """Messages about summarising the nuclei of each case, whether they come from exports or from photos."""

    MINIMUM_NUCLEI_TOO_LOW = "The minimum cannot be under {worst_count} nuclei, which the worst value is taken from."
    UNSUPPORTED_NUCLEUS_STATISTIC = "This form summarises nuclei in a way that needs a newer Needlepoint."
    NO_CASE_HAS_ENOUGH_NUCLEI = "No case has the {min_nuclei} nuclei that are needed: {case_counts:list}."
    CASE_NUCLEUS_COUNT = "{case_id:quoted} has {nucleus_count}"
    CASES_WITH_TOO_FEW_NUCLEI = "Left out for having fewer than {min_nuclei} nuclei: {case_counts:list 10}."


class OutcomeJoinMessage(MessageCode):
    """Messages about joining an outcome table to measured cases by id."""

    JOIN_ID_COLUMN_NOT_FOUND = "No id column of {file_name} holds the cases' ids, such as {example_ids:quoted_list}."
    JOIN_ID_COLUMN_AMBIGUOUS = (
        "{columns:quoted_list} in {file_name} could each hold the cases' ids. Remove the wrong one."
    )
    JOIN_CASES_UNMATCHED = "{file_name} has no diagnosis for {case_count:count case}: {case_ids:quoted_list 20}."
    JOIN_OUTCOMES_UNMATCHED = "No measured case has the id of {case_count:count case}: {case_ids:quoted_list 20}."
    JOIN_ROWS_AMBIGUOUS = (
        "No outcome was taken where rows disagree or ids look alike, which is so for {case_count:count case}: "
        "{case_ids:quoted_list 20}."
    )
