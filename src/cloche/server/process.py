"""One server for one home, from taking the lock to letting its sandboxes go."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import fcntl
import gc
import logging
import os
import resource
import signal
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import uvloop

from cloche.api.app import make_app
from cloche.api.entrances import Entrances
from cloche.config import Config, load_config
from cloche.control.plane import ControlPlane
from cloche.control.stores.copying import move_to_postgres
from cloche.control.stores.opening import opened
from cloche.control.surroundings import Surroundings
from cloche.control.teams import keys, roster
from cloche.control.teams.credentials import new_secret
from cloche.control.vault import Vault
from cloche.environment import emulation_is_allowed
from cloche.errors import ClocheError, ConfigError, ServerUnavailableError
from cloche.home import Home
from cloche.host.host import Host
from cloche.integrations.mcp.door import McpDoor
from cloche.network.commons import Commons
from cloche.network.sources import HostSources
from cloche.server import delegation, logs, systemd
from cloche.server.listeners import Listeners, Tcp, bind_own_socket
from cloche.system import tracing
from cloche.system.cgroups import claim_cgroup
from cloche.system.orphans import orphans
from cloche.system.storage import full_disk_explained, write_file

if TYPE_CHECKING:
    from cloche.server.joining import Joining

_MIN_KEY_LENGTH = 16
log = logging.getLogger(__name__)


class HomeInUseError(ServerUnavailableError):
    """Another server holds the lock."""


class Server:
    def __init__(self, home: Home, config: Config, in_background: bool) -> None:
        self.pid, self.in_background = os.getpid(), in_background
        self._home, self._config = home, config
        self._stopping = asyncio.Event()
        self._pauses: bool | None = False
        """None leaves it to whether the host is shutting down."""
        self._loopback_url: str | None = None

    def stop(self, pause: bool | None = None) -> None:
        self._pauses = self._pauses or pause
        self._stopping.set()

    async def _close(self, plane: ControlPlane) -> None:
        pauses = await systemd.host_is_stopping() if self._pauses is None else self._pauses
        await plane.close(pause=pauses)

    async def run(self, tcp: Tcp | None, on_ready: Callable[[str], None]) -> None:
        home, config = self._home, self._config
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self.stop)
        async with contextlib.AsyncExitStack() as stack:
            public = tcp and stack.enter_context(tcp.bind())
            fleet = _joining(home, config, stack) if config.fleet else None
            self._key = _own_key(home)
            plane = await self._open_plane(stack, fleet)
            logs.withhold(plane.oversight.keeps_nothing_of)
            own = {
                keys.FROM_FILE: self._key,
                keys.FROM_VARIABLE: None if fleet else _given_key(tcp),
            }
            async with plane.store.turn("starting"):
                team = plane.oversight.teams.find(roster.DEFAULT)
                await plane.oversight.keys.set_own(team.id, own, "operator" if fleet else "admin")
            entrances, mcp = Entrances(plane), McpDoor(home.socket_address())
            router = fleet.router(plane, entrances) if fleet else None
            self._listeners = Listeners(make_app(plane, entrances, self, mcp, router))
            stack.push_async_callback(self._listeners.close)
            stack.push_async_callback(entrances.close)
            await entrances.open()
            if fleet:
                fleet.listen(self._listeners, self.stop)
            self._listeners.add(bind_own_socket(home), None)
            stack.callback(home.socket.unlink, missing_ok=True)
            if public:
                self._listeners.add(public, tcp)
            if home.loopback_port.exists():
                await self.open_loopback()
            gc.freeze()
            log.info("serving %s as process %d", home.root, self.pid)
            on_ready(tcp.url(public) if tcp and public else str(home.socket))
            await self._stopping.wait()
            if fleet:
                await fleet.before_stopping()

    async def _open_plane(
        self, stack: contextlib.AsyncExitStack, fleet: Joining | None
    ) -> ControlPlane:
        home, config = self._home, self._config
        cgroup = fleet.cgroup() if fleet else claim_cgroup()
        if endpoint := config.telemetry.otlp_endpoint:
            stack.push_async_callback(asyncio.to_thread, tracing.start(endpoint))
        store, host_id = await stack.enter_async_context(opened(home, config))
        vault = Vault(store, home.secrets_key)
        if fleet:
            await fleet.check_in(store, host_id, vault)
        commons = Commons(
            home.gateway, config.network, await HostSources.find(config.debian.mirror)
        )
        host = Host(home, config, cgroup, commons)
        around = (
            fleet.surroundings(host, host_id, store, vault)
            if fleet
            else Surroundings(host, host_id)
        )
        plane = ControlPlane(store, host, vault, around)
        plane.may_emulate = config.microvm.allow_emulation or emulation_is_allowed()
        await plane.open()
        stack.push_async_callback(self._close, plane)
        return plane

    async def open_loopback(self) -> tuple[str, str]:
        """The port is the same as last time, if that is still free."""
        if not self._loopback_url:
            try:
                bound = Tcp(port=int(self._home.loopback_port.read_text())).bind()
            except (OSError, ValueError, OverflowError, ConfigError):
                bound = Tcp().bind()
                write_file(self._home.loopback_port, f"{bound.getsockname()[1]}\n", durable=False)
            self._listeners.add(bound, Tcp())
            self._loopback_url = Tcp().url(bound)
        return self._loopback_url, self._key


def _joining(home: Home, config: Config, stack: contextlib.AsyncExitStack) -> Joining:
    # A server that is alone loads none of this.
    from cloche.server.joining import Joining

    return Joining(home, config, stack)


def _own_key(home: Home) -> str:
    if not home.api_key.exists():
        write_file(home.api_key, new_secret() + "\n", durable=True)
    key = home.api_key.read_bytes().decode("utf-8-sig", errors="replace").strip()
    return _checked_key(key, str(home.api_key))


def _given_key(tcp: Tcp | None) -> str | None:
    key = os.environ.get("CLOCHE_API_KEY", "").strip()
    return _checked_key(key, "CLOCHE_API_KEY") if tcp and key else None


def _checked_key(key: str, source: str) -> str:
    if len(key) < _MIN_KEY_LENGTH or not (key.isascii() and key.isprintable()):
        raise ConfigError(
            f"{source} must hold {_MIN_KEY_LENGTH} or more ASCII characters",
            "Remove it, and the server makes a key.",
        )
    return key


def serve(
    home: Home, tcp: Tcp | None, *, in_background: bool, on_ready: Callable[[str], None]
) -> None:
    config = load_config(home.config)
    if tcp:
        tcp = checked_tcp(home, tcp)
    if not (config.node and (config.node.cgroup or config.node.role == "replica")):
        delegation.reenter_with_a_cgroup()
    with alone_in(home):
        logs.start(home.log, config.telemetry.log_format, to_stderr=not in_background)
        _prepare_process()
        uvloop.run(Server(home, config, in_background).run(tcp, on_ready))


def migrate(home: Home) -> int:
    """Moves the store to PostgreSQL. Returns how many rows it has."""
    with alone_in(home):
        return asyncio.run(move_to_postgres(home, load_config(home.config)))


@contextlib.contextmanager
def alone_in(home: Home) -> Iterator[None]:
    os.umask(0o077)
    with full_disk_explained():
        home.create()
        home.lock.touch()
        with home.lock.open("r+") as lock:
            _take_lock(lock.fileno(), home)
            with contextlib.suppress(OSError):
                os.pwrite(lock.fileno(), b"%-10d\n" % os.getpid(), 0)
            yield


def _take_lock(fd: int, home: Home) -> None:
    # Clients hold the lock for an instant, to see whether a server does.
    for _ in range(5):
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.01)
    message = f"another server is running for {home.root}"
    raise HomeInUseError(message, "End it with `cloche server stop`.")


def checked_tcp(home: Home, tcp: Tcp) -> Tcp:
    """With TLS from config.toml, unless the command line names its own."""
    if not (tcp.certificate or tcp.key):
        tcp = dataclasses.replace(tcp, **load_config(home.config).tls.model_dump())
    tcp.check()
    return tcp


def _prepare_process() -> None:
    gc.freeze()
    gc.enable()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    orphans.take_charge()


def main() -> None:
    """The background server. It tells the client that started it how that went, on stdout."""

    def report(text: str) -> None:
        with contextlib.suppress(OSError):
            os.write(1, text.encode(errors="backslashreplace"))
        quiet = os.open(os.devnull, os.O_WRONLY)
        os.dup2(quiet, 1)
        os.dup2(quiet, 2)

    try:
        serve(Home.from_environment(), None, in_background=True, on_ready=lambda _: report(""))
    except HomeInUseError:
        pass
    except ClocheError as error:
        report("\0".join((error.code, error.message, error.hint)))
        sys.exit(1)
