"""Frames, and the greeting that finds the place in a channel again.

The agent loads this module, so it imports as little as it can.
"""

from __future__ import annotations

import json
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VERSION = 2
WITH_NETWORK = 2
"""The first version that has CONNECT."""
MAX_PAYLOAD = 512 << 10
CHUNK = 256 << 10

OPEN, DATA, NOTE, END, CLOSE, CREDIT, HOLD, HELD, RESUME, CONNECT = range(1, 11)

EPOCH_BYTES = 8
MAGIC = b"\xffCLOCHE\xfe"
_HEADER = struct.Struct("!8sBII")
_HELLO = struct.Struct("!8s8sH")

# A host that died may have left half a frame. This many zeros complete it with a wrong trailer,
# so that the agent drops it rather than taking the next greeting for its payload.
PADDING_BYTES = _HEADER.size + MAX_PAYLOAD + EPOCH_BYTES


class ProtocolError(Exception):
    """The peer sent something that the protocol forbids."""


def hello(epoch: bytes, version: int = VERSION) -> bytes:
    return _HELLO.pack(MAGIC, epoch, version)


def take_hello(buffer: bytearray, epoch: bytes = b"") -> tuple[bytes, int] | None:
    """Drop bytes through the next greeting (of `epoch`, if given); return its epoch and version."""
    start = buffer.find(MAGIC + epoch)
    if start < 0 or len(buffer) < start + _HELLO.size:
        del buffer[: -_HELLO.size]
        return None
    _, found, version = _HELLO.unpack_from(buffer, start)
    del buffer[: start + _HELLO.size]
    return found, version


def encode(epoch: bytes, kind: int, stream: int, payload: bytes = b"") -> bytes:
    if len(payload) > MAX_PAYLOAD:
        raise ValueError(f"a frame holds {MAX_PAYLOAD} bytes at most")
    return b"".join((_HEADER.pack(epoch, kind, stream, len(payload)), payload, epoch))


def take_frame(buffer: bytearray, epoch: bytes) -> tuple[int, int, bytes] | None:
    """Remove one whole frame and return (kind, stream, payload). An error removes nothing."""
    if not epoch.startswith(buffer[:EPOCH_BYTES]):
        raise ProtocolError("bytes that are not a frame")
    if len(buffer) < _HEADER.size:
        return None
    _, kind, stream, length = _HEADER.unpack_from(buffer)
    if length > MAX_PAYLOAD or not OPEN <= kind <= CONNECT:
        raise ProtocolError(f"a frame of kind {kind} and {length} bytes")
    end = _HEADER.size + length
    if len(buffer) < end + EPOCH_BYTES:
        return None
    if buffer[end : end + EPOCH_BYTES] != epoch:
        raise ProtocolError("a frame that was cut short")
    with memoryview(buffer) as view:
        payload = bytes(view[_HEADER.size : end])
    del buffer[: end + EPOCH_BYTES]
    return kind, stream, payload


def pack(message: dict[str, Any]) -> bytes:
    # ASCII escapes carry the lone surrogates that stand for bytes in names that aren't UTF-8.
    return json.dumps(message).encode("ascii")


def unpack(payload: bytes) -> dict[str, Any]:
    try:
        message = json.loads(payload.decode("ascii"))
    except (ValueError, RecursionError):
        raise ProtocolError("a message that is not JSON") from None
    if not isinstance(message, dict):
        raise ProtocolError("a message that is not an object")
    return message
