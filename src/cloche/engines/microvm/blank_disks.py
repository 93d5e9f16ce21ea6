"""The two kinds of file that a writable disk starts from."""

from __future__ import annotations

import struct
from pathlib import Path

from cloche.engines.interface import MachineSpec
from cloche.engines.microvm import jail
from cloche.system.programs import run_program

_BLOCK, _CLUSTER_BITS = 4096, 16
_OVERHEAD_IN_SUPERBLOCK = 1024 + 0x248
# A sandbox does not outlive a crash of its kernel, so a journal would be of no use.
_EXT4 = "none,extent,64bit,flex_bg,sparse_super2,large_file,huge_file,dir_index,dir_nlink,filetype"
_EXT4 += ",ext_attr,extra_isize,uninit_bg"


async def make_base(tools: Path, path: Path, spec: MachineSpec, seed: Path) -> None:
    """Each volume is a file system in a file on the disk, which is larger by that much."""
    room_mib, empty = spec.size.disk_mib, path.with_name("empty")
    for number, size_mib in enumerate(spec.mounts):
        assert isinstance(size_mib, int)
        empty.mkdir(exist_ok=True)
        await make_file_system(tools, volume := seed / f"volume.{number}", size_mib, empty)
        room_mib += (volume.stat().st_size >> 20) + 1
    await make_file_system(tools, path, room_mib, seed)


async def make_file_system(tools: Path, path: Path, room_mib: int, contents: Path) -> None:
    """A sparse file of ext4 that has this much room beside its own tables."""
    options = ["-q", "-F", "-b", str(_BLOCK), "-I", "256", "-m", "0", "-O", _EXT4]
    options += ["-N", str(min(max(room_mib * 128, 8192), 1 << 31)), "-d", str(contents)]
    options += ["-E", "nodiscard,assume_storage_prezeroed=1,num_backup_sb=0,root_owner=0:0"]
    room, overhead = (room_mib << 20) // _BLOCK, 0
    for _ in range(6):
        with path.open("wb") as file:
            file.truncate((room + overhead) * _BLOCK)
        argv = [*jail.bundled(tools, "mke2fs"), *options, str(path)]
        await run_program(argv, deadline=600, env={"MKE2FS_CONFIG": "/dev/null"})
        with path.open("rb") as file:
            file.seek(_OVERHEAD_IN_SUPERBLOCK)
            if overhead == (overhead := int.from_bytes(file.read(4), "little")):
                return


def make_layer(path: Path, disk_bytes: int) -> None:
    """An empty qcow2 file, as QEMU's docs/interop/qcow2 has it. qemu-img would slow each fork."""
    cluster = 1 << _CLUSTER_BITS
    # After the header come the table of reference counts, their first block, and the L1 table.
    entries = -(-disk_bytes // (cluster * cluster // 8))
    clusters = 3 + -(-entries * 8 // cluster)
    header = struct.pack(
        "!4sIQIIQIIQQIIQQQQII",
        *(b"QFI\xfb", 3, 0, 0, _CLUSTER_BITS, disk_bytes, 0, entries, 3 * cluster, cluster, 1),
        *(0, 0, 0, 0, 0, 4, 104),
    )
    with path.open("xb") as file:
        for index, data in enumerate((header, struct.pack("!Q", 2 * cluster), b"\0\1" * clusters)):
            file.seek(index * cluster)
            file.write(data)
        file.truncate(clusters * cluster)
