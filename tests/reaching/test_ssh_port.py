import json
import socket
import time

import pytest

import cloche
from cloche import Process, Sandbox, SshKey

from ..support.teams import add_team
from ..support.waiting import state_of
from .openssh import wait_for
from .visiting import until_the_end

pytestmark = pytest.mark.slow


def test_a_certificate_opens_one_sandbox_for_a_while(box, openssh, tmp_path):
    other, key = Sandbox.create(engine="gvisor"), openssh.new_key("key")

    def certified(seconds):
        made = box.ssh_certificate(key, expires_in=seconds)
        (tmp_path / "key-cert.pub").write_text(made.certificate)
        return made

    box.pause()
    time.sleep(max(certified(0.01).expires_at - time.time(), 0))
    openssh.aim_at_the_port()
    openssh.run("ssh", "-i", "key", f"{box.id}@door", "true", code=255)
    assert state_of(box) == "paused"
    made = certified(600)
    assert openssh.run("ssh", "-i", "key", f"root+{made.user}@door", "id -u").stdout == b"0\n"
    openssh.run("ssh", "-i", "key", f"{other.id}@door", "true", code=255)
    openssh.new_key("thief")
    flags = ["-i", "thief", "-oCertificateFile=key-cert.pub"]
    openssh.run("ssh", *flags, f"{box.id}@door", "true", code=255)


def test_a_registered_key_logs_in_until_it_is_removed(openssh, private):
    box = Sandbox.create(name="work")
    assert SshKey.server().port is None
    for name, *kind in (("rsa", "-t", "rsa", "-b", "2048"), ("ecdsa", "-t", "ecdsa"), ("laptop",)):
        openssh.new_key(name, *kind)
        private.cli("ssh-key", "add", name, str(openssh.folder / f"{name}.pub"))
    openssh.aim_at_the_port()
    private.kill_server()
    listed = json.loads(private.cli("ssh-key", "ls", "--json").stdout)
    for each in listed:
        said = openssh.run("ssh", "-i", each["name"], "work@door", "hostname").stdout
        assert said.decode().strip() == box.id
        assert each["fingerprint"] in openssh.run("ssh-keygen", "-lf", each["name"]).stdout.decode()
    assert len(listed) == 3
    with openssh.started("-i", "laptop", "work@door", "echo in; cat") as ssh:
        wait_for(ssh, b"in")
        private.cli("ssh-key", "rm", "laptop")
        assert ssh.wait(30) == 255
    openssh.run("ssh", "-i", "laptop", "work@door", "true", code=255)


def test_another_teams_sandbox_looks_like_none(openssh, private, monkeypatch):
    shell = (box := Sandbox.create(name="theirs")).start(["cat"], pty=True)
    box.pause()
    with add_team(private, monkeypatch)():
        SshKey.create("ours", key := openssh.new_key("key"))
        openssh.configure()
        foreign = Sandbox(Sandbox.create()._connection, box._info)
        for call, argument in (
            (foreign.ssh_certificate, key),
            (foreign.url, 80),
            (foreign.ports.connect, 80),
            (foreign.ports.publish, 80),
            (foreign.previews.close, 80),
            (lambda info: Process(foreign._connection, foreign._path, info).attach(), shell._info),
        ):
            with pytest.raises(cloche.SandboxNotFoundError):
                call(argument)
        Sandbox.list()[0].delete()

    def answers(pattern):
        names = (box.id, "sb" + "0" * 18, "theirs", "nobodys")
        said = (openssh.run("ssh", "-i", "key", pattern % name, "id", code=255) for name in names)
        return {it.stderr.replace(name.encode(), b"") for it, name in zip(said, names, strict=True)}

    assert len(answers("%s.cloche")) == 1
    (openssh.folder / "config").unlink()
    openssh.aim_at_the_port()
    (said,) = answers("%s@door")
    assert b"there is no such sandbox" in said
    with pytest.raises(cloche.NameTakenError, match="another team"):
        SshKey.create("theirs", key)
    seen = box.ssh_certificate(openssh.new_key("seen")).certificate
    (openssh.folder / "seen-cert.pub").write_text(seen)
    (openssh.folder / "seen").write_text("not the private key")
    said = openssh.run("ssh", "-v", "-i", "seen", "-i", "key", f"{box.id}@door", "id", code=255)
    assert said.stderr.count(b"Server accepts key") == 2, "the certificate, and then the key"
    assert (state_of(box), SshKey.list()) == ("paused", [])


def test_keys_are_read_as_people_save_them_and_bad_ones_are_named(shared, openssh, tmp_path):
    line = openssh.new_key("key")
    (tmp_path / "saved.pub").write_bytes(f"\n{line.strip()}  \r\n\r\n".encode("utf-16"))
    shared.cli("ssh-key", "add", "saved", str(tmp_path / "saved.pub"))
    assert SshKey.get("saved").public_key.split() == line.split()[:2]
    with pytest.raises(cloche.NameTakenError, match="saved"):
        SshKey.create("again", f"\ufeff{line}")
    assert (
        "private key" in shared.cli("ssh-key", "add", "x", str(tmp_path / "key"), code=125).stderr
    )
    weak = openssh.new_key("weak", "-t", "rsa", "-b", "1024")
    for text, words in (
        ("", "not an"),
        (line[:40], "not an"),
        (line * 2, "more than"),
        (weak, "2048"),
    ):
        with pytest.raises(cloche.InvalidArgumentError, match=words):
            SshKey.create("bad", text)


def test_what_is_not_ssh_is_dropped_and_a_silent_crowd_locks_no_one_out(shared, openssh):
    box = Sandbox.create()
    SshKey.create("key", openssh.new_key("key"))
    openssh.aim_at_the_port()
    place = "127.0.0.1", SshKey.server().port
    for nonsense in (b"x" * 20_000, b"SSH-2.0-x\r\n\xff\xff\xff\xff" + bytes(64)):
        with socket.create_connection(place, timeout=20) as peer:
            peer.sendall(nonsense)
            assert until_the_end(peer).startswith(b"SSH-2.0-Cloche")
    crowd = [socket.create_connection(place) for _ in range(300)]
    openssh.run("ssh", "-i", "key", f"{box.id}@door", "true")
    for each in crowd:
        each.close()
