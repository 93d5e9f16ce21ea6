import asyncio
import contextlib
import json
import os
import socket
import struct
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cloche.engines.microvm import memory_file, monitor
from cloche.engines.microvm.disk import MAX_LAYERS, layers_to_keep
from cloche.engines.microvm.events import Events
from cloche.errors import EngineError
from cloche.system.checksums import checksum

PAGE, PAGES, BITMAP, DATA = 4096, 64, 8192, 1 << 20
HEAD = b"QEVM...\x03ram" + struct.pack("!QIQQQ", PAGE * PAGES, 1, PAGE, BITMAP, DATA)
page_sets = st.sets(st.integers(0, PAGES - 1))


def write_at(path, size, pieces):
    with path.open("wb") as file:
        file.truncate(size)
        for offset, data in pieces:
            os.pwrite(file.fileno(), data, offset)
    return path


@given(written=page_sets, unmarked=page_sets)
def test_mappable_memory_has_the_marked_pages_and_zeros_elsewhere(written, unmarked):
    marked = written - unmarked
    pieces = [
        (memory_file.START, HEAD),
        (BITMAP, sum(1 << n for n in marked).to_bytes(8, "little")),
    ]
    pieces += [(DATA + n * PAGE, bytes([n + 1]) * PAGE) for n in written]
    with tempfile.TemporaryDirectory() as folder:
        end = DATA + PAGE * PAGES
        path = write_at(Path(folder, "state"), end, [*pieces, (end, b"devices")])
        memory_file.make_mappable(path, PAGE * PAGES)
        data = path.read_bytes()
    wanted = b"".join(bytes([n + 1 if n in marked else 0]) * PAGE for n in range(PAGES))
    assert (data[DATA:] == wanted + b"devices", data[BITMAP : BITMAP + 8]) == (True, bytes(8))


@given(place=st.integers(0, len(HEAD) - 1), byte=st.binary(min_size=1, max_size=1))
def test_a_damaged_header_is_refused_or_stays_inside_the_file(place, byte):
    head, size = HEAD[:place] + byte + HEAD[place + 1 :], DATA + PAGE * PAGES
    with tempfile.TemporaryDirectory() as folder:
        path = write_at(Path(folder, "state"), size, [(memory_file.START, head)])
        try:
            memory_file.make_mappable(path, PAGE * PAGES)
        except EngineError as error:
            assert "damaged" in error.message
        assert path.stat().st_size == size


@given(st.lists(st.tuples(st.integers(0, 900_000), st.binary(min_size=1, max_size=9)), max_size=6))
def test_a_sparse_checksum_goes_by_content_and_not_by_holes(pieces):
    with tempfile.TemporaryDirectory() as folder:
        digest = checksum(sparse := write_at(Path(folder, "sparse"), 1 << 20, pieces))
        (dense := Path(folder, "dense")).write_bytes(data := sparse.read_bytes())
        assert digest.startswith("blocks:") and checksum(dense, digest) == digest
        for changed in (data + b"\0", data[:-1] + b"\1", data[65536:] + data[:65535] + b"\1"):
            dense.write_bytes(changed)
            assert checksum(dense, digest) != digest


@given(st.lists(st.integers(1, 1000), min_size=MAX_LAYERS, max_size=MAX_LAYERS))
def test_a_merge_makes_room_and_spares_the_base_and_what_outweighs_the_rest(sizes):
    keep = layers_to_keep(sizes)
    assert 1 <= keep <= MAX_LAYERS // 2
    assert keep == 1 or sizes[keep - 1] > sum(sizes[keep:])


json_values = st.recursive(
    st.none() | st.integers(0, 1) | st.sampled_from(["STOP", "MIGRATION", "SHUTDOWN"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["event", "data", "timestamp", "id", "seconds", "return"]), inner
        )
    ),
    max_leaves=8,
)


@settings(max_examples=60)
@given(st.lists(json_values.map(lambda each: json.dumps(each).encode()) | st.binary(), max_size=3))
def test_whatever_qemu_says_is_an_answer_or_a_monitor_error(lines):
    async def main(folder):
        failures = []
        asyncio.get_running_loop().set_exception_handler(lambda _, info: failures.append(info))
        with monitor.listen(folder) as listener:
            client = monitor.Monitor(folder, Events().take)
            with listener.accept()[0] as qemu:
                qemu.sendall(b"".join(line + b"\r\n" for line in lines))
                qemu.shutdown(socket.SHUT_WR)
                with contextlib.suppress(monitor.MonitorError):
                    await client.call("query-status")
                with pytest.raises(monitor.MonitorError):
                    await client.until(lambda: False)
        assert failures == []

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
