"""All that reads a guest's bytes, fed with any bytes."""

import asyncio
import contextlib
import gzip
import itertools
from functools import partial

import dns.message
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.frames import Frame, Opcode

from cloche.config import NetworkSettings
from cloche.guest.network import packets
from cloche.network.commons import Commons
from cloche.network.gateway import Gateway
from cloche.network.http import framing
from cloche.network.http.http1_server import serve_http1
from cloche.network.http.http2_server import serve_http2
from cloche.network.http.messages import Headers, Request, Response, plain_response
from cloche.network.lookups import read_query
from cloche.network.policy.openings import Opening, recognise
from cloche.network.scope import Grant
from cloche.network.secrets import placing, replies, sigv4
from cloche.network.secrets.masking import Masker, forms_of
from cloche.network.secrets.usage import Aws
from cloche.network.sources import HostSources, OfAnImage, rules_for, urls_in

from ..support.pipes import HELLO, HTTP1, Closing, Scripted, http2_requests


def damaged(whole):
    """With bytes changed, and perhaps cut short."""

    def damage(changes, end):
        data = bytearray(whole)
        for place, value in changes:
            data[place] = value
        return bytes(data[:end])

    places = st.integers(0, len(whole) - 1)
    changes = st.lists(st.tuples(places, st.integers(0, 255)), max_size=4)
    return st.builds(damage, changes, st.none() | places) | st.binary()


def cut(data, places):
    ends = sorted({0, len(data), *(place % (len(data) + 1) for place in places)})
    return [data[start:end] for start, end in itertools.pairwise(ends)]


PLACES = st.lists(st.integers(0, 1000), max_size=12)


@given(PLACES)
def test_a_greeting_is_read_whatever_its_records_and_not_before_its_end(places):
    records = b"".join(b"\x16\3\1" + len(p).to_bytes(2, "big") + p for p in cut(HELLO[5:], places))
    assert recognise(records + b"more") == Opening("tls", "api.example.test")
    assert all(recognise(records[: place % len(records)]) is None for place in places)


@given(damaged(HELLO), st.binary(max_size=20))
def test_more_bytes_never_change_what_an_opening_is(data, more):
    if opening := recognise(data):
        assert recognise(data + more) == opening


@given(damaged(dns.message.make_query("a.test", "A", use_edns=0, id=1).to_wire()))
def test_any_bytes_are_one_question_or_are_dropped(data):
    if query := read_query(data):
        assert dns.message.make_response(query).to_wire()[:2] == data[:2]


@given(st.sampled_from([4, 16]), st.binary(max_size=99), st.data())
def test_a_datagram_is_answered_between_the_same_ends(size, text, data):
    near, far = b"\1" * size, b"\2" * size
    packet = packets.build(near, far, packets.UDP, b"\0\5\0\7\0\0\0\0" + text)
    source, destination, _, payload = packets.parse(packets.reply_to(packet, text))
    assert (source, destination, payload[:4], payload[8:]) == (far, near, b"\0\7\0\5", text)
    if packets.parse(broken := data.draw(damaged(packet))):
        assert packets.refusal_of(broken).endswith(broken[:256])


@pytest.mark.parametrize(
    ("serve", "whole"),
    [
        (serve_http1, HTTP1),
        (partial(serve_http2, pause=partial(asyncio.sleep, 0)), http2_requests()),
    ],
    ids=["1", "2"],
)
@given(st.data(), PLACES)
def test_any_bytes_are_requests_or_end_the_connection(serve, whole, data, places):
    async def bodies_in(sent):
        bodies, failures = [], []
        pipe = Scripted(cut(sent, places))

        @contextlib.asynccontextmanager
        async def answer(request):
            try:
                bodies.append(request.body and await request.body.read_all(1 << 20))
                yield plain_response(200, "OK", "fine")
            except Exception as error:
                failures.append(error)
                raise

        async def read(read=pipe.read):
            for _ in range(20):
                await asyncio.sleep(0)
            return await read()

        pipe.read = read
        with contextlib.suppress(OSError):
            await asyncio.wait_for(serve(pipe, answer), 60)
        assert all(isinstance(each, OSError) for each in failures)
        return bodies

    assert asyncio.run(bodies_in(whole)) == [b"body"] * 2
    asyncio.run(bodies_in(data.draw(damaged(whole))))


SECRET = b"sk-sk-0123/45"
AROUND = st.lists(st.sampled_from([SECRET, SECRET[:7], b"s", b"sk-", b" ", b"\n"])).map(b"".join)


@given(AROUND, PLACES)
def test_no_cut_lets_any_of_a_secret_out(text, places):
    masker = Masker([SECRET])
    out = b"".join(map(masker.feed, cut(text, places))) + masker.flush()
    assert out == text.replace(SECRET, b"*" * len(SECRET))


