import json
import os
import pty
import select
import signal
import subprocess
import sys
import termios

import pytest

from cloche import Sandbox

from ..support.counter import count, start_counter
from ..support.installation import CLOCHE
from ..support.waiting import eventually


@pytest.fixture
def cli(shared):
    return shared.cli


def started(shared, *words):
    process = subprocess.Popen(
        [CLOCHE, *words], env=shared.env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    )
    assert process.stdout.readline() == b"ready\n"
    return process


def test_run_passes_on_streams_and_the_exit_code_and_leaves_nothing(cli):
    done = cli(
        "run", "--", "sh", "-c", "cat; echo e >&2; exit 3", input=b"\0\xff", text=False, code=3
    )
    assert (done.stdout, done.stderr, Sandbox.list()) == (b"\0\xff", b"e\n", [])


def test_run_takes_its_options(cli):
    flags = ["-e", "A=1", "-e", "B", "-w", "/tmp", "-u", "root", "--cpus", "1"]
    said = cli("run", *flags, "sh", "-c", "echo $A$B $PWD $USER $(nproc)", env={"B": "2"}).stdout
    assert said == "12 /tmp root 1\n"
    assert "time-out" in cli("run", "--timeout", "0.2", "--", "sleep", "100", code=137).stderr


def test_run_copies_a_folder_in_first(cli, tmp_path):
    (tmp_path / "test_it.py").write_text("def test_it():\n    open('made', 'w')\n")
    assert "1 passed" in cli("run", "--copy", ".", "--", "pytest", cwd=tmp_path).stdout
    assert os.listdir(tmp_path) == ["test_it.py"]


@pytest.mark.slow
def test_the_throwaway_is_deleted_even_if_the_client_is_killed(shared):
    with started(shared, "run", "--", "sh", "-c", "echo ready; sleep 1000") as client:
        with started(shared, "run", "--", "sh", "-c", "echo ready; sleep 1000") as patient:
            _, other = Sandbox.list()
            client.kill()
            eventually(lambda: [box.id for box in Sandbox.list()] == [other.id], 60)
            patient.terminate()
        assert (patient.returncode, Sandbox.list()) == (143, [])


def test_an_interrupt_goes_to_the_command(shared):
    line = "trap 'exit 9' INT; echo ready; while :; do sleep 0.05; done"
    with started(shared, "run", "--", "bash", "-c", line) as client:
        client.send_signal(signal.SIGINT)
    assert client.returncode == 9


def test_a_closed_pipe_ends_the_command(shared):
    with started(shared, "run", "--", "yes", "ready") as client:
        client.stdout.close()
    assert Sandbox.list() == []


def test_a_sandboxs_life(cli):
    made = cli("create", "--name", "dev", "--tag", "k=v\x1b[2J", "-e", "A=b").stdout.strip()
    listed = cli("ls").stdout
    assert made in listed and "\x1b" not in listed
    assert json.loads(cli("ls", "--tag", "k=other", "--json").stdout) == []
    assert json.loads(cli("exec", "dev", "--json", "--", "printenv", "A").stdout)["stdout"] == "b\n"
    process = cli("exec", "dev", "-d", "--", "sh", "-c", "echo up; sleep 100").stdout.strip()
    eventually(lambda: cli("logs", "dev").stdout == "up\n")
    assert process in cli("show", "dev").stdout
    cli("kill", "dev", process, "--signal", "term")
    assert cli("logs", "dev", process, "--follow", "--offset", "1").stdout == "p\n"
    assert json.loads(cli("show", "dev", "--json").stdout)["processes"][-1]["signal"] == 15
    cli("rm", "dev", "nosuch", code=125)
    cli("rm", "dev")
    assert Sandbox.list() == []


def test_fork_and_snapshot(cli):
    start_counter(Sandbox.create(name="dev"))
    children = cli("fork", "dev", "-n", "2").stdout.split()
    assert [count(Sandbox.get(child)) for child in children] == [1, 1]
    cli("snapshot", "dev", "--name", "warm")
    assert "warm" in cli("snapshot", "ls").stdout
    cli("run", "--snapshot", "warm", "--", "pgrep", "python")
    cli("run", "--snapshot", "warm", "--files-only", "--", "pgrep", "python", code=1)
    cli("snapshot", "rm", "warm")
    assert json.loads(cli("snapshot", "ls", "--json").stdout) == []


