"""The wording of the results of a backup, a restore and a change of data directory."""

from needlepoint.messages.backup import BackupMessage
from needlepoint.messages.formatting import format_count
from needlepoint.register.backup.automatic_backups import RETAINED_BACKUP_COUNT, AutomaticBackupSettings
from needlepoint.register.backup.backup_file import BackupResult
from needlepoint.register.backup.data_directory import DirectoryChangeResult
from needlepoint.register.backup.merging import MergeResult
from needlepoint.register.backup.restore import PendingErasures, ResetResult, RestoreResult
from needlepoint.table_io.dates import format_date


def describe_backup(result: BackupResult) -> str:
    """Describe what a backup contains, and what it left out."""
    sentences = [
        BackupMessage.BACKUP_COMPLETED.render(
            case_count=result.case_count, model_count=result.model_count, file_name=result.path.name
        ),
        (BackupMessage.BACKUP_ENCRYPTED if result.is_encrypted else BackupMessage.BACKUP_UNENCRYPTED).render(),
        *(BackupMessage.BACKUP_MODEL_SKIPPED.render(reason=reason) for reason in result.model_errors),
    ]
    if result.damaged_case_ids:
        sentences.append(BackupMessage.BACKUP_CASES_DAMAGED.render(case_ids=result.damaged_case_ids))
    if result.damaged_photo_case_ids:
        sentences.append(BackupMessage.BACKUP_PHOTOS_DAMAGED.render(case_ids=result.damaged_photo_case_ids))
    return " ".join(sentences)


def describe_automatic_backups(settings: AutomaticBackupSettings | None) -> str:
    """Describe the automatic backups that `settings` configure or, if they are off, what they would do."""
    if not (settings and settings.directory):
        return BackupMessage.AUTOMATIC_BACKUP_EXPLANATION.render(backup_count=RETAINED_BACKUP_COUNT)
    return BackupMessage.AUTOMATIC_BACKUP_STATUS.render(
        directory=settings.directory, date=format_date(settings.last_backup_date), backup_count=RETAINED_BACKUP_COUNT
    )


def describe_pending_erasures(pending: PendingErasures) -> str:
    """Return the warning that the user must accept before a restore erases anything."""
    sentences = []
    if pending.erased_cases:
        sentences.append(BackupMessage.RESTORE_WILL_ERASE_CASES.render(case_count=len(pending.erased_cases)))
    if pending.candidates:
        sentences.append(BackupMessage.RESTORE_HAS_ERASURE_CANDIDATES.render())
    return " ".join(sentences)


def _describe_named_cases(result: MergeResult) -> list[str]:
    """Return a sentence for each reclassified diagnosis and each group of cases that the user must know of."""
    case_ids_by_message = {
        BackupMessage.RESTORE_CASES_REPAIRED: result.repaired_case_ids,
        BackupMessage.RESTORE_CASES_PARTLY_REPAIRED: result.partly_repaired_case_ids,
        BackupMessage.RESTORE_PHOTOS_REPAIRED: result.repaired_photo_case_ids,
        BackupMessage.RESTORE_CASES_STILL_DAMAGED: result.damaged_case_ids,
        BackupMessage.RESTORE_CONFLICTING_CHANGES: result.conflicting_case_ids,
        BackupMessage.RESTORE_CASES_SPLIT: result.split_case_ids,
        BackupMessage.RESTORE_CASES_NOT_MERGED: result.unmerged_case_ids,
        BackupMessage.RESTORE_DUPLICATE_CASES: result.duplicate_case_ids,
    }
    return [
        BackupMessage.RESTORE_DIAGNOSIS_RECLASSIFIED.render(
            diagnosis=change.diagnosis,
            old_class_name=change.old_class_name or "left out",
            new_class_name=change.new_class_name or "left out",
        )
        for change in result.class_changes
    ] + [message.render(case_ids=case_ids) for message, case_ids in case_ids_by_message.items() if case_ids]


def describe_restore(result: RestoreResult) -> str:
    """Describe what a restore added, repaired and erased, and name the cases to check."""
    merge = result.merge
    counts = {"case": merge.added_count, "model": merge.added_model_count}
    items = [format_count(count, noun) for noun, count in counts.items() if count]
    if merge.revised_count:
        items.append(f"changes to {format_count(merge.revised_count, 'case')}")
    sentences = []
    if items:
        sentences.append(BackupMessage.RESTORE_COMPLETED.render(items=items))
    elif not (merge.repaired_case_ids or merge.repaired_photo_case_ids or merge.class_changes):
        sentences.append(BackupMessage.RESTORE_NOTHING_NEW.render())
    sentences += _describe_named_cases(merge)
    if merge.skipped_erased_count:
        sentences.append(BackupMessage.RESTORE_ERASED_CASES_SKIPPED.render(case_count=merge.skipped_erased_count))
    if merge.erased_count:
        sentences.append(BackupMessage.RESTORE_CASES_ERASED.render(case_count=merge.erased_count))
    if result.quarantine_path and result.is_salvaged:
        sentences.append(BackupMessage.RESTORE_REGISTER_SALVAGED.render(path=result.quarantine_path))
    elif result.quarantine_path:
        sentences.append(BackupMessage.RESTORE_DAMAGED_REGISTER_RETAINED.render(path=result.quarantine_path))
    return " ".join(sentences)


def describe_reset(result: ResetResult) -> str:
    """Describe the replacement of a damaged register by an empty one."""
    if not result.is_reset:
        return BackupMessage.REGISTER_RESET_NOT_NEEDED.render()
    if result.quarantine_path:
        return BackupMessage.REGISTER_RESET_FILE_RETAINED.render(path=result.quarantine_path)
    return BackupMessage.REGISTER_RESET.render()


def describe_directory_change(result: DirectoryChangeResult) -> str:
    """Describe a change of data directory."""
    if result.merge is None:
        return BackupMessage.DATA_DIRECTORY_UNCHANGED.render()
    sentences = [
        BackupMessage.DATA_DIRECTORY_CHANGED.render(directory=result.directory, case_count=result.merge.added_count),
        *_describe_named_cases(result.merge),
    ]
    if result.is_shared:
        sentences.append(BackupMessage.DATA_DIRECTORY_CONFIGURE_OTHER_LOGINS.render())
    if result.retained_directory:
        sentences.append(BackupMessage.DATA_DIRECTORY_PREVIOUS_RETAINED.render(directory=result.retained_directory))
    return " ".join(sentences)