@given(st.lists(st.sampled_from([SECRET[:7], b"sk-", b"x" * 200, b"\n"])).map(b"".join), PLACES)
def test_what_is_held_back_says_nothing_about_the_secret(text, places):
    one, other = Masker([SECRET]), Masker([b"quite another"])
    for piece in cut(text, places):
        assert one.feed(piece) == other.feed(piece)
        assert not (piece.endswith(b"\n") and one.held)


FRAMES = {
    framing.http2: lambda size: size.to_bytes(3, "big") + bytes(6 + size),
    framing.grpc: lambda size: b"\0" + size.to_bytes(4, "big") + bytes(size),
    framing.websocket: lambda size: Frame(Opcode.BINARY, bytes(size)).serialize(mask=False),
}


@given(st.sampled_from([*FRAMES]), st.lists(st.sampled_from([0, 1, 125, 126, 70_000])), PLACES)
def test_the_ends_of_frames_are_found_whatever_the_cuts(size_of, sizes, places):
    sent, frames, found = [*map(FRAMES[size_of], sizes)], framing.Frames(size_of), [b""]
    for data in cut(b"".join(sent), places):
        for piece in frames.pieces(data):
            found[-1] += piece
            found += [b""] * frames.is_between()
    assert found == [*sent, b""]


@given(AROUND, PLACES, st.integers(0, 300_000))
def test_a_compressed_echo_is_masked(text, places, padding):
    async def through_the_mask(pieces):
        response = Response(200, Headers([(b"Content-Encoding", b"gzip")]), Scripted(pieces))
        forms = dict.fromkeys(forms_of(SECRET.decode()), b"")
        return await replies.masked(response, "GET", forms, may_decode=True).body.read_all(1 << 20)

    packed = gzip.compress(bytes(padding)) + gzip.compress(text)
    out = gzip.decompress(asyncio.run(through_the_mask(cut(packed, places))))
    assert len(out) == padding + len(text) and SECRET not in out
    with pytest.raises(ConnectionError):
        asyncio.run(through_the_mask([packed[:-3]]))


SIGNED = b"AWS4-HMAC-SHA256 Credential=a/20260101/r/s/aws4_request, SignedHeaders=host, Signature=0"


@given(damaged(SIGNED) | damaged(b"Basic bWU6bWFyaw=="), st.text("/%.?&=a2", max_size=12))
def test_any_request_can_be_given_a_secret(authorization, target):
    request = Request("GET", f"/{target}", Headers([(b"Authorization", authorization)]))
    forms = placing.for_placeholder(request, "mark", "real")
    assert bool(forms) == (request.headers.get(b"authorization") != authorization)
    if scope := sigv4.scope_of(request, Aws()):
        sigv4.sign(request, scope, "ID:secret", b"hash")
        assert b"Credential=ID/" in request.headers.get(b"authorization")


@pytest.fixture(scope="module")
def commons(tmp_path_factory):
    settings = NetworkSettings(proxy="")
    return Commons(tmp_path_factory.mktemp("gateway"), settings, HostSources({}, {}, []))


ANY = st.none() | st.booleans() | st.integers() | st.text(max_size=9) | st.lists(st.none())
FIELDS = {
    "op": st.sampled_from(["connect", "resolve"]),
    "protocol": st.sampled_from(["tcp", "udp", "icmp"]),
    "host": st.sampled_from(["a.invalid", "proxy.cloche.internal"]),
    "port": st.sampled_from([0, 80]),
    "query": damaged(dns.message.make_query("a.invalid", "A", id=1).to_wire()).map(bytes.hex),
}


@given(
    st.fixed_dictionaries(FIELDS),
    st.dictionaries(st.sampled_from([*FIELDS]), ANY, max_size=1),
    damaged(HTTP1) | damaged(HELLO) | damaged(b"CONNECT a.invalid:1 HTTP/1.1\r\nHost: a\r\n\r\n"),
)
def test_under_none_whatever_an_agent_asks_for_is_closed(
    commons, tmp_path_factory, fields, odd, data
):
    async def main():
        gateway, guest = Gateway(commons, tmp_path_factory.mktemp("box")), Closing([data])
        gateway.grant(Grant(), OfAnImage())
        gateway.accept(guest, fields | odd)
        await asyncio.wait_for(asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}), 60)
        await asyncio.sleep(0)
        assert guest.outcome and not guest.outcome.get("name")
        assert {each.verdict for each in await gateway.scope.logbook.entries()} <= {"denied"}
        await gateway.cut_all()

    asyncio.run(main())


@given(st.lists(st.sampled_from(["http://", "https://", "a.test", "[::1]", "u:p@", *":/' \n[1é"])))
def test_any_settings_give_sources_that_are_rules_and_hold_no_password(words):
    for url in urls_in("".join(words)):
        (rule,) = rules_for([url])
        assert rule.allows(url.target) and "@" not in url.authority
