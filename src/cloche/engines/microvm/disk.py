"""A machine's writable disk: a stack of files, of which only the top one ever changes.

disk.0 is the blank file system, and the others are qcow2. A checkpoint puts a new layer on top and
takes hard links to the rest, so nothing is copied and no file has an owner that could delete it.
"""

from __future__ import annotations

import asyncio
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from cloche.engines.microvm import blank_disks
from cloche.engines.microvm.descriptors import FIRST_DISK_SET, Descriptors, name_of_set
from cloche.engines.microvm.hardware import DISK
from cloche.engines.microvm.monitor import Message, Monitor, MonitorError
from cloche.errors import DiskFullError

MAX_LAYERS = 12
_SPARE_ROOM = 32 << 20


def layers_in(folder: Path) -> list[Path]:
    """From the bottom up."""
    return sorted(folder.glob("disk.*"), key=_number)


def _number(layer: Path) -> int:
    return int(layer.suffix[1:])


def _node(layer: Path) -> str:
    return f"layer{_number(layer)}"


def _set(layer: Path) -> int:
    return FIRST_DISK_SET + _number(layer)


def _options(layer: Path, below: Path | None, *, writable: bool) -> Message:
    """QEMU is told the whole stack, so it never follows a name that a file holds."""
    # A snapshot is flushed by the server, and a running sandbox does not outlive a reboot.
    shared = {"read-only": not writable, "cache": {"no-flush": True}, "discard": "unmap"}
    file = {"driver": "file", "filename": name_of_set(_set(layer)), "locking": "off"}
    kind = {"driver": "qcow2", "backing": below and _node(below)} if _number(layer) else {}
    return {"driver": "raw", "node-name": _node(layer), "file": file, **shared, **kind}


def layers_to_keep(sizes: Sequence[int]) -> int:
    """How many of a full stack stay when the rest are merged. Large ones are seldom copied."""
    keep = MAX_LAYERS // 2
    while keep > 1 and sizes[keep - 1] <= sum(sizes[keep:]):
        keep -= 1
    return keep


class Disk:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def take_over(self, checkpoint: Path) -> None:
        for number, layer in enumerate(layers_in(checkpoint)):
            os.link(layer, self._folder / f"disk.{number}")

    def arguments(self, files: Descriptors) -> list[str]:
        """Puts a first writable layer on those that are in the folder."""
        argv, below, top = [], None, self._new_layer()
        for layer in layers_in(self._folder):
            files.give_file(layer, os.O_RDONLY, *[os.O_RDWR] * (layer == top), number=_set(layer))
            argv += ["-blockdev", json.dumps(_options(layer, below, writable=layer == top))]
            below = layer
        # On a full host the guest waits. An error would come too late for ext4 to pass it on.
        device = f"virtio-blk-device,id={DISK},drive={_node(top)},serial=disk,werror=stop"
        return [*argv, "-device", device]

    def _new_layer(self) -> Path:
        layers = layers_in(self._folder)
        path = self._folder / f"disk.{_number(layers[-1]) + 1}"
        try:
            blank_disks.make_layer(path, layers[0].stat().st_size)
        except OSError:
            path.unlink(missing_ok=True)
            raise
        return path

    async def prepare_switch(self, monitor: Monitor) -> tuple[list[Path], Message]:
        """Returns the layers that blockdev-snapshot will freeze, and that command's arguments."""
        layers = await self._stack(monitor)
        if len(layers) >= MAX_LAYERS:
            await self._merge(monitor, layers)
            layers = await self._stack(monitor)
        top = self._new_layer()
        with Descriptors() as files:
            for mode in (os.O_RDONLY, os.O_RDWR):
                labelled = {"fdset-id": _set(top), "opaque": str(mode)}
                await monitor.call("add-fd", labelled, [files.open(top, mode)])
        await monitor.call("blockdev-add", _options(top, None, writable=True))
        return layers, {"node": _node(layers[-1]), "overlay": _node(top)}

    async def seal(self, monitor: Monitor, layer: Path) -> None:
        """Take back the right to write to a frozen layer, before others come to share it."""
        for each in await monitor.call("query-fdsets"):
            for fd in each["fds"] if FIRST_DISK_SET <= each["fdset-id"] <= _set(layer) else ():
                if fd.get("opaque") == str(os.O_RDWR):
                    await monitor.call("remove-fd", {"fdset-id": each["fdset-id"], "fd": fd["fd"]})

    async def _merge(self, monitor: Monitor, layers: list[Path]) -> None:
        """Into the top one, while the guest runs."""
        sizes = [each.stat().st_blocks * 512 for each in layers]
        keep = layers_to_keep(sizes)
        # What a merge had copied when it failed would stay.
        if sum(sizes[keep:-1]) + _SPARE_ROOM > shutil.disk_usage(self._folder).free:
            raise DiskFullError("the host's disk has no room to merge the sandbox's layers")
        job = {"job-id": "merge", "device": _node(layers[-1]), "base-node": _node(layers[keep - 1])}
        await monitor.call("block-stream", job | {"auto-dismiss": False})

    async def _stack(self, monitor: Monitor) -> list[Path]:
        """As QEMU has it. Layers that a merge or a failed checkpoint left over are removed."""
        await _finish_merge(monitor)
        (node,) = (each for each in await monitor.call("query-blockstats") if _is_disk(each))
        in_use = set()
        while node:
            in_use.add(node["node-name"])
            node = node.get("backing")
        for layer in reversed(layers_in(self._folder)):
            if _node(layer) not in in_use:
                await asyncio.gather(
                    monitor.call("blockdev-del", {"node-name": _node(layer)}),
                    monitor.call("remove-fd", {"fdset-id": _set(layer)}),
                    return_exceptions=True,
                )
                layer.unlink()
        return layers_in(self._folder)


def _is_disk(stats: Message) -> bool:
    return f"/{DISK}/" in f"/{stats.get('qdev')}/"


async def _finish_merge(monitor: Monitor) -> None:
    while jobs := await monitor.call("query-jobs"):
        if jobs[0]["status"] != "concluded":
            await asyncio.sleep(0.005)
            continue
        await monitor.call("job-dismiss", {"id": jobs[0]["id"]})
        if "error" in jobs[0]:
            raise MonitorError(f"the disk's layers could not be merged: {jobs[0]['error']}")
