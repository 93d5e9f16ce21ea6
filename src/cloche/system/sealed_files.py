"""A file as a compressed and encrypted stream, for a bucket. docs/formats.md has the format."""

from __future__ import annotations

import hmac
import itertools
import secrets
import struct
from collections.abc import Iterable, Iterator

import zstandard
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from cloche.system.sparse import PIECE, Run

_MAGIC, _VERSION, _SALT = b"CLOCHE-OBJECT\n", 1, 16
_LENGTH, _MOST = struct.Struct("!I"), 2 * PIECE
_END, _DATA, _ZEROS = b"\0", b"\1", b"\2"


class DamagedError(Exception):
    pass


def _cipher(key: bytes, head: bytes, name: str) -> AESGCM:
    """Each has a key of its own, so a count serves as the nonce."""
    return AESGCM(hmac.digest(key, head + name.encode(), "sha256"))


def sealed(runs: Iterable[Run], key: bytes, name: str) -> Iterator[bytes]:
    """It opens under that name alone. Precondition: no run of bytes is longer than PIECE."""
    yield (head := _MAGIC + bytes([_VERSION]) + secrets.token_bytes(_SALT))
    cipher, compress = _cipher(key, head, name), zstandard.ZstdCompressor(level=1).compress
    frames = (
        _ZEROS + it.to_bytes(8, "big") if isinstance(it, int) else _DATA + compress(it)
        for it in runs
    )
    for number, plain in enumerate(itertools.chain(frames, [_END])):
        frame = cipher.encrypt(number.to_bytes(12, "big"), plain, None)
        yield _LENGTH.pack(len(frame)) + frame


def unsealed(pieces: Iterable[bytes], key: bytes, name: str) -> Iterator[Run]:
    source, held = iter(pieces), bytearray()

    def take(count: int) -> bytes:
        while len(held) < count:
            if (piece := next(source, None)) is None:
                raise DamagedError("it is cut short")
            held.extend(piece)
        taken = bytes(held[:count])
        del held[:count]
        return taken

    if not (head := take(len(_MAGIC) + 1 + _SALT)).startswith(_MAGIC + bytes([_VERSION])):
        raise DamagedError("its beginning is wrong, or is a newer Cloche's")
    cipher, decompress = _cipher(key, head, name), zstandard.ZstdDecompressor().decompress
    for number in itertools.count():
        if (length := _LENGTH.unpack(take(_LENGTH.size))[0]) > _MOST:
            raise DamagedError("its checksum is wrong")
        try:
            plain = cipher.decrypt(number.to_bytes(12, "big"), take(length), None)
        except InvalidTag:
            raise DamagedError("its checksum is wrong") from None
        if plain == _END:
            return
        yield decompress(plain[1:]) if plain[:1] == _DATA else int.from_bytes(plain[1:], "big")
