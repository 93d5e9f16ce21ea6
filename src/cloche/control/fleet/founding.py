"""What a server checks as it starts: that its buckets, keys and version are its fleet's."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from cloche.control.books.marks import mark, set_mark
from cloche.control.fleet.buckets import Bucket, BucketUnavailableError
from cloche.control.fleet.depot import MARKER
from cloche.control.fleet.directory import HOSTS
from cloche.control.fleet.keys import NodeKeys
from cloche.control.fleet.reports import PROTOCOL
from cloche.control.schema import NOWHERE
from cloche.control.store import Store
from cloche.control.stores.opening import ALONE, OF_A_FLEET, id_of
from cloche.control.vault import Vault
from cloche.errors import ConfigError
from cloche.system.storage import write_file
from cloche.version import __version__

_SAME_KEYS = "Give every server the same node.keys."
_SAME_BUCKET = "Check [fleet.storage] and [[fleet.regions]] in config.toml."


async def check_membership(
    store: Store, host_id: str, keys: NodeKeys, vault: Vault, buckets: Mapping[str | None, Bucket]
) -> None:
    """The first server's word stands. Precondition: this has the store's turn for starting."""
    fleet_id = await store.write(id_of)
    known = (await store.write(partial(mark, name=OF_A_FLEET)) or {}).get("buckets", [])
    for region, bucket in buckets.items():
        await asyncio.to_thread(_check_bucket, bucket, f"{fleet_id} {region}", region in known)

    def enter(connection: sa.Connection) -> None:
        alone = connection.scalar(sa.select(HOSTS.c.id).filter_by(name=ALONE, role=None))
        first = {
            "key": vault.sign(b"fleet"),
            "authorities": [*keys.authorities()],
            "founder": alone,
        }
        had: dict[str, Any] = mark(connection, OF_A_FLEET) or first
        if had["key"] != first["key"]:
            raise ConfigError(f"{keys.secrets_key} is not this fleet's", _SAME_KEYS)
        if keys.authorities().isdisjoint(had["authorities"]):
            raise ConfigError(
                f"the certificate authority {keys.authority} is not this fleet's", _SAME_KEYS
            )
        if had["founder"] not in (None, host_id):
            message = "the installation that this database came from has yet to fill the bucket"
            raise ConfigError(message, "Start its host first, and wait until it serves.")
        for row in connection.execute(
            HOSTS.select().where(HOSTS.c.id != host_id).filter_by(state="ready")
        ):
            if row.report["protocol"] != PROTOCOL:
                message = (
                    f"Cloche {__version__} can't work beside {row.report['version']}, on {row.name}"
                )
                raise ConfigError(message, "Stop that server, or run its version.")
        if not connection.execute(HOSTS.select().filter_by(id=NOWHERE)).first():
            connection.execute(HOSTS.insert(), {"id": NOWHERE, "name": "-", "created": time.time()})
        authorities = sorted(keys.authorities().union(had["authorities"]))
        set_mark(
            connection,
            OF_A_FLEET,
            had | {"authorities": authorities, "buckets": [*{*known, *buckets}]},
        )

    await store.write(enter)


def _check_bucket(bucket: Bucket, own: str, is_known: bool) -> None:
    try:
        if (found := bucket.glance(MARKER)) is None and not is_known:
            return bucket.put(MARKER, [own.encode()])
    except BucketUnavailableError as error:
        raise ConfigError(str(error), _SAME_BUCKET) from None
    if found != own.encode():
        whose = "is another fleet's or region's" if found else "does not hold this fleet's objects"
        raise ConfigError(f"the bucket {bucket.name!r} {whose}", _SAME_BUCKET)
    return None


async def share_files(
    store: Store, vault: Vault, root: Path, makers: Mapping[Path, Callable[[Path], object]]
) -> None:
    """Keys that a server makes for itself when it is alone. Here they are sealed in the store."""
    for path, make in makers.items():
        name = f"file.{path.relative_to(root)}"
        path.parent.mkdir(exist_ok=True)
        if sealed := await store.write(partial(mark, name=name)):
            write_file(
                path, vault.unseal(bytes.fromhex(sealed), name.encode()).decode(), durable=False
            )
        else:
            make(path)
            value = vault.seal(path.read_bytes(), name.encode()).hex()
            await store.write(partial(set_mark, name=name, value=value))


async def finish_founding(store: Store, host_id: str, fill: Callable[[], Awaitable[None]]) -> None:
    if (await store.write(partial(mark, name=OF_A_FLEET)))["founder"] == host_id:
        await fill()
        await store.write(
            lambda c: set_mark(c, OF_A_FLEET, mark(c, OF_A_FLEET) | {"founder": None})
        )
