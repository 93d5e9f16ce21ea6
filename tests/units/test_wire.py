import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from cloche.wire import frames
from cloche.wire.frames import ProtocolError
from cloche.wire.session import MAX_WIDENED, NARROW_WINDOW, WINDOW, Session

EPOCH, NEXT = b"12345678", b"abcdefgh"
any_frame = st.tuples(st.integers(1, 10), st.integers(0, 2**32 - 1), st.binary(max_size=100))


@given(st.lists(any_frame), st.integers(1, 50))
def test_frames_survive_any_division_of_the_bytes(sent, step):
    data, buffer, taken = b"".join(frames.encode(EPOCH, *each) for each in sent), bytearray(), []
    for start in range(0, len(data), step):
        buffer += data[start : start + step]
        taken += iter(lambda buffer=buffer: frames.take_frame(buffer, EPOCH), None)
    assert (taken, buffer) == (sent, b"")


@given(any_frame, st.data())
def test_half_a_frame_is_dropped_and_the_next_greeting_found(frame, data):
    whole = frames.encode(EPOCH, *frame)
    half = whole[: data.draw(st.integers(0, len(whole) - 1))]
    buffer = bytearray(half + bytes(frames.PADDING_BYTES) + frames.hello(NEXT) + b"rest")
    with pytest.raises(ProtocolError):
        frames.take_frame(buffer, EPOCH)
    assert (frames.take_hello(buffer), buffer) == ((NEXT, frames.VERSION), b"rest")


@given(st.binary(), st.integers(1, 30))
def test_a_greeting_is_found_after_any_noise_in_bounded_memory(noise, step):
    data, buffer = noise + frames.hello(NEXT) + frames.hello(EPOCH), bytearray()
    for start in range(0, len(data), step):
        buffer += data[start : start + step]
        found = frames.take_hello(buffer, EPOCH)
        assert len(buffer) <= len(frames.hello(EPOCH))
    assert found == (EPOCH, frames.VERSION)


@given(
    st.lists(st.tuples(st.integers(0, 11), st.integers(0, 4), st.binary(max_size=6))), st.binary()
)
def test_whatever_a_guest_sends_is_a_frame_or_a_protocol_error(sent, noise):
    host = Session(EPOCH, is_host=True)
    host.open(b"")
    buffer, taken = bytearray(b"".join(frames.encode(EPOCH, *each) for each in sent) + noise), []
    with contextlib.suppress(ProtocolError):
        while frame := host.receive(buffer):
            taken.append(frame)
    assert taken == sent[: len(taken)]
    assert not host.can_send(1, WINDOW)


def test_a_guest_cannot_exceed_its_window_even_with_empty_frames():
    host = Session(EPOCH, is_host=True)
    buffer = bytearray(frames.encode(EPOCH, frames.DATA, host.open(b"")[0]) * 20_000)
    with pytest.raises(ProtocolError, match="window"):
        while host.receive(buffer):
            pass


@pytest.mark.parametrize(
    "payload", [b"", b"[]", b"\xff", b"[" * 100_000, b'{"a": %s}' % (b"1" * 9999)], ids=len
)
def test_a_message_must_be_a_json_object(payload):
    with pytest.raises(ProtocolError):
        frames.unpack(payload)


class TwoStreams(RuleBasedStateMachine):
    """Honest ends never break the rules, hold at most a window, and never stall for good."""

    def __init__(self):
        super().__init__()
        self.host, self.guest = Session(EPOCH, is_host=True), Session(EPOCH, is_host=False)
        self.up, self.down, self.unread = bytearray(), bytearray(), {}
        for _ in range(2):
            stream, opening = self.host.open(b"")
            self.guest.receive(bytearray(opening))
            self.unread[stream] = []

    @rule(
        stream=st.sampled_from([1, 3]), size=st.sampled_from([0, 1000, frames.CHUNK, WINDOW // 2])
    )
    def send(self, stream, size):
        if self.guest.can_send(stream, size):
            self.up += self.guest.send(stream, frames.DATA, bytes(size))

    @rule()
    def deliver(self):
        while frame := self.host.receive(self.up):
            self.unread[frame[1]].append(len(frame[2]))
        while self.guest.receive(self.down):
            pass

    @rule(stream=st.sampled_from([1, 3]))
    def read(self, stream):
        while self.unread[stream]:
            self.down += self.host.consumed(stream, self.unread[stream].pop(0))

    @invariant()
    def bounded_and_live(self):
        for stream, sizes in self.unread.items():
            assert sum(sizes) <= WINDOW
            assert sizes or self.up or self.down or self.guest.can_send(stream, WINDOW // 2)


TestFlowControl = TwoStreams.TestCase


@given(st.lists(st.tuples(st.integers(0, 99), st.sampled_from([1, 65535, frames.CHUNK, None]))))
def test_connections_never_stall_and_few_have_a_wide_window(steps):
    host, guest = Session(EPOCH, is_host=True), Session(EPOCH, is_host=False)

    def connect():
        stream, opening = guest.open(b"", frames.CONNECT)
        host.receive(bytearray(opening))
        return stream

    streams = [connect() for _ in range(100)]
    for index, size in [*((each, 65535) for each in range(100) for _ in "ab"), *steps]:
        if size is None:
            host.receive(bytearray(guest.close(streams[index], b"{}")))
            streams[index] = connect()
            continue
        stream = streams[index]
        assert guest.can_send(stream, 65535)
        size = min(size, guest.room(stream))
        host.receive(bytearray(guest.send(stream, frames.DATA, bytes(size))))
        guest.receive(bytearray(host.consumed(stream, size)))
    assert 0 < sum(guest.can_send(each, NARROW_WINDOW) for each in streams) <= MAX_WIDENED
