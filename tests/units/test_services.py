"""The parsers between a service in the guest and its program, and the paths of a project."""

import asyncio
import posixpath

from hypothesis import given
from hypothesis import strategies as st

from cloche.cli.projects.contents import fault_in
from cloche.guest.services.agent.updates import Updates
from cloche.guest.services.code import run, zmtp
from cloche.host.agent_events import _KINDS
from cloche.host.process import Chunk
from cloche.host.services import Line, lines_of

CUTS = st.lists(st.integers(1, 400), min_size=1)
JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "text", "content", "diff", "terminal"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["type", "content", "text", "path", "status"]), inner)
    ),
    max_leaves=6,
)


def pieces(data, sizes):
    while data:
        sizes = [*sizes[1:], sizes[0]]
        yield data[: sizes[0]]
        data = data[sizes[0] :]


class Told(list):
    def tell(self, subject, kind, /, **fields):
        self.append({"type": kind, **fields})

    def add_text(self, subject, kind, text, **fields):
        self.tell(subject, kind, text=text, **fields)

    def flush(self):
        pass


@given(st.lists(st.lists(st.integers(0, 600).map(lambda n: b"x" * n), min_size=1)), CUTS)
def test_zeromq_messages_come_back_however_they_are_split(messages, sizes):
    stream = zmtp.GREETING + zmtp.ready(b"SUB") + b"".join(map(zmtp.message, messages))
    reader = zmtp.Reader(max_part=300)
    found = [parts for piece in pieces(stream, sizes) for parts in reader.feed(piece)]
    assert found == [[], *([part * (len(part) <= 300) for part in each] for each in messages)]


@given(st.lists(st.sampled_from([b"e {}", b"e e ", b"= e 1", b"", b"e", b"ee 2"])), CUTS)
def test_the_lines_of_one_subject_are_found_however_the_output_is_split(lines, sizes):
    data = b"".join(line + b"\n" for line in lines) + b"e unfinished"

    class Output:
        async def read(self, offset, follow):
            for piece in pieces(data, [size % 9 + 1 for size in sizes]):
                yield [Chunk("stdout", piece, offset)]
                offset += len(piece)

    async def read():
        return [line async for batch in lines_of(Output(), b"e", 0, False) for line in batch]

    found = asyncio.run(read())
    assert [each.body for each in found] == [line[2:] for line in lines if line[:2] == b"e "]
    assert all(data[each.start : each.end] == b"e %s\n" % each.body for each in found)


@given(st.binary(max_size=400), CUTS)
def test_a_run_keeps_the_head_and_the_tail_of_its_output_and_counts_the_rest(data, sizes):
    data, told = data * 400, Told()
    one = run.Run(told, {"id": "x"})
    one._room = 1000
    for piece in pieces(data, [size * 100 for size in sizes]):
        one.output("stdout", piece)
    one.end()
    text = "".join(each["text"] for each in told if each["type"] == "output")
    kept, lost = text.encode(errors="surrogateescape"), sum(it.get("size", 0) for it in told)
    assert kept == data[:1000] + data[1000 + lost :]
    assert min(len(data), run.KEPT_END) <= len(kept) <= 1000 + 2 * run.KEPT_END


@given(
    st.sampled_from(["agent_message_chunk", "tool_call", "tool_call_update", "plan", "new", None]),
    st.dictionaries(
        st.sampled_from(["content", "entries", "locations", "rawInput", "title", "_meta"]), JSON
    ),
)
def test_any_update_of_an_agent_s_gives_events_that_the_host_accepts(kind, fields):
    Updates(told := Told()).take({"sessionUpdate": kind, **fields})
    assert told or kind == "agent_message_chunk"
    for event in told:
        _KINDS[event["type"]].model_validate(event | {"offset": 0})


@given(
    st.lists(
        st.sampled_from(["a", "", ".", "..", ".git", ".GiT", ".g\u200cit", ".git ", ".github"])
    )
)
def test_a_path_that_may_be_applied_is_inside_the_project_and_outside_git(parts):
    name = "/".join(parts)
    assert (fault_in(name) is None) == (bool(parts) and set(parts) <= {"a", ".github"})
    assert fault_in(name) or posixpath.normpath(f"/p/{name}") == f"/p/{name}"


def test_a_number_that_json_lacks_does_not_reach_a_client():
    assert Line(b'{"a": [1e999, -Infinity, NaN, 0.5]}', 0, 1).event() == {"a": [None] * 3 + [0.5]}
