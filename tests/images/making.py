"""Images for tests: layers are written here, and umoci and skopeo make the rest."""

import hashlib
import io
import json
import subprocess
import tarfile
from pathlib import Path

from . import tools

BUSYBOX = tools.TOOLS / "usr/bin/busybox"
PASSWD = "root:x:0:0::/root:/bin/sh\napp:x:1234:2345::/home/app:/bin/sh\n"
GROUP = "root:x:0:\napps:x:2345:\nextra:x:77:app\n"


def entry(name, data=b"", kind=tarfile.REGTYPE, mode=0o644, **fields):
    info = tarfile.TarInfo(name)
    data = data.encode() if isinstance(data, str) else data
    info.type, info.mode, info.size, info.mtime = kind, mode, len(data), 1_700_000_000
    for key, value in fields.items():
        setattr(info, key, value)
    return info, data


def folder(name, mode=0o755, **fields):
    return entry(name, kind=tarfile.DIRTYPE, mode=mode, **fields)


def link(name, target, kind=tarfile.SYMTYPE, **fields):
    return entry(name, kind=kind, linkname=target, **fields)


def tar(*entries):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def busybox():
    """As the usual image has it: one file under the name of each of its programs."""
    names = set(subprocess.check_output([BUSYBOX, "--list"], text=True).split()) - {"busybox"}
    links = (link(f"bin/{name}", "bin/busybox", tarfile.LNKTYPE) for name in sorted(names))
    return [folder("bin"), entry("bin/busybox", BUSYBOX.read_bytes(), mode=0o755), *links]


def layout(path, *layers, tag="latest", config=()):
    """`config` is flags for `umoci config`."""
    if not path.exists():
        tools.run("umoci", "init", "--layout", path)
    tools.run("umoci", "new", "--image", image := f"{path}:{tag}")
    for layer in layers:
        (file := path.with_suffix(".layer")).write_bytes(tar(*layer))
        tools.run("umoci", "raw", "add-layer", "--image", image, file)
    tools.run("umoci", "config", "--image", image, "--os=linux", *config)
    return path


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def blob(path, name):
    return Path(path, "blobs", *name.split(":"))


def document(path, descriptor):
    return json.loads(blob(path, descriptor["digest"]).read_bytes())


def manifest(path):
    return document(path, json.loads((path / "index.json").read_text())["manifests"][0])


def join_in_an_index(path, tag, architectures):
    """Each of the layout's images has its architecture as its tag."""
    index = json.loads((path / "index.json").read_text())
    entries = []
    for each in index["manifests"]:
        if (name := each.get("annotations", {}).get(_NAME)) in architectures:
            entries.append(each | {"platform": {"os": "linux", "architecture": name}})
    kind = "application/vnd.oci.image.index.v1+json"
    data = json.dumps({"schemaVersion": 2, "mediaType": kind, "manifests": entries}).encode()
    blob(path, digest(data)).write_bytes(data)
    added = {"mediaType": kind, "digest": digest(data), "size": len(data)}
    index["manifests"].append(added | {"annotations": {_NAME: tag}})
    (path / "index.json").write_text(json.dumps(index))


_NAME = "org.opencontainers.image.ref.name"
