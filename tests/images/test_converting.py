"""What an image's layers and settings become in a sandbox."""

import gzip
import json
import os
import struct
import tarfile

import pytest

import cloche
from cloche import Image, Sandbox
from cloche.system.architectures import native

from ..support.waiting import eventually
from . import making, tools
from .making import entry, folder, layout, link

BIND_SERVICE = struct.pack("<5I", 0x02000001, 1 << 10, 0, 0, 0).decode("latin-1")
ATTRIBUTES = {"SCHILY.xattr.user.note": "kept", "SCHILY.xattr.security.capability": BIND_SERVICE}


def out(box, line, **options):
    return box.run(line, check=True, **options).stdout


def test_a_busybox_only_image_runs_commands_and_takes_files(engine, busybox):
    box = Sandbox.create(busybox)
    box.files.write("folder/note", "from outside")
    assert out(box, "id -u; cat folder/note; echo back > /tmp/reply") == "0\nfrom outside"
    (child,) = box.fork()
    assert out(child, "for n in $(seq 40); do cat /tmp/reply | wc -c; done") == "5\n" * 40
    assert child.id in out(child, "cat /etc/hosts; nslookup -type=a localhost; true")
    again = Sandbox.create(snapshot=child.snapshot(memory=False))
    assert (again.files.read("/tmp/reply"), again.image) == (b"back\n", box.image)


@pytest.mark.always
def test_an_image_with_one_static_program_runs_it_and_takes_files(engine, hello, tmp_path):
    config = ["--config.entrypoint=./hello", "--config.cmd=/missing", "--config.user=65532"]
    box = Sandbox.create(
        layout(tmp_path / "one", [entry("hello", hello, mode=0o755)], config=config)
    )
    assert box.files.write("/in", ", world").size == 7
    assert out(box, ["/hello", "/in"]) == out(box, "/hello /in") == "hello, world"
    assert out(box.fork()[0], ["/in"], entrypoint=True) == "hello, world"
    assert box.run([], entrypoint=True).exit_code == 1
    with pytest.raises(cloche.ProgramNotFoundError, match="no /bin/sh"):
        box.run("/hello | /hello")


def test_settings_owners_deletions_links_and_attributes_are_honoured(engine, tmp_path):
    lower = [
        *making.busybox(),
        entry("etc/passwd", making.PASSWD),
        entry("etc/group", making.GROUP),
        link("etc/resolv.conf", "../run/gone"),
        *(entry(name) for name in ("gone", "tree/gone/deep", "opaque/old", "usr/lib/kept", "was")),
        link("lib", "usr/lib"),
        entry("changed", "old"),
    ]
    upper = [
        *(entry(name) for name in ("opaque/new", "opaque/.wh..wh..opq", ".wh.gone")),
        *(entry(name) for name in ("tree/.wh.gone", "lib/through", "was/a-file", "ü\udcff" * 60)),
        entry("changed", "new", mode=0o4750, uid=3_000_000, gid=2345, pax_headers=ATTRIBUTES),
        folder("srv/app", 0o700, uid=1234, gid=2345),
        entry("srv/app/one", "shared"),
        link("srv/app/two", "srv/app/one", tarfile.LNKTYPE),
        link("srv/app/far", "/changed"),
        entry("pipe", kind=tarfile.FIFOTYPE),
    ]
    config = ["--config.user=app", "--config.workingdir=/srv/app", "--config.env=A=b c=d"]
    config += ["--config.env=PATH=/bin", "--config.env=OVER=image"]
    image = layout(tmp_path / "image", lower, upper, config=config)
    box = Sandbox.create(image, env={"OVER": "mine"})
    assert out(box, "id -u; id -G; pwd; echo $A,$PATH,$OVER,$HOME").split("\n")[:4] == [
        *("1234", "2345 77", "/srv/app", "b c=d,/bin,mine,/home/app")
    ]
    assert out(box, "ls /opaque /tree /usr/lib/[kt]* /was; test ! -e /gone").split() == [
        *("/usr/lib/kept", "/usr/lib/through", "/opaque:", "new", "/tree:", "/was:", "a-file")
    ]
    assert out(box, "stat -c '%u %g %a %Y' /changed .; cat far") == (
        "3000000 2345 4750 1700000000\n1234 2345 700 1700000000\nnew"
    )
    assert len(set(out(box, "stat -c '%i %h' one two").splitlines())) == 1
    assert (box.files.stat("/pipe").kind, box.files.stat("/" + "ü\udcff" * 60).size) == ("other", 0)
    assert box.files.write("mine", "").path == "/srv/app/mine"
    assert out(box, "stat -c %u mine; id -u; id -g", user="root:extra") == "1234\n0\n77\n"
    assert "nameserver" in box.files.read_text("/etc/resolv.conf")
    python = "/.cloche/runtime/" + native().libraries
    read = "import os; print([os.getxattr('/changed', k) for k in os.sys.argv[1:]])"
    argv = [f"{python}/{native().loader}", "--library-path", python]
    argv += ["/.cloche/runtime/usr/bin/cloche-agent", "-Ic", read]
    # gVisor has no file capabilities.
    kept = {"user.note": b"kept"}
    kept |= {"security.capability": BIND_SERVICE.encode("latin-1")} if engine == "microvm" else {}
    assert out(box, [*argv, *kept], user="root") == f"{[*kept.values()]}\n"


