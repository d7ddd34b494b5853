"""Option definitions and output-file checks that several commands share."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from needlepoint.api.study import inspect
from needlepoint.datasets.column_roles import TablePlan
from needlepoint.datasets.table_review import TableReview
from needlepoint.errors import InputError
from needlepoint.findings import Finding
from needlepoint.forms.reporting_systems import REPORTING_SYSTEMS
from needlepoint.messages.interfaces import CliMessage
from needlepoint.methods.settings import Settings
from needlepoint.storage import write_atomically
from needlepoint.table_io.number_parsing import parse_number
from needlepoint.table_io.reader import parse_header_rows
from needlepoint.table_io.table import Table
from needlepoint.table_io.writer import serialize_table

PATH_TYPE = click.Path(path_type=Path)
DEFAULT_SETTINGS = Settings()
OPTIONS_BY_FINDING_CODE = {
    "outcome_needed": "--outcome",
    "positive_needed": "--positive or --healthy",
    "healthy_needed": "--healthy",
    "class_too_small": "--positive or --healthy more than once, --same-label, or --drop-label",
    "labels_mixed": "--positive or --healthy more than once, or --same-label",
    "labels_look_swapped": "--positive or --confirm-labels",
}
Decorator = Callable[[Any], Any]


def combine_options(*options: Decorator) -> Decorator:
    """Return one decorator that applies all of the click decorators `options`, listed in the given order."""

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _make_setting_option(name: str, help_text: str, **option_arguments: Any) -> Decorator:
    """Return the option `--name`, whose default is that of the matching `Settings` field."""
    default = getattr(DEFAULT_SETTINGS, name.replace("-", "_"))
    return click.option(
        f"--{name}", default=default, is_flag=default is False, show_default=True, help=help_text, **option_arguments
    )


def _parse_separator(text: str) -> str:
    """Return the separator character for `text`, which is one character, "tab" or "space"."""
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError(CliMessage.INVALID_SEPARATOR_OPTION)
    return separator


def _parse_proportion(text: str) -> float:
    """Parse "0.05" or "5%" as a proportion. Raise `InputError` if it is not from 0 to 1."""
    value = parse_number(text.strip().removesuffix("%"))
    proportion = round(value / 100, 12) if text.strip().endswith("%") else value
    if not 0 <= proportion <= 1:
        raise InputError(CliMessage.INVALID_PROPORTION_OPTION, text=text)
    return proportion


INPUT_FILE_OPTIONS = combine_options(
    click.argument("file", type=PATH_TYPE),
    click.option("--sheet", help="The sheet of a workbook."),
    click.option(
        "--header-rows", metavar="N[-M]", type=parse_header_rows, help="The lines of the column names; 0 for none."
    ),
    click.option("--last-row", metavar="N", type=click.IntRange(1), help="The last line that holds a case."),
    click.option("--separator", type=_parse_separator, metavar="CHAR", help="What divides the cells; “tab” for a tab."),
    click.option("--encoding", metavar="NAME", help="The text encoding, such as cp1250 or gbk."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if the file leaves it open."),
)
LABEL_OPTIONS = combine_options(
    click.option("--outcome", metavar="COL", help="The outcome column, by name or by position from 1."),
    click.option("--positive", metavar="LABEL", multiple=True, help="The disease label. Repeat it to group labels."),
    click.option("--healthy", metavar="LABEL", multiple=True, help="The healthy label, or “none”. Repeat it to group."),
    click.option("--drop-label", metavar="LABEL", multiple=True, help="Leave out the cases with this label."),
    click.option("--json", "as_json", is_flag=True, help="Print JSON."),
)
CATEGORY_OPTION = click.option("--category", metavar="COL", help="The column of the cytologist's category, or “none”.")
COLUMN_ROLE_OPTIONS = combine_options(
    CATEGORY_OPTION,
    click.option("--system", type=click.Choice(list(REPORTING_SYSTEMS)), help="The cytologist's reporting system."),
    click.option("--same-label", metavar="LABEL OTHER", nargs=2, multiple=True, help="Count one label as another."),
    click.option("--drop-row", metavar="N", type=int, multiple=True, help="Leave out a row, counted from 1."),
    click.option("--label", metavar="COL TEXT", nargs=2, multiple=True, help="What the form calls a field."),
    click.option("--unit", metavar="COL TEXT", nargs=2, multiple=True, help="A field's unit."),
    click.option("--separate-rows", is_flag=True, help="Group rows only by equal ids, not by stems or likeness."),
    click.option("--patient", metavar="COL", help="Rows that share this column's value share a fold."),
    click.option("--case-id", metavar="COL", help="The column that names each case."),
    click.option("--ignore", metavar="COL,...", multiple=True, help="Columns to leave out."),
    click.option("--categorical", metavar="COL,...", multiple=True, help="Columns to use as categories."),
    click.option("--numeric", metavar="COL,...", multiple=True, help="Columns to use as numbers."),
    click.option("--subgroup", metavar="COL,...", multiple=True, help="Columns to report results by."),
    click.option("--confirm-labels", "labels_confirmed", is_flag=True, help="Go on though the labels look swapped."),
)
TRAINING_OPTIONS = combine_options(
    _make_setting_option("seed", "The same file and seed give the same model."),
    _make_setting_option("folds", "Outer folds; fewer are used when a class is small."),
    _make_setting_option("repeats", "Repeats of the cross-validation."),
    click.option(
        "--methods", default=",".join(DEFAULT_SETTINGS.methods), show_default=True, help="The methods to train."
    ),
    _make_setting_option("aoa", "The AOA variant.", type=click.Choice(["archimedes", "arithmetic"])),
    _make_setting_option("agents", "AOA agents."),
    _make_setting_option("iterations", "AOA iterations."),
    _make_setting_option("feature-search", "Let AOA choose the SVM's features too."),
    _make_setting_option("mars-degree", "2 lets MARS multiply two variables."),
    _make_setting_option("trees", "Also compare the papers' tree baselines."),
    _make_setting_option(
        "max-fields", "Ask for at most this many fields, chosen afresh in every fold; 0 sets no limit."
    ),
    click.option("--keep-field", metavar="COL", multiple=True, help="A field that a shorter form must ask for."),
    click.option("--drop-field", metavar="COL", multiple=True, help="A field that it must not ask for."),
)
CUTOFF_OPTIONS = combine_options(
    click.option("--low", type=_parse_proportion, metavar="RISK", help="Low is under this risk, such as 0.02 or 2%."),
    click.option("--high", type=_parse_proportion, metavar="RISK", help="High is from this risk."),
    click.option(
        "--sensitivity", type=_parse_proportion, metavar="SHARE", help="Fit the low cut-off to this, at most to --low."
    ),
    click.option("--answer-with", metavar="METHOD", help="The method that answers, if not the consensus."),
)
REPORT_OPTION = click.option("--report", type=PATH_TYPE, metavar="PDF", help="Also write the report.")


def build_blocking_error(finding: Finding, options: str | None) -> InputError:
    """Return the error for a `finding` that stops a command, naming the `options` that resolve it, if any."""
    if options:
        return InputError(
            CliMessage.COMMAND_NEEDS_OPTIONS, reason=finding.message, options=options, finding_code=finding.code
        )
    return InputError(CliMessage.COMMAND_BLOCKED, reason=finding.message, finding_code=finding.code)


def check_output_paths(input_paths: list[Path], *output_paths: Path | None) -> None:
    """Raise `InputError` if an output path is also an input or another output, or cannot be a regular file.

    Commands call this before they start any slow work.
    """
    used_paths = [path.resolve() for path in input_paths]
    for path in filter(None, output_paths):
        if path.resolve() in used_paths:
            raise InputError(CliMessage.OUTPUT_PATH_IN_USE, file_name=path.name)
        if (path.exists() and not path.is_file()) or not path.parent.is_dir():
            raise InputError(CliMessage.OUTPUT_PATH_INVALID, path=path)
        used_paths.append(path.resolve())


def check_not_overwriting_archive(table_path: Path | None) -> None:
    """Raise `InputError` if a CSV file at `table_path` would overwrite a ZIP archive, such as a model file."""
    if table_path and table_path.suffix.lower() != ".xlsx" and zipfile.is_zipfile(table_path):
        raise InputError(CliMessage.OUTPUT_WOULD_OVERWRITE_ARCHIVE, file_name=table_path.name)


def write_table(path: Path, header: list[str], columns: list[Any]) -> None:
    """Write `columns` to `path`: as a workbook if its suffix is .xlsx, and otherwise as CSV."""
    write_atomically(path, serialize_table(header, columns, ".xlsx" if path.suffix.lower() == ".xlsx" else ".csv"))


def inspect_file(file: Path, **options: Any) -> tuple[Table, TablePlan, TableReview]:
    """Read and check `file`, and return its table, its column plan and its review."""
    study = inspect(file, **options)
    return study.table, study.plan, study.review
