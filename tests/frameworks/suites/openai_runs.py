import io
import json
import os
import tarfile
from pathlib import Path

import httpx
import pytest
from agents import RunConfig, Runner
from agents.sandbox import Manifest, SandboxAgent, SandboxPathGrant, SandboxRunConfig, errors
from agents.sandbox.entries import File, LocalDir
from agents.sandbox.manifest import Environment
from agents.sandbox.snapshot import LocalSnapshotSpec
from agents.sandbox.types import User
from agents.testing import ScriptedModel, assistant_message, function_call

from cloche import AsyncSandbox, UnsupportedError
from cloche.integrations.openai_agents import ClocheSandboxClient, ClocheSandboxClientOptions

client = ClocheSandboxClient()
MANIFEST = Manifest(
    entries={"kept.txt": File(content=b"kept"), "a[1]": File(content=b"new", ephemeral=True)},
    environment=Environment(value={"GREETING": "hello"}),
    users=[User(name="guest")],
)


@pytest.fixture
async def session():
    options = ClocheSandboxClientOptions(exposed_ports=(8000,))
    async with await client.create(manifest=MANIFEST, options=options) as made:
        yield made


async def text(session, path, **options):
    with await session.read(Path(path), **options) as file:
        return file.read().decode()


def through_json(state):
    payload = json.loads(json.dumps(client.serialize_session_state(state)))
    return client.deserialize_session_state(payload)


async def test_an_agent_patches_and_runs_a_program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tools").mkdir()
    Path("tools/run").write_text("#!/bin/sh\nexec python3 sum.py\n")
    Path("tools/run").chmod(0o755)
    patch = "*** Begin Patch\n*** Add File: sum.py\n+print(6 * 7)\n*** End Patch\n"
    model = ScriptedModel(
        [
            [{"type": "custom_tool_call", "name": "apply_patch", "call_id": "1", "input": patch}],
            [function_call("exec_command", {"cmd": "tools/run; pwd"}, call_id="2")],
            [assistant_message("done")],
        ]
    )
    manifest = Manifest(entries={"tools": LocalDir(src=Path("tools"))})
    agent = SandboxAgent(name="coder", model=model, default_manifest=manifest)
    config = RunConfig(sandbox=SandboxRunConfig(client=client), tracing_disabled=True)
    result = await Runner.run(agent, "Multiply.", run_config=config)
    assert result.final_output == "done"
    assert "42\n/workspace\n" in result.new_items[-2].output
    assert await AsyncSandbox.list() == []


async def test_commands_have_the_manifests_folder_variables_and_users(session):
    result = await session.exec("echo $GREETING $PWD $(id -un); echo no >&2; exit 3")
    assert (result.stdout, result.stderr) == (b"hello /workspace root\n", b"no\n")
    assert result.exit_code == 3
    assert (await session.exec("echo $GREETING $(id -un)", user="guest")).stdout == b"hello guest\n"
    assert (await session.exec("nosuch", shell=False)).exit_code == 127
    with pytest.raises(errors.ExecTimeoutError):
        await session.exec("sleep 100", timeout=0.1)


async def test_files_keep_to_the_workspace_and_the_users_rights(session):
    data = os.urandom(5 << 20)
    await session.write(Path("deep/large"), io.BytesIO(data))
    with await session.read(Path("deep/large")) as file:
        assert file.read() == data
    assert await session.read_bounded(Path("deep/large"), max_bytes=5) == data[:5]
    await session.exec("chmod 600 kept.txt; ln -s /etc out")
    for error, attempt in [
        (errors.WorkspaceReadNotFoundError, text(session, "missing")),
        (errors.WorkspaceArchiveReadError, text(session, "kept.txt", user="guest")),
        (errors.InvalidManifestPathError, text(session, "out/passwd")),
        (errors.WorkspaceWriteTypeError, session.write(Path("kept.txt"), io.StringIO("text"))),
        (errors.WorkspaceArchiveWriteError, session.write(Path("x"), io.BytesIO(), user="guest")),
    ]:
        with pytest.raises(error):
            await attempt
    assert await text(session, "kept.txt") == "kept"


