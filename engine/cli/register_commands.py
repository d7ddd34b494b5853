"""The commands that work on the register: `audit` and the `cases` group."""

import getpass
import os
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from needlepoint.cli.console import print_findings, print_json, show_progress_bar
from needlepoint.cli.options import (
    COLUMN_ROLE_OPTIONS,
    INPUT_FILE_OPTIONS,
    LABEL_OPTIONS,
    OPTIONS_BY_FINDING_CODE,
    PATH_TYPE,
    build_blocking_error,
    check_output_paths,
    combine_options,
    inspect_file,
    write_table,
)
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT
from needlepoint.datasets.plan_options import parse_label_options
from needlepoint.datasets.table_configuration import TableConfiguration
from needlepoint.errors import InputError
from needlepoint.messages.backup import BackupMessage
from needlepoint.messages.formatting import format_quoted_list, quote_text
from needlepoint.messages.interfaces import CliMessage
from needlepoint.messages.register import CaseImportMessage, RegisterMessage
from needlepoint.models.library import ModelLibrary
from needlepoint.presentation.models.model_statements import list_model_cautions
from needlepoint.presentation.models.report_tables import ReportTable
from needlepoint.presentation.register import audit_tables as audit_tables
from needlepoint.presentation.register.backup_summaries import describe_backup, describe_restore
from needlepoint.presentation.register.damage_summary import describe_damage
from needlepoint.presentation.register.export_summary import format_export_warning
from needlepoint.presentation.register.import_summaries import (
    describe_diagnosis_result,
    describe_import_result,
    describe_import_status,
    describe_patient_conflict,
    summarize_diagnosis_plan,
    summarize_import_plan,
)
from needlepoint.presentation.register.scoring_summary import format_scoring_result
from needlepoint.register import (
    DETAIL_ATTRIBUTES,
    DIAGNOSIS_BASES,
    RESOLUTIONS_BY_STATUS,
    BackupOverwriteError,
    CaseTable,
    Catalog,
    ConflictResolution,
    ImportPlan,
    ImportRows,
    ImportTarget,
    PendingErasures,
    Register,
    ReportingPeriod,
    RowMatchStatus,
    apply_diagnosis_import,
    audit_import_rows,
    audit_register,
    build_case_table,
    build_import_rows,
    build_initial_overrides,
    build_register_export,
    check_register,
    collect_import_findings,
    create_backup,
    import_rows,
    is_encrypted,
    list_known_forms,
    parse_entered_date,
    plan_diagnosis_import,
    plan_import,
    restore_backup,
    score_stored_cases,
    suggest_target_template,
    suggest_template_name,
)
from needlepoint.table_io.dates import AmbiguousDatesError
from needlepoint.table_io.reader import read_table

PASSPHRASE_VARIABLE = "NEEDLEPOINT_PASSPHRASE"
RESOLUTIONS_BY_OPTION = {resolution.value: resolution for resolution in ConflictResolution}
CASE_FILTER_OPTIONS = combine_options(
    click.option("--organ", metavar="NAME", help="Only the register's cases of this organ, or “none”."),
    click.option("--form", metavar="NAME", help="Only the register's cases that were entered on this template."),
)
AUTHOR_OPTION = click.option("--author", metavar="NAME", help="Who is entering; by default, this login.")
ATTRIBUTE_COLUMN_OPTIONS = combine_options(
    *(
        click.option(
            f"--{attribute_name.replace('_', '-')}",
            metavar="COL",
            help=f"The column of the {attribute_name.replace('_', ' ')}, or “none”.",
        )
        for attribute_name in DETAIL_ATTRIBUTES
    ),
    click.option(
        "--dates", type=click.Choice(["dmy", "mdy"]), help="The order of 03/04/2026, if the file leaves it open."
    ),
)


def _resolve_author(author_option: str | None) -> str:
    """Return `author_option`, or else the login name. Raise `InputError` if there is neither."""
    with suppress(OSError, KeyError):
        return author_option or getpass.getuser()
    raise InputError(CliMessage.AUTHOR_OPTION_REQUIRED)


