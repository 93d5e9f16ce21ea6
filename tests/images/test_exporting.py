"""Exports hold their image, so these use a small one."""

import hashlib
import json
import os

import pytest
import zstandard

import cloche
from cloche import Image, Sandbox, Secret, Snapshot, Volume
from cloche.host.exports import COUNT, DATA, END, END_MARK, MAGIC, RUN, ZEROS

from ..support.serving import as_root
from . import making

START = len(MAGIC) + COUNT.size


def body_of(data):
    return zstandard.ZstdDecompressor().decompressobj().decompress(data[START:])


def sealed(body, version=1):
    data = MAGIC + COUNT.pack(version) + zstandard.compress(body)
    return data + hashlib.sha256(data).digest() + END_MARK


def forged(data, change=lambda header: None, **contents):
    """Well sealed, with another header, and perhaps other runs for the layer."""
    body = body_of(data)
    header = json.loads(body[4 : (at := 4 + COUNT.unpack(body[:4])[0])])
    parts = {}
    for name in header["parts"]:
        start = at
        while (run := RUN.unpack_from(body, at))[0] != END:
            at += RUN.size + run[1] * (run[0] == DATA)
        parts[name], at = body[start:at], at + RUN.size
    parts |= {"files.tar": contents["layer"]} if contents else {}
    change(header)
    text = json.dumps(header).encode()
    rest = (parts.get(name, b"") + RUN.pack(END, 0) for name in header["parts"])
    return sealed(COUNT.pack(len(text)) + text + b"".join(rest))


def as_runs(data):
    return RUN.pack(DATA, len(data)) + data


def test_an_export_runs_on_another_installation_and_holds_no_secret(
    engine, base, install, tmp_path
):
    secret = Secret.set("token", "a value that stays at home", host="api.example.com")
    volumes = {"/data": Volume.create("data", size_mib=16)}
    with Sandbox.create("base", env={"A": "b"}, secrets=["token"], volumes=volumes) as box:
        process = box.start(
            "echo kept | tee /work > /data/f; x=$$; echo; read y; echo $x$y", stdin=True
        )
        next(process.output())
        box.snapshot().export(file := tmp_path / "box.snapshot")
    secret.delete()
    assert b"stays at home" not in body_of(file.read_bytes())
    other = install()
    other.cli("snapshot", "import", file, "--name", "moved")
    copy = Sandbox.create(snapshot="moved")
    copy.process(process.id).write("!\n")
    assert copy.process(process.id).wait().stdout.split() == [f"{process.pid}!"]
    assert (copy.run("cat /work /data/f; echo $A").stdout, copy.secrets.list()) == (
        "kept\nkept\nb\n",
        [],
    )


def test_an_exports_files_open_on_the_other_engine_and_its_memory_does_not(microvm, base, tmp_path):
    with Sandbox.create("base", engine="gvisor") as box:
        box.files.write("/work", "kept")
        box.snapshot().export(tmp_path / "box.snapshot")
    loaded = Snapshot.load(tmp_path / "box.snapshot")
    with pytest.raises(cloche.ClocheError, match="memory"):
        Sandbox.create(snapshot=loaded, engine="microvm", memory=True)
    copy = Sandbox.create(snapshot=loaded, engine="microvm", memory=False)
    assert (copy.engine, copy.files.read("/work")) == ("microvm", b"kept")


def test_a_bad_export_is_refused_by_its_cause_and_leaves_nothing(base, shared, tmp_path):
    with Sandbox.create("base") as box:
        (snapshot := box.snapshot(memory=False)).export(file := tmp_path / "box.snapshot")
    snapshot.delete()
    good, images = file.read_bytes(), [each.id for each in Image.list()]

    def makeup(**fields):
        return forged(good, lambda header: header["manifest"]["makeup"].update(fields))

    def with_part(name):
        def change(header):
            header["manifest"]["memory"] = True
            header["parts"].append(name)

        return forged(good, change)

    for data, cause in [
        (b"", "not an exported"),
        (b"PK\3\4" * 100, "not an exported"),
        (good[:10], "cut short"),
        (good[: len(good) // 2], "cut short"),
        (good[:999] + bytes([good[999] ^ 1]) + good[1000:], "checksum"),
        (sealed(body_of(good), version=2), "newer Cloche"),
        (sealed(body_of(good)[:-500]), "ends before"),
        (sealed(COUNT.pack(9999) + b"[" * 9999), "not JSON"),
        (with_part("../../api-key"), "no snapshot has"),
        (with_part("memory/../../x"), "no snapshot has"),
        (forged(good, lambda header: header["parts"].remove("files.tar")), "missing"),
        (forged(good, lambda header: header["manifest"].update(architecture="m68k")), "m68k"),
        (makeup(image="0" * 64), "digest"),
        (makeup(build="../" * 21 + "x"), "digest"),
        (makeup(mounts=[{"path": "/proc", "read_only": False, "size_mib": 1}]), "/proc"),
        (forged(good, layer=RUN.pack(ZEROS, 1 << 60)), "larger"),
        (forged(good, layer=as_runs(b"no archive" * 200)), "files.tar"),
        (forged(good, layer=as_runs(making.tar(making.entry("../out")))), r"\.\./out"),
    ]:
        file.write_bytes(data)
        with pytest.raises(cloche.BadExportError, match=cause):
            Snapshot.load(file, "half")
    assert (Snapshot.list(), [each.id for each in Image.list()]) == ([], images)
    assert os.listdir(shared.home.snapshots) == []


@as_root
def test_an_import_mounts_none_of_this_hosts_folders(install, busybox, tmp_path):
    (folder := tmp_path / "allowed").mkdir()
    install(f"pool.size = 0\nmounts.read_only = ['{folder}']")
    box = Sandbox.create(busybox, volumes={"/host": {"folder": str(folder)}})
    box.snapshot().export(file := tmp_path / "box.snapshot")
    with pytest.raises(cloche.BadExportError, match="folders of this host"):
        Snapshot.load(file)
    assert Sandbox.create(snapshot=Snapshot.load(file, memory=False)).volumes == {}