def test_the_entrypoint_runs_only_when_asked_for(shared, tmp_path):
    config = [f"--config.entrypoint={word}" for word in ("sh", "-c", 'echo "$0" | tee /tmp/ran')]
    image = layout(tmp_path / "image", making.busybox(), config=[*config, "--config.cmd=usual"])
    assert Sandbox.create(image).run("cat /tmp/ran").exit_code == 1
    assert Sandbox.create(image, entrypoint=True).process("start").wait().stdout == "usual\n"
    run = ["run", f"--image={image}", "--entrypoint"]
    assert (shared.cli(*run).stdout, shared.cli(*run, "--", "own").stdout) == ("usual\n", "own\n")
    with pytest.raises(cloche.InvalidArgumentError, match="neither ENTRYPOINT nor CMD"):
        Sandbox.create(entrypoint=True)
    assert len(Sandbox.list()) == 2


@pytest.mark.parametrize("form", ["docker-archive", "oci-archive", "zstd", "gzipped"])
def test_each_form_of_archive_gives_the_same_image(base, busybox, tmp_path, form):
    path, source = tmp_path / "saved.tar", f"oci:{busybox}:latest"
    if form == "zstd":
        tools.skopeo("copy", "--dest-decompress", source, plain := f"dir:{tmp_path}/plain")
        tools.skopeo("copy", "--dest-compress-format=zstd", plain, f"oci-archive:{path}")
        assert b"tar+zstd" in path.read_bytes()
    else:
        target = f"{form.replace('gzipped', 'docker-archive')}:{path}:tools.example/box:1"
        tools.skopeo("copy", source, target)
    if form == "gzipped":
        path.write_bytes(gzip.compress(path.read_bytes(), 1))
    base.delete()
    image = Image.load(path)
    assert (image.digest, image.name) == (
        base.digest,
        None if form == "zstd" else "tools.example/box:1",
    )


def test_a_layer_with_no_padding_at_its_end_is_read(tmp_path):
    (tmp_path / "file").write_text("odd size")
    path = layout(tmp_path / "image")
    tools.run("umoci", "insert", "--rootless", f"--image={path}:latest", tmp_path / "file", "/f")
    assert Sandbox.create(path).files.read("/f") == b"odd size"


