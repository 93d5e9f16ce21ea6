"""Makes a root image of a tree: adds what every sandbox needs, and notes what the agent must do."""

from __future__ import annotations

import fnmatch
import itertools
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from pydantic import Field

from cloche.errors import BadImageError, LimitError
from cloche.images import erofs, runtime
from cloche.images.files import layers
from cloche.images.files.erofs_reading import read_folder
from cloche.images.files.tree import Entry, Node, Tree, file, folder, walk
from cloche.images.settings import Settings, built_in
from cloche.system.storage import Record, dump_record, read_record

RECORD = "image.json"
_MAX_ATTRIBUTES, _MAX_RECORD, _MAX_SOURCES = 2 << 20, 32 << 20, 100
_HOSTS = b"127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
_OWN_FILES = {"hosts": _HOSTS, "hostname": b"", "resolv.conf": b"", "machine-id": b""}
_C_LIBRARY = re.compile(r"(libc|libpthread|ld)(-[\w.-]+)?\.so(\.\d+)?")
_SHADOW_BYTES, _SHADOW_NAMES = 10 << 20, 1000
_PT_INTERP = 3
_SOURCE_LISTS = re.compile(
    "|".join(
        map(
            fnmatch.translate,
            (
                *("etc/apt/sources.list", "etc/apt/*.list", "etc/apt/*.sources"),
                *("etc/apk/repositories", "etc/yum.repos.d/*.repo", "etc/pip.conf"),
                *("etc/xdg/pip/pip.conf", "etc/npmrc", "usr/local/etc/npmrc"),
            ),
        )
    )
)
_SOURCE_VARIABLES = ("pip_index_url", "pip_extra_index_url", "npm_config_registry")


class ImageRecord(Record):
    """It is in the root image, for the agent, and beside it. docs/images.md has the format."""

    settings: Settings
    sources: list[str] = Field([], description="URLs that its package managers name.")
    attributes: dict[str, dict[str, str]] = Field({}, description="Extended ones, by path.")
    shadowed: list[list[str]] = Field([], description="The names of each file: see shadow.py.")


def files_of(image: Path, record: ImageRecord) -> Tree:
    tree = Tree(read_folder(image, erofs.GUEST_ROOT))
    for path, attributes in record.attributes.items():
        if node := tree.find(path, follow=False):
            node.attributes = attributes
    return tree


def describe_beside(image: Path) -> None:
    """Writes out the record that is in it. A built-in image, of any installation, has none."""
    read_folder(image, erofs.GUEST_ROOT)
    inside, beside = read_folder(image, ".cloche").children.get(RECORD), image.with_name(RECORD)
    plain = dump_record(ImageRecord(settings=built_in())).encode()
    beside.write_bytes(inside.head(_MAX_RECORD) if inside else plain)
    (record := read_record(ImageRecord, beside)).settings.check()
    if len(record.sources) > _MAX_SOURCES or any(len(each) > 400 for each in record.sources):
        raise BadImageError("its image names too many package sources")


def finish(tree: Tree, settings: Settings) -> tuple[ImageRecord, int]:
    """Changes the tree. Also gives about how many bytes it holds."""
    settings.check()
    for name in erofs.GUEST_MOUNTS:
        tree.root.children[name] = folder()
    for path, mode in (("tmp", 0o1777), (settings.workdir, 0o755)):
        if not (found := tree.resolve(path))[1]:
            tree.put("/".join(found[0]), folder(mode))
    for name, content in _OWN_FILES.items():
        tree.put(f"etc/{name}", file(content))
    entries = list(walk(tree.root))
    attributes = {path: node.attributes for path, node in entries if node.attributes}
    sizes = (len(path + k + v) + 40 for path, each in attributes.items() for k, v in each.items())
    if any(total > _MAX_ATTRIBUTES for total in itertools.accumulate(sizes)):
        raise LimitError("the image's extended attributes, with their paths, are over 2 MiB")
    texts = [tree.text(path, 1 << 16) for path, _ in entries if _SOURCE_LISTS.match(path)][:100]
    texts += [value for name, value in settings.env.items() if name.lower() in _SOURCE_VARIABLES]
    lines = re.sub(r"(?m)^\s*[#;].*", "", "\n".join(texts))
    sources = list(dict.fromkeys(re.findall(r"https?://[^\s/]{1,300}/?", lines)))[:_MAX_SOURCES]
    record = ImageRecord(
        settings=settings, sources=sources, attributes=attributes, shadowed=_shadowed(entries)
    )
    return record, sum(node.size for node in {node for _, node in entries})


def _shadowed(entries: list[Entry]) -> list[list[str]]:
    """The files that make system calls: the C library first, then the smallest programs."""
    names: dict[Node, list[str]] = defaultdict(list)
    libraries = set()
    for path, node in entries:
        name = path.rpartition("/")[2]
        if node.is_file and 0 < node.size <= _SHADOW_BYTES:
            if _C_LIBRARY.fullmatch(name) and path.startswith(("lib", "usr/lib")):
                libraries.add(node)
            if node in libraries or (node.mode & 0o111 and ".so" not in name):
                names[node].append(path)
    chosen, bytes_left, names_left = [], _SHADOW_BYTES, _SHADOW_NAMES
    for node in sorted(names, key=lambda each: (each not in libraries, each.size)):
        has_room = node.size <= bytes_left and len(names[node]) <= names_left
        if has_room and (node in libraries or _is_static(node.head(4096))):
            chosen.append(names[node])
            bytes_left, names_left = bytes_left - node.size, names_left - len(names[node])
    return chosen


def _is_static(head: bytes) -> bool:
    try:
        start, size, count = struct.unpack_from("<32xQ14xHH", head)
        kinds = [struct.unpack_from("<I", head, start + n * size)[0] for n in range(count)]
    except (struct.error, OverflowError):
        return False
    return head.startswith(b"\x7fELF\x02") and bool(kinds) and _PT_INTERP not in kinds


def tar_pieces(tree: Tree, record: ImageRecord, default_image: Path) -> Iterator[bytes]:
    """For erofs.pack_stream(). The agent's runtime is the default image's."""
    whole = Tree()
    for name in erofs.FOLDERS:
        whole.put(name, folder())
    whole.put(str(runtime.IN_GUEST), read_folder(default_image, str(runtime.IN_GUEST)))
    whole.put(f".cloche/{RECORD}", file(dump_record(record).encode()))
    whole.put(erofs.GUEST_ROOT, tree.root)
    return layers.tar_pieces([(".", whole.root), *walk(whole.root)], with_attributes=False)
