"""Reads SFTP's requests from standard input, and answers each in turn."""

from __future__ import annotations

import errno
import sys

from cloche.guest.refusal import Refusal
from cloche.guest.sftp.operations import MAX_PACKET, Operations
from cloche.guest.sftp.packets import Fields, Malformed, number, string

_INIT, _VERSION, _STATUS, _EXTENDED = 1, 2, 101, 200
_OK, _EOF, _NO_SUCH_FILE, _DENIED, _FAILURE, _BAD_MESSAGE, _UNSUPPORTED = 0, 1, 2, 3, 4, 5, 8
_BY_ERRNO: dict[int | None, int] = {
    **dict.fromkeys((errno.ENOENT, errno.ENOTDIR, errno.ELOOP), _NO_SUCH_FILE),
    **dict.fromkeys((errno.EACCES, errno.EPERM), _DENIED),
}


def _status(code: int, text: str) -> tuple[int, bytes]:
    return _STATUS, number(code) + string(text.encode(errors="replace")) + string(b"")


def _outcome(operations: Operations, kind: int, fields: Fields) -> tuple[int, bytes]:
    try:
        if kind == _EXTENDED:
            operation = operations.extensions.get(fields.string(), (b"", None))[1]
        else:
            operation = operations.by_type.get(kind)
        if not operation:
            return _status(_UNSUPPORTED, "Not supported")
        return operation(fields) or _status(_OK, "Success")
    except EOFError:
        return _status(_EOF, "End of file")
    except OSError as error:
        return _status(_BY_ERRNO.get(error.errno, _FAILURE), error.strerror or "Failure")
    except Refusal as error:
        return _status(_NO_SUCH_FILE, str(error))
    except (Malformed, ValueError, OverflowError):
        return _status(_BAD_MESSAGE, "Bad message")


def answer(operations: Operations, packet: bytes) -> bytes:
    """Precondition: the packet has its type and its id."""
    fields = Fields(packet)
    kind, request = fields.number(1), fields.number()
    if kind == _INIT:
        offered = (string(name) + string(it[0]) for name, it in operations.extensions.items())
        return string(number(_VERSION, 1) + number(3) + b"".join(offered))
    kind, body = _outcome(operations, kind, fields)
    return b"".join((number(len(body) + 5), number(kind, 1), number(request), body))


def main(arguments: list[str]) -> None:
    operations, source, sink = Operations(), sys.stdin.buffer, sys.stdout.buffer
    while head := source.read(4):
        size = int.from_bytes(head, "big")
        if not 5 <= size <= MAX_PACKET or len(packet := source.read(size)) < size:
            sys.exit(f"an SFTP packet must be whole, and have 5 to {MAX_PACKET} bytes")
        sink.write(answer(operations, packet))
        sink.flush()