def _resolve_case_filters(register: Register, organ: str | None, template_name: str | None) -> tuple[str | None, str]:
    """Return `(organ, template_id)` for the options `--organ` and `--form`. Raise `InputError` for an unknown name."""
    catalog = register.load_catalog()
    if organ is not None:
        organ = "" if organ.casefold() == "none" else catalog.resolve_organ(organ)
    if not template_name:
        return organ, ""
    template = catalog.find_template(template_name)
    if template is None:
        available_forms = format_quoted_list([known.name for known in catalog.templates.values()]) or "none"
        raise InputError(CliMessage.FORM_OPTION_UNKNOWN, form_name=template_name, available_forms=available_forms)
    return organ, template.id


def _read_case_table(register: Register, options: dict[str, Any]) -> CaseTable:
    """Read the file in `options` as a table of cases with two classes, printing any warnings to stderr.

    A label that no option defines has the meaning stored in the register.
    """
    column_name_by_attribute = {
        attribute_name: name for attribute_name in DETAIL_ATTRIBUTES if (name := options.pop(attribute_name))
    }
    table, plan, _ = inspect_file(**options)
    default_overrides = build_initial_overrides(table)
    option_overrides = plan.overrides
    if plan.is_multiclass:  # Discard the multiclass plan, in which each label that no option names is its own class.
        option_meanings = parse_label_options(
            plan.labels, *(options[name] for name in ("positive", "healthy", "drop_label"))
        )
        option_overrides = replace(option_overrides, meanings=option_meanings)
    roles = {**default_overrides.roles, **option_overrides.roles}
    meanings = {**default_overrides.meanings, **option_overrides.meanings}
    overrides = replace(
        option_overrides,
        roles=roles,
        meanings=meanings,
        is_multiclass=False,
        excluded_rows=default_overrides.excluded_rows | option_overrides.excluded_rows,
    )
    configuration = TableConfiguration.from_table(table, list_known_forms(register), DEFAULT_JOB_CONTEXT, overrides)
    findings = collect_import_findings(configuration)
    if findings and (blocking_finding := findings[0]).level == "stop":
        resolving_options = (
            "--positive or --healthy, once for each label"
            if blocking_finding.code == "positive_needed"
            else OPTIONS_BY_FINDING_CODE.get(blocking_finding.code)
        )
        raise build_blocking_error(blocking_finding, resolving_options)
    print_findings((finding for finding in findings if finding.level == "warning"), use_stderr=True)
    column_by_attribute = {
        attribute_name: None if name == "none" else table.columns[table.find_column_index(name)]
        for attribute_name, name in column_name_by_attribute.items()
    }
    case_table = build_case_table(configuration).replace_detail_columns(column_by_attribute)
    column_descriptions = ", ".join(
        f"{attribute_name.replace('_', ' ')} from {quote_text(column.name)}"
        for attribute_name, column in case_table.attribute_columns.items()
    )
    notice = CliMessage.ATTRIBUTE_COLUMNS_USED if column_descriptions else CliMessage.NO_ATTRIBUTE_COLUMNS
    click.echo(notice.render(columns=column_descriptions), err=True)
    return case_table


def _build_import_rows(case_table: CaseTable, target: ImportTarget, author: str, date_order: str | None) -> ImportRows:
    """Convert `case_table` to rows for `target`. `date_order` is "dmy", "mdy" or None to infer it."""
    try:
        return build_import_rows(case_table, target, author, None if date_order is None else date_order == "dmy")
    except AmbiguousDatesError as error:
        raise InputError(
            CliMessage.COMMAND_NEEDS_OPTIONS, reason=str(error), options="--dates", cause=error.message_code
        ) from None


