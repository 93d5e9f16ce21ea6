"""Errors with the statuses and codes that Vercel's clients act on."""

from __future__ import annotations

from starlette.responses import Response

from cloche.api.responses import answer
from cloche.errors import ClocheError, InvalidArgumentError, UnsupportedError
from cloche.host.capacity import TooLargeError

MANUAL = "docs/vercel.md says what is served."
_BY_CODE = {
    "unauthenticated": (403, "forbidden"),
    "forbidden": (403, "forbidden"),
    "rate_limited": (429, "rate_limited"),
    "quota_reached": (429, "rate_limited"),
    "no_capacity": (429, "rate_limited"),
    "spend_limit_reached": (402, "payment_required"),
    "program_not_found": (400, "executable_not_found"),
    "file_error": (400, "file_error"),
    "in_use": (409, "drive_attached"),
    "sandbox_ended": (410, "sandbox_stopped"),
    "wrong_state": (409, "conflict"),
}


class Refusal(InvalidArgumentError):
    """One for which Cloche has no error of its own."""

    def __init__(self, status: int, code: str, message: str, hint: str = MANUAL) -> None:
        super().__init__(message, hint)
        self.as_sent = status, code


def unsupported(what: str, why: str) -> UnsupportedError:
    return UnsupportedError(f"{what} is not supported: {why}", MANUAL)


def not_found(message: str) -> Refusal:
    return Refusal(404, "not_found", message)


def stopped() -> Refusal:
    return Refusal(410, "sandbox_stopped", "the session has stopped", "Resume the sandbox.")


def _status_and_code(error: ClocheError) -> tuple[int, str]:
    if isinstance(error, Refusal):
        return error.as_sent
    if isinstance(error, TooLargeError):
        return 400, "bad_request"
    if error.status >= 500:
        return error.status, "internal_server_error"
    usual = (404, "not_found") if error.status == 404 else (400, "bad_request")
    return _BY_CODE.get(error.code, usual)


def response_to(error: ClocheError, status: int | None) -> Response:
    own, code = _status_and_code(error)
    body: dict[str, object] = {"code": code, "message": f"{error.message}. {error.hint}"}
    if error.status == 401:
        body["invalidToken"] = True
    return answer({"error": body}, status or own)
