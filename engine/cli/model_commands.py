"""The commands that train, apply and validate a model."""

import codecs
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from needlepoint.api import study as api
from needlepoint.api.model import RiskModel, load
from needlepoint.api.study import pop_settings
from needlepoint.cli.console import (
    build_model_json,
    build_validation_json,
    print_findings,
    print_json,
    print_model,
    print_validation,
    show_progress_bar,
)
from needlepoint.cli.options import (
    CATEGORY_OPTION,
    COLUMN_ROLE_OPTIONS,
    CUTOFF_OPTIONS,
    INPUT_FILE_OPTIONS,
    LABEL_OPTIONS,
    OPTIONS_BY_FINDING_CODE,
    PATH_TYPE,
    REPORT_OPTION,
    TRAINING_OPTIONS,
    build_blocking_error,
    check_not_overwriting_archive,
    check_output_paths,
    combine_options,
    inspect_file,
    write_table,
)
from needlepoint.concurrency.workers import worker_processes
from needlepoint.datasets.column_roles import ColumnRole
from needlepoint.datasets.table_review import TableReview
from needlepoint.errors import InputError
from needlepoint.messages.formatting import format_count
from needlepoint.messages.interfaces import CliMessage
from needlepoint.models.model import Model, TrainingResult
from needlepoint.presentation.models.model_statements import (
    describe_dropped_fields,
    describe_single_field_checks,
    list_model_cautions,
)
from needlepoint.storage import write_atomically
from needlepoint.table_io.writer import serialize_table

MODEL_ARGUMENT = click.argument("model_file", metavar="MODEL", type=PATH_TYPE)
MODEL_OUTPUT_OPTION = click.option(
    "--out", type=PATH_TYPE, required=True, metavar="MODEL", help="The model file to write."
)
PREDICTIONS_OPTION = click.option(
    "--predictions", type=PATH_TYPE, metavar="CSV", help="Also write each case's out-of-fold probabilities."
)
OUTCOMES_OPTION = click.option(
    "--outcomes", type=PATH_TYPE, metavar="FILE", help="The diagnoses, if FILE is an export of nuclei."
)
CUTOFF_OPTION_NAMES = ("low", "high", "sensitivity", "answer_with")
MAX_LISTED_COLUMNS = 40


