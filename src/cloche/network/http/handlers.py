"""Hands a request to the user's own endpoint, which answers it or says how to change it."""

from __future__ import annotations

import base64
import contextlib
from collections.abc import Iterator, Mapping

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cloche.network.http.messages import Request, Response
from cloche.network.http.replay import MAX_KEPT, Replay
from cloche.network.identity import Signer
from cloche.network.policy.hosts import Url
from cloche.network.policy.judge import Refused
from cloche.network.resolver import Unreachable

REWRITE = b"application/vnd.cloche.rewrite+json"
_MAX_REWRITE = 1 << 20


class Rewrite(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    url: str | None = Field(None, pattern=r"^[!-~]+$")
    method: str | None = Field(None, pattern=r"^[A-Z]+$")
    headers: dict[str, str | None] = {}
    body: str | None = None


def for_handler(
    request: Request, url: Url, handler: Url, signer: Signer, sandbox: Mapping[str, object]
) -> Request:
    """All that the handler may trust is in the token."""
    made, claims = request.copy(), {"aud": str(handler), "method": request.method, "url": str(url)}
    made.target = handler.path
    made.headers.remove(*(k for k, _ in made.headers.pairs if k.lower().startswith(b"cloche")))
    made.headers.set(b"Host", handler.authority.encode())
    made.headers.set(b"Cloche-Url", str(url).encode())
    made.headers.set(b"Cloche-Identity", signer.sign({**sandbox, **claims}).encode())
    return made


@contextlib.contextmanager
def named_in_failures() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise Refused.because(f"as for its handler, {refusal}", refusal.verdict.hint) from None
    except Unreachable as error:
        raise Unreachable(f"as for its handler, {error}") from None


def is_rewrite(response: Response) -> bool:
    kind = (response.headers.get(b"content-type") or b"").partition(b";")[0]
    return response.status == 200 and kind.strip().lower() == REWRITE


async def rewritten(
    request: Request, url: Url, answer: Response, replay: Replay
) -> tuple[Request, Url]:
    try:
        change = Rewrite.model_validate_json(await answer.body.read_all(_MAX_REWRITE))
        url = Url.parse(change.url, ("http", "https")) if change.url else url
        body = None if change.body is None else base64.b64decode(change.body, validate=True)
    except ValidationError as error:
        first = error.errors()[0]
        why = "is not a field" if first["type"] == "extra_forbidden" else f"({first['msg']})"
        where = ".".join(map(str, first["loc"]))[:80]
        raise Unreachable(f"the handler's rewrite is malformed: {where} {why}") from None
    except (ValueError, OSError) as error:
        raise Unreachable(f"the handler's rewrite is malformed: {error}") from None
    finally:
        answer.body.close()
    if body is None and not replay.is_whole:
        raise Unreachable(f"a body of over {MAX_KEPT >> 20} MiB can't be sent on after a handler")
    made = replay.attach(request) if body is None else request.with_body(body)
    made.method, made.target = change.method or made.method, url.path
    for name, value in change.headers.items():
        made.headers.remove(name.encode())
        made.headers.pairs += [] if value is None else [(name.encode(), value.encode())]
    if change.url:
        made.headers.set(b"Host", url.authority.encode())
    return made, url