def test_a_path_is_sent_once_and_again_when_it_has_changed(shared, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    for word in ("first", "second"):
        layout(tmp_path / "app", [*making.busybox(), entry("word", word)])
        assert Sandbox.create("./app").files.read_text("/word") == word
        assert "Sending" in capfd.readouterr().err
        assert Sandbox.create("app").files.read_text("/word") == word
        assert capfd.readouterr().err == ""
    eventually(lambda: not shared.server()["filling"])
    waiting = shared.machines()
    record = (shared.home.sandboxes / Sandbox.create("app").id / "sandbox.json").read_text()
    assert json.loads(record)["machine_id"] in waiting


def test_an_archive_of_several_images_needs_a_choice(tmp_path):
    for tag in ("one", "two"):
        layout(tmp_path / "both", [entry("tag", tag)], tag=tag)
    with pytest.raises(cloche.InvalidArgumentError, match=r'several images.*"one", "two"'):
        Image.load(tmp_path / "both")
    with pytest.raises(cloche.ImageNotFoundError, match="three"):
        Image.load(tmp_path / "both", pick="three")
    assert Sandbox.create(Image.load(tmp_path / "both", pick="two")).files.read("/tag") == b"two"


def test_a_hostile_layer_touches_nothing_on_the_host(shared, tmp_path):
    (victim := tmp_path / "victim").mkdir()
    (victim / "secret").write_text("the host's")
    ways_out = [
        link("absolute", str(victim)),
        link("upward", "../" * 20 + str(victim)),
        *(entry(name, "planted") for name in ("absolute/one", "upward/two", f"{victim}/three")),
        entry("absolute/.wh.secret"),
        entry("disk", kind=tarfile.BLKTYPE, devmajor=8, mode=0o666),
        entry(".cloche/runtime/usr/bin/cloche-agent", "not the agent"),
        link("proc", "/etc"),
    ]
    box = Sandbox.create(layout(tmp_path / "image", making.busybox(), ways_out))
    assert out(box, f"ls {victim}; test ! -e /disk -a -d /proc/1") == "one\nthree\ntwo\n"
    for number, (layer, cause) in enumerate(
        (
            ([entry(f"{'../' * 20}{victim}/four")], "leads out of the image"),
            ([link("stolen", f"{victim}/secret", tarfile.LNKTYPE)], "hard link to no file"),
            ([link("a", "b"), link("b", "a"), entry("a/file")], "circle"),
            ([entry("deep/" * 300 + "file")], "too deep"),
        )
    ):
        with pytest.raises(cloche.BadImageError, match=cause):
            Image.load(layout(tmp_path / f"bad{number}", layer))
    assert {path.name: path.read_text() for path in victim.iterdir()} == {"secret": "the host's"}
    assert len(os.listdir(shared.home.images)) == 1


def test_a_decompression_bomb_is_refused_and_leaves_nothing(install, tmp_path):
    own = install("pool.size = 0\nimages.max_gib = 0.01")
    bomb = layout(tmp_path / "bomb", [entry("zeros", bytes(32 << 20))])
    with pytest.raises(cloche.LimitError, match=r"more than 0\.01 GiB"):
        Image.load(bomb)
    (tmp_path / "padded.tar").write_bytes(gzip.compress(making.tar(entry("a")) + bytes(32 << 20)))
    with pytest.raises(cloche.LimitError, match=r"images\.max_gib"):
        Image.load(tmp_path / "padded.tar")
    assert (own.leftovers(), own.home.images.exists()) == ([], False)


def test_a_damaged_archive_names_its_cause(shared, busybox, tmp_path):
    tools.skopeo("copy", f"oci:{busybox}:latest", f"docker-archive:{(saved := tmp_path / 'a.tar')}")
    whole, other = saved.read_bytes(), "s390x"
    for data, cause in (
        (whole[: len(whole) // 2], "not a whole tar archive"),
        (whole.replace(b"BusyBox v", b"BusyBox V"), "content of layer 1 of 1 has the digest"),
        (whole.replace(b'"Cmd":["sh"]', b'"Cmd":["rm"]'), "config has the digest"),
        (b"Dockerfile\n" * 100, "not a whole tar archive"),
        (making.tar(*making.busybox()), "docker export"),
        (making.tar(entry("index.json", "[]")), "index.json is not"),
        (making.tar(entry("index.json", json.dumps({"manifests": [{}] * 60_000}))), "50000 values"),
    ):
        saved.write_bytes(data)
        with pytest.raises(cloche.BadImageError, match=cause):
            Sandbox.create(saved)
    foreign = layout(tmp_path / "foreign", [entry("a")], config=[f"--architecture={other}"])
    with pytest.raises(cloche.BadImageError, match=f"for linux/{other}, and this host is linux/"):
        Sandbox.create(foreign)
    spoilt = layout(tmp_path / "spoilt", [entry("a")])
    making.blob(spoilt, making.manifest(spoilt)["layers"][0]["digest"]).write_text("other")
    assert "should have sha256:" in shared.cli("image", "import", str(spoilt), code=125).stderr
    with pytest.raises(cloche.PathNotFoundError, match=r"nowhere\.tar"):
        Sandbox.create("nowhere.tar")
    listed = json.loads(shared.cli("image", "ls", "--json").stdout)
    assert [each["origin"] for each in listed] == ["built-in"] * 2
    eventually(lambda: not list(shared.home.scratch.glob("*")))