def _build_review_json(table_review: TableReview, options: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON content of `inspect`, which `train` also includes."""
    return {
        "rows": table_review.rows,
        "outcome": table_review.outcome,
        "positive": table_review.positive or next(iter(options["positive"]), None),
        "features": table_review.features,
        "missing_cells": table_review.missing_cells,
        "findings": table_review.findings,
        "classes": {class_summary.label: class_summary.count for class_summary in table_review.class_summaries},
    }


@click.command()
@combine_options(INPUT_FILE_OPTIONS, LABEL_OPTIONS, COLUMN_ROLE_OPTIONS)
def inspect(as_json: bool, **options: Any) -> None:
    """Show how FILE reads, and audit it."""
    table, plan, table_review = inspect_file(**options)
    if as_json:
        print_json(_build_review_json(table_review, options))
        return
    sizes = (
        (table_review.rows, "case"),
        (len(table_review.features), "feature"),
        (table_review.missing_cells, "missing cell"),
    )
    click.echo(f"{table.source}: {', '.join(format_count(*size) for size in sizes)}")
    click.echo(f"Outcome: {table_review.outcome or 'not chosen'}")
    for class_summary in table_review.class_summaries:
        disease_suffix = " (disease)" if class_summary.label == table_review.positive else ""
        class_description = f"{class_summary.count:,} cases; {class_summary.median_description}"
        click.echo(f"  {class_summary.label}{disease_suffix}: {class_description}")
    for role in list(ColumnRole)[1:]:
        if column_names := [table.columns[index].name for index in plan.find_columns(role)]:
            names_text = ", ".join(column_names[:MAX_LISTED_COLUMNS])
            if len(column_names) > MAX_LISTED_COLUMNS:
                names_text += ", …"
            click.echo(f"{role.capitalize()} ({len(column_names):,}): {names_text}")
    if plan.subgroups:
        click.echo(f"Subgroups: {', '.join(table.columns[index].name for index in plan.subgroups)}")
    print_findings(table_review.findings)


def _check_report_output(report_path: Path | None) -> None:
    """Raise `InputError` if `report_path` is given, and either does not end in .pdf or Qt cannot run offscreen.

    The GUI's report code is imported locally, so that only a command that writes a report loads Qt.
    """
    if report_path is None:
        return
    if report_path.suffix.lower() != ".pdf":
        raise InputError(CliMessage.REPORT_SUFFIX_NOT_PDF)
    from needlepoint.gui.system import describe_launch_problem

    if system_problem := describe_launch_problem("offscreen"):
        raise InputError(CliMessage.REPORT_RENDERER_UNAVAILABLE, system_problem=system_problem)
    # Import the renderer now, so that an import error occurs before training starts.
    import_module("needlepoint.gui.reports.headless")


def _write_model_report(report_path: Path, training_result: TrainingResult) -> None:
    """Write the model's PDF report. Call `_check_report_output` first."""
    from needlepoint.gui.reports.headless import render_model_pdf_headless

    write_atomically(report_path, render_model_pdf_headless(training_result))


def _pop_options(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove `names` from `options`, and return them with their values."""
    return {name: options.pop(name) for name in names}


def _write_outputs(
    model: RiskModel, model_path: Path, predictions_path: Path | None, report_path: Path | None
) -> Model:
    """Write the model file, and the held-out predictions and the report if their paths are given.

    Return the saved model, which has its id.
    """
    model.save(model_path)
    saved_model = model.training_result.model
    held_out = model.training_result.held_out
    if predictions_path and held_out:
        write_table(predictions_path, *held_out.build_export_table(saved_model.method, saved_model.banding))
    if report_path:
        _write_model_report(report_path, model.training_result)
    return saved_model


@click.command()
@combine_options(
    INPUT_FILE_OPTIONS, LABEL_OPTIONS, COLUMN_ROLE_OPTIONS, MODEL_OUTPUT_OPTION, PREDICTIONS_OPTION, REPORT_OPTION
)
@click.option("--test-after", metavar="DATE", help="Hold back the cases after this day, and validate on them.")
@click.option("--date", metavar="COL", help="The column of the cases' dates, if there are several.")
@combine_options(CUTOFF_OPTIONS, TRAINING_OPTIONS)
def train(file: Path, out: Path, predictions: Path | None, report: Path | None, as_json: bool, **options: Any) -> None:
    """Cross-validate every method on FILE, fit on all of it, and save the model."""
    settings = pop_settings(options)
    period_options = _pop_options(options, "test_after", "date")
    cutoff_options = _pop_options(options, *CUTOFF_OPTION_NAMES)
    check_output_paths([file], out, predictions, report)
    check_not_overwriting_archive(predictions)
    _check_report_output(report)
    # The workers start up while the table is read.
    click.get_current_context().with_resource(worker_processes())
    study = api.inspect(file, **options)
    table_review = study.review
    if table_review.dataset is None:
        blocking_finding = table_review.findings[0]
        raise build_blocking_error(blocking_finding, OPTIONS_BY_FINDING_CODE.get(blocking_finding.code))
    periods = study.split_periods(**period_options)
    print_findings(
        (finding for finding in study.collect_pretraining_findings(periods) if finding.level == "warning"),
        use_stderr=True,
    )
    noun = "candidate predictor" if settings.restricts_fields else "predictor"
    disease_clause = f", with “{table_review.positive}” as the disease" if table_review.positive else ""
    click.echo(
        f"Outcome: {table_review.outcome}{disease_clause}; {format_count(len(table_review.features), noun)}.", err=True
    )
    with show_progress_bar("Training") as job_context:
        model = study.train(settings, periods, job_context=job_context, **cutoff_options)
    print_findings((finding for finding in model.findings if finding.code == "few_cases"), use_stderr=True)
    saved_model = _write_outputs(model, out, predictions, report)
    later_evaluation = model.later
    if as_json:
        content = (
            _build_review_json(table_review, options) | {"findings": model.findings} | build_model_json(saved_model)
        )
        print_json(content | {"later": later_evaluation and build_validation_json(later_evaluation)})
        return
    print_model(saved_model)
    if later_evaluation:
        click.echo(f"\nOn {later_evaluation.validation.source}:")
        print_validation(later_evaluation)
    click.echo(f"\nSaved {out}")


@click.command()
@combine_options(MODEL_ARGUMENT, INPUT_FILE_OPTIONS, CATEGORY_OPTION)
@click.option(
    "--out", type=PATH_TYPE, metavar="CSV", help="A .csv or .xlsx file to write, in place of standard output."
)
def predict(model_file: Path, file: Path, out: Path | None, **options: Any) -> None:
    """Give each row of FILE a probability and a band."""
    check_output_paths([model_file, file], out)
    check_not_overwriting_archive(out)
    batch = load(model_file).batch(file, **options)
    if out:
        write_table(out, *batch.build_export_table())
    else:
        click.echo(serialize_table(*batch.build_export_table(), ".csv").removeprefix(codecs.BOM_UTF8), nl=False)
    print_findings(batch.findings, use_stderr=True)
    cautions = (
        *list_model_cautions(batch.model),
        describe_single_field_checks(batch.model),
        describe_dropped_fields(batch.model),
    )
    click.echo("\n".join(filter(None, (*cautions, batch.summary))), err=True)


@click.command()
@combine_options(MODEL_ARGUMENT, INPUT_FILE_OPTIONS, LABEL_OPTIONS, CATEGORY_OPTION, OUTCOMES_OPTION, REPORT_OPTION)
def evaluate(model_file: Path, file: Path, report: Path | None, as_json: bool, **options: Any) -> None:
    """Validate MODEL on the labelled cases in FILE."""
    check_output_paths([model_file, file], report)
    _check_report_output(report)
    evaluation = load(model_file).evaluate(file, quiet=True, **options)
    if report:
        from needlepoint.gui.reports.headless import render_validation_pdf_headless

        write_atomically(report, render_validation_pdf_headless(evaluation.model, evaluation.validation))
    if as_json:
        print_json(build_validation_json(evaluation))
    else:
        print_validation(evaluation)


@click.command()
@combine_options(
    MODEL_ARGUMENT,
    INPUT_FILE_OPTIONS,
    LABEL_OPTIONS,
    CATEGORY_OPTION,
    OUTCOMES_OPTION,
    MODEL_OUTPUT_OPTION,
    PREDICTIONS_OPTION,
    REPORT_OPTION,
    CUTOFF_OPTIONS,
)
def recalibrate(
    model_file: Path,
    file: Path,
    out: Path,
    predictions: Path | None,
    report: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit MODEL's risks and bands to the labelled cases in FILE, and save that as a new version."""
    cutoff_options = _pop_options(options, *CUTOFF_OPTION_NAMES)
    check_output_paths([model_file, file, *filter(None, [options["outcomes"]])], out, predictions, report)
    check_not_overwriting_archive(predictions)
    _check_report_output(report)
    model = load(model_file).recalibrate(file, **options).with_cutoffs(**cutoff_options)
    saved_model = _write_outputs(model, out, predictions, report)
    assert saved_model.parent is not None
    if as_json:
        parent = {
            "id": saved_model.parent.id,
            "title": saved_model.parent.title,
            "intercept": saved_model.parent.intercept,
            "slope": saved_model.parent.slope,
        }
        print_json(
            {"rows": saved_model.provenance.case_count, "findings": model.findings, "parent": parent}
            | build_model_json(saved_model)
        )
    else:
        print_findings(model.findings, use_stderr=True)
        print_model(saved_model)
        click.echo(f"\nSaved {out}")


@click.command("report")
@MODEL_ARGUMENT
@click.option("--out", type=PATH_TYPE, required=True, metavar="PDF", help="The report to write.")
def write_report(model_file: Path, out: Path) -> None:
    """Write MODEL's report. Table 1 and the odds ratios need the cases, so they come with `train --report`."""
    check_output_paths([model_file], out)
    _check_report_output(out)
    _write_model_report(out, load(model_file).training_result)
    click.echo(f"Saved {out}")


COMMANDS = (inspect, train, predict, evaluate, recalibrate, write_report)
