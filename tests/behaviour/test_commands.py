import os
import signal

import pytest

import cloche
from cloche import Sandbox

from ..support.waiting import eventually, read_until

DAEMON = "(setsid sh -c 'sleep 1234 &' >/dev/null 2>&1 &)"


def sleepers(box):
    return len(box.run(["pgrep", "-fx", "sleep 1234"]).stdout.split())


@pytest.mark.core
def test_a_shell_line_gives_its_output_and_exit_code(box):
    result = box.run("echo out; echo err >&2; exit 3")
    assert (result.stdout, result.stderr, result.exit_code) == ("out\n", "err\n", 3)
    assert (result.end_reason, result.signal, result.truncated) == ("exited", None, False)


def test_an_argv_is_not_seen_by_a_shell(box):
    words = ["$HOME", "a b", "*", "; ls", "", "é\n", os.fsdecode(b"\xff")]
    result = box.run(["printf", "%s|", *words])
    assert result.stdout_bytes == b"".join(os.fsencode(word) + b"|" for word in words)


def test_cwd_env_and_user_default_to_the_guest_user_and_can_be_set(box):
    line = 'echo "$(id -un) $(id -run) $PWD $HOME $A"'
    assert box.run(line).stdout == "user user /home/user /home/user \n"
    result = box.run(line, cwd="/tmp", env={"A": "b c"}, user="root")
    assert result.stdout == "root root /tmp /root b c\n"
    assert box.run("touch /etc/mine").exit_code == 1


def test_a_commands_env_lies_over_the_sandboxs_and_the_hosts_is_not_seen(engine):
    box = Sandbox.create(env={"A": "1", "B": "2"})
    assert box.run("echo $A$B$CLOCHE_HOME", env={"B": "3"}).stdout == "13\n"
    assert box.fork()[0].run("echo $A$B").stdout == "12\n"


def test_a_command_inherits_no_descriptor_or_signal_state(box):
    assert box.run(["ls", "/proc/self/fd"]).stdout.split() == ["0", "1", "2", "3"]
    assert box.run("yes | head -1; echo ${PIPESTATUS[0]}").stdout == "y\n141\n"


def test_check_raises_with_the_result(box):
    with pytest.raises(cloche.CommandFailedError, match="why") as raised:
        box.run("echo why >&2; false", check=True)
    assert raised.value.result.exit_code == 1


def test_what_cannot_start_is_an_error_and_leaves_no_record(box):
    box.files.write("plain", "text")
    box.files.write("orphan", "#!/no/such/shell\n", mode=0o755)
    for error, named, cmd, options in [
        (cloche.ProgramNotFoundError, "nosuch", ["nosuch"], {}),
        (cloche.ProgramNotFoundError, "/no/such", ["/no/such"], {}),
        (cloche.ProgramNotRunnableError, "plain", ["./plain"], {}),
        (cloche.ProgramNotRunnableError, "interpreter", ["./orphan"], {}),
        (cloche.PathNotFoundError, "/nowhere", "true", {"cwd": "/nowhere"}),
        (cloche.InvalidArgumentError, "nobody2", "true", {"user": "nobody2"}),
        (cloche.InvalidArgumentError, "cmd", [], {}),
        (cloche.InvalidArgumentError, "NUL", "a\0b", {}),
        (cloche.InvalidArgumentError, "timeout", "true", {"timeout": -1}),
        (cloche.InvalidArgumentError, "A=B", "true", {"env": {"A=B": "c"}}),
        (cloche.InvalidArgumentError, "2 MiB", "x" * 2_100_000, {}),
        (cloche.ProgramNotFoundError, "nosuch", ["nosuch", *["x" * 60_000] * 10], {}),
    ]:
        with pytest.raises(error, match=named) as raised:
            box.run(cmd, **options)
        assert raised.value.hint
    assert box.processes() == []


def test_a_command_may_be_longer_than_a_frame(box):
    words = [f"{number:08}" * 8000 for number in range(24)]
    result = box.run(["sh", "-c", 'printf %s "$@"; cat', "sh", *words], stdin="input")
    assert result.stdout == "".join(words) + "input"


