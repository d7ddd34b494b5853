"""The `needlepoint-cli` entry point."""

import io
import sys
from typing import Any

import click

from needlepoint import __version__
from needlepoint.cli import measure, model_commands, register_commands
from needlepoint.concurrency.workers import WORKER_POOL, limit_library_threads
from needlepoint.datasets.temporal_split import DateColumnRequiredError
from needlepoint.errors import InputError
from needlepoint.messages.interfaces import CliMessage
from needlepoint.table_io.number_parsing import AmbiguousNumbersError
from needlepoint.workflows.labelled_dataset import (
    OutcomeColumnRequiredError,
    OutcomeTableRequiredError,
    UnknownLabelsError,
)

_OPTIONS_BY_ERROR_TYPE: dict[type[InputError], str] = {
    AmbiguousNumbersError: "--decimal",
    OutcomeColumnRequiredError: "--outcome",
    UnknownLabelsError: "--positive, --healthy or --drop-label",
    OutcomeTableRequiredError: "--outcomes",
    DateColumnRequiredError: "--date",
}


class BadInputError(click.ClickException):
    """An input error, which click prints as one message before exiting with code 2."""

    exit_code = 2


class CommandGroup(click.Group):
    """The root group. It converts `InputError` to `BadInputError`, naming any option that resolves the error."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        """Run the command line without expanding glob patterns in the arguments."""
        # On Windows, click would expand "cases [1].csv" as a glob pattern and open "cases 1.csv".
        return super().main(*arguments, windows_expand_args=False, **options)

    def invoke(self, ctx: click.Context) -> Any:
        """Configure the output streams and thread limits, then run the subcommand."""
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                # A Windows code page cannot encode most non-ASCII characters.
                stream.reconfigure(errors="replace")
        limit_library_threads()
        WORKER_POOL.may_spawn = True
        try:
            return super().invoke(ctx)
        except InputError as error:
            for error_type, options in _OPTIONS_BY_ERROR_TYPE.items():
                if isinstance(error, error_type):
                    raise BadInputError(
                        CliMessage.COMMAND_NEEDS_OPTIONS.render(reason=str(error), options=options)
                    ) from None
            raise BadInputError(str(error)) from None


@click.group(cls=CommandGroup, commands=[*model_commands.COMMANDS, *measure.COMMANDS, *register_commands.COMMANDS])
@click.version_option(__version__, prog_name="Needlepoint")
def main() -> None:
    """Train on past cases and score new ones, offline. Decision support, not a cleared medical device."""