def _print_report_table(report_table: ReportTable) -> None:
    """Print `report_table` in aligned columns, with only the first line of each cell."""
    rows = [
        [" ".join(name.split()) for name in report_table.header],
        *([cell.partition("\n")[0] for cell in row] for row in report_table.rows),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    click.echo(f"\n{report_table.title}")
    for row in rows:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


@click.command()
@combine_options(INPUT_FILE_OPTIONS, LABEL_OPTIONS, COLUMN_ROLE_OPTIONS, ATTRIBUTE_COLUMN_OPTIONS, CASE_FILTER_OPTIONS)
@click.option("--from", "first", default="", metavar="DATE", help="The first specimen date.")
@click.option("--to", "last", default="", metavar="DATE", help="The last specimen date.")
@click.option("--out", type=PATH_TYPE, metavar="CSV", help="Also write every figure to a .csv or .xlsx file.")
def audit(
    first: str,
    last: str,
    organ: str | None,
    form: str | None,
    dates: str | None,
    out: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Set the cytologist's categories against the final diagnoses, in FILE or else in the register."""
    register = Register(ModelLibrary())
    file = options["file"]
    check_output_paths([file] if file else [], out)
    period = ReportingPeriod(None, parse_entered_date(first, "first date"), parse_entered_date(last, "last date"))
    if file and form:
        raise InputError(CliMessage.FORM_OPTION_WITH_FILE)
    organ, template_id = _resolve_case_filters(register, organ, form) if organ or form else (None, "")
    if file:
        case_table = _read_case_table(register, options)
        # Without a date filter only the year is used, and it is the same in either order.
        date_order = dates or (None if first or last else "dmy")
        target = ImportTarget(Catalog(organs=register.load_catalog().organs) if organ else Catalog(), organ=organ or "")
        audit_result = audit_import_rows(_build_import_rows(case_table, target, "audit", date_order), period)
    elif any(options.values()) or dates:
        raise InputError(CliMessage.COLUMN_OPTIONS_NEED_FILE)
    else:
        audit_result = audit_register(register, replace(period, organ=organ, template_id=template_id))
    if out:
        write_table(out, *audit_tables.build_audit_export(audit_result))
    if as_json:
        print_json(audit_tables.serialize_audit(audit_result))
        return
    click.echo(f"{audit_tables.format_period(period)}. {audit_tables.format_audit_summary(audit_result)}")
    print_findings(audit_tables.collect_audit_findings(audit_result))
    for section in audit_tables.build_audit_tables(
        audit_result, {} if file else register.load_laboratory_settings().standards
    ):
        _print_report_table(section.table)


# The shared decorator declares FILE as required, but `audit` can run on the register instead.
next(parameter for parameter in audit.params if parameter.name == "file").required = False


@click.group()
def cases() -> None:
    """Work on the register in the data folder."""


@cases.command("export")
@click.option("--out", type=PATH_TYPE, required=True, metavar="CSV", help="The .csv or .xlsx file to write.")
@CASE_FILTER_OPTIONS
def export_cases(out: Path, organ: str | None, form: str | None) -> None:
    """Write a row for each case, withdrawn ones too."""
    register = Register(ModelLibrary())
    check_output_paths([], out)
    register.validate_output_path(out)
    if damage_description := describe_damage(check_register(register)):
        click.echo(damage_description, err=True)
    organ, template_id = _resolve_case_filters(register, organ, form)
    export = build_register_export(register, organ, template_id=template_id)
    write_table(out, export.header, export.columns)
    if export.damaged_cases:
        click.echo(format_export_warning(export), err=True)
    click.echo(RegisterMessage.EXPORT_COMPLETED.render(case_count=export.case_count, path=out))


@cases.command("score")
@click.argument("model_file", metavar="MODEL", type=PATH_TYPE)
@AUTHOR_OPTION
@click.option("--json", "as_json", is_flag=True, help="Print the counts as JSON.")
def score_cases(model_file: Path, author: str | None, as_json: bool) -> None:
    """Add MODEL to the library, and score every stored case that it applies to."""
    register = Register(ModelLibrary())
    author = _resolve_author(author)
    model = register.library.attach_validations(register.library.import_model(model_file))
    with show_progress_bar("Scoring") as job_context:
        result = score_stored_cases(register, model, author, job_context=job_context)
    for caution in list_model_cautions(model):
        click.echo(caution, err=True)
    if as_json:
        print_json(asdict(result))
    else:
        click.echo(format_scoring_result(result))


def _parse_row_options(texts: tuple[str, ...], import_plan: ImportPlan) -> dict[int, ConflictResolution]:
    """Parse each value of `--row`. Raise `InputError` unless it names a row that contradicts its case's patient."""
    row_numbers = {str(conflict.row_number) for conflict in import_plan.patient_conflicts}
    row_resolutions = {}
    for text in texts:
        row_number, _, choice = text.partition("=")
        if row_number not in row_numbers or choice not in RESOLUTIONS_BY_OPTION:
            raise InputError(
                CaseImportMessage.IMPORT_ROW_OPTION_INVALID, text=text, choices=", ".join(RESOLUTIONS_BY_OPTION)
            )
        row_resolutions[int(row_number)] = RESOLUTIONS_BY_OPTION[choice]
    return row_resolutions


@cases.command("import")
@combine_options(INPUT_FILE_OPTIONS, LABEL_OPTIONS, COLUMN_ROLE_OPTIONS, ATTRIBUTE_COLUMN_OPTIONS, AUTHOR_OPTION)
@click.option("--form", metavar="NAME", help="The template that gains the file's fields, or the name of a new one.")
@click.option("--organ", default="", metavar="NAME", help="The organ of every row; by default, from each row's site.")
@click.option(
    "--doubtful", type=click.Choice(list(RESOLUTIONS_BY_OPTION)), help="What to do with rows that may be cases here."
)
@click.option(
    "--row",
    "row_options",
    multiple=True,
    metavar="NUMBER=CHOICE",
    help="What to do with one row that names another patient than its case. The choices are those of --doubtful.",
)
def import_cases(
    form: str | None,
    organ: str,
    dates: str | None,
    author: str | None,
    doubtful: str | None,
    row_options: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Add the cases in FILE. A row that is here already adds only what its case lacks."""
    register = Register(ModelLibrary())
    case_table = _read_case_table(register, options)
    catalog = register.load_catalog()
    template = catalog.find_template(form) if form else suggest_target_template(catalog, case_table, organ)
    if catalog.templates and not (template or case_table.form.fields or any(case_table.categories)):
        raise InputError(CliMessage.IMPORT_COMMAND_HAS_ONLY_DIAGNOSES)
    template_name = template.name if template else form or suggest_template_name(catalog, case_table.table)
    rows = _build_import_rows(case_table, ImportTarget(catalog, template_name, organ), _resolve_author(author), dates)
    import_plan = plan_import(register, rows)
    choices = ", ".join(RESOLUTIONS_BY_OPTION)
    conflict_lines = [describe_import_status(import_plan, status) for status in import_plan.conflicts]
    if conflict_lines and not doubtful:
        raise InputError(CliMessage.DOUBTFUL_OPTION_REQUIRED, reason=" ".join(conflict_lines), choices=choices)
    resolutions = dict.fromkeys(RESOLUTIONS_BY_STATUS, RESOLUTIONS_BY_OPTION[doubtful]) if doubtful else {}
    row_resolutions = _parse_row_options(row_options, import_plan)
    conflict_lines += map(describe_patient_conflict, import_plan.patient_conflicts)
    if len(row_resolutions) < len(import_plan.patient_conflicts):
        conflict_lines.append(CaseImportMessage.IMPORT_ROW_OPTION_HINT.render(choices=choices))
    click.echo("\n".join([*summarize_import_plan(import_plan), *conflict_lines, *rows.notices]), err=True)
    summary = CliMessage.IMPORT_COMMAND_NOTHING_NEW.render()
    if import_plan.has_changes:
        with show_progress_bar("Importing") as job_context:
            summary = describe_import_result(import_rows(register, rows, resolutions, job_context, row_resolutions))
    if as_json:
        row_counts = {
            status.name.lower(): len(import_plan.case_ids_by_status.get(status, ())) for status in RowMatchStatus
        }
        print_json({"form": rows.template_name, **row_counts})
    else:
        click.echo(summary)


@cases.command("diagnoses")
@combine_options(INPUT_FILE_OPTIONS, AUTHOR_OPTION)
@click.option("--case-id", metavar="COL", help="The column of the register's case ids.")
@click.option("--patient", metavar="COL", help="The column of the patient ids.")
@click.option("--confirmed-by", type=click.Choice(DIAGNOSIS_BASES), help="How, if the file does not say.")
@click.option("--overwrite", is_flag=True, help="Replace a stored diagnosis that differs from the file's.")
def import_diagnoses(
    file: Path,
    author: str | None,
    case_id: str | None,
    patient: str | None,
    confirmed_by: str | None,
    overwrite: bool,
    **read_options: Any,
) -> None:
    """Enter the final diagnoses in FILE, which names each case by its id."""
    register = Register(ModelLibrary())
    try:
        plan = plan_diagnosis_import(register, read_table(file, **read_options), case_id, patient)
    except InputError as error:
        if error.message_code is not CaseImportMessage.DIAGNOSIS_IMPORT_ID_COLUMN_AMBIGUOUS:
            raise
        raise InputError(
            CliMessage.COMMAND_NEEDS_OPTIONS, reason=str(error), options="--case-id", cause=error.message_code
        ) from None
    basis = confirmed_by or plan.basis
    if plan.needs_basis and not basis:
        raise InputError(CliMessage.CONFIRMED_BY_OPTION_REQUIRED)
    click.echo("\n".join(summarize_diagnosis_plan(plan)), err=True)
    if plan.replacements and not overwrite:
        click.echo(CaseImportMessage.DIAGNOSIS_IMPORT_OVERWRITE_HINT.render(), err=True)
    if unclassified_names := [diagnosis.name for diagnosis in plan.unmapped_diagnoses]:
        click.echo(CliMessage.DIAGNOSES_COMMAND_UNCLASSIFIED.render(diagnoses=unclassified_names), err=True)
    result = apply_diagnosis_import(register, plan, basis, _resolve_author(author), overwrite=overwrite)
    click.echo(describe_diagnosis_result(result))


def _read_passphrase(is_new: bool) -> str:
    """Return the passphrase from the environment or a prompt, which asks twice if `is_new`.

    It is never a command-line option, because other accounts could read it in the process list.
    """
    if passphrase := os.environ.get(PASSPHRASE_VARIABLE):
        return passphrase
    try:
        return click.prompt("Passphrase", hide_input=True, confirmation_prompt=is_new, err=True)
    except click.Abort:
        message_code = CliMessage.BACKUP_PASSPHRASE_NOT_GIVEN if is_new else CliMessage.RESTORE_PASSPHRASE_NOT_GIVEN
        raise InputError(message_code, variable_name=PASSPHRASE_VARIABLE) from None


@cases.command("backup")
@click.argument("file", type=PATH_TYPE)
@click.option("--no-passphrase", is_flag=True, help="Leave the backup open to anyone who has the file.")
@click.option("--overwrite", is_flag=True, help="Replace FILE even if it is not an earlier backup of this register.")
def back_up_cases(file: Path, no_passphrase: bool, overwrite: bool) -> None:
    """Write the register and the models to FILE, under a passphrase from a prompt or NEEDLEPOINT_PASSPHRASE."""
    check_output_paths([], file)
    passphrase = None if no_passphrase else _read_passphrase(is_new=True)
    try:
        with show_progress_bar("Backing up") as job_context:
            result = create_backup(Register(ModelLibrary()), file, passphrase, job_context, overwrite)
    except BackupOverwriteError as error:
        raise InputError(
            BackupMessage.BACKUP_OVERWRITE_OPTION_REQUIRED, reason=str(error), cause=error.message_code
        ) from error
    click.echo(describe_backup(result))


@cases.command("restore")
@click.argument("file", type=PATH_TYPE)
@click.option("--yes", is_flag=True, help="Erase what is listed as going, without asking.")
@AUTHOR_OPTION
def restore_cases(file: Path, yes: bool, author: str | None) -> None:
    """Add the cases and models in a backup. Whatever that would erase is shown first."""
    register = Register(ModelLibrary())
    passphrase = _read_passphrase(is_new=False) if is_encrypted(file) else None
    result = restore_backup(register, file, passphrase)
    if isinstance(result, PendingErasures):
        likely_matches = [match for match in result.candidates if match.is_likely]
        for case in result.erased_cases:
            click.echo(CliMessage.RESTORE_COMMAND_ERASES_CASE.render(case_description=case.description), err=True)
        for match in result.candidates:
            click.echo(f"{'Goes' if match.is_likely else 'Stays'}: {match.description}. {match.reason}.", err=True)
        if (result.erased_cases or likely_matches) and not yes:
            try:
                click.confirm(CliMessage.RESTORE_COMMAND_CONFIRM_ERASURE.render(), abort=True, err=True)
            except click.Abort:
                raise InputError(CliMessage.RESTORE_COMMAND_DECLINED) from None
        result = restore_backup(register, file, passphrase, likely_matches, _resolve_author(author))
    assert not isinstance(result, PendingErasures)
    click.echo(describe_restore(result))


COMMANDS = (audit, cases)
