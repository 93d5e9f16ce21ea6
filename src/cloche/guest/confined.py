"""File requests for one who may reach a volume, and nothing else of the sandbox that has it."""

from __future__ import annotations

import os

from cloche.guest import files
from cloche.guest.link import Stream
from cloche.guest.refusal import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cloche.guest.link import Message

_JOBS = {"mkdir": files.mkdir, "read": files.read, "write": files.write, "list": files.list_folder}
_FOLLOWING = ("read", "write", "list", "change", "mkdir")


def _place(top: str, path: str, follows: bool) -> str:
    folder, name = os.path.split(whole := os.path.normpath(f"{top}/{path}"))
    found = os.path.realpath(whole) if follows else os.path.join(os.path.realpath(folder), name)
    if not f"{found}/".startswith(f"{top}/"):
        raise Refusal("file_error", f"{path} leads out of the volume")
    return found


def _with_owners(entry: Message) -> Message:
    try:
        status = os.lstat(entry["path"])
    except FileNotFoundError:
        return entry
    times = {"accessed": status.st_atime, "changed": status.st_ctime}
    return entry | times | {"uid": status.st_uid, "gid": status.st_gid}


def _change(path: str, request: Message) -> None:
    uid, gid = (-1 if request.get(name) is None else request[name] for name in ("uid", "gid"))
    if (uid, gid) != (-1, -1):
        os.chown(path, uid, gid)
    if request.get("mode") is not None:
        os.chmod(path, request["mode"])


def confined(stream: Stream, request: Message) -> Message:
    """Precondition: its `path` is absolute and has no `..`."""
    act, top = request["act"], os.path.realpath(request["top"])
    path = _place(top, request["path"], act in _FOLLOWING)
    inner = request | {"path": path, "recursive": True}
    if act == "remove":
        if path == top:
            raise Refusal("invalid_argument", "the volume's top folder can't be removed")
        return files.remove(stream, inner)
    reply = _JOBS.get(act, files.describe)(stream, inner)
    if act == "list":
        return reply | {"entries": [*map(_with_owners, reply["entries"])]}
    if act in ("write", "mkdir", "change"):
        _change(path, request)
    return reply and _with_owners(files.entry(path))
