"""What one who may only watch can say in RFB (RFC 6143). It does no I/O."""

from __future__ import annotations

# The version, and the security type None. The third part is the flag for sharing the screen.
_GREETING, _SHARED = b"RFB 003.008\n\x01", b"\x01"
_PIXEL_FORMAT, _ENCODINGS, _UPDATE, _CONTINUOUS_UPDATES, _FENCE = 0, 2, 3, 150, 248
_SIZES = {_PIXEL_FORMAT: 20, _ENCODINGS: 4, _UPDATE: 10, _CONTINUOUS_UPDATES: 10, _FENCE: 9}
# Even a viewer that only watches says which clipboard formats it knows. That is left out.
_CLIPBOARD = 6
_SIZES[_CLIPBOARD] = 8
_MAX_ENCODINGS, _MAX_FENCE, _MAX_CLIPBOARD = 256, 64, 128


class Forbidden(ConnectionError):
    pass


class Watching:
    """Only whole messages that ask for pictures pass. Any other is the end of the connection."""

    def __init__(self) -> None:
        self._greeted, self._waiting = 0, bytearray()

    def allowed_of(self, data: bytes) -> bytes:
        passed = bytearray()
        while data and self._greeted <= len(_GREETING):
            due = _GREETING[self._greeted : self._greeted + 1]
            if due and data[:1] != due:
                raise Forbidden("not RFB 3.8 without a password")
            passed += due or _SHARED
            data, self._greeted = data[1:], self._greeted + 1
        self._waiting += data
        while self._waiting and len(self._waiting) >= (size := self._next_size()):
            passed += self._waiting[:size] if self._waiting[0] != _CLIPBOARD else b""
            del self._waiting[:size]
        return bytes(passed)

    def _next_size(self) -> int:
        """As far as what has come can tell."""
        message = self._waiting
        if not (size := _SIZES.get(kind := message[0])):
            raise Forbidden(f"a message of type {kind} from one who may only watch")
        if len(message) < size or kind not in (_ENCODINGS, _FENCE, _CLIPBOARD):
            return size
        if kind == _FENCE and message[8] <= _MAX_FENCE:
            return size + message[8]
        if kind == _ENCODINGS and (count := int.from_bytes(message[2:4], "big")) <= _MAX_ENCODINGS:
            return size + 4 * count
        count = abs(int.from_bytes(message[4:8], "big", signed=True))
        if kind == _CLIPBOARD and count <= _MAX_CLIPBOARD:
            return size + count
        raise Forbidden("a message is too long")
