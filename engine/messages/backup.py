"""Messages about backups, restores, changes of the data directory, and erasures."""

from needlepoint.messages.code import MessageCode


class BackupMessage(MessageCode):
    """Messages about creating and restoring backups, and about changing the data directory."""

    # Passphrases
    PASSPHRASE_TOO_SHORT = "A passphrase has at least {min_length} characters. A few words are best."
    PASSPHRASE_REQUIRED = "{file_name} needs its passphrase."
    PASSPHRASE_INCORRECT = "That is not the passphrase of {file_name}."
    PASSPHRASE_OUT_OF_MEMORY = "A passphrase takes about 1 GB of memory. Close other programs, and try again."
    DECRYPTION_TOO_SLOW = (
        "This computer is too slow or too busy to open {file_name}. Close other programs, or use another."
    )

    # Creating a backup
    BACKUP_CASE_TOO_LARGE = (
        "No backup was made, as the history of case {case_id} is past what one can hold. Copy the data folder instead."
    )
    BACKUP_REGISTER_TOO_LARGE = (
        "No backup was made, as the register is past what one can hold. Copy the data folder instead."
    )
    BACKUP_COMPLETED = "Backed up {case_count:count case} and {model_count:count model} to {file_name}."
    BACKUP_UNENCRYPTED = "It holds patient data and has no passphrase, so keep it safe."
    BACKUP_ENCRYPTED = "Nobody can open it without its passphrase, so keep that somewhere else."
    BACKUP_MODEL_SKIPPED = "Left out: {reason}"
    BACKUP_PHOTOS_DAMAGED = (
        "Left out, because they are damaged: photos of {case_ids:quoted_list 8}. Restore an older backup to repair "
        "them."
    )
    BACKUP_CASES_DAMAGED = (
        "Damaged in the register, and so left out: {case_ids:quoted_list 8}. Keep your older backups, and restore one "
        "to repair the damage."
    )
    BACKUP_OUTPUT_UNRECOGNIZED = "{file_name} exists, and is not known to be a backup of this register."
    BACKUP_OUTPUT_HAS_OTHER_CASES = "{file_name} is a backup that may hold cases or models which this register lacks."
    BACKUP_OUTPUT_NEEDED_FOR_REPAIR = (
        "Cases or photos in the register are damaged, and {file_name} may hold the intact copies."
    )
    BACKUP_OVERWRITE_PROMPT = "{reason} What only that file holds is lost if you replace it."
    BACKUP_OVERWRITE_OPTION_REQUIRED = "{reason} No backup was made. Give another file name, or add --overwrite."

    # Automatic backups
    AUTOMATIC_BACKUP_OFFER = "Automatic backups are off."
    AUTOMATIC_BACKUP_EXPLANATION = (
        "Needlepoint can back up the cases and models once a day, while it is open. It keeps the latest "
        "{backup_count} backups.\n\nChoose a folder on another drive, or on the network."
    )
    AUTOMATIC_BACKUP_STATUS = (
        "Daily backups go to {directory}, and the latest {backup_count} are kept. The last was made on {date}."
    )
    AUTOMATIC_BACKUP_STARTED = "Automatic backups are on. {summary}"
    AUTOMATIC_BACKUP_STOPPED = "Automatic backups are off. Start them at any time with File > Automatic backups."
    AUTOMATIC_BACKUP_NOT_DUE = "The automatic backup is up to date."
    AUTOMATIC_BACKUP_FAILED = "The automatic backup failed."
    AUTOMATIC_BACKUP_FAILURE_DETAILS = "The automatic backup failed. {reason}\n\n{status}"
    AUTOMATIC_BACKUP_DIRECTORY_MISSING = "{directory} cannot be reached. Connect its drive, or choose another folder."
    AUTOMATIC_BACKUP_SETTINGS_DAMAGED = "The settings of automatic backups are damaged. Set them up again."

    # Restoring a backup
    RESTORE_WILL_ERASE_CASES = (
        "Restoring erases {case_count:count case} here for good, as was done where the backup was made."
    )
    RESTORE_HAS_ERASURE_CANDIDATES = (
        "What has only the id of an erased patient may be someone else's, and goes only if ticked."
    )
    RESTORE_COMPLETED = "Restored {items:list}."
    RESTORE_NOTHING_NEW = "The backup held nothing new."
    RESTORE_CONFLICTING_CHANGES = (
        "Both computers changed {case_ids:quoted_list 8}, in ways that may clash: check each history."
    )
    RESTORE_DIAGNOSIS_RECLASSIFIED = (
        "{diagnosis:quoted} was {old_class_name} here, and is now {new_class_name} in every case, as on the other "
        "computer. Check that this is right."
    )
    RESTORE_CASES_REPAIRED = "Repaired {case_ids:quoted_list 8}."
    RESTORE_CASES_PARTLY_REPAIRED = (
        "A change made after this backup may be lost from {case_ids:quoted_list 8}: check each against its report."
    )
    RESTORE_PHOTOS_REPAIRED = "Repaired the photos of {case_ids:quoted_list 8}."
    RESTORE_CASES_STILL_DAMAGED = "Still damaged, because no intact copy was found: {case_ids:quoted_list 8}."
    RESTORE_CASES_SPLIT = (
        "One case on one computer and separate cases on the other, and so kept separate: {case_ids:quoted_list 8}. "
        "Check each."
    )
    RESTORE_CASES_NOT_MERGED = (
        "Left as it is here, because the other computer counts its entries as more or fewer cases: "
        "{case_ids:quoted_list 8}. Compare the two by hand."
    )
    RESTORE_DUPLICATE_CASES = (
        "Both computers seem to have recorded {case_ids:quoted_list 8}: withdraw one of each pair."
    )
    RESTORE_ERASED_CASES_SKIPPED = (
        "It still holds {case_count:count case} of erased patients, which stayed erased here. Make a new backup and "
        "destroy this one."
    )
    RESTORE_CASES_ERASED = "Erased {case_count:count case} here."
    RESTORE_DAMAGED_REGISTER_RETAINED = (
        "The damaged register is kept as {path}. Cases recorded after this backup are only there."
    )
    RESTORE_REGISTER_SALVAGED = "The register was rebuilt from what could be read. The damaged file is kept as {path}."
    REGISTER_RESET_NOT_NEEDED = "The register is sound, and was left as it is."
    REGISTER_RESET = "A new register has begun."
    REGISTER_RESET_FILE_RETAINED = "A new register has begun. The damaged one is kept as {path}."

    # Changing the data directory
    DATA_DIRECTORY_FIXED = "NEEDLEPOINT_HOME fixes the data folder at {directory}, so it cannot be changed here."
    DATA_DIRECTORY_ON_NETWORK = (
        "{directory} is on a network drive. Those do not reliably honour the locks that keep the register whole, so "
        "cases could be lost. Choose a disk of this computer, and put your backups on the network drive."
    )
    DATA_DIRECTORY_SYNCHRONIZED = (
        "{directory} is synchronised by {service_name}. That can copy the register in the middle of a change, or "
        "replace it with another computer's, so cases could be lost. Choose a folder that is not synchronised."
    )
    DATA_DIRECTORY_HAS_DAMAGED_CASES = (
        "The data folder was not changed, because these cases are damaged and would be left behind: "
        "{case_ids:quoted_list 8}. Restore a backup to repair them, or erase them."
    )
    DATA_DIRECTORY_PRIVATE = "Other logins cannot enter that folder. Choose one that they can all reach."
    DATA_DIRECTORY_UNCHANGED = "That is already the data folder."
    DATA_DIRECTORY_CHANGED = "The data folder is now {directory}. {case_count:count case} came along, with the models."
    DATA_DIRECTORY_CONFIGURE_OTHER_LOGINS = "Choose the same folder under each of the other logins."
    DATA_DIRECTORY_PREVIOUS_RETAINED = (
        "{directory} is left as it was, so a patient who is erased must be erased there too."
    )


