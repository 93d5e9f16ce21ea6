"""The Connect protocol, in JSON: how E2B's clients speak of processes and files."""

from __future__ import annotations

import base64
import contextlib
import json
import struct
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Annotated, TypeVar

from fastapi import Request, Response
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from cloche.api.e2b import refusals
from cloche.api.gate import MAX_BODY
from cloche.api.responses import Streamed, answer, encode
from cloche.errors import ClocheError, InvalidArgumentError, NameTakenError, UnsupportedError

STREAM = "application/connect+json"
_HEAD, _COMPRESSED, _END = struct.Struct(">BI"), 1, 2
_CODES = {400: "invalid_argument", 401: "unauthenticated", 403: "permission_denied"}
_CODES |= {404: "not_found", 409: "failed_precondition", 413: "resource_exhausted"}
_CODES |= {429: "resource_exhausted", 502: "unavailable", 503: "unavailable"}
_CODES |= {504: "deadline_exceeded", 507: "resource_exhausted"}


class Message(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, extra="forbid")


M = TypeVar("M", bound=Message)


def _decoded(text: object) -> bytes:
    if not isinstance(text, str):
        raise ValueError("must be base64")
    return base64.b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)


Bytes = Annotated[bytes, BeforeValidator(_decoded)]


def envelope(content: object, flags: int = 0) -> bytes:
    return _HEAD.pack(flags, len(body := encode(content))) + body


class Envelopes:
    """Takes a stream's bytes as they come, and gives its whole messages."""

    def __init__(self) -> None:
        self._held = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        self._held += data
        found, start = [], 0
        while len(self._held) - start >= _HEAD.size:
            flags, size = _HEAD.unpack_from(self._held, start)
            if flags & _COMPRESSED:
                raise UnsupportedError("compressed messages are not supported")
            if size > MAX_BODY:
                raise InvalidArgumentError(f"a message is over {MAX_BODY >> 20} MiB")
            if (end := start + _HEAD.size + size) > len(self._held):
                break
            found.append(bytes(self._held[start + _HEAD.size : end]))
            start = end
        del self._held[:start]
        return found

    def close(self) -> None:
        if self._held:
            raise InvalidArgumentError("the request ends in the middle of a message")


def _parsed(request: Request, kind: type[M], text: bytes) -> M:
    if "json" not in request.headers.get("content-type", ""):
        raise UnsupportedError("messages must be JSON: Protobuf's binary form is not supported")
    try:
        return kind.model_validate(json.loads(text or b"{}"))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(str(part)[:80] for part in first["loc"]) or "the message"
        raise InvalidArgumentError(f"{where}: {first['msg']}") from None
    except (ValueError, RecursionError):
        raise InvalidArgumentError("the message is not JSON") from None


async def messages(request: Request, kind: type[M]) -> AsyncIterator[M]:
    envelopes = Envelopes()
    async for data in request.stream():
        for each in envelopes.feed(data):
            yield _parsed(request, kind, each)
    envelopes.close()


async def message(request: Request, kind: type[M]) -> M:
    """The only one, whether the call is unary or has a stream for an answer."""
    if not request.headers.get("content-type", "").startswith(STREAM):
        return _parsed(request, kind, await request.body())
    if len(found := [each async for each in messages(request, kind)]) != 1:
        raise InvalidArgumentError(f"the call takes one message, not {len(found)}")
    return found[0]


def time_limit(request: Request) -> float | None:
    text = request.headers.get("connect-timeout-ms", "0")
    if not (text.isascii() and text.isdigit() and len(text) <= 10):
        raise InvalidArgumentError("Connect-Timeout-Ms must have 1 to 10 digits")
    return int(text) / 1000 or None


def _failure(error: ClocheError, status: int | None = None) -> tuple[int, dict[str, str]]:
    status, words = refusals.in_a_sandbox(error, status)
    code = "already_exists" if isinstance(error, NameTakenError) else _CODES.get(status, "internal")
    return status, {"code": code, "message": words}


def refusal(error: ClocheError, status: int | None, is_a_stream: bool) -> Response:
    status, failure = _failure(error, status)
    if is_a_stream:
        return Response(envelope({"error": failure}, _END), media_type=STREAM)
    return answer(failure, status)


def streamed(batches: AsyncGenerator[list[object]], keepalive: object) -> Response:
    """An error before the first batch is the request's own. A later one ends the stream."""

    async def pieces() -> AsyncGenerator[bytes]:
        async with contextlib.aclosing(batches):
            yield b"".join(map(envelope, await anext(batches)))
            try:
                async for batch in batches:
                    yield b"".join(map(envelope, batch))
            except ClocheError as error:
                yield envelope({"error": _failure(error)[1]}, _END)
            else:
                yield envelope({}, _END)

    return Streamed(pieces(), STREAM, heartbeat=envelope(keepalive))


def single(content: object) -> Response:
    """The answer to a stream of requests."""
    return Response(envelope(content) + envelope({}, _END), media_type=STREAM)
