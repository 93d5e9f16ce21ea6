"""Clients of the API's WebSockets and of SSH that are slow, leave early or ask too much."""

import asyncio
import contextlib
import socket
import time
from pathlib import Path

import asyncssh
import pytest

from cloche import Sandbox

from ..support.waiting import eventually, state_of
from .visiting import ECHO, PORT, echoed, start_app, until_the_end

UPGRADE = "Host: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
UPGRADE += "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"


def upgrading(installation, line, more=""):
    (peer := socket.socket(socket.AF_UNIX)).settimeout(20)
    peer.connect(installation.home.socket_address())
    peer.sendall(f"{line} HTTP/1.1\r\n{UPGRADE}{more}\r\n".encode())
    return peer


def memory_mib(installation):
    return int(Path(f"/proc/{installation.server()['pid']}/statm").read_text().split()[1]) >> 8


def test_a_bad_upgrade_bad_text_or_a_flood_of_pings_ends_its_connection(shared):
    start_app(box := Sandbox.create())
    path = f"/v1/sandboxes/{box.id}/ports/{ECHO}/tunnel"
    for line, more in (
        (f"POST {path}", ""),
        (f"GET {path}", f"X: {'x' * 9000}\r\n"),
        (f"GET {path}?é", ""),
    ):
        with upgrading(shared, line, more) as peer:
            assert until_the_end(peer).startswith(b"HTTP/1.1 400")
    with upgrading(shared, f"GET {path}") as peer:
        assert peer.recv(4096).startswith(b"HTTP/1.1 101")
        peer.sendall(b"\x81\x81\0\0\0\0\xff")
        assert until_the_end(peer) == b"\x88\x02" + (1007).to_bytes(2, "big")
    with upgrading(shared, f"GET {path}") as peer, pytest.raises(ConnectionError):
        peer.recv(4096)
        peer.sendall((b"\x89\xfd" + bytes(129)) * 200_000)


def test_a_raw_port_takes_no_request_in_a_previews_name(app):
    app.url(PORT)
    with app.ports.forward(ECHO) as forward:
        for port, is_cut in ((PORT, True), (9000, False)):
            request = f"GET /{'x' * 300_000} HTTP/1.1\r\nHost: {port}-{app.id}.localhost\r\n"
            said = echoed(("127.0.0.1", forward.port), f"{request}Cookie: a=1\r\n\r\n".encode())
            assert (b"Cookie" not in said) == is_cut


@pytest.mark.slow
def test_a_tunnel_that_is_half_closed_and_left_frees_its_place(install):
    install("pool.size = 0\nnetwork.max_connections = 3")
    box = Sandbox.create()
    hold = "import socket as s; a = s.create_server(('', 7000)); list(iter(a.accept, 0))"
    box.start(["python3", "-c", hold])
    box.wait_for_port(7000)
    for _ in range(10):
        with box.ports.connect(7000) as tunnel:
            tunnel.end()


@pytest.mark.slow
def test_a_late_reader_loses_nothing_and_a_viewer_who_left_keeps_nothing_awake(shared):
    box, stuck = Sandbox.create(), Sandbox.create()
    with stuck.terminal("stty raw; echo raw; sleep 900") as terminal:
        terminal.read()
        terminal.write(bytes(250_000))
    stuck.update(idle_timeout=1)
    drip = "import socket as s, time; a = s.create_server(('', 7000)); print(flush=True)\n"
    drip += "p = a.accept()[0]\nfor _ in range(60): p.send(bytes(1000)); time.sleep(0.01)"
    next(box.start(["python3", "-c", drip]).output())
    with box.ports.connect(7000) as tunnel:
        tunnel.end()
        # Past uvicorn's wait for a close, and the client's next ping.
        time.sleep(22)
        assert len(b"".join(iter(tunnel.read, b""))) == 60_000
    eventually(lambda: state_of(stuck) == "paused")


@pytest.mark.slow
def test_an_ssh_client_can_signal_and_is_held_to_its_limits(private):
    box, key = Sandbox.create(), asyncssh.generate_private_key("ssh-ed25519")
    made = box.ssh_certificate(key.export_public_key().decode())
    options = {"known_hosts": None, "config": None, "agent_path": None, "username": made.user}
    options["client_keys"] = [(key, asyncssh.import_certificate(made.certificate))]

    async def main():
        async with contextlib.AsyncExitStack() as stack:
            first, second = [
                await stack.enter_async_context(asyncssh.connect(made.host, made.port, **options))
                for _ in range(2)
            ]
            for terminal in (None, "xterm"):
                env = {"TZ": "UTC", "OTHER": "dropped"}
                command = await first.create_process(
                    "echo $TZ$OTHER; cat", term_type=terminal, env=env
                )
                assert (await command.stdout.readline()).strip() == "UTC"
                command.terminate()
                assert (await command.wait()).exit_status == 143
            loop, opened = asyncio.get_running_loop(), 0
            flood = "read; head -c 2G /dev/zero"
            channel, _ = await first.create_session(
                asyncssh.SSHClientSession, flood, window=1 << 31
            )
            with pytest.raises(asyncssh.ChannelOpenError, match="128 SSH sessions"):
                while (opened := opened + 1) < 200:
                    idle = asyncssh.SSHClientChannel(
                        second, loop, "strict", None, "strict", 9000, 9000
                    )
                    await idle._open(b"session")
            before = memory_mib(private)
            channel.write("\n")
            # A key exchange that is begun, and never finished.
            first._transport.pause_reading()
            first._send_kexinit()
            await asyncio.sleep(2)
            assert memory_mib(private) < before + 20
            first.abort()
            second.abort()

    asyncio.run(main())