def test_standard_input_is_closed_unless_supplied(box):
    assert box.run(["cat"]).stdout == ""
    assert box.run(["cat"], stdin="text").stdout == "text"
    assert box.run(["cat"], stdin=b"").stdout == ""
    with pytest.raises(cloche.WrongStateError):
        box.start(["sleep", "100"]).write(b"x")


def test_large_input_arrives_whole_and_need_not_be_read(box):
    data = os.urandom(9 << 20)
    assert box.run(["cat"], stdin=data).stdout_bytes == data
    assert box.run(["true"], stdin=data).exit_code == 0


def test_input_can_be_written_while_the_command_runs(box):
    process = box.start(["cat"], stdin=True)
    process.write(b"one")
    read_until(process, b"one")
    process.write("two")
    process.close_stdin()
    assert process.wait().stdout == "onetwo"


def test_a_signal_reaches_the_command(box):
    process = box.start("trap 'echo caught; exit 7' USR1; echo ready; while :; do sleep 1; done")
    read_until(process, b"ready")
    process.signal(signal.SIGUSR1)
    assert (process.wait().exit_code, "caught" in process.wait().stdout) == (7, True)


def test_death_by_a_signal_says_which(box):
    result = box.run("kill -SEGV $$")
    assert (result.exit_code, result.signal, result.end_reason) == (139, 11, "signaled")


@pytest.mark.core
def test_kill_ends_the_whole_tree(box):
    process = box.start(f"{DAEMON}; sudo sleep 1234 & sleep 1234")
    eventually(lambda: sleepers(box) == 3)
    process.kill()
    assert (process.wait().end_reason, process.exit_code) == ("killed", 137)
    eventually(lambda: sleepers(box) == 0)


def test_a_time_out_ends_the_whole_tree_and_keeps_the_output(box):
    result = box.run(f"echo so far; {DAEMON}; trap '' TERM; sleep 1234", timeout=1)
    assert (result.end_reason, result.exit_code, result.stdout) == ("timeout", 137, "so far\n")
    eventually(lambda: sleepers(box) == 0)


def test_a_background_server_outlives_its_shell_until_it_is_killed(box):
    result = box.run("python3 -m http.server 8000 &")
    assert result.exit_code == 0
    fetch = ["curl", "-fs", "localhost:8000"]
    eventually(lambda: box.run(fetch).exit_code == 0)
    assert box.run(fetch).exit_code == 0, "its log has no reader, and that must not harm it"
    box.process(result.process_id).kill()
    eventually(lambda: box.run(fetch).exit_code != 0)


def test_waiting_with_a_time_out_leaves_the_command_running(box):
    process = box.start(["cat"], stdin=True)
    with pytest.raises(cloche.WaitTimeoutError):
        process.wait(0.1)
    process.close_stdin()
    assert process.wait(30).exit_code == 0


def test_commands_are_listed_and_found_by_id(box):
    ended, running = box.run("exit 4"), box.start(["sleep", "100"])
    listed = [(each.id, each.state, each.exit_code) for each in box.processes()]
    assert listed == [(ended.process_id, "ended", 4), (running.id, "running", None)]
    assert box.run(["ps", "-o", "comm=", str(box.process(running.id).pid)]).stdout == "sleep\n"
    with pytest.raises(cloche.ProcessNotFoundError):
        box.process("nosuch")


@pytest.mark.unsampled
@pytest.mark.slow
def test_the_default_image_has_its_tools(engine):
    Sandbox.create().run(
        """set -ex
        python3 -m venv v && v/bin/pip --version && pip --version
        node -e 'process.exit(0)' && npm --version
        git init -q repo && curl --version
        echo 'int main(void) { return 0; }' | cc -xc - && ./a.out
        test -z "$(dpkg --audit)" && test -s /etc/ssl/certs/ca-certificates.crt
        """,
        check=True,
    )


@pytest.mark.slow
def test_kill_ends_a_tree_that_is_in_the_middle_of_forking(engine, install):
    install("pool.size = 0\nlimits.processes = 64")
    for _ in range(6):
        with Sandbox.create() as box:
            process = box.start("f() { f | f & }; f")
            eventually(lambda: int(box.run("pgrep -c bash; true", user="root").stdout) > 4)
            process.kill()
            eventually(lambda: box.run("pgrep -c bash; true", user="root").stdout == "1\n")
