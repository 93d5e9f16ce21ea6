"""Debian's cloud kernel, made ready for a direct boot.

vmlinuz
initrd         busybox, the modules that reach the disks, and an init
modules.erofs  busybox again, and under layer/ all modules, to lay over a guest's root
"""

from __future__ import annotations

import asyncio
import lzma
import stat
from collections.abc import Sequence
from pathlib import Path

from cloche.images import erofs, runtime
from cloche.images.debian import extract, package_name
from cloche.system.architectures import Architecture
from cloche.system.programs import run_program

_BUSYBOX = "busybox-static"
_AT_BOOT = {f"virtio_{device}" for device in ("mmio", "console", "blk", "balloon")}
_AT_BOOT |= {"ext4", "erofs", "overlay", "crc32c_generic"}
# A build lasts as long as its snapshots, so all that a later release may change is in /disk/start.
_INIT = b"""#!/busybox sh
set -e
/busybox mkdir -p /dev /proc /sys /disk /root
/busybox mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
for module in /modules/*; do insmod $module; done
device() { dirname $(grep -lx $1 /sys/block/*/serial) | sed s,sys/block,dev,; }
mount -t ext4 -o discard,noinit_itable $(device disk) /disk
. /disk/start
"""


def packages(guest: Architecture) -> list[str]:
    return [f"linux-image-cloud-{guest.debian}", _BUSYBOX]


async def lay_out(files: Sequence[Path], tools: Path, work: Path, folder: Path) -> None:
    """`tools` is a root with kmod and erofs-utils."""
    tree, layer = work / "tree", work / "image/layer"
    wanted = [f for f in files if package_name(f).startswith(("linux-image-", _BUSYBOX))]
    await extract(wanted, tree)
    (layer / "usr/lib").mkdir(parents=True)
    (modules,) = (tree / "usr/lib/modules").rename(layer / "usr/lib/modules").iterdir()
    (work / "image/lib").symlink_to("layer/usr/lib")
    busybox = (tree / "usr/bin/busybox").rename(work / "image/busybox")
    for path in (work / "image", layer, layer / "usr", layer / "usr/lib"):
        path.chmod(0o755)
    # kmod goes by the name that it is called by.
    (tools / "depmod").symlink_to("usr/bin/kmod")
    depmod = [*runtime.command(tools, "depmod"), "--config", "/dev/null"]
    await run_program([*depmod, "--basedir", work / "image", modules.name], deadline=600)
    for index in modules.glob("modules.*"):
        index.chmod(0o644)

    folder.mkdir()
    (tree / f"boot/vmlinuz-{modules.name}").rename(folder / "vmlinuz")
    await erofs.pack_folder(tools, work / "image", folder / "modules.erofs")
    (folder / "initrd").write_bytes(await asyncio.to_thread(_initrd, modules, busybox))


def _initrd(modules: Path, busybox: Path) -> bytes:
    members = [("init", stat.S_IFREG, _INIT), ("busybox", stat.S_IFREG, busybox.read_bytes())]
    members.append(("modules", stat.S_IFDIR, b""))
    for index, name in enumerate(_in_order_of_loading((modules / "modules.dep").read_text())):
        content = lzma.decompress((modules / name).read_bytes())
        members.append((f"modules/{index:02}.ko", stat.S_IFREG, content))
    members.append(("TRAILER!!!", 0, b""))
    return b"".join(_cpio_member(number, *each) for number, each in enumerate(members, 1))


def _in_order_of_loading(modules_dep: str) -> list[str]:
    """Those that are built into this kernel are not listed, and so are left out."""
    ordered: list[str] = []
    for line in modules_dep.splitlines():
        name, _, needs = line.partition(":")
        if Path(name).name.partition(".")[0] in _AT_BOOT:
            ordered += [*reversed(needs.split()), name]
    return list(dict.fromkeys(ordered))


def _cpio_member(inode: int, name: str, kind: int, content: bytes) -> bytes:
    """In the "newc" format, the one that the kernel reads."""
    fields = (inode, kind | 0o755, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0)
    head = b"070701" + b"".join(b"%08x" % field for field in fields) + name.encode() + b"\0"
    return head + bytes(-len(head) % 4) + content + bytes(-len(content) % 4)
