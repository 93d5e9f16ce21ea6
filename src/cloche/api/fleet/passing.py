"""What one server tells the next about a request that it passes on, and what it is told back."""

from __future__ import annotations

import json
from dataclasses import dataclass

from starlette.types import Scope

from cloche.control.fleet.peers import UnreachedError
from cloche.errors import ClocheError

HEADER = b"cloche-fleet"


@dataclass(frozen=True)
class Passing:
    """It is believed only on the port that asks for a fleet's certificate.

    The caller's own credential goes with the request, and is checked again.
    """

    address: str
    host: str
    is_tls: bool
    on_own_socket: bool
    change: int
    hops: int
    is_placed: bool

    def dump(self) -> bytes:
        return json.dumps(vars(self)).encode()


def as_first_received(scope: Scope) -> Scope:
    """Raises KeyError if it has not been passed on."""
    fields = json.loads(dict(scope["headers"])[HEADER])
    passing = Passing(**{name: fields[name] for name in Passing.__dataclass_fields__})
    headers = [pair for pair in scope["headers"] if pair[0] not in (HEADER, b"host")]
    scheme = ("ws" if scope["type"] == "websocket" else "http") + "s" * passing.is_tls
    own = {"passing": passing, "on_own_socket": passing.on_own_socket, "scheme": scheme}
    return {**scope, **own, "headers": [(b"host", passing.host.encode("latin-1")), *headers]}


def receipt(node_id: str, error: ClocheError | None) -> bytes:
    """Who answered, and with what error."""
    said = error and [error.code, error.message[:1000], error.hint[:1000]]
    return json.dumps(
        {"by": node_id, "error": said, "again": isinstance(error, UnreachedError)}
    ).encode()