class ErasureMessage(MessageCode):
    """Messages about erasing a patient's data."""

    ERASURE_ID_REQUIRED = "Enter the patient id or a case id."
    ERASURE_CASE_ID_AMBIGUOUS = "Several cases have that id: {existing_cases}. Select hers in the list, and erase that."
    ERASURE_CASE_ID_NOT_FOUND = "Nothing here has this case id. Check it and try again."
    ERASURE_PATIENT_ID_NOT_FOUND = "Nothing here has this patient id. Check it and try again."
    ERASURE_PATIENT_ID_IS_PLACEHOLDER = (
        "{patient_id:quoted} does not identify one patient. Select the patient's case in the list, and erase that."
    )
    ERASURE_IS_PERMANENT = (
        "What is ticked goes for good, with its history, its photos and its rows in models' per-case results."
    )
    ERASURE_DELETES_DAMAGED_FILES = (
        "So does each damaged file of cases or of per-case results, because one patient cannot be removed from it: "
        "{file_names:list 4}. If anything must still be recovered from one, do so first."
    )
    ERASURE_DEFERRED = "The erasure is recorded, and will be finished as soon as it can be. {reason}"
    ERASURE_COMPLETED = (
        "Erased {items:list}. Older backups, reports, exports and the files that you imported still hold this patient. "
        "Make a new backup and destroy the old ones."
    )
    ERASURE_RECORD_DAMAGED = (
        "The record of an erasure is damaged, and has no intact copy: {path}. Remove that file, and erase the patient "
        "again after any restore."
    )

    # Reasons for which an item is offered for erasure
    ERASURE_REASON_REQUESTED_CASE = "This case"
    ERASURE_REASON_SAME_PATIENT = "The same patient"
    ERASURE_REASON_SAME_ID = "The same id"
    ERASURE_REASON_SAME_NAME = "The same name"
    ERASURE_REASON_ID_IN_USE = "Another case has this id too"
    ERASURE_REASON_ERASED_ID = "The id of an erased patient"

    # Evidence that a case belongs to the patient. These are joined into one reason.
    ERASURE_EVIDENCE_CONFLICTING_IDENTITY = "the same patient id, but the names or dates of birth differ"
    ERASURE_EVIDENCE_MOVED_DATA = "a damaged history that holds data moved to her case"
    ERASURE_EVIDENCE_FORMER_PATIENT_ID = "once had her patient id"
    ERASURE_EVIDENCE_CASE_ID = "the same case id"
    ERASURE_EVIDENCE_NAME = "the same name"
    ERASURE_EVIDENCE_PHOTO = "the same photo"
    ERASURE_EVIDENCE_VALUES = "the same values"
