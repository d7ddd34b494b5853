"""Messages about reading and writing tables."""

from needlepoint.messages.code import MessageCode


class TableMessage(MessageCode):
    """Messages about table files, their columns and their cells."""

    # Opening a file
    TABLE_FILE_NOT_FOUND = "There is no file {path}."
    TABLE_PATH_IS_DIRECTORY = "{file_name} is a folder, not a file."
    TABLE_FILE_PERMISSION_DENIED = "{file_name} is locked or not yours to read. Close it in other programs and retry."
    TABLE_FILE_UNREADABLE = "{file_name} cannot be read: {reason}."
    TABLE_FILE_EMPTY = "The file is empty."
    FILE_NOT_A_TABLE = "The file is not a table. Save it as CSV or as an Excel workbook (.xlsx)."
    STATISTICAL_FILE_DAMAGED = "The SPSS or Stata file is damaged. Save it again, or export it as CSV."

    # Size limits
    TABLE_FILE_TOO_LARGE = "The file holds more than {limit_mb} MB unpacked, which is the limit."
    TABLE_TOO_MANY_ROWS = "The table has more than {max_rows:,} rows, which is the limit."
    TABLE_TOO_MANY_COLUMNS = "The table has more than {max_columns:,} columns, which is the limit."
    TABLE_TOO_MANY_CELLS = (
        "The table spans more than {max_cells:,} cells, which is the limit. Look for a cell far from the rest."
    )

    # Text files
    ENCODING_UNKNOWN = "There is no encoding {encoding:quoted}. Try utf-8, cp1252, cp1250 or gbk."
    ENCODING_MISMATCH = "The file is not in the encoding {encoding:quoted}. Choose another."
    ENCODING_GUESSED = "The file is not UTF-8, and was read as {encoding}. If letters look wrong, choose its encoding."
    CSV_UNCLOSED_QUOTE = "Line {line_number} has a quotation mark that is never closed, or a cell too long for a table."
    SEPARATOR_NOT_DETECTED = (
        "Each line of the file is a single cell. Choose the separator, or save it again in columns."
    )
    ARFF_SPARSE_UNSUPPORTED = "The file is sparse ARFF. Save it as ordinary ARFF or as CSV."
    ARFF_CELL_TOO_LONG = "Line {line_number} has a cell too long for a table."
    ARFF_VALUE_COUNT_MISMATCH = (
        "Line {line_number} has {value_count} values, but the file declares {attribute_count} attributes."
    )

    # Workbooks
    WORKBOOK_EMPTY = "The workbook is empty."
    WORKBOOK_ENCRYPTED = "The workbook is locked with a password. Save a copy without one."
    WORKBOOK_DAMAGED = "The file is damaged, or is not an Excel workbook. Save it again as .xlsx or CSV."
    FILE_NOT_A_WORKBOOK = "The file is not an .xlsx, .xls or .ods workbook. Save it as one of those, or as CSV."
    WORKSHEET_EMPTY = "The sheet {sheet:quoted} is empty."
    WORKSHEET_NOT_FOUND = "The workbook has no sheet {sheet:quoted}. It has {sheets:quoted_list 10}."
    WORKSHEET_SELECTED = "The sheet {sheet:quoted} was read, and not {other_sheets:quoted_list}."

    # Data frames
    DATA_FRAME_NO_ROWS = "The data frame has no rows."
    DATA_FRAME_NO_COLUMNS = "The data frame has no columns."
    DATA_FRAME_DUPLICATE_COLUMNS = (
        "The data frame has more than one column called {columns:quoted_list}. Give each its own name."
    )

    # Headers and layout
    HEADER_ROWS_SYNTAX_INVALID = "Give the header's line as “3”, its lines as “2-3”, or “0” if there is none."
    HEADER_LINE_EMPTY = "Line {line_number} is empty or past the end, so it cannot hold the column names."
    HEADER_WITHOUT_DATA = "The file has a header but no rows of data."
    HEADER_LINES_JOINED = "The column names are joined from lines {first_line} to {last_line}."
    SECOND_TABLE_IN_FILE = "Line {line_number} starts a second table with other columns. Keep one to a file."
    LINE_CELL_COUNT_MISMATCH = (
        "Line {line_number} has {cell_count} cells where {expected_count} are expected, so its values may be in "
        "the wrong columns. Look for a missing name or value, or a separator inside one."
    )
    LINES_TOO_SHORT = "Some lines end early, and their last cells count as missing: {line_list}."
    NON_DATA_LINES_SKIPPED = (
        "Left out as a title, totals or a note: line {line_list}. "
        "Row 1 in these messages is line {first_data_line} of the file."
    )
    SUM_LINE_SKIPPED = "Line {line_number} sums up the rows above it, and is left out."

    # Columns
    COLUMN_NAMES_DUPLICATED = "More than one column is called {columns:quoted_list}. They are told apart by position."
    COLUMN_NAME_AMBIGUOUS = "{candidates:quoted_list} could each be {column:quoted}. Keep one, or rename it."
    TABLE_COLUMN_NOT_FOUND = (
        "{source} has no column {column:quoted}. It has {column_count:count column}: {columns:quoted_list 8}."
    )
    TABLE_PROTOCOLS_MIXED = (
        "The cases were measured in several ways, and cannot be compared: {protocols:quoted_list 2}."
    )

    # Numbers and dates
    TEXT_NOT_A_NUMBER = "{text:quoted} is not a number."
    TYPED_NUMBER_AMBIGUOUS = "{text:quoted} can be read in two ways. Write {as_integer} or {as_decimal}."
    DECIMAL_MARK_AMBIGUOUS = (
        "{text:quoted} in row {row_number} of {column:quoted} could be {as_integer} or a number with three "
        "decimals, and nothing else in the file settles it. Say whether the decimal mark is a point or a comma."
    )
    TYPED_PERCENTAGE_OUT_OF_RANGE = "Enter a percentage from 0 to 100."
    DAY_MONTH_ORDER_AMBIGUOUS = "{text:quoted} could have the day or the month first."

    # Writing
    TABLE_SUFFIX_UNSUPPORTED = "Give the file a name that ends in .csv or .xlsx."
    TABLE_TOO_LARGE_FOR_EXCEL = "The table is too large for an Excel sheet. Save it as .csv."
