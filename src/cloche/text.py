"""Text as editors and shells save it."""

from __future__ import annotations

import codecs


def decode_text(raw: bytes) -> str:
    """UTF-8, or UTF-16 with its mark, with any line ends. Raises UnicodeError."""
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return raw.decode("utf-16" if wide else "utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
