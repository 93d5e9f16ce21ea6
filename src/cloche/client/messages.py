"""Requests and answers as data, for both forms of the SDK."""

from __future__ import annotations

import base64
import json
import os
import random
import time
import warnings
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from cloche.errors import (
    ClocheError,
    CommandFailedError,
    InvalidArgumentError,
    RateLimitError,
    ServerUnavailableError,
    SpendWarning,
    error_from_code,
)
from cloche.results import Chunk, Result

Json = dict[str, Any]
Command = str | Sequence[str | os.PathLike[str]]
MAX_RESULT_BYTES = 256 << 20
_CHUNK_COST = 200
_warned: set[str] = set()


def segment(reference: str) -> str:
    """Users' text as one part of a URL's path, whatever dots and slashes it has."""
    if not isinstance(reference, str) or not reference:
        raise InvalidArgumentError(f"{reference!r} is not an id or a name")
    # A server decodes %2F before it routes, so a slash is escaped twice. No id or name has one.
    return quote(reference.replace("/", "%2F"), safe="", errors="replace").replace(".", "%2E")


def port_segment(port: int) -> str:
    if type(port) is not int or not 0 < port < 65536:
        raise InvalidArgumentError(f"{port!r} is not a port", "Give a number from 1 to 65535.")
    return str(port)


def target(path: str, query: Mapping[str, object]) -> str:
    given = {key: value for key, value in query.items() if value is not None}
    try:
        return f"{path}?{urlencode(given, doseq=True, errors='surrogateescape')}" if given else path
    except UnicodeError as error:
        raise InvalidArgumentError(f"text that can't be sent: {error}") from None


def encode(body: Mapping[str, object]) -> bytes:
    try:
        given = {key: value for key, value in body.items() if value is not None}
        return json.dumps(given, allow_nan=False, default=_plain).encode()
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"an argument can't be sent: {error}") from None


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"{type(value).__name__} is not text, a number, a list or a dict")


def error_in(problem: Mapping[str, Any]) -> ClocheError:
    return error_from_code(problem["code"], problem["detail"], problem["hint"])


def error_of(response: httpx.Response) -> ClocheError:
    try:
        error = error_in(json.loads(response.content))
    except (ValueError, KeyError, TypeError):
        return ServerUnavailableError(
            f"the answer, {response.status_code}, is not from a Cloche server"
        )
    if isinstance(error, RateLimitError):
        error.retry_after = _retry_after(response)
    return error


def _retry_after(response: httpx.Response) -> int:
    text = response.headers.get("retry-after", "")
    return max(int(text), 1) if text.isascii() and text.isdigit() and len(text) < 10 else 1


def pause_asked_by(response: httpx.Response, give_up: float) -> float | None:
    """A little longer than that, so that those who were refused together don't return together."""
    if response.status_code != 429 or time.monotonic() + _retry_after(response) > give_up:
        return None
    return _retry_after(response) + random.random() / 4


def pass_warnings_on(response: httpx.Response) -> None:
    for text in response.headers.get_list("cloche-warning"):
        if text not in _warned:
            _warned.add(text)
            warnings.warn(text, SpendWarning, stacklevel=1)


def as_bytes(data: str | bytes | bytearray | memoryview) -> bytes:
    if isinstance(data, str):
        try:
            return data.encode(errors="surrogateescape")
        except UnicodeError as error:
            raise InvalidArgumentError(f"text that can't be sent: {error}") from None
    if not isinstance(data, (bytes, bytearray, memoryview)):
        raise InvalidArgumentError(
            f"only text or bytes can be sent here, not {type(data).__name__}"
        )
    return bytes(data)


def chunk_in(event: Json) -> Chunk | None:
    if event["type"] == "output":
        return Chunk(
            stream=event["stream"], data=base64.b64decode(event["data"]), offset=event["offset"]
        )
    if event["type"] == "cut":
        return Chunk(
            stream="stdout", data=b"", offset=event["offset"] + event["size"], skipped=event["size"]
        )
    return None


class Collector:
    """Gathers output for a Result. Past the limit it keeps the end, where errors are."""

    def __init__(self) -> None:
        self._chunks: deque[Chunk] = deque()
        self._size, self._truncated = 0, False
        self.offset = 0

    def add(self, chunk: Chunk) -> None:
        self._chunks.append(chunk)
        self.offset = chunk.offset + len(chunk.data)
        self._size += len(chunk.data) + _CHUNK_COST
        self._truncated |= bool(chunk.skipped)
        while self._size > MAX_RESULT_BYTES:
            self._size -= len(self._chunks.popleft().data) + _CHUNK_COST
            self._truncated = True

    def result(self, process: Json, check: bool) -> Result:
        result = Result(
            process_id=process["id"],
            exit_code=process["exit_code"],
            signal=process["signal"],
            end_reason=process["end_reason"],
            stdout_bytes=b"".join(each.data for each in self._chunks if each.stream == "stdout"),
            stderr_bytes=b"".join(each.data for each in self._chunks if each.stream == "stderr"),
            truncated=self._truncated,
        )
        if check and result.exit_code:
            said = result.stderr_bytes[-1000:].decode(errors="replace").strip()
            ending = f"{process['cmd']!r} ended with code {result.exit_code} ({result.end_reason})"
            error = CommandFailedError(f"{ending}: {said}" if said else ending)
            error.result = result
            raise error
        return result
