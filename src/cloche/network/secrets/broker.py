"""Sends one request with the secrets that are for it, and tries other values if it must."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence

from cloche.network.dialer import Dialer
from cloche.network.http.messages import Request, Response
from cloche.network.http.replay import Replay
from cloche.network.secrets import masking, replies
from cloche.network.secrets.credential import FAILING, Credential

_MOST_TRIES = 32


async def send_with_secrets(
    request: Request,
    replay: Replay,
    send: Callable[[Request], Awaitable[Response]],
    *,
    fitting: Sequence[Credential],
    covering: Sequence[Credential],
    dialer: Dialer,
    used: list[str],
) -> Response:
    """All the secrets `covering` the host are masked, since a server may echo an earlier request.

    AWS never gets the secret key, and checks what it sent by checksums, so its replies stay as
    they were compressed. The names of the secrets that go out are added to `used`.
    """
    forms: dict[bytes, bytes] = {}
    tried: defaultdict[Credential, set[int]] = defaultdict(set)
    may_decode = not all(each.usage.aws for each in covering)
    for tries_left in reversed(range(_MOST_TRIES)):
        outgoing, uses = replay.attach(request), []
        if may_decode:
            replies.ask_for_what_can_be_masked(outgoing)
        # A signature comes last, since it covers the rest.
        for each in sorted(fitting, key=lambda credential: bool(credential.usage.aws)):
            if use := await each.put_in(outgoing, replay, dialer):
                uses.append((each, use))
                forms |= dict.fromkeys(use.forms, each.placeholder.encode())
                used += [each.name] * (each.name not in used)
        response = await send(outgoing)
        failures = uses if response.status in FAILING else []
        again = [each.failed(use, response.status, tried[each]) for each, use in failures]
        if not (any(again) and tries_left and replay.is_whole):
            break
        response.body.close()
    for each in covering:
        for text in each.secret_texts():
            forms |= dict.fromkeys(masking.forms_of(text), each.placeholder.encode())
    return replies.masked(response, request.method, forms, may_decode=may_decode)
