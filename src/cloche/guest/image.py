"""What the root image says of itself. A built-in one says nothing."""

from __future__ import annotations

import errno
import os
import stat

from cloche.guest.small_files import read
from cloche.wire import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cloche.guest.link import Message


def record() -> Message:
    return frames.unpack(read("/.cloche/image.json") or b"{}")


_settings = record().get("settings", {})
USER: str = _settings.get("user") or _settings.get("usual_user", "user")
WORKDIR: str = os.path.join("/", _settings["workdir"]) if _settings.get("workdir") else ""
ENV: dict[str, str] = _settings.get("env", {})


def set_attributes() -> None:
    """gVisor's EROFS reads none, so they are put on copies. It has only some kinds of its own."""
    for path, attributes in record().get("attributes", {}).items():
        if not os.path.lexists(path := f"/{path}"):
            continue
        mode = os.lstat(path).st_mode
        for name, value in attributes.items():
            try:
                os.setxattr(path, name, os.fsencode(value), follow_symlinks=False)
            except OSError as error:
                if error.errno == errno.ENOSPC:
                    raise
        # gVisor's copy has lost these bits.
        if mode & (stat.S_ISUID | stat.S_ISGID) and stat.S_ISREG(mode):
            os.chmod(path, stat.S_IMODE(mode))
