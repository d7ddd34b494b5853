"""What the actions of the Cases page need from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from needlepoint.concurrency.job_context import JobContext
from needlepoint.gui.widgets.author_input import AuthorInput
from needlepoint.gui.widgets.page import Page
from needlepoint.register import Catalog, Register


class WriteJobRunner(Protocol):
    """Runs a job that writes data, displays the message that it returns, and reloads the page."""

    def __call__(
        self,
        progress_text: str,
        job: Callable[[JobContext], str],
        on_error: Callable[[BaseException], object] | None = None,
        *,
        is_cancellable: bool = False,
    ) -> None: ...


@dataclass(frozen=True)
class ActionContext:
    """The page that owns an action, and its access to the register."""

    page: Page
    register: Register
    author_input: AuthorInput
    run_write_job: WriteJobRunner

    def run_with_catalog(self, on_loaded: Callable[[Catalog], object]) -> None:
        """Load the current catalog on the worker, and pass it to `on_loaded`."""
        self.page.run_job("Reading", lambda _: self.register.load_catalog(), on_loaded)
