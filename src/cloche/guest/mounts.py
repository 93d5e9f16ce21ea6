"""Volumes and host folders. The engine supplies each by number, and the host says where it goes."""

from __future__ import annotations

import os

from cloche.guest import accounts, packing, unpacking
from cloche.guest.link import Stream
from cloche.guest.linux_unsafe import MS_BIND, MS_RDONLY, MS_REMOUNT, mount
from cloche.guest.refusal import Refusal
from cloche.wire.layers import MOUNTS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cloche.guest.link import Message

# Held open, so that a volume is still found after its user has unmounted it.
_volumes: dict[int, int] = {}


def _content(request: Message) -> str:
    """One level down, away from lost+found."""
    return f"{MOUNTS}/{request['number']}/content"


def fill_volume(stream: Stream, request: Message) -> Message:
    return unpacking.stage(stream, {"path": _content(request)})


def export_volume(stream: Stream, request: Message) -> Message:
    return packing.export_folder(stream, _volumes[request["number"]])


def place_mount(stream: Stream, request: Message) -> Message:
    """A volume that was not filled is new, and belongs to the image's user."""
    source, path = f"{MOUNTS}/{request['number']}", request["path"]
    if request["is_volume"]:
        if not os.path.isdir(source := _content(request)):
            os.mkdir(source)
            os.chown(source, (owner := accounts.find(None)).uid, owner.gid)
        _volumes[request["number"]] = os.open(source, os.O_RDONLY | os.O_DIRECTORY)
    if os.path.lexists(path) and not os.path.isdir(path):
        raise Refusal("file_error", f"nothing can be mounted at {path}, which is no folder")
    os.makedirs(path, exist_ok=True)
    mount(source, path, flags=MS_BIND)
    if request["read_only"]:
        mount("", path, flags=MS_BIND | MS_REMOUNT | MS_RDONLY)
    return {}
