import os
import socket
import time

import pytest

from cloche import Image, Sandbox

from ..images import making, tools
from ..support.waiting import eventually, state_of
from .openssh import wait_for
from .visiting import ECHO, echoed, start_app

SLOW_TO_SAVE = 120


@pytest.fixture
def work(engine, openssh):
    """`work.cloche` leads to it. It has no way out."""
    openssh.configure()
    return Sandbox.create(name="work", network="none", env={"FROM": "the sandbox"})


def test_ssh_scp_sftp_and_rsync_work_with_no_ssh_server_in_the_image(work, openssh, tmp_path):
    assert work.run("find /usr /etc -name 'sshd*' -o -name sftp-server -type f").stdout == ""
    (tmp_path / "tree/deep").mkdir(parents=True)
    (tmp_path / "tree/deep/a b é").write_bytes(data := os.urandom(3 << 20))
    (tmp_path / "tree/deep/a b é").chmod(0o750)
    work.pause()
    done = openssh.run("ssh", "work.cloche", "cat; echo $FROM >&2; exit 7", input=data, code=7)
    assert (done.stdout, done.stderr) == (data, b"the sandbox\n")
    openssh.run("scp", "-rp", "tree", "work.cloche:up")
    assert work.files.read("up/deep/a b é") == data
    steps = ["rename up moved", "ln -s deep moved/link", "ls -l moved/deep", "get -rp moved down"]
    listed = openssh.run("sftp", "-b-", "work.cloche", input="\n".join(steps).encode()).stdout
    assert b"-rwxr-x---" in listed
    assert (tmp_path / "down/deep/a b é").read_bytes() == data
    openssh.run("rsync", "-a", "work.cloche:moved/", "synced")
    assert (tmp_path / "synced/link/a b é").read_bytes() == data


@pytest.mark.slow
def test_an_image_with_only_busybox_takes_logins_and_files(engine, openssh, tmp_path):
    tools.fetch()
    image = Image.load(making.layout(tmp_path / "layout", making.busybox()), "bare")
    with Sandbox.create("bare") as box:
        openssh.configure()
        (tmp_path / "file").write_text("carried")
        openssh.run("scp", "file", f"{box.id}.cloche:/tmp/")
        assert openssh.run("ssh", f"{box.id}.cloche", "cat /tmp/file").stdout == b"carried"
        openssh.run("ssh", "-tt", f"{box.id}.cloche", input=b"exit 3\n", code=3)
    image.delete()


@pytest.mark.slow
def test_git_old_scp_and_the_rest_of_sftp_work(work, openssh, tmp_path):
    work.run("git init -q --bare -b main repo.git", check=True)
    openssh.run("git", "clone", "work.cloche:repo.git")
    (tmp_path / "repo/file").write_text("one")
    who = ["-C", "repo", "-c", "user.name=A", "-c", "user.email=a@example.com"]
    for words in (["add", "."], ["commit", "-m", "First"], ["push", "origin", "HEAD:main"]):
        openssh.run("git", *who, *words)
    assert work.run("git -C repo.git show main:file").stdout == "one"
    openssh.run("scp", "-O", "repo/file", "work.cloche:")
    openssh.run("rsync", "-a", "--delete", "repo/", "work.cloche:copy")
    (tmp_path / "repo/file").write_text("one, two")
    steps = [
        "reput repo/file file",
        "chmod 600 file",
        "mkdir d",
        "ln file d/hard",
        "symlink ../file d/copy",
    ]
    steps += ["rm copy/file", "df", "mkdir e", "rmdir e", "-put repo/file /etc/passwd", "-get none"]
    said = openssh.run("sftp", "-b-", "work.cloche", input="\n".join(steps).encode()).stderr
    assert b"Permission denied" in said and b"not found" in said
    seen = work.run("stat -c '%a %h' file; cat d/copy; ls copy").stdout
    assert seen == "600 2\none, two"


@pytest.mark.slow
def test_users_and_exit_codes(work, openssh, shared):
    assert openssh.run("ssh", "root@work.cloche", "id -u; echo $HOME").stdout == b"0\n/root\n"
    own = work.run("id -un; pwd").stdout
    assert shared.cli("ssh", "work", "id -un; pwd").stdout == own
    assert shared.cli("ssh", "root@work", "-T", "id -u; exit 4", code=4).stdout == "0\n"
    openssh.run("ssh", "work.cloche", "kill -9 $$", code=137)
    assert b"nobody-here" in openssh.run("ssh", "nobody-here@work.cloche", "id", code=255).stderr
    assert b"there is no sandbox" in openssh.run("ssh", "gone.cloche", "id", code=255).stderr


