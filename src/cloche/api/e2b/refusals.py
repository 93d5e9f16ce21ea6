"""Cloche's errors, with the statuses and words from which E2B's clients choose an exception."""

from __future__ import annotations

from starlette.responses import Response

from cloche import errors
from cloche.api.responses import answer
from cloche.errors import ClocheError
from cloche.host.capacity import TooLargeError

NOT_RUNNING = "The sandbox was not found"
"""The clients look for these words, and say them of one that is paused too."""
_Statuses = tuple[tuple[type[ClocheError] | tuple[type[ClocheError], ...], int], ...]
_OF_THE_API: _Statuses = (
    (errors.SpendLimitError, 403),
    (errors.QuotaError, 429),
    (TooLargeError, 400),
    (errors.CapacityError, 503),
    ((errors.GuestError, errors.DownloadError), 500),
)
_OF_A_SANDBOX: _Statuses = (
    ((errors.SandboxNotFoundError, errors.SandboxEndedError, errors.ServerUnavailableError), 502),
    ((errors.FileError, errors.ProgramNotFoundError, errors.ProgramNotRunnableError), 400),
    (errors.SpendLimitError, 403),
    (errors.LimitError, 429),
    (errors.GuestError, 500),
)


class Verbatim(ClocheError):
    """For where a client, or its users' tests, read the very words."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.given_status = status


def _status(error: ClocheError, table: _Statuses) -> int:
    if isinstance(error, Verbatim):
        return error.given_status
    status = next((status for kind, status in table if isinstance(error, kind)), error.status)
    return 400 if status == 422 else status


def words_of(error: ClocheError) -> str:
    """The usual hints are about Cloche's own SDK."""
    return error.message if error.hint == error.default_hint else f"{error.message}. {error.hint}"


def of_the_api(error: ClocheError, status: int | None) -> Response:
    """A client tries again after 429, 502, 503 and 504, which is of no use at a quota."""
    status = status or _status(error, _OF_THE_API)
    response = answer({"code": status, "message": words_of(error)}, status)
    if status != 503 and not isinstance(error, errors.RateLimitError):
        response.headers["should-retry"] = "false"
    return response


def in_a_sandbox(error: ClocheError, status: int | None = None) -> tuple[int, str]:
    if isinstance(error, errors.SandboxNotFoundError):
        return 502, f"{NOT_RUNNING}: {error.message}"
    if error.message.startswith("the sandbox has no user "):
        return 401, error.message
    return status or _status(error, _OF_A_SANDBOX), words_of(error)
