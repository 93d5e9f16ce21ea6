"""Programs that are given nothing but what `cloche env vercel` prints."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import cloche

from ..support.methods import run_node, tour_in_node
from ..support.outside import node_modules
from .doors import shell

pytestmark = pytest.mark.slow
PYTHON = """
from vercel.sandbox import sync
from vercel.sandbox._internal.options import DEFAULT_SANDBOX_API_BASE_URL as url
assert url.startswith("http://127.0.0.1:"), url
with sync.create_sandbox(persistent=False) as box:
    print(mark, box.run_process("whoami", capture_output=True).stdout)
"""


def on_a_terminal(*words, env):
    ours, theirs = os.openpty()
    with open(ours, "rb", 0) as screen, open(theirs, "rb", 0):
        run_node(*words, env=env, input=None, stdin=theirs, stdout=theirs)
        return screen.read(1 << 16).decode(errors="replace")


@pytest.mark.always
def test_node(door):
    tour_in_node("Vercel", "vercel-node", Path(__file__).with_name("tour.mjs"), door.env())


@pytest.mark.always
def test_python_keeps_its_own_sitecustomize_and_no_variable_of_vercels_has_the_key(door, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import builtins; builtins.mark = 'own'")
    env = door.env(PYTHONPATH=str(tmp_path))
    assert [name for name, value in env.items() if door.key in value] == ["CLOCHE_VERCEL_KEY"]
    said = subprocess.check_output([sys.executable, "-c", PYTHON], env=env, text=True)
    assert said.split() == ["own", "ubuntu"]


@pytest.mark.always
def test_the_command_line(door, tmp_path):
    program = node_modules("vercel-node") / "node_modules/sandbox/bin/sandbox.mjs"
    env = door.env() | {"HOME": str(tmp_path)}

    def sandbox(line, *more, **options):
        done = run_node(program, *line.split(), *more, env=env, cwd=tmp_path, **options)
        return done.stdout + done.stderr

    sandbox("drives get-or-create data")
    assert "3000-sb" in sandbox("create --name dev -p 3000 -e A=b -t for=test --mount data:/data")
    (tmp_path / "a").write_text("sent")
    sandbox("cp a dev:/data/a")
    assert "sent b" in sandbox(
        "exec dev -- sh -c", "echo $(cat /data/a) $A | tee b; exit 3", code=3
    )
    words = ["exec", "-i", "dev", "--", "sh", "-c", "tty; whoami; pwd"]
    assert re.search(r"/dev/pts/\d\s+ubuntu\s+/vercel", on_a_terminal(program, *words, env=env))
    assert "vercel-sandbox\n/vercel/sandbox" in sandbox(
        "run --rm --runtime python3.13 -- sh -c", "whoami; pwd"
    )
    sandbox("config network-policy dev --allowed-domain example.com")
    assert "for=test" in sandbox("config list dev")
    assert door.sdk().get_sandbox(name="dev").network_policy.allowed_domains == ("example.com",)
    saved = re.search(r"sn\w{18}", sandbox("snapshot --stop dev"))[0]
    assert saved in sandbox("snapshots ls") and saved in sandbox("snapshots tree dev")
    sandbox("fork dev --name child")
    sandbox("cp child:/vercel/b b")
    assert (tmp_path / "b").read_text() == "sent b\n"
    sandbox("stop child")
    assert "stopped" in sandbox("sessions ls --all child") and "dev" in sandbox("ls --all")
    assert "42" in sandbox("run --rm -- expr 6 * 7")
    sandbox("rm dev child")
    sandbox("drives rm data")
    assert cloche.Sandbox.list() == cloche.Volume.list() == []


@pytest.mark.whole_runs_only
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("version", [22, 24, 26])
def test_nodes_runtimes(door, version):
    body = {"runtime": f"node{version}", "name": "node", "persistent": False}
    door.http.post("/v3/sandboxes", json=body, timeout=1500).raise_for_status()
    box = door.sdk().get_sandbox(name="node")
    said = shell(box, "node -v; npm install -g --silent semver; semver 1.0.0; pnpm -v >&2; whoami")
    assert said.startswith(f"v{version}.") and said.endswith("\n1.0.0\nvercel-sandbox\n")