async def test_a_terminal_takes_input_until_it_ends(session):
    line = "test -t 0 && read word && echo got-$word; exit 4"
    first = await session.pty_exec_start(line, tty=True, yield_time_s=0.25)
    assert first.exit_code is None
    last = await session.pty_write_stdin(session_id=first.process_id, chars="é\n", yield_time_s=30)
    assert (last.process_id, last.exit_code) == (None, 4) and "got-é" in last.output.decode()
    with pytest.raises(errors.PtySessionNotFoundError):
        await session.pty_write_stdin(session_id=first.process_id, chars="")


async def test_output_is_given_once_and_in_whole_characters(session):
    line = r"printf 'a\303'; until [ -e go ]; do sleep 0.05; done; printf '\251b'"
    first = await session.pty_exec_start(line, yield_time_s=0.5)
    with pytest.raises(RuntimeError, match="stdin is not available"):
        await session.pty_write_stdin(session_id=first.process_id, chars="x")
    await session.exec("touch go")
    last = await session.pty_write_stdin(session_id=first.process_id, chars="", yield_time_s=30)
    assert (first.output + last.output).decode() == "aéb"


async def test_a_port_is_reached_until_its_server_is_ended(session):
    await session.pty_exec_start("python3 -m http.server 8000", yield_time_s=0.25)
    box = await AsyncSandbox.get(session.state.sandbox_id)
    await box.wait_for_port(8000)
    url = (await session.resolve_exposed_port(8000)).url_for("http")
    async with httpx.AsyncClient(trust_env=False) as http:
        assert (await http.get(f"{url}kept.txt")).text == "kept"
    with pytest.raises(errors.ExposedPortUnavailableError):
        await session.resolve_exposed_port(8001)
    [server] = [each for each in await box.processes() if each.state == "running"]
    await session.pty_terminate_all()
    assert (await server.wait(30)).end_reason == "killed"


async def test_a_deleted_sandbox_comes_back_from_its_snapshot(tmp_path):
    snapshot = LocalSnapshotSpec(base_path=tmp_path)
    async with await client.create(manifest=MANIFEST, snapshot=snapshot) as first:
        await first.exec("echo -n work | tee kept.txt a1 'a[1]'; ln -s /bin/sh sh; touch /outside")
    assert not await first.running() and await AsyncSandbox.list() == []
    async with await client.resume(through_json(first.state)) as second:
        assert [await text(second, name) for name in ("kept.txt", "a1")] == ["work", "work"]
        assert await text(second, "a[1]") == "new"
        assert (await second.exec("./sh -c '! test -e /outside'", user="guest")).ok()


async def test_a_paused_sandbox_is_taken_up_again(tmp_path):
    options = ClocheSandboxClientOptions(pause_on_exit=True, network="none")
    snapshot = LocalSnapshotSpec(base_path=tmp_path)
    async with await client.create(manifest=MANIFEST, snapshot=snapshot, options=options) as first:
        await first.exec("touch /outside; sleep 1000 &")
    await client.delete(first)
    async with await AsyncSandbox.get(first.state.sandbox_id) as box:
        assert box.state == "paused" and await box.network.get() == "none"
        async with await client.resume(through_json(first.state)) as second:
            assert second.state.sandbox_id == box.id
            assert (await second.exec("test -e /outside && pgrep -x sleep")).ok()


async def test_only_a_sound_archive_is_unpacked(session):
    def archive(*names):
        with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as tar:
            for name in names:
                (member := tarfile.TarInfo(name)).mode = 0o4755
                tar.addfile(member)
        return io.BytesIO(data.getvalue())

    for bad in (archive("first", "../out"), io.BytesIO(b"no archive")):
        with pytest.raises(errors.WorkspaceArchiveWriteError):
            await session.hydrate_workspace(bad)
    await session.hydrate_workspace(archive("good"))
    assert (await session.exec("test ! -e first && stat -c %a good")).stdout == b"755\n"


async def test_what_cannot_be_honoured_is_refused_by_name(tmp_path):
    with pytest.raises(ValueError, match="gpus"):
        ClocheSandboxClientOptions(gpus=1)
    grant = SandboxPathGrant(path="/data", host_path=str(tmp_path))
    with pytest.raises(UnsupportedError, match="host_path of /data"):
        await client.create(manifest=Manifest(extra_path_grants=(grant,)))


async def test_a_sandbox_that_has_gone_is_a_transport_error():
    async with await client.create() as session:
        await (await AsyncSandbox.get(session.state.sandbox_id)).delete()
        with pytest.raises(errors.ExecTransportError):
            await session.exec("true")
        assert not await session.running()
