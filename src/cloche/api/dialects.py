"""How a kind of client says who it is, and how it expects to be refused."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

from fastapi import APIRouter
from starlette.responses import Response
from starlette.types import Scope

from cloche.api.responses import problem
from cloche.api.rules import Table
from cloche.control.teams.credentials import Credential
from cloche.errors import ClocheError


class Dialect(Protocol):
    """Another vendor's API. Its routes lie under `prefix`, and pass the same gate as the native
    ones. Their names are in the audit log, so they begin with the vendor's.
    """

    prefix: str
    routers: Sequence[APIRouter]
    rules: Table

    async def identify(self, scope: Scope) -> Credential:
        """Raises AuthenticationError. The scope's `visit` is there already."""

    def refusal(self, scope: Scope, error: ClocheError, status: int | None) -> Response:
        """`status` is given where HTTP itself has one, such as 405 or 413."""


def refusal(
    scope: Scope,
    error: ClocheError,
    status: int | None = None,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """In the words of the door that the request came by."""
    scope["visit"].error, native = error, problem(error, status, headers)
    if not (dialect := scope["dialect"]):
        return native
    response: Response = dialect.refusal(scope, error, status)
    if wait := native.headers.get("retry-after"):
        response.headers["retry-after"] = wait
    return response
