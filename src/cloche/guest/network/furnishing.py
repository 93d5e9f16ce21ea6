"""The files by which programs find the resolver and mirrors, and trust the gateway and the host."""

from __future__ import annotations

import _socket as socket
import os

from cloche.guest.small_files import read, write
from cloche.wire import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cloche.guest.link import Message, Stream
    from cloche.guest.network.catcher import Catcher

_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
# update-ca-certificates takes this into the bundle that it makes.
_ADDED = "/usr/local/share/ca-certificates/cloche.crt"
_SUDOERS = "/etc/sudoers.d/cloche-trust"
# Chromium reads no bundle. It is told only where it has been installed.
_CHROMIUM = "/etc/chromium/policies/managed/cloche-trust.json"
OWN = (_ADDED, _SUDOERS, _CHROMIUM)
_END = "-----END CERTIFICATE-----"
_FIRST_LINE, _LAST_LINE = "# Cloche's, from here\n", "# Cloche's, to here\n"
TRUST_VARIABLES = {
    **dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE"), _BUNDLE),
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": _BUNDLE,
    "NODE_EXTRA_CA_CERTS": _ADDED,
}
"""For programs that bring a list of their own."""
_last: list[str] = []
_shared: list[str] = []


def furnish(stream: Stream, request: Message, catcher: Catcher) -> Message:
    """What is in place already is not written again, so the user's own changes stay."""
    if _last == [request["digest"]] and not request["anew"]:
        return {}
    stream.send(b"{}", frames.NOTE)
    given = frames.unpack(b"".join(iter(stream.receive, b"")))
    added = set(_certificates(_ADDED))
    own = [each for each in _certificates(_BUNDLE) if each not in added]
    known = set(own)
    lacking = "".join(each for each in given["certificates"] if each not in known)
    resolver = socket.inet_ntoa(catcher.first_address)
    for path, text in (
        (_ADDED, lacking),
        (_BUNDLE, "".join(own) + lacking),
        ("/etc/resolv.conf", f"nameserver {resolver}\noptions timeout:3 attempts:5\n"),
        (_SUDOERS, f'Defaults env_keep += "{" ".join(TRUST_VARIABLES)}"\n'),
        *((path, _with_part(path, part)) for path, part in given["settings"].items()),
    ):
        _put(path, text)
    if os.path.isdir("/etc/chromium"):
        bodies = ("".join(each.splitlines()[1:-1]) for each in _certificates(_ADDED))
        _put(_CHROMIUM, frames.pack({"CACertificates": list(bodies)}).decode())
    _last[:], _shared[:] = [request["digest"]], given["settings"]
    return {}


def without_ours() -> dict[str, str]:
    """The files that hold both the image's lines and the agent's, as they would be without."""
    bundle = os.fsdecode(read(_BUNDLE).replace(read(_ADDED), b"", 1))
    return {_BUNDLE: bundle} | {path: _with_part(path, "") for path in _shared}


def _certificates(path: str) -> list[str]:
    return [f"{each.strip()}\n{_END}\n" for each in os.fsdecode(read(path)).split(_END)[:-1]]


def _with_part(path: str, part: str) -> str:
    """Cloche's part comes first, so that the rest of the file overrides it."""
    before, _, rest = os.fsdecode(read(path)).partition(_FIRST_LINE)
    return (part and _FIRST_LINE + part + _LAST_LINE) + before + rest.partition(_LAST_LINE)[2]


def _put(path: str, text: str) -> None:
    try:
        if os.fsencode(text) != read(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            write(path, text)
    except OSError:
        # A full disk must not keep a snapshot from opening.
        pass
