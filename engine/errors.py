"""Exceptions that end a job early without indicating a defect."""

from typing import Any

from needlepoint.messages.code import MessageCode


class InputError(Exception):
    """An error that the user can correct. `str(error)` is the text to show.

    Attributes:
        message_code: The catalog entry that identifies the error.
        values: The values of that entry's placeholders. They can contain patient data.
    """

    def __init__(self, message_code: MessageCode, /, **values: Any) -> None:
        super().__init__(message_code.render(**values))
        self.message_code = message_code
        self.values = values

    @property
    def code(self) -> str:
        """The identifier of the error, which does not depend on its wording."""
        return self.message_code.code

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy the error between processes without calling `__init__`, whose signature differs by subclass."""
        return type(self).__new__, (type(self), *self.args), vars(self)


class JobCancelledError(Exception):
    """The user cancelled the job."""
