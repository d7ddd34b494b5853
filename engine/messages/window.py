"""Messages of the main window, its dialogs and printing."""

from needlepoint.messages.code import MessageCode


class WindowMessage(MessageCode):
    """Errors, notices and questions that belong to no single page."""

    OUT_OF_MEMORY_IN_WINDOW = "This computer ran out of memory. Close other programs, or use a smaller file."
    UNEXPECTED_ERROR_LOGGED = (
        "Something went wrong inside Needlepoint ({error_type}), and the last step was not completed. "
        "You can go on working. Details, free of patient data, are in {log_path}."
    )
    CONFIRM_FILE_REPLACEMENT = "{file_name} exists already."
    RESULTS_PAGE_RESERVED_BY_TRAINING = (
        "Training is under way, and its results will need that page. Try again afterwards."
    )
    SIDEBAR_BACKUP_OVERDUE = "No backup for {day_count:,} days."
    SIDEBAR_REGISTER_DAMAGED = "The register is damaged."
    SIDEBAR_CASES_DAMAGED = "{case_count:count damaged case}."
    DAMAGE_FILE_SALVAGED = "The register was rebuilt from what could be read. The damaged file is kept as {file_name}."
    DAMAGE_CASES_SET_ASIDE = "Damaged, and set aside: {cases}."
    DAMAGE_PHOTOS = "A photo is damaged in: {cases}."
    DAMAGE_ADVICE = "The other cases are usable. Restore a backup to repair the damage."

    LAST_LINE_NOT_A_NUMBER = "Give the last line as a number."
    GROUPING_NEEDS_DIAGNOSIS_COLUMN = "Choose the diagnosis first."
    NO_PATIENT_GROUPS_FOUND = "Every row is a patient of its own."
    ASK_IMPORT_DATE_ORDER = "{reason}\n\nIn 03/04/2026, which comes first?"
    IMPORT_WOULD_CHANGE_NOTHING = "Nothing is new."

    PRINTER_REJECTED_JOB = "The printer did not take the job. Check it, or save a PDF instead."
    FONT_LACKS_CHARACTERS = (
        "No font on this computer can draw {characters:list 8}, so a name or a note would show empty boxes. "
        "Install a font for that script, or spell it in other letters."
    )
    REPORTS_SENT_TO_PRINTER = "Sent {report_count:count report} to {printer_name}."
    REPORT_COPIED_TO_CLIPBOARD = "The report is on the clipboard, as text."
