import e2b
import pytest
from e2b import CommandExitException, PtySize, Sandbox

from ..support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.always]


def test_a_command_gives_its_output_and_its_end(inside):
    seen, run = [], inside.commands.run
    done = run("echo out; echo err >&2", on_stdout=seen.append, on_stderr=seen.append)
    assert (done.stdout, done.stderr, done.exit_code, done.error) == ("out\n", "err\n", 0, None)
    assert sorted(seen) == ["err\n", "out\n"]
    assert (
        run("head -c 3000000 /dev/zero | tr '\\0' a; printf '\\xe2'").stdout
        == "a" * 3_000_000 + "\ufffd"
    )
    with pytest.raises(CommandExitException) as failure:
        run("echo no >&2; exit 3")
    assert (failure.value.exit_code, failure.value.error) == (3, "exit status 3")
    assert run("whoami; pwd").stdout == "user\n/home/user\n"
    assert run("whoami; pwd; echo $A", user="root", cwd="/tmp", envs={"A": "é"}).stdout == (
        "root\n/tmp\né\n"
    )
    assert run("echo $0", shell=["/bin/sh", "-c"]).stdout == "/bin/sh\n"
    with pytest.raises(e2b.InvalidArgumentException, match="/nowhere"):
        run("true", cwd="/nowhere")
    with pytest.raises(e2b.AuthenticationException, match="nobody-here"):
        run("true", user="nobody-here")


def test_variables_of_the_sandbox_and_of_a_command(door):
    sbx = Sandbox.create(envs={"A": "1", "B": "1"})
    line = "echo $A $B $E2B_SANDBOX $E2B_SANDBOX_ID $E2B_TEMPLATE_ID"
    assert sbx.commands.run(line, envs={"B": "2"}).stdout == f"1 2 true {sbx.sandbox_id} base\n"


def test_commands_in_the_background(sbx):
    commands = sbx.commands
    cat = commands.run("cat", background=True, stdin=True, envs={"A": "b"}, cwd="/tmp")
    sleep = commands.run("sleep 100", background=True)
    listed = {each.pid: each for each in commands.list()}
    assert listed.keys() == {cat.pid, sleep.pid}
    found = listed[cat.pid]
    assert (found.args[-1], found.envs, found.cwd, found.tag) == ("cat", {"A": "b"}, "/tmp", None)
    assert listed[sleep.pid].cwd is None

    commands.send_stdin(cat.pid, "a")
    assert next(iter(cat))[0] == "a"
    cat.disconnect()
    again = commands.connect(cat.pid)
    again.send_stdin(b"b")
    commands.stream_input(cat.pid, ["c", b"d" * 100_000])
    again.close_stdin()
    assert again.wait().stdout == "bc" + "d" * 100_000
    with pytest.raises(e2b.NotFoundException):
        commands.close_stdin(cat.pid)
    with pytest.raises(e2b.SandboxException):
        commands.send_stdin(sleep.pid, "it has no input")

    assert (sleep.kill(), commands.kill(sleep.pid), commands.list()) == (True, False, [])
    with pytest.raises(CommandExitException) as failure:
        sleep.wait()
    assert (failure.value.exit_code, failure.value.error) == (-1, "signal: killed")
    with pytest.raises(e2b.NotFoundException):
        commands.connect(999_999)


def test_a_time_out_ends_the_command(sbx):
    with pytest.raises(e2b.TimeoutException):
        sbx.commands.run("sleep 100", timeout=0.5)
    eventually(lambda: not sbx.commands.list())


def test_a_command_tells_that_its_sandbox_was_killed(sbx):
    sleep = sbx.commands.run("sleep 100", background=True)
    sbx.kill()
    with pytest.raises(e2b.TimeoutException, match="killed or reached its end of life"):
        sleep.wait()
    for call in (lambda: sbx.commands.run("true"), lambda: sbx.files.read("a"), sbx.commands.list):
        with pytest.raises(e2b.SandboxNotRunningException):
            call()


def test_a_terminal(inside):
    pty, shown = inside.pty, []
    first = pty.create(PtySize(rows=24, cols=80), cwd="/tmp", envs={"A": "b"})
    first.disconnect()
    again = pty.connect(first.pid)
    pty.resize(first.pid, PtySize(rows=30, cols=100))
    pty.send_stdin(first.pid, b"echo $A-$PWD-$(tput cols)\n")
    pty.stream_input(first.pid, [b"ex", b"it\n"])
    assert again.wait(on_pty=shown.append).exit_code == 0
    assert b"b-/tmp-100" in b"".join(shown)
    other = pty.create(PtySize(rows=24, cols=80))
    assert (pty.kill(other.pid), pty.kill(other.pid)) == (True, False)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_git(sbx):
    git = sbx.git
    git.configure_user("A Name", "a@example.com")
    git.init("/tmp/far.git", bare=True, initial_branch="main")
    git.init("near", initial_branch="main")
    sbx.files.write("near/a", "1")
    assert git.status("near").untracked_count == 1
    git.add("near")
    git.commit("near", "First")
    git.remote_add("near", "origin", "/tmp/far.git")
    assert git.remote_get("near", "origin") == "/tmp/far.git"
    git.push("near", remote="origin", branch="main")
    git.clone("/tmp/far.git", "copy")
    git.create_branch("near", "side")
    git.checkout_branch("near", "main")
    assert sorted(git.branches("near").branches) == ["main", "side"]
    git.delete_branch("near", "side")
    sbx.files.write("near/a", "2")
    git.restore("near", ["a"])
    assert git.status("near").is_clean
    sbx.files.write("near/a", "3")
    git.add("near")
    git.commit("near", "Second")
    git.push("near")
    git.pull("copy")
    assert sbx.files.read("copy/a") == "3"
    git.reset("copy", mode="hard", target="HEAD~")
    assert sbx.files.read("copy/a") == "1"
    git.set_config("a.b", "c")
    assert git.get_config("a.b") == "c"
    git.dangerously_authenticate("me", "word", host="git.test")
    assert "me:word@git.test" in sbx.files.read(".git-credentials")


def test_a_time_out_spares_what_the_command_has_started(sbx):
    sbx.commands.run("nohup sleep 1006 >/dev/null 2>&1 & sleep 20", timeout=4, background=True)
    eventually(lambda: not sbx.commands.list())
    assert sbx.commands.run("pgrep -xf 'sleep 1006'").stdout


def test_a_pause_ends_the_wait_for_a_command_and_not_the_command(sbx):
    handle = sbx.commands.run("sleep 1000", background=True, timeout=0)
    sbx.pause()
    with pytest.raises(e2b.SandboxException, match="paused"):
        handle.wait()
    assert [each.pid for each in sbx.connect().commands.list()] == [handle.pid]
