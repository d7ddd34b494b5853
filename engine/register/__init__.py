"""The register of cases. This module is its public interface, and all that the window and the command line import.

Each name is imported on first access, so that the window starts without the code for imports, backups and analytics.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from needlepoint.register.analytics.audit import (
        AUDIT_INDICATORS,
        REPORTED_CASES,
        CytologyAudit,
        audit_import_rows,
        audit_register,
    )
    from needlepoint.register.analytics.audit_options import AuditOptions, load_audit_options
    from needlepoint.register.analytics.drift import check_recent_drift
    from needlepoint.register.analytics.model_comparison import (
        ModelComparison,
        ModelRecommendation,
        compare_models,
        find_active_model,
    )
    from needlepoint.register.analytics.monitoring import MonitoringResult, monitor_model
    from needlepoint.register.analytics.table_export import build_register_export
    from needlepoint.register.analytics.training_table import (
        FieldCoverage,
        RegisterDataset,
        build_register_dataset,
        list_training_fields,
    )
    from needlepoint.register.backup.automatic_backups import (
        load_automatic_backup_settings,
        run_due_automatic_backup,
        should_offer_automatic_backups,
        start_automatic_backups,
        stop_automatic_backups,
    )
    from needlepoint.register.backup.backup_file import (
        BACKUP_SUFFIX,
        BackupOverwriteError,
        BackupResult,
        create_backup,
        remove_stale_temp_directories,
        suggest_backup_stem,
    )
    from needlepoint.register.backup.data_directory import change_data_directory, raise_if_directory_fixed
    from needlepoint.register.backup.encryption import PassphraseError, is_encrypted, validate_passphrase
    from needlepoint.register.backup.restore import (
        PendingErasures,
        RestoreResult,
        reset_damaged_register,
        restore_backup,
    )
    from needlepoint.register.case_editing import (
        ConfirmationRequiredError,
        add_note,
        correct_case,
        mark_reviewed,
        remove_case_data,
        set_diagnosis,
        set_organ,
        set_withdrawn,
    )
    from needlepoint.register.case_entry import (
        CaseEntry,
        IdentifierConflicts,
        SavedCase,
        find_continued_case_key,
        find_identifier_conflicts,
        save_entry,
    )
    from needlepoint.register.case_listing import (
        CaseView,
        RegisterSummary,
        SearchResultPage,
        list_case_keys,
        load_case_views,
        search_cases,
        summarise_register,
    )
    from needlepoint.register.case_photos import (
        build_diagnosis_table,
        build_study_import_rows,
        find_photo_warnings,
        load_case_photos,
        load_known_photos,
        update_photo_measurements,
    )
    from needlepoint.register.catalog_editing import (
        apply_template,
        reclassify_diagnoses,
        save_organ,
        save_template,
        update_field,
    )
    from needlepoint.register.domain.case import Case
    from needlepoint.register.domain.catalog import Catalog
    from needlepoint.register.domain.entry_validation import parse_case_attributes, parse_entered_date, validate_values
    from needlepoint.register.domain.fields import (
        FieldDefinition,
        create_custom_field,
        define_field,
        derive_protocol_id,
    )
    from needlepoint.register.domain.organs import Organ
    from needlepoint.register.domain.outcomes import Outcome
    from needlepoint.register.domain.records import (
        DIAGNOSIS_BASES,
        HISTOLOGY,
        MAX_ID_LENGTH,
        MAX_LETTERHEAD_LENGTH,
        MAX_TEXT_LENGTH,
        LaboratorySettings,
        format_timestamp,
        get_current_timestamp,
        validate_text_length,
    )
    from needlepoint.register.domain.templates import TEMPLATE_PRESETS, Template, TemplatePreset
    from needlepoint.register.domain.training_readiness import TrainingReadiness
    from needlepoint.register.drafts import Draft, generate_draft_name, get_draft_path, load_drafts, save_draft
    from needlepoint.register.entry_selection import EntrySelection, list_selection_titles
    from needlepoint.register.entry_snapshot import EntrySnapshot, load_entry_snapshot
    from needlepoint.register.erasure.search import (
        ErasureCandidate,
        ErasureScope,
        erase_patient_data,
        find_erasure_scope,
    )
    from needlepoint.register.erasure.tombstones import (
        ErasureRecord,
        apply_pending_erasures,
        list_erasure_file_names,
        load_erasures,
        purge_erased_results,
        purge_ids_erased_since,
    )
    from needlepoint.register.importing.case_table import DETAIL_ATTRIBUTES, CaseTable, build_batch_case_table
    from needlepoint.register.importing.diagnosis_import import (
        DiagnosisImportPlan,
        apply_diagnosis_import,
        plan_diagnosis_import,
    )
    from needlepoint.register.importing.importer import (
        RESOLUTIONS_BY_STATUS,
        ConflictResolution,
        ImportPlan,
        import_rows,
        plan_import,
    )
    from needlepoint.register.importing.row_conversion import ImportRows, ImportTarget, build_import_rows
    from needlepoint.register.importing.row_matching import RowMatchStatus
    from needlepoint.register.importing.table_source import (
        build_case_table,
        build_initial_overrides,
        collect_import_findings,
        create_template_from_table,
        list_known_forms,
        suggest_target_template,
        suggest_template_name,
    )
    from needlepoint.register.integrity import check_register
    from needlepoint.register.register import Register
    from needlepoint.register.scoring import list_active_models, score_stored_cases
    from needlepoint.register.store.documents import DamagedRegisterError
    from needlepoint.register.store.queries import CaseFilter, CaseSearch, ReportingPeriod, SortColumn

_NAMES_BY_MODULE = {
    "analytics.audit": ("AUDIT_INDICATORS", "CytologyAudit", "REPORTED_CASES", "audit_import_rows", "audit_register"),
    "analytics.audit_options": ("AuditOptions", "load_audit_options"),
    "analytics.drift": ("check_recent_drift",),
    "analytics.model_comparison": ("ModelComparison", "ModelRecommendation", "compare_models", "find_active_model"),
    "analytics.monitoring": ("MonitoringResult", "monitor_model"),
    "analytics.table_export": ("build_register_export",),
    "analytics.training_table": ("FieldCoverage", "RegisterDataset", "build_register_dataset", "list_training_fields"),
    "backup.automatic_backups": (
        "load_automatic_backup_settings",
        "run_due_automatic_backup",
        "should_offer_automatic_backups",
        "start_automatic_backups",
        "stop_automatic_backups",
    ),
    "backup.backup_file": (
        "BACKUP_SUFFIX",
        "BackupOverwriteError",
        "BackupResult",
        "create_backup",
        "remove_stale_temp_directories",
        "suggest_backup_stem",
    ),
    "backup.data_directory": ("change_data_directory", "raise_if_directory_fixed"),
    "backup.encryption": ("PassphraseError", "is_encrypted", "validate_passphrase"),
    "backup.restore": ("PendingErasures", "RestoreResult", "reset_damaged_register", "restore_backup"),
    "case_editing": (
        "ConfirmationRequiredError",
        "add_note",
        "correct_case",
        "mark_reviewed",
        "remove_case_data",
        "set_diagnosis",
        "set_organ",
        "set_withdrawn",
    ),
    "case_entry": (
        "CaseEntry",
        "IdentifierConflicts",
        "SavedCase",
        "find_continued_case_key",
        "find_identifier_conflicts",
        "save_entry",
    ),
    "case_listing": (
        "CaseView",
        "RegisterSummary",
        "SearchResultPage",
        "list_case_keys",
        "load_case_views",
        "search_cases",
        "summarise_register",
    ),
    "case_photos": (
        "build_diagnosis_table",
        "build_study_import_rows",
        "find_photo_warnings",
        "load_case_photos",
        "load_known_photos",
        "update_photo_measurements",
    ),
    "catalog_editing": ("apply_template", "reclassify_diagnoses", "save_organ", "save_template", "update_field"),
    "domain.case": ("Case",),
    "domain.catalog": ("Catalog",),
    "domain.entry_validation": ("parse_case_attributes", "parse_entered_date", "validate_values"),
    "domain.fields": ("FieldDefinition", "create_custom_field", "define_field", "derive_protocol_id"),
    "domain.organs": ("Organ",),
    "domain.outcomes": ("Outcome",),
    "domain.records": (
        "DIAGNOSIS_BASES",
        "HISTOLOGY",
        "LaboratorySettings",
        "MAX_ID_LENGTH",
        "MAX_LETTERHEAD_LENGTH",
        "MAX_TEXT_LENGTH",
        "format_timestamp",
        "get_current_timestamp",
        "validate_text_length",
    ),
    "domain.templates": ("TEMPLATE_PRESETS", "Template", "TemplatePreset"),
    "domain.training_readiness": ("TrainingReadiness",),
    "drafts": ("Draft", "generate_draft_name", "get_draft_path", "load_drafts", "save_draft"),
    "entry_selection": ("EntrySelection", "list_selection_titles"),
    "entry_snapshot": ("EntrySnapshot", "load_entry_snapshot"),
    "erasure.search": ("ErasureCandidate", "ErasureScope", "erase_patient_data", "find_erasure_scope"),
    "erasure.tombstones": (
        "ErasureRecord",
        "apply_pending_erasures",
        "list_erasure_file_names",
        "load_erasures",
        "purge_erased_results",
        "purge_ids_erased_since",
    ),
    "importing.case_table": ("CaseTable", "DETAIL_ATTRIBUTES", "build_batch_case_table"),
    "importing.diagnosis_import": ("DiagnosisImportPlan", "apply_diagnosis_import", "plan_diagnosis_import"),
    "importing.importer": ("ConflictResolution", "ImportPlan", "RESOLUTIONS_BY_STATUS", "import_rows", "plan_import"),
    "importing.row_conversion": ("ImportRows", "ImportTarget", "build_import_rows"),
    "importing.row_matching": ("RowMatchStatus",),
    "importing.table_source": (
        "build_case_table",
        "build_initial_overrides",
        "collect_import_findings",
        "create_template_from_table",
        "list_known_forms",
        "suggest_target_template",
        "suggest_template_name",
    ),
    "integrity": ("check_register",),
    "register": ("Register",),
    "scoring": ("list_active_models", "score_stored_cases"),
    "store.documents": ("DamagedRegisterError",),
    "store.queries": ("CaseFilter", "CaseSearch", "ReportingPeriod", "SortColumn"),
}

if not TYPE_CHECKING:  # A type checker would otherwise accept any name.

    def __getattr__(name: str) -> object:
        for module_name, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module_name}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
