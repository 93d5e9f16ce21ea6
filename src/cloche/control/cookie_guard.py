"""A browser sends a host's cookies to any of its ports, and so a preview's to a raw one."""

from __future__ import annotations

import re
from collections.abc import Callable

from cloche.control.tokens import NAME
from cloche.network.pipes import Pipe, Wrapped

_HOST = re.compile(rb"\r\nhost: " + NAME.encode(), re.I)
_END_OF_HEAD = re.compile(rb"\r\n\r\n|\0")
# Browsers send no URL of over 2 MiB, and Host comes next.
_LOOKED_AT, _OVERLAP = 4 << 20, 40


class CookieGuard(Wrapped):
    """The guest's end. It is cut if it begins with a request in a preview's name."""

    def __init__(self, inner: Pipe, is_a_preview: Callable[[str, int], object]) -> None:
        super().__init__(inner)
        self._is_a_preview, self._left, self._tail = is_a_preview, _LOOKED_AT, b""

    async def write(self, data: bytes) -> None:
        if self._left > 0:
            head, *rest = _END_OF_HEAD.split(self._tail + data, 1)
            found = _HOST.search(head)
            if found and self._is_a_preview(found[2].decode().lower(), int(found[1])):
                self.close(in_order=False)
                raise ConnectionResetError("a preview's name was used on a raw port")
            self._left, self._tail = 0 if rest else self._left - len(data), head[-_OVERLAP:]
        await self.inner.write(data)
