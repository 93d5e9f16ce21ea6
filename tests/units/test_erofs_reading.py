import stat
import struct

import pytest

from cloche import BadImageError
from cloche.images.files.erofs_reading import read_folder

BLOCK = 4096


def image(path, rows, names):
    """The root, which is inode 0, has these (inode, offset) rows. Inode 1 is an empty file."""
    listing = b"".join(struct.pack("<QH2x", *row) for row in rows) + names
    top = bytes(1024) + struct.pack("<I8xBxH8xQ8xI", 0xE0F5E1E2, 12, 0, 0, 1)
    inodes = b"".join(
        struct.pack("<HHH2xI4xI4xHH4x", 0, 0, kind | 0o755, size, 2, 0, 0)
        for kind, size in ((stat.S_IFDIR, len(listing)), (stat.S_IFREG, 0))
    )
    path.write_bytes(top.ljust(BLOCK, b"\0") + inodes.ljust(BLOCK, b"\0") + listing)
    return path


def test_a_plain_folder_is_read(tmp_path):
    assert read_folder(image(tmp_path / "i", [(1, 24), (1, 25)], b"abc"), "bc").is_file


@pytest.mark.parametrize(
    ("rows", "names"),
    [
        pytest.param([(0, 12)], b"a", id="it holds itself"),
        pytest.param([(1, 36), (1, 38), (1, 37)], b"a\0cd", id="its names overlap"),
        pytest.param([(1, 24), (1, 25)], b"a" + b"b" * 300, id="a name is too long"),
    ],
)
def test_a_folder_that_could_take_all_memory_is_refused(tmp_path, rows, names):
    with pytest.raises(BadImageError, match="damaged"):
        read_folder(image(tmp_path / "i", rows, names), "a")