def test_cp_copies_as_cp_does(cli, tmp_path):
    box = Sandbox.create(name="dev")
    (tmp_path / "d").mkdir()
    (tmp_path / "d/f").write_text("x")
    for source, destination in [("d", ""), ("d", "new"), ("d/.", "flat/"), ("d/f", "/tmp")]:
        cli("cp", source, f"dev:{destination}", cwd=tmp_path)
    assert box.run("cat d/f new/f flat/f /tmp/f").stdout == "xxxx"
    cli("cp", "dev:new", ".", cwd=tmp_path)
    cli("cp", "dev:/tmp/f", "g", cwd=tmp_path)
    assert (tmp_path / "new/f").read_text() == (tmp_path / "g").read_text() == "x"


def test_shell_is_a_terminal_that_follows_this_one(shared):
    def expect(text):
        seen = b""
        while text not in seen:
            assert select.select([ours], [], [], 60)[0], seen
            seen += os.read(ours, 4096)

    ours, theirs = pty.openpty()
    settings = termios.tcgetattr(theirs)
    subprocess.run(["stty", "rows", "31", "cols", "97"], stdin=theirs, check=True)
    env = {k: v for k, v in shared.env.items() if k not in ("LINES", "COLUMNS")}
    with subprocess.Popen([CLOCHE, "shell"], env=env, stdin=theirs, stdout=theirs) as client:
        expect(b"$ ")
        os.write(ours, b"stty size; until stty size | grep ^44; do sleep 0.1; done; exit 6\r")
        expect(b"31 97")
        subprocess.run(["stty", "rows", "44"], stdin=theirs, check=True)
        client.send_signal(signal.SIGWINCH)
    assert (client.returncode, termios.tcgetattr(theirs), Sandbox.list()) == (6, settings, [])


@pytest.mark.parametrize(
    ("words", "code", "named"),
    [
        ("run -- nosuch", 127, "nosuch"),
        ("run -- /etc/passwd", 126, "/etc/passwd"),
        ("run --copy nosuch -- true", 125, "nosuch"),
        ("run --image nosuch -- true", 125, "nosuch"),
        ("create --cpus 9999", 125, "cpus"),
        ("exec nosuch -- true", 125, "nosuch"),
        ("cp a b", 125, "exactly one"),
        ("env nosuch", 125, "nosuch"),
    ],
)
def test_a_mistake_gives_a_message_and_a_hint(cli, words, code, named):
    *progress, message, hint = cli(*words.split(), code=code).stderr.splitlines()
    assert len(progress) <= ("--image" in words), "only a pull, if it lasts, has a step to show"
    assert named in message and hint.startswith("  hint: ")
    assert Sandbox.list() == []


def test_json_covers_errors(cli):
    said = cli("show", "nosuch", "--json", code=125).stdout
    assert json.loads(said)["error"]["code"] == "sandbox_not_found"


def test_doctor_shows_the_engine_and_finds_a_bad_config(private):
    findings = {
        each["subject"]: each for each in json.loads(private.cli("doctor", "--json").stdout)
    }
    assert findings["host"]["level"] == findings["image"]["level"] == "ok"
    assert "runsc" in findings["gvisor"]["detail"]
    private.home.config.write_text("[pool]\nsise = 1")
    assert "pool.sise is not a setting" in private.cli("doctor", code=1).stdout
    assert "pool.sise is not a setting" in private.cli("ls", code=125).stderr


def test_the_sdk_and_help_load_none_of_the_server():
    probe = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
        "from cloche.cli.main import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", probe, "--help"], capture_output=True, text=True)
    assert "fork" in done.stdout
    forbidden = {"fastapi", "sqlalchemy", "pydantic", "uvloop", "cloche.server", "cloche.host"}
    assert not forbidden & set(done.stderr.split())


# The part for images writes 6 GB, and is left to .ci/long.
BENCH = ["--json", "--only=engine", "--only-network"]


@pytest.mark.slow
def test_bench_measures_everything_beside_the_bare_engine(private):
    rows = json.loads(private.cli("bench", "--samples", "2", *BENCH).stdout)
    times = [row for row in rows if row["unit"] == "ms"]
    assert len([row for row in times if row["bare_p50"] and row["p50"] <= row["p99"]]) == 9
    assert [row["met"] for row in rows if row["measure"] == "open connections"] == [True]
    assert [row["measure"] for row in rows if row["unit"] == "MB/s"] == [
        *("upload", "download", "TCP into the sandbox", "TCP out of the sandbox")
    ]
    assert not list(private.home.root.glob("bench-*"))


