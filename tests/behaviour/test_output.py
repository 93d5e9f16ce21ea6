import asyncio
import hashlib

import pytest

import cloche
from cloche import AsyncSandbox, Sandbox

from ..support.waiting import eventually, read_until


def test_output_is_byte_exact(box):
    result = box.run(r"printf 'a\0b\377\r\n\303'; sleep 0.1; printf '\251'; printf '\376' >&2")
    assert result.stdout_bytes == b"a\0b\xff\r\n\xc3\xa9"
    assert result.stdout == "a\0b\ufffd\r\né"
    assert result.stderr_bytes == b"\xfe"


def test_dev_stdout_and_dev_stderr_can_be_opened(box):
    result = box.run("echo out >/dev/stdout; echo err >/dev/stderr; cat /dev/stdin", stdin="in")
    assert (result.stdout, result.stderr) == ("out\nin", "err\n")


def test_output_is_replayed_from_any_offset_after_the_end(box):
    process = box.start("seq 200000")
    whole = process.wait().stdout_bytes
    assert whole == b"".join(b"%d\n" % number for number in range(1, 200001))
    for offset in (0, 1, 65536, len(whole) - 1, len(whole), len(whole) + 5):
        chunks = list(box.process(process.id).output(offset))
        assert b"".join(chunk.data for chunk in chunks) == whole[offset:]
        assert all(whole.startswith(chunk.data, chunk.offset) for chunk in chunks)


def test_output_arrives_while_the_command_runs(box):
    process = box.start("echo first; sleep 100")
    assert read_until(process, b"first") == b"first\n"
    assert [chunk.data for chunk in process.output(follow=False)] == [b"first\n"]


@pytest.mark.slow
def test_a_reader_gets_all_of_more_output_than_is_kept(box):
    result = box.run("head -c 100M /dev/urandom | tee /tmp/copy")
    digest = hashlib.sha256(result.stdout_bytes).hexdigest()
    assert not result.truncated
    assert box.run("sha256sum /tmp/copy").stdout.startswith(digest)


@pytest.mark.slow
def test_a_flood_with_no_reader_is_cut_and_stalls_nothing(box, shared):
    flood = box.start("yes | head -c 300M; echo end")
    assert box.run("echo beside it").stdout == "beside it\n"
    eventually(lambda: box.process(flood.id).state == "ended", 120)
    kept = (shared.home_with(box).sandboxes / box.id).rglob("*")
    assert sum(path.stat().st_size for path in kept) < 70 << 20
    result = flood.wait()
    assert result.truncated and result.stdout_bytes.endswith(b"y\nend\n")
    assert next(flood.output()).skipped == (300 << 20) + 4 - len(result.stdout_bytes)


def test_a_sandbox_that_ends_gives_an_error_and_keeps_the_output(box, sabotage):
    ended, cut_off = box.start("echo done; exit 5"), box.start("echo begun; sleep 100")
    ended.wait()
    read_until(cut_off, b"begun")
    with pytest.raises(cloche.SandboxEndedError):
        box.run(f"{sabotage.kill}; sleep 100", user="root")
    with pytest.raises(cloche.SandboxEndedError):
        cut_off.wait()
    assert (box.process(cut_off.id).state, box.process(cut_off.id).exit_code) == ("lost", None)
    assert next(cut_off.output()).data == b"begun\n"
    result = box.process(ended.id).wait()
    assert (result.stdout, result.exit_code) == ("done\n", 5)


@pytest.mark.slow
def test_300_streams_at_once_all_make_progress(engine):
    async def echo(process, everyone):
        output = process.output()
        await process.write(process.id)
        assert (await anext(output)).data == process.id.encode()
        everyone[process.id].set()
        for event in everyone.values():
            await event.wait()
        await process.close_stdin()
        assert [chunk async for chunk in output] == []
        return process.exit_code

    async def main():
        async with await AsyncSandbox.create() as box:
            cats = await asyncio.gather(*(box.start(["cat"], stdin=True) for _ in range(300)))
            everyone = {process.id: asyncio.Event() for process in cats}
            return await asyncio.gather(*(echo(process, everyone) for process in cats))

    assert asyncio.run(main()) == [0] * 300


def test_a_stalled_reader_neither_hides_a_commands_end_nor_loses_output(engine, install):
    install("pool.size = 0\nlimits.output_mib = 8")
    box = Sandbox.create()
    process = box.start("echo; read; dd if=/dev/zero bs=1M", stdin=True)
    taken = len(next(stalled := process.output()).data)
    process.write("\n")
    eventually(lambda: box.process(process.id)._info["output_bytes"] > 8 << 20)
    process.kill()
    eventually(lambda: box.process(process.id).end_reason == "killed")
    assert taken + sum(len(chunk.data) for chunk in stalled) == process._info["output_bytes"]


def test_large_input_does_not_cut_the_output_that_it_causes(engine, install):
    install("pool.size = 0\nlimits.output_mib = 16")
    assert Sandbox.create().run(["cat"], stdin=bytes(40 << 20)).stdout_bytes == bytes(40 << 20)
