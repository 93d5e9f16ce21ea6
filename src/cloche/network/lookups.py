"""Answers a guest's DNS. No message of the guest's is passed on: at most a name that is allowed.

Every name has one address, which the agent makes up. So the gateway knows a connection by its name,
and finds the real address itself. A name that is not allowed has one too, so that a request to it
can be told why.
"""

from __future__ import annotations

import asyncio
import contextlib
import importlib
from dataclasses import dataclass

import dns.exception
import dns.flags
import dns.message
import dns.opcode
import dns.rrset
from dns.rcode import Rcode
from dns.rdataclass import RdataClass
from dns.rdatatype import RdataType

from cloche.network.policy.hosts import THE_PROXY, Target, parse_host
from cloche.network.policy.judge import Verdict
from cloche.network.resolver import NoSuchName, Unreachable
from cloche.network.scope import Scope

_TTL = 30
_PASSED_ON = {RdataType[k] for k in ("SRV", "TXT", "MX", "NS", "CNAME", "SOA", "CAA", "NAPTR")}


@dataclass(frozen=True)
class Answer:
    """If there is a `name`, the last four bytes are for its address."""

    message: bytes
    name: str | None = None


def read_query(data: bytes) -> dns.message.Message | None:
    with contextlib.suppress(dns.exception.DNSException, ValueError):
        query = dns.message.from_wire(data, question_only=True)
        is_plain = query.opcode() == dns.opcode.QUERY and not query.flags & dns.flags.QR
        if is_plain and len(query.question) == 1 and query.question[0].rdclass == RdataClass.IN:
            return query
    return None


async def answer_query(scope: Scope, data: bytes, most_bytes: int) -> Answer | None:
    if not (query := read_query(data)):
        return None
    question, response = query.question[0], dns.message.make_response(query, True)
    kind, name = question.rdtype, None
    with contextlib.suppress(ValueError):
        name = parse_host(question.name.to_text())
    if not isinstance(name, str):
        response.set_rcode(Rcode.NXDOMAIN)
        return Answer(response.to_wire())
    response.set_rcode(await _standing(scope, name, kind))
    if response.rcode() == Rcode.NOERROR and kind == RdataType.A:
        response.answer.append(dns.rrset.from_text(question.name, _TTL, "IN", "A", "0.0.0.0"))
        return Answer(response.to_wire(), name)
    if response.rcode() == Rcode.NOERROR and kind in _PASSED_ON:
        await _ask_on(name, response)
    return Answer(response.to_wire(max_size=most_bytes, prefer_truncation=True))


async def _standing(scope: Scope, name: str, kind: RdataType) -> Rcode:
    judge, entry = scope.judge, scope.logbook.new("dns", name, None)
    if not judge.policy.allow or (kind in _PASSED_ON and not judge.may_look_up(name)):
        entry.judged(Verdict(False, f"no rule allows looking up {name}"))
        if kind != RdataType.AAAA:
            scope.logbook.write(entry)
        return Rcode.REFUSED
    if name == THE_PROXY or not judge.may_look_up(name) or judge.has_handler(name):
        return Rcode.NOERROR
    entry.judged(Verdict(True, f"a rule allows looking up {name}"))
    if kind in _PASSED_ON:
        scope.logbook.write(entry)
        return Rcode.NOERROR
    try:
        await scope.dialer.resolve(name)
    except Unreachable as error:
        if scope.commons.uplink.proxies.proxy_for(Target("tcp", name, 443)):
            return Rcode.NOERROR
        if kind == RdataType.A:
            entry.error = str(error)
            scope.logbook.write(entry)
        return Rcode.NXDOMAIN if isinstance(error, NoSuchName) else Rcode.SERVFAIL
    return Rcode.NOERROR


async def _ask_on(name: str, response: dns.message.Message) -> None:
    """For the records that hold no address. The host's own resolver is asked."""
    # Few guests ask for these, and the import takes a tenth of a second.
    library = await asyncio.to_thread(importlib.import_module, "dns.asyncresolver")
    try:
        kind = response.question[0].rdtype
        found = await library.resolve(f"{name}.", kind, raise_on_no_answer=False)
        response.answer += found.response.answer
    except library.NXDOMAIN:
        response.set_rcode(Rcode.NXDOMAIN)
    except (dns.exception.DNSException, OSError):
        response.set_rcode(Rcode.SERVFAIL)
