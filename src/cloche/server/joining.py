"""What a server does, as it starts and stops, because it is one of a fleet."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
from collections.abc import Callable
from pathlib import Path

import httpx

from cloche.api.entrances import Entrances
from cloche.api.fleet.doors import join_doors
from cloche.api.fleet.router import Router
from cloche.config import Config
from cloche.control.fleet.buckets import Buckets
from cloche.control.fleet.founding import check_membership, share_files
from cloche.control.fleet.keys import NodeKeys
from cloche.control.fleet.lease import BY_NOMAD
from cloche.control.fleet.member import Member
from cloche.control.plane import ControlPlane
from cloche.control.store import Store
from cloche.control.tokens import Seal
from cloche.control.vault import KeyRecord, Vault
from cloche.errors import ClocheError, ConfigError
from cloche.home import Home
from cloche.host.host import Host
from cloche.network.authority import Authority
from cloche.network.identity import Signer
from cloche.server.listeners import Listeners, Tcp
from cloche.system.cgroups import Cgroup, cgroup_at_the_top, claim_cgroup
from cloche.system.storage import read_record

log = logging.getLogger(__name__)


def _ssh_identity(path: Path) -> None:
    from cloche.api.ssh.identity import Identity

    Identity(path)


class Joining:
    """Its methods are called in their order here."""

    def __init__(self, home: Home, config: Config, stack: contextlib.AsyncExitStack) -> None:
        assert config.fleet and config.node
        self._home, self._config, self._node, self._stack = home, config, config.node, stack
        self._keys, self._buckets = NodeKeys(self._node.keys), Buckets(config.fleet)
        self._keys.check()
        if self._node.role == "host":
            _check_nomads_socket()
        had, given = home.secrets_key, self._keys.secrets_key
        if had.exists() and read_record(KeyRecord, had) != read_record(KeyRecord, given):
            hint = "Make the fleet's keys with `cloche fleet keys`, with this CLOCHE_HOME."
            raise ConfigError(f"{given} is not the key that this installation has had", hint)
        home.secrets_key, home.api_key = given, self._keys.api_key
        ports = (self._node.port, self._node.port + 1)
        self._sockets = [
            stack.enter_context(Tcp(self._node.address, each).bind()) for each in ports
        ]

    def cgroup(self) -> Cgroup:
        if self._node.role == "replica":
            return Cgroup(2, {})
        try:
            return cgroup_at_the_top(self._node.cgroup) if self._node.cgroup else claim_cgroup()
        except OSError as error:
            raise ConfigError(f"node.cgroup can't be made: {error}", "It needs root.") from None

    async def check_in(self, store: Store, host_id: str, vault: Vault) -> None:
        home, domain = self._home, self._config.previews.domain
        makers: dict[Path, Callable[[Path], object]] = {
            home.gateway / "authority.json": Authority,
            home.gateway / "signer.json": Signer,
            home.entrances / "links.json": Seal,
            home.entrances / "ssh.json": _ssh_identity,
            home.entrances / f"authority-{domain}.json": lambda path: Authority(
                path, "previews", domain
            ),
        }
        async with store.turn("starting"):
            await check_membership(store, host_id, self._keys, vault, self._buckets.by_region)
            await share_files(store, vault, home.root, makers)
        await store.changes.start()

    def surroundings(self, host: Host, host_id: str, store: Store, vault: Vault) -> Member:
        self._member = Member(host, host_id, store, vault, self._buckets)
        return self._member

    def router(self, plane: ControlPlane, entrances: Entrances) -> Router:
        self._plane, router = plane, Router(plane, self._member)
        self._stack.callback(router.close)
        join_doors(entrances, self._member, router.destinations)
        return router

    def listen(self, listeners: Listeners, stop: Callable[[], None]) -> None:
        self._member.lease.on_too_long_away = stop
        listeners.add_for_the_fleet(self._sockets[0], self._member.peers.as_server)
        self._sockets[1].setblocking(False)
        self._member.peers.listen(self._sockets[1])

    async def before_stopping(self) -> None:
        """Nomad stops a task in the same way for an upgrade as for a drain."""
        if self._member.is_a_host and await _is_drained_by_nomad():
            log.info("Nomad is draining this machine, so its sandboxes move")
            self._member.is_leaving = True
            with contextlib.suppress(ClocheError):
                await self._member.lease.start_draining(BY_NOMAD)
                while self._plane.host.sandboxes.ids():
                    await asyncio.sleep(0.2)


def _nomads_socket() -> str | None:
    secrets = os.environ.get("NOMAD_SECRETS_DIR")
    return f"{secrets}/api.sock" if secrets and os.environ.get("CLOCHE_NOMAD_NODE") else None


def _check_nomads_socket() -> None:
    """If its path is too long for a socket, Nomad starts the task without one."""
    if (socket := _nomads_socket()) and not os.path.exists(socket):
        raise ConfigError(
            f"Nomad has made no {socket}, so this host could not tell a drain from an upgrade",
            "Give Nomad's client an alloc_dir whose path has at most 48 bytes.",
        )


async def _is_drained_by_nomad() -> bool:
    if not (socket := _nomads_socket()):
        return False
    node, transport = os.environ["CLOCHE_NOMAD_NODE"], httpx.AsyncHTTPTransport(uds=socket)
    try:
        async with httpx.AsyncClient(transport=transport, timeout=5) as client:
            token = {"X-Nomad-Token": os.environ.get("NOMAD_TOKEN", "")}
            answer = await client.get(f"http://nomad/v1/node/{node}", headers=token)
            return bool(answer.raise_for_status().json()["SchedulingEligibility"] == "ineligible")
    except httpx.HTTPError as error:
        log.warning("Nomad does not say whether this is a drain, so the sandboxes stay: %r", error)
        return False
