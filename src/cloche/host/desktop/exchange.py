"""One request to the desktop, and its reply, which is bounded before it is parsed."""

from __future__ import annotations

import json
from typing import Any

import anyio

from cloche.errors import ClocheError, DesktopFailedError, GuestError, LimitError, error_from_code
from cloche.host.replies import passable_json, printable, refusal
from cloche.network.pipes import Pipe

Fields = dict[str, Any]
# The server asks for `session` by itself, as at each pause, so there a guest gets little room.
_ROOM_FOR_SESSION, _ROOM = (512 << 10, 0), (32 << 20, 64 << 20)
_MAX_VALUES, _SILENCE = 400_000, 60
_REFUSALS = {
    *("desktop_failed", "desktop_restarted", "element_not_found", "file_error"),
    *("invalid_argument", "limit_reached", "not_found", "page_failed", "wrong_state"),
}


async def exchange(pipe: Pipe, request: Fields) -> tuple[Fields, bytes]:
    """The reply's fields and its picture. Line ends before it say that the work goes on."""
    taken = bytearray()

    async def take(count: int, passing_over: bytes = b"") -> bytes:
        while len(taken) < count:
            with anyio.fail_after(_SILENCE):
                if not (more := await pipe.read()):
                    raise ConnectionResetError
            taken.extend(more if taken else more.lstrip(passing_over))
        part = bytes(taken[:count])
        del taken[:count]
        return part

    room = _ROOM_FOR_SESSION if request["op"].startswith("session.") else _ROOM
    try:
        await pipe.write(json.dumps(request).encode() + b"\n")
        sizes = int(await take(8, b"\n"), 16), int(await take(8), 16)
        for size, most in zip(sizes, room, strict=True):
            if not 0 <= size <= most:
                raise LimitError(f"the desktop's reply is over {most >> 10} KiB", "Ask for less.")
        fields, picture = parsed(await take(sizes[0])), await take(sizes[1])
    except TimeoutError:
        hint = "`pkill -9 -x cloche-desktop` in the sandbox starts it again."
        raise DesktopFailedError(f"the desktop has said nothing for {_SILENCE} s", hint) from None
    except (ValueError, TypeError, RecursionError):
        raise GuestError("the desktop sent a malformed reply") from None
    finally:
        pipe.close(in_order=False)
    if "error" in fields:
        raise _error_in(fields)
    return fields, picture


def parsed(text: bytes) -> Fields:
    """Long strings cost the server little, but many small values would hold it up for seconds."""
    pieces = text.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 4 * _MAX_VALUES)
    if sum(map(b"".join(pieces[::2]).count, (b"[", b"{", b","))) > _MAX_VALUES:
        raise LimitError(f"the desktop's reply has over {_MAX_VALUES:,} values", "Ask for less.")
    return dict(passable_json(text))


def _error_in(fields: Fields) -> ClocheError:
    if (code := str(fields["error"])) not in _REFUSALS:
        return refusal(fields)
    message, hint = (printable(str(fields.get(name) or "")[:2000]) for name in ("message", "hint"))
    return error_from_code(code, message, hint)
