"""What E2B's clients can ask and Cloche does not do. A 404 would be read as "there is none"."""

from __future__ import annotations

from fastapi import APIRouter, Response

from cloche.api.e2b import API
from cloche.errors import UnsupportedError

router = APIRouter(prefix=API)


@router.api_route("/secrets{rest:path}", methods=["GET", "POST", "DELETE"])
async def e2b_refuse_secrets(
    rest: str, limit: str = "", nextToken: str = "", includePlaceholder: str = ""
) -> Response:
    hint = "Give the value in a network rule, or use `cloche secret`."
    raise UnsupportedError("E2B's secrets are not supported", hint)
