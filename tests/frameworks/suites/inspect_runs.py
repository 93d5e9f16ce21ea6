import subprocess

import anyio
import pytest
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import bash, bash_session, text_editor
from inspect_ai.util import (
    SandboxEnvironmentSpec,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    override_sandbox_output_limit,
    sandbox,
)

from cloche import Sandbox
from cloche.integrations.inspect_ai import ClocheConfig, ClocheSandboxEnvironment

MODEL = "mockllm/model"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@solver
def running(line):
    async def solve(state, generate):
        result = await sandbox().exec(["sh", "-c", line])
        state.metadata["said"] = result.stdout + result.stderr
        state.metadata["network"] = await sandbox().as_type(PROVIDER).sandbox.network.get()
        return state

    return solve


PROVIDER = ClocheSandboxEnvironment


def evaluate(line, spec="cloche", samples=None, **options):
    task = Task(dataset=samples or [Sample("x")], solver=running(line), sandbox=spec)
    [log] = eval(task, model=MODEL, display="none", **options)
    return log


def said(log):
    assert log.status == "success", log.error
    return [sample.metadata["said"] for sample in log.samples]


@pytest.fixture
async def environment():
    made = await PROVIDER.sample_init("task", None, {})
    yield made["default"]
    await PROVIDER.sample_cleanup("task", None, made, False)


def test_a_model_uses_inspects_tools():
    def calling(tool, **arguments):
        return ModelOutput.for_tool_call(MODEL, tool, arguments)

    outputs = [
        calling("text_editor", command="create", path="/tmp/a.py", file_text="print(6 * 7)"),
        calling("bash", command="python3 /tmp/a.py; cat given.txt made.txt"),
        calling("bash_session", action="type_submit", input="echo $((5 * 5)) $(id -un)"),
        ModelOutput.from_content(MODEL, "done"),
    ]
    for output in outputs:
        # Or the mock would fetch a tokenizer.
        output.usage = ModelUsage()
    task = Task(
        dataset=[Sample("Go.", files={"given.txt": "given\n"}, setup="echo made > made.txt")],
        solver=[use_tools(text_editor(), bash(), bash_session()), generate()],
        sandbox="cloche",
    )
    [log] = eval(task, model=get_model(MODEL, custom_outputs=outputs), display="none")
    assert log.status == "success", log.error
    replies = [each for each in log.samples[0].messages if each.role == "tool"]
    assert [each.error for each in replies] == [None] * 3
    assert replies[1].text == "42\ngiven\nmade\n" and "25 user" in replies[2].text


def test_each_sample_has_a_sandbox_of_its_own_with_no_network():
    log = evaluate("echo x >> marks; wc -l < marks; hostname", samples=[Sample("a"), Sample("b")])
    first, second = said(log)
    assert first != second and first[:2] == second[:2] == "1\n"
    assert log.samples[0].metadata["network"] == "none"
    assert Sandbox.list() == []


def test_a_configuration_is_honoured_and_kept_in_the_log():
    config = ClocheConfig(
        cpus=1, env={"A": "b"}, user="root", cwd="/srv/new", network={"allow": ["example.com"]}
    )
    log = evaluate("echo $A $(id -un) $PWD $(nproc)", SandboxEnvironmentSpec("cloche", config))
    assert said(log) == ["b root /srv/new 1\n"]
    assert log.samples[0].metadata["network"]["allow"] == ["example.com"]
    assert read_eval_log(log.location).eval.sandbox.config == config


def test_a_dockerfile_beside_the_task_is_built_and_again_after_an_edit(tmp_path):
    for word in ("one", "two"):
        (tmp_path / "word").write_text(word)
        (tmp_path / "Dockerfile").write_text("FROM default\nCOPY word /word\n")
        assert said(evaluate("cat /word", samples=[Sample("a"), Sample("b")])) == [word, word]


def test_a_compose_service_runs_with_each_samples_metadata(tmp_path):
    (tmp_path / "compose.yaml").write_text("""
services:
  default:
    image: default
    command: sh -c 'echo $$WORD > /tmp/draft; mv /tmp/draft /tmp/said; sleep 1000'
    environment: {WORD: "${SAMPLE_METADATA_WORD}"}
""")
    samples = [Sample("x", metadata={"word": word}) for word in ("one", "two: [")]
    line = "until [ -e /tmp/said ]; do sleep 0.05; done; cat /tmp/said"
    log = evaluate(line, samples=samples)
    assert said(log) == ["one\n", "two: [\n"]
    assert "public" in log.samples[0].metadata["network"]["allow"]


def test_a_service_with_no_command_needs_none_of_its_image(tmp_path):
    (tmp_path / "compose.yaml").write_text("services: {box: {image: default}}")
    assert said(evaluate("echo up")) == ["up\n"]


def test_a_sample_that_cannot_start_leaves_no_sandbox():
    config = ClocheConfig(command=["nosuch"])
    log = evaluate("true", SandboxEnvironmentSpec("cloche", config))
    assert "nosuch" in log.error.message and Sandbox.list() == []


def test_kept_sandboxes_are_cleaned_up_by_inspects_command(capsys):
    def clean_up(*words):
        words = ["inspect", "sandbox", "cleanup", "cloche", *words]
        return subprocess.run(words, capture_output=True).returncode

    said(evaluate("true", ("cloche", "default"), [Sample("a"), Sample("b")], sandbox_cleanup=False))
    first, second = Sandbox.list({"framework": "inspect"})
    assert f"inspect sandbox cleanup cloche {first.id}" in capsys.readouterr().out
    with Sandbox.create() as other:
        assert clean_up(other.id) != 0 and clean_up(first.id) == 0
        assert [box.id for box in Sandbox.list()] == [second.id, other.id]
        assert clean_up() == 0 and [box.id for box in Sandbox.list()] == [other.id]


async def test_output_keeps_its_end_and_a_time_out_what_came_before(environment):
    with override_sandbox_output_limit(6):
        assert (await environment.exec(["seq", "100000"])).stdout == "00000\n"
    with pytest.raises(SandboxTimeoutError) as raised:
        await environment.exec(["sh", "-c", "echo before; sleep 100"], timeout=3)
    assert (raised.value.truncated_output, raised.value.reason) == ("before\n", "command")


async def test_faults_come_in_inspects_terms(environment):
    assert (await environment.exec(["nosuch"])).returncode == 127
    assert "/nowhere" in (await environment.exec(["true"], cwd="/nowhere")).stderr
    assert (await environment.exec(["true"], input=bytes(8 << 20))).success
    await environment.write_file("-", b"a\r\n\xff")
    assert await environment.read_file("-", text=False) == b"a\r\n\xff"
    with pytest.raises(UnicodeDecodeError):
        await environment.read_file("-")
    with pytest.raises(SandboxUserUnsupportedError, match="nobody2"):
        await environment.read_file("-", user="nobody2")
    await environment.sandbox.delete()
    with pytest.raises(SandboxUnavailableError):
        await environment.exec(["true"])
    with pytest.raises(ConnectionError):
        await environment.connection()


async def test_a_cancelled_command_is_killed_though_its_input_waits(environment):
    async with anyio.create_task_group() as group:
        group.start_soon(environment.exec, ["sleep", "100"], bytes(8 << 20))
        while not (started := await environment.sandbox.processes()):
            await anyio.sleep(0.01)
        group.cancel_scope.cancel()
    assert (await started[0].wait(30)).end_reason == "killed"


async def test_the_connection_opens_a_shell(environment):
    command = (await environment.connection(user="root")).command
    assert b"root" in (await anyio.run_process(command, input=b"id -un\n")).stdout
