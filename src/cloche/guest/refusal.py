"""How a request fails: a code that the host turns into one of its typed errors."""

from __future__ import annotations

import errno

_BY_ERRNO = {
    errno.ENOENT: "path_not_found",
    errno.ENOSPC: "disk_full",
    errno.EMFILE: "limit_reached",
    errno.EAGAIN: "limit_reached",
    errno.ENOMEM: "limit_reached",
}


class Refusal(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def outcome_of(error: Exception, subject: str = "") -> dict[str, str]:
    if isinstance(error, Refusal):
        return {"error": error.code, "message": str(error)}
    if isinstance(error, OSError) and error.errno:
        code = _BY_ERRNO.get(error.errno, "file_error")
        name = subject or error.filename
        return {"error": code, "message": f"{name}: {error.strerror}" if name else str(error)}
    return {"error": "guest_error", "message": f"the agent failed: {error!r}"}
