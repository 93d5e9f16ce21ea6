"""Lays the writable disk over the image, and makes that the root."""

from __future__ import annotations

import os

from cloche.guest import image
from cloche.guest.linux_unsafe import MS_BIND, MS_REC, enter_root, mount

AGENT, CGROUPS = "/.cloche/agent", "/.cloche/cgroup"


class Changes:
    """Descriptors of the folders that collect all that is written.

    `direct` holds the folders that are mounted straight from the disk, which `direct_names` lists.
    """

    def __init__(self, direct_names: list[str]) -> None:
        self.upper = os.open("/disk/upper", os.O_RDONLY | os.O_DIRECTORY)
        self.direct = os.open("/disk/direct", os.O_RDONLY | os.O_DIRECTORY)
        self.direct_names = direct_names


def assemble(over_the_image: str, options: str = "", direct: tuple[str, ...] = ()) -> Changes:
    """Of the `direct` folders, those that the image has, empty, are kept out of the overlay."""
    for name in ("upper", "work", "direct"):
        os.mkdir(f"/disk/{name}", 0o755)
    layers = f"lowerdir={over_the_image}:/image,upperdir=/disk/upper,workdir=/disk/work"
    mount("overlay", "/merged", "overlay", 0, layers + options)
    for shared in ("/proc", "/dev", "/sys", "/.cloche"):
        mount(shared, "/merged" + shared, flags=MS_BIND | MS_REC)
    present = [p for p in direct if os.path.isdir(f"/image{p}") and not os.listdir(f"/image{p}")]
    for path in present:
        os.makedirs("/disk/direct" + path)
        mount("/disk/direct" + path, "/merged" + path, flags=MS_BIND)
    changes = Changes(["." + path for path in present])
    enter_root("/merged")
    image.set_attributes()
    return changes