@pytest.mark.slow
def test_bench_measures_previews_and_they_hold_a_thousand_websockets(private):
    rows = json.loads(private.cli("bench", "--json", "--samples=1", "--only=previews").stdout)
    assert [row["unit"] for row in rows if row["bare_p50"]] == ["ms", "ms", "MB/s", "MB/s", "ms"]
    assert (rows[-1]["measure"], rows[-1]["p50"]) == ("open WebSockets", 1000)


@pytest.mark.slow
def test_bench_measures_what_cloche_adds_to_a_command(private):
    rows = json.loads(private.cli("bench", "--json", "--samples=1", "--only=commands").stdout)
    assert [row["p50"] > 0 < row["bare_p50"] for row in rows] == [True] * 3


@pytest.mark.slow
@pytest.mark.always
@pytest.mark.timeout(900)
def test_a_short_soak_has_no_wrong_result_and_leaks_nothing(private):
    said = private.cli("bench", "--json", "--samples=1", "--only=soak", timeout=900)
    counts = [row for row in json.loads(said.stdout) if row["unit"] == "-" and row["target"]]
    assert [row["met"] for row in counts] == [True] * 6, said.stderr


@pytest.mark.unsampled
@pytest.mark.timeout(900)
def test_bench_measures_microvms_beside_qemus_own_boot_and_save(microvm, private):
    rows = json.loads(private.cli("bench", "--samples", "1", *BENCH, timeout=900).stdout)
    assert [row["baseline"] for row in rows if row["ratio"]] == [
        "cold boot",
        "full save",
        "at 1 GiB",
        *["the bare channel"] * 2,
        'network="none"',
    ]
    assert len([row for row in rows if row["measure"].startswith("private") and row["p50"]]) == 2
    assert not list(private.home.root.glob("bench-*"))


@pytest.mark.core
def test_a_whole_machine_is_asked_for_by_flags(microvm, shared):
    assert "'nested'" in shared.cli("run", "--engine=gvisor", "--nested", "true", code=125).stderr
    assert "init=" in shared.cli("create", "--engine=gvisor", "--init=systemd", code=125).stderr
    made = json.loads(shared.cli("create", "--init", "none", "--no-nested", "--json").stdout)
    assert (made["engine"], made["init"], made["nested"]) == ("microvm", None, False)


@pytest.mark.slow
def test_the_throwaway_goes_though_its_client_died_writing_to_it(shared, tmp_path):
    (tmp_path / "input").write_bytes(bytes(4 << 20))
    command = [CLOCHE, "run", "--", "sh", "-c", "head -c 1; sleep 1000"]
    with (
        (tmp_path / "input").open() as stdin,
        subprocess.Popen(command, env=shared.env, stdin=stdin, stdout=subprocess.PIPE) as client,
    ):
        assert client.stdout.read(1) == b"\0"
        client.kill()
    eventually(lambda: Sandbox.list() == [], 60)


def test_flags_after_the_program_are_the_programs(cli):
    Sandbox.create(name="dev")
    for before in (["exec", "dev"], ["exec", "-nu", "root", "dev", "-eA=1", "--cwd", "/"], ["run"]):
        assert cli(*before, "printf", "%s ", "-n", "-d", "--", "-e").stdout == "-n -d -- -e "


def test_a_sandbox_is_paused_compared_rewound_and_given_a_volume(cli):
    cli("volume", "create", "data", "--size-mib", "16")
    flags = ["--name", "dev", "--reuse", "-v", "data:/data", "--lifetime", "2H"]
    assert cli("create", *flags).stdout == cli("create", *flags).stdout
    (box := Sandbox.get("dev")).files.write("/data/f", "old\n")
    box.snapshot("before")
    box.files.write("/data/f", "new\n")
    assert cli("diff", "dev", "before", "/data", "-p").stdout.endswith("-old\n+new\n")
    cli("rewind", "dev", "before")
    cli("update", "dev", "--lifetime", "none", "--snapshot-every", "1d", "--keep", "3")
    cli("stop", "dev")
    (shown,) = json.loads(cli("ls", "--state", "stopped", "--json").stdout)
    assert (shown["expires_at"], shown["auto_snapshots"]["keep"]) == (None, 3)
    assert "is stopped" in cli("pause", "dev", code=125).stderr
    assert "no time" in cli("update", "dev", "--idle-timeout", "soon", code=125).stderr
    assert "rewound" in cli("events", "dev").stdout
    box.delete()
    assert cli("run", "-v", "data:/in:ro", "cat", "/in/f").stdout == "old\n"
