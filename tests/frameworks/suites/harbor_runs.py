import asyncio
import json
import subprocess
import tarfile

import pytest
from harbor.environments.base import SandboxBuildFailedError
from harbor.models.task.config import EnvironmentConfig, NetworkPolicy
from harbor.models.trial.paths import TrialPaths

from cloche import AsyncSandbox, Image, Sandbox, UnsupportedError
from cloche.integrations.harbor import ClocheEnvironment

TASK = {
    "instruction.md": "Write the sum of numbers.txt to sum.txt.",
    "task.toml": """
version = "1.0"
[environment]
cpus = 1
memory_mb = 512
storage_mb = 1024
network_mode = "no-network"
env = { STYLE = "plain" }
""",
    "environment/Dockerfile": """
FROM default
USER root
WORKDIR /app
COPY last.txt .
RUN seq 9 | cat - last.txt > numbers.txt
""",
    "environment/last.txt": "10\n",
    "solution/solve.sh": "#!/bin/bash\nawk '{s += $1} END {print s}' numbers.txt | tee sum.txt\n",
    "tests/test.sh": """#!/bin/bash
[ "$(cat /app/sum.txt) $STYLE $(nproc)" = "55 plain 1" ]
echo $((1 - $?)) > /logs/verifier/reward.txt
""",
}


def lay_out(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def make(tmp_path):
    def make(files=None, task=None, **options):
        (folder := tmp_path / "environment").mkdir(exist_ok=True)
        lay_out(folder, files or {})
        config = EnvironmentConfig(**{"docker_image": "default"} | (task or {}))
        paths = TrialPaths(tmp_path / "trial")
        return ClocheEnvironment(folder, "task", "trial", paths, config, **options)

    return make


@pytest.fixture
async def environment(make):
    made = make({"given.txt": "given"}, {"workdir": "/srv/work", "env": {"A": "task"}})
    await made.start(force_build=False)
    yield made
    await made.stop(delete=True)


def test_the_oracle_solves_a_task_and_doing_nothing_does_not(tmp_path):
    lay_out(tmp_path / "sum", TASK)
    for agent, reward in (("oracle", 1), ("nop", 0)):
        words = ["harbor", "run", "-p", "sum", "-a", agent, "-k", "2", "-o", agent]
        words += ["--env", "cloche.integrations.harbor:ClocheEnvironment", "--ek", "lifetime=600"]
        subprocess.run(words, cwd=tmp_path, check=True)
        results = [json.loads(it.read_text()) for it in tmp_path.glob(f"{agent}/*/*/result.json")]
        assert [each["exception_info"] for each in results] == [None, None]
        assert [each["verifier_result"]["rewards"] for each in results] == [{"reward": reward}] * 2
    assert "55" in next(tmp_path.glob("oracle/*/*/agent/oracle.txt")).read_text()
    assert sum((image.name or "").startswith("harbor/") for image in Image.list()) == 1
    assert Sandbox.list() == []


async def test_commands_have_the_tasks_folder_variables_and_users(environment):
    heard = []

    async def listen(text, stream):
        heard.append((stream, text))

    with environment.scoped_output_callback(listen):
        result = await environment.exec("echo $A $B $PWD $(cat given.txt); exit 3", env={"B": "b"})
    assert (result.stdout, result.return_code) == ("task b /srv/work given\n", 3)
    assert heard == [("stdout", result.stdout)]
    with environment.with_default_user(0):
        assert (await environment.exec("id -un")).stdout == "root\n"
    assert (await environment.exec("true", cwd="/nowhere")).return_code == 126
    with pytest.raises(RuntimeError, match="timed out after 1 seconds"):
        await environment.exec("sleep 100", timeout_sec=1)


async def test_an_agent_that_runs_out_of_time_is_killed(environment):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(environment.exec("sleep 100"), 2)
    assert (await (await environment.sandbox.processes())[-1].wait(30)).end_reason == "killed"


async def test_files_go_both_ways_but_no_link_leads_to_this_machine(environment, tmp_path):
    lay_out(tmp_path / "up", {"deep/a": "a"})
    await environment.upload_dir(tmp_path / "up", "/data")
    await environment.upload_file(tmp_path / "up/deep/a", "/data/new/b")
    await environment.download_dir("/data", tmp_path / "down")
    await environment.download_file("/data/new/b", tmp_path / "b")
    assert (tmp_path / "down/deep/a").read_text() == (tmp_path / "b").read_text() == "a"
    await environment.exec(f"ln -s {tmp_path}/b /data/reward.txt", user="root")
    with pytest.raises(tarfile.FilterError):
        await environment.download_dir("/data", tmp_path / "down")
    assert not (tmp_path / "down/reward.txt").is_symlink()


async def test_the_network_follows_each_phases_policy(environment):
    network = environment.sandbox.network
    assert "public" in (await network.get())["allow"]
    hosts = ["example.com", "*.example.org", "192.0.2.0/24", "2001:db8::1", "2001:db8:1::/48"]
    policy = NetworkPolicy(network_mode="allowlist", allowed_hosts=[*hosts, "public"])
    await environment.set_network_policy(policy)
    assert len((await network.get())["allow"]) == 6
    assert not (await network.explain("https://example.net")).allowed
    await environment.set_network_policy(NetworkPolicy(network_mode="no-network"))
    assert await network.get() == "none"


async def test_an_entrypoint_starts_and_a_kept_sandbox_has_its_files(make):
    dockerfile = 'FROM default\nENTRYPOINT ["sh", "-c", "touch /tmp/started; exec \\"$@\\"", "sh"]'
    environment = make({"Dockerfile": dockerfile})
    await environment.start(force_build=True)
    await environment.exec("until [ -e /tmp/started ]; do sleep 0.05; done", timeout_sec=30)
    await environment.stop(delete=False)
    [box] = await AsyncSandbox.list({"framework": "harbor"})
    async with box:
        assert box.state == "stopped" and await box.files.read("/tmp/started") == b""


async def test_a_failed_build_is_harbors_error_and_names_the_line(make):
    environment = make({"Dockerfile": "FROM default\nRUN exit 7"}, {"docker_image": None})
    with pytest.raises(SandboxBuildFailedError, match="line 2"):
        await environment.start(force_build=False)
    await environment.stop(delete=True)


def test_what_cannot_be_honoured_is_refused_by_name(make):
    mount = {"type": "bind", "source": "/srv", "target": "/host"}
    for error, named, options in [
        (RuntimeError, "GPU", {"task": {"gpus": 1}}),
        (RuntimeError, "Windows", {"task": {"os": "windows"}}),
        (ValueError, "(?i)cpu", {"task": {"cpus": 0.5}}),
        (ValueError, "colour", {"colour": "red"}),
        (FileNotFoundError, "Dockerfile", {"task": {"docker_image": None}}),
        (UnsupportedError, "/host", {"mounts": [mount]}),
        (UnsupportedError, "docker-compose", {"files": {"docker-compose.yaml": ""}}),
    ]:
        with pytest.raises(error, match=named):
            make(**options)
