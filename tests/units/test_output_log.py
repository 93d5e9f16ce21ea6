import tempfile
from pathlib import Path
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from cloche.guest.backlog import Backlog
from cloche.host import output
from cloche.host.output import Cursor, OutputLog

pieces = st.lists(st.tuples(st.sampled_from([1, 2]), st.binary(min_size=1, max_size=40)))


def spread(written):
    return [(stream, byte) for stream, data in written for byte in data]


def read_from(log, offset):
    """One entry for each byte: None where it is no longer kept."""
    cursor, found = Cursor(offset), []
    while (start := cursor.offset) < log.end:
        found += spread(log.read(cursor)) or [None] * (cursor.offset - start)
        assert cursor.offset > start
    return found


@mock.patch.object(output, "SEGMENT_BYTES", 60)
@given(pieces, st.integers(0, 300), st.integers(0, 300))
def test_any_offset_reads_what_was_written_or_a_stated_gap(written, offset, needed_from):
    with tempfile.TemporaryDirectory() as folder:
        log = OutputLog(Path(folder), "p")
        for piece in written:
            log.append(*piece)
        assert read_from(log, offset) == spread(written)[offset:]
        while log.drop_oldest(needed_from):
            pass
        gap = (found := read_from(log, 0)).count(None)
        assert gap <= needed_from and found[gap:] == spread(written)[gap:]
        log.seal()


@mock.patch.object(output, "SEGMENT_BYTES", 60)
@given(pieces, pieces, st.integers(0, 50))
def test_a_log_torn_by_a_crash_goes_on_from_its_last_whole_record(before, after, torn):
    with tempfile.TemporaryDirectory() as folder:
        first, second = OutputLog(Path(folder), "p"), OutputLog(Path(folder), "p")
        for piece in before:
            first.append(*piece)
        for last in (paths := first.seal())[-1:]:
            last.write_bytes(last.read_bytes()[: -torn or None])
        second.load([int(path.suffix[1:]) for path in paths], None)
        kept = second.end
        assert kept >= first.end - torn - 40
        for piece in after:
            second.append(*piece)
        assert read_from(second, 0) == spread(before)[:kept] + spread(after)
        second.seal()


@given(pieces, st.integers(0, 300))
def test_the_agents_backlog_replays_from_the_offset_asked_for(written, offset):
    def drain():
        taken = []
        while piece := backlog.peek():
            taken.append((piece[0], piece[1:]))
            backlog.advance()
        return spread(taken)

    backlog = Backlog()
    for piece in written:
        backlog.add(*piece)
    assert drain() == spread(written)
    backlog.rewind(offset)
    assert (start := backlog.offset) <= offset
    assert drain() == spread(written)[start:]
