"""Messages about turning a table into a dataset."""

from needlepoint.messages.code import MessageCode


class DatasetMessage(MessageCode):
    """Messages about column roles, outcome labels, data quality and temporal splits."""

    # Matching a model's fields to columns
    MODEL_COLUMNS_ABSENT = "{source} lacks {column_count:count column} that the model needs: {columns:quoted_list 10}."
    MODEL_REQUIRES_HEADERLESS_FILE = (
        "The model was trained on a file without a header, so it knows its columns only by position. "
        "Remove the header from {source}, and keep the columns in the same order."
    )
    POSITIONAL_MATCH_FAILED = (
        "{source} has no header, and its {column_count:count column} cannot be matched to the model's "
        "{field_count:count field} by position. Add a header, or keep just these columns in this order: "
        "{field_names:quoted_list}."
    )

    # Options
    OPTION_LABEL_NOT_FOUND = "The outcome has no label {label:quoted}. Its labels are {labels:quoted_list 10}."
    OPTION_LABEL_MEANING_CONFLICT = "{label:quoted} is given two meanings."
    OPTION_IMPLIED_MEANING_CONFLICT = (
        "{labels:quoted_list} would count as {meaning}. Name it with --positive or --healthy."
    )
    OPTION_COLUMN_ROLE_CONFLICT = "{column:quoted} is given two roles: {first_role} and {second_role}."
    OPTION_ROW_OUT_OF_RANGE = "Rows are numbered from 1 to {row_count:,}."

    # The outcome and its labels
    OUTCOME_COLUMN_REQUIRED = "Choose the column that holds the diagnosis."
    OUTCOME_COLUMN_EMPTY = "{column:quoted} is empty. Choose the column that holds the diagnosis."
    OUTCOME_COLUMN_TOO_MANY_LABELS = (
        "{column:quoted} has {label_count:,} different values. Choose the column that holds the diagnosis."
    )
    OUTCOME_COLUMN_AMBIGUOUS = (
        "{columns:quoted_list} could each be the final diagnosis. Choose the column that holds the diagnosis."
    )
    HEALTHY_LABEL_REQUIRED = "Say which label, if any, is healthy in {column:quoted}: {label_counts:list 8}."
    DISEASE_LABEL_REQUIRED = "Say which label is the disease in {column:quoted}: {label_counts:list 8}."
    LABEL_MEANINGS_REQUIRED = "Say what each label means in {column:quoted}: {label_counts:list 8}."
    BINARY_LABELS_UNASSIGNED = "Say which label of {column:quoted} is the disease, and which is not."
    OUTCOME_WITHOUT_HEALTHY_CLASS = (
        "No label of {column:quoted} is taken as healthy, so there will be no risk bands, and the probability "
        "given is that of the likeliest class, not a risk of disease. If one label is healthy, say which."
    )
    OUTCOME_LABELS_GROUPED = (
        "Counted as malignant: {disease_labels:quoted_list 12}. Counted as benign: {healthy_labels:quoted_list 12}."
    )
    OUTCOME_LABELS_SYNONYMOUS = "{labels:quoted_list} in {column:quoted} seem to be one class. Merge them."
    OUTCOME_LABELS_LOOK_SWAPPED = (
        "The labels look swapped: the cases taken as healthy ({healthy_class:quoted}) have the larger, less regular "
        "nuclei, by {field_names:quoted_list 3}. Choose the other label, or confirm that these are right."
    )
    SWAPPED_LABELS_CONFIRMED = (
        "The labels look swapped: the cases taken as healthy ({healthy_class:quoted}) have the larger, less regular "
        "nuclei, by {field_names:quoted_list 3}. You confirmed the labels."
    )

    # Excluded columns. `column_groups` lists the column names, each group followed by its reason.
    LEAKING_COLUMNS_EXCLUDED = "Left out until you say that it is known beforehand: {column_groups}."
    RECORD_NUMBER_COLUMNS_EXCLUDED = "Left out, unless you say that it is a measurement: {column_groups}."
    UNIT_COLUMNS_EXCLUDED = "Left out until the units are removed: {column_groups}."
    CONSTANT_COLUMNS_EXCLUDED = "Left out: {column_groups}."
    NON_PREDICTOR_COLUMNS_EXCLUDED = "Not used to predict: {column_groups}."
    PATIENT_COLUMN_INFERRED = "Taken to name the patient: {column_groups}."
    LEAKING_COLUMNS_INCLUDED = (
        "{columns:quoted_list} may give the diagnosis away. Unless that is known beforehand, the results will mislead."
    )

    # Excluded rows
    ROWS_EXCLUDED_BY_USER = "Left out by your choice: {row_count:count row} (row {row_list})."
    ROWS_EXCLUDED_AS_INADEQUATE = "Inadequate aspirates are not trained on: {row_count:count row} (row {row_list})."
    ROWS_EXCLUDED_WITHOUT_OUTCOME = "Left out for having no diagnosis: {row_count:count row} (row {row_list})."
    ROWS_EXCLUDED_BY_LABEL = "Left out with their labels: {row_count:count row} (row {row_list})."

    # Patients, subgroups and categories
    ROWS_GROUPED_AS_PATIENTS = (
        "{row_count:,} rows, in {group_count:count group}, {reason}. Each group counts as one patient and shares a "
        "fold, so that nobody is tested on their own data."
    )
    SUBGROUP_NAMES_NUMBERED = (
        "The model holds no names, so it numbers the people in {column:quoted}, from 1: {names:quoted_list 20}."
    )
    RARE_LEVELS_REMOVED = "Labels that very few patients have are not kept in the model: {field_counts:list}."
    DATASET_CATEGORIES_UNRECOGNISED = (
        "These categories are not understood, so their rows get no result: {categories:quoted_list}. Choose the "
        "reporting system, or say that the column is not the cytologist's category."
    )

    # Training limits
    DATASET_SINGLE_CLASS = "Every case is {class_name:quoted} in {column:quoted}. Training needs at least two classes."
    DATASET_NO_CASES = "No case is left in {column:quoted}. Training needs at least two classes."
    DATASET_TOO_MANY_CLASSES = (
        "{column:quoted} has {class_count:,} different values, and the limit is {max_classes} classes. "
        "Group them as benign and malignant, or choose another column."
    )
    DATASET_CLASS_TOO_SMALL = (
        "Each class needs at least {min_cases} cases from {min_patients} patients, but {class_sizes:list}. "
        "Group it with another label, leave it out, or add cases."
    )
    DATASET_TOO_FEW_PATIENTS = "Training needs at least {min_patients} patients, and this table has {patient_count}."
    DATASET_NO_VARYING_COLUMN = "No column that differs from case to case is left to predict from."
    DATASET_INFINITE_VALUE = "{column:quoted} holds an infinite value. Correct or empty that cell."

    # Data quality
    CLASS_COUNTS_SUMMARY = "The cases are {class_counts:list 8}."
    CLASS_COUNTS_IMBALANCED = (
        "The cases are {class_counts:list 8}. With a class this rare, accuracy alone flatters a model."
    )
    LEVEL_ONLY_IN_DISEASE = (
        "A label of {columns:quoted_list 12} is never seen in a healthy case. A true sign can be like that, and so is "
        "a treatment. Leave out any that is known only after the diagnosis."
    )
    RILEY_CRITERIA_MET = "There seem to be enough cases for this many predictors, by Riley's criteria."
    RILEY_CRITERIA_NOT_MET = (
        "There are few cases for this many predictors, by Riley's criteria, so the figures will be uncertain. "
        "The model's report says how many it needs."
    )
    NON_NUMERIC_CELLS_IGNORED = (
        "These are not numbers: {cell_list}. Their rows are learned from without them, and get no result until they "
        "are corrected."
    )
    MISSING_CELLS_IMPUTED = "{cell_count:count missing cell} will be imputed: {column_counts:list 2}."
    MISSINGNESS_DIFFERS_BY_CLASS = (
        "Cells are missing far more often in one class than in another in {columns:quoted_list}. "
        "The model may learn how cases were worked up, rather than the disease."
    )
    DUPLICATE_ROWS_SAME_OUTCOME = "Same values and outcome as an earlier row, in {row_count:count row}: {pair_list}."
    DUPLICATE_ROWS_DIFFERENT_OUTCOME = (
        "Same values as an earlier row but another outcome, in {row_count:count row}: {pair_list}."
    )
    PREDICTORS_CONSTANT = "Every case has the same value in {columns:quoted_list}, which tells nothing."
    ZEROS_MAY_BE_MISSING = (
        "Zeros lie far below the other values in {column_counts:list}. If they mean “not measured”, empty them."
    )
    DATASET_OUTLIERS_FOUND = "Some values are far from all the others. They are kept; check {outliers:list}."

    # Items of the lists in the messages above
    CELL_VALUE_LOCATION = "{value} in row {row_number} of {column:quoted}"
    COLUMN_MISSING_CELL_COUNT = "{cell_count:,} in {column:quoted}"
    DUPLICATE_ROW_PAIR = "row {row_number} as row {earlier_row_number}"
    LABEL_CASE_COUNT = "{label:quoted} ({case_count:count case})"

    # Temporal splits
    SPLIT_NO_DATE_COLUMN = "{source} has no column of dates, so its later cases cannot be told apart."
    SPLIT_ONLY_BIRTH_DATES = "{source} has only dates of birth, which do not say when a case was seen."
    SPLIT_DATE_COLUMN_REQUIRED = "Say which column has the cases' dates: {columns:quoted_list}."
    SPLIT_NOT_A_DATE_COLUMN = "{column:quoted} is not a column of dates. Those are {columns:quoted_list}."
    SPLIT_COLUMN_DATES_AMBIGUOUS = "In {column:quoted}, {reason} Write the dates as year-month-day."
    SPLIT_COLUMN_DATES_INCOMPLETE = "{column:quoted} has no whole date: each needs a day, a month and a year."
    SPLIT_DATE_INVALID = "{text:quoted} is not a clear date. Write it as year-month-day, such as 2024-12-31."
    SPLIT_TOO_FEW_LATER_CASES = (
        "After {split_date}, new patients have {case_count:count case}, and validation needs {min_cases}. "
        "The dates in {column:quoted} run from {first_date} to {last_date}."
    )
    SPLIT_TOO_FEW_EARLIER_CASES = (
        "The cases up to {split_date} are too few to train on. {reason} "
        "The dates in {column:quoted} run from {first_date} to {last_date}."
    )
    SPLIT_UNDATED_ROWS = "No date could be read in {row_count:count row}. They count as earlier, and are trained on."
