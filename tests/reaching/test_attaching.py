import asyncio
import json
import os
import subprocess

import pytest
from websockets.sync.client import unix_connect

import cloche
from cloche import AsyncSandbox, Sandbox

from ..support.installation import CLOCHE
from ..support.waiting import eventually, state_of
from .openssh import wait_for
from .visiting import ECHO, PORT, get, start_app

SLOW_TO_SAVE = 120


def see(terminal, text):
    seen = b""
    while text not in seen:
        seen += (data := terminal.read(120))
        assert data, seen
    return seen


@pytest.mark.core
def test_viewers_share_a_terminal_across_a_pause_and_a_late_one_has_its_scrollback(box):
    with box.terminal(rows=30, cols=100) as first:
        first.write("kept=$((6*7)); stty size\n")
        see(first, b"30 100")
        with box.process(first.process_id).attach() as second:
            see(second, b"30 100")
            second.resize(40, 120)
            second.write("stty size\n")
            see(first, b"40 120")
            box.pause()
            first.write("echo again$kept\n")
            see(second, b"again42")
    with box.process(first.process_id).attach(scrollback=0) as last:
        last.write("exit 5\n")
        assert b"again" not in b"".join(last)
        assert last.exit_code == 5
    with box.process(first.process_id).attach() as ended:
        assert b"again42" in b"".join(ended)


@pytest.mark.slow
def test_a_dropped_link_loses_and_repeats_no_output(engine, private):
    box = Sandbox.create()
    with box.terminal("stty -echo; seq 20000; read; seq 20001 40000") as terminal:
        seen = terminal.read()
        private.kill_server()
        seen += see(terminal, b"20000\r\n") if b"20000\r\n" not in seen else b""
        terminal.write("\n")
        seen += b"".join(terminal)
    assert seen.split() == [b"%d" % number for number in range(1, 40001)]


@pytest.mark.slow
def test_a_viewer_that_only_watches_or_never_reads_holds_up_no_one(box):
    with box.terminal("read; head -c 8M /dev/zero; echo done; read") as terminal:
        with box.process(terminal.process_id).attach(read_only=True) as watching:
            with pytest.raises(cloche.WrongStateError, match="read-only"):
                watching.write("\n")
            terminal.write("\n")
            assert see(terminal, b"done").count(0) == 8 << 20
        box.update(idle_timeout=1)
        eventually(lambda: state_of(box) == "paused", SLOW_TO_SAVE)
        box.delete()
        with pytest.raises(cloche.ClocheError):
            b"".join(terminal)


def test_the_messages_are_those_that_the_docs_give(shared):
    box = Sandbox.create()
    with pytest.raises(cloche.WrongStateError, match="no terminal"):
        box.start(["cat"], stdin=True).attach()
    process = box.start(["cat"], pty=True)
    url = f"ws://cloche/v1/sandboxes/{box.id}/processes/{process.id}/terminal"
    with unix_connect(shared.home.socket_address(), f"{url}?read_only=true") as watching:
        watching.send(b"ignored")
        with unix_connect(shared.home.socket_address(), url) as socket:
            assert json.loads(socket.recv())["type"] == "start"
            socket.send(b"a")
            assert socket.recv() == b"a"
            socket.send('{"type": "resize", "rows": 0, "cols": 1}')
            assert json.loads(socket.recv())["code"] == "invalid_argument"
        process.kill()
        assert [
            each if isinstance(each, bytes) else json.loads(each)["type"] for each in watching
        ] == ["start", b"a", "exit"]


@pytest.mark.slow
def test_the_attach_command_joins_and_leaves(shared):
    box = Sandbox.create()
    assert "no terminal" in shared.cli("attach", box.id, code=125).stderr
    process = box.start("echo earlier; read word; echo got $word; read; exit 9", pty=True)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([CLOCHE, "attach", box.id], **pipes) as cli:
        wait_for(cli, b"earlier")
        os.write(cli.stdin.fileno(), b"this\n")
        wait_for(cli, b"got this")
        os.write(cli.stdin.fileno(), b"\x1d")
        assert cli.wait(30) == 0
    assert "got this" in shared.cli("attach", box.id, process.id, input="\n", code=9).stdout


def test_the_async_sdk_has_all_of_it(shared):
    start_app(plain := Sandbox.create())

    async def main():
        box = await AsyncSandbox.get(plain.id)
        await box.wait_for_port(PORT)
        assert get(await box.url(PORT)).is_success
        async with await box.ports.connect(ECHO) as tunnel:
            await tunnel.write("a")
            assert await tunnel.read(30) == b"a"
        with pytest.raises(cloche.NotListeningError):
            await box.ports.connect(9)
        async with await box.ports.forward(ECHO) as forward:
            reader, writer = await asyncio.open_connection(forward.address, forward.port)
            writer.write_eof()
            assert await reader.read() == b"bye"
            writer.close()
        async with await box.terminal("read word; echo $word$word") as terminal:
            with pytest.raises(cloche.WaitTimeoutError):
                await terminal.read(0.05)
            await terminal.write("ab\n")
            assert b"abab" in b"".join([data async for data in terminal])

    asyncio.run(main())
