"""Takes secrets out of what comes back, without I/O."""

from __future__ import annotations

import base64
import functools
import html
import json
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

_PRINTABLE = bytes(range(32, 127)) + bytes(range(128, 256))
_LEAST_HELD = 256


@functools.lru_cache(1024)
def forms_of(text: str) -> frozenset[bytes]:
    """As servers commonly quote a value: escaped for JSON, HTML or a URL, or in base64."""
    in_json = json.dumps(text)[1:-1]
    escaped = (in_json, in_json.replace("/", "\\/"), html.escape(text), quote(text, safe=""))
    forms = {each.encode() for each in (text, *escaped, quote(text), quote_plus(text))}
    for skipped in range(3):
        whole = (rest := text.encode()[skipped:])[: len(rest) // 3 * 3]
        forms |= {base64.b64encode(whole), base64.urlsafe_b64encode(whole)} if whole[8:] else set()
    return frozenset(forms)


class Masker:
    """Puts as many stars in a secret's place, so that lengths and offsets stay right.

    The end of a piece could begin a secret, and is held back for the next. How much is held must
    not depend on the secret, or a guest could guess it letter by letter with text of its own. So
    it is all that follows the last control character, up to a round number of bytes.
    """

    def __init__(self, forms: Iterable[bytes]) -> None:
        self._forms = sorted(set(forms), key=len, reverse=True)
        longest = max(map(len, self._forms), default=0)
        self._most = max(1 << longest.bit_length(), _LEAST_HELD)
        self._tail, self.held = b"", 0

    def whole(self, data: bytes) -> bytes:
        for form in self._forms:
            data = data.replace(form, b"*" * len(form))
        return data

    def feed(self, data: bytes) -> bytes:
        masked, start = self.whole(self._tail + data), len(self._tail) - self.held
        self._tail = masked[-self._most :]
        run = len(self._tail) - len(self._tail.rstrip(_PRINTABLE))
        self.held = min(run, len(masked) - start)
        return masked[start : len(masked) - self.held]

    def flush(self) -> bytes:
        """If it did begin a secret, the rest of that is still masked."""
        held, self.held = self._tail[len(self._tail) - self.held :], 0
        return held