@pytest.mark.slow
def test_a_shell_lasts_through_a_pause_and_ends_with_its_connection(work, openssh):
    with openssh.started("-tt", "work.cloche") as ssh:

        def ask(line, answer):
            os.write(ssh.stdin.fileno(), line)
            wait_for(ssh, answer)

        ask(b"kept=$((6*7)); test -t 0 && echo tty$kept\n", b"tty42")
        work.update(idle_timeout=1)
        eventually(lambda: state_of(work) == "paused", SLOW_TO_SAVE)
        work.update(idle_timeout=600)
        ask(b"echo again$kept\n", b"again42")
    eventually(lambda: [each.state for each in work.processes()] == ["ended"])


@pytest.mark.slow
def test_a_command_that_a_pause_cuts_fails_loudly(work, openssh):
    with openssh.started("work.cloche", "echo begun; cat") as ssh:
        wait_for(ssh, b"begun")
        work.pause()
        assert ssh.wait(60) == 255
        assert b"cloche:" in ssh.stderr.read()
    eventually(lambda: work.run("pgrep -x cat").exit_code == 1)


@pytest.mark.slow
def test_ports_and_sockets_are_forwarded_both_ways(work, openssh, tmp_path):
    start_app(work)
    with socket.create_server(("127.0.0.1", 0)) as free:
        inward = free.getsockname()[1]
    with socket.create_server(("127.0.0.1", 0)) as ours:
        ours.settimeout(120)
        here = f"127.0.0.1:{ours.getsockname()[1]}"
        flags = [f"-L{inward}:localhost:{ECHO}", f"-R7000:{here}", f"-R/tmp/out.sock:{here}"]
        with openssh.started("-tt", *flags, "work.cloche", "echo up; cat") as ssh:
            wait_for(ssh, b"up")
            data = os.urandom(2 << 20)
            assert echoed(("127.0.0.1", inward), data) == data + b"bye"
            for family, place in [("INET", ("127.0.0.1", 7000)), ("UNIX", "/tmp/out.sock")] * 2:
                program = f"import socket as s, time\np = s.socket(s.AF_{family})\n"
                program += f"while p.connect_ex({place!r}): time.sleep(0.1)\nprint(p.recv(9))"
                asking = work.start(["python3", "-c", program])
                with ours.accept()[0] as peer:
                    peer.sendall(b"outside")
                assert asking.wait().stdout == "b'outside'\n"
                work.pause()
    eventually(lambda: work.run("cat < /dev/tcp/127.0.0.1/7000").exit_code)
    said = openssh.run("ssh", "-W", "elsewhere.invalid:80", "work.cloche", code=255).stderr
    assert b"only the sandbox's own ports" in said
    assert (
        b"nothing listens"
        in openssh.run("ssh", "-W", "localhost:9", "work.cloche", code=255).stderr
    )


@pytest.mark.slow
def test_many_sessions_share_one_connection_as_an_editors_do(work, openssh):
    shares = ["-oControlPath=shared", "work.cloche"]
    with openssh.started("-M", *shares, "echo up; cat") as master:
        wait_for(master, b"up")
        with openssh.started(*shares, "yes") as unread:
            wait_for(unread, b"y")
            time.sleep(0.5)
            for number in range(12):
                openssh.run("ssh", *shares, f"exit {number}", code=number)
    eventually(lambda: work.run("pgrep -x 'yes|cat'").exit_code == 1)


@pytest.mark.slow
def test_config_is_added_once_and_keeps_what_was_there(shared, openssh, tmp_path):
    openssh.config.parent.mkdir()
    openssh.config.write_bytes(had := b"Host *\r\n  ForwardAgent yes\r\n  User me\r\n")
    assert "ProxyCommand" in shared.cli("ssh", "--config", "--print").stdout
    assert openssh.config.read_bytes() == had
    shared.cli("ssh", "--config")
    openssh.configure()
    text = openssh.config.read_bytes()
    assert (text.count(b"Include"), text.endswith(had)) == (1, True)
    ours, others = (openssh.run("ssh", "-G", name).stdout for name in ("a.cloche", "a.test"))
    assert b"forwardagent no" in ours and b"user me" in others and b"proxycommand" not in others
    openssh.run("ssh", "$(>made).cloche", code=255)
    assert not (tmp_path / "made").exists()


@pytest.mark.slow
def test_an_upload_to_a_slow_reader_that_has_half_closed_arrives_whole(work, openssh, monkeypatch):
    monkeypatch.chdir(openssh.folder)
    sink = """
import socket, time
peer, count = socket.create_server(("127.0.0.1", 7000)).accept()[0], 0
peer.shutdown(socket.SHUT_WR)
while data := peer.recv(1 << 16):
    count += len(data)
    time.sleep(0.01)
print(count)
"""
    reading = work.start(["python3", "-c", sink])
    eventually(lambda: ":1B58 " in work.run("cat /proc/net/tcp").stdout)
    with openssh.started("-L./in:localhost:7000", "work.cloche", "echo up; cat") as ssh:
        wait_for(ssh, b"up")
        with socket.socket(socket.AF_UNIX) as peer:
            peer.connect("in")
            peer.sendall(bytes(8 << 20))
        assert reading.wait().stdout == f"{8 << 20}\n"
